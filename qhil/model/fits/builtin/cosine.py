"""The model `offset + amplitude * cos(2 pi frequency x + phase)`. Its one coordinate is the turns in the sweep."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from qhil.model.fits.features import (
    strongest_frequencies,
    typical_step,
)
from qhil.model.fits.protocol import Coordinates, FitModel, ModelParameter, Pin, Pinned, Sweep, Term
from qhil.support.arrays import Floats

_TURN = 2 * math.pi


class Cosine(FitModel):
    parameters: Mapping[str, ModelParameter] = {
        "period": ModelParameter("x", Pin(0, lambda x, period: x.length / period), is_positive=True),
        "frequency": ModelParameter("1/x", Pin(0, lambda x, frequency: frequency * x.length), is_positive=True),
        "phase": ModelParameter("angle"),
        "amplitude": ModelParameter("y"),
    }
    terms = (Term("amplitude", "phase"),)
    essential = ("frequency",)

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        return np.cos(_TURN * coordinates[0] * u), np.sin(_TURN * coordinates[0] * u)

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        # A spectrum says little of the first turn or two, and at the Nyquist frequency the sine is lost.
        highest = 0.5 / typical_step(u) - 0.1
        slow = [turns for turns in np.arange(0.2, 2.1, 0.15) if turns < highest]
        return ((min(turns, highest),) for turns in (*strongest_frequencies(u, y), *slow))

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        turns, (cosine, sine) = coordinates[0], factors
        frequency = np.abs(turns) / x.length
        return {
            "period": 1 / frequency,
            "frequency": frequency,
            "phase": np.arctan2(-sine * np.sign(turns), cosine) / _TURN - frequency * x.first,
            "amplitude": np.hypot(cosine, sine),
        }

    def neighbours(self, found: Coordinates) -> Iterable[Coordinates]:
        """Across a gap in the sweep, a turn more or less fits almost as well."""
        return ((found[0] + turns, *found[1:]) for turns in (-1, 1))

    def is_alias(self, step: float, coordinates: Coordinates) -> bool:
        return bool(abs(coordinates[0]) * step > 0.5)


MODEL = Cosine()
