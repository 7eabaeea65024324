"""Reads a run's input files, and remembers their text for the result file."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from qhil.model.limits import MAX_FILE_BYTES
from qhil.model.wiring import FullScale, Instrument
from qhil.support.errors import InputError, Location, suggest
from qhil.support.plugins import Plugin

_FIRST_BYTES = 1 << 15
"""Most files are shorter, and making room for the longest takes several times as long as reading one."""


class Files:
    """With `stored` texts, those are read in place of the disk, as a resumed run does."""

    def __init__(
        self,
        stored: Mapping[str, str] | None = None,
        device_dbs: Mapping[str, Mapping[str, object]] | None = None,
        plugins_from: Path | None = None,
        find_full_scale: Callable[[Instrument, str], FullScale | None] | None = None,
        full_scales: Mapping[str, Mapping[str, FullScale]] | None = None,
    ) -> None:
        """The plugins that stored texts name are imported only with `plugins_from`, the folder of their run."""
        self._imports_plugins = stored is None or plugins_from is not None
        self._plugins_from = plugins_from or Path()
        self.plugins: dict[Plugin, Plugin] = {}
        self.texts = dict(stored or {})
        self.device_dbs = device_dbs or {}
        """Each instrument's database stands under its name, as the stored run resolved it."""
        self.find_full_scale = find_full_scale
        self.has_virtual_z = True
        """It is false for a stored run whose programs play Z rotations on ions as pulses, and each `gate` in full."""
        self.no_loops_because = ""
        """With a reason here, each `while` of a circuit is written out, turn by turn."""
        self.full_scales = dict(full_scales or {})
        """Each instrument on which volts are used has its ports here, so that a stored run need not ask again."""

    def plugin(self, name: str, folder: Path, named_at: Location) -> Plugin:
        """`folder` is that of the file that names it."""
        plugin = Plugin(str(name), self._plugins_from / folder, named_at, self._imports_plugins)
        return self.plugins.setdefault(plugin, plugin)

    def read(self, path: Path, named_at: Location | None = None) -> str:
        name = display_name(path)
        if name not in self.texts:
            self.texts[name] = _read_text(path, name, named_at)
        return self.texts[name]


def current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        remedy = 'Go to one that exists. If it was made again, `cd "$PWD"` enters the new one.'
        raise InputError("the current folder has been deleted", remedy) from None


def display_name(path: Path) -> str:
    return os.path.normpath(path)


def unix_lines(text: str) -> str:
    """Every line end becomes one kind, so that a comment ends where an editor shows its line to end."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_text(path: Path, name: str, named_at: Location | None) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_FIRST_BYTES)
            if len(content) == _FIRST_BYTES:
                content += file.read(MAX_FILE_BYTES + 1 - _FIRST_BYTES)
    except FileNotFoundError:
        raise InputError(f"there is no file {name}", _missing_remedy(path, named_at), named_at) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{name} cannot be read: {reason}", "Name a file that you may read.", named_at) from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"the file is larger than the limit of {MAX_FILE_BYTES:,} bytes",
            "Use loops in place of what is written out.",
            Location(name),
        )
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            "the file is not UTF-8 text", "Save it with the encoding UTF-8.", Location(name, line)
        ) from None


def _missing_remedy(path: Path, named_at: Location | None) -> str:
    nearest = suggest(path.name, (other.name for other in path.parent.glob("*")))
    if nearest.startswith("Did you mean"):
        return nearest
    return "Paths are relative to the file that names them." if named_at else "Check the path."
