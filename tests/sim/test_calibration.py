import re
import shutil
from pathlib import Path

import pytest

import qhil as api
from tests.support import KASLI, ROOT, write

WRITE = ("--calibrate", "--allow-simulated")


@pytest.fixture
def calibration(tmp_path):
    shutil.copytree(ROOT / "configs" / "tune_up", tmp_path, dirs_exist_ok=True)
    return tmp_path / "calibration.yaml"


def edit(path, old, new):
    content = Path(path).read_bytes()
    assert old.encode() in content
    Path(path).write_bytes(content.replace(old.encode(), new.encode()))


def test_a_detuned_qubit_is_tuned_up_to_a_good_pi_pulse(qhil, calibration):
    assert qhil("run", "4_pi_pulse.yaml").code == 1
    for name in ("1_spectroscopy", "2_rabi", "3_ramsey"):
        finished = qhil("run", f"{name}.yaml", *WRITE)
        assert (finished.code, "->" in finished.err) == (0, True)
    assert qhil("run", "4_pi_pulse.yaml").code == 0
    (pulse, *_) = api.show("4_pi_pulse.yaml").pulses
    assert (pulse.frequency_hz, pulse.amplitude) == (pytest.approx(5.1273e9, abs=2e3), pytest.approx(0.3265, rel=0.01))


def test_nothing_is_written_unless_it_is_asked_for_by_name(qhil, calibration):
    before = calibration.read_bytes()
    plain = qhil("run", "1_spectroscopy.yaml", "-o", "r.nc")
    assert (plain.code, "q0.frequency  5.12 GHz  ->  5.1273" in plain.err) == (0, True)
    for arguments in (["run", "1_spectroscopy.yaml", "--calibrate"], ["calibrate", "r.nc"]):
        refused = qhil(*arguments)
        assert (refused.code, "--allow-simulated" in refused.err) == (2, True)
    assert calibration.read_bytes() == before
    assert qhil("calibrate", "r.nc", "--allow-simulated").out.split()[:4] == ["q0.frequency", "5.12", "GHz", "->"]
    assert calibration.read_bytes() != before


def test_an_amplitude_past_full_scale_is_not_written(qhil, calibration):
    assert qhil("run", "1_spectroscopy.yaml", *WRITE).code == 0
    edit("2_rabi.yaml", "rabi.period / 2", "rabi.period * 2")
    before = calibration.read_bytes()
    finished = qhil("run", "2_rabi.yaml", *WRITE)
    assert (finished.code, "past full scale" in finished.err, calibration.read_bytes()) == (1, True, before)


@pytest.mark.parametrize(
    "edits",
    [
        [("1_spectroscopy.yaml", "min: 0.3", "min: 0.9")],
        [("1_spectroscopy.yaml", "amplitude: 0.01", "amplitude: 0"), ("1_spectroscopy.yaml", "  line.", "  # ")],
    ],
    ids=["an expectation fails", "the fit fails and nothing is expected"],
)
def test_a_run_that_fails_changes_nothing(qhil, calibration, edits):
    for each in edits:
        edit(*each)
    Path("1_spectroscopy.yaml").write_text(Path("1_spectroscopy.yaml").read_text().replace("expect:\n  #", "#"))
    before = calibration.read_bytes()
    finished = qhil("run", "1_spectroscopy.yaml", *WRITE, "-o", "r.nc")
    assert (finished.code, "is unchanged" in finished.err) == (1, True)
    assert qhil("calibrate", "r.nc", "--allow-simulated").code == 2
    assert calibration.read_bytes() == before


def test_only_the_value_changes(qhil, calibration, tmp_path):
    edit(calibration, "frequency: 5.12 GHz", "frequency: &f '5.12 GHz'   # größe: µs")
    calibration.write_bytes(b"\xef\xbb\xbf" + calibration.read_bytes().replace(b"\n", b"\r\n"))
    real = calibration.rename(tmp_path / "real.yaml")
    calibration.symlink_to(real)
    real.chmod(0o640)
    result = api.run("1_spectroscopy.yaml")
    edit(real, "amplitude / 2}", "amplitude / 2.01}  # edited since the run, which did not read it")
    before = real.read_bytes()
    (change,) = api.calibrate(result, allow_simulated=True)
    assert real.read_bytes() == before.replace(b"'5.12 GHz'", change.new.encode())
    assert (calibration.is_symlink(), real.stat().st_mode & 0o777, list(tmp_path.glob(".*"))) == (True, 0o640, [])


def test_an_entry_that_was_changed_since_the_run_is_not_overwritten(qhil, calibration):
    qhil("run", "1_spectroscopy.yaml", "-o", "r.nc")
    edit(calibration, "5.12 GHz", "5.13 GHz")
    finished = qhil("calibrate", "r.nc", "--allow-simulated")
    assert (finished.code, "calibration.yaml:3: 'q0.frequency' was 5.12 GHz" in finished.err) == (2, True)
    assert "5.13 GHz" in calibration.read_text()


def test_the_runs_own_calibration_is_written_from_any_folder(qhil, tmp_path, monkeypatch):
    def written():
        return [path.parent.name for path in sorted(tmp_path.glob("*/calibration.yaml")) if "5.127" in path.read_text()]

    monkeypatch.chdir(shutil.copytree(ROOT / "configs" / "tune_up", tmp_path / "first"))
    qhil("run", "1_spectroscopy.yaml", "-o", "results/r.nc")
    for name in ("copy", "other"):
        shutil.copytree(tmp_path / "first", tmp_path / name)
    monkeypatch.chdir(tmp_path / "other")
    finished = qhil("calibrate", "../copy/results/r.nc", "--allow-simulated")
    assert (written(), str(tmp_path / "copy" / "calibration.yaml") in finished.err) == (["copy"], True)
    moved = Path("results/r.nc").rename(tmp_path / "r.nc")
    assert (qhil("calibrate", moved, "--allow-simulated").code, written()) == (0, ["copy", "other"])


def test_a_write_that_fails_leaves_the_old_file(qhil, calibration, monkeypatch):
    qhil("run", "1_spectroscopy.yaml", "-o", "r.nc")
    before = calibration.read_bytes()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert "No space left" in qhil("calibrate", "r.nc", "--allow-simulated").err
    assert calibration.read_bytes() == before


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("q0.frequncy: line.center", "Did you mean 'q0.frequency'"),
        ("q0.x90.duration: 1 / line.width", "with a value of its own"),
        ("q0.frequency: line.amplitude", "is a bare number"),
        ("q0.x180.amplitude: p1", "has many values"),
    ],
)
def test_mistakes_are_found_before_the_run(qhil, calibration, line, words):
    edit("1_spectroscopy.yaml", "q0.frequency: line.center", line)
    finished = qhil("check", "1_spectroscopy.yaml")
    assert (finished.code, "1_spectroscopy.yaml:17:" in finished.err, words in finished.err) == (2, True, True)


@pytest.mark.parametrize("ghz", [5.118, 5.128, 5.13, 5.1203, 5.1197])
def test_the_ramsey_example_writes_the_right_frequency_or_none(qhil, calibration, ghz):
    edit("bench.yaml", "5.1273 GHz", f"{ghz} GHz")
    result = api.run("3_ramsey.yaml")
    assert result.status == ("passed" if abs(ghz - 5.12) < 5e-4 else "failed")
    if result.status == "passed":
        (change,) = api.calibrate(result, allow_simulated=True)
        assert float(change.new.removesuffix(" GHz")) == pytest.approx(ghz, abs=2e-6)


@pytest.fixture(scope="module")
def rabi_run(tmp_path_factory):
    """A folder with `r.nc`, which would set `q0.x180.amplitude` to about 0.326."""
    folder = shutil.copytree(ROOT / "configs" / "tune_up", tmp_path_factory.mktemp("rabi") / "lab")
    edit(folder / "bench.yaml", "5.1273 GHz", "5.12 GHz")
    edit(folder / "bench.yaml", "lo: 5 GHz}", "lo: lo}\n  spare: {output: cluster.4.out1, frequency: spare, lo: 5 GHz}")
    edit(folder / "calibration.yaml", "q0:\n", "lo: 5 GHz\nspare: 5.1 GHz\nlength: &length 40 ns\nq0:\n")
    edit(folder / "calibration.yaml", "duration: 40 ns", "duration: *length")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        api.run("2_rabi.yaml", output="r.nc")
    return folder


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("calibration", "*length", "100 ns", "calibration.yaml:7: 'q0.x180.duration', .* was 40 ns and is now 100 ns"),
        ("calibration", "40 ns", "100 ns", "'q0.x180.duration'"),
        ("calibration", "shape: gaussian, ", "", "'q0.x180.shape', .* is now absent"),
        ("calibration", "shape: gaussian", "shape: drag, beta: 0.1", "'q0.x180.shape'"),
        ("calibration", "5.12 GHz", "5.121 GHz", "'q0.frequency'"),
        ("calibration", "-0.052", "-0.05", "'q0.measurement.threshold'"),
        ("calibration", "lo: 5 GHz", "lo: 5.05 GHz", "'lo'"),
        ("bench", "cluster.4.out0", "cluster.4.out1", "differs in channels.q0.drive.output"),
        ("bench", "name: tune-up", "name: other", "differs in name"),
        ("bench", "cluster.invalid", "other.invalid", "differs in instruments.cluster.address"),
        ("bench", "64 MHz", "70 MHz", "differs in simulate.q0"),
        ("bench", "lo: lo}", "lo: lo, attenuation: 10 dB}", "differs in channels.q0.drive.attenuation"),
        ("calibration", "spare: 5.1 GHz", "spare: 5.2 GHz\nq1: {frequency: 6 GHz}", None),
        ("calibration", "5.12 GHz", "5120 MHz", None),
        ("bench", "channels:", "# A remark.\nrunners: {mine: {cluster: sim}}\nchannels:", None),
        ("2_rabi", "period / 2", "period / 3", None),
    ],
)
def test_only_a_run_that_still_describes_the_bench_calibrates(qhil, rabi_run, tmp_path, file, old, new, words):
    shutil.copytree(rabi_run, tmp_path, dirs_exist_ok=True)
    edit(f"{file}.yaml", old, new)
    before = Path("calibration.yaml").read_text()
    finished = qhil("calibrate", "r.nc", "--allow-simulated")
    if words is None:
        assert (finished.code, "amplitude: 0.32" in Path("calibration.yaml").read_text()) == (0, True)
        assert qhil("calibrate", "r.nc", "--allow-simulated").code == 0
    else:
        assert (finished.code, Path("calibration.yaml").read_text()) == (2, before)
        assert re.search(words, finished.err), finished.err


def test_a_result_moved_to_another_benchs_folder_is_refused(qhil, rabi_run, calibration):
    shutil.copy(rabi_run / "r.nc", "r.nc")
    before = calibration.read_bytes()
    finished = qhil("calibrate", "r.nc", "--allow-simulated")
    assert (finished.code, "not the bench that the run used" in finished.err) == (2, True)
    assert calibration.read_bytes() == before


def test_a_result_that_passed_by_a_releases_rules_is_judged_again(qhil, calibration, monkeypatch):
    """Such a file has no `calibrate` in its ending, and a misfit did not fail it."""
    from qhil.results.analysis.fits import curve, families
    from qhil.results.store import documents

    as_variable = documents.as_variable
    edit("1_spectroscopy.yaml", "expect:\n  line.amplitude: {min: 0.3}\n  line.width: {max: 5 MHz}\n", "")
    with monkeypatch.context() as patch:
        patch.setattr(curve, "MOST_MISFIT", 100)
        patch.setattr(families, "MOST_MISFIT", 100)
        patch.setattr(
            documents,
            "as_variable",
            lambda name, each: as_variable(
                name, {key: each[key] for key in each if key != "calibrate"} if name.startswith("ending") else each
            ),
        )
        assert qhil("run", "1_spectroscopy.yaml", "-o", "good.nc").code == 0
        edit("1_spectroscopy.yaml", "amplitude: 0.01, duration: 60 us", "amplitude: 0.03, duration: 650 ns")
        assert qhil("run", "1_spectroscopy.yaml", "-o", "misfit.nc").code == 0
    refused = qhil("calibrate", "misfit.nc", "--allow-simulated")
    assert (refused.code, "misses the data" in refused.err) == (2, True)
    assert "5.1273" in qhil("calibrate", "good.nc", "--allow-simulated").out


LIMITED = """
    calibration: calibration.yaml
    instruments:
      cluster: {type: qblox, modules: {2: QCM, 6: QRM-RF}}
      kasli: {type: artiq, device_db: KASLI}
    channels:
      readout: {output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz}
      free: {output: cluster.2.out0}
      limited: {output: cluster.2.out1, max_amplitude: 0.4}
      same_port: {output: cluster.2.out1}
      biased: {output: cluster.2.out2, max_amplitude: 0.4, offset: bias}
      beam: {output: kasli.urukul0_ch0, frequency: 200 MHz, max_amplitude: 0.4}
"""
ENTRIES = """
    bias: 0.2
    level: 0.1
    shared: 0.1
    plain: {channel: limited, duration: 40 ns, amplitude: 0.1}
    other: {channel: same_port, amplitude: 0.1}
    on_bias: {channel: biased, duration: 40 ns, amplitude: 0.1}
    half: {channel: free, duration: 40 ns, amplitude: 0.1}
    whole: {use: half, channel: limited, amplitude: 2 * half.amplitude}
    light: {channel: beam, duration: 1 us, amplitude: shared}
    too_strong_already: {channel: limited, duration: 40 ns, amplitude: 0.9}
"""


@pytest.mark.parametrize(
    ("entry", "most", "words"),
    [
        ("plain.amplitude", 0.4, "'plain' could not be played"),
        ("other.amplitude", 0.4, "'other' could not be played"),
        ("on_bias.amplitude", 0.2, "'on_bias' could not be played"),
        ("half.amplitude", 0.2, "'whole' could not be played"),
        ("bias", 0.3, "'on_bias' could not be played"),
        ("level", 0.4, "the pulse on 'limited' at"),
        ("shared", 0.4, "'light' could not be played"),
    ],
)
def test_a_new_value_respects_the_benchs_limits(qhil, tmp_path, entry, most, words):
    experiment = f"""
        params: {{new: 0}}
        sequence:
          - pulse: {{channel: limited, duration: 40 ns, amplitude: level}}
          - measure: {{channel: readout, duration: 1 us, frequency: 7.2 GHz, amplitude: 0.1, as: m}}
        calibrate: {{{entry}: new + 0 * m_i}}
    """
    path = write(tmp_path, experiment, LIMITED, ENTRIES)
    before = Path("calibration.yaml").read_text()
    refused = qhil("run", path, "--set", f"new={most + 0.01}", "-o", "r.nc", *WRITE)
    assert (refused.code, words in refused.err, "0.4" in refused.err) == (1, True, True), refused.err
    assert qhil("calibrate", "r.nc", "--allow-simulated").code == 2
    assert Path("calibration.yaml").read_text() == before
    assert qhil("run", path, "--set", f"new={most}", *WRITE).code == 0


def test_the_device_database_is_part_of_the_wiring(qhil, tmp_path):
    database = Path(shutil.copy(KASLI, "kasli.py"))
    bench = """
        calibration: calibration.yaml
        instruments: {kasli: {type: artiq, device_db: kasli.py}}
        channels: {pmt: {input: kasli.pmt}}
    """
    steps = "sequence: [count: {channel: pmt, duration: 1 us, as: n}]\ncalibrate: {dark: n}"
    assert qhil("run", write(tmp_path, steps, bench, "dark: 3"), "-o", "r.nc").code == 0
    text = database.read_text()
    database.write_text(text + "device_db['core']['arguments']['host'] = 'other.invalid'\n")
    assert "device database is not the one" in qhil("calibrate", "r.nc", "--allow-simulated").err
    database.write_text(text + "# A remark.\n")
    assert qhil("calibrate", "r.nc", "--allow-simulated").code == 0
