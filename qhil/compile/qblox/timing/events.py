"""From a timeline to the instants at which a sequencer acts.

A pulse of 4 ns or more needs no instruction at its end or after it: a long square one is a level that ends in a short
waveform. So the gap that follows can be anything, 1 ns included. Shorter pulses share a waveform with what follows.
A flat top is a level between two waveforms.
"""

from __future__ import annotations

import cmath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from qhil.compile.qblox.affine import Affine, LoopCounter, Number, below, fixed, highest, in_turn, lowest
from qhil.compile.qblox.sweep_loops import TooEarlyError
from qhil.compile.qblox.timing.flat_tops import falls_near, in_parts
from qhil.compile.qblox.timing.items import (
    Branch,
    Carrier,
    Guard,
    Item,
    Repeated,
    Retry,
    TimedPulse,
    TimedWindow,
    Train,
)
from qhil.compile.qblox.waves import TOP, FixedEnvelope, Segment, Wave
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Exact
from qhil.support.errors import InputError, Location
from qhil.targets.qblox.q1_isa import MIN_DURATION_NS

_TAIL_NS = 12
"""A long square pulse ends in a waveform this long, which leaves room for an `if` with two arms to follow at once."""
_LONGEST_SQUARE_WAVE_NS = 64
_LONGEST_SQUARE_GATE_NS = 256
_SHORT = "a pulse is too short for an instruction of its own"


@dataclass(slots=True)
class Event:
    """An event is one real-time instruction, and what must be in force from it on.

    `level` adds to the channel's offset.
    """

    time_ns: Number
    mnemonic: str
    origin: Location | None
    subject: Wave | TimedWindow | None = None
    level: Number = 0
    gain: Number | None = None
    carrier: Carrier | None = None
    guard: Guard | None = None
    turn: Number = 0
    """This is a phase shift that lasts, made only if the guard holds."""
    sounds_ns: Number = 0
    """Its waveform plays for this long."""
    ends_shot: bool = False
    """It brings back the idle state. Its carrier's phase is free."""


@dataclass(slots=True)
class TrainEvents:
    """This has the events of each distinct pulse of a train. No other event falls between those of the train."""

    train: Train
    of_pulses: list[list[Event]]

    @property
    def time_ns(self) -> Number:
        return self.train.pulses[0].start_ns

    @property
    def origin(self) -> Location:
        return self.train.origins[0]


@dataclass(slots=True)
class RepeatedEvents:
    """This is a loop, with the times of its first turn. The next event comes exactly as its last turn ends."""

    time_ns: Number
    counter: LoopCounter
    turns: Number
    stride_ns: Number
    body: list[Event | TrainEvents | RepeatedEvents]
    origin: Location
    end_ns: Number


@dataclass(slots=True)
class RetriedEvents(RepeatedEvents):
    """These are the further turns of a `repeat` with `until`. They take none of the shortest shot's time."""

    retry: Retry


@dataclass(slots=True)
class ConditionalShift:
    """This is a conditional phase shift that has no instruction yet. It may be made at any time between two pulses."""

    time_ns: Number
    by_turns: Number
    guard: Guard
    otherwise: Guard
    origin: Location


AnyEvent = Event | TrainEvents | RepeatedEvents | ConditionalShift


def pulses_in(items: Sequence[Item]) -> Iterator[TimedPulse]:
    for item in items:
        if isinstance(item, TimedPulse):
            yield item
        elif isinstance(item, Train):
            yield from map(item.pulses.__getitem__, item.order)
        elif isinstance(item, Repeated):
            yield from pulses_in(item.body)
        elif isinstance(item, Branch):
            for _, arm in item.arms:
                yield from pulses_in(arm)


def too_close(channel: str, missing_ns: Number, why: str, origin: Location | None) -> InputError:
    cause = f"this step comes {format_ns(highest(missing_ns))} too early on '{channel}': {why}"
    return TooEarlyError(cause, highest(missing_ns), "before it", origin)


def too_late_to_idle(channel: str, missing_ns: Number, origin: Location | None) -> InputError:
    cause = f"the shot ends too soon after the last change on '{channel}' for `between_shots: idle` to switch it on"
    return TooEarlyError(cause, highest(missing_ns), "at the end of the sequence", origin)


class EventBuilder:
    """With `bakes`, a pulse's amplitude and phase go into its waveform, so that it takes one instruction."""

    def __init__(self, channel: str, bakes: bool) -> None:
        self._channel = channel
        self._bakes = bakes

    def events(self, items: Sequence[Item], guard: Guard | None = None) -> list[AnyEvent]:
        """Return the events in time order. The two arms of a branch are interleaved."""
        events: list[AnyEvent] = []
        waiting = list(reversed(items))
        while waiting:
            item = waiting.pop()
            if isinstance(item, Repeated):
                body = [each for each in self.events(item.body) if not isinstance(each, ConditionalShift)]
                counter, turns = item.counter, item.turns
                first_ns, next_ns = (in_turn(body[0].time_ns, counter, turn) for turn in (0, turns))
                end_ns = next_ns + item.duration_ns
                events.append(RepeatedEvents(first_ns, counter, turns, item.stride_ns, body, item.origin, end_ns))
            elif isinstance(item, Train):
                events.append(TrainEvents(item, [self._pulse(each, []) for each in item.pulses]))
            elif isinstance(item, Branch):
                events += self._branch(item)
            else:
                for event in self._pulse(item, waiting) if isinstance(item, TimedPulse) else _listening(item):
                    event.guard = guard
                    events.append(event)
        return events

    def _branch(self, branch: Branch) -> list[AnyEvent]:
        (guard, then), (opposite, otherwise) = branch.arms
        first, second = self.events(then, guard), self.events(otherwise, opposite)
        if branch.turn != 0:
            if first and isinstance(first[0], Event) and first[0].guard is guard:
                first[0].turn = branch.turn
            else:
                first.insert(0, ConditionalShift(branch.start_ns, branch.turn, guard, opposite, guard.origin))
        merged = []
        while first and second:
            merged.append((first if below(first[-1].time_ns * -1 + second[-1].time_ns, 0) else second).pop())
        return [*first, *second, *reversed(merged)]

    def _pulse(self, pulse: TimedPulse, waiting: list[Item]) -> list[Event]:
        """Take from `waiting` whatever is played or measured with it."""
        if pulse.is_held:
            return [_held(pulse)]
        group = [pulse]
        while (
            below(group[-1].duration_ns, MIN_DURATION_NS)
            and waiting
            and isinstance(following := waiting[-1], TimedPulse)
            and below(following.start_ns - pulse.start_ns, MIN_DURATION_NS)
        ):
            waiting.pop()
            if self._is_level(following):
                rest_ns = following.duration_ns - MIN_DURATION_NS
                waiting.append(replace(following, start_ns=following.start_ns + MIN_DURATION_NS, duration_ns=rest_ns))
                group.append(replace(following, duration_ns=MIN_DURATION_NS, measured=False))
                break
            group.append(following)
        window = waiting[-1] if group[-1].measured and waiting else None
        # This is the pulse's window, unless another sequencer takes it: a later one follows a pulse of its own.
        window = window if isinstance(window, TimedWindow) else None
        opens_at_once = window is not None and window.start_ns == pulse.start_ns
        head, *rest = in_parts(group[-1], window)
        if len(group) > 1:
            events = [self._together([*group[:-1], head])]
        elif rest:
            events = [self._play(head, may_bake=False)]
        else:
            events = self._level(pulse, window) if opens_at_once or self._is_level(pulse) else [self._play(pulse)]
        events += [_held(part) if part.is_held else self._play(part, may_bake=False) for part in rest]
        if window is not None:
            waiting.pop()
            place = sum(below(event.time_ns - window.start_ns, 1) for event in events)
            acquire = replace(_acquire(window), level=events[place - 1].level, gain=events[place - 1].gain)
            events[place - opens_at_once : place] = [acquire]
        return events

    def _is_level(self, pulse: TimedPulse) -> bool:
        if pulse.is_held or not pulse.envelope.is_square:
            return pulse.is_held
        if isinstance(pulse.duration_ns, Affine):
            return not below(pulse.duration_ns, _TAIL_NS + 2 * MIN_DURATION_NS)
        return pulse.duration_ns > (_LONGEST_SQUARE_GATE_NS if self._bakes else _LONGEST_SQUARE_WAVE_NS)

    def _level(self, pulse: TimedPulse, window: TimedWindow | None) -> list[Event]:
        end_ns = pulse.start_ns + pulse.duration_ns
        tail_ns = MIN_DURATION_NS if below(pulse.duration_ns, _TAIL_NS + MIN_DURATION_NS) else _TAIL_NS
        if window is not None and falls_near(window, end_ns - tail_ns):
            why = "a window opens as its pulse ends"
            fixed(pulse.duration_ns, why)
            tail_ns = int(fixed(end_ns - window.start_ns, why)) + MIN_DURATION_NS
        tail = replace(pulse, start_ns=end_ns - tail_ns, duration_ns=tail_ns)
        return [_held(pulse), self._play(tail, may_bake=False)]

    def _play(self, pulse: TimedPulse, may_bake: bool = True) -> Event:
        envelope, gain, carrier = _fixed_envelope(pulse), pulse.amplitude, pulse.carrier
        wave, headroom = _unit_wave(envelope, id(envelope.shape))
        if headroom != 1:
            gain = gain * headroom
            if max(highest(gain), -lowest(gain)) > 1:
                cause = "the I and Q parts of this pulse together pass full scale"
                raise InputError(cause, "Lower its amplitude.", pulse.origin)
        if self._bakes and may_bake and not pulse.measured and not isinstance(gain, Affine):
            turns: Exact = 0
            if carrier is not None:
                phase = carrier.phase_turns
                turns, swept = (phase.constant, Affine(0, phase.slopes)) if isinstance(phase, Affine) else (phase, 0)
                carrier = carrier._replace(phase_turns=swept)
            wave = _baked_wave(envelope, id(envelope.shape), float(lowest(pulse.amplitude)), _fraction_of(turns))
            gain = TOP
        return Event(pulse.start_ns, "play", pulse.origin, wave, 0, gain, carrier, sounds_ns=envelope.length_ns)

    def _together(self, group: Sequence[TimedPulse]) -> Event:
        first, carrier, segments = group[0], group[-1].carrier, []
        for pulse in group:
            turns: Number = 0
            if carrier is not None and pulse.carrier is not None:
                is_retuned = fixed(pulse.carrier.frequency_hz - carrier.frequency_hz, _SHORT)
                if is_retuned or pulse.carrier.runs_on != carrier.runs_on:
                    missing_ns = MIN_DURATION_NS - (group[-1].start_ns - pulse.start_ns)
                    why = f"a sequencer holds a frequency for {MIN_DURATION_NS} ns or more"
                    raise too_close(self._channel, missing_ns, why, group[-1].origin)
                turns = pulse.carrier.phase_turns - carrier.phase_turns
            factor = _factor(float(fixed(pulse.amplitude, _SHORT)), _fraction_of(fixed(turns, _SHORT)))
            segments.append(
                Segment(int(fixed(pulse.start_ns - first.start_ns, _SHORT)), _fixed_envelope(pulse), factor)
            )
        wave = Wave(tuple(segments))
        return Event(first.start_ns, "play", first.origin, wave, 0, TOP, carrier, sounds_ns=wave.length_ns)


def _held(pulse: TimedPulse) -> Event:
    return Event(pulse.start_ns, "upd_param", pulse.origin, level=pulse.amplitude, carrier=pulse.carrier)


def _acquire(window: TimedWindow) -> Event:
    return Event(window.start_ns, "acquire", window.origin, window, carrier=window.carrier)


def _listening(window: TimedWindow) -> list[Event]:
    """Return the events of a window whose pulse another sequencer plays.

    The NCO is tuned as that begins, since delay compensation makes it act late.
    """
    if window.carrier is None or below(window.after_ns, MIN_DURATION_NS):
        return [_acquire(window)]
    tuning = Event(window.start_ns - window.after_ns, "upd_param", window.origin, carrier=window.carrier)
    return [tuning, _acquire(window)]


def _fixed_envelope(pulse: TimedPulse) -> FixedEnvelope:
    why = _SHORT if pulse.envelope.is_square else "it changes a waveform"
    length_ns = int(fixed(pulse.duration_ns, why))
    if not pulse.parameters:  # Most gates of a long shot have none.
        return FixedEnvelope(pulse.envelope.shape, length_ns)
    parameters = tuple((name, float(fixed(number, why))) for name, number in pulse.parameters)
    return FixedEnvelope(pulse.envelope.shape, length_ns, parameters)


# These two caches outlive a compilation. A plugin that was edited and loaded again gives an equal shape with other
# samples, so the shape's identity is part of the key.
@lru_cache(maxsize=1024)
def _unit_wave(envelope: FixedEnvelope, shape_id: int) -> tuple[Wave, Exact]:
    headroom = envelope.headroom()
    return Wave((Segment(0, envelope, 1 / float(headroom)),)), headroom


@lru_cache(maxsize=1024)
def _baked_wave(envelope: FixedEnvelope, shape_id: int, amplitude: float, turns: float) -> Wave:
    return Wave((Segment(0, envelope, _factor(amplitude, turns)),))


def _fraction_of(turns: Exact) -> float:
    return turns.numerator % turns.denominator / turns.denominator


def _factor(amplitude: float, turns: float) -> complex:
    """Return the factor for a waveform that is played at the top gain."""
    return max(-1.0, min(1.0, amplitude / float(TOP))) * cmath.exp(2j * cmath.pi * turns)
