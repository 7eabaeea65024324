"""Controls, powers and matrices, and the gates that a file defines although a bench has them."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import library
from qiskit.quantum_info import Operator, random_unitary

from qhil.checker.circuit.check import check_circuit
from qhil.checker.circuit.gates import inverse_of
from qhil.checker.errors import MismatchError
from qhil.compile.circuits.qasm import expansion, gates
from qhil.compile.circuits.qasm.expressions import CONSTANTS
from qhil.compile.circuits.synthesis import controlled, inverted, matrix_of, raised, synthesised
from qhil.model import steps
from tests.compile.circuits.benches import couple_more, ion_bench, transmon_bench
from tests.compile.circuits.oracle import scan_of_qasm

ANGLES = (0.7, -1.9, 2.6, 0.4)
KNOWN = {**gates.included_gates("hqslib1.inc"), **gates.braket_gates(), "gphase": gates.built_in_gates()["gphase"]}


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_gate_has_the_checks_matrix_with_its_phase_and_under_controls(name):
    angles, qubits = ANGLES[: len(KNOWN[name].parameters)], tuple(range(2, 2 + KNOWN[name].qubits))
    parts = expansion.Expansion(CONSTANTS, 3).parts(KNOWN[name], angles, qubits, True)
    inverse = inverse_of(name, angles, False)[0]
    assert np.allclose(matrix_of(inverted(parts), qubits), inverse)
    if len(qubits) < 3:
        wanted = np.kron(np.diag([1, 0, 1, 1]), np.eye(len(inverse))) + np.kron(np.diag([0, 1, 0, 0]), inverse.conj().T)
        assert np.allclose(matrix_of(controlled(parts, (0, 1), (False, True)), (0, 1, *qubits)), wanted)


@pytest.mark.parametrize("qubits", [1, 2, 3])
def test_any_matrix_is_synthesised_and_raised(qubits):
    places = list(range(qubits))
    for matrix in (
        random_unitary(2**qubits, seed=1).data,
        np.eye(2**qubits, dtype=complex)[::-1],
        -np.eye(2**qubits) + 0j,
    ):
        assert np.allclose(matrix_of(synthesised(matrix, places), places), matrix)
        assert np.allclose(np.linalg.matrix_power(raised(matrix, 1 / 3), 3), matrix)
    assert np.allclose(raised(Operator(library.XGate()).data, 0.5), Operator(library.SXGate()).data)


MODIFIED = """
qubit[4] q; input angle theta;
gate mine(a) p, r { rx(a) p; gphase(0.3); barrier p; cnot p, r; ctrl @ s r, p; }
gate short(a) p, r { ry(a) p; gphase(0.3); cnot p, r; }
h q;
negctrl @ ctrl @ x q[0], q[2], q[1];
inv @ pow(0.5) @ ctrl(2) @ h q[3], q[1], q[0];
pow(0.3) @ iswap q[1], q[2];
inv @ pow(2) @ prx(0.4, theta) q[0];
ctrl @ inv @ mine(theta) q[3], q[0], q[1];
ctrl @ pow(0.5) @ short(0.9) q[2], q[1], q[0];
ctrl @ gphase(0.7) q[1];
ctrl @ U(1, 2, 3) q[0], q[1];
#pragma braket unitary([[0, 0, 0, 1.0im], [0.6, 0.8, 0, 0], [0, 0, -1, 0], [0.8im, -0.6im, 0, 0]]) q[2], q[0]
"""
SWEEP = "sweep: {theta: {values: [20 deg, 250 deg]}}"


@pytest.mark.parametrize("platform", ["ions", "transmons"])
def test_the_check_holds_pulses_to_modified_gates(tmp_path, platform, monkeypatch):
    bench = ion_bench(tmp_path) if platform == "ions" else transmon_bench(tmp_path, change=couple_more)
    check_circuit(scan_of_qasm(tmp_path, MODIFIED, bench, SWEEP))
    monkeypatch.setattr(expansion, "raised", lambda matrix, power: raised(matrix, -power))
    with pytest.raises(MismatchError, match=r"qasm:8: .* on qubits 1, 2 do not make this iswap"):
        check_circuit(scan_of_qasm(tmp_path, MODIFIED, bench, SWEEP))


def tones(tmp_path, text):
    scan = scan_of_qasm(tmp_path, text, ion_bench(tmp_path))
    check_circuit(scan)
    return sum(isinstance(step, steps.Pulse) and step.frequency_hz is not None for step in steps.walk(scan.steps))


@pytest.mark.parametrize(
    ("gate", "pulses"),
    [(library.RXXGate(0.3), 4), (library.RYYGate(0.3), 4), (library.RZXGate(0.3), 6), (library.RGate(1, 2), 1)],
    ids=lambda each: getattr(each, "name", None),
)
def test_a_gate_that_qiskit_defines_is_played_as_one(tmp_path, gate, pulses):
    circuit = QuantumCircuit(2)
    circuit.append(gate, range(gate.num_qubits))
    assert f"gate {gate.name}" in qasm3.dumps(circuit)
    assert tones(tmp_path, qasm3.dumps(circuit)) == pulses


@pytest.mark.parametrize(
    ("definition", "pulses"),
    [
        ("gate y a { sx a; ry(pi) a; sx a; } y q;", 1),
        ("gate composite a { sx a; ry(pi) a; sx a; } composite q;", 3),
        ("gate y a { sx a; barrier a; ry(pi) a; sx a; } y q;", 3),
        ("gate x a { sx a; ry(pi) a; sx a; } x q;", 3),
        ("gate id a { x a; x a; } id q;", 2),
        ("pow(4) @ x q;", 4),
        ("gate x_3 a { rx(pi) a; rx(pi) a; rx(pi) a; } x_3 q;", 3),
        ("gate x a { pow(5) @ x a; } x q;", 5),
    ],
)
def test_only_the_name_and_the_matrix_together_shorten_a_gate(tmp_path, definition, pulses):
    assert tones(tmp_path, f'include "stdgates.inc"; qubit q; {definition}') == pulses


def test_a_train_of_one_gate_is_played_in_full_whatever_its_name(tmp_path):
    head = 'include "stdgates.inc"; qubit[2] q; gate cz_3 a, b { cz a, b; cz a, b; cz a, b; }'
    assert tones(tmp_path, f"{head} cz_3 q[0], q[1];") == 3 * tones(tmp_path, f"{head} cz q[0], q[1];")


def test_the_check_holds_a_shortened_gate_to_its_definition(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "matrix_of", lambda parts, qubits: np.eye(2))
    with pytest.raises(MismatchError, match="do not make this 'x'"):
        tones(tmp_path, 'include "stdgates.inc"; qubit q; gate x a { sx a; } x q;')
