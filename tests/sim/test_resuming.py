"""A resumed run plays what its file stores, or nothing."""

import json
import os
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray

import qhil as api
from qhil.compile import planner
from qhil.results.store import allocation
from qhil.results.store.reader import read_stored, reading
from qhil.runners import preparing, rig, running
from qhil.runners.resuming import stored_plan
from qhil.runners.sheets import stored_sheet
from tests.results.made_up import create
from tests.sim.stand_ins import loopback_bench
from tests.support import BENCHES, EXPERIMENTS, ROOT, with_programs, write

SCAN = """
    sweep: {amp: {from: 0, to: 0.5, points: 3}}
    shots: 4
    sequence:
      - wait: 100 us
      - pulse: {use: q0.x180, amplitude: amp}
      - measure: {use: q0.measurement, as: p1}
"""
GAIN = "cluster.settings.6.in0_att"


@pytest.fixture
def settings(monkeypatch):
    """The instruments report these, besides their own details."""
    reported, describe = {}, rig.Rig.describe
    monkeypatch.setattr(rig.Rig, "describe", lambda self: describe(self) | reported)
    return reported


@pytest.fixture
def begin(qhil, tmp_path, monkeypatch):
    """Runs the first of four batches."""
    monkeypatch.setattr(planner, "BATCH_NS", 400_000)

    def stop(stage, done):
        if done:
            raise KeyboardInterrupt

    def begin(change=lambda plan: plan, bench="transmon", folder=tmp_path):
        prepared = preparing.prepare(preparing.load(write(folder, SCAN, bench)))
        with pytest.raises(KeyboardInterrupt):
            running.run_prepared(replace(prepared, plan=change(prepared.plan)), Path("r.nc"), progress=stop)
        assert api.open_result("r.nc").dataset.shots_done.sum() == 3

    return begin


@pytest.fixture
def begin_as_first_release(begin, monkeypatch):
    documents = allocation.plan_documents
    monkeypatch.setattr(
        allocation, "plan_documents", lambda plan: {k: v for k, v in documents(plan).items() if k != "plan"}
    )
    return begin


def assert_refused(qhil, words):
    before = Path("r.nc").read_bytes()
    refused = qhil("resume", "r.nc")
    assert (refused.code, words in refused.err, Path("r.nc").read_bytes() == before) == (2, True, True), refused.err


def assert_resumes_as_unbroken(qhil, whole):
    assert qhil("resume", "r.nc").code == 0
    xarray.testing.assert_equal(api.open_result("r.nc").dataset, whole.dataset)


def rewritten(old, new):
    def rewrite(program):
        texts = [each.sequence["program"].replace(old, new) for each in program.sequencers]
        changed = zip(program.sequencers, texts, strict=True)
        return replace(program, sequencers=tuple(replace(s, sequence={**s.sequence, "program": t}) for s, t in changed))

    return lambda plan: with_programs(plan, rewrite)


@pytest.mark.parametrize("name", ["mixed_rabi", "active_reset", "ion_feedback", "resonator"])
def test_a_plan_is_read_back_whole(tmp_path, name):
    scan = preparing.load(EXPERIMENTS / f"{name}.yaml")
    plan = preparing.plan_for(scan)
    with create(tmp_path / "r.nc", scan, plan):
        stored = stored_plan(tmp_path / "r.nc", scan)
    assert stored == plan
    assert (stored.uploads, stored.kernels) == (plan.uploads, plan.kernels)
    assert [list(each.programs) for each in stored.batches] == [list(each.programs) for each in plan.batches]


def test_a_resume_compiles_nothing(qhil, begin, monkeypatch):
    begin()
    whole = api.run("experiment.yaml")
    monkeypatch.setattr(planner, "compile_scan", None)
    assert_resumes_as_unbroken(qhil, whole)


def test_a_stored_plan_that_fails_the_check_is_not_played(qhil, begin):
    begin(rewritten("set_freq 480000000", "set_freq 400000000"))
    assert_refused(qhil, "cannot be resumed")


def test_a_plan_of_a_later_qhil_is_not_played_in_part(qhil, begin):
    begin()
    with h5py.File("r.nc", "r+") as file:
        text = file["qhil/plan"][()].tobytes().replace(b'"triggers"', b'"tomorrow"')
        file["qhil/plan"][...] = np.frombuffer(text, "S1")
        file["qhil/plan"].attrs["crc32"] = str(zlib.crc32(text))
    assert_refused(qhil, "does not know")


def test_a_resume_with_other_settings_is_refused_until_they_are_put_back(qhil, begin, settings):
    settings[GAIN] = "10"
    begin()
    settings[GAIN] = "20"
    assert_refused(qhil, f"{GAIN} was 10 and is 20")
    settings[GAIN] = "10"
    assert_resumes_as_unbroken(qhil, api.run("experiment.yaml"))


def test_a_batch_that_was_played_with_other_settings_is_not_kept(qhil, begin, settings):
    settings[GAIN] = "10"
    begin()
    with pytest.raises(api.InstrumentError, match="was 10 and is 20") as caught:
        running.resume(Path("r.nc"), progress=lambda stage, done: done > 0.3 and settings.update({GAIN: "20"}))
    assert (caught.value.result.status, caught.value.result.dataset.shots_done.sum()) == ("fault", 6)
    assert read_stored(Path("r.nc")).provenance.details[GAIN] == "10"


def test_the_details_stand_in_one_place(begin, settings):
    settings[GAIN] = "10"
    begin()
    with reading(Path("r.nc")) as file:
        assert (file.run["details"], file.outcome["details"], file.details[GAIN]) == ({}, {}, "10")


def test_a_run_of_the_first_release_is_resumed_with_the_same_programs(qhil, begin_as_first_release):
    begin_as_first_release()
    assert_resumes_as_unbroken(qhil, api.run("experiment.yaml"))


def test_a_run_of_the_first_release_is_resumed_with_programs_that_are_no_longer_compiled(qhil, begin_as_first_release):
    begin_as_first_release(rewritten("stop", "nop\nstop"))
    assert_resumes_as_unbroken(qhil, api.run("experiment.yaml"))


def test_a_run_of_the_first_release_is_not_resumed_or_drawn_with_wrong_programs(qhil, begin_as_first_release):
    begin_as_first_release(rewritten("set_freq 480000000", "set_freq 400000000"))
    assert_refused(qhil, "stored programs fail today's check")
    assert qhil("report", "r.nc").code == 0
    assert 'alt="pulse sheet"' not in Path("r.html").read_text()


@pytest.mark.parametrize(("name", "pulses"), [("rabi", 2), ("bell", 15), ("ion_scan_killed", 6)])
def test_a_released_file_is_drawn_from_its_own_programs(name, pulses):
    sheet = stored_sheet(ROOT / "tests" / "results" / "version_1" / f"{name}.nc")
    assert len(sheet.pulses) == pulses


def test_a_released_kernel_finishes_its_run(qhil):
    shutil.copy(ROOT / "tests" / "results" / "version_1" / "ion_scan_killed.nc", "r.nc")
    before = api.open_result("r.nc").dataset
    confirmed = before.shots_done - before.shots_unconfirmed
    assert confirmed.min() < 100
    assert qhil("resume", "r.nc").code == 0
    result = api.open_result("r.nc")
    assert (result.dataset.shots_done == 100).all()
    assert result.fits["line"]["center"].value == pytest.approx(3000, abs=300)


def test_a_run_of_the_first_release_is_not_resumed_on_a_bench_with_a_bias(qhil, begin_as_first_release):
    bench = (BENCHES / "transmon.yaml").read_text().replace("calibration: ", f"calibration: {BENCHES}/")
    begin_as_first_release(bench=bench.replace("idle: keep", "offset: 0.1"))
    assert_refused(qhil, "may not have held 'q0.flux'")


@pytest.mark.parametrize("name", ["killed", "described"])
def test_a_released_run_that_lacks_only_its_ending_gets_it(qhil, name):
    shutil.copy(ROOT / "tests" / "results" / "version_1" / f"{name}.nc", "r.nc")
    before, details = api.open_result("r.nc").dataset, read_stored(Path("r.nc")).provenance.details
    assert qhil("resume", "r.nc").code == 0
    xarray.testing.assert_equal(api.open_result("r.nc").dataset, before)
    assert read_stored(Path("r.nc")).provenance.details == details


def test_names_that_are_not_utf8_are_run_and_resumed(qhil, begin, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    begin(folder=folder)
    moved = Path("r.nc").rename(folder / os.fsdecode(b"\xff.nc"))
    assert json.loads(qhil("resume", moved, "--json").out)["status"] == "passed"
    experiment = (folder / "experiment.yaml").rename(folder / os.fsdecode(b"\xff.yaml"))
    assert qhil("show", experiment, "-o", "sheet.svg").code == 0


def test_a_report_draws_the_stored_programs(qhil, begin, monkeypatch):
    begin()
    monkeypatch.setattr(planner, "compile_scan", None)
    assert qhil("report", "r.nc").code == 0
    assert 'alt="pulse sheet"' in Path("r.html").read_text()


def test_the_biases_of_an_unused_instrument_are_stored_as_unverified(qhil, tmp_path):
    bench = loopback_bench(tmp_path, "mixed").replace("4: QCM-RF", "2: QCM, 4: QCM-RF")
    bench = bench.replace("\nchannels:", "\nchannels:\n  coil: {output: cluster.2.out3, offset: 0.1}")
    path = write(tmp_path, "sequence: [count: {channel: pmt, duration: 1 us, as: n}]", bench)
    assert "coil" in qhil("run", path, "-o", "r.nc").out
    assert any("coil" in note and "unverified" in note for note in api.open_result("r.nc").notes)
    assert "coil" in str(read_stored(Path("r.nc")).provenance.details)
