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


def bell(t, length):
    return math.exp(-((t - length / 2) ** 2) / (2 * (length / 4) ** 2))


def drag(t, length, beta):
    """Q is beta times sigma times the slope of I, which a complex step differentiates here."""
    slope = cmath.exp(-((t + 1e-20j - length / 2) ** 2) / (2 * (length / 4) ** 2)).imag / 1e-20
    return bell(t, length) + 1j * beta * length / 4 * slope


# For each built-in: its value `t` nanoseconds into a pulse, and some parameters, as written and in SI units.
CLOSED_FORMS = {
    "square": (lambda t, length: 1, [{}]),
    "gaussian": (bell, [{}]),
    "drag": (drag, [{"beta": 0}, {"beta": 0.4}, {"beta": -2.5}]),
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
    for length in (1, 2, 7, 40, 1001):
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
