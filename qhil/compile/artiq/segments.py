"""Cuts a shot where the kernel learns how long it has waited, and schedules each segment by itself.

Times are those of the shortest shot, in which every edge comes at once and every `until` holds after one turn. Waiting
only ever adds to a gap, so calls that fit in that shot fit in any other.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.dialect import KernelOp
from qhil.compile.artiq.passes.buses import AMPLE_MU, Slot
from qhil.compile.artiq.passes.ordering import last_time
from qhil.compile.artiq.refusals import GapError, Room, describe
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import ZERO, Value

Slots = Mapping[str, Sequence[Slot]]
Arrange = Callable[[list[KernelOp]], tuple[list[KernelOp], Slots]]
"""It places and orders ops that have no wait among them, and gives each card's slots in order."""


class _BusUse(NamedTuple):
    """For each card, these are the slots that may come first in a block, and those that may come last."""

    first: Slots
    last: Slots


class Segments:
    """`firsts` and `lasts` gather when the first and the last call of each segment begin."""

    def __init__(self, arrange: Arrange, sweep: SweepRegion) -> None:
        self._arrange, self._sweep = arrange, sweep
        self.firsts: list[Value] = []
        self.lasts: list[Value] = []

    def arranged(self, ops: list[KernelOp]) -> list[KernelOp]:
        return self._block(ops)[0]

    def _block(self, ops: list[KernelOp]) -> tuple[list[KernelOp], _BusUse]:
        segments, cuts = cut_at_waits(ops)
        for place in reversed(range(len(cuts))):
            self._tune_ahead(segments[place], cuts[place].at.data, segments[place + 1])
        done, use = list[KernelOp](), _BusUse({}, {})
        for segment, cut in zip(segments, [*cuts, None], strict=True):
            ordered, busy = self._arrange(segment)
            self.firsts += [op.at.data for op in ordered[:1]]
            self.lasts += [last_time(op, self._sweep) for op in ordered[-1:]]
            ends = ({card: [slots[end]] for card, slots in busy.items() if slots} for end in (0, -1))
            done, use = done + ordered, _in_succession(use, _BusUse(*ends))
            if cut is not None:
                done, use = [*done, cut], _in_succession(use, self._inside(cut))
        return done, use

    def _tune_ahead(self, before: list[KernelOp], cut: Value, after: list[KernelOp]) -> None:
        """A tone that is set ahead of its step belongs to the segment in which it is due."""
        for op in before:
            if isinstance(op, kernel.MovableOp) and (op.free is None or (cut - op.free.data).minimum >= AMPLE_MU):
                op.at = ValueAttr(self._sweep.earlier(op.at.data, cut))
        early = {op: None for op in after if isinstance(op, kernel.MovableOp) and (op.at.data - cut).maximum <= 0}
        before += early
        after[:] = [op for op in after if op not in early]

    def _inside(self, op: KernelOp) -> _BusUse:
        first: dict[str, list[Slot]] = {}
        last: dict[str, list[Slot]] = {}
        for region in op.regions:
            ops, use = self._block(kernel.take(region))
            kernel.put(region, ops)
            for either, own in zip((first, last), use, strict=True):
                for card, slots in own.items():
                    either.setdefault(card, []).extend(slots)
        if isinstance(op, kernel.UntilOp) and op.times.data > 1:
            _refuse_overlap(last, first, op.period.data)
        return _BusUse(first, last)


def cut_at_waits(ops: Sequence[KernelOp]) -> tuple[list[list[KernelOp]], list[KernelOp]]:
    """Return the segments, and the ops between them."""
    segments: list[list[KernelOp]] = [[]]
    cuts = []
    for op in ops:
        if not op.pattern and kernel.waits(op):
            cuts.append(op)
            segments.append([])
        else:
            segments[-1].append(op)
    return segments, cuts


def in_each_segment(ops: Sequence[KernelOp], step: Callable[[list[KernelOp]], list[KernelOp]]) -> list[KernelOp]:
    segments, cuts = cut_at_waits(ops)
    done = step(segments[0])
    for cut, segment in zip(cuts, segments[1:], strict=True):
        for region in cut.regions:
            kernel.put(region, in_each_segment(kernel.take(region), step))
        done += [cut, *step(segment)]
    return done


def _in_succession(earlier: _BusUse, later: _BusUse) -> _BusUse:
    _refuse_overlap(earlier.last, later.first, ZERO)
    return _BusUse({**later.first, **earlier.first}, {**earlier.last, **later.last})


def _refuse_overlap(earlier: Slots, later: Slots, apart: Value) -> None:
    for card, slots in later.items():
        for first, second in ((first, second) for first in earlier.get(card, ()) for second in slots):
            if (missing_mu := int((first.end - second.start - apart).maximum)) > 0:
                cause = (
                    f"{describe(second.op)} needs its card's bus before {describe(first.op)} has done with it (busy), "
                    "and cannot pass the beginning or the end of a turn, or a `wait_for`"
                )
                raise GapError(cause, [Room("wait", second.op.origin.data, missing_mu)])
