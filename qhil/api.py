"""What the commands do, for Python."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from qhil.model.spec.bench import Bench
from qhil.model.spec.experiment import Experiment
from qhil.results.views.live.showing import live_view
from qhil.runners import preparing
from qhil.runners.parallel.workers import check_all_simulated, workers_of
from qhil.support.errors import InputError
from qhil.support.interrupts import termination_as_interrupt

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from qhil.results.result import Result
    from qhil.results.sheet import Sheet
    from qhil.results.tune_up import TuneUp
    from qhil.runners.calibration.changes import CalibrationChange


def check(
    experiment: Experiment | str | Path,
    *,
    bench: Bench | str | Path | None = None,
    overrides: Mapping[str, object] | None = None,
    targets: Iterable[str] | None = None,
) -> None:
    """Compile an experiment and check its programs. Raises `InputError` if it cannot be played as written."""
    preparing.prepare(preparing.load(experiment, bench, overrides, targets))


def run(
    experiment: Experiment | str | Path,
    runner: str = "sim",
    *,
    bench: Bench | str | Path | None = None,
    overrides: Mapping[str, object] | None = None,
    targets: Iterable[str] | None = None,
    seed: int = 0,
    output: str | Path | None = None,
    wait: bool = False,
    live: bool | None = None,
    on_batch: Callable[[Result], object] | None = None,
    executor: Executor | None = None,
) -> Result:
    """Compile, check, run, save, fit and judge.

    `overrides` replace params, `shots` or calibration entries, and `targets` those of `for_each`.
    The result goes to a new file under `results/` unless `output` names one.
    With `wait`, a busy bench is waited for. A failed expectation shows in the result's `status`, and raises nothing.
    A notebook's cell plots its latest run as the data arrive, unless `live` is False. With True, the run gets a plot
    of its own there, and elsewhere a page.
    `on_batch` is given the result so far after each batch. If it raises, the run stops as it does at Ctrl-C.
    `executor` simulates batches side by side, with the data that one process would get. It is not shut down.
    """
    _check_callable(on_batch)
    workers = workers_of(executor)
    with termination_as_interrupt():
        scan = preparing.load(experiment, bench, overrides, targets)
        path = preparing.result_path(scan, output)
        check_all_simulated(workers, preparing.backends_of(scan, runner))

        def play() -> Result:
            prepared = preparing.prepare(scan, runner, seed=seed)
            from qhil.runners.running import run_prepared

            return run_prepared(prepared, path, seed, wait, on_batch=on_batch, workers=workers)

        return _shown(play, path, live)


def resume(
    path: str | Path,
    *,
    wait: bool = False,
    live: bool | None = None,
    on_batch: Callable[[Result], object] | None = None,
    executor: Executor | None = None,
) -> Result:
    """Finish an interrupted run with the programs and inputs stored in its result file."""
    from qhil.runners import running

    _check_callable(on_batch)
    file, workers = Path(path), workers_of(executor)
    return _shown(lambda: running.resume(file, wait, on_batch=on_batch, workers=workers), file, live)


def _shown(play: Callable[[], Result], path: Path, live: bool | None) -> Result:
    result = None
    try:
        with live_view(path, live, lambda line: print(line, file=sys.stderr)):
            return (result := play())
    except KeyboardInterrupt as interrupt:
        if result is not None:  # It came while the last picture was drawn.
            interrupt.result = result  # type: ignore[attr-defined]
        raise


def _check_callable(on_batch: object) -> None:
    if on_batch is not None and not callable(on_batch):
        raise InputError(f"`on_batch` cannot be {on_batch!r}", "Give a function that takes the result so far.")


def analyse(result: Result | str | Path, output: str | Path, *, experiment: str | Path | None = None) -> Result:
    """Fit and judge stored data again, finished or not, into a new file. `experiment` gives other fits and bounds."""
    from qhil.results.result import Result
    from qhil.runners.analysing import analyse_again

    source = result._real_path if isinstance(result, Result) else Path(result)
    return analyse_again(source, Path(output), None if experiment is None else Path(experiment))


def show(
    experiment: Experiment | Result | str | Path,
    at: Mapping[str, object] | None = None,
    *,
    runner: str = "sim",
    bench: Bench | str | Path | None = None,
    overrides: Mapping[str, object] | None = None,
    targets: Iterable[str] | None = None,
) -> Sheet:
    """Return one shot's pulses, recovered by executing the emitted programs. No instrument is touched.

    `at` picks the point by its axes' values, and an `if`'s arm by the value of its result.
    A result, or the path of one, is shown from the programs that it stores.
    """
    from qhil.results.result import Result
    from qhil.results.store.reader import is_result_file

    point = {name: str(value) for name, value in (at or {}).items()}
    source = experiment._real_path if isinstance(experiment, Result) else experiment
    if isinstance(source, str | Path) and is_result_file(Path(source)):
        if overrides or (runner, bench, targets) != ("sim", None, None):
            raise InputError(
                f"{source} is a result, which is shown as it was played",
                "For another runner, bench, setting or target, show its experiment.",
            )
        from qhil.runners.sheets import stored_sheet

        return stored_sheet(Path(source), point)
    scan = preparing.load(source, bench, overrides, targets)
    plan = preparing.plan_for(scan, runner)
    from qhil.runners.sheets import sheet_of

    return sheet_of(scan, plan, point)


def calibrate(result: Result | str | Path, *, allow_simulated: bool = False) -> list[CalibrationChange]:
    """Write the `calibrate` entries of a run that passed, or of its targets that did, to the calibration file."""
    from qhil.results.result import Result, open_result
    from qhil.runners.calibration.writing import write_calibration

    result = result if isinstance(result, Result) else open_result(result)
    return write_calibration(preparing.load_stored(result.path)[0], result, allow_simulated)


def tune(
    plan: str | Path,
    runner: str = "sim",
    *,
    targets: Iterable[str] | None = None,
    first_step: str | None = None,
    allow_simulated: bool = False,
    seed: int = 0,
    output: str | Path | None = None,
    wait: bool = False,
    executor: Executor | None = None,
) -> TuneUp:
    """Run a plan's routines in order, and write what each finds to the calibration.

    A target that is set aside shows in the `status` and in `set_aside`, and raises nothing.
    """
    from qhil.runners.tuning.tuning import begin

    return begin(
        Path(plan),
        runner,
        targets=targets,
        first_step=first_step,
        allow_simulated=allow_simulated,
        seed=seed,
        output=None if output is None else Path(output),
        wait=wait,
        workers=workers_of(executor),
    )


def resume_tune_up(folder: str | Path, *, wait: bool = False, executor: Executor | None = None) -> TuneUp:
    """Go on with a tune-up that was cut short, or that was partly undone."""
    from qhil.runners.tuning import tuning

    return tuning.resume(Path(folder), wait, workers=workers_of(executor))


def undo(
    folder: str | Path, *, targets: Iterable[str] | None = None, first_step: str | None = None
) -> list[CalibrationChange]:
    """Take a tune-up's changes out of the calibration again: all, or those of some targets, or from one step on."""
    from qhil.runners.tuning import undoing

    return undoing.undo(Path(folder), first_step, targets)
