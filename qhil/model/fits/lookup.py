"""Finds the built-in fit models by their modules' names, so that no list of them is kept."""

from importlib import import_module
from pkgutil import iter_modules

from qhil.model.fits import builtin
from qhil.model.fits.protocol import FitModel


def builtin_names() -> list[str]:
    return [module.name for module in iter_modules(builtin.__path__)]


def builtin_model(name: str) -> FitModel:
    model: FitModel = import_module(f"{builtin.__name__}.{name}").MODEL
    return model
