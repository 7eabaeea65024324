"""An experiment as it is written. `docs/reference/experiment.md` says what each key means at more length."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    model_validator,
)

from qhil.model.fits.lookup import builtin_names
from qhil.model.quantities.expressions import parse
from qhil.model.spec.arrays import axis_of_array, is_array
from qhil.model.spec.document import Document
from qhil.model.spec.schema import Expression, Model, Name, Names, Numbers, as_text, offering
from qhil.model.spec.sequence import (
    Argument,
    Block,
    ChannelSettings,
    Step,  # noqa: F401  # `Steps` names it as text, which is looked up here.
    Steps,
    as_argument,
    remembering_pulses,
)
from qhil.model.yaml_text import location_of
from qhil.support.errors import Location, located
from qhil.support.garbage import collecting_seldom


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


class BlocksFile(Document):
    """A file of blocks is what an experiment's `include` names."""

    include: Names = ()
    blocks: dict[Name, Block] = Field(default_factory=dict)


def _as_target(value: Any) -> str | dict[str, str | tuple[str, ...]]:
    if isinstance(value, dict):
        return {as_text(key): as_argument(each) for key, each in value.items()}
    return as_text(value)


Target = Annotated[
    str | dict[str, str | tuple[str, ...]],
    PlainValidator(_as_target, json_schema_input_type=Name | dict[Name, Argument]),
    PlainSerializer(lambda target: target, return_type=Any),
]


class Fit(Model):
    model: Annotated[Name, offering(builtin_names())]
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
        with remembering_pulses(), collecting_seldom():
            return handler(data)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy with some keys replaced. Unlike pydantic's own, it checks them."""
        if not update:
            return super().model_copy(deep=deep)
        copy = self.model_validate({name: getattr(self, name) for name in self.model_fields_set} | dict(update))
        copy._source = self._source and (self._source[0], None)
        return copy
