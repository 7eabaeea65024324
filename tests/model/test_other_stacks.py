"""The manual's table of other stacks' pulses, held to the samples that `other_stacks/record.py` took from them."""

import json
from pathlib import Path

import numpy as np
import pytest

from qhil.runners.sheets import sheet_of
from tests.support import checked

RECORDED = json.loads((Path(__file__).parent / "other_stacks" / "samples.json").read_text())


def both(folder, name, keys):
    """Return their samples, and those that a simulated sequencer plays."""
    pulse = f"channel: q0.drive, frequency: q0.frequency, duration: 40 ns, amplitude: 0.5, shape: {keys}"
    prepared = checked(folder, f"sequence: [pulse: {{{pulse}}}]")
    return np.array([1, 1j]) @ RECORDED[name], 2 * sheet_of(prepared.scan, prepared.plan).pulses[0].envelope


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("qiskit Gaussian", "gaussian, sigma: 9 ns, lifted: true"),
        ("qiskit Drag", "drag, sigma: 9 ns, lifted: true, beta: 1.8 / 9"),
        ("qiskit GaussianSquare", "flat_top, sigma: 5 ns, lifted: true, rise: (40 ns - 16 ns) / 2"),
        ("qibolab Gaussian", "gaussian, sigma: 0.2 * 40 ns"),
        ("qibolab Drag", "drag, sigma: 0.2 * 40 ns, beta: 1.6 / 8"),
    ],
)
def test_these_are_the_same_samples(tmp_path, name, keys):
    theirs, ours = both(tmp_path, name, keys)
    assert ours == pytest.approx(theirs, abs=2**-14)


def test_qibolabs_flat_top_is_lifted_from_half_a_nanosecond_nearer(tmp_path):
    theirs, ours = both(tmp_path, "qibolab GaussianSquare", "flat_top, sigma: 5 ns, lifted: true, rise: 12 ns")
    assert ours == pytest.approx(theirs, abs=0.01)
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.005)


@pytest.mark.parametrize("stack", ["quantify_scheduler", "qblox_scheduler"])
@pytest.mark.parametrize(("name", "keys"), [("GaussPulse", "gaussian"), ("DRAGPulse", "drag, beta: 0.2")])
def test_the_schedulers_pulses_are_the_same_but_half_a_nanosecond_later(tmp_path, stack, name, keys):
    theirs, ours = both(tmp_path, f"{stack} {name}", f"{keys}, sigma: 40 ns / 8")
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.002)
    later = np.fft.ifft(np.fft.fft(ours) * np.exp(-1j * np.pi * np.fft.fftfreq(40)))
    assert later == pytest.approx(theirs, abs=1e-3)
