"""ARTIQ's timing rules, what its drivers put on the timeline, and the words that exact values become.

A machine unit (mu) is 1 ns. Encoders return exact values in units of one step; whoever prints them rounds once.
"""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from qhil.model.quantities.values import Exact, Value, round_half_up
from qhil.targets.artiq.costs import CpuCosts
from qhil.targets.artiq.devices import Adc, Dac, Dds, Urukul

COARSE_MU = 8
CYCLES_PER_MU = Fraction(1, COARSE_MU)
LANE_DEPTH = 128
INPUT_DEPTH = 64
SPI_INPUT_DEPTH = 4

UNDERFLOW_MARGIN_MU = 18 * COARSE_MU
"""A satellite needs an event more than 16 coarse cycles early, and its time is rounded down to a cycle."""

TRIGGER_WIDTH_MU = 104

AD9910_SET_MU = 1256
AD9910_UPDATE_MU = 1248
"""From the start of `set_mu` to the edge of IO_UPDATE."""
AD9910_CFR1_MU = 704
"""One of the two writes that an absolute-phase `set_mu` adds, before and after the rest."""
AD9912_SET_MU = 1392
DDS_SETTLE_MU = 96
"""The chips' pipeline: new words reach the output this long after IO_UPDATE, at most, with a 1 GHz clock."""
ATTENUATOR_MU = 1600
SWITCH_WRITE_MU = {8: 416, 9: 896}
"""One write of an Urukul's configuration register, by the revision of its CPLD."""

DAC_SETTLE_MU = 1500
"""From the last write to LDAC, as ARTIQ's `set_dac_mu` allows."""
DAC_LOAD_MU = 24
DAC_TOP_CODE = 2**16 - 1
ADC_PULSE_MU = 30
ADC_CONVERSION_MU = 450
ADC_FULL_SCALE = 2**15

ASF_FULL_SCALE = 2**14 - 1
PHASE_BITS = 48
"""Kernels add phases in units of 2**-48 turn, so that millions of shifts stay well within one step of the chip."""
MAX_ATTENUATION_DB = Fraction(63, 2)


def whole_cycles_mu(time_mu: int) -> int:
    """Rounded up to the coarse grid."""
    return time_mu + -time_mu % COARSE_MU


def switch_write_mu(card: Urukul) -> int:
    """The longer one where the revision is not known."""
    return SWITCH_WRITE_MU[card.revision or 9]


def settle_mu(dds: Dds) -> int:
    return round_half_up(DDS_SETTLE_MU * 10**9 / dds.sysclk_hz)


def dac_write_mu(dac: Dac) -> int:
    return (25 * dac.spi_divider + 1) * COARSE_MU


def adc_transfer_mu(adc: Adc) -> int:
    return (33 * adc.spi_divider + 1) * COARSE_MU


def adc_transfers(inputs: Iterable[int]) -> int:
    """A Sampler shifts out two inputs in each transfer, from input 7 down."""
    return 4 - min(inputs) // 2


def tuning_word(dds: Dds, frequency_hz: Value) -> Value:
    return _rounded_if_constant(frequency_hz * (2 ** tuning_bits(dds) / dds.sysclk_hz))


def tuning_bits(dds: Dds) -> int:
    return 32 if dds.chip == "AD9910" else 48


def amplitude_word(amplitude: Value) -> Value:
    return _rounded_if_constant(amplitude * ASF_FULL_SCALE)


def phase_word(turns: Value) -> Value:
    """Whole, and right modulo one turn."""

    def word(number: Exact) -> int:
        return round_half_up(number % 1 * 2**PHASE_BITS)

    table = None if turns.table is None else np.frompyfunc(word, 1, 1)(turns.table)
    return Value(word(turns.constant), turns.shape, tuple(map(word, turns.slopes)), table)


def attenuation_word(attenuation_db: Value) -> Value:
    return _rounded_if_constant(attenuation_db * -8 + 255)


def dac_word(level: Value) -> Value:
    """+1 gives one more than `DAC_TOP_CODE`, to which it must be clipped."""
    return _rounded_if_constant(level * 2**15 + 2**15)


def _rounded_if_constant(word: Value) -> Value:
    return word.rounded() if word.is_constant else word


TABLE_STATEMENTS = 12
"""The most that a kernel spends on finding a call in a table, of up to 512 kinds of call."""
RETUNE_STATEMENTS = 5
"""Those that work out an AD9910's phase word."""


def retune_gap_ns(costs: CpuCosts, retunes: int, on_one_card: int | None = None, pulse_ns: int = 0) -> int:
    """The gap before each of a long run of pulses, when each needs new words on `retunes` AD9910 channels.

    `on_one_card` is the most of them that share an Urukul (default: all). The CPU works during the pulses too, so a
    longer `pulse_ns` shortens the gap, down to what the SPI bus needs.
    """
    bus_ns = (retunes if on_one_card is None else on_one_card) * AD9910_SET_MU + DDS_SETTLE_MU
    statements = 3 * (TABLE_STATEMENTS + 2) + RETUNE_STATEMENTS
    cpu_ns = retunes * (costs.dds_set + 2 * costs.event + statements * costs.statement)
    return max(bus_ns, cpu_ns - pulse_ns) if retunes else COARSE_MU


def feedback_gap_ns(costs: CpuCosts, reads: int = 1, retunes: int = 0, edges: int = 1) -> int:
    """The gap from the end of a gate to a pulse that depends on its count.

    `reads` is 1 for each EdgeCounter and 9 for each TTLInOut. `retunes` and `edges` are the AD9910 updates and the TTL
    edges that must then be submitted, up to that pulse's start.
    """
    statements = (2 * reads + retunes + edges + 2) * (TABLE_STATEMENTS + 3) + RETUNE_STATEMENTS * retunes
    retune_ns = max(costs.dds_set, AD9910_SET_MU + costs.dds_set // 8)
    cpu_ns = reads * costs.input + retunes * retune_ns + edges * costs.event + statements * costs.statement
    return cpu_ns + 2 * UNDERFLOW_MARGIN_MU + (DDS_SETTLE_MU if retunes else 0)
