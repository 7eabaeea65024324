"""Where a run is shown: on a page, or under a notebook's cell."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qhil.support.errors import InputError

if TYPE_CHECKING:
    from qhil.results.views.live.follower import Follower
    from qhil.results.views.live.page import Page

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
    with _following(path, page, announce, last_frame_s=0) as follower:
        if opens_browser:
            page.open_browser()
        while not page.has_shown_last.wait(0.1) and not follower.failed.is_set():
            pass
    if follower.failed.is_set():
        raise InputError(f"{path} cannot be drawn", "Try `qhil report`.")


@contextmanager
def _on_page(path: Path, announce: Callable[[str], object]) -> Iterator[None]:
    from qhil.results.views.live.follower import LAST_FRAME_S
    from qhil.results.views.live.page import Page

    try:
        page = Page()
    except OSError as error:
        raise InputError(f"no page can be served: {error.strerror}", "Run it without the live view.") from None
    with _following(path.absolute(), page, announce, LAST_FRAME_S):
        page.open_browser()
        yield
        page.wait_for_browser(_BROWSER_S)


@contextmanager
def _following(path: Path, page: Page, announce: Callable[[str], object], last_frame_s: float) -> Iterator[Follower]:
    """Show a file on the page, which is closed afterwards. One that is open gets this long for a last frame."""
    from qhil.results.views.live.follower import Follower

    follower = Follower(lambda: path, page.show, page.is_open_somewhere)
    try:
        announce(f"live view: {page.url}")
        yield follower
    finally:
        follower.finish(last_frame_s if path.exists() and page.is_open_somewhere() else 0)
        page.close(_SENDING_S)
