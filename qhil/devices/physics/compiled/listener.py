"""The `Listener` around a model's compiled loop."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from qhil.artefacts.trace import CLOSE, EVENT, FOREVER, Events, Response
from qhil.devices.physics.compiled.spans import (
    ACAUSAL,
    CLOCK,
    DONE,
    HEARD,
    LONG_AGO_NS,
    QUEUE_FULL,
    TAP,
    Records,
)
from qhil.devices.physics.connections import INPUT, MOST_KEPT, Connections, Tap, add_samples
from qhil.support.errors import InputError, Location

_NO_EVENTS = np.zeros(0, EVENT)


class CompiledListener:
    """This holds a model's state between the parts of a trace.

    The jitted `loop` returns `DONE`, or pauses with the tap of a closed window that has samples or arrivals for us.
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
                queued, self._queue = self._queue, np.empty(2 * len(self._queue) + len(events), HEARD)
                self._queue[: len(queued)] = queued
            elif outcome == ACAUSAL:
                raise InputError(
                    "with these latencies a readout is over before the drive pulse ahead of it leaves the instrument",
                    "Make the readout channel's time_of_flight, which is the whole round trip, at least its latency. "
                    "Do the same for a resonator's `delay`.",
                    self._location,
                )
            else:
                self._hand_over(outcome, response)
                events = _NO_EVENTS

    def _hand_over(self, tap: int, response: Response) -> None:
        row = int(self._latest["row"][tap])
        kept = self._kept[tap, : self._latest["kept"][tap]]
        add_samples(response, row, kept, self._counts)
        kept[:] = 0
        self._latest["kept"][tap] = 0
