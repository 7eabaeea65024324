"""The `q1_scf` dialect: counted loops and `if`, the form that experiments are lowered to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Block, Dialect, Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from qhil.compile.fast_ops import QuickOp, operands_of, successors_of
from qhil.compile.q1.dialects.q1 import Q1Op
from qhil.compile.q1.dialects.q1_cf import branch_kind


class YieldOp(Q1Op):
    """This ends a region, with the values for the next turn of a loop, or for the results."""

    name = "q1_scf.yield"
    traits = traits_def(IsTerminator())

    def verify_(self) -> None:
        if not isinstance(self.parent_op(), (RepeatOp, IfOp)) or self.results or self.regions or successors_of(self):
            raise VerifyException("it gives no result, and can only end a region of q1_scf.repeat or q1_scf.if")


class RepeatOp(QuickOp):
    """The body runs as often as the first operand says, unsigned, which may be never.

    The other operands are the first values of the body's arguments, and the results are their last.
    """

    name = "q1_scf.repeat"
    traits = traits_def()

    def verify_(self) -> None:
        if len(self.regions) != 1 or len(operands_of(self)) != len(self.results) + 1 or successors_of(self):
            raise VerifyException("it takes one region, a count, and a first value for each result")
        _verify_region(self.regions[0], arguments=len(self.results), results=len(self.results))


class IfOp(QuickOp):
    """The first region runs if the predicate holds, and else the second. It compares as `q1_cf`'s branches do."""

    name = "q1_scf.if"
    traits = traits_def()

    def verify_(self) -> None:
        kind = branch_kind(self, len(operands_of(self)))
        if len(self.regions) != 2 or len(operands_of(self)) != kind.tested or successors_of(self):
            raise VerifyException("it takes two regions, and one or two values to compare")
        for name, wanted in kind.property_kinds.items():
            if not isinstance(self.properties.get(name), wanted):
                raise VerifyException(f"its property '{name}' must be a #{wanted.name}")
        for region in self.regions:
            _verify_region(region, arguments=0, results=len(self.results))


def _verify_region(region: Region, arguments: int, results: int) -> None:
    block = region.first_block
    if block is None or block.next_block is not None or len(block.args) != arguments:
        raise VerifyException(f"each of its regions must be one block with {arguments} arguments")
    if not isinstance(last := block.last_op, YieldOp) or len(operands_of(last)) != results:
        raise VerifyException(f"each of its regions must end in a q1_scf.yield of {results} values")


def yield_of(block: Block) -> YieldOp:
    return cast(YieldOp, block.last_op)


def yielded(block: Block) -> Sequence[SSAValue]:
    return tuple(operands_of(yield_of(block)))


Q1Scf = Dialect("q1_scf", [RepeatOp, IfOp, YieldOp], [])
