"""Writes a list of Qiskit circuits as a few OpenQASM programs, in which the input `circuit` picks one.

Circuits share a program if they end alike: from their first measurement, reset or control flow on each qubit.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from qiskit import qasm3
from qiskit.circuit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.exceptions import QiskitError
from qiskit.utils import apply_prefix

from qhil.compile.circuits.qasm.gates import library_gates
from qhil.compile.circuits.qasm.words import DT_SECONDS
from qhil.support.errors import InputError

AXIS = "circuit"

_MOST_SHARING = 100
_TABULATED = {"rz": "angle", "delay": "duration"}
"""These play alike whether their number is constant or follows a sweep."""


class _Line(NamedTuple):
    name: str
    numbers: tuple[str, ...]
    qubits: tuple[int, ...]

    def __str__(self) -> str:
        listed = ", ".join(self.numbers)
        arguments = f"[{listed}]" if self.name == "delay" else f"({listed})" if listed else ""
        return f"{self.name}{arguments} {', '.join(f'q[{qubit}]' for qubit in self.qubits)};"

    @property
    def form(self) -> _Line:
        return self._replace(numbers=()) if self.name in _TABULATED else self


class SplitCircuit(NamedTuple):
    """A circuit is the `gates` that it begins with, between the text of its `declarations` and that of its `ending`."""

    number: int
    declarations: str
    gates: tuple[_Line, ...]
    ending: str
    clbits: tuple[int, ...]
    """These are the circuit's bits, in the order in which the program declares them."""


def split(number: int, circuit: QuantumCircuit) -> SplitCircuit:
    if circuit.parameters:
        cause = f"the parameter '{circuit.parameters[0]}' has no value"
        raise InputError(cause, "Give it one with `assign_parameters`.")
    places = {qubit: place for place, qubit in enumerate(circuit.qubits)}
    gates: list[_Line] = []
    ending, ended = circuit.copy_empty_like(), set[int]()
    for instruction in circuit.data:
        qubits = tuple([places[qubit] for qubit in instruction.qubits])
        if qubits and ended.isdisjoint(qubits) and (numbers := _numbers(instruction)) is not None:
            gates.append(_Line(instruction.name, numbers, qubits))
        else:
            ended.update(places.values() if instruction.is_control_flow() else qubits)
            ending.append(instruction, copy=False)
    # The registers get plain names, and the qubits lose their layout, which would make them `$0` and so on.
    registers = _partition(circuit)
    plain = QuantumCircuit(
        QuantumRegister(circuit.num_qubits, "q"),
        *(ClassicalRegister(len(bits), f"c{place}") for place, bits in enumerate(registers)),
    )
    clbits = tuple(circuit.find_bit(bit).index for bits in registers for bit in bits)
    plain.barrier()
    plain.compose(ending, clbits=sorted(range(len(clbits)), key=clbits.__getitem__), inplace=True)
    try:
        declarations, rest = re.split(r"(?m)^barrier .*\n", qasm3.dumps(plain), maxsplit=1)
    except QiskitError as error:
        cause = f"Qiskit cannot write it as OpenQASM 3: {error}"
        raise InputError(cause, "Transpile it for this backend first.") from None
    return SplitCircuit(number, declarations, tuple(gates), rest, clbits)


def _numbers(instruction: Any) -> tuple[str, ...] | None:
    """Return the numbers of a gate that qhil knows by its name, of a delay or of a barrier."""
    if instruction.name == "delay" and (unit := instruction.operation.unit) != "expr":
        length = float(instruction.params[0])
        return (f"{length * DT_SECONDS if unit == 'dt' else apply_prefix(length, unit)!r}s",)
    if instruction.name == "barrier" or (instruction.is_standard_gate() and instruction.name in library_gates()):
        return tuple(repr(float(each)) for each in instruction.params)
    return None


def _partition(circuit: QuantumCircuit) -> list[list[Any]]:
    """Return each bit once: in the first register that has it, or else alone."""
    groups: dict[Any, list[Any]] = defaultdict(list)
    owners = {bit: register for register in reversed(circuit.cregs) for bit in register}
    for bit in dict.fromkeys([*(bit for register in circuit.cregs for bit in register), *circuit.clbits]):
        groups[owners.get(bit, bit)].append(bit)
    return list(groups.values())


def sharing(circuits: Sequence[SplitCircuit]) -> Iterator[Sequence[SplitCircuit]]:
    """Return the groups of circuits that one program can play."""
    groups: dict[Any, list[SplitCircuit]] = defaultdict(list)
    for circuit in circuits:
        # An `if` waits for every qubit, which would lengthen the delays of all but the slowest.
        has_several = len({qubit for line in circuit.gates for qubit in line.qubits}) > 1
        is_timed = "delay[" in circuit.ending or any(line.name == "delay" for line in circuit.gates)
        groups[circuit.declarations, circuit.ending, _form(circuit) if is_timed and has_several else None].append(
            circuit
        )
    for group in groups.values():
        yield from (group[start : start + _MOST_SHARING] for start in range(0, len(group), _MOST_SHARING))


def _form(circuit: SplitCircuit) -> tuple[_Line, ...]:
    return tuple(line.form for line in circuit.gates)


def program_of(group: Sequence[SplitCircuit]) -> str:
    lines = _tabulated(group) if len(set(map(_form, group))) == 1 else _branches(group, range(len(group)))
    head = [f"input int {AXIS};", f"const int _number = {AXIS};"] if group[1:] else []
    return "\n".join([group[0].declarations, *head, *lines, group[0].ending])


def _tabulated(group: Sequence[SplitCircuit]) -> Iterator[str]:
    for place, lines in enumerate(zip(*(circuit.gates for circuit in group), strict=True)):
        if len(set(lines)) == 1:
            yield str(lines[0])
            continue
        items = ", ".join(line.numbers[0] for line in lines)
        yield f"const array[{_TABULATED[lines[0].name]}, {len(lines)}] _table{place} = {{{items}}};"
        yield str(lines[0]._replace(numbers=(f"_table{place}[_number]",)))


def _branches(group: Sequence[SplitCircuit], numbers: range) -> list[str]:
    if len(numbers) == 1:
        return list(map(str, group[numbers[0]].gates))
    lower, upper = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
    return [f"if (_number < {upper[0]}) {{", *_branches(group, lower), "} else {", *_branches(group, upper), "}"]
