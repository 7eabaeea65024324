"""A result's pictures, as PNG. Nothing here touches pyplot or the user's own settings of matplotlib."""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from qhil.results.store.layout import Variable
from qhil.results.store.reader import ResultFile
from qhil.results.store.stored_result import StoredResult
from qhil.results.views.series import Series, ShownValues, all_series
from qhil.support.arrays import Floats

_STYLE = {
    "text.parse_math": False,  # users' text stays text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "legend.fontsize": 9,
    "agg.path.chunksize": 10_000,
}
_MOST_CURVES = 5
_MOST_ERROR_BARS = 1_000
_MOST_BARS = 32
_MOST_DOTS = 20_000
_MOST_COUNTED = 1_000_000


class Plot(NamedTuple):
    title: str
    draw: Callable[[Axes], None]
    is_swept: bool = False
    is_whole: bool = True

    def figure(self) -> Figure:
        figure = Figure(figsize=(6.4, 4.0), layout="constrained")
        axes = figure.subplots()
        axes.set_title(textwrap.fill(self.title, 64, max_lines=2))
        self.draw(axes)
        return figure


def png(make: Callable[[], Figure], simulated: bool) -> bytes:
    with _styled(_STYLE):
        figure, image = make(), io.BytesIO()
        if simulated:
            figure.text(1, 1, "SIMULATED", ha="right", va="bottom", color="#b45309", weight="bold")
        figure.savefig(image, format="png", dpi=144, bbox_inches="tight", metadata={"Software": None})
    return image.getvalue()


def side_by_side(plots: Sequence[Plot], simulated: bool) -> bytes:
    """Give one picture of small plots. Its margins are fixed, as measuring the labels costs most of the time."""
    columns = min(len(plots), 3)
    rows = math.ceil(len(plots) / columns)
    width, height = 4.4 * columns, 2.9 * rows
    with _styled(_STYLE | {"font.size": 8, "axes.titlesize": 9, "legend.fontsize": 7}):
        figure, image = Figure(figsize=(width, height)), io.BytesIO()
        margins = {"left": 0.7 / width, "right": 1 - 0.4 / width, "bottom": 0.5 / height, "top": 1 - 0.4 / height}
        grid = figure.add_gridspec(rows, columns, wspace=0.3, hspace=0.42, **margins)
        for place, plot in enumerate(plots):
            axes = figure.add_subplot(grid[place])
            axes.set_title(_short(plot.title), y=1)
            plot.draw(axes)
            axes.xaxis.set_label_coords(0.5, -0.13)
            axes.yaxis.set_label_coords(-0.15, 0.5)
        if simulated:
            figure.text(0.995, 0.995, "SIMULATED", ha="right", va="top", color="#b45309", weight="bold")
        figure.savefig(image, format="png", dpi=96, metadata={"Software": None})
    return image.getvalue()


@contextmanager
def _styled(style: Mapping[str, Any]) -> Iterator[None]:
    with matplotlib.style.context(["default", dict(style)]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def plots_of(result: StoredResult) -> tuple[list[Plot], list[Series]]:
    """Give the plots, the most telling first, and the results that are single numbers."""
    with result._reading() as file:
        series = list(all_series(file, result.fits))
        of_shots = list(_of_shots(file))
    swept = [Plot(each.title, partial(_draw_series, each), True, each.is_whole) for each in series if each.over]
    outcomes = [Plot("counts", partial(_draw_outcomes, result.counts))] if result.counts else []
    first = max(len(result.fits), 1)
    return [*swept[:first], *outcomes, *of_shots, *swept[first:]], [each for each in series if not each.over]


def _of_shots(file: ResultFile) -> Iterator[Plot]:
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
    elif len(series.over[0].values) <= _MOST_CURVES or not np.isfinite(x.values).all():
        for row in range(min(len(series.over[0].values), _MOST_CURVES)):
            _draw_curve(axes, series, (row,), f"C{row}", f"C{row}", series.over[0].at(row))
        axes.legend()
    else:
        rows, columns = (np.argsort(each.values) for each in series.over)
        values = np.ma.masked_invalid(series.y.values[np.ix_(rows, columns)])
        mesh = axes.pcolormesh(_edges(x), _edges(series.over[0]), values)
        axes.figure.colorbar(mesh, ax=axes, label=_short(series.y.label))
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
    axes.set(**{f"{side}label": _short(along.label)})
    axis = axes.xaxis if side == "x" else axes.yaxis
    if along.is_logarithmic:
        axes.set(**{f"{side}scale": "log"})
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
    else:
        axis.set_major_locator(
            MaxNLocator(6, steps=[1, 2, 5, 10], integer=bool((along.values.round() == along.values).all()))
        )


def _short(label: str) -> str:
    return label if len(label) <= 48 else f"{label[:30]}...{label[-15:]}"


def _draw_curve(axes: Axes, series: Series, row: tuple[int, ...], colour: str, fit: str, label: str | None) -> None:
    x, y = series.over[-1].values, np.ma.masked_invalid(series.y.values[row])
    if len(x) > _MOST_ERROR_BARS:
        axes.plot(x, y, ".", markersize=1.5, color=colour, label=label)
    else:
        stderr = np.ma.masked_invalid(series.stderr[row]).filled(0)
        axes.errorbar(x, y.filled(np.nan), stderr, fmt="o", markersize=3, elinewidth=0.8, color=colour, label=label)
    if series.line is not None:
        axes.plot(series.line[0], series.line[1][row], color=fit, linewidth=1.2, zorder=3)
    axes.set_ylabel(_short(series.y.label))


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
    for handle in axes.legend(loc="upper right").get_lines():
        handle.set(alpha=1, markersize=8)


def _draw_histogram(name: str, counts: Floats, axes: Axes) -> None:
    taken = counts[np.isfinite(counts)]
    low, high = (taken.min(), taken.max()) if taken.size else (0, 0)
    width = math.ceil((high - low + 1) / 120)
    axes.hist(taken, list(np.arange(low - 0.5, high + width, width)))
    axes.set(xlabel=_short(name), ylabel="shots")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_outcomes(counts: Mapping[str, int], axes: Axes) -> None:
    shown = sorted(sorted(counts, key=lambda outcome: -counts[outcome])[:_MOST_BARS])
    bars = axes.bar(range(len(shown)), [counts[outcome] for outcome in shown])
    is_crowded = sum(len(outcome) + 2 for outcome in shown) > 60
    axes.set_xticks(range(len(shown)), [_short(each) for each in shown], rotation=90 * is_crowded, family="monospace")
    axes.set(ylabel="shots", xlabel="outcome" if len(shown) == len(counts) else f"the commonest of {len(counts):,}")
    if len(shown) <= 12:
        axes.bar_label(bars)
