"""Two qubits that a gate or a coupling names by their numbers."""

from qhil.model.quantities.scope import Scope
from qhil.support.errors import InputError, Location


def qubit_pair(key: str, texts: tuple[str, str], qubits: int, location: Location, scope: Scope) -> tuple[int, int]:
    first, second = (scope.count(key, text, location) for text in texts)
    check_qubit_pair(key, (first, second), qubits, location)
    return first, second


def check_qubit_pair(key: str, pair: tuple[int, int], qubits: int, location: Location) -> None:
    if pair[0] == pair[1] or max(pair) >= qubits:
        raise InputError(f"`{key}` must name two different qubits", f"Count them from 0 to {qubits - 1}.", location)
