"""The AD9910 and the AD9912: their serial ports, their registers and their phase accumulators."""

import numpy as np

from qhil.artefacts.trace import FOREVER
from qhil.devices.artiq.simulator.cards.ad9910_sweeps import (
    CFR1,
    CFR1_KEYING,
    CFR1_RAM,
    CFR2,
    FTW,
    KEYING,
    OFF,
    OSK,
    PLAYBACK,
    POW,
    PROFILE0,
    RAM,
    RAM_WORDS,
    RAMP,
    SWEEP,
    are_sweeps_defined,
    first_address,
    keyed_amplitude,
    last_address,
    steer_sweeps,
    step_sweep,
    update_sweeps,
)
from qhil.devices.artiq.simulator.state import Record, layout_of
from qhil.support.jit import jit_inner

NO_CHIP, AD9910, AD9912 = range(3)

DDS = layout_of(
    "chip source named switch_ttl attenuator attenuator_known position instruction word written tuning_word tuned_at"
    " profile pins address wrote_ftw reads_own_ftw shown_at",
    ("clock_ghz", "f8"),
    ("accumulator_turns", "f8"),
    ("offset_turns", "f8"),
    ("amplitude", "f8"),
    ("shown_level", "f8"),
    ("buffered", "i8", (32,)),
    ("active", "i8", (32,)),
    ("sweeps", SWEEP, (3,)),
    ("ram", "u4", (RAM_WORDS,)),
)

# These are of the AD9910's registers.
REGISTER_BYTES = np.array([4, 4, 4, 4, 4, 6, 6, 4, 2, 4, 4, 8, 8, 4, *[8] * 8, *[4] * 10])
CFR1_KEYED_BY_PIN, CFR1_AUTOCLEAR, CFR1_CLEAR_PHASE = 1 << 23, 1 << 13, 1 << 11
CFR1_POWER_DOWN, CFR1_AUX_DAC_DOWN = 0xE0, 0x10
CFR2_PROFILE_AMPLITUDE, CFR2_READ_EFFECTIVE_FTW = 1 << 24, 1 << 16
CFR2_UNMODELLED = 1 << 23 | 1 << 4  # These are the chip's own IO_UPDATE and its parallel port.
TO_FREQUENCY, TO_PHASE, TO_AMPLITUDE, TO_POLAR = range(4)
CLOCKS_PER_TICK = 4
FULL_AMPLITUDE = 0x3FFF

# The AD9912 is addressed by the byte. Its tuning and phase words are kept together, as register 0.
AD9912_ID, AD9912_ID_ADDRESS = 0x1982, 2
AD9912_WORDS_ADDRESS = 0x1A6


@jit_inner
def _read_ad9910(dds: Record, register: int) -> int:
    if register == RAM:
        return int(dds.ram[dds.address])
    if register == FTW and dds.active[CFR2] & CFR2_READ_EFFECTIVE_FTW and not dds.reads_own_ftw:
        return int(dds.tuning_word)
    return int(dds.active[register])


@jit_inner
def _exchange_ad9910(dds: Record, byte: int) -> int:
    """The RAM takes the words of the selected profile, from its last address down to its first."""
    profile = dds.active[PROFILE0 + dds.profile]
    if dds.position == 0:
        dds.instruction, dds.word, dds.position, dds.address = byte, 0, 1, last_address(profile)
        return 0
    register, reads = dds.instruction & 0x1F, dds.instruction & 0x80
    bytes_left = REGISTER_BYTES[register] - dds.position
    answer = (_read_ad9910(dds, register) >> 8 * bytes_left) & 0xFF if reads else 0
    dds.word = dds.word << 8 | byte
    dds.position = dds.position + 1 if bytes_left else 0
    if bytes_left == 0 and register == RAM:
        if not reads:
            dds.ram[dds.address] = dds.word & 0xFFFFFFFF
        if dds.address > first_address(profile):
            dds.address, dds.position = dds.address - 1, 1
    elif bytes_left == 0 and not reads:
        dds.buffered[register], dds.written = dds.word, 1
        dds.wrote_ftw |= register == FTW
    return int(answer)


@jit_inner
def _exchange_ad9912(dds: Record, byte: int) -> int:
    dds.position += 1
    if dds.position <= 2:
        dds.instruction = (dds.instruction << 8 | byte) & 0xFFFF
        return 0
    address = (dds.instruction & 0x1FFF) - (dds.position - 3)
    shift = 8 * (address - AD9912_WORDS_ADDRESS)
    if dds.instruction & 0x8000:
        if 0 <= address - AD9912_ID_ADDRESS < 2:
            return int((AD9912_ID >> 8 * (address - AD9912_ID_ADDRESS)) & 0xFF)
        return int((dds.active[0] >> shift) & 0xFF) if 0 <= shift < 64 else 0
    if 0 <= shift < 64:
        dds.buffered[0], dds.written = dds.buffered[0] & ~(0xFF << shift) | byte << shift, 1
    return 0


@jit_inner
def exchange(dds: Record, word: int, bits: int) -> int:
    """Shift whole bytes in, and return those shifted out."""
    answer = 0
    for shift in range(bits - 8, -1, -8):
        byte = (word >> shift) & 0xFF
        answer = answer << 8 | (_exchange_ad9910(dds, byte) if dds.chip == AD9910 else _exchange_ad9912(dds, byte))
    return answer


@jit_inner
def full_turn(dds: Record) -> int:
    return 1 << (32 if dds.chip == AD9910 else 48)


@jit_inner
def accumulator_turns(dds: Record, time: int) -> float:
    """Whole clock cycles are multiplied as integers, which keeps the phase exact over hours."""
    cycles = (time - dds.tuned_at) * dds.clock_ghz
    whole = int(cycles)
    wrapped = np.int64(np.uint64(whole) * np.uint64(dds.tuning_word)) & (full_turn(dds) - 1)
    return float((dds.accumulator_turns + (wrapped + (cycles - whole) * dds.tuning_word) / full_turn(dds)) % 1.0)


@jit_inner
def _destination(dds: Record, which: int) -> int:
    """Return what a sweep is routed to, or -1."""
    if which == KEYING or dds.sweeps[which].mode == OFF:
        return -1
    return int((dds.active[CFR1] >> 29) & 3 if which == PLAYBACK else min((dds.active[CFR2] >> 20) & 3, TO_AMPLITUDE))


@jit_inner
def _ad9910_words(dds: Record) -> tuple[int, int, int]:
    """Return the frequency, the phase and the amplitude. Keying comes first, then the RAM, then the ramp."""
    control, profile = dds.active[CFR1], dds.active[PROFILE0 + dds.profile]
    frequency, phase = profile & 0xFFFFFFFF, (profile >> 32) & 0xFFFF
    # With the RAM on, these bits of a profile are part of its step's length, and the chip still takes them.
    amplitude = (profile >> 48) & FULL_AMPLITUDE if dds.active[CFR2] & CFR2_PROFILE_AMPLITUDE else FULL_AMPLITUDE
    if control & CFR1_RAM:
        frequency, phase = dds.active[FTW], dds.active[POW]
    for which in (RAMP, PLAYBACK):
        destination, value = _destination(dds, which), dds.sweeps[which].value
        word = np.int64(dds.ram[value]) if which == PLAYBACK else value
        if destination == TO_FREQUENCY:
            frequency = word
        elif destination == TO_PHASE:
            phase = word >> 16
        elif destination == TO_AMPLITUDE:
            amplitude = word >> 18
        elif destination == TO_POLAR:
            phase, amplitude = word >> 16, (word >> 2) & FULL_AMPLITUDE
    if dds.sweeps[KEYING].mode != OFF:
        amplitude = dds.sweeps[KEYING].value
    elif control & CFR1_KEYING:
        amplitude = keyed_amplitude(dds) if dds.pins & OSK or not control & CFR1_KEYED_BY_PIN else 0
    return 0 if control & CFR1_CLEAR_PHASE else frequency, phase, 0 if control & CFR1_POWER_DOWN else amplitude


@jit_inner
def tune(dds: Record, time: int) -> bool:
    """Play the active registers and the sweeps' values from now on, and say whether that changes anything."""
    before = (dds.tuning_word, dds.offset_turns, dds.amplitude)
    dds.accumulator_turns, dds.tuned_at = accumulator_turns(dds, time), time
    if dds.chip == AD9910:
        dds.tuning_word, phase, amplitude = _ad9910_words(dds)
        dds.offset_turns, dds.amplitude = phase / 0x10000, amplitude / FULL_AMPLITUDE
    else:
        dds.tuning_word = dds.active[0] & (full_turn(dds) - 1)
        dds.offset_turns, dds.amplitude = ((dds.active[0] >> 48) & 0x3FFF) / 0x4000, 1.0
    return bool(dds.tuning_word != before[0] or dds.offset_turns != before[1] or dds.amplitude != before[2])


@jit_inner
def _tick_at(dds: Record, time: int) -> int:
    return int(time * dds.clock_ghz / CLOCKS_PER_TICK)


@jit_inner
def _time_of(dds: Record, tick: int) -> int:
    return int(np.ceil(tick * CLOCKS_PER_TICK / dds.clock_ghz))


@jit_inner
def update(dds: Record, time: int, late_ns: int, by_pins: bool) -> bool:
    """Let what has been written take effect, and say whether the output changes.

    IO_UPDATE does that, and so does a change of an AD9910's profile pins. Its sweeps count from `late_ns` after `time`.
    """
    for register in range(len(dds.active)):
        dds.active[register] = dds.buffered[register]
    if dds.chip == AD9910:
        update_sweeps(dds, _tick_at(dds, time + late_ns), by_pins)
        is_swept = TO_FREQUENCY in (_destination(dds, PLAYBACK), _destination(dds, RAMP))
        dds.reads_own_ftw = dds.wrote_ftw and not is_swept
    dds.written, dds.wrote_ftw = 0, 0
    changed = tune(dds, time)
    if dds.chip == AD9910 and dds.active[CFR1] & (CFR1_AUTOCLEAR | CFR1_CLEAR_PHASE):
        dds.accumulator_turns = 0.0
        return True
    return changed


@jit_inner
def steer(dds: Record, time: int, pins: int) -> bool:
    """Set an AD9910's OSK, DRCTL and DRHOLD, and say whether the output changes."""
    if dds.chip != AD9910 or pins == dds.pins:
        return False
    steer_sweeps(dds, _tick_at(dds, time), pins)
    return tune(dds, time)


@jit_inner
def next_step_at(dds: Record) -> int:
    time = FOREVER
    for sweep in dds.sweeps:
        if sweep.next_tick:
            time = min(time, _time_of(dds, sweep.next_tick))
    return time


@jit_inner
def _run_sweep(dds: Record, which: int, time: int) -> None:
    """Laps that nothing hears are skipped, so that a sweep which is left on for an hour costs nothing."""
    sweep, lap_tick, lap_turns = dds.sweeps[which], 0, 0.0
    is_frequency = _destination(dds, which) == TO_FREQUENCY
    while sweep.next_tick and _time_of(dds, sweep.next_tick) <= time:
        tick = sweep.next_tick
        has_lapped = step_sweep(dds, which)
        if is_frequency:
            tune(dds, _time_of(dds, tick))
        if has_lapped and lap_tick:
            laps = max(0, (_tick_at(dds, time) - 1 - tick) // (tick - lap_tick))
            skipped = laps * (tick - lap_tick)
            tick, sweep.next_tick = tick + skipped, sweep.next_tick + skipped
            if is_frequency:
                gained = np.uint64(((dds.accumulator_turns - lap_turns) % 1.0) * 2.0**63) * np.uint64(2 * laps)
                dds.accumulator_turns = (dds.accumulator_turns + gained / 2.0**64) % 1.0
                dds.tuned_at = _time_of(dds, tick)
        if has_lapped:
            lap_tick, lap_turns = tick, dds.accumulator_turns


@jit_inner
def sweep_until(dds: Record, time: int) -> bool:
    """Take the steps that are due by this time, and say whether the output has changed."""
    if next_step_at(dds) > time:
        return False
    before = (dds.tuning_word, dds.offset_turns, dds.amplitude)
    for which in range(len(dds.sweeps)):
        _run_sweep(dds, which, time)
    tune(dds, time)
    return bool(before[0] != dds.tuning_word or before[1] != dds.offset_turns or before[2] != dds.amplitude)


@jit_inner
def is_modelled(dds: Record) -> bool:
    if dds.chip != AD9910:
        return True
    lacks_reference = dds.active[CFR1] & (CFR1_POWER_DOWN | CFR1_AUX_DAC_DOWN) == CFR1_AUX_DAC_DOWN
    return not lacks_reference and not dds.active[CFR2] & CFR2_UNMODELLED and are_sweeps_defined(dds)


@jit_inner
def disturbs_playback(dds: Record) -> bool:
    """The RAM cannot be written or read while it plays."""
    return bool(dds.chip == AD9910 and dds.instruction & 0x1F == RAM and dds.active[CFR1] & CFR1_RAM)
