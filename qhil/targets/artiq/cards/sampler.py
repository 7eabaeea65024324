"""The Sampler: 8 ADCs of 16 bits. A pulse on CNV converts them all, and the codes are then shifted out over SPI."""

from collections.abc import Iterable
from dataclasses import dataclass

from qhil.targets.artiq.card import CardFacts, Pin
from qhil.targets.artiq.cards.ttl import linked_ttl
from qhil.targets.artiq.entries import Entry
from qhil.targets.artiq.rules import spi_transfer_mu

PULSE_MU = 30
CONVERSION_MU = 450
FULL_SCALE = 2**15


@dataclass(frozen=True)
class SamplerAdc(Pin):
    transfer_mu: int
    is_revision_2_1: bool = False

    @property
    def full_scale_volts(self) -> float:
        """This is at a gain of 1. ARTIQ's driver takes every other `hw_rev` to have the larger reference."""
        return 10.0 if self.is_revision_2_1 else 10.24

    @property
    def title(self) -> str:
        return "a Sampler"

    @property
    def has_input(self) -> bool:
        return True


def transfers_for(pins: Iterable[int]) -> int:
    """A Sampler shifts out two inputs in each transfer, from input 7 down."""
    return 4 - min(pins) // 2


def _adc(entry: Entry, pin: int) -> SamplerAdc:
    bus = entry.linked("spi_adc_device", "SPIMaster").whole("channel")
    linked_ttl(entry, "cnv_device")  # Without it, nothing could start a conversion.
    transfer_mu = spi_transfer_mu(32, entry.whole("div", 8, range(2, 258)))
    return SamplerAdc(entry.name, bus, pin, transfer_mu, entry.arguments.get("hw_rev") == "v2.1")


CARD = CardFacts({"Sampler": "sampler"}, _adc, pins=8)
