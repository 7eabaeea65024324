"""The gates of the `quantum` dialect, and what each is made of on ions and on transmons, up to a global phase.

`RX`, `RY` and `RZ` are `exp(-i angle P / 2)`, and `MS` is `exp(-i angle XX / 2)`.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from math import pi
from typing import Literal, NamedTuple

from xdsl.ir import SSAValue

from qhil.compile.circuits.dialects.quantum import QUBIT, CustomOp
from qhil.compile.circuits.ir import refusal
from qhil.support.errors import suggest

Platform = Literal["ions", "transmons"]


class Part(NamedTuple):
    """It acts on some of the whole gate's qubits, by their places. Its angle is `angle`, or the whole's `parameter`."""

    gate: str
    qubits: tuple[int, ...] = (0,)
    angle: float = 0.0
    parameter: int | None = None
    inverse: bool = False


SIGNATURES: Mapping[str, tuple[int, int]] = {
    **dict.fromkeys(("Identity", "PauliX", "PauliY", "PauliZ", "Hadamard", "S", "T", "SX", "Reset"), (0, 1)),
    **dict.fromkeys(("RX", "RY", "RZ", "PhaseShift"), (1, 1)),
    **dict.fromkeys(("CNOT", "CZ", "SWAP"), (0, 2)),
    **dict.fromkeys(("MS", "IsingXX", "IsingZZ"), (1, 2)),
    "Rot": (3, 1),
    "Barrier": (0, 0),
    "Delay": (1, 0),
}
"""Each gate takes this many parameters and qubits. 0 qubits means any number."""

_FIRST, _SECOND, _BOTH = (0,), (1,), (0, 1)


def _quarter(gate: str, qubits: tuple[int, ...] = _FIRST, inverse: bool = False) -> Part:
    return Part(gate, qubits, pi / 2, inverse=inverse)


_COMMON: Mapping[str, tuple[Part, ...]] = {
    "Identity": (),
    "PauliX": (Part("RX", angle=pi),),
    "PauliY": (Part("RY", angle=pi),),
    "S": (_quarter("RZ"),),
    "T": (Part("RZ", angle=pi / 4),),
    "SX": (_quarter("RX"),),
    "PhaseShift": (Part("RZ", parameter=0),),
    "Rot": (Part("RZ", parameter=0), Part("RY", parameter=1), Part("RZ", parameter=2)),
    "IsingXX": (Part("MS", _BOTH, parameter=0),),
    "SWAP": (Part("CNOT", _BOTH), Part("CNOT", (1, 0)), Part("CNOT", _BOTH)),
}
_RECIPES: Mapping[Platform, Mapping[str, tuple[Part, ...]]] = {
    "ions": {
        **_COMMON,
        "RZ": (_quarter("RX", inverse=True), Part("RY", parameter=0), _quarter("RX")),
        "PauliZ": (Part("RX", angle=pi), Part("RY", angle=pi)),
        "Hadamard": (_quarter("RY"), Part("RX", angle=pi)),
        "CNOT": (
            _quarter("RY"),
            _quarter("MS", _BOTH),
            _quarter("RX", inverse=True),
            _quarter("RX", _SECOND, inverse=True),
            _quarter("RY", inverse=True),
        ),
        "CZ": (_quarter("RY", _SECOND), Part("CNOT", _BOTH), _quarter("RY", _SECOND, inverse=True)),
        "IsingZZ": (
            _quarter("RY"),
            _quarter("RY", _SECOND),
            Part("MS", _BOTH, parameter=0),
            _quarter("RY", inverse=True),
            _quarter("RY", _SECOND, inverse=True),
        ),
    },
    "transmons": {
        **_COMMON,
        "PauliZ": (Part("RZ", angle=pi),),
        "Hadamard": (Part("RZ", angle=pi), _quarter("RY")),
        "CNOT": (_quarter("RY", _SECOND, inverse=True), Part("CZ", _BOTH), _quarter("RY", _SECOND)),
        "MS": (Part("CNOT", _BOTH), Part("RX", parameter=0), Part("CNOT", _BOTH)),
        "IsingZZ": (Part("CNOT", _BOTH), Part("RZ", _SECOND, parameter=0), Part("CNOT", _BOTH)),
    },
}


@cache
def native_parts(gate: str, inverse: bool, platform: Platform) -> tuple[Part, ...]:
    """Decompose a gate, in playing order, into RX, RY and MS on ions, or RX, RY, RZ and CZ on transmons."""
    if gate not in _RECIPES[platform]:
        parameters, qubits = SIGNATURES[gate]
        return (Part(gate, tuple(range(qubits)), parameter=0 if parameters else None, inverse=inverse),)
    recipe = _RECIPES[platform][gate]
    return tuple(
        _within(outer, inner)
        for outer in (recipe[::-1] if inverse else recipe)
        for inner in native_parts(outer.gate, outer.inverse != inverse, platform)
    )


def _within(outer: Part, inner: Part) -> Part:
    angle_from = inner if inner.parameter is None else outer
    qubits = tuple(outer.qubits[place] for place in inner.qubits)
    return Part(inner.gate, qubits, angle_from.angle, angle_from.parameter, inner.inverse)


def read_gate(op: CustomOp) -> tuple[str, list[SSAValue], list[SSAValue]]:
    """Return a gate's name, parameters and qubits, and refuse them unless they fit each other."""
    gate = op.gate_name.data
    if gate not in SIGNATURES:
        raise refusal(op, f"the gate '{gate}' is not supported", suggest(gate, SIGNATURES))
    if op.controls:
        raise refusal(op, f"'{gate}' with `ctrls` is not supported", "Decompose it into CNOT and rotations.")
    qubits = [operand for operand in op.operands if operand.type == QUBIT]
    parameters = list(op.operands[: len(op.operands) - len(qubits)])
    wanted_parameters, wanted_qubits = SIGNATURES[gate]
    if len(parameters) != wanted_parameters or not qubits or wanted_qubits not in (0, len(qubits)):
        cause = f"'{gate}' takes {wanted_parameters} parameters and {wanted_qubits or 'some'} qubits"
        raise refusal(op, f"{cause}, not {len(parameters)} and {len(qubits)}", "Mend the gate.")
    return gate, parameters, qubits
