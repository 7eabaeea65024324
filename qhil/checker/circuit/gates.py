"""The matrices of the standard gates, from their definitions. A gate's first qubit is the highest bit of its index."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


_RX, _RY, _RZ = map(_rotation, (_X, _Y, _Z))

_DEFINITIONS: Mapping[str, Any] = {
    "id Identity": _I,
    "u0": lambda length: _I,
    "x PauliX": _X,
    "y PauliY": _Y,
    "z PauliZ": _Z,
    "h Hadamard": _H,
    "s S": _phase(math.pi / 2),
    "sdg": _phase(-math.pi / 2),
    "t T": _phase(math.pi / 4),
    "tdg": _phase(-math.pi / 4),
    "sx SX": _SX,
    "sxdg": _SX.conj(),
    "rx RX": _RX,
    "ry RY": _RY,
    "rz RZ": _RZ,
    "p phase u1 PhaseShift": _phase,
    "U u u3": _u,
    "u2": lambda phi, lam: _u(math.pi / 2, phi, lam),
    "Rot": lambda phi, theta, omega: _RZ(omega) @ _RY(theta) @ _RZ(phi),
    "cx CX CNOT": _controlled(_X),
    "cy": _controlled(_Y),
    "cz CZ": _controlled(_Z),
    "ch": _controlled(_H),
    "csx": _controlled(_SX),
    "crx": _control(_RX),
    "cry": _control(_RY),
    "crz": _control(_RZ),
    "cp cphase cu1": _control(_phase),
    "cu cu3": _control(_u),
    "swap SWAP": _SWAP,
    "rxx MS IsingXX": _rotation(np.kron(_X, _X)),
    "rzz IsingZZ": _rotation(np.kron(_Z, _Z)),
    "cswap": _controlled(_SWAP),
    "ccx": _controlled(_X, controls=2),
    "c3x": _controlled(_X, controls=3),
    "c4x": _controlled(_X, controls=4),
    "c3sqrtx": _controlled(_SX, controls=3),
    "rccx": _controlled(_Z, _Y, controls=2),
    "rc3x": _controlled(1j * _Z, 1j * _Y, controls=3),
}
_GATES = {name: definition for names, definition in _DEFINITIONS.items() for name in names.split()}


@lru_cache(maxsize=1024)
def inverse_of(name: str, angles: tuple[float, ...], adjoint: bool) -> tuple[Matrix, Turn | None]:
    """Return the matrix that undoes a gate, and for a gate on one qubit the turn that does."""
    definition = _GATES[name]
    matrix = definition(*angles) if callable(definition) else definition
    inverse = matrix if adjoint else matrix.conj().T
    return inverse, as_turn(inverse) if len(inverse) == 2 else None


def pair_product(first: Turn, second: Turn) -> Matrix:
    return (as_matrix(first)[:, None, :, None] * as_matrix(second)[None, :, None, :]).reshape(4, 4)


@lru_cache(maxsize=1024)
def ms_matrix(angle: float, first_axis: float, second_axis: float) -> Matrix:
    """Return `exp(-i angle P Q / 2)`, where P and Q are the two ions' axes. A half turn about P is `-i P`."""
    product = -pair_product(turn(math.pi, first_axis), turn(math.pi, second_axis))
    matrix: Matrix = _rotation(product)(angle)
    return matrix


CZ: Matrix = _controlled(_Z)
