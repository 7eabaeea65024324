"""Which of a shot's ops concern one sequencer, and how far its loops are written out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.ir import Operation, Region

from qhil.compile.pulse import dialect as pulse
from qhil.compile.qblox.affine import (
    LoopOp,
    MustSplit,
)
from qhil.compile.qblox.allocation.sequencers import Sender, Sequencer
from qhil.model import steps
from qhil.model.quantities.values import Exact


@dataclass
class Unrolling:
    """This says how far the loops of a shot are written out."""

    copies: dict[LoopOp, int] = field(default_factory=dict)
    """This many turns of a `repeat` stand in each turn of its loop."""
    cuts: dict[LoopOp, set[int]] = field(default_factory=dict)
    """A new loop begins at each of these turns, of a ramp or of a `repeat` whose values follow its index."""

    def follow(self, split: MustSplit) -> None:
        assert not isinstance(split.over, int)
        if split.cuts:
            self.cuts.setdefault(split.over, set()).update(split.cuts)
        else:
            self.copies[split.over] = 2 * self.copies.get(split.over, 1)


@dataclass
class OpSelection:
    """These are the ops of a shot that concern one sequencer. With none, they concern the trigger network."""

    shot: pulse.ShotOp
    sequencer: Sequencer | None
    senders: Mapping[str, Sender]
    lo_hz: Exact = 0
    trigger_delays_ns: Mapping[str, int] = field(default_factory=lambda: defaultdict(int))
    """On the sequencer's clock, an edge of each input arrives this long after it has left its device."""
    hears: Collection[str] = ()
    _ops: dict[Region, list[pulse.TimedOp]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        measures = self.sequencer.measures if self.sequencer else ()
        self.acquisitions = {measure.name: index for index, measure in enumerate(measures)}
        if self.sequencer is None:
            self.hears = self.senders.keys()
        elif self.senders:
            tests = (op for op in self.shot.walk() if isinstance(op, pulse.IfOp | pulse.UntilOp))
            branches = [op for op in tests if self._concerns(op)]
            read = (each.result for op in branches for each in steps.comparisons(op.condition.data))
            addresses = {self.senders[name].address for name in read}
            self.hears = {name for name, sender in self.senders.items() if sender.address in addresses}
            self._ops.clear()

    def ops(self, region: Region) -> list[pulse.TimedOp]:
        if region not in self._ops:
            self._ops[region] = [op for op in pulse.timed_ops(region) if self._concerns(op)]
        return self._ops[region]

    @cached_property
    def has_joints(self) -> bool:
        """This says whether the channel has ramps and several frequencies, so that its phase may run on at a joint."""
        if self.sequencer is None or not (self.sequencer.plays and self.sequencer.route.has_ramps):
            return False
        own = [op for op in self.shot.walk() if isinstance(op, pulse.PlayOp | pulse.RampOp) and self._concerns(op)]
        plays = (end for op in own for end in (op.ends() if isinstance(op, pulse.RampOp) else (op,)))
        frequencies = {op.frequency.data for op in plays if op.frequency}
        return len(frequencies) > 1 or any(each.follows_turns for each in frequencies)

    def has_feedback(self, region: Region) -> bool:
        return any(
            isinstance(op, pulse.IfOp | pulse.UntilOp | pulse.WaitForOp)
            or (isinstance(op, pulse.AcquireOp) and op.window.data.result in self.hears)
            or any(map(self.has_feedback, op.regions))
            for op in self.ops(region)
        )

    def _concerns(self, op: Operation) -> bool:
        if op.regions:  # Every sequencer waits, to keep in step with the others.
            return isinstance(op, pulse.UntilOp | pulse.WaitForOp) or any(map(self.ops, op.regions))
        if isinstance(op, pulse.AcquireOp):
            return op.window.data.result in self.acquisitions or op.window.data.result in self.hears
        if (
            self.sequencer is None
            or not isinstance(op, pulse.ChannelOp)
            or op.channel.data != self.sequencer.route.channel.name
        ):
            return False
        return self.sequencer.plays if isinstance(op, pulse.PlayOp | pulse.RampOp) else self.sequencer.route.modulated
