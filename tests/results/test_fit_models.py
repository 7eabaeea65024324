"""The models of particular experiments, weights, and fixed parameters."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

from qhil.model.fits.lookup import builtin_model
from qhil.results.analysis.fits.curve import fit_curve
from tests.results.curves import CURVES, MODELS, pulls_of
from tests.results.model_sweeps import MAKERS, Case, case_of, flop
from tests.results.sweeps import WRONG_ERRORS, sweep, trial

X = np.linspace(0, 1, 101)


@pytest.mark.parametrize("name", MAKERS)
def test_random_sweeps_pass_only_with_the_right_values(name):
    assert max(trial(name, "well-posed", seed) or np.inf for seed in range(2)) < WRONG_ERRORS
    assert (trial(name, "hard", 0) or 0) < WRONG_ERRORS


@pytest.mark.parametrize(
    "name",
    [
        *MODELS,
        *("linear", "parabola", "rb", "flux_arc", "two_tone", "sideband_ratio"),
        *("resonator", "chevron", "two_lorentzians", "thermal_sideband"),
    ],
)
def test_each_parameter_can_be_fixed(name):
    case = case_of(name, "well-posed", 0) if name in MAKERS else Case(*sweep(name, "well-posed", 0))
    if name == "rabi_line":
        case = case._replace(fixed={"duration": case.truth["duration"]})
    declared = builtin_model(case.model).parameters
    for parameter, value in case.truth.items():
        if parameter not in declared or not declared[parameter].follows:
            fitted = case.fit({parameter: value})
            assert fitted.parameters[parameter] == (pytest.approx(value, rel=1e-12), 0), parameter
            free = {other: each for other, each in case.truth.items() if fitted.parameters[other][1] > 1e-12}
            assert max(map(abs, pulls_of(fitted, free).values())) < WRONG_ERRORS, parameter


@pytest.mark.parametrize(
    "fixed", [{"amplitude": 2.1}, {"phase": 0.31}, {"phase": -0.19}, {"amplitude": 2, "phase": 0.3}]
)
def test_a_fixed_amplitude_or_phase_gives_what_scipy_does(fixed):
    truth = {"frequency": 4.2, "phase": 0.3, "amplitude": 2, "offset": 1, "decay": 0.7}
    y = CURVES["cosine"](X + 0.5, **truth) + np.random.default_rng(0).normal(0, 0.1, len(X))
    free = [name for name in truth if name not in fixed]
    wanted, _ = curve_fit(
        lambda x, *values: CURVES["cosine"](x, **fixed, **dict(zip(free, values, strict=True))),
        X + 0.5,
        y,
        [-2 if name == "amplitude" and fixed["phase"] < 0 else truth[name] for name in free],
    )
    found = fit_curve("damped_cosine", X + 0.5, y, fixed=fixed).parameters
    assert [found[name][0] for name in free] == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("anharmonicity", [-1.5e8, -3.5e8])
def test_an_arcs_errors_cover_an_anharmonicity_that_is_not_given(anharmonicity):
    shape = (np.cos(2 * (X - 0.4)) ** 2 + 0.09 * np.sin(2 * (X - 0.4)) ** 2) ** 0.25
    y = np.random.default_rng(0).normal(anharmonicity + (5e9 - anharmonicity) * shape, 2e4)
    fitted = fit_curve("flux_arc", X, y, np.full(len(X), 2e4))
    truth = {"period": np.pi / 2, "asymmetry": 0.3, "maximum": 5e9, "sweet_spot": 0.4}
    assert all(abs(pull) < 3 for pull in pulls_of(fitted, truth).values())
    assert fitted.parameters["period"][1] < 0.03 and np.isnan(fitted.parameters["anharmonicity"][0])


def test_damping_is_not_taken_for_heat():
    y = np.random.default_rng(0).normal(flop(6 * X, 4, 0.1, 0, np.exp(-X)), 0.01)
    found = fit_curve("thermal_rabi", X, y, np.full(len(X), 0.01), {"lamb_dicke": 0.1}).parameters
    assert (found["nbar"][0], found["decay"][0]) == pytest.approx((4, 1), rel=0.15)


def test_a_chevron_that_falls_between_the_points_gives_no_duration():
    assert case_of("chevron", "hard", 109).fit().failure


def test_a_cable_that_is_too_long_for_the_steps_gives_a_centre_and_no_delay():
    case = case_of("resonator", "hard", 501)
    found = case.fit().parameters
    assert abs(found["center"][0] - case.truth["center"]) < 2 * found["center"][1]
    assert np.isnan([found[name][0] for name in ("delay", "phase", "offset_phase")]).all()


def test_a_mean_count_allows_for_wrongly_prepared_shots_that_were_not_seen():
    assert trial("count_threshold", "hard", 618) < WRONG_ERRORS


def test_a_wrong_fixed_amplitude_fails():
    case = Case(*sweep("cosine", "well-posed", 0))
    assert "misses the data" in case.fit({"amplitude": case.truth["amplitude"] / 2}).failure


def test_weights_give_what_scipy_does_and_a_poor_point_does_no_harm():
    stderr = np.where(np.arange(len(X)) == 20, 5, 0.02)
    y = np.random.default_rng(0).normal(CURVES["exponential"](X, 0.3, 1, 0), stderr)
    values, covariance = curve_fit(CURVES["exponential"], X, y, [0.3, 1, 0], stderr, absolute_sigma=True)
    ours = np.array(list(fit_curve("exponential", X, y, stderr).parameters.values()))
    np.testing.assert_allclose(ours[:, 0], values, atol=1e-3)
    np.testing.assert_allclose(ours[:, 1], np.sqrt(np.diag(covariance)), rtol=0.2)


def test_probabilities_of_0_do_not_pull_the_curve_to_them():
    x = np.linspace(0, 1, 2001)
    y = np.random.default_rng(0).binomial(50, CURVES["exponential"](x, 0.05, 0.9, 0.01)) / 50
    offset, error = fit_curve("exponential", x, y, np.sqrt(y * (1 - y) / 49)).parameters["offset"]
    assert np.mean(y == 0) > 0.4
    assert abs(offset - 0.01) < 3 * error < 0.002


@pytest.mark.parametrize(
    ("model", "lines", "y"),
    [
        ("two_tone", 1, CURVES["cosine"](X, 7, 0, 0.5, 0.5, 0.8)),
        ("lorentzian", 2, CURVES["lorentzian"](X, 0.4, 0.1, 1, 0)),
        ("parabola", 1, X),
        ("linear", 1, (X - 0.3) ** 2),
        ("resonator", 1, np.array([np.cos(9 * X), np.sin(9 * X)])),
    ],
)
def test_a_feature_that_is_not_there_is_not_found(model, lines, y):
    noisy = np.random.default_rng(0).normal(y, 0.02)
    assert Case(model, X, noisy, np.full(y.shape, 0.02), {}, lines=lines).fit().failure


def test_a_flat_line_passes_and_has_no_root():
    found = fit_curve("linear", X, np.random.default_rng(0).normal(1, 0.1, len(X))).parameters
    assert (abs(found["slope"][0]) < 2 * found["slope"][1], np.isnan(found["root"][0])) == (True, True)


@pytest.mark.parametrize("model", ["discriminator", "count_threshold", "poisson_mixture"])
def test_one_state_is_not_taken_for_two(model):
    shots = np.random.default_rng(0).poisson(6, (2 if model == "discriminator" else 1, 2, 500)).astype(float)
    assert Case(model, X[:2], shots, None, {}).fit().failure


def test_swapped_sidebands_give_no_nbar():
    case = case_of("sideband_ratio", "well-posed", 0)
    assert case._replace(y=case.y[::-1], stderr=case.stderr[::-1]).fit().failure
