"""Catalyst's `rtio` dialect: an untimed graph of pulses. Each waits for one event, and gives the event of its own end.

Durations are in seconds, frequencies in hertz and phases in radians. `rtio.detect`, `rtio.readout`, `rtio.reset`,
`rtio.delay` and `rtio.shift_phase` are ours.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    I32,
    I64,
    ArrayAttr,
    DictionaryAttr,
    IntAttr,
    IntegerAttr,
    NoneAttr,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Dialect, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from qhil.compile.fast_ops import QuickOp


@irdl_attr_definition
class ConfigAttr(ParametrizedAttribute):
    """The module holds the device database in this attribute."""

    name = "rtio.config"

    entries: DictionaryAttr


@irdl_attr_definition
class EventType(ParametrizedAttribute, TypeAttribute):
    name = "rtio.event"


EVENT = EventType()


@irdl_attr_definition
class ChannelType(ParametrizedAttribute, TypeAttribute):
    """It is written `<"dds", [transition], id>`, with `?` or nothing for an unknown id. Other kinds have an ion."""

    name = "rtio.channel"

    kind: StringAttr
    qualifiers: ArrayAttr[Attribute]
    number: IntAttr | NoneAttr

    @staticmethod
    def of(kind: str, qualifiers: Sequence[int], number: int) -> ChannelType:
        return ChannelType(
            StringAttr(kind), ArrayAttr([IntegerAttr(each, i64) for each in qualifiers]), IntAttr(number)
        )

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            kind = StringAttr(parser.parse_str_literal())
            qualifiers = None
            if has_more := parser.parse_optional_punctuation(","):
                qualifiers = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_attribute)
                has_more = has_more if qualifiers is None else parser.parse_optional_punctuation(",")
            known = has_more and parser.parse_optional_punctuation("?") is None
            number = IntAttr(parser.parse_integer(allow_boolean=False, allow_negative=False)) if known else NoneAttr()
        return kind, ArrayAttr(qualifiers or ()), number

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_attribute(self.kind)
            if self.qualifiers.data:
                printer.print_string(", ")
                printer.print_attribute(self.qualifiers)
            printer.print_string(f", {self.number.data if isinstance(self.number, IntAttr) else '?'}")


@irdl_op_definition
class EmptyOp(IRDLOperation, QuickOp):
    """This event has already happened."""

    name = "rtio.empty"

    event = result_def(EventType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($event)"


@irdl_op_definition
class SyncOp(IRDLOperation, QuickOp):
    """This event happens when all of its operands have."""

    name = "rtio.sync"

    events = var_operand_def(EventType)
    event = result_def(EventType)

    assembly_format = "$events attr-dict `:` type($event)"

    def verify_(self) -> None:
        if not self.events:
            raise VerifyException("it needs at least one event to wait for")


@irdl_op_definition
class RpcOp(IRDLOperation):
    """This calls a function of the host. It is read and printed, but no pass makes it and no run plays it."""

    name = "rtio.rpc"

    arguments = var_operand_def()
    callee = prop_def(SymbolRefAttr)
    is_async = opt_prop_def(UnitAttr)
    rpc_id = opt_prop_def(IntegerAttr[I32])
    returned = var_result_def()

    assembly_format = (
        "$callee (`rpc_id` `(` $rpc_id^ `)`)? (`async` $is_async^)? (`(` $arguments^ `:` type($arguments) `)`)? "
        "(`->` type($returned)^)? attr-dict"
    )

    def verify_(self) -> None:
        if len(self.returned) > (self.is_async is None):
            raise VerifyException("a call gives at most one value, and an `async` one gives none")


@irdl_op_definition
class ChannelOp(IRDLOperation, QuickOp):
    name = "rtio.channel"

    channel = result_def(ChannelType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($channel)"


@irdl_op_definition
class QubitToChannelOp(IRDLOperation, QuickOp):
    """Catalyst leaves this op where it could not resolve a channel."""

    name = "rtio.qubit_to_channel"

    qubit = operand_def()
    channel = result_def(ChannelType)

    assembly_format = "$qubit attr-dict `:` type($qubit) `->` type($channel)"


@irdl_op_definition
class PulseOp(IRDLOperation, QuickOp):
    name = "rtio.pulse"

    channel = operand_def(ChannelType)
    duration = operand_def(f64)
    frequency = operand_def(f64)
    phase = operand_def(f64)
    wait = opt_operand_def(EventType)
    event = result_def(EventType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        channel = parser.parse_unresolved_operand()
        operands: list[SSAValue] = []
        for keyword in ("duration", "frequency", "phase"):
            parser.parse_keyword(keyword)
            with parser.in_parens():
                operands.append(parser.parse_operand(f64))
        if parser.parse_optional_keyword("wait"):
            with parser.in_parens():
                operands.append(parser.parse_operand(EVENT))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        # MLIR prints the channel's type without its name here, and reads both forms.
        kind = parser.parse_optional_type() or ChannelType.new(ChannelType.parse_parameters(parser))
        operands.insert(0, parser.resolve_operand(channel, kind))
        parser.parse_punctuation("->")
        return cls.create(operands=operands, attributes=attributes, result_types=[parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.channel)
        for keyword, operand in zip(("duration", "frequency", "phase", "wait"), self.operands[1:], strict=False):
            printer.print_string(f" {keyword}")
            printer.print_operands([operand])
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        assert isinstance(self.channel.type, ChannelType)
        self.channel.type.print_parameters(printer)
        printer.print_string(" -> !rtio.event")


@irdl_op_definition
class DetectOp(IRDLOperation, QuickOp):
    """This shines the detection beam on one ion and counts its photons."""

    name = "rtio.detect"

    channel = operand_def(ChannelType)
    duration = operand_def(f64)
    wait = operand_def(EventType)
    event = result_def(EventType)

    assembly_format = (
        "$channel `duration` `(` $duration `)` `wait` `(` $wait `)` attr-dict `:` type($channel) `->` type($event)"
    )


@irdl_op_definition
class ReadoutOp(IRDLOperation, QuickOp):
    """This gives the bit that an `rtio.detect` found, which is `bright` if the count reaches the threshold."""

    name = "rtio.readout"

    detection = operand_def(EventType)
    bright = prop_def(IntegerAttr[I64])
    bit = result_def(i1)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$detection attr-dict `:` type($bit)"


@irdl_op_definition
class ResetOp(IRDLOperation, QuickOp):
    name = "rtio.reset"

    channel = operand_def(ChannelType)
    wait = operand_def(EventType)
    event = result_def(EventType)

    assembly_format = "$channel `wait` `(` $wait `)` attr-dict `:` type($channel) `->` type($event)"


@irdl_op_definition
class DelayOp(IRDLOperation, QuickOp):
    name = "rtio.delay"

    duration = operand_def(f64)
    wait = operand_def(EventType)
    event = result_def(EventType)

    assembly_format = "`duration` `(` $duration `)` `wait` `(` $wait `)` attr-dict `:` type($event)"


@irdl_op_definition
class ShiftPhaseOp(IRDLOperation, QuickOp):
    """This adds `angle` to the phase of the later pulses on both tones of one ion, and takes no time."""

    name = "rtio.shift_phase"

    channel = operand_def(ChannelType)
    angle = operand_def(f64)
    wait = operand_def(EventType)
    event = result_def(EventType)

    assembly_format = "$channel `by` `(` $angle `)` `wait` `(` $wait `)` attr-dict `:` type($channel) `->` type($event)"


Rtio = Dialect(
    "rtio",
    [EmptyOp, SyncOp, ChannelOp, QubitToChannelOp, PulseOp, DetectOp, ReadoutOp, ResetOp, DelayOp, ShiftPhaseOp, RpcOp],
    [ConfigAttr, EventType, ChannelType],
)
