"""Finds a built-in model's minima. Only its coordinates are searched, as the columns' factors follow from them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from qhil.model.fits.protocol import Coordinates, FitModel, Pinned
from qhil.results.analysis.fits.problem import (
    EPSILON,
    LEAST_NOISE,
    MOST_RATIO,
    FitError,
    Minimum,
    Points,
    Uncertainty,
    levenberg_marquardt,
    lowest,
)
from qhil.support.arrays import Floats

_STARTS = 6
_SIMPLE_STARTS = 4
_STARTS_BESIDE = 8
_VALUES_AT_ONCE = 1 << 18


class BuiltinProblem:
    """It implements `Problem`. The last factor is the offset, unless that is fixed."""

    def __init__(self, model: FitModel, points: Points, fixed: Mapping[str, float], guess: Mapping[str, float]) -> None:
        self._model, self._points, self._u, self._v = model, points, points.u, points.v
        self._pinned, self._guessed = self._coordinates_of(fixed), self._coordinates_of(guess)
        self._has_offset = "offset" not in fixed
        self.has_phase = "phase" in model.parameters

    def minima(self) -> tuple[Floats, list[Floats]]:
        model, centred = self._model, self._v - self._v.mean()
        ranked, explained = self._ranked(model.starts(self._u, centred, self._pinned), self._pinned)
        starts = ranked[:_STARTS]
        if (kinds := model.kind_of_start(ranked.T)) is not None:
            # The first kinds are the simplest curves, which the many others must not crowd out.
            heads = np.unique(kinds, return_index=True)[1]
            starts = ranked[np.union1d(np.sort(heads)[:_STARTS], heads[:_SIMPLE_STARTS])]
        guessed = self._from_guess(ranked)
        found = [*map(self._descend, starts), *guessed]
        if beside := list(model.starts_beside(self._u, centred, self._pinned, lowest(found).coordinates)):
            starts, explained_beside = self._ranked(beside, self._pinned)
            found += map(self._descend, starts[explained_beside > explained[0] / 2][:_STARTS_BESIDE])
        before = math.inf
        while (so_far := lowest(found)).squares < 0.99 * before:
            before = so_far.squares
            found += map(self._descend, model.neighbours(so_far.coordinates))
        return self._best_and_others(found, guessed)

    def _from_guess(self, ranked: Floats) -> list[Minimum]:
        """The coordinates that the guess leaves out come from the model's own starts."""
        if not self._guessed:
            return []
        starts, _ = self._ranked(ranked, {**self._guessed, **self._pinned})
        distinct = np.sort(np.unique(starts, axis=0, return_index=True)[1])
        return [self._descend(start) for start in starts[distinct[:_STARTS]]]

    def _best_and_others(self, found: list[Minimum], guessed: list[Minimum]) -> tuple[Floats, list[Floats]]:
        # An alias fits even points no better than the frequency that it stands for, and must not win by rounding.
        step = np.diff(np.unique(self._u)).min()
        resolved = [each for each in found if not self._model.is_alias(step, each.coordinates)] or found
        least = lowest(resolved).squares * (1 + 1e-6) + LEAST_NOISE**2
        if guessed and lowest(guessed).squares <= least and self._model.is_alias(step, lowest(guessed).coordinates):
            raise FitError("its `guess` leads to fringes that the points are too far apart to tell from slower ones")
        best = min((each for each in resolved if each.squares <= least), key=lambda each: abs(each.coordinates[0]))
        better = [each for each in found if each.squares < 0.9 * best.squares]
        others = [each.coordinates for each in (*resolved, *better)]
        return best.coordinates, [each for each in others if not np.allclose(each, best.coordinates)]

    def free(self, coordinates: Floats) -> list[int]:
        return [place for place in range(len(coordinates)) if place not in self._pinned]

    def solve(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """It also takes a row of coordinates for each of several curves."""
        designs = self._design(coordinates, self._u)
        sizes = np.abs(designs).max(axis=-2, keepdims=True)
        is_usable = (np.isfinite(sizes) & (sizes > 0)).all(axis=-1, keepdims=True)
        sizes = np.where(is_usable, sizes, 1)
        designs = np.where(is_usable, designs / sizes, 0)
        left, singular, right = np.linalg.svd(designs, full_matrices=False)
        is_resolved = singular > EPSILON * len(self._u) * singular[..., :1]
        factors = np.where(is_resolved, self._v @ left / singular, 0)[..., np.newaxis, :] @ right
        return (factors / sizes)[..., 0, :], self._v - (factors @ designs.mT)[..., 0, :]

    def profiled(self, place: int, start: Floats) -> Floats:
        return self._descend(start, {place: start[place]}, tolerance=1e-4).coordinates

    def curve(self, coordinates: Floats, factors: Floats, x: Floats) -> Any:
        first, length = self._points.x_range
        return self._design(coordinates, (x - first) / length) @ factors

    def values(self, coordinates: Floats, factors: Floats) -> dict[str, float]:
        points = self._points
        *scaled, offset = np.append(factors, [] if self._has_offset else [0]) * points.spread
        return self._model.values(points.x_range, coordinates, scaled) | {"offset": points.middle + offset}

    def steps(self, numbers: Floats) -> Floats:
        # In a sweep of 100 Hz at 12 GHz, a smaller step would be lost in the rounding of the centre.
        first, length = self._points.x_range
        least = min(300 * np.spacing(abs(first)) / length, 1e-3)
        return np.maximum(1e-7 * np.maximum(np.abs(numbers), 1e-2), least)

    def undetermined(self, uncertainty: Uncertainty) -> set[str]:
        model, plausible, best = self._model, uncertainty.plausible, uncertainty.plausible[0]

        def is_bounded(name: str) -> bool:
            is_near = all(best[name] / MOST_RATIO < each[name] < best[name] * MOST_RATIO for each in plausible)
            return is_near and best[name] > 2 * uncertainty.errors[name]

        if not is_bounded(model.essential):
            raise FitError(model.why_unbounded(plausible))
        if objection := model.objection(self._points.x_range, plausible):
            raise FitError(objection)
        return {name for each, others in model.optional.items() if not is_bounded(each) for name in (each, *others)}

    def _coordinates_of(self, values: Mapping[str, float]) -> Pinned:
        pins = {name: each.pin for name, each in self._model.parameters.items() if each.pin and name in values}
        return {pin.place: pin.coordinate(self._points.x_range, values[name]) for name, pin in pins.items()}

    def _design(self, coordinates: Floats, u: Floats) -> Floats:
        columns = self._model.columns(u, coordinates.T[..., np.newaxis])
        return np.stack([*columns, *[np.ones_like(columns[0])] * self._has_offset], axis=-1)

    def _descend(self, start: Coordinates, held: Pinned | None = None, tolerance: float = 1e-8) -> Minimum:
        pinned = {**self._pinned, **(held or {})}
        at = np.array([pinned.get(place, number) for place, number in enumerate(start)], np.float64)
        if not (free := [place for place in range(len(at)) if place not in pinned]):
            return Minimum(at, float(np.sum(np.square(self.solve(at)[1]))))

        @lru_cache(1)
        def both(*numbers: float) -> tuple[Floats, Floats]:
            # The residuals and their slopes are found together, as solving several curves costs little more than one.
            at[free] = numbers
            steps = np.copysign(math.sqrt(EPSILON) * np.maximum(np.abs(at), 1), at)
            residuals = self.solve(np.vstack([at, at + np.diag(steps)[free]]))[1]
            return residuals[0], (residuals[1:] - residuals[0]).T / steps[free]

        at[free], squares = levenberg_marquardt(lambda n: both(*n)[0], lambda n: both(*n)[1], at[free], tolerance)
        return Minimum(at, squares)

    def _ranked(self, starts: Iterable[Coordinates] | Floats, pinned: Pinned) -> tuple[Floats, Floats]:
        """Give the starts, the best first, and the sum of squares that each accounts for."""
        rows = np.array(list(starts), np.float64)
        rows[:, list(pinned)] = list(pinned.values())
        parts = np.array_split(rows, min(len(rows), 1 + len(rows) * len(self._u) // _VALUES_AT_ONCE))
        explained = np.concatenate([self._explained(part) for part in parts])
        order = np.argsort(-explained)
        return rows[order], explained[order]

    def _explained(self, rows: Floats) -> Any:
        columns = np.stack(self._model.columns(self._u, rows.T[..., np.newaxis]), axis=1)
        columns = np.nan_to_num(columns, copy=False, posinf=0, neginf=0)
        if self._has_offset:
            columns -= columns.mean(axis=-1, keepdims=True)
        overlaps = columns @ self._v
        inverses = np.linalg.pinv(columns @ columns.swapaxes(1, 2), rtol=1e-10, hermitian=True)
        return np.einsum("si,sij,sj->s", overlaps, inverses, overlaps)
