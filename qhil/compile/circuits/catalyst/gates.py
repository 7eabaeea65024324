"""PennyLane's gates, as the gates that a bench's recipes know. Every global phase is kept, since a control shows it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from math import isqrt, pi, prod

import numpy as np

from qhil.compile.circuits.classical import Number, calculate
from qhil.compile.circuits.gates import SIGNATURES
from qhil.compile.circuits.synthesis import PHASE, Matrix, Part, controlled, inverted, synthesised
from qhil.model import circuit_source as source

PAULI_ROTATION = "PauliRot "
"""The letters of its Pauli word follow this in a gate's name."""

NOT_UNITARY = ("Reset", "Barrier", "Delay")
CONTROLLED: Mapping[str, tuple[str, int]] = {
    "CY": ("PauliY", 1),
    "CH": ("Hadamard", 1),
    "CRX": ("RX", 1),
    "CRY": ("RY", 1),
    "CRZ": ("RZ", 1),
    "CRot": ("Rot", 1),
    "CSWAP": ("SWAP", 1),
    "ControlledPhaseShift": ("PhaseShift", 1),
    "Toffoli": ("PauliX", 2),
    "CCZ": ("PauliZ", 2),
}
"""Each of these is another gate under this many controls."""

_TO_Z = {"X": ("RY", -pi / 2), "Y": ("RX", pi / 2)}
_TO_X = {"Y": ("RZ", -pi / 2), "Z": ("RY", pi / 2)}


def _times(angle: Number, factor: float) -> Number:
    return calculate(operator.mul, angle, factor)


def basis_change(letter: str) -> tuple[str, float] | None:
    """Return the rotation after which a measurement of Z is one of this Pauli operator."""
    return _TO_Z.get(letter)


def _pauli_rotation(word: str, angle: Number, qubits: Sequence[int]) -> list[Part]:
    letters = [(letter, qubit) for letter, qubit in zip(word, qubits, strict=True) if letter != "I"]
    if len(letters) < 2:
        return [Part(f"R{letter}", (angle,), (qubit,)) for letter, qubit in letters] or [
            Part(PHASE, (_times(angle, -0.5),), ())
        ]
    turns = [Part(_TO_X[letter][0], (_TO_X[letter][1],), (qubit,)) for letter, qubit in letters if letter != "X"]
    (_, first), (_, second), *others = letters
    # A CNOT spreads an X from its control to its target.
    before = [*turns, *(Part("CNOT", (), (first, qubit)) for _, qubit in others)]
    return [*before, Part("MS", (angle,), (first, second)), *inverted(before)]


def _rotations(factors: Mapping[str, float]) -> Callable[..., list[Part]]:
    """The words commute, and each turns by its factor times the gate's angle."""
    return lambda qubits, angle: [
        each for word, factor in factors.items() for each in _pauli_rotation(word, _times(angle, factor), qubits)
    ]


def _double_excitation(qubits: Sequence[int], angle: Number) -> list[Part]:
    """The CNOTs take 0011 and 1100 to two states that differ in the first qubit alone."""
    first, second, third, fourth = qubits
    before = [Part("CNOT", (), pair) for pair in ((third, fourth), (first, third), (first, second))]
    turn = controlled([Part("RY", (angle,), (first,))], (second, third, fourth), (False, True, False))
    return [*before, *turn, *reversed(before)]


def _projector_phase(qubits: Sequence[int], angle: Number, dimension: float, _: float) -> list[Part]:
    states = list(product((1, -1), repeat=len(qubits)))
    factors = {}
    for word in map("".join, product("IZ", repeat=len(qubits))):
        signs = (prod(sign for sign, letter in zip(state, word, strict=True) if letter == "Z") for state in states)
        factors[word] = -2 * sum(sign if n < dimension else -sign for n, sign in enumerate(signs)) / len(states)
    return _rotations({word: factor for word, factor in factors.items() if factor})(qubits, angle)


def _phased_swap(qubits: tuple[int, ...], angle: Number) -> list[Part]:
    return [Part("SWAP", (), qubits), *_rotations({"ZZ": 1, "II": -1})(qubits, angle)]


def _given_matrix(qubits: Sequence[int], *parts: float) -> list[Part]:
    entries = np.array(parts, np.float64).view(np.complex128)
    return list(synthesised(entries.reshape(isqrt(len(entries)), -1), qubits))


_exchange = _rotations({"XX": -0.5, "YY": -0.5})
_COMPOSITE: Mapping[str, Callable[..., list[Part]]] = {
    "IsingXY": _exchange,
    "ISWAP": lambda qubits: _exchange(qubits, pi),
    "PSWAP": _phased_swap,
    "SingleExcitation": _rotations({"YX": 0.5, "XY": -0.5}),
    "DoubleExcitation": _double_excitation,
    "PCPhase": _projector_phase,
    "GlobalPhase": lambda _, angle: [Part(PHASE, (_times(angle, -1),), ())],
    "unitary": _given_matrix,
}
CUSTOM_GATES: Mapping[str, tuple[int, int]] = {
    **SIGNATURES,
    **{name: (SIGNATURES[gate][0], SIGNATURES[gate][1] + count) for name, (gate, count) in CONTROLLED.items()},
    **dict.fromkeys(("IsingXY", "PSWAP", "SingleExcitation"), (1, 2)),
    "ISWAP": (0, 2),
    "DoubleExcitation": (1, 4),
}
"""`quantum.custom` may name these. Each takes this many parameters and qubits."""


def parts_of(gate: source.Gate) -> Iterator[Part]:
    """The gate's parameters are numbers."""
    controls, qubits = gate.qubits[: len(gate.controls)], gate.qubits[len(gate.controls) :]
    angles: tuple[Number, ...] = gate.parameters  # type: ignore[assignment]
    if gate.name.startswith(PAULI_ROTATION):
        parts = _pauli_rotation(gate.name.removeprefix(PAULI_ROTATION), angles[0], qubits)
    else:
        parts = _COMPOSITE[gate.name](qubits, *angles) if gate.name in _COMPOSITE else [Part(gate.name, angles, qubits)]
    if gate.adjoint and gate.name not in NOT_UNITARY:
        parts = list(inverted(parts))
    return (each for each in controlled(parts, controls, gate.controls) if each.gate != PHASE)


def preparing(state: Matrix) -> Matrix:
    """Return a unitary that takes the ground state to this one, up to a phase: the reflection between the two."""
    normal = state * np.exp(-1j * np.angle(state[0]))
    normal[0] += 1
    reflection: Matrix = 2 * np.outer(normal, normal.conj()) / np.vdot(normal, normal) - np.eye(len(state))
    return reflection
