"""Quick ways to make and walk ops, of which a long shot has tens of thousands. Their properties can have no defaults.

This is the one module that uses xDSL's private fields, which is why xDSL is held to one minor version.
"""

from abc import ABCMeta
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeGuard, TypeVar

from xdsl.dialects.builtin import (
    FileLineColLoc,
    FloatAttr,
    FloatData,
    IntAttr,
    LocationAttr,
    StringAttr,
    UnknownLoc,
    f64,
)
from xdsl.ir import (
    Attribute,
    Block,
    BlockArgument,
    Data,
    Dialect,
    Operation,
    OpResult,
    Region,
    SSAValue,
    SSAValues,
    Use,
)
from xdsl.irdl.operations import OptionalPropertyAccessor, PropertyAccessor
from xdsl.parser import Parser

Content = TypeVar("Content")
Op = TypeVar("Op", bound=Operation)

_NOWHERE = UnknownLoc()

# xDSL's properties run in Python, and those of an op make a view that can be assigned to.
operands_of: Callable[[Operation], Sequence[SSAValue]] = attrgetter("_operands")
successors_of: Callable[[Operation], Sequence[Block]] = attrgetter("_successors")
type_of: Callable[[SSAValue], Any] = attrgetter("_type")

is_value: Callable[[object], TypeGuard[SSAValue]] = vars(type)["__instancecheck__"].__get__(SSAValue)
"""This is `isinstance` without the slow search for virtual subclasses."""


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
    """Work as `Operation.create` does, but what is not given stays the empty default of xDSL's class."""
    op = kind.__new__(kind)
    op.properties, op.attributes = dict(properties), dict(attributes)
    op.location = _NOWHERE if location is None else location
    if operands:
        op._operands, op._operand_uses = SSAValues(operands), _uses(op, operands)
    if result_types:
        op.results = SSAValues([_QuickResult(each, op, index) for index, each in enumerate(result_types)])
    if successors:
        op._successors, op._successor_uses = tuple(successors), _uses(op, successors)
    for region in regions:
        op.add_region(region)
    return op


def _uses(op: Operation, used: Sequence[SSAValue] | Sequence[Block]) -> tuple[Use, ...]:
    uses = []
    for index, each in enumerate(used):
        uses.append(use := Use(op, index, None, latest := each.first_use))
        if latest is not None:
            latest._prev_use = use
        each.first_use = use
    return tuple(uses)


def replace_uses(old: SSAValue, new: SSAValue) -> None:
    """Work as `replace_all_uses_with` does, without a view of the operands for each use."""
    if old is new:
        return
    while (use := old.first_use) is not None:
        old.remove_use(use)
        new.add_use(use)
        operands = list(use._operation._operands)
        operands[use._index] = new
        use._operation._operands = SSAValues(operands)
    if new._name is None:
        new._name = old._name


def discard(op: Operation) -> None:
    """Erase an op whose results have no use."""
    if op.parent is not None:
        op.parent.detach_op(op)
    op.drop_all_references()


def insert_before(op: Operation, following: Operation) -> None:
    """Put a new op into a block, without asking whether it holds that block."""
    block, before = following.parent, following._prev_op
    assert op.parent is None and block is not None
    op.parent, op._prev_op, op._next_op, following._prev_op = block, before, following, op
    if before is None:
        block._first_op = op
    else:
        before._next_op = op


def move_rest(op: Operation, to: Block) -> None:
    """Move the ops that follow one into an empty block."""
    block, first = op.parent, op._next_op
    assert block is not None and to._first_op is None
    if first is not None:
        to._first_op, to._last_op, block._last_op = first, block._last_op, op
        op._next_op = first._prev_op = None
        for each in ops_of(to):
            each.parent = to


def blocks_of(region: Region) -> list[Block]:
    blocks, block = [], region._first_block
    while block is not None:
        blocks.append(block)
        block = block._next_block
    return blocks


def set_blocks(region: Region, blocks: Sequence[Block]) -> None:
    """Make these the region's blocks. The caller moves those that it had, or drops their references."""
    before = None
    for block in blocks:
        block.parent, block._prev_block, block._next_block = region, before, None
        if before is not None:
            before._next_block = block
        before = block
    region._first_block, region._last_block = blocks[0] if blocks else None, before


def region_of(block: Block) -> Region:
    region = Region.__new__(Region)
    set_blocks(region, [block])
    return region


def set_data(attribute: Data[Content], data: Content) -> None:
    """Initialise an attribute without xDSL's slow way of finding that it has nothing to verify."""
    object.__setattr__(attribute, "data", data)


def float_attribute(number: float) -> Attribute:
    """Make `FloatAttr(number, f64)` without rounding it to the double that it is already, or verifying that."""
    data, attribute = object.__new__(FloatData), object.__new__(FloatAttr)
    set_data(data, float(number))
    object.__setattr__(attribute, "value", data)
    object.__setattr__(attribute, "type", f64)
    return attribute


def file_location(file: str, line: int, column: int) -> FileLineColLoc:
    """Make the attribute without verifying that its parts are what they are."""
    place = object.__new__(FileLineColLoc)
    for name, kind, data in (("filename", StringAttr, file), ("line", IntAttr, line), ("column", IntAttr, column)):
        part: Any = object.__new__(kind)
        set_data(part, data)
        object.__setattr__(place, name, part)
    return place


def empty_block(argument_types: Sequence[Attribute] = ()) -> Block:
    block = _QuickBlock.__new__(_QuickBlock)
    block._first_op = block._last_op = None
    block._args = tuple([_QuickArgument(each, block, index, _NOWHERE) for index, each in enumerate(argument_types)])
    return block


def block_of(ops: Iterable[Operation]) -> Block:
    """Make `Block(ops)` of ops that are in no block, without asking of each whether it holds the new block."""
    block = empty_block()
    last = None
    for op in ops:
        assert op.parent is None
        op.parent, op._prev_op = block, last
        if last is None:
            block._first_op = op
        else:
            last._next_op = op
        last = op
    block._last_op = last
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


def retype(value: SSAValue, kind: Attribute) -> None:
    """Change the type in place, where xDSL would make a new value and move each use to it."""
    value._type = kind


def ops_of(block: Block) -> list[Operation]:
    ops, op = [], block._first_op
    while op is not None:
        ops.append(op)
        op = op._next_op
    return ops


def walk(op: Operation) -> list[Operation]:
    """Return `list(op.walk())` without a generator for each op."""
    found = [op]
    for region in op.regions:
        block = region._first_block
        while block is not None:
            inner = block._first_op
            while inner is not None:
                if inner.regions:
                    found += walk(inner)
                else:
                    found.append(inner)
                inner = inner._next_op
            block = block._next_block
    return found


def flattened(ops: Iterable[Op]) -> list[Op]:
    """Return each op, followed by those inside it, which are taken to be of the same dialect."""
    found: list[Any] = []
    for op in ops:
        if op.regions:
            found += walk(op)
        else:
            found.append(op)
    return found


def extended(dialect: Dialect, *more: type[Operation]) -> Dialect:
    return Dialect(dialect.name, [*dialect.operations, *more], list(dialect.attributes), dialect._interfaces)


def move_to(parser: Parser, position: int) -> None:
    """Go on reading at this place in the text."""
    parser._resume_from(position)


def defined_operand(parser: Parser) -> SSAValue:
    """Read an operand whose type the text does not state."""
    return parser.expect(parser._parse_optional_operand_without_type, "expected an operand")


class _WithoutVirtualSubclasses(ABCMeta):
    __instancecheck__ = type.__instancecheck__


class _QuickResult(OpResult, metaclass=_WithoutVirtualSubclasses):
    if not TYPE_CHECKING:
        __eq__, __hash__ = object.__eq__, object.__hash__


class _QuickArgument(BlockArgument, metaclass=_WithoutVirtualSubclasses):
    if not TYPE_CHECKING:
        __eq__, __hash__ = object.__eq__, object.__hash__


class _QuickBlock(Block, metaclass=_WithoutVirtualSubclasses):
    if not TYPE_CHECKING:
        __eq__, __hash__ = object.__eq__, object.__hash__


class QuickOp(Operation, metaclass=_WithoutVirtualSubclasses):
    """Such an op is several times quicker to create, to walk, and to test for with `isinstance`."""

    if not TYPE_CHECKING:
        create = classmethod(create)

        def __init_subclass__(cls, **more):
            super().__init_subclass__(**more)
            cls.__eq__, cls.__hash__ = object.__eq__, object.__hash__  # xDSL's do the same, in Python.

    def walk(self, *, reverse: bool = False, region_first: bool = False) -> Iterator[Operation]:
        if self.regions and (reverse or region_first):
            return super().walk(reverse=reverse, region_first=region_first)
        return iter(walk(self))


class _WithoutPropertyAccessors(_WithoutVirtualSubclasses):
    def __setattr__(cls, name: str, content: object) -> None:
        is_accessor = isinstance(content, PropertyAccessor | OptionalPropertyAccessor)
        super().__setattr__(name, None if is_accessor else content)


class FieldOp(QuickOp, metaclass=_WithoutPropertyAccessors):
    """Its properties are plain Python attributes, so it is quick to read and to copy. `properties` is read-only."""

    def copied(self) -> Self:
        """Copy an op that has no regions and stands in no block. The two share their `attributes`."""
        op = object.__new__(type(self))
        op.__dict__ = self.__dict__.copy()
        return op

    if TYPE_CHECKING:
        pattern: Self | None
        """An op that was copied from another may name that one here."""
    else:

        def __new__(cls, *given, **named):
            # Where all ops of a class set the same fields one by one, Python keeps one table of their names for all.
            op = object.__new__(cls)
            op.parent = op._prev_op = op._next_op = op.pattern = None
            return op

        @property
        def properties(self):
            defined, fields = self.get_irdl_definition().properties, vars(self)
            own = {name: content for name, content in fields.items() if name in defined and content is not None}
            return MappingProxyType(own | fields.get("_undefined", {}))

        @properties.setter
        def properties(self, given):
            defined = self.get_irdl_definition().properties
            for name, content in given.items():
                if name in defined:
                    setattr(self, name, content)
            if not given.keys() <= defined.keys():  # Some IR's text has named these, for the verifier to refuse.
                self._undefined = {name: content for name, content in given.items() if name not in defined}
