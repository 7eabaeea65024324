"""Writes OpenQASM's gates out: as the standard gates that the check knows, and as the gates that are played."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from qhil.compile.circuits.classical import Number
from qhil.compile.circuits.qasm.expressions import CONSTANTS, Amount, Known, QasmNames
from qhil.compile.circuits.qasm.gates import Gate, short_gates
from qhil.compile.circuits.synthesis import PHASE, Part, controlled, inverted, matrix_of, raised, synthesised
from qhil.model import circuit_source as source
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location

Applied = tuple[Gate, tuple[Number, ...], tuple[int, ...]]

_TRIAL_ANGLES = ((0.731, -1.917, 2.609, 0.413), (-2.843, 0.379, -0.661, 5.107), (7.919, 4.243, 1.187, -3.571))
_LONGEST_REPLACED = 200
"""A definition of more statements than this is played as it is written."""


class Expansion:
    """`names` are those that a definition may read besides its parameters."""

    def __init__(self, names: Mapping[str, Known], version: int) -> None:
        self._names = names
        self._version = version

    def _body(self, gate: Gate, angles: Sequence[Number], qubits: Sequence[int], phases: bool) -> Iterator[Applied]:
        own: dict[str, Known] = dict(zip(gate.parameters, map(Amount, map(_real, angles)), strict=True))
        scope = QasmNames(ChainMap(own, self._names), self._version)  # type: ignore[arg-type]
        for inner, expressions, places in gate.body:
            if phases or inner.native != PHASE:
                yield inner, tuple(map(scope.number, expressions)), tuple([qubits[place] for place in places])

    def wholes(self, gate: Gate, angles: tuple[Number, ...], qubits: tuple[int, ...]) -> Iterator[Applied]:
        """Write out the program's own definitions, but for those that are played as one gate."""
        if gate.is_whole or gate.same_as:
            yield gate, angles, qubits
        else:
            for inner in self._body(gate, angles, qubits, False):
                yield from self.wholes(*inner)

    def recorded(self, applied: Applied, name: str, location: Location) -> source.Gate:
        gate, angles, qubits = applied
        if gate.standard is not None:
            is_plain = gate.standard != "gphase" or not gate.controls
            name = gate.standard if is_plain else "controlled-gphase"
            return source.Gate(location, name, angles, qubits, False, gate.controls, gate.powers)
        body = self._body(gate, angles, range(gate.qubits - len(gate.controls)), False)
        parts = tuple(self.recorded(whole, name, location) for inner in body for whole in self.wholes(*inner))
        every = tuple(angle for part in parts for angle in part.parameters)
        return source.Gate(location, f"'{name}'", every, qubits, False, gate.controls, gate.powers, parts)

    def parts(self, gate: Gate, angles: tuple[Number, ...], qubits: tuple[int, ...], phases: bool) -> list[Part]:
        """Return the gates of the `quantum` dialect. With `phases` they have the exact global phase too."""
        if gate.controls or gate.powers:
            return self._modified(gate, angles, qubits)
        if gate.native is not None:
            return [Part(gate.native, angles, qubits)]
        if gate.same_as is not None and not phases:
            return self.parts(gate.same_as, angles, qubits, phases)
        return [part for inner in self._body(gate, angles, qubits, phases) for part in self.parts(*inner, phases)]

    def _modified(self, gate: Gate, angles: tuple[Number, ...], qubits: tuple[int, ...]) -> list[Part]:
        controls, targets = qubits[: len(gate.controls)], qubits[len(gate.controls) :]
        parts = self.parts(replace(gate, controls=(), powers=()), angles, targets, True)
        if set(gate.powers) <= {-1}:
            parts = list(inverted(parts)) if len(gate.powers) % 2 else parts
        elif any(isinstance(angle, Value) for part in parts for angle in part.parameters):
            raise InputError("a fractional 'pow' of a gate with a swept angle is not supported", "Scale the angle.")
        else:
            matrix = matrix_of(parts, targets)
            for power in gate.powers:
                matrix = raised(matrix, power)
            parts = list(synthesised(matrix, targets))
        return controlled(parts, controls, gate.controls)


def with_short_form(name: str, gate: Gate, version: int) -> Gate:
    """Note the library's gate of the same name, if it has the same matrix up to a global phase.

    The name says what the writer meant. A composite pulse or an echo under another name stays as it is written,
    and so does a train of the gate itself, such as `cz_3`. Qiskit numbers the gates that it defines, as in `rxx_0`,
    but those on one qubit have one pulse anyway.
    """
    stem = re.sub(r"_\d+$", "", name) if gate.qubits > 1 else name
    short = short_gates().get(stem)
    if short is None or gate.has_barrier or gate.size > _LONGEST_REPLACED:
        return gate
    if (len(short.parameters), short.qubits) != (len(gate.parameters), gate.qubits):
        return gate
    expansion, qubits = Expansion(CONSTANTS, version), tuple(range(gate.qubits))
    for angles in dict.fromkeys(trial[: len(gate.parameters)] for trial in _TRIAL_ANGLES):
        try:
            wholes = (whole for whole, _, _ in expansion.wholes(gate, angles, qubits))
            if sum(whole.standard == stem or whole.same_as is short for whole in wholes) > 1:
                return gate
            ours, theirs = (matrix_of(expansion.parts(each, angles, qubits, False), qubits) for each in (short, gate))
        except InputError:  # It reads the program's constants, or has no value at these angles.
            return gate
        if not np.allclose(theirs, ours * np.vdot(ours, theirs) / len(ours), rtol=0, atol=1e-9):
            return gate
    return replace(gate, same_as=short)


def _real(number: Number) -> Number:
    """A gate's parameters are angles, so dividing one never rounds."""
    return number if isinstance(number, Value) else float(number)
