"""The drawing process. It answers each line of JSON on its input with a frame, or with null if there is no news.

It ends with its input, so it does not outlive the process that started it.
"""

from __future__ import annotations

import json
import os
import sys
import time
from html import escape
from pathlib import Path

import numpy as np

from qhil.results.store.layout import SHOTS_DONE, STATES
from qhil.results.store.netcdf import writer_lock_of
from qhil.results.store.reader import ResultFile, reading
from qhil.results.store.snapshot import OvertakenError, reading_snapshot
from qhil.results.store.stored_result import StoredResult
from qhil.results.views import html
from qhil.results.views.live.frame import Frame
from qhil.results.views.live.pictures import data_so_far, warm_up
from qhil.results.views.report import notebook_view
from qhil.support.commands import command_line
from qhil.support.errors import InputError

_REST_PER_WORK = 2
"""After a picture it rests this many times as long, and so takes a third of a core at most."""

_LOOK_EVERY_S = 1.0
"""The file is read this often even if it seems unchanged, as a network drive may be late with its time."""

_QUIET_S = 15
"""A run that has stored no batch for this long is waiting, or dead. A reader that takes no lock cannot tell which."""


class Painter:
    """It follows one result file, or the newest one in a folder."""

    def __init__(self, watched: Path) -> None:
        self._watched = watched
        self._stamp: object = None
        self._looked_at = self._rests_until = -np.inf
        self._drawn: object = None
        """This tells which batches and endings the pictures show."""
        self._changed_at = 0.0
        self._status = self._progress = self._pictures = self._problem = ""
        self._last: Frame | None = None

    def news(self, at_once: bool = False) -> Frame | None:
        if not at_once and time.monotonic() < self._rests_until:
            return None
        path = self._path()
        try:
            found = path.stat()
            stamp = path, found.st_ino, found.st_mtime_ns
            if at_once or stamp != self._stamp or time.monotonic() > self._looked_at + _LOOK_EVERY_S:
                self._look(path, found.st_mtime)
                self._stamp, self._looked_at, self._problem = stamp, time.monotonic(), ""
        except OvertakenError:
            return None
        except FileNotFoundError:
            self._problem = f"{path} is gone." if self._drawn else f"Waiting for a run to write {path}."
        except Exception as error:  # The next batch, or the next file, may be drawn well.
            cause = error.cause if isinstance(error, InputError) else f"{path} cannot be shown: {error!r}"
            self._stamp, self._problem = None, f"{cause}."
            self._rests_until = time.monotonic() + _LOOK_EVERY_S
        is_last = self._status == "complete" and not self._problem and path == self._watched
        frame = Frame(self._heading(path) + self._pictures, is_last)
        is_news, self._last = frame != self._last, frame
        return frame if is_news else None

    def _path(self) -> Path:
        if not self._watched.is_dir():
            return self._watched
        return max(self._watched.glob("*.nc"), key=_changed_ns, default=self._watched / "*.nc")

    def _look(self, path: Path, changed_at: float) -> None:
        with reading(path) as file:
            if _moment(file) == self._drawn:
                return
        began_s = time.process_time()
        with reading_snapshot(path) as file:
            states, status = file.array(STATES), file.outcome["status"]
            result = StoredResult._from_file(path)
            self._progress = _progress(file, result.status if status == "complete" else "")
            if status == "complete" and result.fits:
                self._pictures = notebook_view(result, with_status=False)
            else:
                pictures = data_so_far(file, result.simulated) if states.any() else ""
                self._pictures = html.SIMULATED * result.simulated + pictures
            self._changed_at = time.time() if self._drawn else changed_at
            self._status, self._drawn = status, _moment(file)
        if states.any():
            self._rests_until = time.monotonic() + _REST_PER_WORK * (time.process_time() - began_s)

    def _heading(self, path: Path) -> str:
        line = f'<p role="status">{self._progress} {escape(self._problem or self._state(path))}</p>'
        return line.encode(errors="backslashreplace").decode()

    def _state(self, path: Path) -> str:
        if self._status == "complete":
            return f"The run is complete, in {path}."
        resume = command_line("qhil", "resume", path)
        if not (lock := writer_lock_of(path.resolve())).exists():
            how = "" if self._status == "incomplete" else f" ({self._status})"
            return f"The run has stopped{how}. To finish it: {resume}"
        if (quiet_s := time.time() - max(self._changed_at, _changed_ns(lock) / 1e9)) < _QUIET_S:
            return "Running."
        quiet = f"{quiet_s // 60:,.0f} min" if quiet_s >= 60 else f"{quiet_s // 15 * 15:.0f} s"
        return f"No batch has come for {quiet}. The run is waiting, or it was killed. If so, to finish it: {resume}"


def _moment(file: ResultFile) -> object:
    return file.run.get("id"), file.run["started"], len(file.endings), file.array(STATES).tobytes()


def _progress(file: ResultFile, verdict: str) -> str:
    states, done = file.array(STATES), file.array(SHOTS_DONE)
    name = f"<b>{escape(Path(file.run['experiment']).name)}</b>"
    if verdict:
        return f"{name}: {html.marked(verdict)}."
    share = 100 * int(done.sum()) // (done.size * file.run["shots"])
    return f"{name}: {np.count_nonzero(states):,} of {len(states):,} batches, {share}% of the shots."


def _changed_ns(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def serve() -> None:
    # Nothing that a library prints may get between the answers.
    answers, sys.stdout = sys.stdout, sys.stderr
    warm_up()
    painter = None
    for line in sys.stdin:
        request = json.loads(line)
        if painter is None or request["is_new"]:
            painter = Painter(Path(request["path"]))
        print(json.dumps(painter.news(request["at_once"])), file=answers, flush=True)
    os._exit(0)  # There is nothing to save, and unloading the libraries is slow.


if __name__ == "__main__":
    serve()
