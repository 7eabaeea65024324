"""What every model shares: finding the sources on its ports, and the `Listener` around its jitted loop."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qhil.artefacts.trace import CLOSE, EVENT, FOREVER, Events, Response, Source, Waves
from qhil.devices.physics.compiled.spans import (
    ACAUSAL,
    CLOCK,
    DONE,
    HEARD,
    INPUT,
    LONG_AGO_NS,
    QUEUE_FULL,
    TAP,
    Records,
)
from qhil.devices.physics.compiled.windows import MOST_KEPT
from qhil.model.wiring import Wiring
from qhil.support.errors import InputError, Location

_NO_EVENTS = np.zeros(0, EVENT)


class Tap(NamedTuple):
    """The fields of `spans.TAP`."""

    source: int
    role: int
    delay_ns: int
    phaseless_ns: int
    lo_hz: float
    attenuation_db: float


@dataclass(frozen=True)
class Connections:
    wiring: Wiring
    sources: Sequence[Source]
    waves: Waves
    seed: int

    def outputs(
        self, name: str | None, role: int, frame_hz: float = 0.0, delay_ns: int = 0, phaseless_ns: int = 0
    ) -> list[Tap]:
        """Taps on whatever plays into a bench channel's port, heard its latency and `delay_ns` later."""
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

    def inputs(self, name: str, delay_ns: int, frame_hz: float = 0.0) -> list[Tap]:
        """Taps on whatever listens at a bench channel's port, and sees the device as it was `delay_ns` before."""
        port = self.wiring.channels[name].input
        return [
            Tap(index, INPUT, -delay_ns, 0, source.lo_hz - frame_hz, 0.0)
            for index, source in enumerate(self.sources)
            if port is not None and source.input == str(port)
        ]


class CompiledListener:
    """Holds a model's state between the parts of a trace.

    `loop` returns `DONE`, or pauses with the tap of a closed window that has samples or arrival times to hand over.
    """

    def __init__(
        self,
        loop: Callable[..., int],
        state: Records | tuple[object, ...],
        taps: Sequence[Tap],
        connections: Connections,
        location: Location,
        counts: bool = False,
    ) -> None:
        self._loop, self._location, self._counts = loop, location, counts
        self._queue = np.empty(256, HEARD)
        self._latest = np.zeros(len(taps), HEARD)
        self._latest["kind"], self._latest["wave_end_ns"] = CLOSE, LONG_AGO_NS
        self._kept = np.zeros((len(taps), MOST_KEPT), np.complex128)
        clock = np.zeros(1, CLOCK)
        clock["until_ns"], clock["missed_ns"], clock["random"] = LONG_AGO_NS, FOREVER, connections.seed
        clock["least_delay_ns"] = min(tap.delay_ns for tap in taps)
        clock["taps_per_row"] = max(Counter((tap.source, tap.role == INPUT) for tap in taps).values())
        tapped = np.array([tuple(tap) for tap in taps], TAP)
        self._arrays = (
            state,
            tapped,
            self._latest,
            clock,
            self._kept,
            connections.waves.samples,
            connections.waves.starts,
        )

    def respond(self, events: Events, response: Response) -> None:
        while (outcome := self._loop(events, response.readings, self._queue, *self._arrays)) != DONE:
            if outcome == QUEUE_FULL:
                self._queue = np.concatenate([self._queue, np.empty(len(self._queue) + len(events), HEARD)])
            elif outcome == ACAUSAL:
                raise InputError(
                    "with these latencies a readout is over before the drive pulse ahead of it leaves the instrument",
                    "Make the readout channel's time_of_flight, which is the whole round trip, at least its latency.",
                    self._location,
                )
            else:
                self._hand_over(outcome, response)
                events = _NO_EVENTS

    def _hand_over(self, tap: int, response: Response) -> None:
        row = int(self._latest["row"][tap])
        kept = self._kept[tap, : self._latest["kept"][tap]]
        if (others := response.samples.get(row)) is None:
            response.samples[row] = kept.copy()
        else:
            response.samples[row] = np.sort(np.concatenate([others, kept])) if self._counts else others + kept
        kept[:] = 0
        self._latest["kept"][tap] = 0
