"""Loops end at the same turn on q1simulator, whose `latch_rst` ignores `set_cond` and whose states arrive sooner."""

import re
from dataclasses import replace

import pytest

from qhil.checker.errors import MismatchError
from qhil.devices.qblox.acquisitions import decode
from qhil.runners.checking import check_plan
from qhil.support.errors import InputError
from tests import support
from tests.compile.qblox.playing import bench
from tests.devices.qblox.oracle import assert_same_samples

A = "measure: {channel: r0, duration: 400 ns, threshold: 0, as: a}"
B = "measure: {channel: r1, duration: 652 ns, threshold: 0, as: b}"
BOTH = f"parallel: [{A}, {B}]"
X = "pulse: {channel: d0, duration: 40 ns, amplitude: 0.5}"
SHIFT = "shift_phase: {channel: d0, by: 50 deg}"


def experiment(measuring, until, retry, afterwards):
    turn = f"{measuring}, wait: 400 ns, if: {{condition: {retry}, then: [{X}, {SHIFT}]}}"
    loop = f"repeat: {{times: 4, until: {until}, as: tries, do: [{turn}]}}"
    return f"shots: 3\nsequence:\n- {loop}\n- wait: 8 ns\n- if: {{condition: {afterwards}, then: [{X}]}}\n- {X}\n"


@pytest.mark.parametrize(
    ("measuring", "until", "retry", "afterwards", "states"),
    [
        (A, "a == 0", "a == 1", "a == 0", {"a": "0 110 1111"}),
        (A, "a == 1", "a == 0", "a == 1", {"a": "1 001 0000"}),
        (BOTH, "a == 1 and b == 0", "a == 0", "a == 1", {"a": "1 101 0101", "b": "0 100 0111"}),
        (BOTH, "a == 0 or b == 1", "a == 1 and b == 0", "b == 1", {"a": "0 111 1111", "b": "0 001 0000"}),
        (BOTH, "a == 1", "a == 0 and b == 1", "a == 1", {"a": "1 001 0000", "b": "1 101 1010"}),
    ],
)
def test_a_loop_ends_at_its_first_turn_a_later_one_or_never(tmp_path, measuring, until, retry, afterwards, states):
    prepared = support.checked(tmp_path, experiment(measuring, until, retry, afterwards), bench())
    program = prepared.plan.batches[0].programs["cluster"]
    readings = {
        source: [0.3 if state == "1" else -0.3 for state in states[bins.name].replace(" ", "")]
        for source, each in enumerate(program.sequencers)
        for bins in each.bins
    }
    left = {source: iter(each) for source, each in readings.items()}
    sums = {(source, 0): each for source, each in readings.items()}
    _, _, runs = assert_same_samples(program, lambda close: next(left[close["source"]]), sums)
    theirs = {(each.slot, each.index): run.acquisitions for each, run in zip(program.sequencers, runs, strict=True)}
    assert decode(program, theirs)["tries"].values.ravel().tolist() == [1, 3, 4]


def test_the_check_refuses_a_loop_that_never_forgets_a_failed_turn(tmp_path):
    def forgetting_nothing(program):
        texts = (re.sub(r"latch_rst( \d{3})", r"wait\1", each.sequence["program"]) for each in program.sequencers)
        pairs = zip(program.sequencers, texts, strict=True)
        return replace(program, sequencers=tuple(replace(s, sequence={**s.sequence, "program": t}) for s, t in pairs))

    prepared = support.checked(tmp_path, experiment(BOTH, "a == 1 and b == 1", "a == 0", "b == 1"), bench())
    with pytest.raises(MismatchError):
        check_plan(prepared.scan, support.with_programs(prepared.plan, forgetting_nothing))


def test_a_state_that_skipping_forgets_cannot_be_tested_afterwards(tmp_path):
    text = experiment(BOTH, "a == 1", "a == 0", "b == 1")
    with pytest.raises(InputError, match="forgets 'b' as it skips") as caught:
        support.checked(tmp_path, text, bench())
    assert "Measure it again" in caught.value.remedy
    again = f"- {B.replace('as: b', 'as: c')}\n- wait: 400 ns\n- if: {{condition: c == 1"
    support.checked(tmp_path, text.replace("- if: {condition: b == 1", again), bench())
