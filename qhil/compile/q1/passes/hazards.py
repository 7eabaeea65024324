"""Keeps each instruction from reading a register that the one before it wrote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qhil.compile.fast_ops import insert_before, ops_of
from qhil.compile.q1.dialects.attributes import register_of
from qhil.compile.q1.dialects.q1 import Instruction, LabelOp, TableOp, instruction
from qhil.compile.q1.dialects.q1_sequence import SequenceOp, sequences
from qhil.compile.q1.passes.flat import flat_ops


@dataclass(frozen=True)
class PadQ1HazardsPass(ModulePass):
    """The pass adds only the `nop`s that a flat program needs, so no path reads a register right after its write."""

    name = "pad-q1-hazards"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for sequence in sequences(op):
            pad_hazards(sequence)


def pad_hazards(sequence: SequenceOp) -> None:
    # Taken jumps come first, as a `nop` after a label also serves the instruction that falls through to it.
    _pad_loop_targets(flat_ops(sequence))
    previous: Instruction | None = None
    for op in ops_of(sequence.body.block):
        if isinstance(op, Instruction):
            if previous is not None and previous.results and _conflict(previous, op):
                insert_before(instruction("nop", at=op.location), cast(Operation, previous.next_op))
            previous = op
        elif isinstance(op, TableOp):
            previous = None


def _pad_loop_targets(ops: Sequence[Operation]) -> None:
    """`loop` is the one jump that writes a register. Any other is itself enough of a gap."""
    loops_to: dict[str, list[Instruction]] = {}
    for op in ops:
        if isinstance(op, Instruction) and op.form.jumps:
            target = op.target()
            if op.results:
                loops_to.setdefault(target, []).append(op)
    arriving: list[Instruction] = []
    for op in ops if loops_to else ():
        if isinstance(op, LabelOp):
            arriving += loops_to.get(op.label, [])
        elif arriving:
            if isinstance(op, Instruction) and any(_conflict(jump, op) for jump in arriving):
                insert_before(instruction("nop", at=op.location), op)
            arriving = []


def _conflict(writer: Instruction, reader: Instruction) -> bool:
    read = reader.reads()
    return bool(read) and not set(map(register_of, writer.results)).isdisjoint(map(register_of, read))
