"""The model `offset + curvature * (x - center)^2`. Its one coordinate is the centre."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from qhil.model.fits.features import CENTER, doubt_of_center
from qhil.model.fits.protocol import Coordinates, FitModel, ModelParameter, Pinned, Plausible, Sweep, Term
from qhil.support.arrays import Floats


class Parabola(FitModel):
    parameters: Mapping[str, ModelParameter] = {"center": CENTER, "curvature": ModelParameter("y/x^2")}
    terms = (Term("curvature"),)

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        return (np.square(u - coordinates[0]),)

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        return ((center,) for center in (-3, 0.1, 0.5, 0.9, 4))

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        return {"center": x.first + coordinates[0] * x.length, "curvature": factors[0] / x.length**2}

    def objection(self, x: Sweep, plausible: Plausible) -> str | None:
        return None if "center" in x.fixed else doubt_of_center(x, plausible, x.length)


MODEL = Parabola()
