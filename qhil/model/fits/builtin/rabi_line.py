"""Rabi's line for a square pulse. Its coordinates are the centre, the square of the rate, and the duration."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, ClassVar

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
from qhil.model.quantities.units import FREQUENCY
from qhil.support.arrays import Floats

_MOST_TURNS = 12
"""The search goes up to this many turns of the Rabi oscillation at the line's centre."""

_DURATION = 2


class RabiLine(FitModel):
    parameters: Mapping[str, ModelParameter] = {
        "center": CENTER,
        "rabi_rate": ModelParameter("x", Pin(1, lambda x, rate: (rate / x.length) ** 2), is_positive=True),
        "duration": ModelParameter("1/x", Pin(_DURATION, lambda x, duration: duration * x.length), is_positive=True),
        "amplitude": ModelParameter("y"),
    }
    essential = ("duration",)
    optional: ClassVar = {"rabi_rate": ("amplitude",)}
    x_dimension = FREQUENCY
    pulse_length = "duration"

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        """This is Rabi's formula over the rate squared. It goes smoothly through a rate of 0, near weak pulses."""
        center, rate_squared, duration = coordinates
        squared = (u - center) ** 2 + rate_squared
        rate = np.maximum(np.sqrt(np.abs(squared)), 1e-100)
        angle = np.pi * duration * rate
        return (np.square(np.sinh(angle, out=np.sin(angle), where=squared < 0) / rate),)

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        # A line that is driven past a pi pulse has a dip in the middle, so its centre is found by its symmetry.
        cells = min(int(4 / typical_step(u)), 8192) + 1
        even = np.interp(np.linspace(0, 1, cells), u, y - np.median(y[(u < 0.1) | (u > 0.9)]))
        mirrors = {mirror(even), mirror(np.gradient(even), sign=-1)}
        if _DURATION in pinned:
            width = 1 / pinned[_DURATION]
            centers = {*mirrors, *likely_centers(u, y, 4 * width), *likely_centers(u, y, width)}
            centers |= set(np.linspace(0, 1, int(min(3 / width, 60)) + 2))
            for center, turns in product(centers, np.arange(0.125, _MOST_TURNS + 0.1, 0.125)):
                yield center, (turns * width) ** 2, 1 / width
            return
        for width in widths(u, 1.15):
            centers = {*mirrors, *likely_centers(u, y, 4 * width)[2:], *likely_centers(u, y, width)[:2]}
            for center, turns in product(centers, np.arange(0.25, 2.1, 0.25)):
                yield center, (turns * width) ** 2, 1 / width
        # Fringes drift apart sooner the more turns there are, so a strong pulse needs finer steps in its duration.
        finest = 1.5 * max(typical_step(u), 1e-3)
        for turns in np.arange(2.25, _MOST_TURNS + 0.1, 0.25):
            fringe_widths = np.exp(np.arange(math.log(finest), math.log(1 / turns), 0.3 / turns))
            for center, width in product(mirrors, fringe_widths):
                yield center, (turns * width) ** 2, 1 / width

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        center, rate_squared, duration = coordinates
        return {
            "center": x.first + center * x.length,
            "rabi_rate": np.sqrt(rate_squared) * x.length,
            "duration": np.abs(duration) / x.length,
            "amplitude": factors[0] / rate_squared,
        }

    def kind_of_start(self, coordinates: Coordinates) -> Any:
        """Starts are of one kind if their pulses' areas round to the same number of quarter turns."""
        _, rate_squared, duration = coordinates
        return np.rint(4 * np.sqrt(rate_squared) * duration)

    def starts_beside(self, u: Floats, y: Floats, pinned: Pinned, found: Coordinates) -> Iterable[Coordinates]:
        # Far from its centre a line is a row of fringes, one in each `1 / duration`.
        near = max(abs(found[_DURATION]), 0.1) * np.array([0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2])
        durations = [pinned[_DURATION]] if _DURATION in pinned else [*strongest_frequencies(u, y)[:2], *near]
        fringes = np.concatenate([np.arange(0, 3, 0.15), np.arange(6, 7, 0.2)])
        for duration, distance, turns in product(durations, fringes, (0.25, 0.6, 1, 1.5, 2, 2.5)):
            for center in (-distance / duration, 1 + distance / duration):
                yield center, (turns / duration) ** 2, duration

    def neighbours(self, found: Coordinates) -> Iterable[Coordinates]:
        """These have a turn more or less, with the fringes on the flanks kept in their places."""
        center, rate_squared, duration = found
        turns = max(math.sqrt(abs(rate_squared)) * abs(duration), 0.25)
        for other in (turns - 1.25, turns - 1, turns - 0.75, turns + 0.75, turns + 1, turns + 1.25):
            if other > 0:
                longer = duration * (other / turns) ** (1 / 3)
                yield center, (other / longer) ** 2, longer

    def is_alias(self, step: float, coordinates: Coordinates) -> bool:
        return bool(abs(coordinates[_DURATION]) * step > 0.75)

    def objection(self, x: Sweep, plausible: Plausible) -> str | None:
        return doubt_of_center(x, plausible, 1 / plausible[0]["duration"])


MODEL = RabiLine()
