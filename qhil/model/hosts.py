"""Instruments that the host sets and reads between batches, such as a coil's current source or a thermometer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from qhil.model.quantities.units import DBM, DECIBEL, NUMBER, UNITS, Dimension, format_quantity
from qhil.support.errors import Location
from qhil.support.plugins import Plugin

MOST_RAMP_STEPS = 1_000_000
"""A ramp that needs more steps than this has a wrong unit in it, or starts from a wrong reading."""


@dataclass(frozen=True)
class HostInstrument:
    name: str
    location: Location
    driver_name: str
    arguments: Mapping[str, Any]
    timeout_s: Fraction
    """A call of the driver that takes longer than this has hung."""
    driver: Plugin = field(compare=False)


@dataclass(frozen=True)
class HostChannel:
    """A host channel is one parameter of a host instrument. Its numbers are in base units."""

    name: str
    location: Location
    instrument: str
    output: str | None
    """This parameter is set."""
    input: str
    """A `read` gets this parameter, which is the output unless the bench names another."""
    unit: str = ""
    """The driver takes and gives numbers in this unit."""
    minimum: Fraction | None = None
    maximum: Fraction | None = None
    max_step: Fraction | None = None
    rate_per_s: Fraction | None = None
    settle_s: Fraction = Fraction(0)
    tolerance: Fraction | None = None
    idle: Fraction | None = None
    """With None, the channel goes back to the value that the run found."""
    is_kept: bool = False
    """If so, the channel stays where the run leaves it."""
    simulated: str | None = field(default=None, compare=False)
    """A simulated instrument starts at this expression, or reads it."""

    @property
    def dimension(self) -> Dimension:
        return UNITS[self.unit][1] if self.unit else NUMBER

    @property
    def step_dimension(self) -> Dimension:
        """The difference between two values has this dimension."""
        return DECIBEL if self.dimension == DBM else self.dimension

    @property
    def unit_size(self) -> Fraction:
        return UNITS[self.unit][0] if self.unit else Fraction(1)

    @property
    def is_ramped(self) -> bool:
        return self.max_step is not None or self.rate_per_s is not None

    def shown(self, number: Fraction | int) -> str:
        return format_quantity(number, self.dimension)

    def passed_limit(self, number: Fraction | int) -> str | None:
        """Name the limit that a value lies beyond, if there is one."""
        if self.minimum is not None and number < self.minimum:
            return f"its `min` of {self.shown(self.minimum)}"
        if self.maximum is not None and number > self.maximum:
            return f"its `max` of {self.shown(self.maximum)}"
        return None

    def travel_s(self, distance: Fraction | int) -> Fraction:
        return abs(Fraction(distance)) / self.rate_per_s if self.rate_per_s else Fraction(0)


@dataclass(frozen=True)
class Hosts:
    """These are a bench's host instruments with their channels. No compiler and no simulator of programs sees them."""

    instruments: Mapping[str, HostInstrument] = field(default_factory=dict)
    channels: Mapping[str, HostChannel] = field(default_factory=dict)

    def output_behind(self, channel: HostChannel) -> HostChannel | None:
        """Return the channel that sets the parameter which this input reads."""
        parameter = channel.instrument, channel.input
        return next((each for each in self.channels.values() if (each.instrument, each.output) == parameter), None)

    def is_unmodelled(self, channel: HostChannel) -> bool:
        return channel.output is None and channel.simulated is None and self.output_behind(channel) is None


def played_name(channel: str) -> str:
    """The result file has under this name what a channel read back once it was set."""
    return f"played_{channel}_value"
