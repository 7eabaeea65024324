"""The shape `gaussian`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from qhil.model.quantities.units import NUMBER, TIME
from qhil.model.quantities.values import Value
from qhil.model.shapes.protocol import Bounds, Key, Requirement, Samples, Shape, sample_centres

_SIGMAS = 4
"""With no `sigma`, a pulse lasts this many standard deviations."""
_LEAST_SIGMA_S, _MOST_SIGMA_S = Fraction(1, 4 * 10**9), 1

SIGMA = Key(
    "sigma",
    TIME,
    "This is the standard deviation of a `gaussian` or a `drag`, by default a quarter of the duration. "
    "It gives a `flat_top` Gaussian edges.",
    is_optional=True,
)
LIFTED = Key(
    "lifted",
    NUMBER,
    "With `true`, a Gaussian is shifted to reach 0 a nanosecond outside the pulse, and scaled to keep its peak.",
    is_optional=True,
    form="flag",
)


def in_sigmas(length_ns: int, parameters: Mapping[str, float]) -> NDArray[np.float64]:
    """Return how many standard deviations each sample lies after the centre."""
    return _sigmas(length_ns, parameters) * sample_centres(length_ns)


def _sigmas(length_ns: int, parameters: Mapping[str, float]) -> float:
    return length_ns / (parameters["sigma"] * 1e9) if "sigma" in parameters else _SIGMAS


@dataclass(frozen=True)
class Gaussian(Shape):
    """The samples are `exp(-u**2 / 2)`, where `u` counts standard deviations. Unless `lifted`, the ends jump."""

    name = "gaussian"
    keys = (SIGMA, LIFTED)

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        exponent = in_sigmas(length_ns, parameters) ** 2 / 2
        bell = np.exp(-exponent)
        if parameters.get("lifted"):
            # This is (bell - floor) / (1 - floor), in a form that keeps its digits where the floor is near 1.
            at_floor = (_sigmas(length_ns, parameters) * (0.5 + 1 / length_ns)) ** 2 / 2
            bell *= np.expm1(exponent - at_floor) / np.expm1(-at_floor)
        return bell.astype(np.complex128)

    def requirements(self, duration_ns: Value, parameters: Mapping[str, Value]) -> Iterator[Requirement]:
        if (sigma := parameters.get("sigma")) is not None:
            remedy = "Give it a time from 0.25 ns to 1 s."
            yield Requirement(sigma - _LEAST_SIGMA_S, "`sigma` is too short for one sample a nanosecond", remedy)
            yield Requirement(-sigma + _MOST_SIGMA_S, "`sigma` is too long", remedy)

    def bounds(self, parameters: Mapping[str, float]) -> Bounds:
        return Bounds(least=0.0, has_q=False)


SHAPE = Gaussian()
