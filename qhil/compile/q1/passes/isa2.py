"""Spells out the instructions that ISA 2 keeps only as deprecated macros."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qhil.compile.fast_ops import discard, insert_before, operands_of, replace_uses
from qhil.compile.locations import refusal
from qhil.compile.q1.dialects.attributes import register_of
from qhil.compile.q1.dialects.q1 import Instruction, instruction
from qhil.compile.q1.dialects.q1_sequence import SequenceOp, sequences
from qhil.compile.q1.passes.flat import flat_ops


@dataclass(frozen=True)
class RewriteQ1ForIsa2Pass(ModulePass):
    """The pass leaves the assembler nothing to expand or warn of in a flat program, so each instruction is one word."""

    name = "rewrite-q1-for-isa2"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for sequence in sequences(op):
            rewrite_for_isa2(sequence)


def rewrite_for_isa2(sequence: SequenceOp) -> None:
    ops = [
        op
        for op in flat_ops(sequence)
        if isinstance(op, Instruction) and (op.results or op.form.jumps or op.form.mnemonic == "acquire_weighed")
    ]
    # `loop` names its counter only as a result, so another value in that register has to stand for it.
    held = {register_of(value): value for op in reversed(ops) if op.form.mnemonic != "loop" for value in op.results}
    for op in ops:
        if (replacement := _spell_out(op, held)) is not None:
            for new in replacement:
                insert_before(new, op)
            for old, result in zip(op.results, replacement[0].results, strict=True):
                replace_uses(old, result)
            discard(op)
        else:
            for value in op.results:
                held[register_of(value)] = value


def _spell_out(op: Instruction, held: Mapping[int, SSAValue]) -> list[Instruction] | None:
    mnemonic, at = op.form.mnemonic, op.location
    if mnemonic == "acquire_weighed":
        return [instruction("acquire_weighted", *op.arguments(), at=at)]
    if not op.form.jumps:
        return None
    target = op.target()
    if mnemonic == "loop":
        counter, number = op.results[0].type, register_of(op.results[0])
        if number not in held:
            raise refusal(op, f"nothing sets this loop's counter, {counter}", "Move a count to it first.")
        return [instruction("sub", held[number], 1, into=counter, at=at), instruction("jnz", target, at=at)]
    if operands_of(op):
        jump = instruction("jb" if mnemonic == "jlt" else "jae", target, at=at)
        return [instruction("cmp", *op.arguments()[:2], at=at), jump]
    return None
