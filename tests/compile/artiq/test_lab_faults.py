"""Faults that labs have met with other ARTIQ tools, each as a small experiment."""

import re

import numpy as np
import pytest

from qhil.artefacts.trace import MARK, SLACK
from tests import support
from tests.compile.artiq import crate
from tests.compile.artiq.crate import (
    Playback,
    checked,
    count,
    pulse,
    refused,
    source_of,
    steps,
    together,
    train,
    ttls,
    when,
)


def test_a1_nine_edges_in_one_cycle_are_refused_and_eight_pass(tmp_path):
    error = refused(tmp_path, steps("wait: 1 us", pulse(ttls(9), "1 us")))
    assert error.location.line == 3
    assert "sequence error" in error.cause
    assert "rising edge on ttl12 ('t8')" in error.cause
    played = Playback(checked(tmp_path, steps(pulse(ttls(8), "1 us"), shots=1)))
    assert [played.levels(f"t{i}") for i in range(8)] == [[(0, 1), (1000, 0)]] * 8


@pytest.mark.parametrize("dds", ["d0", "wide0"])
def test_a1_seven_ttls_and_an_rf_switch_all_come_on(tmp_path, dds):
    played = Playback(checked(tmp_path, steps(pulse(f"[t0, t1, t2, t3, t4, t5, t6, {dds}]", "2 us"), shots=1)))
    assert played.levels(dds) == played.levels("t6") == [(0, 1), (2000, 0)]


@pytest.mark.parametrize(
    ("first", "gap"),
    [([pulse(ttls(8), "20 us")], "1 us"), ([pulse(ttls(4), "20 us"), pulse("[t4, t5, t6]", "1 us")], "t")],
)
def test_a1_a_retune_keeps_clear_of_edges_that_need_the_lanes(tmp_path, first, gap):
    sweep = "sweep: {t: {from: 200 ns, to: 4200 ns, points: 9}}" if gap == "t" else ""
    played = Playback(checked(tmp_path, steps(*first, f"wait: {gap}", pulse("d0", "1 us"), shots=1, more=sweep)))
    assert played.levels("t3")[:2] == [(0, 1), (20000, 0)]
    assert played.levels("d0")[0] == (21200 if sweep else 21000, 1)


def test_a1_a_retune_does_not_end_in_a_cycle_that_is_full(tmp_path):
    retuned = pulse("d0", "1 us", "frequency: 90 MHz")
    sequence = pulse("d0", "1 us"), "wait: 39 us", pulse(ttls(8), "1 us"), "wait: 200 ns", retuned
    played = Playback(checked(tmp_path, steps(*sequence, shots=1)))
    assert played.levels("t7") == [(40000, 1), (41000, 0)]
    assert played.levels("d0")[2:] == [(41200, 1), (42200, 0)]


def test_a2_a_detection_block_keeps_its_lanes_over_1000_shots(tmp_path):
    block = together(pulse("[d0, d1, d2, d4, d5]", "800 us"), count(duration="800 us"))
    played = Playback(checked(tmp_path, steps(block, shots=1000)), reading=5)
    assert len(played.levels("d5")) == 2000
    assert (played.simulator.data()["c"].values == 5).all()


@pytest.mark.parametrize(
    ("sequence", "line"), [([pulse("t0", "3 ns")], 2), ([pulse("t0", "1 us"), "wait: 3 ns", pulse("t0", "1 us")], 4)]
)
def test_a3_two_edges_3_ns_apart_are_a_collision(tmp_path, sequence, line):
    error = refused(tmp_path, steps(*sequence))
    assert error.location.line == line
    assert "collision" in error.cause
    assert "'t0'" in error.cause


def test_a4_ten_thousand_pulses_use_integers_and_report_their_slack(tmp_path):
    prepared = checked(tmp_path, steps(train("t0", 10000, "35 us", "1 us"), shots=1))
    assert prepared.report.least_slack.slack_ns > 0
    assert not re.search(r"\d\.\d|\de-?\d|\bdelay\(", source_of(prepared))
    assert Playback(prepared).levels("t0")[-1] == (9999 * 36000 + 35000, 0)


def test_a5_feedback_states_the_gap_that_it_needs_and_where(tmp_path):
    react = when("c > 1", pulse("t0", "1 us"))
    error = refused(tmp_path, steps(count(), react))
    assert error.location.line == 3
    assert "rising edge of 't0'" in error.cause
    assert "feedback gap" in error.cause
    (wait,) = re.findall(r"Add `(wait: \d+ ns)` between the step at line 2 and this one", error.remedy)
    assert 0 <= checked(tmp_path, steps(count(), wait, react)).report.least_slack.slack_ns < 500


def test_a5_a_pulse_that_does_not_depend_on_the_count_needs_no_gap(tmp_path):
    played = Playback(checked(tmp_path, steps(count(), pulse("t0", "1 us"), shots=1)))
    assert played.levels("t0") == [(10000, 1), (11000, 0)]


def test_a6_long_parallel_branches_are_interleaved(tmp_path):
    branches = together(train("t0", 200, "100 ns", "100 ns"), train("t1", 200, "48 ns", "200 ns"))
    prepared = checked(tmp_path, steps(branches, shots=1))
    played = Playback(prepared)
    assert "through DMA" in prepared.plan.notes[0]
    assert (np.diff(played.raw[:, 0]) >= 0).all()
    assert played.levels("t1") == [(248 * k + at, level) for k in range(200) for at, level in ((0, 1), (48, 0))]


def test_a7_a_full_lane_stalls_the_cpu_whatever_the_slack(tmp_path):
    played = Playback(checked(tmp_path, steps("wait: 1 s", train("t0", 200, "1 us", "1 us"), shots=1)))
    marks = played.rows("t0", MARK)
    slack_ns = marks[(marks["tag"] == SLACK) & (marks["time_ns"] >= 10**9)]["level"].real
    assert slack_ns[:120].min() > 10**9
    assert slack_ns[140:400].max() < 129_000


def test_a7_more_slack_does_not_cure_a_train_that_is_too_fast(tmp_path):
    error = refused(tmp_path, steps("wait: 1 s", train("t0", 2000, "16 ns", "16 ns")))
    assert error.location.line == 3
    assert "underflow" in error.cause


def test_a8_events_that_an_earlier_run_left_unread_are_dropped(tmp_path):
    prepared = checked(tmp_path, steps(count(channel="edges"), count("d")))
    data = Playback(prepared, reading=2, unread={"ttl1": 512, "pmt": 3}).simulator.data()
    assert data["c"].values.tolist() == data["d"].values.tolist() == [[2]] * 3


@pytest.mark.parametrize("revision", [8, 9])
def test_a9_one_attenuator_leaves_the_other_three(tmp_path, revision):
    prepared = checked(
        tmp_path, steps(pulse("d1", "1 us")), d1="attenuation: 10 dB", device_db=crate.revision(revision)
    )
    played = Playback(prepared, attenuation_db={"urukul0_ch0": 10, "urukul0_ch2": 4, "urukul0_ch3": 0.5})
    assert played.submitted("spi_urukul0")[:, 1].tolist().count(0xFB_DF_AF_AF) >= 1
    assert [len(played.rows(f"urukul0_ch{i}")) for i in (0, 2, 3)] == [0, 0, 0]
    assert played.rows("d1")["attenuation_db"][-1] == 10


@pytest.mark.parametrize("revision", [8, 9])
def test_a10_a_switch_in_the_cpld_leaves_its_neighbour_on(tmp_path, revision):
    prepared = checked(tmp_path, steps(pulse("bare0", "2 us"), shots=1), device_db=crate.revision(revision))
    played = Playback(prepared, on=frozenset({"urukul3_ch1"}))
    assert played.levels("bare0") == [(0, 1), (2000, 0)]
    assert played.rows("urukul3_ch1")["level"].tolist() == [1]


def test_a11_two_channels_are_in_phase_in_every_shot_and_nothing_is_initialised(tmp_path):
    prepared = checked(tmp_path, steps(pulse("[d0, d4]", "1003 ns", "frequency: 23.4 MHz"), shots=20))
    played = Playback(prepared)
    for channel in ("d0", "d4"):
        rows = played.rows(channel)
        turns = rows[rows["level"] != 0]["phase_turns"]
        assert len(turns) == 20
        assert np.abs((turns + 0.5) % 1 - 0.5).max() <= 2**-17
    assert ".init()" not in source_of(prepared)


def test_a12_the_attenuator_of_revision_9_is_enabled(tmp_path):
    prepared = checked(tmp_path, steps(pulse("d0", "1 us")), d0="attenuation: 5 dB", device_db=crate.revision(9))
    rows = Playback(prepared).rows("d0")
    assert rows[rows["level"] != 0]["attenuation_db"].tolist() == [5, 5, 5]
    assert prepared.plan.batches[0].programs["kasli"].device_db["urukul0_cpld"]["arguments"]["proto_rev"] == 9


def test_a13_the_kernel_outlasts_a_final_pulse_of_1_s(tmp_path):
    prepared = checked(tmp_path, steps(pulse("t0", "1 s"), shots=1))
    assert Playback(prepared).levels("t0") == [(0, 1), (10**9, 0)]
    hasty = crate.changed(prepared, "self.core.wait_until_mu(now_mu())", "pass")
    assert "may end before" in str(hasty)


def test_a14_full_scale_is_the_top_code(tmp_path):
    sweep = "sweep: {x: {values: [0.99, 1.0, -1.0, %s]}}\nchannels: {dac0: {offset: x}}"
    played = Playback(checked(tmp_path, steps("wait: 10 us", shots=1, more=sweep % 0.5)))
    assert [level * 2**15 for _, level in played.levels("dac0")] == [32440, 32767, -32768, 16384, 0]
    assert "1.01" in refused(tmp_path, steps("wait: 10 us", more=sweep % 1.01)).cause


def test_a15_the_kernel_does_not_grow_with_its_shots(tmp_path):
    def plan(shots):
        text = steps(pulse("t0", "t"), count(), shots=shots, more="sweep: {t: {from: 1 us, to: 16 us, points: 16}}")
        return support.plan_of(tmp_path, text, crate.bench(tmp_path))

    few, many, most = (plan(shots) for shots in (5, 5000, 5_000_000))
    sizes = [len(each.batches[0].programs["kasli"].source) for each in (few, many, most)]
    assert max(sizes) - min(sizes) < 50
    assert len(many.batches) > 1
    assert max(len(batch.shots) * batch.points for batch in most.batches) <= 2**16


def test_a16_one_kernel_plays_the_whole_scan_with_little_dead_time(tmp_path):
    block = together(pulse("d0", "2 ms", "frequency: f"), count(duration="2 ms"))
    plan = checked(tmp_path, steps(block, shots=100, more="sweep: {f: {from: 90 MHz, to: 110 MHz, points: 100}}")).plan
    assert len(plan.batches) > 1
    assert len({id(batch.programs["kasli"]) for batch in plan.batches}) == 1
    assert plan.duration_ns < 1.002 * 100 * 100 * 2_000_000
