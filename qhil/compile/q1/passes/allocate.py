"""Gives each value of a structured sequence a register."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from qhil.compile.fast_ops import operands_of, ops_of, retype, type_of, walk
from qhil.compile.locations import refusal
from qhil.compile.q1.dialects.attributes import REGISTER_TYPES, UNALLOCATED
from qhil.compile.q1.dialects.q1 import Instruction, LabelOp, instruction
from qhil.compile.q1.dialects.q1_scf import IfOp, RepeatOp, YieldOp, yield_of, yielded
from qhil.compile.q1.dialects.q1_sequence import SequenceOp, sequences
from qhil.targets.qblox.q1_isa import REGISTERS


@dataclass(frozen=True)
class AllocateQ1RegistersPass(ModulePass):
    """The pass takes one structured block with no register named. It gives each value a register to itself while it is
    needed, and whatever is handed to a loop or yielded is already in the register that receives it.

    Moves are added where that takes a copy. Q1 has no memory to spill to, so more than 64 live values are refused.
    """

    name = "allocate-q1-registers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for sequence in sequences(op):
            allocate_registers(sequence)


def allocate_registers(sequence: SequenceOp) -> None:
    ops = walk(sequence)[1:]
    unnamed = [type_of(value).data is None for op in ops for value in op.results]
    if not any(unnamed):
        return
    if not all(unnamed):
        raise refusal(sequence, "some values name their register and some do not", "Name all of them, or none.")
    jumps = [op for op in ops if (op.form.jumps if isinstance(op, Instruction) else isinstance(op, LabelOp))]
    if sequence.is_graph or jumps:
        raise refusal(
            sequence,
            "registers cannot be allocated across blocks, labels or jumps",
            "Write the control flow with q1_scf, or name each register, as in !q1.reg<R0>.",
        )
    scan = _LinearScan(_last_needs(sequence.body.block))
    scan.allocate_block(sequence.body.block, {})
    for value, number in scan.register.items():
        retype(value, REGISTER_TYPES[number])


_Moment = Operation | Block
"""An op stands for the moment that it reads its operands, and a loop's body for the moment that the loop is left."""


def _last_needs(entry: Block) -> dict[SSAValue, _Moment]:
    """Return when each value is last needed. One that a loop reads from outside is needed until the loop is left."""
    last: dict[SSAValue, _Moment] = {}
    depth: dict[SSAValue, int] = {}

    def visit(block: Block, loops: Sequence[Block]) -> None:
        depth.update(dict.fromkeys(block.args, len(loops)))
        for op in ops_of(block):
            for value in operands_of(op):
                last[value] = op if depth[value] == len(loops) else loops[depth[value]]
            for region in op.regions:
                visit(region.block, [*loops, region.block] if isinstance(op, RepeatOp) else loops)
            for value in op.results:
                depth[value] = len(loops)

    visit(entry, [])
    return last


class _LinearScan:
    """The scan is one walk in program order. A loop or an `if` reserves a register for each value that it hands on."""

    def __init__(self, last_need: Mapping[SSAValue, _Moment]) -> None:
        self.register: dict[SSAValue, int] = {}
        self._last_need = last_need
        self._holder: dict[int, SSAValue] = {}
        self._reserved: frozenset[int] = frozenset()

    def allocate_block(self, block: Block, wanted: Mapping[SSAValue, int]) -> None:
        """`wanted` has the reserved register in which a value would spare a move."""
        for op in ops_of(block):
            if not (op.results or operands_of(op)):
                continue
            if isinstance(op, RepeatOp):
                self._allocate_loop(op)
            elif isinstance(op, IfOp):
                self._allocate_if(op, wanted)
            elif not isinstance(op, YieldOp):
                self._release(op)
                for value in op.results:
                    self._hold(value, self._place(value, op, wanted))
                self._release_unused(op.results)

    def _allocate_loop(self, op: RepeatOp) -> None:
        outer, body = self._reserved, op.regions[0].block
        slots: list[int] = []
        for index, value in enumerate(operands_of(op)):
            number = self.register[value]
            # The loop overwrites its counter and carried values, so one that is needed elsewhere is copied.
            if self._last_need[value] is not op or number in slots:
                number = self._free(op)
                op.operands[index] = self._move(value, number, before=op)
            slots.append(number)
            self._reserved |= {number}
        self._release(op)
        self._hold_all(body.args, slots[1:])
        self._allocate_region(body, slots[1:])
        self._release(body)
        self._reserved = outer
        self._hold_all(op.results, slots[1:])

    def _allocate_if(self, op: IfOp, wanted: Mapping[SSAValue, int]) -> None:
        outer, slots = self._reserved, []
        self._release(op)
        for value in op.results:
            slots.append(self._place(value, op, wanted))
            self._reserved |= {slots[-1]}
        for region in op.regions:
            self._allocate_region(region.block, slots)
        self._reserved = outer
        self._hold_all(op.results, slots)

    def _allocate_region(self, block: Block, slots: Sequence[int]) -> None:
        self.allocate_block(block, dict(zip(yielded(block), slots, strict=True)))
        self._hand_on(yield_of(block), slots)

    def _hand_on(self, op: YieldOp, slots: Sequence[int]) -> None:
        """Move the yielded values to their slots as if all at once: none is written while it is still to be read."""
        pending = {index: value for index, value in enumerate(operands_of(op)) if self.register[value] != slots[index]}
        while pending:
            needed = {self.register[value] for value in pending.values()}
            ready = next((index for index in pending if slots[index] not in needed), None)
            if ready is None:
                index, value = next(iter(pending.items()))
                pending[index] = self._move(value, self._free(op), before=op)
            else:
                op.operands[ready] = self._move(pending.pop(ready), slots[ready], before=op)
        self._release(op)

    def _move(self, value: SSAValue, number: int, before: Operation) -> SSAValue:
        move = instruction("move", value, into=UNALLOCATED, at=before.location)
        cast(Block, before.parent).insert_op_before(move, before)
        self.register[move.results[0]] = number
        return move.results[0]

    def _place(self, value: SSAValue, op: Operation, wanted: Mapping[SSAValue, int]) -> int:
        number = wanted.get(value)
        return self._free(op) if number is None or number in self._holder else number

    def _free(self, op: Operation) -> int:
        for number in range(REGISTERS):
            if number not in self._holder and number not in self._reserved:
                return number
        raise refusal(
            op,
            f"more than {REGISTERS} values are needed at once here, and a sequencer has {REGISTERS} registers",
            "Sweep fewer fields on this channel, or nest fewer loops.",
        )

    def _hold(self, value: SSAValue, number: int) -> None:
        self.register[value] = number
        self._holder[number] = value

    def _hold_all(self, values: Sequence[SSAValue], numbers: Sequence[int]) -> None:
        for value, number in zip(values, numbers, strict=True):
            self._hold(value, number)
        self._release_unused(values)

    def _release_unused(self, values: Iterable[SSAValue]) -> None:
        for value in values:
            if value not in self._last_need:
                del self._holder[self.register[value]]

    def _release(self, moment: _Moment) -> None:
        self._holder = {number: value for number, value in self._holder.items() if self._last_need[value] is not moment}
