"""A result's pictures, as PNG. Nothing here touches pyplot or the user's own settings of matplotlib."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from qhil.results.store.layout import Variable
from qhil.results.store.reader import ResultFile
from qhil.results.store.stored_result import StoredResult
from qhil.results.views import figures, panels
from qhil.results.views.series import Series, ShownValues, all_series
from qhil.support.arrays import Floats

_MOST_CURVES = 5
_MOST_ERROR_BARS = 1_000
_MOST_BARS = 32
_MOST_BITS = 64
"""A longer outcome does not fit under its bar."""
_DIGIT_WIDTH = 0.64
"""This is a fraction of the font's size."""
_MOST_DOTS = 20_000
_MOST_COUNTED = 1_000_000


class Plot(NamedTuple):
    title: str
    draw: Callable[[Axes], None]
    is_swept: bool = False
    is_whole: bool = True

    def figure(self) -> Figure:
        return panels.arranged([(self.title, self.draw)], (5.5, 3.1), figures.DPI)


def png(make: Callable[[], Figure], simulated: bool) -> bytes:
    return figures.rendered(make, "png", simulated)


def side_by_side(plots: Sequence[Plot], simulated: bool) -> bytes:
    """Give one picture of small plots."""
    make = partial(panels.arranged, [(plot.title, plot.draw) for plot in plots], (3.4, 1.9), 96)
    return figures.rendered(make, "png", simulated, {"font.size": 8, "axes.titlesize": 9, "legend.fontsize": 7})


def plots_of(result: StoredResult) -> tuple[list[Plot], list[Series]]:
    """Give the plots, the most telling first, and the results that are single numbers."""
    with result._reading() as file:
        series = list(all_series(file, result.fits))
        of_shots = list(plots_of_shots(file))
    swept = [plot_of_series(each) for each in series if each.over]
    outcomes = [plot_of_outcomes(result.counts)] if result.counts else []
    first = max(len(result.fits), 1)
    return [*swept[:first], *outcomes, *of_shots, *swept[first:]], [each for each in series if not each.over]


def plot_of_series(series: Series) -> Plot:
    return Plot(series.title, partial(_draw_series, series), True, series.is_whole)


def plot_of_outcomes(counts: Mapping[str, int]) -> Plot:
    return Plot("counts", partial(_draw_outcomes, counts))


def is_map(series: Series) -> bool:
    rows, columns = series.over[0].values, series.over[-1].values
    return len(series.over) == 2 and len(rows) > _MOST_CURVES and bool(np.isfinite(columns).all())


def plots_of_shots(file: ResultFile) -> Iterator[Plot]:
    for name, variable in file.variables.items():
        kind, step, kept = variable.attributes.get("kind"), variable.attributes.get("step"), f"{name}_shots"
        threshold = file.run["thresholds"].get(step)
        if kind == "count" and kept in file.variables:
            counts, which = _sample(file, file.variables[kept], _MOST_COUNTED)
            yield Plot(f"{name}: {which}", partial(_draw_histogram, name, counts))
        elif kind == "i" and kept in file.variables:
            (i, which), (q, _) = (_sample(file, file.variables[f"{step}_{part}_shots"], _MOST_DOTS) for part in "iq")
            yield Plot(f"{step}: {which}", partial(_draw_iq, i, q, threshold))
        elif kind == "i" and math.prod(variable.shape) > 1:
            stride = math.ceil(math.prod(variable.shape) / _MOST_DOTS)
            i, q = (file.array(f"{step}_{part}").ravel()[::stride] for part in "iq")
            yield Plot(f"{step}: means of the points", partial(_draw_iq, i, q, threshold, are_shots=False))


def _sample(file: ResultFile, shots: Variable, most: int) -> tuple[Floats, str]:
    """Give the first shots of evenly spread points, and words that say so."""
    sizes = shots.shape[:-1]
    strides = [1] * len(sizes)
    while (points := math.prod(kept := [-(-size // by) for size, by in zip(sizes, strides, strict=True)])) > most:
        strides[kept.index(max(kept))] *= 2
    values = file.block(shots.path, (*(slice(None, None, by) for by in strides), slice(most // points)))
    which = "every shot" if values.size == math.prod(shots.shape) else f"{values.size:,} of the shots"
    return values.ravel(), which + (", all points together" if points > 1 else "")


def _draw_series(series: Series, axes: Axes) -> None:
    x = series.over[-1]
    if len(series.over) == 1:
        _draw_curve(axes, series, (), "C0", "C3", None)
    elif not is_map(series):
        shown = range(min(len(series.over[0].values), _MOST_CURVES))
        curves = [_draw_curve(axes, series, (row,), f"C{row}", f"C{row}", series.over[0].at(row)) for row in shown]
        panels.add_legend(axes, curves)
    else:
        rows, columns = (np.argsort(each.values) for each in series.over)
        values = np.ma.masked_invalid(series.y.values[np.ix_(rows, columns)])
        mesh = axes.pcolormesh(_edges(x), _edges(series.over[0]), values)
        axes.figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.035, 1)), label=series.y.label)
        _label(axes, "y", series.over[0])
    if math.isfinite(series.threshold):
        axes.axvline(series.threshold, color="0.2", linestyle="--")
    _label(axes, "x", x)


def _edges(along: ShownValues) -> Any:
    places = np.sort(np.log(along.values) if along.is_logarithmic else along.values)
    padded = np.pad(places, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.exp(edges) if along.is_logarithmic else edges


def _label(axes: Axes, side: str, along: ShownValues) -> None:
    axes.set(**{f"{side}label": along.label})
    axis = axes.xaxis if side == "x" else axes.yaxis
    if along.is_logarithmic:
        axes.set(**{f"{side}scale": "log"})
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
    else:
        axis.set_major_locator(
            MaxNLocator(6, steps=[1, 2, 5, 10], integer=bool((along.values.round() == along.values).all()))
        )


def _draw_curve(axes: Axes, series: Series, row: tuple[int, ...], colour: str, fit: str, label: str | None) -> Any:
    x, y = series.over[-1].values, np.ma.masked_invalid(series.y.values[row])
    if len(x) > _MOST_ERROR_BARS:
        curve: Any = axes.plot(x, y, ".", markersize=1.5, color=colour, label=label)[0]
    else:
        stderr = np.ma.masked_invalid(series.stderr[row]).filled(0)
        style: dict[str, Any] = {"fmt": "o", "markersize": 3, "elinewidth": 0.8, "color": colour, "label": label}
        curve = axes.errorbar(x, y.filled(np.nan), stderr, **style)
    if series.line is not None:
        axes.plot(series.line[0], series.line[1][row], color=fit, linewidth=1.2, zorder=3)
    axes.set_ylabel(series.y.label)
    return curve


def _draw_iq(i: Floats, q: Floats, threshold: Mapping[str, float] | None, axes: Axes, are_shots: bool = True) -> None:
    style: dict[str, Any] = {"markersize": 2, "alpha": 0.35, "markeredgewidth": 0} if len(i) > 3000 else {}
    axes.set(xlabel="I", ylabel="Q")
    axes.set_aspect("equal", adjustable="datalim")
    if threshold is None:
        axes.plot(i, q, ".", **style)
        return
    towards_one = np.exp(-1j * threshold["rotation"])
    along = (i + 1j * q) / towards_one
    if are_shots:
        for label, side in (("0", along.real < threshold["threshold"]), ("1", along.real >= threshold["threshold"])):
            axes.plot(i[side], q[side], ".", label=f"state {label}", **style)
    else:  # A mean has no state.
        axes.plot(i, q, ".", **style)
    across = along.imag[np.isfinite(along)]
    middle = complex(threshold["threshold"], across.mean() if across.size else 0) * towards_one
    beside = middle + 1e-6j * towards_one
    axes.axline((middle.real, middle.imag), (beside.real, beside.imag), color="0.2", linestyle="--", label="threshold")
    for handle in panels.add_legend(axes, axes.get_legend_handles_labels()[0]).get_lines():
        handle.set(alpha=1, markersize=8)


def _draw_histogram(name: str, counts: Floats, axes: Axes) -> None:
    taken = counts[np.isfinite(counts)]
    low, high = (taken.min(), taken.max()) if taken.size else (0, 0)
    width = math.ceil((high - low + 1) / 120)
    axes.hist(taken, list(np.arange(low - 0.5, high + width, width)))
    axes.set(xlabel=name, ylabel="shots")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _commonest(counts: Mapping[str, int]) -> list[str]:
    return sorted(sorted(counts, key=lambda outcome: -counts[outcome])[:_MOST_BARS])


def numbered_outcomes(counts: Mapping[str, int]) -> list[tuple[int, str, int]]:
    """Where outcomes are too long for their bars, give each bar's number, outcome and shots."""
    shown = _commonest(counts)
    is_long = max(map(len, shown), default=0) > _MOST_BITS
    return [(number, outcome, counts[outcome]) for number, outcome in enumerate(shown, 1)] if is_long else []


def _draw_outcomes(counts: Mapping[str, int], axes: Axes) -> None:
    shown = _commonest(counts)
    names = [str(number) for number, *_ in numbered_outcomes(counts)] or shown
    bars = axes.bar(range(len(shown)), [counts[outcome] for outcome in shown])
    axes.set(xlim=(-0.6, len(shown) - 0.4), ymargin=0.1, ylabel="shots")
    room_points = 72 * axes.bbox.width / axes.figure.dpi / (len(shown) + 0.2)
    points = min(axes.xaxis.label.get_fontproperties().get_size_in_points(), 0.75 * room_points)

    def fit(texts: Sequence[str]) -> bool:
        return (max(map(len, texts)) + 0.5) * _DIGIT_WIDTH * points < room_points

    axes.set_xticks(range(len(shown)), names, rotation=0 if fit(names) else 90, family="monospace", size=points)
    what = "outcome" if names is shown else "outcome's number"
    axes.set_xlabel(what if len(shown) == len(counts) else f"{what}, for the commonest of {len(counts):,}")
    if fit(heights := [str(counts[outcome]) for outcome in shown]):
        axes.bar_label(bars, heights, size=points)
