"""Records the source of each plugin that a run uses, and holds a resumed run to it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from qhil.model.scan import Scan
from qhil.model.spec.files import current_folder
from qhil.model.wiring import BackendName
from qhil.results.store.reader import PluginSource, Provenance
from qhil.runners.preparing import backends_of, load_stored, plays_on_hardware
from qhil.support.errors import InputError


def plugin_sources(scan: Scan, backends: Mapping[str, BackendName]) -> list[PluginSource]:
    """This imports each plugin that the run needs. Real instruments need no device model, and others no driver."""
    unused = {each.plugin for each in scan.simulated.values()} if plays_on_hardware(scan, backends) else set()
    hosts = scan.wiring.hosts.instruments.values()
    unused |= {each.driver for each in hosts} - {each.driver for each in hosts if backends.get(each.name) == "hardware"}
    return [PluginSource(each.name, each.source_hash) for each in scan.plugins if each not in unused]


def load_with_plugins(path: Path, folder: Path) -> tuple[Scan, Provenance]:
    """Load the scan of a result file's run, with the very plugins that it began with.

    The run's paths start in `folder`. The current folder counts only for a result that was moved away.
    """
    refusals = []
    for start in (folder, None):
        scan, provenance = load_stored(path, plugins_from=start or current_folder())
        try:
            _check_sources(scan, provenance)
        except InputError as error:
            refusals.append(error.cause)
        else:
            return scan, provenance
    raise InputError(
        f"{path} cannot be resumed: {refusals[0]}",
        f"Its data is as it was. Restore the plugin as it was when the run began in {folder.resolve()}, and resume; "
        "or begin a new run.",
    )


def _check_sources(scan: Scan, provenance: Provenance) -> None:
    for source in plugin_sources(scan, backends_of(scan, provenance.runner)):
        if source not in provenance.plugins:
            raise InputError(f"the source of the plugin '{source.name}' has changed since the run began")
