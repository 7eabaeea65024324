"""A lab's own fit model, from a module beside its experiment."""

import hashlib
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import qhil as api
from qhil.compile import planner
from qhil.model.fits import builtin
from qhil.results.analysis.fits.curve import fit_curve
from qhil.results.store.reader import read_stored
from qhil.runners import preparing, rig, running
from qhil.runners.plugin_sources import plugin_sources
from qhil.support.errors import InputError, Location
from qhil.support.plugins import Plugin
from tests.results import curves
from tests.results.made_up import run_giving
from tests.results.sweeps import PLUGIN_CASES, WRONG_ERRORS, trial
from tests.sim.stand_ins import loopback_bench
from tests.support import BENCHES, scan_of, write

X = np.linspace(0, 1, 51)

MODULE = """\
import numpy as np
from pathlib import Path

Path(__file__).with_name("imported").touch()

def flop(x, pi_amplitude, contrast, floor):
    return floor + contrast * np.sin(np.pi / 2 * x / pi_amplitude) ** 2

def sech(x):
    return 1 / np.cosh(8 * x)
"""
RABI = """
    sweep: {amp: {from: 0, to: 0.9, points: 21}}
    shots: 100
    sequence:
      - wait: 200 us
      - pulse: {use: q0.x180, amplitude: amp}
      - measure: {use: q0.measurement, as: p1}
    fit:
      own: {model: "lab:flop", x: amp, y: p1, guess: {pi_amplitude: 0.6, contrast: 1, floor: 0}}
      usual: {model: cosine, x: amp, y: p1}
    compute: {half: own.pi_amplitude / 2}
    expect: {own.contrast: {min: 0.7}}
    calibrate: {q0.x180.amplitude: own.pi_amplitude}
"""
SWEEP = """
    sweep: {tau: {from: 0 us, to: 10 us, points: 41}}
    shots: 2
    sequence:
      - wait: tau
      - measure: {use: q0.measurement, as: p1}
    fit:
      f: FIT
"""
DECAY = '{model: "lab:model", x: tau, y: p1_i, guess: {decay: 2 us, height: 1}}'


def made_up(folder, module, fit, y, more=""):
    """Each point has two shots, which give it an error bar of 0.01."""
    (folder / "lab.py").write_text(f"import math\nimport numpy as np\n{module}")
    scan = scan_of(folder, SWEEP.replace("FIT", fit) + more)
    noisy = y + np.random.default_rng(0).normal(0, 0.01, np.shape(y))
    return run_giving(folder, scan, p1_i=[noisy - 0.01, noisy + 0.01])


@pytest.fixture
def lab(tmp_path):
    """This folder has an experiment, its plugins, and a bench and a calibration of its own."""
    shutil.copytree(BENCHES.parent, tmp_path / "lab", ignore=shutil.ignore_patterns("experiments", "tune_up"))
    (tmp_path / "lab/lab.py").write_text(MODULE)
    experiment = write(tmp_path / "lab", RABI)
    experiment.write_text(experiment.read_text().replace(str(BENCHES), "benches"))
    return tmp_path / "lab"


def forget_imports(lab):
    (lab / "imported").unlink()
    for name in [name for name in sys.modules if name.startswith("lab_")]:
        del sys.modules[name]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_fit_from_outside_the_package_is_used_everywhere_and_never_imported_again(qhil, lab, is_deleted):
    assert qhil("run", "lab/experiment.yaml", "-o", "r.nc").code == 0
    forget_imports(lab)
    if is_deleted:
        (lab / "lab.py").unlink()
    result = api.open_result("r.nc")
    own, period = result.fits["own"]["pi_amplitude"], result.fits["usual"]["period"]
    assert abs(own.value - period.value / 2) < 3 * period.stderr < 0.05
    assert (result.computed["half"].value, result.computed["half"].stderr) == pytest.approx(
        (own.value / 2, own.stderr / 2)
    )
    assert qhil("report", "r.nc", "-o", "r.html").code == 0
    page = Path("r.html").read_text()
    assert f'<td>lab:flop</td><td class="long">{hashlib.sha256(MODULE.encode()).hexdigest()}</td>' in page
    assert 'alt="simulated: own: lab:flop"' in page
    (change,) = api.calibrate("r.nc", allow_simulated=True)
    assert float(change.new) == pytest.approx(own.value, rel=1e-5)
    assert not (lab / "imported").exists()


@pytest.mark.parametrize("plugin", ["flop", "sech"])
def test_a_resume_from_any_folder_takes_only_the_source_that_the_run_began_with(qhil, lab, monkeypatch, plugin):
    def stop(stage, done):
        if done:
            raise KeyboardInterrupt

    if plugin == "sech":
        text = (lab / "experiment.yaml").read_text().replace("amplitude: amp}", 'amplitude: amp, shape: "lab:sech"}')
        (lab / "experiment.yaml").write_text(text[: text.index("fit:")] + text[text.index("bench:") :])
    monkeypatch.setattr(planner, "BATCH_NS", 200_000_000)
    with pytest.raises(KeyboardInterrupt):
        running.run_prepared(preparing.prepare(preparing.load("lab/experiment.yaml")), Path("out/r.nc"), progress=stop)
    monkeypatch.chdir("out")
    before = Path("r.nc").read_bytes()
    for spoil, words in (lambda p: p.write_text(MODULE.replace("8", "9")), "has changed"), (Path.unlink, "no module"):
        spoil(lab / "lab.py")
        refused = qhil("resume", "r.nc")
        assert (refused.code, f"'lab:{plugin}'" in refused.err, words in refused.err) == (2, True, True), refused.err
        assert Path("r.nc").read_bytes() == before
    (lab / "lab.py").write_bytes(MODULE.replace("\n", "\r\n").encode())
    assert qhil("resume", "r.nc").code == 0
    assert (api.open_result("r.nc").dataset.shots_done == 100).all()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("def model(x, decay, height): return 1 / 0", "lab.py:2: ZeroDivisionError"),
        (
            "def model(x, decay, height): return height * np.sin(x / decay) / x",
            "returned nan at x = 0 ns, with decay = 2 us",
        ),
        ("def model(x, decay, height): return x[1:]", "shape (40,) for 41 points"),
        ("def model(x, decay, height): return height", "one number for 41 points"),
        ("def model(x, decay, height): pass", "NoneType"),
        ("def model(x, decay, height): return 1j * x", "complex"),
        ("def model(x, decay, height, floor): return x", "missing a required argument: 'floor'"),
        ("def model(x, decay, **others): return np.exp(-x / decay)", "does not change with 'height'"),
        ("def model(x, decay, height): return height * np.exp((x[0] - x) / decay)", "only some of the points"),
        ("def model(x, decay, height): return height * np.cos(30 * x / decay)", "too far apart"),
        ("model = 3", "is not a function"),
        ("def modle(): pass", "Did you mean 'modle'?"),
        ("def model(", "SyntaxError"),
    ],
)
def test_a_broken_function_is_refused_before_anything_is_played(qhil, tmp_path, monkeypatch, body, words):
    monkeypatch.setattr(rig, "open_backend", None)
    (tmp_path / "lab.py").write_text(f"import numpy as np\n{body}\n")
    refused = qhil("run", write(tmp_path, SWEEP.replace("FIT", DECAY)), "-o", "r.nc")
    assert (refused.code, "experiment.yaml:7: the plugin 'lab:model'" in refused.err) == (2, True), refused.err
    assert (words in refused.err, Path("r.nc").exists()) == (True, False), refused.err


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        ('{model: "lab:model", x: tau, y: p1}', "needs a `guess`"),
        ('{model: "lab:model", x: tau, y: p1, guess: {a: 1}, fixed: {a: 1}}', "needs a `guess`"),
        ('{model: "lab:model", x: tau, y: p1, guess: {a: 1 us, b: 1}, fixed: {a: 1}}', "unit is missing"),
        ('{model: "lab:model", x: tau, y: p1, guess: {a: tau}}', "cannot follow an axis"),
        ("{model: exponentail, x: tau, y: p1}", "Did you mean 'exponential'?"),
        ("{model: exponential, x: tau, y: p1, guess: {decy: 1 us}}", "Did you mean 'decay'?"),
        ("{model: exponential, x: tau, y: p1, guess: {decay: 0 us}}", "must be above 0"),
        ("{model: cosine, x: tau, y: p1, guess: {period: 1 us, frequency: 1 MHz}}", "are one parameter"),
    ],
)
def test_a_wrong_model_or_guess_is_refused_at_its_line(tmp_path, fit, words):
    with pytest.raises(InputError) as caught:
        scan_of(tmp_path, SWEEP.replace("FIT", fit))
    assert (words in str(caught.value), caught.value.location.line) == (True, 7), caught.value


@pytest.mark.parametrize(
    "failing", ["raise KeyError(1)", "raise ValueError(1)", "exit()", "return x * np.nan", "return x[1:]"]
)
@pytest.mark.parametrize("calls", [0, 40])
def test_a_function_that_fails_at_the_end_fails_its_fit_and_loses_nothing(tmp_path, failing, calls):
    module = f"""
calls = []
def model(x, decay, height):
    calls.append(1)
    if len(calls) > {calls}:
        {failing}
    return height * np.exp(-x / decay)"""
    y = np.exp(-np.linspace(0, 10, 41) / 3)
    result = made_up(tmp_path, module, DECAY, y, "      g: {model: exponential, x: tau, y: p1_i}")
    assert (result.status, "the plugin 'lab:model'" in result.failures[0]) == ("failed", True), result.failures
    assert result.fits["g"]["decay"].value == pytest.approx(3e-6, rel=0.05)
    np.testing.assert_allclose(result.dataset.p1_i, y, atol=0.05)


def test_a_function_may_refuse_the_values_that_the_search_strays_to(tmp_path):
    module = "def model(x, decay, height): return height * np.exp(-x / math.sqrt(decay) ** 2)"
    result = made_up(tmp_path, module, DECAY, -0.5 * np.exp(-np.linspace(0, 10, 41) / 0.8))
    assert [each.value for each in result.fits["f"].values()] == pytest.approx([0.8e-6, -0.5], rel=0.05)


@pytest.mark.parametrize(("guess", "unit", "passes"), [("0 deg", "rad", "passed"), ("0", "1", "failed")])
def test_a_function_works_in_si_units_and_only_an_angle_is_judged_up_to_turns(tmp_path, guess, unit, passes):
    module = "def model(x, omega, phase, size): return size * np.cos(omega * x + phase)"
    fit = f'{{model: "lab:model", x: tau, y: p1_i, guess: {{omega: 1 rad / 1 us, phase: {guess}}}, fixed: {{size: 2}}}}'
    bounds = "{near: -331 deg, within: 2 deg}" if unit == "rad" else "{near: 1.5, within: 0.1}"
    y = 2 * np.cos(1.7 * np.linspace(0, 10, 41) + 0.5)
    result = made_up(tmp_path, module, fit, y, f"    expect: {{f.phase: {bounds}}}")
    found = result.fits["f"]
    assert [each.value for each in found.values()] == pytest.approx([1.7e6, 0.5, 2], rel=0.02)
    assert ([each.unit for each in found.values()], found["size"].stderr) == (["s^-1 rad", unit, "1"], 0)
    assert result.status == passes


def test_one_guess_serves_a_family(tmp_path):
    (tmp_path / "lab.py").write_text("from tests.results.curves import gaussian")
    fit = "{model: 'lab:gaussian', x: tau, y: p1_i, guess: {center: 5 us, width: 1 us, amplitude: 1, offset: 0}}"
    text = SWEEP.replace("sweep: {", "sweep: {gap: {values: [1 us, 2 us, 3 us, 4 us]}, ").replace("FIT", fit)
    scan = scan_of(tmp_path, text.replace("wait: tau", "wait: tau + gap"))
    y = curves.gaussian(np.linspace(0, 10, 41), np.c_[[2, 5, 8.5, 5]], 1.2, np.c_[[1, 0.5, -1, 0]], 0.1)
    result = run_giving(tmp_path, scan, p1_i=y + np.random.default_rng(0).normal(0, 0.02, (2, *y.shape)))
    np.testing.assert_allclose(result.fits["f"]["center"].value, [2e-6, 5e-6, 8.5e-6, np.nan], rtol=0.02)
    assert (result.status, "no value for 1 of its 4 curves" in result.notes[0]) == ("passed", True)


def own(model, y, x=X, **guess):
    return fit_curve(
        curves.as_plugin(model, guess), x, y + np.random.default_rng(0).normal(0, 0.01, len(x)), guess=guess
    )


@pytest.mark.parametrize(
    ("model", "y", "failure"),
    [
        ("gaussian", 0 * X, "it would of noise"),
        ("gaussian", curves.gaussian(X, 0.3, 0.1, 1, 0) + curves.gaussian(X, 0.7, 0.1, 0.6, 0), "misses the data"),
        ("gaussian", 1.0 * (X == 0.5), "do not determine its"),
        ("exponential", X, "do not determine its"),
    ],
)
def test_it_is_held_to_the_verdict_rules(model, y, failure):
    shape = {"center": 0.4, "width": 0.1} if model == "gaussian" else {"decay": 0.5}
    assert failure in own(model, y, **shape, amplitude=1, offset=0).failure


def test_parameters_that_only_act_together_are_undetermined(tmp_path):
    module = "def model(x, decay, height, gain): return gain * height * np.exp(-x / decay)"
    result = made_up(tmp_path, module, DECAY.replace("1}", "1, gain: 2}"), np.exp(-np.linspace(0, 10, 41) / 3))
    assert "do not determine its height or its gain;" in result.failures[0]


def test_values_and_errors_are_the_built_in_models_even_far_from_zero():
    x = 411e12 + 1e4 * X
    y = curves.lorentzian(x, x[20] + 30, 900, 0.8, 0.1)
    ours = own("lorentzian", y, x, center=x[35], width=2000, amplitude=1, offset=0).parameters
    theirs = fit_curve("lorentzian", x, y + np.random.default_rng(0).normal(0, 0.01, len(x))).parameters
    for name, (value, stderr) in theirs.items():
        assert ours[name] == (pytest.approx(value, rel=0, abs=0.05 * stderr), pytest.approx(stderr, rel=0.1))


@pytest.mark.parametrize("case", PLUGIN_CASES)
def test_random_sweeps_pass_only_with_the_right_values(case):
    """`benchmarks/fit_coverage.py` takes hundreds of these."""
    assert max(trial(case, "well-posed", seed) or np.inf for seed in (11, 13, 23)) < WRONG_ERRORS
    assert max(trial(case, "hard", seed) or 0 for seed in (100, 104, 118)) < WRONG_ERRORS


def test_a_guess_takes_a_built_in_model_past_its_own_search():
    uneven = np.sort(np.random.default_rng(1).uniform(0, 1, 40))
    y = np.cos(2 * np.pi * 130 * uneven) + np.random.default_rng(0).normal(0, 0.02, 40)
    assert fit_curve("cosine", uneven, y).failure
    assert fit_curve("cosine", uneven, y, guess={"period": 1 / 130.2}).parameters["frequency"][0] == pytest.approx(
        130, abs=0.02
    )


def test_a_built_in_model_survives_a_poor_guess_but_gives_no_alias_of_a_good_one():
    y = np.cos(2 * np.pi * 7 * X) + np.random.default_rng(0).normal(0, 0.02, len(X))
    assert fit_curve("cosine", X, y, guess={"frequency": 19}).parameters["frequency"][0] == pytest.approx(7, abs=0.02)
    assert "too far apart" in fit_curve("cosine", X, y, guess={"frequency": 43}).failure


def test_the_guides_built_in_model_takes_one_file(tmp_path, monkeypatch):
    guide = (BENCHES.parents[1] / "docs/contributing/adding-a-fit-model.md").read_text()
    (tmp_path / "models").mkdir()
    (tmp_path / "models/sech.py").write_text(guide.split("```python\n")[1].split("```")[0])
    monkeypatch.setattr(builtin, "__path__", [*builtin.__path__, str(tmp_path / "models")])
    y = 0.2 + np.cosh((np.linspace(0, 10, 41) - 4) / 1.5) ** -2
    found = made_up(tmp_path, "", "{model: sech, x: tau, y: p1_i}", y).fits["f"]
    assert [each.value for each in found.values()] == pytest.approx([4e-6, 1.5e-6, 1, 0.2], rel=0.03)


def test_a_device_model_is_recorded_and_needed_only_where_it_is_simulated(qhil, tmp_path, monkeypatch):
    def stop(stage, done):
        if done:
            raise KeyboardInterrupt

    source = (
        "from qhil.extend import *\nclass Line(DeviceModel):\n line: OutputAndInput\n def read_iq(self, w): return 0"
    )
    (tmp_path / "lab.py").write_text(source)
    bench = loopback_bench(tmp_path, "transmon").partition("\nsimulate:")[0]
    experiment = write(
        tmp_path, RABI.partition("fit:")[0], f"{bench}\nsimulate: {{d: {{model: 'lab:Line', line: q0.readout}}}}"
    )
    monkeypatch.setattr(planner, "BATCH_NS", 200_000_000)
    with pytest.raises(KeyboardInterrupt):
        running.run_prepared(preparing.prepare(preparing.load(experiment)), Path("r.nc"), progress=stop)
    assert [each.name for each in read_stored(Path("r.nc")).provenance.plugins] == ["lab:Line"]
    (tmp_path / "lab.py").write_text(f"{source}.5")
    assert "'lab:Line' has changed" in qhil("resume", "r.nc").err
    (tmp_path / "lab.py").write_text(source)
    assert qhil("resume", "r.nc").code == 0
    (tmp_path / "lab.py").unlink()
    assert plugin_sources(preparing.load(experiment), {"cluster": "hardware"}) == []


def test_the_hash_is_that_of_the_code_that_was_imported(tmp_path):
    (tmp_path / "lab.py").write_text(MODULE)
    plugin = Plugin("lab:flop", tmp_path, Location("<python>"))
    assert callable(plugin.target)
    (tmp_path / "lab.py").write_text("flop = None")
    assert plugin.source_hash == hashlib.sha256(MODULE.encode()).hexdigest()
