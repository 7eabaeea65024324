"""Calls compiled code from Python."""

import ctypes
from collections.abc import Callable
from functools import wraps
from threading import Lock
from typing import Any, cast

import numpy as np

from qhil.support.jit.marks import Function, jit_inner
from qhil.support.jit.values import FLOAT, INT, Array, Tuple, Type

_Wrapper = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object)
"""See `wrapper.py`."""
_loading = Lock()


def jit(function: Function) -> Function:
    """Compile a function on its first call with each kind of arguments, and keep the machine code on disk.

    It takes ints, floats, C-contiguous arrays and tuples of them, and runs without Python's global lock.
    """
    loaded: list[tuple[object, Callable[[object, object], Any]]] = []

    @wraps(jit_inner(function))
    def call(*arguments: Any) -> Any:
        for pattern, wrapper in loaded:
            if (result := wrapper(arguments, pattern)) is not pattern:
                return result
        from qhil.support.jit.machine_code import load  # Commands that simulate nothing never import LLVM.

        parameters, pattern = tuple(map(_type_of, arguments)), _pattern_of(arguments)
        with _loading:
            if pattern not in dict(loaded):
                loaded.append((pattern, _Wrapper(load(function, parameters))))
        return call(*arguments)

    return cast(Function, call)


def _type_of(argument: object) -> Type:
    if isinstance(argument, tuple):
        return Tuple(tuple(map(_type_of, argument)), getattr(argument, "_fields", ()))
    if isinstance(argument, np.ndarray) and argument.ndim and argument.flags.c_contiguous:
        return Array(argument.dtype, argument.ndim)
    if isinstance(argument, int | np.integer | float):
        return FLOAT if isinstance(argument, float) else INT
    raise TypeError(f"compiled code takes ints, floats, C-contiguous arrays and tuples, but not {argument!r}")


def _pattern_of(argument: object) -> tuple[object, ...]:
    """Return its class, and after that an array's dtype and dimensions, or the patterns of a tuple's items."""
    if isinstance(argument, np.ndarray):
        return type(argument), argument.dtype, argument.ndim
    return type(argument), *map(_pattern_of, argument if isinstance(argument, tuple) else ())
