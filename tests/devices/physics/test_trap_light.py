"""Light, dephasing, drift and loss of trapped ions, against closed forms."""

import json

import numpy as np
import pytest
from scipy import stats

import qhil
from qhil.devices.physics.history import History
from tests.devices.physics.traps import DEVICE_DB, Tone, Trap, beam, gate, one_ion, two_ions

LINE = {"frequency": "200 MHz", "linewidth": "20 MHz", "saturation": 2}
LOADING = {"beams": ["oven", "ionise"], "rate": "100 Hz"}
FLIP = Tone("a0", 100_000, 4000)


def look(start_ns=1_000_000, ion=0, amplitude=1, frequency_hz=200e6):
    return [beam(f"light{ion}", start_ns, 300_000, amplitude, frequency_hz), gate(start_ns, 300_000, ion)]


def dark_share(trap, rows, shots=6000):
    return (trap.play([beam("pump0", 0, 50_000), *rows, *look()], shots) == 0).mean()


@pytest.mark.parametrize(("amplitude", "detuning_hz"), [(1, 0), (0.3, 0), (1, -20e6), (1, 100e6), (0.001, 100e6)])
def test_fluorescence_is_a_saturated_lorentzian(tmp_path, amplitude, detuning_hz):
    trap = Trap(tmp_path, one_ion(fluorescence=LINE, dark="1 kHz"))
    counts = trap.play(look(0, 0, amplitude, 200e6 + detuning_hz), 3000)
    mean = 0.3 + 29.7 * 3 * amplitude**2 / (1 + 2 * amplitude**2 + (detuning_hz / 10e6) ** 2)
    assert counts.mean() == pytest.approx(mean, abs=4 * np.sqrt(mean / 3000))
    assert counts.var() == pytest.approx(mean, rel=0.15)


def test_nothing_is_scattered_without_the_repumper(tmp_path):
    trap = Trap(tmp_path, one_ion(fluorescence=LINE | {"repump": "repump"}))
    assert trap.play(look(), 100).max() == 0
    assert trap.play([*look(), beam("repump", 1_100_000, 10**6)], 1000).mean() == pytest.approx(20, abs=0.6)


@pytest.mark.parametrize("is_flipped", [False, True])
def test_detection_pumps_between_the_states(tmp_path, is_flipped):
    trap = Trap(tmp_path, one_ion(fluorescence=LINE | {"to_dark": "3 kHz", "to_bright": "1 kHz"}))
    counts = trap.play([beam("pump0", 0, 10), *[FLIP] * is_flipped, *look()], 8000)
    bright = 0.25 + (0.75 - is_flipped) * -np.expm1(-1.2) / 1.2
    assert counts.mean() == pytest.approx(30 * bright, abs=0.45)


@pytest.mark.parametrize(
    ("length_ns", "amplitude", "detuning_hz"),
    [(8, 1, 0), (1000, 1, 0), (4000, 0.5, 0), (4000, 1, 20e6), (50_000, 1, 0)],
)
def test_pumping_takes_time_power_and_the_right_frequency(tmp_path, length_ns, amplitude, detuning_hz):
    trap = Trap(tmp_path, one_ion(pumping={"time": "1 us", "frequency": "80 MHz", "error": 0.05}))
    rows = [beam("pump0", 0, 50_000, 1, 80e6), FLIP, beam("pump0", 200_000, length_ns, amplitude, 80e6 + detuning_hz)]
    left = np.exp(-length_ns / 1000 * amplitude**2 / (1 + (detuning_hz / 10e6) ** 2))
    assert (trap.play([*rows, *look()], 8000) == 0).mean() == pytest.approx(0.05 + 0.9 * left, abs=0.02)


@pytest.mark.parametrize("keys", [{}, {"fluorescence": LINE}], ids=["plain", "trap"])
def test_a_ramsey_fringe_fades_with_t2(tmp_path, keys):
    rows = [Tone("a0", 100_000, 2000), Tone("a0", 500_000, 2000)]
    trap = Trap(tmp_path, one_ion(t2="400 us", **keys))
    assert dark_share(trap, rows) == pytest.approx((1 + np.exp(-1)) / 2, abs=0.02)


def test_stray_light_takes_the_coherence_at_half_its_rate_of_scattering(tmp_path):
    rows = [Tone("a0", 100_000, 2000), beam("light0", 110_000, 200_000, 0.01, 200e6), Tone("a0", 500_000, 2000)]
    photons = np.pi * 20e6 * 2e-4 * 200e-6
    trap = Trap(tmp_path, one_ion(fluorescence=LINE))
    assert dark_share(trap, rows) == pytest.approx((1 + np.exp(-photons / 2)) / 2, abs=0.02)


def test_the_line_drifts_with_the_runs_time(tmp_path):
    """A Ramsey fringe ten minutes into the run sees the 600 Hz, and their sign."""
    trap = Trap(tmp_path, one_ion(drift="1 Hz / s"), history=History(600 * 10**9))
    trap.play([Tone("a0", 0, 2000), Tone("a0", 300_000, 2000, turns=0.25)])
    turns = 600 * (298e-6 + 8e-6 / np.pi)
    assert abs(trap.amplitudes(1)[0, 1]) ** 2 == pytest.approx((1 + np.sin(2 * np.pi * turns)) / 2, abs=1e-3)
    trap = Trap(tmp_path, one_ion(drift="10 kHz / s"), history=History(10**9))
    trap.play([Tone("a0", 10**9, 400_000, 20e3, 0.01)])
    assert abs(trap.amplitudes(1)[0, 1]) ** 2 == pytest.approx(1, abs=1e-4)


def test_an_effective_gate_is_the_same_with_light_that_matters(tmp_path):
    pairs = [{"ions": [0, 1], "detuning": "2 MHz", "rate": "10 kHz"}]
    tones = [Tone(f"{name}{ion}", 60_000, 25_000, hz) for ion in (0, 1) for name, hz in (("a", 2e6), ("b", -2e6))]
    trap = Trap(tmp_path, two_ions(ms_frequency="220 MHz", pairs=pairs, pumping={"time": "1 us"}))
    trap.play([beam("cool", 0, 50_000), *tones])
    np.testing.assert_allclose(trap.amplitudes(1)[0], np.array([1, 0, 0, -1j]) / np.sqrt(2), atol=1e-6)


def test_ions_stay_for_an_exponential_time(tmp_path):
    """Each shot loads an ion for sure, and looks at it 2 ms later."""
    trap = Trap(tmp_path, one_ion(lifetime="4 ms", loading=LOADING | {"rate": "10 MHz"}))
    loading = [beam(name, 0, 5000) for name in ("oven", "ionise", "light0")]
    counts = trap.play([*loading, *look(2_005_000)], 5000)
    assert (counts > 0).mean() == pytest.approx(np.exp(-2.01 / 4), abs=0.025)


@pytest.mark.parametrize(
    ("beams", "share"),
    [(("oven", "ionise", "light0"), 1 - np.exp(-1)), (("oven", "light0"), 0), (("oven", "ionise"), 0)],
)
def test_loading_needs_every_beam(tmp_path, beams, share):
    """An ion that is caught stays for the look, and is gone by the next shot."""
    trap = Trap(tmp_path, one_ion(loaded=False, lifetime="10 s", loading=LOADING))
    counts = trap.play([*(beam(name, 0, 10**7) for name in beams), *look(10**7 + 8)], 3000, 200 * 10**9)
    assert (counts > 0).mean() == pytest.approx(share, abs=0.03 * bool(share))


def test_an_ion_and_its_loss_outlast_the_batch(tmp_path):
    device, history = one_ion(loaded=False, lifetime="100 s", loading=LOADING), History()

    def is_there():
        return Trap(tmp_path, device, history=history).play(look()).item() > 0

    assert not is_there()
    Trap(tmp_path, device, history=history).play([beam(name, 0, 2 * 10**8) for name in ("oven", "ionise", "light0")])
    assert is_there()
    history.elapsed_ns += 3600 * 10**9
    assert not is_there()


@pytest.mark.parametrize("keys", [{}, {"lifetime": "1000 h"}], ids=["plain", "trap"])
def test_photons_arrive_at_poisson_times_while_the_light_is_on(tmp_path, keys):
    ion = {"model": "ion", "detect": "light", "counter": "pmt", "frequency": 0, "rabi_rate": 0, "bright": "50 kHz"}
    bench = {
        "instruments": {"kasli": {"type": "artiq", "device_db": str(DEVICE_DB)}},
        "channels": {"light": {"output": "kasli.ttl4"}, "pmt": {"input": "kasli.ttl0", "max_rate": "100 kHz"}},
        "simulate": {"ion": ion | keys},
    }
    count = {"count": {"channel": "pmt", "duration": "300 us", "as": "n", "timestamps": 30}}
    steps = [{"parallel": [count, {"pulse": {"channel": "light", "duration": "200 us"}}]}]
    (path := tmp_path / "bench.json").write_text(json.dumps(bench))
    result = qhil.run(qhil.Experiment(bench=path, shots=300, keep="shots", sequence=steps), output=tmp_path / "r.nc")
    times = result.dataset["n_times_shots"].values.T
    assert np.nanmax(times) < 201e-6
    assert stats.kstest(times[np.isfinite(times)], "uniform", (0, 200e-6)).pvalue > 1e-3
    assert stats.kstest(np.diff(times)[:, 0][np.isfinite(times[:, 1])], "expon", (0, 20e-6)).pvalue > 1e-3
