"""Makes one attempt at one step: runs its routine, judges each target, and writes what those that passed found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qhil.model.scan import Scan
from qhil.results.result import Result
from qhil.results.store.tuning_record import Attempt, Change, TuningRecord
from qhil.runners import preparing, running
from qhil.runners.calibration.changes import CalibrationChange, UnfitError, found_changes
from qhil.runners.calibration.writing import write_calibration
from qhil.runners.parallel.workers import Workers
from qhil.runners.progress import Progress
from qhil.runners.tuning.plan import Plan, Step
from qhil.support.errors import InputError
from qhil.support.interrupts import uninterrupted

_SEEDS_A_TUNE_UP = 100_000


@dataclass(frozen=True)
class Attempts:
    plan: Plan
    record: TuningRecord
    folder: Path
    wait: bool
    progress: Progress
    workers: Workers | None

    def make(self, step: Step, retry: int, targets: list[str]) -> Attempt:
        """If it is not over when it is returned, its run was aborted."""
        number = len(self.record.attempts) + 1
        seed = self.record.seed * _SEEDS_A_TUNE_UP + number
        attempt = Attempt(step=step.name, retry=retry, settings=dict(step.tries[retry]), targets=targets, result=None)
        try:
            prepared = self._prepared(step, retry, targets, seed)
        except InputError:
            # What one qubit found can put its next sweep past a limit, and that must not stop the others.
            refusals = {name: cause for name in targets if (cause := self._refusal(step, retry, name, seed))}
            if not refusals or (retry == 0 and len(refusals) == len(targets)):
                raise
            attempt.targets, attempt.failures, attempt.is_over = list(refusals), refusals, True
            self._add(attempt)
            return attempt
        attempt.result = f"{number:03}-{step.name}.nc"
        path = preparing.result_path(prepared.scan, self.folder / attempt.result)
        self._add(attempt)
        result = running.run_prepared(prepared, path, seed, self.wait, self.progress, workers=self.workers)
        return self._conclude(attempt, prepared.scan.unshuffled or prepared.scan, result)

    def finish(self, attempt: Attempt, step: Step) -> Attempt | None:
        """Go on with an attempt that was cut short. It is given up if its files have been edited since."""
        path = self.folder / str(attempt.result)
        if path.exists():
            stored, _ = preparing.load_stored(path)
            if attempt.changes or self._is_as_it_was(attempt, step, stored):
                result = running.resume(path, self.wait, self.progress, workers=self.workers)
                return self._conclude(attempt, stored, result)
        attempt.is_over, attempt.withdrawn = True, attempt.targets
        self.record.write(self.folder)
        return None

    def _is_as_it_was(self, attempt: Attempt, step: Step, stored: Scan) -> bool:
        if step.tries[attempt.retry : attempt.retry + 1] != (attempt.settings,):
            return False
        today = self.plan.scan(step, attempt.retry, attempt.targets)
        # The files' names depend on the current folder, and their texts do not.
        return set(today.inputs.values()) == set(stored.inputs.values())

    def _prepared(self, step: Step, retry: int, targets: Sequence[str], seed: int) -> preparing.Prepared:
        scan = self.plan.scan(step, retry, targets)
        with step.blamed():
            return preparing.prepare(scan, self.record.runner, self.progress, seed)

    def _refusal(self, step: Step, retry: int, target: str, seed: int) -> str | None:
        try:
            self._prepared(step, retry, [target], seed)
        except InputError as error:
            return f"it cannot be played: {error.cause} ({error.location})"
        return None

    def _add(self, attempt: Attempt) -> None:
        self.record.attempts.append(attempt)
        self.record.write(self.folder)

    def _conclude(self, attempt: Attempt, scan: Scan, result: Result) -> Attempt:
        if result.status not in ("passed", "failed"):
            return attempt
        failed = [name for name in attempt.targets if result.targets.get(name, result.status) != "passed"]
        attempt.failures = {name: _reason(scan, result, name) for name in failed}
        with uninterrupted():
            if scan.analysis.calibrate and len(failed) < len(attempt.targets):
                self._calibrate(attempt, scan, result)
            attempt.is_over = True
            self.record.write(self.folder)
        return attempt

    def _calibrate(self, attempt: Attempt, scan: Scan, result: Result) -> None:
        def owners(entry: str) -> list[str]:
            return [
                name for name in attempt.targets if name in scan.analysis.targets_of_entry(entry)
            ] or attempt.targets

        def recorded(changes: Sequence[CalibrationChange]) -> list[Change]:
            return [
                Change(entry=each.entry, old=each.old, new=each.new, targets=owners(each.entry)) for each in changes
            ]

        reason = "a value that it found may not be written, as it is past a limit or rests on a target that failed"
        perhaps_written = attempt.changes
        try:
            attempt.changes = recorded(found_changes(scan, result))
            self.record.write(self.folder)
            attempt.changes = recorded(write_calibration(scan, result, self.record.allow_simulated))
        except UnfitError as error:
            attempt.changes, reason = [], error.cause
        except InputError:  # Nothing was written now, so resuming may begin this attempt anew.
            attempt.changes = perhaps_written
            self.record.write(self.folder)
            raise
        for entry in scan.analysis.calibrate.keys() - {change.entry for change in attempt.changes}:
            attempt.failures = dict.fromkeys(owners(entry), reason) | attempt.failures


def _reason(scan: Scan, result: Result, target: str) -> str:
    analysis = scan.analysis
    reasons = [
        f"the fit '{name}' failed: {fit.failure}"
        for name, fit in result.fits.items()
        if fit.failure and fit.required and target in (analysis.targets_of(analysis.fits[name].y) or {target})
    ]
    reasons += [
        f"{verdict.expression} should be {verdict.wanted}; {verdict.found}"
        for expected, verdict in zip(analysis.expectations, result.verdicts, strict=True)
        if not verdict.passed and target in (analysis.targets_of(expected.formula) or {target})
    ]
    reasons += sorted(result.failures, key=lambda failure: f"'{target}." not in failure)
    return reasons[0]
