"""A circuit as it was parsed: its gates by their own names, on numbered qubits, with nothing decomposed or scheduled.

Angles are in radians and times in seconds. Variables are numbered, and start at 0.
"""

from __future__ import annotations

from typing import NamedTuple

from qhil.model.quantities.values import Value
from qhil.support.errors import Location


class Variable(NamedTuple):
    number: int


class Operation(NamedTuple):
    """`name` is a function of Python's `operator` module, `fmod`, or `select` for `first if condition else second`."""

    name: str
    operands: tuple[Expression, ...]


Expression = int | float | Value | Variable | Operation


class Gate(NamedTuple):
    """This is a standard gate by OpenQASM's or PennyLane's name for it, or else `Reset`, `Barrier` or `Delay`.

    The parameters of `unitary` are its matrix, row by row, with the real and then the imaginary part of each entry.
    """

    location: Location
    name: str
    parameters: tuple[Expression, ...]
    qubits: tuple[int, ...]
    adjoint: bool = False
    controls: tuple[bool, ...] = ()
    """The first qubits are controls, and the gate acts where they are in these states."""
    powers: tuple[float, ...] = ()
    """The gate is raised to each of these in turn, by its principal value."""
    parts: tuple[Gate, ...] = ()
    """A gate that the file defines, and that is played as one, is made of these.

    Their qubits are places among its own, and its parameters are theirs, end to end.
    """


class LaserTone(NamedTuple):
    """`place` says which of its ion's two tones this is. `light_hz` is the frequency of the light itself."""

    qubit: int
    place: int
    light_hz: float
    phase: float
    duration: Expression


class Tones(NamedTuple):
    """These are the pulses of one protocol of the `ion` dialect, which start together."""

    location: Location
    tones: tuple[LaserTone, ...]


class Measure(NamedTuple):
    """A pulse of the `ion` dialect has its own `duration` and `bright_bit`. A gate takes them from the bench."""

    location: Location
    qubit: int
    target: Variable | None
    duration: Expression | None = None
    bright_bit: int | None = None


class Assign(NamedTuple):
    """All the values are worked out before any target changes."""

    targets: tuple[Variable, ...]
    values: tuple[Expression, ...]


class Store(NamedTuple):
    """This sets bits as `Assign` does, but only in the shots that reach it."""

    targets: tuple[Variable, ...]
    values: tuple[Expression, ...]


class Report(NamedTuple):
    """This adds a bit to the register of a circuit that names none."""

    bit: Variable


class For(NamedTuple):
    """This counts as Python's `range` does. With no `counter` all turns are alike, and none measures."""

    location: Location
    counter: Variable | None
    bounds: tuple[Expression, Expression, Expression]
    body: Statements


class If(NamedTuple):
    """An arm is None if the front end left it unread, because it took the condition to be constant."""

    location: Location
    condition: Expression
    then: Statements | None
    otherwise: Statements | None


class DoWhile(NamedTuple):
    """The body is played once, and then while it leaves `again` set, up to `max_turns` times in all.

    The variables numbered in `local` start each turn at 0.
    """

    location: Location
    body: Statements
    again: Variable
    max_turns: int
    local: range = range(0)


Statement = Gate | Tones | Measure | Assign | Store | Report | For | If | DoWhile
Statements = tuple[Statement, ...]


class SourceCircuit(NamedTuple):
    """`registers` gives each register's name and its bits, from bit 0. It is None where `Report` gives the bits."""

    location: Location
    statements: Statements
    registers: tuple[tuple[str, tuple[Variable, ...]], ...] | None
    unfinished: tuple[Variable, ...] = ()
    """Each of these bits says that a `while` needed more than `max_turns`."""
