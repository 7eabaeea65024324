"""The model `offset + amplitude * exp(-x / decay)`. Its one coordinate is the rate, in decays for each sweep."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from qhil.model.fits.protocol import Coordinates, FitModel, ModelParameter, Pin, Pinned, Plausible, Sweep
from qhil.support.arrays import Floats


class Exponential(FitModel):
    parameters: Mapping[str, ModelParameter] = {
        "decay": ModelParameter("x", Pin(0, lambda x, decay: x.length / decay), is_positive=True),
        "amplitude": ModelParameter("y"),
    }
    essential: Sequence[str] = ("decay",)

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        return (np.exp(-coordinates[0] * u),)

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        return ((rate,) for rate in (-3, -1, *np.geomspace(0.1, 2 / max(np.unique(u)[1], 1e-12), 40)))

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        (rate,), (amplitude,) = coordinates, factors
        return {"decay": x.length / rate, "amplitude": amplitude * np.exp(rate * x.first / x.length)}

    def why_unbounded(self, name: str, plausible: Plausible) -> str:
        if all(each[name] < 0 for each in plausible):
            return "the data run away from a level, and do not decay"
        return super().why_unbounded(name, plausible)


MODEL = Exponential()
