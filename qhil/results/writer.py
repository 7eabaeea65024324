"""Writes a result file batch by batch.

The file keeps a tally of each result's confirmed shots. The means that it shows also take in this writer's unconfirmed
batches, whose own tallies wait in a scratch file. So an unconfirmed batch can be taken again and still count once.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import numpy as np

from qhil.artefacts.data import BatchData
from qhil.artefacts.plan import Batch, Plan
from qhil.artefacts.trace import Played
from qhil.model.quantities.values import Box, box_shape
from qhil.model.scan import Scan
from qhil.results.analysis.tally import Tally, tally_batch
from qhil.results.ending import add_ending
from qhil.results.result import Result, open_result
from qhil.results.store import documents, journal, layout, netcdf
from qhil.results.store.allocation import allocate, padded_details
from qhil.results.store.details import UNKNOWN, change_notes, check_same_settings, is_setting, updated
from qhil.results.store.guarded_file import GuardedFile, unnamed_file
from qhil.results.store.journal import Change
from qhil.results.store.layout import (
    BITS,
    DETAILS,
    DEVICE_HISTORY,
    JOURNAL,
    RETRIES,
    SHOTS_DONE,
    SHOTS_UNCONFIRMED,
    STATES,
    BatchState,
)
from qhil.results.store.reader import Provenance, reading
from qhil.results.store.shuffled_file import ShuffledFile
from qhil.results.store.stored_plan import read_outline
from qhil.results.store.upkeep import UpkeepRun, document_name, upkeep_runs
from qhil.support.arrays import Floats
from qhil.support.commands import command_line
from qhil.support.errors import InputError
from qhil.support.writing import writing_to

Tallies = dict[str, Tally]

_RUN = "qhil/run"


class ResultWriter:
    @staticmethod
    @contextmanager
    def create(
        path: Path, scan: Scan, plan: Plan, provenance: Provenance, played: Mapping[str, Mapping[str, str]]
    ) -> Iterator[ResultWriter]:
        """`played` has the attributes of each swept field whose played values are to be kept."""
        layout.check_names(scan)
        with ExitStack() as stack:
            with writing_to(path, "Free some space, or name another place with -o.", when_full=None):
                path.parent.mkdir(parents=True, exist_ok=True)
                real = path.parent.resolve() / path.name
                stack.enter_context(netcdf.sole_writer(real))
                allocate(real, scan, plan, provenance, played)
                writer = ResultWriter(path, scan, plan, stack)
            yield writer

    @staticmethod
    @contextmanager
    def reopen(path: Path, scan: Scan, plan: Plan) -> Iterator[ResultWriter]:
        with ExitStack() as stack:
            with writing_to(path, "Resume a copy of it, in a folder that you may write to.", when_full=None):
                stack.enter_context(netcdf.sole_writer(path.resolve()))
                writer = ResultWriter(path, scan, plan, stack)
                writer._check_same_run()
            yield writer

    def __init__(self, path: Path, scan: Scan, plan: Plan, stack: ExitStack) -> None:
        self._path, self._real_path, self._scan, self._plan = path, path.resolve(), scan, plan
        self._measured = layout.measured_of(scan)
        self._notes: list[str] = []
        with reading(path) as file:
            identity = file.identity
        stack.enter_context(netcdf.sole_run(identity, path))
        self._guarded = GuardedFile(self._real_path, stack)
        with reading(self._guarded) as file:
            self._variables, self._was_complete = file.variables, file.outcome["status"] == "complete"
            self._provenance = file.provenance
            self.upkeep_runs = list(upkeep_runs(file))
            self.started = datetime.fromisoformat(file.run["started"])
            found = {name: file.place(name) for name in (*file.variables, JOURNAL, _RUN)}
        places = {name: place for name, place in found.items() if place is not None}
        if len(places) < len(found):
            raise InputError(f"another program has rewritten {path}", "Resume the file as qhil left it.")
        self._guarded.recognise_by(identity=places[_RUN].span, progress=places[STATES].span)
        self._file: journal.JournalledFile | ShuffledFile
        if scan.unshuffled is None:
            self._file = journal.JournalledFile(self._guarded, places)
        else:
            swept = {name for name, each in self._variables.items() if scan.axes[0].name in dict(each.dims)}
            self._file = ShuffledFile(self._guarded, places, scan, swept)
        self._states = self._file.read(STATES)
        self._details = dict(self._provenance.details)
        self._details_without_room: dict[str, str] = {}
        blocks: dict[Box, list[int]] = {}
        for batch in plan.batches:
            blocks.setdefault(batch.box, []).append(batch.index)
        self._blocks = {box: np.array(members) for box, members in blocks.items()}
        self._shots = np.array([len(batch.shots) for batch in plan.batches])
        self._waiting = _Waiting(stack.enter_context(unnamed_file(self._real_path.parent)), len(self._states))
        self._shown: tuple[Box, Tallies] | None = None

    def _check_same_run(self) -> None:
        with reading(self._guarded) as file:
            stored = [(batch.box, batch.shots) for batch in read_outline(file).batches]
        wanted = layout.data_variables(self._scan, {}, len(stored)) if self.pending else ()
        if stored != [(batch.box, batch.shots) for batch in self._plan.batches] or any(
            each.path not in self._variables or each.dims != self._variables[each.path].dims for each in wanted
        ):
            raise InputError(
                f"{self._path} holds other batches or results than this qhil would add to it",
                f"Resume it with the qhil that began it, version {self._provenance.versions.get('qhil')}.",
            )

    @property
    def path(self) -> Path:
        """The file is here now, which is where it was asked for unless another program has interfered."""
        found = self._guarded.path
        as_given = (self._path, self._path.with_name(found.name))
        with suppress(OSError):  # The current folder has been deleted.
            return next((each for each in as_given if os.path.realpath(each) == str(found)), found)
        return found

    @property
    def pending(self) -> list[int]:
        """These are the batches that are still to be taken."""
        return [int(index) for index in np.flatnonzero((self._states != BatchState.DONE) & ~self._waiting.mask)]

    def check_settings(self, details: Mapping[str, str], has_played: bool = False) -> None:
        """It raises `InstrumentError` if the batches in the file were played with other settings."""
        if self._states.any():
            check_same_settings(self._details, details, self._provenance.backends, has_played)

    def describe(self, details: Mapping[str, str]) -> None:
        """Keep what the instruments say of themselves, before the batch that they have just played is added."""
        self.check_settings(details, has_played=True)
        self._notes += change_notes(self._details, details)
        self._keep_details(updated(self._details if self._states.any() else {}, details))

    def _keep_details(self, details: dict[str, str]) -> None:
        if details == self._details:
            return
        room = self._variables[DETAILS].shape[0] if DETAILS in self._variables else 0
        if len(text := padded_details(details, room)) == room:
            with self._writing():
                self._file.commit([Change(DETAILS, (0,), text)])
        else:  # The earliest files have no place for them but the ending.
            self._details_without_room = details
        self._details = details

    def of_done_batches(self, path: str) -> Floats:
        """Read a number for each batch. It is NaN for those still to be taken, or if the file lacks the variable."""
        return np.where(
            self._states == BatchState.DONE, self._file.read(path) if path in self._variables else np.nan, np.nan
        )

    @property
    def device_history(self) -> str:
        """A run that stopped for its data, as for a lost ion, has none: whoever resumes it has mended the bench."""
        if DEVICE_HISTORY not in self._variables or (self._states == BatchState.UNCONFIRMED).any():
            return ""
        return self._file.read(DEVICE_HISTORY).tobytes().rstrip(b"\0").decode()

    def _history_changes(self, history: str) -> list[Change]:
        if DEVICE_HISTORY not in self._variables:
            return []
        padded = history.encode().ljust(self._variables[DEVICE_HISTORY].shape[0], b"\0")
        return [Change(DEVICE_HISTORY, (0,), np.frombuffer(padded, np.uint8))]

    def add(
        self,
        batch: Batch,
        data: BatchData,
        played: Mapping[str, Played],
        confirmed: bool = True,
        stamps: Mapping[str, float] | None = None,
        device_history: str = "",
    ) -> None:
        """`stamps` has this batch's number for variables that have one for each batch, such as its time.

        `device_history` is what the simulated devices keep after it, with which a resumed run goes on.
        """
        if self._states[batch.index] == BatchState.DONE or self._waiting.mask[batch.index]:
            raise ValueError(f"batch {batch.index} is in the file already")
        box = batch.box
        tallies, shots = tally_batch(self._scan, self._measured, batch, data)
        with self._writing():
            for change in self._kept_shots(batch, shots):
                self._file.write(change)
            is_all_confirmed = confirmed and not self._waiting.mask[self._blocks[box]].any()
            shown = _sum(self._shown_in(box), tallies)
            changes = [
                Change(name, _corner(box), each.values.reshape(box_shape(box)))
                for name, each in played.items()
                if name in self._variables
            ]
            changes += self._mean_changes(box, shown)
            changes += self._history_changes(device_history)
            changes += (
                Change(path, (batch.index,), np.array([number]))
                for path, number in (stamps or {}).items()
                if path in self._variables
            )
            if confirmed:
                changes += self._tally_changes(
                    box, shown if is_all_confirmed else _sum(self._confirmed_in(box), tallies)
                )
            else:
                self._waiting.keep(batch.index, tallies)
            self._commit(box, changes, [batch.index], BatchState.DONE if confirmed else BatchState.UNCONFIRMED)
            self._shown = None if is_all_confirmed else (box, shown)

    def confirm(self, indexes: Iterable[int]) -> None:
        by_box: dict[Box, list[int]] = {}
        for index in sorted(indexes):
            by_box.setdefault(self._plan.batches[index].box, []).append(index)
        with self._writing():
            for box, confirmed in by_box.items():
                tallies = self._confirmed_in(box)
                for index in confirmed:
                    tallies = _sum(tallies, self._waiting.tallies(index, self._measured))
                self._commit(box, self._tally_changes(box, tallies), confirmed, BatchState.DONE)
                self._waiting.drop(confirmed)

    def record_upkeep(self, run: UpkeepRun) -> None:
        with self._writing(), netcdf.amended_file(self._guarded, is_last=False) as draft:
            draft.add(*documents.as_variable(document_name(len(self.upkeep_runs)), asdict(run)))
        self.upkeep_runs.append(run)

    def follow(self, scan: Scan) -> None:
        """Later batches are played with other calibration values, which `derive` may use too."""
        self._scan = replace(self._scan, analysis=replace(self._scan.analysis, derived=scan.analysis.derived))

    def count_retry(self, index: int) -> None:
        with self._writing():
            self._file.commit([Change(RETRIES, (index,), self._file.read(RETRIES, [range(index, index + 1)]) + 1)])

    def finish(self, status: str, notes: Sequence[str] = (), details: Mapping[str, str] | None = None) -> Result:
        """Say how the run ended: `complete`, `aborted`, `fault` or `interrupted`. Nothing can be added afterwards."""
        notes = [*notes, *self._notes]
        with self._writing():
            self._file.recover()
            if status == "aborted" and self.device_history:
                self._file.commit(self._history_changes(""))
        if not self._was_complete:
            # What the batches were played with stands. These may be the settings for which a resume was refused.
            known = {key: text for key, text in self._details.items() if text != UNKNOWN}
            late = {key: text for key, text in (details or {}).items() if not (is_setting(key) and self._states.any())}
            self._keep_details(self._details | late | known)
        with self._writing():
            states = self._file.read(STATES)
            if doubtful := int(np.sum(states == BatchState.UNCONFIRMED)):
                who = "`abort_if` put in doubt" if status == "aborted" else "the instrument did not confirm"
                notes.append(f"{who} {doubtful} of the batches; `qhil resume` takes them again")
            if status == "complete" and (states != BatchState.DONE).any():
                status = "incomplete"
            if not self._was_complete:
                add_ending(
                    self._guarded, self._scan.unshuffled or self._scan, status, notes, self._details_without_room
                )
        return open_result(self.path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._refusing():
            self._guarded.keep_named()
        with self._refusing():
            yield

    def _refusing(self) -> AbstractContextManager[None]:
        command = command_line("qhil", "resume", self.path)
        remedy = f"The finished batches are safe in it. Put that right, then run `{command}`."
        return writing_to(self.path, remedy, when_full=None)

    def _commit(self, box: Box, changes: Sequence[Change], indexes: Sequence[int], state: BatchState) -> None:
        members, states = self._blocks[box], self._states.copy()
        states[list(indexes)] = state
        # What an earlier writer left unconfirmed is not among the means that this one shows.
        is_stale = (states[members] == BatchState.UNCONFIRMED) & ~self._waiting.mask[members]
        states[members[is_stale]] = BatchState.PENDING
        done = self._shots[members][states[members] != BatchState.PENDING].sum()
        unconfirmed = self._shots[members][states[members] == BatchState.UNCONFIRMED].sum()
        first, last = (
            min(indexes[0], members[is_stale].min(initial=indexes[0])),
            members[is_stale].max(initial=indexes[-1]),
        )
        self._file.commit(
            [
                *changes,
                Change(SHOTS_UNCONFIRMED, _corner(box), np.full(box_shape(box), unconfirmed)),
                Change(SHOTS_DONE, _corner(box), np.full(box_shape(box), done)),
                Change(STATES, (int(first),), states[first : last + 1]),
            ]
        )
        self._states = states

    def _confirmed_in(self, box: Box) -> Tallies:
        return {name: self._tally_in(box, *each.tally) for name, each in self._measured.items()}

    def _tally_in(self, box: Box, count: str, total: str, scatter: str | None = None) -> Tally:
        shots = self._file.read(count, box).astype(np.int64)
        squares = self._file.read(scatter, box) if scatter else np.broadcast_to(np.nan, shots.shape)
        return Tally(shots, self._file.read(total, box), squares)

    def _shown_in(self, box: Box) -> Tallies:
        if self._shown is not None and self._shown[0] == box:
            return self._shown[1]
        tallies = self._confirmed_in(box)
        members = self._blocks[box]
        for index in members[self._waiting.mask[members]].tolist():
            tallies = _sum(tallies, self._waiting.tallies(index, self._measured))
        return tallies

    def _mean_changes(self, box: Box, tallies: Tallies) -> Iterator[Change]:
        for name, each in self._measured.items():
            corner, scale = _corner(box, len(each.dims)), each.dimension.si_scale
            yield Change(name, corner, tallies[name].mean * scale)
            if each.has_stderr:
                yield Change(each.stderr, corner, tallies[name].stderr * scale)

    def _tally_changes(self, box: Box, tallies: Tallies) -> list[Change]:
        return [
            Change(path, _corner(box, len(each.dims)), values)
            for name, each in self._measured.items()
            for path, values in zip(each.tally, tallies[name], strict=False)
        ]

    def _kept_shots(self, batch: Batch, shots: Mapping[str, Floats]) -> Iterator[Change]:
        for name, each in self._measured.items():
            if each.has_shots:
                corner = (*_corner(batch.box, len(each.dims)), batch.shots.start)
                yield Change(each.shots, corner, np.moveaxis(shots[name], 0, -1) * each.dimension.si_scale)
        if names := [bit for register in self._scan.analysis.registers for bit in register.bits]:
            bits = np.zeros((*box_shape(batch.box), len(batch.shots), len(names)), np.uint8)
            for place, bit in enumerate(names):
                if bit is not None:
                    bits[..., place] = np.moveaxis(np.abs(shots[bit]) > 0, 0, -1)
            yield Change(BITS, (*_corner(batch.box), batch.shots.start, 0), bits)


class _Waiting:
    """It keeps the tallies of unconfirmed batches, in a file that has no name."""

    def __init__(self, file: BinaryIO, batches: int) -> None:
        self._file = file
        self._spans: dict[int, range] = {}
        self.mask = np.zeros(batches, bool)
        """This is True for each batch that waits here."""

    def keep(self, index: int, tallies: Tallies) -> None:
        start = self._file.seek(next(reversed(self._spans.values()), range(0)).stop)
        for tally in tallies.values():
            for values in tally:
                np.save(self._file, values)
        self._spans[index] = range(start, self._file.tell())
        self.mask[index] = True

    def tallies(self, index: int, names: Iterable[str]) -> Tallies:
        self._file.seek(self._spans[index].start)
        return {name: Tally(*(np.load(self._file) for _ in Tally._fields)) for name in names}

    def drop(self, indexes: Iterable[int]) -> None:
        for index in indexes:
            del self._spans[index]
            self.mask[index] = False


def _corner(box: Box, own_dims: int = 0) -> tuple[int, ...]:
    return (*(part.start for part in box), *(0,) * own_dims)


def _sum(first: Tallies, second: Tallies) -> Tallies:
    return {name: tally.plus(second[name]) for name, tally in first.items()}
