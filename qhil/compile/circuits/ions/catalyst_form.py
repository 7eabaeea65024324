"""Writes a kernel as Catalyst does, for the tools and the tests that read its `rtio`. The pulses stay the same."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from qhil.compile.circuits.dialects import rtio


def to_catalyst_form(kernel: func.FuncOp) -> None:
    kernel.attributes.pop("llvm.linkage", None)
    places = {op: place for place, op in enumerate(kernel.walk())}
    for op in list(places):
        if isinstance(op, rtio.SyncOp):
            op.attributes.clear()
        elif isinstance(op, scf.IfOp):
            _join_before(op, places)
    for op in list(kernel.walk()):
        if isinstance(op, scf.ForOp | scf.YieldOp) and op.operands:
            _tidy_edge(op.operands[-1], op, places)
    _make_channels_where_used(kernel.body.block, {})
    for op in places:
        if isinstance(op, rtio.ChannelOp):
            Rewriter.erase_op(op)


def _join_before(branch: scf.IfOp, places: dict[Operation, int]) -> None:
    """Both arms start from one event, which joins all that they wait for. A readout keeps its own detection."""
    inside = [op for op in branch.walk() if not isinstance(op, rtio.ReadoutOp)]
    outside = dict.fromkeys(
        each for op in inside for each in op.operands if each.type == rtio.EVENT and not branch.is_ancestor(each.owner)
    )
    if len(outside) < 2:
        return
    joined, *others = events = _latest_first(outside, places)
    if others:
        sync = rtio.SyncOp.create(operands=events, result_types=[rtio.EVENT], location=branch.location)
        Rewriter.insert_op(sync, InsertPoint.before(branch))
        joined, places[sync] = sync.results[0], places[branch]
    for op in inside:
        op.operands = [joined if each in outside else each for each in op.operands]


def _tidy_edge(event: SSAValue, edge: Operation, places: dict[Operation, int]) -> None:
    sync = event.owner
    if isinstance(sync, rtio.SyncOp) and sync.next_op is edge and event.has_one_use():
        sync.operands = _latest_first(sync.operands, places)
        if len(sync.operands) == 1:
            Rewriter.replace_op(sync, [], list(sync.operands))


def _latest_first(events: Iterable[SSAValue], places: dict[Operation, int]) -> list[SSAValue]:
    """An empty event is left out beside another."""
    distinct = list(dict.fromkeys(events))
    played = [event for event in distinct if not isinstance(event.owner, rtio.EmptyOp)] or distinct[:1]
    return sorted(played, key=lambda event: -places[event.owner] if isinstance(event.owner, Operation) else 0)


def _make_channels_where_used(block: Block, made: dict[SSAValue, SSAValue]) -> None:
    for op in list(block.ops):
        if op.operands and isinstance((channel := op.operands[0]).owner, rtio.ChannelOp):
            if channel not in made:
                block.insert_op_before(copy := channel.owner.clone(), op)
                made[channel] = copy.results[0]
            op.operands[0] = made[channel]
        for inner in (inner for region in op.regions for inner in region.blocks):
            _make_channels_where_used(inner, dict(made))
