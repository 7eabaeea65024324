"""Simulates a Fastino. A write stages codes, which show at once unless their DACs are held for an update.

A real card shows them with its next frame, whose timing no kernel can know.
"""

from math import floor

from qhil.artefacts.trace import Source
from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.card import Driver, SimulatedCard
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.artiq.simulator.rows import add_output
from qhil.devices.artiq.simulator.rtio import note, wide_word
from qhil.devices.artiq.simulator.state import ErrorKind, Record, layout_of
from qhil.support.jit import jit_inner

PINS = 32
HALF_SCALE = 0x8000
EVERY_PIN = 2**PINS - 1
UPDATE, HOLD, CONFIGURE, LEDS, RESERVED, CONTINUOUS, STAGE_INTERPOLATOR, APPLY_INTERPOLATOR = range(0x20, 0x28)
POWER_DOWN, CLEAR = 2, 4

_STATE = layout_of(
    "width held continuous config interpolator",
    *((name, "i8", (PINS,)) for name in ("sources", "staged", "converted", "shown")),
)

_DRIVER = """
FRAME = 392


class Fastino:
    def init(self):
        self._write_for_a_frame(0x22, 8)
        self._write_for_a_frame(0x22, 0)
        self._write_for_a_frame(0x25, 0)
        self._write_for_a_frame(0x26, 0)
        self._write_for_a_frame(0x27, -1)
        self._write_for_a_frame(0x23, 0)
        self._write_for_a_frame(0x21, 0)

    def _write_for_a_frame(self, address, data):
        self.write(address, data)
        delay_mu(FRAME)

    def write(self, addr: TInt32, data: TInt32):
        rtio_output(self.channel | addr, data)

    def set_dac_mu(self, dac: TInt32, data: TInt32):
        self.write(dac, data)

    def set_group_mu(self, dac: TInt32, data: TList(TInt32)):
        if dac % self.width:
            raise ValueError("a group begins at a multiple of its width")
        charge_each_event(WIDE_WORD_COST)
        for index in range(1, len(data)):
            rtio_output(-1, data[index])
        charge_each_event(EVENT_COST)
        self.write(dac, data[0])

    def update(self, update: TInt32):
        self.write(0x20, update)

    def set_hold(self, hold: TInt32):
        self.write(0x21, hold)

    def set_cfg(self, reset: TInt32 = 0, afe_power_down: TInt32 = 0, dac_clr: TInt32 = 0, clr_err: TInt32 = 0):
        self.write(0x22, clr_err << 3 | dac_clr << 2 | afe_power_down << 1 | reset)

    def set_leds(self, leds: TInt32):
        self.write(0x23, leds)

    def set_continuous(self, channel_mask: TInt32):
        self.write(0x25, channel_mask)
"""


def _width(layout: CrateLayout, name: str) -> int:
    return 1 << layout.number(name, "log2_width", 0)


def _driver(layout: CrateLayout, name: str) -> Driver:
    return Driver("Fastino", {"channel": layout.number(name, "channel") << 8, "width": _width(layout, name)})


def _assemble(assembly: Assembly, name: str) -> None:
    card = assembly.add_card(name)
    assembly.add_channel(name)
    card["width"], card["shown"][:] = _width(assembly.layout, name), -1
    card["held"] = EVERY_PIN * (name in assembly.on)
    for pin in range(PINS):
        level = assembly.prior.levels.get(f"{name}.{pin}", 0)
        card["staged"][pin] = card["converted"][pin] = code = min(floor((level + 1) * HALF_SCALE + 0.5), 0xFFFF)
        steps = Source(None, amplitude_step=1 / HALF_SCALE, twos_complement=True, found_level=code / HALF_SCALE - 1)
        card["sources"][pin] = assembly.add_output(name, pin, steps)


def _occupied(layout: CrateLayout, name: str) -> PriorState:
    """A card that is `on` has all its DACs held."""
    return PriorState(frozenset([name]), levels={f"{name}.{pin}": (pin + 2) / 512 for pin in range(PINS)})


def _describe(address: int, data: int) -> str | None:
    if address == APPLY_INTERPOLATOR:
        return "change of interpolators"
    return f"write to DAC {address}" if address < PINS else {UPDATE: "DAC update", HOLD: "DAC hold"}.get(address)


@jit_inner
def _show(crate: Record, card: Record, pin: int, time: int) -> None:
    if card.config & CLEAR:
        card.converted[pin] = HALF_SCALE
    code = HALF_SCALE if card.config & POWER_DOWN else card.converted[pin]
    if code != card.shown[pin]:
        card.shown[pin] = code
        add_output(crate, time, card.sources[pin], (code - HALF_SCALE) / HALF_SCALE)


@jit_inner
def _send(crate: Record, card: Record, pins: int, time: int) -> None:
    for pin in range(PINS):
        if (pins >> pin) & 1:
            card.converted[pin] = card.staged[pin]
            _show(crate, card, pin, time)


@jit_inner
def _play(crate: Record, channel: Record, event: Record) -> None:
    card, address = crate.fastino[channel.card], event.address
    if address < PINS and address % card.width == 0:
        for place in range(card.width):
            card.staged[address + place] = (wide_word(crate, event, place >> 1) >> 16 * (place & 1)) & 0xFFFF
        _send(crate, card, ((1 << card.width) - 1) << address & (~card.held | card.continuous), event.time)
    elif address == UPDATE:
        _send(crate, card, event.data, event.time)
    elif address == HOLD:
        card.held = event.data
    elif address == CONTINUOUS:
        card.continuous = event.data
        _send(crate, card, card.continuous, event.time)
    elif address == CONFIGURE:
        changed, card.config = (card.config ^ event.data) & (POWER_DOWN | CLEAR), event.data
        for pin in range(PINS if changed else 0):
            _show(crate, card, pin, event.time)
        _send(crate, card, card.continuous, event.time)
    elif address == STAGE_INTERPOLATOR:
        card.interpolator = event.data
    elif address == APPLY_INTERPOLATOR:
        if card.interpolator and event.data:  # Only 0 is a rate and a gain of 1.
            note(crate, ErrorKind.UNSUPPORTED, event, event.data)
    elif address != LEDS and address != RESERVED:
        note(crate, ErrorKind.UNSUPPORTED, event, event.data)


CARD = SimulatedCard(
    ["Fastino"],
    _assemble,
    _DRIVER,
    _driver,
    state=_STATE,
    occupied=_occupied,
    describe=_describe,
    play=_play,
    is_common=False,
)
