"""From a bench's `simulate:` section to what its device models will read. No model is imported here."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qhil.model.simulated import BenchNames, SimulatedDevice
from qhil.model.spec.bench import Bench
from qhil.model.spec.files import Files
from qhil.model.yaml_text import Items, Table, Text, location_of, text_at
from qhil.support.errors import Location
from qhil.support.plugins import is_plugin_name


def resolve_simulated(bench: Bench, folder: Path, names: BenchNames, files: Files) -> dict[str, SimulatedDevice]:
    """A lab's own model is looked for in `folder`."""
    devices = {}
    for name, written in bench.simulate.items():
        keys = _with_locations(written, bench.location)
        model = keys.pop("model")
        plugin = files.plugin(model, folder, model.location) if is_plugin_name(model) else None
        devices[str(name)] = SimulatedDevice(keys.location, model, keys, plugin, names)
    return devices


def _with_locations(data: Any, outer: Location) -> Any:
    """Returns a copy in which whatever was built in Python has the line that built the bench."""
    if isinstance(data, Text):
        return data
    location = location_of(data, outer)
    copy: Table | Items
    if isinstance(data, dict):
        copy = Table({_with_locations(key, location): _with_locations(each, location) for key, each in data.items()})
    elif isinstance(data, list):
        copy = Items(_with_locations(each, location) for each in data)
    else:
        return None if data is None else text_at(data, location)
    copy.location = location
    return copy
