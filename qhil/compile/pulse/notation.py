"""Writes and reads the model's objects as a person would: `40 ns + 4 ns * index(delay)`, or `drag(beta = 0.3)`.

Every number is exact, so what is read equals what was written.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar, assert_never

import numpy as np
from numpy.typing import NDArray
from xdsl.parser import Parser

from qhil.compile.ir_text import quoted
from qhil.compile.pulse.attributes import Rows, SweepAxis, ValueAttr, Window
from qhil.model.quantities import units
from qhil.model.quantities.values import Exact, Value, pointwise
from qhil.model.shapes.listed import ListedShape
from qhil.model.shapes.lookup import SHAPE_NAMES, shape_named
from qhil.model.shapes.protocol import Shape
from qhil.model.steps import AllOf, AnyOf, AtLeast, Condition, Envelope, Not
from qhil.support.errors import Location, suggest

Item = TypeVar("Item")


class Unit(NamedTuple):
    """The IR holds a number in this unit, whose `size` is in seconds, hertz or turns."""

    dimension: units.Dimension
    size: Fraction = Fraction(1)


BARE = Unit(units.NUMBER)
NANOSECONDS = Unit(units.TIME, Fraction(1, 10**9))
HERTZ = Unit(units.FREQUENCY)
TURNS = Unit(units.ANGLE)

Sweep = dict[str, int]
"""This gives the number of points of each axis, in order, by its name."""

_BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*|0|[1-9][0-9]*")
_DECIMAL = re.compile(r"[0-9]++(\.[0-9]*+([eE][+-]?[0-9]{1,3})?)?+(?![0-9x])")
_EXACT_DECIMALS = Context(prec=60, traps=[Inexact])


class Writer:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep

    def value(self, value: Value, unit: Unit = BARE) -> str:
        if value.is_constant:
            return _quantity(value.constant, unit)
        if value.shape != tuple(self._sweep.values())[: len(value.shape)]:
            return str(ValueAttr(value))
        names = [_name(name) for name in self._sweep]
        if value.table is None:
            terms = [_quantity(value.constant, unit)] if value.constant else []
        else:
            over = ", ".join(names[axis] for axis in value.table_axes)
            terms = [f"table({over}){_table(value.table.squeeze() + value.constant, unit)}"]
        terms += [
            f"{_quantity(slope, unit)} * index({names[axis]})" for axis, slope in enumerate(value.slopes) if slope
        ]
        return terms[0] + "".join(f" - {term[1:]}" if term.startswith("-") else f" + {term}" for term in terms[1:])

    def envelope(self, envelope: Envelope) -> str:
        shape = envelope.shape
        if isinstance(shape, ListedShape):
            return shape.name + _listed(map(_sample, shape.samples))
        given = [f"{_name(name)} = {self.value(value, _unit_of(shape, name))}" for name, value in envelope.parameters]
        return _name(shape.name) + (f"({', '.join(given)})" if given else "")

    def condition(self, condition: Condition) -> str:
        match condition:
            case AtLeast():
                return f"{quoted(condition.result)} >= {self.value(condition.threshold)}"
            case Not():
                return f"not({self.condition(condition.term)})"
            case AllOf() | AnyOf():
                word = "all" if isinstance(condition, AllOf) else "any"
                return f"{word}({', '.join(map(self.condition, condition.terms))})"
            case _:
                assert_never(condition)

    def window(self, window: Window) -> str:
        options = [f"weights = {_listed(map(_float, window.weights))}"] if window.weights else []
        options += [f"weights_q = {_listed(map(_float, window.weights_q))}"] if window.weights_q else []
        options += ["trace = true"] if window.trace else []
        options += [f"timestamps = {window.timestamps}"] if window.timestamps else []
        return quoted(window.result) + (f"({', '.join(options)})" if options else "")

    def origin(self, origin: Location) -> str:
        return f"{quoted(origin.file)}:{origin.line}" + (f":{origin.column}" if origin.column else "")

    def rows(self, rows: Rows) -> str:
        return _listed(
            f"{entry} at {_quantity(start_ns, NANOSECONDS)} from {self.origin(origin)}"
            for entry, start_ns, origin in zip(*rows, strict=True)
        )

    def axes(self, axes: tuple[SweepAxis, ...]) -> str:
        return _listed(
            f"{_name(name)}: {size} points" + (f" from {first}" if first else "") for name, size, first in axes
        )


def _name(name: str) -> str:
    return name if _BARE_NAME.fullmatch(name) else quoted(name)


def _listed(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _table(numbers: NDArray[Any], unit: Unit) -> str:
    return _listed(_table(each, unit) if numbers.ndim > 1 else _quantity(each, unit) for each in numbers)


def _float(number: float) -> str:
    return np.format_float_positional(number, trim="-")


def _sample(sample: complex) -> str:
    return f"({_float(sample.real)}, {_float(sample.imag)})" if sample.imag else _float(sample.real)


def _number(number: Fraction) -> str:
    try:
        return f"{_EXACT_DECIMALS.divide(Decimal(number.numerator), Decimal(number.denominator)):f}"
    except Inexact:
        return str(number)


def _quantity(number: Exact, unit: Unit) -> str:
    amount = number * unit.size
    if unit.dimension == units.NUMBER:
        return _number(amount)
    names = ("deg", "rad") if unit.dimension == units.ANGLE else units.display_unit(amount, unit.dimension)[:1]
    texts = (f"{_number(amount / units.UNITS[name][0])} {name}" for name in names)
    return min(texts, key=lambda text: ("/" in text, len(text)))


def _unit_of(shape: Shape, parameter: str) -> Unit:
    """A shape holds its angles in radians. A plugin declares no dimensions, so its numbers are bare, in SI units."""
    dimension = next((key.dimension for key in shape.keys if key.name == parameter), units.NUMBER)
    if dimension == units.ANGLE:
        return Unit(dimension, units.UNITS["rad"][0])
    return Unit(dimension) if dimension in (units.TIME, units.FREQUENCY) else BARE


class Reader:
    """Each public method reads what `Writer`'s method of the same name writes."""

    def __init__(self, parser: Parser, sweep: Sweep) -> None:
        self._parser = parser
        self._sweep = sweep
        self._shape = tuple(sweep.values())

    def value(self, unit: Unit = BARE) -> Value:
        parser = self._parser
        if self.is_at_attribute():
            start, attribute = parser.pos, parser.parse_attribute()
            return attribute.data if isinstance(attribute, ValueAttr) else parser.raise_error("expected a value", start)
        total = self._term(unit)
        while sign := parser.parse_optional_punctuation("+") or parser.parse_optional_punctuation("-"):
            total += self._term(unit) * (1 if sign == "+" else -1)
        return total

    def envelope(self) -> Envelope:
        start, name = self._parser.pos, self._name()
        if name == ListedShape.name:
            return Envelope(ListedShape(tuple(self._list(self._sample))))
        try:
            shape = shape_named(name)
        except KeyError:
            self._parser.raise_error(f"there is no shape '{name}'. {suggest(name, SHAPE_NAMES)}", start)
        parameters = self._options(lambda key: self.value(_unit_of(shape, key)))
        if missing := [key.name for key in shape.keys if key.name not in parameters and not key.is_optional]:
            self._parser.raise_error(f"the shape '{name}' needs '{missing[0]}'", start)
        return Envelope(shape, tuple(parameters.items()))

    def condition(self) -> Condition:
        parser = self._parser
        if parser.parse_optional_keyword("not"):
            with parser.in_parens():
                return Not(self.condition())
        if word := parser.parse_optional_keyword_in(("all", "any")):
            terms = tuple(parser.parse_comma_separated_list(parser.Delimiter.PAREN, self.condition))
            return AllOf(terms) if word == "all" else AnyOf(terms)
        result = parser.parse_str_literal()
        parser.parse_punctuation(">")
        parser.parse_punctuation("=")
        return AtLeast(result, self.value())

    def window(self) -> Window:
        parser = self._parser
        readers: dict[str, Callable[[], Any]] = {
            "weights": lambda: tuple(self._list(lambda: float(self._number()))),
            "weights_q": lambda: tuple(self._list(lambda: float(self._number()))),
            "trace": parser.parse_boolean,
            "timestamps": self._count,
        }

        def option(name: str) -> Any:
            if name not in readers:
                parser.raise_error(f"a window has no '{name}'. {suggest(name, readers)}")
            return readers[name]()

        return Window(parser.parse_str_literal(), **self._options(option))

    def origin(self) -> Location:
        def number() -> int:
            return self._count() if self._parser.parse_optional_punctuation(":") else 0

        return Location(self._parser.parse_str_literal(), number(), number())

    def rows(self) -> Rows:
        def row() -> tuple[int, int, Location]:
            entry, _, start = self._count(), self._parser.parse_keyword("at"), self._parser.pos
            if not isinstance(start_ns := self._quantity(NANOSECONDS), int):
                self._parser.raise_error("expected a whole number of nanoseconds", start)
            return entry, start_ns, self.origin() if self._parser.parse_optional_keyword("from") else Location("<IR>")

        return Rows.of(self._list(row))

    def axes(self) -> tuple[SweepAxis, ...]:
        parser, names = self._parser, set[str]()

        def axis() -> SweepAxis:
            start, name = parser.pos, self._name()
            parser.parse_punctuation(":")
            if name in names or not (size := self._count()):
                parser.raise_error("each axis needs a name of its own, and at least one point", start)
            names.add(name)
            parser.parse_keyword("points")
            return SweepAxis(name, size, self._count() if parser.parse_optional_keyword("from") else 0)

        return tuple(self._list(axis))

    def is_at_attribute(self) -> bool:
        """MLIR's generic form, which begins with `#`, may stand wherever this notation does."""
        return self._parser.lexer.input.at(self._parser.pos) == "#"

    def _term(self, unit: Unit) -> Value:
        parser = self._parser
        if parser.parse_optional_keyword("table"):
            return self._table(unit)
        number = self._quantity(unit)
        if not parser.parse_optional_punctuation("*"):
            return Value(number)
        parser.parse_keyword("index")
        with parser.in_parens():
            return Value.index(self._axis(), self._shape) * number

    def _table(self, unit: Unit) -> Value:
        parser, start = self._parser, self._parser.pos
        axes = parser.parse_comma_separated_list(parser.Delimiter.PAREN, self._axis)
        if not axes or axes != sorted(set(axes)):
            parser.raise_error("a table names each of its axes once, in the order of the sweep", start)

        def rows(depth: int) -> Any:
            if depth == len(axes):
                return self._quantity(unit)
            start, found = parser.pos, self._list(lambda: rows(depth + 1))
            if len(found) != (size := self._shape[axes[depth]]):
                parser.raise_error(f"this list has {len(found)} entries, and its axis has {size} points", start)
            return found

        sizes = [size if axis in axes else 1 for axis, size in enumerate(self._shape)]
        table = np.array(rows(0), dtype=object).reshape(sizes)
        # `pointwise` gives a value its one form, in which a table that is a straight line has become a slope.
        return pointwise(lambda number: number, Value(0, self._shape, (0,) * len(sizes), table))

    def _axis(self) -> int:
        start, name = self._parser.pos, self._name()
        if name not in self._sweep:
            self._parser.raise_error(f"there is no axis '{name}'. {suggest(name, self._sweep)}", start)
        return list(self._sweep).index(name)

    def _quantity(self, unit: Unit) -> Exact:
        start, number = self._parser.pos, self._number()
        if unit.dimension != units.NUMBER:
            size, dimension = units.UNITS.get(self._parser.parse_optional_identifier() or "", (1, None))
            if dimension != unit.dimension:
                self._parser.raise_error(f"expected {units.describe_dimension(unit.dimension)}", start)
            number *= size / unit.size
        return number.numerator if number.denominator == 1 else number

    def _number(self) -> Fraction:
        parser = self._parser
        number = -self._decimal() if parser.parse_optional_punctuation("-") else self._decimal()
        if not parser.parse_optional_characters("/"):
            return number
        start, divisor = parser.pos, self._decimal()
        return number / divisor if divisor else parser.raise_error("this divides by 0", start)

    def _decimal(self) -> Fraction:
        """The digits are taken from the text, as xDSL would round them to a float."""
        parser = self._parser
        match = _DECIMAL.match(parser.lexer.input.content, parser.pos)
        if match is None or not parser.parse_optional_characters(match[0]):
            parser.raise_error("expected a number, such as 40, 0.25 or 1/3")
        return Fraction(match[0])

    def _count(self) -> int:
        return self._parser.parse_integer(allow_boolean=False, allow_negative=False)

    def _name(self) -> str:
        name = self._parser.parse_optional_identifier_or_str_literal()
        if name is None and (number := self._parser.parse_optional_integer(allow_negative=False)) is not None:
            return str(number)
        return self._parser.raise_error("expected a name") if name is None else name

    def _sample(self) -> complex:
        if not self._parser.parse_optional_punctuation("("):
            return complex(self._number())
        real, _, imaginary = self._number(), self._parser.parse_punctuation(","), self._number()
        self._parser.parse_punctuation(")")
        return complex(real, imaginary)

    def _list(self, item: Callable[[], Item]) -> list[Item]:
        return self._parser.parse_comma_separated_list(self._parser.Delimiter.SQUARE, item)

    def _options(self, item: Callable[[str], Item]) -> dict[str, Item]:
        parser, found = self._parser, dict[str, Item]()

        def option() -> None:
            start, name = parser.pos, self._name()
            if name in found:
                parser.raise_error(f"'{name}' is given twice", start)
            parser.parse_punctuation("=")
            found[name] = item(name)

        parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, option)
        return found
