"""Random programs do the same before and after the passes."""

import random
import re
from itertools import pairwise

import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from qhil.compile.ir_text import new_context, parse_module
from qhil.compile.opt import DIALECTS
from qhil.compile.q1 import costs
from qhil.compile.q1.dialects.q1 import Instruction
from qhil.compile.q1.dialects.q1_scf import IfOp, RepeatOp
from qhil.compile.q1.dialects.q1_sequence import sequences
from qhil.compile.q1.passes.allocate import allocate_registers
from qhil.compile.q1.passes.hazards import pad_hazards
from qhil.compile.q1.passes.linearise import linearise
from qhil.compile.q1.passes.lower_structure import lower_structure
from qhil.compile.q1.pipeline import compile_sequence
from qhil.compile.q1.printer import print_q1asm
from qhil.support.errors import InputError
from tests.compile.q1.random_programs import RandomGraph, random_structured
from tests.compile.q1.running import ARITHMETIC, Interpreter, TooLongError, assemble, run_on_q1simulator, run_on_qhil

CONTEXT = new_context(DIALECTS)


def parse(text):
    module = parse_module(CONTEXT, text, "random.mlir")
    module.verify()
    return next(sequences(module))


def graphs_that_halt(seeds, halts):
    for seed in seeds:
        sequence = parse(str(RandomGraph(random.Random(seed), halts)))
        try:
            yield sequence, Interpreter(sequence, steps=300).outcome
        except TooLongError:
            continue


def structured_programs(seeds):
    for seed in seeds:
        sequence = random_structured(random.Random(seed))
        try:
            yield sequence, Interpreter(sequence)
        except TooLongError:
            continue


def assert_tidy(text):
    lines = text.splitlines()
    assert [line for line in lines if re.match("stop|illegal", line)] == lines[-1:]
    assert sorted(re.findall(r"^(\w+):", text, re.MULTILINE)) == sorted(set(re.findall(r"@(\w+)", text)))
    assert not re.search(r"^jmp @(\w+)\n(\w+:\n)*\1:", text, re.MULTILINE)


@pytest.mark.parametrize("halts", [["stop", 0], ["illegal"], [7], ["stop", 3, 7]], ids=str)
def test_a_linearised_graph_does_what_the_graph_did(halts):
    ran = 0
    for sequence, expected in graphs_that_halt(range(100), halts):
        linearise(sequence)
        sequence.verify()
        assert_tidy(print_q1asm(sequence).text)
        pad_hazards(sequence)
        assert run_on_q1simulator(print_q1asm(sequence).text, 2) == expected
        ran += 1
    assert ran > 50


def test_a_graph_does_the_same_on_both_isas_and_both_simulators():
    for sequence, expected in graphs_that_halt(range(1000, 1120), ["stop"]):
        for isa in (1, 2):
            text = compile_sequence(sequence.clone(), isa).text
            assert run_on_q1simulator(text, isa) == expected
            assert run_on_qhil(text, isa) == expected.waited_ns


@pytest.mark.parametrize("halts", [["stop", "illegal"], [3, "illegal"]], ids=str)
def test_a_graph_with_two_kinds_of_halt_is_refused_unless_one_is_out_of_reach(halts):
    refused = 0
    for sequence, expected in graphs_that_halt(range(2000, 2080), halts):
        try:
            text = compile_sequence(sequence, 2).text
        except InputError as error:
            assert "cannot converge" in error.cause
            refused += 1
        else:
            assert run_on_q1simulator(text, 2) == expected
    assert refused


def test_a_structured_program_does_the_same_on_both_isas_and_both_simulators():
    ran = 0
    for sequence, before in structured_programs(range(120)):
        for isa in (1, 2):
            text = compile_sequence(sequence.clone(), isa).text
            after = run_on_q1simulator(text, isa)
            assert after == before.outcome
            assert after.core_ns <= sum(worst_ns(step, isa) for step in before.ran)
            assert run_on_qhil(text, isa) == before.outcome.waited_ns
        ran += 1
    assert ran > 100


def worst_ns(step, isa):
    if isinstance(step, Block):
        return costs.loop_turn_ns(len(step.args))
    if isinstance(step, RepeatOp):
        return costs.loop_entry_ns(len(step.results))
    if isinstance(step, IfOp):
        return costs.branch_ns(isa, len(step.operands), len(step.results))
    return costs.instruction_ns(step, isa) if isinstance(step, Instruction) else 0


def test_each_stage_prints_text_that_reads_back_and_verifies():
    for sequence, before in structured_programs(range(500, 508)):
        for stage in (allocate_registers, lower_structure):
            stage(sequence)
            sequence = parse(str(ModuleOp([sequence.clone()])))
            assert Interpreter(sequence, steps=5000).outcome == before.outcome
        linearise(sequence)
        assert print_q1asm(parse(str(sequence))).text == print_q1asm(sequence).text


@pytest.mark.parametrize("isa", [1, 2])
def test_every_nop_is_needed(isa):
    for sequence, _ in structured_programs(range(600, 640)):
        lines = [line for line in compile_sequence(sequence, isa).text.splitlines() if not line.endswith(":")]
        for before, (line, after) in zip(lines, pairwise(lines[1:]), strict=False):
            if line == "nop" and not after.startswith("loop"):
                written, registers = re.findall(r"R\d+", before)[-1], re.findall(r"R\d+", after)
                writes_too = after.split()[0] in ARITHMETIC
                assert written in (registers[:-1] if writes_too else registers)


@pytest.mark.parametrize("isa", [1, 2])
def test_the_vendors_assembler_takes_the_output(isa, tmp_path):
    programs = [*structured_programs(range(700, 712)), *graphs_that_halt(range(700, 712), ["stop"])]
    for sequence, _ in programs:
        program = compile_sequence(sequence, isa)
        log, words = assemble(program.text, tmp_path)
        if isa == 2:
            assert "deprecated" not in log.lower()
            assert words == program.words
