"""Builds a function of `quantum` gates from statements on numbered qubits and bits."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp, StringAttr, UnitAttr, f64, i1, i64
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from qhil.compile.circuits.classical import Number
from qhil.compile.circuits.dialects import quantum, table
from qhil.compile.circuits.ir import WRITTEN, Preamble, bounded_while, constant_of
from qhil.compile.locations import location_attribute
from qhil.model.circuit_source import SourceCircuit
from qhil.model.limits import MAX_CIRCUIT_STATEMENTS, MAX_STEPS_PLAYED
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location

Truth = bool | SSAValue

MOST_GATES_AS_OPS = 100
"""A longer circuit for ions keeps its gates in tables. A shorter one is easier to read with an op for each."""

_Wire = tuple[str, int]
_INDEX = IndexType()
_LOGIC = {"and": arith.AndIOp, "or": arith.OrIOp, "xor": arith.XOrIOp}


class DeclaredRegister(NamedTuple):
    name: str
    places: Sequence[int]
    """These are places among the bits that the function returns, with bit 0 first."""
    location: Location


@dataclass(frozen=True)
class Circuit:
    """A circuit is a module with one `qnode` function, and the values of that function's arguments."""

    module: ModuleOp
    arguments: Sequence[Number]
    source: SourceCircuit
    registers: Sequence[DeclaredRegister] | None = None
    """This is None where the source names no registers."""
    formulas: Mapping[str, str] = field(default_factory=dict)
    """These further results are worked out from the registers' bits."""
    computed: Mapping[str, str] = field(default_factory=dict)
    """These are worked out from the averages of those."""
    keeps_shots: bool = False
    """The source asks for each shot's results."""
    bounded_loops: Sequence[Location] = ()
    """The function returns one more bit for each of these loops, which says that it needed more than `max_turns`."""
    is_placed: bool = False
    """The source names the bench's own qubits, so they start where it says."""
    verbatim: Location | None = None
    """Here the source asks to be played exactly as it is written."""


def check_turns(turns: float | Fraction, at: Location) -> None:
    if turns > MAX_STEPS_PLAYED:
        remedy = "Check its range, and those of the loops around it."
        raise InputError(f"this loop is past the limit of {MAX_STEPS_PLAYED:,} turns", remedy, at)


@dataclass
class _Frame:
    block: Block
    outer: _Frame | None = None
    is_loop: bool = False
    wires: dict[_Wire, SSAValue] = field(default_factory=dict)
    """This block has changed these wires. In a loop, they stand in the order of its block's arguments."""
    first_local: int | None = None
    """In a turn of a `while`, the bits from this place on are its own, and all others are taken as arguments."""
    taken: dict[_Wire, BlockArgument] = field(default_factory=dict)

    def take(self, wire: _Wire) -> SSAValue:
        self.taken[wire] = self.block.insert_arg(quantum.QUBIT if wire[0] == "qubit" else i1, len(self.block.args))
        return self.wires.setdefault(wire, self.taken[wire])


@dataclass
class _Run:
    """These gates are still to become a table."""

    rows: list[table.GateRow] = field(default_factory=list)
    swept: table.SweptNumbers = field(default_factory=table.SweptNumbers)


class FunctionBuilder:
    def __init__(self, location: Location, gates_for_ions: int = 0) -> None:
        """`gates_for_ions` is about how many gates there will be, if the function goes straight to the ion passes."""
        self._run = _Run() if gates_for_ions > MOST_GATES_AS_OPS else None
        self._entry = Block()
        self._frame = _Frame(self._entry)
        self._preamble = Preamble(self._entry)
        self._location = location
        self._place = lru_cache(maxsize=1)(location_attribute)
        self._label = lru_cache(maxsize=None)(StringAttr)
        self._register = self._preamble.add(quantum.AllocOp.create(result_types=[quantum.REGISTER]))
        self._logic_ops = 0
        self._fresh: dict[int, SSAValue] = {}
        self._arguments: dict[tuple[Value, Attribute], SSAValue] = {}

    def finish(self, registers: Sequence[DeclaredRegister], source: SourceCircuit) -> Circuit:
        self._end_run()
        self._register.properties["nqubits_attr"] = IntegerAttr(max(self._fresh, default=-1) + 1, i64)
        bits = [self._read(self._frame, ("bit", place)) for register in registers for place in register.places]
        self._entry.add_op(func.ReturnOp(*bits))
        function = func.FuncOp("circuit", (self._entry.arg_types, [i1] * len(bits)), Region(self._entry))
        function.attributes["qnode"] = UnitAttr()
        function.location = location_attribute(self._location)
        return Circuit(ModuleOp([function]), [value for value, _ in self._arguments], source, registers)

    def gate(self, name: str, parameters: Sequence[Number], qubits: Sequence[int], written: str, at: Location) -> None:
        """`written` is what the source calls the statement that it comes from."""
        if run := self._run:
            numbers = [
                run.swept.entry(self._number(each, f64)) if isinstance(each, Value) else float(each)
                for each in parameters
            ]
            run.rows.append(table.GateRow(name, tuple(numbers), tuple(qubits), written, at))
            return
        wires = [("qubit", qubit) for qubit in qubits]
        taken = [self._read(self._frame, wire) for wire in wires]
        operands = [self._number(parameter, f64) for parameter in parameters]
        op = quantum.CustomOp.of(name, operands, taken, False, self._place(at))
        op.attributes[WRITTEN] = self._label(written)
        self._frame.block.add_op(op)
        self._frame.wires.update(zip(wires, op.results, strict=True))

    def measure(self, qubit: int, bit: int | None, at: Location) -> None:
        taken = self._read(self._frame, ("qubit", qubit))
        op = quantum.MeasureOp.create(operands=[taken], result_types=[i1, quantum.QUBIT])
        outcome, self._frame.wires["qubit", qubit] = self._add(op, at)
        if bit is not None:
            self._frame.wires["bit", bit] = outcome

    def bit(self, place: int) -> Truth:
        value = self._read(self._frame, ("bit", place))
        return value if (known := constant_of(value)) is None else bool(known)

    def set_bit(self, place: int, truth: Truth) -> None:
        if truth is not self.bit(place):
            self._frame.wires["bit", place] = self._number(truth, i1) if isinstance(truth, bool) else truth

    @property
    def is_in_arm(self) -> bool:
        return self._frame.outer is not None and not self._frame.is_loop

    def flag(self, number: Number) -> Truth:
        """Return the truth of a number that is 0 or 1 at each point of the sweep."""
        return self._number(number, i1) if isinstance(number, Value) else bool(number)

    def logic(self, kind: str, first: Truth, second: Truth, at: Location) -> Truth:
        """`kind` is `and`, `or` or `xor`."""
        if isinstance(second, bool):
            first, second = second, first
        assert isinstance(first, bool) or not isinstance(second, bool)
        if isinstance(first, bool):
            if first == (kind == "and"):
                return second
            if kind != "xor":
                return first
            if isinstance(second, bool):
                return not second
            first = self._preamble.constant(1, i1)
        assert not isinstance(second, bool)
        self._logic_ops += 1
        if self._logic_ops > MAX_CIRCUIT_STATEMENTS:
            cause = f"written out, the conditions are past the limit of {MAX_CIRCUIT_STATEMENTS:,} operations on bits"
            raise InputError(cause, "Test fewer bits, or test them less often.", at)
        return self._add(_LOGIC[kind](first, second), at)[0]

    def branch(self, condition: Truth, build_arm: Callable[[bool], None], at: Location) -> None:
        if isinstance(condition, bool):
            build_arm(condition)
            return
        outer = self._frame
        arms = [_Frame(Block(), outer), _Frame(Block(), outer)]
        for arm, taken in zip(arms, (True, False), strict=True):
            self._enter(arm)
            build_arm(taken)
        self._enter(outer)
        changed = arms[0].wires | arms[1].wires
        ends = {wire: [self._read(arm, wire) for arm in arms] for wire in changed}
        outer.wires.update({wire: first for wire, (first, second) in ends.items() if first is second})
        wires = [wire for wire, (first, second) in ends.items() if first is not second]
        for arm in arms:
            arm.block.add_op(scf.YieldOp(*(self._read(arm, wire) for wire in wires)))
        types = [quantum.QUBIT if kind == "qubit" else i1 for kind, _ in wires]
        op = scf.IfOp(condition, types, Region(arms[0].block), Region(arms[1].block))
        outer.wires.update(zip(wires, self._add(op, at), strict=True))

    def loop(self, turns: Number, build_body: Callable[[], None], at: Location) -> None:
        """The body does not measure, and sets no bit that outlasts it."""
        check_turns(turns.maximum if isinstance(turns, Value) else turns, at)
        body = self._apart(Block(arg_types=[_INDEX]), build_body)
        wires = {wire: value for wire, value in body.wires.items() if wire[0] == "qubit"}
        body.block.add_op(scf.YieldOp(*wires.values()))
        bounds = [self._number(number, _INDEX) for number in (0, turns, 1)]
        op = scf.ForOp(bounds[0], bounds[1], bounds[2], [self._read(self._frame, wire) for wire in wires], body.block)
        self._frame.wires.update(zip(wires, self._add(op, at), strict=True))

    def tries(self, max_turns: int, first_local: int, build_turn: Callable[[], Truth], at: Location) -> None:
        """Play a turn, and another while the last one returns true. Bits from `first_local` on start each at 0."""
        outer = self._frame
        self._enter(turn := _Frame(Block(), outer, is_loop=True, first_local=first_local))
        again = build_turn()
        self._enter(outer)
        for wire in turn.wires:
            if wire not in turn.taken and wire[1] < first_local:
                turn.take(wire)
        for wire in [
            wire for wire, argument in turn.taken.items() if wire[0] == "bit" and turn.wires[wire] is argument
        ]:
            unchanged, argument = self._read(outer, wire), turn.taken.pop(wire)
            turn.wires = {each: unchanged if value is argument else value for each, value in turn.wires.items()}
            again = unchanged if again is argument else again
            argument.replace_all_uses_with(unchanged)
            turn.block.erase_arg(argument)
        condition = self._number(again, i1) if isinstance(again, bool) else again
        turn.block.add_op(scf.ConditionOp(condition, *(turn.wires[wire] for wire in turn.taken)))
        op = bounded_while([self._read(outer, wire) for wire in turn.taken], turn.block, IntegerAttr(max_turns, i64))
        outer.wires.update(zip(turn.taken, self._add(op, at), strict=True))

    def between_barriers(self, build_body: Callable[[], None], written: str, at: Location) -> tuple[int, ...]:
        """Put a barrier on all the qubits of the body before it and after it. Return those qubits."""
        body = self._apart(Block(), build_body)
        qubits = tuple(number for kind, number in body.wires if kind == "qubit")
        if qubits:
            self.gate("Barrier", (), qubits, written, at)
        entering = [self._read(self._frame, ("qubit", qubit)) for qubit in qubits]
        Rewriter.inline_block(body.block, InsertPoint.at_end(self._frame.block), entering)
        self._frame.wires.update(body.wires)
        if qubits:
            self.gate("Barrier", (), qubits, written, at)
        return qubits

    def _apart(self, block: Block, build_body: Callable[[], None]) -> _Frame:
        """Build a body in a block that takes each qubit that it uses as an argument."""
        outer = self._frame
        self._enter(body := _Frame(block, outer, is_loop=True))
        build_body()
        self._enter(outer)
        return body

    def _enter(self, frame: _Frame) -> None:
        self._end_run()
        self._frame = frame

    def _end_run(self) -> None:
        if (run := self._run) is None or not run.rows:
            return
        self._run = _Run()
        groups = dict.fromkeys([row.qubits for row in run.rows])
        wires = list(dict.fromkeys(("qubit", qubit) for qubits in groups for qubit in qubits))
        op = table.GatesOp.of([self._read(self._frame, wire) for wire in wires], run.swept, run.rows)
        self._frame.wires.update(zip(wires, self._add(op, run.rows[0].location), strict=True))

    def _add(self, op: Operation, at: Location) -> Sequence[SSAValue]:
        self._end_run()
        op.location = self._place(at)
        self._frame.block.add_op(op)
        return op.results

    def _read(self, frame: _Frame, wire: _Wire) -> SSAValue:
        kind, number = wire
        if kind == "qubit":
            self._end_run()
        if wire in frame.wires:
            return frame.wires[wire]
        if frame.is_loop and kind == "qubit":
            return frame.take(wire)
        if frame.first_local is not None and number < frame.first_local:
            return frame.take(wire)
        if frame.outer is not None:
            return self._read(frame.outer, wire)
        if kind == "bit":
            return self._preamble.constant(0, i1)
        if number not in self._fresh:
            index = {"idx_attr": IntegerAttr(number, i64)}
            op = quantum.ExtractOp.create(
                operands=self._register.results, properties=index, result_types=[quantum.QUBIT]
            )
            self._fresh[number] = self._preamble.add(op).results[0]
        return self._fresh[number]

    def _number(self, number: Number, kind: Attribute) -> SSAValue:
        """Whatever follows the sweep becomes an argument of the function."""
        if not isinstance(number, Value):
            return self._preamble.constant(number, kind)
        if (number, kind) not in self._arguments:
            self._arguments[number, kind] = self._entry.insert_arg(kind, len(self._entry.args))
        return self._arguments[number, kind]
