"""`qhil run` and `qhil resume`."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qhil.cli.calibrate import AllowSimulated, print_changes
from qhil.cli.console import ProgressDisplay, tell
from qhil.cli.options import (
    AsJson,
    BenchFile,
    ExperimentFile,
    Jobs,
    Overrides,
    ResultFile,
    RunnerName,
    RunSeed,
    TargetNames,
    Wait,
    assignments,
    joined,
)
from qhil.cli.report import check_report_beside, report_on
from qhil.cli.summary import summary_lines
from qhil.cli.tune import is_tune_up, resume_tune_up
from qhil.results.views.live.showing import live_view
from qhil.support.commands import command_line
from qhil.support.errors import InputError
from qhil.support.plugins import PluginError

if TYPE_CHECKING:
    from qhil.results.result import Result
    from qhil.runners.progress import Progress

Live = Annotated[bool, typer.Option("--live", help="Plot the data in a browser as they arrive.")]


def run(
    experiment: ExperimentFile,
    runner: RunnerName = "sim",
    bench: BenchFile = None,
    overrides: Overrides = None,
    targets: TargetNames = None,
    seed: RunSeed = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The result file. Default: a new one under results/.")
    ] = None,
    as_json: AsJson = False,
    wait: Wait = False,
    report: Annotated[bool, typer.Option("--report", help="Write an HTML report beside the result file.")] = False,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="If the run passes, write its `calibrate` entries to the calibration.")
    ] = False,
    allow_simulated: AllowSimulated = False,
    jobs: Jobs = 1,
    live: Live = False,
) -> None:
    """Compile, check, run, save, fit and judge an experiment."""
    from qhil.runners import preparing
    from qhil.runners.parallel.workers import check_all_simulated, local_workers

    scan = preparing.load(experiment, bench, assignments(overrides), joined(targets))
    path = preparing.result_path(scan, output)
    if report:
        check_report_beside(path)
    if calibrate:
        from qhil.runners.calibration.changes import check_updatable

        check_updatable(scan, {*preparing.backends_of(scan, runner).values()} != {"hardware"}, allow_simulated)

    def play(progress: Progress) -> Result:
        with local_workers(jobs) as workers:
            check_all_simulated(workers, preparing.backends_of(scan, runner))
            prepared = preparing.prepare(scan, runner, progress, seed)
            from qhil.runners.running import run_prepared

            return run_prepared(prepared, path, seed, wait, progress, workers=workers)

    with live_view(path, live, tell):
        result = reported(play, as_json)
        if report:
            typer.echo(f"report: {report_on(result)}", err=True)
        if scan.analysis.calibrate or any(each.values for each in result.between_batches):
            print_changes(scan, result, write=calibrate, allow_simulated=allow_simulated)
    raise typer.Exit(result.status != "passed")


def resume(file: ResultFile, as_json: AsJson = False, wait: Wait = False, jobs: Jobs = 1, live: Live = False) -> None:
    """Finish an interrupted run, from the inputs stored in its result file. Or finish a tune-up, from its folder."""
    if is_tune_up(file):
        if live:
            raise InputError("--live shows one run", f"To see a tune-up's runs: {command_line('qhil', 'watch', file)}")
        return resume_tune_up(file, as_json, wait, jobs)
    from qhil.runners import running
    from qhil.runners.parallel.workers import local_workers

    with live_view(file, live, tell), local_workers(jobs) as workers:
        result = reported(lambda progress: running.resume(file, wait, progress, workers=workers), as_json)
    raise typer.Exit(result.status != "passed")


def reported(play: Callable[[Progress], Result], as_json: bool) -> Result:
    try:
        # What a plugin prints must not spoil the JSON.
        with redirect_stdout(sys.stderr), ProgressDisplay() as progress:
            result = play(progress)
    except BaseException as error:
        if (partial := getattr(error, "result", None)) is not None:
            _print(partial, as_json)
            if isinstance(error, PluginError):
                tell("The data so far is kept. A run cannot be resumed with a changed plugin, so begin a new one.")
            elif partial.status not in ("passed", "failed"):
                tell(f"The data so far is kept. To finish: {command_line('qhil', 'resume', partial.path)}")
                if partial._run.get("rounds"):
                    tell(f"To fit the finished rounds: {command_line('qhil', 'analyse', partial.path, '-o', 'FILE')}")
        raise
    _print(result, as_json)
    return result


def _print(result: Result, as_json: bool) -> None:
    typer.echo(json.dumps(result.to_json()) if as_json else "\n".join(summary_lines(result)))
