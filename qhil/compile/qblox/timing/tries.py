"""Turns the events of one turn of a `repeat` with `until` into all its turns.

A sequencer cannot leave a loop on a state, but it can skip instructions. Cut a turn where its states have arrived, into
A and B. The program is then A, a loop of B and A, and B. The loop's instructions run only while the latest states
say to go on. Once `until` holds, the loop's remaining turns are skipped, and `silences` sees to it that it goes on
holding. B must then be empty, as it would come after the skipping.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise, product

from qhil.compile.qblox.affine import Affine, Number, below, fixed, highest, in_turn, later, slope_of
from qhil.compile.qblox.allocation.silences import cannot_stay_ended
from qhil.compile.qblox.sweep_loops import TooEarlyError
from qhil.compile.qblox.timing.events import AnyEvent, Event, RetriedEvents, too_close
from qhil.compile.qblox.timing.feedback import with_shifts
from qhil.compile.qblox.timing.items import Guard, Item, Retry, TimedWindow
from qhil.compile.qblox.timing.timeline import SequencerTimeline
from qhil.support.errors import InputError, Location
from qhil.targets.qblox.hardware import FEEDBACK_LATENCY_NS, TRIGGER_TRAVEL_NS
from qhil.targets.qblox.q1_isa import MAX_DURATION_NS, MIN_DURATION_NS

Events = list[AnyEvent]

_FORGETTING_NS = TRIGGER_TRAVEL_NS - MIN_DURATION_NS
"""This long after a window's end, its state cannot have arrived yet."""


def with_further_turns(
    channel: str, played: SequencerTimeline, events_of: Callable[[Sequence[Item]], Events]
) -> Events:
    """Return the events of a shot. No pulse is joined with one across the beginning or the end of a turn."""
    events: Events = []
    done = 0
    for retry in played.retries:
        events += events_of(played.items[done : retry.items.start])
        events += _all_turns(channel, retry, events_of(played.items[retry.items.start : retry.items.stop]))
        done = retry.items.stop
    return events + events_of(played.items[done:])


def with_trigger_waits(events: Events, waits: Sequence[tuple[Number, Location]]) -> Events:
    merged: Events = []
    left = list(reversed(waits))
    for event in events:
        while left and not below(event.time_ns - left[-1][0], 0):
            time_ns, origin = left.pop()
            merged.append(Event(time_ns, "wait_trigger", origin))
        merged.append(event)
    return merged + [Event(time_ns, "wait_trigger", origin) for time_ns, origin in reversed(left)]


def _all_turns(channel: str, retry: Retry, turn: Events) -> Events:
    if isinstance(retry.net_turns, Affine) or retry.net_turns % 1:
        raise _phase_depends_on_turns(channel, retry.guard.origin)
    ends_ns = [sent.time_ns for sent in retry.sent]
    cut_ns = reduce(later, ends_ns) + FEEDBACK_LATENCY_NS
    forget_ns = reduce(later, [end_ns * -1 for end_ns in ends_ns]) * -1 + _FORGETTING_NS
    if below(room_ns := retry.start_ns + retry.turn_ns - cut_ns - MIN_DURATION_NS, 0):
        cause = (
            f"this turn ends before `until` can be tested: a state arrives {FEEDBACK_LATENCY_NS} ns after its window"
        )
        raise TooEarlyError(cause, highest(room_ns * -1), "at the end of its `do`", retry.guard.origin)
    before, after = _halves(channel, retry, turn, forget_ns, cut_ns)
    origin, stride_ns = retry.guard.origin, retry.turn_ns
    again = [_in_loop(event, retry) for event in before]
    awaiting = Event(forget_ns + stride_ns, "latch_rst" if _must_forget(retry) else "wait", origin)
    body = [Event(cut_ns, "wait", origin), *after, *again, awaiting]
    loop = RetriedEvents(
        cut_ns, retry.counter, retry.counter.size, stride_ns, [*_quick_to_skip(body)], origin, cut_ns, retry
    )
    return [*(_in_first_turn(event, retry) for event in before), loop, Event(cut_ns, "wait", origin), *after]


def _must_forget(retry: Retry) -> bool:
    guard = retry.guard
    silence = tuple(sent.silent_state for sent in guard.reads)
    if silence not in guard.truth.rows:
        return True
    if len(guard.truth.rows) > 1 or any(sent.is_read and sent not in guard.reads for sent in retry.sent):
        raise cannot_stay_ended(guard.origin)
    return False


def _halves(
    channel: str, retry: Retry, turn: Events, forget_ns: Number, cut_ns: Number
) -> tuple[list[Event], list[Event]]:
    before, after = list[Event](), list[Event]()
    if fixed(cut_ns - forget_ns, "it moves the measurements of a turn apart") > MAX_DURATION_NS:
        cause = f"the states that a turn's conditions read must all be measured within {MAX_DURATION_NS // 1000} us"
        raise InputError(cause, "Bring the measurements together.", retry.guard.origin)
    # A shift that only a failed turn makes is added up by the NCO, and needs an instruction within its turn.
    end = Event(retry.start_ns + retry.turn_ns, "wait", retry.guard.origin)
    for event in (each for each in with_shifts(channel, [*turn, end]) if each is not end):
        if not isinstance(event, Event) or (event.turn != 0 and (event.guard is None or event.mnemonic == "wait")):
            raise _phase_depends_on_turns(channel, retry.guard.origin)
        if event.guard is None and not below(forget_ns - MIN_DURATION_NS - event.time_ns, 0):
            before.append(event)
        elif event.guard and _implies(event.guard, retry.guard) and not isinstance(event.subject, TimedWindow):
            if below(gap_ns := event.time_ns - cut_ns - MIN_DURATION_NS, 0):
                why = f"a turn's states arrive {FEEDBACK_LATENCY_NS} ns after its last window, and `until` comes first"
                raise too_close(channel, gap_ns * -1, why, event.guard.origin)
            after.append(event)
        else:
            raise _would_be_skipped(retry, event.origin)
    return before, after


def _would_be_skipped(retry: Retry, origin: Location | None) -> InputError:
    cause = "a sequencer skips whatever follows the measurements that end a `repeat`, so it cannot play this step"
    remedy = (
        "End each turn with its measurements, a `wait`, and pulses under an `if` that cannot hold when "
        "`until` does. Move other steps before the measurements, or after the `repeat`."
    )
    if len(retry.sent) > 1:
        remedy += (
            " Put the measurements in `parallel`, so that every window has opened and every pulse has ended within "
            f"{_FORGETTING_NS - 2 * MIN_DURATION_NS} ns of the first window's end."
        )
    return InputError(cause, remedy, origin)


def _phase_depends_on_turns(channel: str, origin: Location) -> InputError:
    cause = f"on a Cluster, the phase of '{channel}' cannot depend on how many turns a `repeat` with `until` takes"
    remedy = "Give its pulses a `phase`, or put the `shift_phase` under an `if` that cannot hold when `until` does."
    return InputError(cause, remedy, origin)


def _implies(guard: Guard, other: Guard) -> bool:
    names = sorted({*guard.truth.results, *other.truth.results})
    for states in (dict(zip(names, row, strict=True)) for row in product((0, 1), repeat=len(names))):
        holds, follows = (
            tuple(states[name] for name in each.truth.results) in each.truth.rows for each in (guard, other)
        )
        if holds and not follows:
            return False
    return True


def _in_first_turn(event: Event, retry: Retry) -> Event:
    if not isinstance(window := event.subject, TimedWindow):
        return event
    return replace(event, subject=replace(window, turn=in_turn(window.turn, retry.counter, 0)))


def _in_loop(event: Event, retry: Retry) -> Event:
    event = replace(event, time_ns=event.time_ns + retry.turn_ns)
    if isinstance(window := event.subject, TimedWindow):
        event.subject = replace(window, turn=window.turn + slope_of(window.turn, retry.counter))
    return event


def _quick_to_skip(body: Sequence[Event]) -> list[Event]:
    """An `if` takes its time whether it holds or not, so its instructions hand theirs on to a plain wait."""
    done = []
    for event, following in pairwise(body):
        done.append(event)
        gap_ns = following.time_ns - event.time_ns
        if isinstance(gap_ns, Affine) and highest(gap_ns) > MAX_DURATION_NS:
            fixed(gap_ns, "a long wait in a turn that may be skipped follows it")
        if event.guard is not None and not below(gap_ns, 2 * MIN_DURATION_NS):
            done.append(Event(event.time_ns + MIN_DURATION_NS, "wait", event.origin))
    return [*done, body[-1]]
