"""Other stacks' scripts, wrapped by `qhil cluster`. `benchmarks/qblox_stacks.py` installs the stacks and runs these."""

import json
import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import qhil as api
from tests.support import ROOT

pytestmark = pytest.mark.slow

SCRIPTS = Path(__file__).with_name("stacks")
LAB = ROOT / "tests" / "targets" / "scheduler_files"
SCHEDULER_FILES = (LAB / "typed_hardware.json", LAB / "scheduler_device.json")
QUANTIFY_FILES = (LAB / "typed_hardware.json", LAB / "quantify_device.json")

PI = 0.5 / (70e6 * 10e-9 * math.sqrt(2 * math.pi) * math.erf(math.sqrt(2)))
"""A Gaussian of 10 ns, cut off at 2 sigma, turns the qubit of `stacks/bench.yaml` over at this amplitude."""


def python_of(stack):
    python = Path(os.environ.get("QHIL_STACKS", "")).absolute() / stack / "bin" / "python"
    if "QHIL_STACKS" not in os.environ or not python.exists():
        pytest.skip(f"needs {stack} in the folder that QHIL_STACKS names")
    return python


def command(stack, address, *arguments):
    """`-E` keeps this environment's settings from the stack's."""
    return python_of(stack), "-E", SCRIPTS / f"on_{stack.replace('-', '_')}.py", address, *arguments


@pytest.fixture
def wrap(qhil, tmp_path, monkeypatch):
    """This runs a stack's script under `qhil cluster`. It gives the outcome, and what the script found."""
    monkeypatch.setenv("HOME", str(tmp_path))  # q1pulse leaves files there.

    def run(stack, bench, *arguments):
        firmware = ("--firmware", "0.12") if stack == "qibocal" else ()
        finished = qhil("cluster", bench, "--seed", 1, *firmware, "--", *command(stack, "{address}", *arguments))
        return finished, json.loads(Path("found.json").read_text())

    return run


def assert_recovered(finished, found, frequency, pi, t1_ns):
    assert finished.code == 0, finished.err
    assert found["frequency"] == approx(frequency, abs=15e3)
    assert found["pi"] == approx(pi, rel=0.015)
    assert found["t1_ns"] == approx(t1_ns, rel=0.15)


@pytest.mark.parametrize(("stack", "files"), [("qblox-scheduler", SCHEDULER_FILES), ("quantify", QUANTIFY_FILES)])
def test_a_scheduler_recovers_the_qubit_of_a_bench_drafted_from_its_files(qhil, wrap, stack, files):
    python_of(stack)
    assert qhil("init", "lab", "--from", files[0], "--from", files[1]).code == 0
    bench = Path("lab/bench.yaml")
    assert "frequency: 5.1234 GHz" in bench.read_text()
    bench.write_text(bench.read_text().replace("frequency: 5.1234 GHz", "frequency: 5.1237 GHz"))
    assert_recovered(*wrap(stack, bench, *files), frequency=5.1237e9, pi=0.312, t1_ns=18_750)


def test_q1pulse_recovers_the_qubit(wrap):
    assert_recovered(*wrap("q1pulse", SCRIPTS / "bench.yaml"), frequency=5.1204e9, pi=PI, t1_ns=12_000)


def test_qibocals_own_routines_recover_the_qubit(wrap):
    finished, found = wrap("qibocal", SCRIPTS / "bench.yaml")
    assert_recovered(finished, found, frequency=5.1204e9, pi=PI, t1_ns=12_000)
    assert found["fidelity"] > 0.95


@pytest.mark.parametrize(
    ("suspect", "kind"), [("long_t1", "duration"), ("phase_sweep", "hazard"), ("negative_amplitudes", "hazard")]
)
def test_qibolabs_suspect_programs_fail_the_job(wrap, suspect, kind):
    finished, _ = wrap("qibocal", SCRIPTS / "bench.yaml", suspect)
    assert finished.code == 3 and f"met faults: {kind}" in finished.err


def test_a_drafted_calibration_plays_what_the_scheduler_plays(qhil, qhil_cluster, tmp_path):
    python_of("qblox-scheduler")
    hardware, markers = json.loads(SCHEDULER_FILES[0].read_text()), [(4, 0), (4, 1), (6, 0), (6, 1), (2, 3)]
    hardware["connectivity"]["graph"] += [
        [f"cluster0.module{slot}.digital_output_{number}", f"slot{slot}:d{number}"] for slot, number in markers
    ]
    Path("hardware.json").write_text(json.dumps(hardware))
    assert qhil("init", "lab", "--from", "hardware.json", "--from", SCHEDULER_FILES[1]).code == 0
    bench = tmp_path / "lab" / "bench.yaml"
    theirs, ours = qhil_cluster(bench), qhil_cluster(bench)
    subprocess.run(command("qblox-scheduler", theirs.address, "hardware.json", SCHEDULER_FILES[1], "gates"), check=True)
    for place, channel in enumerate(["scope.trigger", *(f"slot{slot}.d{number}" for slot, number in markers)], 1):
        assert [pulse.duration_ns for pulse in theirs.trace.pulses(channel)] == [100 * place]
    text = bench.read_text().replace("cluster.invalid", ours.address)
    bench.write_text(text.replace("#cz:", "cz:").replace("#- {", "- {"))
    for qubit, (flipped, at_rest) in json.loads(Path("found.json").read_text()).items():
        assert flipped > 0.9 and at_rest < 0.05
        steps = [
            {"wait": f"{qubit}.reset"},
            {"pulse": f"{qubit}.x180"},
            {"measure": {"use": f"{qubit}.measurement", "as": "m"}},
        ]
        result = api.run(api.Experiment(bench=bench, shots=200, sequence=steps), "hardware", output=f"{qubit}.nc")
        assert result.dataset["m"].item() > 0.9
        (their_shot, their_gate), (our_shot, our_gate) = (first_shot(each.trace, qubit) for each in (theirs, ours))
        assert our_shot == their_shot
        assert our_gate == approx(their_gate, rel=0.005)
    gates = "sx q[1]; cz q[0], q[1]; sx q[1]; c = measure q;"
    Path("cz.qasm").write_text(f'include "stdgates.inc"; qubit[2] q; bit[2] c; {gates}')
    api.run(api.Experiment(bench=bench, shots=1, circuit="cz.qasm"), "hardware", output="cz.nc")
    assert [last_turn_degrees(each.trace) for each in (theirs, ours)] == approx([44, 44], abs=0.01)


def last_turn_degrees(trace):
    """Give the angle between the axes of q1's last two gates."""
    first, second = trace.pulses("q1.drive")[-2:]
    samples = trace.samples("q1.drive", first.start_ns, second.start_ns + second.duration_ns)
    samples *= np.exp(-2j * np.pi * (first.frequency_hz - 5.9e9) * np.arange(len(samples)) * 1e-9)
    return np.angle(samples[-second.duration_ns :].sum() / samples[: first.duration_ns].sum(), deg=True)


def first_shot(trace, qubit):
    """Give the first shot's times and settings, and then its gate's area and the moment of its DRAG part."""
    gate = trace.pulses(f"{qubit}.drive")[0]
    tone = next(each for each in trace.pulses(f"{qubit}.readout") if each.start_ns > gate.start_ns)
    window = next(each for each in trace.windows(f"{qubit}.readout") if each.start_ns > gate.start_ns)
    times = (gate.duration_ns, tone.start_ns - gate.start_ns, window.start_ns - gate.start_ns, window.duration_ns)
    settings = [(each.frequency_hz, each.attenuation_db) for each in (gate, tone)]
    time_ns, lo_hz = np.arange(gate.duration_ns), {"q0": 5.0434e9, "q1": 5.9e9}[qubit]
    envelope = trace.samples(f"{qubit}.drive", gate.start_ns, gate.start_ns + gate.duration_ns)
    envelope *= np.exp(-2j * np.pi * (gate.frequency_hz - lo_hz) * time_ns * 1e-9)
    return (*times, *settings), (abs(envelope.sum()), (envelope / envelope.sum()).imag @ time_ns)
