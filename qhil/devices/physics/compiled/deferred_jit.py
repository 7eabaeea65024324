"""Marks a model's functions for numba without importing it, so that one module can hold a model's keys and its loop.

A bench's keys are read, and its schema is printed, in less time than numba takes to import.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_unregistered: list[Callable[..., Any]] = []


def jit_inner(function: Function) -> Function:
    """This acts as `support.jit.jit_inner`, from the moment that a loop is compiled."""
    _unregistered.append(function)
    return function


@cache
def compiled(loop: Callable[..., int]) -> Callable[..., int]:
    from qhil.support import jit

    while _unregistered:
        jit.jit_inner(_unregistered.pop())
    return jit.jit(loop)
