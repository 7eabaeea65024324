"""What an experiment asks to have worked out from its data: `derive`, `fit`, `compute`, `expect` and `calibrate`.

Every name and dimension in these formulas has been checked before the run. All numbers are in base units: seconds,
hertz, turns and decibels.
"""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any, Literal

from qhil.model.fits.lookup import builtin_model
from qhil.model.fits.plugin import PluginModel
from qhil.model.fits.protocol import Declaration
from qhil.model.quantities.expressions import Node
from qhil.model.quantities.numeric import evaluate_arrays
from qhil.model.quantities.units import Dimension
from qhil.model.targets import Targets
from qhil.support.errors import Location

Slots = tuple[tuple[str, int] | None, ...]
"""A value has a slot for each axis, and then for each dimension of its results. Those that it follows are named."""


@dataclass(frozen=True)
class Formula:
    """This is an expression over axes, results and fit parameters (`rabi.period`). Params are folded into it."""

    text: str
    node: Node
    names: frozenset[str]
    dimension: Dimension
    location: Location

    def evaluate(self, arrays: Mapping[str, Any]) -> Any:
        """Give floats, broadcast as numpy does. A comparison gives 0 or 1, and NaN where either side is NaN."""
        return evaluate_arrays(self.node, arrays)


@dataclass(frozen=True)
class DerivedSpec:
    """It is computed for each shot from axes, results and earlier derived results, then averaged.

    `dims` are those of the results that it uses; a result with fewer has the leading ones.
    """

    formula: Formula
    dims: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class FitSpec:
    """`x` is over axes (or one of a result's own `dims`, counted from 0); `y` is over all that is known by then."""

    model: str
    x: Formula
    y: Formula
    parameters: Mapping[str, Dimension]
    location: Location
    slots: Slots
    along: int
    """`x` follows this one of the `slots`. There is a curve for each point of the others."""
    required: bool
    fixed: Mapping[str, float]
    guess: Mapping[str, float]
    plugin: PluginModel | None
    """With None, `model` names a built-in one."""
    cyclic: frozenset[str]
    """These parameters are known only up to whole turns."""
    lines: int = 1
    y2: Formula | None = None
    x2: Formula | None = None
    across: int | None = None
    """Each curve also takes all the points of this slot, which `x2` follows, or else which is pooled."""

    @property
    def builtin(self) -> Declaration:
        model = builtin_model(self.model)
        return model.with_lines(self.lines) or model

    @property
    def data(self) -> tuple[Formula, ...]:
        return (self.y,) if self.y2 is None else (self.y, self.y2)

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(each.names for each in self.data))

    @property
    def family_slots(self) -> Slots:
        """These are the slots of its parameters."""
        return tuple(None if place in (self.along, self.across) else slot for place, slot in enumerate(self.slots))


@dataclass(frozen=True)
class ComputedSpec:
    """It is worked out once, from axes, averages, fits' parameters and earlier computed values."""

    formula: Formula
    slots: Slots


@dataclass(frozen=True)
class ExpectationSpec:
    """It holds when every element of the formula lies within the bounds, ends included. NaN never holds."""

    formula: Formula
    minimum: float | None
    maximum: float | None
    wanted: str
    """These are the bounds as the user wrote them, such as `20 us within 2 us`."""
    is_cyclic: bool = False
    """This says whether the formula is an angle that is known only up to whole turns."""


@dataclass(frozen=True)
class Register:
    """Each bit of a circuit's register, from bit 0, is a result of the shot, or None where nothing writes it."""

    name: str
    bits: tuple[str | None, ...]


@dataclass(frozen=True)
class Cast:
    """This is a typed value of a circuit. `bits` are places among all the registers' bits, least significant first."""

    name: str
    type: str
    bits: tuple[int, ...]
    kind: Literal["bool", "integer", "enum"]
    variants: tuple[str, ...] = ()


@dataclass(frozen=True)
class Analysis:
    derived: Mapping[str, DerivedSpec] = field(default_factory=dict)
    fits: Mapping[str, FitSpec] = field(default_factory=dict)
    expectations: tuple[ExpectationSpec, ...] = ()
    abort_if: tuple[Formula, ...] = ()
    """These are over one batch's averages. The run stops when one is true at any of that batch's points."""
    calibrate: Mapping[str, Formula] = field(default_factory=dict)
    """Each gives one number, for the calibration entry of that name."""
    registers: tuple[Register, ...] = ()
    casts: tuple[Cast, ...] = ()
    computed: Mapping[str, ComputedSpec] = field(default_factory=dict)
    targets: Targets = field(default_factory=Targets)

    def targets_of(self, formula: Formula) -> frozenset[str]:
        """Give the targets whose data go into a formula, by whatever way."""
        return frozenset(filter(None, map(self.targets.of_name, self.names_behind(formula.names))))

    def names_behind(self, names: Set[str]) -> set[str]:
        """Give these names, and all from which they are worked out."""
        seen, waiting = set(names), list(names)
        while waiting:
            name = waiting.pop()
            spec, fit = self.derived.get(name) or self.computed.get(name), self.fits.get(name.rpartition(".")[0])
            used = spec.formula.names if spec else fit.names if fit else frozenset()
            waiting += used - seen
            seen |= used
        return seen

    def targets_of_entry(self, entry: str) -> frozenset[str]:
        """Give the targets that must pass for a calibration entry to be written. With none named, all must."""
        owner = {self.targets.entries[entry]} if entry in self.targets.entries else set()
        return self.targets_of(self.calibrate[entry]) | owner or frozenset(self.targets.names)

    @property
    def used_names(self) -> frozenset[str]:
        """Give the names that are used once the run is complete."""
        formulas = [each for fit in self.fits.values() for each in fit.data] + list(self.calibrate.values())
        formulas += [each.formula for each in self.computed.values()] + [each.formula for each in self.expectations]
        return frozenset().union(*(formula.names for formula in formulas))
