"""Every port of a random bench keeps its bias, its slew and its limit through a whole run.

A run is three kernels on one crate: one that pauses, one that is cut off at any event, and one that goes idle. What is
expected is worked out here from the numbers that the bench was written with, and the check has no part in it.
"""

import random
import re
from dataclasses import dataclass, replace

import numpy as np
import pytest

from qhil.artefacts.artiq import END, PAUSE
from qhil.artefacts.trace import MARK, OUTPUT, START, WAITING
from qhil.devices.artiq.simulator.kernel import KernelSimulator
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.cosimulator import Cosimulator
from qhil.targets.outputs import outputs_of
from tests import support
from tests.compile.artiq.crate import compiled, pulse, steps

FOUND, KICK, CODE = 1 / 16, 1 / 64, 2**-15


@dataclass
class Electrode:
    name: str
    idle: str
    bias: float
    slew: int | None
    offsets: list[float]
    """The experiment's."""
    pulsed_as: str | None

    @property
    def port(self):
        return f"zotino0.{self.name[-1]}"

    @property
    def idle_level(self):
        return {"disabled": 0, "keep": FOUND}.get(self.idle, self.bias)


@dataclass
class Beam:
    """A TTL has no `attenuation_db`. `volts` are an amplitude after the attenuator."""

    name: str
    port: str
    enabled: bool
    pulsed_as: str | None
    inverted: bool = False
    attenuation_db: int | None = None

    @property
    def idle_volts(self):
        return float(self.enabled != self.inverted) if self.attenuation_db is None else self.enabled * volts(0.25, 12)


def volts(amplitude, attenuation_db):
    return amplitude * 10 ** (-attenuation_db / 20)


class Run:
    def __init__(self, folder, seed):
        self.random = random.Random(seed)
        pick = self.random.choice
        self.electrodes, self.beams, settings, sequence, overrides = [], [], {}, [], []
        for name in ("dac0", "dac1", "dac2"):
            bias, pulsed_as = pick([0.25, 0.125, -0.125]), pick([None, name, f"{name}_again"])
            offsets = (
                pick([[], [bias + 1 / 32], [bias - 1 / 32, bias + 1 / 32]]) if pulsed_as != f"{name}_again" else []
            )
            each = Electrode(name, pick(["", "disabled", "keep"]), bias, pick([None, 50, 900]), offsets, pulsed_as)
            keys = [f"offset: {bias}, max_amplitude: {abs(bias) + 3 / 64}", each.idle and f"idle: {each.idle}"]
            settings[name] = ", ".join(filter(None, [*keys, each.slew and f"slew: {each.slew} / s"]))
            overrides += [f"{name}: {{offset: {offsets[0]} + n * {offsets[-1] - offsets[0]}}}"] if offsets else []
            sequence += [pulse(pulsed_as, "8 us", f"amplitude: {KICK}"), "wait: 8 us"] if pulsed_as else []
            self.electrodes.append(each)
        for name, port in (("t0", "ttl4"), ("shutter", "ttl2"), ("d0", "urukul0_ch0"), ("bare0", "urukul3_ch0")):
            each = Beam(name, port, pick([True, False]), pick([None, name, f"{name}_again"]))
            words = ""
            if port.startswith("ttl"):
                each.inverted = pick([True, False])
                settings[name] = settings[f"{name}_again"] = f"inverted: {str(each.inverted).lower()}"
            else:
                # Either pulse is below the idle tone, which is on the limit; mixed with it, each would be above.
                amplitude, each.attenuation_db = pick([(0.25, 12), (0.0625, 2), (1, 26)])
                settings[name], words = (
                    "amplitude: 0.25, attenuation: 12 dB",
                    f"amplitude: {amplitude}, frequency: 9 MHz",
                )
                overrides += [f"{each.pulsed_as}: {{attenuation: {each.attenuation_db} dB}}"] if each.pulsed_as else []
            settings[name] += ", idle: enabled" * each.enabled
            sequence += [pulse(each.pulsed_as, "8 us", words), "wait: 8 us"] if each.pulsed_as else []
            self.beams.append(each)
        for each in [*self.electrodes, *self.beams]:
            again = f"{each.name}_again"
            settings[again] = ", ".join(filter(None, [f"output: kasli.{each.port}", settings.get(again)]))
        more = f"sweep: {{n: {{values: [0, 1]}}}}\nchannels: {{{', '.join(overrides)}}}\n"
        text = steps(*sequence, pulse("t1", "8 us + n * 8 us"), shots=2, more=more + pick(["", "between_shots: idle"]))
        self.prepared = compiled(folder, text, **settings)

    def kernel(self, history, ending, plays=True):
        """Run on a crate that has had the events of `history`. Returns those and its own, and the trace of both."""
        scan, (batch,) = self.prepared.scan, self.prepared.plan.batches
        program, raw, recorder = batch.programs["kasli"], [history], support.Recorder(0)
        # The host's part: it remembers what the run first found, and may ask for no batch.
        source = re.sub(r"self\.first_found\(.*", str(round((1 + FOUND) / CODE)), program.source)
        program = replace(
            program, source=source, batch_numbers=dict.fromkeys(program.batch_numbers, 0 if plays else ending)
        )
        prior = PriorState(levels={each.port: each.idle_level for each in self.electrodes})
        more = {"outputs": outputs_of(scan), "ending": ending, "raw_events": raw}
        simulator = KernelSimulator(program, scan.instruments[0], batch, prior, **more)
        crate, rows, earlier = simulator.crate, np.column_stack([history, np.zeros(len(history), np.int64)]), []
        while len(rows := rows[crate.submit(rows) :]) or not crate.finish():
            earlier.append(crate.take())
        earlier.append(crate.take())
        lab = Cosimulator({"kasli": simulator})
        lab.run([recorder])
        own = np.concatenate(recorder.parts)
        self.sources = {source.output: number for number, source in enumerate(lab.sources)}
        trace = np.concatenate([own, *earlier])
        return np.concatenate(raw), trace[np.argsort(trace["time_ns"], kind="stable")]

    def played(self, trace, port):
        """The times at which a port changes, and its volts from each. It is silent before its first row."""
        rows = trace[(trace["source"] == self.sources[f"kasli.{port}"]) & (trace["kind"] == OUTPUT)]
        levels = volts(rows["level"].real, np.nan_to_num(rows["attenuation_db"]))
        return (
            (rows["time_ns"], levels)
            if len(rows) and rows["time_ns"][0] == 0
            else (np.r_[0, rows["time_ns"]], np.r_[0, levels])
        )

    def at(self, trace, port, time_ns):
        times_ns, levels = self.played(trace, port)
        return levels[times_ns <= time_ns][-1]

    def assert_stands(self, trace):
        for time_ns in trace["time_ns"][(trace["kind"] == MARK) & (trace["tag"] == WAITING)]:
            assert [self.at(trace, each.port, time_ns) for each in self.electrodes] == [e.bias for e in self.electrodes]
            idle = pytest.approx([each.idle_volts for each in self.beams], rel=1e-3)
            assert [self.at(trace, each.port, time_ns) for each in self.beams] == idle


@pytest.mark.parametrize("seed", range(8))
def test_every_port_keeps_its_bias_its_slew_and_its_limit(tmp_path, seed):
    run = Run(tmp_path, seed)
    paused, trace = run.kernel(np.zeros((0, 3), np.int64), PAUSE)
    run.assert_stands(trace)
    stood_ns = trace["time_ns"][trace["kind"] == START][0]
    whole, trace = run.kernel(paused, END)
    run.assert_stands(trace)
    start_ns = trace["time_ns"][trace["kind"] == START][0]
    batch = np.flatnonzero(whole[:, 0] >= start_ns)
    off_ramps = batch[~np.isin(whole[batch, 1] >> 8, [38, 39])]
    channels, data = whole[batch, 1] >> 8, whole[batch, 2]
    # Before a DAC is loaded, before IO_UPDATE falls, and between the halves of a CPLD's word.
    awkward = [(channels == 39) & (data == 0), np.isin(channels, [25, 65553]) & (data == 0), data == 0x01001B0A]
    places = [batch, off_ramps, *(batch[each] for each in awkward)]
    for cut in [len(whole), *(run.random.choice(each) for each in places if len(each))]:
        _, trace = run.kernel(whole[:cut], END, plays=False)
        run.assert_stands(trace)
        for each in run.electrodes:
            times_ns, levels = run.played(trace, each.port)
            assert levels[-1] == each.idle_level
            in_use = [each.bias, *each.offsets]
            lowest, highest = min(in_use), max(in_use) + KICK * bool(each.pulsed_as)
            assert min(lowest, each.idle_level) <= levels.min() <= levels.max() <= max(highest, each.idle_level)
            in_run = levels[(stood_ns <= times_ns) & (times_ns <= whole[min(cut, off_ramps[-1] + 1) - 1, 0])]
            assert ((lowest <= in_run) & (in_run <= highest)).all()
            if each.slew:
                moves, is_pulse = abs(np.diff(levels)), (abs(np.diff(levels)) == KICK) & bool(each.pulsed_as)
                assert (moves <= each.slew * np.minimum(np.diff(times_ns), 10_000) / 1e9)[~is_pulse].all()
        for each in run.beams:
            _, levels = run.played(trace, each.port)
            assert levels[-1] == pytest.approx(each.idle_volts, rel=1e-3)
            assert each.attenuation_db is None or levels.max() < 1.001 * volts(0.25, 12)
            assert each.pulsed_as or len(levels) == 1
            rows = trace[(trace["source"] == run.sources[f"kasli.{each.port}"]) & (trace["kind"] == OUTPUT)]
            assert not (each.enabled and each.attenuation_db) or rows["frequency_hz"][-1] > 69e6
