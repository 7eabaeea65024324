"""Values with their errors, carried through an expression to first order.

Each value keeps how it moves with every independent source of noise, so that correlations hold wherever they are known:
between a fit's parameters, between a result and its own mean, and between two values that are computed from a third.
Sources that come from the same readings are correlated in a way that is not known, so their errors add in full.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from qhil.model.quantities.expressions import Literal, Name, Node
from qhil.model.quantities.numeric import OPERATIONS, is_reduction

_TURN = 2 * np.pi


@dataclass(frozen=True, eq=False)
class NoiseSource:
    """This is noise of size 1 that is independent at each place of `shape`, and in each component at a place."""

    shape: tuple[int, ...]
    measurements: frozenset[str] = frozenset()
    """It comes from the readings of these steps."""


@dataclass(frozen=True, eq=False)
class _Pool:
    """A number drawn from many places, as a mean is, keeps its noise here, once for all that use it."""

    slopes: Mapping[NoiseSource, Any]


@dataclass(frozen=True)
class Estimate:
    value: Any
    missing: Any = np.False_
    """This holds where there are no data, as in an arm not taken. Any other NaN is undetermined."""
    slopes: Mapping[NoiseSource, Any] = field(default_factory=dict)
    """Each element moves this far with the noise at its own place. The last dimension is the noise's component."""
    pools: Mapping[_Pool, Any] = field(default_factory=dict)

    @property
    def undetermined(self) -> Any:
        return ~np.isfinite(self.value) & ~self.missing

    @property
    def stderr(self) -> Any:
        sources = dict.fromkeys(chain(self.slopes, *(pool.slopes for pool in self.pools)))
        with np.errstate(all="ignore"):
            variance = sum(np.square(sum(map(self._error_from, group))) for group in _related(sources))
            return np.where(np.isfinite(self.value), np.sqrt(variance), np.nan)

    def _error_from(self, source: NoiseSource) -> Any:
        own = self.slopes.get(source)
        pooled = [(pool.slopes[source], weight) for pool, weight in self.pools.items() if source in pool.slopes]
        variance = 0 if own is None else np.sum(own * own, axis=-1)
        for slopes, weight in pooled:
            if own is not None:
                variance = variance + 2 * weight * np.sum(own * slopes, axis=-1)
            variance = variance + sum(weight * each * np.sum(slopes * others) for others, each in pooled)
        return np.sqrt(np.maximum(variance, 0))


def _related(sources: Iterable[NoiseSource]) -> list[list[NoiseSource]]:
    """Group the sources so that no two groups share a measurement."""
    groups: list[list[NoiseSource]] = []
    for source in sources:
        joined = [group for group in groups if any(source.measurements & each.measurements for each in group)]
        groups = [*(group for group in groups if group not in joined), [*chain(*joined), source]]
    return groups


def _of_extreme(result: Any, *operands: Any) -> Sequence[Any]:
    chosen = np.argmax(np.broadcast_arrays(*(each == result for each in operands)), axis=0)
    return [chosen == place for place in range(len(operands))]


# These give the derivative by each operand, from the result and the operands. What only takes steps has none.
_DERIVATIVES: Mapping[str, Callable[..., Sequence[Any]]] = {
    "+": lambda result, a, b: (1, 1),
    "-": lambda result, a, b: (1, -1),
    "*": lambda result, a, b: (b, a),
    "/": lambda result, a, b: (1 / b, -result / b),
    "%": lambda result, a, b: (1, -np.floor(a / b)),
    "**": lambda result, a, b: (b * a ** (b - 1), result * np.log(a)),
    "neg": lambda result, a: (-1,),
    "abs": lambda result, a: (np.copysign(1, a),),
    "sqrt": lambda result, a: (0.5 / result,),
    "exp": lambda result, a: (result,),
    "log": lambda result, a: (1 / a,),
    "log10": lambda result, a: (1 / (a * np.log(10)),),
    "sin": lambda result, a: (_TURN * np.cos(_TURN * a),),
    "cos": lambda result, a: (-_TURN * np.sin(_TURN * a),),
    "atan2": lambda result, y, x: (x / (_TURN * (x * x + y * y)), -y / (_TURN * (x * x + y * y))),
    "min": _of_extreme,
    "max": _of_extreme,
    "or_zero": lambda result, a: (~np.isnan(a),),
}


def estimate(node: Node, known: Mapping[str, Estimate]) -> Estimate:
    """The known values that the expression names must have equally many dimensions."""
    if isinstance(node, Literal):
        return Estimate(np.float64(node.number))
    if isinstance(node, Name):
        return known[node.name]
    operands = [estimate(operand, known) for operand in node.operands]
    with np.errstate(all="ignore"):
        return _reduced(node.operator, *operands) if is_reduction(node) else _applied(node.operator, operands)


def _applied(operator: str, operands: Sequence[Estimate]) -> Estimate:
    values = [each.value for each in operands]
    result = OPERATIONS[operator](*values)
    missing = np.False_ if operator == "or_zero" else reduce(np.logical_or, (each.missing for each in operands))
    slopes: dict[NoiseSource, Any] = {}
    pools: dict[_Pool, Any] = {}
    if operator in _DERIVATIVES and any(each.slopes or each.pools for each in operands):
        for operand, derivative in zip(operands, _DERIVATIVES[operator](result, *values), strict=True):
            for source, each in operand.slopes.items():
                slopes[source] = slopes.get(source, 0) + _times(np.expand_dims(derivative, -1), each)
            for pool, weight in operand.pools.items():
                pools[pool] = pools.get(pool, 0) + _times(derivative, weight)
    return Estimate(result, missing, slopes, pools)


def _times(weight: Any, slopes: Any) -> Any:
    """What has no weight adds no error, even where its own is not known."""
    return np.where(weight == 0, 0.0, weight * slopes)


def _reduced(operator: str, operand: Estimate) -> Estimate:
    values = np.asarray(operand.value)
    if operator == "mean":
        taken = ~np.broadcast_to(operand.missing, values.shape)
        weights, result = taken / np.sum(taken), np.sum(np.where(taken, values, 0.0)) / np.sum(taken)
    else:
        place = np.argmin(values) if operator == "min" else np.argmax(values)
        weights, result = (np.arange(values.size) == place).reshape(values.shape), values.flat[place]
    slopes: dict[NoiseSource, Any] = {}
    for source, each in operand.slopes.items():
        shared = tuple(dim for dim, size in enumerate(source.shape) if size == 1)
        slopes[source] = _times(weights[..., np.newaxis], each).sum(axis=shared, keepdims=True)
    for pool, weight in operand.pools.items():
        for source, each in pool.slopes.items():
            slopes[source] = slopes.get(source, 0) + _times(np.sum(_times(weights, weight)), each)
    return Estimate(np.full((1,) * values.ndim, result), pools={_Pool(slopes): 1.0} if slopes else {})
