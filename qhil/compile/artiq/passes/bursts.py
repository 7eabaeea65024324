"""Finds runs of calls that come faster than the CPU can submit them, and has DMA play them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from xdsl.dialects.builtin import IntAttr

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.dialect import LOOP_STATEMENTS, KernelOp, Variant
from qhil.compile.artiq.passes.ordering import last_time
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import ZERO, Value, pointwise
from qhil.targets.artiq import rules
from qhil.targets.artiq.costs import CpuCosts

MOST_BURSTS = 32
"""A shot has at most this many. Each has a handle, which is a variable of the kernel."""


@dataclass(frozen=True)
class Recording:
    """This is what one handle plays. If that changes over the sweep, it is recorded anew before every shot."""

    variants: Sequence[Variant]
    is_swept: bool


def marked(
    variant: kernel.VariantOp, sweep: SweepRegion, costs: CpuCosts, swept: bool, retunes: bool
) -> kernel.VariantOp:
    """Copy a variant, with bursts. They may change over the sweep only if `swept`, and follow a phase if `retunes`."""
    copy = variant.clone()
    _Bursts(sweep, costs, swept).mark(copy, retunes)
    return copy


def recordings_of(variants: Sequence[kernel.VariantOp]) -> list[Recording]:
    """Give each burst the index of its recording. Equal bursts share one; swept ones share across variants."""
    constant: list[list[kernel.BurstOp]] = []
    swept: list[dict[kernel.VariantOp, kernel.BurstOp]] = []
    for variant in variants:
        for burst in [op for op in variant.walk() if isinstance(op, kernel.BurstOp)]:
            twins = next((each for each in constant if burst.body.is_structurally_equivalent(each[0].body)), None)
            if twins is not None:
                twins.append(burst)
            elif len(constant) < MOST_BURSTS and not any(_axes(op, ZERO) for op in kernel.ops_in(burst.body)):
                constant.append([burst])
            elif (free := next((each for each in swept if variant not in each), None)) is not None:
                free[variant] = burst
            else:
                swept.append({variant: burst})
    for index, bursts in enumerate([*constant, *(each.values() for each in swept)]):
        for burst in bursts:
            burst.index = IntAttr(index)
    recordings = [Recording([Variant((), kernel.ops_in(twins[0].body))], is_swept=False) for twins in constant]
    for each in swept:
        contents = [Variant(v.box, kernel.ops_in(each[v].body) if v in each else []) for v in variants]
        recordings.append(Recording(contents, is_swept=True))
    return recordings


def recording_ns(recordings: Sequence[Recording], costs: CpuCosts, swept: bool = True) -> int:
    """Return the CPU time of recording the `swept` bursts before each shot, or else the others before each batch.

    Storing one, or fetching a handle, counts as an RPC.
    """
    total_ns = 0
    for recording in recordings:
        if recording.is_swept == swept:
            loads = [[_load(op, costs) for op in ops] for _, ops in recording.variants]
            total_ns += max(sum(events * costs.dma_record + cpu_ns for events, cpu_ns in each) for each in loads)
            total_ns += costs.async_rpc
    return total_ns and total_ns + len(recordings) * costs.async_rpc


class _Bursts:
    def __init__(self, sweep: SweepRegion, costs: CpuCosts, swept: bool) -> None:
        self._sweep = sweep
        self._costs = costs
        self._swept = swept
        self._indices = count()

    def mark(self, parent: KernelOp | kernel.VariantOp, retunes: bool) -> None:
        for region in parent.regions:
            ops = kernel.take(region)
            spans = list(self._spans(ops, retunes))
            marked, done = [], 0
            for start, stop in spans:
                if (index := next(self._indices)) < MOST_BURSTS:
                    marked += [*ops[done:start], self._burst(ops[start:stop], index)]
                    done = stop
            marked += ops[done:]
            kernel.put(region, marked)
            for op in marked:
                if op.regions and not isinstance(op, kernel.BurstOp):
                    self.mark(op, retunes=False)

    def _burst(self, ops: list[KernelOp], index: int) -> kernel.BurstOp:
        at = ops[0].at.data
        if _followed(ops):  # `set_mu` rounds to the coarse grid, which a recording must share with the timeline.
            at = pointwise(lambda mu: mu - mu % rules.COARSE_MU, at)
        for op in ops:
            op.at = ValueAttr(op.at.data - at)
            if isinstance(op, kernel.LoopOp):
                op.base = ValueAttr(op.base.data - at)
            for inner in op.walk():
                if isinstance(inner, kernel.DeviceOp):
                    inner.record_from(at)
        return kernel.make(kernel.BurstOp, ops, at=at, origin=ops[0].origin, index=index)

    def _spans(self, ops: list[KernelOp], retunes: bool) -> Iterator[tuple[int, int]]:
        done = 0
        for first, last in self._dense(ops, retunes):
            if last <= done:
                continue
            first = max(first, done)
            start, stop = self._widened(ops, first, last)
            run = ops[start:stop]
            frame = ZERO if _followed(run) else run[0].at.data
            if start >= done and all(self._may_record(op, frame) for op in run):
                yield start, stop
                done = stop
            elif retunes:
                yield from ((first + a, first + b) for a, b in self._spans(ops[first:last], retunes=False))
                done = last

    def _widened(self, ops: list[KernelOp], start: int, stop: int) -> tuple[int, int]:
        """Return the least span around this one that holds all or none of each DDS's retunes and shifts."""
        while inside := _followed(ops[start:stop]):
            holders = [index for index, op in enumerate(ops) if _followed([op]) & inside]
            if holders[0] >= start and holders[-1] < stop:
                break
            start, stop = min(start, holders[0]), max(stop, holders[-1] + 1)
        return start, stop

    def _dense(self, ops: list[KernelOp], retunes: bool) -> Iterator[tuple[int, int]]:
        """Find each run during which the CPU is behind, if the lanes cannot hold all of it."""
        start = events = behind_ns = 0
        for index, op in enumerate(ops):
            fits = self._may_record(op, op.at.data) and (retunes or not _followed([op]))
            if index > start:
                gap = op.at.data - last_time(ops[index - 1], self._sweep)
                behind_ns -= int(gap.minimum)
                if behind_ns <= 0 or not fits or not (self._swept or gap.is_constant) or gap.follows_turns:
                    if events > rules.LANE_DEPTH:
                        yield start, index
                    start, events, behind_ns = index, 0, 0
            if not fits:
                start = index + 1
                continue
            more, cpu_ns = _load(op, self._costs)
            lag_ns = cpu_ns - int((last_time(op, self._sweep) - op.at.data).minimum)
            if behind_ns + lag_ns <= 0 or (isinstance(op, kernel.LoopOp) and not self._is_dense(op)):
                if events > rules.LANE_DEPTH:
                    yield start, index
                if self._hides_a_burst(op):
                    yield index, index + 1
                start, events, behind_ns = index + 1, 0, 0
            else:
                events, behind_ns = events + more, behind_ns + lag_ns
        if events > rules.LANE_DEPTH:
            yield start, len(ops)

    def _may_record(self, op: KernelOp, frame: Value) -> bool:
        """A recording may be made anew for each shot, but not for each turn of a loop around it."""
        if not _is_recordable(op):
            return False
        axes = _axes(op, frame)
        return not axes or (self._swept and max(axes) < len(self._sweep.box))

    def _hides_a_burst(self, op: KernelOp) -> bool:
        """Say whether a loop has one with an axis inside it that needs DMA, and cannot be recorded by itself."""
        loops = (each for each in op.walk() if isinstance(each, kernel.LoopOp) and each is not op)
        return any(
            loop.axis is not None
            and self._is_dense(loop)
            and _load(loop, self._costs)[0] > rules.LANE_DEPTH
            and bool(_followed([loop]) or not self._may_record(loop, loop.at.data))
            for loop in loops
        )

    def _is_dense(self, loop: kernel.LoopOp) -> bool:
        return _load(loop, self._costs)[1] > loop.times.data.maximum * loop.period.data.minimum


def _load(op: KernelOp, costs: CpuCosts) -> tuple[int, int]:
    """Return the most events and CPU time that an op can take."""
    finding_ns = rules.TABLE_STATEMENTS * costs.statement
    if not isinstance(op, kernel.LoopOp):
        work = op.work(costs)
        return work.events, work.cpu_ns + finding_ns
    loads = [_load(inner, costs) for inner in kernel.ops_in(op.body)]
    times, turn_ns = int(op.times.data.maximum), finding_ns + LOOP_STATEMENTS * costs.statement
    return sum(events for events, _ in loads) * times, (sum(ns for _, ns in loads) + turn_ns) * times + turn_ns


def _is_recordable(op: KernelOp) -> bool:
    return all(isinstance(inner, KernelOp) and inner.IS_RECORDABLE for inner in op.walk())


def _followed(ops: list[KernelOp]) -> set[str]:
    """Return the DDSs whose phase these ops follow."""
    return {
        inner.device.data
        for op in ops
        for inner in op.walk()
        if isinstance(inner, kernel.DeviceOp) and inner.FOLLOWS_PHASE
    }


def _axes(op: KernelOp, frame: Value) -> set[int]:
    """Return the axes that an op depends on, when its time is counted from `frame`, without its own loops'."""
    axes: set[int] = set()
    for inner in op.walk():
        for name, content in inner.properties.items():
            if isinstance(content, ValueAttr):
                axes.update((content.data - frame if inner is op and name in ("at", "base") else content.data).axes)
    return axes.difference(each.turn_axis for each in op.walk() if isinstance(each, kernel.LoopOp))
