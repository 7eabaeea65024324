"""Random numbers from a counter in the device's clock (SplitMix64), so that no device shares a stream."""

import math

import numpy as np

from qhil.devices.physics.compiled.spans import Record, phasor
from qhil.support.jit import jit_inner


@jit_inner
def uniform(clock: Record) -> float:
    """The number is above 0, and at most 1."""
    clock.random += np.uint64(0x9E3779B97F4A7C15)
    bits = clock.random
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return (float(bits >> np.uint64(11)) + 1.0) * 2.0**-53


@jit_inner
def complex_normal(clock: Record) -> complex:
    """Each quadrature has a standard deviation of 1."""
    return math.sqrt(-2 * math.log(uniform(clock))) * phasor(uniform(clock))
