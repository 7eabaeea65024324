"""The device models, against closed forms and scipy's integration of the master equation."""

import json
from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from qhil.artefacts.trace import CLOSE, OPEN_RAW, Source
from qhil.targets.artiq.device_db import read_device_db
from tests.devices.physics.traces import GAUSSIAN, play, pulse, row, window
from tests.support import BENCHES, KASLI, ROOT, example_text, run

DRIVE, SECOND_DRIVE, READOUT = range(3)
TRANSMON = [
    Source("q0.drive", "cluster.4.out0", lo_hz=5e9),
    Source("q0.drive", "cluster.4.out0", lo_hz=5e9),
    Source("q0.readout", "cluster.6.out0", "cluster.6.in0", lo_hz=7.1e9, reads="iq"),
]
LOOPBACK = f"""
instruments:
  kasli: {{type: artiq, device_db: {KASLI}}}
  cluster: {{type: qblox, modules: {{6: QRM-RF}}}}
channels:
  line: {{output: cluster.6.out0, input: cluster.6.in0, lo: 7 GHz, time_of_flight: 100 ns}}
  flash: {{output: kasli.ttl4}}
  pmt: {{input: kasli.pmt}}
simulate:
  rf: {{model: cable, from: line, to: line, delay: 100 ns, gain: 0.5, phase: 90 deg}}
  ttl: {{model: cable, from: flash, to: pmt, delay: 30 ns}}
"""


@pytest.fixture
def cold_transmon(tmp_path):
    """This is the example's bench with only the keys of the first release."""
    text = (BENCHES / "transmon.yaml").read_text().replace("calibration: ", "# ").replace("thermal_population", "#")
    (tmp_path / "bench.yaml").write_text(text.replace("contrast: 0.95, noise: 0.019, delay: 148 ns", "noise: 0.012"))
    return tmp_path / "bench.yaml"


def readout(start_ns, length_ns=1000, frequency_hz=110e6):
    """The demodulator runs behind the pulse's oscillator by the time of flight, as a Cluster's does."""
    return [
        *pulse(start_ns, length_ns, READOUT, level=0.1, frequency_hz=frequency_hz),
        *window(start_ns + 148, length_ns, READOUT, frequency_hz=frequency_hz),
    ]


def master_equation(drive, edges_ns, t1_ns=40e3, t2_ns=20e3):
    """The Bloch vector at the last edge, under a drive given in fractions of a Rabi rate of 80 MHz."""
    lower, paulis = np.array([[0, 1], [0, 0]]), np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
    jumps = [lower / np.sqrt(t1_ns), paulis[2] * np.sqrt((1 / t2_ns - 0.5 / t1_ns) / 2)]

    def slope(time_ns, flat, start_ns):
        rho, amplitude = flat.reshape(2, 2), drive(start_ns, time_ns)
        energy = np.pi * 0.08 * (amplitude.real * paulis[0] + amplitude.imag * paulis[1])
        losses = sum(j @ rho @ j.T - (j.T @ j @ rho + rho @ j.T @ j) / 2 for j in jumps)
        return (losses - 1j * (energy @ rho - rho @ energy)).ravel()

    flat = np.array([1, 0, 0, 0], complex)
    for span in pairwise(edges_ns):
        flat = solve_ivp(slope, span, flat, "DOP853", args=span[:1], rtol=1e-9, atol=1e-11).y[:, -1]
    return [np.trace(pauli @ flat.reshape(2, 2)).real for pauli in paulis]


def tone(time_ns, detuning_hz, phase_turns=0.0):
    return np.exp(2j * np.pi * (phase_turns + detuning_hz * 1e-9 * time_ns))


@pytest.mark.parametrize(
    ("rows", "drive", "edges_ns", "tolerance"),
    [
        pytest.param(
            pulse(0, 3000, DRIVE, level=0.02, frequency_hz=121e6, phase_turns=0.1),
            lambda start, t: 0.02 * tone(t, 1e6, 0.1) * (start < 3000),
            [0, 3000, 9000],
            1e-7,
            id="square, detuned, then left to decay",
        ),
        pytest.param(
            pulse(0, 40, DRIVE, gain_i=0.3, gain_q=0.5, wave_i=0, wave_q=1, frequency_hz=115e6),
            lambda start, t: (0.3 * GAUSSIAN + 0.5j * np.gradient(GAUSSIAN))[start] * tone(t, -5e6),
            list(range(41)),
            1e-5,
            id="shaped",
        ),
        pytest.param(
            pulse(0, 200, DRIVE, level=0.1, frequency_hz=120e6)
            + pulse(0, 200, SECOND_DRIVE, level=0.2, frequency_hz=150e6),
            lambda start, t: 0.1 + 0.2 * tone(t, 30e6),
            [0, 200],
            1e-3,
            id="two tones",
        ),
    ],
)
def test_the_qubit_follows_the_master_equation(cold_transmon, rows, drive, edges_ns, tolerance):
    *_, (device,) = play(cold_transmon, TRANSMON, rows + window(edges_ns[-1] + 144, 4, READOUT))
    qubit = device._arrays[0][0]
    np.testing.assert_allclose([qubit[name] for name in "xyz"], master_equation(drive, edges_ns), atol=tolerance)


@pytest.mark.parametrize(("state", "length_ns"), [(0, 1000), (1, 250)])
def test_the_resonator_and_its_noise(cold_transmon, state, length_ns):
    flip = pulse(0, 10, DRIVE, level=0.625 * state, frequency_hz=120e6)
    readings, *_ = play(cold_transmon, TRANSMON, flip + readout(10, length_ns, 109e6), shots=4000)
    noise = 0.012 * np.sqrt(1000 / length_ns)
    assert abs(readings.mean() - 0.1 / (1 + 2j * (-1e6 + 3e6 * state) / 1.2e6)) < 4 * noise / np.sqrt(4000)
    assert (readings.real.std(), readings.imag.std()) == pytest.approx((noise, noise), rel=0.04)


def test_readout_projects_and_does_not_depend_on_how_the_trace_is_cut(cold_transmon):
    rows = pulse(0, 10, DRIVE, level=0.625 / 3, frequency_hz=120e6) + readout(10) + readout(20_010)
    readings, *_ = play(cold_transmon, TRANSMON, rows, shots=8000)
    first, second = readings.real.reshape(-1, 2).T < 0.052
    assert first.mean() == pytest.approx(0.25, abs=0.015)
    assert second[first].mean() == pytest.approx(np.exp(-0.5), abs=0.035)
    assert second[~first].mean() < 0.001
    np.testing.assert_array_equal(play(cold_transmon, TRANSMON, rows, 8000, parts=777)[0], readings)
    assert (play(cold_transmon, TRANSMON, rows, shots=5, seed=1)[0] != readings[:10]).all()


@pytest.mark.parametrize(("detuning_hz", "level", "attenuation_db"), [(0, 0.04, 6), (8e3, 0.08, 6), (0, 0.4, 26)])
def test_the_ion_follows_rabis_formula_and_counts_are_poisson(detuning_hz, level, attenuation_db):
    outputs = [Source(None, f"kasli.{name}") for name in ("ttl4", "urukul0_ch2", "urukul0_ch0")]
    rows = [
        *pulse(0, 20_000, 0, level=1),
        *pulse(20_000, 50_000, 1, level=level, frequency_hz=220.003e6 + detuning_hz, attenuation_db=attenuation_db),
        *pulse(70_000, 300_000, 2, level=1, frequency_hz=200e6),
        *window(70_000, 300_000, 3),
        *window(400_000, 500_000, 3),
    ]
    readings, *_ = play(
        BENCHES / "ion.yaml", [*outputs, Source("pmt", input="kasli.pmt", reads="counts")], rows, shots=6000
    )
    lit, unlit = readings.real.reshape(-1, 2).T
    rate = 125e3 * level * 10 ** ((6 - attenuation_db) / 20)
    excited = (rate / np.hypot(rate, detuning_hz) * np.sin(np.pi * np.hypot(rate, detuning_hz) * 50e-6)) ** 2
    assert (lit < 7).mean() == pytest.approx(excited, abs=0.022)
    for counts, mean in ((lit[lit >= 7], 30), (lit[lit < 7], 0.3), (unlit, 0.5)):
        assert counts.mean() == pytest.approx(mean, abs=4 * np.sqrt(mean / len(counts)))
        assert counts.var() == pytest.approx(mean, rel=0.15)


def test_a_cable_delays_scales_and_turns_a_tone(tmp_path):
    (tmp_path / "bench.yaml").write_text(LOOPBACK)
    rows = [
        *pulse(0, 200, 0, level=0.4, frequency_hz=50e6),
        *window(0, 400, 0, OPEN_RAW, frequency_hz=50e6),
        *pulse(1000, 200, 0, level=0.4, frequency_hz=52.5e6),
        *window(1100, 200, 0, frequency_hz=50e6),
    ]
    sources = [Source("line", "cluster.6.out0", "cluster.6.in0", lo_hz=7e9, reads="iq")]
    (aligned, detuned), (trace,), _ = play(tmp_path / "bench.yaml", sources, rows)
    np.testing.assert_allclose(trace, 0.2j * (np.arange(400) // 100 % 3 > 0), atol=1e-9)
    assert (aligned, abs(detuned)) == pytest.approx((0.1j, 0.2 * np.sinc(0.5)))


def test_a_cable_brings_rising_edges_to_a_counter(tmp_path):
    (tmp_path / "bench.yaml").write_text(LOOPBACK)
    flashes = [each for start_ns in (0, 100, 200, 480) for each in pulse(start_ns, 40, 0, level=1)]
    sources = [Source("flash", "kasli.ttl4"), Source("pmt", input="kasli.pmt", reads="counts")]
    (count,), (arrivals,), _ = play(tmp_path / "bench.yaml", sources, flashes + window(50, 450, 1))
    assert (count, list(arrivals)) == (2, [80, 180])


def test_a_cable_brings_each_period_of_a_clock_to_a_counter(tmp_path):
    (tmp_path / "bench.yaml").write_text(LOOPBACK)
    sources = [Source("flash", "kasli.ttl4", is_clock=True), Source("pmt", input="kasli.pmt", reads="counts")]
    rows = pulse(0, 1100, 0, level=1, frequency_hz=3.9e6) + window(50, 2000, 1)
    (count,), (arrivals,), _ = play(tmp_path / "bench.yaml", sources, rows)
    assert (count, list(arrivals)) == (4, [237, 493, 750, 1006])


@pytest.mark.parametrize(
    ("example", "bench", "change", "wanted"),
    [
        ("rabi", "transmon", ("80 MHz", "100 MHz"), {"period": 10 / GAUSSIAN.sum()}),
        ("t1", "transmon", ("t1: 40 us", "t1: 25 us"), {"decay": 25e-6}),
        ("ramsey", "transmon", ("t2: 20 us", "t2: 12 us"), {"decay": 12e-6, "frequency": 250e3}),
        ("resonator", "transmon", ("7.21 GHz", "7.213 GHz"), {"center": 7.213e9, "width": 1.2e6}),
        ("ion_scan", "ion", ("220.003", "219.99"), {"center": -10e3, "rabi_rate": 10e3}),
    ],
)
def test_the_examples_fits_follow_the_simulated_device(tmp_path, example, bench, change, wanted):
    text = (BENCHES / f"{bench}.yaml").read_text().replace(*change).replace("../..", str(ROOT))
    text = text.replace("calibration: ", f"calibration: {BENCHES}/")
    result = run(tmp_path, example_text(example), text)
    (fit,) = result.fits.values()
    for name, value in wanted.items():
        assert abs(fit[name].value - value) < 4 * fit[name].stderr < 0.2 * abs(value)
    assert result.status == "failed"


def test_a_cable_brings_a_level_to_an_adc(tmp_path):
    bench = LOOPBACK.replace("kasli.ttl4", "kasli.zotino0.3").replace("kasli.pmt", "kasli.sampler0.1")
    (tmp_path / "bench.yaml").write_text(bench.replace("delay: 30 ns", "delay: 30 ns, gain: 0.5, noise: 0.01"))
    sources = [Source("flash", "kasli.zotino0.3"), Source("pmt", input="kasli.sampler0.1", reads="level")]
    rows = [*pulse(100, 1000, 0, level=-0.6), row(120, 1, CLOSE), row(140, 1, CLOSE)]
    readings = play(tmp_path / "bench.yaml", sources, rows, shots=2000)[0].real.reshape(-1, 2)
    np.testing.assert_allclose([readings.mean(axis=0), readings.std(axis=0)], [[0, -0.3], [0.01, 0.01]], atol=0.001)


@pytest.mark.parametrize(("sampler", "zotino", "seen"), [({}, {}, 0.48828), ({"hw_rev": "v2.1"}, {"vref": 2.5}, 0.25)])
def test_a_cable_carries_volts_to_a_sampler(tmp_path, sampler, zotino, seen):
    devices = read_device_db(ROOT / "device_db" / "kasli_analog.py", None)
    devices["sampler0"]["arguments"] |= sampler
    devices["zotino0"]["arguments"] |= zotino
    (tmp_path / "db.json").write_text(json.dumps(devices))
    bench = (BENCHES / "trap.yaml").read_text().replace("../../device_db/kasli_analog.py", "db.json")
    steps = "channels: {shim: {offset: 0.5}}\nsequence: [wait: 20 us, sample: {channel: monitor, as: v}, wait: 10 us]"
    assert float(run(tmp_path, steps, bench.replace(", gain: 0.5", "")).dataset["v"]) == pytest.approx(seen, abs=1e-4)
