"""Lowers each kind of edge and of retune once, as a pattern, of which the calls in the shot are stamps.

A long circuit has tens of thousands of calls, and nearly all differ from an earlier one only in their time and line.
"""

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import BoundChannel, ClockChannel, SwitchedChannel, Tone, ToneChannel
from qhil.compile.artiq.lowering.turns import CurrentTurns
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import OriginAttr, ValueAttr
from qhil.model.quantities.values import ZERO, Value


class Patterns:
    """Some keys have the `id` of a value, which is slow to hash. Their entries hold it, so no other takes its `id`."""

    def __init__(self, sweep: SweepRegion, turns: CurrentTurns) -> None:
        self._sweep = sweep
        self._turns = turns
        self._words: dict[tuple[BoundChannel, Value, Value], Tone] = {}
        self._tones: dict[tuple[object, ...], tuple[Tone, pulse.PlayOp, Value]] = {}
        self._edges: dict[tuple[BoundChannel, bool, int], kernel.KernelOp] = {}
        self._tunings: dict[tuple[BoundChannel, int, bool], tuple[kernel.MovableOp, Tone]] = {}

    def carrier(self, bound: ToneChannel | ClockChannel, op: pulse.PlayOp, shift_turns: Value) -> tuple[Value, Value]:
        """Return a pulse's frequency, and its phase after the shifts so far."""
        if op.frequency is None:
            raise bound.lacks("needs a frequency", "Give the pulse or the channel a `frequency`.", op.origin.data)
        phase = self._turns.value(op.phase.data)
        phase = phase if shift_turns is ZERO else phase + shift_turns
        if not (isinstance(bound, ToneChannel) and bound.has_phase) and not phase.is_whole:
            raise bound.lacks("cannot set a phase", "Remove `phase`, or use an AD9910.", op.origin.data)
        return self._turns.value(op.frequency.data), phase

    def tone(self, bound: ToneChannel, op: pulse.PlayOp, shift_turns: Value) -> Tone:
        hertz = op.frequency and op.frequency.data
        key = bound, id(hertz), id(op.amplitude.data), id(op.phase.data), id(shift_turns), self._turns.box
        if (known := self._tones.get(key)) is not None:
            return known[0]
        (frequency, phase), amplitude = self.carrier(bound, op, shift_turns), self._turns.value(op.amplitude.data)
        if (plain := self._words.get((bound, frequency, amplitude))) is None:
            plain = bound.tone(frequency, amplitude, op.origin.data, self._sweep)
            self._words[bound, frequency, amplitude] = plain
        tone = Tone(plain.ftw, plain.asf, phase if plain.phase_turns is ZERO else plain.phase_turns + phase)
        self._tones[key] = tone, op, shift_turns
        return tone

    def edge(self, bound: SwitchedChannel, on: bool, at: Value, origin: OriginAttr, lag_ns: int) -> kernel.KernelOp:
        if (pattern := self._edges.get((bound, on, lag_ns))) is None:
            pattern = self._edges[bound, on, lag_ns] = bound.edge(on, ZERO, origin.data, lag_ns)
        return pattern.stamp(at if pattern.at.data is ZERO else at + pattern.at.data, origin)

    def tuning(
        self, bound: ToneChannel, tone: Tone, at: Value, origin: OriginAttr, free: Value | None, restarts: bool
    ) -> kernel.MovableOp:
        """Make the op that gives a channel its tone by `at`. It may begin once the channel is `free`."""
        if (known := self._tunings.get(key := (bound, id(tone), restarts))) is None:
            if bound.has_phase:
                known = bound.retune(tone, ZERO, origin.data, ZERO, restarts), tone
            else:
                known = bound.set_frequency(tone, ZERO, origin.data, ZERO), tone
            self._tunings[key] = known
        op = known[0].stamp(at, origin)
        op.free = None if free is None else ValueAttr(free)
        return op
