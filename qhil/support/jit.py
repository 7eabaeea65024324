"""The one way that inner loops are compiled."""

import logging
import re
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.extending import register_jitable

from qhil.support.garbage import collecting_seldom

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(r"^from (qhil\.(?!model|support\.(?!jit))[\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
_IMPORTED_BY_NAME: dict[str, list[str]] = {}


def note_imports(module: str, others: Iterable[str]) -> None:
    """Say that a module imports others by name, so that an edit to one of them is compiled too."""
    _IMPORTED_BY_NAME[module] = list(others)


def jit(function: Function) -> Function:
    """Compile with numba on first use, and keep the machine code on disk."""
    # numba notices a change only in the function's own file, and would go on running an old callee from another.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    options: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return cast(Function, numba.njit(**options)(function))
    if hasattr(getattr(dispatcher, "_cache", None), "_load_overload"):
        dispatcher._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
    return cast(Function, dispatcher)


class _QuickCache(FunctionCache):
    """Loads machine code without first importing all that numba needs to compile, and scipy with it.

    That would take a third of a short command's time. A compilation still imports it, as it begins.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]


@cache
def _fingerprint(module: str) -> int:
    """Return a checksum of a module's source, and of all that it imports from qhil."""
    reached = [module]
    for each in reached:
        reached += [name for name in (*_source(each)[1], *_IMPORTED_BY_NAME.get(each, ())) if name not in reached]
    return zlib.crc32(b"".join(_source(each)[0] for each in reached))


@cache
def _source(module: str) -> tuple[bytes, tuple[str, ...]]:
    """Return a module's text, and the names that it imports at its top, any of which may be a module."""
    path = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py")
    text = path.read_bytes() if path.is_file() else b""
    imports = _IMPORT.findall(text.decode())
    inner = [f"{owner}.{name}" for owner, names in imports for name in re.findall(r"\b[a-z]\w*", names)]
    return text, (*(owner for owner, _ in imports), *inner)


def jit_inner(function: Function) -> Function:
    """Compile a function that compiled code calls, and that allocates nothing. A call from Python runs it uncompiled.

    It needs no wrapper for Python and counts no references to its arrays, so it compiles and runs faster.
    """
    register = register_jitable(_nrt=False, error_model="numpy", no_cfunc_wrapper=True)
    return register(function)


def jit_inline(function: Function) -> Function:
    """Compile as `jit_inner` does, and always inline, as calls cost half the time on the path of every instruction."""
    register = register_jitable(_nrt=False, error_model="numpy", no_cfunc_wrapper=True, forceinline=True)
    return register(function)


class _Compilations(event.Listener):
    """Says that the first one of ours has begun, and keeps the collector from taking a share of their time."""

    def __init__(self) -> None:
        self._told = False
        self._open: list[ExitStack] = []

    def on_start(self, started: Any) -> None:
        self._open.append(ExitStack())
        if not started.data["dispatcher"].py_func.__module__.startswith("qhil."):
            return
        self._open[-1].enter_context(collecting_seldom())
        if not self._told:
            self._told = True
            logging.getLogger("qhil").info("compiling the simulators in use to machine code, which later runs keep")

    def on_end(self, ended: Any) -> None:
        self._open.pop().close()


event.register("numba:compile", _Compilations())  # type: ignore[no-untyped-call]
