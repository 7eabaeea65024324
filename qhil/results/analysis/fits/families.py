"""Makes one of an experiment's fits: a curve for each point of the dimensions that `x` does not follow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qhil.model import steps
from qhil.model.analysis import FitSpec
from qhil.model.fits.lookup import builtin_model
from qhil.model.scan import Scan
from qhil.model.targets import context_of
from qhil.results.analysis.averages import padded
from qhil.results.analysis.estimates import Estimate, NoiseSource
from qhil.results.analysis.fits.curve import MOST_MISFIT, CurveFit, failed_fit, fit_curve
from qhil.results.analysis.tally import axis_arrays
from qhil.results.analysis.verdicts import Namespace
from qhil.results.store.findings import Fit, Parameter
from qhil.results.store.layout import Dims
from qhil.support.arrays import Floats
from qhil.support.errors import QhilError

_MOST_LINE_VALUES = 100_000


class Curves(NamedTuple):
    """These are the data of a fit. `y` has `dims`, and then one dimension along `x`."""

    dims: Dims
    x: Floats
    y: Floats
    y_stderr: Floats


class Lines(NamedTuple):
    """These are the fitted curves, as they are drawn."""

    x: Floats
    y: Floats


@dataclass(frozen=True)
class Family:
    fit: Fit
    curves: Curves
    lines: Lines
    notes: tuple[str, ...]


def fit_family(name: str, spec: FitSpec, namespace: Namespace) -> Family:
    """This also adds the fit's parameters to the namespace."""
    scan, y = namespace.scan, namespace.evaluate(spec.y)
    x = x_of(scan, spec)
    dims = tuple(slot for place, slot in enumerate(spec.slots) if slot and place != spec.along)
    curves = Curves(dims, x, _by_curve(scan, spec, y.value), _by_curve(scan, spec, y.stderr))
    shape, gap, notes = curves.y.shape[:-1], None, []
    fine, failure = _finer(x, curves.y.size), None
    fitted: list[CurveFit] = []
    if (_by_curve(scan, spec, y.undetermined) & np.isfinite(x)).any():
        failure = namespace.cause(spec.y) or f"`y: {spec.y.text}` has no finite value{namespace.where(y.undetermined)}"
    else:
        try:
            fitted, failure = _fitted(name, spec, scan, curves)
            with np.errstate(all="ignore"):
                drawn = np.array([each.curve(fine) for each in fitted]).reshape(*shape, -1)
        except QhilError as error:  # A plugin that is broken fails its fit, and the run is stored all the same.
            fitted, failure = [], error.cause
    if not fitted:
        fitted = [failed_fit(spec.parameters, failure or "")] * math.prod(shape)
        drawn = np.full((*shape, len(fine)), np.nan)
    if not failure and (gaps := [each.failure for each in fitted if each.failure]):
        where = namespace.where(_by_slot(scan, spec, [bool(each.failure) for each in fitted]))
        gap = f"the fit '{name}' has no value for {len(gaps)} of its {len(fitted)} curves, first{where}: {gaps[0]}"
        notes.append(gap)
    if not failure and (misfits := [each.misfit / each.height for each in fitted if each.misfit and not each.failure]):
        notes.append(f"the fit '{name}' misses the data by {max(misfits):.1%} of the feature, which widens its errors")
    parameters = _publish(name, spec, fitted, namespace, f"the fit '{name}' failed: {failure}" if failure else gap)
    namespace.failed |= {f"{name}.{parameter}" for parameter in parameters if failure}
    fit = Fit(spec.model, spec.x.text, spec.y.text, parameters, tuple(dim for dim, _ in dims), failure, spec.required)
    return Family(fit, curves, Lines(fine, drawn), tuple(notes))


def _fitted(name: str, spec: FitSpec, scan: Scan, curves: Curves) -> tuple[list[CurveFit], str | None]:
    """Give each curve's fit, and why the family as a whole fails, if it does."""
    length, lengths = None if spec.plugin else builtin_model(spec.model).pulse_length, None
    # A length that the experiment judges or uses must come from the data.
    if length and length not in spec.fixed and f"{name}.{length}" not in scan.analysis.used_names:
        lengths = _played_lengths(scan, spec, curves.x)
    points = list(np.ndindex(curves.y.shape[:-1]))
    fitted = []
    for at in points:
        fixed = dict(spec.fixed)
        if length and lengths is not None and lengths[at] > 0:
            fixed[length] = float(lengths[at])
        y, y_stderr = curves.y[at], curves.y_stderr[at]
        fitted.append(fit_curve(spec.plugin or spec.model, curves.x, y, y_stderr, fixed, spec.guess, len(points)))
    # A faint curve is held to the family's feature, so that its background does not fail the run once shots resolve it.
    height = max(each.height for each in fitted)
    failed = [each for each in fitted if each.misfit > MOST_MISFIT * height]
    hint = (
        f"; its {length} was taken from the pulse, and `fixed` can give another"
        if failed and lengths is not None
        else ""
    )
    if failed and spec.plugin:
        hint = f"; check '{spec.model}' and its `guess`"
    if not (failed := failed or (fitted if all(each.failure for each in fitted) else [])):
        return fitted, None
    share = f" (in {len(failed)} of {len(fitted)} curves)" if len(fitted) > 1 else ""
    return fitted, f"{failed[0].failure}{share}{hint}"


def _publish(
    name: str, spec: FitSpec, fitted: Sequence[CurveFit], namespace: Namespace, cause: str | None
) -> dict[str, Parameter]:
    """This adds the parameters to the namespace, with their correlations, and returns them in SI units."""
    scan, parameters = namespace.scan, {}
    source = NoiseSource(_by_slot(scan, spec, np.zeros(len(fitted))).shape)
    shape = [slot[1] for place, slot in enumerate(spec.slots) if slot and place != spec.along]
    for parameter, dimension in spec.parameters.items():
        numbers = np.array([each.parameters[parameter] for each in fitted])
        slopes = np.zeros((len(fitted), len(spec.parameters)))
        for row, each in zip(slopes, fitted, strict=True):
            direction = each.directions.get(parameter, np.ones(1))
            row[: len(direction)] = direction * each.parameters[parameter][1]
        value = numbers[:, 0].reshape(source.shape)
        namespace.values[f"{name}.{parameter}"] = Estimate(value, slopes={source: slopes.reshape(*source.shape, -1)})
        if cause or np.isnan(value).any():
            open_at = namespace.where(np.isnan(value))
            namespace.causes[f"{name}.{parameter}"] = cause or f"the data do not determine {name}.{parameter}{open_at}"
        numbers = numbers.reshape(*shape, 2) * dimension.si_scale
        parameters[parameter] = Parameter(numbers[..., 0], numbers[..., 1], dimension.si_unit)
    return parameters


def x_of(scan: Scan, spec: FitSpec) -> Floats:
    follows, size = spec.slots[spec.along] or ("", 0)
    return np.ravel(spec.x.evaluate({follows: np.arange(size)} | axis_arrays(scan, scan.box, spec.x.names)))


def _sizes(scan: Scan, spec: FitSpec) -> tuple[int, ...]:
    return tuple(padded(scan, np.broadcast_to(0, [slot[1] if slot else 1 for slot in spec.slots])).shape)


def _by_curve(scan: Scan, spec: FitSpec, values: Any) -> Any:
    """Give the values with the family's dimensions alone, and then the one along `x`."""
    sizes = _sizes(scan, spec)
    shape = [slot[1] for place, slot in enumerate(spec.slots) if slot and place != spec.along]
    return np.moveaxis(np.broadcast_to(values, sizes), spec.along, -1).reshape(*shape, sizes[spec.along])


def _by_slot(scan: Scan, spec: FitSpec, values: Any) -> Any:
    """Give one value for each curve, with the dimensions that the run's other values have."""
    return np.reshape(values, [1 if place == spec.along else size for place, size in enumerate(_sizes(scan, spec))])


def _played_lengths(scan: Scan, spec: FitSpec, x: Floats) -> Floats | None:
    """For each curve, give the length of the one square pulse that `x` detunes, in the inverse of `x`'s units."""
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
        _by_curve(scan, spec, padded(scan, each.sample(indices, np.float64)))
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


def _finer(x: Floats, values: int) -> Floats:
    """Give a rising `x`, with enough points between the sweep's for a curve to look smooth."""
    given = np.unique(x[np.isfinite(x)]) if np.isfinite(x).any() else np.zeros(1)
    between = max(1, min(max(8, 300 // len(given)), _MOST_LINE_VALUES // values))
    return np.interp(np.arange((len(given) - 1) * between + 1) / between, np.arange(len(given)), given)
