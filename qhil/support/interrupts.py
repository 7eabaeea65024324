"""Makes being told to stop an exception that cannot be lost, and keeps it from cutting short the way out."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from qhil.support.closed_console import closed_console_as_interrupt


def _named(*names: str) -> list[signal.Signals]:
    return [signal.Signals[name] for name in names if hasattr(signal, name)]


_TERMINATIONS = _named("SIGTERM", "SIGHUP", "SIGBREAK")
_STOPS = [signal.SIGINT, *_TERMINATIONS]

_received: list[int] | None = None
"""These signals have come inside `termination_as_interrupt`. Outside it, this is None."""


class Interrupt(KeyboardInterrupt):
    """Python kills itself at exit if a plain `KeyboardInterrupt` has passed through an `exec`, even a caught one."""


@contextmanager
def termination_as_interrupt(to_the_end: bool = False) -> Iterator[None]:
    """SIGTERM, or a closed terminal, acts as Ctrl-C does. After any of them the block ends in a `KeyboardInterrupt`.

    That holds even where a library drops the exception, or turns it into another. With `to_the_end` the process is
    about to exit after the block, and ignores them from then on.
    """
    global _received
    if _received is not None or not _is_main_thread():
        yield
        return
    is_ctrl_c_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    earlier_hook = sys.unraisablehook
    received: list[int] = []
    try:
        _received, sys.unraisablehook = received, lambda lost: _raise_again(lost) if received else earlier_hook(lost)
        with (
            _handling(_STOPS if is_ctrl_c_ours else _TERMINATIONS, _stop, signal.SIG_IGN if to_the_end else None),
            closed_console_as_interrupt(),
        ):
            yield
    except BaseException as error:
        if not received or isinstance(error, KeyboardInterrupt):
            raise
        raise Interrupt from error
    finally:
        _received = None
        if not (to_the_end and received):  # What was left half made may complain as it is collected.
            sys.unraisablehook = earlier_hook
    if received:
        raise Interrupt


def stop_if_interrupted() -> None:
    """Call this before anything is played, in case that a library has caught the interrupt and gone on."""
    if _received and _is_main_thread():
        raise Interrupt


@contextmanager
def uninterrupted() -> Iterator[None]:
    """An interrupt, or a test's timeout, that comes inside takes effect afterwards."""
    held: list[int] = []
    try:
        with _handling(_STOPS + _named("SIGALRM"), lambda number, frame: held.append(number)):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


def _stop(number: int, frame: FrameType | None) -> None:
    if _received is not None:
        _received.append(number)
    error = sys.exception()
    while error is not None and not isinstance(error, Interrupt):
        error = error.__context__
    if error is None:  # Otherwise this is the way out already.
        raise Interrupt


def _raise_again(lost: Any) -> None:
    """Python cannot raise from a finaliser or a callback, so the next function that is called does."""

    def at_next_call(frame: FrameType, event: str, argument: object) -> None:
        if event == "call" and _received:
            sys.setprofile(None)
            signal.raise_signal(_received[0])

    if isinstance(lost.exc_value, Interrupt):
        sys.setprofile(at_next_call)


@contextmanager
def _handling(
    numbers: Iterable[signal.Signals],
    handler: Callable[[int, FrameType | None], None],
    afterwards: signal.Handlers | None = None,
) -> Iterator[None]:
    found = {number: signal.getsignal(number) for number in numbers if _is_main_thread()}
    # A signal that is ignored, as under nohup, stays ignored.
    before = {number: earlier for number, earlier in found.items() if earlier not in (signal.SIG_IGN, None)}

    def restore() -> None:
        for number, earlier in before.items():
            signal.signal(number, earlier if afterwards is None else afterwards)

    try:
        for number in before:
            signal.signal(number, handler)
        yield
    finally:
        try:
            restore()
        except KeyboardInterrupt:
            restore()
            raise


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def until_signalled() -> Iterator[threading.Event]:
    """For a server, being told to stop is the ordinary way to end. It sets the event, and raises nothing."""
    stop = threading.Event()
    before = {
        number: signal.signal(number, lambda *_: stop.set()) for number in _named("SIGINT", "SIGTERM", "SIGBREAK")
    }
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
