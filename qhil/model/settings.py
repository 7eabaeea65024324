"""A bench's `settings`: an instrument's parameters, by its vendor's names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import NUMBER
from qhil.model.spec.schema import Name, as_text
from qhil.model.yaml_text import location_of
from qhil.support.errors import Location

KEEP = "keep"
GivenValue = bool | int | float | str | tuple[float, ...]


def _as_setting(value: Any) -> str | tuple[str, ...]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return tuple(map(as_text, value))
    return str(value).lower() if isinstance(value, bool) else as_text(value)


_Written = Annotated[
    str | tuple[str, ...],
    PlainValidator(_as_setting),
    PlainSerializer(lambda value: str(value) if isinstance(value, str) else list(map(str, value))),
    WithJsonSchema({"type": ["string", "number", "boolean", "array"]}),
]
Settings = dict[Name, _Written]


@dataclass(frozen=True)
class GivenSetting:
    value: GivenValue
    """`KEEP` accepts the setting as it is found."""
    location: Location


def resolve_settings(
    written: Mapping[str, str | tuple[str, ...]], location: Location, scope: Scope
) -> dict[str, GivenSetting]:
    return {
        str(name): GivenSetting(_value(name, value, location, scope), location_of(name, location))
        for name, value in written.items()
    }


def as_written(value: GivenValue) -> str:
    """As a bench would give it."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(as_written, value))}]"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _value(name: str, written: str | tuple[str, ...], location: Location, scope: Scope) -> GivenValue:
    if isinstance(written, tuple):
        return tuple(float(scope.constant(name, each, location, NUMBER)) for each in written)
    if written.lower() in ("true", "false"):
        return written.lower() == "true"
    if re.fullmatch(r"[A-Za-z][\w ]*", written) and written not in scope.names:
        return str(written)
    number = scope.constant(name, written, location, NUMBER)
    return int(number) if number.denominator == 1 else float(number)
