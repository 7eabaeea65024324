"""Finds the minima of a least-squares problem. Only the shape numbers are searched, as the factors follow from them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from qhil.results.analysis.fit_models import Model, Pinned
from qhil.results.analysis.tally import Floats

LEAST_NOISE = 1e-9
"""No noise is taken to be less than this share of the data's spread, or rounding errors would be resolved."""

_STARTS = 6
_SIMPLE_STARTS = 4
_STARTS_BESIDE = 8
_VALUES_AT_ONCE = 1 << 18
_EPSILON = float(np.finfo(np.float64).eps)


class Minimum(NamedTuple):
    shape: Floats
    squares: float


@dataclass(frozen=True)
class Problem:
    """A model and its data, with `u` rising from 0 to 1 and `v` scaled to a spread of 1."""

    model: Model
    u: Floats
    v: Floats
    pinned: Pinned
    has_offset: bool

    def design(self, shapes: Floats, u: Floats) -> Floats:
        columns = self.model.columns(u, *shapes.T[..., np.newaxis])
        return np.stack([*columns, *[np.ones_like(columns[0])] * self.has_offset], axis=-1)

    def solve(self, shapes: Floats) -> tuple[Floats, Floats]:
        """The best factors for a shape, the offset last, and the residuals that they leave; or for each of several."""
        designs = self.design(shapes, self.u)
        sizes = np.abs(designs).max(axis=-2, keepdims=True)
        is_usable = (np.isfinite(sizes) & (sizes > 0)).all(axis=-1, keepdims=True)
        sizes = np.where(is_usable, sizes, 1)
        designs = np.where(is_usable, designs / sizes, 0)
        left, singular, right = np.linalg.svd(designs, full_matrices=False)
        is_resolved = singular > _EPSILON * len(self.u) * singular[..., :1]
        factors = np.where(is_resolved, self.v @ left / singular, 0)[..., np.newaxis, :] @ right
        return (factors / sizes)[..., 0, :], self.v - (factors @ designs.mT)[..., 0, :]

    def free(self, shape: Floats) -> list[int]:
        return [place for place in range(len(shape)) if place not in self.pinned]

    def holding(self, place: int, number: float) -> Problem:
        return replace(self, pinned={**self.pinned, place: number})

    def descend(self, guess: Any, tolerance: float = 1e-8) -> Minimum:
        from scipy.optimize import leastsq

        shape = np.array([self.pinned.get(place, number) for place, number in enumerate(guess)], np.float64)
        if not (free := self.free(shape)):
            return Minimum(shape, float(np.sum(np.square(self.solve(shape)[1]))))

        @lru_cache(1)
        def residuals_and_slopes(*numbers: float) -> tuple[Floats, Floats]:
            # They are found together, as solving several shapes costs little more than one.
            shape[free] = numbers
            steps = np.copysign(math.sqrt(_EPSILON) * np.maximum(np.abs(shape), 1), shape)
            residuals = self.solve(np.vstack([shape, shape + np.diag(steps)[free]]))[1]
            return residuals[0], (residuals[1:] - residuals[0]).T / steps[free]

        shape[free], _, details, *_ = leastsq(
            lambda numbers: residuals_and_slopes(*numbers)[0].copy(),  # MINPACK writes to what it is given.
            shape[free],
            Dfun=lambda numbers: residuals_and_slopes(*numbers)[1].copy(),
            full_output=True,
            ftol=tolerance,
            xtol=1e-8,
            gtol=1e-8,
            maxfev=100,
        )
        return Minimum(shape, details["fvec"] @ details["fvec"])

    def minima(self) -> tuple[Floats, list[Floats]]:
        """The best shape, and the other minima that were found."""
        model, centred = self.model, self.v - self.v.mean()
        ranked, explained = self._ranked(model.guesses(self.u, centred, self.pinned))
        starts = ranked[:_STARTS]
        if model.family is not None:
            # The first families are the simplest curves, which the many others must not crowd out.
            heads = np.unique(model.family(*ranked.T), return_index=True)[1]
            starts = ranked[np.union1d(np.sort(heads)[:_STARTS], heads[:_SIMPLE_STARTS])]
        found = [self.descend(guess) for guess in starts]
        if model.beside is not None:
            shape = min(found, key=lambda each: each.squares).shape
            beside, explained_beside = self._ranked(model.beside(self.u, centred, self.pinned, *shape))
            found += map(self.descend, beside[explained_beside > explained[0] / 2][:_STARTS_BESIDE])
        before = math.inf
        while model.neighbours and (lowest := min(found, key=lambda each: each.squares)).squares < 0.99 * before:
            before = lowest.squares
            found += map(self.descend, model.neighbours(*lowest.shape))
        # An alias fits even points no better than the frequency that it stands for, and must not win by rounding.
        step = np.diff(np.unique(self.u)).min()
        resolved = [each for each in found if not model.is_alias(step, *each.shape)] or found
        least = min(each.squares for each in resolved) * (1 + 1e-6) + LEAST_NOISE**2
        best = min((each for each in resolved if each.squares <= least), key=lambda each: abs(each.shape[0]))
        better = [each for each in found if each.squares < 0.9 * best.squares]
        return best.shape, [each.shape for each in (*resolved, *better) if not np.allclose(each.shape, best.shape)]

    def _ranked(self, guesses: Iterable[Sequence[float]]) -> tuple[Floats, Floats]:
        """The guesses, best first, and the sum of squares that each accounts for."""
        shapes = np.array(list(guesses), np.float64)
        shapes[:, list(self.pinned)] = list(self.pinned.values())
        parts = np.array_split(shapes, min(len(shapes), 1 + len(shapes) * len(self.u) // _VALUES_AT_ONCE))
        explained = np.concatenate([self._explained(part) for part in parts])
        order = np.argsort(-explained)
        return shapes[order], explained[order]

    def _explained(self, shapes: Floats) -> Any:
        columns = np.stack(self.model.columns(self.u, *shapes.T[..., np.newaxis]), axis=1)
        columns = np.nan_to_num(columns, copy=False, posinf=0, neginf=0)
        if self.has_offset:
            columns -= columns.mean(axis=-1, keepdims=True)
        overlaps = columns @ self.v
        inverses = np.linalg.pinv(columns @ columns.swapaxes(1, 2), rtol=1e-10, hermitian=True)
        return np.einsum("si,sij,sj->s", overlaps, inverses, overlaps)
