"""Times the jobs of a stretch with no loop or branch in it: of those that can go, the one that is ready soonest does.

A job that follows a delay is pinned to the job before it. That one is held back until the CPU and the bus can keep the
delay exact, and other jobs go between the two only where they leave it so.
"""

from __future__ import annotations

import heapq
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from qhil.compile.circuits.gaps import Block, Delay, too_short, worst_of
from qhil.compile.circuits.ions.crate import Crate, Play
from qhil.compile.circuits.lanes import Lanes
from qhil.compile.circuits.times import Time, as_time, later, minus, most, plus, typical
from qhil.model.resolve.shot_checks import DescribePoint
from qhil.support.errors import Location

_MOST_PINS = 16
"""Past this many pinned jobs no other goes between them, as each try plays them all again."""
_NUDGES = 5


@dataclass(eq=False)
class Job:
    """These steps start together once the groups `after` have ended. With no steps, it is a delay or a mere join."""

    plays: Sequence[Play]
    after: list[Job]
    ions: frozenset[int] = frozenset()
    delay: Delay | None = None
    followers: list[Job] = field(default_factory=list)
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


_Pin = tuple[Time, Job]
_Link = tuple[Job, Time, Delay]
"""This is a group, its gap from the end of the group before it, and the last delay in that gap."""


class Stretch:
    def __init__(self, crate: Crate, jobs: Sequence[Job], is_open: bool, describe_point: DescribePoint) -> None:
        self._crate = crate
        self._jobs = jobs
        self._is_open = is_open
        self._describe_point = describe_point
        self._has_delays = any(job.delay for job in jobs)
        self._lanes = Lanes()
        self._pins: deque[_Pin] = deque()
        self._order = {job: place for place, job in enumerate(jobs)}
        self._due: list[tuple[float, int]] = []
        self._lead_ns: Time | None = None

    def block(self, first: Sequence[Job], location: Location) -> Block:
        """Every job waits for those that are `first`."""
        for job in first:
            self._commit(job, 0)
        for job in self._jobs:
            job.ready, job.waiting = self._lanes.played, len(job.after)
            for before in job.after:
                before.followers.append(job)
        self._due += [(0, place) for place, job in enumerate(self._jobs) if not job.waiting]
        while self._due:
            job = self._jobs[heapq.heappop(self._due)[1]]
            if not job.is_placed:
                self._place(job)
        self._commit_pins(len(self._pins))
        ready = self._crate.ready_after(self._lanes.played)
        return self._lanes.block(location, self._is_open, self._lead_ns or 0, ready)

    def _place(self, job: Job) -> None:
        if not job.plays:
            self._release(job, job.ready)
            return
        if not self._has_delays and not self._is_open:
            self._release(job, self._commit(job, job.ready))
            return
        if self._is_open and self._lead_ns is None:
            # The lead is the `Joiner`'s to find room for, so here the crate starts that much ahead of the first pulse.
            self._lead_ns = self._plan(job, 0)[0][0]
            self._crate.begin_at(minus(job.ready, self._lead_ns))
        while self._pins and (typical(self._pins[0][0]) <= typical(job.ready) or len(self._pins) > _MOST_PINS):
            self._commit_pins(1)
        while not (plan := self._plan(job, job.ready)):
            self._commit_pins(1)
        self._commit(job, plan[0][0])
        self._pins = deque(_in_order([*self._pins, *plan[1:]]))
        for start, each in plan:
            self._release(each, start)

    def _commit(self, job: Job, ready: Time) -> Time:
        start = self._crate.play(job.plays, ready)
        for play in job.plays:
            self._lanes.add(play.channel, play, start, plus(start, as_time(play.duration_ns)))
        return start

    def _commit_pins(self, count: int) -> None:
        for _ in range(count):
            start, job = self._pins.popleft()
            self._commit(job, start)

    def _release(self, job: Job, start: Time) -> None:
        """Pass a group's end on to its followers, and at once through those that play nothing."""
        ended = [(job, start)]
        while ended:
            job, start = ended.pop()
            end, job.is_placed = plus(start, job.length_ns), True
            since = end if job.plays else job.since
            if job.delay:
                self._lanes.delay(job.delay, since, end)
            for follower in job.followers:
                follower.ready, follower.waiting = later(follower.ready, end), follower.waiting - 1
                if since is not None and self._is_open:
                    follower.since = since if follower.since is None else later(follower.since, since)
                if not follower.waiting and follower.plays:
                    heapq.heappush(self._due, (typical(follower.ready), self._order[follower]))
                elif not follower.waiting:
                    ended.append((follower, follower.ready))

    def _plan(self, job: Job, ready: Time) -> list[_Pin]:
        """Return the starts of a group and of those that delays tie to it, or nothing if a pinned one must go first."""
        start = self._crate.fork().play(job.plays, ready)
        chain = _chain(job, start)
        if self._pins and len(chain) > _MOST_PINS:
            return []
        if chain and (hold_ns := sum(map(most, self._lateness(job, start, chain)))):
            start = plus(start, hold_ns)
            if any(map(most, missing := self._lateness(job, start, chain))):
                if self._pins:
                    return []
                raise self._refusal(chain, missing)
        for attempt in range(_NUDGES if chain else 1):
            if self._pins and typical(start) >= typical(self._pins[0][0]):
                break
            plan = [(start, job)]
            for follower, gap_ns, _ in chain:
                plan.append((plus(plus(plan[-1][0], plan[-1][1].length_ns), gap_ns), follower))
            if not self._pins:
                return plan
            crate = self._crate.fork()
            if all(crate.play(each.plays, due) == due for due, each in [plan[0], *_in_order([*self._pins, *plan[1:]])]):
                return plan
            start = plus(start, self._crate.retune_bus_ns << attempt)
        return []

    def _lateness(self, job: Job, start: Time, chain: Sequence[_Link]) -> list[Time]:
        """Return by how much each gap of the chain would be too long."""
        crate, missing = self._crate.fork(), []
        end = plus(crate.play(job.plays, start), job.length_ns)
        for follower, gap_ns, _ in chain:
            start = crate.play(follower.plays, due := plus(end, gap_ns))
            missing.append(minus(start, due))
            end = plus(start, follower.length_ns)
        return missing

    def _refusal(self, chain: Sequence[_Link], missing: Sequence[Time]) -> Exception:
        late = [(delay, lacks) for (_, _, delay), lacks in zip(chain, missing, strict=True) if most(lacks)]
        reason = "the crate needs longer between the pulses on its two sides"
        return too_short(*worst_of(late), reason, self._describe_point)


def _in_order(pins: list[_Pin]) -> list[_Pin]:
    return sorted(pins, key=lambda pin: typical(pin[0]))


def _chain(job: Job, start: Time) -> list[_Link]:
    """Return the groups that follow one another on an ion, with a delay before each and nothing else to wait for."""
    chain: list[_Link] = []
    ended: Counter[Job] = Counter()
    readies: dict[Job, Time] = {}
    while True:
        end = plus(start, job.length_ns)
        reached: list[tuple[Job, Time, Delay | None]] = [(job, end, None)]
        delays: dict[Job, Delay] = {}
        found: _Link | None = None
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
                elif found is None and follower in delays and follower.ions & job.ions:
                    found = follower, minus(ready, end), delays[follower]
        if found is None:
            return chain
        chain.append(found)
        job, start = found[0], plus(end, found[1])
