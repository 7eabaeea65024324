"""How one device is joined to a batch's simulated instruments: which sources it hears, and which it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import Response, Source, Waves
from qhil.devices.physics.keys import Keys
from qhil.model.wiring import Wiring
from qhil.support.errors import InputError

INPUT = 0
"""A tap on an input has this role. A model numbers its outputs' roles from 1."""

MOST_KEPT = 2**16
"""A window hands over at most this many samples or arrival times, though its reading covers all of it.

That is four times a Qblox scope, and far more than an RTIO input holds.
"""


class AnswerError(InputError):
    """A model cannot answer a window. The cause finishes a sentence that begins with the model's name."""


class Tap(NamedTuple):
    """A tap joins one source to one role of a device. `compiled.spans.TAP` explains the fields."""

    source: int
    role: int
    delay_ns: int
    phaseless_ns: int
    lo_hz: float
    attenuation_db: float
    timed: bool = False


@dataclass(frozen=True)
class Connections:
    wiring: Wiring
    sources: Sequence[Source]
    waves: Waves
    seed: int
    bench_keys: Sequence[Keys]
    """These are the groups of keys of every device on the bench, for models that share a line with others."""
    start_ns: int
    """The batch begins this long after the run did."""
    kept: dict[str, Any]
    """What the device leaves here, it finds again in the next batch."""

    def outputs(
        self, name: str | None, role: int, frame_hz: float = 0.0, delay_ns: int = 0, phaseless_ns: int = 0
    ) -> list[Tap]:
        """Tap whatever plays into a channel's port. It is heard the channel's latency and `delay_ns` later."""
        if name is None or (port := self.wiring.channels[name].output) is None:
            return []
        channel = self.wiring.channels[name]
        settings = (other.attenuation_db for other in self.wiring.channels.values() if other.output == port)
        attenuation_db = next((float(setting.constant) for setting in settings if setting is not None), 0.0)
        return [
            Tap(index, role, channel.latency_ns + delay_ns, phaseless_ns, source.lo_hz - frame_hz, attenuation_db)
            for index, source in enumerate(self.sources)
            if source.output == str(port)
        ]

    def inputs(self, name: str, delay_ns: int | None = None, frame_hz: float = 0.0) -> list[Tap]:
        """Tap whatever listens at a channel's port. It sees the device as it was `delay_ns` before.

        By default that is the channel's latency or, for a demodulator, the rest of its time of flight.
        """
        channel, taps = self.wiring.channels[name], []
        for index, source in enumerate(self.sources):
            if channel.input is not None and source.input == str(channel.input):
                back_ns = channel.time_of_flight_ns - channel.latency_ns if source.reads == "iq" else channel.latency_ns
                back_ns = back_ns if delay_ns is None else delay_ns
                # A pin stamps each edge, where a counter behind it only adds them up.
                timed = source.reads == "counts" and source.is_bidirectional
                taps.append(Tap(index, INPUT, -back_ns, 0, source.lo_hz - frame_hz, 0.0, timed))
        return taps


def add_samples(response: Response, row: int, samples: NDArray[np.complex128], are_arrivals: bool) -> None:
    """Join a window's samples or arrival times with those that other devices on its input gave."""
    if (others := response.samples.get(row)) is None:
        response.samples[row] = samples.copy()
    else:
        response.samples[row] = np.sort(np.concatenate([others, samples])) if are_arrivals else others + samples
