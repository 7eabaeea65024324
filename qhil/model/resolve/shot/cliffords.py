"""The step `cliffords`: seeded random Clifford gates on one qubit, and then the one that undoes them."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from qhil.model import steps
from qhil.model.limits import MAX_CLIFFORDS
from qhil.model.quantities.values import Exact, Value, pointwise
from qhil.model.resolve.shot.checks import needs_frequency
from qhil.support.errors import InputError, Location

Pulses = tuple[steps.Pulse, ...]
"""A written pulse is one of these for each of its channels."""


class Gate(NamedTuple):
    """A gate is a rotation by so many quarter turns, about an axis that lies so many quarter turns from X."""

    quarters: int
    axis: int

    @property
    def phase_turns(self) -> Fraction:
        return Fraction(self.axis, 4)


class _Group(NamedTuple):
    """The 24 Cliffords are numbered, with the identity as 0."""

    gates: list[tuple[Gate, ...]]
    after: list[list[int]]
    """`after[a][b]` is the Clifford that does the same as `a` and then `b`."""


_GATES = (Gate(1, 0), Gate(1, 1), Gate(1, 2), Gate(1, 3), Gate(2, 0), Gate(2, 1))


@cache
def _group() -> _Group:
    """Give each Clifford its fewest pulses. They are found as rotations of the Bloch vector, in whole numbers."""
    about_x, about_z = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]), np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    power = np.linalg.matrix_power
    turns = [power(about_z, axis) @ power(about_x, quarters) @ power(about_z.T, axis) for quarters, axis in _GATES]
    matrices, gates = [np.eye(3, dtype=int)], [tuple[Gate, ...]()]
    numbers = {matrices[0].tobytes(): 0}
    for known, matrix in enumerate(matrices):  # The list grows as it is read, from the shortest to the longest.
        for gate, turn in zip(_GATES, turns, strict=True):
            if numbers.setdefault((turn @ matrix).tobytes(), len(matrices)) == len(matrices):
                matrices.append(turn @ matrix)
                gates.append((*gates[known], gate))
    return _Group(gates, [[numbers[(then @ first).tobytes()] for then in matrices] for first in matrices])


def random_gates(length: int, seed: int) -> Iterator[Gate]:
    """A stored run is loaded again from its files, so these must never change.

    Of Python's random numbers, only `random()` is promised to stay the same from release to release.
    """
    group, draw, so_far = _group(), random.Random(f"{length} {seed}").random, 0
    for _ in range(length):
        clifford = int(draw() * len(group.gates))
        so_far = group.after[so_far][clifford]
        yield from group.gates[clifford]
    yield from group.gates[group.after[so_far].index(0)]


def resolve_cliffords(
    x90: Pulses, x180: Pulses | None, length: Value, seed: Value, location: Location, has_swept_shift: bool
) -> steps.Choose:
    """Each pair of a length and a seed that the sweep comes to is one case."""
    pulses = (*x90, *(x180 or ()))
    if x180 and {pulse.channel for pulse in x90} != {pulse.channel for pulse in x180}:
        raise InputError("`x90` and `x180` play on different channels", "Give two pulses of one qubit.", location)
    for pulse in pulses:
        if pulse.frequency_hz is None:
            raise needs_frequency(pulse)
    played: Callable[[Gate], steps.Steps] = partial(_played, x90, x180, location)
    # A played phase is recorded for each step object, so where phases are swept each play needs its own.
    if not has_swept_shift and all(pulse.phase_turns.is_constant for pulse in pulses):
        played = cache(played)
    cases: dict[tuple[int, int], int] = {}
    total = 0

    def case_of(length: Exact, seed: Exact) -> int:
        nonlocal total
        if (key := (int(length), int(seed))) not in cases:
            total += key[0] + 1
            if total > MAX_CLIFFORDS:
                cause = f"the sequences of this step have more than the limit of {MAX_CLIFFORDS:,} Cliffords in all"
                raise InputError(cause, "Use fewer seeds or shorter sequences.", location)
        return cases.setdefault(key, len(cases))

    index = pointwise(case_of, length, seed)
    sequences = (tuple(step for gate in random_gates(*case) for step in played(gate)) for case in cases)
    return steps.Choose(index, tuple(sequences), location)


def _played(x90: Pulses, x180: Pulses | None, location: Location, gate: Gate) -> steps.Steps:
    def about_axis(pulses: Pulses) -> steps.Step:
        turned = [replace(pulse, phase_turns=pulse.phase_turns + gate.phase_turns) for pulse in pulses]
        return turned[0] if len(turned) == 1 else steps.Parallel(tuple((pulse,) for pulse in turned), location)

    return tuple(map(about_axis, [x180] if x180 and gate.quarters == 2 else [x90] * gate.quarters))
