"""Arranges a run's values by the curves of one fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from qhil.model import steps
from qhil.model.analysis import FitSpec
from qhil.model.scan import Scan
from qhil.model.targets import context_of
from qhil.results.analysis.averages import padded
from qhil.results.analysis.tally import axis_arrays
from qhil.results.store.layout import Dims
from qhil.support.arrays import Floats


def x_of(scan: Scan, spec: FitSpec, second: bool = False) -> Floats:
    """Give `x`, once for each point that is pooled, or else `x2`."""
    formula, place = (spec.x2, spec.across) if second else (spec.x, spec.along)
    assert formula is not None and place is not None
    follows, size = spec.slots[place] or ("", 0)
    x = np.ravel(formula.evaluate({follows: np.arange(size)} | axis_arrays(scan, scan.box, formula.names)))
    return x if spec.across is None or spec.x2 else np.tile(x, _sizes(scan, spec)[spec.across])


def dims_of(spec: FitSpec) -> Dims:
    return tuple(filter(None, spec.family_slots))


def _sizes(scan: Scan, spec: FitSpec) -> tuple[int, ...]:
    return tuple(padded(scan, np.broadcast_to(0, [slot[1] if slot else 1 for slot in spec.slots])).shape)


def by_curve(scan: Scan, spec: FitSpec, values: Any, own: tuple[int, ...] = ()) -> Any:
    """Give the values with the family's dimensions, then one along any `x2`, then one along `x`, then their `own`."""
    sizes = _sizes(scan, spec)
    places = [spec.along] if spec.across is None else [spec.across, spec.along]
    moved = np.moveaxis(np.broadcast_to(values, sizes + own), places, range(len(sizes) - len(places), len(sizes)))
    rows = [sizes[places[0]]] if spec.x2 else []
    return moved.reshape(*(size for _, size in dims_of(spec)), *rows, -1, *own)


def by_slot(scan: Scan, spec: FitSpec, values: Any) -> Any:
    """Give one value for each curve, with the dimensions that the run's other values have."""
    sizes = enumerate(_sizes(scan, spec))
    return np.reshape(values, [1 if place in (spec.along, spec.across) else size for place, size in sizes])


def played_lengths(scan: Scan, spec: FitSpec, x: Floats) -> Floats | None:
    """For each curve, give the length of the one square pulse that `x` detunes, in the inverse of `x`'s units."""
    if spec.across is not None:
        return None
    others = {context_of(name) for name in {*scan.analysis.targets.names} - scan.analysis.targets_of(spec.y)}
    swept = [
        step
        for step in steps.walk(scan.steps)
        if others.isdisjoint(step.location.contexts)
        if isinstance(step, steps.Pulse) and step.frequency_hz is not None and spec.along in step.frequency_hz.axes
    ]
    if len(swept) != 1 or not _is_played_once(swept[0], scan.steps):
        return None
    (pulse,) = swept
    assert pulse.frequency_hz is not None
    if pulse.envelope.kind != "square" or spec.along in (*pulse.duration_ns.axes, *pulse.amplitude.axes):
        return None
    if not all(
        spec.slots[axis : axis + 1] not in ((), (None,)) for axis in (*pulse.frequency_hz.axes, *pulse.duration_ns.axes)
    ):
        return None
    indices = tuple(np.indices(scan.shape, np.int64, sparse=True))
    frequency, duration_ns = (
        by_curve(scan, spec, padded(scan, each.sample(indices, np.float64)))
        for each in (pulse.frequency_hz, pulse.duration_ns)
    )
    with np.errstate(all="ignore"):
        slope = np.ptp(frequency, axis=-1, keepdims=True) / np.ptp(x)
        is_linear = np.allclose(np.abs(np.diff(frequency)), slope * np.abs(np.diff(x)), rtol=1e-3)
    return np.asarray((slope * duration_ns)[..., 0] / 1e9) if is_linear else None


def _is_played_once(pulse: steps.Pulse, block: steps.Steps) -> bool:
    return any(
        step is pulse or (isinstance(step, steps.Parallel) and any(_is_played_once(pulse, b) for b in step.branches))
        for step in block
    )
