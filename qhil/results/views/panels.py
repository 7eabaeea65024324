"""Lays plots out. Each has axes of a fixed size, and the picture grows around their measured labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text

from qhil.results.views.figures import STAMP_INCHES, width_inches, wrapped

_COLUMNS = 3
_MARGIN_INCHES, _TICK_GAP_INCHES = 0.1, 0.06
_KEY_EMS = 3.4
"""A legend's entry takes this much beside its text."""


def arranged(plots: Sequence[tuple[str, Callable[[Axes], None]]], inches: tuple[float, float], dpi: int) -> Figure:
    """Each plot is a title, and what draws on its axes."""
    figure = Figure(figsize=inches, dpi=dpi)
    FigureCanvasAgg(figure)
    columns = min(len(plots), _COLUMNS)
    margins = np.zeros((-(-len(plots) // columns), columns, 4))
    for number, (title, draw) in enumerate(plots):
        draw(axes := figure.add_axes((0, 0, 1, 1)))
        _fit_labels(axes, title, inches)
        box = axes.get_tightbbox()
        assert box is not None
        overhangs = (np.array(box.extents) / dpi - (0, 0, *inches)) * (-1, -1, 1, 1)
        margins[divmod(number, columns)] = overhangs + _MARGIN_INCHES
    (lefts, rights), (bottoms, tops) = margins[..., ::2].max(axis=0).T, margins[..., 1::2].max(axis=1).T
    ends_x, ends_y = np.cumsum(lefts + inches[0] + rights), STAMP_INCHES + np.cumsum(tops + inches[1] + bottoms)
    width, height = ends_x[-1], ends_y[-1]
    figure.set_size_inches(width, height)
    for number, axes in enumerate(figure.axes):
        row, column = divmod(number, columns)
        left, bottom = ends_x[column] - rights[column] - inches[0], height - ends_y[row] + bottoms[row]
        axes.set_position((left / width, bottom / height, inches[0] / width, inches[1] / height))
    return figure


def add_legend(axes: Axes, handles: Sequence[Any]) -> Legend:
    """It stands above the axes, where it hides no data."""
    points, room = _points(axes.xaxis.label) - 1, axes.bbox.width / axes.figure.dpi
    key = _KEY_EMS * points / 72
    texts = [wrapped(each.get_label(), room - key, points) for each in handles]
    return axes.legend(
        handles,
        texts,
        ncols=max(int(room / (key + max(width_inches(text, points) for text in texts))), 1),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        fontsize=points,
        frameon=False,
        borderaxespad=0,
        handlelength=1.6,
        handletextpad=0.4,
        columnspacing=1,
    )


def _points(text: Text) -> float:
    return text.get_fontproperties().get_size_in_points()


def _fit_labels(axes: Axes, title: str, inches: tuple[float, float]) -> None:
    axes.apply_aspect()
    colour_bars = (each.yaxis for each in axes.child_axes)
    for axis in (axes.xaxis, axes.yaxis, *colour_bars):
        is_level = axis is axes.xaxis
        axis.label.set_text(wrapped(axis.label.get_text(), inches[0 if is_level else 1], _points(axis.label)))
        _fit_ticks(axis, is_level)
    legend = axes.get_legend()
    above = legend.get_window_extent().height * 72 / axes.figure.dpi if legend else 0
    heading = axes.set_title(title, y=1, pad=6 + above)
    heading.set_text(wrapped(title, inches[0], _points(heading)))


def _fit_ticks(axis: Axis, is_level: bool) -> None:
    """Fix the ticks, each with its whole number, and as few as leave their labels apart."""
    low, high = sorted(axis.get_view_interval())
    every, formatter = axis.get_majorticklocs(), axis.get_major_formatter()
    texts = formatter.format_ticks(list(every))
    if formatter.get_offset():  # A common factor would stand in the title's place, or the label's.
        texts = [f"{tick:.12g}" if abs(tick) > 1e-9 * (high - low) else "0" for tick in every]
    slack = 1e-10 * (high - low) if axis.get_scale() == "linear" else 0
    ticks = [(tick, text) for tick, text in zip(every, texts, strict=True) if low - slack <= tick <= high + slack]
    if is_level and ticks and not (label := axis.get_major_ticks(1)[0].label1).get_rotation():
        scale = axis.axes.get_xaxis_transform() + axis.axes.figure.dpi_scale_trans.inverted()
        boxes = [(scale.transform((tick, 0))[0], width_inches(text, _points(label))) for tick, text in ticks]
        while any(abs(b - a) < (one + other) / 2 + _TICK_GAP_INCHES for (a, one), (b, other) in pairwise(boxes)):
            ticks, boxes = ticks[::2], boxes[::2]
    first, last = axis.get_view_interval()
    axis.set_ticks([tick for tick, _ in ticks], [text for _, text in ticks])
    axis.set_view_interval(first, last, ignore=True)
