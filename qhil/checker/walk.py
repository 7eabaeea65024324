"""A plain walk over the steps, for many points at once. It shares no code with the compiler."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.plan import Timing
from qhil.checker import rows
from qhil.checker.envelopes import Envelopes
from qhil.checker.exits import Exits, key_of
from qhil.checker.exits import Outcomes as Outcomes
from qhil.checker.resting import rests_of
from qhil.checker.rows import ASKED_ROW, AskedRows
from qhil.model import steps
from qhil.model.quantities.values import Indices, Value
from qhil.model.scan import Scan
from qhil.targets.outputs import outputs_of

Times = NDArray[np.int64]
_UNTIMED = Timing(0, 0)

_SHIFT = -1
_RAMP_STEP, _MEASURED = -1, -2
"""Until the joints are known, a row's `joint` says which of these sorts of pulse it is."""

_Plain = steps.Pulse | steps.Measure | steps.Count | steps.Sample | steps.Read | steps.ShiftPhase
Leaf = _Plain | steps.Ramp | steps.WaitFor | steps.Repeat


class NumberedScan:
    """This numbers a scan's channels, steps and envelopes, so that rows can refer to them."""

    def __init__(self, scan: Scan, skips_unimported: bool = False) -> None:
        """With `skips_unimported`, a stored result's plugin shapes are `UNKNOWN`; without it, they are refused."""
        self.scan = scan
        self.outputs = outputs_of(scan)
        self.rests = rests_of(scan, self.outputs)
        self.channels = [rest.channel for rest in self.rests]
        self.channel_numbers = {channel.name: number for number, channel in enumerate(self.channels)}
        self.steps: list[Leaf] = list({id(s): s for s in steps.walk(scan.steps) if isinstance(s, Leaf)}.values())
        self.waits = any(steps.open_ended(tuple(step for step in self.steps if not isinstance(step, _Plain))))
        self.step_numbers = {id(step): number for number, step in enumerate(self.steps)}
        stairs = {each.name: out.connector.stairs for out in self.outputs if out.connector.stairs for each in out.named}
        self.envelopes = Envelopes(self.steps, scan.shape, skips_unimported, stairs)

    def with_turns(self, step: steps.Step, points: Points, turn: NDArray[np.integer]) -> Points:
        """Add to the points the indices that a result's `turn`, which counts through all its repeats, stands for."""
        around = next(repeats for leaf, repeats in _with_repeats(self.scan.steps) if leaf is step)
        turns = zip(
            around, np.unravel_index(turn % rows.OVERWRITTEN, [each.kept_turns for each in around]), strict=True
        )
        return replace(points, indices=(*points.indices, *(turn for repeat, turn in turns if repeat.index)))


@dataclass(frozen=True)
class Points:
    """Sweep points have indices on each axis, and places in the list that the walk began with.

    Inside a `repeat` with an `index`, each turn counts as a point, with one more index.
    """

    indices: Indices
    places: NDArray[np.int64]

    def only(self, chosen: NDArray[np.bool_]) -> Points:
        return Points(tuple(index[chosen] for index in self.indices), self.places[chosen])

    def point(self, position: int) -> tuple[int, ...]:
        return tuple(int(index[position]) for index in self.indices)

    def whole(self, value: Value) -> Any:
        return value.sample(self.indices, np.int64)

    def real(self, value: Value | None) -> Any:
        return np.nan if value is None else value.sample(self.indices, np.float64)


def walk_shot(
    numbered: NumberedScan,
    points: Points,
    outcomes: Outcomes,
    in_odd_turns: Outcomes | None = None,
    timing: Timing = _UNTIMED,
) -> tuple[AskedRows, Times]:
    """Return every pulse and window of one shot at each point, timed from the shot's beginning; and each shot's length.

    A row's `point` is its place. A count that lasts no time still has its row, as it still gives a result.
    `in_odd_turns` are for the results inside a `repeat`, so that what one turn leaves to the next shows.
    """
    walk = _Walk(numbered, outcomes, in_odd_turns or outcomes, timing)
    found, lengths = walk.block(numbered.scan.steps, points)
    found = _with_shifts(found)
    found = rows.picked(found, (found["kind"] != rows.PULSE) | (found["end_ns"] > found["time_ns"]))
    found = _with_joints(found)
    latency_ns = np.array([channel.latency_ns for channel in numbered.channels])[found["channel"]]
    only_listens = np.array([isinstance(step, steps.Listening) for step in numbered.steps], bool)
    rows.delay(found, np.where(only_listens[found["step"]], latency_ns, -latency_ns))
    return found, lengths


class _Walk:
    def __init__(
        self, numbered: NumberedScan, outcomes: Outcomes, in_odd_turns: Outcomes, timing: Timing | None
    ) -> None:
        """With no `timing`, it walks the shortest shot: every edge comes at once, and every `until` holds."""
        self._timing = timing
        self._numbered = numbered
        self._outcomes = outcomes
        self._in_odd_turns = in_odd_turns
        self._pulse_rows: dict[int, tuple[Points, AskedRows]] = {}
        self._gates = {step.name: step.duration_ns for step in numbered.steps if isinstance(step, steps.Count)}

    def block(self, block: steps.Steps, points: Points) -> tuple[AskedRows, Times]:
        found: list[AskedRows] = []
        end = self._sequence(block, points, np.zeros(len(points.places), np.int64), found)
        return rows.joined(found), end

    def _sequence(self, block: steps.Steps, points: Points, now: Times, found: list[AskedRows]) -> Times:
        for step in block:
            now = self._step(step, points, now, found)
        return now

    def _step(self, step: steps.Step, points: Points, now: Times, found: list[AskedRows]) -> Any:
        match step:
            case steps.Wait():
                return now + points.whole(step.duration_ns)
            case steps.Parallel():
                return np.max([now, *(self._sequence(branch, points, now, found) for branch in step.branches)], axis=0)
            case steps.Ramp():
                return self._ramp(step, points, now, found)
            case steps.WaitFor():
                return self._wait_for(step, points, now, found)
            case steps.Repeat() if step.until is not None:
                return self._until(step, points, now, found)
            case steps.Repeat() if step.index or self._waits_in(step):
                times = np.broadcast_to(points.whole(step.times), now.shape)
                return self._each_turn(step, times, self._alternating(step), points, now, found)
            case steps.Repeat():
                return self._repeat(step, points, now, found)
            case steps.If() if self._outcomes and self._timing and self._waits_in(step):
                return self._waiting_if(step, points, now, found)
            case steps.If():
                holds = self._holds(step.condition, points) if self._outcomes else np.ones(len(now), bool)
                return np.maximum(
                    self._arm(step.then, holds, points, now, found),
                    self._arm(step.otherwise, ~holds if self._outcomes else holds, points, now, found),
                )
            case steps.Choose():
                index, end = np.broadcast_to(points.whole(step.index), now.shape), now.copy()
                for case in np.unique(index):
                    chosen = index == case
                    end[chosen] = self._sequence(step.cases[case], points.only(chosen), now[chosen], found)
                return end
        return self._leaf(step, points, now, found)

    def _waits_in(self, step: steps.Step) -> bool:
        return self._numbered.waits and any(steps.open_ended((step,)))

    def _wait_for(self, step: steps.WaitFor, points: Points, now: Times, found: list[AskedRows]) -> Any:
        waited, grid_ns = np.zeros(len(now), np.int64), self._timing.edge_grid_ns if self._timing else 1
        if self._timing and (key := key_of(step, "waited")) in self._outcomes:
            waited = np.where(
                self._outcome(step.name, points) if step.name else 0, step.timeout_ns, self._outcome(key, points)
            )
        found.append(row := self._row(step, step.channel, rows.AWAITED, points, now, now + waited))
        row["reading"] = waited == step.timeout_ns
        waited = waited + -waited % grid_ns
        for pulse in step.during:
            self._leaf(pulse, points, now, found)
            found[-1]["end_ns"] += waited
        return now + waited + points.whole(step.reaction_ns)

    def _until(self, step: steps.Repeat, points: Points, now: Times, found: list[AskedRows]) -> Any:
        """Where the outcomes do not say when it ends, every turn is played."""
        if self._timing is None or key_of(step, "never") not in self._outcomes:
            times = np.full(len(now), step.most_turns if self._timing else 1)
            return self._each_turn(step, times, [self, self], points, now, found)
        exits = Exits(self._gates)
        turns, earlier, last = exits.of(step, self._outcomes)
        walks = [_Walk(self._numbered, each, self._in_odd_turns, self._timing) for each in (earlier, last)]
        times = np.broadcast_to(points.whole(turns), now.shape)
        end = self._each_turn(step, times, walks, points, now, found)
        self._outcomes = exits.after((step,), self._outcomes)
        if step.name is not None:
            found.append(row := self._row(step, self._numbered.channels[0].name, rows.TURNS, points, end, end))
            row["reading"] = times
        return end + (step.most_turns - times) * self._timing.skipped_turn_ns

    def _waiting_if(self, step: steps.If, points: Points, now: Times, found: list[AskedRows]) -> Any:
        shortest, holds = _Walk(self._numbered, {}, {}, None), self._holds(step.condition, points)
        least = [shortest.block(arm, points)[1] for arm in (step.then, step.otherwise)]
        end = now + np.maximum(*least)
        for arm, taken, least_ns in zip((step.then, step.otherwise), (holds, ~holds), least, strict=True):
            if taken.any():
                end[taken] += self._sequence(arm, points.only(taken), now[taken], found) - (now + least_ns)[taken]
        return end

    def _leaf(self, step: _Plain, points: Points, now: Times, found: list[AskedRows]) -> Any:
        if isinstance(step, steps.Measure):
            end = self._leaf(step.pulse, points, now, found)
            found[-1]["joint"] = _MEASURED
            flight_ns = self._numbered.scan.channels[step.pulse.channel].time_of_flight_ns
            opens = now + flight_ns + points.whole(step.delay_ns)
            row = self._row(step, step.pulse.channel, rows.WINDOW, points, opens, opens + points.whole(step.window_ns))
            row["frequency_hz"], row["phase_turns"] = found[-1]["frequency_hz"], found[-1]["phase_turns"]
        elif isinstance(step, steps.ShiftPhase):
            row = self._row(step, step.channel, _SHIFT, points, now, now)
            row["phase_turns"] = points.real(step.by_turns) % 1
        elif isinstance(step, steps.Pulse):
            row = rows.copied(self._pulse_row(step, points))
            row["time_ns"] = now
            row["end_ns"] += now
        else:
            gate_ns = points.whole(step.duration_ns) if isinstance(step, steps.Count) else 1
            kind = rows.READ if isinstance(step, steps.Read) else rows.WINDOW
            row = self._row(step, step.channel, kind, points, now, now + gate_ns)
            row["frequency_hz"] = np.nan
        if isinstance(step, steps.Measure | steps.Count | steps.Read):
            row["reading"] = self._outcome(step.name, points) if step.name in self._outcomes else np.nan
        found.append(row)
        if isinstance(step, steps.Measure):
            return np.maximum(row["end_ns"], end + flight_ns)
        return now if isinstance(step, steps.Sample | steps.Read) else row["end_ns"].copy()

    def _pulse_row(self, step: steps.Pulse, points: Points) -> AskedRows:
        """Return a pulse's rows as if it began at 0. A long gate sequence plays a few steps again and again."""
        known_points, row = self._pulse_rows.get(id(step), (None, None))
        if row is None or known_points is not points:
            zero = np.zeros(len(points.places), np.int64)
            row = self._row(step, step.channel, rows.PULSE, points, zero, points.whole(step.duration_ns))
            row["amplitude"], row["frequency_hz"] = points.real(step.amplitude), points.real(step.frequency_hz)
            row["phase_turns"] = points.real(step.phase_turns) % 1
            row["attenuation_db"] = points.real(self._numbered.scan.channels[step.channel].attenuation_db)
            self._pulse_rows[id(step)] = points, row
        return row

    def _row(self, step: Leaf, channel: str, kind: int, points: Points, start: Times, end: Times) -> AskedRows:
        row, number = np.zeros(len(start), ASKED_ROW), self._numbered.step_numbers[id(step)]
        row["time_ns"], row["end_ns"], row["kind"], row["point"] = start, end, kind, points.places
        row["channel"], row["step"] = self._numbered.channel_numbers[channel], number
        row["envelope"] = self._numbered.envelopes.of_step(number, points.indices)
        return row

    def _ramp(self, step: steps.Ramp, points: Points, now: Times, found: list[AskedRows]) -> Any:
        """The first and last steps count as the ramp's two pulses, and those between as the ramp itself."""
        which, number = np.divmod(np.arange(len(now) * step.steps), step.steps)
        first, last = self._pulse_row(step.first, points), self._pulse_row(step.last, points)
        row = rows.picked(first, which)
        for field, curve in (("amplitude", step.amplitude_curve), ("frequency_hz", step.frequency_curve)):
            row[field] = _on_curve(curve, row[field], last[field][which], number / (step.steps - 1))
        row["step"][number > 0] = self._numbered.step_numbers[id(step)]
        row[number == step.steps - 1] = last
        row["time_ns"] = now[which] + number * row["end_ns"]
        row["end_ns"] += row["time_ns"]
        row["joint"] = _RAMP_STEP
        found.append(row)
        return now + step.steps * first["end_ns"]

    def _alternating(self, step: steps.Repeat) -> list[_Walk]:
        """Return the walks that the turns take in turn."""
        inside = set(map(steps.result_of, steps.walk(step.body)))
        odd = {name: (self._in_odd_turns if name in inside else self._outcomes)[name] for name in self._outcomes}
        return [self] if odd == self._outcomes else [self, _Walk(self._numbered, odd, odd, self._timing)]

    def _turns_inside(self, step: steps.Repeat) -> NDArray[np.int64]:
        """Return how many results each step gives in one turn."""
        turns = np.zeros(len(self._numbered.steps), np.int64)
        for leaf, repeats in _with_repeats(step.body):
            turns[self._numbered.step_numbers[id(leaf)]] = math.prod(repeat.kept_turns for repeat in repeats)
        return turns

    def _each_turn(
        self,
        step: steps.Repeat,
        times: Times,
        walks: Sequence[_Walk],
        points: Points,
        now: Times,
        found: list[AskedRows],
    ) -> Any:
        """The turns take the `walks` in turn. With `until`, the last turn alone takes the second."""
        which, firsts = np.repeat(np.arange(len(now)), times), np.cumsum(times) - times
        turn = np.arange(len(which)) - firsts[which]
        every = Points((*(index[which] for index in points.indices), *[turn] * bool(step.index)), np.arange(len(which)))
        takes = turn % len(walks) if step.until is None else turn == times[which] - 1
        lengths, bodies = np.zeros(len(which), np.int64), []
        for first, walk in enumerate(walks):
            if (chosen := takes == first).any():
                body, lengths[chosen] = walk.block(step.body, every.only(chosen))
                bodies.append(body)
        elapsed, row = np.append(0, np.cumsum(lengths)), rows.joined(bodies)
        start = (now[which] + elapsed[:-1] - elapsed[firsts[which]])[row["point"]]
        row["time_ns"] += start
        row["end_ns"] += start
        if step.until is None:
            row["turn"] += turn[row["point"]] * self._turns_inside(step)[row["step"]]
        else:
            row["turn"][~takes[row["point"]] & (row["turn"] >= 0)] -= rows.OVERWRITTEN
        row["point"] = points.places[which[row["point"]]]
        found.append(row)
        return now + elapsed[firsts + times] - elapsed[firsts]

    def _repeat(self, step: steps.Repeat, points: Points, now: Times, found: list[AskedRows]) -> Any:
        numbered_points = replace(points, places=np.arange(len(now)))
        bodies = [walk.block(step.body, numbered_points) for walk in self._alternating(step)]
        times, turns_inside = np.broadcast_to(points.whole(step.times), now.shape), self._turns_inside(step)
        for first, (body, length) in enumerate(bodies):
            copies = (times[body["point"]] + len(bodies) - 1 - first) // len(bodies)
            row = rows.picked(body, np.repeat(np.arange(len(body)), copies))
            turn = first + len(bodies) * (np.arange(len(row)) - np.repeat(np.cumsum(copies) - copies, copies))
            start = now[row["point"]] + turn * length[row["point"]]
            row["time_ns"] += start
            row["end_ns"] += start
            row["turn"] += turn * turns_inside[row["step"]]
            row["point"] = points.places[row["point"]]
            found.append(row)
        return now + times * length

    def _arm(
        self, arm: steps.Steps, taken: NDArray[np.bool_], points: Points, now: Times, found: list[AskedRows]
    ) -> Times:
        inside: list[AskedRows] = []
        end = self._sequence(arm, points, now, inside)
        found.extend(rows.picked(row, np.isin(row["point"], points.places[taken])) for row in inside)
        return end

    def _outcome(self, result: str, points: Points) -> Any:
        outcome = np.broadcast_to(points.whole(self._outcomes[result]), points.places.shape).clip(0)
        return outcome * (points.whole(self._gates[result]) > 0) if result in self._gates else outcome

    def _holds(self, condition: steps.Condition, points: Points) -> Any:
        match condition:
            case steps.AtLeast():
                return self._outcome(condition.result, points) >= points.whole(condition.threshold)
            case steps.Not():
                return ~self._holds(condition.term, points)
        terms = [self._holds(term, points) for term in condition.terms]
        return np.all(terms, axis=0) if isinstance(condition, steps.AllOf) else np.any(terms, axis=0)


def _with_repeats(
    block: steps.Steps, around: tuple[steps.Repeat, ...] = ()
) -> Iterator[tuple[steps.Step, tuple[steps.Repeat, ...]]]:
    """Yield each step that gives a result, with the repeats around it, from the outermost."""
    for step in block:
        if steps.result_of(step) is not None:
            yield step, around
        for inner in steps.blocks_of(step):
            yield from _with_repeats(inner, (*around, step) if isinstance(step, steps.Repeat) else around)


def _on_curve(curve: steps.Curve, first: Any, last: Any, done: NDArray[np.float64]) -> Any:
    match curve:
        case "linear":
            return first + (last - first) * done
        case "exponential":
            return first * np.exp(np.log(last / first) * done)
        case "smooth":
            return first + (last - first) * (3 * done**2 - 2 * done**3)
        case _:
            assert_never(curve)


def _with_joints(found: AskedRows) -> AskedRows:
    """Mark each pulse that touches the one before it, from a ramp's first step to the next gap or measurement."""
    if not (found["joint"] == _RAMP_STEP).any():
        return found
    found = rows.picked(found, np.lexsort((found["time_ns"], found["kind"], found["channel"], found["point"])))
    is_plain = (found["kind"] == rows.PULSE) & (found["joint"] != _MEASURED)
    is_alike = (np.diff(found["point"]) == 0) & (np.diff(found["channel"]) == 0) & is_plain[1:] & is_plain[:-1]
    touches = np.append(False, is_alike & (found["time_ns"][1:] == found["end_ns"][:-1]))
    places = np.arange(len(found))
    run_began = np.maximum.accumulate(np.where(touches, 0, places))
    latest_ramp_step = np.maximum.accumulate(np.where(found["joint"] == _RAMP_STEP, places, -1))
    found["joint"] = rows.JOINED * (touches & (latest_ramp_step >= run_began))
    return found


def _with_shifts(found: AskedRows) -> AskedRows:
    """Add to each pulse the shifts of its channel up to its start. A window has those of its pulse."""
    found["phase_terms"] = 2
    is_shift = found["kind"] == _SHIFT
    if not is_shift.any():
        return found
    found = rows.picked(found, np.lexsort((~is_shift, found["time_ns"], found["channel"], found["point"])))
    is_shift = found["kind"] == _SHIFT
    begins = np.append(True, (np.diff(found["point"]) != 0) | (np.diff(found["channel"]) != 0))
    first = np.maximum.accumulate(np.where(begins, np.arange(len(found)), 0))
    # Sums of 64-bit fractions of a turn wrap exactly, however many there are.
    fraction = (np.where(is_shift, found["phase_turns"], 0) * 2.0**53).astype(np.uint64) << np.uint64(11)
    total, terms = np.cumsum(fraction), np.cumsum(is_shift)
    found["phase_turns"] += (total - (total - fraction)[first]) / 2.0**64
    found["phase_terms"] += terms - (terms - is_shift)[first]
    return rows.picked(found, ~is_shift)
