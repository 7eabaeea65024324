"""Estimates how far ahead of a shot the CPU must be, and how long it needs between shots.

It walks the ops at the sweep points where they are tightest. The CPU's clock is the latest of three chains: from
entering the shot, from lanes that the shot before has left full, and from this shot's own reads and full lanes. More
set-up time cures lateness on the first two; nothing cures it on the third. All events are taken to share one lane.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice, product
from typing import NamedTuple

from xdsl.ir import Region

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.dialect import LOOP_STATEMENTS, KernelOp
from qhil.compile.artiq.refusals import GapError, Room, describe
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Value, box_shape
from qhil.model.steps import comparisons
from qhil.support.errors import Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.costs import CpuCosts

Point = tuple[int, ...]
_Run = tuple[bool, list[KernelOp]]
"""These ops follow one another. It says whether they only submit events."""
_NEVER = -(2**62)
_MOST_CORNER_AXES = 5
_TRIES_WALKED = 3
_TRY_STATEMENTS = 5


@dataclass(frozen=True)
class LateEvent:
    """`op`, due at `time_mu`, would be submitted `by_ns` too late, after waiting for `read` until `read_mu`."""

    by_ns: int
    op: KernelOp
    time_mu: int
    read: kernel.ReadOp
    read_mu: int
    where: str


@dataclass(frozen=True)
class Pace:
    headroom_ns: int
    """The CPU must enter a shot this long before it begins."""
    setup_ns: int
    worst_after_read: LateEvent | None
    lanes_run_dry: bool
    reactions_ns: Mapping[Location, int]
    """The steps after each `wait_for` need this long from its edge."""

    @property
    def keeps_up(self) -> bool:
        return not (self.worst_after_read or self.lanes_run_dry)


@dataclass(frozen=True)
class PacedVariant:
    """Entering the variant takes the CPU `entry_ns`, and reaching each of its ops takes `op_statements`."""

    variant: kernel.VariantOp
    length: Value
    sweep: SweepRegion
    entry_ns: int
    op_statements: int

    @cached_property
    def runs(self) -> list[_Run]:
        return _runs(kernel.ops_in(self.variant.body))


def estimate_pace(shots: Sequence[PacedVariant], costs: CpuCosts) -> Pace:
    cases = [(shot, point, int(shot.length.at(point))) for shot in shots for point in _tight_points(shot)]
    left = [_NEVER] * rules.LANE_DEPTH
    for shot, point, length in cases:
        # How long the CPU takes over an `until` depends on its stalls.
        is_plain = not any(
            kernel.waits(op) for are_calls, ops in shot.runs if not are_calls for op in ops if op.regions
        )
        walk = (_WalkWithoutStalls if is_plain else _Walk)(shot, point, costs, [])
        left = list(map(max, left, walk.left_in_lanes(length)))
    walks = [(_Walk(shot, point, costs, left), length) for shot, point, length in cases]
    headroom_ns = max(walk.late_on_entry for walk, _ in walks)
    setup_ns = 0
    for walk, length in walks:
        clock = walk.clock
        after_stall = -((length - clock.inherited - headroom_ns) // 2)
        setup_ns = max(setup_ns, clock.spent - length, clock.blocked + headroom_ns - length, after_stall)
        setup_ns = max(setup_ns, walk.late_inherited)
    after_reads = [walk.late_after_read for walk, _ in walks if walk.late_after_read]
    worst = max(after_reads, key=lambda late: late.by_ns, default=None)
    reactions_ns = dict(sorted((each for walk, _ in walks for each in walk.reactions_ns.items()), key=lambda e: e[1]))
    return Pace(headroom_ns, setup_ns, worst, any(walk.lanes_run_dry for walk, _ in walks), reactions_ns)


def too_late(late: LateEvent) -> GapError:
    op, read, gap_mu = late.op, late.read, late.time_mu - late.read_mu
    lost = f"{describe(op)} would be submitted {format_ns(late.by_ns)} too late (underflow; an estimate)"
    if isinstance(op, kernel.BusOp) and op.STARTS_EARLY:
        lost += ", as it starts ahead of its step"
    alternative = "if this core device is faster, give the bench its `cpu_costs` or `underflow: warn`"
    if isinstance(read, kernel.WaitOp):
        least_ns, given_ns = read.reaction.data + late.by_ns, read.reaction.data
        cause = (
            f"{lost}. The least reaction time to this edge on '{read.label.data}' is {format_ns(least_ns)}, "
            f"and there is {format_ns(given_ns)}{late.where}"
        )
        rooms = [Room("react", read.origin.data, late.by_ns), Room("wait", read.origin.data, late.by_ns)]
        return GapError(cause, rooms, alternative)
    cause = (
        f"{lost}. The CPU first waits to read '{read.label.data}' ({read.origin.data}), and from the end of that it "
        f"needs a feedback gap of {format_ns(gap_mu + late.by_ns)}, where there is {format_ns(max(gap_mu, 0))}"
    )
    return GapError(cause + late.where, [Room("wait", op.origin.data, late.by_ns)], alternative, after=read.origin.data)


def _tight_points(shot: PacedVariant) -> list[Point]:
    """Return the corners of the variant, and wherever a gap that is not linear is least."""
    shape = box_shape(shot.variant.box)
    if not shape:
        return [()]
    values = {shot.length}
    for op in shot.variant.walk():
        if isinstance(op, KernelOp):
            before = op.prev_op.at.data if isinstance(op.prev_op, KernelOp) else Value(0)
            values.add(op.at.data - before)
            values.update([op.times.data, op.period.data] if isinstance(op, kernel.LoopOp) else [])
            values.update([op.period.data] if isinstance(op, kernel.UntilOp) else [])
            values.update([shot.length - op.at.data] if isinstance(op, kernel.ReadOp) or not op.next_op else [])
    axes = sorted({axis for value in values for axis in value.axes if axis < len(shape)})[:_MOST_CORNER_AXES]
    points = set(product(*((0, size - 1) if axis in axes else (0,) for axis, size in enumerate(shape))))
    for value in values:
        if value.table is not None or not set(value.axes) <= set(axes):
            points.update(each.lowest_point()[: len(shape)] for each in (value, -value))
    return sorted(points)


def _is_call(op: KernelOp) -> bool:
    """Say whether an op only submits events."""
    return op.pattern is not None or not (op.regions or isinstance(op, kernel.ReadOp))


def _runs(ops: list[KernelOp]) -> list[_Run]:
    return [(are_calls, list(run)) for are_calls, run in groupby(ops, _is_call)]


def _is_evenly_timed(loop: kernel.LoopOp, axis: int) -> bool:
    """Say whether a loop's times are straight lines in its turns, so that its first and last turns are the tightest."""
    inner = [op for op in loop.walk() if isinstance(op, KernelOp) and op is not loop]
    counts = (op.times.data for op in inner if isinstance(op, kernel.LoopOp))
    times = loop.period.data, *(op.at.data for op in inner)
    return not any(axis in each.table_axes for each in times) and not any(axis in each.axes for each in counts)


class _Submission(NamedTuple):
    """A call submits its events `submitted_ns` after it begins, and must begin `ahead_ns` before its time."""

    submitted_ns: list[int]
    reach_mu: int
    ahead_ns: int
    cpu_ns: int


class _Submissions(dict[KernelOp, _Submission]):
    """It works out each pattern's submission once."""

    def __init__(self, costs: CpuCosts, by_dma: bool) -> None:
        self._costs, self._by_dma = costs, by_dma
        self._of_work: dict[kernel.Work, _Submission] = {}

    def __missing__(self, op: KernelOp) -> _Submission:
        events, reach_mu, cpu_ns = work = op.work(self._costs)
        if work not in self._of_work:
            cpu_ns = events * self._costs.dma_event if self._by_dma else cpu_ns
            ahead_ns = rules.UNDERFLOW_MARGIN_MU + max(cpu_ns // max(events, 1), cpu_ns - reach_mu)
            submitted_ns = [index * cpu_ns // events for index in range(events)]
            self._of_work[work] = _Submission(submitted_ns, reach_mu, ahead_ns, cpu_ns)
        return self.setdefault(op, self._of_work[work])


@dataclass(slots=True)
class _Clock:
    queued: deque[tuple[int, bool]]
    """It has the times of the latest events, and whether they are this shot's."""
    spent: int = 0
    inherited: int = _NEVER
    blocked: int = _NEVER
    read: kernel.ReadOp | None = None
    """`blocked` goes back to this read."""
    read_mu: int = 0

    def next_turn(self, period_mu: int) -> None:
        """Count from a turn's beginning as from that of the turn before."""
        self.spend(-period_mu)
        self.read_mu -= period_mu
        self.queued = deque(((time - period_mu, own) for time, own in self.queued), maxlen=rules.LANE_DEPTH)

    def spend(self, cpu_ns: int) -> None:
        self.spent += cpu_ns
        self.inherited += cpu_ns
        self.blocked += cpu_ns

    def fork(self) -> _Clock:
        other = copy(self)
        other.queued = self.queued.copy()
        return other

    def join(self, other: _Clock) -> None:
        if other.spent > self.spent:
            self.queued, self.spent = other.queued, other.spent
        if other.blocked > self.blocked:
            self.blocked, self.read, self.read_mu = other.blocked, other.read, other.read_mu
        self.inherited = max(self.inherited, other.inherited)


class _Walk:
    """`left` is when the last events of the shot before happen, from its end."""

    def __init__(self, shot: PacedVariant, point: Point, costs: CpuCosts, left: Iterable[int]) -> None:
        self._point = point
        self._sweep = shot.sweep
        self._costs = costs
        self._submissions = _Submissions(costs, by_dma=False), _Submissions(costs, by_dma=True)
        self._op_ns = shot.op_statements * costs.statement
        self.clock = _Clock(deque(((time, False) for time in left), maxlen=rules.LANE_DEPTH))
        self.late_on_entry = self.late_inherited = 0
        self.late_after_read: LateEvent | None = None
        self.lanes_run_dry = False
        self.reactions_ns: dict[Location, int] = {}
        self.clock.spend(shot.entry_ns)
        self._walk(shot.runs, 0, by_dma=False)

    def left_in_lanes(self, length: int) -> list[int]:
        """Return the times of the last events, from the last shot's end, over as many shots as fill a lane."""
        times = [time - length for time, _ in self.clock.queued] or [_NEVER]
        while len(times) < rules.LANE_DEPTH:
            times = [time - max(length, self.clock.spent) for time in times[: len(self.clock.queued) or 1]] + times
        return times[-rules.LANE_DEPTH :]

    def _at(self, value: Value) -> int:
        return int(value.at(self._point) if value.shape else value.constant)

    def _region(self, region: Region, base: int, by_dma: bool) -> None:
        self._walk(_runs(kernel.ops_in(region)), base, by_dma)

    def _walk(self, runs: list[_Run], base: int, by_dma: bool) -> None:
        for are_calls, run in runs:
            if are_calls:
                self._submit(run, base, by_dma)
            else:
                self._others(run, base, by_dma)

    def _others(self, ops: Iterable[KernelOp], base: int, by_dma: bool) -> None:
        for op in ops:
            time = base + self._at(op.at.data)
            self.clock.spend(0 if by_dma else self._op_ns)
            if isinstance(op, kernel.LoopOp):
                self._loop(op, base, by_dma)
            elif isinstance(op, kernel.UntilOp):
                self._until(op, base)
            elif isinstance(op, kernel.IfOp):
                self._test(op)
                other = self.clock.fork()
                self._region(op.then, base, by_dma)
                self.clock, other = other, self.clock
                self._region(op.otherwise, base, by_dma)
                self.clock.join(other)
            elif isinstance(op, kernel.BurstOp):
                self.clock.spend(self._costs.dma_playback + 2 * self._costs.statement)
                self._region(op.body, time, by_dma=True)
            elif isinstance(op, kernel.ReadOp):
                self._read(op, time)

    def _test(self, op: kernel.IfOp | kernel.UntilOp) -> None:
        tests = sum(1 for _ in comparisons(op.condition.data))
        self.clock.spend(tests * (self._op_ns + 3 * self._costs.statement) + 2 * self._costs.statement)

    def _until(self, op: kernel.UntilOp, base: int) -> None:
        """Walk the first turns and the last, and go on from the worst that leaving after any of them gives."""
        outside, times, leaving = self._point, op.times.data, None
        if op.axis is not None:
            self._point = (*outside, *[0] * (op.axis.data + 1 - len(outside)))
        clearing = sum(2 * len(words) + 1 for words in op.stale_words)
        for turn in range(min(times, _TRIES_WALKED + 1)):
            before_ns = self.clock.blocked
            self.clock.spend(clearing * self._costs.statement + (len(op.stale_words) + 1) * self._op_ns)
            self._region(op.body, base, by_dma=False)
            self.clock.spend(_TRY_STATEMENTS * self._costs.statement + 3 * self._op_ns)
            self._test(op)
            leaving = leaving or self.clock.fork()
            leaving.join(self.clock.fork())
            self.clock.next_turn(self._at(op.period.data))
            if turn == _TRIES_WALKED - 1:  # A CPU that falls behind in each turn does so in all that are not walked.
                self.clock.spend(max(self.clock.blocked - before_ns, 0) * max(times - _TRIES_WALKED - 1, 0))
        self.clock, self._point = leaving or self.clock, outside

    def _loop(self, op: kernel.LoopOp, base: int, by_dma: bool) -> None:
        """Walk enough of the first and last turns to fill a lane, and skip those between."""
        body, times, outside = kernel.ops_in(op.body), self._at(op.times.data), self._point
        axis = len(outside) if op.axis is None else op.axis.data
        base += self._at(op.base.data)
        turn_ns = 0 if by_dma else LOOP_STATEMENTS * self._costs.statement + self._op_ns
        self.clock.spend(0 if by_dma else LOOP_STATEMENTS * self._costs.statement)
        inner = sum(1 for _ in op.walk())
        walked = (
            2 if any(inside.regions for inside in body) and inner > rules.LANE_DEPTH else rules.LANE_DEPTH // inner + 3
        )
        walked = min(times, 2 * walked) if op.axis is None or _is_evenly_timed(op, axis) else times
        turn, runs = 0, _runs(body)
        while turn < times:
            before_ns = self.clock.spent
            if op.axis is not None:
                self._point = (*outside, *[0] * (axis - len(outside)), turn)
            self._walk(runs, base, by_dma)
            base += self._at(op.period.data)
            self.clock.spend(turn_ns)
            turn += 1
            if turn == walked and (skipped := times - 2 * walked) > 0:
                self.clock.spend(skipped * (self.clock.spent - before_ns))
                passed = self._at(op.period.data.in_turns(axis, range(turn, turn + skipped)).total(axis, skipped))
                moved = [(time + passed, own) for time, own in self.clock.queued]
                self.clock.queued = deque(moved, maxlen=rules.LANE_DEPTH)
                turn, base = turn + skipped, base + passed
        self._point = outside

    def _read(self, op: kernel.ReadOp, ready: int) -> None:
        reads, last_reads, statements_each, latency_mu = op.reading
        each_ns = self._costs.input + statements_each * self._costs.statement
        self.clock.spend(reads * each_ns + 2 * self._costs.statement)
        done = ready + latency_mu + rules.COARSE_MU + last_reads * each_ns + self._costs.statement
        if done > self.clock.blocked:
            self.clock.blocked, self.clock.read, self.clock.read_mu = done, op, self._at(op.at.data)
        elif isinstance(op, kernel.WaitOp):
            self.clock.read, self.clock.read_mu = op, self._at(op.at.data)

    def _submit(self, ops: list[KernelOp], base: int, by_dma: bool) -> None:
        """Spending time moves all three chains, so over a run of calls two are kept as their leads on `spent`."""
        clock, queued, op_ns = self.clock, self.clock.queued, 0 if by_dma else self._op_ns
        spent, inherited, blocked = clock.spent, clock.inherited - clock.spent, clock.blocked - clock.spent
        submissions, depth = self._submissions[by_dma], rules.LANE_DEPTH
        for op in ops:
            submitted_ns, reach_mu, ahead_ns, cpu_ns = submissions[op.pattern or op]
            at = op.at.data
            time, spent = base + int(at.at(self._point) if at.shape else at.constant), spent + op_ns
            event, free_ns = (time + reach_mu, True), spent - rules.COARSE_MU
            for after_ns in submitted_ns:
                if len(queued) == depth:
                    leaves, own = queued[0]
                    stalled = leaves - after_ns - free_ns
                    if not own:
                        inherited = max(inherited, stalled)
                    elif stalled > blocked:
                        blocked, clock.read = stalled, None
                queued.append(event)
            if submitted_ns:
                late_ns = spent - time + ahead_ns
                if late_ns > self.late_on_entry:
                    self.late_on_entry = late_ns
                if late_ns + inherited > self.late_inherited:
                    self.late_inherited = late_ns + inherited
                if clock.read:
                    self._after_read(op, time, clock.read, late_ns + blocked)
                elif late_ns + blocked > 0:
                    self.lanes_run_dry = True
            spent += cpu_ns
        clock.spent, clock.inherited, clock.blocked = spent, spent + inherited, spent + blocked

    def _after_read(self, op: KernelOp, time: int, read: kernel.ReadOp, late_ns: int) -> None:
        read_mu = self.clock.read_mu
        if isinstance(read, kernel.WaitOp):
            # The wait's own gate closes no later for a longer reaction time.
            is_own = isinstance(op, kernel.GateOp) and op.origin == read.origin
            needed_ns = late_ns + (time - read_mu if is_own else read.reaction.data)
            self.reactions_ns[read.origin.data] = max(needed_ns, self.reactions_ns.get(read.origin.data, 0))
        if late_ns > (self.late_after_read.by_ns if self.late_after_read else 0):
            self.late_after_read = LateEvent(late_ns, op, time, read, read_mu, self._sweep.describe(self._point))


class _WalkWithoutStalls(_Walk):
    """It finds only what is `left_in_lanes`, for which the last calls and the CPU's total time are enough."""

    def _submit(self, ops: list[KernelOp], base: int, by_dma: bool) -> None:
        submissions, counts = self._submissions[by_dma], Counter([op.pattern or op for op in ops])
        self.clock.spend(sum([submissions[kind].cpu_ns * count for kind, count in counts.items()]))
        self.clock.spend(0 if by_dma else len(ops) * self._op_ns)
        with_events = (op for op in reversed(ops) if submissions[op.pattern or op].submitted_ns)
        for op in reversed(list(islice(with_events, rules.LANE_DEPTH))):
            own = submissions[op.pattern or op]
            event = base + self._at(op.at.data) + own.reach_mu, True
            self.clock.queued.extend([event] * len(own.submitted_ns))
