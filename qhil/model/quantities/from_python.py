"""Values as Python writes them: numbers and arrays with a unit, and symbols. Each becomes the text of an expression."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Context, Inexact
from fractions import Fraction
from numbers import Rational, Real
from typing import Any, Generic, NoReturn, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from qhil.model.quantities.exact import nearest_decimal
from qhil.model.quantities.units import TIME, UNITS
from qhil.support.errors import InputError, caller

Kind = TypeVar("Kind")
"""This tells a type checker what a quantity measures."""

Scalar = float | Fraction | np.floating[Any] | np.integer[Any]
Numbers = NDArray[Any] | Sequence[float]
_EXACTLY = Context(prec=40, traps=[Inexact])
_UNIT_OF_POWERS = {
    ("dBm", "+", "dB"): "dBm",
    ("dB", "+", "dBm"): "dBm",
    ("dBm", "-", "dB"): "dBm",
    ("dBm", "-", "dBm"): "dB",
}


class Attenuation:
    """`Quantity[Attenuation]` is the type of `3 * dB`."""


class Power:
    """`Quantity[Power]` is the type of `3 * dBm`."""


def _binary(operator: str, swapped: bool = False) -> Callable[[Any, Operand], Symbol]:
    def apply(left: Any, right: Operand) -> Symbol:
        if not isinstance(right, str | Real | Symbol | Quantity):
            return NotImplemented  # type: ignore[no-any-return]
        texts = [_operand_text(each) for each in (left, right)]
        return Symbol(f" {operator} ".join(texts[::-1] if swapped else texts))

    return apply


def _operand_text(operand: Operand) -> str:
    """No operator beside it may take a part of it, as `/` would of a fraction."""
    return f"({operand})" if isinstance(operand, str | Fraction) or str(operand)[0] == "-" else str(operand)


class Symbol:
    """A symbol names an axis, a param, a result or a calibration entry. Arithmetic on symbols builds an expression."""

    __slots__ = ("_text",)
    __array_ufunc__ = None

    def __init__(self, name: str) -> None:
        self._text = name if re.fullmatch(r"[\w.]+", str(name)) else f"({name})"

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Symbol({self._text!r})"

    def __hash__(self) -> int:
        return hash(self._text)

    def __getattr__(self, name: str) -> Symbol:
        if name.startswith("_") or name == "tolist":  # That is how an array is told.
            raise AttributeError(name)
        return Symbol(f"{self}.{name}")

    def __bool__(self) -> NoReturn:
        remedy = "Join conditions with &, | and ~, and branch with the step `if_`."
        raise InputError(f"Python cannot tell whether {self} is true, as it has no value yet", remedy, caller())

    def __neg__(self) -> Symbol:
        return Symbol(f"-{self}")

    def __abs__(self) -> Symbol:
        return Symbol(f"abs({self})")

    def __invert__(self) -> Symbol:
        return Symbol(f"not {self}")

    __add__, __radd__ = _binary("+"), _binary("+", swapped=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", swapped=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", swapped=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", swapped=True)
    __mod__, __rmod__ = _binary("%"), _binary("%", swapped=True)
    __pow__, __rpow__ = _binary("**"), _binary("**", swapped=True)
    __and__, __or__ = _binary("and"), _binary("or")
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __eq__, __ne__ = _binary("=="), _binary("!=")  # type: ignore[assignment]


def _exact(number: Any) -> Fraction:
    """A float stands for the short decimal that is nearest to it, so `0.03 * us` is exactly 30 ns."""
    if isinstance(number, Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    if not math.isfinite(number):
        raise InputError(f"{number} cannot be a value", "Give a finite number.", caller())
    return nearest_decimal(float(number))


@dataclass(frozen=True, eq=False, repr=False)
class Quantity(Generic[Kind]):
    """A quantity is an exact number of some unit, such as `40 * ns`."""

    number: Fraction
    unit: str
    is_computed: bool = False
    """A computed time is rounded to a nanosecond, whereas one that is written out must be a whole number of them."""

    __array_ufunc__ = None

    def __str__(self) -> str:
        numerator, denominator = self.number.as_integer_ratio()
        size, dimension = UNITS[self.unit]
        is_rounded = self.is_computed and dimension == TIME and (self.number * size * 10**9).denominator != 1
        try:
            if not is_rounded:
                return f"{_EXACTLY.divide(numerator, denominator):f} {self.unit}"
        except Inexact:
            pass
        return f"({numerator} {self.unit} / {denominator})"

    __repr__ = __str__

    def _in(self, unit: str) -> Fraction:
        (size, dimension), (wanted_size, wanted) = UNITS[self.unit], UNITS[unit]
        if dimension != wanted:
            raise InputError(f"{self} cannot be given in {unit}", "Join values that measure the same.", caller())
        return self.number * size / wanted_size

    def _is_like(self, other: object) -> bool:
        return isinstance(other, Quantity) and UNITS[other.unit][1] == UNITS[self.unit][1]

    @overload
    def __mul__(self, other: Scalar) -> Quantity[Kind]: ...
    @overload
    def __mul__(self, other: Numbers) -> Quantities[Kind]: ...
    @overload
    def __mul__(self, other: Quantity[Any] | Symbol) -> Symbol: ...
    def __mul__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray | list | tuple | range):
            array = np.asarray(other)
            if array.dtype.kind not in "iuf" or array.ndim > 1:
                raise InputError(f"only a row of real numbers can be in {self.unit}", "Give one.", caller())
            return Quantities(array * float(self.number), self.unit) if array.ndim else self * array.item()
        if isinstance(other, Real):
            return replace(self, number=self.number * _exact(other))
        return _binary("*")(self, other)

    @overload
    def __rmul__(self, other: Scalar) -> Quantity[Kind]: ...
    @overload
    def __rmul__(self, other: Numbers) -> Quantities[Kind]: ...
    def __rmul__(self, other: Any) -> Any:
        return self * other

    @overload
    def __truediv__(self, other: Scalar) -> Quantity[Kind]: ...
    @overload
    def __truediv__(self, other: Quantity[Kind]) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __truediv__(self, other: Quantity[Any] | Symbol) -> Symbol: ...
    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, Real):
            return Quantity(self.number / _exact(other), self.unit, is_computed=True)
        return float(self.number / other._in(self.unit)) if self._is_like(other) else _binary("/")(self, other)

    def __rtruediv__(self, other: Scalar) -> Symbol:
        return _binary("/", swapped=True)(self, other)

    def __neg__(self) -> Quantity[Kind]:
        return self * -1

    def _joined(self, operator: str, other: Quantity[Any]) -> Quantity[Any]:
        unit = _UNIT_OF_POWERS.get((self.unit, operator, other.unit))
        term = other.number if unit else other._in(self.unit)
        number = self.number + term if operator == "+" else self.number - term
        return Quantity(number, unit or self.unit, self.is_computed or other.is_computed)

    @overload
    def __add__(self, other: Quantity[Kind]) -> Quantity[Kind]: ...
    @overload
    def __add__(self: Quantity[Power], other: Quantity[Attenuation]) -> Quantity[Power]: ...
    def __add__(self, other: Any) -> Any:
        return self._joined("+", other) if isinstance(other, Quantity) else NotImplemented

    @overload
    def __sub__(self: Quantity[Power], other: Quantity[Power]) -> Quantity[Attenuation]: ...
    @overload
    def __sub__(self, other: Quantity[Kind]) -> Quantity[Kind]: ...
    @overload
    def __sub__(self: Quantity[Power], other: Quantity[Attenuation]) -> Quantity[Power]: ...
    def __sub__(self, other: Any) -> Any:
        return self._joined("-", other) if isinstance(other, Quantity) else NotImplemented

    def __eq__(self, other: Any) -> bool:
        return bool(self.number == other._in(self.unit)) if self._is_like(other) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.number * UNITS[self.unit][0])

    def __lt__(self, other: Quantity[Kind]) -> bool:
        return self.number < other._in(self.unit) if isinstance(other, Quantity) else NotImplemented

    def __le__(self, other: Quantity[Kind]) -> bool:
        return self.number <= other._in(self.unit) if isinstance(other, Quantity) else NotImplemented


@dataclass(frozen=True, eq=False)
class Quantities(Generic[Kind]):
    """This is a row of numbers with one unit, such as `np.linspace(0, 2, 51) * us`."""

    numbers: NDArray[np.float64]
    unit: str

    ndim = 1
    __array_ufunc__ = None

    def tolist(self) -> list[Quantity[Kind]]:
        return [Quantity(_exact(number), self.unit, is_computed=True) for number in self.numbers]

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Quantity[Kind]]:
        return iter(self.tolist())

    def __getitem__(self, index: int) -> Quantity[Kind]:
        return Quantity(_exact(self.numbers[index]), self.unit, is_computed=True)

    def __mul__(self, other: Scalar) -> Quantities[Kind]:
        return replace(self, numbers=self.numbers * float(other))

    def __truediv__(self, other: Scalar) -> Quantities[Kind]:
        return replace(self, numbers=self.numbers / float(other))

    def __neg__(self) -> Quantities[Kind]:
        return self * -1

    def __add__(self, other: Quantity[Kind]) -> Quantities[Kind]:
        if not isinstance(other, Quantity):
            return NotImplemented
        return replace(self, numbers=self.numbers + float(other._in(self.unit)))

    def __sub__(self, other: Quantity[Kind]) -> Quantities[Kind]:
        return self + -other

    def __rsub__(self, other: Quantity[Kind]) -> Quantities[Kind]:
        return -self + other

    __rmul__, __radd__ = __mul__, __add__


Operand = Scalar | str | Symbol | Quantity[Any]
