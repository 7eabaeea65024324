"""From the condition of an OpenQASM `if` to logic over single bits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from qhil.compile.circuits.classical import Number, calculate, plain
from qhil.compile.circuits.function_builder import FunctionBuilder, Truth
from qhil.compile.circuits.qasm import tree
from qhil.compile.circuits.qasm.expressions import QasmNames
from qhil.compile.circuits.qasm.registers import Registers
from qhil.model.limits import MAX_CIRCUIT_BITS
from qhil.model.quantities.values import Value, pointwise
from qhil.support.errors import InputError, Location

_LOGIC = {"&&": "and", "||": "or", "&": "and", "|": "or", "^": "xor"}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_REMEDY = "Compare bits or a register with a number, and join comparisons with `&&`, `||` and `!`."


def _shifted(bits: Sequence[Truth], direction: str, places: int) -> list[Truth]:
    """The width stays, so bits fall off the end."""
    if places < 0:
        raise InputError(f"'{direction}' is given a negative number of places", "Shift the other way.")
    offset = places if direction == ">>" else -places
    return [bits[place + offset] if 0 <= place + offset < len(bits) else False for place in range(len(bits))]


def _digit(number: int | Value, place: int) -> Number:
    if isinstance(number, Value):
        return plain(pointwise(lambda whole: int(whole) >> place & 1, number))
    return number >> place & 1


class Conditions:
    def __init__(self, scope: QasmNames, registers: Registers, builder: FunctionBuilder) -> None:
        self._scope = scope
        self._registers = registers
        self._builder = builder
        self._location = Location("")

    def truth(self, expression: tree.Expression, location: Location) -> Truth:
        self._location = location
        if not self._registers.read_by(expression):
            return self._builder.flag(calculate(lambda number: int(number != 0), self._scope.number(expression)))
        return self._any(self._bits(expression))

    def bits(self, expression: tree.Expression, location: Location) -> list[Truth]:
        """Return an unsigned number's bits, the lowest first."""
        self._location = location
        return self._bits(expression)

    def _bits(self, expression: tree.Expression) -> list[Truth]:
        if not self._registers.are_bits(expression):
            return self._digits(self._scope.whole(expression))
        if isinstance(expression, tree.Reference):
            return [self._builder.bit(place) for place in self._registers.bits(expression).places]
        assert isinstance(expression, tree.Apply)
        name, operands = expression
        if name in ("&&", "||"):
            return [self._join(_LOGIC[name], *(self.truth(operand, self._location) for operand in operands))]
        if name in _LOGIC:
            return [self._join(_LOGIC[name], *pair) for pair in self._aligned(operands)]
        if name in _MIRRORED:
            return [self._compare(name, operands)]
        if name in ("~", "<<") and self._registers.lacks_width(operands[0]):
            raise InputError(f"'{name}' is not supported on this variable", "Declare it as a `uint` with a width.")
        bits = self._bits(operands[0])
        if name in ("int", "uint"):
            width = self._scope.fixed(operands[1]) if operands[1:] else len(bits)
            if len(bits) <= width <= MAX_CIRCUIT_BITS:
                return [*bits, *[False] * (width - len(bits))]
        if name in ("<<", ">>") and not self._registers.read_by(operands[1]):
            return _shifted(bits, name, self._scope.fixed(operands[1]))
        if name == "~":
            return [self._not(bit) for bit in bits]
        if name not in ("!", "bool"):
            raise InputError(f"'{name}' on measured bits is not supported here", _REMEDY)
        return [self._not(self._any(bits)) if name == "!" else self._any(bits)]

    def _digits(self, number: int | Value) -> list[Truth]:
        least, most = (number.minimum, number.maximum) if isinstance(number, Value) else (number, number)
        if least < 0:
            raise InputError("bits are read as a number with no sign, and this one is negative", _REMEDY)
        return [self._builder.flag(_digit(number, place)) for place in range(max(1, int(most).bit_length()))]

    def _compare(self, relation: str, operands: Sequence[tree.Expression]) -> Truth:
        if relation in ("==", "!="):
            differs = self._any([self._join("xor", *pair) for pair in self._aligned(operands)])
            return differs if relation == "!=" else self._not(differs)
        if any(isinstance(operand, tree.Apply) and operand.function == "int" for operand in operands):
            raise InputError(f"'{relation}' on bits cast to a signed `int` is not supported", "Cast them to `uint`.")
        if relation in ("<", "<="):
            relation, operands = _MIRRORED[relation], operands[::-1]
        holds: Truth = relation == ">="
        for left, right in self._aligned(operands):
            # A higher bit decides wherever the two differ.
            above, not_below = (self._join(kind, left, self._not(right)) for kind in ("and", "or"))
            holds = self._join("or", above, self._join("and", not_below, holds))
        return holds

    def _aligned(self, operands: Sequence[tree.Expression]) -> list[tuple[Truth, Truth]]:
        left, right = map(self._bits, operands)
        zeros: list[Truth] = [False] * abs(len(left) - len(right))
        return list(zip(left + zeros, right + zeros, strict=False))

    def _any(self, bits: Sequence[Truth]) -> Truth:
        return reduce(lambda first, second: self._join("or", first, second), bits)

    def _not(self, bit: Truth) -> Truth:
        return self._join("xor", True, bit)

    def _join(self, kind: str, first: Truth, second: Truth) -> Truth:
        return self._builder.logic(kind, first, second, self._location)
