"""The rows of the timeline that was asked for."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

PULSE = 0
WINDOW = 1
LEVEL = 2
"""From here the channel rests at `offset` between pulses. `amplitude` is a level that it may be moving to."""
OUTSIDE = 3
"""Before the first shot and after the last, the channel may be on its way between `offset` and the bench's state."""
STANDING = 4
"""From here the channel plays what it does between batches."""

AWAITED = 5
"""A wait listens from here, and its edge comes at `end_ns`. Its reading is 1 if that is too late."""
READ = 6
TURNS = 7
"""A loop that ends here has taken as many turns as its reading says."""

OVERWRITTEN = 1 << 22
"""This is taken from the `turn` of a result that a later turn replaces, which makes it negative."""

JOINED = 1
"""The pulse touches the one before it, in a run that has a ramp, so its change of frequency makes no jump of phase."""

FLAT = -1
UNKNOWN = -2
"""The pulse has a plugin's shape, which is not imported for a stored result."""

ASKED_ROW = np.dtype(
    [
        ("time_ns", "i8"),  # at the connector, as in a trace
        ("end_ns", "i8"),
        ("origin_ns", "i8"),  # the shot's beginning, as that connector sees it
        ("kind", "i2"),
        ("joint", "i2"),  # JOINED, or 0
        ("channel", "i4"),
        ("step", "i4"),
        ("point", "i4"),
        ("shot", "i4"),
        ("turn", "i4"),  # counts through the enclosing repeats
        ("envelope", "i4"),  # FLAT, UNKNOWN, or its number in the `Envelopes`
        ("phase_terms", "i4"),  # how many separately rounded phases add up here
        ("amplitude", "f8"),
        ("first_sample", "i8"),  # in the timeline's `SampleTable`
        ("frequency_hz", "f8"),  # NaN for none
        ("phase_turns", "f8"),
        ("offset", "f8"),
        ("attenuation_db", "f8"),  # NaN where none is asked for
        ("reading", "c16"),
    ],
    align=True,
)
AskedRows = NDArray[np.void]

# numpy moves opaque rows many times faster than it moves their fields.
_OPAQUE = np.dtype((np.void, ASKED_ROW.itemsize))


def joined(parts: Sequence[AskedRows]) -> AskedRows:
    return np.concatenate([np.empty(0, _OPAQUE), *(part.view(_OPAQUE) for part in parts)]).view(ASKED_ROW)


def picked(rows: AskedRows, which: NDArray[np.integer] | NDArray[np.bool_]) -> AskedRows:
    return rows.view(_OPAQUE)[which].view(ASKED_ROW)


def copied(rows: AskedRows) -> AskedRows:
    return rows.view(_OPAQUE).copy().view(ASKED_ROW)


def tiled(rows: AskedRows, times: int) -> AskedRows:
    return np.tile(rows.view(_OPAQUE), times).view(ASKED_ROW)


def in_time_order(rows: AskedRows) -> AskedRows:
    return picked(rows, np.argsort(rows["time_ns"], kind="stable"))


def delay(rows: AskedRows, by_ns: NDArray[np.int64] | int) -> None:
    for field in ("time_ns", "end_ns", "origin_ns"):
        rows[field] += by_ns
