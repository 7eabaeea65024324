"""Covers a block of points with loops, cutting an axis wherever one loop cannot serve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

from qhil.compile.qblox.affine import LoopCounter, MustSplit
from qhil.compile.qblox.code import Loop, Node, least_words
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Box, Exact
from qhil.support.errors import InputError, Location
from qhil.targets.qblox.q1_isa import REGISTERS

MOST_REGISTERS = REGISTERS - 12
"""Loops may hold this many. The rest are for the count of shots, for bins, and for passing values."""


class TooManyWords(Exception):
    def __init__(self, estimate: int, origin: Location | None) -> None:
        self.estimate = estimate
        self.origin = origin


class TooEarlyError(InputError):
    """A wait mends it. Of all the points at which it is raised, the one that needs the longest is told."""

    def __init__(self, cause: str, missing_ns: Exact, where: str, origin: Location | None) -> None:
        super().__init__(cause, f"Add a wait of {format_ns(missing_ns)} {where}.", origin)
        self.missing_ns = missing_ns


class SweepLoops:
    """`shot` drafts a shot for a box of points, or raises `MustSplit`."""

    def __init__(self, shot: Callable[[Box], Sequence[Node]], most_words: int) -> None:
        self._shot = shot
        self._most_words = most_words
        self.cut: dict[int, MustSplit] = {}
        """This has the axes that are not one loop, and why."""

    def cover(self, box: Box, axis: int = 0) -> Sequence[Node]:
        """Return loops over the axes from this one inwards."""
        if axis == len(box):
            return self._shot(box)
        size = len(box[axis])
        try:
            body = self.cover(box, axis + 1)
            if size == 1:
                return body
            loop = Loop(size, size, body, LoopCounter(axis, size))
            if loop.registers > MOST_REGISTERS:
                raise MustSplit(axis, "too many values follow it for the registers")
            return [loop]
        except MustSplit as split:
            if split.over != axis:
                raise
            self.cut.setdefault(axis, split)
            return self._in_parts(box, axis, [0, *(split.cuts or range(1, size)), size])

    def _in_parts(self, box: Box, axis: int, edges: Sequence[int]) -> list[Node]:
        nodes: list[Node] = []
        words, early = 0, list[TooEarlyError]()
        for done, (start, stop) in enumerate(pairwise(edges), 1):
            try:
                part = self.cover((*box[:axis], box[axis][start:stop], *box[axis + 1 :]), axis)
            except TooEarlyError as error:
                early.append(error)
                if len(early) > self._most_words:
                    break
                continue
            nodes += part
            words += least_words(part)
            if words > self._most_words:
                raise TooManyWords(words * (len(edges) - 1) // done, nodes[-1].origin)
        if early:
            raise max((each for each in early if each.location == early[0].location), key=lambda each: each.missing_ns)
        return nodes
