"""Turns counted loops and `if`s into a graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from qhil.compile.fast_ops import append, discard, move_rest, operands_of, replace_uses, walk
from qhil.compile.locations import refusal
from qhil.compile.q1.dialects.attributes import register_of
from qhil.compile.q1.dialects.q1_cf import (
    JumpOp,
    LoopBranchOp,
    UnaryBranchOp,
    branch_kind,
    predicate_attribute,
    predicate_of,
)
from qhil.compile.q1.dialects.q1_scf import IfOp, RepeatOp, yield_of, yielded
from qhil.compile.q1.dialects.q1_sequence import SequenceOp, sequences

_OPPOSITES = [
    *[("eqz", "nez"), ("ltz", "gez"), ("eq", "ne")],
    *[("slt", "sge"), ("sle", "sgt"), ("ult", "uge"), ("ule", "ugt")],
]
_NEGATED = {**dict(_OPPOSITES), **{second: first for first, second in _OPPOSITES}}


@dataclass(frozen=True)
class LowerQ1ScfToQ1CfPass(ModulePass):
    """The pass turns an allocated, structured program into a `q1_cf` graph, with its blocks in the source's order.

    Every loop is skipped when its count is 0. Linearisation folds that test away where the count is a constant.
    """

    name = "lower-q1-scf-to-q1-cf"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for sequence in sequences(op):
            lower_structure(sequence)


def lower_structure(sequence: SequenceOp) -> None:
    # It works from the back and from the inside, so that each op is moved to a new block at most once.
    structured = [op for op in reversed(walk(sequence)) if isinstance(op, (RepeatOp, IfOp))]
    for op in structured:
        before = cast(Block, op.parent)
        after = _split_after(op)
        append(before, _lower_loop(op, after) if isinstance(op, RepeatOp) else _lower_if(op, after))
        discard(op)


def _split_after(op: Operation) -> Block:
    """Return a new block for what follows the op, whose arguments stand in for its results."""
    before, after = cast(Block, op.parent), Block(arg_types=op.result_types)
    # `split_before` is slow, as it counts the blocks in front.
    cast(Region, before.parent).insert_block_after(after, before)
    move_rest(op, after)
    for result, argument in zip(op.results, after.args, strict=True):
        replace_uses(result, argument)
    return after


def _lower_loop(op: RepeatOp, after: Block) -> Operation:
    first, last = _inline(op.regions[0], after)
    count, *carried = operands_of(op)
    following = yielded(last)
    for values in (carried, following, first.args):
        _check_shared(op, values, after.args)
    counter = first.insert_arg(count.type, 0)
    discard(yield_of(last))
    append(last, LoopBranchOp.to([(first, [counter, *following]), (after, following)], [counter], at=op.location))
    edges = [(after, carried), (first, [count, *carried])]
    return UnaryBranchOp.to(edges, [count], {"predicate": predicate_attribute("eqz")}, op.location)


def _lower_if(op: IfOp, after: Block) -> Operation:
    arms = [_inline(region, after) for region in op.regions]
    for _, last in arms:
        values = yielded(last)
        _check_shared(op, values, after.args)
        discard(yield_of(last))
        append(last, JumpOp.to([(after, values)], at=op.location))
    properties = {**op.properties, "predicate": predicate_attribute(_NEGATED[predicate_of(op)])}
    edges = [(arms[1][0], ()), (arms[0][0], ())]
    return branch_kind(op, len(op.operands)).to(edges, tuple(op.operands), properties, op.location)


def _inline(region: Region, after: Block) -> tuple[Block, Block]:
    ends = cast(Block, region.first_block), cast(Block, region.last_block)
    region.move_blocks_before(after)
    return ends


def _check_shared(op: Operation, values: Sequence[SSAValue], receivers: Sequence[SSAValue]) -> None:
    for value, receiver in zip(values, receivers, strict=True):
        if register_of(value) != register_of(receiver):
            raise refusal(
                op,
                f"{op.name} hands a value in {value.type} on to {receiver.type}",
                "Give both the same register, or leave all to allocate-q1-registers.",
            )
