"""The `pulse` dialect: one shot, timed, for every point of a block of the sweep. Both back ends start from it.

Each op has a `start`, in nanoseconds from the beginning of its block. There are no waits and no parallel branches: the
ops of any one channel stand in the order in which they play, and never overlap, at every point. Ops of different
channels may overlap, also with a `repeat`, an `if` or a `choose`, and their order may change from point to point.
Numbers are `Value`s over the block's own indices, in the units of `qhil.model.steps`.
"""

from __future__ import annotations

from typing import Any, ClassVar, Generic, TypeVar, cast

from pydantic import TypeAdapter
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Data, Dialect, Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_region_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from qhil.compile.fast_ops import QuickOp, ops_of
from qhil.compile.pulse.syntax import ConditionText, EnvelopeText, ValueText, Window
from qhil.model.quantities.values import Value
from qhil.model.steps import Condition, Envelope
from qhil.support.errors import Location

Content = TypeVar("Content")


class _JsonAttr(Data[Content], Generic[Content]):
    """An attribute that holds one of the model's objects, and is written as a string of JSON."""

    written_as: ClassVar[Any]

    def __init__(self, data: Content) -> None:
        object.__setattr__(self, "data", data)  # It has nothing to verify, and finding that out is slow.

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Content:
        with parser.in_angle_brackets():
            return TypeAdapter[Content](cls.written_as).validate_json(parser.parse_str_literal())

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string_literal(TypeAdapter[Content](self.written_as).dump_json(self.data).decode())


@irdl_attr_definition
class ValueAttr(_JsonAttr[Value]):
    name = "pulse.value"
    written_as: ClassVar[Any] = ValueText


@irdl_attr_definition
class EnvelopeAttr(_JsonAttr[Envelope]):
    name = "pulse.envelope"
    written_as: ClassVar[Any] = EnvelopeText


@irdl_attr_definition
class ConditionAttr(_JsonAttr[Condition]):
    name = "pulse.condition"
    written_as: ClassVar[Any] = ConditionText


@irdl_attr_definition
class WindowAttr(_JsonAttr[Window]):
    name = "pulse.window"
    written_as: ClassVar[Any] = Window


@irdl_attr_definition
class OriginAttr(_JsonAttr[Location]):
    name = "pulse.origin"
    written_as: ClassVar[Any] = Location


class TimedOp(IRDLOperation, QuickOp):
    """What every op inside a shot has."""

    start = prop_def(ValueAttr)
    duration = prop_def(ValueAttr)
    origin = prop_def(OriginAttr)

    @property
    def end(self) -> Value:
        return self.start.data + self.duration.data


class ChannelOp(TimedOp):
    channel = prop_def(StringAttr)


@irdl_op_definition
class PlayOp(ChannelOp):
    """Its phase is `frequency` times the time since the shot began, plus the shifts so far, plus `phase`."""

    name = "pulse.play"

    amplitude = prop_def(ValueAttr)
    frequency = opt_prop_def(ValueAttr)
    phase = prop_def(ValueAttr)
    envelope = prop_def(EnvelopeAttr)


@irdl_op_definition
class ShiftPhaseOp(ChannelOp):
    name = "pulse.shift_phase"

    by = prop_def(ValueAttr)


@irdl_op_definition
class AcquireOp(ChannelOp):
    """A measurement's window. It directly follows its `pulse.play`, which it may overlap, and shares its carrier."""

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
class RepeatOp(TimedOp):
    """`duration` is `times * body_duration`."""

    name = "pulse.repeat"

    times = prop_def(ValueAttr)
    body_duration = prop_def(ValueAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())


@irdl_op_definition
class IfOp(TimedOp):
    """Decided on the instrument. It lasts `duration` whichever arm is taken."""

    name = "pulse.if"

    condition = prop_def(ConditionAttr)
    then = region_def("single_block")
    otherwise = region_def("single_block")
    traits = traits_def(NoTerminator())


@irdl_op_definition
class ChooseOp(TimedOp):
    """Decided by the sweep point: `index` picks a region. Only cases that some point picks are kept."""

    name = "pulse.choose"

    index = prop_def(ValueAttr)
    cases = var_region_def("single_block")
    traits = traits_def(NoTerminator())


@irdl_op_definition
class ShotOp(IRDLOperation, QuickOp):
    name = "pulse.shot"

    duration = prop_def(ValueAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())


def timed_ops(region: Region) -> list[TimedOp]:
    return cast(list[TimedOp], ops_of(region.block))


def channels_of(op: Operation) -> set[str]:
    """The channels that an op uses, at any depth."""
    if isinstance(op, ChannelOp):
        return {op.channel.data}
    return {inner.channel.data for inner in op.walk() if isinstance(inner, ChannelOp)}


Pulse = Dialect(
    "pulse",
    [PlayOp, ShiftPhaseOp, AcquireOp, CountOp, SampleOp, RepeatOp, IfOp, ChooseOp, ShotOp],
    [ValueAttr, EnvelopeAttr, ConditionAttr, WindowAttr, OriginAttr],
)
