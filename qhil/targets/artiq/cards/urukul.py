"""The Urukul: four DDS chips, AD9910 or AD9912, each with an attenuator and an RF switch, behind one SPI bus.

A CPLD routes the bus. New words take effect on a pulse of IO_UPDATE, which the four chips share. A switch has a TTL
of its own, or else is a bit in the CPLD's configuration register.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from qhil.model.bench_state import Connector, Stairs
from qhil.model.quantities.values import Value, round_half_up
from qhil.support.errors import InputError
from qhil.targets.artiq.card import CardFacts, Device
from qhil.targets.artiq.cards.ttl import Ttl, linked_ttl
from qhil.targets.artiq.clocks import FASTEST_HZ, PLL_N_OF_ARTIQ_8, PLL_N_RANGES, TUNING_BITS, DdsClock
from qhil.targets.artiq.entries import Entry
from qhil.targets.artiq.rules import COARSE_MU, rounded_if_constant

AD9910_SET_MU = 1256
AD9910_UPDATE_MU = 1248
"""The edge of IO_UPDATE comes this long after `set_mu` starts."""
AD9910_CFR1_MU = 704
"""An absolute-phase `set_mu` adds two writes of this length, before and after the rest."""
AD9910_RESTART_MU = AD9910_SET_MU + 2 * AD9910_CFR1_MU
AD9912_SET_MU = 1392
DDS_SETTLE_MU = 96
"""New words reach the output at most this long after IO_UPDATE, with a 1 GHz clock."""
ATTENUATOR_MU = 1600
SWITCH_WRITE_MU = {8: 416, 9: 896}
"""One write of the configuration register takes this long, in each revision of the CPLD."""
RETUNE_STATEMENTS = 5
"""A kernel works out an AD9910's phase word in this many statements."""

ASF_FULL_SCALE = 2**14 - 1
MAX_ATTENUATION_DB = Fraction(63, 2)

RAM_WORDS = 1024
RAM_STAIRS = Stairs(tick_ns=4, most_steps=256, least_held_ns=5120, grid_ns=COARSE_MU)
"""An AD9910 at 1 GHz holds each word of its RAM for a multiple of 4 ns. Four of the longest shapes fit.

A held top leaves time to point all four chips of a card at their falling edges.
"""


@dataclass(frozen=True)
class Urukul:
    """`revision` is None where the database leaves it to the driver: 8 in ARTIQ 8, and 9 in ARTIQ 9."""

    name: str
    rtio_channel: int
    io_update: Ttl
    revision: int | None
    ttl_switches: int
    """It has one bit for each chip whose switch has a TTL."""
    has_sync: bool

    @property
    def switch_write_mu(self) -> int:
        """Where the revision is not known, this is the longer one."""
        return SWITCH_WRITE_MU[self.revision or 9]


@dataclass(frozen=True)
class Dds(Device):
    chip: str
    card: Urukul
    index: int
    switch: Ttl | None
    sysclk_hz: Fraction
    has_pll: bool
    sync_in_eeprom: bool
    """It is true where an AD9910's driver has to read its sync settings from the card."""

    @property
    def title(self) -> str:
        return f"an {self.chip}"

    @property
    def resources(self) -> Sequence[Hashable]:
        return [(self.rtio_channel, self.index), *(self.switch.resources if self.switch else ())]

    @property
    def remark(self) -> str:
        return "" if self.switch else "switched through the CPLD, on multiples of 8 ns"

    def connector(self, core: str) -> Connector:
        step = Fraction(1, ASF_FULL_SCALE) if self.chip == "AD9910" else Fraction(1)
        stairs = RAM_STAIRS if self.chip == "AD9910" else None
        return Connector((f"{core}.{self.rtio_channel}.{self.index}",), "tone", step, Fraction(1, 8), stairs=stairs)

    def switch_connector(self, core: str) -> Connector | None:
        return self.switch.connector(core) if self.switch else None

    @property
    def set_mu(self) -> int:
        return AD9910_SET_MU if self.chip == "AD9910" else AD9912_SET_MU

    @property
    def settle_mu(self) -> int:
        return round_half_up(DDS_SETTLE_MU * 10**9 / self.sysclk_hz)

    def tuning_word(self, frequency_hz: Value) -> Value:
        return rounded_if_constant(frequency_hz * (2 ** TUNING_BITS[self.chip] / self.sysclk_hz))


def amplitude_word(amplitude: Value) -> Value:
    return rounded_if_constant(amplitude * ASF_FULL_SCALE)


def attenuation_word(attenuation_db: Value) -> Value:
    return rounded_if_constant(attenuation_db * -8 + 255)


def _dds(entry: Entry, pin: int) -> Dds:
    cpld = entry.linked("cpld_device", "CPLD")
    index = entry.whole("chip_select", within=range(4, 8)) - 4
    switch = linked_ttl(entry, "sw_device") if entry.arguments.get("sw_device") else None
    if not (in_eeprom := isinstance(entry.arguments.get("io_update_delay"), str)):
        entry.whole("io_update_delay", 0, range(8))
    clock, card = clock_of(entry), _urukul(cpld)
    return Dds(entry.name, card.rtio_channel, entry.kind, card, index, switch, clock.hz, clock.has_pll, in_eeprom)


def clock_of(dds: Entry, chip: str | None = None) -> DdsClock:
    """The chip is that of the entry's class, unless it is given."""
    cpld, chip = dds.linked("cpld_device", "CPLD"), chip or dds.kind
    cpld.number("refclk", 125e6)
    cpld.whole("clk_div", 0, range(4))
    if dds.whole("pll_en", 1, range(2)):
        if dds.whole("pll_n", PLL_N_OF_ARTIQ_8[chip], PLL_N_RANGES[chip]) % 2 and chip == "AD9912":
            raise dds.wrong("pll_n", "an even number, as the chip has no others")
        dds.whole("pll_vco", 5, range(6))
    clock = DdsClock(chip, dds.arguments, cpld.arguments)
    if clock.hz > FASTEST_HZ:
        cause = f"'{dds.name}' would run at {float(clock.hz) / 1e6:g} MHz; the limit is 1000 MHz"
        raise InputError(cause, "Correct `refclk`, `clk_div` or `pll_n` in the device database.", dds.location)
    return clock


def _urukul(cpld: Entry) -> Urukul:
    if not cpld.arguments.get("io_update_device"):
        cause = f"the Urukul '{cpld.name}' has no `io_update_device`, which is not supported"
        raise InputError(cause, "Name its IO_UPDATE TTL in the device database.", cpld.location)
    revision = cpld.whole("proto_rev", within=range(8, 10)) if "proto_rev" in cpld.arguments else None
    bus = cpld.linked("spi_device", "SPIMaster").whole("channel")
    has_sync = bool(cpld.arguments.get("sync_device"))
    return Urukul(cpld.name, bus, linked_ttl(cpld, "io_update_device"), revision, _ttl_switches(cpld), has_sync)


def _ttl_switches(cpld: Entry) -> int:
    names = [cpld.name]
    for name in names:  # The list grows with each alias found.
        names.extend(alias for alias, target in cpld.devices.items() if target == name)
    bits = 0
    for entry in cpld.devices.values():
        arguments = entry.get("arguments") if isinstance(entry, dict) else None
        if isinstance(arguments, dict) and arguments.get("cpld_device") in names and arguments.get("sw_device"):
            bits |= {4: 1, 5: 2, 6: 4, 7: 8}.get(arguments.get("chip_select", 0), 0)
    return bits


CARD = CardFacts({"CPLD": "urukul", "AD9910": "ad9910", "AD9912": "ad9912"}, _dds, parts=("CPLD",))
