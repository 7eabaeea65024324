"""What a built-in fit model tells the loader and the fitter.

A model is an offset plus some columns, each times a factor. Only the columns' *coordinates* enter non-linearly, so only
they are searched. Models work in `u`, which is `x` scaled to run from 0 to 1, so that no guess depends on units.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from qhil.model.quantities.units import Dimension
from qhil.support.arrays import Floats

Coordinates = Sequence[Any] | Floats
"""Each coordinate is a number, or a column of numbers where many curves are worked out at once."""

Pinned = Mapping[int, float]
"""These are the coordinates that are known, by their places."""

Plausible = Sequence[Mapping[str, float]]
"""These are the parameters of each curve that the data allow, the best curve first."""


class XRange(NamedTuple):
    """The sweep covers `x = first + length * u`."""

    first: float
    length: float


class Pin(NamedTuple):
    """A parameter's value gives the coordinate at this `place`."""

    place: int
    coordinate: Callable[[XRange, float], float]


class ModelParameter(NamedTuple):
    """A parameter can be fixed if it has a `pin`. Two whose pins have one place are one unknown."""

    unit: Literal["x", "1/x", "y", "angle"]
    pin: Pin | None = None
    is_positive: bool = False


class FitModel(ABC):
    parameters: ClassVar[Mapping[str, ModelParameter]]
    """The `offset` is not listed, as every model has it."""
    essential: ClassVar[str]
    """The fit has failed unless the data bound this parameter, above 0."""
    optional: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """These parameters may be left undetermined, each with those that go with it."""
    x_dimension: ClassVar[Dimension | None] = None
    """With None, `x` may have any dimension."""
    pulse_length: ClassVar[str | None] = None
    """This parameter is the length of the pulse whose frequency is swept."""

    @abstractmethod
    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]: ...

    @abstractmethod
    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        """Give coordinates to search from, for rising `u` and a `y` with mean 0."""

    @abstractmethod
    def values(self, x: XRange, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        """Give each of the `parameters`, in the units of `x` and `y`, and in turns."""

    def kind_of_start(self, coordinates: Coordinates) -> Any:
        """Where false minima are many, number the kinds of start, the simplest lowest. The best of each is tried."""
        return None

    def starts_beside(self, u: Floats, y: Floats, pinned: Pinned, found: Coordinates) -> Iterable[Coordinates]:
        """Give features beside the sweep, whose flanks could pass for the one that was found."""
        return ()

    def neighbours(self, found: Coordinates) -> Iterable[Coordinates]:
        """Give the places of the minima that look most like the one that was found."""
        return ()

    def is_alias(self, step: float, coordinates: Coordinates) -> bool:
        """Tell whether points whose finest step in `u` is this cannot resolve the curve."""
        return False

    def why_unbounded(self, plausible: Plausible) -> str:
        return f"the data do not determine its {self.essential}"

    def objection(self, x: XRange, plausible: Plausible) -> str | None:
        """Say why the sweep cannot support the fit, though it bounds the `essential` parameter."""
        return None


def parameters_of(model: FitModel) -> dict[str, ModelParameter]:
    return {**model.parameters, "offset": ModelParameter("y")}
