"""Our reader of Q1ASM against Qblox's assembler."""

import random

import pytest

from qhil.devices.qblox.assembler import Assembler
from qhil.devices.qblox.simulator.parser import assemble
from qhil.targets.qblox.q1_isa import INSTRUCTIONS, MIN_DURATION_NS
from tests.devices.qblox.oracle import vendor_accepts

FORMS = [(isa, mnemonic, form) for isa, table in INSTRUCTIONS.items() for mnemonic in table for form in table[mnemonic]]


def statement(mnemonic, form, values):
    operands = [f"{'R' * operand.is_register}{value}" for operand, value in zip(form.operands, values, strict=True)]
    return f"{mnemonic} {','.join(operands)}"


def we_accept(text, isa=2):
    return Assembler("", None).refusal(text, isa) is None


@pytest.mark.parametrize("isa", [1, 2])
def test_both_accept_every_form_at_both_ends_of_its_ranges(isa):
    text = "\n".join(
        statement(mnemonic, form, [getattr(operand, end) for operand in form.operands])
        for each, mnemonic, form in FORMS
        if each == isa
        for end in ("low", "high")
    )
    assert we_accept(text, isa) and vendor_accepts(text)


def test_both_refuse_an_operand_just_out_of_range():
    texts = [
        statement(
            mnemonic, form, [value if other is position else 4 % (o.high + 1) for other, o in enumerate(form.operands)]
        )
        for isa, mnemonic, form in FORMS
        for position, operand in enumerate(form.operands)
        for value in (operand.low - 1, operand.high + 1)
        if isa == 2 and not operand.is_register and value != MIN_DURATION_NS - 1
    ]
    assert not any(map(we_accept, texts))
    assert not any(map(vendor_accepts, random.Random(0).sample(texts, 40)))


@pytest.mark.parametrize(
    "text",
    [
        *("WAIT 4", "wait 4,", "wait 4 ; c", "wait 4 // c", "a:\nb: nop\njmp @a", "a : nop", "a: b: nop", "move 1 R0"),
        *("; c", "nop ; c d", "a: ; c", "nop;nop", "a: 4"),
        *("move 1,r0", "move +1,R0", "move 08,R0", "move 1.0,R0", "move 1_0,R0", "wait $a\n.DEF a 4", "wait\t4\r"),
        *(".DEF a R1\nwait $a", ".DEF a 4\n.DEF a 5", "1a: nop", "jmp a\na: nop", "nop\n" * 16_384),
    ],
    ids=lambda text: text[:20],
)
def test_both_take_the_same_syntax(text):
    assert we_accept(f"{text}\nstop\n") == vendor_accepts(f"{text}\nstop\n")


def test_numbers_are_read_as_qblox_reads_them():
    text = ".DEF n 7\n" + "\n".join(f"move {number},R0" for number in ("010", "0x10", "0b11", "-0x10", "$n", "10"))
    assert [instruction.values[0] for instruction in assemble(text, 2)] == [8, 16, 3, -16, 7, 10]


@pytest.mark.parametrize("text", ["cmp R0,1", "jnz 0", "move -1,R0", "stop 1", "upd_param R0", "add 1,R0,R1"])
def test_isa_1_lacks_what_isa_2_added(text):
    assert we_accept(text, 2) and not we_accept(text, 1)
