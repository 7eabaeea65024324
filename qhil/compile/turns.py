"""The order of a run's batches. Blocks of points take turns, so that a slow drift touches them all alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from qhil.compile.backend import Block
from qhil.model.limits import MAX_BATCHES
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Box
from qhil.model.scan import Scan

UPLOAD_NS = 250_000_000
"""Giving a Cluster new programs and settings is estimated to take this long."""

HANDSHAKE_NS = 20_000_000
"""Starting any batch, and fetching and storing its data, is estimated to take this long."""

MOST_TURNS = 100
"""With this many, what is left of a steady drift is a hundredth of it. Long runs take more, to keep batches short."""


@dataclass(frozen=True)
class Turns:
    count: int
    change_ns: int
    """Going from one block to the next takes this long."""
    blocks: int
    """At most this many blocks take turns with one another."""


def take_turns(scan: Scan, boxes: Sequence[Box], played_ns: int, change_ns: int) -> Turns:
    """Take as many turns as keep the changes of block under a tenth of the run."""
    together = Counter(_sequential_place(scan, box) for box in boxes)
    blocks, affordable = max(together.values()), played_ns // (10 * change_ns * len(boxes))
    count = min(affordable, scan.shots, MAX_BATCHES // len(boxes)) if blocks > 1 else 1
    return Turns(max(count, 1), change_ns, blocks)


def in_playing_order(scan: Scan, blocks: Sequence[Block], turns: Turns) -> list[tuple[int, range]]:
    """Return each batch as its block's number and its shots."""
    batches = [(number, shots) for number, block in enumerate(blocks) for shots in block.batches(scan.shots)]
    places = [_sequential_place(scan, block.box) for block in blocks]

    def turn(number: int, shots: range) -> int:
        """Both halves of a batch that was cut in two have its turn."""
        return (shots.start - shots.start % blocks[number].batch_shots) * turns.count // scan.shots

    return sorted(batches, key=lambda batch: (places[batch[0]], turn(*batch)))


def describe_order(scan: Scan, blocks: Sequence[Block], turns: Turns) -> str:
    if turns.blocks == 1:
        order = "each pass takes one shot at every point"
    elif turns.count > 1:
        taken = min(turns.count, *(-(-scan.shots // block.batch_shots) for block in blocks))
        order = f"{turns.blocks:,} blocks of points take {taken:,} turns each"
    else:
        order = f"{turns.blocks:,} blocks of points are played one after another, as " + (
            "there is one shot"
            if scan.shots == 1
            else f"a second turn would spend over a tenth of the run on changing blocks, at an estimated "
            f"{format_ns(turns.change_ns, 3)} each; drift can show as a step between them"
        )
    if names := [scan.axes[number].name for number in scan.stepping]:
        return f"each value of {' and '.join(names)} gets all its shots before the next; at each, {order}"
    return order


def _sequential_place(scan: Scan, box: Box) -> tuple[int, ...]:
    return tuple(box[number].start for number in scan.stepping)
