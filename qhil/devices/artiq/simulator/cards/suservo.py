"""Simulates a SUServo. A switch acts at once. A profile is read in the next cycle, and reaches its DDS a cycle later.

The Urukuls are those of `urukul.py`, and the loops are those of `suservo_loop.py`.
"""

import numpy as np

from qhil.artefacts.trace import Source
from qhil.devices.artiq.simulator.alarms import set_alarm
from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.card import SimulatedCard
from qhil.devices.artiq.simulator.cards.suservo_drivers import DRIVER_SOURCE, driver
from qhil.devices.artiq.simulator.cards.suservo_layout import (
    address_bits,
    first_reading,
    is_of_artiq_8,
    servo_of,
    urukuls_of,
)
from qhil.devices.artiq.simulator.cards.suservo_loop import (
    ADCS,
    FULL_STATE,
    HALF_SCALE,
    PROFILE_SHIFT,
    PROFILES,
    SERVO,
    SWITCH,
    TRACK_PHASE,
    adc_code,
    is_regulating,
    photodiode,
    settle,
)
from qhil.devices.artiq.simulator.cards.urukul import play_for_servo, switch_for_servo
from qhil.devices.artiq.simulator.cards.urukul_chips import FULL_AMPLITUDE
from qhil.devices.artiq.simulator.inputs import answer_oldest, push_word
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.artiq.simulator.rows import add_close, add_open
from qhil.devices.artiq.simulator.rtio import draft, note
from qhil.devices.artiq.simulator.spi import SPI_END, spi_config, transfer_bits
from qhil.devices.artiq.simulator.state import UNANSWERED, ErrorKind, Record
from qhil.support.jit import jit_inner

MEMORY, CONTROL, GAIN_BUS = range(3)
CYCLE_NS = 1168
DATA_BITS = 18
_FIFO_DEPTH = 4
_ASTRAY_PROFILE, _ASTRAY_GAINS, _ASTRAY_BRIGHTNESS = 9, 0x5555, 2.0


def _assemble(assembly: Assembly, name: str) -> None:
    layout = assembly.layout
    if layout.driver(name) != "SUServo":
        is_channel = layout.driver(name) == "Channel"
        assembly.add(servo_of(layout, name) if is_channel else layout.part(name, "cpld_device", "CPLD"))
        return
    urukuls, is_astray = urukuls_of(layout, name), name in assembly.on
    servo = assembly.add_card(name)
    servo["slot"] = assembly.add_channel(name, _FIFO_DEPTH)["slot"]
    servo["is_old"], servo["address_bits"] = is_of_artiq_8(layout, name), address_bits(layout, name)
    servo["first_reading"], servo["count"], servo["is_running"] = first_reading(layout, name), 4 * len(urukuls), True
    servo["gains"] = servo["gains_shift"] = _ASTRAY_GAINS if is_astray else layout.number(name, "gains", 0)
    gain_bus = assembly.wire(layout.part(name, "pgia_device", "SPIMaster"), name, GAIN_BUS)
    gain_bus["config"] = spi_config(SPI_END, 16, 4, 1)
    servo["sources"][:] = servo["lit_by"][:] = -1
    for adc in range(ADCS):
        if (name, adc) in layout.named:
            servo["sources"][adc] = assembly.add_sampled_input(
                name, adc, Source(None, reading_step=1 / HALF_SCALE), name
            )
    for index, channel in enumerate(servo["channels"][: servo["count"]]):
        urukul = urukuls[index // 4]
        channel["urukul"], card = assembly.card_of(urukul.cpld)
        _find_playing(servo, channel, card["dds"][index % 4], _ASTRAY_PROFILE * is_astray)
        if (entry := urukul.channels.get(index % 4)) is None:
            continue
        assembly.add_channel(entry)
        control = assembly.wire(entry, name, CONTROL, owner=entry)
        control["pin"], control["replaces"], channel["slot"] = index, True, control["slot"]
        if loop := assembly.prior.servos.get(entry):
            channel["wired_adc"], channel["sensitivity"] = loop.adc, 1 / max(loop.gain, 1)
            servo["lit_by"][loop.adc % ADCS] = index
            # The light has drifted, so that only a closed loop gives what is asked for.
            channel["brightness"] = _ASTRAY_BRIGHTNESS if is_astray and (entry, None) in layout.named else 1


def _find_playing(servo: Record, channel: Record, dds: Record, profile: int) -> None:
    """Fill one profile with what the Urukul was found to play."""
    channel["control"], channel["playing"] = profile << PROFILE_SHIFT | dds["switch_ttl"], profile
    channel["wired_adc"], channel["brightness"], channel["sensitivity"] = -1, 1, 1
    high, low = (0, 6) if servo["is_old"] else (6, 2)
    channel["coefficients"][profile][[high, low]] = divmod(int(dds["tuning_word"]), 1 << 16)
    channel["level"], channel["states"][profile] = dds["amplitude"], round(dds["amplitude"] * FULL_AMPLITUDE) << 3


def _occupied(layout: CrateLayout, name: str) -> PriorState:
    """A SUServo that is `on` has other gains and profiles than a kernel would choose."""
    return PriorState(frozenset([name] if layout.driver(name) == "SUServo" else []))


@jit_inner
def _read_profile(crate: Record, servo: Record, index: int, time: int) -> None:
    """A loop's output wavers between two amplitude words, and so holds a level finer than either."""
    channel = servo.channels[index]
    profile = channel.control >> PROFILE_SHIFT
    is_closed = is_regulating(servo, channel)
    if is_closed and servo.sources[settle(servo, index, profile)] >= 0:  # Only its device model knows that input.
        event = draft(crate, time, channel.slot)
        event.data = channel.control
        note(crate, ErrorKind.UNSUPPORTED, event, event.data)
    words, state = channel.coefficients[profile], channel.states[profile]
    high, low, phase = (words[0], words[6], words[2]) if servo.is_old else (words[6], words[2], words[0])
    asf = (int(state) >> 3) & FULL_AMPLITUDE
    channel.sent_word = asf << 48 | (phase & 0xFFFF) << 32 | (high & 0xFFFF) << 16 | low & 0xFFFF
    channel.sent_level = channel.brightness * (state / FULL_STATE if is_closed else asf / FULL_AMPLITUDE)
    channel.sent_profile, channel.is_sent, channel.is_stale = profile, 1, 0


@jit_inner
def _send_profile(crate: Record, servo: Record, index: int, time: int) -> None:
    channel, turns = servo.channels[index], -1.0
    if channel.control & TRACK_PHASE:
        elapsed = np.uint64(time - servo.started_at - channel.references[channel.sent_profile])
        turns = np.int64(elapsed * np.uint64(channel.sent_word) & np.uint64(0xFFFFFFFF)) / 2.0**32
    channel.playing, channel.level, channel.is_sent = channel.sent_profile, channel.sent_level, 0
    play_for_servo(crate, crate.urukul[channel.urukul], index & 3, time, channel.sent_word, channel.level, turns)


@jit_inner
def _mark_stale(crate: Record, servo: Record, first: int, stop: int, time: int) -> None:
    for index in range(first, stop):
        servo.channels[index].is_stale = 1
    if servo.is_running and not servo.is_cycling:
        servo.is_cycling = 1
        set_alarm(crate, servo.slot, time + CYCLE_NS - (time - servo.started_at) % CYCLE_NS)


@jit_inner
def _ring(crate: Record, memory: Record, time: int) -> None:
    servo = crate.suservo[memory.card]
    servo.is_cycling = 0
    for index in range(servo.count):
        if servo.channels[index].is_sent:
            _send_profile(crate, servo, index, time)
        if servo.channels[index].is_stale and servo.is_running:
            _read_profile(crate, servo, index, time)
            servo.is_cycling = 1
    if servo.is_cycling:
        set_alarm(crate, servo.slot, time + CYCLE_NS)


@jit_inner
def _control(crate: Record, servo: Record, index: int, data: int, time: int) -> None:
    channel = servo.channels[index]
    control = (data & 3 | (data >> 2) << PROFILE_SHIFT if servo.is_old else data) & 0xFF
    changed, channel.control = channel.control ^ control, control
    if changed >> 2 or channel.is_stale or channel.is_sent:
        _mark_stale(crate, servo, index, index + 1, time)
    elif is_regulating(servo, channel):
        _read_profile(crate, servo, index, time)
        _send_profile(crate, servo, index, time)
    switch_for_servo(crate, crate.urukul[channel.urukul], index & 3, time, control & SWITCH)


@jit_inner
def _convert(crate: Record, servo: Record, adc: int, time: int) -> None:
    if servo.sources[adc] < 0:
        servo.codes[adc] = adc_code(servo, adc, photodiode(servo, adc))
        return
    add_open(crate, time, servo.sources[adc])
    add_close(crate, time + 1, servo.sources[adc], time)
    servo.owed[adc] += 1


@jit_inner
def _configure(crate: Record, servo: Record, runs: int, time: int) -> None:
    was_running, servo.is_running = servo.is_running, runs
    if runs and not was_running:
        servo.started_at = time
        _mark_stale(crate, servo, 0, servo.count, time)
    elif was_running and not runs:
        servo.stopped_at = time + 2 * CYCLE_NS
        for adc in range(ADCS):
            _convert(crate, servo, adc, time)


@jit_inner
def _status(crate: Record, servo: Record, time: int) -> int:
    """Reading clears the flags of the loops that have clipped, which those that still do set again."""
    is_done = not servo.is_running and time >= servo.stopped_at
    status, servo.clipped = servo.is_running | is_done << 1 | servo.clipped << 8, 0
    for index in range(servo.count):
        if is_regulating(servo, servo.channels[index]) and not servo.channels[index].is_stale:
            settle(servo, index, servo.channels[index].control >> PROFILE_SHIFT)
    return int(status)


@jit_inner
def _signed(value: int) -> int:
    return value << 64 - DATA_BITS >> 64 - DATA_BITS


@jit_inner
def _access(crate: Record, servo: Record, fifo: Record, event: Record) -> bool:
    """Write a word of the memories, or put one into the FIFO. Say whether the address is one that is modelled."""
    time, value = event.time - event.time % crate.cycle, _signed(event.data)
    address = event.address | event.data >> DATA_BITS << 8
    place, flags = address & (1 << servo.address_bits) - 1, address >> servo.address_bits
    is_state, is_phase, writes = flags & 1, 0 if servo.is_old else flags & 2, flags >> (1 if servo.is_old else 2)
    entry = place >> 1 if is_phase else place if is_state else place >> 3
    index, profile = entry // PROFILES, entry % PROFILES
    channel = servo.channels[min(index, servo.count - 1)]
    adc = (place - servo.first_reading) >> 1
    if writes > 1:
        return False
    if is_state and not is_phase and place >> servo.address_bits - 1:
        if writes:
            _configure(crate, servo, value & 1, time)
        else:
            value = _status(crate, servo, time)
    elif is_state and not is_phase and 0 <= adc < ADCS and not writes:
        if servo.is_running:
            _convert(crate, servo, adc, time)
        if servo.owed[adc]:
            servo.is_awaited[adc] += 1
            push_word(fifo, event.time, UNANSWERED)
            return True
        value = servo.codes[adc] << 1
    elif index >= servo.count:
        return bool(is_phase and writes and value == 0)  # The accumulators that track the phases can only be cleared.
    elif is_phase:
        shift, reference = 16 * (place & 1), channel.references[profile]
        if writes:
            reference = reference & ~(0xFFFF << shift) | (value & 0xFFFF) << shift
            channel.references[profile] = (event.time - servo.started_at) * servo.is_running if is_state else reference
        value = (reference >> shift) & 0xFFFF
    elif is_state:
        if writes:
            channel.states[profile] = value
        value = int(channel.states[profile])
    else:
        if writes:
            channel.coefficients[profile, place & 7] = value
        value = channel.coefficients[profile, place & 7]
    if not writes:
        push_word(fifo, event.time, _signed(value) & 0xFFFFFFFF)
    elif index < servo.count and profile == channel.control >> PROFILE_SHIFT:
        _mark_stale(crate, servo, index, index + 1, time)
    return True


@jit_inner
def _play(crate: Record, channel: Record, event: Record) -> None:
    servo = crate.suservo[channel.card]
    if channel.role == CONTROL:
        _control(crate, servo, channel.pin, event.data, event.time - event.time % crate.cycle)
    elif not _access(crate, servo, crate.fifos[channel.fifo], event):
        note(crate, ErrorKind.UNSUPPORTED, event, event.data)


@jit_inner
def _end_transfer(crate: Record, bus: Record, event: Record) -> int:
    servo, bits = crate.suservo[bus.card], transfer_bits(bus)
    shifted = servo.gains_shift << bits | event.data >> 32 - bits
    servo.gains_shift = shifted & 0xFFFF
    if bus.config & SPI_END and servo.gains != servo.gains_shift:
        servo.gains = servo.gains_shift
        _mark_stale(crate, servo, 0, servo.count, event.time)
    return int(shifted >> 16)


@jit_inner
def _take_reading(crate: Record, memory: Record, adc: int, level: float) -> None:
    servo = crate.suservo[memory.card]
    servo.codes[adc] = adc_code(servo, adc, level)
    servo.owed[adc] -= 1
    while servo.is_awaited[adc] and not servo.owed[adc]:
        servo.is_awaited[adc] -= 1
        answer_oldest(crate.fifos[memory.fifo], (servo.codes[adc] << 1) & 0xFFFFFFFF)


CARD = SimulatedCard(
    ["SUServo", "Channel", "SharedDDS"],
    _assemble,
    DRIVER_SOURCE,
    driver,
    state=SERVO,
    occupied=_occupied,
    play=_play,
    end_transfer=_end_transfer,
    ring=_ring,
    take_reading=_take_reading,
    is_common=False,
)
