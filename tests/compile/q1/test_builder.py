"""Structured sequences at their edges: every predicate on both ISAs, full registers, origins."""

from itertools import product

import pytest

from qhil.compile.q1.builder import Q1Builder
from qhil.compile.q1.costs import core_ns
from qhil.compile.q1.dialects.attributes import IMMEDIATES
from qhil.compile.q1.dialects.q1 import Q1, Instruction
from qhil.compile.q1.pipeline import compile_sequence
from qhil.support.errors import InputError, Location
from qhil.targets.qblox.q1_isa import find_form
from tests.compile.q1.running import BINARY, MASK, UNARY, run_on_q1simulator

EDGES = [0, 1, 2**31 - 1, 2**31, 2**31 + 1, MASK]


def opaque(builder, value):
    """A register whose value is not folded."""
    return builder.compute("add", builder.register(value), 0)


@pytest.mark.parametrize("isa", [1, 2])
@pytest.mark.parametrize("predicate", [*UNARY, *BINARY])
def test_each_predicate_at_the_ends_of_both_ranges(predicate, isa):
    builder, expected = Q1Builder(), []
    for left, right, in_register in product(EDGES, [None] if predicate in UNARY else EDGES, [False, True]):
        other = opaque(builder, right) if in_register and right is not None else right
        with builder.when(predicate, opaque(builder, left), other) as arm:
            builder.emit("wait", 11)
        with builder.otherwise(arm):
            builder.emit("wait", 10)
        expected.append(("wait", 10 + (UNARY[predicate](left) if right is None else BINARY[predicate](left, right))))
    assert run_on_q1simulator(compile_sequence(builder.finish(), isa).text, isa).effects == expected


@pytest.mark.parametrize("isa", [1, 2])
def test_a_sweep_is_a_tight_loop(isa):
    builder = Q1Builder()
    with builder.repeat(1000), builder.repeat(41, [6000]) as loop:
        (gain,) = loop.arguments
        builder.emit("set_awg_gain", gain, gain)
        loop.give(builder.compute("add", gain, -300))
        builder.emit("wait", 100)
    program = compile_sequence(builder.finish(), isa)
    assert (program.words, program.registers) == ({1: 10, 2: 12}[isa], 3)


def test_core_time_takes_one_turn_of_a_loop_and_the_slower_arm():
    builder = Q1Builder()
    with builder.repeat(1):
        with builder.when("eqz", value := opaque(builder, 1)) as arm:
            builder.emit("wait", 4)
        with builder.otherwise(arm):
            for _ in range(50):
                value = builder.compute("add", value, value)
    sequence = builder.finish()
    bound_ns = core_ns(sequence.body.block.ops, 2)
    assert bound_ns - 100 <= run_on_q1simulator(compile_sequence(sequence, 2).text, 2).core_ns <= bound_ns


def holding(count):
    builder = Q1Builder()
    values = []
    for number in range(count):
        builder.origin = Location("experiment.yaml", number + 1)
        values.append(builder.register(number + 4))
    for value in values:
        builder.emit("wait", value)
    return builder, values


def test_all_64_registers_can_be_used():
    program = compile_sequence(holding(64)[0].finish(), 2)
    assert program.registers == 64
    assert run_on_q1simulator(program.text, 2).effects == [("wait", number + 4) for number in range(64)]


def test_a_65th_value_is_refused_at_its_line():
    with pytest.raises(InputError, match=r"experiment.yaml:65: more than 64 values"):
        compile_sequence(holding(65)[0].finish(), 2)


def test_isa_1_says_when_it_has_no_register_left_to_compare_with():
    builder, values = holding(63)
    with builder.when("slt", builder.compute("add", values[0], 1), values[1]):
        builder.emit("wait", 4)
    with pytest.raises(InputError, match=r"experiment.yaml:63: ISA 1 needs spare registers .* leaves 1 of 64"):
        compile_sequence(builder.finish(), 1)


def test_registers_are_used_again():
    builder = Q1Builder()
    for number in range(200):
        with builder.repeat(2):
            builder.emit("wait", builder.register(number + 4))
    assert compile_sequence(builder.finish(), 2).registers == 2


@pytest.mark.parametrize("isa", [1, 2])
def test_lines_lead_back_to_their_origins(isa):
    builder = Q1Builder()
    builder.origin = Location("experiment.yaml", 3)
    with builder.repeat(5):
        builder.origin = Location("experiment.yaml", 4, 7)
        builder.emit("play", 0, 0, 20)
    builder.origin = None
    program = compile_sequence(builder.finish(), isa)
    lines = program.text.splitlines()
    found = {lines[number - 1].split()[0]: str(origin) for number, origin in program.origins.items()}
    counting = ["loop"] if isa == 1 else ["sub", "jnz"]
    assert found == {"play": "experiment.yaml:4:7", **dict.fromkeys(["move", *counting], "experiment.yaml:3")}


def test_numbers_out_of_range_are_refused_at_their_origin():
    builder = Q1Builder()
    builder.origin = Location("experiment.yaml", 9)
    with pytest.raises(InputError, match=r"experiment.yaml:9: .*'wait'.* 3 is outside 4 to 65535"):
        builder.emit("wait", 3)
    with pytest.raises(InputError, match="4,294,967,296 turns"), builder.repeat(2**32):
        pass


def test_the_dialect_has_no_form_or_number_that_the_instruction_set_lacks():
    for kind in Q1.operations:
        if issubclass(kind, Instruction):
            form = find_form(kind.form.mnemonic, kind.form.pattern, 2)
            for slot, operand in zip(kind.form.slots, form.operands, strict=True):
                # QAT lets a condition's else-time start at 0, as the assembler does.
                if slot in kind.form.immediates and kind.form.mnemonic != "set_cond":
                    immediate = IMMEDIATES[kind.form.immediates[slot]]
                    assert operand.low <= immediate.lowest <= immediate.highest <= operand.high, kind.name
