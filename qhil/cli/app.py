"""The command line's entry point. It imports next to nothing until it can deal with an interrupt."""

import atexit
import gc
import io
import sys

INTERRUPTED = 130
_ALLOCATIONS_PER_COLLECTION = 50_000


def main(arguments: list[str] | None = None) -> None:
    try:
        from qhil.support.interrupts import termination_as_interrupt

        with termination_as_interrupt(to_the_end=arguments is None):
            if arguments is None:
                _set_up_process()
            from qhil.cli.commands import dispatch

            dispatch(arguments)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _set_up_process() -> None:
    # What the process imports lives to its end, so walking that for garbage is time lost.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name need not be UTF-8, and a pipe on Windows has no Greek letters.
        sys.stdout.reconfigure(errors="backslashreplace")
