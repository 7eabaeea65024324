"""Holds what is known of a run by name, works out formulas over it, and judges expectations.

Values are in base units. All have one dimension for each axis, and then as many as any result has of its own.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from qhil.model.analysis import ExpectationSpec, Formula
from qhil.model.quantities.values import Box
from qhil.model.scan import Scan
from qhil.results.analysis.estimates import Estimate, estimate
from qhil.results.store.findings import Verdict


@dataclass
class Namespace:
    scan: Scan
    values: dict[str, Estimate] = field(default_factory=dict)
    causes: dict[str, str] = field(default_factory=dict)
    """This says why a name is undetermined at some of its points."""
    failed: set[str] = field(default_factory=set)
    """These names come from a fit that failed, and nothing that uses one has a value."""
    gaps: dict[str, np.ndarray] = field(default_factory=dict)
    """A name has no value at these points, as a curve of a family did not determine it."""

    def gaps_of(self, formula: Formula, found: Estimate) -> np.ndarray:
        """Give the points of a formula's value at which a curve that it uses has none."""
        gaps = np.zeros(np.shape(found.value), bool)
        for name in () if formula.names & self.failed else formula.names & self.gaps.keys():
            if all(size in (1, own) for size, own in zip(self.gaps[name].shape, gaps.shape, strict=True)):
                gaps = gaps | self.gaps[name]
        return gaps

    def evaluate(self, formula: Formula) -> Estimate:
        found = estimate(formula.node, self.values)
        return Estimate(np.full_like(found.value, np.nan)) if formula.names & self.failed else found

    def cause(self, formula: Formula) -> str | None:
        """Say why a name in the formula is undetermined, if one is."""
        names = sorted(formula.names & self.failed or formula.names & self.causes.keys())
        return self.causes[names[0]] if names else None

    def where(self, holds: np.ndarray) -> str:
        """Give the first point at which something holds, as words to append to a message."""
        return describe_place(self.scan, self.scan.box, holds.shape, int(np.argmax(holds)))


def unjudged(spec: ExpectationSpec) -> Verdict:
    return _without_value(spec, "skipped", "the run is not complete")


def judge(spec: ExpectationSpec, namespace: Namespace) -> Verdict:
    scan, formula = namespace.scan, spec.formula
    try:
        values = namespace.evaluate(formula).value
    except ValueError:
        return _without_value(spec, "failed", "its fits and results have different dimensions")
    if not np.isfinite(values).all() and (cause := namespace.cause(formula)):
        return _without_value(spec, "failed", cause)
    margins = np.where(np.isfinite(values), np.inf, np.nan)
    with np.errstate(all="ignore"):
        if spec.is_cyclic and spec.minimum is not None and spec.maximum is not None:
            values = values - np.rint(values - (spec.minimum + spec.maximum) / 2)
        for bound, side in ((spec.minimum, 1), (spec.maximum, -1)):
            if bound is not None:
                # A mean that lies on its bound must not fail by the rounding of floats.
                margins = np.minimum(margins, side * (values - bound) + 4 * np.spacing(abs(bound)))
    worst = int(np.argmin(margins))
    value, where = float(values.flat[worst]), describe_place(scan, scan.box, values.shape, worst)
    if not np.isfinite(value):
        return _without_value(spec, "failed", f"it has no {'value' if np.isnan(value) else 'finite value'}{where}")
    verdict, dimension = "passed" if margins.flat[worst] >= 0 else "failed", formula.dimension
    value *= dimension.si_scale
    return Verdict(formula.text, spec.wanted, verdict, value, dimension.si_unit, str(formula.location), where.strip())


def _without_value(spec: ExpectationSpec, verdict: str, reason: str) -> Verdict:
    formula = spec.formula
    return Verdict(formula.text, spec.wanted, verdict, None, formula.dimension.si_unit, str(formula.location), reason)


def describe_place(scan: Scan, box: Box, shape: tuple[int, ...], place: int) -> str:
    """Say where one element of a formula's value lies, along the axes that the value follows."""
    point = [part[i] for part, i in zip(box, np.unravel_index(place, shape), strict=False)]
    axes = tuple(axis for axis, part, size in zip(scan.axes, box, shape, strict=False) if size == len(part))
    return scan.describe_point(point, axes)
