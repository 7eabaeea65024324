"""A run's own time, and when each of its batches has its turn."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable
from datetime import datetime

import numpy as np

from qhil.artefacts.plan import Batch
from qhil.results.store.layout import ENDS, STARTS
from qhil.results.writer import ResultWriter
from qhil.runners.clock import Clock
from qhil.runners.preparing import Prepared
from qhil.runners.rounds import Rounds

log = logging.getLogger("qhil")

LONG_WAIT_S = 60


class Timetable:
    def __init__(self, clock: Clock, prepared: Prepared, writer: ResultWriter) -> None:
        self._clock = clock
        self._origin_s = writer.started.timestamp() if clock.is_real else clock.now_s()
        """The file's times count from this time of the clock."""
        if not clock.is_real:  # A resumed run goes on where its last batch ended.
            clock.count(np.nanmax([0.0, *writer.of_done_batches(ENDS), *(run.end_s for run in writer.upkeep_runs)]))
        self._rounds = Rounds(prepared.scan, prepared.plan, writer.of_done_batches(STARTS))

    def now_s(self) -> float:
        return self._clock.now_s() - self._origin_s

    def wait_for_turn(self, batch: Batch, before_waiting: Callable[[float], None] = lambda seconds: None) -> float:
        """Return when the turn came."""
        due_s = self._rounds.due_s(batch, self.now_s())
        if self._clock.is_real and (left_s := due_s - self.now_s()) > LONG_WAIT_S:
            log.info("the next round begins at %s", f"{datetime.fromtimestamp(self._origin_s + due_s):%H:%M:%S}")
            before_waiting(left_s)
        self._clock.wait_until(self._origin_s + due_s)
        return due_s

    def twin(self, clock: Clock) -> Timetable:
        """Return the timetable as it stands, to go on with on another clock while this one stays."""
        twin = copy.copy(self)
        twin._clock, twin._rounds = clock, copy.deepcopy(self._rounds)
        return twin

    @property
    def notes(self) -> list[str]:
        return self._rounds.notes
