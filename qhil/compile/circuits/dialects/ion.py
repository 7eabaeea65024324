"""Catalyst's `ion` dialect: the laser pulses of each gate, in the atom's terms. Energies and rates are in rad/s.

`ion.reset`, `ion.delay` and `ion.shift_phase` are ours. A protocol without pulses is a barrier.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import FiniteFloat, TypeAdapter, ValidationError
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    Float64Type,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Data, Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from qhil.compile.fast_ops import QuickOp

Content = TypeVar("Content")


@dataclass(frozen=True)
class Level:
    label: str
    principal: int
    spin: float
    orbital: float
    nuclear: float
    spin_orbital: float
    spin_orbital_nuclear: float
    spin_orbital_nuclear_magnetization: float
    energy: FiniteFloat


@dataclass(frozen=True)
class Transition:
    level_0: str
    level_1: str
    einstein_a: float
    multipole: str


@dataclass(frozen=True)
class Phonon:
    energy: float
    eigenvector: tuple[float, ...]


@dataclass(frozen=True)
class Beam:
    transition_index: int
    rabi: FiniteFloat
    detuning: FiniteFloat
    polarization: tuple[int, ...]
    wavevector: tuple[int, ...]


def _plain(attribute: Attribute) -> object:
    if isinstance(attribute, ArrayAttr):
        return [_plain(element) for element in attribute]
    if isinstance(attribute, IntegerAttr | FloatAttr):
        return attribute.value.data
    return attribute.data if isinstance(attribute, StringAttr) else attribute


def _print_field(printer: Printer, field: object) -> None:
    if isinstance(field, tuple):
        with printer.in_square_brackets():
            printer.print_list(field, lambda number: printer.print_string(_element_text(number)))
    elif isinstance(field, str):
        printer.print_string_literal(field)
    elif isinstance(field, int):
        printer.print_attribute(IntegerAttr(field, i64))
    elif isinstance(field, float):
        printer.print_attribute(FloatAttr(field, f64))


def _element_text(number: float) -> str:
    return str(number) if isinstance(number, int) else f"{number:.16e}"


class _StructAttr(Data[Content], Generic[Content]):
    """The attribute holds a dataclass, and is written `<field = value, ...>`."""

    adapter: ClassVar[TypeAdapter[Any]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Content:
        def parse_field() -> tuple[str, object]:
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            return name, _plain(parser.parse_attribute())

        start = parser.pos
        given = dict(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_field))
        try:
            content: Content = cls.adapter.validate_python(given)
        except ValidationError as error:
            first = error.errors()[0]
            parser.raise_error(f"'{first['loc'][0]}' of #{cls.name}: {first['msg']}", start)
        return content

    def print_parameter(self, printer: Printer) -> None:
        def print_field(name: str) -> None:
            printer.print_string(f"{name} = ")
            _print_field(printer, getattr(self.data, name))

        with printer.in_angle_brackets():
            printer.print_list([field.name for field in fields(self.data)], print_field)  # type: ignore[arg-type]


@irdl_attr_definition
class LevelAttr(_StructAttr[Level]):
    name = "ion.level"
    adapter: ClassVar[TypeAdapter[Any]] = TypeAdapter(Level)


@irdl_attr_definition
class TransitionAttr(_StructAttr[Transition]):
    name = "ion.transition"
    adapter: ClassVar[TypeAdapter[Any]] = TypeAdapter(Transition)


@irdl_attr_definition
class PhononAttr(_StructAttr[Phonon]):
    name = "ion.phonon"
    adapter: ClassVar[TypeAdapter[Any]] = TypeAdapter(Phonon)


@irdl_attr_definition
class BeamAttr(_StructAttr[Beam]):
    name = "ion.beam"
    adapter: ClassVar[TypeAdapter[Any]] = TypeAdapter(Beam)


@irdl_attr_definition
class IonType(ParametrizedAttribute, TypeAttribute):
    name = "ion.ion"


@irdl_attr_definition
class IonQubitType(ParametrizedAttribute, TypeAttribute):
    name = "ion.qubit"


@irdl_attr_definition
class PulseType(ParametrizedAttribute, TypeAttribute):
    name = "ion.pulse"


ION_QUBIT = IonQubitType()
PULSE = PulseType()


@irdl_op_definition
class IonOp(IRDLOperation, QuickOp):
    """This declares the species: its levels, and the transitions that beams name by their index."""

    name = "ion.ion"

    species = prop_def(StringAttr, prop_name="name")
    mass = prop_def(FloatAttr[Float64Type])
    charge = prop_def(FloatAttr[Float64Type])
    position = prop_def(DenseArrayBase)
    levels = prop_def(ArrayAttr[LevelAttr])
    transitions = prop_def(ArrayAttr[TransitionAttr])
    ion = result_def(IonType)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "attr-dict `:` type($ion)"


@irdl_op_definition
class ModeOp(IRDLOperation, QuickOp):
    name = "ion.mode"

    modes = prop_def(ArrayAttr[PhononAttr])

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "attr-dict"


class BeamOp(IRDLOperation, QuickOp):
    """Light falls on one ion for `duration` seconds. `phase` is in radians."""

    duration = operand_def(f64)
    qubit = operand_def(IonQubitType)
    beam = prop_def(BeamAttr)
    phase = prop_def(FloatAttr[Float64Type])
    pulse = result_def(PulseType)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "`(` $duration `:` type($duration) `)` $qubit attr-dict `:` type($pulse)"


@irdl_op_definition
class PulseOp(BeamOp):
    name = "ion.pulse"


@irdl_op_definition
class MeasurePulseOp(BeamOp):
    name = "ion.measure_pulse"


@irdl_op_definition
class DelayOp(IRDLOperation, QuickOp):
    name = "ion.delay"

    duration = operand_def(f64)
    qubit = operand_def(IonQubitType)

    assembly_format = "`(` $duration `:` type($duration) `)` $qubit attr-dict"


@irdl_op_definition
class ShiftPhaseOp(IRDLOperation, QuickOp):
    """This adds `angle` radians to the phase of all of one ion's later pulses, and takes no time."""

    name = "ion.shift_phase"

    angle = operand_def(f64)
    qubit = operand_def(IonQubitType)

    assembly_format = "`(` $angle `:` type($angle) `)` $qubit attr-dict"


@irdl_op_definition
class ResetOp(IRDLOperation, QuickOp):
    """This pumps one ion to state 0."""

    name = "ion.reset"

    qubit = operand_def(IonQubitType)

    assembly_format = "$qubit attr-dict"


@irdl_op_definition
class YieldOp(IRDLOperation, QuickOp):
    name = "ion.yield"

    qubits = var_operand_def(IonQubitType)

    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict ($qubits^ `:` type($qubits))?"


@irdl_op_definition
class ParallelProtocolOp(IRDLOperation, QuickOp):
    """Everything inside starts together, once all of its qubits are free."""

    name = "ion.parallelprotocol"

    qubits = var_operand_def(IonQubitType)
    out_qubits = var_result_def(IonQubitType)
    body = region_def("single_block")

    def verify_(self) -> None:
        last = self.body.block.last_op
        sizes = {len(self.qubits), len(self.out_qubits), len(self.body.block.args)}
        if not isinstance(last, YieldOp) or sizes != {len(last.qubits)}:
            raise VerifyException("a protocol must take, yield and give back the same number of qubits")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        qubits = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parser.parse_operand(ION_QUBIT))
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.create(operands=qubits, result_types=types, regions=[parser.parse_region()])

    def print(self, printer: Printer) -> None:
        printer.print_operands(self.qubits)
        printer.print_string(" : ")
        printer.print_list(self.result_types, printer.print_attribute)
        printer.print_string(" ")
        printer.print_region(self.body)


@irdl_op_definition
class ReadoutBitOp(IRDLOperation, QuickOp):
    """This gives what the last `ion.measure_pulse` on its qubit found."""

    name = "ion.readout_bit"

    qubit = operand_def(IonQubitType)
    bit = result_def(i1)
    out_qubit = result_def(IonQubitType)

    assembly_format = "$qubit attr-dict `:` type($bit) `,` type($out_qubit)"


Ion = Dialect(
    "ion",
    [IonOp, ModeOp, PulseOp, MeasurePulseOp, DelayOp, ShiftPhaseOp, ResetOp, YieldOp, ParallelProtocolOp, ReadoutBitOp],
    [LevelAttr, TransitionAttr, PhononAttr, BeamAttr, IonType, IonQubitType, PulseType],
)
