"""The check holds a circuit's steps to the circuit: it passes every right one, and refuses each kind of wrong one."""

import math
from dataclasses import replace
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from qiskit import qasm2
from qiskit.quantum_info import Operator

from qhil.checker.circuit.check import check_circuit
from qhil.checker.circuit.gates import inverse_of
from qhil.checker.errors import MismatchError
from qhil.compile.circuits import gates
from qhil.compile.circuits.qasm import gates as qasm_gates
from qhil.model import steps
from qhil.model.quantities.values import Value
from qhil.runners import preparing
from qhil.support.errors import InputError
from tests import support
from tests.compile.circuits.benches import couple_more, ion_bench, share_light, transmon_bench
from tests.compile.circuits.oracle import QELIB1, scan_of_qasm
from tests.compile.circuits.random_qasm import SWEEP, random_qasm
from tests.compile.circuits.test_catalyst_cases import CASES
from tests.compile.circuits.test_gates import ALIASES

HEAD = 'include "stdgates.inc"; input angle theta; input int n; qubit[4] q; bit[4] c;\n'
BOTH = pytest.mark.parametrize("platform", ["ions", "transmons"])


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Gives the scan of a circuit, which must pass the check."""
    makers = {
        "ions": ion_bench,
        "shared light": lambda folder: ion_bench(folder, change=share_light),
        "transmons": lambda folder: transmon_bench(folder, change=couple_more),
        "12 transmons": lambda folder: transmon_bench(folder, change=lambda bench: couple_more(bench, 12)),
    }
    benches = {name: make(tmp_path_factory.mktemp("bench")) for name, make in makers.items()}

    def load(platform, text, more="", checked=True):
        scan = scan_of_qasm(
            benches[platform].parent, text if "include" in text else HEAD + text, benches[platform], more
        )
        if checked:
            check_circuit(scan)
        return scan

    return load


def changed(scan, chosen, change, nth=0):
    """The scan with the `nth` step of the circuit that is `chosen` replaced by the steps that `change` gives."""
    target = [step for step in steps.walk(scan.steps[len(scan.circuit.calibration.prepare) :]) if chosen(step)][nth]

    def block(old):
        return tuple(new for step in old for new in (change(step) if step is target else [inner(step)]))

    def inner(step):
        for field in ("branches", "cases"):
            if hasattr(step, field):
                return replace(step, **{field: tuple(map(block, getattr(step, field)))})
        blocks = {field: block(getattr(step, field)) for field in ("body", "then", "otherwise") if hasattr(step, field)}
        return replace(step, **blocks) if blocks else step

    return replace(scan, steps=block(scan.steps))


def a(kind):
    return lambda step: isinstance(step, kind)


def is_drive(step):
    return isinstance(step, steps.Pulse) and step.channel in ("ion0.blue", "q0.drive")


def refused(scan, message="the compiled program is wrong"):
    with pytest.raises(MismatchError, match=message):
        check_circuit(scan)


@pytest.mark.parametrize("name", [name for name in qasm_gates.library_gates() if name != "u0"])
def test_the_checks_matrices_are_qiskits(name):
    gate = qasm_gates.library_gates()[name]
    angles = (0.7, -1.9, 2.6, 0.4)[: len(gate.parameters)]
    operands = f"({', '.join(map(str, angles))}) {', '.join(f'q[{i}]' for i in reversed(range(gate.qubits)))};"
    text = f'include "qelib1.inc"; qreg q[{gate.qubits}]; {ALIASES.get(name, name)}{operands}'
    wanted = Operator(qasm2.loads(text, custom_instructions=QELIB1))
    assert wanted.equiv(Operator(np.array(inverse_of(name, angles, True)[0])))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("platform", ["ions", "transmons", "shared light"])
def test_random_circuits_pass(load, platform, seed):
    random = Random(seed)
    assert load(platform, random_qasm(random, 1 + seed % 4, 6, feedback=platform != "shared light"), SWEEP).circuit


def test_the_widest_gates_pass(load):
    assert load("transmons", 'include "qelib1.inc"; qreg q[5]; c4x q[4], q[0], q[1], q[2], q[3];').circuit
    assert load("ions", "rc3x q[0], q[1], q[2], q[3]; cz q[0], q[1]; c3sqrtx q[3], q[1], q[2], q[0];").circuit


def test_gates_that_are_played_and_undone_on_many_qubits_pass(load):
    ladder = "".join(f"h q[{i}]; cx q[{i}], q[{i + 1}];" for i in range(11))
    head = 'include "stdgates.inc"; qubit[12] q; bit[3] c; c = measure q[0:2];'
    assert load("12 transmons", f"{head} if (c[0] && c[1] || c[2]) {{ {ladder} }} h q;").circuit


@pytest.fixture
def recipes(monkeypatch):
    def corrupt(platform, gate, change):
        monkeypatch.setitem(gates._RECIPES[platform], gate, change(gates._RECIPES[platform][gate]))
        gates.native_parts.cache_clear()

    yield corrupt
    gates.native_parts.cache_clear()


@BOTH
@pytest.mark.parametrize(
    "change",
    [
        lambda parts: tuple(part for part in parts if len(part.qubits) == 1),
        lambda parts: tuple(part._replace(qubits=tuple(1 - qubit for qubit in part.qubits)) for part in parts),
        lambda parts: parts[::-1],
        lambda parts: (*parts[:-1], parts[-1]._replace(angle=math.pi / 2 + 0.03)),
    ],
    ids=["no entangler", "qubits swapped", "reversed", "angle"],
)
def test_a_wrong_recipe_stops_the_run(load, recipes, platform, change):
    recipes(platform, "CNOT", change)
    with pytest.raises(MismatchError, match=r"qasm:[34]: the compiled program is wrong: the pulses on qubit"):
        preparing.prepare(load(platform, "h q[2];\ncx q[2], q[1];\nh q; c = measure q;", checked=False))


@BOTH
@pytest.mark.parametrize("file", ["bell.hat", "cnot.mlir"])
def test_a_wrong_recipe_is_refused_in_every_language(tmp_path, recipes, platform, file):
    path = tmp_path / file if file == "cnot.mlir" else support.ROOT / "configs" / "circuits" / file
    (tmp_path / "cnot.mlir").write_text("""
        func.func @bell() attributes {qnode} {
          %reg = quantum.alloc(2) : !quantum.reg
          %a = quantum.extract %reg[0] : !quantum.reg -> !quantum.bit
          %b = quantum.extract %reg[1] : !quantum.reg -> !quantum.bit
          %out:2 = quantum.custom "CNOT"() %a, %b : !quantum.bit, !quantum.bit
          return
        }""")
    bench = ion_bench(tmp_path).read_text() if platform == "ions" else "two_transmons"
    check_circuit(support.scan_of(tmp_path, f"circuit: {path}", bench))
    recipes(platform, "CNOT", lambda parts: tuple(part for part in parts if len(part.qubits) == 1))
    refused(support.scan_of(tmp_path, f"circuit: {path}", bench), path.name)


@BOTH
def test_a_wrong_definition_in_the_gate_library_is_refused(load, monkeypatch, platform):
    library = qasm_gates.library_gates()
    monkeypatch.setitem(library, "ccx", replace(library["ccx"], body=library["ccx"].body[1:]))
    refused(load(platform, "ccx q[0], q[1], q[2];", checked=False), "this ccx")


@BOTH
@pytest.mark.parametrize(
    "change",
    [
        lambda pulse: [steps.Wait(pulse.duration_ns, pulse.location)],
        lambda pulse: [replace(pulse, phase_turns=pulse.phase_turns + Fraction(1, 500))],
        lambda pulse: [replace(pulse, duration_ns=pulse.duration_ns - 12), steps.Wait(Value(12), pulse.location)],
        lambda pulse: [replace(pulse, amplitude=pulse.amplitude * Fraction(99, 100))],
        lambda pulse: [replace(pulse, frequency_hz=pulse.frequency_hz + 10)],
    ],
    ids=["dropped", "phase", "length", "amplitude", "frequency"],
)
def test_one_wrong_pulse_among_many_is_refused(load, platform, change):
    random = Random(0)
    text = "".join(f"ry({random.uniform(1, 2)}) q[0]; rx({random.uniform(1, 2)}) q[0];\n" for _ in range(150))
    refused(changed(load(platform, text, checked=False), is_drive, change, 200), r"qasm:(52|102):")


def test_a_wrong_virtual_z_is_refused(load):
    scan = load("transmons", "for int i in [1:1000] { cz q[0], q[1]; s q[0]; } h q[0];")
    refused(changed(scan, a(steps.ShiftPhase), lambda shift: []))
    refused(changed(scan, a(steps.ShiftPhase), lambda shift: [replace(shift, by_turns=-shift.by_turns)]))
    cz = scan.circuit.calibration.cz
    calibration = replace(scan.circuit.calibration, cz=(cz[0]._replace(rz_turns=cz[0].rz_turns[::-1]), *cz[1:]))
    refused(replace(scan, circuit=replace(scan.circuit, calibration=calibration)))


@BOTH
@pytest.mark.parametrize("turns", [999, 1002, 2])
def test_a_wrong_number_of_turns_is_refused(load, platform, turns):
    scan = load(platform, "for int i in [1:1000] rx(0.3) q[0];")
    refused(changed(scan, a(steps.Repeat), lambda loop: [replace(loop, times=Value(turns))]))


@BOTH
@pytest.mark.parametrize("turns", [101, 102])
def test_a_dropped_loop_is_refused(load, platform, turns):
    refused(changed(load(platform, f"h q[1]; for int i in [1:{turns}] sx q[0];"), a(steps.Repeat), lambda loop: []))


@BOTH
def test_a_swept_angle_is_held_between_the_ends_of_its_sweep(load, platform):
    scan = load(platform, "rx(theta) q[0];", "sweep: {theta: {from: 10 deg, to: 90 deg, points: 200}}")
    bow = Value.listed([int(0 < index < 199) for index in range(200)], 0, scan.shape)
    wrong = changed(
        scan, is_drive, lambda pulse: [replace(pulse, phase_turns=pulse.phase_turns + bow * Fraction(1, 8))]
    )
    refused(wrong, "at theta = ")


@BOTH
def test_a_choice_that_one_point_makes_is_held(load, platform):
    scan = load(platform, "h q[1]; if (n == 637) x q[0];", "sweep: {n: {from: 0, to: 999, step: 1}}")
    refused(changed(scan, a(steps.Choose), lambda choice: []), "at n = 637")


@BOTH
@pytest.mark.parametrize(
    "change",
    [
        lambda step: [replace(step, then=step.otherwise, otherwise=step.then)],
        lambda step: [replace(step, otherwise=())],
        lambda step: [replace(step, condition=replace(step.condition, terms=step.condition.terms[1:]))],
        lambda step: [replace(step, condition=steps.AnyOf(step.condition.terms))],
        lambda step: step.then,
    ],
    ids=["arms swapped", "no else", "term lost", "or for and", "always"],
)
def test_a_wrong_condition_is_refused(load, platform, change):
    scan = load(platform, "c = measure q; if (c[0] && c[1] && c[3]) x q[0]; else h q[1];")
    refused(changed(scan, a(steps.If), change), "qasm:2")


def test_a_condition_on_many_bits_is_held_at_its_edge(load):
    text = "bit[24] b; for int i in [0:23] b[i] = measure q[0]; if (b == 11184811) x q[1];"
    scan = load("ions", text)
    refused(changed(scan, a(steps.If), lambda step: [replace(step, condition=steps.AllOf(step.condition.terms[1:]))]))


@pytest.mark.parametrize("by", [-1, 1])
def test_a_wrong_threshold_is_refused(load, by):
    def change(step):
        return [replace(step, condition=replace(step.condition, threshold=step.condition.threshold + by))]

    refused(changed(load("ions", "c[0] = measure q[0]; if (c[0]) x q[1];"), a(steps.If), change))


@BOTH
def test_bits_in_the_wrong_places_are_refused(load, platform):
    scan = load(platform, "c[1] = measure q[0]; c[0] = measure q[1];")
    analysis, derived = scan.analysis, scan.analysis.derived
    (register,) = analysis.registers
    for wrong, message in [
        (replace(analysis, derived={**derived, "c.0": derived["c.1"]}), "bit 0 of 'c'"),
        (replace(analysis, derived={**derived, "c": derived["c.0"]}), "the result 'c'"),
        (replace(analysis, registers=(replace(register, bits=register.bits[::-1]),)), "'c'"),
        (replace(analysis, registers=()), "registers"),
        (replace(analysis, derived={name: derived[name] for name in ("c.0", "c.1")}), "'c' is missing"),
    ]:
        refused(replace(scan, analysis=wrong), message)
    is_measurement = a(steps.Count | steps.Measure)
    swapped = changed(scan, is_measurement, lambda step: [replace(step, name="measure.1")])
    refused(
        changed(swapped, is_measurement, lambda step: [replace(step, name="measure.0")], 1), "not measured in its turn"
    )


def test_a_lost_reset_is_refused(load):
    refused(changed(load("transmons", "h q[0]; reset q[0];"), a(steps.If), lambda step: []), "this reset")
    refused(changed(load("transmons", "c[0] = measure q[0]; reset q[0];"), a(steps.If), lambda step: []), "this reset")
    for nth, message in enumerate(["not reset as the shot begins", "this reset"]):
        scan = load("ions", "h q[0]; reset q[0];")
        wait = lambda pulse: [steps.Wait(pulse.duration_ns, pulse.location)]  # noqa: E731
        refused(changed(scan, lambda step: getattr(step, "channel", "") == "ion0.pump", wait, nth), message)


@BOTH
@pytest.mark.parametrize("by", [-1, 1])
@pytest.mark.parametrize(
    "text", ["x q[0]; delay[50us] q[0]; y q[0];", "for int i in [1:9] { rx(0.3) q[0]; delay[50us] q[0]; }"]
)
def test_a_delay_that_is_a_nanosecond_off_is_refused(load, platform, text, by):
    scan = changed(
        load(platform, text),
        lambda step: isinstance(step, steps.Wait) and step.duration_ns == Value(50_000),
        lambda wait: [replace(wait, duration_ns=wait.duration_ns + by)],
    )
    refused(scan, "this delay")


@BOTH
@pytest.mark.parametrize(
    ("text", "edit"),
    [
        ("if (c[0]) { delay[90us] q[0]; sx q[0]; }", lambda step, wait: [replace(step, then=(wait, *step.then))]),
        ("if (c[0]) { sx q[0]; delay[90us] q[0]; }", lambda step, wait: [replace(step, then=(*step.then, wait))]),
        ("if (c[0]) sx q[0]; delay[90us] q[0];", lambda step, wait: [replace(step, otherwise=(wait,))]),
        # Each of these is right in the shots that play a pulse in the `if`, and too long in the others.
        ("delay[90us] q[0]; if (c[0]) sx q[0]; else delay[4ns] q[0];", None),
        ("delay[90us] q[0]; if (c[0]) { delay[50us] q[0]; sx q[0]; }", None),
    ],
)
@pytest.mark.parametrize(("measured", "before"), [(0, ""), (1, "cz q[0], q[1]; sx q[0]; y q[0];")])
def test_a_delay_that_an_arm_lengthens_is_refused(load, monkeypatch, platform, text, edit, measured, before):
    for scheduler in ("ions", "transmons"):
        monkeypatch.setattr(f"qhil.compile.circuits.{scheduler}.schedule.refuse_lengthened_delays", lambda *_: None)
    scan = load(platform, f"c[0] = measure q[{measured}]; {before}{text} y q[0];", checked=edit is not None)
    if edit:
        scan = changed(scan, a(steps.If), lambda step: edit(step, steps.Wait(Value(1_000_000), step.location)))
    refused(scan, "this delay")


@BOTH
def test_an_if_that_lengthens_the_delay_before_it_is_refused(load, platform):
    scan = load(platform, "c[0] = measure q[0]; delay[90us] q[0]; if (c[0]) sx q[0];")
    refused(changed(scan, a(steps.If), lambda step: [steps.Wait(Value(8), step.location), step]), "this delay")


def test_a_gate_during_a_measurement_is_refused(load):
    scan = load("transmons", "c[0] = measure q[0]; x q[0];")
    early = changed(scan, a(steps.Wait), lambda wait: [replace(wait, duration_ns=wait.duration_ns - 100)])
    refused(early, "overlap")


@BOTH
def test_a_barrier_that_is_passed_early_is_refused(load, platform):
    scan, without = (load(platform, f"h q[0]; h q[0]; {barrier} x q[2];") for barrier in ("barrier q;", ""))
    refused(replace(scan, steps=without.steps), "this barrier")


@BOTH
def test_other_gates_with_the_circuits_unitary_pass(load, platform):
    scan = load(platform, "h q[1]; cx q[0], q[1]; h q[1]; c[0] = measure q[0]; x q[1]; x q[1];")
    check_circuit(replace(scan, steps=load(platform, "cz q[1], q[0]; c[0] = measure q[0];").steps))
    refused(replace(scan, steps=load(platform, "cx q[1], q[0]; c[0] = measure q[0];").steps))


@pytest.mark.parametrize(
    "change",
    [
        lambda pulse: [replace(pulse, duration_ns=pulse.duration_ns - 1)],
        lambda pulse: [replace(pulse, phase_turns=pulse.phase_turns + Fraction(1, 4))],
        lambda pulse: [replace(pulse, channel="ion0.red")],
    ],
)
def test_a_protocol_of_the_ion_dialect_is_held_tone_by_tone(tmp_path, change):
    scan = support.scan_of(tmp_path, f"circuit: {CASES / 'rx_ry_1ion' / 'ion.mlir'}", ion_bench(tmp_path).read_text())
    check_circuit(scan)
    refused(changed(scan, is_drive, change), r"ion\.mlir:\d+:\d+: .* this protocol")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda gates: gates["qubits"][1].update(x180=gates["qubits"][1]["x90"]),
            "`x90` and `x180` are the same pulse",
        ),
        (lambda gates: gates["cz"][2].update(pulse=gates["cz"][1]["pulse"]), "the very pulse of another pair"),
    ],
)
def test_one_pulse_cannot_be_two_gates(tmp_path, change, message):
    bench = transmon_bench(tmp_path, change=lambda bench: (couple_more(bench, 3), change(bench["circuits"])))
    with pytest.raises(InputError, match=message):
        scan_of_qasm(tmp_path, HEAD + "x q[0];", bench)
