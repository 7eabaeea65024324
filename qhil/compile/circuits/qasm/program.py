"""From an OpenQASM program to a function of `quantum` gates.

Gate definitions and broadcasts are written out. A `for` stays a loop when all its turns are the same.
"""

from __future__ import annotations

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from qhil.compile.circuits.classical import Number, calculate, exact
from qhil.compile.circuits.function_builder import Circuit, FunctionBuilder, Truth, check_turns
from qhil.compile.circuits.gates import Platform
from qhil.compile.circuits.qasm import tree
from qhil.compile.circuits.qasm.conditions import Conditions
from qhil.compile.circuits.qasm.expressions import CONSTANTS, Amount, QasmNames
from qhil.compile.circuits.qasm.gates import LIBRARY_FILES, Gate, built_in_gates, define, find_gate, library_gates
from qhil.compile.circuits.qasm.parser import parse_qasm, too_many_statements
from qhil.compile.circuits.qasm.record import Recorder
from qhil.compile.circuits.qasm.registers import Registers, indices_of
from qhil.compile.circuits.qasm.size import LeastSteps
from qhil.model import circuit_source as source
from qhil.model.limits import MAX_CIRCUIT_STATEMENTS, MAX_QUBITS
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location, located

ReadInput = Callable[[str, str], Number]
"""This takes an input's name and type, and gives its value in radians or seconds."""


def build_qasm(
    text: str,
    locate: Callable[[int], Location],
    read_input: ReadInput,
    bench_qubits: int = MAX_QUBITS,
    platform: Platform = "transmons",
) -> Circuit:
    """`locate` gives the place of each line. `read_input` is called only for the inputs that are used."""
    statements, version = parse_qasm(text, locate)
    _Counter(version, locate(0), read_input, bench_qubits, platform).block(statements, outermost=True)
    program = _Program(version, locate(0), read_input, bench_qubits)
    program.block(statements, outermost=True)
    registers = program.registers.classical()
    bits = tuple((name, tuple(map(source.Variable, places))) for name, places, _ in registers)
    return program.builder.finish(registers, source.SourceCircuit(locate(0), tuple(program.record.statements), bits))


class _Inputs(dict[str, Amount]):
    """An input is read at its first use, so that an axis that nothing follows is noticed."""

    def __init__(self, read: Callable[[tree.Declare], Amount]) -> None:
        self.declared: dict[str, tree.Declare] = {}
        self._read = read

    def __contains__(self, name: object) -> bool:
        return name in self.declared

    def __missing__(self, name: str) -> Amount:
        self[name] = self._read(self.declared[name])
        return self[name]


class _Program:
    def __init__(self, version: int, location: Location, read_input: ReadInput, bench_qubits: int) -> None:
        self.builder = FunctionBuilder(location)
        self._read_input = read_input
        self._bench_qubits = bench_qubits
        self._inputs = _Inputs(self._input)
        constants = {"pi": CONSTANTS["pi"]} if version == 2 else dict(CONSTANTS)
        self._names: ChainMap[str, Amount] = ChainMap(constants, self._inputs)
        self._scope = QasmNames(self._names, version)
        self.registers = Registers(self._scope)
        self.record = Recorder(self._scope, self.registers)
        self._conditions = Conditions(self._scope, self.registers, self.builder)
        self._gates: ChainMap[str, Gate] = ChainMap({}, dict(built_in_gates()))
        self._written = 0

    def block(self, statements: Sequence[tree.Statement], outermost: bool = False) -> None:
        for statement in statements:
            try:
                self._spend(1)
                self._statement(statement, outermost)
            except InputError as error:
                error.location = error.location or statement.location
                raise

    def _statement(self, statement: tree.Statement, outermost: bool) -> None:
        match statement:
            case tree.Call():
                self._call(statement)
            case tree.Measure():
                self._measure(statement)
            case tree.If():
                self._if(statement)
            case tree.For():
                self._for(statement)
            case tree.Declare() if statement.kind not in ("qubit", "bit") and not statement.is_input:
                self._constant(statement)
            case _ if not outermost:
                what = "an `include`" if isinstance(statement, tree.Include) else f"declaring '{statement.name}'"
                cause = f"{what} inside a `for` or an `if` is not supported"
                raise InputError(cause, "Move it to the top of the file.")
            case tree.Declare():
                self._declare(statement)
            case tree.Define():
                if statement.name in self._gates.maps[0] or statement.name in built_in_gates():
                    raise InputError(f"the gate '{statement.name}' is defined already", "Rename one of them.")
                self._gates[statement.name] = define(statement, self._gates)
            case tree.Include():
                if statement.file not in LIBRARY_FILES:
                    remedy = f"Only {' and '.join(LIBRARY_FILES)} can be included. Copy the definitions in."
                    raise InputError(f"including '{statement.file}' is not supported", remedy)
                self._gates.maps[1].update(library_gates())

    def _spend(self, statements: int) -> None:
        self._written += statements
        if self._written > MAX_CIRCUIT_STATEMENTS:
            raise too_many_statements()

    def _claim(self, name: str) -> None:
        if name in self._names.maps[0] or name in self._inputs or name in self.registers:
            raise InputError(f"'{name}' is declared already", "Rename one of them.")

    def _declare(self, declared: tree.Declare) -> None:
        self._claim(declared.name)
        if declared.value is not None and (declared.kind != "bit" or self._scope.fixed(declared.value)):
            raise InputError(f"a starting value for '{declared.name}' is not supported", "Qubits and bits start at 0.")
        if not declared.is_input:
            self.registers.declare(declared)
        elif declared.kind in ("qubit", "bit"):
            raise InputError(f"an `input {declared.kind}` is not supported", "Use `input bool` or `input int`.")
        else:
            self._inputs.declared[declared.name] = declared

    def _input(self, declared: tree.Declare) -> Amount:
        number = self._read_input(declared.name, declared.kind)
        if declared.kind in ("duration", "float", "angle"):
            return Amount(number, int(declared.kind == "duration"))
        with located(declared.location):
            return self._scope.fitted(declared.kind, declared.size, number)

    def _constant(self, declared: tree.Declare) -> None:
        self._claim(declared.name)
        if declared.value is None:
            cause = f"the variable '{declared.name}' is not supported, as only a `bit` can change"
            raise InputError(cause, "Make it a `bit` or an `input`, or give it a constant value.")
        self._names[declared.name] = self._scope.typed(declared.kind, declared.size, declared.value)

    @contextmanager
    def _inner(self, names: Mapping[str, Amount]) -> Iterator[None]:
        self._names.maps.insert(0, dict(names))
        yield
        del self._names.maps[0]

    def _call(self, call: tree.Call) -> None:
        operands = [self.registers.qubits(reference) for reference in call.qubits]
        if call.name in ("barrier", "delay"):
            self._idle(call, list(dict.fromkeys(qubit for operand in operands for qubit in operand.places)))
            return
        gate = find_gate(call, self._gates)
        parameters = [self._scope.number(parameter) for parameter in call.parameters]
        sizes = {len(operand.places) for operand in operands if operand.is_register}
        if len(sizes) > 1:
            raise InputError(f"'{call.name}' is given registers of different sizes", "Make them the same size.")
        for turn in range(max(sizes, default=1)):
            qubits = [operand.places[turn if operand.is_register else 0] for operand in operands]
            if len(set(qubits)) < len(qubits):
                raise InputError(f"'{call.name}' is given one qubit twice", "Give it different qubits.")
            self._spend(gate.size - (turn == 0))
            self._apply(gate, parameters, qubits, call)

    def _apply(
        self, gate: Gate, parameters: Sequence[Number], qubits: Sequence[int], call: tree.Call, recorded: bool = False
    ) -> None:
        """A standard gate is recorded whole, and so its parts are `recorded` already."""
        if gate.standard is not None and not recorded:
            self.record.statements.append(source.Gate(call.location, gate.standard, tuple(parameters), tuple(qubits)))
            recorded = True
        if gate.native is not None:
            self.builder.gate(gate.native, parameters, qubits, call.name, call.location)
            return
        names = ChainMap(dict(zip(gate.parameters, map(Amount, map(_real, parameters)), strict=True)), *self._globals)
        scope = QasmNames(names, self._scope.version)
        for inner, expressions, places in gate.body:
            with located(call.location):
                values = [scope.number(expression) for expression in expressions]
            self._apply(inner, values, [qubits[place] for place in places], call, recorded)

    @property
    def _globals(self) -> Sequence[dict[str, Amount]]:
        return self._names.maps[-2:]  # type: ignore[return-value]

    def _idle(self, call: tree.Call, qubits: Sequence[int]) -> None:
        """A delay on several qubits starts once all of them are free."""
        if len(call.parameters) != (call.name == "delay"):
            raise InputError(f"this '{call.name}' is malformed", "Write `barrier q;` or `delay[100ns] q;`.")
        qubits = qubits if call.qubits else self.registers.all_qubits()
        if call.name == "barrier":
            # It plays nothing, so a register that is wider than the bench does no harm.
            qubits = [qubit for qubit in qubits if qubit < self._bench_qubits]
        durations = [self._scope.number(parameter, time=1) for parameter in call.parameters]
        if qubits:
            name = call.name.capitalize()
            self.record.statements.append(source.Gate(call.location, name, tuple(durations), tuple(qubits)))
            self.builder.gate(name, durations, qubits, call.name, call.location)

    def _measure(self, measure: tree.Measure) -> None:
        qubits = self.registers.qubits(measure.qubits).places
        bits = [None] * len(qubits) if measure.bits is None else self.registers.bits(measure.bits).places
        if len(bits) != len(qubits):
            raise InputError(f"this measures {len(qubits)} qubits into {len(bits)} bits", "Give each qubit one bit.")
        self._spend(len(qubits) - 1)
        for qubit, bit in zip(qubits, bits, strict=True):
            target = None if bit is None else source.Variable(bit)
            self.record.statements.append(source.Measure(measure.location, qubit, target))
            self.builder.measure(qubit, bit, measure.location)

    def _if(self, statement: tree.If) -> None:
        condition: Truth = self._conditions.truth(statement.condition, statement.location)
        arms: dict[bool, source.Statements] = {}

        def play(arm: bool) -> None:
            with self._inner({}), self.record.block() as recorded:
                self.block(statement.then if arm else statement.otherwise)
            arms[arm] = tuple(recorded)

        self.builder.branch(condition, play, statement.location)
        truth = self.record.truth(statement.condition)
        self.record.statements.append(source.If(statement.location, truth, arms.get(True), arms.get(False)))

    def _for(self, loop: tree.For) -> None:
        def play(names: Mapping[str, Amount]) -> None:
            with self._inner(names):
                self.block(loop.body)

        if loop.variable in self.registers:
            raise InputError(f"'{loop.variable}' is declared already", "Give the loop's variable another name.")
        if isinstance(loop.over, tree.Listed):
            for item in loop.over.items:
                play({loop.variable: self._scope.amount(item, False)})
        elif loop.over.first is None or loop.over.last is None:
            raise InputError("the range of a `for` needs both its ends", "Write it as `[first:last]`.")
        elif loop.uniform:
            step = self._scope.step(loop.over)
            first, last = self._scope.whole(loop.over.first), self._scope.whole(loop.over.last)
            span = calculate(operator.sub, last, first)
            turns = calculate(lambda distance: max(0, math.floor(distance // step) + 1), span)
            with self.record.block() as body:
                self._repeat(turns, lambda: play({}), loop.location)
            bounds = first, last + (1 if step > 0 else -1), step
            self.record.statements.append(source.For(loop.location, None, bounds, tuple(body)))
        elif any(isinstance(self._scope.whole(end), Value) for end in (loop.over.first, loop.over.last)):
            cause = f"this loop measures or uses '{loop.variable}', so its length cannot follow the sweep"
            raise InputError(cause, "Give it fixed ends, or make its turns all alike.")
        else:
            numbers = indices_of(loop.over, self._scope)
            self._spend(len(numbers[: MAX_CIRCUIT_STATEMENTS + 1]))
            for number in numbers:
                play({loop.variable: Amount(number)})

    def _repeat(self, turns: Number, play: Callable[[], None], location: Location) -> None:
        self.builder.loop(turns, play, location)


class _Counter(_Program):
    """This goes through a program as `_Program` does, but builds no gate, which is many times faster."""

    def __init__(
        self, version: int, location: Location, read_input: ReadInput, qubits: int, platform: Platform
    ) -> None:
        super().__init__(version, location, read_input, qubits)
        self._steps = LeastSteps(platform)

    def _call(self, call: tree.Call) -> None:
        if call.name not in ("barrier", "delay"):
            operands, gate = [self.registers.qubits(each) for each in call.qubits], find_gate(call, self._gates)
            times = max((len(operand.places) for operand in operands), default=1)
            self._spend(gate.size * times - 1)
            self._steps.add(gate, times)

    def _measure(self, measure: tree.Measure) -> None:
        """A bit's first measurement is built, as conditions on it are constant until then."""
        self._spend(len(self.registers.qubits(measure.qubits).places) - 1)
        for bit in self.registers.bits(measure.bits).places if measure.bits else ():
            if self.builder.bit(bit) is False:
                self.builder.measure(0, bit, measure.location)

    def _if(self, statement: tree.If) -> None:
        """The steps of an arm that may be skipped are left to the later count."""
        condition = self._conditions.truth(statement.condition, statement.location)
        outer = self._steps.turns
        self._steps.turns *= isinstance(condition, bool)
        for arm in [condition] if isinstance(condition, bool) else (True, False):
            with self._inner({}):
                self.block(statement.then if arm else statement.otherwise)
        self._steps.turns = outer

    def _repeat(self, turns: Number, play: Callable[[], None], location: Location) -> None:
        outer = self._steps.turns
        self._steps.turns *= int(exact(turns).maximum)
        check_turns(self._steps.turns, location)
        play()
        self._steps.turns = outer


def _real(number: Number) -> Number:
    """A gate's parameters are angles, so dividing one never rounds."""
    return number if isinstance(number, Value) else float(number)
