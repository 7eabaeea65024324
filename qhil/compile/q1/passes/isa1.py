"""Rewrites a flat program for ISA 1, which has no flags, no signed numbers and no multiplication.

Its only conditional jumps, `jlt` and `jge`, compare a register with a constant as unsigned numbers.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from qhil.compile.locations import refusal
from qhil.compile.q1.dialects.attributes import REGISTER_TYPES, SIGN_BIT, UNALLOCATED, WORD_MASK
from qhil.compile.q1.dialects.q1 import Argument, Instruction, instruction
from qhil.compile.q1.dialects.q1_sequence import SequenceOp, sequences
from qhil.compile.q1.passes.flat import flat_ops, used_registers
from qhil.targets.qblox.q1_isa import REGISTERS, find_form

# ISA 1's `asr` fills with zeros.
_RENAMED = {"lsl": "asl", "lsr": "asr", "acquire_weighted": "acquire_weighed"}
_AFTER_CMP = {
    **{"jz": "eq", "jnz": "ne", "jl": "slt", "jle": "sle", "jg": "sgt", "jge": "sge"},
    **{"jb": "ult", "jbe": "ule", "ja": "ugt", "jae": "uge"},
}
_AFTER_TEST = {"jz": ("jlt", 1), "jnz": ("jge", 1), "js": ("jge", SIGN_BIT), "jns": ("jlt", SIGN_BIT)}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


@dataclass(frozen=True)
class RewriteQ1ForIsa1Pass(ModulePass):
    """The pass takes a flat program with ISA 2's meaning, and gives one that does the same on ISA 1, and only there.

    Comparisons and signed shifts borrow up to three registers that the program does not use.
    """

    name = "rewrite-q1-for-isa1"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for sequence in sequences(op):
            rewrite_for_isa1(sequence)


def rewrite_for_isa1(sequence: SequenceOp) -> None:
    ops = [op for op in flat_ops(sequence) if isinstance(op, Instruction)]
    rewriter = _Isa1Rewriter(sequence, used_registers(ops))
    for op in ops:
        if op.parent is not None and (replacement := rewriter.rewrite(op)) is not None:
            Rewriter.replace_op(op, replacement, replacement[-1].results if op.results else ())


@cache
def _isa1_has(kind: type[Instruction]) -> bool:
    return find_form(kind.form.mnemonic, kind.form.pattern, 1) is not None


def _is_flag_jump(op: object) -> bool:
    return isinstance(op, Instruction) and op.form.jumps and not _isa1_has(type(op))


class _Isa1Rewriter:
    def __init__(self, sequence: SequenceOp, used: Container[int]) -> None:
        self._scratch = [register for register in reversed(REGISTER_TYPES) if register.data not in used]
        self._written: list[Instruction] = []
        self._op: Operation = sequence

    def rewrite(self, op: Instruction) -> list[Instruction] | None:
        """Return what stands in for the op, or None if it stays. A comparison takes the jumps after it along."""
        mnemonic = op.form.mnemonic
        self._written, self._op = [], op
        if mnemonic in ("cmp", "test"):
            while _is_flag_jump(jump := cast(Instruction, op.next_op)):
                self._jump_on_flags(op, jump)
                Rewriter.erase_op(jump)
        elif mnemonic == "asr":
            self._signed_shift(op)
        elif mnemonic in _RENAMED or "su32" in op.form.immediates.values():
            self._respell(op)
        elif _isa1_has(type(op)):
            if op.form.jumps:
                op.target()
            return None
        elif mnemonic == "stop" and op.arguments() == [0]:
            self._add("stop")
        elif op.form.jumps:
            raise refusal(op, f"ISA 1 has no flags for this {mnemonic}", "Put a cmp or a test directly before it.")
        else:
            what = "exit codes" if mnemonic == "stop" else f"'{mnemonic}' with these operands"
            raise refusal(op, f"ISA 1 has no {what}", "Do without, or use firmware with ISA 2.")
        return self._written

    def _respell(self, op: Instruction) -> None:
        arguments = [value & WORD_MASK if isinstance(value, int) else value for value in op.arguments()]
        if op.form.mnemonic in ("lsl", "lsr") and isinstance(arguments[0], int):
            arguments[0] = self._compute(0, "move", arguments[0])
        into = op.results[0].type if op.results else UNALLOCATED
        self._add(_RENAMED.get(op.form.mnemonic, op.form.mnemonic), *arguments, into=into)

    def _signed_shift(self, op: Instruction) -> None:
        (value, bits), into = op.arguments(), op.results[0].type
        if isinstance(bits, int):
            # With the sign bit flipped the number is unsigned, and too high by 2^31.
            bits = min(bits, 31)
            biased = self._add("xor", value, SIGN_BIT, into=into).results[0]
            self._add("sub", self._add("asr", biased, bits, into=into).results[0], SIGN_BIT >> bits, into=into)
        else:
            # A negative number is inverted, shifted and inverted again.
            signs = self._compute(0, "not", self._compute(0, "sub", self._compute(0, "asr", value, 31), 1))
            self._add("xor", self._compute(1, "asr", self._compute(1, "xor", value, signs), bits), signs, into=into)

    def _jump_on_flags(self, comparison: Instruction, jump: Instruction) -> None:
        (left, right), mnemonic, target = comparison.arguments(), jump.form.mnemonic, jump.target()
        if mnemonic not in (_AFTER_CMP if comparison.form.mnemonic == "cmp" else _AFTER_TEST):
            raise refusal(
                jump,
                f"ISA 1 has no flags, and {mnemonic} after {comparison.form.mnemonic} is not a comparison",
                "Use a predicate of q1_cf.",
            )
        mirrored = isinstance(left, int)
        if mirrored:
            left, right = right, left
        register, other = cast(SSAValue, left), right & WORD_MASK if isinstance(right, int) else cast(SSAValue, right)
        if comparison.form.mnemonic == "test":
            bits = register if other is register else self._compute(0, "and", register, other)
            self._add(_AFTER_TEST[mnemonic][0], bits, _AFTER_TEST[mnemonic][1], target)
            return
        predicate = _AFTER_CMP[mnemonic]
        relation, signed = _MIRRORED[predicate[-2:]] if mirrored else predicate[-2:], predicate[0] == "s"
        if relation in ("eq", "ne"):
            difference = register if other == 0 else self._compute(0, "xor", register, other)
            self._add("jlt" if relation == "eq" else "jge", difference, 1, target)
        elif isinstance(other, int):
            self._order_with_constant(relation, signed, register, other, target)
        else:
            self._order_registers(relation, signed, register, other, target)

    def _order_with_constant(self, relation: str, signed: bool, value: SSAValue, bits: int, target: str) -> None:
        if signed:
            value, bits = self._compute(0, "xor", value, SIGN_BIT), bits ^ SIGN_BIT
        below = relation in ("lt", "le")
        bound = bits + (relation in ("le", "gt"))
        if bound <= WORD_MASK:
            self._add("jlt" if below else "jge", value, bound, target)
        elif below:
            self._add("jmp", target)

    def _order_registers(self, relation: str, signed: bool, left: SSAValue, right: SSAValue, target: str) -> None:
        """`left < right` is the top bit of their difference, unless their own top bits differ: then those tell."""
        if relation in ("gt", "le"):
            left, right = right, left
        difference = self._compute(0, "sub", left, right)
        differing = self._compute(1, "xor", left, right)
        correction = self._compute(2, "xor", difference, left if signed else right)
        less = self._compute(0, "xor", difference, self._compute(1, "and", differing, correction))
        self._add("jge" if relation in ("lt", "gt") else "jlt", less, SIGN_BIT, target)

    def _compute(self, scratch: int, mnemonic: str, *arguments: Argument) -> SSAValue:
        if scratch >= len(self._scratch):
            raise refusal(
                self._op,
                f"ISA 1 needs spare registers for this, and the program leaves {len(self._scratch)} of {REGISTERS}",
                "Keep three registers free, or use firmware with ISA 2.",
            )
        return self._add(mnemonic, *arguments, into=self._scratch[scratch]).results[0]

    def _add(self, mnemonic: str, *arguments: Argument, into: Attribute = UNALLOCATED) -> Instruction:
        self._written.append(instruction(mnemonic, *arguments, into=into, at=self._op.location))
        return self._written[-1]
