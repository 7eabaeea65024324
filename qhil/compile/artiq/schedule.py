"""Schedules one shot for every point of a sweep, as few variants as the points allow."""

from dataclasses import dataclass

import numpy as np

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq import outputs
from qhil.compile.artiq.binding import BoundChannel, CrateBinding
from qhil.compile.artiq.lowering import Lowering
from qhil.compile.artiq.passes.buses import place_transfers
from qhil.compile.artiq.passes.ordering import in_time_order, last_time, refuse_short_pulses
from qhil.compile.artiq.passes.reads import delay_reads
from qhil.compile.artiq.refusals import Unroll
from qhil.compile.artiq.shot_summary import ShotSummary
from qhil.compile.artiq.sweep_region import Space, Split
from qhil.compile.artiq.unrolling import Unrolling
from qhil.compile.pulse import dialect as pulse
from qhil.model.limits import MAX_KERNEL_CALLS
from qhil.model.quantities.values import Box, Value, box_points, box_shape
from qhil.support.errors import InputError
from qhil.targets.artiq import rules
from qhil.targets.artiq.devices import Dac


@dataclass(frozen=True)
class Scheduled:
    """`first_mu` is the earliest event, and `overhang_mu` how far the latest can lie beyond the shot's end."""

    variant: kernel.VariantOp
    space: Space
    length: Value
    first_mu: int
    overhang_mu: int


def schedule(shot: pulse.ShotOp, rig: CrateBinding, survey: ShotSummary) -> list[Scheduled]:
    done: list[Scheduled] = []
    waiting = [(rig.scan.box, Unrolling())]
    calls, is_sized = 0, False
    while waiting:
        box, unrolling = waiting.pop()
        space = Space(box, rig.scan.describe_point, is_part=box != rig.scan.box)
        ops: list[kernel.KernelOp] = []
        try:
            ops = [*_set_up(rig, survey, space), *Lowering(rig, space, survey, unrolling).shot(shot)]
            done.append(_arrange(ops, shot.duration.data.within(box), rig, space))
        except Split as split:
            if ops and not is_sized:  # Listing them all would take minutes.
                is_sized = True
                _limit_calls(len(ops) * _least_orders(ops, box), rig)
            waiting += [(part, unrolling.within(part, box)) for part in reversed(split.boxes)]
        except Unroll as unroll:
            waiting.append((box, unrolling.after(unroll, survey.short_repeats)))
        else:
            calls += len(ops)
            _limit_calls(calls, rig)
    return done


def _least_orders(ops: list[kernel.KernelOp], box: Box) -> int:
    """How many orders the ops come in, at enough points of the box to tell whether that is too many."""
    points = box_points(box)
    if points * len(ops) <= MAX_KERNEL_CALLS:
        return 1
    places = np.linspace(0, points - 1, min(points, 4 * MAX_KERNEL_CALLS // len(ops) + 1)).astype(np.int64)
    indices = np.unravel_index(places, box_shape(box))
    times_mu = np.stack([np.broadcast_to(op.at.data.sample(indices, np.float64), len(places)) for op in ops], axis=1)
    return len({order.tobytes() for order in np.argsort(times_mu, axis=1, kind="stable")})


def _limit_calls(calls: int, rig: CrateBinding) -> None:
    if calls > MAX_KERNEL_CALLS:
        raise InputError(
            f"the order of events changes so often over the sweep that the kernel would list more than "
            f"{MAX_KERNEL_CALLS:,} calls",
            "Use fewer points, or keep swept steps from passing the steps that run in parallel with them.",
            rig.scan.location,
        )


def _arrange(ops: list[kernel.KernelOp], length: Value, rig: CrateBinding, space: Space) -> Scheduled:
    if any(line.lags_ns[1] for line in rig.outputs.values()):  # a shutter's edges could swap places
        refuse_short_pulses(ops, space, {})
    ops = in_time_order(place_transfers(ops, space, rig.core.lanes), space)
    refuse_short_pulses(ops, space, {})
    first_mu = int(ops[0].at.data.minimum) if ops else 0
    ends = [last_time(op, space) for op in ops[-1:]]
    # Every transfer has ended by the call that follows it, but for a switch write, which can be a shot's last.
    writes_mu = [inner.span.data for op in ops for inner in op.walk() if isinstance(inner, kernel.SwitchOp)]
    tail_mu = max(writes_mu, default=rules.DAC_LOAD_MU)
    overhang_mu = max((int((end - length).maximum) + tail_mu for end in ends), default=-(2**62))
    if any(map(_is_swept, rig.outputs.values())):
        overhang_mu = max(overhang_mu, 0)
    return Scheduled(kernel.VariantOp.of(space.box, delay_reads(ops)), space, length, first_mu, overhang_mu)


def _is_swept(line: BoundChannel) -> bool:
    return any(value and not value.is_constant for value in (line.level.value, line.channel.attenuation_db))


def _set_up(rig: CrateBinding, survey: ShotSummary, space: Space) -> list[kernel.KernelOp]:
    """What comes ahead of every shot: triggers, and swept attenuations, and swept offsets that need no ramp."""
    ops: list[kernel.KernelOp] = []
    for trigger, line in rig.triggers:
        rise = Value(-trigger.before_ns)
        ops += [
            outputs.edge(line, True, rise, trigger.location),
            outputs.edge(line, False, rise + rules.TRIGGER_WIDTH_MU, trigger.location),
        ]
    for line in filter(_is_swept, rig.outputs.values()):
        channel = line.channel
        if line in survey.rests or line.is_slewed:
            continue
        if channel.attenuation_db:
            # Ahead of the first retunes, as DMA cannot play it and so it must not part them from a burst.
            retunes_mu = len(rig.ad9910s) * (rules.AD9910_SET_MU + 2 * rules.AD9910_CFR1_MU + rules.DDS_SETTLE_MU)
            at = Value(-survey.most_latency_ns - retunes_mu * survey.tunes_ahead)
            ops.append(outputs.attenuate(line, channel.attenuation_db.within(space.box), at))
        elif isinstance(line.device, Dac):
            # Early enough for a pulse at the shot's beginning on each of the card's channels.
            sharing = [other.channel.latency_ns for other in rig.outputs.values() if other.card == line.card]
            writes_mu = len(sharing) * rules.dac_write_mu(line.device)
            at = Value(-max(sharing) - writes_mu - rules.DAC_SETTLE_MU - rules.DAC_LOAD_MU)
            level = line.level._replace(value=line.level.value.within(space.box))
            ops.append(outputs.dac_write(line, level, at, channel.location, space))
    return ops
