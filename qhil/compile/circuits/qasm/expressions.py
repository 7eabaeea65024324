"""Works out OpenQASM's expressions over constants, loop variables and inputs. Errors carry no location yet."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from qhil.compile.circuits.classical import Number, calculate, exact
from qhil.compile.circuits.qasm import tree
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, suggest


class Amount(NamedTuple):
    """An amount is a number, times seconds to the power `time`."""

    number: Number
    time: int = 0
    typed_whole: bool = False
    """Its type is an integer's, which a number that follows the sweep does not show."""

    @property
    def is_integer(self) -> bool:
        return self.typed_whole or isinstance(self.number, int)


class Array(NamedTuple):
    items: tuple[Amount, ...]


Known = Amount | Array

CONSTANTS: Mapping[str, Amount] = {
    **dict.fromkeys(("pi", "\N{GREEK SMALL LETTER PI}"), Amount(math.pi)),
    **dict.fromkeys(("tau", "\N{GREEK SMALL LETTER TAU}"), Amount(math.tau)),
    **dict.fromkeys(("euler", "\N{EULER CONSTANT}"), Amount(math.e)),
    "true": Amount(1),
    "false": Amount(0),
}


def _power(base: float, exponent: float) -> float:
    result = math.pow(base, exponent)  # This overflows at once where an exact power would take for ever.
    return int(base**exponent) if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0 else result


def _unsigned(number: float, width: int = 0) -> int:
    if number < 0:
        raise ValueError(f"{number:g} is negative")
    return int(number)


def _quotient(dividend: int, divisor: int, truncate: bool) -> int:
    if dividend % divisor and not truncate:
        raise InputError(
            f"{dividend}/{divisor} divides two integers, which OpenQASM 3 rounds and OpenQASM 2 does not",
            "Multiply the first by 1.0, or put `pi` first. To round, write `int(...)` around it.",
        )
    return int(dividend / divisor)


_ON_INTEGERS = ("&", "|", "^", "<<", ">>")
_TOO_LARGE = 1e300
_TO_INTEGER = ("int", "uint")
_COMPARISONS: Mapping[str, Callable[..., Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SAME_UNIT: Mapping[str, Callable[..., Any]] = {"+": operator.add, "-": operator.sub, "neg": operator.neg}
_BARE: Mapping[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "exp", "sqrt", "floor")},
    **dict.fromkeys(("ln", "log"), lambda number: math.log(number)),
    **dict.fromkeys(("**", "pow"), _power),
    **dict.fromkeys(("%", "mod"), lambda a, b: -(-a % abs(b)) if a < 0 else a % abs(b)),
    # Qiskit writes `asin` and `abs`, which neither version has.
    **{prefix + name: getattr(math, f"a{name}") for prefix in ("arc", "a") for name in ("sin", "cos", "tan")},
    "abs": abs,
    "ceiling": math.ceil,
    "int": lambda number, width=0: int(number),
    "uint": _unsigned,
    **dict.fromkeys(("float", "angle"), lambda number, width=0: float(number)),
    "bool": bool,
    "!": operator.not_,
    "&&": lambda first, second: bool(first and second),
    "||": lambda first, second: bool(first or second),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda number, places: number * _power(2, places),
    ">>": operator.rshift,
}


@dataclass(frozen=True)
class QasmNames:
    names: Mapping[str, Known]
    version: int

    def number(self, expression: tree.Expression, time: int = 0) -> Number:
        if type(expression) is float and abs(expression) < _TOO_LARGE and not time:
            return expression
        return _in_unit(self.amount(expression, False), time)

    def whole(self, expression: tree.Expression) -> int | Value:
        number = _in_unit(self.amount(expression, True), 0)
        if not (number.is_whole if isinstance(number, Value) else number == int(number)):
            shown = "a swept input" if isinstance(number, Value) else number
            raise InputError(f"{shown} is not a whole number", "Round it with `floor`.")
        return number if isinstance(number, Value) else int(number)

    def fixed(self, expression: tree.Expression) -> int:
        number = self.whole(expression)
        if isinstance(number, Value):
            raise InputError("a swept input cannot be used here", "Sweep only angles, delays and the length of a loop.")
        return number

    def step(self, span: tree.Span) -> int:
        step = 1 if span.step is None else self.fixed(span.step)
        if step == 0:
            raise InputError("the step of this range is 0", "Write it as `[first:step:last]`.")
        return step

    def typed(self, kind: str, width: tree.Expression | None, value: tree.Expression) -> Amount:
        """Return the value of a declaration."""
        if kind in ("duration", "float", "angle"):
            time = int(kind == "duration")
            return Amount(calculate(operator.mul, self.number(value, time), 1.0), time)
        return self.fitted(kind, width, self.whole(value))

    def fitted(self, kind: str, width: tree.Expression | None, number: Number) -> Amount:
        """Return a whole number as an `int`, a `uint` or a `bool`."""
        bits = 1 if kind == "bool" else 64 if width is None else min(max(self.fixed(width), 1), 64)
        lowest = -(2 ** (bits - 1)) if kind == "int" else 0
        if not lowest <= exact(number).minimum <= exact(number).maximum < lowest + 2**bits:
            raise InputError(f"this value does not fit its `{kind}` of {bits} bits", "Use a wider type.")
        return Amount(number, typed_whole=True)

    def amount(self, expression: tree.Expression, truncate: bool) -> Amount:
        match expression:
            case int() | float():
                if not abs(expression) < _TOO_LARGE:
                    raise InputError("a number is too large", "Check it.")
                return Amount(expression)
            case tree.Reference(name, subscript):
                if name not in self.names:
                    raise InputError(
                        f"'{name}' is not a constant, an input or a loop variable", suggest(name, self.names)
                    )
                known = self.names[name]
                return known if subscript is None and isinstance(known, Amount) else self._item(name, known, subscript)
            case tree.Seconds(seconds):
                return Amount(self.number(seconds), 1)
            case tree.BitString(digits):
                return Amount(int(digits, 2))
        truncate |= expression.function in _TO_INTEGER
        operands = [self.amount(operand, truncate) for operand in expression.operands]
        try:
            return self._apply(expression.function, operands, truncate)
        except (ArithmeticError, ValueError, TypeError) as error:
            raise InputError(f"'{expression.function}' has no result here: {error}", "Check its operands.") from None

    def _item(self, name: str, array: Known, subscript: tree.Expression | tree.Span | tree.Listed | None) -> Amount:
        if not isinstance(array, Array):
            raise InputError(f"an index on '{name}' is not supported", f"Write `({name} >> index) & 1`.")
        if subscript is None or isinstance(subscript, tree.Span | tree.Listed):
            raise InputError(f"the array '{name}' needs one index here", f"Write `{name}[0]`.")
        index, items = self.whole(subscript), array.items
        if not -len(items) <= exact(index).minimum <= exact(index).maximum < len(items):
            raise InputError(f"the index is outside the {len(items)} items of '{name}'", "Mend the index.")
        if isinstance(index, int):
            return items[index]
        numbers = [item.number for item in items]
        if any(isinstance(number, Value) for number in numbers):
            raise InputError(f"both the index and an item of '{name}' follow the sweep", "Keep the items constant.")
        return items[0]._replace(number=calculate(lambda place: numbers[int(place)], index))

    def _apply(self, name: str, operands: list[Amount], truncate: bool) -> Amount:
        numbers, whole = [operand.number for operand in operands], all(operand.is_integer for operand in operands)
        if name == "*":
            return Amount(calculate(operator.mul, *numbers), operands[0].time + operands[1].time, whole)
        if name == "/":
            if whole and self.version == 3:
                return _by_type(partial(_quotient, truncate=truncate), operands)
            return Amount(calculate(operator.truediv, *numbers), operands[0].time - operands[1].time)
        if name in _SAME_UNIT or name in _COMPARISONS:
            if operands[0].time != operands[-1].time:
                raise InputError(f"'{name}' is given a time and a bare number", "Give both a unit, such as `ns`.")
            if name in _COMPARISONS:
                return _by_type(_COMPARISONS[name], operands)
            return Amount(calculate(_SAME_UNIT[name], *numbers), operands[0].time, whole)
        if name not in _BARE:
            raise InputError(f"'{name}' is not supported in an expression", suggest(name, filter(str.isalpha, _BARE)))
        if name in _ON_INTEGERS and not whole:
            remedy = "In OpenQASM 3 a power is `**`." if name == "^" else "Write `int(...)` around the other."
            raise InputError(f"'{name}' takes two integers", remedy)
        for operand in operands:
            _in_unit(operand, 0)
        return _by_type(_BARE[name], operands)


def _by_type(function: Callable[..., Any], operands: Sequence[Amount]) -> Amount:
    """An integer stays one at each point of the sweep, so that sweeping an input changes no operator's meaning."""
    kinds: set[bool] = set()

    def at_point(*numbers: float) -> Any:
        result = function(*(int(n) if operand.is_integer else n for n, operand in zip(numbers, operands, strict=True)))
        kinds.add(isinstance(result, int))
        return result

    number = calculate(at_point, *(operand.number for operand in operands))
    return Amount(number, typed_whole=all(kinds))


def _in_unit(amount: Amount, time: int) -> Number:
    if amount.time != time:
        wanted = "a time, such as `100ns`" if time else "a bare number, with no unit of time"
        raise InputError(f"this needs {wanted}", "Check the units.")
    return amount.number
