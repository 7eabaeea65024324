"""Refuses a delay that an `if` on a measurement would lengthen in some shots.

Such an `if` lasts equally long whichever arm is played. A skipped gate leaves its time, so a delay beside it is exact
to where the gate would have been. Any other time that the `if` adds is refused, unless a barrier or another qubit has a
say in the gap.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from qhil.compile.circuits.exact_delays import IfEdges
from qhil.compile.circuits.partial_evaluation import Branch, Loop, Tries, loops_in
from qhil.support.errors import InputError, Location

_UNEVEN = "the `if` next to it lasts equally long whichever arm is played"
_SKIPPED_DELAY = "a delay in an `if` on a measurement takes its time even when it is skipped"
_IN_PARTS = "the sequencer plays the `if` next to it as several, one after another"
_TRIES = "the `while` next to it takes time to decide on another turn"
_NO_PULSE = "the `if` next to it takes time although it plays no pulse"


class QubitUse(NamedTuple):
    kind: Literal["pulse", "delay", "barrier"]
    qubits: Sequence[int]
    location: Location


UseOf = Callable[[Any], QubitUse | None]
"""This gives None for a gate that plays nothing."""


class _Silence(NamedTuple):
    """This is one way in which a qubit may have idled since its last pulse, played or skipped."""

    delay: Location | None = None
    lengthened_by: str = ""
    last_if: tuple[object, bool] | None = None
    """This has the condition of the last `if`, and whether it held."""
    follows_silent_if: bool = False

    def lengthened(self, reason: str) -> _Silence:
        """An empty reason changes nothing."""
        return self._replace(lengthened_by=self.lengthened_by or reason)


_Silences = list[_Silence]


def refuse_lengthened_delays(items: Sequence[Any], use_of: UseOf, edges: Mapping[int, IfEdges]) -> None:
    """`edges` has each `if` on a measurement that makes a step, by the `id` of its branch."""
    delays = (use for use in _uses(items, use_of) if use.kind == "delay") if edges or any(loops_in(items)) else ()
    for qubit in sorted({qubit for use in delays for qubit in use.qubits}):
        _QubitWalk(qubit, use_of, edges).block(items, [])


def _blocks_of(item: Loop | Branch | Tries) -> Sequence[Sequence[Any]]:
    return (item.then, item.otherwise) if isinstance(item, Branch) else (item.body,)


def _uses(items: Sequence[Any], use_of: UseOf) -> Iterator[QubitUse]:
    for item in items:
        if isinstance(item, Loop | Branch | Tries):
            for block in _blocks_of(item):
                yield from _uses(block, use_of)
        elif use := use_of(item):
            yield use


def _distinct(silences: Iterable[_Silence]) -> _Silences:
    """One delay is enough to name among silences that are otherwise alike."""
    return list({(each.delay is None, *each[1:]): each for each in silences}.values())


def _lengthened(silences: _Silences, reason: str) -> _Silences:
    return [each.lengthened(reason) for each in silences]


def _end(silences: _Silences) -> _Silences:
    """End the silences with a pulse, and return the one that follows it."""
    for each in silences:
        if each.delay and each.lengthened_by:
            cause = f"this delay would last longer than it says, because {each.lengthened_by}"
            remedy = "To accept a longer gap, put a `barrier` on its qubit next to it."
            raise InputError(cause, remedy, each.delay)
    return [_Silence()]


class _QubitWalk:
    """This follows one qubit along every way through the circuit. It drops each silence that need not be exact."""

    def __init__(self, qubit: int, use_of: UseOf, edges: Mapping[int, IfEdges]) -> None:
        self._qubit = qubit
        self._use_of = use_of
        self._edges = edges

    def block(self, items: Sequence[Any], silences: _Silences) -> _Silences:
        for item in items:
            if isinstance(item, Loop):
                silences = self._loop(item, silences)
            elif isinstance(item, Tries):
                silences = self._tries(item, silences)
            elif isinstance(item, Branch):
                silences = _distinct(self._branch(item, silences))
            elif (use := self._use_of(item)) is None or self._qubit not in use.qubits:
                continue
            elif use.kind == "barrier" or len(use.qubits) > 1:
                silences = []
            elif use.kind == "delay":
                silences = [each._replace(delay=use.location, follows_silent_if=False) for each in silences]
            else:
                silences = _end(silences)
        return silences

    def _loop(self, loop: Loop, silences: _Silences) -> _Silences:
        """A second turn meets every gap that a later one does."""
        once = self.block(loop.body, silences) if loop.times.maximum > 0 else []
        twice = self.block(loop.body, once) if loop.times.maximum > 1 and once != silences else []
        return _distinct([*(silences if loop.times.minimum < 1 else ()), *once, *twice])

    def _tries(self, loop: Tries, silences: _Silences) -> _Silences:
        if any(set(use.qubits) != {self._qubit} for use in _uses(loop.body, self._use_of) if use.kind != "barrier"):
            self.block(loop.body, [])
            return []
        for turn in range(2):  # Its conditions read other results in each turn.
            entering = [each._replace(last_if=None) for each in _lengthened(silences, _TRIES)]
            silences = _distinct([*(silences if turn else ()), *self.block(loop.body, entering)])
        return _lengthened(silences, _TRIES)

    def _branch(self, branch: Branch, silences: _Silences) -> Iterator[_Silence]:
        arms, edges = _blocks_of(branch), self._edges.get(id(branch))
        if edges is None:
            for arm in arms:
                yield from self.block(arm, silences)
            return
        uses = [[use for use in _uses(arm, self._use_of) if use.kind != "barrier"] for arm in arms]
        if any(set(use.qubits) != {self._qubit} for use in (*uses[0], *uses[1])):
            # The edges wait for another qubit, which leaves the gaps inside each arm.
            for arm in arms:
                self.block(arm, [])
            return
        for own, holds in enumerate((True, False)):
            way = branch.condition, holds
            entering = [each for each in silences if each.last_if != (branch.condition, not holds)]
            if branch.is_part:
                entering = _lengthened(entering, _IN_PARTS)
            if edges.has_lead:
                entering = [each.lengthened(_NO_PULSE) if each.follows_silent_if else each for each in entering]
            if any(use.kind == "pulse" for use in uses[own]):
                leaving = self._played(arms[own], edges, own, entering)
            elif uses[own]:
                # Delays alone are right only as a piece of a longer arm, which a sequencer plays as several `if`s.
                pieces = [each for each in entering if each.last_if == way and not (uses[1 - own] or edges.has_lead)]
                others = _lengthened([each for each in entering if each not in pieces], _SKIPPED_DELAY)
                leaving = [each._replace(follows_silent_if=True) for each in self.block(arms[own], [*pieces, *others])]
            else:
                leaving = self._skipped(arms[1 - own], uses[1 - own], edges, 1 - own, self.block(arms[own], entering))
            for each in _lengthened(leaving, _IN_PARTS * branch.is_part):
                yield each._replace(last_if=way)

    def _played(self, arm: Sequence[Any], edges: IfEdges, place: int, silences: _Silences) -> _Silences:
        late = edges.starts_late[place] or (not edges.is_open and self._meets_delay(arm, 1))
        early = edges.ends_early[place] or (not edges.is_open and self._meets_delay(arm, -1))
        return _lengthened(self.block(arm, _lengthened(silences, _UNEVEN * late)), _UNEVEN * early)

    def _skipped(
        self, arm: Sequence[Any], uses: Sequence[QubitUse], edges: IfEdges, place: int, silences: _Silences
    ) -> _Silences:
        if not uses:
            # The `if` only turns a phase. Its time must come out of a delay that leads straight to it.
            return [
                (each if each.delay else each.lengthened(_NO_PULSE))._replace(follows_silent_if=True)
                for each in silences
            ]
        if all(use.kind == "delay" for use in uses):
            return _lengthened(silences, _SKIPPED_DELAY)
        before = _SKIPPED_DELAY if self._meets_delay(arm, 1) else _UNEVEN * edges.starts_late[place]
        after = _SKIPPED_DELAY if self._meets_delay(arm, -1) else _UNEVEN * edges.ends_early[place]
        return _lengthened(_end(_lengthened(silences, before)), after)

    def _meets_delay(self, items: Sequence[Any], direction: int) -> bool:
        """Return whether a delay may come before any pulse, going forwards for 1 and backwards for -1."""
        for item in items[::direction]:
            if isinstance(item, Loop | Branch | Tries):
                if any(self._meets_delay(block, direction) for block in _blocks_of(item)):
                    return True
                is_sure = item.times.minimum > 0 if isinstance(item, Loop) else id(item) in self._edges
                if is_sure and any(use.kind == "pulse" for use in _uses([item], self._use_of)):
                    return False
            elif (use := self._use_of(item)) and use.kind != "barrier":
                return use.kind == "delay"
        return False
