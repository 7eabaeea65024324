"""Makes inverses, controlled gates and any unitary matrix from the gates of the `quantum` dialect.

Everything here keeps the global phase, which a control makes visible. A gate's first qubit is the highest bit of its
matrix's index.
"""

from __future__ import annotations

import cmath
import operator
from collections.abc import Iterable, Iterator, Sequence
from math import cos, pi, sin
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.compile.circuits.classical import Number, calculate

Matrix = NDArray[np.complex128]

PHASE = "GlobalPhase"
"""This part has no qubits, and multiplies the state by `exp(i angle)`. It is never played."""

_NEGLIGIBLE = 1e-12
_AS_PHASE_SHIFT = {"PauliZ": pi, "S": pi / 2, "T": pi / 4}
_AS_TURNED_Z = {
    "PauliX": ("RY", -pi / 2, "PauliZ"),
    "PauliY": ("RX", pi / 2, "PauliZ"),
    "Hadamard": ("RY", -pi / 4, "PauliZ"),
    "RX": ("RY", -pi / 2, "RZ"),
    "RY": ("RX", pi / 2, "RZ"),
}
"""Each of these is a rotation, a gate about Z, and that rotation undone."""


class Part(NamedTuple):
    gate: str
    parameters: tuple[Number, ...]
    qubits: tuple[int, ...]


def _scaled(angle: Number, factor: float) -> tuple[Number]:
    return (calculate(operator.mul, angle, factor),)


def inverted(parts: Sequence[Part]) -> Iterator[Part]:
    for gate, parameters, qubits in reversed(parts):
        if gate in ("S", "T", "SX"):
            yield from inverted(_simpler(Part(gate, parameters, qubits)))
        else:
            yield Part(gate, tuple(calculate(operator.neg, each) for each in reversed(parameters)), qubits)


def _simpler(part: Part) -> list[Part]:
    """Return simpler gates that make this one, which is not `RZ`, `CNOT` or a phase."""
    gate, parameters, qubits = part
    if gate in _AS_PHASE_SHIFT:
        return [Part("PhaseShift", (_AS_PHASE_SHIFT[gate],), qubits)]
    if gate == "PhaseShift":
        return [Part("RZ", parameters, qubits), Part(PHASE, _scaled(parameters[0], 0.5), ())]
    if gate == "SX":
        return [Part("RX", (pi / 2,), qubits), Part(PHASE, (pi / 4,), ())]
    if gate == "Rot":
        return [Part(axis, (angle,), qubits) for axis, angle in zip(("RZ", "RY", "RZ"), parameters, strict=True)]
    if gate == "Identity":
        return []
    if gate in _AS_TURNED_Z:
        axis, angle, middle = _AS_TURNED_Z[gate]
        return [Part(axis, (angle,), qubits), Part(middle, parameters, qubits), Part(axis, (-angle,), qubits)]
    if gate == "CZ":
        return [Part("Hadamard", (), qubits[1:]), Part("CNOT", (), qubits), Part("Hadamard", (), qubits[1:])]
    inner = {
        "SWAP": Part("CNOT", (), qubits[::-1]),
        "MS": Part("RX", parameters, qubits[:1]),
        "IsingXX": Part("RX", parameters, qubits[:1]),
        "IsingZZ": Part("RZ", parameters, qubits[1:]),
    }
    if gate == "IsingYY":
        return [Part("S", (), qubits[:1]), Part("S", (), qubits[1:]), Part("MS", parameters, qubits)] + [
            Part("PhaseShift", (-pi / 2,), (qubit,)) for qubit in qubits
        ]
    return [Part("CNOT", (), qubits), inner[gate], Part("CNOT", (), qubits)]


def controlled(parts: Iterable[Part], controls: Sequence[int], states: Sequence[bool]) -> list[Part]:
    """Make the parts act only where the controls are in these states. No spare qubit is used."""
    flips = [Part("PauliX", (), (control,)) for control, state in zip(controls, states, strict=True) if not state]
    return [*flips, *(each for part in parts for each in _under(part, tuple(controls))), *flips]


def _under(part: Part, controls: tuple[int, ...]) -> Iterator[Part]:
    gate, parameters, qubits = part
    if not controls:
        yield part
    elif gate == PHASE:
        yield from _under(Part("PhaseShift", parameters, controls[-1:]), controls[:-1])
    elif gate == "CNOT":
        yield from _under(Part("PauliX", (), qubits[1:]), (*controls, qubits[0]))
    elif gate in ("PauliX", "PauliZ") and len(controls) == 1:
        yield Part("CNOT" if gate == "PauliX" else "CZ", (), (*controls, *qubits))
    elif gate == "RZ":
        forth, back, pair = _scaled(parameters[0], 0.5), _scaled(parameters[0], -0.5), (controls[0], *qubits)
        yield from _under(Part("RZ", forth, qubits), controls[1:])
        yield from _under(Part("IsingZZ", back, pair), controls[1:])
    elif len(simpler := _simpler(part)) == 3 and gate != "Rot":
        # The last undoes the first, so only the middle needs the controls.
        yield from (simpler[0], *_under(simpler[1], controls), simpler[2])
    else:
        for each in simpler:
            yield from _under(each, controls)


def matrix_of(parts: Iterable[Part], qubits: Sequence[int]) -> Matrix:
    """The parts have constant angles."""
    columns: Any = np.eye(2 ** len(qubits), dtype=np.complex128).reshape(*[2] * len(qubits), -1)
    waiting = list(parts)[::-1]
    while waiting:
        if (own := _own_matrix(part := waiting.pop())) is None:
            waiting += reversed(_simpler(part))
            continue
        axes, front = [qubits.index(qubit) for qubit in part.qubits], range(len(part.qubits))
        moved = np.moveaxis(columns, axes, front)
        columns = np.moveaxis((np.array(own) @ moved.reshape(len(own), -1)).reshape(moved.shape), front, axes)
    matrix: Matrix = columns.reshape(2 ** len(qubits), -1)
    return matrix


def _own_matrix(part: Part) -> list[list[complex]] | None:
    if part.gate == "CNOT":
        return [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]
    if part.gate not in (PHASE, "RX", "RY", "RZ"):
        return None
    (angle,) = part.parameters
    assert isinstance(angle, int | float)
    c, s = cos(angle / 2), sin(angle / 2)
    matrices: dict[str, list[list[complex]]] = {
        PHASE: [[cmath.rect(1, angle)]],
        "RX": [[c, -1j * s], [-1j * s, c]],
        "RY": [[c, -s], [s, c]],
        "RZ": [[c - 1j * s, 0], [0, c + 1j * s]],
    }
    return matrices[part.gate]


def raised(matrix: Matrix, power: float) -> Matrix:
    """Return the principal power, for which the eigenvalues' angles lie above -pi and up to pi."""
    angles, vectors = _eigen(matrix)
    angles = np.where(angles < 1e-9 - pi, pi, angles) if power != int(power) else angles
    result: Matrix = (vectors * np.exp(1j * power * angles)) @ vectors.conj().T
    return result


def _eigen(unitary: Matrix) -> tuple[Any, Matrix]:
    from scipy.linalg import schur

    diagonal, vectors = schur(unitary, output="complex")
    return np.angle(diagonal.diagonal()), vectors


def synthesised(unitary: Matrix, qubits: Sequence[int]) -> Iterator[Part]:
    """This is the quantum Shannon decomposition, which takes at most 6 CNOTs on two qubits."""
    from scipy.linalg import cossin

    half = len(unitary) // 2
    if not qubits:
        yield Part(PHASE, (cmath.phase(unitary[0, 0]),), ())
    elif len(qubits) == 1:
        yield from _euler(unitary, tuple(qubits))
    elif np.abs(unitary[:half, half:]).max() < _NEGLIGIBLE:
        yield from _either(unitary[:half, :half], unitary[half:, half:], qubits)
    else:
        last, angles, first = cossin(unitary, p=half, q=half, separate=True)
        yield from _either(first[0], first[1], qubits)
        yield from _multiplexed("RY", 2 * angles, qubits[0], qubits[1:])
        yield from _either(last[0], last[1], qubits)


def _euler(unitary: Matrix, qubits: tuple[int, ...]) -> Iterator[Part]:
    phase = cmath.phase(np.linalg.det(unitary)) / 2
    upper, lower = unitary[:, 0] / cmath.rect(1, phase)
    total, difference = -cmath.phase(upper), cmath.phase(lower)
    tilt = 2 * float(np.arctan2(abs(lower), abs(upper)))
    yield Part("Rot", (total - difference, tilt if tilt > _NEGLIGIBLE else 0.0, total + difference), qubits)
    yield Part(PHASE, (phase,), ())


def _either(if_zero: Matrix, if_one: Matrix, qubits: Sequence[int]) -> Iterator[Part]:
    """The first qubit picks the unitary that acts on the others."""
    angles, vectors = _eigen(if_zero @ if_one.conj().T)
    yield from synthesised(np.exp(0.5j * angles)[:, None] * (vectors.conj().T @ if_one), qubits[1:])
    yield from _multiplexed("RZ", -angles, qubits[0], qubits[1:])
    yield from synthesised(vectors, qubits[1:])


def _multiplexed(axis: str, angles: Any, target: int, controls: Sequence[int]) -> Iterator[Part]:
    """The controls' state picks the angle of the target's rotation."""
    if not controls:
        yield from [Part(axis, (float(angles[0]),), (target,))] if abs(angles[0]) > _NEGLIGIBLE else []
        return
    if_zero, if_one = np.split(angles, 2)
    yield from _multiplexed(axis, (if_zero + if_one) / 2, target, controls[1:])
    if difference := list(_multiplexed(axis, (if_zero - if_one) / 2, target, controls[1:])):
        yield from (flip := Part("CNOT", (), (controls[0], target)), *difference, flip)
