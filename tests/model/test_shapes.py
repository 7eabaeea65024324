"""The compiler and the check share each shape's definition, so only these tests hold it to its closed form."""

import cmath
import json
import math
import re
import subprocess
import sys

import numpy as np
import pytest

from qhil.model.shapes.lookup import BUILT_IN, SHAPE_KEYS
from qhil.model.shapes.protocol import Bounds
from qhil.runners.sheets import sheet_of
from tests.support import ROOT, checked, write


def bell(t, length, sigma=None, lifted=False):
    width = sigma * 1e9 if sigma else length / 4
    floor = bell(-1, length, sigma) if lifted else 0
    return (cmath.exp(-((t - length / 2) ** 2) / (2 * width**2)) - floor) / (1 - floor)


def drag(t, length, beta, sigma=None, lifted=False):
    """Q over I is beta times sigma times the slope of the plain bell's logarithm, which a complex step gives here."""
    slope = cmath.log(bell(t + 1e-20j, length, sigma) or 1).imag / 1e-20
    return bell(t, length, sigma, lifted) * (1 + 1j * beta * (sigma * 1e9 if sigma else length / 4) * slope)


def cosine(t, length):
    return (1 - math.cos(2 * math.pi * t / length)) / 2


def flat_top(t, length, rise, **gaussian):
    from_end, edge = min(t, length - t), rise * 1e9
    return 1 if from_end > edge else (bell if gaussian else cosine)(from_end, 2 * edge, **gaussian)


# For each built-in: its value `t` nanoseconds into a pulse, and some parameters, as written and in SI units.
CLOSED_FORMS = {
    "square": (lambda t, length: 1, [{}]),
    "gaussian": (bell, [{}, {"sigma": 6.5e-9}, {"lifted": True}, {"sigma": 3e-8, "lifted": True}]),
    "drag": (drag, [{"beta": 0}, {"beta": 0.4}, {"beta": -2.5}, {"beta": 1.5, "sigma": 2e-8, "lifted": True}]),
    "cosine": (cosine, [{}]),
    "flat_top": (
        flat_top,
        [{"rise": 0}, {"rise": 3e-9}, {"rise": 2e-8, "sigma": 5e-9}, {"rise": 1e-8, "sigma": 4e-9, "lifted": True}],
    ),
}
CASES = [(name, parameters) for name, (_, cases) in CLOSED_FORMS.items() for parameters in cases]


def closed_form(name, length, parameters):
    return [CLOSED_FORMS[name][0](tick + 0.5, length, **parameters) for tick in range(length)]


def test_each_built_in_has_a_closed_form_here():
    assert CLOSED_FORMS.keys() == BUILT_IN.keys()


def test_shapes_that_share_a_key_agree_on_its_dimension():
    assert all(key.dimension == SHAPE_KEYS[key.name].dimension for shape in BUILT_IN.values() for key in shape.keys)


@pytest.mark.parametrize(("name", "parameters"), CASES)
def test_a_built_in_is_its_closed_form_and_keeps_its_bounds(name, parameters):
    stated = BUILT_IN[name].bounds(parameters) or Bounds()
    for length in (each for each in (1, 2, 7, 40, 1001) if each >= 2e9 * parameters.get("rise", 0)):
        samples = BUILT_IN[name].sample(length, parameters)
        assert samples == pytest.approx(closed_form(name, length, parameters), abs=1e-12)
        found = Bounds.of(samples)
        assert stated.least <= found.least and found.most <= stated.most
        assert found.peak <= stated.peak and found.has_q <= stated.has_q


@pytest.mark.parametrize(("name", "parameters"), CASES)
def test_a_sequencer_plays_the_closed_form(tmp_path, name, parameters):
    dimensions = {key.name: key.dimension for key in BUILT_IN[name].keys}
    keys = "".join(f", {key}: {value} {dimensions[key].si_unit.strip('1')}" for key, value in parameters.items())
    pulse = f"channel: q0.drive, frequency: q0.frequency, duration: 40 ns, amplitude: 0.25, shape: {name}{keys}"
    prepared = checked(tmp_path, f"sequence: [pulse: {{{pulse}}}]")
    (played,) = sheet_of(prepared.scan, prepared.plan).pulses
    wanted = 0.25 * np.array(closed_form(name, 40, parameters))
    assert np.broadcast_to(played.envelope, 40) == pytest.approx(wanted, abs=2**-15)


def test_the_guides_module_is_all_that_a_new_built_in_needs(tmp_path):
    guide = (ROOT / "docs" / "contributing" / "adding-a-shape.md").read_text()
    (tmp_path / "trapezoid.py").write_text(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    experiment = """
        sweep: {e: {values: [2 ns, 4 ns]}}
        sequence: [pulse: {channel: q0.flux, duration: 10 ns, amplitude: 0.25, shape: trapezoid, edge: e}]
    """
    script = f"""
import json
from qhil.model.shapes import builtin
builtin.__path__.append({str(tmp_path)!r})
import qhil
pulse, = qhil.show({str(write(tmp_path, experiment))!r}, {{"e": "4 ns"}}).pulses
print(json.dumps([pulse.envelope.real.tolist(), qhil.Experiment.model_json_schema()["$defs"]["Pulse"]["properties"]]))
"""
    finished = subprocess.run([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    samples, keys = json.loads(finished.stdout)
    assert samples == pytest.approx(0.25 / 8 * np.array([1, 3, 5, 7, 8, 8, 7, 5, 3, 1]), abs=2**-15)
    assert "edge" in keys and "trapezoid" in json.dumps(keys["shape"])
