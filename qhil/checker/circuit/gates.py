"""The matrices of the standard gates, from their definitions. A gate's first qubit is the highest bit of its index."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.model.circuit_source import Gate

Matrix = NDArray[np.complex128]
Turn = tuple[complex, complex]
"""A turn is the first column `(a, b)` of a one-qubit unitary whose determinant is 1.

These multiply faster than arrays.
"""

STILL: Turn = (1, 0)
FLIP: Turn = (0, -1j)


def turn(angle: float, axis: float) -> Turn:
    """Return a rotation about an axis in the XY plane, which lies `axis` radians from X."""
    return math.cos(angle / 2), -1j * cmath.rect(math.sin(angle / 2), axis)


def after(second: Turn, first: Turn) -> Turn:
    (a, b), (c, d) = second, first
    return a * c - b.conjugate() * d, b * c + a.conjugate() * d


def as_matrix(of: Turn) -> Matrix:
    a, b = of
    return np.array([[a, -b.conjugate()], [b, a.conjugate()]], np.complex128)


def as_turn(matrix: Matrix) -> Turn:
    """Return the turn that is nearest to a multiple of the matrix."""
    p, q, r, s = matrix.ravel().tolist()
    root = cmath.sqrt(p * s - q * r) or 1
    a, b = p / root + (s / root).conjugate(), r / root - (q / root).conjugate()
    size = math.hypot(abs(a), abs(b)) or 1
    return a / size, b / size


_I = np.eye(2, dtype=np.complex128)
_X = np.array([[0, 1], [1, 0]], np.complex128)
_Y = np.array([[0, -1j], [1j, 0]])
_Z = np.array([[1, 0], [0, -1]], np.complex128)
_H = (_X + _Z) / math.sqrt(2)
_SX = ((1 + 1j) * _I + (1 - 1j) * _X) / 2
_SWAP = np.eye(4, dtype=np.complex128)[[0, 2, 1, 3]]


def _rotation(pauli: Any) -> Callable[[float], Any]:
    identity = np.eye(len(pauli))
    return lambda angle: math.cos(angle / 2) * identity - 1j * math.sin(angle / 2) * pauli


def _phase(angle: float) -> Any:
    return np.array([[1, 0], [0, cmath.rect(1, angle)]])


def _u(theta: float, phi: float, lam: float, gamma: float = 0) -> Any:
    return cmath.rect(1, gamma) * _phase(phi) @ _RY(theta) @ _phase(lam)


def _controlled(*blocks: Any, controls: int = 1) -> Any:
    """Return the identity, but for these blocks at the highest values of the controls."""
    size = len(blocks[0])
    matrix = np.eye(size << controls, dtype=np.complex128)
    for place, block in enumerate(blocks, 2**controls - len(blocks)):
        matrix[place * size : (place + 1) * size, place * size : (place + 1) * size] = block
    return matrix


def _control(gate: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *angles: _controlled(gate(*angles))


def _axis(angle: float) -> Any:
    return math.cos(angle) * _X + math.sin(angle) * _Y


def _phase_of(state: int) -> Callable[[float], Any]:
    return lambda angle: np.diag([cmath.rect(1, angle * (place == state)) for place in range(4)])


def _exchange(angle: float) -> Any:
    return _RXX(-angle / 2) @ _RYY(-angle / 2)


def _excitation(first: int, second: int) -> Callable[[float], Any]:
    """Return a Y rotation between two states, which are each other's complement."""
    generator = np.zeros((first + second + 1,) * 2)
    generator[second, first], generator[first, second] = 1, -1
    square = generator @ generator
    return lambda angle: np.eye(len(square)) + math.sin(angle / 2) * generator + (1 - math.cos(angle / 2)) * square


def _definition(name: str) -> Any:
    kind, _, word = name.partition(" ")
    if kind != "PauliRot":
        return _GATES[name]
    return _rotation(reduce(np.kron, ({"I": _I, "X": _X, "Y": _Y, "Z": _Z}[letter] for letter in word)))


def _given(*parts: float) -> Any:
    entries = np.array(parts, np.float64).view(np.complex128)
    return entries.reshape(math.isqrt(len(entries)), -1)


_RX, _RY, _RZ = map(_rotation, (_X, _Y, _Z))
_RXX, _RYY, _RZZ = (_rotation(np.kron(pauli, pauli)) for pauli in (_X, _Y, _Z))

_DEFINITIONS: Mapping[str, Any] = {
    "id i Identity": _I,
    "u0": lambda length: _I,
    "x PauliX": _X,
    "y PauliY": _Y,
    "z PauliZ": _Z,
    "h Hadamard": _H,
    "s S": _phase(math.pi / 2),
    "sdg si": _phase(-math.pi / 2),
    "t T": _phase(math.pi / 4),
    "tdg ti": _phase(-math.pi / 4),
    "sx v SX": _SX,
    "sxdg vi": _SX.conj(),
    "rx RX": _RX,
    "ry RY": _RY,
    "rz Rz RZ": _RZ,
    "p phase phaseshift u1 PhaseShift": _phase,
    "U u u3": _u,
    "u2": lambda phi, lam: _u(math.pi / 2, phi, lam),
    "Rot": lambda phi, theta, omega: _RZ(omega) @ _RY(theta) @ _RZ(phi),
    "cx cnot CX CNOT": _controlled(_X),
    "cy": _controlled(_Y),
    "cz CZ": _controlled(_Z),
    "ch": _controlled(_H),
    "csx cv": _controlled(_SX),
    "crx": _control(_RX),
    "cry": _control(_RY),
    "crz": _control(_RZ),
    "cp cphase cphaseshift cu1": _control(_phase),
    "cu cu3": _control(_u),
    "swap SWAP": _SWAP,
    "rxx xx MS IsingXX": _RXX,
    "yy IsingYY": _RYY,
    "rzz zz RZZ IsingZZ": _RZZ,
    "cswap": _controlled(_SWAP),
    "ccx ccnot": _controlled(_X, controls=2),
    "c3x": _controlled(_X, controls=3),
    "c4x": _controlled(_X, controls=4),
    "c3sqrtx": _controlled(_SX, controls=3),
    "rccx": _controlled(_Z, _Y, controls=2),
    "rc3x": _controlled(1j * _Z, 1j * _Y, controls=3),
    "cs": _controlled(_phase(math.pi / 2)),
    "csdg": _controlled(_phase(-math.pi / 2)),
    "gphase controlled-gphase": lambda angle: np.array([[cmath.rect(1, angle)]]),
    "GlobalPhase": lambda angle: np.array([[cmath.rect(1, -angle)]]),
    "unitary": _given,
    "SingleExcitation": _excitation(0b01, 0b10),
    "DoubleExcitation": _excitation(0b0011, 0b1100),
    "PCPhase": lambda angle, states, qubits: np.diag(
        np.exp(1j * np.where(np.arange(2**qubits) < states, angle, -angle))
    ),
    "prx U1q": lambda angle, axis: _rotation(_axis(axis))(angle),
    "gpi": _axis,
    "gpi2": lambda axis: _rotation(_axis(axis))(math.pi / 2),
    "ms": lambda first, second, angle: _rotation(np.kron(_axis(first), _axis(second)))(angle),
    "xy IsingXY": _exchange,
    "iswap ISWAP": _exchange(math.pi),
    "pswap PSWAP": lambda angle: _SWAP @ _phase_of(1)(angle) @ _phase_of(2)(angle),
    **{f"cphaseshift{state:02b}": _phase_of(state) for state in range(3)},
    "ecr": (np.kron(_X, _I) - np.kron(_Y, _X)) / math.sqrt(2),
    "ZZ": _RZZ(math.pi / 2),
    "Rxxyyzz": lambda alpha, beta, gamma: _RXX(alpha) @ _RYY(beta) @ _RZZ(gamma),
}
_GATES = {name: definition for names, definition in _DEFINITIONS.items() for name in names.split()}


@lru_cache(maxsize=1024)
def inverse_of(name: str, angles: tuple[float, ...], adjoint: bool) -> tuple[Matrix, Turn | None]:
    """Return the matrix that undoes a gate, and for a gate on one qubit the turn that does."""
    definition = _definition(name)
    matrix = definition(*angles) if callable(definition) else definition
    inverse = matrix if adjoint else matrix.conj().T
    return inverse, as_turn(inverse) if len(inverse) == 2 else None


def undoing(gate: Gate, angles: tuple[float, ...]) -> tuple[Matrix, Turn | None]:
    """Return what `inverse_of` does, for a gate that may have controls, powers or parts."""
    if not (gate.controls or gate.powers or gate.parts):
        return inverse_of(gate.name, angles, gate.adjoint)
    inverse = _product(gate, angles) if gate.parts else inverse_of(gate.name, angles, False)[0]
    for power in gate.powers:
        inverse = _raised(inverse.conj().T, power).conj().T
    inverse = inverse.conj().T if gate.adjoint else inverse
    for state in reversed(gate.controls):
        idle = np.eye(len(inverse))
        inverse = _controlled(*((idle, inverse) if state else (inverse, idle)))
    return inverse, as_turn(inverse) if len(inverse) == 2 else None


def _product(gate: Gate, angles: Sequence[float]) -> Matrix:
    """Return the inverse of the product of a gate's parts."""
    width, left = len(gate.qubits) - len(gate.controls), iter(angles)
    columns = np.eye(2**width, dtype=np.complex128).reshape(*[2] * width, -1)
    for part in gate.parts:
        inverse, _ = undoing(part, tuple(islice(left, len(part.parameters))))
        columns = applied(inverse.conj().T, part.qubits, columns)
    return columns.reshape(2**width, -1).conj().T


def applied(matrix: Matrix, axes: Sequence[int], state: Matrix) -> Matrix:
    """Apply a matrix to some axes of an array that has one for each qubit."""
    moved = np.moveaxis(state, axes, range(len(axes)))
    return np.moveaxis((matrix @ moved.reshape(len(matrix), -1)).reshape(moved.shape), range(len(axes)), axes)


def _raised(matrix: Matrix, power: float) -> Matrix:
    """An eigenvalue of -1 counts as a turn by plus pi, whichever way it was rounded."""
    if power == int(power):
        return np.linalg.matrix_power(matrix, int(power))
    from scipy.linalg import schur

    diagonal, vectors = schur(matrix.astype(np.complex128), output="complex")
    angles = np.angle(diagonal.diagonal())
    angles[angles < 1e-9 - math.pi] = math.pi
    raised: Matrix = (vectors * np.exp(1j * power * angles)) @ vectors.conj().T
    return raised


def pair_product(first: Turn, second: Turn) -> Matrix:
    return (as_matrix(first)[:, None, :, None] * as_matrix(second)[None, :, None, :]).reshape(4, 4)


@lru_cache(maxsize=1024)
def ms_matrix(angle: float, first_axis: float, second_axis: float) -> Matrix:
    """Return `exp(-i angle P Q / 2)`, where P and Q are the two ions' axes. A half turn about P is `-i P`."""
    product = -pair_product(turn(math.pi, first_axis), turn(math.pi, second_axis))
    matrix: Matrix = _rotation(product)(angle)
    return matrix


CZ: Matrix = _controlled(_Z)
