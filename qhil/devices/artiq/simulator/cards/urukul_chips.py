"""The AD9910 and the AD9912: their serial ports, their registers and their phase accumulators."""

import numpy as np

from qhil.devices.artiq.simulator.state import Record, layout_of
from qhil.support.jit import jit_inner

NO_CHIP, AD9910, AD9912 = range(3)

DDS = layout_of(
    "chip source named switch_ttl attenuator attenuator_known position instruction word written tuning_word tuned_at",
    ("clock_ghz", "f8"),
    ("accumulator_turns", "f8"),
    ("offset_turns", "f8"),
    ("amplitude", "f8"),
    ("shown_level", "f8"),
    ("buffered", "i8", (32,)),
    ("active", "i8", (32,)),
)

# These are the AD9910's registers.
CFR1, CFR2, AUX_DAC, PROFILE0, RAM = 0, 1, 3, 14, 22
REGISTER_BYTES = np.array([4, 4, 4, 4, 4, 6, 6, 4, 2, 4, 4, 8, 8, 4, *[8] * 8, *[4] * 10])
CFR1_AUTOCLEAR = 1 << 13
CFR1_UNMODELLED = 1 << 31 | 1 << 11 | 1 << 9 | 0xF0  # These are RAM, a held accumulator, shift keying and power-down.
CFR2_PROFILE_AMPLITUDE = 1 << 24
CFR2_RAMP = 1 << 19
FULL_AMPLITUDE = 0x3FFF

# The AD9912 is addressed by the byte. Its tuning and phase words are kept together, as register 0.
AD9912_ID, AD9912_ID_ADDRESS = 0x1982, 2
AD9912_WORDS_ADDRESS = 0x1A6


@jit_inner
def _exchange_ad9910(dds: Record, byte: int) -> int:
    if dds.position == 0:
        dds.instruction, dds.word, dds.position = byte, 0, 1
        return 0
    register = dds.instruction & 0x1F
    if register == RAM:  # It takes any number of words, until the chip select is released.
        return 0
    bytes_left = REGISTER_BYTES[register] - dds.position
    dds.position = dds.position + 1 if bytes_left else 0
    if dds.instruction & 0x80:
        return int((dds.active[register] >> 8 * bytes_left) & 0xFF)
    dds.word = dds.word << 8 | byte
    if bytes_left == 0:
        dds.buffered[register], dds.written = dds.word, 1
    return 0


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
def tune(dds: Record, time: int, profile: int) -> bool:
    """Play the active registers from now on, and say whether that changes anything."""
    before = (dds.tuning_word, dds.offset_turns, dds.amplitude)
    dds.accumulator_turns, dds.tuned_at = accumulator_turns(dds, time), time
    if dds.chip == AD9910:
        word = dds.active[PROFILE0 + profile]
        scaled = dds.active[CFR2] & CFR2_PROFILE_AMPLITUDE
        dds.offset_turns = ((word >> 32) & 0xFFFF) / 0x10000
        dds.amplitude = ((word >> 48) & FULL_AMPLITUDE) / FULL_AMPLITUDE if scaled else 1.0
    else:
        word = dds.active[0]
        dds.offset_turns, dds.amplitude = ((word >> 48) & 0x3FFF) / 0x4000, 1.0
    dds.tuning_word = word & (full_turn(dds) - 1)
    return bool(dds.tuning_word != before[0] or dds.offset_turns != before[1] or dds.amplitude != before[2])


@jit_inner
def update(dds: Record, time: int, profile: int) -> bool:
    """Let what has been written take effect, as IO_UPDATE does, and say whether the output changes."""
    for register in range(len(dds.active)):
        dds.active[register] = dds.buffered[register]
    dds.written = 0
    changed = tune(dds, time, profile)
    if dds.chip == AD9910 and dds.active[CFR1] & CFR1_AUTOCLEAR:
        dds.accumulator_turns = 0.0
        return True
    return changed


@jit_inner
def is_modelled(dds: Record) -> bool:
    """Only single tones are modelled."""
    return bool(dds.chip != AD9910 or not (dds.active[CFR1] & CFR1_UNMODELLED or dds.active[CFR2] & CFR2_RAMP))


@jit_inner
def addresses_ram(dds: Record) -> bool:
    return bool(dds.chip == AD9910 and dds.instruction & 0x1F == RAM)
