"""Instructions as the rows that the simulator executes, one for each memory word."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qhil.devices.qblox.simulator.cores.state import CODE, WORD, Op, Records
from qhil.devices.qblox.simulator.parser import Instruction
from qhil.targets.qblox.q1_isa import CYCLE_NS, Operand

_ALIASES = {"asl": Op.LSL, "acquire_weighted": Op.ACQUIRE_WEIGHED}
_ONE = (Operand("immediate"), 1)

_Operands = Sequence[tuple[Operand, int]]


def encode(instructions: Sequence[Instruction], isa: int) -> Records:
    """Each distinct instruction is encoded once."""
    rows: list[tuple[Any, ...]] = []
    known: dict[object, range] = {}
    order: list[int] = []
    for instruction in instructions:
        if (key := (instruction.mnemonic, id(instruction.form), instruction.values)) not in known:
            first = len(rows)
            rows += _rows(instruction, isa)
            known[key] = range(first, len(rows))
        order += known[key]
    code: Records = np.array(rows, CODE)[np.array(order, np.intp)]
    code["line"] = [each.line for each in instructions for _ in range(each.form.words)]
    return code


def _rows(instruction: Instruction, isa: int) -> Iterator[tuple[Any, ...]]:
    form, line = instruction.form, instruction.line
    operands = list(zip(form.operands, instruction.values, strict=True))
    if form.words == 1:
        yield _row(_op(instruction, isa), operands, form.core_ns, form.taken_ns, line)
        return
    # ISA 2 expands the jumps of ISA 1 into arithmetic and a jump on its flags.
    first_ns = form.core_ns - CYCLE_NS
    if instruction.mnemonic == "loop":
        counter = instruction.values[0]
        yield _row(Op.SUB, [(Operand("read"), counter), _ONE, (Operand("written"), counter)], first_ns, 0, line)
    else:
        yield _row(Op.CMP, operands[:2], first_ns, 0, line)
    jump = {"loop": Op.JNZ, "jlt": Op.JB, "jge": Op.JAE}[instruction.mnemonic]
    yield _row(jump, operands[-1:], CYCLE_NS, form.taken_ns - first_ns, line)


def _op(instruction: Instruction, isa: int) -> Op:
    mnemonic = instruction.mnemonic
    if isa == 1 and mnemonic in ("asr", "jlt", "jge"):
        return {"asr": Op.LSR, "jlt": Op.JUMP_BELOW, "jge": Op.JUMP_NOT_BELOW}[mnemonic]
    return _ALIASES.get(mnemonic) or Op[mnemonic.upper()]


def _row(op: Op, operands: _Operands, core_ns: int, taken_ns: int, line: int) -> tuple[Any, ...]:
    reads = in_registers = 0
    values = [0] * 5
    for position, (operand, value) in enumerate(operands):
        values[position] = value & WORD
        if operand.kind in ("read", "updated"):
            reads |= 1 << value
            in_registers |= 1 << position
    signed_reads = reads - (reads >> 63 << 64)
    return op, core_ns, taken_ns, signed_reads, in_registers, max(len(operands) - 1, 0), line, values
