"""Python's operators on numbers. An int has 64 bits, and wraps around."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from qhil.support.jit.blocks import Blocks
from qhil.support.jit.values import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    UINT,
    Known,
    Type,
    UnsupportedError,
    Value,
    common_type,
    concrete,
    is_natural,
    known,
)

Operator = type[ast.AST]


def _whole(instruction: str) -> dict[Type, str]:
    return {INT: instruction, UINT: instruction}


_ARITHMETIC: dict[Operator, tuple[Callable[[Any, Any], Any], dict[Type, str]]] = {
    ast.Add: (operator.add, {**_whole("add"), FLOAT: "fadd", COMPLEX: "fadd"}),
    ast.Sub: (operator.sub, {**_whole("sub"), FLOAT: "fsub", COMPLEX: "fsub"}),
    ast.Mult: (operator.mul, {**_whole("mul"), FLOAT: "fmul", COMPLEX: "@complex.multiply"}),
    ast.Div: (operator.truediv, {FLOAT: "fdiv", COMPLEX: "@complex.divide"}),
    ast.FloorDiv: (operator.floordiv, {INT: "@int.floor_divide"}),
    ast.Mod: (operator.mod, {INT: "@int.modulo", FLOAT: "@float.modulo"}),
    ast.Pow: (operator.pow, {FLOAT: "@llvm.pow.f64"}),
    ast.LShift: (operator.lshift, _whole("@int.shift_left")),
    ast.RShift: (operator.rshift, {INT: "@int.shift_right", UINT: "@uint.shift_right"}),
    ast.BitAnd: (operator.and_, {**_whole("and"), BOOL: "and"}),
    ast.BitOr: (operator.or_, {**_whole("or"), BOOL: "or"}),
    ast.BitXor: (operator.xor, {**_whole("xor"), BOOL: "xor"}),
}
"""Each has what works it out for known numbers, and for each type an instruction or a function of `runtime.ll`."""

_COMPARISONS: dict[Operator, tuple[Callable[[Any, Any], Any], dict[Type, str]]] = {
    ast.Eq: (operator.eq, {**_whole("icmp eq"), FLOAT: "fcmp oeq", COMPLEX: "fcmp oeq"}),
    ast.NotEq: (operator.ne, {**_whole("icmp ne"), FLOAT: "fcmp une", COMPLEX: "fcmp une"}),
    ast.Lt: (operator.lt, {INT: "icmp slt", UINT: "icmp ult", FLOAT: "fcmp olt"}),
    ast.LtE: (operator.le, {INT: "icmp sle", UINT: "icmp ule", FLOAT: "fcmp ole"}),
    ast.Gt: (operator.gt, {INT: "icmp sgt", UINT: "icmp ugt", FLOAT: "fcmp ogt"}),
    ast.GtE: (operator.ge, {INT: "icmp sge", UINT: "icmp uge", FLOAT: "fcmp oge"}),
}

_OPERATORS = _ARITHMETIC | _COMPARISONS
_SHIFTS = {"@int.shift_left": "shl", "@int.shift_right": "ashr", "@uint.shift_right": "lshr"}
"""A shift by less than a word is one instruction."""


def binary(blocks: Blocks, op: Operator, left: Value, right: Value) -> Value:
    if op not in _OPERATORS:
        raise UnsupportedError(f"the operator {op.__name__} is not in the subset")
    fold, instructions = _OPERATORS[op]
    if isinstance(left.type, Known) and isinstance(right.type, Known):
        return known(fold(left.type.thing, right.type.thing))
    kind = common_type([left, right])
    if kind == BOOL and BOOL not in instructions:
        kind = INT
    if kind in (INT, UINT) and op is ast.Div:
        kind = FLOAT
    if isinstance(right.type, Known) and is_natural(right) and (whole := right.type.thing):
        if op is ast.Pow:
            return _power(blocks, blocks.widen(left, kind), whole)
        if op is ast.Mod and kind == INT and whole.bit_count() == 1:
            return binary(blocks, ast.BitAnd, left, known(whole - 1))
        if op is ast.FloorDiv and kind == INT and whole.bit_count() == 1:
            return binary(blocks, ast.RShift, left, known(whole.bit_length() - 1))
    if kind not in instructions:
        raise UnsupportedError(f"{kind} does not have the operator {op.__name__}")
    instruction = instructions[kind]
    if isinstance(right.type, Known) and is_natural(right) and right.type.thing < 64:
        instruction = _SHIFTS.get(instruction, instruction)
    left, right = blocks.widen(left, kind), blocks.widen(right, kind)
    if instruction.startswith("@"):
        return blocks.call(instruction[1:], kind, left, right)
    parts = [blocks.make(f"{instruction} {a}, {b}") for a, b in zip(left.typed_parts, right.parts, strict=True)]
    if op in _ARITHMETIC:
        return Value(kind, tuple(parts))
    if kind == COMPLEX:
        parts = [blocks.make(f"{'and' if op is ast.Eq else 'or'} i1 {parts[0]}, {parts[1]}")]
    return Value(BOOL, tuple(parts))


def _power(blocks: Blocks, base: Value, exponent: int) -> Value:
    if exponent == 1:
        return base
    even = _power(blocks, binary(blocks, ast.Mult, base, base), exponent // 2)
    return binary(blocks, ast.Mult, even, base) if exponent % 2 else even


def negative(blocks: Blocks, value: Value) -> Value:
    if isinstance(value.type, Known):
        return known(-value.type.thing)
    if value.type in (FLOAT, COMPLEX):
        return Value(value.type, tuple(blocks.make(f"fneg {part}") for part in value.typed_parts))
    return binary(blocks, ast.Sub, known(0), value)


def inverted(blocks: Blocks, value: Value) -> Value:
    if concrete(value).type == BOOL:
        raise UnsupportedError("`~` of a bool is one thing in Python and another in NumPy")
    return binary(blocks, ast.BitXor, value, known(-1))


def truth(blocks: Blocks, value: Value) -> Value:
    if isinstance(value.type, Known):
        return known(bool(value.type.thing))
    return value if value.type == BOOL else binary(blocks, ast.NotEq, value, known(0))


def opposite(blocks: Blocks, condition: Value) -> Value:
    return binary(blocks, ast.BitXor, condition, known(True))
