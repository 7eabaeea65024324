"""Which results to force, so that every arm of every `if` is played and every comparison is seen to decide.

Each comparison is tried just below its threshold and on it, at 0 and far above, while the rest of its condition leaves
the decision to it. Trials that do not contradict each other share one execution.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import product

from qhil.artefacts.plan import Batch
from qhil.checker.demands import Allowed, Demand, GaveUpError, OutcomeSearch
from qhil.checker.exits import ONE, deciding, key_of, loops_in, most_turns_asked
from qhil.checker.walk import Outcomes
from qhil.model import steps
from qhil.model.quantities.values import ZERO, TurnCount, Value, larger, pointwise
from qhil.model.scan import Scan
from qhil.support.errors import InputError
from qhil.targets.artiq.counters import gateware_capacity

_MOST_COMBINATIONS = 16
"""A condition with no more combinations of its thresholds' sides than this is also tried on all of them."""

_MOST_MENTIONS = 4
"""At most this many mentions of one comparison in a condition are tried in search of one that can decide it."""

_MOST_THRESHOLDS = 16
"""A threshold that follows an index is tried at this many of its turns, spread evenly from the first to the last."""

_FEW = 8
_MOST_IN_TURN = 32
"""One execution takes at most this many outcomes. A `Timeline` keeps the rows of as many turns."""

_COUNTS_WITHOUT_A_BOUND = 10
_LATER_TURN = 3
_ODD_WAIT_NS = 1237
_TURNS_IN_A_BATCH = 300
"""Shots stay in their loops for as long as asked until they have played this many turns, or one shot's."""
_FAR_COUNT = 1 << 16


def most_counts(scan: Scan, step: steps.Count) -> Value:
    """Return the most that a gate is expected to count."""
    rate_hz = scan.channels[step.channel].max_rate_hz
    if rate_hz is None:
        return pointwise(lambda gate_ns: min(_COUNTS_WITHOUT_A_BOUND, gate_ns // 100), step.duration_ns)
    return pointwise(math.ceil, step.duration_ns * (rate_hz * Fraction(1, 10**9)))


def forced_outcomes(scan: Scan) -> Sequence[Outcomes]:
    """Return the outcomes to force, each of which gives a value to every result that a condition uses."""
    # An `if` that can never be reached is still walked, for its length.
    trials, otherwise = _trials_of(scan)
    for condition, step, path in _tests(scan.steps, ()):
        trials.try_condition(condition, step, path)
    trials.add(trials.pinned(trials.far))
    return _with_edges(scan, [otherwise | each for each in trials.values()])


def forced_exits(scan: Scan, forced: Sequence[Outcomes]) -> Iterator[tuple[str, Outcomes]]:
    """Yield outcomes in which a `repeat` with `until` ends after its first turn, after a later one, and never."""
    if not loops_in(scan.steps):
        return
    trials, _ = _trials_of(scan)
    tests = list(_tests(scan.steps, ()))
    for condition, loop, path in tests:
        if not isinstance(loop, steps.Repeat):
            continue
        turns, never = key_of(loop, "turns"), {key_of(loop, "never"): ONE}
        passing, failing = (
            {**forced[0], **trials.meeting((*path, (condition, truth)), loop)} for truth in (True, False)
        )
        yield "first", passing | {turns: ONE}
        yield "later", passing | {turns: Value(_LATER_TURN)}
        yield "never", failing | never
        # A condition after the loop sees readings that do not end it only if nothing does.
        inside = list(steps.walk((loop,)))
        outside = (each for each, step, _ in tests if not any(step is other for other in inside))
        if {term.result for each in outside for term in steps.comparisons(each)} & {*map(steps.result_of, inside)}:
            yield from (("never", {**each, **never}) for each in forced if loop.most_turns <= _TURNS_IN_A_BATCH)


def slow_shots_of(scan: Scan, pattern: Sequence[Outcomes]) -> int | None:
    """Return how many shots of a batch stay in their loops for as long as these outcomes ask, or None if all do."""
    turns = max(most_turns_asked(scan.steps, each) for each in pattern)
    return None if turns <= len(loops_in(scan.steps)) else max(_TURNS_IN_A_BATCH // turns, 1)


def passing_readings(scan: Scan, outcomes: Outcomes) -> dict[str, list[int]]:
    """Return, for each input that a loop tests, readings among which are those that end the loop."""
    channels = {
        step.name: step.channel for step in steps.walk(scan.steps) if isinstance(step, steps.Count | steps.Read)
    }
    readings: dict[str, list[int]] = {}
    for loop in loops_in(scan.steps):
        for name in filter(channels.__contains__, deciding(loop)):
            value = outcomes[key_of(loop, "passing", name)]
            readings.setdefault(channels[name], []).extend(max(int(end), 0) for end in (value.minimum, value.maximum))
    return readings


def _with_edges(scan: Scan, forced: list[dict[str, Value]]) -> list[dict[str, Value]]:
    """Have each edge come at once, off the clock's grid, and at the last moment; and not at all, where it may."""
    waits = [step for step in steps.open_ended(scan.steps) if isinstance(step, steps.WaitFor)]
    if not waits:
        return forced
    in_time = forced[0] | {step.name: ZERO for step in waits if step.name}
    forced = [*forced, *[in_time] * (3 - len(forced))]
    forced += [in_time | {step.name: ONE} for step in waits if step.name]
    for number, outcomes in enumerate(forced):
        forced[number] = outcomes | {
            key_of(step, "waited"): Value(min((0, _ODD_WAIT_NS, step.timeout_ns)[number % 3], step.timeout_ns - 1))
            for step in waits
        }
    return forced


def _trials_of(scan: Scan) -> tuple[_Trials, dict[str, Value]]:
    """Return no trials yet, and the outcomes of whatever a trial leaves open."""
    conditions = tuple(filter(None, map(steps.condition_of, steps.walk(scan.steps))))
    sides = _sides(steps.AllOf(conditions))
    counts = [step for step in steps.walk(scan.steps) if isinstance(step, steps.Count) and step.name in sides]
    far = {step.name: _far_count(scan, step, max(side.maximum for side in sides[step.name])) for step in counts}
    trials = _Trials(sides, far)

    otherwise = dict.fromkeys(sides, ZERO) | {step.name: most_counts(scan, step) for step in counts}
    for step in steps.open_ended(scan.steps):
        otherwise |= {step.name: ZERO} if step.name else {}
        if isinstance(step, steps.Repeat) and step.until is not None:
            otherwise |= {key_of(step, "turns"): ONE, key_of(step, "never"): ZERO}
            failing, passing = (otherwise | trials.meeting([(step.until, truth)], step) for truth in (False, True))
            for name in deciding(step):
                otherwise |= {
                    key_of(step, "failing", name): failing[name],
                    key_of(step, "passing", name): passing[name],
                }
    return trials, otherwise


def patterns_of(outcomes: Sequence[Outcomes], batch: Batch) -> list[Sequence[Outcomes]]:
    """Return what to force in each execution of a batch. Consecutive shots take the outcomes of one pattern in turn.

    One outcome in every shot shows what builds up, and several in turn show what one shot leaves to the next. Many
    outcomes share executions, as far as the shots let each of them be played at every point.
    """
    alone: list[Sequence[Outcomes]] = [[each] for each in outcomes]
    if len(outcomes) <= _FEW or len(batch.shots) == 1:
        return alone + ([outcomes[:_FEW]] if len(outcomes) > 1 else [])
    # Each turn walks the shot once for each outcome that some point has.
    size = min(len(batch.shots), _MOST_IN_TURN if batch.points <= _FEW else _FEW)
    return [alone[0], alone[-1], *(outcomes[first : first + size] for first in range(0, len(outcomes), size))]


def _far_count(scan: Scan, step: steps.Count, threshold: int | Fraction) -> Value:
    """Where reading takes time for each edge, a count beyond what the bench expects would be a false alarm."""
    channel = scan.channels[step.channel]
    if (capacity := gateware_capacity(scan.wiring, channel)) is not None:
        return larger(most_counts(scan, step), Value(min(max(_FAR_COUNT, 2 * threshold), capacity)))
    return larger(most_counts(scan, step), Value(threshold + 1 if channel.max_rate_hz is None else 0))


def _tests(
    block: steps.Steps, path: tuple[Demand, ...]
) -> Iterator[tuple[steps.Condition, steps.Step, tuple[Demand, ...]]]:
    """Yield each condition with its step, and with what the conditions around it must be for it to be reached."""
    for step in block:
        if (condition := steps.condition_of(step)) is not None:
            yield condition, step, path
        if isinstance(step, steps.If):
            yield from _tests(step.then, (*path, (step.condition, True)))
            yield from _tests(step.otherwise, (*path, (step.condition, False)))
        else:
            for inner in steps.blocks_of(step):
                yield from _tests(inner, path)


def either_side(threshold: Value) -> list[Value]:
    """Return values just below a threshold and on it. A result from before a loop cannot follow the loop's turns."""
    thresholds = [threshold]
    for axis, turns in enumerate(threshold.shape):
        if isinstance(turns, TurnCount):
            picked = _spread(turns)
            every = list(dict.fromkeys(each.in_turn(axis, turn) for each in thresholds for turn in picked))
            thresholds = [every[place] for place in _spread(len(every))]
    return [side for each in thresholds for side in (each - 1, each)]


def _spread(count: int) -> list[int]:
    return sorted({(count - 1) * part // (_MOST_THRESHOLDS - 1) for part in range(_MOST_THRESHOLDS)})


def _sides(condition: steps.Condition) -> dict[str, list[Value]]:
    sides: dict[str, list[Value]] = {}
    for comparison in dict.fromkeys(steps.comparisons(condition)):
        sides.setdefault(comparison.result, []).extend(either_side(comparison.threshold))
    return {name: list(dict.fromkeys(values)) for name, values in sides.items()}


def _mentions(
    condition: steps.Condition, around: tuple[Demand, ...] = ()
) -> Iterator[tuple[steps.AtLeast, tuple[Demand, ...]]]:
    """Yield each comparison, with what the terms beside it must be for the condition to follow it."""
    if isinstance(condition, steps.AtLeast):
        yield condition, around
    elif isinstance(condition, steps.Not):
        yield from _mentions(condition.term, around)
    else:
        for index, term in enumerate(condition.terms):
            beside = type(condition)(condition.terms[:index] + condition.terms[index + 1 :])
            yield from _mentions(term, (*around, (beside, isinstance(condition, steps.AllOf))))


class _Trials:
    def __init__(self, sides: Mapping[str, list[Value]], far: Mapping[str, Value]) -> None:
        self.far = far
        self._extremes = {name: [ZERO, far[name]] if name in far else [] for name in sides}
        self._candidates = {name: list(dict.fromkeys(sides[name] + self._extremes[name])) for name in sides}
        self._search = OutcomeSearch(self._candidates)
        self._executions: list[Allowed] = []
        self._tried: set[tuple[steps.Condition, tuple[Demand, ...]]] = set()

    def values(self) -> Iterator[dict[str, Value]]:
        return map(self._lowest, self._executions)

    def _lowest(self, allowed: Allowed) -> dict[str, Value]:
        return {name: self._candidates[name][(bits & -bits).bit_length() - 1] for name, bits in allowed.items()}

    def meeting(self, demands: Sequence[Demand], step: steps.Step) -> dict[str, Value]:
        """Return values that meet the demands, or none if there are none."""
        return self._lowest(self._allowed(demands, step) or {})

    def _allowed(self, demands: Sequence[Demand], step: steps.Step) -> Allowed | None:
        try:
            return self._search.meeting(demands, {})
        except GaveUpError:
            what = "take the arms of this `if`" if isinstance(step, steps.If) else "end this `repeat`"
            cause = f"the check cannot work out which results {what}"
            raise InputError(cause, "Simplify its condition, or those around it.", step.location) from None

    def pinned(self, values: Mapping[str, Value]) -> Allowed:
        return {name: 1 << self._candidates[name].index(value) for name, value in values.items()}

    def add(self, wanted: Allowed) -> None:
        for execution in self._executions:
            if _agree(execution, wanted):
                execution.update({name: execution.get(name, -1) & bits for name, bits in wanted.items()})
                return
        self._executions.append(wanted)

    def try_condition(self, condition: steps.Condition, step: steps.Step, path: tuple[Demand, ...]) -> None:
        if (condition, path) in self._tried:
            return
        self._tried.add((condition, path))
        arms = [self._allowed((*path, (condition, truth)), step) for truth in (True, False)]
        if arms == [None, None]:
            return
        sides = _sides(condition)
        if math.prod(map(len, sides.values())) <= _MOST_COMBINATIONS:
            self._try([dict(zip(sides, values, strict=True)) for values in product(*sides.values())], [path])
        decisive: dict[steps.AtLeast, list[tuple[Demand, ...]]] = {}
        for comparison, around in _mentions(condition, path):
            decisive.setdefault(comparison, []).append(around)
        for comparison, ways in decisive.items():
            name = comparison.result
            tried = (*either_side(comparison.threshold), *self._extremes[name])
            self._try([{name: value} for value in tried], [*ways[:_MOST_MENTIONS], path])
        for arm in filter(None, arms):
            self.add(arm)

    def _try(self, trials: Sequence[Mapping[str, Value]], ways: Sequence[Sequence[Demand]]) -> None:
        """Make each trial in the first of the ways that can be met with its values."""
        left = [self.pinned(values) for values in trials]
        for demands in ways:
            with suppress(GaveUpError):
                if not left or (usual := self._search.meeting(demands, {})) is None:
                    continue
                for pins in list(left):
                    found = usual | pins if _agree(usual, pins) else self._search.meeting(demands, pins)
                    if found is not None:
                        self.add(found)
                        left.remove(pins)


def _agree(first: Allowed, second: Allowed) -> bool:
    return all(first.get(name, -1) & bits for name, bits in second.items())
