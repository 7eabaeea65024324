"""From the `pulse` dialect to kernel ops, in the order of the steps, for the points of one `SweepRegion`.

It follows what each channel holds, so that touching pulses merge and a DDS is retuned only when a word changes. Ops on
an SPI bus get their times afterwards, from `buses`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import ceil
from typing import NamedTuple

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import Region

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.between_shots import Rest
from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.card import (
    ONE,
    BoundChannel,
    ClockChannel,
    CountingChannel,
    DacChannel,
    DigitalChannel,
    Gate,
    Level,
    LineChannel,
    SamplingChannel,
    SwitchedChannel,
    Tone,
    ToneChannel,
    Wait,
)
from qhil.compile.artiq.held import Held, OpenBlock, Opening, Run
from qhil.compile.artiq.ramp_steps import RampSteps
from qhil.compile.artiq.refusals import GapError, Room, Unroll, needs_gap, turns_alike
from qhil.compile.artiq.shot_summary import ShotSummary
from qhil.compile.artiq.sweep_region import SweepRegion, TurnsDiffer, off_grid
from qhil.compile.artiq.unrolling import Unrolling
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import ConditionAttr, ValueAttr
from qhil.model import steps
from qhil.model.limits import MAX_KERNEL_CALLS
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import ZERO, Value
from qhil.support.errors import InputError, Location
from qhil.targets.artiq import rules

_ROOMY_GAP_MU = 50_000
"""A retune fits in a gap of this size, so there is no need to ask at which points it could be left out."""


_GATE_TAIL_MU = 5_000
"""A wait's gate closes this long after its edge, if the reaction time and the CPU's costs allow."""
_GIVING_RESULTS = pulse.CountOp | pulse.SampleOp | pulse.ReadOp | pulse.WaitForOp | pulse.UntilOp


class _RaggedError(GapError):
    """A shutter's pulse touches the one before it on only some paths, so it has no one time to open at."""


class _Count(NamedTuple):
    word: int
    opens: Value
    closes: Value


class Lowering:
    def __init__(self, crate: CrateBinding, sweep: SweepRegion, summary: ShotSummary, unrolling: Unrolling) -> None:
        self._crate = crate
        self._sweep = sweep
        self._summary = summary
        self._unrolling = unrolling
        self._box = sweep.box
        """This goes on with the turns that are being lowered, of each `repeat` with an index."""
        self._values: dict[Value, Value] = {}
        self._tones: dict[tuple[BoundChannel, Value, Value], Tone] = {}
        self._latest: dict[str, _Count] = {}
        self._written: list[range] = []
        """These are the words that the steps so far may write."""

    def shot(self, shot: pulse.ShotOp) -> list[kernel.KernelOp]:
        block = OpenBlock()
        for bound, rest in self._summary.rests.items():
            self._leave_rest(bound, rest, block)
        self._region(shot.body, ZERO, 0, block)
        for bound, rest in self._summary.rests.items():
            self._resume_rest(bound, rest, self._time(shot.duration) - bound.channel.latency_ns, block)
        return list(block.ops)

    def _leave_rest(self, bound: BoundChannel, rest: Rest, block: OpenBlock) -> None:
        """The time between shots is played as one pulse, which ends here, and so merges with one that touches it."""
        end, origin = Value(-bound.channel.latency_ns - rest.before_mu), bound.channel.location
        if isinstance(bound, DacChannel):
            self._close_level(bound, Value(bound.channel.amplitude or 0), end, origin, block)
            return
        assert isinstance(bound, SwitchedChannel)
        self._close(bound, end, origin, block)
        block.update(bound, free=end if rest.before_mu else None)
        if isinstance(bound, ClockChannel):
            block.update(bound, tone=Tone(bound.idle_word, ONE, ZERO))
        if (
            isinstance(bound, ToneChannel)
            and bound.changes_attenuation
            and (attenuation := bound.channel.attenuation_db)
        ):
            sharing = sum(
                other.card == bound.card and other.changes_attenuation for other in self._crate.outputs.values()
            )
            done = end + rules.COARSE_MU + sharing * bound.timing.attenuate_mu
            block.add(bound.attenuate(self._value(attenuation), done, end))

    def _resume_rest(self, bound: BoundChannel, rest: Rest, start: Value, block: OpenBlock) -> None:
        held, origin = block.of(bound), self._crate.shot_end
        if isinstance(bound, DacChannel):
            self._open_level(bound, Value(bound.channel.amplitude or 0), start, origin, block)
            return
        if isinstance(bound, ClockChannel):
            self._run_clock(bound, bound.idle_word, start, origin, block)
            return
        assert isinstance(bound, SwitchedChannel)
        if rest.after_mu and rest.tone and isinstance(bound, ToneChannel):
            tone = Tone(rest.tone.ftw, rest.tone.asf, held.tone.phase_turns if held.tone else ZERO)
            retunes = not tone.equals(held.tone)
            start += rest.after_mu if retunes or bound.changes_attenuation else 0
            if retunes:
                block.add(bound.set_frequency(tone, start - bound.timing.settle_mu, origin, held.free))
            if bound.changes_attenuation:
                block.add(bound.attenuate(bound.standing_attenuation_db, start, held.free))
        self._open(bound, start, origin, block)

    def _region(self, region: Region, base: Value, turn: int, block: OpenBlock) -> None:
        """`turn` numbers the turns of all the enclosing repeats together."""
        for op in pulse.timed_ops(region):
            if not self._is_mine(op):
                continue
            start = base + self._time(op.start)
            match op:
                case pulse.PlayOp():
                    self._play(op, start, block)
                case pulse.RampOp():
                    self._ramp(op, start, block)
                case pulse.ShiftPhaseOp():
                    self._shift_phase(op, block)
                case pulse.CountOp():
                    self._count(op, start, turn, block)
                case pulse.SampleOp():
                    self._sample(op, start, turn, block)
                case pulse.ReadOp():
                    self._read(op, start, turn, block)
                case pulse.WaitForOp():
                    self._wait_for(op, start, turn, block)
                case pulse.UntilOp():
                    self._until(op, start, turn, block)
                case pulse.RepeatOp():
                    self._repeat(op, start, turn, block)
                case pulse.IfOp():
                    self._if(op, start, turn, block)
                case pulse.ChooseOp():
                    self._region(op.cases[self._sweep.constant(self._value(op.index.data))], start, turn, block)
                case _:
                    raise InputError("ARTIQ cannot `measure`", "Use `count` or `sample`.", op.origin.data)

    def _is_mine(self, op: pulse.TimedOp) -> bool:
        if isinstance(op, pulse.ChannelOp):
            return op.channel.data in self._crate.outputs or op.channel.data in self._crate.inputs
        channels = (inner.channel.data for inner in op.walk() if isinstance(inner, pulse.ChannelOp))
        return any(name in self._crate.outputs or name in self._crate.inputs for name in channels)

    def _value(self, value: Value) -> Value:
        if value.is_constant:
            return value
        if value.follows_turns:
            return value.within(self._box)
        if value not in self._values:
            self._values[value] = value.within(self._sweep.box)
        return self._values[value]

    def _time(self, time: ValueAttr) -> Value:
        value = self._value(time.data)
        return value if type(value.constant) is int else value.rounded()

    def _play(self, op: pulse.PlayOp, start: Value, block: OpenBlock, is_ramp: bool = False) -> None:
        bound, origin = self._crate.outputs[op.channel.data], op.origin.data
        if not isinstance(bound, ToneChannel | ClockChannel) and op.frequency is not None:
            raise bound.lacks("has no carrier", "Remove `frequency`, or use a DDS.", origin)
        amplitude, duration = self._value(op.amplitude.data), self._time(op.duration)
        if isinstance(bound, DigitalChannel | ClockChannel) and amplitude != ONE:
            raise bound.lacks("is either on or off", "Remove `amplitude`.", origin)
        if not self._sweep.not_negative(duration - 1):
            return
        start -= bound.channel.latency_ns
        if isinstance(bound, DacChannel):
            self._open_level(bound, amplitude, start, origin, block)
            self._close_level(bound, amplitude, start + duration, origin, block)
            return
        assert isinstance(bound, SwitchedChannel)
        if isinstance(bound, ToneChannel | ClockChannel):
            if op.frequency is None:
                raise bound.lacks("needs a frequency", "Give the pulse or the channel a `frequency`.", origin)
            frequency = self._value(op.frequency.data)
            phase = self._value(op.phase.data) + block.of(bound).shift_turns
            if not (isinstance(bound, ToneChannel) and bound.has_phase) and not phase.is_whole:
                raise bound.lacks("cannot set a phase", "Remove `phase`, or use an AD9910.", origin)
            if isinstance(bound, ClockChannel):
                self._run_clock(bound, bound.word(frequency, origin, self._sweep), start, origin, block)
                self._close(bound, start + duration, origin, block)
                return
            if (plain := self._tones.get((bound, frequency, amplitude))) is None:
                plain = bound.tone(frequency, amplitude, origin, self._sweep)
                self._tones[bound, frequency, amplitude] = plain
            tone = Tone(plain.ftw, plain.asf, plain.phase_turns + phase)
            if not op.envelope.data.is_square:
                memory, free = self._summary.memories[bound], block.of(bound).free
                block.add(memory.play(op, tone.ftw, tone.phase_turns, start, free, self._box))
                block.update(bound, tone=None, cleared=False, run=Run.NOTHING)
            elif bound.channel.name in self._summary.ramped:
                self._tune_or_step(bound, Opening(tone, start, origin), is_ramp, block)
            else:
                self._tune(bound, Opening(tone, start, origin), block)
        self._open(bound, start, origin, block)
        self._close(bound, start + duration, origin, block)

    def _run_clock(self, bound: ClockChannel, word: Value, start: Value, origin: Location, block: OpenBlock) -> None:
        """A clock runs on through a pulse of the same frequency that touches the last."""
        held, tone = block.of(bound), Tone(word, ONE, ZERO)
        runs_on = self._touches(held, start) and held.closing is not None
        if runs_on and held.closing:
            del block.ops[held.closing]
        if not (runs_on and tone.equals(held.tone)):
            block.add(bound.run(word, start, origin))
        block.update(bound, tone=tone)

    def _ramp(self, op: pulse.RampOp, start: Value, block: OpenBlock) -> None:
        """A ramp is one pulse at its first step's level or tone, during which a loop plays the others."""
        bound = self._crate.outputs[op.channel.data]
        ramp = RampSteps(op, bound, self._box, self._summary.ramp_axis, self._sweep)
        if not self._sweep.not_negative(ramp.step_mu - 1):
            return
        first, _ = op.ends()
        first.duration = op.duration
        self._play(first, start, block, is_ramp=True)
        held = block.of(bound)
        loops, tone = ramp.loops(start - bound.channel.latency_ns, block.shot_start, held.shift_turns)
        block.add(*loops)
        if loops:
            block.update(bound, tone=tone, is_carried=held.is_carried or ramp.carries_phase)

    def _tune_or_step(self, bound: ToneChannel, wanted: Opening, is_ramp: bool, block: OpenBlock) -> None:
        held, run = block.of(bound), Run.A_RAMP if is_ramp else Run.PULSES
        is_joint = held.run is not Run.NOTHING and (is_ramp or held.run is not Run.PULSES)
        if bound in self._summary.presets or not (is_joint and self._touches(held, wanted.start)):
            self._tune(bound, wanted, block)
        elif held.is_ragged or held.run is Run.DEPENDS_ON_THE_PATH or held.free != held.end:
            self._tune(bound, wanted, block)  # No one op suits every path, so any change of tone needs a gap.
            run = Run.A_RAMP if is_ramp else Run.DEPENDS_ON_THE_PATH
        else:
            if not wanted.tone.equals(held.tone):
                block.add(bound.step_to(wanted.tone, wanted.start, wanted.origin))
            is_carried = held.is_carried or (bound.has_phase and (not held.tone or held.tone.ftw != wanted.tone.ftw))
            opening, run = held.opening or replace(wanted, is_joined=True), Run.A_RAMP
            block.update(bound, tone=wanted.tone, is_carried=is_carried, opening=opening)
        block.update(bound, run=run)

    def _open(self, bound: SwitchedChannel, start: Value, origin: Location, block: OpenBlock) -> None:
        held, (opening_ns, closing_ns) = block.of(bound), bound.lags_ns
        touches, least_mu = self._touches(held, start), rules.COARSE_MU + opening_ns
        if touches and held.closing:
            del block.ops[held.closing]
            return
        is_ragged = touches and held.is_ragged and opening_ns != closing_ns
        if held.end and (is_ragged or (not touches and (start - held.end).minimum < least_mu)):
            lost, fault = "turn on within a coarse cycle of turning off, and lose both edges", "collision"
            if opening_ns != closing_ns:
                lost, fault = "be told to open before it is told to close, or just after", "shutter"
            error = needs_gap(
                f"'{bound.channel.name}' would {lost}", fault, start - held.end, least_mu, origin, self._sweep
            )
            raise _RaggedError(error.cause, error.rooms) if is_ragged else error
        # An edge at the very time of the closing one replaces it.
        block.add(bound.edge(True, start, origin, closing_ns if touches else opening_ns))

    def _close(self, bound: SwitchedChannel, end: Value, origin: Location, block: OpenBlock) -> None:
        closing = bound.edge(False, end, origin, bound.lags_ns[1])
        block.add(closing)
        block.update(bound, end=end, free=end, closing=closing, is_ragged=False)

    def _open_level(
        self, bound: DacChannel, amplitude: Value, start: Value, origin: Location, block: OpenBlock
    ) -> None:
        held, follows = block.of(bound), None
        if self._touches(held, start) and held.closing and held.tone:
            del block.ops[held.closing]
            if held.tone.asf == amplitude:
                return
            follows = held.closing.origin if held.closing.origin.data is not bound.channel.location else None
        write = self._write_level(bound, amplitude, start, origin)
        write.follows = follows
        block.add(write)

    def _close_level(self, bound: DacChannel, amplitude: Value, end: Value, origin: Location, block: OpenBlock) -> None:
        closing = self._write_level(bound, ZERO, end, origin)
        closing.closes = IntAttr(1)
        block.add(closing)
        block.update(bound, end=end, free=end, closing=closing, tone=Tone(ZERO, amplitude, ZERO))

    def _write_level(self, bound: DacChannel, amplitude: Value, at: Value, origin: Location) -> kernel.LevelOp:
        level = Level(self._value(bound.level.value) + amplitude, bound.level.kept)
        return bound.write(level, at, origin, self._sweep)

    def _touches(self, held: Held, start: Value) -> bool:
        return held.end is not None and self._sweep.not_negative(held.end - start)

    def _tune(self, bound: BoundChannel, wanted: Opening, block: OpenBlock) -> None:
        assert isinstance(bound, ToneChannel)
        if bound in self._summary.presets:
            return
        held, tone, settle_mu = block.of(bound), wanted.tone, bound.timing.settle_mu
        if not self._holds(held, wanted, bound.timing.tune_mu):
            done = wanted.start - settle_mu
            if bound.has_phase:
                carrier = Value(-bound.channel.latency_ns)
                if self._summary.tunes_ahead and not held.cleared and held.free is None:
                    done = Value(-self._summary.most_latency_ns - settle_mu)
                elif self._summary.tunes_ahead and not held.cleared and held.free and (held.free - carrier).maximum < 0:
                    done = carrier - settle_mu  # It is retuned in its handover.
                block.add(bound.retune(tone, done, wanted.origin, held.free, restarts=not held.cleared))
            else:
                block.add(bound.set_frequency(tone, done, wanted.origin, held.free))
        block.update(bound, tone=tone, cleared=True, opening=held.opening or wanted, is_carried=False)

    def _holds(self, held: Held, wanted: Opening, tune_mu: int) -> bool:
        old, new, sweep = None if held.is_carried else held.tone, wanted.tone, self._sweep
        if old is None or new.equals(old):
            return old is not None
        changes = (new.ftw - old.ftw, new.asf - old.asf, new.phase_turns - old.phase_turns)
        if held.free is None or all(change.is_constant for change in changes):
            return False
        gap = wanted.start - held.free
        if gap.minimum >= _ROOMY_GAP_MU or sweep.not_negative(gap - tune_mu):
            return False
        return sweep.is_zero(changes[0]) and sweep.is_zero(changes[1]) and sweep.is_whole(changes[2])

    def _shift_phase(self, op: pulse.ShiftPhaseOp, block: OpenBlock) -> None:
        bound = self._crate.outputs[op.channel.data]
        if not (isinstance(bound, ToneChannel) and bound.has_phase):
            raise bound.lacks("cannot shift a phase", "Remove the step, or use an AD9910.", op.origin.data)
        block.update(bound, shift_turns=block.of(bound).shift_turns + self._value(op.by.data))

    def _count(self, op: pulse.CountOp, start: Value, turn: int, block: OpenBlock) -> None:
        bound, origin, window = self._crate.inputs[op.channel.data], op.origin.data, op.window.data
        duration = self._time(op.duration)
        if not isinstance(bound, CountingChannel):
            raise bound.lacks("cannot `count`", "Use `sample`, or a TTLInOut or an EdgeCounter.", origin)
        if window.timestamps and not bound.has_timestamps:
            raise bound.lacks("gives no `timestamps`", "Make the channel's `input` the TTLInOut itself.", origin)
        if window.timestamps and duration.maximum >= 2**31:
            raise bound.lacks("keeps `timestamps` only in gates of up to 2.1 s", "Shorten the gate.", origin)
        start += bound.channel.latency_ns
        word, end = self._word(window.result, turn), start + duration
        self._latest[window.result] = _Count(word, start, end)
        if not self._sweep.not_negative(duration - 1):
            block.add(kernel.make(kernel.StoreOp, at=start, origin=origin, word=word))
            return
        self._listen(bound, start, end, origin, block)
        rate_hz = bound.channel.max_rate_hz
        most = rules.INPUT_DEPTH if rate_hz is None else ceil(rate_hz * duration.maximum / 10**9)
        most = max(most, self._summary.thresholds.get(window.result, 0))
        stamp_word = self._word(f"{window.result}_times", turn, window.timestamps) if window.timestamps else 0
        block.add(*bound.count(Gate(start, end, word, window.timestamps, stamp_word, most), origin))

    def _word(self, result: str, turn: int, size: int = 1) -> int:
        first = self._crate.words[result].offset + turn * size
        self._written.append(range(first, first + size))
        return first

    def _listen(self, bound: BoundChannel, start: Value, end: Value, origin: Location, block: OpenBlock) -> None:
        if (last := block.of(bound).end) is not None and (start - last).minimum < rules.COARSE_MU:
            lost = f"the gate on '{bound.channel.name}' would open in the coarse cycle in which the last one closes"
            raise needs_gap(lost, "collision", start - last, rules.COARSE_MU, origin, self._sweep)
        block.update(bound, end=end)

    def _line(self, op: pulse.ChannelOp, step: str) -> LineChannel:
        if not isinstance(bound := self._crate.inputs[op.channel.data], LineChannel):
            raise bound.lacks(f"cannot `{step}`", "Make the channel's `input` a TTLInOut.", op.origin.data)
        return bound

    def _read(self, op: pulse.ReadOp, start: Value, turn: int, block: OpenBlock) -> None:
        bound, origin, result = self._line(op, "read"), op.origin.data, op.window.data.result
        at, word = start + bound.channel.latency_ns, self._word(result, turn)
        self._listen(bound, at, at, origin, block)
        self._latest[result] = _Count(word, at, at)
        block.add(*bound.read_level(at, word, origin))

    def _wait_for(self, op: pulse.WaitForOp, start: Value, turn: int, block: OpenBlock) -> None:
        bound, origin, costs = self._line(op, "wait_for"), op.origin.data, self._crate.costs
        reaction_mu, latency_mu = int(self._time(op.duration).minimum), bound.channel.latency_ns
        if (missing_mu := latency_mu + costs.input + costs.event + rules.UNDERFLOW_MARGIN_MU - reaction_mu) > 0:
            cause = f"the CPU cannot react to an edge on '{bound.channel.name}' within {format_ns(reaction_mu)}"
            raise GapError(f"{cause} (underflow; an estimate)", [Room("react", origin, missing_mu)])
        tail_mu = max(_GATE_TAIL_MU, 3 * (costs.input + costs.event) + rules.UNDERFLOW_MARGIN_MU)
        opens, closes = start + latency_mu, start + min(reaction_mu, latency_mu + tail_mu)
        self._listen(bound, opens, closes, origin, block)
        self._region(op.during, start, turn, block)
        word = kernel.NO_WORD if op.window is None else self._word(op.window.data.result, turn)
        timing = op.timeout.data, self._summary.grid_mu, reaction_mu
        block.add(*bound.wait(Wait(opens, closes, op.edge.data == "rising", *timing, word), origin))
        for name in pulse.channels_of(op) - {bound.channel.name}:  # What ends their pulses comes after the wait.
            if closing := block.of(self._crate.outputs[name]).closing:
                del block.ops[closing]
                block.add(closing)
        if op.window is not None:
            self._latest[op.window.data.result] = _Count(word, opens, opens)
        self._close_gates()

    def _close_gates(self) -> None:
        """No step after a wait can use the time for which an earlier gate was open."""
        self._latest = {name: count._replace(opens=count.closes) for name, count in self._latest.items()}

    def _until(self, op: pulse.UntilOp, start: Value, turn: int, block: OpenBlock) -> None:
        period, origin, axis = self._time(op.duration), op.origin.data, len(self._box)
        if self._summary.grid_mu > 1 and (point := off_grid(period)) is not None:
            cause = f"some output of this shot changes only on multiples of {rules.COARSE_MU} ns"
            lasts = f"each turn lasts {format_ns(period.at(point))}{self._sweep.describe(point)}"
            raise InputError(f"{cause}, and {lasts}", f"Make a turn a multiple of {rules.COARSE_MU} ns.", origin)
        self._close_gates()
        trial = self._one_try(op, start, turn, block.inner())
        changed = {b: held for b, held in trial.held.items() if (held.end, held.free) != block.of(b).times}
        for bound, held in changed.items():
            if (opening := held.opening) is None or opening.is_joined:
                continue
            if opening.tone.equals(held.in_any_turn(axis).tone) or not block.of(bound).cleared:
                self._tune(bound, opening.in_turn(axis, 0), block)
        body, before = block.inner(), len(self._written)
        for bound, held in changed.items() if op.times.data > 1 else ():
            body.held[bound] = self._join(body.of(bound), held.in_any_turn(axis).moved(-period))
        self._one_try(op, start, turn, body)
        for bound in changed:
            after = body.of(bound).in_any_turn(axis)
            opening = block.of(bound).opening or (after.opening and after.opening.in_turn(axis, 0))
            block.held[bound] = after._replace(closing=None, opening=opening)
        stale = _ends_of_runs(self._written[before:]) if _leaves_words_out(op) else None
        word = None if op.window is None else self._word(op.window.data.result, turn)
        more = {"period": period, "times": op.times.data, "word": word, "axis": axis if op.turns else None}
        condition = ConditionAttr(self._condition(op.condition.data, origin))
        block.add(
            kernel.make(
                kernel.UntilOp, list(body.ops), at=start, origin=origin, condition=condition, stale=stale, **more
            )
        )
        if op.window is not None and word is not None:
            self._latest[op.window.data.result] = _Count(word, start, start)
        self._close_gates()

    def _one_try(self, op: pulse.UntilOp, start: Value, turn: int, body: OpenBlock) -> OpenBlock:
        shifts = {bound: held.shift_turns for bound, held in body.held.items()}
        with self._in_turns(op, range(op.times.data)):
            try:
                self._region(op.body, start, turn, body)
            except TurnsDiffer:
                cause = (
                    "the turns of this `repeat` would need different calls, and with `until` they must share one set"
                )
                raise InputError(cause, "Keep a value that follows the index to one sign.", op.origin.data) from None
        for bound in list(body.held):
            self._settle_shift(bound, shifts.get(bound, ZERO), start, op.origin.data, body)
        return body

    def _sample(self, op: pulse.SampleOp, start: Value, turn: int, block: OpenBlock) -> None:
        bound, origin, result = self._crate.inputs[op.channel.data], op.origin.data, op.window.data.result
        if not isinstance(bound, SamplingChannel):
            raise bound.lacks("cannot `sample`", "Use `count`, or a Sampler.", origin)
        block.add(*bound.sample(start + bound.channel.latency_ns, self._word(result, turn), origin))

    def _repeat(self, op: pulse.RepeatOp, start: Value, turn: int, block: OpenBlock) -> None:
        times, period, origin = self._time(op.times), self._time(op.body_duration), op.origin.data
        axis = len(self._box)
        pieces: Iterable[tuple[range, bool]]
        is_indexed = op.turns is not None and any(pulse.follows(inner, axis) for inner in op.walk())
        gives_results = any(isinstance(inner, _GIVING_RESULTS) for inner in op.walk())
        if gives_results or origin in self._unrolling.whole or not self._sweep.not_negative(times - 2):
            pieces = [(range(self._sweep.constant(times)), False)]
        elif is_indexed or origin in self._unrolling.spans:
            pieces = self._unrolling.pieces(origin, start, period, axis, times, self._sweep)
        else:
            with self._in_turns(op, range(1)):
                self._loop(op, start, times, None, turn, block)
            return
        for turns, is_loop in pieces:
            if is_loop:
                with self._in_turns(op, turns), turns_alike(origin, axis, turns.start):
                    self._loop(op, start, Value(len(turns)), turns if is_indexed else None, turn, block)
                start += period.in_turns(axis, turns).total(axis, len(turns))
            for index in () if is_loop else turns:
                before = len(block.ops)
                with self._in_turns(op, range(index, index + 1)):
                    self._region(op.body, start, turn * len(turns) + index, block)
                start += period.in_turn(axis, index)
                if index == 2 and before + (len(block.ops) - before) * (len(turns) - index) > MAX_KERNEL_CALLS:
                    cause = f"written out, this `repeat` is past the limit of {MAX_KERNEL_CALLS:,} calls in a kernel"
                    raise InputError(cause, "Repeat less within a shot, and take more `shots`.", origin)

    @contextmanager
    def _in_turns(self, op: pulse.RepeatOp | pulse.UntilOp, turns: range) -> Iterator[None]:
        outside = self._box
        self._box += (turns,) if op.turns else ()
        yield
        self._box = outside

    def _loop(
        self, op: pulse.RepeatOp, start: Value, times: Value, turns: range | None, turn: int, block: OpenBlock
    ) -> None:
        """`turns` are those that the loop plays, if its values follow them."""
        period, origin, axis = self._time(op.body_duration), op.origin.data, len(self._box) - bool(op.turns)

        def total(value: Value, fewer: int) -> Value:
            return value * (times - fewer) if turns is None else value.total(axis, len(turns) - fewer)

        trial = self._turn(op, turns, turn, block.inner(-start))
        changed = {bound: held for bound, held in trial.held.items() if held.moved(start).free != block.of(bound).free}
        net_turns = {bound: held.shift_turns - block.of(bound).shift_turns for bound, held in trial.held.items()}
        for bound, held in changed.items():
            if turns and held.end and len((rest := period - held.end).shape) > axis:
                self._sweep.not_negative(
                    rest - bound.channel.latency_ns - 1
                )  # All turns run on into the next, or none.
            if (opening := held.opening) is None or opening.is_joined:
                continue
            is_steady = opening.tone.equals(held.in_any_turn(axis).tone) and net_turns[bound].is_whole
            if is_steady or not block.of(bound).cleared:
                opening = opening.in_turn(axis, 0)
                self._tune(bound, replace(opening, start=opening.start + start), block)
        body = block.inner(-start)
        for bound, held in changed.items():
            ending = held._replace(tone=held.tone if net_turns[bound].is_whole else None).moved(-period)
            joined = self._join(body.of(bound), ending.in_any_turn(axis))
            body.held[bound] = joined._replace(shift_turns=block.of(bound).shift_turns)
        try:
            self._turn(op, turns, turn, body)
        except _RaggedError:
            raise Unroll(origin) from None
        for bound in list(body.held):
            before = block.of(bound)
            if bound in changed:
                self._settle_shift(bound, before.shift_turns, ZERO, origin, body)
                after = body.of(bound).in_turn(axis, len(turns) - 1 if turns else 0).moved(start + total(period, 1))
                if opening := after.opening and after.opening.in_turn(axis, 0):
                    opening = replace(opening, start=opening.start + start)
                block.held[bound] = after._replace(closing=None, opening=before.opening or opening)
            elif not net_turns[bound].is_whole:
                block.update(bound, shift_turns=before.shift_turns + total(net_turns[bound], 0))
        if body.ops:
            self._refuse_touching_turns(body, period, origin)
            more = {"base": start, "period": period, "times": times}
            index = {"axis": axis, "first": turns.start} if turns else {}
            block.add(kernel.make(kernel.LoopOp, list(body.ops), at=start, origin=origin, **more, **index))

    def _turn(self, op: pulse.RepeatOp, turns: range | None, turn: int, body: OpenBlock) -> OpenBlock:
        try:
            self._region(op.body, ZERO, turn, body)
        except GapError:
            if turns is None:
                raise
            raise Unroll(op.origin.data) from None  # Each turn is taken to follow the tightest, which it may not.
        return body

    def _refuse_touching_turns(self, body: OpenBlock, period: Value, origin: Location) -> None:
        """Pulses that run on from one turn into the next merge only if the repeat is written out."""
        edges = (op for op in body.ops if isinstance(op, kernel.EdgeOp) and not isinstance(op, kernel.GateOp))
        rising = {(op.label.data, op.at.data) for op in edges if op.level.data}
        for bound, held in body.held.items():
            if held.closing and held.end and (bound.channel.name, held.end - period) in rising:
                raise Unroll(origin)

    def _if(self, op: pulse.IfOp, start: Value, turn: int, block: OpenBlock) -> None:
        origin = op.origin.data
        condition = self._condition(op.condition.data, origin)
        gate, *others = (self._latest[term.result] for term in steps.comparisons(op.condition.data))
        for other in others:
            gate = gate if self._sweep.not_negative(gate.closes - other.closes) else other
        known = gate.closes + block.shot_start
        self._tune_before(self._arms(op, start, turn, block), gate.opens + block.shot_start, known, block)
        then, otherwise = self._arms(op, start, turn, block)
        for bound in dict.fromkeys([*then.held, *otherwise.held]):
            before = block.of(bound)
            if not (then.of(bound).shift_turns - otherwise.of(bound).shift_turns).is_whole:
                for arm in (then, otherwise):
                    self._settle_shift(bound, before.shift_turns, start, origin, arm)
            joined = self._join(then.of(bound), otherwise.of(bound))
            closing = before.closing if joined.end == before.end else None
            block.held[bound] = joined._replace(closing=closing, opening=before.opening)
        if then.ops or otherwise.ops:
            arms = list(then.ops), list(otherwise.ops)
            at = start if any(kernel.waits(inner) for arm in arms for inner in arm) else known + 1
            block.add(kernel.make(kernel.IfOp, *arms, at=at, origin=origin, condition=ConditionAttr(condition)))

    def _tune_before(self, arms: list[OpenBlock], opens: Value, closes: Value, block: OpenBlock) -> None:
        """Set the tones that do not depend on which arm is taken; while the gate is open, if there is time."""
        # An arm cannot submit anything during a gate that came before it: its own condition is not yet known.
        is_earlier = block.arm_start is not None and (opens - block.arm_start).minimum < 0
        room_ns = 0 if is_earlier else int((closes - opens).minimum)
        for bound in dict.fromkeys(bound for arm in arms for bound in arm.held):
            if not (openings := [opening for arm in arms if (opening := arm.of(bound).opening)]):
                continue
            assert isinstance(bound, ToneChannel)
            held = block.of(bound)
            first = openings[0 if self._sweep.not_negative(openings[-1].start - openings[0].start) else -1]
            block.update(bound, opening=held.opening or first)
            if any(each.is_joined for each in openings):
                continue
            if held.cleared and not openings[0].tone.equals(openings[-1].tone):
                continue
            if held.free and not first.tone.equals(held.tone) and (opens - held.free).minimum >= 0:
                room_ns -= 2 * (self._crate.costs.dds_set + bound.timing.tune_mu)
                if room_ns >= 0 and (first.start - closes).minimum >= 0:
                    first = replace(first, start=closes)
            self._tune(bound, first, block)

    def _arms(self, op: pulse.IfOp, start: Value, turn: int, block: OpenBlock) -> list[OpenBlock]:
        arms = [block.inner(), block.inner()]
        for region, arm in zip(op.regions, arms, strict=True):
            arm.arm_start = start
            self._region(region, start, turn, arm)
        return arms

    def _condition(self, condition: steps.Condition, origin: Location) -> steps.Condition:
        match condition:
            case steps.AtLeast() if condition.result in self._latest:
                return steps.AtLeast(str(self._latest[condition.result].word), self._value(condition.threshold))
            case steps.AtLeast():
                cause = (
                    f"'{self._crate.core.name}' cannot decide on '{condition.result}', which it does not count itself"
                )
                raise InputError(cause, "Test a count from the instrument that plays the arms.", origin)
            case steps.Not():
                return steps.Not(self._condition(condition.term, origin))
        return replace(condition, terms=tuple(self._condition(term, origin) for term in condition.terms))

    def _settle_shift(
        self, bound: BoundChannel, before_turns: Value, start: Value, origin: Location, block: OpenBlock
    ) -> None:
        """Leave it to the kernel to add a block's shifts, as the steps after the block cannot know of them."""
        held = block.of(bound)
        if not (by_turns := held.shift_turns - before_turns).is_whole:
            assert isinstance(bound, ToneChannel)
            at = start - bound.channel.latency_ns
            at = self._sweep.later(at, held.free) if held.free else at
            block.add(bound.shift(by_turns, at, origin))
            block.update(bound, free=at + 1, tone=None)
        block.update(bound, shift_turns=before_turns)

    def _join(self, first: Held, second: Held) -> Held:
        def later(one: Value | None, other: Value | None) -> Value | None:
            return self._sweep.later(one, other) if one and other else one or other

        return Held(
            end=later(first.end, second.end),
            free=later(first.free, second.free),
            tone=first.tone if first.tone and first.tone.equals(second.tone) else None,
            cleared=first.cleared and second.cleared,
            shift_turns=first.shift_turns,
            is_ragged=first.is_ragged or second.is_ragged or first.end != second.end,
            run=first.run if first.run is second.run else Run.DEPENDS_ON_THE_PATH,
            is_carried=first.is_carried or second.is_carried,
        )


def _leaves_words_out(op: pulse.UntilOp) -> bool:
    """Say whether a turn may leave in a word what the turn before put there."""
    arms = (inner for branch in op.walk() if isinstance(branch, pulse.IfOp) for inner in branch.walk())
    has_stamps = any(isinstance(inner, pulse.CountOp) and inner.window.data.timestamps for inner in op.walk())
    return has_stamps or any(isinstance(inner, _GIVING_RESULTS) for inner in arms)


def _ends_of_runs(words: Iterable[range]) -> tuple[int, ...]:
    ends: list[int] = []
    for run in sorted(set(words), key=lambda run: run.start):
        ends[-1:] = [run.stop] if ends[-1:] == [run.start] else [*ends[-1:], run.start, run.stop]
    return tuple(ends)
