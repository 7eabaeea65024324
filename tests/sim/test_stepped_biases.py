"""A bias on a sequential axis never goes back, not even between batches."""

from dataclasses import replace

import numpy as np
import pytest

from qhil.artefacts.artiq import END, PAUSE
from qhil.artefacts.trace import OUTPUT
from qhil.checker.errors import MismatchError
from qhil.devices.artiq.simulator.kernel import KernelSimulator
from qhil.devices.cosimulator import Cosimulator
from qhil.devices.qblox.driver.controls import Controls
from qhil.runners import preparing
from qhil.runners.checking import check_plan
from qhil.targets.outputs import outputs_of
from tests.support import KASLI, Recorder, checked, run

FIELDS = [0.12, 0.15, 0.2]
HYSTERESIS = f"""
    sweep: {{t: {{values: [10 us, 20 us]}}, field: {{values: {FIELDS}, order: sequential}}}}
    shots: 2
    channels: {{coil: {{offset: field}}}}
    sequence: [pulse: {{channel: gate, duration: t}}]
"""
CRATE = f"""
    instruments: {{kasli: {{type: artiq, device_db: {KASLI.with_name("kasli_analog.py")}}}}}
    channels:
      gate: {{output: kasli.ttl4}}
      coil: {{output: kasli.zotino0.1, offset: 0.1, KEYS}}
"""
CLUSTER = """
    instruments: {cluster: {type: qblox, modules: {2: QCM}}}
    channels:
      gate: {output: cluster.2.out1}
      coil: {output: cluster.2.out0, offset: 0.1, KEYS}
"""
KEYS = ["", "slew: 1 / ms", "idle: disabled", "idle: keep, slew: 1 / ms"]


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("ending", [PAUSE, END])
def test_a_kernel_leaves_each_value_standing_until_the_run_ends(tmp_path, keys, ending):
    prepared = checked(tmp_path, HYSTERESIS, CRATE.replace("KEYS", keys))
    scan, (*before, last) = prepared.scan, prepared.plan.batches
    program, core = last.programs["kasli"], scan.wiring.instruments["kasli"]
    simulator = KernelSimulator(program, core, last, outputs=outputs_of(scan), before=before, ending=ending)
    lab, recorder = Cosimulator({"kasli": simulator}), Recorder()
    lab.run([recorder])
    events, coil = np.concatenate(recorder.parts), [source.channel for source in lab.sources].index("coil")
    levels = events[(events["source"] == coil) & (events["kind"] == OUTPUT)]["level"].real
    assert (np.diff(levels[: levels.argmax() + 1]) >= 0).all()
    assert levels.max() == pytest.approx(0.2, abs=2**-16)
    assert levels[-1] == pytest.approx(0.2 if ending == PAUSE else 0 if "idle" in keys else 0.1, abs=2**-16)
    played = [each["played_coil_offset"].values[0] for each in prepared.report.played.values()]
    assert played == pytest.approx(FIELDS, abs=2**-16)


@pytest.mark.parametrize("bench", [CRATE, CLUSTER], ids=["kernel", "cluster"])
def test_programs_that_return_to_the_bias_between_batches_are_refused(tmp_path, bench):
    scan = checked(tmp_path, HYSTERESIS, bench.replace("KEYS", "")).scan
    returning = {name: replace(each, offset_is_sequential=False) for name, each in scan.channels.items()}
    with pytest.raises(MismatchError):
        check_plan(scan, preparing.plan_for(replace(scan, channels=returning)))


@pytest.mark.parametrize(("keys", "idle"), [("", 0.1), ("idle: disabled, slew: 2 / s", 0), ("idle: keep", 0)])
def test_a_clusters_module_holds_each_value_until_the_next(tmp_path, monkeypatch, keys, idle):
    write, levels = Controls.write, []

    def record(controls, target, settings):
        write(controls, target, settings)
        levels.extend([target.out0_offset() / 2.5] if "out0_offset" in settings else [])

    monkeypatch.setattr(Controls, "write", record)
    result = run(tmp_path, HYSTERESIS, CLUSTER.replace("KEYS", keys), runner="dummy")
    top, steps = np.argmax(levels), np.diff(levels)
    assert (steps[:top] >= 0).all() and (steps[top:] <= 0).all() and levels[-1] == pytest.approx(idle)
    assert set(FIELDS) <= set(np.round(levels, 6)) and ("slew" not in keys or np.abs(steps).max() <= 0.02 + 1e-6)
    assert result.dataset["played_coil_offset"].values.ravel()[-3:] == pytest.approx(FIELDS, abs=2**-16)
