"""The variables of a result file, format version 1.

`docs/reference/results.md` describes them, and every release reads them.
"""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from qhil.model.quantities.units import NUMBER, TIME, Dimension
from qhil.model.scan import POINT_TIME, Axis, Scan
from qhil.support.errors import InputError, Location

FORMAT_VERSION = 1

SHOTS_DONE = "shots_done"
SHOTS_UNCONFIRMED = "shots_unconfirmed"
STATES = "qhil/batch_state"
RETRIES = "qhil/batch_retries"
STARTS = "qhil/batch_start"
ENDS = "qhil/batch_end"
UPKEEP_BEFORE = "qhil/batch_follows"
BITS = "qhil/bits"
DETAILS = "qhil/details"
DEVICE_HISTORY = "qhil/device_history"
JOURNAL = "qhil/journal"

MAX_AVERAGES = 100_000_000
"""A result has at most this many averaged values: its points times the results of a shot."""

_MOST_NAME_BYTES = 200  # netCDF allows 256, and the file adds suffixes
_MOST_DIMENSIONS = 31  # HDF5 allows 32, and kept shots add one

Dims = tuple[tuple[str, int], ...]


class BatchState(IntEnum):
    PENDING = 0
    UNCONFIRMED = 1
    DONE = 2


@dataclass(frozen=True)
class Variable:
    """`path` includes the group. A new variable of floats is all NaN, and one of integers all 0."""

    path: str
    dims: Dims
    dtype: str = "<f8"
    attributes: Mapping[str, str] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(size for _, size in self.dims)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Measured:
    """This is a result, or a derived one. `dims` are its own, which follow the axes."""

    name: str
    kind: str
    dims: Dims
    dimension: Dimension
    location: Location
    has_stderr: bool
    has_shots: bool

    @property
    def stderr(self) -> str:
        return f"{self.name}_stderr"

    @property
    def shots(self) -> str:
        return f"{self.name}_shots"

    @property
    def tally(self) -> tuple[str, ...]:
        """These variables hold its confirmed shots' count, total and, if it has a standard error, scatter."""
        parts = ("count", "total", "scatter") if self.has_stderr else ("count", "total")
        return tuple(f"qhil/{part}/{self.name}" for part in parts)


def measured_of(scan: Scan) -> dict[str, Measured]:
    measured = {}
    for name, spec in scan.results.items():
        is_trace = spec.kind.startswith("trace")
        # A Cluster that averages a quadrature tells nothing of its scatter. That of a state follows from its mean.
        has_stderr = name in scan.per_shot or not (is_trace or spec.kind in ("i", "q"))
        dimension = TIME if spec.kind == "times" else NUMBER
        has_shots = scan.keep_shots and not is_trace
        measured[name] = Measured(name, spec.kind, spec.dims, dimension, spec.location, has_stderr, has_shots)
    for name, spec in scan.readings.items():
        measured[name] = Measured(name, spec.kind, (), spec.dimension, spec.location, False, False)
    for name, derived in scan.analysis.derived.items():
        formula = derived.formula
        measured[name] = Measured(
            name, "derived", derived.dims, formula.dimension, formula.location, True, scan.keep_shots
        )
    return measured


def axis_values(axis: Axis, number: int, indices: range | None = None) -> NDArray[np.float64]:
    """Give the floats nearest to an axis's exact values, in base units. `number` is its place among the axes."""
    values, indices = axis.values, range(axis.size) if indices is None else indices
    if values.is_constant:
        return np.full(len(indices), float(values.constant))
    if values.table is not None:
        return np.array(values.table.ravel()[indices.start : indices.stop] + values.constant, np.float64)
    slope = values.slopes[number]
    unit = math.lcm(values.constant.denominator, slope.denominator)
    first, step = int(values.constant * unit), int(slope * unit)
    return np.fromiter(((first + step * index) / unit for index in indices), np.float64, len(indices))


def coordinates(scan: Scan) -> Iterator[tuple[Variable, NDArray[np.float64]]]:
    for number, shared in enumerate((scan.unshuffled or scan).axes):
        dims = ((shared.name, shared.size),)
        for axis in (shared, *shared.of_targets):
            variable = Variable(axis.name, dims, attributes={"units": axis.dimension.si_unit})
            yield variable, axis_values(axis, number) * axis.dimension.si_scale
        if order := scan.axes[number].order:
            yield (
                Variable(f"{shared.name}_order", dims, attributes={"units": "1"}),
                np.argsort(order).astype(np.float64),
            )
    for name, size in dict(spec.dims[-1] for spec in scan.results.values() if spec.kind.startswith("trace")).items():
        yield Variable(name, ((name, size),), attributes={"units": "s"}), np.arange(size) / 1e9


def data_variables(scan: Scan, played: Mapping[str, Mapping[str, str]], batches: int) -> Iterator[Variable]:
    """Give everything that a batch changes."""
    axes, shot = tuple((axis.name, axis.size) for axis in scan.axes), ("shot", scan.shots)
    for each in measured_of(scan).values():
        dims, units = (*axes, *each.dims), {"units": each.dimension.si_unit}
        origin = (
            {"formula": scan.analysis.derived[each.name].formula.text}
            if each.kind == "derived"
            else {"channel": scan.readings[each.name].step}
            if each.name in scan.readings
            else {"step": scan.results[each.name].step}
        )
        kind = "sample" if each.kind == "reading" else each.kind
        yield Variable(each.name, dims, attributes=units | ({} if each.kind == "record" else {"kind": kind, **origin}))
        if each.has_stderr:
            yield Variable(each.stderr, dims, attributes=units)
        if each.has_shots:
            yield Variable(each.shots, (*dims, shot), attributes=units)
        for path, dtype in zip(each.tally, ("<i4" if scan.shots < 2**31 else "<i8", "<f8", "<f8"), strict=False):
            yield Variable(path, dims, dtype)
    yield Variable(SHOTS_DONE, axes, "<i8")
    yield Variable(SHOTS_UNCONFIRMED, axes, "<i8")
    for name, attributes in played.items():
        yield Variable(name, axes, attributes=dict(attributes))
    yield Variable(STATES, (("_batch", batches),), "<i1")
    yield Variable(RETRIES, (("_batch", batches),), "<i4")
    if POINT_TIME in scan.readings:
        yield from (Variable(path, (("_batch", batches),), attributes={"units": "s"}) for path in (STARTS, ENDS))
    if scan.upkeep:
        yield Variable(UPKEEP_BEFORE, (("_batch", batches),), "<i4")
    if bits := sum(len(register.bits) for register in scan.analysis.registers):
        yield Variable(BITS, (*axes, shot, ("_bit", bits)), "<u1")


def _check_size(scan: Scan, measured: list[Measured]) -> None:
    sizes = [math.prod(size for _, size in each.dims) for each in measured]
    if (values := scan.points * sum(sizes)) > MAX_AVERAGES:
        raise InputError(
            f"the result would have {values:,} averaged values ({sum(sizes):,} at each of {scan.points:,} points), "
            f"past the limit of {MAX_AVERAGES:,}",
            "Use fewer points or fewer repeats. To average a measurement, raise `shots`, which takes no room.",
            measured[sizes.index(max(sizes))].location,
        )


def check_names(scan: Scan) -> None:
    """Refuse what the loader lets through and a result file cannot hold."""
    measured = measured_of(scan).values()
    _check_size(scan, list(measured))
    named = [(axis.name, axis.location) for shared in scan.axes for axis in (shared, *shared.of_targets)]
    named += [(each.name, each.location) for each in measured]
    named += [(name, each.formula.location) for name, each in scan.analysis.computed.items()]
    for name, location in named + [(name, fit.location) for name, fit in scan.analysis.fits.items()]:
        if len(name.encode()) > _MOST_NAME_BYTES:
            cause = f"the name '{name[:30]}...' is past the limit of {_MOST_NAME_BYTES} bytes"
            raise InputError(cause, "Shorten it.", location)
        if (usual := unicodedata.normalize("NFC", name)) != name:
            cause = f"netCDF readers take '{name}' ({name!a}) for '{usual}' ({usual!a})"
            raise InputError(cause, "Use the second spelling.", location)
    for each in measured:
        if len(scan.axes) + len(each.dims) > _MOST_DIMENSIONS:
            cause = f"'{each.name}' has more than the limit of {_MOST_DIMENSIONS} dimensions"
            raise InputError(cause, "Nest fewer `repeat` steps around it.", each.location)
