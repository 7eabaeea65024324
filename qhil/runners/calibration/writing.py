"""Updates the calibration file from a result: all of its entries or none, and nothing but their values."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from qhil.model.resolve.calibration import entry_spans
from qhil.model.scan import Scan
from qhil.model.spec.files import current_folder
from qhil.results.result import Result
from qhil.results.store import netcdf
from qhil.runners.calibration.changes import CalibrationChange, check_updatable, found_changes, with_changes
from qhil.runners.calibration.limits import check_new_values
from qhil.runners.calibration.staleness import check_unchanged
from qhil.runners.calibration.stored_run import StoredRun
from qhil.support.errors import InputError, Location
from qhil.support.writing import write_whole, writing_to


def proposed_changes(scan: Scan, result: Result) -> list[CalibrationChange]:
    """It raises `UnfitError` unless the run passed, and its values respect the bench as it was then."""
    changes = found_changes(scan, result)
    check_new_values(StoredRun.of(scan, result), scan.inputs[scan.calibration_file], changes)
    return changes


def write_calibration(scan: Scan, result: Result, allow_simulated: bool) -> list[CalibrationChange]:
    """Whatever has been edited since the run, and was not read by it, is kept."""
    check_updatable(scan, result.simulated, allow_simulated)
    changes, run, folder = found_changes(scan, result), StoredRun.of(scan, result), _folder_of(scan, result)
    name = calibration_of(scan, result)
    path = Path(name).resolve()
    with writing_to(name, "Put that right, then run `qhil calibrate`.", when_full=None), netcdf.sole_writer(path):
        text = _text_of(path, name)
        _check_entries(text, changes, name)
        # An entry that has its new value already was written from this result, and doing so again does no harm.
        text = with_changes(text, [CalibrationChange(each.entry, each.new, each.old) for each in changes])
        check_unchanged(run, folder, text.removeprefix("\ufeff"), name)
        check_new_values(run, text.removeprefix("\ufeff"), changes)
        write_whole({path: with_changes(text, changes).encode()})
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


def _text_of(path: Path, name: str) -> str:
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
