"""The two ways in which scheduling gives up: for good, or to try again with a repeat written out."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Literal, NamedTuple

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.sweep_region import SweepRegion, TurnsDiffer, off_grid
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Value, pointwise
from qhil.support.errors import InputError, Location
from qhil.targets.artiq.rules import COARSE_MU

Span = tuple[Value, Value]


class Unroll(Exception):
    """The repeat at `origin` cannot stay a loop, as its turns mingle with each other or with other steps.

    Where there are `spans`, it may be enough to write out the turns that begin about then. Where there are
    `cuts`, it may be enough to begin a new loop at each of those turns.
    """

    def __init__(self, origin: Location, spans: Sequence[Span] = (), cuts: Sequence[int] = ()) -> None:
        super().__init__()
        self.origin = origin
        self.spans = spans
        self.cuts = cuts


@contextmanager
def turns_alike(origin: Location, axis: int | None, first: int | None) -> Iterator[None]:
    """Have a loop cut or written out if its turns differ. They lie along `axis`, from the `repeat`'s turn `first`."""
    try:
        yield
    except TurnsDiffer as differ:
        if differ.axis != axis:
            raise
        raise Unroll(origin, cuts=() if first is None else [first + cut for cut in differ.cuts]) from None


def inside(loop: kernel.LoopOp) -> AbstractContextManager[None]:
    return turns_alike(loop.origin.data, loop.turn_axis, None if loop.first is None else loop.first.data)


def crossing(loop: kernel.LoopOp, *spans: Span) -> Unroll:
    """Other calls have to be made in these spans of time, while a placed loop runs."""
    ahead = loop.base.data - loop.at.data
    spans = tuple((first + ahead, last + ahead) for first, last in spans)
    return Unroll(loop.origin.data, () if any(time.follows_turns for span in spans for time in span) else spans)


class Room(NamedTuple):
    """Room is made by a wait before the step at `location`, by a longer pulse, by a longer time to react to an edge,
    or by a wait at the sequence's end.
    """

    way: Literal["wait", "longer", "react", "end"]
    location: Location
    time_ns: int


class GapError(InputError):
    """Any of `rooms` may make room for what would be lost. The remedy names the first."""

    def __init__(self, cause: str, rooms: Sequence[Room], alternative: str = "", after: Location | None = None) -> None:
        way, location, time_ns = rooms[0]
        named = after and (after if after.contexts else f"line {after.line}")
        place = f"between the step at {named} and this one" if named else "before this step"
        remedy = {
            "wait": f"Add `wait: {time_ns} ns` {place}",
            "longer": f"Make this pulse last {time_ns} ns longer",
            "react": f"Follow this step with a `wait` that is {time_ns} ns longer than it has now",
            "end": f"Add `wait: {time_ns} ns` at the end of the sequence, or remove `between_shots`",
        }[way]
        super().__init__(cause, f"{remedy}{alternative and f'; or, {alternative}'}.", location)
        self.rooms, self._alternative, self._after = rooms, alternative, after

    def with_rooms(self, *rooms: Room) -> "GapError":
        return GapError(self.cause, rooms, self._alternative, self._after)


def needs_gap(lost: str, fault: str, gap: Value, needed_mu: int, origin: Location, sweep: SweepRegion) -> GapError:
    """`gap`, before a step, is less than `needed_mu` at some point; `lost` says what would happen there."""
    least_mu, where = int(gap.minimum), sweep.describe(gap.lowest_point())
    cause = f"{lost} ({fault}): it needs a gap of {format_ns(needed_mu)} and has {format_ns(least_mu)}{where}"
    return GapError(cause, [Room("wait", origin, needed_mu - least_mu)])


def off_the_grid(what: str, time: Value, grid_mu: int, origin: Location, sweep: SweepRegion) -> InputError:
    """`what` happens at `time`, and can only at a multiple of `grid_mu`."""
    point = pointwise(lambda mu: -(mu % grid_mu), time).lowest_point()
    late_mu = int(time.at(point) % grid_mu)
    cause = f"{what} only on multiples of {grid_mu} ns, and this is {late_mu} ns after one{sweep.describe(point)}"
    if pointwise(lambda mu: mu % grid_mu, time).is_constant:
        return GapError(cause, [Room("wait", origin, grid_mu - late_mu)])
    return InputError(cause, f"Make the times up to it, and any `latency`, multiples of {grid_mu} ns.", origin)


def require_grid(op: kernel.FixedOp, does: str, sweep: SweepRegion) -> None:
    """Refuse an op that is not due on the coarse grid, where its channel `does` that only there."""
    if off_grid(op.at.data) is not None:
        error = off_the_grid(f"'{op.label.data}' {does}", op.at.data, COARSE_MU, op.origin.data, sweep)
        if op.ends_pulse and isinstance(error, GapError):
            raise error.with_rooms(error.rooms[0]._replace(way="longer"), *error.rooms)
        raise error


def describe(op: kernel.KernelOp) -> str:
    """Name the event that would be lost."""
    return f"the {op.what} of '{op.label.data}'" if isinstance(op, kernel.DeviceOp) else "an event"
