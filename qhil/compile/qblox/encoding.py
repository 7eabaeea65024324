"""From the events of one shot to instructions. A setting is written only where it changes.

The NCO is reset as each shot begins and at each change of frequency, and `set_ph` then carries the whole phase. At
the joints of a ramp it is not, and so runs on unbroken. Nor is it in a loop that steps the frequency evenly, where the
whole phase would be no straight line in the turns, but what it lacks at each step is.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

from qhil.compile.qblox import code
from qhil.compile.qblox.affine import Affine, Number, below, fixed, highest, in_turn, slope_of
from qhil.compile.qblox.allocation.routes import Route
from qhil.compile.qblox.code import Ending, Instruction, Loop, Node, Operand, SweptWord
from qhil.compile.qblox.skipping import skippable
from qhil.compile.qblox.timing.events import (
    Event,
    RepeatedEvents,
    RetriedEvents,
    TrainEvents,
    too_close,
    too_late_to_idle,
)
from qhil.compile.qblox.timing.feedback import FORK_NS, Act, Fork, free_from
from qhil.compile.qblox.timing.items import Carrier, Guard, TimedWindow
from qhil.model.quantities.values import Exact, round_half_up
from qhil.support.errors import InputError, Location
from qhil.targets.qblox import hardware, words
from qhil.targets.qblox.q1_isa import MAX_DURATION_NS, MIN_DURATION_NS

Acquisition = Callable[[TimedWindow], tuple[str, tuple[Operand, ...]]]
"""This gives a window's mnemonic, and its operands before the duration."""
Test = Callable[[Guard], tuple[int, int]]
"""This gives a guard's mask and operator."""

_NOT_UPDATES = ("wait", "latch_rst")

_LATCHED = ("_level", "_gain", "_frequency_hz", "_phase_turns", "_turn", "_latched_under", "_condition")
"""The instructions of a train's pulse depend on these fields of the encoder, and on nothing else that it can change."""
_Latched = tuple[object, ...]


def events_in(acts: Sequence[Act]) -> Iterator[Event]:
    for act in acts:
        if isinstance(act, Event):
            yield act
        elif isinstance(act, TrainEvents):
            yield from (event for events in act.of_pulses for event in events)
        else:
            yield from events_in(act.body) if isinstance(act, RepeatedEvents) else (act.first, act.second)


class Encoder:
    """An encoder serves one shot. `offset` is the level between its pulses, if the channel has one."""

    def __init__(self, route: Route, offset: Number | None, acquisition: Acquisition, test: Test) -> None:
        self._route = route
        self._channel = route.channel.name
        self._offset = 0 if offset is None else offset
        self._acquisition = acquisition
        self._test = test
        self._nodes: list[Node] = []
        self._enclosing: list[RepeatedEvents] = []
        self._retunes = self._has_levels = self._has_turned = self._has_waited = False
        # These hold what is latched, or None where that is not known.
        self._level: Number | None = 0 if offset is None and route.between is None else None
        self._gain: Number | None = None
        self._frequency_hz: Number | None = None
        self._run_on_hz: Number | None = None
        """This stands in for `_frequency_hz` once the frequency has changed with no reset."""
        self._step_hz: Exact = 0
        """The next carrier is this much higher than that of the turn before, which is still in force."""
        self._phase_turns: Number | None = None
        self._turn: Number = 0
        self._reset_turns: Number = 0
        """This is what the carrier had gathered since the shot began when the NCO was last reset."""
        self._latched_under: Guard | None = None
        self._condition: tuple[int, ...] | None = None

    def encode(self, acts: Sequence[Act], length_ns: Number) -> list[Node]:
        """The last node is the shot's `Ending`."""
        events = list(events_in(acts))
        frequencies = [event.carrier.frequency_hz for event in events if event.carrier and not event.ends_shot]
        self._retunes = any(each is not frequencies[0] and each != frequencies[0] for each in frequencies)
        self._has_levels = any(event.level != 0 for event in events)
        *others, last = acts
        assert isinstance(last, Event | Fork)
        if isinstance(last, Fork) or last.guard:
            others, last = [*acts], Event(free_from(last), "wait", last.origin)
        self._acts(others, last)
        mnemonic, operands = self._prepare(last)
        self._make_conditional(None, 0, last.origin)
        rest_ns = length_ns - last.time_ns
        if not below(rest_ns, code.LONGEST_SWEPT_NS // 2):
            fixed(rest_ns, "a swept time is too long for a register")
        return [*self._nodes, Ending(mnemonic, operands, rest_ns, last.origin)]

    def _acts(self, acts: Sequence[Act], last: Act) -> None:
        """`last` only says when the one before it ends."""
        for act, following in zip(acts, [*acts[1:], last], strict=False):
            if isinstance(act, RepeatedEvents):
                self._retried(act) if isinstance(act, RetriedEvents) else self._repeated(act)
                continue
            if isinstance(act, TrainEvents):
                self._train(act)
                continue
            gap_ns = following.time_ns - free_from(act)
            if below(gap_ns, 0):
                raise self._crowded(act, following, gap_ns)
            code.settle_duration(gap_ns := gap_ns + MIN_DURATION_NS)
            own_ns, waits = code.lasting(gap_ns, act.origin)
            if isinstance(act, Fork):
                self._fork(act, own_ns)
            else:
                self._event(act, own_ns, own_ns)
            if waits:
                self._make_conditional(None, 0, act.origin)
                self._nodes += waits

    def _train(self, events: TrainEvents) -> None:
        """Encode each distinct pulse once for each state of the latched settings in which it comes."""
        train, outer = events.train, self._nodes
        pieces: list[list[Node]] = []
        moves_from = defaultdict[_Latched, dict[int, tuple[int, _Latched, Any]]](dict)
        latched = self._latched()
        moves, order = moves_from[latched], []
        for number in train.order:
            if number not in moves:
                self._nodes = []
                self._restore(latched)
                following = train.pulses[number].start_ns + train.strides_ns[number]
                self._acts(events.of_pulses[number], Event(following, "wait", None))
                moves[number] = len(pieces), (after := self._latched()), moves_from[after]
                pieces.append(self._nodes)
            piece, latched, moves = moves[number]
            order.append(piece)
        self._restore(latched)
        outer += code.tabled(pieces, order, train.origins)
        self._nodes = outer

    def _latched(self) -> _Latched:
        return tuple(map(vars(self).__getitem__, _LATCHED))

    def _restore(self, latched: _Latched) -> None:
        vars(self).update(zip(_LATCHED, latched, strict=True))

    def _crowded(self, act: Act, following: Act, gap_ns: Number) -> Exception:
        for repeated in [following, *reversed(self._enclosing)]:
            if isinstance(repeated, RepeatedEvents) and not isinstance(repeated, RetriedEvents):
                return repeated.counter.split("a pulse is too short for an instruction of its own")
        if isinstance(following, Event) and following.ends_shot:
            return too_late_to_idle(self._channel, gap_ns * -1, act.origin)
        why = f"a sequencer's instructions are {MIN_DURATION_NS} ns apart or more"
        if isinstance(act, Fork) or isinstance(following, Fork):
            why += f", and take {FORK_NS} ns to either side where both arms of an 'if' act at once"
        elif isinstance(following, Event) and following.guard:
            why += ", also in different arms of an 'if'"
        return too_close(self._channel, gap_ns * -1, why, following.origin)

    def _repeated(self, repeated: RepeatedEvents) -> None:
        self._make_conditional(None, 0, repeated.origin)
        step_hz = self._even_retuning(repeated)
        self._forget()
        self._step_hz = step_hz
        outer, self._nodes, self._latched_under = self._nodes, [], None
        self._enclosing.append(repeated)
        first_ns = repeated.body[0].time_ns
        next_ns = first_ns + slope_of(first_ns, repeated.counter) + repeated.stride_ns
        self._acts(repeated.body, Event(next_ns, "wait", repeated.origin))
        self._enclosing.pop()
        outer.append(
            Loop(
                code.whole(repeated.turns), int(highest(repeated.turns)), self._nodes, repeated.counter, repeated.origin
            )
        )
        self._nodes = outer
        self._forget()

    def _retried(self, retried: RetriedEvents) -> None:
        self._forget()
        outer, self._nodes = self._nodes, []
        self._condition, self._latched_under, self._has_waited = None, None, True
        self._turn = next((event.turn for event in events_in(retried.body) if event.turn != 0), self._turn)
        self._acts(retried.body, Event(retried.time_ns + retried.stride_ns, "wait", retried.origin))
        loop = Loop(retried.counter.size, retried.counter.size, self._nodes, retried.counter, retried.origin)
        self._nodes = [*outer, skippable(loop, self._test(retried.retry.guard))]
        self._set("set_cond", (0, 0, 0, MIN_DURATION_NS), retried.origin)
        self._forget()

    def _even_retuning(self, repeated: RepeatedEvents) -> Exact:
        """Return the step from turn to turn of a loop's one frequency, if the phase can follow that exactly."""
        carriers = [event.carrier for event in events_in(repeated.body) if event.carrier]
        if not carriers or self._has_turned or any(isinstance(act, RepeatedEvents) for act in repeated.body):
            return 0
        frequency_hz, counter = carriers[0].frequency_hz, repeated.counter
        step_hz = slope_of(frequency_hz, counter)
        if step_hz.denominator != 1 or any(each.runs_on or each.frequency_hz != frequency_hz for each in carriers):
            return 0
        if step_hz and self._frequency_hz != in_turn(frequency_hz, counter, -1):
            raise counter.split("its first turn tunes the NCO", [1])
        return step_hz

    def _fork(self, fork: Fork, own_ns: int) -> None:
        """Either path ends `own_ns` plus one skipped instruction after the first event."""
        first, second = fork.first, fork.second
        late_ns = int(fixed(second.time_ns - first.time_ns, "the arms of an 'if' act at nearly the same time"))
        spare_ns = 2 * MIN_DURATION_NS * (own_ns + MIN_DURATION_NS > MAX_DURATION_NS)
        self._event(Event(fork.time_ns, "wait", first.origin, guard=first.guard), FORK_NS - late_ns, MIN_DURATION_NS)
        self._event(first, own_ns - spare_ns, MIN_DURATION_NS)
        self._event(second, own_ns - spare_ns + MIN_DURATION_NS - late_ns, MIN_DURATION_NS)
        if spare_ns:
            self._event(Event(fork.time_ns, "wait", first.origin), spare_ns, spare_ns)

    def _event(self, event: Event, duration_ns: int, skipped_ns: int) -> None:
        mnemonic, operands = self._prepare(event)
        self._make_conditional(event.guard, skipped_ns, event.origin)
        self._nodes.append(Instruction(mnemonic, (*operands, duration_ns), event.origin, min(duration_ns, skipped_ns)))

    def _make_conditional(self, guard: Guard | None, skipped_ns: int, origin: Location | None) -> None:
        condition = None if guard is None else (1, *self._test(guard), skipped_ns)
        if condition != self._condition:
            self._set("set_cond", condition or (0, 0, 0, MIN_DURATION_NS), origin)
            self._condition = condition

    def _prepare(self, event: Event) -> tuple[str, tuple[Operand, ...]]:
        """Latch an event's settings, and return its instruction without the duration."""
        if event.mnemonic == "wait_trigger":
            self._has_waited = True
            return event.mnemonic, (hardware.EXTERNAL_TRIGGER_ADDRESS,)
        if event.mnemonic in _NOT_UPDATES:
            return event.mnemonic, ()
        if event.guard is not self._latched_under:
            if self._latched_under is not None:
                self._forget()
            self._latched_under = event.guard
        if event.carrier is not None and event.ends_shot:
            self._set("set_freq", (frequency_word(event.carrier.frequency_hz),), event.origin)
        elif event.carrier is not None:
            self._tune(event, event.carrier)
        # A shift that was skipped is overwritten, in case the instrument keeps it for the next update.
        if event.turn != 0 or self._turn != 0:
            self._set("set_ph_delta", (_phase(event.turn),), event.origin)
            self._turn, self._has_turned = event.turn, True
        if event.level != self._level:
            self._nodes.append(set_level(self._route, self._offset + event.level, event.origin))
            self._level = event.level
        if event.gain is not None and event.gain is not self._gain and event.gain != self._gain:
            self._set("set_awg_gain", (level_word(event.gain),) * 2, event.origin)
            self._gain = event.gain
        if isinstance(event.subject, TimedWindow):
            return self._acquisition(event.subject)
        return event.mnemonic, () if event.subject is None else (event.subject,)

    def _tune(self, event: Event, carrier: Carrier) -> None:
        frequency_hz = carrier.frequency_hz
        if carrier.runs_on:
            if frequency_hz != self._run_on_hz:
                self._set("set_freq", (frequency_word(frequency_hz),), event.origin)
            self._frequency_hz, self._run_on_hz = None, frequency_hz
        elif self._step_hz:
            self._set("set_freq", (frequency_word(frequency_hz),), event.origin)
            lacking_turns = self._step_hz * self._in_shot_ns(event) * Fraction(1, 10**9)
            self._set("set_ph_delta", (_phase(lacking_turns),), event.origin)
            self._frequency_hz, self._step_hz = frequency_hz, 0
        elif frequency_hz is not self._frequency_hz and frequency_hz != self._frequency_hz:
            if self._has_turned:
                raise InputError(
                    f"'{self._channel}' plays several frequencies, and an 'if' shifts its phase before this pulse",
                    "Give each frequency a channel of its own. Two channels may share a port.",
                    event.origin,
                )
            steps = frequency_hz * words.FREQUENCY_STEPS_PER_HZ
            self._set("reset_ph", (), event.origin)
            self._set("set_freq", (frequency_word(frequency_hz),), event.origin)
            self._frequency_hz, self._run_on_hz, self._phase_turns = frequency_hz, None, 0
            self._reset_turns = _gathered_turns(steps, self._in_shot_ns(event))
        turns = carrier.phase_turns if self._reset_turns == 0 else carrier.phase_turns + self._reset_turns
        if turns != self._phase_turns:
            self._set("set_ph", (_phase(turns),), event.origin)
            self._phase_turns = turns

    def _in_shot_ns(self, event: Event) -> Number:
        if self._has_waited:
            raise InputError(
                f"'{self._channel}' plays several frequencies, and after a `wait_for` or an `until` its sequencer does "
                "not know how long the shot has lasted, which their phases depend on",
                "Give each frequency a channel of its own. Two channels may share a port.",
                event.origin,
            )
        return event.time_ns + sum(Affine(0, {each.counter: 1}) * each.stride_ns for each in self._enclosing)

    def _forget(self) -> None:
        self._gain = self._phase_turns = self._run_on_hz = None
        self._level = None if self._has_levels else self._level
        self._frequency_hz = None if self._retunes else self._frequency_hz

    def _set(self, mnemonic: str, operands: tuple[Operand, ...], origin: Location | None) -> None:
        self._nodes.append(Instruction(mnemonic, operands, origin))


def set_level(route: Route, level: Number, origin: Location | None = None) -> Instruction:
    """A marker is active at any level but 0."""
    if route.marker is None:
        return Instruction("set_awg_offs", (level_word(level), 0), origin)
    return Instruction("set_mrk", (((level != 0) != route.channel.inverted) << route.marker,), origin)


def frequency_word(frequency_hz: Number) -> int | SweptWord:
    steps = frequency_hz * words.FREQUENCY_STEPS_PER_HZ
    return code.swept_word(steps) if isinstance(steps, Affine) else round_half_up(steps)


def level_word(level: Number) -> int | SweptWord:
    if not isinstance(level, Affine):
        return words.level_word(level)
    steps = level * words.LEVEL_STEPS
    assert isinstance(steps, Affine)
    return code.swept_word(steps) if below(steps, words.TOP_LEVEL_WORD + Fraction(1, 2)) else words.TOP_LEVEL_WORD


def _phase(turns: Number) -> int | SweptWord:
    if not isinstance(turns, Affine):
        return words.phase_word(turns)
    steps = turns * words.PHASE_STEPS_PER_TURN
    assert isinstance(steps, Affine)
    return code.swept_word(steps, words.PHASE_STEPS_PER_TURN)


def _gathered_turns(steps: Number, time_ns: Number) -> Number:
    """Return the phase of the frequency that is really played, which is a whole number of steps."""
    if not isinstance(steps, Affine):
        steps = round_half_up(steps)
    elif all(slope.denominator == 1 for slope in steps.slopes.values()):
        steps = Affine(round_half_up(steps.constant), steps.slopes)
    elif highest(time_ns) > 0:  # In the 4 ns before a shot, the rounding adds up to less than a phase step.
        fixed(steps, "its frequency words are uneven, and the channel changes frequency within the shot")
    return steps * time_ns * Fraction(1, words.FREQUENCY_STEPS_PER_HZ * 10**9)
