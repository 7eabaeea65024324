"""Exact numbers that vary over a sweep.

A `Value` stays a straight line in the axes' indices for as long as it can, so that an even sweep costs the same at any
size and can become a real-time loop. Whatever is not linear is held as a table over the axes that it depends on.

Inside a `repeat` with an `index`, a value has one more axis, which counts the turns. Such axes follow the sweep's, from
the outermost `repeat` inwards. Values from outside a `repeat` lack its axis, and combine freely with those inside.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import chain, repeat
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from qhil.model.limits import MAX_TABLE_POINTS
from qhil.support.errors import InputError

Exact = int | Fraction
Box = tuple[range, ...]
"""A box is a block of sweep points: one range of indices for each axis.

Its points are ordered with the last axis fastest.
"""

Indices = tuple[NDArray[np.int64], ...]
"""These are some sweep points, as one array of indices for each axis."""

_HASHED_POINTS = 64


class TurnCount(int):
    """This is the size of an axis that counts the turns of a loop."""


def round_half_up(number: Exact) -> int:
    """This is the one rounding rule: ties go up, so that adding a whole number never changes the fraction's fate."""
    return (2 * number.numerator + number.denominator) // (2 * number.denominator)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(len(indices) for indices in box)


def box_points(box: Box) -> int:
    return math.prod(box_shape(box))


class _WithCaches:
    """This gives `cached_property` a place in a class whose fields are slots."""


# Its fields are `Final`. A frozen class is slower to make, and a long shot makes millions.
@dataclass(eq=False, slots=True)
class Value(_WithCaches):
    """A value is `constant + sum(slopes[axis] * index[axis]) + table[index]`, exactly.

    A constant has an empty `shape`. Otherwise `shape` is the sweep's, followed by a `TurnCount` for each loop up to the
    innermost that the value follows. `slopes` has one entry for each axis, and `table` holds `Exact` numbers, with
    length 1 along the axes that it does not depend on.
    """

    constant: Final[Exact] = 0
    shape: Final[tuple[int, ...]] = ()
    slopes: Final[tuple[Exact, ...]] = ()
    table: Final[NDArray[Any] | None] = None

    @staticmethod
    def index(axis: int, shape: tuple[int, ...]) -> Value:
        """Return the index along one axis."""
        return _tidy(0, shape, tuple(int(other == axis) for other in range(len(shape))), None)

    @staticmethod
    def listed(numbers: Sequence[Exact], axis: int, shape: tuple[int, ...]) -> Value:
        """Return a value with one number for each index along an axis."""
        table = np.array(numbers, dtype=object).reshape([-1 if other == axis else 1 for other in range(len(shape))])
        return _tidy(0, shape, (0,) * len(shape), table)

    @property
    def is_constant(self) -> bool:
        return not self.shape

    @property
    def follows_turns(self) -> bool:
        return bool(self.shape) and type(self.shape[-1]) is TurnCount

    @property
    def table_axes(self) -> tuple[int, ...]:
        """These are the axes along which this is not a straight line."""
        return () if self.table is None else tuple(axis for axis, size in enumerate(self.table.shape) if size > 1)

    @property
    def axes(self) -> tuple[int, ...]:
        """This has every axis that the value depends on."""
        return tuple(axis for axis, slope in enumerate(self.slopes) if slope or axis in self.table_axes)

    def at(self, point: Sequence[int]) -> Exact:
        """A loop that the point gives no turn for is in its first."""
        number = self.constant
        for slope, index in zip(self.slopes, point, strict=False):
            if index:
                number += slope * index
        if self.table is not None:
            indices = zip(chain(point, repeat(0)), self.table.shape, strict=False)
            number += self.table[tuple(index if size > 1 else 0 for index, size in indices)]
        return number

    def grid(self) -> NDArray[Any]:
        """Return the exact number at every point, with length 1 along the axes that this does not depend on."""
        _check_table_size([self.shape[axis] for axis in self.axes])
        numbers = np.full((1,) * len(self.shape), self.constant, dtype=object)
        for axis, slope in enumerate(self.slopes):
            if slope:
                ramp = np.arange(self.shape[axis]).astype(object) * slope
                numbers = numbers + ramp.reshape([-1 if other == axis else 1 for other in range(len(self.shape))])
        return numbers if self.table is None else numbers + self.table

    def sample(self, indices: Indices, dtype: type[np.int64] | type[np.float64]) -> Any:
        """Return the numbers at some points: an array, or a scalar for a constant.

        `np.int64` suits whole values only.
        """
        numbers: Any = dtype(self.constant)
        for slope, index in zip(self.slopes, indices, strict=False):
            if slope:
                numbers = numbers + dtype(slope) * index
        if self.table is not None:
            chosen = tuple(i if size > 1 else 0 for i, size in zip(indices, self.table.shape, strict=False))
            numbers = numbers + (
                self._table_floats[chosen] if dtype is np.float64 else self.table[chosen].astype(dtype)
            )
        return numbers

    def within(self, box: Box) -> Value:
        """Return this value on a block of points, indexed from the block's corner.

        A range of one index fixes that axis. A box may go on to choose turns; where it does not, all are kept.
        """
        if self.is_constant:
            return self
        box, shape = box[: len(self.shape)], box_shape(box[: len(self.shape)])
        if self.follows_turns:
            box += tuple(map(range, self.shape[len(box) :]))
            shape = tuple(type(size)(len(part)) for size, part in zip(self.shape, box, strict=True))
        corner = zip(self.slopes, box, strict=True)
        constant = sum((slope * part.start for slope, part in corner if part.start), self.constant)
        table = self.table
        if table is not None:
            sizes = zip(box, table.shape, strict=True)
            table = table[tuple(slice(part.start, part.stop) if size > 1 else slice(None) for part, size in sizes)]
        return _tidy(constant, shape, self.slopes, table)

    def in_turns(self, axis: int, turns: range) -> Value:
        """Return this value in some turns of a loop, which are then counted from 0."""
        if axis >= len(self.shape):
            return self
        table, slope = self.table, self.slopes[axis]
        if table is not None and table.shape[axis] > 1:
            table = table[(*[slice(None)] * axis, slice(turns.start, turns.stop, turns.step))]
        shape = (*self.shape[:axis], TurnCount(len(turns)), *self.shape[axis + 1 :])
        slopes = (*self.slopes[:axis], slope * turns.step, *self.slopes[axis + 1 :])
        return _tidy(self.constant + slope * turns.start, shape, slopes, table)

    def in_turn(self, axis: int, turn: int) -> Value:
        return self.in_turns(axis, range(turn, turn + 1))

    def total(self, axis: int, turns: int) -> Value:
        """Return the sum over the first `turns` turns of a loop."""
        if not turns or axis >= len(self.shape):
            return self * turns
        if self.table is None or axis not in self.table_axes:
            return self.in_turn(axis, 0) * turns + self.slopes[axis] * (turns * (turns - 1) // 2)
        table = self.table.take(range(turns), axis).sum(axis, keepdims=True)
        slopes = tuple(slope * turns for slope in self.slopes)
        return Value(self.constant * turns, self.shape, slopes, table).in_turn(axis, 0)

    def least(self, axis: int) -> Value:
        """Return the least over the turns of a loop."""
        if axis >= len(self.shape):
            return self
        if self.table is None or axis not in self.table_axes:
            return self.in_turn(axis, self.shape[axis] - 1 if self.slopes[axis] < 0 else 0)
        return Value(self.constant, self.shape, self.slopes, self.table.min(axis, keepdims=True)).in_turn(axis, 0)

    def most(self, axis: int) -> Value:
        return -(-self).least(axis)

    def padded(self, shape: tuple[int, ...]) -> Value:
        """Return this value with the further axes of a longer shape, as arrays need in order to meet."""
        if (more := len(shape) - len(self.shape)) <= 0:
            return self
        table = None if self.table is None else self.table.reshape(self.table.shape + (1,) * more)
        return Value(self.constant, shape, self.slopes + (0,) * more, table)

    @cached_property
    def _table_floats(self) -> NDArray[np.float64]:
        assert self.table is not None
        return self.table.astype(np.float64)

    def lowest_point(self) -> tuple[int, ...]:
        """Return a point at which this is least, which is empty for a constant."""
        point = [size - 1 if slope < 0 else 0 for size, slope in zip(self.shape, self.slopes, strict=True)]
        if self.table is not None:
            for axis, index in enumerate(np.unravel_index(np.argmin(self.table), self.table.shape)):
                point[axis] += int(index)
        return tuple(point)

    @property
    def minimum(self) -> Exact:
        if self.table is not None:
            return self.at(self.lowest_point())
        number = self.constant
        for slope, size in zip(self.slopes, self.shape, strict=True) if self.shape else ():
            if slope.numerator < 0:
                number += slope * (size - 1)
        return number

    @property
    def maximum(self) -> Exact:
        if self.table is not None:
            return -(-self).minimum
        number = self.constant
        for slope, size in zip(self.slopes, self.shape, strict=True) if self.shape else ():
            if slope.numerator > 0:
                number += slope * (size - 1)
        return number

    @cached_property
    def magnitude(self) -> Exact:
        """This is the farthest that it comes from 0."""
        return max(self.maximum, -self.minimum)

    @property
    def mean(self) -> Exact:
        if not self.shape:
            return self.constant
        ramps = sum(Fraction(slope * (size - 1), 2) for slope, size in zip(self.slopes, self.shape, strict=True))
        return self.constant + ramps + (0 if self.table is None else Fraction(self.table.sum(), self.table.size))

    @property
    def is_whole(self) -> bool:
        if not self.shape:
            return self.constant.denominator == 1
        numbers = [self.constant, *self.slopes, *(() if self.table is None else self.table.flat)]
        return all(number.denominator == 1 for number in numbers)

    def rounded(self) -> Value:
        if self.table is None and all(slope.denominator == 1 for slope in self.slopes):
            return Value(round_half_up(self.constant), self.shape, tuple(int(slope) for slope in self.slopes))
        return pointwise(round_half_up, self)

    def __add__(self, other: Value | Exact) -> Value:
        if not isinstance(other, Value):
            return Value(self.constant + other, self.shape, self.slopes, self.table) if other else self
        if not other.shape:
            number = other.constant
            return Value(self.constant + number, self.shape, self.slopes, self.table) if number else self
        if self.is_constant:
            return other + self.constant
        if len(self.shape) != len(other.shape):
            return self.padded(other.shape) + other.padded(self.shape)
        tables = [table for table in (self.table, other.table) if table is not None]
        _check_table_size(np.broadcast_shapes(*(table.shape for table in tables)))
        slopes = tuple(map(operator.add, self.slopes, other.slopes))
        return _tidy(self.constant + other.constant, self.shape, slopes, sum(tables[1:], tables[0]) if tables else None)

    def __mul__(self, other: Value | Exact) -> Value:
        if isinstance(other, Value):
            if other.is_constant:
                return self * other.constant
            return other * self.constant if self.is_constant else pointwise(operator.mul, self, other)
        if other == 1:
            return self
        if self.is_constant or other == 0:
            return Value(self.constant * other)
        table = None if self.table is None else self.table * other
        return Value(self.constant * other, self.shape, tuple(slope * other for slope in self.slopes), table)

    def __neg__(self) -> Value:
        return self * -1

    def __sub__(self, other: Value | Exact) -> Value:
        if isinstance(other, Value):
            if other.shape:
                return self + -other
            other = other.constant
        return Value(self.constant - other, self.shape, self.slopes, self.table) if other else self

    @cached_property
    def _key(self) -> tuple[object, ...]:
        table = None if self.table is None else (self.table.shape, tuple(self.table.flat))
        return self.constant, self.shape, self.slopes, table

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Value):
            return False
        if self is other:
            return True
        return self._key == other._key if self.shape or other.shape else self.constant == other.constant

    def __hash__(self) -> int:
        # A Fraction's own hash takes a modular inverse, so a table's is of a few of its numbers.
        if self.table is not None:
            return hash((self.constant, self.slopes, *self.table.flat[:: self.table.size // _HASHED_POINTS + 1]))
        return hash(self._key if self.shape else self.constant.as_integer_ratio())


ZERO = Value(0)


def pointwise(function: Callable[..., Exact], *values: Value) -> Value:
    """Apply any exact function at every point."""
    shape = max((value.shape for value in values), key=len)
    if not shape:
        return Value(function(*(value.constant for value in values)))
    _check_table_size([shape[axis] for axis in {axis for value in values for axis in value.axes}])
    table = np.frompyfunc(function, len(values), 1)(*grids_of(*values))
    return _tidy(0, shape, (0,) * len(shape), table)


def grids_of(*values: Value) -> list[NDArray[Any]]:
    """Return each value's `grid`, in shapes that broadcast together."""
    shape = max((value.shape for value in values), key=len, default=())
    return [(value.padded(shape) if value.shape else value).grid() for value in values]


def larger(first: Value, second: Value) -> Value:
    """Return the larger of two at every point."""
    difference = first - second
    if difference.minimum >= 0:
        return first
    return second if difference.maximum <= 0 else pointwise(max, first, second)


def _check_table_size(sizes: Sequence[int]) -> None:
    if math.prod(sizes) > MAX_TABLE_POINTS:
        raise InputError(
            f"a value that is not linear in the axes needs a table of {math.prod(sizes):,} points; "
            f"the limit is {MAX_TABLE_POINTS:,}",
            "Use fewer points or turns, or even values with whole-nanosecond steps.",
        )


def _even_step(table: NDArray[Any], axis: int) -> Exact | None:
    """Return the one difference between neighbours along an axis, if there is only one. It stops at the first other."""
    along = np.moveaxis(table, axis, -1)
    steps = map(operator.sub, along[..., 1:].flat, along[..., :-1].flat)
    first: Exact = next(steps)
    return first if all(step == first for step in steps) else None


def _tidy(constant: Exact, shape: tuple[int, ...], slopes: tuple[Exact, ...], table: NDArray[Any] | None) -> Value:
    """Return the one form: linear parts in the slopes, a table that starts at 0, and no slope along a table's axis."""
    linear = [slope if size > 1 else 0 for slope, size in zip(slopes, shape, strict=True)]
    if table is not None:
        for axis, size in enumerate(table.shape):
            if size == 1:
                continue
            if (slope := _even_step(table, axis)) is not None:
                linear[axis] += slope
                table = table.take([0], axis=axis)
            elif linear[axis]:
                ramp = np.arange(size).astype(object) * linear[axis]
                table = table + ramp.reshape([-1 if other == axis else 1 for other in range(len(shape))])
                linear[axis] = 0
        constant += table.flat[0]
        table = None if table.size == 1 else table - table.flat[0] if table.flat[0] else table
    if table is None and not any(linear):
        return Value(constant)
    while type(shape[-1]) is TurnCount and not linear[-1] and (table is None or table.shape[-1] == 1):
        shape, linear, table = shape[:-1], linear[:-1], None if table is None else table[..., 0]
    return Value(constant, shape, tuple(linear), table)
