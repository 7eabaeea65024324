import gc
import signal
from typing import NamedTuple

import pytest

from qhil.cli.app import main
from tests.browser import chromium, page  # noqa: F401


def pytest_configure():
    """The cycle collector would spend a tenth of the suite's time on the tests' own objects and the libraries'."""
    gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_lock_folder(tmp_path_factory, monkeypatch, request):
    """Only the commissioning suite can reach real instruments, and so only it takes the computer's real locks."""
    if request.path.parent.name != "hardware":
        monkeypatch.setenv("QHIL_LOCK_DIR", str(tmp_path_factory.getbasetemp() / "locks"))


@pytest.fixture(autouse=True)
def _as_in_a_terminal():
    """A job that is started in the background ignores Ctrl-C."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


class Finished(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def qhil(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as caught:
            main([str(argument) for argument in arguments])
        return Finished(caught.value.code or 0, *capsys.readouterr())

    return command
