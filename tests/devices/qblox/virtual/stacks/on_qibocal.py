"""qibocal's own routines and fits, on qibolab: `ADDRESS [SUSPECT]`."""

import sys
from contextlib import suppress
from pathlib import Path

import curves
import numpy as np
import qibolab
from qibocal.auto.execute import Executor
from qibocal.calibration import CalibrationPlatform
from qibocal.calibration.calibration import Calibration
from qibolab._core.instruments.qblox.cluster import Cluster

BELIEVED_HZ, RESONATOR_HZ = 5.12e9, 7.21e9

qubit = qibolab.Qubit(drive="0/drive", probe="0/probe", acquisition="0/acquisition")
channels = {
    qubit.drive: qibolab.IqChannel(path="4/o1", lo="lo4"),
    qubit.probe: qibolab.IqChannel(path="6/o1", lo="lo6"),
    qubit.acquisition: qibolab.AcquisitionChannel(path="6/i1", probe=qubit.probe),
}
flip = qibolab.Pulse(duration=40, amplitude=0.25, envelope=qibolab.Gaussian(rel_sigma=0.25))
tone = qibolab.Pulse(duration=1000, amplitude=0.1, envelope=qibolab.Rectangular())
readout = qibolab.Readout(acquisition=qibolab.Acquisition(duration=1000), probe=tone)
parameters = {
    "settings": {"nshots": 500, "relaxation_time": 80_000},
    "configs": {
        "lo4": qibolab.OscillatorConfig(frequency=5e9, power=0),
        "lo6": qibolab.OscillatorConfig(frequency=7.1e9, power=0),
        qubit.drive: qibolab.IqConfig(frequency=BELIEVED_HZ),
        qubit.probe: qibolab.IqConfig(frequency=RESONATOR_HZ),
        qubit.acquisition: qibolab.AcquisitionConfig(delay=148, smearing=0, iq_angle=0, threshold=0),
    },
    "native_gates": {"single_qubit": {0: {"RX": [(qubit.drive, flip)], "MZ": [(qubit.acquisition, readout)]}}},
}
known = {"resonator": {"dressed_frequency": RESONATOR_HZ}, "qubit": {"frequency_01": BELIEVED_HZ}}
platform = CalibrationPlatform(
    name="lab",
    resonator_type="3D",
    parameters=qibolab.Parameters.model_validate(parameters),
    qubits={0: qubit},
    instruments={"cluster": Cluster(name="cluster", address=curves.loopback_address(), channels=channels)},
    calibration=Calibration.model_validate({"single_qubits": {0: known}}),
)


def t1(executor, longest_ns):
    steps = {"start": 16, "end": longest_ns, "step": longest_ns // 15}
    return executor.t1(**{f"delay_before_readout_{key}": value for key, value in steps.items()}, nshots=1000)


def calibrate(executor):
    """Each routine hands its findings to the next, so the first gives the others their angle and threshold."""
    executor.single_shot_classification(nshots=1000)
    pi = executor.rabi_amplitude(min_amp=0.0, max_amp=0.8, step_amp=0.04).results.amplitude[0]
    fidelity = executor.single_shot_classification(nshots=1000).results.assignment_fidelity[0]
    frequency = executor.ramsey(delay=(16, 2400, 80), detuning=int(curves.DETUNING_HZ)).results.frequency[0]
    found = {"pi": pi, "frequency": frequency, "t1_ns": t1(executor, 50_000).results.t1[0], "fidelity": fidelity}
    return {name: float(np.ravel(value)[0]) for name, value in found.items()}


def sweep_last_pulse(sequence, parameter, values):
    pulse = [each for _, each in sequence if isinstance(each, qibolab.Pulse)][-1]
    sweeper = qibolab.Sweeper(parameter=parameter, range=values, pulses=[pulse])
    platform.execute([sequence], [[sweeper]], nshots=10, averaging_mode=qibolab.AveragingMode.CYCLIC)


def play_a_suspect(executor, name):
    gates = platform.natives.single_qubit[0]
    with suppress(RuntimeError):  # The job must fail even for a client that goes on.
        if name == "long_t1":
            t1(executor, 120_000)
        elif name == "phase_sweep":
            sequence = gates.R(np.pi / 2) | gates.R(np.pi / 2) | gates.MZ()
            sweep_last_pulse(sequence, qibolab.Parameter.relative_phase, (0, 6, 0.75))
        elif name == "negative_amplitudes":
            sweep_last_pulse(gates.RX() | gates.MZ(), qibolab.Parameter.amplitude, (-0.3, 0.31, 0.15))


with Executor.open(path=Path("qibocal"), targets=[0], platform=platform, force=True) as opened:
    curves.report(play_a_suspect(opened, sys.argv[2]) if sys.argv[2:] else calibrate(opened))
