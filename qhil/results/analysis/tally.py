"""Means and their standard errors, gathered batch by batch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.data import Averages, BatchData, Shots
from qhil.artefacts.plan import Batch
from qhil.model.quantities.values import Box, box_shape
from qhil.model.scan import Scan
from qhil.results.analysis.estimates import Estimate, estimate
from qhil.results.store.layout import Measured, axis_values
from qhil.support.arrays import Floats
from qhil.support.errors import InstrumentError


class Tally(NamedTuple):
    """It counts the shots that gave a value. `scatter` is the sum of squares about their mean, or NaN where unknown.

    A shot in which a derived value is undefined makes the `total` infinite, and so the point undetermined for good.
    """

    shots: NDArray[np.int64]
    total: Floats
    scatter: Floats

    @staticmethod
    def of_shots(values: Floats) -> Tally:
        """The first dimension is the shot."""
        taken = ~np.isnan(values)
        count, total = taken.sum(axis=0), np.where(taken, values, 0.0).sum(axis=0)
        with np.errstate(all="ignore"):
            return Tally(count, total, np.square(np.where(taken, values - total / count, 0.0)).sum(axis=0))

    @staticmethod
    def of_averages(mean: Floats, count: NDArray[np.int64], is_state: bool) -> Tally:
        total = np.where(count > 0, mean * count, 0.0)
        scatter = total * (1 - mean) if is_state else np.nan
        return Tally(count, total, np.where(count > 0, scatter, 0.0))

    def plus(self, other: Tally) -> Tally:
        shots = self.shots + other.shots
        with np.errstate(all="ignore"):
            between = np.square(other.mean - self.mean) * self.shots * other.shots / shots
            scatter = np.where(other.shots == 0, self.scatter, self.scatter + other.scatter + between)
            total = np.where(other.shots == 0, self.total, self.total + other.total)
        is_first = self.shots == 0
        return Tally(shots, np.where(is_first, other.total, total), np.where(is_first, other.scatter, scatter))

    @property
    def undetermined(self) -> NDArray[np.bool_]:
        return (self.shots > 0) & ~np.isfinite(self.total)

    @property
    def mean(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.where((self.shots > 0) & np.isfinite(self.total), self.total / self.shots, np.nan)

    @property
    def stderr(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.shots > 1, np.sqrt(self.scatter / self.shots / (self.shots - 1)), np.nan)


def axis_arrays(scan: Scan, box: Box, names: frozenset[str]) -> dict[str, Floats]:
    """Give the named axes over a box, each with one dimension for every axis."""
    return {
        axis.name: axis_values(axis, number, box[number]).reshape([-1 if n == number else 1 for n in range(len(box))])
        for number, shared in enumerate(scan.axes)
        for axis in (shared, *shared.of_targets)
        if axis.name in names
    }


def aligned(arrays: Mapping[str, Any], names: frozenset[str]) -> dict[str, Any]:
    """Give the named arrays, lined up by their leading dimensions where numpy would line up the trailing ones."""
    rank = max((np.ndim(arrays[name]) for name in names), default=0)
    return {name: np.expand_dims(arrays[name], tuple(range(np.ndim(arrays[name]), rank))) for name in names}


def tally_batch(
    scan: Scan, measured: Mapping[str, Measured], batch: Batch, data: BatchData
) -> tuple[dict[str, Tally], dict[str, Floats]]:
    """Give each result's tally over the batch's box, and any single shots, as (shot, *axes, *own dims)."""
    tallies, shots = {}, {}
    for name, spec in scan.results.items():
        given, shape = data.get(name), (*box_shape(batch.box), *spec.shape)
        if isinstance(given, Shots) and given.values.shape == (len(batch.shots), batch.points, *spec.shape):
            shots[name] = np.asarray(given.values, np.float64).reshape(len(batch.shots), *shape)
        elif (
            isinstance(given, Averages)
            and name not in scan.per_shot
            and given.mean.shape == (batch.points, *spec.shape)
        ):
            tallies[name] = Tally.of_averages(
                given.mean.reshape(shape), given.count.reshape(shape), spec.kind == "state"
            )
        else:
            raise InstrumentError(f"batch {batch.index + 1} did not give '{name}' for each of its points and shots")
    tallies |= {name: Tally.of_shots(values) for name, values in shots.items()}
    for name in scan.readings:
        given, shape = data[name], box_shape(batch.box)
        assert isinstance(given, Averages)
        tallies[name] = Tally.of_averages(given.mean.reshape(shape), given.count.reshape(shape), is_state=False)
        shots[name] = np.broadcast_to(given.mean.reshape(shape), (len(batch.shots), *shape))
    missing: dict[str, Any] = {}
    for name, derived in scan.analysis.derived.items():
        names = derived.formula.names
        axes = {axis: values[np.newaxis] for axis, values in axis_arrays(scan, batch.box, names).items()}
        given_shots = aligned(shots | axes, names)
        inputs = {
            each: Estimate(values, missing[each].reshape(values.shape) if each in missing else np.isnan(values))
            for each, values in given_shots.items()
        }
        found = estimate(derived.formula.node, inputs)
        shots[name] = np.where(np.isfinite(found.value), found.value, np.nan)
        missing[name] = np.broadcast_to(found.missing, shots[name].shape)
        tallies[name] = Tally.of_shots(np.where(found.undetermined, np.inf, shots[name]))
    return {name: tallies[name] for name in measured}, shots
