"""The shape `cosine`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qhil.model.shapes.protocol import Bounds, Samples, Shape, sample_centres


@dataclass(frozen=True)
class Cosine(Shape):
    """This is one period of a raised cosine, or a Hann window. It is 0 at both ends and 1 in the middle."""

    name = "cosine"

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        return (np.cos(np.pi * sample_centres(length_ns)) ** 2).astype(np.complex128)

    def bounds(self, parameters: Mapping[str, float]) -> Bounds:
        return Bounds(least=0.0, has_q=False)


SHAPE = Cosine()
