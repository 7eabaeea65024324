"""OpenQASM's gates: the built-in ones, the libraries', a program's own, and any of those under modifiers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

from qhil.compile.circuits.gates import SIGNATURES
from qhil.compile.circuits.qasm import libraries, tree
from qhil.compile.circuits.qasm.expressions import CONSTANTS, QasmNames
from qhil.compile.circuits.qasm.parser import parse_qasm
from qhil.compile.circuits.qasm.words import too_many_statements
from qhil.compile.circuits.synthesis import PHASE
from qhil.model.limits import MAX_CIRCUIT_STATEMENTS, MAX_MATRIX_QUBITS, MAX_MODIFIED_QUBITS, MAX_NESTING
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location, located, suggest

LIBRARY_FILES = ("qelib1.inc", "stdgates.inc", "hqslib1.inc")
"""Each includes the gates of the first two. A program may define a gate of its own in place of one."""


@dataclass(frozen=True)
class Gate:
    """A gate is one of the `quantum` dialect's, or a `body` of gates with their parameters and qubits' places.

    Either may be raised to `powers`, and then act under `controls`, which are the first of its `qubits`.
    """

    parameters: tuple[str, ...]
    qubits: int
    native: str | None = None
    body: tuple[tuple[Gate, tuple[tree.Expression, ...], tuple[int, ...]], ...] = ()
    size: int = 1
    """This counts the statements, with every definition written out."""
    depth: int = 0
    standard: str | None = None
    """The check knows the gate by this name. A gate that the program defines has none."""
    controls: tuple[bool, ...] = ()
    powers: tuple[float, ...] = ()
    same_as: Gate | None = None
    """A library has a gate of this name and matrix, which is played in place of the body."""
    has_u: bool = False
    """It is made with `U`, on whose global phase the tools disagree."""
    has_barrier: bool = False

    @property
    def is_whole(self) -> bool:
        """The check takes it as one matrix."""
        return self.standard is not None or bool(self.powers)


_PHASE = Gate(("angle",), 0, PHASE, size=0)
_BARRIER = Gate((), 0, "Barrier", standard="Barrier", has_barrier=True)
_LIBRARY_NAMES = QasmNames(CONSTANTS, 3)


def _native(name: str) -> Gate:
    parameters, qubits = SIGNATURES[name]
    return Gate(("angle",) * parameters, qubits, name)


def _standard(gates: Mapping[str, Gate]) -> dict[str, Gate]:
    return {name: replace(gate, standard=name) for name, gate in gates.items()}


def _defined(text: str, known: Mapping[str, Gate]) -> dict[str, Gate]:
    gates: dict[str, Gate] = {}
    for statement in parse_qasm(text, lambda line: Location("the gate library", line))[0]:
        assert isinstance(statement, tree.Define)
        gates[statement.name] = define(statement, {"_phase": _PHASE, **known, **gates}, _LIBRARY_NAMES)
    return {name: gate for name, gate in gates.items() if not name.startswith("_")}


@cache
def built_in_gates() -> Mapping[str, Gate]:
    gates = _standard(_defined(libraries.BUILT_IN, {name: _native(name) for name in ("Rot", "CNOT")}))
    return {"reset": replace(_native("Reset"), standard="Reset"), **gates, "U": replace(gates["U"], has_u=True)}


@cache
def library_gates() -> Mapping[str, Gate]:
    renamed = {name: _native(native) for name, native in libraries.RENAMED.items()}
    return _standard(renamed | _defined(libraries.STANDARD, {**built_in_gates(), **renamed}))


@cache
def braket_gates() -> Mapping[str, Gate]:
    """A file that includes nothing has these."""
    renamed = {name: library_gates()[standard] for name, standard in libraries.BRAKET_RENAMED.items()}
    own_u = {"U": replace(built_in_gates()["U"], has_u=False)}
    return _standard(renamed | own_u | _defined(libraries.BRAKET, library_gates()))


@cache
def included_gates(file: str) -> Mapping[str, Gate]:
    if file not in LIBRARY_FILES:
        remedy = f"Only {', '.join(LIBRARY_FILES)} can be included. Copy the definitions in."
        raise InputError(f"including '{file}' is not supported", remedy)
    if file != "hqslib1.inc":
        return library_gates()
    return {**library_gates(), **_standard(_defined(libraries.QUANTINUUM, {**braket_gates(), **library_gates()}))}


@cache
def short_gates() -> Mapping[str, Gate]:
    """A file's gate may be played as the one of its name here. An idle gate is left out: its pulses are the point."""
    known = {**braket_gates(), **library_gates()}
    known |= _defined(libraries.DEFINED_BY_FILES, known)
    return {name: gate for name, gate in known.items() if gate.qubits <= 2 and name not in ("i", "id", "u0")}


def find_gate(call: tree.Call, known: Mapping[str, Gate], scope: QasmNames) -> Gate:
    """Return the gate of a call, which must give it the right number of parameters and qubits."""
    if (gate := known.get(call.name)) is None:
        is_standard = call.name in library_gates()
        remedy = 'Add `include "stdgates.inc";`.' if is_standard else suggest(call.name, known)
        raise InputError(f"unknown gate '{call.name}'", remedy)
    if call.modifiers and call.name == "reset":
        raise InputError("a `reset` is no gate, and takes no modifier", "Remove the modifier.")
    for modifier in reversed(call.modifiers):
        gate = _modified(gate, modifier, scope)
    # PennyLane names qubits after a global phase.
    fits = len(call.qubits) == gate.qubits or (call.name == "gphase" and len(call.qubits) > gate.qubits)
    if len(call.parameters) != len(gate.parameters) or not fits:
        cause = f"'{call.name}' takes {len(gate.parameters)} parameters and {gate.qubits} qubits"
        raise InputError(f"{cause}, not {len(call.parameters)} and {len(call.qubits)}", "Mend the statement.")
    return gate


def _modified(gate: Gate, modifier: tree.Apply, scope: QasmNames) -> Gate:
    name, operands = modifier
    if len(operands) not in {"inv": (0,), "pow": (1,)}.get(name, (0, 1)):
        raise InputError(f"this '{name}' is malformed", "Write `inv @`, `pow(2) @`, `ctrl @` or `ctrl(2) @`.")
    if gate.size > MAX_CIRCUIT_STATEMENTS:
        raise too_many_statements()
    if name == "inv":
        return _inverse(gate)
    power = scope.number(operands[0]) if name == "pow" else None
    if isinstance(power, Value):
        raise InputError("the power of a gate cannot follow the sweep", "Sweep an angle, or the length of a `for`.")
    if power is not None and power == int(power):
        return _repeated(gate if power >= 0 else _inverse(gate), abs(int(power)))
    if gate.has_u:
        cause = f"'{name}' is not supported on a gate that is made with `U`, as tools disagree on its global phase"
        raise InputError(cause, "Make it from `rz`, `ry`, `p` and `gphase`, or use `cu`.")
    if power is None:
        count = scope.fixed(operands[0]) if operands else 1
        if not 1 <= count <= MAX_MODIFIED_QUBITS:
            raise InputError(f"'{name}' cannot add {count:,} controls", f"Add 1 to {MAX_MODIFIED_QUBITS}.")
        return _controlled(gate, (name == "ctrl",) * count)
    if gate.qubits - len(gate.controls) > MAX_MATRIX_QUBITS or gate.has_barrier:
        cause = f"a fractional 'pow' needs a gate with no barrier, on {MAX_MATRIX_QUBITS} qubits at most"
        raise InputError(cause, "Define the gate that it makes.")
    return replace(gate, powers=(*gate.powers, power), same_as=None)


def _inverse(gate: Gate) -> Gate:
    if gate is _BARRIER:
        return gate
    if gate.is_whole:
        return replace(gate, powers=(*gate.powers, -1), same_as=None)
    body = tuple((_inverse(inner), angles, places) for inner, angles, places in reversed(gate.body))
    return replace(gate, body=body, same_as=None)


def _repeated(gate: Gate, times: int) -> Gate:
    """The gate is played so many times, since its pulses may be the point."""
    if max(gate.size, 1) * times > MAX_CIRCUIT_STATEMENTS:
        raise too_many_statements()
    names = tuple(f"angle{place}" for place in range(len(gate.parameters)))
    once = gate, tuple(map(tree.Reference, names)), tuple(range(gate.qubits))
    return _composed(names, gate.qubits, [once] * times)


def _controlled(gate: Gate, states: tuple[bool, ...]) -> Gate:
    count = len(states)
    if not gate.is_whole:
        body = [
            (inner, angles, tuple(place + count for place in places))
            if inner is _BARRIER
            else (_controlled(inner, states), angles, (*range(count), *(place + count for place in places)))
            for inner, angles, places in gate.body
        ]
        return replace(gate, qubits=gate.qubits + count, body=tuple(body), same_as=None)
    if gate.qubits + count > MAX_MODIFIED_QUBITS:
        cause = f"with its controls, this gate is past the limit of {MAX_MODIFIED_QUBITS} qubits"
        raise InputError(cause, "Gather the controls on spare qubits with `ccx`.")
    return replace(gate, qubits=gate.qubits + count, controls=(*states, *gate.controls))


def define(definition: tree.Define, known: Mapping[str, Gate], scope: QasmNames) -> Gate:
    names = definition.parameters + definition.qubits
    if len(set(names)) < len(names):
        raise InputError(f"the gate '{definition.name}' has two arguments of one name", "Rename one of them.")
    places = {tree.Reference(name): place for place, name in enumerate(definition.qubits)}
    body: list[tuple[Gate, tuple[tree.Expression, ...], tuple[int, ...]]] = []
    for call in definition.body:
        with located(call.location):
            if not isinstance(call, tree.Call) or call.name in ("reset", "delay"):
                cause = f"only gates and `barrier` are supported inside the gate '{definition.name}'"
                raise InputError(cause, "Move this statement out of the definition.")
            if len(places.keys() & call.qubits) != len(call.qubits):
                cause = f"'{call.name}' must be given different qubits of the gate '{definition.name}'"
                raise InputError(cause, f"Choose from: {', '.join(definition.qubits)}.")
            qubits = tuple(places[qubit] for qubit in call.qubits)
            if any(_reads(modifier, definition.parameters) for modifier in call.modifiers):
                cause = "a modifier that reads a parameter of its gate is not supported"
                raise InputError(cause, "Give it a constant, or use a `def`.")
            if call.name == "barrier":
                body.append((_BARRIER, (), qubits or tuple(places.values())))
            else:
                gate = built_in_gates()["U"] if call.name == "U" else known.get(call.name)
                gate = find_gate(call, known if gate is None else {call.name: gate}, scope)
                body.append((gate, call.parameters, qubits[: gate.qubits]))
    return _composed(definition.parameters, len(definition.qubits), body)


def _reads(expression: tree.Expression, names: tuple[str, ...]) -> bool:
    if isinstance(expression, tree.Apply):
        return any(_reads(operand, names) for operand in expression.operands)
    return isinstance(expression, tree.Reference) and expression.name in names


def _composed(
    parameters: tuple[str, ...], qubits: int, body: list[tuple[Gate, tuple[tree.Expression, ...], tuple[int, ...]]]
) -> Gate:
    inner = [gate for gate, _, _ in body]
    if (depth := 1 + max((gate.depth for gate in inner), default=0)) > MAX_NESTING:
        raise InputError(f"gates are defined by gates more than {MAX_NESTING} deep", "Write some of them out.")
    has_u, has_barrier = any(gate.has_u for gate in inner), any(gate.has_barrier for gate in inner)
    size = 1 + sum(gate.size for gate in inner)
    return Gate(parameters, qubits, None, tuple(body), size, depth, has_u=has_u, has_barrier=has_barrier)
