"""Builds a structured Q1 sequence, with registers left to the allocator.

builder = Q1Builder()
with builder.repeat(100, carried=[0]) as loop:
    (gain,) = loop.arguments
    builder.emit("set_awg_gain", gain, gain)
    builder.emit("play", 0, 1, 200)
    loop.give(builder.compute("add", gain, 300))
sequence = builder.finish()
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import cast

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from qhil.compile.fast_ops import append, block_of, empty_block, is_value, region_of
from qhil.compile.locations import location_attribute
from qhil.compile.q1.dialects.attributes import IMMEDIATES, UNALLOCATED, WORD_MASK, OrderAttr
from qhil.compile.q1.dialects.q1 import Instruction, TableOp, instruction
from qhil.compile.q1.dialects.q1_cf import predicate_attribute
from qhil.compile.q1.dialects.q1_scf import IfOp, RepeatOp, YieldOp, yield_of
from qhil.compile.q1.dialects.q1_sequence import SequenceOp
from qhil.support.errors import InputError, Location

Register = SSAValue
Operand = SSAValue | int


@dataclass
class NestedBody:
    """This is the body of a loop, or an arm of an `if`."""

    block: Block
    given: Sequence[Operand] = ()
    op: Operation = field(init=False)
    """The loop or the `if` is set here once its body is closed."""

    @property
    def arguments(self) -> tuple[Register, ...]:
        """Return a loop's carried values in this turn."""
        return tuple(self.block.args)

    @property
    def results(self) -> tuple[Register, ...]:
        return tuple(self.op.results)

    def give(self, *values: Operand) -> None:
        """Set the carried values of the next turn, or the results of this arm."""
        self.given = values


class Q1Builder:
    def __init__(self) -> None:
        self.origin: Location | None = None
        """The ops that are built from now on come from this line of the user's."""
        self.block = empty_block()
        """Ops are appended to this block."""
        self._placed: tuple[Location | None, LocationAttr | None] = None, None

    def emit(self, mnemonic: str, *arguments: Operand) -> Instruction:
        """Append an instruction. Arguments are in Q1ASM's order, without the registers that are written."""
        try:
            op = instruction(mnemonic, *arguments, at=self._place())
        except VerifyException as error:
            cause = f"the sequencer's '{mnemonic}' cannot take this step: {error}"
            raise InputError(cause, "Bring the value within that range.", self.origin) from None
        append(self.block, op)
        return op

    def compute(self, mnemonic: str, *arguments: Operand) -> Register:
        """Append an instruction that writes one register, and return that register."""
        (result,) = self.emit(mnemonic, *arguments).results
        return result

    def register(self, value: Operand) -> Register:
        """Return the value itself, or a register that a constant is moved to."""
        return value if is_value(value) else self.compute("move", value)

    @contextmanager
    def repeat(self, count: Operand, carried: Sequence[Operand] = ()) -> Iterator[NestedBody]:
        """Open a loop of `count` turns, which may be none. Carried values stay unless the body gives new ones."""
        if not is_value(count) and not 0 <= cast(int, count) <= WORD_MASK:
            raise InputError(
                f"a loop of {count:,} turns does not fit a sequencer's counter",
                f"Keep it within 0 to {WORD_MASK:,}.",
                self.origin,
            )
        place, operands = self._place(), [self.register(value) for value in (count, *carried)]
        types = (UNALLOCATED,) * len(carried)
        body = empty_block(types)
        scope = NestedBody(body, tuple(body.args))
        with self._inside(scope):
            yield scope
        scope.op = RepeatOp.create(operands=operands, result_types=types, regions=[region_of(body)], location=place)
        append(self.block, scope.op)

    @contextmanager
    def when(self, predicate: str, left: Register, right: Operand | None = None) -> Iterator[NestedBody]:
        """Open the first arm of an `if`. If it gives results, `otherwise` must follow and give as many."""
        place, operands = self._place(), [left]
        properties = {"predicate": predicate_attribute(predicate)}
        if isinstance(right, SSAValue):
            operands.append(right)
        elif right is not None:
            properties["imm"] = IMMEDIATES["su32"](int(right))
        scope = NestedBody(empty_block())
        with self._inside(scope):
            yield scope
        scope.op = IfOp.create(
            operands=operands,
            result_types=(UNALLOCATED,) * len(scope.given),
            properties=properties,
            regions=[region_of(scope.block), region_of(block_of([YieldOp.create(location=place)]))],
            location=place,
        )
        append(self.block, scope.op)

    @contextmanager
    def otherwise(self, first_arm: NestedBody) -> Iterator[NestedBody]:
        scope = NestedBody(first_arm.op.regions[1].block)
        scope.op = first_arm.op
        scope.block.erase_op(yield_of(scope.block))
        with self._inside(scope):
            yield scope

    @contextmanager
    def table(self, order: Sequence[int], origins: Sequence[Location | None]) -> Iterator[None]:
        """Open a table. The instructions that are emitted inside are its entries, which it plays in this order."""
        place, outer, self.block = self._place(), self.block, empty_block()
        try:
            yield
            op = TableOp.create(
                properties={"order": OrderAttr(tuple(order))}, regions=[region_of(self.block)], location=place
            )
        finally:
            self.block = outer
        op.origins = origins
        append(outer, op)

    def finish(self, name: str = "sequence") -> SequenceOp:
        """End the program with `stop`."""
        self.emit("stop")
        return SequenceOp.around(self.block, name)

    @contextmanager
    def _inside(self, scope: NestedBody) -> Iterator[None]:
        outer, self.block = self.block, scope.block
        try:
            yield
            values = [self.register(value) for value in scope.given]
            append(self.block, YieldOp.create(operands=values, location=self._place()))
        finally:
            self.block = outer

    def _place(self) -> LocationAttr | None:
        if self.origin is not self._placed[0]:
            self._placed = self.origin, location_attribute(self.origin) if self.origin else None
        return self._placed[1]
