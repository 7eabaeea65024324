"""A resonator in both quadratures, behind a cable: a circle on a background, all turning with the frequency.

Its coordinates are the centre, the width, the cable's turns in the sweep, and the sign of Q, which mixers differ in.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, ClassVar

import numpy as np

from qhil.model.fits.builtin.lorentzian import Lorentzian
from qhil.model.fits.features import CENTER, doubt_of_center, likely_centers, typical_step, widths
from qhil.model.fits.protocol import Coordinates, FitModel, ModelParameter, Pin, Pinned, Plausible, Sweep, Term
from qhil.model.quantities.units import FREQUENCY
from qhil.support.arrays import Floats

_DELAY = 2
_TURN = 2 * np.pi
_STARTS_FOR_EACH_WIDTH = 2
_MOST_TURNS_PER_STEP = 0.25


class Resonator(FitModel):
    parameters: Mapping[str, ModelParameter] = {
        "center": CENTER,
        "width": Lorentzian.parameters["width"],
        "delay": ModelParameter("1/x", Pin(_DELAY, lambda x, delay: delay * x.length)),
        "amplitude": ModelParameter("y"),
        "phase": ModelParameter("angle"),
        "offset": ModelParameter("y"),
        "offset_phase": ModelParameter("angle"),
    }
    terms = Term("amplitude", "phase"), Term("offset", "offset_phase")
    has_offset, level, height = False, None, "amplitude"
    second = "y2", "the Q quadrature, where `y` is I"
    row_names = "I", "Q"
    essential = ("width",)
    optional: ClassVar = {"offset": ("offset_phase",)}
    discrete = (3,)
    x_dimension = FREQUENCY

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        center, width, turns, sign = coordinates
        detuning = sign * (u - center)
        cable = np.exp(-1j * _TURN * turns * detuning)
        circle = cable / (1 + 2j * detuning / np.abs(width))
        return [np.concatenate([each.real, each.imag], axis=-1) for each in (circle, 1j * circle, cable, 1j * cable)]

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        signal = y[: len(u)] + 1j * y[len(u) :]
        for sign in (1, -1):
            seen = signal if sign > 0 else signal.conj()
            delays = np.array([pinned[_DELAY]]) if _DELAY in pinned else _likely_turns(u, seen)
            straight = seen * np.exp(1j * _TURN * np.outer(delays, u))
            straight -= (levels := straight.mean(axis=1, keepdims=True))
            flattest = straight[np.argmax(np.abs(levels))]
            for width in widths(u, 2):
                parts = np.abs(seen) - np.abs(seen).mean(), flattest.real, flattest.imag
                centers = np.unique([likely_centers(u, part, width) for part in parts])
                # One product of matrices tries each delay with each centre.
                circles = 1 / (1 + 2j * (u - centers[:, np.newaxis]) / width)
                circles -= circles.mean(axis=1, keepdims=True)
                explained = np.abs(straight @ circles.conj().T) ** 2 / np.sum(np.abs(circles) ** 2, axis=1)
                explained += len(u) * np.abs(levels) ** 2
                pairs = list(product(delays, centers))
                for best in np.argsort(-explained, axis=None)[:_STARTS_FOR_EACH_WIDTH]:
                    yield pairs[best][1], width, pairs[best][0], sign

    def kind_of_start(self, coordinates: Coordinates) -> Any:
        return 2 * np.floor(np.log(coordinates[1]) / np.log(4)) + (coordinates[3] < 0)

    def starts_beside(self, u: Floats, y: Floats, pinned: Pinned, found: Coordinates) -> Iterable[Coordinates]:
        return ((center, width, *found[2:]) for width in widths(u, 4) for center in (-width / 2, 1 + width / 2))

    def neighbours(self, found: Coordinates) -> Iterable[Coordinates]:
        """A faint circle looks much the same with the other sign of Q."""
        center, width, turns, sign = found
        return [(center, width, -turns, -sign)]

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        return {
            "center": x.first + coordinates[0] * x.length,
            "width": np.abs(coordinates[1]) * x.length,
            "delay": coordinates[_DELAY] / x.length,
            "amplitude": np.hypot(factors[0], factors[1]),
            "phase": np.arctan2(factors[1], factors[0]) / _TURN,
            "offset": np.hypot(factors[2], factors[3]),
            "offset_phase": np.arctan2(factors[3], factors[2]) / _TURN,
        }

    def is_alias(self, step: float, coordinates: Coordinates) -> bool:
        return "delay" not in self.sweep.fixed and bool(abs(coordinates[_DELAY]) * step > 0.5)

    def widening(self, best: Mapping[str, float], errors: Mapping[str, float]) -> dict[str, float]:
        """A cable that turns this far between two points may as well turn the other way round."""
        if "delay" in self.sweep.fixed or abs(best["delay"]) * self.sweep.step <= _MOST_TURNS_PER_STEP:
            return {}
        return {name: np.nan for name in ("delay", "phase", "offset_phase") if name not in self.sweep.fixed}

    def objection(self, x: Sweep, plausible: Plausible) -> str | None:
        return doubt_of_center(x, plausible, plausible[0]["width"])


def _likely_turns(u: Floats, signal: Any) -> Floats:
    """The spectrum's peak is the cable's delay for a dip. A peak's own phase moves it by up to a few turns."""
    cell = max(typical_step(u), 1e-4) / 4
    places, size = np.rint(u / cell).astype(np.int64), 1 << int(np.ceil(np.log2(16 / cell)))
    spectrum = np.abs(np.fft.fft(np.bincount(places, signal.real) + 1j * np.bincount(places, signal.imag), size))
    turns = -np.fft.fftfreq(size, cell)
    peak = turns[np.argmax(np.where(np.abs(turns) * cell <= 1 / 8, spectrum, 0))]
    return np.asarray(peak + np.concatenate([np.arange(-12, 13) / 24, -np.arange(0.6, 3, 0.15)]))


MODEL = Resonator()
