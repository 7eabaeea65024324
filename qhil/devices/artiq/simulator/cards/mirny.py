"""Simulates a Mirny and its Almazny. The first byte of each SPI transaction says where the rest goes.

A synthesiser takes its new division when register 0 is written, and is mute until its VCO has been calibrated.
"""

import math
from contextlib import suppress
from dataclasses import replace
from math import ceil, log2

import numpy as np

from qhil.artefacts.trace import FOREVER, Source
from qhil.devices.artiq.simulator.alarms import set_alarm
from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.card import SimulatedCard
from qhil.devices.artiq.simulator.cards.mirny_drivers import (
    DRIVER_SOURCE,
    HARDWARE_REVISION,
    driver,
    host_of,
    reference_code,
)
from qhil.devices.artiq.simulator.layout import TTLS, CrateLayout
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.artiq.simulator.rows import add_output, mark_programming
from qhil.devices.artiq.simulator.rtio import note
from qhil.devices.artiq.simulator.spi import SPI_END, chip_select, transfer_bits, transfer_ns
from qhil.devices.artiq.simulator.state import ErrorKind, Record, layout_of
from qhil.support.errors import InputError
from qhil.support.jit import jit_inner

RF_SWITCH, BUS = range(2)
# The top two bits of an address choose one of these, and the other two say which of the four.
REGISTERS, SYNTHESISERS, ATTENUATORS, DOUBLERS = range(4)
STATUS, CONTROL, SWITCHES = range(3)
CONTROL_UNMODELLED = 0xDC0  # These divide the reference, reset the attenuators, or take the switches' lines.
CONTROL_DOUBLERS = 1 << 12

LOWEST_VCO_HZ, HIGHEST_VCO_HZ = 3.4e9, 6.8e9
BAND_HZ = 5e6
"""A VCO is taken to follow this far from where it was calibrated."""
CALIBRATION_NS = 3_000_000
CALIBRATE, LARGE_PRESCALER = 1 << 21, 1 << 20
POWER_DOWN, OUTPUT_ON, FEEDBACK_FROM_VCO = 1 << 6, 1 << 6, 1 << 24
MUXOUT_HIGH, MUXOUT_LOCK = 1, 6

_OUTPUT = layout_of(
    "source switch", *((name, "f8") for name in ("attenuation_db", "level", "frequency_hz", "shown_db"))
)
_SYNTHESISER = layout_of(
    "locked_at is_locked",
    ("vco_hz", "f8"),
    ("calibrated_hz", "f8"),
    ("registers", "i8", (16,)),
    ("output", _OUTPUT),
    ("doubled", _OUTPUT),
)
_STATE = layout_of(
    "bus reference has_legacy_doublers bytes header word",
    ("reference_hz", "f8"),
    ("registers", "i8", (4,)),
    ("synthesisers", _SYNTHESISER, (4,)),
)
_GUESTS = ("ADF5356", "AlmaznyChannel", "AlmaznyLegacy")


def _guests(layout: CrateLayout, mirny: str, kind: str) -> dict[int, str]:
    """Name the card's devices of one class by their channels. Of two entries, the one that is in use wins."""
    guests = {}
    for name in sorted(layout.devices_of(kind), key=lambda name: (name, None) in layout.shown):
        with suppress(InputError):
            if host_of(layout, name) == mirny:
                guests[layout.number(name, "channel", 0)] = name
    return guests


def _assemble(assembly: Assembly, name: str) -> None:
    layout = assembly.layout
    if layout.driver(name) != "Mirny":
        assembly.add(host_of(layout, name))
        return
    reference, bus = reference_code(layout, name), layout.part(name, "spi_device", "SPIMaster")
    card = assembly.add_card(name)
    card["bus"] = assembly.wire(bus, name, BUS)["slot"]
    card["reference"], card["reference_hz"] = reference, layout.setting(name, "refclk", 100e6)
    card["registers"][CONTROL] = reference << 4
    chips, doublers, legacy = (_guests(layout, name, kind) for kind in _GUESTS)
    card["has_legacy_doublers"] = bool(legacy)
    steps = Source(None, frequency_step_hz=1, attenuation_step_db=1 / 8)
    for pin, chip in enumerate(card["synthesisers"]):
        chip["locked_at"] = FOREVER
        chip["registers"][4], chip["registers"][6] = MUXOUT_LOCK << 27, FEEDBACK_FROM_VCO | OUTPUT_ON | 3 << 4
        for output in (chip["output"], chip["doubled"]):
            output["source"], output["attenuation_db"], output["shown_db"] = -1, np.nan, np.nan
        if pin in chips:
            _add_synthesiser(assembly, chips[pin], name, chip, steps)
        if pin in doublers or legacy:
            device, place = (doublers[pin], None) if pin in doublers else (legacy[0], pin)
            chip["doubled"]["source"] = assembly.add_output(device, place, replace(steps, attenuation_step_db=1 / 2))


def _add_synthesiser(assembly: Assembly, name: str, mirny: str, chip: Record, steps: Source) -> None:
    layout, output = assembly.layout, chip["output"]
    switch = layout.part(name, "sw_device", *TTLS)
    if (name, None) in layout.named or (switch, None) not in layout.named:
        assembly.wire(switch, mirny, RF_SWITCH, owner=name)["pin"] = layout.number(name, "channel")
    output["switch"] = switch in assembly.on
    if name in assembly.prior.attenuation_db:
        output["attenuation_db"] = output["shown_db"] = round(8 * assembly.prior.attenuation_db[name]) / 8
    if (frequency_hz := round(assembly.prior.tones.get(name, (0, 0))[0])) > 0:
        halvings = min(max(0, ceil(log2(LOWEST_VCO_HZ / frequency_hz))), 6)
        chip["vco_hz"] = chip["calibrated_hz"] = frequency_hz << halvings
        chip["is_locked"], output["level"], output["frequency_hz"] = True, output["switch"], frequency_hz
        chip["registers"][6] |= halvings << 21
    steps = replace(steps, found_level=float(output["level"]), found_frequency_hz=float(output["frequency_hz"]))
    output["source"] = assembly.add_output(name, None, replace(steps, found_attenuation_db=float(output["shown_db"])))


def _occupied(layout: CrateLayout, name: str) -> PriorState:
    chips = _guests(layout, name, "ADF5356") if layout.driver(name) == "Mirny" else {}
    return PriorState(
        frozenset(map(layout.switch_of, chips.values())),
        {chip: 27.5 + pin for pin, chip in chips.items()},
        tones={chip: (987e6 + 1e6 * pin, 1) for pin, chip in chips.items()},
    )


@jit_inner
def _is_locked(card: Record, pin: int) -> bool:
    chip, control = card.synthesisers[pin], card.registers[CONTROL]
    is_powered = not (control >> pin) & 1 and not chip.registers[4] & POWER_DOWN
    return bool(chip.is_locked and is_powered and (control >> 4) & 3 == card.reference)


@jit_inner
def _show_output(crate: Record, output: Record, level: float, frequency_hz: float, time: int) -> None:
    is_attenuated_alike = output.shown_db == output.attenuation_db or math.isnan(output.attenuation_db)
    is_alike = level == output.level and (level == 0 or frequency_hz == output.frequency_hz) and is_attenuated_alike
    if output.source >= 0 and not is_alike:
        output.level, output.frequency_hz, output.shown_db = level, frequency_hz, output.attenuation_db
        row = add_output(crate, time, output.source, level)
        row.frequency_hz, row.attenuation_db = frequency_hz, output.attenuation_db


@jit_inner
def _show(crate: Record, card: Record, time: int) -> None:
    """Level 1 is the highest of a synthesiser's four powers, which lie 3 dB apart."""
    doublers_on = not card.has_legacy_doublers or card.registers[CONTROL] & CONTROL_DOUBLERS != 0
    for pin in range(4):
        chip, is_locked = card.synthesisers[pin], _is_locked(card, pin)
        settings = chip.registers[6]
        is_on = (
            is_locked and settings & OUTPUT_ON != 0 and (chip.output.switch | card.registers[SWITCHES] >> pin) & 1 != 0
        )
        level = 10.0 ** (0.15 * (((settings >> 4) & 3) - 3)) if is_on else 0.0
        _show_output(crate, chip.output, level, chip.vco_hz / (1 << ((settings >> 21) & 7)), time)
        is_on = is_locked and doublers_on and chip.doubled.switch != 0
        _show_output(crate, chip.doubled, 1.0 if is_on else 0.0, 2 * chip.vco_hz, time)


@jit_inner
def _await_locks(crate: Record, card: Record, time: int) -> None:
    next_lock = FOREVER
    for pin in range(4):
        chip = card.synthesisers[pin]
        if chip.locked_at <= time:
            chip.locked_at, chip.is_locked = FOREVER, 1
        next_lock = min(next_lock, chip.locked_at)
    set_alarm(crate, card.bus, next_lock)
    _show(crate, card, time)


@jit_inner
def _divide(card: Record, chip: Record, time: int) -> None:
    registers = chip.registers
    count = max(1, (registers[4] >> 15) & 0x3FF) * (1 + ((registers[4] >> 25) & 1))
    whole, coarse = (registers[0] >> 4) & 0xFFFF, (registers[1] >> 4) & 0xFFFFFF
    fine = registers[13] >> 18 << 14 | registers[2] >> 18
    modulus = max(1, ((registers[13] >> 4) & 0x3FFF) << 14 | (registers[2] >> 4) & 0x3FFF)
    detector_hz = card.reference_hz * (1 + ((registers[4] >> 26) & 1)) / count
    chip.vco_hz = detector_hz * whole + detector_hz * (coarse + fine / modulus) / (1 << 24)
    if registers[0] & CALIBRATE:
        chip.calibrated_hz, chip.locked_at, chip.is_locked = chip.vco_hz, time + CALIBRATION_NS, 0
    can_divide = whole >= (75 if registers[0] & LARGE_PRESCALER else 23)
    is_in_range = LOWEST_VCO_HZ - 1 <= chip.vco_hz <= HIGHEST_VCO_HZ + 1
    if not (can_divide and is_in_range and abs(chip.vco_hz - chip.calibrated_hz) <= BAND_HZ):
        chip.locked_at, chip.is_locked = FOREVER, 0


@jit_inner
def _latch(crate: Record, card: Record, event: Record) -> bool:
    """Act on a whole transaction, and say whether it is one that is modelled."""
    target, which, word = (card.header >> 3) & 3, (card.header >> 1) & 3, card.word
    chip, is_modelled = card.synthesisers[which], card.bytes == 2
    if target == REGISTERS:
        if card.header & 1:
            card.registers[which] = word
        is_modelled = card.bytes == 3 and not card.registers[CONTROL] & CONTROL_UNMODELLED
    elif target == SYNTHESISERS:
        chip.registers[word & 15] = word
        if word & 15 == 0:
            _divide(card, chip, event.time)
        is_modelled = card.bytes == 5 and chip.registers[6] & FEEDBACK_FROM_VCO != 0
    elif target == ATTENUATORS:
        chip.output.attenuation_db = (255 - word) / 8
    else:
        chip.doubled.switch, chip.doubled.attenuation_db = (word >> 6) & 1, 0.0
        for bit in range(6):
            chip.doubled.attenuation_db += ((word >> bit) & 1) * 16 / (1 << bit)
        is_modelled = is_modelled and chip.doubled.source >= 0
    _await_locks(crate, card, event.time)
    return bool(is_modelled)


@jit_inner
def _status(card: Record) -> int:
    status = HARDWARE_REVISION
    for pin in range(4):
        muxout = (card.synthesisers[pin].registers[4] >> 27) & 7
        if muxout == MUXOUT_HIGH or (muxout == MUXOUT_LOCK and _is_locked(card, pin)):
            status |= 1 << 8 + pin
    return status


@jit_inner
def _drive(crate: Record, ttl: Record, event: Record) -> None:
    card = crate.mirny[ttl.card]
    card.synthesisers[ttl.pin].output.switch = event.data & 1
    _show(crate, card, event.time)


@jit_inner
def _begin_transfer(crate: Record, bus: Record, event: Record) -> None:
    card = crate.mirny[bus.card]
    if bus.open_select != chip_select(bus):
        card.bytes, card.word, card.header = 0, 0, event.data >> 24
    if SYNTHESISERS <= (card.header >> 3) & 3 <= ATTENUATORS:
        source = card.synthesisers[(card.header >> 1) & 3].output.source
        mark_programming(crate, event.time, source, transfer_ns(crate, bus))


@jit_inner
def _end_transfer(crate: Record, bus: Record, event: Record) -> int:
    card, bits = crate.mirny[bus.card], transfer_bits(bus)
    for shift in range(24, 24 - bits, -8):
        if card.bytes:
            card.word = (card.word << 8 | (event.data >> shift) & 0xFF) & 0xFFFFFFFF
        card.bytes += 1
    address = (card.header >> 1) & 15
    answer = _status(card) if address == STATUS else card.registers[address] if address < 4 else 0
    if bits % 8 or (bus.config & SPI_END and not _latch(crate, card, event)):
        note(crate, ErrorKind.UNSUPPORTED, event, event.data)
    return int(answer)


@jit_inner
def _ring(crate: Record, bus: Record, time: int) -> None:
    _await_locks(crate, crate.mirny[bus.card], time)


CARD = SimulatedCard(
    ["Mirny", *_GUESTS],
    _assemble,
    DRIVER_SOURCE,
    driver,
    state=_STATE,
    occupied=_occupied,
    drive=_drive,
    begin_transfer=_begin_transfer,
    end_transfer=_end_transfer,
    ring=_ring,
    is_common=False,
)
