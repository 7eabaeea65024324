"""Keeps the rows of a trace in time order, though they are made out of it."""

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, EVENT, Events
from qhil.support.jit import jit, jit_inner

Numbers = NDArray[np.int64]


@jit
def count_before(events: Events, horizon_ns: int) -> tuple[int, int]:
    """Count the rows that lie before a time, and the `CLOSE` rows among them."""
    count = closes = 0
    while count < len(events) and events[count]["time_ns"] < horizon_ns:
        closes += events[count]["kind"] == CLOSE
        count += 1
    return count, closes


def in_time_order(held: Events, new: Events) -> Events:
    """Return the rows of both, ordered by time and then by kind. Rows that tie keep their order."""
    merged = np.empty(len(held) + len(new), EVENT)
    _merge(held, new, merged, np.empty((4, len(merged) + 1), np.int64))
    return merged


@jit
def _merge(held: Events, new: Events, merged: Events, scratch: Numbers) -> None:
    """The rows come in long ordered runs, so merging them is quicker than a general sort."""
    keys, order, starts, spare = scratch[0], scratch[1], scratch[2], scratch[3]
    runs = 0
    for row in range(len(merged)):
        event = held[row] if row < len(held) else new[row - len(held)]
        keys[row], order[row] = event["time_ns"] * 8 + event["kind"], row
        if row == 0 or keys[row] < keys[row - 1]:
            starts[runs] = row
            runs += 1
    starts[runs] = len(merged)
    width = 1
    while width < runs:
        for run in range(0, runs - width, 2 * width):
            _merge_runs(keys, order, spare, starts[run], starts[run + width], starts[min(run + 2 * width, runs)])
        width *= 2
    for place in range(len(merged)):
        row = order[place]
        merged[place] = held[row] if row < len(held) else new[row - len(held)]


@jit_inner
def _merge_runs(keys: Numbers, order: Numbers, spare: Numbers, start: int, middle: int, end: int) -> None:
    """Merge two neighbouring runs of `order` in place, touching only the rows where they overlap."""
    place = middle
    while place > start and keys[order[place - 1]] > keys[order[middle]]:
        place -= 1
        spare[place] = order[place]
    left, right = place, middle
    while left < middle:
        if right < end and keys[order[right]] < keys[spare[left]]:
            order[place], right = order[right], right + 1
        else:
            order[place], left = spare[left], left + 1
        place += 1
