"""Tells whether kept machine code is that of a function as it stands, without translating the function."""

import inspect
from collections.abc import Iterator
from enum import EnumType
from types import CodeType
from typing import Any

import numpy as np

from qhil.support.jit.marks import is_inlined, is_marked


def bytecode_of(code: CodeType) -> str:
    """Lines and columns are left out, as a patch release of Python may change them and keep its cached bytecode."""
    return repr((code.co_qualname, code.co_code, code.co_consts, code.co_names, code.co_varnames))


def traits(thing: Any, names: tuple[str, ...], seen: dict[object, int]) -> Iterator[object]:
    """Give all that the translation can learn from an object, in a function that uses these names."""
    if thing is None or isinstance(thing, int | float | complex | str | np.generic):
        yield thing
    elif isinstance(thing, np.ndarray):
        yield thing.dtype, thing.shape, thing.tobytes()
    elif isinstance(thing, tuple):
        yield len(thing)
        for item in thing:
            yield from traits(item, names, seen)
    elif (key := id(thing) if is_marked(thing) else (id(thing), names)) in seen:
        yield "as before", seen[key]
    elif is_marked(thing):
        seen[key], function = len(seen), inspect.unwrap(thing)
        code, outer = function.__code__, function.__globals__
        yield bytecode_of(code), is_inlined(function)
        enclosed = tuple(cell.cell_contents for cell in function.__closure__ or ())
        yield from traits((enclosed, tuple(outer.get(name) for name in code.co_names)), code.co_names, seen)
    else:
        seen[key] = len(seen)
        yield getattr(thing, "__module__", None), getattr(thing, "__name__", None)
        members = thing.__members__ if isinstance(thing, EnumType) else vars(thing) if inspect.ismodule(thing) else {}
        yield from traits(tuple(members.get(name) for name in names), names, seen)
