"""The models answer to what is played: a wrong tone, phase or length shows in the counts."""

import numpy as np
import pytest

import qhil
from tests import support
from tests.compile.circuits.benches import ion_bench, transmon_bench
from tests.compile.circuits.oracle import run_qasm

HEAD = 'include "stdgates.inc"; qubit[2] q; bit[2] c;\n'


@pytest.mark.parametrize(
    ("name", "bench"),
    [
        ("bell", "ion_chain"),
        ("bell", "two_transmons"),
        ("ghz", "ion_chain"),
        ("ms_parity", "ion_chain"),
        ("teleport", "ion_chain"),
    ],
)
def test_the_examples_pass(tmp_path, name, bench):
    # Two ions disagree in 0.2% of the shots, so one run of 2,000 in fifty would have none.
    shots = {"teleport": {"shots": 600}, "bell": {"shots": 8000}}.get(name, {})
    paths = {"bench": support.BENCHES / f"{bench}.yaml", "output": tmp_path / "result.nc"}
    result = qhil.run(support.EXPERIMENTS / f"{name}.yaml", overrides=shots, **paths)
    assert result.status == "passed"
    if name == "bell":
        assert 0 < result.counts.get("01", 0) + result.counts.get("10", 0) < 0.02 * 8000


def test_an_ms_gate_needs_its_tones_its_phases_and_its_length(tmp_path):
    """A half turn takes 00 to 11. Each case but the first has one thing wrong on ion 1."""
    experiment = """
        sweep: {case: {from: 0, to: 5, step: 1}}
        shots: 200
        sequence:
          - pulse: {channel: [cool, ion0.pump, ion1.pump], duration: 20 us}
          - parallel:
              - pulse: {channel: ion0.blue, frequency: 92 MHz, duration: 51869 ns}
              - pulse: {channel: ion0.red, frequency: 88 MHz, duration: 51869 ns}
              - pulse:
                  channel: ion1.blue
                  frequency: 92 MHz + (case == 1) * 200 kHz + (case == 2) * 200 kHz
                  phase: (case == 3) * 180 deg
                  duration: 51869 ns
              - pulse:
                  channel: ion1.red
                  frequency: 88 MHz - (case == 1) * 200 kHz + (case == 2) * 200 kHz
                  amplitude: 1 - (case == 5) * 5 / 9
                  duration: 51869 ns / (1 + (case == 4))
          - parallel:
              - pulse: {channel: [ion0.detect], duration: 250 us}
              - count: {channel: ion0.pmt, duration: 250 us, as: photons}
        derive: {bright: photons > 3}
    """
    bright = support.run(tmp_path, experiment, ion_bench(tmp_path).read_text()).dataset["bright"].values
    assert bright[0] == 1
    assert bright[1:] == pytest.approx([0, 0, 0, 0.5, 0.75], abs=0.1)


def test_a_detuned_ion_follows_rabis_formula(tmp_path):
    def detune(bench):
        bench["simulate"]["chain"]["ions"][0]["frequency"] = "80.06 MHz"

    counts = run_qasm(tmp_path, HEAD + "x q; c = measure q;", ion_bench(tmp_path, change=detune), "shots: 1000").counts
    stretch = np.hypot(1, 60 / 60.2483)
    assert counts.keys() == {"10", "11"}
    assert counts["11"] / 1000 == pytest.approx((np.sin(np.pi / 2 * stretch) / stretch) ** 2, abs=0.05)


@pytest.mark.parametrize(
    ("pulse", "rz", "agreeing"),
    [
        ({}, "144 deg", 1),
        ({}, "324 deg", 0),
        ({"duration": "80 ns"}, "288 deg", 0.5),
        ({"amplitude": 0.125}, "36 deg", 0.5),
    ],
)
def test_a_cz_gate_needs_its_level_its_length_and_its_phase(tmp_path, pulse, rz, agreeing):
    def miscalibrate(bench):
        bench["circuits"]["cz"][0] |= {"pulse": {"use": "cz.pulse", **pulse}, "rz": ["0 deg", rz]}

    text = HEAD + "h q[0]; cx q[0], q[1]; c = measure q;"
    counts = run_qasm(tmp_path, text, transmon_bench(tmp_path, change=miscalibrate)).counts
    assert (counts.get("00", 0) + counts.get("11", 0)) / 200 == pytest.approx(
        agreeing, abs=0.1 if agreeing == 0.5 else 0
    )


def test_half_a_cz_pulse_leaks(tmp_path):
    def halve(bench):
        bench["circuits"]["cz"][0]["pulse"] = {"use": "cz.pulse", "duration": "20 ns"}

    text = HEAD + "x q; cz q[0], q[1]; c = measure q;"
    assert run_qasm(tmp_path, text, transmon_bench(tmp_path, change=halve), "shots: 50").counts == {"10": 50}


def test_transmons_relax_and_dephase_at_their_rates(tmp_path):
    text = HEAD + "x q[0]; h q[1]; delay[50us] q; h q[1]; c = measure q;"
    data = run_qasm(tmp_path, text, "two_transmons", "shots: 4000").dataset
    assert [data["c.0"], data["c.1"]] == pytest.approx([np.exp(-50 / 80), (1 - np.exp(-1)) / 2], abs=0.03)


def test_ions_dephase_at_their_rate(tmp_path):
    text = HEAD + "h q[0]; delay[25ms] q[0]; h q[0]; c = measure q;"
    data = run_qasm(tmp_path, text, ion_bench(tmp_path, noise=True), "shots: 2000").dataset
    assert data["c.0"] == pytest.approx((1 - np.exp(-0.5)) / 2, abs=0.035)
