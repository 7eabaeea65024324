"""The base of the models that YAML or Python fills: frozen, strict about keys, and aware of where each was written."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    ModelWrapValidatorHandler,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from qhil.model.quantities.from_python import Quantity, Symbol
from qhil.model.yaml_text import Items, Table, Text, location_of, missing_space, text_at
from qhil.support.errors import InputError, Location, caller, suggest
from qhil.support.plugins import PLUGIN_PATTERN

FORMAT_VERSION = 1

_UNPLACED = Location("<python>")
_CALLER: ContextVar[Location | None] = ContextVar("caller", default=None)
"""This is the line of Python that is building a model, found once for all the models inside it."""
_HAS_RUN: ContextVar[bool] = ContextVar("has_run", default=False)
_WANTED = {"list_type": "a list", "tuple_type": "a list", "dict_type": "keys and values", "bool_type": "true or false"}


@contextmanager
def reading_stored_inputs() -> Iterator[None]:
    """A result's inputs say what was played, so an empty value in them keeps the meaning that it was played with."""
    token = _HAS_RUN.set(True)
    try:
        yield
    finally:
        _HAS_RUN.reset(token)


def is_reading_stored_inputs() -> bool:
    return _HAS_RUN.get()


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if type(value) in (int, float) or isinstance(value, Path | Fraction | Quantity | Symbol):
        return str(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(int(value)) if isinstance(value, numbers.Integral) else repr(float(value))
    if isinstance(value, complex):
        raise ValueError("takes real numbers; a second quadrature has a key of its own, such as `samples_q`")
    if isinstance(value, np.ndarray) and not value.ndim:
        return as_text(value.item())
    raise ValueError("needs a value" if value is None else "takes one value, not a list or keys")


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int | Path | Symbol) else value


def _as_version(value: object) -> int:
    if str(value) != str(FORMAT_VERSION):
        raise ValueError(f"is the file's format version, and this qhil reads version {FORMAT_VERSION}, not '{value}'")
    return FORMAT_VERSION


# Text keeps its class, and so its location, which pydantic's own `str` would drop.
_TEXT = PlainValidator(as_text), PlainSerializer(str, return_type=str)
Name = Annotated[str, *_TEXT, WithJsonSchema({"type": ["string", "integer"]})]
Expression = Annotated[str, *_TEXT, WithJsonSchema({"type": ["string", "number"]})]
Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list, json_schema_input_type=Name | list[Name])]
Version = Annotated[int, PlainValidator(_as_version), WithJsonSchema({"const": FORMAT_VERSION})]


def as_tuple(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


Numbers = Annotated[tuple[Expression, ...], BeforeValidator(as_tuple)]


def offering(built_in: Sequence[str]) -> WithJsonSchema:
    """Return the schema of a key that takes a built-in's name or a plugin's."""
    return WithJsonSchema({"anyOf": [{"enum": list(built_in)}, {"type": "string", "pattern": f"^{PLUGIN_PATTERN}$"}]})


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", populate_by_name=True, use_attribute_docstrings=True, defer_build=True
    )

    @property
    def location(self) -> Location:
        """This is its line in the YAML file, or in the Python that built it."""
        return (self.__pydantic_private__ or {}).get("location", _UNPLACED)  # type: ignore[no-any-return]

    def where(self, value: object) -> Location:
        """Return the line of one of this model's values."""
        return location_of(value, self.location)

    def refuse_empty(self, name: str, meaning: str) -> None:
        """Refuse a field that is given as `null`, None or nothing. `meaning` finishes "which would ..."."""
        if name in self.model_fields_set and getattr(self, name) is None and not _HAS_RUN.get():
            key = name.rstrip("_")
            location = (self.__pydantic_private__ or {}).get("empty_at", {}).get(key, self.location)
            remedy = f"Give it a value, or leave `{key}` out altogether."
            raise InputError(f"`{key}` has no value, which would {meaning}", remedy, location)

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        return data

    @classmethod
    @cache
    def written_keys(cls) -> tuple[str, ...]:
        return tuple(field.alias or name for name, field in cls.model_fields.items())

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if data is None:
            raise ValueError("is empty")
        if not isinstance(data, dict) and isinstance(data, Model):
            if isinstance(data, cls):
                return data
            raise ValueError(f"takes a {cls.__name__}, not a {type(data).__name__}")
        outer = _CALLER.get()
        location = data.location if isinstance(data, (Text, Table, Items)) else outer or caller()
        data = cls.expand_shorthand(data)
        cls._check_keys(data, location)
        token = None if outer or isinstance(data, Table) else _CALLER.set(location)
        try:
            model = handler(data)
        except ValidationError as error:
            raise _explain(error.errors()[0], data, location) from None
        finally:
            if token:
                _CALLER.reset(token)
        # The location is private but undeclared, as pydantic sets declared ones up as slowly as it validates a step.
        private = {**(model.__pydantic_private__ or {}), "location": location}
        if isinstance(data, Table) and None in data.values():
            private["empty_at"] = {key: key.location for key, value in data.items() if value is None}
        object.__setattr__(model, "__pydantic_private__", private)
        return model

    @classmethod
    def _check_keys(cls, data: Any, location: Location) -> None:
        if not isinstance(data, dict):
            if isinstance(data, str) and data.partition(":")[0] in cls.written_keys() and ":" in data:
                raise missing_space(data, location)
            found = f"'{data}'" if isinstance(data, str) else "a list"
            raise InputError(
                f"keys and values belong here, not {found}", f"The keys: {', '.join(cls.written_keys())}.", location
            )
        written = cls.written_keys()
        for key in data:
            if key not in written and (isinstance(data, Table) or key not in cls.model_fields):
                raise cls._unknown_key(key, location_of(key, location))

    @classmethod
    def _unknown_key(cls, key: object, location: Location) -> InputError:
        return InputError(f"unknown key '{key}'", suggest(str(key), cls.written_keys()), location)


def _explain(error: Any, data: Any, location: Location) -> InputError:
    for part in error["loc"]:
        if isinstance(data, dict) and part in data:
            location = location_of(next(key for key in data if key == part), location)
            data = data[part]
        elif isinstance(data, list) and isinstance(part, int) and part < len(data):
            data = data[part]
            location = location_of(data, location)
    key = next((part for part in reversed(error["loc"]) if isinstance(part, str)), "this")
    if error["type"] == "missing" and isinstance(data, list):
        return InputError(f"'{key}' has too few entries: {len(data)}", "Add the rest.", location)
    if error["type"] == "missing":
        return InputError(f"the key '{key}' is missing", "Add it here.", location)
    if error["input"] is None:
        return InputError(f"'{key}' has no value", "Give it one.", location)
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return InputError(f"'{key}' cannot be '{error['input']}'", suggest(str(error["input"]), choices), location)
    if error["type"] == "value_error":
        return InputError(f"'{key}' {error['ctx']['error']}", "Correct it.", location)
    if wanted := _WANTED.get(error["type"]):
        remedy = "Start each entry with '- ', or put them in [brackets]." if wanted == "a list" else "Correct it."
        return InputError(f"'{key}' takes {wanted}", remedy, location)
    return InputError(f"'{key}': {error['msg']}", "Correct it.", location)


class Abbreviated(Model):
    """A bare name stands for a model of this kind that has that name under its `shorthand_key`."""

    shorthand_key: ClassVar[str]

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        if isinstance(data, Text):
            return Table({text_at(cls.shorthand_key, data.location): data})
        return {cls.shorthand_key: data} if isinstance(data, str) else data

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        generated = handler(schema)
        handler.resolve_ref_schema(generated)["type"] = ["object", "string"]
        return generated
