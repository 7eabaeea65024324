"""An edge counter: gateware that counts a TTL's edges during a gate, and reports one number as the gate closes."""

from dataclasses import dataclass

from qhil.targets.artiq.card import CardFacts, Device
from qhil.targets.artiq.entries import Entry


@dataclass(frozen=True)
class EdgeCounter(Device):
    gateware_width: int

    @property
    def title(self) -> str:
        return "an EdgeCounter"

    @property
    def has_input(self) -> bool:
        return True

    @property
    def count_capacity(self) -> int:
        return (1 << (min(self.gateware_width, 31) - 1)) - 2


def _counter(entry: Entry, pin: int) -> EdgeCounter:
    return EdgeCounter(entry.name, entry.whole("channel"), entry.whole("gateware_width", 31, range(1, 2**24)))


CARD = CardFacts({"EdgeCounter": "edge_counter"}, _counter)
