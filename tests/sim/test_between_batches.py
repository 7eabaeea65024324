"""Runs that look after themselves: an ion that is loaded again, and a line that is followed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import qhil as api
from qhil.runners.rig import Rig
from tests.sim.stand_ins import posing
from tests.sim.test_host_instruments import MEASURE, bench, lab  # noqa: F401
from tests.support import ROOT, write

TRAP = """
instruments:
  kasli: {type: artiq, device_db: KASLI}
channels:
  cool: {output: kasli.urukul0_ch0, frequency: 200 MHz, attenuation: 12 dB, idle: enabled}
  oven: {output: kasli.ttl5}
  pmt: {input: kasli.pmt, max_rate: 200 kHz}
simulate:
  ion:
    {model: ion, detect: cool, counter: pmt, frequency: 220 MHz, rabi_rate: 1 kHz, bright: 100 kHz, dark: 1 kHz,
     lifetime: 150 ms, loading: {beams: [oven], rate: 2 kHz}}
"""
LOOK = "parallel: [pulse: {channel: cool, duration: 1 ms}, count: {channel: pmt, duration: 1 ms, as: n}]"
WATCH = f"""
sweep: {{round: {{repeats: 12}}}}
shots: 30
keep: shots
sequence: [{LOOK}]
"""
RELOAD = "between_batches: [{run: load.yaml, when: n < 94, tries: 5}]"


def loader(beams="[oven, cool]"):
    Path("load.yaml").write_text(
        f"sequence: [pulse: {{channel: {beams}, duration: 4 ms}}, wait: 10 us, {LOOK}]\nexpect: {{n: {{min: 50}}}}"
    )


def test_a_lost_ion_is_loaded_again_and_its_batch_retaken(qhil, tmp_path):
    loader()
    unattended = api.run(write(tmp_path, WATCH, TRAP), output="unattended.nc")
    lost_in = int(np.argmax(unattended.dataset.n.values < 94))
    assert unattended.dataset.n.values[-1] < 5
    result = api.run(write(tmp_path, WATCH + RELOAD, TRAP), output="r.nc")
    assert result.status == "passed"
    assert (result.dataset.n >= 94).all()
    assert (result.dataset.shots_done == 30).all()
    assert result.dataset.n_shots.mean("shot").values == pytest.approx(result.dataset.n.values)
    first = result.between_batches[0]
    assert (first.before_batch, first.status, "`when: n < 94` held" in first.why) == (lost_in, "passed", True)
    assert api.open_result(first.result).dataset.n > 50
    assert result.dataset.point_time[lost_in] > first.end_s


def test_a_run_whose_ion_cannot_be_loaded_is_aborted_without_the_dark_batch(qhil, tmp_path):
    loader("cool")
    finished = qhil("run", write(tmp_path, WATCH + RELOAD.replace("5", "2"), TRAP), "-o", "r.nc", "--json")
    summary, data = json.loads(finished.out), api.open_result("r.nc").dataset
    assert (finished.code, summary["status"]) == (1, "aborted")
    assert [run["status"] for run in summary["between_batches"]] == ["failed"] * 2
    assert any("load.yaml did not pass" in note for note in summary["notes"])
    assert not (data.n < 94).any()
    assert data.shots_done[summary["between_batches"][0]["before_batch"]] == 0


def test_an_ion_that_is_lost_before_a_recalibration_is_loaded_for_it(qhil, tmp_path):
    loader()
    Path("line.yaml").write_text(f"sequence: [{LOOK}]\nexpect: {{n: {{min: 50}}}}")
    entries = "between_batches: [{run: line.yaml, every: 1 min}, {run: load.yaml, when: n < 50}]"
    result = api.run(
        write(tmp_path, f"sweep: {{r: {{repeats: 2, every: 1 min}}}}\nsequence: [{LOOK}]\n{entries}", TRAP)
    )
    runs = [(run.experiment[-9:], run.status) for run in result.between_batches if run.before_batch == 1]
    assert runs == [("line.yaml", "failed"), ("load.yaml", "passed"), ("line.yaml", "passed")]
    assert result.status == "passed"
    assert result.dataset.point_time[1] > result.between_batches[-1].end_s


def test_a_batch_is_not_retaken_for_ever(qhil, tmp_path):
    loader()
    result = api.run(write(tmp_path, WATCH + "between_batches: [{run: load.yaml, when: n < 500, tries: 2}]", TRAP))
    assert (result.status, len(result.between_batches)) == ("aborted", 2)


@pytest.fixture
def example(qhil):
    for folder in ("configs", "device_db"):
        shutil.copytree(ROOT / folder, folder)
    path = Path("configs/experiments/follow_line.yaml")
    path.write_text(
        path.read_text().replace("repeats: 7, every: 5 min", "repeats: 3, every: 20 min").replace("10 min", "20 min")
    )
    return path


def test_a_drifting_line_is_followed_across_a_resume(qhil, example, monkeypatch):
    calibration = Path("configs/benches/ion_calibration.yaml")
    before, play = calibration.read_text(), Rig.play

    def stop_in_the_third(rig, batch, seed):
        if batch.index == 2 and rig._scan.upkeep:  # The experiment between batches has a third batch too.
            raise KeyboardInterrupt
        return play(rig, batch, seed)

    with monkeypatch.context() as patch:
        patch.setattr(Rig, "play", stop_in_the_third)
        assert qhil("run", example, "-o", "r.nc").code == 130
    assert [bool(each) for each in api.open_result("r.nc").batch_values] == [True, True, False]
    assert len(api.analyse("r.nc", "two.nc").batch_values) == 2
    result = api.resume("r.nc")
    assert (result.status, [run.before_batch for run in result.between_batches]) == ("passed", [0, 1, 2, 2])
    carrier = result.dataset["played_ion.carrier"].values
    assert carrier == pytest.approx(220.003e6 + 5 * result.dataset.point_time.values, abs=1000)
    assert [float(each["ion.carrier"].split()[0]) * 1e6 for each in result.batch_values] == pytest.approx(
        carrier, abs=1e-3
    )
    assert calibration.read_text() == before
    assert qhil("calibrate", "r.nc", "--allow-simulated").code == 0
    assert calibration.read_text() == before.replace("220 MHz", result.batch_values[-1]["ion.carrier"])
    assert qhil("report", "r.nc").code == 0
    assert f"ion.carrier = {result.batch_values[-1]['ion.carrier']}" in Path("r.html").read_text()


def test_the_line_is_missed_unless_it_is_followed(example):
    example.write_text(example.read_text().replace("between_batches:\n  -", "#"))
    assert api.run(example).dataset.dark[-1] < 0.4


FLUX = """
calibration: calibration.yaml
instruments: {cluster: {type: qblox, modules: {2: QCM, 4: QRM}}}
channels:
  out: {output: cluster.4.out0, input: cluster.4.in0, max_amplitude: 0.5, time_of_flight: 148 ns}
  flux: {output: cluster.2.out0}
simulate:
  loop: {model: cable, from: out, to: out, delay: 148 ns}
"""
ECHO = "sequence: [measure: {channel: out, duration: length, amplitude: level, frequency: 50 MHz, as: s}]\n"
ENTRIES = "level: 0.1\nlength: 1 us\n"


def test_a_cluster_plays_the_new_values_until_they_pass_a_limit(qhil, tmp_path):
    Path("double.yaml").write_text(ECHO + "calibrate: {level: 2 * level + 0 * s_i, length: length + 1 us}")
    sweep = "sweep: {round: {repeats: 3, every: 1 min}}\nshots: 10\n"
    sweep += "derive: {size: sqrt(s_i**2 + s_q**2), per: size / level}\n"
    path = write(
        tmp_path, ECHO + sweep + "between_batches: [{run: double.yaml, every: 1 min, tries: 1}]", FLUX, ENTRIES
    )
    result = api.run(path)
    assert result.batch_values == [{"level": "0.2", "length": "2 us"}, {"level": "0.4", "length": "3 us"}, None]
    size, per = result.dataset["size"].values, result.dataset["per"].values
    assert (size[1] / size[0], per[1] / per[0]) == pytest.approx((2, 1), rel=0.01)
    assert (result.status, result.between_batches[-1].values) == ("aborted", {})
    assert "found 'level' at 0.8" in result.between_batches[-1].problem


def test_run_with_calibrate_writes_the_last_value(qhil, tmp_path):
    Path("double.yaml").write_text(ECHO + "calibrate: {level: 2 * level + 0 * s_i}")
    path = write(tmp_path, ECHO + "between_batches: [{run: double.yaml, every: 1 min}]", FLUX, ENTRIES)
    assert qhil("run", path, "--calibrate", "--allow-simulated").code == 0
    assert Path("calibration.yaml").read_text() == ENTRIES.replace("0.1", "0.2")


def test_host_channels_stay_or_come_back(qhil, tmp_path, lab):  # noqa: F811
    Path("other.yaml").write_text(
        f"channels: {{pump: {{value: 0 dBm}}}}\nsequence: [{MEASURE}, read: {{channel: coil, as: held}}]"
    )
    experiment = f"""
    sweep: {{i: {{values: [4 mA, 5 mA]}}}}
    channels: {{coil: {{value: i}}}}
    sequence: [{MEASURE}]
    between_batches: [{{run: other.yaml, every: 1 us}}]
    """
    result = api.run(write(tmp_path, experiment, bench()), "mixed", output="r.nc")
    assert [api.open_result(run.result).dataset.held.item() for run in result.between_batches] == [0.004, 0.005]
    assert (lab.sets(), lab.sets("power")) == ([4, 5, 4, 3], [0, -20, 0, -20])
    assert [call for call, *_ in lab.log if call in ("open", "close")] == ["open", "close"]


def test_a_channel_that_comes_back_settles_before_the_batch(qhil, tmp_path):
    Path("other.yaml").write_text(f"channels: {{pump: {{value: 0 dBm}}}}\nsequence: [{MEASURE}]")
    experiment = f"sequence: [{MEASURE}]\nbetween_batches: [{{run: other.yaml, every: 1 h}}]"
    result = api.run(write(tmp_path, experiment, bench(more="settle: 10 s")))
    assert result.dataset.point_time.item() == pytest.approx(20, abs=0.01)


def test_each_target_has_its_own_condition_and_readings(qhil, tmp_path):
    two = FLUX.replace(
        "  out: {", "  t: {input: meter.t, simulated: 7}\n  a: {output: cluster.4.out1, input: cluster.4.in1}\n  out: {"
    )
    two = two.replace("QRM}}}", "QRM}}, meter: {type: host, driver: 'lab:Meter'}}")
    Path("nothing.yaml").write_text(ECHO)
    experiment = """
    for_each: {q: [a, out]}
    sweep: {round: {repeats: 2}}
    sequence:
      - measure: {channel: q, duration: 1 us, amplitude: 0.1, frequency: 50 MHz, as: s}
      - read: {channel: t, as: warmth}
    between_batches: [{run: nothing.yaml, when: abs(s_i) + abs(s_q) > 0.01 and warmth > 6, tries: 1}]
    """
    (run,) = api.run(write(tmp_path, experiment, two, ENTRIES)).between_batches
    assert "abs(out.s_i)" in run.why
    assert "abs(a.s_i)" not in run.why


def test_real_instruments_stay_locked_and_go_idle_in_between(qhil, tmp_path, monkeypatch):
    steps = []

    def note(instrument, step):
        steps.append(step)
        if step == "connect":
            assert qhil("idle", "bench.yaml", "--runner", "hardware").code == 4

    monkeypatch.setattr("qhil.runners.rig.open_backend", posing(note))
    Path("other.yaml").write_text(ECHO)
    real = FLUX.replace("type: qblox", "type: qblox, address: 127.0.0.2")
    path = write(tmp_path, ECHO + "between_batches: [{run: other.yaml, every: 1 h}]", real, ENTRIES)
    assert api.run(path, "hardware").status == "passed"
    one_run = ["connect", "start", "idle", "close"]
    assert [step for step in steps if step in one_run] == ["connect", "idle", "close", *one_run, *one_run]


@pytest.mark.parametrize(
    ("more", "entry", "said"),
    [
        ("", "run: double.yaml", "needs either `every` or `when`"),
        ("", "run: duble.yaml, every: 1 s", "Did you mean 'double.yaml'?"),
        ("", "run: experiment.yaml, every: 1 s", "cannot have `between_batches` itself"),
        ("", "run: double.yaml, when: s_j > 0", "unknown name 's_j'"),
        ("", "run: double.yaml, every: 0 s", "must be above 0"),
        ("", "run: loud.yaml, when: s_i > 1", "loud.yaml:1"),
        ("params: {p: 2 * level}\nexpect: {s_i: {max: p}}", "run: double.yaml, every: 1 s", "cannot use 'level'"),
        (
            "sweep: {b: {values: [0, 0.1], order: sequential}}\nchannels: {flux: {offset: b}}",
            "run: double.yaml, every: 1 s",
            "must not go back along its axis",
        ),
    ],
)
def test_bad_input(qhil, tmp_path, more, entry, said):
    Path("double.yaml").write_text(ECHO + "calibrate: {level: 2 * level + 0 * s_i}")
    Path("loud.yaml").write_text(ECHO.replace("level", "0.9"))
    finished = qhil("check", write(tmp_path, f"{ECHO}{more}\nbetween_batches: [{{{entry}}}]", FLUX, ENTRIES))
    assert (finished.code, said in finished.err) == (2, True), finished.err
