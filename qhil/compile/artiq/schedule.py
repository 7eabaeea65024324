"""Schedules one shot for every point of a sweep, as few variants as the points allow."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from qhil.compile import stages
from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.card import (
    BoundChannel,
    DacChannel,
    ToneChannel,
)
from qhil.compile.artiq.lowering.shot import Lowering
from qhil.compile.artiq.passes.buses import with_slots
from qhil.compile.artiq.passes.ordering import in_time_order, refuse_short_pulses
from qhil.compile.artiq.passes.ramp_loops import weave_ramps
from qhil.compile.artiq.passes.reads import delay_reads
from qhil.compile.artiq.refusals import Unroll
from qhil.compile.artiq.segments import Segments, Slots, in_each_segment
from qhil.compile.artiq.shot_summary import ShotSummary
from qhil.compile.artiq.sweep_region import Split, SweepRegion
from qhil.compile.artiq.unrolling import Unrolling
from qhil.compile.pulse import dialect as pulse
from qhil.model.limits import MAX_KERNEL_CALLS
from qhil.model.quantities.values import Box, Value, box_points, box_shape
from qhil.support.errors import InputError
from qhil.targets.artiq import rules


@dataclass(frozen=True)
class ScheduledVariant:
    """`first_mu` is the earliest event, and `overhang_mu` how far the latest can lie beyond the shot's end."""

    variant: kernel.VariantOp
    sweep: SweepRegion
    length: Value
    first_mu: int
    overhang_mu: int


def schedule(shot: pulse.ShotOp, crate: CrateBinding, summary: ShotSummary) -> list[ScheduledVariant]:
    done: list[ScheduledVariant] = []
    waiting = [(crate.scan.box, Unrolling())]
    calls, is_sized = 0, False
    while waiting:
        box, unrolling = waiting.pop()
        sweep = SweepRegion(box, crate.scan.describe_point, is_part=box != crate.scan.box)
        ops: list[kernel.KernelOp] = []
        try:
            with stages.attempt("kernel", partial(tuple, box)):
                ops = [*_set_up(crate, summary, sweep), *Lowering(crate, sweep, summary, unrolling).shot(shot)]
                if summary.ramped:
                    weave = partial(weave_ramps, sweep=sweep, unrolling=unrolling)
                    ops = in_each_segment(_recorded("ramps-apart", ops, sweep), weave)
                done.append(_arrange(ops, shot.duration.data.within(box), crate, sweep))
        except Split as split:
            if ops and not is_sized:  # Listing them all would take minutes.
                is_sized = True
                _limit_calls(len(ops) * _least_orders(ops, box), crate)
            waiting += [(part, unrolling.within(part, box)) for part in reversed(split.boxes)]
        except Unroll as unroll:
            waiting.append((box, unrolling.after(unroll, summary.short_repeats)))
        else:
            calls += len(ops)
            _limit_calls(calls, crate)
    return done


def _least_orders(ops: list[kernel.KernelOp], box: Box) -> int:
    """Count the orders that the ops come in, at enough points of the box to tell whether there are too many."""
    points = box_points(box)
    if points * len(ops) <= MAX_KERNEL_CALLS:
        return 1
    places = np.linspace(0, points - 1, min(points, 4 * MAX_KERNEL_CALLS // len(ops) + 1)).astype(np.int64)
    indices = np.unravel_index(places, box_shape(box))
    times_mu = np.stack([np.broadcast_to(op.at.data.sample(indices, np.float64), len(places)) for op in ops], axis=1)
    return len({order.tobytes() for order in np.argsort(times_mu, axis=1, kind="stable")})


def _limit_calls(calls: int, crate: CrateBinding) -> None:
    if calls > MAX_KERNEL_CALLS:
        raise InputError(
            f"the order of events changes so often over the sweep that the kernel would list more than "
            f"{MAX_KERNEL_CALLS:,} calls",
            "Use fewer points, or keep swept steps from passing the steps that run in parallel with them.",
            crate.scan.location,
        )


def _arrange(ops: list[kernel.KernelOp], length: Value, crate: CrateBinding, sweep: SweepRegion) -> ScheduledVariant:
    if any(bound.lags_ns[1] for bound in crate.outputs.values()):  # A shutter's edges could swap places.
        refuse_short_pulses(ops, sweep, {})

    def arrange(segment: list[kernel.KernelOp]) -> tuple[list[kernel.KernelOp], Slots]:
        placed, slots = with_slots(segment, sweep, crate.core.lanes)
        return in_time_order(_recorded("placed", placed, sweep), sweep), slots

    segments = Segments(arrange, sweep)
    ops = _recorded("ordered", segments.arranged(_recorded("lowered", ops, sweep)), sweep)
    refuse_short_pulses(ops, sweep, {})
    first_mu, ends = min((int(time.minimum) for time in segments.firsts), default=0), segments.lasts
    tails_mu = (op.tail_mu for op in kernel.kinds_of(ops) if isinstance(op, kernel.DeviceOp))
    tail_mu = max([kernel.SHORT_CALL_MU, *tails_mu])
    overhang_mu = max((int((end - length).maximum) + tail_mu for end in ends), default=-(2**62))
    if any(map(_is_swept, crate.outputs.values())):
        overhang_mu = max(overhang_mu, 0)
    variant = kernel.VariantOp.of(sweep.box, _recorded("reads-delayed", in_each_segment(ops, delay_reads), sweep))
    return ScheduledVariant(variant, sweep, length, first_mu, overhang_mu)


def _recorded(stage: str, ops: list[kernel.KernelOp], sweep: SweepRegion) -> list[kernel.KernelOp]:
    stages.record(stage, lambda: kernel.VariantOp.of(sweep.box, [op.clone() for op in ops]))
    return ops


def _is_swept(bound: BoundChannel) -> bool:
    setting = bound.level.value if isinstance(bound, DacChannel) else bound.channel.attenuation_db
    return setting is not None and not setting.is_constant


def _set_up(crate: CrateBinding, summary: ShotSummary, sweep: SweepRegion) -> list[kernel.KernelOp]:
    """Make what comes ahead of every shot: triggers, and swept shapes, attenuations and offsets with no ramp."""
    ops: list[kernel.KernelOp] = []
    for trigger, ttl in crate.triggers:
        rise = Value(-trigger.before_ns)
        ops += [
            ttl.edge(True, rise, trigger.location),
            ttl.edge(False, rise + rules.TRIGGER_WIDTH_MU, trigger.location),
        ]
    # A shape goes ahead of the first retunes, as loading it loses the channel's tone.
    retunes_mu = sum(each.head_start_mu for each in crate.outputs.values() if isinstance(each, ToneChannel))
    for memory in summary.memories.values():
        ops += memory.loads(True, Value(-summary.most_latency_ns - retunes_mu), sweep)
    for bound in filter(_is_swept, crate.outputs.values()):
        channel = bound.channel
        if bound in summary.rests or bound.is_slewed:
            continue
        if isinstance(bound, ToneChannel) and channel.attenuation_db:
            # It goes ahead of the first retunes, as DMA cannot play it and so it must not part them from a burst.
            at = Value(-summary.most_latency_ns - retunes_mu * summary.tunes_ahead)
            ops.append(bound.attenuate(channel.attenuation_db.within(sweep.box), at))
        elif isinstance(bound, DacChannel):
            # This is early enough for a pulse at the shot's beginning on each of the card's channels.
            sharing = [other.channel.latency_ns for other in crate.outputs.values() if other.card == bound.card]
            timing = bound.timing
            at = Value(-max(sharing) - len(sharing) * timing.write_mu - timing.settle_mu - timing.load_mu)
            level = bound.level._replace(value=bound.level.value.within(sweep.box))
            ops.append(bound.write(level, at, channel.location, sweep))
    return ops
