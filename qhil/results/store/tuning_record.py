"""The record of a tune-up: what was tried, for whom, and what each try changed. It lies beside their result files."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from qhil.support.errors import InputError, Location
from qhil.support.writing import write_whole, writing_to

RECORD_FILE, REPORT_FILE = "tune.json", "report.html"


class Change(BaseModel):
    """The values are text, as the calibration file has them."""

    entry: str
    old: str
    new: str
    targets: list[str]
    undone: bool = False


class Attempt(BaseModel):
    """An attempt is one run of one step's routine."""

    step: str
    retry: int
    """This is 0 for the step's first try."""
    settings: dict[str, str]
    targets: list[str]
    result: str | None
    """This names its result file, in the tune-up's folder. There is none if the routine was refused."""
    is_over: bool = False
    failures: dict[str, str] = {}
    """Each target that failed has its reason here."""
    changes: list[Change] = []
    """They are recorded before they are written, so until the attempt is over the file may lack them."""
    withdrawn: list[str] = []
    """For these targets it was undone or given up, and counts as never made."""

    def counts_for(self, target: str) -> bool:
        return self.is_over and target in self.targets and target not in self.withdrawn


class StepRecord(BaseModel):
    name: str
    routine: str
    targets: list[str]
    tries: int
    required: bool


class TuningRecord(BaseModel):
    format: Literal[1] = 1
    plan: str
    calibration: str
    """This path and the plan's lead from the tune-up's folder. It is empty if the bench has no calibration."""
    runner: str
    simulated: bool
    allow_simulated: bool
    seed: int
    started: str
    targets: dict[str, list[str]]
    """Each has the other targets that it is made of."""
    steps: list[StepRecord]
    attempts: list[Attempt] = []

    @staticmethod
    def read(folder: Path) -> TuningRecord:
        path = folder / RECORD_FILE
        try:
            return TuningRecord.model_validate_json(path.read_bytes())
        except OSError as error:
            cause = f"{folder} is not a tune-up's folder: {RECORD_FILE} cannot be read ({error.strerror})"
            raise InputError(cause, "Name the folder that `qhil tune` printed.") from None
        except ValidationError:
            cause = "this record is damaged, or was written by a later qhil"
            raise InputError(cause, "Each result file beside it still opens.", Location(str(path))) from None

    def write(self, folder: Path) -> None:
        with writing_to(folder / RECORD_FILE, "Put that right, then resume the tune-up."):
            write_whole({folder / RECORD_FILE: self.model_dump_json(indent=1).encode()})

    def attempts_at(self, step: StepRecord, target: str) -> list[Attempt]:
        return [each for each in self.attempts if each.step == step.name and each.counts_for(target)]

    def outcome(self, step: StepRecord, target: str) -> Literal["passed", "failed", "due"]:
        """A target has failed only once its last try has."""
        attempts = self.attempts_at(step, target)
        if any(target not in each.failures for each in attempts):
            return "passed"
        return "failed" if len(attempts) >= step.tries else "due"

    def set_aside(self, before: str | None = None) -> dict[str, str]:
        """Give the reason for each target that the steps before this one, or all steps, have set aside."""
        reasons: dict[str, str] = {}
        for step in self.steps:
            if step.name == before:
                break
            for target in step.targets:
                if target not in reasons and self._is_set_aside_by(step, target):
                    reasons[target] = f"it failed {step.name}: {self.attempts_at(step, target)[-1].failures[target]}"
                    held = (name for name, parts in self.targets.items() if target in parts and name not in reasons)
                    reasons |= dict.fromkeys(held, f"it needs {target}")
        return {name: reasons[name] for name in self.targets if name in reasons}

    def _is_set_aside_by(self, step: StepRecord, target: str) -> bool:
        """A target that fails all of its steps is not tuned, even if none is required."""
        if step.required:
            return self.outcome(step, target) == "failed"
        own = [each for each in self.steps if target in each.targets]
        return step is own[-1] and all(self.outcome(each, target) == "failed" for each in own)

    def waiting_for(self, step: StepRecord) -> list[str]:
        aside = self.set_aside(step.name)
        return [name for name in step.targets if name not in aside and self.outcome(step, name) == "due"]

    def due(self) -> Iterator[tuple[StepRecord, int, list[str]]]:
        """Yield each step that is not done, with its next try and the targets of that."""
        for step in self.steps:
            if made := {name: len(self.attempts_at(step, name)) for name in self.waiting_for(step)}:
                yield step, (retry := min(made.values())), [name for name in made if made[name] == retry]

    def built_on(self, step: str, targets: Collection[str]) -> dict[str, str]:
        """Give each target whose later runs rest on what this step writes for `targets`, with the first such step.

        Targets that share a routine, themselves or by their parts, stand side by side unless one holds the other.
        One of another kind, as a readout line is to a qubit, may be used by all that come after it.
        """
        whole = {name: {name, *parts} for name, parts in self.targets.items()}
        kinds = {name: {each.routine for each in self.steps if whole[name] & set(each.targets)} for name in whole}
        resting = [name for name in whole if any(t in whole[name] or not kinds[t] & kinds[name] for t in targets)]
        found: dict[str, str] = {}
        for later in self.steps[[each.name for each in self.steps].index(step) + 1 :]:
            found |= {name: later.name for name in resting if name not in found and self.attempts_at(later, name)}
        return found

    def statuses(self) -> dict[str, str]:
        """A target is `tuned` only if it has passed every required step that there is for it, and is due for none."""
        aside = self.set_aside()

        def status(name: str) -> str:
            outcomes = [self.outcome(step, name) for step in self.steps if name in step.targets]
            if name in aside:
                return "set aside"
            return "tuned" if outcomes and "due" not in outcomes else "unfinished"

        return {name: status(name) for name in self.targets}

    def standing_changes(self) -> list[tuple[Attempt, Change]]:
        return [(each, change) for each in self.attempts for change in each.changes if not change.undone]
