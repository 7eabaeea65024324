"""The functions of Python, `math`, `cmath` and NumPy that compiled code may call."""

import ast
import cmath
import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from qhil.support.jit.blocks import Blocks
from qhil.support.jit.memory import shape_of
from qhil.support.jit.operators import Operator, binary, negative
from qhil.support.jit.values import COMPLEX, FLOAT, INT, UINT, Known, Number, Value, concrete, items_of, known

Lowering = Callable[..., Value]


def _of_floats(symbol: str) -> Lowering:
    return lambda blocks, *arguments: blocks.call(symbol, FLOAT, *(blocks.widen(each, FLOAT) for each in arguments))


def _whole(kind: Number, rounding: str | None = None) -> Lowering:
    """A float that is too large gives the nearest whole number that fits."""

    def lower(blocks: Blocks, value: Value) -> Value:
        if isinstance(value.type, Known) and isinstance(value.type.thing, int) and kind == UINT:
            return known(np.uint64(value.type.thing))
        value = concrete(value)
        if value.type == FLOAT:
            value = blocks.call(rounding, FLOAT, value) if rounding else value
            return blocks.call(f"llvm.fpto{'u' if kind == UINT else 's'}i.sat.i64.f64", kind, value)
        return Value(kind, value.parts) if value.type in (INT, UINT) else blocks.widen(value, kind)

    return lower


def _extreme(beats: Operator) -> Lowering:
    def lower(blocks: Blocks, first: Value, second: Value, *others: Value) -> Value:
        def better(best: Value, other: Value) -> Value:
            return blocks.select(binary(blocks, beats, other, best), other, best)

        return reduce(better, (second, *others), first)

    return lower


def real_and_imaginary(blocks: Blocks, value: Value) -> list[Value]:
    return [Value(FLOAT, (part,)) for part in blocks.widen(value, COMPLEX).parts]


def conjugate(blocks: Blocks, value: Value) -> Value:
    real, imaginary = real_and_imaginary(blocks, value)
    return _complex(blocks, real, negative(blocks, imaginary))


def _complex(blocks: Blocks, real: Value, imaginary: Value | None = None) -> Value:
    if imaginary is None:
        return blocks.widen(real, COMPLEX)
    return Value(COMPLEX, (blocks.widen(real, FLOAT).operand, blocks.widen(imaginary, FLOAT).operand))


def _abs(blocks: Blocks, value: Value) -> Value:
    if (kind := concrete(value).type) in (FLOAT, COMPLEX):
        return blocks.call("hypot" if kind == COMPLEX else "llvm.fabs.f64", FLOAT, value)
    return blocks.select(binary(blocks, ast.Lt, value, known(0)), negative(blocks, value), value)


def _complex_exp(blocks: Blocks, value: Value) -> Value:
    real, imaginary = real_and_imaginary(blocks, value)
    size = FUNCTIONS[math.exp](blocks, real)
    parts = (binary(blocks, ast.Mult, size, FUNCTIONS[each](blocks, imaginary)) for each in (math.cos, math.sin))
    return _complex(blocks, *parts)


FUNCTIONS: dict[object, Lowering] = {
    abs: _abs,
    complex: _complex,
    float: lambda blocks, value: blocks.widen(value, FLOAT),
    int: _whole(INT),
    len: lambda _, array: items_of(shape_of(array))[0],
    max: _extreme(ast.Gt),
    min: _extreme(ast.Lt),
    round: _whole(INT, "llvm.rint.f64"),
    cmath.exp: _complex_exp,
    cmath.phase: lambda blocks, value: blocks.call("atan2", FLOAT, *reversed(real_and_imaginary(blocks, value))),
    math.atan: _of_floats("atan"),
    math.atan2: _of_floats("atan2"),
    math.ceil: _whole(INT, "llvm.ceil.f64"),
    math.copysign: _of_floats("llvm.copysign.f64"),
    math.cos: _of_floats("llvm.cos.f64"),
    math.exp: _of_floats("llvm.exp.f64"),
    math.expm1: _of_floats("expm1"),
    math.floor: _whole(INT, "llvm.floor.f64"),
    math.isnan: lambda blocks, value: binary(blocks, ast.NotEq, value, value),
    math.log: _of_floats("llvm.log.f64"),
    math.log1p: _of_floats("log1p"),
    math.sin: _of_floats("llvm.sin.f64"),
    math.sqrt: _of_floats("llvm.sqrt.f64"),
    np.ceil: _of_floats("llvm.ceil.f64"),
    np.floor: _of_floats("llvm.floor.f64"),
    np.int64: _whole(INT),
    np.rint: _of_floats("llvm.rint.f64"),
    np.uint64: _whole(UINT),
}
