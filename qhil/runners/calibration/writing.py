"""Updates the calibration file from a result: all of a target's entries or none, and nothing but their values."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

from qhil.model.resolve.calibration import entry_spans
from qhil.model.scan import Scan
from qhil.model.spec.files import current_folder
from qhil.results.result import Result
from qhil.results.store import netcdf
from qhil.runners.calibration.changes import CalibrationChange, UnfitError, check_updatable, found_changes, with_changes
from qhil.runners.calibration.limits import check_new_values
from qhil.runners.calibration.staleness import check_unchanged
from qhil.runners.calibration.stored_run import StoredRun
from qhil.support.errors import InputError, Location
from qhil.support.writing import write_whole, writing_to

log = logging.getLogger("qhil")


def proposed_changes(scan: Scan, result: Result) -> list[CalibrationChange]:
    """It raises `UnfitError` unless the run passed, and its values respect the bench as it was then."""
    changes = found_changes(scan, result)
    return _within_limits(StoredRun.of(scan, result), scan.inputs[scan.calibration_file], changes, result)


def write_calibration(scan: Scan, result: Result, allow_simulated: bool) -> list[CalibrationChange]:
    """Whatever has been edited since the run, and was not read by it, is kept."""
    check_updatable(scan, result.simulated, allow_simulated)
    changes, run, folder = found_changes(scan, result), StoredRun.of(scan, result), _folder_of(scan, result)
    name = calibration_of(scan, result)
    path = Path(name).resolve()
    with writing_to(name, "Put that right, then run `qhil calibrate`.", when_full=None), netcdf.sole_writer(path):
        text = text_of(path, name)
        _check_entries(text, changes, name)
        # An entry that has its new value already was written from this result, and doing so again does no harm.
        text = with_changes(text, [CalibrationChange(each.entry, each.new, each.old) for each in changes])
        check_unchanged(run, folder, text.removeprefix("\ufeff"), name)
        changes = _within_limits(run, text.removeprefix("\ufeff"), changes, result)
        write_whole({path: with_changes(text, changes).encode()})
    return changes


def _within_limits(
    run: StoredRun, calibration: str, changes: list[CalibrationChange], result: Result
) -> list[CalibrationChange]:
    """Leave out each target whose new values would pass a limit, and tell of every entry that is left out."""
    analysis = run.scan.analysis
    reasons = {name: "failed" for name, status in result.targets.items() if status != "passed"}
    try:
        check_new_values(run, calibration, changes)
    except UnfitError:
        if any(each.entry not in analysis.calibrate for each in changes):  # What ran between batches is no target's.
            raise
        for name in result.targets:
            try:
                check_new_values(run, calibration, [c for c in changes if analysis.targets_of_entry(c.entry) == {name}])
            except UnfitError as error:
                reasons[name] = f"is past a limit: {error.cause.partition(' is unchanged: ')[2]}"
        kept = [each for each in changes if analysis.targets_of_entry(each.entry).isdisjoint(reasons)]
        if len(kept) in (0, len(changes)):
            raise
        check_new_values(run, calibration, changes := kept)
    for entry in analysis.calibrate:
        for name in sorted(analysis.targets_of_entry(entry) & reasons.keys())[:1]:
            log.warning("'%s' is left as it is, since %s %s", entry, name, reasons[name])
    return changes


def calibration_of(scan: Scan, result: Result) -> str:
    """Name the file that the run read."""
    path, here = (_folder_of(scan, result) / scan.calibration_file).resolve(), Path(scan.calibration_file)
    return str(here if here.resolve() == path else path)


def _folder_of(scan: Scan, result: Result) -> Path:
    """The run's paths start here. The current folder counts only for a result that was moved away."""
    for folder in (result._real_path.parent / result._run.get("folder", current_folder()), Path()):
        if (folder / scan.calibration_file).is_file():
            return folder
    cause = f"there is no file {scan.calibration_file} to update"
    raise InputError(cause, "Go to the folder in which the experiment was run.")


def text_of(path: Path, name: str) -> str:
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text", "Save it with the encoding UTF-8.", Location(name)) from None


def _check_entries(text: str, changes: Sequence[CalibrationChange], name: str) -> None:
    spans = entry_spans(text)
    for change in changes:
        span = spans.get(change.entry)
        if span is None or text[span] not in (change.old, change.new):
            line = text.count("\n", 0, span.start) + 1 if span else 0
            cause = f"'{change.entry}' was {change.old} for this run, and has been changed since"
            raise InputError(cause, "Nothing was written. Run the experiment again.", Location(name, line))
