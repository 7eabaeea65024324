"""The built-in quantum instructions, as gates."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from qhil.compile.circuits.heather.memory import Memory, Qubit, Reference
from qhil.support.errors import InputError, Location

ON_EVERY_QUBIT = {"@not": "x", "@redim": "h"}


def on_every_qubit(memory: Memory, name: str, values: Sequence[Reference], location: Location) -> None:
    for value in values:
        memory.begin(name)
        for qubit in value.qubits:
            memory.controlled_gate(ON_EVERY_QUBIT[name], qubit, location=location)


def sync(memory: Memory, source: Reference, targets: Sequence[Reference], location: Location) -> None:
    memory.begin("@sync")
    for target in targets:
        for pair in _paired(source, target, location):
            memory.controlled_gate("cx", *pair, location=location)


def sync_within(memory: Memory, value: Reference, location: Location) -> None:
    """Tie the later members of a struct to its first, or else the later qubits of a value to its first."""
    members = [value.member(each.name) for each in value.layout.members if each.layout.qubits]
    if members[1:]:
        sync(memory, members[0], members[1:], location)
        return
    first, *others = value.qubits
    if not others:
        raise InputError(f"'{value}' has one qubit, and '@sync' needs two", "Give it (source target).", location)
    memory.begin("@sync")
    for qubit in others:
        memory.controlled_gate("cx", first, qubit, location=location)


def masked(memory: Memory, name: str, mask: int | Reference, target: Reference, location: Location) -> None:
    """Apply an instruction to those qubits whose bit of the mask is 1."""
    memory.begin("@nez")
    if isinstance(mask, Reference):
        for control, qubit in _paired(mask, target, location):
            with memory.controlled_by(control, [control], location):
                memory.controlled_gate(ON_EVERY_QUBIT[name], qubit, location=location)
        return
    if mask < 0 or mask >> target.layout.qubits:
        cause = f"the mask {mask} overflows '{target.layout.name}', which has {_qubits(target)}"
        raise InputError(cause, "Use a smaller mask, or a wider type.", location)
    for bit, qubit in enumerate(target.qubits):
        if mask >> bit & 1:
            memory.controlled_gate(ON_EVERY_QUBIT[name], qubit, location=location)


def mark_nonzero(memory: Memory, value: Reference, answer: Reference, location: Location) -> None:
    """Flip `answer` where `value` is not zero."""
    memory.begin("@nez")
    *others, last = value.qubits
    if not others:
        memory.gate("cx", last, *answer.qubits, location=location)
        return
    with _flipped(memory, value.qubits, location), memory.all_set(others, location) as others_are_zero:
        memory.gate("ccx", others_are_zero, last, *answer.qubits, location=location)
    memory.gate("x", *answer.qubits, location=location)


@contextmanager
def where_nonzero(memory: Memory, value: Reference, location: Location) -> Iterator[None]:
    """The gates inside act only where `value` is not zero. They may read it, and may not change it."""
    qubits = value.qubits
    memory.begin("@if")
    if len(qubits) == 1:
        with memory.controlled_by(qubits[0], qubits, location):
            yield
        return
    _flip(memory, qubits, location)
    with (
        memory.all_set(qubits, location) as flag,
        _flipped(memory, [*qubits, flag], location),
        memory.controlled_by(flag, qubits, location),
    ):
        yield
    _flip(memory, qubits, location)


@contextmanager
def _flipped(memory: Memory, qubits: Sequence[Qubit], location: Location) -> Iterator[None]:
    _flip(memory, qubits, location)
    yield
    _flip(memory, qubits, location)


def _flip(memory: Memory, qubits: Sequence[Qubit], location: Location) -> None:
    for qubit in qubits:
        memory.gate("x", qubit, location=location)


def _paired(source: Reference, target: Reference, location: Location) -> list[tuple[Qubit, Qubit]]:
    """Pair the two qubit by qubit. A single qubit pairs with each of the other's."""
    if source.layout.qubits not in (1, target.layout.qubits):
        cause = f"'{source}' has {_qubits(source)}, and '{target}' has {_qubits(target)}"
        remedy = "Give two values of one size, or a single qubit first. `@if(@nez(@a): ...)` tests a whole value."
        raise InputError(cause, remedy, location)
    if set(source.qubits) & set(target.qubits):
        raise InputError(f"'{source}' and '{target}' share a qubit", "Give two separate values.", location)
    return list(zip(source.qubits * (target.layout.qubits // source.layout.qubits), target.qubits, strict=True))


def _qubits(value: Reference) -> str:
    return f"{value.layout.qubits} qubit{'s' * (value.layout.qubits != 1)}"
