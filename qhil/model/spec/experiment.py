"""An experiment as it is written. `docs/reference/experiment.md` says what each key means at more length."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    ModelWrapValidatorHandler,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    WithJsonSchema,
    create_model,
    model_validator,
)

from qhil.model.fits.lookup import builtin_names
from qhil.model.quantities.expressions import parse
from qhil.model.shapes.lookup import SHAPE_KEYS, SHAPE_NAMES
from qhil.model.spec.arrays import axis_of_array, is_array
from qhil.model.spec.document import Document
from qhil.model.spec.schema import Expression, Model, Name, Names, as_text
from qhil.model.yaml_text import Table, Text, location_of, text_at
from qhil.support.errors import InputError, Location, located, suggest
from qhil.support.garbage import collecting_seldom
from qhil.support.plugins import PLUGIN_PATTERN, is_plugin_name

_PLAIN_KINDS = frozenset({str, Text, int, float, type(None)})
_KNOWN_PULSES: ContextVar[dict[Hashable, Step] | None] = ContextVar("known_pulses", default=None)
"""While an experiment is read, this holds the first step that played each distinct pulse."""


def _as_tuple(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


Numbers = Annotated[tuple[Expression, ...], BeforeValidator(_as_tuple)]


def _offering(built_in: Sequence[str]) -> WithJsonSchema:
    """Return the schema of a key that takes a built-in's name or a plugin's."""
    return WithJsonSchema({"anyOf": [{"enum": list(built_in)}, {"type": "string", "pattern": f"^{PLUGIN_PATTERN}$"}]})


class Axis(Model):
    """An axis has `from`, `to` and either `points` or `step`; or `values`; or `repeats`. Both ends count."""

    from_: Expression | None = Field(None, alias="from")
    to: Expression | None = None
    points: Expression | None = None
    step: Expression | None = None
    scale: Literal["linear", "log"] = "linear"
    values: Numbers | None = None
    repeats: Expression | None = None
    """The rest of the scan is played this many times, and the axis counts these rounds from 0."""
    every: Expression | None = None
    """The rounds begin this far apart. By default each follows the one before at once."""
    order: Literal["sequential", "shuffled"] | None = None
    """With `sequential`, the axis is stepped through once, in its written order, as hysteresis needs.

    With `shuffled`, the run's seed picks the order in which its points are played.
    """
    settle: Expression | None = None
    """The host waits this long after it has stepped a host channel, or a Cluster's setting, along this axis."""

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        if isinstance(data, str):
            with located(location_of(data, Location("<python>"))):
                parse(data)  # `10:50:5` has a message of its own.
        return axis_of_array(data) if is_array(data) else data


class _Abbreviated(Model):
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


_KEY_FIELDS: dict[str, Any] = {
    key.name: (bool | None if key.form == "flag" else Expression | None, Field(None, description=key.description))
    for key in SHAPE_KEYS.values()
}
if TYPE_CHECKING:
    _WithShapeKeys = _Abbreviated
else:
    _WithShapeKeys = create_model("_WithShapeKeys", __base__=_Abbreviated, **_KEY_FIELDS)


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
    shape: Annotated[Name, _offering(SHAPE_NAMES)] | None = None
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


def _sharing_equal_pulses(written: Any) -> Any:
    """Read each distinct pulse of an experiment once, so that equal pulses are one object from here on.

    A long gate sequence repeats a few pulses, and this is the only place that compares them.
    """
    if not isinstance(written, list | tuple) or (known := _KNOWN_PULSES.get()) is None:
        return written

    def shared(step: Any) -> Any:
        if not isinstance(step, dict) or len(step) != 1 or not isinstance(pulse := step.get("pulse"), (dict, str)):
            return step
        key = _key_of(pulse)
        if (first := known.get(key)) is None:
            first = known[key] = Step.model_validate(step)
        elif type(step) is Table:  # It has a line of its own, whereas all steps from Python have one.
            again = Table(dict.fromkeys(step, first.pulse))
            again.location = step.location
            return again
        return first

    return list(map(shared, written))


def _key_of(data: Any) -> Hashable:
    """Types are part of the key, because 1, 1.0 and True are equal."""
    if isinstance(data, dict):
        kinds = tuple(map(type, data.values()))
        if _PLAIN_KINDS.issuperset(kinds):
            return kinds, *data.items()
        return dict, *((key, _key_of(value)) for key, value in data.items())
    if isinstance(data := _as_tuple(data), list | tuple):
        return tuple(map(type, data)), *(data if _PLAIN_KINDS.issuperset(map(type, data)) else map(_key_of, data))
    return (type(data), data) if type(data) in _PLAIN_KINDS else object()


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


def _as_argument(value: Any) -> str | tuple[str, ...]:
    value = _as_tuple(value)
    return tuple(map(as_text, value)) if isinstance(value, list | tuple) else as_text(value)


Argument = Annotated[
    str | tuple[str, ...],
    PlainValidator(_as_argument, json_schema_input_type=Expression | list[Expression]),
    PlainSerializer(lambda value: str(value) if isinstance(value, str) else list(map(str, value))),
]


class Call(_Abbreviated):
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
    do: Steps


class BlocksFile(Document):
    """A file of blocks is what an experiment's `include` names."""

    include: Names = ()
    blocks: dict[Name, Block] = Field(default_factory=dict)


def _as_target(value: Any) -> str | dict[str, str | tuple[str, ...]]:
    if isinstance(value, dict):
        return {as_text(key): _as_argument(each) for key, each in value.items()}
    return as_text(value)


Target = Annotated[
    str | dict[str, str | tuple[str, ...]],
    PlainValidator(_as_target, json_schema_input_type=Name | dict[Name, Argument]),
    PlainSerializer(lambda target: target, return_type=Any),
]


class ChannelSettings(Model):
    """These replace the bench's settings for this experiment. They may follow the axes."""

    lo: Expression | None = None
    attenuation: Expression | None = None
    offset: Expression | None = None
    value: Expression | None = None
    """The host sets a host channel to this before each batch."""


class Fit(Model):
    model: Annotated[Name, _offering(builtin_names())]
    """This names a built-in model, or a lab's own function as `package.module:name`."""
    x: Expression
    y: Expression
    x2: Expression | None = None
    """This follows a second axis, for a `chevron`."""
    y2: Expression | None = None
    """These are the second data: Q for a `resonator` or a `discriminator`, and blue for a `sideband_ratio`."""
    lines: Expression | None = None
    """A `lorentzian` or a `gaussian` has so many lines."""
    pool: Expression | None = None
    """The points of this axis all go into one curve, as the random sequences of one depth do."""
    required: bool = True
    """With `false`, the fit is exploratory: its failure fails only what uses it."""
    fixed: dict[Name, Expression] = Field(default_factory=dict)
    """These parameters have known values, and so are not fitted."""
    guess: dict[Name, Expression] = Field(default_factory=dict)
    """The search for these parameters starts from these values."""


class Expectation(Model):
    """An expectation has `min`, `max` or both; or `near` and `within`."""

    min: Expression | None = None
    max: Expression | None = None
    near: Expression | None = None
    within: Expression | None = None


class BetweenBatches(Model):
    """Another experiment runs between this one's batches, on the same bench, with either `every` or `when`."""

    run: Name
    """This is its file, relative to this one. The run goes on with the values under its `calibrate`."""
    every: Expression | None = None
    """It runs before the first batch, and again whenever this much time has passed."""
    when: Expression | None = None
    """It runs when this is true of a batch's averages, and that batch is then taken again."""
    tries: Expression = "3"
    """The run is aborted once it has failed this often in a row, or a batch has been taken again this often in vain."""


class Experiment(Document):
    """Build an experiment with the keys of the YAML file; nested parts may be plain dicts and lists."""

    bench: Name | None = None
    """This is the bench file, relative to this file; from Python, relative to the current folder."""
    include: Names = ()
    """These files of blocks are found as `bench` is."""
    blocks: dict[Name, Block] = Field(default_factory=dict)
    params: dict[Name, Expression] = Field(default_factory=dict)
    for_each: dict[Name, tuple[Target, ...]] = Field(default_factory=dict, json_schema_extra={"maxProperties": 1})
    """The experiment is written for this one name, and played for each of its targets: names, or records of names."""
    take_turns: Literal["neighbours", "all"] | None = None
    """These targets are played one after another, as those that share a channel always are."""
    sweep: dict[Name, Axis] = Field(default_factory=dict)
    """The first axis is the outermost."""
    shots: Expression = "1"
    period: Expression | None = None
    """This is the time from the beginning of one shot to that of the next.

    The default is as short as the instruments allow.
    """
    between_shots: Literal["off", "idle"] = "off"
    """With `idle`, channels hold their idle state through set-up and a period's padding."""
    keep: Literal["averages", "shots"] = "averages"
    channels: dict[Name, ChannelSettings] = Field(default_factory=dict)
    sequence: Steps | None = None
    circuit: Name | None = None
    transpile: bool = False
    """This lets Qiskit route and resynthesise the circuit, up to its barriers."""
    max_turns: Expression | None = None
    """This is the most turns that a `while` of the circuit may take. A shot that needs more is a fault."""
    derive: dict[Name, Expression] = Field(default_factory=dict)
    """These are computed for each shot, then averaged."""
    fit: dict[Name, Fit] = Field(default_factory=dict)
    compute: dict[Name, Expression] = Field(default_factory=dict)
    """These are computed from averages, fits and earlier computed names, with a propagated standard error."""
    expect: dict[Name, Expectation] = Field(default_factory=dict)
    calibrate: dict[Name, Expression] = Field(default_factory=dict)
    """These are calibration entries, each with its new value from the fits. They are written only on request."""
    abort_if: Expression | None = None
    """This stops the run when it is true of a batch's averages."""
    between_batches: tuple[BetweenBatches, ...] = ()
    allow_jitter: bool = False

    _source: tuple[Path, str | None] | None = PrivateAttr(None)
    """This is the file that it was loaded from, and that file's text for as long as it is still this experiment's."""

    @model_validator(mode="wrap")
    @classmethod
    def _read_quickly(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        token = _KNOWN_PULSES.set({})
        try:
            with collecting_seldom():
                return handler(data)
        finally:
            _KNOWN_PULSES.reset(token)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy with some keys replaced. Unlike pydantic's own, it checks them."""
        if not update:
            return super().model_copy(deep=deep)
        copy = self.model_validate({name: getattr(self, name) for name in self.model_fields_set} | dict(update))
        copy._source = self._source and (self._source[0], None)
        return copy
