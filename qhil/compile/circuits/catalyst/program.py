"""What is left of a module once its classical part has been worked out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from qhil.compile.circuits.catalyst.observables import Statistic
from qhil.compile.circuits.classical import Number
from qhil.compile.circuits.dialects import ion
from qhil.model import circuit_source as source
from qhil.support.errors import Location


class Branch(NamedTuple):
    """The condition is swept, or a `Decision`."""

    location: Location
    condition: Any
    then: list[Any]
    otherwise: list[Any]


class Loop(NamedTuple):
    """All its turns are alike, and none measures."""

    location: Location
    times: Number
    body: list[Any]


class Light(NamedTuple):
    """This is one op of a protocol. A reset has no duration."""

    op: ion.BeamOp | ion.DelayOp | ion.ResetOp
    qubit: int
    duration: Number | None


class Protocol(NamedTuple):
    location: Location
    qubits: tuple[int, ...]
    lights: list[Light]


class Readout(NamedTuple):
    location: Location
    qubit: int
    bit: int


Statement = source.Gate | source.Measure | Protocol | Readout | Branch | Loop


@dataclass
class Execution:
    """This is one use of the device, which starts with every qubit in 0."""

    statements: list[Statement] = field(default_factory=list)
    statistics: list[Statistic] = field(default_factory=list)
    returned: list[Any] = field(default_factory=list)
    """These are the bits that the function returns."""


@dataclass
class Program:
    executions: list[Execution] = field(default_factory=list)
    bits: int = 0
    species: list[ion.IonOp] = field(default_factory=list)


def leaves_of(statements: Sequence[Statement]) -> Iterator[source.Gate | source.Measure | Protocol | Readout]:
    for statement in statements:
        if isinstance(statement, Branch):
            yield from leaves_of([*statement.then, *statement.otherwise])
        elif isinstance(statement, Loop):
            yield from leaves_of(statement.body)
        else:
            yield statement


def qubits_of(statements: Sequence[Statement]) -> set[int]:
    leaves = leaves_of(statements)
    return {q for each in leaves for q in (each.qubits if isinstance(each, source.Gate | Protocol) else [each.qubit])}
