"""The modes' numbers of quanta: how they couple to a tone, and how heating and cooling change them."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from qhil.devices.physics.compiled.random_numbers import uniform
from qhil.devices.physics.compiled.spans import Record
from qhil.devices.physics.trap.records import MOST_ORDER, MOST_QUANTA, State
from qhil.support.jit import jit_inner

Amplitudes = NDArray[np.complex128]

_NEGLIGIBLE = 1e-10
_MOST_GROWTH = 10.0
"""Light that multiplies the quanta by more than the exponential of this has filled the mode anyway."""


@cache
def couplings_of(lamb_dicke: float) -> NDArray[np.float64]:
    """Return <n + s| exp(i eta (a + a*)) |n> / i^s for each order s and each n, by Laguerre's recurrence."""
    square, table = lamb_dicke**2, np.empty((MOST_ORDER + 1, MOST_QUANTA + 1))
    for order in range(MOST_ORDER + 1):
        values = [0.0, math.exp(-square / 2) * lamb_dicke**order / math.sqrt(math.factorial(order))]
        for n in range(MOST_QUANTA):
            rest = (2 * n + 1 + order - square) * values[-1] - math.sqrt(n * (n + order)) * values[-2]
            values.append(rest / math.sqrt((n + 1) * (n + 1 + order)))
        table[order] = values[1:]
    return table


@jit_inner
def row_of(amplitudes: Amplitudes, trap: Record, quanta: int) -> int:
    return int((quanta - trap.base) & (len(amplitudes) - 1))


@jit_inner
def _population(amplitudes: Amplitudes, trap: Record, quanta: int) -> float:
    row, total = row_of(amplitudes, trap, quanta), 0.0
    for spins in range(amplitudes.shape[1]):
        total += amplitudes[row, spins].real ** 2 + amplitudes[row, spins].imag ** 2
    return total


@jit_inner
def _scale(amplitudes: Amplitudes, trap: Record, quanta: int, factor: float) -> None:
    row = row_of(amplitudes, trap, quanta)
    for spins in range(amplitudes.shape[1]):
        amplitudes[row, spins] *= factor


@jit_inner
def trim(amplitudes: Amplitudes, trap: Record) -> None:
    """Drop the empty numbers of quanta at both ends."""
    while trap.low < trap.high and _population(amplitudes, trap, trap.low) < _NEGLIGIBLE:
        _scale(amplitudes, trap, trap.low, 0.0)
        trap.low += 1
    while trap.low < trap.high and _population(amplitudes, trap, trap.high) < _NEGLIGIBLE:
        _scale(amplitudes, trap, trap.high, 0.0)
        trap.high -= 1


@jit_inner
def normalise(amplitudes: Amplitudes, trap: Record) -> None:
    total = 0.0
    for quanta in range(trap.low, trap.high + 1):
        total += _population(amplitudes, trap, quanta)
    for quanta in range(trap.low, trap.high + 1):
        _scale(amplitudes, trap, quanta, 1 / math.sqrt(total))
    trim(amplitudes, trap)


@jit_inner
def _drawn_quanta(amplitudes: Amplitudes, trap: Record, clock: Record) -> int:
    left = uniform(clock)
    for quanta in range(trap.low, trap.high):
        left -= _population(amplitudes, trap, quanta)
        if left <= 0:
            return quanta
    return int(trap.high)


@jit_inner
def _shift(trap: Record, quanta: int) -> None:
    quanta = min(quanta, MOST_QUANTA - trap.high)
    trap.base, trap.low, trap.high = trap.base + quanta, trap.low + quanta, trap.high + quanta


@jit_inner
def activate(state: State, mode: int, clock: Record) -> None:
    """The mode that was active is left with a definite number of quanta."""
    amplitudes, trap = state.amplitudes, state.traps[0]
    if mode == trap.active:
        return
    found = _drawn_quanta(amplitudes, trap, clock)
    for quanta in range(trap.low, trap.high + 1):
        _scale(amplitudes, trap, quanta, 1.0 if quanta == found else 0.0)
    normalise(amplitudes, trap)
    state.modes[trap.active].quanta, trap.active = found, mode
    _shift(trap, state.modes[mode].quanta - found)


@jit_inner
def _binomial(trials: int, log_failure: float, clock: Record) -> int:
    """It skips from one success to the next, so rare ones cost little."""
    successes, place = 0, 0.0
    while log_failure < 0:
        place += 1 + np.floor(math.log(uniform(clock)) / log_failure)
        if place > trials:
            break
        successes += 1
    return successes


@jit_inner
def thermalise(state: State, mode: int, damping: float, excitation: float, clock: Record) -> None:
    """Take a mode through a time in which `dn = excitation - damping * n`, however long it is.

    That equals a loss of quanta and then an amplification, each of which has a closed form. A negative damping, as
    under light above the line, amplifies.
    """
    if damping == 0 and excitation == 0:
        return
    amplitudes, trap = state.amplitudes, state.traps[0]
    damping = max(damping, -_MOST_GROWTH)
    added = max(excitation, -damping) * (-math.expm1(-damping) / damping if damping else 1.0)
    log_gain = math.log1p(added)
    log_kept = min(0.0, -damping - log_gain)
    found = _drawn_quanta(amplitudes, trap, clock) if mode == trap.active else state.modes[mode].quanta
    lost, gained = _binomial(found, log_kept, clock), 0
    for _ in range(_binomial(found - lost + 1, -log_gain, clock)):
        gained += 1 + int(min(math.log(uniform(clock)) / -math.log1p(1 / added), MOST_QUANTA))
    if mode != trap.active:
        state.modes[mode].quanta = min(found - lost + gained, MOST_QUANTA)
        return
    if trap.low < trap.high:  # What happened makes some numbers of quanta likelier than others.
        weight, decay = 1.0, math.exp(log_kept - log_gain)
        for quanta in range(trap.low, trap.high + 1):
            _scale(amplitudes, trap, quanta, math.sqrt(weight) if quanta >= lost else 0.0)
            if quanta >= lost:
                weight *= decay * (quanta + 1) * (quanta + 1 - lost + gained) / (quanta + 1 - lost) ** 2
        normalise(amplitudes, trap)
    _shift(trap, gained - lost)
