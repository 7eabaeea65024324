"""Draws a pulse sheet. Time runs straight between edges, and each stretch is as wide as the logarithm of its length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from qhil.artefacts.sheet import Lane, PlayedPulse, Sheet, Span
from qhil.model.quantities.units import format_ns
from qhil.results.views.sheet_text import held_words, pulse_words

MOST_EDGES = 240
"""A longer shot is drawn up to here."""

_PULSE, _QUADRATURE, _GUIDE = "#2166ac", "#762a83", "#d9d9d9"
_SPANS = {
    "window": ("#1b7837", "acquisition window"),
    "programming": ("#e08214", "DDS or DAC being written"),
    "trigger": ("#b2182b", "trigger"),
}
_FONT_POINTS = 7
_CHARACTER_INCHES = 0.62 * _FONT_POINTS / 72
_LEFT_INCHES, _RIGHT_INCHES, _TOP_INCHES, _BOTTOM_INCHES, _LANE_INCHES = 1.9, 0.3, 0.85, 1.15, 0.85
_TEXT: dict[str, Any] = {"fontsize": _FONT_POINTS, "parse_math": False}


class _Clock:
    """It turns nanoseconds into inches along the page."""

    def __init__(self, edges_ns: Sequence[int]) -> None:
        self.edges_ns = np.array(edges_ns)
        places = np.cumsum([0, *(0.12 + 0.13 * np.log10(1 + np.diff(self.edges_ns)))])
        self.width = float(np.clip(places[-1], 8, 40))
        self.places = places * self.width / places[-1]

    def __call__(self, time_ns: Any) -> Any:
        return np.interp(time_ns, self.edges_ns, self.places)

    def fits(self, text: str, start_ns: int, end_ns: int) -> bool:
        return bool(len(text) * _CHARACTER_INCHES < self(end_ns) - self(start_ns))


def sheet_figure(sheet: Sheet) -> Figure:
    drawn: list[PlayedPulse | Span] = [*sheet.pulses, *sheet.spans]
    edges_ns = sorted({0, max(sheet.duration_ns, 1), *(t for each in drawn for t in (each.start_ns, each.end_ns))})
    if len(edges_ns) > MOST_EDGES:
        edges_ns = edges_ns[:MOST_EDGES]
        sheet = _cut(sheet, edges_ns[-1])
    clock, count = _Clock(edges_ns), len(sheet.lanes) + bool(sheet.slack)
    width, height = clock.width + _LEFT_INCHES + _RIGHT_INCHES, count * _LANE_INCHES + _TOP_INCHES + _BOTTOM_INCHES
    figure = Figure(figsize=(width, height), dpi=130)
    figure.subplots_adjust(
        _LEFT_INCHES / width, _BOTTOM_INCHES / height, 1 - _RIGHT_INCHES / width, 1 - _TOP_INCHES / height, hspace=0.12
    )
    all_axes = figure.subplots(count, 1, squeeze=False)[:, 0]
    for axes in all_axes:
        axes.set(xlim=(-0.05, clock.width + 0.05), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(labelsize=_FONT_POINTS)
        axes.vlines(clock.places, 0, 1, _GUIDE, linewidth=0.5, transform=axes.get_xaxis_transform(), zorder=0)
    for axes, lane in zip(all_axes, sheet.lanes, strict=False):
        _draw_lane(axes, clock, lane, sheet.on(lane.name), [span for span in sheet.spans if span.channel == lane.name])
        if not sheet.on(lane.name) and (held := [each for each in sheet.held if each.channel == lane.name]):
            words = ", ".join(filter(None, (word for each in held for word in held_words(each))))
            _note(axes, clock.width / 2, 0.98, f"held at {words}" if words else "held on", "top", "black")
    if sheet.slack:
        _draw_slack(all_axes[-1], clock, sheet.slack)
    _label_times(all_axes[0], all_axes[-1], clock)
    figure.text(0.1 / width, 1 - 0.1 / height, sheet.title, va="top", fontsize=11, weight="bold", parse_math=False)
    source = "Recovered by executing the emitted programs on the simulators. Time is not to scale."
    figure.text(0.1 / width, 1 - 0.33 / height, source, va="top", color="dimgray", **_TEXT)
    kinds = {span.kind for span in sheet.spans}
    if keys := [Patch(color=colour, alpha=0.5, label=text) for kind, (colour, text) in _SPANS.items() if kind in kinds]:
        figure.legend(handles=keys, loc="lower right", ncols=len(keys), frameon=False, fontsize=_FONT_POINTS)
    return figure


def _cut(sheet: Sheet, end_ns: int) -> Sheet:
    pulses = [pulse for pulse in sheet.pulses if pulse.start_ns < end_ns]
    title = f"{sheet.title}: the first {len(pulses):,} of {len(sheet.pulses):,} pulses"
    spans = [span for span in sheet.spans if span.start_ns < end_ns]
    return replace(sheet, title=title, pulses=pulses, spans=spans, slack=[s for s in sheet.slack if s[0] <= end_ns])


def _label_lane(axes: Axes, name: str, below: str) -> None:
    place: dict[str, Any] = {"xy": (0, 0.5), "xycoords": "axes fraction", "textcoords": "offset points", "ha": "right"}
    axes.annotate(name, xytext=(-34, 1), va="bottom", fontsize=9, weight="bold", parse_math=False, **place)
    axes.annotate(below, xytext=(-34, -1), va="top", color="dimgray", **place, **_TEXT)


def _draw_lane(axes: Axes, clock: _Clock, lane: Lane, pulses: Sequence[PlayedPulse], spans: Sequence[Span]) -> None:
    _label_lane(axes, lane.name, lane.port)
    levels = [0.0, lane.offset]
    axes.plot([0, clock.width], [lane.offset] * 2, color=_PULSE if pulses or lane.offset else _GUIDE, linewidth=0.8)
    for pulse in pulses:
        places = clock(np.append(pulse.times_ns, pulse.end_ns))
        samples = np.append(pulse.envelope, pulse.envelope[-1])
        heights = samples.real + lane.offset
        axes.fill_between(places, lane.offset, heights, step="post", facecolor=(_PULSE, 0.3), edgecolor=_PULSE, lw=0.8)
        levels += [heights.min(), heights.max()]
        if np.abs(samples.imag).max() > 1e-4:
            axes.step(places, samples.imag, where="post", color=_QUADRATURE, linewidth=0.8)
            levels += [samples.imag.min(), samples.imag.max()]
        amplitude, frequency, phase = pulse_words(pulse)
        phase = "" if phase == "0 deg" else phase
        both = ", ".join(filter(None, (amplitude, phase)))
        # Where only one fits it is the phase, which the picture does not show.
        lines = [frequency, both if clock.fits(both, pulse.start_ns, pulse.end_ns) else phase]
        text = "\n".join(line for line in lines if line and clock.fits(line, pulse.start_ns, pulse.end_ns))
        _note(axes, (places[0] + places[-1]) / 2, 0.98, text, "top", "black")
    low, high = min(levels), max(levels)
    size = high - low or 1
    axes.set_ylim(low - 0.05 * size, low + 1.6 * size)
    has_scale = any(pulse.amplitude is not None for pulse in pulses) or lane.offset
    axes.set_yticks(ticks := sorted({low, high}) if has_scale else [], [f"{tick:.3g}" for tick in ticks])
    for span in spans:
        colour, start, end = _SPANS[span.kind][0], clock(span.start_ns), clock(span.end_ns)
        top = 0.22 if pulses and span.duration_ns else 0.65
        axes.axvspan(start, end, 0.03, top, facecolor=(colour, 0.45), edgecolor=colour, linewidth=0.8, zorder=3)
        if clock.fits(span.name, span.start_ns, span.end_ns):
            _note(axes, (start + end) / 2, top / 2, span.name, "center", "black")


def _note(axes: Axes, place: float, height: float, text: str, align: str, colour: str) -> None:
    if text:
        transform = axes.get_xaxis_transform()
        axes.text(place, height, text, transform=transform, ha="center", va=align, color=colour, zorder=4, **_TEXT)


def _draw_slack(axes: Axes, clock: _Clock, slack: Sequence[tuple[int, int]]) -> None:
    times_ns, slacks_ns = np.array(slack).T
    _label_lane(axes, "RTIO slack", f"least {format_ns(int(slacks_ns.min()), 3)} (estimate)")
    axes.plot(clock(times_ns), slacks_ns, ".-", color="dimgray", linewidth=0.6, markersize=3)
    low, high = min(0, int(slacks_ns.min())), max(1, int(slacks_ns.max()))
    axes.set_ylim(low - 0.05 * (high - low), 1.2 * high)
    axes.axhline(0, color=_SPANS["trigger"][0], linewidth=0.6)
    axes.set_yticks([0, high], ["0", format_ns(high, 2)])


def _label_times(top: Axes, bottom: Axes, clock: _Clock) -> None:
    ticks: dict[float, str] = {}
    for place, time_ns in zip(clock.places, clock.edges_ns.tolist(), strict=True):
        if place - max(ticks, default=-1) > 0.16:
            ticks[place] = format_ns(time_ns)
    bottom.set_xticks(list(ticks), list(ticks.values()), rotation=45, ha="right", rotation_mode="anchor")
    for start_ns, end_ns in pairwise(clock.edges_ns.tolist()):
        if clock.fits(text := format_ns(end_ns - start_ns, 4), start_ns, end_ns):
            _note(top, (clock(start_ns) + clock(end_ns)) / 2, 1.05, text, "bottom", "dimgray")
