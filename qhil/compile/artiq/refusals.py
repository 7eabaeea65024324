"""The two ways in which scheduling gives up: for good, or to try again with a repeat written out."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location

Span = tuple[Value, Value]


class Unroll(Exception):
    """The repeat at `origin` cannot stay a loop, as its turns mingle with each other or with other steps.

    Where there are `spans`, it may be enough to write out the turns that begin about then.
    """

    def __init__(self, origin: Location, spans: Sequence[Span] = ()) -> None:
        super().__init__()
        self.origin = origin
        self.spans = spans


def crossing(loop: kernel.LoopOp, *spans: Span) -> Unroll:
    """Other calls have to be made in these spans of time, while a placed loop runs."""
    ahead = loop.base.data - loop.at.data
    return Unroll(loop.origin.data, [(first + ahead, last + ahead) for first, last in spans])


class Room(NamedTuple):
    """Room is made by a wait before the step at `location`, by a longer pulse, or by a wait at the sequence's end."""

    way: Literal["wait", "longer", "end"]
    location: Location
    time_ns: int


class GapError(InputError):
    """Any of `rooms` may make room for what would be lost. The remedy names the first."""

    def __init__(self, cause: str, rooms: Sequence[Room], alternative: str = "", after: Location | None = None) -> None:
        way, location, time_ns = rooms[0]
        place = f"between the step at line {after.line} and this one" if after else "before this step"
        remedy = {
            "wait": f"Add `wait: {time_ns} ns` {place}",
            "longer": f"Make this pulse last {time_ns} ns longer",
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


def describe(op: kernel.KernelOp) -> str:
    """Name the event that would be lost."""
    return f"the {op.what} of '{op.label.data}'" if isinstance(op, kernel.DeviceOp) else "an event"
