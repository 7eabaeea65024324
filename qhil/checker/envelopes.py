"""Samples the envelopes that were asked for, each distinct one once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.checker import rows
from qhil.checker.rows import FLAT, JOINED, PULSE, UNKNOWN, AskedRows
from qhil.model import steps
from qhil.model.bench_state import Stairs
from qhil.model.quantities.values import Indices, Value
from qhil.model.shapes.listed import ListedShape
from qhil.model.shapes.protocol import Bounds, Samples, Shape

Point = Sequence[int]

_KEPT_TOP_NS = 256
"""A flat top is sampled for this long beside each edge. Between those it counts as a square pulse."""


@dataclass(frozen=True)
class _Stepped(Shape):
    name = "stepped"

    smooth: Shape
    stairs: Stairs

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        return self.shortened(length_ns, parameters, None)

    def shortened(self, length_ns: int, parameters: Mapping[str, float], top_ns: int | None) -> Samples:
        """Of a top that is held, this keeps only `top_ns` beside the steps of each edge."""
        (tick_ns, most_steps, least_held_ns, grid_ns), edge_ns = self.stairs, self.smooth.edge_ns(parameters)
        if edge_ns is None or length_ns - 2 * edge_ns < least_held_ns:
            step_ns = tick_ns * (1 + (length_ns - 1) // (tick_ns * most_steps))
            return _in_steps(self.smooth.sample(length_ns, parameters), max(step_ns, 1))
        step_ns = tick_ns * (1 + (edge_ns + grid_ns - 1) // (tick_ns * (most_steps // 2 - 1)))
        kept_ns = length_ns if top_ns is None else min(length_ns, 2 * (edge_ns + step_ns + grid_ns + top_ns))
        samples, fall = self.smooth.sample(kept_ns, parameters), kept_ns - edge_ns - (length_ns - edge_ns) % grid_ns
        return np.concatenate([_in_steps(samples[:fall], step_ns), _in_steps(samples[fall:], step_ns)])

    def bounds(self, parameters: Mapping[str, float]) -> Bounds | None:
        return self.smooth.bounds(parameters)


def _in_steps(samples: Samples, step_ns: int) -> Samples:
    step = np.arange(len(samples)) // step_ns
    sums = np.bincount(step, samples.real) + 1j * np.bincount(step, samples.imag)
    stepped: Samples = (sums / np.bincount(step))[step].astype(np.complex128)
    return stepped


class Envelopes:
    """This numbers each distinct pair of an envelope and a duration. A window's weights count as its envelope."""

    def __init__(
        self, leaves: Sequence[steps.Step], sweep: tuple[int, ...], skips_unimported: bool, stairs: Mapping[str, Stairs]
    ) -> None:
        """The channels in `stairs` play their shapes in steps."""
        numbers: dict[tuple[steps.Envelope, Value], int] = {}

        def number_of(step: steps.Step) -> int:
            if isinstance(step, steps.Pulse) and not step.envelope.is_square:
                if skips_unimported and not step.envelope.shape.can_be_sampled:
                    return UNKNOWN
                envelope = step.envelope
                if step.channel in stairs:
                    envelope = replace(envelope, shape=_Stepped(envelope.shape, stairs[step.channel]))
                return numbers.setdefault((envelope, step.duration_ns), len(numbers))
            if isinstance(step, steps.Measure) and step.weights:
                weights = steps.Envelope(ListedShape(tuple(map(complex, step.weights, step.weights_q))))
                return numbers.setdefault((weights, step.window_ns), len(numbers))
            return FLAT

        def numbers_by_turn(pulse: steps.Pulse, values: Sequence[Value]) -> NDArray[np.int32]:
            shape, followed = max((each.shape for each in values), key=len), {n for each in values for n in each.axes}
            sizes = [size if axis in followed else 1 for axis, size in enumerate(shape)][len(sweep) :]
            found = np.empty(sizes, np.int32)
            for turns in np.ndindex(*sizes):
                box = (*map(range, sweep), *(range(turn, turn + 1) for turn in turns))
                envelope, duration_ns = pulse.envelope.within(box), pulse.duration_ns.within(box)
                found[turns] = number_of(replace(pulse, envelope=envelope, duration_ns=duration_ns))
            return found

        self._of_step = np.full(len(leaves), FLAT, np.int32)
        self._by_turn: dict[int, NDArray[np.int32]] = {}
        """A shaped pulse whose samples follow an index has an envelope for each turn."""
        for number, leaf in enumerate(leaves):
            values = _deciding_samples(leaf)
            if isinstance(leaf, steps.Pulse) and any(value.follows_turns for value in values):
                self._by_turn[number] = numbers_by_turn(leaf, values)
            else:
                self._of_step[number] = number_of(leaf)
        self.pairs = list(numbers)
        self._sweep = sweep
        self._follows = np.zeros((len(numbers), len(sweep)), bool)
        for follows, (envelope, duration_ns) in zip(self._follows, numbers, strict=True):
            for value in (duration_ns, *dict(envelope.parameters).values()):
                follows[list(value.axes)] = True

    def of_step(self, step: int, indices: Indices) -> Any:
        """Return the number of a step's envelope at these points, whose indices go on with the turns."""
        if (by_turn := self._by_turn.get(step)) is None:
            return self._of_step[step]
        turns = zip(indices[len(self._sweep) :], by_turn.shape, strict=False)
        return by_turn[tuple(turn if size > 1 else 0 for turn, size in turns)]

    def sample(self, number: int, point: Point) -> Samples:
        shape, length_ns, parameters = self._at(number, point)
        return shape.sample(length_ns, parameters)

    def outline(self, number: int, point: Point) -> Samples:
        """Return the samples, less the middle of a long flat top, which would lie between their two halves."""
        shape, length_ns, parameters = self._at(number, point)
        if isinstance(shape, _Stepped):
            return shape.shortened(length_ns, parameters, _KEPT_TOP_NS)
        edge_ns = shape.edge_ns(parameters)
        return shape.sample(length_ns if edge_ns is None else min(length_ns, 2 * (edge_ns + _KEPT_TOP_NS)), parameters)

    def _at(self, number: int, point: Point) -> tuple[Shape, int, dict[str, float]]:
        """Parameters are worked out exactly, as a shape with an edge could take a rounding error for a whole sample."""
        envelope, duration_ns = self.pairs[number]
        parameters = {name: float(value.at(point)) for name, value in envelope.parameters}
        return envelope.shape, int(duration_ns.at(point)), parameters

    def distinct(self, numbers: NDArray[np.int32], indices: Indices) -> tuple[list[tuple[int, Point]], Any]:
        """Return the pairs of a number and a point that may differ in their samples, and which of them each row is."""
        followed = [index * self._follows[numbers, axis] for axis, index in enumerate(indices)]
        sizes = len(self.pairs), *self._sweep
        keys, which = np.unique(np.ravel_multi_index((numbers, *followed), sizes), return_inverse=True)
        pairs = zip(*(each.tolist() for each in np.unravel_index(keys, sizes)), strict=True)
        return [(number, tuple(point)) for number, *point in pairs], which


def _deciding_samples(step: steps.Step) -> tuple[Value, ...]:
    if not isinstance(step, steps.Pulse) or step.envelope.is_square:
        return ()
    return step.duration_ns, *dict(step.envelope.parameters).values()


class SampleTable:
    """This holds the samples of one batch's envelopes, end to end, for the comparison's inner loop."""

    def __init__(self, envelopes: Envelopes) -> None:
        self.samples: Samples = np.zeros(0, np.complex128)
        self._envelopes = envelopes
        self._starts: dict[tuple[int, Point], int] = {}
        self._cut: dict[int, int] = {}
        """Each flat top that lacks its middle has the length of a half here, by its start."""

    def enter(self, asked: AskedRows, indices: Indices, first_place: int) -> None:
        """Give each shaped row its `first_sample`. `indices` are those of the places from `first_place` on."""
        shaped = np.flatnonzero(asked["envelope"] >= 0)
        if not len(shaped):
            return
        places = asked["point"][shaped] - first_place
        pairs, which = self._envelopes.distinct(asked["envelope"][shaped], tuple(index[places] for index in indices))
        parts, size = [self.samples], len(self.samples)
        for pair in pairs:
            if pair not in self._starts:
                parts.append(self._envelopes.outline(*pair))
                self._starts[pair], size = size, size + len(parts[-1])
                if len(parts[-1]) < self._envelopes.pairs[pair[0]][1].at(pair[1]):
                    self._cut[self._starts[pair]] = len(parts[-1]) // 2
        if len(parts) > 1:
            self.samples = np.concatenate(parts)
        asked["first_sample"][shaped] = np.array([self._starts[pair] for pair in pairs])[which]

    def with_middles(self, asked: AskedRows) -> AskedRows:
        """Make three rows of each flat top that lacks its middle: a half, a square pulse, and the other half."""
        if not self._cut:
            return asked
        starts, halves_ns = np.array(list(self._cut.items())).T
        is_cut = (asked["kind"] == PULSE) & (asked["envelope"] >= 0) & np.isin(asked["first_sample"], starts)
        head, middle, tail = (rows.picked(asked, is_cut) for _ in range(3))
        half_ns = halves_ns[np.searchsorted(starts, head["first_sample"])]
        head["end_ns"] = middle["time_ns"] = head["time_ns"] + half_ns
        middle["end_ns"] = tail["time_ns"] = tail["end_ns"] - half_ns
        middle["envelope"], middle["joint"], tail["joint"] = FLAT, JOINED, JOINED
        tail["first_sample"] += half_ns
        return rows.joined([rows.picked(asked, ~is_cut), head, middle, tail])
