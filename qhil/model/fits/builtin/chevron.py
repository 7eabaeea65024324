"""An exchange between two levels, against what detunes them (`x`) and against time (`x2`).

Its coordinates are the centre, the rate, the detuning's slope and its curvature, and the delay. Their unit of time is
the length of the sweep of `x2`.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from qhil.model.fits.features import (
    CENTER,
    doubt_of_center,
    likely_centers,
    mirror,
    strongest_frequencies,
    typical_step,
    widths,
)
from qhil.model.fits.protocol import Coordinates, FitModel, ModelParameter, Pin, Pinned, Plausible, Sweep
from qhil.support.arrays import Floats

_RATE, _DELAY = 1, 4


def _span(x: Sweep) -> float:
    return float(np.ptp(x.x2))


class Chevron(FitModel):
    parameters: Mapping[str, ModelParameter] = {
        "center": CENTER,
        "duration": ModelParameter("s", follows=True),
        "rate": ModelParameter("Hz", Pin(_RATE, lambda x, rate: rate * _span(x)), is_positive=True),
        "slope": ModelParameter("Hz/x", Pin(2, lambda x, slope: slope * _span(x) * x.length), is_positive=True),
        "curvature": ModelParameter("Hz/x^2", Pin(3, lambda x, curvature: curvature * _span(x) * x.length**2)),
        "delay": ModelParameter("s", Pin(_DELAY, lambda x, delay: delay / _span(x))),
        "amplitude": ModelParameter("y"),
    }
    second = "x2", "the time for which the levels exchange"
    essential = "rate", "slope"
    significant = ("amplitude",)

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        center, rate, slope, curvature, delay = coordinates
        squared = rate**2 + np.square((np.abs(slope) + curvature * (u - center)) * (u - center))
        times = (self.sweep.x2 / _span(self.sweep) + delay)[..., np.newaxis]
        waves = np.square(np.sin(np.pi * np.sqrt(squared)[..., np.newaxis, :] * times))
        column = (rate**2 / squared)[..., np.newaxis, :] * waves
        return (column.reshape(*column.shape[:-2], -1),)

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        order = np.argsort(self.sweep.x2)
        times, rows = (self.sweep.x2[order] - self.sweep.x2.min()) / _span(self.sweep), y.reshape(-1, len(u))[order]
        swing = np.mean(np.square(rows - np.median(rows)), axis=0)
        swing, rows = swing - np.median(swing), rows - rows.mean(axis=0)
        even = np.interp(np.linspace(0, 1, 4 * len(u)), u, np.maximum(swing, 0))
        for center in {pinned[0]} if 0 in pinned else {mirror(even), likely_centers(u, swing, 3 * typical_step(u))[0]}:
            middle = rows[:, np.argsort(np.abs(u - center))[:2]].mean(axis=1)
            rates = [pinned[_RATE]] if _RATE in pinned else [*strongest_frequencies(times, middle)[:2], 0.6]
            for rate, width, turn in product(rates, widths(u, 1.5), (-0.3, -0.15, 0, 0.15, 0.3)):
                yield center, rate, 2 * rate / width, 0, turn / rate

    def neighbours(self, found: Coordinates) -> Iterable[Coordinates]:
        """At the centre, a delay of a whole exchange more or less looks the same."""
        return ((*found[:_DELAY], found[_DELAY] + turns / found[_RATE]) for turns in (-1, 1))

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        center, rate, slope, curvature, delay = coordinates
        return {
            "center": x.first + center * x.length,
            "duration": (1 / np.abs(rate) - delay) * _span(x),
            "rate": np.abs(rate) / _span(x),
            "slope": np.abs(slope) / _span(x) / x.length,
            "curvature": curvature / _span(x) / x.length**2,
            "delay": delay * _span(x),
            "amplitude": factors[0],
        }

    def is_alias(self, step: float, coordinates: Coordinates) -> bool:
        return bool(abs(coordinates[_RATE]) * np.diff(np.unique(self.sweep.x2)).min() > 0.5 * _span(self.sweep))

    def objection(self, x: Sweep, plausible: Plausible) -> str | None:
        best = plausible[0]
        # A detuning that bends back is 0 at a second place, and either could be called the centre.
        if best["curvature"] and 0 <= best["center"] - best["slope"] / best["curvature"] - x.first <= x.length:
            return "the levels cross twice within the sweep; sweep one crossing"
        if best["duration"] <= 0:
            return "it finds a `delay` longer than a whole exchange; begin `x2` nearer to 0, or fix `delay`"
        return doubt_of_center(x, plausible, best["rate"] / best["slope"])


MODEL = Chevron()
