"""Finds the class that a device's `model` names, and describes the built-in ones."""

from __future__ import annotations

import pkgutil
import re
import sys
from importlib import import_module
from typing import Any

from pydantic import PydanticSchemaGenerationError, PydanticUndefinedAnnotation
from pydantic.json_schema import models_json_schema

from qhil.devices.physics import models
from qhil.devices.physics.device_model import DeviceModel, overrides
from qhil.model.simulated import SimulatedDevice
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, suggest
from qhil.support.plugins import PLUGIN_PATTERN, Plugin

_ANSWERING = ("read_counts", "read_level", "read_iq", "connect")


def built_in_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(models.__path__)]


def model_class(device: SimulatedDevice) -> type[DeviceModel]:
    if device.plugin is not None:
        return _lab_class(device.plugin)
    if f"{models.__name__}.{device.model}" not in sys.modules and device.model not in built_in_names():
        remedy = f"{suggest(device.model, built_in_names())} A lab's own is named as module:Class."
        raise InputError(f"unknown model '{device.model}'", remedy, location_of(device.model, device.location))
    return _built_in_class(device.model)


def with_built_in_models(bench_schema: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON Schema of a bench, with each built-in model's keys under `simulate`."""
    classes = {name: _built_in_class(name) for name in built_in_names()}
    _, described = models_json_schema(
        [(each, "validation") for each in classes.values()], ref_template="#/$defs/simulate.{model}"
    )
    definitions = {f"simulate.{name}": each for name, each in described["$defs"].items()}
    choices: list[dict[str, Any]] = []
    for name, each in classes.items():
        schema = definitions[f"simulate.{each.__name__}"]
        properties = {"model": {"const": name}, **schema["properties"]}
        choices.append({**schema, "properties": properties, "required": ["model", *schema.get("required", ())]})
    plugin = {
        "type": "string",
        "pattern": f"^{PLUGIN_PATTERN}$",
        "description": "A lab's own is named as module:Class.",
    }
    choices.append({"type": "object", "properties": {"model": plugin}, "required": ["model"]})
    simulate = {**bench_schema["properties"]["simulate"], "additionalProperties": {"anyOf": choices}}
    properties = {**bench_schema["properties"], "simulate": simulate}
    return {**bench_schema, "$defs": {**bench_schema["$defs"], **definitions}, "properties": properties}


def _built_in_class(name: str) -> type[DeviceModel]:
    kind: type[DeviceModel] = getattr(import_module(f"{models.__name__}.{name}"), name.title().replace("_", ""))
    return kind


def _lab_class(plugin: Plugin) -> type[DeviceModel]:
    kind = plugin.target
    if not (isinstance(kind, type) and issubclass(kind, DeviceModel)):
        raise plugin.error("is not a device model", "Make it a subclass of `qhil.extend.DeviceModel`.")
    if overrides(kind, "__init__"):
        raise plugin.error("has an `__init__`", "Declare its keys as annotations, and set its state in `start_batch`.")
    for key in kind.model_fields:
        if key in ("model", "random") or hasattr(DeviceModel, key):
            raise plugin.error(f"has a key '{key}', a name that qhil uses itself", "Rename the key.")
    try:
        kind.model_rebuild()
    except (PydanticUndefinedAnnotation, PydanticSchemaGenerationError) as error:
        what = re.split(r"\.\s", error.message)[0].replace("Unable to generate pydantic-core schema for", "it has")
        remedy = "Every annotated attribute is a key. Use the types of `qhil.extend`, and set state in `start_batch`."
        raise plugin.error(f"has a key of a type that a bench cannot give: {what}", remedy) from None
    if not any(overrides(kind, method) for method in _ANSWERING):
        raise plugin.error("answers no input", "Give it a method `read_counts`, `read_level` or `read_iq`.")
    return kind
