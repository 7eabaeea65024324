"""A `while` that measures stays a loop on the instrument, or else is written out and says why."""

import json
import math
import re
from dataclasses import replace

import pytest
from qiskit import QuantumCircuit, qasm3
from qiskit_aer import AerSimulator

import qhil
from qhil.checker.circuit.check import check_circuit
from qhil.checker.errors import MismatchError
from qhil.model import steps
from qhil.model.quantities.values import Value
from qhil.model.resolve.loading import reload_scan
from qhil.runners import preparing
from tests.compile.circuits.benches import ion_bench, transmon_bench
from tests.compile.circuits.oracle import assert_drawn_from, run_qasm, scan_of_qasm

HEAD = 'include "stdgates.inc"; qubit[2] q; bit[2] c; bit f;\n'
BENCHES = pytest.mark.parametrize("make_bench", [ion_bench, transmon_bench])
TRY = "h q[0]; f = measure q[0];"
TURNING = f"{HEAD} h q[1]; {TRY} while (f) {{ rz(0.4) q[1]; {TRY} }} h q[1]; c = measure q;"
SELDOM = f"ry({2 * math.asin(math.sqrt(1 / 40))}) q[0]; f = measure q[0];"
"""From state 1, one try in 40 gives 0."""


def loops_of(scan):
    return list(steps.open_ended(scan.steps))


@BENCHES
def test_the_frame_is_right_after_some_hundred_turns(tmp_path, make_bench):
    """A turn leaves the second qubit as it was, but only if each pulse has the phase of all Z rotations so far."""
    turn = f"x q[1]; rz(0.7) q[1]; x q[1]; rz(0.7) q[1]; {SELDOM}"
    text = f"{HEAD} x q[0]; h q[1]; f = 1; while (f) {{ {turn} }} h q[1]; c = measure q;"
    assert run_qasm(tmp_path, text, make_bench(tmp_path), "max_turns: 300\nshots: 12").counts == {"0 00": 12}


@BENCHES
def test_running_out_of_turns_is_a_fault(tmp_path, make_bench):
    text = f"{HEAD} x q[0]; f = measure q[0]; while (f) {{ {SELDOM} }}"
    with pytest.raises(qhil.InstrumentError, match=r"qasm:2: .* after `max_turns`, 50, in") as caught:
        run_qasm(tmp_path, text, make_bench(tmp_path), "max_turns: 50\nshots: 100")
    unfinished, shots = map(int, re.search(r"(\d+) of the (\d+) shots of batch 1", caught.value.cause).groups())
    chance = (39 / 40) ** 50
    assert shots >= 50
    assert_drawn_from({True: unfinished, False: shots - unfinished}, {True: chance, False: 1 - chance})


@BENCHES
def test_counts_agree_with_aer(tmp_path, make_bench):
    """Half of the shots play no turn. Success is state 1, so the last turn's reset must flip the qubit too."""
    circuit = QuantumCircuit(2, 3)

    def attempt():
        circuit.h(0)
        circuit.measure(0, 2)
        circuit.reset(0)

    circuit.h(1)
    attempt()
    with circuit.while_loop((circuit.clbits[2], 0)):
        circuit.rz(2.0, 1)
        attempt()
    circuit.h(1)
    circuit.measure([0, 1], [0, 1])
    theirs = AerSimulator().run(circuit, shots=4000, seed_simulator=0).result().get_counts()
    result = run_qasm(tmp_path, qasm3.dumps(circuit), make_bench(tmp_path), "max_turns: 40\nshots: 150")
    assert_drawn_from(result.counts, {key: count / 4000 for key, count in theirs.items()})


@BENCHES
@pytest.mark.parametrize(
    "text",
    [
        "h q; c = measure q; while (c != 0) { if (c[0]) h q[0]; if (c[1]) h q[1]; c = measure q; }",
        f"h q[1]; while (true) {{ {TRY} if (!f) break; t q[1]; }} h q[1]; c[1] = measure q[1];",
        "def coin(qubit a) -> bit { reset a; h a; return measure a; } while (coin(q[0])) { s q; x q[1]; }",
    ],
    ids=["syndrome", "break", "subroutine"],
)
def test_the_steps_do_not_grow_with_the_turns(tmp_path, make_bench, text):
    few, many = (scan_of_qasm(tmp_path, HEAD + text, make_bench(tmp_path), f"max_turns: {n}") for n in (2, 1000))
    check_circuit(many)
    assert len(list(steps.walk(few.steps))) == len(list(steps.walk(many.steps)))
    assert [loop.most_turns for loop in loops_of(many)] in ([1000], [1001])


def test_a_gate_just_before_the_loop_leaves_room_for_its_tones(tmp_path):
    text = HEAD + "c = measure q; h q[1]; while (c != 2) { c = measure q; sx q[1]; cz q[0], q[1]; }"
    assert loops_of(preparing.prepare(scan_of_qasm(tmp_path, text, "ion_chain", "max_turns: 3\nshots: 1")).scan)


def changed(block, change):
    def inside(step):
        if isinstance(step, steps.If):
            return replace(step, then=changed(step.then, change))
        return replace(step, body=changed(step.body, change)) if isinstance(step, steps.Repeat) else step

    return tuple(filter(None, (change(inside(step)) for step in block)))


@BENCHES
def test_the_check_notices_a_corrupted_loop(tmp_path, make_bench):
    scan = scan_of_qasm(tmp_path, TURNING, make_bench(tmp_path), "max_turns: 100")
    check_circuit(scan)
    corruptions = [
        (steps.Repeat, lambda step: replace(step, times=step.times + 1)),
        (steps.Repeat, lambda step: replace(step, times=step.times - 1)),
        (steps.Repeat, lambda step: replace(step, until=steps.Not(step.until))),
        (steps.ShiftPhase, lambda step: None),
        (steps.ShiftPhase, lambda step: replace(step, by_turns=-step.by_turns)),
        (steps.If, lambda step: replace(step, condition=steps.AtLeast("measure.0", Value(0)))),
    ]
    prepare = scan.circuit.calibration.prepare
    for kind, corrupt in corruptions:
        shot = changed(scan.steps[len(prepare) :], lambda step: corrupt(step) if type(step) is kind else step)  # noqa: B023
        with pytest.raises(MismatchError):
            check_circuit(replace(scan, steps=(*prepare, *shot)))


@pytest.mark.parametrize(
    ("bench", "text", "more", "reason"),
    [
        ("ion_chain", f"f = 1; while (f) {{ c[0] = !c[0]; {TRY} }}", "", "still needed after the next has measured"),
        ("ion_chain", f"int n; f = 1; while (f) {{ n += 1; {TRY} }}", "", "its turns change 'n'"),
        ("two_transmons", f"{TRY} while (f) {{ c[0] = 1; {TRY} }}", "", "keeps only the last turn's states"),
        ("two_transmons", f"{TRY} x q[1]; while (f) {{ {TRY} }}", "", "cannot skip a whole loop"),
        ("two_transmons", f"{TRY} while (f) {{ {TRY} }}", "period: 1 ms", "cannot keep a `period`"),
    ],
)
def test_a_while_that_cannot_be_a_loop_is_written_out(tmp_path, bench, text, more, reason):
    scan = scan_of_qasm(tmp_path, HEAD + text, bench, f"max_turns: 2\n{more}")
    check_circuit(scan)
    assert not loops_of(scan)
    assert any("qasm:2: this `while` is written out" in n and reason in n for n in preparing.plan_for(scan).notes)
    assert reload_scan(scan.request, scan.inputs, preparing.read_circuit).steps == scan.steps


def test_a_stored_run_keeps_the_form_that_it_began_with(tmp_path):
    scan = scan_of_qasm(tmp_path, TURNING, "two_transmons", "max_turns: 2")
    assert loops_of(scan)
    assert reload_scan(scan.request, scan.inputs, preparing.read_circuit).steps == scan.steps
    request = json.loads(scan.request)
    del request["keeps_loops"]
    earlier = reload_scan(json.dumps(request), scan.inputs, preparing.read_circuit)
    check_circuit(earlier)
    assert not loops_of(earlier)
