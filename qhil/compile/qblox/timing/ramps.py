"""A ramp as a sequencer plays it, and which of a channel's pulses take their phase from the one before.

A straight ramp is a loop. A sequencer has no table to look values up in, so any other is written out, and one whose
steps are too short for instructions is a waveform.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from copy import copy
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from qhil.compile.pulse.curves import step_on
from qhil.compile.pulse.dialect import RampOp
from qhil.compile.qblox.affine import Affine, LoopCounter, Number, below, fixed, highest, in_turn, lowest, slope_of
from qhil.compile.qblox.allocation.sequencers import Sequencer
from qhil.compile.qblox.sweep_loops import TooEarlyError
from qhil.compile.qblox.waves import TOP
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import ZERO, Exact, Value
from qhil.model.shapes.listed import ListedShape
from qhil.model.steps import Envelope
from qhil.support.errors import InputError, Location
from qhil.targets.qblox import words
from qhil.targets.qblox.hardware import WAVEFORM_SAMPLES
from qhil.targets.qblox.q1_isa import MAX_DURATION_NS, MIN_DURATION_NS

WRITTEN_OUT = "A ramp is written out unless it is linear, outside any 'if', and has steps of 300 ns or more"

_LONGEST_SAMPLED_STEP_NS = 15
_FEWEST_LOOPED_STEPS = 3
_LONG_WAIT_INSTRUCTIONS = 5
_WHY = "it changes the course of a ramp"


class Stair(NamedTuple):
    """This is one step of a ramp or, with a `counter`, the first of a loop over several."""

    start_ns: Number
    amplitude: Number
    frequency_hz: Number | None
    counter: LoopCounter | None = None


class _Course(NamedTuple):
    curve: str
    first: Number
    last: Number

    @property
    def moves(self) -> bool:
        return self.first != self.last

    def at(self, step: Number, steps: int) -> Number:
        if not self.moves:
            return self.first
        if self.curve != "linear":
            return step_on(self.curve, steps)(fixed(self.first, _WHY), fixed(self.last, _WHY), fixed(step, _WHY))
        rise = self.last - self.first
        return self.first + (fixed(rise, _WHY) if isinstance(step, Affine) else rise) * step * Fraction(1, steps - 1)


class PatchRamp:
    """This is a ramp on a patch of points. Its frequencies are the NCO's."""

    def __init__(self, op: RampOp, sequencer: Sequencer, number: Callable[[Value], Number], lo_hz: Exact) -> None:
        self._op, self._sequencer, self._steps = op, sequencer, op.steps.data
        self.step_ns = number(op.step_duration.data)
        self._amplitude = _Course(op.amplitude_curve.data, number(op.amplitude.data), number(op.last_amplitude.data))
        self._frequency, self._lo_hz = None, lo_hz
        if op.frequency and op.last_frequency:
            self._frequency = _Course(
                op.frequency_curve.data, number(op.frequency.data), number(op.last_frequency.data)
            )
        self.chirps = self._frequency is not None and self._frequency.moves
        self.is_flat = not (self.chirps or self._amplitude.moves)

    def stair(self, start_ns: Number, step: Number, counter: LoopCounter | None = None) -> Stair:
        frequency_hz = None if self._frequency is None else self._frequency.at(step, self._steps) - self._lo_hz
        start_ns += self.step_ns * (in_turn(step, counter, 0) if counter else step)
        return Stair(start_ns, self._amplitude.at(step, self._steps), frequency_hz, counter)

    def waveform(self) -> Envelope | None:
        """Return the whole ramp, to be played at the gain `TOP`, if its steps are too short for instructions."""
        if self.chirps or not below(self.step_ns, min(_LONGEST_SAMPLED_STEP_NS, WAVEFORM_SAMPLES // self._steps) + 1):
            return None
        step_ns = int(fixed(self.step_ns, "it changes a waveform"))
        levels = (float(fixed(self._amplitude.at(step, self._steps), _WHY) / TOP) for step in range(self._steps))
        return Envelope(ListedShape(tuple(complex(max(-1, min(level, 1))) for level in levels for _ in range(step_ns))))

    def between(self, start_ns: Number, cuts: Collection[int], may_loop: bool) -> Iterator[Stair]:
        """Give the steps between the first and the last. A new loop begins at each of `cuts`."""
        self._refuse_short_steps()
        courses = filter(None, (self._amplitude, self._frequency))
        may_loop = may_loop and all(course.curve == "linear" for course in courses if course.moves)
        written, before = 0, None
        for first, stop in pairwise(sorted({1, self._steps - 1, *cuts})):
            if may_loop and stop - first >= _FEWEST_LOOPED_STEPS:
                counter, before = LoopCounter(self._op, stop - first, first), None
                yield self.stair(start_ns, Affine(first, {counter: 1}), counter)
                continue
            for step in range(first, stop):
                stair = self.stair(start_ns, step)
                if (own := self._words(stair)) is None or own != before:
                    written, before = written + 1, own
                    if written * self._instructions_each > self._sequencer.module.instructions:
                        raise self._too_many_steps()
                    yield stair

    @property
    def _instructions_each(self) -> int:
        return 1 + self._amplitude.moves + self.chirps

    def _words(self, stair: Stair) -> tuple[int, Number | None] | None:
        """A step needs no instruction if it has the words of the one before. With an offset, they are not yet known."""
        if isinstance(stair.amplitude, Affine) or self._sequencer.route.offset != ZERO:
            return None
        return words.level_word(stair.amplitude), stair.frequency_hz

    def _refuse_short_steps(self) -> None:
        least_ns = MIN_DURATION_NS * self._instructions_each
        if not below(self.step_ns, least_ns):
            return
        beyond = "" if self.chirps else f", once the ramp is longer than a waveform's {WAVEFORM_SAMPLES:,} ns"
        lasts = "`duration: {} ns`" if self._op.step_duration.data.is_constant else "a `duration` of {} ns or more"
        raise InputError(
            f"the steps of this ramp last {format_ns(lowest(self.step_ns))}, and '{self._op.channel.data}' needs "
            f"{least_ns} ns for each{beyond}",
            f"Give it {lasts.format(least_ns * self._steps)}, or fewer `steps`.",
            self._op.origin.data,
        )

    def _too_many_steps(self) -> InputError:
        limit, duration_ns = self._sequencer.module.instructions, int(highest(self.step_ns)) * self._steps

        def fits(steps: int) -> bool:
            each = self._instructions_each + _LONG_WAIT_INSTRUCTIONS * (duration_ns // steps > MAX_DURATION_NS)
            return bool(duration_ns % steps == 0 and steps * each <= limit * 9 // 10)

        fitting = next((steps for steps in range(min(self._steps, limit), 1, -1) if fits(steps)), None)
        remedy = f"Write `steps: {fitting}`" if fitting else f"Use at most {limit // 10:,} `steps`"
        return InputError(
            f"the {self._steps:,} steps of this ramp need more than the {limit:,} instructions of "
            f"{self._sequencer.title}. {WRITTEN_OUT}",
            f"{remedy}, or follow the curve with a few linear ramps.",
            self._op.origin.data,
        )


class _Run(NamedTuple):
    """These are pulses that touch, up to the latest."""

    end_ns: Number
    frequency_hz: Number
    has_ramp: bool
    is_carried: bool
    """If so, its frequency has changed at a joint, so its phase no longer counts from the shot's beginning."""


class Joints:
    """This follows the pulses of a channel that has ramps and several frequencies."""

    def __init__(self, channel: str) -> None:
        self._channel = channel
        self.runs: tuple[_Run, ...] = ()
        """After an `if`, this has one for each path."""
        self.is_sure = True
        self.opening: tuple[Number, bool] | None = None
        """This has the start of the first pulse since it was cleared, and whether that is a ramp."""
        self._runs_on_at: Location | None = None
        """A step of the innermost arm of an `if` runs on here."""
        self._ran_on_outside: list[Location | None] = []

    def runs_on(self, start_ns: Number, end_ns: Number, frequency_hz: Number, is_ramp: bool, origin: Location) -> bool:
        """Take the next pulse, and say whether the NCO must go on into it with no reset."""
        self.opening = self.opening or (start_ns, is_ramp)
        joined = [run for run in self.runs if (is_ramp or run.has_ramp) and below(start_ns - run.end_ns, 1)]
        runs_on = any(run.is_carried or run.frequency_hz != frequency_hz for run in joined)
        if runs_on and not self.is_sure:
            cause = (
                f"the phase of '{self._channel}' would run on into this step from a ramp's joint, on only some paths"
            )
            raise TooEarlyError(f"{cause} through the 'if' before it", MIN_DURATION_NS, "before it", origin)
        self.is_sure = self.is_sure or is_ramp or not joined
        self.runs = (_Run(end_ns, frequency_hz, is_ramp or bool(joined), runs_on),)
        self._runs_on_at = origin if runs_on else self._runs_on_at
        return runs_on

    def chirp_to(self, frequency_hz: Number, origin: Location) -> None:
        self.runs, self._runs_on_at = (self.runs[0]._replace(frequency_hz=frequency_hz, is_carried=True),), origin

    def fork(self) -> Joints:
        """Go on into the first arm of an `if`, and return the joints for the second."""
        self._ran_on_outside.append(self._runs_on_at)
        self._runs_on_at = None
        return copy(self)

    def join(self, other: Joints, start_ns: Number, both_play: bool) -> None:
        """A skipped instruction still latches its settings, so one arm's reset would break the other's phase."""
        if (origin := self._runs_on_at or other._runs_on_at) and both_play:
            raise InputError(
                f"the frequency of '{self._channel}' changes along a ramp in an 'if', whose other arm plays there too",
                "Play the other arm's pulses on a second channel of the same port.",
                origin,
            )
        self._runs_on_at = self._ran_on_outside.pop() or origin
        if self.opening and other.opening and self.opening != other.opening:
            self.opening = start_ns, self.opening[1] or other.opening[1]
        self.opening = self.opening or other.opening
        if other.runs != self.runs or not other.is_sure:
            runs = dict.fromkeys((*other.runs, *self.runs))
            self.runs, self.is_sure = tuple(run for run in runs if highest(run.end_ns - start_ns) >= 0), False

    def ties_turns(self, before: tuple[_Run, ...], counter: LoopCounter, stride_ns: Number) -> bool:
        """Say whether the body of a loop, just taken, is joined to the runs `before` the loop or to its own end."""
        if self.opening is None:
            return False
        start_ns, is_ramp = self.opening
        next_ns = start_ns + slope_of(start_ns, counter) + stride_ns
        joints = [(in_turn(start_ns, counter, 0), run) for run in before] + [(next_ns, run) for run in self.runs]
        return any((is_ramp or run.has_ramp) and lowest(time_ns - run.end_ns) < 1 for time_ns, run in joints)
