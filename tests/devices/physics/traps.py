"""Plays pulses straight into trapped ions, and the same pulses into QuTiP."""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import qutip

from qhil.artefacts.trace import CLOSE, EVENT, Response, Source, Waves
from qhil.devices.physics.building import build_devices
from qhil.model.resolve.loading import load_bench
from tests.devices.physics.traces import pulse, window

DEVICE_DB = Path(__file__).parents[3] / "device_db" / "kasli.py"
CARRIER_HZ, RABI_HZ, MODE_HZ = 220e6, 125e3, 1.5e6
OUTPUTS = {f"{name}{ion}": f"urukul{ion}_ch{k}" for ion in (0, 1) for k, name in enumerate(("a", "b", "pump", "light"))}
OUTPUTS |= {name: f"ttl{4 + k}" for k, name in enumerate(("cool", "repump", "oven", "ionise"))}
INPUTS = {"pmt0": "ttl0_counter", "pmt1": "ttl1_counter"}
PLACES = {name: place for place, name in enumerate([*OUTPUTS, *INPUTS])}
SOURCES = [Source(None, f"kasli.{port}") for port in OUTPUTS.values()]
SOURCES += [Source(None, input=f"kasli.{port}", reads="counts") for port in INPUTS.values()]
BUMP = np.sin(np.pi * (np.arange(20_000) // 100 + 0.5) / 200) ** 2
WAVES = Waves.of([BUMP])


def mode(lamb_dicke=0.1, nbar=0, frequency=MODE_HZ, **keys):
    return {"frequency": f"{frequency} Hz", "lamb_dicke": lamb_dicke, "nbar": nbar, **keys}


def wired(ion):
    own = {"reset": f"pump{ion}", "detect": f"light{ion}", "counter": f"pmt{ion}"}
    return own | {"frequency": f"{CARRIER_HZ} Hz", "rabi_rate": f"{RABI_HZ} Hz"}


def one_ion(**keys):
    return {"model": "ion", "drive": ["a0", "b0"], **wired(0), "bright": "100 kHz", **keys}


def two_ions(**keys):
    ions = [{"tones": [f"a{ion}", f"b{ion}"], **wired(ion)} for ion in (0, 1)]
    return {"model": "ion_chain", "cool": "cool", "ions": ions, "bright": "100 kHz", **keys}


def write_bench(folder, device):
    channels = {name: {"output": f"kasli.{port}"} for name, port in OUTPUTS.items()}
    channels |= {name: {"input": f"kasli.{port}"} for name, port in INPUTS.items()}
    bench = {"instruments": {"kasli": {"type": "artiq", "device_db": str(DEVICE_DB)}}, "channels": channels}
    (path := folder / "bench.json").write_text(json.dumps(bench | {"simulate": {"trap": device}}, indent=1))
    return path


@dataclass
class Tone:
    """It is flat, or a `BUMP` if it has no length."""

    channel: str
    start_ns: int
    length_ns: int | None
    detuning_hz: float = 0
    amplitude: float = 1
    turns: float = 0

    @property
    def end_ns(self):
        return self.start_ns + (self.length_ns or len(BUMP))

    def rows(self):
        frequency_hz = CARRIER_HZ + self.detuning_hz
        fields = {"frequency_hz": frequency_hz, "phase_turns": (self.turns + frequency_hz * 1e-9 * self.start_ns) % 1}
        fields |= {"level": self.amplitude} if self.length_ns else {"wave_i": 0, "gain_i": self.amplitude}
        return pulse(self.start_ns, self.end_ns - self.start_ns, PLACES[self.channel], **fields)

    def coefficient(self, time_us):
        height = 1 if self.length_ns else BUMP[min(max(int(time_us * 1e3) - self.start_ns, 0), len(BUMP) - 1)]
        return self.amplitude * height * np.exp(2j * np.pi * (self.turns + self.detuning_hz * 1e-6 * time_us))


def beam(channel, start_ns, length_ns, amplitude=1, frequency_hz=0):
    return pulse(start_ns, length_ns, PLACES[channel], level=amplitude, frequency_hz=frequency_hz)


def gate(start_ns, length_ns, ion=0):
    return window(start_ns, length_ns, PLACES[f"pmt{ion}"])


def events_of(rows, shots=1, period_ns=10**7):
    shot = np.concatenate([row for each in rows for row in (each.rows() if isinstance(each, Tone) else each)])
    # A pulse that begins as another ends comes second.
    events = np.tile(shot[np.lexsort((shot["level"].real, shot["kind"], shot["time_ns"]))], shots)
    for name in ("time_ns", "wave_start_ns"):
        events[name] += np.repeat(np.arange(shots) * period_ns, len(shot))
    return events.astype(EVENT)


class Trap:
    def __init__(self, folder, device, seed=0, history=None):
        bench = load_bench(write_bench(folder, device))
        stream = np.random.SeedSequence(seed)
        (self.listener,) = build_devices(bench.simulated, bench.wiring, SOURCES, WAVES, stream, history)
        self.now_ns = 0

    def play(self, rows, shots=1, period_ns=10**7, parts=1):
        """Return the counts, with a row for each shot."""
        events, counts = events_of(rows, shots, period_ns), []
        for name in ("time_ns", "wave_start_ns"):
            events[name] += self.now_ns
        self.now_ns += shots * period_ns
        for part in np.array_split(events, parts):
            self.listener.respond(part, response := Response(np.zeros(len(part), complex)))
            counts.append(response.readings[part["kind"] == CLOSE].real)
        return np.concatenate(counts).reshape(shots, -1)

    def prepare(self, quanta):
        """The spins are in state 0, and the first mode has this many quanta."""
        state = self.listener.state
        state.amplitudes[:], state.amplitudes[0, 0] = 0, 1
        state.traps["low"] = state.traps["high"] = state.traps["base"] = quanta

    def amplitudes(self, levels):
        """Return them by the number of quanta, and then by the spins."""
        state = self.listener.state
        low, high, base = (int(state.traps[name][0]) for name in ("low", "high", "base"))
        found = np.zeros((max(levels, high + 1), state.amplitudes.shape[1]), complex)
        found[low : high + 1] = state.amplitudes[(np.arange(low, high + 1) - base) % len(state.amplitudes)]
        return found[:levels]

    def mean_populations(self, rows, quanta, levels, shots, period_ns=10**7):
        """Each history begins with this many quanta, as the first of the rows is played."""
        total, events = 0, events_of(rows)
        for _ in range(shots):
            for part, is_first in ((events[:1], True), (events[1:], False)):
                self.listener.respond(part, Response(np.zeros(len(part), complex)))
                if is_first:
                    self.prepare(quanta)
            events["time_ns"] += period_ns
            total += abs(self.amplitudes(levels)) ** 2
        return total / shots


class Oracle:
    """This is the whole Hamiltonian of ions on one mode, with no expansion in the Lamb-Dicke parameter.

    qhil's tones go as exp(+i omega t), so energies have the opposite of their usual sign. Times are in microseconds.
    """

    def __init__(self, lamb_dicke, levels):
        self.ions, self.levels = len(lamb_dicke), levels
        self.a = qutip.tensor(qutip.destroy(levels), *[qutip.qeye(2)] * self.ions)
        self.raising = [self._on_spin(ion, qutip.basis(2, 1) * qutip.basis(2, 0).dag()) for ion in range(self.ions)]
        self.kicks = [(1j * eta * (self.a + self.a.dag())).expm().tidyup(1e-9).to("csr") for eta in lamb_dicke]

    def _on_spin(self, ion, operator):
        spins = [operator if other == ion else qutip.qeye(2) for other in reversed(range(self.ions))]
        return qutip.tensor(qutip.qeye(self.levels), *spins).to("csr")

    def solve(self, tones, quanta, jumps=()):
        """Return the amplitudes in the mode's own frame or, with jumps, the populations."""
        state = qutip.tensor(qutip.basis(self.levels, quanta), *[qutip.basis(2, 0)] * self.ions)
        edges = sorted({edge for tone in tones for edge in (tone.start_ns, tone.end_ns)})
        number = self.a.dag() * self.a - quanta
        for start_ns, end_ns in pairwise(edges):
            terms = [-2e-6 * np.pi * MODE_HZ * number]
            for tone in (tone for tone in tones if tone.start_ns <= start_ns < tone.end_ns):
                ion = int(tone.channel[1])
                up = qutip.QobjEvo([1e-6 * np.pi * RABI_HZ * self.raising[ion] * self.kicks[ion], tone.coefficient])
                terms += [up, up.dag()]
            options = {"nsteps": 10**6, "atol": 1e-7, "rtol": 1e-6}
            times = [start_ns / 1e3, end_ns / 1e3]
            state = qutip.mesolve(sum(terms), state, times, list(jumps), options=options).final_state
        if jumps:
            return state.diag().real.reshape(self.levels, -1)
        turns = MODE_HZ * 1e-9 * edges[-1] * np.arange(self.levels)
        return state.full().reshape(self.levels, -1) * np.exp(-2j * np.pi * turns)[:, None]
