"""Numbers that are straight lines in the counters of the loops around them.

A shot is compiled once for a whole patch of points. Whatever cannot be decided for all of them at once raises
`MustSplit`, and the patch is cut and tried again. So a special case, such as a wait that passes through 0 ns, needs no
loop code.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qhil.compile.pulse.dialect import RampOp, RepeatOp, UntilOp
from qhil.model.quantities.values import Box, Exact, Value

_SHORTEST_STRAIGHT_RUN = 8
"""A shorter straight part of a table takes less memory written out than as a loop."""


LoopOp = RepeatOp | RampOp | UntilOp


class LoopCounter(NamedTuple):
    """A counter runs from 0 to `size - 1`, over an axis, the turns of a `repeat` or the steps of a ramp."""

    over: int | LoopOp
    size: int
    first: int | None = None
    """Where values follow the turns, it starts at this one."""

    def split(self, why: str, cuts: Sequence[int] = ()) -> MustSplit:
        """`cuts` are values of the counter. With none, its loop is written out."""
        if self.first is None:
            return MustSplit(self.over, why, cuts if isinstance(self.over, int) else ())
        return MustSplit(self.over, why, [self.first + cut for cut in cuts or range(1, self.size)])


SHOTS = LoopCounter(-1, 2)
"""Only bins follow it, in whole steps, so its true size does not matter."""


class MustSplit(Exception):
    """The loop over an axis must be cut before each of `cuts`, or with no cuts written out point by point.

    A `repeat` or a ramp must begin a new loop at each of `cuts`. With none, more of a `repeat`'s turns must stand in
    each turn of its loop.
    """

    def __init__(self, over: int | LoopOp, why: str, cuts: Sequence[int] = ()) -> None:
        self.over = over
        self.why = why
        self.cuts = cuts


class Affine:
    """This is `constant + sum(slope * counter)`. It has at least one slope: a constant is a plain number."""

    __slots__ = ("constant", "slopes")

    def __init__(self, constant: Exact, slopes: Mapping[LoopCounter, Exact]) -> None:
        self.constant = constant
        self.slopes = slopes

    def __add__(self, other: Number) -> Number:
        if not isinstance(other, Affine):
            return Affine(self.constant + other, self.slopes)
        slopes = {key: self.slopes.get(key, 0) + other.slopes.get(key, 0) for key in {**self.slopes, **other.slopes}}
        return affine(self.constant + other.constant, slopes)

    def __mul__(self, other: Number) -> Number:
        if isinstance(other, Affine):
            counters = [*self.slopes, *other.slopes]
            cheapest = min(counters, key=lambda counter: (isinstance(counter.over, int), counter.size))
            raise cheapest.split("two swept values are multiplied")
        return affine(self.constant * other, {key: slope * other for key, slope in self.slopes.items()})

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Number) -> Number:
        return self + other * -1

    def __rsub__(self, other: Number) -> Number:
        return self * -1 + other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Affine) and self.constant == other.constant and self.slopes == other.slopes

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.slopes.items())))


Number = Exact | Affine


def affine(constant: Exact, slopes: Mapping[LoopCounter, Exact]) -> Number:
    kept = {counter: slope for counter, slope in slopes.items() if slope and counter.size > 1}
    return Affine(constant, kept) if kept else constant


def lowest(number: Number) -> Exact:
    if not isinstance(number, Affine):
        return number
    return number.constant + sum(slope * (counter.size - 1) for counter, slope in number.slopes.items() if slope < 0)


def highest(number: Number) -> Exact:
    if not isinstance(number, Affine):
        return number
    return number.constant + sum(slope * (counter.size - 1) for counter, slope in number.slopes.items() if slope > 0)


def slope_of(number: Number, counter: LoopCounter) -> Exact:
    return number.slopes.get(counter, 0) if isinstance(number, Affine) else 0


def in_turn(number: Number, counter: LoopCounter, turn: Number) -> Number:
    if not (slope := slope_of(number, counter)):
        return number
    return number - Affine(0, {counter: slope}) + turn * slope


def total(number: Number, counter: LoopCounter, turns: int) -> Number:
    """Return the sum over a loop's first turns."""
    return in_turn(number, counter, 0) * turns + slope_of(number, counter) * (turns * (turns - 1) // 2)


def later(first: Number, second: Number) -> Number:
    return second if below(first - second, 0) else first


def fixed(number: Number, why: str) -> Exact:
    """Return the number, once it no longer varies."""
    if isinstance(number, Affine):
        raise min(number.slopes, key=lambda counter: counter.size).split(why)
    return number


def below(number: Number, limit: Exact) -> bool:
    """Return whether `number < limit`, once that is the same at every point and in every turn."""
    if not isinstance(number, Affine):
        return number < limit
    least, most = lowest(number), highest(number)
    if most < limit or least >= limit:
        return most < limit
    outermost = min(number.slopes, key=lambda counter: counter.over if isinstance(counter.over, int) else -1)
    slope = number.slopes[outermost]
    reach = slope * (outermost.size - 1)
    cuts = []
    for first in (least - min(reach, 0), most - max(reach, 0)):
        crossing = -((first - limit) // slope) if slope > 0 else (first - limit) // -slope + 1
        cuts += [crossing] if 0 < crossing < outermost.size else []
    raise outermost.split("some points are special cases", sorted(set(cuts)))


class Patch:
    """A patch is a box within a block, on which the block's values are read as numbers."""

    def __init__(self, box: Box, counters: Sequence[LoopCounter] = ()) -> None:
        self.box = box
        self._corner = tuple(part.start for part in box)
        self._counters = counters or [LoopCounter(axis, len(part)) for axis, part in enumerate(box)]

    def inside(self, counter: LoopCounter) -> Patch:
        """Return the patch for the body of a `repeat` with an index, in the turns that the counter runs over."""
        first = counter.first or 0
        return Patch((*self.box, range(first, first + counter.size)), [*self._counters, counter])

    def place(self, block_shape: tuple[int, ...]) -> Number:
        """Return a point's position among those of the block."""
        strides = [math.prod(block_shape[axis + 1 :]) for axis in range(len(block_shape))]
        first = sum(index * stride for index, stride in zip(self._corner, strides, strict=True))
        return affine(first, dict(zip(self._counters, strides, strict=True)))

    def number(self, value: Value) -> Number:
        if value.is_constant:
            return value.constant
        if not any(len(self.box[axis]) > 1 for axis in value.table_axes):
            return affine(value.at(self._corner), dict(zip(self._counters, value.slopes, strict=False)))
        value = value.within(self.box)
        if value.table is not None:
            axis = min(value.table_axes, key=lambda axis: len(self.box[axis]))
            if value.follows_turns and _is_curved_in_turns(value):
                axis = value.table_axes[-1]
            raise self._counters[axis].split("a value is not a straight line along it", _straight_runs(value, axis))
        return affine(value.constant, dict(zip(self._counters, value.slopes, strict=False)))


def _is_curved_in_turns(value: Value) -> bool:
    """Say whether the innermost loop must be written out, however the axes outside it are cut."""
    assert value.table is not None
    return bool((np.diff(value.table, n=2, axis=-1) != 0).any())


def _straight_runs(value: Value, axis: int) -> list[int]:
    """Return cuts that keep the long straight parts of a table whole, or none if it has no such part."""
    assert value.table is not None
    size = value.shape[axis]
    if size <= _SHORTEST_STRAIGHT_RUN or value.table.size > size:
        return []
    bends = np.flatnonzero(np.diff(value.table.ravel(), n=2) != 0) + 2
    cuts: list[int] = []
    start = 0
    for stop in [*bends.tolist(), size]:
        cuts += [stop] if stop - start >= _SHORTEST_STRAIGHT_RUN else range(start + 1, stop + 1)
        start = stop
    return cuts[:-1] if len(cuts) < size else []
