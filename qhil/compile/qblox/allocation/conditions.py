"""From a condition on measured states to the mask and operator of `set_cond`."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from qhil.model import steps
from qhil.support.errors import InputError, Location, located
from qhil.targets.qblox.hardware import TRIGGER_ADDRESSES

_OR, _NOR, _AND, _NAND, _XOR, _XNOR = range(6)


@dataclass(frozen=True)
class TruthTable:
    """This lists the states of `results` for which a condition holds. It depends on every one of them."""

    results: tuple[str, ...]
    rows: frozenset[tuple[int, ...]]


@lru_cache(maxsize=256)
def truth_of(condition: steps.Condition) -> TruthTable:
    """Every threshold in the condition is a constant."""
    names = sorted({comparison.result for comparison in steps.comparisons(condition)})
    if len(names) > (most := len(TRIGGER_ADDRESSES)):
        cause = f"this condition, with those around it, reads {len(names)} states, and a Cluster holds {most}"
        raise InputError(cause, "Test fewer states at once.")
    states = itertools.product((0, 1), repeat=len(names))
    rows = {row for row in states if _holds(condition, dict(zip(names, row, strict=True)))}
    kept = [i for i in range(len(names)) if any((*row[:i], 1 - row[i], *row[i + 1 :]) not in rows for row in rows)]
    return TruthTable(tuple(names[i] for i in kept), frozenset(tuple(row[i] for i in kept) for row in rows))


def _holds(condition: steps.Condition, states: Mapping[str, int]) -> bool:
    match condition:
        case steps.AtLeast():
            return states[condition.result] >= condition.threshold.constant
        case steps.Not():
            return not _holds(condition.term, states)
    combine = all if isinstance(condition, steps.AllOf) else any
    return combine(_holds(term, states) for term in condition.terms)


def uses(step: steps.If, channels: Container[str]) -> bool:
    inside = steps.walk((step,))
    return any(isinstance(each, steps.Pulse | steps.ShiftPhase) and each.channel in channels for each in inside)


def deciding(step: steps.Step, channels: Container[str]) -> steps.Condition | None:
    """Return the condition under which a step has these channels play, or go on with another turn."""
    if isinstance(step, steps.If):
        return step.condition if uses(step, channels) else None
    return steps.Not(step.until) if isinstance(step, steps.Repeat) and step.until is not None else None


class Polarities:
    """This says which addresses one sequencer reads inverted.

    That is a static setting, so all its conditions must agree.
    """

    def __init__(self, played: Iterable[steps.Step], channel: str, addresses: Mapping[str, int]) -> None:
        self._addresses = addresses
        self.inverted: dict[int, bool] = {}
        # A test of one state can take it either way up, so those of several states choose first.
        for step in played:
            if (condition := deciding(step, {channel})) is not None:
                with located(step.location):
                    truth = truth_of(condition)
                if len(truth.results) > 1 and len(truth.rows) % 2:
                    with suppress(InputError):
                        self.operator(truth, step.location)

    def operator(self, truth: TruthTable, location: Location) -> int:
        """Return the operator of `set_cond` over the addresses of `truth.results`."""
        addresses = [self._addresses[name] for name in truth.results]
        every_row = set(itertools.product((0, 1), repeat=len(truth.results)))
        if len(truth.rows) * 2 == len(every_row) and len(parities := {sum(row) % 2 for row in truth.rows}) == 1:
            flips = sum(self.inverted.setdefault(address, False) for address in addresses)
            odd = (parities.pop() + flips) % 2
            return (_OR if odd else _NOR) if len(truth.results) == 1 else (_XOR if odd else _XNOR)
        for rows, all_set, none_set in ((truth.rows, _AND, _NOR), (every_row - truth.rows, _NAND, _OR)):
            if len(rows) == 1:
                (row,) = rows
                for operator, read_as in ((all_set, 1), (none_set, 0)):
                    wanted = {address: state != read_as for address, state in zip(addresses, row, strict=True)}
                    if all(self.inverted.get(address, flip) == flip for address, flip in wanted.items()):
                        self.inverted |= wanted
                        return operator
        raise InputError(
            f"a sequencer cannot test this combination of {', '.join(map(repr, truth.results))}, "
            "taken with the conditions around it and the others on its channel",
            "It tests whether all, any or an odd number of states are set, and reads each state one way up throughout. "
            "Use one 'if' for each state, one after the other.",
            location,
        )
