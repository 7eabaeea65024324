"""Reads a complete run's averages with their errors, and finds the shots that are missing or undefined in them."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import Any

import numpy as np

from qhil.model import steps
from qhil.model.scan import Scan
from qhil.results.analysis.estimates import Estimate, NoiseSource
from qhil.results.analysis.tally import axis_arrays
from qhil.results.analysis.verdicts import Namespace
from qhil.results.store.layout import SHOTS_DONE, SHOTS_UNCONFIRMED, Measured, measured_of
from qhil.results.store.reader import ResultFile

MOST_CORRELATED_READINGS = 10_000_000
"""Kept shots give the correlations between results, up to this many readings of those that are used."""


def padded(scan: Scan, values: Any) -> Any:
    """Give the values with the number of dimensions that all of a run's have in its analysis."""
    rank = len(scan.axes) + max((len(spec.dims) for spec in scan.results.values()), default=0)
    return np.reshape(values, np.shape(values) + (1,) * (rank - np.ndim(values)))


def measurements_of(scan: Scan, names: Set[str]) -> frozenset[str]:
    """Give the steps whose readings go into these values."""
    return frozenset(scan.results[name].step for name in scan.analysis.names_behind(names) if name in scan.results)


def known_averages(scan: Scan, file: ResultFile) -> Namespace:
    """Read the axes and the averages that the analysis uses, and why any derived result is undetermined."""
    names, measured, always = scan.analysis.used_names, measured_of(scan), _in_every_shot(scan)
    namespace = Namespace(
        scan, {name: Estimate(padded(scan, x)) for name, x in axis_arrays(scan, scan.box, names).items()}
    )
    readings = sum(
        file.variables[each.shots].nbytes // 8 for each in measured.values() if each.name in names and each.has_shots
    )
    shots = (
        NoiseSource(padded(scan, np.broadcast_to(0, scan.shape)).shape, measurements_of(scan, names))
        if readings <= MOST_CORRELATED_READINGS
        else None
    )
    for name, each in measured.items():
        if name not in names and each.kind != "derived":
            continue
        count, mean = padded(scan, file.array(each.tally[0])), padded(scan, file.array(name)) / each.dimension.si_scale
        undetermined = np.zeros(mean.shape, bool)
        if each.kind == "derived":
            undetermined = (count > 0) & ~np.isfinite(mean)
            if name in always:  # A file may hold tallies that left undefined shots out, and so count too few.
                undetermined |= count < padded(scan, file.array(SHOTS_DONE))
        if undetermined.any():
            namespace.causes[name] = undefined_in_a_shot(scan, name, namespace.where(undetermined))
        if name in names:
            mean = np.where(undetermined, np.nan, mean)
            slopes = _noise(scan, file, each, mean, count, shots)
            namespace.values[name] = Estimate(mean, np.isnan(mean) & ~undetermined, slopes)
    return namespace


def undefined_in_a_shot(scan: Scan, name: str, where: str) -> str:
    formula = scan.analysis.derived[name].formula
    return (
        f"'{name}' is undetermined{where}, as `{formula.text}` ({formula.location}) is undefined in some shots; "
        "put it under `compute`, which works on the averages"
    )


def _noise(
    scan: Scan, file: ResultFile, result: Measured, mean: Any, count: Any, shots: NoiseSource | None
) -> dict[NoiseSource, Any]:
    scale = result.dimension.si_scale
    if shots is None or not result.has_shots:
        stderr = padded(scan, file.array(result.stderr)) / scale if result.has_stderr else np.full(mean.shape, np.nan)
        return {NoiseSource(mean.shape, measurements_of(scan, {result.name})): stderr[..., np.newaxis]}
    kept = file.array(result.shots).reshape(*mean.shape, -1) / scale
    with np.errstate(all="ignore"):
        apart = np.where(np.isnan(kept), 0.0, kept - mean[..., np.newaxis])
        return {shots: apart / np.sqrt(count * (count - 1.0))[..., np.newaxis]}


def missing_shots(namespace: Namespace, file: ResultFile) -> str | None:
    """This goes by the scan and the data alone, whatever the plan and the instruments held to be complete."""
    scan, measured, always = namespace.scan, measured_of(namespace.scan), _in_every_shot(namespace.scan)
    counts = {"the run": SHOTS_DONE} | {f"'{name}'": measured[name].tally[0] for name in scan.results if name in always}
    for what, path in counts.items():
        count = file.array(path)
        if (wrong := count != scan.shots).any():
            return f"{what} has {count.flat[np.argmax(wrong)]:,} of its {scan.shots:,} shots{namespace.where(wrong)}"
    if (doubtful := file.array(SHOTS_UNCONFIRMED) > 0).any():
        return f"the run has shots that were never confirmed{namespace.where(doubtful)}"
    return None


def _in_every_shot(scan: Scan) -> set[str]:
    """Give the results to which each shot must give a value."""
    played = set(map(steps.result_of, _always_played(scan.steps)))
    kinds = ("i", "q", "state", "count", "sample")
    names = {name for name, spec in scan.results.items() if spec.step in played and spec.kind in kinds}
    axes = {each.name for axis in scan.axes for each in (axis, *axis.of_targets)}
    for name, derived in scan.analysis.derived.items():
        if derived.formula.names - axes <= names:
            names.add(name)
    return names


def _always_played(block: steps.Steps) -> Iterator[steps.Step]:
    for step in block:
        yield step
        if isinstance(step, steps.Parallel | steps.Repeat):
            for inner in steps.blocks_of(step):
                yield from _always_played(inner)
