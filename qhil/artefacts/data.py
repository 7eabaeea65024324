"""What an instrument measured in one batch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Shots:
    """The values have the shape `(shots, points, *result shape)`, and are NaN where the step did not run."""

    values: NDArray[np.float64]


@dataclass(frozen=True)
class Averages:
    """The mean, and the count of its shots, have the shape `(points, *result shape)`. The mean of no shots is NaN."""

    mean: NDArray[np.float64]
    count: NDArray[np.int64]


BatchData = Mapping[str, Shots | Averages]
"""The keys are the results' names. Points are in the order of the batch's box."""
