"""The shape `drag`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from qhil.model.quantities.units import NUMBER
from qhil.model.shapes.builtin import gaussian
from qhil.model.shapes.protocol import Bounds, Key, Samples, Shape, sample_centres


@dataclass(frozen=True)
class Drag(Shape):
    """The samples are `g - 1j * beta * u * g`, where `g` is the Gaussian `exp(-u**2 / 2)`."""

    name = "drag"
    keys = (Key("beta", NUMBER, "In a `drag` pulse, Q is beta times sigma times the slope of I."),)

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        u = gaussian.SIGMAS * sample_centres(length_ns)
        return gaussian.SHAPE.sample(length_ns, {}) * (1 - 1j * parameters["beta"] * u)

    def bounds(self, parameters: Mapping[str, float]) -> Bounds:
        """The largest magnitude leaves the centre once `beta` passes 1."""
        beta = abs(parameters["beta"])
        return Bounds(least=0.0, peak=1.0 if beta <= 1 else beta * math.exp((1 / beta**2 - 1) / 2))


SHAPE = Drag()
