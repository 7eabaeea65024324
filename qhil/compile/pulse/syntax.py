"""How the `pulse` dialect's attributes are written in IR text."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from qhil.model.quantities.values import Value
from qhil.model.shapes.listed import ListedShape
from qhil.model.shapes.registry import shape_named
from qhil.model.steps import AllOf, AnyOf, AtLeast, Condition, Envelope, Not


@dataclass(frozen=True, slots=True)
class Window:
    """What an input op gives. `result` is the step's `as:` name; the rest is as in `qhil.model.steps`."""

    result: str
    weights: tuple[float, ...] = ()
    trace: bool = False
    timestamps: int = 0


def _write_value(value: Value) -> Any:
    if value.is_constant:
        return str(value.constant)
    table = None if value.table is None else value.table.astype(str).tolist()
    return [str(value.constant), value.shape, [str(slope) for slope in value.slopes], table]


def _read_value(data: Any) -> Value:
    if isinstance(data, str):
        return Value(Fraction(data))
    constant, shape, slopes, table = data
    numbers = None if table is None else np.frompyfunc(Fraction, 1, 1)(np.array(table, dtype=object))
    return Value(Fraction(constant), tuple(shape), tuple(map(Fraction, slopes)), numbers)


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
