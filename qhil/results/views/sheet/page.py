"""A pulse sheet as one HTML page that zooms, and needs no network.

Bokeh gives the time axis, the tools and the drawing. It is handed only what is in view, by `drawing.js`, because
its screen coordinates are too coarse for a pulse of seconds that is seen to a nanosecond. Users' text reaches the page
escaped, or as JSON that the script writes as text.
"""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np
from bokeh import models
from bokeh.embed import json_item
from bokeh.resources import Resources

from qhil.artefacts.sheet import PlayedPulse, PlayedShot, Span
from qhil.results.views import html
from qhil.results.views.sheet.lanes import (
    PULSE,
    QUADRATURE,
    SLACK_NAME,
    SPANS,
    DrawnLane,
    Outline,
    lanes_of,
    legend_of,
    slack_caption,
)
from qhil.results.views.sheet.text import SOURCE, pulse_words, time_words
from qhil.support.errors import Location

# Bokeh evaluates the formatter of the ticks.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline' 'unsafe-eval'"
_HINT = "Scroll to zoom and drag to move. Point at a pulse for its values, or click to go to it."
_LESS_THAN = r"\u003c"
"""With this in place of `<`, no text in the JSON can end its element."""
_AXIS_PX, _SIDE_PX = 28, 64
_MOST_LINES, _MOST_CHARACTERS = 4, 240


def sheet_page(sheet: PlayedShot, window_ns: tuple[int, int] | None) -> str:
    """The page has the whole shot, and opens at the window."""
    lanes, tables, (first_ns, last_ns) = lanes_of(sheet), _Tables(sheet._inputs), sheet.extent_ns
    margin_ns = (last_ns - first_ns) / 100
    whole_ns = first_ns - margin_ns, last_ns + margin_ns
    slack = sorted(sheet.slack, key=lambda each: each[0])
    data = {
        "lanes": [tables.lane(lane) for lane in lanes],
        "kinds": list(tables.kinds),
        "shapes": list(tables.shapes),
        "origins": list(tables.origins),
        "slack": {"gaps": _gaps([time_ns for time_ns, _ in slack]), "values": [value for _, value in slack]},
        "colours": {"pulse": PULSE, "quadrature": QUADRATURE, **{kind: key[0] for kind, key in SPANS.items()}},
        "axisPx": _AXIS_PX,
        "plot": json_item(_plot(whole_ns, window_ns or whole_ns), "plot"),
    }
    names = [(lane.name, lane.captions) for lane in lanes]
    names += [(SLACK_NAME, [slack_caption(sheet)])] if slack else []
    keys = "".join(f'<span><i style="--key: {colour}"></i>{words}</span>' for colour, words in legend_of(lanes))
    own, bokeh = files(__package__), Resources(mode="inline", components=["bokeh"], log_level="warn")
    scripts = [*bokeh.js_raw, *(own.joinpath(name).read_text("utf-8") for name in ("shot.js", "drawing.js", "page.js"))]
    return f"""{html.head("pulse sheet")}<title>{escape(sheet.title)}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<style>{own.joinpath("page.css").read_text("utf-8")}</style></head>
<body style="--axis: {_AXIS_PX}px"><header><h1>{escape(sheet.title)}</h1>
<p>{SOURCE} The shot lasts {time_words(sheet.duration_ns)}, and has {_counted(len(sheet.pulses), "pulse")} in \
{_counted(len(lanes), "lane")}.</p>
<nav><button id="whole">Whole shot</button><button id="previous">&larr; Previous</button>\
<button id="next">Next &rarr;</button><output id="view"></output></nav></header>
<noscript><p>This page needs JavaScript. For a picture, give qhil show -o sheet.png.</p></noscript>
<main><div id="names">{"".join(_name(*each) for each in names)}</div><div id="plot"></div></main>
<p id="lanes"></p><footer><p>{_HINT}</p>{keys}</footer><div id="tip" role="tooltip" hidden></div>
<script type="application/json" id="data">{json.dumps(data, separators=(",", ":")).replace("<", _LESS_THAN)}</script>
{"".join(f"<script>{each}</script>" for each in scripts)}</body></html>
"""


def framed(page: str, lanes: int) -> str:
    """Give the page for a notebook, in a frame that keeps each out of the other's way."""
    style = f"width: 100%; height: {min(210 + 72 * lanes, 720)}px; border: 0"
    return f'<iframe title="pulse sheet" sandbox="allow-scripts" style="{style}" srcdoc="{escape(page)}"></iframe>'


def _counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _name(name: str, captions: Sequence[str]) -> str:
    return f"<div><b>{escape(name)}</b>{''.join(f'<small>{escape(each)}</small>' for each in captions)}</div>"


def _gaps(times_ns: Sequence[int]) -> list[int]:
    """Differences take fewer digits than the times do."""
    return list(np.diff(np.array(times_ns, np.int64), prepend=0).tolist())


class _Tables:
    """Pulses refer by number to their values, shapes and lines, as most of those repeat."""

    def __init__(self, inputs: Mapping[str, str]) -> None:
        self._lines = {name: text.split("\n") for name, text in inputs.items()}
        self.kinds: dict[Hashable, int] = {}
        self.shapes: dict[Hashable, int] = {}
        self.origins: dict[Hashable, int] = {}
        self._shape_of: dict[int, tuple[int, float]] = {}
        self._origin_of: dict[tuple[Location, ...], int] = {}

    def lane(self, lane: DrawnLane) -> dict[str, Any]:
        """Each track is in the order of time."""
        keys = [(id(outline), id(pulse.locations)) for pulse, outline in zip(lane.pulses, lane.outlines, strict=True)]
        different = dict(zip(keys, zip(lane.pulses, lane.outlines, strict=True), strict=True))
        kinds = {key: self._pulse(*each) for key, each in different.items()}
        tracks = {"pulse": _track(lane.pulses, [kinds[key] for key in keys])}
        for kind in SPANS:
            spans = [span for span in lane.spans if span.kind == kind]
            tracks[kind] = _track(spans, [self._span(span) for span in spans])
        scale = {"offset": lane.offset, "low": lane.low, "high": lane.high, "hasScale": lane.has_scale}
        return {"name": lane.name, "tracks": tracks, **scale}

    def _pulse(self, pulse: PlayedPulse, outline: Outline) -> int:
        samples = outline.samples
        shape: Hashable
        if len(samples) == 1 and not outline.has_q:
            size, shape = float(samples[0].real), ((0,), (1.0,), ())
        else:
            size = float(np.abs(samples).max())
            scaled = np.round(samples / size, 6)
            parts = outline.times_ns, scaled.real, scaled.imag[: None if outline.has_q else 0]
            shape = tuple(tuple(part.tolist()) for part in parts)
        words = (pulse.shape if pulse.amplitude is not None else "on", *pulse_words(pulse))
        return _number(self.kinds, (self._origin(pulse.locations), _number(self.shapes, shape), size, *words))

    def _span(self, span: Span) -> int:
        return _number(self.kinds, (self._origin(span.locations), -1, 0, SPANS[span.kind][1], span.name))

    def _origin(self, locations: tuple[Location, ...]) -> int:
        if locations not in self._origin_of:
            more = (
                [(f"and {_counted(left, 'more line')}", "", ())] if (left := len(locations) - _MOST_LINES) > 0 else []
            )
            self._origin_of[locations] = _number(self.origins, (*self._quoted(locations[:_MOST_LINES]), *more))
        return self._origin_of[locations]

    def _quoted(self, locations: Sequence[Location]) -> Iterator[tuple[str, str, tuple[str, ...]]]:
        for each in locations:
            text = "".join(self._lines.get(each.file, [])[each.line - 1 : each.line]) if each.line else ""
            if len(text.strip()) > _MOST_CHARACTERS:  # A whole sequence may stand on one line.
                start = max(each.column - 1, 0)
                text = f"\N{HORIZONTAL ELLIPSIS}{text[start : start + _MOST_CHARACTERS]}\N{HORIZONTAL ELLIPSIS}"
            yield str(Location(each.file, each.line)), text.strip(), each.contexts


def _number(table: dict[Hashable, int], entry: Hashable) -> int:
    return table.setdefault(entry, len(table))


def _track(entries: Sequence[PlayedPulse | Span], kinds: Sequence[int]) -> dict[str, Sequence[int]]:
    starts_ns = [each.start_ns for each in entries]
    return {"gaps": _gaps(starts_ns), "durations": [each.duration_ns for each in entries], "kinds": kinds}


def _plot(whole_ns: tuple[float, float], shown_ns: tuple[float, float]) -> Any:
    """Along x are nanoseconds, and along y pixels from the top."""
    times = models.Range1d(
        start=shown_ns[0],
        end=shown_ns[1],
        reset_start=whole_ns[0],
        reset_end=whole_ns[1],
        bounds=(min(whole_ns[0], shown_ns[0]), max(whole_ns[1], shown_ns[1])),
    )
    pan, wheel = models.PanTool(dimensions="width"), models.WheelZoomTool(dimensions="width", speed=1 / 300)
    wheel.maintain_focus = False
    plot = models.Plot(
        name="sheet",
        title=None,
        x_range=times,
        y_range=models.Range1d(start=1, end=0),
        sizing_mode="stretch_both",
        min_border_top=_AXIS_PX,
        min_border_bottom=0,
        min_border_left=_SIDE_PX,
        min_border_right=_SIDE_PX,
        outline_line_color=None,
        lod_threshold=None,
        toolbar_location=None,
        toolbar=models.Toolbar(tools=[pan, wheel], active_drag=pan, active_scroll=wheel),
        context_menu=None,
        stylesheets=[".bk-Canvas { --outline-width: 0 }"],
    )
    ticker = models.AdaptiveTicker(name="ticker", mantissas=[1, 2, 5], min_interval=1, num_minor_ticks=0)
    formatter = models.CustomJSTickFormatter(code="return timeWords(tick)")
    grey = "#5f6368"
    plot.add_layout(
        models.LinearAxis(
            ticker=ticker,
            formatter=formatter,
            major_label_text_font="system-ui, sans-serif",
            major_label_text_font_size="12px",
            major_label_policy=models.NoOverlap(min_distance=8),
            major_tick_in=0,
            major_tick_out=4,
            major_tick_line_color=grey,
            axis_line_color=grey,
        ),
        "above",
    )
    plot.add_layout(models.Grid(dimension=0, ticker=ticker, grid_line_color="#e1e4e8"))

    def add(name: str, glyph: Any, *columns: str, level: str = "glyph") -> None:
        source = models.ColumnDataSource(data={column: [] for column in columns}, name=name)
        plot.add_glyph(source, glyph, level=level)

    sides = {side: side for side in ("left", "right", "top", "bottom")}
    add("stripes", models.Quad(**sides, fill_color="#f6f8fa", line_color=None), *sides, level="image")
    area = models.Patches(xs="xs", ys="ys", fill_color="colour", fill_alpha=0.3, line_color="colour")
    add("areas", area, "xs", "ys", "colour")
    add("bars", models.Quad(**sides, fill_color="colour", line_color=None), *sides, "colour")
    add("lines", models.MultiLine(xs="xs", ys="ys", line_color="colour"), "xs", "ys", "colour")
    font: dict[str, Any] = {"text_font": {"value": "system-ui, sans-serif"}, "text_font_size": "11px"}
    for name, align, colour, level in (("labels", "center", "#1f2328", "glyph"), ("scales", "right", grey, "overlay")):
        glyph = models.Text(
            x="x", y="y", text="text", text_align=align, text_baseline="middle", text_color=colour, **font
        )
        add(name, glyph, "x", "y", "text", level=level)
    return plot
