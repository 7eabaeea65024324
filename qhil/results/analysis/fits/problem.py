"""What the fitter asks of a least-squares problem, whether its model is built in or a lab's own."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from qhil.model.fits.protocol import Plausible, Sweep
from qhil.support.arrays import Floats

LEAST_NOISE = 1e-9
"""No noise is taken to be less than this share of the data's spread, or rounding errors would be resolved."""

PLAUSIBLE_SIGMAS = 3.8
"""A curve is plausible unless the data prefer the best one by more than this many standard deviations."""

MOST_RATIO = 4
"""The data bound a parameter only if no plausible curve has it this many times further out than it should lie."""

EPSILON = float(np.finfo(np.float64).eps)


class FitError(Exception):
    """The data cannot support the fit, for the reason that this gives."""


class Points(NamedTuple):
    """`u` is `x` scaled to rise from 0 to 1, and `v` is `(y - middle) / spread`.

    `v` may hold several rows, one after another, each with a value for every `x`. The `weights` multiply its residuals.
    """

    x: Floats
    u: Floats
    v: Floats
    sweep: Sweep
    middle: float
    spread: float
    weights: Floats

    @property
    def centred(self) -> Floats:
        """These are the weighted residuals of the best constant."""
        return np.asarray(self.weights * (self.v - np.average(self.v, weights=np.square(self.weights))))


class Minimum(NamedTuple):
    coordinates: Floats
    squares: float


class Uncertainty(NamedTuple):
    """This is what the fitter has learnt of how far the parameters can move."""

    plausible: Plausible
    errors: Mapping[str, float]
    local_errors: Mapping[str, float]
    """These come from the slopes at the best curve alone."""
    open_places: Collection[int]
    """On one side of each of these coordinates, the edge of the plausible was not found."""


class Problem(Protocol):
    """A curve is given by its `coordinates`, which are searched, and by `factors`, which follow from those."""

    cyclic: Collection[str]
    """These parameters are known only up to whole turns."""

    def minima(self) -> tuple[Floats, list[Floats]]:
        """Find the best coordinates, and those of the other minima."""

    def reweighted(self, points: Points, near: Sequence[Floats]) -> tuple[Floats, list[Floats]]:
        """Take the same points with other weights, and find the minima near those that were found before."""

    def free(self, coordinates: Floats) -> list[int]:
        """Give the places of the coordinates that are not fixed."""

    def solve(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """Give the best factors, and the weighted residuals of `v` that they leave."""

    def profiled(self, place: int, start: Floats) -> Floats:
        """Give the best coordinates near `start` that keep its one at `place`."""

    def curve(self, coordinates: Floats, factors: Floats, x: Floats) -> Any:
        """Give the curve in the scale of `v`."""

    def values(self, coordinates: Floats, factors: Floats) -> dict[str, float]:
        """Give the model's parameters."""

    def steps(self, numbers: Floats) -> Floats:
        """Give a step that suits a derivative, for each of the best curve's free coordinates and then its factors."""

    def widening(self, uncertainty: Uncertainty) -> dict[str, float]:
        """Give a factor for each error that is too small, and NaN for each parameter that the data leave open.

        It raises `FitError` if the fit cannot do without such a parameter.
        """


def levenberg_marquardt(
    residuals: Callable[[Floats], Floats], slopes: Callable[[Floats], Floats], start: Floats, tolerance: float
) -> Minimum:
    from scipy.optimize import leastsq

    found, _, details, *_ = leastsq(
        lambda numbers: residuals(numbers).copy(),  # MINPACK writes to what it is given.
        start,
        Dfun=lambda numbers: slopes(numbers).copy(),
        full_output=True,
        ftol=tolerance,
        xtol=1e-8,
        gtol=1e-8,
        maxfev=100,
    )
    return Minimum(found, details["fvec"] @ details["fvec"])


def lowest(minima: Collection[Minimum]) -> Minimum:
    return min(minima, key=lambda each: each.squares)


def wrapped(turns: Any) -> Any:
    """Bring an angle to within half a turn of 0."""
    return turns - np.ceil(turns - 0.5)
