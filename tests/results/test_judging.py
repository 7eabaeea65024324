import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray

from qhil.artefacts.data import Shots
from qhil.results.analysis.abort_if import abort_reason
from qhil.results.result import open_result
from qhil.results.store.findings import format_value
from qhil.results.store.reader import read_stored
from qhil.support.errors import InputError
from tests.results.curves import rabi_line
from tests.results.made_up import plan_for, random_data, run_giving, whole_run
from tests.support import scan_of

SWEPT = """
sweep:
  amp: {values: [0.1, 0.2]}
  tau: {from: 0 us, to: 10 us, points: 21}
shots: 2
sequence:
  - pulse: {use: q0.x180, amplitude: amp}
  - wait: tau
  - measure: {use: q0.measurement, as: m}
  - repeat:
      times: 21
      do: [measure: {use: q0.measurement, as: r}]
"""
TAU = np.linspace(0, 10e-6, 21)
DECAYS = np.exp(-TAU / [[2e-6], [4e-6]])


@pytest.fixture
def run(tmp_path):
    return lambda analysis, **given: run_giving(tmp_path, scan_of(tmp_path, SWEPT + analysis), **given)


def test_derive_is_per_shot_and_in_si_units(run):
    derive = "derive:\n  power: m_i**2 + m_q**2\n  angle: atan2(m_q, m_i)\n  late: power * tau * (r_i + amp)\n"
    result = run(
        derive + "expect: {angle: {near: 90 deg, within: 1 deg}}", m_i=[[[1]], [[-1]]], m_q=1, r_i=np.arange(21)
    )
    dataset = result.dataset
    assert (dataset.power == 2).all()
    assert (dataset.angle.units, dataset.late.units, result.status) == ("rad", "s", "passed")
    np.testing.assert_allclose([dataset.angle[0, 0], dataset.angle_stderr[0, 0]], [np.pi / 2, np.pi / 4])
    np.testing.assert_allclose(dataset.late[1, 3], 2 * TAU[3] * (np.arange(21) + 0.2))
    assert result.verdicts[0].found.startswith("90 deg")


@pytest.mark.parametrize(
    ("expectation", "verdict", "degrees"),
    [
        ("f.phase: {near: 180 deg, within: 5 deg}", "passed", 183),
        ("f.phase: {near: -180 deg, within: 5 deg}", "passed", -177),
        ("f.phase: {near: 180 deg, within: 2 deg}", "failed", 183),
        ("f.phase - 180 deg: {min: -5 deg, max: 5 deg}", "passed", 3),
        ("atan2(m_q, -1): {near: 180 deg, within: 5 deg}", "passed", 183),
        ("f.phase: {min: 0 deg}", "failed", -177),
        ("f.frequency * 10 us * 360 deg: {near: 360 deg, within: 5 deg}", "failed", 720),
    ],
)
def test_only_a_phase_is_judged_up_to_whole_turns(run, expectation, verdict, degrees):
    analysis = f"fit: {{f: {{model: cosine, x: tau, y: m_i}}}}\nexpect:\n  {expectation}\n"
    (found,) = run(analysis, m_i=np.cos(2 * np.pi * TAU / 5e-6 - np.radians(177)), m_q=-np.tan(np.radians(3))).verdicts
    assert (found.verdict, np.degrees(found.value)) == (verdict, pytest.approx(degrees))


def with_bars(curve, stderr):
    """Two shots whose mean is the curve, with this standard error."""
    return curve + np.array([stderr, -stderr]).reshape(2, 1, 1)


T1 = "keep: shots\nfit: {t1: {model: exponential, x: tau, y: m_i}}\n"


def test_a_small_misfit_is_noted_and_a_large_one_fails_the_run(run):
    ripple = np.sin(2 * np.pi * TAU / 3e-6)
    assert run(T1, m_i=with_bars(DECAYS, 0.01)).notes == ()
    small = run(T1, m_i=with_bars(DECAYS + 0.05 * ripple, 0.001))
    assert (small.status, "widens its errors" in small.notes[0]) == ("passed", True)
    large = run(T1, m_i=with_bars(DECAYS + [[0], [0.25]] * ripple, 0.01))
    assert (large.status, large.verdicts) == ("failed", ())
    assert "the fit 't1' failed: it misses the data by" in large.failures[0]


def test_a_faint_curve_is_held_to_its_familys_feature(run):
    result = run(T1, m_i=with_bars(DECAYS * [[1], [0.01]] + 0.01 * np.sin(2 * np.pi * TAU / 3e-6), 1e-4))
    assert (result.status, list(np.isnan(result.fits["t1"]["decay"].value))) == ("passed", [False, True])


@pytest.mark.parametrize(
    ("required", "uses", "status"),
    [
        ("true", "", "failed"),
        ("false", "", "passed"),
        ("false", "compute: {rate: 1 / t1.decay}", "passed"),
        ("false", "expect: {t1.decay: {min: 0}}", "failed"),
        ("false", "compute: {level: or_zero(t1.offset)}\nexpect: {or_zero(level): {min: 0}}", "failed"),
        ("false", "calibrate: {q0.x90.amplitude: mean(t1.offset)}", "failed"),
    ],
)
def test_a_failed_fit_fails_the_run_unless_it_is_exploratory_and_unused(run, required, uses, status):
    result = run(f"fit: {{t1: {{model: exponential, x: tau, y: m_i, required: {required}}}}}\n{uses}")
    assert (result.status, xarray.load_dataset(result.path).status) == (status, status)
    assert result.fits["t1"].failure == "the data are the same at every point (in 2 of 2 curves)"


def test_a_calibrate_entry_with_no_value_fails_the_run(run):
    result = run("calibrate: {q0.x90.amplitude: 1 / mean(m)}")
    assert result.status == "failed"
    assert result.failures[0].endswith("'q0.x90.amplitude' cannot be worked out: `1 / mean(m)` has no finite value")


def test_a_run_with_a_shot_missing_fails(run, tmp_path):
    scan = scan_of(tmp_path, SWEPT)
    short = whole_run(tmp_path / "short.nc", scan, plan_for(scan, boxes=[(range(2), range(20))]))
    assert short.status != "passed"
    m_i = np.ones((2, 2, 21))
    m_i[0, 1, 3] = np.nan
    (failure,) = run("", m_i=m_i).failures
    assert failure.endswith("'m_i' has 1 of its 2 shots at amp = 0.2, tau = 1.5 us")


def test_fixed_parameters_are_not_fitted(run):
    fit = run("fit: {t1: {model: exponential, x: tau, y: m_i, fixed: {offset: 0.5}}}", m_i=DECAYS + 0.5).fits["t1"]
    assert (list(fit["offset"].value), list(fit["offset"].stderr)) == ([0.5, 0.5], [0, 0])
    assert fit["decay"].value == pytest.approx([2e-6, 4e-6])
    for fixed, words in (("decay: 1 us", "no parameter"), ("period: 2", "unit"), ("period: 0", "above 0")):
        with pytest.raises(InputError, match=words):
            run(f"fit: {{f: {{model: cosine, x: tau, y: m_i, fixed: {{{fixed}}}}}}}")


@pytest.mark.parametrize(
    ("pulse", "fit", "is_known"),
    [
        ("pulse: {channel: q0.drive, duration: 2 us, frequency: 5.1 GHz + d}", "}}", True),
        ("pulse: {channel: q0.drive, duration: 4 us, frequency: 5.1 GHz - d / 2}", "}}", True),
        ("pulse: {channel: q0.drive, duration: 1 us, frequency: 5.1 GHz + d}", ", fixed: {duration: 2 us}}}", True),
        ("pulse: {channel: q0.drive, duration: 1 us, frequency: 5.1 GHz + d}", "}}\ncompute: {t: f.duration}", False),
        ("pulse: {channel: q0.drive, duration: 3 us, frequency: 5.1 GHz + d, shape: gaussian}", "}}", False),
        ("repeat: {times: 2, do: [pulse: {channel: q0.drive, duration: 1 us, frequency: 5.1 GHz + d}]}", "}}", False),
    ],
)
def test_a_line_takes_its_duration_from_the_one_square_pulse_that_is_swept(tmp_path, pulse, fit, is_known):
    scan = scan_of(
        tmp_path,
        f"sweep: {{d: {{from: -2 MHz, to: 2 MHz, points: 41}}}}\nsequence:\n  - {pulse}\n"
        f"  - measure: {{use: q0.measurement, as: m}}\nfit: {{f: {{model: rabi_line, x: d, y: m_i{fit}",
    )
    line = rabi_line(np.linspace(-2e6, 2e6, 41), 1e5, 2.5e5, 2e-6, 1, 0) + np.random.default_rng(0).normal(0, 0.01, 41)
    duration = run_giving(tmp_path, scan, m_i=line).fits["f"]["duration"]
    assert (duration.value, duration.stderr == 0) == (pytest.approx(2e-6, rel=1e-9 if is_known else 0.03), is_known)


def test_a_fit_along_a_mean_is_refused(run):
    with pytest.raises(InputError, match="must follow exactly one axis"):
        run("fit: {t1: {model: exponential, x: mean(tau), y: m_i}}")


def test_a_fit_is_made_for_each_point_of_the_other_axes(run):
    result = run(
        "fit: {t1: {model: exponential, x: tau, y: m_i}}\n"
        "expect:\n  t1.decay / amp: {near: 20 us, within: 1 ns}\n  t1.decay: {max: 3 us}\n",
        m_i=DECAYS,
    )
    assert result.fits["t1"].dims == ("amp",)
    assert result.to_json()["fits"]["t1"]["decay"]["value"] == pytest.approx([2e-6, 4e-6])
    assert [each.verdict for each in result.verdicts] == ["passed", "failed"]
    assert result.verdicts[1].found == "4 us at amp = 0.2"
    assert result.status == "failed"
    curves = xarray.load_dataset(result.path, group="qhil/fits/t1")
    np.testing.assert_allclose(curves.line_y[1], np.exp(-curves.line_x / 4e-6), atol=1e-8)


def test_a_fit_may_follow_a_repeat(tmp_path):
    text = "sequence: [repeat: {times: 21, do: [measure: {use: q0.measurement, as: r}]}]\n"
    scan = scan_of(tmp_path, text + "fit: {f: {model: cosine, x: repeat * 2 us, y: r_i}}")
    fit = run_giving(tmp_path, scan, r_i=np.sin(2 * np.pi * np.arange(21) / 7)).fits["f"]
    assert (fit["period"].value, fit["phase"].value) == pytest.approx((14e-6, -np.pi / 2))
    assert [fit[name].unit for name in ("period", "frequency", "phase")] == ["s", "Hz", "rad"]


def test_a_curve_with_no_feature_fails_only_what_uses_it(run):
    assert run(T1, m_i=DECAYS * [[1], [0]]).status == "passed"
    expect = ("t1.offset", "mean(t1.offset)", "mean(m_i)", "or_zero(t1.offset)")
    result = run(T1 + "expect:\n" + "".join(f"  {each}: {{max: 9}}\n" for each in expect), m_i=DECAYS * [[1], [0]])
    assert [each.verdict for each in result.verdicts] == ["failed", "failed", "passed", "passed"]
    assert result.verdicts[0].reason == (
        "the fit 't1' has no value for 1 of its 2 curves, first at amp = 0.2: the data are the same at every point"
    )
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["fits"]["t1"]["decay"]["value"][1] is None


def test_bounds_include_their_ends_and_hold_at_every_point(run):
    expect = (
        "expect:\n  m_i + 0.2: {max: 0.3}\n  m_i: {min: 0.1}\n  m_q: {max: 1}\n  1 / m: {min: 0}\n  r_i: {min: 0}\n"
    )
    m_q, r_i = np.zeros((2, 21)), np.zeros((2, 21, 1))
    m_q[1, 4], r_i[0, 2] = 1.0001, np.nan
    assert [(each.verdict, each.found) for each in run(expect, m_i=0.1, m_q=m_q, r_i=r_i).verdicts] == [
        ("passed", "0.3 at amp = 0.1, tau = 0 ns"),
        ("passed", "0.1 at amp = 0.1, tau = 0 ns"),
        ("failed", "1.0001 at amp = 0.2, tau = 2 us"),
        ("failed", "it has no finite value at amp = 0.1, tau = 0 ns"),
        ("failed", "it has no value at amp = 0.1, tau = 1 us"),
    ]


def aborting(folder, analysis, m):
    scan = scan_of(folder, SWEPT + analysis)
    batch = plan_for(scan, boxes=[(range(1, 2), range(2, 5))]).batches[0]
    return abort_reason(scan, batch, random_data(scan, batch) | {"m": Shots(np.array([m, m], float))})


def test_abort_if_names_the_point_and_ignores_an_arm_not_taken(tmp_path):
    condition = "abort_if: m < 0.5 and tau > 1 us"
    assert aborting(tmp_path, condition, [0, np.nan, 1]) is None
    assert aborting(tmp_path, condition, [0, 1, 0]).endswith("in batch 1 at amp = 0.2, tau = 2 us")


def test_abort_if_is_not_blinded_by_an_undefined_value(tmp_path):
    reason = aborting(tmp_path, "derive: {one: m / m}\nabort_if: one > 2", [1, 0, 1])
    assert "cannot be judged: 'one' is undetermined in batch 1 at amp = 0.2, tau = 1.5 us" in reason


def test_values_are_shown_with_the_digits_that_their_errors_allow():
    assert format_value(20.1349e-6, "s", 0.251e-6) == "20.13 ± 0.25 us"
    assert format_value(7.2100031e9, "Hz") == "7.210003 GHz"
    assert format_value(np.nan, "1") == "not determined"


def test_files_of_format_version_1_still_open(tmp_path):
    """The files in `version_1` are never made again."""
    folder = shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "version_1")
    rabi, bell, killed = (open_result(folder / f"{name}.nc") for name in ("rabi", "bell", "killed"))
    assert (rabi.status, rabi.runner, rabi.backends, rabi.seed) == ("passed", "sim", {"cluster": "sim"}, 0)
    assert rabi.fits["rabi"]["period"].value == rabi.verdicts[0].value == pytest.approx(0.5225, abs=0.01)
    assert (rabi.dataset.p1.dims, rabi.dataset.amp[-1], rabi.dataset.shots_done[0]) == (("amp",), 0.8, 1000)
    assert "model: cosine" in read_stored(rabi.path).inputs["configs/experiments/rabi.yaml"]
    assert bell.counts["00"] + bell.counts["11"] > 0.9 * sum(bell.counts.values()) > 0
    # Its one batch is in the journal alone.
    assert (killed.status, xarray.load_dataset(killed.path).shots_done.max()) == ("incomplete", 0)
    xarray.testing.assert_equal(killed.dataset, rabi.dataset)
    # This one also has the variable `details`, and the way to its folder.
    described = read_stored(folder / "described.nc")
    assert (described.status, described.provenance.details) == ("incomplete", {"cluster.backend": "sim", "a.b": "1"})
    assert open_result(folder / "described.nc").dataset.shots_done.min() == 1000
