"""Tunes random traps with the plan in `configs/trap`, and holds each verdict to the simulated truth.

    python benchmarks/random_traps.py [--traps N] [--first SEED] [--flawed]

`docs/reference/ion-routines.md` has the figures. It exits with 1 if a tune-up reports success falsely.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import qhil
from tests.routines.random_traps import FLAWS, draw_trap, truth_of


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traps", type=int, default=8)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--flawed", action="store_true", help=f"give each trap one flaw, in turn: {', '.join(FLAWS)}")
    arguments = parser.parse_args()
    tuned = false = 0
    for seed in range(arguments.first, arguments.first + arguments.traps):
        flaw = list(FLAWS)[seed % len(FLAWS)] if arguments.flawed else None
        with tempfile.TemporaryDirectory() as name:
            draw_trap(folder := Path(name), seed, flaw)
            start = time.process_time()
            found = qhil.tune(folder / "tune.yaml", allow_simulated=True, seed=seed, output=folder / "out")
            tries = sum(map(len, found.results.values()))
            line = f"trap {seed} ({flaw or 'no flaw'}), {tries} tries, {time.process_time() - start:.0f} s of CPU: "
            if found.status == "passed":
                truth = truth_of(folder)
                tuned, false = tuned + truth.is_tuned, false + (not truth.is_tuned)
                line += "tuned" if truth.is_tuned else "FALSE SUCCESS"
                line += "".join(f", {key} {value:.3g}" for key, value in vars(truth).items())
            else:
                line += f"set aside: {found.set_aside['ion0']}"
            print(line, flush=True)
    print(f"{tuned} of {arguments.traps} tuned, and {false} false successes")
    return int(false > 0)


if __name__ == "__main__":
    sys.exit(main())
