"""From a circuit's tasks to the gates that transmons have: rotations, CZ and measurement. A reset is feedback."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import pi

from xdsl.ir import Operation

from qhil.compile.circuits.bits import agree
from qhil.compile.circuits.classical import Number, calculate
from qhil.compile.circuits.dialects import quantum
from qhil.compile.circuits.gates import native_parts, read_gate
from qhil.compile.circuits.ir import NoLoopError, location_of, refusal, written_name
from qhil.compile.circuits.partial_evaluation import Branch, Item, Loop, Tries, tasks_of
from qhil.compile.circuits.qubit_map import QubitMap, is_quantum
from qhil.compile.circuits.tasks import Task
from qhil.model.quantities.values import Value
from qhil.model.steps import AtLeast, comparisons
from qhil.support.errors import InputError

EXCITED = Value(1)
"""A measured state is compared with this threshold."""
_KEEPING_STATES = ("Barrier", "RZ", "PhaseShift", "PauliZ", "S", "T")


@dataclass(frozen=True, slots=True)
class Native:
    """`gate` is RX, RY, RZ, CZ, Barrier, Delay or Measure. `amount` is in radians, or for a delay in seconds."""

    gate: str
    qubits: Sequence[int]
    op: Operation
    amount: Number = 0.0
    result: str = ""


Played = Native | Loop | Branch | Tries


def natives_of(played: Sequence[Played]) -> Iterator[Native]:
    for item in played:
        if isinstance(item, Native):
            yield item
        else:
            yield from natives_of([*item.then, *item.otherwise] if isinstance(item, Branch) else item.body)


def _is_reset(op: Operation) -> bool:
    return isinstance(op, quantum.CustomOp) and op.gate_name.data == "Reset"


def _ending_with_measurements(loop: Tries) -> list[Played]:
    """A sequencer skips all that follows a last turn's measurements, so that is played after the loop instead."""
    last = max(n for n, item in enumerate(loop.body) if any(gate.gate == "Measure" for gate in natives_of([item])))
    measuring, rest = loop.body[: last + 1], loop.body[last + 1 :]
    if not all(isinstance(item, Native) for item in measuring):
        cause = "a sequencer cannot measure in a turn after or inside an `if`, and a `reset` may have to measure"
        raise NoLoopError(cause, loop.location)

    def needs_another_turn(item: Played) -> bool:
        if not isinstance(item, Branch) or isinstance(item.condition, Value):
            return False
        return not item.otherwise and agree(loop.again, True, item.condition)

    if afterwards := [item for item in rest if not needs_another_turn(item)]:
        return [replace(loop, body=[*measuring, Branch(loop.again, rest, [], loop.location)]), *afterwards]
    return [loop]


class Decomposer:
    def __init__(self, qubits: QubitMap, bench_qubits: int) -> None:
        self.tested: set[str] = set()
        """A condition reads these results."""
        self._qubits = qubits
        self._bench_qubits = bench_qubits
        self._untouched = set(range(bench_qubits))
        self._resets = 0
        self._just_measured: dict[int, str] = {}
        """In a turn of a `while`, nothing has acted on these qubits since they gave these results."""

    def block(self, items: Sequence[Item]) -> list[Played]:
        played: list[Played] = []
        for item in items:
            if isinstance(item, Task):
                self._task(item, played)
            elif isinstance(item, Loop):
                played += self._loop(item)
            elif isinstance(item, Tries):
                played += self._tries(item)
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
        self._just_measured.clear()
        return [replace(loop, body=self.block(loop.body))]

    def _tries(self, loop: Tries) -> list[Played]:
        """No measurement can follow those that end the loop, so a reset must use these where it can."""
        self.tested.update(each.result for each in comparisons(loop.again))
        taken = (operand for task in tasks_of(loop.body) for operand in task.op.operands if is_quantum(operand))
        self._untouched.difference_update(self._qubits[qubit] for qubit in taken)
        body: list[Played] = []
        for item in loop.body:
            body += self.block([item])
            if isinstance(item, Task) and isinstance(item.op, quantum.MeasureOp):
                self._just_measured[self._qubits[item.op.qubit]] = item.result
        self._just_measured.clear()
        return _ending_with_measurements(replace(loop, body=body))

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
        results = [self._just_measured.pop(qubit, "") for qubit in qubits if gate not in _KEEPING_STATES]
        if isinstance(op, quantum.MeasureOp):
            self._untouched.discard(qubits[0])
            played.append(Native("Measure", qubits, op, result=task.result))
        elif gate == "Reset":
            self._reset(op, qubits, results[0], played)
        elif gate in ("Barrier", "Delay"):
            played.append(Native(gate, qubits, op, task.operands[0] if gate == "Delay" else 0.0))
        else:
            self._untouched.difference_update(qubits)
            for part in native_parts(gate, op.is_adjoint, "transmons"):
                angle = part.angle if part.parameter is None else task.operands[part.parameter]
                angle = calculate(operator.neg, angle) if part.inverse else angle
                played.append(Native(part.gate, [qubits[place] for place in part.qubits], op, angle))

    def _reset(self, op: Operation, qubits: Sequence[int], result: str, played: list[Played]) -> None:
        """A reset needs no measurement of its own if one comes just before it, or has given `result`."""
        if qubits[0] in self._untouched:
            return
        last = played[-1] if played else None
        if isinstance(last, Native) and last.gate == "Measure" and last.qubits == qubits:
            result = last.result
        elif not result:
            played.append(Native("Measure", qubits, op, result=(result := f"reset.{self._resets}")))
            self._resets += 1
        self.tested.add(result)
        played.append(Branch(AtLeast(result, EXCITED), [Native("RX", qubits, op, pi)], [], location_of(op)))
