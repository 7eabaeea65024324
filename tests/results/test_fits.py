import numpy as np
import pytest
from scipy.optimize import curve_fit

from qhil.model.fits.lookup import builtin_model
from qhil.model.fits.protocol import parameters_of
from qhil.results.analysis.fits.curve import fit_curve
from tests.results.curves import CURVES, MODELS, draw, pulls_of
from tests.results.sweeps import CASES, WRONG_ERRORS, trial

X = np.linspace(0, 1, 51)


def noise(size, seed=0):
    return np.random.default_rng(seed).normal(0, size, len(X))


@pytest.mark.parametrize("model", MODELS)
def test_random_curves_are_found_with_errors_of_the_right_size(model):
    pulls = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        x, truth = draw(model, rng)
        scatter = abs(truth["amplitude"]) * rng.choice([1e-3, 0.02, 0.06])
        fitted = fit_curve(model, x, CURVES[model](x, **truth) + rng.normal(0, scatter, len(x)))
        assert (fitted.failure, fitted.parameters.keys()) == (None, parameters_of(builtin_model(model)).keys())
        found = {name: pull for name, pull in pulls_of(fitted, truth).items() if not np.isnan(pull)}
        # In this much noise, a pi pulse's line cannot be told from that of a pulse four times weaker.
        is_open = model == "rabi_line" and scatter > 0.05 * abs(truth["amplitude"])
        assert truth.keys() - found.keys() <= ({"rabi_rate", "amplitude"} if is_open else set())
        pulls += found.values()
    assert np.max(np.abs(pulls)) < 4.5
    assert 0.75 < np.std(pulls) < 1.25


@pytest.mark.parametrize("model", MODELS)
def test_exact_data_with_gaps_gives_exact_parameters(model):
    x, truth = draw(model, np.random.default_rng(1))
    y = CURVES[model](x, **truth)
    fitted = fit_curve(model, x, np.where(np.arange(len(x)) % 17 == 3, np.nan, y))
    assert {name: fitted.parameters[name][0] for name in truth} == pytest.approx(truth, rel=1e-6, abs=0)
    np.testing.assert_allclose(fitted.curve(x), y, atol=1e-6 * abs(truth["amplitude"]))


def test_values_and_errors_agree_with_scipy():
    x = X + 0.5
    truth = {"frequency": 4.2, "phase": 0.3, "amplitude": 2, "offset": 1, "decay": 0.7}
    y = CURVES["damped_cosine"](x, **truth) + noise(0.03)
    values, covariance = curve_fit(CURVES["damped_cosine"], x, y, list(truth.values()))
    ours = np.array([fit_curve("damped_cosine", x, y).parameters[name] for name in truth])
    np.testing.assert_allclose(ours[:, 0], values, rtol=1e-5)
    np.testing.assert_allclose(ours[:, 1], np.sqrt(np.diag(covariance)), rtol=0.3)


@pytest.mark.parametrize("model", MODELS)
def test_noise_is_not_taken_for_a_curve(model):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = np.linspace(0, 1, rng.choice([8, 21, 101]))
        assert fit_curve(model, x, rng.normal(size=len(x))).failure
        rare = rng.binomial(100, rng.choice([0.003, 0.02, 0.5]), len(x)) / 100
        assert fit_curve(model, x, rare, np.sqrt(rare * (1 - rare) / 99)).failure


@pytest.mark.parametrize(
    ("model", "y", "failure"),
    [
        ("cosine", 0.1 + 0 * X, "the same at every point"),
        ("cosine", np.where(X < 0.07, X, np.nan), "at least 5 points with data, and has 4"),
        ("cosine", X * np.nan, "has 0"),
        ("cosine", X + noise(0.01), "do not determine"),
        ("exponential", X + noise(0.01), "do not determine"),
        ("exponential", np.exp(3 * X) + noise(0.01), "do not decay"),
        ("lorentzian", 1 / (1 + ((X - 1.2) / 0.1) ** 2), "outside the sweep"),
        ("lorentzian", (X == 0.5) + noise(0.01), "do not determine"),
    ],
)
def test_a_fit_says_why_it_failed(model, y, failure):
    fitted = fit_curve(model, X, y)
    assert failure in fitted.failure
    assert np.isnan(list(fitted.parameters.values())).all()


def test_a_decay_too_slow_to_see_leaves_the_frequency():
    parameters = fit_curve("damped_cosine", X, np.cos(2 * np.pi * 5 * X) + noise(0.02)).parameters
    assert np.isnan(parameters["decay"][0])
    assert parameters["period"][0] == pytest.approx(0.2, rel=0.005)


def test_a_weak_pulse_leaves_the_center():
    y = CURVES["rabi_line"](X, center=0.4, rabi_rate=0.002, duration=8, amplitude=400, offset=0) + noise(0.02)
    parameters = fit_curve("rabi_line", X, y).parameters
    assert np.isnan(parameters["rabi_rate"][0])
    assert parameters["center"][0] == pytest.approx(0.4, abs=0.003)


def test_error_bars_let_a_few_points_be_fitted():
    x = np.linspace(0, 1, 6)
    y = np.exp(-x / 0.4) + np.array([0.01, -0.02, 0.025, -0.025, 0.02, -0.01])
    assert fit_curve("exponential", x, y).failure
    assert fit_curve("exponential", x, y, np.full(6, 0.02)).parameters["decay"][0] == pytest.approx(0.4, rel=0.2)


@pytest.mark.parametrize("area_pi", [1.7, 3.7, 4.2, 6.3, 7.7, 10.3, 12.3, 16.2, 23.5])
def test_a_line_is_found_however_hard_it_is_driven(area_pi):
    rng, rate = np.random.default_rng(0), area_pi / 2
    x = np.linspace(-3 * rate, 3 * rate, 41 + round(30 * rate))
    truth = {"center": 0.9 * rate, "rabi_rate": rate, "duration": 1, "amplitude": 0.93, "offset": 0.02}
    fitted = fit_curve("rabi_line", x, rng.binomial(500, CURVES["rabi_line"](x, **truth)) / 500)
    assert {name: fitted.parameters[name][0] for name in truth} == pytest.approx(truth, rel=0.03, abs=0.03)


@pytest.mark.parametrize("scatter", [0.02, 0.2])
def test_errors_allow_for_the_turns_in_a_gap(scatter):
    x = np.concatenate([np.linspace(0, 1, 21), np.linspace(50, 51, 21)])
    for seed in range(10):
        y = np.cos(2 * np.pi * 2.137 * x) + np.random.default_rng(seed).normal(0, scatter, len(x))
        value, stderr = fit_curve("cosine", x, y).parameters["frequency"]
        assert abs(value - 2.137) < min(4 * stderr, 4 * scatter / 10)


@pytest.mark.parametrize("case", CASES)
def test_random_sweeps_pass_only_with_the_right_values(case):
    """`benchmarks/fit_coverage.py` takes thousands of these."""
    assert max(trial(case, "well-posed", seed) or np.inf for seed in range(5)) < WRONG_ERRORS
    assert max(trial(case, "hard", seed) or 0 for seed in range(8)) < WRONG_ERRORS


@pytest.mark.parametrize(("case", "seed"), [("cosine", 92), ("rabi_line", 8), ("rabi_line", 170)])
def test_a_flank_or_a_side_lobe_is_not_taken_for_the_feature(case, seed):
    assert trial(case, "hard", seed) is None


def test_a_decay_far_longer_than_the_sweep_is_never_given_a_small_error():
    for seed in range(60):
        value, stderr = fit_curve("exponential", X, np.exp(-X / 4) + noise(0.005, seed)).parameters["decay"]
        assert not abs(value - 4) > WRONG_ERRORS * stderr


@pytest.mark.parametrize("has_bars", [True, False])
def test_a_long_baseline_does_not_hide_a_second_line(has_bars):
    x = np.linspace(0, 1, 801)
    y = CURVES["lorentzian"](x, 0.3, 0.01, 1, 0) + CURVES["lorentzian"](x, 0.7, 0.01, 0.4, 0)
    y += np.random.default_rng(0).normal(0, 0.02, len(x))
    assert "misses the data" in fit_curve("lorentzian", x, y, np.full(len(x), 0.02) if has_bars else None).failure


@pytest.mark.parametrize("has_bars", [True, False])
@pytest.mark.parametrize("stderr", [0.05, 0.01, 1e-3, 1e-6])
def test_more_shots_never_fail_a_small_misfit_and_its_errors_cover_it(stderr, has_bars):
    x = np.linspace(0, 1, 201)
    y = CURVES["lorentzian"](x, 0.5, 0.15, 1, 0) + 0.12 * x + np.random.default_rng(1).normal(0, stderr, len(x))
    fitted = fit_curve("lorentzian", x, y, np.full(len(x), stderr) if has_bars else None)
    center, error = fitted.parameters["center"]
    assert (fitted.failure, abs(center - 0.5) < 2.5 * error < 0.015) == (None, True)


def test_scatter_between_points_at_one_x_is_no_misfit():
    x = np.repeat(np.linspace(0, 1, 11), 30)
    y = np.exp(-x / 0.3) + np.random.default_rng(0).normal(0, 0.15, len(x))
    assert fit_curve("exponential", x, y, np.full(len(x), 0.01)).parameters["decay"][0] == pytest.approx(0.3, rel=0.2)
