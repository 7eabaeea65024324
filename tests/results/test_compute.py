"""Values under `compute`, their errors, and derived results that are undefined in a shot."""

import json

import numpy as np
import pytest
import xarray
from scipy.optimize import curve_fit

from qhil.artefacts.data import Shots
from qhil.model.quantities.expressions import parse
from qhil.model.quantities.numeric import OPERATIONS, evaluate_arrays
from qhil.results.analysis.estimates import Estimate, NoiseSource, estimate
from qhil.results.views.plots import plots_of
from qhil.support.errors import InputError
from tests.results.made_up import plan_for, run_giving, whole_run
from tests.support import scan_of

SWEPT = """
sweep:
  amp: {from: 0.1, to: 0.6, points: 6}
  tau: {from: 0 us, to: 10 us, points: 21}
shots: 40
sequence:
  - pulse: {use: q0.x180, amplitude: amp}
  - wait: tau
  - measure: {use: q0.measurement, as: a}
  - measure: {use: q0.measurement, as: b}
  - repeat: {times: 3, do: [measure: {use: q0.measurement, as: r}]}
"""
AMP, TAU = np.linspace(0.1, 0.6, 6)[:, np.newaxis], np.linspace(0, 10e-6, 21)
SHAPE = (40, 6, 21)


@pytest.fixture
def run(tmp_path):
    return lambda analysis, **given: run_giving(tmp_path, scan_of(tmp_path, SWEPT + analysis), **given)


def noise(seed, shape=SHAPE):
    return np.random.default_rng(seed).normal(size=shape)


SMOOTH = [
    "(x - y) / (x + y) * -x",
    "x ** y + sqrt(x) * exp(y) - log(x) * log10(y) + abs(-x) + (x * 7) % y",
    "sin(x) * cos(y) + atan2(x, y) + min(x, y) * max(x, y, 1.5) + or_zero(x)",
    "x - mean(x)",
    "x / max(x * y) + mean(y - min(x)) * mean(x / mean(x * y))",
    "x * (x > y) + floor(x) + round(y) + (x < y) + (x <= y) + (x >= y) + (x == y) + (x != y) + (not x and y or x)",
]


@pytest.mark.parametrize("text", SMOOTH)
def test_errors_agree_with_moving_each_input_in_turn(text):
    rng, node = np.random.default_rng(0), parse(text)
    values = {"x": rng.uniform(1, 2, (3, 4)), "y": rng.uniform(1, 2, (3, 1))}
    errors = {name: rng.uniform(0.01, 0.1, each.shape) for name, each in values.items()}
    variance = 0
    for name, each in values.items():
        for at in np.ndindex(each.shape):
            moved = each.copy()
            moved[at] += 1e-6 * errors[name][at]
            variance += ((evaluate_arrays(node, values | {name: moved}) - evaluate_arrays(node, values)) / 1e-6) ** 2
    known = {name: Estimate(x, slopes={NoiseSource(x.shape): errors[name][..., None]}) for name, x in values.items()}
    found = estimate(node, known)
    np.testing.assert_allclose(found.value, evaluate_arrays(node, values))
    np.testing.assert_allclose(found.stderr, np.sqrt(variance), rtol=1e-4)


def test_those_expressions_have_every_operation():
    assert [name for name in OPERATIONS if name != "neg" and name not in " ".join(SMOOTH)] == []


def test_a_ratio_of_averages_is_stored_with_its_error(run):
    a, b = noise(0) > 0.8, noise(1) > -0.5
    result = run("compute:\n  ratio: a / b\n  nbar: ratio / (1 - ratio)\n  again: nbar * (b - a) - a", a=a, b=b)
    data = xarray.load_dataset(result.path)
    np.testing.assert_allclose(data.nbar, a.mean(0) / (b.mean(0) - a.mean(0)))
    np.testing.assert_allclose(
        data.nbar_stderr, np.hypot(data.b * data.a_stderr, data.a * data.b_stderr) / (data.b - data.a) ** 2
    )
    np.testing.assert_allclose(data.again_stderr, 0, atol=1e-9)
    xarray.testing.assert_equal(result.dataset.nbar, data.nbar)
    assert (data.nbar.dims, data.nbar.formula) == (("amp", "tau"), "ratio / (1 - ratio)")
    assert "nbar" in [plot.title for plot in plots_of(result)[0]]


def test_kept_shots_give_the_correlations_between_results(run):
    a, b, r = noise(0), noise(0) + 0.1 * noise(1), np.repeat(noise(2)[..., np.newaxis], 3, axis=-1)
    data = run("keep: shots\ncompute: {gap: b_i - a_i, all: mean(r_i)}", a_i=a, b_i=b, r_i=r).dataset
    np.testing.assert_allclose(data.gap_stderr, (b - a).std(axis=0, ddof=1) / np.sqrt(40))
    np.testing.assert_allclose(data.all_stderr, np.sqrt(np.sum(data.r_i_stderr[..., 0] ** 2)) / 126)


def test_results_of_one_measurement_are_not_taken_as_independent(run):
    a = noise(0) > 0
    data = run("derive: {dark: 1 - a}\ncompute: {contrast: a - dark, level: mean(a) - mean(dark)}", a=a).dataset
    true = (2 * a - 1).std(axis=0, ddof=1) / np.sqrt(40)
    np.testing.assert_allclose(data.contrast_stderr, true)
    np.testing.assert_allclose(data.level_stderr, np.sqrt(np.sum(true**2)) / 126)


def test_fits_of_one_measurement_are_not_taken_as_independent(run):
    fits = "".join(f"  {name}: {{model: linear, x: tau, y: {y}}}\n" for name, y in zip("fgh", "aab", strict=True))
    computed = "compute: {same: f.offset + g.offset, other: f.offset + h.offset, own: f.offset + a}"
    result = run(f"fit:\n{fits}{computed}", a=noise(0) > TAU * 1e5, b=noise(1) > TAU * 1e5)
    f, h, data = result.fits["f"]["offset"].stderr, result.fits["h"]["offset"].stderr, result.dataset
    np.testing.assert_allclose(data.same_stderr, 2 * f)
    np.testing.assert_allclose(data.other_stderr, np.hypot(f, h))
    np.testing.assert_allclose(data.own_stderr, f[:, np.newaxis] + data.a_stderr)


def test_an_error_that_is_not_known_is_not_made_up(run):
    level = run("compute: {level: mean(a_i + a)}", a_i=1).computed["level"]
    assert (level.value, np.isnan(level.stderr)) == (1, True)


def test_a_fits_parameters_keep_their_covariance(run):
    analysis = (
        "keep: shots\nfit: {t1: {model: exponential, x: tau, y: a_i}}\ncompute: {start: t1.amplitude + t1.offset}"
    )
    result = run(analysis, a_i=np.exp(-TAU / 6e-6) + 0.02 * noise(0))
    data = result.dataset
    _, covariance = curve_fit(lambda x, a, c, t: c + a * np.exp(-x / t), TAU * 1e6, data.a_i[0], [1, 0, 6])
    assert data.start.dims == ("amp",)
    assert data.start_stderr[0] == pytest.approx(np.sqrt(covariance[:2, :2].sum()), rel=0.35)
    assert data.start_stderr[0] < 0.6 * result.fits["t1"]["offset"].stderr[0]


def test_a_computed_value_serves_fit_expect_and_calibrate(run):
    analysis = """
keep: shots
fit:
  fall: {model: exponential, x: amp, y: rate}
  t1: {model: exponential, x: tau, y: twice}
compute:
  twice: 2 * a_i
  rate: 1 / t1.decay
  knee: fall.decay
expect:
  knee: {near: 0.2, within: 0.01}
calibrate:
  q0.x90.amplitude: knee
"""
    result = run(analysis, a_i=np.exp(-TAU * (2e5 + 8e5 * np.exp(-AMP / 0.2))) + 0.002 * noise(0))
    assert (result.status, list(result.fits), result.dataset.rate.units) == ("passed", ["fall", "t1"], "Hz")
    knee = json.loads(json.dumps(result.to_json()))["compute"]["knee"]
    assert abs(knee["value"] - 0.2) < 4 * knee["stderr"] == pytest.approx(4 * result.fits["fall"]["decay"].stderr)
    with result._reading() as file:
        assert file.outcome["calibrate"] == {"q0.x90.amplitude": knee["value"]}


USES = [
    "expect: {NAME: {max: 9}}",
    "expect: {mean(NAME): {max: 9}}",
    "fit: {f: {model: exponential, x: tau, y: NAME * a_i}}",
    "calibrate: {q0.x90.amplitude: mean(NAME)}",
]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "definition", ["derive: {q: a / b}", "derive: {q: 1 / b}", "derive: {p: a / b, q: p > 0}", "compute: {q: a / b}"]
)
def test_an_undefined_value_fails_what_uses_it(run, definition, use):
    a = np.ones(SHAPE)
    a[7 if "derive" in definition else ..., 1, 2] = 0
    result = run(f"{definition}\n{use.replace('NAME', 'q')}", a=a, b=a, a_i=np.exp(-TAU / 3e-6))
    (reason,) = [*result.failures, *(each.reason for each in result.verdicts)]
    assert (result.status, "'q' is undetermined at amp = 0.2, tau = 1 us" in reason) == ("failed", True)
    assert ("`compute`" in reason) == ("derive" in definition)
    assert np.argwhere(~np.isfinite(result.dataset.q.values)).tolist() == [[1, 2]]
    assert np.isnan([result.dataset.q[1, 2], result.dataset.q_stderr[1, 2]]).all()


def test_an_undefined_shot_is_remembered_across_batches_and_noted_if_nothing_uses_it(tmp_path):
    scan = scan_of(
        tmp_path, "shots: 3\nsequence: [measure: {use: q0.measurement, as: m}]\nderive: {q: m / m, z: or_zero(q)}"
    )

    def data(scan, batch):
        return dict.fromkeys(scan.results, Shots(np.full((1, 1), float(batch.index != 1))))

    result = whole_run(tmp_path / "r.nc", scan, plan_for(scan, 1), data)
    assert (result.status, np.isnan(result.dataset.q), result.dataset.z) == ("passed", True, pytest.approx(2 / 3))
    assert "'q' is undetermined" in result.notes[0]


def test_an_arm_not_taken_is_left_out_and_fails_nothing(tmp_path):
    text = """
        shots: 4
        sequence:
          - measure: {use: q0.measurement, as: m}
          - if: {condition: m == 1, then: [measure: {use: q0.measurement, as: n}]}
        derive: {half: n / 2}
        compute: {whole: 2 * half}
        expect: {whole: {near: 1, within: 0}}
    """
    result = run_giving(tmp_path, scan_of(tmp_path, text), m=[0, 1, 1, 0], n=[np.nan, 1, 1, np.nan])
    assert (result.status, result.notes) == ("passed", ())


@pytest.mark.parametrize(
    ("analysis", "words"),
    [
        ("compute: {x: y, y: a}", "'y' is not known yet"),
        ("compute: {x: a / s, s: b}", "'s' is not known yet"),
        ("compute: {x: f.decay}\nfit: {f: {model: exponential, x: tau, y: x}}", "'x' is not known yet"),
        ("compute: {x: a}\nderive: {y: x}", "'x' is not known yet"),
        ("compute: {x: 2 * amp}", "uses no result"),
        ("compute: {a_stderr: a}", "names a computed value, and also"),
        ("compute: {x: a + tau}", "cannot join"),
        ("compute: {x: mean(a)}\nfit: {f: {model: cosine, x: tau, y: x}}", "does not follow 'tau'"),
        ("compute: {x: a}\ncalibrate: {q0.x90.amplitude: x}", "has many values"),
    ],
)
def test_mistakes_are_found_before_the_run(tmp_path, analysis, words):
    with pytest.raises(InputError, match=rf"experiment.yaml:\d+.*{words}"):
        scan_of(tmp_path, SWEPT + analysis)
