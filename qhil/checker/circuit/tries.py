"""Writes out a few turns of each `repeat` with `until`, so that every turn has made-up results of its own.

The circuit's loops and the steps' lose the same number of turns, so a `repeat` that is one turn out is still noticed.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from qhil.checker.errors import MismatchError
from qhil.model import steps

_KEPT_TURNS = 3
_MARK = " in turn "


def turns_left_out(max_turns: int) -> int:
    return max(max_turns - _KEPT_TURNS, 0)


def stored_name(result: str) -> str:
    """Return the result in which each turn of a measurement leaves its reading."""
    return result.partition(_MARK)[0]


class WrittenOutTries:
    """`steps` has each further turn inside an `if`. The last turn is followed by an empty one, to be aimed at."""

    def __init__(self, shot: steps.Steps, max_turns: int) -> None:
        self.last_exits: list[steps.Condition] = []
        """Each of these ends a loop in its last turn."""
        self._max_turns = max_turns
        self._turns: dict[str, tuple[str, int]] = {}
        self.steps = self._block(shot, {}) if any(steps.open_ended(shot)) else shot

    def order(self, result: str) -> tuple[int | str, ...]:
        """Measurements are numbered in the circuit's order, and a loop makes its own turn by turn."""
        first, turn = self._turns.get(result, (result, 0))
        return len(first), first, turn, len(result), result

    def _block(self, block: steps.Steps, names: Mapping[str, str]) -> steps.Steps:
        return tuple(made for step in block for made in self._step(step, names))

    def _step(self, step: steps.Step, names: Mapping[str, str]) -> steps.Steps:
        match step:
            case steps.Measure() | steps.Count():
                return (replace(step, name=names.get(step.name, step.name)),)
            case steps.Parallel():
                return (replace(step, branches=tuple(self._block(each, names) for each in step.branches)),)
            case steps.Choose():
                return (replace(step, cases=tuple(self._block(each, names) for each in step.cases)),)
            case steps.If():
                then, otherwise = self._block(step.then, names), self._block(step.otherwise, names)
                return (steps.If(_renamed(step.condition, names), then, otherwise, step.location),)
            case steps.Repeat() if step.until is not None:
                if names:
                    raise MismatchError("this loop lies inside another that measurements end", step.location)
                return self._tries(step, step.until)
            case steps.Repeat():
                return (replace(step, body=self._block(step.body, names)),)
        return (step,)

    def _tries(self, loop: steps.Repeat, until: steps.Condition) -> steps.Steps:
        """A loop may also play the measurements that come before its `while`, in one turn more."""
        if loop.most_turns - self._max_turns not in (0, 1):
            cause = f"this loop may play {loop.most_turns:,} turns, and `max_turns` is {self._max_turns:,}"
            raise MismatchError(cause, loop.location)
        results = [name for step in steps.walk(loop.body) if (name := steps.result_of(step))]
        measured = (name for name in results if not name.startswith("reset."))
        first = min(measured, key=lambda name: (len(name), name), default="")
        further: steps.Steps = ()
        for turn in range(loop.most_turns - turns_left_out(self._max_turns), 0, -1):
            names = {name: f"{name}{_MARK}{turn}" for name in results}
            self._turns |= dict.fromkeys(names.values(), (first, turn))
            self.last_exits += [] if further else [_renamed(until, names)]
            goes_on = steps.If(steps.Not(_renamed(until, names)), further, (), loop.location)
            further = (*self._block(loop.body, names), goes_on)
        return further


def _renamed(condition: steps.Condition, names: Mapping[str, str]) -> steps.Condition:
    if isinstance(condition, steps.AtLeast):
        return replace(condition, result=names.get(condition.result, condition.result))
    if isinstance(condition, steps.Not):
        return steps.Not(_renamed(condition.term, names))
    return replace(condition, terms=tuple(_renamed(term, names) for term in condition.terms))
