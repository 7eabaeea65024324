"""Verifies the body of a sequence in time linear in its blocks: each op, and that values are defined before use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from qhil.compile.fast_ops import blocks_of, operands_of, ops_of, successors_of, type_of
from qhil.compile.locations import refusal
from qhil.compile.q1.dialects.attributes import RegisterType
from qhil.compile.q1.dialects.q1 import Halt, LabelOp, Q1Op, TableOp
from qhil.compile.q1.dialects.q1_cf import Branch
from qhil.compile.q1.dialects.q1_scf import IfOp, RepeatOp, YieldOp

_OF_A_SEQUENCE = (Q1Op, Branch, RepeatOp, IfOp)
_ENDINGS = (Halt, Branch, YieldOp)


def successors(block: Block) -> Sequence[Block]:
    return successors_of(block.last_op)  # type: ignore[arg-type]


def reverse_postorder(entry: Block) -> list[Block]:
    """Return the blocks that the entry reaches, each after a predecessor of its own."""
    order, seen, path = [], {entry}, [(entry, iter(successors(entry)))]
    while path:
        block, remaining = path[-1]
        if (child := next(remaining, None)) is None:
            order.append(block)
            path.pop()
        elif child not in seen:
            seen.add(child)
            path.append((child, iter(successors(child))))
    return order[::-1]


def verify_body(sequence: Operation) -> None:
    blocks = blocks_of(sequence.regions[0])
    for block in blocks:
        _verify_block(block, sequence)
    if blocks[0].args:
        raise refusal(sequence, "the entry block has arguments, which nothing would set", "Set them with q1.ir.move.")
    # Once jumps go to labels, the order of the ops is no longer the order in which they run.
    if len(blocks) > 1:
        _verify_definitions(_dominator_tree(blocks[0]), blocks[0])
    elif LabelOp not in map(type, ops_of(blocks[0])):
        _define_block(blocks[0], set())


def _verify_block(block: Block, owner: Operation) -> None:
    last = block.last_op
    if not isinstance(last, _ENDINGS):
        raise refusal(last or owner, "a block ends without a branch or a halt", "End it with q1..stop or a branch.")
    _verify_types(block.args, block.first_op or owner)
    for op in ops_of(block):
        if not isinstance(op, _OF_A_SEQUENCE):
            raise refusal(op, f"{op.name} cannot stand in a sequence", "Use the dialects q1, q1_cf and q1_scf.")
        if op is not last and isinstance(op, _ENDINGS):
            raise refusal(op, f"{op.name} must be the last op of its block")
        if op.results or operands_of(op):
            _verify_types((*operands_of(op), *op.results), op)
        try:
            op.verify_()
        except VerifyException as error:
            raise refusal(op, f"{op.name}: {error}") from None
        if op.regions and not isinstance(op, TableOp):
            for region in op.regions:
                _verify_block(region.block, op)


def _verify_types(values: Iterable[SSAValue], op: Operation) -> None:
    for value in values:
        if type(type_of(value)) is not RegisterType:
            raise refusal(op, f"a value has the type {value.type}, and Q1 has only registers", "Use !q1.reg.")


def _dominator_tree(entry: Block) -> dict[Block, list[Block]]:
    """Return the children of each reachable block, by the iteration of Cooper, Harvey and Kennedy."""
    order = reverse_postorder(entry)
    number = {block: index for index, block in enumerate(order)}
    predecessors: list[list[int]] = [[] for _ in order]
    # The latest goes first, so a block that many others leave to costs one walk up the tree in all.
    for block in reversed(order):
        for successor in successors(block):
            predecessors[number[successor]].append(number[block])
    parent, changed = {0: 0}, True
    while changed:
        changed = False
        for index in range(1, len(order)):
            common, *others = (source for source in predecessors[index] if source in parent)
            for other in others:
                while common != other:
                    common, other = (parent[common], other) if common > other else (common, parent[other])
            changed |= parent.get(index) != common
            parent[index] = common
    children: dict[Block, list[Block]] = {block: [] for block in order}
    for index in range(1, len(order)):
        children[order[parent[index]]].append(order[index])
    return children


def _verify_definitions(children: Mapping[Block, list[Block]], entry: Block) -> None:
    defined: set[SSAValue] = set()
    pending: list[Block | list[SSAValue]] = [entry]
    while pending:
        item = pending.pop()
        if isinstance(item, Block):
            pending.append(_define_block(item, defined))
            pending.extend(children[item])
        else:
            defined.difference_update(item)


def _define_block(block: Block, defined: set[SSAValue]) -> list[SSAValue]:
    """Add the block's values to those that are defined, and return them."""
    own: list[SSAValue] = list(block.args)
    defined.update(own)
    for op in ops_of(block):
        if not defined.issuperset(operands_of(op)):
            raise refusal(
                op,
                f"{op.name} uses a value that is not defined on every path to it",
                "Define it earlier, or pass it as a block argument.",
            )
        for region in op.regions:
            defined.difference_update(_define_block(region.block, defined))
        if op.results:
            own.extend(op.results)
            defined.update(op.results)
    return own
