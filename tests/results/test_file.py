import json
import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pytest
import xarray

from qhil.artefacts.data import Averages, Shots
from qhil.model.analysis import Cast, Register
from qhil.model.resolve.loading import reload_scan
from qhil.results.result import open_result
from qhil.results.store import layout, stored_result
from qhil.results.store.reader import read_stored
from qhil.results.writer import ResultWriter
from qhil.support.errors import BenchBusyError, InputError, InstrumentError
from tests.results.made_up import (
    GRID,
    KERNEL,
    complete,
    create,
    grid_plan,
    plan_for,
    played_in,
    random_data,
    run_giving,
    whole_run,
)
from tests.support import scan_of, write

AVERAGED = """
    sweep: {amp: {values: [0.1, 0.4, 0.2]}}
    shots: 10
    sequence:
      - pulse: {use: q0.x180, amplitude: amp}
      - measure: {use: q0.measurement, as: p1}
"""


@pytest.fixture
def scan(tmp_path):
    return scan_of(tmp_path, GRID)


@pytest.fixture
def plan(scan):
    return grid_plan(scan)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out" / "run.nc"


def add(writer, scan, batch, confirmed=True, attempt=0):
    return writer.add(batch, random_data(scan, batch, attempt), played_in(batch), confirmed)


def test_xarray_opens_means_errors_and_shots(path, scan, plan):
    result = whole_run(path, scan, plan)
    wanted = np.full((4, 3, 2, 10), np.nan)
    for batch in plan.batches:
        values = random_data(scan, batch)["again_i"].values.reshape(len(batch.shots), 4, -1, 2)
        wanted[:, batch.box[1].start : batch.box[1].stop, :, batch.shots.start : batch.shots.stop] = np.moveaxis(
            values, 0, -1
        )
    dataset = xarray.load_dataset(path)
    assert dataset.again_i_shots.dims == ("amp", "phi", "repeat", "shot")
    np.testing.assert_array_equal(dataset.again_i_shots, wanted)
    np.testing.assert_allclose(dataset.again_i, wanted.mean(axis=-1), rtol=1e-14)
    np.testing.assert_allclose(dataset.again_i_stderr, wanted.std(axis=-1, ddof=1) / np.sqrt(10), rtol=1e-13)
    np.testing.assert_array_equal(dataset.same, (dataset.again_shots == dataset.first_shots).mean("shot"))
    assert list(dataset.amp) == [0, 0.1, 0.2, 0.3]
    assert (list(dataset.phi), dataset.phi.units) == ([0, np.pi / 2, np.pi], "rad")
    assert (dataset.shots_done == 10).all()
    assert list(dataset.played_amplitude[1]) == [2 / 8, 3 / 8, 1 / 8]
    assert (dataset.status, dataset.qhil_format, dataset.simulated) == ("passed", 1, 1)
    assert json.loads(dataset.verdicts) == result.to_json()["expect"]
    xarray.testing.assert_equal(result.dataset, dataset)
    assert [each.name for each in path.parent.iterdir()] == ["run.nc"]


def test_it_holds_what_a_resumed_run_needs(path, scan, plan):
    whole_run(path, scan, plan)
    stored = read_stored(path)
    assert (stored.status, stored.provenance.seed, stored.device_dbs) == ("complete", 7, {"kasli": KERNEL.device_db})
    (path.parent.parent / "experiment.yaml").unlink()
    assert reload_scan(stored.provenance.request, stored.inputs).steps == scan.steps
    programs = json.loads(xarray.load_dataset(path, group="qhil").programs.item())
    assert programs == [{"instrument": "kasli", "batches": list(range(6)), "kernel": KERNEL.source}]


def test_an_averaged_state_has_an_error_and_an_averaged_quadrature_none(tmp_path):
    averaged = scan_of(tmp_path, AVERAGED)
    kept = scan_of(tmp_path, f"{AVERAGED}    keep: shots")
    first, second = (whole_run(tmp_path / f"{n}.nc", s, plan_for(s, 3)).dataset for n, s in enumerate((averaged, kept)))
    assert set(first) == {"p1", "p1_stderr", "p1_i", "p1_q", "shots_done", "shots_unconfirmed", "played_amplitude"}
    assert list(first.amp) == [0.1, 0.4, 0.2]
    xarray.testing.assert_allclose(first, second[list(first)], rtol=1e-13)


def test_shots_in_which_a_step_did_not_run_are_left_out(tmp_path):
    scan = scan_of(tmp_path, AVERAGED)

    def data(scan, batch):
        mean, count = [[np.nan, np.nan, 1.0], [np.nan, 0.5, 0.0]][batch.index], [[0, 0, 1], [0, 2, 3]][batch.index]
        return dict.fromkeys(scan.results, Averages(np.array(mean), np.array(count)))

    dataset = whole_run(tmp_path / "run.nc", scan, plan_for(scan, 5), data).dataset
    np.testing.assert_array_equal(dataset.p1, [np.nan, 0.5, 0.25])
    np.testing.assert_allclose(dataset.p1_stderr, [np.nan, 0.5, 0.25])


def test_a_run_with_no_axes_has_scalars(tmp_path):
    scan = scan_of(tmp_path, "shots: 4\nkeep: shots\nsequence: [measure: {use: q0.measurement, as: m}]")
    dataset = xarray.load_dataset(run_giving(tmp_path, scan, m=[0, 1, 1, 1]).path)
    assert (dataset.m.shape, dataset.m, dataset.m_stderr, dataset.shots_done) == ((), 0.75, 0.25, 4)


def test_a_run_with_no_results_counts_its_shots(tmp_path):
    result = run_giving(tmp_path, scan_of(tmp_path, "shots: 4\nsequence: [pulse: q0.x90]"))
    assert (result.status, result.dataset.shots_done) == ("passed", 4)


def test_a_run_that_is_going_opens_with_nan_where_it_has_not_been(path, scan, plan):
    with create(path, scan, plan) as writer:
        add(writer, scan, plan.batches[0])
        dataset, result = xarray.load_dataset(path), open_result(path)
    assert (result.status, dataset.status) == ("incomplete", "incomplete")
    assert result.notes == ("the file holds 1 of the run's 6 batches",)
    assert dataset.shots_done.values.tolist() == [[4, 4, 0]] * 4
    assert dataset.first.notnull().values.tolist() == [[True, True, False]] * 4


@pytest.mark.parametrize("status", ["aborted", "fault", "interrupted"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, path, scan, plan, status):
    with create(path, scan, plan) as writer:
        add(writer, scan, plan.batches[0])
        writer.count_retry(1)
        stopped = writer.finish(status, notes=["why it stopped", "always"], details={"kasli.version": "9"})
    assert (stopped.status, [verdict.verdict for verdict in stopped.verdicts]) == (status, ["skipped"])
    assert read_stored(path).provenance.details == {"kasli.version": "9"}
    with ResultWriter.reopen(path, scan, plan) as writer:
        assert writer.pending == [1, 2, 3, 4, 5]
        for batch in plan.batches[1:]:
            add(writer, scan, batch)
        result = writer.finish("complete", notes=["always"])
    assert result.notes == (
        "always",
        "before it was resumed: why it stopped",
        "batches were taken again after an underflow, 1 in all",
    )
    xarray.testing.assert_identical(result.dataset, whole_run(tmp_path / "whole.nc", scan, plan).dataset)


def test_resuming_a_complete_run_changes_nothing(path, scan, plan):
    whole_run(path, scan, plan)
    before = path.read_bytes()
    with ResultWriter.reopen(path, scan, plan) as writer:
        assert complete(writer, scan, plan).status == "passed"
    assert path.read_bytes() == before


def test_unconfirmed_batches_are_shown_marked_and_taken_again(tmp_path, path, scan, plan):
    with create(path, scan, plan) as writer:
        for batch in plan.batches[:5]:
            add(writer, scan, batch, confirmed=False, attempt=batch.index in (1, 4))
        writer.confirm([0, 2, 3])
        assert writer.pending == [5]
        add(writer, scan, plan.batches[5])
        result = writer.finish("complete")
    assert result.status == "incomplete"
    assert "did not confirm 2 of the batches" in result.notes[0]
    assert (result.dataset.shots_done == 10).all()
    assert (result.dataset.shots_unconfirmed == 4).all()
    xarray.testing.assert_allclose(result.dataset.first_i, result.dataset.first_i_shots.mean("shot"))
    with ResultWriter.reopen(path, scan, plan) as writer:
        assert writer.pending == [1, 4]
        resumed = complete(writer, scan, plan)
    xarray.testing.assert_allclose(resumed.dataset, whole_run(tmp_path / "whole.nc", scan, plan).dataset, rtol=1e-13)


def test_a_batch_cannot_count_twice(path, scan, plan):
    with create(path, scan, plan) as writer:
        for batch, confirmed in zip(plan.batches, (True, False), strict=False):
            add(writer, scan, batch, confirmed)
            with pytest.raises(ValueError, match="already"):
                add(writer, scan, batch)


def test_data_of_the_wrong_shape_is_a_fault(path, scan, plan):
    with create(path, scan, plan) as writer:
        data = random_data(scan, plan.batches[0]) | {"first": Shots(np.zeros((8, 4)))}
        with pytest.raises(InstrumentError, match="did not give 'first'"):
            writer.add(plan.batches[0], data, {})
        assert len(writer.pending) == 6


def test_other_batches_are_not_resumed_into_a_file(path, scan, plan):
    with create(path, scan, plan):
        pass
    with pytest.raises(InputError, match=r"version 0\.1\.0"), ResultWriter.reopen(path, scan, grid_plan(scan, 5)):
        pass


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_file_is_never_replaced(tmp_path, scan, plan, monkeypatch, has_hard_links):
    def refuse(*paths):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr("os.link", refuse)
    before = whole_run(tmp_path / "run.nc", scan, plan).path.read_bytes()
    with pytest.raises(InputError, match="never replaces"):
        whole_run(tmp_path / "run.nc", scan, plan)
    assert (tmp_path / "run.nc").read_bytes() == before


def test_a_file_has_one_writer_by_whatever_name(tmp_path, path, scan, plan):
    (tmp_path / "link.nc").symlink_to(path)
    with create(path, scan, plan), pytest.raises(BenchBusyError), ResultWriter.reopen(tmp_path / "link.nc", scan, plan):
        pass
    with ResultWriter.reopen(tmp_path / "link.nc", scan, plan) as writer:
        complete(writer, scan, plan)
    assert open_result(path).status == "passed"


def test_a_file_that_a_notebook_has_open_is_resumed(path, scan, plan):
    with create(path, scan, plan):
        pass
    with xarray.open_dataset(path), ResultWriter.reopen(path, scan, plan) as writer:
        assert (complete(writer, scan, plan).dataset.shots_done == 10).all()


def test_a_run_too_large_for_the_disk_is_refused_at_once(tmp_path, scan):
    scan = replace(scan, shots=10**15)
    with pytest.raises(InputError, match="MB free"), create(tmp_path / "out" / "run.nc", scan, plan_for(scan)):
        pass
    assert not list((tmp_path / "out").iterdir())


def test_memory_does_not_grow_with_the_run(tmp_path):
    def peak(batches):
        text = AVERAGED.replace("shots: 10", f"shots: {batches * 5000}\n    keep: shots")
        scan = scan_of(tmp_path, text)
        plan = plan_for(scan, 5000)
        with create(tmp_path / f"{batches}.nc", scan, plan) as writer:
            tracemalloc.start()
            for batch in plan.batches:
                add(writer, scan, batch, confirmed=False)
            writer.confirm(range(batches))
            writer.finish("complete")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(30) < 1.3 * peak(3)


def test_many_kept_shots_are_mapped_and_not_read(path, scan, plan, monkeypatch):
    monkeypatch.setattr(stored_result, "_MOST_BYTES_READ", 0)
    dataset = whole_run(path, scan, plan).dataset
    assert not dataset.first_shots.values.flags.writeable
    xarray.testing.assert_equal(dataset, xarray.load_dataset(path))


def test_foreign_files_are_refused(tmp_path):
    (tmp_path / "empty.nc").touch()
    (tmp_path / "text.nc").write_text("shots: 3\n")
    xarray.Dataset({"qhil": ("x", [1.0])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    for name in ("empty.nc", "text.nc", "other.nc"):
        with pytest.raises(InputError, match="not a qhil result file"):
            open_result(tmp_path / name)
    with pytest.raises(InputError, match="there is no file"):
        open_result(tmp_path / "absent.nc")
    with pytest.raises(InputError, match="cannot be read"):
        read_stored(tmp_path)


def test_a_later_format_is_refused(path, scan, plan):
    whole_run(path, scan, plan)
    with h5py.File(path, "r+") as file:
        file.attrs["qhil_format"] = 2
    with pytest.raises(InputError, match="Upgrade"):
        open_result(path)


def test_damage_is_refused_or_harmless(tmp_path):
    scan = scan_of(tmp_path, AVERAGED)
    good = whole_run(tmp_path / "good.nc", scan)
    whole, refused = good.path.read_bytes(), 0
    for start in range(8, len(whole), 997):
        for damaged in (whole[:start], whole[:start] + b"\xa5" * 64 + whole[start + 64 :]):
            (tmp_path / "bad.nc").write_bytes(damaged)
            try:
                assert read_stored(tmp_path / "bad.nc") == read_stored(good.path)
                xarray.testing.assert_identical(open_result(tmp_path / "bad.nc").dataset, good.dataset)
            except InputError:
                refused += 1
    assert refused > len(whole) // 997
    with h5py.File(good.path, "r+") as file:
        file["p1_i"][1] += 1
    with pytest.raises(InputError, match="'p1_i' has changed"):
        open_result(good.path).dataset  # noqa: B018


@pytest.mark.parametrize(("name", "cause"), [("m" * 201, "limit of 200 bytes"), ("\N{OHM SIGN}", "netCDF readers")])
def test_names_that_netcdf_cannot_hold_are_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=rf"experiment.yaml:\d.*{cause}"):
        layout.check_names(scan_of(tmp_path, AVERAGED.replace("p1", name)))


def test_counts_are_keyed_as_qiskit_does_and_values_are_typed(tmp_path):
    scan = scan_of(
        tmp_path, "shots: 4\nsequence:\n" + "".join(f"- measure: {{use: q0.measurement, as: {n}}}\n" for n in "abc")
    )
    registers = (Register("low", ("a", None, "b")), Register("high", ("c",)))
    casts = (
        Cast("n", "u3", (0, 1, 2), "integer"),
        Cast("flag", "bool", (3,), "bool"),
        Cast("side", "side_t", (0,), "enum", ("LEFT", "RIGHT")),
    )
    scan = replace(scan, analysis=replace(scan.analysis, registers=registers, casts=casts))
    result = run_giving(tmp_path, scan, a=[1, 1, 0, 1], b=[0, 0, 1, np.nan], c=[0, 0, 1, 1])
    assert result.counts == {"0 001": 2, "1 001": 1, "1 100": 1}
    assert result.values == {"n": {1: 3, 4: 1}, "flag": {False: 2, True: 2}, "side": {"LEFT": 1, "RIGHT": 3}}
    assert json.dumps(result.to_json()["values"]["flag"]) == (
        '{"type": "bool", "counts": [{"value": false, "shots": 2}, {"value": true, "shots": 2}]}'
    )
    assert run_giving(tmp_path, scan_of(tmp_path, AVERAGED)).counts is None


REPEATS = """
    sweep: {a: {from: 0, to: 0.3, points: POINTS}}
    sequence:
      - repeat:
          times: TIMES
          do: [pulse: {use: q0.x180, amplitude: a}, measure: {use: q0.measurement, as: m}]
"""


def test_a_result_past_the_limit_is_refused_before_it_is_compiled(qhil, tmp_path, monkeypatch):
    monkeypatch.setattr("qhil.compile.planner.compile_scan", None)
    refused = qhil("run", write(tmp_path, REPEATS.replace("POINTS", "1000").replace("TIMES", "900000")))
    assert (refused.code, "experiment.yaml:5" in refused.err, "2,700,000,000" in refused.err) == (2, True, True)


def test_the_file_and_the_memory_are_in_proportion_to_the_readings(tmp_path):
    scan, readings = scan_of(tmp_path, REPEATS.replace("POINTS", "100").replace("TIMES", "1000")), 100_000
    plan = plan_for(scan)
    data = random_data(scan, plan.batches[0])
    with create(tmp_path / "run.nc", scan, plan) as writer:
        tracemalloc.start()
        writer.add(plan.batches[0], data, {})
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert writer.finish("complete").path.stat().st_size < 80 * readings
    assert most < 250 * readings
