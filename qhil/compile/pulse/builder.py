"""From a scan's steps to the `pulse` dialect: gives every step its time, and dissolves waits and parallel branches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from xdsl.dialects.builtin import IntAttr, StringAttr
from xdsl.ir import Attribute, Region

from qhil.compile.fast_ops import block_of
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import (
    AxesAttr,
    ConditionAttr,
    EnvelopeAttr,
    OriginAttr,
    SweepAxis,
    ValueAttr,
    Window,
    WindowAttr,
)
from qhil.compile.pulse.trains import Run, Trains
from qhil.model import steps
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import ZERO, Box, Value, larger, pointwise
from qhil.model.scan import Scan
from qhil.model.wiring import Cluster
from qhil.support.errors import InputError, Location

Op = TypeVar("Op", bound=pulse.TimedOp)
StepOps = list[pulse.TimedOp]
"""The ops of one step stay side by side."""


def build_shot(scan: Scan, box: Box) -> pulse.ShotOp:
    """Build one shot of the scan, for the points of `box`."""
    body, duration = _ShotBuilder(scan, box).region(scan.steps)
    properties: dict[str, Attribute] = {"duration": ValueAttr(duration)}
    if axes := tuple(SweepAxis(axis.name, len(part), part.start) for axis, part in zip(scan.axes, box, strict=True)):
        properties["axes"] = AxesAttr(axes)
    return pulse.ShotOp.create(properties=properties, regions=[body])


class _ShotBuilder:
    def __init__(self, scan: Scan, box: Box) -> None:
        self._scan = scan
        self._box = box
        self._values: dict[Value, ValueAttr] = {}
        self._tones: dict[tuple[object, ...], pulse.PlayOp] = {}
        """The keys are the identities of a pulse's values, which the scan keeps alive. A long gate sequence has few."""
        self._channels = {name: StringAttr(name) for name in scan.channels}
        self._next_axis = len(box)
        clusters = scan.wiring.of_kind(Cluster)
        self._trains = Trains(
            {name for name, channel in scan.channels.items() if channel.instrument in clusters},
            lambda value: self._value(value).data,
            lambda step: self._play(step, ZERO) if isinstance(step, steps.Pulse) else self._step_ops(step, ZERO)[0],
        )

    def region(self, block: steps.Steps) -> tuple[Region, Value]:
        built: list[StepOps] = []
        end = self._sequence(block, ZERO, built)
        return Region(block_of([op for ops in built for op in ops])), end

    def _sequence(self, block: steps.Steps, now: Value, built: list[StepOps]) -> Value:
        for part in self._trains.parts(block):
            if isinstance(part, Run):
                built += ([op] for op in self._trains.ops(part, now))
                now = now + part.duration_ns
            else:
                now = self._one_by_one(part, now, built)
        return now

    def _one_by_one(self, block: steps.Steps, now: Value, built: list[StepOps]) -> Value:
        for step in block:
            if isinstance(step, steps.Pulse):
                built.append([play := self._play(step, now)])
                now = now + play.duration.data
            elif isinstance(step, steps.Wait):
                now = now + (self._value(step.duration_ns).data if step.duration_ns.shape else step.duration_ns)
            elif isinstance(step, steps.Measure):
                returns = now + self._scan.channels[step.pulse.channel].time_of_flight_ns
                built.append([self._play(step.pulse, now), self._acquire(step, returns)])
                now = returns + self._value(step.span_ns).data
            elif isinstance(step, steps.Parallel):
                now = self._parallel(step, now, built)
            elif isinstance(step, steps.Choose) and (index := self._value(step.index).data).is_constant:
                now = self._sequence(step.cases[int(index.constant)], now, built)
            else:
                built.append(self._step_ops(step, now))
                now = built[-1][-1].end
        return now

    def _parallel(self, step: steps.Parallel, start: Value, built: list[StepOps]) -> Value:
        branches: list[list[StepOps]] = [[] for _ in step.branches]
        end = start
        for branch, own in zip(step.branches, branches, strict=True):
            end = larger(end, self._sequence(branch, start, own))
        inside = _free_to_interleave(branches)
        # What comes first at every point also does on average, so this orders each channel's ops if anything can.
        inside.sort(key=lambda ops: (ops[0].start.data.mean, ops[-1].start.data.mean + ops[-1].duration.data.mean))
        latest: dict[str, StepOps] = {}
        for ops in inside:
            for channel in sorted(pulse.channels_of(ops[0])):
                for earlier in reversed(latest.get(channel, ())):
                    self._refuse_overlap(channel, earlier, ops[0])
                latest[channel] = ops
        built.extend(inside)
        return end

    def _refuse_overlap(self, channel: str, first: pulse.TimedOp, second: pulse.TimedOp) -> None:
        start, begun, length = second.start.data, first.start.data, first.duration.data
        if not (start.shape or begun.shape or length.shape) and start.constant >= begun.constant + length.constant:
            return
        gap = start - first.end
        if gap.minimum < 0:
            lowest = gap.lowest_point()
            point = [part.start + index for part, index in zip(self._box, lowest, strict=False)]
            point += lowest[len(point) :]
            raise InputError(
                f"this step starts on '{channel}' {format_ns(-gap.minimum)} before the step at {first.origin.data} "
                f"has finished with it{self._scan.describe_point(point)}",
                "A channel plays one thing at a time. Put the steps in order, or put a second channel on the port.",
                second.origin.data,
            )

    def _step_ops(self, step: steps.Step, start: Value) -> StepOps:
        match step:
            case steps.Ramp():
                return [self._ramp(step, start)]
            case steps.ShiftPhase():
                return [self._on_channel(pulse.ShiftPhaseOp, step, start, ZERO, by=self._value(step.by_turns))]
            case steps.Count():
                window = WindowAttr(Window(step.name, timestamps=step.timestamps))
                return [self._on_channel(pulse.CountOp, step, start, step.duration_ns, window=window)]
            case steps.Sample():
                return [self._on_channel(pulse.SampleOp, step, start, ZERO, window=WindowAttr(Window(step.name)))]
            case steps.Read():
                return [self._on_channel(pulse.ReadOp, step, start, ZERO, window=WindowAttr(Window(step.name)))]
            case steps.WaitFor():
                return [self._wait_for(step, start)]
            case steps.Repeat():
                return [self._repeat(step, start)]
            case steps.If():
                (then, first), (otherwise, second) = self.region(step.then), self.region(step.otherwise)
                condition = {"condition": ConditionAttr(self._condition(step.condition))}
                return [_create(pulse.IfOp, step.location, start, larger(first, second), condition, [then, otherwise])]
            case steps.Choose():
                return [self._choose(step, start)]
        raise AssertionError(step)

    def _play(self, step: steps.Pulse, start: Value) -> pulse.PlayOp:
        key = step.channel, id(step.amplitude), id(step.frequency_hz), id(step.phase_turns), id(step.envelope)
        if (tone := self._tones.get(key)) is None:
            tone = self._tones[key] = pulse.PlayOp.create(properties=self._tone(step))
        op, duration = tone.copied(), step.duration_ns
        op.start, op.duration = ValueAttr(start), self._value(duration) if duration.shape else ValueAttr(duration)
        op.origin = OriginAttr(step.location)
        return op

    def _acquire(self, step: steps.Measure, returns: Value) -> pulse.AcquireOp:
        weights_q = () if step.weights_q == step.weights else step.weights_q
        return self._on_channel(
            pulse.AcquireOp,
            step.pulse,
            returns + self._value(step.delay_ns).data,
            step.window_ns,
            window=WindowAttr(Window(step.name, step.weights, step.trace, weights_q=weights_q)),
            rotation=self._value(step.rotation_turns),
            threshold=None if step.threshold is None else self._value(step.threshold),
        )

    def _tone(self, step: steps.Pulse) -> dict[str, Attribute]:
        return {
            "amplitude": self._value(step.amplitude),
            **({} if step.frequency_hz is None else {"frequency": self._value(step.frequency_hz)}),
            "phase": self._value(step.phase_turns),
            "envelope": EnvelopeAttr(step.envelope.within(self._box)),
            "channel": self._channels[step.channel],
        }

    def _ramp(self, step: steps.Ramp, start: Value) -> pulse.RampOp:
        first, last = step.first, step.last
        return self._on_channel(
            pulse.RampOp,
            first,
            start,
            first.duration_ns * step.steps,
            steps=IntAttr(step.steps),
            step_duration=self._value(first.duration_ns),
            amplitude=self._value(first.amplitude),
            last_amplitude=self._value(last.amplitude),
            amplitude_curve=StringAttr(step.amplitude_curve),
            frequency=None if first.frequency_hz is None else self._value(first.frequency_hz),
            last_frequency=None if last.frequency_hz is None else self._value(last.frequency_hz),
            frequency_curve=StringAttr(step.frequency_curve),
            phase=self._value(first.phase_turns),
        )

    def _wait_for(self, step: steps.WaitFor, start: Value) -> pulse.WaitForOp:
        more = {"channel": self._channels[step.channel], "edge": StringAttr(step.edge), **_result_of(step)}
        during = Region(block_of([self._play(each, ZERO) for each in step.during]))
        reaction, timeout = self._value(step.reaction_ns).data, {"timeout": IntAttr(step.timeout_ns)}
        return _create(pulse.WaitForOp, step.location, start, reaction, more | timeout, [during])

    def _repeat(self, step: steps.Repeat, start: Value) -> pulse.RepeatOp | pulse.UntilOp:
        axis, times = self._next_axis, self._value(step.times)
        self._next_axis += step.index is not None
        body, length = self.region(step.body)
        self._next_axis = axis
        more: dict[str, Attribute] = {}
        if step.index is not None:
            more["turns"] = AxesAttr((SweepAxis(step.index, step.most_turns),))
        if step.until is not None:
            if step.index is not None:
                _refuse_times_that_follow(step, body, length, axis)
            more |= {"times": IntAttr(step.most_turns), "condition": ConditionAttr(self._condition(step.until))}
            return _create(
                pulse.UntilOp, step.location, start, length.in_turn(axis, 0), more | _result_of(step), [body]
            )
        more |= {"times": times, "body_duration": ValueAttr(length)}
        return _create(pulse.RepeatOp, step.location, start, _all_turns(length, axis, times.data), more, [body])

    def _choose(self, step: steps.Choose, start: Value) -> pulse.ChooseOp:
        index = self._value(step.index).data
        place = {case: position for position, case in enumerate(sorted(set(index.grid().flat)))}
        index = pointwise(place.__getitem__, index)
        regions, lengths = zip(*(self.region(step.cases[int(case)]) for case in place), strict=True)
        duration = _picked(index, lengths)
        return _create(pulse.ChooseOp, step.location, start, duration, {"index": ValueAttr(index)}, list(regions))

    def _condition(self, condition: steps.Condition) -> steps.Condition:
        match condition:
            case steps.AtLeast():
                return replace(condition, threshold=self._value(condition.threshold).data)
            case steps.Not():
                return steps.Not(self._condition(condition.term))
        return replace(condition, terms=tuple(map(self._condition, condition.terms)))

    def _on_channel(
        self,
        kind: type[Op],
        step: steps.Pulse | steps.ShiftPhase | steps.Listening,
        start: Value,
        duration: Value,
        **properties: Attribute | None,
    ) -> Op:
        given = {name: attribute for name, attribute in properties.items() if attribute is not None}
        given["channel"] = self._channels[step.channel]
        return _create(kind, step.location, start, self._value(duration).data, given, [])

    def _value(self, value: Value) -> ValueAttr:
        if (known := self._values.get(value)) is None:
            known = self._values[value] = ValueAttr(value.within(self._box))
        return known


def _free_to_interleave(branches: list[list[StepOps]]) -> list[StepOps]:
    """Write out each train whose channel another branch uses too, as that may play in its gaps."""
    inside = [ops for branch in branches for ops in branch]
    if not any(isinstance(ops[0], pulse.TrainOp) for ops in inside):
        return inside
    users = Counter(
        name for branch in branches for name in {name for ops in branch for name in pulse.channels_of(ops[0])}
    )
    free: list[StepOps] = []
    for ops in inside:
        if isinstance(train := ops[0], pulse.TrainOp) and users[train.channel.data] > 1:
            free += ([op] for op in train.written_out())
        else:
            free.append(ops)
    return free


def _result_of(step: steps.WaitFor | steps.Repeat) -> dict[str, Attribute]:
    return {} if step.name is None else {"window": WindowAttr(Window(step.name))}


def _refuse_times_that_follow(step: steps.Repeat, body: Region, length: Value, axis: int) -> None:
    timed = (op for op in body.walk() if isinstance(op, pulse.TimedOp))
    if any(axis in time.axes for time in (length, *(each.data for op in timed for each in (op.start, op.duration)))):
        cause = f"the turns of a `repeat` with `until` are equally long, so no time in them can follow '{step.index}'"
        raise InputError(cause, "Use the index in amplitudes, frequencies and phases alone.", step.location)


def _all_turns(length: Value, axis: int, times: Value) -> Value:
    """Return how long a loop lasts. Its turns may differ in `length`, along `axis`."""
    if len(length.shape) <= axis:
        return times * length
    if times.is_constant:
        return length.total(axis, int(times.constant))
    is_played = pointwise(lambda turn, count: int(turn < count), Value.index(axis, length.shape), times)
    return (length * is_played).total(axis, length.shape[axis])


def _picked(index: Value, choices: tuple[Value, ...]) -> Value:
    """Return, at each point, the value that `index` picks."""
    distinct = list(dict.fromkeys(choice for choice in choices if not choice.is_constant))
    picked = pointwise(lambda case: choices[int(case)].constant if choices[int(case)].is_constant else 0, index)
    for swept in distinct:
        cases = {case for case, choice in enumerate(choices) if choice == swept}
        picked = picked + pointwise(cases.__contains__, index) * swept
    return picked


def _create(
    kind: type[Op],
    origin: Location,
    start: Value,
    duration: Value,
    more: Mapping[str, Attribute],
    regions: list[Region],
) -> Op:
    properties = {"start": ValueAttr(start), "duration": ValueAttr(duration), **more}
    return kind.create(properties={**properties, "origin": OriginAttr(origin)}, regions=regions)
