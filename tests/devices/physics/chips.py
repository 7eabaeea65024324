"""Plays pulses straight into a chip of transmons, and the same pulses into QuTiP."""

import json
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
import qutip

from qhil.artefacts.trace import OPEN, Source, Waves
from tests.devices.physics.traces import GAUSSIAN, play, pulse, window

LO_HZ, FLIGHT_NS, TONE = 7e9, 148, 0.1
U = (np.arange(40) - 19.5) / 10
RAMP = np.minimum(1, np.minimum(np.arange(1, 57), np.arange(56, 0, -1)) / 6)
WAVES = Waves.of([GAUSSIAN, -U * GAUSSIAN, RAMP])
HALF_TURN = 1 / (2 * 0.08 * GAUSSIAN.sum())
UNITS = {"t1": "s", "t2": "s", "correlation_time": "s", "delay": "ns"} | dict.fromkeys(
    ["frequency", "rabi_rate", "anharmonicity", "linewidth", "shift", "lamb_shift", "deviation", "rate", "zz"], "Hz"
)


@dataclass
class Drive:
    """It is a Gaussian with DRAG, or flat if it has a length."""

    qubit: int
    start_ns: int
    amplitude: float
    beta: float = 0
    detuning_hz: float = 0
    turns: float = 0
    flat_ns: int = 0
    second: bool = False

    @property
    def samples(self):
        return self.amplitude * (np.ones(self.flat_ns) if self.flat_ns else GAUSSIAN * (1 - 1j * self.beta * U))

    def rows(self, chip):
        frequency_hz = chip.qubits[self.qubit]["frequency"] + self.detuning_hz
        fields = {"frequency_hz": frequency_hz, "phase_turns": (self.turns + frequency_hz * 1e-9 * self.start_ns) % 1}
        shaped = {"wave_i": 0, "wave_q": 1, "gain_i": self.amplitude, "gain_q": self.amplitude * self.beta}
        fields |= {"level": self.amplitude} if self.flat_ns else shaped
        return pulse(self.start_ns, len(self.samples), 4 * self.qubit + self.second, **fields)


@dataclass
class Flux:
    """It is `RAMP`, or flat if it has a length."""

    qubit: int
    start_ns: int
    amplitude: float
    flat_ns: int = 0

    @property
    def samples(self):
        return self.amplitude * (np.ones(self.flat_ns) if self.flat_ns else RAMP)

    def rows(self, chip):
        fields = {"level": self.amplitude} if self.flat_ns else {"wave_i": 2, "gain_i": self.amplitude}
        return pulse(self.start_ns, len(self.samples), 4 * self.qubit + 2, **fields)


def _with_units(keys, key=None):
    if isinstance(keys, dict):
        return {name: _with_units(value, name) for name, value in keys.items() if value is not None}
    if isinstance(keys, list):
        return [_with_units(each) for each in keys]
    return f"{keys} {UNITS[key]}" if key in UNITS and not isinstance(keys, str) else keys


class Chip:
    """Qubits are given by their keys in SI units. By default each has three levels, and a resonator that tells them."""

    def __init__(self, folder, qubits, couplings=(), model="coupled_transmons"):
        self.qubits, self.couplings, self.sources, channels = [], list(couplings), [], {}
        for k, keys in enumerate(qubits):
            resonator = {"frequency": LO_HZ + 1e8 * (k + 1), "linewidth": 2e6, "shift": -1e6} | keys.get(
                "resonator", {}
            )
            usual = {"frequency": 5e9 + 6e8 * k, "rabi_rate": 8e7, "anharmonicity": -2.5e8}
            self.qubits.append({"drive": f"d{k}", "readout": f"r{k}"} | usual | keys | {"resonator": resonator})
            drive, flux, line = f"cluster.{k + 1}.out0", f"cluster.{k + 1}.out1", ("cluster.9.out0", "cluster.9.in0")
            channels |= {f"d{k}": {"output": drive}, f"f{k}": {"output": flux}}
            channels[f"r{k}"] = {"output": line[0], "input": line[1], "time_of_flight": f"{FLIGHT_NS} ns"}
            self.sources += [Source(None, drive), Source(None, drive), Source(None, flux)]
            self.sources.append(Source(None, *line, lo_hz=LO_HZ, reads="iq"))
        device = self.qubits[0] if model == "transmon" else {"qubits": self.qubits, "couplings": self.couplings}
        modules = {k + 1: "QCM" for k in range(len(qubits))} | {9: "QRM"}
        bench = {"instruments": {"cluster": {"type": "qblox", "modules": modules}}, "channels": channels}
        self.path = folder / "bench.yaml"
        self.path.write_text(json.dumps(bench | {"simulate": {"chip": {"model": model, **_with_units(device)}}}))

    def measure(self, qubit, start_ns, length_ns=1000, detuning_hz=0, amplitude=TONE, kind=OPEN, **weights):
        frequency_hz = self.qubits[qubit]["resonator"]["frequency"] + detuning_hz - LO_HZ
        return [
            *pulse(start_ns, length_ns, 4 * qubit + 3, level=amplitude, frequency_hz=frequency_hz),
            *window(start_ns + FLIGHT_NS, length_ns, 4 * qubit + 3, kind, frequency_hz=frequency_hz, **weights),
        ]

    def play(self, pulses, rows, **how):
        rows = [row for each in pulses for row in each.rows(self)] + rows
        return play(self.path, self.sources, rows, waves=WAVES, **how)

    def levels(self, pulses, read_ns, shots, **how):
        """Return each shot's measured levels, with a column for each qubit."""
        rows = [row for k in range(len(self.qubits)) for row in self.measure(k, read_ns, 100)]
        readings = self.play(pulses, rows, shots=shots, **how)[0].reshape(shots, -1, 1)
        return np.abs(readings - TONE / (1 + 1j * np.arange(3))).argmin(axis=2)

    def counted(self, pulses, read_ns, shots, **how):
        places = np.ravel_multi_index(self.levels(pulses, read_ns, shots, **how).T, self.shape)
        return np.bincount(places, minlength=np.prod(self.shape)).reshape(self.shape) / shots

    @property
    def shape(self):
        return tuple(3 if each["anharmonicity"] else 2 for each in self.qubits)

    def populations(self, pulses, end_ns):
        """Return them as the model holds them, unmeasured. Without relaxation they are the same in every shot."""
        (device,) = self.play(pulses, window(end_ns + FLIGHT_NS, 4, 3))[2]
        state, levels, found = device._arrays[0][0], np.indices(self.shape), np.ones(self.shape)
        qubits = state["qubits"][: len(self.qubits)]
        for group in set(qubits["group"]):
            members = np.flatnonzero(qubits["group"] == group)
            if group < 0:
                found *= np.prod([levels[k] == qubits["level"][k] for k in members], axis=0)
            else:
                found *= abs(state["amplitudes"][group][sum(levels[k] * qubits["stride"][k] for k in members)]) ** 2
        return found / found.sum()

    def by_qutip(self, pulses, end_ns, jumps=lambda lower: [], start=None):
        """Solve the Duffing model, with the exchange in each coupling limited to 11 and 02, in rad/ns.

        It has the physicists' sign, so a signal's phase is conjugated. The frame turns at the first qubit's frequency.
        """
        lower = [self._on(k, qutip.destroy(size)) for k, size in enumerate(self.shape)]
        number = [a.dag() * a for a in lower]
        offsets = [(each["frequency"] - self.qubits[0]["frequency"]) * 1e-9 for each in self.qubits]
        still = sum(n * (n - 1) * (q["anharmonicity"] or 0) * 0.5e-9 for n, q in zip(number, self.qubits, strict=True))
        to_dressed = qutip.qeye(list(self.shape))  # A resonator tells the eigenstates at the sweet spots apart.
        for coupling in self.couplings:
            low, high = sorted(coupling["qubits"], key=lambda k: offsets[k])
            zz, rate = coupling.get("zz", 0) * 1e-9, coupling.get("rate", 0) * 1e-9
            if rate:
                swap = self._on(low, qutip.projection(3, 0, 1)) * self._on(high, qutip.projection(3, 2, 1))
                gap = offsets[high] + self.qubits[high]["anharmonicity"] * 1e-9 - offsets[low]
                to_dressed *= (np.arctan(rate / gap) / 2 * (swap - swap.dag())).expm()
                still += rate / 2 * (swap + swap.dag())
                zz -= np.linalg.eigvalsh([[0, rate / 2], [rate / 2, gap]])[0]  # `zz` is the whole at the sweet spots
            still += zz * number[low] * number[high]
        terms = [2 * np.pi * still]
        for k, qubit in enumerate(self.qubits):
            shift = np.full(end_ns + 1, offsets[k])
            for each in (each for each in pulses if each.qubit == k and isinstance(each, Flux)):
                shift[each.start_ns : each.start_ns + len(each.samples)] += arc_shift_hz(qubit, each.samples) * 1e-9
            terms.append([2 * np.pi * number[k], lambda t, shift=shift: shift[int(t)]])
        for each in (each for each in pulses if isinstance(each, Drive)):
            signal = _signal(each, offsets[each.qubit], np.pi * self.qubits[each.qubit]["rabi_rate"] * 1e-9)
            terms += [[lower[each.qubit], signal], [lower[each.qubit].dag(), lambda t, s=signal: np.conj(s(t))]]
        state = start or qutip.basis(list(self.shape), [0] * len(self.shape))
        edges = {0, end_ns} | {each.start_ns + t for each in pulses for t in _changes(each.samples)}
        hamiltonian, losses = qutip.QobjEvo(terms), jumps(lower)
        options = {"atol": 1e-9, "rtol": 1e-9, "nsteps": 10**6, "method": "dop853"}
        solver = (
            qutip.MESolver(hamiltonian, losses, options=options)
            if losses
            else qutip.SESolver(hamiltonian, options=options)
        )
        for first, last in pairwise(sorted(edges)):
            state = solver.run(state, [first + 1e-9, last - 1e-9]).final_state
        return (state.diag().real if losses else abs((to_dressed * state).full()) ** 2).reshape(self.shape)

    def _on(self, qubit, operator):
        return reduce(qutip.tensor, [operator if k == qubit else qutip.qeye(n) for k, n in enumerate(self.shape)])


def _changes(samples):
    return np.flatnonzero(np.diff(samples, prepend=0, append=0)).tolist()


def _signal(drive, offset, half_rabi):
    samples = drive.samples

    def at(t):
        if not 0 <= t - drive.start_ns < len(samples):
            return 0j
        turns = drive.turns + (offset + drive.detuning_hz * 1e-9) * t
        return half_rabi * samples[int(t - drive.start_ns)] * np.exp(2j * np.pi * turns)

    return at


def arc_shift_hz(qubit, level):
    """This is the transmon's frequency as in Koch's paper of 2007, less that at the sweet spot."""
    arc = qubit["flux"]
    angle = np.pi * (level - arc.get("sweet_spot", 0)) / arc["period"]
    josephson = abs(np.cos(angle)) * np.sqrt(1 + (arc.get("asymmetry", 0) * np.tan(angle)) ** 2)
    return (qubit["frequency"] - qubit["anharmonicity"]) * (np.sqrt(josephson) - 1)
