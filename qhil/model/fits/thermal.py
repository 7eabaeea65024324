"""The Rabi oscillation of an ion in a thermal state.

Its coordinates are the turns in the sweep, n-bar, and the rate of a damping that would otherwise be taken for heat.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from qhil.model.fits.features import strongest_frequencies, typical_step
from qhil.model.fits.protocol import Constant, Coordinates, FitModel, ModelParameter, Pin, Pinned, Plausible, Sweep
from qhil.model.quantities.units import TIME
from qhil.support.arrays import Floats

MOST_NBAR = 60
_LEAST_NBAR = -0.3
"""The curve goes smoothly through 0, so that noise can move a cold ion's n-bar both ways."""

_NBARS = (0.03, 0.3, 1, 3, 8, 20)
_DAMPINGS = (0.0, 1.5)
_LEVELS_FOR_EACH_QUANTUM = 12


class ThermalFlop(FitModel):
    parameters: Mapping[str, ModelParameter] = {
        "nbar": ModelParameter("1", Pin(1, lambda x, nbar: nbar)),
        "rabi_rate": ModelParameter("1/x", Pin(0, lambda x, rate: rate * x.length), is_positive=True),
        "decay": ModelParameter("x", Pin(2, lambda x, decay: x.length / decay), is_positive=True),
        "lamb_dicke": ModelParameter("1"),
        "amplitude": ModelParameter("y"),
    }
    constants: ClassVar = {"lamb_dicke": Constant(None, "above 0 and below 1", lambda value: 0 < value < 1)}
    essential = ("rabi_rate",)
    optional: ClassVar = {"decay": ()}
    x_dimension = TIME

    def __init__(self, quanta: int) -> None:
        """The pulse adds so many `quanta` to the motion."""
        self._quanta = quanta

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        turns, nbars, dampings = np.broadcast_arrays(*coordinates)
        time = u + self.sweep.first / self.sweep.length
        curves = [self._flop(time, *each) for each in zip(turns.flat, nbars.flat, dampings.flat, strict=True)]
        return (np.reshape(curves, (*turns.shape[:-1], len(u))),)

    def _flop(self, time: Floats, turns: float, nbar: float, damping: float) -> Any:
        nbar = min(max(nbar, _LEAST_NBAR), 2 * MOST_NBAR) if math.isfinite(nbar) else 0
        # The count of levels seldom changes, since a derivative must not see it do so.
        levels = 1 << math.ceil(math.log2(_LEVELS_FOR_EACH_QUANTUM * (abs(nbar) + 1.1)))
        populations = (nbar / (1 + nbar)) ** np.arange(levels) / (1 + nbar)
        rates = _rates(self.sweep.fixed["lamb_dicke"], self._quanta, levels)
        driven = np.where(rates != 0, populations, 0)
        fringes = driven @ np.cos(np.outer(2 * np.pi * turns * rates, time))
        return (driven.sum() - np.exp(-damping * time) * fringes) / 2

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        seen = (*strongest_frequencies(u, y)[:2], 0.4, 0.8, 1.3, 2)
        dampings = (pinned[2],) if 2 in pinned else _DAMPINGS
        for nbar in (pinned[1],) if 1 in pinned else _NBARS:
            typical = _rates(self.sweep.fixed["lamb_dicke"], self._quanta, 256)[min(max(round(nbar), 1), 255)]
            for turns in {each / scale for each in seen for scale in (1, abs(typical))}:
                yield from ((min(turns, 0.5 / typical_step(u) - 0.1), nbar, damping) for damping in dampings)

    def kind_of_start(self, coordinates: Coordinates) -> Any:
        return coordinates[1]

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        turns, nbar, damping = coordinates
        nbar, decay = np.maximum(nbar, _LEAST_NBAR), np.divide(x.length, damping)
        return {"nbar": nbar, "rabi_rate": np.abs(turns) / x.length, "decay": decay, "amplitude": factors[0]}

    def is_alias(self, step: float, coordinates: Coordinates) -> bool:
        return bool(abs(coordinates[0]) * step > 0.5)

    def objection(self, x: Sweep, plausible: Plausible) -> str | None:
        if plausible[0]["nbar"] > _LEAST_NBAR and all(each["nbar"] <= MOST_NBAR for each in plausible):
            return None
        remedy = "" if "decay" in x.fixed else "; to tell heat from other damping, take more shots or fix `decay`"
        return f"the data do not bound its nbar between 0 and {MOST_NBAR}{remedy}"


@lru_cache(64)
def _rates(lamb_dicke: float, quanta: int, levels: int) -> Floats:
    """Give each level's Rabi rate, over that of the lowest level that the pulse drives."""
    from scipy.special import eval_genlaguerre

    lower = np.arange(levels)
    rates = eval_genlaguerre(lower, abs(quanta), lamb_dicke**2) / np.sqrt(lower + 1) ** abs(quanta)
    return np.append(0.0, rates[:-1]) if quanta < 0 else np.asarray(rates)
