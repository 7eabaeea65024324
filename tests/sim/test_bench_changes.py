"""A resumed run never takes real instruments back to a bias or a limit that the bench has left."""

from pathlib import Path

import pytest
import yaml

import qhil
from qhil.runners import rig
from tests.sim.stand_ins import posing
from tests.support import write

BENCH = """
    calibration: calibration.yaml
    instruments: {cluster: {type: qblox, address: 127.0.0.1, modules: {2: QCM}}}
    channels:
      flux: {output: cluster.2.out0, offset: bias}
      gate: {output: cluster.2.out1, max_amplitude: 0.5}
"""
EXPERIMENT = "sequence: [pulse: {channel: gate, duration: 1 us, amplitude: 0.4}]"


def fail(instrument, step):
    if step == "arm":
        raise qhil.InstrumentError("the injected fault")


@pytest.fixture
def steps(tmp_path, monkeypatch):
    """Those taken after a run on stand-ins for real instruments has faulted."""
    steps = []
    monkeypatch.setenv("QHIL_LOCK_DIR", str(tmp_path / "locks"))
    monkeypatch.setattr(rig, "open_backend", posing(fail))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(qhil.InstrumentError):
        qhil.run(write(tmp_path, EXPERIMENT, BENCH, "bias: 0.1").name, runner="hardware", output=tmp_path / "r.nc")
    monkeypatch.setattr(rig, "open_backend", posing(lambda *step: steps.append(step)))
    return steps


@pytest.mark.parametrize(
    ("bench", "bias", "words"),
    [
        (BENCH, 0.2, r"`offset` on cluster\.2\.out0"),
        (BENCH.replace("0.5", "0.3"), 0.1, r"`max_amplitude` on cluster\.2\.out1"),
    ],
    ids=["bias", "limit"],
)
def test_a_resume_is_refused_until_the_change_is_undone(tmp_path, steps, bench, bias, words):
    write(tmp_path, EXPERIMENT, bench, f"bias: {bias}")
    with pytest.raises(qhil.InputError, match=words):
        qhil.resume(tmp_path / "r.nc")
    assert not steps
    write(tmp_path, EXPERIMENT, f"{BENCH}      spare: {{output: cluster.2.out2}}", "bias: 0.1\nother: 2")
    assert qhil.resume(tmp_path / "r.nc").status == "passed"


def test_a_change_is_seen_from_any_folder(tmp_path, steps, monkeypatch):
    write(tmp_path, EXPERIMENT, BENCH, "bias: 0.2")
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(qhil.InputError, match="`offset`"):
        qhil.resume(tmp_path / "r.nc")


@pytest.mark.parametrize("name", ["bench.yaml", "calibration.yaml"])
@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("a: [")], ids=["gone", "broken"])
def test_a_resume_is_refused_until_the_bench_can_be_read(tmp_path, steps, name, spoil):
    text = (tmp_path / name).read_text()
    spoil(tmp_path / name)
    with pytest.raises(qhil.InputError, match="cannot tell whether the bench still has the biases"):
        qhil.resume(tmp_path / "r.nc")
    assert not steps
    (tmp_path / name).write_text(text)
    assert qhil.resume(tmp_path / "r.nc").status == "passed"


def test_a_bench_that_was_built_in_python_has_its_calibration_compared(tmp_path, steps, monkeypatch):
    bench = qhil.Bench(**yaml.safe_load((tmp_path / "bench.yaml").read_text()))
    experiment = qhil.Experiment(**yaml.safe_load(EXPERIMENT))
    with monkeypatch.context() as patch, pytest.raises(qhil.InstrumentError):
        patch.setattr(rig, "open_backend", posing(fail))
        qhil.run(experiment, bench=bench, runner="hardware", output=tmp_path / "built.nc")
    monkeypatch.chdir(tmp_path.parent)
    write(tmp_path, EXPERIMENT, BENCH, "bias: 0.2")
    with pytest.raises(qhil.InputError, match="`offset`"):
        qhil.resume(tmp_path / "built.nc")
    write(tmp_path, EXPERIMENT, BENCH, "bias: 0.1")
    assert qhil.resume(tmp_path / "built.nc").status == "passed"
