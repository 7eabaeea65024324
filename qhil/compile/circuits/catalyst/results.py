"""Gives a circuit's bits their registers, and writes its statistics as formulas over those."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from qhil.compile.circuits.catalyst.observables import PauliSum, Qubits, Statistic, Word, multiplied
from qhil.compile.circuits.function_builder import Circuit
from qhil.model.limits import MAX_EXPRESSION_CHARACTERS
from qhil.support.errors import InputError, Location

MOST_LISTED_QUBITS = 8
"""`probs` of more qubits than this has no result for each outcome, but only `counts`."""


class Reading(NamedTuple):
    """The circuit is read once in this basis, and each of the basis's qubits gives a bit."""

    basis: Mapping[int, str]
    bits: Mapping[int, int]


class _Named(NamedTuple):
    """A statistic has either its own `bits`, or the `readings` in which its words are found."""

    name: str
    statistic: Statistic
    bits: Sequence[int]
    readings: Sequence[Reading]


class Results:
    def __init__(self, location: Location) -> None:
        self.returned: list[int] = []
        self._location = location
        self._statistics: list[_Named] = []
        self._numbers: Counter[str] = Counter()
        self._formulas: dict[str, str] = {}

    def add(self, statistic: Statistic, readings: Sequence[Reading], bits: Sequence[int]) -> None:
        """`bits` are those of a statistic of mid-circuit measurements."""
        if isinstance(statistic.of, Qubits):
            bits = [readings[0].bits[qubit] for qubit in statistic.of.numbers]
        self._statistics.append(_Named(f"{statistic.kind}.{self._numbers[statistic.kind]}", statistic, bits, readings))
        self._numbers[statistic.kind] += 1

    def registers(self) -> dict[str, Sequence[int]]:
        """Each `counts` has a register. Without one, `c` is for the first statistic that lists its bits."""
        listed = [each for each in self._statistics if each.bits and each.statistic.kind not in ("expval", "var")]
        own = [each.bits for each in listed if each.statistic.kind == "counts"] or [each.bits for each in listed[:1]]
        read = (bit for each in self._statistics for reading in each.readings for bit in reading.bits.values())
        others = dict.fromkeys([*read, *(bit for each in self._statistics for bit in each.bits)])
        more = [bit for bit in others if not any(bit in bits for bits in own)]
        named = {f"c{number or ''}": bits for number, bits in enumerate(own)} | {"more": more, "mid": self.returned}
        kept = [(name, bits) for name, bits in named.items() if bits]
        return {name if place else "c": bits for place, (name, bits) in enumerate(kept)}

    def added_to(self, circuit: Circuit) -> Circuit:
        registers = reversed(self.registers().items())
        names = {bit: f"{name}.{place}" for name, bits in registers for place, bit in enumerate(bits)}
        computed = {}
        for name, statistic, bits, readings in self._statistics:
            own = [names[bit] for bit in bits]
            if statistic.kind == "probs" and 0 < len(own) <= MOST_LISTED_QUBITS:
                for outcome in product("01", repeat=len(own)):
                    factors = (bit if digit == "1" else f"(1-{bit})" for bit, digit in zip(own, outcome, strict=True))
                    self._formulas[f"{name}.{''.join(outcome)}"] = "*".join(factors)
            elif statistic.kind == "sample":
                self._formulas |= {f"{name}.{place}": bit for place, bit in enumerate(own)}
            elif statistic.kind == "expval":
                self._moment(name, statistic, own, 1, _eigenvalues(readings, names))
            elif statistic.kind == "var":
                for power, moment in ((1, "mean"), (2, "square")):
                    self._moment(f"{name}.{moment}", statistic, own, power, _eigenvalues(readings, names))
                computed[name] = f"{name}.square - {name}.mean**2"
        keeps_shots = bool(self._numbers["sample"])
        return replace(circuit, formulas=self._formulas, computed=computed, keeps_shots=keeps_shots)

    def _moment(
        self, name: str, statistic: Statistic, bits: Sequence[str], power: int, eigenvalue: Callable[[Word], str]
    ) -> None:
        """The first of several measured bits is the highest, as in PennyLane."""
        if not isinstance(statistic.of, dict):
            number = "+".join(f"{2**place}*{bit}" for place, bit in enumerate(reversed(bits)))
            self._formulas[name] = f"({number})**{power}"
            return
        observable: PauliSum = statistic.of if power == 1 else multiplied(statistic.of, statistic.of)
        terms = [f"({factor.real!r})*{eigenvalue(word)}" for word, factor in (observable or {(): 0j}).items()]
        if max(map(len, terms)) > MAX_EXPRESSION_CHARACTERS // 2:
            raise InputError("a term of this observable has too many qubits", "Use `sample`.", statistic.location)
        total = terms[0]
        for term in terms[1:]:
            if len(total) + len(term) >= MAX_EXPRESSION_CHARACTERS:
                part = f"{name}.sum{len(self._formulas)}"
                self._formulas[part], total = total, part
            total += f"+{term}"
        self._formulas[name] = total


def _eigenvalues(readings: Sequence[Reading], names: Mapping[int, str]) -> Callable[[Word], str]:
    def eigenvalue(word: Word) -> str:
        bits = next(bits for basis, bits in readings if all(basis.get(qubit) == letter for qubit, letter in word))
        # A result needs a measured bit, to have a value in each shot.
        return "*".join(f"(1-2*{names[bits[qubit]]})" for qubit, _ in word) or f"(1+0*{names[min(bits.values())]})"

    return eigenvalue
