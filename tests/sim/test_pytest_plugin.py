import json
import shutil
import subprocess
import sys
import textwrap
import time
from xml.etree import ElementTree

import pytest
from ruamel.yaml import YAML

from qhil.runners import rig
from tests.sim.stand_ins import loopback_bench, posing
from tests.support import KASLI, ROOT

RABI = (ROOT / "qhil" / "cli" / "templates" / "experiment.yaml").read_text()


@pytest.fixture
def project(pytester):
    shutil.copytree(ROOT / "qhil" / "cli" / "templates", pytester.path, dirs_exist_ok=True)
    pytester.makefile(".yml", workflow="name: ci\non: push\nsequence: 3")
    return pytester


def test_experiment_files_are_tests_and_junit_carries_their_findings(project, run_pytest):
    project.makefile(".yaml", wrong=RABI.replace("near: 2 *", "near: 3 *"), broken=RABI.replace("sequence", "sequnce"))
    outcome = run_pytest("--junitxml=out.xml", "--qhil-runner=dummy", "--qhil-results=kept")
    outcome.assert_outcomes(passed=1, failed=2)
    outcome.stdout.fnmatch_lines_random(
        ["*broken.yaml:9: unknown key 'sequnce'*", "*wrong.yaml:16: failed: rabi.period*"]
    )
    case = ElementTree.parse("out.xml").find(".//testcase[@name='experiment']")
    properties = {each.get("name"): each.get("value") for each in case.iter("property")}
    assert float(properties["qhil.fit.rabi.period"]) == pytest.approx(0.5225, abs=0.01)
    assert properties["qhil.backend.cluster"] == "dummy"
    assert properties["qhil.result"] in map(str, (project.path / "kept").iterdir())


def test_an_experiment_is_collected_however_it_was_saved(project, run_pytest):
    written = YAML(typ="safe").load(RABI)
    saved = {
        "indented.yaml": textwrap.indent(RABI, "  "),
        "old_mac.yaml": RABI.replace("\n", "\r"),
        "dumped.yaml": json.dumps(written),
        "LOUD.YAML": RABI,
    }
    others = {"nested.yaml": "jobs:\n" + saved["indented.yaml"], "nested_dump.yaml": json.dumps({"jobs": written})}
    for name, text in (saved | others).items():
        (project.path / name).write_bytes(text.encode())
    lines = run_pytest("--collect-only", "-q").outlines
    assert {line.partition("::")[0] for line in lines if "::" in line} == {*saved, "experiment.yaml"}


def test_the_fixture_runs_and_shows_and_follows_the_options(project, run_pytest):
    project.makepyfile(
        """
        def test_pulses(qhil_lab):
            (pulse,) = qhil_lab.show("experiment.yaml", {"amp": 0.5}).on("q0.drive")
            assert (pulse.start_ns, pulse.duration_ns, round(pulse.amplitude, 6)) == (200_000, 40, 0.5)

        def test_fit(qhil_lab):
            result = qhil_lab.run("experiment.yaml", overrides={"shots": 300}, must_pass=False)
            assert abs(result.fits["rabi"]["period"].value - 0.5225) < 0.01
        """
    )
    run_pytest("-m", "not qhil_experiment").assert_outcomes(passed=2, deselected=1)
    project.makefile(".yaml", other=(project.path / "bench.yaml").read_text().replace("80 MHz", "60 MHz"))
    run_pytest("--qhil-bench=other.yaml").assert_outcomes(passed=1, failed=2)


def test_tests_marked_for_hardware_skip_unless_it_is_asked_for(pytester, run_pytest):
    pytester.makepyfile("import pytest\n@pytest.mark.qhil_hardware\ndef test_marked(): assert True")
    pytester.makefile(".yaml", b=loopback_bench(pytester.path, "transmon") + "runners: {lab: {cluster: hardware}}")
    for options in ([], ["--qhil-runner=dummy"], ["--qhil-bench=b.yaml"]):
        run_pytest(*options).assert_outcomes(skipped=1)
    for options in (["--qhil-runner=hardware"], ["--qhil-runner=lab", "--qhil-bench=b.yaml"]):
        run_pytest(*options).assert_outcomes(passed=1)


@pytest.mark.timeout(0)
@pytest.mark.parametrize("method", ["signal", "thread"])
@pytest.mark.parametrize(("shots", "hang_s", "outcome"), [(1000, 1.5, "passed"), (10, 600, "failed")])
def test_the_timeout_follows_the_compiled_duration_and_still_ends_idle(
    project, run_pytest, monkeypatch, method, shots, hang_s, outcome
):
    run_pytest().assert_outcomes(passed=1)  # so that all machine code is loaded
    steps = []

    def hang(instrument, step):
        steps.append(step)
        time.sleep(hang_s * (step == "wait"))

    monkeypatch.setattr(rig, "open_backend", posing(hang))
    project.makefile(".yaml", experiment=RABI.replace("shots: 1000", f"shots: {shots}"))
    finished = run_pytest("--timeout=1", f"--timeout-method={method}")
    finished.assert_outcomes(**{outcome: 1})
    assert ("Timeout" in finished.stdout.str(), steps[-2:]) == (outcome == "failed", ["idle", "close"])


@pytest.mark.slow
def test_it_works_under_xdist(project):
    project.makefile(".yaml", second=RABI)
    project.runpytest_subprocess("-n", "2", "--junitxml=out.xml").assert_outcomes(passed=2)
    paths = {each.get("value") for each in ElementTree.parse("out.xml").iterfind(".//property[@name='qhil.result']")}
    assert paths == set(map(str, (project.path / "results").iterdir()))
    assert len(paths) == 2


def test_a_project_that_does_not_use_it_imports_nothing_more(pytester):
    pytester.makefile(".yaml", other="a: 1")
    pytester.makepyfile(
        """
        import sys

        def test_imports():
            ours = {name for name in sys.modules if name.startswith("qhil")}
            assert ours == {"qhil", "qhil.testing", "qhil.testing.plugin"}
        """
    )
    assert subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True).returncode == 0


def commissioning(run_pytest, folder, change):
    """The tests of the commissioning suite that do not pass on this variation of its bench."""
    bench = YAML(typ="safe").load(ROOT / "tests" / "hardware" / "loopback.yaml")
    bench["instruments"]["kasli"]["device_db"] = str(KASLI)
    change(bench["simulate"])
    YAML(typ="safe").dump(bench, folder / "bench.yaml")
    outcome = run_pytest(
        ROOT / "tests" / "hardware", "--qhil-bench=bench.yaml", "-p", "no:cacheprovider", "--timeout=0"
    )
    return {each.head_line.partition("[")[0] for each in outcome.reprec.getfailures()}


@pytest.mark.parametrize(
    ("cable", "change", "failing"),
    [
        ("ttl_cable", None, ["counter"]),
        ("dds_cable", None, ["dds"]),
        ("link_cable", None, ["link"]),
        ("readout_cable", None, ["test_time_of_flight", "compensated", "gain", "threshold", "feedback", "until"]),
        ("readout_cable", {"delay": "170 ns"}, ["test_time_of_flight", "compensated"]),
        ("link_cable", {"delay": "100 ns"}, ["link"]),
    ],
)
@pytest.mark.slow
def test_a_missing_or_wrong_cable_fails_the_commissioning_suite(run_pytest, pytester, cable, change, failing):
    failed = commissioning(
        run_pytest, pytester.path, lambda cables: cables[cable].update(change) if change else cables.pop(cable)
    )
    assert len(failed) == len(failing)
    assert all(any(word in name for name in failed) for word in failing)
