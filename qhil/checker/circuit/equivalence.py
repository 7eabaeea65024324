"""Holds a transpiled circuit to the circuit as it was written, for one shot at one point.

Both are undone, gate by gate, on one random state. Each measurement, reset, delay and barrier stands as a random
rotation of its qubits, the same in both. The states then agree only if each of those meets the same state in both
circuits, so nothing can have been moved past one or put on another qubit.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import lru_cache
from random import Random

import numpy as np

from qhil.checker.circuit.gates import STILL, Matrix, Turn, after, applied, as_matrix, turn, undoing
from qhil.checker.circuit.source import ReachedStatement, is_named, qubits_of
from qhil.checker.errors import MismatchError
from qhil.model import circuit_source as source
from qhil.model.circuit import Transpiled

_ROUNDING = 3e-5
"""Qiskit may move the state by about this much for each gate that it makes. These moves add up as noise does."""


def check_equivalent(
    written: Sequence[ReachedStatement], played: Sequence[ReachedStatement], transpiled: Transpiled, where: str
) -> None:
    first, last, location = transpiled.first, transpiled.last, transpiled.source.location
    acted_on = {qubit for each in written if not is_named(each, "Barrier") for qubit in qubits_of(each.statement)}
    if not acted_on <= first.keys() == last.keys() or any(len({*each.values()}) < len(each) for each in (first, last)):
        raise MismatchError("the transpiled circuit does not give each qubit a place of its own", location)
    bench = {*first.values(), *last.values(), *(qubit for each in played for qubit in qubits_of(each.statement))}
    random = np.random.default_rng(0)
    state = random.normal(size=[2] * len(first)) + 1j * random.normal(size=[2] * len(first))
    state /= np.linalg.norm(state)
    axes = {qubit: axis for axis, qubit in enumerate(bench)}
    wanted = _undone(written, state, {qubit: axis for axis, qubit in enumerate(first)})
    wanted = _placed(wanted, [axes[first[qubit]] for qubit in first], len(axes))
    found = _undone(played, _placed(state, [axes[last[qubit]] for qubit in first], len(axes)), axes)
    distance = np.linalg.norm(found - wanted * np.exp(1j * np.angle(np.vdot(wanted, found))))
    if not distance <= _ROUNDING * math.sqrt(len(played) + 10):
        raise MismatchError(f"the transpiled circuit does not do what this one does{where}", location)


def _placed(state: Matrix, axes: Sequence[int], width: int) -> Matrix:
    """Put a state's qubits on these axes, among others that are in state 0."""
    wider = np.zeros([2] * width, np.complex128)
    others = (0,) * (width - len(axes))
    np.moveaxis(wider, axes, range(len(others), width))[others] = state
    return wider


def _undone(statements: Sequence[ReachedStatement], state: Matrix, axes: Mapping[int, int]) -> Matrix:
    """Gates on one qubit are multiplied together first, which is much faster."""
    turns: dict[int, Turn] = defaultdict(lambda: STILL)
    for each in reversed(statements):
        for matrix, its_turn, qubits in _inverses(each, axes):
            if its_turn is not None:
                turns[qubits[0]] = after(its_turn, turns[qubits[0]])
                continue
            before: Matrix = np.ones((1, 1), np.complex128)
            for qubit in qubits:
                before = np.asarray(np.kron(before, as_matrix(turns.pop(qubit, STILL))), np.complex128)
            state = applied(matrix @ before, [axes[qubit] for qubit in qubits], state)
    for qubit, left in turns.items():
        state = applied(as_matrix(left), [axes[qubit]], state)
    return state


def _inverses(asked: ReachedStatement, placed: Container[int]) -> Iterator[tuple[Matrix, Turn | None, Sequence[int]]]:
    statement = asked.statement
    if isinstance(statement, source.Gate) and not is_named(asked, "Reset", "Delay", "Barrier"):
        yield from [(*undoing(statement, asked.numbers), statement.qubits)] if statement.qubits else []
        return
    name = statement.name if isinstance(statement, source.Gate) else asked.result
    qubits = [qubit for qubit in qubits_of(statement) if qubit in placed]
    for place, qubit in enumerate(qubits):
        stand_in = _random_turn(f"{name} {[f'{seconds:.11f}' for seconds in asked.numbers]} {place} of {len(qubits)}")
        yield as_matrix(stand_in), stand_in, (qubit,)


@lru_cache(maxsize=1024)
def _random_turn(seed: str) -> Turn:
    random = Random(seed)
    return after(*(turn(random.uniform(1, 2), random.uniform(0, math.tau)) for _ in range(2)))
