"""Simulates a Zotino. Each SPI word goes into a DAC's input register, and LDAC moves those to the outputs."""

from math import floor

from qhil.artefacts.trace import Source
from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.card import Bus, Driver, SimulatedCard
from qhil.devices.artiq.simulator.layout import TTLS, CrateLayout
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.artiq.simulator.rows import add_output, mark_programming
from qhil.devices.artiq.simulator.rtio import note
from qhil.devices.artiq.simulator.spi import SPI_END, chip_select, spi_config, transfer_ns
from qhil.devices.artiq.simulator.state import ErrorKind, Record, layout_of
from qhil.support.jit import jit_inner

PINS = 32
HALF_SCALE = 0x8000
LDAC, CLEAR, BUS = range(3)

# A DAC word has 2 bits of mode, 6 of address and 16 of value.
SELECT_DAC = 1
MODE_DATA = 3
FIRST_PIN_ADDRESS = 8
NO_OPERATION, CONTROL, OFFSET0, OFFSET1, READ = 0, 1, 2, 3, 5
READ_CONTROL = 0x101 << 7
READ_ADDRESS_SHIFT = 7
CENTRED_OFFSET = 0x2000

_STATE = layout_of(
    "loading written control answer", *((name, "i8", (PINS,)) for name in ("sources", "buffered", "shown"))
)

_DRIVER = """
DAC = 0x22  # every word is a whole transaction, sampled on the second clock edge
DAC_SETTLING = 1500
DAC_PINS = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
]


class Unwired:
    def on(self):
        pass

    def off(self):
        pass


class Zotino:
    def init(self, blind=False):
        self.ldac.on()
        self.clr.on()
        self.bus._configure(DAC, 24, self.div_write, 1)
        self.bus.write(0x022000 << 8)
        self.bus.write(0x032000 << 8)
        if not blind:
            self._read_control()
            delay_mu(25 * US)
        self.bus.write(0x010002 << 8)
        if not blind:
            if self._read_control() & 0x17 != 2:
                raise ValueError("the DAC's control register does not read back")
            delay_mu(15 * US)

    def _read_control(self):
        return self.read_reg(0, 0x8080)

    def read_reg(self, channel: TInt32 = 0, op: TInt32 = 0x400):
        self.bus.write((0x050000 | op + (channel << 7)) << 8)
        self.bus._configure(DAC | SPI_INPUT, 24, self.div_read, 1)
        delay_mu(270)
        self.bus.write(0)
        self.bus._configure(DAC, 24, self.div_write, 1)
        return self.bus.read() & 0xFFFF

    def write_dac_mu(self, channel: TInt32, value: TInt32):
        self.bus.write((0xC00000 | (channel + 8) << 16 | value & 0xFFFF) << 8)

    def load(self):
        self.ldac.off()
        delay_mu(2 * CYCLE)
        self.ldac.on()

    def set_dac_mu(self, values: TList(TInt32), channels: TList(TInt32) = DAC_PINS):
        # Only the load is at the cursor, which stays where it is.
        loaded = now_mu()
        for index in range(len(values)):
            at_mu(loaded - DAC_SETTLING - (len(values) - index) * self.bus.xfer_duration_mu)
            self.write_dac_mu(channels[index], values[index])
        at_mu(loaded)
        self.load()
        at_mu(loaded)
"""


def _driver(layout: CrateLayout, name: str) -> Driver:
    dividers = {"div_write": layout.number(name, "div_write", 4), "div_read": layout.number(name, "div_read", 16)}
    bus = Bus(layout.part(name, "spi_device", "SPIMaster"), 24, dividers["div_write"])
    ldac, clear = (
        layout.optional_part(name, each, *TTLS) or Driver("Unwired") for each in ("ldac_device", "clr_device")
    )
    return Driver("Zotino", dividers, parts={"bus": bus, "ldac": ldac, "clr": clear})


def _assemble(assembly: Assembly, name: str) -> None:
    layout, card = assembly.layout, assembly.add_card(name)
    bus = assembly.wire(layout.part(name, "spi_device", "SPIMaster"), name, BUS)
    bus["config"] = spi_config(SPI_END, 24, layout.number(name, "div_write", 4), SELECT_DAC)
    if ldac := layout.optional_part(name, "ldac_device", *TTLS):
        assembly.wire(ldac, name, LDAC)
    if clear := layout.optional_part(name, "clr_device", *TTLS):
        assembly.wire(clear, name, CLEAR)
    card["loading"], card["shown"][:] = ldac is None, -1
    card["control"] = 2  # `init` leaves it so.
    for pin in range(PINS):
        level = assembly.prior.levels.get(f"{name}.{pin}", 0)
        card["buffered"][pin] = code = min(floor((level + 1) * HALF_SCALE + 0.5), 2 * HALF_SCALE - 1)
        steps = Source(None, amplitude_step=1 / HALF_SCALE, twos_complement=True, found_level=code / HALF_SCALE - 1)
        card["sources"][pin] = assembly.add_output(name, pin, steps)


def _occupied(layout: CrateLayout, name: str) -> PriorState:
    return PriorState(levels={f"{name}.{pin}": (2 * pin + 3) / 1024 for pin in range(PINS)})


@jit_inner
def _dac_pin(event: Record) -> int:
    pin = ((event.data >> 24) & 0x3F) - FIRST_PIN_ADDRESS
    return int(pin) if event.data >> 30 == MODE_DATA and 0 <= pin < PINS else -1


@jit_inner
def _load_dacs(crate: Record, card: Record, time: int) -> None:
    for pin in range(PINS):
        code = card.buffered[pin]
        if (card.written >> pin) & 1 and code != card.shown[pin]:
            card.shown[pin] = code
            add_output(crate, time, card.sources[pin], (code - HALF_SCALE) / HALF_SCALE)
    card.written = 0


@jit_inner
def _drive(crate: Record, ttl: Record, event: Record) -> None:
    """The outputs follow what is written for as long as LDAC is low."""
    if ttl.role == LDAC:
        card = crate.zotino[ttl.card]
        card.loading = 1 - (event.data & 1)
        if card.loading:
            _load_dacs(crate, card, event.time)


@jit_inner
def _begin_transfer(crate: Record, bus: Record, event: Record) -> None:
    if chip_select(bus) == SELECT_DAC and _dac_pin(event) >= 0:
        mark_programming(crate, event.time, crate.zotino[bus.card].sources[_dac_pin(event)], transfer_ns(crate, bus))


@jit_inner
def _end_transfer(crate: Record, bus: Record, event: Record) -> int:
    """Act on one word, and return the answer to the one before."""
    if chip_select(bus) != SELECT_DAC:
        return 0
    card = crate.zotino[bus.card]
    answer, card.answer = card.answer, 0
    pin, command, value = _dac_pin(event), event.data >> 24, (event.data >> 8) & 0xFFFF
    read_pin = (value >> READ_ADDRESS_SHIFT) - FIRST_PIN_ADDRESS
    if pin >= 0:
        card.buffered[pin] = value
        card.written |= 1 << pin
        if card.loading:
            _load_dacs(crate, card, event.time)
    elif command == CONTROL:
        card.control = value
    elif command == READ and value == READ_CONTROL:
        card.answer = card.control
    elif command == READ and 0 <= read_pin < PINS:
        card.answer = card.buffered[read_pin]
    elif command != NO_OPERATION and not (OFFSET0 <= command <= OFFSET1 and value == CENTRED_OFFSET):
        note(crate, ErrorKind.UNSUPPORTED, event, event.data)
    return int(answer)


CARD = SimulatedCard(
    ["Zotino"],
    _assemble,
    _DRIVER,
    _driver,
    state=_STATE,
    occupied=_occupied,
    drive=_drive,
    begin_transfer=_begin_transfer,
    end_transfer=_end_transfer,
)
