"""Holds a plan to its scan: every shot of every point once, in the order and at the period that were asked for."""

from itertools import pairwise

import numpy as np

from qhil.artefacts.plan import Plan
from qhil.checker.errors import MismatchError
from qhil.model.quantities.values import Box
from qhil.model.scan import Scan


def check_coverage(scan: Scan, plan: Plan) -> None:
    instruments = {instrument.name for instrument in scan.instruments}
    shots_of: dict[Box, list[range]] = {}
    for index, batch in enumerate(plan.batches):
        if batch.index != index or set(batch.programs) != instruments:
            raise MismatchError(f"batch {index + 1} has the wrong number, or the wrong instruments", scan.location)
        if batch.timing.period_ns != scan.period_ns:
            raise MismatchError("its shots do not keep the `period`", scan.period_location or scan.location)
        if batch.timing.edge_grid_ns not in (1, batch.timing.grid_ns):
            raise MismatchError("its steps do not keep their time from an edge", scan.location)
        if batch.timing.skipped_turn_ns and any(each.plays_every_batch for each in batch.programs.values()):
            raise MismatchError("its kernel does not leave a loop at once", scan.location)
        shots_of.setdefault(batch.box, []).append(batch.shots)
    blocks = np.zeros(scan.shape, np.int32)
    for box, shots in shots_of.items():
        if len(box) != len(scan.shape) or not all(map(_lies_within, box, scan.shape)):
            raise MismatchError("it plays points that the sweep does not have", scan.location)
        blocks[tuple(slice(part.start, part.stop) for part in box)] += 1
        starts, stops = [each.start for each in shots], [each.stop for each in shots]
        if starts != [0, *stops[:-1]] or stops[-1] != scan.shots or not all(_lies_within(s, scan.shots) for s in shots):
            point = scan.describe_point([part.start for part in box])
            raise MismatchError(f"it does not take each of the {scan.shots:,} shots once{point}", scan.location)
    if (blocks != 1).any():
        where = np.unravel_index(np.argmax(blocks != 1), scan.shape)
        point = scan.describe_point([int(index) for index in where])
        raise MismatchError(f"it takes the shots{point} {blocks[where]} times", scan.location)
    _check_order(scan, plan)


def _lies_within(part: range, size: int) -> bool:
    return part.step == 1 and 0 <= part.start < part.stop <= size


def _check_order(scan: Scan, plan: Plan) -> None:
    numbers = scan.stepping
    places = [[batch.box[number].start for number in numbers] for batch in plan.batches] if numbers else []
    stands_still = all(len(batch.box[number]) == 1 for number in numbers for batch in plan.batches)
    if not stands_still or any(earlier > later for earlier, later in pairwise(places)):
        axis = scan.axes[numbers[0]]
        raise MismatchError(f"it goes back along '{axis.name}', whose `order` is sequential", axis.location)
