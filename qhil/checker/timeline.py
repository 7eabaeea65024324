"""The timeline of a whole batch, made a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.plan import Batch
from qhil.checker import rows
from qhil.checker.envelopes import SampleTable
from qhil.checker.exits import hurried
from qhil.checker.rows import ASKED_ROW, AskedRows
from qhil.checker.walk import NumberedScan, Outcomes, Points, walk_shot
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Indices, box_shape
from qhil.model.resolve.shot.checks import steps_played
from qhil.model.steps import Choose, walk
from qhil.support.errors import InputError

_CHUNK_ROWS = 1 << 16
_KEPT_PARTS = 32


@dataclass(frozen=True)
class ConsecutiveShots:
    """These are consecutive shots of one pass, timed from the first one's beginning."""

    asked: AskedRows
    duration_ns: int
    last_end_ns: int


class Timeline:
    """With several `outcomes`, consecutive shots take them in turn, and the turns of a `repeat` alternate.

    After `slow_shots`, if that is given, shots leave each `repeat` with `until` as soon as their readings allow.
    """

    def __init__(
        self, numbered: NumberedScan, batch: Batch, outcomes: Sequence[Outcomes], slow_shots: int | None = None
    ) -> None:
        self._slow_shots = slow_shots
        self.numbered = numbered
        self.batch = batch
        self.table = SampleTable(numbered.envelopes)
        self._outcomes = outcomes
        scan_steps = numbered.scan.steps
        # Points that choose different cases share no rows, so many of them are as cheap as one.
        chooses = any(isinstance(step, Choose) for step in walk(scan_steps))
        width = max(1, _CHUNK_ROWS * (8 if chooses else 1) // (2 * steps_played(scan_steps) + 2))
        self._parts = [range(first, min(first + width, batch.points)) for first in range(0, batch.points, width)]
        self._standing = [number for number, rest in enumerate(numbered.rests) if rest.handover_ns is not None]
        self._kept_shots = lru_cache(_KEPT_PARTS)(self._make_shots)

    def _shots_of(self, part: range, shot: int) -> ConsecutiveShots:
        slow = part.stop if self._slow_shots is None else self._slow_shots - shot * self.batch.points
        return self._kept_shots(part, shot % len(self._outcomes), min(max(slow, part.start), part.stop))

    def indices(self, places: NDArray[np.integer]) -> Indices:
        """Return the sweep's indices of these points of the batch."""
        inside = np.unravel_index(places, box_shape(self.batch.box)) if self.batch.box else ()
        return tuple(index + part.start for index, part in zip(inside, self.batch.box, strict=True))

    def describe_point(self, place: int) -> str:
        return self.numbered.scan.describe_point([int(index[0]) for index in self.indices(np.array([place]))])

    def begin_ns(self, place: int) -> int:
        """Return when the first shot at this point begins, from the batch's `START`."""
        before = [range(part.start, min(part.stop, place)) for part in self._parts if part.start < place]
        return self.batch.timing.lead_ns + sum(self._shots_of(part, 0).duration_ns for part in before)

    def first_pass(self) -> Iterator[AskedRows]:
        return (self._shots_of(part, 0).asked for part in self._parts)

    def chunks(self, origin_ns: int) -> Iterator[tuple[AskedRows, int]]:
        """Yield chunks of rows, each with the time before which no later chunk has any."""
        early_ns = max(channel.latency_ns for channel in self.numbered.channels)
        yield self._levels(rows.OUTSIDE, 0, -(1 << 60)), origin_ns - early_ns
        yield self._levels(rows.LEVEL, 0, origin_ns), origin_ns - early_ns
        now, shot, shots = origin_ns, 0, len(self.batch.shots)
        while shot < shots:
            passes = 1
            for part in self._parts:
                consecutive = self._shots_of(part, shot)
                if len(self._parts) == len(self._outcomes) == 1 and shot * len(part) >= (self._slow_shots or 0):
                    passes = min(shots - shot, max(1, _CHUNK_ROWS // (len(consecutive.asked) + 1)))
                asked, which = (
                    rows.tiled(consecutive.asked, passes),
                    np.repeat(np.arange(passes), len(consecutive.asked)),
                )
                rows.delay(asked, now + which * consecutive.duration_ns)
                asked["shot"] = shot + which
                now += passes * consecutive.duration_ns
                end_ns = now - consecutive.duration_ns + consecutive.last_end_ns
                if shot + passes == shots and part is self._parts[-1] and self._standing:
                    asked = self._without_last_gap(asked)
                yield asked, end_ns - early_ns
            shot += passes
        yield self._levels(rows.OUTSIDE, self.batch.points - 1, end_ns), end_ns - early_ns

    def _make_shots(self, part: range, turn: int, first_hurried: int) -> ConsecutiveShots:
        places = np.arange(part.start, part.stop)
        points, lengths, found = Points(self.indices(places), places), np.zeros(len(places), np.int64), []
        for number, hurries in product(range(len(self._outcomes)), (False, True)):
            if (
                chosen := ((places + turn) % len(self._outcomes) == number) & ((places >= first_hurried) == hurries)
            ).any():
                pair = self._outcomes[number], self._outcomes[(number + 1) % len(self._outcomes)]
                now, following = (hurried(self.numbered.scan.steps, each) if hurries else each for each in pair)
                asked, lengths[chosen] = walk_shot(
                    self.numbered, points.only(chosen), now, following, self.batch.timing
                )
                self.table.enter(asked, points.indices, part.start)
                found.append(asked)
        strides = self.batch.timing.stride_ns(lengths)
        if (strides < lengths).any():
            cause = f"a shot lasts {format_ns(int(lengths.max()))}, which is longer than the period"
            raise InputError(cause, "Lengthen the `period`.", self.numbered.scan.period_location)
        begins, played = np.cumsum(strides) - strides, sum(map(len, found))
        asked = rows.joined([*found, *self._swept_levels(points, lengths), *self._gaps(points, lengths, strides)])
        asked = rows.picked(asked, np.argsort(asked["point"], kind="stable")) if len(asked) > played else asked
        rows.delay(asked, begins[asked["point"] - part.start])
        return ConsecutiveShots(rows.in_time_order(asked), int(strides.sum()), int(begins[-1] + lengths[-1]))

    def _swept_levels(self, points: Points, lengths: NDArray[np.int64]) -> Iterator[AskedRows]:
        """A swept offset holds through each shot, and moves to the next point's in the set-up time."""
        following = Points(self.indices((points.places + 1) % self.batch.points), points.places)
        for number, rest in enumerate(self.numbered.rests):
            if not rest.offset.is_constant:
                yield self._level_rows(rows.LEVEL, number, points, 0)
                moving = self._level_rows(rows.LEVEL, number, points, lengths)
                moving["amplitude"] = following.real(rest.offset)
                yield moving

    def _gaps(self, points: Points, lengths: NDArray[np.int64], strides: NDArray[np.int64]) -> Iterator[AskedRows]:
        """Under `between_shots: idle`, an output stands from each shot's end to the next one's beginning."""
        for number in self._standing:
            yield self._level_rows(rows.LEVEL, number, points, 0)
            handover_ns = self.numbered.rests[number].handover_ns or 0
            has_room = strides - lengths > 2 * handover_ns
            if handover_ns:
                yield self._level_rows(rows.OUTSIDE, number, points, lengths)
                yield self._level_rows(rows.OUTSIDE, number, points, strides - handover_ns)[has_room]
            yield self._level_rows(rows.STANDING, number, points, lengths + handover_ns)[has_room]

    def _without_last_gap(self, asked: AskedRows) -> AskedRows:
        is_last = (asked["shot"] == len(self.batch.shots) - 1) & (asked["point"] == self.batch.points - 1)
        return rows.picked(asked, ~(is_last & np.isin(asked["kind"], (rows.OUTSIDE, rows.STANDING))))

    def _levels(self, kind: int, place: int, time_ns: int) -> AskedRows:
        points = Points(self.indices(np.array([place])), np.array([place]))
        numbers = range(len(self.numbered.rests))
        return rows.joined([self._level_rows(kind, number, points, time_ns) for number in numbers])

    def _level_rows(self, kind: int, number: int, points: Points, time_ns: NDArray[np.int64] | int) -> AskedRows:
        rest, level = self.numbered.rests[number], np.zeros(len(points.places), ASKED_ROW)
        if kind == rows.LEVEL and rest.always_stands:
            kind = rows.STANDING
        level["kind"], level["channel"], level["step"], level["point"] = kind, number, -1, points.places
        level["time_ns"] = time_ns - rest.channel.latency_ns
        level["offset"] = level["amplitude"] = points.real(rest.offset)
        return level
