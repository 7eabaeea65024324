"""Fits one curve by least squares, with no help from the user, and says when the data cannot support the fit.

Points are not weighted: the standard error of a probability vanishes at 0 and 1, and would pin the curve there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from qhil.model.analysis import FIT_PARAMETERS
from qhil.results.analysis.fit_models import MODELS, Span
from qhil.results.analysis.fits.builtin_search import Problem
from qhil.results.analysis.fits.residuals import Residuals
from qhil.results.analysis.tally import Floats

MOST_MISFIT = 0.1
"""A significant misfit may be this share of the feature's height."""

_PLAUSIBLE_SIGMAS = 3.8
"""A curve is plausible unless the data prefer the best one by more than this many standard deviations."""

_COVERING_ERRORS = 5
"""Every plausible curve's parameters lie within this many standard errors."""

_MOST_RATIO = 4
"""A parameter that must be above 0 is determined if no plausible curve has it this many times larger or smaller."""

_MOST_PROFILE_STEPS = 8
_UNDETERMINED = math.nan, math.nan


@dataclass(frozen=True)
class CurveFit:
    parameters: Mapping[str, tuple[float, float]]
    """Each one's value and standard error, in the units of `x` and `y`, and in turns. NaN where undetermined."""
    curve: Callable[[Floats], Floats]
    failure: str | None = None
    directions: Mapping[str, Floats] = field(default_factory=dict)
    """Each parameter has a unit vector, and the product of two is their correlation."""
    height: float = 0.0
    misfit: float = 0.0
    """This is how far the curve misses the data beyond their noise, or 0 where that is not significant."""


class _Failure(Exception):
    pass


class _Rival(NamedTuple):
    """Another curve, and by how many standard deviations the data prefer the best one."""

    parameters: dict[str, float]
    sigmas: float


def fit_curve(
    model: str,
    x: Floats,
    y: Floats,
    y_stderr: Floats | None = None,
    fixed: Mapping[str, float] | None = None,
    curves: int = 1,
) -> CurveFit:
    """Points with no data are left out. `curves` is the size of the family that this curve belongs to."""
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    order = known[np.argsort(x[known], kind="stable")]
    stderr = np.full(len(order), np.nan) if y_stderr is None else y_stderr[order]
    try:
        with np.errstate(all="ignore"):
            return _Fit(model, x[order], y[order], stderr, fixed or {}).judged(curves)
    except _Failure as error:
        return failed_fit(model, str(error))
    except np.linalg.LinAlgError:
        return failed_fit(model, "the data do not determine its parameters")


def failed_fit(model: str, failure: str) -> CurveFit:
    return CurveFit(dict.fromkeys(FIT_PARAMETERS[model], _UNDETERMINED), lambda x: x * np.nan, failure)


class _Fit:
    """The best curve through some data. Its `numbers` are the free shape numbers and then the factors."""

    def __init__(self, name: str, x: Floats, y: Floats, stderr: Floats, fixed: Mapping[str, float]) -> None:
        self._name, self._model = name, MODELS[name]
        unknowns = len(FIT_PARAMETERS[name].keys() - {"period"}) - len(fixed)
        if (points := len(np.unique(x))) <= unknowns or points < 2:
            raise _Failure(f"it needs at least {max(unknowns + 1, 2)} points with data, and has {points}")
        self._span, self._middle, self._spread = Span(x[0], x[-1] - x[0]), fixed.get("offset", y.mean()), y.std()
        if not self._spread > 1e-13 * np.abs(y).max():
            raise _Failure("the data are the same at every point")
        u, v = (x - x[0]) / self._span.length, (y - self._middle) / self._spread
        pins = [pin(self._span, fixed[name]) for name, pin in self._model.pins.items() if name in fixed]
        pinned = {place: number for pin in pins for place, number in pin.items()}
        self._problem = Problem(self._model, u, v, pinned, has_offset="offset" not in fixed)
        self._shape, self._other_minima = self._problem.minima()
        self._free = self._problem.free(self._shape)
        factors, left = self._problem.solve(self._shape)
        self._numbers = np.concatenate([self._shape[self._free], factors])
        self._residuals = Residuals(u, v, left, stderr / self._spread, unknowns)

    def judged(self, curves: int) -> CurveFit:
        misfit, height = self._residuals.misfit(curves), self._residuals.height
        sizes = height * self._spread, misfit * self._spread

        def line(x: Floats) -> Any:
            return self._middle + self._spread * self._curve(self._numbers, (x - self._span.first) / self._span.length)

        if misfit > MOST_MISFIT * height:
            share = f"{misfit / height:.0%} of" if misfit < height else "more than"
            failure = f"it misses the data by {share} the feature's height, which noise does not explain"
            return CurveFit(dict.fromkeys(FIT_PARAMETERS[self._name], _UNDETERMINED), line, failure, {}, *sizes)
        if not self._residuals.show_a_feature():
            raise _Failure("it explains no more of the data than it would of noise")
        parameters, directions = self._with_errors(is_misfit=misfit > 0)
        return CurveFit(parameters, line, None, directions, *sizes)

    def _with_errors(self, is_misfit: bool) -> tuple[dict[str, tuple[float, float]], dict[str, Floats]]:
        residuals, best = self._residuals, self._parameters(*self._split(self._numbers))
        influence, leverage = _influence(_slopes(lambda numbers: self._curve(numbers, residuals.u), self._numbers))
        # The last estimate, known as HC2, allows for uneven noise where there are no error bars.
        variances = [*residuals.variances, np.square(residuals.values) / np.maximum(1 - leverage, 1e-6)]
        slopes = _slopes(lambda numbers: _apart(self._parameters(*self._split(numbers)), best), self._numbers)
        moves = np.square(slopes @ influence)
        errors = np.sqrt(np.max([moves @ each for each in variances], axis=0))
        rivals = [*map(self._rival, self._other_minima), *self._profiles(influence @ influence.T * variances[0][0])]
        rivals = [each for each in rivals if each.sigmas < 1.1 * _PLAUSIBLE_SIGMAS]
        for rival in rivals:
            reach = max(rival.sigmas, 1) * _COVERING_ERRORS / _PLAUSIBLE_SIGMAS
            errors = np.fmax(errors, np.abs(_apart(rival.parameters, best)) / reach)
        lost = self._undetermined([best, *(each.parameters for each in rivals)], dict(zip(best, errors, strict=True)))
        if is_misfit:
            # As much of the misfit as is seen may have gone unseen into the parameters.
            errors = np.sqrt(errors**2 + moves.sum(axis=1) * residuals.smooth_squares / len(self._numbers))
        scatter = influence * np.sqrt(residuals.variances[-1] + 1e-3 * residuals.variances[0])
        roots = slopes @ np.linalg.qr(scatter.T).R.T
        roots = np.nan_to_num(roots / np.linalg.norm(roots, axis=1, keepdims=True))
        found = {
            name: (value, float(error)) if name not in lost and math.isfinite(value + error) else _UNDETERMINED
            for (name, value), error in zip(best.items(), errors, strict=True)
        }
        return found, dict(zip(best, roots, strict=True))

    def _undetermined(self, plausible: list[dict[str, float]], errors: Mapping[str, float]) -> set[str]:
        """The optional parameters that the data leave open. Any other that they do fails the fit."""
        model, best = self._model, plausible[0]

        def is_bounded(name: str) -> bool:
            is_near = all(best[name] / _MOST_RATIO < each[name] < best[name] * _MOST_RATIO for each in plausible)
            return is_near and best[name] > 2 * errors[name]

        if all(each[model.essential] < 0 for each in plausible):
            raise _Failure("the data run away from a level, and do not decay")
        if not is_bounded(model.essential):
            raise _Failure(f"the data do not determine its {model.essential}")
        if objection := model.objection(self._span, plausible):
            raise _Failure(objection)
        return {name for each, others in model.optional.items() if not is_bounded(each) for name in (each, *others)}

    def _profiles(self, covariance: Floats) -> Iterator[_Rival]:
        """Curves up to the edge of the plausible, on both sides of each shape number, with the rest fitted again.

        Where the data are poor, that edge lies much further out than the curvature at the minimum says.
        """
        for index, place in enumerate(self._free):
            step = np.zeros(len(self._shape))
            step[self._free] = covariance[index, : len(self._free)] / np.sqrt(covariance[index, index])
            for distance in (-_PLAUSIBLE_SIGMAS, _PLAUSIBLE_SIGMAS):
                inner, inner_distance, outer_distance = self._shape, 0.0, math.inf
                for _ in range(_MOST_PROFILE_STEPS):
                    guess = self._shape + distance * step
                    if inner_distance:
                        guess = self._shape + (inner - self._shape) * distance / inner_distance
                    shape = self._profiled(place, guess)
                    yield (rival := self._rival(shape))
                    if shape[place] * self._shape[place] < 0:
                        # A width or a frequency gives the same curve with either sign, so 0 must not be leapt over.
                        guess[place] = self._shape[place] / (2 * _MOST_RATIO**2)
                        yield self._rival(self._profiled(place, guess))
                    shortfall = _PLAUSIBLE_SIGMAS / max(rival.sigmas, 1e-3)
                    if 0.92 < shortfall < 1.05:
                        break
                    if shortfall > 1:
                        inner, inner_distance = shape, distance
                    else:
                        outer_distance = distance
                    distance *= min(shortfall**1.5 if shortfall > 1 else shortfall, 3)
                    if not abs(inner_distance) < abs(distance) < abs(outer_distance):
                        distance = (inner_distance + outer_distance) / 2

    def _profiled(self, place: int, guess: Floats) -> Floats:
        return self._problem.holding(place, guess[place]).descend(guess, tolerance=1e-4).shape

    def _rival(self, shape: Floats) -> _Rival:
        factors, left = self._problem.solve(shape)
        worse = max(float(left @ left) - self._residuals.squares, 0)
        variance = self._residuals.variance_along(left - self._residuals.values)
        return _Rival(self._parameters(shape, factors), math.sqrt(worse / variance))

    def _split(self, numbers: Floats) -> tuple[Floats, Floats]:
        shape = self._shape.copy()
        shape[self._free] = numbers[: len(self._free)]
        return shape, numbers[len(self._free) :]

    def _curve(self, numbers: Floats, u: Floats) -> Any:
        shape, factors = self._split(numbers)
        return self._problem.design(shape, u) @ factors

    def _parameters(self, shape: Floats, factors: Floats) -> dict[str, float]:
        *scaled, offset = np.append(factors, [] if self._problem.has_offset else [0]) * self._spread
        found = self._model.parameters(self._span, *shape, *scaled) | {"offset": self._middle + offset}
        return {name: float(_wrapped(value) if name == "phase" else value) for name, value in found.items()}


def _slopes(function: Callable[[Floats], Any], numbers: Floats) -> Floats:
    """The derivatives of each of a function's values, by each number."""
    steps = np.diag(1e-7 * np.maximum(np.abs(numbers), 1e-2))
    return np.stack([(function(numbers + s) - function(numbers - s)) / (2 * s.max()) for s in steps], axis=-1)


def _influence(slopes: Floats) -> tuple[Floats, Floats]:
    """How far each point moves each number, and how far it moves the curve at its own place."""
    sizes = np.linalg.norm(slopes, axis=0)
    left, singular, right = np.linalg.svd(slopes / sizes, full_matrices=False)
    return (right.T / singular) @ left.T / sizes[:, np.newaxis], np.square(left).sum(axis=1)


def _apart(other: Mapping[str, float], best: Mapping[str, float]) -> Floats:
    changes = {name: other[name] - value for name, value in best.items()}
    return np.array([_wrapped(change) if name == "phase" else change for name, change in changes.items()])


def _wrapped(turns: Any) -> Any:
    return turns - np.ceil(turns - 0.5)
