"""Finds the routines that come with qhil. They are ordinary experiments, in the package's folder `routines`."""

from __future__ import annotations

from pathlib import Path

from qhil.support.errors import InputError, Location, suggest
from qhil.support.writing import write_whole, writing_to

ROUTINES = Path(__file__).parent.parent.parent / "routines"


def shipped_routines() -> dict[str, Path]:
    """A file whose name begins with `_` holds blocks for the others."""
    paths = sorted(ROUTINES.glob("*/[!_]*.yaml"))
    return {f"{path.parent.name}/{path.stem}": path for path in paths}


def summary_of(routine: Path) -> str:
    return routine.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def find_routine(name: str, folder: Path, named_at: Location | None = None) -> Path:
    """`folder` is where a lab's own files are looked for."""
    if name.lower().endswith((".yaml", ".yml", ".json")):
        return folder / Path(name).expanduser()
    return shipped_routine(name, named_at)


def shipped_routine(name: str, named_at: Location | None = None) -> Path:
    if name not in (shipped := shipped_routines()):
        remedy = f"{suggest(name, shipped)} The name of a file of your own ends in .yaml."
        raise InputError(f"qhil has no routine '{name}'", remedy, named_at)
    return shipped[name]


def copy_routines(names: list[str], folder: Path) -> list[Path]:
    """The files of blocks that they include come along. No file is replaced."""
    sources = [shipped_routine(name) for name in names]
    sources += [
        blocks
        for routine in sources
        for blocks in routine.parent.glob("_*.yaml")
        if blocks.name in routine.read_text(encoding="utf-8")
    ]
    copies: dict[Path, bytes] = {}
    with writing_to(folder, "Name another folder."):
        for source in sources:
            path, content = folder / source.name, source.read_bytes()
            if copies.setdefault(path, content) != content:
                raise InputError(f"two of these routines would be {path}", "Copy each family to a folder of its own.")
            if path.exists() and path.read_bytes() != content:
                raise InputError(f"{path} exists already, and a copy never replaces a file", "Name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(copies)
    return list(copies)
