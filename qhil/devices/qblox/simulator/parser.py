"""Reads Q1ASM text. It refuses all that Qblox's assembler refuses, and instructions that qhil cannot simulate."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from qhil.devices.qblox.programs import SequenceError
from qhil.support.errors import suggest
from qhil.targets.qblox import q1_isa
from qhil.targets.qblox.q1_isa import Form, Operand

DURATION_REMEDY = "Split a long wait, and fold a short one into its neighbour."
_MOST_WORDS = q1_isa.MAX_ADDRESS + 1
_LONGEST_STATEMENT = 1000
_SYNTAX = "Write `label: mnemonic operand,operand  # comment`."
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_LINE = re.compile(rf"(?:({_NAME})\s*:)?\s*({_NAME})?(?:\s*;.*|(?(2)\s+(.*))|)")
"""Qblox's assembler also takes a comment after `;`, but not after operands."""
_DEFINITION = re.compile(rf"\.DEF\s+({_NAME})\s+([^\s$]+)")
_REGISTER = re.compile(r"R[0-9]{1,9}")
_NUMBER = re.compile(r"-?(?:0[xX][0-9a-fA-F]{1,20}|0[bB][01]{1,70}|(0[0-7]{1,30})|0|[1-9][0-9]{0,20})")


@dataclass(frozen=True, slots=True)
class Instruction:
    """Each of `values` is a register's number or an immediate, as `form` says."""

    mnemonic: str
    form: Form
    values: tuple[int, ...]
    line: int
    address: int


def assemble(text: str, isa: int) -> tuple[Instruction, ...]:
    """Return the instructions of a program, with its labels resolved, or raise `SequenceError`."""
    labels: dict[str, int] = {}
    definitions: dict[str, str] = {}
    statements: list[tuple[str, int, int]] = []
    distinct: dict[str, tuple[str, Form, list[str], int]] = {}  # A long gate sequence has few.
    address = 0
    for line, written in enumerate(text.split("\n"), 1):
        statement = written.partition("#")[0].strip()
        if not statement:
            continue
        if len(statement) > _LONGEST_STATEMENT:
            cause = f"this statement is over the limit of {_LONGEST_STATEMENT:,} characters"
            raise SequenceError(cause, "Put each instruction on a line of its own.", line)
        if definition := _DEFINITION.fullmatch(statement):
            _refuse_repeat(definition[1], definitions, line)
            definitions[definition[1]] = definition[2]
            continue
        if statement not in distinct or ":" in statement:
            label, mnemonic, operands = _split(statement, definitions, line)
            if label:
                _refuse_repeat(label, labels, line)
                labels[label] = address
            if not mnemonic:
                continue
            distinct.setdefault(statement, (mnemonic, _find_form(mnemonic, operands, isa, line), operands, line))
        statements.append((statement, line, address))
        address += distinct[statement][1].words
        if address > _MOST_WORDS:
            cause = f"the sequence needs more than {_MOST_WORDS:,} instructions, which no module holds"
            raise SequenceError(cause, "Split it over several uploads.", line)
    read = {
        statement: (mnemonic, form, _values(mnemonic, form, operands, labels, line))
        for statement, (mnemonic, form, operands, line) in distinct.items()
    }
    return tuple([Instruction(*read[statement], line, address) for statement, line, address in statements])


def _refuse_repeat(name: str, known: Mapping[str, object], line: int) -> None:
    if name in known:
        raise SequenceError(f"'{name}' is defined twice", "Give each its own name.", line)


def _split(statement: str, definitions: Mapping[str, str], line: int) -> tuple[str | None, str | None, list[str]]:
    match = _LINE.fullmatch(statement)
    if match is None:
        raise SequenceError("this is not Q1ASM", _SYNTAX, line)
    operands = [operand.strip() for operand in match[3].removesuffix(",").split(",")] if match[3] else []
    for position, operand in enumerate(operands):
        if operand.startswith("$"):
            if operand[1:] not in definitions:
                raise SequenceError(f"no earlier .DEF gives '{operand}'", suggest(operand[1:], definitions), line)
            operands[position] = definitions[operand[1:]]
    return match[1], match[2], operands


def _find_form(mnemonic: str, operands: list[str], isa: int, line: int) -> Form:
    pattern = "".join("R" if _REGISTER.fullmatch(operand) else "I" for operand in operands)
    if form := q1_isa.find_form(mnemonic, pattern, isa):
        return form
    if mnemonic in q1_isa.UNSUPPORTED:
        cause = f"'{mnemonic}' is {q1_isa.UNSUPPORTED[mnemonic]}, which qhil does not support"
        raise SequenceError(cause, "To check the rest, put a `wait` as long as it, or a `nop`, in its place.", line)
    if forms := q1_isa.INSTRUCTIONS[isa].get(mnemonic):
        choices = " or ".join(",".join(form.pattern) or "no operands" for form in forms)
        remedy = "R is a register, and I a number or a label."
        raise SequenceError(f"on ISA {isa}, '{mnemonic}' takes {choices}", remedy, line)
    if any(mnemonic in table for table in q1_isa.INSTRUCTIONS.values()):
        raise SequenceError(f"ISA {isa} has no '{mnemonic}'", "It needs a Cluster with ISA 2.", line)
    raise SequenceError(f"unknown instruction '{mnemonic}'", suggest(mnemonic, q1_isa.INSTRUCTIONS[isa]), line)


def _values(mnemonic: str, form: Form, operands: list[str], labels: Mapping[str, int], line: int) -> tuple[int, ...]:
    values = []
    for position, (operand, text) in enumerate(zip(form.operands, operands, strict=True), 1):
        value = _value(operand, text, labels, line)
        if not operand.low <= value <= operand.high:
            prefix = "R" if operand.is_register else ""
            raise SequenceError(
                f"operand {position} of '{mnemonic}' is {prefix}{value}; "
                f"it takes {prefix}{operand.low} to {prefix}{operand.high}",
                _range_remedy(mnemonic, operand),
                line,
            )
        values.append(value)
    return tuple(values)


def _range_remedy(mnemonic: str, operand: Operand) -> str:
    if operand.is_register:
        return "Use a register again once its value is no longer needed."
    if (operand.low, operand.high) == (q1_isa.MIN_DURATION_NS, q1_isa.MAX_DURATION_NS):
        return DURATION_REMEDY
    if mnemonic.startswith("set_awg"):
        return f"Full scale is {operand.high}. Scale the value to that."
    return "Keep it within that range."


def _value(operand: Operand, text: str, labels: Mapping[str, int], line: int) -> int:
    if operand.is_register:
        return int(text[1:])
    if text.startswith("@"):
        if text[1:] not in labels:
            raise SequenceError(f"unknown label '{text[1:]}'", suggest(text[1:], labels), line)
        return labels[text[1:]]
    number = _NUMBER.fullmatch(text)
    if number is None:
        raise SequenceError(f"'{text}' is not a register, a whole number or a label", _SYNTAX, line)
    return int(text, 8 if number[1] else 0)
