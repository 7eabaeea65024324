"""The files that commands write, when the disk is full or the folder is gone."""

import os
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import qhil as api
from qhil.support.writing import write_whole
from tests.support import EXPERIMENTS

resource = pytest.importorskip("resource")
RABI = EXPERIMENTS / "rabi.yaml"


@contextmanager
def no_file_past(size):
    """The system refuses to let a file grow, as a full disk would."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*")}


@pytest.mark.parametrize(
    ("command", "name", "change"),
    [
        (["init"], "", None),
        (["compile", RABI, "-o"], "", ["--set", "shots=7"]),
        (["show", RABI, "-o"], "sheet.vcd", []),
        (["show", RABI, "-o"], "sheet.png", []),
        (["report", "r.nc", "-o"], "r.html", []),
    ],
)
def test_a_full_disk_leaves_no_part_of_a_file_and_spares_earlier_ones(qhil, command, name, change):
    qhil("run", RABI, "-o", "r.nc", "--set", "shots=10")
    assert qhil(*command, f"earlier/{name}").code == 0
    earlier = contents("earlier")
    with no_file_past(max(map(len, earlier.values())) * 3 // 4):
        new, again = qhil(*command, f"new/{name}"), qhil(*command, f"earlier/{name}", *(change or []))
    assert (new.code, again.code, "cannot write new" in new.err) == (2, 2, True)
    assert (contents("new"), contents("earlier")) == ({}, earlier)
    assert qhil(*command, f"new/{name}").code == 0


def test_a_link_a_mode_and_a_pipe_are_kept(tmp_path):
    link, real, pipe = (tmp_path / name for name in ("link", "real", "pipe"))
    real.touch(0o600)
    link.symlink_to(real)
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole({link: b"new", pipe: b"piped"})
        assert reader.read() == b"piped"
    assert (link.is_symlink(), real.read_bytes(), stat.S_IMODE(real.stat().st_mode)) == (True, b"new", 0o600)


@pytest.fixture
def deleted_folder(tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()


@pytest.mark.usefixtures("deleted_folder")
def test_a_deleted_current_folder_is_named():
    for arguments in (["init"], ["run", RABI], ["report", "r.nc"]):
        done = subprocess.run([sys.executable, "-m", "qhil", *arguments], capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr.splitlines()[0]) == (2, "error: the current folder has been deleted")
    with pytest.raises(api.InputError, match="the current folder has been deleted"):
        api.run(RABI)
