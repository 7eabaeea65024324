"""Runs a module that PennyLane wrote, and compares its results with those of PennyLane's own simulator."""

import json
import math
from collections import Counter

import numpy as np

from tests import support
from tests.compile.circuits.benches import ion_bench

STANDARD_ERRORS = 4.5


def run_and_compare(folder, path, shots):
    """Return how the results of `NAME.STAGE.mlir` differ from those in `NAME.json`."""
    record = json.loads(path.with_name(f"{path.name.partition('.')[0]}.json").read_text(encoding="utf-8"))
    experiment = f"circuit: {path.resolve()}\nshots: {shots}\nparams: {json.dumps(record['params'])}"
    result = support.run(folder, experiment, ion_bench(folder).read_text(encoding="utf-8"))
    return list(differences(result, record["results"], shots))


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
