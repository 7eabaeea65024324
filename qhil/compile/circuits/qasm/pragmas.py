"""Braket's pragmas, which are the only ones that change a circuit: `verbatim`, `unitary` and `result`."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from qhil.compile.circuits.qasm import tree
from qhil.compile.circuits.qasm.parser import parse_qasm
from qhil.compile.circuits.synthesis import Matrix
from qhil.model.limits import MAX_MATRIX_QUBITS
from qhil.support.errors import InputError, Location

_FACTOR = re.compile(r"([ixyzh])(?:\((.+)\)|\s+all)")
_UNITARY_WITHIN = 1e-6


class Verbatim(NamedTuple):
    """The box that follows must be played as it is written."""


class Unitary(NamedTuple):
    matrix: Matrix
    qubits: tuple[tree.Reference, ...]


class Result(NamedTuple):
    """Each factor is a basis, and the qubits that are measured in it. No qubits stands for all."""

    factors: tuple[tuple[str, tuple[tree.Reference, ...]], ...]
    is_observable: bool
    location: Location


def read_pragma(pragma: tree.Pragma) -> Verbatim | Unitary | Result | None:
    """OpenQASM says to pass over a pragma that is meant for another tool."""
    if not (found := re.fullmatch(r"braket\s+(\w+)\s*(.*)", pragma.text)):
        return None
    kind, rest = found.groups()
    if kind == "verbatim":
        return Verbatim()
    if kind == "unitary":
        return _unitary(rest, pragma.location)
    if kind == "result":
        return _result(rest, pragma.location)
    remedy = "Remove it. A bench's noise is its own, or that of its device models."
    raise InputError(f"the pragma 'braket {kind}' is not supported", remedy if kind == "noise" else "Remove it.")


def _qubits(text: str, location: Location) -> tuple[tree.Reference, ...]:
    call, *others = parse_qasm(f"barrier {text};", lambda line: location)[0]
    if others or not isinstance(call, tree.Call):
        raise InputError(f"'{text}' is not a list of qubits", "Write it as `q[0], q[1]`.")
    return call.qubits


def _unitary(text: str, location: Location) -> Unitary:
    written, _, operands = text.rpartition(")")
    qubits = _qubits(operands, location)
    if not 1 <= len(qubits) <= MAX_MATRIX_QUBITS:
        raise InputError(f"a 'unitary' acts on 1 to {MAX_MATRIX_QUBITS} qubits", "Decompose it into gates.")
    size = 2 ** len(qubits)
    try:
        rows = re.findall(r"\[([^][]*)\]", written.replace(" ", "").replace("im", "j"))
        matrix = np.array([list(map(complex, row.split(","))) for row in rows])
    except ValueError:
        matrix = np.empty(0)
    if matrix.shape != (size, size) or not np.allclose(matrix @ matrix.conj().T, np.eye(size), 0, _UNITARY_WITHIN):
        cause = f"this is not a unitary matrix of {size} rows and columns"
        raise InputError(cause, "Give each entry to 7 digits or more, as in `0.7071068 - 0.7071068im`.")
    left, _, right = np.linalg.svd(matrix)
    return Unitary(left @ right, qubits)


def _result(text: str, location: Location) -> Result:
    kind, rest = [*text.split(None, 1), "", ""][:2]
    if kind == "probability":
        return Result((("z", () if rest == "all" else _qubits(rest, location)),), False, location)
    if kind not in ("expectation", "sample", "variance"):
        cause = f"the result '{kind}' is not supported, as no instrument can measure it"
        raise InputError(cause, "Ask for `probability`, `expectation`, `sample` or `variance`.")
    factors = []
    for factor in map(str.strip, rest.split("@")):
        if not (found := _FACTOR.fullmatch(factor)) or (not found[2] and "@" in rest):
            raise InputError(f"the observable '{factor[:30]}' is not supported", "Use a product of x, y, z, h and i.")
        factors.append((found[1], _qubits(found[2] or "", location)))
    return Result(tuple(factors), True, location)
