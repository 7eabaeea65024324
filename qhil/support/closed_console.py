"""Uses the five seconds that Windows grants a process whose console is closed.

Python's own handler of SIGBREAK returns at once, and Windows ends the process as soon as a handler has returned.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_CTRL_C_EVENT, _CTRL_BREAK_EVENT = 0, 1

is_closing = threading.Event()
"""Once this is set, Windows is about to end the process."""


def on_console_event(event: int, finished: threading.Event) -> bool:
    """Windows calls this in a thread of its own. It returns whether the event has been dealt with."""
    if event == _CTRL_C_EVENT or not callable(signal.getsignal(signal.SIGINT)):
        return False
    if event != _CTRL_BREAK_EVENT:
        is_closing.set()
    signal.raise_signal(signal.SIGINT)  # SIGBREAK would not wake the main thread from a sleep.
    if event != _CTRL_BREAK_EVENT:
        finished.wait()
    return True


@contextmanager
def closed_console_as_interrupt() -> Iterator[None]:
    if sys.platform == "win32":
        import ctypes

        finished, set_handler = threading.Event(), ctypes.windll.kernel32.SetConsoleCtrlHandler
        handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)(lambda event: on_console_event(event, finished))
        try:
            set_handler(handler, True)
            yield
        finally:
            finished.set()
            set_handler(handler, False)
    else:
        yield
