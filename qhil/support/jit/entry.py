"""Calls compiled code from Python."""

import ctypes
import struct
from collections.abc import Callable
from functools import wraps
from threading import Lock
from typing import Any, cast

import numpy as np

from qhil.support.jit.marks import Function, jit_inner
from qhil.support.jit.values import FLOAT, INT, Array, Tuple, Type

_INT64 = range(-(2**63), 2**63)
_C_TYPES: dict[Type, Any] = {INT: ctypes.c_int64, FLOAT: ctypes.c_double}
_loading = Lock()


def jit(function: Function) -> Function:
    """Compile a function on its first call with each kind of arguments, and keep the machine code on disk.

    It takes ints, floats, C-contiguous arrays and tuples of them, and runs without Python's global lock.
    """
    loaded: dict[object, Callable[..., Any]] = {}

    @wraps(jit_inner(function))
    def call(*arguments: Any) -> Any:
        flat: list[Any] = []
        kinds = _flatten(arguments, flat)
        if (compiled := loaded.get(kinds)) is None:
            with _loading:
                compiled = loaded[kinds] = loaded.get(kinds) or _load(function, arguments, flat)
        return compiled(flat)

    return cast(Function, call)


def _flatten(arguments: tuple[Any, ...], flat: list[Any]) -> tuple[object, ...]:
    """Add the arrays and numbers to `flat`, and return what tells their types apart. Every call pays for this."""
    kinds: list[object] = [type(arguments)]
    for each in arguments:
        if isinstance(each, np.ndarray):
            kinds += each.dtype, each.ndim, each.flags.c_contiguous
        elif isinstance(each, tuple):
            kinds.append(_flatten(each, flat))
            continue
        elif isinstance(each, int | np.integer) and int(each) not in _INT64:
            raise OverflowError(f"{each} does not fit in 64 bits")
        else:
            kinds.append(type(each))
        flat.append(each)
    return tuple(kinds)


def _type_of(argument: object) -> Type:
    if isinstance(argument, tuple):
        return Tuple(tuple(map(_type_of, argument)), getattr(argument, "_fields", ()))
    if isinstance(argument, np.ndarray) and argument.ndim and argument.flags.c_contiguous:
        return Array(argument.dtype, argument.ndim)
    if isinstance(argument, int | np.integer | float):
        return FLOAT if isinstance(argument, float) else INT
    raise TypeError(f"compiled code takes ints, floats, C-contiguous arrays and tuples, but not {argument!r}")


def _load(function: Callable[..., Any], arguments: tuple[Any, ...], flat: list[Any]) -> Callable[[list[Any]], Any]:
    from qhil.support.jit.machine_code import load  # Commands that simulate nothing never import LLVM.

    address, result_format = load(function, tuple(map(_type_of, arguments)))
    c_types = [_C_TYPES.get(_type_of(each), ctypes.py_object) for each in flat]
    machine_code = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *c_types)(address)
    layout = struct.Struct(f"={result_format}")
    room = ctypes.c_char * layout.size

    def run(flat: list[Any]) -> Any:
        machine_code(written := room(), *flat)
        results = layout.unpack(written)
        return results[0] if len(results) == 1 else results or None

    return run
