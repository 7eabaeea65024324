"""Adds another stack's pulses to `samples.json`, at amplitude 1 and one sample a nanosecond.

Run `python record.py PACKAGE` where that package is installed. Qiskit must be release 1, as 2 has no pulses.
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np


def qiskit():
    from qiskit import pulse

    yield "Gaussian", pulse.Gaussian(40, 1, sigma=9).get_waveform().samples
    yield "Drag", pulse.Drag(40, 1, sigma=9, beta=1.8).get_waveform().samples
    yield "GaussianSquare", pulse.GaussianSquare(40, 1, sigma=5, width=16).get_waveform().samples


def qibolab():
    from qibolab import Drag, Gaussian, GaussianSquare

    for each in Gaussian(rel_sigma=0.2), Drag(rel_sigma=0.2, beta=1.6), GaussianSquare(risefall=12, sigma=5):
        yield type(each).__name__, each.i(40) + 1j * each.q(40)


def qblox_scheduler():
    from qblox_scheduler.backends.qblox.helpers import generate_waveform_data
    from qblox_scheduler.operations import DRAGPulse, GaussPulse

    common = {"amplitude": 1, "phase": 0, "duration": 40e-9, "port": "p", "clock": "c"}
    for each in GaussPulse(**common), DRAGPulse(beta=1e-9, **common):
        yield type(each).__name__, generate_waveform_data(each.data["pulse_info"], 1e9)


def quantify_scheduler():
    from quantify_scheduler.backends.qblox.helpers import generate_waveform_data
    from quantify_scheduler.operations import DRAGPulse, GaussPulse

    common = {"G_amp": 1, "phase": 0, "duration": 40e-9, "port": "p", "clock": "c"}
    for each in GaussPulse(**common), DRAGPulse(D_amp=0.2, **common):
        yield type(each).__name__, generate_waveform_data(each.data["pulse_info"][0], 1e9)


if __name__ == "__main__":
    package, path = sys.argv[1], Path(__file__).with_name("samples.json")
    recorded = json.loads(path.read_text()) | {package: version(package)}
    for name, samples in globals()[package]():
        recorded[f"{package} {name}"] = np.round([samples.real, samples.imag], 9).tolist()
    path.write_text("{\n" + ",\n".join(f'"{key}": {json.dumps(each)}' for key, each in recorded.items()) + "\n}\n")
