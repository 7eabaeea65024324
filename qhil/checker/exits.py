"""When the reference leaves a `repeat` with `until`, and how long it waits for an edge.

Beside the results, forced outcomes hold choices for each such step, under keys that no result can have. The reference
never takes a choice on trust: it tests the condition on the readings that each turn is given.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from qhil.model import steps
from qhil.model.quantities.values import ZERO, Value, larger, pointwise

Outcomes = Mapping[str, Value]
"""This says what each result that a condition uses is made to be.

With none at all, both arms of every `if` are played.
"""

Choice = Literal["turns", "never", "failing", "passing", "waited"]
"""A loop should leave after `turns`, unless it is `never` to. `failing` and `passing` are readings that keep it going
and that end it. An edge comes when a wait has `waited` for so many nanoseconds.
"""

ONE = Value(1)


def key_of(step: steps.Repeat | steps.WaitFor, choice: Choice, result: str = "") -> str:
    """The turns go under the loop's own result, so that a later condition on that has its trials."""
    return step.name if choice == "turns" and step.name else f"{id(step)} {choice} {result}"


def results_in(outcomes: Outcomes) -> dict[str, Value]:
    return {name: value for name, value in outcomes.items() if " " not in name}


def loops_in(block: steps.Steps) -> list[steps.Repeat]:
    return [step for step in steps.open_ended(block) if isinstance(step, steps.Repeat)]


def deciding(loop: steps.Repeat) -> list[str]:
    """Return the results of a loop's own turns that its condition tests."""
    assert loop.until is not None
    given = {steps.result_of(step) for step in steps.walk(loop.body)}
    return list(dict.fromkeys(each.result for each in steps.comparisons(loop.until) if each.result in given))


def most_turns_asked(shot: steps.Steps, outcomes: Outcomes) -> int:
    return sum(
        loop.most_turns
        if outcomes[key_of(loop, "never")] == ONE
        else min(int(outcomes[key_of(loop, "turns")].maximum), loop.most_turns)
        for loop in loops_in(shot)
    )


def hurried(shot: steps.Steps, outcomes: Outcomes) -> Outcomes:
    """Return the outcomes with every loop left as soon as its readings allow."""
    soon: dict[Choice, Value] = {"turns": ONE, "never": ZERO}
    return {**outcomes, **{key_of(loop, choice): soon[choice] for loop in loops_in(shot) for choice in soon}}


class Exit(NamedTuple):
    """A loop takes `turns` turns. The last has the outcomes `last`, and the others have `earlier`."""

    turns: Value
    earlier: Outcomes
    last: Outcomes


class Exits:
    def __init__(self, gates_ns: Mapping[str, Value]) -> None:
        self._gates_ns = gates_ns

    def of(self, loop: steps.Repeat, outcomes: Outcomes) -> Exit:
        """Outcomes that end the loop go to its last turn. Others go to the turns before one that does end it."""
        names, times = deciding(loop), loop.most_turns
        ends = self._ends(loop, outcomes)
        failing, passing = (
            {name: outcomes[key_of(loop, choice, name)] for name in names} for choice in ("failing", "passing")
        )
        earlier = _where(ends, failing, outcomes)
        stays = larger(ends, ONE if times == 1 else outcomes[key_of(loop, "never")])
        last = _where(ONE - stays, passing, outcomes)
        wanted = pointwise(lambda turns, end: min(max(turns, 2 - end), times), outcomes[key_of(loop, "turns")], ends)
        turns = pointwise(lambda turns, end: turns if end else times, wanted, self._ends(loop, last))
        is_cut_short = pointwise(lambda turns, end: int(turns > 1 and end), turns, self._ends(loop, earlier))
        turns = pointwise(lambda turns, is_cut: 1 if is_cut else turns, turns, is_cut_short)
        return Exit(turns, earlier, _where(is_cut_short, {name: earlier[name] for name in names}, last))

    def after(self, block: steps.Steps, outcomes: Outcomes) -> Outcomes:
        """Return the results that a block's loops leave to the conditions after it."""
        for step in block:
            if isinstance(step, steps.Repeat) and step.until is not None:
                turns, _, last = self.of(step, outcomes)
                outcomes = {**self.after(step.body, last), key_of(step, "turns"): turns}
        return outcomes

    def _ends(self, loop: steps.Repeat, outcomes: Outcomes) -> Value:
        assert loop.until is not None
        return self._truth(loop.until, self.after(loop.body, outcomes))

    def _truth(self, condition: steps.Condition, outcomes: Outcomes) -> Value:
        match condition:
            case steps.AtLeast():
                return pointwise(
                    lambda reading, gate_ns, threshold: int(max(reading, 0) * (gate_ns > 0) >= threshold),
                    outcomes[condition.result],
                    self._gates_ns.get(condition.result, ONE),
                    condition.threshold,
                )
            case steps.Not():
                return ONE - self._truth(condition.term, outcomes)
        combine = all if isinstance(condition, steps.AllOf) else any
        return pointwise(lambda *terms: int(combine(terms)), *(self._truth(term, outcomes) for term in condition.terms))


def _where(holds: Value, replacing: Outcomes, outcomes: Outcomes) -> Outcomes:
    def chosen(name: str) -> Value:
        return pointwise(lambda test, new, old: new if test else old, holds, replacing[name], outcomes[name])

    return {**outcomes, **{name: chosen(name) for name in replacing}}
