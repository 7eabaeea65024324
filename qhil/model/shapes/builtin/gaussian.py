"""The shape `gaussian`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qhil.model.shapes.protocol import Bounds, Samples, Shape, sample_centres

SIGMAS = 4
"""A pulse lasts this many standard deviations."""


@dataclass(frozen=True)
class Gaussian(Shape):
    """The samples are `exp(-u**2 / 2)`, for `u` from -2 to 2. The bell is cut off, and not lifted to end at 0."""

    name = "gaussian"

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        u = SIGMAS * sample_centres(length_ns)
        return np.exp(-(u**2) / 2).astype(np.complex128)

    def bounds(self, parameters: Mapping[str, float]) -> Bounds:
        return Bounds(least=0.0, has_q=False)


SHAPE = Gaussian()
