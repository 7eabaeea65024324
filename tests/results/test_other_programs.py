"""Other programs delete, replace, rename or hold a result file while its run goes on."""

import mmap
import shutil
import tempfile
from pathlib import Path

import h5py
import pytest
import xarray

from qhil.results.result import open_result
from qhil.results.store import allocation, guarded_file
from qhil.results.writer import ResultWriter
from qhil.support import commands
from qhil.support.errors import BenchBusyError
from tests.results.made_up import GRID, complete, create, grid_plan, played_in, random_data, whole_run
from tests.support import scan_of


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    scan = scan_of(folder, GRID)
    return scan, grid_plan(scan), whole_run(folder / "whole.nc", scan, grid_plan(scan))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out" / "run.nc"


@pytest.fixture
def run(path, unbroken):
    """Each keyword, such as `after_2`, is what happens to the file once it has that many batches."""
    scan, plan, whole = unbroken

    def run(**happenings):
        with create(path, scan, plan) as writer:
            for batch in plan.batches:
                writer.add(batch, random_data(scan, batch), played_in(batch))
                # A kill at this moment would lose nothing.
                assert open_result(writer.path).notes[-1].startswith(f"the file holds {batch.index + 1} of")
                happenings.get(f"after_{batch.index + 1}", lambda: None)()
            result = writer.finish("complete")
        assert result.status == "passed"
        xarray.testing.assert_identical(result.dataset, whole.dataset)
        return result.path

    return run


def names_in(folder):
    return {each.name for each in folder.iterdir()}


@pytest.mark.parametrize("moment", ["after_1", "after_6"])
@pytest.mark.parametrize("delete", [Path.unlink, lambda path: shutil.rmtree(path.parent)])
def test_a_deleted_file_is_made_again(run, path, moment, delete):
    assert run(**{moment: lambda: delete(path)}) == path
    assert names_in(path.parent) == {"run.nc"}


@pytest.mark.parametrize("is_in_place", [False, True])
def test_an_earlier_copy_that_is_put_back_is_brought_up_to_date(run, path, is_in_place):
    stash = []

    def take():
        stash.append(path.read_bytes())
        if not is_in_place:
            path.unlink()

    def put_back():
        assert path.exists() == is_in_place
        path.write_bytes(stash[0])

    assert run(after_1=take, after_3=put_back) == path
    assert names_in(path.parent) == {"run.nc"}


@pytest.mark.parametrize(("moment", "is_in_place"), [("after_2", False), ("after_2", True), ("after_6", False)])
def test_a_file_of_another_run_is_never_written_to(run, path, tmp_path, unbroken, moment, is_in_place):
    # A file stores the way from its folder to the run's, so only one that lies as deep has the same size.
    with create(elsewhere := tmp_path / "far" / "other.nc", *unbroken[:2]):
        pass
    other = elsewhere.read_bytes()

    def replace():
        assert len(other) == path.stat().st_size
        path.write_bytes(other) if is_in_place else elsewhere.replace(path)

    found = run(**{moment: replace})
    assert (path.read_bytes() == other, names_in(path.parent)) == (True, {"run.nc", found.name})


def test_a_renamed_file_is_followed(run, path, caplog):
    renamed = path.with_name("good.nc")
    assert run(after_2=lambda: path.rename(renamed)) == renamed
    assert (names_in(path.parent), f"now in {renamed}" in caplog.text) == ({"good.nc"}, True)


def test_a_folder_that_cannot_be_made_again_gives_way_to_the_temporary_one(run, path, tmp_path, monkeypatch):
    def block():
        shutil.rmtree(path.parent)
        path.parent.symlink_to(path.parent)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert run(after_2=block) == tmp_path / "run.nc"


@pytest.mark.parametrize("name", ["out/other.nc", "moved.nc"])
def test_no_other_name_gets_round_the_lock(path, tmp_path, unbroken, name):
    scan, plan, _ = unbroken
    with create(path, scan, plan):
        moved = path.rename(tmp_path / name)
        with pytest.raises(BenchBusyError), ResultWriter.reopen(moved, scan, plan):
            pass
    with ResultWriter.reopen(moved, scan, plan) as writer:
        assert complete(writer, scan, plan).status == "passed"


@pytest.fixture
def hold(path, monkeypatch):
    """As a reader does on Windows, it keeps the file from being replaced, and from every write but a mapped one."""
    write_at, replace = guarded_file._write_at, Path.replace

    def denied(is_held, action, *arguments):
        if is_held:
            raise PermissionError(13, "Access is denied")
        return action(*arguments)

    def hold():
        monkeypatch.setattr(
            guarded_file, "_write_at", lambda file, *rest: denied(file.name == path, write_at, file, *rest)
        )
        monkeypatch.setattr(Path, "replace", lambda draft, target: denied(target == path, replace, draft, target))

    return hold


def test_a_reader_on_windows_stops_nothing_and_sees_the_end(run, path, hold):
    readers = []
    assert run(after_1=lambda: (hold(), readers.append(xarray.open_dataset(path)))) == path
    with readers[0] as reader:
        assert (reader.shots_done == 10).all()
    assert (names_in(path.parent), xarray.load_dataset(path).status) == ({"run.nc"}, "passed")


def test_a_file_that_cannot_be_ended_at_all_is_ended_under_another_name(run, path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(Path, "replace", refuse)
    monkeypatch.setattr(mmap, "mmap", refuse)
    assert run() != path
    assert open_result(path).status == "incomplete"


def test_batches_too_large_for_a_journal_come_as_whole_files(run, path, unbroken, monkeypatch):
    monkeypatch.setattr(allocation, "_SMALL_JOURNAL_BYTES", 0)
    monkeypatch.setattr(allocation, "_LATE_DETAILS_BYTES", 0)
    assert run(after_2=path.unlink) == path
    with h5py.File(path) as file, h5py.File(unbroken[2].path) as usual:
        assert file["qhil/journal"].size < usual["qhil/journal"].size / 3


@pytest.mark.parametrize(
    ("is_windows", "name", "printed"),
    [
        (False, "my runs/a.nc", "'my runs/a.nc'"),
        (False, "-a.nc", "./-a.nc"),
        (False, "caf\udce9's.nc", r"$'caf\xe9\x27s.nc'"),
        (True, r"C:\runs\a.nc", r"C:\runs\a.nc"),
        (True, r"my runs\a.nc", r'"my runs\a.nc"'),
        (True, "R&D.nc", '"R&D.nc"'),
        (True, "my runs\\", r'"my runs\\"'),
    ],
)
def test_a_printed_command_is_quoted_for_the_shell_of_its_system(monkeypatch, is_windows, name, printed):
    monkeypatch.setattr(commands, "IS_WINDOWS", is_windows)
    assert commands.command_line("qhil", "resume", Path(name)) == f"qhil resume {printed}"
