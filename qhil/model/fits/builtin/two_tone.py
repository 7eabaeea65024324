"""Two cosines that share a decay. Its coordinates are the slower one's turns, the faster one's, and the rate."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from qhil.model.fits.builtin.damped_cosine import MODEL as TONE
from qhil.model.fits.features import strongest_frequencies
from qhil.model.fits.protocol import Coordinates, FitModel, ModelParameter, Pin, Pinned, Plausible, Sweep, Term
from qhil.support.arrays import Floats

_OF_EACH = ("frequency", "phase", "amplitude")


class TwoTone(FitModel):
    parameters: Mapping[str, ModelParameter] = {
        "frequency": ModelParameter("1/x", follows=True),
        "splitting": ModelParameter("1/x", follows=True),
        "frequency_1": ModelParameter("1/x", Pin(0, lambda x, frequency: frequency * x.length), is_positive=True),
        "frequency_2": ModelParameter("1/x", Pin(1, lambda x, frequency: frequency * x.length), is_positive=True),
        "decay": ModelParameter("x", Pin(2, lambda x, decay: x.length / decay), is_positive=True),
        "phase_1": ModelParameter("angle"),
        "phase_2": ModelParameter("angle"),
        "amplitude_1": ModelParameter("y"),
        "amplitude_2": ModelParameter("y"),
    }
    terms = Term("amplitude_1", "phase_1"), Term("amplitude_2", "phase_2")
    essential = "frequency_1", "splitting"
    significant = "amplitude_1", "amplitude_2"
    optional: ClassVar = {"decay": ()}

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        return [column for turns in coordinates[:2] for column in TONE.columns(u, (turns, coordinates[2]))]

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        return ((*pair, rate) for pair in combinations(sorted(strongest_frequencies(u, y)), 2) for rate in (0.5, 3))

    def simpler(self) -> FitModel:
        return TONE

    def starts_after(self, u: Floats, left: Floats, simpler: Floats) -> Iterable[Coordinates]:
        """One tone passes a slow beat off as a faster decay."""
        turns, rate = abs(simpler[0]), simpler[1]
        pairs = [sorted((turns, other)) for other in strongest_frequencies(u, left * np.exp(-max(rate, 0) * u / 2))]
        pairs += [[turns - apart, turns + apart] for apart in (0.2, 0.4, 0.7, 1, 1.5)]
        return ((*pair, rate * share) for pair in pairs for share in (0.3, 1))

    def ordered(self, coordinates: Floats) -> Floats:
        return np.append(np.sort(np.abs(coordinates[:2])), coordinates[2])

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        slow, fast = (TONE.values(x, (coordinates[n], coordinates[2]), factors[2 * n : 2 * n + 2]) for n in (0, 1))
        return {f"{name}_{n}": tone[name] for n, tone in ((1, slow), (2, fast)) for name in _OF_EACH} | {
            "frequency": (slow["frequency"] + fast["frequency"]) / 2,
            "splitting": fast["frequency"] - slow["frequency"],
            "decay": slow["decay"],
        }

    def is_alias(self, step: float, coordinates: Coordinates) -> bool:
        return bool(np.abs(coordinates[:2]).max() * step > 0.5)

    def why_unbounded(self, name: str, plausible: Plausible) -> str:
        return "the data do not show two tones; `damped_cosine` fits one"


MODEL = TwoTone()
