"""The model of a fit: its parameters with their dimensions, and the values that `fixed` and `guess` give them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from qhil.model.analysis import Formula
from qhil.model.fits.lines import MOST_LINES
from qhil.model.fits.lookup import builtin_model, builtin_names
from qhil.model.fits.plugin import PluginModel
from qhil.model.fits.protocol import (
    Declaration,
    FitModel,
    ModelParameter,
    cyclic_parameters,
    parameters_of,
    unknowns_of,
)
from qhil.model.quantities.scope import Scope, check_name
from qhil.model.quantities.units import ANGLE, FREQUENCY, NUMBER, TIME, Dimension, describe_dimension
from qhil.model.spec.experiment import Fit
from qhil.support.errors import InputError, Location, suggest
from qhil.support.plugins import Plugin, is_plugin_name

FindPlugin = Callable[[str, Location], Plugin]


class ResolvedModel(NamedTuple):
    parameters: dict[str, Dimension]
    fixed: dict[str, float]
    guess: dict[str, float]
    cyclic: frozenset[str]
    plugin: PluginModel | None = None


def declared_model(fit: Fit, scope: Scope) -> tuple[Declaration, int]:
    """Give the model and its number of lines, once the fit is known to have the keys that the model takes."""
    if not is_plugin_name(fit.model) and fit.model not in builtin_names():
        remedy = f"{suggest(fit.model, builtin_names())} A lab's own model is named as `package.module:name`."
        raise InputError(f"unknown fit model '{fit.model}'", remedy, fit.where(fit.model))
    model = Declaration() if is_plugin_name(fit.model) else builtin_model(fit.model)
    needed, meaning = model.second or (None, "")
    if needed and getattr(fit, needed) is None:
        raise InputError(f"`{fit.model}` needs `{needed}`", f"Give {meaning}.", fit.location)
    takes = {"x2": needed == "x2", "y2": needed == "y2", "lines": model.with_lines(1) is not None}
    for key, is_taken in (takes | {"pool": needed != "x2" and not model.reads_shots}).items():
        if (text := getattr(fit, key)) is not None and not is_taken:
            raise InputError(f"`{fit.model}` takes no `{key}`", "Remove it.", fit.where(text))
    lines = 1 if fit.lines is None else scope.constant("lines", fit.lines, fit.location, NUMBER)
    if lines not in range(1, MOST_LINES + 1):
        cause = f"`lines: {fit.lines}` must be a whole number from 1 to {MOST_LINES}"
        raise InputError(cause, "Fit more lines in several narrower sweeps.", fit.where(fit.lines))
    return model.with_lines(int(lines)) or model, int(lines)


def resolve_model(
    fit: Fit, model: Declaration, x: Formula, y: Formula, scope: Scope, find_plugin: FindPlugin
) -> ResolvedModel:
    if is_plugin_name(fit.model):
        return _plugin(fit, x, y, scope, find_plugin(fit.model, fit.where(fit.model)))
    return _builtin(fit, model, x, y, scope)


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
    model = PluginModel(plugin, parameters, x.dimension, y.dimension)
    return ResolvedModel(parameters, fixed, guess, frozenset({"phase"} if model.has_phase else ()), model)


def _builtin(fit: Fit, model: Declaration, x: Formula, y: Formula, scope: Scope) -> ResolvedModel:
    if model.x_dimension is not None and x.dimension != model.x_dimension:
        cause = f"`{fit.model}` needs `x` to be {describe_dimension(model.x_dimension)}"
        raise InputError(cause, "Change `x`.", x.location)
    declared = parameters_of(model)
    for name in (*fit.fixed, *fit.guess):
        if name not in declared:
            raise InputError(f"`{fit.model}` has no parameter '{name}'", suggest(name, declared), fit.where(name))
        if declared[name].follows:
            others = ", ".join(other for other, each in declared.items() if not each.follows)
            cause = f"'{name}' follows from the other parameters of `{fit.model}`, and cannot be given"
            raise InputError(cause, f"Give any of {others}.", fit.where(name))
    units = _units(x.dimension, y.dimension)
    parameters = {name: units[each.unit] for name, each in declared.items()}
    fixed, guess = (_values(fit, given, parameters, scope) for given in (fit.fixed, fit.guess))
    _check_pins(fit, fit.fixed, fixed, declared, "Fix")
    _check_pins(fit, fit.guess, guess, declared, "Guess")
    _check_fixed(fit, model, fixed)
    return ResolvedModel(parameters, fixed, guess, cyclic_parameters(model))


def _units(x: Dimension, y: Dimension) -> dict[str, Dimension]:
    units = {"1": NUMBER, "x": x, "1/x": x.power(-1), "angle": ANGLE, "s": TIME}
    for name, top in (("y", y), ("Hz", FREQUENCY)):
        units |= {name: top, f"{name}/x": top.times(x.power(-1)), f"{name}/x^2": top.times(x.power(-2))}
    return units


def _check_fixed(fit: Fit, model: Declaration, fixed: Mapping[str, float]) -> None:
    for name, constant in model.constants.items():
        if name not in fixed and (constant.default is None or name in fit.guess):
            raise InputError(f"`{fit.model}` cannot fit '{name}'", "Give it under `fixed`.", fit.location)
        if name in fixed and not constant.allows(fixed[name]):
            text = fit.fixed[name]
            raise InputError(f"`{name}: {text}` must be {constant.wanted}", "Correct it.", fit.where(text))
    for amplitude, phase in model.terms if isinstance(model, FitModel) else ():
        if phase and phase not in fixed and fixed.get(amplitude, 0) < 0:
            cause = f"`{amplitude}` cannot be negative while `{phase}` is fitted"
            raise InputError(cause, "Give its size.", fit.where(fit.fixed[amplitude]))
    if fixed.get("nbar", 0) < 0:
        raise InputError("`nbar` cannot be negative", "Correct it.", fit.where(fit.fixed["nbar"]))
    if not model.reads_shots and not unknowns_of(model, fixed):
        remedy = "Leave one free, or compare the data with the curve under `expect`."
        raise InputError(f"every parameter of `{fit.model}` is fixed", remedy, fit.location)


def _values(fit: Fit, given: Mapping[str, str], parameters: Mapping[str, Dimension], scope: Scope) -> dict[str, float]:
    return {str(name): float(scope.constant(name, given[name], fit.location, parameters[name])) for name in given}


def _check_pins(
    fit: Fit, given: Mapping[str, str], values: Mapping[str, float], declared: Mapping[str, ModelParameter], verb: str
) -> None:
    by_place: dict[int, str] = {}
    for name, text in given.items():
        if declared[name].is_positive and values[name] <= 0:
            raise InputError(f"`{name}: {text}` must be above 0", "Correct it.", fit.where(text))
        if values[name] >= (below := declared[name].below):
            raise InputError(f"`{name}: {text}` must be below {below}", "Correct it.", fit.where(text))
        if (pin := declared[name].pin) and (other := by_place.setdefault(pin.place, name)) != name:
            raise InputError(f"`{other}` and `{name}` are one parameter", f"{verb} one of them.", fit.where(name))
