"""Takes a tune-up's changes out of the calibration again, from the last to the first."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from qhil.model.resolve.calibration import entry_spans
from qhil.results.store import netcdf
from qhil.results.store.tuning_record import RECORD_FILE, REPORT_FILE, Attempt, Change, TuningRecord
from qhil.runners.calibration.changes import CalibrationChange, with_changes
from qhil.runners.calibration.writing import text_of
from qhil.runners.tuning.plan import known_targets
from qhil.support.errors import InputError, Location, suggest
from qhil.support.interrupts import uninterrupted
from qhil.support.writing import write_whole, writing_to


def undo(folder: Path, first_step: str | None, targets: Iterable[str] | None) -> list[CalibrationChange]:
    """What rests on an undone change goes with it: every later step, and every record that holds one of `targets`."""
    TuningRecord.read(folder)  # No lock is to be left in a folder that holds no tune-up.
    with netcdf.sole_writer(folder / RECORD_FILE):
        record = TuningRecord.read(folder)
        names = [step.name for step in record.steps]
        if first_step is not None and first_step not in names:
            raise InputError(f"the tune-up has no step '{first_step}'", suggest(first_step, names))
        steps = names[0 if first_step is None else names.index(first_step) :]
        named = set(record.targets) if targets is None else known_targets(targets, record.targets)
        named |= {name for name, parts in record.targets.items() if named.intersection(parts)}
        attempts = [each for each in record.attempts if each.step in steps]
        changes = []
        for attempt, change in record.standing_changes():
            if attempt.step in steps and named.intersection(change.targets):
                _check_only_theirs(record, attempt, change, named)
                changes.append(change)
        with uninterrupted():
            restored = _restore(folder / record.calibration, changes) if changes else []
            for change in changes:
                change.undone = True
            for attempt in attempts:
                _withdraw(attempt, named)
            record.write(folder)
            (folder / REPORT_FILE).unlink(missing_ok=True)  # It would call them tuned.
        return restored


def _check_only_theirs(record: TuningRecord, attempt: Attempt, change: Change, named: set[str]) -> None:
    for name in (*change.targets, *record.built_on(attempt.step, change.targets)):
        if name not in named:
            remedy = "Nothing was undone. Name it too, or leave out --for."
            raise InputError(f"the tune-up of {name} rests on '{change.entry}' too", remedy)


def _withdraw(attempt: Attempt, named: set[str]) -> None:
    """An attempt that was cut short is given up for all, if any of its targets is undone."""
    if named.intersection(attempt.targets):
        kept = set(attempt.targets) - named - set(attempt.withdrawn) if attempt.is_over else set()
        attempt.is_over, attempt.withdrawn = True, [name for name in attempt.targets if name not in kept]


def _restore(calibration: Path, changes: list[Change]) -> list[CalibrationChange]:
    path = calibration.resolve()
    with writing_to(path, "Put that right, and undo again.", when_full=None), netcdf.sole_writer(path):
        text = text_of(path, str(path))
        spans, restored = entry_spans(text), []
        for entry in dict.fromkeys(change.entry for change in changes):
            own = [change for change in changes if change.entry == entry]
            now = text[spans[entry]] if entry in spans else None
            # A kill may have come between the record and the calibration, in a tune-up or in undoing one.
            if now is None or now not in (own[-1].new, own[-1].old, own[0].old):
                remedy = "Nothing was undone. Undo the later tune-up first, or put that value back by hand."
                raise _changed_since(own[-1], path, text, remedy)
            if now != own[0].old:
                restored.append(CalibrationChange(entry, now, own[0].old))
        write_whole({path: with_changes(text, restored).encode()})
    return restored


def check_changes_stand(record: TuningRecord, folder: Path) -> None:
    """A target is tuned only with the values that its steps found and proved."""
    latest = {change.entry: (attempt, change) for attempt, change in record.standing_changes()}
    if not latest:
        return
    path = (folder / record.calibration).resolve()
    with writing_to(path, "Put that right, and resume again."):
        text = text_of(path, str(path))
    spans = entry_spans(text)
    for attempt, change in latest.values():
        now = text[spans[change.entry]] if change.entry in spans else None
        if now != change.new and (attempt.is_over or now != change.old):
            remedy = "Put it back, or begin a new tune-up. `--from STEP` leaves out the steps before one."
            raise _changed_since(change, path, text, remedy)


def _changed_since(change: Change, path: Path, text: str, remedy: str) -> InputError:
    span = entry_spans(text).get(change.entry)
    cause = f"this tune-up set '{change.entry}' to {change.new}, and it is now {text[span] if span else 'absent'}"
    return InputError(cause, remedy, Location(str(path), text.count("\n", 0, span.start) + 1 if span else 0))
