"""Axes of rounds, each point's time, and `qhil analyse`."""

import shutil
import time
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import qhil as api
from qhil.results.views.plots import plots_of
from qhil.runners import preparing
from qhil.runners.clock import Clock
from qhil.runners.rig import Rig
from tests.sim.stand_ins import loopback_bench, posing
from tests.support import ROOT, write

T1 = """
params: {relax: 200 us, least: 20 us}
sweep:
  tau: {from: 0 us, to: 160 us, points: 9, order: shuffled}
  round: {repeats: 4, every: 10 min}
shots: 200
keep: shots
sequence:
  - wait: relax
  - pulse: q0.x180
  - wait: tau
  - measure: {use: q0.measurement, as: p1}
fit:
  t1: {model: exponential, x: tau, y: p1}
compute: {rate: 1 / t1.decay}
expect:
  t1.decay: {min: least}
"""
FLASH = "sequence: [pulse: {channel: cool, duration: 10 ms}, count: {channel: pmt, duration: 10 us, as: n}]"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return api.run(write(folder, T1), overrides={"least": "21 us"}, output=folder / "whole.nc")


def stopped(experiment, batch, monkeypatch):
    play = Rig.play

    def play_until(rig, next_batch, seed):
        if next_batch.index == batch:
            raise KeyboardInterrupt
        return play(rig, next_batch, seed)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Rig, "play", play_until)
        api.run(experiment, output="stopped.nc")
    return Path("stopped.nc")


def test_each_round_has_its_time_and_its_fit(whole):
    times, decay = whole.dataset.point_time, whole.fits["t1"]["decay"]
    assert (whole.status, times.dims, times.units) == ("passed", ("tau", "round"), "s")
    assert times.values == pytest.approx(np.tile([0, 600, 1200, 1800], (9, 1)) + 9 * 200 * 281e-6 / 2, abs=0.01)
    assert decay.value == pytest.approx([40e-6] * 4, rel=0.3)
    assert len(set(decay.value)) == 4


def test_the_fitted_value_is_plotted_against_time(whole):
    plot = next(each for each in plots_of(whole)[0] if each.title == "t1.decay")
    (axes,) = plot.figure().axes
    assert axes.get_xlabel() == "time (min)"
    assert np.asarray(axes.lines[0].get_xdata(), float) == pytest.approx([0, 10, 20, 30], abs=0.01)


def test_programs_do_not_grow_with_rounds(tmp_path):
    def programs(rounds):
        path = write(tmp_path, f"sweep: {{round: {{repeats: {rounds}}}}}\n{FLASH}", "ion")
        plan = preparing.prepare(preparing.load(path)).plan
        assert len(plan.batches) == rounds
        return {program.source for batch in plan.batches for program in batch.programs.values()}

    assert programs(2000) == programs(2)


def test_a_late_round_moves_the_rest(tmp_path):
    path = write(tmp_path, f"sweep: {{round: {{repeats: 3, every: 4 ms}}}}\n{FLASH}", "ion")
    result = api.run(path, output=tmp_path / "r.nc")
    assert np.diff(result.dataset.point_time) == pytest.approx([0.01, 0.01], rel=0.05)
    assert result.notes[0].startswith("2 of the rounds began later than `every` asks, by up to 6")


def test_every_run_has_its_times_unless_the_name_is_taken(qhil, tmp_path):
    plain = api.run(write(tmp_path, FLASH, "ion"))
    assert plain.dataset.point_time.item() == pytest.approx(0.005, rel=0.1)
    Path("with.yaml").write_text("compute: {point_time: 2 * n}")
    assert "names a variable" in qhil("analyse", plain.path, "--with", "with.yaml", "-o", "new.nc").err
    own = api.run(write(tmp_path, FLASH.replace("as: n", "as: point_time"), "ion"))
    assert own.dataset.point_time.equals(plain.dataset.n)


SETTLING = """
sweep:
  f: {values: [7.2 GHz, 7.21 GHz]}
  x: {values: VALUES, settle: 10 s}
channels: {CHANNELS}
sequence: [measure: {use: q0.measurement, frequency: f, as: p1}]
"""


def settling(values, channels):
    return SETTLING.replace("VALUES", values).replace("CHANNELS", channels)


@pytest.mark.parametrize(
    ("values", "channels"),
    [("[0, 0.1, 0.2]", "q0.flux: {offset: x}"), ("[7 GHz, 7.1 GHz, 7.3 GHz]", "q0.readout: {lo: x}")],
)
def test_a_clusters_bias_and_lo_settle(qhil, tmp_path, values, channels):
    path = write(tmp_path, settling(values, channels))
    assert "takes an estimated 0:00:30" in qhil("check", path).out
    assert api.run(path).dataset.point_time.values == pytest.approx(np.tile([10, 20, 30], (2, 1)), abs=0.01)


def test_a_real_cluster_settles_between_its_arming_and_its_start(qhil, tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr("qhil.runners.rig.open_backend", posing(lambda instrument, step: steps.append(step)))
    monkeypatch.setattr("qhil.runners.rig.time", SimpleNamespace(sleep=steps.append))
    experiment = settling("[0, 0.1]", "q0.flux: {offset: x}")
    api.run(write(tmp_path, experiment, loopback_bench(tmp_path, "transmon")), "hardware")
    assert [step for step in steps if step in ("arm", 10, "start")] == ["arm", 10, "start"] * 2


def test_a_bias_that_the_program_sets_cannot_settle(qhil, tmp_path):
    finished = qhil("check", write(tmp_path, settling("[0, 0.1]", "q0.flux: {offset: x + f / 70 GHz}")))
    assert (finished.code, "`settle` cannot wait for it" in finished.err) == (2, True), finished.err


def test_a_real_clock_waits(tmp_path, monkeypatch):
    monkeypatch.setattr("qhil.runners.rig.Clock", lambda is_real: Clock(is_real=True))
    played, play = [], Rig.play
    monkeypatch.setattr(Rig, "play", lambda *given: played.append(time.time()) or play(*given))
    path = write(tmp_path, f"sweep: {{round: {{repeats: 3, every: 400 ms}}}}\n{FLASH}", "ion")
    result = api.run(path, output=tmp_path / "r.nc")
    assert played[2] - played[0] >= 0.75
    started = api.open_result(result.path)._run["started"]
    stamps = result.dataset.point_time.values + datetime.fromisoformat(started).timestamp()
    assert all(
        begun <= stamp <= later for begun, stamp, later in zip(played, stamps, [*played[1:], time.time()], strict=True)
    )


def test_a_stopped_run_fits_its_rounds_and_resumes(qhil, tmp_path, whole, monkeypatch):
    path = stopped(write(tmp_path, T1), 3, monkeypatch)
    before = path.read_bytes()
    finished = qhil("analyse", path, "-o", "out/three.nc")
    assert (finished.code, "the 3 rounds that were finished, of 4" in finished.out) == (0, True), finished.err
    three = api.open_result("out/three.nc")
    assert three.dataset.equals(whole.dataset.isel(round=slice(3)))
    assert path.read_bytes() == before
    assert qhil("report", "out/three.nc").code == 0
    assert "One shot of the stored programs" in Path("out/three.html").read_text()
    assert api.analyse(three, "again.nc").dataset.equals(three.dataset)
    assert api.resume(path).dataset.equals(whole.dataset)


def test_a_run_without_rounds_is_fitted_as_far_as_it_got(qhil, tmp_path, monkeypatch):
    experiment = T1.replace("shuffled", "sequential").replace("  round: {repeats: 4, every: 10 min}\n", "")
    result = api.analyse(stopped(write(tmp_path, experiment), 8, monkeypatch), "part.nc")
    assert (result.status, result.verdicts[0].verdict) == ("failed", "passed")
    assert "has 0 of its 200 shots at tau = 160 us" in result.failures[0]


def test_rounds_of_unequal_length_are_cut_where_one_ends(qhil, tmp_path, monkeypatch):
    sequence = "sequence: [wait: (1 + r) * 2 us, measure: {use: q0.measurement, as: p1}]"
    monkeypatch.setattr("qhil.compile.planner.BATCH_NS", 40_000)
    path = write(tmp_path, f"sweep: {{r: {{repeats: 5}}}}\nshots: 8\n{sequence}")
    rounds = [batch.box[0].start for batch in preparing.prepare(preparing.load(path)).plan.batches]
    assert rounds.count(0) < rounds.count(4)
    result = api.analyse(stopped(path, rounds.index(2), monkeypatch), "two.nc")
    assert (result.status, result.dataset.shots_done.values.tolist()) == ("passed", [8, 8])


def test_a_batch_that_aborted_its_run_cannot_pass_when_analysed(qhil, tmp_path):
    sequence = "sequence: [measure: {use: q0.measurement, as: p1}]\nabort_if: p1 < 2"
    assert api.analyse(api.run(write(tmp_path, sequence)), "again.nc").status == "failed"


def test_a_param_of_derive_cannot_change(qhil, tmp_path):
    result = api.run(write(tmp_path, f"params: {{edge: 1}}\n{FLASH}\nderive: {{bright: n > edge}}", "ion"))
    Path("with.yaml").write_text("params: {edge: 5}")
    with pytest.raises(api.InputError, match="cannot change"):
        api.analyse(result, "again.nc", experiment="with.yaml")


def test_other_bounds_and_models(qhil, tmp_path, whole):
    Path("bounds.yaml").write_text("params: {least: 90 us}\n")
    assert qhil("analyse", whole.path, "--with", "bounds.yaml", "-o", "bounds.nc").code == 1
    assert api.open_result("bounds.nc").fits["t1"].to_json() == whole.fits["t1"].to_json()
    Path("own.py").write_text("import numpy\ndef fall(x, decay, top):\n    return top * numpy.exp(-x / decay)\n")
    own = T1.replace("exponential", "'own:fall', guess: {decay: 30 us, top: 1}").replace("compute", "#")
    result = api.analyse("bounds.nc", "own.nc", experiment=write(tmp_path, own.replace("y: p1", "y: p1 - 0.01")))
    assert (result.status, list(result.fits["t1"]), result.computed) == ("passed", ["decay", "top"], {})
    finished = qhil("analyse", "own.nc", "-o", "refused.nc")
    assert (finished.code, "is never imported" in finished.err) == (2, True)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("params: {relax: 10 us}", "would have played something else"),
        ("derive: {low: p1 < 1}", "`derive` was worked out shot by shot"),
        ("\nexpect: {t2.decay: {min: 0}}", "with.yaml:2: unknown name 't2.decay'"),
        ("shots: 3", "has no analysis"),
    ],
)
def test_what_cannot_be_analysed(qhil, whole, text, said):
    Path("with.yaml").write_text(text)
    finished = qhil("analyse", whole.path, "--with", "with.yaml", "-o", "new.nc")
    assert (finished.code, said in finished.err, Path("new.nc").exists()) == (2, True, False), finished.err


def test_a_file_is_never_replaced(qhil, whole):
    assert qhil("analyse", whole.path, "-o", whole.path).code == 2


def test_files_of_the_first_release_are_analysed(qhil):
    for path in sorted((ROOT / "tests" / "results" / "version_1").glob("*.nc")):
        old = api.open_result(shutil.copy(path, "."))
        new = api.analyse(old, f"new-{path.name}")
        assert all(new.dataset[name].equals(old.dataset[name]) for name in old.dataset), path
        assert new.counts == old.counts
        assert new.fits.keys() >= old.fits.keys()


@pytest.mark.parametrize(
    ("sweep", "said"),
    [
        ("r: {every: 1 s}", "do not make an axis of rounds"),
        ("r: {repeats: 2, values: [1]}", "do not make an axis of rounds"),
        ("r: {repeats: 0}", "1 or more"),
        ("r: {repeats: 2, every: 10}", "the unit is missing"),
        ("r: {repeats: 2, every: -1 s}", "between 0 and 24 h"),
        ("r: {repeats: 2}, s: {repeats: 2}", "only one axis with `repeats`"),
        ("r: {repeats: 1000000}", "past the limit of 200,000"),
        ("r: {repeats: 2, settle: 1 s}", "it steps nothing along 'r'"),
    ],
)
def test_bad_rounds(qhil, tmp_path, sweep, said):
    finished = qhil("check", write(tmp_path, f"sweep: {{{sweep}}}\n{FLASH}", "ion"))
    assert (finished.code, said in finished.err) == (2, True), finished.err
