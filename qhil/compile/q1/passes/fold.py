"""The first stage of linearisation: folds the branches that constants decide, and prunes what is left unreachable."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from qhil.compile.fast_ops import append, blocks_of, discard, ops_of, set_blocks
from qhil.compile.q1.dialects.attributes import register_of
from qhil.compile.q1.dialects.q1 import LabelOp, moved_constant
from qhil.compile.q1.dialects.q1_cf import JumpOp, LoopBranchOp, PredicateBranch, const_evaluate, predicate_of
from qhil.compile.q1.dialects.verifier import reverse_postorder, successors

_Constants = Mapping[int, int]
"""This gives the bits of each register that holds the same constant on every path."""


def fold_and_prune(body: Region) -> None:
    blocks = blocks_of(body)
    if any(_compares_constants(block.last_op) for block in blocks):
        for block, taken in _decide_branches(blocks[0]).items():
            if taken is not None:
                branch = cast(PredicateBranch, block.last_op)
                jump = JumpOp.to([branch.edges()[taken]], at=branch.location)
                discard(branch)
                append(block, jump)
    reached = set(reverse_postorder(blocks[0]))
    if len(reached) < len(blocks):
        set_blocks(body, [block for block in blocks if block in reached])
        # Dead blocks may use each other's values in any order, so none is checked for uses as it goes.
        for block in blocks:
            if block not in reached:
                block.drop_all_references()


def _compares_constants(op: Operation | None) -> bool:
    """Only such a branch can be decided, so in a graph with none the registers need not be followed."""
    return isinstance(op, PredicateBranch) and all(
        isinstance(value, int) or moved_constant(value) is not None for value in op.compared()
    )


def _decide_branches(entry: Block) -> dict[Block, int | None]:
    """Return each block that can be reached, with the one edge that it takes if constants make its choice.

    What registers hold is followed along the edges, because a `move`'s value may be gone by the time it is tested:
    a loop counts down in place. A block is visited again only when it loses one of its at most 64 constants.
    """
    decisions: dict[Block, int | None] = {}
    on_entry: dict[Block, _Constants] = {entry: {}}
    pending, queued = deque([entry]), {entry}
    while pending:
        block = pending.popleft()
        queued.remove(block)
        constants = _after(block, on_entry[block])
        taken = decisions[block] = _decide(cast(Operation, block.last_op), constants)
        for successor in successors(block) if taken is None else (successors(block)[taken],):
            known = on_entry.get(successor)
            common = constants if known is None else dict(known.items() & constants.items())
            if known is None or len(common) < len(known):
                on_entry[successor] = common
                if successor not in queued:
                    queued.add(successor)
                    pending.append(successor)
    return decisions


def _after(block: Block, on_entry: _Constants) -> _Constants:
    constants = dict(on_entry)
    for op in ops_of(block):
        for value in op.results:
            if (bits := moved_constant(value)) is not None:
                constants[register_of(value)] = bits
            else:
                constants.pop(register_of(value), None)
        if isinstance(op, LoopBranchOp):
            constants.pop(register_of(op.operands[0]), None)
        elif isinstance(op, LabelOp):
            constants.clear()
    return constants


def _decide(branch: Operation, constants: _Constants) -> int | None:
    if not isinstance(branch, PredicateBranch):
        return None
    compared = []
    for value in branch.compared():
        bits = value if isinstance(value, int) else moved_constant(value)
        if bits is None or (isinstance(value, SSAValue) and constants.get(register_of(value)) != bits):
            return None
        compared.append(bits)
    return 0 if const_evaluate(predicate_of(branch), *compared) else 1
