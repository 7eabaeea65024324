"""A Heather file as quantum programs: one for each variable that is cast, with whatever is tied to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qhil.compile.circuits.heather.evaluation import Evaluation
from qhil.compile.circuits.heather.layouts import QuantumLayout
from qhil.compile.circuits.heather.memory import Applied, Qubit, Variable
from qhil.compile.circuits.heather.programs import QuantumInstruction, QuantumProgram
from qhil.compile.circuits.heather.qasm import Qasm, emit_qasm
from qhil.compile.circuits.heather.sources import Sources
from qhil.model.limits import MAX_QUBITS
from qhil.model.spec.files import Files
from qhil.support.errors import InputError, Location


@dataclass(frozen=True)
class HeatherModule:
    types: Mapping[str, QuantumLayout]
    """The quantum types that are declared come first, and then the primitives that are used."""
    programs: Sequence[QuantumProgram]
    qasm: str
    """This is the OpenQASM 2 of all the programs together."""
    printed: Sequence[str] = ()
    """This has a line for each `print` of classical values."""


def read_heather(path: str | Path) -> HeatherModule:
    """A mistake in the file raises `InputError`, with the line and the column."""
    return compile_heather(Path(path), Files())[0]


def compile_heather(path: Path, files: Files, named_at: Location | None = None) -> tuple[HeatherModule, Qasm]:
    sources = Sources(path, files, named_at)
    types = {str(name): sources.types.quantum_layout(name) for name in sources.types.declared if name.startswith("@")}
    evaluation = Evaluation(sources)
    variables = _named(evaluation.memory.variables)
    casts = [value for values in evaluation.casts.values() for value in values]
    groups = _tied_to_casts(variables, evaluation.memory.applied)
    program_of = {qubit: number for number, group in enumerate(groups) for each in group for qubit in each.qubits}
    if len(program_of) > MAX_QUBITS:
        cause = f"the programs have {len(program_of):,} qubits, past the limit of {MAX_QUBITS}"
        raise InputError(cause, "Use fewer or smaller variables.", groups[-1][-1].location)
    # Quantum data is lazy: what no cast depends on is never run.
    applied = [(program_of.get(min(each.data_qubits)), each) for each in evaluation.memory.applied if each.gates]
    programs = [
        QuantumProgram(
            str(first.name),
            first.layout,
            [QuantumInstruction(each.name, each.ancillas) for owner, each in applied if owner == number and each.name],
            [str(value.source) for value in casts if program_of[value.source.qubits[0]] == number],
            {str(other.name): other.layout for other in others},
        )
        for number, (first, *others) in enumerate(groups)
    ]
    for layout in [*types.values(), *(each.layout for each in variables)]:
        for used in (layout, *(member.layout for member in layout.members)):
            types |= {used.name: used} if used.qubits else {}
    gates = [gate for owner, each in applied if owner is not None for gate in each.gates]
    qasm = emit_qasm([each for group in groups for each in group], gates, casts)
    return HeatherModule(types, programs, qasm.text, tuple(evaluation.printed)), qasm


def _named(variables: Sequence[Variable]) -> list[Variable]:
    """Return the variables that still own qubits, each under a name of its own. Those of `main` keep theirs."""
    owners = [each for each in variables if each.moved_at is None and each.qubits]
    uses: dict[str, int] = {}
    taken = {each.name for each in owners}
    for variable in owners:
        stem = variable.name or "@value"
        if stem in uses or variable.name is None:
            uses.setdefault(stem, 0)
            while variable.name in taken or variable.name is None:
                uses[stem] += 1
                variable.name = f"{stem}-{uses[stem]}"
            taken.add(variable.name)
        uses.setdefault(stem, 1)
    return owners


def _tied_to_casts(variables: Sequence[Variable], applied: Sequence[Applied]) -> list[list[Variable]]:
    """Return each group of variables that instructions tie together and that has a cast. Its first is cast."""
    group_of: dict[Qubit, list[Variable]] = {}
    for variable in variables:
        group_of |= dict.fromkeys(variable.qubits, [variable])  # noqa: RUF024 (one list for all is the point)
    for each in applied:
        tied = sorted({id(group_of[qubit]): group_of[qubit] for qubit in each.data_qubits}.values(), key=len)
        for smaller in tied[:-1]:
            tied[-1].extend(smaller)
            group_of |= dict.fromkeys((qubit for variable in smaller for qubit in variable.qubits), tied[-1])
    order = {variable: (variable.cast_at is None, number) for number, variable in enumerate(variables)}
    groups = {id(group_of[each.qubits[0]]): group_of[each.qubits[0]] for each in variables if each.cast_at}
    return [sorted(group, key=order.__getitem__) for group in groups.values()]
