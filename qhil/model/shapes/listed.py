"""The shape `samples`, which a pulse lists in full."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qhil.model.shapes.protocol import Bounds, Samples, Shape


@dataclass(frozen=True)
class ListedShape(Shape):
    """There is one sample for each nanosecond, so the list fixes the pulse's length."""

    name = "samples"

    samples: tuple[complex, ...]

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        return np.array(self.samples, np.complex128)

    def bounds(self, parameters: Mapping[str, float]) -> Bounds:
        return self._bounds

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _bounds(self) -> Bounds:
        return Bounds.of(self.sample(len(self.samples), {}))

    @cached_property
    def _hash(self) -> int:
        """The hash is kept because every play asks for it, and a list may hold thousands of samples."""
        return hash(self.samples)
