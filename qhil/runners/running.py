"""Runs a proved plan batch by batch, into its result file."""

from __future__ import annotations

import logging
import platform
from importlib import metadata
from numbers import Integral
from pathlib import Path

from qhil.artefacts.data import BatchData
from qhil.artefacts.faults import UnderflowError
from qhil.artefacts.plan import Batch
from qhil.model.diagnostics import InputError, QhilError
from qhil.results.judging import abort_reason
from qhil.results.layout import measured_of
from qhil.results.result import Result
from qhil.results.stored import Provenance
from qhil.results.tally import tally_batch
from qhil.results.writer import ResultWriter
from qhil.runners.interrupts import termination_as_interrupt, uninterrupted
from qhil.runners.preparing import Prepared, Progress, load_stored, prepare, quietly
from qhil.runners.rig import Rig

log = logging.getLogger("qhil")

RETRIES = 3
"""How often one batch is taken again after an underflow."""


def run_prepared(
    prepared: Prepared, path: Path, seed: int = 0, wait: bool = False, progress: Progress = quietly
) -> Result:
    """A fault or an interrupt is raised once the bench is idle and the file is whole, with the file as its `result`."""
    scan, proof = prepared.scan, prepared.proof
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"the seed cannot be {seed!r}", "Give a whole number, 0 or more.")
    seed = int(seed)  # One of numpy's cannot be stored as JSON.
    versions = {name: metadata.version(name) for name in ("qhil", "xdsl", "numpy", "numba")}
    versions["python"] = platform.python_version()
    played = {name: each.attributes for name, each in next(iter(proof.played.values()), {}).items()}
    rig = Rig(scan, prepared.backends)
    with termination_as_interrupt(), rig.held(wait):
        provenance = Provenance(seed, prepared.runner, dict(prepared.backends), versions, rig.describe(), scan.request)
        with ResultWriter.create(path, scan, prepared.plan, provenance, played=played) as writer:
            return _Run(prepared, rig, writer, seed).complete(progress)


def resume(path: Path, wait: bool = False, progress: Progress = quietly) -> Result:
    """Finish a run from the inputs stored in its file."""
    scan, provenance = load_stored(path)
    prepared = prepare(scan, provenance.runner, progress)
    rig = Rig(scan, prepared.backends)
    with termination_as_interrupt(), ResultWriter.reopen(path, scan, prepared.plan) as writer, rig.held(wait):
        return _Run(prepared, rig, writer, provenance.seed).complete(progress)


class _Run:
    def __init__(self, prepared: Prepared, rig: Rig, writer: ResultWriter, seed: int) -> None:
        self._prepared = prepared
        self._rig = rig
        self._writer = writer
        self._seed = seed
        self._unconfirmed: set[int] = set()

    def complete(self, progress: Progress) -> Result:
        try:
            reason = self._play_batches(progress)
        except BaseException as error:
            is_fault = isinstance(error, Exception)
            try:
                result, _ = self._finish("fault" if is_fault else "interrupted", [str(error)] if is_fault else [])
                error.result = result  # type: ignore[attr-defined]
            except InputError as unfinished:  # A full disk, most likely. The batches so far are in the file.
                log.error("%s", unfinished)
            raise
        result, failures = self._finish("aborted" if reason else "complete", [reason] if reason else [])
        if failures:
            failures[0].result = result  # type: ignore[attr-defined]
            raise failures[0]
        return result

    def _play_batches(self, progress: Progress) -> str | None:
        """Returns why the run was aborted, if it was."""
        plan, pending = self._prepared.plan, list(self._writer.pending)
        total_ns = plan.duration_ns
        done_ns = total_ns - sum(plan.batches[index].duration_ns for index in pending)
        for index in pending:
            progress("running", done_ns / total_ns)
            batch = plan.batches[index]
            data = self._take(batch)
            with uninterrupted():
                reason, is_confirmed = self._abort_reason(batch, data), index not in self._rig.unconfirmed()
                played = self._prepared.proof.played.get(batch.box, {})
                self._writer.describe(self._rig.describe())
                # A batch that aborts the run is kept but never confirmed, so that a resumed run replaces it.
                self._writer.add(batch, data, played, confirmed=is_confirmed and not reason)
                self._unconfirmed |= set() if is_confirmed or reason else {index}
                self._confirm()
            if reason:
                return reason
            done_ns += batch.duration_ns
        return None

    def _abort_reason(self, batch: Batch, data: BatchData) -> str | None:
        scan = self._prepared.scan
        if scan.analysis.abort_if is None:
            return None
        tallies, _ = tally_batch(scan, measured_of(scan), batch, data)
        return abort_reason(scan, batch, {name: tally.mean for name, tally in tallies.items()})

    def _take(self, batch: Batch) -> BatchData:
        for _ in range(RETRIES):
            try:
                return self._rig.play(batch, self._seed)
            except UnderflowError as error:
                log.warning("%s; taking batch %d again", error.cause, batch.index + 1)
                self._writer.count_retry(batch.index)
                if failures := self._rig.stand():
                    raise failures[0] from None
        return self._rig.play(batch, self._seed)

    def _confirm(self) -> None:
        if confirmed := self._unconfirmed - self._rig.unconfirmed():
            self._writer.confirm(sorted(confirmed))
            self._unconfirmed -= confirmed

    def _finish(self, status: str, notes: list[str]) -> tuple[Result, list[QhilError]]:
        with uninterrupted():
            failures = self._rig.make_idle()
            self._confirm()
        if failures and status == "complete":
            status = "fault"
        notes = [*self._rig.notes, *self._prepared.plan.notes, *notes, *map(str, failures)]
        return self._writer.finish(status, notes=notes, details=self._rig.describe()), failures
