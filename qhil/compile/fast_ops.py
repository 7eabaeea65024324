"""For the ops that a long shot has tens of thousands of. Their properties can have no defaults.

This is the one module that uses xDSL's private fields, which is why xDSL is held to one minor version.
"""

from abc import ABCMeta
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues

Op = TypeVar("Op", bound=Operation)

_NOWHERE = UnknownLoc()


def create(
    kind: type[Op],
    *,
    operands: Sequence[SSAValue] = (),
    result_types: Sequence[Attribute] = (),
    properties: Mapping[str, Attribute] = {},
    attributes: Mapping[str, Attribute] = {},
    location: LocationAttr | None = None,
    successors: Sequence[Block] = (),
    regions: Sequence[Region] = (),
) -> Op:
    """As `Operation.create`, but what is not given stays the empty default of xDSL's class."""
    op = kind.__new__(kind)
    op.properties, op.attributes = dict(properties), dict(attributes)
    op.location = _NOWHERE if location is None else location
    if operands:
        op.operands = operands
    if result_types:
        op.results = SSAValues([OpResult(each, op, index) for index, each in enumerate(result_types)])
    if successors:
        op.successors = successors
    for region in regions:
        op.add_region(region)
    return op


def block_of(ops: Iterable[Operation]) -> Block:
    """As `Block(ops)`, for ops that are in no block, without asking of each whether it holds the new block."""
    block = Block()
    for op in ops:
        append(block, op)
    return block


def append(block: Block, op: Operation) -> None:
    assert op.parent is None
    op.parent, op._prev_op = block, block._last_op
    if block._last_op is None:
        block._first_op = op
    else:
        block._last_op._next_op = op
    block._last_op = op


def detach_all(block: Block) -> list[Operation]:
    ops = ops_of(block)
    for op in ops:
        op.parent = op._prev_op = op._next_op = None
    block._first_op = block._last_op = None
    return ops


def operands_of(op: Operation) -> Sequence[SSAValue]:
    """As `op.operands`, which makes a view that can be assigned to."""
    return op._operands


def retype(value: SSAValue, kind: Attribute) -> None:
    """In place, where xDSL would make a new value and move each use to it."""
    value._type = kind


def ops_of(block: Block) -> list[Operation]:
    ops, op = [], block._first_op
    while op is not None:
        ops.append(op)
        op = op._next_op
    return ops


def walk(op: Operation) -> list[Operation]:
    """As `list(op.walk())`, without a generator for each op."""
    found = [op]
    for region in op.regions:
        for block in region.blocks:
            for inner in ops_of(block):
                if inner.regions:
                    found += walk(inner)
                else:
                    found.append(inner)
    return found


class _WithoutVirtualSubclasses(ABCMeta):
    __instancecheck__ = type.__instancecheck__


class QuickOp(Operation, metaclass=_WithoutVirtualSubclasses):
    """Several times quicker to create, to walk, and to test for with `isinstance`."""

    if not TYPE_CHECKING:
        create = classmethod(create)

    def walk(self, *, reverse: bool = False, region_first: bool = False) -> Iterator[Operation]:
        if self.regions and (reverse or region_first):
            return super().walk(reverse=reverse, region_first=region_first)
        return iter(walk(self))
