"""What OpenQASM's statements mean, and what is refused."""

import itertools
import re

import numpy as np
import pytest
from qiskit import qasm3
from qiskit.circuit import Clbit, ParameterVector, QuantumCircuit, Qubit

from qhil.compile.circuits import pipeline
from qhil.compile.circuits.function_builder import FunctionBuilder
from qhil.model import steps
from qhil.model.resolve.loading import load_scan
from qhil.support.errors import InputError, Location
from tests import support
from tests.compile.circuits.benches import ion_bench, transmon_bench
from tests.compile.circuits.oracle import run_qasm, scan_of_qasm

HEAD = 'include "stdgates.inc"; qubit[2] q; bit[2] c;\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("c = measure q; while (c == 0) { c = measure q; }", "constants do not decide when this `while` ends"),
        ("box[100ns] { x q; }", "a 'box' with a duration is not supported"),
        ("stretch s;", "'stretch' is not supported"),
        ("opaque g a;", "'opaque' is not supported"),
        ("opaque delay(t) a; delay(3) q;", "OpenQASM 2 leaves out the unit of this delay"),
        ("#pragma braket noise bit_flip(0.1) q[0]", "the pragma 'braket noise' is not supported"),
        ("#pragma braket result state_vector", "the result 'state_vector' is not supported"),
        ("#pragma braket result sample hermitian([[0, 1], [1, 0]]) q[0]", "the observable 'hermitian("),
        ("#pragma braket unitary([[1, 1], [0, 1]]) q[0]", "this is not a unitary matrix"),
        ("@noise x q;", "'@noise' is not supported"),
        ("output int n;", "an `output int` is not supported"),
        ("break;", "'break' stands outside a loop"),
        ("def f() { continue; }", "'continue' stands outside a loop"),
        ("def f(qubit a) { f(a); } f(q[0]);", "subroutines call one another more than 60 deep"),
        ("def f(qubit a, qubit b) { } f(q[0], q[0]);", "'b' of 'f' takes 1 qubits, which no other argument has"),
        ("def f(qubit a) -> bit { return measure a; } if (c[0] && f(q[0])) x q;", "a call after '&&' is not"),
        ("const int n = 1; n = 2;", "'n' is a constant"),
        ("input duration tau;", "'tau' is a constant that OpenQASM has built in"),
        ("c = 4;", "this value does not fit in 2 bits"),
        ("c = measure q; float a; if (c[0]) a = 1; rx(a) q;", "here 'a' depends on a measurement"),
        ("c = measure q; int n = c; if (~n == 1) x q;", "'~' is not supported on this variable"),
        ("ctrl @ u3(1, 2, 3) q[0], q[1];", "'ctrl' is not supported on a gate that is made with `U`"),
        ("ctrl(8) @ x q[0];", "with its controls, this gate is past the limit of 8 qubits"),
        ("pow(10**9) @ x q[0];", "written out, the circuit is past the limit"),
        ("array[int, 2] a = {1, 2}; rx(a[2]) q;", "the index is outside the 2 items of 'a'"),
        ('include "mine.inc";', "including 'mine.inc' is not supported"),
        ("delay[4] q;", "this needs a time"),
        ("delay[-4ns] q;", "this would last -4e-09 s"),
        ("hh q;", "unknown gate 'hh'"),
        ("rx q;", "'rx' takes 1 parameters and 1 qubits, not 0 and 1"),
        ("rx[1] q;", "expected '=', but found 'q'"),
        ("x q[2];", "index 2 is outside a register of 2"),
        ("x r;", "'r' is not a qubit"),
        ("x $0;", "physical qubits such as `$0` are mixed"),
        ("cx q[0], q[0];", "'cx' is given one qubit twice"),
        ("c[0] = measure q;", "this measures 2 qubits into 1 bits"),
        ("rx(1/2) q;", "1/2 divides two integers"),
        ("rx(1/0.0) q;", "'/' has no result here"),
        ("rx(2**2**2**2**2**2) q;", "'**' has no result here"),
        ("rx(c) q;", "'c' is not a constant"),
        ("const uint[2] n = 4;", "this value does not fit"),
        ("qubit q;", "'q' is declared already"),
        ("qubit[1000] r;", "a register of 1,000 qubits cannot be made"),
        ("qubit r; cx q[0], r;", "'cx' acts on qubit 2, but the bench has 2 qubits"),
        ("gate g a { g a; }", "unknown gate 'g'"),
        ("gate g a { x q; }", "'x' must be given different qubits of the gate 'g'"),
        ("gate g a { measure a; }", "only gates and `barrier` are supported inside the gate 'g'"),
        ("gate g a { } gate g a { }", "the gate 'g' is defined already"),
        ("for int i in [0:0:3] x q;", "the step of this range is 0"),
        ("for int i in [0:1] { qubit r; }", "declaring 'r' inside a `for` or an `if` is not supported"),
        ("rx(pi / 2^2) q;", "'^' takes two integers"),
        ("const uint n = 2; x q[n[0]];", "an index on 'n' is not supported"),
        ("x q[uint(-1)];", "'uint' has no result here: -1 is negative"),
        ("rx((-3 % 2) / 2) q;", "-1/2 divides two integers"),
        ("for int i in [0:10**12] x q;", "this loop is past the limit"),
        ("for int i in [0:10**12] rx(i) q;", "written out, the circuit is past the limit"),
        (
            "gate g0 a { x a; }" + "".join(f"gate g{i + 1} a {{ g{i} a; g{i} a; }}" for i in range(40)) + "g40 q;",
            "written out, the circuit is past the limit",
        ),
        ("rx(" + "(" * 100 + "1" + ")" * 100 + ") q;", "this is nested deeper than 60"),
        ("c = measure q; if (c + 1 == 2) x q;", "'+' on measured bits is not supported"),
        ("bit b = measure q[0]; for int i in [0:40] if (b) b = measure q[0];", "bit 0 of 'b' depends on too many"),
        ("input angle theta; rx(theta) q;", "the input 'theta' has no value"),
        ("bit shots = measure q[0];", "'shots' names a derived result, and also the number of shots"),
        ("bit _c;  x q;", "two registers give results named 'c'"),
        ("x q", "a ';' is missing after 'q'"),
        ("if (c == 1) {", "expected a statement, but found the end of the file"),
        ("/* x q;", "this comment never ends"),
    ],
    ids=lambda text: text[:30],
)
def test_refused_by_name_and_line(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(f"circuit.qasm:2: {message}")):
        scan_of_qasm(tmp_path, HEAD + text, "two_transmons")


def test_a_circuit_that_the_bench_cannot_play_names_the_gate(tmp_path):
    uncoupled = transmon_bench(tmp_path, change=lambda bench: bench["circuits"].pop("cz"))
    with pytest.raises(InputError, match="qasm:3: 'mine' needs a CZ gate on qubits 1 and 0"):
        scan_of_qasm(tmp_path, HEAD + "gate mine a, b { cx b, a; }\nmine q[0], q[1];", uncoupled)
    with pytest.raises(InputError, match="qasm:2: 'ccx' acts on qubit 4, but there are 4 calibrated ions"):
        scan_of_qasm(tmp_path, HEAD + "qubit[3] r; ccx q[0], q[1], r[2];", ion_bench(tmp_path))
    with pytest.raises(InputError, match="yaml:1: the bench 'transmon' does not say how to play a circuit"):
        scan_of_qasm(tmp_path, HEAD + "x q;", "transmon")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("params: {theta: 90}", "the input 'theta' is given a bare number"),
        ("params: {theta: 1 rad, n: 1.5}", "the input 'n' is given a value that is no `uint`"),
        (
            "params: {theta: 1 rad, n: 1}\nsweep: {idle: {values: [1, 2]}}",
            "nothing that is played follows the axis 'idle'",
        ),
    ],
)
def test_inputs_are_checked(tmp_path, more, message):
    text = HEAD + "input angle theta; input uint n; input float idle; rx(theta * n) q;"
    with pytest.raises(InputError, match=re.escape(message)):
        scan_of_qasm(tmp_path, text, "two_transmons", more)


def test_generated_text_is_located_in_its_source(tmp_path):
    lines = {2: Location("source.hat", 7, 3)}
    path = support.write(tmp_path, "circuit: source.hat", "two_transmons")
    with pytest.raises(InputError, match=r"source\.hat:7:3: 'x' acts on qubit 2"):
        load_scan(
            path, read_circuit=lambda request: pipeline.read_qasm(request, HEAD + "qubit r; x r;", "source.hat", lines)
        )


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("c == 2", lambda c: c == 2),
        ('c != "01"', lambda c: c != 1),
        ("c == 7", lambda c: False),
        ("c", lambda c: c != 0),
        ("!c[1]", lambda c: c < 2),
        ("c[0] ^ c[1]", lambda c: c in (1, 2)),
        ("c[0] == c[-1]", lambda c: c in (0, 3)),
        ("c[0] && !c[1] || c == 0", lambda c: c < 2),
        ("uint[2](c) > 1", lambda c: c > 1),
        ("~uint[4](c) == 14", lambda c: c == 1),
        ("c >> 1 == 1", lambda c: c >= 2),
        ("c << 1 == 2", lambda c: c % 2 == 1),
        ("c <= 2", lambda c: c <= 2),
        ("1 < c[1:-1:0]", lambda c: c in (1, 3)),
        ("(c & 1) == true", lambda c: c % 2 == 1),
    ],
)
def test_conditions(tmp_path, condition, holds):
    text = HEAD + f"bit taken; c = measure q; if ({condition}) taken = measure q[0];"
    scan = scan_of_qasm(tmp_path, text, "two_transmons")
    for low, high in itertools.product((0, 1), repeat=2):
        expected = holds(low + 2 * high)
        shot = {"measure.0": low, "measure.1": high, "measure.2": 1 if expected else np.nan}
        taken = scan.analysis.derived.get("taken.0")
        assert (taken.formula.evaluate(shot) if taken else 0) == expected
        assert (taken.formula.evaluate(shot | {"measure.2": 1}) if taken else 0) == expected


def test_broadcasts_slices_loops_and_definitions(tmp_path):
    text = """
        include "stdgates.inc";
        const int n = 4;
        qubit[n] q; bit[n] c; bit[2] unused; bit again;
        gate rzz(a) p, r { x r; }
        gate turn(a, b) p { ry(a / b) p; barrier p; }
        x q[0:2:3];
        cx q[{0, 2}], q[{1, 3}];
        rzz(1) q[0], q[1];
        for int i in {1, 2} turn(pi, 2) q[i + 1];
        for int i in [n / 2:-1:1] { for uint j in [1:3] sx q[1]; }
        ry(-pi / 2) q[3];
        ry(pi / 2) q[2];
        gphase(0.3);
        measure q -> c;
        if (c[0]) { reset q[0]; again = measure q[0]; } else x q[3];
    """
    assert run_qasm(tmp_path, text, ion_bench(tmp_path), "shots: 20").counts == {"0 00 1011": 20}


@pytest.mark.parametrize("make_bench", [ion_bench, transmon_bench])
def test_inputs_are_swept(tmp_path, make_bench):
    text = """
        include "stdgates.inc";
        input angle theta; input int n; input bool flip; input duration gap;
        bit[2] c;
        for int i in [1:n] { rx(theta) $0; delay[gap] $0; }
        if (flip) x $1;
        c[0] = measure $0; c[1] = measure $1;
    """
    sweep = "{theta: {from: -60 deg, to: 60 deg, points: 3}, n: {values: [0, 1, 3]}, flip: {values: [0, 1]}}"
    result = run_qasm(tmp_path, text, make_bench(tmp_path), f"params: {{gap: 31 us}}\nsweep: {sweep}\nshots: 30")
    data = result.dataset
    exact = np.sin(data.theta * data.n / 2) ** 2
    assert (abs(data["c.0"] - exact) <= 4 * np.sqrt(abs(exact * (1 - exact)) / 30) + 1e-9).all()
    assert (data["c.1"] == data.flip).all()


def test_a_loop_of_like_turns_stays_a_loop(tmp_path):
    for bench in ("two_transmons", ion_bench(tmp_path)):
        scan = scan_of_qasm(tmp_path, HEAD + "for int i in [1:5000] { h q[0]; cx q[0], q[1]; }", bench)
        (loop,) = (step for step in steps.walk(scan.steps) if isinstance(step, steps.Repeat))
        assert loop.times.constant == 5000


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_comment_ends_with_its_line(tmp_path, ending):
    with pytest.raises(InputError, match="qasm:3: unknown gate 'hh'"):
        scan_of_qasm(tmp_path, f"\ufeff{HEAD}x q; // flip\nhh q;".replace("\n", ending), "two_transmons")


def test_openqasm_2_with_no_header_keeps_its_powers_and_its_names(tmp_path):
    text = 'include "qelib1.inc"; qreg tau[1]; creg true[1]; rx(pi * 2^2 / 4) tau; measure tau -> true;'
    assert run_qasm(tmp_path, text, transmon_bench(tmp_path), "shots: 5").counts == {"1": 5}


def test_the_names_that_qiskit_makes_up(tmp_path):
    circuit = QuantumCircuit([Qubit(), Clbit()])
    circuit.rx(ParameterVector("θ", 1)[0], 0)
    circuit.measure(0, 0)
    result = run_qasm(tmp_path, qasm3.dumps(circuit), transmon_bench(tmp_path), "params: {θ_0: 180 deg}\nshots: 5")
    assert (result.counts, float(result.dataset["bit0"])) == ({"1": 5}, 1)


@pytest.mark.parametrize("bench", ["two_transmons", "ion_chain"])
def test_an_empty_circuit_is_called_one(tmp_path, bench):
    with pytest.raises(InputError, match="qasm: the circuit has no gate and no measurement"):
        scan_of_qasm(tmp_path, HEAD, bench)


@pytest.mark.parametrize(
    ("text", "flipped"),
    [
        ("rx(pi * int(n / 2)) q[0];", [0, 0, 1, 1]),
        ("rx(abs(4 * atan(n % 2) * -1)) q[0]; rx(asin(0) + acos(1)) q[0];", [0, 1, 0, 1]),
        ("rx(pi * (2 * n / 2)) q[0];", [0, 1, 0, 1]),
        ("for int i in [1:n / 2] x q[0];", [0, 0, 1, 1]),
        ("const int half = (n + 1) / 2; rx(pi * half) q[0];", [0, 1, 1, 0]),
        ("if (((n >> 1) ^ (n & 1)) == 1) x q[0];", [0, 1, 1, 0]),
        ("for int _ in [1:n] { for int _ in [1:2] sx q[0]; }", [0, 1, 0, 1]),
    ],
)
def test_a_swept_integer_stays_an_integer(tmp_path, text, flipped):
    text = f"{HEAD} input int n; {text} c = measure q;"
    result = run_qasm(tmp_path, text, transmon_bench(tmp_path), "sweep: {n: {from: 0, to: 3, step: 1}}\nshots: 5")
    assert list(result.dataset["c"]) == flipped


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input int n; rx(pi * (n / 2)) q;", "1/2 divides two integers"),
        ("input uint[1] n; rx(n) q;", "this value does not fit its `uint` of 1 bits"),
        ("input int n; for int i in [0:n] rx(i) q;", "this loop measures or uses 'i', so its length cannot follow"),
        ("input int n; c = measure q; if (c[0] && n) c = measure q;", "whether this measures would follow the sweep"),
        ("input int n; c = measure q; if (c == n - 1) x q;", "bits are read as a number with no sign"),
    ],
)
def test_what_a_swept_integer_cannot_do(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(f"circuit.qasm:2: {message}")):
        scan_of_qasm(tmp_path, HEAD + text, "two_transmons", "sweep: {n: {from: 0, to: 3, step: 1}}")


@pytest.mark.parametrize("make_bench", [ion_bench, transmon_bench])
def test_a_barrier_may_span_a_register_that_is_wider_than_the_bench(tmp_path, make_bench):
    text = 'include "qelib1.inc"; qreg q[5]; creg c[2]; x q[1]; barrier q; barrier q[4]; measure q[1] -> c[1];'
    assert run_qasm(tmp_path, text, make_bench(tmp_path), "shots: 5").counts == {"10": 5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x q[0];" * 200_001, "past the limit of 200,000 statements"),
        ("for int i in [1:150000] { rx(0.1 * i) q[0]; cx q[0], q[1]; }", "past the limit of 200,000 statements"),
        ("for int i in [1:1000000] { swap q[0], q[1]; }", "more than the limit of 2,000,000 steps"),
        ("for int i in [1:3] " * 40 + "id q[0];", "past the limit of 2,000,000 turns"),
    ],
    ids=["flat", "unrolled", "played", "nested"],
)
def test_a_circuit_past_a_limit_is_refused_before_any_gate_is_built(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(FunctionBuilder, "gate", None)
    with pytest.raises(InputError, match=message):
        scan_of_qasm(tmp_path, HEAD + text, "two_transmons")


def test_an_arm_that_constants_rule_out_is_not_read(tmp_path):
    text = "c[0] = measure q[0]; for int i in [0:9] if (i < 2 && c[0]) x q[i];"
    scan = scan_of_qasm(tmp_path, HEAD + text, "two_transmons")
    assert sum(isinstance(step, steps.If) for step in steps.walk(scan.steps)) == 2
