"""The shape `drag`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from qhil.model.quantities.units import NUMBER
from qhil.model.quantities.values import Value
from qhil.model.shapes.builtin import gaussian
from qhil.model.shapes.protocol import Bounds, Key, Requirement, Samples, Shape


@dataclass(frozen=True)
class Drag(Shape):
    """The samples are `g - 1j * beta * u * g`, where `g` is a `gaussian` and `u` counts its sigmas."""

    name = "drag"
    keys = (
        Key("beta", NUMBER, "In a `drag` pulse, Q is beta times sigma times the slope of I."),
        gaussian.SIGMA,
        gaussian.LIFTED,
    )

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        u = gaussian.in_sigmas(length_ns, parameters)
        return gaussian.SHAPE.sample(length_ns, parameters) * (1 - 1j * parameters["beta"] * u)

    def requirements(self, duration_ns: Value, parameters: Mapping[str, Value]) -> Iterator[Requirement]:
        return gaussian.SHAPE.requirements(duration_ns, parameters)

    def bounds(self, parameters: Mapping[str, float]) -> Bounds:
        """The largest magnitude leaves the centre once `beta` passes 1."""
        beta = abs(parameters["beta"])
        return Bounds(least=0.0, peak=1.0 if beta <= 1 else beta * math.exp((1 / beta**2 - 1) / 2))


SHAPE = Drag()
