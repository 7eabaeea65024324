"""OpenQASM's subroutines, switches, boxes, variables, jumps and bounded loops."""

import itertools

import numpy as np
import pytest

import qhil
from qhil.checker.circuit.check import check_circuit
from qhil.checker.errors import MismatchError
from qhil.compile.circuits.function_builder import FunctionBuilder
from qhil.model import steps
from tests.compile.circuits.benches import ion_bench, transmon_bench
from tests.compile.circuits.oracle import assert_drawn_from, gaps, pulses_on, run_qasm, scan_of_qasm

HEAD = 'include "stdgates.inc"; qubit[2] q; bit[2] c; bit[4] out;\n'
COIN = "def coin(qubit a) -> bit { h a; return measure a; }"


def first_one(m, most=3):
    return next((place for place in range(most) if m[place]), most)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (
            "c = measure q; int n; n = c; switch (n) { case 0, 3 { out = 5; } case 1 { } default { out[3] = true; } }",
            lambda m: (5, 0, 8, 5)[m[0] + 2 * m[1]],
        ),
        (
            "uint n = 0; while (n < 3) { c[0] = measure q[0]; if (c[0]) break; n += 1; } out = n;",
            first_one,
        ),
        (
            "for int i in [0:2] { c[0] = measure q[0]; if (c[0]) continue; out[i] = 1; } out[3] = c[0];",
            lambda m: 7 - m[0] - 2 * m[1] - 4 * m[2] + 8 * m[2],
        ),
        (
            "for int i in [0:2] { c[0] = measure q[0]; if (c[0]) { if (i == 0) continue; break; } out[i] = 1; }",
            lambda m: (not m[0]) + 2 * (not m[1]) + 4 * (not m[1] and not m[2]),
        ),
        (
            f"{COIN} def tries(qubit a) -> uint[2] {{ for int i in [0:2] if (coin(a)) return i; return 3; }}"
            "out = tries(q[1]);",
            first_one,
        ),
        (
            "c = measure q; uint[4] w = 6; w[0] = c[1]; w <<= 2; bool v = c; v = !v; out = ~w ^ v;",
            lambda m: (~((6 | m[1]) << 2) & 15) ^ (not m[0] and not m[1]),
        ),
        (
            'bit[2] d = "10"; let e = d[1] ++ out[2:3]; e[1] = measure q[0]; e[2] = e[0]; { bit d; out[0] = d; }',
            lambda m: 8 + 4 * m[0],
        ),
    ],
    ids=["switch", "counter", "continue", "both jumps", "return", "words", "aliases"],
)
def test_the_bits_that_a_program_gives(tmp_path, text, wanted):
    scan = scan_of_qasm(tmp_path, HEAD + text, ion_bench(tmp_path), "max_turns: 3")
    check_circuit(scan)
    for outcomes in itertools.product((0, 1), repeat=3):
        shot = {f"measure.{number}": 10 * outcome for number, outcome in enumerate(outcomes)}
        for name, derived in scan.analysis.derived.items():
            shot[name] = derived.formula.evaluate(shot)
        assert shot["out"] == wanted(outcomes), outcomes


@pytest.mark.parametrize("make_bench", [ion_bench, transmon_bench])
def test_a_while_repeats_until_success(tmp_path, make_bench):
    text = """include "stdgates.inc"; qubit[2] q; bit failed; bit odd;
        ry(0.6) q[0]; failed = measure q[0];
        while (failed) { x q[1]; ry(pi - 0.3) q[0]; failed = measure q[0]; }
        odd = measure q[1];"""
    result = run_qasm(tmp_path, text, make_bench(tmp_path), "max_turns: 3\nshots: 300")
    odd = np.sin(0.3) ** 2 / (1 + np.sin(0.15) ** 2)
    assert_drawn_from(result.counts, {"1 0": odd, "0 0": 1 - odd})


def test_a_while_that_needs_more_turns_is_a_fault(tmp_path):
    text = f"{HEAD}{COIN}\nwhile (true) {{ if (coin(q[0])) break; }}"
    with pytest.raises(
        qhil.InstrumentError, match=r"qasm:3: .* after `max_turns`, 2, in \d\d of the 100 shots"
    ) as info:
        run_qasm(tmp_path, text, transmon_bench(tmp_path), "max_turns: 2\nshots: 100")
    assert info.value.result.status == "fault"
    with pytest.raises(qhil.InputError, match="qasm:2: whatever is measured, this `while` needs more turns"):
        scan_of_qasm(tmp_path, HEAD + "int n; while (n < 3) { x q; n += 1; }", "two_transmons", "max_turns: 2")


def test_the_check_notices_a_bit_that_is_not_set(tmp_path, monkeypatch):
    monkeypatch.setattr(FunctionBuilder, "set_bit", lambda self, place, truth: None)
    text = HEAD + "c = measure q; while (c[0]) c[0] = measure q[0];"
    with pytest.raises(MismatchError, match="does not say whether this `while` ended"):
        check_circuit(scan_of_qasm(tmp_path, text, "two_transmons", "max_turns: 2"))


def test_constants_decide_a_while_and_a_subroutine_stays_in_a_loop(tmp_path):
    text = """
        def turn(qubit[2] pair, float by) { rx(by) pair[1]; }
        def half(float of) -> float { return of / 2; }
        float left = pi; int n = 0;
        while (n < 2) { left = half(left); turn(q, left); n += 1; }
        for int i in [1:100] turn(q, pi / 400);
        c = measure q;
    """
    bench = transmon_bench(tmp_path)
    assert run_qasm(tmp_path, HEAD + text, bench, "shots: 10").counts == {"0000 10": 10}
    assert any(isinstance(step, steps.Repeat) for step in steps.walk(scan_of_qasm(tmp_path, HEAD + text, bench).steps))


def test_a_box_starts_and_ends_its_qubits_together(tmp_path):
    text = HEAD + "x q[0]; box { x q[0]; x q[0]; x q[1]; } x q[1];"
    scan = scan_of_qasm(tmp_path, text, "two_transmons")
    played = {channel: pulses_on(scan, channel) for channel in ("q0.drive", "q1.drive")}
    assert [start for start, _ in played["q1.drive"]] == [played["q0.drive"][0][0] + ns for ns in (40, 120)]


@pytest.mark.parametrize(
    ("text", "more"),
    [
        (HEAD + "x q[0]; delay[300dt] q[0]; x q[0];", ""),
        (HEAD + "const array[duration, 2] d = {1us, 300ns}; x q[0]; delay[d[1]] q[0];\npragma any tool\nx q[0];", ""),
        (
            'OPENQASM 2.0; include "qelib1.inc"; opaque delay(t) a; opaque delay_17(t) a; qreg q[1];'
            "x q; delay(0.1) q; delay_17(0.2) q; x q;",
            "params: {delay_unit: 1 us}",
        ),
    ],
)
def test_other_ways_to_give_a_delay(tmp_path, text, more):
    assert gaps(pulses_on(scan_of_qasm(tmp_path, text, "two_transmons", more), "q0.drive")) == [300]


def test_brakets_results_are_measured(tmp_path):
    text = """qubit[4] q; h q[0]; cnot q[0], q[1]; x q[3];
        #pragma braket result expectation y(q[0]) @ y(q[1]) @ i(q[2])
        #pragma braket result sample y(q[1])
        #pragma braket result probability q[3]"""
    result = run_qasm(tmp_path, text, ion_bench(tmp_path), "shots: 100")
    assert_drawn_from(result.counts, {"101": 0.5, "110": 0.5})
    assert (float(result.dataset["observable.0"]), abs(float(result.dataset["observable.1"])) < 0.4) == (-1, True)
    with pytest.raises(qhil.InputError, match="qasm:5: the results need qubit 0 in two bases, y and z"):
        scan_of_qasm(tmp_path, text + "\n#pragma braket result probability all", ion_bench(tmp_path))
