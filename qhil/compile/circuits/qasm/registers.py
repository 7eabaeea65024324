"""OpenQASM's registers. Qubits, and bits, are numbered in the order in which they are declared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from qhil.compile.circuits.function_builder import DeclaredRegister
from qhil.compile.circuits.qasm import tree
from qhil.compile.circuits.qasm.expressions import QasmNames
from qhil.model.limits import MAX_CIRCUIT_BITS, MAX_QUBITS
from qhil.support.errors import InputError, Location, suggest


class Operand(NamedTuple):
    """A gate is broadcast over a register, even one of a single qubit."""

    places: Sequence[int]
    is_register: bool


def indices_of(span: tree.Span, scope: QasmNames, size: int | None = None) -> range:
    """Within a register of `size`, ends may be left out, and negative ones count from its end."""
    step = scope.step(span)
    defaults = (0, -1) if step > 0 else (-1, 0)
    ends = [default if end is None else scope.fixed(end) for end, default in zip(span[::2], defaults, strict=True)]
    first, last = ends if size is None else (_within(end, size) for end in ends)
    return range(first, last + (1 if step > 0 else -1), step)


def _within(index: int, size: int) -> int:
    if not -size <= index < size:
        raise InputError(f"index {index} is outside a register of {size}", "Declare more, or mend the index.")
    return index % size


class Registers:
    def __init__(self, scope: QasmNames) -> None:
        self._scope = scope
        self._declared: Mapping[str, dict[str, Operand]] = {"qubit": {}, "bit": {}}
        self._sizes = {"qubit": 0, "bit": 0}
        self._locations: dict[str, Location] = {}
        self._physical: set[int] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._locations

    def read_by(self, expression: tree.Expression) -> bool:
        """Say whether an expression reads any bit."""
        if isinstance(expression, tree.Apply):
            return any(map(self.read_by, expression.operands))
        return isinstance(expression, tree.Reference) and expression.name in self._declared["bit"]

    def declare(self, declared: tree.Declare) -> None:
        kind, first = declared.kind, self._sizes[declared.kind]
        size = 1 if declared.size is None else self._scope.fixed(declared.size)
        limit = MAX_QUBITS if kind == "qubit" else MAX_CIRCUIT_BITS
        if not 1 <= size <= limit - first:
            raise InputError(f"a register of {size:,} {kind}s cannot be made", f"Declare 1 to {limit:,} in all.")
        self._declared[kind][declared.name] = Operand(range(first, first + size), declared.size is not None)
        self._sizes[kind] += size
        self._locations[declared.name] = declared.location
        self._refuse_mixture()

    def _refuse_mixture(self) -> None:
        if self._physical and self._sizes["qubit"]:
            raise InputError("physical qubits such as `$0` are mixed with declared ones", "Use one kind throughout.")

    def classical(self) -> list[DeclaredRegister]:
        bits = self._declared["bit"]
        return [DeclaredRegister(name, bits[name].places, self._locations[name]) for name in bits]

    def all_qubits(self) -> list[int]:
        return sorted(self._physical) or list(range(self._sizes["qubit"]))

    def qubits(self, reference: tree.Reference) -> Operand:
        if not reference.name.startswith("$"):
            return self._select("qubit", reference)
        number = int(reference.name[1:])
        if number >= MAX_QUBITS or reference.subscript is not None:
            raise InputError(f"there is no such qubit '{reference.name}'", f"Write $0 to ${MAX_QUBITS - 1}.")
        self._physical.add(number)
        self._refuse_mixture()
        return Operand((number,), False)

    def bits(self, reference: tree.Reference) -> Operand:
        return self._select("bit", reference)

    def _select(self, kind: str, reference: tree.Reference) -> Operand:
        name, subscript = reference
        if (whole := self._declared[kind].get(name)) is None:
            raise InputError(f"'{name}' is not a {kind} or a register of them", suggest(name, self._declared[kind]))
        if subscript is None:
            return whole
        if not whole.is_register:
            raise InputError(f"'{name}' is one {kind}, and takes no index", "Remove the index.")
        size = len(whole.places)
        if isinstance(subscript, tree.Span):
            indices: Sequence[int] = indices_of(subscript, self._scope, size)
        elif isinstance(subscript, tree.Listed):
            indices = [_within(self._scope.fixed(item), size) for item in subscript.items]
        else:
            return Operand((whole.places[_within(self._scope.fixed(subscript), size)],), False)
        if not indices:
            raise InputError(f"this picks nothing from '{name}'", "Check the range: both its ends count.")
        return Operand([whole.places[index] for index in indices], True)
