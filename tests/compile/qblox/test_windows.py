"""A window may open later than its pulse comes back, last for another time, and weigh I and Q apart."""

import numpy as np
import pytest

from qhil.runners import preparing
from qhil.runners.sheets import sheet_of
from qhil.support.errors import InputError
from tests.compile.circuits.benches import transmon_bench
from tests.compile.circuits.oracle import scan_of_qasm
from tests.compile.qblox.playing import instructions, played, pulses, windows
from tests.support import run, scan_of

LOOPBACK = """
qhil: 1
instruments: {cluster: {type: qblox, modules: {8: QRM}}}
channels:
  r: {output: cluster.8.out0_1, input: cluster.8.in0_1, frequency: 0 Hz, time_of_flight: 100 ns}
simulate: {wire: {model: cable, from: r, to: r, delay: 100 ns, phase: 45 deg}}
"""


@pytest.mark.parametrize(
    ("window", "opens", "lasts", "next_pulse"),
    [
        ("{delay: 60 ns}", 208, 400, 608),
        ("{duration: 100 ns}", 148, 100, 548),
        ("{delay: 500 ns, duration: 8 ns}", 648, 8, 656),
    ],
)
def test_the_step_lasts_until_both_the_pulse_and_the_window_are_over(check, window, opens, lasts, next_pulse):
    prepared = check(f"""
        sequence:
          - measure: {{channel: r0, duration: 400 ns, as: m, window: {window}}}
          - pulse: {{channel: flux, duration: 8 ns}}
    """)
    assert (pulses(prepared, "r0"), windows(prepared, "r0")) == ([(0, 400)], [opens])
    assert pulses(prepared, "flux") == [(next_pulse, 8)]
    (span,) = sheet_of(prepared.scan, prepared.plan).to_json()["windows"]
    assert (span["start_ns"], span["duration_ns"]) == (opens, lasts)


@pytest.mark.parametrize("shape", ["square", "flat_top, rise: 20 ns"])
@pytest.mark.parametrize("channel", ["r0", "base"])
def test_it_may_open_at_any_nanosecond_of_its_pulse(check_once, channel, shape):
    check_once(f"""
        sweep: {{d: {{from: 0 ns, to: 210 ns, step: 1 ns}}}}
        sequence:
          - measure: {{channel: {channel}, duration: 200 ns, shape: {shape}, as: m, window: {{delay: d}}}}
    """)


def test_a_swept_delay_stays_a_loop(check_once):
    def swept(last):
        sweep = f"sweep: {{d: {{from: 0 ns, to: {last} ns, step: 10 ns}}}}"
        return check_once(f"{sweep}\nsequence: [measure: {{channel: r0, duration: 9 us, as: m, window: {{delay: d}}}}]")

    few, many = swept(100), swept(2000)
    assert len(instructions(few, "r0")) == len(instructions(many, "r0"))
    (name,) = few.report.played[few.plan.batches[0].box]
    assert played(few, name) == pytest.approx(np.arange(11) * 1e-8)


def test_it_reads_only_the_part_of_the_pulse_that_it_covers(tmp_path):
    experiment = """
        sweep: {d: {values: [0 ns, 150 ns, 200 ns]}}
        sequence: [measure: {channel: r, duration: 200 ns, amplitude: 0.4, as: m, window: {delay: d, duration: 100 ns}}]
    """
    read = run(tmp_path, experiment, LOOPBACK).dataset.m_i.values
    assert read[0] > 0.1 and read / read[0] == pytest.approx([1, 0.5, 0], abs=1e-3)


@pytest.mark.parametrize("runner", ["sim", "dummy"])
def test_weights_q_multiply_q_and_weights_then_i_alone(tmp_path, runner):
    measure = "channel: r, duration: 200 ns, amplitude: 0.4, window: {delay: 20 ns, duration: 4 ns}"
    experiment = f"""
        sequence:
          - measure: {{{measure}, as: plain}}
          - measure: {{{measure}, as: both, weights: [1, 1, 0, 0]}}
          - measure: {{{measure}, as: apart, weights: [1, 1, 0, 0], weights_q: [0, 0, 0, -1]}}
    """
    data = run(tmp_path, experiment, LOOPBACK, runner=runner).dataset
    ratios = [float(data[f"{name}_{path}"] / data[f"plain_{path}"]) for name in ("both", "apart") for path in "iq"]
    assert ratios == pytest.approx([0.5, 0.5, 0.5, -0.25], abs=2e-3)


def test_a_step_changes_a_calibrated_window_key_by_key(tmp_path):
    calibration = "m: {channel: r, duration: 1 us, window: {delay: 40 ns, duration: 800 ns}}"
    experiment = "sequence: [measure: {use: m, as: a, window: {duration: 100 ns}}]"
    (measure,) = scan_of(tmp_path, experiment, f"{LOOPBACK}calibration: calibration.yaml", calibration).steps
    assert (measure.delay_ns.constant, measure.window_ns.constant) == (40, 100)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("window: {delay: -4 ns}", "negative"),
        ("window: {duration: 0 ns}", "lasts 0 ns"),
        ("window: {duration: 6 ns}", "lasts 6 ns"),
        ("window: {duration: 8 ns}, weights: [1, 1, 1, 1]", "the window lasts 8 ns"),
        ("weights: [1, 1, 1, 1], weights_q: [1]", "`weights_q` has 1 numbers"),
        ("weights_q: [1, 1, 1, 1]", "'weights' is missing"),
    ],
)
def test_mistakes_are_refused(check_once, keys, cause):
    with pytest.raises(InputError, match=cause):
        check_once(f"sequence: [measure: {{channel: r0, duration: 4 ns, as: m, {keys}}}]")


def test_a_delay_and_a_flat_tops_length_may_follow_an_index(check_once):
    measure = "channel: r0, as: m, shape: flat_top, rise: 20 ns, duration: 1 us + k * 100 ns"
    body = f"measure: {{{measure}, window: {{delay: k * 50 ns, duration: 400 ns}}}}"
    prepared = check_once(f"sequence: [repeat: {{times: 6, index: k, do: [{body}]}}]")
    starts = np.cumsum([0, *(1148 + 100 * np.arange(5))])
    assert windows(prepared, "r0") == list(starts + 148 + 50 * np.arange(6))


@pytest.mark.parametrize("window", [{"duration": "400 ns"}, {"delay": "700 ns"}])
def test_a_circuit_acts_on_states_from_such_windows(tmp_path, window):
    def change(bench):
        bench["circuits"]["qubits"][0]["measure"] = {"use": "q0.measurement", "window": window}

    text = "qubit[2] q; bit[2] c; h q; c = measure q; if (c[0]) x q[1]; if (c[1]) x q[0]; reset q;"
    scan = scan_of_qasm(tmp_path, text, transmon_bench(tmp_path, True, change))
    spans = sheet_of(scan, preparing.prepare(scan).plan).spans
    lengths = {span.duration_ns for span in spans if span.kind == "window" and span.channel == "q0.readout"}
    assert lengths == {400 if "duration" in window else 1000}
