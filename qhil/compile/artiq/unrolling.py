"""Which turns of which repeats are written out.

A swept edge that crosses a train of pulses gives a variant for each turn that it meets. Writing out only the turns
around the edge keeps each of those short, where the whole train in each would make the work quadratic.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

from qhil.compile.artiq.refusals import Span, Unroll
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.model.quantities.values import Box, Value, pointwise
from qhil.support.errors import Location

_MOST_RESTARTS = 8
"""After writing out this many repeats one by one, all the short ones are, to keep the work linear."""
_MOST_PARTIAL_RESTARTS = 6
_MOST_SPANS = 32
_MOST_CUTTING_RESTARTS = 16
_FEWEST_TURNS = 4
"""A shorter loop is no shorter than its turns."""


@dataclass(frozen=True)
class Unrolling:
    whole: frozenset[Location] = frozenset()
    spans: Mapping[Location, tuple[Span, ...]] = field(default_factory=dict)
    partial_restarts: int = 0
    cuts: Mapping[Location, frozenset[int]] = field(default_factory=dict)
    """A new loop begins at each of these turns of a `repeat` with an index."""
    cutting_restarts: int = 0

    def after(self, unroll: Unroll, short_repeats: frozenset[Location]) -> Unrolling:
        """Return what to try next."""
        cuts = self.cuts.get(unroll.origin, frozenset())
        if not cuts.issuperset(unroll.cuts) and self.cutting_restarts < _MOST_CUTTING_RESTARTS:
            more = {**self.cuts, unroll.origin: cuts.union(unroll.cuts)}
            return replace(self, cuts=more, cutting_restarts=self.cutting_restarts + 1)
        known = self.spans.get(unroll.origin, ())
        spans = tuple(dict.fromkeys([*known, *unroll.spans]))
        if len(known) < len(spans) <= _MOST_SPANS and self.partial_restarts < _MOST_PARTIAL_RESTARTS:
            return replace(self, spans={**self.spans, unroll.origin: spans}, partial_restarts=self.partial_restarts + 1)
        others = short_repeats if len(self.whole) == _MOST_RESTARTS else frozenset()
        return replace(self, whole=self.whole | others | {unroll.origin})

    def within(self, part: Box, box: Box) -> Unrolling:
        """Return the same for a part of the box that it was found in."""
        inner = tuple(range(own.start - of.start, own.stop - of.start) for own, of in zip(part, box, strict=True))
        spans = {
            origin: tuple((first.within(inner), last.within(inner)) for first, last in each)
            for origin, each in self.spans.items()
        }
        return replace(self, spans=spans)

    def pieces(
        self, origin: Location, start: Value, period: Value, axis: int, times: Value, sweep: SweepRegion
    ) -> Iterator[tuple[range, bool]]:
        """Give the repeat's turns in runs, each with whether it can stay a loop. `period` may follow `axis`."""
        count, done = sweep.constant(times), 0

        def turn_at(time: Value, further: int) -> int:
            if len(period.shape) > axis:
                begun = bisect_left(
                    range(count), True, key=lambda turn: not sweep.not_negative(time - start - period.total(axis, turn))
                )
                return min(max(begun - 1 + further, 0), count)
            turns = pointwise(lambda t, p: min(max(t // max(p, 1) + further, 0), count), time - start, period)
            return sweep.constant(turns)

        written = sorted((turn_at(first, -1), turn_at(last, 2)) for first, last in self.spans.get(origin, ()))
        for first, stop in [*written, (count, count)]:
            between = range(done, max(done, first))
            cuts = sorted(cut for cut in self.cuts.get(origin, ()) if cut in between)
            for ends in pairwise([between.start, *cuts, between.stop]):
                yield range(*ends), ends[1] - ends[0] >= _FEWEST_TURNS
            done = max(between.stop, stop)
            yield range(between.stop, done), False
