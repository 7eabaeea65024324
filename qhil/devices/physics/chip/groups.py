"""The chip's state, as a product of groups of entangled qubits. A qubit in a definite level belongs to none.

Amplitudes are not kept normalised. Whatever only scales a qubit's levels is noted in its `turns` and `idle_ns`, and
reaches the amplitudes when something depends on it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.devices.physics.chip.records import DEFINITE
from qhil.devices.physics.compiled.spans import Record, phasor
from qhil.support.jit import jit_inner

Populations = tuple[float, float, float]
Matrix = NDArray[np.complex128]


@jit_inner
def enter(chip: Record, number: int) -> None:
    """Give a definite qubit a group of its own."""
    qubit = chip.qubits[number]
    qubit.group, qubit.stride, qubit.turns, qubit.idle_ns = number, 1, 0.0, 0
    chip.sizes[number] = qubit.levels
    for level in range(qubit.levels):
        chip.amplitudes[number, level] = 1.0 if level == qubit.level else 0.0


@jit_inner
def leave(chip: Record, number: int, level: int) -> None:
    """Keep the part of a qubit's group in which it has this level, and take the qubit out."""
    qubit = chip.qubits[number]
    group, stride, size = qubit.group, qubit.stride, chip.sizes[qubit.group]
    qubit.group = DEFINITE
    if size == qubit.levels:
        return
    heir = group if group != number else DEFINITE
    for other in range(chip.qubit_count):
        member = chip.qubits[other]
        if member.group == group:
            heir = other if heir == DEFINITE else heir
            member.group = heir
            if member.stride > stride:
                member.stride //= qubit.levels
    count, norm = 0, 0.0
    for block in range(level * stride, size, stride * qubit.levels):
        for index in range(block, block + stride):
            amplitude = chip.amplitudes[heir, count] = chip.amplitudes[group, index]
            count, norm = count + 1, norm + amplitude.real**2 + amplitude.imag**2
    chip.sizes[heir] = count
    rescale(chip, heir, 1 / math.sqrt(norm))


@jit_inner
def rescale(chip: Record, group: int, factor: float) -> None:
    for index in range(chip.sizes[group]):
        chip.amplitudes[group, index] *= factor


@jit_inner
def merge(chip: Record, group: int, other: int) -> None:
    if group == other:
        return
    size = chip.sizes[group]
    for block in range(chip.sizes[other] - 1, -1, -1):
        factor = chip.amplitudes[other, block]
        for index in range(size):
            chip.amplitudes[group, block * size + index] = chip.amplitudes[group, index] * factor
    chip.sizes[group] *= chip.sizes[other]
    for number in range(chip.qubit_count):
        member = chip.qubits[number]
        if member.group == other:
            member.group, member.stride = group, member.stride * size


@jit_inner
def _take_owed(qubit: Record) -> tuple[complex, complex]:
    """Return the factors that levels 1 and 2 are owed, beside level 0."""
    one = phasor(qubit.turns)
    two = one * one
    if qubit.idle_ns:
        rates, half_ns = qubit.jump_rates, qubit.idle_ns / 2
        one *= math.exp((rates[0] - rates[1]) * half_ns)
        if qubit.levels == 3:
            two *= phasor(qubit.anharmonicity * qubit.idle_ns) * math.exp((rates[0] - rates[2]) * half_ns)
    qubit.turns, qubit.idle_ns = 0.0, 0
    return one, two


@jit_inner
def transform(chip: Record, qubit: Record, matrix: Matrix) -> None:
    """Apply a matrix to one qubit, after what it is owed."""
    owed_one, owed_two = _take_owed(qubit)
    amplitudes, stride, size = chip.amplitudes[qubit.group], qubit.stride, chip.sizes[qubit.group]
    block = 0
    while block < size:
        for index in range(block, block + stride):
            zero, one, two = amplitudes[index], amplitudes[index + stride] * owed_one, 0j
            if qubit.levels == 3:
                two = amplitudes[index + 2 * stride] * owed_two
                amplitudes[index + 2 * stride] = matrix[2, 0] * zero + matrix[2, 1] * one + matrix[2, 2] * two
            amplitudes[index] = matrix[0, 0] * zero + matrix[0, 1] * one + matrix[0, 2] * two
            amplitudes[index + stride] = matrix[1, 0] * zero + matrix[1, 1] * one + matrix[1, 2] * two
        block += stride * qubit.levels


@jit_inner
def catch_up(chip: Record, qubit: Record) -> None:
    """Apply what a qubit is owed."""
    one, two = _take_owed(qubit)
    amplitudes, stride, size = chip.amplitudes[qubit.group], qubit.stride, chip.sizes[qubit.group]
    block = stride
    while block < size:
        for index in range(block, block + stride):
            amplitudes[index] *= one
            if qubit.levels == 3:
                amplitudes[index + stride] *= two
        block += stride * qubit.levels


@jit_inner
def populations(chip: Record, qubit: Record) -> Populations:
    """They add up to the squared norm of the group's amplitudes."""
    for number in range(chip.qubit_count):
        member = chip.qubits[number]
        if member.group == qubit.group and member.idle_ns:
            catch_up(chip, member)
    amplitudes, stride, size = chip.amplitudes[qubit.group], qubit.stride, chip.sizes[qubit.group]
    zero = one = two = 0.0
    block = 0
    while block < size:
        for index in range(block, block + stride):
            zero += amplitudes[index].real ** 2 + amplitudes[index].imag ** 2
            one += amplitudes[index + stride].real ** 2 + amplitudes[index + stride].imag ** 2
            if qubit.levels == 3:
                two += amplitudes[index + 2 * stride].real ** 2 + amplitudes[index + 2 * stride].imag ** 2
        block += stride * qubit.levels
    return zero, one, two


@jit_inner
def mix_pair(
    chip: Record,
    first: Record,
    second: Record,
    place: int,
    other_place: int,
    matrix: tuple[complex, complex, complex, complex],
) -> float:
    """Mix two states of two qubits of one group, and return the population that the first of them had.

    A state's place is each qubit's level times its stride. With the same place twice, `matrix[0]` scales that state.
    """
    amplitudes, size = chip.amplitudes[first.group], chip.sizes[first.group]
    low, high = (first, second) if first.stride < second.stride else (second, first)
    population, outer = 0.0, 0
    while outer < size:
        block = outer
        while block < outer + high.stride:
            for index in range(block, block + low.stride):
                this, other = amplitudes[index + place], amplitudes[index + other_place]
                amplitudes[index + other_place] = matrix[2] * this + matrix[3] * other
                amplitudes[index + place] = matrix[0] * this + matrix[1] * other
                population += this.real**2 + this.imag**2
            block += low.stride * low.levels
        outer += high.stride * high.levels
    return population
