"""Collects the types, functions and constants of a Heather file, and of the files that it imports."""

import re
from pathlib import Path

from qhil.compile.circuits.heather import syntax
from qhil.compile.circuits.heather.casts import type_named
from qhil.compile.circuits.heather.layouts import LayoutCache, check_marks
from qhil.model.spec.files import Files, display_name
from qhil.model.yaml_text import text_at
from qhil.support.errors import InputError, Location, suggest

BUILT_IN = ("@not", "@redim", "@sync", "@nez", "print")
_TYPES_FOLDER = "hat_types"


class Sources:
    """All files share one namespace."""

    def __init__(self, path: Path, files: Files, named_at: Location | None = None) -> None:
        self.types = LayoutCache()
        self.functions: dict[str, syntax.Function] = {}
        self.constants: dict[str, syntax.Declaration] = {}
        self._folder = path.parent
        self._files = files
        self._names: dict[str, list[str]] = {}
        self._load(path, named_at)
        self._find_types(files.read(path))
        for name in self.types.declared:
            self.types.type_layout(name)
        for function in self.functions.values():
            for name, type_name in function.parameters:
                type_named(self.types, type_name)
                check_marks(name, type_name)
            if function.result is not None:
                type_named(self.types, function.result)

    def _load(self, path: Path, named_at: Location | None) -> None:
        imports = self._read(path, named_at)
        for wanted in imports:
            imports += self._import(wanted)

    def _find_types(self, text: str) -> None:
        """A type that the program names and does not import is looked for among the files of the types' folder."""
        folder = self._folder / _TYPES_FOLDER
        enums = {*re.findall(r"(?<![\w@.-])(@?[\w-]+)\.", text)} - {*re.findall(r"(?<![\w@-])(@?[\w-]+)\s*[:<]", text)}
        missing = {name for name in (*re.findall(r":\s*(@?[\w-]+)", text), *enums) if name not in self.types}
        stored = [Path(name) for name in self._files.texts if Path(name).is_relative_to(display_name(folder))]
        for path in sorted({*stored, *map(Path, map(display_name, folder.rglob("*.hat")))}) if missing else ():
            declared = set(re.findall(r"(?m)^\s*type\s+(@?[\w-]+)", self._files.read(path)))
            if any(name not in self.types for name in declared & missing):
                self._load(path, None)

    def _read(self, path: Path, named_at: Location | None) -> list[syntax.Import]:
        file, is_first = display_name(path), not self._names
        if file in self._names:
            return []
        items = syntax.parse(self._files.read(path, named_at), file)
        self._names[file] = [item.name for item in items if not isinstance(item, syntax.Import)]
        for item in items:
            match item:
                case syntax.Struct():
                    self.types.declare_struct(item.name, item.members)
                case syntax.Enum():
                    self._declare_enum(item)
                case syntax.Declaration():
                    if self.constants.setdefault(item.name, item) is not item:
                        cause = f"there is a constant '{item.name}' already"
                        raise InputError(cause, "Give each its own name.", item.name.location)
                case syntax.Function() if is_first or item.name != "main":
                    self._declare(item)
        return [item for item in items if isinstance(item, syntax.Import)]

    def _declare_enum(self, enum: syntax.Enum) -> None:
        names = [each.name if isinstance(each, syntax.Struct) else each for each in enum.variants]
        self.types.declare_enum(enum.name, names)
        for variant in enum.variants:
            if isinstance(variant, syntax.Struct):
                self.types.declare_struct(
                    text_at(f"{enum.name}.{variant.name}", variant.name.location), variant.members
                )

    def _declare(self, function: syntax.Function) -> None:
        if function.name in self.functions or function.name in BUILT_IN:
            cause = f"there is a function '{function.name}' already"
            raise InputError(cause, "Give each its own name.", function.name.location)
        names = [name for name, _ in function.parameters]
        for position, name in enumerate(names):
            if name in names[:position]:
                raise InputError(f"'{function.name}' lists '{name}' twice", "Rename one of them.", name.location)
        self.functions[function.name] = function

    def _import(self, wanted: syntax.Import) -> list[syntax.Import]:
        *folders, name = wanted.path.names
        if not folders:
            raise InputError(f"'{name}' names no file", f"Write it as `file.{name}`.", name.location)
        path = Path(*folders).with_suffix(".hat")
        usual = {"type": Path(_TYPES_FOLDER, path), "const": Path(*folders, "consts.hat")}.get(wanted.kind, path)
        is_there = display_name(self._folder / usual) in self._files.texts or (self._folder / usual).exists()
        path = self._folder / (usual if is_there else path)
        imports = self._read(path, folders[0].location)
        if name not in (known := self._names[display_name(path)]):
            raise InputError(f"{display_name(path)} has no '{name}'", suggest(name, known), name.location)
        return imports
