"""Observables as sums of Pauli words, and the bases in which to measure them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from qhil.compile.circuits.synthesis import Matrix
from qhil.support.errors import Location

Word = tuple[tuple[int, str], ...]
"""A word has a letter, X, Y or Z, for each of its qubits, in their order."""
PauliSum = dict[Word, complex]

_NEGLIGIBLE = 1e-12
_MATRICES = {"I": [[1, 0], [0, 1]], "X": [[0, 1], [1, 0]], "Y": [[0, -1j], [1j, 0]], "Z": [[1, 0], [0, -1]]}
NAMED = {
    "Identity": {"": 1.0},
    "PauliX": {"X": 1.0},
    "PauliY": {"Y": 1.0},
    "PauliZ": {"Z": 1.0},
    "Hadamard": {"X": 0.5**0.5, "Z": 0.5**0.5},
}


class Qubits(NamedTuple):
    """These are read in the computational basis."""

    numbers: tuple[int, ...]


class MeasuredBits(NamedTuple):
    """These were measured in the course of the circuit."""

    bits: tuple[Any, ...]


class Statistic(NamedTuple):
    """`kind` is `expval`, `var`, `probs`, `sample` or `counts`."""

    kind: str
    of: PauliSum | Qubits | MeasuredBits
    location: Location


def named(name: str, qubit: int) -> PauliSum:
    return {((qubit, letter),) if letter else (): factor for letter, factor in NAMED[name].items()}


def _summed(terms: Iterable[tuple[Word, complex]]) -> PauliSum:
    total: PauliSum = defaultdict(complex)
    for word, factor in terms:
        total[word] += factor
    largest = max(map(abs, total.values()), default=0)
    return {word: factor for word, factor in total.items() if abs(factor) > _NEGLIGIBLE * largest}


def weighted(factors: Sequence[complex], sums: Sequence[PauliSum]) -> PauliSum:
    return _summed((word, by * own) for by, each in zip(factors, sums, strict=True) for word, own in each.items())


def multiplied(first: PauliSum, second: PauliSum) -> PauliSum:
    def term(one: Word, other: Word, factor: complex) -> tuple[Word, complex]:
        letters = dict(one)
        for qubit, letter in other:
            if (before := letters.pop(qubit, None)) is None:
                letters[qubit] = letter
            elif before != letter:
                (letters[qubit],) = set("XYZ") - {before, letter}
                factor *= 1j if before + letter in "XYZX" else -1j
        return tuple(sorted(letters.items())), factor

    return _summed(term(one, other, a * b) for one, a in first.items() for other, b in second.items())


def from_matrix(matrix: Matrix, qubits: Sequence[int]) -> PauliSum:
    def term(letters: Sequence[str]) -> tuple[Word, complex]:
        pauli = reduce(np.kron, (np.array(_MATRICES[letter]) for letter in letters))
        word = sorted((qubit, letter) for qubit, letter in zip(qubits, letters, strict=True) if letter != "I")
        return tuple(word), complex(np.trace(pauli @ matrix)) / len(matrix)

    return _summed(map(term, product(_MATRICES, repeat=len(qubits))))


def words_of(statistic: Statistic) -> list[Word]:
    """Return the words that must be measured. A variance needs those of the observable's square too."""
    if isinstance(statistic.of, dict):
        return [*statistic.of, *(multiplied(statistic.of, statistic.of) if statistic.kind == "var" else ())]
    return [tuple((qubit, "Z") for qubit in statistic.of.numbers)] if isinstance(statistic.of, Qubits) else []


def bases_for(statistics: Sequence[Statistic]) -> list[dict[int, str]]:
    """Return few bases, in one of which each word can be read. The first serves the computational basis."""
    bases: list[dict[int, str]] = []
    ordered = sorted(statistics, key=lambda each: not isinstance(each.of, Qubits))
    for word in (word for each in ordered for word in sorted(words_of(each), key=len, reverse=True) if word):
        fitting = [basis for basis in bases if all(basis.get(qubit, letter) == letter for qubit, letter in word)]
        if not fitting:
            bases.append({})
        (fitting or bases[-1:])[0].update(word)
    return bases
