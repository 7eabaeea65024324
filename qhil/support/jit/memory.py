"""Reads and writes the elements of arrays and the fields of records. An index is not checked against its array."""

import ast
from typing import Any, NamedTuple

import numpy as np

from qhil.support.jit.blocks import Blocks
from qhil.support.jit.operators import binary
from qhil.support.jit.values import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    UINT,
    Array,
    Number,
    Record,
    UnsupportedError,
    Value,
    concrete,
    is_natural,
    items_of,
    known,
    tuple_of,
)

_STORED: dict[np.dtype[Any], tuple[Number, str, str | None]] = {
    np.dtype("?"): (BOOL, "i8", "trunc"),
    **{np.dtype(f"i{size}"): (INT, f"i{8 * size}", "sext") for size in (1, 2, 4)},
    **{np.dtype(f"u{size}"): (INT, f"i{8 * size}", "zext") for size in (1, 2, 4)},
    np.dtype("i8"): (INT, "i64", None),
    np.dtype("u8"): (UINT, "i64", None),
    np.dtype("f8"): (FLOAT, "double", None),
    np.dtype("c16"): (COMPLEX, "double", None),
}
"""Each has the type that it is read as, LLVM's type for it in memory, and the cast from that."""


class Place(NamedTuple):
    address: str
    dtype: np.dtype[Any]
    shape: tuple[str, ...]
    is_constant: bool


def _past(blocks: Blocks, address: str, size: int, count: int | str = 1) -> str:
    return blocks.make(f"getelementptr inbounds [{size} x i8], ptr {address}, i64 {count}") if size else address


def shape_of(array: Value) -> Value:
    if not isinstance(array.type, Array):
        raise UnsupportedError(f"{array.type} is not an array")
    return tuple_of([Value(INT, (length,)) for length in array.parts[1:]])


def field(blocks: Blocks, record: Value, name: str) -> Place:
    kind = record.type
    if not (isinstance(kind, Record) and (fields := kind.dtype.fields) and name in fields):
        raise UnsupportedError(f"there is no field `{name}`")
    dtype, offset = fields[name][:2]
    return Place(_past(blocks, record.operand, offset), dtype.base, tuple(map(str, dtype.shape)), kind.is_constant)


def _from_the_start(blocks: Blocks, index: Value, length: str) -> str:
    """An unsigned index is quicker, as it cannot count from the end."""
    if is_natural(index) or index.type == UINT:
        return concrete(index).operand
    index = blocks.widen(index, INT)
    wrapped = binary(blocks, ast.Add, index, Value(INT, (length,)))
    return blocks.select(binary(blocks, ast.Lt, index, known(0)), wrapped, index).operand


def element(blocks: Blocks, array: Value, indices: list[Value]) -> Place:
    if not isinstance(array.type, Array) or len(indices) > array.type.dimensions:
        raise UnsupportedError(f"{array.type} does not take {len(indices)} indices")
    address, *shape = array.parts
    position = _from_the_start(blocks, indices[0], shape[0])
    for axis, length in enumerate(shape[1:], 1):
        position = blocks.make(f"mul i64 {position}, {length}")
        if axis < len(indices):
            position = blocks.make(f"add i64 {position}, {_from_the_start(blocks, indices[axis], length)}")
    dtype, is_constant = array.type.dtype, array.type.is_constant
    return Place(_past(blocks, address, dtype.itemsize, position), dtype, tuple(shape[len(indices) :]), is_constant)


def rows(blocks: Blocks, array: Value, first: Value, end: Value) -> Value:
    """Return `array[first:end]`."""
    length = items_of(shape_of(array))[0]

    def inside(bound: Value, least: Value) -> Value:
        bound = Value(INT, (_from_the_start(blocks, bound, length.operand),))
        bound = blocks.select(binary(blocks, ast.Lt, bound, least), least, bound)
        return blocks.select(binary(blocks, ast.Gt, bound, length), length, bound)

    first = inside(first, known(0))
    count = binary(blocks, ast.Sub, inside(end, first), first).operand
    return Value(array.type, (element(blocks, array, [first]).address, count, *array.parts[2:]))


def _stored(dtype: np.dtype[Any]) -> tuple[Number, str, str | None]:
    if dtype not in _STORED:
        raise UnsupportedError(f"{dtype} is not a number of the subset")
    return _STORED[dtype]


def read(blocks: Blocks, place: Place) -> Value:
    """As in NumPy, a record or a part of an array is a view."""
    if place.shape:
        return Value(Array(place.dtype, len(place.shape), place.is_constant), (place.address, *place.shape))
    if place.dtype.names:
        return Value(Record(place.dtype, place.is_constant), (place.address,))
    kind, stored, cast = _stored(place.dtype)
    addresses = [_past(blocks, place.address, 8 * number) for number in range(len(kind.parts))]
    parts = [blocks.make(f"load {stored}, ptr {address}, align 1") for address in addresses]
    return Value(kind, (blocks.make(f"{cast} {stored} {parts[0]} to {kind.parts[0]}"),) if cast else tuple(parts))


def write(blocks: Blocks, place: Place, value: Value) -> None:
    if place.is_constant:
        raise UnsupportedError("a module's array cannot be written")
    if place.shape:
        raise UnsupportedError("an array is written one element at a time")
    if place.dtype.names:
        if not (isinstance(value.type, Record) and value.type.dtype == place.dtype):
            raise UnsupportedError(f"{value.type} is not a record of {place.dtype}")
        source, size = value.operand, place.dtype.itemsize
        blocks.do(f"call void @llvm.memmove.p0.p0.i64(ptr {place.address}, ptr {source}, i64 {size}, i1 false)")
        return
    kind, stored, cast = _stored(place.dtype)
    for number, part in enumerate(blocks.widen(value, kind).parts):
        if cast:
            part = blocks.make(f"{'zext' if kind == BOOL else 'trunc'} {kind.parts[0]} {part} to {stored}")
        blocks.do(f"store {stored} {part}, ptr {_past(blocks, place.address, 8 * number)}, align 1")
