"""Lays out a circuit's steps in time at one point of the sweep, for many made-up shots at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.checker.circuit.tries import stored_name
from qhil.model import steps
from qhil.model.quantities.values import Exact, Value

Shots = NDArray[np.bool_]
"""This has one truth for each of the made-up shots."""

Leaf = steps.Pulse | steps.Measure | steps.Count | steps.Sample | steps.ShiftPhase
_Path = tuple[tuple[steps.Condition, bool], ...]

_EXHAUSTIVE = 8
"""Up to this many results that conditions read, the shots have every combination of them."""
_AIMED_PER_ARM, _MOST_AIMED = 4, 768
_FEW_TURNS = 3


def at(value: Value, point: Sequence[int]) -> Exact:
    return value.at(point) if value.shape else value.constant


def made_up_shots(shot: steps.Steps, mostly: Sequence[steps.Condition] = ()) -> tuple[dict[str, Shots], int]:
    """Return whether each result reaches its threshold in each shot, and the number of shots.

    Where the shots cannot have every combination, most of them meet all the conditions in `mostly`.
    """
    arms = list(_arms(shot, ()))
    tested = list(dict.fromkeys(each.result for path in arms[::2] for each in steps.comparisons(path[-1][0])))
    aimed = 0 if len(tested) <= _EXHAUSTIVE else min(_AIMED_PER_ARM * len(arms), _MOST_AIMED)
    count, generator, random = 2**_EXHAUSTIVE + aimed, np.random.default_rng(0), Random(0)
    chances = np.resize([0.5, 0.5, 0.1, 0.9], count)
    chances[0], chances[2**_EXHAUSTIVE - 1] = 0, 1
    names = [step.name for step in steps.walk(shot) if isinstance(step, steps.Measure | steps.Count)]
    high = {name: generator.random(count) < chances for name in dict.fromkeys([*names, *tested])}
    for place, name in enumerate(() if aimed else tested):
        high[name] = np.arange(count) >> place & 1 == 1
    for number in (number for number in range(count if aimed else 0) if number % 5):
        for name, holds in (each for condition in mostly for each in _meet(condition, True, random)):
            high[name][number] = holds
    # Chance seldom meets a condition on many results, so some shots are made to meet each one, or just to miss it.
    for number in range(_AIMED_PER_ARM * len(arms) if aimed else 0):
        wanted = [
            each for condition, holds in arms[number // _AIMED_PER_ARM] for each in _meet(condition, holds, random)
        ]
        missed = random.randrange(len(wanted)) if wanted and number % 2 else None
        for place, (name, holds) in enumerate(wanted):
            high[name][2**_EXHAUSTIVE + number % aimed] = holds != (place == missed)
    return high, count


def _arms(block: steps.Steps, path: _Path) -> Iterator[_Path]:
    """Return each arm, as the conditions on the way to it. The two of one `if` come together."""
    for step in block:
        if isinstance(step, steps.If):
            then, otherwise = (*path, (step.condition, True)), (*path, (step.condition, False))
            yield from (then, otherwise, *_arms(step.then, then), *_arms(step.otherwise, otherwise))
        elif isinstance(step, steps.Repeat | steps.Choose):
            for inner in steps.blocks_of(step):
                yield from _arms(inner, path)


def _meet(condition: steps.Condition, holds: bool, random: Random) -> Iterator[tuple[str, bool]]:
    if isinstance(condition, steps.AtLeast):
        yield condition.result, holds
    elif isinstance(condition, steps.Not):
        yield from _meet(condition.term, not holds, random)
    elif condition.terms:
        needs_all = isinstance(condition, steps.AllOf) == holds
        for term in condition.terms if needs_all else [random.choice(condition.terms)]:
            yield from _meet(term, holds, random)


class LoopShortening:
    """This gives long loops a few turns, so that the check does not grow with them. Unequal loops stay unequal.

    A body that is right for `extra` of both 0 and 1 is right for any number of turns. With None, loops play in full.
    """

    def __init__(self, extra: int | None) -> None:
        self.turns: dict[int, int] = {}
        self._extra = extra

    def __call__(self, times: int) -> int:
        if self._extra is None or times <= _FEW_TURNS:
            return times
        return self.turns.setdefault(times, _FEW_TURNS + 1 + self._extra + len(self.turns))


class TimedStep(NamedTuple):
    """`block_edges` counts the edges of blocks before it, and `feedback` those of `if`s on results alone."""

    start_ns: int
    end_ns: int
    step: Leaf
    shots: Shots
    block_edges: int
    feedback: int


class StepLayout:
    """`thresholds` gives the least count of a bright ion on each counter, and `flights_ns` each time of flight."""

    def __init__(
        self,
        point: Sequence[int],
        high: Mapping[str, Shots],
        thresholds: Mapping[str, int],
        flights_ns: Mapping[str, int],
        shorten: LoopShortening,
    ) -> None:
        self.events: list[TimedStep] = []
        self.readings: dict[str, NDArray[np.int64]] = {}
        """This has each result's count or state, which lies just beside its threshold."""
        self._point = point
        self._high = high
        self._thresholds = thresholds
        self._flights_ns = flights_ns
        self._shorten = shorten
        self._block_edges = self._feedback = 0

    def block(self, block: steps.Steps, now: int, shots: Shots) -> int:
        """Return the time at which the block ends."""
        for step in block:
            if isinstance(step, steps.Wait):
                now += int(at(step.duration_ns, self._point))
            elif isinstance(step, Leaf):
                now = self._leaf(step, now, shots)
            elif isinstance(step, steps.Parallel):
                now = max([now, *(self.block(branch, now, shots) for branch in step.branches)])
                self._block_edges += 1
            else:
                assert not isinstance(step, steps.Ramp | steps.Read | steps.WaitFor)  # Only `prepare` can have one.
                now = self._control(step, now, shots)
                self._block_edges += 1
        return now

    def _control(self, step: steps.Repeat | steps.If | steps.Choose, now: int, shots: Shots) -> int:
        if isinstance(step, steps.Repeat):
            for _ in range(self._shorten(int(at(step.times, self._point)))):
                self._block_edges += 1
                now = self.block(step.body, now, shots)
            return now
        self._block_edges += 1
        if isinstance(step, steps.Choose):
            return self.block(step.cases[int(at(step.index, self._point))], now, shots)
        holds = self._holds(step.condition)
        self._feedback += 1
        now = max(self.block(step.then, now, shots & holds), self.block(step.otherwise, now, shots & ~holds))
        self._feedback += 1
        return now

    def _leaf(self, step: Leaf, now: int, shots: Shots) -> int:
        end = now
        if isinstance(step, steps.Measure):
            end += int(at(step.span_ns, self._point)) + self._flights_ns[step.pulse.channel]
            self.readings[step.name] = self._high[step.name].astype(np.int64)
        elif isinstance(step, steps.Pulse | steps.Count):
            end += int(at(step.duration_ns, self._point))
        if isinstance(step, steps.Count):
            self.readings[step.name] = self._high[step.name] + (self._thresholds.get(step.channel, 1) - 1)
        if isinstance(step, steps.Measure | steps.Count) and (stored := stored_name(step.name)) != step.name:
            self.readings[stored] = np.where(shots, self.readings[step.name], self.readings.get(stored, 0))
        self.events.append(TimedStep(now, end, step, shots, self._block_edges, self._feedback))
        return end

    def _holds(self, condition: steps.Condition) -> Any:
        if isinstance(condition, steps.AtLeast):
            return np.greater_equal(self.readings.get(condition.result, 0), int(at(condition.threshold, self._point)))
        if isinstance(condition, steps.Not):
            return ~self._holds(condition.term)
        terms = np.broadcast_arrays(*map(self._holds, condition.terms))
        return np.all(terms, axis=0) if isinstance(condition, steps.AllOf) else np.any(terms, axis=0)
