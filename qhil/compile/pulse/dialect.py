"""The `pulse` dialect: one shot, timed, for every point of a block of the sweep. Both back ends start from it.

Each op has a `start`, in nanoseconds from the beginning of its block. There are no waits and no parallel branches: the
ops of any one channel stand in the order in which they play, and never overlap, at every point. Ops of different
channels may overlap, also with a `repeat`, an `if` or a `choose`, and their order may change from point to point.
Numbers are `Value`s over the block's own indices, in the units of `qhil.model.steps`. Inside a `repeat` that has
`turns`, they have that axis too.

Times are those of the shortest shot. Nothing overlaps a `wait_for` or an `until`, and all that follows one is late by
whatever it has waited.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import cast

from xdsl.dialects.builtin import IntAttr, StringAttr
from xdsl.ir import Attribute, Dialect, Operation, Region
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_region_def,
)
from xdsl.traits import NoTerminator
from xdsl.utils.exceptions import VerifyException

from qhil.compile.fast_ops import FieldOp, ops_of
from qhil.compile.pulse.attributes import (
    AxesAttr,
    ConditionAttr,
    EnvelopeAttr,
    OriginAttr,
    RowsAttr,
    ValueAttr,
    WindowAttr,
)
from qhil.compile.pulse.notation import BARE, HERTZ, NANOSECONDS, TURNS, Sweep, Unit
from qhil.compile.pulse.syntax import NOWHERE, ReadableOp
from qhil.model.quantities.values import ZERO, TurnCount, Value
from qhil.model.steps import Envelope, comparisons

_UNITS = {
    **dict.fromkeys(("start", "duration", "body_duration", "step_duration"), NANOSECONDS),
    **dict.fromkeys(("phase", "by", "rotation"), TURNS),
    **dict.fromkeys(("frequency", "last_frequency"), HERTZ),
}
_IMPLIED: dict[str, Attribute] = {
    **dict.fromkeys(("phase", "rotation"), ValueAttr(ZERO)),
    "envelope": EnvelopeAttr(Envelope()),
    **dict.fromkeys(("amplitude_curve", "frequency_curve"), StringAttr("linear")),
    "origin": NOWHERE,
}


class _PulseOp(ReadableOp):
    @classmethod
    def unit_of(cls, name: str) -> Unit:
        return _UNITS.get(name, BARE)

    @classmethod
    def implied(cls) -> Mapping[str, Attribute]:
        takes_no_time = cls in (ShiftPhaseOp, SampleOp, ReadOp)
        return {**_IMPLIED, "duration": ValueAttr(ZERO)} if takes_no_time else _IMPLIED


class TimedOp(_PulseOp):
    """Every op inside a shot has these properties."""

    start = prop_def(ValueAttr)
    duration = prop_def(ValueAttr)
    origin = prop_def(OriginAttr)

    @property
    def end(self) -> Value:
        return self.start.data + self.duration.data


class ChannelOp(TimedOp):
    channel = prop_def(StringAttr)


@irdl_op_definition
class PlayOp(ChannelOp, FieldOp):
    """Its phase is `frequency` times the time since the shot began, plus the shifts so far, plus `phase`."""

    name = "pulse.play"

    amplitude = prop_def(ValueAttr)
    frequency = opt_prop_def(ValueAttr)
    phase = prop_def(ValueAttr)
    envelope = prop_def(EnvelopeAttr)


@irdl_op_definition
class RampOp(ChannelOp):
    """It plays `steps` square pulses, as `qhil.model.steps.Ramp` says. `duration` is `steps * step_duration`."""

    name = "pulse.ramp"

    steps = prop_def(IntAttr)
    step_duration = prop_def(ValueAttr)
    amplitude = prop_def(ValueAttr)
    last_amplitude = prop_def(ValueAttr)
    amplitude_curve = prop_def(StringAttr)
    frequency = opt_prop_def(ValueAttr)
    last_frequency = opt_prop_def(ValueAttr)
    frequency_curve = prop_def(StringAttr)
    phase = prop_def(ValueAttr)

    def ends(self) -> Iterator[PlayOp]:
        """Give the tones of its first and last steps, between which all the others lie."""
        shared = {name: self.properties[name] for name in ("channel", "start", "phase", "origin")}
        shared |= {"duration": self.step_duration, "envelope": _IMPLIED["envelope"]}
        for amplitude, frequency in ((self.amplitude, self.frequency), (self.last_amplitude, self.last_frequency)):
            tone = {"amplitude": amplitude, **({"frequency": frequency} if frequency else {})}
            yield PlayOp.create(properties=shared | tone)


@irdl_op_definition
class ShiftPhaseOp(ChannelOp):
    name = "pulse.shift_phase"

    by = prop_def(ValueAttr)


@irdl_op_definition
class TrainOp(ChannelOp):
    """A long run of one channel's pulses and shifts is a table. Each distinct one stands once among the `entries`.

    The `rows` play those, at times that count from the train's `start`. No time or shift in a train is swept.
    """

    name = "pulse.train"

    rows = prop_def(RowsAttr)
    entries = region_def("single_block")
    traits = traits_def(NoTerminator())

    def written_out(self) -> list[TimedOp]:
        """Return new ops that do the same, one for each row."""
        entries, start = timed_ops(self.entries), self.start.data
        return [
            entries[entry].create(
                properties=entries[entry].properties | {"start": ValueAttr(start + at_ns), "origin": OriginAttr(origin)}
            )
            for entry, at_ns, origin in zip(*self.rows.data, strict=True)
        ]

    def verify_(self) -> None:
        entries, rows = timed_ops(self.entries), self.rows.data
        for op in entries:
            if not isinstance(op, PlayOp | ShiftPhaseOp) or op.channel != self.channel or op.start.data != ZERO:
                raise VerifyException("each entry is a pulse.play or a pulse.shift_phase of its channel, at 0 ns")
            if not (op.by if isinstance(op, ShiftPhaseOp) else op.duration).data.is_constant:
                raise VerifyException("no time or shift in it can be swept")
        if set(rows.entries) != set(range(len(entries))) or not entries or len(set(map(len, rows))) > 1:
            raise VerifyException(f"its rows must play each of its {len(entries)} entries, from 0, and no other")


@irdl_op_definition
class AcquireOp(ChannelOp):
    """A measurement's window directly follows its `pulse.play`, which it may overlap, and shares its carrier."""

    name = "pulse.acquire"

    window = prop_def(WindowAttr)
    rotation = prop_def(ValueAttr)
    threshold = opt_prop_def(ValueAttr)


@irdl_op_definition
class CountOp(ChannelOp):
    name = "pulse.count"

    window = prop_def(WindowAttr)


@irdl_op_definition
class SampleOp(ChannelOp):
    name = "pulse.sample"

    window = prop_def(WindowAttr)


@irdl_op_definition
class ReadOp(ChannelOp):
    name = "pulse.read"

    window = prop_def(WindowAttr)


@irdl_op_definition
class WaitForOp(ChannelOp):
    """It ends `duration` after an edge, or after `timeout` nanoseconds. The pulses inside it play all that time."""

    name = "pulse.wait_for"

    edge = prop_def(StringAttr)
    timeout = prop_def(IntAttr)
    window = opt_prop_def(WindowAttr)
    during = region_def("single_block")

    traits = traits_def(NoTerminator())


@irdl_op_definition
class UntilOp(TimedOp):
    """It plays turns of `duration` until its `condition` holds after one, or for `times`. `window` counts them."""

    name = "pulse.until"

    turns = opt_prop_def(AxesAttr)
    times = prop_def(IntAttr)
    condition = prop_def(ConditionAttr)
    window = opt_prop_def(WindowAttr)
    body = region_def("single_block")

    traits = traits_def(NoTerminator())

    @classmethod
    def turns_in(cls, properties: Mapping[str, Attribute]) -> Sweep:
        return RepeatOp.turns_in(properties)


@irdl_op_definition
class RepeatOp(TimedOp):
    """`duration` is the sum of `body_duration` over the first `times` turns. `turns` is the axis of its index."""

    name = "pulse.repeat"

    turns = opt_prop_def(AxesAttr)
    times = prop_def(ValueAttr)
    body_duration = prop_def(ValueAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    @classmethod
    def turns_in(cls, properties: Mapping[str, Attribute]) -> Sweep:
        turns = properties.get("turns")
        return {axis.name: TurnCount(axis.size) for axis in turns.data} if isinstance(turns, AxesAttr) else {}


@irdl_op_definition
class IfOp(TimedOp):
    """The instrument decides it. It lasts `duration` whichever arm is taken."""

    name = "pulse.if"

    condition = prop_def(ConditionAttr)
    then = region_def("single_block")
    otherwise = region_def("single_block")
    traits = traits_def(NoTerminator())


@irdl_op_definition
class ChooseOp(TimedOp):
    """The sweep point decides it: `index` picks a region. Only cases that some point picks are kept."""

    name = "pulse.choose"

    index = prop_def(ValueAttr)
    cases = var_region_def("single_block")
    traits = traits_def(NoTerminator())


@irdl_op_definition
class ShotOp(_PulseOp):
    name = "pulse.shot"

    axes = opt_prop_def(AxesAttr)
    duration = prop_def(ValueAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    @classmethod
    def sweep_in(cls, properties: Mapping[str, Attribute]) -> Sweep | None:
        axes = properties.get("axes")
        return {axis.name: axis.size for axis in axes.data} if isinstance(axes, AxesAttr) else None


def timed_ops(region: Region) -> list[TimedOp]:
    return cast(list[TimedOp], ops_of(region.block))


def channels_of(op: Operation) -> set[str]:
    """Return the channels that an op uses, at any depth."""
    if isinstance(op, ChannelOp) and not op.regions:
        return {op.channel.data}
    return {inner.channel.data for inner in op.walk() if isinstance(inner, ChannelOp)}


def values_of(op: Operation) -> Iterator[Value]:
    """Give an op's own values, without those of the ops inside it."""
    for content in op.properties.values():
        if isinstance(content, ValueAttr):
            yield content.data
        elif isinstance(content, EnvelopeAttr):
            yield from (value for _, value in content.data.parameters)
        elif isinstance(content, ConditionAttr):
            yield from (term.threshold for term in comparisons(content.data))


def follows(op: Operation, axis: int) -> bool:
    """Say whether any of an op's own values depends on an axis."""
    return any(len(value.shape) > axis and axis in value.axes for value in values_of(op))


Pulse = Dialect(
    "pulse",
    [
        PlayOp,
        RampOp,
        ShiftPhaseOp,
        TrainOp,
        AcquireOp,
        CountOp,
        SampleOp,
        ReadOp,
        WaitForOp,
        UntilOp,
        RepeatOp,
        IfOp,
        ChooseOp,
        ShotOp,
    ],
    [AxesAttr, ValueAttr, EnvelopeAttr, ConditionAttr, WindowAttr, OriginAttr, RowsAttr],
)
