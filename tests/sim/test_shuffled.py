"""A shuffled axis is played in the seed's order, and stored in its own."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray

import qhil as api
from qhil.artefacts.trace import OUTPUT
from qhil.compile import planner
from qhil.runners import preparing, running
from qhil.runners.sheets import stored_sheet
from tests.support import run, trace_of, write

LEVELS = """
    sweep:
      a: {from: -0.4, to: 0.4, points: 9, order: ORDER}
      b: {values: [0.01, 0.02, 0.05]}
      c: {values: [0.1, 0.2, 0.3, 0.35], order: ORDER}
    shots: 4
    keep: shots
    channels: {shim: {offset: a + b + c}}
    sequence: [wait: 20 us, sample: {channel: monitor, as: seen}, wait: 10 us]
    derive: {rest: 2 * seen - a - c}
    compute: {again: 2 * seen - a - c}
    abort_if: abs(2 * seen - a - b - c) > 0.05
"""
RABI = """
    for_each: {q: [q0, q1]}
    sweep:
      amp: {from: 0, to: 3 * q.x180.amplitude, points: 21, order: shuffled}
      tau: {from: 0 ns, to: 400 ns, points: POINTS}
    shots: 60
    sequence:
      - wait: 600 us + tau
      - pulse: {use: q.x180, amplitude: amp}
      - measure: {use: q.measurement, as: p1}
    fit: {rabi: {model: cosine, x: amp, y: p1}}
    expect: {rabi.period: {near: 2 * q.x180.amplitude, within: 0.03}}
"""


@pytest.mark.parametrize("batch_ns", [10**10, 500_000])
def test_the_data_stay_in_the_axes_order(tmp_path, monkeypatch, batch_ns):
    monkeypatch.setattr(planner, "BATCH_NS", batch_ns)
    plain = run(tmp_path, LEVELS.replace(", order: ORDER", ""), "trap").dataset
    result = run(tmp_path, LEVELS.replace("ORDER", "shuffled"), "trap", seed=3)
    shuffled = xarray.load_dataset(result.path)
    assert (result.status, sorted(shuffled.a_order.values)) == ("passed", list(range(9)))
    assert shuffled.a_order.values.tolist() != list(range(9))
    data = shuffled.drop_vars(["a_order", "c_order", "point_time"])
    xarray.testing.assert_allclose(data, plain.drop_vars("point_time"), atol=1e-9)


def test_the_programs_play_the_order_that_the_seed_gives_and_the_file_tells(qhil, tmp_path):
    experiment = """
        sweep: {level: {from: 0.05, to: 0.4, points: 8, order: shuffled}}
        sequence: [wait: 1 us, pulse: {channel: q1.flux, duration: 100 ns, amplitude: level}, wait: 1 us]
    """
    scan, orders = preparing.load(write(tmp_path, experiment, "two_transmons")), []
    for seed in (0, 1, 0):
        prepared = preparing.prepare(scan, seed=seed)
        events, _ = trace_of(prepared.scan, *prepared.plan.batches)
        levels = events["level"][events["kind"] == OUTPUT].real
        orders.append([round(level / 0.05) - 1 for level in levels if level])
        data = api.run("experiment.yaml", seed=seed).dataset
        assert np.argsort(data.level_order.values).tolist() == orders[-1]
    assert orders[0] == orders[2] != orders[1]
    assert qhil("compile", "experiment.yaml", "-o", "out").code == 0
    assert json.loads(Path("out/batches.json").read_text())["order"] == {"level": orders[0]}
    assert "shuffled by the seed" in qhil("check", "experiment.yaml").out


def test_the_other_axes_stay_loops(tmp_path):
    def lines(points):
        scan = preparing.load(write(tmp_path, RABI.replace("POINTS", points), "two_transmons"), overrides={"shots": 1})
        (batch,) = preparing.plan_for(preparing.as_played(scan, 0)).batches
        return sum(each.sequence["program"].count("\n") for each in batch.programs["cluster"].sequencers)

    assert lines("101") == lines("11")


def test_a_resumed_run_goes_on_in_the_same_order(qhil, tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "BATCH_NS", 10**9)
    path = write(tmp_path, RABI.replace("POINTS", "2"), "two_transmons")
    whole = api.run(path, seed=7)

    def stop(stage, done):
        if stage == "running" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        running.run_prepared(preparing.prepare(preparing.load(path)), Path("r.nc"), seed=7, progress=stop)
    assert api.resume("r.nc").status == "passed"
    xarray.testing.assert_equal(api.open_result("r.nc").dataset, whole.dataset)
    assert stored_sheet(Path("r.nc")).on("q0.drive")[0].amplitude == pytest.approx(0.7 * 3 * 0.2612, abs=2e-3)
