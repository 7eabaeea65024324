"""Asks a drawing process for frames, from a thread that does next to nothing else. No failure here reaches the run."""

from __future__ import annotations

import atexit
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from qhil.results.views.live.frame import Frame
from qhil.support.commands import OUT_OF_REACH, command_line

log = logging.getLogger("qhil")

_ASK_EVERY_S = 0.05

LAST_FRAME_S = 10.0
"""Once its run has ended, a view gets this long to show it."""

_resting: list[subprocess.Popen[str]] = []
"""A drawing process takes a second to start, so the next run of this process uses it again."""


class Follower:
    def __init__(
        self, path: Callable[[], Path], show: Callable[[Frame], object], is_wanted: Callable[[], bool] = lambda: True
    ) -> None:
        """`path` gives the absolute path of what is to be shown now. Nothing is drawn unless it `is_wanted`."""
        self._path, self._show, self._is_wanted = path, show, is_wanted
        self._ending = threading.Event()
        self._painter: subprocess.Popen[str] | None = None
        self._is_given_up = False
        self.failed = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="qhil live view", daemon=True)
        self._thread.start()

    def finish(self, within_s: float) -> None:
        """Show the file as it is now, if that can be done in time."""
        self._ending.set()
        try:
            self._thread.join(within_s)
        finally:
            self._is_given_up = True
            if painter := self._painter:  # An interrupted `join` can leave `is_alive` wrong.
                painter.kill()

    def _follow(self) -> None:
        try:
            painter = self._painter = _painter()
            try:
                self._relay(painter)
            except BaseException:
                _end(painter)
                raise
            self._painter = None
            _resting.append(painter)
        except Exception as error:
            if not self._is_given_up:
                watch = command_line("qhil", "watch", self._path())
                log.warning("the live view has stopped (%s), which does not affect the run. Try: %s", error, watch)
                with suppress(Exception):
                    self._show(Frame("<p>This view has stopped, which does not affect the run.</p>", is_last=True))
            self.failed.set()

    def _relay(self, painter: subprocess.Popen[str]) -> None:
        assert painter.stdin and painter.stdout
        is_new, is_ending = True, False
        while not is_ending:
            is_ending = self._ending.wait(_ASK_EVERY_S)
            if self._is_given_up or not self._is_wanted():
                continue
            request = {"path": str(self._path()), "is_new": is_new, "at_once": is_ending}
            print(json.dumps(request), file=painter.stdin, flush=True)
            if not (answer := painter.stdout.readline()):
                raise ChildProcessError(f"its drawing process ended with code {painter.wait()}")
            is_new = False
            if frame := json.loads(answer):
                self._show(Frame(*frame))


def _painter() -> subprocess.Popen[str]:
    with suppress(IndexError):
        while (painter := _resting.pop()).poll() is not None:
            _end(painter)
        return painter
    # It finds this very qhil, and no module of the user's that merely lies in the current folder.
    home, here = Path(__file__).resolve().parents[4], Path.cwd()
    paths = [str(each) for each in (Path(entry).resolve() for entry in sys.path) if each == home or each != here]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "qhil.results.views.live.painter"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "MPLBACKEND": "agg"},
        cwd=sys.prefix,  # On Windows, the folder that a process is in cannot be deleted.
        text=True,
        **OUT_OF_REACH,
    )


def _end(painter: subprocess.Popen[str]) -> None:
    painter.kill()
    with suppress(OSError), painter:  # This closes its pipes, and waits for it.
        pass


@atexit.register
def _end_the_resting() -> None:
    while _resting:
        _end(_resting.pop())
