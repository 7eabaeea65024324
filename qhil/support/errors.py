"""Errors that a user can act on: where, why, and what to do."""

import difflib
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, slots=True)
class Location:
    """Lines and columns of a user's file count from 1, and 0 means that they are unknown."""

    file: str
    line: int = 0
    column: int = 0
    contexts: tuple[str, ...] = ()
    """These say how the line came to be played, from the innermost: by which calls, and for which target."""

    def __str__(self) -> str:
        return ":".join([self.file, *(str(number) for number in (self.line, self.column) if number)])


class QhilError(Exception):
    """Every error that qhil reports without a traceback derives from this."""

    exit_code: ClassVar[int]

    def __init__(self, cause: str, remedy: str = "", location: Location | None = None) -> None:
        super().__init__(cause, remedy, location)
        self.cause = cause
        self.remedy = remedy
        self.location = location

    def __str__(self) -> str:
        where = f"{self.location}: " if self.location else ""
        contexts = self.location.contexts if self.location else ()
        return "\n  ".join([f"{where}{self.cause}", *contexts, *filter(None, [self.remedy])])


class InputError(QhilError):
    """The input is wrong, or does not fit the instruments."""

    exit_code = 2


class InstrumentError(QhilError):
    """An instrument, real or simulated, reported a fault."""

    exit_code = 3


class BenchBusyError(QhilError):
    """Another run holds an instrument."""

    exit_code = 4


def suggest(name: str, known: Iterable[str]) -> str:
    """Return the remedy for an unknown name: its nearest match, or else the choices."""
    choices = sorted(set(known))
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[close[0]]}'?"
    if not choices:
        return "None is defined."
    return f"Choose from: {', '.join(choices[:20])}{', ...' if len(choices) > 20 else ''}."


def caller() -> Location:
    """Return the line of the user's Python that has called into qhil."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("qhil.", "pydantic")):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)


class located:
    """Give this location to any error from inside that has none. It stands around every value that is read."""

    __slots__ = ("_location",)

    def __init__(self, location: Location) -> None:
        self._location = location

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, QhilError):
            error.location = error.location or self._location
