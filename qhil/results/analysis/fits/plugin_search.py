"""Finds the minima of a lab's own function, of which nothing is known but a guess.

The parameters are scanned one by one and scattered together, about the guess and then about the best curve so far. So
a rough guess serves, and other plausible curves are found. Nothing is assumed of the function's form.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from qhil.model.fits.features import strongest_frequencies
from qhil.model.fits.plugin import PluginModel
from qhil.model.quantities.units import ANGLE, NUMBER
from qhil.results.analysis.fits.problem import (
    LEAST_NOISE,
    MOST_RATIO,
    PLAUSIBLE_SIGMAS,
    FitError,
    Minimum,
    Points,
    Uncertainty,
    levenberg_marquardt,
    lowest,
    wrapped,
)
from qhil.support.arrays import Floats
from qhil.support.errors import InputError

_MOST_ROUNDS = 4
_STARTS = 3
"""The scan of each parameter gives this many."""

_SCATTERED = 200
_STARTS_FOR_EACH_MINIMUM = 8
_APART = 0.5
"""Scattered starts must differ by what moves the curve by this share of its spread."""

_STEP = 1e-5
"""A derivative is taken over a step that moves the curve by about this share of its spread."""

_NEARBY = np.arange(-12, 13) * 0.7
_MULTIPLES = 2 ** (np.arange(-9, 10) / 3)
_PLACES_IN_SWEEP = 41
_BETWEEN = (0, 0.13, 0.31, 0.47, 0.68, 0.89)
"""These shares of a step are uneven, so that no fringe can hide between them."""

_MOST_FLIPPED = 3
_LEAST_SINGULAR_VALUE = 1e-6
_OUTSIDE = 1e30
"""This is each residual where the function has no value, so that a descent turns back."""


class PluginProblem:
    """It implements `Problem`. The coordinates are the function's parameters, and there are no factors."""

    def __init__(self, model: PluginModel, points: Points, fixed: Mapping[str, float], guess: Mapping[str, float]):
        self._model, self._points, self._names = model, points, list(model.parameters)
        self._guess = np.array([{**guess, **fixed}[name] for name in self._names], np.float64)
        self._free = [place for place, name in enumerate(self._names) if name not in fixed]
        self._angles = [place for place in self._free if model.parameters[self._names[place]] == ANGLE]
        self._steps = np.where(self._guess == 0, 1, np.abs(self._guess)) * _STEP
        self._fine_x = between_points(points.x)
        self.cyclic: Collection[str] = {"phase"} if model.has_phase else set()

    def minima(self) -> tuple[Floats, list[Floats]]:
        self._model.curve(self._points.x, self._guess)
        if self._is_alias(self._guess):
            raise FitError("its `guess` has fringes that the points are too far apart to tell from slower ones")
        found: list[Minimum] = []
        best = Minimum(self._guess, math.inf)
        for _ in range(_MOST_ROUNDS):
            self._adapt_steps(best.coordinates)
            found += [each for each in self._minima_about(best.coordinates) if not self._is_alias(each.coordinates)]
            if not found:
                raise FitError("the points are too far apart for the fringes that fit them")
            before, best = best, self._preferred(found)
            if best.squares > 0.99 * before.squares - LEAST_NOISE**2:
                break
        return self._best_and_others(best, found)

    def reweighted(self, points: Points, near: Sequence[Floats]) -> tuple[Floats, list[Floats]]:
        self._points = points
        found = [each for start in near if not self._is_alias((each := self._descend(start, self._free)).coordinates)]
        if not found:
            raise FitError("the points are too far apart for the fringes that fit them")
        return self._best_and_others(self._preferred(found), found)

    def _best_and_others(self, best: Minimum, found: Sequence[Minimum]) -> tuple[Floats, list[Floats]]:
        self._adapt_steps(best.coordinates)
        best = self._descend(best.coordinates, self._free)
        self._check_minimum(best)
        x, noise = self._fine_x, best.squares / len(self._points.x)
        curves, others = [self._curve(best.coordinates, x)], []
        for each in found:
            curve = self._curve(each.coordinates, x)
            if not any(np.nanmean(np.square(curve - other)) < 1e-4 * noise + 1e-14 for other in curves):
                curves.append(curve)
                others.append(self._nearest_equivalent(each.coordinates))
        return best.coordinates, others

    def free(self, coordinates: Floats) -> list[int]:
        return self._free

    def solve(self, coordinates: Floats) -> tuple[Floats, Floats]:
        return np.empty(0), self._residuals(coordinates)

    def profiled(self, place: int, start: Floats) -> Floats:
        return self._descend(start, [each for each in self._free if each != place], tolerance=1e-4).coordinates

    def curve(self, coordinates: Floats, factors: Floats, x: Floats) -> Any:
        return self._curve(coordinates, x)

    def values(self, coordinates: Floats, factors: Floats) -> dict[str, float]:
        return dict(zip(self._names, coordinates, strict=True))

    def steps(self, numbers: Floats) -> Floats:
        return (numbers + self._steps[self._free]) - numbers

    def widening(self, uncertainty: Uncertainty) -> dict[str, float]:
        """Nothing tells which of a lab's parameters the others can do without, so each one must be bounded."""
        best, *others = uncertainty.plausible

        def is_bounded(name: str) -> bool:
            apart = np.array([each[name] - best[name] for each in others])
            apart = wrapped(apart) if name in self.cyclic else apart
            reach = MOST_RATIO * PLAUSIBLE_SIGMAS * uncertainty.local_errors[name]
            return math.isfinite(reach) and bool((np.abs(apart) <= reach).all())

        self._refuse([n for n in self._free if n in uncertainty.open_places or not is_bounded(self._names[n])])
        return {}

    def _refuse(self, undetermined: Sequence[int]) -> None:
        if undetermined:
            names = " or its ".join(self._names[place] for place in undetermined)
            raise FitError(f"the data do not determine its {names}; give what is known under `fixed`")

    def _check_minimum(self, best: Minimum) -> None:
        """A descent also stops at the edge of the function's domain, and anywhere along a valley that is flat."""
        at, residuals, slopes = best.coordinates, self._residuals(best.coordinates), self._slopes(best.coordinates)
        sizes = np.linalg.norm(slopes, axis=0)
        left, singular, right = np.linalg.svd(slopes / np.where(sizes > 0, sizes, 1), full_matrices=False)
        is_flat = singular < _LEAST_SINGULAR_VALUE
        downhill = (residuals @ left)[~is_flat]
        is_settled = downhill @ downhill < best.squares / len(residuals) + LEAST_NOISE**2 * len(residuals)
        if not is_settled:
            onward = at.copy()
            onward[self._free] += np.nan_to_num((downhill / singular[~is_flat]) @ right[~is_flat] / sizes)
            try:
                self._model.curve(self._points.x, onward)
            except InputError as error:
                raise FitError(f"the data lead to where {error.cause}") from None
        self._refuse([n for n, share in zip(self._free, np.square(right[is_flat]).sum(0), strict=True) if share > 1e-4])
        if not is_settled:
            raise FitError("the search from its `guess` finds no best curve")

    def _minima_about(self, origin: Floats) -> list[Minimum]:
        linear = [place for place in self._free if self._is_linear(origin, place)]

        def descend(start: Floats) -> Minimum:
            # An amplitude of the wrong size or sign would throw the first step of the other parameters far off.
            return self._descend(self._descend(start, linear, tolerance=1e-3).coordinates, self._free)

        found = [self._descend(origin, self._free), descend(origin)]
        total = float(np.sum(np.square(self._points.centred)))
        searched = [place for place in self._free if place not in linear]

        def is_promising(squares: float) -> bool:
            return bool(total - squares > (total - lowest(found).squares) / 4)

        for place in searched:
            starts = np.tile(origin, (len(values := self._scanned(origin, place)), 1))
            starts[:, place] = values
            squares = self._squares_within_reach(starts, [n for n in (*linear, *self._angles) if n != place])
            padded = np.pad(squares, 1, constant_values=math.inf)
            dips = np.flatnonzero((squares < padded[:-2]) & (squares <= padded[2:]))
            for dip in dips[np.argsort(squares[dips])][:_STARTS]:
                found += [descend(starts[dip])] if is_promising(squares[dip]) else []
        if len(searched) < 2:
            return found
        # The more minima a function turns out to have, the longer the search goes on.
        starts, budget = self._scattered(origin, searched), _STARTS_FOR_EACH_MINIMUM
        squares = self._squares_within_reach(starts, [*linear, *self._angles])
        tried, scales = [each.coordinates for each in found], self._steps[searched] / _STEP
        for index in np.argsort(squares):
            if budget == 0 or not is_promising(squares[index]):
                break
            if min(np.linalg.norm((starts[index] - each)[searched] / scales) for each in tried) > _APART:
                minimum = descend(starts[index])
                is_new = not any(math.isclose(minimum.squares, each.squares, rel_tol=1e-2) for each in found)
                budget = _STARTS_FOR_EACH_MINIMUM if is_new and is_promising(minimum.squares) else budget - 1
                found.append(minimum)
                tried += [starts[index], minimum.coordinates]
        return found

    def _scattered(self, origin: Floats, places: Sequence[int]) -> Floats:
        """Some minima are reached only by moving several parameters at once. The draws are the same for every fit."""
        random, starts = np.random.default_rng(0), np.tile(origin, (_SCATTERED, 1))
        for place in places:
            reach = min(abs(origin[place]) or math.inf, _NEARBY[-1] * self._steps[place] / _STEP)
            # Each moves by up to a factor of 2.5 or, if it lies far from 0, by a few times what reshapes the curve.
            moves = reach * (2.5 ** random.uniform(-1, 1, _SCATTERED) - 1) * (random.random(_SCATTERED) < 0.7)
            starts[:, place] += moves * np.copysign(1, origin[place])
        return starts

    def _scanned(self, origin: Floats, place: int) -> Any:
        """Its dimension tells whether it may be a frequency, a period or a place in the sweep."""
        points, dimension, value = self._points, self._model.parameters[self._names[place]], origin[place]
        if place in self._angles:
            return value + np.arange(-4, 4) / 8
        scanned = [value + _NEARBY * self._steps[place] / _STEP, value * _MULTIPLES]
        rates = np.copysign(strongest_frequencies(points.u, points.v - points.v.mean()), value) / points.sweep.length
        if dimension.times(self._model.x) in (NUMBER, ANGLE):
            scanned.append(rates)
        if dimension == self._model.x:
            scanned += [1 / rates, np.quantile(points.x, np.linspace(0, 1, _PLACES_IN_SWEEP))]
        return np.unique(np.concatenate(scanned))

    def _squares_within_reach(self, starts: Floats, adjusted: Sequence[int]) -> Floats:
        """For each start, give the sum of squares that is left by a linear fit of the `adjusted` parameters."""
        squares = []
        for start in starts:
            left = self._residuals(start)
            if adjusted and left[0] != _OUTSIDE:
                slopes = self._slopes_from(start, left, adjusted) * self._steps[adjusted]
                left = left - slopes @ np.linalg.lstsq(slopes, left, rcond=1e-6)[0]
            squares.append(left @ left)
        return np.array(squares)

    def _descend(self, start: Floats, free: Sequence[int], tolerance: float = 1e-8) -> Minimum:
        # The descent counts from its start, in units of each parameter's effect, as 1 Hz may matter in 400 THz.
        scales = self._steps[free] / _STEP

        def moved(numbers: Floats) -> Floats:
            at = start.copy()
            at[free] += numbers * scales
            return at

        def slopes(numbers: Floats) -> Floats:
            return self._slopes_from(at := moved(numbers), self._residuals(at), free) * scales

        if not free:
            return Minimum(start, float(np.sum(np.square(self._residuals(start)))))
        found = levenberg_marquardt(lambda n: self._residuals(moved(n)), slopes, np.zeros(len(free)), tolerance)
        return Minimum(moved(found.coordinates), found.squares)

    def _preferred(self, found: Sequence[Minimum]) -> Minimum:
        """Of the parameters that give the best curve, as a width of either sign does, take those nearest the guess."""
        least = lowest(found).squares * (1 + 1e-6) + LEAST_NOISE**2
        tied = [Minimum(self._nearest_equivalent(at), squares) for at, squares in found if squares <= least]
        return min(tied, key=lambda each: self._distance_from_guess(each.coordinates))

    def _nearest_equivalent(self, at: Floats) -> Floats:
        curve = self._curve(at, self._points.x)
        for other in sorted(self._mirrored(at), key=self._distance_from_guess):
            if np.allclose(self._curve(other, self._points.x), curve, rtol=0, atol=1e-7):
                return other
        return at

    def _mirrored(self, at: Floats) -> Iterator[Floats]:
        """Give the parameters with signs turned to the guess's, and with an angle reversed or turned with them."""
        flipped = self._of_other_sign(at)[:_MOST_FLIPPED]
        for signs in product((1, -1), repeat=len(flipped)):
            other = at.copy()
            other[flipped] *= signs
            yield other
            for place, sign, turns in product(self._angles, (1, -1), (0, 0.5)):
                turned = other.copy()
                turned[place] = self._guess[place] + wrapped(sign * at[place] + turns - self._guess[place])
                yield turned

    def _of_other_sign(self, at: Floats) -> list[int]:
        return [place for place in self._free if place not in self._angles and at[place] * self._guess[place] < 0]

    def _distance_from_guess(self, at: Floats) -> tuple[int, float]:
        return len(self._of_other_sign(at)), float(np.linalg.norm((at - self._guess) / self._steps))

    def _is_alias(self, at: Floats) -> bool:
        return turns_too_often(self._curve(at, self._fine_x), self._points.x)

    def _is_linear(self, at: Floats, place: int) -> bool:
        first, second, third = (
            self._curve(_shifted(at, place, times * self._steps[place] / _STEP), self._points.x) for times in range(3)
        )
        return bool(np.linalg.norm(first - 2 * second + third) < 1e-6 * np.linalg.norm(third - first))

    def _adapt_steps(self, at: Floats) -> None:
        """A value says nothing of its own scale: it may be 0, or a centre that is a million widths from 0."""
        curve = self._curve(at, self._points.x)
        wanted = _STEP * (curve.std() or 1)
        for place in self._free:
            step, least = self._steps[place], 4 * np.spacing(abs(at[place]))
            for _ in range(8):
                change = np.sqrt(np.mean(np.square(self._curve(_shifted(at, place, step), self._points.x) - curve)))
                ratio = np.clip(wanted / change, 1e-3, 1e3) if np.isfinite(change) else 1e-3
                step = max(step * ratio, least)
                if 0.5 < ratio < 2 or step == least:
                    self._steps[place] = step
                    break

    def _slopes(self, at: Floats) -> Floats:
        """These are central differences, which the function must have values for."""
        columns = []
        for place, step in zip(self._free, self.steps(at[self._free]), strict=True):
            try:
                above, below = (self._model.curve(self._points.x, _shifted(at, place, by)) for by in (step, -step))
            except InputError as error:
                raise FitError(f"beside the best curve, {error.cause}") from None
            columns.append(self._points.weights * (above - below) / (2 * step * self._points.spread))
        return np.stack(columns, axis=-1)

    def _slopes_from(self, at: Floats, residuals: Floats, free: Sequence[int]) -> Floats:
        slopes = np.zeros((len(residuals), len(free)))
        for column, place in enumerate(free):
            beside = _shifted(at, place, self._steps[place])
            there = self._residuals(beside)
            if _OUTSIDE not in (there[0], residuals[0]) and beside[place] != at[place]:
                slopes[:, column] = (there - residuals) / (beside[place] - at[place])
        return slopes

    def _curve(self, at: Floats, x: Floats) -> Floats:
        return (self._model.curve_where_defined(x, at) - self._points.middle) / self._points.spread

    def _residuals(self, at: Floats) -> Floats:
        residuals = self._points.weights * (self._points.v - self._curve(at, self._points.x))
        return residuals if residuals @ residuals < _OUTSIDE else np.full(len(residuals), _OUTSIDE)


def between_points(x: Floats) -> Floats:
    distinct = np.unique(x)
    return np.append(distinct[:-1, np.newaxis] + np.outer(np.diff(distinct), _BETWEEN), distinct[-1])


def turns_too_often(fine_curve: Floats, x: Floats) -> bool:
    """Tell whether a curve over `between_points(x)` has more extrema than points at the finest step could show."""
    changes = np.diff(fine_curve)
    rising = changes[np.abs(changes) > LEAST_NOISE * np.ptp(fine_curve)] > 0
    finest = np.diff(np.unique(x)).min(initial=math.inf)
    return bool(np.count_nonzero(rising[1:] != rising[:-1]) > np.ptp(x) / finest)


def _shifted(at: Floats, place: int, by: float) -> Floats:
    shifted = at.copy()
    shifted[place] += by
    return shifted
