"""A run's first batch is short, at little cost in set-up and none to the order of its shots."""

from collections import Counter
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qhil.compile import first_batch, planner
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
    experiment = scan(bench, 1, points=5, wait="450 ms" + " + b" * (not setting), outer=outer) + setting
    plan = checked(tmp_path, experiment, bench).plan
    assert (plan.batches[0].box, plan.batches[0].shots) == ((range(1), range(3)), range(1))


def test_a_cluster_keeps_its_only_block_whole(tmp_path):
    plan = plan_of(tmp_path, scan("transmon", 4, points=60, wait="40 ms"))
    assert ([len(batch.shots) for batch in plan.batches], plan.uploads) == ([1] * 4, 1)


def in_order(plan):
    return [(shot, point) for batch in plan.batches for shot in batch.shots for point in product(*batch.box)]


@pytest.mark.parametrize(
    ("bench", "shots", "wait", "is_short"),
    [
        ("ion", 300, "240 ms", True),
        ("ion", 300, "2 s", False),
        ("ion", 300, "1.2 s", True),
        ("ion", 501, "240 ms", False),
        ("transmon", 1, "800 ms", True),
        ("transmon", 20, "1.2 s", True),
    ],
)
def test_a_long_pass_keeps_the_order_of_its_shots(tmp_path, bench, shots, wait, is_short):
    plan = plan_of(tmp_path, scan(bench, shots, wait=wait), bench)
    assert in_order(plan) == [(shot, (point,)) for shot in range(shots) for point in range(10)]
    assert (plan.batches[0].duration_ns < SHORT_BATCH_NS) == is_short


PULSE = "pulse: {channel: probe, duration: 20 ns, frequency: 220 MHz, amplitude: 0.5}"
BURST = f"repeat: {{times: 4000, do: [{PULSE}, wait: 180 ns]}}"


@pytest.mark.parametrize(("shots", "wait"), [(100, "10 ms"), (20, "240 ms")], ids=["short pass", "long pass"])
@pytest.mark.parametrize(
    ("bench", "steps", "more"),
    [
        ("ion", f"{BURST}, wait: 1 ms, {SHOT['ion']}", ""),
        ("coil", "measure: {use: q0.measurement, amplitude: a, as: m}", "channels: {coil: {value: 1 mA}}"),
        ("transmon", SHOT["transmon"], "channels: {q0.drive: {lo: 5 GHz + floor(a / 0.3) * 100 MHz}}"),
    ],
    ids=["recording", "read-back", "uploads"],
)
def test_slow_set_up_is_repeated_only_once_more(tmp_path, monkeypatch, bench, steps, more, shots, wait):
    experiment = scan("ion", shots, points=20, wait=wait).replace(SHOT["ion"], steps) + more
    plan = plan_of(tmp_path, experiment, bench)
    monkeypatch.setattr(first_batch, "SHORT_BATCH_NS", 10**15)
    assert len(plan.batches) == len(plan_of(tmp_path, experiment, bench).batches) + 1


def test_a_run_at_the_limit_on_batches_is_not_refused_for_its_first(tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "MAX_BATCHES", 100)
    assert len(plan_of(tmp_path, scan("ion", 20, outer="round: {repeats: 100}, "), "ion").batches) == 101


def test_batches_that_are_judged_keep_their_shots(tmp_path):
    plan = plan_of(tmp_path, scan("ion", 90) + "abort_if: m < 1", "ion")
    assert [len(batch.shots) for batch in plan.batches] == [90]
