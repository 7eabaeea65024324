"""Kills, full disks and torn writes."""

import errno
import json
import multiprocessing
import os
import random
import shutil
import time

import numpy as np
import pytest
import xarray

from qhil.results.result import open_result
from qhil.results.store.journal import JournalledFile
from qhil.results.store.layout import STATES, BatchState
from qhil.results.store.reader import read_stored, reading
from qhil.results.writer import ResultWriter
from qhil.support.errors import InputError
from tests.results import children
from tests.results.made_up import complete, create, grid_plan, played_in, random_data, whole_run
from tests.support import scan_of

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL and resource limits")

EXPERIMENT = """
    sweep:
      amp: {from: 0, to: 0.3, points: 4}
      phi: {from: 0 deg, to: 180 deg, points: 3}
    shots: SHOTS
    keep: shots
    sequence:
      - pulse: {use: q0.x180, amplitude: amp, phase: phi}
      - measure: {channel: q0.readout, frequency: 7.21 GHz, duration: 1 us, amplitude: 0.1, as: m}
"""


class Run:
    def __init__(self, folder, shots):
        self.scan = scan_of(folder, EXPERIMENT.replace("SHOTS", str(shots)))
        self.plan, self.experiment = grid_plan(self.scan), folder / "experiment.yaml"
        self.whole = whole_run(folder / "whole.nc", self.scan, self.plan)
        self.path = folder / "out" / "run.nc"

    def start(self, work, *arguments):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["qhil.results.writer", "tests.results.children"])
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(target=work, args=(*arguments, self.experiment, self.path, theirs))
        process.start()
        theirs.close()
        return process, heard(ours)

    def check_partial(self, safe):
        """The means are those of exactly the shots that the file says are done."""
        dataset, whole = open_result(self.path).dataset, self.whole.dataset
        done = whole.m_i_shots.where(whole.shot < dataset.shots_done)
        np.testing.assert_allclose(dataset.m_i, done.mean("shot"), rtol=1e-13)
        with reading(self.path) as file:
            assert (file.array(STATES)[safe] == BatchState.DONE).all()
        # Without the journal, a reader may miss the last batch, and no more.
        plain = xarray.load_dataset(self.path)
        assert (abs(dataset.shots_done - plain.shots_done) <= 8).all()
        assert (plain.m_i.notnull() | (plain.shots_done == 0)).all()

    def check_resumes(self):
        with ResultWriter.reopen(self.path, self.scan, self.plan) as writer:
            xarray.testing.assert_identical(complete(writer, self.scan, self.plan).dataset, self.whole.dataset)
        assert os.listdir(self.path.parent) == ["run.nc"]  # noqa: PTH208


def heard(pipe):
    with pipe:
        while True:
            try:
                yield pipe.recv()
            except EOFError:
                return


@pytest.mark.parametrize("seed", range(2))
def test_a_writer_is_killed_again_and_again(tmp_path, seed):
    run, rng, safe, cut_short = Run(tmp_path, shots=200), random.Random(seed), [], 0
    moments = [("loaded", 0.1)] * 2 + [("open", 0.015)] * 7 + [("played", 0.02)] * 2
    for cue, longest_s in moments:
        process, messages = run.start(children.write)
        for message in messages:
            safe += message if isinstance(message, list) else []
            if message == cue:
                time.sleep(rng.uniform(0, longest_s))
                process.kill()
        process.join()
        assert process.exitcode in (0, -9)
        assert run.path.exists() or cue == "loaded"
        if run.path.exists():
            run.check_partial(safe)
            cut_short += open_result(run.path).status == "incomplete"
    assert cut_short >= 2
    assert len(safe) == len(set(safe))
    run.check_resumes()


def test_every_write_of_a_batch_may_be_torn(tmp_path, monkeypatch):
    run, writes = Run(tmp_path, shots=8), []
    first, second = run.plan.batches[:2]
    with create(run.path, run.scan, run.plan) as writer:
        writer.add(first, random_data(run.scan, first), played_in(first))
        before = run.path.read_bytes()
        with monkeypatch.context() as patch:
            patch.setattr(JournalledFile, "_write_at", lambda _, *write: writes.append(write))
            writer.add(second, random_data(run.scan, second), played_in(second))
    seen = set()
    for last in range(len(writes)):
        torn = bytearray(before)
        for number, (offset, data) in enumerate(writes[: last + 1]):
            size = len(data) // 2 if number == last else len(data)
            torn[offset : offset + size] = data[:size]
        run.path.write_bytes(torn)
        dataset = open_result(run.path).dataset
        seen.add(done := int(dataset.shots_done[0, 0]))
        np.testing.assert_allclose(dataset.m_q[:, :2], run.whole.dataset.m_q_shots[:, :2, :done].mean("shot"))
        if last % 16 == 0:
            run.check_resumes()
    assert seen == {4, 8}


def test_what_the_instruments_say_is_whole_whichever_write_is_torn(tmp_path, monkeypatch):
    run, writes, old, new = Run(tmp_path, shots=8), [], {"kasli.artiq": "8.1"}, {"kasli.artiq": "9." + "0" * 1500}
    with create(run.path, run.scan, run.plan) as writer:
        writer.describe(old)
        torn = bytearray(run.path.read_bytes())
        with monkeypatch.context() as patch:
            patch.setattr(JournalledFile, "_write_at", lambda _, *write: writes.append(write))
            writer.describe(new)
    seen = []
    for offset, data in writes:
        for size in (len(data) // 2, len(data)):
            torn[offset : offset + size] = data[:size]
            run.path.write_bytes(torn)
            seen.append(read_stored(run.path).provenance.details)
    assert seen == [old, new, new, new]


def test_a_resumed_run_keeps_the_version_that_played_its_earlier_batches(tmp_path):
    run = Run(tmp_path, shots=8)
    with create(run.path, run.scan, run.plan) as writer:
        writer.describe({"kasli.artiq": "8.1"})
    with ResultWriter.reopen(run.path, run.scan, run.plan) as writer:
        writer.finish("fault", details={"kasli.artiq": "unknown"})
    assert read_stored(run.path).provenance.details == {"kasli.artiq": "8.1"}
    with ResultWriter.reopen(run.path, run.scan, run.plan) as writer:
        writer.describe({"kasli.artiq": "9.0"})
        assert complete(writer, run.scan, run.plan).notes == ("kasli.artiq was 8.1 for earlier batches, and then 9.0",)
    assert json.loads(xarray.load_dataset(run.path, group="qhil").details.item()) == {"kasli.artiq": "9.0"}


@pytest.mark.parametrize("share", [0, 0.3, 0.99])
def test_a_disk_that_fills_as_the_file_is_made_leaves_nothing(tmp_path, share):
    run = Run(tmp_path, shots=8)
    with create(tmp_path / "new.nc", run.scan, run.plan):
        pass
    process, messages = run.start(children.write_within, int(share * (tmp_path / "new.nc").stat().st_size))
    *_, error = messages
    process.join()
    assert (process.exitcode, type(error)) == (0, InputError)
    assert not list(run.path.parent.iterdir())


def test_a_disk_that_fills_during_the_run_costs_no_batch(tmp_path):
    run = Run(tmp_path, shots=8)
    with create(run.path, run.scan, run.plan):
        pass
    process, messages = run.start(children.write_within, run.path.stat().st_size)
    *_, error = messages
    process.join()
    assert "qhil resume" in error.remedy
    run.check_partial(list(range(4)))
    run.check_resumes()


def test_a_write_that_fails_half_way_is_made_good_at_the_end(tmp_path, monkeypatch):
    run, write = Run(tmp_path, shots=8), JournalledFile.write

    def fail_after_the_first_mean(file, change):
        if change.path == "m_q":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(file, change)

    with create(run.path, run.scan, run.plan) as writer:
        batch = run.plan.batches[0]
        with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
            patch.setattr(JournalledFile, "write", fail_after_the_first_mean)
            writer.add(batch, random_data(run.scan, batch), played_in(batch))
        xarray.testing.assert_equal(writer.finish("fault").dataset, xarray.load_dataset(run.path))
    run.check_resumes()


def test_a_draft_left_as_a_second_name_of_the_file_does_no_harm(tmp_path):
    run = Run(tmp_path, shots=8)
    with create(run.path, run.scan, run.plan):
        pass
    run.path.with_name(".run.nc.draft").hardlink_to(run.path)
    run.check_resumes()


def test_a_copy_of_a_running_file_is_resumed(tmp_path):
    run = Run(tmp_path, shots=8)
    with create(tmp_path / "elsewhere.nc", run.scan, run.plan) as writer:
        writer.add(run.plan.batches[0], random_data(run.scan, run.plan.batches[0], attempt=1), {}, confirmed=False)
        run.path.parent.mkdir()
        shutil.copy(tmp_path / "elsewhere.nc", run.path)
    run.check_resumes()
