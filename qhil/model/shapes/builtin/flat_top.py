"""The shape `flat_top`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from qhil.model.quantities.units import TIME
from qhil.model.quantities.values import Value, pointwise
from qhil.model.shapes.builtin import cosine, gaussian
from qhil.model.shapes.protocol import Bounds, Key, Requirement, Samples, Shape

_RISE = Key("rise", TIME, "Each edge of a `flat_top` lasts this long, within its duration.", form="nanoseconds")


@dataclass(frozen=True)
class FlatTop(Shape):
    """It is 1 between the two halves of a `cosine` that lasts twice `rise`, or with a `sigma` those of a `gaussian`."""

    name = "flat_top"
    keys = (_RISE, gaussian.SIGMA, gaussian.LIFTED)

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        samples = np.ones(length_ns, np.complex128)
        if edge_ns := self.edge_ns(parameters):
            edges = (gaussian if "sigma" in parameters else cosine).SHAPE.sample(2 * edge_ns, parameters)
            samples[:edge_ns], samples[-edge_ns:] = edges[:edge_ns], edges[edge_ns:]
        return samples

    def bounds(self, parameters: Mapping[str, float]) -> Bounds:
        return Bounds(least=0.0, has_q=False)

    def edge_ns(self, parameters: Mapping[str, float]) -> int:
        return round(parameters["rise"] * 1e9)

    def requirements(self, duration_ns: Value, parameters: Mapping[str, Value]) -> Iterator[Requirement]:
        top_ns = duration_ns - parameters["rise"] * (2 * 10**9)
        if top_ns.minimum < 0:  # A pulse of no length plays nothing, whatever its shape.
            yield Requirement(
                pointwise(lambda top, whole: top if whole else 0, top_ns, duration_ns),
                "this `flat_top` is shorter than its two edges",
                "Its `duration` includes them, so make that at least twice `rise`.",
            )
        if "lifted" in parameters and "sigma" not in parameters:
            cause = "this `flat_top` has cosine edges, which cannot be `lifted`"
            yield Requirement(Value(-1), cause, "Give it a `sigma` for Gaussian edges, or write `lifted: false`.")
        yield from gaussian.SHAPE.requirements(duration_ns, parameters)


SHAPE = FlatTop()
