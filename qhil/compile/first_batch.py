"""Keeps a run's first batch short, so that its first data come soon.

Every run is planned so, watched or not, as the batches decide which random numbers a simulated device draws.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from qhil.compile.backend import Block
from qhil.compile.turns import HANDSHAKE_NS, Turns, take_turns
from qhil.model.quantities.values import Box
from qhil.model.scan import Scan
from qhil.model.wiring import Cluster
from qhil.targets.outputs import outputs_of

SHORT_BATCH_NS = 1_500_000_000

_LONG_PASS_NS = 2 * 10**9
"""A shorter pass comes soon enough, and would lose over a fiftieth of its time as two batches."""

_MOST_CUT_PASSES = 500
"""Every pass is cut as the first is, and more than these would cost far more time than the first data gain."""

_BRIEF_RUN_NS = 120 * 10**9
"""Up to this length, a run loses only seconds if all its batches are short."""


@dataclass(frozen=True)
class Shortener:
    scan: Scan
    played_ns: int
    """All the shots take this long, at one value of each axis that is not played."""
    change_ns: int
    """Going from one block to the next takes this long."""
    batch_setup_ns: int
    """The instruments take this long over each batch before its first shot."""

    def cut_first_pass(self, most_shots: Mapping[Box, int], pass_ns: Callable[[Box], int]) -> list[Box] | None:
        """Cut a few points off the first block, if one shot at each of its points would take too long.

        `most_shots` has what a batch of each block can hold. The new blocks must take a turn for each shot, which
        leaves the shots in the order that they had.
        """
        scan, (head, *rest) = self.scan, most_shots
        if scan.stepping or self._judges_batches or scan.shots > _MOST_CUT_PASSES or pass_ns(head) <= _LONG_PASS_NS:
            return None
        adds_many_uploads = scan.used_of_kind(Cluster) and not (rest and max(most_shots.values()) == 1)
        if scan.shots > 1 and (adds_many_uploads or not self._starts_batches_quickly):
            return None
        for axis, part in enumerate(head):
            if len(part) > 1 and (length_ns := pass_ns(head)) > SHORT_BATCH_NS:
                kept = max(1, len(part) * SHORT_BATCH_NS // length_ns)
                head, tail = ((*head[:axis], each, *head[axis + 1 :]) for each in (part[:kept], part[kept:]))
                rest.insert(0, tail)
        turns = take_turns(scan, boxes := [head, *rest], self.played_ns, self.change_ns)
        return boxes if len(boxes) > len(most_shots) and turns.count == scan.shots else None

    def shortened(self, block: Block, pass_ns: int, turns: Turns) -> Block:
        """Make all of a block's batches short where that costs no upload, or else cut the run's first batch in two."""
        scan, short = self.scan, max(1, SHORT_BATCH_NS // max(pass_ns, 1))
        if block.batch_shots <= short or self._judges_batches:
            return block
        run_ns = self.played_ns * math.prod(axis.size for axis in scan.axes if not axis.is_played)
        if turns.blocks == 1 and run_ns <= _BRIEF_RUN_NS and self._starts_batches_quickly:
            fewest = math.ceil(scan.shots / short)
            for count in range(fewest, 2 * fewest + 1):
                if scan.shots % count == 0 or not scan.used_of_kind(Cluster):
                    return replace(block, batch_shots=math.ceil(scan.shots / count))
        is_first = all(part.start == 0 for part in block.box)
        return replace(block, opening_shots=min(short, block.batch_shots // 2)) if is_first else block

    @property
    def _judges_batches(self) -> bool:
        """The averages of a short batch are noisier, and could meet an `abort_if` or a `when` by chance."""
        scan = self.scan
        return bool(scan.upkeep) or any(each.names - scan.readings.keys() for each in scan.analysis.abort_if)

    @property
    def _starts_batches_quickly(self) -> bool:
        """Each batch repeats the reading of every host channel, the ramps of a `slew`, and any idle tone's upload."""
        if self.batch_setup_ns > HANDSHAKE_NS or self.scan.host_instruments:
            return False
        return not any(
            output.slew_per_s or (output.connector.host_holds and output.standing != output.in_batch)
            for output in outputs_of(self.scan)
            if output.is_driven
        )
