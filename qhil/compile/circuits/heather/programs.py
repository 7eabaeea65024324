"""What happens to a quantum variable up to its cast, and the memory that takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from qhil.compile.circuits.heather.layouts import QuantumLayout
from qhil.support.errors import InputError, suggest

_MOST_ANCILLAS = 2**32 - 1


@dataclass(frozen=True)
class QuantumInstruction:
    name: str
    ancillas: int = 0
    """The count fits a u32."""

    def __post_init__(self) -> None:
        if not isinstance(self.ancillas, int) or not 0 <= self.ancillas <= _MOST_ANCILLAS:
            cause = f"'{self.name}' cannot have {self.ancillas!r} ancillas"
            raise InputError(cause, f"Give a whole number from 0 to {_MOST_ANCILLAS:,}.")


class Region(NamedTuple):
    """A region is a run of a program's qubits: an innermost member, or the ancillas of one instruction."""

    name: str
    offset: int
    qubits: int
    is_ancilla: bool = False


@dataclass(frozen=True)
class QuantumProgram:
    variable: str
    layout: QuantumLayout
    instructions: Sequence[QuantumInstruction] = ()
    cast: Sequence[str] = ()
    """The values at these paths, such as `@v.@t`, are used."""
    joined: Mapping[str, QuantumLayout] = field(default_factory=dict)
    """An instruction ties these other variables to this one. Their qubits follow its own."""

    def __post_init__(self) -> None:
        for path in self.cast:
            self.qubits_of(path)

    @property
    def variables(self) -> dict[str, QuantumLayout]:
        return {self.variable: self.layout, **self.joined}

    @property
    def data_qubits(self) -> int:
        return sum(layout.qubits for layout in self.variables.values())

    @property
    def ancillas(self) -> int:
        """The ancillas are summed over the instructions, as if none were used twice."""
        return sum(instruction.ancillas for instruction in self.instructions)

    @property
    def total_qubits(self) -> int:
        return self.data_qubits + self.ancillas

    @property
    def classical_bits(self) -> int:
        """Each qubit that is cast takes one bit, however often it is cast."""
        return len({qubit for path in self.cast for qubit in self.qubits_of(path)})

    @property
    def memory(self) -> list[Region]:
        """List every qubit: the variables' members, and then each instruction's ancillas."""
        regions, offset = [], 0
        for name, layout in self.variables.items():
            regions += [Region(leaf.name, leaf.offset, leaf.layout.qubits) for leaf in layout.leaves(name, offset)]
            offset += layout.qubits
        for instruction in self.instructions:
            if instruction.ancillas:
                regions.append(Region(instruction.name, offset, instruction.ancillas, is_ancilla=True))
                offset += instruction.ancillas
        return regions

    def qubits_of(self, path: str) -> range:
        """Return the qubits in which a variable or a member lies."""
        root, *members = path.split(".")
        variables = self.variables
        if root not in variables:
            raise InputError(f"this program has no variable '{root}'", suggest(root, variables))
        layout = variables[root]
        offset = sum(earlier.qubits for earlier in list(variables.values())[: list(variables).index(root)])
        for name in members:
            member = layout.member(name)
            layout, offset = member.layout, offset + member.offset
        return range(offset, offset + layout.qubits)
