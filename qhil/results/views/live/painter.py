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
from qhil.results.views.report import notebook_view, verdicts_and_notes
from qhil.support.commands import command_line
from qhil.support.errors import InputError

_REST_PER_WORK = 2
"""After a picture it rests this many times as long, and so takes a third of a core at most."""

_LOOK_EVERY_S = 1.0
"""The file is read this often even if it seems unchanged, as a network drive may be late with its time."""

_QUIET_S = 15
"""With no batch for this long a run is waiting. If its lock has not been touched either, it is dead."""


class Painter:
    """It follows one result file, or the newest one in a folder."""

    def __init__(self, watched: Path) -> None:
        self.watched = watched
        self._stamp: object = None
        self._looked_at = self._rests_until = -np.inf
        self._drawn: object = None
        """This tells which batches and endings the pictures show."""
        self._changed_at = 0.0
        self._touched_ns, self._alive_at = 0, 0.0
        """These are the lock's own time, and when it was last touched by this computer's clock, which may differ."""
        self._status = self._progress = self._ending = self._pictures = self._problem = ""
        self._last: Frame | None = None

    def news(self, at_once: bool = False) -> Frame | None:
        if not at_once and time.monotonic() < self._rests_until:
            return None
        path = self._path()
        try:
            found = path.stat()
            self._look_at_lock(path)  # It comes first, so that a run which ends meanwhile is not taken for stopped.
            stamp = path, found.st_ino, found.st_mtime_ns, bool(self._touched_ns)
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
        is_last = self._status == "complete" and not self._problem and path == self.watched
        frame = Frame((self._heading(path) + self._pictures).encode(errors="backslashreplace").decode(), is_last)
        is_news, self._last = frame != self._last, frame
        return frame if is_news else None

    def _path(self) -> Path:
        if not self.watched.is_dir():
            return self.watched
        return max(self.watched.glob("*.nc"), key=_changed_ns, default=self.watched / "*.nc")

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
                self._ending, self._pictures = "", notebook_view(result, with_status=False)
            else:
                self._ending = "".join(verdicts_and_notes(result)) if status != "incomplete" else ""
                pictures = data_so_far(file, result.simulated) if states.any() else ""
                self._pictures = html.SIMULATED * result.simulated + pictures
            self._changed_at = time.time() if self._drawn else changed_at
            self._status, self._drawn = status, _moment(file)
        if states.any():
            self._rests_until = time.monotonic() + _REST_PER_WORK * (time.process_time() - began_s)

    def _look_at_lock(self, path: Path) -> None:
        if (touched_ns := _changed_ns(writer_lock_of(path.resolve()))) != self._touched_ns:
            self._touched_ns, self._alive_at = touched_ns, time.time() if self._touched_ns else touched_ns / 1e9

    def _heading(self, path: Path) -> str:
        line = f'<p role="status">{self._progress} {escape(self._problem or self._state(path))}</p>'
        return line if self._touched_ns and self._status != "complete" else line + self._ending

    def _state(self, path: Path) -> str:
        if self._status == "complete":
            return f"The run is complete, in {path}."
        resume = f"To finish it: {command_line('qhil', 'resume', path)}"
        if not self._touched_ns:
            return f"The run has stopped{'' if self._status == 'incomplete' else f' ({self._status})'}. {resume}"
        if time.time() - max(self._changed_at, self._alive_at) > _QUIET_S:
            return f"The run gives no sign of life, so it was killed or is suspended. {resume}"
        if (quiet_s := time.time() - self._changed_at) < _QUIET_S:
            return "Running."
        quiet = f"{quiet_s // 60:,.0f} min" if quiet_s >= 60 else f"{quiet_s // 15 * 15:.0f} s"
        return f"Running. No batch has come for {quiet}."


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
        painter.watched = Path(request["path"])
        print(json.dumps(painter.news(request["at_once"])), file=answers, flush=True)
    os._exit(0)  # There is nothing to save, and unloading the libraries is slow.


if __name__ == "__main__":
    serve()
