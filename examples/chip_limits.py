"""The best that a tune-up of `configs/chip` can do: its gates are set from the simulated chip's true values.

    python examples/chip_limits.py [CHIPS]

It prints each qubit's error per Clifford beside its coherence limit, and each pair's Bell state. After the example
chip come others, drawn at random around the design. A real tune-up knows none of the values that this one reads.
"""

import itertools
import json
import math
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from randomised_benchmarking import CLIFFORDS, random_sequence
from scipy.optimize import brentq, curve_fit

import qhil

CHIP = Path(__file__).parent.parent / "configs" / "chip"
UNITS = {"GHz": 1e9, "MHz": 1e6, "kHz": 1e3, "us": 1e-6, "ns": 1e-9}
GATE_S, DEPTHS, SEEDS = 40e-9, (1, 100, 300, 700), 8
GAUSSIAN_S = 1e-9 * np.exp(-(((np.arange(40) - 19.5) / 10) ** 2) / 2).sum()


def si(text: str) -> float:
    number, unit = text.split()
    return float(number) * UNITS[unit]


class Chip:
    def __init__(self, folder: Path, seed: int) -> None:
        self.bench, self.values = (
            yaml.safe_load((CHIP / f"{name}.yaml").read_text()) for name in ("bench", "calibration")
        )
        self.qubits, self.couplings = (self.bench["simulate"]["chip"][key] for key in ("qubits", "couplings"))
        self._folder, self._runs = folder, itertools.count()
        if seed:
            self._draw(random.Random(seed).uniform)

    def _draw(self, between) -> None:
        for number, qubit in enumerate(self.qubits):
            design, t1_us = self.values[f"q{number}"], between(30, 80)
            qubit["frequency"] = f"{si(design['frequency']) / 1e6 + between(-30, 30)} MHz"
            qubit["resonator"]["frequency"] = f"{si(design['measurement']['frequency']) / 1e6 + between(-10, 10)} MHz"
            qubit["flux"]["sweet_spot"] = between(-0.08, 0.08)
            qubit.update(rabi_rate=f"{80 * between(0.7, 1.3)} MHz", anharmonicity=f"{between(-300, -200)} MHz")
            qubit.update(t1=f"{t1_us} us", t2=f"{t1_us * between(0.7, 1.3)} us", thermal_population=between(0.01, 0.03))
        for coupling in self.couplings:
            coupling["zz"] = f"{between(50, 300)} kHz"

    def run(self, **experiment):
        for name, content in (("bench", self.bench), ("calibration", self.values)):
            (self._folder / f"{name}.yaml").write_text(json.dumps(content))
        experiment = qhil.Experiment(bench=str(self._folder / "bench.yaml"), **experiment)
        return qhil.run(experiment, output=self._folder / f"{next(self._runs)}.nc", seed=0).dataset

    def set_qubits(self) -> None:
        for number, qubit in enumerate(self.qubits):
            values, resonator = self.values[f"q{number}"], qubit["resonator"]
            values.update(frequency=qubit["frequency"], bias=qubit["flux"]["sweet_spot"])
            values["time_of_flight"] = resonator["delay"]
            beta = 1 / (2 * math.tau * si(qubit["anharmonicity"]) * GATE_S / 4)
            values["x180"].update(amplitude=0.5 / (si(qubit["rabi_rate"]) * GAUSSIAN_S), beta=beta)
            # Halfway between the two states' dips, their answers differ in Q alone.
            between_hz = si(resonator["frequency"]) + 0.6 * si(resonator["shift"])
            values["measurement"].update(frequency=f"{between_hz / 1e6} MHz", rotation="270 deg", threshold=0)

    def set_cz(self, pair: int) -> None:
        """The pulse's level and length follow from the chip. Each qubit's phase is measured."""
        low, high, values = self.qubits[pair], self.qubits[pair + 1], self.values[f"cz{pair}{pair + 1}"]
        plasma_hz = si(high["frequency"]) - si(high["anharmonicity"])
        gap_hz = si(high["frequency"]) + si(high["anharmonicity"]) - si(low["frequency"])
        angle = brentq(lambda angle: plasma_hz * (1 - math.sqrt(math.cos(angle))) - gap_hz, 0, 1.5)
        values["pulse"]["amplitude"] = angle / math.pi * high["flux"]["period"]
        for side in (0, 1):
            name = f"q{pair + side}"
            turned = {"pulse": {"use": f"{name}.x90", "phase": "phi"}}
            steps = [{"pulse": f"{name}.x90"}, {"pulse": f"cz{pair}{pair + 1}.pulse"}, turned]
            sweep = {"phi": {"from": "0 deg", "to": "270 deg", "points": 4}}
            ones = self.run(sweep=sweep, shots=1000, sequence=shot(steps, [pair + side]))[f"p{pair + side}"].values
            values[f"rz{side}"] = f"{-np.angle(ones @ 1j ** np.arange(4), deg=True)} deg"

    def error_per_clifford(self, numbers: list[int]) -> list[float]:
        """These qubits play the same sequences together."""

        def together(step):
            pulses = [step["pulse"] | {"use": step["pulse"]["use"].replace("q0", f"q{k}")} for k in numbers]
            return {"parallel": [{"pulse": each} for each in pulses]}

        cases = [[together(step) for step in random_sequence(d, seed)] for seed in range(SEEDS) for d in DEPTHS]
        sweep = {"case": {"from": 0, "to": len(cases) - 1, "step": 1}}
        data = self.run(sweep=sweep, shots=60, sequence=shot([{"choose": {"index": "case", "cases": cases}}], numbers))
        curves = [data[f"p{k}"].values.reshape(SEEDS, -1).mean(axis=0) for k in numbers]
        decay = lambda depth, size, error: 0.5 - size * (1 - 2 * error) ** depth  # noqa: E731
        return [curve_fit(decay, DEPTHS, curve, (0.5, 1e-3))[0][1] for curve in curves]

    def coherence_limit(self, number: int) -> float:
        pulses = np.mean([len(steps) for _, steps in CLIFFORDS.values()])
        return pulses * GATE_S * (1 / si(self.qubits[number]["t1"]) + 2 / si(self.qubits[number]["t2"])) / 6

    def bell_fidelities(self, pair: int) -> tuple[float, float]:
        """Give it as read, and corrected by what the four prepared states give, which also hides their warmth."""

        def outcomes(gates: str) -> np.ndarray:
            text = f"qubit[5] q; bit[2] c; {gates} c[0] = measure A; c[1] = measure B;"
            text = text.replace("A", f"q[{pair}]").replace("B", f"q[{pair + 1}]")
            (circuit := self._folder / "bell.qasm").write_text('include "stdgates.inc"; ' + text)
            data = self.run(circuit=str(circuit), shots=4000, derive={"both": "c.0 * c.1"})
            a, b, both = (float(data[name]) for name in ("c.0", "c.1", "both"))
            return np.array([1 - a - b + both, b - both, a - both, both])

        confusion = np.transpose([outcomes(gates) for gates in ("", "x B;", "x A;", "x A; x B;")])
        bases = ("", "h A; h B;", "sx A; sx B;")
        read = np.transpose([outcomes("h A; cx A, B; " + each) for each in bases])
        raw, corrected = (
            (1 + [1, -1, -1, 1] @ each @ [1, 1, -1]) / 4 for each in (read, np.linalg.solve(confusion, read))
        )
        return raw, corrected


def shot(steps: list, numbers: list[int]) -> list:
    measures = [{"measure": {"use": f"q{k}.measurement", "as": f"p{k}"}} for k in numbers]
    return [{"wait": "400 us"}, *steps, {"parallel": measures}]


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 1):
        with tempfile.TemporaryDirectory() as folder:
            chip = Chip(Path(folder), seed)
            chip.set_qubits()
            print(f"chip {seed} (simulated)")
            for numbers in ([0, 2, 4], [1, 3]):  # Neighbours take turns, because of their ZZ.
                for number, error in zip(numbers, chip.error_per_clifford(numbers), strict=True):
                    print(
                        f"  q{number}: {error:.1e} a Clifford, {error / chip.coherence_limit(number):.2f} of its limit"
                    )
            for pair in range(4):
                chip.set_cz(pair)
                raw, corrected = chip.bell_fidelities(pair)
                print(f"  q{pair} and q{pair + 1}: a Bell state of {corrected:.3f}, or {raw:.3f} as read")
