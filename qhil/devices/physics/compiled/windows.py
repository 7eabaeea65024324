"""What an input gathers while its window is open: a demodulated signal, or arrivals."""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import OPEN_RAW
from qhil.devices.physics.compiled.random_numbers import complex_normal, uniform
from qhil.devices.physics.compiled.spans import Record, carrier_turns, envelope, is_open, phasor, sinc
from qhil.devices.physics.connections import MOST_KEPT
from qhil.support.jit import jit_inner

Kept = NDArray[np.complex128]
"""Each tap has a row for its window's samples or arrival times."""

_NOISE_NS = 1000
"""A bench's `noise` is given for a window of this length."""


@jit_inner
def in_band(resonator: Record, heard: Record) -> bool:
    return bool(resonator.band_low <= heard.turns_per_ns < resonator.band_high)


@jit_inner
def weighted(window: Record, waves: NDArray[np.float64], index: int, sample: complex) -> complex:
    real, imaginary = sample.real, sample.imag
    if window.length_i >= 0:
        real *= waves[window.first_i + index] if index < window.length_i else 0.0
    if window.length_q >= 0:
        imaginary *= waves[window.first_q + index] if index < window.length_q else 0.0
    return complex(real, imaginary)


@jit_inner
def demodulate(
    window: Record, tone: Record, gain: complex, waves: NDArray[np.float64], kept: Kept, clock: Record
) -> None:
    """Add one tone, times `gain`, to an open window over the current span."""
    start_ns, length_ns = clock.now_ns, clock.until_ns - clock.now_ns
    beat = tone.turns_per_ns - window.turns_per_ns
    turns = carrier_turns(tone, start_ns) - carrier_turns(window, start_ns)
    if window.kind != OPEN_RAW and window.length_i < 0 and window.length_q < 0 and start_ns >= tone.wave_end_ns:
        window.total += gain * tone.level * phasor(turns + beat * length_ns / 2) * (sinc(beat * length_ns) * length_ns)
        return
    carrier, step = gain * phasor(turns + beat / 2) * sinc(beat), phasor(beat)
    total = 0j
    for time_ns in range(start_ns, start_ns + length_ns):
        index, sample = time_ns - window.time_ns, envelope(tone, waves, time_ns) * carrier
        total += weighted(window, waves, index, sample)
        if window.kind == OPEN_RAW and index < MOST_KEPT:
            kept[window.tap, index] += sample
        carrier *= step
    window.total += total


@jit_inner
def integrated(window: Record, noise: float, waves: NDArray[np.float64], kept: Kept, clock: Record) -> complex:
    """Return the reading of a window that closes now, with white noise."""
    length_ns = clock.now_ns - window.time_ns
    if not is_open(window) or length_ns <= 0:
        return 0j
    per_sample = noise * math.sqrt(_NOISE_NS)
    if window.kind == OPEN_RAW:
        window.kept = min(length_ns, MOST_KEPT)
        for index in range(length_ns if noise else 0):
            sample = per_sample * complex_normal(clock)
            window.total += weighted(window, waves, index, sample)
            if index < MOST_KEPT:
                kept[window.tap, index] += sample
    elif noise:
        power_i = power_q = float(length_ns)
        if window.length_i >= 0 or window.length_q >= 0:
            power_i = power_q = 0.0
            for index in range(length_ns):
                weight = weighted(window, waves, index, 1 + 1j)
                power_i, power_q = power_i + weight.real**2, power_q + weight.imag**2
        draw = per_sample * complex_normal(clock)
        window.total += complex(draw.real * math.sqrt(power_i), draw.imag * math.sqrt(power_q))
    return complex(window.total.real / length_ns, window.total.imag / length_ns)


@jit_inner
def arrive(window: Record, kept: Kept, time_ns: int, timed: bool) -> None:
    window.total += 1
    if timed and window.kept < MOST_KEPT:
        kept[window.tap, window.kept] = time_ns - window.time_ns
        window.kept += 1


@jit_inner
def shine(window: Record, rate_per_ns: float, kept: Kept, clock: Record) -> None:
    """Add Poisson arrivals to an open counter over the current span."""
    if rate_per_ns <= 0:
        return
    elapsed_ns = -math.log(uniform(clock)) / rate_per_ns
    while elapsed_ns < clock.until_ns - clock.now_ns:
        arrive(window, kept, clock.now_ns + int(elapsed_ns), window.kind == OPEN_RAW)
        elapsed_ns -= math.log(uniform(clock)) / rate_per_ns
