"""What a bench's `simulate:` section wires to the instruments. Each model reads its own keys, in `devices/physics`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any

from qhil.model.hosts import HostChannel, Hosts
from qhil.model.quantities.exact import Quantity
from qhil.model.quantities.scope import Scope
from qhil.model.quantities.values import Value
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
    hosts: Hosts = field(default_factory=Hosts)
    host_values: Mapping[str, Fraction] = field(default_factory=dict)
    """A host channel's name stands for its value, which for these is the one that the run has set."""

    def scope(self, location: Location) -> Scope:
        scope = Scope.of_expressions(self.entries, "a calibration entry", location)
        scope.empty_entries.update(self.empty_entries)
        for name, channel in self.hosts.channels.items():
            scope.define(name, "a host channel", channel.location, partial(self._host_value, channel, scope))
        return scope

    def simulated_values(self, host_values: Mapping[str, Fraction]) -> dict[str, Fraction]:
        """Return what each simulated host channel reads while some are set to these values."""
        scope = replace(self, host_values=host_values).scope(Location("<bench>"))
        return {name: Fraction(scope.lookup(name).value.constant) for name in self.hosts.channels}

    def _host_value(self, channel: HostChannel, scope: Scope) -> Quantity:
        if channel.name in self.host_values:
            number = self.host_values[channel.name]
        elif channel.simulated is not None:
            number = scope.constant("simulated", channel.simulated, channel.location, channel.dimension)
        elif channel.output is None and (output := self.hosts.output_behind(channel)):
            number = Fraction(scope.lookup(output.name).value.constant)
        elif channel.idle is not None:
            number = channel.idle
        else:
            bounds = [each for each in (channel.minimum, channel.maximum) if each is not None]
            number = min(bounds, key=abs) if channel.passed_limit(0) else Fraction(0)
        return Quantity(Value(number), channel.dimension)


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
