import ast
import json
import re
import sys
from fractions import Fraction

import numpy as np
import pytest

from qhil import Experiment, InputError, steps, units
from qhil.cli.schema import Kind, schema_text
from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import UNITS
from qhil.model.resolve.loading import reload_scan
from qhil.runners import preparing
from qhil.runners.calibration.staleness import difference
from qhil.steps import Symbol, pulse, wait
from qhil.support.errors import Location
from qhil.units import GHz, MHz, dB, dBm, deg, ms, ns, rad, us
from tests.model.steps_stub import STUB, stub_text
from tests.support import BENCHES, ROOT, scan_of

GOOD = """
import numpy as np

import qhil
from qhil.steps import Symbol, axis, block, call, channel_settings, expectation, fit, if_, measure, parallel, pulse
from qhil.steps import repeat, sequence, shift_phase, wait, window
from qhil.units import GHz, MHz, V, deg, ns, us

q, tau, m = Symbol("q"), Symbol("tau"), Symbol("m")
experiment = qhil.Experiment(
    bench=BENCH,
    for_each={"q": ["q0", "q1"]},
    blocks={"relax": block(params={"time": 0.2e3 * us}, do=[wait("time")])},
    sweep={"tau": np.linspace(0, 2, 51) * us, "f": axis(from_=-5 * MHz, to=5 * MHz, points=3)},
    shots=100,
    channels={"q1.flux": channel_settings(offset=0.1 * V)},
    sequence=[
        call("relax", with_={"time": 100 * us}),
        pulse(q.x90, amplitude=q.x90.amplitude / 2, frequency=q.frequency + Symbol("f")),
        parallel(wait(tau / 2 + 8 * ns), sequence([shift_phase(q.drive, by=-90 * deg)])),
        repeat(2, do=[pulse(channel=q.drive, frequency=5.5 * GHz, samples=np.array([0, 0.5])), {"wait": 1 * us}]),
        pulse(q.x90, shape="flat_top", rise=8 * ns, sigma=2.5 * ns, lifted=True),
        measure(q.measurement, as_=m, window=window(delay=q.x90.duration)),
        if_(~(m == 0), then=[pulse("q.x180")]),
    ],
    fit={"t2": fit("exponential", x=tau, y=m)},
    expect={"t2.decay": expectation(min=10 * us)},
)
"""
AS_YAML = """
    for_each: {q: [q0, q1]}
    sweep: {tau: {from: 0 us, to: 2 us, step: 40 ns}, f: {values: [-5 MHz, 0, 5 MHz]}}
    channels: {q1.flux: {offset: 0.04}}
    sequence:
      - wait: 100 us
      - pulse: {use: q.x90, amplitude: q.x90.amplitude / 2, frequency: q.frequency + f}
      - parallel: [wait: tau / 2 + 8 ns, shift_phase: {channel: q.drive, by: -90 deg}]
      - repeat: {times: 2, do: [pulse: {channel: q.drive, frequency: 5.5 GHz, samples: [0, 0.5]}, wait: 1 us]}
      - pulse: {use: q.x90, shape: flat_top, rise: 8 ns, sigma: 2.5 ns, lifted: true}
      - measure: {use: q.measurement, as: m, window: {delay: q.x90.duration}}
      - if: {condition: m, then: [pulse: q.x180]}
"""
MISTAKES = [
    "wait(200)",
    "wait(5 * MHz)",
    "wait(np.arange(3) * us)",
    "wait(1 * us + 1 * MHz)",
    "pulse('x', duratoin=40 * ns)",
    "pulse('x', phase=0.5)",
    "pulse('x', amplitude=1 * us)",
    "repeat(2.5, do=[])",
    "repeat(2)",
    "window(delay=5 * MHz)",
    "parallel(5 * us)",
    "axis(values=[1, 2], order='random')",
    "qhil.Experiment(shot=3)",
    "qhil.Experiment(sequence=[axis(values=[1])])",
]


def script(text):
    return text.replace("BENCH", repr(str(BENCHES / "two_transmons.yaml")))


def test_typed_steps_mean_what_the_yaml_does(tmp_path):
    exec(script(GOOD), names := {})
    typed, written = preparing.load(names["experiment"]), scan_of(tmp_path, AS_YAML, "two_transmons")
    for scan in (typed, reload_scan(typed.request, typed.inputs)):
        assert (
            difference((scan.steps, scan.axes, scan.channels), (written.steps, written.axes, written.channels)) is None
        )


def test_mypy_passes_a_good_script_and_finds_each_mistake(tmp_path, monkeypatch, pytestconfig):
    api = pytest.importorskip("mypy.api")
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    good = script(GOOD) + "print(qhil.run(experiment).status, qhil.run(qhil.load('x')).targets)\n"
    (tmp_path / "good.py").write_text(good)
    (tmp_path / "bad.py").write_text(good + "\n".join(MISTAKES))
    # The rest of qhil is checked elsewhere, and following it would take a minute.
    skipped = ",".join(
        f"qhil.{each}.*" for each in ("runners", "artefacts", "model.resolve", "results.store", "results.views")
    )
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = true\nfollow_imports = silent\n[mypy-{skipped}]\nfollow_imports = skip\n"
    )
    out, err, _ = api.run(["--cache-dir", str(ROOT / ".mypy_cache" / "scripts"), "good.py", "bad.py"])
    first = good.count("\n") + 1
    flagged = set(re.findall(r"^(\S+):(\d+): error", out, re.MULTILINE))
    assert flagged == {("bad.py", str(first + n)) for n in range(len(MISTAKES))}, out + err


def test_every_step_and_key_of_the_yaml_has_a_typed_form():
    assert STUB.read_text() == stub_text(), "Write it again with `python -m tests.model.steps_stub`."
    declared = {
        node.name.rstrip("_"): {each.arg.rstrip("_") for each in (*node.args.args, *node.args.kwonlyargs)}
        for node in ast.parse(STUB.read_text()).body
        if isinstance(node, ast.FunctionDef) and callable(getattr(steps, node.name))
    }
    models = json.loads(schema_text(Kind.experiment))["$defs"]
    for key, schema in models["Step"]["properties"].items():
        model = models.get(schema["anyOf"][0].get("$ref", "").rpartition("/")[2], {})
        assert declared[key] == set(model.get("properties", ())), key


def test_every_unit_is_exported():
    exported = {each.unit for name in units.__all__ if isinstance(each := getattr(units, name), units.Quantity)}
    assert exported == {name for name in UNITS if name.isascii()} - {"turns"}


@pytest.mark.parametrize(
    ("value", "number"),
    [
        (0.03 * us, Fraction(3, 10**8)),
        ((0.1 + 0.2) * us, Fraction(3, 10**7)),
        (np.float32(0.5) * ms - np.int64(2) * us, Fraction(498, 10**6)),
        (5 * GHz + 1e-3 * MHz, 5_000_001_000),
        (1 * us / 3, Fraction(1, 3 * 10**6)),
        (f"1 / {us / 3}", 3_000_000),
        (2 * MHz * (3 * us), 6),
        (1 / (4 * us), 250_000),
        ((90 * deg + 1 * rad) - 1 * rad, Fraction(1, 4)),
        ((5 * GHz + np.linspace(-1, 1, 21) * MHz)[1], 4_999_100_000),
        ((-2) ** Symbol("2") - "1 - 3", 6),
        (Symbol("1 + 2") * 2, 6),
        (-Symbol("1 + 2"), -3),
        (Symbol("6") / Fraction(1, 3), 18),
        (1e-12 * ms, Fraction(1, 10**15)),
    ],
    ids=str,
)
def test_values_are_exact(value, number):
    assert Scope().quantity(str(value), Location("x")).value.constant == number


def test_powers_take_decibels_as_in_yaml():
    found = [10 * dBm + 3 * dB, 3 * dB + 10 * dBm, 10 * dBm - 3 * dB, 10 * dBm - 4 * dBm]
    assert found == [13 * dBm, 13 * dBm, 7 * dBm, 6 * dB]


def load(**keys):
    return preparing.load(Experiment(bench=BENCHES / "transmon.yaml", **keys))


@pytest.mark.parametrize(
    ("array", "is_even", "second_ns"),
    [(np.linspace(0, 3, 31) * us, True, 100), (np.geomspace(1, 10, 4) * us, False, 2154), ([1, 2, 4] * ns, False, 2)],
)
def test_an_even_array_makes_an_even_axis(array, is_even, second_ns):
    (axis,) = load(sweep={"t": array}, sequence=[wait("t"), pulse("q0.x90")]).axes
    assert (axis.values.table is None, axis.values.at([1]) * 10**9) == (is_even, second_ns)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: pulse("q0.x90", duratoin=4 * ns), "Did you mean 'duration'"),
        (lambda: load(sequence=[pulse("q0.x90", duration=4 * MHz)]), "is a frequency"),
        (lambda: load(sequence=[wait(0.5 * ns)]), "cannot be played exactly"),
        (lambda: pulse("q0.x90", 4 * ns), "takes its values by name"),
        (lambda: pulse(samples=np.array([1j])), "real numbers"),
        (lambda: wait(np.arange(3) * us), "takes one value"),
        (lambda: 1 * us + 1 * MHz, "cannot be given in us"),
        (lambda: np.nan * us, "finite"),
        (lambda: 0 < Symbol("n") < 3, "Join conditions with &"),
    ],
)
def test_an_error_is_at_the_callers_line(mistake, words):
    with pytest.raises(InputError, match=words) as caught:
        mistake()
    assert caught.value.location == Location(sys.modules[__name__].__file__, mistake.__code__.co_firstlineno)
