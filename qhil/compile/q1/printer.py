"""Prints a flat sequence as Q1ASM."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from qhil.compile.fast_ops import operands_of
from qhil.compile.locations import origin_of, refusal
from qhil.compile.q1.dialects.attributes import register_of
from qhil.compile.q1.dialects.q1 import Instruction, LabelOp, TableOp
from qhil.compile.q1.dialects.q1_sequence import SequenceOp
from qhil.compile.q1.passes.flat import flat_ops, used_registers
from qhil.support.errors import Location

_PLAIN_LABEL = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Q1Program:
    text: str
    origins: Mapping[int, Location]
    """This maps each line of the text, counted from 1, to the user's line that it comes from."""
    words: int
    """The program takes this much instruction memory, once it is rewritten for its ISA."""
    registers: int


def print_q1asm(sequence: SequenceOp) -> Q1Program:
    ops = flat_ops(sequence)
    labels = _label_names(ops)
    lines: list[str] = []
    origins: dict[int, Location] = {}
    place, origin = None, None
    for op in ops:
        if isinstance(op, Instruction):
            lines.append(_line(op, labels))
        elif isinstance(op, LabelOp):
            lines.append(f"{labels[op.label]}:")
        elif isinstance(op, TableOp):
            first, texts = len(lines) + 1, [_line(entry, labels) for entry in op.entries]
            lines += map(texts.__getitem__, op.order)
            placed = enumerate(op.origins or [origin_of(op)] * len(op.order), first)
            origins.update({line: each for line, each in placed if each is not None})
            continue
        if op.location is not place:
            place, origin = op.location, origin_of(op)
        if origin is not None:
            origins[len(lines)] = origin
    return Q1Program("\n".join(lines) + "\n", origins, len(lines) - len(labels), len(used_registers(ops)))


def _label_names(ops: Sequence[Operation]) -> dict[str, str]:
    """Return each label's name in the text. Those that tools would misread, such as `_start`, get a new one."""
    names: dict[str, str] = {}
    for op in ops:
        if isinstance(op, LabelOp):
            if op.label in names:
                raise refusal(op, f"the label {op.label!r} is defined twice", "Rename one of them.")
            names[op.label] = op.label
    for number, label in enumerate(names):
        if not _PLAIN_LABEL.fullmatch(label):
            name = f"label{number}"
            while name in names:
                name += "_"
            names[label] = name
    return names


def _line(op: Instruction, labels: Mapping[str, str]) -> str:
    form, fields, operands, results = op.form, [], iter(operands_of(op)), iter(op.results)
    for slot in form.slots:
        if slot not in form.immediates:
            fields.append(f"R{register_of(next(operands if slot == 'R' else results))}")
        elif isinstance(constant := op.properties[slot].data, int):  # type: ignore[attr-defined]
            fields.append(str(constant))
        elif constant in labels:
            fields.append(f"@{labels[constant]}")
        else:
            raise refusal(op, f"there is no label {constant!r} to jump to", "Define it with q1.x.label.")
    return f"{form.mnemonic} {', '.join(fields)}".rstrip()
