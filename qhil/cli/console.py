"""Messages and progress, which go to stderr; and plain tables."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

_QUIET_S = 1.0
"""Work that is over sooner shows no progress."""

_LOGGED_EVERY_S = 30.0


def tell(message: str) -> None:
    """A log that is full or closed must not end a run."""
    with suppress(OSError):
        print(message, file=sys.stderr)


class _ToStderr(logging.Handler):
    """Looks stderr up for each message, as the progress bar replaces it to keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        label = record.levelname.lower() if record.levelno >= logging.WARNING else "note"
        tell(f"{label}: {record.getMessage()}")


@contextmanager
def messages() -> Iterator[None]:
    log, handler = logging.getLogger("qhil"), _ToStderr()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


class ProgressDisplay:
    """A terminal gets a bar, and anything else, such as a CI log, gets a line now and then."""

    def __init__(self) -> None:
        self._shown_at = time.monotonic()
        self._bar: rich.progress.Progress | None = None
        self._stage = ""

    def __enter__(self) -> ProgressDisplay:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def __call__(self, stage: str, done: float) -> None:
        waited_s = time.monotonic() - self._shown_at
        if not sys.stderr.isatty():
            if waited_s > _LOGGED_EVERY_S:
                self._shown_at = time.monotonic()
                tell(f"{stage}: {done:.0%}")
        elif waited_s > _QUIET_S:
            self._draw(stage, done)

    def _draw(self, stage: str, done: float) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task(stage, total=1)
            self._bar.start()
        task = self._bar.task_ids[0]
        if stage != self._stage:
            self._stage = stage
            self._bar.reset(task, description=stage)
        self._bar.update(task, completed=done)


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> str:
    """The columns are aligned and never wrapped or cut, so that a log can be searched."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def counted(number: int, thing: str, plural: str = "") -> str:
    return f"{number:,} {thing if number == 1 else plural or thing + 's'}"
