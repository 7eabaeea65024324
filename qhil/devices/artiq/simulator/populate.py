"""Fills a crate's state from its layout: channels, cards, and a `Source` for all that can be seen from outside."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from math import floor

from qhil.artefacts.trace import Source
from qhil.devices.artiq.simulator import state
from qhil.devices.artiq.simulator.cards import dds as chip
from qhil.devices.artiq.simulator.cards.converters import HALF_SCALE, SELECT_DAC
from qhil.devices.artiq.simulator.cards.urukul import ATTENUATOR_ENABLE_BIT
from qhil.devices.artiq.simulator.layout import Layout
from qhil.devices.artiq.simulator.playback import SPI_END, SPI_INPUT, SPI_OFFLINE
from qhil.devices.artiq.simulator.prior import Prior
from qhil.devices.artiq.simulator.state import Record
from qhil.model.wiring import CoreDevice
from qhil.support.errors import InputError

TTLS = ("TTLOut", "TTLInOut")
DDS_CHIPS = {"AD9910": state.AD9910, "AD9912": state.AD9912}
CHANNEL_KINDS = {"TTLOut": state.TTL, "TTLInOut": state.TTL, "EdgeCounter": state.COUNTER, "SPIMaster": state.SPI}
FIFO_DEPTHS = {"TTLInOut": 64, "EdgeCounter": 64, "SPIMaster": 4}
LOCAL_MARGIN_CYCLES, SATELLITE_MARGIN_CYCLES = 12, 16
OUT_OF_RANGE_ATTENUATOR = 1
"""31.75 dB, which is more than the chip has, and so is never asked for."""


@dataclass(frozen=True)
class Owner:
    """Whose an RTIO channel is, for messages."""

    device: str
    channel: str | None


def _spi_config(flags: int, bits: int, divider: int, select: int) -> int:
    return flags | (bits - 1) << 8 | (divider - 2) << 16 | select << 24


def _set_tone(dds: Record, ftw: int, asf: int) -> None:
    """In the profile that a driver selects."""
    is_ad9910 = dds["chip"] == state.AD9910
    register, word = (chip.PROFILE0 + 7, asf << 48 | ftw % 2**32) if is_ad9910 else (0, ftw % 2**48)
    dds["buffered"][register] = dds["active"][register] = word
    dds["tuning_word"], dds["amplitude"] = word % 2**48, asf / chip.FULL_AMPLITUDE if is_ad9910 else 1.0


class Assembly:
    def __init__(self, crate: Record, layout: Layout, core: CoreDevice, prior: Prior) -> None:
        self.sources: list[Source] = []
        self.owners: dict[int, Owner] = {}
        """By slot."""
        self._crate, self._layout, self._core, self._prior = crate, layout, core, prior
        self._on = {layout.resolve(name) if name in layout.device_db else name for name in prior.on}
        self._slots: dict[str, int] = {}
        self._cards: set[str] = set()
        self._used: Counter[str] = Counter()
        self._add_devices()
        crate["channel_count"] = len(self._slots)

    def _add_devices(self) -> None:
        layout = self._layout
        for name in [*(device for device, _ in layout.named), *map(layout.resolve, layout.devices or ())]:
            self._add(name)
        for name, _ in layout.shown:
            self._add(name)
        if layout.devices is None:
            for name in layout.devices_of("CPLD", "Zotino", "Sampler", *CHANNEL_KINDS):
                with suppress(InputError):  # an entry's faults matter only when it is used
                    self._add(name)
        for name in self._slots:
            self._add_channel_source(name)

    def _add(self, name: str) -> None:
        driver = self._layout.driver(name)
        if driver in CHANNEL_KINDS:
            self._channel(name)
        elif driver in DDS_CHIPS:
            self._add(self._layout.part(name, "cpld_device", "CPLD"))
        elif name not in self._cards:
            self._cards.add(name)
            add_card = {"CPLD": self._add_urukul, "Zotino": self._add_zotino, "Sampler": self._add_sampler}
            if driver in add_card:
                add_card[driver](name)

    def _next(self, table: str, count: int = 1) -> int:
        """The index of the table's next free rows."""
        self._used[table] += count
        if self._used[table] > len(self._crate[table]):
            cause = f"the simulator has room for {len(self._crate[table])} {table}, and this crate has more"
            raise InputError(cause, "Use fewer devices.", self._core.location)
        return self._used[table] - count

    def _channel(self, name: str) -> Record:
        if name in self._slots:
            return self._crate["channels"][self._slots[name]]
        number, driver = self._layout.number(name, "channel"), self._layout.driver(name)
        self._reach(number >> 16 & 0xFF)
        fifo = self._add_fifo(name, FIFO_DEPTHS[driver]) if driver in FIFO_DEPTHS else -1
        slot = self._slots[name] = self._next("channels")
        self.owners[slot] = Owner(name, None)
        channel = self._crate["channels"][slot]
        channel["number"], channel["kind"], channel["fifo"] = number, CHANNEL_KINDS[driver], fifo
        channel["source"], channel["gate_opened"], channel["config"] = -1, -1, SPI_OFFLINE | SPI_END
        # ARTIQ's driver takes this count for an overflow, though the gateware has one more bit.
        channel["count_limit"] = 2 ** (min(self._layout.number(name, "gateware_width", 31), 31) - 1) - 1
        channel["level"] = name in self._on
        channel["driven"] = driver == "TTLOut" or (name in self._on and name not in self._prior.released)
        return channel

    def _reach(self, number: int) -> None:
        destination = self._crate["destinations"][number]
        if not destination["margin_cycles"]:
            destination["first_lane"] = self._next("lanes", self._core.lanes)
            destination["margin_cycles"] = SATELLITE_MARGIN_CYCLES if number else LOCAL_MARGIN_CYCLES

    def _add_fifo(self, name: str, depth: int) -> int:
        index = self._next("fifos")
        fifo = self._crate["fifos"][index]
        fifo["depth"] = depth
        for left, count in self._prior.unread.items():
            if count and self._layout.resolve(left) == name:
                fifo["runs"][0]["count"], fifo["unread"], fifo["tail"] = count, count, 1
        return index

    def _wire(self, name: str, role: int, card: int, owner: str) -> Record:
        channel = self._channel(name)
        channel["role"], channel["card"] = role, card
        named = [self._layout.ports[port] for (device, _), port in self._layout.named.items() if device == owner]
        self.owners[self._slots[name]] = Owner(name, named[0] if len(named) == 1 else None)
        return channel

    def _add_source(self, device: str, pin: int | None, steps: Source, drives: bool, reads: bool) -> int:
        port = self._layout.shown.get((device, pin))
        name = f"{self._core.name}.{port or (device if pin is None else f'{device}.{pin}')}"
        channel = self._layout.ports.get(port or "")
        index = self._next("inputs")
        self.sources.append(
            replace(steps, channel=channel, output=name if drives else None, input=name if reads else None)
        )
        return index

    def _add_channel_source(self, name: str) -> None:
        channel, named = self._channel(name), (name, None) in self._layout.named
        if channel["kind"] == state.SPI or (channel["role"] and not named):
            return
        drives, reads = bool(channel["kind"] == state.TTL), bool(channel["fifo"] >= 0)
        shown = channel["level"] & channel["driven"]
        steps = Source(None, reading_step=reads * 1.0, reads="counts" if reads else None, found_level=float(shown))
        source = channel["source"] = self._add_source(name, None, steps, drives, reads)
        channel["shown"] = shown if named else -1  # any write at all to what the program does not name must show
        self._crate["inputs"][source]["slot"] = self._slots[name]
        self.owners[self._slots[name]] = Owner(name, self.sources[source].channel)

    def _add_urukul(self, name: str) -> None:
        layout = self._layout
        bus, revision = (
            layout.part(name, "spi_device", "SPIMaster"),
            self._prior.revisions.get(name) or layout.revision(name),
        )
        update = layout.optional_part(name, "io_update_device", *TTLS)
        index = self._next("urukuls")
        card = self._crate["urukuls"][index]
        card["revision"] = revision
        card["config"] = layout.default_config(name, revision) & ~0xF & ~(0xF << ATTENUATOR_ENABLE_BIT)
        self._wire(bus, state.URUKUL_BUS, index, name)
        if update:
            self._wire(update, state.IO_UPDATE, index, name)
        chips = layout.chips_on(name)
        for pin in range(4):
            dds = card["dds"][pin]
            dds["attenuator"], dds["amplitude"] = 0x50 + 0x14 * pin, 1.0
            if pin in chips:
                self._add_dds(chips[pin], index, pin)
            else:
                dds["shown_level"] = is_on = f"{name}.{pin}" in self._on
                card["config"] |= is_on << pin
                dds["source"] = self._add_source(name, pin, Source(None, found_level=float(is_on)), True, False)
            card["attenuator_shift"] |= dds["attenuator"] << 8 * pin

    def _add_dds(self, name: str, index: int, pin: int) -> None:
        layout, card = self._layout, self._crate["urukuls"][index]
        dds, clock_hz = card["dds"][pin], layout.dds_clock_hz(name)
        dds["chip"], dds["clock_ghz"] = DDS_CHIPS[layout.driver(name)], clock_hz / 1e9
        dds["named"] = (name, None) in layout.named
        steps = Source(None, frequency_step_hz=clock_hz / 2**48, attenuation_step_db=1 / 8)
        if dds["chip"] == state.AD9910:
            steps = replace(steps, frequency_step_hz=clock_hz / 2**32, phase_step_turns=2**-16)
            steps = replace(steps, amplitude_step=1 / chip.FULL_AMPLITUDE)
            for registers in (dds["buffered"], dds["active"]):
                registers[chip.CFR2], registers[chip.AUX_DAC] = chip.CFR2_PROFILE_AMPLITUDE, 0x7F
                registers[chip.PROFILE0 : chip.PROFILE0 + 8] = chip.FULL_AMPLITUDE << 48
        switch = layout.optional_part(name, "sw_device", *TTLS)
        if switch and (dds["named"] or (switch, None) not in layout.named):
            self._wire(switch, state.RF_SWITCH, index, name)["pin"] = pin
        card["config"] |= (name in self._on) << pin
        dds["switch_ttl"] = switch in self._on
        if dds["named"]:
            dds["attenuator"] = OUT_OF_RANGE_ATTENUATOR
        for given, attenuation_db in self._prior.attenuation_db.items():
            if layout.resolve(given) == name:
                dds["attenuator"], dds["attenuator_known"] = 255 - round(8 * attenuation_db), 1
                steps = replace(steps, found_attenuation_db=(255 - int(dds["attenuator"])) / 8)
        if name in self._prior.tones:
            frequency_hz, amplitude = self._prior.tones[name]
            _set_tone(dds, round(frequency_hz / steps.frequency_step_hz), round(amplitude * chip.FULL_AMPLITUDE))
        dds["shown_level"] = level = float(dds["amplitude"]) * (name in self._on or switch in self._on)
        steps = replace(steps, found_level=level, found_frequency_hz=int(dds["tuning_word"]) * steps.frequency_step_hz)
        dds["source"] = self._add_source(name, None, steps, True, False)

    def _add_zotino(self, name: str) -> None:
        layout, index = self._layout, self._next("zotinos")
        card = self._crate["zotinos"][index]
        bus = self._wire(layout.part(name, "spi_device", "SPIMaster"), state.DAC_BUS, index, name)
        bus["config"] = _spi_config(SPI_END, 24, layout.number(name, "div_write", 4), SELECT_DAC)
        if ldac := layout.optional_part(name, "ldac_device", *TTLS):
            self._wire(ldac, state.LDAC, index, name)
        if clear := layout.optional_part(name, "clr_device", *TTLS):
            self._wire(clear, state.CLEAR, index, name)
        card["loading"], card["shown"][:] = ldac is None, -1
        levels = (self._prior.levels.get(f"{name}.{pin}", 0) for pin in range(state.DAC_PINS))
        card["buffered"][:] = codes = [
            min(floor((level + 1) * HALF_SCALE + 0.5), 2 * HALF_SCALE - 1) for level in levels
        ]
        card["control"] = 2  # as `init` leaves it
        for pin, code in enumerate(codes):
            steps = Source(None, amplitude_step=1 / HALF_SCALE, twos_complement=True, found_level=code / HALF_SCALE - 1)
            card["sources"][pin] = self._add_source(name, pin, steps, True, False)

    def _add_sampler(self, name: str) -> None:
        layout, index = self._layout, self._next("samplers")
        card, divider = self._crate["samplers"][index], layout.number(name, "div", 8)
        trigger = layout.part(name, "cnv_device", *TTLS)
        self._wire(trigger, state.CONVERT, index, name)
        adc = self._wire(layout.part(name, "spi_adc_device", "SPIMaster"), state.ADC_BUS, index, name)
        gains = self._wire(layout.part(name, "spi_pgia_device", "SPIMaster"), state.GAIN_BUS, index, name)
        adc["config"] = _spi_config(SPI_END | SPI_INPUT, 32, divider, 0)
        gains["config"] = _spi_config(SPI_END, 16, divider, 1)
        card["gains"], card["sources"][:] = layout.number(name, "gains", 0), -1
        # Every conversion takes all eight pins, which disturbs none of them: only those named need a reading.
        pins = [pin for pin in range(state.ADC_PINS) if (name, pin) in layout.named]
        for pin in pins or range(state.ADC_PINS):
            source = self._add_source(name, pin, Source(None, reading_step=1 / HALF_SCALE, reads="level"), False, True)
            card["sources"][pin] = source
            self._crate["inputs"][source] = (self._slots[trigger], pin)
