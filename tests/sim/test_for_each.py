"""One experiment on several targets: how they are laid side by side, and what each gets of the analysis."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray

import qhil as api
from qhil.compile import planner
from qhil.runners import preparing, running
from qhil.support.errors import InputError
from tests.support import BENCHES, EXPERIMENTS, checked, run, scan_of, write

BOTH = "for_each: {q: [q0, q1]}\n"
MEASURE = "measure: {use: q.measurement, as: p1}"
CHAIN = "instruments: {c: {type: qblox, modules: {2: QCM, 4: QCM}}}\nchannels:\n" + "".join(
    f"  {name}: {{output: c.{2 + 2 * (n // 4)}.out{n % 4}, amplitude: 0.5}}\n"
    for n, name in enumerate(["a.x", "b.x", "c.x", "d.x", "lamp"])
)
LENGTHS = "a: {t: 20 ns}\nb: {t: 40 ns}\nc: {t: 60 ns}\nd: {t: 20 ns}"
X, OWN, LAMP = (
    f"pulse: {{channel: {c}, duration: {t}}}" for c, t in (("q.x", "20 ns"), ("q.x", "q.t"), ("lamp", "8 ns"))
)


def starts(folder, experiment, bench=""):
    """When each channel's pulses begin, as the executed programs play them."""
    sheet = api.show(write(folder, experiment, f"{CHAIN}calibration: calibration.yaml\n{bench}", LENGTHS))
    channels = sorted({each.channel for each in sheet.pulses})
    return {name.removesuffix(".x"): [each.start_ns for each in sheet.on(name)] for name in channels}


@pytest.mark.parametrize(
    ("steps", "wanted"),
    [
        pytest.param(f"{OWN}, wait: 8 ns, {X}", {"a": [0, 48], "b": [0, 48]}, id="each step starts together"),
        pytest.param(f"repeat: {{times: 2, do: [{OWN}, wait: 8 ns]}}", {"a": [0, 48], "b": [0, 48]}, id="in a loop"),
        pytest.param(
            f"repeat: {{times: 2, index: n, do: [{OWN}, wait: 8 ns * (n + 1)]}}, {X}",
            {"a": [0, 48, 104], "b": [0, 48, 104]},
            id="in a loop with an index",
        ),
        pytest.param(
            f"ramp: {{channel: q.x, duration: 10 * q.t, steps: 2, amplitude: {{from: 0.1, to: 0.2}}}}, {X}",
            {"a": [0, 100, 200], "b": [0, 200, 400]},
            id="a pulse still touches its ramp",
        ),
        pytest.param(f"{LAMP}, {X}", {"a": [8], "b": [8], "lamp": [0]}, id="a common step is played once"),
        pytest.param(f"wait: q.t, {X}", {"a": [40], "b": [40]}, id="the first wait is the longest"),
        pytest.param(
            f"{X}, wait: q.t, {X}, wait: q.t, {X}", {"a": [0, 40, 80], "b": [0, 60, 120]}, id="an own delay is exact"
        ),
        pytest.param(
            f"{X}, wait: q.t, {LAMP}", {"a": [0], "b": [48], "lamp": [40, 108]}, id="even before a common step"
        ),
        pytest.param(
            f"{LAMP}, wait: 4 ns, pulse: {{channel: lamp, duration: q.t}}, wait: 4 ns",
            {"lamp": [0, 12, 36, 48]},
            id="a shared channel means turns",
        ),
    ],
)
def test_timing(tmp_path, steps, wanted):
    assert starts(tmp_path, f"for_each: {{q: [a, b]}}\nsequence: [{steps}]") == wanted


@pytest.mark.parametrize(
    ("keys", "bench", "wanted"),
    [
        ("", "neighbours: [[a, b]]", [0, 0, 0, 0]),
        ("take_turns: neighbours", "neighbours: [[a, b], [b, c], [c, d]]", [0, 20, 0, 20]),
        ("take_turns: neighbours", "neighbours: [[a, b, c]]", [0, 20, 40, 0]),
        ("take_turns: neighbours", "", [0, 20, 40, 60]),
        ("take_turns: all\nperiod: 5 us", "neighbours: []", [0, 5000, 10000, 15000]),
    ],
)
def test_neighbours_take_turns(tmp_path, keys, bench, wanted):
    found = starts(tmp_path, f"for_each: {{q: [a, b, c, d]}}\n{keys}\nsequence: [{X}]", bench)
    assert [start for (start,) in found.values()] == wanted


def test_records_that_share_a_channel_take_turns(tmp_path):
    experiment = """
        for_each: {pair: [{l: a, r: b, gap: 8 ns}, {l: b, r: c, gap: 8 ns}, {name: last, l: c, r: d, gap: 8 ns}]}
        sequence: [pulse: {channel: [pair.l.x, pair.r.x], duration: pair.l.t}, wait: pair.gap]
    """
    assert starts(tmp_path, experiment) == {"a": [0], "b": [0, 68], "c": [0, 68], "d": [0]}
    assert preparing.load(tmp_path / "experiment.yaml").analysis.targets.turns == (("a_b", "last"), ("b_c",))
    assert preparing.load(tmp_path / "experiment.yaml", targets="b_c").analysis.targets.names == ("b_c",)
    with pytest.raises(InputError, match="no record 'b_d'"):
        preparing.load(tmp_path / "experiment.yaml", targets=["b_d"])


def test_each_target_sweeps_about_its_own_entry_with_its_own_settings(tmp_path):
    experiment = f"""
        {BOTH}
        params: {{span: q.frequency / 500, middle: q.frequency + 1 MHz}}
        sweep: {{frequency: {{from: middle - span, to: middle + span, points: 41}}}}
        channels: {{q.drive: {{lo: q.frequency - 80 MHz}}}}
        shots: 200
        sequence:
          - wait: 600 us
          - pulse: {{channel: q.drive, frequency: frequency, duration: 250 ns, amplitude: 0.025}}
          - {MEASURE}
        derive: {{p0: 1 - p1}}
        fit: {{line: {{model: rabi_line, x: frequency, y: p1}}}}
        compute: {{error: line.center - q.frequency, apart: q1.line.center - q0.line.center}}
        expect: {{error: {{near: 0, within: 200 kHz}}, q0.error: {{max: 1 MHz}}, mean(p0): {{min: 0.5}}}}
    """
    result = run(tmp_path, experiment, "two_transmons")
    data = result.dataset
    assert (result.status, result.targets) == ("passed", {"q0": "passed", "q1": "passed"})
    assert list(result.computed) == ["q0.error", "q1.error", "apart"]
    assert result.computed["apart"].value == pytest.approx(860e6, abs=3e5)
    assert [each.expression for each in result.verdicts][:3] == ["q0.error", "q1.error", "(q0.error)"]
    assert (data["frequency.q0"][20], data["frequency.q1"][40]) == (5121e6, 5992.96e6)
    assert (result.fits["q1.line"]["duration"].value, result.fits["q1.line"]["duration"].stderr) == (
        pytest.approx(250e-9),
        0,
    )
    np.testing.assert_allclose(data["q1.p0"], 1 - data["q1.p1"])
    assert preparing.load(tmp_path / "experiment.yaml").channels["q1.drive"].lo_hz.constant == 5_900_000_000


def test_a_point_is_picked_by_its_number_or_by_one_targets_value(tmp_path):
    experiment = f"for_each: {{q: [a, b]}}\nsweep: {{t: {{values: [q.t, 2 * q.t]}}}}\nsequence: [{X}, wait: t, {X}]"
    path = write(tmp_path, experiment, f"{CHAIN}calibration: calibration.yaml", LENGTHS)
    for at in ({"t": 1}, {"t.b": "80 ns"}):
        assert api.show(path, at).on("a.x")[1].start_ns == 60
    with pytest.raises(InputError, match=r"For a value, write 't\.a'"):
        api.show(path, {"t": "40 ns"})


def test_ions_are_cooled_once_and_counted_together(tmp_path):
    experiment = """
        for_each:
          ion:
            - {name: ion0, frequency: 80 MHz, time: 8300 ns, counts: 18}
            - {name: ion1, frequency: 81 MHz, time: 13112 ns, counts: 0}
            - {name: ion2, frequency: 82 MHz, time: 5312 ns, counts: 18}
        shots: 20
        sequence:
          - pulse: {channel: cool, duration: 1 ms}
          - pulse: ion.reset
          - wait: 1 us
          - pulse: {channel: ion.blue, frequency: ion.frequency, duration: ion.time}
          - wait: 1 us
          - repeat:
              times: 2
              do:
                - parallel:
                    - pulse: {channel: ion.detect, duration: 300 us}
                    - count: {channel: ion.pmt, duration: 300 us, as: counts}
                - wait: 20 us
        expect: {counts: {near: ion.counts, within: 4}}
    """
    result = run(tmp_path, experiment, "ion_chain")
    assert (result.status, result.dataset["ion2.counts"].dims) == ("passed", ("repeat",))
    assert len(api.show(tmp_path / "experiment.yaml").on("cool")) == 1


def test_each_target_has_its_own_feedback_and_its_own_repeats(tmp_path):
    experiment = f"""
        for_each: {{q: [q0, q1]}}
        take_turns: all
        shots: 200
        sequence:
          - wait: 600 us
          - pulse: q.x180
          - repeat: {{times: 2, do: [{MEASURE}, wait: 1 us, if: {{condition: p1, then: [pulse: q.x180]}}]}}
    """
    data = run(tmp_path, experiment, "two_transmons").dataset
    for name in ("q0.p1", "q1.p1"):
        assert (data[name].dims, data[name].values.round().tolist()) == (("repeat",), [1, 0])


@pytest.fixture
def lab(qhil):
    """The example, on a copy of its bench whose calibration makes q0 too weak and q1 right."""
    for name in ("two_transmons.yaml", "two_transmons_calibration.yaml"):
        shutil.copy(BENCHES / name, name)
    text = (EXPERIMENTS / "rabi_all.yaml").read_text()
    Path("rabi.yaml").write_text(text.replace("../benches/", "").replace("shots: 300", "shots: 100"))
    return Path("two_transmons_calibration.yaml")


def test_one_targets_failure_is_its_own_and_the_others_are_calibrated(qhil, lab):
    lab.write_text(lab.read_text().replace("0.2612", "0.2"))
    ran = qhil("run", "rabi.yaml", "-o", "r.nc", "--report")
    assert (ran.code, "targets: q0 failed, q1 passed" in ran.out) == (1, True)
    assert "simulated: q0.rabi" in ran.out and "simulated: q1.rabi" in ran.out
    page = Path("r.html").read_text()
    assert 'q0: <span class="failed">' in page and 'alt="simulated: q1.rabi: cosine"' in page
    written = qhil("calibrate", "r.nc", "--allow-simulated")
    assert (written.code, "'q0.x180.amplitude' is left as it is, since q0 failed" in written.err) == (1, True)
    assert "amplitude: 0.2}" in lab.read_text() and "0.2985" not in lab.read_text()
    alone = qhil(
        "run",
        "rabi.yaml",
        "--for",
        "q0",
        "--set",
        "q.x180.amplitude=0.26",
        "--json",
        "--calibrate",
        "--allow-simulated",
    )
    assert (alone.code, json.loads(alone.out)["targets"]) == (0, {"q0": "passed"})
    assert float(preparing.load("rabi.yaml").steps[1].branches[0][0].amplitude.at([10])) == pytest.approx(
        0.2612, abs=0.005
    )


@pytest.mark.parametrize(
    ("old", "new", "message", "is_q0_written"),
    [
        ("rabi.period / 2", "rabi.period * 1.8", "since q1 is past a limit", True),
        ("expect:", "expect:\n  mean(q0.p1 - q1.p1): {min: 0.5}", "the run's status is 'failed'", False),
        ("shots:", "abort_if: p1 > q.x180.amplitude * 3.6 and q.frequency < 5.5 GHz\nshots:", "'aborted'", False),
    ],
)
def test_what_keeps_a_target_from_being_calibrated(qhil, lab, old, new, message, is_q0_written):
    Path("rabi.yaml").write_text(Path("rabi.yaml").read_text().replace(old, new))
    ran = qhil("run", "rabi.yaml", "--calibrate", "--allow-simulated")
    assert (ran.code, message in ran.err) == (1, True), ran.err
    assert ("0.2612" not in lab.read_text(), "0.2985" in lab.read_text()) == (is_q0_written, True)
    assert ("`abort_if: q0.p1 >" in ran.out, "`abort_if: q1" in ran.out) == ("abort_if" in new, False)


def test_a_resume_keeps_the_targets_and_the_set_entries(qhil, lab, monkeypatch):
    monkeypatch.setattr(planner, "BATCH_NS", 10**9)
    given = {"overrides": {"q1.x180.amplitude": 0.29}, "targets": ["q1"]}
    whole = api.run("rabi.yaml", **given)

    def stop(stage, done):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        running.run_prepared(preparing.prepare(preparing.load("rabi.yaml", **given)), Path("r.nc"), progress=stop)
    assert api.open_result("r.nc").targets == {"q1": "interrupted"}
    lab.unlink()
    xarray.testing.assert_equal(api.resume("r.nc").dataset, whole.dataset)


def test_a_set_entry_holds_wherever_it_is_used_but_is_not_calibrated_against(qhil, lab):
    scan = preparing.load("rabi.yaml", overrides={"q0.x90.duration": "80 ns", "q1.frequency": "6 GHz"})
    q0, q1 = (pulse for (pulse,) in scan.steps[1].branches)
    assert (q0.duration_ns.constant, q1.duration_ns.constant, q1.frequency_hz.constant) == (80, 40, 6 * 10**9)
    refused = qhil("run", "rabi.yaml", "--set", "q0.x90.duration=80 ns", "--calibrate", "--allow-simulated")
    assert (refused.code, "had another 'q0.x90.duration'" in refused.err) == (2, True)
    assert "Did you mean 'q0.frequency'?" in qhil("check", "rabi.yaml", "--set", "q0.frequncy=1").err


def test_a_set_bias_holds_for_the_run_alone(tmp_path):
    bench = CHAIN.replace("lamp: {", "lamp: {offset: bias, ") + "calibration: calibration.yaml"
    path = write(tmp_path, "sequence: [pulse: {channel: a.x, duration: 1 us}]", bench, "bias: 0.25")
    (held,) = api.show(path, overrides={"bias": -0.5}).held
    assert (held.channel, held.amplitude) == ("lamp", pytest.approx(-0.5, abs=1e-3))
    assert preparing.load(path, overrides={"bias": -0.5}).wiring.channels["lamp"].offset.constant == 0.25


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("for_each: {q: [q0, q0]}", "'q0' is listed twice"),
        ("for_each: {q: [q0, q2]}", "no pulse 'q2.measurement'\n  for the target q2"),
        ("for_each: {q: [q, q1]}", "a target cannot be or hold that name"),
        ("for_each: {q: []}", "there are no targets"),
        ("for_each: {q: q0}", "takes a list"),
        ("for_each: {q: [0, 1]}", "'0' cannot name a target"),
        ("for_each: {q: [q0], r: [q1]}", "takes one name"),
        ("for_each: {q: [{t: 1 us}]}", "has no name"),
        ("take_turns: all", "has no `for_each`"),
        (BOTH + "params: {q: 1}", "'q' is the variable"),
        (BOTH + "params: {p1: 1}", "'p1' names a result, and also"),
        (BOTH + "period: 1e6 / q.frequency", "share one `period`"),
        (BOTH + "channels: {q1.flux: {offset: q.x90.amplitude}}", "two values of `offset`"),
        (BOTH + "calibrate: {cz.pulse.amplitude: mean(p1)}", "would be given two values"),
        (BOTH + "sweep: {f: {from: 0, to: q.frequency, step: 20 MHz}}", "'f.q0' has 257 and 'f.q1' 300"),
    ],
)
def test_mistakes_are_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        scan_of(tmp_path, f"{keys}\nsequence: [{MEASURE}]", "two_transmons")


def test_targets_that_get_in_each_others_way_are_told_to_take_turns(tmp_path):
    experiment = f"{BOTH}sequence: [wait: 1 us, measure: {{use: q.measurement, amplitude: 0.6, as: p1}}]"
    with pytest.raises(InputError, match="`take_turns: all`"):
        checked(tmp_path, experiment, "two_transmons")
    checked(tmp_path, f"take_turns: all\n{experiment}", "two_transmons")


def test_a_lag_lets_targets_with_feedback_share_a_turn(tmp_path):
    steps = (
        f"sequence: [pulse: q.x90, wait: q.lag, {MEASURE}, wait: 1 us, if: {{condition: p1, then: [pulse: q.x180]}}]"
    )
    targets = "for_each: {q: [{name: q0, lag: 0 ns}, {name: q1, lag: 252 ns}]}\n"
    assert checked(tmp_path, targets + steps, "two_transmons").scan.analysis.targets.turns == (("q0", "q1"),)


def test_each_target_has_its_own_fixed_values_and_guesses(tmp_path):
    fit = "{model: cosine, x: a, y: p1, fixed: {offset: q.x90.amplitude}, guess: {period: 2 * q.x180.amplitude}}"
    steps = f"[pulse: {{use: q.x180, amplitude: a}}, {MEASURE}]"
    scan = scan_of(
        tmp_path, f"{BOTH}sweep: {{a: {{values: [0, 1]}}}}\nsequence: {steps}\nfit: {{f: {fit}}}", "two_transmons"
    )
    found = [(fit.fixed["offset"], fit.guess["period"]) for fit in scan.analysis.fits.values()]
    assert found == [(0.1306, 0.5224), (0.14925, 0.597)]


def test_a_mistyped_neighbour_is_refused(tmp_path):
    with pytest.raises(InputError, match="the neighbour 'e' has no channel"):
        starts(tmp_path, f"for_each: {{q: [a, b]}}\ntake_turns: neighbours\nsequence: [{X}]", "neighbours: [[a, e]]")
