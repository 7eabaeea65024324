"""Finds the built-in fit models by their modules' names, so that no list of them is kept."""

from importlib import import_module
from pkgutil import iter_modules

from qhil.model.fits import builtin
from qhil.model.fits.protocol import Declaration
from qhil.model.fits.statistics import STATISTICS


def builtin_names() -> list[str]:
    return sorted([*(module.name for module in iter_modules(builtin.__path__)), *STATISTICS])


def builtin_model(name: str) -> Declaration:
    return STATISTICS.get(name) or import_module(f"{builtin.__name__}.{name}").MODEL
