"""The qubits of a chip, against QuTiP and closed forms."""

import copy

import numpy as np
import pytest
import qutip
from scipy.optimize import brentq

from qhil.artefacts.trace import Response
from tests.devices.physics.chips import HALF_TURN, TONE, WAVES, Chip, Drive, Flux, arc_shift_hz
from tests.devices.physics.traces import play

QUARTER = HALF_TURN / 2
TWO_LEVELS = {"anharmonicity": None}
PAIR = [{}, {"flux": {"channel": "f1", "period": 1.6}}]
CZ = {"qubits": [1, 0], "rate": 2e7, "zz": 2e5}


def crossing(chip, qubit, gap_hz=3.5e8):
    return brentq(lambda level: arc_shift_hz(chip.qubits[qubit], level) + gap_hz, 0, 0.6)


def assert_drawn_from(counted, expected, shots):
    assert (abs(counted - expected) < 4 * np.sqrt(expected * (1 - expected) / shots) + 2 / shots).all(), counted


@pytest.mark.parametrize(
    ("keys", "pulses", "tolerance"),
    [
        ({}, [Drive(0, 0, 3 * HALF_TURN, 0.05), Drive(0, 47, QUARTER, -0.1, turns=0.3)], 1e-6),
        ({}, [Drive(0, 0, QUARTER, 0.03, 3.21e6), Drive(0, 140, 0.9, 0, -7.77e6, 0.2, flat_ns=33)], 3e-4),
        ({}, [Drive(0, 0, HALF_TURN), Drive(0, 50, 0.05, 0, -2.5e8, flat_ns=60)], 1e-6),
        ({}, [Drive(0, 0, 0.3, 0, -1.25e8, flat_ns=200)], 1e-6),
        ({}, [Drive(0, 0, 0.1, flat_ns=100), Drive(0, 20, 0.2, 0, -2.5e8, 0.1, second=True)], 1e-3),
        ({}, [Drive(0, 0, 0.1, flat_ns=100), Drive(0, 0, 0.1, 0, 3e6, 0.25, flat_ns=100, second=True)], 2e-3),
        (TWO_LEVELS, [Drive(0, 0, QUARTER, 0.2), Drive(0, 60, 0.2, 0, 5e6, 0.2, flat_ns=100)], 1e-6),
    ],
    ids=["drag", "detuned", "1 to 2", "two photons", "two tones", "two near tones", "two levels"],
)
def test_a_driven_qubit_follows_qutip(tmp_path, keys, pulses, tolerance):
    chip = Chip(tmp_path, [keys])
    np.testing.assert_allclose(chip.populations(pulses, 200), chip.by_qutip(pulses, 200), atol=tolerance)


def test_drag_undoes_the_phase_error_of_the_third_level(tmp_path):
    """To first order that takes Q = I' / (2 anharmonicity), with the anharmonicity in rad/ns and sigma at 10 ns."""
    chip, best = Chip(tmp_path, [{}], model="transmon"), -1 / (2 * 2 * np.pi * 0.25 * 10)

    def lost(beta):
        train = [Drive(0, 50 * k, HALF_TURN * (-1) ** k, beta) for k in range(10)]
        return 1 - chip.populations(train, 500)[0]

    assert 20 * lost(best) < lost(0) < lost(-best)


def test_relaxation_heating_and_dephasing_follow_qutip(tmp_path):
    """The rates are found here from what the keys promise: the population of 1, and the two slowest decays."""
    t1_ns, t2_ns, hot = 600, 500, 0.1
    chip = Chip(tmp_path, [{"t1": t1_ns * 1e-9, "t2": t2_ns * 1e-9, "thermal_population": hot}])
    x = brentq(lambda x: x / (1 + x + x * x) - hot, 0, 1)
    down = 1 / t1_ns / np.sort(-np.linalg.eigvals([[-x, 1, 0], [x, -1 - 2 * x, 2], [0, 2 * x, -2]]))[1]
    dephasing = 1 / t2_ns - down * (1 + 3 * x) / 2

    def jumps(lower):
        (a,) = lower
        return [np.sqrt(down) * a, np.sqrt(down * x) * a.dag(), np.sqrt(2 * dephasing) * a.dag() * a]

    rest = qutip.Qobj(np.diag([1, x, x * x]) / (1 + x + x * x))
    up = Drive(0, 40, 0.11, 0, -2.5e8, flat_ns=40)
    there_and_back = [Drive(0, 0, QUARTER), up, Drive(0, 160, 0.11, 0, -2.5e8, flat_ns=40), Drive(0, 200, QUARTER)]
    for pulses in ([], [Drive(0, 0, HALF_TURN)], [Drive(0, 0, 0.05, flat_ns=400)], there_and_back):
        # A shot a millisecond would spend all its time in waiting.
        counted = chip.counted(pulses, 400, 15_000, period_ns=8000)
        assert_drawn_from(counted, chip.by_qutip(pulses, 400, jumps, rest), 15_000)


@pytest.mark.parametrize("model", ["transmon", "coupled_transmons"])
def test_two_levels_relax_to_their_thermal_population(tmp_path, model):
    chip = Chip(tmp_path, [TWO_LEVELS | {"t1": 5e-5, "thermal_population": 0.05}], model=model)
    assert_drawn_from(chip.counted([], 0, 10_000)[1], 0.05, 10_000)
    assert_drawn_from(chip.counted([Drive(0, 0, HALF_TURN)], 50_000, 10_000)[1], 0.05 + 0.9 / np.e, 10_000)
    saturated = chip.counted([Drive(0, 0, 0.00004, flat_ns=600_000)], 600_000, 3000)[1]
    assert_drawn_from(saturated, (1 - 0.9 / (1 + (2 * np.pi * 3200) ** 2 * 5e-5 * 1e-4)) / 2, 3000)


@pytest.mark.parametrize("correlation_s", [1e-3, 2e-5])
def test_an_echo_outlasts_ramsey_under_slow_noise(tmp_path, correlation_s):
    """The oracle is the equation of the random jumps of the frequency, on the points of a Gauss-Hermite rule."""
    chip = Chip(tmp_path, [TWO_LEVELS | {"frequency_noise": {"deviation": 1e4, "correlation_time": correlation_s}}])
    points, weights = np.polynomial.hermite_e.hermegauss(30)
    weights /= weights.sum()
    rates = np.diag(2j * np.pi * 1e4 * points) + (np.outer(weights, np.ones(30)) - np.eye(30)) / correlation_s
    half = qutip.Qobj(rates * 15e-6).expm().full()
    ramsey = [Drive(0, 0, QUARTER), Drive(0, 30_000, -QUARTER)]
    echo = [Drive(0, 0, QUARTER), Drive(0, 15_000, HALF_TURN, turns=0.25), Drive(0, 30_000, -QUARTER)]
    for pulses, coherence in ((ramsey, half @ half @ weights), (echo, half.conj() @ half @ weights)):
        levels = chip.levels(pulses, 30_040, 8000, period_ns=3_000_000)[:, 0]
        flips = np.diff(levels) != 0  # Nothing relaxes, so each shot begins as the last ended.
        assert_drawn_from(flips.mean(), (1 - coherence.sum().real) / 2, 8000)


@pytest.mark.parametrize(("level", "asymmetry"), [(0, 0), (0.07, 0), (-0.3, 0), (0.87, 0.4), (1.67, 0.4)])
def test_flux_moves_the_line_along_its_arc(tmp_path, level, asymmetry):
    chip = Chip(tmp_path, [{"flux": {"channel": "f0", "period": 1.6, "sweet_spot": 0.07, "asymmetry": asymmetry}}])
    pulses = [Flux(0, 0, level, 600), Drive(0, 0, 1 / 80, 0, arc_shift_hz(chip.qubits[0], level) + 1e6, flat_ns=500)]
    assert chip.populations(pulses, 600)[1] == pytest.approx(np.sin(np.pi / 2 * np.sqrt(2)) ** 2 / 2, abs=0.002)


@pytest.mark.parametrize(
    ("pulses", "tolerance"),
    [
        ([Drive(0, 0, QUARTER), Drive(0, 900, QUARTER)], 1e-6),
        (
            [Drive(0, 0, QUARTER), Drive(1, 40, QUARTER), Drive(0, 900, QUARTER, turns=0.2), Drive(1, 950, QUARTER)],
            0.01,
        ),
        ([Drive(k, 0, 0.002 * (k + 2), 0, 2e5 * k, flat_ns=990) for k in range(3)], 3e-3),
        ([Drive(k, t, QUARTER * (1 + k / 3), turns=t / 1100) for k in range(3) for t in (0, 400, 900)], 0.01),
        ([Drive(k, 0, 0.01, 0, 1e7 * k, flat_ns=990) for k in range(3)], 0.01),
    ],
    ids=["alone", "in turns", "long drives", "at once", "spectroscopy"],
)
def test_zz_follows_qutip(tmp_path, pulses, tolerance):
    same = {"frequency": 5e9}  # This spares QuTiP the fast phases, and ZZ does not depend on them.
    chip = Chip(tmp_path, [same] * 3, [{"qubits": [0, 1], "zz": 3e5}, {"qubits": [2, 1], "zz": -2e5}])
    np.testing.assert_allclose(chip.populations(pulses, 1000), chip.by_qutip(pulses, 1000), atol=tolerance)


def test_zz_with_a_neighbour_that_decays_follows_qutip(tmp_path):
    keys = TWO_LEVELS | {"frequency": 5e9, "t1": 1.5e-6, "t2": 2e-6}
    chip = Chip(tmp_path, [keys] * 2, [{"qubits": [0, 1], "zz": 3e5}])
    pulses = [Drive(0, 0, 1.3 * QUARTER), Drive(1, 40, QUARTER), Drive(1, 1200, QUARTER, turns=0.2)]

    def jumps(lower):
        return [each for a in lower for each in (a / np.sqrt(1500), a.dag() * a * np.sqrt(2 / 2000 - 1 / 1500))]

    counted = chip.counted(pulses, 1240, 20_000, period_ns=20_000)
    assert_drawn_from(counted, chip.by_qutip(pulses, 1240, jumps), 20_000)


@pytest.mark.parametrize(("off_hz", "length_ns"), [(0, 25), (0, 50), (1.5e7, 30), (-4e7, 70), (0, 0), (2.5e8, 50)])
def test_the_chevron_and_its_phases_follow_qutip(tmp_path, off_hz, length_ns):
    chip = Chip(tmp_path, PAIR, [CZ])
    prepare = [Drive(0, 0, 1.2 * QUARTER), Drive(1, 40, 1.4 * QUARTER)]
    pulses = [*prepare, Flux(1, 83, crossing(chip, 1, 3.5e8 - off_hz), length_ns)]
    pulses += [Drive(1, 160, QUARTER, turns=0.1), Drive(0, 200, QUARTER)]
    np.testing.assert_allclose(chip.populations(pulses, 240), chip.by_qutip(pulses, 240), atol=0.01)


def test_the_chevron_has_its_closed_form(tmp_path):
    chip = Chip(tmp_path, PAIR, [CZ | {"zz": 0}])
    for off_hz, length_ns in ((0, 25), (0, 50), (2e7, 30), (-3e7, 95)):
        pulses = [Drive(k, 0, HALF_TURN, -0.032) for k in (0, 1)]
        found = chip.populations([*pulses, Flux(1, 40, crossing(chip, 1, 3.5e8 - off_hz), length_ns)], 200)
        speed_hz = np.hypot(2e7, off_hz - 0.285e6)  # That much of the ZZ is there to cancel the push of 02.
        assert found[0, 2] == pytest.approx(
            (2e7 * (1 - off_hz / 3.5e8) / speed_hz * np.sin(np.pi * speed_hz * length_ns * 1e-9)) ** 2, abs=2e-3
        )


def test_a_third_qubit_near_the_crossing_takes_its_share(tmp_path):
    """The qubits are parked far apart, since what the outer two exchange there through the middle one is left out."""
    chip = Chip(
        tmp_path,
        [{"frequency": 5.02e9}, PAIR[1] | {"frequency": 7e9}, {"frequency": 5e9}],
        [CZ, CZ | {"qubits": [1, 2]}],
    )
    pulses = [Drive(1, 0, HALF_TURN), Drive(2, 0, HALF_TURN), Flux(1, 40, crossing(chip, 1, 1.75e9), 35)]
    found = chip.populations(pulses, 100)
    assert found[1, 1, 0] > 0.2
    np.testing.assert_allclose(found, chip.by_qutip(pulses, 100), atol=0.01)


@pytest.mark.parametrize("keys", [{}, TWO_LEVELS])
def test_a_line_that_two_couplings_name_tunes_its_qubit_once(tmp_path, keys):
    by_line = {"flux": "f1", "amplitude": 0.25, "detuning": "610 MHz", "rate": 2.5e7}
    chip = Chip(tmp_path, [keys] * 3, [by_line | {"qubits": [0, 1]}, by_line | {"qubits": [2, 1]}])
    pulses = [Flux(1, 0, 0.04, 600), Drive(1, 0, 1 / 80, 0, -610e6 * (0.04 / 0.25) ** 2, flat_ns=500)]
    assert chip.populations(pulses, 600)[0, 1, 0] == pytest.approx(1, abs=1e-4)


def test_a_coupling_with_a_line_of_its_own_reaches_a_real_state_2(tmp_path):
    by_line = {"qubits": [0, 1], "flux": "f1", "amplitude": 0.25, "detuning": "610 MHz", "rate": 2.5e7}
    pulses = [Drive(0, 0, HALF_TURN, -0.032), Drive(1, 0, HALF_TURN, -0.032), Flux(1, 40, 0.25, 20)]
    assert Chip(tmp_path, [{}, {}], [by_line]).populations(pulses, 100)[0, 2] == pytest.approx(1, abs=2e-3)


def test_a_waveform_that_takes_the_place_of_another_is_played_as_it_is(tmp_path):
    chip, waves = Chip(tmp_path, [TWO_LEVELS]), copy.deepcopy(WAVES)
    rows = [*Drive(0, 0, HALF_TURN).rows(chip), *chip.measure(0, 40)]
    (flipped,), _, (device,) = play(chip.path, chip.sources, rows, waves=waves)
    waves.samples[:] *= 2
    events = np.concatenate([*Drive(0, 2000, HALF_TURN).rows(chip), *chip.measure(0, 2040)])
    events, response = np.sort(events, order=["time_ns", "kind"]), Response(np.zeros(len(events), complex))
    device.respond(events, response)
    assert response.readings[-1] == pytest.approx(flipped) != TONE


def test_a_chip_does_not_depend_on_how_the_trace_is_cut(tmp_path):
    noisy = {"t1": 2e-5, "t2": 2e-5, "thermal_population": 0.05, "frequency_noise": {"deviation": 1e4}}
    resonators = [{"resonator": {"ring_up": True, "sees_decay": True, "noise": 0.01, "delay": ns}} for ns in (100, 230)]
    chip = Chip(tmp_path, [keys | noisy | more for keys, more in zip(PAIR, resonators, strict=True)], [CZ])
    pulses = [Drive(0, 0, QUARTER), Drive(1, 10, QUARTER), Flux(1, 50, crossing(chip, 1)), Drive(1, 110, QUARTER)]
    rows = chip.measure(0, 150) + chip.measure(1, 170)
    whole = chip.play(pulses, rows, shots=300)[0]
    np.testing.assert_array_equal(chip.play(pulses, rows, shots=300, parts=1777)[0], whole)
    assert (chip.play(pulses, rows, shots=300, seed=1)[0] != whole).all()
