"""What there is to plot in a result file, in units that suit it. The terminal and the report both draw from this."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from qhil.model.quantities.units import UNITS
from qhil.model.scan import POINT_TIME
from qhil.model.targets import own_name
from qhil.results.store.computed import computed_variables
from qhil.results.store.findings import Fit, shown_unit
from qhil.results.store.layout import Variable
from qhil.results.store.reader import ResultFile
from qhil.support.arrays import Floats

_KINDS = ("computed", "derived", "state", "count", "sample", "trace_i", "trace_q", "i", "q", "times")
"""The kind of result that tells most comes first."""


class ShownValues(NamedTuple):
    """`values` are in `unit`, which is `size` SI units."""

    name: str
    unit: str
    size: float
    values: Floats
    names: Sequence[str] = ()
    """Where the values only number some rows, such as I and Q, these are their names."""

    @staticmethod
    def of(name: str, values: Floats, si_unit: str) -> ShownValues:
        unit, size = shown_unit(values, si_unit)
        return ShownValues(name, unit, size, values / size)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def is_logarithmic(self) -> bool:
        if len(self.values) < 4 or not (self.values > 0).all():
            return False
        steps = np.diff(np.log(self.values))
        return bool(abs(steps.sum()) > 2.5 and np.allclose(steps, steps.mean(), rtol=0.3))

    def at(self, index: int) -> str:
        if self.names:
            return self.names[index]
        return f"{self.name} = {self.values[index]:.9g} {self.unit}".rstrip()


@dataclass(frozen=True)
class Series:
    """`y` has one dimension for each of `over`. A fit's `line` runs along the last."""

    title: str
    over: tuple[ShownValues, ...]
    y: ShownValues
    stderr: Floats
    line: tuple[Floats, Floats] | None = None
    threshold: float = math.nan
    is_whole: bool = True
    """This is false if it shows only the first of several points of some dimension."""

    def fixing(self, dim: int, index: int = 0) -> Series:
        """Give the series at one point of one dimension."""
        fixed, is_last = self.over[dim], dim == len(self.over) - 1
        point: Any = (*[slice(None)] * dim, index)
        return Series(
            f"{self.title}, {fixed.at(index)}" if len(fixed.values) > 1 else self.title,
            (*self.over[:dim], *self.over[dim + 1 :]),
            self.y._replace(values=self.y.values[point]),
            self.stderr[point],
            None if self.line is None or is_last else (self.line[0], self.line[1][point]),
            self.threshold,
            self.is_whole and len(fixed.values) == 1,
        )

    def at_most(self, dims: int) -> Series:
        for dim, each in enumerate(self.over):
            if len(each.values) == 1:
                return self.fixing(dim).at_most(dims)
        return self if len(self.over) <= dims else self.fixing(0).at_most(dims)


def all_series(file: ResultFile, fits: Mapping[str, Fit]) -> Iterator[Series]:
    """Give the fits, and then the results that no fit shows. None has more than two dimensions."""
    for name, fit in fits.items():
        yield from (series.at_most(2) for series in _of_fit(file, name, fit))
    for each in results_of(file):
        if not any(fit.y == each.path and (fit.x2 or not fit.rows) for fit in fits.values()):
            yield series_of(file, each).at_most(2)


def results_of(file: ResultFile) -> list[Variable]:
    """The most telling come first."""
    results = [each for each in (file.variables | computed_variables(file)).values() if "kind" in each.attributes]
    return sorted(results, key=lambda each: _KINDS.index(each.attributes["kind"]))


def series_of(file: ResultFile, result: Variable) -> Series:
    name = result.path
    y = ShownValues.of(name, file.array(name), result.attributes["units"])
    has_stderr = f"{name}_stderr" in file.variables or result.attributes["kind"] == "computed"
    stderr = file.array(f"{name}_stderr") / y.size if has_stderr else np.full(result.shape, np.nan)
    return Series(name, tuple(_coordinate(file, *dim, name) for dim in result.dims), y, stderr)


def _of_fit(file: ResultFile, name: str, fit: Fit) -> Iterator[Series]:
    def stored(part: str) -> Any:
        return file.array(f"qhil/fits/{name}/{part}")

    x, y = (
        ShownValues.of(text, stored(part), file.units(f"qhil/fits/{name}/{part}"))
        for part, text in (("x", (fit.rows or fit).x), ("y", (fit.rows or fit).y))
    )
    others = tuple(_coordinate(file, dim, size, name) for dim, size in zip(fit.dims, y.values.shape, strict=False))
    title = f"{name}: {fit.model}" + (", failed" if fit.failure else "")
    rows = []
    if fit.x2:
        rows = [ShownValues.of(fit.x2, stored("x2"), file.units(f"qhil/fits/{name}/x2"))]
    elif fit.rows:
        rows = [ShownValues("", "", 1, np.arange(len(fit.rows.names), dtype=np.float64), fit.rows.names)]
    series = Series(title, (*others, *rows, x), y, stored("y_stderr") / y.size)
    if fit.rows and "threshold" in fit:
        series = replace(series, threshold=np.ravel(fit["threshold"].value)[0] / x.size)
    yield replace(series, line=(stored("line_x") / x.size, stored("line_y") / y.size))
    for parameter, each in fit.items() if any(len(each.values) > 1 for each in others) else ():
        if not parameter.startswith(("amplitude", "offset", "phase", "period")):
            found = ShownValues.of(parameter, each.value, each.unit)
            yield Series(f"{name}.{parameter}", others, found, each.stderr / found.size)


def _times_of_rounds(file: ResultFile, axis: str) -> Floats:
    """A round that is not finished has NaN."""
    others = tuple(number for number, name in enumerate(file.run["axes"]) if name != axis)
    return np.asarray(file.array(POINT_TIME).mean(axis=others))


def _coordinate(file: ResultFile, name: str, size: int, result: str) -> ShownValues:
    if (own := own_name(name, result.partition(".")[0])) in file.variables:
        name = own
    if name == file.run.get("rounds") and np.isfinite(times_s := _times_of_rounds(file, name)).all():
        unit = "h" if times_s.max() > 7200 else "min" if times_s.max() > 120 else "s"
        return ShownValues("time", unit, float(UNITS[unit][0]), times_s / float(UNITS[unit][0]))
    if name not in file.variables:
        return ShownValues.of(name, np.arange(size, dtype=np.float64), "1")
    return ShownValues.of(name, file.array(name), file.variables[name].attributes["units"])
