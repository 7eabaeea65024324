"""Measures how often a fit passes with a wrong value, and how often a well-posed one passes.

    python benchmarks/fit_coverage.py [--sweeps N] [--first SEED] [--kind KIND] [CASE ...]

`docs/reference/fits.md` has the figures. A sweep is well-posed, or else hard: beside the feature, at its edge, too
short, too coarse or too noisy.
"""

import argparse
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.results.model_sweeps import MAKERS
from tests.results.sweeps import CASES, PLUGIN_CASES, WRONG_ERRORS, pulls_in

KINDS = ("well-posed", "hard")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = [*CASES, *MAKERS, *PLUGIN_CASES]
    parser.add_argument("cases", nargs="*", default=cases, metavar="CASE", help=", ".join(cases))
    parser.add_argument("--sweeps", type=int, default=1000, help="how many of each kind, for each case")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--kind", choices=KINDS, help="only sweeps of this kind")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.sweeps)
    print(f"case | kind | sweeps | passed | values within 2 errors | CPU a sweep | over {WRONG_ERRORS} errors off")
    for case in arguments.cases:
        for kind in [arguments.kind] if arguments.kind else KINDS:
            start = time.process_time()
            passed = {seed: pulls for seed in seeds if (pulls := pulls_in(case, kind, seed)) is not None}
            each = f"{(time.process_time() - start) / len(seeds) * 1000:.0f} ms"
            sizes = [(seed, name, abs(pull)) for seed, pulls in passed.items() for name, pull in pulls.items()]
            covered = f"{sum(size <= 2 for *_, size in sizes) / max(len(sizes), 1):.1%}"
            wrong = [f"{name} of seed {seed} by {size:.1f}" for seed, name, size in sizes if size > WRONG_ERRORS]
            print(case, kind, len(seeds), len(passed), covered, each, ", ".join(wrong), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
