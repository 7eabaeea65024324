"""Has workers simulate the batches that a run is expected to ask for next.

The run itself goes on batch by batch, as it does alone. It gets a worker's data only if that batch was simulated under
the very conditions that the run has by then reached. So a wrong forecast costs time, and never changes the data.
"""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from qhil.artefacts.data import BatchData
from qhil.artefacts.plan import Batch
from qhil.devices.physics.history import History
from qhil.runners.parallel import tasks, trials
from qhil.runners.parallel.workers import Workers
from qhil.runners.playing import Conditions
from qhil.support.errors import InstrumentError, QhilError
from qhil.support.interrupts import stop_if_interrupted

_FIRST_REACH, _MOST_REACH = 8, 64
_MOST_BYTES = 1 << 30
"""These bound the batches in flight on a caller's executor."""

_NAP_S = 0.2
"""On Windows, Ctrl-C does not end a wait."""

Forecast = Callable[[Batch], Iterator[Conditions]]
"""This gives the expected conditions of the batches after the one that the run has reached."""


class _Sent(NamedTuple):
    conditions: Conditions
    kept: str
    answer: Future[bytes]
    size: int


class Lookahead:
    def __init__(self, workers: Workers, forecast: Forecast) -> None:
        self._workers, self._forecast, self._packer = workers, forecast, tasks.Packer()
        self._sent: deque[_Sent] = deque()
        self._expected: Iterator[Conditions] = iter(())
        self._assumed: str | None = None
        """The batches ahead are simulated as if the devices went on keeping this."""
        self._reach = 2 * workers.count if workers.count else _FIRST_REACH
        """This many batches may be in flight. It shrinks while ions come and go, as work ahead is then wasted."""

    def simulate(self, conditions: Conditions, history: History) -> BatchData:
        kept, batch, is_first = history.snapshot(), conditions.batch, self._assumed is None
        if not (self._sent and self._sent[0].conditions.are_same_as(conditions) and self._sent[0].kept == kept):
            self.drop()
            self._assumed = trials.rehearse(conditions, kept) if is_first else kept
            self._expected = self._forecast(batch)
            self._send(conditions, kept)
        for later in islice(self._expected, max(self._reach - len(self._sent), 0)):
            self._send(later, self._assumed or "")
        is_on_trial = is_first and any(device.plugin for device in conditions.devices.values())
        own = trials.own_data(conditions, kept) if is_on_trial else {}
        answer = self._await(self._sent[0])
        size = self._sent.popleft().size + len(answer)
        outcome: tasks.Outcome | QhilError = pickle.loads(answer)
        if isinstance(outcome, QhilError):
            raise outcome
        trials.check_same_data(own, outcome.data, conditions)
        most = 2 * self._workers.count if self._workers.count else min(_MOST_REACH, max(2, _MOST_BYTES // size))
        self._reach = min(self._reach + 1, most) if outcome.kept == self._assumed else max(self._reach // 2, 1)
        history.restore(outcome.kept)
        return outcome.data

    def drop(self) -> None:
        """Give up the work ahead, last first, so that no worker begins what is about to be cancelled."""
        while self._sent:
            self._sent.pop().answer.cancel()

    def _send(self, conditions: Conditions, kept: str) -> None:
        task = self._packer.pack(conditions, kept)
        with self._blaming_workers(conditions.batch):
            answer = self._workers.executor.submit(tasks.simulate, tasks.software(), task)
        self._sent.append(_Sent(conditions, kept, answer, len(task)))

    def _await(self, sent: _Sent) -> bytes:
        with self._blaming_workers(sent.conditions.batch):
            while not sent.answer.done():
                stop_if_interrupted()
                with suppress(TimeoutError):
                    sent.answer.exception(_NAP_S)
            return sent.answer.result()

    @contextmanager
    def _blaming_workers(self, batch: Batch) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, BrokenExecutor) and not self._workers.count:
                self._sent.clear()  # It is failing these, and Python 3.11's hangs if one is cancelled meanwhile.
            raise InstrumentError(
                f"the workers could not simulate batch {batch.index + 1}: {type(error).__name__}: {error}",
                "See that they are running, with enough memory and the same qhil, and that a script starts them under "
                '`if __name__ == "__main__":`. Then resume, with or without them.',
            ) from error
