"""Holds our simulator to the events that real ARTIQ submitted for the same kernels. See `recording.py`."""

import pytest

from tests.devices.artiq.recording import TRACES, digest, on_simulator, read_trace

NAMES = sorted(path.name for path in TRACES.glob("*.json"))


def test_the_cards_that_differ_between_versions_were_recorded_on_each():
    for name in ("suservo", "own_cards"):
        assert {f"{name}.artiq9.json", f"{name}_of_8.artiq8.json"} <= set(NAMES)


def test_the_examples_were_recorded_on_both_versions():
    names = ("ion_scan", "mixed_rabi", "bias", "slew", "inverted", "between_shots", "fastino", "mirny", "shapes")
    names += ("heralded", "line_ramsey", "ion_loading", "waits")
    assert {f"{name}.artiq{version}.json" for name in names for version in (8, 9)} <= set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_the_simulator_submits_the_events_that_artiq_did(name):
    batch, trace = read_trace(TRACES / name)
    events, results = on_simulator(batch, trace["artiq"], trace["breaks"])
    assert events[: len(trace["first_events"])].tolist() == trace["first_events"]
    assert (len(events), digest(events)) == (trace["events"], trace["events_sha256"])
    assert digest(results) == trace["results_sha256"]
