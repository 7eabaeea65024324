"""Made-up readings for the check's windows, and the data that they must come back as.

Every window gets a reading of its own, so data in the wrong bin shows. States lie just either side of their threshold,
far from the I axis, so a wrong threshold or rotation shows too. A scope's samples vary over their window.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.data import BatchData, Shots
from qhil.artefacts.trace import Source
from qhil.checker import rows
from qhil.checker.errors import MismatchError
from qhil.checker.outcomes import most_counts
from qhil.checker.rows import AskedRows
from qhil.checker.timeline import Timeline
from qhil.checker.walk import Points
from qhil.model import steps
from qhil.model.scan import ResultSpec

_SPREAD = 0.1
_FLOAT_NOISE = 1e-9


def _scope_shape(length_ns: int) -> NDArray[np.complex128]:
    """Return the input's samples for a reading of 1. No shift, reversal or swap of I and Q leaves them the same."""
    ticks = np.arange(1, length_ns + 1)
    return np.asarray(np.sqrt(ticks / length_ns) * np.exp(1j * ticks))


class _Expected:
    """This holds one result's sums, for each shot where the experiment needs that and over all shots otherwise."""

    def __init__(self, spec: ResultSpec, shots: int, points: int) -> None:
        self.spec = spec
        self.total = np.zeros((shots, points, math.prod(spec.shape)))
        self.count = np.zeros(self.total.shape, np.int64)

    def add(self, shot: Any, point: Any, element: Any, values: Any) -> None:
        if (element < 0).any():  # A later turn replaces these.
            shot, point, element, values = (each[element >= 0] for each in (shot, point, element, values))
        where = np.ravel_multi_index((shot % len(self.total), point, element), self.total.shape)
        np.add.at(self.total.reshape(-1), where, values)
        np.add.at(self.count.reshape(-1), where, 1)


class Readings:
    def __init__(self, timeline: Timeline, inputs: dict[str, Source]) -> None:
        """`inputs` has the source that reads each channel."""
        self._timeline = timeline
        self._scan = scan = timeline.numbered.scan
        self._inputs = inputs
        self._random = np.random.default_rng(0)
        batch = timeline.batch
        self._expected = {
            name: _Expected(spec, len(batch.shots) if name in scan.per_shot else 1, batch.points)
            for name, spec in scan.results.items()
        }
        self._steps = {steps.result_of(step): step for step in timeline.numbered.steps}
        self._most_counts = {s.name: most_counts(scan, s) for s in self._steps.values() if isinstance(s, steps.Count)}

    def fill(self, asked: AskedRows) -> None:
        """Give each window its reading. One that is already there is a forced state or count."""
        windows = np.flatnonzero((asked["kind"] == rows.WINDOW) | (asked["kind"] >= rows.AWAITED))
        windows = windows[np.argsort(asked["step"][windows], kind="stable")]
        for group in np.split(windows, np.flatnonzero(np.diff(asked["step"][windows])) + 1) if len(windows) else ():
            window = rows.picked(asked, group)
            step = self._timeline.numbered.steps[window["step"][0]]
            points = Points(self._timeline.indices(window["point"]), window["point"])

            if isinstance(step, steps.Measure):
                asked["reading"][group] = self._measure(step, window, points)
            elif isinstance(step, steps.Count):
                asked["reading"][group] = self._count(step, window, points)
            elif isinstance(step, steps.Sample):
                asked["reading"][group] = self._expect(step.name, window, self._random.uniform(-0.9, 0.9, len(group)))
            elif (name := steps.result_of(step)) is not None:
                forced, free = window["reading"].real, self._random.integers(0, 2, len(group))
                asked["reading"][group] = self._expect(name, window, np.where(np.isnan(forced), free, forced))

    def samples(self, step: steps.Step, close: Any, reading: complex, length_ns: int) -> NDArray[np.complex128]:
        """Return the samples for a window's `close` row: a count's arrival times, or a demodulated trace."""
        if isinstance(step, steps.Count):
            count = int(reading.real)
            return ((2 * np.arange(count) + 1) * length_ns // (2 * count or 1)).astype(np.complex128)
        turns = close["phase_turns"] + close["frequency_hz"] / 1e9 * np.arange(-length_ns, 0)
        return np.asarray(reading * _scope_shape(length_ns) * np.exp(-2j * np.pi * turns))

    def _expect(self, name: str, window: AskedRows, values: Any) -> Any:
        self._expected[name].add(window["shot"], window["point"], window["turn"], values)
        return values

    def _measure(self, step: steps.Measure, window: AskedRows, points: Points) -> Any:
        along, across = self._random.uniform(-1, 1, (2, len(window)))
        reading = _SPREAD * (along + 1j * across)
        if step.threshold is not None:
            state = np.where(np.isnan(window["reading"].real), along > 0, window["reading"].real > 0)
            margin = 1e-6 + 2 * self._inputs[step.pulse.channel].reading_step + _SPREAD * along**8
            rotated = points.real(step.threshold) + np.where(state, margin, -margin) + 1j * reading.imag
            reading = rotated * np.exp(-2j * np.pi * points.real(step.rotation_turns))
            self._expect(step.name, window, state.astype(float))
        self._expect(f"{step.name}_i", window, reading.real)
        self._expect(f"{step.name}_q", window, reading.imag)
        return reading

    def _count(self, step: steps.Count, window: AskedRows, points: Points) -> Any:
        # The first pass is the busiest that the bench allows for.
        fewer = self._random.integers(0, 4, len(window)) * (window["shot"] > 0)
        if (most := self._most_counts[step.name]).follows_turns:
            points = self._timeline.numbered.with_turns(step, points, window["turn"])
        free = (points.whole(most) - fewer).clip(0)
        counts = np.where(np.isnan(window["reading"].real), free, window["reading"].real)
        if step.timestamps:
            row, arrival = np.nonzero(np.arange(step.timestamps) < counts[:, None])
            gate_ns = (window["end_ns"] - window["time_ns"])[row]
            times_s = (2 * arrival + 1) * gate_ns // (2 * counts[row].astype(np.int64)) * 1e-9
            element = window["turn"][row].astype(np.int64) * step.timestamps + arrival
            self._expected[f"{step.name}_times"].add(window["shot"][row], window["point"][row], element, times_s)
        return self._expect(step.name, window, counts)

    def compare(self, data: BatchData) -> None:
        batch = self._timeline.batch
        for name, expected in self._expected.items():
            spec, returned = expected.spec, data.get(name)
            if returned is None or (name in self._scan.per_shot and not isinstance(returned, Shots)):
                raise MismatchError(f"the result '{name}' does not come back as it was asked for", spec.location)
            values = returned.values if isinstance(returned, Shots) else returned.mean[None]
            shots = len(batch.shots) if isinstance(returned, Shots) else 1
            if values.shape != (shots, batch.points, *spec.shape):
                raise MismatchError(f"the result '{name}' comes back in the shape {values.shape}", spec.location)
            values = values.reshape(shots, batch.points, -1)
            if spec.kind.startswith("trace"):
                self._expect_trace(expected)
            counts = ~np.isnan(values) if isinstance(returned, Shots) else returned.count.reshape(values.shape)
            self._compare_one(expected, np.nan_to_num(values) * counts, counts)

    def _expect_trace(self, expected: _Expected) -> None:
        spec, step = expected.spec, self._steps[expected.spec.step]
        assert isinstance(step, steps.Measure)
        i, q = (self._expected[f"{spec.step}_{quadrature}"] for quadrature in "iq")
        trace = (i.total + 1j * q.total).sum(axis=0) * _scope_shape(spec.shape[-1])
        expected.total[0] = (
            trace.real if spec.kind == "trace_i" else trace.imag * self._inputs[step.pulse.channel].reads_q
        )
        expected.count[0] = i.count.sum(axis=0)

    def _compare_one(self, expected: _Expected, total: NDArray[np.float64], count: NDArray[Any]) -> None:
        spec = expected.spec
        if len(total) != len(expected.total):
            total, count = total.sum(axis=0, keepdims=True), count.sum(axis=0, keepdims=True)
        step = self._steps[spec.step]
        reading = step.pulse if isinstance(step, steps.Measure) else step
        resolution = 0 if isinstance(reading, steps.Repeat) else self._inputs[reading.channel].reading_step
        tolerance = {"times": 0.5e-9, "state": _FLOAT_NOISE, "count": _FLOAT_NOISE}.get(
            spec.kind, resolution / 2 + _FLOAT_NOISE
        )
        wrong = (count != expected.count) | ~(np.abs(total - expected.total) <= tolerance * expected.count)
        if wrong.any():
            where = np.unravel_index(np.argmax(wrong), wrong.shape)
            found, wanted = (
                f"{sums[where] / max(counts[where], 1):.7g} from {int(counts[where])} shots"
                for sums, counts in ((total, count), (expected.total, expected.count))
            )
            point = self._timeline.describe_point(int(where[1]))
            cause = f"the data of '{spec.name}' goes astray{point}: test readings of {wanted} come back as {found}"
            raise MismatchError(cause, spec.location)
