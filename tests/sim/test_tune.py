"""`qhil tune` itself, with small routines of the tests' own on two transmons."""

import json
import re
import shutil
from pathlib import Path

import pytest

import qhil as api
from qhil.cli import tune as cli
from qhil.results.views import tuning_report
from qhil.runners.rig import Rig
from qhil.runners.tuning import attempts
from tests.results.labels import LONG, page_labels, pictures
from tests.support import BENCHES

FILES = {
    "tune.yaml": """
qhil: 1
bench: two_transmons.yaml
targets:
  qubits: [q0, q1]
  pairs: [{name: cz, low: q0, high: q1}]
set: {relax: 600 us}
steps:
  - run: line.yaml
    retry: [{span: 12 MHz}]
  - flip.yaml
  - {run: both.yaml, for: pairs}
""",
    "line.yaml": """
params: {span: 4 MHz, relax: 1 us}
for_each: {q: [q0]}
sweep: {f: {from: q.frequency - span, to: q.frequency + span, points: 31}}
shots: 60
sequence:
  - wait: relax
  - pulse: {channel: q.drive, frequency: f, amplitude: 0.012, duration: 40 us}
  - measure: {use: q.measurement, as: p1}
fit: {line: {model: lorentzian, x: f, y: p1}}
expect: {line.amplitude: {min: 0.3}}
calibrate: {q.frequency: line.center}
""",
    "flip.yaml": """
params: {scale: 1}
for_each: {q: [q0]}
shots: 200
sequence:
  - wait: 600 us
  - pulse: {use: q.x180, amplitude: scale * q.x180.amplitude}
  - measure: {use: q.measurement, as: p1}
expect: {p1: {min: 0.9}}
""",
    "both.yaml": """
for_each: {pair: []}
shots: 200
sequence: [wait: 600 us, pulse: pair.low.x180, pulse: pair.pulse, measure: {use: pair.low.measurement, as: p1}]
expect: {p1: {min: 0.9}}
calibrate: {pair.rz0: p1 * 1 deg}
""",
}
GUESS = """
params: {most: -1}
shots: 10
sequence: [measure: {use: q0.measurement, as: p1}]
expect: {p1: {max: most}}
calibrate: {q0.frequency: 5.122 GHz + p1 * 1 Hz}
"""
TUNE = ("tune", "tune.yaml", "--allow-simulated", "-o", "out")


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


@pytest.fixture
def calibration(qhil, monkeypatch, request):
    """q0 lies 1 MHz from its calibration, and q1 lies outside the first sweep."""
    for path in BENCHES.glob("two_transmons*.yaml"):
        shutil.copy(path, path.name)
    for name, text in FILES.items():
        Path(name).write_text(text.lstrip())
    path = Path("two_transmons_calibration.yaml").resolve()
    edit(path, "5.12 GHz", "5.121 GHz  # a comment")
    edit(path, "5.98 GHz", "5.988 GHz")
    if "report" not in request.node.name:  # Drawing takes longer than the runs do.
        monkeypatch.setattr(tuning_report, "_telling", lambda plots, targets: [])
    return path


def frequencies(calibration):
    return [float(each) for each in re.findall(r"^  frequency: (\S+) GHz", calibration.read_text(), re.MULTILINE)]


def tried(folder="out"):
    return [(each["step"], each["targets"]) for each in json.loads(Path(folder, "tune.json").read_text())["attempts"]]


@pytest.mark.slow
def test_no_label_of_the_report_overlaps_or_is_cut_off(qhil, calibration, page):
    edit("tune.yaml", "  - run: line.yaml", f"  - run: line.yaml\n    name: {LONG}")
    edit("line.yaml", "p1", LONG)
    with pictures() as saved:
        assert qhil(*TUNE).code == 0
    assert [(picture.faults, picture.has(LONG)) for picture in saved] == [([], True)] * 2
    page.goto(Path("out/report.html").resolve().as_uri())
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    labels = page_labels(page)
    assert (labels.faults, labels.has(LONG[:40])) == ([], True)


def test_steps_build_on_one_another_and_one_report_has_them_all(qhil, calibration):
    finished = qhil(*TUNE, "--json")
    summary = json.loads(finished.out)
    assert (finished.code, summary["targets"]) == (0, dict.fromkeys(("q0", "q1", "cz"), "tuned"))
    assert tried() == [("line", ["q0", "q1"]), ("line", ["q1"]), ("flip", ["q0", "q1"]), ("both", ["cz"])]
    assert frequencies(calibration) == pytest.approx([5.12, 5.98], abs=3e-4)
    for change in summary["changes"][:2]:
        found = api.open_result(change["result"]).fits[change["entry"].replace("frequency", "line")]["center"]
        assert float(change["new"].split()[0]) * 1e9 == pytest.approx(found.value, abs=1)
    page = Path("out/report.html").read_text()
    assert (page.count("<img"), "3 of 3 tuned" in page, "on try 2" in page, "Simulated" in page) == (2, *[True] * 3)
    assert (qhil("report", "out").code, Path("out/report.html").read_text()) == (0, page)


def test_a_qubit_that_fails_is_set_aside_with_its_pairs_and_can_be_given_another_try(qhil, calibration):
    edit("tune.yaml", "12 MHz}", "5 MHz}")
    finished = qhil(*TUNE)
    assert (finished.code, tried()[2:]) == (1, [("flip", ["q0"])])
    assert re.search(r"q0 +tuned\n +q1 +set aside +it failed line: .*\n +cz +set aside +it needs q1", finished.out)
    assert frequencies(calibration) == [pytest.approx(5.12, abs=3e-4), 5.988]
    edit("tune.yaml", "5 MHz}", "5 MHz}, {span: 12 MHz}")
    assert (qhil("resume", "out").code, tried()[3:]) == (0, [("line", ["q1"]), ("flip", ["q1"]), ("both", ["cz"])])


@pytest.mark.parametrize(
    "step",
    ["run: guess.yaml, required: false", "run: guess.yaml, for: lines"],
    ids=["a step that is not required", "a target of another kind"],
)
def test_a_late_retry_changes_nothing_under_later_steps(qhil, calibration, step):
    Path("guess.yaml").write_text(GUESS)
    edit("tune.yaml", "steps:", f"steps:\n  - {{{step}, retry: []}}")
    edit("tune.yaml", "  pairs:", "  lines: [feedline]\n  pairs:")
    qhil(*TUNE)
    edit("tune.yaml", "retry: []", "retry: [{most: 1}]")
    tuned, refused = calibration.read_text(), qhil("resume", "out")
    assert (refused.code, calibration.read_text()) == (2, tuned)
    assert refused.err.strip().endswith("qhil undo out --from line --for q0,q1,cz")
    assert qhil("undo", "out", "--from", "line", "--for", "q0,q1,cz").code == qhil("resume", "out").code == 0
    assert frequencies(calibration) == pytest.approx([5.12, 5.98], abs=3e-4)
    if "lines" in step:
        refused = qhil("undo", "out", "--for", "feedline")
        assert (refused.code, "q0 rests on 'q0.frequency'" in refused.err) == (2, True)


def test_a_target_that_passes_nothing_is_not_tuned(qhil, calibration):
    edit("tune.yaml", "- flip.yaml", "- {run: flip.yaml, required: false}")
    tune_up = api.tune("tune.yaml", allow_simulated=True, first_step="flip", targets=["q1"])
    assert (tune_up.status, tune_up.targets) == ("failed", {"q1": "set aside"})


def test_an_older_calibration_that_is_saved_meanwhile_stops_the_tune_up(qhil, calibration, monkeypatch):
    before = calibration.read_text()
    monkeypatch.setattr(cli, "_tell_of", lambda *_: calibration.write_text(before))
    stopped = qhil(*TUNE, "--for", "q0")
    assert (stopped.code, "this tune-up set 'q0.frequency'" in stopped.err, len(tried())) == (2, True, 1)


def test_a_sweep_that_only_one_qubit_cannot_play_stops_no_other(calibration):
    grows = "1 + 2.4 * (q1.frequency < 5.985 GHz)"  # It is 1 until the first step has found q1.
    edit("tune.yaml", "- flip.yaml", f"- {{run: flip.yaml, set: {{scale: {grows}}}, required: false}}")
    tune_up = api.tune("tune.yaml", allow_simulated=True, output="out")
    assert (tried()[2:4], tune_up.status) == ([("flip", ["q1"]), ("flip", ["q0"])], "passed")
    assert 'q1 <span class="failed">failed</span>: it cannot be played' in tune_up.report.read_text()


def test_a_value_past_a_limit_is_no_success(calibration):
    edit("flip.yaml", "expect: {p1: {min: 0.9}}", "calibrate: {q.x180.amplitude: q.x180.amplitude * 3.6 + 0 * p1}")
    tune_up = api.tune("tune.yaml", allow_simulated=True, first_step="flip")
    assert (tune_up.targets["q1"], [each.entry for each in tune_up.changes]) == ("set aside", ["q0.x180.amplitude"])


def test_only_the_chosen_targets_are_touched(qhil, calibration):
    assert (qhil(*TUNE, "--for", "q0").code, tried()) == (0, [("line", ["q0"]), ("flip", ["q0"])])


def interrupt_once(monkeypatch, owner, name, after, is_done_first=False):
    real, calls = getattr(owner, name), []

    def call(*arguments):
        calls.append(arguments)
        if len(calls) != after + 1:
            return real(*arguments)
        if is_done_first:
            real(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(owner, name, call)


@pytest.mark.parametrize(
    ("owner", "name", "is_done_first"),
    [(Rig, "play", False), (attempts, "write_calibration", False), (attempts, "write_calibration", True)],
    ids=["in a run", "before the calibration is written", "after it is written"],
)
def test_a_resumed_tune_up_ends_as_an_unbroken_one_does(qhil, calibration, monkeypatch, owner, name, is_done_first):
    before = calibration.read_text()
    assert qhil(*TUNE[:-1], "whole", "--for", "q1").code == 0
    whole = calibration.read_text()
    calibration.write_text(before)
    interrupt_once(monkeypatch, owner, name, int(name == "play"), is_done_first)
    stopped = qhil(*TUNE, "--for", "q1")
    assert (stopped.code, "qhil resume out" in stopped.err, api.open_tune_up("out").status) == (130, True, "incomplete")
    monkeypatch.chdir("out")
    assert (qhil("resume", ".").code, calibration.read_text(), tried(".")) == (0, whole, tried("../whole"))
    assert (qhil("undo", ".").code, calibration.read_text()) == (0, before)


def test_a_run_whose_files_were_edited_meanwhile_begins_anew(qhil, calibration, monkeypatch):
    interrupt_once(monkeypatch, Rig, "play", 0)
    assert qhil(*TUNE, "--for", "q1").code == 130
    edit(calibration, "5.988 GHz", "5.981 GHz")
    assert api.resume_tune_up("out").status == "passed"
    assert [each.old for each in api.open_tune_up("out").changes] == ["5.981 GHz"]


def test_undoing_keeps_other_edits_and_never_leaves_a_target_tuned(qhil, calibration):
    edit(calibration, "144 deg", "145 deg")
    before = calibration.read_text()
    edit(calibration, "145 deg", "144 deg")
    qhil(*TUNE)
    edit(calibration, "144 deg", "145 deg")
    assert [each.entry for each in api.undo("out", targets=["q1"])] == ["q1.frequency", "cz.rz0"]
    assert api.open_tune_up("out").targets == {"q0": "tuned", "q1": "unfinished", "cz": "unfinished"}
    assert (qhil("resume", "out").code, frequencies(calibration)) == (0, pytest.approx([5.12, 5.98], abs=3e-4))
    assert [each.entry for each in api.undo("out", first_step="flip")] == ["cz.rz0"]
    found = api.open_tune_up("out").changes[0].new
    edit(calibration, found, "5.2 GHz")
    for command in ("undo", "resume"):
        refused = qhil(command, "out")
        assert (refused.code, ".yaml:2: this tune-up set 'q0.frequency'" in refused.err) == (2, True)
    edit(calibration, "5.2 GHz", found)
    assert (qhil("undo", "out").code, calibration.read_text()) == (0, before)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("tune.yaml", "{span: 12", "{spam: 12", "tune.yaml:9: 'line.yaml' has no param 'spam'"),
        ("tune.yaml", "{relax:", "{relux:", "tune.yaml:6: no routine of this plan has a param 'relux'"),
        ("tune.yaml", "- flip.yaml", "- flip", "tune.yaml:10: qhil has no routine 'flip'"),
        ("tune.yaml", "- flip.yaml", "- flop.yaml", "tune.yaml:10: there is no file flop.yaml"),
        ("tune.yaml", "for: pairs", "for: pair", "`targets` has no group 'pair'"),
        ("tune.yaml", "for: pairs", "name: ../up", "tune.yaml:11"),
        ("tune.yaml", "[q0, q1]", "[q0, q0]", "is listed twice"),
        ("both.yaml", "pair.rz0", "pair.rz9", "in the step 'both' at tune.yaml:11"),
    ],
)
def test_a_mistake_anywhere_is_refused_before_anything_is_played(qhil, calibration, file, old, new, message):
    edit(file, old, new)
    finished = qhil(*TUNE)
    assert (finished.code, Path("out").exists()) == (2, False)
    assert message in finished.err


def test_what_is_not_asked_for_is_refused(qhil, calibration):
    Path("full").mkdir()
    Path("full/notes.txt").touch()
    for arguments, message in (
        (TUNE[:2], "--allow-simulated"),
        ((*TUNE, "--for", "q7"), "no target 'q7'"),
        ((*TUNE, "--from", "flop"), "Did you mean 'flip'?"),
        ((*TUNE[:-1], "full"), "exists already"),
        (("tune", "line.yaml"), "this is not a plan"),
        (("run", "tune.yaml"), "`qhil tune` runs it"),
        (("undo", "full"), "not a tune-up's folder"),
    ):
        finished = qhil(*arguments)
        assert (finished.code, message in finished.err) == (2, True), finished.err
    assert (Path("out").exists(), Path("results").exists()) == (False, False)
