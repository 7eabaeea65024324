"""The Zotino: 32 DACs of 16 bits behind one SPI bus. The codes written appear together on a pulse of LDAC."""

from dataclasses import dataclass

from qhil.targets.artiq.card import CardFacts, Dac
from qhil.targets.artiq.cards.ttl import linked_ttl
from qhil.targets.artiq.entries import Entry
from qhil.targets.artiq.rules import spi_transfer_mu

SETTLE_MU = 1500
"""ARTIQ's `set_dac_mu` allows this long from the last write to LDAC."""
LOAD_MU = 24
_CENTRED_OFFSET = 8192


@dataclass(frozen=True)
class ZotinoDac(Dac):
    write_mu: int
    reference_volts: float = 5

    @property
    def full_scale_volts(self) -> float:
        return 2 * self.reference_volts

    @property
    def title(self) -> str:
        return "a Zotino"


def _dac(entry: Entry, pin: int) -> ZotinoDac:
    if entry.whole("offset_dacs", _CENTRED_OFFSET) != _CENTRED_OFFSET:
        raise entry.wrong("offset_dacs", f"{_CENTRED_OFFSET}, which puts 0 V in the middle of the range")
    bus = entry.linked("spi_device", "SPIMaster").whole("channel")
    linked_ttl(entry, "ldac_device")  # Without it, the outputs could not change together.
    reference_volts = float(entry.number("vref")) if "vref" in entry.arguments else ZotinoDac.reference_volts
    if reference_volts <= 0:
        raise entry.wrong("vref", "a voltage above 0")
    write_mu = spi_transfer_mu(24, entry.whole("div_write", 4, range(2, 258)))
    return ZotinoDac(entry.name, bus, pin, write_mu, reference_volts)


CARD = CardFacts({"Zotino": "zotino"}, _dac, pins=32)
