"""What a module in `cards/` gives the simulator: its state, how it is put into a crate, its driver, and its hooks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.artiq.simulator.state import Record


class Bus(NamedTuple):
    """This is the SPI bus `device`, whose driver starts out set for words of `bits` at the clock `divider`."""

    device: str
    bits: int
    divider: int


@dataclass(frozen=True)
class Driver:
    """This is an instance of the class `kind` in a card's `driver_source`, with the attributes that it starts with."""

    kind: str
    int32: Mapping[str, int] = field(default_factory=dict)
    int64: Mapping[str, int] = field(default_factory=dict)
    parts: Mapping[str, str | Bus | Driver] = field(default_factory=dict)
    """These attributes are other drivers. A name stands for that device's driver, which all its users share."""
    title: str | None = None
    """Messages call the class this, in place of `kind`."""


Hook = Callable[[Record, Record, Record], None]
"""It is jitted, and takes the crate, the RTIO channel and the event. The card's state is `crate.NAME[channel.card]`."""


@dataclass(frozen=True)
class SimulatedCard:
    """Each module in `cards/` has one of these as its `CARD`. A hook that a card has no use for is left out."""

    classes: Sequence[str]
    """These are the classes in a device database that it models."""
    assemble: Callable[[Assembly, str], None]
    """It puts the device of this name into the crate, in the prior state."""
    driver_source: str
    """It has the drivers' classes, in the kernel subset. It may use the constants of `coredevice.kernel`."""
    driver: Callable[[CrateLayout, str], Driver]
    state: np.dtype[np.void] | None = None
    """The crate gets a table of these records, under the name of the card's module."""
    occupied: Callable[[CrateLayout, str], PriorState] | None = None
    """It gives a state in which all the device's outputs are in use, so that a kernel which disturbs one shows."""
    describe: Callable[[int, int], str | None] | None = None
    """It names an event on the card's own RTIO channel for a message, from its address and its data."""
    is_common: bool = True
    """The hooks of other cards are compiled only for a crate that has one, but for `reset` and `take_reading`."""

    play: Hook | None = None
    """An event has reached an RTIO channel that the card added."""
    drive: Hook | None = None
    """A TTL that is wired to the card takes a level. `channel.level` is still the one before."""
    begin_transfer: Hook | None = None
    """An SPI bus that is wired to the card starts to shift a word."""
    end_transfer: Callable[[Record, Record, Record], int] | None = None
    """The word has been shifted in, and the hook returns the bits that were shifted out."""
    ring: Callable[[Record, Record, int], None] | None = None
    """The time has come of the alarm that the card set on this channel, which is wired to it. See `alarms.py`."""
    reset: Callable[[Record, Record], None] | None = None
    """`core.reset()` has reached an RTIO channel that the card added. It may be called twice for one reset."""
    awaits_readings: Callable[[Record, Record, Record], int] | None = None
    """It is true where an event on one of the card's channels cannot be played until `take_reading` has been called."""
    take_reading: Callable[[Record, Record, int, float], None] | None = None
    """It takes the crate, the channel, the pin and the level that the device model gave for a sample."""
