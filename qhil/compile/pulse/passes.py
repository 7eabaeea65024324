"""Passes that remove what need not be played separately."""

import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass

from qhil.compile import stages
from qhil.compile.fast_ops import block_of, create, ops_of, walk
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import Rows, RowsAttr, ValueAttr
from qhil.model.quantities.values import ZERO, Box


@dataclass(frozen=True)
class DropEmptyPulsesPass(ModulePass):
    """Afterwards no pulse lasts 0 ns at every point, and no phase is shifted by whole turns at every point."""

    name = "drop-empty-pulses"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in [inner for inner in walk(op) if _is_empty(inner)]:
            if isinstance(train := inner.parent_op(), pulse.TrainOp):
                _drop_rows(train, pulse.timed_ops(train.entries).index(cast(pulse.TimedOp, inner)))
            inner.detach()  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class MergeTouchingPulsesPass(ModulePass):
    """Afterwards no square pulse begins where an identical one of the same block and channel ends, at every point.

    A measurement's pulse stays as it is, since its window follows it.
    """

    name = "merge-touching-pulses"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        holders = (inner for inner in walk(op) if inner.regions and not isinstance(inner, pulse.TrainOp))
        for block in [block for inner in holders for region in inner.regions for block in region.blocks]:
            _write_out_trains_that_may_merge(block)
            _merge_in(block)


PULSE_PASSES = {each.name: each for each in (DropEmptyPulsesPass, MergeTouchingPulsesPass)}
"""A runner that lists no `passes` gets all of these, in this order."""


def run_passes(shot: pulse.ShotOp, box: Box, names: Iterable[str]) -> None:
    module = create(ModuleOp, regions=[Region(block_of([shot]))])
    with stages.attempt("pulse", lambda: box):
        stages.record("built", shot)
        for name in names:
            PULSE_PASSES[name]().apply(Context(), module)
            stages.record(name, shot)


def _is_empty(op: Operation) -> bool:
    if isinstance(op, pulse.PlayOp):
        return op.duration.data == ZERO
    return isinstance(op, pulse.ShiftPhaseOp) and op.by.data.is_whole


def _drop_rows(train: pulse.TrainOp, dropped: int) -> None:
    rows = zip(*train.rows.data, strict=True)
    train.rows = RowsAttr(Rows.of((entry - (entry > dropped), *rest) for entry, *rest in rows if entry != dropped))  # type: ignore[misc]
    if not train.rows.data.entries:
        train.detach()  # type: ignore[no-untyped-call]


def _write_out_trains_that_may_merge(block: Block) -> None:
    """Those have two equal square pulses that touch, or one at an end that has its equal elsewhere in the block."""
    ops = ops_of(block)
    trains = [op for op in ops if isinstance(op, pulse.TrainOp) and any(map(_square_tone, ops_of(op.entries.block)))]
    at_ends = Counter(tone for op in ops for tone in _end_tones(op)) if trains else Counter()
    for train in trains:
        entries, (order, starts_ns, _) = pulse.timed_ops(train.entries), train.rows.data
        tones = list(map(_square_tone, entries))
        neighbours = set(zip(order, order[1:], map(operator.sub, starts_ns[1:], starts_ns), strict=False))
        if any(at_ends[tone] > 1 for tone in _end_tones(train)) or any(
            tones[first] and tones[first] == tones[second] and entries[first].duration.data.constant == apart_ns
            for first, second, apart_ns in neighbours
        ):
            block.insert_ops_before(train.written_out(), train)
            train.detach()  # type: ignore[no-untyped-call]


def _end_tones(op: Operation) -> set[object]:
    ends = [op]
    if isinstance(op, pulse.TrainOp):
        ends = [pulse.timed_ops(op.entries)[op.rows.data.entries[end]] for end in (0, -1)]
    return set(filter(None, map(_square_tone, ends)))


def _square_tone(op: Operation) -> object:
    if isinstance(op, pulse.PlayOp) and op.envelope.data.is_square:
        return op.channel, op.amplitude, op.frequency, op.phase
    return None


def _merge_in(block: Block) -> None:
    latest: dict[str, pulse.PlayOp] = {}
    for op in ops_of(block):
        if not isinstance(op, pulse.PlayOp) or not op.envelope.data.is_square or _is_readout(op):
            for channel in pulse.channels_of(op) if latest else ():
                latest.pop(channel, None)
        elif (before := latest.get(op.channel.data)) is not None and _continues(before, op):
            before.duration = ValueAttr(before.duration.data + op.duration.data)
            op.detach()  # type: ignore[no-untyped-call]
        else:
            latest[op.channel.data] = op


def _is_readout(op: pulse.PlayOp) -> bool:
    return isinstance(op.next_op, pulse.AcquireOp)


def _continues(before: pulse.PlayOp, op: pulse.PlayOp) -> bool:
    if before.end != op.start.data:
        return False
    return (before.amplitude, before.frequency, before.phase) == (op.amplitude, op.frequency, op.phase)
