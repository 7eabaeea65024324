"""The check refuses a kernel whose test differs from the condition, and needs few executions to do so."""

import random
import re
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import pytest

from qhil.checker.errors import MismatchError
from qhil.checker.outcomes import forced_outcomes, patterns_of
from qhil.model import steps
from qhil.runners import preparing
from qhil.runners.checking import check_plan
from tests.support import KASLI, checked, scan_of, with_programs

BENCH = """
instruments: {kasli: {type: artiq, device_db: KASLI}}
channels:
  pump: {output: kasli.ttl4}
  pmt: {input: INPUT}
"""
PULSE = "[pulse: {channel: pump, duration: 1 us}]"


def counting(folder, names, branches, counter="kasli.pmt"):
    gates = "".join(f"  - count: {{channel: pmt, duration: 100 us, as: {name}}}\n  - wait: 50 us\n" for name in names)
    return scan_of(
        folder, f"shots: 40\nsequence:\n{gates}  - wait: 200 us\n  - {branches}", BENCH.replace("INPUT", counter)
    )


def branch(condition, then=PULSE):
    return f"if: {{condition: {condition}, then: {then}}}"


def with_test(plan, comparison, wrong):
    """The plan with a comparison such as `< 7` replaced by `wrong`, in which `n` is what was compared."""

    def corrupted(program):
        source, found = re.subn(
            rf"([\w.]+(?:\[[^\]]*\])?) {comparison}\b",
            lambda m: f"({re.sub(r'(?<![a-z])n(?![a-z])', m[1], wrong)})",
            program.source,
        )
        assert found == 1, program.source
        return replace(program, source=source)

    return with_programs(plan, corrupted)


@pytest.mark.parametrize("counter", ["kasli.pmt", "kasli.pmt, max_rate: 200 kHz", "kasli.ttl0, max_rate: 200 kHz"])
@pytest.mark.parametrize("wrong", ["n == 6", "0 < n and n < 7", "n < 6", "n < 8", "n != 7", "n < 7 or n > 19"])
def test_a_kernel_that_compares_otherwise_is_refused(tmp_path, counter, wrong):
    scan = counting(tmp_path, "n", branch("n < 7"), counter)
    plan = preparing.plan_for(scan)
    check_plan(scan, with_test(plan, "< 7", "n <= 6"))
    with pytest.raises(MismatchError):
        check_plan(scan, with_test(plan, "< 7", wrong))


@pytest.mark.parametrize(
    ("counter", "wrong"),
    [("kasli.pmt, max_rate: 200 kHz", "n & 255 < 12"), ("kasli.pmt", "n < 12 or n > 1000"), ("kasli.ttl0", "n != 12")],
)
def test_counts_above_those_expected_are_tried(tmp_path, counter, wrong):
    scan = counting(tmp_path, "n", branch("n < 12"), counter)
    with pytest.raises(MismatchError):
        check_plan(scan, with_test(preparing.plan_for(scan), "< 12", wrong))


def test_a_narrow_counter_is_not_saturated(tmp_path):
    entry = "{'type': 'local', 'module': 'artiq.coredevice.edge_counter', 'class': 'EdgeCounter', 'arguments': %s}"
    narrow = entry % {"channel": 99, "gateware_width": 8}
    (tmp_path / "db.py").write_text(f"{KASLI.read_text()}\ndevice_db['pmt'] = {narrow}\n")
    bench = BENCH.replace("KASLI", "db.py").replace("INPUT", "kasli.pmt")
    gate = "count: {channel: pmt, duration: 100 us, as: n}"
    scan = checked(tmp_path, f"sequence: [{gate}, wait: 50 us, {branch('n < 7')}]", bench).scan
    assert sorted(each["n"].constant for each in forced_outcomes(scan)) == [0, 6, 7, 126]


@pytest.mark.parametrize("wrong", ["n == 14", "0 < n and n < 15", "n != 15"])
def test_the_last_comparison_of_a_nested_sum_of_products_is_seen(tmp_path, wrong):
    inner = branch("a < 11 and b < 12 or c < 13 and d < 14 or e >= 3 and f < 15")
    scan = counting(tmp_path, "abcdefg", branch("g == 2", f"[{inner}]"))
    with pytest.raises(MismatchError):
        check_plan(scan, with_test(preparing.plan_for(scan), "< 15", wrong))


@pytest.mark.parametrize(("shots", "points"), [(1, 1), (3, 1), (100, 1), (100, 20)])
def test_shared_executions_play_every_outcome_at_every_point(shots, points):
    outcomes = [{"n": number} for number in range(41)]
    patterns = patterns_of(outcomes, SimpleNamespace(shots=range(shots), points=points))
    for point in range(points):
        played = {pattern[(point + shot) % len(pattern)]["n"] for pattern in patterns for shot in range(shots)}
        assert played == set(range(41))
    assert len(patterns) <= 3 + 41 // min(shots, 8)


def test_executions_grow_as_the_comparisons_do(tmp_path):
    names = [f"n{index}" for index in range(40)]
    condition = " and ".join(f"({a} < 7 or {b} < 7)" for a, b in zip(names[::2], names[1::2], strict=True))
    assert len(forced_outcomes(counting(tmp_path, names, branch(condition)))) <= 2 * len(names) + 4
    apart = "\n  - ".join(branch(f"{name} < 7") for name in names)
    assert len(forced_outcomes(counting(tmp_path, names, apart))) == 4


def holds(condition, values):
    if isinstance(condition, steps.AtLeast):
        return values[condition.result] >= condition.threshold.constant
    if isinstance(condition, steps.Not):
        return not holds(condition.term, values)
    return (all if isinstance(condition, steps.AllOf) else any)(holds(term, values) for term in condition.terms)


def arms_taken(block, values):
    for step in block:
        if isinstance(step, steps.If):
            yield id(step), (truth := holds(step.condition, values))
            yield from arms_taken(step.then if truth else step.otherwise, values)


@pytest.mark.parametrize("seed", range(20))
def test_every_arm_that_any_counts_take_is_taken(tmp_path, seed):
    chance = random.Random(seed)

    def condition(depth):
        if not depth:
            return f"{chance.choice('abcd')} {chance.choice(['<', '>=', '==', '!='])} {chance.randint(1, 3)}"
        return f"({condition(depth - 1)} {chance.choice(['and', 'or'])} {condition(chance.randrange(depth))})"

    def nested(depth):
        arms = [f"[{nested(depth - 1)}]" if depth else PULSE for _ in range(2)]
        return branch(condition(chance.randrange(4)), ", else: ".join(arms))

    scan = counting(tmp_path, "abcd", nested(3))
    every = [dict(zip("abcd", counts, strict=True)) for counts in product(range(5), repeat=4)]
    forced = [{name: value.constant for name, value in each.items()} for each in forced_outcomes(scan)]
    assert {arm for each in forced for arm in arms_taken(scan.steps, each)} == {
        arm for each in every for arm in arms_taken(scan.steps, each)
    }
