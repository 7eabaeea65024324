"""The commands, end to end on the examples."""

import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import xarray

import qhil as api
from tests.support import BENCHES, EXAMPLES, EXPERIMENTS, KASLI, ROOT, write

ON_QBLOX = ["rabi", "ramsey", "t1", "resonator", "active_reset", "heralded_reset", "rabi_all"]


@pytest.mark.parametrize(
    ("name", "runner"),
    [
        *((path.stem, "sim") for path in EXAMPLES),
        *((name, "dummy") for name in ON_QBLOX),
        ("mixed_rabi", "ci"),
    ],
)
def test_every_example_passes(qhil, name, runner):
    finished = qhil("run", EXPERIMENTS / f"{name}.yaml", "--runner", runner, "--json")
    printed = json.loads(finished.out)
    assert (finished.code, printed["status"], printed["runner"]) == (0, "passed", runner)
    assert {each["verdict"] for each in printed["expect"]} == {"passed"}
    assert [str(path) for path in Path().rglob("*") if path.is_file() and path.parent.suffix != ".between"] == [
        printed["result"]
    ]


def changed_bench(folder, name, old, new):
    text = (BENCHES / f"{name}.yaml").read_text()
    assert old in text
    text = text.replace(old, new).replace("calibration: ", f"calibration: {BENCHES}/")
    (folder / "bench.yaml").write_text(text.replace("../../device_db/kasli.py", str(KASLI)))
    return folder / "bench.yaml"


@pytest.mark.parametrize(
    ("name", "bench", "old", "new", "fit", "value"),
    [
        ("rabi", "transmon", "rabi_rate: 80 MHz", "rabi_rate: 100 MHz", ("rabi", "period"), 0.5225 * 0.8),
        ("t1", "transmon", "t1: 40 us", "t1: 25 us", ("t1", "decay"), 25e-6),
        ("ramsey", "transmon", "t2: 20 us", "t2: 10 us", ("ramsey", "decay"), 10e-6),
        ("resonator", "transmon", "linewidth: 1.2 MHz", "linewidth: 2 MHz", ("line", "width"), 2e6),
        ("ion_scan", "ion", "220.003 MHz", "219.98 MHz", ("line", "center"), -20e3),
    ],
)
def test_the_fit_follows_the_simulated_device(qhil, tmp_path, name, bench, old, new, fit, value):
    finished = qhil("run", EXPERIMENTS / f"{name}.yaml", "--bench", changed_bench(tmp_path, bench, old, new), "--json")
    printed = json.loads(finished.out)
    assert (finished.code, printed["status"]) == (1, "failed")
    assert printed["fits"][fit[0]][fit[1]]["value"] == pytest.approx(value, rel=0.05)


def test_the_summary_and_the_result_file(qhil):
    finished = qhil("run", EXPERIMENTS / "rabi.yaml", "--set", "shots=200", "--seed", 5, "-o", "r.nc")
    lines = finished.out.splitlines()
    assert lines[-1] == "passed (simulated: cluster on sim): r.nc"
    assert any(line.split()[:2] == ["passed", "rabi.period"] for line in lines)
    with xarray.open_dataset("r.nc") as data:
        assert (data["p1"].dims, data["amp"].size, set(data["shots_done"].values)) == (("amp",), 41, {200})
        assert data["played_q0_drive_amplitude"].values == pytest.approx(data["amp"].values, abs=2**-16 + 1e-12)
    before = Path("r.nc").read_bytes()
    again = qhil("run", EXPERIMENTS / "rabi.yaml", "-o", "r.nc")
    assert (again.code, Path("r.nc").read_bytes()) == (2, before)


def test_a_seed_fixes_the_data_on_sim_and_on_dummy(tmp_path):
    def data(name, runner, seed):
        given = {"overrides": {"shots": 50}, "seed": seed, "output": tmp_path / name}
        return api.run(api.load(EXPERIMENTS / "rabi.yaml"), runner, **given).dataset["p1"].values.tolist()

    assert data("a.nc", "sim", 1) == data("b.nc", "sim", 1) == data("c.nc", "dummy", 1) != data("d.nc", "sim", 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--runner", "simm"], "Did you mean 'sim'"),
        (["--set", "shots"], "is not NAME=VALUE"),
        (["--set", "shot=5"], "Did you mean 'shots'"),
        (["--set", "shots=many"], "--set shots: unknown name 'many'"),
        (["--bench", "nowhere.yaml"], "there is no file nowhere.yaml"),
        (["--seed", "-1"], "--seed"),
        (["--calibrate"], "names no calibration entry"),
    ],
)
def test_bad_arguments_give_exit_2(qhil, arguments, words):
    finished = qhil("run", EXPERIMENTS / "rabi.yaml", *arguments)
    assert (finished.code, finished.out) == (2, "")
    assert words in finished.err


def test_check_says_how_the_run_would_go(qhil, tmp_path):
    rabi, ion = (qhil("check", EXPERIMENTS / f"{name}.yaml") for name in ("rabi", "ion_scan"))
    assert (rabi.code, ion.code, list(tmp_path.iterdir())) == (0, 0, [])
    for words in ("41 points x 1,000 shots in 8 batches; 1 upload", "run time: 8.2", "instructions", "real-time loop"):
        assert words in rabi.out
    assert "least RTIO slack (an estimate)" in ion.out


def test_check_needs_no_simulated_device(qhil, tmp_path):
    bench = (BENCHES / "transmon.yaml").read_text().partition("simulate:")[0].replace("calibration:", "#")
    path = write(tmp_path, "sequence: [pulse: {channel: q0.flux, duration: 1 us, amplitude: 0.1}]", bench)
    assert qhil("check", path).code == 0


def test_what_compile_writes_is_what_the_vendors_take(qhil):
    finished = qhil("compile", EXPERIMENTS / "mixed_rabi.yaml", "-o", "out")
    assert sorted(finished.out.split()) == sorted(map(str, Path("out").iterdir()))
    compile(Path("out/kasli-kernel.py").read_text(), "kernel", "exec")
    sequences = sorted(Path("out").glob("*sequencer*.json"))
    assert sequences
    for path in sequences:
        assert set(json.loads(path.read_text())) == {"program", "waveforms", "weights", "acquisitions"}
        assert qhil("check", path, "--module", "QCM-RF").code == 0
    Path("out/notes.txt").write_text("mine")
    assert qhil("compile", EXPERIMENTS / "ion_scan.yaml", "-o", "out").code == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["batches.json", "kasli-kernel.py", "notes.txt"]


def test_init_writes_an_experiment_that_passes_and_replaces_nothing(qhil):
    assert qhil("init", "demo").code == 0
    assert qhil("run", "demo/experiment.yaml").code == 0
    Path("demo/bench.yaml").write_text("mine")
    assert (qhil("init", "demo").code, Path("demo/bench.yaml").read_text()) == (2, "mine")


@pytest.mark.parametrize("device_db", sorted((ROOT / "device_db").glob("*.py")), ids=lambda path: path.name)
def test_init_drafts_a_bench_from_a_device_database(qhil, device_db):
    assert qhil("init", "lab", "--device-db", device_db).code == 0
    assert qhil("run", "lab/experiment.yaml").code == 0


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["run", "broken.yaml"], ["check", "broken.yaml"]])
def test_help_and_a_yaml_error_import_nothing_slow(tmp_path, arguments):
    (tmp_path / "broken.yaml").write_text(f"bench: {BENCHES / 'transmon.yaml'}\nsequence: [wait: 100]")
    command = [sys.executable, "-X", "importtime", "-m", "qhil", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=os.environ)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines() if line.startswith("import time")}
    assert (done.returncode, "Traceback" in done.stderr) == (0 if "--help" in arguments else 2, False)
    assert "typer" in imported
    assert not imported & {"llvmlite", "qcodes", "scipy", "matplotlib", "xdsl", "xarray", "h5py"}


def test_heather_gives_typed_values_on_both_benches(tmp_path):
    for bench in ("ion_chain", "two_transmons"):
        result = api.run(EXPERIMENTS / "heather_bell.yaml", bench=BENCHES / f"{bench}.yaml", output=tmp_path / bench)
        assert result.status == "passed"
        assert {type(value) for shots in result.values.values() for value in shots} == {bool}
        assert result.counts["0 0"] + result.counts["1 1"] > 930
        assert result.values["left"][True] == pytest.approx(500, abs=70)


def test_heather_gives_a_nested_struct_back_by_name_and_type(qhil, tmp_path):
    (tmp_path / "p.hat").write_text(
        "type @side { @L @R } type @in { @n:@u2 @d:@side } type @out { @in:@in @x:@bool }\n"
        "main { @v:@out =.{ @in=.{ @n=@2 @d=@side.@R } @x=@false } r:out = @v * out x:u8 = @v * u8 }"
    )
    path = write(tmp_path, "circuit: p.hat\nshots: 200\nexpect: {x: {near: 6, within: 0.2}}", "ion_chain")
    finished = qhil("run", path, "--json")
    values = json.loads(finished.out)["values"]
    commonest = {name: (v["type"], max(v["counts"], key=lambda c: c["shots"])["value"]) for name, v in values.items()}
    assert commonest == {"r.in.n": ("u2", 2), "r.in.d": ("side", "R"), "r.x": ("bool", False), "x": ("u8", 6)}
    assert finished.code == 0


def test_a_heather_program_that_does_not_fit_the_bench_is_refused_at_its_line(qhil, tmp_path):
    (tmp_path / "p.hat").write_text("main {\n  @v:@u8 = @200\n  r:u8 = @v * u8\n}")
    finished = qhil("run", write(tmp_path, "circuit: p.hat", "ion_chain"))
    assert finished.code == 2
    assert "p.hat:" in finished.err


def test_the_version_is_printed(qhil):
    assert qhil("--version")[:2] == (0, f"qhil {metadata.version('qhil')}\n")


def test_a_missing_unit_is_traced_to_its_setting(qhil):
    qhil("init")
    assert "'relax' is 100 (--set relax)" in qhil("check", "experiment.yaml", "--set", "relax=100").err


@pytest.mark.parametrize("output", ["r.html", "taken.nc"])
def test_a_report_that_cannot_be_written_is_refused_before_the_run(qhil, output):
    Path("taken.html").write_text("mine")
    assert qhil("run", EXPERIMENTS / "rabi.yaml", "-o", output, "--report").code == 2
    assert list(Path().iterdir()) == [Path("taken.html")]


def test_a_seed_is_a_whole_number_from_0(tmp_path):
    assert api.run(EXPERIMENTS / "rabi.yaml", seed=np.int64(3), output=tmp_path / "r.nc").seed == 3
    with pytest.raises(api.InputError, match="the seed cannot be -1"):
        api.run(EXPERIMENTS / "rabi.yaml", seed=-1, output=tmp_path / "other.nc")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_to_a_full_disk_is_not_taken_for_a_failed_expectation(tmp_path):
    command = [sys.executable, "-m", "qhil", "run", EXPERIMENTS / "rabi.yaml", "--json", "-o", tmp_path / "r.nc"]
    with Path("/dev/full").open("w") as full:
        finished = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (finished.returncode, "Traceback" in finished.stderr, "No space" in finished.stderr) == (2, False, True)
    assert api.open_result(tmp_path / "r.nc").status == "passed"


def test_a_point_that_may_separate_thousands_is_refused_in_a_count(qhil):
    refused = qhil("check", EXPERIMENTS / "rabi.yaml", "--set", "shots=10.000")
    assert (refused.code, "Write 10 or 10000." in refused.err) == (2, True)
