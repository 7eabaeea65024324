"""`qhil layout`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qhil.cli.console import counted, table
from qhil.cli.options import AsJson
from qhil.support.errors import InputError

if TYPE_CHECKING:
    from qhil.heather import HeatherModule


def layout(
    file: Annotated[Path, typer.Argument(help="A Heather program.")],
    as_json: AsJson = False,
    qasm: Annotated[bool, typer.Option("--qasm", help="Print the program as OpenQASM 2.")] = False,
) -> None:
    """Print where a Heather program's types and variables lie among the qubits."""
    from qhil.heather import read_heather

    if as_json and qasm:
        raise InputError("--json and --qasm print different things", "Give one of them.")
    module = read_heather(file)
    typer.echo(module.qasm.rstrip() if qasm else _json(module) if as_json else "\n".join(_lines(module)))


def _json(module: HeatherModule) -> str:
    programs = [
        {
            "variable": program.variable,
            "joined": list(program.joined),
            "qubits": program.data_qubits,
            "ancillas": program.ancillas,
            "total_qubits": program.total_qubits,
            "classical_bits": program.classical_bits,
        }
        for program in module.programs
    ]
    types = {name: each.qubits for name, each in module.types.items()}
    return json.dumps({"types": types, "programs": programs} | ({"printed": module.printed} if module.printed else {}))


def _lines(module: HeatherModule) -> Iterator[str]:
    yield from module.printed
    if module.printed and not module.types:
        return
    rows = [("type", "member", "offset", "qubits")]
    for name, each in module.types.items():
        rows.append((name, "  ".join(f"{v} |{n}>" for n, v in enumerate(each.variants)), "", str(each.qubits)))
        rows += [("", f"{m.name}:{m.layout.name}", str(m.offset), str(m.layout.qubits)) for m in each.members]
    yield table(rows, indent="")
    for program in module.programs:
        yield (
            f"\nprogram {' '.join(program.variables)}: {counted(program.data_qubits, 'qubit')} + "
            f"{counted(program.ancillas, 'ancilla')} = {program.total_qubits}; "
            f"{counted(program.classical_bits, 'classical bit')}"
        )
        measured = {qubit for path in program.cast for qubit in program.qubits_of(path)}
        rows = [("holds", "offset", "qubits", "")]
        for name, offset, qubits, is_ancilla in program.memory:
            holds = f"ancillas of {name}" if is_ancilla else name
            rows.append((holds, str(offset), str(qubits), "cast" if offset in measured else ""))
        yield table(rows)
