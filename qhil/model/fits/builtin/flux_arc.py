"""A tunable transmon's frequency against its bias.

Its coordinates are the sweet spot, the square of the periods in the sweep, and the bend at the top. A short arc shows
only the first and the last, and the curve goes smoothly through an endless period.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, ClassVar

import numpy as np

from qhil.model.fits.features import CENTER, doubt_of_center, likely_centers, strongest_frequencies
from qhil.model.fits.protocol import (
    Constant,
    Coordinates,
    FitModel,
    ModelParameter,
    Pin,
    Pinned,
    Plausible,
    Sweep,
    Term,
)
from qhil.support.arrays import Floats

_USUAL_ANHARMONICITIES = (-0.05, -0.03, -0.07)
"""These are shares of the frequency: the likeliest, and a standard deviation to each side."""


class FluxArc(FitModel):
    parameters: Mapping[str, ModelParameter] = {
        "sweet_spot": CENTER,
        "maximum": ModelParameter("y"),
        "curvature": ModelParameter("y/x^2", follows=True),
        "period": ModelParameter("x", Pin(1, lambda x, period: (x.length / period) ** 2), is_positive=True),
        "asymmetry": ModelParameter("1", Pin(2, lambda x, asymmetry: 1 - asymmetry**2), below=1),
        "anharmonicity": ModelParameter("y"),
    }
    constants: ClassVar = {"anharmonicity": Constant(0, "0 or below, as a transmon's is", lambda value: value <= 0)}
    terms = (Term("maximum"),)
    has_offset, level = False, "anharmonicity"
    optional: ClassVar = {"period": ("asymmetry",), "asymmetry": ()}

    def assumptions(self, y: Floats, fixed: Collection[str]) -> Sequence[Mapping[str, float]]:
        top = float(np.max(y, initial=0, where=np.isfinite(y)))
        return [{}] if "anharmonicity" in fixed else [{"anharmonicity": each * top} for each in _USUAL_ANHARMONICITIES]

    def _bend(self, coordinates: Coordinates) -> Any:
        """With the asymmetry known, the bend follows from the period."""
        return coordinates[2] * coordinates[1] if "asymmetry" in self.sweep.fixed else coordinates[2]

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        return (np.abs(1 - self._bend(coordinates) * _drop(u - coordinates[0], coordinates[1])) ** 0.25,)

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        centred = y - y.mean()
        tops = {float(u[np.argmax(y)]), *(likely_centers(u, centred, width)[0] for width in (0.1, 0.3))}
        periods = np.array([0.05, 0.3, 0.5, 0.7, 0.85, 1, 1.2, 1.5, *strongest_frequencies(u, centred)[:2]])
        for top, squared in product(tops, [pinned[1]] if 1 in pinned else periods**2):
            # The fourth power of the frequency is linear in the bend.
            design = np.stack([np.ones_like(u), -_drop(u - top, squared)], axis=1)
            level, fall = np.linalg.lstsq(design, (y / y.max()) ** 4)[0]
            yield top, fall / level / pinned[2] if 2 in pinned and 1 not in pinned else squared, fall / level
            yield top, squared, fall / level

    def ordered(self, coordinates: Floats) -> Floats:
        """Of the sweet spots, give the one nearest the middle of the sweep. A negative bend stands for the bottom."""
        top, squared, bend = coordinates
        if not squared > 0 or "sweet_spot" in self.sweep.fixed:
            return coordinates
        period = squared**-0.5
        if bend < 0 and "asymmetry" not in self.sweep.fixed:
            top, bend = top + period / 2, bend / (bend / squared - 1)
        return np.array([top - period * np.rint((top - 0.5) / period), squared, bend])

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        bend = self._bend(coordinates)
        return {
            "sweet_spot": x.first + coordinates[0] * x.length,
            "maximum": factors[0] + x.fixed["anharmonicity"],
            "curvature": -factors[0] * bend * (np.pi / 2 / x.length) ** 2,
            "period": x.length / np.sqrt(coordinates[1]),
            "asymmetry": np.sqrt(np.maximum(1 - bend / coordinates[1], 0)),
        }

    def is_alias(self, step: float, coordinates: Coordinates) -> bool:
        return bool(coordinates[1] * step**2 > 0.25)

    def objection(self, x: Sweep, plausible: Plausible) -> str | None:
        if not plausible[0]["maximum"] > 0 or any(each["curvature"] >= 0 for each in plausible):
            return "the data do not show the top of an arc; `y` must be the qubit's whole frequency"
        return None if "sweet_spot" in x.fixed else doubt_of_center(x, plausible, x.length / 4, "sweet_spot")


def _drop(distance: Floats, periods_squared: Any) -> Any:
    """This is `sin(pi periods distance)^2 / periods^2`."""
    return np.square(np.pi * distance * np.sinc(np.emath.sqrt(periods_squared) * distance).real)


MODEL = FluxArc()
