"""Picks one point of a sweep by the values that a user gives."""

from collections.abc import Collection, Mapping

import numpy as np

from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import format_quantity
from qhil.model.scan import Axis, Scan
from qhil.support.errors import InputError, Location, suggest

_SHOWN_DIGITS = 6
"""A value is a point's if they agree to this many digits of the axis's range, as one copied from a message does."""


def choose_point(scan: Scan, at: Mapping[str, str], results: Collection[str]) -> tuple[tuple[int, ...], dict[str, int]]:
    """Return the point's indices, 0 for an axis not named; and the whole numbers given to any of these results."""
    names = [*(each.name for axis in scan.axes for each in (axis, *axis.of_targets)), *results]
    for name in at:
        if name not in names:
            raise InputError(f"'{name}' is no axis, and no result that a condition uses", suggest(name, names))
    point = tuple(_chosen(axis, at) for axis in scan.axes)
    assumed = {
        name: Scope().count(name, text, Location(f"--at {name}")) for name, text in at.items() if name in results
    }
    for name, number in assumed.items():
        if scan.results[name].kind == "state" and number > 1:
            raise InputError(f"the state '{name}' cannot be {number}", "Give 0 or 1.")
    return point, assumed


def _chosen(axis: Axis, at: Mapping[str, str]) -> int:
    """An axis on which the targets differ is picked by the point's number, or by one target's own value."""
    named = [each for each in (axis, *axis.of_targets) if each.name in at]
    if len(named) > 1:
        raise InputError(f"'{named[0].name}' and '{named[1].name}' are one axis", "Give one of them.")
    try:
        return _index(named[0], at[named[0].name]) if named else 0
    except InputError as error:
        if named[0].of_targets:
            error.remedy = f"'{axis.name}' numbers the points from 0. For a value, write '{axis.of_targets[0].name}'."
        raise


def _index(axis: Axis, text: str) -> int:
    location = Location(f"--at {axis.name}")
    wanted = float(Scope().constant(axis.name, text, location, axis.dimension))
    indices = (np.arange(axis.size),) * len(axis.values.shape)
    values = np.broadcast_to(axis.values.sample(indices, np.float64), axis.size)
    index = int(np.argmin(np.abs(values - wanted)))
    if abs(values[index] - wanted) > np.ptp(values) * 10.0**-_SHOWN_DIGITS:
        nearest = format_quantity(values[index], axis.dimension)
        raise InputError(f"'{axis.name}' has no point at {text}", f"The nearest is {nearest}.", location)
    return index
