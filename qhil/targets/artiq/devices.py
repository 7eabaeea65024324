"""The devices of an ARTIQ crate that a channel can use, looked up in its device database."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import Any

from qhil.model.wiring import CoreDevice
from qhil.support.errors import InputError, Location, suggest
from qhil.targets.artiq.clocks import FASTEST_HZ, PLL_N_OF_ARTIQ_8, PLL_N_RANGES, DdsClock
from qhil.targets.artiq.costs import CPU_COSTS, CpuCosts
from qhil.targets.artiq.device_db import DRIVER_MODULES, resolve_alias

_CENTRED_DAC = 8192
CARD_CHANNELS = {"Zotino": 32, "Sampler": 8}
PORT_CLASSES = ("TTLOut", "TTLInOut", "EdgeCounter", "AD9910", "AD9912", *CARD_CHANNELS)


@dataclass(frozen=True)
class Ttl:
    name: str
    rtio_channel: int
    bidirectional: bool
    gate_latency_mu: int = 104


@dataclass(frozen=True)
class EdgeCounter:
    name: str
    rtio_channel: int


@dataclass(frozen=True)
class Urukul:
    """`revision` is None where the database leaves it to the driver: 8 in ARTIQ 8, and 9 in ARTIQ 9."""

    name: str
    rtio_channel: int
    io_update: Ttl
    revision: int | None
    ttl_switches: int
    """One bit for each channel whose switch has a TTL."""
    has_sync: bool


@dataclass(frozen=True)
class Dds:
    name: str
    chip: str
    card: Urukul
    index: int
    switch: Ttl | None
    sysclk_hz: Fraction
    has_pll: bool
    sync_in_eeprom: bool
    """Whether an AD9910's driver has to read its sync settings from the card."""


@dataclass(frozen=True)
class Dac:
    """One output of the Zotino `name`."""

    name: str
    rtio_channel: int
    index: int
    ldac: Ttl
    spi_divider: int


@dataclass(frozen=True)
class Adc:
    """One input of the Sampler `name`."""

    name: str
    rtio_channel: int
    index: int
    convert: Ttl
    spi_divider: int


Device = Ttl | EdgeCounter | Dds | Dac | Adc


def destination(device: Device | Urukul) -> int:
    """The DRTIO destination, which has lanes of its own; 0 is the core device."""
    return (device.card if isinstance(device, Dds) else device).rtio_channel >> 16


def cpu_costs(core: CoreDevice, devices: Mapping[str, Any]) -> CpuCosts:
    """The costs of the database's CPU target, with the bench's own. Refuses a core that qhil cannot compile for."""
    entry = _Entry(devices, "core", core.location).expect("Core")
    if entry.number("ref_period") != Fraction(1, 10**9) or entry.whole("ref_multiplier", 8) != 8:
        raise InputError(
            f"the core has a `ref_period` of {float(entry.number('ref_period')):g} s and a `ref_multiplier` of "
            f"{entry.whole('ref_multiplier', 8)}, which is not supported",
            "qhil needs a machine unit of 1 ns and a coarse cycle of 8 ns (a 125 MHz RTIO clock).",
            core.location,
        )
    target = str(entry.arguments.get("target", "rv32g"))
    if target not in CPU_COSTS:
        raise InputError(f"the core's `target` '{target}' is not supported", suggest(target, CPU_COSTS), core.location)
    known = [field.name for field in fields(CpuCosts)]
    for name in core.cpu_costs_ns:
        if name not in known:
            raise InputError(f"'{name}' is not one of the `cpu_costs`", suggest(name, known), core.location)
    return replace(CPU_COSTS[target], **core.cpu_costs_ns)


def find_device(devices: Mapping[str, Any], port: str, location: Location) -> Device:
    """The device behind a port such as `pmt`, `urukul0_ch0` or `zotino0.3`."""
    name, dot, number = port.rpartition(".")
    if port in devices or not dot:
        name, number = port, ""
    entry = _Entry(devices, name, location).expect(*PORT_CLASSES)
    if entry.kind in CARD_CHANNELS:
        return _converter(entry, name, number)
    if number:
        raise InputError(f"'{name}' is a {entry.kind}, which has no channel {number}", f"Write '{name}'.", location)
    if entry.kind == "EdgeCounter":
        return EdgeCounter(entry.name, entry.whole("channel"))
    return _ttl(entry) if entry.kind.startswith("TTL") else _dds(entry)


class _Entry:
    def __init__(self, devices: Mapping[str, Any], name: str, location: Location | None) -> None:
        self.devices = devices
        self.location = location
        self.name = resolve_alias(devices, name, location)
        self._entry = devices[self.name]
        self.kind = str(self._entry.get("class"))
        arguments = self._entry.get("arguments")
        self.arguments: dict[str, Any] = arguments if isinstance(arguments, dict) else {}

    def expect(self, *kinds: str) -> "_Entry":
        if self._entry.get("type") != "local":
            cause = f"'{self.name}' is of type '{self._entry.get('type')}', and a kernel can only use local devices"
            raise InputError(cause, "qhil never starts or contacts a controller. Name an RTIO device.", self.location)
        module = self._entry.get("module")
        if "actual_class" not in self._entry and module != f"artiq.coredevice.{DRIVER_MODULES.get(self.kind)}":
            raise InputError(
                f"'{self.name}' has the driver {module}.{self.kind}, which qhil does not know",
                f"If it behaves as one of {', '.join(kinds)}, give the instrument `acts_as: {{{self.kind}: CLASS}}`.",
                self.location,
            )
        if self.kind not in kinds:
            cause = f"'{self.name}' is a {self.kind}, which cannot be used here"
            raise InputError(cause, f"Name a device of one of these classes: {', '.join(kinds)}.", self.location)
        return self

    def linked(self, argument: str, *kinds: str) -> "_Entry":
        name = self.arguments.get(argument)
        if not isinstance(name, str):
            raise self.wrong(argument, "the name of a device")
        return _Entry(self.devices, name, self.location).expect(*kinds)

    def ttl(self, argument: str) -> Ttl:
        return _ttl(self.linked(argument, "TTLOut", "TTLInOut"))

    def whole(self, argument: str, default: int | None = None, within: range = range(2**24)) -> int:
        number = self.arguments.get(argument)
        number = default if number is None else number
        if not isinstance(number, int) or number not in within:
            raise self.wrong(argument, f"a whole number from {within.start} to {within[-1]}")
        return int(number)

    def number(self, argument: str, default: float | None = None) -> Fraction:
        number = self.arguments.get(argument, default)
        if not isinstance(number, int | float) or not 0 < number < 1e12:
            raise self.wrong(argument, "a positive number")
        return Fraction(f"{number:.15g}")

    def wrong(self, argument: str, wanted: str) -> InputError:
        found = repr(self.arguments[argument]) if argument in self.arguments else "missing"
        cause = f"the argument `{argument}` of '{self.name}' is {found}; qhil needs {wanted}"
        return InputError(cause, "Correct the device database, or use another device.", self.location)


def _ttl(entry: _Entry) -> Ttl:
    return Ttl(entry.name, entry.whole("channel"), entry.kind == "TTLInOut", entry.whole("gate_latency_mu", 104))


def _converter(entry: _Entry, name: str, number: str) -> Dac | Adc:
    count = CARD_CHANNELS[entry.kind]
    if number not in map(str, range(count)):
        cause = f"'{name}' is a {entry.kind}, whose channels are 0 to {count - 1}"
        raise InputError(cause, f"Name one of them, as in '{name}.0'.", entry.location)
    if entry.kind == "Zotino":
        if entry.whole("offset_dacs", _CENTRED_DAC) != _CENTRED_DAC:
            raise entry.wrong("offset_dacs", f"{_CENTRED_DAC}, which puts 0 V in the middle of the range")
        bus = entry.linked("spi_device", "SPIMaster").whole("channel")
        return Dac(entry.name, bus, int(number), entry.ttl("ldac_device"), entry.whole("div_write", 4, range(2, 258)))
    bus = entry.linked("spi_adc_device", "SPIMaster").whole("channel")
    return Adc(entry.name, bus, int(number), entry.ttl("cnv_device"), entry.whole("div", 8, range(2, 258)))


def _dds(entry: _Entry) -> Dds:
    cpld = entry.linked("cpld_device", "CPLD")
    index = entry.whole("chip_select", within=range(4, 8)) - 4
    switch = entry.ttl("sw_device") if entry.arguments.get("sw_device") else None
    if not (in_eeprom := isinstance(entry.arguments.get("io_update_delay"), str)):
        entry.whole("io_update_delay", 0, range(8))
    clock = _clock(entry)
    return Dds(entry.name, entry.kind, _urukul(cpld), index, switch, clock.hz, clock.has_pll, in_eeprom)


def dds_clock(devices: Mapping[str, Any], name: str, location: Location | None = None) -> DdsClock:
    return _clock(_Entry(devices, name, location))


def _clock(dds: _Entry) -> DdsClock:
    cpld = dds.linked("cpld_device", "CPLD")
    cpld.number("refclk", 125e6)
    cpld.whole("clk_div", 0, range(4))
    if dds.whole("pll_en", 1, range(2)):
        if dds.whole("pll_n", PLL_N_OF_ARTIQ_8[dds.kind], PLL_N_RANGES[dds.kind]) % 2 and dds.kind == "AD9912":
            raise dds.wrong("pll_n", "an even number, as the chip has no others")
        dds.whole("pll_vco", 5, range(6))
    clock = DdsClock(dds.kind, dds.arguments, cpld.arguments)
    if clock.hz > FASTEST_HZ:
        cause = f"'{dds.name}' would run at {float(clock.hz) / 1e6:g} MHz; the limit is 1000 MHz"
        raise InputError(cause, "Correct `refclk`, `clk_div` or `pll_n` in the device database.", dds.location)
    return clock


def _urukul(cpld: _Entry) -> Urukul:
    if not cpld.arguments.get("io_update_device"):
        cause = f"the Urukul '{cpld.name}' has no `io_update_device`, which is not supported"
        raise InputError(cause, "Name its IO_UPDATE TTL in the device database.", cpld.location)
    revision = cpld.whole("proto_rev", within=range(8, 10)) if "proto_rev" in cpld.arguments else None
    bus = cpld.linked("spi_device", "SPIMaster").whole("channel")
    has_sync = bool(cpld.arguments.get("sync_device"))
    return Urukul(cpld.name, bus, cpld.ttl("io_update_device"), revision, _ttl_switches(cpld), has_sync)


def _ttl_switches(cpld: _Entry) -> int:
    names = [cpld.name]
    for name in names:  # grows with each alias found
        names.extend(alias for alias, target in cpld.devices.items() if target == name)
    bits = 0
    for entry in cpld.devices.values():
        arguments = entry.get("arguments") if isinstance(entry, dict) else None
        if isinstance(arguments, dict) and arguments.get("cpld_device") in names and arguments.get("sw_device"):
            bits |= {4: 1, 5: 2, 6: 4, 7: 8}.get(arguments.get("chip_select", 0), 0)
    return bits
