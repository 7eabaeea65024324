"""Passes that remove what need not be played separately."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from qhil.compile import stages
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import ZERO, Box


@dataclass(frozen=True)
class DropEmptyPulsesPass(ModulePass):
    """Afterwards no pulse lasts 0 ns at every point, and no phase is shifted by whole turns at every point."""

    name = "drop-empty-pulses"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in list(op.walk()):
            is_empty = isinstance(inner, pulse.PlayOp) and inner.duration.data == ZERO
            if is_empty or (isinstance(inner, pulse.ShiftPhaseOp) and inner.by.data.is_whole):
                inner.detach()  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class MergeTouchingPulsesPass(ModulePass):
    """Afterwards no square pulse begins where an identical one of the same block and channel ends, at every point.

    A measurement's pulse stays as it is, since its window follows it.
    """

    name = "merge-touching-pulses"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in [block for inner in op.walk() for region in inner.regions for block in region.blocks]:
            _merge_in(block)


PULSE_PASSES = {each.name: each for each in (DropEmptyPulsesPass, MergeTouchingPulsesPass)}
"""A runner that lists no `passes` gets all of these, in this order."""


def run_passes(shot: pulse.ShotOp, box: Box, names: Iterable[str]) -> None:
    module = ModuleOp([shot])
    with stages.attempt("pulse", lambda: box):
        stages.record("built", shot)
        for name in names:
            PULSE_PASSES[name]().apply(Context(), module)
            stages.record(name, shot)


def _merge_in(block: Block) -> None:
    latest: dict[str, pulse.PlayOp] = {}
    for op in list(block.ops):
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
    alike = (before.amplitude, before.frequency, before.phase) == (op.amplitude, op.frequency, op.phase)
    return alike and before.end == op.start.data
