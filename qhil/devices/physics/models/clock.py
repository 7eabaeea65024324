"""A square wave on a digital input, such as a line trigger or a lock's status."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from qhil.artefacts.gates import FALLING, FELL, RISING, ROSE
from qhil.artefacts.trace import CLOSE, FOREVER, OPEN, Events, Response
from qhil.devices.physics.connections import MOST_KEPT, AnswerError, Connections, add_samples
from qhil.devices.physics.device_model import DeviceModel
from qhil.devices.physics.keys import Frequency, Input, Nanoseconds, NotNegative, Number, Positive

_FASTEST_HZ = 500e6


class Clock(DeviceModel):
    """The input `to` rises at `frequency`, and is high for the part `duty` of each period.

    It first rises `delay` into each batch. With no `delay`, each batch finds it at a random phase.
    """

    to: Input
    frequency: Positive[Frequency]
    duty: NotNegative[Number] = 0.5
    delay: Nanoseconds | None = None

    def check_keys(self) -> None:
        if self.duty > 1:
            self.refuse("duty", "`duty` is the part of each period for which the line is high", "Give 0 to 1.")
        if self.frequency > _FASTEST_HZ:
            self.refuse("frequency", "a clock's edges lie on whole nanoseconds", "Give at most 500 MHz.")

    def connect(self, connections: Connections) -> SquareWave:
        sources = [tap.source for tap in connections.inputs(self.to)]
        if any(connections.sources[source].reads != "counts" for source in sources):
            raise AnswerError(f"is wired to '{self.to}', which is no digital input", "Name a TTL or a trigger input.")
        period_ns = 10**9 / Fraction(repr(self.frequency))
        first_ns = self.delay
        if first_ns is None:
            first_ns = int(np.random.default_rng(connections.seed).random() * period_ns)
        latency_ns = connections.wiring.channels[self.to].latency_ns
        return SquareWave(sources, period_ns, Fraction(repr(self.duty)), first_ns + latency_ns)


class SquareWave:
    """This `Listener` knows its edges in advance. Each lies on the first whole nanosecond that is not early."""

    def __init__(self, sources: list[int], period_ns: Fraction, duty: Fraction, rises_ns: int) -> None:
        self._sources, self._period_ns, self._duty = sources, period_ns, duty
        self._firsts_ns = {RISING: Fraction(rises_ns), FALLING: rises_ns + duty * period_ns} if 0 < duty < 1 else {}
        self._gates: dict[int, tuple[int, int]] = {}

    def first_edge_ns(self, after_ns: int, edges: int) -> int:
        ways = (edge for edge in self._firsts_ns if edge & edges)
        return min((self._time_ns(edge, self._number(edge, after_ns)) for edge in ways), default=FOREVER)

    def respond(self, events: Events, response: Response) -> None:
        for source in self._sources:
            for row in np.flatnonzero(events["source"] == source).tolist():
                time_ns, kind = int(events["time_ns"][row]), events["kind"][row]
                if kind == OPEN:
                    self._gates[source] = time_ns, int(events["level"][row].real)
                elif kind == CLOSE and source in self._gates:
                    self._count(*self._gates.pop(source), time_ns, row, response)
                elif kind == CLOSE:
                    response.readings[row] += self._is_high(time_ns)

    def _is_high(self, time_ns: int) -> bool:
        if not self._firsts_ns:
            return self._duty == 1
        return self._number(RISING, time_ns + 1) > self._number(FALLING, time_ns + 1)

    def _count(self, opened_ns: int, edges: int, closed_ns: int, row: int, response: Response) -> None:
        for edge in (edge for edge in self._firsts_ns if edge & edges):
            first, stop = self._number(edge, opened_ns), self._number(edge, closed_ns)
            response.readings[row] += 1j * (stop - first)
            if first < stop:
                kept = np.arange(min(stop - first, MOST_KEPT))
                earliest_ns = float(self._firsts_ns[edge] + first * self._period_ns - opened_ns)
                offsets_ns = np.ceil(earliest_ns + kept * float(self._period_ns))
                add_samples(response, row, offsets_ns + 1j * (ROSE if edge == RISING else FELL), are_arrivals=True)

    def _number(self, edge: int, time_ns: int) -> int:
        """Return the number of the first such edge at this time or later."""
        return math.floor((time_ns - 1 - self._firsts_ns[edge]) / self._period_ns) + 1

    def _time_ns(self, edge: int, number: int) -> int:
        return math.ceil(self._firsts_ns[edge] + number * self._period_ns)
