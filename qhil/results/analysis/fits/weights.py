"""How much each point counts in a fit. A weight multiplies a residual, and so is the inverse of an error.

A point's own error bar is a poor weight. That of a probability vanishes at 0 and 1, and is smaller the nearer to them
chance has put the point, which would pull a curve outwards however many points there were. So a first curve is found
with even weights, and each point is then given the error that it would have on that curve.
"""

import math

import numpy as np

from qhil.results.analysis.fits.problem import LEAST_NOISE
from qhil.support.arrays import Floats

_LEAST_SHARE = 0.1
"""No variance is taken to be less than this share of the median one."""

_MOST_SHRINKING = 4
"""No variance is taken to be less than a point's own by more than this factor."""


def variances_of(stderr: Floats) -> Floats | None:
    """Give each point's variance by its error bar, or None where the data, with a spread of 1, have none."""
    known = np.isfinite(stderr)
    if not (stderr[known] > LEAST_NOISE).any():
        return None
    return np.where(known, np.square(stderr), np.mean(np.square(stderr[known])))


def first_weights(v: Floats, variances: Floats | None) -> Floats:
    """These are 1, but for points whose errors are far larger than the others' and a fair share of the feature."""
    if variances is None:
        return np.ones(len(v))
    errors = np.sqrt(variances)
    feature = np.max(v - 2 * errors) - np.min(v + 2 * errors)
    large = max(3 * float(np.median(errors[errors > LEAST_NOISE])), 0.1 * feature)
    return large / np.maximum(errors, large)


def expected_variances(v: Floats, variances: Floats, curve: Floats) -> Floats:
    """Move each variance from its point to the curve, along the parabola that the variances follow against `v`.

    That is exact for probabilities, whatever their scale, and right on average for counts and for even noise.
    """
    basis, there = (np.vander(each - v.mean(), 3) for each in (v, np.clip(curve, v.min(), v.max())))
    seen = variances[variances > LEAST_NOISE**2]
    sizes = np.maximum(variances, np.quantile(seen, 0.75))  # One poor point must not bend the parabola.
    moved = variances + (there - basis) @ np.linalg.lstsq(basis / sizes[:, np.newaxis], variances / sizes)[0]
    # Where all of a point's shots agree, the least variance among the others is about that of one shot that differs.
    least = max(_LEAST_SHARE * float(np.median(seen)), float(seen.min()) if len(seen) < len(variances) else 0)
    return np.asarray(np.maximum(np.maximum(moved, variances / _MOST_SHRINKING), least))


def final_weights(variances: Floats, residuals: Floats, unknowns: int) -> Floats:
    """Scatter that the errors do not explain, as between random sequences, counts as noise that all points share."""
    from scipy.optimize import brentq

    freedom, squares = max(len(residuals) - unknowns, 1), np.square(residuals)

    def excess(shared: float) -> float:
        return float(np.sum(squares / (variances + shared))) - freedom - 2 * math.sqrt(2 * freedom)

    shared = brentq(excess, 0, squares.sum() / freedom, xtol=1e-3 * variances.min()) if excess(0) > 0 else 0
    inverse = 1 / (variances + shared)
    return np.asarray(np.sqrt(inverse / inverse.mean()))
