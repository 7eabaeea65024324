"""Resonators and their lines, against QuTiP and closed forms."""

import numpy as np
import pytest
import qutip

from qhil.artefacts.trace import OPEN_RAW
from tests.devices.physics.chips import FLIGHT_NS, HALF_TURN, RAMP, TONE, Chip, Drive, Flux, arc_shift_hz
from tests.devices.physics.traces import pulse, window

MODELS = ["transmon", "coupled_transmons"]
FLIP = [Drive(0, 0, HALF_TURN)]


def qubit_with(tmp_path, model="transmon", keys=None, **resonator):
    return Chip(tmp_path, [{"anharmonicity": None, "resonator": resonator} | (keys or {})], model=model)


def lorentzian(detuning_hz):
    return 1 / (1 + 2j * detuning_hz / 2e6)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("shape", "background", "weight"), [("peak", 0.2, 0.8), ("dip", 1, -0.8)])
def test_a_resonator_is_a_peak_or_a_dip(tmp_path, model, shape, background, weight):
    chip = qubit_with(tmp_path, model, shape=shape, contrast=0.8)
    for state, detuning_hz in ((0, 0), (0, 7e5), (1, 7e5), (0, -9e7)):
        (reading,) = chip.play(FLIP * state, chip.measure(0, 40, detuning_hz=detuning_hz))[0]
        assert reading == pytest.approx(TONE * (background + weight * lorentzian(detuning_hz + 1e6 * state)))


@pytest.mark.parametrize("model", MODELS)
def test_the_line_scales_and_turns_all_that_comes_back(tmp_path, model):
    chip = qubit_with(tmp_path, model, shape="dip", contrast=0.8, gain=0.3, phase="90 deg")
    for detuning_hz in (7e5, -9e7):
        (reading,) = chip.play([], chip.measure(0, 40, detuning_hz=detuning_hz))[0]
        assert reading == pytest.approx(0.3j * TONE * (1 - 0.8 * lorentzian(detuning_hz)))


@pytest.mark.parametrize("is_shaped", [False, True])
def test_ring_up_and_ring_down_follow_qutip(tmp_path, is_shaped):
    """QuTiP drives a damped oscillator, whose mean field is the conjugate of the signal's."""
    chip, envelope = qubit_with(tmp_path, ring_up=True, linewidth=5e6), RAMP if is_shaped else np.ones(56)
    played = {"wave_i": 2, "gain_i": TONE} if is_shaped else {"level": TONE}
    tone, a, kappa = pulse(0, 56, 3, frequency_hz=1.03e8, **played), qutip.destroy(5), 2 * np.pi * 5e-3
    (mean,), (trace,), _ = chip.play([], tone + window(FLIGHT_NS, 200, 3, OPEN_RAW, frequency_hz=1.03e8))
    drive = qutip.coefficient(TONE * np.append(envelope, [0, 0]), tlist=np.arange(58.0), order=0)
    hamiltonian = [-2 * np.pi * 3e-3 * a.dag() * a, [0.5j * kappa * (a.dag() - a), drive]]
    times, options = np.append(0, np.arange(200) + 0.5), {"max_step": 0.5, "atol": 1e-10}
    solved = qutip.mesolve(hamiltonian, qutip.basis(5), times, [np.sqrt(kappa) * a], e_ops=[a], options=options)
    np.testing.assert_allclose(trace, np.conj(solved.expect[0][1:]), atol=1e-5)
    (plain,) = chip.play([], tone + window(FLIGHT_NS, 200, 3, frequency_hz=1.03e8))[0]
    assert (mean, plain) == pytest.approx((trace.mean(), trace.mean()), abs=1e-6)
    (late,) = chip.play([], tone + window(FLIGHT_NS + 100, 56, 3, frequency_hz=1.03e8, phase_turns=0.3, wave_i=2))[0]
    assert late == pytest.approx(np.mean(trace[100:156].real * RAMP + 1j * trace[100:156].imag), abs=1e-7)


@pytest.mark.parametrize("amplitude", [0.01, 0.2, 1])
def test_a_strong_tone_punches_the_resonator_out(tmp_path, amplitude):
    chip = qubit_with(tmp_path, lamb_shift=4e6, punch_out=0.2)
    for state in (0, 1):
        (reading,) = chip.play(FLIP * state, chip.measure(0, 40, detuning_hz=-4e6, amplitude=amplitude))[0]
        above_bare_hz = (4e6 - 1e6 * state) / (1 + (amplitude / 0.2) ** 4)
        assert reading == pytest.approx(amplitude * lorentzian(-above_bare_hz))


def test_the_resonator_follows_its_qubits_flux(tmp_path):
    """The Lamb shift is g**2 over the distance between the two."""
    chip = qubit_with(tmp_path, keys={"anharmonicity": -2.5e8, "flux": {"channel": "f0", "period": 1}}, lamb_shift=4e6)
    (reading,) = chip.play([Flux(0, 0, 0.3, 2000)], chip.measure(0, 40))[0]
    lamb_hz = 4e6 * 2.1e9 / (2.1e9 - arc_shift_hz(chip.qubits[0], 0.3))
    assert reading == pytest.approx(TONE * lorentzian(4e6 - lamb_hz))


@pytest.mark.parametrize("sees_decay", [False, True])
def test_a_qubit_that_decays_while_it_is_read_gives_a_reading_between_the_two(tmp_path, sees_decay):
    chip = qubit_with(tmp_path, keys={"t1": 2e-6}, sees_decay=sees_decay)
    readings = chip.play([Drive(0, 0, 6.25, flat_ns=1)], chip.measure(0, 1), shots=4000)[0]
    excited_share = ((readings / TONE - 1) / (lorentzian(1e6) - 1)).real
    survived = [(excited_share > share).mean() for share in (0.2, 0.6, 0.9999)]
    assert survived == pytest.approx(np.exp(-np.array([0.2, 0.6, 1]) / 2 * sees_decay), abs=0.03)


@pytest.mark.parametrize("model", MODELS)
def test_a_line_has_a_delay_of_its_own(tmp_path, model):
    chip = qubit_with(tmp_path, model, shape="dip", delay=231)
    (trace,) = chip.play([], chip.measure(0, 0, detuning_hz=-8e7, kind=OPEN_RAW))[1]
    arrived = TONE * (1 - lorentzian(-8e7)) * np.exp(-2j * np.pi * 2e7 * (231 - FLIGHT_NS) * 1e-9)
    np.testing.assert_allclose(trace, arrived * (np.arange(1000) >= 231 - FLIGHT_NS), atol=1e-9)
    chip = qubit_with(tmp_path, model, delay=5000, noise=0.01)
    missed = chip.play([], chip.measure(0, 0), shots=2000)[0]
    assert (abs(missed.mean()), missed.real.std()) == pytest.approx((0, 0.01), abs=0.0008)


def test_each_window_on_a_line_hears_every_tone_and_one_helping_of_noise(tmp_path):
    chip = Chip(tmp_path, [{"resonator": {"noise": 0.001, "delay": ns}} for ns in (FLIGHT_NS, FLIGHT_NS + 10)])
    readings = chip.play([], chip.measure(0, 0, 25) + chip.measure(1, 0, 25), shots=4000)[0].reshape(-1, 2)
    beat = np.exp(2j * np.pi * 0.1 * (np.arange(25_000) + 0.5) / 1000)
    wanted = [1 + np.mean(beat * (np.arange(25_000) >= 10_000)), 0.6 + np.mean(beat.conj())]
    assert readings.mean(axis=0) == pytest.approx(TONE * np.array(wanted), abs=5e-4)
    assert readings.real.std(axis=0) == pytest.approx([0.001 * np.sqrt(40)] * 2, rel=0.05)
