"""A long circuit for ions keeps its gates in tables. That changes no kernel, and no refusal."""

import math
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from qhil.compile.circuits import function_builder
from qhil.compile.opt import optimise
from qhil.compile.planner import compile_scan
from qhil.model import steps
from qhil.runners import preparing
from qhil.support.errors import InputError
from tests.compile.circuits.benches import ion_bench, share_light
from tests.compile.circuits.random_qasm import SWEEP, random_qasm
from tests.support import BENCHES

HEAD = 'include "stdgates.inc"; qubit[5] q; bit[2] c;\n'
LONG = "".join(f"rx({1 + n / 100}) q[{n % 2}];\n" for n in range(120))
"""Its lines are 2 to 121."""
TOMLS = f'qubit-toml-loc="{BENCHES}/ion_chain/qubit.toml" gate-to-pulse-toml-loc="{BENCHES}/ion_chain/gate.toml"'


def experiment(folder, circuit, more="", **bench):
    (folder / "circuit.qasm").write_text(circuit)
    path = folder / "experiment.yaml"
    path.write_text(f"bench: {ion_bench(folder, **bench).name}\ncircuit: circuit.qasm\nshots: 1\n{more}\n")
    return path


def outcome(path):
    try:
        scan = preparing.load(path)
        pulses = [step for step in steps.walk(scan.steps) if isinstance(step, steps.Pulse)]
        return pulses, compile_scan(scan).batches[0].programs["kasli"].source
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_circuit_has_the_same_pulses_and_kernel_as_with_an_op_for_each_gate(tmp_path, monkeypatch, seed):
    delays = ("200us", "200 * t") if seed % 2 else ()
    path = experiment(tmp_path, random_qasm(Random(seed), 3, 10, delays, widest=2), SWEEP)
    outcomes = []
    for most in (0, math.inf):
        monkeypatch.setattr(function_builder, "MOST_GATES_AS_OPS", most)
        outcomes.append(outcome(path))
    assert outcomes[0] == outcomes[1]
    assert delays or not isinstance(outcomes[0], str)


def test_a_long_circuit_passes_the_check_and_each_pulse_has_its_own_line(tmp_path):
    ending = (
        "c[0] = measure q[0];\nif (c[0]) { rz(0.3) q[1]; x q[1]; }\nbarrier q;\ncx q[0], q[1];\nc = measure q[0:1];"
    )
    scan = preparing.prepare(preparing.load(experiment(tmp_path, HEAD + LONG + ending))).scan
    pulses = [step for step in steps.walk(scan.steps) if isinstance(step, steps.Pulse) and step.channel == "ion1.blue"]
    assert [pulse.location.line for pulse in pulses][:61] == [*range(3, 122, 2), 123]


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ("h q[4];", "'h' acts on qubit 4, but there are 4 calibrated ions"),
        ("delay[-5ns] q[0];", "this would last -5e-09 s"),
        ("reset q[0];", "this reset is in the middle of the circuit"),
        ("rxx(1) q[1], q[1];", "'rxx' is given one qubit twice"),
        ("rx(1) q[0], q[1];", "'rx' takes 1 parameters and 1 qubits, not 1 and 2"),
    ],
)
def test_a_refusal_names_the_line_of_its_row(tmp_path, statements, cause):
    earlier = "delay[1ms] q[0]; reset q[2]; rxx(1) q[0], q[1]; "
    path = experiment(tmp_path, f"{HEAD}{earlier}{LONG}{statements}\n{LONG}", change=share_light)
    with pytest.raises(InputError, match=cause) as caught:
        preparing.load(path)
    assert caught.value.location.line == 122


def test_a_name_that_is_declared_again_means_the_new_qubit(tmp_path):
    circuit = f"{HEAD}let a = q[0];\nx a;\n{{\nx a;\nlet a = q[1];\nx a;\n}}\nx a;\nfor int i in [2:3] x q[i];"
    played = (step for step in steps.walk(preparing.load(experiment(tmp_path, circuit)).steps))
    lines = {(step.location.line, step.channel[3]) for step in played if getattr(step, "channel", "").endswith("blue")}
    assert lines == {(3, "0"), (5, "0"), (7, "1"), (9, "0"), (10, "2"), (10, "3")}


@pytest.fixture
def stages(qhil, tmp_path):
    circuit = f"{HEAD}input angle theta;{LONG}rz(theta) q[0]; ry(theta) q[0]; rxx(1) q[0], q[1];"
    path = experiment(tmp_path, circuit, "sweep: {theta: {values: [30 deg, 40 deg]}}")
    finished = qhil("compile", path, "-o", "out", "--emit-ir")
    assert finished.code == 0, finished.err
    return sorted(Path("out/ir").glob("*circuit*"))


def test_the_passes_lower_each_kind_once_and_read_their_own_tables(stages):
    quantum, ion, rtio = stages
    assert optimise(quantum, f"gates-to-pulses{{fewest-pulses=true {TOMLS}}}").split() == ion.read_text().split()
    assert optimise(rtio).split() == rtio.read_text().split()
    # Each of two ions has one tone for its rotations, and two for the MS gate.
    assert optimise(ion, "convert-ion-to-rtio").count("rtio.pulse") == rtio.read_text().count("rtio.pulse") == 6


@pytest.mark.parametrize("form", ["quantum", "ion"])
def test_an_emitted_form_plays_as_a_circuit_as_it_would_with_no_tables(qhil, tmp_path, monkeypatch, form):
    loop = "for int i in [1:3] { rz(0.3) q[1]; sx q[1]; }" if form == "quantum" else ""
    body = "h q[0]; cx q[0], q[1]; barrier q; c[0] = measure q[0]; if (c[0]) x q[1]; reset q[0]; delay[1ms] q[0];"
    path = experiment(tmp_path, f"{HEAD}ry(1) q[0]; {body} {loop} c[1] = measure q[1];")
    pulses = []
    for most in (0, math.inf):
        monkeypatch.setattr(function_builder, "MOST_GATES_AS_OPS", most)
        assert qhil("compile", path, "-o", f"out{most}", "--emit-ir").code == 0
        (emitted,) = Path(f"out{most}/ir").resolve().glob(f"*circuit-{form}*")
        assert ("table." in emitted.read_text()) == (most == 0)
        assert "table." not in optimise(emitted, "write-out-tables")
        (again := tmp_path / "again.yaml").write_text(path.read_text().replace("circuit.qasm", str(emitted)))
        played, _ = outcome(again)
        pulses.append([replace(pulse, location=None) for pulse in played])
    assert pulses[0] == pulses[1]


def test_a_table_that_was_edited_wrongly_is_refused(stages):
    quantum, ion, _ = stages
    lowering = f"gates-to-pulses{{{TOMLS}}}"
    for file, old, new, passes, cause in [
        (quantum, "RX", "RW", lowering, "'RW' is not supported"),
        (quantum, "[0,1]", "[0,3]", lowering, "needs different qubits of its table"),
        (quantum, ":0}", ":7}", "", "has each swept number"),
        (ion, "[[0,", "[[9,", "convert-ion-to-rtio", "no kind 9 fits"),
        (ion, "phase = #builtin.int<1>", "phase = #builtin.int<5>", "convert-ion-to-rtio", "names no argument"),
        (quantum, "[0,1]", "[0,3]", "write-out-tables", "needs different qubits of its table"),
        (ion, "[[0,", "[[9,", "write-out-tables", "no kind 9 fits"),
        (ion, "phase = #builtin.int<1>", "phase = #builtin.int<5>", "write-out-tables", "names no constant"),
    ]:
        text = file.read_text()
        assert old in text
        Path("edited.mlir").write_text(text.replace(old, new))
        with pytest.raises(InputError, match=cause):
            optimise(Path("edited.mlir"), passes)
