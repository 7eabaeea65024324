"""What OpenQASM does to qubits: gates, delays, barriers and measurements, each both built and recorded."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from qhil.compile.circuits.classical import Number, exact
from qhil.compile.circuits.function_builder import FunctionBuilder, check_turns
from qhil.compile.circuits.gates import Platform
from qhil.compile.circuits.qasm import pragmas, tree
from qhil.compile.circuits.qasm.expansion import Expansion, with_short_form
from qhil.compile.circuits.qasm.expressions import QasmNames
from qhil.compile.circuits.qasm.gates import Gate, braket_gates, built_in_gates, define, find_gate, included_gates
from qhil.compile.circuits.qasm.record import Recorder
from qhil.compile.circuits.qasm.registers import Registers
from qhil.compile.circuits.qasm.size import LeastSteps
from qhil.compile.circuits.qasm.symbols import Operand, Scope, Symbols
from qhil.compile.circuits.qasm.words import too_many_statements
from qhil.compile.circuits.synthesis import PHASE, Part, synthesised
from qhil.model import circuit_source as source
from qhil.model.limits import MAX_CIRCUIT_STATEMENTS
from qhil.support.errors import InputError, Location, located

_TO_Z = {"x": ("ry", -math.pi / 2), "y": ("rx", math.pi / 2), "h": ("ry", -math.pi / 4)}
"""This rotation turns the axis of each of Braket's observables to Z."""
_UNEQUAL, _TWICE = "registers of different sizes", "one qubit twice"
_MISFITS = {_UNEQUAL: "Make them the same size.", _TWICE: "Give it different qubits."}


class _Target(NamedTuple):
    """A call names this gate on these operands. `turns` has its qubits in each turn of a broadcast, if they fit."""

    gate: Gate
    operands: list[Operand]
    turns: list[tuple[int, ...]]
    misfit: str


def _broadcast(operands: Sequence[Operand]) -> tuple[list[tuple[int, ...]], str]:
    """Return the qubits of each turn, up to any that do not fit, and what is wrong with those."""
    sizes = {len(operand.places) for operand in operands if operand.is_register}
    if len(sizes) > 1:
        return [], _UNEQUAL
    turns: list[tuple[int, ...]] = []
    for turn in range(max(sizes, default=1)):
        qubits = tuple([operand.places[turn if operand.is_register else 0] for operand in operands])
        if len(set(qubits)) < len(qubits):
            return turns, _TWICE
        turns.append(qubits)
    return turns, ""


class Operations:
    def __init__(
        self,
        location: Location,
        outermost: Scope,
        version: int,
        bench_qubits: int,
        shortens: bool,
        gates_for_ions: int = 0,
    ) -> None:
        self.builder = FunctionBuilder(location, gates_for_ions)
        self.symbols = Symbols(outermost)
        self.scope = QasmNames(self.symbols, version)
        self.registers = Registers(self.symbols, self.scope)
        self.record = Recorder(self.scope, self.registers)
        self._bench_qubits = bench_qubits
        self._shortens = shortens
        self._expansion = Expansion(Symbols(outermost), version)
        self._gates: ChainMap[str, Gate] = ChainMap({}, dict(built_in_gates()))
        self._targets: dict[tuple[str, int, int], tuple[_Target, tree.Call, Scope, int]] = {}
        """Each entry holds a call, so that no other operands take the `id` in its key."""
        self.spent = 0

    def spend(self, statements: int) -> None:
        self.spent += statements
        if self.spent > MAX_CIRCUIT_STATEMENTS:
            raise too_many_statements()

    def include(self, file: str | None) -> None:
        """With no file, the gates are Braket's."""
        self._gates.maps[1].update(braket_gates() if file is None else included_gates(file))
        self._targets.clear()

    def define(self, definition: tree.Define) -> None:
        if (name := definition.name) in self._gates.maps[0] or name in built_in_gates():
            raise InputError(f"the gate '{name}' is defined already", "Rename one of them.")
        gate = define(definition, self._gates, self.scope)
        self._gates[name] = with_short_form(name, gate, self.scope.version) if self._shortens else gate
        self._targets.clear()

    def call(self, call: tree.Call) -> None:
        if call.name in ("barrier", "delay"):
            operands = [self.registers.qubits(reference) for reference in call.qubits]
            self._idle(call, list(dict.fromkeys(qubit for operand in operands for qubit in operand.places)))
            return
        gate, _, turns, misfit = self._target(call)
        angles = tuple(map(self.scope.number, call.parameters))
        for turn, qubits in enumerate(turns):
            self.spend(gate.size - (turn == 0))
            self._apply(gate, angles, qubits, call.name, call.location)
        if misfit:
            raise InputError(f"'{call.name}' is given {misfit}", _MISFITS[misfit])

    def _target(self, call: tree.Call) -> _Target:
        """Look up each kind of call once. The parser gives those with the same operands one tuple of them."""
        key, symbols = (call.name, len(call.parameters), id(call.qubits)), self.symbols
        known = self._targets.get(key)
        if known and known[2] is symbols.scope and known[3] == symbols.declared and not call.modifiers:
            return known[0]
        operands = [self.registers.qubits(reference) for reference in call.qubits]
        gate = find_gate(call, self._gates, self.scope)
        target = _Target(gate, operands, *_broadcast(operands[: gate.qubits]))
        if not call.modifiers and all(isinstance(each.subscript, int | None) for each in call.qubits):
            self._targets[key] = target, call, symbols.scope, symbols.declared
        return target

    def _apply(self, gate: Gate, angles: tuple[Number, ...], qubits: tuple[int, ...], name: str, at: Location) -> None:
        for whole in self._expansion.wholes(gate, angles, qubits):
            parts = self._expansion.parts(*whole, False)
            if len(parts) > whole[0].size:
                self.spend(len(parts) - whole[0].size)
            self._play(self._expansion.recorded(whole, name, at), parts, name)

    def _play(self, recorded: source.Gate, parts: Iterable[Part], written: str) -> None:
        self.record.statements.append(recorded)
        for gate, angles, qubits in parts:
            if gate != PHASE:
                self.builder.gate(gate, angles, qubits, written, recorded.location)

    def unitary(self, unitary: pragmas.Unitary, location: Location) -> None:
        qubits = tuple(place for each in unitary.qubits for place in self.registers.qubits(each).places)
        if not len(set(qubits)) == len(qubits) == len(unitary.qubits):
            raise InputError("a 'unitary' must be given single qubits, each once", "Mend its list of qubits.")
        parts = list(synthesised(unitary.matrix, qubits))
        self.spend(len(parts))
        entries = tuple(part for entry in unitary.matrix.ravel().tolist() for part in (entry.real, entry.imag))
        self._play(source.Gate(location, "unitary", entries, qubits), parts, "unitary")

    def _idle(self, call: tree.Call, qubits: Sequence[int]) -> None:
        """A delay on several qubits starts once all of them are free."""
        if len(call.parameters) != (call.name == "delay") or call.modifiers:
            raise InputError(f"this '{call.name}' is malformed", "Write `barrier q;` or `delay[100ns] q;`.")
        qubits = qubits if call.qubits else self.registers.all_qubits()
        if call.name == "barrier":
            # It plays nothing, so a register that is wider than the bench does no harm.
            qubits = [qubit for qubit in qubits if qubit < self._bench_qubits]
        durations = tuple(self.scope.number(parameter, time=1) for parameter in call.parameters)
        if qubits:
            part = Part(call.name.capitalize(), durations, tuple(qubits))
            self._play(source.Gate(call.location, *part), [part], call.name)

    def box(self, play: Callable[[], None], location: Location) -> None:
        """A box has a barrier on all its qubits at either end."""
        with self.record.block() as inside:
            qubits = self.builder.between_barriers(play, "box", location)
        edge = [source.Gate(location, "Barrier", (), qubits)] if qubits else []
        self.record.statements += [*edge, *inside, *edge]

    def loop(self, turns: Number, play: Callable[[], None], location: Location) -> None:
        self.builder.loop(turns, play, location)

    def measure(self, measure: tree.Measure) -> None:
        qubits = self.registers.qubits(measure.qubits).places
        bits = [None] * len(qubits) if measure.bits is None else self.registers.targets(measure.bits).places
        if len(bits) != len(qubits):
            raise InputError(f"this measures {len(qubits)} qubits into {len(bits)} bits", "Give each qubit one bit.")
        self.spend(len(qubits) - 1)
        for qubit, bit in zip(qubits, bits, strict=True):
            self._measure(qubit, bit, measure.location)

    def _measure(self, qubit: int, bit: int | None, location: Location) -> None:
        self.record.statements.append(source.Measure(location, qubit, None if bit is None else source.Variable(bit)))
        self.builder.measure(qubit, bit, location)

    def measure_results(self, results: Sequence[pragmas.Result]) -> dict[str, str]:
        """Measure what Braket's results need into `b`, by rising qubit. Return each observable's formula."""
        bases: dict[int, tuple[str, Location]] = {}
        products: list[list[int]] = []
        for factors, is_observable, location in results:
            with located(location):
                named = [(basis, qubit) for basis, listed in factors for qubit in self._listed(listed)]
                for basis, qubit in named:
                    if basis != "i" and bases.setdefault(qubit, (basis, location))[0] != basis:
                        cause = f"the results need qubit {qubit} in two bases, {bases[qubit][0]} and {basis}"
                        raise InputError(cause, "A shot measures it in one. Make a circuit for each.")
            groups = [named] if factors[0][1] else [[each] for each in named]
            products += [[qubit for basis, qubit in group if basis != "i"] for group in groups if is_observable]
        if not bases:
            return {}
        with located(results[0].location):
            self.registers.declare(tree.Declare(results[0].location, "bit", "b", len(bases)))
        for qubit, (basis, location) in bases.items():
            if basis in _TO_Z:
                name, angle = _TO_Z[basis]
                self._apply(braket_gates()[name], (angle,), (qubit,), "result", location)
        order = sorted(bases)
        for qubit, bit in zip(order, self.registers.targets(tree.Reference("b")).places, strict=True):
            self._measure(qubit, bit, bases[qubit][1])
        signs = ([f"(1 - 2 * b.{order.index(qubit)})" for qubit in product] for product in products)
        return {f"observable.{number}": " * ".join(each) or "1 + 0 * b.0" for number, each in enumerate(signs)}

    def _listed(self, references: Sequence[tree.Reference]) -> list[int]:
        listed = [place for each in references for place in self.registers.qubits(each).places]
        return listed or self.registers.all_qubits()


class CountedOperations(Operations):
    """This builds no gate, and only counts them, which is many times faster."""

    def __init__(
        self, location: Location, outermost: Scope, version: int, bench_qubits: int, shortens: bool, platform: Platform
    ) -> None:
        super().__init__(location, outermost, version, bench_qubits, shortens)
        self._steps = LeastSteps(platform)

    def call(self, call: tree.Call) -> None:
        if call.name not in ("barrier", "delay"):
            gate, operands, _, _ = self._target(call)
            times = max([len(operand.places) for operand in operands] or [1])
            self.spend(gate.size * times - 1)
            # The steps of an arm that may be skipped are left to the later count.
            self._steps.add(gate, 0 if self.builder.is_in_arm else times)

    def unitary(self, unitary: pragmas.Unitary, location: Location) -> None:
        self.spend(unitary.matrix.size)

    def _measure(self, qubit: int, bit: int | None, location: Location) -> None:
        """A measurement is built where it makes a bit unknown, as conditions on it are constant until then."""
        if bit is not None and isinstance(self.builder.bit(bit), bool):
            self.builder.measure(0, bit, location)

    def box(self, play: Callable[[], None], location: Location) -> None:
        play()

    def loop(self, turns: Number, play: Callable[[], None], location: Location) -> None:
        outer = self._steps.turns
        self._steps.turns *= int(exact(turns).maximum)
        check_turns(self._steps.turns, location)
        play()
        self._steps.turns = outer
