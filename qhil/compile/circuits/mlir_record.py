"""Copies a `qnode` function, op by op and before any pass, into the record that the check reads."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import ModuleOp, UnrealizedConversionCastOp, i1
from xdsl.ir import Block, Operation, SSAValue

from qhil.compile.circuits.classical import Number
from qhil.compile.circuits.dialects import ion, quantum
from qhil.compile.circuits.dialects.quantum_runtime import BasisOp
from qhil.compile.circuits.ir import constant_of, location_of, qnode_of
from qhil.compile.circuits.qubit_map import is_quantum
from qhil.model import circuit_source as source
from qhil.model.circuit_source import Assign, Expression, Gate, Measure, Report, Statement, Variable

_OPERATORS = {
    **{f"arith.{name}{kind}": name for name in ("add", "sub", "mul") for kind in "fi"},
    **dict.fromkeys(("arith.index_cast", "arith.sitofp"), "pos"),
    "arith.divf": "truediv",
    "arith.remf": "fmod",
    "arith.negf": "neg",
    "arith.andi": "and_",
    "arith.ori": "or_",
    "arith.xori": "xor",
    "arith.select": "select",
}


def record_mlir(module: ModuleOp, arguments: Sequence[Number]) -> source.SourceCircuit:
    """The function's qubits have a `QubitMap`. What the compiler will go on to refuse is left out."""
    function = qnode_of(module)
    recorder = _Recorder(module, dict(zip(function.args, arguments, strict=True)))
    statements = recorder.block(function.body.block)
    bits = [recorder.variable(bit) for bit in _given(function.body.block) if bit.type == i1]
    for basis in (op for op in function.body.ops if isinstance(op, BasisOp)):
        qubits = [qubit for operand in basis.operands for qubit in recorder.wires.get(operand, ())]
        bits = [recorder.variable((basis, place)) for place in range(len(qubits))]
        statements += [Measure(location_of(basis), qubit, bit) for qubit, bit in zip(qubits, bits, strict=True)]
    return source.SourceCircuit(location_of(function), tuple(statements), (("c", tuple(bits)),) if bits else None)


def _given(block: Block | None) -> Sequence[SSAValue]:
    last = block.last_op if block else None
    return last.operands if isinstance(last, scf.YieldOp | func.ReturnOp | ion.YieldOp) else ()


def _classical(values: Iterable[SSAValue]) -> list[SSAValue]:
    return [value for value in values if not is_quantum(value)]


class _Recorder:
    def __init__(self, module: ModuleOp, arguments: dict[SSAValue, Number]) -> None:
        self.wires: dict[SSAValue, tuple[int, ...]] = {}
        self._known: dict[SSAValue, Expression] = dict(arguments)
        self._variables: dict[object, Variable] = {}
        self._allocated = 0
        species = [op for op in module.walk() if isinstance(op, ion.IonOp)][:1]
        self._energies = {level.data.label: level.data.energy for op in species for level in op.levels}
        self._transitions = dict(enumerate(each.data for op in species for each in op.transitions))

    def variable(self, key: object) -> Variable:
        return self._variables.setdefault(key, Variable(len(self._variables)))

    def _values(self, values: Iterable[SSAValue]) -> tuple[Expression, ...]:
        return tuple(self._known[each] if each in self._known else self.variable(each) for each in _classical(values))

    def _qubits(self, values: Iterable[SSAValue]) -> tuple[int, ...]:
        return tuple(qubit for value in values for qubit in self.wires.get(value, ()))

    def _pass_on(self, sources: Iterable[SSAValue], targets: Iterable[SSAValue]) -> None:
        for old, new in zip(filter(is_quantum, sources), filter(is_quantum, targets), strict=False):
            self.wires[new] = self.wires.get(old, ())

    def _assign(self, targets: Iterable[SSAValue], values: tuple[Expression, ...]) -> Assign:
        return Assign(tuple(map(self.variable, _classical(targets))), values)

    def block(self, block: Block | None) -> list[Statement]:
        return [statement for op in (block.ops if block else ()) for statement in self._statements(op)]

    def _statements(self, op: Operation) -> Sequence[Statement]:
        if isinstance(op, quantum.CustomOp | quantum.MeasureOp | ion.ReadoutBitOp | UnrealizedConversionCastOp):
            self._pass_on(op.operands, op.results)
        match op:
            case quantum.CustomOp():
                numbers, qubits = self._values(op.operands), self._qubits(op.operands)
                return [Gate(location_of(op), op.gate_name.data, numbers, qubits, op.is_adjoint)]
            case quantum.MeasureOp():
                bit = self.variable(op.bit)
                return [Measure(location_of(op), self.wires[op.qubit][0], bit), Report(bit)]
            case ion.ReadoutBitOp():
                return [self._assign([op.bit], (self.variable(self.wires[op.qubit]),)), Report(self.variable(op.bit))]
            case ion.ParallelProtocolOp():
                return self._protocol(op)
            case scf.ForOp():
                return self._loop(op)
            case scf.IfOp():
                return self._branch(op)
            case quantum.AllocOp() | quantum.ExtractOp() | quantum.InsertOp():
                self._register(op)
        return self._arithmetic(op) if op.dialect_name() == "arith" else ()

    def _register(self, op: quantum.AllocOp | quantum.ExtractOp | quantum.InsertOp) -> None:
        operand, literal = (op.nqubits, op.nqubits_attr) if isinstance(op, quantum.AllocOp) else (op.idx, op.idx_attr)
        number = int((constant_of(operand) if operand is not None else literal and literal.value.data) or 0)
        if isinstance(op, quantum.AllocOp):
            self.wires[op.register] = tuple(range(self._allocated, self._allocated + number))
            self._allocated += number
        elif isinstance(op, quantum.ExtractOp):
            self.wires[op.qubit] = (self.wires[op.register][number],)
        else:
            held = self.wires[op.register]
            self.wires[op.updated] = (*held[:number], *self.wires[op.qubit], *held[number + 1 :])

    def _arithmetic(self, op: Operation) -> Sequence[Statement]:
        if (number := constant_of(op.results[0])) is not None:
            self._known[op.results[0]] = number
        name = _OPERATORS.get(op.name)
        if isinstance(op, arith.CmpfOp | arith.CmpiOp):
            is_float = isinstance(op, arith.CmpfOp)
            relations = arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS
            relation = relations[op.predicate.value.data][-2:]
            name = relation if relation in ("eq", "ne", "lt", "le", "gt", "ge") else None
        return [self._assign(op.results, (source.Operation(name, self._values(op.operands)),))] if name else ()

    def _loop(self, op: scf.ForOp) -> Sequence[Statement]:
        block = op.body.block
        counter, *carried = block.args
        self._pass_on(op.iter_args, carried)
        self._pass_on(op.iter_args, op.results)
        body = (*self.block(block), self._assign(carried, self._values(_given(block))))
        measures = any(isinstance(inner, quantum.MeasureOp | ion.MeasurePulseOp) for inner in op.walk())
        alike = counter.first_use is None and not _classical(carried) and not measures
        first, end, step = self._values([op.lb, op.ub, op.step])
        return [
            self._assign(carried, self._values(op.iter_args)),
            source.For(location_of(op), None if alike else self.variable(counter), (first, end, step), body),
            self._assign(op.results, self._values(carried)),
        ]

    def _branch(self, op: scf.IfOp) -> Sequence[Statement]:
        (condition,), arms = self._values([op.cond]), [region.first_block for region in op.regions]
        then, otherwise = (tuple(self.block(arm)) for arm in arms)
        self._pass_on(_given(arms[0]), op.results)
        pairs = zip(*(self._values(_given(arm)) for arm in arms), strict=False)
        chosen = tuple(source.Operation("select", (condition, *pair)) for pair in pairs)
        return [source.If(location_of(op), condition, then, otherwise), self._assign(op.results, chosen)]

    def _protocol(self, protocol: ion.ParallelProtocolOp) -> Sequence[Statement]:
        """It begins once all its ions are free, and they are free again once all that it holds has ended."""
        block, where, qubits = protocol.body.block, location_of(protocol), self._qubits(protocol.operands)
        self._pass_on(protocol.operands, block.args)
        self._pass_on(_given(block), protocol.results)
        arithmetic = self.block(block)
        tones: list[source.LaserTone] = []
        lights: list[Statement] = []
        placed: Counter[int] = Counter()
        for op in block.ops:
            for qubit in self._qubits(op.operands):
                if isinstance(op, ion.ResetOp):
                    lights.append(Gate(where, "Reset", (), (qubit,)))
                if not isinstance(op, ion.BeamOp) or not (
                    levels := self._transitions.get(op.beam.data.transition_index)
                ):
                    continue
                (duration,) = self._values([op.duration])
                if isinstance(op, ion.MeasurePulseOp):
                    bright_bit = int(levels.level_0 == "upstate")
                    lights.append(Measure(where, qubit, self.variable((qubit,)), duration, bright_bit))
                elif op.beam.data.transition_index:
                    lower, upper = (self._energies.get(label, 0.0) for label in (levels.level_0, levels.level_1))
                    light_hz = (upper - lower + op.beam.data.detuning) / math.tau
                    tones.append(source.LaserTone(qubit, placed[qubit], light_hz, op.phase.value.data, duration))
                    placed[qubit] += 1
        played = [source.Tones(where, tuple(tones))] * bool(tones) + lights
        delays = [self._values([op.duration]) for op in block.ops if isinstance(op, ion.DelayOp)]
        if len(delays) == 1 and not played:
            return [*arithmetic, Gate(where, "Delay", delays[0], qubits)]
        barrier = [Gate(where, "Barrier", (), qubits)] * (len(qubits) > 1 or bool(delays))
        return [*arithmetic, *barrier, *played, *barrier]
