"""Joins basic blocks, loops and branches so that a delay across their edges lasts exactly as long as it says.

A basic block needs idle time around it, for the CPU or for feedback. A delay there supplies that time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from qhil.compile.circuits.bits import opposite
from qhil.compile.circuits.partial_evaluation import Branch, Loop, Tries
from qhil.compile.circuits.times import (
    Time,
    as_time,
    as_value,
    earlier,
    later,
    length_of,
    minus,
    most,
    picked,
    plus,
    wait,
)
from qhil.model import steps
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Value
from qhil.model.resolve.shot.checks import DescribePoint
from qhil.support.errors import InputError, Location

_MOST_DELAYS = 32
"""A gap keeps this many of its delays, to name one in a refusal."""


class Delay(NamedTuple):
    """A delay that is `looped` lies inside a loop, so the steps around the loop cannot take any of its time."""

    length_ns: Time
    location: Location
    looped: bool = False
    reached: Time = 1
    """It is above 0 at the points of the sweep at which the delay is played."""


def _least_ns(delay: Delay, missing_ns: Time) -> int:
    return most(picked(missing_ns, plus(delay.length_ns, missing_ns), 0))


def worst_of(shortfalls: Sequence[tuple[Delay, Time]]) -> tuple[Delay, Time]:
    """One statement may make many of the delays that are too short, and its least must suit them all."""
    same = (each for each in shortfalls if each[0].location == shortfalls[0][0].location)
    return max(same, key=lambda each: _least_ns(*each))


def too_short(delay: Delay, missing_ns: Time, reason: str, describe_point: DescribePoint) -> InputError:
    """`missing_ns` is what the delay lacks, at each point of the sweep at which it lacks any."""
    length, missing = as_value(delay.length_ns), as_value(missing_ns)
    least = _least_ns(delay, missing_ns)
    point = (-missing).lowest_point() or length.lowest_point()
    cause = f"this delay is {format_ns(length.at(point))}{describe_point(point)}, but {reason}"
    return InputError(cause, f"The least that fits is {format_ns(least)}. Make it at least that long.", delay.location)


@dataclass(frozen=True)
class Gap:
    """A gap is the time on one side of a block's pulses.

    Delays ask for `asked`, the block's steps hold `idle`, and the instrument needs `needed`. Where `exact` is 1, the
    delays follow or lead straight to the pulse, and so the gap must be what they ask.
    """

    asked: Time = 0
    idle: Time = 0
    needed: Time = 0
    exact: Time = 0
    delays: tuple[Delay, ...] = ()

    def __add__(self, other: Gap) -> Gap:
        asked, idle, needed = map(plus, self._times[:3], other._times[:3])
        return Gap(asked, idle, needed, later(self.exact, other.exact), (*self.delays, *other.delays)[-_MOST_DELAYS:])

    @property
    def _times(self) -> tuple[Time, Time, Time, Time]:
        return self.asked, self.idle, self.needed, self.exact

    @property
    def unpaid(self) -> Time:
        return later(minus(later(self.asked, self.needed), self.idle), 0)

    def where(self, condition: Time, otherwise: Gap) -> Gap:
        if isinstance(condition, int):
            return self if condition > 0 else otherwise
        asked, idle, needed, exact = (
            picked(condition, *pair) for pair in zip(self._times, otherwise._times, strict=True)
        )
        delays = (*otherwise.delays_where(minus(1, condition)), *self.delays_where(condition))
        return Gap(asked, idle, needed, exact, delays)

    def delays_where(self, condition: Time) -> tuple[Delay, ...]:
        delays = (delay._replace(reached=picked(condition, delay.reached, 0)) for delay in self.delays)
        return tuple(delay for delay in delays if delay.reached != 0)

    def holding(self, wait_ns: Time, looped: bool = False) -> Gap:
        delays = tuple(delay._replace(looped=True) for delay in self.delays) if looped else self.delays
        return replace(self, idle=plus(self.idle, wait_ns), delays=delays)


@dataclass(frozen=True)
class PaddedSteps:
    """The steps have a gap before their first pulse and one after their last. Where `plays` is 0, each spans all."""

    body: steps.Steps = ()
    head: Gap = Gap()
    tail: Gap = Gap()
    plays: Time = 0


class IfEdges(NamedTuple):
    """This says which arms of an `if` on a measurement idle for longer than the delays around it allow for.

    If it `is_open`, the delays at the edges of its one arm are joined to the steps around it.
    """

    starts_late: Sequence[bool]
    ends_early: Sequence[bool]
    is_open: bool
    has_lead: bool


class DelayJoiner:
    """Unless `is_open`, the circuit has no delay at any edge, and every block holds the idle time that it needs."""

    def __init__(self, is_open: bool, has_one_qubit: bool, describe_point: DescribePoint, location: Location) -> None:
        self.is_open = is_open
        self.if_edges: dict[int, IfEdges] = {}
        """Each `if` on a measurement that makes a step is here, by the `id` of its branch."""
        self._has_one_qubit = has_one_qubit
        self._describe_point = describe_point
        self._location = location
        self._shortfalls: list[tuple[Delay, Time]] = []

    def join(self, blocks: Sequence[PaddedSteps]) -> PaddedSteps:
        body: list[steps.Step] = []
        head, tail, plays = Gap(), Gap(), PaddedSteps().plays
        for block in blocks:
            between = tail + block.head
            body += (*wait(self._wait(between, earlier(plays, block.plays)), self._location), *block.body)
            head, tail = head.where(plays, between), block.tail.where(block.plays, between)
            plays = later(plays, block.plays)
        return PaddedSteps(tuple(body), head, tail, plays)

    def finish(self, shot: PaddedSteps) -> steps.Steps:
        if self._shortfalls:
            reason = "the edge of a loop or an `if` takes longer"
            raise too_short(*worst_of(self._shortfalls), reason, self._describe_point)
        return self.close(shot)

    def close(self, block: PaddedSteps) -> steps.Steps:
        """Return the block's steps with all the idle time that it asks for or needs."""
        before, after = block.head.unpaid, picked(block.plays, block.tail.unpaid, 0)
        return (*wait(before, self._location), *block.body, *wait(after, self._location))

    def after(self, idle_ns: Time, arm: PaddedSteps, location: Location) -> PaddedSteps:
        """Return the arm of an `if` so that it begins this much later, whatever its own delays are."""
        head = arm.head.holding(plus(arm.head.unpaid, idle_ns))
        waits = (*wait(idle_ns, location), *wait(arm.head.unpaid, self._location))
        return PaddedSteps((*waits, *arm.body), head, arm.tail, arm.plays)

    def loop(self, loop: Loop, body: PaddedSteps, lead_ns: int = 0, closing: steps.Steps = ()) -> PaddedSteps:
        """`lead_ns` is needed once, ahead of the loop. `closing` takes no time, and ends each turn."""
        times, where = as_time(loop.times), loop.location
        if not self.is_open:
            turn = (*body.body, *closing)
            return PaddedSteps((*wait(lead_ns, where), steps.Repeat(loop.times, turn, where)) if turn else ())
        around, head = body.tail + body.head, body.head
        between = self._wait(around, picked(minus(times, 1), body.plays, 0))
        first = later(minus(picked(around.exact, head.asked, later(head.asked, head.needed)), head.idle), 0)
        first = picked(body.plays, earlier(first, between), head.unpaid)
        last = picked(body.plays, minus(between, first), 0)
        if not (turn := (*wait(first, where), *body.body, *wait(last, where), *closing)):
            return PaddedSteps()
        head, tail = head.holding(first, looped=True), body.tail.holding(last, looped=True)
        asked, idle = (as_time(as_value(each) * loop.times) for each in (head.asked, head.idle))
        silent = Gap(asked, idle, 0, earlier(head.exact, times), head.delays_where(times))
        plays, lead = earlier(body.plays, times), Gap(needed=lead_ns)
        head, tail = lead + head.where(plays, silent), tail.where(plays, lead + silent)
        return PaddedSteps((steps.Repeat(loop.times, turn, where),), head, tail, plays)

    def tries(self, loop: Tries, body: PaddedSteps, closing: steps.Steps, lead_ns: int = 0) -> PaddedSteps:
        """Each turn holds all the idle time that it needs, so no delay at its edges is exact."""
        turn = (*self.close(body), *closing)
        repeat = steps.Repeat(Value(loop.times), turn, loop.location, until=opposite(loop.again))
        return PaddedSteps((*wait(lead_ns, loop.location), repeat), plays=1)

    def branch(
        self, branch: Branch, arms: Sequence[PaddedSteps], closings: Sequence[steps.Steps] = ((), ()), lead_ns: int = 0
    ) -> PaddedSteps:
        """`arms` are `then` and `otherwise`. Each one's `closings` take no time."""
        where, condition = branch.location, branch.condition
        if isinstance(condition, Value):
            then, otherwise = ((*arm.body, *closing) for arm, closing in zip(arms, closings, strict=True))
            index, (first, second) = condition.rounded(), arms
            made: steps.Steps = (steps.Choose(index, (otherwise, then), where),) if then or otherwise else ()
            head, tail = first.head.where(index, second.head), first.tail.where(index, second.tail)
            block = PaddedSteps(made, head, tail, picked(index, first.plays, second.plays))
        else:
            block = self._measured_if(branch, condition, arms, closings, lead_ns)
        if not block.body and not block.head.delays:
            return block
        if not self.is_open:
            return PaddedSteps((*wait(lead_ns, where), *block.body))
        lead = Gap(needed=lead_ns)
        return replace(block, head=lead + block.head, tail=block.tail.where(block.plays, lead + block.tail))

    def _measured_if(
        self,
        branch: Branch,
        condition: steps.Condition,
        arms: Sequence[PaddedSteps],
        closings: Sequence[steps.Steps],
        lead_ns: int,
    ) -> PaddedSteps:
        made = [(*self.close(arm), *closing) for arm, closing in zip(arms, closings, strict=True)]
        filled = [place for place in (0, 1) if made[place]]
        if not filled:
            return PaddedSteps()
        first, last = arms[filled[0]], arms[filled[-1]]
        delays = (*first.head.delays, *first.tail.delays)
        is_open = len(filled) == 1 and first.plays == 1 and bool(delays) and not any(each.looped for each in delays)
        starts_late = ends_early = [False, False]
        if is_open:
            # A skipped arm takes its time anyway, so its outer delays can be played around the `if`.
            (before, head), (after, tail) = _opened(first.head), _opened(first.tail)
            inside = (*wait(before, self._location), *first.body, *wait(after, self._location))
            made[filled[0]] = (*inside, *closings[filled[0]])
        else:
            before = earlier(_spare(first, first.head), _spare(last, last.head))
            after = earlier(_spare(first, first.tail), _spare(last, last.tail))
            head, tail = Gap(idle=before, needed=before), Gap(idle=after, needed=after)
            if self.is_open:
                lengths = [as_time(length_of(each)) for each in made]
                unfilled = [minus(later(*lengths), length) for length in lengths]
                starts_late = [arm.plays != 1 or _spare(arm, arm.head) != head.idle for arm in arms]
                ends_early = [
                    arm.plays != 1 or plus(_spare(arm, arm.tail), rest) != tail.idle
                    for arm, rest in zip(arms, unfilled, strict=True)
                ]
        if self.is_open:
            self.if_edges[id(branch)] = IfEdges(starts_late, ends_early, is_open, lead_ns > 0)
        return PaddedSteps((steps.If(condition, made[0], made[1], branch.location),), head, tail, 1)

    def _wait(self, gap: Gap, lies_between_pulses: Time) -> Time:
        if lies_between_pulses == 0:
            return 0
        exact = earlier(gap.exact, lies_between_pulses)
        delays = sorted(gap.delays_where(exact), key=lambda delay: delay.looped)
        for delay in delays:
            least = gap.needed if delay.looped else later(gap.needed, gap.idle)
            if most(missing := picked(delay.reached, minus(least, gap.asked), 0)) > 0:
                self._shortfalls.append((delay, missing))
        for delay in delays if self._has_one_qubit and not self._shortfalls else ():
            if (surplus := most(picked(delay.reached, minus(gap.idle, gap.asked), 0))) > 0:
                cause = f"the loop or the `if` next to this delay's loop would lengthen it by {format_ns(surplus)}"
                raise InputError(
                    cause, f"Put a delay of at least {format_ns(surplus)} between the two.", delay.location
                )
        return picked(lies_between_pulses, gap.unpaid, 0)


def _spare(arm: PaddedSteps, gap: Gap) -> Time:
    """Return the idle time that a closed arm of an `if` holds on one side, beyond its own delays."""
    return picked(arm.plays, minus(plus(gap.idle, gap.unpaid), gap.asked), 0)


def _opened(gap: Gap) -> tuple[Time, Gap]:
    """Return the wait that the instrument needs inside an arm of an `if`, and the gap once the arm holds it."""
    inside = later(gap.needed, gap.idle)
    return minus(inside, gap.idle), replace(gap, idle=inside, needed=inside)
