"""What light and noise do to one ion's spin."""

import math

from qhil.devices.physics.compiled.random_numbers import uniform
from qhil.devices.physics.compiled.spans import Record
from qhil.devices.physics.trap.motion import normalise, row_of
from qhil.devices.physics.trap.records import State
from qhil.support.jit import jit_inner


@jit_inner
def population(state: State, ion: int, spin: int) -> float:
    amplitudes, trap = state.amplitudes, state.traps[0]
    inside = outside = 0.0
    for quanta in range(trap.low, trap.high + 1):
        row = row_of(amplitudes, trap, quanta)
        for spins in range(amplitudes.shape[1]):
            square = amplitudes[row, spins].real ** 2 + amplitudes[row, spins].imag ** 2
            if spins >> ion & 1 == spin:
                inside += square
            else:
                outside += square
    return inside / (inside + outside)


@jit_inner
def weigh(state: State, ion: int, spin: int, own: float, other: float, flips: bool) -> None:
    """Multiply the states with this spin by `own` and the rest by `other`, and then perhaps exchange the two."""
    amplitudes, trap = state.amplitudes, state.traps[0]
    for quanta in range(trap.low, trap.high + 1):
        row = row_of(amplitudes, trap, quanta)
        for spins in range(amplitudes.shape[1]):
            if spins >> ion & 1 == spin:
                partner = spins ^ (1 << ion)
                first, second = own * amplitudes[row, spins], other * amplitudes[row, partner]
                amplitudes[row, spins], amplitudes[row, partner] = (second, first) if flips else (first, second)
    normalise(amplitudes, trap)


@jit_inner
def measure(state: State, ion: int, clock: Record) -> int:
    spin = int(uniform(clock) <= population(state, ion, 1))
    weigh(state, ion, spin, 1.0, 0.0, False)
    return spin


@jit_inner
def empty(state: State, ion: int, spin: int, decay: float, clock: Record) -> bool:
    """On average, this leaves `exp(-decay)` of a spin's population. Return whether the ion has left it now."""
    exposed = population(state, ion, spin)
    jumps = uniform(clock) <= -math.expm1(-decay) * exposed
    if exposed > 0:
        weigh(state, ion, spin, 1.0 if jumps else math.exp(-decay / 2), 0.0 if jumps else 1.0, jumps)
    return jumps


@jit_inner
def dephase(state: State, ion: int, decay: float, clock: Record) -> None:
    """On average, this leaves `exp(-decay)` of the coherence."""
    if decay > 0 and uniform(clock) <= -math.expm1(-decay) / 2:
        weigh(state, ion, 1, -1.0, 1.0, False)
