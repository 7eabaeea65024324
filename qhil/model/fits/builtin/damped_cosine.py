"""The model `cosine`, with the cosine times `exp(-x / decay)`. Its coordinates are the turns and the rate."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from qhil.model.fits.builtin.cosine import Cosine
from qhil.model.fits.builtin.exponential import Exponential
from qhil.model.fits.protocol import Coordinates, ModelParameter, Pin, Pinned, Sweep
from qhil.support.arrays import Floats

_RATES = (0.0, 1.0, 3.0, 10.0, 30.0)


class DampedCosine(Cosine):
    parameters: Mapping[str, ModelParameter] = {
        **{name: Cosine.parameters[name] for name in ("period", "frequency", "phase")},
        "decay": ModelParameter("x", Pin(1, lambda x, decay: x.length / decay), is_positive=True),
        "amplitude": ModelParameter("y"),
    }
    optional: ClassVar = {"decay": ()}

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        envelope = np.exp(-coordinates[1] * u)
        return [envelope * wave for wave in super().columns(u, coordinates)]

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        for rate in _RATES:
            for (turns,) in super().starts(u, y * np.exp(-rate * u), pinned):
                yield turns, rate

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        steady = super().values(x, coordinates, factors)
        return steady | Exponential().values(x, coordinates[1:], [steady["amplitude"]])


MODEL = DampedCosine()
