"""Loads what a lab names as `package.module:name`, and blames it for its own errors."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module, invalidate_caches
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from qhil.support.errors import InputError, Location, QhilError, suggest
from qhil.support.source_hashes import definition_hash, file_of, hash_of, imported_source, module_hash, module_sources

PLUGIN_PATTERN = r"\w+(\.\w+)*:\w+"
_IMPORTED_FROM: dict[Path, dict[str, ModuleType]] = {}
"""This has the modules that importing plugins has brought from each folder."""


class PluginError(InputError):
    """The fault lies in a lab's own code."""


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
    copy_of: Path | None = field(default=None, compare=False)
    """On a worker, `folder` may be a copy of this one, which messages then name."""

    @cached_property
    def target(self) -> Any:
        module, attribute = self._module, self.name.partition(":")[2]
        if not hasattr(module, attribute):
            names = (each for each in vars(module) if not each.startswith("_"))
            raise InputError(f"the plugin '{self.name}' is not in its module", suggest(attribute, names), self.location)
        return getattr(module, attribute)

    @cached_property
    def source_hash(self) -> str:
        """Return the SHA-256 of its source, and of the lab's other code that it uses."""
        target, module = self.target, self._module
        try:
            return definition_hash(target) if self._is_in_script else self._hash_module(module)
        except (OSError, TypeError):
            cause = f"the plugin '{self.name}' has no source that qhil can read, and a result must record it"
            raise InputError(cause, "Put it in a .py file.", self.location) from None

    def files_in_folder(self) -> dict[str, bytes]:
        """Return the sources that the hash covers and that came from `folder`, under their paths in it."""
        folder, name = self.folder.resolve(), self.name.partition(":")[0]
        sources = {} if self._is_in_script else module_sources(name, self._module, folder)
        paths = {each: path for each in sources if (path := file_of(each, folder))}
        return {path.relative_to(folder).as_posix(): sources[each] for each, path in paths.items()}

    @property
    def _is_in_script(self) -> bool:
        """A process that Python has spawned has the script under another name too."""
        return self._module is sys.modules["__main__"]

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
            if self.copy_of:
                where = where.replace(str(self.folder), str(self.copy_of))
            raise self.error(f"{doing}{where}: {type(error).__name__}: {error}", "Correct it.") from None

    def error(self, what: str, remedy: str) -> PluginError:
        return PluginError(f"the plugin '{self.name}' {what}", remedy, self.location)

    def _hash_module(self, module: ModuleType) -> str:
        return module_hash(self.name.partition(":")[0], module, self.folder.resolve())

    @cached_property
    def _module(self) -> ModuleType:
        if not self.may_import:
            raise self.error("is not imported for a stored result", "Run the experiment again.")
        name = self.name.partition(":")[0]
        folder = self.folder.resolve()
        beside = folder.joinpath(*name.split(".")).with_suffix(".py")
        with self.blamed("cannot be imported"), _importing_from(folder):
            try:
                module = _from_file(name, beside) if beside.is_file() else import_module(name)
            except ModuleNotFoundError as error:
                if not f"{name}.".startswith(f"{error.name}."):
                    raise
                remedy = f"Put {beside.relative_to(folder)} in {self.folder}, or install its package."
                raise self.error("has no module", remedy) from None
        self._check_package(name.partition(".")[0], folder)
        with suppress(OSError, TypeError):  # `source_hash` says so, if it is asked for.
            if name != "__main__":
                self._hash_module(module)  # This keeps each file's source as it is now.
        return module

    def _check_package(self, package: str, folder: Path) -> None:
        """A package that the caller imported is not ours to replace."""
        here, loaded = folder / package / "__init__.py", getattr(sys.modules.get(package), "__file__", None)
        if loaded and here.is_file() and Path(loaded).resolve() != here.resolve():
            what = f"lies in {here.parent}, but Python has already imported another '{package}', from {loaded}"
            raise self.error(what, "Rename one of the two packages.")


def _from_file(name: str, path: Path) -> ModuleType:
    """Two folders may each have a module of this name, and a notebook may outlive an edit, so it gets a unique one."""
    source = path.read_bytes()
    unique = f"{name}_{hash_of(bytes(path) + source)[:12]}"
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
def _importing_from(folder: Path) -> Iterator[None]:
    """Python keeps one module of each name, so it must forget those that another folder gave, or that were edited."""
    for other, modules in list(_IMPORTED_FROM.items()):
        if any(_is_edited(each) if other == folder else file_of(name, folder) for name, each in modules.items()):
            _forget(_IMPORTED_FROM.pop(other))
    known, writes_none = set(sys.modules), sys.dont_write_bytecode
    invalidate_caches()
    sys.path.insert(0, entry := str(folder))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = writes_none
        new = {name: sys.modules[name] for name in sys.modules.keys() - known}
        _IMPORTED_FROM.setdefault(folder, {}).update(
            (name, module) for name, module in new.items() if _is_from(folder, name, module)
        )
        sys.path.remove(entry)


def _forget(modules: dict[str, ModuleType]) -> None:
    prefixes = tuple(f"{name}." for name, module in modules.items() if sys.modules.get(name) is module)
    for name in [name for name in sys.modules if f"{name}.".startswith(prefixes)]:
        del sys.modules[name]


def _is_from(folder: Path, name: str, module: ModuleType) -> bool:
    """A virtual environment inside the folder does not count, and nor does a checkout of qhil."""
    if name.partition(".")[0] == "qhil":
        return False
    if (file := getattr(module, "__file__", None)) is None:
        return str(folder.joinpath(*name.split("."))) in getattr(module, "__path__", ())
    path = Path(file)
    home = path.parent.parent if path.stem == "__init__" else path.parent
    if path.suffix != ".py" or home != folder.joinpath(*name.split(".")[:-1]):
        return False
    imported_source(module)
    return True


def _is_edited(module: ModuleType) -> bool:
    try:
        return module.__file__ is not None and Path(module.__file__).read_bytes() != imported_source(module)
    except OSError:
        return True
