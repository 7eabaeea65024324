"""A tune-up's outcome, as Python sees it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qhil.results.store.tuning_record import REPORT_FILE, TuningRecord


@dataclass(frozen=True)
class RecordedChange:
    """The values are text, as the calibration file has them."""

    entry: str
    old: str
    new: str
    step: str
    result: Path


@dataclass(frozen=True)
class TuneUp:
    folder: Path
    _record: TuningRecord = field(repr=False)

    @property
    def status(self) -> str:
        """It is `passed` if every target is tuned, `incomplete` while a step is still due, and otherwise `failed`."""
        if any(self._record.due()):
            return "incomplete"
        return "passed" if set(self.targets.values()) == {"tuned"} else "failed"

    @property
    def targets(self) -> Mapping[str, str]:
        """Each is `tuned`, `set aside` or `unfinished`."""
        return self._record.statuses()

    @property
    def set_aside(self) -> Mapping[str, str]:
        """Each target that was set aside has its reason here."""
        return self._record.set_aside()

    @property
    def simulated(self) -> bool:
        return self._record.simulated

    @property
    def changes(self) -> list[RecordedChange]:
        """These are the changes to the calibration that have not been undone, in order."""
        return [
            RecordedChange(change.entry, change.old, change.new, attempt.step, self.folder / str(attempt.result))
            for attempt, change in self._record.standing_changes()
        ]

    @property
    def results(self) -> Mapping[str, list[Path]]:
        """Each step has its result files here, one for each try."""
        attempts = [each for each in self._record.attempts if each.result and (self.folder / each.result).exists()]
        return {
            step.name: [self.folder / str(each.result) for each in attempts if each.step == step.name]
            for step in self._record.steps
        }

    @property
    def report(self) -> Path:
        return self.folder / REPORT_FILE

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "simulated": self.simulated,
            "folder": str(self.folder),
            "targets": dict(self.targets),
            "set_aside": dict(self.set_aside),
            "changes": [vars(each) | {"result": str(each.result)} for each in self.changes],
        }


def open_tune_up(folder: str | Path) -> TuneUp:
    """Open a tune-up's folder, whether it ended, was killed or is still going."""
    return TuneUp(Path(folder), TuningRecord.read(Path(folder)))
