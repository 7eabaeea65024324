"""Begins or resumes a tune-up, and goes through its steps until none is due."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from numbers import Integral
from pathlib import Path

from qhil.results.store import netcdf
from qhil.results.store.tuning_record import RECORD_FILE, Attempt, StepRecord, TuningRecord
from qhil.results.tune_up import TuneUp
from qhil.runners import preparing
from qhil.runners.calibration.changes import check_updatable
from qhil.runners.parallel.workers import Workers, check_all_simulated
from qhil.runners.progress import Progress, quietly
from qhil.runners.tuning.attempts import Attempts
from qhil.runners.tuning.plan import Plan, Step, read_plan
from qhil.runners.tuning.undoing import check_changes_stand
from qhil.support.commands import command_line
from qhil.support.errors import InputError, Location
from qhil.support.interrupts import stop_if_interrupted, termination_as_interrupt
from qhil.support.writing import writing_to

Listener = Callable[[TuneUp, Attempt], None]
"""It is told of each attempt as that ends."""


def begin(
    path: Path,
    runner: str,
    *,
    targets: Iterable[str] | None,
    first_step: str | None,
    allow_simulated: bool,
    seed: int,
    output: Path | None,
    wait: bool,
    progress: Progress = quietly,
    listener: Listener | None = None,
    workers: Workers | None = None,
) -> TuneUp:
    """Whatever is raised once the folder exists carries the tune-up as its `tune_up`."""
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"the seed cannot be {seed!r}", "Give a whole number, 0 or more.")
    plan = read_plan(path)
    steps = _step_records(plan.steps_from(first_step), plan.chosen(targets))
    if not steps:
        raise InputError("no step is left for these targets", "Choose other targets, or an earlier step.")
    simulated, calibration = _try_out(plan, steps, runner, allow_simulated, workers)
    folder = _new_folder(path, output)
    record = TuningRecord(
        plan=_path_from(folder, path),
        calibration=calibration and _path_from(folder, Path(calibration)),
        runner=runner,
        simulated=simulated,
        allow_simulated=allow_simulated,
        seed=int(seed),
        started=datetime.now().astimezone().isoformat(" ", "seconds"),
        targets={name: list(parts) for name, parts in plan.holds.items() if any(name in s.targets for s in steps)},
        steps=steps,
    )
    with netcdf.sole_writer(folder / RECORD_FILE):
        record.write(folder)
        return _go_on(Attempts(plan, record, folder, wait, progress, workers), listener)


def resume(
    folder: Path,
    wait: bool,
    progress: Progress = quietly,
    listener: Listener | None = None,
    workers: Workers | None = None,
) -> TuneUp:
    """The plan is read again, so a mistake in a step that is still to come can be put right first."""
    TuningRecord.read(folder)  # No lock is to be left in a folder that holds no tune-up.
    with netcdf.sole_writer(folder / RECORD_FILE):
        record = TuningRecord.read(folder)
        plan = read_plan(Path(_path_from(Path(), folder / record.plan)))
        steps = _step_records(plan.steps_from(record.steps[0].name), list(record.targets))
        _check_same_beginning(record, steps, plan)
        check_changes_stand(record, folder)
        simulated, calibration = _try_out(plan, steps, record.runner, record.allow_simulated, workers)
        if (simulated, calibration and _path_from(folder, Path(calibration))) != (record.simulated, record.calibration):
            cause = "the plan no longer leads to the calibration and the runner that this tune-up began with"
            raise InputError(cause, "Begin a new one.", Location(str(plan.path)))
        record.steps = steps
        _check_nothing_built_on(record, plan, folder)
        record.write(folder)
        return _go_on(Attempts(plan, record, folder, wait, progress, workers), listener)


def _go_on(attempts: Attempts, listener: Listener | None) -> TuneUp:
    from qhil.results.views.tuning_report import write_tuning_report

    record, steps = attempts.record, {step.name: step for step in attempts.plan.steps}
    tune_up = TuneUp(attempts.folder, record)

    def each_attempt() -> Iterator[Attempt | None]:
        yield from (attempts.finish(each, steps[each.step]) for each in record.attempts[-1:] if not each.is_over)
        while due := next(record.due(), None):
            stop_if_interrupted()
            check_changes_stand(record, attempts.folder)  # An editor may have saved an older copy meanwhile.
            yield attempts.make(steps[due[0].name], *due[1:])

    with _carrying(tune_up), termination_as_interrupt():
        tune_up.report.unlink(missing_ok=True)  # It would tell of an earlier state.
        for attempt in filter(None, each_attempt()):
            if listener:
                listener(tune_up, attempt)
            if not attempt.is_over:
                break
        write_tuning_report(record, attempts.folder, tune_up.report)
    return tune_up


@contextmanager
def _carrying(tune_up: TuneUp) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        error.tune_up = tune_up  # type: ignore[attr-defined]
        raise


def _step_records(steps: Sequence[Step], chosen: Sequence[str]) -> list[StepRecord]:
    return [
        StepRecord(
            name=step.name,
            routine=str(step.written.run),
            targets=targets,
            tries=len(step.tries),
            required=step.written.required,
        )
        for step in steps
        if (targets := [name for name in step.targets if name in chosen])
    ]


def _try_out(
    plan: Plan, records: Sequence[StepRecord], runner: str, allow_simulated: bool, workers: Workers | None
) -> tuple[bool, str]:
    """Load every step, so that a mistake in the last shows before the first is played.

    Give whether the data will be simulated, and the calibration's file.
    """
    steps, simulated, calibration = {step.name: step for step in plan.steps}, False, ""
    for record in records:
        scan = plan.scan(steps[record.name], 0, record.targets)
        check_all_simulated(workers, backends := preparing.backends_of(scan, runner))
        is_simulated = any(backend != "hardware" for backend in backends.values())
        if scan.analysis.calibrate:
            check_updatable(scan, is_simulated, allow_simulated)
        simulated, calibration = simulated or is_simulated, scan.calibration_file
    return simulated, calibration


def _check_same_beginning(record: TuningRecord, steps: Sequence[StepRecord], plan: Plan) -> None:
    begun = {each.step for each in record.attempts if not each.is_over or any(map(each.counts_for, each.targets))}
    count = max((place + 1 for place, step in enumerate(record.steps) if step.name in begun), default=0)
    for place, then in enumerate(record.steps[:count]):
        if [(now.name, now.routine, now.targets) for now in steps[place : place + 1]] != [
            (then.name, then.routine, then.targets)
        ]:
            cause = f"the plan has been changed at or before '{then.name}', which this tune-up has begun"
            remedy = "Put the plan back, or begin a new tune-up. `--from STEP` leaves out the steps before one."
            raise InputError(cause, remedy, Location(str(plan.path)))


def _check_nothing_built_on(record: TuningRecord, plan: Plan, folder: Path) -> None:
    """A retry that was added must not change a value with which later steps have been run."""
    writing = {step.name for step in plan.steps if step.routine.calibrate}
    for step in record.steps:
        if step.name in writing and (resting := record.built_on(step.name, record.waiting_for(step))):
            name, later = next(iter(resting.items()))
            cause = f"another try of '{step.name}' would change values with which {name} has been through '{later}'"
            undo = command_line("qhil", "undo", folder, "--from", later, "--for", ",".join(resting))
            raise InputError(cause, f"Take the retry out again, or first run: {undo}", Location(str(plan.path)))


def _new_folder(plan: Path, named: Path | None) -> Path:
    folder = named or Path("results", f"{plan.stem}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}")
    with writing_to(folder, "Name another folder."):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            remedy = "Name a new folder. `qhil resume` goes on with a tune-up that was cut short."
            raise InputError(f"{folder} exists already, and a tune-up never replaces a file", remedy)
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _path_from(folder: Path, path: Path) -> str:
    try:
        return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
    except ValueError:  # They lie on different drives.
        return path.resolve().as_posix()
