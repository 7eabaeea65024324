"""Hashes a plugin's source, with the rest of the lab's code that it uses."""

from __future__ import annotations

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_IMPORTED_AS = "__qhil_source__"


def hash_of(source: bytes) -> str:
    """Line ends do not count, as a checkout on Windows changes them."""
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()


def imported_source(module: ModuleType) -> bytes:
    """The file is read once for each import or reload, so that a later edit cannot pass for the code that runs."""
    spec, source = vars(module).get(_IMPORTED_AS, (None, None))
    if source is None or spec is not module.__spec__:
        source = Path(inspect.getfile(module)).read_bytes()
        setattr(module, _IMPORTED_AS, (module.__spec__, source))
    return bytes(source)


def file_of(name: str, folder: Path) -> Path | None:
    """Return the file of a module or a package, if it lies in `folder`."""
    path = folder.joinpath(*name.split("."))
    return next((each for each in (path / "__init__.py", path.with_suffix(".py")) if each.is_file()), None)


def module_hash(name: str, module: ModuleType, folder: Path) -> str:
    sources = module_sources(name, module, folder)
    return _hash_of_all(sources[each] for each in sorted(sources))


def module_sources(name: str, module: ModuleType, folder: Path) -> dict[str, bytes]:
    """Give a module's source, and that of each that it imports, however indirectly, from `folder` or its package."""
    own = Path(inspect.getfile(module))
    package, root = name.partition(".")[0], own.parents[name.count(".") + (own.stem == "__init__")]
    sources = {name: imported_source(module)}
    waiting = list(_imports(name, own, sources[name]))
    while waiting:
        other = waiting.pop()
        top = other.partition(".")[0]
        if other in sources or top == "qhil" or not (path := file_of(other, root if top == package else folder)):
            continue
        loaded = sys.modules.get(other)
        is_loaded = loaded is not None and getattr(loaded, "__file__", None) == str(path)
        sources[other] = imported_source(loaded) if loaded and is_loaded else path.read_bytes()
        waiting += _imports(other, path, sources[other])
    return sources


def definition_hash(target: Any) -> str:
    """Hash a script's function or class, with the script's functions, classes and constants that it names.

    The rest of the script does not count, as it has to change in order to resume.
    """
    names, parts, waiting = vars(sys.modules["__main__"]), {"": inspect.getsource(target)}, [target]
    while waiting:
        for name in _names_used(waiting.pop()) - parts.keys():
            if _is_constant(value := names.get(name)):
                parts[name] = f"{name} = {value!r}"
            elif getattr(value, "__module__", None) == names["__name__"] and value is not target:
                with suppress(OSError, TypeError):  # An instance has no source, nor has a notebook's class.
                    parts[name] = inspect.getsource(value)  # type: ignore[arg-type]
                    waiting.append(value)
    return _hash_of_all(parts[name].encode() for name in sorted(parts))


def _hash_of_all(sources: Iterable[bytes]) -> str:
    return hash_of(b"\0".join(sources))


@cache
def _imports(name: str, path: Path, source: bytes) -> frozenset[str]:
    """Give each name that the module's import statements may load, with the packages above it."""
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    named = [package]
    # A compiled module has no statements, and one that is imported only inside a function may be broken.
    with suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                named += (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = resolve_name("." * node.level + (node.module or ""), package)
                named += (f"{base}.{each.name}".removesuffix(".*") for each in node.names)
    return frozenset(each.rsplit(".", cut)[0] for each in named if each for cut in range(each.count(".") + 1))


def _names_used(definition: Any) -> set[str]:
    if isinstance(definition, CodeType):
        return set(definition.co_names).union(*map(_names_used, definition.co_consts))
    if inspect.isclass(definition):
        members = list(vars(definition).values())  # A look at a model's members can make pydantic add more.
        return {base.__name__ for base in definition.__bases__}.union(
            *(_names_used(each) for each in members if not inspect.isclass(each))
        )
    if isinstance(definition, property):
        return _names_used(definition.fget)
    function = inspect.unwrap(definition)
    return _names_used(function.__code__) if inspect.isfunction(function) else set()


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, tuple) else isinstance(value, int | float | complex | str)
