"""Loads what a lab names as `package.module:name`, and blames it for its own errors."""

from __future__ import annotations

import hashlib
import inspect
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from qhil.support.errors import InputError, Location, QhilError, suggest

PLUGIN_PATTERN = r"\w+(\.\w+)*:\w+"
_IMPORTED_AS = "__qhil_source__"


def is_plugin_name(text: str) -> bool:
    return re.fullmatch(PLUGIN_PATTERN, text) is not None


@dataclass(frozen=True)
class Plugin:
    """Nothing is imported until `target` is asked for, so a file that names a plugin can be read without it."""

    name: str
    folder: Path
    """The module is looked for here first, and then among the installed packages."""
    location: Location = field(compare=False)
    may_import: bool = field(default=True, compare=False)
    """This is False while a result is opened, reported or calibrated from."""

    @cached_property
    def target(self) -> Any:
        module, attribute = self._module, self.name.partition(":")[2]
        if not hasattr(module, attribute):
            names = (each for each in vars(module) if not each.startswith("_"))
            raise InputError(f"the plugin '{self.name}' is not in its module", suggest(attribute, names), self.location)
        return getattr(module, attribute)

    @cached_property
    def source_hash(self) -> str:
        """Return the SHA-256 of its module's file, or of its own source where a notebook or a script defines it."""
        target, module = self.target, self._module
        try:
            return _hash_of(inspect.getsource(target).encode()) if module.__name__ == "__main__" else _file_hash(module)
        except (OSError, TypeError):
            cause = f"the plugin '{self.name}' has no source that qhil can read, and a result must record it"
            raise InputError(cause, "Put it in a .py file.", self.location) from None

    @contextmanager
    def blamed(self, doing: str = "failed") -> Iterator[None]:
        """Turn whatever the lab's code raises inside into an error that names it and its line."""
        try:
            yield
        except QhilError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            stem = self.name.partition(":")[0].rpartition(".")[2]
            own = [each for each in frames if stem in (Path(each.filename).stem, Path(each.filename).parent.name)]
            where = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
            raise self.error(f"{doing}{where}: {type(error).__name__}: {error}", "Correct it.") from None

    def error(self, what: str, remedy: str) -> InputError:
        return InputError(f"the plugin '{self.name}' {what}", remedy, self.location)

    @cached_property
    def _module(self) -> ModuleType:
        if not self.may_import:
            raise self.error("is not imported for a stored result", "Run the experiment again.")
        name = self.name.partition(":")[0]
        beside = self.folder.joinpath(*name.split(".")).with_suffix(".py").absolute()
        with self.blamed("cannot be imported"), _first_on_path(self.folder):
            try:
                module = _from_file(name, beside) if beside.is_file() else import_module(name)
            except ModuleNotFoundError as error:
                if not f"{name}.".startswith(f"{error.name}."):
                    raise
                remedy = f"Put {beside.relative_to(self.folder.absolute())} in {self.folder}, or install its package."
                raise self.error("has no module", remedy) from None
        with suppress(OSError, TypeError):  # `source_hash` says so, if it is asked for.
            _file_hash(module)
        return module


def _file_hash(module: ModuleType) -> str:
    """It is taken once for each import or reload, so that a later edit cannot pass for the code that runs."""
    spec, known = vars(module).get(_IMPORTED_AS, (None, ""))
    if not known or spec is not module.__spec__:
        known = _hash_of(Path(inspect.getfile(module)).read_bytes())
        setattr(module, _IMPORTED_AS, (module.__spec__, known))
    return str(known)


def _hash_of(source: bytes) -> str:
    """Line ends do not count, as a checkout on Windows changes them."""
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()


def _from_file(name: str, path: Path) -> ModuleType:
    """Two folders may each have a module of this name, and a notebook may outlive an edit, so it gets a unique one."""
    source = path.read_bytes()
    unique = f"{name}_{_hash_of(bytes(path) + source)[:12]}"
    if unique not in sys.modules:
        spec = spec_from_file_location(unique, path)
        assert spec is not None
        module = sys.modules[unique] = module_from_spec(spec)
        try:
            # Cached bytecode would miss an edit that keeps the file's size within one second.
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[unique]
            raise
    return sys.modules[unique]


@contextmanager
def _first_on_path(folder: Path) -> Iterator[None]:
    sys.path.insert(0, entry := str(folder.absolute()))
    try:
        yield
    finally:
        sys.path.remove(entry)
