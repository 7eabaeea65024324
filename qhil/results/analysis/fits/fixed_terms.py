"""Holds a built-in model's amplitudes and phases at the values under `fixed`.

The columns' factors are then `known + basis @ free`, with fewer `free` factors or none. A phase whose amplitude is
fixed enters non-linearly, and so becomes a further coordinate, after the model's own.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from qhil.model.fits.protocol import FitModel, Term
from qhil.results.analysis.fits.problem import wrapped
from qhil.support.arrays import Floats

_TURN = 2 * np.pi


class FixedTerms:
    def __init__(self, model: FitModel, spread: float) -> None:
        self._model, self._spread, self._fixed = model, spread, model.sweep.fixed
        self._count = sum(2 if term.phase else 1 for term in model.terms)
        self.any_fixed = any(name in self._fixed for term in model.terms for name in term)
        self._turning = [
            term
            for term in model.terms
            if term.phase and term.phase not in self._fixed and self._fixed.get(term.amplitude)
        ]
        self.further_coordinates = len(self._turning)

    def own(self, coordinates: Floats) -> Floats:
        """Give the model's own coordinates. They run along the last dimension."""
        return coordinates[..., : coordinates.shape[-1] - self.further_coordinates]

    def arranged(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """Give `known` and `basis`. It also takes a row of coordinates for each of several curves."""
        known, basis, first = np.zeros((*coordinates.shape[:-1], self._count)), [], 0
        for term in self._model.terms:
            ways = self._ways(term, first, coordinates)
            if term.amplitude in self._fixed:
                zero, one = (self._values(coordinates, factors)[term.amplitude] for factors in (0 * ways[0], ways[0]))
                size = (self._fixed[term.amplitude] - zero) / (one - zero) / self._spread
                known += np.expand_dims(size, -1) * ways[0]
            else:
                basis += ways
            first += 2 if term.phase else 1
        return known, np.stack(basis, axis=-1) if basis else np.zeros((*known.shape, 0))

    def signed(self, values: dict[str, Any]) -> dict[str, Any]:
        """With its phase fixed, an amplitude may be negative."""
        for amplitude, phase in self._model.terms:
            if phase is not None and phase in self._fixed and abs(wrapped(values[phase] - self._fixed[phase])) > 0.25:
                values[amplitude] = -values[amplitude]
        return values

    def _ways(self, term: Term, first: int, coordinates: Floats) -> list[Floats]:
        """Give unit vectors of the factors, for the directions in which a term can grow."""
        shape = (*coordinates.shape[:-1], self._count)
        ways = [np.broadcast_to(each, shape) for each in np.eye(self._count)[first : first + 1 + bool(term.phase)]]
        if term in self._turning:
            angle = _TURN * coordinates[..., self._turning.index(term) - len(self._turning)]
        elif term.phase is not None and term.phase in self._fixed:
            start, quarter = (self._values(coordinates, way)[term.phase] for way in ways)
            angle = _TURN * (self._fixed[term.phase] - start) * np.sign(wrapped(quarter - start))
        else:
            return ways
        return [np.expand_dims(np.cos(angle), -1) * ways[0] + np.expand_dims(np.sin(angle), -1) * ways[1]]

    def _values(self, coordinates: Floats, factors: Any) -> dict[str, Any]:
        return self._model.values(self._model.sweep, self.own(coordinates).T, factors.T)
