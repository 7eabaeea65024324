"""The model `offset + slope * x`. It has no coordinates."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from qhil.model.fits.protocol import Coordinates, FitModel, ModelParameter, Pinned, Sweep, Term
from qhil.support.arrays import Floats


class Linear(FitModel):
    parameters: Mapping[str, ModelParameter] = {
        "slope": ModelParameter("y/x"),
        "root": ModelParameter("x", follows=True),
    }
    terms = (Term("slope"),)
    may_be_flat = True

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        return (u + self.sweep.first / self.sweep.length,)

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        return [()]

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        return {"slope": factors[0] / x.length}

    def following(self, values: Mapping[str, float]) -> dict[str, float]:
        return {"root": np.divide(-values["offset"], values["slope"])}

    def widening(self, best: Mapping[str, float], errors: Mapping[str, float]) -> dict[str, float]:
        """A smaller slope moves the root further than a larger one does. Fieller's interval bounds that."""
        share = errors["slope"] / abs(best["slope"]) if best["slope"] else math.inf
        return {"root": max(1, 0.8 / (1 - 4 * share)) if share < 0.2 else math.nan}


MODEL = Linear()
