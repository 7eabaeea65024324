"""What a run found: its fits and its verdicts. Numbers are in SI units."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from qhil.model.quantities.units import NUMBER, UNITS, display_unit

_DIMENSIONS = {dimension.si_unit: dimension for dimension in (NUMBER, *(each for _, each in UNITS.values()))}


@dataclass(frozen=True)
class Parameter:
    """It is NaN where the data do not determine it. A family of curves has arrays."""

    value: Any
    stderr: Any
    unit: str

    def __str__(self) -> str:
        return format_value(self.value, self.unit, self.stderr)

    def to_json(self) -> dict[str, Any]:
        return {"value": _plain(self.value), "stderr": _plain(self.stderr), "unit": self.unit}


class Rows(NamedTuple):
    """Each curve of a fit has rows of data, as I and Q are. These are the labels of their plot."""

    x: str
    y: str
    names: Sequence[str]
    """With none, the rows are the values of the fit's `x2`."""


@dataclass(frozen=True)
class Fit(Mapping[str, Parameter]):
    """It gives its parameters by name: `fit["period"].value`."""

    model: str
    x: str
    y: str
    parameters: Mapping[str, Parameter]
    dims: tuple[str, ...] = ()
    """These are the dimensions of `y` besides the one that `x` follows."""
    failure: str | None = None
    """This says why it failed, if it did. With `dims`, a curve that has no feature is NaN, and fails nothing."""
    required: bool = True
    x2: str | None = None
    y2: str | None = None
    rows: Rows | None = None

    def __getitem__(self, name: str) -> Parameter:
        return self.parameters[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    def __len__(self) -> int:
        return len(self.parameters)

    @property
    def remark(self) -> str:
        """This says whether it failed, and why, for a person to read."""
        return f"failed{'' if self.required else ', but is not required'}: {self.failure}" if self.failure else ""

    @property
    def description(self) -> str:
        y, x = (" and ".join(filter(None, pair)) for pair in ((self.y, self.y2), (self.x, self.x2)))
        return f"{self.model} of {y} against {x}" + (f", for each {' and '.join(self.dims)}" if self.dims else "")

    def to_json(self) -> dict[str, Any]:
        return {name: parameter.to_json() for name, parameter in self.items()}

    def to_document(self) -> dict[str, Any]:
        return {**vars(self), "parameters": self.to_json()}

    @staticmethod
    def from_document(document: Mapping[str, Any]) -> Fit:
        parameters = {
            name: Parameter(_numbers(each["value"]), _numbers(each["stderr"]), each["unit"])
            for name, each in document["parameters"].items()
        }
        model, x, y, dims, failure = (document[key] for key in ("model", "x", "y", "dims", "failure"))
        rows = Rows(*document["rows"]) if document.get("rows") else None
        required, x2, y2 = document.get("required", True), document.get("x2"), document.get("y2")
        return Fit(model, x, y, parameters, tuple(dims), failure, required, x2, y2, rows)


@dataclass(frozen=True)
class Verdict:
    expression: str
    wanted: str
    verdict: str
    """It is `passed`, `failed`, or `skipped` in a run that is not complete."""
    value: float | None
    """Of many values, this is the one that fares worst."""
    unit: str
    location: str
    reason: str = ""
    """This says why there is no value, or at which point it was found."""

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def found(self) -> str:
        """This gives the value and the reason, for a person to read."""
        return " ".join(filter(None, ("" if self.value is None else format_value(self.value, self.unit), self.reason)))

    def __str__(self) -> str:
        return f"{self.verdict}: {self.expression} should be {self.wanted}; {self.found}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def run_status(ending: str, verdicts: Iterable[Verdict], failures: Sequence[str]) -> str:
    if ending != "complete":
        return ending
    return "passed" if not failures and all(verdict.passed for verdict in verdicts) else "failed"


def shown_unit(values: Any, unit: str) -> tuple[str, float]:
    """Give the unit that suits these numbers, and its size in `unit`."""
    if unit not in _DIMENSIONS:
        return unit, 1.0
    dimension, sizes = _DIMENSIONS[unit], np.abs(np.asarray(values, np.float64))
    name, size = display_unit(np.max(sizes, initial=0, where=np.isfinite(sizes)) / dimension.si_scale, dimension)
    return name, size * dimension.si_scale


def format_value(value: Any, unit: str, stderr: Any = math.nan) -> str:
    """Write it as `20.13 ± 0.25 us`, with the digits that the error allows. An array is given as its range."""
    known = np.asarray(value)[np.isfinite(value)]
    if not known.size:
        return "not determined"
    name, size = shown_unit(known, unit)
    if known.size > 1:
        return f"{known.min() / size:.7g} to {known.max() / size:.7g} {name}".rstrip()
    number, error = known.item() / size, float(stderr) / size if np.ndim(stderr) == 0 else math.nan
    decimals = 1 - math.floor(math.log10(error)) if 0 < error < math.inf else None
    if decimals is None or not -6 <= decimals <= 10:
        return f"{number:.7g}{'' if decimals is None else f' ± {error:.2g}'} {name}".rstrip()
    return f"{number:z.{max(decimals, 0)}f} ± {error:.{max(decimals, 0)}f} {name}".rstrip()


def _plain(numbers: Any) -> Any:
    """Give the numbers as JSON can hold them."""
    return np.where(np.isfinite(numbers), np.asarray(numbers, object), np.array(None)).tolist()


def _numbers(plain: Any) -> Any:
    numbers = np.array(plain, np.float64)
    return numbers if numbers.ndim else float(numbers)
