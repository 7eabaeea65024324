"""How qhil's time and memory grow with the work, and what its first run costs."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import workloads
import yaml
from comparisons import ion_circuit
from session import Session, require

import qhil

MOST_GROWTH = 12
MOST_MEGABYTES = 500
MOST_FOR_FIRST_RUN = 3


@dataclass(frozen=True)
class Growth:
    """`experiment` is run, or only checked, at `size` and at `factor` times that."""

    work: str
    size: int
    experiment: Callable[[Session, int], dict[str, Any]]
    runs: bool = False
    factor: int = 10
    most: int = MOST_GROWTH

    def seconds(self, session: Session, size: int) -> float:
        keys = self.experiment(session, size)

        def work(_: None) -> None:
            if self.runs:
                result = qhil.run(qhil.Experiment(**keys), output=session.new_path(".nc"))
                require(result.status == "passed", "the run ends")
            else:
                qhil.check(qhil.Experiment(**keys))

        if size == self.size:
            work(None)
        return session.ours(work).seconds


def _many_channels(session: Session, count: int) -> dict[str, Any]:
    channels = {f"c{n}": {"output": f"cluster.{1 + n // 4}.out{n % 4}"} for n in range(count)}
    cluster = {"type": "qblox", "modules": dict.fromkeys(range(1, 21), "QCM")}
    bench = {"qhil": 1, "name": "wide", "instruments": {"cluster": cluster}, "channels": channels}
    pulse = {"channel": list(channels), "shape": "gaussian", "duration": "40 ns", "amplitude": "amp"}
    steps = [{"wait": "2 us"}, {"pulse": pulse}]
    return workloads.rabi() | {"bench": session.written(json.dumps(bench), ".yaml"), "sequence": steps}


def _many_qubits(session: Session, count: int) -> dict[str, Any]:
    """This is `rabi_all.yaml`, on a chip of 20 qubits with five on each readout line."""
    channels, calibration = {}, {}
    for n in range(20):
        q, readout = f"q{n}", f"cluster.{11 + n // 5}"
        channels[f"{q}.drive"] = {"output": f"cluster.{1 + n // 2}.out{n % 2}", "lo": "5 GHz"}
        channels[f"{q}.readout"] = {"output": f"{readout}.out0", "input": f"{readout}.in0", "lo": "7 GHz"}
        drive = {"shape": "gaussian", "duration": "40 ns", "amplitude": 0.25 + n / 500, "frequency": f"{5100 + n} MHz"}
        tone = {"duration": "1 us", "amplitude": 0.1, "frequency": f"{7100 + 15 * n} MHz", "threshold": 0}
        calibration[q] = {
            "x180": {"channel": f"{q}.drive", **drive},
            "measurement": {"channel": f"{q}.readout", **tone},
        }
    modules = dict.fromkeys(range(1, 11), "QCM-RF") | dict.fromkeys(range(11, 15), "QRM-RF")
    bench = {
        "calibration": str(session.written(json.dumps(calibration), ".yaml")),
        "instruments": {"cluster": {"type": "qblox", "modules": modules}},
        "channels": channels,
    }
    keys = yaml.load((workloads.CONFIGS / "experiments" / "rabi_all.yaml").read_text(), yaml.BaseLoader)
    return dict(keys, bench=session.written(json.dumps(bench), ".yaml"), for_each={"q": list(calibration)[:count]})


ROWS = {
    "more-shots": Growth("shots of a 100-point Rabi, run", 1000, lambda _, n: workloads.rabi(shots=n), runs=True),
    "more-points": Growth("points of a 1,000-shot Rabi, run", 100, lambda _, n: workloads.rabi(points=n), runs=True),
    "more-gates": Growth(
        "gates for Qblox at 100 shots, checked",
        1000,
        lambda _, n: workloads.gate_sequence(workloads.random_gates(n)) | {"shots": 100},
    ),
    "more-ion-gates": Growth("ion gates at 1 shot, checked", 1000, ion_circuit),
    "more-channels": Growth("channels of a 100 x 1,000 sweep, checked", 4, _many_channels),
    "more-qubits": Growth("qubits under `for_each` in `rabi_all.yaml`, checked", 1, _many_qubits, factor=20, most=25),
}


def peak_megabytes(session: Session, shots: int) -> float:
    """Of a `qhil run` that averages this many shots in all."""
    experiment = session.written(json.dumps({"qhil": 1, **workloads.rabi(shots=shots // 100)}), ".yaml")
    result = session.new_path(".nc")
    session.qhil("run", experiment, "--set", "shots=1")
    # A child starts with the peak of the process that forks it, so a small one stands between.
    peak = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = session.run([sys.executable, "-c", peak, sys.executable, "-m", "qhil", "run", experiment, "-o", result])
    require(int(qhil.open_result(result).dataset["shots_done"].sum()) == shots, "every shot is taken")
    return int(done.stdout.split()[-1]) * 1024 / 1e6


def first_and_later_s(session: Session, example: str) -> tuple[float, float]:
    """A whole `qhil run` with no machine code yet, and the same again."""
    experiment, cache = workloads.CONFIGS / "experiments" / example, str(session.new_path(""))

    def run(_: None) -> str:
        return session.qhil("run", experiment, QHIL_CACHE_DIR=cache).stderr

    first = session.stopwatch.once(run)
    later = session.stopwatch.median(run)
    require("machine code" in first.output and "machine code" not in later.output, "only the first run compiles")
    return first.seconds, later.seconds
