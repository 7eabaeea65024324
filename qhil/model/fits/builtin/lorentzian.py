"""The model `offset + amplitude / (1 + (2 (x - center) / width)^2)`. Its coordinates are the centre and the width."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from qhil.model.fits.features import (
    CENTER,
    doubt_of_center,
    likely_centers,
    widths,
)
from qhil.model.fits.lines import Lines
from qhil.model.fits.protocol import Coordinates, FitModel, ModelParameter, Pin, Pinned, Plausible, Sweep
from qhil.support.arrays import Floats


class Lorentzian(FitModel):
    parameters: Mapping[str, ModelParameter] = {
        "center": CENTER,
        "width": ModelParameter("x", Pin(1, lambda x, width: width / x.length), is_positive=True),
        "amplitude": ModelParameter("y"),
    }
    essential = ("width",)

    def with_lines(self, lines: int) -> FitModel:
        return Lines(self, lines) if lines > 1 else self

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        center, width = coordinates
        return (1 / (1 + np.square(2 * (u - center) / width)),)

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        return ((center, width) for width in widths(u, 1.6) for center in set(likely_centers(u, y, width)))

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        center, width = coordinates
        return {"center": x.first + center * x.length, "width": np.abs(width) * x.length, "amplitude": factors[0]}

    def starts_beside(self, u: Floats, y: Floats, pinned: Pinned, found: Coordinates) -> Iterable[Coordinates]:
        return ((center, width) for width in widths(u, 2.5) for center in (-width / 2, 1 + width / 2))

    def objection(self, x: Sweep, plausible: Plausible) -> str | None:
        return doubt_of_center(x, plausible, plausible[0]["width"])


MODEL = Lorentzian()
