"""Turns counted loops and `if`s into a graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from qhil.compile.fast_ops import (
    append,
    blocks_of,
    discard,
    empty_block,
    move_rest,
    operands_of,
    ops_of,
    replace_uses,
    set_blocks,
    type_of,
)
from qhil.compile.locations import refusal
from qhil.compile.q1.dialects.attributes import register_of
from qhil.compile.q1.dialects.q1 import Instruction, moved_constant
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

    A loop is skipped when its count is 0. It needs no test for that if another number has just been moved there.
    """

    name = "lower-q1-scf-to-q1-cf"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for sequence in sequences(op):
            lower_structure(sequence)


def lower_structure(sequence: SequenceOp) -> None:
    set_blocks(sequence.body, [part for block in blocks_of(sequence.body) for part in _lowered(block)])


def _lowered(block: Block) -> list[Block]:
    """Return the blocks that stand for this one, which is the first of them."""
    backwards: list[Block] = []
    # It works from the back, so that each op is moved to a new block at most once.
    for op in reversed(ops_of(block)):
        if op.regions and isinstance(op, (RepeatOp, IfOp)):
            after, arms = _split_after(op), [_lowered(region.block) for region in op.regions]
            append(block, _lower_loop(op, arms[0], after) if isinstance(op, RepeatOp) else _lower_if(op, arms, after))
            backwards += reversed([*chain(*arms), after])
            for region in op.regions:
                set_blocks(region, [])
            discard(op)
    return [block, *reversed(backwards)]


def _split_after(op: Operation) -> Block:
    """Return a new block for what follows the op, whose arguments stand in for its results."""
    after = empty_block(list(map(type_of, op.results)))
    move_rest(op, after)
    for result, argument in zip(op.results, after.args, strict=True):
        replace_uses(result, argument)
    return after


def _lower_loop(op: RepeatOp, body: Sequence[Block], after: Block) -> Operation:
    first, last = body[0], body[-1]
    count, *carried = operands_of(op)
    following = yielded(last)
    for values in (carried, following, first.args) if carried else ():
        _check_shared(op, values, after.args)
    counter = first.insert_arg(count.type, 0)
    discard(yield_of(last))
    append(last, LoopBranchOp.to([(first, [counter, *following]), (after, following)], [counter], at=op.location))
    entering = first, [count, *carried]
    if _surely_turns(op, count):
        return JumpOp.to([entering], at=op.location)
    properties = {"predicate": predicate_attribute("eqz")}
    return UnaryBranchOp.to([(after, carried), entering], [count], properties, op.location)


def _surely_turns(loop: RepeatOp, count: SSAValue) -> bool:
    """Say whether a count other than 0 is moved in front of the loop, with only moves to other registers between."""
    register, op = register_of(count), loop.prev_op
    while isinstance(op, Instruction) and op.form.mnemonic == "move":
        (moved,) = op.results
        if register_of(moved) == register:
            return moved is count and bool(moved_constant(count))
        op = op.prev_op
    return False


def _lower_if(op: IfOp, arms: Sequence[Sequence[Block]], after: Block) -> Operation:
    for *_, last in arms:
        values = yielded(last)
        _check_shared(op, values, after.args)
        discard(yield_of(last))
        append(last, JumpOp.to([(after, values)], at=op.location))
    properties = {**op.properties, "predicate": predicate_attribute(_NEGATED[predicate_of(op)])}
    edges = [(arms[1][0], ()), (arms[0][0], ())]
    return branch_kind(op, len(op.operands)).to(edges, tuple(op.operands), properties, op.location)


def _check_shared(op: Operation, values: Sequence[SSAValue], receivers: Sequence[SSAValue]) -> None:
    for value, receiver in zip(values, receivers, strict=True):
        if register_of(value) != register_of(receiver):
            raise refusal(
                op,
                f"{op.name} hands a value in {value.type} on to {receiver.type}",
                "Give both the same register, or leave all to allocate-q1-registers.",
            )
