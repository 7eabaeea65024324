"""The difference between what has been played and what has been asked for: the one times the inverse of the other."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from qhil.checker.circuit.gates import STILL, Matrix, Turn, after, as_turn, pair_product


class Residual:
    """The residual is one turn on each qubit, after a `joint` unitary on the few qubits in which it is entangling."""

    def __init__(self) -> None:
        self.turns: dict[int, Turn] = defaultdict(lambda: STILL)
        self.entangled: list[int] = []
        self._joint: Matrix = np.ones((), np.complex128)
        """Each entangled qubit has two neighbouring axes: its row, then its column."""

    def ask(self, inverse: Matrix, turn: Turn | None, qubits: Sequence[int]) -> None:
        if turn is not None and qubits[0] not in self.entangled:
            self.turns[qubits[0]] = after(self.turns[qubits[0]], turn)
        else:
            self._multiply(inverse.T, qubits, 1)

    def play_pair(self, matrix: Matrix, qubits: Sequence[int]) -> None:
        first, second = qubits
        self._multiply(matrix @ pair_product(self.turns[first], self.turns[second]), qubits, 0)
        self.turns[first] = self.turns[second] = STILL

    def _multiply(self, matrix: Matrix, qubits: Sequence[int], side: int) -> None:
        for qubit in qubits:
            if qubit not in self.entangled:
                self.entangled.append(qubit)
                self._joint = np.multiply.outer(self._joint, _IDENTITY)
        order = self._axes_first([2 * self.entangled.index(qubit) + side for qubit in qubits])
        product = matrix @ self._joint.transpose(order).reshape(len(matrix), -1)
        self._joint = product.reshape(self._joint.shape).transpose([order.index(axis) for axis in range(len(order))])

    def _axes_first(self, axes: list[int]) -> list[int]:
        return axes + [axis for axis in range(self._joint.ndim) if axis not in axes]

    def split_off(self, qubit: int, tolerance: float) -> float:
        """Take a qubit out of the joint unitary if that changes it by at most this angle. Return the change."""
        if qubit not in self.entangled:
            return 0.0
        place, error = self.entangled.index(qubit), 0.0
        rows = self._joint.transpose(self._axes_first([2 * place, 2 * place + 1])).reshape(4, -1)
        own, rest = rows[:, 0], rows[0]
        if rows.shape[1] > 1:
            # If the qubit splits off, the rows are multiples of one another. The longest then stands for them all.
            overlaps = rows @ rows.conj().T
            own = overlaps[:, overlaps.diagonal().real.argmax()]
            own = own / math.sqrt(np.vdot(own, own).real)
            rest = own.conj() @ rows
            left = rows - own[:, None] * rest
            error = 2 * math.sqrt(np.vdot(left, left).real / 2 ** len(self.entangled))
            if error > tolerance:
                return 0.0
        self.turns[qubit] = after(self.turns[qubit], as_turn(own))
        del self.entangled[place]
        size = math.sqrt(np.vdot(rest, rest).real / 2 ** len(self.entangled))
        self._joint = (rest / size).reshape(self._joint.shape[2:]) if self.entangled else np.ones((), np.complex128)
        return error


_IDENTITY = np.eye(2, dtype=np.complex128)
