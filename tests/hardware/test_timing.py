"""Commissioning: edges that come back to an ARTIQ input.

`docs/how-to/go-to-real-instruments.md` says how to cable and run these.
"""

import numpy as np

CABLE_NS = 30
"""Allowed for the loopback cable, a detector and the input's own delay."""


def arrivals_ns(loopback, output, detector, **pulse):
    """How late a pulse's leading edge arrives, in each shot."""
    loopback.needs(output, detector)
    played = {"sequence": [{"wait": "20 us"}, {"pulse": {"channel": output, "duration": "2 us", **pulse}}]}
    gate = {"count": {"channel": detector, "duration": "40 us", "as": "edges", "timestamps": 1}}
    data = loopback.run(shots=200, keep="shots", sequence=[{"parallel": [played, gate]}])
    counts = set(data["edges_shots"].values.ravel())
    assert counts == {1}, f"'{detector}' saw {sorted(counts)} edges for one pulse on '{output}': check the cable"
    return np.rint(data["edges_times_shots"].values.ravel() * 1e9) - 20_000


def test_a_counter_counts_every_ttl_pulse(loopback):
    loopback.needs("ttl_out", "counter")
    train = {"repeat": {"times": "n", "do": [{"wait": "4 us"}, {"pulse": {"channel": "ttl_out", "duration": "1 us"}}]}}
    gate = {"count": {"channel": "counter", "duration": "110 us", "as": "edges"}}
    sweep = {"n": {"values": [0, 1, 7, 20]}}
    data = loopback.run(sweep=sweep, shots=50, keep="shots", sequence=[{"parallel": [train, gate]}])
    assert (data["edges_shots"] == data["n"]).all(), f"counted {data['edges'].values} for {data['n'].values} pulses"


def test_a_dds_switches_on_time(loopback, record_testsuite_property):
    late_ns = arrivals_ns(loopback, "dds", "dds_detector")
    record_testsuite_property("dds_late_ns", late_ns.mean())
    assert np.ptp(late_ns) <= 8, f"the switch's timing wanders by {np.ptp(late_ns)} ns"
    assert 0 <= late_ns.mean() <= CABLE_NS, f"the RF is {late_ns.mean():.0f} ns late: correct the `latency` of 'dds'"


def test_the_trigger_link_has_its_latency_and_jitter(loopback, record_testsuite_property):
    late_ns = arrivals_ns(loopback, "cluster_out", "cluster_detector", amplitude=1)
    record_testsuite_property("link_late_ns", f"{late_ns.min()} to {late_ns.max()}")
    instrument = loopback.wiring.channels["cluster_out"].instrument
    link = next(each for each in loopback.wiring.links if each.target.instrument == instrument)
    assert np.ptp(late_ns) <= link.jitter_ns + 2, f"the link jitters by {np.ptp(late_ns)} ns: raise its `jitter`"
    assert 0 <= late_ns.min() <= CABLE_NS, f"the Cluster is {late_ns.min()} ns late: correct the link's `latency`"
