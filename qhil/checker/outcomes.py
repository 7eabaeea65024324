"""Which results to force, so that every arm of every `if` is played and every comparison is seen to decide.

Each comparison is tried just below its threshold and on it, at 0 and far above, while the rest of its condition leaves
the decision to it. Trials that do not contradict each other share one execution.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import product

from qhil.artefacts.plan import Batch
from qhil.checker.demands import Allowed, Demand, GaveUpError, OutcomeSearch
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
    conditions = tuple(step.condition for step in steps.walk(scan.steps) if isinstance(step, steps.If))
    sides = _sides(steps.AllOf(conditions))
    counts = [step for step in steps.walk(scan.steps) if isinstance(step, steps.Count) and step.name in sides]
    far = {step.name: _far_count(scan, step, max(side.maximum for side in sides[step.name])) for step in counts}
    trials = _Trials(sides, far)
    for step, path in _ifs(scan.steps, ()):
        trials.try_condition(step, path)
    trials.add(trials.pinned(far))
    otherwise = dict.fromkeys(sides, ZERO) | {step.name: most_counts(scan, step) for step in counts}
    return [otherwise | each for each in trials.values()]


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


def _ifs(block: steps.Steps, path: tuple[Demand, ...]) -> Iterator[tuple[steps.If, tuple[Demand, ...]]]:
    """Yield each `if`, with what the conditions around it must be for it to be reached."""
    for step in block:
        if isinstance(step, steps.If):
            yield step, path
            yield from _ifs(step.then, (*path, (step.condition, True)))
            yield from _ifs(step.otherwise, (*path, (step.condition, False)))
        else:
            for inner in steps.blocks_of(step):
                yield from _ifs(inner, path)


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
        self._extremes = {name: [ZERO, far[name]] if name in far else [] for name in sides}
        self._candidates = {name: list(dict.fromkeys(sides[name] + self._extremes[name])) for name in sides}
        self._search = OutcomeSearch(self._candidates)
        self._executions: list[Allowed] = []
        self._tried: set[tuple[steps.Condition, tuple[Demand, ...]]] = set()

    def values(self) -> Iterator[dict[str, Value]]:
        for execution in self._executions:
            yield {name: self._candidates[name][(bits & -bits).bit_length() - 1] for name, bits in execution.items()}

    def pinned(self, values: Mapping[str, Value]) -> Allowed:
        return {name: 1 << self._candidates[name].index(value) for name, value in values.items()}

    def add(self, wanted: Allowed) -> None:
        for execution in self._executions:
            if _agree(execution, wanted):
                execution.update({name: execution.get(name, -1) & bits for name, bits in wanted.items()})
                return
        self._executions.append(wanted)

    def try_condition(self, step: steps.If, path: tuple[Demand, ...]) -> None:
        if (step.condition, path) in self._tried:
            return
        self._tried.add((step.condition, path))
        try:
            arms = [self._search.meeting((*path, (step.condition, truth)), {}) for truth in (True, False)]
        except GaveUpError:
            cause = "the check cannot work out which results take the arms of this `if`"
            raise InputError(cause, "Simplify its condition, or those around it.", step.location) from None
        if arms == [None, None]:
            return
        sides = _sides(step.condition)
        if math.prod(map(len, sides.values())) <= _MOST_COMBINATIONS:
            self._try([dict(zip(sides, values, strict=True)) for values in product(*sides.values())], [path])
        deciding: dict[steps.AtLeast, list[tuple[Demand, ...]]] = {}
        for comparison, around in _mentions(step.condition, path):
            deciding.setdefault(comparison, []).append(around)
        for comparison, ways in deciding.items():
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
