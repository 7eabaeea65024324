"""Builds a plain function of gates from a `Program`, and beside it the record that the check reads."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any, assert_never

from xdsl.dialects.builtin import UnrealizedConversionCastOp, f64, i1
from xdsl.ir import Attribute, Block, Region, SSAValue

from qhil.compile.circuits.catalyst.gates import PAULI_ROTATION, basis_change, parts_of
from qhil.compile.circuits.catalyst.observables import MeasuredBits, bases_for
from qhil.compile.circuits.catalyst.program import (
    Branch,
    Execution,
    Loop,
    Program,
    Protocol,
    Readout,
    Statement,
    leaves_of,
    qubits_of,
)
from qhil.compile.circuits.catalyst.results import Reading, Results
from qhil.compile.circuits.catalyst.values import Decision
from qhil.compile.circuits.dialects import ion, quantum
from qhil.compile.circuits.function_builder import Circuit, DeclaredRegister, FunctionBuilder, Truth
from qhil.model import circuit_source as source
from qhil.model.circuit_source import Variable
from qhil.model.limits import MAX_CIRCUIT_STATEMENTS
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location


def build(program: Program, location: Location, may_tabulate: bool) -> Circuit:
    gates = sum(1 for each in program.executions for _ in leaves_of(each.statements)) if may_tabulate else 0
    builder, results = _Builder(program, location, gates), Results(location)
    for execution in program.executions:
        builder.execute(execution, results)
    registers = results.registers()
    recorded = tuple((name, tuple(map(Variable, bits))) for name, bits in registers.items())
    declared = [DeclaredRegister(name, bits, location) for name, bits in registers.items()]
    circuit = builder.finish(declared, source.SourceCircuit(location, tuple(builder.recorded), recorded or None))
    places = count()
    returned = [each._replace(places=[next(places) for _ in each.places]) for each in declared]
    return results.added_to(replace(circuit, registers=returned or None))


def _expression(truth: Any) -> source.Expression:
    if isinstance(truth, Decision):
        return source.Operation("select", (Variable(truth.bit), *map(_expression, (truth.if_one, truth.if_zero))))
    return truth if isinstance(truth, Value) else int(truth)


class _Builder(FunctionBuilder):
    def __init__(self, program: Program, location: Location, gates_for_ions: int) -> None:
        super().__init__(location, gates_for_ions)
        self.recorded: list[source.Statement] = []
        self._bits = program.bits
        self._gates = 0
        self._used: set[int] = set()
        for species in program.species:
            self._preamble.add(species.clone()).location = species.location
        self._energies = {level.data.label: level.data.energy for op in program.species for level in op.levels}
        self._transitions = dict(enumerate(each.data for op in program.species for each in op.transitions))

    def execute(self, execution: Execution, results: Results) -> None:
        """The circuit is played once for each basis. The first basis comes last, so its bits go with the others'."""
        statistics, readings = execution.statistics, list[Reading]()
        where = statistics[0].location if statistics else self._location
        bases = bases_for(statistics) or [{0: "Z"} if any(isinstance(s.of, dict) for s in statistics) else {}]
        for basis in reversed(bases):
            turns = [(turn, qubit) for qubit, letter in basis.items() if (turn := basis_change(letter))]
            bits = {qubit: self._new_bit() for qubit in basis}
            played: list[Statement] = [
                *execution.statements,
                *(source.Gate(where, name, (angle,), (qubit,)) for (name, angle), qubit in turns),
                *(source.Measure(where, qubit, Variable(bit)) for qubit, bit in bits.items()),
            ]
            self._start_afresh(qubits_of(played), where)
            self._play(played)
            readings.insert(0, Reading(basis, bits))
        for statistic in statistics:
            own = list(map(self._stored, statistic.of.bits)) if isinstance(statistic.of, MeasuredBits) else []
            results.add(statistic, readings, own)
        results.returned += map(self._stored, execution.returned)

    def _start_afresh(self, qubits: set[int], where: Location) -> None:
        if again := sorted(qubits & self._used):
            barrier = source.Gate(where, "Barrier", (), tuple(sorted(self._used)))
            self._play([barrier, *(source.Gate(where, "Reset", (), (qubit,)) for qubit in again), barrier])
        self._used |= qubits

    def _new_bit(self) -> int:
        self._bits += 1
        return self._bits - 1

    def _stored(self, truth: Any) -> int:
        if isinstance(truth, Decision) and (truth.if_one, truth.if_zero) == (True, False):
            return truth.bit
        self.set_bit(bit := self._new_bit(), self._truth(truth, self._location))
        self.recorded.append(source.Assign((Variable(bit),), (_expression(truth),)))
        return bit

    def _truth(self, truth: Any, at: Location) -> Truth:
        if not isinstance(truth, Decision):
            return self.flag(truth)
        bit, if_one, if_zero = self.bit(truth.bit), self._truth(truth.if_one, at), self._truth(truth.if_zero, at)
        if if_one is True or if_zero is False:
            return self.logic("or", if_zero, bit, at) if if_one is True else self.logic("and", if_one, bit, at)
        opposite = self.logic("xor", True, bit, at)
        if if_zero is True:
            return self.logic("or", if_one, opposite, at)
        return self.logic("or", self.logic("and", if_one, bit, at), self.logic("and", if_zero, opposite, at), at)

    def _inner(self, statements: Sequence[Statement], recorded: list[source.Statement]) -> None:
        outer, self.recorded = self.recorded, recorded
        self._play(statements)
        self.recorded = outer

    def _play(self, statements: Sequence[Statement]) -> None:
        for each in statements:
            match each:
                case source.Gate():
                    self._gate(each)
                case source.Measure():
                    assert each.target is not None
                    self.measure(each.qubit, each.target.number, each.location)
                    self.recorded += [each, source.Report(each.target)]
                case Protocol():
                    self._protocol(each)
                case Readout():
                    self._readout(each)
                case Branch():
                    self._branch(each)
                case Loop():
                    self._loop(each)
                case _:
                    assert_never(each)

    def _gate(self, gate: source.Gate) -> None:
        if not all(isinstance(each, Value) or math.isfinite(each) for each in gate.parameters):  # type: ignore[arg-type]
            raise InputError(f"an angle of '{gate.name}' is not finite", "Mend the gate.", gate.location)
        self.recorded.append(gate)
        written = PAULI_ROTATION.strip() if gate.name.startswith(PAULI_ROTATION) else gate.name
        for part in parts_of(gate):
            self.gate(*part, written, gate.location)
            self._gates += 1
        if self._gates > MAX_CIRCUIT_STATEMENTS:
            cause = f"written out for each basis, the gates are past the limit of {MAX_CIRCUIT_STATEMENTS:,}"
            raise InputError(cause, "Use fewer gates or controls, or return fewer observables.", gate.location)

    def _branch(self, branch: Branch) -> None:
        arms: dict[bool, list[source.Statement]] = {}
        self.branch(
            self._truth(branch.condition, branch.location),
            lambda taken: self._inner(branch.then if taken else branch.otherwise, arms.setdefault(taken, [])),
            branch.location,
        )
        then, otherwise = (tuple(arms[taken]) if taken in arms else None for taken in (True, False))
        self.recorded.append(source.If(branch.location, _expression(branch.condition), then, otherwise))

    def _loop(self, loop: Loop) -> None:
        body: list[source.Statement] = []
        self.loop(loop.times, lambda: self._inner(loop.body, body), loop.location)
        self.recorded.append(source.For(loop.location, None, (0, loop.times, 1), tuple(body)))

    def _cast(self, qubit: SSAValue, kind: Attribute, at: Location) -> SSAValue:
        return self._add(UnrealizedConversionCastOp.create(operands=[qubit], result_types=[kind]), at)[0]

    def _as_ion(self, qubit: int, at: Location) -> SSAValue:
        return self._cast(self._read(self._frame, ("qubit", qubit)), ion.ION_QUBIT, at)

    def _readout(self, readout: Readout) -> None:
        where, qubit, bit = readout
        op = ion.ReadoutBitOp.create(operands=[self._as_ion(qubit, where)], result_types=[i1, ion.ION_QUBIT])
        self._frame.wires["bit", bit], after = self._add(op, where)
        self._frame.wires["qubit", qubit] = self._cast(after, quantum.QUBIT, where)
        self.recorded += [source.Store((Variable(bit),), (_detected(qubit),)), source.Report(Variable(bit))]

    def _protocol(self, protocol: Protocol) -> None:
        where, qubits, lights = protocol
        body = Block(arg_types=[ion.ION_QUBIT] * len(qubits))
        for op, qubit, duration in lights:
            operands = [*([] if duration is None else [self._number(duration, f64)]), body.args[qubits.index(qubit)]]
            parts = {"result_types": op.result_types, "properties": op.properties, "location": op.location}
            body.add_op(type(op).create(operands=operands, **parts))  # type: ignore[arg-type]
        body.add_op(ion.YieldOp.create(operands=body.args))
        taken = [self._as_ion(qubit, where) for qubit in qubits]
        made = ion.ParallelProtocolOp.create(operands=taken, result_types=body.arg_types, regions=[Region(body)])
        for qubit, after in zip(qubits, self._add(made, where), strict=True):
            self._frame.wires["qubit", qubit] = self._cast(after, quantum.QUBIT, where)
        self.recorded += self._recorded_protocol(protocol)

    def _recorded_protocol(self, protocol: Protocol) -> Sequence[source.Statement]:
        """It begins once all its ions are free, and they are free again once all that it holds has ended."""
        where, qubits, lights = protocol
        tones: list[source.LaserTone] = []
        others: list[source.Statement] = []
        delays = [duration for op, _, duration in lights if isinstance(op, ion.DelayOp) and duration is not None]
        placed: Counter[int] = Counter()
        for op, qubit, duration in lights:
            if duration is None:
                others.append(source.Gate(where, "Reset", (), (qubit,)))
            elif isinstance(op, ion.BeamOp) and (levels := self._transitions.get(op.beam.data.transition_index)):
                ends = levels.level_0, levels.level_1
                if isinstance(op, ion.MeasurePulseOp):
                    others.append(source.Measure(where, qubit, _detected(qubit), duration, int("upstate" in ends)))
                elif op.beam.data.transition_index:
                    lower, upper = sorted(self._energies.get(label, 0.0) for label in ends)
                    light_hz = (upper - lower + op.beam.data.detuning) / math.tau
                    tones.append(source.LaserTone(qubit, placed[qubit], light_hz, op.phase.value.data, duration))
                    placed[qubit] += 1
        played = [source.Tones(where, tuple(tones))] * bool(tones) + others
        if len(delays) == 1 and not played:
            return [source.Gate(where, "Delay", (delays[0],), qubits)]
        barrier = [source.Gate(where, "Barrier", (), qubits)] * (len(qubits) > 1 or bool(delays))
        return [*barrier, *played, *barrier]


def _detected(qubit: int) -> Variable:
    """This holds what the ion's last `ion.measure_pulse` found."""
    return Variable(-1 - qubit)
