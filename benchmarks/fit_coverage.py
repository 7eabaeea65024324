"""Measures how often a fit passes with a wrong value, and how often a well-posed one passes.

    python benchmarks/fit_coverage.py [--sweeps N] [--first SEED] [--kind KIND] [CASE ...]

`docs/reference/fits.md` has the figures. A sweep is well-posed, or else hard: beside the feature, at its edge, too
short, too coarse or too noisy.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.results.sweeps import CASES, PLUGIN_CASES, WRONG_ERRORS, trial

KINDS = ("well-posed", "hard")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = [*CASES, *PLUGIN_CASES]
    parser.add_argument("cases", nargs="*", default=cases, metavar="CASE", help=", ".join(cases))
    parser.add_argument("--sweeps", type=int, default=1000, help="how many of each kind, for each case")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--kind", choices=KINDS, help="only sweeps of this kind")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.sweeps)
    print(f"case | kind | sweeps | passed | passed with a value over {WRONG_ERRORS} errors off | their seeds")
    for case in arguments.cases:
        for kind in [arguments.kind] if arguments.kind else KINDS:
            misses = {seed: trial(case, kind, seed) for seed in seeds}
            passed = {seed: miss for seed, miss in misses.items() if miss is not None}
            wrong = [seed for seed, miss in passed.items() if miss > WRONG_ERRORS]
            print(case, kind, len(seeds), len(passed), len(wrong), wrong, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
