"""The values of a running Heather program, and the gates that pile up on its qubits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from qhil.compile.circuits.heather.layouts import QuantumLayout, TypeLayout
from qhil.model.limits import MAX_CIRCUIT_STATEMENTS, MAX_QUBITS
from qhil.support.errors import InputError, Location

Qubit = int
"""Data qubits count up from 0, and ancillas down from -1."""


@dataclass(eq=False)
class Variable:
    """A variable owns qubits. One with no name is a literal's, or a call's, until something takes them over."""

    name: str | None
    layout: QuantumLayout
    qubits: list[Qubit]
    location: Location
    constants: dict[tuple[str, ...], Constant | Record] = field(default_factory=dict)
    """The variable's classical members are kept by their paths."""
    cast_at: Location | None = None
    moved_at: Location | None = None


@dataclass(frozen=True)
class Reference:
    """A reference points to a variable, or to one of its members."""

    variable: Variable
    layout: QuantumLayout
    members: tuple[str, ...] = ()
    offset: int = 0

    @property
    def qubits(self) -> list[Qubit]:
        return self.variable.qubits[self.offset : self.offset + self.layout.qubits]

    def member(self, name: str) -> Reference:
        member = self.layout.member(name)
        return Reference(self.variable, member.layout, (*self.members, member.name), self.offset + member.offset)

    def __str__(self) -> str:
        return ".".join([self.variable.name or "this value", *self.members])


@dataclass(frozen=True)
class Constant:
    """The value of a `bool` is 0 or 1, and that of an enum is its variant's place."""

    type: TypeLayout
    value: int | float | str


@dataclass(frozen=True)
class Record:
    """A record is a classical struct, with those of its members that have a value.

    An enum's variant with members is a record too. Its one member has the variant's name, and is a struct.
    """

    type: TypeLayout
    members: Mapping[str, Constant | Record]


@dataclass(frozen=True)
class Reading:
    """A reading is a cast's value, which is known only once the program has run."""

    type: TypeLayout
    source: Reference
    location: Location


Value = Reference | Constant | Record | Reading


def variant_of(value: Constant | Record) -> str:
    return next(iter(value.members)) if isinstance(value, Record) else value.type.variants[int(value.value)]


@dataclass(frozen=True)
class Gate:
    name: str
    qubits: tuple[Qubit, ...]
    location: Location


@dataclass
class Applied:
    """This is one instruction as it was applied or, with no name, the gates that prepare a literal."""

    name: str
    ancillas: int = 0
    gates: list[Gate] = field(default_factory=list)
    conditions: Sequence[Qubit] = ()

    @property
    def data_qubits(self) -> set[Qubit]:
        return {*self.conditions, *(qubit for gate in self.gates for qubit in gate.qubits if qubit >= 0)}


class Memory:
    def __init__(self) -> None:
        self.variables: list[Variable] = []
        self.applied: list[Applied] = []
        self.given: set[Qubit] = set()
        """These qubits were assigned or acted on, and so can take no other value."""
        self.control: Qubit | None = None
        """Inside `@if`, every gate depends on this qubit."""
        self._tested: list[Qubit] = []
        self._qubits = self._ancillas = self._work = 0

    def spend(self, location: Location) -> None:
        self._work += 1
        if self._work > MAX_CIRCUIT_STATEMENTS:
            cause = f"with its calls written out, the program is past the limit of {MAX_CIRCUIT_STATEMENTS:,} steps"
            raise InputError(cause, "Make it shorter.", location)

    def allocate(self, layout: QuantumLayout, location: Location) -> Reference:
        self.refuse_under_control("make a quantum value", location)
        if layout.qubits > MAX_QUBITS:
            cause = f"'{layout.name}' has {layout.qubits:,} qubits, past the limit of {MAX_QUBITS}"
            raise InputError(cause, "Use a smaller type.", location)
        self._qubits += layout.qubits
        self.variables.append(Variable(None, layout, list(range(self._qubits - layout.qubits, self._qubits)), location))
        return Reference(self.variables[-1], layout)

    def prepare(self, layout: QuantumLayout, number: int, location: Location) -> Reference:
        """The first qubit is the lowest bit."""
        value = self.allocate(layout, location)
        self.given.update(value.qubits)
        gates = [Gate("x", (qubit,), location) for bit, qubit in enumerate(value.qubits) if number >> bit & 1]
        self.applied += [Applied("", gates=gates)] if gates else []
        return value

    def move(self, value: Reference, target: Reference, location: Location) -> None:
        """Qubits cannot be copied, so the target takes over the value's, and the value is gone."""
        for each in (value, target):
            self.check_live(each, location)
        if value == target:
            return
        self.refuse_under_control("assign", location)
        if value.members or value.variable is target.variable:
            remedy = "Qubits cannot be copied. Use it where it is, or entangle the two with @sync."
            raise InputError(f"'{value}' cannot be moved out of '{value.variable.name}'", remedy, location)
        if self.given.intersection(target.qubits):
            raise InputError(f"'{target}' has a value already", "Qubits cannot be overwritten.", location)
        target.variable.qubits[target.offset : target.offset + target.layout.qubits] = value.qubits
        target.variable.constants |= {(*target.members, *path): c for path, c in value.variable.constants.items()}
        value.variable.moved_at = location

    def check_live(self, value: Reference, location: Location, may_be_cast: bool = False) -> None:
        variable = value.variable
        if variable.moved_at is not None:
            cause = f"'{value}' is used after its qubits were moved, on line {variable.moved_at.line}"
            raise InputError(cause, "Qubits cannot be copied. Use the variable that has them now.", location)
        if variable.cast_at is not None and not may_be_cast:
            cause = f"'{value}' is used after measurement: the cast on line {variable.cast_at.line} consumed it"
            raise InputError(cause, "Move this before the cast.", location)

    def refuse_under_control(self, what: str, location: Location) -> None:
        if self.control is not None:
            raise InputError(f"the body of an @if cannot {what}", "Move this out of the @if.", location)

    def begin(self, name: str) -> None:
        """The gates and ancillas that follow are this instruction's."""
        self.applied.append(Applied(name, conditions=self._tested))

    def gate(self, name: str, *qubits: Qubit, location: Location) -> None:
        self.spend(location)
        self.given.update(qubits)
        self.applied[-1].gates.append(Gate(name, qubits, location))

    def controlled_gate(self, name: str, *qubits: Qubit, location: Location) -> None:
        """Apply `x`, `h` or `cx` under the control of the enclosing `@if`s."""
        if qubits[-1] in self._tested:
            raise InputError("the body of an @if acts on its own condition", "Act on other qubits.", location)
        if self.control is None or self.control in qubits:
            self.gate(name, *qubits, location=location)
        else:
            self.gate(f"c{name}", self.control, *qubits, location=location)

    @contextmanager
    def all_set(self, qubits: Sequence[Qubit], location: Location) -> Iterator[Qubit]:
        """Yield a qubit that is 1 where all of these are. The ancillas that this takes are |0> again afterwards."""
        flag, ladder = qubits[0], []
        for qubit in qubits[1:]:
            self._ancillas += 1
            ladder.append((flag, qubit, -self._ancillas))
            flag = -self._ancillas
        self.applied[-1].ancillas += len(ladder)
        for rung in ladder:
            self.gate("ccx", *rung, location=location)
        yield flag
        for rung in reversed(ladder):
            self.gate("ccx", *rung, location=location)
        self._ancillas -= len(ladder)

    @contextmanager
    def controlled_by(self, flag: Qubit, tested: Sequence[Qubit], location: Location) -> Iterator[None]:
        outer, outer_tested = self.control, self._tested
        self.given.update(tested)
        with self.all_set([flag] if outer is None or outer == flag else [outer, flag], location) as control:
            self.control, self._tested = control, [*outer_tested, *tested]
            yield
            self.control, self._tested = outer, outer_tested
