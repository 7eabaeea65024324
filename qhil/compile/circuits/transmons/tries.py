"""Takes a `while` out of the `if` that tests its condition first, as a sequencer cannot hold a loop under an `if`.

`M; if (c) { G; loop { M; if (c) G } }` is `loop { M; if (c) G }` with one more turn. The first M's results then stand
for the last turn's, which is right only if nothing afterwards tells the two apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from qhil.compile.circuits.bits import CONDITIONS, agree, renamed, selected
from qhil.compile.circuits.dialects import quantum
from qhil.compile.circuits.gates import read_gate
from qhil.compile.circuits.ir import NoLoopError
from qhil.compile.circuits.partial_evaluation import Branch, EvaluatedCircuit, Item, Loop, Tries, loops_in
from qhil.compile.circuits.qubit_map import QubitMap
from qhil.compile.circuits.tasks import Task
from qhil.model.quantities.values import Value
from qhil.model.steps import Condition, comparisons

_NOT_FIRST = (
    "a sequencer cannot skip a whole loop, so the condition must be true at first, or the measurements of a turn must "
    "also come just before the loop, outside any `if`"
)


def with_loops_unconditional(evaluated: EvaluatedCircuit, qubits: QubitMap) -> EvaluatedCircuit:
    items, returned = list(evaluated.items), evaluated.returned
    place = 0
    while place < len(items):
        item = items[place]
        if isinstance(item, Branch) and (loop := next(loops_in([item]), None)):
            joining = _Joining(item, loop, qubits)
            start = joining.start_among(items[:place])
            returned = [joining.afterwards(bit) if isinstance(bit, CONDITIONS) else bit for bit in returned]
            items[start:] = joining.joined(items[start:place]), *joining.later(items[place + 1 :])
            place = start
        place += 1
    return replace(evaluated, items=items, returned=returned)


def _conditions(items: Sequence[Item]) -> Iterator[Condition]:
    for item in items:
        if isinstance(item, Branch):
            yield from [] if isinstance(item.condition, Value) else [item.condition]
            yield from _conditions([*item.then, *item.otherwise])
        elif not isinstance(item, Task):
            yield from [item.again] if isinstance(item, Tries) else []
            yield from _conditions(item.body)


class _Joining:
    def __init__(self, branch: Branch, loop: Tries, qubits: QubitMap) -> None:
        if branch.otherwise or branch.then[-1:] != [loop] or isinstance(branch.condition, Value):
            raise NoLoopError(_NOT_FIRST, loop.location)
        self._loop = loop
        self._entering = branch.condition
        self._qubits = qubits
        lead = branch.then[:-1]
        self._gates = [Branch(self._entering, lead, [], loop.location)] if lead else []
        self._first: dict[str, str] = {}
        """Each of a turn's results has here the one from just before the loop."""

    def start_among(self, before: Sequence[Item]) -> int:
        """Return where the items begin that are the same as a turn's, up to its gates for the next."""
        loop, start = self._loop, len(before) + len(self._gates) - len(self._loop.body)
        if start < 0 or not self._same([*before[start:], *self._gates], loop.body):
            raise NoLoopError(_NOT_FIRST, loop.location)
        read = {each.result for condition in _conditions([loop]) for each in comparisons(condition)}
        if not agree(self._entering, renamed(loop.again, self._first)) or not read.isdisjoint(self._first.values()):
            raise NoLoopError(_NOT_FIRST, loop.location)
        return start

    def joined(self, measuring: Sequence[Item]) -> Tries:
        return Tries(self._loop.times + 1, [*measuring, *self._gates], self._entering, self._loop.location)

    def later(self, items: Sequence[Item]) -> list[Item]:
        return [item if isinstance(item, Task) else self._later(item) for item in items]

    def _later(self, item: Loop | Branch | Tries) -> Item:
        if isinstance(item, Loop):
            return replace(item, body=self.later(item.body))
        if isinstance(item, Tries):
            return replace(item, body=self.later(item.body), again=self.afterwards(item.again))
        condition = item.condition if isinstance(item.condition, Value) else self.afterwards(item.condition)
        return replace(item, condition=condition, then=self.later(item.then), otherwise=self.later(item.otherwise))

    def afterwards(self, condition: Condition) -> Condition:
        """Return the condition on the last turn's results alone."""
        if {each.result for each in comparisons(condition)}.isdisjoint([*self._first, *self._first.values()]):
            return condition
        on_first = renamed(condition, self._first)
        on_last = renamed(condition, {first: last for last, first in self._first.items()})
        if not agree(condition, selected(self._entering, on_last, on_first)):
            cause = "a sequencer keeps only the last turn's states, and a later bit or `if` needs those from before it"
            raise NoLoopError(cause, self._loop.location)
        return on_first

    def _same(self, first: Sequence[Item], turn: Sequence[Item]) -> bool:
        return len(first) == len(turn) and all(map(self._same_item, first, turn))

    def _same_item(self, first: Item, turn: Item) -> bool:
        if isinstance(first, Task) and isinstance(turn, Task):
            self._first |= {turn.result: first.result} if turn.result else {}
            return self._meaning(first) == self._meaning(turn)
        if isinstance(first, Loop) and isinstance(turn, Loop):
            return first.times == turn.times and self._same(first.body, turn.body)
        if not isinstance(first, Branch) or not isinstance(turn, Branch):
            return False
        if isinstance(first.condition, Value) or isinstance(turn.condition, Value):
            alike = first.condition == turn.condition
        else:
            alike = agree(first.condition, renamed(turn.condition, self._first))
        return alike and self._same(first.then, turn.then) and self._same(first.otherwise, turn.otherwise)

    def _meaning(self, task: Task) -> tuple[object, ...]:
        if isinstance(task.op, quantum.MeasureOp):
            return "Measure", self._qubits[task.op.qubit]
        assert isinstance(task.op, quantum.CustomOp)
        gate, parameters, taken = read_gate(task.op)
        return gate, task.op.is_adjoint, task.operands[: len(parameters)], [self._qubits[each] for each in taken]
