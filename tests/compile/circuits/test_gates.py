"""Every gate of the libraries, as the native gates of each bench, against Qiskit's matrix."""

import math

import pytest
from qiskit import QuantumCircuit, qasm2
from qiskit.circuit.library import UGate
from qiskit.quantum_info import Operator

from qhil.compile.circuits.gates import SIGNATURES, native_parts
from qhil.compile.circuits.ions.gates_to_pulses import xyx_parts
from qhil.compile.circuits.ir import qnode_of
from qhil.compile.circuits.partial_evaluation import evaluate_circuit
from qhil.compile.circuits.qasm.gates import library_gates
from qhil.compile.circuits.qasm.program import build_qasm
from qhil.compile.circuits.qubit_map import QubitMap
from qhil.support.errors import Location
from tests.compile.circuits.oracle import QELIB1

ANGLES = (0.7, -1.9, 2.6, 0.4)
ALIASES = {"phase": "p", "cphase": "cp"}
GATE_SETS = {"ions": {"RZ", "MS"}, "ions without RZ": {"MS"}, "transmons": {"RZ", "CZ"}}
NATIVES = {"RX": "rx", "RY": "ry", "RZ": "rz", "MS": "rxx", "CZ": "cz"}


def append(circuit, parts, parameters, qubits):
    for part in parts:
        angle = (part.angle if part.parameter is None else parameters[part.parameter]) * (-1 if part.inverse else 1)
        getattr(circuit, NATIVES[part.gate])(*[angle][: part.gate != "CZ"], *(qubits[place] for place in part.qubits))


@pytest.mark.parametrize("platform", GATE_SETS)
@pytest.mark.parametrize("name", [name for name in library_gates() if name != "u0"])
def test_library_gate(name, platform):
    gate = library_gates()[name]
    operands = (
        f"({', '.join(map(str, ANGLES[: len(gate.parameters)]))}) {', '.join(f'q[{i}]' for i in range(gate.qubits))};"
    )
    head = f'OPENQASM 2.0; include "qelib1.inc"; qreg q[{gate.qubits}];'
    function = qnode_of(build_qasm(head + name + operands, lambda line: Location("test"), None).module)
    played, qubits = QuantumCircuit(gate.qubits), QubitMap(function)
    for task in evaluate_circuit(function, [], None).items:
        parts = native_parts(task.op.gate_name.data, False, platform)
        assert {part.gate for part in parts} <= {"RX", "RY", *GATE_SETS[platform]}
        append(played, parts, task.operands, [qubits[qubit] for qubit in task.op.qubits])
    wanted = qasm2.loads(head + ALIASES.get(name, name) + operands, custom_instructions=QELIB1)
    assert Operator(played).equiv(Operator(wanted))


def test_the_library_has_all_of_qelib1_and_stdgates():
    stdgates = "p x y z h s sdg t tdg sx rx ry rz cx cy cz cp crx cry crz ch swap ccx cswap cu phase cphase id u1 u2 u3"
    qelib1 = {each.name for each in qasm2.LEGACY_CUSTOM_INSTRUCTIONS} - {"delay"}
    assert {*stdgates.split(), *qelib1} <= library_gates().keys()


@pytest.mark.parametrize("platform", GATE_SETS)
@pytest.mark.parametrize("name", [name for name in SIGNATURES if name not in ("Reset", "Barrier", "Delay")])
def test_an_adjoint_undoes_its_gate(name, platform):
    circuit = QuantumCircuit(2)
    for inverse in (False, True):
        append(circuit, native_parts(name, inverse, platform), ANGLES, [0, 1])
    assert Operator(circuit).equiv(Operator(QuantumCircuit(2)))


@pytest.mark.parametrize(
    "angles",
    [
        ANGLES[:3],
        (0, 0, 0),
        (0.3, 0, 0),
        (0, math.pi, 0),
        (1, math.pi, 2),
        (math.pi, 0, 0),
        (-math.pi / 2, 1, math.pi / 2),
    ],
)
def test_any_rotation_takes_three_pulses_at_most(angles):
    circuit, parts = QuantumCircuit(1), xyx_parts(*angles)
    append(circuit, parts, (), [0])
    assert len(parts) <= 3
    assert Operator(circuit).equiv(Operator(UGate(angles[1], angles[2], angles[0])))
