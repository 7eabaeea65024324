"""From a circuit's tasks to the gates that transmons have: rotations, CZ and measurement. A reset is feedback."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import pi

from xdsl.ir import Operation

from qhil.compile.circuits.classical import Number, calculate
from qhil.compile.circuits.dialects import quantum
from qhil.compile.circuits.gates import native_parts, read_gate
from qhil.compile.circuits.ir import location_of, refusal, written_name
from qhil.compile.circuits.partial_evaluation import Branch, Item, Loop, Task, tasks_of
from qhil.compile.circuits.qubit_map import QubitMap
from qhil.model.quantities.values import Value
from qhil.model.steps import AtLeast, comparisons
from qhil.support.errors import InputError

EXCITED = Value(1)
"""A measured state is compared with this threshold."""


@dataclass(frozen=True, slots=True)
class Native:
    """`gate` is RX, RY, RZ, CZ, Barrier, Delay or Measure. `amount` is in radians, or for a delay in seconds."""

    gate: str
    qubits: Sequence[int]
    op: Operation
    amount: Number = 0.0
    result: str = ""


Played = Native | Loop | Branch


def natives_of(played: Sequence[Played]) -> Iterator[Native]:
    for item in played:
        if isinstance(item, Native):
            yield item
        else:
            yield from natives_of(item.body if isinstance(item, Loop) else [*item.then, *item.otherwise])


def _is_reset(op: Operation) -> bool:
    return isinstance(op, quantum.CustomOp) and op.gate_name.data == "Reset"


class Decomposer:
    def __init__(self, qubits: QubitMap, bench_qubits: int) -> None:
        self.tested: set[str] = set()
        """A condition reads these results."""
        self._qubits = qubits
        self._bench_qubits = bench_qubits
        self._untouched = set(range(bench_qubits))
        self._resets = 0

    def block(self, items: Sequence[Item]) -> list[Played]:
        played: list[Played] = []
        for item in items:
            if isinstance(item, Task):
                self._task(item, played)
            elif isinstance(item, Loop):
                played += self._loop(item)
            else:
                if not isinstance(item.condition, Value):
                    self.tested.update(each.result for each in comparisons(item.condition))
                played.append(replace(item, then=self.block(item.then), otherwise=self.block(item.otherwise)))
        return played

    def _loop(self, loop: Loop) -> list[Played]:
        """A reset measures, and the results of a loop need a fixed shape."""
        if any(_is_reset(task.op) for task in tasks_of(loop.body)):
            if not loop.times.is_constant:
                cause = "a `reset` on transmons measures, so the length of its loop cannot follow the sweep"
                raise InputError(cause, "Give the loop fixed ends, or move the `reset` out of it.", loop.location)
            if loop.times.constant < 2:
                return self.block(loop.body * int(loop.times.constant))
        self._untouched.clear()
        return [replace(loop, body=self.block(loop.body))]

    def _task(self, task: Task, played: list[Played]) -> None:
        op = task.op
        if not isinstance(op, quantum.CustomOp | quantum.MeasureOp):
            raise refusal(op, f"'{op.name}' cannot be played on transmons", "Give the circuit as `quantum` gates.")
        gate, _, taken = read_gate(op) if isinstance(op, quantum.CustomOp) else ("measure", [], [op.qubit])
        qubits = [self._qubits[qubit] for qubit in taken]
        if max(qubits) >= self._bench_qubits:
            cause = (
                f"'{written_name(op, gate)}' acts on qubit {max(qubits)}, but the bench has {self._bench_qubits} qubits"
            )
            raise refusal(op, cause, "Use fewer qubits, or another bench.")
        if isinstance(op, quantum.MeasureOp):
            self._untouched.discard(qubits[0])
            played.append(Native("Measure", qubits, op, result=task.result))
        elif gate == "Reset":
            self._reset(op, qubits, played)
        elif gate in ("Barrier", "Delay"):
            played.append(Native(gate, qubits, op, task.operands[0] if gate == "Delay" else 0.0))
        else:
            self._untouched.difference_update(qubits)
            for part in native_parts(gate, op.is_adjoint, "transmons"):
                angle = part.angle if part.parameter is None else task.operands[part.parameter]
                angle = calculate(operator.neg, angle) if part.inverse else angle
                played.append(Native(part.gate, [qubits[place] for place in part.qubits], op, angle))

    def _reset(self, op: Operation, qubits: Sequence[int], played: list[Played]) -> None:
        """A reset needs no measurement of its own if one comes just before it."""
        if qubits[0] in self._untouched:
            return
        last = played[-1] if played else None
        if not (isinstance(last, Native) and last.gate == "Measure" and last.qubits == qubits):
            played.append(last := Native("Measure", qubits, op, result=f"reset.{self._resets}"))
            self._resets += 1
        self.tested.add(last.result)
        played.append(Branch(AtLeast(last.result, EXCITED), [Native("RX", qubits, op, pi)], [], location_of(op)))
