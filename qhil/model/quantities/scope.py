"""The names that expressions may use, and the reading of fields through them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction

from qhil.model.limits import MAX_NESTING, MAX_SHOT_NS
from qhil.model.quantities import exact
from qhil.model.quantities.exact import Quantity
from qhil.model.quantities.expressions import KEYWORDS, NAME_PATTERN, Literal, Name, Node, UnknownUnitError, parse
from qhil.model.quantities.units import (
    NUMBER,
    PI,
    TIME,
    UNITS,
    Dimension,
    describe_dimension,
    format_ns,
    format_quantity,
)
from qhil.model.quantities.values import ZERO, TurnCount, Value, pointwise
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, Location, QhilError, located, suggest

_NS_PER_S = 10**9
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")


class Scope:
    """A scope holds calibration entries, params and axes. Each is worked out once, when it is first used."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        """This has the expression of each param and calibration entry."""
        self.empty_entries: dict[str, Location] = {}
        self.used_axes: set[str] = set()
        self.describe_point: Callable[[Sequence[int]], str] = lambda point: ""
        self.full_scales: Callable[[str], tuple[float, float] | None] = lambda port: None
        """This gives a port's volts at full scale, as a level and as a tone."""
        self._makers: dict[str, Callable[[], Quantity] | Location] = {"pi": lambda: Quantity(Value(PI), NUMBER)}
        """A name among the `definitions` has the line of its expression here."""
        self._owners: dict[str, tuple[str, Location | None]] = {"pi": ("a constant", None)}
        self._known: dict[str, Quantity] = {}
        self._open: list[str] = []
        self.shape: tuple[int, ...] = ()
        """This is the sweep's, followed by the turns of each `repeat` whose index is known here."""
        self.indices: dict[str, Quantity] = {}

    def claim(self, name: str, role: str, location: Location | None) -> None:
        """Reserve a name, or refuse it as taken."""
        if name in self._owners:
            other, there = self._owners[name]
            cause = f"'{name}' names {role}, and also {other}{f' ({there})' if there else ''}"
            raise InputError(cause, "Rename one of them.", location)
        self._owners[name] = role, location

    def define(self, name: str, role: str, location: Location, maker: Callable[[], Quantity]) -> None:
        self.claim(name, role, location)
        self._makers[name] = maker

    def define_expression(self, name: str, role: str, text: str, location: Location) -> None:
        self.claim(name, role, location)
        self._makers[name], self.definitions[name] = location, text

    @staticmethod
    def of_expressions(definitions: Mapping[str, str], role: str, location: Location) -> Scope:
        """Return a scope with the `definitions` of another, which has seen to it that their names are free."""
        scope = Scope()
        scope.definitions |= definitions
        scope._makers |= dict.fromkeys(definitions, location)
        scope._owners |= dict.fromkeys(definitions, (role, location))
        return scope

    @property
    def names(self) -> Iterable[str]:
        return self._makers | self.indices if self.indices else self._makers

    @contextmanager
    def with_index(self, name: str, times: Value, location: Location) -> Iterator[None]:
        """Make a name stand for the turn of a loop, in the expressions that are read meanwhile."""
        self.claim(name, "the index of a `repeat`", location)
        outer = self.shape
        self.shape = (*outer, TurnCount(max(times.maximum, 1)))
        try:
            turn = Value.index(len(outer), self.shape)
            if not times.is_constant:  # A turn that is never played must not be refused for its values.
                with located(location):
                    turn = pointwise(lambda number, count: max(min(number, count - 1), 0), turn, times)
            self.indices[name] = Quantity(turn, NUMBER)
            yield
        finally:
            self.shape = outer
            self.indices.pop(name, None)
            del self._owners[name]

    def lookup(self, name: str) -> Quantity:
        if name in self.indices and not self._open:  # A param or an entry is worked out once, for all turns.
            return self.indices[name]
        if name not in self._known:
            self._known[name] = self._make(name)
        return self._known[name]

    def _make(self, name: str) -> Quantity:
        if name not in self._makers:
            if name in self._owners:
                raise InputError(
                    f"'{name}' is {self._owners[name][0]}, which is not known here", "Use a param or an axis."
                )
            if name in self.empty_entries:
                raise InputError(f"'{name}' has no value", "Give it one.", self.empty_entries[name])
            remedy = f"For the unit, write `1 {name}`." if name in UNITS else suggest(name, self.names)
            raise InputError(f"unknown name '{name}'", remedy)
        if name in self._open:
            chain = " -> ".join([*self._open[self._open.index(name) :], name])
            raise InputError(f"'{name}' is defined by itself: {chain}", "Give one of these a plain value.")
        if len(self._open) >= MAX_NESTING:
            raise InputError(f"names are defined by names more than {MAX_NESTING} deep", "Give one a plain value.")
        self._open.append(name)
        try:
            maker = self._makers[name]
            return self.quantity(self.definitions[name], maker) if isinstance(maker, Location) else maker()
        finally:
            self._open.pop()

    def unit_for(self, node: Name) -> Literal | None:
        """Return the unit that a name stands for, if it stands for one."""
        return None if node.name in self._owners else node.unit

    def evaluate(self, node: Node) -> Quantity:
        if isinstance(node, Literal):
            return Quantity(Value(node.number), node.dimension, typed=True)
        if isinstance(node, Name):
            return self.evaluate(unit) if (unit := self.unit_for(node)) else self.lookup(node.name)
        return exact.apply(node.operator, [self.evaluate(operand) for operand in node.operands])

    def quantity(self, text: str, location: Location) -> Quantity:
        try:
            return self.evaluate(parse(text))
        except RecursionError:
            cause = "names and brackets are nested too deep here"
            raise InputError(cause, "Give one a plain value.", location_of(text, location)) from None
        except QhilError as error:
            error.location = error.location or location_of(text, location)
            raise

    def dimension_of(self, text: str, location: Location) -> Dimension | None:
        """Return None for a mistake, which is left for `field` to explain."""
        try:
            return self.quantity(text, location).dimension
        except InputError:
            return None

    def field(self, key: str, text: str, location: Location, dimension: Dimension) -> Quantity:
        """Read a field's expression, which must have this dimension. A bare 0 has any."""
        try:
            quantity = self.quantity(text, location)
        except UnknownUnitError as error:
            error.remedy += f" `{key}` takes {describe_dimension(dimension)}."
            raise
        if quantity.dimension != dimension and (quantity.dimension, quantity.value) != (NUMBER, ZERO):
            found = f"is {describe_dimension(quantity.dimension)}"
            cause = (
                f"the unit is missing in `{key}: {text}`"
                if quantity.dimension == NUMBER
                else f"`{key}: {text}` {found}"
            )
            remedy = f"`{key}` takes {describe_dimension(dimension)}."
            if (given := self.definitions.get(text)) is not None:
                remedy += f" '{text}' is {given} ({location_of(given, location)})."
            remedy += _unit_hint(given or text, quantity.dimension, dimension)
            raise InputError(cause, remedy, location_of(text, location))
        self.used_axes |= quantity.axes
        return quantity

    def value(self, key: str, text: str, location: Location, dimension: Dimension) -> Value:
        return self.field(key, text, location, dimension).value

    def constant(self, key: str, text: str, location: Location, dimension: Dimension) -> Fraction:
        number = fixed(key, self.field(key, text, location, dimension).value, location_of(text, location))
        return number if type(number) is Fraction else Fraction(number)

    def whole(self, key: str, text: str, location: Location, least: int = 0) -> Value:
        if _THOUSANDS.fullmatch(text):
            cause, remedy = f"`{key}: {text}` is ambiguous", f"Write {text[:-4]} or {text.replace('.', '')}."
            raise InputError(cause, remedy, location_of(text, location))
        value = self.value(key, text, location, NUMBER)
        if not value.is_whole or value.minimum < least:
            where = "" if value.is_constant else ", at every point"
            cause = f"`{key}: {text}` must be a whole number, {least} or more{where}"
            raise InputError(cause, "Correct it, or wrap it in round().", location_of(text, location))
        return value.rounded()

    def count(self, key: str, text: str, location: Location, least: int = 0) -> int:
        return int(fixed(key, self.whole(key, text, location, least), location_of(text, location)))

    def time_ns(self, key: str, text: str, location: Location) -> Value:
        """Read a time in whole nanoseconds: a computed one is rounded, and a typed one must be exact."""
        quantity = self.field(key, text, location, TIME)
        with located(location_of(text, location)):
            seconds = quantity.value.constant
            whole_ns, rest = divmod(seconds.numerator * _NS_PER_S, seconds.denominator)
            if quantity.typed and rest:
                refuse_fraction_of_ns(seconds)
            time_ns = (quantity.value * _NS_PER_S).rounded() if rest or quantity.value.shape else Value(whole_ns)
            if time_ns.minimum < 0:
                cause = f"`{key}: {text}` is {format_ns(time_ns.minimum)}{self.describe_point(time_ns.lowest_point())}"
                raise InputError(cause, "A time cannot be negative.")
            if time_ns.maximum > MAX_SHOT_NS:
                raise InputError(f"`{key}: {text}` is past the limit of {format_ns(MAX_SHOT_NS)}", "Check its unit.")
        return time_ns

    def constant_ns(self, key: str, text: str, location: Location) -> int:
        return int(fixed(key, self.time_ns(key, text, location), location_of(text, location)))


def _unit_hint(text: str, found: Dimension, wanted: Dimension) -> str:
    """Return a hint for `pi/2 rad`, where the unit was meant for the whole and belongs to the divisor."""
    parts = re.fullmatch(r"(.*/\s*[\d.]+)\s*([^\d\s]+)", text)
    if parts and parts[2] in UNITS and UNITS[parts[2]][1] == wanted and found == wanted.power(-1):
        return f" A unit belongs to the number just before it, so write `{parts[1]} * 1 {parts[2]}`."
    return ""


def fixed(key: str, value: Value, location: Location) -> Fraction | int:
    if not value.is_constant:
        remedy = f"Give it one value for {'all turns' if value.follows_turns else 'the whole sweep'}."
        raise InputError(f"`{key}` cannot follow {followed_by(value)} here", remedy, location)
    return value.constant


def followed_by(value: Value) -> str:
    return "an index" if value.follows_turns else "an axis"


def refuse_fraction_of_ns(seconds: Fraction | int) -> None:
    if (seconds * _NS_PER_S).denominator != 1:
        raise InputError(
            f"{format_quantity(seconds, TIME, 17)} cannot be played exactly: the instruments' resolution is 1 ns",
            "Write a whole number of nanoseconds.",
        )


def is_name(name: str, dotted: bool = False) -> bool:
    """Return whether an expression could mention it."""
    is_word = bool(re.fullmatch(NAME_PATTERN, name)) and name[0] != "_"
    return is_word and name not in KEYWORDS and (dotted or "." not in name)


def check_name(name: str, role: str, location: Location, dotted: bool = False) -> None:
    if not is_name(name, dotted):
        remedy = "Use letters, digits and '_', and start with a letter."
        raise InputError(f"'{name}' cannot name {role}", remedy, location_of(name, location))
