"""Steps and blocks as they are written. `docs/reference/experiment.md` says what each key means at more length."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    create_model,
    field_validator,
)

from qhil.model.shapes.lookup import SHAPE_KEYS, SHAPE_NAMES
from qhil.model.spec.schema import Abbreviated, Expression, Model, Name, Names, Numbers, as_text, as_tuple, offering
from qhil.model.yaml_text import Table, Text, location_of, text_at
from qhil.support.errors import InputError, Location, suggest
from qhil.support.plugins import is_plugin_name

_PLAIN_KINDS = frozenset({str, Text, int, float, type(None)})
_SHARED_STEPS = frozenset({"pulse", "wait", "shift_phase"})
"""A long gate sequence is made of these."""
_KNOWN_PULSES: ContextVar[dict[Hashable, Step] | None] = ContextVar("known_pulses", default=None)
"""While an experiment is read, this holds the first step that played each distinct pulse."""


_KEY_FIELDS: dict[str, Any] = {
    key.name: (bool | None if key.form == "flag" else Expression | None, Field(None, description=key.description))
    for key in SHAPE_KEYS.values()
}
if TYPE_CHECKING:
    _WithShapeKeys = Abbreviated
else:
    _WithShapeKeys = create_model("_WithShapeKeys", __base__=Abbreviated, **_KEY_FIELDS)


class ChannelSettings(Model):
    """These replace the bench's settings for this experiment. They may follow the axes."""

    lo: Expression | None = None
    attenuation: Expression | None = None
    offset: Expression | None = None
    value: Expression | None = None
    """The host sets a host channel to this before each batch."""


class Pulse(_WithShapeKeys):
    """A pulse plays on one channel or on several. A bare name is short for `{use: NAME}`."""

    use: Name | None = None
    """This calibration entry gives whatever is left out here."""
    channel: Names | None = None
    duration: Expression | None = None
    amplitude: Expression | None = None
    """This is the envelope's fraction of full scale, from -1 to 1. The default is the channel's, or else 1."""
    frequency: Expression | None = None
    """This is the frequency at the device. The default is the channel's."""
    phase: Expression | None = None
    shape: Annotated[Name, offering(SHAPE_NAMES)] | None = None
    """This names a built-in shape, or a lab's own function as `package.module:name`."""
    parameters: dict[Name, Expression] | None = None
    """A lab's own shape gets these, in SI units or radians."""
    samples: Numbers | None = None
    """These give the envelope, with one number for each nanosecond."""
    samples_q: Numbers | None = None
    """These give the envelope's other quadrature."""

    shorthand_key = "use"

    @classmethod
    def _check_keys(cls, data: Any, location: Location) -> None:
        super()._check_keys(data, location)
        if (shape := data.get("shape")) is not None and shape not in SHAPE_NAMES and not is_plugin_name(str(shape)):
            remedy = f"{suggest(str(shape), SHAPE_NAMES)} Name a function of your own as text: `package.module:name`."
            raise InputError(f"'shape' cannot be '{shape}'", remedy, location_of(shape, location))

    @classmethod
    def _unknown_key(cls, key: object, location: Location) -> InputError:
        if key not in ChannelSettings.written_keys():
            return super()._unknown_key(key, location)
        remedy = f"Set or sweep it in the experiment, with `channels: {{NAME: {{{key}: ...}}}}`."
        return InputError(f"`{key}` belongs to a channel, not to a pulse", remedy, location)


class Window(Model):
    """A window is the time over which a measurement integrates, and which its trace covers."""

    delay: Expression | None = None
    """It opens this long after the pulse has begun to come back. The default is 0."""
    duration: Expression | None = None
    """The default is the pulse's."""


class Measure(Pulse):
    """A measurement is a readout pulse and its integration."""

    as_: Name | None = Field(None, alias="as")
    rotation: Expression | None = None
    threshold: Expression | None = None
    """The state is 1 when I, after `rotation`, reaches this."""
    window: Window | None = None
    weights: Numbers | None = None
    """These are integration weights, one for each nanosecond of the window."""
    weights_q: Numbers | None = None
    """These multiply Q, and `weights` then multiply I alone."""
    trace: bool | None = None
    """Also keep the input's samples, averaged over shots."""


CURVES = ("linear", "exponential", "smooth")


class Ramped(Model):
    """A ramp's first step holds `from`, and its last `to`. One value is short for both."""

    from_: Expression = Field(alias="from")
    to: Expression
    curve: Annotated[Name, WithJsonSchema({"type": "string", "examples": list(CURVES)})] = "linear"
    """This is `linear`, `exponential` or `smooth`."""

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        if isinstance(data, Text):
            return Table({text_at(key, data.location): data for key in ("from", "to")})
        return data if isinstance(data, dict | list | tuple) else {"from": data, "to": data}

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        generated = handler(schema)
        handler.resolve_ref_schema(generated)["type"] = ["object", "string", "number"]
        return generated


class Ramp(Model):
    """A ramp is a run of equally long steps, between which the output does not drop and the phase does not jump."""

    channel: Names
    duration: Expression
    steps: Expression
    amplitude: Ramped | None = None
    """The default is the channel's, or else 1."""
    frequency: Ramped | None = None
    """The default is the channel's."""
    phase: Expression | None = None


class ShiftPhase(Model):
    channel: Names
    by: Expression


class Count(Model):
    channel: Name
    duration: Expression
    as_: Name = Field(alias="as")
    timestamps: Expression | None = None
    """This many arrival times are kept."""


class Sample(Model):
    channel: Name
    as_: Name = Field(alias="as")


class Read(Model):
    """This gives a TTL input's level as 0 or 1, or a host channel's value once in each batch."""

    channel: Name
    as_: Name = Field(alias="as")


EDGES = ("rising", "falling")


class WaitFor(Model):
    """What follows keeps its time from an edge on an input. The `wait` after it is the time to react."""

    channel: Name
    edge: Annotated[Name, WithJsonSchema({"type": "string", "examples": list(EDGES)})] = "rising"
    """This is `rising` or `falling`."""
    timeout: Expression
    during: Names = ()
    """These channels are on meanwhile, and to the end of the `wait` that follows."""
    as_: Name | None = Field(None, alias="as")
    """This result is 1 after a timeout, and 0 after an edge. Without it, a timeout is a fault."""


@contextmanager
def remembering_pulses() -> Iterator[None]:
    """Equal pulses that are read inside this block become one object."""
    token = _KNOWN_PULSES.set({})
    try:
        yield
    finally:
        _KNOWN_PULSES.reset(token)


def _sharing_equal_pulses(written: Any) -> Any:
    """Read each distinct pulse of an experiment once, so that equal pulses are one object from here on.

    A long gate sequence repeats a few pulses, waits and shifts, and this is the only place that compares them.
    """
    if not isinstance(written, list | tuple) or (known := _KNOWN_PULSES.get()) is None:
        return written

    def shared(step: Any) -> Any:
        if not isinstance(step, dict) or len(step) != 1:
            return step
        ((kind, content),) = step.items()
        if kind not in _SHARED_STEPS or not isinstance(content, (dict, str)):
            return step
        if (first := known.get(key := (kind, _key_of(content)))) is None:
            first = known[key] = Step.model_validate(step)
        elif type(step) is Table:  # It has a line of its own, whereas all steps from Python have one.
            again = Table({kind: content if kind == "wait" else getattr(first, kind)})
            again.location = step.location
            return again
        return first

    return list(map(shared, written))


def _key_of(data: Any) -> Hashable:
    """Types are part of the key, because 1, 1.0 and True are equal."""
    if isinstance(data, dict):
        values = data.values()
        if _PLAIN_KINDS.issuperset(kinds := tuple(map(type, values))):
            return kinds, *data, *values
        return dict, *((key, _key_of(value)) for key, value in data.items())
    if isinstance(data := as_tuple(data), list | tuple):
        return tuple(map(type, data)), *(data if _PLAIN_KINDS.issuperset(map(type, data)) else map(_key_of, data))
    return (type(data), data) if type(data) in _PLAIN_KINDS else object()


def _with_own_names(written: Any, read: ValidatorFunctionWrapHandler) -> Any:
    """A step that is right here may be wrong outside, where its error would name this line if the two were one."""
    with remembering_pulses():
        return read(written)


Steps = Annotated[tuple["Step", ...], BeforeValidator(_sharing_equal_pulses)]


class Repeat(Model):
    times: Expression
    index: Name | None = None
    """This name stands for the turn, counted from 0, in every value of the steps."""
    until: Expression | None = None
    """This is tested after each turn, and `times` is then the most. The steps' results are the last turn's."""
    as_: Name | None = Field(None, alias="as")
    """With `until`, this result is the number of turns that were played."""
    do: Steps

    @field_validator("do", mode="wrap")
    @classmethod
    def _with_its_index(cls, written: Any, read: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        return _with_own_names(written, read) if info.data.get("index") is not None else read(written)


class If(Model):
    condition: Expression
    """It tests states or counts from earlier in this shot."""
    then: Steps = ()
    else_: Steps = Field((), alias="else")


class Choose(Model):
    index: Expression
    """This expression over the axes picks a case, counting from 0."""
    cases: tuple[Steps, ...]


class Cliffords(Model):
    """These are random Clifford gates on one qubit, and then the one that undoes them."""

    x90: Pulse
    """This pulse is a quarter turn about X. Its phase is turned for the other axes."""
    x180: Pulse | None = None
    """Without this, a half turn is two quarter turns."""
    length: Expression
    """This many are drawn. The last one, which undoes them, is not counted."""
    seed: Expression = "0"
    """The same seed and length always give the same gates."""


def as_argument(value: Any) -> str | tuple[str, ...]:
    value = as_tuple(value)
    return tuple(map(as_text, value)) if isinstance(value, list | tuple) else as_text(value)


Argument = Annotated[
    str | tuple[str, ...],
    PlainValidator(as_argument, json_schema_input_type=Expression | list[Expression]),
    PlainSerializer(lambda value: str(value) if isinstance(value, str) else list(map(str, value))),
]


class Call(Abbreviated):
    """A call plays a block's steps. A bare name is short for `{block: NAME}`."""

    block: Name
    with_: dict[Name, Argument] = Field(default_factory=dict, alias="with")
    """These are values for the block's params."""

    shorthand_key = "block"


class Step(Model):
    """A step has exactly one of these keys."""

    model_config = ConfigDict(json_schema_extra={"minProperties": 1, "maxProperties": 1})

    pulse: Pulse | None = None
    ramp: Ramp | None = None
    wait: Expression | None = None
    shift_phase: ShiftPhase | None = None
    measure: Measure | None = None
    count: Count | None = None
    sample: Sample | None = None
    read: Read | None = None
    wait_for: WaitFor | None = None
    parallel: Steps | None = None
    sequence: Steps | None = None
    repeat: Repeat | None = None
    if_: If | None = Field(None, alias="if")
    choose: Choose | None = None
    cliffords: Cliffords | None = None
    call: Call | None = None


def _as_params(data: Any) -> Any:
    return dict.fromkeys(data) if isinstance(data, list | tuple) and all(isinstance(n, str) for n in data) else data


_Params = dict[Name, Argument | None]


class Block(Model):
    """A block is a list of steps with a name, which a `call` plays."""

    params: Annotated[_Params, BeforeValidator(_as_params, json_schema_input_type=_Params | list[Name])] = Field(
        default_factory=dict
    )
    """Each has its default. One with none, or in a plain list of names, must be given by each call."""
    do: Annotated[Steps, WrapValidator(_with_own_names)]
