"""What every stage of a circuit's lowering needs of xDSL: locations and shared constants."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeGuard, cast

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import (
    FileLineColLoc,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    StringAttr,
    f64,
    i1,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue

from qhil.compile.fast_ops import create, float_attribute
from qhil.compile.locations import origin_of
from qhil.support.errors import InputError, Location

WRITTEN = "qhil.written"
"""This attribute holds what the source calls the statement that a gate comes from."""
MAX_TURNS = "qhil.max_turns"
"""An `scf.while` with this attribute has its whole turn before its condition, and plays at most so many."""


class NoLoopError(InputError):
    """The `while` at this location cannot stay a loop, and may be written out instead."""

    def __init__(self, reason: str, location: Location) -> None:
        super().__init__(reason, "", location)


def bounded_while(entering: Sequence[SSAValue], turn: Block, max_turns: Attribute) -> scf.WhileOp:
    """What the turn gives to its `scf.condition` goes to the next turn, or is the result."""
    between = Block(arg_types=turn.arg_types)
    between.add_op(scf.YieldOp(*between.args))
    op = scf.WhileOp(entering, turn.arg_types, Region(turn), Region(between))
    op.attributes[MAX_TURNS] = max_turns
    return op


def is_bounded_while(op: Operation) -> TypeGuard[scf.WhileOp]:
    return isinstance(op, scf.WhileOp) and MAX_TURNS in op.attributes


def location_of(op: Operation) -> Location:
    """Return where an op, or else the nearest op around it, came from."""
    if (origin := origin_of(op)) is not None:
        return origin
    if (parent := op.parent_op()) is not None:
        return location_of(parent)
    inside = (inner.location for inner in op.walk() if isinstance(inner.location, FileLineColLoc))
    return Location(next((place.filename.data for place in inside), "the module"))


def refusal(op: Operation, cause: str, remedy: str) -> InputError:
    return InputError(cause, remedy, location_of(op))


def written_name(op: Operation, otherwise: str) -> str:
    name = op.attributes.get(WRITTEN)
    return name.data if isinstance(name, StringAttr) else otherwise


def _functions(module: ModuleOp) -> Iterator[func.FuncOp]:
    for op in module.ops:
        if isinstance(op, ModuleOp):
            yield from _functions(op)
        elif isinstance(op, func.FuncOp):
            yield op


def is_qnode(function: func.FuncOp) -> bool:
    """Catalyst's first stage renames the mark."""
    return "qnode" in function.attributes or "quantum.node" in function.attributes


def qnode_of(module: ModuleOp) -> func.FuncOp:
    found = [function for function in _functions(module) if is_qnode(function)]
    if len(found) != 1:
        cause = f"the module has {len(found)} functions marked `qnode`"
        raise refusal(found[1] if found else module, cause, "Give it exactly one.")
    if len(found[0].body.blocks) != 1:
        raise refusal(found[0], "the `qnode` function is not a single block", "Write loops and branches with `scf`.")
    return found[0]


def constant_of(value: SSAValue) -> float | None:
    if isinstance(value, OpResult) and isinstance(value.op, arith.ConstantOp):
        attribute = value.op.properties["value"]
        if isinstance(attribute, FloatAttr | IntegerAttr):
            return bool(attribute.value.data) if value.type == i1 else attribute.value.data
    return None


class Preamble:
    """The preamble is the start of a function, where each distinct constant is made once."""

    def __init__(self, entry: Block) -> None:
        self._entry = entry
        self._last: Operation | None = None
        self._constants: dict[float | tuple[float, Attribute], SSAValue] = {}

    def add(self, op: Operation) -> Operation:
        if self._last is not None:
            self._entry.insert_op_after(op, self._last)
        elif self._entry.first_op is not None:
            self._entry.insert_op_before(op, self._entry.first_op)
        else:
            self._entry.add_op(op)
        self._last = op
        return op

    def constant(self, number: float, kind: Attribute = f64) -> SSAValue:
        key = number if kind is f64 or kind == f64 else (number, kind)
        if (known := self._constants.get(key)) is None:
            is_whole = kind is not f64 and isinstance(kind, IntegerType | IndexType)
            attribute = IntegerAttr(int(number), cast(IntegerType, kind)) if is_whole else float_attribute(number)
            op = create(arith.ConstantOp, result_types=[kind], properties={"value": attribute})
            known = self._constants[key] = self.add(op).results[0]
        return known


def check_order(function: func.FuncOp) -> None:
    """xDSL's verifier accepts the use of a value before its definition, or outside its block."""
    _check_order(function.body.block, set())


def _check_order(block: Block, defined: set[SSAValue]) -> None:
    own: list[SSAValue] = list(block.args)
    defined.update(own)
    for op in block.ops:
        if not defined.issuperset(op.operands):
            raise refusal(op, f"'{op.name}' uses a value before it is defined", "Put the operations in order.")
        for region in op.regions:
            for inner in region.blocks:
                _check_order(inner, defined)
        own += op.results
        defined.update(op.results)
    defined.difference_update(own)
