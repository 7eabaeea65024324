"""Finds n-bar from two sidebands. In a thermal state, red is `nbar / (1 + nbar)` times blue at every point.

Both are noisy, and a plain fit of one against the other would find the ion too cold. So each residual is divided by the
error that both give it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from qhil.results.analysis.fits.curve import MOST_MISFIT, CurveFit, failed_fit
from qhil.results.analysis.fits.problem import FitError
from qhil.results.analysis.fits.residuals import FALSE_ALARMS
from qhil.results.analysis.fits.weights import expected_variances, variances_of
from qhil.support.arrays import Floats

_NAMES = "nbar", "offset"
_CLEAR_ERRORS = 5


def fit_sideband_ratio(x: Floats, y: Floats, y_stderr: Floats, fixed: Mapping[str, float]) -> CurveFit:
    """`y` has a row for the red sideband, and one for the blue."""
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y).all(axis=0))
    order = known[np.argsort(x[known])]
    try:
        with np.errstate(all="ignore"):
            return _fitted(x[order], y[:, order], y_stderr[:, order], fixed)
    except FitError as error:
        return failed_fit(_NAMES, str(error))
    except np.linalg.LinAlgError:
        return failed_fit(_NAMES, "the data do not determine its parameters")


def _fitted(x: Floats, y: Floats, stderr: Floats, fixed: Mapping[str, float]) -> CurveFit:
    from scipy.optimize import least_squares
    from scipy.special import chdtrc

    (red, blue), free = y, [name not in fixed for name in _NAMES]
    if (freedom := len(x) - sum(free)) < 1:
        raise FitError(f"it needs at least {sum(free) + 1} points with data, and has {len(x)}")
    if (own := variances_of(stderr.ravel())) is None:
        raise FitError("its data have no error bars; a quadrature gets them from `keep: shots`")
    at = np.array([fixed["nbar"] / (1 + fixed["nbar"]) if "nbar" in fixed else 0.3, fixed.get("offset", blue.min())])
    variances = np.full(y.shape, own.mean())

    def missed(numbers: Floats) -> Any:
        at[free] = numbers
        return red - at[1] - at[0] * (blue - at[1])

    def spreads() -> Any:
        return np.sqrt(variances[0] + at[0] ** 2 * variances[1])

    for _ in range(3):
        found = least_squares(lambda numbers: missed(numbers) / spreads(), at[free], method="lm")
        left, ratio, offset = missed(found.x), at[0], at[1]
        nearest = y + np.array([-variances[0], ratio * variances[1]]) * left / spreads() ** 2
        variances = expected_variances(y.ravel(), own, nearest.ravel()).reshape(y.shape)
    level = fixed.get("offset", np.average(blue, weights=1 / variances[1]))
    signal, height = np.sum(np.square(blue - level) / variances[1]), max(blue.max(), offset) - min(blue.min(), offset)
    if not signal > 4 * len(x) or chdtrc(len(x), signal) > FALSE_ALARMS:
        raise FitError("the blue sideband shows too little beyond its noise; sweep it from nothing up to a pi pulse")
    squares = 2 * found.cost
    is_misfit = chdtrc(freedom, squares) < FALSE_ALARMS
    misfit = math.sqrt(np.mean(np.square(left)) * (1 - freedom / squares)) if is_misfit else 0.0
    if misfit > MOST_MISFIT * height:
        raise FitError("red is not in proportion to blue, as it is in a thermal state")
    roots = np.zeros((2, 2))
    # A misfit does not average away over the points, as noise does.
    scale = squares - freedom if is_misfit else max(squares / freedom, 1)
    roots[free, : sum(free)] = np.linalg.cholesky(np.linalg.inv(found.jac.T @ found.jac) * scale)
    ratio_error, offset_error = np.linalg.norm(roots, axis=1)
    if not (1 - ratio > _CLEAR_ERRORS * ratio_error and ratio > -_CLEAR_ERRORS * ratio_error - 1e-9):
        raise FitError("the data do not bound its nbar; `y` must be the red sideband, and clearly weaker than `y2`")
    # A higher ratio moves both parameters further than a lower one does.
    widening = max(1, 0.8 / (1 - 4 * ratio_error / (1 - ratio)))
    parameters = {
        "nbar": (fixed.get("nbar", ratio / (1 - ratio)), widening * ratio_error / (1 - ratio) ** 2),
        "offset": (offset, widening * offset_error),
    }
    directions = dict(zip(_NAMES, np.nan_to_num(roots / np.linalg.norm(roots, axis=1, keepdims=True)), strict=True))

    def curve(fine: Floats) -> Floats:
        return np.concatenate([np.interp(fine, x, row) for row in nearest])

    return CurveFit(parameters, curve, None, directions, height, misfit)
