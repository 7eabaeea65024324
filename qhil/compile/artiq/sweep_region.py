"""A block of sweep points that is scheduled as one, and how it is cut up when its points turn out to differ."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from qhil.model.quantities.values import Box, Exact, Value, pointwise
from qhil.targets.artiq import rules

_MOST_UNDECIDED_TURNS = 32
"""Where the points disagree in more turns of a loop than this, the sweep is cut and not the loop."""


class Split(Exception):
    """The points disagree about the shape or the order of the shot. Schedule each of `boxes` by itself."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        super().__init__()
        self.boxes = boxes


class TurnsDiffer(Exception):
    """The turns of the loop along `axis` disagree as points can. They may agree between `cuts`."""

    def __init__(self, axis: int, cuts: Sequence[int]) -> None:
        super().__init__()
        self.axis = axis
        self.cuts = cuts


class SweepRegion:
    """A region answers a question for all its points and turns at once, or raises `Split` or `TurnsDiffer`.

    Values are over its own indices.
    """

    def __init__(self, box: Box, describe_point: Callable[[Sequence[int]], str], is_part: bool = False) -> None:
        self.box = box
        self._describe_point = describe_point
        self._is_part = is_part

    def not_negative(self, value: Value) -> bool:
        if value.minimum >= 0:
            return True
        if value.maximum < 0:
            return False
        if value.follows_turns:
            raise self._cut_turns(value)
        axis, *others = value.axes
        if others:
            raise self._cut(axis, range(1, len(self.box[axis])))
        if value.table is not None:
            raise self._cut_runs(axis, [number >= 0 for number in value.grid().ravel().tolist()])
        at_first, slope = value.constant >= 0, value.slopes[axis]
        indices = range(len(self.box[axis]))
        raise self._cut(axis, [bisect_left(indices, True, key=lambda i: (value.constant + slope * i >= 0) != at_first)])

    def reaches(self, value: Value, other: Value, margin: int = 0) -> bool:
        """Say whether `value` is `margin` or more above `other`."""
        if value.shape or other.shape:
            return self.not_negative(value - other - margin)
        return value.constant - other.constant >= margin

    def is_zero(self, value: Value) -> bool:
        return self.not_negative(value) and self.not_negative(-value)

    def is_whole(self, value: Value) -> bool:
        return self.is_zero(pointwise(lambda number: number % 1, value))

    def later(self, first: Value, second: Value) -> Value:
        return first if self.reaches(first, second) else second

    def earlier(self, first: Value, second: Value) -> Value:
        return first if self.reaches(second, first) else second

    def constant(self, value: Value) -> int:
        if value.is_constant:
            return int(value.constant)
        if value.follows_turns:
            raise TurnsDiffer(len(value.shape) - 1, range(1, value.shape[-1]))
        axis, *others = value.axes
        raise self._cut(axis, range(1, len(self.box[axis]))) if others else self._cut_runs(axis, value.grid().flat)

    def describe(self, point: Sequence[int]) -> str:
        """Name one of its points, to end a cause. The empty point stands for all of them."""
        if not point and not self._is_part:
            return ""
        corner = point or (0,) * len(self.box)
        return self._describe_point([part[index] for part, index in zip(self.box, corner, strict=False)])

    def _cut_turns(self, value: Value) -> Exception:
        """Part the innermost loop's turns where a value changes sign. One in which the points differ stands alone."""
        axis, turns = len(value.shape) - 1, range(value.shape[-1])

        def sign(turn: int) -> int:
            return ((each := value.in_turn(axis, turn)).minimum >= 0) - (each.maximum < 0)

        if axis in value.table_axes:
            signs = list(map(sign, turns))
            undecided: Sequence[int] = [turn for turn in turns if not signs[turn]]
            changes = [turn for turn in turns[1:] if signs[turn] != signs[turn - 1]]
        else:
            rising = 1 if value.slopes[axis] > 0 else -1
            changes = [bisect_left(turns, least, key=lambda turn: rising * sign(turn)) for least in (0, 1)]
            undecided = range(*changes)
        if len(undecided) > _MOST_UNDECIDED_TURNS and (swept := value.axes[0]) < len(self.box):
            return self._cut(swept, range(1, len(self.box[swept])))
        return TurnsDiffer(axis, sorted(turn for turn in {*changes, *undecided} if turn in turns[1:]))

    def _cut_runs(self, axis: int, keys: Iterable[object]) -> Split:
        runs = groupby(enumerate(keys), key=lambda pair: pair[1])
        return self._cut(axis, [next(run)[0] for _, run in runs][1:])

    def _cut(self, axis: int, cuts: Sequence[int]) -> Split:
        parts = [self.box[axis][start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
        return Split([(*self.box[:axis], part, *self.box[axis + 1 :]) for part in parts])


def off_grid(time: Value) -> tuple[int, ...] | None:
    """Return a point at which a time is not a whole number of coarse cycles, if there is one."""
    if (time * rules.CYCLES_PER_MU).is_whole:
        return None
    return pointwise(lambda mu: -(mu % rules.COARSE_MU), time).lowest_point() or (0,) * len(time.shape)


def least_gap(earlier: Value, later: Value) -> Exact:
    return (later - earlier).minimum if later.shape or earlier.shape else later.constant - earlier.constant


def rough_order(value: Value) -> tuple[Exact, Exact]:
    """This key sorts values rightly if they keep one order at every point, which the caller must then confirm."""
    return value.constant, sum(value.slopes) if value.shape else 0
