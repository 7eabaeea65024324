"""Where a run is shown: on a page, or under a notebook's cell."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from qhil.support.errors import InputError

log = logging.getLogger("qhil")

_BROWSER_S = 5.0
_SENDING_S = 2.0


def live_view(path: Path, live: bool | None, announce: Callable[[str], object]) -> AbstractContextManager[None]:
    """Show the run that is made inside. With None, only a notebook shows it. `announce` is told a page's address."""
    ipython: Any = sys.modules.get("IPython")
    if live is not False and ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        from qhil.results.views.live import notebook

        return notebook.in_own_output(ipython, path) if live else notebook.in_cells_output(ipython, path)
    return _on_page(path, announce) if live else nullcontext()


def watch(path: Path, port: int, opens_browser: bool, announce: Callable[[str], object]) -> None:
    """Serve the page until it has shown a complete run."""
    from qhil.results.store.reader import reading
    from qhil.results.views.live.follower import Follower
    from qhil.results.views.live.page import Page

    if path.is_file():
        with reading(path):
            pass
    elif not path.is_dir():
        if path.exists():
            raise InputError(f"{path} is neither a file nor a folder", "Name a result file.")
        log.info("there is no %s yet; waiting for a run to write it", path)
    try:
        page = Page(port)
    except OSError as error:
        raise InputError(f"port {port} cannot be used: {error.strerror}", "Name another, or none.") from None
    path = path.absolute()
    follower = Follower(lambda: path, page.show, page.is_open_somewhere)
    try:
        announce(f"live view: {page.url}")
        if opens_browser:
            page.open_browser()
        while not page.has_shown_last.wait(0.1) and not follower.failed.is_set():
            pass
    finally:
        follower.finish(0)
        page.close(_SENDING_S)
    if follower.failed.is_set():
        raise InputError(f"{path} cannot be drawn", "Try `qhil report`.")


@contextmanager
def _on_page(path: Path, announce: Callable[[str], object]) -> Iterator[None]:
    from qhil.results.views.live.follower import LAST_FRAME_S, Follower
    from qhil.results.views.live.page import Page

    try:
        page = Page()
    except OSError as error:
        raise InputError(f"no page can be served: {error.strerror}", "Run it without the live view.") from None
    path = path.absolute()
    follower = Follower(lambda: path, page.show, page.is_open_somewhere)
    try:
        announce(f"live view: {page.url}")
        page.open_browser()
        yield
        page.wait_for_browser(_BROWSER_S)
    finally:
        follower.finish(LAST_FRAME_S if path.exists() and page.is_open_somewhere() else 0)
        page.close(_SENDING_S)
