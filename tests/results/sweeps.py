"""Seeded random sweeps of each model as a lab would take them, with the noise of states or of a quadrature."""

import zlib

import numpy as np

from qhil.results.analysis.fits.curve import fit_curve
from tests.results.curves import CURVES, MODELS, as_plugin, pulls_of
from tests.results.model_sweeps import MAKERS, case_of

CASES = [*MODELS, "played_rabi_line"]
"""In the last, the fit is given the pulse's length, as it is in a run."""

PLUGIN_CASES = [f"own_{model}" for model in CURVES]
"""These are fitted as a lab's own functions, from a rough guess, with none of what the built-in models know."""

WRONG_ERRORS = 5


def trial(case, kind, seed):
    """How many standard errors the worst value is from the truth, or None if the fit fails."""
    pulls = pulls_in(case, kind, seed)
    return None if pulls is None else max(map(abs, pulls.values()))


def pulls_in(case, kind, seed):
    """How many standard errors each value that is given lies from the truth, or None if the fit fails."""
    if case in MAKERS:
        made = case_of(case, kind, seed)
        fitted, truth, fixed = made.fit(), made.truth, made.fixed
    else:
        model, x, y, stderr, truth, fixed = sweep(case.removeprefix("own_"), kind, seed)
        if case in PLUGIN_CASES:
            fitted = fit_curve(as_plugin(model, truth), x, y, stderr, guess=rough_guess(truth, seed))
        else:
            fitted = fit_curve(model, x, y, stderr, fixed)
    if fitted.failure:
        return None
    return {name: pull for name, pull in pulls_of(fitted, truth).items() if name not in fixed and not np.isnan(pull)}


def rough_guess(truth, seed):
    """Each size is off by up to a factor of 2, a centre by up to 0.3 of the sweep, and the phase is not known."""
    rng = np.random.default_rng(seed)
    guess = {name: value * 2 ** rng.uniform(-1, 1) for name, value in truth.items()}
    guess |= {"center": truth["center"] + rng.uniform(-0.3, 0.3)} if "center" in truth else {}
    return guess | ({"phase": 0} if "phase" in truth else {})


def sweep(case, kind, seed):
    """Each curve is a probability. A hard sweep has a feature that it misses or barely shows, or too much noise."""
    rng = np.random.default_rng([zlib.crc32(f"{case} {kind}".encode()), seed])
    model, is_hard = case.removeprefix("played_"), kind == "hard"

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    points = round(between(11, 101) if is_hard else between(31, 151))
    shots = round(between(20, 2000) if is_hard else between(100, 2000))
    floor, x = between(0.002, 0.05), np.linspace(0, 1, points)
    contrast = between(0.05, 0.94) if is_hard else rng.uniform(0.5, 0.94)
    if "cosine" in model:
        turns = between(0.05, 0.5 * (points - 1)) if is_hard else between(1.5, points / 5)
        truth = {"frequency": turns, "phase": rng.uniform(-0.5, 0.5), "amplitude": contrast / 2}
        truth["offset"] = floor + contrast / 2
        if model == "damped_cosine":
            truth["decay"] = between(0.02, 30) if is_hard else between(max(1 / turns, 0.2), 2)
            x = x + is_hard * rng.choice([0, between(0.05, 1)])
    elif model == "exponential":
        truth = {"decay": between(0.005, 30) if is_hard else between(0.1, 0.5), "amplitude": contrast, "offset": floor}
        x = x + is_hard * rng.choice([0, between(0.05, 1)])
    else:
        width = between(1.5 / points, 1.5) if is_hard else between(4 / points, 0.25)
        truth = {"center": rng.uniform(0.3, 0.7), "amplitude": contrast, "offset": floor}
        if is_hard:
            beside = rng.choice([-1, 1]) * (0.5 + width * rng.uniform(-0.5, 4))
            truth["center"] = rng.choice([0.5 + beside, rng.uniform(0, 1)], p=[0.7, 0.3])
        if model in ("lorentzian", "gaussian"):
            truth["width"] = width
        else:
            turns = between(0.15, 3) if is_hard else rng.uniform(0.35, min(1.5, 0.25 / width))
            truth |= {"duration": 1 / width, "rabi_rate": turns * width}
    if "cosine" not in model and rng.random() < 0.5:
        truth |= {"amplitude": -contrast, "offset": 1 - floor}
    y, stderr = _measured(CURVES[model](x, **truth), shots, rng)
    return model, x, y, stderr, truth, {"duration": truth["duration"]} if case != model else {}


def _measured(probability, shots, rng):
    """Half are states. The rest are a quadrature, of which half were averaged by the instrument and have no errors."""
    if rng.random() < 0.5:
        mean = rng.binomial(shots, probability) / shots
        return mean, np.sqrt(mean * (1 - mean) / (shots - 1))
    stderr = rng.uniform(0.2, 0.6) / np.sqrt(shots)
    bars = stderr * np.sqrt(rng.chisquare(shots - 1, len(probability)) / (shots - 1))
    return rng.normal(probability, stderr), bars if rng.random() < 0.5 else None
