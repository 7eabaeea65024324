"""OpenQASM's gates, up to a global phase: the built-in ones, the standard libraries, and a program's own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

from qhil.compile.circuits.gates import SIGNATURES
from qhil.compile.circuits.qasm import tree
from qhil.compile.circuits.qasm.parser import parse_qasm
from qhil.model.limits import MAX_NESTING
from qhil.support.errors import InputError, Location, located, suggest

LIBRARY_FILES = ("qelib1.inc", "stdgates.inc")
"""Either file includes the gates of both. A program may define a gate of its own in place of one."""

_BUILT_IN = """
gate U(theta, phi, lam) a { Rot(lam, theta, phi) a; }
gate CX a, b { CNOT a, b; }
gate gphase(gamma) { }
"""

_RENAMED: Mapping[str, str] = {
    "id": "Identity",
    "x": "PauliX",
    "y": "PauliY",
    "z": "PauliZ",
    "h": "Hadamard",
    "s": "S",
    "t": "T",
    "sx": "SX",
    "rx": "RX",
    "ry": "RY",
    **dict.fromkeys(("rz", "p", "phase", "u1"), "RZ"),
    "cx": "CNOT",
    "cz": "CZ",
    "swap": "SWAP",
    "rxx": "MS",
    "rzz": "IsingZZ",
}
"""The `quantum` dialect has these gates under names of its own."""

_DEFINED = """
gate u3(theta, phi, lam) a { U(theta, phi, lam) a; }
gate u(theta, phi, lam) a { U(theta, phi, lam) a; }
gate u2(phi, lam) a { U(pi / 2, phi, lam) a; }
gate u0(length) a { }
gate sdg a { rz(-pi / 2) a; }
gate tdg a { rz(-pi / 4) a; }
gate sxdg a { rx(-pi / 2) a; }

gate cy a, b { rx(pi / 2) b; cz a, b; rx(-pi / 2) b; }
gate ch a, b { ry(pi / 4) b; cx a, b; ry(-pi / 4) b; }
gate crz(theta) a, b { rz(theta / 2) b; rzz(-theta / 2) a, b; }
gate crx(theta) a, b { ry(-pi / 2) b; crz(theta) a, b; ry(pi / 2) b; }
gate cry(theta) a, b { rx(pi / 2) b; crz(theta) a, b; rx(-pi / 2) b; }
gate cp(lam) a, b { rz(lam / 2) a; crz(lam) a, b; }
gate cphase(lam) a, b { cp(lam) a, b; }
gate cu1(lam) a, b { cp(lam) a, b; }
gate csx a, b { t a; crx(pi / 2) a, b; }
gate cu3(theta, phi, lam) a, b { cp(lam) a, b; cry(theta) a, b; cp(phi) a, b; }
gate cu(theta, phi, lam, gamma) a, b { rz(gamma) a; cu3(theta, phi, lam) a, b; }

gate _ccp(lam) a, b, c { cp(lam / 2) b, c; cx a, b; cp(-lam / 2) b, c; cx a, b; cp(lam / 2) a, c; }
gate ccx a, b, c { h c; _ccp(pi) a, b, c; h c; }
gate cswap a, b, c { cx c, b; ccx a, b, c; cx c, b; }
gate _c3p(lam) a, b, c, d {
    cp(lam / 2) c, d; ccx a, b, c; cp(-lam / 2) c, d; ccx a, b, c; _ccp(lam / 2) a, b, d;
}
gate c3x a, b, c, d { h d; _c3p(pi) a, b, c, d; h d; }
gate c3sqrtx a, b, c, d { h d; _c3p(pi / 2) a, b, c, d; h d; }
gate c4x a, b, c, d, e {
    h e; cp(pi / 2) d, e; c3x a, b, c, d; cp(-pi / 2) d, e; c3x a, b, c, d; _c3p(pi / 2) a, b, c, e; h e;
}

gate _kick a, b { t b; cx a, b; tdg b; }
gate rccx a, b, c { h c; _kick b, c; cx a, c; _kick b, c; h c; }
gate rc3x a, b, c, d {
    h d; _kick c, d; h d; cx a, d; _kick b, d; cx a, d; _kick b, d; h d; _kick c, d; h d;
}
"""
"""The other standard gates are defined here. Names that start with `_` are for the library's own use."""


@dataclass(frozen=True)
class Gate:
    """A gate is one of the `quantum` dialect's, or a `body` of gates with their parameters and qubits' places."""

    parameters: tuple[str, ...]
    qubits: int
    native: str | None = None
    body: tuple[tuple[Gate, tuple[tree.Expression, ...], tuple[int, ...]], ...] = ()
    size: int = 1
    """This counts the statements, with every definition written out."""
    depth: int = 0
    standard: str | None = None
    """The check knows the gate by this name. A gate that the program defines has none."""


def _native(name: str) -> Gate:
    parameters, qubits = SIGNATURES[name]
    return Gate(("angle",) * parameters, qubits, name)


def _standard(gates: Mapping[str, Gate]) -> dict[str, Gate]:
    return {name: replace(gate, standard=name) for name, gate in gates.items()}


def _defined(text: str, known: Mapping[str, Gate]) -> dict[str, Gate]:
    gates: dict[str, Gate] = {}
    for statement in parse_qasm(text, lambda line: Location("the gate library", line))[0]:
        assert isinstance(statement, tree.Define)
        gates[statement.name] = define(statement, {**known, **gates})
    return {name: gate for name, gate in gates.items() if not name.startswith("_")}


@cache
def built_in_gates() -> Mapping[str, Gate]:
    gates = _standard(_defined(_BUILT_IN, {name: _native(name) for name in ("Rot", "CNOT")}))
    return {"reset": replace(_native("Reset"), standard="Reset"), **gates}


@cache
def library_gates() -> Mapping[str, Gate]:
    renamed = {name: _native(native) for name, native in _RENAMED.items()}
    return _standard(renamed | _defined(_DEFINED, {**built_in_gates(), **renamed}))


def find_gate(call: tree.Call, known: Mapping[str, Gate]) -> Gate:
    """Return the gate of a call, which must give it the right number of parameters and qubits."""
    if (gate := known.get(call.name)) is None:
        remedy = 'Add `include "stdgates.inc";`.' if call.name in library_gates() else suggest(call.name, known)
        raise InputError(f"unknown gate '{call.name}'", remedy)
    if (len(call.parameters), len(call.qubits)) != (len(gate.parameters), gate.qubits):
        cause = f"'{call.name}' takes {len(gate.parameters)} parameters and {gate.qubits} qubits"
        raise InputError(f"{cause}, not {len(call.parameters)} and {len(call.qubits)}", "Mend the statement.")
    return gate


def define(definition: tree.Define, known: Mapping[str, Gate]) -> Gate:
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
            if call.name == "barrier":
                body.append((Gate((), 0, "Barrier", standard="Barrier"), (), qubits or tuple(places.values())))
            else:
                body.append((find_gate(call, known), call.parameters, qubits))
    depth = 1 + max((gate.depth for gate, _, _ in body), default=0)
    if depth > MAX_NESTING:
        raise InputError(f"gates are defined by gates more than {MAX_NESTING} deep", "Write some of them out.")
    size = 1 + sum(gate.size for gate, _, _ in body)
    return Gate(definition.parameters, len(definition.qubits), None, tuple(body), size, depth)
