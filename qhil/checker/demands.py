"""Finds values of results for which conditions come out as demanded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from qhil.model import steps
from qhil.model.quantities.values import Value

Demand = tuple[steps.Condition, bool]
Allowed = dict[str, int]
"""For each result that is not free, this has a bit for each of its candidates that it may take."""

_MOST_VISITS = 300_000
"""One search visits at most this many terms. No method is quick for every condition, so it has to give up somewhere."""


class GaveUpError(Exception):
    pass


class OutcomeSearch:
    def __init__(self, candidates: Mapping[str, Sequence[Value]]) -> None:
        self._candidates = candidates
        self._masks: dict[tuple[int, bool, bool], int] = {}
        self._everywhere, self._visits = True, 0

    def meeting(self, demands: Sequence[Demand], given: Allowed) -> Allowed | None:
        """Return values that meet the demands at every point of the sweep, or failing that at some.

        The search may end in `GaveUpError`.
        """
        self._everywhere, self._visits = True, 0
        if (found := self._meet(list(demands), dict(given))) is not None:
            return found
        self._everywhere, self._visits = False, 0
        return self._meet(list(demands), dict(given))

    def _meet(self, demands: list[Demand], allowed: Allowed) -> Allowed | None:
        """Take what leaves no choice first, and then try each way to meet the demand that has the fewest."""
        trials = [(demands, allowed)]
        while trials:
            demands, allowed = trials.pop()
            allowed = dict(allowed)
            choices = self._narrow(demands, allowed)
            if choices is None:
                continue
            if not choices:
                return allowed
            terms, truth = choices.pop(min(range(len(choices)), key=lambda index: len(choices[index][0])))
            others = [(steps.AnyOf(each) if wanted else steps.AllOf(each), wanted) for each, wanted in choices]
            trials += [([*others, (term, truth)], allowed) for term in reversed(terms)]
        return None

    def _narrow(self, demands: list[Demand], allowed: Allowed) -> list[tuple[tuple[steps.Condition, ...], bool]] | None:
        """Narrow `allowed`. Return the demands that any one of several terms would meet, or None on a conflict."""
        waiting = []
        while demands:
            condition, truth = demands.pop()
            if isinstance(condition, steps.AtLeast):
                allowed[condition.result] = allowed.get(condition.result, -1) & self._mask(condition, truth)
                if not allowed[condition.result]:
                    return None
            elif isinstance(condition, steps.Not):
                demands.append((condition.term, not truth))
            elif isinstance(condition, steps.AllOf) == truth:
                demands += [(term, truth) for term in condition.terms]
            else:
                waiting.append((condition.terms, truth))
        choices = []
        for terms, truth in waiting:
            met = [self._is_met(term, truth, allowed) for term in terms]
            if True not in met:
                choices.append((tuple(term for term, each in zip(terms, met, strict=True) if each is None), truth))
        return choices

    def _is_met(self, condition: steps.Condition, truth: bool, allowed: Allowed) -> bool | None:
        """Return whether the condition surely has this truth, or None while that is still open."""
        if isinstance(condition, steps.AtLeast):
            left = allowed.get(condition.result, -1)
            meeting = left & self._mask(condition, truth)
            return True if meeting == left else None if meeting else False
        if isinstance(condition, steps.Not):
            return self._is_met(condition.term, not truth, allowed)
        deciding = isinstance(condition, steps.AnyOf) == truth
        met = [self._is_met(term, truth, allowed) for term in condition.terms]
        return deciding if deciding in met else None if None in met else not deciding

    def _mask(self, comparison: steps.AtLeast, truth: bool) -> int:
        self._visits += 1
        if self._visits > _MOST_VISITS:
            raise GaveUpError
        key = id(comparison), truth, self._everywhere
        if key not in self._masks:
            margins = (value - comparison.threshold for value in self._candidates[comparison.result])
            extremes = (each.minimum if truth == self._everywhere else each.maximum for each in margins)
            self._masks[key] = sum(1 << bit for bit, margin in enumerate(extremes) if (margin >= 0) == truth)
        return self._masks[key]
