"""Biases, slews, markers and idle tones in compiled programs. `checked` also holds each program to the request."""

import re

import numpy as np
import pytest

from qhil.artefacts.trace import OUTPUT
from qhil.devices.cosimulator import Cosimulator
from qhil.runners.checking import simulators_of
from qhil.support.errors import InputError
from tests.compile.qblox.playing import compare_with_q1simulator, instructions, pulses, sequencers
from tests.support import Recorder, checked

CODE = 2**-15


def bench(*channels, isa=2):
    cluster = f"{{type: qblox, isa: {isa}, modules: {{2: QCM, 4: QCM-RF, 6: QRM-RF, 10: QRC}}}}"
    return "\n  ".join([f"instruments: {{cluster: {cluster}}}\nchannels:", *channels])


def linked(*channels):
    return (
        bench(*channels, "cool: {output: kasli.ttl4}").replace("instruments: {", "instruments: {KASLI_ENTRY, ")
        + "\nlinks: [{from: kasli.ttl7, to: cluster.trigger_in, latency: 260 ns}]"
    ).replace("KASLI_ENTRY", "kasli: {type: artiq, device_db: KASLI}")


def levels(prepared, port):
    """When the level at a connector changes, counted from the first shot, and to what. First comes how it is found."""
    batch = prepared.plan.batches[0]
    cosimulator, recorder = Cosimulator(simulators_of(prepared.scan, batch), prepared.scan.links), Recorder()
    cosimulator.run([recorder])
    trace = np.concatenate(recorder.parts)
    sources = [n for n, source in enumerate(cosimulator.sources) if source.output == f"cluster.{port}"]
    now = {n: cosimulator.sources[n].found_level for n in sources}
    changes = [(None, sum(now.values()))]
    for row in trace[np.isin(trace["source"], sources) & (trace["kind"] == OUTPUT)]:
        now[row["source"]] = row["level"].real
        if sum(now.values()) != changes[-1][1]:
            changes.append((int(row["time_ns"]) - cosimulator.start_ns - batch.timing.lead_ns, sum(now.values())))
    return changes


SWEEP = "sweep: {v: {from: 0.28, to: 0.32, points: %d}}\nshots: 2\nchannels: {flux: {offset: v}}\n"


def test_a_swept_bias_goes_from_value_to_value_and_back_to_the_benchs(tmp_path):
    prepared = checked(
        tmp_path, SWEEP % 2 + "sequence: [wait: 1 us]", bench("flux: {output: cluster.2.out0, offset: 0.3}")
    )
    seen = [level for _, level in levels(prepared, "2.out0")]
    assert seen == pytest.approx([0.3, 0.28, 0.32, 0.28, 0.32, 0.3], abs=CODE)


@pytest.mark.parametrize("period", ["", "period: 2 ms\n"])
@pytest.mark.parametrize("isa", [1, 2])
def test_a_slewed_bias_moves_as_a_staircase_in_a_program_that_does_not_grow(tmp_path, isa, period):
    wiring = bench("flux: {output: cluster.2.out0, offset: 0.2, slew: 0.1 / ms}", isa=isa)
    few, many = (checked(tmp_path, f"{SWEEP % points}{period}sequence: [wait: 1 us]", wiring) for points in (4, 40))
    assert len(instructions(few, "flux")) == len(instructions(many, "flux"))
    (_, found), *steps = levels(few, "2.out0")
    times_ns, reached = np.transpose(steps)
    jumps = np.abs(np.diff(reached, prepend=found))
    assert (found, reached[-1]) == pytest.approx((0.2, 0.2)) and reached.max() == pytest.approx(0.32, abs=CODE)
    assert jumps.max() <= 0.001 and (jumps[:-1] / np.diff(times_ns)).max() <= 1e-7
    assert 400_000 <= few.plan.batches[0].timing.setup_ns < 420_000


def test_q1simulator_plays_the_same_staircase(tmp_path):
    experiment = "sweep: {v: {from: -0.1, to: 0.1, points: 3}}\nchannels: {flux: {offset: v}}\nsequence: [wait: 100 ns]"
    for isa in (1, 2):
        prepared = checked(tmp_path, experiment, bench("flux: {output: cluster.2.out0, slew: 5 / ms}", isa=isa))
        compare_with_q1simulator(prepared.plan.batches[0].programs["cluster"], 0)


@pytest.mark.parametrize("values", ["0.3, -0.1, 0.25, 0.29", "0.1"])
def test_a_triggered_program_slews_after_each_trigger(tmp_path, values):
    experiment = f"""
        sweep: {{v: {{values: [{values}]}}}}
        shots: 2
        channels: {{flux: {{offset: v}}}}
        sequence: [pulse: {{channel: cool, duration: 1 us}}, pulse: {{channel: flux, duration: 20 ns, amplitude: 0.1}}]
    """
    prepared = checked(tmp_path, experiment, linked("flux: {output: cluster.2.out0, offset: 0.2, slew: 2 / ms}"))
    assert np.abs(np.diff([level for _, level in levels(prepared, "2.out0")])).max() <= 0.02


def test_an_idle_tone_plays_between_shots_only_when_asked(tmp_path):
    wiring = bench("pump: {output: cluster.4.out0, lo: 5 GHz, frequency: 5.1 GHz, amplitude: 0.3, idle: enabled}")
    experiment = """
        shots: 2
        period: 1 us
        sequence: [wait: 100 ns, pulse: {channel: pump, duration: 40 ns, frequency: 5.2 GHz}, wait: 60 ns]"""
    assert pulses(checked(tmp_path, experiment, wiring), "pump") == [(100, 40), (1100, 40)]
    lit = checked(tmp_path, f"{experiment}\n        between_shots: idle", wiring)
    assert pulses(lit, "pump") == [(100, 40), (200, 800), (1100, 40), (1200, 800)]
    assert levels(lit, "4.out0")[1][0] < -lit.plan.batches[0].timing.lead_ns


@pytest.mark.parametrize(
    "channel",
    [
        "output: cluster.4.out0, lo: 5 GHz, frequency: 5.1 GHz, amplitude: 0.3",
        "output: cluster.2.out0, amplitude: 0.3, offset: 0.1",
        "output: cluster.2.marker1",
        "output: cluster.4.marker2, inverted: true",
    ],
)
@pytest.mark.parametrize(
    "sequence",
    [
        "wait: t, pulse: {channel: line, duration: 100 ns}, wait: t",
        "repeat: {times: 5, do: [pulse: {channel: line, duration: 8 ns}, wait: t]}",
        "pulse: {channel: other, duration: 20 ns + t, amplitude: 0.1}",
    ],
)
def test_every_kind_of_output_idles_between_shots(tmp_path, channel, sequence):
    wiring = bench(f"line: {{{channel}, idle: enabled}}", "other: {output: cluster.2.out3}")
    sweep = "sweep: {t: {from: 0 ns, to: 40 ns, step: 4 ns}}\nshots: 2\nchannels: {line: {}}\nbetween_shots: idle"
    prepared = checked(tmp_path, f"{sweep}\nsequence: [{sequence}]", wiring)
    port = channel.split(",")[0].removeprefix("output: cluster.")
    standing = {"4.out0": 0.3, "2.out0": 0.4, "2.marker1": 1, "4.marker2": 0}[port]
    assert levels(prepared, port)[-1][1] == pytest.approx(standing, abs=CODE)


GATES = "sequence: [pulse: {channel: gate, duration: 100 ns}, pulse: {channel: gate, duration: 1 ns}, wait: 99 ns, "
GATES += "pulse: {channel: gate, duration: 50 ns}]"


@pytest.mark.parametrize(
    ("keys", "edges"),
    [
        ("", [(None, 0), (0, 1), (101, 0), (200, 1), (250, 0)]),
        ("inverted: true", [(None, 1), (0, 0), (101, 1), (200, 0), (250, 1)]),
        ("latency: {open: 40 ns, close: 10 ns}", [(None, 0), (-40, 1), (91, 0), (160, 1), (240, 0)]),
        ("latency: {open: 0 ns, close: 30 ns}", [(None, 0), (0, 1), (71, 0), (200, 1), (220, 0)]),
    ],
)
@pytest.mark.parametrize("port", ["2.marker3", "6.marker2", "10.marker0"])
def test_a_marker_has_its_edges_at_the_connector(tmp_path, port, keys, edges):
    assert levels(checked(tmp_path, GATES, bench(f"gate: {{output: cluster.{port}, {keys}}}")), port) == edges


def test_a_marker_that_idles_on_is_off_through_the_batch(tmp_path):
    prepared = checked(tmp_path, GATES, bench("gate: {output: cluster.2.marker0, idle: enabled}"))
    assert [level for _, level in levels(prepared, "2.marker0")] == [1, 0, 1, 0, 1, 0, 1]


def test_markers_of_one_module_follow_sweeps_and_conditions(tmp_path):
    wiring = bench(
        "a: {output: cluster.6.marker2, latency: {open: 20 ns, close: 0 ns}}",
        "b: {output: cluster.6.marker3, inverted: true}",
        "read: {output: cluster.6.out0, input: cluster.6.in0, lo: 7 GHz, frequency: 7.1 GHz, time_of_flight: 148 ns}",
    )
    experiment = """
        sweep: {t: {from: 0 ns, to: 4 us, points: %d}}
        sequence:
          - pulse: {channel: a, duration: t}
          - measure: {channel: read, duration: 1 us, amplitude: 0.1, threshold: 0, as: m}
          - wait: 400 ns
          - if: {condition: m == 1, then: [pulse: {channel: b, duration: 50 ns}]}
    """
    few, many = (checked(tmp_path, experiment % points, wiring) for points in (11, 101))
    assert len(instructions(few, "a")) == len(instructions(many, "a"))


@pytest.mark.parametrize(
    ("port", "words"),
    [
        ("4.marker1", "bit of an RF switch.*Use one of cluster.4.marker2, cluster.4.marker3"),
        ("6.marker0", "bit of an RF switch"),
        ("2.marker4", "not a marker"),
        ("10.marker1", "not a marker.*Use one of cluster.10.marker0"),
        ("3.marker0", "not a marker"),
    ],
)
def test_a_bit_that_is_no_marker_is_refused(tmp_path, port, words):
    with pytest.raises(InputError, match=rf"(?s)bench\.yaml:3.*{words}"):
        checked(tmp_path, GATES, bench(f"gate: {{output: cluster.{port}}}"))


def test_a_sequencer_that_only_acquires_is_tuned_as_the_pulse_begins(tmp_path):
    """Delay compensation holds a change of the NCO back by the time of flight."""
    line = "r: {output: cluster.6.out0, input: cluster.6.in0, lo: 7 GHz, frequency: 7.1 GHz, time_of_flight: 148 ns}"
    steps = "measure: {channel: r, duration: 1 us, as: a}, measure: {channel: r, duration: 2 us, phase: 90 deg, as: b}"
    program = sequencers(checked(tmp_path, f"sequence: [{steps}]", bench(line)), "r")[1].sequence["program"]
    assert re.search(r"set_ph +250000000\s+upd_param +148\s+acquire", program)
