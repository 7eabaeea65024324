"""Tunes random chips from the design of `configs/chip`, and judges each against what was simulated.

    python benchmarks/tune_up.py [--chips 20] [--first 1] [--keep FOLDER]

Chip 0 is the example itself. The exit code is 1 if more than one chip in 20 misses a bound, or if a tune-up calls a
qubit or a pair tuned that misses one.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import qhil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.routines.random_chips import judge, write_chip


def tune(folder: Path, seed: int) -> tuple[dict[str, str], list[str], float]:
    """Give each target's status, the steps that were tried again, and the CPU time. The report is not drawn."""
    began = time.process_time()
    with patch("qhil.results.views.tuning_report.write_tuning_report"):
        tune_up = qhil.tune(folder / "tune.yaml", allow_simulated=True, seed=seed, output=folder / "out")
    again = [step for step, results in tune_up.results.items() if len(results) > 1]
    return tune_up.targets, again, time.process_time() - began


def main(seeds: range, folder: Path) -> bool:
    good = false = 0
    print("chip  tuned  most kHz off  most RB/limit  least Bell  CPU s  misses; tried again")
    for seed in seeds:
        write_chip(chip := folder / f"chip{seed}", seed)
        reported, again, cpu_s = tune(chip, seed)
        truth = judge(chip)
        good += not truth.misses
        false += any(reported[name] == "tuned" for name in truth.misses)
        tuned = list(reported.values()).count("tuned")
        print(
            f"{seed:4}  {tuned:2}/{len(reported)}  {max(truth.off_hz.values()) / 1e3:12.1f}"
            f"  {max(truth.over_limit.values()):13.2f}  {min(truth.bell.values()):10.3f}"
            f"  {cpu_s:5.0f}  {' '.join(truth.misses)}; {' '.join(again)}",
            flush=True,
        )
    print(f"{good} of {len(seeds)} simulated chips meet every bound, and {false} report success falsely")
    return good >= 0.95 * len(seeds) and not false


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chips", type=int, default=20)
    parser.add_argument("--first", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the chips and their results")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(range(given.first, given.first + given.chips), given.keep or Path(scratch)))
