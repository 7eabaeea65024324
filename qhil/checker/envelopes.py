"""The envelopes of the pulses that were asked for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.checker.rows import FLAT, GAUSSIAN, Asked


def envelope_of(
    row: Any, samples: NDArray[np.complex128], starts: NDArray[np.int64], begin_ns: int, end_ns: int
) -> NDArray[np.complex128]:
    """One sample for each nanosecond of a stretch within the pulse, or a single one where it is flat."""
    if row["shape"] == FLAT:
        return np.ones(1, np.complex128)
    ticks = np.arange(begin_ns, end_ns) - row["time_ns"]
    if row["shape"] != GAUSSIAN:
        return np.asarray(samples[starts[row["shape"]] + ticks])
    x = 4 * (ticks + 0.5) / (row["end_ns"] - row["time_ns"]) - 2
    return np.asarray(np.exp(-x * x / 2) * (1 - 1j * row["beta"] * x))


def extremes_of(asked: Asked, samples: NDArray[np.complex128], starts: NDArray[np.int64]) -> tuple[Any, Any]:
    """Bounds on the least and the most that each pulse adds to its port."""
    is_tone, is_listed = ~np.isnan(asked["frequency_hz"]), asked["shape"] >= 0
    least, most = (asked["shape"] == FLAT).astype(float), np.maximum(1.0, np.abs(asked["beta"]))
    if is_listed.any():
        shapes = asked["shape"][is_listed]
        least[is_listed] = np.minimum.reduceat(samples.real, starts[:-1])[shapes]
        most[is_listed] = np.maximum.reduceat(np.abs(samples), starts[:-1])[shapes]
    ends = np.where(is_tone, -most, least) * asked["amplitude"], most * asked["amplitude"]
    return np.minimum(*ends), np.maximum(*ends)
