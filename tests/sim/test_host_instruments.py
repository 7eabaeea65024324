"""Host instruments, as plain classes and as QCoDeS' own mock drivers, beside a simulated Cluster."""

import json
import os
import signal
import sys
import threading
import time
from itertools import count, groupby, pairwise
from pathlib import Path

import numpy as np
import pytest

import qhil as api
from qhil.runners import preparing
from tests.support import write


class Supply:
    """It works in mA, and what it holds outlives a connection, as with a real one."""

    def __init__(self, **arguments):
        self.lab = Supply.lab  # A call that hangs ends after its test, and must not reach the next test's lab.
        self.lab.arguments = arguments
        self.lab.log.append(("open", None, None, time.monotonic()))

    def set(self, parameter, value):
        self.lab.before("set", parameter, value)
        self.lab.values[parameter] = value
        self.lab.log.append(("set", parameter, value, time.monotonic()))

    def get(self, parameter):
        self.lab.before("get", parameter, self.lab.values[parameter])
        self.lab.log.append(("get", parameter, None, time.monotonic()))
        return self.lab.values[parameter]

    def close(self):
        self.lab.log.append(("close", None, None, time.monotonic()))


class Lab:
    def __init__(self):
        self.values, self.log = {"current": 3.0, "power": -20.0, "temperature": 15.0}, []
        self.released = threading.Event()
        self.before = lambda *call: None

    def sets(self, parameter="current"):
        return [value for call, name, value, _ in self.log if (call, name) == ("set", parameter)]

    def once(self, call, action):
        """Do something as this call, with this value, first comes."""

        def before(*seen):
            if seen == call:
                self.before = lambda *call: None
                action()

        self.before = before

    def largest_step(self):
        return max(abs(after - before) for before, after in pairwise([3.0, *self.sets()]))


@pytest.fixture
def lab(monkeypatch, tmp_path):
    monkeypatch.setattr(Supply, "lab", Lab(), raising=False)
    monkeypatch.setenv("QHIL_LOCK_DIR", str(tmp_path / "locks"))
    (tmp_path / "drivers.py").write_text(f"import sys\nSupply = sys.modules[{__name__!r}].Supply\n")
    yield Supply.lab
    Supply.lab.released.set()


def bench(coil="max_step: 1 mA", driver="driver: 'drivers:Supply'", port="current, unit: mA", more=""):
    return f"""
    instruments:
      cluster: {{type: qblox, modules: {{6: QRM-RF}}}}
      supply: {{type: host, {driver}}}
    channels:
      readout: {{output: cluster.6.out0, input: cluster.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}}
      coil: {{output: supply.{port}, {coil}}}
      pump: {{output: supply.power, unit: dBm, {more}}}
      fridge: {{input: supply.temperature, unit: mK}}
    runners:
      mixed: {{cluster: sim, supply: hardware}}
    """


MEASURE = "measure: {channel: readout, frequency: 7.21 GHz, duration: 1 us, amplitude: 0.1, as: s}"
SCAN = f"""
sweep: {{i: {{values: [0 mA, 4 mA, 8 mA]}}}}
shots: 4
channels: {{coil: {{value: i}}}}
sequence:
  - {MEASURE}
  - read: {{channel: fridge, as: t}}
"""


@pytest.fixture
def play(qhil, tmp_path):
    def play(experiment=SCAN, runner="mixed", **keys):
        return qhil("run", write(tmp_path, experiment, bench(**keys)), "--runner", runner, "-o", "r.nc")

    return play


def data():
    return api.open_result("r.nc").dataset


def test_a_channel_is_ramped_stored_and_put_back(play, lab):
    driver = "driver: 'drivers:Supply', arguments: {port: 5025, serial: '12', id: 007, on: true, gains: [1.5, 1e-3]}"
    assert play(driver=driver).code == 0
    assert lab.arguments == {"port": 5025, "serial": "12", "id": "007", "on": True, "gains": [1.5, 1e-3]}
    assert lab.sets() == [2, 1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 7, 6, 5, 4, 3]
    assert lab.log[-1][0] == "close"
    assert lab.sets("power") == []
    assert data().played_coil_value.values == pytest.approx([0, 0.004, 0.008])
    assert (data().t.values.tolist(), data().t.units, data().i.units) == ([0.015] * 3, "K", "A")
    assert api.open_result("r.nc").backends == {"cluster": "sim", "supply": "hardware"}


@pytest.mark.parametrize(("idle", "last"), [("-1 mA", -1), ("keep", 8)])
def test_idle(play, lab, idle, last):
    assert play(coil=f"max_step: 1.5 mA, idle: {idle}").code == 0
    assert lab.values["current"] == last
    assert lab.largest_step() <= 1.5


def test_rate_and_settle_are_kept(play, lab):
    assert play(coil="rate: 50 mA / s, settle: 40 ms").code == 0
    sets = [(value, at) for call, _, value, at in lab.log if call == "set"]
    assert all(abs(b - a) <= 50 * (later - at) for (a, at), (b, later) in pairwise(sets))
    assert lab.largest_step() <= 2.5
    waits = [after[3] - call[3] for call, after in pairwise(lab.log) if (call[0], after[0]) == ("set", "get")]
    assert len(waits) == 3
    assert min(waits) >= 0.04


def interrupt(number=signal.SIGINT):
    signal.pthread_kill(threading.main_thread().ident, number)


def fail():
    raise OSError("no reply")


@pytest.mark.parametrize(
    ("call", "trouble", "code", "said"),
    [
        (("set", "current", 6), interrupt, 130, ""),
        (("set", "current", 6), lambda: interrupt(signal.SIGTERM), 130, ""),
        (("set", "current", 6), fail, 3, "'supply' could not set 'coil' to 6 mA: OSError: no reply"),
        (("get", "current", 8), fail, 3, "could not read 'coil'"),
        (("get", "current", 8), lambda: Supply.lab.released.wait(), 3, "'supply' hangs"),
        (("set", "current", 6), lambda: time.sleep(0.45), 3, "'supply' hangs"),
    ],
    ids=["ctrl-c", "sigterm", "set raises", "get raises", "get hangs", "set is late"],
)
def test_every_ending_ramps_back_and_can_be_resumed(play, qhil, lab, call, trouble, code, said):
    lab.once(call, trouble)
    finished = play(driver="driver: 'drivers:Supply', timeout: 0.3 s")
    assert (finished.code, said in finished.err) == (code, True), finished.err
    assert (lab.values["current"], lab.largest_step(), lab.log[-1][0]) == (3, 1, "close")
    assert data().shots_done.values.tolist() == [4, 4, 0]
    lab.log.clear()
    assert qhil("resume", "r.nc").code == 0
    assert lab.sets() == [4, 5, 6, 7, 8, 7, 6, 5, 4, 3]
    assert data().played_coil_value.values == pytest.approx([0, 0.004, 0.008])


def test_ctrl_c_does_not_cut_the_way_back_short(play, lab):
    lab.before = lambda call, name, value: call == "set" and 8 in lab.sets() and interrupt()
    assert play().code == 130
    assert lab.sets()[-6:] == [8, 7, 6, 5, 4, 3]


def test_a_reading_can_abort_the_run(play, lab):
    lab.once(("set", "current", 4), lambda: lab.values.update(temperature=80))
    assert play(SCAN + "abort_if: t > 30 mK").code == 1
    assert api.open_result("r.nc").status == "aborted"
    assert lab.sets()[-2:] == [4, 3]


def test_a_set_that_hangs_is_not_raced_and_resume_knows_the_value_found(play, qhil, lab):
    lab.once(("set", "current", 6), lab.released.wait)
    finished = play(driver="driver: 'drivers:Supply', timeout: 0.2 s")
    assert (finished.code, "'coil' is not back at 3 mA" in finished.out) == (3, True)
    assert lab.values["current"] == 5
    assert qhil("resume", "r.nc").code == 0
    assert (lab.values["current"], lab.largest_step()) == (3, 1)


def test_after_a_kill_the_next_run_restores_the_idle_value(play, qhil, lab, tmp_path):
    path = write(tmp_path, SCAN, bench(coil="max_step: 1 mA, idle: 0"))
    if not (child := os.fork()):
        lab.once(("set", "current", 6), lambda: os._exit(9))
        qhil("run", path, "--runner", "mixed", "-o", "killed.nc")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert api.open_result("killed.nc").dataset.shots_done.values.tolist() == [4, 4, 0]
    other = f"channels: {{pump: {{value: -10 dBm}}}}\nsequence: [{MEASURE}]"
    finished = play(other, coil="max_step: 1 mA, idle: 0")
    assert (finished.code, "did not put 'coil' back" in finished.err) == (0, True)
    assert (lab.sets(), lab.sets("power")) == ([2, 1, 0], [-10, -20])
    assert [name for call, name, *_ in lab.log if call == "set"] == ["current"] * 3 + ["power"] * 2


def test_an_instrument_that_does_not_follow_is_a_fault(play, lab):
    lab.before = lambda call, name, value: lab.values.update(current=min(lab.values["current"], 5))
    finished = play()
    assert (finished.code, "'coil' was set to 8 mA, and reads 5 mA" in finished.err) == (3, True)
    assert data().shots_done.values.tolist() == [4, 4, 0]


def test_a_channel_found_past_its_limits_is_left_alone(play, lab):
    lab.values["current"] = 12
    finished = play(coil="max: 10 mA")
    assert (finished.code, "'coil' is at 12 mA, past its `max`" in finished.err, lab.sets()) == (3, True, [])


def test_resume_is_refused_under_new_limits(play, qhil, lab):
    lab.once(("set", "current", 6), fail)
    play()
    Path("bench.yaml").write_text(Path("bench.yaml").read_text().replace("max_step: 1 mA", "max: 5 mA"))
    finished = qhil("resume", "r.nc")
    assert (finished.code, "`max_step`, `max` on supply.current" in finished.err) == (2, True)


def test_qhil_idle_ramps(qhil, lab, tmp_path):
    write(tmp_path, SCAN, bench(coil="max_step: 1 mA, idle: 1 mA"))
    assert (qhil("idle", "bench.yaml").code, lab.log) == (0, [])
    assert qhil("idle", "bench.yaml", "--runner", "mixed").code == 0
    assert (lab.sets()[:2], lab.values["current"], lab.sets("power")) == ([2, 1], 1, [])


@pytest.mark.parametrize("runner", ["sim", "dummy"])
def test_a_simulated_run_imports_no_driver_and_does_not_sleep(play, runner):
    finished = play(runner=runner, driver="driver: 'nowhere:Supply'", coil="rate: 1 mA / h, settle: 1 h")
    assert (finished.code, "'fridge' has no `simulated` value" in finished.out) == (0, True), finished.err
    assert "nowhere" not in sys.modules


@pytest.mark.parametrize(
    ("coil", "pump", "order", "outer"),
    [("settle: 1 s", "", "", "i"), ("settle: 1 s", "rate: 1 dB / s", "", "p"), ("settle: 1 s", "", "sequential", "p")],
)
def test_the_slow_axis_is_stepped_least_often(tmp_path, coil, pump, order, outer):
    experiment = f"""
    sweep:
      f: {{from: 7.2 GHz, to: 7.22 GHz, points: 5}}
      p: {{values: [-10 dBm, 0 dBm], order: {order or "null"}}}
      i: {{from: 0 mA, to: 2 mA, points: 3}}
    channels: {{coil: {{value: i}}, pump: {{value: p}}}}
    sequence: [{MEASURE.replace("7.21 GHz", "f")}]
    """
    plan = preparing.prepare(preparing.load(write(tmp_path, experiment, bench(coil=coil, more=pump)))).plan
    steps = {name: len(list(groupby(b.box[axis] for b in plan.batches))) for axis, name in enumerate("fpi")}
    assert steps == ({"f": 1, "i": 3, "p": 6} if outer == "i" else {"f": 1, "p": 2, "i": 6})
    assert plan.uploads == 1


def test_a_shuffled_host_axis_is_stored_in_its_own_order(play, lab):
    assert play(SCAN.replace("8 mA]", "8 mA, 9 mA], order: shuffled"), coil="idle: keep").code == 0
    assert data().played_coil_value.values == pytest.approx([0, 0.004, 0.008, 0.009])
    assert lab.sets() == [[0, 4, 8, 9][point] for point in np.argsort(data().i_order.values)] != [0, 4, 8, 9]


QCODES = "driver: 'qcodes.instrument_drivers.mock_instruments:MockDAC', arguments: {num_channels: 2}"
VOLTS = f"""
sweep: {{v: {{values: [500 mV, 1 V]}}}}
channels: {{coil: {{value: v}}}}
sequence: [{MEASURE}, read: {{channel: coil, as: held}}]
"""


@pytest.fixture
def qcodes_sets(monkeypatch):
    from qcodes.parameters import ParameterBase

    sets = []

    def note(parameter, value):
        if parameter.full_name == "supply_ch02_voltage":
            sets.append(value)

    monkeypatch.setattr(ParameterBase, "global_on_set_callback", staticmethod(note))
    return sets


def test_a_qcodes_driver(play, qcodes_sets):
    from qcodes.instrument import Instrument

    finished = play(VOLTS, driver=QCODES, port="ch02.voltage, unit: V", coil="max_step: 0.25 V")
    assert finished.code == 0, finished.err
    assert qcodes_sets[-8:] == [0.25, 0.5, 0.75, 1, 0.75, 0.5, 0.25, 0]
    assert data().held.values.tolist() == [0.5, 1]
    assert not Instrument.exist("supply")


@pytest.mark.parametrize(
    ("port", "top", "said"),
    [
        ("ch02.voltage, unit: V", "3 V", "the driver refuses 3 V for 'coil'"),
        ("ch02.voltage, unit: mV", "1 V", "is in V, and 'coil' has `unit: mV`"),
        ("ch02.votlage, unit: V", "1 V", "Did you mean 'voltage'?"),
    ],
)
def test_a_qcodes_parameter_is_checked_before_anything_is_set(play, qcodes_sets, port, top, said):
    finished = play(VOLTS.replace("1 V", top), driver=QCODES, port=port, coil="")
    assert (finished.code, said in finished.err, any(qcodes_sets)) == (2, True, False), finished.err


def test_a_qcodes_driver_that_cannot_be_made(play):
    finished = play(driver="driver: 'qcodes.instrument_drivers.mock_instruments:DummyFailingInstrument'")
    assert (finished.code, "could not be opened: RuntimeError" in finished.err) == (3, True)


@pytest.mark.parametrize(
    ("experiment", "keys", "said"),
    [
        (SCAN, {"coil": "max: 5 mA"}, "experiment.yaml:3: 'coil' would be 8 mA at i = 8 mA, past its `max` of 5 mA"),
        (SCAN, {"coil": "min: 1 mA, idle: 0"}, "bench.yaml:6: the `idle` of 'coil' is past its `min`"),
        (SCAN, {"coil": "max_step: 1"}, "the unit is missing"),
        (SCAN, {"coil": "max_step: 0"}, "must be above 0"),
        (SCAN, {"coil": "rate: null"}, "`rate` has no value"),
        (SCAN, {"coil": "max_step: 0.001 uA"}, "would need over 1,000,000 steps"),
        (SCAN, {"coil": "offset: 0.1"}, "unknown key 'offset'"),
        (SCAN, {"port": "current", "coil": ""}, "give 'coil' the `unit`"),
        (SCAN, {"port": "power"}, "give 'coil' the `unit`"),
        (SCAN, {"port": "power, unit: mA"}, "set one parameter"),
        (SCAN, {"driver": "driver: drivers.Supply"}, "with a colon before the class"),
        (SCAN, {"driver": "driver: 'pathlib:Path'"}, "has no method `set`"),
        (SCAN.replace("{coil:", "{fridge:"), {}, "'fridge' has no `output`"),
        (SCAN.replace("{coil:", "{readout:"), {}, "`value` is for a host channel"),
        ("sequence: [wait: 1 s, read: {channel: fridge, as: t}]", {}, "uses only host channels"),
        (SCAN + "  - pulse: {channel: coil, duration: 1 us}", {}, "experiment.yaml:7: 'coil' is a host channel"),
    ],
)
def test_bad_input_is_refused_before_a_driver_is_made(play, lab, experiment, keys, said):
    finished = play(experiment, **keys)
    assert (finished.code, said in finished.err, lab.log) == (2, True, []), finished.err


def test_a_bench_built_in_python_and_the_schema(qhil, lab):
    import jsonschema

    keys = {
        "instruments": {
            "cluster": {"type": "qblox", "modules": {"2": "QCM"}},
            "supply": {"type": "host", "driver": "drivers:Supply", "arguments": {"serial": "12", "port": 3}},
        },
        "channels": {"flux": {"output": "cluster.2.out0"}, "coil": {"output": "supply.current", "max": 5}},
        "runners": {"mixed": {"cluster": "sim", "supply": "hardware"}},
    }
    jsonschema.validate(keys, json.loads(qhil("schema", "bench").out))
    experiment = api.Experiment(
        channels={"coil": {"value": 4}}, sequence=[{"pulse": {"channel": "flux", "duration": "1 us", "amplitude": 0.1}}]
    )
    lab.once(("set", "current", 4), fail)
    with pytest.raises(api.InstrumentError):
        api.run(experiment, "mixed", bench=api.Bench(**keys), output="r.nc")
    assert api.resume("r.nc").status == "passed"
    assert (lab.arguments, lab.sets()[-2:]) == ({"serial": "12", "port": 3}, [4, 3])


def reading(monkeypatch, answer):
    """The supply's `get` gives this function of what it holds."""
    get = Supply.get
    monkeypatch.setattr(Supply, "get", lambda *call: answer(get(*call)))


@pytest.mark.parametrize("stop", [lambda: None, interrupt], ids=["passes", "ctrl-c"])
def test_a_reading_that_is_a_little_off_makes_no_step_larger(play, lab, monkeypatch, stop):
    reading(monkeypatch, lambda value: value + 0.3 * bool(lab.sets()))
    lab.once(("set", "current", 6), stop)
    play()
    assert (lab.values["current"], lab.largest_step()) == (3, 1)


def test_the_way_back_waits_for_a_coil_that_lags(play, lab, monkeypatch):
    def lagging(value):
        *_, last_set_s = [0, *(at for call, _, _, at in lab.log if call == "set")]
        return value - 2 * (time.monotonic() - last_set_s < 0.1)

    reading(monkeypatch, lagging)
    lab.once(("set", "current", 7), interrupt)
    assert play(coil="max_step: 1 mA, settle: 100 ms").code == 130
    assert (lab.values["current"], lab.largest_step()) == (3, 1)


def test_a_ramp_starts_from_a_knob_that_was_turned(play, lab):
    lab.once(("get", "temperature", 15), lambda: lab.values.update(current=0.25))
    assert play().code == 0
    assert lab.sets()[2:5] == [0, 1.25, 2.25]


@pytest.mark.parametrize(("answer", "left_at"), [(9.91e37, 3), (50, 8)])
def test_a_wild_reading_is_never_sent_to_the_coil(play, lab, monkeypatch, answer, left_at):
    reading(monkeypatch, lambda value: answer if value == 8 else value)
    finished = play(coil="max_step: 1 mA, max: 10 mA")
    assert (finished.code, lab.values["current"], lab.largest_step()) == (3, left_at, 1)
    assert ("'coil' is not back" in finished.out) == (left_at == 8)


def test_a_supply_that_trips_and_falls_silent_is_not_set_again(play, lab, monkeypatch):
    answers = [0]
    reading(monkeypatch, lambda value: answers.pop() if value == 8 else value)
    assert (play().code, lab.sets()[-1]) == (3, 8)


def test_steps_are_whole(play, lab):
    assert play(coil="max_step: 3 mA").code == 0
    assert lab.sets() == [0, 3, 4, 7, 8, 5, 3]


ONLY_HOSTS = SCAN.replace(f"  - {MEASURE}\n", "").replace("shots: 4", "shots: 2")


def test_an_experiment_with_only_host_channels(play, qhil, lab, monkeypatch):
    warming = count(20, 2)
    reading(monkeypatch, lambda value: next(warming) if value == 15 else value)
    lab.once(("set", "current", 6), interrupt)
    assert play(ONLY_HOSTS).code == 130
    assert qhil("resume", "r.nc").code == 0
    assert data().t.values == pytest.approx([0.021, 0.025, 0.029])
    assert (lab.values["current"], lab.largest_step()) == (3, 1)
    assert "6 batches; no program" in qhil("check", "experiment.yaml").out
    assert (qhil("analyse", "r.nc", "-o", "a.nc").code, qhil("report", "a.nc").code) == (0, 0)
    assert "no shot to draw" in qhil("show", "experiment.yaml").err
