"""The tree of an OpenQASM program, for the statements that qhil supports."""

from __future__ import annotations

from typing import NamedTuple

from qhil.support.errors import Location


class Seconds(NamedTuple):
    amount: float


class BitString(NamedTuple):
    digits: str


class Span(NamedTuple):
    """Both ends count. An end that is left out is None."""

    first: Expression | None
    step: Expression | None
    last: Expression | None


class Listed(NamedTuple):
    items: tuple[Expression, ...]


class Reference(NamedTuple):
    name: str
    subscript: Expression | Span | Listed | None = None


class Apply(NamedTuple):
    """This applies an operator, a function or a cast. A leading minus is `neg`, and a power is always `**`."""

    function: str
    operands: tuple[Expression, ...]


Expression = int | float | Seconds | BitString | Reference | Apply


class Include(NamedTuple):
    location: Location
    file: str


class Declare(NamedTuple):
    """`kind` is `qubit`, `bit`, or a classical type. `size` is None for a lone qubit or bit."""

    location: Location
    kind: str
    name: str
    size: Expression | None
    value: Expression | None = None
    is_input: bool = False


class Call(NamedTuple):
    """This calls a gate, or `reset`, `barrier` or `delay`."""

    location: Location
    name: str
    parameters: tuple[Expression, ...]
    qubits: tuple[Reference, ...]


class Define(NamedTuple):
    location: Location
    name: str
    parameters: tuple[str, ...]
    qubits: tuple[str, ...]
    body: tuple[Statement, ...]


class Measure(NamedTuple):
    location: Location
    qubits: Reference
    bits: Reference | None


class If(NamedTuple):
    location: Location
    condition: Expression
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...]


class For(NamedTuple):
    """`uniform` says that every turn is the same: the body neither uses the variable nor measures."""

    location: Location
    variable: str
    over: Span | Listed
    body: tuple[Statement, ...]
    uniform: bool


Statement = Include | Declare | Call | Define | Measure | If | For
