"""Finds a built-in model's minima. Only its coordinates are searched, as the columns' factors follow from them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from qhil.model.fits.protocol import Coordinates, FitModel, Pinned, cyclic_parameters, parameters_of
from qhil.results.analysis.fits.fixed_terms import FixedTerms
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
_PHASES = (0, 0.2, 0.4, 0.6, 0.8)
_CLEAR_ERRORS = 5
"""A `significant` parameter must lie this many standard errors from 0."""


class BuiltinProblem:
    """It implements `Problem`. The last factor is the offset, unless that is fixed."""

    def __init__(self, model: FitModel, points: Points, guess: Mapping[str, float]) -> None:
        self._model, self._points, self._u, self._v = model.on(points.sweep), points, points.u, points.v
        self._fixed, self._terms = points.sweep.fixed, FixedTerms(self._model, points.spread)
        self._pinned, self._guessed = self._coordinates_of(self._fixed), self._coordinates_of(guess)
        self._has_offset = model.has_offset and "offset" not in self._fixed
        self.cyclic: Collection[str] = cyclic_parameters(model)

    def minima(self) -> tuple[Floats, list[Floats]]:
        found, guessed = self._searched()
        return self._best_and_others(found, guessed)

    def reweighted(self, points: Points, near: Sequence[Floats]) -> tuple[Floats, list[Floats]]:
        self._points = points
        return self._best_and_others([self._descend(start) for start in near], [])

    def _searched(self) -> tuple[list[Minimum], list[Minimum]]:
        """Give all the minima that are found, and those among them that the guess led to."""
        model, own, seen = self._model, self._terms.own, self._v
        if model.has_offset:
            seen = self._points.centred
        ranked, explained = self._ranked(self._completed(self._starts(seen)), self._pinned)
        starts = ranked[:_STARTS]
        if (kinds := model.kind_of_start(own(ranked).T)) is not None:
            # The first kinds are the simplest curves, which the many others must not crowd out.
            heads = np.unique(kinds, return_index=True)[1]
            starts = ranked[np.union1d(np.sort(heads)[:_STARTS], heads[:_SIMPLE_STARTS])]
        guessed = self._from_guess(ranked)
        found = [*map(self._descend, starts), *guessed]
        if beside := list(model.starts_beside(self._u, seen, self._pinned, own(lowest(found).coordinates))):
            starts, explained_beside = self._ranked(self._completed(beside), self._pinned)
            found += map(self._descend, starts[explained_beside > explained[0] / 2][:_STARTS_BESIDE])
        before = math.inf
        while (so_far := lowest(found)).squares < 0.99 * before:
            before, further = so_far.squares, so_far.coordinates[len(own(so_far.coordinates)) :]
            found += (self._descend([*each, *further]) for each in model.neighbours(own(so_far.coordinates)))
        return found, guessed

    def _starts(self, seen: Floats) -> list[Coordinates]:
        starts = list(self._model.starts(self._u, seen, self._pinned))
        if (simpler := self._model.simpler()) is not None:
            sweep = self._points.sweep._replace(fixed={})
            problem = BuiltinProblem(simpler, self._points._replace(sweep=sweep), {})
            found = problem.minima()[0]
            starts += self._model.starts_after(self._u, problem.solve(found)[1], found)
        return starts

    def _completed(self, starts: Iterable[Coordinates]) -> list[Coordinates]:
        """Add the phases of fixed amplitudes to the model's own coordinates."""
        phases = list(product(_PHASES, repeat=self._terms.further_coordinates))
        return [(*start, *each) for start in starts for each in phases]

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
        best = min(
            (each for each in resolved if each.squares <= least), key=lambda each: abs(each.coordinates[:1].sum())
        )
        better = [each for each in found if each.squares < 0.9 * best.squares]
        others = [each.coordinates for each in (*resolved, *better)]
        distinct = [best.coordinates]
        for each in others:
            distinct += [] if np.isclose(each, distinct).all(axis=1).any() else [each]
        return best.coordinates, distinct[1:]

    def free(self, coordinates: Floats) -> list[int]:
        return [place for place in range(len(coordinates)) if place not in (*self._pinned, *self._model.discrete)]

    def solve(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """It also takes a row of coordinates for each of several curves."""
        weights, (known, designs) = self._points.weights, self._design(coordinates, self._u)
        wanted, designs = weights * (self._v - known), designs * weights[:, np.newaxis]
        wanted = np.where(np.isfinite(wanted), wanted, 1e6)
        if not designs.shape[-1]:
            return designs[..., 0, :], wanted
        sizes = np.abs(designs).max(axis=-2, keepdims=True)
        is_usable = (np.isfinite(sizes) & (sizes > 0)).all(axis=-1, keepdims=True)
        sizes = np.where(is_usable, sizes, 1)
        designs = np.where(is_usable, designs / sizes, 0)
        left, singular, right = np.linalg.svd(designs, full_matrices=False)
        is_resolved = singular > EPSILON * len(self._u) * singular[..., :1]
        overlaps = (wanted[..., np.newaxis, :] @ left)[..., 0, :]
        factors = np.where(is_resolved, overlaps / singular, 0)[..., np.newaxis, :] @ right
        return (factors / sizes)[..., 0, :], wanted - (factors @ designs.mT)[..., 0, :]

    def profiled(self, place: int, start: Floats) -> Floats:
        return self._descend(start, {place: start[place]}, tolerance=1e-4).coordinates

    def curve(self, coordinates: Floats, factors: Floats, x: Floats) -> Any:
        sweep = self._points.sweep
        known, design = self._design(coordinates, (x - sweep.first) / sweep.length)
        return known + design @ factors

    def values(self, coordinates: Floats, factors: Floats) -> dict[str, float]:
        points, model, terms = self._points, self._model, self._terms
        factors, offset = (factors[:-1], factors[-1]) if self._has_offset else (factors, 0)
        if terms.any_fixed:
            known, basis = terms.arranged(coordinates)
            factors = known + basis @ factors
        values = terms.signed(model.values(points.sweep, terms.own(coordinates), list(factors * points.spread)))
        values = {"offset": points.middle + offset * points.spread} | values | dict(self._fixed)
        values |= model.following(values)
        return {name: values[name] for name in parameters_of(model)}

    def steps(self, numbers: Floats) -> Floats:
        # In a sweep of 100 Hz at 12 GHz, a smaller step would be lost in the rounding of the centre.
        first, length = self._points.sweep[:2]
        least = min(300 * np.spacing(abs(first)) / length, 1e-3)
        return np.maximum(1e-7 * np.maximum(np.abs(numbers), 1e-2), least)

    def widening(self, uncertainty: Uncertainty) -> dict[str, float]:
        model, plausible, best = self._model, uncertainty.plausible, uncertainty.plausible[0]

        def is_bounded(name: str) -> bool:
            is_near = all(best[name] / MOST_RATIO < each[name] < best[name] * MOST_RATIO for each in plausible)
            return name in self._fixed or (is_near and best[name] > 2 * uncertainty.errors[name])

        unclear = [
            name for name in model.significant if not abs(best[name]) >= _CLEAR_ERRORS * uncertainty.errors[name]
        ]
        if lost := [name for name in model.essential if not is_bounded(name)] + unclear:
            raise FitError(model.why_unbounded(lost[0], plausible))
        if objection := model.objection(self._points.sweep, plausible):
            raise FitError(objection)
        lost = [name for each, others in model.optional.items() if not is_bounded(each) for name in (each, *others)]
        lost += [phase for amplitude, phase in model.terms if phase and self._fixed.get(amplitude) == 0]
        return model.widening(best, uncertainty.errors) | {name: math.nan for name in lost if name not in self._fixed}

    def _coordinates_of(self, values: Mapping[str, float]) -> Pinned:
        pins = {name: each.pin for name, each in self._model.parameters.items() if each.pin and name in values}
        return {pin.place: pin.coordinate(self._points.sweep, values[name]) for name, pin in pins.items()}

    def _design(self, coordinates: Floats, u: Floats) -> tuple[Any, Floats]:
        """Give the part of the curve that is known, and the columns whose factors are free."""
        columns = self._model.columns(u, self._terms.own(coordinates).T[..., np.newaxis])
        design, known = np.stack([*columns, *[np.ones_like(columns[0])] * self._has_offset], axis=-1), 0.0
        if self._terms.any_fixed:
            factors, basis = self._terms.arranged(coordinates)
            own, offset = np.split(design, [len(columns)], axis=-1)
            return (own @ factors[..., np.newaxis])[..., 0], np.concatenate([own @ basis, offset], axis=-1)
        return known, design

    def _descend(self, start: Coordinates, held: Pinned | None = None, tolerance: float = 1e-8) -> Minimum:
        found = self._descend_once(start, held, tolerance)
        usual = self._model.ordered(own := self._terms.own(found.coordinates))
        if held or np.array_equal(usual, own):
            return found
        return self._descend_once([*usual, *found.coordinates[len(own) :]], None, tolerance)

    def _descend_once(self, start: Coordinates, held: Pinned | None, tolerance: float) -> Minimum:
        pinned = {**self._pinned, **(held or {})}
        at = np.array([pinned.get(place, number) for place, number in enumerate(start)], np.float64)
        if not (free := [place for place in self.free(at) if place not in pinned]):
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
        if len(rows) == 1:
            return rows, np.zeros(1)
        parts = np.array_split(rows, min(len(rows), 1 + len(rows) * len(self._v) // _VALUES_AT_ONCE))
        explained = np.concatenate([self._explained(part) for part in parts])
        order = np.argsort(-explained)
        return rows[order], explained[order]

    def _explained(self, rows: Floats) -> Any:
        weights = self._points.weights
        wanted = self._points.centred if self._has_offset else weights * self._v
        if self._terms.any_fixed:
            return wanted @ wanted - np.square(self.solve(rows)[1]).sum(axis=-1)
        columns = np.stack(self._model.columns(self._u, rows.T[..., np.newaxis]), axis=1)
        columns = np.nan_to_num(columns, copy=False, posinf=0, neginf=0)
        if self._has_offset:
            columns -= (columns @ (weights**2 / (weights @ weights)))[..., np.newaxis]
        columns *= weights
        overlaps = columns @ wanted
        inverses = np.linalg.pinv(columns @ columns.swapaxes(1, 2), rtol=1e-10, hermitian=True)
        return np.einsum("si,sij,sj->s", overlaps, inverses, overlaps)
