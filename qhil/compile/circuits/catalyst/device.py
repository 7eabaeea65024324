"""Takes the `quantum` and `ion` ops that the interpreter reaches, and keeps what they ask of the qubits.

A qubit's value is its number on the bench, and a register's is a tuple of those.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, f64, i1
from xdsl.ir import Attribute, Operation

from qhil.compile.circuits.catalyst import gates, observables
from qhil.compile.circuits.catalyst.observables import MeasuredBits, Qubits, Statistic
from qhil.compile.circuits.catalyst.program import Branch, Execution, Loop, Program, Readout, Statement, qubits_of
from qhil.compile.circuits.catalyst.values import Array, fixed, given, known, latest_bit, measured
from qhil.compile.circuits.dialects import ion, quantum
from qhil.compile.circuits.dialects.host import HostOp
from qhil.compile.circuits.dialects.quantum_runtime import BasisOp
from qhil.compile.circuits.ir import location_of, refusal
from qhil.compile.circuits.synthesis import Matrix
from qhil.model import circuit_source as source
from qhil.model.limits import MAX_MATRIX_QUBITS, MAX_MODIFIED_QUBITS, MAX_QUBITS
from qhil.support.errors import InputError, suggest

STATISTICS = ("quantum.expval", "quantum.var", "quantum.probs", "quantum.sample", "quantum.counts")
POSTSELECTION = "`postselect` is not supported", "Remove it, and pick the shots by their bits."
_GATES = ("custom", "multirz", "paulirot", "gphase", "pcphase", "unitary")
_NO_EFFECT = ("device", "init", "finalize", "dealloc", "dealloc_qb")
_UNITARY_WITHIN = 1e-7


class Device:
    def __init__(self) -> None:
        self.program = Program()
        self.execution = Execution()
        self.statements = self.execution.statements
        self._allocated = 0
        self._read_out: set[int] = set()

    @contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        outer, self.statements = self.statements, []
        yield self.statements
        self.statements = outer

    def release(self, op: Operation) -> None:
        if not self._allocated:
            return
        self._check_unconditional(op, "the device is used")
        self.program.executions.append(self.execution)
        self.execution, self._allocated, self._read_out = Execution(), 0, set()
        self.statements = self.execution.statements

    def add(self, op: Operation, statement: Statement) -> None:
        if self._read_out and (again := self._read_out & qubits_of([statement])):
            cause = f"'{op.name}' acts on qubit {min(again)} after it has been read out"
            raise refusal(op, cause, "Put the read-out last, or use `quantum.measure`.")
        self.statements.append(statement)

    def take(self, op: Operation, values: list[Any]) -> Sequence[Any]:
        """Return the op's results."""
        name = op.name.removeprefix("quantum.")
        if name in _GATES:
            return self._gate(op, name, values)
        match op:
            case quantum.MeasureOp() | ion.ReadoutBitOp():
                return self._measure(op, values[0])
            case quantum.ExtractOp():
                return [values[0][self._index(op, values)]]
            case quantum.InsertOp():
                place = self._index(op, values)
                return [(*values[0][:place], values[-1], *values[0][place + 1 :])]
            case quantum.AllocOp():
                size = values[0] if values else _literal(op.nqubits_attr)
                return [self._allocate(op, fixed(size, op, "the size"))]
            case BasisOp():
                return [Qubits(tuple(q for each in values for q in (each if isinstance(each, tuple) else [each])))]
            case ion.IonOp():
                self.program.species += [op] * (op not in self.program.species)
                return [None]
        if name == "device_release":
            self.release(op)
        elif name == "alloc_qb":
            return self._allocate(op, 1)
        elif name == "num_qubits":
            return [self._allocated]
        elif name in ("set_basis_state", "set_state"):
            self._prepare(op, values[0], values[1:])
            return values[1:]
        elif name in ("namedobs", "hermitian", "tensor", "hamiltonian", "mcmobs"):
            return [_observable(op, name, values)]
        elif name == "state":
            raise refusal(op, "no instrument can give the state vector", "Return `probs`, `expval` or `sample`.")
        elif name not in (*_NO_EFFECT, "ion.mode"):
            raise refusal(op, f"'{op.name}' is not supported", "docs/reference/catalyst.md lists what is.")
        return ()

    def read_out(self, op: Operation, observable: Any) -> None:
        self._check_unconditional(op, "the qubits are read out")
        statistic = Statistic(op.name.removeprefix("quantum."), observable, location_of(op))
        is_moment = statistic.kind in ("expval", "var")
        if isinstance(observable, Qubits if is_moment else dict):
            remedy = "Name the observable, such as `qml.Z(0)`." if is_moment else "Turn the qubits, and name `wires`."
            raise refusal(op, f"'{op.name}' of this kind of observable is not supported", remedy)
        if isinstance(observable, dict) and any(abs(factor.imag) > 1e-9 for factor in observable.values()):
            raise refusal(op, "this observable is not Hermitian", "Give it real coefficients.")
        self.execution.statistics.append(statistic)
        self._read_out.update(qubit for word in observables.words_of(statistic) for qubit, _ in word)

    def _check_unconditional(self, op: Operation, what: str) -> None:
        if self.statements is not self.execution.statements:
            raise refusal(op, f"{what} inside a loop or a branch", "Do so outside it.")

    def _allocate(self, op: Operation, size: int) -> tuple[int, ...]:
        self._check_unconditional(op, "qubits are allocated")
        if not 0 <= size <= MAX_QUBITS - self._allocated:
            raise refusal(op, f"a register of {size:,} qubits cannot be made", f"Use 0 to {MAX_QUBITS} in all.")
        self._allocated += size
        return tuple(range(self._allocated - size, self._allocated))

    def _index(self, op: quantum.ExtractOp | quantum.InsertOp, values: list[Any]) -> int:
        index = values[1] if op.idx is not None else _literal(op.idx_attr)
        if not 0 <= fixed(index, op, "the wire") < len(values[0]):
            cause = f"index {index} is outside a register of {len(values[0])}"
            raise refusal(op, cause, "Allocate more, or mend the index.")
        return int(index)

    def _measure(self, op: quantum.MeasureOp | ion.ReadoutBitOp, qubit: int) -> Sequence[Any]:
        if "postselect" in op.properties or "postselect" in op.attributes:
            raise refusal(op, *POSTSELECTION)
        bit, where = self.program.bits, location_of(op)
        self.program.bits += 1
        is_gate = isinstance(op, quantum.MeasureOp)
        self.add(op, source.Measure(where, qubit, source.Variable(bit)) if is_gate else Readout(where, qubit, bit))
        return measured(bit), qubit

    def _gate(self, op: Operation, kind: str, values: list[Any]) -> Sequence[int]:
        def of_type(wanted: Attribute) -> list[Any]:
            return [value for value, operand in zip(values, op.operands, strict=True) if operand.type == wanted]

        taken, states = of_type(quantum.QUBIT), [bool(fixed(each, op, "a control value")) for each in of_type(i1)]
        if len(set(taken)) < len(taken):
            raise refusal(op, f"'{op.name}' is given one qubit twice", "Give it different qubits.")
        if len(op.results) != len(taken) or (isinstance(op, quantum.CustomOp) and len(op.controls) != len(states)):
            cause = f"'{op.name}' must give back each qubit that it takes, and have a value for each control"
            raise refusal(op, cause, "Mend the operation.")
        if kind == "gphase" and not states:
            return ()
        width, angles = len(taken) - len(states), list(map(known, of_type(f64)))
        if isinstance(op, quantum.CustomOp):
            name, is_adjoint = _custom_name(op, len(angles), width), op.is_adjoint
        else:
            assert isinstance(op, HostOp)
            name, angles = _described(op, kind, values, angles, width)
            is_adjoint = bool(re.search(r"\badj(oint)?\b", op.text))
        name, more = gates.CONTROLLED.get(name, (name, 0))
        if len(taken) > MAX_MODIFIED_QUBITS and name not in gates.NOT_UNITARY:
            cause = f"this gate acts on {len(taken)} qubits, which is past the limit of {MAX_MODIFIED_QUBITS}"
            raise refusal(op, cause, "Decompose it with `qml.decompose`.")
        qubits, controls = (*taken[width:], *taken[:width]), (*states, *[True] * more)
        if name != "Identity" or len(taken) == 1:
            self.add(op, _by_outcome(source.Gate(location_of(op), name, tuple(angles), qubits, is_adjoint, controls)))
        return taken

    def _prepare(self, op: Operation, state: Array, qubits: Sequence[int]) -> None:
        self._check_unconditional(op, "a state is set")
        if qubits_of(self.statements) & set(qubits):
            raise refusal(op, f"'{op.name}' follows a gate on its qubits", "Put it first.")
        where = location_of(op)
        if op.name == "quantum.set_state":
            unitary = gates.preparing(_matrix(op, state, (2 ** len(qubits),), len(qubits)))
            if not np.allclose(abs(np.vdot(unitary[:, 0], state.astype(complex))), 1, 0, _UNITARY_WITHIN):
                raise refusal(op, "this state is not normalised", "Normalise it.")
            self.add(op, source.Gate(where, "unitary", tuple(unitary.view(float).ravel().tolist()), tuple(qubits)))
            return
        for bit, qubit in zip(map(known, state), qubits, strict=True):
            flip = source.Gate(where, "PauliX", (), (qubit,))
            if bit is not False:
                self.add(op, flip if bit is True else Branch(where, bit, [flip], []))


def _literal(attribute: IntegerAttr | None) -> int:
    return -1 if attribute is None else attribute.value.data


def _custom_name(op: quantum.CustomOp, parameters: int, qubits: int) -> str:
    if (name := op.gate_name.data) not in gates.CUSTOM_GATES:
        raise refusal(op, f"the gate '{name}' is not supported", suggest(name, gates.CUSTOM_GATES))
    wanted_parameters, wanted_qubits = gates.CUSTOM_GATES[name]
    if parameters != wanted_parameters or not qubits or (wanted_qubits not in (0, qubits) and name != "Identity"):
        cause = f"'{name}' takes {wanted_parameters} parameters and {wanted_qubits or 'some'} qubits"
        raise refusal(op, f"{cause}, not {parameters} and {qubits}", "Mend the gate.")
    if op.controls and name in gates.NOT_UNITARY:
        raise refusal(op, f"'{name}' cannot have controls", "Remove `ctrls`.")
    return name


def _described(op: HostOp, kind: str, values: list[Any], angles: list[Any], width: int) -> tuple[str, list[Any]]:
    """Return the name and the parameters of a gate that has an op of its own."""
    if kind == "unitary":
        matrix = _matrix(op, values[0], (2**width, 2**width), width)
        if not np.allclose(matrix @ matrix.conj().T, np.eye(len(matrix)), 0, _UNITARY_WITHIN):
            raise refusal(op, "this matrix is not unitary", "Give its entries to at least 8 places.")
        return kind, matrix.view(float).ravel().tolist()
    if kind == "pcphase":
        dimension = angles[1] if angles[1:] else int(re.findall(r"dim [:=] (\d+)", op.text)[0])
        return "PCPhase", [angles[0], float(fixed(dimension, op, "the dimension")), float(width)]
    word = "".join(re.findall(r'"([IXYZ])"', op.text)) if kind == "paulirot" else "Z" * width
    if len(angles) != 1 or len(word) != width:
        raise refusal(op, f"'{op.name}' takes one angle, and a letter for each qubit", "Mend the operation.")
    return "GlobalPhase" if kind == "gphase" else gates.PAULI_ROTATION + word, angles


def _matrix(op: Operation, array: Array, shape: tuple[int, ...], width: int) -> Matrix:
    if width > MAX_MATRIX_QUBITS:
        cause = f"'{op.name}' on {width} qubits is past the limit of {MAX_MATRIX_QUBITS}"
        raise refusal(op, cause, "Write it with gates, or as a sum of Pauli words.")
    return np.array([fixed(each, op, "an entry") for each in array.flat], np.complex128).reshape(shape)


def _by_outcome(gate: source.Gate) -> Statement:
    """A gate whose angle follows measured bits becomes one gate for each outcome."""
    if (bit := latest_bit(gate.parameters)) is None:
        return gate
    arms = (_by_outcome(gate._replace(parameters=tuple(given(gate.parameters, bit, one)))) for one in (True, False))
    return Branch(gate.location, measured(bit), *([arm] for arm in arms))


def _observable(op: Operation, name: str, values: list[Any]) -> Any:
    assert isinstance(op, HostOp)
    if name == "mcmobs":
        return MeasuredBits(tuple(map(known, values)))
    if name == "namedobs":
        return observables.named(re.findall("|".join(observables.NAMED), op.text)[0], values[0])
    if name == "hermitian":
        width = len(values) - 1
        return observables.from_matrix(_matrix(op, values[0], (2**width, 2**width), width), values[1:])
    if name == "tensor":
        return reduce(observables.multiplied, values)
    return observables.weighted([fixed(each, op, "a coefficient") for each in values[0].flat], values[1:])


def undone(statements: Sequence[Statement]) -> Iterator[Statement]:
    for each in reversed(statements):
        if isinstance(each, Branch):
            yield each._replace(then=list(undone(each.then)), otherwise=list(undone(each.otherwise)))
        elif isinstance(each, Loop):
            yield each._replace(body=list(undone(each.body)))
        elif isinstance(each, source.Gate) and each.name != "Reset":
            yield each._replace(adjoint=not each.adjoint)
        else:
            raise InputError("this has no adjoint", "Move it out of `quantum.adjoint`.", each.location)
