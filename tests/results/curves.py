"""The models as `docs/reference/fits.md` states them, and random cases of each over wide ranges and units."""

from pathlib import Path

import numpy as np

from qhil.model.fits.plugin import PluginModel
from qhil.model.quantities.units import ANGLE, FREQUENCY, NUMBER, TIME
from qhil.support.errors import Location
from qhil.support.plugins import Plugin


def rabi_line(x, center, rabi_rate, duration, amplitude, offset):
    squared = rabi_rate**2 + (x - center) ** 2
    return offset + amplitude * rabi_rate**2 / squared * np.sin(np.pi * np.sqrt(squared) * duration) ** 2


def cosine(x, frequency, phase, amplitude, offset, decay=np.inf):
    return offset + amplitude * np.exp(-x / decay) * np.cos(2 * np.pi * (frequency * x + phase))


CURVES = {
    "cosine": cosine,
    "damped_cosine": cosine,
    "exponential": lambda x, decay, amplitude, offset: offset + amplitude * np.exp(-x / decay),
    "lorentzian": lambda x, center, width, amplitude, offset: (
        offset + amplitude / (1 + (2 * (x - center) / width) ** 2)
    ),
    "rabi_line": rabi_line,
}
CURVES["gaussian"] = lambda x, center, width, amplitude, offset: (
    offset + amplitude * np.exp(-4 * np.log(2) * ((x - center) / width) ** 2)
)
MODELS = list(CURVES)
exponential, lorentzian, gaussian = (CURVES[name] for name in ("exponential", "lorentzian", "gaussian"))


def damped_cosine(x, phase, **others):
    """A plugin is given its phase in radians."""
    return cosine(x, phase=phase / (2 * np.pi), **others)


def as_plugin(model, parameters):
    """Here `x` is a time."""
    name = f"tests.results.curves:{'damped_cosine' if model == 'cosine' else model}"
    units = {"frequency": FREQUENCY, "phase": ANGLE, "amplitude": NUMBER, "offset": NUMBER}
    plugin = Plugin(name, Path(__file__).parent, Location("<python>"))
    return PluginModel(plugin, {each: units.get(each, TIME) for each in parameters}, TIME, NUMBER)


def draw(model, rng):
    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    points, span, size = int(between(40, 300)), between(1e-9, 1e9), between(1e-8, 1e4)
    x, truth = np.linspace(0, span, points), {"amplitude": size, "offset": size * rng.uniform(-20, 20)}
    if "cosine" in model:
        turns = between(1.5 if model == "damped_cosine" else 0.7, 0.42 * points)
        truth |= {"frequency": turns / span, "phase": rng.uniform(-0.5, 0.5)}
        if model == "damped_cosine":
            truth["decay"] = span * between(max(1 / turns, 12 / points) / 2, 1.5)
        if rng.random() < 0.25:
            x = np.sort(rng.uniform(0, span, points))
    elif model == "exponential":
        is_log = rng.random() < 0.5
        x = np.geomspace(span / 1e4, span, points) if is_log else x
        truth |= {"decay": span * between(1e-3 if is_log else 4 / points, 0.6), "amplitude": size * rng.choice([-1, 1])}
    else:
        first, width = span * rng.choice([-0.5, 0, 1e4]), span * between(5 / points, 0.25)
        x, truth["center"] = x + first, first + span * rng.uniform(0.2, 0.8)
        truth["amplitude"] *= rng.choice([-1, 1])
        if model in ("lorentzian", "gaussian"):
            truth["width"] = width
        else:
            truth |= {"duration": 1 / width, "rabi_rate": width * rng.uniform(0.35, min(2.5, 0.3 * span / width))}
    return x[:: rng.choice([-1, 1])], truth


def pulls_of(fitted, truth):
    """How many of its standard errors each parameter is from the truth."""
    pulls = {}
    for name, wanted in truth.items():
        value, stderr = fitted.parameters[name]
        apart = (value - wanted + 0.5) % 1 - 0.5 if "phase" in name or name == "rotation" else value - wanted
        pulls[name] = apart / max(stderr, 1e-300)
    return pulls
