"""The `q1` dialect: one op for each form of each Q1ASM instruction, named `q1.<operand kinds>.<mnemonic>` as in QAT.

Ops mean what they mean on ISA 2. Once registers are allocated, an operand stands for whatever its register holds.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from qhil.compile.fast_ops import QuickOp, create, is_value, operands_of, ops_of, successors_of
from qhil.compile.locations import refusal
from qhil.compile.q1.dialects.attributes import (
    IMMEDIATES,
    UNALLOCATED,
    WORD_MASK,
    Immediate,
    LabelAttr,
    OrderAttr,
    ProvenanceAttr,
    RegisterType,
)
from qhil.support.errors import Location
from qhil.targets.qblox.q1_isa import FLAG_JUMPS

# Forms follow their mnemonics. R is a register that is read, W one that is written, and @ a label or an address.
_TABLE = (
    ("nop illegal reset_ph", ""),
    ("stop", " | si32 | R"),
    ("jmp " + " ".join(FLAG_JUMPS), "@ | R"),
    ("jlt jge", "R ui32 @ | R ui32 R"),
    ("loop", "W @ | W R"),
    ("move not", "su32 W | R W"),
    ("add sub and or xor", "R su32 W | R R W"),
    ("asl asr", "R ui32 W | R R W"),
    ("cmp test", "R R | R su32 | su32 R"),
    ("lsl lsr mulu32l mulu32h", "R ui32 W | R R W | ui32 R W"),
    ("muls32l muls32h", "R si32 W | R R W | si32 R W"),
    ("mulu16", "R ui16 W | R R W | ui16 R W"),
    ("muls16", "R si16 W | R R W | si16 R W"),
    ("mulu32", "R ui32 W W | R R W W | ui32 R W W"),
    ("muls32", "R si32 W W | R R W W | si32 R W W"),
    ("set_mrk", "ui4 | R"),
    ("set_freq", "si32 | R"),
    ("set_ph set_ph_delta", "nco_phase | R"),
    ("set_awg_gain set_awg_offs", "si16 si16 | R R"),
    ("set_cond", "bool ui15 ui3 ui16 | R R R ui16"),
    ("set_latch_en", "bool duration | R duration"),
    ("wait wait_sync latch_rst upd_param", "duration | R"),
    ("wait_trigger", "ui4 duration | R R"),
    ("play", "ui10 ui10 duration | R R duration"),
    ("acquire", "ui5 ui24 duration | ui5 R duration"),
    ("acquire_weighted acquire_weighed", "ui5 ui24 ui6 ui6 duration | ui5 R R R duration"),
    ("acquire_ttl", "ui5 ui24 bool duration | ui5 R bool duration"),
)
# QAT writes a condition's mask with 4 bits, though the instruction takes 15.
_ALSO_ACCEPTED: dict[str, type[Attribute]] = {"ui14": LabelAttr, "ui15": IMMEDIATES["ui4"]}
_REMARKS = frozenset({"comment", "debug_info"})
_TABLED = (
    *("play", "wait", "upd_param", "set_awg_gain", "set_awg_offs"),
    *("set_freq", "set_ph", "set_ph_delta", "reset_ph", "set_cond"),
)

Argument = SSAValue | int | str
"""An argument is a register's value, an immediate, or the name of a label."""


@dataclass(frozen=True)
class Form:
    mnemonic: str
    slots: tuple[str, ...]
    """Each slot of the assembly line, in order, is `R`, `W`, or the name of the property that holds an immediate."""
    immediates: dict[str, str]
    """This gives the kind of immediate that each property holds."""
    pattern: str
    """The pattern has `R` for each register and `I` for each immediate, as in `targets.qblox.q1_isa`."""
    jumps: bool

    @cached_property
    def arity(self) -> tuple[int, int]:
        """Return how many registers the instruction reads, and how many it writes."""
        return self.slots.count("R"), self.slots.count("W")

    @cached_property
    def constants(self) -> list[tuple[int, str, type[Immediate]]]:
        """Each immediate has its place among the arguments, its property and its kind."""
        slots = enumerate(slot for slot in self.slots if slot != "W")
        return [(place, slot, IMMEDIATES[self.immediates[slot]]) for place, slot in slots if slot != "R"]


class Q1Op(QuickOp):
    """Such an op is written as the generic form is, without the quotes."""

    traits = traits_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_op_args_list()
        properties = parser.parse_optional_properties_dict()
        regions = parser.parse_region_list()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        position = parser.pos
        signature = parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands(names, signature.inputs.data, position),
            result_types=signature.outputs.data,
            properties=properties,
            attributes=attributes,
            regions=regions,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_op_with_default_format(self)


class LabelOp(Q1Op):
    name = "q1.x.label"

    @classmethod
    def named(cls, label: str) -> Self:
        return cls.create(properties={"reference": LabelAttr(label)})

    @property
    def label(self) -> str:
        return cast(LabelAttr, self.properties["reference"]).data

    def verify_(self) -> None:
        if self.operands or self.results or self.regions or not isinstance(self.properties.get("reference"), LabelAttr):
            raise VerifyException('it takes only a reference, as in <{reference = #q1.label"name"}>')


class Instruction(Q1Op):
    form: ClassVar[Form]

    def arguments(self) -> list[Argument]:
        """Return the operands in the order of the assembly line, without the registers that are written."""
        operands = iter(operands_of(self))
        return [
            next(operands) if slot == "R" else cast("Immediate | LabelAttr", self.properties[slot]).data
            for slot in self.form.slots
            if slot != "W"
        ]

    def reads(self) -> Sequence[SSAValue]:
        """Return the values that are read. `loop` has its counter as a result only, and reads it too."""
        return (*operands_of(self), *self.results) if self.form.mnemonic == "loop" else operands_of(self)

    def target(self) -> str:
        """Return the label that a jump goes to. An address is refused, as passes move instructions."""
        if not isinstance(target := self.properties.get(self.form.slots[-1]), LabelAttr):
            raise refusal(
                self, f"{self.form.mnemonic} goes to an address, which this pass would change", "Jump to a label."
            )
        return target.data

    def verify_(self) -> None:
        form = self.form
        if (len(operands_of(self)), len(self.results)) != form.arity or self.regions or successors_of(self):
            raise VerifyException("it takes {} operands and gives {} results".format(*form.arity))
        for _, name, kind in form.constants:
            found = type(self.properties.get(name))
            if found is not kind and found is not _ALSO_ACCEPTED.get(form.immediates[name]):
                raise VerifyException(f"its property '{name}' must be a #{kind.name}")
        if len(self.properties) == len(form.immediates):
            return
        if unknown := self.properties.keys() - form.immediates.keys() - _REMARKS:
            raise VerifyException(f"it has no property '{min(unknown)}'")


class Halt(Instruction):
    traits = traits_def(IsTerminator())


class TableOp(Q1Op):
    """It stands for a long run of instructions. Each distinct one is in its region once, and `order` lists them all.

    They touch no register, and both ISAs have them, so no pass has anything to do to them.
    """

    name = "q1.x.table"
    traits = traits_def(NoTerminator())

    origins: Sequence[Location | None] = ()
    """Where its instructions come from different lines of the user's, this has the line of each."""

    @property
    def entries(self) -> list[Instruction]:
        return cast(list[Instruction], ops_of(self.regions[0].block))

    @property
    def order(self) -> tuple[int, ...]:
        return cast(OrderAttr, self.properties["order"]).data

    def verify_(self) -> None:
        has_one_block = [len(region.blocks) for region in self.regions] == [1] and not self.regions[0].block.args
        if self.operands or self.results or not has_one_block or type(self.properties.get("order")) is not OrderAttr:
            raise VerifyException("it takes only one block and an order, as in <{order = #q1.order<0, 1, 0>}>")
        for op in (entries := self.entries):
            if not isinstance(op, Instruction) or op.form.mnemonic not in _TABLED or "R" in op.form.pattern:
                raise VerifyException(f"it holds only {', '.join(_TABLED)}, with no register")
            op.verify_()
        if not self.order or min(self.order) < 0 or max(self.order) >= len(entries):
            raise VerifyException(f"its order must list one or more of its {len(entries)} entries, counted from 0")


def _define(mnemonic: str, operands: Sequence[str]) -> type[Instruction]:
    kinds = ["ui14" if operand == "@" else operand for operand in operands if operand not in "RW"]
    names = ["imm"] if len(kinds) == 1 else [f"imm{number + 1}" for number in range(len(kinds))]
    unused = iter(names)
    form = Form(
        mnemonic,
        tuple(operand if operand in "RW" else next(unused) for operand in operands),
        dict(zip(names, kinds, strict=True)),
        "".join("R" if operand in "RW" else "I" for operand in operands),
        jumps=mnemonic.startswith("j") or mnemonic == "loop",
    )
    name = f"q1.{form.pattern.lower()}.{mnemonic}"
    base = Halt if mnemonic in ("stop", "illegal") else Instruction
    return cast(type[Instruction], type(name, (base,), {"name": name, "form": form}))


def _definitions() -> Iterator[tuple[tuple[str, tuple[bool, ...]], type[Instruction]]]:
    for mnemonics, forms in _TABLE:
        for mnemonic in mnemonics.split():
            for operands in map(str.split, forms.split("|")):
                registers = tuple(operand == "R" for operand in operands if operand != "W")
                yield (mnemonic, registers), _define(mnemonic, operands)


_INSTRUCTIONS = dict(_definitions())


def instruction(
    mnemonic: str, *arguments: Argument, into: Attribute = UNALLOCATED, at: LocationAttr | None = None
) -> Instruction:
    """Return a new instruction, whose results are in `into`. An immediate out of range is a `VerifyException`."""
    registers = tuple(map(is_value, arguments))
    if (kind := _INSTRUCTIONS.get((mnemonic, registers))) is None:
        shape = ", ".join("register" if register else "immediate" for register in registers)
        raise ValueError(f"Q1 has no instruction '{mnemonic} {shape}'")
    form = kind.form
    operands: list[SSAValue] = list(compress(arguments, registers))  # type: ignore[arg-type]
    op = create(kind, operands=operands, result_types=(into,) * form.arity[1], location=at)
    for position, name, immediate in form.constants:
        constant = arguments[position]
        op.properties[name] = LabelAttr(constant) if isinstance(constant, str) else immediate(int(constant))  # type: ignore[arg-type]
    return op


def moved_constant(value: SSAValue) -> int | None:
    """Return the bits of a value that is the direct result of a `move` of an immediate."""
    if isinstance(op := value.owner, Instruction) and op.name == "q1.ir.move":
        return cast(Immediate, op.properties["imm"]).data & WORD_MASK
    return None


Q1 = Dialect(
    "q1",
    [LabelOp, TableOp, *_INSTRUCTIONS.values()],
    [RegisterType, LabelAttr, OrderAttr, ProvenanceAttr, *IMMEDIATES.values()],
)
