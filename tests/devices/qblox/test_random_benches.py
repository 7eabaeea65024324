"""Every write of whole runs on the dummy, over random benches, holds each port to its bias, slew and limit."""

import contextlib
import random
from dataclasses import dataclass
from fractions import Fraction

import pytest

from qhil.devices.qblox import assembler
from qhil.devices.qblox.driver import cluster
from qhil.devices.qblox.driver.controls import Controls
from qhil.devices.qblox.dummy import DummyCluster
from qhil.model.resolve.loading import load_bench
from qhil.runners.rig import Rig, idle_bench
from qhil.support.errors import InstrumentError
from tests.devices.qblox.clusters import connected, report_after_start
from tests.support import checked

STEP_S = 0.01
FULL_SCALE_VOLTS = 2.5
NOISE = 1e-6


@dataclass
class Level:
    """A QCM output with a bias, and perhaps a level or a tone that idles on top."""

    in_batch: float
    states: list[float]
    slew_per_s: float
    limit: float


class Drawn:
    def __init__(self, seed):
        draw = random.Random(seed)
        self.channels, self.levels, steps, overrides = [], {}, [], []
        for n in range(3):
            bias, slew = draw.choice([-1, 1]) * draw.randint(5, 30) / 100, draw.choice([None, 2, 10])
            idle = draw.choice(["", "", "idle: disabled", "idle: enabled, amplitude: 0.04"])
            states = [bias, *{"": [], "idle: disabled": [0]}.get(idle, [bias + 0.04])]
            level = self.levels[n] = Level(states[-1] or bias, states, slew or float("inf"), round(abs(bias) + 0.2, 2))
            keys = f"offset: {bias}, max_amplitude: {level.limit}, {f'slew: {slew} / s, ' if slew else ''}{idle}"
            self.channels.append(f"flux{n}: {{output: cluster.2.out{n}, {keys}}}")
            if draw.random() < 0.5:
                level.in_batch = bias
                steps.append(f"pulse: {{channel: flux{n}, duration: 100 ns, amplitude: 0.05}}")
                overrides += [f"flux{n}: {{offset: {bias} + d}}"] * (draw.random() < 0.6)
        self.channels.append("wobble: {output: cluster.2.out0, frequency: 10 MHz, amplitude: 0.1, idle: enabled}")
        steps += ["pulse: {channel: wobble, duration: 100 ns}"] * (draw.random() < 0.5)
        self.is_gate_high = draw.random() < 0.5
        self.channels.append(f"gate: {{output: cluster.2.marker1, inverted: {self.is_gate_high}}}")
        steps += ["pulse: {channel: gate, duration: 50 ns}"] * (draw.random() < 0.7)
        rf = "output: cluster.4.out0, lo: 5 GHz, attenuation: 20 dB"
        self.channels += [f"pump: {{{rf}, frequency: 5.1 GHz, amplitude: 0.4, idle: enabled, max_amplitude: 0.5}}"]
        self.channels += [f"drive: {{{rf}, frequency: 5.2 GHz}}"]
        steps.append("pulse: {channel: drive, duration: 100 ns, amplitude: 0.04 + d}")
        self.is_pump_named = draw.random() < 0.6
        if self.is_pump_named:
            steps.append("pulse: {channel: pump, duration: 100 ns, amplitude: 0.04}")
            overrides += ["pump: {attenuation: att}", "drive: {attenuation: att}"]
        self.experiment = f"""
            sweep: {{{"att: {values: [0 dB, 6 dB]}, " * self.is_pump_named}d: {{values: [-0.002, 0.002]}}}}
            channels: {{{", ".join(overrides)}}}
            sequence: [{", ".join(steps)}]
        """
        instruments = "instruments: {cluster: {type: qblox, modules: {2: QCM, 4: QCM-RF}}}\nchannels:"
        self.bench = "\n  ".join([instruments, *self.channels])


class Watch:
    """Judges the ports after each write, and lets one write fail."""

    def __init__(self, drawn, monkeypatch):
        self.drawn, self.now_s, self.writes, self.failing_at, self.failure = drawn, 0.0, 0, None, None
        self.complaints, self._moved, self._instrument = [], {}, None
        write, open_dummy = Controls.write, DummyCluster._open

        def write_each(controls, target, settings):
            for name, value in settings.items():
                if self._instrument is None or controls.has(target, name, value):
                    write(controls, target, {name: value})
                    continue
                self.writes += 1
                if self.writes == self.failing_at:
                    raise self.failure
                write(controls, target, {name: value})
                self._judge(name)

        def open_once(backend):
            if self._instrument is None:
                self._instrument, self._first = open_dummy(backend), backend
                self._close, self._instrument.close = self._instrument.close, lambda: None
                self._moved = {n: (self.level(n), 0.0) for n in drawn.levels}
            backend._texts = self._first._texts
            return self._instrument

        def sleep(backend, seconds):
            self.now_s += seconds

        monkeypatch.setattr(Controls, "write", write_each)
        monkeypatch.setattr(DummyCluster, "_open", open_once)
        monkeypatch.setattr(DummyCluster, "_sleep", sleep)

    def level(self, number):
        return self._instrument.module2.parameters[f"out{number}_offset"].get() / FULL_SCALE_VOLTS

    def tones(self, slot, number=0):
        sequencers = self._instrument.modules[slot - 1].sequencers
        sounding = [each for each in sequencers if each.offset_awg_path0.cache.get()]
        return sum(
            abs(each.offset_awg_path0()) for each in sounding if each.parameters[f"connect_out{number}"]() != "off"
        )

    def pump(self):
        """How strong it is, as an amplitude at the bench's attenuation."""
        return self.tones(4) * 10 ** ((20 - self._instrument.module4.out0_att()) / 20)

    def is_gate_high(self):
        return any(each.marker_ovr_en() and each.marker_ovr_value() & 2 for each in self._instrument.module2.sequencers)

    def _judge(self, name):
        if not name.startswith(("out", "connect_out0", "offset_awg_path0")):
            return
        for number, port in self.drawn.levels.items():
            level, (before, then_s) = self.level(number), self._moved[number]
            most = port.slew_per_s * min(self.now_s - then_s, STEP_S) if port.slew_per_s < 100 else 2
            self._expect(abs(level - before) <= most + NOISE, f"out{number} jumps from {before} to {level}")
            self._expect(min(port.states) - NOISE <= level <= max(port.states) + NOISE, f"out{number} is at {level}")
            self._expect(abs(level) + self.tones(2, number) <= port.limit + NOISE, f"out{number} passes its limit")
            self._moved[number] = (level, self.now_s) if level != before else (before, then_s)
        self._expect(self.pump() <= 0.5, f"the pump reaches {self.pump()}")
        self._expect(self.drawn.is_pump_named or self.pump() == pytest.approx(0.4), "the pump is disturbed")

    def _expect(self, holds, complaint):
        self.complaints += [] if holds else [f"write {self.writes}: {complaint}"]

    def assert_idle(self):
        assert not self.complaints
        assert [self.level(n) for n in range(3)] == pytest.approx([p.states[-1] for p in self.drawn.levels.values()])
        assert (self.pump(), self.tones(2)) == pytest.approx((0.4, 0.1), abs=1e-4)
        assert self.is_gate_high() == self.drawn.is_gate_high


@pytest.fixture
def watching(monkeypatch):
    monkeypatch.setattr(assembler, "_find", lambda setting: assembler.Assembler("qhil's parser", None))
    watches = []
    yield lambda drawn: watches.append(Watch(drawn, monkeypatch)) or watches[-1]
    for watch in watches:
        watch._close()


def take(prepared, watch):
    rig = Rig(prepared.scan, {"cluster": "dummy"})
    with rig.held():
        for batch in prepared.plan.batches:
            rig.play(batch, 0)
            sources = rig._backends["cluster"].simulator().sources
            held = {source.output: source.found_level for source in sources if source.channel is None}
            assert [held[f"cluster.2.out{n}"] for n in (1, 2)] == pytest.approx(
                [watch.drawn.levels[n].in_batch for n in (1, 2)]
            )
        return watch.writes


@pytest.mark.parametrize("seed", range(4))
def test_ports_keep_their_bias_slew_and_limit_through_faults_and_interrupts(tmp_path, watching, seed):
    drawn, draw = Drawn(seed), random.Random(seed)
    prepared, watch = checked(tmp_path, drawn.experiment, drawn.bench), watching(drawn)
    playing = take(prepared, watch)
    whole = watch.writes
    watch.assert_idle()
    # The run holds interrupts back while it goes idle, and a fault may come at any time.
    for failure, writes in ((KeyboardInterrupt(), playing), (OSError("lost"), whole)):
        watch.failure, watch.failing_at = failure, watch.writes + draw.randrange(1, writes)
        with contextlib.suppress(KeyboardInterrupt, InstrumentError):
            take(prepared, watch)
        assert watch.writes >= watch.failing_at
        watch.assert_idle()


def test_going_idle_keeps_what_is_on_and_quietens_another_tools_sequencer(tmp_path, watching):
    drawn = Drawn(1)
    drawn.is_pump_named = False
    prepared, watch = (
        checked(tmp_path, "sequence: [pulse: {channel: drive, duration: 1 us, amplitude: 0.1}]", drawn.bench),
        watching(drawn),
    )
    with connected(prepared.scan) as backend:
        theirs = backend.controls.sequencer(2, 5)
        theirs.connect_out2("I")
        theirs.offset_awg_path0(0.1)
    idle_bench(load_bench(tmp_path / "bench.yaml").wiring, {"cluster": "dummy"}, wait=False)
    watch.assert_idle()
    assert watch.writes and not watch.tones(2, 2)


@pytest.mark.parametrize("polls", [3, None])
def test_an_interrupted_batch_is_played_out_where_a_slewed_bias_is_away(tmp_path, monkeypatch, caplog, polls):
    bench = """
        instruments: {cluster: {type: qblox, modules: {2: QCM}}}
        channels: {flux: {output: cluster.2.out0, offset: 0.1, slew: 1 / ms}, fast: {output: cluster.2.out1}}
    """
    experiment = "channels: {flux: {offset: 0.2}}\nsequence: [pulse: {channel: fast, duration: 1 us}]"
    prepared, seen = checked(tmp_path, experiment, bench), []
    with connected(prepared.scan) as backend:
        flux, fast = (backend.controls.sequencer(2, index) for index in (0, 1))

        def poll(seconds):
            seen.append((flux.connect_out0(), fast.connect_out1()))
            if len(seen) == polls:
                flux.stop_sequencer()

        backend.upload(prepared.plan.batches[0])
        backend.arm()
        with monkeypatch.context() as patch:
            report_after_start(patch, backend, 2, 0, "OKAY;RUNNING;;;;")
            cluster.ClusterDriver.start(backend)
        monkeypatch.setattr(
            cluster, "time", type("Clock", (), {"sleep": poll, "monotonic": lambda: Fraction(len(seen), 10)})
        )
        backend.idle()
        assert flux.connect_out0() == "off" and backend.controls.modules[2].out0_offset() == 0.25
    assert set(seen) == {("I", "off")} and ("in one step" in caplog.text) == (polls is None)
