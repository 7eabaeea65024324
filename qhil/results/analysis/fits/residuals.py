"""What a fit's residuals say: how noisy the data are, whether there is a feature, and whether the model misses it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qhil.results.analysis.fits.problem import LEAST_NOISE
from qhil.support.arrays import Floats

FALSE_ALARMS = 1e-4
"""Pure noise may pass for a feature, or for a misfit, about this often."""

_LEAST_STRETCH = 8


@dataclass(frozen=True)
class Residuals:
    """The `values` are the data less the fitted curve, and `v` the data less the best constant. Both are weighted.

    `u` rises. The `bars` are the variances of the `values` by their error bars, or None where the data have none.
    """

    u: Floats
    v: Floats
    values: Floats
    bars: Floats | None
    unknowns: int

    @cached_property
    def squares(self) -> float:
        return float(self.values @ self.values)

    @property
    def freedom(self) -> int:
        return len(self.v) - self.unknowns

    @cached_property
    def variances(self) -> list[Floats]:
        """Give estimates of each point's variance. Each can be too low in its own way, so errors take the largest."""
        from scipy.special import stdtrit

        even = max(self.squares / self.freedom, LEAST_NOISE**2)
        if self.bars is not None:
            return [np.full(len(self.v), max(even, self.bars.mean())), self.bars]
        # A few residuals can be small by luck. Student's factor keeps five errors a safe distance.
        return [np.full(len(self.v), even * max(1, stdtrit(self.freedom, FALSE_ALARMS / 4) / -4) ** 2)]

    def variance_along(self, change: Floats) -> float:
        """Give the variance of the points at which another curve differs from the fitted one by `change`."""
        weights = np.square(change) + 1e-300
        return max(float(weights @ each / weights.sum()) for each in (*self.variances, np.square(self.values)))

    def show_a_feature(self) -> bool:
        """Tell whether the curve beats a constant by more than the best of so many tries would on noise."""
        from scipy.special import chdtrc, fdtrc

        level, tries = FALSE_ALARMS / len(self.v), max(self.unknowns - 1, 1)
        total = float(self.v @ self.v)
        beats_scatter = fdtrc(tries, self.freedom, (total - self.squares) / tries / (self.squares / self.freedom))
        if self.bars is None:
            return bool(beats_scatter < level)
        # Error bars settle what a few points cannot, and show when a bump is only a few stray shots.
        curve, typical = self.v - self.values, self.bars.mean()
        beats_errors = chdtrc(tries, np.sum(np.square(curve) / np.maximum(self.bars, typical))) < level
        is_within_errors = chdtrc(self.freedom, self.squares / typical) > 1e-3 and total > 10 * self.squares
        return bool(beats_errors and (beats_scatter < level or is_within_errors))

    def misfit(self, curves: int) -> float:
        """Give the root mean square of what noise does not explain, or 0 if so many curves may show it by chance.

        It is taken over the whole sweep, and over each stretch that is twice as wide as the feature, so that a long
        baseline cannot dilute a miss.
        """
        from scipy.special import chdtrc

        points, noise, worst = len(self.v), self._noise(), 0.0
        for width in {points, min(max(2 * self._feature_points(), _LEAST_STRETCH), points)}:
            seen, expected = _sums(np.square(self.values), width), _sums(noise, width)
            freedom = np.clip(np.nan_to_num(expected**2 / _sums(noise**2, width), nan=width), 1, width)
            expected = np.maximum(expected, width * max(noise.mean(), LEAST_NOISE**2))
            is_significant = chdtrc(freedom, freedom * seen / expected) < FALSE_ALARMS / curves * width / points
            worst = max(worst, np.max((seen - expected) / width, where=is_significant, initial=0))
        return math.sqrt(worst)

    @property
    def smooth_squares(self) -> float:
        """This is the part of the sum of squares that neighbouring points share, which no averaging removes."""
        return max(float(self.values[1:] @ self.values[:-1]), 0.0)

    def _noise(self) -> Floats:
        """Give each point's variance, whatever the model: by its error bar, or else by how its neighbours differ."""
        if self.bars is None:
            return np.pad(np.square(np.diff(self.values, 2)) / 6, 1, "edge") if len(self.v) > 2 else self.values**2
        # Points at one `x`, such as random sequences of one depth, scatter in ways that no curve could follow.
        _, group, members = np.unique(self.u, return_inverse=True, return_counts=True)
        apart = self.values - (np.bincount(group, self.values) / members)[group]
        return np.maximum(self.bars, (np.bincount(group, np.square(apart)) / np.maximum(members - 1, 1))[group])

    def _feature_points(self) -> int:
        curve = self.v - self.values
        power = np.square(curve - np.median(curve))
        return round(power.sum() ** 2 / (power @ power)) if power @ power > 0 else len(curve)


def _sums(values: Floats, width: int) -> Any:
    running = np.append(0.0, np.cumsum(values))
    return running[width:] - running[:-width]
