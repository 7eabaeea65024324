"""From the light tree to the `q1` dialects. Each loop carries the swept words that it steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from qhil.compile.q1 import builder as q1_builder
from qhil.compile.q1.builder import Q1Builder, Register
from qhil.compile.q1.dialects.q1_sequence import SequenceOp
from qhil.compile.qblox.code import (
    APPROACH,
    FRACTION_BITS,
    Instruction,
    LongWait,
    Loop,
    Node,
    OffsetWord,
    Operand,
    SweptWord,
    Table,
)
from qhil.compile.qblox.waves import Wave
from qhil.targets.qblox.q1_isa import MIN_DURATION_NS

_FRACTION_MASK = (1 << FRACTION_BITS) - 1
_CHUNK_BITS = 15
"""A long swept wait is a remainder, then a loop over waits of 2 to this power."""

_LIFT = 1 << 17
"""This is added to a difference of two offsets, as ISA 1 compares only numbers with no sign."""

_TOGETHER = {"set_awg_gain": slice(0, 2), "set_awg_offs": slice(0, 2), "acquire_weighed": slice(1, 4)}
"""These operands must all be registers if one is."""


def lower(nodes: Sequence[Node], waves: Mapping[Wave, tuple[int, int]]) -> SequenceOp:
    lowering = _Lowering(waves)
    lowering.add(nodes)
    return lowering.builder.finish()


class _Lowering:
    def __init__(self, waves: Mapping[Wave, tuple[int, int]]) -> None:
        self.builder = Q1Builder()
        self._waves = waves
        self._values: dict[SweptWord, Sequence[Register]] = {}
        """This has a swept word's whole part, then its fraction if it has one."""
        self._offset: q1_builder.Operand = 0
        """`APPROACH` left the offset here."""

    def add(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self.builder.origin = node.origin
            if isinstance(node, Instruction) and node.mnemonic == APPROACH:
                self._approach(*node.operands)
            elif isinstance(node, Instruction):
                self._instruction(node)
            elif isinstance(node, Table):
                with self.builder.table(node.order, node.origins):
                    self.add(node.entries)
            elif isinstance(node, LongWait):
                self._long_wait(node)
            else:
                assert isinstance(node, Loop)
                self._loop(node)

    def _instruction(self, node: Instruction) -> None:
        operands: list[q1_builder.Operand] = []
        for operand in node.operands:
            operands += self._waves[operand] if isinstance(operand, Wave) else (self._operand(operand),)
        together = _TOGETHER.get(node.mnemonic)
        if together and not all(isinstance(operand, int) for operand in operands[together]):
            registers = {operand: self.builder.register(operand) for operand in dict.fromkeys(operands[together])}
            operands[together] = [registers[operand] for operand in operands[together]]
        self.builder.emit(node.mnemonic, *operands)

    def _approach(self, target: Operand, most: Operand) -> None:
        assert isinstance(most, int)
        builder, offset = self.builder, self.builder.register(self._offset)
        step = builder.compute("sub", builder.register(self._plus(self._operand(target), _LIFT)), offset)
        for predicate, bound in (("uge", _LIFT + most), ("ult", _LIFT - most)):
            with builder.when(predicate, step, bound) as clipped:
                clipped.give(bound)
            with builder.otherwise(clipped) as kept:
                kept.give(step)
            (step,) = clipped.results
        self._offset = builder.compute("sub", builder.compute("add", offset, step), _LIFT)
        builder.emit("set_awg_offs", self._offset, builder.register(0))

    def _operand(self, operand: Operand) -> q1_builder.Operand:
        if isinstance(operand, OffsetWord):
            return self._plus(self._operand(operand.swept_word), operand.by)
        assert not isinstance(operand, Wave)
        return self._current(operand)[0] if isinstance(operand, SweptWord) else operand

    def _current(self, swept_word: SweptWord) -> Sequence[q1_builder.Operand]:
        return (
            self._values.get(swept_word)
            or (swept_word.start >> FRACTION_BITS, swept_word.start & _FRACTION_MASK)[: swept_word.registers]
        )

    def _plus(self, value: q1_builder.Operand, by: int) -> q1_builder.Operand:
        if isinstance(value, int):
            return value + by
        return self.builder.compute("add" if by > 0 else "sub", value, abs(by)) if by else value

    def _long_wait(self, node: LongWait) -> None:
        builder = self.builder
        total = builder.register(self._operand(node.beyond_shortest_ns))
        remainder = builder.compute("and", total, (1 << _CHUNK_BITS) - 1)
        chunks = builder.compute("lsr", total, _CHUNK_BITS)
        builder.emit("wait", builder.compute("add", remainder, MIN_DURATION_NS))
        with builder.repeat(chunks):
            builder.emit("wait", 1 << _CHUNK_BITS)

    def _loop(self, loop: Loop) -> None:
        outer = dict(self._values)
        starts = [value for swept_word in loop.swept_words for value in self._current(swept_word)]
        with self.builder.repeat(self._operand(loop.turns), starts + [self._offset] * loop.slews) as scope:
            arguments = iter(scope.arguments)
            for swept_word in loop.swept_words:
                self._values[swept_word] = [next(arguments) for _ in range(swept_word.registers)]
            self._offset = next(arguments, self._offset)
            self.add(loop.body)
            self.builder.origin = loop.origin
            stepped = [
                value
                for swept_word in loop.swept_words
                for value in self._stepped(swept_word, swept_word.step(loop.counter))
            ]
            scope.give(*stepped, *[self._offset] * loop.slews)
        self._values, self._offset = outer, scope.results[-1] if loop.slews else self._offset

    def _stepped(self, swept_word: SweptWord, step: int) -> list[q1_builder.Operand]:
        builder, (first, *rest) = self.builder, self._values[swept_word]
        whole = builder.register(self._plus(first, step >> FRACTION_BITS))
        if step & _FRACTION_MASK:
            fraction = builder.compute("add", rest[0], step & _FRACTION_MASK)
            carry = builder.compute("lsr", fraction, FRACTION_BITS)
            rest = [builder.compute("and", fraction, _FRACTION_MASK)]
            whole = builder.compute("add", whole, carry)
        if swept_word.wraps_at:
            with builder.when("uge", whole, swept_word.wraps_at) as wrapped:
                wrapped.give(builder.compute("sub", whole, swept_word.wraps_at))
            with builder.otherwise(wrapped) as kept:
                kept.give(whole)
            (whole,) = wrapped.results
        return [whole, *rest]
