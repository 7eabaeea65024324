from dataclasses import replace
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

from tests import support
from tests.compile.artiq.crate import (
    Playback,
    changed,
    checked,
    count,
    devices,
    pulse,
    refused,
    steps,
    together,
    train,
    when,
)

GAUSSIAN = pulse("d0", "2 us", "shape: gaussian, amplitude: 0.5")


def shaped(duration="2 us", more="", channel="d0"):
    return pulse(channel, duration, f"shape: gaussian, {more}")


def repeated(how, *body):
    return f"{{repeat: {{{how}, do: [{', '.join(body)}, {{wait: 20 us}}]}}}}"


@pytest.mark.parametrize(("length_ns", "step_ns"), [(40, 4), (1024, 4), (1032, 8), (10_002, 40)])
def test_a_gaussian_is_a_staircase_of_at_most_256_steps(tmp_path, length_ns, step_ns):
    prepared = checked(tmp_path, steps(shaped(f"{length_ns} ns", "amplitude: 0.5"), shots=1))
    played, times_ns = Playback(prepared), np.arange(0, length_ns - step_ns + 1, step_ns)
    bell = 0.5 * np.exp(-8 * ((times_ns[:, None] + np.arange(step_ns) + 0.5) / length_ns - 0.5) ** 2).mean(axis=1)
    assert [played.at("d0", time_ns + step_ns - 1)[0] for time_ns in times_ns] == pytest.approx(bell, abs=0.5 / 16383)
    assert played.levels("d0")[-1] == (length_ns, 0)
    (note,) = prepared.plan.notes
    assert f"in steps of {step_ns} ns and of 1/16383 of full scale" in note


def test_listed_samples_keep_their_order_their_sign_and_their_q(tmp_path):
    lists = f"samples: {[0.25] * 4 + [-0.5] * 4 + [0] * 4}, samples_q: {[0] * 8 + [1] * 4}"
    rows = Playback(checked(tmp_path, steps(pulse("d0", "12 ns", f"frequency: 250 MHz, {lists}"), shots=1))).rows("d0")
    rows = rows[(rows["time_ns"] >= 0) & (rows["time_ns"] < 12)]
    assert rows["level"] * np.exp(2j * np.pi * rows["phase_turns"]) == pytest.approx([0.25, -0.5, 1j], abs=1e-4)


def flat_top(duration="10 us", rise="80 ns", channel="d0"):
    return pulse(channel, duration, f"shape: flat_top, amplitude: 0.5, rise: {rise}")


def test_a_short_flat_top_keeps_its_edges_or_is_refused(tmp_path):
    assert "`rise` 40 ns or more" in str(refused(tmp_path, steps(flat_top("5 us", "39 ns"))))
    swept = steps(flat_top("t", "8 ns"), more="sweep: {t: {values: [2 us, 5 us, 1 ms]}}")
    assert "`rise` 40 ns or more" in str(refused(tmp_path, swept))
    played = Playback(checked(tmp_path, steps(flat_top("5 us", "40 ns"), shots=1)))
    low, high = 0.25 - 0.5 / np.pi, 0.25 + 0.5 / np.pi
    found = [played.at("d0", time_ns)[0] for time_ns in (10, 30, 50, 4950, 4970, 4990)]
    assert found == pytest.approx([low, high, 0.5, 0.5, high, low], abs=1e-4)


@pytest.mark.parametrize("length_ns", [5280, 10_004, 50_000_000])
def test_a_long_flat_top_costs_only_its_edges(tmp_path, length_ns):
    prepared = checked(tmp_path, steps(flat_top(f"{length_ns} ns"), shots=1))
    played, times_ns = Playback(prepared), np.arange(0, 80, 4)
    edge = 0.5 * (np.sin(np.pi * (times_ns[:, None] + np.arange(4) + 0.5) / 160) ** 2).mean(axis=1)
    found = [played.at("d0", time_ns)[0] for time_ns in (*times_ns, length_ns // 2, *(length_ns - 1 - times_ns))]
    assert found == pytest.approx([*edge, 0.5, *edge], abs=0.51 / 16383)
    assert played.levels("d0")[-1] == (length_ns, 0)
    for old, new in [("(32, 63, 1, 7)", "(32, 63, 2, 7)"), ("(0, 31, 1, 7)", "(0, 63, 1, 7)")]:
        assert "amplitude" in changed(prepared, old, new).cause


@pytest.mark.parametrize("seed", range(8))
def test_random_shapes_pass_the_check(tmp_path, seed):
    chance, sequence = Random(seed), []
    for _ in range(3):
        bell = f"sigma: {chance.choice(['s', '70.5 ns'])}, lifted: {chance.choice(['true', 'false'])}"
        top = f"flat_top, rise: {chance.choice(['0', '101 ns', 's'])}"
        shape = chance.choice(["cosine", f"gaussian, {bell}", f"drag, beta: -0.6, {bell}", top, f"{top}, {bell}"])
        keys = f"shape: {shape}, amplitude: {chance.uniform(-1, 1):.3f}, phase: s * 1 MHz * 1 turn"
        sequence += [pulse(chance.choice(["d0", "d4"]), f"{8 * chance.randint(75, 900)} ns", keys), "{wait: 40 us}"]
    assert checked(tmp_path, steps(*sequence, shots=1, more="sweep: {s: {values: [100 ns, 300 ns]}}")).report


def test_a_plugins_shape(tmp_path):
    (tmp_path / "ram_shapes.py").write_text("def slope(x, tilt):\n    return 0.5 + tilt * x\n")
    step = pulse("d0", "400 ns", 'shape: "ram_shapes:slope", parameters: {tilt: t}')
    played = Playback(checked(tmp_path, steps(step, shots=1, more="sweep: {t: {values: [1, -0.5]}}")))
    assert played.at("d0", 399)[0] == pytest.approx(0.995, abs=1e-4)


@pytest.mark.parametrize(
    ("sequence", "more"),
    [
        (
            [shaped(more="amplitude: a, phase: a * 90 deg, frequency: 80 MHz + a * 1 MHz")],
            "sweep: {a: {from: -1, to: 1, points: 5}}",
        ),
        ([shaped("t")], "sweep: {t: {values: [0 ns, 30 ns, 1100 ns, 3 us]}}"),
        (
            [
                pulse("d0", "1 us"),
                "{wait: 5 us}",
                pulse("d0", "1 us", "shape: drag, beta: b, amplitude: 0.5"),
                "{wait: 3 us}",
                pulse("d0", "1 us"),
            ],
            "sweep: {b: {values: [0, 0.7]}}",
        ),
        (
            [GAUSSIAN, "{shift_phase: {channel: d0, by: 30 deg}}", "{wait: t}", GAUSSIAN],
            "sweep: {t: {values: [8 us, 20 us]}}",
        ),
        ([together(GAUSSIAN, shaped("3 us", channel="d1"), shaped(channel="d4"), pulse("d2", "9 us"))], ""),
        (
            [repeated("times: 40", GAUSSIAN, "{shift_phase: {channel: d0, by: 7 deg}}")],
            "",
        ),
        ([train("d0", 5, "400 ns", "60 us", "shape: gaussian")], ""),
        (
            [repeated("times: 3, index: k", shaped("200 ns", "amplitude: 0.2 + k / 4"))],
            "",
        ),
        (
            [
                count(),
                "{wait: 40 us}",
                when("c >= 1", GAUSSIAN, pulse("d0", "1 us")),
                "{wait: 40 us}",
                pulse("d0", "1 us"),
            ],
            "",
        ),
        ([flat_top("t", "101 ns")], "sweep: {t: {values: [0 ns, 1 us, 5321 ns, 5322 ns, 7003 ns, 2 ms]}}"),
        ([flat_top("1 ms", "r")], "sweep: {r: {values: [0 ns, 9 ns, 501 ns, 47 us]}}"),
        ([together(flat_top("1 ms"), shaped(channel="d1"), flat_top("2 ms", channel="d4"))], ""),
        ([together(flat_top(), flat_top(channel="d1")), "{wait: 40 us}", pulse("d0", "1 us")], ""),
        ([repeated("times: 20, index: k", flat_top("200 us + k * 8 us"))], ""),
        ([repeated("times: 40", flat_top("200 us"))], ""),
    ],
    ids=[
        *("swept", "lengths", "among squares", "ramsey", "together", "shifts", "train", "index", "if"),
        *("tops", "rises", "tops among others", "two tones", "lengthening tops", "train of tops"),
    ],
)
def test_shapes_pass_the_check_and_the_idle_tone_comes_back(tmp_path, sequence, more):
    settings = {"d0": "idle: enabled, latency: 400 ns, attenuation: 2 dB", "d1": "latency: 400 ns"}
    prepared = checked(tmp_path, steps(*sequence, shots=2, more=more), **settings)
    assert Playback(prepared).at("d0", 10**12) == pytest.approx((1, 80e6, 2))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("(0, 255, 2, 7)", "(0, 255, 3, 7)", "amplitude"),
        ("page[31 - step]", "page[step]", "amplitude"),
        ("+ int64(140737488355328)", "", "amplitude"),
        ("phase_autoclear=1", "", "phase"),
    ],
    ids=["another step", "backwards", "rounded down", "another phase"],
)
def test_the_check_holds_the_kernel_to_the_staircase(tmp_path, old, new, words):
    assert words in changed(checked(tmp_path, steps(GAUSSIAN)), old, new).cause


@pytest.mark.parametrize(
    "left",
    ["set_cfr1(ram_enable=1)", "set_cfr1(osk_enable=1)", "write32(1, 0x1080000)", "write32(1, 0)"],
    ids=["RAM", "keying", "ramp", "no amplitudes"],
)
def test_a_mode_that_a_labs_kernel_left_on_changes_no_tone(tmp_path, left):
    prepared = checked(tmp_path, steps(pulse("d0", "1 us", "amplitude: 0.25")), d0="idle: enabled, amplitude: 0.75")
    earlier = ["core.reset()", "dds_0.set_profile_ram(0, 3, 1, 7)", f"dds_0.{left}", "urukul_0.io_update.pulse_mu(8)"]
    lines = "".join(f"self.{call}\n        " for call in [*earlier, "core.wait_until_mu(now_mu())", "take_over()"])
    plan = support.with_programs(
        prepared.plan, lambda kernel: replace(kernel, source=kernel.source.replace("self.take_over()", lines))
    )
    played = Playback(SimpleNamespace(scan=prepared.scan, plan=plan))
    assert played.at("d0", played.waits_ns[0])[:2] == pytest.approx((0.75, 80e6), rel=1e-3)
    assert played.at("d0", 500)[:2] == pytest.approx((0.25, 80e6), rel=1e-3)


def test_the_played_amplitude_is_taken_at_the_peak(tmp_path):
    prepared = checked(tmp_path, steps(shaped(more="amplitude: a"), more="sweep: {a: {values: [0.001, 0.0123, 0.7]}}"))
    (played,) = prepared.report.played.values()
    assert played["played_d0_amplitude"].values == pytest.approx([0.001, 0.0123, 0.7], abs=0.51 / 16383)


@pytest.mark.parametrize(
    ("sequence", "more", "settings", "words"),
    [
        (["{wait: 4 ns}", GAUSSIAN], "", {}, "multiples of 8 ns"),
        ([GAUSSIAN, "{wait: 2 us}", GAUSSIAN], "", {}, "made ready"),
        (
            [together(GAUSSIAN, f"{{sequence: [{{wait: 1 us}}, {shaped(channel='d1')}]}}")],
            "",
            {},
            "needs the card's bus",
        ),
        (
            [step for n in range(1, 6) for step in (shaped(more=f"amplitude: 0.{n}"), "{wait: 40 us}")],
            "",
            {},
            "1024 words",
        ),
        ([together(flat_top(), flat_top("11 us", channel="d1"))], "", {}, "falling edge would disturb"),
        ([together(flat_top(), shaped("10 us", channel="d1"))], "", {}, "falling edge would disturb"),
        ([flat_top("1 ms", "48 us")], "", {}, "edges are too long"),
        ([shaped("200 us")], "", {}, "the limit is 100 us"),
        ([shaped(channel="bare0")], "", {}, "switched over the bus"),
        ([shaped(channel="wide0")], "", {}, "the shape `gaussian`"),
        ([GAUSSIAN], "", {"device_db": devices(urukul0_ch0={"pll_n": 36})}, "only at 1 GHz"),
        ([GAUSSIAN], "between_shots: idle", {"d0": "idle: enabled"}, "idle between shots"),
        ([GAUSSIAN], "", {"d0": "max_amplitude: 0.4"}, "`max_amplitude`"),
    ],
)
def test_refusals(tmp_path, sequence, more, settings, words):
    assert words in refused(tmp_path, steps(*sequence, more=more), **settings).cause
