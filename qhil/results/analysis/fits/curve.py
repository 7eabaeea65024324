"""Fits one curve by weighted least squares, and says when the data cannot support the fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from qhil.model.fits.lookup import builtin_model
from qhil.model.fits.plugin import PluginModel
from qhil.model.fits.protocol import FitModel, Sweep, parameters_of, unknowns_of
from qhil.results.analysis.fits.builtin_search import BuiltinProblem
from qhil.results.analysis.fits.plugin_search import PluginProblem
from qhil.results.analysis.fits.problem import (
    MOST_RATIO,
    PLAUSIBLE_SIGMAS,
    FitError,
    Points,
    Problem,
    Uncertainty,
    wrapped,
)
from qhil.results.analysis.fits.residuals import Residuals
from qhil.results.analysis.fits.weights import expected_variances, final_weights, first_weights, variances_of
from qhil.support.arrays import Floats

MOST_MISFIT = 0.1
"""A significant misfit may be this share of the feature's height."""

_COVERING_ERRORS = 5
"""Every plausible curve's parameters lie within this many standard errors."""

_MOST_PROFILE_STEPS = 8
_NEAR_THE_EDGE = 0.9
_FAR_VARIANCES = 400
"""No weights make a minimum plausible whose sum of squares is this many variances worse than the best."""

_UNDETERMINED = math.nan, math.nan


@dataclass(frozen=True)
class CurveFit:
    parameters: Mapping[str, tuple[float, float]]
    """Each has a value and a standard error, in the units of `x` and `y` and in turns. They are NaN if undetermined."""
    curve: Callable[[Floats], Floats]
    failure: str | None = None
    directions: Mapping[str, Floats] = field(default_factory=dict)
    """Each parameter has a unit vector, and the product of two is their correlation."""
    height: float = 0.0
    misfit: float = 0.0
    """This is how far the curve misses the data beyond their noise, or 0 where that is not significant."""


class _Rival(NamedTuple):
    """The data prefer the best curve to this one by `sigmas` standard deviations."""

    parameters: dict[str, float]
    sigmas: float


def fit_curve(
    model: str | FitModel | PluginModel,
    x: Floats,
    y: Floats,
    y_stderr: Floats | None = None,
    fixed: Mapping[str, float] | None = None,
    guess: Mapping[str, float] | None = None,
    curves: int = 1,
    x2: Floats | None = None,
) -> CurveFit:
    """Points with no data are left out. `curves` is the size of the family that this curve belongs to.

    For a model with a second key, `y` has a row for each `x2`, or for each of `y` and `y2`. A plugin that is broken
    raises `InputError`.
    """
    found = builtin_model(model) if isinstance(model, str) else model
    assert isinstance(found, FitModel | PluginModel)
    fixed = fixed or {}
    assumed = found.assumptions(y, fixed) if isinstance(found, FitModel) else [{}]
    fits = (_fit_once(found, x, y, y_stderr, {**each, **fixed}, guess or {}, curves, x2) for each in assumed)
    best = next(fits)
    return best if best.failure else _covering(best, [each for each in fits if not each.failure], assumed[0])


def _covering(best: CurveFit, others: list[CurveFit], assumed: Collection[str]) -> CurveFit:
    """Widen the errors to the fits that assume otherwise. What was assumed has not been measured."""
    parameters = dict(best.parameters)
    for name, (value, error) in best.parameters.items():
        error = math.hypot(error, np.max([0, *(abs(each.parameters[name][0] - value) for each in others)]))
        parameters[name] = _UNDETERMINED if name in assumed or math.isnan(error) else (value, error)
    return replace(best, parameters=parameters)


def _fit_once(
    found: FitModel | PluginModel,
    x: Floats,
    y: Floats,
    y_stderr: Floats | None,
    fixed: Mapping[str, float],
    guess: Mapping[str, float],
    curves: int,
    x2: Floats | None,
) -> CurveFit:
    rows = np.atleast_2d(y)
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(rows).all(axis=0))
    order = known[np.argsort(x[known], kind="stable")]
    stderr = np.atleast_2d(np.full(y.shape, np.nan) if y_stderr is None else y_stderr)[:, order].ravel()
    names = list(parameters_of(found) if isinstance(found, FitModel) else found.parameters)
    try:
        with np.errstate(all="ignore"):
            points = _scaled(found, x[order], rows[:, order].ravel(), fixed, x2)
            variances = variances_of(stderr / points.spread)
            points = points._replace(weights=first_weights(points.v, variances))
            if isinstance(found, PluginModel):
                return _BestCurve(PluginProblem(found, points, fixed, guess), points, variances).judged(names, curves)
            best = _BestCurve(BuiltinProblem(found, points, guess), points, variances)
            return best.judged(names, curves, found.height, found.may_be_flat)
    except FitError as error:
        return failed_fit(names, str(error))
    except np.linalg.LinAlgError:
        return failed_fit(names, "the data do not determine its parameters")


def failed_fit(parameters: Iterable[str], failure: str) -> CurveFit:
    return CurveFit(dict.fromkeys(parameters, _UNDETERMINED), lambda x: x * np.nan, failure)


def _scaled(
    model: FitModel | PluginModel, x: Floats, y: Floats, fixed: Mapping[str, float], x2: Floats | None
) -> Points:
    unknowns, middle = len(model.parameters) - len(fixed), None
    if isinstance(model, FitModel):
        fixed = {name: each.default for name, each in model.constants.items() if each.default is not None} | {**fixed}
        unknowns, middle = unknowns_of(model, fixed), fixed.get(model.level) if model.level else 0.0
    if (count := len(np.unique(x))) <= unknowns or count < 2:
        raise FitError(f"it needs at least {max(unknowns + 1, 2)} points with data, and has {count}")
    sweep, spread = Sweep(x[0], x[-1] - x[0], fixed, step=np.diff(np.unique(x)).min()), y.std()
    if x2 is not None:
        if not np.isfinite(x2).all() or len(np.unique(x2)) < 4:
            raise FitError("it needs at least 4 values of `x2`, all finite")
        sweep = sweep._replace(x2=x2)
    if not spread > 1e-13 * np.abs(y).max():
        raise FitError("the data are the same at every point")
    middle = y.mean() if middle is None else middle
    return Points(x, (x - x[0]) / sweep.length, (y - middle) / spread, sweep, middle, spread, np.ones(len(y)))


class _BestCurve:
    """Its `numbers` are the free coordinates and then the factors."""

    def __init__(self, problem: Problem, points: Points, variances: Floats | None) -> None:
        self._problem, self._points = problem, points
        self._take(*problem.minima(), variances)
        if variances is not None:
            curve = self._curve(self._numbers, points.x)
            expected = expected_variances(points.v, variances, curve)
            far = self._residuals.squares + _FAR_VARIANCES * self._residuals.variances[0][0]
            near = [each for each in self._other_minima if np.sum(np.square(problem.solve(each)[1])) < far]
            self._points = points._replace(weights=final_weights(expected, points.v - curve, len(self._numbers)))
            self._take(*problem.reweighted(self._points, [self._coordinates, *near]), expected)
        # The misfit is held to the feature's height, so it is measured with the first weights, which are mostly 1.
        self._even = self._residuals_of(points, variances)

    def _take(self, best: Floats, others: list[Floats], variances: Floats | None) -> None:
        self._coordinates, self._other_minima, self._free = best, others, self._problem.free(best)
        self._numbers = np.concatenate([best[self._free], self._problem.solve(best)[0]])
        self._residuals = self._residuals_of(self._points, variances)

    def _residuals_of(self, points: Points, variances: Floats | None) -> Residuals:
        left = points.weights * (points.v - self._curve(self._numbers, points.x))
        if not np.isfinite(left).all():
            raise FitError("the data do not determine its parameters")
        u = np.add.outer(2 * np.arange(len(points.v) // len(points.u)), points.u).ravel()
        bars = None if variances is None else variances * np.square(points.weights)
        return Residuals(u, points.centred, left, bars, len(self._numbers))

    def judged(
        self, names: Iterable[str], curves: int, feature: str | None = None, may_be_flat: bool = False
    ) -> CurveFit:
        """`feature` names the parameter that is its height, where that is not the whole curve's."""
        misfit, height = self._even.misfit(curves), float(np.ptp(self._curve(self._numbers, self._points.x)))
        if feature:
            height = abs(self._parameters(*self._split(self._numbers))[feature]) / self._points.spread
        sizes = height * self._points.spread, misfit * self._points.spread

        def line(x: Floats) -> Any:
            return self._points.middle + self._points.spread * self._curve(self._numbers, x)

        if misfit > MOST_MISFIT * height:
            share = f"{misfit / height:.0%} of" if misfit < height else "more than"
            failure = f"it misses the data by {share} the feature's height, which noise does not explain"
            return CurveFit(dict.fromkeys(names, _UNDETERMINED), line, failure, {}, *sizes)
        if not (may_be_flat or self._residuals.show_a_feature()):
            raise FitError("it explains no more of the data than it would of noise")
        parameters, directions = self._with_errors(is_misfit=misfit > 0 or self._residuals.misfit(curves) > 0)
        return CurveFit(parameters, line, None, directions, *sizes)

    def _with_errors(self, is_misfit: bool) -> tuple[dict[str, tuple[float, float]], dict[str, Floats]]:
        residuals, best = self._residuals, self._parameters(*self._split(self._numbers))
        x, weights = self._points.x, self._points.weights
        influence, leverage = _influence(self._slopes(lambda numbers: weights * self._curve(numbers, x)))
        # The last estimate, known as HC2, allows for uneven noise where there are no error bars.
        variances = [*residuals.variances, np.square(residuals.values) / np.maximum(1 - leverage, 1e-6)]
        slopes = self._slopes(lambda numbers: self._apart(self._parameters(*self._split(numbers)), best))
        moves = np.square(slopes @ influence)
        errors = local_errors = np.sqrt(np.max([moves @ each for each in variances], axis=0))
        profiles, open_places = self._profiles(influence @ influence.T * variances[0][0])
        rivals = [*map(self._rival, self._other_minima), *profiles]
        rivals = [each for each in rivals if each.sigmas < 1.1 * PLAUSIBLE_SIGMAS]
        for rival in rivals:
            reach = max(rival.sigmas, 1) * _COVERING_ERRORS / PLAUSIBLE_SIGMAS
            errors = np.fmax(errors, np.abs(self._apart(rival.parameters, best)) / reach)
        plausible = [best, *(each.parameters for each in rivals)]
        widened, local = (dict(zip(best, each, strict=True)) for each in (errors, local_errors))
        widening = self._problem.widening(Uncertainty(plausible, widened, local, open_places))
        if is_misfit:
            # As much of the misfit as is seen may have gone unseen into the parameters.
            errors = np.sqrt(errors**2 + moves.sum(axis=1) * residuals.smooth_squares / len(self._numbers))
        scatter = influence * np.sqrt(residuals.variances[-1] + 1e-3 * residuals.variances[0])
        roots = slopes @ np.linalg.qr(scatter.T).R.T
        roots = np.nan_to_num(roots / np.linalg.norm(roots, axis=1, keepdims=True))
        errors = errors * [widening.get(name, 1) for name in best]
        found = {
            name: (value, float(error)) if math.isfinite(value + error) else _UNDETERMINED
            for (name, value), error in zip(best.items(), errors, strict=True)
        }
        return found, dict(zip(best, roots, strict=True))

    def _profiles(self, covariance: Floats) -> tuple[list[_Rival], set[int]]:
        """Find curves up to the edge of the plausible, on both sides of each coordinate, with the rest fitted again.

        Where the data are poor, that edge lies much further out than the curvature at the minimum says. The set has the
        places of the coordinates for which it was not reached.
        """
        rivals, open_places = [], set()
        for index, place in enumerate(self._free):
            step = np.zeros(len(self._coordinates))
            step[self._free] = covariance[index, : len(self._free)] / np.sqrt(covariance[index, index])
            for distance in (-PLAUSIBLE_SIGMAS, PLAUSIBLE_SIGMAS):
                rivals += (side := list(self._profile(place, step, distance)))
                if not any(each.sigmas > _NEAR_THE_EDGE * PLAUSIBLE_SIGMAS for each in side):
                    open_places.add(place)
        return rivals, open_places

    def _profile(self, place: int, step: Floats, distance: float) -> Iterator[_Rival]:
        best = self._coordinates
        inner, inner_distance, outer_distance = best, 0.0, math.inf
        for _ in range(_MOST_PROFILE_STEPS):
            start = best + ((inner - best) * distance / inner_distance if inner_distance else distance * step)
            found = self._problem.profiled(place, start)
            yield (rival := self._rival(found))
            if found[place] * best[place] < 0:
                # A width or a frequency gives the same curve with either sign, so 0 must not be leapt over.
                start[place] = best[place] / (2 * MOST_RATIO**2)
                yield self._rival(self._problem.profiled(place, start))
            shortfall = PLAUSIBLE_SIGMAS / max(rival.sigmas, 1e-3)
            if 0.92 < shortfall < 1.05:
                return
            if shortfall > 1:
                inner, inner_distance = found, distance
            else:
                outer_distance = distance
            distance *= min(shortfall**1.5 if shortfall > 1 else shortfall, 3)
            if not abs(inner_distance) < abs(distance) < abs(outer_distance):
                distance = (inner_distance + outer_distance) / 2

    def _rival(self, coordinates: Floats) -> _Rival:
        factors, left = self._problem.solve(coordinates)
        worse = max(float(left @ left) - self._residuals.squares, 0)
        variance = self._residuals.variance_along(left - self._residuals.values)
        return _Rival(self._parameters(coordinates, factors), math.sqrt(worse / variance))

    def _split(self, numbers: Floats) -> tuple[Floats, Floats]:
        coordinates = self._coordinates.copy()
        coordinates[self._free] = numbers[: len(self._free)]
        return coordinates, numbers[len(self._free) :]

    def _curve(self, numbers: Floats, x: Floats) -> Any:
        return self._problem.curve(*self._split(numbers), x)

    def _parameters(self, coordinates: Floats, factors: Floats) -> dict[str, float]:
        return self._within_a_turn(self._problem.values(coordinates, factors))

    def _apart(self, other: Mapping[str, float], best: Mapping[str, float]) -> Floats:
        return np.array([*self._within_a_turn({name: other[name] - value for name, value in best.items()}).values()])

    def _within_a_turn(self, values: Mapping[str, float]) -> dict[str, float]:
        cyclic = self._problem.cyclic
        return {name: float(wrapped(value) if name in cyclic else value) for name, value in values.items()}

    def _slopes(self, function: Callable[[Floats], Any]) -> Floats:
        """Give the derivatives of each of a function's values, by each of the numbers."""
        numbers, steps = self._numbers, np.diag(self._problem.steps(self._numbers))
        return np.stack([(function(numbers + s) - function(numbers - s)) / (2 * s.max()) for s in steps], axis=-1)


def _influence(slopes: Floats) -> tuple[Floats, Floats]:
    """Give how far each point moves each number, and how far it moves the curve at its own place."""
    sizes = np.linalg.norm(slopes, axis=0)
    left, singular, right = np.linalg.svd(slopes / sizes, full_matrices=False)
    return (right.T / singular) @ left.T / sizes[:, np.newaxis], np.square(left).sum(axis=1)
