"""Finds the frequencies, widths and centres in a sweep, for the models to start from. `u` rises from 0 to 1."""

import math

import numpy as np

from qhil.model.fits.protocol import ModelParameter, Pin, Plausible, Sweep
from qhil.support.arrays import Floats

CENTER = ModelParameter("x", Pin(0, lambda x, center: (center - x.first) / x.length))
"""A line's centre is its first coordinate."""

_MOST_FFT_POINTS = 1 << 20


def typical_step(u: Floats) -> float:
    return max(float(np.median(np.diff(np.unique(u)))), 1e-9)


def strongest_frequencies(u: Floats, y: Floats) -> list[float]:
    """Find the strongest peaks of the spectrum up to the Nyquist frequency, from points that need not be even."""
    step = max(typical_step(u), 8 / _MOST_FFT_POINTS)
    cell = step / max(1, min(8, int(_MOST_FFT_POINTS * step / 8)))
    size = 1 << math.ceil(math.log2(8 / cell))
    grid = np.bincount(np.rint(u / cell).astype(np.int64), y)
    power = np.abs(np.fft.rfft(grid, size))[: int(size * cell * 0.5 / step) + 1]
    peaks = 1 + np.flatnonzero((power[1:] >= power[:-1]) & (power[1:] >= np.append(power[2:], 0)))
    return [float(peak / (size * cell)) for peak in peaks[np.argsort(-power[peaks])[:5]]]


def likely_centers(u: Floats, y: Floats, width: float) -> list[float]:
    """Find where `y` is highest and lowest, and where it varies most, seen through a window of this width."""
    low, high = np.searchsorted(u, u - width / 2), np.searchsorted(u, u + width / 2, "right")
    found = []
    for values in (y, -y, np.square(y - np.median(y))):
        running = np.append(0.0, np.cumsum(values))
        found.append(float(u[np.argmax((running[high] - running[low]) / np.sqrt(high - low))]))
    return found


def widths(u: Floats, ratio: float) -> Floats:
    """These run from one step to two sweeps, each about `ratio` times the last."""
    finest = max(typical_step(u), 1e-5)
    return np.geomspace(finest, 2, 2 + int(math.log(2 / finest, ratio)))


def mirror(values: Floats, sign: int = 1) -> float:
    """Find the place, from 0 to 1, about which even points are most nearly symmetric, or with -1 antisymmetric."""
    return float(np.argmax(sign * np.convolve(values, values))) / (2 * (len(values) - 1))


def doubt_of_center(x: Sweep, plausible: Plausible, width: float, name: str = "center") -> str | None:
    places = [(each[name] - x.first) / x.length for each in plausible]
    if not 0 <= places[0] <= 1:
        return f"its {name} lies outside the sweep"
    if min(places) < 0 or max(places) > 1:
        return f"the data fit a {name} outside the sweep about as well"
    if max(abs(place - places[0]) for place in places) * x.length > width:
        return f"the data do not determine its {name}"
    return None
