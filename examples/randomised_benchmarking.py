"""Randomised benchmarking of one transmon: depths to 1024, 30 seeds, and the error per Clifford from a fit.

    python examples/randomised_benchmarking.py

Each sweep point picks one random sequence with a `choose` step. qhil plays a gate in one instruction, and splits the
sequences into as many batches as the sequencer's memory needs.
"""

import math
import random
from pathlib import Path

import numpy as np

import qhil

BENCH = Path(__file__).parent.parent / "configs" / "benches" / "transmon.yaml"


def rotation(degrees: int, axis_degrees: int) -> np.ndarray:
    """What a pulse does to the Bloch vector. Quarter turns make its entries whole numbers."""
    angle, axis = math.radians(degrees), math.radians(axis_degrees)
    x, y = math.cos(axis), math.sin(axis)
    cross = np.array([[0, 0, y], [0, 0, -x], [-y, x, 0]])
    return np.rint(np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross).astype(int)


def clifford_group() -> dict[bytes, tuple[np.ndarray, list[dict]]]:
    """The 24 rotations, each with the shortest list of pulse steps that makes it."""
    gates = [
        (rotation(degrees, axis), {"pulse": {"use": f"q0.x{degrees}", "phase": f"{axis} deg"}})
        for degrees, axes in ((90, (0, 90, 180, 270)), (180, (0, 90)))
        for axis in axes
    ]
    found = [(np.eye(3, dtype=int), [])]
    for matrix, steps in found:
        for gate, step in gates:
            if not any(np.array_equal(gate @ matrix, known) for known, _ in found):
                found.append((gate @ matrix, [*steps, step]))
    return {matrix.tobytes(): (matrix, steps) for matrix, steps in found}


CLIFFORDS = clifford_group()


def random_sequence(depth: int, seed: int) -> list[dict]:
    """So many random Cliffords, then the one that undoes them."""
    total, sequence = np.eye(3, dtype=int), []
    for matrix, steps in random.Random(f"{depth} {seed}").choices(list(CLIFFORDS.values()), k=depth):
        total = matrix @ total
        sequence += steps
    return sequence + CLIFFORDS[total.T.tobytes()][1]


def benchmarking(doublings: int = 10, seeds: int = 30, shots: int = 40) -> qhil.Experiment:
    """The depths are 1, 2, 4 and so on, to 2 to the power `doublings`."""
    # Every depth comes up once for each seed, so that drift over the run does not look like decay.
    cases = [random_sequence(2**power, seed) for seed in range(seeds) for power in range(doublings + 1)]
    return qhil.Experiment(
        bench=str(BENCH),
        sweep={"case": {"from": 0, "to": len(cases) - 1, "step": 1}},
        shots=shots,
        sequence=[
            {"wait": "200 us"},
            {"choose": {"index": "case", "cases": cases}},
            {"measure": {"use": "q0.measurement", "as": "p1"}},
        ],
        # Survival ends at one half if the readout favours neither state. Short sequences cannot find that level.
        fit={
            "survival": {
                "model": "exponential",
                "x": f"2 ** (case % {doublings + 1})",
                "y": "1 - p1",
                "fixed": {"offset": 0.5},
            }
        },
    )


def error_per_clifford(result: qhil.Result) -> tuple[float, float]:
    """With its standard error. Survival falls as `p ** depth`, and the error is `(1 - p) / 2`."""
    decay = result.fits["survival"]["decay"]
    p = math.exp(-1 / decay.value)
    return (1 - p) / 2, p * decay.stderr / decay.value**2 / 2


if __name__ == "__main__":
    result = qhil.run(benchmarking())
    error, stderr = error_per_clifford(result)
    print(f"error per Clifford: {error:.2e} +- {stderr:.1e} (simulated), saved in {result.path}")
