"""What a built-in fit model tells the loader and the fitter.

A model is an offset plus some columns, each times a factor. Only the columns' *coordinates* enter non-linearly, so only
they are searched. Models work in `u`, which is `x` scaled to run from 0 to 1, so that no guess depends on units.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from qhil.model.quantities.units import Dimension
from qhil.support.arrays import Floats

Coordinates = Sequence[Any] | Floats
"""Each coordinate is a number, or a column of numbers where many curves are worked out at once."""

Pinned = Mapping[int, float]
"""These are the coordinates that are known, by their places."""

Plausible = Sequence[Mapping[str, float]]
"""These are the parameters of each curve that the data allow, the best curve first."""


class Sweep(NamedTuple):
    """The sweep covers `x = first + length * u`."""

    first: float
    length: float
    fixed: Mapping[str, float] = {}
    """These are the parameters that are known, the model's `constants` among them."""
    x2: Floats = np.zeros(1)
    step: float = 0.0
    """This is the finest step of `x`."""


class Pin(NamedTuple):
    """A parameter's value gives the coordinate at this `place`."""

    place: int
    coordinate: Callable[[Sweep, float], float]


Unit = Literal["1", "x", "1/x", "y", "y/x", "y/x^2", "angle", "s", "Hz", "Hz/x", "Hz/x^2"]


class ModelParameter(NamedTuple):
    """Two parameters whose pins have one place are one unknown. An angle is known only up to whole turns."""

    unit: Unit
    pin: Pin | None = None
    is_positive: bool = False
    below: float = math.inf
    follows: bool = False
    """Such a parameter is worked out from the others, and so cannot be given."""


class Term(NamedTuple):
    """These parameters come from the factor of one column or, with a `phase`, from those of two in quadrature."""

    amplitude: str
    phase: str | None = None


class Constant(NamedTuple):
    """The data cannot tell such a parameter, so it is never fitted. With no `default`, it must be `fixed`."""

    default: float | None
    wanted: str
    allows: Callable[[float], bool]


class Declaration:
    """This is what the loader knows of a model, whether or not it is a curve."""

    parameters: Mapping[str, ModelParameter]
    has_offset: ClassVar[bool] = False
    """This adds the parameter `offset`, which is not listed."""
    constants: ClassVar[Mapping[str, Constant]] = {}
    x_dimension: ClassVar[Dimension | None] = None
    """With None, `x` may have any dimension."""
    second: ClassVar[tuple[Literal["x2", "y2"], str] | None] = None
    """The model needs this further key, which has this meaning."""
    row_names: ClassVar[tuple[str, ...]] = ()
    """A plot calls the rows of data by these names."""
    reads_shots: ClassVar[bool] = False
    compares_two: ClassVar[bool] = False
    """Its `x` must have just two points."""

    def with_lines(self, lines: int) -> Declaration | None:
        """Give the model for so many lines, if it is one of a line."""
        return None


class FitModel(Declaration, ABC):
    """With a `second` key, `y` and each column hold one row after another: for each `x2`, or `y` and then `y2`."""

    has_offset = True
    terms: Sequence[Term] = (Term("amplitude"),)
    """These are in the order of the columns."""
    essential: Sequence[str] = ()
    """The fit has failed unless the data bound these parameters, above 0."""
    significant: Sequence[str] = ()
    """The fit has failed unless these parameters are clearly not 0."""
    optional: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """These parameters may be left undetermined, each with those that go with it."""
    discrete: ClassVar[tuple[int, ...]] = ()
    """The coordinates at these places keep the values that they start with."""
    level: ClassVar[str | None] = "offset"
    """Where this parameter is fixed, it is taken from `y` before the fit."""
    height: ClassVar[str | None] = None
    """This parameter is the feature's height, where that is not the whole curve's."""
    may_be_flat: ClassVar[bool] = False
    pulse_length: ClassVar[str | None] = None
    """This parameter is the length of the pulse whose frequency is swept."""
    sweep: Sweep

    def on(self, sweep: Sweep) -> Self:
        """Give a copy that knows its `sweep`. The fitter calls only such a one."""
        placed = copy(self)
        placed.sweep = sweep
        return placed

    @abstractmethod
    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]: ...

    @abstractmethod
    def starts(self, u: Floats, y: Floats, pinned: Pinned) -> Iterable[Coordinates]:
        """Give coordinates to search from, for rising `u`. Where the model has an offset, `y` has mean 0."""

    @abstractmethod
    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        """Give each of the `parameters`, in the units of `x` and `y`, and in turns."""

    def following(self, values: Mapping[str, float]) -> dict[str, float]:
        """Give the parameters that `values` leaves out, as they need the offset."""
        return {}

    def assumptions(self, y: Floats, fixed: Collection[str]) -> Sequence[Mapping[str, float]]:
        """For `constants` that are not fixed and that only roughly suit a default, give likely values, the best first.

        The fit is made with each. How far its parameters then move is added to their errors.
        """
        return [{}]

    def simpler(self) -> FitModel | None:
        """This model is fitted first. Its residuals and its coordinates go to `starts_after`."""
        return None

    def starts_after(self, u: Floats, left: Floats, simpler: Floats) -> Iterable[Coordinates]:
        return ()

    def ordered(self, coordinates: Floats) -> Floats:
        """Where several coordinates give one curve, as two lines do when they are swapped, give the usual ones."""
        return coordinates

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

    def why_unbounded(self, name: str, plausible: Plausible) -> str:
        return f"the data do not determine its {name}"

    def widening(self, best: Mapping[str, float], errors: Mapping[str, float]) -> dict[str, float]:
        """Give a factor for each error that the slopes at the best curve understate, or NaN where there is no bound."""
        return {}

    def objection(self, x: Sweep, plausible: Plausible) -> str | None:
        """Say why the sweep cannot support the fit, though it bounds the `essential` parameters."""
        return None


def parameters_of(model: Declaration) -> dict[str, ModelParameter]:
    return {**model.parameters, **({"offset": ModelParameter("y")} if model.has_offset else {})}


def unknowns_of(model: Declaration, fixed: Collection[str]) -> int:
    places = {
        name: each.pin.place if each.pin else name for name, each in parameters_of(model).items() if not each.follows
    }
    return len({*places.values()} - {places[name] for name in (*fixed, *model.constants)})


def cyclic_parameters(model: Declaration) -> frozenset[str]:
    return frozenset(name for name, each in model.parameters.items() if each.unit == "angle")
