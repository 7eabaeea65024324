"""A small plot of a result, in ASCII."""

from __future__ import annotations

import numpy as np

from qhil.results.store.stored_result import StoredResult
from qhil.results.views.series import Series, all_series
from qhil.support.arrays import Floats

_SHADES = ".:-=+*#%@"
_MARGIN = 12
_MOST_TARGETS = 4


def terminal_plot(result: StoredResult, width: int = 78, height: int = 12) -> str:
    """Draw the first fit, or else the most telling result that was swept. With neither, the text is empty.

    A few targets get a plot each, and those that failed come first.
    """
    targets = sorted(result.targets, key=lambda name: result.targets[name] == "passed")[:_MOST_TARGETS]
    with result._reading() as file:
        chosen = [
            next(
                (each for each in all_series(file, result.fits) if each.title.startswith(head) and _can_be_drawn(each)),
                None,
            )
            for head in [f"{name}." for name in targets] or [""]
        ]
    return "\n".join(_drawn(series, result.simulated, width, height) for series in chosen if series)


def _drawn(series: Series, simulated: bool, width: int, height: int) -> str:
    x, columns = series.over[-1], max(width - _MARGIN, 20)
    if len(series.over) == 1 or series.over[0].names:
        rows, sides, key = _curve(series, columns, height)
    else:
        rows, sides, key = _map(series, columns, height)
    left, right = (f"{end:.7g}" for end in _ends(x.values))
    labels = [f"{sides[1]:.4g}", *[""] * (len(rows) - 2), f"{sides[0]:.4g}"]
    middle = x.label + (", log scale" if x.is_logarithmic else "")
    lines = [
        f"{'simulated: ' * simulated}{series.title}; {key}",
        *(f"{label:>{_MARGIN - 2}} |{row}".rstrip() for label, row in zip(labels, rows, strict=True)),
        f"{'+':>{_MARGIN}}{'-' * columns}",
        f"{'':{_MARGIN}}{left} {middle:^{max(columns - len(left) - len(right) - 2, 1)}} {right}",
    ]
    return "\n".join("".join(each if each.isprintable() else " " for each in line) for line in lines)


def _can_be_drawn(series: Series) -> bool:
    is_placed = all(np.isfinite(each.values).all() for each in series.over)
    return bool(series.over and is_placed and np.isfinite(series.y.values).any())


def _ends(values: Floats) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    return float(known.min()), float(known.max())


def _cells(values: Floats, ends: tuple[float, float], count: int, is_logarithmic: bool = False) -> list[int]:
    """Give each value's cell, or -1 for what lies outside."""
    with np.errstate(all="ignore"):
        low, high = np.log(ends) if is_logarithmic else ends
        places = (np.log(values) if is_logarithmic else values) - low
        cells = np.rint(places / (high - low) * (count - 1) if high > low else places + count // 2)
    return [int(cell) for cell in np.where((cells >= 0) & (cells < count), cells, -1)]


def _curve(series: Series, columns: int, height: int) -> tuple[list[str], tuple[float, float], str]:
    x, sides, grid = series.over[-1], _ends(series.y.values), np.full((height + 1, columns + 1), " ")
    fitted = series.line if series.line and np.isfinite(series.line[1]).any() else None
    layers = [(fitted[0], row, ".") for row in np.atleast_2d(fitted[1])] if fitted else []
    layers += [(x.values, row, mark) for row, mark in zip(np.atleast_2d(series.y.values), "ox", strict=False)]
    for xs, ys, mark in layers:
        grid[_cells(ys, sides, height), _cells(xs, _ends(x.values), columns, x.is_logarithmic)] = mark
    names = zip("ox", series.over[0].names or [series.y.label], strict=False)
    key = "  ".join(f"{mark} {name}" for mark, name in names) + ("  . fit" if fitted else "")
    return ["".join(row) for row in grid[-2::-1, :-1]], sides, key


def _map(series: Series, columns: int, height: int) -> tuple[list[str], tuple[float, float], str]:
    """Each cell shows the nearest point."""
    nearest = []
    for each, count in zip(series.over, (min(height, len(series.over[0].values)), columns), strict=True):
        order = np.argsort(each.values)
        wanted = (np.geomspace if each.is_logarithmic else np.linspace)(*_ends(each.values), count)
        nearest.append(order[np.rint(np.interp(wanted, each.values[order], np.arange(len(order)))).astype(int)])
    low, high = ends = _ends(series.y.values)
    rows = [_cells(row, ends, len(_SHADES)) for row in series.y.values[np.ix_(*nearest)][::-1]]
    key = (
        f"{series.over[0].label} upwards; {series.y.label} from {low:.4g} '{_SHADES[0]}' to {high:.4g} '{_SHADES[-1]}'"
    )
    return ["".join(f"{_SHADES} "[cell] for cell in row) for row in rows], _ends(series.over[0].values), key
