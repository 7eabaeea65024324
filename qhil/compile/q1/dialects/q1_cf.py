"""The `q1_cf` dialect: control flow as a graph, whose edges forward values to the arguments of blocks.

A forwarded value is in the same register as the argument that it feeds. `else` is always the next block.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from enum import auto
from functools import lru_cache
from itertools import chain
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import DenseArrayBase, LocationAttr, i32
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Block, Dialect, Operation, SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.irdl import irdl_attr_definition, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from qhil.compile.fast_ops import QuickOp, operands_of, successors_of
from qhil.compile.q1.dialects.attributes import IMMEDIATES, SIGN_BIT, WORD_MASK, Immediate

Edge = tuple[Block, Sequence[SSAValue]]


class UnaryPredicate(StrEnum):
    eqz = auto()
    nez = auto()
    ltz = auto()
    gez = auto()


class BinaryPredicate(StrEnum):
    eq = auto()
    ne = auto()
    slt = auto()
    sle = auto()
    sgt = auto()
    sge = auto()
    ult = auto()
    ule = auto()
    ugt = auto()
    uge = auto()


@irdl_attr_definition
class UnaryPredicateAttr(EnumAttribute[UnaryPredicate], SpacedOpaqueSyntaxAttribute):
    name = "q1_cf.unary_predicate"


@irdl_attr_definition
class BinaryPredicateAttr(EnumAttribute[BinaryPredicate], SpacedOpaqueSyntaxAttribute):
    name = "q1_cf.binary_predicate"


_AGAINST_ZERO = {"eqz": "eq", "nez": "ne", "ltz": "slt", "gez": "sge"}


@lru_cache(maxsize=16)
def predicate_attribute(predicate: str) -> Attribute:
    if predicate in _AGAINST_ZERO:
        return UnaryPredicateAttr(UnaryPredicate(predicate))
    return BinaryPredicateAttr(BinaryPredicate(predicate))


def predicate_of(op: Operation) -> str:
    return str(cast("UnaryPredicateAttr | BinaryPredicateAttr", op.properties["predicate"]).data.value)


def const_evaluate(predicate: str, left: int, right: int = 0) -> bool:
    """Say whether a predicate holds for registers with these bits."""
    predicate = _AGAINST_ZERO.get(predicate, predicate)
    bias = SIGN_BIT if predicate.startswith("s") else 0
    return bool(getattr(operator, predicate[-2:])((left & WORD_MASK) ^ bias, (right & WORD_MASK) ^ bias))


@lru_cache(maxsize=256)
def _segment_sizes(*sizes: int) -> Attribute:
    return DenseArrayBase.from_list(i32, sizes)


class Branch(QuickOp):
    """Its operands are those that it tests, then those that each edge forwards."""

    tested: ClassVar[int]
    edge_count: ClassVar[int] = 2
    property_kinds: ClassVar[dict[str, type[Attribute]]] = {}
    traits = traits_def(IsTerminator())

    @classmethod
    def to(
        cls,
        edges: Sequence[Edge],
        tested: Sequence[SSAValue] = (),
        properties: dict[str, Attribute] | None = None,
        at: LocationAttr | None = None,
    ) -> Self:
        blocks, forwarded = zip(*edges, strict=True)
        sizes = [1] * len(tested) + list(map(len, forwarded))
        return cls.create(
            operands=list(chain(tested, *forwarded)),
            successors=blocks,
            properties=properties or {},
            attributes={"operandSegmentSizes": _segment_sizes(*sizes)} if len(edges) > 1 else {},
            location=at,
        )

    def edges(self) -> list[Edge]:
        """The first edge takes a value for each argument of its block, and the second takes the rest."""
        forwarded, blocks = tuple(operands_of(self))[self.tested :], successors_of(self)
        if self.edge_count == 1:
            return [(blocks[0], forwarded)]
        split = len(blocks[0].args)
        return [(blocks[0], forwarded[:split]), (blocks[1], forwarded[split:])]

    def _stated_edges(self) -> list[Edge]:
        """These are as the text divides the operands, which need not suit the blocks."""
        if self.edge_count == 1:
            return self.edges()
        sizes = self.attributes.get("operandSegmentSizes", self.properties.get("operandSegmentSizes"))
        if type(sizes) is not DenseArrayBase or len(counts := sizes.get_values()) != self.tested + 2:
            raise VerifyException(f"it needs operandSegmentSizes with {self.tested + 2} entries")
        forwarded, split = tuple(operands_of(self))[self.tested :], int(counts[self.tested])
        return [(self.successors[0], forwarded[:split]), (self.successors[1], forwarded[split:])]

    def verify_(self) -> None:
        if len(self.operands) < self.tested or self.results or self.regions:
            raise VerifyException(f"it tests {self.tested} operands and gives no result")
        if not len(self.successors) == len(set(self.successors)) == self.edge_count:
            raise VerifyException(f"it needs {self.edge_count} distinct successors")
        for name, kind in self.property_kinds.items():
            if not isinstance(self.properties.get(name), kind):
                raise VerifyException(f"its property '{name}' must be a #{kind.name}")
        for block, values in self._stated_edges():
            if len(values) != len(block.args):
                raise VerifyException(f"it forwards {len(values)} values to a block with {len(block.args)} arguments")
            for value, argument in zip(values, block.args, strict=True):
                if value.type != argument.type:
                    raise VerifyException(
                        f"it forwards a value in {value.type} to a block argument in {argument.type}; "
                        "they must share their register"
                    )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if kind := cls.property_kinds.get("predicate"):
            choices = UnaryPredicate if kind is UnaryPredicateAttr else BinaryPredicate
            properties["predicate"] = predicate_attribute(parser.parse_str_enum(choices).value)
        tested = []
        for _ in range(cls.tested):
            tested.append(_parse_value(parser))
            parser.parse_punctuation(",")
        if "imm" in cls.property_kinds:
            properties["imm"] = parser.parse_attribute()
            parser.parse_punctuation(",")
        edges = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: _parse_edge(parser))
        return cls.to(edges, tested, properties)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {predicate_of(self)} " if "predicate" in self.property_kinds else " ")
        for value in tuple(self.operands)[: self.tested]:
            _print_value(printer, value)
            printer.print_string(", ")
        if "imm" in self.property_kinds:
            printer.print_attribute(self.properties["imm"])
            printer.print_string(", ")
        printer.print_list(self.edges(), lambda edge: _print_edge(printer, edge))


def _parse_value(parser: Parser) -> SSAValue:
    name = parser.parse_unresolved_operand()
    parser.parse_punctuation(":")
    return parser.resolve_operand(name, parser.parse_type())


def _parse_edge(parser: Parser) -> Edge:
    block = parser.parse_successor()
    return block, parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: _parse_value(parser))


def _print_value(printer: Printer, value: SSAValue) -> None:
    printer.print_ssa_value(value)
    printer.print_string(" : ")
    printer.print_attribute(value.type)


def _print_edge(printer: Printer, edge: Edge) -> None:
    printer.print_block_name(edge[0])
    with printer.in_parens():
        printer.print_list(edge[1], lambda value: _print_value(printer, value))


class JumpOp(Branch):
    name = "q1_cf.jmp_branch"
    tested = 0
    edge_count = 1


class LoopBranchOp(Branch):
    """This takes 1 from its counter, in place, and follows the first edge unless that leaves 0."""

    name = "q1_cf.loop_branch"
    tested = 1


class PredicateBranch(Branch):
    """This follows the first edge when its predicate holds."""

    def compared(self) -> list[SSAValue | int]:
        registers: list[SSAValue | int] = [*tuple(operands_of(self))[: self.tested]]
        if "imm" in self.property_kinds:
            registers.append(cast(Immediate, self.properties["imm"]).data)
        return registers

    def verify_(self) -> None:
        super().verify_()
        if self.parent is None or self.successors[1] is not self.parent.next_block:
            raise VerifyException("its else block must be the next block, as the program falls through to it")


class UnaryBranchOp(PredicateBranch):
    name = "q1_cf.unary_predicate_branch"
    tested = 1
    property_kinds: ClassVar[dict[str, type[Attribute]]] = {"predicate": UnaryPredicateAttr}


class BinaryBranchOp(PredicateBranch):
    name = "q1_cf.binary_predicate_branch"
    tested = 2
    property_kinds: ClassVar[dict[str, type[Attribute]]] = {"predicate": BinaryPredicateAttr}


class ImmediateBranchOp(PredicateBranch):
    """This compares with a constant, which needs no register and is far cheaper on ISA 1. QAT has no such op."""

    name = "q1_cf.immediate_predicate_branch"
    tested = 1
    property_kinds: ClassVar[dict[str, type[Attribute]]] = {"predicate": BinaryPredicateAttr, "imm": IMMEDIATES["su32"]}


def branch_kind(op: Operation, tested: int) -> type[PredicateBranch]:
    """Return the branch that tests so many registers in the way that an op's properties say."""
    if "imm" in op.properties:
        return ImmediateBranchOp
    return UnaryBranchOp if tested == 1 else BinaryBranchOp


Q1Cf = Dialect(
    "q1_cf",
    [JumpOp, LoopBranchOp, UnaryBranchOp, BinaryBranchOp, ImmediateBranchOp],
    [UnaryPredicateAttr, BinaryPredicateAttr],
)
