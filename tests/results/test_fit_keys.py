"""Fits as an experiment writes them: second keys, single shots, and fits of fits, from the file to the plots."""

import numpy as np
import pytest

from qhil.results.views.plots import plots_of
from qhil.results.views.terminal_plot import terminal_plot
from qhil.support.errors import InputError
from tests.results.curves import CURVES
from tests.results.made_up import run_giving
from tests.support import scan_of

SWEPT = """
sweep:
  amp: {from: 0.1, to: 0.5, points: %d}
  tau: {from: 0 ns, to: 120 ns, points: 31}
shots: %d
sequence:
  - pulse: {use: q0.x180, amplitude: amp}
  - wait: tau
  - measure: {use: q0.measurement, as: m}
"""
TAU = np.linspace(0, 120, 31)


@pytest.fixture
def run(tmp_path):
    def run(analysis, amps=9, shots=8, **given):
        noise = np.random.default_rng(0).normal(0, 0.02, (2, shots, amps, 31))
        given = {name: values + each for (name, values), each in zip(given.items(), noise, strict=False)}
        return run_giving(tmp_path, scan_of(tmp_path, SWEPT % (amps, shots) + analysis), **given)

    return run


def drawn(result):
    """Give the first plot's axes. The terminal must have one too."""
    assert next(iter(result.fits)) in terminal_plot(result)
    return plots_of(result)[0][0].figure().axes[0]


def moving_line(amps=9):
    centers = 80 - 800 * (np.linspace(0.1, 0.5, amps) - 0.32) ** 2
    return CURVES["gaussian"](TAU, centers[:, np.newaxis], 16, 1, 0)


@pytest.mark.parametrize("y", ["line.center", "found"])
def test_a_fit_of_a_fit_leaves_out_the_curves_that_have_no_value(run, y):
    lines = moving_line()
    lines[2] = 0
    fits = f"fit:\n  line: {{model: gaussian, x: tau, y: m_i}}\n  top: {{model: parabola, x: amp, y: {y}}}\n"
    rest = "compute: {found: line.center, twice: 2 * top.center}\nexpect: {top.offset: {near: 80 ns, within: 0.2 ns}}"
    result = run(fits + rest, m_i=lines)
    assert result.status == "passed"
    assert result.computed["twice"].value == pytest.approx(0.64, abs=0.002)
    assert 0 < result.computed["twice"].stderr < 0.001
    assert any("'top' leaves out 1 of its 9 points" in note for note in result.notes)


def test_a_fit_of_a_failed_fit_fails(run):
    fits = "fit:\n  line: {model: gaussian, x: tau, y: m_i, required: false}\n"
    result = run(fits + "  top: {model: linear, x: amp, y: line.center}", m_i=0)
    assert "the fit 'line' failed" in result.fits["top"].failure


def test_each_target_has_its_own_fit_of_a_fit(tmp_path):
    text = SWEPT.replace("q0.", "q.") % (9, 8) + "for_each: {q: [q0]}\nfit:\n"
    text += (
        "  line: {model: resonator, x: amp * 1 MHz, y: m_i, y2: m_q}\n  drift: {model: linear, x: tau, y: line.center}"
    )
    fits = scan_of(tmp_path, text).analysis.fits
    assert (fits["q0.line"].names, fits["q0.drift"].names) == ({"q0.m_i", "q0.m_q"}, {"q0.line.center"})


def test_a_resonator_takes_both_quadratures(run):
    circle = np.exp(-0.02j * (TAU - 50)) * (1 - 0.8 / (1 + 2j * (TAU - 50) / np.c_[[15, 25]]))
    fit = "fit: {r: {model: resonator, x: tau * 1 MHz / 1 ns, y: m_i, y2: m_q}}\n"
    result = run(fit + "expect: {r.phase: {near: -180 deg, within: 3 deg}}", 2, m_i=circle.real, m_q=circle.imag)
    assert result.status == "passed"
    assert result.fits["r"]["width"].value == pytest.approx([15e6, 25e6], rel=0.03)
    assert result.fits["r"]["delay"].value == pytest.approx([20e-9 / (2 * np.pi)] * 2, rel=0.03)
    assert drawn(result).get_legend_handles_labels()[1] == ["I", "Q"]


def test_a_chevron_takes_two_axes(run):
    speed = np.hypot(0.02, 0.4 * (np.linspace(0.1, 0.5, 21)[:, np.newaxis] - 0.27))
    swapped = (0.02 / speed * np.sin(np.pi * speed * (TAU + 3))) ** 2
    result = run("fit: {cz: {model: chevron, x: amp, x2: tau, y: m_i}}", 21, m_i=swapped)
    found = [result.fits["cz"][name].value for name in ("center", "duration", "slope")]
    assert found == pytest.approx([0.27, 47e-9, 4e8], rel=0.01)
    assert (drawn(result).get_ylabel(), result.fits["cz"].dims) == ("tau (ns)", ())


def test_pooled_points_make_one_curve(run):
    decays = 0.5 + 0.5 * np.linspace(0.968, 0.972, 9)[:, np.newaxis] ** TAU
    fit = run("fit: {rb: {model: rb, x: tau / 1 ns, y: m_i, pool: amp}}", m_i=decays).fits["rb"]
    assert (fit["error"].value, fit.dims) == (pytest.approx(0.015, rel=0.03), ())


def test_a_discriminator_gives_what_a_measure_takes(run):
    is_one = np.random.default_rng(1).random((200, 2, 31)) < np.c_[[0.02, 0.9]]
    points = 0.3 - 0.2j + 0.2 * np.exp(2j) * is_one
    fit = "keep: shots\nfit: {d: {model: discriminator, x: amp, y: m_i, y2: m_q}}"
    result = run(fit, 2, 200, m_i=points.real, m_q=points.imag)
    found = {name: each.value for name, each in result.fits["d"].items()}
    assert np.array_equal((points * np.exp(1j * found["rotation"])).real >= found["threshold"], is_one)
    assert found["fidelity"] == pytest.approx(np.mean(is_one == np.c_[[False, True]], axis=(0, 1)))
    assert drawn(result).get_legend_handles_labels()[1] == ["prepared 0", "prepared 1"]


def test_sidebands_give_nbar_for_each_point_of_another_axis(run):
    blue = np.sin(TAU / 30) ** 2 * np.ones((2, 1))
    fit = "keep: shots\nfit: {t: {model: sideband_ratio, x: tau, y: m_i, y2: m_q}}"
    result = run(fit, 2, m_i=blue * np.c_[[0, 0.5]], m_q=blue)
    assert result.fits["t"]["nbar"].value == pytest.approx([0, 1], abs=0.05)
    assert drawn(result).get_legend_handles_labels()[1] == ["red", "blue"]


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        ("resonator, x: tau, y: m_i", "needs `y2`"),
        ("cosine, x: tau, y: m_i, y2: m_q", "takes no `y2`"),
        ("cosine, x: tau, y: m_i, lines: 2", "takes no `lines`"),
        ("gaussian, x: tau, y: m_i, lines: 1.5", "whole number from 1 to 6"),
        ("gaussian, x: tau, y: m_i, lines: 2, fixed: {width: 1 ns}", "no parameter 'width'"),
        ("sideband_ratio, x: tau, y: m_i, y2: m_i", "no partner"),
        ("chevron, x: tau, x2: amp, y: m_i", "`x2` to be a time"),
        ("exponential, x: tau, y: m_i, pool: tau", "the same axis"),
        ("discriminator, x: amp, y: m_i, y2: m_q", "keep: shots"),
        ("count_threshold, x: amp, y: 2 * m_i", "has none"),
        ("thermal_rabi, x: tau, y: m_i", "cannot fit 'lamb_dicke'"),
        ("rb, x: amp, y: m_i, fixed: {qubits: 1.5}", "whole number"),
        ("rb, x: amp, y: m_i, guess: {p: 1}", "below 1"),
        ("linear, x: amp, y: m_i, fixed: {root: 1}", "follows from"),
        ("linear, x: amp, y: m_i, fixed: {slope: 1, offset: 0}", "every parameter"),
        ("linear, x: amp, y: f.slope", "not known yet"),
        ("cosine, x: amp, y: m_i, fixed: {amplitude: -1}", "cannot be negative"),
    ],
)
def test_a_fit_that_cannot_be_made_is_refused_with_its_line(tmp_path, fit, words):
    with pytest.raises(InputError, match=words) as caught:
        scan_of(tmp_path, SWEPT % (2, 8) + f"fit: {{f: {{model: {fit}}}}}")
    assert caught.value.location.line
