"""How much longer than its `duration` a shot may last. That has every edge come at once, and one turn of `until`."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Region

from qhil.compile.pulse import dialect as pulse
from qhil.model import steps
from qhil.model.scan import Scan
from qhil.support.errors import InputError


class Extra(NamedTuple):
    """These are bounds for every point."""

    least_ns: int = 0
    most_ns: int = 0


def extra_time(region: Region, edge_grid_ns: int, skipped_turn_ns: int) -> Extra:
    least_ns = most_ns = 0
    for op in pulse.timed_ops(region):
        if not op.regions:
            continue
        inner = [extra_time(each, edge_grid_ns, skipped_turn_ns) for each in op.regions]
        least, most = min(each.least_ns for each in inner), max(each.most_ns for each in inner)
        if isinstance(op, pulse.WaitForOp):
            most = op.timeout.data + -op.timeout.data % edge_grid_ns
        elif isinstance(op, pulse.UntilOp):
            further, turn_ns = op.times.data - 1, op.duration.data
            least += further * min(skipped_turn_ns, int(turn_ns.minimum))
            most += further * max(skipped_turn_ns, int(turn_ns.maximum) + most)
        elif isinstance(op, pulse.RepeatOp):
            least, most = least * int(op.times.data.minimum), most * int(op.times.data.maximum)
        least_ns, most_ns = least_ns + least, most_ns + most
    return Extra(least_ns, most_ns)


def refuse_linked_waits(scan: Scan) -> None:
    if scan.links and (step := next(iter(scan.open_ended_steps), None)):
        names = " and ".join(each.name for each in scan.instruments)
        cause = f"{names} share one trigger for each shot, so one cannot follow {steps.title_of(step)} on another"
        raise InputError(cause, "Use the channels of one instrument in this experiment.", step.location)
