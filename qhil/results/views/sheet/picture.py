"""Draws a pulse sheet: all of a shot with its time not to scale, or a window of it in linear time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from qhil.artefacts.sheet import PlayedPulse, PlayedShot, Span
from qhil.model.quantities.units import format_ns
from qhil.results.views.figures import DPI, STAMP_INCHES, legible, width_inches, wrapped
from qhil.results.views.sheet import clocks
from qhil.results.views.sheet.clocks import ROW_INCHES, Clock
from qhil.results.views.sheet.lanes import (
    PULSE,
    QUADRATURE,
    SLACK_NAME,
    SPANS,
    DrawnLane,
    lanes_of,
    legend_of,
    slack_caption,
)
from qhil.results.views.sheet.text import SOURCE, pulse_words, time_words, window_words

_GUIDE, _GREY, _STRIPE = "#d9d9d9", "#5f6368", "#f6f8fa"
_SMALL, _NAME, _TITLE = 7.5, 9.0, 11.0
_LINE = 1.3 / 72
"""A line of text is this many inches high for each point of its size. The lengths below are in inches too."""
_MARGIN, _GAP, _NAMES, _SCALES, _THINNEST = 0.14, 0.07, 2.0, 0.62, 0.01
_WORDS = 2 * _SMALL * _LINE + 0.05
"""The top of a lane is kept for the words over its pulses."""
_LEAST_OVER = 0.3
"""At least this share of a label's half lies on each side of its pulse's middle."""
_MANY_LANES = 12
_MOST_DOTS = 400


def sheet_figure(sheet: PlayedShot, window_ns: tuple[int, int] | None = None) -> Figure:
    lanes = lanes_of(sheet)
    rows, scale = _rows(sheet, window_ns)
    names = [_Name.of(lane.name, lane.captions) for lane in lanes]
    names += [_Name.of(SLACK_NAME, [slack_caption(sheet)])] if sheet.slack else []
    left = max((name.width for name in names), default=0) + _SCALES
    paper = _Paper(left)
    for text, points, colour in ((sheet.title, _TITLE, "black"), (f"{SOURCE} {scale}", _SMALL, _GREY)):
        text = wrapped(text, left + ROW_INCHES, points, points == _TITLE)
        paper.write(-left, paper.filled, text, "left", "top", points, colour)
        paper.filled += _height(text, points) + 0.04
    least = _WORDS + (0.5 if len(names) * len(rows) <= _MANY_LANES else 0.32)
    for clock in rows:
        top = paper.filled = paper.filled + 0.3
        for number, name in enumerate(names):
            band = _Band(paper.filled, paper.filled + max(least, name.height + 2 * _GAP))
            _label_lane(paper, name, band, is_striped=number % 2 == 0)
            if number < len(lanes):
                _draw_lane(paper, clock, lanes[number], band)
            else:
                _draw_slack(paper, clock, sheet.slack, band)
            paper.filled = band.bottom
        _draw_times(paper, clock, top)
    _draw_legend(paper, legend_of(lanes))
    return paper.finished()


def _rows(sheet: PlayedShot, window_ns: tuple[int, int] | None) -> tuple[list[Clock], str]:
    """Give each row's clock, and words on how time runs in them."""
    if window_ns is not None:
        whole = time_words(sheet.duration_ns)
        return [clocks.linear(*window_ns)], f"Time is linear, {window_words(window_ns)} of a shot of {whole}."
    drawn: list[PlayedPulse | Span] = [*sheet.pulses, *sheet.spans]
    edges_ns = np.unique([0, *sheet.extent_ns, *(t for each in drawn for t in (each.start_ns, each.end_ns))])
    if rows := clocks.logarithmic(edges_ns, len(sheet.lanes) + 1):
        return rows, "Time is not to scale."
    return [clocks.condensed(edges_ns)], (
        f"All {len(sheet.pulses):,} pulses are drawn, and close ones run together. Time is linear between the marked "
        "times. To see more, give qhil show --from and --to, or -o sheet.html."
    )


class _Paper:
    """Places are in inches, to the right from the start of a row and down from the top."""

    def __init__(self, left: float) -> None:
        self.left, self.filled = left, STAMP_INCHES
        self._figure = Figure(dpi=DPI)
        self.axes = self._figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()

    def write(
        self,
        x: float,
        y: float,
        text: str,
        ha: str,
        va: str,
        points: float = _SMALL,
        colour: str = _GREY,
        turn: int = 0,
    ) -> None:
        weight = "normal" if points == _SMALL else "bold"
        self.axes.text(x, y, text, ha=ha, va=va, size=points, color=colour, weight=weight, rotation=turn, zorder=5)

    def lines(self, paths: Any, colour: str, width: float = 0.8, layer: int = 2) -> None:
        if len(paths):
            # Lines that were moved to whole pixels would make an even train of pulses look uneven.
            drawn = LineCollection(paths, colors=colour, lw=width, zorder=layer, snap=False)
            self.axes.add_collection(drawn, autolim=False)

    def shapes(self, paths: Any, colour: str, alpha: float, layer: int = 3) -> None:
        if len(paths):
            drawn = PolyCollection(paths, facecolors=[(colour, alpha)], lw=0, zorder=layer)
            self.axes.add_collection(drawn, autolim=False)

    def finished(self) -> Figure:
        left, right, height = -self.left - _MARGIN, ROW_INCHES + 3 * _MARGIN, self.filled + _MARGIN
        self._figure.set_size_inches(right - left, height)
        self.axes.set(xlim=(left, right), ylim=(height, 0))
        return self._figure


class _Name(NamedTuple):
    name: str
    caption: str

    @staticmethod
    def of(name: str, captions: Sequence[str]) -> _Name:
        return _Name(wrapped(name, _NAMES, _NAME, True), "\n".join(wrapped(each, _NAMES, _SMALL) for each in captions))

    @property
    def width(self) -> float:
        return max(width_inches(self.name, _NAME, True), width_inches(self.caption, _SMALL))

    @property
    def height(self) -> float:
        return _height(self.name, _NAME) + _height(self.caption, _SMALL)


class _Band(NamedTuple):
    """A lane lies between these, and its signal between `ceiling` and `floor`."""

    top: float
    bottom: float

    @property
    def ceiling(self) -> float:
        return self.top + _WORDS

    @property
    def floor(self) -> float:
        return self.bottom - _GAP

    def at(self, level: Any, low: float, high: float) -> Any:
        return self.floor - (level - low) / (high - low or 1) * (self.floor - self.ceiling)


def _height(text: str, points: float) -> float:
    return (text.count("\n") + 1) * points * _LINE


def _box(left: float, right: float, top: float, bottom: float) -> list[tuple[float, float]]:
    return [(left, bottom), (left, top), (right, top), (right, bottom)]


def _label_lane(paper: _Paper, name: _Name, band: _Band, is_striped: bool) -> None:
    if is_striped:
        paper.shapes([_box(-paper.left - _GAP, ROW_INCHES, *band)], _STRIPE, 1, layer=0)
    between = (band.top + band.bottom - name.height) / 2 + _height(name.name, _NAME)
    paper.write(-_SCALES, between - 0.01, name.name, "right", "bottom", _NAME, "black")
    paper.write(-_SCALES, between + 0.01, name.caption, "right", "top")


def _draw_lane(paper: _Paper, clock: Clock, lane: DrawnLane, band: _Band) -> None:
    def height(level: Any) -> Any:
        return band.at(level, lane.low, lane.high)

    rest = height(lane.offset)
    paper.lines([[(0, rest), (ROW_INCHES, rest)]], PULSE if lane.pulses or lane.offset else _GUIDE)
    for level in {lane.low, lane.high} if lane.has_scale else ():
        paper.write(-0.05, height(level), f"{level:.3g}", "right", "center")
    shown = [n for n, each in enumerate(lane.pulses) if each.start_ns < clock.end_ns and each.end_ns > clock.start_ns]
    starts, ends = clock(np.reshape([(lane.pulses[n].start_ns, lane.pulses[n].end_ns) for n in shown], (-1, 2)).T)
    shapes, rims, quadratures, thin = [], [], [], dict[int, tuple[float, dict[int, Any]]]()
    for number, start, end in zip(shown, starts.tolist(), ends.tolist(), strict=True):
        pulse, outline = lane.pulses[number], lane.outlines[number]
        if end - start < _THINNEST:
            thin.setdefault(int(start / _THINNEST), (start, {}))[1][id(outline)] = outline.samples
            continue
        times_ns = np.append(pulse.start_ns + outline.times_ns, pulse.end_ns)
        is_seen = (times_ns[1:] > clock.start_ns) & (times_ns[:-1] < clock.end_ns)
        places = clock(np.column_stack([times_ns[:-1], times_ns[1:]])[is_seen].ravel())
        samples = np.repeat(outline.samples[is_seen], 2)
        shapes.append(
            np.vstack([(start, rest), np.column_stack([places, height(lane.offset + samples.real)]), (end, rest)])
        )
        rims.append(_rim(shapes[-1], pulse, clock))
        quadratures += [np.column_stack([places, height(samples.imag)])] if outline.has_q else []
    paper.shapes(shapes, PULSE, 0.3)
    paper.lines(rims, PULSE, layer=3)
    paper.lines(quadratures, QUADRATURE, layer=4)
    paper.lines([_stroke(place, height(lane.offset + _range(each))) for place, each in thin.values()], PULSE)
    for place, text in _spread(starts, ends, (_pulse_labels(lane.pulses[n]) for n in shown)):
        paper.write(place, band.ceiling - 0.03, text, "center", "bottom", colour="black")
    _draw_spans(paper, clock, lane, band)


def _rim(corners: Any, drawn: PlayedPulse | Span, clock: Clock) -> Any:
    """A side at which the row cuts it is left open, as that is no edge."""
    return corners[int(drawn.start_ns < clock.start_ns) : len(corners) - (drawn.end_ns > clock.end_ns)]


def _range(samples: dict[int, Any]) -> Any:
    levels = np.concatenate([[0], *samples.values()]).real
    return np.array([levels.min(), levels.max()])


def _stroke(place: float, heights: Sequence[float]) -> list[tuple[float, float]]:
    """What is too thin to have a shape is still drawn, as a line that is long enough to see."""
    top, bottom = sorted(heights)
    lack = max(3 * _THINNEST - (bottom - top), 0) / 2 * (top != bottom)
    return [(place, height) for height in (top - lack, bottom + lack)]


def _pulse_labels(pulse: PlayedPulse) -> Iterator[str]:
    """The best comes first. Where only one value fits it is the phase, which the picture does not show."""
    amplitude, frequency, phase = pulse_words(pulse)
    phase = "" if phase == "0 deg" else phase
    for lines in (
        (frequency, " \N{MIDDLE DOT} ".join(filter(None, (amplitude, phase)))),
        (frequency, phase),
        (phase,),
        (amplitude,),
    ):
        if text := "\n".join(filter(None, lines)):
            yield text


def _spread(starts: Any, ends: Any, choices: Iterator[Iterator[str]]) -> Iterator[tuple[float, str]]:
    """Give each thing the first of its labels that fits over it. That may reach half-way to its neighbours."""
    halves = (ends[:-1] + starts[1:]) / 2
    bounds = pairwise(np.maximum.accumulate([0, *halves, ROW_INCHES]).tolist())
    for middle, (left, right), texts in zip(((starts + ends) / 2).tolist(), bounds, choices, strict=False):
        room = min((right - left) / 2, (middle - left) / _LEAST_OVER, (right - middle) / _LEAST_OVER)
        for text in texts if room > _GAP else ():
            if (half := (width_inches(text, _SMALL) + _GAP) / 2) <= room:
                yield min(max(middle, left + half), right - half), text
                break


def _draw_spans(paper: _Paper, clock: Clock, lane: DrawnLane, band: _Band) -> None:
    low = band.floor - 0.15 if lane.pulses else band.ceiling
    spans = [span for span in lane.spans if span.start_ns <= clock.end_ns and span.end_ns >= clock.start_ns]
    spans = [s for s in spans if not s.duration_ns or (s.start_ns < clock.end_ns and s.end_ns > clock.start_ns)]
    places = clock(np.reshape([(span.start_ns, span.end_ns) for span in spans], (-1, 2))).tolist()
    boxes, thin, taken = dict[str, list[Any]](), dict[str, dict[int, float]](), 0.0
    for span, (start, end) in zip(spans, places, strict=True):
        if end - start < _THINNEST:
            thin.setdefault(span.kind, {})[int(start / _THINNEST)] = start
            continue
        boxes.setdefault(span.kind, []).append((_box(start, end, low, band.floor), span))
        if (
            lane.pulses
            and span.name
            and start >= taken
            and width_inches(name := legible(span.name), _SMALL) < end - start
        ):
            paper.write((start + end) / 2, (low + band.floor) / 2, name, "center", "center", colour="black")
            taken = end
    for kind, (colour, _) in SPANS.items():
        paper.shapes([box for box, _ in boxes.get(kind, ())], colour, 0.4, layer=4)
        paper.lines([_rim(box, span, clock) for box, span in boxes.get(kind, ())], colour, layer=4)
        top = band.ceiling if kind == "trigger" else low
        paper.lines([_stroke(place, (top, band.floor)) for place in thin.get(kind, {}).values()], colour, layer=4)
    if not lane.pulses:
        starts, ends = np.reshape(places, (-1, 2)).T
        for place, text in _spread(starts, ends, (filter(None, [legible(span.name)]) for span in spans)):
            paper.write(place, band.ceiling - 0.03, text, "center", "bottom", colour="black")


def _draw_slack(paper: _Paper, clock: Clock, slack: Sequence[tuple[int, int]], band: _Band) -> None:
    times_ns, slacks_ns = np.array(sorted(slack, key=lambda each: each[0])).T
    low, high = min(0, int(slacks_ns.min())), max(1, int(slacks_ns.max()))
    heights, inside = band.at(slacks_ns, low, high), (times_ns >= clock.start_ns) & (times_ns <= clock.end_ns)
    paper.axes.plot(
        clock(times_ns[inside]), heights[inside], ".-"[int(inside.sum() > _MOST_DOTS) :], color=_GREY, lw=0.6, ms=3
    )
    paper.lines([[(x, band.at(0, low, high)) for x in (0, ROW_INCHES)]], SPANS["trigger"][0], 0.6)
    for level in (low, high):
        paper.write(-0.05, band.at(level, low, high), format_ns(level, 3) if level else "0", "right", "center")


def _draw_times(paper: _Paper, clock: Clock, top: float) -> None:
    """Write the times under a row, and over it how long each stretch lasts."""
    marks_ns = _round_times(clock) if len(clock.knots_ns) == 2 else clock.knots_ns.tolist()
    places, texts, bottom = clock(marks_ns).tolist(), [time_words(each) for each in marks_ns], paper.filled
    paper.lines([[(place, top), (place, bottom + 0.04)] for place in places], _GUIDE, 0.5, layer=1)
    paper.lines([[(0, bottom), (ROW_INCHES, bottom)]], _GREY, 0.6)
    widths = [width_inches(text, _SMALL) + _GAP for text in texts]
    is_level = _are_apart(places, widths) and places[-1] + widths[-1] / 2 < ROW_INCHES + 3 * _MARGIN
    taken = -math.inf
    for place, text in zip(places, texts, strict=True):
        if place - taken > _SMALL * _LINE:
            paper.write(place, bottom + _GAP, text, "center", "top", colour="black", turn=0 if is_level else 90)
            taken = place
    paper.filled += _GAP + (_SMALL * _LINE if is_level else max(widths))
    for (start_ns, end_ns), (start, end) in zip(pairwise(clock.knots_ns.tolist()), pairwise(clock.places), strict=True):
        if width_inches(text := format_ns(end_ns - start_ns, 4), _SMALL) + _GAP / 2 < end - start:
            paper.write((start + end) / 2, top - 0.03, text, "center", "bottom")


def _are_apart(places: Sequence[float], widths: Sequence[float]) -> bool:
    return all(b - a >= (one + other) / 2 for (a, one), (b, other) in pairwise(zip(places, widths, strict=True)))


def _round_times(clock: Clock) -> list[int]:
    """Give at most nine, whose labels fit on the paper."""
    steps_ns = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step_ns = next(step_ns for step_ns in steps_ns if 8 * step_ns >= clock.end_ns - clock.start_ns)
    times_ns = range(-(-clock.start_ns // step_ns) * step_ns, clock.end_ns + 1, step_ns)
    return [
        t for t in times_ns if clock(t) + (width_inches(time_words(t), _SMALL) + _GAP) / 2 < ROW_INCHES + 3 * _MARGIN
    ]


def _draw_legend(paper: _Paper, keys: Sequence[tuple[str, str]]) -> None:
    right, middle = ROW_INCHES, paper.filled + 0.2
    for colour, words in reversed(keys):
        paper.write(right, middle, words, "right", "center")
        right -= width_inches(words, _SMALL) + _GAP
        paper.shapes([_box(right - 0.2, right, middle - 0.04, middle + 0.04)], colour, 0.55)
        right -= 0.45
        paper.filled = middle + _GAP
