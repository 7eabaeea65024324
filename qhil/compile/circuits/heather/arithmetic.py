"""Heather's classical values, which are all worked out before the program is played."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from qhil.compile.circuits.heather.casts import values_of
from qhil.compile.circuits.heather.layouts import LayoutCache, TypeLayout
from qhil.compile.circuits.heather.memory import Constant, Record, variant_of
from qhil.support.errors import InputError, Location

_NUMBERS = ("unsigned", "signed", "float")


def _quotient(dividend: Any, divisor: Any) -> Any:
    """Integers are divided towards zero."""
    if isinstance(dividend, float):
        return dividend / divisor
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


_CALCULATIONS: Mapping[str, Callable[[Any, Any], Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul")},
    "div": _quotient,
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
ARITHMETIC = (*_CALCULATIONS, *_COMPARISONS)


def calculated(types: LayoutCache, name: str, operands: Sequence[Constant], location: Location) -> Constant:
    first, second = operands
    if first.type != second.type or (first.type.kind not in _NUMBERS and name not in ("eq", "ne")):
        cause = f"'{name}' is given a '{first.type.name}' and a '{second.type.name}'"
        raise InputError(cause, "Give it two numbers of one type. A cast, such as `x * u64`, converts one.", location)
    if name in _COMPARISONS:
        return Constant(types.type_layout("bool"), int(getattr(operator, name)(first.value, second.value)))
    if name == "div" and second.value == 0:
        raise InputError("this divides by zero", "Check its operands.", location)
    return fitted(first.type, _CALCULATIONS[name](first.value, second.value), location)


def converted(value: Constant | Record, target: TypeLayout, location: Location) -> Constant | Record:
    """A float loses its fraction on the way to an integer."""
    if value.type == target:
        return value
    if (
        isinstance(value, Record)
        or value.type.kind not in ("bool", *_NUMBERS)
        or target.kind not in ("bool", *_NUMBERS)
    ):
        cause = f"a '{value.type.name}' cannot be cast to '{target.name}'"
        raise InputError(cause, "Classical casts are between numbers and `bool`.", location)
    number = value.value != 0 if target.kind == "bool" else value.value
    return fitted(target, float(number) if target.kind == "float" else int(number), location)


def fitted(layout: TypeLayout, number: Any, location: Location) -> Constant:
    if layout.kind == "float" and layout.bits == 32:
        with np.errstate(over="ignore"):
            number = float(np.float32(number))
    if not (math.isfinite(number) if layout.kind == "float" else number in values_of(layout)):
        raise InputError(f"{number} overflows '{layout.name}'", "Use a wider type.", location)
    return Constant(layout, number)


def shown(value: Constant | Record) -> str:
    if isinstance(value, Record) and value.type.kind == "enum":
        return shown(value.members[variant_of(value)])
    if isinstance(value, Record):
        return f"{value.type.name}.{{{' '.join(f'{name}={shown(each)}' for name, each in value.members.items())}}}"
    if value.type.kind == "enum":
        return f"{value.type.name}.{variant_of(value)}"
    if value.type.kind == "bool":
        return "true" if value.value else "false"
    return str(np.float32(value.value) if (value.type.kind, value.type.bits) == ("float", 32) else value.value)
