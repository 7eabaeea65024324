"""Lowers counts, samples and readings of a line, and follows which word holds each result for the conditions."""

from __future__ import annotations

from dataclasses import replace
from math import ceil
from typing import NamedTuple

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.card import (
    BoundChannel,
    CountingChannel,
    Gate,
    LineChannel,
    SamplingChannel,
)
from qhil.compile.artiq.lowering.held import OpenBlock
from qhil.compile.artiq.lowering.turns import CurrentTurns
from qhil.compile.artiq.refusals import needs_gap
from qhil.compile.artiq.shot_summary import ShotSummary
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse import dialect as pulse
from qhil.model import steps
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location
from qhil.targets.artiq import rules


class LatestResult(NamedTuple):
    word: int
    opens: Value
    closes: Value


class InputLowering:
    def __init__(self, crate: CrateBinding, sweep: SweepRegion, summary: ShotSummary, turns: CurrentTurns) -> None:
        self._crate = crate
        self._sweep = sweep
        self._summary = summary
        self._turns = turns
        self.latest: dict[str, LatestResult] = {}
        self.written: list[range] = []
        """These are the words that the steps so far may write."""

    def count(self, op: pulse.CountOp, start: Value, turn: int, block: OpenBlock) -> None:
        bound, origin, window = self._crate.inputs[op.channel.data], op.origin.data, op.window.data
        duration = self._turns.time(op.duration)
        if not isinstance(bound, CountingChannel):
            raise bound.lacks("cannot `count`", "Use `sample`, or a TTLInOut or an EdgeCounter.", origin)
        if window.timestamps and not bound.has_timestamps:
            raise bound.lacks("gives no `timestamps`", "Make the channel's `input` the TTLInOut itself.", origin)
        if window.timestamps and duration.maximum >= 2**31:
            raise bound.lacks("keeps `timestamps` only in gates of up to 2.1 s", "Shorten the gate.", origin)
        start += bound.channel.latency_ns
        word, end = self.word(window.result, turn), start + duration
        self.latest[window.result] = LatestResult(word, start, end)
        if not self._sweep.not_negative(duration - 1):
            block.add(kernel.make(kernel.StoreOp, at=start, origin=origin, word=word))
            return
        self.listen(bound, start, end, origin, block)
        rate_hz = bound.channel.max_rate_hz
        most = rules.INPUT_DEPTH if rate_hz is None else ceil(rate_hz * duration.maximum / 10**9)
        most = max(most, self._summary.thresholds.get(window.result, 0))
        stamp_word = self.word(f"{window.result}_times", turn, window.timestamps) if window.timestamps else 0
        block.add(*bound.count(Gate(start, end, word, window.timestamps, stamp_word, most), origin))

    def word(self, result: str, turn: int, size: int = 1) -> int:
        first = self._crate.words[result].offset + turn * size
        self.written.append(range(first, first + size))
        return first

    def listen(self, bound: BoundChannel, start: Value, end: Value, origin: Location, block: OpenBlock) -> None:
        if (last := block.of(bound).end) is not None and (start - last).minimum < rules.COARSE_MU:
            lost = f"the gate on '{bound.channel.name}' would open in the coarse cycle in which the last one closes"
            raise needs_gap(lost, "collision", start - last, rules.COARSE_MU, origin, self._sweep)
        block.update(bound, end=end)

    def line(self, op: pulse.ChannelOp, step: str) -> LineChannel:
        if not isinstance(bound := self._crate.inputs[op.channel.data], LineChannel):
            raise bound.lacks(f"cannot `{step}`", "Make the channel's `input` a TTLInOut.", op.origin.data)
        return bound

    def read(self, op: pulse.ReadOp, start: Value, turn: int, block: OpenBlock) -> None:
        bound, origin, result = self.line(op, "read"), op.origin.data, op.window.data.result
        at, word = start + bound.channel.latency_ns, self.word(result, turn)
        self.listen(bound, at, at, origin, block)
        self.latest[result] = LatestResult(word, at, at)
        block.add(*bound.read_level(at, word, origin))

    def sample(self, op: pulse.SampleOp, start: Value, turn: int, block: OpenBlock) -> None:
        bound, origin, result = self._crate.inputs[op.channel.data], op.origin.data, op.window.data.result
        if not isinstance(bound, SamplingChannel):
            raise bound.lacks("cannot `sample`", "Use `count`, or a Sampler.", origin)
        block.add(*bound.sample(start + bound.channel.latency_ns, self.word(result, turn), origin))

    def close_gates(self) -> None:
        """No step after a wait can use the time for which an earlier gate was open."""
        self.latest = {name: count._replace(opens=count.closes) for name, count in self.latest.items()}

    def condition(self, condition: steps.Condition, origin: Location) -> steps.Condition:
        match condition:
            case steps.AtLeast() if condition.result in self.latest:
                return steps.AtLeast(str(self.latest[condition.result].word), self._turns.value(condition.threshold))
            case steps.AtLeast():
                cause = (
                    f"'{self._crate.core.name}' cannot decide on '{condition.result}', which it does not count itself"
                )
                raise InputError(cause, "Test a count from the instrument that plays the arms.", origin)
            case steps.Not():
                return steps.Not(self.condition(condition.term, origin))
        return replace(condition, terms=tuple(self.condition(term, origin) for term in condition.terms))
