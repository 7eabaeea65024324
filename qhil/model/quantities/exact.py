"""Exact arithmetic on quantities: numbers with a dimension that may vary over the sweep."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from qhil.model.limits import MAX_NUMBER_BITS
from qhil.model.quantities.dimensions import dimension_of
from qhil.model.quantities.numeric import OPERATIONS
from qhil.model.quantities.units import NUMBER, PI, Dimension
from qhil.model.quantities.values import Exact, Value, larger, pointwise
from qhil.support.errors import InputError

_LARGEST = 10**300

_POINTWISE: dict[str, Callable[..., Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": lambda left, right: bool(left and right),
    "or": lambda left, right: bool(left or right),
    "not": operator.not_,
    "%": operator.mod,
    "abs": abs,
    "floor": math.floor,
}


class Quantity(NamedTuple):
    value: Value
    dimension: Dimension
    typed: bool = False
    """This is true where it was written out as a number, rather than computed."""
    axes: frozenset[str] = frozenset()
    """These are the axes that its expression mentions."""


def apply(name: str, operands: Sequence[Quantity]) -> Quantity:
    values = [operand.value for operand in operands]
    constants = [value.constant if value.is_constant else None for value in values]
    dimension = dimension_of(name, [operand.dimension for operand in operands], constants)
    if name in ("sin", "cos") and operands[0].dimension == NUMBER:
        values = [values[0] * (1 / (2 * PI))]
    try:
        value = _compute(name, values)
    except ZeroDivisionError:
        raise InputError("this divides by zero", "Keep the divisor from 0 at every point of the sweep.") from None
    _check_size(value.constant, *value.slopes, *(() if value.table is None else value.table.flat))
    return Quantity(value, dimension, axes=frozenset().union(*(operand.axes for operand in operands)))


def _compute(name: str, values: list[Value]) -> Value:
    match name, values:
        case "+", [left, right]:
            return left + right
        case "-", [left, right]:
            return left - right
        case "*", [left, right]:
            return left * right
        case "/", [left, right]:
            return left * pointwise(lambda number: 1 / Fraction(number), right)
        case "neg", [value]:
            return -value
        case "round", [value]:
            return value.rounded()
        case "**", _:
            return pointwise(_power, *values)
        case "mean", [value]:
            return Value(value.mean)
        case "max", [first, *others]:
            return (
                larger(first, _compute(name, others) if others[1:] else others[0]) if others else Value(first.maximum)
            )
        case "min", _:
            return -_compute("max", [-value for value in values])
    if name in _POINTWISE:
        return pointwise(lambda *numbers: 0 + _POINTWISE[name](*numbers), *values)
    return pointwise(lambda *numbers: _in_floats(name, numbers), *values)


def _power(base: Exact, exponent: Exact) -> Exact:
    if exponent.denominator != 1:
        return _in_floats("**", (base, exponent))
    if (_bits(base) - 1) * abs(int(exponent)) > MAX_NUMBER_BITS:
        raise _too_large()
    return Fraction(base) ** int(exponent)


def _in_floats(name: str, numbers: Sequence[Exact]) -> Exact:
    with np.errstate(all="ignore"):
        result = float(OPERATIONS[name](*(np.float64(number) for number in numbers)))
    if not math.isfinite(result):
        shown = ", ".join(f"{float(number):g}" for number in numbers)
        raise InputError(f"'{name}' of {shown} is not a finite number", "Check its range at every point of the sweep.")
    return nearest_decimal(result)


def nearest_decimal(number: float) -> Fraction:
    """Return a float without the noise of its last bits, so that `sqrt(0.01)` is exactly 0.1."""
    return Fraction(Decimal(f"{number:.15g}"))


def _bits(number: Exact) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def _check_size(*numbers: Exact) -> None:
    if any(
        _bits(number) > 900 and (_bits(number) > MAX_NUMBER_BITS or abs(int(number)) > _LARGEST) for number in numbers
    ):
        raise _too_large()


def _too_large() -> InputError:
    return InputError(f"a number here is past the limit of 1e300 or {MAX_NUMBER_BITS:,} bits", "Check the exponents.")
