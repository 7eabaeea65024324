"""What a module in `cards/` says about its card: the drivers in a device database, and the device behind each port."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

from qhil.model.bench_state import Connector
from qhil.model.quantities.values import Value
from qhil.targets.artiq.entries import Entry
from qhil.targets.artiq.rules import rounded_if_constant


@dataclass(frozen=True)
class Device(ABC):
    """A device is what lies behind one port. `name` is that of its entry in the database, never an alias."""

    name: str
    rtio_channel: int

    @property
    @abstractmethod
    def title(self) -> str:
        """Messages call the device this, with its article, as in "a Zotino"."""

    @property
    def has_input(self) -> bool:
        return False

    @property
    def resources(self) -> Sequence[Hashable]:
        """No two channels of an experiment may have one of these in common."""
        return [self.rtio_channel]

    @property
    def remark(self) -> str:
        """A drafted bench says this beside the port."""
        return ""

    @property
    def count_capacity(self) -> int | None:
        """The gateware counts this many edges without saturating. It is None where edges are read one by one."""
        return None

    @property
    def full_scale_volts(self) -> float | None:
        """An output has this voltage at a level of 1. It is None where the card alone does not settle that."""
        return None

    def connector(self, core: str) -> Connector | None:
        """Describe the output on the core device of this name, or return None if the device has no output."""
        return None

    def switch_connector(self, core: str) -> Connector | None:
        """Describe the TTL that switches the output, which a bench could also name as a port."""
        return None


@dataclass(frozen=True)
class Pin(Device):
    """A pin is one of the numbered ports of an entry, such as `zotino0.3`."""

    index: int

    @property
    def resources(self) -> Sequence[Hashable]:
        return [(self.rtio_channel, self.index)]


@dataclass(frozen=True)
class Dac(Pin):
    """A DAC holds a level from -1 to 1 of full scale, as a code of `bits` in offset binary."""

    bits: ClassVar[int] = 16

    @property
    def top_code(self) -> int:
        return (1 << self.bits) - 1

    def code(self, level: Value) -> Value:
        """A level of +1 gives one more than `top_code`, to which it must be clipped."""
        return rounded_if_constant((level + 1) * (1 << self.bits - 1))

    def connector(self, core: str) -> Connector:
        return Connector((f"{core}.{self.rtio_channel}.{self.index}",), "level", Fraction(2, 1 << self.bits))


@dataclass(frozen=True)
class CardFacts:
    """Each module in `cards/` has one of these as its `CARD`."""

    drivers: Mapping[str, str]
    """It gives each class of the card's drivers its module in `artiq.coredevice`."""
    device: Callable[[Entry, int], Device] | None
    """It reads an entry, and returns the device behind one of its pins, or behind pin 0 if it has none."""
    pins: int = 0
    """An entry has this many numbered ports. With none, the entry's own name is the port."""
    parts: Sequence[str] = ()
    """These classes only serve the card's other drivers, so a bench cannot name them."""
    only_simulated: Sequence[str] = ()
    """A lab's own kernels may use these classes on the virtual core device, but no experiment plays on them."""

    @property
    def port_classes(self) -> list[str]:
        return [driver for driver in self.drivers if driver not in (*self.parts, *self.only_simulated)]
