"""The gates of the `quantum` dialect, and what each is made of on ions and on transmons, up to a global phase.

`RX`, `RY` and `RZ` are `exp(-i angle P / 2)`, and `MS` is `exp(-i angle XX / 2)`.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from math import pi
from typing import Literal, NamedTuple

from xdsl.ir import Operation, SSAValue

from qhil.compile.circuits.dialects.quantum import QUBIT, CustomOp
from qhil.compile.circuits.ir import refusal
from qhil.support.errors import suggest

Platform = Literal["ions", "transmons"]
GateSet = Platform | Literal["ions without RZ"]
"""A Z rotation is a turn of later pulses' phases. Catalyst's pass has none, and so plays pulses for it."""


class SubGate(NamedTuple):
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
    **dict.fromkeys(("MS", "IsingXX", "IsingYY", "IsingZZ"), (1, 2)),
    "Rot": (3, 1),
    "Barrier": (0, 0),
    "Delay": (1, 0),
}
"""Each gate takes this many parameters and qubits. 0 qubits means any number."""

_FIRST, _SECOND, _BOTH = (0,), (1,), (0, 1)


def _quarter(gate: str, qubits: tuple[int, ...] = _FIRST, inverse: bool = False) -> SubGate:
    return SubGate(gate, qubits, pi / 2, inverse=inverse)


_COMMON: Mapping[str, tuple[SubGate, ...]] = {
    "Identity": (),
    "PauliX": (SubGate("RX", angle=pi),),
    "PauliY": (SubGate("RY", angle=pi),),
    "PauliZ": (SubGate("RZ", angle=pi),),
    "Hadamard": (SubGate("RZ", angle=pi), _quarter("RY")),
    "S": (_quarter("RZ"),),
    "T": (SubGate("RZ", angle=pi / 4),),
    "SX": (_quarter("RX"),),
    "PhaseShift": (SubGate("RZ", parameter=0),),
    "Rot": (SubGate("RZ", parameter=0), SubGate("RY", parameter=1), SubGate("RZ", parameter=2)),
    "IsingXX": (SubGate("MS", _BOTH, parameter=0),),
    "IsingYY": (
        _quarter("RZ"),
        _quarter("RZ", _SECOND),
        SubGate("MS", _BOTH, parameter=0),
        _quarter("RZ", inverse=True),
        _quarter("RZ", _SECOND, inverse=True),
    ),
    "SWAP": (SubGate("CNOT", _BOTH), SubGate("CNOT", (1, 0)), SubGate("CNOT", _BOTH)),
}
_ZZ_FROM_MS = (
    _quarter("RY"),
    _quarter("RY", _SECOND),
    SubGate("MS", _BOTH, parameter=0),
    _quarter("RY", inverse=True),
    _quarter("RY", _SECOND, inverse=True),
)
_RECIPES: Mapping[GateSet, Mapping[str, tuple[SubGate, ...]]] = {
    "ions": {
        **_COMMON,
        "CNOT": (
            _quarter("RY"),
            _quarter("MS", _BOTH),
            _quarter("RX", _SECOND, inverse=True),
            _quarter("RY", inverse=True),
            _quarter("RZ", inverse=True),
        ),
        "CZ": (_quarter("IsingZZ", _BOTH), _quarter("RZ", inverse=True), _quarter("RZ", _SECOND, inverse=True)),
        "SWAP": (_quarter("MS", _BOTH), _quarter("IsingYY", _BOTH), _quarter("IsingZZ", _BOTH)),
        "IsingZZ": _ZZ_FROM_MS,
    },
    "ions without RZ": {
        **_COMMON,
        "RZ": (_quarter("RX", inverse=True), SubGate("RY", parameter=0), _quarter("RX")),
        "PauliZ": (SubGate("RX", angle=pi), SubGate("RY", angle=pi)),
        "Hadamard": (_quarter("RY"), SubGate("RX", angle=pi)),
        "CNOT": (
            _quarter("RY"),
            _quarter("MS", _BOTH),
            _quarter("RX", inverse=True),
            _quarter("RX", _SECOND, inverse=True),
            _quarter("RY", inverse=True),
        ),
        "CZ": (_quarter("RY", _SECOND), SubGate("CNOT", _BOTH), _quarter("RY", _SECOND, inverse=True)),
        "IsingZZ": _ZZ_FROM_MS,
    },
    "transmons": {
        **_COMMON,
        "CNOT": (_quarter("RY", _SECOND, inverse=True), SubGate("CZ", _BOTH), _quarter("RY", _SECOND)),
        "MS": (SubGate("CNOT", _BOTH), SubGate("RX", parameter=0), SubGate("CNOT", _BOTH)),
        "IsingZZ": (SubGate("CNOT", _BOTH), SubGate("RZ", _SECOND, parameter=0), SubGate("CNOT", _BOTH)),
    },
}


@cache
def native_parts(gate: str, inverse: bool, platform: GateSet) -> tuple[SubGate, ...]:
    """Decompose a gate, in playing order, into RX, RY and RZ, with MS on ions and CZ on transmons."""
    if gate not in _RECIPES[platform]:
        parameters, qubits = SIGNATURES[gate]
        return (SubGate(gate, tuple(range(qubits)), parameter=0 if parameters else None, inverse=inverse),)
    recipe = _RECIPES[platform][gate]
    return tuple(
        _within(outer, inner)
        for outer in (recipe[::-1] if inverse else recipe)
        for inner in native_parts(outer.gate, outer.inverse != inverse, platform)
    )


def _within(outer: SubGate, inner: SubGate) -> SubGate:
    angle_from = inner if inner.parameter is None else outer
    qubits = tuple(outer.qubits[place] for place in inner.qubits)
    return SubGate(inner.gate, qubits, angle_from.angle, angle_from.parameter, inner.inverse)


def read_gate(op: CustomOp) -> tuple[str, list[SSAValue], list[SSAValue]]:
    """Return a gate's name, parameters and qubits, and refuse them unless they fit each other."""
    gate = op.gate_name.data
    if op.controls and gate in SIGNATURES:
        raise refusal(op, f"'{gate}' with `ctrls` is not supported", "Decompose it into CNOT and rotations.")
    qubits = [operand for operand in op.operands if operand.type == QUBIT]
    parameters = list(op.operands[: len(op.operands) - len(qubits)])
    check_signature(op, gate, len(parameters), len(qubits))
    return gate, parameters, qubits


def check_signature(op: Operation, gate: str, parameters: int, qubits: int) -> None:
    if gate not in SIGNATURES:
        raise refusal(op, f"the gate '{gate}' is not supported", suggest(gate, SIGNATURES))
    wanted_parameters, wanted_qubits = SIGNATURES[gate]
    if parameters != wanted_parameters or not qubits or wanted_qubits not in (0, qubits):
        cause = f"'{gate}' takes {wanted_parameters} parameters and {wanted_qubits or 'some'} qubits"
        raise refusal(op, f"{cause}, not {parameters} and {qubits}", "Mend the gate.")
