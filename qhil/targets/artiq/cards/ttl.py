"""A TTL: a digital output with 1 ns edges. A TTLInOut can be an input instead, which timestamps each edge in a gate."""

from dataclasses import dataclass

from qhil.model.bench_state import Connector
from qhil.targets.artiq.card import CardFacts, Device
from qhil.targets.artiq.entries import Entry

_DRIVERS = {"TTLOut": "ttl", "TTLInOut": "ttl"}


@dataclass(frozen=True)
class Ttl(Device):
    bidirectional: bool
    gate_latency_mu: int

    @property
    def title(self) -> str:
        return "a TTL"

    @property
    def has_input(self) -> bool:
        return self.bidirectional

    @property
    def remark(self) -> str:
        return "write `output` if it is wired as one" if self.bidirectional else ""

    def connector(self, core: str) -> Connector:
        return Connector((f"{core}.{self.rtio_channel}",), "digital")


def linked_ttl(entry: Entry, argument: str) -> Ttl:
    """Return the TTL that an argument of another card's entry names."""
    return _ttl(entry.linked(argument, *_DRIVERS))


def _ttl(entry: Entry, pin: int = 0) -> Ttl:
    return Ttl(entry.name, entry.whole("channel"), entry.kind == "TTLInOut", entry.whole("gate_latency_mu", 104))


CARD = CardFacts(_DRIVERS, _ttl)
