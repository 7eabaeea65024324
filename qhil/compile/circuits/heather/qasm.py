"""Prints a Heather program's gates and casts as OpenQASM 2."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qhil.compile.circuits.heather.casts import CastValue, result_names
from qhil.compile.circuits.heather.memory import Gate, Qubit, Variable
from qhil.support.errors import Location

# These words are from both versions of OpenQASM, as tools read version 2 with either parser.
_KEYWORDS = """
angle array barrier bit bool box break cal case complex const continue cos creg ctrl def default defcal defcalgrammar
delay dt duration durationof else end euler exp extern false float for gate gphase if im in include input int inv let
ln measure ms mutable negctrl nop ns opaque output pi pow pragma qreg qubit readonly reset return sin sizeof sqrt
stretch switch tan tau true uint us void while asin acos atan
"""
_GATES = """
c3sqrtx c3x c4x ccx ch cp cphase crx cry crz cswap csx cu cu1 cu3 cx cy cz h id p phase rc3x rccx rx rxx ry rz rzz s sdg
swap sx sxdg t tdg u u0 u1 u2 u3 x y z
"""
_NO_RESULTS = "and not or qhil shot shots shots_done shots_unconfirmed"


@dataclass(frozen=True)
class Qasm:
    text: str
    origins: Mapping[int, Location]
    """This maps each line, counted from 1, to the Heather that it comes from."""
    casts: Sequence[tuple[CastValue, tuple[int, ...]]]
    """Each cast has its bits, lowest first, as places among all classical registers end to end."""
    played: Sequence[tuple[int, str, Location]]
    """Each qubit of a gate or a measurement has its place among all quantum registers, and what lies there."""


class _Names:
    """A cast's name is never given to another's register, so that a result by that name is always that cast."""

    def __init__(self, casts: Sequence[CastValue]) -> None:
        self._taken = {*_KEYWORDS.split(), *_GATES.split(), *_NO_RESULTS.split()}
        self._results = result_names(casts)
        self._casts = set(self._results.values())

    def new(self, wanted: str, is_whole_cast: bool = False) -> str:
        stem = re.sub(r"\W", "_", wanted.replace("@", "q"), flags=re.ASCII)
        name = stem = stem if stem[0].islower() else f"c_{stem}"
        number = 1
        while name in self._taken or (
            name in self._casts and not (is_whole_cast and name == self._results.get(wanted))
        ):
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


def emit_qasm(variables: Sequence[Variable], gates: Sequence[Gate], casts: Sequence[CastValue]) -> Qasm:
    """Each innermost member gets a register, and so does each cast, for the qubits that no earlier cast measured."""
    names = _Names(casts)
    declarations: list[tuple[str, Location | None]] = []
    registers: dict[tuple[Qubit, ...], str] = {}
    holders: dict[Qubit, str] = {}
    for variable in variables:
        for leaf in variable.layout.leaves(str(variable.name)):
            qubits = tuple(variable.qubits[leaf.offset : leaf.offset + leaf.layout.qubits])
            registers[qubits] = names.new(leaf.name)
            holders |= dict.fromkeys(qubits, f"'{leaf.name}'")
            declarations.append((f"qreg {registers[qubits]}[{len(qubits)}];  // {leaf.name}", variable.location))
    if (deepest := min(gates, key=lambda gate: min(gate.qubits), default=None)) and min(deepest.qubits) < 0:
        qubits = tuple(range(-1, min(deepest.qubits) - 1, -1))
        registers[qubits] = names.new("ancilla")
        declarations.append((f"qreg {registers[qubits]}[{len(qubits)}];", deepest.location))
    operand = {qubit: f"{name}[{index}]" for qubits, name in registers.items() for index, qubit in enumerate(qubits)}
    measurements: list[tuple[str, Location | None]] = []
    places: dict[Qubit, int] = {}
    for cast in casts:
        if not (qubits := tuple(qubit for qubit in cast.source.qubits if qubit not in places)):
            continue
        name = names.new(cast.name, is_whole_cast=len(qubits) == cast.source.layout.qubits)
        places |= {qubit: place for place, qubit in enumerate(qubits, len(places))}
        declarations.append((f"creg {name}[{len(qubits)}];", cast.location))
        pairs = [(operand[qubit], f"{name}[{index}]") for index, qubit in enumerate(qubits)]
        for source, target in [(registers[qubits], name)] if qubits in registers else pairs:
            measurements.append((f"measure {source} -> {target};", cast.location))
    body = [(f"{gate.name} {', '.join(map(operand.__getitem__, gate.qubits))};", gate.location) for gate in gates]
    lines: list[tuple[str, Location | None]] = [("OPENQASM 2.0;", None), ('include "qelib1.inc";', None)]
    for section in (declarations, body, measurements):
        lines += [("", None), *section] if section else []
    order = {qubit: place for place, qubit in enumerate(operand)}
    uses = [*((gate.qubits, gate.location) for gate in gates), *((cast.source.qubits, cast.location) for cast in casts)]
    return Qasm(
        "".join(f"{text}\n" for text, _ in lines),
        {number: location for number, (_, location) in enumerate(lines, 1) if location},
        [(cast, tuple(places[qubit] for qubit in cast.source.qubits)) for cast in casts],
        [(order[qubit], holders.get(qubit, "an ancilla"), where) for used, where in uses for qubit in used],
    )
