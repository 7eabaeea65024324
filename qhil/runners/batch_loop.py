"""Takes a run's batches in order, with what runs between them, and stores each."""

from __future__ import annotations

import logging
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from importlib import metadata
from pathlib import Path

import numpy as np

from qhil.artefacts.data import Averages, BatchData
from qhil.artefacts.faults import UnderflowError
from qhil.artefacts.plan import Batch
from qhil.model.scan import POINT_TIME
from qhil.results.analysis.abort_if import abort_reason
from qhil.results.analysis.bounded_loops import unfinished_loop
from qhil.results.result import Result, open_result
from qhil.results.store.layout import ENDS, STARTS, UPKEEP_BEFORE
from qhil.results.store.reader import PluginSource, Provenance
from qhil.results.writer import ResultWriter
from qhil.runners.parallel.forecast import forecast
from qhil.runners.parallel.lookahead import Lookahead
from qhil.runners.parallel.workers import Workers
from qhil.runners.playing import Conditions
from qhil.runners.plugin_sources import plugin_sources
from qhil.runners.preparing import Prepared
from qhil.runners.progress import Progress, quietly
from qhil.runners.rig import Rig
from qhil.runners.timetable import LONG_WAIT_S, Timetable
from qhil.runners.upkeep.keeper import GivenUpError, Keeper
from qhil.support.errors import InputError, QhilError
from qhil.support.interrupts import stop_if_interrupted, uninterrupted

log = logging.getLogger("qhil")

RETRIES = 3
"""One batch is taken again this often after an underflow."""

OnBatch = Callable[[Result], object]
"""It is given the result so far, after each batch."""

_SEED_STEP = 1 << 64


def creating_result(
    prepared: Prepared, path: Path, seed: int, rig: Rig, plugins: Sequence[PluginSource]
) -> AbstractContextManager[ResultWriter]:
    scan, report = prepared.scan, prepared.report
    versions = {name: metadata.version(name) for name in ("qhil", "xdsl", "numpy", "llvmlite")}
    versions["python"] = platform.python_version()
    played = {name: each.attributes for name, each in next(iter(report.played.values()), {}).items()}
    provenance = Provenance(
        seed, prepared.runner, dict(prepared.backends), versions, rig.describe(), scan.request, plugins
    )
    stop_if_interrupted()
    return ResultWriter.create(path, scan.with_point_time(), prepared.plan, provenance, played=played)


def _once_a_batch(batch: Batch, numbers: Mapping[str, float]) -> BatchData:
    count = np.full(batch.points, len(batch.shots))
    return {name: Averages(np.full(batch.points, number), count) for name, number in numbers.items()}


class BatchLoop:
    _writer: ResultWriter
    _keeper: Keeper
    _timetable: Timetable

    def __init__(
        self,
        prepared: Prepared,
        rig: Rig,
        seed: int,
        keep: Callable[[Result], None],
        on_batch: OnBatch | None = None,
        workers: Workers | None = None,
    ) -> None:
        self._prepared = prepared
        self._rig = rig
        self._seed = seed
        self._keep = keep
        self._workers = workers
        self._lookahead: Lookahead | None = None
        self._on_batch = on_batch
        self._stopped_by: list[str] = []
        """This has a note once `on_batch` has raised."""
        self._unconfirmed: set[int] = set()
        self._in_doubt: set[int] = set()
        """The instruments that played these batches were disconnected without confirming them."""
        self._is_open = False
        self._noting: list[Timetable | Keeper] = []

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
        self._timetable = Timetable(self._rig.clock, self._prepared, self._writer)
        self._keeper = Keeper(self._prepared, self._writer, self._timetable.now_s, self._play_upkeep)
        self._noting, programs = [self._timetable, self._keeper], self._keeper.programs
        if self._workers and programs.scan.instruments and len(pending) > 1:
            self._lookahead = Lookahead(self._workers, self._forecast)
        for index in pending:
            progress("running", done_ns / total_ns)
            batch = plan.batches[index]
            stop_if_interrupted()
            turn_s = self._timetable.wait_for_turn(batch, self._before_waiting)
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
                history = self._rig.history.snapshot()
                self._writer.add(batch, data, programs.played(batch), is_confirmed and not is_doubtful, stamps, history)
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
        self._drop_work_ahead()
        with uninterrupted():
            failures = self._rig.make_idle(with_hosts=False)
            self._confirm()
        if failures:
            raise failures[0]
        self._in_doubt |= self._unconfirmed
        plugins = plugin_sources(prepared.scan, prepared.backends)
        with self._rig.lent_to(prepared.scan) as rig, ExitStack() as stack:
            creating = creating_result(prepared, path, prepared.seed, rig, plugins)
            loop = BatchLoop(prepared, rig, self._noise_seed + _SEED_STEP // 2, keep, workers=self._workers)
            return loop.complete(stack, creating, quietly)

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
        start_s, data, end_s = self._timetable.now_s(), self._play(batch), self._timetable.now_s()
        # Uploads and compiling come first, so the shots are at the end of that span.
        middle_s = max(end_s - batch.duration_ns / 2e9, (start_s + end_s) / 2)
        numbers = {POINT_TIME: middle_s} | self._rig.hosts.read(programs.scan) | programs.numbers()
        stamps = {STARTS: start_s, ENDS: end_s, UPKEEP_BEFORE: len(self._writer.upkeep_runs)}
        return {**_once_a_batch(batch, numbers), **data}, stamps

    def _step_hosts(self, batch: Batch) -> None:
        self._before_waiting(float(self._rig.hosts.longest_step_s(self._keeper.programs.scan, batch.box)))
        self._rig.hosts.step(self._keeper.programs.scan, batch.box)

    def _before_waiting(self, seconds: float) -> None:
        if seconds > LONG_WAIT_S:
            with uninterrupted():
                self._rig.pause()
                self._confirm()

    def _forecast(self, batch: Batch) -> Iterator[Conditions]:
        later = [index for index in self._writer.pending if index > batch.index]
        return forecast(self._rig, self._timetable, self._keeper, later, self._noise_seed)

    def _play(self, batch: Batch) -> BatchData:
        if self._lookahead:
            return self._lookahead.simulate(self._rig.pass_over(batch, self._noise_seed), self._rig.history)
        for _ in range(RETRIES):
            try:
                return self._rig.play(batch, self._noise_seed)
            except UnderflowError as error:
                log.warning("%s; taking batch %d again", error.cause, batch.index + 1)
                self._writer.count_retry(batch.index)
                if failures := self._rig.stand():
                    raise failures[0] from None
        return self._rig.play(batch, self._noise_seed)

    def _drop_work_ahead(self) -> None:
        if self._lookahead:
            self._lookahead.drop()

    def _confirm(self) -> None:
        if confirmed := self._unconfirmed - self._rig.unconfirmed() - self._in_doubt:
            self._writer.confirm(sorted(confirmed))
            self._unconfirmed -= confirmed

    def _finish(self, status: str, notes: list[str]) -> tuple[Result, list[QhilError]]:
        with uninterrupted():
            self._is_open = False
            self._drop_work_ahead()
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
