"""Modules as PennyLane writes them run, and agree with its simulator. What no bench can do is refused by name."""

import math
from pathlib import Path

import numpy as np
import pytest

import qhil
from qhil.checker.circuit.check import check_circuit
from qhil.checker.circuit.gates import undoing
from qhil.compile.circuits.catalyst.gates import CONTROLLED, CUSTOM_GATES, NOT_UNITARY, parts_of, preparing
from qhil.compile.circuits.dialects.parsing import parse_verified
from qhil.compile.circuits.synthesis import matrix_of
from qhil.compile.opt import optimise
from qhil.model import circuit_source as source
from qhil.model import steps
from qhil.runners.preparing import load_stored
from qhil.support.errors import InputError, Location
from tests import support
from tests.compile.circuits.benches import ion_bench, transmon_bench
from tests.compile.circuits.catalyst.oracle import run_and_compare

CASES = Path(__file__).parent / "cases"
PAIR = support.ROOT / "configs" / "circuits" / "pair.mlir"


@pytest.mark.parametrize("path", sorted(CASES.glob("*.*.mlir")), ids=lambda path: path.stem)
def test_results_are_pennylanes(tmp_path, path):
    assert run_and_compare(tmp_path, path, 300) == []


@pytest.mark.parametrize("name", ["layers.qjit", "layers.buffers"])
@pytest.mark.parametrize("target", ["mlir", "generic"])
def test_a_module_is_printed_back(name, target):
    path = CASES / f"{name}.mlir"
    first, second = (parse_verified(text, "") for text in (path.read_text(), optimise(path, target=target)))
    assert first.is_structurally_equivalent(second)


@pytest.mark.parametrize("make_bench", [ion_bench, transmon_bench])
def test_statistics_follow_a_sweep_and_are_stored_and_judged(tmp_path, make_bench):
    experiment = f"""
        circuit: {PAIR}
        shots: 20
        sweep: {{theta: {{values: [0 deg, 180 deg]}}}}
        expect: {{probs.0.00 + probs.0.11: {{min: 1}}, min(expval.0): {{min: 0}}}}
    """
    ran = support.run(tmp_path, experiment.replace("\n        ", "\n"), make_bench(tmp_path).read_text())
    result = qhil.open_result(ran.path)
    assert [verdict.verdict for verdict in result.verdicts] == ["passed", "failed"]
    assert list(result.returned["expval.0"].value) == [1, -1]
    assert result.to_json()["returned"]["probs.0.11"]["value"] == [0, 1]
    check_circuit(scan := load_stored(ran.path)[0])
    assert (
        scan.steps
        == support.scan_of(tmp_path, experiment.replace("\n        ", "\n"), make_bench(tmp_path).read_text()).steps
    )


@pytest.mark.parametrize(("controls", "adjoint"), [((), False), ((False,), True), ((True, False), False)])
@pytest.mark.parametrize(
    ("name", "angles", "width"),
    [
        *(
            (name, (0.7, -1.9, 2.6)[:count], width)
            for name, (count, width) in CUSTOM_GATES.items()
            if name not in (*NOT_UNITARY, *CONTROLLED)
        ),
        ("PauliRot XIZY", (0.7,), 4),
        ("PauliRot Y", (0.7,), 1),
        ("PCPhase", (0.7, 3.0, 3.0), 3),
        ("unitary", tuple(preparing(np.array([0.5, 0.5j, -0.5, 0.5])).view(float).ravel()), 2),
    ],
)
def test_a_gates_parts_make_its_matrix(name, angles, width, controls, adjoint):
    qubits = tuple(range(width + len(controls)))
    gate = source.Gate(Location("test"), name, angles, qubits, adjoint, controls)
    left = undoing(gate, angles)[0] @ matrix_of(parts_of(gate), qubits)
    assert abs(np.trace(left)) == pytest.approx(len(left))


def qnode(folder, body, arguments="", more=""):
    """The body starts on line 6, with the register `%reg` and its qubits `%a` and `%b`."""
    (folder / "qnode.mlir").write_text(
        f"""func.func @qnode({arguments}) attributes {{qnode}} {{
          %reg = quantum.alloc(2) : !quantum.reg
          %a = quantum.extract %reg[0] : !quantum.reg -> !quantum.bit
          %b = quantum.extract %reg[1] : !quantum.reg -> !quantum.bit
          %c0 = arith.constant 0 : index %c1 = arith.constant 1 : index
          {body.strip()}
          return
        }}""",
        encoding="utf-8",
    )
    return folder, f"circuit: qnode.mlir\nshots: 20\n{more}", ion_bench(folder).read_text()


def test_an_angle_may_follow_a_measured_bit(tmp_path):
    body = f"""
        %h = quantum.custom "Hadamard"() %a : !quantum.bit
        %bit, %seen = quantum.measure %h : i1, !quantum.bit
        %number = arith.uitofp %bit : i1 to f64
        %pi = arith.constant {math.pi} : f64
        %angle = arith.mulf %number, %pi : f64
        %copy = quantum.custom "RX"(%angle) %b : !quantum.bit
        %early = quantum.mcmobs %bit : !quantum.obs
        %mean = quantum.expval %early : f64
        %z = quantum.namedobs %copy[ PauliZ] : !quantum.obs
        %late = quantum.expval %z : f64
    """
    result = support.run(*qnode(tmp_path, body))
    assert result.counts.keys() == {"00", "11"}
    assert result.returned["expval.1"].value == pytest.approx(1 - 2 * result.returned["expval.0"].value)


def test_a_loop_of_equal_turns_stays_one_and_may_follow_the_sweep(tmp_path):
    body = """
        %turns = tensor.extract %n[] : tensor<index>
        %after = scf.for %i = %c0 to %turns step %c1 iter_args(%in = %a) -> (!quantum.bit) {
          %out = quantum.custom "PauliX"() %in : !quantum.bit
          scf.yield %out : !quantum.bit
        }
        %z = quantum.namedobs %after[ PauliZ] : !quantum.obs
        %value = quantum.expval %z : f64
    """
    experiment = qnode(tmp_path, body, "%n: tensor<index>", "sweep: {n: {values: [0, 5, 8]}}")
    assert any(isinstance(step, steps.Repeat) for step in steps.walk(support.scan_of(*experiment).steps))
    assert list(support.run(*experiment).returned["expval.0"].value) == [1, -1, 1]


def test_a_buffer_that_a_swept_condition_or_a_loop_writes(tmp_path):
    body = f"""
        %step = arith.constant {math.pi / 3} : f64
        %zero = arith.constant 0.0 : f64
        %total = memref.alloc() : memref<f64>
        memref.store %zero, %total[] : memref<f64>
        %c3 = arith.constant 3 : index
        %same = scf.for %i = %c0 to %c3 step %c1 iter_args(%in = %a) -> (!quantum.bit) {{
          scf.if %adds {{
            %old = memref.load %total[] : memref<f64>
            %new = arith.addf %old, %step : f64
            memref.store %new, %total[] : memref<f64>
          }}
          scf.yield %in : !quantum.bit
        }}
        %angle = memref.load %total[] : memref<f64>
        %turned = quantum.custom "RY"(%angle) %same : !quantum.bit
        %bit, %seen = quantum.measure %turned : i1, !quantum.bit
    """
    result = support.run(*qnode(tmp_path, body, "%adds: i1", "sweep: {adds: {values: [0, 1]}}"))
    assert list(result.dataset["c"]) == [0, 1]


def test_a_long_sum_is_split_over_several_formulas(tmp_path):
    terms = "".join(
        f"%q{n} = quantum.extract %more[{n}] : !quantum.reg -> !quantum.bit\n"
        f"%z{n} = quantum.namedobs %q{n}[ PauliZ] : !quantum.obs\n"
        for n in range(8)
    )
    body = f"""
        %more = quantum.alloc(8) : !quantum.reg
        {terms}%factors = arith.constant dense<0.3333333333333333> : tensor<8xf64>
        %sum = quantum.hamiltonian(%factors : tensor<8xf64>) {", ".join(f"%z{n}" for n in range(8))} : !quantum.obs
        %value = quantum.var %sum : f64
    """
    scan = support.scan_of(*qnode(tmp_path, body)[:2], ion_bench(tmp_path, 10).read_text())
    values = {f"c.{n}": int(n == 3) for n in range(8)}
    for name, spec in scan.analysis.derived.items():
        values[name] = spec.formula.evaluate(values) if name.startswith("var") else values.get(name)
    assert any(".sum" in name for name in values)
    assert (values["var.0.mean"], values["var.0.square"]) == pytest.approx((2, 4))


Z = "%z = quantum.namedobs %a[ PauliZ] : !quantum.obs\n"
RX = '\n%turned = quantum.custom "RX"(%x) %b : !quantum.bit'


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "%all = quantum.compbasis qreg %reg : !quantum.obs\n%s = quantum.state %all : tensor<4xcomplex<f64>>",
            "7:1: no instrument",
        ),
        (Z + "%x = quantum.expval %z : f64" + RX, "7:1: a gate or a condition depends on this result"),
        (Z + '%v = quantum.expval %z : f64\n%h = quantum.custom "S"() %a : !quantum.bit', "after it has been read out"),
        ("%x = tensor.extract %w[%c1] : tensor<2xf64>" + RX, "1:1: the input 'w_1' has no value"),
        ("%x = math.erf %t : f64" + RX, "6:11: a gate needs what this 'math.erf' gives, but it is not supported"),
        ("%x = math.log %t : f64" + RX, "6:11: 'math.log' has no result"),
        ('%x = gradient.grad "fd" @qnode(%t) : (f64) -> f64', "'gradient.grad' is not supported"),
        (
            "%i = arith.fptosi %t : f64 to i64\n%q = quantum.extract %reg[%i] : !quantum.reg -> !quantum.bit",
            "follows the sweep",
        ),
        ('%o = quantum.custom "Hadamart"() %a : !quantum.bit', "Did you mean 'Hadamard'"),
        (
            "%m = arith.constant dense<(1.0,0.0)> : tensor<2x2xcomplex<f64>>\n"
            "%o = quantum.unitary(%m : tensor<2x2xcomplex<f64>>) %a : !quantum.bit",
            "not unitary",
        ),
        (
            "%big = arith.constant 1000000000 : index\n"
            "scf.for %i = %c0 to %big step %c1 { %j = arith.addi %i, %i : index }",
            "past the limit",
        ),
        (
            "%bit, %seen = quantum.measure %a : i1, !quantum.bit\n"
            "scf.while () : () -> () { scf.condition(%bit) } do { scf.yield }",
            "the condition of this 'scf.while' follows a measurement",
        ),
        ("%o = stablehlo.add %t, %nothing : tensor<f64>", "used before assignment"),
    ],
)
def test_what_cannot_be_played_is_refused_by_name(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        support.scan_of(*qnode(tmp_path, body, "%t: f64, %w: tensor<2xf64>", "sweep: {t: {values: [0, 1]}}"))


def test_postselection_that_only_the_host_would_do_is_refused(tmp_path):
    with pytest.raises(InputError, match="`postselect` is not supported"):
        support.scan_of(tmp_path, f"circuit: {CASES / 'postselected.mlir'}", ion_bench(tmp_path).read_text())


def test_a_calibration_may_couple_only_its_first_ions_and_reverse_a_transition(tmp_path):
    bench = ion_bench(tmp_path, 3, change=lambda bench: bench["circuits"].update(qubit_toml="qubit.toml"))
    atoms = (support.BENCHES / "ion_chain" / "qubit.toml").read_text(encoding="utf-8")
    forwards = 'upstate_estate]\nlevel1 = "upstate"\nlevel2 = "estate"'
    assert forwards in atoms
    (tmp_path / "qubit.toml").write_text(
        atoms.replace(forwards, 'estate_upstate]\nlevel1 = "estate"\nlevel2 = "upstate"')
    )
    head, *beams = (tmp_path / "gate.toml").read_text().replace("upstate_estate", "estate_upstate").split("[[beams2]]")
    (tmp_path / "gate.toml").write_text("[[beams2]]".join([head, *beams[:3]]))
    experiment = f"circuit: {PAIR}\nshots: 10\nparams: {{theta: 180 deg}}"
    assert support.run(tmp_path, experiment, bench.read_text()).returned["probs.0.11"].value == 1
    (tmp_path / "gate.toml").write_text("[[beams2]]".join([head, *beams[:6]]))
    with pytest.raises(InputError, match="needs 9 entries; it has 6"):
        support.scan_of(tmp_path, experiment, bench.read_text())
