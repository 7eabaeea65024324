"""Runs what `export.py` wrote on simulated ions with no noise, and compares each result with PennyLane's.

    PYTHONPATH=. python benchmarks/pennylane_circuits/compare.py FOLDER [PATTERN] [SHOTS]

It prints a line for each file that does not agree, and a table by stage. It exits 1 if a result is wrong, or if
under 95% of a stage's files agree.
"""

import json
import math
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from qhil.support.errors import InputError
from tests import support
from tests.compile.circuits.benches import ion_bench

STANDARD_ERRORS = 4.5
OUTCOMES = ("agree", "refused", "wrong")


def differences(result, expected, shots):
    """Give the name of each result that is further from PennyLane's than its shots allow."""
    numbers = Counter()
    for kind, wanted in expected:
        name = f"{kind}.{numbers[kind]}"
        numbers[kind] += 1
        if kind in ("expval", "var"):
            found, error = (float(result.dataset[each]) for each in (name, f"{name}_stderr"))
            if not abs(found - wanted) <= STANDARD_ERRORS * error + 12 / shots:
                yield f"{name} is {found:.3f} for {wanted:.3f}"
            continue
        width = len(wanted).bit_length() - 1
        outcomes = [f"{number:0{width}b}" for number in range(len(wanted))]
        if kind == "probs":
            shares = [float(result.dataset[f"{name}.{outcome}"]) for outcome in outcomes]
        elif kind == "sample":
            bits = (result.dataset[f"{name}.{place}_shots"].values * 2 ** (width - 1 - place) for place in range(width))
            shares = np.bincount(sum(bits).astype(int), minlength=len(wanted)) / shots
        else:
            counts = Counter()
            for key, count in result.counts.items():
                counts[key.split()[-numbers[kind]][::-1]] += count
            shares = [counts[outcome] / shots for outcome in outcomes]
        for outcome, share, chance in zip(outcomes, shares, wanted, strict=True):
            if not abs(share - chance) <= STANDARD_ERRORS * math.sqrt(abs(chance * (1 - chance)) / shots) + 2 / shots:
                yield f"{name} gives {outcome} in {share:.3f} of the shots for {chance:.3f}"


def verdict(path, shots):
    record = json.loads(path.with_name(f"{path.name.partition('.')[0]}.json").read_text(encoding="utf-8"))
    experiment = f"circuit: {path.resolve()}\nshots: {shots}\nparams: {json.dumps(record['params'])}"
    with tempfile.TemporaryDirectory() as name:
        try:
            result = support.run(Path(name), experiment, ion_bench(Path(name)).read_text(encoding="utf-8"))
        except InputError as error:
            return "refused" if type(error) is InputError else "wrong", error.cause
        wrong = "; ".join(differences(result, record["results"], shots))
    return "wrong" if wrong else "agree", wrong


def main(folder, pattern="*", shots=400):
    tally = defaultdict(Counter)
    for path in sorted(Path(folder).glob(f"{pattern}.mlir")):
        outcome, remark = verdict(path, int(shots))
        tally[path.suffixes[0][1:]][outcome] += 1
        if remark:
            print(f"{path.name}: {outcome}: {remark}", flush=True)
    for stage, counts in tally.items():
        print(f"{stage:8} {counts.total()} files:", ", ".join(f"{counts[each]} {each}" for each in OUTCOMES))
    return int(any(counts["wrong"] or counts["agree"] < 0.95 * counts.total() for counts in tally.values()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
