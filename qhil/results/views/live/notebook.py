"""Shows runs under a notebook's cell."""

from __future__ import annotations

import multiprocessing
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from qhil.results.store.stored_result import StoredResult
from qhil.results.views.live.follower import LAST_FRAME_S, Follower

_BRIEF_S = 1.0
"""A run takes over an output only once it has ended or is this old, so that a loop of brief runs does not flicker."""


class _Output:
    """It shows the latest of its runs."""

    def __init__(self, ipython: Any, path: Path) -> None:
        self._latest, self._began_s = path.absolute(), time.monotonic()
        self._ended: Path | None = None
        self._handle = ipython.display.display(self._content(""), raw=True, display_id=True)
        self._follower = Follower(self._shown, lambda frame: self._put(frame.html))

    @contextmanager
    def showing(self, path: Path) -> Iterator[None]:
        self._began_s, self._latest = time.monotonic(), (path := path.absolute())
        try:
            yield
        finally:
            if path.exists():
                self._ended = path

    def finish(self, cells_value: object = None) -> None:
        """A result that is the cell's value is shown by the notebook, and once is enough."""
        path = self._shown()
        self._follower.finish(LAST_FRAME_S if path.exists() else 0)
        if not path.exists() or (isinstance(cells_value, StoredResult) and cells_value._real_path == path.resolve()):
            self._put("")

    def _shown(self) -> Path:
        latest = self._latest
        is_under_way = time.monotonic() > self._began_s + _BRIEF_S and latest.exists()
        return latest if is_under_way else self._ended or latest

    def _put(self, html: str) -> None:
        self._handle.update(self._content(html), raw=True)

    @staticmethod
    def _content(html: str) -> dict[str, str]:
        return {"text/html": html, "text/plain": "qhil's live view"}


_of_this_cell: list[_Output] = []


@contextmanager
def in_own_output(ipython: Any, path: Path) -> Iterator[None]:
    output = _Output(ipython, path)
    try:
        with output.showing(path):
            yield
    finally:
        output.finish()


def in_cells_output(ipython: Any, path: Path) -> AbstractContextManager[None]:
    """A cell's runs share one output, and only the cell's end waits for a picture."""
    if threading.current_thread() is not threading.main_thread() or multiprocessing.parent_process():
        return nullcontext()  # It belongs to no cell.
    if not _of_this_cell:
        shell = ipython.get_ipython()

        def finish() -> None:
            shell.events.unregister("post_execute", finish)
            _of_this_cell.pop().finish(getattr(shell.last_execution_result, "result", None))

        _of_this_cell.append(_Output(ipython, path))
        shell.events.register("post_execute", finish)
    return _of_this_cell[0].showing(path)
