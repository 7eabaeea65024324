"""The types of a device model's keys. Each reads a bench's text into a channel's name, or a number in SI units."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Annotated, Any, Literal, NoReturn, Self, TypeVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    ModelWrapValidatorHandler,
    PlainValidator,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)

from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import ANGLE, DECIBEL, FREQUENCY, NUMBER, TIME, Dimension
from qhil.model.simulated import SimulatedDevice
from qhil.model.spec.schema import Model, as_text
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, Location, suggest


class Keys(Model):
    """A group of keys is a class whose annotated attributes are the keys, with their defaults."""

    # A lab's class may have constants without annotations, and keeps its state in attributes that are no keys.
    model_config = ConfigDict(frozen=False, validate_default=True, allow_inf_nan=False, ignored_types=(object,))

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def check_keys(self) -> None:
        """Override this to call `refuse` on keys that do not go together."""

    def refuse(self, key: str, cause: str, remedy: str = "Correct it.") -> NoReturn:
        """Raise an error at the bench's line of this key."""
        raise InputError(cause, remedy, _notes(self).get("lines", {}).get(key, self.location))

    @model_validator(mode="wrap")
    @classmethod
    def _note_lines(cls, data: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        keys = handler(data)
        if isinstance(data, dict):
            _notes(keys)["lines"] = {str(key): location_of(key, keys.location) for key in data}
        _reading(info).groups.append(keys)
        return keys


@dataclass
class _Reading:
    device: SimulatedDevice
    scope: Scope
    groups: list[Keys] = field(default_factory=list)
    channels: dict[str, list[str]] = field(default_factory=lambda: {"output": [], "input": []})


def read_keys(kind: type[Keys], device: SimulatedDevice) -> list[Keys]:
    """Returns every group of the device's keys, with the outermost last."""
    reading = _Reading(device, device.names.scope(device.location))
    keys = kind.model_validate(device.keys, context=reading)
    _notes(keys)["channels"] = reading.channels
    for group in reading.groups:
        group.check_keys()
    return reading.groups


def channels_named(keys: Keys, side: Literal["output", "input"]) -> list[str]:
    """List the channels that a device's keys, at any depth, name for this side."""
    return list(_notes(keys)["channels"][side])


def _notes(keys: Keys) -> dict[str, Any]:
    """What qhil notes of a group is kept where no key's name can clash with it."""
    assert keys.__pydantic_private__ is not None
    return keys.__pydantic_private__


def _reading(info: ValidationInfo) -> _Reading:
    if not isinstance(info.context, _Reading):
        raise TypeError("only qhil makes a device model or its keys, from a bench's `simulate:` section")
    return info.context


def _key(info: ValidationInfo) -> str:
    return (info.field_name or "").rstrip("_")


def _channel(*sides: Literal["output", "input"]) -> PlainValidator:
    def read(value: object, info: ValidationInfo) -> str:
        name, device = as_text(value), _reading(info).device
        channels, location = device.names.channels, location_of(name, device.location)
        if name not in channels:
            raise InputError(f"unknown channel '{name}'", suggest(name, channels), location)
        for side in sides:
            if getattr(channels[name], side) is None:
                raise InputError(f"the channel '{name}' has no `{side}`", "Name one that has.", location)
            _reading(info).channels[side].append(str(name))
        return str(name)

    return PlainValidator(read)


def _expression(evaluate: Callable[[Scope, str, str, Location], float]) -> PlainValidator:
    def read(value: object, info: ValidationInfo) -> float:
        if isinstance(value, Real):  # A bench gives only text, so this is a default, which is in SI units.
            return value if isinstance(value, int) else float(value)
        reading = _reading(info)
        return evaluate(reading.scope, _key(info), as_text(value), reading.device.location)

    return PlainValidator(read)


def _quantity(dimension: Dimension, scale: float = 1.0) -> PlainValidator:
    return _expression(lambda scope, key, text, location: scale * float(scope.constant(key, text, location, dimension)))


def _bounded(is_allowed: Callable[[float], bool], wanted: str) -> WrapValidator:
    def read(text: object, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if (number := handler(text)) is not None and not is_allowed(number):
            location = location_of(text, _reading(info).device.location)
            raise InputError(f"`{_key(info)}: {text}` must be {wanted}", "Correct it.", location)
        return number

    return WrapValidator(read)


_NAME = WithJsonSchema({"type": ["string", "integer"]})
_EXPRESSION = WithJsonSchema({"type": ["string", "number"]})
_Number = TypeVar("_Number")

Output = Annotated[str, _channel("output"), _NAME]
Input = Annotated[str, _channel("input"), _NAME]
OutputAndInput = Annotated[str, _channel("output", "input"), _NAME]
Outputs = Annotated[
    tuple[Output, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, Output | list[Output]),
]
"""A bench gives one channel or a list of them."""

Frequency = Annotated[float, _quantity(FREQUENCY), _EXPRESSION]
FrequencyDrift = Annotated[float, _quantity(FREQUENCY.power(2)), _EXPRESSION]
Time = Annotated[float, _quantity(TIME), _EXPRESSION]
Angle = Annotated[float, _quantity(ANGLE, 2 * math.pi), _EXPRESSION]
Decibels = Annotated[float, _quantity(DECIBEL), _EXPRESSION]
Number = Annotated[float, _quantity(NUMBER), _EXPRESSION]
WholeNumber = Annotated[int, _expression(Scope.count), _EXPRESSION]
Nanoseconds = Annotated[int, _expression(Scope.constant_ns), _EXPRESSION]
"""A bench gives a time, which must be a whole number of nanoseconds."""

Positive = Annotated[_Number, _bounded(lambda number: number > 0, "above 0")]
NotNegative = Annotated[_Number, _bounded(lambda number: number >= 0, "0 or more")]
