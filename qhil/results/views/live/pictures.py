"""The plots of a run so far, as HTML."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from qhil.results.store.counts import count_outcomes
from qhil.results.store.findings import format_value
from qhil.results.store.layout import Variable
from qhil.results.store.reader import ResultFile
from qhil.results.views import html
from qhil.results.views.plots import Plot, is_map, plot_of_outcomes, plot_of_series, plots_of_shots, png, side_by_side
from qhil.results.views.series import Series, ShownValues, results_of, series_of

_MOST_PLOTS = 12
_MOST_LARGE_PLOTS = 2


def data_so_far(file: ResultFile, simulated: bool) -> str:
    series = [_latest_slice(series_of(file, each)) for each in _telling_results(file)]
    plots = [plot for each in series if each.over for plot in _plots(each)]
    if counts := count_outcomes(file):
        plots.insert(0, plot_of_outcomes(counts))
    numbers = [
        (each.title, f"{format_value(each.y.values, '1', each.stderr)} {each.y.unit}")
        for each in series
        if not each.over
    ]
    return _pictures(plots or list(plots_of_shots(file)), simulated) + html.table(("result", "value"), numbers)


def warm_up() -> None:
    """The first picture of a process takes twice as long as a later one."""
    along = ShownValues.of("x", np.arange(2.0), "1")
    png(plot_of_series(Series("", (along,), along, along.values)).figure, simulated=True)


def _telling_results(file: ResultFile) -> list[Variable]:
    """What will be fitted comes first. Other quadratures add little to their measurement's state."""
    results, fitted = results_of(file), file.run.get("fitted", ())
    return [each for each in results if each.path in fitted] + [
        each
        for each in results
        if each.path not in fitted
        and (each.attributes["kind"] not in ("i", "q") or each.attributes["step"] not in file.variables)
    ]


def _latest_slice(series: Series) -> Series:
    """Of more than two dimensions, show the last slice that has data, which is where the run has got to."""
    for dim in reversed(range(len(series.over))):
        if len(series.over[dim].values) == 1:
            series = series.fixing(dim)
    while len(series.over) > 2:
        series = series.fixing(0, int(_rows_with_data(series).max(initial=0)))
    return series


def _rows_with_data(series: Series) -> np.ndarray:
    return np.flatnonzero(np.isfinite(series.y.values).reshape(len(series.y.values), -1).any(axis=1))


def _plots(series: Series) -> Iterator[Plot]:
    """A map has no error bars, so a row stands beside it: the last with data, or the middle one if all have."""
    if not is_map(series):
        yield _over_whole_sweep(series)
        return
    yield plot_of_series(series)
    if len(rows := _rows_with_data(series)):
        row = len(rows) // 2 if len(rows) == len(series.y.values) else int(rows[-1])
        yield _over_whole_sweep(series.fixing(0, row))


def _over_whole_sweep(series: Series) -> Plot:
    """The axis stays as it is while points fill it."""
    plot = plot_of_series(series)
    return plot._replace(draw=partial(_draw_over, plot, series.over[-1]))


def _draw_over(plot: Plot, along: ShownValues, axes: Axes) -> None:
    plot.draw(axes)
    axes.update_datalim([(along.values.min(), 0), (along.values.max(), 0)], updatey=False)
    axes.autoscale_view()


def _pictures(plots: list[Plot], simulated: bool) -> str:
    if len(plots) <= _MOST_LARGE_PLOTS:
        return " ".join(html.image(png(plot.figure, simulated), plot.title, ' width="560"') for plot in plots)
    shown, left_out = plots[:_MOST_PLOTS], len(plots) - _MOST_PLOTS
    picture = html.image(side_by_side(shown, simulated), ", ".join(plot.title for plot in shown))
    return picture + (f"<p>{left_out:,} more plots are left out.</p>" if left_out > 0 else "")
