"""A circuit's outcomes, counted from the bits of its finished shots."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from qhil.results.store.layout import BITS, STATES, BatchState
from qhil.results.store.reader import ResultFile

TypedValue = bool | int | str


def count_outcomes(file: ResultFile) -> dict[str, int]:
    """The keys are Qiskit's: the last register first, spaces between registers, and each one's bit 0 on the right."""
    outcomes: Counter[bytes] = Counter()
    for batch, state in zip(file.document("batches"), file.array(STATES), strict=True):
        if state != BatchState.PENDING and BITS in file.variables:
            bits = file.block(BITS, tuple(slice(*ends) for ends in (*batch["points"], batch["shots"])))
            rows, shots = np.unique((bits + ord("0")).reshape(-1).view(f"S{bits.shape[-1]}"), return_counts=True)
            outcomes.update(dict(zip(rows.tolist(), shots.tolist(), strict=True)))
    ends = list(pairwise(accumulate((register["size"] for register in file.run["registers"]), initial=0)))
    keyed = {" ".join(row[start:stop].decode() for start, stop in ends)[::-1]: n for row, n in outcomes.items()}
    return dict(sorted(keyed.items()))


def count_values(counts: Mapping[str, int], casts: Sequence[Mapping[str, Any]]) -> dict[str, dict[TypedValue, int]]:
    rows = [(key.replace(" ", "")[::-1], shots) for key, shots in counts.items()]
    values = {}
    for cast in casts:
        numbers: Counter[int] = Counter()
        for row, shots in rows:
            numbers[sum(int(row[place]) << power for power, place in enumerate(cast["bits"]))] += shots
        values[cast["name"]] = {_typed(number, cast): shots for number, shots in sorted(numbers.items())}
    return values


def _typed(number: int, cast: Mapping[str, Any]) -> TypedValue:
    if cast["kind"] == "enum":
        return str(cast["variants"][number])
    return bool(number) if cast["kind"] == "bool" else number
