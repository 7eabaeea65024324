"""Gives each transfer its time. A card has one bus, so its transfers must never overlap.

A switch bit, a DAC level and a conversion are due at an exact time, and reserve the bus around it. DDS words and
attenuations then take the latest free slot before their pulse, the one with the least room first.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.dialect import KernelOp
from qhil.compile.artiq.passes import ordering
from qhil.compile.artiq.refusals import GapError, Room, Unroll, crossing, describe, inside, needs_gap
from qhil.compile.artiq.sweep_region import SweepRegion, least_gap, off_grid, rough_order
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Exact, Value
from qhil.support.errors import InputError
from qhil.targets.artiq import rules

AMPLE_MU = 12_000
"""This leaves room for all four channels of a card, and for its switches."""
_RETUNE_LANES = 2
"""A retune's last events wait in these while the edges that it overlaps are submitted."""
_MOST_TURNS_RETRIED = 10_000
"""A loop's first turn may need less than the others, so a loop up to this long is written out before it is refused."""
_FIRST_TIME = attrgetter("at.data.constant")


@dataclass(slots=True)
class Slot:
    """The bus is taken from `start` to `end`, for `op`, which takes effect at `due`."""

    start: Value
    end: Value
    due: Value
    op: KernelOp
    loop: kernel.LoopOp | None = None


_Busy = dict[str, list[Slot]]


def place_transfers(ops: list[KernelOp], sweep: SweepRegion, lanes: int) -> list[KernelOp]:
    return with_slots(ops, sweep, lanes)[0]


def with_slots(ops: list[KernelOp], sweep: SweepRegion, lanes: int) -> tuple[list[KernelOp], _Busy]:
    """Return the placed ops, and when they take each card's bus."""
    transfers = [op for op in kernel.kinds_of(ops) if isinstance(op, kernel.BusOp)]
    return _Buses(transfers, sweep, lanes).place(ops)


class _Buses:
    def __init__(self, transfers: Sequence[kernel.BusOp], sweep: SweepRegion, lanes: int) -> None:
        self._cards = list(dict.fromkeys(op.card.data for op in transfers))
        ramp_steps = [op for op in transfers if _is_ramp_step(op)]
        self._ramps = {op.origin.data for op in ramp_steps}
        self._ramped = {op.label.data: op.card.data for op in ramp_steps}
        self._lanes = lanes
        self._sweep = sweep

    def place(self, ops: list[KernelOp]) -> tuple[list[KernelOp], _Busy]:
        placed: list[KernelOp] = []
        edges: list[kernel.EdgeOp] = []
        busy: _Busy = defaultdict(list)
        fixed: dict[str, list[kernel.FixedOp]] = defaultdict(list)
        movable: dict[str, list[kernel.MovableOp]] = defaultdict(list)
        for op in ops:
            if isinstance(op, kernel.EdgeOp):
                placed.append(op)
                edges.append(op)
                continue
            if isinstance(op, kernel.FixedOp):
                fixed[op.card.data].append(op)
                continue
            placed.append(op)
            if isinstance(op, kernel.MovableOp):
                movable[op.card.data].append(op)
            elif op.regions and isinstance(op, kernel.IfOp | kernel.LoopOp):
                with inside(op) if isinstance(op, kernel.LoopOp) else nullcontext():
                    taken = self._if(op) if isinstance(op, kernel.IfOp) else self._loop(op)
                for card, slots in taken.items():
                    busy[card] += slots
        for card, due in fixed.items():
            for group in self._simultaneous(due):
                first, due_at = group[0], group[0].at.data
                start, end, made = first.place(group, self._sweep)
                busy[card].append(Slot(start, end, due_at, first))
                placed += made
        for slots in busy.values():
            self._refuse_overlaps(slots)
        every_job = [job for jobs in movable.values() for job in jobs]
        longest_mu = max((job.LONGEST_MU for job in every_job), default=0)
        crowds = _crowds(edges, self._lanes - _RETUNE_LANES, longest_mu) if movable else []
        if crowds or len(movable) > 1:
            self._stagger(every_job, crowds)
        for card, jobs in movable.items():
            busy[card] = self._fit(jobs, busy[card])
        return placed, busy

    def _if(self, op: kernel.IfOp) -> _Busy:
        either: _Busy = defaultdict(list)
        for arm in op.regions:
            ops, busy = self.place(kernel.take(arm))
            kernel.put(arm, ops)
            for card, slots in busy.items():
                either[card] += slots
        return {card: self._union(slots) for card, slots in either.items()}

    def _union(self, slots: list[Slot]) -> list[Slot]:
        merged: list[Slot] = []
        for slot in sorted(slots, key=lambda slot: rough_order(slot.start)):
            if merged and not self._sweep.not_negative(slot.start - merged[-1].end):
                last = merged.pop()
                start, end = self._sweep.earlier(last.start, slot.start), self._sweep.later(last.end, slot.end)
                slot = replace(last, start=start, end=end, loop=last.loop or slot.loop)
            merged.append(slot)
        return merged

    def _loop(self, op: kernel.LoopOp) -> _Busy:
        """A loop takes every bus for as long as it runs, so that no event has to be submitted in the middle of it."""
        origin, base, period = op.origin.data, op.base.data, op.period.data
        needs_grid = any(isinstance(inner, kernel.FixedOp) and inner.NEEDS_GRID for inner in op.walk())
        if needs_grid and (off_grid(base) is not None or off_grid(period) is not None):
            raise Unroll(origin)
        try:
            ops, busy = self.place(kernel.take(op.body))
        except GapError:
            if op.times.data.minimum <= _MOST_TURNS_RETRIED:
                raise Unroll(origin) from None
            raise
        ops = ordering.in_time_order(ops, self._sweep)
        kernel.put(op.body, ops)
        first, last = ops[0].at.data, ordering.last_time(ops[-1], self._sweep)
        for slots in filter(None, busy.values()):
            last = self._sweep.later(last, slots[-1].end)
        if not self._sweep.not_negative(period - last + op.least(first)):
            raise Unroll(origin)
        op.at = ValueAttr(op.in_first_turn(first))
        slot = Slot(op.at.data, op.in_last_turn(last), op.at.data, op, op)
        return {card: [slot] for card in self._cards}

    def _simultaneous(self, ops: list[kernel.FixedOp]) -> list[list[kernel.FixedOp]]:
        groups: list[list[kernel.FixedOp]] = []
        for op in sorted(ops, key=lambda op: rough_order(op.at.data)):
            if groups and op.joins(groups[-1]) and self._sweep.is_zero(op.at.data - groups[-1][0].at.data):
                groups[-1].append(op)
            else:
                groups.append([op])
        return groups

    def _refuse_overlaps(self, slots: list[Slot]) -> None:
        slots.sort(key=lambda slot: (rough_order(slot.due), slot.op.origin.data.line))
        for first, second in pairwise(slots):
            if self._sweep.not_negative(second.start - first.end):
                continue
            if loop := first.loop or second.loop:
                other = second if first.loop else first
                raise crossing(loop, (other.start, other.end))
            if (_is_ramp_step(first.op) or _is_ramp_step(second.op)) and self._ramps >= {
                first.op.origin.data,
                second.op.origin.data,
            }:
                raise self._crowded_ramps(first, second)
            if _ends_pulse(second.op) and not _ends_pulse(first.op) and first.op.origin != second.op.origin:
                first, second = second, first  # The other pulse may follow this one, and move if it is lengthened.
            (needed_mu, room), (_, reverse) = self._room_to_pass(second, first), self._room_to_pass(first, second)
            lost = f"{describe(second.op)} would be dropped, as {describe(first.op)} needs the card's bus too"
            error = needs_gap(lost, "busy", second.due - first.due, needed_mu, room.location, self._sweep)
            raise error.with_rooms(room, reverse)

    def _crowded_ramps(self, first: Slot, second: Slot) -> InputError:
        assert isinstance(first.op, kernel.FixedOp)
        assert isinstance(second.op, kernel.FixedOp)
        gap, card = second.due - first.due, second.op.card.data
        names = [f"'{name}'" for name, own in self._ramped.items() if own == card]
        needed_mu = int((first.end - second.start + gap).maximum)
        together_mu = needed_mu + (len(names) - 1) * second.op.span.data * (first.op.label != second.op.label)
        return InputError(
            f"the ramps on {' and '.join(names)} would change their card {format_ns(gap.minimum)} apart"
            f"{self._sweep.describe(gap.lowest_point())}, and its bus needs {format_ns(needed_mu)} (busy)",
            f"Give them steps of one length, which is {rules.whole_cycles_mu(together_mu)} ns or more, or whole "
            "multiples of that. Start them together, on channels of equal `latency`.",
            second.op.origin.data,
        )

    def _room_to_pass(self, moved: Slot, other: Slot) -> tuple[int, Room]:
        """Return the gap that one transfer needs after the other, and what would move it that far."""
        op, needed_mu = moved.op, int(((other.end - other.due) + (moved.due - moved.start)).maximum)
        missing_ns = needed_mu - int((moved.due - other.due).minimum)
        room = Room("longer" if _ends_pulse(op) else "wait", op.origin.data, missing_ns)
        if isinstance(op, kernel.LevelOp) and op.follows:  # A wait would put another write between the two pulses.
            room = Room("longer", op.follows.data, missing_ns)
        return needed_mu, room._replace(way="wait") if room.location in self._ramps else room

    def _stagger(self, jobs: list[kernel.MovableOp], slots: list[Slot]) -> None:
        """Calls that overlap in time each take a lane or two.

        So, given ample room, different cards take turns too, and all keep clear of `slots`.
        """
        timeline = _Timeline(slots, self._sweep)
        for job in _tightest_first(jobs):
            free, due = job.free, job.at.data
            if free is None or least_gap(free.data, due) >= AMPLE_MU:
                slot, _ = timeline.claim(job, due)
                if slot.end is not due and (free is None or least_gap(free.data, slot.start) >= AMPLE_MU):
                    job.at = ValueAttr(slot.end)

    def _fit(self, jobs: list[kernel.MovableOp], slots: list[Slot]) -> list[Slot]:
        """Every job is placed before any is refused, so that the gap asked for is enough for them all."""
        timeline = _Timeline(slots, self._sweep)
        worst: tuple[int, kernel.MovableOp, Value] | None = None
        for job in _tightest_first(jobs):
            free, due = job.free, job.at.data
            slot, loop = timeline.claim(job, due)
            if free and (missing := int(-least_gap(free.data, slot.start))) > 0:
                if loop:
                    raise crossing(loop, (due - AMPLE_MU, due))
                if worst is None or missing > worst[0]:
                    worst = missing, job, due - free.data
            job.at, job.free = ValueAttr(slot.start), None
        if worst:
            missing, job, room = worst
            gap = room + job.SETTLE_MU
            shared = (
                " and takes turns with other channels" if gap.minimum + missing > job.span.data + job.SETTLE_MU else ""
            )
            lost = f"'{job.label.data}' would start with its old words, as it is retuned only while it is off{shared}"
            raise needs_gap(lost, "SPI bus", gap, int(gap.minimum) + missing, job.origin.data, self._sweep)
        return timeline.in_order()


class _Timeline:
    """The slots are kept latest first. Jobs are placed from the last back, so a new one seldom moves many."""

    def __init__(self, slots: Sequence[Slot], sweep: SweepRegion) -> None:
        self._sweep = sweep
        self._slots = list(reversed(slots))
        self._orders = [_latest_first(slot.start) for slot in self._slots]

    def in_order(self) -> list[Slot]:
        return self._slots[::-1]

    def claim(self, job: kernel.MovableOp, end: Value) -> tuple[Slot, kernel.LoopOp | None]:
        """Return the latest free slot that is over by `end`, and a loop that it had to pass."""
        slots, sweep, span, loop = self._slots, self._sweep, job.span.data, None
        index = bisect_right(self._orders, _latest_first(end))
        while index and not sweep.reaches(slots[index - 1].start, end):
            index -= 1
        while index < len(slots) and not sweep.reaches(end, slots[index].end, span):
            end, loop = sweep.earlier(end, slots[index].start), loop or slots[index].loop
            index += 1
        slots.insert(index, slot := Slot(end - span, end, end, job))
        self._orders.insert(index, _latest_first(slot.start))
        return slot, loop


def _latest_first(time: Value) -> tuple[Exact, Exact]:
    """This is the reverse of `rough_order`."""
    return -time.constant, -sum(time.slopes) if time.shape else 0


def _crowds(edges: list[kernel.EdgeOp], spare_lanes: int, longest_mu: int) -> list[Slot]:
    """Find the stretches, at the first point, in which edges change lanes too often for a retune to overlap them."""
    edges = sorted(edges, key=_FIRST_TIME)
    times = list(map(_FIRST_TIME, edges))
    # An edge takes the next lane if it shares a cycle with the one before, or is the first after the retune.
    sharing = [index for index in range(1, len(edges)) if times[index] - times[index - 1] < rules.COARSE_MU]
    sharing = sharing if spare_lanes > 0 else list(range(len(edges)))
    crowds: list[Slot] = []
    for first, last in zip(sharing, sharing[max(spare_lanes - 1, 0) :], strict=False):
        if times[last] - times[first] < longest_mu:
            # There is a margin, as a retune's own first and last events must not share the edges' cycles either.
            start, end = edges[first].at.data - 2 * rules.COARSE_MU, edges[last].at.data + 2 * rules.COARSE_MU
            if crowds and start.constant <= crowds[-1].end.constant:
                start = crowds.pop().start
            crowds.append(Slot(start, end, start, edges[last]))
    return crowds


def _tightest_first(jobs: list[kernel.MovableOp]) -> list[kernel.MovableOp]:
    def freed(job: kernel.MovableOp) -> tuple[bool, Exact, Exact]:
        first, slope = rough_order((job.free or job.at).data)
        return job.free is not None, first, slope

    return sorted(jobs, key=freed)[::-1]


def _is_ramp_step(op: KernelOp) -> bool:
    return isinstance(op, kernel.FixedOp) and op.ramp_step is not None


def _ends_pulse(op: KernelOp) -> bool:
    return isinstance(op, kernel.FixedOp) and op.ends_pulse
