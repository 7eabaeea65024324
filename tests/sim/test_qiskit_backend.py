"""`qhil.qiskit.Backend`, as Qiskit's own tools use it."""

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import Clbit, Parameter
from qiskit.primitives import BackendSamplerV2

from qhil import InputError
from qhil.checker.circuit.check import _Check
from qhil.qiskit import Backend
from qhil.runners import preparing
from tests import support
from tests.compile.circuits.benches import in_a_line, ion_bench, transmon_bench
from tests.compile.circuits.oracle import assert_drawn_from, gaps, probabilities, pulses_on


@pytest.fixture
def line(tmp_path):
    return Backend(transmon_bench(tmp_path, change=in_a_line), folder=tmp_path)


def test_the_target_is_the_benchs(line, tmp_path):
    assert set(line.coupling_map.get_edges()) == {(0, 1), (1, 0), (1, 2), (2, 1)}
    durations = [
        line.target[name][qubits].duration for name, qubits in (("sx", (0,)), ("cz", (2, 1)), ("measure", (1,)))
    ]
    assert (line.dt, durations, line.qubit_properties(1).frequency) == (1e-9, [40e-9, 400e-9, 1148e-9], 5.98e9)
    ions = Backend(ion_bench(tmp_path))
    assert (ions.num_qubits, len(ions.target["rxx"])) == (4, 12)


@pytest.mark.parametrize("platform", ["ions", "transmons"])
def test_a_transpiled_circuit_with_feedback_keeps_its_counts(line, tmp_path, platform):
    backend = line if platform == "transmons" else Backend(ion_bench(tmp_path), folder=tmp_path)
    shots, rest = ClassicalRegister(1, "shots"), ClassicalRegister(3, "a b")
    circuit = QuantumCircuit(QuantumRegister(3), shots, rest)
    circuit.ry(1, 0)
    circuit.x(1)
    circuit.ccx(0, 1, 2)
    circuit.measure(2, shots)
    with circuit.if_test((shots, 1)):
        circuit.x(1)
    circuit.measure([0, 1], [rest[2], rest[0]])
    result = backend.run(transpile(circuit, backend, seed_transpiler=0), shots=200, seed_simulator=1).result()
    assert_drawn_from(result.get_counts(), probabilities(circuit))


def test_the_sampler_sweeps_a_parameter_in_one_program(line, tmp_path):
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("theta"), 1)
    circuit.measure_all()
    angles = np.linspace(0, np.pi, 5)
    sampler = BackendSamplerV2(backend=line, options={"seed_simulator": 0})
    bits = sampler.run([(transpile(circuit, line), angles[:, None])], shots=200).result()[0].data.meas
    assert np.allclose(bits.array[..., 0].mean(axis=1) / 2, np.sin(angles / 2) ** 2, atol=0.11)
    assert len(list(tmp_path.glob("*.nc"))) == 1


def test_unlike_circuits_share_an_upload_and_each_is_checked(line):
    circuits = [QuantumCircuit([*QuantumRegister(2), Clbit(), Clbit()], metadata={"n": n}) for n in range(21)]
    for n, circuit in enumerate(circuits):
        for _ in range(n):
            circuit.x(n % 3 // 2)
        circuit.measure([0, 1], [0, 1] if n != 7 else [1, 0])
    job = line.run(circuits, shots=3, memory=True)
    for n, circuit in enumerate(circuits):
        assert job.result().get_memory(circuit) == 3 * ["00" if n % 2 == 0 else "10" if n % 3 == 2 or n == 7 else "01"]
        assert job.result().results[n].header["metadata"] == {"n": n}
    scan = preparing.load_stored(job.runs[0].path)[0]
    assert (len(job.runs), len(preparing.plan_for(scan).batches)) == (2, 1)
    assert len(_Check(scan, scan.circuit, scan.steps[len(scan.circuit.calibration.prepare) :]).points) == 20


def test_delays_stay_exact_in_a_shared_program(line):
    circuits = [QuantumCircuit(2, 1) for _ in range(2)]
    for circuit, (length, unit) in zip(circuits, [(300, "dt"), (1.5, "us")], strict=True):
        circuit.x([0, 1])
        circuit.delay(length, 0, unit)
        circuit.delay(1000, 1)
        circuit.x([0, 1])
        circuit.measure(0, 0)
    (run,) = line.run(circuits, shots=1).runs
    scan = preparing.load_stored(run.path)[0]
    assert [gaps(pulses_on(scan, "q0.drive", circuit=number))[-1] for number in "01"] == [300, 1500]


def test_an_option_of_none_is_the_backends_own(line):
    circuit = QuantumCircuit(1)
    circuit.measure_all()
    line.set_options(shots=3)
    assert line.run(circuit, shots=None).result().get_counts() == {"0": 3}


def test_mistakes_are_named_before_anything_is_played(line, tmp_path):
    good, far, unbound = (QuantumCircuit(3, 1, name=name) for name in ("good", "far", "unbound"))
    good.x(0)
    far.cz(0, 2)
    unbound.rx(Parameter("a"), 0)
    with pytest.raises(InputError, match=r"(?s)circuit 1 \('far'\), at `cz q\[0\], q\[2\];`.*qiskit.transpile"):
        line.run([good, far])
    with pytest.raises(InputError, match=r"circuit 0 .* the parameter 'a' has no value"):
        line.run(unbound)
    for options, message in (({"shot": 1}, "Did you mean 'shots'"), ({"meas_level": 1}, "is not supported")):
        with pytest.raises(InputError, match=message):
            line.run(good, **options)
    with pytest.raises(InputError, match="does not say how to play a circuit"):
        Backend(support.BENCHES / "transmon.yaml")
    assert not list(tmp_path.glob("*.nc"))


def test_aer_does_not_stand_in_for_the_bench(line, caplog):
    aer, primitives = map(pytest.importorskip, ("qiskit_aer", "qiskit_aer.primitives"))
    for copy in (aer.AerSimulator.from_backend, primitives.SamplerV2.from_backend):
        with pytest.raises(InputError, match="in place of the bench"):
            copy(line)
    assert "in place of the bench" in caplog.text
    assert aer.AerSimulator(target=line.target).num_qubits == 3
