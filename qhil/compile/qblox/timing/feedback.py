"""Times what depends on the trigger network.

A sequencer never branches on a state. Each instruction of an arm is made conditional, and is replaced by a wait of its
own length when the condition fails. So a shot takes the same time whatever is measured.
"""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from qhil.compile.qblox.affine import Number, below, fixed, highest, later, lowest
from qhil.compile.qblox.sweep_loops import TooEarlyError
from qhil.compile.qblox.timing.events import (
    AnyEvent,
    ConditionalShift,
    Event,
    RepeatedEvents,
    RetriedEvents,
    TrainEvents,
    too_close,
)
from qhil.compile.qblox.timing.items import SentState
from qhil.model.quantities.units import format_ns
from qhil.support.errors import InputError, Location
from qhil.targets.qblox.hardware import FEEDBACK_LATENCY_NS, TRIGGER_ADDRESSES, TRIGGER_SPACING_NS, TRIGGER_TRAVEL_NS
from qhil.targets.qblox.q1_isa import MIN_DURATION_NS

FORK_NS = 2 * MIN_DURATION_NS
_EARLIEST_ARRIVAL_NS = TRIGGER_TRAVEL_NS
"""The rest of the feedback latency is spent in the input and output paths, which a sequencer's clock does not see."""
_SENT_UNREAD = "Both are sent, as their module has too few sequencers to part them from the states that an 'if' reads"


@dataclass(slots=True)
class Fork:
    """A fork is two events of opposite arms that fall together.

    A skipped instruction takes 4 ns, so it begins `FORK_NS` early.
    """

    time_ns: Number
    first: Event
    second: Event

    @property
    def origin(self) -> Location | None:
        return self.first.origin


Act = Event | TrainEvents | RepeatedEvents | Fork


def free_from(act: Event | Fork) -> Number:
    """Return the earliest time of the next instruction."""
    return act.first.time_ns + FORK_NS if isinstance(act, Fork) else act.time_ns + MIN_DURATION_NS


def arrange(channel: str, events: Sequence[AnyEvent], sent_states: Sequence[SentState]) -> list[Act]:
    """Give conditional shifts an instruction, pair arms that collide, and clear states that are measured again."""
    acts = _forked(with_shifts(channel, events))
    last_reads: dict[SentState, Number] = {}
    for act in acts:
        guard = act.first.guard if isinstance(act, Fork) else act.guard if isinstance(act, Event) else None
        if guard is not None and isinstance(act, Event | Fork):
            for sent in guard.reads:
                _check_arrived(channel, sent, act.time_ns, guard.origin)
                last_reads[sent] = free_from(act)
        if isinstance(act, RetriedEvents):
            last_reads |= dict.fromkeys(act.retry.guard.reads, act.time_ns + MIN_DURATION_NS)
    for act in (act for act in acts if isinstance(act, RetriedEvents)):
        _check_nothing_else_is_forgotten(act, last_reads)
    for sent in sent_states:
        _check_earlier_is_read_in_time(sent, last_reads)
    _add_resets(channel, acts, [sent for sent in sent_states if sent in last_reads], last_reads)
    return acts


def check_network(sent_states: Sequence[SentState]) -> None:
    """Refuse states that would be sent too soon after each other."""
    ordered = sorted(sent_states, key=lambda sent: lowest(sent.time_ns) + highest(sent.time_ns))
    for first, second in pairwise(ordered):
        gap_ns = second.time_ns - first.time_ns
        if below(gap_ns, TRIGGER_SPACING_NS) and below(gap_ns * -1, TRIGGER_SPACING_NS):
            why = "Conditions read both" if first.is_read and second.is_read else _SENT_UNREAD
            raise TooEarlyError(
                f"'{second.result}' ends {format_ns(abs(int(lowest(gap_ns))))} from '{first.result}' ({first.origin}). "
                f"{why}, and the trigger network carries one state in {TRIGGER_SPACING_NS} ns",
                TRIGGER_SPACING_NS - lowest(gap_ns),
                "before this measurement",
                second.origin,
            )
        if below(gap_ns, 0):
            fixed(gap_ns, "it changes the order of measurements")


def _check_earlier_is_read_in_time(sent: SentState, last_reads: Mapping[SentState, Number]) -> None:
    earlier = sent.earlier
    if earlier is None or earlier.result == sent.result or earlier not in last_reads:
        return
    if highest(last_reads[earlier] - sent.time_ns) > _EARLIEST_ARRIVAL_NS:
        raise InputError(
            f"'{sent.result}' replaces the state '{earlier.result}' while an 'if' has yet to read it: "
            "their module has too few sequencers to give each its own trigger address",
            "Move this measurement after that 'if', or measure fewer channels on the module.",
            sent.origin,
        )


def _check_nothing_else_is_forgotten(loop: RetriedEvents, last_reads: Mapping[SentState, Number]) -> None:
    own = loop.retry.sent
    for sent, read_ns in last_reads.items():
        if sent not in own and below(sent.time_ns - loop.time_ns, 0) and below(loop.time_ns - read_ns, 0):
            cause = (
                f"a sequencer forgets every state in each turn of this `repeat`, and '{sent.result}' is read after it"
            )
            raise InputError(cause, f"Test '{sent.result}' before the `repeat`, or measure it again.", loop.origin)
    for sent in (sent for sent in own if sent.earlier in own):
        cause = f"'{sent.result}' shares its trigger address with another measurement of its turn"
        raise InputError(cause, "Measure fewer channels on the module, or each once in a turn.", sent.origin)


def _check_arrived(channel: str, sent: SentState, time_ns: Number, origin: Location) -> None:
    missing_ns = sent.time_ns + FEEDBACK_LATENCY_NS - time_ns
    if highest(missing_ns) > 0:
        why = f"the state '{sent.result}' arrives {FEEDBACK_LATENCY_NS} ns after its window ends"
        raise too_close(channel, missing_ns, why, origin)


def with_shifts(channel: str, events: Sequence[AnyEvent]) -> list[Event | TrainEvents | RepeatedEvents]:
    placed: list[Event | TrainEvents | RepeatedEvents] = []
    for position in reversed(range(len(events))):
        turn = events[position]
        if not isinstance(turn, ConditionalShift):
            placed.append(turn)
            continue
        if not placed:  # No pulse follows that it could change.
            continue
        following = placed[-1]
        before = next((events[i] for i in reversed(range(position)) if isinstance(events[i], Event)), None)
        time_ns = following.time_ns - MIN_DURATION_NS
        earliest_ns: Number = 0
        if isinstance(before, Event):
            earliest_ns = _quiet_from(before)
        has_room = not below(time_ns - earliest_ns, 0)
        if has_room and not below(time_ns - turn.time_ns, 0):
            time_ns = later(turn.time_ns, earliest_ns)
        if has_room:
            placed.append(Event(time_ns, "upd_param", turn.origin, guard=turn.guard, turn=turn.by_turns))
        elif isinstance(following, Event) and following.guard is None and turn.guard.is_opposite(turn.otherwise):
            placed[-1] = replace(following, guard=turn.otherwise)
            placed.append(replace(following, guard=turn.guard, turn=turn.by_turns))
        else:
            why = f"a conditional phase shift takes {MIN_DURATION_NS} ns between two pulses"
            raise too_close(channel, earliest_ns - time_ns, why, turn.origin)
    return placed[::-1]


def _quiet_from(event: Event) -> Number:
    return event.time_ns + later(event.sounds_ns, MIN_DURATION_NS)


def _forked(events: Sequence[Event | TrainEvents | RepeatedEvents]) -> list[Act]:
    acts: list[Act] = []
    for event in events:
        before = acts[-1] if acts else None
        if (
            isinstance(event, Event)
            and isinstance(before, Event)
            and event.guard
            and before.guard
            and event.guard.is_opposite(before.guard)
            and below(event.time_ns - before.time_ns, MIN_DURATION_NS)
        ):
            acts[-1] = Fork(event.time_ns - FORK_NS, before, event)
        else:
            acts.append(event)
    return acts


def _add_resets(channel: str, acts: list[Act], read: Sequence[SentState], last_reads: dict[SentState, Number]) -> None:
    """`latch_rst` clears every state, so it must fall where none that has arrived is still to be read."""
    reset_ns: Number | None = None
    live: list[SentState] = []
    for position, sent in enumerate(read):
        live.append(sent)
        if sent.earlier is None:
            continue
        time_ns = sent.earlier.time_ns + FEEDBACK_LATENCY_NS
        if reset_ns is not None and not below(reset_ns - time_ns, 0):
            continue
        latest_ns = sent.time_ns + _EARLIEST_ARRIVAL_NS - 1
        live = [each for each in live if highest(last_reads[each]) > lowest(time_ns)]
        pending = [*live, *read[position + 1 : position + len(TRIGGER_ADDRESSES)]]
        for other in pending:
            if other is not sent and below(other.time_ns + _EARLIEST_ARRIVAL_NS - 1 - time_ns, 0):
                time_ns = later(time_ns, last_reads[other])
        place, time_ns = _free_slot(acts, time_ns)
        lost = (
            each
            for each in pending
            if below(each.time_ns + _EARLIEST_ARRIVAL_NS - 1 - time_ns, 0) and below(time_ns - last_reads[each], 0)
        )
        if highest(time_ns - latest_ns) > 0 or any(lost):
            raise InputError(
                f"'{channel}' has no free moment to forget the state '{sent.result}' before it is sent again",
                "Leave it 8 ns with no instruction between the last 'if' of one turn and the end of the next turn's "
                "first measurement. No state from before the 'repeat' can be read in it or after it.",
                sent.origin,
            )
        acts.insert(place, Event(time_ns, "latch_rst", sent.origin))
        reset_ns = time_ns


def _free_slot(acts: Sequence[Act], time_ns: Number) -> tuple[int, Number]:
    """Return the first instant from this time on that has room for an instruction, and its place in the list."""
    place = max(0, bisect.bisect_left(acts, lowest(time_ns), key=lambda act: highest(act.time_ns)) - 1)
    for act in acts[place:]:
        if not below(act.time_ns - time_ns, MIN_DURATION_NS):
            break
        assert not isinstance(act, TrainEvents)
        time_ns = later(time_ns, act.end_ns if isinstance(act, RepeatedEvents) else free_from(act))
        place += 1
    return place, time_ns
