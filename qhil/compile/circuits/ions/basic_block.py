"""Times the groups of pulses in a basic block, which has no loop or branch in it.

Of the groups that can go, the one that is ready soonest does. A group that follows a delay is pinned to the group
before it. That one is held back until the CPU and the bus can keep the delay exact, and other groups go between the
two only where they leave it so.
"""

from __future__ import annotations

import heapq
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from qhil.compile.circuits.channel_steps import ChannelSteps
from qhil.compile.circuits.exact_delays import Delay, PaddedSteps, too_short, worst_of
from qhil.compile.circuits.ions.crate_timing import CrateTiming, Play
from qhil.compile.circuits.times import Time, as_time, later, minus, most, plus, typical
from qhil.model.resolve.shot.checks import DescribePoint
from qhil.support.errors import Location

_MOST_PINS = 16
"""Past this many pinned groups no other goes between them, as each try plays them all again."""
_NUDGES = 5


@dataclass(eq=False, slots=True)
class PulseGroup:
    """These steps start together once the groups `after` have ended. With no steps, it is a delay or a mere join."""

    plays: Sequence[Play]
    after: list[PulseGroup]
    ions: frozenset[int] = frozenset()
    delay: Delay | None = None
    followers: list[PulseGroup] = field(default_factory=list)
    waiting: int = 0
    ready: Time = 0
    since: Time | None = None
    """The last pulse that the group waits for ends at this time."""
    is_placed: bool = False

    @property
    def length_ns(self) -> Time:
        length = self.delay.length_ns if self.delay else 0
        for play in self.plays:
            length = later(length, as_time(play.duration_ns))
        return length


_Pin = tuple[Time, PulseGroup]
_DelayedGroup = tuple[PulseGroup, Time, Delay]
"""This is a group, its gap from the end of the group before it, and the last delay in that gap."""


class BasicBlockScheduler:
    def __init__(
        self, crate: CrateTiming, groups: Sequence[PulseGroup], is_open: bool, describe_point: DescribePoint
    ) -> None:
        self._crate = crate
        self._groups = groups
        self._is_open = is_open
        self._describe_point = describe_point
        self._has_delays = any(group.delay for group in groups)
        self._steps = ChannelSteps()
        self._pins: deque[_Pin] = deque()
        self._order = {group: place for place, group in enumerate(groups)}
        self._due: list[tuple[float, int]] = []
        self._lead_ns: Time | None = None

    def block(self, first: Sequence[PulseGroup], location: Location) -> PaddedSteps:
        """Every group waits for those that are `first`."""
        for group in first:
            self._commit(group, 0)
        for group in self._groups:
            group.ready, group.waiting = self._steps.played, len(group.after)
            for before in group.after:
                before.followers.append(group)
            group.after = []  # With links one way only, the groups are freed without the cycle collector.
        self._due += [(0, place) for place, group in enumerate(self._groups) if not group.waiting]
        while self._due:
            group = self._groups[heapq.heappop(self._due)[1]]
            if not group.is_placed:
                self._place(group)
        self._commit_pins(len(self._pins))
        ready = self._crate.ready_after(self._steps.played)
        return self._steps.block(location, self._is_open, self._lead_ns or 0, ready)

    def _place(self, group: PulseGroup) -> None:
        if not group.plays:
            self._release(group, group.ready)
            return
        if not self._has_delays and not self._is_open:
            self._release(group, self._commit(group, group.ready))
            return
        if self._is_open and self._lead_ns is None:
            # The `DelayJoiner` finds room for the lead, so here the crate starts that much ahead of the first pulse.
            self._lead_ns = self._plan(group, 0)[0][0]
            self._crate.begin_at(minus(group.ready, self._lead_ns))
        while self._pins and (typical(self._pins[0][0]) <= typical(group.ready) or len(self._pins) > _MOST_PINS):
            self._commit_pins(1)
        while not (plan := self._plan(group, group.ready)):
            self._commit_pins(1)
        self._commit(group, plan[0][0])
        self._pins = deque(_in_order([*self._pins, *plan[1:]]))
        for start, each in plan:
            self._release(each, start)

    def _commit(self, group: PulseGroup, ready: Time) -> Time:
        start = self._crate.play(group.plays, ready)
        for play in group.plays:
            self._steps.add(play.channel, play, start, plus(start, as_time(play.duration_ns)))
        return start

    def _commit_pins(self, count: int) -> None:
        for _ in range(count):
            start, group = self._pins.popleft()
            self._commit(group, start)

    def _release(self, group: PulseGroup, start: Time) -> None:
        """Pass a group's end on to its followers, and at once through those that play nothing."""
        ended = [(group, start)]
        while ended:
            group, start = ended.pop()
            end, group.is_placed = plus(start, group.length_ns), True
            since = end if group.plays else group.since
            if group.delay:
                self._steps.delay(group.delay, since, end)
            for follower in group.followers:
                follower.ready, follower.waiting = later(follower.ready, end), follower.waiting - 1
                if since is not None and self._is_open:
                    follower.since = since if follower.since is None else later(follower.since, since)
                if not follower.waiting and follower.plays:
                    heapq.heappush(self._due, (typical(follower.ready), self._order[follower]))
                elif not follower.waiting:
                    ended.append((follower, follower.ready))

    def _plan(self, group: PulseGroup, ready: Time) -> list[_Pin]:
        """Return the starts of a group and of those that delays tie to it, or nothing if a pinned one must go first."""
        start = self._crate.fork().play(group.plays, ready)
        chain = _chain(group, start)
        if self._pins and len(chain) > _MOST_PINS:
            return []
        if chain and (hold_ns := sum(map(most, self._lateness(group, start, chain)))):
            start = plus(start, hold_ns)
            if any(map(most, missing := self._lateness(group, start, chain))):
                if self._pins:
                    return []
                raise self._refusal(chain, missing)
        for attempt in range(_NUDGES if chain else 1):
            if self._pins and typical(start) >= typical(self._pins[0][0]):
                break
            plan = [(start, group)]
            for follower, gap_ns, _ in chain:
                plan.append((plus(plus(plan[-1][0], plan[-1][1].length_ns), gap_ns), follower))
            if not self._pins:
                return plan
            crate = self._crate.fork()
            if all(crate.play(each.plays, due) == due for due, each in [plan[0], *_in_order([*self._pins, *plan[1:]])]):
                return plan
            start = plus(start, self._crate.retune_bus_ns << attempt)
        return []

    def _lateness(self, group: PulseGroup, start: Time, chain: Sequence[_DelayedGroup]) -> list[Time]:
        """Return by how much each gap of the chain would be too long."""
        crate, missing = self._crate.fork(), []
        end = plus(crate.play(group.plays, start), group.length_ns)
        for follower, gap_ns, _ in chain:
            start = crate.play(follower.plays, due := plus(end, gap_ns))
            missing.append(minus(start, due))
            end = plus(start, follower.length_ns)
        return missing

    def _refusal(self, chain: Sequence[_DelayedGroup], missing: Sequence[Time]) -> Exception:
        late = [(delay, lacks) for (_, _, delay), lacks in zip(chain, missing, strict=True) if most(lacks)]
        reason = "the crate needs longer between the pulses on its two sides"
        return too_short(*worst_of(late), reason, self._describe_point)


def _in_order(pins: list[_Pin]) -> list[_Pin]:
    return sorted(pins, key=lambda pin: typical(pin[0]))


def _chain(group: PulseGroup, start: Time) -> list[_DelayedGroup]:
    """Return the groups that follow one another on an ion, with a delay before each and nothing else to wait for."""
    chain: list[_DelayedGroup] = []
    ended: Counter[PulseGroup] = Counter()
    readies: dict[PulseGroup, Time] = {}
    while True:
        end = plus(start, group.length_ns)
        reached: list[tuple[PulseGroup, Time, Delay | None]] = [(group, end, None)]
        delays: dict[PulseGroup, Delay] = {}
        found: _DelayedGroup | None = None
        while reached:
            before, until, delay = reached.pop()
            for follower in before.followers:
                ended[follower] += 1
                readies[follower] = later(readies.get(follower, until), until)
                if delay:
                    delays[follower] = delay
                ready = readies[follower]
                if ended[follower] < follower.waiting or most(minus(follower.ready, ready)) > 0:
                    continue
                if not follower.plays:
                    reached.append((follower, plus(ready, follower.length_ns), follower.delay or delays.get(follower)))
                elif found is None and follower in delays and follower.ions & group.ions:
                    found = follower, minus(ready, end), delays[follower]
        if found is None:
            return chain
        chain.append(found)
        group, start = found[0], plus(end, found[1])
