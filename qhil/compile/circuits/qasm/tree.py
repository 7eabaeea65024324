"""The tree of an OpenQASM program, for the statements that qhil supports."""

from __future__ import annotations

from typing import Literal, NamedTuple

from qhil.support.errors import Location

RESULT = "$result"
"""A subroutine's `return` assigns to this name, which no program can write."""
DELAY_UNIT = "$delay_unit"
"""This input is the unit of the delays that Qiskit writes as `opaque` gates."""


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
    """`kind` is `qubit`, `bit`, or a classical type. `size` is None for a lone qubit or bit.

    An array's `value` is `Listed`, and its `kind` and `size` are those of its items.
    """

    location: Location
    kind: str
    name: str
    size: Expression | None
    value: Expression | Listed | None = None
    is_input: bool = False
    is_constant: bool = False


class Alias(NamedTuple):
    location: Location
    name: str
    parts: tuple[Reference, ...]


class Assign(NamedTuple):
    location: Location
    target: Reference
    value: Expression


class Pragma(NamedTuple):
    location: Location
    text: str


class Call(NamedTuple):
    """This calls a gate or a subroutine, or `reset`, `barrier` or `delay`."""

    location: Location
    name: str
    parameters: tuple[Expression, ...]
    qubits: tuple[Reference, ...]
    modifiers: tuple[Apply, ...] = ()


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
    """`uniform` says that every turn is the same: the body does not use the variable, measure, assign or jump."""

    location: Location
    variable: str
    over: Span | Listed | Reference
    body: tuple[Statement, ...]
    uniform: bool


class While(NamedTuple):
    location: Location
    condition: Expression
    body: tuple[Statement, ...]


class Jump(NamedTuple):
    """`kind` is `break`, `continue` or `return`."""

    location: Location
    kind: str


class Block(NamedTuple):
    """A block is a `box`, a plain `scope`, or one `turn` of a loop."""

    location: Location
    kind: Literal["box", "scope", "turn"]
    body: tuple[Statement, ...]


class Subroutine(NamedTuple):
    location: Location
    name: str
    parameters: tuple[Declare, ...]
    result: Declare | None
    body: tuple[Statement, ...]


Statement = (
    Include | Declare | Alias | Assign | Pragma | Call | Define | Measure | If | For | While | Jump | Block | Subroutine
)


def jumps_out(statement: Statement) -> set[str]:
    """Return the kinds of jump that may lead out of a statement."""
    if isinstance(statement, Jump):
        return {statement.kind}
    if not isinstance(statement, If | For | While | Block):
        return set()
    inner = (*statement.then, *statement.otherwise) if isinstance(statement, If) else statement.body
    kinds = set().union(*map(jumps_out, inner))
    if isinstance(statement, For | While):
        return kinds - {"break", "continue"}
    return kinds - {"continue"} if isinstance(statement, Block) and statement.kind == "turn" else kinds
