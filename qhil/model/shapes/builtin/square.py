"""The shape `square`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qhil.model.shapes.protocol import Bounds, Samples, Shape


@dataclass(frozen=True)
class Square(Shape):
    """Every sample is 1. This is the only shape that an instrument can play without a waveform."""

    name = "square"

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        return np.ones(length_ns, np.complex128)

    def bounds(self, parameters: Mapping[str, float]) -> Bounds:
        return Bounds(least=1.0, has_q=False)


SHAPE = Square()
