"""From a pulse's `shape`, and the keys that go with it, to an envelope."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import NUMBER, PI, Dimension, format_ns
from qhil.model.quantities.values import Value
from qhil.model.shapes.builtin.square import SHAPE as SQUARE
from qhil.model.shapes.listed import ListedShape
from qhil.model.shapes.lookup import BUILT_IN, KEYS_OF_ANY_SHAPE, SHAPE_NAMES, keys_of
from qhil.model.shapes.plugin import PluginShape
from qhil.model.shapes.protocol import Key, Shape
from qhil.model.spec.files import Files
from qhil.model.steps import Envelope
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, Location
from qhil.support.plugins import Plugin


class EnvelopeResolver:
    def __init__(self, scope: Scope, files: Files) -> None:
        self._scope, self._files = scope, files
        self._plugin_shapes: dict[Plugin, PluginShape] = {}

    def envelope(self, fields: Mapping[str, Any], location: Location) -> Envelope:
        name = fields.get("shape", ListedShape.name if "samples" in fields else SQUARE.name)
        for key in KEYS_OF_ANY_SHAPE:
            if fields.get(key, {}) not in ({}, False) and key not in keys_of(name):
                raise _stray_key(key, name, location)
        if name in BUILT_IN:
            return self._built_in(BUILT_IN[name], fields, location)
        if name == ListedShape.name:
            return self._listed(fields, location)
        return self._plugin(name, fields.get("parameters", {}), location)

    def fractions(self, key: str, texts: Sequence[str], location: Location) -> tuple[float, ...]:
        numbers = {text: self._scope.constant(key, text, location, NUMBER) for text in dict.fromkeys(texts)}
        if not numbers or max(map(abs, numbers.values())) > 1:
            raise InputError(f"`{key}` takes numbers from -1 to 1", "Scale them, and use `amplitude`.", location)
        floats = {text: float(number) for text, number in numbers.items()}
        return tuple(map(floats.__getitem__, texts))

    def _built_in(self, shape: Shape, fields: Mapping[str, Any], location: Location) -> Envelope:
        parameters = []
        for key in shape.keys:
            given = fields.get(key.name, key.default)
            if given is None and not key.is_optional:
                required(fields, key.name, location)
            if given is not None and given is not False:
                parameters.append((key.name, self._parameter(key, given, location)))
        return Envelope(shape, tuple(parameters))

    def _parameter(self, key: Key, text: str, location: Location) -> Value:
        if key.form == "flag":
            return Value(1)
        if key.form == "nanoseconds":
            return self._scope.time_ns(key.name, text, location) * Fraction(1, 10**9)
        return _in_si(self._scope.value(key.name, text, location, key.dimension), key.dimension)

    def check(self, envelope: Envelope, duration_ns: Value, location: Location) -> None:
        for margin, cause, remedy in envelope.shape.requirements(duration_ns, dict(envelope.parameters)):
            if margin.minimum < 0:
                raise InputError(cause + self._scope.describe_point(margin.lowest_point()), remedy, location)

    def _listed(self, fields: Mapping[str, Any], location: Location) -> Envelope:
        real = self.fractions("samples", required(fields, "samples", location), location)
        imaginary = self.fractions("samples_q", fields.get("samples_q", ["0"] * len(real)), location)
        check_length("samples_q", len(imaginary), Value(len(real)), location)
        return Envelope(ListedShape(tuple(map(complex, real, imaginary))))

    def _plugin(self, name: str, texts: Mapping[str, str], location: Location) -> Envelope:
        plugin = self._files.plugin(name, _folder_of(name), location_of(name, location))
        parameters = []
        for key, text in sorted(texts.items()):
            quantity = self._scope.quantity(text, location)
            self._scope.used_axes |= quantity.axes
            parameters.append((str(key), _in_si(quantity.value, quantity.dimension)))
        return Envelope(self._plugin_shapes.setdefault(plugin, PluginShape(plugin)), tuple(parameters))


def _folder_of(name: str) -> Path:
    """Return the folder of the file in which a name is written, or the current one for a name from Python."""
    return Path(location_of(name, Location("")).file).parent


def required(fields: Mapping[str, Any], key: str, location: Location) -> Any:
    if key not in fields:
        raise InputError(f"the key '{key.rstrip('_')}' is missing", "Add it to this step.", location)
    return fields[key]


def check_length(key: str, count: int, duration: Value, location: Location, of: str = "pulse") -> None:
    if duration != Value(count):
        lasts = format_ns(duration.constant) if duration.is_constant else "a swept time"
        cause = f"`{key}` has {count} numbers, one for each nanosecond, but the {of} lasts {lasts}"
        raise InputError(cause, "Make them agree.", location)


def _in_si(value: Value, dimension: Dimension) -> Value:
    return value * (2 * PI) ** dimension.angle if dimension.angle else value


def _stray_key(key: str, shape: str, location: Location) -> InputError:
    owners = [name for name in SHAPE_NAMES if key in keys_of(name)] or ["package.module:name"]
    owner = min(owners, key=lambda name: len(keys_of(name)))
    remedy = f"Write `shape: {owner}`, or remove `{key}` (`{key}: null` drops a calibration entry's)."
    if shape not in SHAPE_NAMES:
        remedy += " A shape of your own gets its values from `parameters`."
    return InputError(f"a {shape} pulse has no `{key}`", remedy, location)
