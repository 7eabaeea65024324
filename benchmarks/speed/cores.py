"""What a second core gives a long simulated run."""

import json
from dataclasses import dataclass
from pathlib import Path

import workloads
from session import Session, require
from timing import Stopwatch

import qhil

LEAST_GAIN = 1.7


@dataclass(frozen=True)
class LongRun:
    work: str
    experiment: Path
    shots: int

    def seconds(self, session: Session) -> list[float]:
        """Time a whole `qhil run` with one job and with two. This is wall time, whatever the other rows count."""
        session.qhil("run", self.experiment, "--set", "shots=200")
        results = {jobs: session.new_path(".nc") for jobs in (1, 2)}

        def run(jobs: int) -> None:
            session.qhil("run", self.experiment, "--set", f"shots={self.shots}", "--jobs", jobs, "-o", results[jobs])

        seconds = [Stopwatch().once(run, jobs).seconds for jobs in results]
        alone, together = (qhil.open_result(each).dataset for each in results.values())
        require(alone.equals(together) and (alone["shots_done"] == self.shots).all(), "two jobs give the same data")
        return seconds


def long_runs(session: Session) -> list[LongRun]:
    rabi = session.written(json.dumps({"qhil": 1, **workloads.rabi()}), ".yaml")
    return [
        LongRun("a 100-point Rabi on Qblox", rabi, 500_000),
        LongRun("`ion_scan.yaml` on ARTIQ", workloads.CONFIGS / "experiments" / "ion_scan.yaml", 30_000),
    ]
