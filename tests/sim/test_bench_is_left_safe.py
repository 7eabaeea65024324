"""Faults at every driver step, aborts and missed triggers, in this process."""

import json
import signal

import numpy as np
import pytest

import qhil as api
from qhil.compile import planner
from qhil.devices import cosimulator
from qhil.runners import rig
from tests.sim.stand_ins import STEPS, loopback_bench, posing
from tests.support import example_text, write

MIXED = example_text("mixed_rabi").replace("shots: 200", "shots: 60")
BATCHES = 3


@pytest.fixture
def mixed(tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "BATCH_NS", 14 * 10**8)
    monkeypatch.setenv("QHIL_LOCK_DIR", str(tmp_path / "locks"))
    return write(tmp_path, MIXED, loopback_bench(tmp_path, "mixed"))


@pytest.fixture
def steps(monkeypatch):
    """Every step taken. `steps.faults[instrument, step]` gives the turn at which it fails, and what then happens."""

    class Steps(list):
        def before(self, instrument, step):
            self.append((instrument, step))
            turn, fault = self.faults.get((instrument, step), (0, None))
            if self.count((instrument, step)) >= turn > 0:
                fault()

        def left_idle(self, instrument):
            return [step for name, step in self if name == instrument][-2:] == ["idle", "close"]

    steps = Steps()
    steps.faults = {}
    monkeypatch.setattr(rig, "open_backend", posing(steps.before))
    return steps


def fail():
    raise api.InstrumentError("the injected fault")


def shots_done(path="r.nc"):
    (done,) = np.unique(api.open_result(path).dataset["shots_done"])
    return done


def test_the_cluster_is_running_before_the_kernel_starts(qhil, mixed, steps):
    assert qhil("run", mixed, "--runner", "hardware").code == 0
    assert [name for name, step in steps if step == "start"] == ["cluster", "kasli"] * BATCHES
    assert steps.left_idle("cluster")
    assert steps.left_idle("kasli")


def test_a_failed_expectation_ends_idle(qhil, mixed, steps):
    mixed.write_text(mixed.read_text().replace("near: 1 us", "near: 2 us"))
    assert qhil("run", mixed, "--runner", "hardware").code == 1
    assert steps.left_idle("cluster")
    assert steps.left_idle("kasli")


@pytest.mark.parametrize("instrument", ["cluster", "kasli"])
@pytest.mark.parametrize("step", STEPS)
def test_a_fault_at_any_step_ends_idle_with_the_data_so_far(qhil, mixed, steps, instrument, step):
    steps.faults[instrument, step] = 1 if step == "connect" else 2, fail
    finished = qhil("run", mixed, "--runner", "hardware", "-o", "r.nc", "--json")
    assert (finished.code, "the injected fault" in finished.err, "Traceback" in finished.err) == (3, True, False)
    assert [name for name in ("cluster", "kasli") if not steps.left_idle(name)] == [instrument] * (step == "connect")
    if step != "connect":
        assert (json.loads(finished.out)["status"], shots_done()) == ("fault", 20)
        steps.faults.clear()
        assert (qhil("resume", "r.nc").code, shots_done()) == (0, 60)


@pytest.mark.parametrize(("lost", "other"), [("cluster", "kasli"), ("kasli", "cluster")])
def test_an_unreachable_instrument_keeps_no_other_from_idle_and_is_restored_next_time(qhil, mixed, steps, lost, other):
    steps.faults |= {(lost, "wait"): (2, fail), (lost, "idle"): (1, fail)}
    assert qhil("run", mixed, "--runner", "hardware").code == 3
    assert steps.left_idle(other)
    steps.faults.clear()
    again = qhil("run", mixed, "--runner", "hardware")
    assert (again.code, f"'{lost}' was unknown" in again.err, f"'{other}' was unknown" in again.err) == (0, True, False)
    assert "unknown" not in qhil("run", mixed, "--runner", "hardware").err


def test_a_second_interrupt_does_not_cut_short_the_way_to_idle(qhil, mixed, steps):
    def interrupt():
        signal.raise_signal(signal.SIGINT)

    steps.faults |= {("kasli", "wait"): (2, interrupt), ("kasli", "idle"): (1, interrupt)}
    assert qhil("run", mixed, "--runner", "hardware", "-o", "r.nc").code == 130
    assert (steps.left_idle("cluster"), steps.left_idle("kasli"), shots_done()) == (True, True, 20)


def test_max_amplitude_is_checked_before_anything_is_sent(qhil, tmp_path, steps):
    text = "sweep: {a: {from: 0, to: 0.9, points: 10}}\n"
    text += "sequence: [pulse: {channel: probe, frequency: 220 MHz, duration: 9 us, amplitude: a}]"
    finished = qhil("run", write(tmp_path, text, loopback_bench(tmp_path, "ion")), "--runner", "hardware")
    assert (finished.code, "reaches 0.9 at a = 0.9" in finished.err, steps) == (2, True, [])


def test_abort_if_stops_the_run_and_keeps_the_data(qhil, mixed, steps, tmp_path):
    bench = tmp_path / "bench.yaml"
    mixed.write_text(mixed.read_text() + "abort_if: max(counts) < 3\n")
    assert qhil("run", mixed, "--runner", "hardware").code == 0
    bench.write_text(bench.read_text().replace("bright: 100 kHz", "bright: 1 kHz"))
    finished = qhil("run", mixed, "--runner", "hardware", "-o", "r.nc")
    assert (finished.code, api.open_result("r.nc").status, shots_done()) == (1, "aborted", 20)
    assert "`abort_if: max(counts) < 3` held in batch 1" in finished.out
    assert steps.left_idle("kasli")


@pytest.mark.parametrize("lost_in", [2, BATCHES])
def test_resuming_replaces_the_batch_in_which_the_ion_was_lost(qhil, mixed, monkeypatch, lost_in):
    mixed.write_text(mixed.read_text() + "abort_if: max(counts) < 3\nkeep: shots\n")
    assert qhil("run", mixed, "-o", "whole.nc").code == 0
    play = rig.Rig.play

    def losing(self, batch, seed):
        data = play(self, batch, seed)
        if batch.index + 1 == lost_in:
            data["counts"].values[...] = 0
        return data

    with monkeypatch.context() as patch:
        patch.setattr(rig.Rig, "play", losing)
        assert (qhil("run", mixed, "-o", "r.nc").code, shots_done()) == (1, 20 * lost_in)
        assert (qhil("resume", "r.nc").code, api.open_result("r.nc").status) == (1, "aborted")
    assert qhil("resume", "r.nc").code == 0
    assert api.open_result("r.nc").dataset.equals(api.open_result("whole.nc").dataset)


@pytest.mark.parametrize("runner", ["sim", "ci"])
@pytest.mark.parametrize(
    "change", [lambda times: times[1:], lambda times: [times[0], times[0] + 900, *times[1:]]], ids=["missed", "extra"]
)
def test_a_missed_or_extra_trigger_fails_the_run_and_discards_that_batch(qhil, mixed, monkeypatch, runner, change):
    build, cables = cosimulator._Cable.__init__, []

    def faulty(cable, link, sender, receiver, random):
        build(cable, link, sender, receiver, random)
        cables.extend([cable] * (random is not None))
        trigger, changes = receiver.simulator.trigger, [change] * (len(cables) == 2)
        receiver.simulator.trigger = lambda times, until: trigger(
            changes.pop()(times) if times and changes else times, until
        )

    monkeypatch.setattr(cosimulator._Cable, "__init__", faulty)
    finished = qhil("run", mixed, "--runner", runner, "-o", "r.nc")
    assert (finished.code, "trigger" in finished.err, shots_done()) == (3, True, 20)


def test_edges_that_jitter_could_swap_are_refused_unless_allowed(qhil, mixed):
    mixed.write_text(mixed.read_text().replace("wait: 1 us", "wait: 20 ns", 1))
    refused = qhil("check", mixed)
    assert (refused.code, "jitters by 28 ns" in refused.err) == (2, True)
    mixed.write_text(mixed.read_text() + "allow_jitter: true\n")
    assert qhil("check", mixed).code == 0


def test_an_exception_in_on_batch_leaves_the_bench_idle_and_the_batch_stored(mixed, steps, tmp_path):
    with pytest.raises(ZeroDivisionError) as caught:
        api.run(mixed, "hardware", output=tmp_path / "r.nc", on_batch=lambda result: 1 / 0)
    assert steps.left_idle("cluster") and steps.left_idle("kasli")
    assert steps.count(("cluster", "start")) == 1
    assert (caught.value.result.dataset["shots_done"] == 60 // BATCHES).all()
