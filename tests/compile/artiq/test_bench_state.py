"""Biases, slew, idle beams between shots, active-low lines and shutters, as the connectors show them."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from qhil.artefacts.artiq import END, PAUSE
from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.trace import OPEN
from qhil.compile.planner import compile_scan
from qhil.devices.artiq.simulator.cards.urukul_drivers import default_config
from qhil.devices.artiq.simulator.kernel import KernelSimulator
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.cosimulator import Cosimulator
from qhil.model.bench_state import HANDOVER_NS
from qhil.support.errors import InputError
from tests import support
from tests.compile.artiq import crate
from tests.compile.artiq.crate import Playback, checked, count, pulse, refused, source_of, steps, when

CODE = 2**-15
SWEPT = "sweep: {v: {values: [0.25, 0.5, 0.375]}}\nchannels: {dac0: {offset: v}}\n"
RESTING = "between_shots: idle\n"


def values(played, name):
    return [level for _, level in played.levels(name)]


def test_a_bias_that_the_experiment_does_not_name_is_set_once_and_straight(tmp_path):
    prepared = checked(tmp_path, steps(pulse("t0", "1 us")), dac2="offset: 0.25")
    played = Playback(prepared, before=prepared.plan.batches, levels={"zotino0.2": 0.125, "zotino0.1": 0.5})
    assert values(played, "zotino0.2") == [0.125, 0.25]
    assert played.levels("zotino0.2")[-1][0] < played.waits_ns[0]
    assert len(played.rows("zotino0.1")) == 1


def test_a_swept_bias_goes_from_value_to_value_and_back_to_the_benchs(tmp_path):
    played = Playback(checked(tmp_path, steps("wait: 10 us", shots=2, more=SWEPT), dac0="offset: 0.3125"))
    assert values(played, "dac0") == [0.3125, *[0.25, 0.5, 0.375] * 2, 0.3125]
    assert played.levels("dac0")[-1][0] < played.waits_ns[-1]


@pytest.mark.parametrize(
    ("idle", "ending", "levels"),
    [
        ("disabled", END, [-0.5, 0.25, 0]),
        ("keep", END, [-0.5, 0.25, -0.5]),
        ("disabled", PAUSE, [-0.5, 0.25]),
        ("keep", PAUSE, [-0.5, 0.25]),
    ],
)
def test_a_bias_that_is_held_only_for_the_run_outlasts_a_pause(tmp_path, idle, ending, levels):
    prepared = checked(tmp_path, steps(pulse("t0", "1 us")), dac0=f"offset: 0.25, idle: {idle}")
    played = Playback(prepared, ending=ending, levels={"zotino0.0": -0.5})
    assert values(played, "zotino0.0") == levels
    assert played.at("zotino0.0", played.waits_ns[-1])[0] == 0.25


def test_a_second_name_adds_its_pulses_to_the_outputs_bias(tmp_path):
    text = steps(pulse("kick", "8 us", "amplitude: 0.125"), shots=1)
    played = Playback(checked(tmp_path, text, dac0="offset: 0.25", kick="output: kasli.zotino0.0"))
    assert values(played, "kick") == [0.25, 0.375, 0.25]


def test_a_second_name_gives_back_the_outputs_idle_tone(tmp_path):
    devices = crate.devices() | {"aom": "urukul0_ch0"}
    names = {"d0": "idle: enabled, amplitude: 0.5, attenuation: 9 dB", "detect": "output: kasli.aom, attenuation: 3 dB"}
    text = steps(pulse("detect", "8 us", "frequency: 99 MHz, amplitude: 0.25"), shots=1)
    played = Playback(checked(tmp_path, text, device_db=devices, **names), astray=True)
    assert played.at("detect", 0) == pytest.approx((0.25, 99e6, 3), rel=1e-3)
    assert played.at("detect", 8000)[0] == 0
    assert [played.at("detect", at) for at in played.waits_ns] == [pytest.approx((0.5, 80e6, 9), rel=1e-3)] * 2


@pytest.mark.parametrize(("amplitude", "attenuation_db", "swept"), [(0.05, 0, 0), (1, 30, 0), (1, 30, 1), (0.05, 0, 1)])
def test_a_pulse_that_a_fault_left_on_never_grows_on_the_way_to_idle(tmp_path, amplitude, attenuation_db, swept):
    attenuations = "0 dB, 30 dB" if swept else f"{attenuation_db} dB"
    more = f"sweep: {{a: {{values: [{attenuations}]}}}}\nchannels: {{d0: {{attenuation: a}}}}"
    text = steps(pulse("d0", "8 us", "amplitude: 0.05"), shots=1, more=more)
    prepared = checked(tmp_path, text, d0="idle: enabled, amplitude: 0.25, attenuation: 12 dB")
    left = {"tones": {"urukul0_ch0": (1e8, amplitude)}, "attenuation_db": {"urukul0_ch0": attenuation_db}}
    played = Playback(prepared, on=frozenset({"ttl_urukul0_sw0"}), **left)
    rows = played.rows("d0")[played.rows("d0")["time_ns"] < played.waits_ns[0]]
    volts = rows["level"].real * 10 ** (-rows["attenuation_db"] / 20)
    assert volts.max() == volts[-1] == pytest.approx(0.0628, rel=1e-3)
    assert volts.all() != swept


def test_a_kept_level_is_held_to_the_least_limit_of_its_output(tmp_path):
    text = steps(pulse("kick", "8 us", "amplitude: 0.25"), shots=1)
    prepared = checked(tmp_path, text, dac0="idle: keep, max_amplitude: 0.5", kick="output: kasli.zotino0.0")
    assert values(Playback(prepared, levels={"zotino0.0": 0.25}), "kick") == [0.25, 0.5, 0.25]
    with pytest.raises(ProgramFault, match="past its limit"):
        Playback(prepared, levels={"zotino0.0": 0.26})


def test_a_kept_level_cannot_be_another_names_bias(tmp_path):
    error = refused(
        tmp_path, steps(pulse("t0", "1 us")), dac0="idle: keep", again="output: kasli.zotino0.0, offset: 0.1"
    )
    assert "keeps the level that it finds" in error.cause


def turning_points(levels):
    return [
        levels[0],
        *(b for a, b, c in zip(levels, levels[1:], levels[2:], strict=False) if (b - a) * (c - b) < 0),
        levels[-1],
    ]


@pytest.mark.parametrize(
    ("slew", "idle", "last"), [(2, "", 0.3125), (40, ", idle: disabled", 0), (3e5, ", idle: keep", 0.125)]
)
def test_a_bias_with_a_slew_moves_in_steps_that_are_small_and_slow_enough(tmp_path, slew, idle, last):
    text = steps(count(duration="50 us"), shots=2, more=SWEPT)
    prepared = checked(tmp_path, text, dac0=f"offset: 0.3125, slew: {slew:g} / s{idle}")
    played = Playback(prepared, levels={"zotino0.0": 0.125})
    times_ns, levels = np.array(played.levels("dac0")).T
    assert turning_points(levels.tolist()) == [0.125, 0.3125, 0.25, 0.5, 0.25, 0.5, last]
    assert (abs(np.diff(levels)) <= slew * np.diff(times_ns) / 1e9 * (1 + 1e-9)).all()
    assert abs(np.diff(levels)).max() <= max(slew * 1e-5, CODE)
    for gate, level in zip(played.rows("pmt", OPEN)["time_ns"], [0.25, 0.5, 0.375] * 2, strict=True):
        assert played.at("dac0", gate)[0] == played.at("dac0", gate + 50_000)[0] == level
    assert [played.at("dac0", at)[0] for at in played.waits_ns] == [0.3125] * 2
    assert prepared.plan.batches[0].timing.setup_ns < 1.01 * 0.25e9 / min(slew, 1e5) + 20_000
    assert source_of(prepared).count("write_dac_mu") == 1


def test_a_kept_level_is_ramped_to_the_experiments_offset_from_anywhere(tmp_path):
    text = steps("wait: 10 us", shots=1, more="channels: {dac0: {offset: 1}}")
    played = Playback(checked(tmp_path, text, dac0="idle: keep, slew: 100 / s"), levels={"zotino0.0": -1})
    assert turning_points(values(played, "dac0")) == [-1, 1 - CODE, -1]
    assert played.at("dac0", 0)[0] == 1 - CODE


def test_a_period_that_leaves_no_time_for_the_ramp_is_refused_with_one_that_does(tmp_path):
    error = refused(tmp_path, steps("wait: 10 us", more=SWEPT + "period: 1 ms"), dac0="slew: 100 / s")
    period = error.remedy.removeprefix("Make it ").removesuffix(" or more.")
    prepared = checked(tmp_path, steps("wait: 10 us", more=f"{SWEPT}period: {period}"), dac0="slew: 100 / s")
    assert 2.5e6 < prepared.plan.batches[0].timing.period_ns < 2.6e6


@pytest.mark.parametrize("name", ["t0", "d0", "wide0", "bare0"])
def test_a_beam_that_plays_its_idle_words_has_no_gap_between_shots(tmp_path, name):
    text = steps(pulse(name, "8 us"), "wait: 16 us", pulse(name, "8 us"), shots=2, more=RESTING + "period: 1 ms")
    played = Playback(checked(tmp_path, text, **{name: "idle: enabled"}))
    assert played.levels(name)[1:] == [(8000, 0), (24_000, 1), (1_008_000, 0), (1_024_000, 1)]


@pytest.mark.parametrize(
    ("name", "words", "more"),
    [
        ("d0", "frequency: 99 MHz", ""),
        ("wide0", "frequency: 99 MHz", ""),
        ("bare0", "amplitude: 0.5", ""),
        ("d0", "", "channels: {d0: {attenuation: 20 dB}}"),
    ],
)
def test_a_beam_that_plays_other_words_is_off_only_while_they_change(tmp_path, name, words, more):
    text = steps(pulse(name, "8 us", words), shots=2, more=f"{RESTING}period: 1 ms\n{more}")
    played = Playback(checked(tmp_path, text, **{name: "idle: enabled, attenuation: 6 dB"}))
    dark_ns = [after - at for (at, level), (after, _) in pairwise(played.levels(name)) if not level]
    assert len(dark_ns) == 4
    assert max(dark_ns) < HANDOVER_NS / 3
    assert played.at(name, 500_000) == played.at(name, played.waits_ns[-1]) == pytest.approx(played.at(name, -(10**5)))


def test_a_whole_card_changes_over_in_time(tmp_path):
    names = [f"d{i}" for i in range(8)]
    more = f"{RESTING}channels: {{{', '.join(f'{name}: {{attenuation: 9 dB}}' for name in names)}}}"
    text = steps(pulse(f"[{', '.join(names)}]", "8 us", "frequency: 99 MHz"), more=more)
    played = Playback(checked(tmp_path, text, **dict.fromkeys(names, "idle: enabled, attenuation: 6 dB")))
    assert played.at("d5", 8000 + HANDOVER_NS) == pytest.approx((1, 85e6, 6))


def test_a_level_rests_at_its_idle_amplitude_between_shots(tmp_path):
    text = steps("wait: 8 us", pulse("dac0", "8 us", "amplitude: 0.5"), shots=1, more=RESTING)
    played = Playback(checked(tmp_path, text, dac0="idle: enabled, offset: 0.125, amplitude: 0.25"))
    assert played.levels("dac0")[1:] == [(0, 0.125), (8000, 0.625), (16_000, 0.375)]


@pytest.mark.parametrize("name", ["t0", "shutter"])
def test_an_inverted_line_is_high_but_for_its_pulses(tmp_path, name):
    played = Playback(checked(tmp_path, steps(pulse(name, "1 us"), shots=1), **{name: "inverted: true"}))
    assert played.levels(name)[1:] == [(0, 0), (1000, 1)]


def test_an_inverted_input_output_is_never_driven_low_as_it_becomes_an_output(tmp_path):
    played = Playback(
        checked(tmp_path, steps(pulse("shutter", "1 us"), shots=1), shutter="inverted: true"), astray=True
    )
    assert played.submitted("ttl2")[:2, 1].tolist() == [1, 1]
    assert played.raw[played.raw[:, 1] >> 8 == 2][:2, 1].tolist() == [0x200, 0x201]


@pytest.mark.parametrize(("opening", "closing"), [(3000, 1000), (1000, 3000)])
def test_a_shutter_is_driven_early_and_its_touching_pulses_merge(tmp_path, opening, closing):
    one = pulse("t0", "40 us")
    sequence = count(), one, when("c > 1", one), "wait: 40 us", f"repeat: {{times: 3, do: [{one}]}}", one
    prepared = checked(tmp_path, steps(*sequence, shots=1), t0=f"latency: {{open: {opening} ns, close: {closing} ns}}")
    for reading, end in ((0, 50_000), (2, 90_000)):
        edges = [10_000 - opening, end - closing, 130_000 - opening, 290_000 - closing]
        assert Playback(prepared, reading).levels("t0") == list(zip(edges, [1, 0, 1, 0], strict=True))


def test_an_open_shutter_has_closed_by_the_first_shot_and_opened_before_the_host_is_asked(tmp_path):
    settings = "latency: {open: 2 ms, close: 5 ms}, idle: enabled"
    played = Playback(checked(tmp_path, steps("wait: 20 ms", pulse("t0", "5 ms"), shots=1), t0=settings))
    _, (closed_ns, _), *_, (opened_ns, _) = played.levels("t0")
    assert closed_ns <= -5_000_000
    assert opened_ns + 2_000_000 <= played.waits_ns[-1]


@pytest.mark.parametrize("key", ["inverted: true", "idle: enabled"])
def test_a_links_ttl_cannot_rest_high(tmp_path, key):
    bench = crate.bench(tmp_path, t1=key).replace(
        "instruments:", "instruments:\n  cluster: {type: qblox, modules: {2: QCM}}"
    )
    bench += "  flux: {output: cluster.2.out0}\nlinks: [{from: kasli.ttl5, to: cluster.trigger_in, latency: 100 ns}]\n"
    with pytest.raises(InputError, match="sends a link's triggers"):
        support.plan_of(tmp_path, steps(pulse("t0", "1 us"), pulse("flux", "1 us", "amplitude: 0.1")), bench)


@pytest.mark.parametrize(("database", "card"), [(8, 9), (9, 8)])
def test_an_urukul_of_the_other_revision_is_left_as_it_was(tmp_path, database, card):
    devices = crate.devices(urukul3_cpld={"proto_rev": database, "clk_sel": 3, "sync_sel": 1})
    prepared = checked(tmp_path, steps(pulse("bare0", "8 us")), device_db=devices)
    batch, prior = prepared.plan.batches[0], PriorState(frozenset({"urukul3_ch1"}), revisions={"urukul3_cpld": card})
    simulator = KernelSimulator(batch.programs["kasli"], prepared.scan.instruments[0], batch, prior)
    with pytest.raises(ProgramFault, match="proto_rev"):
        Cosimulator({"kasli": simulator}).run([])
    while not simulator.crate.finish():
        simulator.crate.take()
    assert (
        simulator.crate.states[0]["urukul"][0]["config"]
        == default_config(CrateLayout(devices, {}), "urukul3_cpld", card) | 0b0010
    )


@pytest.mark.parametrize("lanes", [2, 3, 4])
def test_a_retune_keeps_clear_of_edges_that_need_a_smaller_crates_lanes(tmp_path, lanes):
    text = steps(pulse(crate.ttls(lanes), "20 us"), "wait: 1 us", pulse("d0", "1 us"), shots=1)
    assert Playback(checked(tmp_path, text, instrument=f"lanes: {lanes}")).levels("d0") == [(21_000, 1), (22_000, 0)]


def test_equal_batches_have_one_number_and_any_may_follow_any(tmp_path):
    sweep = "sweep: {t: {from: 1 s, to: 6 s, points: 6}}"
    scan = support.scan_of(tmp_path, steps(pulse("t0", "t"), shots=5, more=sweep), crate.bench(tmp_path))
    batches = compile_scan(scan).batches
    program = batches[0].programs["kasli"]
    kinds = {(batch.box, len(batch.shots)): program.number_of(batch) for batch in batches}
    assert 2 < len(kinds) == len(set(kinds.values())) < len(batches)
    for batch in batches:
        played = Playback(SimpleNamespace(scan=scan, plan=SimpleNamespace(batches=[batch])), before=batches[::-1])
        widths_s = np.diff(np.array(played.levels("t0"))[:, 0])[::2] / 1e9
        assert widths_s.tolist() == [point + 1 for point in batch.box[0]] * len(batch.shots)
