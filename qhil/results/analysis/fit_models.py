"""The five models. Each is an offset plus some columns, and only the columns' `shape` numbers enter non-linearly.

They work in `u`, which is `x` scaled to run from 0 to 1, so that no guess depends on units.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from qhil.results.analysis.tally import Floats

_TURN = 2 * math.pi
_RATES = (0.0, 1.0, 3.0, 10.0, 30.0)
_MOST_FFT_POINTS = 1 << 20
_MOST_TURNS = 12
"""Of the Rabi oscillation at the centre of a line."""


class Span(NamedTuple):
    first: float
    length: float


Pinned = Mapping[int, float]
"""The shape numbers that are known, by their places."""


@dataclass(frozen=True)
class Model:
    columns: Callable[..., Sequence[Floats]]
    """Of `u` and the shape numbers."""
    guesses: Callable[[Floats, Floats, Pinned], Iterator[Sequence[float]]]
    """Shapes to try, for rising `u` and a `y` with mean 0."""
    parameters: Callable[..., dict[str, Any]]
    """Of the span, the shape numbers and the columns' factors: all but the offset, with a phase in turns."""
    essential: str
    """The fit has failed unless the data bound this parameter, above 0."""
    pins: Mapping[str, Callable[[Span, float], Pinned]]
    """For each parameter that can be fixed, the shape number that its value gives."""
    optional: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Parameters that may be left undetermined, each with those that go with it."""
    family: Callable[..., Any] | None = None
    """Of the shape numbers. Where false minima are many, only the best guess of a family is followed up."""
    neighbours: Callable[..., Iterator[Sequence[float]]] | None = None
    """Of a minimum's shape numbers: where the minima that look most like it lie."""
    is_alias: Callable[..., bool] = lambda step, *shape: False
    """Of the finest step in `u` and the shape numbers: whether the points cannot resolve the curve."""
    beside: Callable[..., Iterator[Sequence[float]]] | None = None
    """Like `guesses`, given a minimum's shape too: features beside the sweep, whose flanks could pass for it."""
    objection: Callable[[Span, Sequence[Mapping[str, float]]], str | None] = lambda span, plausible: None
    """Why the sweep cannot support a fit, from the parameters of the curves that the data allow, the best first."""
    pulse_length: str | None = None
    """The parameter that is the length of the pulse whose frequency is swept."""


def typical_step(u: Floats) -> float:
    return max(float(np.median(np.diff(np.unique(u)))), 1e-9)


def _frequencies(u: Floats, y: Floats) -> list[float]:
    """The strongest peaks of the spectrum up to the Nyquist frequency, from points that need not be even."""
    step = max(typical_step(u), 8 / _MOST_FFT_POINTS)
    cell = step / max(1, min(8, int(_MOST_FFT_POINTS * step / 8)))
    size = 1 << math.ceil(math.log2(8 / cell))
    grid = np.bincount(np.rint(u / cell).astype(np.int64), y)
    power = np.abs(np.fft.rfft(grid, size))[: int(size * cell * 0.5 / step) + 1]
    peaks = 1 + np.flatnonzero((power[1:] >= power[:-1]) & (power[1:] >= np.append(power[2:], 0)))
    return [float(peak / (size * cell)) for peak in peaks[np.argsort(-power[peaks])[:5]]]


def _cosine_guesses(u: Floats, y: Floats, pinned: Pinned) -> Iterator[Sequence[float]]:
    # A spectrum says little of the first turn or two, and at the Nyquist frequency the sine is lost.
    highest = 0.5 / typical_step(u) - 0.1
    slow = [frequency for frequency in np.arange(0.2, 2.1, 0.15) if frequency < highest]
    return ((min(frequency, highest),) for frequency in (*_frequencies(u, y), *slow))


def _damped_guesses(u: Floats, y: Floats, pinned: Pinned) -> Iterator[Sequence[float]]:
    for rate in _RATES:
        window = np.exp(-rate * u)
        for (frequency,) in _cosine_guesses(u, y * window, pinned):
            yield frequency, rate


def _wave_neighbours(frequency: float, *others: float) -> Iterator[Sequence[float]]:
    """Across a gap in the sweep, a turn more or less fits almost as well."""
    return ((frequency + turns, *others) for turns in (-1, 1))


def _is_past_nyquist(step: float, frequency: float, *others: float) -> bool:
    return abs(frequency) * step > 0.5


def _centers(u: Floats, y: Floats, width: float) -> list[float]:
    """Where `y` is highest and lowest, and where it varies most, seen through a window of this width."""
    low, high = np.searchsorted(u, u - width / 2), np.searchsorted(u, u + width / 2, "right")
    found = []
    for values in (y, -y, np.square(y - np.median(y))):
        running = np.append(0.0, np.cumsum(values))
        found.append(float(u[np.argmax((running[high] - running[low]) / np.sqrt(high - low))]))
    return found


def _widths(u: Floats, ratio: float) -> Floats:
    finest = max(typical_step(u), 1e-5)
    return np.geomspace(finest, 2, 2 + int(math.log(2 / finest, ratio)))


def _lorentzian_guesses(u: Floats, y: Floats, pinned: Pinned) -> Iterator[Sequence[float]]:
    return ((center, width) for width in _widths(u, 1.6) for center in set(_centers(u, y, width)))


def _lorentzians_beside(u: Floats, y: Floats, pinned: Pinned, *found: float) -> Iterator[Sequence[float]]:
    return ((center, width) for width in _widths(u, 2.5) for center in (-width / 2, 1 + width / 2))


def _line_guesses(u: Floats, y: Floats, pinned: Pinned) -> Iterator[Sequence[float]]:
    # A line that is driven past a pi pulse has a dip in the middle, so its centre is found by its symmetry.
    cells = min(int(4 / typical_step(u)), 8192) + 1
    even = np.interp(np.linspace(0, 1, cells), u, y - np.median(y[(u < 0.1) | (u > 0.9)]))
    mirrors = {_mirror(even), _mirror(np.gradient(even), sign=-1)}
    if 2 in pinned:
        width = 1 / pinned[2]
        centers = {*mirrors, *_centers(u, y, 4 * width), *_centers(u, y, width)}
        centers |= set(np.linspace(0, 1, int(min(3 / width, 60)) + 2))
        for center, turns in product(centers, np.arange(0.125, _MOST_TURNS + 0.1, 0.125)):
            yield center, (turns * width) ** 2, 1 / width
        return
    for width in _widths(u, 1.15):
        centers = {*mirrors, *_centers(u, y, 4 * width)[2:], *_centers(u, y, width)[:2]}
        for center, turns in product(centers, np.arange(0.25, 2.1, 0.25)):
            yield center, (turns * width) ** 2, 1 / width
    # Fringes drift apart sooner the more turns there are, so a strong pulse needs finer steps in its duration.
    for turns in np.arange(2.25, _MOST_TURNS + 0.1, 0.25):
        finest = 1.5 * max(typical_step(u), 1e-3)
        for center, width in product(mirrors, np.exp(np.arange(math.log(finest), math.log(1 / turns), 0.3 / turns))):
            yield center, (turns * width) ** 2, 1 / width


def _lines_beside(u: Floats, y: Floats, pinned: Pinned, *found: float) -> Iterator[Sequence[float]]:
    # Far from its centre a line is a row of fringes, one in each `1 / duration`.
    durations = [*_frequencies(u, y)[:2], *max(abs(found[2]), 0.1) * np.array([0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2])]
    fringes = np.concatenate([np.arange(0, 3, 0.15), np.arange(6, 7, 0.2)])
    for duration, distance, turns in product(
        [pinned[2]] if 2 in pinned else durations, fringes, (0.25, 0.6, 1, 1.5, 2, 2.5)
    ):
        for center in (-distance / duration, 1 + distance / duration):
            yield center, (turns / duration) ** 2, duration


def _doubt_of_center(span: Span, plausible: Sequence[Mapping[str, float]], width: float) -> str | None:
    places = [(each["center"] - span.first) / span.length for each in plausible]
    if not 0 <= places[0] <= 1:
        return "its center lies outside the sweep"
    if min(places) < 0 or max(places) > 1:
        return "the data fit a center outside the sweep about as well"
    if max(abs(place - places[0]) for place in places) * span.length > width:
        return "the data do not determine its center"
    return None


def _line_neighbours(center: float, rate_squared: float, duration: float) -> Iterator[Sequence[float]]:
    """A turn more or less, with the fringes on the flanks kept in their places."""
    turns = max(math.sqrt(abs(rate_squared)) * abs(duration), 0.25)
    for other in (turns - 1.25, turns - 1, turns - 0.75, turns + 0.75, turns + 1, turns + 1.25):
        if other > 0:
            longer = duration * (other / turns) ** (1 / 3)
            yield center, (other / longer) ** 2, longer


def _mirror(values: Floats, sign: int = 1) -> float:
    """The place, from 0 to 1, about which even points are most nearly symmetric, or with -1 antisymmetric."""
    return float(np.argmax(sign * np.convolve(values, values))) / (2 * (len(values) - 1))


def _line(detuning: Floats, rate_squared: Any, duration: Any) -> Any:
    """Rabi's formula over the rate squared. It goes on smoothly through a rate of 0, which weak pulses are near."""
    squared = detuning**2 + rate_squared
    rate = np.maximum(np.sqrt(np.abs(squared)), 1e-100)
    angle = np.pi * duration * rate
    return np.square(np.sinh(angle, out=np.sin(angle), where=squared < 0) / rate)


def _waves(u: Floats, frequency: Any, rate: Any = 0.0) -> Sequence[Floats]:
    envelope = np.exp(-rate * u)
    return envelope * np.cos(_TURN * frequency * u), envelope * np.sin(_TURN * frequency * u)


def _cosine_parameters(span: Span, frequency: float, cosine: float, sine: float) -> dict[str, Any]:
    phase = np.arctan2(-sine * np.sign(frequency), cosine) / _TURN
    frequency = np.abs(frequency) / span.length
    return {
        "period": 1 / frequency,
        "frequency": frequency,
        "phase": phase - frequency * span.first,
        "amplitude": np.hypot(cosine, sine),
    }


def _decay_parameters(span: Span, rate: float, amplitude: float) -> dict[str, Any]:
    return {"decay": span.length / rate, "amplitude": amplitude * np.exp(rate * span.first / span.length)}


def _damped_parameters(span: Span, frequency: float, rate: float, cosine: float, sine: float) -> dict[str, Any]:
    steady = _cosine_parameters(span, frequency, cosine, sine)
    return steady | _decay_parameters(span, rate, steady["amplitude"])


def _center_pin(span: Span, center: float) -> Pinned:
    return {0: (center - span.first) / span.length}


_COSINE = Model(
    _waves,
    _cosine_guesses,
    _cosine_parameters,
    "frequency",
    {
        "frequency": lambda span, frequency: {0: frequency * span.length},
        "period": lambda span, period: {0: span.length / period},
    },
    neighbours=_wave_neighbours,
    is_alias=_is_past_nyquist,
)

MODELS: Mapping[str, Model] = {
    "cosine": _COSINE,
    "damped_cosine": replace(
        _COSINE,
        guesses=_damped_guesses,
        parameters=_damped_parameters,
        pins={**_COSINE.pins, "decay": lambda span, decay: {1: span.length / decay}},
        optional={"decay": ()},
    ),
    "exponential": Model(
        lambda u, rate: (np.exp(-rate * u),),
        lambda u, y, pinned: ((rate,) for rate in (-3, -1, *np.geomspace(0.1, 2 / max(np.unique(u)[1], 1e-12), 40))),
        _decay_parameters,
        "decay",
        {"decay": lambda span, decay: {0: span.length / decay}},
    ),
    "lorentzian": Model(
        lambda u, center, width: (1 / (1 + np.square(2 * (u - center) / width)),),
        _lorentzian_guesses,
        lambda span, center, width, amplitude: {
            "center": span.first + center * span.length,
            "width": np.abs(width) * span.length,
            "amplitude": amplitude,
        },
        "width",
        {"center": _center_pin, "width": lambda span, width: {1: width / span.length}},
        beside=_lorentzians_beside,
        objection=lambda span, plausible: _doubt_of_center(span, plausible, plausible[0]["width"]),
    ),
    "rabi_line": Model(
        lambda u, center, rate_squared, duration: (_line(u - center, rate_squared, duration),),
        _line_guesses,
        lambda span, center, rate_squared, duration, factor: {
            "center": span.first + center * span.length,
            "rabi_rate": np.sqrt(rate_squared) * span.length,
            "duration": np.abs(duration) / span.length,
            "amplitude": factor / rate_squared,
        },
        "duration",
        {
            "center": _center_pin,
            "rabi_rate": lambda span, rate: {1: (rate / span.length) ** 2},
            "duration": lambda span, duration: {2: duration * span.length},
        },
        {"rabi_rate": ("amplitude",)},
        lambda center, rate_squared, duration: np.rint(4 * np.sqrt(rate_squared) * duration),
        _line_neighbours,
        lambda step, center, rate_squared, duration: abs(duration) * step > 0.75,
        _lines_beside,
        lambda span, plausible: _doubt_of_center(span, plausible, 1 / plausible[0]["duration"]),
        pulse_length="duration",
    ),
}
