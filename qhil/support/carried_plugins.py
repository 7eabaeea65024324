"""Takes a plugin to another process, which may be on a computer that lacks the lab's files."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from qhil.support.errors import InputError
from qhil.support.plugins import Plugin

_COPIES: dict[tuple[Path, str], tempfile.TemporaryDirectory[str]] = {}
"""These folders last as long as the process, which has imported from them."""


@dataclass(frozen=True)
class CarriedPlugin:
    plugin: Plugin
    source_hash: str
    files: Mapping[str, bytes]
    """These are the modules that it uses from its folder, as they were imported. Installed ones stay behind."""

    @staticmethod
    def of(plugin: Plugin) -> CarriedPlugin:
        folder = plugin.folder.resolve()
        return CarriedPlugin(replace(plugin, folder=folder), plugin.source_hash, plugin.files_in_folder())

    def arrived(self) -> Plugin:
        """Import it from its own folder if that is here unchanged, so that it finds its data files; or from a copy."""
        is_here = all(_holds(self.plugin.folder / name, source) for name, source in self.files.items())
        plugin = self.plugin if is_here else replace(self.plugin, folder=self._copy(), copy_of=self.plugin.folder)
        remedy = "Put it in a module beside the bench, which is sent along; or install the same on every worker."
        try:
            source_hash = plugin.source_hash
        except InputError as error:
            raise InputError(f"on a worker, {error.cause}", remedy, plugin.location) from None
        if source_hash != self.source_hash:
            raise InputError(f"on a worker, the plugin '{plugin.name}' has another source", remedy, plugin.location)
        return plugin

    def _copy(self) -> Path:
        if (key := (self.plugin.folder, self.source_hash)) not in _COPIES:
            copy = tempfile.TemporaryDirectory(prefix="qhil-plugin-")
            for name, source in self.files.items():
                (path := Path(copy.name, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(source)
            _COPIES[key] = copy
        return Path(_COPIES[key].name).resolve()


def _holds(path: Path, source: bytes) -> bool:
    try:
        return path.read_bytes() == source
    except OSError:
        return False
