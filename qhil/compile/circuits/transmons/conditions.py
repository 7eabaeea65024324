"""Rewrites the branches that a sequencer cannot test as they stand.

With no state inverted it tests whether all, none or an odd number of states are set, or the opposite. Inverting is a
static setting, so it serves one pattern of several states. Any other condition is a sum of such tests with whole
weights, and gates can be undone: `if (a && !b) G` is `if (a) G`, then `if (a && b)` the inverse of G.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product

from qhil.compile.circuits.bits import Bit, both, negated
from qhil.compile.circuits.classical import calculate
from qhil.compile.circuits.ir import location_of
from qhil.compile.circuits.partial_evaluation import Branch, Loop, Tries
from qhil.compile.circuits.transmons.gates import EXCITED, Native, Played
from qhil.compile.qblox.allocation.conditions import TruthTable, truth_of
from qhil.model.quantities.values import Value
from qhil.model.steps import AtLeast, Condition, comparisons

_MOST_STATES = 6
"""A condition on more states is left as it is: its sum could have twice as many terms for each."""
_MOST_ENTANGLED = 4


def testable(played: Sequence[Played]) -> list[Played]:
    guarded = list(_guarded(played, True))
    tests: dict[int, set[TruthTable]] = defaultdict(set)
    for guard, gate in guarded:
        if (truth := _truth(guard)) is not None and len(truth.results) > 1 and not _is_parity(truth):
            for qubit in gate.qubits:
                tests[qubit].add(_pattern(truth) or truth)
    shared = {truth for truths in tests.values() if len(truths) > 1 for truth in truths}
    return _flat(played, True, {truth for truths in tests.values() for truth in truths} - shared)


def _guarded(played: Sequence[Played], guard: Bit) -> Iterator[tuple[Bit, Native]]:
    for item in played:
        if isinstance(item, Native):
            yield guard, item
        elif isinstance(item, Loop | Tries):
            yield from _guarded(item.body, guard)
        elif isinstance(item.condition, Value):
            yield from _guarded([*item.then, *item.otherwise], guard)
        else:
            yield from _guarded(item.then, both(guard, item.condition))
            yield from _guarded(item.otherwise, both(guard, negated(item.condition)))


def _flat(played: Sequence[Played], guard: Bit, lone: set[TruthTable], has_else: bool = False) -> list[Played]:
    """Put each run of gates under its whole condition. `lone` are the patterns that are alone on their qubits."""
    made: list[Played] = []
    for is_gate, run in groupby(played, lambda item: isinstance(item, Native)):
        if is_gate:
            made += _under(guard, [item for item in run if isinstance(item, Native)], lone, has_else)
            continue
        for item in run:
            assert not isinstance(item, Native)
            if isinstance(item, Loop | Tries):
                made.append(replace(item, body=_flat(item.body, guard, lone, has_else)))
            elif isinstance(item.condition, Value):
                then, otherwise = (_flat(arm, guard, lone, has_else) for arm in (item.then, item.otherwise))
                made.append(replace(item, then=then, otherwise=otherwise))
            elif guard is True and _stays(item, lone):
                made.append(item)
            else:
                in_turn = has_else or bool(item.then and item.otherwise)
                made += _flat(item.then, both(guard, item.condition), lone, in_turn)
                made += _flat(item.otherwise, both(guard, negated(item.condition)), lone, in_turn)
    return made


def _stays(branch: Branch, lone: set[TruthTable]) -> bool:
    """A measurement cannot be undone, and a plain `if` that can be tested plays its arms side by side."""
    guarded = list(_guarded([branch], True))
    if any(gate.gate == "Measure" for _, gate in guarded):
        return True
    is_plain = all(isinstance(item, Native) for item in (*branch.then, *branch.otherwise))
    return is_plain and all(_sum(guard, lone) == [(guard, 1)] for guard, _ in guarded[:1])


def _under(guard: Bit, gates: Sequence[Native], lone: set[TruthTable], has_else: bool) -> list[Played]:
    made: list[Played] = []
    terms = _sum(guard, lone)
    is_part = has_else or len(terms) > 1
    for part in _narrow_parts(gates) if terms[1:] else [gates]:
        for test, weight in terms:
            run = abs(weight) * list(part if weight > 0 else map(_inverse, reversed(part)))
            made += run if isinstance(test, bool) else [Branch(test, run, [], location_of(gates[0].op), is_part)]
    return made


def _narrow_parts(gates: Sequence[Native]) -> list[list[Native]]:
    """The check multiplies out what is played and undone, so each part entangles only a few qubits."""
    parts: list[list[Native]] = [[]]
    entangled: set[int] = set()
    for gate in gates:
        if gate.gate == "CZ":
            entangled.update(gate.qubits)
            if len(entangled) > _MOST_ENTANGLED:
                parts.append([])
                entangled = set(gate.qubits)
        parts[-1].append(gate)
    return parts


def _inverse(gate: Native) -> Native:
    return replace(gate, amount=calculate(operator.neg, gate.amount)) if gate.gate in ("RX", "RY", "RZ") else gate


def _sum(guard: Bit, lone: set[TruthTable]) -> list[tuple[Bit, int]]:
    """Return tests whose weights add up to 1 where the guard holds, and to 0 elsewhere."""
    if (truth := _truth(guard)) is None:
        return [(guard, 1)]
    if not truth.results:
        return [(True, 1)] * len(truth.rows)
    pattern = _pattern(truth)
    if _is_parity(truth) or (pattern is not None and (pattern in lone or not any(min(pattern.rows)))):
        return [(guard, 1)]
    return min((_polynomial(truth, state) for state in (1, 0)), key=lambda terms: sum(abs(n) for _, n in terms))


def _polynomial(truth: TruthTable, state: int) -> list[tuple[Bit, int]]:
    """Expand the truth by inclusion and exclusion, over tests of whether some results are all in `state`."""
    weights: dict[tuple[int, ...], int] = {}
    for chosen in product((0, 1), repeat=len(truth.results)):
        holds = tuple(state if bit else 1 - state for bit in chosen) in truth.rows
        weights[chosen] = holds - sum(n for other, n in weights.items() if all(map(operator.le, other, chosen)))
    tests: list[Condition] = [AtLeast(name, EXCITED) for name in truth.results]
    terms: list[tuple[Bit, int]] = []
    for chosen, weight in weights.items():
        test: Bit = True
        for each, bit in zip(tests, chosen, strict=True):
            test = both(test, each if state else negated(each)) if bit else test
        terms += [(test, weight)] if weight else []
    return terms


def _truth(guard: Bit) -> TruthTable | None:
    if isinstance(guard, bool) or len({each.result for each in comparisons(guard)}) > _MOST_STATES:
        return None
    return truth_of(guard)


def _is_parity(truth: TruthTable) -> bool:
    return 2 * len(truth.rows) == 2 ** len(truth.results) and len({sum(row) % 2 for row in truth.rows}) == 1


def _pattern(truth: TruthTable) -> TruthTable | None:
    """For a test for or against one row, return that row and its opposite, which take the same states inverted."""
    others = frozenset(product((0, 1), repeat=len(truth.results))) - truth.rows
    row, *more = min(truth.rows, others, key=len)
    return None if more else TruthTable(truth.results, frozenset((row, tuple(1 - state for state in row))))
