"""The ops that work on one number at a time, by their names in `stablehlo`, `chlo`, `arith`, `math` and `complex`."""

from __future__ import annotations

import cmath
import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, ComplexType, ContainerType, IntegerType, i1
from xdsl.ir import Attribute, Operation

from qhil.compile.circuits.catalyst.values import applied, selected
from qhil.compile.circuits.dialects.host import HostOp

_DIALECTS = ("stablehlo", "chlo", "arith", "math", "complex", "index")


def _real_or_complex(name: str) -> Callable[[Any], Any]:
    return lambda number: getattr(cmath if isinstance(number, complex) else math, name)(number)


def _on_integers(function: Callable[..., int]) -> Callable[..., int]:
    """A swept number comes as a float."""
    return lambda *numbers: function(*map(int, numbers))


def _quotient(first: int, second: int) -> int:
    return abs(first) // abs(second) * (1 if (first < 0) == (second < 0) else -1)


_ELEMENTARY = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "log", "log10", "sqrt")
_DEFINITIONS: Mapping[str, Callable[..., Any]] = {
    "add addf addi": operator.add,
    "subtract sub subf subi": operator.sub,
    "multiply mul mulf muli": operator.mul,
    "divide div divf": operator.truediv,
    "negate neg negf": operator.neg,
    "divsi divui divs": _on_integers(_quotient),
    "floordivsi": operator.floordiv,
    "ceildivsi ceildivs": lambda first, second: -(-first // second),
    "remainder remf remsi remui": math.fmod,
    "power pow powf fpowi ipowi": operator.pow,
    "square": lambda number: number * number,
    "rsqrt": lambda number: number**-0.5,
    "abs absf absi": abs,
    "sign": lambda number: number and number / abs(number),
    "copysign": math.copysign,
    "maximum maximumf maxnumf maxsi": max,
    "minimum minimumf minnumf minsi": min,
    "clamp": lambda least, number, most: min(max(number, least), most),
    "floor": math.floor,
    "ceil": math.ceil,
    "round_nearest_even roundeven": round,
    "round_nearest_afz round": lambda number: math.copysign(math.floor(abs(number) + 0.5), number),
    "and andi": _on_integers(operator.and_),
    "or ori": _on_integers(operator.or_),
    "xor xori": _on_integers(operator.xor),
    "not": _on_integers(operator.invert),
    "shift_left shli": _on_integers(lambda number, places: number << min(places, 64)),
    "shift_right_arithmetic shrsi": _on_integers(operator.rshift),
    "atan2": math.atan2,
    "sine": _real_or_complex("sin"),
    "cosine": _real_or_complex("cos"),
    "exponential": _real_or_complex("exp"),
    "exponential_minus_one expm1": math.expm1,
    "log_plus_one log1p": math.log1p,
    "logistic": lambda number: 1 / (1 + math.exp(-number)),
    "real re": lambda number: number.real,
    "imag im": lambda number: number.imag,
    "complex create": complex,
    "conj": lambda number: number.conjugate(),
    **{name: _real_or_complex(name) for name in _ELEMENTARY},
}
_FUNCTIONS = {name: function for names, function in _DEFINITIONS.items() for name in names.split()}
_CONVERSIONS = ("convert", "index_cast", "casts", "sitofp", "uitofp", "fptosi", "extsi", "extui", "extf", "truncf")
_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")


def element_type(kind: Attribute) -> Attribute:
    is_array = isinstance(kind, ContainerType) and not isinstance(kind, ComplexType)
    return kind.get_element_type() if is_array else kind  # type: ignore[attr-defined]


def number_type(kind: Attribute) -> type:
    element = element_type(kind)
    if isinstance(element, ComplexType):
        return complex
    return float if isinstance(element, AnyFloat) else bool if element == i1 else int


def function_of(op: Operation, name: str = "") -> Callable[..., Any] | None:
    """Return what the op does to each number, or what the op of this name would do in its place."""
    dialect, _, name = (name or op.name).partition(".")
    if dialect not in _DIALECTS or len(op.results) != 1 or not op.operands:
        return None
    kind, source = number_type(op.results[0].type), element_type(op.operands[0].type)
    if name == "select":
        return partial(selected, op)
    if name in _CONVERSIONS:
        sign = -1 if source == i1 and name in ("extsi", "sitofp") else 1
        return lambda number: applied(op, operator.mul, kind, number, sign)
    function = _relation(op) if name in ("compare", "cmpi", "cmpf") else _FUNCTIONS.get(name)
    if name == "trunci" and isinstance(target := element_type(op.results[0].type), IntegerType):
        half = 1 << target.bitwidth - 1
        function = _on_integers(lambda number: (number + half) % (2 * half) - half)
    elif (name, kind) == ("not", bool):
        function = operator.not_
    elif (name, kind) == ("divide", int):
        function = _FUNCTIONS["divsi"]
    return function and partial(applied, op, function, kind)


def _relation(op: Operation) -> Callable[..., Any] | None:
    if isinstance(op, HostOp):
        found = re.search(r"\b(EQ|NE|LT|LE|GT|GE)\b", op.text)
        return getattr(operator, found[1].lower()) if found else None
    assert isinstance(op, arith.CmpfOp | arith.CmpiOp)
    is_float = isinstance(op, arith.CmpfOp)
    name = (arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS)[op.predicate.value.data]
    if name[-2:] not in _RELATIONS:
        return {"uno": lambda first, second: math.isnan(first + second)}.get(name)
    relation: Callable[..., Any] = getattr(operator, name[-2:])
    if name[0] == "u" and not is_float:
        return _on_integers(lambda first, second: relation(first % 2**64, second % 2**64))
    return relation
