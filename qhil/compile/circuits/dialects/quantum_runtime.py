"""The ops of Catalyst's `quantum` dialect that stand around a circuit: its device, and the read-out that ends it."""

from __future__ import annotations

from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_attr_definition,
    irdl_op_definition,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer


@irdl_attr_definition
class ObservableType(ParametrizedAttribute, TypeAttribute):
    name = "quantum.obs"


@irdl_op_definition
class DeviceOp(IRDLOperation):
    """The experiment gives the bench and the shots, so this has no effect."""

    name = "quantum.device"

    shots = opt_operand_def(i64)
    lib = prop_def(StringAttr)
    device_name = prop_def(StringAttr)
    kwargs = prop_def(StringAttr)
    auto_qubit_management = opt_prop_def(UnitAttr)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "(`shots` `(` $shots^ `)`)? `[` $lib `,` $device_name `,` $kwargs `]` attr-dict"


@irdl_op_definition
class DeviceReleaseOp(IRDLOperation):
    name = "quantum.device_release"

    assembly_format = "attr-dict"


@irdl_op_definition
class InitOp(IRDLOperation):
    name = "quantum.init"

    assembly_format = "attr-dict"


@irdl_op_definition
class FinalizeOp(IRDLOperation):
    name = "quantum.finalize"

    assembly_format = "attr-dict"


class _ReadOutOp(IRDLOperation):
    """Its operands are told apart by their types."""

    inputs = var_operand_def()
    outputs = var_result_def()
    operand_sizes = opt_prop_def(DenseArrayBase, prop_name="operandSegmentSizes")
    result_sizes = opt_prop_def(DenseArrayBase, prop_name="resultSegmentSizes")

    @classmethod
    def _finish(cls, parser: Parser, operands: list[SSAValue]) -> Self:
        types: list[Attribute] = []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.create(operands=operands, result_types=types)

    def _print_types(self, printer: Printer) -> None:
        printer.print_string(" : " if self.results else "")
        printer.print_list(self.result_types, printer.print_attribute)


@irdl_op_definition
class BasisOp(_ReadOutOp):
    """This names the computational basis of some qubits, or of a register."""

    name = "quantum.compbasis"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        is_register = parser.parse_optional_keyword("qreg")
        _ = is_register or parser.parse_keyword("qubits")
        kind = parser.ctx.get_type("quantum.reg" if is_register else "quantum.bit")()
        return cls._finish(
            parser, parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parser.parse_operand(kind))
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" qreg " if any(each.type.name == "quantum.reg" for each in self.operands) else " qubits ")
        printer.print_list(self.operands, printer.print_operand)
        self._print_types(printer)


class StatisticOp(_ReadOutOp):
    """This is a statistic of an observable over the shots, which comes as tensors or `in` buffers."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def buffer() -> SSAValue:
            operand = parser.parse_unresolved_operand()
            parser.parse_punctuation(":")
            return parser.resolve_operand(operand, parser.parse_type())

        operands: list[SSAValue] = [parser.parse_operand(ObservableType())]
        if parser.parse_optional_keyword("shape"):
            cause = "a number of shots or wires that is an argument is not supported: make it a constant"
            parser.raise_error(cause)
        if parser.parse_optional_keyword("in"):
            operands += parser.parse_comma_separated_list(parser.Delimiter.PAREN, buffer)
        return cls._finish(parser, operands)

    def print(self, printer: Printer) -> None:
        def print_buffer(buffer: SSAValue) -> None:
            printer.print_operand(buffer)
            printer.print_string(" : ")
            printer.print_attribute(buffer.type)

        printer.print_string(" ")
        printer.print_list(self.operands[:1], printer.print_operand)
        if self.operands[1:]:
            printer.print_string(" in")
            with printer.in_parens():
                printer.print_list(self.operands[1:], print_buffer)
        self._print_types(printer)


@irdl_op_definition
class CountsOp(StatisticOp):
    name = "quantum.counts"


@irdl_op_definition
class ProbsOp(StatisticOp):
    name = "quantum.probs"


@irdl_op_definition
class SampleOp(StatisticOp):
    name = "quantum.sample"


RUNTIME_OPS = (DeviceOp, DeviceReleaseOp, InitOp, FinalizeOp, BasisOp, CountsOp, ProbsOp, SampleOp)
