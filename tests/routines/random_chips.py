"""Draws a chip, and judges a calibration of it. Nothing here uses a routine, or what a tune-up reports."""

import itertools
import math
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import qutip
import yaml
from scipy.linalg import expm

import qhil
from examples.randomised_benchmarking import CLIFFORDS

CHIP = Path(__file__).parents[2] / "configs" / "chip"
UNITS = {"GHz": 1e9, "MHz": 1e6, "kHz": 1e3, "Hz": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def si(text: str) -> float:
    number, unit = text.split()
    return float(number) * UNITS[unit]


def read(folder: Path) -> tuple[dict, dict]:
    bench, values = (yaml.safe_load((folder / f"{name}.yaml").read_text()) for name in ("bench", "calibration"))
    return bench, values


def write_chip(folder: Path, seed: int) -> None:
    """Copy the example with its design values. For any seed but 0, the simulated chip is drawn anew."""
    shutil.copytree(CHIP, folder, ignore=shutil.ignore_patterns("results"))
    if not seed:
        return
    (bench, values), between = read(folder), random.Random(seed).uniform
    gain, phase_deg, delay_ns = between(0.8, 1.2), between(-180, 180), round(between(120, 240))
    for number, qubit in enumerate(bench["simulate"]["chip"]["qubits"]):
        design, t1_us = values[f"q{number}"], between(30, 80)
        qubit["frequency"] = f"{si(design['frequency']) / 1e6 + between(-30, 30)} MHz"
        qubit["resonator"]["frequency"] = f"{si(design['measurement']['frequency']) / 1e6 + between(-10, 10)} MHz"
        qubit["resonator"].update(gain=gain, phase=f"{phase_deg} deg", delay=f"{delay_ns} ns")
        qubit["flux"]["sweet_spot"] = between(-0.15, 0.15)
        qubit.update(rabi_rate=f"{80 * between(0.7, 1.3)} MHz", anharmonicity=f"{between(-300, -200)} MHz")
        qubit.update(t1=f"{t1_us} us", t2=f"{t1_us * between(0.7, 1.3)} us", thermal_population=between(0.01, 0.03))
    for coupling in bench["simulate"]["chip"]["couplings"]:
        coupling["zz"] = f"{between(50, 300)} kHz"
    (folder / "bench.yaml").write_text(yaml.safe_dump(bench, sort_keys=False))


@dataclass
class Truth:
    off_hz: dict[str, float]
    """The calibrated frequency lies this far from the sweet spot's or from where its bias parks it, if that is more."""
    over_limit: dict[str, float]
    bell: dict[str, float]

    @property
    def misses(self) -> list[str]:
        qubits = [name for name, off_hz in self.off_hz.items() if not (off_hz <= 1e5 and self.over_limit[name] <= 2)]
        return qubits + [name for name, fidelity in self.bell.items() if not fidelity > 0.9]


def judge(folder: Path, qubits: range = range(5)) -> Truth:
    bench, values = read(folder)
    chip, truth = bench["simulate"]["chip"], Truth({}, {}, {})
    for number in qubits:
        qubit, found = chip["qubits"][number], values[name := f"q{number}"]
        detuning_hz = parked_hz(qubit, found["bias"]) - si(found["frequency"])
        truth.off_hz[name] = max(abs(detuning_hz), abs(si(qubit["frequency"]) - si(found["frequency"])))
        error = error_per_clifford(qubit, found["x180"], detuning_hz, neighbours_of(chip, number))
        truth.over_limit[name] = error / coherence_limit(qubit, found["x180"])
    for low in qubits[:-1]:
        truth.bell[f"cz{low}{low + 1}"] = bell_fidelity(folder, chip, low)
    return truth


def parked_hz(qubit: dict, bias: float) -> float:
    angle = math.pi * (bias - qubit["flux"]["sweet_spot"]) / qubit["flux"]["period"]
    anharmonicity = si(qubit["anharmonicity"])
    return (si(qubit["frequency"]) - anharmonicity) * math.sqrt(abs(math.cos(angle))) + anharmonicity


def neighbours_of(chip: dict, number: int) -> list[tuple[float, float]]:
    """Give each one's ZZ in hertz, and its thermal population."""
    return [
        (si(coupling["zz"]), chip["qubits"][sum(coupling["qubits"]) - number]["thermal_population"])
        for coupling in chip["couplings"]
        if number in coupling["qubits"]
    ]


def coherence_limit(qubit: dict, x180: dict) -> float:
    pulses = np.mean([len(steps) for _, steps in CLIFFORDS.values()])
    return pulses * si(x180["duration"]) * (1 / si(qubit["t1"]) + 2 / si(qubit["t2"])) / 6


def pulse_maps(qubit: dict, x180: dict, detuning_hz: float) -> dict[tuple[str, str], np.ndarray]:
    """Give what each pulse does to the density matrix of three levels, from the master equation."""
    lower, number = qutip.destroy(3), qutip.num(3)
    warm, t1, t2 = qubit["thermal_population"], si(qubit["t1"]), si(qubit["t2"])
    rates = ((1 - warm) / t1, lower), (warm / t1, lower.dag()), (2 / t2 - 1 / t1, number)
    still = math.tau * (detuning_hz * number + si(qubit["anharmonicity"]) / 2 * number * (number - 1))
    free = qutip.liouvillian(still, [math.sqrt(rate) * jump for rate, jump in rates]).full()
    along_i, along_q = (qutip.liouvillian(each + each.dag()).full() for each in (lower, 1j * lower))
    length = round(si(x180["duration"]) * 1e9)
    sigmas, floor = (np.arange(length) + 0.5 - length / 2) / (length / 4), math.exp(-((2 + 4 / length) ** 2) / 2)
    lifted = (np.exp(-(sigmas**2) / 2) - floor) / (1 - floor)
    drive = math.pi * si(qubit["rabi_rate"]) * x180["amplitude"] * lifted * (1 - 1j * x180["beta"] * sigmas)
    maps = {}
    for name, share in (("q0.x90", 0.5), ("q0.x180", 1)):
        steps = expm([1e-9 * (free + each.real * along_i + each.imag * along_q) for each in share * drive])
        about_x = np.linalg.multi_dot(steps[::-1])
        for degrees in (0, 90, 180, 270):
            turn = qutip.to_super((-1j * math.radians(degrees) * number).expm()).full()
            maps[name, f"{degrees} deg"] = turn @ about_x @ turn.conj().T
    return maps


def survival(maps: dict, lengths: tuple[int, ...]) -> np.ndarray:
    """Give the mean over all random sequences, by keeping a density matrix for each Clifford that they can come to."""
    places, noisy = {key: place for place, key in enumerate(CLIFFORDS)}, {}
    step = np.zeros((24, 9, 24, 9), complex)
    for key, (matrix, pulses) in CLIFFORDS.items():
        noisy[key] = np.eye(9)
        for pulse in (each["pulse"] for each in pulses):
            noisy[key] = maps[pulse["use"], pulse["phase"]] @ noisy[key]
        for before, (so_far, _) in enumerate(CLIFFORDS.values()):
            step[places[(matrix @ so_far).tobytes()], :, before] += noisy[key] / 24
    ends_in_0 = np.concatenate([noisy[matrix.T.tobytes()][0] for matrix, _ in CLIFFORDS.values()])
    state, found = np.eye(216, dtype=complex)[0], []
    for _ in range(max(lengths)):
        state = step.reshape(216, 216) @ state
        found.append((ends_in_0 @ state).real)
    return np.array(found)[np.array(lengths) - 1]


def error_per_clifford(qubit: dict, x180: dict, detuning_hz: float, neighbours: list[tuple[float, float]]) -> float:
    """This is what RB would find from endless shots, over its first 200 Cliffords. A warm neighbour adds its ZZ."""
    first, last = sum(
        math.prod(chance for _, chance in states)
        * survival(pulse_maps(qubit, x180, detuning_hz + sum(shift for shift, _ in states)), (1, 201))
        for states in itertools.product(*([(0, 1 - warm), (zz, warm)] for zz, warm in neighbours))
    )
    return (1 - max((last - 0.5) / (first - 0.5), 0) ** (1 / 200)) / 2


BELL = """OPENQASM 3; include "stdgates.inc"; input int setting; qubit[5] q; bit[2] c;
if (setting == 1 || setting == 3) x B;
if (setting == 2 || setting == 3) x A;
if (setting >= 4) { h A; cx A, B; }
if (setting == 5) { h A; h B; }
if (setting == 6) { sx A; sx B; }
c[0] = measure A; c[1] = measure B;
"""


def bell_fidelity(folder: Path, chip: dict, low: int) -> float:
    """Play a user's circuit with the calibrated gates, and correct for the readout alone.

    Prepared states show the qubits' warmth as well as the readout's errors, so the true warmth is taken out of them.
    """
    (circuit := folder / "bell.qasm").write_text(BELL.replace(" A", f" q[{low}]").replace(" B", f" q[{low + 1}]"))
    experiment = qhil.Experiment(
        bench=str(folder / "bench.yaml"),
        circuit=str(circuit),
        sweep={"setting": {"from": 0, "to": 6, "step": 1}},
        shots=2500,
        derive={"both": "c.0 * c.1"},
    )
    data = qhil.run(experiment, output=folder / f"bell{low}.nc", seed=low).dataset
    a, b, both = (data[name].values for name in ("c.0", "c.1", "both"))
    outcomes = np.array([1 - a - b + both, b - both, a - both, both])
    warm = (chip["qubits"][number]["thermal_population"] for number in (low, low + 1))
    prepared = np.kron(*([[1 - each, each], [each, 1 - each]] for each in warm))
    zz, xx, yy = [1, -1, -1, 1] @ prepared @ np.linalg.solve(outcomes[:, :4], outcomes[:, 4:])
    return (1 + zz + xx - yy) / 4
