"""A calibration file: nested keys whose dotted paths name numbers (`q0.frequency`) and pulses (`q0.x90`)."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode
from ruamel.yaml.error import YAMLError

from qhil.model.quantities.scope import Scope
from qhil.model.shapes.lookup import KEYS_OF_ANY_SHAPE, keys_of
from qhil.model.spec.schema import Model, Version
from qhil.model.spec.sequence import Measure, Pulse
from qhil.model.yaml_text import Table, Text, location_of
from qhil.support.errors import InputError, Location, suggest


class _Header(Model):
    qhil: Version


class Calibration:
    def __init__(self, data: Any, location: Location, scope: Scope) -> None:
        """Define every number in `scope`."""
        self._entries: dict[str, Table] = {}
        self._models: dict[str, Measure] = {}
        if data is None:
            return
        if not isinstance(data, Table):
            raise InputError(
                "a calibration file holds keys and values", "Write `name: value`.", location_of(data, location)
            )
        header = Table({key: value for key, value in data.items() if key == "qhil"})
        if header:
            header.location = data.location
            _Header.model_validate(header)
        self._define(Table({key: value for key, value in data.items() if key not in header}), "", scope)

    def _define(self, table: Table, prefix: str, scope: Scope) -> None:
        for key, value in table.items():
            if isinstance(value, Text):
                scope.define_expression(prefix + key, "a calibration entry", value, key.location)
            elif value is None:
                scope.empty_entries[prefix + key] = key.location
            elif isinstance(value, Table):
                if prefix + key in self._entries:
                    there = self._entries[prefix + key].location
                    raise InputError(f"'{prefix}{key}' is already on line {there.line}", "Keep one.", key.location)
                self._entries[prefix + key] = value
                self._define(value, f"{prefix}{key}.", scope)

    def fields(self, step: Pulse) -> dict[str, Any]:
        """Return the fields that a step sets, over those of the entries that it uses."""
        layers = self._layers(step)
        setters = {name: layer for layer in reversed(layers) for name in layer.model_fields_set}
        fields = {name: value for name, layer in setters.items() if (value := getattr(layer, name)) is not None}
        if "parameters" in setters:
            inherited = _parameters_of(layers)
            if "parameters" not in fields and not inherited:
                del setters["parameters"]
            elif "parameters" in fields:
                fields["parameters"] = inherited
        if "window" in fields:
            fields["window"] = _window_of(layers)
        for name in sorted(setters.keys() - fields.keys() - {"use"}):
            if name in KEYS_OF_ANY_SHAPE and "shape" in fields and name not in keys_of(fields["shape"]):
                continue  # It drops what the new shape has no use for.
            for user, entry in pairwise(layers):
                if getattr(entry, name) is not None:
                    setters[name].refuse_empty(name, f"replace that of '{user.use}' ({entry.location})")
        return fields

    def refuse_empty(self, step: Pulse, name: str, meaning: str) -> None:
        """Refuse a field that the step leaves empty, or else the entry that it takes the field from."""
        if setter := next((layer for layer in self._layers(step) if name in layer.model_fields_set), None):
            setter.refuse_empty(name, meaning)

    def _layers(self, step: Pulse) -> list[Pulse]:
        """Return the step, the entry that it uses, the entry that this one uses, and so on."""
        layers, used = [step], set()
        while step.use is not None:
            if step.use in used:
                raise InputError(f"'{step.use}' uses itself", "Remove this `use`.", step.where(step.use))
            used.add(step.use)
            layers.append(step := self._entry(step.use, step.where(step.use)))
        return layers

    def _entry(self, name: str, location: Location) -> Measure:
        if name not in self._entries:
            remedy = suggest(name, self._entries) if self._entries else "Give the bench a `calibration` that has it."
            raise InputError(f"the calibration has no pulse '{name}'", remedy, location)
        if name not in self._models:
            self._models[name] = Measure.model_validate(self._entries[name])
        return self._models[name]


def _parameters_of(layers: Sequence[Pulse]) -> dict[str, str]:
    """Merge the layers' `parameters` name by name. A layer that changes the shape inherits none."""
    shape, parameters = None, dict[str, str]()
    for layer in reversed(layers):
        if shape and layer.shape and layer.shape != shape:
            parameters = {}
        shape, parameters = layer.shape or shape, parameters | (layer.parameters or {})
    return parameters


def _window_of(layers: Sequence[Pulse]) -> dict[str, str]:
    """Merge the layers' windows key by key."""
    merged: dict[str, str] = {}
    for layer in reversed(layers):
        if isinstance(layer, Measure) and layer.window is not None:
            for key in merged:
                layer.window.refuse_empty(key, f"replace that of the window of '{layer.use}'")
            merged |= {key: text for key, text in layer.window.__dict__.items() if text is not None}
    return merged


@lru_cache(maxsize=4)  # This parser is slow, and one update asks about the same text many times.
def entry_spans(text: str) -> Mapping[str, slice]:
    """Return where each entry's value stands in a file's text. One that comes by an alias or a merge has no place."""

    def spans(node: Any, prefix: str) -> Iterator[tuple[str, slice]]:
        for key, value in node.value if isinstance(node, MappingNode) else ():
            if value.start_mark.index < key.end_mark.index or key.value == "<<":
                continue
            if isinstance(value, ScalarNode):
                start, end = value.start_mark.index, value.end_mark.index
                anchor = re.match(r"&\S+\s+", text[start:end])
                yield f"{prefix}{key.value}", slice(start + (anchor.end() if anchor else 0), len(text[:end].rstrip()))
            yield from spans(value, f"{prefix}{key.value}.")

    try:
        documents = list(YAML(typ="safe", pure=True).compose_all(text))
    except YAMLError:
        return {}
    return {entry: span for document in documents for entry, span in spans(document, "")}
