"""A run's first batch is short, at the cost of two uploads at most."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qhil.compile import first_batch
from qhil.compile.backend import Block
from qhil.compile.first_batch import SHORT_BATCH_NS
from qhil.runners import preparing
from tests.support import EXPERIMENTS, checked, plan_of, run

SHOT = {
    "transmon": "pulse: {use: q0.x180, amplitude: a}, measure: {use: q0.measurement, as: m}",
    "ion": "pulse: {channel: cool, duration: 10 us, amplitude: a}, count: {channel: pmt, duration: 10 us, as: m}",
}
ROUNDS = "round: {repeats: 3}, "


def scan(bench, shots, points=10, wait="10 ms", outer=""):
    sweep = f"sweep: {{{outer}a: {{from: 0.1, to: 0.5, points: {points}}}}}"
    return f"{sweep}\nshots: {shots}\nsequence: [wait: {wait}, {SHOT[bench]}]\n"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(0, 100), st.integers(0, 39))
def test_a_block_counts_the_batches_that_it_lists(batch_shots, more, opening):
    block, shots = Block((), batch_shots, opening % batch_shots), batch_shots + more
    assert [shot for batch in block.batches(shots) for shot in batch] == list(range(shots))
    assert block.batch_sizes(shots) == Counter(map(len, block.batches(shots)))


@pytest.mark.parametrize("name", ["rabi", "ramsey", "t1_over_time", "ion_scan", "mixed_rabi"])
def test_a_brief_run_has_only_short_batches_and_loads_once(name):
    plan = preparing.plan_for(preparing.load(EXPERIMENTS / f"{name}.yaml"))
    assert max(batch.duration_ns for batch in plan.batches) < 1.01 * SHORT_BATCH_NS
    assert max(plan.uploads, plan.kernels) == 1


@pytest.mark.parametrize("bench", SHOT)
@pytest.mark.parametrize(("shots", "outer"), [(10_000, ""), (101, ""), (53, ROUNDS), (1009, ROUNDS)])
def test_the_first_batch_costs_two_uploads_at_most(tmp_path, monkeypatch, bench, shots, outer):
    plan = plan_of(tmp_path, scan(bench, shots, outer=outer), bench)
    monkeypatch.setattr(first_batch, "SHORT_BATCH_NS", 10**15)
    uncut = plan_of(tmp_path, scan(bench, shots, outer=outer), bench)
    assert plan.batches[0].duration_ns < 1.01 * SHORT_BATCH_NS < uncut.batches[0].duration_ns
    assert plan.uploads <= uncut.uploads + 2
    assert plan.kernels == uncut.kernels
    assert plan.duration_ns < 120e9 or len(plan.batches) == len(uncut.batches) + 1


@pytest.mark.parametrize("bench", SHOT)
def test_a_run_whose_first_batch_is_cut_takes_every_shot(tmp_path, bench):
    result = run(tmp_path, scan(bench, 13, points=2, wait="300 ms", outer="round: {repeats: 20}, "), bench)
    assert result.status == "passed"
    assert (result.dataset["shots_done"] == 13).all()


def test_a_crate_begins_with_a_few_points_where_one_pass_is_long(tmp_path):
    plan = plan_of(tmp_path, scan("ion", 4, points=60, wait="40 ms"), "ion")
    assert [(batch.box[0], batch.shots.start) for batch in plan.batches[:3]] == [
        (range(37), 0),
        (range(37, 60), 0),
        (range(37), 1),
    ]


@pytest.mark.parametrize(
    ("bench", "outer", "setting"),
    [
        ("ion", "b: {values: [0 us, 1 us]}, ", ""),
        ("transmon", "b: {values: [4.9 GHz, 5 GHz]}, ", "channels: {q0.drive: {lo: b}}"),
    ],
)
def test_the_first_few_points_may_be_part_of_a_row(tmp_path, bench, outer, setting):
    plan = checked(
        tmp_path, scan(bench, 2, points=5, wait="400 ms" + " + b" * (not setting), outer=outer) + setting, bench
    ).plan
    assert (plan.batches[0].box, plan.batches[0].shots) == ((range(1), range(3)), range(1))


def test_a_cluster_keeps_its_only_block_whole(tmp_path):
    plan = plan_of(tmp_path, scan("transmon", 4, points=60, wait="40 ms"))
    assert ([len(batch.shots) for batch in plan.batches], plan.uploads) == ([1] * 4, 1)


def test_batches_that_are_judged_keep_their_shots(tmp_path):
    plan = plan_of(tmp_path, scan("ion", 90) + "abort_if: m < 1", "ion")
    assert [len(batch.shots) for batch in plan.batches] == [90]
