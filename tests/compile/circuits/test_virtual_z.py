"""On ions a Z rotation plays nothing, each other one-qubit gate plays one pulse, and no written gate is cancelled."""

import json
from dataclasses import replace
from fractions import Fraction

import pytest

from qhil.checker.circuit.check import check_circuit
from qhil.compile.circuits.pipeline import read_circuit
from qhil.model import steps
from qhil.model.resolve.loading import reload_scan
from tests import support
from tests.checker.test_circuits import a, changed, refused
from tests.compile.circuits.benches import ion_bench
from tests.compile.circuits.oracle import gaps, pulses_played, run_qasm, scan_of_qasm
from tests.compile.circuits.test_catalyst_cases import CASES

HEAD = 'include "stdgates.inc"; input angle phi; input int n; qubit[3] q; bit[3] c;\n'
PHI = "sweep: {phi: {values: [0 deg, 180 deg, 360 deg]}}"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return ion_bench(tmp_path_factory.mktemp("bench"))


def checked(bench, text, more=""):
    scan = scan_of_qasm(bench.parent, HEAD + text, bench, more)
    check_circuit(scan)
    return scan


@pytest.mark.parametrize(
    ("text", "turns", "ms_gates"),
    [
        ("z q; s q; t q; sdg q; rz(0.3) q; p(2) q; rz(phi) q; U(0, 1, 2) q;", 0, 0),
        ("h q[0]; U(1, 2, 3) q[1]; u2(1, 2) q[2]; U(1, phi, -phi) q[0];", 4, 0),
        ("x q[0]; x q[0]; h q[0]; h q[0]; sx q[0]; barrier q; sxdg q[0]; rx(1) q[0]; rx(-1) q[0];", 8, 0),
        ("cx q[0], q[1];", 3, 1),
        ("cz q[0], q[1];", 4, 1),
        ("swap q[0], q[1];", 4, 3),
        ("t q; rxx(1) q[0], q[1]; s q; rxx(-1) q[0], q[1];", 0, 2),
        ("for int i in [1:50] { sx q[0]; t q; } c[0] = measure q[0]; if (c[0]) z q; else s q; h q[1];", 2, 0),
    ],
)
def test_pulses_of_each_gate(bench, text, turns, ms_gates):
    scan = checked(bench, text, PHI * ("phi" in text))
    lines = [step.channel.partition(".")[2] for step in steps.walk(scan.steps) if isinstance(step, steps.Pulse)]
    assert (lines.count("blue") - lines.count("red"), lines.count("red")) == (turns, 2 * ms_gates)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("rxx(pi / 2) q[0], q[1]; z q[0]; rxx(pi / 2) q[0], q[1];", "000"),
        ("rxx(pi / 2) q[0], q[1]; s q[0]; sdg q[1]; rxx(pi / 2) q[0], q[1];", "011"),
        ("h q[0]; for int i in [1:12] t q[0]; h q[0];", "001"),
        ("for int i in [1:7] { h q[0]; for int j in [1:2] s q[0]; h q[0]; }", "001"),
        ("for int i in [1:6] { rxx(pi / 2) q[0], q[1]; z q[1]; }", "000"),
        ("x q[2]; h q[0:1]; c[2] = measure q[2]; if (c[2]) z q[0]; else z q[1]; h q[0:1];", "101"),
        (
            "rxx(pi / 2) q[0], q[1]; c[2] = measure q[2]; for int i in [1:2] { if (!c[2]) s q[0]; }"
            "rxx(-pi / 2) q[0], q[1];",
            "011",
        ),
        ("c[2] = measure q[2]; if (!c[2]) { h q[0]; s q[0]; } s q[0]; if (!c[2]) h q[0];", "001"),
    ],
)
def test_z_rotations_act_across_ms_gates_loops_and_ifs(bench, text, outcome):
    assert run_qasm(bench.parent, HEAD + text + "c = measure q;", bench, "shots: 5").counts == {outcome: 5}


@pytest.mark.parametrize(
    ("text", "sweep"),
    [
        ("h q[0]; rz(phi) q[0]; h q[0];", PHI),
        ("for int i in [1:3] { h q[0]; rz(phi) q[0]; h q[0]; }", PHI),
        ("h q[0]; for int i in [1:n] s q[0]; h q[0];", "sweep: {n: {values: [0, 2, 4]}}"),
        ("h q[0]; if (n == 2) z q[0]; h q[0];", "sweep: {n: {values: [0, 2, 4]}}"),
    ],
)
def test_z_rotations_follow_the_sweep(bench, text, sweep):
    result = run_qasm(bench.parent, HEAD + text + "c[0] = measure q[0];", bench, f"shots: 5\n{sweep}")
    assert list(result.dataset["c"]) == [0, 1, 0]


def test_a_z_rotation_adds_nothing_to_a_delay(bench):
    text = "sx q[0]; delay[2us] q[0]; rz(phi) q[0]; delay[1us] q[0]; t q[0]; sx q[0];"
    found = pulses_played(checked(bench, text, f"shots: 1\n{PHI}"))
    assert gaps(found["ion0.blue"])[::2] == [3000] * 3


@pytest.mark.parametrize("tone", [0, 1])
@pytest.mark.parametrize(
    "text", ["for int i in [1:1001] { rxx(1) q[0], q[1]; t q[0]; }", "c[2] = measure q[2]; if (c[2]) t q[0];"]
)
def test_the_check_holds_the_shift_of_each_tone(bench, text, tone):
    scan = checked(bench, text + "rxx(1) q[0], q[1];")
    for change in (lambda shift: [], lambda shift: [replace(shift, by_turns=shift.by_turns + Fraction(1, 200))]):
        refused(changed(scan, a(steps.ShiftPhase), change, tone))


def test_the_check_misses_no_z_rotation(bench):
    for wrong in ("sx q[0]; sx q[0];", "sx q[0]; tdg q[0]; sx q[0];", "t q[0]; sx q[0]; sx q[0];"):
        refused(replace(checked(bench, "sx q[0]; t q[0]; sx q[0];"), steps=checked(bench, wrong).steps))


def test_a_z_rotation_is_played_where_the_file_has_pulses_of_its_own(bench):
    lines = (CASES / "rx_1ion" / "ion.mlir").read_text(encoding="utf-8").splitlines()
    place = next(number for number, line in enumerate(lines) if "quantum.extract" in line)
    name, _, rest = lines[place].partition(" = ")
    lines[place] = f'%fresh = {rest}\n{name} = quantum.custom "S"() %fresh : !quantum.bit'
    (bench.parent / "mixed.mlir").write_text("\n".join(lines), encoding="utf-8")
    scan = support.scan_of(bench.parent, "circuit: mixed.mlir", bench.read_text())
    check_circuit(scan)
    plain = support.scan_of(bench.parent, f"circuit: {CASES / 'rx_1ion' / 'ion.mlir'}", bench.read_text())
    refused(replace(scan, steps=plain.steps), "this S")


def test_a_released_run_keeps_the_pulses_of_a_gate_that_it_defines(tmp_path):
    text = """include "stdgates.inc"; qubit[2] q;
        gate rxx(t) a, b { h a; h b; cx a, b; rz(t) b; cx a, b; h a; h b; }
        rxx(0.3) q[0], q[1];"""
    scan = scan_of_qasm(tmp_path, text, "ion_chain")
    request = json.loads(scan.request)
    del request["has_virtual_z"]
    released = reload_scan(json.dumps(request), scan.inputs, read_circuit)
    check_circuit(released)
    ms_gates = [
        sum(getattr(step, "channel", "") == "ion0.red" for step in steps.walk(each.steps)) for each in (scan, released)
    ]
    assert ms_gates == [1, 2]
