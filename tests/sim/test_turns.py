"""However a scan is cut into batches, each point has its shots spread over the run."""

import json
from dataclasses import replace

import numpy as np
import pytest

from qhil.checker.errors import MismatchError
from qhil.runners import preparing, rig
from qhil.runners.checking import check_plan
from tests.support import plan_of, run, scan_of, write

SLOW = """
    sweep: {f: {from: 219.95 MHz, to: 220.05 MHz, points: 41}}
    shots: 20
    sequence:
      - pulse: {channel: cool, duration: 500 ms}
      - pulse: {channel: probe, duration: 50 us, amplitude: 0.5, frequency: f}
      - count: {channel: pmt, duration: 1 ms, as: counts}
"""
STEPPED = """
    sweep: {lo: {values: [4.9 GHz, 5 GHz, 5.1 GHz]}, a: {from: 0, to: 0.5, points: 10}}
    shots: SHOTS
    channels: {q0.drive: {lo: lo}}
    sequence: [wait: 1 ms, pulse: {use: q0.x180, amplitude: a}, measure: {use: q0.measurement, as: m}]
"""


def mean_times(plan, shape):
    """When each point's shots are taken on average, as a fraction of the run."""
    total, shots, now = np.zeros(shape), np.zeros(shape), 0
    for batch in plan.batches:
        where = tuple(slice(part.start, part.stop) for part in batch.box)
        total[where] += (now + batch.duration_ns / 2) * len(batch.shots)
        shots[where] += len(batch.shots)
        now += batch.duration_ns
    return total / shots / now


def test_blocks_of_a_slow_scan_take_turns_shot_by_shot(tmp_path):
    plan = plan_of(tmp_path, SLOW, "ion")
    assert [batch.shots.start for batch in plan.batches] == [shot for shot in range(20) for _ in range(4)]
    assert np.ptp(mean_times(plan, (41,))) < 1 / 20


def test_a_drifting_device_leaves_no_step_between_blocks(tmp_path, monkeypatch):
    """The ion's fluorescence halves over the run, and the points differ in nothing that it sees."""
    simulate = rig.Rig._simulate

    def drifting(self, batch, seed):
        ion = self._scan.simulated["ion"]
        keys = {**ion.keys, "bright": f"100 kHz * (1 - {batch.index} / 160)"}
        self.hosts.devices = lambda: {"ion": replace(ion, keys=keys)}
        simulate(self, batch, seed)

    monkeypatch.setattr(rig.Rig, "_simulate", drifting)
    experiment = """
        sweep: {t: {from: 1 us, to: 41 us, points: 41}}
        shots: 20
        sequence:
          - wait: 490 ms + t
          - parallel: [pulse: {channel: cool, duration: 10 ms}, count: {channel: pmt, duration: 10 ms, as: counts}]
    """
    counts = run(tmp_path, experiment, "ion").dataset.counts.values
    assert counts.mean() == pytest.approx(755, abs=10)
    assert abs(counts[:13].mean() - counts[-13:].mean()) < 30  # One block after another would differ by 333.


@pytest.mark.parametrize(("shots", "turns"), [(100, 1), (1000, 3), (10_000, 37)])
def test_uploads_take_as_many_turns_as_a_tenth_of_the_run_pays_for(qhil, tmp_path, shots, turns):
    experiment = STEPPED.replace("SHOTS", str(shots))
    plan = plan_of(tmp_path, experiment)
    assert plan.uploads == 3 * turns + (shots > 100)  # A long first batch is cut in two.
    assert turns == 1 or 3 * turns * 0.27e9 <= plan.duration_ns / 10
    assert np.ptp(mean_times(plan, (3, 10))) < 0.75 / turns
    words = "played one after another" if turns == 1 else f"take {turns} turns each"
    assert words in qhil("check", write(tmp_path, experiment)).out.partition("order: 3 blocks")[2].splitlines()[0]


def test_batches_are_listed_in_the_order_in_which_they_are_played(qhil, tmp_path):
    assert qhil("compile", write(tmp_path, SLOW, "ion"), "-o", "out").code == 0
    listed = json.loads((tmp_path / "out" / "batches.json").read_text())["batches"]
    assert [batch["shots"][0] for batch in listed[:5]] == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("bench", ["transmon", "ion"])
def test_a_sequential_axis_never_goes_back(tmp_path, bench):
    channel = "q0.drive" if bench == "transmon" else "probe"
    frequency = "5.1 GHz" if bench == "transmon" else "220 MHz"
    experiment = f"""
        sweep: {{t: {{values: [2 us, 4 us]}}, a: {{values: [0.3, 0.1, 0.2], order: sequential}}}}
        shots: 30
        sequence: [wait: 400 ms, pulse: {{channel: {channel}, frequency: {frequency}, duration: t, amplitude: a}}]
    """
    plan = preparing.prepare(scan_of(tmp_path, experiment, bench)).plan
    assert [batch.box[1] for batch in plan.batches] == [range(k, k + 1) for k in range(3) for _ in range(30)]


def renumbered(batches):
    return tuple(replace(batch, index=index) for index, batch in enumerate(batches))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda batches: batches[:-1], "each of the 20 shots once"),
        (lambda batches: renumbered(batches[1:]), "each of the 20 shots once"),
        (lambda batches: renumbered([*batches, batches[-1]]), "each of the 20 shots once"),
        (lambda batches: renumbered([b for b in batches if b.box[0].start]), "at f = 219.95 MHz 0 times"),
        (lambda batches: [replace(b, box=(range(b.box[0].stop),)) for b in batches], "4 times"),
        (lambda batches: [replace(b, index=0) for b in batches], "the wrong number"),
        (lambda batches: [replace(b, programs={}) for b in batches], "the wrong instruments"),
    ],
)
def test_a_plan_that_does_not_cover_the_scan_is_refused(tmp_path, change, words):
    scan = scan_of(tmp_path, SLOW, "ion")
    plan = preparing.plan_for(scan)
    with pytest.raises(MismatchError, match=words):
        check_plan(scan, replace(plan, batches=tuple(change(plan.batches))))


def test_a_plan_that_forgets_the_period_or_the_order_is_refused(tmp_path):
    experiment = "period: 2 ms\n" + "\n".join(line.strip() for line in STEPPED.replace("SHOTS", "4").splitlines())
    scan = scan_of(tmp_path, experiment.replace("points: 10", "points: 3, order: sequential"))
    with pytest.raises(MismatchError, match="do not keep the `period`"):
        check_plan(scan, preparing.plan_for(replace(scan, period_ns=None)))
    with pytest.raises(MismatchError, match="goes back along 'a'"):
        check_plan(scan, preparing.plan_for(scan_of(tmp_path, experiment.replace("points: 10", "points: 3"))))
