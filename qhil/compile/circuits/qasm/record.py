"""Keeps an OpenQASM program's statements as they are read, for the check."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from qhil.compile.circuits.qasm import tree
from qhil.compile.circuits.qasm.expressions import QasmNames
from qhil.compile.circuits.qasm.registers import Registers
from qhil.model.circuit_source import Expression, Operation, Statement, Variable
from qhil.model.quantities.values import Value

_BITWISE = {"&": "and_", "|": "or_", "^": "xor", "&&": "and_", "||": "or_"}
_RELATIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


class Recorder:
    def __init__(self, scope: QasmNames, registers: Registers) -> None:
        self.statements: list[Statement] = []
        self._scope = scope
        self._registers = registers

    @contextmanager
    def block(self) -> Iterator[list[Statement]]:
        outer, self.statements = self.statements, []
        yield self.statements
        self.statements = outer

    def truth(self, condition: tree.Expression) -> Expression:
        """The condition is one that the compiler has accepted."""
        number = self.unsigned(condition)[0] if self._registers.read_by(condition) else self._scope.number(condition)
        return Operation("ne", (number, 0))

    def unsigned(self, expression: tree.Expression) -> tuple[Expression, int]:
        """Return a number, and its width in bits."""
        if not self._registers.are_bits(expression):
            number = self._scope.whole(expression)
            return number, max(1, int(number.maximum if isinstance(number, Value) else number).bit_length())
        if isinstance(expression, tree.Reference):
            places = self._registers.bits(expression).places
            digits = (Operation("lshift", (Variable(place), power)) for power, place in enumerate(places))
            return Operation("or_", tuple(digits)), len(places)
        assert isinstance(expression, tree.Apply)
        name, operands = expression
        if name in ("&&", "||"):
            return Operation(_BITWISE[name], tuple(map(self.truth, operands))), 1
        if name in ("!", "bool"):
            return Operation("eq", (self.truth(operands[0]), int(name == "bool"))), 1
        first, width = self.unsigned(operands[0])
        if name in ("int", "uint"):
            return first, self._scope.fixed(operands[1]) if operands[1:] else width
        if name == "~":
            return Operation("xor", (first, 2**width - 1)), width
        if name in ("<<", ">>"):
            places_moved = min(self._scope.fixed(operands[1]), width)
            shifted = Operation("lshift" if name == "<<" else "rshift", (first, places_moved))
            return Operation("and_", (shifted, 2**width - 1)), width
        second, other_width = self.unsigned(operands[1])
        if name in _RELATIONS:
            return Operation(_RELATIONS[name], (first, second)), 1
        return Operation(_BITWISE[name], (first, second)), max(width, other_width)
