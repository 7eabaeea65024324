"""The classical values in a circuit: numbers, numbers that vary over the sweep, and bits that a measurement decides."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation

from qhil.compile.circuits.bits import CONDITIONS, Bit, both, differ, either, negated, selected
from qhil.compile.circuits.ir import constant_of, refusal
from qhil.model.quantities.values import ZERO, Exact, Value, pointwise
from qhil.model.steps import comparisons

Number = float | Value

_MOST_COMPARISONS = 1_024


def exact(number: Number) -> Value:
    return number if isinstance(number, Value) else Value(Fraction(number))


def plain(value: Value) -> Number:
    return float(value.constant) if value.is_constant else value


def calculate(function: Callable[..., Any], *operands: Number) -> Number:
    """Apply a function of floats at every sweep point. An even sweep stays even wherever the function allows.

    Raises `ArithmeticError` or `ValueError` where it has no finite result.
    """
    swept = [isinstance(operand, Value) for operand in operands]
    if not any(swept):
        result: float = function(*operands)
        if not math.isfinite(result):
            raise ArithmeticError("the result is not finite")
        return result
    values = [exact(operand) for operand in operands]
    if function in (operator.add, operator.sub, operator.mul, operator.neg):
        return plain(function(*values))
    if function is operator.truediv and not swept[1]:
        return values[0] * (1 / Fraction(values[1].constant))
    return plain(pointwise(lambda *numbers: Fraction(function(*map(float, numbers))), *values))


@dataclass(frozen=True)
class ByPoint:
    """Both measurements and the sweep decide this bit: at each point it is the case that `index` picks."""

    index: Value
    cases: tuple[Bit, ...]

    def halves(self) -> tuple[Value, AnyBit, AnyBit]:
        """Return where the bit is one of its later cases, what it is there, and what it is elsewhere."""
        middle = len(self.cases) // 2
        later = pointwise(lambda case: max(case - middle, 0), self.index)
        earlier = pointwise(lambda case: min(case, middle - 1), self.index)
        is_later = pointwise(lambda case: int(case >= middle), self.index)
        return is_later, _by_point(later, self.cases[middle:]), _by_point(earlier, self.cases[:middle])


MEASURED = (*CONDITIONS, ByPoint)
AnyBit = Bit | Value | ByPoint
"""A `Value` is 0 or 1 at each point of the sweep."""


def _by_point(index: Value, cases: tuple[Bit, ...]) -> AnyBit:
    if len(cases) == 1:
        return cases[0]
    if all(isinstance(case, bool) for case in cases):
        return pointwise(lambda case: int(cases[int(case)] is True), index)
    return ByPoint(index, cases)


def combined(op: Operation, logic: Callable[..., Bit], *operands: AnyBit) -> AnyBit:
    """Apply the logic at every point of the sweep."""
    if not any(isinstance(operand, Value | ByPoint) for operand in operands):
        return _within_limit(op, logic(*operands))
    parts = list(map(_as_cases, operands))
    cases: dict[Bit, int] = {}

    @cache
    def case_of(*picked: Exact) -> int:
        bit = logic(*(part.cases[int(case)] for part, case in zip(parts, picked, strict=True)))
        return cases.setdefault(_within_limit(op, bit), len(cases))

    index = pointwise(case_of, *(part.index for part in parts))
    return _by_point(index, tuple(cases))


def _as_cases(bit: AnyBit) -> ByPoint:
    if isinstance(bit, Value):
        return ByPoint(bit, (False, True))
    return bit if isinstance(bit, ByPoint) else ByPoint(ZERO, (bit,))


def _within_limit(op: Operation, bit: Bit) -> Bit:
    if not isinstance(bit, bool) and next(islice(comparisons(bit), _MOST_COMPARISONS, None), None):
        cause = f"written out, this condition reads more than {_MOST_COMPARISONS:,} bits"
        raise refusal(op, cause, "Split it into one `if` after another.")
    return bit


_LOGIC: Mapping[str, Callable[..., Bit]] = {
    "arith.andi": both,
    "arith.ori": either,
    "arith.xori": differ,
    "arith.select": selected,
}
_ARITHMETIC: Mapping[str, Callable[..., Any]] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "arith.remf": math.fmod,
    "arith.negf": operator.neg,
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.index_cast": int,
    "arith.sitofp": float,
    "arith.select": lambda condition, then, otherwise: then if condition else otherwise,
}
_RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _logic_of(op: Operation) -> Callable[..., Bit] | None:
    if isinstance(op, arith.CmpiOp) and op.lhs.type == i1:
        relations = {"ne": differ, "eq": lambda first, second: negated(differ(first, second))}
        return relations.get(arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data])
    return _LOGIC.get(op.name) if op.results[0].type == i1 else None


def _function_of(op: Operation) -> Callable[..., Any] | None:
    if isinstance(op, arith.CmpfOp):
        return _RELATIONS.get(arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data][1:])
    if isinstance(op, arith.CmpiOp):
        return _RELATIONS.get(arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data].removeprefix("s"))
    return _ARITHMETIC.get(op.name)


def can_evaluate(op: Operation) -> bool:
    return isinstance(op, arith.ConstantOp) or (_logic_of(op) or _function_of(op)) is not None


def evaluate(op: Operation, operands: Sequence[Any]) -> Number | AnyBit:
    """Return the result of an `arith` op."""
    if not operands and (number := constant_of(op.results[0])) is not None and math.isfinite(number):
        return number
    if (logic := _logic_of(op)) is not None:
        return combined(op, logic, *operands)
    function = _function_of(op)
    if function is None or any(isinstance(operand, MEASURED) for operand in operands):
        remedy = "Use finite numbers and plain arithmetic; combine measured bits with andi, ori and xori."
        raise refusal(op, f"this '{op.name}' is not supported in a circuit", remedy)
    try:
        result = calculate(function, *operands)
    except (ArithmeticError, ValueError) as error:
        raise refusal(op, f"'{op.name}' has no result: {error}", "Check its operands.") from None
    return bool(result) if op.results[0].type == i1 and not isinstance(result, Value) else result
