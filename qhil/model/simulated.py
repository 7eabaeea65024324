"""What a bench's `simulate:` section wires to the instruments. Each model reads its own keys, in `devices/physics`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qhil.model.quantities.scope import Scope
from qhil.model.wiring import Channel
from qhil.model.yaml_text import Table
from qhil.support.errors import Location
from qhil.support.plugins import Plugin


@dataclass(frozen=True)
class BenchNames:
    """What a device's keys may refer to: the bench's channels and its calibration entries, but no param or axis."""

    channels: Mapping[str, Channel]
    entries: Mapping[str, str]
    empty_entries: Mapping[str, Location]

    def scope(self, location: Location) -> Scope:
        scope = Scope()
        scope.empty_entries.update(self.empty_entries)
        for name, text in self.entries.items():
            scope.define_expression(name, "a calibration entry", text, location)
        return scope


@dataclass(frozen=True)
class SimulatedDevice:
    location: Location
    model: str
    keys: Table
    """Every key but `model` is here as it was written."""
    plugin: Plugin | None = field(compare=False)
    """A built-in model has none."""
    names: BenchNames = field(compare=False, repr=False)
    read: list[Any] = field(default_factory=list, init=False, compare=False, repr=False)
    """The model is kept here once its keys have been read, so that each batch need only copy it."""
