"""The step `cliffords`, held to Qiskit's algebra and played on simulated qubits."""

from collections import Counter

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Clifford, Operator

from qhil.model import steps
from qhil.model.resolve.shot.cliffords import random_gates
from tests.support import run, scan_of, write

SWEEP = "sweep: {seed: {from: 0, to: 3, step: 1}, length: {values: [0, 1, 7, 30]}}\n"


def circuit_of(rotations):
    circuit = QuantumCircuit(1)
    for turns, axis_turns in rotations:
        circuit.r(2 * np.pi * float(turns), 2 * np.pi * float(axis_turns), 0)
    return circuit


@pytest.mark.parametrize("half_turn", ["", ", x180: q0.x180"])
def test_every_sequence_undoes_itself(tmp_path, half_turn):
    scan = scan_of(tmp_path, SWEEP + f"sequence: [cliffords: {{x90: q0.x90{half_turn}, length: length, seed: seed}}]")
    (choose,) = scan.steps
    pulses = [step for step in steps.walk(scan.steps) if isinstance(step, steps.Pulse)]
    quarter = min(pulse.amplitude.constant for pulse in pulses)
    assert len({pulse.amplitude for pulse in pulses}) == 1 + bool(half_turn)
    cases = [[choose.cases[choose.index.at((seed, n))] for seed in range(4)] for n in range(4)]
    assert cases[0] == [()] * 4
    assert len(set(cases[3])) == 4 and all(40 < len(case) < 90 for case in cases[3])
    for case in choose.cases:
        played = circuit_of((pulse.amplitude.constant / quarter / 4, pulse.phase_turns.constant) for pulse in case)
        assert Operator(played).equiv(np.eye(2))


def test_all_24_cliffords_come_up_equally_often():
    """A sequence of length 1 is a Clifford and its inverse, so its pulses tell which was drawn."""
    drawn = Counter(tuple(random_gates(1, seed)) for seed in range(4800))
    assert len(drawn) == 24 and min(drawn.values()) > 150 and max(drawn.values()) < 250
    assert sum(map(len, drawn)) == 2 * 44 and sum(gate.quarters == 2 for each in drawn for gate in each) == 2 * 8
    passed = {
        str(Clifford.from_operator(Operator(circuit_of((gate.quarters / 4, gate.phase_turns) for gate in each[:end]))))
        for each in drawn
        for end in range(4)
    }
    assert len(passed) == 24


def test_a_seed_gives_the_sequence_that_stored_runs_were_played_with():
    assert " ".join(f"{quarters}{axis}" for quarters, axis in random_gates(5, 1)) == "12 10 10 21 10 13 13"


def test_each_target_is_read_as_its_own_sequence_ends(tmp_path):
    experiment = f"""{SWEEP}for_each: {{q: [{{name: q0, own: 0}}, {{name: q1, own: 10}}]}}
shots: 100
sequence:
  - wait: 600 us
  - cliffords: {{x90: q.x90, x180: q.x180, length: length, seed: seed + q.own}}
  - measure: {{use: q.measurement, as: p1}}
expect: {{p1: {{max: 0.15}}}}
"""
    assert run(tmp_path, experiment, "two_transmons").status == "passed"
    branches = scan_of(tmp_path, experiment, "two_transmons").steps[-1].branches
    assert [[type(step) for step in branch] for branch in branches] == [[steps.Choose, steps.Measure]] * 2


def test_a_swept_phase_and_a_loop_turn_whole_sequences(tmp_path):
    experiment = """
        sweep: {phi: {values: [0 deg, 50 deg]}}
        shots: 100
        sequence:
          - wait: 200 us
          - repeat: {times: 3, index: n, do: [cliffords: {x90: {use: q0.x90, phase: phi}, length: 4, seed: n}]}
          - measure: {use: q0.measurement, as: p1}
        expect: {p1: {max: 0.15}}
    """
    assert run(tmp_path, experiment).status == "passed"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("x90: q0.x90, length: 1.5", "must be a whole number"),
        ("x90: q0.x90, length: 3, seed: -1", "must be a whole number"),
        ("length: 3", "'x90' is missing"),
        ("x90: q0.x90, length: 1e9", "limit of 1,000,000 Cliffords"),
        ("x90: q0.x90, x180: q1.x180, length: 3", "different channels"),
        ("x90: {channel: q1.flux, duration: 20 ns, amplitude: 0.1}, length: 0", "has no frequency"),
    ],
)
def test_a_mistake_is_refused_at_its_line(qhil, tmp_path, keys, said):
    refused = qhil("check", write(tmp_path, f"sequence:\n  - cliffords: {{{keys}}}\n", "two_transmons"))
    assert (refused.code, "experiment.yaml:2:" in refused.err, said in refused.err) == (2, True, True), refused.err
