"""An Urukul: a CPLD that routes one SPI bus and one IO_UPDATE line to four DDS chips, attenuators and RF switches."""

from qhil.devices.artiq.simulator.cards.dds import (
    accumulator_turns,
    addresses_ram,
    exchange,
    full_turn,
    is_modelled,
    tune,
    update,
)
from qhil.devices.artiq.simulator.rows import add_output, mark_programming
from qhil.devices.artiq.simulator.rtio import note
from qhil.devices.artiq.simulator.state import NO_CHIP, Kind, Record
from qhil.support.jit import jit_inner

SELECT_CONFIG, SELECT_ATTENUATORS, SELECT_MASKED, SELECT_DDS0 = 1, 2, 3, 4
STATUS_PLLS_LOCKED = 0xF << 8
ATTENUATOR_ENABLE_BIT = 47


@jit_inner
def _profile(card: Record, pin: int) -> int:
    return int((card.config >> (8 if card.revision == 8 else 8 + 3 * pin)) & 7)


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
    dds.shown_level = level
    row = add_output(crate, time, dds.source, level)
    row.frequency_hz = dds.tuning_word / full_turn(dds) * dds.clock_ghz * 1e9
    row.phase_turns = (accumulator_turns(dds, time) + dds.offset_turns) % 1.0
    if dds.attenuator_known:
        row.attenuation_db = (255 - dds.attenuator) / 8


@jit_inner
def _update(crate: Record, card: Record, pin: int, event: Record) -> None:
    dds = card.dds[pin]
    if dds.chip == NO_CHIP:
        return
    stray = dds.written and not dds.named
    # A chip's calibrated `io_update_delay` only aims the pulse at the edge of SYNC_CLK that belongs to this cycle.
    changed = update(dds, event.time - event.time % crate.cycle, _profile(card, pin))
    _show(crate, card, pin, event.time, bool(stray or (changed and _switch(card, pin))))
    if not is_modelled(dds):
        note(crate, Kind.UNSUPPORTED, event, event.data)


@jit_inner
def drive_switch(crate: Record, card: Record, pin: int, event: Record) -> None:
    card.dds[pin].switch_ttl = event.data & 1
    _show(crate, card, pin, event.time, not card.dds[pin].named)


@jit_inner
def drive_update(crate: Record, card: Record, event: Record) -> None:
    rises = event.data & 1 > card.update_ttl
    card.update_ttl = event.data & 1
    for pin in range(4):
        if rises and not _is_masked(card, pin):
            _update(crate, card, pin, event)


@jit_inner
def _latch_config(crate: Record, card: Record, event: Record) -> None:
    old, new = card.config, card.config_shift
    for pin in range(4):
        card.config = old
        update_before = _update_level(card, pin)
        card.config = new
        retuned = tune(card.dds[pin], event.time, _profile(card, pin))
        _show(crate, card, pin, event.time, bool(retuned and (_switch(card, pin) or not card.dds[pin].named)))
        if _update_level(card, pin) > update_before:
            _update(crate, card, pin, event)


@jit_inner
def _latch_attenuators(crate: Record, card: Record, time: int) -> None:
    for pin in range(4):
        dds, code = card.dds[pin], (card.attenuator_shift >> 8 * pin) & 0xFF
        enabled = card.revision == 8 or (card.config >> ATTENUATOR_ENABLE_BIT + pin) & 1
        if enabled and code != dds.attenuator:
            dds.attenuator, dds.attenuator_known = code, 1
            _show(crate, card, pin, time, True)


@jit_inner
def begin_transfer(crate: Record, card: Record, select: int, time: int, duration: int, first: bool) -> None:
    """`first` says that the chip select has just been asserted."""
    if first and select == SELECT_CONFIG:
        card.config_shift = card.revision << 16 | STATUS_PLLS_LOCKED
    for pin in range(4):
        dds = card.dds[pin]
        if first:
            dds.position = 0
        if first and select == SELECT_CONFIG:
            card.config_shift |= _switch(card, pin) << pin
        if _is_selected(card, pin, select) or (select == SELECT_ATTENUATORS and dds.named):
            mark_programming(crate, time, dds.source, duration)


@jit_inner
def end_transfer(crate: Record, card: Record, select: int, event: Record, bits: int, last: bool) -> int:
    """Shift the word's top bits in and return those shifted out. `last` says that the chip select is released."""
    word, answer = event.data >> 32 - bits, 0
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
    elif bits % 8:
        note(crate, Kind.UNSUPPORTED, event, event.data)
    else:
        for pin in range(3, -1, -1):
            if _is_selected(card, pin, select):
                answer = exchange(card.dds[pin], word, bits)
                if last and addresses_ram(card.dds[pin]):
                    note(crate, Kind.UNSUPPORTED, event, event.data)
    return answer
