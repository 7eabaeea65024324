"""Writes the function through which Python calls compiled code. With feedback there are several calls in each shot.

It takes a tuple of arguments and the pattern that `entry.py` made for the first such call. It returns the result, or
the pattern itself if the arguments are of another kind.
"""

import numpy as np

from qhil.support.jit.blocks import Blocks
from qhil.support.jit.values import (
    BOOL,
    FLOAT,
    INT,
    Array,
    Record,
    Tuple,
    Type,
    UnsupportedError,
    Value,
    items_of,
    known,
    tuple_of,
)

_POINTER = Record(np.dtype(object))
_PYTHON = """
declare ptr @Py_BuildValue(ptr, ...)
declare void @Py_IncRef(ptr)
declare ptr @PyBool_FromLong(i64)
declare ptr @PyErr_Occurred()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyEval_SaveThread()
declare double @PyFloat_AsDouble(ptr)
declare i64 @PyLong_AsLongLong(ptr)
declare i32 @PyObject_RichCompareBool(ptr, ptr, i32)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i64 @PyTuple_Size(ptr)
"""
_PY_EQ, _C_CONTIGUOUS = 2, 1
# These are bytes past an object's header. They are fixed, as macros such as `PyArray_DATA` put them in every extension.
_CLASS, _DATA, _DIMENSIONS, _SHAPE, _DTYPE, _FLAGS = (object.__basicsize__ + each for each in (-8, 0, 8, 16, 40, 48))


def define_wrapper(symbol: str, parameters: tuple[Type, ...], callee: str, returns: Type) -> str:
    blocks = Blocks()
    given, pattern, refusal = blocks.names(_POINTER), blocks.names(_POINTER), blocks.label()
    arguments = _Unpacking(blocks, refusal).value(Tuple(parameters), given, pattern)
    thread = blocks.call("PyEval_SaveThread", _POINTER)
    returned = blocks.call(callee, returns, arguments)
    blocks.do(f"call void @PyEval_RestoreThread(ptr {thread.operand})")
    operands = ["ptr @format"]
    letters = "" if returned == known(None) else _format_of(blocks, returned, operands)
    built = blocks.make(f"call ptr (ptr, ...) @Py_BuildValue({', '.join(operands)})")
    done = blocks.leave(Value(_POINTER, (built,)))
    blocks.enter(refusal)
    blocks.do(f"call void @Py_IncRef(ptr {pattern.operand})")
    result = blocks.join([done, blocks.leave(pattern)])
    definition = blocks.define(symbol, given.typed_parts + pattern.typed_parts, result, "external", "")
    return f'{_PYTHON}@format = private constant [{len(letters) + 1} x i8] c"{letters}\\00"\n{definition}'


def _format_of(blocks: Blocks, result: Value, operands: list[str]) -> str:
    """Return the letters that `Py_BuildValue` has for a result, and add the operands that go with them."""
    if isinstance(result.type, Tuple):
        return f"({''.join(_format_of(blocks, item, operands) for item in items_of(result))})"
    if result.type == BOOL:
        operands += blocks.call("PyBool_FromLong", _POINTER, blocks.widen(result, INT)).typed_parts
        return "N"
    if result.type not in (INT, FLOAT):
        raise UnsupportedError(f"{result.type} cannot be returned to Python")
    operands += result.typed_parts
    return "L" if result.type == INT else "d"


class _Unpacking:
    def __init__(self, blocks: Blocks, refusal: str) -> None:
        self._blocks, self._refusal = blocks, refusal

    def value(self, kind: Type, given: Value, pattern: Value) -> Value:
        blocks, address = self._blocks, given.operand
        self._require("ptr", self._load("ptr", address, _CLASS), self._item(pattern, 0).operand)
        if isinstance(kind, Tuple):
            self._require("i64", blocks.call("PyTuple_Size", INT, given).operand, len(kind.items))
            pairs = ((self._item(given, n), self._item(pattern, n + 1)) for n in range(len(kind.items)))
            return tuple_of([self.value(item, *pair) for item, pair in zip(kind.items, pairs, strict=True)], kind.names)
        if isinstance(kind, Array):
            return self._array(kind, address, self._item(pattern, 1).operand)
        number = blocks.call("PyLong_AsLongLong" if kind == INT else "PyFloat_AsDouble", kind, given)
        self._require("ptr", blocks.call("PyErr_Occurred", _POINTER).operand, "null")  # ctypes raises it.
        return number

    def _array(self, kind: Array, address: str, dtype: str) -> Value:
        make, own_dtype = self._blocks.make, self._load("ptr", address, _DTYPE)
        is_equal = make(f"call i32 @PyObject_RichCompareBool(ptr {own_dtype}, ptr {dtype}, i32 {_PY_EQ})")
        is_contiguous = make(f"and i32 {self._load('i32', address, _FLAGS)}, {_C_CONTIGUOUS}")
        self._require("i32", is_equal, 1)
        self._require("i32", is_contiguous, _C_CONTIGUOUS)
        self._require("i32", self._load("i32", address, _DIMENSIONS), kind.dimensions)
        data, shape = self._load("ptr", address, _DATA), self._load("ptr", address, _SHAPE)
        return Value(kind, (data, *(self._load("i64", shape, 8 * axis) for axis in range(kind.dimensions))))

    def _require(self, part: str, operand: str, wanted: object) -> None:
        blocks = self._blocks
        yes, no = blocks.branch(Value(BOOL, (blocks.make(f"icmp eq {part} {operand}, {wanted}"),)))
        blocks.enter(no)
        blocks.jump(self._refusal)
        blocks.enter(yes)

    def _item(self, items: Value, index: int) -> Value:
        return self._blocks.call("PyTuple_GetItem", _POINTER, items, known(index))

    def _load(self, part: str, address: str, offset: int) -> str:
        place = self._blocks.make(f"getelementptr i8, ptr {address}, i64 {offset}")
        return self._blocks.make(f"load {part}, ptr {place}")
