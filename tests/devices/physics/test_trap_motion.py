"""The ions' motion, against QuTiP and closed forms."""

import numpy as np
import pytest
from scipy.special import eval_genlaguerre, gammaln

from qhil.devices.physics.building import check_devices
from qhil.devices.physics.trap.motion import couplings_of
from qhil.model.resolve.loading import load_bench
from qhil.support.errors import InputError
from tests.devices.physics.traps import (
    MODE_HZ,
    RABI_HZ,
    Oracle,
    Tone,
    Trap,
    beam,
    gate,
    mode,
    one_ion,
    two_ions,
    write_bench,
)

SHIFTED_HZ = np.sqrt(MODE_HZ**2 - RABI_HZ**2)


def coupling(lamb_dicke, order, n):
    size = np.exp((gammaln(n + 1) - gammaln(n + order + 1) - lamb_dicke**2) / 2) * lamb_dicke**order
    return size * eval_genlaguerre(n, order, lamb_dicke**2)


def thermal(nbar, levels):
    return (nbar / (1 + nbar)) ** np.arange(levels) / (1 + nbar)


def ms_gate(turns=0.0, length_ns=100_000):
    """The tones lie 10 kHz outside the sidebands, so the motion goes once round in 100 us."""
    pairs = [("a", MODE_HZ + 10e3), ("b", -MODE_HZ - 10e3)]
    return [Tone(f"{name}{ion}", 0, length_ns, hz, 0.4, turns * ion) for ion in (0, 1) for name, hz in pairs]


@pytest.mark.parametrize("lamb_dicke", [0.03, -0.1, 0.3])
def test_the_couplings_are_laguerres(lamb_dicke):
    n = np.array([0, 1, 2, 17, 400, 4000])
    for order in range(3):
        np.testing.assert_allclose(couplings_of(lamb_dicke)[order, n], coupling(lamb_dicke, order, n), atol=1e-9)


@pytest.mark.parametrize(
    ("quanta", "tones"),
    [
        (12, [Tone("a0", 0, 11_000, 30e3, turns=0.2)]),
        (0, [Tone("a0", 0, 30_300, -MODE_HZ)]),
        (0, [Tone("a0", 0, 30_300, MODE_HZ)]),
        (9, [Tone("a0", 0, 20_100, -SHIFTED_HZ + 8e3, turns=0.3)]),
        (6, [Tone("a0", 0, 60_000, 2 * MODE_HZ - 2e3)]),
        (11, [Tone("a0", 0, 45_100, -2 * MODE_HZ + 3e3)]),
        (5, [Tone("a0", 0, None, SHIFTED_HZ)]),
        (2, [Tone("a0", 0, 2000), Tone("a0", 3100, 12_000, SHIFTED_HZ, turns=0.1), Tone("a0", 17_000, 9000, -MODE_HZ)]),
        (1, [Tone("a0", 0, 50_000, MODE_HZ, 0.6), Tone("b0", 0, 50_000, -MODE_HZ, 0.6, 0.3)]),
    ],
    ids=["carrier", "red at rest", "light shift", "red", "2nd blue", "2nd red", "shaped", "three pulses", "force"],
)
def test_one_ion_follows_the_whole_hamiltonian(tmp_path, quanta, tones):
    trap = Trap(tmp_path, one_ion(modes=[mode()]))
    trap.prepare(quanta)
    trap.play(tones)
    ours, theirs = trap.amplitudes(22), Oracle([0.1], 22).solve(tones, quanta)
    assert 1 - abs(np.vdot(ours, theirs)) ** 2 < 2e-3


@pytest.mark.parametrize(("quanta", "tones"), [(0, ms_gate()), (3, ms_gate(0.15, 60_000))])
def test_an_ms_gate_comes_from_the_sidebands(tmp_path, quanta, tones):
    trap = Trap(tmp_path, two_ions(modes=[mode([0.1, -0.1])]))
    trap.prepare(quanta)
    trap.play(tones)
    ours, theirs = trap.amplitudes(16), Oracle([0.1, -0.1], 16).solve(tones, quanta)
    assert 1 - abs(np.vdot(ours, theirs)) ** 2 < 2e-3
    if quanta == 0:
        np.testing.assert_allclose(abs(ours[0]) ** 2, [0.5, 0, 0, 0.5], atol=0.025)


def test_heating_dephasing_and_pumping_under_a_drive_follow_the_master_equation(tmp_path):
    """The recoil is left out of the master equation, and is 0.01 quanta in each of about 0.3 pumpings."""
    keys = {"modes": [mode(heating="5000 / s")], "t2": "100 us", "pumping": {"time": "100 us"}}
    tones, oracle = [Tone("a0", 0, 50_000, -SHIFTED_HZ)], Oracle([0.1], 10)
    ours = Trap(tmp_path, one_ion(**keys)).mean_populations([*tones, beam("pump0", 0, 50_000)], 2, 10, 6000)
    up = oracle.raising[0]
    jumps = [0.005**0.5 * oracle.a, 0.005**0.5 * oracle.a.dag(), 0.02**0.5 * up * up.dag(), 0.01**0.5 * up.dag()]
    np.testing.assert_allclose(ours, oracle.solve(tones, 2, jumps), atol=0.015)


@pytest.mark.parametrize("order", [-1, 0, 1])
def test_thermal_flopping_feels_both_modes(tmp_path, order):
    modes = [mode(0.15, 6, 2.3e6), mode(0.1, 10)]
    length_ns, amplitude = (250_000, 0.1) if order else (90_000, 0.1)
    tone = Tone("a0", 5_100_000, length_ns, order * MODE_HZ, amplitude)
    rows = [beam("pump0", 0, 10), beam("light0", 100, 5_000_000), tone, beam("light0", 6_000_000, 200_000)]
    counts = Trap(tmp_path, one_ion(modes=modes)).play([*rows, gate(6_000_000, 200_000)], 20_000)
    n = np.arange(200)
    own = coupling(0.1, abs(order), n) if order >= 0 else np.append(0, coupling(0.1, 1, n[:-1]))
    angles = np.pi * RABI_HZ * amplitude * length_ns * 1e-9 * np.outer(coupling(0.15, 0, n), own)
    assert (counts == 0).mean() == pytest.approx(thermal(6, 200) @ np.sin(angles) ** 2 @ thermal(10, 200), abs=0.012)


def test_heating_makes_a_thermal_state(tmp_path):
    trap = Trap(tmp_path, one_ion(modes=[mode(heating="300 / s")]))
    populations = trap.mean_populations([gate(0, 5_000_000)], 0, 12, 6000)
    np.testing.assert_allclose(populations[:, 0], thermal(1.5, 12), atol=0.02)


@pytest.mark.parametrize(("detuning", "amplitude"), [(-1, 1), (-3, 1), (-1, 0.3), (0, 1), (1, 0.5)])
def test_doppler_cooling_needs_light_below_the_line(tmp_path, detuning, amplitude):
    """The detuning is in half linewidths."""
    line = {"frequency": "200 MHz", "linewidth": "20 MHz", "saturation": 2}
    trap = Trap(tmp_path, one_ion(modes=[mode(nbar=8, cooling_time="200 us")], fluorescence=line))
    light = beam("light0", 0, 300_000, amplitude, 200e6 + detuning * 10e6)
    mean = trap.mean_populations([light], 30, 2000, 2500).sum(axis=1) @ np.arange(2000)
    width = (1 + 2 * amplitude**2 + detuning**2) / 4
    damping, excitation = -1.5 * detuning * amplitude**2 / width**2, 1.5 * 8 * amplitude**2 / width
    expected = 30 * np.exp(-damping) + excitation * (-np.expm1(-damping) / damping if damping else 1)
    assert mean == pytest.approx(expected, rel=0.06)


def test_a_dark_ion_is_cooled_only_by_a_beam_of_its_own(tmp_path):
    for channel, mean in (("light0", 30), ("cool", 2)):
        trap = Trap(tmp_path, one_ion(modes=[mode(0.001, nbar=2)], cool="cool"))
        populations = trap.mean_populations([Tone("a0", 0, 4000), beam(channel, 5000, 3_000_000)], 30, 60, 500)
        assert populations[:, 1] @ np.arange(60) == pytest.approx(mean, abs=0.4)


def test_each_pumping_has_a_recoil(tmp_path):
    rows = [Tone("a0", 0, 4000), beam("pump0", 5000, 1000)]
    populations = Trap(tmp_path, one_ion(modes=[mode(0.4)])).mean_populations(rows, 0, 12, 4000)
    flipped = np.sin(np.pi / 2 * np.exp(-0.08)) ** 2
    assert populations[:, 0] @ np.arange(12) == pytest.approx(0.16 * flipped, abs=0.025)


def test_the_counts_do_not_depend_on_how_the_trace_is_cut(tmp_path):
    device = one_ion(modes=[mode(nbar=5, heating="1 kHz")], t2="50 us", lifetime="1 s", pumping={"time": "1 us"})
    rows = [
        beam("pump0", 0, 5000),
        Tone("a0", 6000, 30_000, MODE_HZ),
        beam("light0", 40_000, 10**5),
        gate(40_000, 10**5),
    ]
    whole, cut = (Trap(tmp_path, device).play(rows, 60, 10**6, parts) for parts in (1, 77))
    assert whole.std() > 1
    assert (whole == cut).all()


@pytest.mark.parametrize(
    ("tones", "cause"),
    [
        ([Tone("a0", 0, 9000, MODE_HZ), Tone("b0", 0, 9000, -2.3e6)], "sidebands of two modes at once"),
        ([Tone("a0", 0, 600_000, MODE_HZ), Tone("b0", 0, 600_000, -MODE_HZ)], "more than 256 numbers of quanta"),
    ],
)
def test_what_is_not_modelled_is_named(tmp_path, tones, cause):
    trap = Trap(tmp_path, one_ion(modes=[mode(0.03), mode(frequency=2.3e6)]))
    trap.prepare(300)
    with pytest.raises(InputError, match=cause):
        trap.play(tones)


@pytest.mark.parametrize(
    ("device", "key", "cause"),
    [
        (one_ion(modes=[mode([0.1, 0.1])]), "lamb_dicke", "lists 2 numbers"),
        (one_ion(modes=[mode(7)]), "lamb_dicke", "between -1 and 1"),
        (one_ion(modes=[mode(nbar=1000)]), "nbar", "at most 200"),
        (one_ion(drift="5 Hz"), "drift", "drift"),
        (one_ion(pumping={"time": "1 us", "error": 2}), "error", "more than 0.5"),
        (one_ion(loading={"beams": [], "rate": "1 Hz"}), "beams", "no channel"),
        (two_ions(modes=[mode()], pairs=[{"ions": [0, 1], "detuning": 0, "rate": "1 kHz"}]), "pairs", "has `modes`"),
    ],
)
def test_a_mistake_is_refused_at_its_line(tmp_path, device, key, cause):
    path = write_bench(tmp_path, device)
    with pytest.raises(InputError, match=cause) as raised:
        check_devices(load_bench(path).simulated)
    assert f'"{key}"' in path.read_text().splitlines()[raised.value.location.line - 1]
