"""ARTIQ's timing rules that hold whatever the card, and the words that exact values become.

A machine unit (mu) is 1 ns. Encoders return exact values in units of one step; whoever prints them rounds once.
"""

from fractions import Fraction

import numpy as np

from qhil.model.quantities.values import Exact, Value, round_half_up

COARSE_MU = 8
CYCLES_PER_MU = Fraction(1, COARSE_MU)
LANE_DEPTH = 128
INPUT_DEPTH = 64
SPI_INPUT_DEPTH = 4

UNDERFLOW_MARGIN_MU = 18 * COARSE_MU
"""A satellite needs an event more than 16 coarse cycles early, and its time is rounded down to a cycle."""

TRIGGER_WIDTH_MU = 104

TABLE_STATEMENTS = 12
"""A kernel spends at most this many on finding a call in a table of up to 512 kinds of call."""

PHASE_BITS = 48
"""Kernels add phases in units of 2**-48 turn, so that millions of shifts stay well within one step of the chip."""


def whole_cycles_mu(time_mu: int) -> int:
    """Round a time up to the coarse grid."""
    return time_mu + -time_mu % COARSE_MU


def spi_transfer_mu(bits: int, divider: int) -> int:
    return ((bits + 1) * divider + 1) * COARSE_MU


def phase_word(turns: Value) -> Value:
    """The word is a whole number, and is right modulo one turn."""

    def word(number: Exact) -> int:
        return round_half_up(Fraction(number.numerator % number.denominator << PHASE_BITS, number.denominator))

    table = None if turns.table is None else np.frompyfunc(word, 1, 1)(turns.table)
    return Value(word(turns.constant), turns.shape, tuple(map(word, turns.slopes)), table)


def rounded_if_constant(word: Value) -> Value:
    return word.rounded() if word.is_constant else word
