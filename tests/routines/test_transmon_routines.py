"""The shipped routines tune simulated transmons, which are judged by their true values."""

import shutil

import pytest
import yaml

import qhil
from qhil.results.views import tuning_report
from qhil.results.views.plots import plots_of
from qhil.runners.tuning.routines import shipped_routines
from tests.routines.random_chips import judge, read, si, write_chip
from tests.support import BENCHES, ROOT

pytestmark = pytest.mark.slow


def tune(folder, targets):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning_report, "write_tuning_report", lambda *_: None)  # Its plots are tested with `qhil tune`.
        return qhil.tune(folder / "tune.yaml", targets=targets, allow_simulated=True, output=folder / "out")


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """q1 is far outside the first search, and q2's drive line is broken."""
    write_chip(folder := tmp_path_factory.mktemp("tuned") / "chip", 100)
    bench, _ = read(folder)
    for number, frequency in enumerate(["3.95 GHz", "4.58 GHz"]):
        bench["simulate"]["chip"]["qubits"][number]["frequency"] = frequency
    bench["simulate"]["chip"]["qubits"][2]["rabi_rate"] = "0 MHz"
    (folder / "bench.yaml").write_text(yaml.safe_dump(bench))
    return folder, tune(folder, ["feedline", "q0", "q1", "q2"])


def test_a_dead_qubit_is_set_aside_and_the_others_end_within_the_bounds(tuned):
    folder, tune_up = tuned
    assert [name for name, status in tune_up.targets.items() if status == "tuned"] == ["q0", "q1", "feedline", "cz01"]
    assert tune_up.set_aside.keys() == {"q2", "cz12"} and "qubit_spectroscopy" in tune_up.set_aside["q2"]
    truth = judge(folder, range(2))
    assert truth.misses == [] and max(truth.off_hz.values()) < 3e4 and min(truth.over_limit.values()) > 0.95


def test_what_is_measured_is_what_was_simulated(tuned):
    folder, _ = tuned
    bench, values = read(folder)
    qubits = bench["simulate"]["chip"]["qubits"][:2]
    assert si(values["feedline"]["time_of_flight"]) == pytest.approx(si(qubits[0]["resonator"]["delay"]), abs=2.1e-9)
    for name, qubit in zip(("q0", "q1"), qubits, strict=True):
        for key in ("t1", "t2"):
            assert si(values[name][key]) == pytest.approx(si(qubit[key]), rel=0.15)
        assert 0.03 < values[name]["measurement"]["amplitude"] < 0.06
    assert si(values["cz01"]["pulse"]["duration"]) == pytest.approx(50e-9, abs=1.1e-9)


@pytest.mark.parametrize(
    ("routine", "entry", "change", "missed"),
    [
        ("allxy", ("q0", "x180", "amplitude"), lambda old: old * 1.08, "q0"),
        ("rb", ("q0", "x180", "beta"), lambda old: old + 0.08, "q0"),
        ("cz_phase", ("cz01", "pulse", "amplitude"), lambda old: old + 0.003, "cz01"),
        ("bell", ("cz01", "rz1"), lambda old: f"{old} + 40 deg", "cz01"),
    ],
)
def test_a_spoiled_gate_fails_its_check_and_the_judge(tuned, tmp_path, routine, entry, change, missed):
    for name in ("bench", "tune"):
        shutil.copy(tuned[0] / f"{name}.yaml", tmp_path)
    group = values = read(tuned[0])[1]
    for key in entry[:-1]:
        group = group[key]
    group[entry[-1]] = change(group[entry[-1]])
    (tmp_path / "calibration.yaml").write_text(yaml.safe_dump(values))
    plan = yaml.safe_load((tmp_path / "tune.yaml").read_text())
    plan["steps"] = [step | {"retry": []} for step in plan["steps"] if step["run"] == f"transmon/{routine}"]
    (tmp_path / "tune.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    assert tune(tmp_path, [missed]).set_aside.keys() == {missed}
    assert judge(tmp_path, range(1 if missed == "q0" else 2)).misses == [missed]


@pytest.mark.parametrize("threshold", ["-0.025", "-0.08"])
def test_rb_is_not_biased_by_a_readout_that_errs_on_one_state(tmp_path, threshold):
    """These misread a sixth of one state or more. The gates are as good as T1 and T2 allow."""
    values = (BENCHES / "transmon_calibration.yaml").read_text().replace("-0.052", threshold)
    (tmp_path / "transmon_calibration.yaml").write_text(f"{values}  t1: 40 us\n  t2: 20 us\n")
    bench, routine = shutil.copy(BENCHES / "transmon.yaml", tmp_path), ROOT / "qhil/routines/transmon/rb.yaml"
    result = qhil.run(
        routine, bench=bench, targets=["q0"], overrides={"shots": 600, "seeds": 3}, output=tmp_path / "r.nc"
    )
    assert result.computed["q0.over_limit"].value == pytest.approx(1, abs=0.15)


def test_a_qubit_that_reads_a_far_qubits_resonator_is_set_aside(tmp_path):
    write_chip(folder := tmp_path / "chip", 0)
    bench, values = read(folder)
    true = bench["simulate"]["chip"]["qubits"][2]
    values["q2"].update(frequency=true["frequency"], bias=true["flux"]["sweet_spot"])
    values["q2"]["x180"]["amplitude"], values["feedline"]["time_of_flight"] = 0.35, true["resonator"]["delay"]
    for name in ("q0", "q2"):
        values[name]["measurement"]["frequency"] = "7.4764 GHz"
    (folder / "calibration.yaml").write_text(yaml.safe_dump(values))
    plan = "{bench: bench.yaml, targets: {qubits: [q0, q2]}, steps: [transmon/discrimination], set: {shots: 500}}"
    (folder / "tune.yaml").write_text(plan)
    assert tune(folder, None).targets == {"q0": "set aside", "q2": "tuned"}


@pytest.mark.parametrize(
    ("step", "shown"), [("ramsey", "fringes"), ("flux_arc", "line"), ("allxy", "p1"), ("punch_out", "line.center")]
)
def test_the_report_shows_the_same_sweep_for_each_qubit(tuned, step, shown):
    plots = plots_of(qhil.open_result(tuned[1].results[step][0]))[0]
    titles = [plot.title for plot in tuning_report._telling(plots, ["q0", "q1"])]
    assert [title.partition(":")[0] for title in titles] == [f"q0.{shown}", f"q1.{shown}"]


def test_the_example_plan_runs_every_routine(tuned):
    steps = yaml.safe_load((tuned[0] / "tune.yaml").read_text())["steps"]
    assert {step["run"] for step in steps} == {name for name in shipped_routines() if name.startswith("transmon/")}
