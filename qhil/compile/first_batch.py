"""Keeps a run's first batch short, so that its first data come soon.

Every run is planned so, watched or not, as the batches decide which random numbers a simulated device draws.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from qhil.compile.backend import Block
from qhil.compile.turns import Turns
from qhil.model.quantities.values import Box
from qhil.model.scan import Scan
from qhil.model.wiring import Cluster
from qhil.targets.outputs import outputs_of

SHORT_BATCH_NS = 1_500_000_000

_BRIEF_RUN_NS = 120 * 10**9
"""Up to this length, a run loses only seconds if all its batches are short."""


def with_short_first_pass(scan: Scan, boxes: Sequence[Box], pass_ns: Callable[[Box], int]) -> list[Box]:
    """Cut a few points off the first block, if one shot at each of its points would take too long."""
    head, *rest = boxes
    # Two blocks in place of one would take turns, each with an upload.
    adds_turns = bool(scan.used_of_kind(Cluster)) and not rest
    if adds_turns or scan.stepping or _judges_batches(scan):
        return list(boxes)
    for axis, part in enumerate(head):
        if len(part) > 1 and (length_ns := pass_ns(head)) > SHORT_BATCH_NS:
            kept = max(1, len(part) * SHORT_BATCH_NS // length_ns)
            head, tail = ((*head[:axis], each, *head[axis + 1 :]) for each in (part[:kept], part[kept:]))
            rest.insert(0, tail)
    return [head, *rest]


def shortened(scan: Scan, block: Block, pass_ns: int, turns: Turns, played_ns: int) -> Block:
    """Make all of a block's batches short where that costs no upload, or else cut the run's first batch in two."""
    short = max(1, SHORT_BATCH_NS // max(pass_ns, 1))
    if block.batch_shots <= short or _judges_batches(scan):
        return block
    run_ns = played_ns * math.prod(axis.size for axis in scan.axes if not axis.is_played)
    if turns.blocks == 1 and run_ns <= _BRIEF_RUN_NS and _starts_batches_quickly(scan):
        fewest = math.ceil(scan.shots / short)
        for count in range(fewest, 2 * fewest + 1):
            if scan.shots % count == 0 or not scan.used_of_kind(Cluster):
                return replace(block, batch_shots=math.ceil(scan.shots / count))
    is_first = all(part.start == 0 for part in block.box)
    return replace(block, opening_shots=min(short, block.batch_shots // 2)) if is_first else block


def _judges_batches(scan: Scan) -> bool:
    """The averages of a short batch are noisier, and could meet an `abort_if` or a `when` by chance."""
    return bool(scan.upkeep) or any(each.names - scan.readings.keys() for each in scan.analysis.abort_if)


def _starts_batches_quickly(scan: Scan) -> bool:
    """Each batch repeats the host's readings, the ramps of a `slew`, and the upload that displaces an idle tone."""
    return all(each.kind == "record" for each in scan.readings.values()) and not any(
        output.slew_per_s or (output.connector.host_holds and output.standing != output.in_batch)
        for output in outputs_of(scan)
        if output.is_driven
    )
