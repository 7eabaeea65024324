"""`qhil tune`, `qhil undo` and `qhil routines`."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qhil.cli.calibrate import AllowSimulated
from qhil.cli.console import ProgressDisplay, counted, table, tell
from qhil.cli.options import AsJson, Jobs, RunnerName, RunSeed, Wait, joined
from qhil.support.commands import command_line

if TYPE_CHECKING:
    from qhil.results.store.tuning_record import Attempt
    from qhil.results.tune_up import TuneUp

Targets = Annotated[list[str] | None, typer.Option("--for", metavar="q0,q3", help="Only these targets of the plan.")]
FirstStep = Annotated[str | None, typer.Option("--from", metavar="STEP", help="Only this step and those after it.")]


def tune(
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="A plan's YAML file.")],
    runner: RunnerName = "sim",
    targets: Targets = None,
    first_step: FirstStep = None,
    allow_simulated: AllowSimulated = False,
    seed: RunSeed = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The tune-up's folder. Default: a new one under results/.")
    ] = None,
    as_json: AsJson = False,
    wait: Wait = False,
    jobs: Jobs = 1,
) -> None:
    """Run a plan's routines in order, and write what each finds to the calibration."""
    from qhil.runners.tuning.tuning import begin

    chosen = partial(begin, plan, runner, targets=joined(targets), first_step=first_step)
    _reported(partial(chosen, allow_simulated=allow_simulated, seed=seed, output=output, wait=wait), as_json, jobs)


def is_tune_up(path: Path) -> bool:
    from qhil.results.store.tuning_record import RECORD_FILE

    with suppress(OSError):  # Opening it as a result then says what is wrong.
        return (path / RECORD_FILE).is_file()
    return False


def report_on_tune_up(folder: Path, output: Path | None) -> Path:
    from qhil.results.store.tuning_record import REPORT_FILE, TuningRecord
    from qhil.results.views.tuning_report import write_tuning_report

    write_tuning_report(TuningRecord.read(folder), folder, path := output or folder / REPORT_FILE)
    return path


def resume_tune_up(folder: Path, as_json: bool, wait: bool, jobs: int) -> None:
    from qhil.runners.tuning.tuning import resume

    _reported(partial(resume, folder, wait), as_json, jobs)


def undo(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A tune-up's folder.")],
    targets: Targets = None,
    first_step: FirstStep = None,
) -> None:
    """Take a tune-up's changes out of the calibration again."""
    from qhil.runners.tuning import undoing

    changes = undoing.undo(folder, first_step, joined(targets))
    tell("put back:" if changes else "There was no change to put back.")
    typer.echo(table([(change.entry, change.old, "->", change.new) for change in changes]), nl=bool(changes))


def routines(
    names: Annotated[list[str] | None, typer.Argument(help="Routines, such as transmon/rabi, or a family.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Copy them to this folder.")] = None,
) -> None:
    """List the routines that come with qhil, or copy some to change them."""
    from qhil.runners.tuning.routines import copy_routines, shipped_routine, shipped_routines, summary_of

    shipped = list(shipped_routines())
    chosen = [each for name in names or () for each in [s for s in shipped if s.startswith(f"{name}/")] or [name]]
    if output is None:
        typer.echo(table([(name, summary_of(shipped_routine(name))) for name in chosen or shipped], indent=""))
    else:
        typer.echo("\n".join(map(str, copy_routines(chosen or shipped, output))))


def _reported(go: Callable[..., TuneUp], as_json: bool, jobs: int) -> None:
    from qhil.runners.parallel.workers import local_workers

    try:
        # What a plugin prints must not spoil the JSON.
        with redirect_stdout(sys.stderr), ProgressDisplay() as progress, local_workers(jobs) as workers:
            tune_up = go(progress=progress, listener=_tell_of, workers=workers)
    except BaseException as error:
        if (so_far := getattr(error, "tune_up", None)) is not None:
            _print(so_far, as_json)
        raise
    _print(tune_up, as_json)
    raise typer.Exit(tune_up.status != "passed")


def _tell_of(tune_up: TuneUp, attempt: Attempt) -> None:
    name = attempt.step + (f", try {attempt.retry + 1}" if attempt.retry else "")
    if not attempt.is_over:
        tell(f"{name}: its `abort_if` held, in {tune_up.folder / str(attempt.result)}")
        return
    if passed := [target for target in attempt.targets if target not in attempt.failures]:
        written = f", {counted(len(attempt.changes), 'entry', 'entries')} written" if attempt.changes else ""
        tell(f"{name}: {', '.join(passed)} passed{written}")
    for target, reason in attempt.failures.items():
        tell(f"{name}: {target} failed: {reason}")


def _print(tune_up: TuneUp, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(tune_up.to_json()))
    else:
        reasons = tune_up.set_aside
        typer.echo(table([(name, status, reasons.get(name, "")) for name, status in tune_up.targets.items()]))
        typer.echo(f"{tune_up.status}{' (simulated)' * tune_up.simulated}: {tune_up.folder}")
    if tune_up.report.exists():
        tell(f"report: {tune_up.report}")
    if tune_up.status == "incomplete":
        tell(f"What was found so far is kept. To finish: {command_line('qhil', 'resume', tune_up.folder)}")
