"""A bench's host instruments as they are written. `docs/reference/host-instruments.md` explains each key."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from qhil.model.spec.schema import Expression, Model, Name, as_text
from qhil.model.yaml_text import Text
from qhil.support.plugins import PLUGIN_PATTERN

_WHOLE = re.compile(r"[-+]?(0|[1-9]\d*|0x[\da-fA-F]+)")
_DECIMAL = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def _typed(data: Any) -> Any:
    """A driver gets numbers, booleans, text, lists and dicts. Quoted text stays text, and so does `007`."""
    if isinstance(data, Mapping):
        return {str(key): _typed(each) for key, each in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_typed, data))
    if not isinstance(data, Text):
        return data if data is None or isinstance(data, bool | int | float) else as_text(data)
    if not getattr(data, "is_quoted", False):
        if data.lower() in ("true", "false"):
            return data.lower() == "true"
        if _WHOLE.fullmatch(data):
            return int(data, 0)
        if _DECIMAL.fullmatch(data):
            return float(data)
    return str(data)


def _as_arguments(data: Any) -> Any:
    if not isinstance(data, Mapping):
        raise ValueError("takes keys and values")
    return _typed(data)


class HostInstrument(Model):
    type: Literal["host"]
    driver: Annotated[Name, WithJsonSchema({"type": "string", "pattern": f"^{PLUGIN_PATTERN}$"})]
    """This is `module:Class`: a QCoDeS driver, or a class with `set`, `get` and `close`."""
    arguments: Annotated[dict[str, Any], PlainValidator(_as_arguments), WithJsonSchema({"type": "object"})] = Field(
        default_factory=dict
    )
    """The class is called with these. A QCoDeS driver also gets the instrument's name as `name`."""
    timeout: Expression = "30 s"
    """A call of the driver that takes longer than this is a fault."""


class HostChannel(Model):
    """A host channel is a parameter of an instrument of `type: host`."""

    output: Name | None = None
    """This parameter is set, and is written as `INSTRUMENT.parameter`."""
    input: Name | None = None
    """A `read` gets this parameter. The default is the output."""
    unit: Name | None = None
    """The driver takes and gives numbers in this unit. Without one, values are bare numbers."""
    min: Expression | None = None
    max: Expression | None = None
    max_step: Expression | None = None
    """No single change is larger than this."""
    rate: Expression | None = None
    """The value changes no faster than this, such as `1 mA / s`."""
    settle: Expression | None = None
    """Nothing is played for this long after a change."""
    tolerance: Expression | None = None
    """The value that is read back may be this far from the one that was set."""
    idle: Expression | None = None
    """Every run leaves the channel at this value, or with `keep` at its last. The default is the value found."""
    simulated: Expression | None = None
    """A simulated input reads this, which may follow the outputs. A simulated output is found at it."""


def hosted_channels(data: Any, instruments: Mapping[str, Model], usual: type[Model]) -> Any:
    """Read each of a bench's channels with the keys that its instrument takes."""

    def read(written: Any) -> Any:
        if written is None or isinstance(written, Model):
            return written
        names = (str(written.get(side)).partition(".")[0] for side in ("output", "input") if isinstance(written, dict))
        is_hosted = any(isinstance(instruments.get(name), HostInstrument) for name in names)
        return (HostChannel if is_hosted else usual).model_validate(written)

    return {name: read(each) for name, each in data.items()} if isinstance(data, dict) else data
