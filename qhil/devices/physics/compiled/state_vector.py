"""The state vector of a few qubits, in which qubit `k` is bit `k` of an index. Noise is drawn shot by shot.

Rotations have the sense of `bloch`: a drive of complex amplitude `s` turns a qubit about `(s.real, s.imag, 0)`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.devices.physics.compiled.random_numbers import uniform
from qhil.devices.physics.compiled.spans import Record, carrier_turns, envelope, phasor
from qhil.devices.physics.keys import Keys
from qhil.model.limits import MAX_SIMULATED_QUBITS
from qhil.support.jit import jit_inner

Amplitudes = NDArray[np.complex128]
Turn = tuple[complex, complex]
"""A rotation is given by the first column of its matrix, which fixes the rest."""


def check_size(keys: Keys, key: str, qubits: int) -> None:
    if not 1 <= qubits <= MAX_SIMULATED_QUBITS:
        keys.refuse(key, f"`{key}` lists {qubits}", f"This model takes 1 to {MAX_SIMULATED_QUBITS}.")


def ground_state(qubits: int) -> Amplitudes:
    amplitudes = np.zeros(2**qubits, np.complex128)
    amplitudes[0] = 1
    return amplitudes


@jit_inner
def rotation(about_x: float, about_y: float, about_z: float) -> Turn:
    angle = math.sqrt(about_x * about_x + about_y * about_y + about_z * about_z)
    sine = math.sin(angle / 2) / angle if angle > 0 else 0.0
    return complex(math.cos(angle / 2), -sine * about_z), complex(sine * about_y, -sine * about_x)


@jit_inner
def after(second: Turn, first: Turn) -> Turn:
    upper = second[0] * first[0] - second[1].conjugate() * first[1]
    return upper, second[1] * first[0] + second[0].conjugate() * first[1]


@jit_inner
def rotate(amplitudes: Amplitudes, qubit: int, turn: Turn) -> None:
    bit = 1 << qubit
    for index in range(len(amplitudes)):
        if not index & bit:
            zero, one = amplitudes[index], amplitudes[index | bit]
            amplitudes[index] = turn[0] * zero - turn[1].conjugate() * one
            amplitudes[index | bit] = turn[1] * zero + turn[0].conjugate() * one


@jit_inner
def driven(
    tone: Record,
    waves: NDArray[np.float64],
    rabi_rad_per_ns: float,
    start_ns: int,
    end_ns: int,
    frame_turns: float,
    frame_turns_per_ns: float,
) -> Turn:
    """Return what one tone does to a qubit whose own phase is `frame_turns` at `start_ns`. Each sample is exact."""
    beat = tone.turns_per_ns - frame_turns_per_ns
    ahead = carrier_turns(tone, start_ns) - frame_turns
    turn = phasor(ahead / 2), 0j
    stride_ns = 1 if start_ns < tone.wave_end_ns else end_ns - start_ns
    for time_ns in range(start_ns, end_ns, stride_ns):
        drive = envelope(tone, waves, time_ns) * (rabi_rad_per_ns * stride_ns)
        turn = after(rotation(drive.real, drive.imag, -2 * math.pi * beat * stride_ns), turn)
    return after((phasor(-(ahead + beat * (end_ns - start_ns)) / 2), 0j), turn)


@jit_inner
def population(amplitudes: Amplitudes, mask: int) -> float:
    """Sum the populations of the states in which all the qubits of `mask` are 1."""
    total = 0.0
    for index in range(len(amplitudes)):
        if index & mask == mask:
            total += amplitudes[index].real ** 2 + amplitudes[index].imag ** 2
    return total


@jit_inner
def lose(amplitudes: Amplitudes, mask: int, lost: int, kept: complex, clock: Record) -> None:
    """States in which the qubits of `mask` are all 1 keep the amplitude `kept`, or else lose the bit `lost`."""
    exposed = population(amplitudes, mask)
    probability = exposed * (1 - kept.real**2 - kept.imag**2)
    jumps = uniform(clock) <= probability
    scale = 1 / math.sqrt(exposed if jumps else 1 - probability)
    for index in range(len(amplitudes)):
        if index & mask != mask:
            amplitudes[index] *= 0.0 if jumps else scale
        elif jumps:
            amplitudes[index ^ lost], amplitudes[index] = amplitudes[index] * scale, 0j
        else:
            amplitudes[index] *= kept * scale


@jit_inner
def collapse(amplitudes: Amplitudes, qubit: int, clock: Record) -> int:
    excited = population(amplitudes, 1 << qubit) / population(amplitudes, 0)
    state = int(uniform(clock) <= excited)
    for index in range(len(amplitudes)):
        if index >> qubit & 1 != state:
            amplitudes[index] = 0j
    scale = 1 / math.sqrt(population(amplitudes, 0))
    for index in range(len(amplitudes)):
        amplitudes[index] *= scale
    return state


@jit_inner
def dephase(amplitudes: Amplitudes, qubit: int, decay: float, clock: Record) -> None:
    """On average, this leaves `exp(-decay)` of the qubit's coherence."""
    if decay > 0 and uniform(clock) <= -math.expm1(-decay) / 2:
        rotate(amplitudes, qubit, (1j, 0j))
