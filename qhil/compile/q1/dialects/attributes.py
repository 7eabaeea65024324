"""Registers, immediates and labels of the Q1 dialects."""

from __future__ import annotations

from typing import ClassVar, cast

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Data, Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from qhil.compile.fast_ops import set_data, type_of
from qhil.compile.locations import refusal
from qhil.targets.qblox.q1_isa import REGISTERS

WORD_MASK = 2**32 - 1
SIGN_BIT = 2**31

_REGISTER_NUMBERS = {f"R{number}": number for number in range(REGISTERS)}


@irdl_attr_definition
class RegisterType(Data[int | None], TypeAttribute):
    """A register has 32 signless bits. It is written `!q1.reg<R5>`, or `!q1.reg` before allocation."""

    name = "q1.reg"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int | None:
        if not parser.parse_optional_punctuation("<"):
            return None
        start = parser.pos
        name = parser.parse_identifier()
        if name not in _REGISTER_NUMBERS:
            parser.raise_error(f"there is no register {name}: a sequencer has R0 to R{REGISTERS - 1}", start)
        parser.parse_punctuation(">")
        return _REGISTER_NUMBERS[name]

    def print_parameter(self, printer: Printer) -> None:
        if self.data is not None:
            printer.print_string(f"<R{self.data}>")


UNALLOCATED = RegisterType(None)
REGISTER_TYPES = tuple(RegisterType(number) for number in range(REGISTERS))


class Immediate(Data[int]):
    """An immediate is an operand that is written into the instruction. Each kind has its range."""

    lowest: ClassVar[int]
    highest: ClassVar[int]

    def __init__(self, data: int) -> None:
        set_data(self, data)
        if not self.lowest <= data <= self.highest:
            self.verify()

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            start = parser.pos
            value = parser.parse_integer(allow_boolean=False)
            if not cls.lowest <= value <= cls.highest:
                parser.raise_error(f"{value} is outside the range of #{cls.name}, {cls.lowest} to {cls.highest}", start)
            return value

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")

    def verify(self) -> None:
        if not self.lowest <= self.data <= self.highest:
            raise VerifyException(f"{self.data} is outside {self.lowest} to {self.highest}")


def immediate_kind(name: str, lowest: int, highest: int) -> type[Immediate]:
    members = {"name": name, "lowest": lowest, "highest": highest}
    return irdl_attr_definition(cast(type[Immediate], type(name, (Immediate,), members)))


_RANGES = {
    "bool": (0, 1),
    **{f"ui{bits}": (0, 2**bits - 1) for bits in (3, 4, 5, 6, 10, 14, 15, 16, 24, 32)},
    **{f"si{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (16, 32)},
    "su32": (-SIGN_BIT, WORD_MASK),
    "duration": (4, 65535),
    "nco_phase": (0, 10**9),
}
IMMEDIATES = {kind: immediate_kind(f"q1.{kind}_imm", *bounds) for kind, bounds in _RANGES.items()}


@irdl_attr_definition
class LabelAttr(Data[str]):
    name = "q1.label"

    def __init__(self, data: str) -> None:
        set_data(self, data)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_str_literal()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string_literal(self.data)


@irdl_attr_definition
class OrderAttr(Data[tuple[int, ...]]):
    name = "q1.order"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...]:
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_integer))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{', '.join(map(str, self.data))}>")


@irdl_attr_definition
class ProvenanceAttr(ParametrizedAttribute):
    """QAT notes here where an instruction came from. The note is kept, and has no effect."""

    name = "q1.provenance_info"

    source_op: StringAttr
    port: StringAttr


def register_of(value: SSAValue) -> int:
    number: int | None = type_of(value).data
    if number is None:
        op = value.owner if isinstance(value.owner, Operation) else value.owner.first_op
        raise refusal(
            cast(Operation, op),
            "a value has no register yet",
            "Run allocate-q1-registers first, or name one, as in !q1.reg<R0>.",
        )
    return number
