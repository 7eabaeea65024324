"""Puts ops in time order, which is what keeps the RTIO lanes from dropping events."""

from collections import deque
from itertools import pairwise
from operator import attrgetter

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.dialect import KernelOp
from qhil.compile.artiq.refusals import Unroll, crossing
from qhil.compile.artiq.sweep_region import SweepRegion, least_gap, rough_order
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Exact, Value
from qhil.support.errors import InputError
from qhil.targets.artiq import rules

MOST_OVERLAPPING_IFS = 8


def in_time_order(ops: list[KernelOp], sweep: SweepRegion) -> list[KernelOp]:
    """Whatever happens during an `if` is copied into both its arms. Nothing may happen during a loop."""
    blocks = list(filter(attrgetter("regions"), ops))
    for op in blocks:
        if isinstance(op, kernel.IfOp):
            _order_arms(op, [], sweep)
    is_swept = any(map(attrgetter("at.data.shape"), ops))
    ops = sorted(ops, key=_order)
    for earlier, later in pairwise([op.at.data for op in ops]) if is_swept else ():
        if earlier.shape or later.shape:
            sweep.reaches(later, earlier)  # It is true at the first point, so it splits or holds.
    if not blocks:
        return ops
    waiting, ordered = deque(ops), []
    while waiting:
        op = waiting.popleft()
        ordered.append(op)
        if not op.regions:
            continue
        last, during = last_time(op, sweep), []
        while waiting and not sweep.not_negative(waiting[0].at.data - last):
            during.append(waiting.popleft())
            last = sweep.later(last, last_time(during[-1], sweep))
        if sum(isinstance(other, kernel.IfOp) for other in during) >= MOST_OVERLAPPING_IFS:
            cause = (
                f"more than {MOST_OVERLAPPING_IFS} ifs overlap here, and the kernel needs a branch for every outcome"
            )
            raise InputError(cause, "Put some of them one after another.", op.origin.data)
        if during and isinstance(op, kernel.IfOp):
            _order_arms(op, during, sweep)
        elif any(isinstance(other, kernel.ReadOp) and other.NEEDS_SLACK for other in during):
            raise Unroll(op.origin.data)  # The read needs slack, which it gains only by passing calls one by one.
        elif during and isinstance(op, kernel.LoopOp):
            raise crossing(op, *((other.at.data, last_time(other, sweep)) for other in during))
    return ordered


def last_time(op: KernelOp, sweep: SweepRegion) -> Value:
    """Return when the last call inside an ordered op begins."""
    last = op.at.data
    for ops in map(kernel.ops_in, op.regions):
        if ops and isinstance(op, kernel.LoopOp):
            return op.in_last_turn(last_time(ops[-1], sweep))
        if ops:
            last = sweep.later(last, last_time(ops[-1], sweep))
    return last


def refuse_short_pulses(ops: list[KernelOp], sweep: SweepRegion, rose: dict[str, KernelOp]) -> None:
    """Refuse an output or a gate that closes within a coarse cycle of opening. Each one's ops must be in order."""
    for op in ops:
        for region in op.regions:
            refuse_short_pulses(kernel.ops_in(region), sweep, dict(rose) if isinstance(op, kernel.IfOp) else {})
        if not isinstance(op, kernel.EdgeOp):
            continue
        if op.level.data:
            rose[op.device.data] = op
        elif (first := rose.pop(op.device.data, None)) and least_gap(first.at.data, op.at.data) < rules.COARSE_MU:
            width = op.at.data - first.at.data
            where, slower_ns = sweep.describe(width.lowest_point()), _lag_ns(op) - _lag_ns(first)
            cause = (
                f"the two edges on '{op.label.data}' are {format_ns(width.minimum)} apart{where}, "
                "and within one coarse cycle both are lost (collision)"
            )
            if slower_ns > 0:
                cause = (
                    f"'{op.label.data}' takes {format_ns(slower_ns)} longer to close than to open, so it cannot be "
                    f"open for only {format_ns(width.minimum + slower_ns)}{where}"
                )
            least_ns = rules.COARSE_MU + max(slower_ns, 0)
            raise InputError(cause, f"Make it last at least {least_ns} ns.", op.origin.data)


def _lag_ns(op: KernelOp) -> int:
    return op.lag.data if isinstance(op, kernel.EdgeOp) and op.lag else 0


def _order_arms(op: kernel.IfOp, during: list[KernelOp], sweep: SweepRegion) -> None:
    """An `if` stands at its first event, or where its condition becomes known if that is later."""
    firsts = []
    for arm in op.regions:
        ops = in_time_order([*kernel.take(arm), *(other.clone() for other in during)], sweep)
        kernel.put(arm, ops)
        firsts += [inner.at.data for inner in ops[:1]]
    op.at = ValueAttr(sweep.later(op.at.data, sweep.earlier(firsts[0], firsts[-1])))


def _order(op: KernelOp) -> tuple[Exact, Exact, int]:
    """At one instant a falling edge comes first, so that a rising one replaces it, and a block comes last."""
    first, slope = rough_order(op.at.data)
    return first, slope, 0 if isinstance(op, kernel.EdgeOp) and not op.level.data else 2 if op.regions else 1
