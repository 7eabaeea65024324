"""The way from a structured sequence to the text that a sequencer is given."""

from qhil.compile import stages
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
    """Lower the sequence in place, and print it."""
    sequence.verify()
    passes = {
        "allocated": allocate_registers,
        "graph": lower_structure,
        "flat": linearise,
        f"isa{isa}": _REWRITES[isa],
        "padded": pad_hazards,
    }
    with stages.attempt("q1", lambda: program.text):
        stages.record("structured", sequence)
        for name, apply in passes.items():
            apply(sequence)
            stages.record(name, sequence)
        program: Q1Program = print_q1asm(sequence)
    return program
