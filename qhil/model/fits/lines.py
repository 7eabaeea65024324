"""Several lines of one shape on one offset. The coordinates are each line's centre and width, by rising centre."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from qhil.model.fits.features import doubt_of_center
from qhil.model.fits.protocol import Coordinates, FitModel, Pinned, Plausible, Sweep, Term
from qhil.support.arrays import Floats

MOST_LINES = 6


class Lines(FitModel):
    def __init__(self, line: FitModel, count: int) -> None:
        self._line, self._numbers = line, range(1, count + 1)
        self.parameters = {
            f"{name}_{n}": each._replace(pin=each.pin and each.pin._replace(place=each.pin.place + 2 * (n - 1)))
            for n in self._numbers
            for name, each in line.parameters.items()
        }
        self.terms = [Term(f"amplitude_{n}") for n in self._numbers]
        self.essential = [f"width_{n}" for n in self._numbers]
        self.significant = [term.amplitude for term in self.terms]

    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        return [self._line.columns(u, coordinates[2 * n - 2 : 2 * n])[0] for n in self._numbers]

    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        yield [each for n in self._numbers for each in (n / (len(self._numbers) + 1), 0.3 / len(self._numbers))]

    def simpler(self) -> FitModel:
        return Lines(self._line, len(self._numbers) - 1) if len(self._numbers) > 2 else self._line

    def starts_after(self, u: Floats, left: Floats, simpler: Floats) -> Iterable[Coordinates]:
        """The further line is one that the residuals show, or half of one that was taken for a single line."""
        for line in self._line.starts(u, left, {}):
            yield self.ordered(np.append(simpler, line))
        for place in range(len(simpler) // 2):
            for apart in (0.15, 0.3):
                yield self._split(simpler.reshape(-1, 2), place, apart)

    def neighbours(self, found: Coordinates) -> Iterable[Coordinates]:
        """One line may have gone to mend the shape of another that is really two."""
        lines = np.reshape(found, (-1, 2))
        for dropped, place in permutations(range(len(lines)), 2):
            if abs(dropped - place) == 1:
                yield self._split(np.delete(lines, dropped, axis=0), place - (dropped < place), 0.25)

    def _split(self, lines: Floats, place: int, apart: float) -> Floats:
        center, width = lines[place]
        halves = [center - apart * width, 0.6 * width, center + apart * width, 0.6 * width]
        return self.ordered(np.append(np.delete(lines, place, axis=0), halves))

    def ordered(self, coordinates: Floats) -> Floats:
        lines = coordinates.reshape(-1, 2)
        return lines[np.argsort(lines[:, 0], kind="stable")].ravel()

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        return {
            f"{name}_{n}": value
            for n in self._numbers
            for name, value in self._line.values(x, coordinates[2 * n - 2 : 2 * n], factors[n - 1 : n]).items()
        }

    def objection(self, x: Sweep, plausible: Plausible) -> str | None:
        best = plausible[0]
        if any(best[f"center_{one}"] >= best[f"center_{other}"] for one, other in pairwise(self._numbers)):
            return "its lines are numbered by rising center, and the values under `fixed` do not suit that order"
        doubts = (doubt_of_center(x, plausible, best[f"width_{n}"], f"center_{n}") for n in self._numbers)
        return next(filter(None, doubts), None)
