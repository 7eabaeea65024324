"""The values that a run found for the calibration, and the text of a calibration file with them in it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from qhil.model.analysis import Formula
from qhil.model.quantities.units import FREQUENCY, TIME, format_ns, format_quantity
from qhil.model.resolve.calibration import entry_spans
from qhil.model.scan import Scan
from qhil.results.analysis.complete_run import analyse
from qhil.results.result import Result
from qhil.support.errors import InputError


@dataclass(frozen=True)
class CalibrationChange:
    """The values are text, as the file has them."""

    entry: str
    old: str
    new: str


class UnfitError(InputError):
    """The run's own findings must not be written."""


def check_updatable(scan: Scan, simulated: bool, allow_simulated: bool) -> None:
    if not (scan.analysis.calibrate or scan.followed_entries):
        remedy = "Add `calibrate: {ENTRY: EXPRESSION}` to it."
        raise InputError("the experiment names no calibration entry to update", remedy, scan.location)
    if simulated and not allow_simulated:
        cause = f"simulated data would change {scan.calibration_file}"
        raise InputError(cause, "If that is what you want, give --allow-simulated too.")
    _check_set_entries(scan)


def _check_set_entries(scan: Scan) -> None:
    """A value that was found with one pulse length, say, is wrong beside the file's other one."""
    for entry in scan.set_entries:
        if entry not in (*scan.analysis.calibrate, *scan.followed_entries):
            reason = f"the run had another '{entry}' than this file has, by --set"
            raise unfit(scan, reason, "Write that value in the file, and run again without --set.")


def unfit(scan: Scan, reason: str, remedy: str) -> UnfitError:
    return UnfitError(f"{scan.calibration_file} is unchanged: {reason}", remedy)


def found_changes(scan: Scan, result: Result) -> list[CalibrationChange]:
    """Give the entries of the targets that passed. It raises `UnfitError` if there are none and the run failed."""
    _check_set_entries(scan)
    numbers, text = _found_numbers(scan, result), scan.inputs[scan.calibration_file]
    spans = entry_spans(text)
    runs = result.between_batches if result.status == "passed" else ()
    found = {entry: new for run in runs for entry, new in run.values.items()}
    found |= {
        entry: as_written(numbers[entry], each) for entry, each in scan.analysis.calibrate.items() if entry in numbers
    }
    return [CalibrationChange(entry, text[spans[entry]], new) for entry, new in found.items()]


def _found_numbers(scan: Scan, result: Result) -> Mapping[str, float]:
    remedy = "Only a run that passes can calibrate."
    passed = {name for name, status in result.targets.items() if status == "passed"}
    fit = [entry for entry in scan.analysis.calibrate if scan.analysis.targets_of_entry(entry) <= passed]
    if result.status != "passed" and not (passed and fit):
        raise unfit(scan, f"the run's status is '{result.status}'", remedy)
    with result._reading() as file:
        if "calibrate" in file.outcome:
            return {entry: file.outcome["calibrate"][entry] for entry in fit}
        # The release that wrote this file let failed fits and misfits pass, so its data are judged again.
        found = analyse(scan, file)
    if failures := [*found.failures, *(str(each) for each in found.verdicts if not each.passed)]:
        raise unfit(scan, f"judged again, the run fails: {failures[0]}", remedy)
    return found.calibrate


def as_written(number: float, formula: Formula) -> str:
    if formula.dimension == TIME:
        return format_ns(round(number * 1e9))  # A typed time must be playable.
    return format_quantity(number, formula.dimension, 10 if formula.dimension == FREQUENCY else 6)


def with_changes(text: str, changes: Iterable[CalibrationChange]) -> str:
    """Only the values differ. An entry that does not have its `old` value is left as it is."""
    spans = entry_spans(text)
    due = [change for change in changes if change.entry in spans and text[spans[change.entry]] == change.old]
    for change in sorted(due, key=lambda change: -spans[change.entry].start):
        text = text[: spans[change.entry].start] + change.new + text[spans[change.entry].stop :]
    return text
