"""From an experiment's `circuit:` to the steps of its shot, and the results that make up its counts."""

from __future__ import annotations

import gc
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from qhil.compile import stages
from qhil.compile.circuits.bits import CONDITIONS, Bit
from qhil.compile.circuits.classical import Number, plain
from qhil.compile.circuits.dialects import ion, quantum, table
from qhil.compile.circuits.function_builder import Circuit, DeclaredRegister
from qhil.compile.circuits.ir import location_of, qnode_of
from qhil.compile.circuits.loop_choice import LoopChoice
from qhil.compile.circuits.partial_evaluation import EvaluatedCircuit
from qhil.compile.circuits.qasm.program import build_qasm
from qhil.model import steps
from qhil.model.analysis import Register
from qhil.model.circuit import BoundedLoop, CircuitRecord, Transpiled
from qhil.model.limits import MAX_EXPRESSION_CHARACTERS, MAX_QUBITS
from qhil.model.quantities.scope import Scope, check_name
from qhil.model.quantities.units import ANGLE, NUMBER, PI, TIME, describe_dimension
from qhil.model.quantities.values import Value
from qhil.model.resolve.circuit import CircuitRequest, CircuitShot
from qhil.model.resolve.circuit_calibration import read_gate_calibration
from qhil.model.resolve.shot.steps import StepResolver
from qhil.model.spec import bench
from qhil.model.spec.files import display_name
from qhil.model.yaml_text import text_at
from qhil.support.errors import InputError, Location, suggest

_WIDEST_INTEGER = 32
"""A register of up to this many bits is also given as one number."""

_PLAYED = (quantum.CustomOp, quantum.MeasureOp, table.GatesOp, ion.ParallelProtocolOp)
_DIMENSIONS = {"angle": (ANGLE,), "duration": (TIME,), "float": (NUMBER, ANGLE), "f64": (NUMBER, ANGLE, TIME)}


def read_circuit(request: CircuitRequest) -> CircuitShot:
    if (suffix := request.path.suffix.lower()) not in FRONT_ENDS:
        cause = f"a circuit's file cannot end in '{suffix}'"
        raise InputError(cause, suggest(suffix, FRONT_ENDS), request.location)
    text = request.files.read(request.path, request.location)
    return FRONT_ENDS[suffix](request, text, display_name(request.path))


def read_qasm(
    request: CircuitRequest, text: str, file: str, lines: Mapping[int, Location] | None = None
) -> CircuitShot:
    """For a `text` that was generated from `file`, `lines` gives the place that each of its lines came from."""

    def locate(line: int) -> Location:
        return Location(file, line) if lines is None else lines.get(line, Location(file))

    gates, read_input = _gates_of(request), partial(_input, request.scope)
    qubits, shortens, turns = _usable_qubits(request), request.files.has_virtual_z, _max_turns(request)
    choice = LoopChoice(request.files.no_loops_because)
    while True:
        try:
            with _compiling(file):
                circuit = build_qasm(
                    text,
                    locate,
                    read_input,
                    qubits,
                    gates.type,
                    turns,
                    shortens,
                    choice.may_loop,
                    _may_tabulate(request),
                )
                return _shot(request, circuit, choice)
        except InputError as error:
            choice.give_way_to(error)


def _may_tabulate(request: CircuitRequest) -> bool:
    """Only the ion passes read tables."""
    gates = request.bench.circuits
    return gates is not None and gates.type == "ions" and not request.experiment.transpile


def _max_turns(request: CircuitRequest) -> int | None:
    text = request.experiment.max_turns
    return None if text is None else request.scope.count("max_turns", text, request.location, 1)


def read_mlir(request: CircuitRequest, text: str, file: str) -> CircuitShot:
    """The entry function's arguments are the params and axes of the same names."""
    from qhil.compile.circuits.catalyst.building import build
    from qhil.compile.circuits.catalyst.functions import argument, entry_of
    from qhil.compile.circuits.catalyst.interpreter import interpret
    from qhil.compile.circuits.dialects.parsing import parse_verified
    from qhil.compile.circuits.ions.write_out_tables import write_out_tables

    with _compiling(file):
        entry = entry_of(module := parse_verified(text, file))
        write_out_tables(module)
        arguments = [argument(partial(_input, request.scope), value, place) for place, value in enumerate(entry.args)]
        circuit = build(interpret(entry, arguments), location_of(entry), _may_tabulate(request))
        if not request.files.has_virtual_z:  # A run of that age has stored only the bits.
            circuit = replace(circuit, formulas={}, computed={}, keeps_shots=False)
        shot, where = _shot(request, circuit), circuit.source.location
        computed: dict[str, str] = {
            text_at(name, where): text_at(formula, where) for name, formula in circuit.computed.items()
        }
        return replace(shot, computed=computed, keeps_shots=circuit.keeps_shots)


def _read_heather(request: CircuitRequest, text: str, file: str) -> CircuitShot:
    from qhil.compile.circuits.heather.experiment import qasm_to_play, with_casts

    qasm, printed = qasm_to_play(request, file, partial(_usable_qubits, request))
    return with_casts(read_qasm(request, qasm.text, file, qasm.origins), qasm, printed)


FRONT_ENDS: Mapping[str, Callable[[CircuitRequest, str, str], CircuitShot]] = {
    ".qasm": read_qasm,
    ".mlir": read_mlir,
    ".hat": _read_heather,
}


@contextmanager
def _compiling(file: str) -> Iterator[None]:
    """The IR only grows, so the collector would walk it again and again for nothing."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        with stages.attempt("circuit"):
            yield
    except RecursionError:
        raise InputError("the circuit is nested too deeply", "Write it more flatly.", Location(file)) from None
    finally:
        if collecting:
            gc.enable()


def _usable(name: str) -> str:
    """Qiskit writes `theta[0]` as `_theta_0_`, and a loose bit as `_bit0`. No name in an experiment starts so."""
    return name.strip("_") if name.startswith("_") else name


def _input(scope: Scope, name: str, kind: str) -> Number:
    """Return an input's value, in radians or seconds."""
    if (name := _usable(name)) not in scope.names:
        raise InputError(f"the input '{name}' has no value", "Give it one under the experiment's `params` or `sweep`.")
    quantity, allowed = scope.lookup(name), _DIMENSIONS.get(kind, (NUMBER,))
    value = quantity.value * (2 * PI if quantity.dimension == ANGLE else Fraction(1))
    if quantity.dimension not in allowed and value != Value(0):
        cause = f"the input '{name}' is given {describe_dimension(quantity.dimension)}"
        raise InputError(cause, f"An input of type {kind} takes {describe_dimension(allowed[0])}.")
    scope.used_axes |= quantity.axes
    if kind in _DIMENSIONS:
        return plain(value)
    if not value.is_whole or (kind != "int" and value.minimum < 0) or (kind == "bool" and value.maximum > 1):
        raise InputError(f"the input '{name}' is given a value that is no `{kind}`", "Correct it in the experiment.")
    return value.rounded() if value.shape else (bool if kind == "bool" else int)(value.constant)


def _gates_of(request: CircuitRequest) -> bench.IonGates | bench.TransmonGates:
    if request.bench.circuits is None:
        cause = f"the bench '{request.wiring.name}' does not say how to play a circuit"
        raise InputError(
            cause, "Give it a `circuits` section, as docs/reference/circuits.md describes.", request.location
        )
    return request.bench.circuits


def _shot(request: CircuitRequest, circuit: Circuit, loop_choice: LoopChoice | None = None) -> CircuitShot:
    gates, location = _gates_of(request), location_of(qnode_of(circuit.module))
    if not any(isinstance(op, _PLAYED) for op in qnode_of(circuit.module).walk()):
        raise InputError("the circuit has no gate and no measurement", "Add what it should play.", location)
    stages.record("quantum", circuit.module)
    transpiled = None
    if request.experiment.transpile:
        circuit, transpiled = _transpile(request, circuit)
        stages.record("transpiled", circuit.module)
    if gates.type == "ions":
        from qhil.compile.circuits.ions.bench import IonBench
        from qhil.compile.circuits.ions.schedule import schedule_ions

        shot, evaluated = schedule_ions(circuit, IonBench(request, gates))
    else:
        from qhil.compile.circuits.transmons.schedule import schedule_transmons

        shot, evaluated = schedule_transmons(circuit, request, gates)
    bits, registers = evaluated.returned, circuit.registers
    if registers is None:
        bits = bits or evaluated.outcomes
        registers = [DeclaredRegister("c", range(len(bits)), location)] if bits else []
    made = _with_results(shot, evaluated, bits, registers)
    further: dict[str, str] = {
        text_at(name, location): text_at(formula, location) for name, formula in circuit.formulas.items()
    }
    loops: list[BoundedLoop] = []
    for number, where in enumerate(circuit.bounded_loops):
        written_out = loop_choice.reason(where) if loop_choice else ""
        loops.append(BoundedLoop(f"unfinished.{number}", _max_turns(request) or 0, where, written_out))
        if not isinstance(bit := bits[number - len(circuit.bounded_loops)], CONDITIONS) and bit is not False:
            cause = f"whatever is measured, this `while` needs more turns than `max_turns`, {loops[-1].max_turns}"
            raise InputError(cause, "Raise it, or mend the loop's condition.", where)
        further[text_at(loops[-1].name, where)] = _bit_formula(bit, evaluated, "whether this `while` ends", where)
    record = replace(
        _record(request, circuit), bounded_loops=tuple(loops), transpiled=transpiled, notes=_moves(transpiled)
    )
    return replace(made, derived={**made.derived, **further}, record=record)


def _usable_qubits(request: CircuitRequest) -> int:
    """Return the number of qubits that a circuit may name. Qiskit places those that it uses on the bench's."""
    return MAX_QUBITS if request.experiment.transpile else len(_gates_of(request).qubits)


def _transpile(request: CircuitRequest, circuit: Circuit) -> tuple[Circuit, Transpiled]:
    if find_spec("qiskit") is None:
        remedy = "Run `pip install '.[qiskit]'` in qhil's clone."
        raise InputError("`transpile` needs Qiskit", remedy, request.location)
    from qhil.compile.circuits.ions.bench import IonBench
    from qhil.compile.circuits.transpiling.rebuilding import transpile

    if (gates := _gates_of(request)).type == "ions":
        IonBench(request, gates)  # This refuses a calibration that cannot be read.
    return transpile(circuit, _record(request, circuit).calibration)


def _moves(transpiled: Transpiled | None) -> tuple[str, ...]:
    if transpiled is None:
        return ()
    ways = {qubit: (start, transpiled.last[qubit]) for qubit, start in transpiled.first.items()}
    moved = [
        f"{qubit} on {' then '.join(map(str, dict.fromkeys(way)))}" for qubit, way in ways.items() if {*way} != {qubit}
    ]
    return (f"`transpile` put the circuit's qubits on the bench's: {', '.join(moved)}",) if moved else ()


def _record(request: CircuitRequest, circuit: Circuit) -> CircuitRecord:
    def read(name: str) -> str:
        return request.files.read(request.bench_folder / Path(name).expanduser())

    resolver = StepResolver(request.wiring.channels, request.calibration, request.scope, request.files)
    return CircuitRecord(circuit.source, read_gate_calibration(_gates_of(request), resolver, request.scope, read))


def _with_results(
    shot: steps.Steps, evaluated: EvaluatedCircuit, bits: Sequence[Bit], declared: Sequence[DeclaredRegister]
) -> CircuitShot:
    derived: dict[str, str] = {}
    registers: list[Register] = []
    for written_as, places, location in declared:
        check_name(name := _usable(written_as), "a register", location)
        if name in {register.name for register in registers}:
            raise InputError(f"two registers give results named '{name}'", "Rename one of them.", location)
        written = {index: bits[place] for index, place in enumerate(places) if bits[place] is not False}
        for index, bit in written.items():
            formula = _bit_formula(bit, evaluated, f"bit {index} of '{name}'", location)
            derived[text_at(f"{name}.{index}", location)] = formula
        total = "+".join(f"{2**index}*{name}.{index}" for index in written)
        if written and len(places) <= _WIDEST_INTEGER and len(total) <= MAX_EXPRESSION_CHARACTERS:
            derived[text_at(name, location)] = text_at(total, location)
        registers.append(Register(name, tuple(f"{name}.{i}" if i in written else None for i in range(len(places)))))
    return CircuitShot(shot, derived, registers=tuple(registers))


def _bit_formula(bit: Bit, evaluated: EvaluatedCircuit, what: str, location: Location) -> str:
    if isinstance(bit, bool) and evaluated.outcomes:
        # A derived result needs a measured one, to have a value in each shot.
        return text_at(f"({int(bit)} + 0 * or_zero(measure.0))", location)
    if not isinstance(bit, CONDITIONS):
        raise InputError(f"{what} is not measured", "Give out only bits that measurements decide.", location)
    if len(formula := _formula(bit, evaluated.conditional)) > MAX_EXPRESSION_CHARACTERS:
        cause = f"{what} depends on too many measurements inside `if`s"
        raise InputError(cause, "Use fewer rounds or turns, or end by measuring it outside any `if`.", location)
    return text_at(formula, location)


def _formula(bit: steps.Condition, conditional: Container[str]) -> str:
    match bit:
        case steps.AtLeast():
            result = f"or_zero({bit.result})" if bit.result in conditional else bit.result
            return f"({result} >= {bit.threshold.constant})"
        case steps.Not():
            return f"(not {_formula(bit.term, conditional)})"
    word = " and " if isinstance(bit, steps.AllOf) else " or "
    return f"({word.join(_formula(term, conditional) for term in bit.terms)})"
