"""Begins or resumes a run: it holds the instruments, opens the result file, and sets the batches going."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from numbers import Integral
from pathlib import Path

from qhil.results.analysis.fits.trial import try_plugin_models
from qhil.results.result import Result, open_result
from qhil.results.store.layout import STARTS, STATES, BatchState
from qhil.results.store.reader import reading
from qhil.results.store.stored_plan import read_outline
from qhil.results.writer import ResultWriter
from qhil.runners.batch_loop import BatchLoop, OnBatch, creating_result
from qhil.runners.bench_changes import bench_change
from qhil.runners.parallel.workers import Workers, check_all_simulated
from qhil.runners.plugin_sources import load_with_plugins, plugin_sources
from qhil.runners.preparing import Prepared, as_played, backends_of, prepare
from qhil.runners.progress import Progress, quietly
from qhil.runners.resuming import prepare_stored
from qhil.runners.rig import Rig
from qhil.support.errors import InputError
from qhil.support.interrupts import stop_if_interrupted, termination_as_interrupt, uninterrupted


def run_prepared(
    prepared: Prepared,
    path: Path,
    seed: int = 0,
    wait: bool = False,
    progress: Progress = quietly,
    on_batch: OnBatch | None = None,
    workers: Workers | None = None,
) -> Result:
    """A fault or an interrupt is raised once the bench is idle and the file is whole, with the file as its `result`."""
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"the seed cannot be {seed!r}", "Give a whole number, 0 or more.")
    check_all_simulated(workers, prepared.backends)
    seed = int(seed)  # One of numpy's cannot be stored as JSON.
    if any(each.scan.unshuffled for each in (prepared, *prepared.upkeep)) and prepared.seed != seed:
        prepared = prepare(prepared.scan, prepared.runner, progress, seed)
    rig, plugins = Rig(prepared.scan, prepared.backends), plugin_sources(prepared.scan, prepared.backends)
    with _keeping_result() as kept, ExitStack() as stack:
        stack.enter_context(rig.held(wait))
        creating = creating_result(prepared, path, seed, rig, plugins)
        return BatchLoop(prepared, rig, seed, kept.append, on_batch, workers).complete(stack, creating, progress)


def resume(
    path: Path,
    wait: bool = False,
    progress: Progress = quietly,
    on_batch: OnBatch | None = None,
    workers: Workers | None = None,
) -> Result:
    """Finish a run with the plan and the inputs that are stored in its file."""
    with _keeping_result() as kept, ExitStack() as stack:
        with reading(path) as file:
            status, outline, states = file.outcome["status"], read_outline(file), file.array(STATES)
            has_times = STARTS in file.variables
            folder = path.resolve().parent / file.run.get("folder", ".")
        if status == "complete":
            return open_result(path)
        scan, provenance = load_with_plugins(path, folder)
        try_plugin_models(scan)
        scan, backends = as_played(scan, provenance.seed), backends_of(scan, provenance.runner)
        check_all_simulated(workers, backends)
        with uninterrupted():
            writer = stack.enter_context(
                ResultWriter.reopen(path, scan.with_point_time() if has_times else scan, outline)
            )
        rig, change = Rig(scan, backends, provenance.details), bench_change(scan, backends, folder)
        if (states == BatchState.DONE).all():  # It lacks only its ending, but may have left a real bench busy.
            restores = "hardware" in backends.values() and not change  # Otherwise that is left to the next run.
            with rig.held(wait) if restores else nullcontext(), uninterrupted():
                kept.append(writer.finish("complete", rig.notes))
            return kept[0]
        if change:
            raise change
        prepared = prepare_stored(path, scan, provenance, progress)
        stop_if_interrupted()
        stack.enter_context(rig.held(wait))
        writer.check_settings(rig.describe())
        rig.history.restore(writer.device_history)
        loop = BatchLoop(prepared, rig, provenance.seed, kept.append, on_batch, workers)
        return loop.complete(stack, nullcontext(writer), progress)


@contextmanager
def _keeping_result() -> Iterator[list[Result]]:
    """Whatever is raised once the list has a result carries that as its `result`."""
    kept: list[Result] = []
    try:
        with termination_as_interrupt():
            yield kept
    except BaseException as error:
        if kept:
            error.result = kept[0]  # type: ignore[attr-defined]
        raise
