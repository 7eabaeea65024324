"""Seeded sweeps of the models that `sweeps.py` has none for. Each truth is worked out here from the physics."""

import zlib
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

from qhil.model.fits.lookup import builtin_model
from qhil.results.analysis.fits.curve import fit_curve
from qhil.results.analysis.fits.shots import sort_shots
from qhil.results.analysis.fits.sideband_ratio import fit_sideband_ratio
from tests.results.curves import CURVES


class Case(NamedTuple):
    model: str
    x: np.ndarray
    y: np.ndarray
    stderr: np.ndarray | None
    truth: dict
    fixed: tuple | dict = ()
    x2: np.ndarray | None = None
    lines: int = 1

    def fit(self, fixed=(), guess=None):
        model, fixed = builtin_model(self.model), dict(self.fixed) | dict(fixed)
        if model.reads_shots:
            return sort_shots(self.model, list(model.parameters), self.y, fixed).fit
        if self.model == "sideband_ratio":
            return fit_sideband_ratio(self.x, self.y, self.stderr, fixed)
        return fit_curve(model.with_lines(self.lines) or model, self.x, self.y, self.stderr, fixed, guess, x2=self.x2)


class Draw:
    def __init__(self, case, kind, seed):
        self.rng, self.is_hard = np.random.default_rng([zlib.crc32(f"{case} {kind}".encode()), seed]), kind == "hard"
        self.points, self.shots = round(self.size((41, 121), (11, 81))), round(self.size((200, 2000), (20, 2000)))
        self.floor, self.contrast = self.size((0.002, 0.05)), self.size((0.5, 0.94), (0.05, 0.94))

    def size(self, well_posed, hard=None):
        return float(np.exp(self.place(np.log(well_posed), None if hard is None else np.log(hard))))

    def place(self, well_posed, hard=None):
        return self.rng.uniform(*(hard if self.is_hard and hard is not None else well_posed))

    def states(self, probability):
        mean = self.rng.binomial(self.shots, probability) / self.shots
        return mean, np.sqrt(mean * (1 - mean) / (self.shots - 1))

    def uneven(self, y, noise):
        """The errors differ from point to point, as those of an earlier fit's parameter do."""
        stderr = noise * np.exp(self.rng.normal(0, 0.7, y.shape))
        return self.rng.normal(y, stderr), stderr * self.rng.uniform(0.9, 1.2, y.shape)


def linear(draw):
    x = np.linspace(0, 1, round(draw.size((6, 40), (3, 12)))) + draw.place((-1, 1))
    slope, offset = draw.place((-2, 2)), draw.place((-1, 1))
    data = draw.uneven(offset + slope * x, draw.size((0.003, 0.05), (0.03, 1)))
    return Case("linear", x, *data, {"slope": slope, "offset": offset, "root": -offset / slope})


def parabola(draw):
    x = np.linspace(0, 1, round(draw.size((9, 40), (5, 20))))
    truth = {"center": draw.place((0.2, 0.8), (-0.5, 1.5)), "curvature": draw.rng.choice([-4, 4]), "offset": 1e3}
    y = truth["offset"] + truth["curvature"] * (x - truth["center"]) ** 2
    return Case("parabola", x, *draw.uneven(y, draw.size((0.003, 0.05), (0.01, 1))), truth)


def _lines(draw, model, count):
    x, truth, y = np.linspace(0, 1, 2 * draw.points), {"offset": draw.floor}, draw.floor
    centers = [draw.place((n + 0.35, n + 0.65), (-0.1 * count, 1.1 * count)) / count for n in range(count)]
    for n, center in enumerate(sorted(centers), 1):
        line = {"center": center, "width": draw.size((0.05, 0.35 / count), (0.01, 0.4))}
        line["amplitude"] = draw.contrast * draw.size((0.5, 0.8), (0.1, 0.5))
        y, truth = y + CURVES[model](x, offset=0, **line), truth | {f"{name}_{n}": each for name, each in line.items()}
    return Case(model, x, *draw.states(y), truth, lines=count)


def resonator(draw):
    """A notch with a mismatch, a reflection or a transmission, behind a cable."""
    x, kind = 7e9 + np.linspace(0, 2e7, draw.points), draw.rng.integers(3)
    center = 7e9 + 2e7 * draw.place((0.2, 0.8), (-0.3, 1.3))
    width, delay = 2e7 * draw.size((3 / draw.points, 0.2), (0.5 / draw.points, 1)), draw.place((0, 4e-7))
    depth = draw.contrast * (1 + kind) * np.exp(1j * draw.place((-0.6, 0.6)))
    gain = 0.01 * np.exp(1j * draw.place((-np.pi, np.pi)))
    background, circle = (0, gain * draw.contrast) if kind == 2 else (gain, -gain * depth)
    y = np.exp(-2j * np.pi * (x - center) * delay) * (background + circle / (1 + 2j * (x - center) / width))
    if draw.rng.random() < 0.5:
        y, background, circle = np.conj(y), np.conj(background), np.conj(circle)
    truth = {"center": center, "width": width, "delay": delay, "amplitude": abs(circle), "offset": abs(background)}
    truth |= {"phase": np.angle(circle) / (2 * np.pi), "offset_phase": np.angle(background) / (2 * np.pi)}
    y, noise = np.array([y.real, y.imag]), 0.005 / np.sqrt(draw.shots)
    stderr = np.full(y.shape, noise) if draw.rng.random() < 0.5 else None
    return Case("resonator", x, draw.rng.normal(y, noise), stderr, truth)


def two_tone(draw):
    x, share = np.linspace(0, 1, draw.points), draw.place((0.3, 0.7), (0, 1))
    slow, decay = draw.size((3, draw.points / 6), (0.5, draw.points / 3)), draw.size((0.5, 2), (0.1, 10))
    fast = min(slow + draw.size((1.2, 4), (0.05, 5)), 0.49 * (draw.points - 1))
    y = offset = draw.floor + draw.contrast / 2
    truth = {"frequency": (slow + fast) / 2, "splitting": fast - slow, "decay": decay, "offset": offset}
    for n, frequency, part in ((1, slow, share), (2, fast, 1 - share)):
        tone = {"frequency": frequency, "phase": draw.place((-0.5, 0.5)), "amplitude": part * draw.contrast / 2}
        y = y + CURVES["cosine"](x, offset=0, decay=decay, **tone)
        truth |= {f"{name}_{n}": each for name, each in tone.items()}
    return Case("two_tone", x, *draw.states(y), truth)


def rb(draw):
    """Each random sequence has its own error, so the points of one depth scatter by more than their error bars."""
    qubits, error = int(draw.rng.integers(1, 3)), draw.size((3e-4, 2e-2))
    mixed = 0.5**qubits
    p, amplitude = 1 - error / (1 - mixed), draw.contrast * (1 - mixed)
    depths = np.unique(np.geomspace(1, 3 + draw.size((2, 5), (0.05, 30)) / (1 - p), 10).round())
    x = np.tile(depths, round(draw.size((8, 30), (2, 20))))
    shape = draw.size((10, 100), (1, 100))
    survival = draw.rng.beta(
        *(np.maximum(2 * shape * each / (1 - p**x), 1e-9) for each in ((1 + p**x) / 2, (1 - p**x) / 2))
    )
    y = np.clip(mixed + amplitude * (2 * survival - 1), 0, 1)
    truth = {"error": error, "p": p, "amplitude": amplitude, "offset": mixed}
    return Case("rb", x, *draw.states(y), truth, {"qubits": qubits})


def flux_arc(draw):
    x = np.linspace(-0.2, 0.2, round(draw.size((15, 41), (6, 31))))
    period, asymmetry = 0.4 / draw.size((0.1, 0.7), (0.03, 1.5)), draw.place((0, 0.7))
    spot, top, alpha = draw.place((-0.1, 0.1), (-0.3, 0.3)), 5e9, draw.place((-3.5e8, -1.5e8))
    spot -= period * round(spot / period)
    angle = np.pi * (x - spot) / period
    y = alpha + (top - alpha) * (np.cos(angle) ** 2 + asymmetry**2 * np.sin(angle) ** 2) ** 0.25
    truth = {"sweet_spot": spot, "maximum": top, "period": period, "asymmetry": asymmetry}
    truth["curvature"] = -(top - alpha) * (1 - asymmetry**2) * (np.pi / period) ** 2 / 4
    fixed = {"anharmonicity": alpha} if draw.rng.random() < 0.5 else {}
    return Case("flux_arc", x, *draw.uneven(y, draw.size((2e4, 3e5), (1e5, 3e7))), truth, fixed)


def chevron(draw):
    x, rate = np.linspace(0.2, 0.3, draw.points // 2 + 5), 2e7
    times = np.linspace(0, draw.size((1, 2.5), (0.2, 4)) / rate, round(draw.size((12, 25), (9, 20))))
    slope = 2 * rate / (0.1 * draw.size((0.1, 0.4), (0.02, 2)))
    truth = {"center": draw.place((0.23, 0.27), (0.17, 0.33)), "rate": rate, "slope": slope, "curvature": 2 * slope}
    truth |= {"delay": draw.place((-4e-9, 4e-9)), "amplitude": -draw.contrast, "offset": 1 - draw.floor}
    detuning = 2 * slope * (x - truth["center"]) ** 2 + slope * (x - truth["center"])
    energies, vectors = np.linalg.eigh([[[0, rate / 2], [rate / 2, each]] for each in detuning])
    phases = np.exp(-2j * np.pi * energies * (times + truth["delay"])[:, np.newaxis, np.newaxis])
    swapped = np.abs(np.sum(vectors[:, 0] * vectors[:, 1] * phases, axis=-1)) ** 2
    truth["duration"] = 1 / rate - truth["delay"]
    return Case("chevron", x, *draw.states(truth["offset"] - draw.contrast * swapped), truth, x2=times)


def flop(times, nbar, lamb_dicke, quanta, envelope=1):
    """The couplings are the elements of the displacement operator, and `times` are in periods of the lowest one."""
    levels = int(40 + 14 * nbar)
    positions, vectors = linalg.eigh_tridiagonal(np.zeros(levels + 60), np.sqrt(np.arange(1, levels + 60)))
    rates = np.abs((vectors[:levels] * vectors[abs(quanta) :][:levels]) @ np.exp(1j * lamb_dicke * positions))
    populations = stats.geom.pmf(np.arange(levels) + 1 + (quanta < 0), 1 / (1 + nbar))
    return populations @ (1 - envelope * np.cos(2 * np.pi * np.outer(rates / rates[0], times))) / 2


def _thermal(draw, model, quanta, nbars):
    x, rate, lamb_dicke = np.linspace(0, 1, draw.points), draw.size((2, 5), (0.2, 5)), draw.place((0.05, 0.15))
    truth = {"nbar": draw.size(nbars, (0.01, 30)), "rabi_rate": rate, "amplitude": draw.contrast, "offset": draw.floor}
    truth["decay"] = draw.size((1, 100), (0.2, 100))
    y = draw.floor + draw.contrast * flop(rate * x, truth["nbar"], lamb_dicke, quanta, np.exp(-x / truth["decay"]))
    return Case(model, x, *draw.states(y), truth, {"lamb_dicke": lamb_dicke})


def sideband_ratio(draw):
    x, nbar = np.linspace(0, draw.size((0.5, 2), (0.05, 2)), draw.points // 3), draw.size((0.02, 1.5), (0.003, 15))
    y = draw.floor + draw.contrast * np.array([flop(x, nbar, 0.1, quanta) for quanta in (-1, 1)])
    return Case("sideband_ratio", x, *draw.states(y), {"nbar": nbar, "offset": draw.floor})


def discriminator(draw):
    """Two round clouds. Some shots of each state were prepared in the other one."""
    apart, turn, shots = draw.size((2, 8), (0.05, 12)), draw.place((-0.5, 0.5)), 3 * draw.shots
    origin, wrong = complex(*draw.rng.normal(0, 5, 2)), [draw.floor, draw.size((0.005, 0.1))]
    is_one = draw.rng.random((2, shots)) < np.c_[[wrong[0], 1 - wrong[1]]]
    noise = draw.rng.normal(size=(2, shots)) + 1j * draw.rng.normal(size=(2, shots))
    points = (origin + apart * is_one + noise) * np.exp(-2j * np.pi * turn)
    tail = stats.norm.sf(apart / 2)
    truth = {
        "rotation": turn,
        "fidelity": 1 - tail - np.mean(wrong) * (1 - 2 * tail),
        "threshold": origin.real + apart / 2,
    }
    return Case("discriminator", np.arange(2), np.array([points.real, points.imag]), None, truth)


def _counts(draw, model):
    dark, shots = draw.size((0.1, 3)), 3 * draw.shots
    bright = dark + draw.size((12, 60), (0.1, 30))
    lit = [draw.floor, 1 - draw.size((0.005, 0.1))]
    counts = draw.rng.poisson(np.where(draw.rng.random((2, shots)) < np.c_[lit], bright, dark))
    thresholds = np.arange(100)
    overlaps = (stats.poisson.sf(thresholds - 1, dark) + stats.poisson.cdf(thresholds - 1, bright)) / 2
    truth = {"threshold": np.argmin(overlaps), "dark": dark, "bright": bright, "bright_share": np.mean(lit)}
    if model == "count_threshold":
        truth = {"threshold": truth["threshold"], "dark": dark + lit[0] * (bright - dark)}
        truth |= {
            "bright": dark + lit[1] * (bright - dark),
            "fidelity": 0.5 + (0.5 - overlaps.min()) * (lit[1] - lit[0]),
        }
    return Case(model, np.arange(2), counts[np.newaxis].astype(float), None, truth)


MAKERS = {
    "linear": linear,
    "parabola": parabola,
    "two_lorentzians": lambda draw: _lines(draw, "lorentzian", 2),
    "three_gaussians": lambda draw: _lines(draw, "gaussian", 3),
    "resonator": resonator,
    "two_tone": two_tone,
    "rb": rb,
    "flux_arc": flux_arc,
    "chevron": chevron,
    "thermal_rabi": lambda draw: _thermal(draw, "thermal_rabi", 0, (3, 15)),
    "thermal_sideband": lambda draw: _thermal(draw, "thermal_sideband", 1, (0.03, 3)),
    "thermal_red_sideband": lambda draw: _thermal(draw, "thermal_red_sideband", -1, (0.3, 3)),
    "sideband_ratio": sideband_ratio,
    "discriminator": discriminator,
    "count_threshold": lambda draw: _counts(draw, "count_threshold"),
    "poisson_mixture": lambda draw: _counts(draw, "poisson_mixture"),
}


def case_of(name, kind, seed):
    return MAKERS[name](Draw(name, kind, seed))
