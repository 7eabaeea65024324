"""A pulse sheet, as Python and a notebook see it."""

from __future__ import annotations

import io
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from qhil.artefacts.sheet import PlayedPulse, PlayedShot, Span
from qhil.model.limits import MAX_SHOT_NS
from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import TIME
from qhil.results.views import html
from qhil.results.views.sheet.text import time_words, window_words, write_vcd
from qhil.support.errors import InputError, Location
from qhil.support.writing import write_whole, writing_to

_FORMATS = (".html", ".png", ".svg", ".pdf", ".vcd")


@dataclass(frozen=True)
class Sheet(PlayedShot):
    """It has one shot's pulses, as executing the emitted programs showed them. A notebook shows its page."""

    window_ns: tuple[int, int] | None = None
    """With this, the sheet has only what plays between these two times."""
    _whole: Sheet | None = field(default=None, repr=False, compare=False)

    def between(self, start: object = None, end: object = None) -> Sheet:
        """Return a window of the shot, such as `between("200 us", "201 us")`. None stands for that end of the shot.

        A pulse that is partly inside keeps its own start and duration.
        """
        whole, (start_ns, end_ns) = self._whole or self, read_window(start, end)
        first_ns, last_ns = whole.extent_ns
        window_ns = low, high = first_ns if start_ns is None else start_ns, last_ns if end_ns is None else end_ns
        if low >= last_ns or high <= first_ns:
            raise InputError("the window is outside the shot", f"The shot runs {window_words(whole.extent_ns)}.")

        def is_inside(each: PlayedPulse | Span) -> bool:
            return each.start_ns < high and max(each.end_ns, each.start_ns + 1) > low

        return replace(
            whole,
            pulses=list(filter(is_inside, whole.pulses)),
            spans=list(filter(is_inside, whole.spans)),
            slack=[each for each in whole.slack if low <= each[0] <= high],
            window_ns=window_ns,
            _whole=whole,
        )

    def save(self, path: str | Path) -> None:
        """Write a page that zooms (.html), a picture (.png, .svg or .pdf) or a value change dump (.vcd)."""
        check_sheet_path(path := Path(path))
        content = self._rendered(path.suffix.lower().removeprefix("."))
        with writing_to(path, "Name another file."):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole({path: content})

    def _rendered(self, kind: str) -> bytes:
        if kind == "vcd":
            write_vcd(self._whole or self, text := io.StringIO(), self.window_ns)
            return text.getvalue().encode()
        if kind == "html":
            from qhil.results.views.sheet.page import sheet_page

            return sheet_page(self._whole or self, self.window_ns).encode(errors="backslashreplace")
        from qhil.results.views.figures import rendered
        from qhil.results.views.sheet.picture import sheet_figure

        return rendered(partial(sheet_figure, self, self.window_ns), kind, simulated=False)

    def _repr_html_(self) -> str:
        from qhil.results.views.sheet.page import framed

        return framed(self._rendered("html").decode(), len(self.lanes) + bool(self.slack))


def check_sheet_path(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"qhil cannot tell what to write to {path}", f"End its name in {', '.join(_FORMATS)}.")
    if path.suffix.lower() == ".html":
        html.check_page_path(path, "pulse sheet")


def read_window(start: object, end: object) -> tuple[int | None, int | None]:
    """Give the two times in nanoseconds. They may be negative, as a shot's set-up comes before it."""
    start_ns, end_ns = _read_ns("from", start), _read_ns("to", end)
    if start_ns is not None and end_ns is not None and start_ns >= end_ns:
        raise InputError(f"the window {window_words((start_ns, end_ns))} is empty", "It must end after it begins.")
    return start_ns, end_ns


def _read_ns(key: str, time: object) -> int | None:
    if time is None:
        return None
    location = Location(f"--{key}")
    time_ns = Scope().constant(key, str(time), location, TIME) * 10**9
    if abs(time_ns) > 2 * MAX_SHOT_NS:
        raise InputError(f"{time} is far outside any shot", f"None lasts over {time_words(MAX_SHOT_NS)}.", location)
    if time_ns.denominator != 1:
        raise InputError(f"{time} is not a whole number of nanoseconds", "Round it.", location)
    return int(time_ns)
