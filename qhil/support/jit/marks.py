"""Marks the functions that compiled code may call."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_MARK = "is_inlined_by_jit"


def jit_inner(function: Function) -> Function:
    """Let compiled code call a function. A call from Python runs it uncompiled."""
    setattr(function, _MARK, False)
    return function


def jit_inline(function: Function) -> Function:
    """Act as `jit_inner` does, and always inline, as calls cost half the time on the path of every instruction."""
    setattr(function, _MARK, True)
    return function


def is_marked(thing: object) -> bool:
    return hasattr(thing, _MARK)


def is_inlined(function: object) -> bool:
    return bool(getattr(function, _MARK))
