"""Finds the built-in shapes, so that a new one needs no file but its own."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from qhil.model.shapes import builtin
from qhil.model.shapes.listed import ListedShape
from qhil.model.shapes.plugin import PluginShape
from qhil.model.shapes.protocol import Shape
from qhil.support.errors import Location
from qhil.support.plugins import Plugin, is_plugin_name

BUILT_IN: dict[str, Shape] = {
    shape.name: shape
    for shape in (import_module(f"{builtin.__name__}.{each.name}").SHAPE for each in iter_modules(builtin.__path__))
}
SHAPE_NAMES = (*BUILT_IN, ListedShape.name)
SHAPE_KEYS = {key.name: key for shape in BUILT_IN.values() for key in shape.keys}
"""These are the keys of a pulse that the built-ins declare."""

_LISTED_KEYS, _PLUGIN_KEYS = ("samples", "samples_q"), ("parameters",)
KEYS_OF_ANY_SHAPE = (*SHAPE_KEYS, *_LISTED_KEYS, *_PLUGIN_KEYS)


def keys_of(name: str) -> tuple[str, ...]:
    """Return the keys of a pulse that belong to the shape of this name."""
    if name in BUILT_IN:
        return tuple(key.name for key in BUILT_IN[name].keys)
    return _LISTED_KEYS if name == ListedShape.name else _PLUGIN_KEYS


def shape_named(name: str) -> Shape:
    """Return the shape that IR text names, with a plugin's module in the current folder. Raises `KeyError` for none."""
    return PluginShape(Plugin(name, Path(), Location("<IR>"))) if is_plugin_name(name) else BUILT_IN[name]
