"""Whole nanoseconds that may follow the sweep."""

from __future__ import annotations

import math
from fractions import Fraction

from qhil.compile.circuits.classical import Number
from qhil.model import steps
from qhil.model.limits import MAX_SHOT_NS
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import ZERO, Value, larger, pointwise
from qhil.support.errors import InputError, Location

Time = int | Value
"""Nearly all times are constant, and an `int` is many times faster."""

_TIE_NS = Fraction(1, 1000)
"""Half a nanosecond rounds up, even where a float holds it as a little less."""


def as_value(time: Time) -> Value:
    return time if isinstance(time, Value) else Value(time)


def as_time(value: Value) -> Time:
    return value if value.shape else int(value.constant)


def plus(first: Time, second: Time) -> Time:
    if type(first) is int and type(second) is int:
        return first + second
    return as_time(as_value(first) + second)


def minus(first: Time, second: Time) -> Time:
    return first - second if type(first) is int and type(second) is int else plus(first, -second)


def later(first: Time, second: Time) -> Time:
    if type(first) is int and type(second) is int:
        return first if first > second else second
    return as_time(larger(as_value(first), as_value(second)))


def earlier(first: Time, second: Time) -> Time:
    return -later(-first, -second)


def most(time: Time) -> int:
    return time if isinstance(time, int) else int(time.maximum)


def typical(time: Time) -> float:
    """Times that follow the sweep are put in order by this."""
    return time if isinstance(time, int) else float(time.mean)


def picked(condition: Time, then: Time, otherwise: Time) -> Time:
    """Return `then` at the points at which the condition is above 0, and `otherwise` at the rest."""
    if then == otherwise or most(condition) <= 0:
        return otherwise
    if most(-condition) < 0:
        return then
    values = map(as_value, (condition, then, otherwise))
    return as_time(pointwise(lambda above, first, second: first if above > 0 else second, *values))


def nanoseconds(seconds: Number, location: Location) -> Time:
    least, longest = (seconds.minimum, seconds.maximum) if isinstance(seconds, Value) else (seconds, seconds)
    if not 0 <= least <= longest <= MAX_SHOT_NS / 1e9:
        cause = f"this would last {float(least if least < 0 else longest):g} s"
        raise InputError(cause, f"Keep it from 0 to {format_ns(MAX_SHOT_NS)}.", location)
    if isinstance(seconds, Value):
        return as_time((seconds * 10**9 + _TIE_NS).rounded())
    return math.floor(seconds * 1e9 + 0.501)


def wait(duration: Time, location: Location) -> steps.Steps:
    return () if duration == 0 else (steps.Wait(as_value(duration), location),)


def length_of(block: steps.Steps) -> Value:
    """Return the length of a scheduler's steps, or a bound on it. The last branch of a `Parallel` spans it."""
    total = ZERO
    for step in block:
        if isinstance(step, steps.Wait):
            total += step.duration_ns
        elif isinstance(step, steps.Parallel):
            total += length_of(step.branches[-1])
        elif isinstance(step, steps.Repeat):
            total += length_of(step.body) * step.times
        elif not isinstance(step, steps.ShiftPhase):
            first, second = map(length_of, steps.blocks_of(step))
            total += later(first, second)
    return total
