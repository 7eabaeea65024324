"""`qhil compile --emit-ir` writes each stage that led to the programs, and `qhil opt` reads each back."""

import json
import re
from pathlib import Path

import pytest

from qhil.compile import stages
from qhil.compile.opt import optimise
from tests.support import EXPERIMENTS, plan_of, write

PULSE = ["pulse-built", "pulse-drop-empty-pulses", "pulse-merge-touching-pulses"]
Q1 = ["q1-structured", "q1-allocated", "q1-graph", "q1-flat", "q1-isa2", "q1-padded"]
KERNEL = ["kernel-lowered", "kernel-placed", "kernel-ordered", "kernel-reads-delayed", "kernel-final"]
TRANSMON_CIRCUIT = "../../tests/compile/filecheck/circuits/from_qasm"
STEPPED = """
    sweep: {f: {values: [5.1 GHz, 5.2 GHz]}}
    channels: {q0.drive: {lo: f}}
    sequence: [pulse: {use: q0.x180, frequency: f}]
    """


def ir_files(qhil, experiment):
    finished = qhil("compile", experiment, "-o", "out", "--emit-ir")
    assert finished.code == 0, finished.err
    return sorted(Path("out/ir").iterdir())


def lines_of(text):
    return [line.strip() for line in text.splitlines() if line.strip()]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mixed_rabi", PULSE + Q1 + KERNEL),
        (TRANSMON_CIRCUIT, ["circuit-quantum", *PULSE, *Q1]),
        ("ms_parity", ["circuit-quantum", "circuit-ion", "circuit-rtio", *PULSE, *KERNEL]),
        ("ion_feedback", PULSE + KERNEL),
        ("shim_monitor", PULSE + KERNEL),
        ("ion_pulse_train", PULSE + KERNEL),
    ],
)
def test_each_stage_is_written_in_order_and_parses_back(qhil, name, expected):
    files = ir_files(qhil, EXPERIMENTS / f"{name}.yaml")
    stems = list(dict.fromkeys(file.name.partition(".")[0] for file in files))
    assert stems == [f"{number:02}-{stage}" for number, stage in enumerate(expected, 1)]
    for file in files:
        written, read = lines_of(text := file.read_text(encoding="utf-8")), lines_of(optimise(file))
        assert written == (read if "circuit" in file.name else read[1:-1]), file
        assert "#pulse" not in text


def test_the_passes_take_the_first_q1_stage_to_the_program(qhil):
    passes = "allocate-q1-registers,lower-q1-scf-to-q1-cf,linearise-q1-cf-to-q1,rewrite-q1-for-isa2,pad-q1-hazards"
    files = [file for file in ir_files(qhil, EXPERIMENTS / "active_reset.yaml") if "structured" in file.name]
    assert len(files) == 3
    for file in files:
        program = json.loads(Path("out", f"{file.name.split('.')[1]}.json").read_text())["program"]
        assert optimise(file, passes, "q1asm") == program


def test_each_block_has_its_shot_and_equal_programs_are_written_once(qhil, tmp_path):
    names = [file.name for file in ir_files(qhil, write(tmp_path, STEPPED))]
    assert names[:2] == ["01-pulse-built.batch0.mlir", "01-pulse-built.batch1.mlir"]
    assert "[f: 1 points from 1]" in Path("out/ir", names[1]).read_text()
    assert [name for name in names if "flat" in name] == ["07-q1-flat.cluster-batch0-module4-sequencer0.mlir"]


def test_the_flag_changes_no_program_and_a_later_export_removes_only_its_own_files(qhil):
    def programs():
        return {file: file.read_text() for file in Path("out").glob("cluster*")}

    ir_files(qhil, EXPERIMENTS / "rabi.yaml")
    before = programs()
    Path("out/ir/mine.mlir").write_text("mine")
    assert qhil("compile", EXPERIMENTS / "rabi.yaml", "-o", "out").code == 0
    assert programs() == before
    assert [file.name for file in Path("out/ir").iterdir()] == ["mine.mlir"]

    Path("out/ir/01-pulse-built.mlir").write_text("mine")
    finished = qhil("compile", EXPERIMENTS / "rabi.yaml", "-o", "out", "--emit-ir")
    assert finished.code == 2
    assert re.search("01-pulse-built.mlir exists, and qhil did not write it", finished.err)
    assert Path("out/ir/01-pulse-built.mlir").read_text() == "mine"


def test_nothing_is_printed_unless_it_is_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "mlir_text", lambda op: pytest.fail("IR was printed"))
    assert plan_of(tmp_path, STEPPED).batches


def test_an_attempt_that_fails_is_forgotten():
    with stages.recording() as recorded:
        with pytest.raises(LookupError), stages.attempt("kernel", lambda: "failed"):
            stages.record("first")
            raise LookupError
        with stages.attempt("kernel", lambda: "kept"):
            stages.record("second")
    assert recorded["kernel"] == {"kept": [("second", "")]}
