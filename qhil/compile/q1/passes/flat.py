"""What the passes on flat Q1 programs share."""

from collections.abc import Iterable
from itertools import repeat

from xdsl.ir import Operation

from qhil.compile.fast_ops import ops_of
from qhil.compile.locations import refusal
from qhil.compile.q1.dialects.attributes import register_of
from qhil.compile.q1.dialects.q1 import Instruction, LabelOp, TableOp
from qhil.compile.q1.dialects.q1_sequence import SequenceOp

_FLAT = (Instruction, LabelOp, TableOp)


def flat_ops(sequence: SequenceOp) -> list[Operation]:
    if sequence.is_graph or not all(map(isinstance, ops := ops_of(sequence.body.block), repeat(_FLAT))):
        raise refusal(
            sequence,
            "the sequence is not a flat list of instructions yet",
            "Run linearise-q1-cf-to-q1 first, after lower-q1-scf-to-q1-cf if it has structured ops.",
        )
    return ops


def used_registers(ops: Iterable[Operation]) -> set[int]:
    return {register_of(value) for op in ops for value in op.results}
