"""What the compiler makes of experiments. `checked` executes each kernel and compares it with what was asked."""

import ast
import random
import re

import numpy as np
import pytest

from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.trace import MARK, PROGRAMMING
from qhil.compile.artiq.printer import kernel
from qhil.compile.planner import compile_scan
from qhil.runners import preparing
from qhil.targets.artiq.costs import CPU_COSTS
from qhil.targets.artiq.gaps import feedback_gap_ns, retune_gap_ns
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

PROFILE_WRITE = 0x15000000


@pytest.fixture(params=["written out", "as a table"])
def either_form(request, monkeypatch):
    monkeypatch.setattr(kernel, "MOST_WRITTEN_OUT", 1000 if request.param == "written out" else 0)


@pytest.mark.parametrize("name", ["ion_scan", "ion_feedback", "ion_pulse_train", "shim_monitor"])
def test_examples_need_little_time_between_shots(name):
    assert compile_scan(preparing.load(support.EXPERIMENTS / f"{name}.yaml")).batches[0].timing.setup_ns < 30_000


def test_a_dds_is_retuned_only_when_a_word_changes_and_only_while_it_is_off(tmp_path):
    changes = ["", "", "phase: 90 deg", "phase: 450 deg", "phase: 90 deg, amplitude: 0.5"]
    sequence = [step for more in changes for step in (pulse("d0", "1 us", more), "wait: 20 us")]
    played = Playback(checked(tmp_path, steps(*sequence, shots=1)))
    writes_ns = [time for time, word in played.submitted("spi_urukul0") if word == PROFILE_WRITE]
    assert [(time + 3000) // 21000 for time in writes_ns] == [0, 2, 4]
    marks = played.rows("d0", MARK)
    for mark in marks[(marks["tag"] == PROGRAMMING) & (marks["time_ns"] > 0)]:
        assert 1000 <= mark["time_ns"] % 21000 <= 21000 - mark["level"].real


def test_four_channels_of_one_card_take_turns_on_its_bus(tmp_path):
    def sequence(gap):
        return steps(pulse(ttls(4, "d"), "1 us"), f"wait: {gap} ns", pulse(ttls(4, "d"), "1 us", "phase: 10 deg"))

    checked(tmp_path, sequence(4 * 1256 + 96))
    error = refused(tmp_path, sequence(4 * 1256 + 95))
    assert error.location.line == 4
    assert "old words" in error.cause
    assert "`wait: 1 ns`" in error.remedy


def test_latency_is_compensated(tmp_path):
    text = steps(together(pulse("[t0, t1, d0]", "1 us"), count()), shots=1)
    played = Playback(checked(tmp_path, text, t1="latency: 24 ns", d0="latency: 403 ns", pmt="latency: 50 ns"))
    assert [played.levels(name)[0][0] for name in ("t0", "t1", "d0")] == [0, -24, -403]
    assert played.submitted("ttl0_counter")[:, 0].tolist() == [50, 10050]


def test_each_destination_has_lanes_of_its_own(tmp_path):
    played = Playback(checked(tmp_path, steps(together(pulse(ttls(8), "1 us"), pulse(ttls(8, "far"), "1 us")))))
    assert played.levels("far7") == played.levels("t7")


def test_an_ad9912_with_one_frequency_is_tuned_once_for_the_batch(tmp_path):
    played = Playback(checked(tmp_path, steps(pulse("wide0", "2 us"), shots=10)))
    assert played.submitted("ttl_urukul2_io_update")[:, 1].tolist() == [0, 1, 0]


def test_idle_outputs_come_back_with_the_benchs_settings(tmp_path):
    text = steps(pulse("[d0, d1]", "1 us", "frequency: 99 MHz"), pulse("t0", "1 us"), more="channels:")
    text += " {d0: {attenuation: 20 dB}, d1: {attenuation: 20 dB}}"
    prepared = checked(tmp_path, text, d0="idle: enabled, attenuation: 3 dB, amplitude: 0.5", t0="idle: enabled")
    played = Playback(prepared, attenuation_db={"urukul0_ch1": 7})
    last = played.rows("d0")[-1]
    assert (last["level"], last["frequency_hz"], last["attenuation_db"]) == pytest.approx((0.5, 80e6, 3), rel=1e-4)
    assert (played.levels("d1")[-1][1], played.rows("d1")[-1]["attenuation_db"]) == (0, 7)
    assert played.levels("t0")[-1][1] == 1


@pytest.mark.parametrize(
    ("settings", "more", "levels"),
    [
        ("idle: keep", "", [-0.25, 0.25, -0.25]),
        ("idle: keep, offset: 0.125", "", [-0.25, 0.125, 0.625, 0.125, -0.25]),
        ("idle: keep", "channels: {dac1: {offset: 0}}", [-0.25, 0, 0.5, 0, -0.25]),
        ("idle: enabled, offset: -0.125, max_amplitude: 0.5", "", [-0.25, -0.125, 0.375, -0.125]),
        ("idle: enabled, offset: 0.125", "channels: {dac1: {offset: 0.25}}", [-0.25, 0.125, 0.25, 0.75, 0.25, 0.125]),
        ("idle: enabled, offset: 0.125, amplitude: 0.25", "", [-0.25, 0.375, 0.125, 0.625, 0.125, 0.375]),
    ],
)
def test_a_zotino_idles_at_the_level_found_or_at_the_benchs(tmp_path, settings, more, levels):
    text = steps("wait: 10 us", pulse("dac1", "5 us", "amplitude: 0.5"), "wait: 10 us", shots=1, more=more)
    played = Playback(checked(tmp_path, text, dac1=settings), levels={"zotino0.0": 0.75, "zotino0.1": -0.25})
    assert [level for _, level in played.levels("dac1")] == levels


@pytest.mark.parametrize(("amplitude", "fits", "too_far"), [(0.5, 0.25, 0.2501), (-0.125, -0.625, -0.6251)])
def test_pulses_may_not_take_a_kept_level_past_its_limit(tmp_path, amplitude, fits, too_far):
    text = steps(pulse("dac1", "5 us", f"amplitude: {amplitude}"), shots=1)
    prepared = checked(tmp_path, text, dac1="idle: keep, max_amplitude: 0.75")
    assert abs(Playback(prepared, levels={"zotino0.1": fits}).levels("dac1")[1][1]) == 0.75
    with pytest.raises(ProgramFault, match="output 1 of zotino_0 past its limit"):
        Playback(prepared, levels={"zotino0.1": too_far})


def test_a_swept_edge_that_crosses_a_train_leaves_most_of_it_a_loop(tmp_path):
    def crossed(turns):
        sweep = f"sweep: {{t: {{from: 1 us, to: {10 * turns - 9} us, points: 20}}}}"
        both = together(train("t0", turns, "5 us", "5 us"), pulse("t1", "t"))
        return checked(tmp_path, steps(both, shots=1, more=sweep))

    short, long = crossed(96), crossed(951)
    assert len(source_of(long)) < 1.3 * len(source_of(short))
    played = Playback(long)
    starts, ends = np.array(played.levels("t1"), int)[:, 0].reshape(20, 2).T
    assert (ends - starts).tolist() == [1000 + 500_000 * point for point in range(20)]
    edges = np.array(played.levels("t0"), int)[:, 0].reshape(20, -1)
    assert (edges - starts[:, None] == 5000 * np.arange(2 * 951)).all()


def test_counting_on_a_ttl_may_end_in_the_middle_of_a_train(tmp_path):
    both = together(train("[t0, d1]", 150, "4 us", "4 us"), count(duration="454280 ns", channel="edges"))
    played = Playback(checked(tmp_path, steps(both, shots=1)), reading=30)
    assert (len(played.levels("d1")), played.simulator.data()["c"].values.item()) == (300, 30)


def test_cards_are_initialised_on_request(tmp_path):
    text = steps(pulse("[d0, wide0, bare0]", "8 us"), pulse("dac0", "8 us"))
    source = source_of(checked(tmp_path, text, instrument="initialise: true"))
    assert len(re.findall(r"(urukul|dds|zotino)_\d\.init\(\)", source)) == 7


def test_a_card_of_another_revision_stops_the_kernel(tmp_path):
    prepared = checked(tmp_path, steps(pulse("d0", "1 us")))
    assert "proto_rev" in str(crate.changed(prepared, "revision = 9 if", "revision = 8 if"))


def test_timestamps_count_from_the_gates_opening(tmp_path, either_form):
    prepared = checked(tmp_path, steps("wait: 5 us", count(channel="edges", more="timestamps: 3"), shots=1))
    data = Playback(prepared, reading=2).simulator.data()
    assert data["c_times"].values.ravel() == pytest.approx([2.5e-6, 7.5e-6, np.nan], nan_ok=True)


def test_a_samplers_inputs_share_a_conversion(tmp_path, either_form):
    samples = [f"sample: {{channel: adc{pin}, as: s{pin}}}" for pin in (0, 3, 7)]
    prepared = checked(tmp_path, steps(*samples, "wait: 30 us", "sample: {channel: adc6, as: later}", shots=1))
    played = Playback(prepared, reading=-0.25)
    lowered, *edges = played.submitted("ttl_sampler0_cnv").tolist()
    assert (lowered[1], edges) == (0, [[0, 1], [30, 0], [30000, 1], [30030, 0]])
    assert [played.simulator.data()[name].values.item() for name in ("s0", "s3", "s7", "later")] == [-0.25] * 4


@pytest.mark.parametrize(("reading", "played_on"), [(0, "t1"), (2, "t0"), (4, "t1")])
def test_the_kernel_decides_on_a_count(tmp_path, either_form, reading, played_on):
    react = when(
        "c >= 1 and not c > 3", f"{pulse('t0', '1 us')}, {count('extra', channel='pmt2')}", pulse("t1", "2 us")
    )
    played = Playback(checked(tmp_path, steps(count(), "wait: 8 us", react, shots=1)), reading)
    assert [name for name in ("t0", "t1") if played.levels(name)] == [played_on]
    assert np.isnan(played.simulator.data()["extra"].values.item()) == (played_on == "t1")


def test_a_tone_for_an_arm_is_set_while_the_gate_is_open(tmp_path):
    react = when("c > 1", pulse("d0", "1 us", "phase: 90 deg"))
    played = Playback(checked(tmp_path, steps(pulse("d0", "1 us"), count(duration="100 us"), "wait: 3 us", react)), 2)
    assert played.levels("d0")[2] == (104_000, 1)


def test_a_repeated_if_stays_a_loop(tmp_path):
    turns = f"repeat: {{times: 500, do: [{when('c > 1', pulse('t0', '1 us'))}, {{wait: 2 us}}]}}"
    assert "range(500)" in source_of(checked(tmp_path, steps(count(duration="1 ms"), "wait: 8 us", turns)))


def test_underflow_can_be_a_warning(tmp_path):
    text = steps(count(), "wait: 1 us", when("c > 1", pulse("t0", "1 us")))
    assert "underflow" in refused(tmp_path, text).cause
    prepared = checked(tmp_path, text, instrument="underflow: warn")
    assert prepared.report.least_slack.slack_ns < 0
    assert "feedback gap" in prepared.plan.notes[0]
    fast = checked(tmp_path, text, instrument="cpu_costs: {input: 100 ns, event: 100 ns}")
    assert fast.report.least_slack.slack_ns >= 0


XY = f"{pulse('d0', '1 us')}, {{wait: 2 us}}, {pulse('d0', '1 us', 'phase: 90 deg')}"
TIMES = "sweep: {t: {from: 2 us, to: 2003 ns, points: 4}}"


@pytest.mark.parametrize(
    ("sequence", "sweep", "each_shot"),
    [
        ([train("t0", 500, "100 ns", "100 ns")], "", False),
        ([pulse("d0", "8 * (t - 2 us)"), train("t0", 500, "100 ns", "100 ns"), count()], TIMES, False),
        ([count(), "wait: 20 us", when("c > 1", train("t0", 500, "100 ns", "100 ns"))], "", False),
        ([f"repeat: {{times: 50, do: [{XY}, {{wait: 2 us}}]}}"], "", False),
        (
            [f"repeat: {{times: 99, do: [{XY}, {{shift_phase: {{channel: d0, by: 1 rad}}}}, {{wait: 2 us}}]}}"],
            "",
            False,
        ),
        ([train("d0", 99, "96 ns", "200 ns"), pulse("wide0", "20 us"), pulse("d0", "1 us", "phase: 1 rad")], "", False),
        ([train("t0", 500, "t / 20", "100 ns")], "sweep: {t: {values: [0 us, 2 us, 3 us]}}", True),
        (["wait: t", f"repeat: {{times: 50, do: [{XY}, {{wait: t}}]}}"], TIMES, True),
    ],
)
def test_dense_bursts_go_through_dma(tmp_path, either_form, sequence, sweep, each_shot):
    plan = checked(tmp_path, steps(*sequence, more=sweep)).plan
    assert "through DMA" in plan.notes[0]
    assert (plan.batches[0].timing.setup_ns > 1_000_000) == each_shot == ("before every shot" in plan.notes[-1])


def test_dma_is_not_used_where_the_lanes_can_hold_a_burst(tmp_path):
    assert "core_dma" not in source_of(checked(tmp_path, steps(train("t0", 50, "16 ns", "16 ns"), "wait: 10 us")))


def test_a_burst_is_refused_without_a_dma_engine(tmp_path):
    devices = crate.devices()
    del devices["core_dma"]
    error = refused(tmp_path, steps("wait: 1 us", train("t0", 500, "100 ns", "100 ns")), device_db=devices)
    assert error.location.line == 3
    assert "underflow" in error.cause


def test_more_counts_than_an_edge_counters_fifo_holds(tmp_path):
    prepared = checked(tmp_path, steps(f"repeat: {{times: 200, do: [{count()}, {{wait: 1 us}}]}}"))
    assert Playback(prepared, reading=3).simulator.data()["c"].values.sum() == 3 * 200 * 3


def test_an_even_sweep_is_a_formula_that_rounds_each_point(tmp_path):
    def prepared(points):
        sweep = f"sweep: {{f: {{from: 10 MHz, to: 400 MHz, points: {points}}}}}"
        return checked(tmp_path, steps(pulse("d0", "1 us", "frequency: f"), shots=1, more=sweep))

    assert len(source_of(prepared(20_012))) - len(source_of(prepared(12))) < 200


def test_blocks_of_points_and_a_short_last_batch(tmp_path):
    sweep = "sweep: {t: {from: 1 s, to: 5 s, points: 5}, x: {values: [0.1, 0.4, 0.2]}}"
    plan = checked(tmp_path, steps(pulse("d0", "t", "amplitude: x"), count(), shots=503, more=sweep)).plan
    assert len({batch.box for batch in plan.batches}) > 4
    assert len({len(batch.shots) for batch in plan.batches}) > 1


def test_a_period_fixes_the_shot_rate(tmp_path):
    text = steps(pulse("t0", "t"), shots=1, more="period: 1 ms\nsweep: {t: {values: [1 us, 7 us]}}")
    assert Playback(checked(tmp_path, text)).levels("t0") == [(0, 1), (1000, 0), (10**6, 1), (10**6 + 7000, 0)]


def test_the_phase_is_right_with_a_dds_clock_below_1_ghz(tmp_path):
    text = steps(pulse("d0", "1001 ns", "frequency: 123.4 MHz"), "wait: 30 us", pulse("d0", "1 us"))
    rows = Playback(checked(tmp_path, text, device_db=crate.devices(urukul0_ch0={"pll_n": 25}))).rows("d0")
    second = rows[rows["level"] != 0][1]
    assert second["phase_turns"] == pytest.approx(second["frequency_hz"] * 31001e-9 % 1, abs=2**-16)


def random_circuit(gates, costs, seed):
    """Pulses with new words on up to three channels, and feedback, with just the gaps that `targets.artiq` names."""
    chance, sequence = random.Random(seed), []
    for gate in range(gates):
        channels = chance.sample([f"d{i}" for i in range(8)], chance.choice([1, 1, 2, 3]))
        play = pulse(f"[{', '.join(channels)}]", f"{chance.choice([8, 1001, 20000])} ns", f"phase: {gate + 1} rad")
        gap = f"wait: {retune_gap_ns(costs, len(channels))} ns"
        if chance.random() < 0.1:
            counter, reads = chance.choice([("pmt", 1), ("edges", 9)])
            feedback_ns = feedback_gap_ns(costs, reads, len(channels), 2 * len(channels))
            sequence += ["wait: 20 us", count(f"c{gate}", chance.choice(["5 us", "200 us"]), counter)]
            gap, play = f"wait: {feedback_ns} ns", when(f"c{gate} > 1", play)
        sequence += [gap, play]
    return steps(*sequence, shots=2)


@pytest.mark.parametrize("target", ["rv32g", "cortexa9"])
def test_the_gaps_that_circuits_are_given_are_accepted(tmp_path, target):
    devices = crate.devices(core={"target": target})
    source = source_of(checked(tmp_path, random_circuit(250, CPU_COSTS[target], seed=1), device_db=devices))
    assert "core_dma" not in source
    methods = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    assert max(sum(isinstance(node, ast.Call) for node in ast.walk(method)) for method in methods) < 150


def test_names_never_become_code(tmp_path):
    channel, device = 'x\\nraise SystemExit  # {0} \\"\\"\\" é', "a')\nimport os  # {1}\u2028"
    devices = crate.devices()
    devices[device], devices["lamp"] = devices["ttl19"], device
    del devices["ttl19"]
    text = steps(pulse(f'"{channel}"', "1 us"))
    source = source_of(checked(tmp_path, text, device_db=devices, **{f'"{channel}"': "output: kasli.lamp"}))
    plain = source_of(checked(tmp_path, steps(pulse("t0", "1 us"))))
    assert source.isascii()
    assert ast.dump(ast.parse(source)).replace(repr(device), "'ttl4'") == ast.dump(ast.parse(plain))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("start + 1000)", "start + 1001)", "amplitude"),
        ("343597384", "343597385", "frequency"),
        ("+ 1952 -", "+ 1944 -", "phase"),
        ("words[word] =", "words[0] =", "goes astray"),
    ],
)
def test_a_corrupted_kernel_is_caught(tmp_path, old, new, complaint):
    assert complaint in str(crate.changed(checked(tmp_path, steps(pulse("d0", "1 us"), count())), old, new))


def test_retunes_on_three_cards_leave_lanes_for_the_edges_around_them(tmp_path):
    beams = "[d0, d4, third, t0, t1, t2, t3]"
    devices = crate.devices(spi_urukul3={"channel": 50}, ttl_urukul3_io_update={"channel": 51})
    devices["urukul3_ch3"]["arguments"]["sw_device"] = "ttl19"
    early = {f"t{i}": "latency: 900 ns" for i in range(4)}
    third = "output: kasli.urukul3_ch3, frequency: 9 MHz"
    played = Playback(checked(tmp_path, steps(pulse(beams, "1 us")), device_db=devices, third=third, **early))
    assert (played.levels("third")[0], played.levels("t3")[0]) == ((0, 1), (-900, 1))


def test_a_zotino_that_is_not_ready_stops_the_kernel(tmp_path):
    prepared = checked(tmp_path, steps(pulse("dac0", "8 us")))
    assert "zotino_0 is not ready" in str(crate.changed(prepared, "!= 0b010", "!= 0b000"))


def test_many_repeats_that_must_be_written_out(tmp_path):
    both = together(train("t0", 2, "2 us", "2 us"), train("t1", 3, "1 us", "2 us"))
    played = Playback(checked(tmp_path, steps(*[both] * 40, shots=1)))
    assert (len(played.levels("t0")), len(played.levels("t1"))) == (160, 240)
