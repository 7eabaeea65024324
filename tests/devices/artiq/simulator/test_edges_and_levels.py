"""Both edges and the level of an input, from pulses and from a cable."""

import numpy as np
import pytest

from qhil.devices.cosimulator import Cosimulator
from qhil.devices.physics.building import build_devices
from qhil.targets.benches import read_bench
from tests.devices.artiq.simulator.crates import kernel, play, simulator_of
from tests.support import KASLI

BENCH = f"""
instruments: {{kasli: {{type: artiq, device_db: {KASLI}}}}}
channels: {{out: {{output: kasli.ttl4}}, edges: {{input: kasli.ttl0}}, total: {{input: kasli.pmt}}}}
simulate:
  to_ttl: {{model: cable, from: out, to: edges}}
  to_counter: {{model: cable, from: out, to: total}}
"""


@pytest.fixture
def looped(tmp_path):
    """Gives the words of a kernel whose `ttl4` is cabled to the TTL `ttl0` and to the counter `pmt`."""

    def looped(body, words, bench=BENCH):
        (tmp_path / "bench.yaml").write_text(bench)
        bench = read_bench(tmp_path / "bench.yaml")
        devices = {
            "core": {"class": "Core"},
            "ttl4": {"class": "TTLOut", "arguments": {"channel": 4}},
            "ttl0": {"class": "TTLInOut", "arguments": {"channel": 0}},
            "pmt": {"class": "EdgeCounter", "arguments": {"channel": 20}},
        }
        simulator = simulator_of(kernel(body), ("ttl4", "ttl0", "pmt"), words, devices=devices)
        lab = Cosimulator({"kasli": simulator})
        lab.run(build_devices(bench.simulated, bench.wiring, lab.sources, lab.waves, np.random.SeedSequence(0)))
        return simulator.data()["words"].values.ravel().tolist()

    return looped


@pytest.mark.parametrize(("edges", "counts"), [("rising", [1, 0]), ("falling", [0, 1]), ("both", [1, 1])])
@pytest.mark.parametrize(("device", "read"), [("ttl0", "count(end)"), ("pmt", "fetch_count()")])
def test_a_gate_counts_the_edges_that_it_is_set_for(looped, device, read, edges, counts):
    body = f"""
        for turn in range(2):
            delay_mu(400000)
            self.ttl4.set_o(turn == 0)
            delay_mu(-1000)
            end = self.{device}.gate_{edges}_mu(2000)
            self.report([self.{device}.{read}])
    """
    assert looped(body, 2) == counts


@pytest.mark.parametrize(("edges", "count"), [("rising", 3), ("falling", 3), ("both", 6)])
def test_a_photon_is_a_pulse_with_two_edges(edges, count):
    body = f"self.counter.gate_{edges}_mu(800)\nend = self.pmt.gate_{edges}_mu(90000)\n"
    body += "self.report([self.counter.fetch_count(), self.pmt.count(end)])"
    for arrivals in (None, [5, 50, 500]):
        assert play(body, "pmt", "counter", reading=3, arrivals=arrivals, words=2).words == [count, count]


def test_a_gate_sees_an_edge_at_its_start_and_not_at_its_end_and_stamps_it_88_ns_late(looped):
    body = """
        start = now_mu()
        self.ttl4.pulse_mu(48)
        at_mu(start)
        end = self.ttl0.gate_both_mu(48)
        self.report([int32(self.ttl0.timestamp_mu(end) - start), int32(self.ttl0.timestamp_mu(end))])
    """
    assert looped(body, 2) == [88, -1]


def test_a_counter_keeps_its_total_until_it_is_cleared(looped):
    body = """
        self.pmt.set_config(True, True, False, True)
        for turn in range(3):
            delay_mu(1000)
            self.ttl4.pulse_mu(1000)
            delay_mu(1000)
            self.pmt.set_config(turn == 0, turn == 0, turn != 1, False)
        delay_mu(1000)
        self.pmt.set_config(False, False, True, True)
        delay_mu(1000)
        self.pmt.set_config(False, False, True, False)
        for turn in range(4):
            self.report([self.pmt.fetch_count()])
    """
    assert looped(body, 4) == [2, 4, 4, 0]


def test_samples_give_the_level_in_order(looped):
    body = """
        for turn in range(4):
            self.ttl4.set_o(turn % 3)
            delay_mu(1000)
            self.ttl0.sample_input()
            delay_mu(1000)
        for turn in range(4):
            self.report([self.ttl0.sample_get()])
    """
    assert looped(body, 4) == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("before", "watched", "after", "words"),
    [
        ("off", "off", "off", [1, 1]),
        ("off", "off", "on", [1, 0]),
        ("on", "on", "off", [1, 0]),
        ("on", "off", "on", [0, 1]),
    ],
)
def test_a_watch_tells_the_level_and_whether_it_stayed(looped, before, watched, after, words):
    body = f"""
        self.ttl4.{before}()
        delay_mu(1000)
        began = self.ttl0.watch_stay_{watched}()
        delay_mu(10000)
        self.ttl4.{after}()
        delay_mu(10000)
        self.report([int32(began), int32(self.ttl0.watch_done())])
    """
    assert looped(body, 2) == words


def test_a_pin_that_drives_its_line_reads_itself():
    body = """
        self.pmt.output()
        delay_mu(1000)
        self.pmt._set_sensitivity(3)
        delay_mu(1000)
        self.pmt.pulse_mu(1000)
        delay_mu(1000)
        self.pmt._set_sensitivity(0)
        self.report([self.pmt.count(now_mu())])
    """
    assert play(body, "pmt", words=1).words == [2]


def test_a_labs_own_model_gives_a_level_by_read_level(looped, tmp_path):
    (tmp_path / "lock.py").write_text(
        "from qhil.extend import DeviceModel, Input\n"
        "class Lock(DeviceModel):\n    line: Input\n    def read_level(self, window):\n        return 1\n"
    )
    bench = BENCH.partition("simulate")[0] + "simulate: {lock: {model: 'lock:Lock', line: edges}}"
    assert looped("self.ttl0.sample_input()\nself.report([self.ttl0.sample_get()])", 1, bench) == [1]
