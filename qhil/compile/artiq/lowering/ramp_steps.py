"""The steps of a ramp after its first, as loops for `passes.ramp_loops` to weave in with the other calls."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

from xdsl.dialects.builtin import IntAttr

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import BoundChannel, DacChannel, Level, Tone, ToneChannel
from qhil.compile.artiq.lowering.held import tone_in_turn
from qhil.compile.artiq.refusals import off_the_grid
from qhil.compile.artiq.sweep_region import SweepRegion, TurnsDiffer
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import ValueAttr
from qhil.compile.pulse.curves import along
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import ZERO, Box, TurnCount, Value, box_shape, pointwise
from qhil.support.errors import InputError, located
from qhil.targets.artiq.rules import rounded_if_constant

_MOST_TABLED_STEPS = 128
"""A straight ramp whose slope is swept takes a table up to this many steps, and beyond that a loop for each point."""


class RampSteps:
    """`box` is the region's, with the turns of the loops around the ramp. The steps lie along `axis`."""

    def __init__(self, op: pulse.RampOp, bound: BoundChannel, box: Box, axis: int, sweep: SweepRegion) -> None:
        self._op, self._bound, self._box, self._axis, self._sweep = op, bound, box, axis, sweep
        self._origin, self._count = op.origin.data, op.steps.data
        if (timing := bound.step_timing) is None:
            raise bound.lacks("cannot `ramp`", "Use a `pulse`, or a DAC or an Urukul.", self._origin)
        self._timing = timing
        self.step_mu = op.step_duration.data.within(box).rounded()
        self.carries_phase = isinstance(bound, ToneChannel) and bound.has_phase and op.frequency != op.last_frequency

    def loops(self, start: Value, shot_start: Value, shift_turns: Value) -> tuple[list[kernel.LoopOp], Tone | None]:
        """Return the loops, which are none if nothing changes, and the tone or level that they leave."""
        op = self._op
        amplitude = self._values(op.amplitude_curve.data, op.amplitude, op.last_amplitude)
        frequency = self._values(op.frequency_curve.data, op.frequency, op.last_frequency)
        if max(len(amplitude.shape), len(frequency.shape)) <= self._axis:
            return [], None
        self._check_timing(start - shot_start)
        wanted = amplitude, frequency, op.phase.data.within(self._box) + shift_turns
        pieces, loops = list(self._pieces(*wanted, range(1, self._count))), []
        for steps, step, _ in pieces:
            step.ramp_step, base = IntAttr(1), start + self.step_mu * steps.start
            more = {"period": self.step_mu, "times": Value(len(steps)), "axis": self._axis, "steps_before": steps.start}
            loops.append(kernel.make(kernel.LoopOp, [step], at=base, origin=self._origin, base=base, **more))
        steps, _, tone = pieces[-1]
        last = tone_in_turn(tone, self._axis, len(steps) - 1)
        if isinstance(self._bound, ToneChannel):  # A constant tone's words are rounded, so that equal ones are seen.
            last = Tone(rounded_if_constant(last.ftw), rounded_if_constant(last.asf), last.phase_turns)
        return loops, last

    def _values(self, curve: str, first: ValueAttr | None, last: ValueAttr | None) -> Value:
        if first is None or last is None:
            return ZERO
        ends = first.data.within(self._box), last.data.within(self._box)
        if curve == "linear" and self._count > _MOST_TABLED_STEPS:
            self._sweep.constant(ends[1] - ends[0])
        swept = len(self._sweep.box)
        turns = (*box_shape(self._box[swept:]), *[1] * (self._axis - len(self._box)), self._count)
        step = Value.index(self._axis, (*box_shape(self._sweep.box), *map(TurnCount, turns)))
        with located(self._origin):
            return along(curve, *ends, step, self._count)

    def _check_timing(self, start: Value) -> None:
        (least_mu, grid_mu), step_mu, bound = self._timing, self.step_mu, self._bound
        least_mu += -least_mu % grid_mu
        if step_mu.minimum < least_mu or not (step_mu * Fraction(1, grid_mu)).is_whole:
            fitting = pointwise(lambda mu: max(mu + -mu % grid_mu, least_mu), step_mu)
            point = (step_mu - fitting).lowest_point()
            rule = f"{least_mu} ns or more" + (f", in multiples of {grid_mu} ns" if grid_mu > 1 else "")
            remedy = f"Write `duration: {fitting.constant * self._count} ns`, or choose other `steps`."
            if not self._op.step_duration.data.is_constant:
                remedy = f"Make `duration` {self._count:,} times such a step, wherever it is not 0."
            asked = f"these last {format_ns(step_mu.at(point))}{self._sweep.describe(point)}"
            raise bound.lacks(f"ramps in steps of {rule}, and {asked}", remedy, self._origin)
        if not start.follows_turns and not (start * Fraction(1, grid_mu)).is_whole:
            error = off_the_grid(f"a ramp on '{bound.channel.name}' begins", start, grid_mu, self._origin, self._sweep)
            swept = self._op.start.data - self._op.start.data.constant
            if isinstance(self._op.parent_op(), pulse.ShotOp) and (swept * Fraction(1, grid_mu)).is_whole:
                raise error
            # It is not equally far off each time that it plays, so no one wait mends it.
            remedy = f"Make the times up to it, and any `latency`, multiples of {grid_mu} ns."
            raise InputError(error.cause, remedy, self._origin)

    def _pieces(
        self, amplitude: Value, frequency: Value, phase: Value, steps: range
    ) -> Iterator[tuple[range, kernel.FixedOp, Tone]]:
        """A DDS plays a negative amplitude as half a turn of phase, so a ramp through 0 has two pieces."""
        bound, axis = self._bound, self._axis
        amplitudes, frequencies = amplitude.in_turns(axis, steps), frequency.in_turns(axis, steps)
        if isinstance(bound, DacChannel):
            level = Level(bound.level.value.within(self._sweep.box) + amplitudes, bound.level.kept)
            yield steps, bound.write(level, ZERO, self._origin, self._sweep), Tone(ZERO, amplitudes, ZERO)
            return
        assert isinstance(bound, ToneChannel)
        try:
            plain = bound.tone(frequencies, amplitudes, self._origin, self._sweep)
        except TurnsDiffer as differ:
            if differ.axis != axis:
                raise
            for first, stop in pairwise([0, *differ.cuts, len(steps)]):
                yield from self._pieces(amplitude, frequency, phase, steps[first:stop])
        else:
            tone = Tone(plain.ftw, plain.asf, plain.phase_turns + phase)
            yield steps, bound.step_to(tone, ZERO, self._origin), tone
