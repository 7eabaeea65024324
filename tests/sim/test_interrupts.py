"""An interrupt ends a run with 130 wherever it lands."""

import contextlib
import itertools
import random
import signal
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import pytest

import qhil as api
from qhil.runners import preparing, rig, running
from qhil.support import closed_console
from qhil.support.interrupts import termination_as_interrupt, uninterrupted
from tests.support import write

SCAN = "shots: 2\nsequence: [measure: {use: q0.measurement, as: m}]"


def interrupt(*ignored):
    signal.raise_signal(signal.SIGTERM)


def in_a_finaliser():
    kept = weakref.ref(threading.Event(), interrupt)
    assert kept() is None


def caught_by_a_library():
    with contextlib.suppress(BaseException):
        interrupt()


def turned_into_another_error():
    try:
        interrupt()
    except BaseException:
        raise ImportError("initialization failed") from None


@pytest.mark.parametrize("lose", [in_a_finaliser, caught_by_a_library, turned_into_another_error])
def test_an_interrupt_that_is_lost_still_stops_the_run_before_it_plays(qhil, tmp_path, monkeypatch, lose):
    prepare = preparing.prepare
    monkeypatch.setattr(preparing, "prepare", lambda *arguments: (prepare(*arguments), lose())[0])
    monkeypatch.setattr(rig.Rig, "play", lambda *arguments: pytest.fail("it played on"))
    assert qhil("run", write(tmp_path, SCAN), "-o", "r.nc") == (130, "", "")
    assert not Path("r.nc").exists()


def test_an_interrupt_in_a_finaliser_is_raised_at_the_next_call():
    reached = []
    with pytest.raises(KeyboardInterrupt), termination_as_interrupt():
        in_a_finaliser()
        (lambda: reached.append(True))()
    assert not reached


def test_a_second_interrupt_does_not_cut_short_the_way_out():
    reached = []
    with pytest.raises(KeyboardInterrupt), termination_as_interrupt():
        try:
            interrupt()
        finally:
            signal.raise_signal(signal.SIGINT)
            reached.append(True)
    assert reached


def test_an_interrupt_that_is_held_back_outlives_an_error():
    with pytest.raises(KeyboardInterrupt), termination_as_interrupt(), uninterrupted():
        interrupt()
        raise ValueError


def test_interrupts_at_random_calls_leave_no_file_or_a_whole_one(tmp_path):
    prepared = preparing.prepare(preparing.load(write(tmp_path, SCAN)))

    def run(path, at=None):
        """Returns how many functions it called. A signal comes as the one of this number begins."""
        calls = itertools.count()

        def trace(frame, event, argument):
            if next(calls) == at:
                signal.raise_signal(signal.SIGINT if at % 2 else signal.SIGTERM)

        with termination_as_interrupt():
            sys.settrace(trace)
            try:
                running.run_prepared(prepared, path)
            finally:
                sys.settrace(None)
        return next(calls)

    run(tmp_path / "warm.nc")
    total, chance, endings = run(tmp_path / "whole.nc"), random.Random(0), set()
    moments = [chance.randrange(total * part // 13, total * (part + 1) // 13) for part in range(12)]
    for number, at in enumerate([3, *moments]):  # The file is made so soon that chance may miss the time before it.
        path = tmp_path / f"{number}.nc"
        with pytest.raises(KeyboardInterrupt) as caught:
            run(path, at)
        endings.add(status := api.open_result(path).status if path.exists() else None)
        assert status is None or caught.value.result.status == status
    assert endings == {None, "interrupted", "passed"}
    assert not list(tmp_path.glob(".*"))


def test_an_interrupt_during_the_first_imports_gives_130():
    script = (
        "import signal, sys\n"
        "sys.addaudithook(lambda event, what: event == 'import' and what[0] == 'typer' and exec(stop))\n"
        "stop = 'signal.raise_signal(signal.SIGTERM)'\n"
        "import qhil.__main__"
    )
    done = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")


def test_a_closed_console_is_kept_waiting_until_the_run_has_ended(monkeypatch):
    monkeypatch.setattr(closed_console, "is_closing", threading.Event())
    finished, close_event = threading.Event(), 2
    windows = threading.Thread(target=closed_console.on_console_event, args=(close_event, finished), daemon=True)
    with pytest.raises(KeyboardInterrupt), termination_as_interrupt():
        windows.start()
        while True:
            finished.wait(0.01)
    assert (windows.is_alive(), closed_console.is_closing.is_set()) == (True, True)
    finished.set()
    windows.join()
