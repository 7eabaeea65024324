"""The way from a structured sequence to the text that a sequencer is given."""

from qhil.compile.q1.dialects.q1_sequence import SequenceOp
from qhil.compile.q1.passes.allocate import allocate_registers
from qhil.compile.q1.passes.hazards import pad_hazards
from qhil.compile.q1.passes.isa1 import rewrite_for_isa1
from qhil.compile.q1.passes.isa2 import rewrite_for_isa2
from qhil.compile.q1.passes.linearise import linearise
from qhil.compile.q1.passes.lower_structure import lower_structure
from qhil.compile.q1.printer import Q1Program, print_q1asm

__all__ = ["Q1Program", "compile_sequence"]

_REWRITES = {1: rewrite_for_isa1, 2: rewrite_for_isa2}


def compile_sequence(sequence: SequenceOp, isa: int) -> Q1Program:
    """Lowers the sequence in place, and prints it."""
    sequence.verify()
    for stage in (allocate_registers, lower_structure, linearise, _REWRITES[isa], pad_hazards):
        stage(sequence)
    return print_q1asm(sequence)
