"""Random experiments play what they ask, on our simulator and on q1simulator, and Qblox's assembler takes them."""

import re

import pytest

from qhil.runners import preparing
from qhil.support.errors import InputError
from tests.compile.qblox.playing import compare_with_q1simulator
from tests.compile.qblox.random_experiments import random_scan
from tests.devices.qblox.oracle import vendor_accepts

# What a sequencer cannot do. Anything else, such as a mismatch or an underflow, fails the test.
_BEYOND_A_SEQUENCER = re.compile(
    "too early on|the trigger network carries one state|cannot test this combination|plays several frequencies"
    "|has no free moment to forget"
)


def _prepared(folder, seeds, isa, longest_ns, triggered=False):
    for seed in seeds:
        try:
            yield preparing.prepare(random_scan(folder, seed, isa, longest_ns, triggered))
        except InputError as error:
            assert _BEYOND_A_SEQUENCER.search(error.cause), f"seed {seed}: {error}"


def _programs(prepared):
    return {id(batch.programs["cluster"]): batch.programs["cluster"] for batch in prepared.plan.batches}.values()


@pytest.mark.parametrize(("isa", "seeds"), [(1, range(40)), (2, range(40, 80))])
def test_they_pass_the_check_or_are_refused_with_a_reason(tmp_path, isa, seeds):
    assert len(list(_prepared(tmp_path, seeds, isa, 300_000))) >= 30


def test_they_pass_the_check_when_a_core_device_triggers_them(tmp_path):
    assert len(list(_prepared(tmp_path, range(80, 90), 2, 300_000, triggered=True))) >= 7


@pytest.mark.parametrize(("isa", "seeds"), [(1, range(100, 112)), (2, range(112, 124))])
def test_the_vendor_assembles_them(tmp_path, isa, seeds):
    programs = [program for each in _prepared(tmp_path, seeds, isa, 300_000) for program in _programs(each)]
    assert len(programs) >= 8
    assert all(vendor_accepts(each.sequence["program"]) for program in programs for each in program.sequencers)


@pytest.mark.parametrize(("isa", "seeds"), [(1, range(200, 210)), (2, range(210, 220))])
@pytest.mark.slow
def test_q1simulator_plays_the_same_samples(tmp_path, isa, seeds):
    programs = [program for each in _prepared(tmp_path, seeds, isa, 2000) for program in _programs(each)]
    assert len(programs) >= 7
    for program in programs:
        has_feedback = any("set_cond" in each.sequence["program"] for each in program.sequencers)
        for state in range(1 + has_feedback):
            compare_with_q1simulator(program, state)
