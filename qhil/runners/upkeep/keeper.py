"""Decides when the experiments under `between_batches` run, runs them, and records each such run."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from qhil.artefacts.data import BatchData
from qhil.artefacts.plan import Batch
from qhil.model.quantities.units import TIME, format_quantity
from qhil.results.analysis.abort_if import why_it_holds
from qhil.results.result import Result
from qhil.results.store.upkeep import UpkeepRun
from qhil.results.writer import ResultWriter
from qhil.runners.calibration.changes import as_written
from qhil.runners.preparing import Prepared, result_path
from qhil.runners.upkeep.revisions import Revisions
from qhil.support.errors import InputError
from qhil.support.interrupts import uninterrupted

log = logging.getLogger("qhil")

PlayUpkeep = Callable[[Prepared, Path, Callable[[Result], None]], Result]
"""This runs an experiment into a new file. It tells the last argument of its result, however it ends."""

_ROUNDING_S = 1e-6


class GivenUpError(Exception):
    """The run is aborted, and this says why."""


class Keeper:
    def __init__(self, prepared: Prepared, writer: ResultWriter, now_s: Callable[[], float], play: PlayUpkeep) -> None:
        self._entries, self._writer, self._now_s, self._play = prepared.scan.upkeep, writer, now_s, play
        self.runs = writer.upkeep_runs
        self.programs = Revisions(prepared, lambda: writer.pending)
        self._last_s: dict[int, float] = {}
        """Each entry with `every` last had its turn at this time. A resumed run gives them all a turn first."""
        self._retakes: Counter[tuple[int, int]] = Counter()
        self._failures: Counter[int] = Counter()
        """Each entry has failed this many times in a row."""
        self.programs.adopt({entry: text for run in self.runs for entry, text in run.values.items()})

    def run_those_due(self, batch: Batch, turn_s: float) -> bool:
        """Tell whether all have passed. The batch's turn came at `turn_s`.

        One that fails may lack an ion, say. So before its next try the batch is played, only for the `when` entries.
        """
        for number, entry in enumerate(self._entries):
            if entry.every_s and self._is_due(number, turn_s):
                while not self._passes(number, batch, f"every {format_quantity(entry.every_s, TIME)}"):
                    if any(each.when for each in self._entries):
                        return False
                self._last_s[number] = turn_s
        return True

    def is_any_due(self, turn_s: float) -> bool:
        return any(self._is_due(number, turn_s) for number in range(len(self._entries)))

    def _is_due(self, number: int, turn_s: float) -> bool:
        every_s = self._entries[number].every_s or math.inf
        return turn_s - self._last_s.get(number, -math.inf) > every_s - _ROUNDING_S

    def has_mended(self, batch: Batch, data: BatchData) -> bool:
        """Run the first entry whose `when` holds for this data, which must then be taken again."""
        scan = self.programs.scan
        for number, entry in enumerate(scan.upkeep):
            if reason := why_it_holds("when", entry.when, scan, batch, data):
                if self._retakes[number, batch.index] == entry.tries:
                    raise GivenUpError(f"{reason}, and the batch has been taken again {entry.tries} times already")
                self._retakes[number, batch.index] += 1
                while not self._passes(number, batch, reason):
                    pass
                return True
        return False

    @property
    def notes(self) -> list[str]:
        counts = Counter(run.experiment for run in self.runs)
        passed = Counter(run.experiment for run in self.runs if not run.problem)
        return [
            f"between batches, {name} passed {passed[name]:,} of its {count:,} runs" for name, count in counts.items()
        ]

    def _passes(self, number: int, batch: Batch, why: str) -> bool:
        """Give an entry one try. It raises `GivenUpError` if that fails and was the last."""
        entry, problem = self._entries[number], self._try(number, batch, why)
        self._failures[number] = self._failures[number] + 1 if problem else 0
        if problem:
            log.warning("%s %s", file := entry.scan.location.file, problem)
            if self._failures[number] == entry.tries:
                raise GivenUpError(f"{entry.location}: {file} {problem}; that was try {entry.tries}, the last")
        return not problem

    def _try(self, number: int, batch: Batch, why: str) -> str:
        """Return what went wrong, if anything did."""
        prepared, start_s, ended = self.programs.upkeep(number), self._now_s(), list[Result]()
        folder = self._writer.path.with_name(f"{self._writer.path.name}.between")
        values: dict[str, str] = {}
        problem = "was cut short"
        try:
            result = self._play(prepared, result_path(prepared.scan, folder=folder), ended.append)
            values, problem = self._adopted(prepared, result)
        finally:
            for each in ended:
                summary, path = each.to_json(), f"{folder.name}/{each.path.name}"
                run = UpkeepRun(
                    prepared.scan.location.file,
                    why,
                    batch.index,
                    start_s,
                    self._now_s(),
                    each.status,
                    problem,
                    values,
                    summary["fits"],
                    summary["expect"],
                    path,
                )
                with uninterrupted():
                    self._writer.record_upkeep(run)
        return problem

    def _adopted(self, prepared: Prepared, result: Result) -> tuple[dict[str, str], str]:
        if result.status != "passed":
            failed = [*result.failures, *(str(each) for each in result.verdicts if each.verdict == "failed")]
            return {}, f"did not pass: {[*failed, *result.notes[-1:], result.status][0]}"
        with result._reading() as file:
            numbers = file.outcome["calibrate"]
        values = {name: as_written(numbers[name], each) for name, each in prepared.scan.analysis.calibrate.items()}
        try:
            self.programs.adopt(values)
        except InputError as error:
            found = ", ".join(f"'{name}' at {text}" for name, text in values.items())
            return {}, f"found {found}, with which the run cannot go on: {error.cause}"
        return values, ""
