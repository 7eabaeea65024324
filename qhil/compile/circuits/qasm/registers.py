"""OpenQASM's registers. Qubits, and bits, are numbered in the order in which they are declared."""

from __future__ import annotations

from collections.abc import Sequence

from qhil.compile.circuits.function_builder import DeclaredRegister
from qhil.compile.circuits.qasm import tree
from qhil.compile.circuits.qasm.expressions import QasmNames
from qhil.compile.circuits.qasm.symbols import Operand, Symbols, Variable
from qhil.model.limits import MAX_CIRCUIT_BITS, MAX_QUBITS
from qhil.support.errors import InputError, suggest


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
    def __init__(self, symbols: Symbols, scope: QasmNames) -> None:
        self._symbols = symbols
        self._scope = scope
        self._classical: list[DeclaredRegister] = []
        self._sizes = {"qubit": 0, "bit": 0}
        self._next_spare = MAX_CIRCUIT_BITS
        self._physical: set[int] = set()

    @property
    def are_physical(self) -> bool:
        return bool(self._physical)

    def read_by(self, expression: tree.Expression) -> bool:
        """Say whether an expression must be worked out bit by bit."""
        if isinstance(expression, tree.Apply):
            name, operands = expression
            return any(map(self.are_bits if name in ("~", "<<") else self.read_by, operands))
        symbol = self._symbols.find(expression.name) if isinstance(expression, tree.Reference) else None
        if isinstance(symbol, Variable) and isinstance(expression, tree.Reference):
            return symbol.contents.in_bits and (symbol.contents.value is None or expression.subscript is not None)
        return isinstance(symbol, Operand) and symbol.kind == "bit"

    def are_bits(self, expression: tree.Expression) -> bool:
        """A `uint` of a declared width is bits too, even while its value is known."""
        symbol = self._symbols.find(expression.name) if isinstance(expression, tree.Reference) else None
        is_word = isinstance(symbol, Variable) and symbol.kind == "uint" and bool(symbol.width)
        return (is_word and isinstance(symbol, Variable) and symbol.contents.in_bits) or self.read_by(expression)

    def lacks_width(self, expression: tree.Expression) -> bool:
        """Say whether an expression has an integer variable whose highest bit is not kept."""
        if isinstance(expression, tree.Apply):
            return any(map(self.lacks_width, expression.operands))
        symbol = self._symbols.find(expression.name) if isinstance(expression, tree.Reference) else None
        return isinstance(symbol, Variable) and (symbol.kind == "int" or (symbol.kind, symbol.width) == ("uint", None))

    def _length(self, kind: str, size: tree.Expression | None, taken: int) -> int:
        length = 1 if size is None else self._scope.fixed(size)
        limit = MAX_QUBITS if kind == "qubit" else MAX_CIRCUIT_BITS
        if not 1 <= length <= limit - taken:
            raise InputError(f"a register of {length:,} {kind}s cannot be made", f"Declare 1 to {limit:,} in all.")
        return length

    def declare(self, declared: tree.Declare) -> None:
        kind, first = declared.kind, self._sizes[declared.kind]
        places = range(first, first + self._length(kind, declared.size, first))
        self._symbols.add(declared.name, Operand(kind, places, declared.size is not None))
        self._sizes[kind] += len(places)
        if kind == "bit":
            self._classical.append(DeclaredRegister(declared.name, places, declared.location))
        self._refuse_mixture()

    def spare_places(self, count: int) -> range:
        """Return the places of new bits that give no result."""
        self._next_spare += count
        return range(self._next_spare - count, self._next_spare)

    def spare_bits(self, size: tree.Expression | None) -> Operand:
        return Operand("bit", self.spare_places(self._length("bit", size, 0)), size is not None)

    def joined(self, parts: Sequence[tree.Reference]) -> Operand:
        """Return what a `let` names."""
        operands = list(map(self.targets if self.read_by(parts[0]) else self.qubits, parts))
        places = [place for operand in operands for place in operand.places]
        if len(set(places)) < len(places):
            raise InputError(f"this names one {operands[0].kind} twice", "Join parts that do not overlap.")
        return Operand(operands[0].kind, places, operands[0].is_register or len(operands) > 1)

    def _refuse_mixture(self) -> None:
        if self._physical and self._sizes["qubit"]:
            raise InputError("physical qubits such as `$0` are mixed with declared ones", "Use one kind throughout.")

    def classical(self) -> list[DeclaredRegister]:
        return self._classical

    def all_qubits(self) -> list[int]:
        return sorted(self._physical) or list(range(self._sizes["qubit"]))

    def qubits(self, reference: tree.Reference) -> Operand:
        if not (reference.name.startswith("$") and reference.name[1:].isdigit()):
            return self._select("qubit", reference)
        number = int(reference.name[1:])
        if number >= MAX_QUBITS or reference.subscript is not None:
            raise InputError(f"there is no such qubit '{reference.name}'", f"Write $0 to ${MAX_QUBITS - 1}.")
        self._physical.add(number)
        self._refuse_mixture()
        return Operand("qubit", (number,), False)

    def targets(self, reference: tree.Reference) -> Operand:
        """Return bits that were declared as such."""
        return self._select("bit", reference)

    def bits(self, reference: tree.Reference) -> Operand:
        """Return bits, which may be those of an integer variable."""
        symbol = self._symbols.find(reference.name)
        if isinstance(symbol, Variable) and symbol.contents.in_bits:
            return self._part(Operand("bit", symbol.bits, True), reference)
        return self._select("bit", reference)

    def _select(self, kind: str, reference: tree.Reference) -> Operand:
        whole = self._symbols.find(reference.name)
        if not isinstance(whole, Operand) or whole.kind != kind:
            if reference.name == tree.RESULT:
                raise InputError("a measurement gives bits", "Declare the `def` with `-> bit`.")
            visible = self._symbols.visible().items()
            known = (name for name, symbol in visible if isinstance(symbol, Operand) and symbol.kind == kind)
            raise InputError(
                f"'{reference.name}' is not a {kind} or a register of them", suggest(reference.name, known)
            )
        return self._part(whole, reference)

    def _part(self, whole: Operand, reference: tree.Reference) -> Operand:
        (name, subscript), kind = reference, whole.kind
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
            return Operand(kind, (whole.places[_within(self._scope.fixed(subscript), size)],), False)
        if not indices:
            raise InputError(f"this picks nothing from '{name}'", "Check the range: both its ends count.")
        return Operand(kind, [whole.places[index] for index in indices], True)
