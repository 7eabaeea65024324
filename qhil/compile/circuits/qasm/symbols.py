"""What the names of an OpenQASM program stand for, scope by scope."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from qhil.compile.circuits.qasm.expressions import CONSTANTS, Amount, Array, Known
from qhil.support.errors import InputError


class Operand(NamedTuple):
    """These are qubits or bits. A gate is broadcast over a register, even one of a single qubit."""

    kind: str
    places: Sequence[int]
    is_register: bool


class Contents(NamedTuple):
    """A variable has a `value` that is known now, or is `in_bits`, or both, or after an `if` maybe neither."""

    value: Amount | None
    in_bits: bool


@dataclass(eq=False)
class Variable:
    kind: str
    width: int | None
    """This is the declared number of bits, if any."""
    places: range
    contents: Contents
    used: int = 1
    """No bit beyond this many has been set."""

    @property
    def bits(self) -> range:
        return self.places[: self.width if self.kind == "uint" and self.width else self.used]


@dataclass
class Input:
    """An input is read at its first use, so that an axis that nothing follows is noticed."""

    read: Callable[[], Amount]


Symbol = Amount | Array | Operand | Variable | Input


@dataclass
class Scope:
    outer: Scope | None
    symbols: dict[str, Symbol] = field(default_factory=dict)


class Symbols(Mapping[str, Known]):
    """As a mapping, this has the numbers that an expression may read in the `scope` in hand."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.declared = 0
        """This counts the names so far. While it and the scope stay the same, so does what each name stands for."""

    def find(self, name: str) -> Symbol | None:
        scope: Scope | None = self.scope
        while scope is not None:
            if (symbol := scope.symbols.get(name)) is not None:
                return symbol
            scope = scope.outer
        return None

    def add(self, name: str, symbol: Symbol) -> None:
        if (taken := self.scope.symbols.get(name)) is not None:
            if taken is CONSTANTS.get(name):
                raise InputError(f"'{name}' is a constant that OpenQASM has built in", "Choose another name.")
            raise InputError(f"'{name}' is declared already", "Rename one of them.")
        self.scope.symbols[name] = symbol
        self.declared += 1

    def visible(self) -> dict[str, Symbol]:
        outer = {} if self.scope.outer is None else Symbols(self.scope.outer).visible()
        return outer | {name: symbol for name, symbol in self.scope.symbols.items() if name.isidentifier()}

    def __contains__(self, name: object) -> bool:
        return not isinstance(self.find(str(name)), Operand | None)

    def __getitem__(self, name: str) -> Known:
        symbol = self.find(name)
        if isinstance(symbol, Amount | Array):
            return symbol
        if isinstance(symbol, Input):
            return symbol.read()
        if not isinstance(symbol, Variable):
            raise KeyError(name)
        if symbol.contents.value is None:
            what = f"'{name}'" if name.isidentifier() else "the value of this call"
            cause = f"here {what} depends on a measurement or on a swept `if`, so it cannot be used as a number"
            raise InputError(cause, "Put each case in an arm of an `if` or a `switch`, with a constant of its own.")
        return symbol.contents.value

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.visible() if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
