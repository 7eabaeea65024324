"""Whole runs on the `hardware` runner, whose ARTIQ is the stand-in: what each fault leaves in the result file."""

import shutil

import pytest

from qhil.artefacts.artiq import KernelProgram
from qhil.results.store.reader import read_stored
from qhil.results.writer import ResultWriter
from qhil.runners.batch_loop import RETRIES
from qhil.runners.running import resume
from qhil.support.errors import InstrumentError
from tests import support
from tests.devices.artiq.stand_in import VERSION

# Three batches of two shots, whose counts the stand-in makes 1, 2 and 3.
EXPERIMENT = """
    shots: 6
    keep: shots
    sequence:
      - pulse: {channel: pump, duration: 4 s}
      - count: {channel: pmt, duration: 1 ms, as: counts}
"""
ALL_COUNTS = [1, 1, 2, 2, 3, 3]


@pytest.fixture
def run(lab, tmp_path, monkeypatch):
    # A kernel plays these batches alike, but the stand-in has to tell them apart.
    monkeypatch.setattr(KernelProgram, "number_of", lambda program, batch: batch.index)
    monkeypatch.setattr("qhil.compile.first_batch.SHORT_BATCH_NS", 10**10)
    bench = f"""
        instruments:
          kasli: {{type: artiq, device_db: KASLI, bin: {lab.bin}{f", master: '{lab.master}'" if lab.master else ""}}}
        channels:
          pump: {{output: kasli.ttl4}}
          pmt: {{input: kasli.pmt}}
    """
    return lambda: support.run(tmp_path, EXPERIMENT, bench, runner="hardware")


def failure_of(run, cause):
    with pytest.raises(InstrumentError, match=cause) as caught:
        run()
    assert (caught.value.exit_code, caught.value.result.status) == (3, "fault")
    return caught.value.result


def counts_in(result):
    return result.dataset["counts_shots"].values.ravel().tolist()


def test_the_result_has_the_data_and_artiqs_version(lab, run):
    result = run()
    assert (result.status, counts_in(result), lab.played) == ("passed", ALL_COUNTS, "stand 0 1 2 idle")
    assert read_stored(result.path).provenance.details["kasli.artiq"] == VERSION


def test_the_result_has_artiqs_version_and_each_urukuls_revision_from_its_first_batch_on(lab, tmp_path, monkeypatch):
    add = ResultWriter.add

    def add_and_copy(*arguments, **options):
        add(*arguments, **options)
        shutil.copy(next(tmp_path.glob("experiment-*.nc")), tmp_path / "killed.nc")

    monkeypatch.setattr(ResultWriter, "add", add_and_copy)
    bench = f"""
        instruments:
          kasli: {{type: artiq, device_db: KASLI, bin: {lab.bin}}}
        channels:
          probe: {{output: kasli.urukul1_ch0, frequency: 80 MHz}}
    """
    result = support.run(tmp_path, "sequence: [pulse: {channel: probe, duration: 1 us}]", bench, runner="hardware")
    details = read_stored(result.path).provenance.details
    assert {key: text for key, text in details.items() if "proto_rev" in key} == {"kasli.urukul1_cpld.proto_rev": "9"}
    killed = read_stored(tmp_path / "killed.nc")
    assert (killed.status, killed.provenance.details, details["kasli.artiq"]) == ("incomplete", details, VERSION)


def test_resuming_takes_again_every_batch_of_a_kernel_that_dropped_events(lab, run):
    lab.will([1, "sequence error(s)"])
    result = failure_of(run, "sequence error")
    assert result.dataset["shots_unconfirmed"].item() == 6
    result = resume(result.path)
    assert (result.status, counts_in(result), result.dataset["counts"].item()) == ("passed", ALL_COUNTS, 2)
    assert lab.played == "stand 0 1 2 idle stand 0 1 2 idle"


@pytest.mark.parametrize(
    ("fault", "cause", "unconfirmed", "retaken"),
    [("RTIOOverflow", "RTIOOverflow", 0, "2"), ("lost", "no connection", 4, "0 1 2")],
)
def test_a_fault_keeps_the_data_so_far(lab, run, fault, cause, unconfirmed, retaken):
    lab.will([2, fault])
    result = failure_of(run, cause)
    assert counts_in(result)[:4] == ALL_COUNTS[:4]
    assert result.dataset["shots_unconfirmed"].item() == unconfirmed
    assert counts_in(resume(result.path)) == ALL_COUNTS
    assert lab.played == f"stand 0 1 2 stand idle stand {retaken} idle"


def test_rare_underflows_do_not_add_up_to_end_a_run(lab, run):
    lab.will(*[[index, "RTIOUnderflow"] for index in (0, 2)] * RETRIES)
    result = run()
    assert (result.status, counts_in(result)) == ("passed", ALL_COUNTS)
    assert f"batches were taken again after an underflow, {2 * RETRIES} in all" in result.notes
    assert lab.played == f"{'stand 0 ' * (RETRIES + 1)}1 {'2 stand ' * RETRIES}2 idle"


def test_a_batch_that_underflows_past_its_budget_ends_the_run(lab, run):
    lab.will(*[[1, "RTIOUnderflow"]] * (RETRIES + 1))
    result = failure_of(run, "RTIOUnderflow")
    assert (result.dataset["shots_done"].item(), result.dataset["shots_unconfirmed"].item()) == (2, 0)
    assert lab.played.endswith("1 stand idle")
