"""The model of a fit: its parameters with their dimensions, and the values that `fixed` and `guess` give them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from qhil.model.analysis import Formula
from qhil.model.fits.lookup import builtin_model, builtin_names
from qhil.model.fits.plugin import PluginModel
from qhil.model.fits.protocol import ModelParameter, parameters_of
from qhil.model.quantities.scope import Scope, check_name
from qhil.model.quantities.units import ANGLE, Dimension, describe_dimension
from qhil.model.spec.experiment import Fit
from qhil.support.errors import InputError, Location, suggest
from qhil.support.plugins import Plugin, is_plugin_name

FindPlugin = Callable[[str, Location], Plugin]


class ResolvedModel(NamedTuple):
    parameters: dict[str, Dimension]
    fixed: dict[str, float]
    guess: dict[str, float]
    plugin: PluginModel | None = None


def resolve_model(fit: Fit, x: Formula, y: Formula, scope: Scope, find_plugin: FindPlugin) -> ResolvedModel:
    if is_plugin_name(fit.model):
        return _plugin(fit, x, y, scope, find_plugin(fit.model, fit.where(fit.model)))
    if fit.model not in builtin_names():
        remedy = f"{suggest(fit.model, builtin_names())} A lab's own model is named as `package.module:name`."
        raise InputError(f"unknown fit model '{fit.model}'", remedy, fit.where(fit.model))
    return _builtin(fit, x, y, scope)


def _plugin(fit: Fit, x: Formula, y: Formula, scope: Scope, plugin: Plugin) -> ResolvedModel:
    """The guess gives the parameters their dimensions, so nothing is imported."""
    if not fit.guess.keys() - fit.fixed.keys():
        remedy = "Give each one that is not `fixed` a rough value with its unit, as in `guess: {decay: 20 us}`."
        raise InputError(f"'{fit.model}' needs a `guess` of the parameters to fit", remedy, fit.where(fit.model))
    parameters: dict[str, Dimension] = {}
    for name, text in (*fit.guess.items(), *fit.fixed.items()):
        check_name(name, "a fit's parameter", fit.location)
        parameters.setdefault(str(name), scope.quantity(text, fit.location).dimension)
    fixed, guess = (_values(fit, given, parameters, scope) for given in (fit.fixed, fit.guess))
    return ResolvedModel(parameters, fixed, guess, PluginModel(plugin, parameters, x.dimension, y.dimension))


def _builtin(fit: Fit, x: Formula, y: Formula, scope: Scope) -> ResolvedModel:
    model = builtin_model(fit.model)
    if model.x_dimension is not None and x.dimension != model.x_dimension:
        cause = f"`{fit.model}` needs `x` to be {describe_dimension(model.x_dimension)}"
        raise InputError(cause, "Change `x`.", x.location)
    declared = parameters_of(model)
    fixable = [name for name, each in declared.items() if each.pin or name == "offset"]
    for name in fit.fixed:
        if name not in fixable:
            raise InputError(f"'{name}' cannot be fixed in `{fit.model}`", suggest(name, fixable), fit.where(name))
    for name in fit.guess:
        if name not in declared:
            raise InputError(f"`{fit.model}` has no parameter '{name}'", suggest(name, declared), fit.where(name))
    units = {"x": x.dimension, "1/x": x.dimension.power(-1), "y": y.dimension, "angle": ANGLE}
    parameters = {name: units[each.unit] for name, each in declared.items()}
    fixed, guess = (_values(fit, given, parameters, scope) for given in (fit.fixed, fit.guess))
    _check_pins(fit, fit.fixed, fixed, declared, "Fix")
    _check_pins(fit, fit.guess, guess, declared, "Guess")
    return ResolvedModel(parameters, fixed, guess)


def _values(fit: Fit, given: Mapping[str, str], parameters: Mapping[str, Dimension], scope: Scope) -> dict[str, float]:
    return {str(name): float(scope.constant(name, given[name], fit.location, parameters[name])) for name in given}


def _check_pins(
    fit: Fit, given: Mapping[str, str], values: Mapping[str, float], declared: Mapping[str, ModelParameter], verb: str
) -> None:
    by_place: dict[int, str] = {}
    for name, text in given.items():
        if declared[name].is_positive and values[name] <= 0:
            raise InputError(f"`{name}: {text}` must be above 0", "Correct it.", fit.where(text))
        if (pin := declared[name].pin) and (other := by_place.setdefault(pin.place, name)) != name:
            raise InputError(f"`{other}` and `{name}` are one parameter", f"{verb} one of them.", fit.where(name))
