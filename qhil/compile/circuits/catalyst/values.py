"""What a number in Catalyst's module can be before the run: known, swept, decided by measurements, or unknown."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from qhil.compile.circuits.classical import calculate
from qhil.compile.circuits.ir import location_of, refusal
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location

Array = NDArray[Any]
"""A tensor or a buffer is an array of such numbers."""

_MOST_BRANCHES = 1_024
MOST_ELEMENTS = 100_000


@dataclass(frozen=True, eq=False)
class Unknown:
    """Much of a module only works on the results, so a value that is unknown is refused only where a gate needs it."""

    where: Operation | Location
    cause: str
    remedy: str


@dataclass(frozen=True)
class Decision:
    """A measured bit picks one of two values, in which only earlier bits decide."""

    bit: int
    if_one: Any
    if_zero: Any
    size: int


class _TooManyBranchesError(ArithmeticError):
    pass


def measured(bit: int) -> Decision:
    return Decision(bit, True, False, 1)


def known(value: Any) -> Any:
    if isinstance(value, Unknown):
        where = value.where if isinstance(value.where, Location) else location_of(value.where)
        raise InputError(value.cause, value.remedy, where)
    return value


def fixed(value: Any, op: Operation, what: str) -> Any:
    if isinstance(known(value), Value | Decision):
        cause = f"{what} of this '{op.name}' follows {'the sweep' if isinstance(value, Value) else 'a measurement'}"
        raise refusal(op, cause, "Make it the same in every shot and at every point.")
    return value


def given(values: Sequence[Any], bit: int, is_one: bool) -> list[Any]:
    """`bit` is the latest that decides any of the values."""
    return [
        (each.if_one if is_one else each.if_zero) if isinstance(each, Decision) and each.bit == bit else each
        for each in values
    ]


def latest_bit(values: Sequence[Any]) -> int | None:
    return max((each.bit for each in values if isinstance(each, Decision)), default=None)


def outcomes_of(value: Any) -> Iterator[Any]:
    if isinstance(value, Decision):
        yield from (*outcomes_of(value.if_one), *outcomes_of(value.if_zero))
    else:
        yield value


def _for_each_outcome(function: Callable[..., Any], values: Sequence[Any]) -> Any:
    if (bit := latest_bit(values)) is None:
        return function(*values)
    if_one, if_zero = (_for_each_outcome(function, given(values, bit, is_one)) for is_one in (True, False))
    if if_one == if_zero:
        return if_one
    if (size := 1 + sum(each.size for each in (if_one, if_zero) if isinstance(each, Decision))) > _MOST_BRANCHES:
        raise _TooManyBranchesError
    return Decision(bit, if_one, if_zero, size)


def _guarded(op: Operation, function: Callable[..., Any], values: Sequence[Any]) -> Any:
    for each in values:
        if isinstance(each, Unknown):
            return each
    try:
        return _for_each_outcome(function, values)
    except _TooManyBranchesError:
        cause = f"written out, this condition reads more than {_MOST_BRANCHES:,} bits"
        return Unknown(op, cause, "Split it into one `if` after another.")
    except (ArithmeticError, ValueError, TypeError) as error:
        return Unknown(op, f"'{op.name}' has no result: {error}", "Check its operands.")


def applied(op: Operation, function: Callable[..., Any], kind: type, *values: Any) -> Any:
    """Apply a function of plain numbers, and convert its result to `bool`, `int`, `float` or `complex`."""

    def on_numbers(*numbers: Any) -> Any:
        if not any(isinstance(number, Value) for number in numbers):
            return kind(function(*numbers))
        if not isinstance(result := calculate(function, *numbers), Value):
            return kind(result)
        if kind is bool and not (result.is_whole and 0 <= result.minimum <= result.maximum <= 1):
            result = calculate(operator.truth, result)
        elif kind is int and not result.is_whole:
            result = calculate(math.trunc, result)
        return result if isinstance(result, Value) else kind(result)

    return _guarded(op, on_numbers, values)


def selected(op: Operation, condition: Any, then: Any, otherwise: Any) -> Any:
    if then is otherwise or isinstance(condition, bool | int):
        return then if condition else otherwise

    def pick(holds: Any, first: Any, second: Any) -> Any:
        if not isinstance(holds, Value) or first == second:
            return first if holds else second
        result = calculate(lambda taken, one, other: one if taken else other, holds, first, second)
        return result if isinstance(result, Value) or isinstance(first, Value) else type(first)(result)

    return _guarded(op, pick, (condition, then, otherwise))


def filled(shape: Sequence[int], value: Any) -> Array:
    if math.prod(shape) > MOST_ELEMENTS:
        return np.broadcast_to(np.array(value, object), shape)
    return np.full(shape, value, object)


def unknown_in(array: Any) -> Unknown | None:
    """Return the value that fills a long array, if it is unknown throughout."""
    if not isinstance(array, np.ndarray) or array.size < 256 or not isinstance(first := array.flat[0], Unknown):
        return None
    return first if array.size > MOST_ELEMENTS or all(isinstance(each, Unknown) for each in array.flat) else None


def elementwise(function: Callable[..., Any], *values: Any) -> Any:
    if not any(isinstance(each, np.ndarray) for each in values):
        return function(*values)
    for unknown in filter(None, map(unknown_in, values)):
        return filled(np.broadcast_shapes(*(each.shape for each in values if isinstance(each, np.ndarray))), unknown)
    with np.errstate(all="ignore"):
        return np.asarray(np.frompyfunc(function, len(values), 1)(*values), object)
