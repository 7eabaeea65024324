"""What tones do to one qubit between two jumps, in the rotating-wave approximation.

In a tone's own frame, its matrix depends only on its samples and its detuning, so it is worked out once and cached.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.devices.physics.chip.groups import Matrix, transform
from qhil.devices.physics.chip.records import CACHED_PULSES
from qhil.devices.physics.compiled.spans import (
    Record,
    Records,
    carrier_turns,
    envelope,
    is_playing,
    steady_until,
)
from qhil.support.jit import jit_inner

_STEPS_PER_TURN = 4096
"""The phase that a detuning gathers over a pulse is rounded to this. The rest is applied before and after the pulse."""
_TOLERANCE = 1e-10


@jit_inner
def _set_identity(matrix: Matrix) -> None:
    for row in range(3):
        for column in range(3):
            matrix[row, column] = 1.0 if row == column else 0.0


@jit_inner
def _multiply(left: Matrix, right: Matrix, spare: Matrix) -> None:
    """Replace `right` by the product."""
    for row in range(3):
        for column in range(3):
            spare[row, column] = (
                left[row, 0] * right[0, column] + left[row, 1] * right[1, column] + left[row, 2] * right[2, column]
            )
    for row in range(3):
        for column in range(3):
            right[row, column] = spare[row, column]


@jit_inner
def _evolve(chip: Record, qubit: Record, matrix: Matrix, drive: complex, detuning: float, length_ns: float) -> None:
    """Multiply a matrix by the exponential of a steady drive, by its series, with scaling and squaring."""
    third = qubit.levels - 2
    one, two = 2 * math.pi * detuning, 2 * math.pi * (2 * detuning + qubit.anharmonicity) * third
    lowest, highest = min(0.0, one, two), max(0.0, one, two)
    centre, rates = (lowest + highest) / 2, qubit.jump_rates
    up = -0.5j * qubit.rabi_rad_per_ns * drive
    size = (highest - centre + 2 * (abs(up.real) + abs(up.imag)) + rates[0] + rates[1] + rates[2]) * length_ns
    squarings = 0
    while size > 1.5:
        size, length_ns, squarings = size / 2, length_ns / 2, squarings + 1
    orders, term = 1, size
    while term > _TOLERANCE / (1 << squarings):
        orders += 1
        term *= size / orders
    at_zero = complex(-rates[0] / 2, -centre)
    at_one, at_two = complex(-rates[1] / 2, one - centre), complex(-rates[2] / 2, two - centre)
    down, ladder = -up.conjugate(), math.sqrt(2) * third
    up_two, down_two = up * ladder, down * ladder
    target = matrix
    if squarings:
        target = chip.exponential
        _set_identity(target)
    for column in range(qubit.levels):
        start_x, start_y, start_z = target[0, column], target[1, column], target[2, column]
        x, y, z = start_x, start_y, start_z
        for order in range(orders - 1, 0, -1):
            step = length_ns / order
            dx, dy, dz = at_zero * x + down * y, up * x + at_one * y + down_two * z, up_two * y + at_two * z
            x = complex(start_x.real + step * dx.real, start_x.imag + step * dx.imag)
            y = complex(start_y.real + step * dy.real, start_y.imag + step * dy.imag)
            z = complex(start_z.real + step * dz.real, start_z.imag + step * dz.imag)
        target[0, column], target[1, column], target[2, column] = x, y, z
    for _ in range(squarings):
        _multiply(target, target, chip.product)
    if squarings:
        _multiply(target, matrix, chip.product)


@jit_inner
def _pulse(
    chip: Record, number: int, tone: Record, waves: NDArray[np.float64], start_ns: int, end_ns: int, steps: int
) -> Record:
    """Return the cache's entry for a stretch of a tone, which is filled in if it holds another."""
    first_i = first_q = offset_ns = -1
    gain_i = gain_q = 0.0
    if start_ns < tone.wave_end_ns:
        first_i, first_q = tone.first_i if tone.length_i > 0 else -1, tone.first_q if tone.length_q > 0 else -1
        offset_ns, gain_i, gain_q = start_ns - tone.wave_start_ns, tone.gain_i, tone.gain_q
    length_ns = end_ns - start_ns
    key = int((gain_i + 0.737 * gain_q + 0.419 * tone.level.real + 0.283 * tone.level.imag) * 1e9)
    key += 7919 * first_i + 104729 * first_q + 1299709 * offset_ns + 15485863 * length_ns + 179424673 * number
    key = (key + 611953 * (steps & 0xFFFFFFFF)) & 0x7FFFFFFF
    pulse = chip.pulses[(key * 0x9E3779B1 >> 19) & (CACHED_PULSES - 1)]
    is_same = (pulse.qubit == number) & (pulse.first_i == first_i) & (pulse.first_q == first_q)
    is_same &= (pulse.offset_ns == offset_ns) & (pulse.length_ns == length_ns) & (pulse.detuning_steps == steps)
    is_same &= (pulse.level == tone.level) & (pulse.gain_i == gain_i) & (pulse.gain_q == gain_q)
    if is_same and pulse.checked_part == chip.part:
        return pulse
    checksum = 0.0  # A virtual Cluster may put other samples in a waveform's place, between two parts of the trace.
    for time_ns in range(start_ns, min(end_ns, tone.wave_end_ns)):
        sample = envelope(tone, waves, time_ns)
        checksum = 0.99991 * checksum + sample.real + 0.618 * sample.imag
    is_same &= pulse.checksum == checksum
    pulse.checksum, pulse.checked_part = checksum, chip.part
    if is_same:
        return pulse
    pulse.qubit, pulse.first_i, pulse.first_q = number, first_i, first_q
    pulse.offset_ns, pulse.length_ns, pulse.detuning_steps = offset_ns, length_ns, steps
    pulse.level, pulse.gain_i, pulse.gain_q = tone.level, gain_i, gain_q
    _set_identity(pulse.matrix)
    detuning = steps / (_STEPS_PER_TURN * length_ns)
    while start_ns < end_ns:
        until_ns = steady_until(tone, waves, start_ns, end_ns)
        drive = envelope(tone, waves, start_ns)
        _evolve(chip, chip.qubits[number], pulse.matrix, drive, detuning, float(until_ns - start_ns))
        start_ns = until_ns
    return pulse


@jit_inner
def _play(chip: Record, number: int, tone: Record, waves: NDArray[np.float64], start_ns: int, end_ns: int) -> None:
    qubit = chip.qubits[number]
    turns = (qubit.detuning - tone.turns_per_ns) * (end_ns - start_ns)
    steps = int(np.rint(turns * _STEPS_PER_TURN))
    rest = turns - steps / _STEPS_PER_TURN
    qubit.turns += rest / 2 - carrier_turns(tone, start_ns)
    transform(chip, qubit, _pulse(chip, number, tone, waves, start_ns, end_ns, steps).matrix)
    qubit.turns = rest / 2 + carrier_turns(tone, end_ns)


@jit_inner
def drive(chip: Record, number: int, latest: Records, waves: NDArray[np.float64], start_ns: int, end_ns: int) -> None:
    """Several tones take turns, a nanosecond each, in an order that alternates so that its error cancels."""
    qubit = chip.qubits[number]
    if qubit.tones == 1:
        _play(chip, number, latest[qubit.tone], waves, start_ns, end_ns)
        return
    for time_ns in range(start_ns, end_ns):
        for place in range(qubit.drives.start, qubit.drives.stop):
            tone = latest[qubit.drives.start + qubit.drives.stop - 1 - place if time_ns & 1 else place]
            if is_playing(tone, tone.role, start_ns):
                _play(chip, number, tone, waves, time_ns, time_ns + 1)
                # The qubit's own evolution is in each tone's matrix, and must count only once.
                qubit.turns, qubit.idle_ns = qubit.turns - qubit.detuning, -1
        qubit.turns, qubit.idle_ns = qubit.turns + qubit.detuning, 0
