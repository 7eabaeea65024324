"""Runs the classical part of a circuit's function, which leaves what is played: tasks, loops and branches.

A loop stays one when all its turns are the same. A branch stays one when a measurement or the sweep decides it.
A `while` that the front end has kept must have turns that are the same, given the results of the one before.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import IntegerAttr, i1
from xdsl.ir import Block, Operation, SSAValue

from qhil.compile.circuits.bits import CONDITIONS, Bit, agree, both, negated, selected
from qhil.compile.circuits.classical import ByPoint, Number, calculate, combined, evaluate, exact
from qhil.compile.circuits.dialects import quantum, rtio, table
from qhil.compile.circuits.ir import MAX_TURNS, NoLoopError, is_bounded_while, location_of, refusal
from qhil.compile.circuits.qubit_map import is_quantum
from qhil.compile.circuits.tasks import Kind, Task, play_table
from qhil.model.limits import MAX_CIRCUIT_STATEMENTS
from qhil.model.quantities.values import Value
from qhil.model.steps import AtLeast, Condition, comparisons
from qhil.support.errors import Location

_MEASUREMENTS = (quantum.MeasureOp, rtio.DetectOp)
_TASKS = (quantum.CustomOp, rtio.PulseOp, rtio.SyncOp, rtio.ResetOp, rtio.DelayOp, *_MEASUREMENTS)
_BOOKKEEPING = (quantum.AllocOp, quantum.DeallocOp, quantum.ExtractOp, quantum.InsertOp, rtio.ChannelOp, rtio.EmptyOp)


@dataclass(frozen=True)
class Loop:
    times: Value
    body: list[Any]
    location: Location


@dataclass(frozen=True)
class Branch:
    """A `Value` for a condition is 0 or 1 at each point of the sweep."""

    condition: Condition | Value
    then: list[Any]
    otherwise: list[Any]
    location: Location
    is_part: bool = False
    """It is one of several branches that together stand for an `else`, or for one condition."""


@dataclass(frozen=True)
class Tries:
    """The body is played once, and then while `again` holds, at most `times` times. Its results are the last turn's."""

    times: int
    body: list[Any]
    again: Condition
    location: Location


Item = Task | Loop | Branch | Tries


@dataclass
class EvaluatedCircuit:
    items: list[Item] = field(default_factory=list)
    returned: list[Bit] = field(default_factory=list)
    outcomes: list[Bit] = field(default_factory=list)
    """Every measurement has its outcome here, in order. One in an arm that is not taken is 0."""
    conditional: set[str] = field(default_factory=set)
    """Only some shots make these measurements. No bit depends on one where it is not made."""


def tasks_of(items: Sequence[Item]) -> Iterator[Task]:
    for item in items:
        if isinstance(item, Task):
            yield item
        else:
            yield from tasks_of([*item.then, *item.otherwise] if isinstance(item, Branch) else item.body)


def loops_in(items: Sequence[Any]) -> Iterator[Tries]:
    for item in items:
        if isinstance(item, Tries):
            yield item
        elif isinstance(item, Branch):
            yield from loops_in([*item.then, *item.otherwise])


def evaluate_circuit(
    function: func.FuncOp,
    arguments: Sequence[Number],
    threshold: Callable[[Operation], Value],
    measures_first: bool = False,
) -> EvaluatedCircuit:
    """`threshold` gives the least result of a measuring op that reads as bright, or as 1.

    With `measures_first`, each turn of a `while` begins at its first measurement, and ends with the next one's gates.
    """
    evaluator = _Evaluator(threshold, measures_first)
    evaluator.values.update(zip(function.args, arguments, strict=True))
    returned = evaluator.block(function.body.block, evaluator.evaluated.items)
    last = function.body.block.last_op
    operands = last.operands if last else ()
    evaluator.evaluated.returned = [bit for bit, operand in zip(returned, operands, strict=True) if operand.type == i1]
    return evaluator.evaluated


def _is_classical(value: SSAValue) -> bool:
    return not is_quantum(value) and value.type != rtio.EVENT


class _Evaluator:
    def __init__(self, threshold: Callable[[Operation], Value], measures_first: bool) -> None:
        self.evaluated = EvaluatedCircuit()
        self.values: dict[SSAValue, Any] = {}
        self._threshold = threshold
        self._measures_first = measures_first
        self._kinds: dict[int, Kind] = {}
        self._path: Bit = True
        self._measured = self._unrolled = 0

    def block(self, block: Block | None, items: list[Item]) -> list[Any]:
        """Return what the block yields."""
        return self._ops(block.ops if block else (), items)

    def _ops(self, ops: Iterable[Operation], items: list[Item]) -> list[Any]:
        values = self.values
        for op in ops:
            operands = [values.get(operand) for operand in op.operands]
            if isinstance(op, _TASKS):
                items.append(task := Task(op, operands))
                values[op.results[-1]] = task
                if isinstance(op, _MEASUREMENTS):
                    self._measure(task)
            elif isinstance(op, rtio.ShiftPhaseOp):
                items.append(Task(op, operands))
                values[op.event] = operands[-1]  # It takes no time.
            elif isinstance(op, table.KindOp):
                self._kinds[op.number.data] = Kind(op, values)
            elif isinstance(op, table.PlayOp):
                items += play_table(op, self._kinds, values)
            elif op.name.startswith("arith."):
                values[op.results[0]] = evaluate(op, operands)
            elif isinstance(op, rtio.ReadoutOp):
                bright = AtLeast(values[op.detection].result, self._threshold(values[op.detection].op))
                self._give(op.bit, bright if op.bright.value.data else negated(bright))
            elif isinstance(op, scf.ForOp):
                values.update(zip(op.results, self._loop(op, operands, items), strict=True))
            elif isinstance(op, scf.IfOp):
                values.update(zip(op.results, self._branch(op, operands[0], items), strict=True))
            elif is_bounded_while(op):
                values.update(zip(op.results, self._tries(op, operands, items), strict=True))
            elif isinstance(op, scf.YieldOp | scf.ConditionOp | func.ReturnOp):
                return operands
            elif not isinstance(op, _BOOKKEEPING):
                raise refusal(
                    op, f"'{op.name}' cannot be played on this bench", "docs/reference/circuits.md lists what can."
                )
        return []

    def _measure(self, task: Task) -> None:
        task.result = f"measure.{self._measured}"
        self._measured += 1
        if self._path is not True:
            self.evaluated.conditional.add(task.result)
        if isinstance(task.op, quantum.MeasureOp):
            self._give(task.op.bit, AtLeast(task.result, self._threshold(task.op)))

    def _give(self, value: SSAValue, bit: Bit) -> None:
        self.values[value] = bit
        self.evaluated.outcomes.append(both(self._path, bit))

    def _loop(self, op: scf.ForOp, operands: list[Any], items: list[Item]) -> list[Any]:
        (first, end, step), carried, body = operands[:3], operands[3:], op.body.block
        if exact(step).minimum < 1:
            raise refusal(op, "the step of this loop is not positive", "Count upwards.")
        span = calculate(operator.sub, end, first)
        times = calculate(lambda distance, stride: max(0, math.ceil(distance / stride)), span, step)
        ops = list(op.walk())
        alike = body.args[0].first_use is None and not any(map(_is_classical, op.iter_args))
        if alike and not any(isinstance(inner, _MEASUREMENTS) for inner in ops):
            loop = Loop(exact(times).rounded(), [], location_of(op))
            self.values.update(dict.fromkeys(body.args))
            self.block(body, loop.body)
            if not loop.body:
                return carried
            items.append(loop)
            return [None] * len(carried)
        if isinstance(times, Value):
            cause = "this loop's turns differ or measure, so their number cannot follow the sweep"
            raise refusal(op, cause, "Give it fixed bounds.")
        self._write_out(op, int(times) * table.size_of(op), "the loops", "Use fewer turns, or make them all alike.")
        for turn in range(int(times)):
            counter = calculate(operator.add, first, calculate(operator.mul, step, turn))
            self.values.update(zip(body.args, [counter, *carried], strict=True))
            carried = self.block(body, items)
        return carried

    def _tries(self, op: scf.WhileOp, entering: list[Any], items: list[Item]) -> list[Any]:
        """The lead of a turn is all that comes before its first measurement.

        It alone may read what the turn before has measured, as it can be played at the end of that one instead.
        """
        body, location = op.before_region.block, location_of(op)
        ops = list(body.ops)
        if any(is_bounded_while(inner) for inner in body.walk()):
            raise NoLoopError("another `while` lies inside it", location)
        cut = next((n for n, each in enumerate(ops) if any(isinstance(one, _MEASUREMENTS) for one in each.walk())), 0)
        given = [*body.args, *(result for each in ops[:cut] for result in each.results)]
        given = [value for value in given if _is_classical(value) and value.first_use is not None]
        lead, rest, next_lead = list[Item](), list[Item](), list[Item]()
        self.values.update(zip(body.args, entering, strict=True))
        self._ops(ops[:cut], lead)
        at_first = {value: self.values[value] for value in given}
        again, *leaving = self._ops(ops[cut:], rest)
        own = {task.result for task in tasks_of(rest)}
        if not isinstance(again, CONDITIONS) or own.isdisjoint(each.result for each in comparisons(again)):
            raise NoLoopError("its own measurements alone do not decide when it ends", location)
        self.values.update(zip(body.args, leaving, strict=True))
        self._ops(ops[:cut], next_lead)
        going_on = both(self._path, again)
        changing = {value for value in given if not _stays(at_first[value], self.values[value], going_on)}
        if any(not changing.isdisjoint(inner.operands) for each in ops[cut:] for inner in each.walk()):
            raise NoLoopError("what one turn measures or sets is still needed after the next has measured", location)
        times = op.attributes[MAX_TURNS]
        assert isinstance(times, IntegerAttr)
        if changing or self._measures_first:
            items += lead
            rest += [Branch(again, next_lead, [], location)] if next_lead else []
        else:
            rest = [*lead, *rest]
        items.append(Tries(times.value.data, rest, again, location))
        return [value if _is_classical(result) else None for result, value in zip(op.results, leaving, strict=True)]

    def _write_out(self, op: Operation, operations: int, what: str, remedy: str) -> None:
        self._unrolled += operations
        if self._unrolled > MAX_CIRCUIT_STATEMENTS:
            cause = f"written out, {what} are past the limit of {MAX_CIRCUIT_STATEMENTS:,} operations"
            raise refusal(op, cause, remedy)

    def _branch(self, op: scf.IfOp, condition: Any, items: list[Item]) -> list[Any]:
        """A condition on both measurements and the sweep becomes branches on the sweep, around copies of the `if`."""
        if isinstance(condition, bool | int | float):
            return self.block(op.regions[0 if condition else 1].first_block, items)
        inner: Sequence[Any] = True, False
        if isinstance(condition, ByPoint):
            condition, *inner = condition.halves()
            self._write_out(op, table.size_of(op), "the conditions on inputs", "Sweep fewer values.")
        is_swept, path, measured = isinstance(condition, Value), self._path, self._measured
        branch, yielded = Branch(condition, [], [], location_of(op)), []
        for rest, arm in zip(inner, (branch.then, branch.otherwise), strict=True):
            if not is_swept:
                self._path = both(path, condition if arm is branch.then else negated(condition))
            yielded.append(self._branch(op, rest, arm))
        self._path = path
        if is_swept and self._measured > measured:
            raise refusal(op, "whether this measures would follow the sweep", "Measure after the `if`.")
        if branch.then or branch.otherwise:
            items.append(branch)
        return [_merged(op, condition, *values) for values in zip(op.results, *yielded, strict=True)]


def _stays(first: Any, later: Any, given: Bit) -> bool:
    are_bits = all(isinstance(each, (bool, *CONDITIONS)) for each in (first, later))
    return agree(first, later, given) if are_bits else bool(first == later)


def _merged(op: Operation, condition: Condition | Value, result: SSAValue, then: Any, otherwise: Any) -> Any:
    if then is otherwise:
        return then
    if not _is_classical(result):
        return None
    if result.type == i1:
        return combined(op, selected, condition, then, otherwise)
    if not isinstance(condition, Value):
        raise refusal(op, "this `scf.if` gives a number that depends on a measurement", "Put the gates in its arms.")
    return calculate(lambda taken, first, second: first if taken else second, condition, then, otherwise)
