"""Runs what `export.py` wrote on simulated ions with no noise, and compares each result with PennyLane's.

    PYTHONPATH=. python benchmarks/pennylane_circuits/compare.py FOLDER [PATTERN] [SHOTS]

It prints a line for each file that does not agree, and a table by stage. It exits 1 if a result is wrong, or if
under 95% of a stage's files agree.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from qhil.support.errors import InputError
from tests.compile.circuits.catalyst.oracle import run_and_compare

OUTCOMES = ("agree", "refused", "wrong")


def verdict(path, shots):
    with tempfile.TemporaryDirectory() as folder:
        try:
            wrong = "; ".join(run_and_compare(Path(folder), path, shots))
        except InputError as error:
            return "refused" if type(error) is InputError else "wrong", error.cause
    return "wrong" if wrong else "agree", wrong


def main(folder, pattern="*", shots=300):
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
