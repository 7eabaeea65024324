"""`transpile: true`, on three transmons in a line and on ions."""

from random import Random

import pytest
from qiskit import qasm3

from qhil.checker.circuit.check import check_circuit
from qhil.checker.errors import MismatchError
from qhil.compile.circuits import pipeline
from qhil.compile.circuits.transpiling.routing import Kept, Router
from qhil.model import steps
from qhil.runners import preparing
from qhil.support.errors import InputError
from tests import support
from tests.compile.circuits.benches import in_a_line, ion_bench, transmon_bench
from tests.compile.circuits.oracle import (
    assert_drawn_from,
    gaps,
    probabilities,
    pulses_on,
    random_circuit,
    run_qasm,
    scan_of_qasm,
)

HEAD = 'include "stdgates.inc"; qubit[3] q; bit[3] c;\n'
TRIANGLE = "x q[0]; cx q[0], q[1]; barrier q; cx q[1], q[2]; barrier q; cx q[2], q[0];"
ON = "transpile: true\n"


@pytest.fixture
def line(tmp_path):
    return transmon_bench(tmp_path, change=in_a_line)


@pytest.mark.parametrize("seed", range(3))
def test_random_circuits_keep_their_counts(tmp_path, line, seed):
    circuit = random_circuit(Random(seed), 3, 10, feedback=2, least_delay_ns=100_000 * (seed % 2))
    bench = ion_bench(tmp_path) if seed % 2 else line
    result = run_qasm(tmp_path, qasm3.dumps(circuit), bench, ON + "shots: 200", seed)
    assert_drawn_from(result.counts, probabilities(circuit))


def test_routing_keeps_bits_measurements_sweeps_and_stored_runs(tmp_path, line):
    text = f"{HEAD} input angle theta; {TRIANGLE} crx(theta) q[1], q[0];"
    text += "c[2] = measure q[2]; for int i in [1:9] cx q[2], q[1]; c[1] = measure q[1]; c[0] = measure q[0];"
    with pytest.raises(InputError, match="`transpile: true`"):
        scan_of_qasm(tmp_path, text, line, "params: {theta: 0}")
    result = run_qasm(tmp_path, text, line, ON + "shots: 5\nsweep: {theta: {values: [0 deg, 180 deg]}}")
    assert (list(result.dataset["c"]), list(result.dataset["measure.2"])) == ([4, 5], [0, 1])
    assert any("put the circuit's qubits on the bench's" in note for note in result.notes)
    assert preparing.load_stored(result.path)[0].circuit.transpiled.last == (
        scan_of_qasm(tmp_path, text, line, ON + "sweep: {theta: {values: [0 deg, 180 deg]}}").circuit.transpiled.last
    )


def test_qubits_stay_where_they_fit_and_physical_ones_start_where_they_are_named(tmp_path, line):
    def first(text):
        return scan_of_qasm(tmp_path, text, line, ON).circuit.transpiled.first

    assert first(HEAD + "cx q[2], q[1];") == {1: 1, 2: 2}
    assert first("cnot $0, $2;") == {0: 0, 2: 2}
    assert set(first("qubit[9] q; cnot q[8], q[0]; barrier q;").values()) in ({0, 1}, {1, 2})


@pytest.mark.parametrize(
    ("between", "pulses"), [("", 0), ("barrier q[0];", 2), ("box { }", 0), ("delay[1us] q[0];", 2)]
)
def test_gates_cancel_up_to_a_barrier(tmp_path, between, pulses):
    scan = scan_of_qasm(tmp_path, f"{HEAD} x q[0]; {between} x q[0]; c[0] = measure q[0];", "two_transmons", ON)
    played = pulses_on(scan, "q0.drive")
    assert len(played) == pulses
    assert "delay" not in between or gaps(played) == [1000]


def test_a_run_of_gates_is_one_pulse_on_an_ion(tmp_path):
    scan = scan_of_qasm(tmp_path, HEAD + "h q[0]; t q[0]; rx(1) q[0]; y q[0];", ion_bench(tmp_path), ON)
    check_circuit(scan)
    assert sum(getattr(step, "channel", "") == "ion0.blue" for step in steps.walk(scan.steps)) == 1


def test_a_while_and_a_heather_program_are_transpiled(tmp_path, line):
    text = (
        f"{HEAD}{TRIANGLE} c[1] = measure q[1]; while (c[1]) {{ cx q[2], q[0]; cx q[0], q[1]; c[1] = measure q[1]; }}"
    )
    assert run_qasm(tmp_path, text, line, ON + "max_turns: 2\nshots: 5").counts == {"000": 5}
    (tmp_path / "three.hat").write_text("main { @v:@u3 = @1 @sync(@v) n:u8 = @v * u8 }", encoding="utf-8")
    result = support.run(tmp_path, ON + "circuit: three.hat\nshots: 5", line.read_text(encoding="utf-8"))
    assert result.values == {"n": {7: 5}}


def _dropped(items):
    return [each for place, each in enumerate(items) if place != [e[0] for e in items].index("CZ")]


def _turned(items):
    place = [each[0] for each in items].index("RZ")
    return [*items[:place], items[place]._replace(parameters=(items[place].parameters[0] + 0.01,)), *items[place + 1 :]]


def _measured_elsewhere(items):
    return [each._replace(qubits=((each.qubits[0] + 1) % 3,)) if each[0] == "measure" else each for each in items]


def _moved_past_barriers(items):
    return sorted(items, key=lambda each: isinstance(each, Kept))


@pytest.mark.parametrize("spoil", [_dropped, _turned, _measured_elsewhere, _moved_past_barriers])
def test_the_check_holds_what_qiskit_makes_to_the_circuit_as_written(tmp_path, line, monkeypatch, spoil):
    route = Router.route
    monkeypatch.setattr(Router, "route", lambda *given: (made := route(*given))._replace(items=spoil(made.items)))
    with pytest.raises(MismatchError, match="the transpiled circuit does not do what this one does"):
        check_circuit(scan_of_qasm(tmp_path, f"{HEAD}{TRIANGLE} c[0] = measure q[0];", line, ON))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("qubit[4] q; h q;", "the circuit needs 4 qubits, and the bench couples only 0, 1, 2"),
        ("cz $0, $5;", "the circuit needs the qubits 0, 5"),
        ("#pragma braket verbatim\nbox { x $0; }", "qasm:1: this `verbatim` box"),
    ],
)
def test_what_cannot_be_transpiled(tmp_path, line, text, message):
    with pytest.raises(InputError, match=message):
        scan_of_qasm(tmp_path, text, line, ON)


def test_without_qiskit_the_remedy_is_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="`transpile` needs Qiskit"):
        scan_of_qasm(tmp_path, HEAD + "x q[0];", "two_transmons", ON)
