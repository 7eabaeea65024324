"""From steps as written to steps with every name looked up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from qhil.model import steps
from qhil.model.quantities.expressions import names_in, parse
from qhil.model.quantities.scope import Scope, check_name, fixed
from qhil.model.quantities.units import ANGLE, FREQUENCY, NUMBER
from qhil.model.quantities.values import ZERO, Value
from qhil.model.resolve.calibration import Calibration
from qhil.model.resolve.expand.blocks import unknown_block
from qhil.model.resolve.levels import full_scale_v, read_level
from qhil.model.resolve.shot import waits
from qhil.model.resolve.shot.checks import steps_played
from qhil.model.resolve.shot.cliffords import resolve_cliffords
from qhil.model.resolve.shot.conditions import resolve_condition
from qhil.model.resolve.shot.envelopes import EnvelopeResolver, check_length, required
from qhil.model.resolve.shot.ramps import resolve_ramp
from qhil.model.shapes.listed import ListedShape
from qhil.model.spec import sequence
from qhil.model.spec.files import Files
from qhil.model.wiring import Channel
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, Location, located, suggest

Ready = dict[str, Literal["state", "count"]]
"""These are the results that a condition may use at some place in the shot."""


class StepResolver:
    def __init__(self, channels: Mapping[str, Channel], calibration: Calibration, scope: Scope, files: Files) -> None:
        self._envelopes = EnvelopeResolver(scope, files)
        self._channels = channels
        self._calibration = calibration
        self._scope = scope
        self._measured: set[str] = set()
        self._has_swept_shift = self._has_waits = False
        self._pulses: dict[int, tuple[sequence.Pulse, tuple[steps.Pulse, ...]]] = {}
        """Equal written pulses are one object, so each is found by its identity, and kept alive for that."""
        self._values: dict[tuple[str, str], Value] = {}
        """This has each wait and each shift that has been read, by its key and its text."""

    def block(self, written: Sequence[sequence.Step], ready: Ready) -> steps.Steps:
        """Resolve a list of steps, and add its results to `ready`."""
        found: list[steps.Step] = []
        gates: dict[int, steps.Steps] = {}
        for step in written:
            if (resolved := gates.get(id(step))) is None:
                resolved = self._step(step, ready)
                if step.pulse is not None and not self._has_swept_shift and _has_one_phase(resolved[0]):
                    gates[id(step)] = resolved
                elif self._has_swept_shift:
                    gates.clear()
            found += resolved
        block = tuple(found)
        return waits.with_reaction_times(block) if self._has_waits else block

    def _step(self, step: sequence.Step, ready: Ready) -> steps.Steps:
        if step.pulse is not None and len(step.__pydantic_fields_set__) == 1:  # Most steps of a long shot are such.
            return self._played(step.pulse, step.location)
        given = [(key, value) for key, value in step.__dict__.items() if value is not None]
        if len(given) != 1:
            keys = " and ".join(key.rstrip("_") for key, _ in given)
            cause = f"this step has {keys}" if given else "this step is empty"
            raise InputError(
                cause, "Give each step one kind, after its own '- ', and indent its fields.", step.location
            )
        (key, written), location = given[0], step.location
        if key == "pulse":
            return self._played(written, location)
        match written:
            case sequence.Measure():
                return (self.measure(written, location, ready),)
            case sequence.Ramp():
                return _together(self._ramps(written, location), location)
            case sequence.ShiftPhase():
                if (by := self._values.get(("by", written.by))) is None:
                    by = self._values["by", written.by] = self._scope.value("by", written.by, location, ANGLE)
                self._has_swept_shift |= not by.is_constant
                channels = self._outputs(written.channel, location)
                return tuple(steps.ShiftPhase(channel.name, by, location) for channel in channels)
            case sequence.Count():
                return (self._count(written, location, ready),)
            case sequence.Sample():
                channel = self._channel(written.channel, "input", location).name
                return (steps.Sample(channel, self._result(written.as_, location), location),)
            case sequence.Read():
                return (self._read(written, location, ready),)
            case sequence.WaitFor():
                return (self._wait_for(written, location, ready),)
            case sequence.Repeat():
                return (self._repeat(written, location, ready),)
            case sequence.If():
                return (self._if(written, location, ready),)
            case sequence.Choose():
                return (self._choose(written, location, ready),)
            case sequence.Cliffords():
                return (self._cliffords(written, location),)
            case sequence.Call():  # An experiment that has blocks has had its calls written out.
                raise unknown_block(written, {})
        if key == "wait":
            if (duration := self._values.get((key, written))) is None:
                duration = self._values[key, written] = self._scope.time_ns(key, written, location)
            return (steps.Wait(duration, location),)
        return self.block(written, ready) if key == "sequence" else self._parallel(written, location, ready)

    def _played(self, written: sequence.Pulse, location: Location) -> steps.Steps:
        return _together(self.pulses(written, location), location)

    def _ramps(self, written: sequence.Ramp, location: Location) -> steps.Steps:
        def tone(fields: Mapping[str, Any], channel: Channel, duration: Value) -> steps.Pulse:
            return self._tone(fields, channel, duration, steps.Envelope(), location)

        channels = self._outputs(written.channel, location)
        return tuple(resolve_ramp(written, channel, self._scope, tone, location) for channel in channels)

    def _repeat(self, written: sequence.Repeat, location: Location, ready: Ready) -> steps.Repeat:
        if written.until is None:
            written.refuse_empty("until", "play every turn")
            if written.as_ is not None:
                raise InputError("`as` counts the turns of a `repeat` with `until`", "Add `until`.", location)
            return self._loop(written, self._scope.whole("times", written.times, location), location, dict(ready))
        self._has_waits = True
        loop = self._loop(written, Value(self._scope.count("times", written.times, location, 1)), location, ready)
        with located(written.where(written.until)):
            if written.index in set(names_in(parse(written.until))):
                cause = f"`until` cannot follow its own loop's index, '{written.index}'"
                raise InputError(cause, "Compare the result with a value that is the same in every turn.")
            condition = resolve_condition(written.until, ready, self._measured, self._scope)
        if (name := None if written.as_ is None else self._result(written.as_, location)) is not None:
            ready[name] = "count"
        return waits.with_until(loop, condition, name)

    def _loop(self, written: sequence.Repeat, times: Value, location: Location, ready: Ready) -> steps.Repeat:
        if (index := written.index) is None:
            return steps.Repeat(times, self.block(written.do, ready), location)
        check_name(index, "an index", location)
        if index in self._measured:
            raise InputError(f"'{index}' names an index, and also a result", "Rename one of them.", location)
        steps_played((steps.Repeat(times, (), location),))
        outside = self._pulses, self._values
        self._pulses, self._values = {}, {}  # One written step may follow the turns of several loops.
        with self._scope.with_index(index, times, written.where(index)):
            body = self.block(written.do, ready)
        self._pulses, self._values = outside
        return steps.Repeat(times, body, location, str(index))

    def pulses(self, written: sequence.Pulse, location: Location) -> tuple[steps.Pulse, ...]:
        """Return one pulse for each of the written one's channels."""
        if id(written) not in self._pulses:
            fields = self._calibration.fields(written)
            channels = self._outputs(required(fields, "channel", location), location)
            for channel in channels:
                self._refuse_empty_defaults(written, channel)
            self._pulses[id(written)] = written, tuple(self._pulse(fields, channel, location) for channel in channels)
        _, known = self._pulses[id(written)]
        # A played phase is recorded for each step object, so where phases are swept each play needs its own.
        if known[0].location is location and not self._has_swept_shift and known[0].phase_turns.is_constant:
            return known
        return tuple(
            steps.Pulse(p.channel, p.duration_ns, p.amplitude, p.frequency_hz, p.phase_turns, p.envelope, location)
            for p in known
        )

    def _refuse_empty_defaults(self, written: sequence.Pulse, channel: Channel) -> None:
        own = f"stand in for that of the channel '{channel.name}'"
        self._calibration.refuse_empty(written, "amplitude", "play full scale" if channel.amplitude is None else own)
        if channel.frequency_hz is not None:
            self._calibration.refuse_empty(written, "frequency", own)

    def _pulse(self, fields: Mapping[str, Any], channel: Channel, location: Location) -> steps.Pulse:
        scope, envelope = self._scope, self._envelopes.envelope(fields, location)
        listed = envelope.shape.samples if isinstance(envelope.shape, ListedShape) else ()
        if listed and "duration" not in fields:
            duration = Value(len(listed))
        else:
            duration = scope.time_ns("duration", required(fields, "duration", location), location)
        if listed:
            check_length("samples", len(listed), duration, location)
        self._envelopes.check(envelope, duration, location)
        return self._tone(fields, channel, duration, envelope, location)

    def _tone(
        self, fields: Mapping[str, Any], channel: Channel, duration: Value, envelope: steps.Envelope, location: Location
    ) -> steps.Pulse:
        scope = self._scope
        frequency = None if channel.frequency_hz is None else Value(channel.frequency_hz)
        if "frequency" in fields:
            frequency = scope.value("frequency", fields["frequency"], location, FREQUENCY)
        amplitude = self.amplitude(fields.get("amplitude"), channel, frequency is not None, location)
        phase = scope.value("phase", fields["phase"], location, ANGLE) if "phase" in fields else ZERO
        return steps.Pulse(channel.name, duration, amplitude, frequency, phase, envelope, location)

    def amplitude(self, text: str | None, channel: Channel, is_tone: bool, location: Location) -> Value:
        """Return a fraction of full scale. With no `text`, it is the channel's own."""
        if text is not None:
            return read_level("amplitude", text, location, channel, self._scope, is_tone)
        if channel.amplitude_v is not None:
            return Value(channel.amplitude_v / full_scale_v(channel, self._scope, is_tone, "it is in volts", location))
        return Value(1 if channel.amplitude is None else channel.amplitude)

    def measure(self, written: sequence.Measure, location: Location, ready: Ready) -> steps.Measure:
        fields, scope = self._calibration.fields(written), self._scope
        pulse, *others = self.pulses(written, location)
        if others:
            raise InputError("a `measure` takes one channel", "Put one for each channel in a `parallel`.", location)
        self._channel(pulse.channel, "input", location)
        name = self._result(required(fields, "as_", location), location)
        delay, length = self._window(fields.get("window", {}), pulse, location)
        weights, weights_q = self._weights(fields, length, location)
        if trace := fields.get("trace", False):
            fixed("duration", length, location)
        threshold = scope.value("threshold", fields["threshold"], location, NUMBER) if "threshold" in fields else None
        if threshold is not None:
            ready[name] = "state"
        rotation = scope.value("rotation", fields.get("rotation", "0"), location, ANGLE)
        _refuse_following_turns({"duration": length, "threshold": threshold, "rotation": rotation}, location)
        return steps.Measure(pulse, name, rotation, threshold, delay, length, weights, weights_q, trace, location)

    def _window(self, window: Mapping[str, str], pulse: steps.Pulse, location: Location) -> tuple[Value, Value]:
        """Return its delay and its length."""
        scope, length = self._scope, pulse.duration_ns
        if "duration" in window:
            length = scope.time_ns("duration", window["duration"], location)
        for what, duration, remedy in (
            ("this measurement", length, "It needs some time to integrate over."),
            ("the pulse of this measurement", pulse.duration_ns, "To listen with no pulse, give it `amplitude: 0`."),
        ):
            if duration.minimum == 0:
                raise InputError(f"{what} lasts 0 ns{scope.describe_point(duration.lowest_point())}", remedy, location)
        return scope.time_ns("delay", window["delay"], location) if "delay" in window else ZERO, length

    def _weights(self, fields: Mapping[str, Any], length: Value, location: Location) -> tuple[tuple[float, ...], ...]:
        """Return those of I and those of Q."""
        if "weights" not in fields and "weights_q" not in fields:
            return (), ()
        required(fields, "weights", location)
        given = {
            key: self._envelopes.fractions(key, fields[key], location)
            for key in ("weights", "weights_q")
            if key in fields
        }
        for key, weights in given.items():
            check_length(key, len(weights), length, location, "window" if "window" in fields else "pulse")
        return given["weights"], given.get("weights_q", given["weights"])

    def _count(self, written: sequence.Count, location: Location, ready: Ready) -> steps.Count:
        channel = self._channel(written.channel, "input", location)
        duration = self._scope.time_ns("duration", written.duration, location)
        timestamps = self._scope.count("timestamps", written.timestamps or "0", location)
        name = self._result(written.as_, location)
        ready[name] = "count"
        return steps.Count(channel.name, duration, name, timestamps, location)

    def _read(self, written: sequence.Read, location: Location, ready: Ready) -> steps.Read:
        waits.check_line(channel := self._channel(written.channel, "input", location), location)
        ready[name := self._result(written.as_, location)] = "state"
        return steps.Read(channel.name, name, location)

    def _wait_for(self, written: sequence.WaitFor, location: Location, ready: Ready) -> steps.WaitFor:
        self._has_waits = True
        waits.check_line(channel := self._channel(written.channel, "input", location), location)
        if written.edge not in sequence.EDGES:
            remedy = suggest(written.edge, sequence.EDGES)
            raise InputError(f"`edge` cannot be '{written.edge}'", remedy, written.where(written.edge))
        if not (timeout_ns := self._scope.constant_ns("timeout", written.timeout, location)):
            raise InputError("no edge can come within a `timeout` of 0", "Lengthen it.", location)
        outputs = self._outputs(written.during, location) if written.during else ()
        during = tuple(self._tone({}, each, ZERO, steps.Envelope(), location) for each in outputs)
        if (name := None if written.as_ is None else self._result(written.as_, location)) is not None:
            ready[name] = "state"
        edge: Literal["rising", "falling"] = "rising" if written.edge == "rising" else "falling"
        return steps.WaitFor(channel.name, edge, timeout_ns, ZERO, during, name, location)

    def _parallel(self, written: Sequence[sequence.Step], location: Location, ready: Ready) -> steps.Steps:
        views = [dict(ready) for _ in written]
        branches = tuple(self._step(step, view) for step, view in zip(written, views, strict=True))
        for view in views:
            ready.update(view)
        parallel = steps.Parallel(branches, location)
        return waits.alone_in(parallel) if self._has_waits and any(steps.open_ended((parallel,))) else (parallel,)

    def _if(self, written: sequence.If, location: Location, ready: Ready) -> steps.If:
        with located(written.where(written.condition)):
            condition = resolve_condition(written.condition, ready, self._measured, self._scope)
        if not written.then and not written.else_:
            raise InputError("this `if` has no steps", "Give it `then`, `else` or both.", location)
        return steps.If(
            condition, self.block(written.then, dict(ready)), self.block(written.else_, dict(ready)), location
        )

    def _choose(self, written: sequence.Choose, location: Location, ready: Ready) -> steps.Choose:
        index = self._scope.whole("index", written.index, location)
        if index.maximum >= len(written.cases):
            cause = f"`index` is {index.maximum}{self._scope.describe_point((-index).lowest_point())}"
            raise InputError(f"{cause}, but there are {len(written.cases)} cases", "Cases count from 0.", location)
        measured = len(self._measured)
        cases = tuple(self.block(case, dict(ready)) for case in written.cases)
        if len(self._measured) != measured:
            raise InputError("a case of `choose` cannot give a result", "Measure after the `choose`.", location)
        return steps.Choose(index, cases, location)

    def _cliffords(self, written: sequence.Cliffords, location: Location) -> steps.Choose:
        length = self._scope.whole("length", written.length, location)
        seed = self._scope.whole("seed", written.seed, location)
        x90 = self.pulses(written.x90, location)
        x180 = None if written.x180 is None else self.pulses(written.x180, location)
        return resolve_cliffords(x90, x180, length, seed, location, self._has_swept_shift)

    def _result(self, name: str, location: Location) -> str:
        check_name(name, "a result", location, dotted=True)
        if name in self._scope.indices:
            raise InputError(f"'{name}' names a result, and also an index", "Rename one of them.", location)
        self._measured.add(name)
        return str(name)

    def _outputs(self, names: Sequence[str], location: Location) -> list[Channel]:
        if not names or len(set(names)) != len(names):
            raise InputError("`channel` must list one channel or more, each once", "Correct the list.", location)
        return [self._channel(name, "output", location) for name in names]

    def _channel(self, name: str, side: Literal["output", "input"], location: Location) -> Channel:
        location = location_of(name, location)
        if name not in self._channels:
            raise InputError(f"unknown channel '{name}'", suggest(name, self._channels), location)
        channel = self._channels[name]
        if getattr(channel, side) is None:
            raise InputError(f"the channel '{name}' has no `{side}`", f"Give it one at {channel.location}.", location)
        return channel


def _has_one_phase(step: steps.Step) -> bool:
    return isinstance(step, steps.Pulse) and step.phase_turns.is_constant


def _together(each: steps.Steps, location: Location) -> steps.Steps:
    return each if len(each) == 1 else (steps.Parallel(tuple((step,) for step in each), location),)


def _refuse_following_turns(window: Mapping[str, Value | None], location: Location) -> None:
    for key, value in window.items():
        if value is not None and value.follows_turns:
            cause = f"the `{key}` of a `measure` cannot follow an index, as a sequencer keeps it for a whole batch"
            raise InputError(cause, "Make it an axis, or write each measurement out with an `as` of its own.", location)
