"""What a swept value comes to at the points, and in the turns, that are being lowered."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import Value


class CurrentTurns:
    def __init__(self, sweep: SweepRegion) -> None:
        self._sweep = sweep
        self.box = sweep.box
        """This goes on with the turns that are being lowered, of each `repeat` with an index."""
        self._values: dict[Value, Value] = {}

    def value(self, value: Value) -> Value:
        if value.is_constant:
            return value
        if value.follows_turns:
            return value.within(self.box)
        if value not in self._values:
            self._values[value] = value.within(self._sweep.box)
        return self._values[value]

    def time(self, time: ValueAttr) -> Value:
        value = self.value(time.data) if time.data.shape else time.data
        return value if type(value.constant) is int else value.rounded()

    @contextmanager
    def inside(self, op: pulse.RepeatOp | pulse.UntilOp, turns: range) -> Iterator[None]:
        outside = self.box
        self.box += (turns,) if op.turns else ()
        yield
        self.box = outside
