"""Tries a lab's own fit models on their guesses before anything is played, so that a broken one costs no bench time."""

import inspect

import numpy as np

from qhil.model.analysis import FitSpec
from qhil.model.fits.plugin import PluginModel
from qhil.model.scan import Scan
from qhil.results.analysis.fits.family_data import x_of
from qhil.results.analysis.fits.plugin_search import between_points, turns_too_often
from qhil.support.arrays import Floats

_NUDGES = [sign * 10.0**power for power in (-2, -5, 0, -8, -11) for sign in (1, -1)]
_NUDGES_OF_ZERO = [10.0**power for power in range(-18, 16, 3)]


def try_plugin_models(scan: Scan) -> None:
    """It raises `InputError`, naming the plugin."""
    for spec in scan.analysis.fits.values():
        if spec.plugin is not None:
            x = x_of(scan, spec)
            _check_signature(spec.plugin)
            if len(x := np.sort(x[np.isfinite(x)])):
                _try(spec.plugin, spec, x)


def _check_signature(model: PluginModel) -> None:
    plugin, remedy = model.plugin, "Write `def model(x, ...)`, and name each parameter under `guess` or `fixed`."
    if not callable(function := plugin.target):
        raise plugin.error("is not a function", remedy)
    try:
        inspect.signature(function).bind(None, **dict.fromkeys(model.parameters))
    except TypeError as error:
        raise plugin.error(f"cannot be called with `x` and {', '.join(model.parameters)}: {error}", remedy) from None
    except ValueError:  # A compiled function may have no signature, and then the call itself tells.
        return


def _try(model: PluginModel, spec: FitSpec, x: Floats) -> None:
    guess = np.array([{**spec.guess, **spec.fixed}[name] for name in model.parameters])
    curve = model.curve(x, guess)

    def is_same(other: Floats, expected: Floats) -> bool:
        return np.allclose(other, expected, rtol=1e-6, atol=1e-6 * np.ptp(curve))

    # The fit leaves out points that have no data, and draws the curve between the points.
    if not is_same(model.curve(x[len(x) // 3 :], guess), curve[len(x) // 3 :]):
        remedy = "Make its value at a point depend on that point's `x` and on the parameters alone."
        raise model.plugin.error("gives other values when it is called with only some of the points", remedy)
    if turns_too_often(model.curve_where_defined(between_points(x), guess), x):
        cause = f"has fringes that the points are too far apart to tell from slower ones, at {model.describe(guess)}"
        raise model.plugin.error(cause, "Take more points, or correct the `guess`.")
    for name, value, along in zip(model.parameters, guess, np.eye(len(guess)), strict=True):
        if name == "phase" and model.has_phase and not is_same(model.curve(x, guess + along), curve):
            remedy = "Take it in radians or, if whole turns matter, give the parameter another name."
            raise model.plugin.error("changes when its `phase` grows by 2 pi", remedy)
        nudges = [value * each for each in _NUDGES] if value else _NUDGES_OF_ZERO
        nudged = (model.curve_where_defined(x, guess + nudge * along) for nudge in nudges)
        if name not in spec.fixed and not any(np.isfinite(each).all() and (each != curve).any() for each in nudged):
            model.curve(x, guess + nudges[0] * along)
            remedy = "Guess a curve that shows its feature within the sweep, and use each parameter in the function."
            raise model.plugin.error(f"does not change with '{name}' at {model.describe(guess)}", remedy)
