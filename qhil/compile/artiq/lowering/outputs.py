"""Lowers pulses, ramps and shifts of phase.

It follows what each channel holds, so that touching pulses merge and a DDS is retuned only when a word changes.
"""

from __future__ import annotations

from xdsl.dialects.builtin import IntAttr

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.between_shots import Rest
from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.card import (
    ONE,
    BoundChannel,
    ClockChannel,
    DacChannel,
    DigitalChannel,
    Level,
    SwitchedChannel,
    Tone,
    ToneChannel,
)
from qhil.compile.artiq.lowering.held import Held, OpenBlock, Opening, Run
from qhil.compile.artiq.lowering.patterns import Patterns
from qhil.compile.artiq.lowering.ramp_steps import RampSteps
from qhil.compile.artiq.lowering.turns import CurrentTurns
from qhil.compile.artiq.refusals import GapError, needs_gap
from qhil.compile.artiq.shot_summary import ShotSummary
from qhil.compile.artiq.sweep_region import SweepRegion, least_gap
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import OriginAttr
from qhil.model.quantities.values import ZERO, Value
from qhil.support.errors import Location
from qhil.targets.artiq import rules

_ROOMY_GAP_MU = 50_000
"""A retune fits in a gap of this size, so there is no need to ask at which points it could be left out."""


class RaggedError(GapError):
    """A shutter's pulse touches the one before it on only some paths, so it has no one time to open at."""


class OutputLowering:
    def __init__(self, crate: CrateBinding, sweep: SweepRegion, summary: ShotSummary, turns: CurrentTurns) -> None:
        self._crate = crate
        self._sweep = sweep
        self._summary = summary
        self._turns = turns
        self._tones = {name: bound for name, bound in crate.outputs.items() if isinstance(bound, ToneChannel)}
        self._patterns = Patterns(sweep, turns)

    def leave_rest(self, bound: BoundChannel, rest: Rest, block: OpenBlock) -> None:
        """The time between shots is played as one pulse, which ends here, and so merges with one that touches it."""
        end, origin = Value(-bound.channel.latency_ns - rest.before_mu), bound.channel.location
        if isinstance(bound, DacChannel):
            self._close_level(bound, Value(bound.channel.amplitude or 0), end, origin, block)
            return
        assert isinstance(bound, SwitchedChannel)
        self._close(bound, end, OriginAttr(origin), block)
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
            block.add(bound.attenuate(self._turns.value(attenuation), done, end))

    def resume_rest(self, bound: BoundChannel, rest: Rest, start: Value, block: OpenBlock) -> None:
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
        self._open(bound, start, OriginAttr(origin), block)

    def play(self, op: pulse.PlayOp, start: Value, block: OpenBlock, is_ramp: bool = False) -> None:
        bound, duration = self._tones.get(op.channel.data), self._turns.time(op.duration)
        if bound is None:
            self._play_plain(op, start, duration, block)
            return
        if not self._sweep.reaches(duration, ZERO, 1):
            return
        held, origin, latency_ns = block.of(bound), op.origin, bound.channel.latency_ns
        start = start - latency_ns if latency_ns else start
        tone = self._patterns.tone(bound, op, held.shift_turns)
        if (memory := self._summary.memories.get(bound)) and not op.envelope.data.is_square:
            block.add(memory.play(op, tone.ftw, tone.phase_turns, start, held.free, self._turns.box))
            block.update(bound, tone=None, cleared=False, run=Run.NOTHING)
        elif bound.channel.name in self._summary.ramped:
            self._tune_or_step(bound, Opening(tone, start, origin), is_ramp, block)
        else:
            self.tune(bound, Opening(tone, start, origin), block)
        self._open(bound, start, origin, block)
        self._close(bound, start + duration, origin, block)

    def _play_plain(self, op: pulse.PlayOp, start: Value, duration: Value, block: OpenBlock) -> None:
        """Play a level or a clock, which has no tone."""
        bound, origin = self._crate.outputs[op.channel.data], op.origin.data
        amplitude, start = self._turns.value(op.amplitude.data), start - bound.channel.latency_ns
        if op.frequency is not None and not isinstance(bound, ClockChannel):
            raise bound.lacks("has no carrier", "Remove `frequency`, or use a DDS.", origin)
        if isinstance(bound, DigitalChannel | ClockChannel) and amplitude != ONE:
            raise bound.lacks("is either on or off", "Remove `amplitude`.", origin)
        if not self._sweep.reaches(duration, ZERO, 1):
            return
        if isinstance(bound, DacChannel):
            self._open_level(bound, amplitude, start, origin, block)
            self._close_level(bound, amplitude, start + duration, origin, block)
            return
        assert isinstance(bound, SwitchedChannel)
        if isinstance(bound, ClockChannel):
            frequency, _ = self._patterns.carrier(bound, op, block.of(bound).shift_turns)
            self._run_clock(bound, bound.word(frequency, origin, self._sweep), start, origin, block)
        else:
            self._open(bound, start, op.origin, block)
        self._close(bound, start + duration, op.origin, block)

    def _run_clock(self, bound: ClockChannel, word: Value, start: Value, origin: Location, block: OpenBlock) -> None:
        """A clock runs on through a pulse of the same frequency that touches the last."""
        held, tone = block.of(bound), Tone(word, ONE, ZERO)
        runs_on = self._touches(held, start) and held.closing is not None
        if runs_on and held.closing:
            del block.ops[held.closing]
        if not (runs_on and tone.equals(held.tone)):
            block.add(bound.run(word, start, origin))
        block.update(bound, tone=tone)

    def ramp(self, op: pulse.RampOp, start: Value, block: OpenBlock) -> None:
        """A ramp is one pulse at its first step's level or tone, during which a loop plays the others."""
        bound = self._crate.outputs[op.channel.data]
        ramp = RampSteps(op, bound, self._turns.box, self._summary.ramp_axis, self._sweep)
        if not self._sweep.not_negative(ramp.step_mu - 1):
            return
        first, _ = op.ends()
        first.duration = op.duration
        self.play(first, start, block, is_ramp=True)
        held = block.of(bound)
        loops, tone = ramp.loops(start - bound.channel.latency_ns, block.shot_start, held.shift_turns)
        block.add(*loops)
        if loops:
            block.update(bound, tone=tone, is_carried=held.is_carried or ramp.carries_phase)

    def _tune_or_step(self, bound: ToneChannel, wanted: Opening, is_ramp: bool, block: OpenBlock) -> None:
        held, run = block.of(bound), Run.A_RAMP if is_ramp else Run.PULSES
        is_joint = held.run is not Run.NOTHING and (is_ramp or held.run is not Run.PULSES)
        if bound in self._summary.presets or not (is_joint and self._touches(held, wanted.start)):
            self.tune(bound, wanted, block)
        elif held.is_ragged or held.run is Run.DEPENDS_ON_THE_PATH or held.free != held.end:
            self.tune(bound, wanted, block)  # No one op suits every path, so any change of tone needs a gap.
            run = Run.A_RAMP if is_ramp else Run.DEPENDS_ON_THE_PATH
        else:
            if not wanted.tone.equals(held.tone):
                block.add(bound.step_to(wanted.tone, wanted.start, wanted.origin.data))
            is_carried = held.is_carried or (bound.has_phase and (not held.tone or held.tone.ftw != wanted.tone.ftw))
            opening, run = held.opening or wanted._replace(is_joined=True), Run.A_RAMP
            block.update(bound, tone=wanted.tone, is_carried=is_carried, opening=opening)
        block.update(bound, run=run)

    def _open(self, bound: SwitchedChannel, start: Value, origin: OriginAttr, block: OpenBlock) -> None:
        held, (opening_ns, closing_ns) = block.of(bound), bound.lags_ns
        least_mu = rules.COARSE_MU + opening_ns
        if held.end is None or least_gap(held.end, start) >= least_mu:
            block.ops[self._patterns.edge(bound, True, start, origin, opening_ns)] = None
            return
        touches = self._touches(held, start)
        if touches and held.closing:
            del block.ops[held.closing]
            return
        is_ragged = touches and held.is_ragged and opening_ns != closing_ns
        if is_ragged or not touches:
            lost, fault = "turn on within a coarse cycle of turning off, and lose both edges", "collision"
            if opening_ns != closing_ns:
                lost, fault = "be told to open before it is told to close, or just after", "shutter"
            error = needs_gap(
                f"'{bound.channel.name}' would {lost}", fault, start - held.end, least_mu, origin.data, self._sweep
            )
            raise RaggedError(error.cause, error.rooms) if is_ragged else error
        # An edge at the very time of the closing one replaces it.
        block.add(self._patterns.edge(bound, True, start, origin, closing_ns))

    def _close(self, bound: SwitchedChannel, end: Value, origin: OriginAttr, block: OpenBlock) -> None:
        closing = self._patterns.edge(bound, False, end, origin, bound.lags_ns[1])
        block.ops[closing] = None
        block.held[bound] = block.of(bound).closed(end, closing)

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
        level = Level(self._turns.value(bound.level.value) + amplitude, bound.level.kept)
        return bound.write(level, at, origin, self._sweep)

    def _touches(self, held: Held, start: Value) -> bool:
        return held.end is not None and self._sweep.reaches(held.end, start)

    def tune(self, bound: ToneChannel, wanted: Opening, block: OpenBlock) -> None:
        if bound in self._summary.presets:
            return
        held, timing = block.of(bound), bound.timing
        if not self._holds(held, wanted, timing.tune_mu):
            done, restarts = wanted.start - timing.settle_mu, bound.has_phase and not held.cleared
            if restarts and self._summary.tunes_ahead:
                carrier = Value(-bound.channel.latency_ns)
                if held.free is None:
                    done = Value(-self._summary.most_latency_ns - timing.settle_mu)
                elif (held.free - carrier).maximum < 0:
                    done = carrier - timing.settle_mu  # It is retuned in its handover.
            block.ops[self._patterns.tuning(bound, wanted.tone, done, wanted.origin, held.free, restarts)] = None
        block.held[bound] = held.tuned(wanted)

    def _holds(self, held: Held, wanted: Opening, tune_mu: int) -> bool:
        old, new, sweep = None if held.is_carried else held.tone, wanted.tone, self._sweep
        if old is not None and old.constants and new.constants:
            return old.constants == new.constants
        if old is None or new.equals(old):
            return old is not None
        changes = (new.ftw - old.ftw, new.asf - old.asf, new.phase_turns - old.phase_turns)
        if held.free is None or all(change.is_constant for change in changes):
            return False
        gap = wanted.start - held.free
        if gap.minimum >= _ROOMY_GAP_MU or sweep.not_negative(gap - tune_mu):
            return False
        return sweep.is_zero(changes[0]) and sweep.is_zero(changes[1]) and sweep.is_whole(changes[2])

    def shift_phase(self, op: pulse.ShiftPhaseOp, block: OpenBlock) -> None:
        bound = self._crate.outputs[op.channel.data]
        if not (isinstance(bound, ToneChannel) and bound.has_phase):
            raise bound.lacks("cannot shift a phase", "Remove the step, or use an AD9910.", op.origin.data)
        block.update(bound, shift_turns=block.of(bound).shift_turns + self._turns.value(op.by.data))

    def settle_shift(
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
