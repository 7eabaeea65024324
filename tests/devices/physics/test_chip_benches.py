"""Whole runs on the example benches, and the mistakes that a bench can make in a chip's keys."""

import shutil

import numpy as np
import pytest
from ruamel.yaml import YAML

from tests.support import BENCHES, ROOT, run, write

CHIP = ROOT / "configs" / "chip"
QUBIT = "frequency: 5 GHz, rabi_rate: 1 MHz"
THREE = QUBIT + ", anharmonicity: -200 MHz"
READ = QUBIT + ", readout: line, resonator: {frequency: 4 GHz, linewidth: 1 MHz, "
TUNED = THREE + ", flux: {channel: line, period: 1}"


def example(name):
    return (BENCHES / f"{name}.yaml").read_text().replace("calibration: ", f"calibration: {BENCHES}/")


def test_a_bias_moves_the_line(tmp_path):
    experiment = """
        sweep: {bias: {values: [0, 0.02, 0.04]}, df: {from: -25 MHz, to: 10 MHz, points: 71}}
        shots: 100
        channels: {q1.flux: {offset: bias}}
        sequence:
          - wait: 600 us
          - pulse: {channel: q1.drive, frequency: q1.frequency + df, amplitude: 0.0286, duration: 250 ns}
          - measure: {use: q1.measurement, as: p1}
        fit: {line: {model: rabi_line, x: df, y: p1}}
        expect: {line.center + 610 MHz * (bias / 0.25) ** 2: {near: 0, within: 0.1 MHz}}
    """
    assert run(tmp_path, experiment, "two_transmons").status == "passed"


def test_a_window_that_misses_its_pulse_sees_noise(tmp_path):
    experiment = "shots: 400\nsequence: [wait: 200 us, measure: {use: q0.measurement, as: m}]"
    late = example("transmon").replace("time_of_flight: 148 ns", "time_of_flight: 5 us")
    assert float(run(tmp_path, experiment, late).dataset["m_i"]) == pytest.approx(0, abs=0.004)


@pytest.mark.parametrize(("bench", "far", "delay_ns"), [("chip", "7.27 GHz", 172), ("transmon", "7.12 GHz", 148)])
def test_a_trace_far_from_any_resonator_shows_the_time_of_flight(tmp_path, bench, far, delay_ns):
    if bench == "chip":
        shutil.copy(CHIP / "calibration.yaml", tmp_path)
        text = (CHIP / "bench.yaml").read_text().replace("feedline.time_of_flight", "28 ns")
    else:
        text = example(bench).replace("time_of_flight: 148 ns", "time_of_flight: 28 ns")
    measure = f"{{channel: q0.readout, frequency: {far}, duration: 400 ns, amplitude: 0.5, trace: true, as: m}}"
    data = run(tmp_path, f"shots: 4000\nsequence: [wait: 2 us, measure: {measure}]", text).dataset
    size = np.hypot(data["m_trace_i"].values, data["m_trace_q"].values)
    assert np.cumsum(size - (size[:50].mean() + size[-50:].mean()) / 2).argmin() + 1 + 28 == pytest.approx(
        delay_ns, abs=4
    )


def test_light_matters_on_every_example_with_ions():
    benches = [path for path in (ROOT / "configs").rglob("*.yaml") if "model: ion" in path.read_text()]
    devices = [device for path in benches for device in YAML(typ="safe").load(path)["simulate"].values()]
    ions = [device for device in devices if device["model"].startswith("ion")]
    assert ions and all({"fluorescence", "pumping"} <= set(each) for each in ions)


@pytest.mark.parametrize("bench", ["transmon", "two_transmons"])
def test_no_example_gives_a_probability_of_0_or_1(tmp_path, bench):
    steps = "[wait: 600 us, pulse: {use: q0.x180, amplitude: a}, measure: {use: q0.measurement, as: p}]"
    cold, hot = (
        run(tmp_path, f"sweep: {{a: {{values: [0, 0.2612]}}}}\nshots: 3000\nsequence: {steps}", bench)
        .dataset["p"]
        .values
    )
    assert 0.003 < cold < 0.04 and 0.003 < 1 - hot < 0.04


@pytest.mark.parametrize(
    ("qubits", "coupling", "said"),
    [
        ([QUBIT + ", anharmonicity: 200 MHz"], "", "is below 0"),
        ([QUBIT + ", t1: 1 us, thermal_population: 2"], "", "such as 0.02 for 2%"),
        ([QUBIT + ", thermal_population: 0.02"], "", "needs a `t1`"),
        ([QUBIT + ", flux: line"], "", "The keys: channel, period"),
        ([QUBIT + ", flux: {channel: line, period: 1, asymmetry: 30}"], "", "cannot be more than 1"),
        ([QUBIT + ", frequency_noise: {deviation: 1 kHz, correlation_time: 1 ns}"], "", "part of `t2`"),
        ([READ + "contrast: 90}"], "", "cannot be more than 1"),
        ([READ + "shape: notch}"], "", "cannot be 'notch'"),
        ([READ + "delay: -4 ns}"], "", "cannot be negative"),
        ([READ + "lamb_shift: 1 MHz}"], "", "above its qubit"),
        ([THREE] * 11, "", "177,147 states"),
        ([QUBIT] * 2, "rate: 20 MHz", "has no state 2"),
        ([THREE] * 2, "flux: line, rate: 20 MHz", "go together"),
        ([THREE] * 2, "flux: line, amplitude: 0.2, detuning: 1 MHz", "'rate' is missing"),
        ([TUNED] * 2, "flux: line, amplitude: 0.2, detuning: 1 MHz, rate: 1 MHz", "a `flux` of its own"),
    ],
)
def test_a_mistake_is_refused_at_its_line(qhil, tmp_path, qubits, coupling, said):
    bench = f"""instruments: {{cluster: {{type: qblox, modules: {{2: QRM}}}}}}
channels: {{line: {{output: cluster.2.out0, input: cluster.2.in0}}}}
simulate:
  chip:
    model: coupled_transmons
    qubits: [{", ".join(f"{{{each}}}" for each in qubits)}]
    couplings: [{f"{{qubits: [0, 1], {coupling}}}" if coupling else ""}]
"""
    refused = qhil("check", write(tmp_path, "sequence: [pulse: {channel: line, duration: 20 ns}]", bench))
    line = 7 if coupling else 6
    assert (refused.code, f"bench.yaml:{line}:" in refused.err, said in refused.err) == (2, True, True), refused.err
