"""Plays the lines that a shot waits for or reads, and holds the programs to when they listen.

A wait's gate closes when the instrument sees fit, and a simulator hands it over in slices. So these rows do not go to
the comparison's inner loop, which sees whether the steps after a wait keep their time from its edge.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qhil.artefacts.gates import FALLING, FELL, RISING, ROSE
from qhil.artefacts.trace import CLOSE, FOREVER, MARK, OPEN, Events, Response, Source
from qhil.checker import rows
from qhil.checker.errors import MismatchError
from qhil.checker.rows import AskedRows
from qhil.checker.walk import NumberedScan
from qhil.model import steps

_BOUNCE_NS = 200
"""A second edge follows each by this much, and must not end a later wait."""
_UNHEARD = -1
"""A mark with this tag means nothing to the comparison."""


class _Due(NamedTuple):
    """A wait's edge comes at `edge_ns`, which is the end of its timeout if it is to miss that."""

    step: steps.WaitFor | steps.Read
    time_ns: int
    edge_ns: int
    level: float


class _Line:
    def __init__(self) -> None:
        self.due: deque[_Due] = deque()
        self.has_source = self.is_counting = False
        self.wait: _Due | None = None
        self.opened_ns = self.closed_ns = -1


class AwaitedLines:
    def __init__(self, numbered: NumberedScan, sources: Sequence[Source]) -> None:
        self._steps, channels = numbered.steps, numbered.scan.channels
        names = {step.channel for step in numbered.steps if isinstance(step, steps.WaitFor | steps.Read)}
        self._lines = {name: _Line() for name in names}
        self._of_port = {str(channels[name].input): line for name, line in self._lines.items()}
        self._of_source = {n: self._of_port[s.input] for n, s in enumerate(sources) if s.input in self._of_port}
        for line in self._of_source.values():
            line.has_source = True

    def take(self, asked: AskedRows) -> AskedRows:
        """Keep the waits and the reads, and return the pulses, the windows and the levels."""
        if not (is_own := asked["kind"] >= rows.AWAITED).any():
            return asked
        own = rows.picked(asked, np.isin(asked["kind"], (rows.AWAITED, rows.READ)))
        for number, time_ns, end_ns, reading in own[["step", "time_ns", "end_ns", "reading"]].tolist():
            step = self._steps[number]
            assert isinstance(step, steps.WaitFor | steps.Read)
            self._lines[step.channel].due.append(_Due(step, time_ns, end_ns, reading.real))
        return rows.picked(asked, ~is_own)

    def answer(self, events: Events, response: Response) -> Events:
        """Give the waits and the reads their readings, and return the trace without them."""
        if not self._of_source:
            return events
        events = events.copy()
        for place, (time_ns, source, kind) in enumerate(events[["time_ns", "source", "kind"]].tolist()):
            if kind in (OPEN, CLOSE) and (line := self._of_source.get(source)):
                edges = int(events["level"][place].real)
                if _opens(line, time_ns, edges) if kind == OPEN else _closes(line, time_ns, place, response):
                    events["kind"][place], events["tag"][place] = MARK, _UNHEARD
        return events

    def awaits_rows(self, port: str) -> bool:
        line = self._of_port.get(port)
        return line is not None and not line.has_source and not line.due

    def next_edge_ns(self, port: str, after_ns: int) -> int | None:
        """An input that has no gate asks once for each wait, as that begins."""
        line = self._of_port.get(port)
        if line is None or line.has_source:
            return max(line.wait.edge_ns, after_ns) if line and line.wait else None
        if not line.due:
            return FOREVER
        wait = line.due.popleft()
        if wait.time_ns != after_ns:
            raise _missed(wait)
        return wait.edge_ns

    def finish(self) -> None:
        for line in self._lines.values():
            if line.due:
                raise _missed(line.due[0])
            if line.wait and line.opened_ns >= line.closed_ns:
                raise MismatchError(f"it leaves the gate of '{line.wait.step.channel}' open", line.wait.step.location)


def _opens(line: _Line, time_ns: int, edges: int) -> bool:
    if line.wait is None or time_ns != line.closed_ns:
        due = line.due[0] if line.due and line.due[0].time_ns == time_ns else None
        if due is None or not isinstance(due.step, steps.WaitFor):
            line.wait, line.is_counting = None, True
            return False
        if edges != (RISING if due.step.edge == "rising" else FALLING):
            raise MismatchError(f"it does not wait for a {due.step.edge} edge", due.step.location)
        line.wait = line.due.popleft()
    line.opened_ns = time_ns
    return True


def _closes(line: _Line, time_ns: int, place: int, response: Response) -> bool:
    if line.is_counting:
        line.is_counting = False
        return False
    if line.wait and line.opened_ns >= line.closed_ns:
        assert isinstance(line.wait.step, steps.WaitFor)
        edges_ns = [at for at in (line.wait.edge_ns, line.wait.edge_ns + _BOUNCE_NS) if line.opened_ns <= at < time_ns]
        way = ROSE if line.wait.step.edge == "rising" else FELL
        response.readings[place], line.closed_ns = 1j * len(edges_ns), time_ns
        response.samples[place] = np.array(edges_ns) - line.opened_ns + 1j * way
        return True
    if not (line.due and line.due[0].time_ns == time_ns and isinstance(line.due[0].step, steps.Read)):
        return False
    response.readings[place] = line.due.popleft().level
    return True


def _missed(due: _Due) -> MismatchError:
    return MismatchError(f"it does not listen to '{due.step.channel}' when it was asked to", due.step.location)
