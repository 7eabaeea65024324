"""What every pulse shape provides. The compiler, the check, the limits and the schema know shapes only by this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.model.quantities.units import Dimension
from qhil.model.quantities.values import Value

Samples = NDArray[np.complex128]


class Key(NamedTuple):
    """This is a key of a pulse that gives a built-in shape one of its parameters."""

    name: str
    dimension: Dimension
    description: str
    """Editors show this, from the JSON schema."""
    default: str | None = None
    """Without a default, the key is required, unless it `is_optional`."""
    is_optional: bool = False
    """If so, the parameter is absent where the key is."""
    form: Literal["number", "nanoseconds", "flag"] = "number"
    """A time in `nanoseconds` is a whole number of them. A `flag` is written `true` or `false`, and is 1 or absent."""


class Requirement(NamedTuple):
    """A pulse is refused, for this cause and with this remedy, at any point where `margin` is below 0."""

    margin: Value
    cause: str
    remedy: str


class Bounds(NamedTuple):
    """No sample's real part lies outside `least` to `most`, and no sample's magnitude is above `peak`."""

    least: float = -1.0
    most: float = 1.0
    peak: float = 1.0
    has_q: bool = True

    @staticmethod
    def over(several: Iterable[Bounds]) -> Bounds:
        """Return the narrowest bounds that hold wherever one of these does."""
        least, most, peak, has_q = zip(*set(several) or [Bounds(0.0, 0.0, 0.0, False)], strict=True)
        return Bounds(min(least), max(most), max(peak), any(has_q))

    @staticmethod
    def of(samples: Samples) -> Bounds:
        real = samples.real
        return Bounds(float(real.min()), float(real.max()), float(np.abs(samples).max()), bool(samples.imag.any()))


class Shape(ABC):
    """Subclasses are frozen dataclasses, so that equal shapes compare equal. Parameters are in SI units or radians."""

    name: str
    keys: ClassVar[tuple[Key, ...]] = ()

    @abstractmethod
    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        """Return one sample, I + iQ, for each nanosecond of a pulse of amplitude 1."""

    def bounds(self, parameters: Mapping[str, float]) -> Bounds | None:
        """Return bounds that hold at every length, so that the limits need not sample the shape.

        A shape that returns None must stay within magnitude 1.
        """
        return None

    def requirements(self, duration_ns: Value, parameters: Mapping[str, Value]) -> Iterator[Requirement]:
        """Yield what must hold of a pulse's length and parameters before it can be sampled."""
        yield from ()

    def edge_ns(self, parameters: Mapping[str, float]) -> int | None:
        """Return the length of each edge, if the samples are 1 between two edges that are the same at any length."""
        return None

    @property
    def can_be_sampled(self) -> bool:
        """This is false for a plugin of a stored result, which is never imported."""
        return True


def sample_centres(length_ns: int) -> NDArray[np.float64]:
    """Return the middle of each nanosecond, on a scale where the pulse lasts from -1/2 to 1/2."""
    return (np.arange(length_ns) + (0.5 - length_ns / 2)) / length_ns
