"""From an experiment's `sweep` to exact axes."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

from qhil.model.limits import MAX_AXES, MAX_LOG_POINTS, MAX_POINTS, MAX_SHUFFLED_POINTS
from qhil.model.quantities.exact import Quantity, nearest_decimal
from qhil.model.quantities.scope import Scope, check_name, fixed, refuse_fraction_of_ns
from qhil.model.quantities.units import NUMBER, TIME, Dimension, format_quantity
from qhil.model.quantities.values import Exact, Value
from qhil.model.scan import Axis
from qhil.model.spec import experiment
from qhil.model.spec.schema import is_reading_stored_inputs
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, Location, located

OwnAxes = Mapping[str, Mapping[str, experiment.Axis]]
"""Each axis that depends on the target has here each target's form of it, under that one's name."""

_Line = tuple[int, Callable[[], Value], Dimension]
_FORMS = "Write {from, to, points}, {from, to, step}, {values: [...]} or {repeats, every}."
MOST_WAIT_S = 86_400


def resolve_axes(
    sweep: Mapping[str, experiment.Axis], scope: Scope, own_axes: OwnAxes | None = None, seed: int | None = None
) -> tuple[Axis, ...]:
    """Work out the axes, and define each in `scope`. With a `seed`, shuffled ones are in the order of their playing."""
    axes: dict[str, Axis] = {}
    own_axes = own_axes or {}
    for name, written in sweep.items():
        location = location_of(name, written.location)
        check_name(name, "an axis", location)
        for each in (name, *own_axes.get(name, ())):
            scope.define(each, "an axis", location, partial(_quantity, each, name, axes))
        if written.order == "shuffled":
            scope.claim(f"{name}_order", f"the order of '{name}' in the result file", location)
        if written.repeats is not None and name in own_axes:
            raise InputError("all targets share their rounds", "Give `repeats` and `every` one value each.", location)
        if written.repeats is not None and sum(each.repeats is not None for each in sweep.values()) > 1:
            raise InputError("a sweep can have only one axis with `repeats`", "Merge them.", location)
        if len(sweep) > MAX_AXES:
            raise InputError(f"{len(sweep)} axes are past the limit of {MAX_AXES}", "Use fewer.", location)
    lines, points = dict[str, _Line](), 1
    for name, written in sweep.items():
        with located(written.location):
            lines |= _own_lines(name, own_axes[name], scope) if name in own_axes else {name: _line(written, scope)}
            points *= lines[name][0]
            if points > MAX_POINTS:
                raise InputError(f"the sweep has more than the limit of {MAX_POINTS:,} points", "Use fewer points.")
            if written.order == "shuffled" and lines[name][0] > MAX_SHUFFLED_POINTS:
                cause = f"a shuffled axis has more than the limit of {MAX_SHUFFLED_POINTS:,} points"
                raise InputError(cause, "Use fewer points, or leave out `order`.")
    scope.shape = shape = tuple(lines[name][0] for name in sweep)
    for number, (name, written) in enumerate(sweep.items()):
        is_shuffled, location = written.order == "shuffled", written.where(name)
        order = _order(name, shape[number], seed) if is_shuffled and seed is not None else ()
        for each, form in {**own_axes.get(name, {}), name: written}.items():
            size, make_values, dimension = lines[each]
            with located(form.location):
                values = _in_order(make_values(), order)
                if dimension == TIME:
                    values = (values * 10**9).rounded() * Fraction(1, 10**9)
            axes[each] = Axis(each, size, _placed(values, number, shape), dimension, location)
        axes[name] = replace(
            axes[name],
            is_sequential=written.order == "sequential" or written.repeats is not None,
            is_rounds=written.repeats is not None,
            every_s=wait_s("every", written.every or "0", location, scope),
            is_shuffled=is_shuffled,
            order=order,
            settle_s=wait_s("settle", written.settle or "0", location, scope),
            of_targets=tuple(axes[each] for each in own_axes.get(name, ())),
        )
    return tuple(axes[name] for name in sweep)


def wait_s(key: str, text: str, location: Location, scope: Scope) -> Fraction:
    """Read a time for which the host waits."""
    if not 0 <= (seconds := scope.constant(key, text, location, TIME)) <= MOST_WAIT_S:
        raise InputError(f"`{key}: {text}` must lie between 0 and 24 h", "Check its unit.", location_of(text, location))
    return seconds


def _quantity(name: str, shared: str, axes: Mapping[str, Axis]) -> Quantity:
    if name not in axes:
        raise InputError(f"an axis cannot be defined by the axis '{shared}'", "Combine the axes where they are used.")
    return Quantity(axes[name].values, axes[name].dimension, axes=frozenset([shared]))


def _own_lines(name: str, forms: Mapping[str, experiment.Axis], scope: Scope) -> dict[str, _Line]:
    """Return each target's line, and under the axis's own name one that numbers their points."""
    lines = {}
    for each, form in forms.items():
        with located(form.location):
            lines[each] = _line(form, scope)
    (first, (size, _, _)), *others = lines.items()
    for each, (own_size, _, _) in others:
        if own_size != size:
            cause = f"all targets step through their points together, but '{first}' has {size} and '{each}' {own_size}"
            raise InputError(cause, "Give them one number of `points`.")
    return lines | {name: (size, partial(Value.index, 0, (size,)), NUMBER)}


def _order(name: str, size: int, seed: int) -> tuple[int, ...]:
    """A resumed run needs this order again, so it depends on no library's random numbers."""
    return tuple(sorted(range(size), key=lambda point: hashlib.sha256(f"{seed} {name} {point}".encode()).digest()))


def _in_order(values: Value, order: Sequence[int]) -> Value:
    return Value.listed([values.at((point,)) for point in order], 0, (len(order),)) if order else values


def _placed(values: Value, axis: int, shape: tuple[int, ...]) -> Value:
    """Turn a value over one axis alone into a value over the whole sweep."""
    if values.is_constant:
        return values
    if values.table is None:
        return Value.index(axis, shape) * values.slopes[0] + values.constant
    table = values.table.reshape([-1 if other == axis else 1 for other in range(len(shape))])
    return Value(values.constant, shape, (0,) * len(shape), table)


def _line(axis: experiment.Axis, scope: Scope) -> _Line:
    """The values are made later, once the whole sweep is known to be within the limit."""
    given = {key for key in ("from_", "to", "points", "step", "values") if getattr(axis, key) is not None}
    if axis.repeats is not None or axis.every is not None:
        if axis.repeats is None or given or axis.scale == "log" or axis.order == "shuffled":
            raise InputError("these keys do not make an axis of rounds", "Write {repeats: N, every: TIME}.")
        axis.refuse_empty("every", "play the rounds back to back")
        rounds = scope.count("repeats", axis.repeats, axis.location, 1)
        return rounds, partial(Value.index, 0, (rounds,)), NUMBER
    if given not in ({"from_", "to", "points"}, {"from_", "to", "step"}, {"values"}) or axis.values == ():
        raise InputError("these keys do not make an axis", _FORMS)
    if axis.scale == "log" and axis.points is None:
        raise InputError("`scale: log` needs `from`, `to` and `points`", _FORMS)
    ends = [("from", axis.from_), ("to", axis.to), ("step", axis.step)]
    texts = [("values", text) for text in axis.values or ()] + [(key, text) for key, text in ends if text is not None]
    numbers, dimension = _alike(texts, axis.location, scope)
    if axis.values is not None:
        return len(numbers), partial(Value.listed, numbers, 0, (len(numbers),)), dimension
    if axis.points is None:
        size = _steps(*numbers, dimension=dimension)
    else:
        size = scope.count("points", axis.points, axis.location, 1)
    if size > (limit := MAX_LOG_POINTS if axis.scale == "log" and not is_reading_stored_inputs() else MAX_POINTS):
        raise InputError(f"this axis has more than the limit of {limit:,} points", "Use fewer points.")
    return size, partial(_spaced, numbers[0], numbers[1], size, axis.scale == "log"), dimension


def _alike(texts: list[tuple[str, str]], location: Location, scope: Scope) -> tuple[list[Exact], Dimension]:
    distinct = dict.fromkeys(texts)
    dimensions = (scope.quantity(text, location).dimension for _, text in distinct)
    dimension = next((found for found in dimensions if found != NUMBER), NUMBER)
    numbers = {}
    for key, text in distinct:
        quantity = scope.field(key, text, location, dimension)
        numbers[key, text] = fixed(key, quantity.value, location)
        if dimension == TIME and quantity.typed:
            with located(location_of(text, location)):
                refuse_fraction_of_ns(numbers[key, text])
    return [numbers[each] for each in texts], dimension


def _steps(*numbers: Exact, dimension: Dimension) -> int:
    first, last, step = numbers
    if step == 0 or (step < 0 < last - first):
        raise InputError("this `step` never gets from `from` to `to`", "Give a step above 0.")
    steps = abs(Fraction(last - first) / step)
    if steps.denominator != 1:
        reached = first + math.floor(steps) * abs(Fraction(step)) * (1 if last > first else -1)
        size, end = format_quantity(step, dimension), format_quantity(reached, dimension)
        raise InputError(f"steps of {size} miss `to`; the last is at {end}", "Change `to` or `step`, or give `points`.")
    return int(steps) + 1


def _spaced(first: Exact, last: Exact, size: int, logarithmic: bool) -> Value:
    if size == 1:
        if first != last:
            raise InputError("one point cannot be at both `from` and `to`", "Give more points, or `values`.")
        return Value(first)
    if not logarithmic:
        return Value.index(0, (size,)) * Fraction(last - first, size - 1) + first
    if first * last <= 0:
        raise InputError("a log axis cannot reach or cross 0", "Give both ends the same sign.")
    start = math.log10(math.fabs(first))
    span = math.log10(math.fabs(last)) - start
    sign = 1 if first > 0 else -1
    between = (nearest_decimal(sign * 10 ** (start + span * k / (size - 1))) for k in range(1, size - 1))
    return Value.listed([first, *between, last], 0, (size,))
