"""The part of Catalyst's `quantum` dialect that describes a circuit: registers, gates and measurements.

Qubits are values, and each op gives back new ones. Beside PennyLane's gates, `quantum.custom` has three names of ours:
`Reset`, `Barrier`, and `Delay`, whose parameter is in seconds.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Self

from xdsl.dialects.builtin import (
    I32,
    I64,
    DenseArrayBase,
    IntegerAttr,
    LocationAttr,
    StringAttr,
    UnitAttr,
    f64,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Dialect, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    AttrSizedResultSegments,
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from qhil.compile.circuits.dialects.quantum_runtime import RUNTIME_OPS, ObservableType
from qhil.compile.fast_ops import QuickOp


@irdl_attr_definition
class QubitType(ParametrizedAttribute, TypeAttribute):
    name = "quantum.bit"


@irdl_attr_definition
class RegisterType(ParametrizedAttribute, TypeAttribute):
    name = "quantum.reg"


QUBIT = QubitType()
REGISTER = RegisterType()


def _parse_index(parser: Parser, name: str) -> tuple[list[SSAValue], dict[str, Attribute]]:
    """Parse an operand, or else a literal that becomes the property `name`."""
    if (operand := parser.parse_optional_operand(i64)) is not None:
        return [operand], {}
    return [], {name: IntegerAttr(parser.parse_integer(allow_boolean=False), i64)}


def _print_index(printer: Printer, operand: SSAValue | None, literal: IntegerAttr | None) -> None:
    if operand is not None:
        printer.print_operand(operand)
    elif literal is not None:
        printer.print_int(literal.value.data)


def _parse_types(parser: Parser) -> list[Attribute]:
    parser.parse_punctuation(":")
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


@irdl_op_definition
class AllocOp(IRDLOperation, QuickOp):
    name = "quantum.alloc"

    nqubits = opt_operand_def(i64)
    nqubits_attr = opt_prop_def(IntegerAttr[I64])
    register = result_def(RegisterType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            operands, properties = _parse_index(parser, "nqubits_attr")
        return cls.create(operands=operands, properties=properties, result_types=_parse_types(parser))

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            _print_index(printer, self.nqubits, self.nqubits_attr)
        printer.print_string(" : !quantum.reg")


@irdl_op_definition
class DeallocOp(IRDLOperation, QuickOp):
    name = "quantum.dealloc"

    register = operand_def(RegisterType)

    assembly_format = "$register attr-dict `:` type($register)"


@irdl_op_definition
class ExtractOp(IRDLOperation, QuickOp):
    name = "quantum.extract"

    register = operand_def(RegisterType)
    idx = opt_operand_def(i64)
    idx_attr = opt_prop_def(IntegerAttr[I64])
    qubit = result_def(QubitType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        register = parser.parse_operand(REGISTER)
        with parser.in_square_brackets():
            index, properties = _parse_index(parser, "idx_attr")
        _parse_types(parser)
        parser.parse_punctuation("->")
        return cls.create(operands=[register, *index], properties=properties, result_types=[parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.register)
        with printer.in_square_brackets():
            _print_index(printer, self.idx, self.idx_attr)
        printer.print_string(" : !quantum.reg -> !quantum.bit")


@irdl_op_definition
class InsertOp(IRDLOperation, QuickOp):
    name = "quantum.insert"

    register = operand_def(RegisterType)
    idx = opt_operand_def(i64)
    qubit = operand_def(QubitType)
    idx_attr = opt_prop_def(IntegerAttr[I64])
    updated = result_def(RegisterType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        register = parser.parse_operand(REGISTER)
        with parser.in_square_brackets():
            index, properties = _parse_index(parser, "idx_attr")
        parser.parse_punctuation(",")
        operands: list[SSAValue] = [register, *index, parser.parse_operand(QUBIT)]
        return cls.create(operands=operands, properties=properties, result_types=_parse_types(parser)[:1])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.register)
        with printer.in_square_brackets():
            _print_index(printer, self.idx, self.idx_attr)
        printer.print_string(", ")
        printer.print_operand(self.qubit)
        printer.print_string(" : !quantum.reg, !quantum.bit")


@cache
def _gate_properties(gate: str, parameters: int, qubits: int, adjoint: bool) -> dict[str, Attribute]:
    return {
        "gate_name": StringAttr(gate),
        "operandSegmentSizes": DenseArrayBase.from_list(i32, [parameters, qubits, 0, 0]),
        "resultSegmentSizes": DenseArrayBase.from_list(i32, [qubits, 0]),
        **({"adjoint": UnitAttr()} if adjoint else {}),
    }


@irdl_op_definition
class CustomOp(IRDLOperation, QuickOp):
    """A gate goes by PennyLane's name for it."""

    name = "quantum.custom"

    parameters = var_operand_def(f64)
    qubits = var_operand_def(QubitType)
    controls = var_operand_def(QubitType)
    control_values = var_operand_def(i1)
    gate_name = prop_def(StringAttr)
    adjoint = opt_prop_def(UnitAttr)
    out_qubits = var_result_def(QubitType)
    out_controls = var_result_def(QubitType)

    irdl_options = (AttrSizedOperandSegments(as_property=True), AttrSizedResultSegments(as_property=True))

    assembly_format = (
        "$gate_name `(` $parameters `)` $qubits (`adj` $adjoint^)? attr-dict (`ctrls` `(` $controls^ `)`)? "
        "(`ctrlvals` `(` $control_values^ `)`)? `:` type($out_qubits) (`ctrls` type($out_controls)^)?"
    )

    @property
    def is_adjoint(self) -> bool:
        """MLIR also takes a property from among the attributes: `{adjoint}`."""
        return "adjoint" in self.properties or "adjoint" in self.attributes

    @staticmethod
    def of(
        gate: str, parameters: Sequence[SSAValue], qubits: Sequence[SSAValue], adjoint: bool, location: LocationAttr
    ) -> CustomOp:
        return CustomOp.create(
            operands=[*parameters, *qubits],
            result_types=[QUBIT] * len(qubits),
            properties=_gate_properties(gate, len(parameters), len(qubits), adjoint),
            location=location,
        )


@irdl_op_definition
class MeasureOp(IRDLOperation, QuickOp):
    name = "quantum.measure"

    qubit = operand_def(QubitType)
    bit = result_def(i1)
    out_qubit = result_def(QubitType)
    postselect = opt_prop_def(IntegerAttr[I32])
    """`postselect` is read only so that it can be refused by name."""

    assembly_format = "$qubit (`postselect` $postselect^)? attr-dict `:` type($bit) `,` type($out_qubit)"


Quantum = Dialect(
    "quantum",
    [AllocOp, DeallocOp, ExtractOp, InsertOp, CustomOp, MeasureOp, *RUNTIME_OPS],
    [QubitType, RegisterType, ObservableType],
)
