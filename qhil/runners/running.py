"""Runs a checked plan batch by batch, into its result file."""

from __future__ import annotations

import logging
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import datetime
from importlib import metadata
from numbers import Integral
from pathlib import Path

import numpy as np

from qhil.artefacts.data import Averages, BatchData
from qhil.artefacts.faults import UnderflowError
from qhil.artefacts.plan import Batch
from qhil.model.scan import POINT_TIME
from qhil.results.analysis.abort_if import abort_reason
from qhil.results.analysis.bounded_loops import unfinished_loop
from qhil.results.analysis.fits.trial import try_plugin_models
from qhil.results.result import Result, open_result
from qhil.results.store.layout import ENDS, STARTS, STATES, UPKEEP_BEFORE, BatchState
from qhil.results.store.reader import PluginSource, Provenance, reading
from qhil.results.store.stored_plan import read_outline
from qhil.results.writer import ResultWriter
from qhil.runners.bench_changes import bench_change
from qhil.runners.plugin_sources import load_with_plugins, plugin_sources
from qhil.runners.preparing import Prepared, as_played, backends_of, prepare
from qhil.runners.progress import Progress, quietly
from qhil.runners.resuming import prepare_stored
from qhil.runners.rig import Rig
from qhil.runners.rounds import Rounds
from qhil.runners.upkeep.keeper import GivenUpError, Keeper
from qhil.support.errors import InputError, QhilError
from qhil.support.interrupts import stop_if_interrupted, termination_as_interrupt, uninterrupted

log = logging.getLogger("qhil")

RETRIES = 3
"""One batch is taken again this often after an underflow."""

OnBatch = Callable[[Result], object]
"""It is given the result so far, after each batch."""

_LONG_WAIT_S = 60
_SEED_STEP = 1 << 64


def run_prepared(
    prepared: Prepared,
    path: Path,
    seed: int = 0,
    wait: bool = False,
    progress: Progress = quietly,
    on_batch: OnBatch | None = None,
) -> Result:
    """A fault or an interrupt is raised once the bench is idle and the file is whole, with the file as its `result`."""
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"the seed cannot be {seed!r}", "Give a whole number, 0 or more.")
    seed = int(seed)  # One of numpy's cannot be stored as JSON.
    if any(each.scan.unshuffled for each in (prepared, *prepared.upkeep)) and prepared.seed != seed:
        prepared = prepare(prepared.scan, prepared.runner, progress, seed)
    rig, plugins = Rig(prepared.scan, prepared.backends), plugin_sources(prepared.scan, prepared.backends)
    with _keeping_result() as kept, ExitStack() as stack:
        stack.enter_context(rig.held(wait))
        creating = _creating(prepared, path, seed, rig, plugins)
        return _Run(prepared, rig, seed, kept.append, on_batch).complete(stack, creating, progress)


def _creating(
    prepared: Prepared, path: Path, seed: int, rig: Rig, plugins: Sequence[PluginSource]
) -> AbstractContextManager[ResultWriter]:
    scan, report = prepared.scan, prepared.report
    versions = {name: metadata.version(name) for name in ("qhil", "xdsl", "numpy", "numba")}
    versions["python"] = platform.python_version()
    played = {name: each.attributes for name, each in next(iter(report.played.values()), {}).items()}
    provenance = Provenance(
        seed, prepared.runner, dict(prepared.backends), versions, rig.describe(), scan.request, plugins
    )
    stop_if_interrupted()
    return ResultWriter.create(path, scan.with_point_time(), prepared.plan, provenance, played=played)


def resume(path: Path, wait: bool = False, progress: Progress = quietly, on_batch: OnBatch | None = None) -> Result:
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
        scan = as_played(scan, provenance.seed)
        with uninterrupted():
            writer = stack.enter_context(
                ResultWriter.reopen(path, scan.with_point_time() if has_times else scan, outline)
            )
        backends = backends_of(scan, provenance.runner)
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
        run = _Run(prepared, rig, provenance.seed, kept.append, on_batch)
        return run.complete(stack, nullcontext(writer), progress)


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


def _once_a_batch(batch: Batch, numbers: Mapping[str, float]) -> BatchData:
    count = np.full(batch.points, len(batch.shots))
    return {name: Averages(np.full(batch.points, number), count) for name, number in numbers.items()}


class _Run:
    _writer: ResultWriter
    _keeper: Keeper
    _origin_s: float
    """The file's times count from this time of the rig's clock."""

    def __init__(
        self, prepared: Prepared, rig: Rig, seed: int, keep: Callable[[Result], None], on_batch: OnBatch | None = None
    ) -> None:
        self._prepared = prepared
        self._rig = rig
        self._seed = seed
        self._keep = keep
        self._on_batch = on_batch
        self._stopped_by: list[str] = []
        """This has a note once `on_batch` has raised."""
        self._unconfirmed: set[int] = set()
        self._in_doubt: set[int] = set()
        """The instruments that played these batches were disconnected without confirming them."""
        self._is_open = False
        self._noting: list[Rounds | Keeper] = []

    def complete(self, stack: ExitStack, opening: AbstractContextManager[ResultWriter], progress: Progress) -> Result:
        try:
            with uninterrupted():
                self._writer, self._is_open = stack.enter_context(opening), True
            reason = self._play_batches(progress)
            result, failures = self._finish("aborted" if reason else "complete", [reason] if reason else [])
        except BaseException as error:
            is_fault = isinstance(error, Exception) and not self._stopped_by
            try:
                if self._is_open:
                    self._finish("fault" if is_fault else "interrupted", [str(error)] if is_fault else self._stopped_by)
            except InputError as unfinished:  # A full disk, most likely. The batches so far are in the file.
                log.error("%s", unfinished)
            raise
        if failures:
            raise failures[0]
        return result

    def _play_batches(self, progress: Progress) -> str | None:
        """Return why the run was aborted, if it was."""
        plan, pending = self._prepared.plan, list(self._writer.pending)
        total_ns = plan.duration_ns
        done_ns = total_ns - sum(plan.batches[index].duration_ns for index in pending)
        rounds = self._start_clock()
        self._keeper = Keeper(self._prepared, self._writer, self._now_s, self._play_upkeep)
        self._noting, programs = [rounds, self._keeper], self._keeper.programs
        for index in pending:
            progress("running", done_ns / total_ns)
            batch = plan.batches[index]
            stop_if_interrupted()
            self._wait_until(turn_s := rounds.due_s(batch, self._now_s()))
            try:
                batch, data, stamps = self._take_well(batch, turn_s)
            except GivenUpError as error:
                return str(error)
            with uninterrupted():
                reason = abort_reason(programs.scan, batch, data)
                fault = unfinished_loop(programs.scan, batch, data)
                is_doubtful = bool(reason or fault)
                is_confirmed = index not in self._rig.unconfirmed()
                self._writer.follow(programs.scan)
                self._writer.describe(self._rig.describe())
                # A batch that aborts the run is kept but never confirmed, so that a resumed run replaces it.
                self._writer.add(batch, data, programs.played(batch), is_confirmed and not is_doubtful, stamps)
                self._unconfirmed |= set() if is_confirmed or is_doubtful else {index}
                self._confirm()
            if fault:
                raise fault
            if reason:
                return reason
            done_ns += plan.batches[index].duration_ns
            self._tell_of_batch()
        return None

    def _tell_of_batch(self) -> None:
        if self._on_batch is None:
            return
        so_far = open_result(self._writer.path)
        _ = so_far.dataset, so_far.counts, so_far.returned  # Read later, they would hold later batches too.
        try:
            self._on_batch(so_far)
        except Exception as error:
            self._stopped_by = [f"`on_batch` raised {error!r}"]
            raise

    def _start_clock(self) -> Rounds:
        clock = self._rig.clock
        self._origin_s = self._writer.started.timestamp() if clock.is_real else clock.now_s()
        if not clock.is_real:  # A resumed run goes on where its last batch ended.
            ends_s = [*self._writer.of_done_batches(ENDS), *(run.end_s for run in self._writer.upkeep_runs)]
            clock.count(np.nanmax([0.0, *ends_s]))
        return Rounds(self._prepared.scan, self._prepared.plan, self._writer.of_done_batches(STARTS))

    def _now_s(self) -> float:
        return self._rig.clock.now_s() - self._origin_s

    def _wait_until(self, due_s: float) -> None:
        if self._rig.clock.is_real and (left_s := due_s - self._now_s()) > _LONG_WAIT_S:
            log.info("the next round begins at %s", f"{datetime.fromtimestamp(self._origin_s + due_s):%H:%M:%S}")
            self._before_waiting(left_s)
        self._rig.clock.wait_until(self._origin_s + due_s)

    def _take_well(self, planned: Batch, turn_s: float) -> tuple[Batch, BatchData, dict[str, float]]:
        """Run what is due between batches, and take the batch until no `when` holds for it."""
        self._step_hosts(planned)
        while True:
            is_ready = self._keeper.run_those_due(planned, turn_s)
            stop_if_interrupted()
            batch = self._keeper.programs.batch(planned.index)
            data, stamps = self._take(batch)
            if not self._keeper.has_mended(batch, data) and is_ready:
                return batch, data, stamps

    def _play_upkeep(self, prepared: Prepared, path: Path, keep: Callable[[Result], None]) -> Result:
        with uninterrupted():
            failures = self._rig.make_idle(with_hosts=False)
            self._confirm()
        if failures:
            raise failures[0]
        self._in_doubt |= self._unconfirmed
        plugins = plugin_sources(prepared.scan, prepared.backends)
        with self._rig.lent_to(prepared.scan) as rig, ExitStack() as stack:
            creating = _creating(prepared, path, prepared.seed, rig, plugins)
            return _Run(prepared, rig, self._noise_seed + _SEED_STEP // 2, keep).complete(stack, creating, quietly)

    @property
    def _noise_seed(self) -> int:
        """After each run between batches the simulated devices draw anew, so a batch that is taken again differs."""
        return self._seed + _SEED_STEP * len(self._writer.upkeep_runs)

    def _take(self, batch: Batch) -> tuple[BatchData, dict[str, float]]:
        """Return the batch's data with what the host adds to it, and its times."""
        programs = self._keeper.programs
        self._step_hosts(batch)
        self._rig.take_back(programs.scan)
        self._before_waiting(self._rig.settle_s(batch))
        start_s, data, end_s = self._now_s(), self._play(batch), self._now_s()
        # Uploads and compiling come first, so the shots are at the end of that span.
        middle_s = max(end_s - batch.duration_ns / 2e9, (start_s + end_s) / 2)
        numbers = {POINT_TIME: middle_s} | self._rig.hosts.read(programs.scan) | programs.numbers()
        stamps = {STARTS: start_s, ENDS: end_s, UPKEEP_BEFORE: len(self._writer.upkeep_runs)}
        return {**_once_a_batch(batch, numbers), **data}, stamps

    def _step_hosts(self, batch: Batch) -> None:
        self._before_waiting(float(self._rig.hosts.longest_step_s(self._keeper.programs.scan, batch.box)))
        self._rig.hosts.step(self._keeper.programs.scan, batch.box)

    def _before_waiting(self, seconds: float) -> None:
        if seconds > _LONG_WAIT_S:
            with uninterrupted():
                self._rig.pause()
                self._confirm()

    def _play(self, batch: Batch) -> BatchData:
        for _ in range(RETRIES):
            try:
                return self._rig.play(batch, self._noise_seed)
            except UnderflowError as error:
                log.warning("%s; taking batch %d again", error.cause, batch.index + 1)
                self._writer.count_retry(batch.index)
                if failures := self._rig.stand():
                    raise failures[0] from None
        return self._rig.play(batch, self._noise_seed)

    def _confirm(self) -> None:
        if confirmed := self._unconfirmed - self._rig.unconfirmed() - self._in_doubt:
            self._writer.confirm(sorted(confirmed))
            self._unconfirmed -= confirmed

    def _finish(self, status: str, notes: list[str]) -> tuple[Result, list[QhilError]]:
        with uninterrupted():
            self._is_open = False
            failures = self._rig.make_idle()
            self._confirm()
            if failures and status == "complete":
                status = "fault"
            circuit = self._prepared.scan.circuit
            notes = [
                *self._rig.notes,
                *self._rig.hosts.notes,
                *(note for each in self._noting for note in each.notes),
                *(circuit.notes if circuit else ()),
                *self._prepared.plan.notes,
                *notes,
                *map(str, failures),
            ]
            result = self._writer.finish(status, notes=notes, details=self._rig.describe())
            self._keep(result)
        return result, failures
