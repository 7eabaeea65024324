"""Where a time stands in a sheet's picture."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROW_INCHES = 9.4
_MOST_ROWS, _MOST_LANES = 6, 48
"""A shot is continued in further rows, as music is, while all of them together have at most this many lanes."""

_MOST_LONG_STRETCHES = 10
_LONG = 20
"""A stretch is long if it lasts this many times the median one."""


class Clock:
    """It turns nanoseconds into inches along one row, in a straight line from each knot to the next."""

    def __init__(self, knots_ns: NDArray[np.int64], widths: Any, inches: float = ROW_INCHES) -> None:
        self.knots_ns = knots_ns
        self.start_ns, self.end_ns, self.inches = int(knots_ns[0]), int(knots_ns[-1]), inches
        self.places = np.append(0, np.cumsum(widths)) * inches / np.sum(widths)

    def __call__(self, time_ns: Any) -> Any:
        """A time outside the row is put at its end."""
        return np.interp(time_ns, self.knots_ns, self.places)


def linear(start_ns: int, end_ns: int) -> Clock:
    return Clock(np.array([start_ns, end_ns]), [1])


def logarithmic(edges_ns: NDArray[np.int64], lanes: int) -> list[Clock]:
    """Give rows in which each stretch between edges is as wide as the logarithm of its length, or none if too many."""
    widths = _widths(edges_ns)
    count = math.ceil(widths.sum() / ROW_INCHES / 1.15)
    if count > min(max(_MOST_LANES // lanes, 1), _MOST_ROWS):
        return []
    cuts = [0, *np.searchsorted(np.cumsum(widths), widths.sum() * np.arange(1, count) / count), len(widths)]
    return [Clock(edges_ns[cuts[row] : cuts[row + 1] + 1], widths[cuts[row] : cuts[row + 1]]) for row in range(count)]


def condensed(edges_ns: NDArray[np.int64]) -> Clock:
    """Give one row for any number of edges. Its long stretches are shortened, and between those time is linear."""
    lengths_ns = np.diff(edges_ns)
    longest = np.argsort(-lengths_ns, kind="stable")[: _MOST_LONG_STRETCHES + 1]
    long = longest[lengths_ns[longest] > max(_LONG * np.median(lengths_ns), lengths_ns[longest[-1]])]
    knots = np.unique([0, len(lengths_ns), *long, *(long + 1)])
    crowds = np.sqrt(np.diff(knots) - 1)
    widths = _widths(edges_ns[knots])
    return Clock(edges_ns[knots], widths + crowds * max(ROW_INCHES - widths.sum(), 1) / max(crowds.sum(), 1))


def _widths(knots_ns: NDArray[np.int64]) -> Any:
    return 0.12 + 0.13 * np.log10(1 + np.diff(knots_ns))
