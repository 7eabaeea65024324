"""A run's programs under the calibration values that it has found so far. Each is checked before it is played."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from qhil.artefacts.plan import Batch
from qhil.artefacts.trace import Played
from qhil.checker.port_limits import check_limits
from qhil.compile.planner import compile_again
from qhil.model.resolve.upkeep import with_loaded_instruments
from qhil.model.scan import Scan, played_entry
from qhil.runners.calibration.staleness import difference
from qhil.runners.checking import CheckReport, check_programs
from qhil.runners.preparing import Prepared, as_played, prepare
from qhil.support.errors import InputError


class Revisions:
    """Only the next few batches are compiled again, as the values may soon change once more."""

    def __init__(self, prepared: Prepared, pending: Callable[[], Sequence[int]]) -> None:
        """`pending` gives the batches that are still to be taken, in order."""
        self._first, self._pending = prepared, pending
        self.scan = prepared.scan
        self.values: dict[str, str] = {}
        """These entries differ from the ones that the run began with."""
        self._batches = dict(enumerate(prepared.plan.batches))
        self._report = prepared.report
        self._upkeep = dict(enumerate(prepared.upkeep))
        self._taken = 0
        """This many batches have been asked for since the values last changed."""

    def adopt(self, values: Mapping[str, str]) -> None:
        """It raises `InputError`, and changes nothing, if the run cannot go on with these values."""
        if (values := self.values | dict(values)) == self.values:
            return
        first = self._first.scan.unshuffled or self._first.scan
        assert first.with_entries is not None
        scan = first.with_entries(values)
        if difference(_outline(first), _outline(scan)) is not None:
            raise InputError("they would change the sweep, the shots or the results' dimensions")
        upkeep = [replace(each, scan=_on_instruments_of(first, each.scan)) for each in scan.upkeep]
        scan = as_played(replace(_on_instruments_of(first, scan), upkeep=tuple(upkeep)), self._first.seed)
        check_limits(scan)
        self._batches, self._report = self._compiled(scan)
        self.scan, self.values, self._upkeep, self._taken = scan, values, {}, 0

    def batch(self, index: int) -> Batch:
        self._taken += 1
        if index not in self._batches:
            self._batches, self._report = self._compiled(self.scan)
        return self._batches[index]

    def if_compiled(self, index: int) -> Batch | None:
        """Look ahead, with no effect on which batches are compiled together."""
        return self._batches.get(index)

    def played(self, batch: Batch) -> Mapping[str, Played]:
        return self._report.played.get(self.scan.played_box(batch.box), {})

    def numbers(self) -> dict[str, float]:
        """Return the value of each entry that the run follows, under its name in the result."""
        if not (entries := self.scan.followed_entries):
            return {}
        scope = self.scan.bench_names.scope(self.scan.location)
        return {played_entry(entry): float(scope.lookup(entry).value.constant) for entry in entries}

    def upkeep(self, number: int) -> Prepared:
        if number not in self._upkeep:
            scan = (self.scan.unshuffled or self.scan).upkeep[number].scan
            self._upkeep[number] = prepare(scan, self._first.runner, seed=self._first.seed)
        return self._upkeep[number]

    def _compiled(self, scan: Scan) -> tuple[dict[int, Batch], CheckReport]:
        """Take as many batches as the last values lasted for, and all the later ones that share their programs."""
        pending = [self._first.plan.batches[index] for index in self._pending()]
        boxes = {scan.played_box(batch.box) for batch in pending[: self._taken + 1]}
        wanted = [batch for batch in pending if scan.played_box(batch.box) in boxes]
        plan = compile_again(scan, scan.wiring.runners[self._first.runner].passes, self._first.plan, wanted)
        return {batch.index: batch for batch in plan.batches}, check_programs(scan, plan)


def _on_instruments_of(first: Scan, scan: Scan) -> Scan:
    return replace(scan, wiring=with_loaded_instruments(scan.wiring, first.wiring))


def _outline(scan: Scan) -> object:
    return scan.axes, scan.shots, scan.period_ns, scan.results, scan.per_shot
