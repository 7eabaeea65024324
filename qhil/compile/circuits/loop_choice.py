"""Finds the `while`s of a circuit that can stay loops on the instrument, by trying. The others are written out."""

from qhil.compile.circuits.ir import NoLoopError
from qhil.model.circuit import written_out_note
from qhil.support.errors import InputError, Location

_MOST_REFUSED = 8
"""The circuit is built again for each, so past this many all are written out."""


class LoopChoice:
    def __init__(self, no_loops_because: str) -> None:
        self._for_all = no_loops_because
        self._reasons: dict[Location, str] = {}
        self._tried: set[Location] = set()
        self._failure: InputError | None = None

    def may_loop(self, location: Location) -> bool:
        if self._for_all:
            self._reasons.setdefault(location, self._for_all)
        if location not in self._reasons:
            self._tried.add(location)
        return location not in self._reasons

    def reason(self, location: Location) -> str:
        """Return why a `while` is written out, or nothing if it is a loop."""
        return "" if location in self._tried else self._reasons.get(location, "its turns do not measure")

    def give_way_to(self, error: InputError) -> None:
        """Write out more loops for the next try. If none is left, raise the error that says most."""
        tried, self._tried = self._tried, set()
        if not tried:
            if self._failure is not None:
                raise self._failure from None
            for location, reason in list(self._reasons.items())[-1:]:
                error.remedy += f" {written_out_note(location, reason)}." * (reason != error.cause)
            raise error from None
        if isinstance(error, NoLoopError) and error.location in tried and len(self._reasons) < _MOST_REFUSED:
            self._reasons[error.location] = error.cause
        else:
            self._for_all = error.cause
            self._failure = None if isinstance(error, NoLoopError) else error
