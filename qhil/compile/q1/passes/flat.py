"""What the passes on flat Q1 programs share."""

from itertools import repeat

from xdsl.ir import Block

from qhil.compile.fast_ops import blocks_of, ops_of
from qhil.compile.locations import refusal
from qhil.compile.q1.dialects.attributes import register_of
from qhil.compile.q1.dialects.q1 import Instruction, LabelOp, TableOp
from qhil.compile.q1.dialects.q1_sequence import SequenceOp

_FLAT = (Instruction, LabelOp, TableOp)


def flat_block(sequence: SequenceOp) -> Block:
    if sequence.is_graph or not all(map(isinstance, ops_of(sequence.body.block), repeat(_FLAT))):
        raise refusal(
            sequence,
            "the sequence is not a flat list of instructions yet",
            "Run linearise-q1-cf-to-q1 first, after lower-q1-scf-to-q1-cf if it has structured ops.",
        )
    return sequence.body.block


def used_registers(sequence: SequenceOp) -> set[int]:
    return {register_of(value) for block in blocks_of(sequence.body) for op in ops_of(block) for value in op.results}
