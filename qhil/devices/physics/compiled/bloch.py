"""A driven two-level system with relaxation, in the frame of its own frequency and the rotating-wave approximation.

The Bloch vector has `z = 1` in state 0. A drive of complex amplitude `s` turns it about `(s.real, s.imag, 0)`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.devices.physics.compiled.random_numbers import uniform
from qhil.devices.physics.compiled.spans import Record, Records, carrier_turns, envelope, is_playing, phasor, sinc
from qhil.support.jit import jit_inner

QUBIT_FIELDS = [
    ("x", "f8"),
    ("y", "f8"),
    ("z", "f8"),
    ("rabi_rad_per_ns", "f8"),
    ("relaxation_per_ns", "f8"),
    ("decoherence_per_ns", "f8"),
    ("resting_z", "f8"),
]
"""A model's record starts with these."""

Vector = tuple[float, float, float]
Affine = tuple[Vector, Vector, Vector, Vector]
"""An affine map is the three columns of its matrix, and then its shift."""

_TURNS_PER_STEP = 0.01
_MOST_STEPS_PER_NS = 32


def prepare(
    qubit: Records, rabi_rate_hz: float, t1_s: float = math.inf, t2_s: float = math.inf, thermal: float = 0.0
) -> None:
    qubit["z"] = qubit["resting_z"] = 1 - 2 * thermal
    qubit["rabi_rad_per_ns"] = 2e-9 * math.pi * rabi_rate_hz
    qubit["relaxation_per_ns"] = 1e-9 / t1_s
    qubit["decoherence_per_ns"] = 1e-9 / min(t2_s, 2 * t1_s)


@jit_inner
def project(qubit: Record, clock: Record) -> int:
    state = int(uniform(clock) <= (1 - qubit.z) / 2)
    qubit.x, qubit.y, qubit.z = 0.0, 0.0, 1.0 - 2 * state
    return state


@jit_inner
def _rotated(vector: Vector, about_x: float, about_y: float, about_z: float) -> Vector:
    """Apply Rodrigues' formula. One sample's small turn takes a series, which is several times faster than a sine."""
    x, y, z = vector
    square = about_x * about_x + about_y * about_y + about_z * about_z
    if square < 0.04:
        sine = 1 + square * (-1 / 6 + square * (1 / 120 + square * (-1 / 5040 + square * (1 / 362880))))
        versine = 0.5 + square * (-1 / 24 + square * (1 / 720 + square * (-1 / 40320 + square * (1 / 3628800))))
    else:
        angle = math.sqrt(square)
        sine, versine = math.sin(angle) / angle, (1 - math.cos(angle)) / square
    cosine = 1 - versine * square
    along = versine * (about_x * x + about_y * y + about_z * z)
    return (
        cosine * x + sine * (about_y * z - about_z * y) + along * about_x,
        cosine * y + sine * (about_z * x - about_x * z) + along * about_y,
        cosine * z + sine * (about_x * y - about_y * x) + along * about_z,
    )


@jit_inner
def _survival(qubit: Record, duration_ns: float) -> Vector:
    """Return what is left of the coherence and of z, and the z to which the rest has gone."""
    across, down = qubit.decoherence_per_ns, qubit.relaxation_per_ns
    return math.exp(-across * duration_ns), math.exp(-down * duration_ns), qubit.resting_z


@jit_inner
def _relaxed(vector: Vector, survival: Vector) -> Vector:
    return vector[0] * survival[0], vector[1] * survival[0], vector[2] * survival[1] + (1 - survival[1]) * survival[2]


@jit_inner
def _mapped(affine: Affine, vector: Vector, shift: float) -> Vector:
    x, y, z = vector
    return (
        affine[0][0] * x + affine[1][0] * y + affine[2][0] * z + affine[3][0] * shift,
        affine[0][1] * x + affine[1][1] * y + affine[2][1] * z + affine[3][1] * shift,
        affine[0][2] * x + affine[1][2] * y + affine[2][2] * z + affine[3][2] * shift,
    )


@jit_inner
def _series(rates: Affine, start: Vector, shift: float, duration_ns: float) -> Vector:
    """Solve `dv/dt = rates(v)` over a short time, by Horner's rule on the exponential's series."""
    vector = start
    for order in range(8, 0, -1):
        x, y, z = _mapped(rates, vector, shift)
        step = duration_ns / order
        vector = start[0] + step * x, start[1] + step * y, start[2] + step * z
    return vector


@jit_inner
def _flat(qubit: Record, vector: Vector, drive: complex, about_z: float, duration_ns: int) -> Vector:
    """A constant drive is a rotation or, with relaxation, the equations' exponential by scaling and squaring."""
    across, down = qubit.decoherence_per_ns, qubit.relaxation_per_ns
    if across == 0:
        return _rotated(vector, drive.real * duration_ns, drive.imag * duration_ns, about_z * duration_ns)
    rates = (
        (-across, about_z, -drive.imag),
        (-about_z, -across, drive.real),
        (drive.imag, -drive.real, -down),
        (0.0, 0.0, down * qubit.resting_z),
    )
    step_ns, squarings = float(duration_ns), 0
    while step_ns * (abs(drive.real) + abs(drive.imag) + abs(about_z) + across + down) > 0.125:
        step_ns, squarings = step_ns / 2, squarings + 1
    affine = (
        _series(rates, (1.0, 0.0, 0.0), 0.0, step_ns),
        _series(rates, (0.0, 1.0, 0.0), 0.0, step_ns),
        _series(rates, (0.0, 0.0, 1.0), 0.0, step_ns),
        _series(rates, (0.0, 0.0, 0.0), 1.0, step_ns),
    )
    for _ in range(squarings):
        affine = (
            _mapped(affine, affine[0], 0.0),
            _mapped(affine, affine[1], 0.0),
            _mapped(affine, affine[2], 0.0),
            _mapped(affine, affine[3], 1.0),
        )
    return _mapped(affine, vector, 1.0)


@jit_inner
def _one_tone(qubit: Record, tone: Record, waves: NDArray[np.float64], start_ns: int, end_ns: int) -> Vector:
    """In the tone's own frame, its detuning is a steady turn about z and each sample is one exact rotation."""
    coherence = complex(qubit.x, qubit.y) * phasor(-carrier_turns(tone, start_ns))
    vector = coherence.real, coherence.imag, qubit.z
    about_z, rabi = -2 * math.pi * tone.turns_per_ns, qubit.rabi_rad_per_ns
    if start_ns >= tone.wave_end_ns:
        vector = _flat(qubit, vector, tone.level * rabi, about_z, end_ns - start_ns)
    else:
        half = _survival(qubit, 0.5)
        survival, whole = half, (half[0] * half[0], half[1] * half[1], half[2])
        for time_ns in range(start_ns, end_ns):
            drive = envelope(tone, waves, time_ns)
            vector = _rotated(_relaxed(vector, survival), drive.real * rabi, drive.imag * rabi, about_z)
            survival = whole
        vector = _relaxed(vector, half)
    coherence = complex(vector[0], vector[1]) * phasor(carrier_turns(tone, end_ns))
    return coherence.real, coherence.imag, vector[2]


@jit_inner
def _many_tones(
    qubit: Record, latest: Records, role: int, waves: NDArray[np.float64], start_ns: int, end_ns: int
) -> Vector:
    """The steps are short beside every detuning and the Rabi period, and each is taken under the drive's mean."""
    turns_per_ns, longest_ns = qubit.decoherence_per_ns + 1e-12, end_ns - start_ns
    for tap in range(len(latest)):
        if is_playing(latest[tap], role, start_ns):
            turns_per_ns += abs(latest[tap].turns_per_ns) + abs(latest[tap].level) * qubit.rabi_rad_per_ns / (
                2 * math.pi
            )
            if start_ns < latest[tap].wave_end_ns:
                longest_ns = 1
    stride_ns = max(1, min(longest_ns, int(_TURNS_PER_STEP / turns_per_ns)))
    parts = min(_MOST_STEPS_PER_NS, 1 + int(turns_per_ns / _TURNS_PER_STEP))
    vector = qubit.x, qubit.y, qubit.z
    for time_ns in range(start_ns, end_ns, stride_ns):
        step_ns = min(stride_ns, end_ns - time_ns) / parts
        half = _survival(qubit, step_ns / 2)
        for part in range(parts):
            drive = 0j
            for tap in range(len(latest)):
                tone = latest[tap]
                if is_playing(tone, role, start_ns):
                    turns = tone.turns_per_ns * step_ns
                    mean = phasor(carrier_turns(tone, time_ns) + (part + 0.5) * turns) * sinc(turns)
                    drive += envelope(tone, waves, time_ns) * mean * (qubit.rabi_rad_per_ns * step_ns)
            vector = _relaxed(_rotated(_relaxed(vector, half), drive.real, drive.imag, 0.0), half)
    return vector


@jit_inner
def evolve(qubit: Record, latest: Records, role: int, waves: NDArray[np.float64], start_ns: int, end_ns: int) -> None:
    """Take the qubit through one span, under the tones of this role."""
    playing, last = 0, 0
    for tap in range(len(latest)):
        if is_playing(latest[tap], role, start_ns):
            playing, last = playing + 1, tap
    if playing == 0:
        vector = _relaxed((qubit.x, qubit.y, qubit.z), _survival(qubit, float(end_ns - start_ns)))
    elif playing == 1:
        vector = _one_tone(qubit, latest[last], waves, start_ns, end_ns)
    else:
        vector = _many_tones(qubit, latest, role, waves, start_ns, end_ns)
    qubit.x, qubit.y, qubit.z = vector
