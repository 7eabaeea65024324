"""The attributes of the `pulse` dialect, and how MLIR's generic syntax writes them."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from pydantic import PlainSerializer, PlainValidator, TypeAdapter
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from qhil.model.quantities.values import TurnCount, Value
from qhil.model.shapes.listed import ListedShape
from qhil.model.shapes.lookup import shape_named
from qhil.model.steps import AllOf, AnyOf, AtLeast, Condition, Envelope, Not
from qhil.support.errors import Location


@dataclass(frozen=True, slots=True)
class Window:
    """This says what an input op gives. `result` is the step's `as:` name; the rest is as in `qhil.model.steps`."""

    result: str
    weights: tuple[float, ...] = ()
    trace: bool = False
    timestamps: int = 0
    weights_q: tuple[float, ...] = ()
    """These are given only where they differ from `weights`."""


class SweepAxis(NamedTuple):
    """A shot covers `size` points of this axis, from its point `first`."""

    name: str
    size: int
    first: int = 0


class Rows(NamedTuple):
    """These are the columns of a train's table. Each row plays an entry at a time, for a line of the user's."""

    entries: tuple[int, ...]
    starts_ns: tuple[int, ...]
    origins: tuple[Location, ...]

    @staticmethod
    def of(rows: Iterable[tuple[int, int, Location]]) -> "Rows":
        return Rows(*(tuple(zip(*rows, strict=True)) or ((), (), ())))


def _write_value(value: Value) -> Any:
    if value.is_constant:
        return str(value.constant)
    table = None if value.table is None else value.table.astype(str).tolist()
    shape = [{"turns": int(size)} if type(size) is TurnCount else size for size in value.shape]
    return [str(value.constant), shape, [str(slope) for slope in value.slopes], table]


def _read_value(data: Any) -> Value:
    if isinstance(data, str):
        return Value(Fraction(data))
    constant, shape, slopes, table = data
    numbers = None if table is None else np.frompyfunc(Fraction, 1, 1)(np.array(table, dtype=object))
    sizes = tuple(TurnCount(size["turns"]) if isinstance(size, dict) else size for size in shape)
    return Value(Fraction(constant), sizes, tuple(map(Fraction, slopes)), numbers)


def _write_envelope(envelope: Envelope) -> Any:
    shape = envelope.shape
    samples = shape.samples if isinstance(shape, ListedShape) else ()
    return [shape.name, {name: _write_value(value) for name, value in envelope.parameters}, list(map(str, samples))]


def _read_envelope(data: Any) -> Envelope:
    name, parameters, samples = data
    shape = ListedShape(tuple(map(complex, samples))) if samples else shape_named(name)
    return Envelope(shape, tuple((key, _read_value(value)) for key, value in parameters.items()))


def _write_condition(condition: Condition) -> Any:
    match condition:
        case AtLeast():
            return [">=", condition.result, _write_value(condition.threshold)]
        case Not():
            return ["not", _write_condition(condition.term)]
    return ["and" if isinstance(condition, AllOf) else "or", *map(_write_condition, condition.terms)]


def _read_condition(data: Any) -> Condition:
    operator, *operands = data
    if operator == ">=":
        return AtLeast(operands[0], _read_value(operands[1]))
    terms = tuple(map(_read_condition, operands))
    return Not(*terms) if operator == "not" else AllOf(terms) if operator == "and" else AnyOf(terms)


ValueText = Annotated[Any, PlainValidator(_read_value), PlainSerializer(_write_value)]
EnvelopeText = Annotated[Any, PlainValidator(_read_envelope), PlainSerializer(_write_envelope)]
ConditionText = Annotated[Any, PlainValidator(_read_condition), PlainSerializer(_write_condition)]

Content = TypeVar("Content")


class JsonAttr(Data[Content], Generic[Content]):
    """The attribute holds one of the model's objects. MLIR's generic syntax writes it as a string of JSON."""

    __slots__ = ("data",)
    written_as: ClassVar[Any]

    if not TYPE_CHECKING:
        # The type checker keeps it frozen. A frozen class is slower to make, and each call of a kernel has its own.
        __setattr__, __delattr__ = object.__setattr__, object.__delattr__

        def __init__(self, data):
            self.data = data

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Content:
        with parser.in_angle_brackets():
            start, text = parser.pos, parser.parse_str_literal()
            try:
                return TypeAdapter[Content](cls.written_as).validate_json(text)
            except (ValueError, TypeError, LookupError, AttributeError, ZeroDivisionError):
                parser.raise_error(f"this string is not the JSON of a #{cls.name}", start)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string_literal(TypeAdapter[Content](self.written_as).dump_json(self.data).decode())


@irdl_attr_definition
class ValueAttr(JsonAttr[Value]):
    name = "pulse.value"
    written_as: ClassVar[Any] = ValueText


@irdl_attr_definition
class EnvelopeAttr(JsonAttr[Envelope]):
    name = "pulse.envelope"
    written_as: ClassVar[Any] = EnvelopeText


@irdl_attr_definition
class ConditionAttr(JsonAttr[Condition]):
    name = "pulse.condition"
    written_as: ClassVar[Any] = ConditionText


@irdl_attr_definition
class WindowAttr(JsonAttr[Window]):
    name = "pulse.window"
    written_as: ClassVar[Any] = Window


@irdl_attr_definition
class OriginAttr(JsonAttr[Location]):
    name = "pulse.origin"
    written_as: ClassVar[Any] = Location


@irdl_attr_definition
class AxesAttr(JsonAttr[tuple[SweepAxis, ...]]):
    name = "pulse.axes"
    written_as: ClassVar[Any] = tuple[SweepAxis, ...]


@irdl_attr_definition
class RowsAttr(JsonAttr[Rows]):
    name = "pulse.rows"
    written_as: ClassVar[Any] = Rows
