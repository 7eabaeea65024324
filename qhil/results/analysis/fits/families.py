"""Makes one of an experiment's fits: a curve for each point of the dimensions that `x` does not follow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qhil.model.analysis import FitSpec
from qhil.model.fits.plugin import PluginModel
from qhil.model.fits.protocol import Declaration, FitModel
from qhil.model.scan import Scan
from qhil.results.analysis.averages import measurements_of, padded
from qhil.results.analysis.estimates import Estimate, NoiseSource
from qhil.results.analysis.fits.curve import MOST_MISFIT, CurveFit, failed_fit, fit_curve
from qhil.results.analysis.fits.family_data import by_curve, by_slot, dims_of, played_lengths, x_of
from qhil.results.analysis.fits.shots import sort_shots
from qhil.results.analysis.fits.sideband_ratio import fit_sideband_ratio
from qhil.results.analysis.verdicts import Namespace
from qhil.results.store.findings import Fit, Parameter, Rows
from qhil.results.store.layout import Dims, measured_of
from qhil.results.store.reader import ResultFile
from qhil.support.arrays import Floats
from qhil.support.errors import QhilError

_MOST_LINE_VALUES = 100_000
_MOST_BINS = 80


class Curves(NamedTuple):
    """These are the data of a fit. `y` has `dims`, of which the last is any rows, and then one dimension along `x`."""

    dims: Dims
    x: Floats
    y: Floats
    y_stderr: Floats
    are_histograms: bool = False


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


class _Made(NamedTuple):
    """With no `fitted` curves, `failure` says why none was tried."""

    curves: Curves
    lines: Lines
    fitted: list[CurveFit]
    failure: str | None
    notes: tuple[str, ...] = ()


def fit_family(name: str, spec: FitSpec, namespace: Namespace, file: ResultFile) -> Family:
    """This also adds the fit's parameters to the namespace."""
    model, dims, gap = Declaration() if spec.plugin else spec.builtin, dims_of(spec), None
    made = _of_shots(spec, namespace, file) if model.reads_shots else _of_averages(name, spec, namespace)
    failure, notes = made.failure, list(made.notes)
    fitted = made.fitted or [failed_fit(spec.parameters, failure or "")] * math.prod(size for _, size in dims)
    if not failure and (gaps := [each.failure for each in fitted if each.failure]):
        where = namespace.where(by_slot(namespace.scan, spec, [bool(each.failure) for each in fitted]))
        gap = f"the fit '{name}' has no value for {len(gaps)} of its {len(fitted)} curves, first{where}: {gaps[0]}"
        notes.append(gap)
    if not failure and (misfits := [each.misfit / each.height for each in fitted if each.misfit and not each.failure]):
        notes.append(f"the fit '{name}' misses the data by {max(misfits):.1%} of the feature, which widens its errors")
    parameters = _publish(name, spec, fitted, namespace, f"the fit '{name}' failed: {failure}" if failure else gap)
    namespace.failed |= {f"{name}.{parameter}" for parameter in parameters if failure}
    x2, y2 = (each.text if each else None for each in (spec.x2, spec.y2))
    along, rows = tuple(dim for dim, _ in dims), _rows(spec, model)
    fit = Fit(spec.model, spec.x.text, spec.y.text, parameters, along, failure, spec.required, x2, y2, rows)
    return Family(fit, made.curves, made.lines, tuple(notes))


def _rows(spec: FitSpec, model: Declaration) -> Rows | None:
    if model.reads_shots:
        return Rows(f"{spec.y.text}, after the rotation" if spec.y2 else spec.y.text, "shots", model.row_names)
    return Rows(spec.x.text, ", ".join(each.text for each in spec.data), model.row_names) if model.second else None


def _of_averages(name: str, spec: FitSpec, namespace: Namespace) -> _Made:
    scan, x, dims, notes = namespace.scan, x_of(namespace.scan, spec), dims_of(spec), []
    found, failure = [namespace.evaluate(each) for each in spec.data], None
    for formula, each in zip(spec.data, found, strict=True):
        gaps = namespace.gaps_of(formula, each)
        if (by_curve(scan, spec, undetermined := each.undetermined & ~gaps) & np.isfinite(x)).any():
            failure = (
                namespace.cause(formula) or f"`y: {formula.text}` has no finite value{namespace.where(undetermined)}"
            )
        elif count := np.count_nonzero(gaps := gaps & each.undetermined):
            notes.append(
                f"the fit '{name}' leaves out {count} of its {gaps.size} points, as `{formula.text}` has no value"
            )
    y, stderr = (
        np.stack([by_curve(scan, spec, getattr(each, part)) for each in found], axis=-2 if spec.y2 else 0)
        for part in ("value", "stderr")
    )
    y, stderr = (y, stderr) if spec.y2 else (y[0], stderr[0])
    curves = Curves((*dims, ("_row", y.shape[-2])) if spec.x2 or spec.y2 else dims, x, y, stderr)
    fine, fitted = _finer(x, y.size), list[CurveFit]()
    drawn = np.full((*y.shape[:-1], len(fine)), np.nan)
    try:
        fitted, failure = (fitted, failure) if failure else _fitted(name, spec, scan, curves)
        with np.errstate(all="ignore"):
            for at, curve in zip(np.ndindex(y.shape[: len(dims)]), fitted, strict=False):
                drawn[at] = curve.curve(fine).reshape(-1, len(fine))
    except QhilError as error:  # A plugin that is broken fails its fit, and the run is stored all the same.
        fitted, failure = [], error.cause
    return _Made(curves, Lines(fine, drawn), fitted, failure, tuple(notes))


def _of_shots(spec: FitSpec, namespace: Namespace, file: ResultFile) -> _Made:
    scan, dims, kept = namespace.scan, dims_of(spec), []
    for formula in spec.data:
        (name,) = formula.names
        shots = file.array(measured_of(scan)[name].shots) / formula.dimension.si_scale
        shots = shots.reshape(*padded(scan, shots[..., 0]).shape, scan.shots)
        kept.append(by_curve(scan, spec, shots, (scan.shots,))[..., np.argsort(x_of(scan, spec)), :])
    each_curve = np.stack(kept, axis=-3).reshape(-1, len(kept), *kept[0].shape[-2:])
    found = [sort_shots(spec.model, list(spec.parameters), shots, spec.fixed) for shots in each_curve]
    edges = _bin_edges(np.concatenate([row for each in found for row in each.rows]))
    x, dims = (edges[1:] + edges[:-1]) / 2, (*dims, ("_row", len(found[0].rows)))
    y = np.array([np.histogram(row, edges)[0] for each in found for row in each.rows], np.float64)
    y = y.reshape(*(size for _, size in dims), len(x))
    fitted = [each.fit for each in found]
    failure = namespace.cause(spec.y) or (spec.y2 and namespace.cause(spec.y2))
    made = ([], failure) if failure else (fitted, _family_failure(fitted, []))
    return _Made(Curves(dims, x, y, np.sqrt(y), are_histograms=True), Lines(x, y * np.nan), *made)


def _bin_edges(values: Floats) -> Floats:
    if (values % 1).any():
        return np.histogram_bin_edges(values, _MOST_BINS)
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    width = math.ceil((high - low + 1) / _MOST_BINS)
    return np.arange(low - 0.5, high + 1 + width, width)


def _fitted(name: str, spec: FitSpec, scan: Scan, curves: Curves) -> tuple[list[CurveFit], str | None]:
    """Give each curve's fit, and why the family as a whole fails, if it does."""
    model, x2 = spec.plugin or spec.builtin, x_of(scan, spec, second=True) if spec.x2 else None
    length, lengths = model.pulse_length if isinstance(model, FitModel) else None, None
    # A length that the experiment judges or uses must come from the data.
    if length and length not in spec.fixed and f"{name}.{length}" not in scan.analysis.used_names:
        lengths = played_lengths(scan, spec, curves.x)
    points = list(np.ndindex(*(size for _, size in dims_of(spec))))
    fitted = []
    for at in points:
        fixed = dict(spec.fixed)
        if length and lengths is not None and lengths[at] > 0:
            fixed[length] = float(lengths[at])
        y, y_stderr = curves.y[at], curves.y_stderr[at]
        if isinstance(model, FitModel | PluginModel):
            fitted.append(fit_curve(model, curves.x, y, y_stderr, fixed, spec.guess, len(points), x2))
        else:
            fitted.append(fit_sideband_ratio(curves.x, y, y_stderr, fixed))
    # A faint curve is held to the family's feature, so that its background does not fail the run once shots resolve it.
    height = max(each.height for each in fitted)
    missed = [each for each in fitted if each.misfit > MOST_MISFIT * height]
    failure = _family_failure(fitted, missed)
    if missed and lengths is not None:
        return fitted, f"{failure}; its {length} was taken from the pulse, and `fixed` can give another"
    return fitted, f"{failure}; check '{spec.model}' and its `guess`" if missed and spec.plugin else failure


def _family_failure(fitted: list[CurveFit], missed: list[CurveFit]) -> str | None:
    if not (failed := missed or (fitted if all(each.failure for each in fitted) else [])):
        return None
    share = f" (in {len(failed)} of {len(fitted)} curves)" if len(fitted) > 1 else ""
    return f"{failed[0].failure}{share}"


def _publish(
    name: str, spec: FitSpec, fitted: Sequence[CurveFit], namespace: Namespace, cause: str | None
) -> dict[str, Parameter]:
    """This adds the parameters to the namespace, with their correlations, and returns them in SI units."""
    scan, parameters = namespace.scan, {}
    source = NoiseSource(by_slot(scan, spec, np.zeros(len(fitted))).shape, measurements_of(scan, spec.names))
    shape = [size for _, size in dims_of(spec)]
    for parameter, dimension in spec.parameters.items():
        numbers = np.array([each.parameters[parameter] for each in fitted])
        slopes = np.zeros((len(fitted), len(spec.parameters)))
        for row, each in zip(slopes, fitted, strict=True):
            direction = each.directions.get(parameter, np.ones(1))
            row[: len(direction)] = direction * each.parameters[parameter][1]
        value = numbers[:, 0].reshape(source.shape)
        namespace.values[f"{name}.{parameter}"] = Estimate(value, slopes={source: slopes.reshape(*source.shape, -1)})
        if cause or np.isnan(value).any():
            namespace.gaps[f"{name}.{parameter}"] = np.isnan(value)
            open_at = namespace.where(np.isnan(value))
            namespace.causes[f"{name}.{parameter}"] = cause or f"the data do not determine {name}.{parameter}{open_at}"
        numbers = numbers.reshape(*shape, 2) * dimension.si_scale
        parameters[parameter] = Parameter(numbers[..., 0], numbers[..., 1], dimension.si_unit)
    return parameters


def _finer(x: Floats, values: int) -> Floats:
    """Give a rising `x`, with enough points between the sweep's for a curve to look smooth."""
    given = np.unique(x[np.isfinite(x)]) if np.isfinite(x).any() else np.zeros(1)
    between = max(1, min(max(8, 300 // len(given)), _MOST_LINE_VALUES // values))
    return np.interp(np.arange((len(given) - 1) * between + 1) / between, np.arange(len(given)), given)
