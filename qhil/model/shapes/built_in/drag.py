"""The shape `drag`."""

from collections.abc import Mapping
from dataclasses import dataclass

from qhil.model.quantities.units import NUMBER
from qhil.model.quantities.values import Value
from qhil.model.shapes.built_in import gaussian
from qhil.model.shapes.shape import Bounds, Key, Samples, Shape, sample_centres


@dataclass(frozen=True)
class Drag(Shape):
    """The samples are `g - 1j * beta * u * g`, where `g` is the Gaussian `exp(-u**2 / 2)`."""

    name = "drag"
    keys = (Key("beta", NUMBER, "In a `drag` pulse, Q is beta times sigma times the slope of I."),)

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        u = gaussian.SIGMAS * sample_centres(length_ns)
        return gaussian.SHAPE.sample(length_ns, {}) * (1 - 1j * parameters["beta"] * u)

    def bounds(self, parameters: Mapping[str, Value]) -> Bounds:
        beta = parameters["beta"]
        return Bounds(least=0.0, peak=float(max(1, beta.maximum, -beta.minimum)))


SHAPE = Drag()
