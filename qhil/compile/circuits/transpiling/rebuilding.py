"""Builds a circuit's function again, from what Qiskit makes of each of its blocks.

A loop's body and an arm of an `if` put each qubit's state back where they found it. A measurement keeps its place in
the circuit's order, and so its name and its bits.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from qhil.compile.circuits.bits import CONDITIONS, Bit
from qhil.compile.circuits.classical import calculate, plain
from qhil.compile.circuits.dialects import quantum
from qhil.compile.circuits.function_builder import Circuit, DeclaredRegister, FunctionBuilder, Truth
from qhil.compile.circuits.gates import Platform, native_parts, read_gate
from qhil.compile.circuits.ir import location_of, qnode_of, refusal, written_name
from qhil.compile.circuits.partial_evaluation import Branch, Item, Loop, Tries, evaluate_circuit, tasks_of
from qhil.compile.circuits.qubit_map import QubitMap
from qhil.compile.circuits.synthesis import Part
from qhil.compile.circuits.tasks import Task
from qhil.compile.circuits.transpiling.routing import QISKIT_NAMES, Kept, Routed, Router
from qhil.model import circuit_source as source
from qhil.model import steps
from qhil.model.circuit import GateCalibration, IonGateCalibration, Transpiled
from qhil.model.limits import MAX_TRANSPILED_QUBITS
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location, located


def transpile(circuit: Circuit, calibration: GateCalibration) -> tuple[Circuit, Transpiled]:
    """The new circuit returns the same bits, and keeps the `source` of the old."""
    function = qnode_of(circuit.module)
    location = location_of(function)
    if circuit.verbatim is not None:
        cause = "this `verbatim` box asks to be played as it is written, and `transpile` would change it"
        raise InputError(cause, "Remove one of them.", circuit.verbatim)
    for op in function.walk():
        if op.dialect_name() == "ion":
            raise refusal(op, "`transpile` works on gates, and these are pulses", "Remove `transpile`.")
    evaluated = evaluate_circuit(function, circuit.arguments, lambda op: Value(1))
    reader = _Reader(QubitMap(function), "ions" if isinstance(calibration, IonGateCalibration) else "transmons")
    if not (used := sorted({qubit for task in tasks_of(evaluated.items) for qubit in reader.acts_on(task)})):
        raise InputError("the circuit has no gate and no measurement", "Add what it should play.", location)
    with located(location):
        router = Router(calibration, used, reader.pairs, circuit.is_placed)
    rebuilder = _Rebuilder(router, reader, location)
    first, last = rebuilder.outermost(evaluated.items, used)
    if len(touched := rebuilder.touched | {*first.values(), *last.values()}) > MAX_TRANSPILED_QUBITS:
        cause = f"routed, the circuit acts on {len(touched)} qubits, past the limit of {MAX_TRANSPILED_QUBITS}"
        remedy = "The check cannot follow so many. Transpile it yourself, for `qhil.qiskit.Backend`."
        raise InputError(cause, remedy, location)
    built = rebuilder.finish(evaluated.returned, len(evaluated.outcomes), circuit.source)
    played = source.SourceCircuit(location, tuple(rebuilder.statements), ())
    return replace(circuit, module=built.module, arguments=built.arguments), Transpiled(played, first, last)


class _Reader:
    """This reads each task as gates for Qiskit, and as what must be kept."""

    def __init__(self, qubits: QubitMap, platform: Platform) -> None:
        self.pairs: set[tuple[int, ...]] = set()
        """The tasks whose qubits were asked for have gates on these pairs."""
        self._qubits = qubits
        self._platform: Platform = platform

    def _read(self, task: Task) -> tuple[str, tuple[Any, ...], tuple[int, ...]]:
        if isinstance(task.op, quantum.MeasureOp):
            return "Measure", (), (self._qubits[task.op.qubit],)
        assert isinstance(task.op, quantum.CustomOp)
        gate, parameters, taken = read_gate(task.op)
        return gate, tuple(task.operands[: len(parameters)]), tuple([self._qubits[qubit] for qubit in taken])

    def acts_on(self, task: Task) -> tuple[int, ...]:
        gate, _, qubits = self._read(task)
        if len(qubits) == 2 and gate not in ("Barrier", "Delay"):
            self.pairs.add(qubits)
        return () if gate == "Barrier" else qubits

    def task(self, task: Task, places: Mapping[int, int]) -> Iterator[Part | Kept[Any]]:
        """What is kept is a gate without its qubits, and its task. A barrier leaves out the qubits with no place."""
        gate, numbers, own = self._read(task)
        qubits = tuple([places[qubit] for qubit in own if qubit in places])
        is_adjoint = isinstance(task.op, quantum.CustomOp) and task.op.is_adjoint
        if gate in ("Measure", "Reset", "Barrier", "Delay"):
            kind = "measure" if gate == "Measure" else "barrier"
            yield from [Kept(kind, qubits, (Part(gate, numbers, ()), task))] if qubits else []
        elif gate in QISKIT_NAMES and not is_adjoint and not any(isinstance(each, Value) for each in numbers):
            yield Part(gate, numbers, qubits)
        else:
            for part in native_parts(gate, is_adjoint, self._platform):
                angle = part.angle if part.parameter is None else numbers[part.parameter]
                angles = () if part.gate == "CZ" else (calculate(operator.neg, angle) if part.inverse else angle,)
                made = Part(part.gate, angles, tuple([qubits[place] for place in part.qubits]))
                yield Kept("gate", made.qubits, (made, task)) if isinstance(angle, Value) else made


class _Rebuilder:
    """Measurement n goes into bit n. `places` map the circuit's qubits to the router's."""

    def __init__(self, router: Router, reader: _Reader, location: Location) -> None:
        self.statements: list[source.Statement] = []
        self.touched: set[int] = set()
        self._router = router
        self._reader = reader
        self._location = location
        self._builder = FunctionBuilder(location)

    def outermost(self, items: Sequence[Item], used: Sequence[int]) -> tuple[dict[int, int], dict[int, int]]:
        """Return the bench's qubits on which the circuit's start, and those on which they end."""
        bench, stays = self._router.qubits, self._router.stays
        places = {qubit: bench.index(qubit) if stays else place for place, qubit in enumerate(used)}
        routed = self._block(items, places, not stays)
        first, last = ({qubit: bench[edge[place]] for qubit, place in places.items()} for edge in routed[1:])
        return first, last

    def finish(self, returned: Sequence[Bit], measurements: int, record: source.SourceCircuit) -> Circuit:
        places = range(measurements, measurements + len(returned))
        for place, bit in zip(places, returned, strict=True):
            if not isinstance(bit, (bool, *CONDITIONS)):
                raise InputError("a bit follows the sweep", "Give out only bits that are measured.", self._location)
            self._builder.set_bit(place, bit if isinstance(bit, bool) else self._truth(bit, self._location))
        return self._builder.finish([DeclaredRegister("", places, self._location)], record)

    def _block(self, items: Sequence[Item], places: Mapping[int, int], may_place: bool = False) -> Routed:
        everything = tuple(range(len(self._router.qubits)))
        given: list[Part | Kept[Any]] = []
        for item in items:
            given += self._reader.task(item, places) if isinstance(item, Task) else [Kept("barrier", everything, item)]
        routed = self._router.route(given, may_place) if given else Routed([], everything, everything)
        for each in routed.items:
            if isinstance(each, Part):
                self._gate(each, each.gate, self._location)
            elif isinstance(each.what, Loop | Branch | Tries):
                self._control(each.what, {qubit: each.qubits[place] for qubit, place in places.items()})
            else:
                self._kept(each.what[0]._replace(qubits=each.qubits), each.what[1])
        return routed

    def _kept(self, part: Part, task: Task) -> None:
        location = location_of(task.op)
        if part.gate != "Measure":
            self._gate(part, written_name(task.op, part.gate), location)
            return
        qubit, bit = self._router.qubits[part.qubits[0]], _number_of(task.result)
        self.statements.append(source.Measure(location, qubit, source.Variable(bit)))
        self._builder.measure(qubit, bit, location)

    def _gate(self, part: Part, written: str, location: Location) -> None:
        qubits = tuple([self._router.qubits[place] for place in part.qubits])
        self.touched.update(qubits)
        self.statements.append(source.Gate(location, part.gate, part.parameters, qubits))
        self._builder.gate(part.gate, part.parameters, qubits, written, location)

    def _control(self, item: Loop | Branch | Tries, places: Mapping[int, int]) -> None:
        blocks: list[source.Statements] = []

        def build(items: Sequence[Item]) -> None:
            outer, self.statements = self.statements, []
            for swap in self._router.swaps_back(self._block(items, places)):
                self._gate(swap, "swap", item.location)
            blocks.append(tuple(self.statements))
            self.statements = outer

        if isinstance(item, Loop):
            self._builder.loop(plain(item.times), lambda: build(item.body), item.location)
            self.statements.append(source.For(item.location, None, (0, item.times, 1), blocks[0]))
            return
        if isinstance(item, Tries):
            loop, again = item, source.Variable(-1)

            def build_turn() -> Truth:
                build(loop.body)
                return self._truth(loop.again, loop.location)

            self._builder.tries(item.times, sys.maxsize, build_turn, item.location)
            turn = (*blocks[0], source.Store((again,), (_expression(item.again),)))
            self.statements.append(source.DoWhile(item.location, turn, again, item.times))
            return
        arms, test = (item.otherwise, item.then), item.condition
        truth = self._builder.flag(test) if isinstance(test, Value) else self._truth(test, item.location)
        self._builder.branch(truth, lambda taken: build(arms[taken]), item.location)
        then = None if truth is False else blocks[0]
        recorded = test if isinstance(test, Value) else _expression(test)
        self.statements.append(source.If(item.location, recorded, then, None if truth is True else blocks[-1]))

    def _truth(self, condition: steps.Condition, at: Location) -> Truth:
        if isinstance(condition, steps.AtLeast):
            return self._builder.bit(_number_of(condition.result))
        if isinstance(condition, steps.Not):
            return self._builder.logic("xor", True, self._truth(condition.term, at), at)
        kind = "and" if isinstance(condition, steps.AllOf) else "or"
        terms = (self._truth(term, at) for term in condition.terms)
        return reduce(lambda first, second: self._builder.logic(kind, first, second, at), terms)


def _expression(condition: steps.Condition) -> source.Expression:
    if isinstance(condition, steps.AtLeast):
        return source.Variable(_number_of(condition.result))
    if isinstance(condition, steps.Not):
        return source.Operation("xor", (_expression(condition.term), 1))
    name = "and_" if isinstance(condition, steps.AllOf) else "or_"
    return source.Operation(name, tuple(map(_expression, condition.terms)))


def _number_of(result: str) -> int:
    return int(result.removeprefix("measure."))
