"""A Heather program as an experiment's `circuit`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from qhil.compile.circuits.heather.casts import result_names
from qhil.compile.circuits.heather.module import compile_heather
from qhil.compile.circuits.heather.qasm import Qasm
from qhil.model.analysis import Cast
from qhil.model.quantities.scope import is_name
from qhil.model.resolve.circuit import CircuitRequest, CircuitShot
from qhil.model.yaml_text import text_at
from qhil.support.errors import InputError, Location


def qasm_to_play(request: CircuitRequest, file: str, bench_qubits: Callable[[], int]) -> tuple[Qasm, Sequence[str]]:
    """Return the program's OpenQASM, and the lines that it prints."""
    module, qasm = compile_heather(request.path, request.files, request.location)
    if not qasm.casts:
        remedy = "In `main`, bind a cast to a variable: `res:bool = @v * bool`."
        remedy += " `qhil layout` runs a program that only prints." * bool(module.printed)
        raise InputError("no cast's value is used, so there is nothing to measure", remedy, Location(file))
    _refuse_too_wide(qasm, bench_qubits())
    return qasm, module.printed


def with_casts(shot: CircuitShot, qasm: Qasm, printed: Sequence[str]) -> CircuitShot:
    """Each cast's value comes back by its type, and as a number for `fit` and `expect`."""
    bits = [bit for register in shot.registers for bit in register.bits]
    names = result_names([value for value, _ in qasm.casts])
    numbers: dict[str, str] = {
        text_at(name, value.location): " + ".join(f"{2**power} * {bits[place]}" for power, place in enumerate(places))
        for value, places in qasm.casts
        if is_name(name := names.get(value.name, ""), dotted=True) and name not in shot.derived
    }
    casts = tuple(
        Cast(value.name, value.type.name, places, kind if kind in ("bool", "enum") else "integer", value.type.variants)
        for value, places in qasm.casts
        for kind in [value.type.kind]
    )
    assert shot.record is not None
    record = replace(shot.record, notes=(*shot.record.notes, *(f"the program prints: {line}" for line in printed)))
    return replace(shot, derived={**shot.derived, **numbers}, casts=casts, record=record)


def _refuse_too_wide(qasm: Qasm, bench_qubits: int) -> None:
    for place, holder, location in qasm.played:
        if place >= bench_qubits:
            needed = 1 + max(place for place, _, _ in qasm.played)
            cause = f"{holder} lies beyond the bench's {bench_qubits} qubits here; the program needs {needed}"
            raise InputError(cause, "Use smaller types, or a larger bench. `qhil layout` shows the qubits.", location)
