"""`--jobs` and `executor=`: whatever the workers and whatever befalls them, the data is that of one process."""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import qhil as api
from qhil.compile import planner
from qhil.devices.physics.history import History
from qhil.devices.physics.trap.records import FATE
from qhil.model.limits import MAX_SIMULATED_QUBITS
from qhil.results.store.reader import reading
from qhil.runners import preparing
from qhil.runners.parallel import tasks
from qhil.runners.parallel.lookahead import Lookahead
from qhil.runners.rig import Rig
from tests.sim.test_between_batches import RELOAD, TRAP, WATCH, loader
from tests.support import EXAMPLES, EXPERIMENTS, ROOT, write

DIODE = """
import os
import time
from pathlib import Path

from diode_gain import GAIN
from qhil.extend import DeviceModel, Input


class Diode(DeviceModel):
    counter: Input

    def start_batch(self):
        print("a batch begins")

    def read_counts(self, window):
        if "NOTES" in os.environ:
            Path(os.environ["NOTES"], str(os.getpid())).touch()
            while Path(os.environ["NOTES"], "..", "hold").exists() and os.getpid() != int(os.environ["SPARED"]):
                time.sleep(0.01)
        count = self.random.poisson(GAIN)
        return count
"""
DIODE_BENCH = """
instruments:
  kasli: {type: artiq, device_db: kasli.py}
channels:
  pmt: {input: kasli.pmt, max_rate: 200 kHz}
simulate:
  diode: {model: "diode:Diode", counter: pmt}
"""
COUNTING = """
sweep: {round: {repeats: 12}}
shots: 3
keep: shots
sequence: [count: {channel: pmt, duration: 1 ms, as: n}]
"""


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def threads():
    with ThreadPoolExecutor(3) as executor:
        yield executor


def diode_lab(model=DIODE, experiment=COUNTING):
    (lab := Path("lab").resolve()).mkdir()
    (lab / "diode.py").write_text(model)
    (lab / "diode_gain.py").write_text("GAIN = 20\n")
    shutil.copy(ROOT / "device_db" / "kasli.py", lab)
    return write(lab, experiment, DIODE_BENCH)


def stored(result):
    """Every bit that a batch writes, with the batches' times."""
    with reading(getattr(result, "path", result)) as file:
        return {name: file.array(name).tobytes() for name in file.variables}


class Inline(Executor):
    """It simulates each batch as it is handed in, after `before`, which may change the call."""

    def __init__(self, before=lambda *call: call):
        self.before, self.batches = before, []

    def submit(self, function, *arguments):
        if function is tasks.simulate:
            self.batches.append(pickle.loads(arguments[1]).batch.index)
            arguments = self.before(*arguments)
        future = Future()
        future.set_result(function(*arguments))
        return future


@pytest.mark.parametrize(
    "name",
    [
        "resonator_coil",
        "t1_over_time",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("mixed_rabi", "follow_line")),
    ],
)
def test_the_data_is_that_of_one_process_and_no_batch_is_simulated_twice(name, monkeypatch):
    """Host channels, shuffled rounds, two instruments with jitter, and a drift that is followed between batches."""
    monkeypatch.setattr(planner, "BATCH_NS", 300_000_000)
    given = {"overrides": {"shots": 20}, "seed": 5}
    alone = api.run(EXPERIMENTS / f"{name}.yaml", **given)
    together = api.run(EXPERIMENTS / f"{name}.yaml", **given, executor=(executor := Inline()))
    assert stored(together) == stored(alone)
    assert together.notes == alone.notes
    with reading(alone.path) as file:
        assert len(executor.batches) >= len(file.array("qhil/batch_state")) > 3
        assert name == "follow_line" or executor.batches == sorted(set(executor.batches))
    assert [run.values for run in together.between_batches] == [run.values for run in alone.between_batches]


@pytest.mark.slow
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_every_example_can_be_sent_to_a_worker(path):
    prepared = preparing.prepare(preparing.load(path, overrides={"shots": 2}))
    here, there = (Rig(prepared.scan, prepared.backends) for _ in range(2))
    batch = prepared.plan.batches[0]
    with here.held():
        for rig in (here, there):
            rig.hosts.step(prepared.scan, batch.box)
        data = here.play(batch, 3)
    outcome = pickle.loads(tasks.simulate(tasks.software(), tasks.Packer().pack(there.pass_over(batch, 3), "")))
    np.testing.assert_equal(*({name: vars(each) for name, each in one.items()} for one in (outcome.data, data)))
    assert (outcome.kept, there.clock.elapsed_ns) == (here.history.snapshot(), here.clock.elapsed_ns)


@pytest.mark.parametrize("more", ["", RELOAD, "abort_if: n < 50"], ids=["lost", "loaded again", "aborted"])
def test_batches_that_assumed_an_ion_are_taken_again_once_it_is_lost(tmp_path, threads, more):
    loader()
    path = write(tmp_path, WATCH + more, TRAP)
    alone, together = api.run(path, seed=1), api.run(path, seed=1, executor=threads)
    assert alone.between_batches or np.nanmin(alone.dataset.n) < 50 < alone.dataset.n[0]
    assert (stored(together), together.status) == (stored(alone), alone.status)
    loadings = [[stored(Path("results", run.result)) for run in each.between_batches] for each in (alone, together)]
    assert loadings[0] == loadings[1]
    assert threads.submit(abs, -1).result() == 1


def test_an_ion_that_stays_costs_no_second_simulation(tmp_path):
    api.run(write(tmp_path, WATCH, TRAP.replace("150 ms", "1000 s")), executor=(executor := Inline()))
    assert executor.batches == list(range(12))


def test_a_wrong_forecast_changes_no_data(monkeypatch):
    given = {"experiment": EXPERIMENTS / "resonator_coil.yaml", "overrides": {"shots": 2}}
    alone, twin = api.run(**given), Rig.twin

    def never_stepping(rig):
        wrong = twin(rig)
        wrong.hosts.step = lambda scan, box: None
        return wrong

    monkeypatch.setattr(Rig, "twin", never_stepping)
    assert stored(api.run(**given, executor=(executor := Inline()))) == stored(alone)
    assert len(executor.batches) > 11


def stop_before(index, patch):
    simulate, play = Lookahead.simulate, Rig.play

    def stopping(batch):
        if batch.index == index:
            raise KeyboardInterrupt

    patch.setattr(Rig, "play", lambda rig, batch, seed: stopping(batch) or play(rig, batch, seed))
    patch.setattr(Lookahead, "simulate", lambda it, now, history: stopping(now.batch) or simulate(it, now, history))


@pytest.mark.parametrize(("index", "has_workers"), [(1, False), (10, True)])
def test_a_resumed_run_finds_the_trap_as_it_was_left(tmp_path, monkeypatch, threads, index, has_workers):
    path, executor = write(tmp_path, WATCH, TRAP), threads if has_workers else None
    whole = api.run(path, seed=1)
    assert whole.dataset.n[0] > 50 > whole.dataset.n[9]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_before(index, patch)
        api.run(path, output="r.nc", seed=1, executor=executor)
    assert stored(api.resume("r.nc", executor=executor)) == stored(whole)


def test_a_result_file_has_room_for_the_longest_chain_of_ions(tmp_path):
    result = api.run(write(tmp_path, WATCH.replace("12", "1"), TRAP))
    longest = History(kept={"ion": {"fates": np.zeros(MAX_SIMULATED_QUBITS, FATE)}})
    assert len(longest.snapshot()) <= len(stored(result)["qhil/device_history"])


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["abort_if: n < 50", RELOAD.replace("94", "50")], ids=["abort_if", "between_batches"])
def test_a_run_that_was_aborted_for_its_ion_is_resumed_with_a_new_one(tmp_path, stop):
    loader("cool")
    aborted = api.run(write(tmp_path, WATCH + stop, TRAP), output="r.nc", seed=1)
    assert aborted.status == "aborted"
    lost_in = int((aborted.dataset.n >= 50).sum())
    assert api.resume("r.nc").dataset.n[lost_in] > 50


@pytest.mark.slow
def test_a_tune_up_shares_out_its_runs():
    diode_lab(experiment="sweep: {round: {repeats: 3}}\nsequence: [count: {channel: pmt, duration: 1 ms, as: n}]")
    Path("lab/tune.yaml").write_text("bench: bench.yaml\ntargets: {diodes: [d0]}\nsteps: [experiment.yaml]")
    api.tune("lab/tune.yaml", output="alone")
    api.tune("lab/tune.yaml", output="together", executor=(executor := Inline()))
    assert executor.batches == [0, 1, 2]
    assert stored(Path("together/001-experiment.nc")) == stored(Path("alone/001-experiment.nc"))
    with pytest.raises(api.InputError, match="Leave out `executor`"):
        api.tune("lab/tune.yaml", "dummy", output="refused", executor=executor)
    assert not Path("refused").exists()


@pytest.mark.slow
def test_few_batches_are_in_flight(monkeypatch):
    executor, simulate, ahead = Inline(), Lookahead.simulate, []

    def noting(lookahead, conditions, history):
        data = simulate(lookahead, conditions, history)
        ahead.append(len(executor.batches) - conditions.batch.index)
        return data

    monkeypatch.setattr(Lookahead, "simulate", noting)
    api.run(diode_lab(experiment=COUNTING.replace("12", "140")), executor=executor)
    assert max(ahead) == 64


def without_the_lab(*call):
    shutil.rmtree("lab", ignore_errors=True)
    return call


def test_a_task_carries_the_labs_files():
    path = diode_lab()
    alone = api.run(path)
    assert stored(api.run(path, executor=Inline(without_the_lab))) == stored(alone)


def test_a_workers_error_is_that_of_one_process():
    longer = COUNTING.replace("round: {repeats: 12}", "t: {from: 1 ms, to: 6 ms, points: 6, order: sequential}")
    failing = DIODE.replace("return count", "return count if window.duration < 3.5e-3 else 1 / 0")
    path = diode_lab(failing, longer.replace("duration: 1 ms", "duration: t"))
    errors = []
    for executor in (None, Inline(), Inline(without_the_lab)):
        with pytest.raises(api.InputError, match=r"bench.yaml:6: .* failed at .*diode.py:22: ZeroDivision") as caught:
            api.run(path, executor=executor)
        errors.append((type(caught.value), str(caught.value), stored(caught.value.result)))
        assert caught.value.result.dataset.shots_done.values.tolist() == [3, 3, 3, 0, 0, 0]
    assert errors[0] == errors[1] == errors[2]


def test_a_worker_with_another_installed_plugin_is_refused(monkeypatch):
    path, site = diode_lab(DIODE.replace("from diode_gain import GAIN", "GAIN = 20")), Path("site").resolve()
    site.mkdir()
    Path("lab/diode.py").rename(site / "installed_diode.py")
    Path("lab/bench.yaml").write_text(DIODE_BENCH.replace("diode:Diode", "installed_diode:Diode"))
    monkeypatch.syspath_prepend(site)

    def with_another(*call):
        sys.modules.pop("installed_diode", None)
        (site / "installed_diode.py").write_text(DIODE.replace("from diode_gain import GAIN", "GAIN = 2"))
        return call

    with pytest.raises(api.InputError, match=r"bench.yaml:7: on a worker, the plugin .* has another source"):
        api.run(path, executor=Inline(with_another))


GLOBAL = "import numpy as np\nRANDOM = np.random.default_rng(0)\n" + DIODE.replace("self.random", "RANDOM")


@pytest.mark.parametrize("jobs", [None, pytest.param(2, marks=pytest.mark.slow)])
def test_a_model_that_draws_from_its_module_is_refused(qhil, threads, jobs):
    """Each process would draw the same numbers, and its batches would pass for independent ones."""
    path, words = diode_lab(GLOBAL), "bench.yaml:6: the device model 'diode:Diode' gave another 'n' on a worker"
    if jobs:
        finished = qhil("run", path, "--jobs", jobs, "-o", "r.nc")
        assert (finished.code, words in finished.err) == (2, True)
    else:
        with pytest.raises(api.InputError, match=words):
            api.run(path, output="r.nc", executor=threads)
    assert not api.open_result("r.nc").dataset.shots_done.any()
    assert api.resume("r.nc").status == "passed"


def test_a_worker_with_another_qhil_is_refused():
    other = Inline(lambda software, task: (software.replace("qhil ", "qhil 9"), task))
    with pytest.raises(api.InputError, match=r"a worker has qhil \d.* but this run has qhil 9") as caught:
        api.run(diode_lab(), executor=other)
    assert not caught.value.result.dataset.shots_done.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--jobs", "0"], "--jobs"),
        (["--jobs", "1.5"], "--jobs"),
        (["--jobs", "2", "--runner", "dummy"], "'cluster' has the backend `dummy`"),
        (["--jobs", "2", "--runner", "hardware"], "Leave out --jobs"),
    ],
)
def test_jobs_that_cannot_be_are_refused(qhil, monkeypatch, arguments, message):
    monkeypatch.setattr("qhil.runners.rig.open_backend", None)
    finished = qhil("run", EXPERIMENTS / "rabi.yaml", *arguments)
    assert (finished.code, message in finished.err, list(Path().iterdir())) == (2, True, [])


def test_an_executor_that_cannot_work_is_refused(threads):
    threads.shutdown()
    for executor, message in ((threads, "takes no work"), (2, "is of type int")):
        with pytest.raises(api.InputError, match=message):
            api.run(EXPERIMENTS / "rabi.yaml", executor=executor)
    assert not list(Path().iterdir())


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


class Gate:
    """The diode notes each process that simulates it, and keeps all but one in mid-batch while the gate is shut."""

    def __init__(self, monkeypatch):
        self.notes, self._hold, self.spared = Path("notes").resolve(), Path("hold").resolve(), os.getpid()
        self.notes.mkdir()
        monkeypatch.setenv("NOTES", str(self.notes))
        monkeypatch.setenv("SPARED", str(self.spared))
        self.shut, self.open = self._hold.touch, self._hold.unlink

    def workers(self, count):
        def noted():
            found = {int(each.name) for each in self.notes.iterdir()} - {self.spared, os.getpid()}
            return len(found) >= count and sorted(found)

        return wait_until(noted)


@pytest.fixture
def gated(monkeypatch):
    path = diode_lab()
    alone, gate = stored(api.run(path)), Gate(monkeypatch)
    gate.shut()
    yield path, alone, gate
    gate.open(missing_ok=True)


def killing_a_worker(gate, run):
    def kill():
        try:
            os.kill(gate.workers(2)[0], signal.SIGKILL)
        finally:
            gate.open()

    with ThreadPoolExecutor(1) as killer:
        killed = killer.submit(kill)
        outcome = run()
        killed.result()
    return outcome


@pytest.mark.slow
def test_a_job_that_is_killed_is_replaced(qhil, gated):
    path, alone, gate = gated
    finished = killing_a_worker(gate, lambda: qhil("run", path, "--jobs", 2, "-o", "r.nc"))
    assert (finished.code, "a worker ended with exit code -9" in finished.err) == (0, True)
    assert stored(Path("r.nc")) == alone
    assert not any(map(psutil.pid_exists, gate.workers(2)))


@pytest.mark.slow
def test_a_batch_that_ends_every_job_ends_the_run(qhil):
    path = diode_lab(DIODE.replace("return count", f"return count if os.getpid() == {os.getpid()} else os._exit(7)"))
    finished = qhil("run", path, "--jobs", 2, "-o", "r.nc")
    assert (finished.code, "3 processes in a row ended at it, the last with exit code 7" in finished.err) == (3, True)
    assert stored(api.resume("r.nc")) == stored(api.run(path))


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_no_job_and_can_be_resumed(qhil, gated, stop, code):
    path, alone, gate = gated
    spared = "import os; os.environ['SPARED'] = str(os.getpid()); from qhil.cli.app import main; main()"
    command = [sys.executable, "-c", spared, "run", path, "--jobs", "2", "-o", "r.nc", "--json"]
    run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)
    gate.spared = run.pid
    try:
        workers = gate.workers(2)
    finally:
        os.killpg(run.pid, stop)
    out, err = run.communicate(timeout=60)  # The jobs share its stderr, which so ends only when they have.
    assert (run.returncode, "Traceback" in err, "a batch begins" in out) == (code, False, False)
    assert run.pid not in workers
    gate.open()
    assert qhil("resume", "r.nc", *["--jobs", 2] * (stop == signal.SIGKILL)).code == 0
    assert stored(Path("r.nc")) == alone


SCRIPT = """
if __name__ == "__main__":
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    import qhil

    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        qhil.run("lab/experiment.yaml", output="r.nc", executor=executor)
"""


@pytest.mark.slow
def test_a_scripts_own_model_reaches_the_processes_that_it_spawns():
    alone = api.run(diode_lab())
    Path("lab/bench.yaml").write_text(DIODE_BENCH.replace("diode:Diode", "__main__:Diode"))
    Path("lab/script.py").write_text(DIODE + SCRIPT)
    subprocess.run([sys.executable, "lab/script.py"], check=True)
    assert stored(Path("r.nc")) == stored(alone)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_process_pool_gives_the_same_data_and_its_breaking_loses_none(gated, method):
    path, alone, gate = gated
    context = multiprocessing.get_context(method)
    with ProcessPoolExecutor(2, context) as executor, pytest.raises(api.InstrumentError, match="BrokenProcessPool"):
        killing_a_worker(gate, lambda: api.run(path, output="r.nc", executor=executor))
    with ProcessPoolExecutor(2, context) as executor:
        assert stored(api.resume("r.nc", executor=executor)) == alone


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_data_though_a_worker_is_killed(gated):
    from distributed import Client, LocalCluster

    path, alone, gate = gated
    on_loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    on_loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # It serves its health even so.
    with LocalCluster(n_workers=2, threads_per_worker=2, **on_loopback) as cluster, Client(cluster) as client:
        before = set(client.run(os.getpid).values())
        result = killing_a_worker(gate, lambda: api.run(path, executor=client.get_executor()))
        assert not before <= set(client.run(os.getpid).values())
    assert stored(result) == alone
