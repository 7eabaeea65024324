"""Runs the record of a circuit at one point of the sweep, for many made-up shots at once."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, assert_never

import numpy as np

from qhil.checker.circuit.pulses import Action
from qhil.checker.circuit.steps import LoopShortening, Shots, at
from qhil.checker.circuit.tries import turns_left_out
from qhil.checker.errors import MismatchError
from qhil.model import circuit_source as source
from qhil.model.limits import MAX_STEPS_PLAYED
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError


class ReachedStatement(NamedTuple):
    """This is a statement with its numbers worked out, and the shots that reach it. A measurement has its `result`."""

    statement: source.Gate | source.Tones | source.Measure
    numbers: tuple[float, ...]
    shots: Shots
    result: str = ""


def is_named(asked: ReachedStatement, *names: str) -> bool:
    return isinstance(asked.statement, source.Gate) and asked.statement.name in names


def every_statement(statements: source.Statements) -> Iterator[source.Statement]:
    for statement in statements:
        yield statement
        if isinstance(statement, source.If):
            yield from every_statement((*(statement.then or ()), *(statement.otherwise or ())))
        elif isinstance(statement, source.For | source.DoWhile):
            yield from every_statement(statement.body)


def qubits_of(statement: source.Statement) -> Sequence[int]:
    if isinstance(statement, source.Gate):
        return statement.qubits
    if isinstance(statement, source.Tones):
        return list(dict.fromkeys(tone.qubit for tone in statement.tones))
    return (statement.qubit,) if isinstance(statement, source.Measure) else ()


def lone_timed_qubit(statements: source.Statements) -> int | None:
    """Return the one qubit that all delays and `if`s act on, if there is one and the circuit has no loop."""
    qubits: set[int] = set()
    for each in statements:
        inner = list(every_statement((each,)))
        if any(isinstance(statement, source.For | source.DoWhile) for statement in inner):
            return None
        if isinstance(each, source.If) or (isinstance(each, source.Gate) and each.name == "Delay"):
            qubits.update(qubit for statement in inner for qubit in qubits_of(statement))
    return qubits.pop() if len(qubits) == 1 else None


def swept_conditions(statements: source.Statements) -> Iterator[Value]:
    """Return the swept values that conditions and the bounds of loops read."""
    for statement in every_statement(statements):
        if isinstance(statement, source.If | source.For):
            read = (statement.condition,) if isinstance(statement, source.If) else statement.bounds
            yield from (leaf for each in read for leaf in _leaves(each) if isinstance(leaf, Value))


def _leaves(expression: source.Expression) -> Iterator[source.Expression]:
    if isinstance(expression, source.Operation):
        for operand in expression.operands:
            yield from _leaves(operand)
    else:
        yield expression


class Interpreter:
    """`measurements` are those that the steps make, in the order of their names.

    A value is a number, or an array of Python's numbers with one for each shot.
    """

    def __init__(
        self,
        point: Sequence[int],
        measurements: Sequence[Action],
        high: Mapping[str, Shots],
        bright_bit: int,
        shorten: LoopShortening,
        is_routed: bool = False,
    ) -> None:
        """A circuit that `is_routed` has its qubits measured wherever they then are."""
        self._is_routed = is_routed
        self.asked: list[ReachedStatement] = []
        self.reported: list[Shots] = []
        self.loops: set[int] = set()
        """These are the numbers of turns of the loops whose turns are alike."""
        self.unfinished: list[Shots] = []
        """In these shots a `DoWhile` has run out of turns."""
        self.unasked = iter(measurements)
        self._point = point
        self._high = high
        self._bright_bit = bright_bit
        self._shorten = shorten
        self._variables: dict[int, Any] = defaultdict(int)
        self._turns = 0

    def block(self, statements: source.Statements, shots: Shots) -> None:
        for statement in statements:
            match statement:
                case source.Gate():
                    self.asked.append(ReachedStatement(statement, self._numbers(statement.parameters, shots), shots))
                case source.Tones():
                    durations = self._numbers([tone.duration for tone in statement.tones], shots)
                    self.asked.append(ReachedStatement(statement, durations, shots))
                case source.Measure():
                    self._measure(statement, shots)
                case source.Assign():
                    values = list(map(self.value, statement.values))
                    self._variables.update(zip((each.number for each in statement.targets), values, strict=False))
                case source.Store():
                    self._store(statement.targets, list(map(self.value, statement.values)), shots)
                case source.Report():
                    self.reported.append(shots & np.not_equal(self.value(statement.bit), 0))
                case source.For():
                    self._loop(statement, shots)
                case source.If():
                    self._branch(statement, shots)
                case source.DoWhile():
                    self._tries(statement, shots)
                case _:
                    assert_never(statement)

    def value(self, expression: source.Expression) -> Any:
        if isinstance(expression, Value):
            number = at(expression, self._point)
            return int(number) if number.denominator == 1 else float(number)
        if isinstance(expression, source.Variable):
            return self._variables[expression.number]
        if not isinstance(expression, source.Operation):
            return expression
        name, operands = expression.name, list(map(self.value, expression.operands))
        if name == "select":
            if np.ndim(operands[0]):
                return np.where(operands[0] != 0, *operands[1:]).astype(object)
            return operands[1] if operands[0] else operands[2]
        function = np.frompyfunc(math.fmod, 2, 1) if name == "fmod" else getattr(operator, name)
        try:
            result = function(*operands) if name in ("neg", "pos") else reduce(function, operands)
        except (ArithmeticError, ValueError, TypeError):
            return math.nan  # The compiler refuses this wherever the value is used.
        return result.astype(object) if isinstance(result, np.ndarray) else result

    def _numbers(self, expressions: Sequence[source.Expression], shots: Shots) -> tuple[float, ...]:
        """No angle, time or bound depends on a measurement, so any shot that is here gives them."""
        values = (each if type(each) is float else self.value(each) for each in expressions)
        return tuple(each[shots.argmax()] if isinstance(each, np.ndarray) else each for each in values)

    def _measure(self, statement: source.Measure, shots: Shots) -> None:
        made = next(self.unasked, None)
        is_elsewhere = made is not None and made.qubits != (statement.qubit,) and not self._is_routed
        if made is None or is_elsewhere or not np.array_equal(made.event.shots, shots):
            cause = f"qubit {statement.qubit} is not measured in its turn, in the shots that reach this measurement"
            raise MismatchError(cause, statement.location)
        durations = self._numbers([] if statement.duration is None else [statement.duration], shots)
        self.asked.append(ReachedStatement(statement, durations, shots, made.result))
        if statement.target is not None:
            bright_bit = self._bright_bit if statement.bright_bit is None else statement.bright_bit
            bit = (self._high[made.result] == bright_bit).astype(np.int64)
            self._store([statement.target], [bit], shots)

    def _store(self, targets: Sequence[source.Variable], bits: Sequence[Any], shots: Shots) -> None:
        for target, bit in zip(targets, bits, strict=True):
            self._variables[target.number] = np.where(shots, bit, self.value(target)).astype(np.int64).astype(object)

    def _loop(self, loop: source.For, shots: Shots) -> None:
        counted = range(*map(int, self._numbers(loop.bounds, shots)))
        if loop.counter is None:
            self.loops.add(len(counted))
            counted = range(self._shorten(len(counted)))
        self._turns += len(counted)
        if max(self._turns, len(self.asked)) > MAX_STEPS_PLAYED:
            cause = f"by here the circuit's loops are past the limit of {MAX_STEPS_PLAYED:,} turns or gates"
            raise InputError(cause, "Repeat less within a shot, and take more `shots`.", loop.location)
        for number in counted:
            if loop.counter is not None:
                self._variables[loop.counter.number] = number
            self.block(loop.body, shots)

    def _tries(self, loop: source.DoWhile, shots: Shots) -> None:
        for _ in range(loop.max_turns - turns_left_out(loop.max_turns)):
            self._variables.update(dict.fromkeys(filter(loop.local.__contains__, self._variables), 0))
            self.block(loop.body, shots)
            if not (shots := shots & np.not_equal(self.value(loop.again), 0)).any():
                return
        self.unfinished.append(shots)

    def _branch(self, branch: source.If, shots: Shots) -> None:
        holds = np.not_equal(self.value(branch.condition), 0)
        for arm, taken in ((branch.then, holds), (branch.otherwise, ~holds)):
            reached = shots & taken
            if reached.any():
                if arm is None:
                    raise MismatchError("an arm of this `if` can be taken, but was left out", branch.location)
                self.block(arm, reached if taken.ndim else shots)
