"""The types of compiled code. A value is a few of LLVM's operands, its parts: a complex number has two."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np


class UnsupportedError(Exception):
    """A function is outside the subset that can be compiled. This is a fault of qhil's, and never of a user's file."""


@dataclass(frozen=True)
class Number:
    name: str
    rank: int
    """A number widens to a type of higher rank by itself."""
    parts: tuple[str, ...]

    def __repr__(self) -> str:
        return self.name


BOOL = Number("bool", 0, ("i1",))
INT = Number("int", 1, ("i64",))
UINT = Number("uint64", 1, ("i64",))
FLOAT = Number("float", 2, ("double",))
COMPLEX = Number("complex", 3, ("double", "double"))


@dataclass(frozen=True)
class Record:
    """It points at one element of a structured array."""

    dtype: np.dtype[Any]
    is_constant: bool = False
    parts = ("ptr",)


@dataclass(frozen=True)
class Array:
    """Its parts are its address and its shape."""

    dtype: np.dtype[Any]
    dimensions: int
    is_constant: bool = False
    """It lies in a module's array, of which the machine code has a copy."""

    @cached_property
    def parts(self) -> tuple[str, ...]:
        return ("ptr", *("i64",) * self.dimensions)


@dataclass(frozen=True)
class Tuple:
    items: tuple[Type, ...]
    names: tuple[str, ...] = ()

    @cached_property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for item in self.items for part in item.parts)


@dataclass(frozen=True)
class Known:
    """This object is known while compiling: None, a number, a module or a function."""

    thing: Any
    parts = ()


Type = Number | Record | Array | Tuple | Known


class Value(NamedTuple):
    type: Type
    parts: tuple[str, ...] = ()

    @property
    def operand(self) -> str:
        [only] = self.parts
        return only

    @property
    def typed_parts(self) -> list[str]:
        return [f"{kind} {part}" for kind, part in zip(self.type.parts, self.parts, strict=True)]


def known(thing: object) -> Value:
    return tuple_of([known(each) for each in thing]) if isinstance(thing, tuple) else Value(Known(thing))


def tuple_of(items: list[Value], names: tuple[str, ...] = ()) -> Value:
    kind = Tuple(tuple(item.type for item in items), names)
    return Value(kind, tuple(part for item in items for part in item.parts))


def items_of(value: Value) -> list[Value]:
    if not isinstance(value.type, Tuple):
        raise UnsupportedError(f"{value.type} is not a tuple")
    items, first = [], 0
    for kind in value.type.items:
        items.append(Value(kind, value.parts[first : first + len(kind.parts)]))
        first += len(kind.parts)
    return items


def _double(number: float) -> str:
    return f"0x{np.float64(number).view(np.uint64):016X}"


def concrete(value: Value) -> Value:
    """Give each known number its type and its operands."""
    match value.type:
        case Known(bool(truth)):
            return Value(BOOL, (str(truth).lower(),))
        case Known(np.unsignedinteger() as whole):
            return Value(UINT, (str(whole.astype(np.int64)),))
        case Known(int() | np.signedinteger() as whole):
            return Value(INT, (str(np.int64(whole)),))
        case Known(float(real)):
            return Value(FLOAT, (_double(real),))
        case Known(complex() as number):
            return Value(COMPLEX, (_double(number.real), _double(number.imag)))
        case Tuple(names=names):
            return tuple_of([concrete(item) for item in items_of(value)], names)
    return value


def common_type(values: list[Value]) -> Type:
    """Return the narrowest type that all these widen to."""
    if all(isinstance(each.type, Tuple) for each in values) and len({len(items_of(each)) for each in values}) == 1:
        columns = zip(*map(items_of, values), strict=True)
        names = {each.type.names for each in values if isinstance(each.type, Tuple)}
        return Tuple(tuple(common_type(list(column)) for column in columns), names.pop() if len(names) == 1 else ())
    kinds = {concrete(each).type for each in values}
    if UINT in kinds:
        kinds = {UINT if is_natural(each) else concrete(each).type for each in values}
    if len(kinds) == 1:
        return kinds.pop()
    numbers = [kind for kind in kinds if isinstance(kind, Number)]
    if len(numbers) < len(kinds) or {INT, UINT} <= kinds:
        raise UnsupportedError(f"{' and '.join(sorted(map(str, kinds)))} have no type in common")
    return max(numbers, key=lambda kind: kind.rank)


def is_natural(value: Value) -> bool:
    return isinstance(value.type, Known) and isinstance(value.type.thing, int) and value.type.thing >= 0
