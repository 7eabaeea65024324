"""The Mirny: four ADF5356 synthesisers, each with an attenuator and an RF switch, behind one SPI bus.

Each locks a VCO to a fraction of the reference, and divides that by a power of 2. An Almazny doubles the VCOs instead.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, gcd

from qhil.model.bench_state import Connector
from qhil.targets.artiq.card import CardFacts, Device
from qhil.targets.artiq.cards.ttl import Ttl, linked_ttl
from qhil.targets.artiq.entries import Entry
from qhil.targets.artiq.rules import COARSE_MU, spi_transfer_mu

LOWEST_VCO_HZ, HIGHEST_HZ = 3_400_000_000, 6_800_000_000
LOWEST_HZ = LOWEST_VCO_HZ // 64
FRACTION_BITS = 24
REGISTER_MU = 2 * COARSE_MU + spi_transfer_mu(8, 4) + spi_transfer_mu(32, 4)
ATTENUATOR_MU = COARSE_MU + spi_transfer_mu(16, 4)
LOCK_MU = 4_000_000
"""Analog Devices' note AN-1353 gives up to 3 ms for the VCO's calibration. The rest is for the loop to settle."""

_FASTEST_DETECTOR_HZ = 125_000_000
_MOST_MODULUS = 2**28 - 1
_CLOCK_CODES = {"xo": (0, 0), "mmcx": (3, 2), "sma": (2, 3)}


@dataclass(frozen=True)
class Synthesiser(Device):
    card: str
    index: int
    switch: Ttl
    reference_hz: int
    doubles: bool
    halves: bool
    clock_codes: tuple[int, int]
    """These select the reference on a card of version 1.1 or later, and on one of version 1.0."""

    @property
    def title(self) -> str:
        return "a Mirny"

    @property
    def resources(self) -> Sequence[Hashable]:
        return [(self.rtio_channel, self.index), *self.switch.resources]

    @property
    def remark(self) -> str:
        return "on a Mirny; give it an `attenuation`"

    def connector(self, core: str) -> Connector:
        pins = (f"{core}.{self.rtio_channel}.{self.index}",)
        return Connector(pins, "tone", attenuation_step_db=Fraction(1, 8), restarts=True)

    def switch_connector(self, core: str) -> Connector:
        return self.switch.connector(core)

    @property
    def counted_hz(self) -> int:
        """The reference counter divides this."""
        return self.reference_hz * (1 + self.doubles)

    @property
    def least_count(self) -> int:
        return ceil(Fraction(self.counted_hz, (1 + self.halves) * _FASTEST_DETECTOR_HZ))

    @property
    def modulus(self) -> int:
        """With this as the second modulus, every whole number of hertz is exact."""
        return self.counted_hz // gcd(self.counted_hz, 1 << FRACTION_BITS)


def _synthesiser(entry: Entry, pin: int) -> Synthesiser:
    card = entry.linked("cpld_device", "Mirny")
    reference_hz = card.number("refclk", 100e6)
    synthesiser = Synthesiser(
        entry.name,
        card.linked("spi_device", "SPIMaster").whole("channel"),
        card.name,
        entry.whole("channel", within=range(4)),
        linked_ttl(entry, "sw_device"),
        int(reference_hz),
        bool(entry.whole("ref_doubler", 0, range(2))),
        bool(entry.whole("ref_divider", 0, range(2))),
        _clock_codes(card),
    )
    if reference_hz.denominator > 1 or not 10e6 <= reference_hz <= 600e6 or synthesiser.modulus > _MOST_MODULUS:
        raise card.wrong("refclk", "a whole number of hertz from 10 to 600 MHz, or of kilohertz above 134 MHz")
    return synthesiser


def _clock_codes(card: Entry) -> tuple[int, int]:
    source = card.arguments.get("clk_sel", "XO")
    if not isinstance(source, str):
        code = card.whole("clk_sel", within=range(4))
        return code, code
    if source.lower() not in _CLOCK_CODES:
        raise card.wrong("clk_sel", "XO, MMCX, SMA or a whole number from 0 to 3")
    return _CLOCK_CODES[source.lower()]


CARD = CardFacts(
    {"Mirny": "mirny", "ADF5356": "adf5356", "AlmaznyChannel": "almazny", "AlmaznyLegacy": "almazny"},
    _synthesiser,
    parts=("Mirny",),
    only_simulated=("AlmaznyChannel", "AlmaznyLegacy"),
)
