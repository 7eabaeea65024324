"""What happens to a qubit by chance: relaxation, heating, dephasing, the drift of its frequency, and projection.

The master equation is followed as quantum jumps. A qubit may jump at Poisson times, at the highest rate of any of its
levels, and then does so with the share of that rate that its state has. The jump operators are `a`, its adjoint, and
`n - 1`, which dephases just as `n` does but jumps less often.
"""

import math

from qhil.artefacts.trace import FOREVER
from qhil.devices.physics.chip.groups import enter, leave, populations, rescale, transform
from qhil.devices.physics.chip.records import DEFINITE
from qhil.devices.physics.compiled.random_numbers import complex_normal, uniform
from qhil.devices.physics.compiled.spans import Record
from qhil.support.jit import jit_inner

_NEGLIGIBLE = 1e-14
"""A qubit with less than this outside one level is taken to be in that level."""


@jit_inner
def _next_chance_ns(rate_per_ns: float, now_ns: int, clock: Record) -> int:
    if rate_per_ns <= 0:
        return int(FOREVER)
    return now_ns + 1 + int(min(-math.log(uniform(clock)) / rate_per_ns, 2.0**60))


@jit_inner
def _highest_rate(qubit: Record) -> float:
    if qubit.group != DEFINITE:
        return float(max(qubit.jump_rates[0], qubit.jump_rates[1], qubit.jump_rates[2]))
    return float(qubit.down_per_ns * qubit.level + _heating(qubit, qubit.level))


@jit_inner
def _heating(qubit: Record, level: int) -> float:
    return float(qubit.up_per_ns * (level + 1)) if level + 1 < qubit.levels else 0.0


@jit_inner
def wake(chip: Record, number: int, now_ns: int, clock: Record) -> None:
    """Let a qubit leave its definite level, if it has one."""
    qubit = chip.qubits[number]
    if qubit.group == DEFINITE:
        enter(chip, number)
        qubit.woken_ns, qubit.jump_ns = now_ns, _next_chance_ns(_highest_rate(qubit), now_ns, clock)


@jit_inner
def _turn_neighbours(chip: Record, number: int, excitations: int) -> None:
    """The ZZ phase that a pair is owed becomes the neighbour's own, for so many of this qubit's excitations."""
    for index in range(chip.coupling_count):
        coupling = chip.couplings[index]
        if coupling.first == number or coupling.second == number:
            chip.qubits[coupling.first + coupling.second - number].turns += coupling.turns * excitations
            if chip.qubits[number].group == DEFINITE:
                coupling.turns = coupling.neglected = 0.0


@jit_inner
def put_in_level(chip: Record, number: int, level: int, now_ns: int, clock: Record) -> None:
    qubit = chip.qubits[number]
    if qubit.group != DEFINITE:
        leave(chip, number, level)
        _turn_neighbours(chip, number, level - qubit.level)
    qubit.level = level
    qubit.jump_ns = _next_chance_ns(_highest_rate(qubit), now_ns, clock)


@jit_inner
def _draw(zero: float, one: float, two: float, clock: Record) -> int:
    drawn = uniform(clock) * (zero + one + two)
    return 0 if drawn <= zero else 1 if drawn <= zero + one else 2


@jit_inner
def project(chip: Record, number: int, now_ns: int, clock: Record) -> None:
    if chip.qubits[number].group != DEFINITE:
        zero, one, two = populations(chip, chip.qubits[number])
        put_in_level(chip, number, _draw(zero, one, two, clock), now_ns, clock)


@jit_inner
def start_in_equilibrium(chip: Record, number: int, now_ns: int, clock: Record) -> None:
    qubit = chip.qubits[number]
    ratio = qubit.up_per_ns / qubit.down_per_ns if qubit.up_per_ns else 0.0
    put_in_level(chip, number, _draw(1.0, ratio, ratio * ratio * (qubit.levels - 2), clock), now_ns, clock)
    redraw_drift(qubit, now_ns, clock)


@jit_inner
def redraw_drift(qubit: Record, now_ns: int, clock: Record) -> None:
    qubit.drift = qubit.deviation * complex_normal(clock).real
    qubit.redraw_ns = _next_chance_ns(qubit.redraws_per_ns, now_ns, clock)


@jit_inner
def maybe_jump(chip: Record, number: int, now_ns: int, clock: Record) -> None:
    qubit = chip.qubits[number]
    drawn = uniform(clock) * _highest_rate(qubit)
    if qubit.group == DEFINITE:
        put_in_level(chip, number, qubit.level + (-1 if drawn <= qubit.down_per_ns * qubit.level else 1), now_ns, clock)
        return
    zero, one, two = populations(chip, qubit)
    drawn *= zero + one + two
    down = qubit.down_per_ns * (one + 2 * two)
    up = _heating(qubit, 0) * zero + _heating(qubit, 1) * one
    if drawn <= down + up + 2 * qubit.dephasing_per_ns * (zero + two):
        matrix, lost = chip.operator, 1 if drawn <= down else -1 if drawn <= down + up else 0
        for row in range(3):
            for column in range(3):
                element = math.sqrt(max(row, column)) if lost else row - 1.0
                matrix[row, column] = element if column - row == lost else 0.0
        transform(chip, qubit, matrix)
        _turn_neighbours(chip, number, lost)
        zero, one, two = populations(chip, qubit)
    total = zero + one + two
    if max(zero, one, two) >= total * (1 - _NEGLIGIBLE):
        put_in_level(chip, number, 0 if zero > total / 2 else 1 if one > total / 2 else 2, now_ns, clock)
    else:
        rescale(chip, qubit.group, 1 / math.sqrt(total))
        qubit.jump_ns = _next_chance_ns(_highest_rate(qubit), now_ns, clock)
