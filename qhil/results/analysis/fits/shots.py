"""Finds how best to tell two states apart, from single shots: a discriminator, or a threshold on counts.

Each function takes the shots as (result, point, shot), with the points in the order of `x`. A missing shot is NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from qhil.results.analysis.fits.curve import CurveFit, failed_fit
from qhil.results.analysis.fits.problem import PLAUSIBLE_SIGMAS, FitError, wrapped
from qhil.support.arrays import Floats

LEAST_SHOTS = 50
_RESAMPLES = 64
_CLEAR_ERRORS = 6
"""Two states differ if they lie this many standard errors apart."""

_ONE_SIGMA = 0.1587
"""This share of a normal distribution lies more than a standard deviation below its middle."""

_MOST_COUNT = 1_000_000


class Sorted(NamedTuple):
    """The `rows` are each state's shots, on the scale of the threshold."""

    fit: CurveFit
    rows: list[Floats]


Found = tuple[Mapping[str, float], list[dict[str, float]], Mapping[str, float], list[Floats]]
"""These are the values, those of each resampling of the shots, the least errors, and the rows."""


def sort_shots(model: str, names: list[str], shots: Floats, fixed: Mapping[str, float]) -> Sorted:
    taken = [point[:, np.isfinite(point).all(axis=0)] for point in shots.swapaxes(0, 1)]
    if model == "poisson_mixture":
        taken = [np.concatenate(taken, axis=1)]
    try:
        if (fewest := min(each.shape[1] for each in taken)) < LEAST_SHOTS:
            raise FitError(
                f"it needs at least {LEAST_SHOTS} shots{' of each state' * (len(taken) > 1)}, and has {fewest}"
            )
        with np.errstate(all="ignore"):
            best, resampled, least, rows = _MODELS[model](taken, fixed, np.random.default_rng(0))
    except FitError as error:
        return Sorted(failed_fit(names, str(error)), [each[0] for each in taken])
    moves = np.array([[each[name] - best[name] for name in names] for each in resampled])
    if "rotation" in names:
        moves[:, names.index("rotation")] = wrapped(moves[:, names.index("rotation")])
    roots = np.linalg.qr(moves).R.T / math.sqrt(len(moves))
    errors = np.linalg.norm(roots, axis=1)
    parameters = {
        name: (float(best[name]), max(float(error), least.get(name, 0))) if np.isfinite(error) else (math.nan, math.nan)
        for name, error in zip(names, errors, strict=True)
    }
    directions = {
        name: root / error if error > 0 else alone
        for name, root, error, alone in zip(names, roots, errors, np.eye(len(names)), strict=True)
    }
    return Sorted(CurveFit(parameters, lambda x: x * np.nan, None, directions), rows)


def _discriminator(taken: list[Floats], fixed: Mapping[str, float], random: np.random.Generator) -> Found:
    zeros, ones = (each[0] + 1j * each[1] for each in taken)
    apart = ones.mean() - zeros.mean()
    along = [(each * np.exp(-1j * np.angle(apart))).real for each in (zeros, ones)]
    _require_two_states(*along)

    def values(zeros: Any, ones: Any) -> tuple[dict[str, float], list[Floats]]:
        rotation = fixed.get("rotation", -np.angle(ones.mean() - zeros.mean()) / (2 * np.pi))
        low, high = ((each * np.exp(2j * np.pi * rotation)).real for each in (zeros, ones))
        # Each cloud's width is read on its far side, where no shots of the other state, and none that decayed, lie.
        (edge_0, middle_0), (edge_1, middle_1) = (
            np.quantile(low, [_ONE_SIGMA, 0.5]),
            np.quantile(high, [1 - _ONE_SIGMA, 0.5]),
        )
        width_0, width_1 = middle_0 - edge_0, edge_1 - middle_1
        share = np.clip(np.nan_to_num(width_0 / (width_0 + width_1), nan=0.5), 0.1, 0.9)
        threshold = fixed.get("threshold", middle_0 + share * (middle_1 - middle_0))
        error_0, error_1 = np.mean(low >= threshold), np.mean(high < threshold)
        return {
            "rotation": rotation,
            "threshold": threshold,
            "fidelity": 1 - (error_0 + error_1) / 2,
            "error_0": error_0,
            "error_1": error_1,
            "separation": middle_1 - middle_0,
            "snr": 2 * (middle_1 - middle_0) / (width_0 + width_1),
        }, [low, high]

    best, rows = values(zeros, ones)
    resampled = [values(*(random.choice(each, len(each)) for each in (zeros, ones)))[0] for _ in range(_RESAMPLES)]
    return best, resampled, _counting_errors(best, {"error_0": len(zeros), "error_1": len(ones)}), rows


def _count_threshold(taken: list[Floats], fixed: Mapping[str, float], random: np.random.Generator) -> Found:
    rows = sorted((each[0] for each in taken), key=np.mean)
    _require_two_states(*rows)
    histograms = _histograms(rows)
    counts, sizes = np.arange(len(histograms[0])), [len(each) for each in rows]

    def near_the_best(dark: Floats, bright: Floats, sigmas: float) -> Any:
        """Give the thresholds that do worse than the best one by no more than chance would."""
        below = [np.cumsum(each) - each for each in (dark, bright)]
        errors = below[1] / sizes[1] - below[0] / sizes[0]
        variance = sum(
            np.abs(each - each[np.argmin(errors)]) / size**2 for each, size in zip(below, sizes, strict=True)
        )
        return counts[errors - errors.min() <= sigmas * np.sqrt(variance)]

    def values(dark: Floats, bright: Floats) -> dict[str, float]:
        means = float(dark @ counts) / sizes[0], float(bright @ counts) / sizes[1]
        good = near_the_best(dark, bright, 1)
        threshold = fixed.get("threshold", good[np.argmin(np.abs(good - _poisson_threshold(*means)))])
        errors = dark[counts >= threshold].sum() / sizes[0], bright[counts < threshold].sum() / sizes[1]
        named = {"dark_error": errors[0], "bright_error": errors[1], "dark": means[0], "bright": means[1]}
        return {"threshold": threshold, "fidelity": 1 - sum(errors) / 2, **named}

    best = values(*histograms)
    resampled = [values(*(_resampled(each, random) for each in histograms)) for _ in range(_RESAMPLES)]
    least = _counting_errors(best, {"dark_error": sizes[0], "bright_error": sizes[1]})
    # A rare shot of the other state moves a mean far, and resampling cannot draw one where none was seen.
    unseen = _counting_errors({"dark": 0, "bright": 0}, {"dark": sizes[0], "bright": sizes[1]})
    least |= {name: unseen[name] * max(best["bright"] - best["dark"], 1) for name in ("dark", "bright")}
    if "threshold" not in fixed:
        least["threshold"] = (
            np.abs(near_the_best(histograms[0], histograms[1], PLAUSIBLE_SIGMAS) - best["threshold"]).max() / 5
        )
    return best, resampled, least, rows


def _poisson_mixture(taken: list[Floats], fixed: Mapping[str, float], random: np.random.Generator) -> Found:
    from scipy.special import expit, pdtr, pdtrc
    from scipy.stats import poisson

    (histogram,) = _histograms(rows := [taken[0][0]])
    counts = np.arange(len(histogram))

    def values(seen: Floats, dark: float, bright: float, share: float) -> dict[str, float]:
        for _ in range(500):  # This is expectation and maximisation.
            before = dark, bright
            dark, bright, share = fixed.get("dark", dark), fixed.get("bright", bright), fixed.get("bright_share", share)
            odds = np.log(share / (1 - share)) + dark - bright + counts * np.log(bright / max(dark, 1e-9))
            lit = seen * expit(odds)
            dark = fixed.get("dark", (seen - lit) @ counts / (seen - lit).sum())
            bright = fixed.get("bright", lit @ counts / lit.sum())
            share = fixed.get("bright_share", lit.sum() / seen.sum())
            if not abs(dark - before[0]) + abs(bright - before[1]) > 1e-6:
                break
        threshold = _poisson_threshold(dark, bright)
        overlap = (pdtrc(threshold - 1, dark) + pdtr(threshold - 1, bright)) / 2
        return {"threshold": threshold, "overlap": overlap, "dark": dark, "bright": bright, "bright_share": share}

    best = values(histogram, rows[0].mean() / 2, (rows[0].mean() + rows[0].max()) / 2, 0.5)
    dark, bright, share = start = best["dark"], best["bright"], best["bright_share"]
    rarer = min(share, 1 - share) * histogram.sum()
    if not (bright > dark and rarer >= LEAST_SHOTS / 2 and best["overlap"] < 0.1):
        raise FitError("the counts do not show a dark and a bright state; both must be among the shots, and differ")
    expected = histogram.sum() * ((1 - share) * poisson.pmf(counts, dark) + share * poisson.pmf(counts, bright))
    # Shots that lie outside the two distributions, as those of a second ion do, may have moved the means.
    drift = np.abs(np.cumsum(histogram - expected))
    misplaced = max(drift.max() - 2 * math.sqrt(rarer), 0) / rarer
    if misplaced > 0.1:
        raise FitError(f"two Poisson distributions miss the counts by {misplaced:.0%} of the rarer state's shots")
    resampled = [values(_resampled(histogram, random), *start) for _ in range(_RESAMPLES)]
    least = {"dark": 1 / rarer + misplaced * (bright - dark), "bright": misplaced * (bright - dark), "threshold": 0.3}
    least["overlap"] = best["overlap"] / 2 + misplaced
    return best, resampled, {name: each for name, each in least.items() if name not in fixed}, rows


def _poisson_threshold(dark: float, bright: float) -> float:
    """Give the least count that is likelier of the bright state."""
    return float(np.ceil((bright - dark) / np.log(bright / max(dark, 1e-3))))


def _histograms(rows: list[Floats]) -> list[Floats]:
    if any(((each % 1 != 0) | (each < 0) | (each > _MOST_COUNT)).any() for each in rows):
        raise FitError(f"`y` must be counts: whole numbers from 0 to {_MOST_COUNT:,}")
    size = int(max(each.max() for each in rows)) + 2
    return [np.bincount(each.astype(np.int64), minlength=size).astype(np.float64) for each in rows]


def _resampled(histogram: Floats, random: np.random.Generator) -> Floats:
    return random.multinomial(int(histogram.sum()), histogram / histogram.sum()).astype(np.float64)


def _require_two_states(low: Floats, high: Floats) -> None:
    error = math.sqrt(low.var() / len(low) + high.var() / len(high))
    if not high.mean() - low.mean() > max(_CLEAR_ERRORS * error, 1e-12 * abs(high.mean())):
        raise FitError("the shots of its two points differ by no more than noise")


def _counting_errors(best: Mapping[str, float], shots: Mapping[str, int]) -> dict[str, float]:
    """Resampling gives no error to a rate of which no case was seen. Agresti and Coull's interval does."""
    rates = {name: (best[name] * count + 2) / (count + 4) for name, count in shots.items()}
    errors = {name: math.sqrt(rate * (1 - rate) / shots[name]) for name, rate in rates.items()}
    return errors | {"fidelity": math.hypot(*errors.values()) / 2}


_MODELS: Mapping[str, Callable[[list[Floats], Mapping[str, float], np.random.Generator], Found]] = {
    "count_threshold": _count_threshold,
    "discriminator": _discriminator,
    "poisson_mixture": _poisson_mixture,
}
