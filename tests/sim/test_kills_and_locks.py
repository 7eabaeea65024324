"""Real processes that are killed, interrupted, or meet on one bench."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray

import qhil as api
from qhil.compile import planner
from qhil.results.store.reader import read_stored
from qhil.runners import rig
from tests.sim.stand_ins import loopback_bench, posing
from tests.support import BENCHES, ROOT, write

SCAN = """
    sweep:
      amp: {from: 0, to: 0.5, points: 10}
      tau: {from: 0 ns, to: 900 ns, points: 10}
    shots: 20
    keep: shots
    sequence:
      - wait: 200 us
      - pulse: {use: q0.x180, amplitude: amp}
      - wait: tau
      - measure: {use: q0.measurement, as: p1}
"""
BY_POINT = "channels: {q0.drive: {lo: 5 GHz + amp * 1 MHz + tau * 1 MHz / (1 us)}}"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts `qhil` with simulators for hardware. This process gets the same."""
    children = []
    monkeypatch.setenv("QHIL_LOCK_DIR", str(tmp_path / "locks"))
    monkeypatch.setattr(rig, "open_backend", posing(lambda instrument, step: None))

    def start(*arguments, **settings):
        Path(tmp_path, "steps.log").write_text("")
        child = subprocess.Popen(
            [sys.executable, "-m", "tests.sim.stand_ins", *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT), **{name: str(value) for name, value in settings.items()}},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        children.append(child)
        return child

    yield start
    for child in children:
        child.kill()
        child.communicate()


def steps():
    return Path("steps.log").read_text().splitlines()


def wait_for(child, step, times=1):
    while steps().count(f"cluster {step}") < times:
        assert child.poll() is None, child.stderr.read()
        time.sleep(0.002)


def scan_by_point(folder, bench="transmon"):
    """The LO follows both axes, so that each of the 100 points is a batch."""
    return write(folder, f"{SCAN}    {BY_POINT}", bench)


def assert_same_data(first, second):
    with xarray.open_dataset(first) as one, xarray.open_dataset(second) as other:
        xarray.testing.assert_equal(one.drop_vars("point_time"), other.drop_vars("point_time"))


def test_a17_a_run_killed_at_point_60_has_60_points_and_resumes(qhil, start, tmp_path):
    path = scan_by_point(tmp_path)
    child = start("run", path, "-o", "r.nc", DAWDLE_UPLOAD_S=0.02)
    wait_for(child, "upload", 61)
    child.kill()
    child.wait()
    with xarray.open_dataset("r.nc") as data:
        done = int((data["shots_done"] == 20).sum())
        assert done in (steps().count("cluster upload") - 1, steps().count("cluster fetch"))
        assert 60 <= done == int(np.isfinite(data["p1"]).sum()) < 100
    assert api.open_result("r.nc").status == "incomplete"
    assert read_stored(Path("r.nc")).provenance.details == {"cluster.backend": "sim"}
    assert (qhil("resume", "r.nc").code, qhil("run", path, "-o", "whole.nc").code) == (0, 0)
    assert_same_data("r.nc", "whole.nc")


def test_a18_resuming_and_reading_need_none_of_the_original_files(qhil, start, tmp_path):
    calibration = (BENCHES / "transmon_calibration.yaml").read_text()
    bench = (BENCHES / "transmon.yaml").read_text().replace("transmon_calibration", "calibration")
    path = write(tmp_path, f"{SCAN}    {BY_POINT}", bench, calibration)
    qhil("run", path, "-o", "whole.nc", "--set", "shots=10", "--seed", 4)
    child = start("run", path, "-o", "r.nc", "--set", "shots=10", "--seed", 4, DAWDLE_WAIT_S=0.02)
    wait_for(child, "wait", 5)
    child.terminate()
    assert child.wait() == 130
    (tmp_path / "calibration.yaml").write_text(calibration.replace("5.12 GHz", "5.2 GHz"))
    path.unlink()
    (tmp_path / "bench.yaml").unlink()
    assert qhil("resume", "r.nc").code == 0
    assert_same_data("r.nc", "whole.nc")


def test_a19_a_second_run_is_told_who_holds_the_bench_or_waits(qhil, start, tmp_path):
    path = scan_by_point(tmp_path, loopback_bench(tmp_path, "transmon"))
    (tmp_path / "other").mkdir()
    other_bench = loopback_bench(tmp_path, "transmon").replace("cluster", "rack")
    other = write(tmp_path / "other", "sequence: [pulse: q0.x90]", other_bench)
    elsewhere = tmp_path / "elsewhere.yaml"
    elsewhere.write_text(loopback_bench(tmp_path, "transmon", "127.0.0.9"))
    holder = start("run", path, "--runner", "hardware", DAWDLE_WAIT_S=600)
    wait_for(holder, "wait")
    refused = qhil("run", other, "--runner", "hardware")
    assert (refused.code, f"process {holder.pid}" in refused.err, "started 20" in refused.err) == (4, True, True)
    assert qhil("run", other).code == qhil("run", other, "--runner", "hardware", "--bench", elsewhere).code == 0
    waiting = start("run", other, "--runner", "hardware", "--wait")
    while "waiting" not in (line := waiting.stderr.readline()):
        assert line
    assert steps() == []
    holder.kill()
    assert "'rack' was unknown" in waiting.stderr.read()
    assert (waiting.wait(), steps()[-2:]) == (0, ["rack idle", "rack close"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a21_an_interrupt_at_point_37_ends_idle_and_resumes_with_every_point_once(qhil, start, tmp_path, number):
    path = scan_by_point(tmp_path, loopback_bench(tmp_path, "transmon"))
    child = start("run", path, "--runner", "hardware", "-o", "r.nc", DAWDLE_WAIT_S=0.02)
    wait_for(child, "wait", 37)
    child.send_signal(number)
    assert (child.wait(), steps()[-2:]) == (130, ["cluster idle", "cluster close"])
    assert "qhil resume r.nc" in child.stderr.read()
    assert api.open_result("r.nc").status == "interrupted"
    resumed = qhil("resume", "r.nc")
    assert (resumed.code, "unknown" in resumed.err, qhil("run", path, "-o", "whole.nc").code) == (0, False, 0)
    assert_same_data("r.nc", "whole.nc")


@pytest.mark.slow
def test_kills_at_random_moments_lose_nothing_and_repeat_nothing(qhil, start, tmp_path, monkeypatch):
    batch_ns, chance = 25 * 10**6, random.Random(0)
    monkeypatch.setattr(planner, "BATCH_NS", batch_ns)
    path = write(tmp_path, SCAN.replace("shots: 20", "shots: 400"))
    arguments, done = ["run", path, "-o", "r.nc"], 0
    for _ in range(4):
        child = start(*arguments, BATCH_NS=batch_ns)
        wait_for(child, "fetch", chance.randint(1, 5))
        time.sleep(chance.uniform(0, 0.02))
        child.kill()
        child.wait()
        (now,) = np.unique(api.open_result("r.nc").dataset["shots_done"])
        assert now - done in (steps().count("cluster fetch") - 1, steps().count("cluster fetch"))
        arguments, done = ["resume", "r.nc"], now
    assert (qhil("resume", "r.nc").code, qhil("run", path, "-o", "whole.nc").code) == (0, 0)
    assert_same_data("r.nc", "whole.nc")


def test_a_damaged_note_is_refused_and_frees_the_lock(qhil, start, tmp_path):
    path = write(tmp_path, "sequence: [pulse: q0.x90]", loopback_bench(tmp_path, "transmon"))
    note = tmp_path / "locks" / "127.0.0.2.json"
    note.parent.mkdir()
    note.write_text('{"us')
    refused = qhil("run", path, "--runner", "hardware")
    assert (refused.code, f"{note}, the note of an earlier run, is damaged" in refused.err) == (2, True)
    note.unlink()
    assert qhil("run", path, "--runner", "hardware").code == 0


def test_sigterm_before_the_run_is_an_interrupt_too(qhil, tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "compile_scan", lambda *arguments: signal.raise_signal(signal.SIGTERM))
    earlier = signal.signal(signal.SIGTERM, lambda *arguments: pytest.fail("it would have killed the process"))
    try:
        assert qhil("run", write(tmp_path, SCAN)).code == 130
    finally:
        signal.signal(signal.SIGTERM, earlier)
