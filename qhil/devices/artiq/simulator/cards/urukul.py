"""Simulates an Urukul, whose CPLD routes one SPI bus and one IO_UPDATE to four chips, attenuators and switches."""

from contextlib import suppress
from dataclasses import replace

from qhil.artefacts.trace import FOREVER, Source
from qhil.devices.artiq.simulator.alarms import set_alarm
from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.card import SimulatedCard
from qhil.devices.artiq.simulator.cards import urukul_chips as chip
from qhil.devices.artiq.simulator.cards.ad9910_sweeps import AUX_DAC, CFR2, OFF, PROFILE0, RAMP, ramp_limits
from qhil.devices.artiq.simulator.cards.suservo_layout import ServoUrukul, under_servo
from qhil.devices.artiq.simulator.cards.urukul_chips import (
    NO_CHIP,
    accumulator_turns,
    disturbs_playback,
    exchange,
    full_turn,
    is_modelled,
    next_step_at,
    steer,
    sweep_until,
    update,
)
from qhil.devices.artiq.simulator.cards.urukul_drivers import (
    DRIVER_SOURCE,
    chip_of,
    dds_clock_hz,
    default_config,
    driver,
    revision_of,
)
from qhil.devices.artiq.simulator.layout import TTLS, CrateLayout
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.artiq.simulator.rows import add_output, mark_programming
from qhil.devices.artiq.simulator.rtio import note
from qhil.devices.artiq.simulator.spi import SPI_END, chip_select, transfer_bits, transfer_ns
from qhil.devices.artiq.simulator.state import ErrorKind, Record, layout_of
from qhil.support.errors import InputError
from qhil.support.jit import jit_inner

RF_SWITCH, IO_UPDATE, BUS = range(3)
SELECT_CONFIG, SELECT_ATTENUATORS, SELECT_MASKED, SELECT_DDS0 = 1, 2, 3, 4
STATUS_PLLS_LOCKED = 0xF << 8
STATUS_RAMP_OVER_BIT = 23
OSK_BIT, DRCTL_BIT, DRHOLD_BIT, ATTENUATOR_ENABLE_BIT = 20, 24, 28, 47
OUT_OF_RANGE_ATTENUATOR = 1
"""This is 31.75 dB, which is more than the chip has, and so is never asked for."""

_CHIPS = {"AD9910": chip.AD9910, "AD9912": chip.AD9912}
_STATE = layout_of(
    "revision config config_shift attenuator_shift update_ttl bus is_sweeping is_mute", ("dds", chip.DDS, (4,))
)


def _chips_on(layout: CrateLayout, cpld: str) -> dict[int, str]:
    """Name the chip on each pin. Of two entries for one chip, the one that the program or the bench names wins."""
    if servo := under_servo(layout, cpld):
        return servo.channels
    chips = {}
    for name in sorted(layout.devices_of(*_CHIPS), key=lambda name: (name, None) in layout.shown):
        with suppress(InputError):
            if layout.part(name, "cpld_device", "CPLD") == cpld and dds_clock_hz(layout, name):
                chips[layout.number(name, "chip_select") - 4] = name
    return chips


def _assemble(assembly: Assembly, name: str) -> None:
    layout = assembly.layout
    if layout.driver(name) != "CPLD":
        assembly.add(layout.part(name, "cpld_device", "CPLD"))
        return
    bus = layout.part(name, "spi_device", "SPIMaster")
    revision = assembly.prior.revisions.get(name) or revision_of(layout, name)
    update = layout.optional_part(name, "io_update_device", *TTLS)
    card = assembly.add_card(name)
    card["revision"] = revision
    card["config"] = default_config(layout, name, revision) & ~0xF & ~(0xF << ATTENUATOR_ENABLE_BIT)
    card["bus"] = assembly.wire(bus, name, BUS)["slot"]
    if update:
        assembly.wire(update, name, IO_UPDATE)
    chips, servo = _chips_on(layout, name), under_servo(layout, name)
    if servo:  # It is running, so its `init` has enabled the attenuators.
        card["config"], card["is_mute"] = default_config(layout, name, revision) & ~0xF, not servo.can_answer
    for pin in range(4):
        dds = card["dds"][pin]
        dds["attenuator"], dds["amplitude"], dds["profile"] = 0x50 + 0x14 * pin, 1.0, 7
        if pin in chips:
            _add_dds(assembly, chips[pin], name, card, pin, servo)
        else:
            if servo:
                _power_up(layout, servo.dds, dds)
            dds["shown_level"] = is_on = f"{name}.{pin}" in assembly.on
            card["config"] |= is_on << pin
            dds["source"] = assembly.add_output(name, pin, Source(None, found_level=float(is_on)))
        card["attenuator_shift"] |= dds["attenuator"] << 8 * pin


def _power_up(layout: CrateLayout, entry: str, dds: Record) -> float:
    """Return the chip's clock in hertz."""
    clock_hz = dds_clock_hz(layout, entry)
    dds["chip"], dds["clock_ghz"] = _CHIPS[chip_of(layout, entry)], clock_hz / 1e9
    for registers in (dds["buffered"], dds["active"]) if dds["chip"] == chip.AD9910 else ():
        registers[CFR2], registers[AUX_DAC] = chip.CFR2_PROFILE_AMPLITUDE | chip.CFR2_READ_EFFECTIVE_FTW, 0x7F
        registers[PROFILE0 : PROFILE0 + 8] = chip.FULL_AMPLITUDE << 48
    return clock_hz


def _add_dds(assembly: Assembly, name: str, cpld: str, card: Record, pin: int, servo: ServoUrukul | None) -> None:
    layout, dds = assembly.layout, card["dds"][pin]
    clock_hz = _power_up(layout, servo.dds if servo else name, dds)
    dds["named"] = (name, None) in layout.named
    steps = Source(None, frequency_step_hz=clock_hz / 2**48, attenuation_step_db=1 / 8)
    if dds["chip"] == chip.AD9910:
        steps = replace(steps, frequency_step_hz=clock_hz / 2**32, phase_step_turns=0 if servo else 2**-16)
        steps = replace(steps, amplitude_step=1 / chip.FULL_AMPLITUDE)
    switch = layout.optional_part(name, "sw_device", *TTLS)
    if switch and (dds["named"] or (switch, None) not in layout.named):
        assembly.wire(switch, cpld, RF_SWITCH, owner=name)["pin"] = pin
    card["config"] |= (name in assembly.on and not servo) << pin
    dds["switch_ttl"] = (name if servo else switch) in assembly.on
    if dds["named"]:
        dds["attenuator"] = OUT_OF_RANGE_ATTENUATOR
    for given, attenuation_db in assembly.prior.attenuation_db.items():
        if layout.resolve(given) == name:
            dds["attenuator"], dds["attenuator_known"] = 255 - round(8 * attenuation_db), 1
            steps = replace(steps, found_attenuation_db=(255 - int(dds["attenuator"])) / 8)
    if name in assembly.prior.tones:
        frequency_hz, amplitude = assembly.prior.tones[name]
        _set_tone(dds, round(frequency_hz / steps.frequency_step_hz), round(amplitude * chip.FULL_AMPLITUDE))
    dds["shown_level"] = level = float(dds["amplitude"]) * (name in assembly.on or switch in assembly.on)
    steps = replace(steps, found_level=level, found_frequency_hz=int(dds["tuning_word"]) * steps.frequency_step_hz)
    dds["source"] = assembly.add_output(name, None, steps)


def _set_tone(dds: Record, ftw: int, asf: int) -> None:
    """The tone goes into the profile that a driver selects."""
    is_ad9910 = dds["chip"] == chip.AD9910
    register, word = (PROFILE0 + 7, asf << 48 | ftw % 2**32) if is_ad9910 else (0, ftw % 2**48)
    dds["buffered"][register] = dds["active"][register] = word
    dds["tuning_word"], dds["amplitude"] = word % 2**48, asf / chip.FULL_AMPLITUDE if is_ad9910 else 1.0


def _occupied(layout: CrateLayout, name: str) -> PriorState:
    if layout.driver(name) != "CPLD":  # A kernel that asks for a chip gets its CPLD too.
        return PriorState()
    chips, servo = _chips_on(layout, name), under_servo(layout, name)
    on = (layout.switch_of(chips[pin]) if pin in chips else f"{name}.{pin}" for pin in range(4))
    tones = {
        dds: (dds_clock_hz(layout, servo.dds if servo else dds) * (0.0123 + 0.001 * pin), 0.0137 + 0.002 * pin)
        for pin, dds in chips.items()
    }
    # No kernel can keep attenuators that it cannot read, so those are as the bench has them.
    attenuations_db = {dds: 27.375 + pin for pin, dds in chips.items() if not servo or servo.can_answer}
    return PriorState(frozenset(on), attenuations_db, tones=tones)


@jit_inner
def _profile(card: Record, pin: int) -> int:
    return int((card.config >> (8 if card.revision == 8 else 8 + 3 * pin)) & 7)


@jit_inner
def _sweep_pins(card: Record, pin: int) -> int:
    """Revision 8 ties OSK, DRCTL and DRHOLD low."""
    config = card.config >> pin if card.revision != 8 else 0
    return int((config >> OSK_BIT) & 1 | ((config >> DRCTL_BIT) & 1) << 1 | ((config >> DRHOLD_BIT) & 1) << 2)


@jit_inner
def _is_masked(card: Record, pin: int) -> bool:
    """MASK_NU puts a chip under chip select 3, and moves its IO_UPDATE from the TTL to the configuration register."""
    return bool((card.config >> (13 if card.revision == 8 else 36) + pin) & 1)


@jit_inner
def _update_level(card: Record, pin: int) -> int:
    if _is_masked(card, pin):
        return int((card.config >> (12 if card.revision == 8 else 32 + pin)) & 1)
    return int(card.update_ttl)


@jit_inner
def _switch(card: Record, pin: int) -> int:
    return int(card.dds[pin].switch_ttl | (card.config >> pin) & 1)


@jit_inner
def _is_selected(card: Record, pin: int, select: int) -> bool:
    return select == SELECT_DDS0 + pin or (select == SELECT_MASKED and _is_masked(card, pin))


@jit_inner
def _show(crate: Record, card: Record, pin: int, time: int, touched: bool) -> None:
    """Add a row if the level has changed, or if something else has."""
    dds = card.dds[pin]
    level = dds.amplitude * _switch(card, pin)
    if dds.source < 0 or (level == dds.shown_level and not touched):
        return
    dds.shown_level, dds.shown_at = level, time
    row = add_output(crate, time, dds.source, level)
    row.frequency_hz = dds.tuning_word / full_turn(dds) * dds.clock_ghz * 1e9
    row.phase_turns = (accumulator_turns(dds, time) + dds.offset_turns) % 1.0
    if dds.attenuator_known:
        row.attenuation_db = (255 - dds.attenuator) / 8


@jit_inner
def _sweep(crate: Record, card: Record, time: int) -> None:
    for pin in range(4):
        if sweep_until(card.dds[pin], time) and _switch(card, pin):
            _show(crate, card, pin, time, True)


@jit_inner
def _await_steps(crate: Record, card: Record) -> None:
    """A sweep behind an open switch needs no alarm, as it catches up at the card's next event."""
    was_sweeping, card.is_sweeping, alarm = card.is_sweeping, 0, FOREVER
    for pin in range(4):
        time = next_step_at(card.dds[pin])
        card.is_sweeping |= time != FOREVER
        if _switch(card, pin):
            alarm = min(alarm, time)
    if was_sweeping or card.is_sweeping:
        set_alarm(crate, card.bus, alarm)


@jit_inner
def _ring(crate: Record, bus: Record, time: int) -> None:
    _sweep(crate, crate.urukul[bus.card], time)
    _await_steps(crate, crate.urukul[bus.card])


@jit_inner
def _update(crate: Record, card: Record, pin: int, event: Record, by_pins: bool) -> None:
    dds = card.dds[pin]
    if dds.chip == NO_CHIP:
        return
    stray = dds.written and not dds.named
    # A chip's calibrated `io_update_delay` only aims the pulse at the edge of SYNC_CLK that belongs to this cycle.
    late_ns = event.time % crate.cycle
    changed = update(dds, event.time - late_ns, late_ns, by_pins)
    is_news = stray or (changed and (_switch(card, pin) or (by_pins and not dds.named)))
    _show(crate, card, pin, max(event.time - late_ns, dds.shown_at, crate.horizon), bool(is_news))
    if not is_modelled(dds):
        note(crate, ErrorKind.UNSUPPORTED, event, event.data)


@jit_inner
def _drive(crate: Record, ttl: Record, event: Record) -> None:
    card = crate.urukul[ttl.card]
    if card.is_sweeping:
        _sweep(crate, card, event.time)
    rises = ttl.role == IO_UPDATE and event.data & 1 > card.update_ttl
    if ttl.role == RF_SWITCH:
        card.dds[ttl.pin].switch_ttl = event.data & 1
        _show(crate, card, ttl.pin, event.time, not card.dds[ttl.pin].named)
    else:
        card.update_ttl = event.data & 1
    for pin in range(4):
        if rises and not _is_masked(card, pin):
            _update(crate, card, pin, event, False)
    if rises or card.is_sweeping:
        _await_steps(crate, card)


@jit_inner
def switch_for_servo(crate: Record, card: Record, pin: int, time: int, is_on: int) -> None:
    card.dds[pin].switch_ttl = is_on
    _show(crate, card, pin, time, False)


@jit_inner
def play_for_servo(crate: Record, card: Record, pin: int, time: int, word: int, level: float, turns: float) -> None:
    """Take a SUServo's words for profile 7, and the level that they give. `turns` of 0 or more set the phase."""
    dds = card.dds[pin]
    if _is_masked(card, pin) or dds.profile != 7:
        return
    is_news = (word ^ dds.active[PROFILE0 + 7]) << 16 != 0 or turns >= 0
    dds.buffered[PROFILE0 + 7] = word
    update(dds, time, 0, False)
    dds.amplitude = level
    if turns >= 0:
        dds.accumulator_turns = turns
    _show(crate, card, pin, time, bool(is_news and _switch(card, pin)))


@jit_inner
def _latch_config(crate: Record, card: Record, event: Record) -> None:
    old, new = card.config, card.config_shift
    for pin in range(4):
        dds, card.config = card.dds[pin], old
        update_before = _update_level(card, pin)
        card.config = new
        is_steered = steer(dds, event.time, _sweep_pins(card, pin))
        is_updated = _update_level(card, pin) > update_before
        has_other_profile = dds.chip == chip.AD9910 and dds.profile != _profile(card, pin)
        dds.profile = _profile(card, pin)
        if is_updated or has_other_profile:
            _update(crate, card, pin, event, not is_updated)
        _show(crate, card, pin, event.time, bool(is_steered and _switch(card, pin)))
        if card.revision != 8 and not (is_updated or has_other_profile or is_modelled(dds)):
            note(crate, ErrorKind.UNSUPPORTED, event, event.data)
    _await_steps(crate, card)


@jit_inner
def _latch_attenuators(crate: Record, card: Record, time: int) -> None:
    for pin in range(4):
        dds, code = card.dds[pin], (card.attenuator_shift >> 8 * pin) & 0xFF
        enabled = card.revision == 8 or (card.config >> ATTENUATOR_ENABLE_BIT + pin) & 1
        if enabled and code != dds.attenuator:
            dds.attenuator, dds.attenuator_known = code, 1
            _show(crate, card, pin, time, True)


@jit_inner
def _begin_transfer(crate: Record, bus: Record, event: Record) -> None:
    card, select = crate.urukul[bus.card], chip_select(bus)
    first = bus.open_select != select  # The chip select has just been asserted.
    if card.is_sweeping:
        _sweep(crate, card, event.time)
    if first and select == SELECT_CONFIG:
        card.config_shift = card.revision << 16 | STATUS_PLLS_LOCKED
    for pin in range(4):
        dds = card.dds[pin]
        if first:
            dds.position = 0
        if first and select == SELECT_CONFIG:
            is_over = card.revision != 8 and dds.sweeps[RAMP].mode != OFF and dds.sweeps[RAMP].value in ramp_limits(dds)
            card.config_shift |= (_switch(card, pin) | is_over << STATUS_RAMP_OVER_BIT) << pin
        if _is_selected(card, pin, select) or (select == SELECT_ATTENUATORS and dds.named):
            mark_programming(crate, event.time, dds.source, transfer_ns(crate, bus))


@jit_inner
def _end_transfer(crate: Record, bus: Record, event: Record) -> int:
    """Shift the word's top bits in and return those shifted out."""
    card, select, bits = crate.urukul[bus.card], chip_select(bus), transfer_bits(bus)
    last = bus.config & SPI_END != 0  # The chip select is released.
    word, answer = event.data >> 32 - bits, 0
    if card.is_sweeping:
        _sweep(crate, card, event.time)
    if select == SELECT_CONFIG:
        width = 24 if card.revision == 8 else 52
        for bit in range(bits - 1, -1, -1):
            answer = answer << 1 | card.config_shift >> width - 1
            card.config_shift = (card.config_shift << 1 | (word >> bit) & 1) & ((1 << width) - 1)
        if last:
            _latch_config(crate, card, event)
    elif select == SELECT_ATTENUATORS:
        answer = card.attenuator_shift >> 32 - bits
        card.attenuator_shift = (card.attenuator_shift << bits | word) & 0xFFFFFFFF
        if last:
            _latch_attenuators(crate, card, event.time)
    elif bits % 8 or (select >= SELECT_DDS0 and card.dds[(select - SELECT_DDS0) % 4].chip == NO_CHIP):
        note(crate, ErrorKind.UNSUPPORTED, event, event.data)
    else:
        for pin in range(3, -1, -1):
            if _is_selected(card, pin, select):
                answer = exchange(card.dds[pin], word, bits)
                if last and disturbs_playback(card.dds[pin]):
                    note(crate, ErrorKind.UNSUPPORTED, event, event.data)
    return 0 if card.is_mute else answer


CARD = SimulatedCard(
    ["CPLD", *_CHIPS],
    _assemble,
    DRIVER_SOURCE,
    driver,
    state=_STATE,
    occupied=_occupied,
    drive=_drive,
    ring=_ring,
    begin_transfer=_begin_transfer,
    end_transfer=_end_transfer,
)
