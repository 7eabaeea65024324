"""A lab adds a pulse shape from outside the package, as `docs/how-to/own-shape.md` describes."""

import copy
import shutil
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import qhil as api
from qhil.checker.errors import MismatchError
from qhil.model.resolve.loading import reload_scan
from qhil.model.steps import Pulse, walk
from qhil.runners.checking import check_plan
from qhil.runners.sheets import stored_sheet
from qhil.support.errors import InputError
from tests.checker.test_check_can_fail import on_sequencer
from tests.support import BENCHES, ROOT, checked, scan_of, with_programs, write

SHAPES = """
import numpy as np

def chirp(x, width, twist=0.0):
    return np.exp(1j * twist * x) / np.cosh(x / width)

def ramp(x, rise, length):
    return np.minimum(1, (x + 0.5) * length / rise)

def gate(x, width):
    return abs(x) < width / 2

def lobes(x, up, down):
    return np.where(x < 0, up, -down)
"""
X = (np.arange(40) + 0.5) / 40 - 0.5
STEP = 2**-15


@pytest.fixture(autouse=True)
def _shapes(tmp_path):
    (tmp_path / "lab.py").write_text(SHAPES)


def chirp(width, twist=0.0):
    return np.exp(1j * twist * X) / np.cosh(X / width)


def played(path, **at):
    return api.show(path, at).pulses[0]


def one_pulse(keys, more=""):
    return f"sequence: [pulse: {{use: q0.x180, amplitude: 0.5, {keys}}}]\n{more}"


def test_parameters_follow_axes_in_si_units_and_radians(tmp_path):
    keys = "shape: lab:chirp, parameters: {width: w, twist: 90 deg}"
    path = write(tmp_path, one_pulse(keys, "sweep: {w: {from: 0.1, to: 0.3, points: 3}}"))
    api.check(path)
    for width in (0.1, 0.3):
        pulse = played(path, w=width)
        assert (pulse.shape, pulse.amplitude) == ("lab:chirp", pytest.approx(0.5, abs=STEP))
        assert pulse.envelope == pytest.approx(0.5 * chirp(width, np.pi / 2), abs=STEP)

    pulse = "channel: q0.flux, amplitude: 0.25, duration: t, shape: lab:ramp, parameters: {rise: 8 ns, length: t}"
    path = write(tmp_path, f"sweep: {{t: {{values: [0 ns, 3 ns, 20 ns, 50 ns]}}}}\nsequence: [pulse: {{{pulse}}}]")
    api.check(path)
    for length in (3, 20, 50):
        wanted = 0.25 * np.minimum(1, (np.arange(length) + 0.5) / 8)
        assert played(path, t=f"{length} ns").envelope == pytest.approx(wanted, abs=STEP)


def test_an_edge_on_a_sample_is_no_mismatch(tmp_path):
    """In floating point, 0.025 + 0.05 * k is often not the number that the compiler was given."""
    keys = "shape: lab:gate, parameters: {width: w}"
    checked(tmp_path, one_pulse(keys, "sweep: {w: {from: 0.025, to: 0.975, step: 0.05}}"))


def two_transmons(folder, x90):
    """Copy the example bench into a folder, with these keys in place of the first qubit's `shape`."""
    folder.mkdir(exist_ok=True)
    calibration = (BENCHES / "two_transmons_calibration.yaml").read_text().replace("shape: gaussian", x90, 1)
    (folder / "two_transmons_calibration.yaml").write_text(calibration)
    return Path(shutil.copy(BENCHES / "two_transmons.yaml", folder))


def test_each_file_finds_the_module_beside_itself(tmp_path):
    bench = two_transmons(tmp_path / "bench", "shape: lab:chirp, parameters: {width: 0.2, twist: 1}")
    (tmp_path / "bench" / "lab.py").write_text(SHAPES.replace("return np.exp", "return 0.5 * np.exp"))
    experiment = """
        sequence:
          - pulse: {use: q0.x90, amplitude: 1}
          - pulse: {use: q0.x90, amplitude: 1, parameters: {width: 0.3}}
          - pulse: {use: q0.x90, amplitude: 0.5, shape: lab:chirp}
          - pulse: {use: q0.x90, amplitude: 0.5, shape: lab:gate, parameters: {width: 2}}
          - pulse: {use: q0.x90, amplitude: 0.5, shape: square}
          - measure: {use: q0.measurement, duration: 40 ns, amplitude: 0.5, as: m, shape: lab:chirp,
                      parameters: {width: 0.4}}
    """
    pulses = api.show(write(tmp_path, experiment), bench=bench).pulses
    for pulse, wanted in zip(pulses, [chirp(0.2, 1), chirp(0.3, 1), chirp(0.2, 1), 1, 1, chirp(0.4)], strict=True):
        assert pulse.envelope == pytest.approx(0.5 * wanted, abs=STEP)


def test_a_circuit_plays_the_shapes_of_its_bench(tmp_path):
    bench = two_transmons(tmp_path, "shape: lab:chirp, parameters: {width: 0.2}")
    bench.write_text(
        bench.read_text().replace("x90: q1.x90", "x90: {use: q1.x90, shape: lab:gate, parameters: {width: 2}}")
    )
    experiment = api.Experiment(bench=bench, circuit=ROOT / "configs" / "circuits" / "bell.qasm")
    api.check(experiment)
    assert {pulse.shape for pulse in api.show(experiment).pulses} == {"lab:chirp", "lab:gate", "square"}


def test_python_finds_an_installed_module_and_sees_an_edit_to_one_beside_it(tmp_path, monkeypatch):
    def experiment(shape):
        pulse = {"use": "q0.x180", "amplitude": 0.5, "shape": shape, "parameters": {"width": 0.2}}
        return api.Experiment(bench=BENCHES / "transmon.yaml", sequence=[{"pulse": pulse}])

    (tmp_path / "site" / "installed_lab").mkdir(parents=True)
    (tmp_path / "site" / "installed_lab" / "shapes.py").write_text(SHAPES)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.chdir(tmp_path)
    assert played(experiment("installed_lab.shapes:chirp")).envelope == pytest.approx(0.5 * chirp(0.2), abs=STEP)
    assert played(experiment("lab:chirp")).envelope == pytest.approx(0.5 * chirp(0.2), abs=STEP)
    (tmp_path / "lab.py").write_text(SHAPES.replace("x / width", "2 * x / width"))
    assert played(experiment("lab:chirp")).envelope == pytest.approx(0.5 * chirp(0.1), abs=STEP)


@pytest.mark.parametrize("path", [0, 1], ids=["I", "Q"])
def test_a_corrupted_waveform_is_refused(tmp_path, path):
    prepared = checked(tmp_path, one_pulse("shape: lab:chirp, parameters: {width: 0.2, twist: 2}"))

    def dented(sequencer):
        sequence = copy.deepcopy(sequencer.sequence)
        sequence["waveforms"][f"wave{path}"]["data"][17] -= 4 * STEP
        return replace(sequencer, sequence=sequence)

    with pytest.raises(MismatchError, match="17 ns into shot 1"):
        check_plan(prepared.scan, with_programs(prepared.plan, on_sequencer("q0.drive", dented)))


def flux(up, down, more=""):
    pulse = (
        f"channel: q0.flux, duration: 40 ns, amplitude: 0.8, shape: lab:lobes, parameters: {{up: {up}, down: {down}}}"
    )
    return f"sequence: [pulse: {{{pulse}}}]\n{more}"


def test_limits_go_by_the_samples(tmp_path):
    checked(tmp_path, flux(0.5, 0.5))
    checked(tmp_path, flux(0.75, 0.25, "channels: {q0.flux: {offset: -0.2}}"))
    with pytest.raises(InputError, match=r"reaches 0.48 at u = 0.6, past the `max_amplitude` of 0.4"):
        checked(tmp_path, flux("u", 0, "sweep: {u: {values: [0.1, 0.6, 0.5]}}"))
    with pytest.raises(InputError, match=r"20 ns into the shot, .* add up to 0.44, past the `max_amplitude`"):
        checked(tmp_path, flux(0.1, 0.3, "channels: {q0.flux: {offset: -0.2}}"))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1 / 0", r"failed for a pulse of 40 ns at .*bad.py:4: ZeroDivisionError"),
        ("return np.sqrt(x)", "returned nan at x = -0.4875"),
        ("return x[1:]", "returned 39 numbers"),
        ("return [x, x]", r"returned an array of shape \(2, 40\)"),
        ("return 1.0", "returned a single number"),
        ("x * 2", "returned nothing"),
        ("return x.astype(str)", "not all numbers"),
        ("return np.ma.sqrt(x)", "not all numbers"),
        ("return 0.8 + 0.8j + 0 * x", "reaches a magnitude of 1.13"),
        ("return 1.000001 + 0 * x", "reaches a magnitude of 1.000001"),
        ("return np.random.default_rng().random(len(x))", "gave other values when it was called again"),
        ("calls.append(1); return x * (len(calls) < 3)", "gave other values when it was called again"),
    ],
)
def test_a_bad_function_is_named(tmp_path, body, words):
    (tmp_path / "bad.py").write_text(f"import numpy as np\ncalls = []\ndef shape(x):\n    {body}\n")
    with pytest.raises(InputError, match=f"experiment.yaml:1: the plugin 'bad:shape' .*{words}"):
        checked(tmp_path, one_pulse("shape: bad:shape"))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("shape: lab:chirp", "cannot be called with no parameters: .*'width'"),
        ("shape: lab:chirp, parameters: {width: 1, twits: 1}", "unexpected keyword argument 'twits'"),
        ("shape: lab:chrip", "Did you mean 'chirp'"),
        ("shape: lab:np", "is not a function"),
        ("shape: lab.chirp", "`package.module:name`"),
        ("shape: gausian", "Did you mean 'gaussian'"),
        ("shape: lab:chirp, beta: 1", "has no `beta`"),
        ("parameters: {width: 1}", "a gaussian pulse has no `parameters`"),
        ("shape: lab:chirp, parameters: {width: null}", "'width' has no value"),
        ("shape: lab:chirp, parameters: {width: 1}, duration: 10 s", "past the limit of 100 us|waveform"),
    ],
)
def test_a_badly_written_pulse_is_explained(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        checked(tmp_path, one_pulse(keys))


def test_a_complex_shape_needs_a_frequency(tmp_path):
    pulse = "channel: q0.flux, duration: 40 ns, amplitude: 0.1, shape: lab:chirp, parameters: {width: 1, twist: k}"
    checked(tmp_path, f"params: {{k: 0}}\nsequence: [pulse: {{{pulse}}}]")
    with pytest.raises(InputError, match="has no frequency, so it can have no phase and no second quadrature"):
        checked(tmp_path, f"sweep: {{k: {{values: [0, 1]}}}}\nsequence: [pulse: {{{pulse}}}]")


def test_an_artiq_output_with_no_ram_refuses_it_by_name(tmp_path):
    pulse = "channel: pump, duration: 1 us, shape: lab:gate, parameters: {width: 1}"
    with pytest.raises(InputError, match="cannot play the shape `lab:gate`"):
        checked(tmp_path, f"sequence: [pulse: {{{pulse}}}]", "ion")


def test_the_check_never_passes_over_a_shape_that_it_may_not_import(tmp_path):
    prepared = checked(tmp_path, one_pulse("shape: lab:chirp, parameters: {width: 0.2}"))
    with pytest.raises(InputError, match="is not imported for a stored result"):
        check_plan(reload_scan(prepared.scan.request, prepared.scan.inputs), prepared.plan)


def test_a_null_cannot_drop_the_parameters_of_an_entry(tmp_path):
    bench = "calibration: calibration.yaml\n" + (BENCHES / "transmon.yaml").read_text().replace("calibration:", "#")
    entry = "p: {channel: q0.flux, duration: 8 ns, amplitude: 0.1, shape: lab:gate, parameters: {width: 1}}"
    with pytest.raises(InputError, match="`parameters` has no value, which would replace that of 'p'"):
        scan_of(tmp_path, "sequence: [pulse: {use: p, parameters: null}]", bench, entry)
    scan = scan_of(tmp_path, "sequence: [pulse: {use: p, shape: lab:ramp, parameters: null}]", bench, entry)
    assert [step.envelope.parameters for step in walk(scan.steps) if isinstance(step, Pulse)] == [()]


def test_a_result_is_reported_and_calibrated_from_without_an_import(qhil, tmp_path):
    shutil.copytree(ROOT / "configs" / "tune_up", tmp_path, dirs_exist_ok=True)
    calibration = tmp_path / "calibration.yaml"
    calibration.write_text(
        calibration.read_text().replace("gaussian", "lab:chirp, parameters: {width: 0.3, twist: 0.1}")
    )
    before = calibration.read_text()
    (tmp_path / "rabi.yaml").write_text(
        textwrap.dedent("""
        bench: bench.yaml
        sweep: {amp: {from: 0, to: 0.6, points: 31}}
        shots: 100
        sequence:
          - wait: 200 us
          - pulse: {use: q0.x180, amplitude: amp, phase: 90 deg, frequency: 5.12 GHz}
          - measure: {use: q0.measurement, as: p1, frequency: 7.21 GHz}
        fit: {rabi: {model: cosine, x: amp, y: p1}}
        calibrate: {q0.x180.amplitude: rabi.period / 2}
        """)
    )
    result = api.run("rabi.yaml")
    (tmp_path / "lab.py").write_text("open('imported', 'w').close()\n" + SHAPES)

    pulse = stored_sheet(result.path).pulses[0]
    assert (pulse.shape, pulse.amplitude, pulse.phase_turns) == ("lab:chirp", pytest.approx(0.4), pytest.approx(0.25))
    assert pulse.envelope == pytest.approx(0.4 * chirp(0.3, 0.1), abs=STEP)
    assert qhil("report", result.path, "-o", "report.html").code == 0
    assert qhil("calibrate", result.path, "--allow-simulated").code == 0
    assert calibration.read_text() != before
    assert not (tmp_path / "imported").exists()
