"""Runs experiments that are given as YAML text, end to end."""

import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np

from qhil.artefacts.trace import EVENT, Response
from qhil.compile.planner import compile_scan
from qhil.devices.cosimulator import Cosimulator
from qhil.runners import preparing
from qhil.runners.checking import simulators_of
from qhil.targets.outputs import outputs_of

ROOT = Path(__file__).parent.parent
BENCHES = ROOT / "configs" / "benches"
EXPERIMENTS = ROOT / "configs" / "experiments"
EXAMPLES = [path for path in sorted(EXPERIMENTS.glob("*.yaml")) if "\nbench:" in path.read_text()]
"""These are the example experiments, without the files of blocks beside them."""
KASLI = ROOT / "device_db" / "kasli.py"


def example_text(name):
    """An example without its bench, to be written anywhere."""
    text = (EXPERIMENTS / f"{name}.yaml").read_text()
    return text.replace("\nbench:", "\n#").replace("include: [", f"include: [{EXPERIMENTS}/")


def write(folder, experiment, bench="transmon", calibration=None):
    """Write `experiment.yaml`, with the text's lines as its lines, and return its path.

    `bench` is the name of an example bench, or a bench's text, in which KASLI stands for the example device database.
    `calibration` is written as `calibration.yaml`.
    """
    bench_path = BENCHES / f"{bench}.yaml"
    if "\n" in bench:
        bench_path = folder / "bench.yaml"
        bench_path.write_text(textwrap.dedent(bench).lstrip("\n").replace("KASLI", str(KASLI)), encoding="utf-8")
    if calibration is not None:
        (folder / "calibration.yaml").write_text(textwrap.dedent(calibration).lstrip("\n"), encoding="utf-8")
    path = folder / "experiment.yaml"
    path.write_text(f"{textwrap.dedent(experiment).strip()}\nbench: {bench_path}\n", encoding="utf-8")
    return path


def scan_of(folder, experiment, bench="transmon", calibration=None):
    return preparing.load(write(folder, experiment, bench, calibration))


def plan_of(folder, experiment, bench="transmon", calibration=None):
    """Compiled, but not checked."""
    return compile_scan(scan_of(folder, experiment, bench, calibration))


def checked(folder, experiment, bench="transmon", calibration=None):
    """Compiled, executed and compared with what was asked. Returns `.scan`, `.plan` and `.report`."""
    return preparing.prepare(scan_of(folder, experiment, bench, calibration))


def run(folder, experiment, bench="transmon", calibration=None, runner="sim", seed=0):
    """Returns the `Result`."""
    from qhil.runners.running import run_prepared

    scan = scan_of(folder, experiment, bench, calibration)
    return run_prepared(preparing.prepare(scan, runner), preparing.result_path(scan, folder=folder), seed)


class Recorder:
    """Keeps the trace, and answers every window with one reading."""

    def __init__(self, reading=0):
        self.reading = reading
        self.parts = [np.empty(0, EVENT)]

    def respond(self, events, response: Response):
        self.parts.append(events.copy())
        response.readings += self.reading


def trace_of(scan, batch, reading=0):
    """Execute one batch. Returns its events, and the `Cosimulator` with their `.sources`, `.waves` and `.start_ns`."""
    lab, recorder = Cosimulator(simulators_of(scan, batch), scan.links, outputs=outputs_of(scan)), Recorder(reading)
    lab.run([recorder])
    return np.concatenate(recorder.parts), lab


def with_programs(plan, change):
    """The plan with each program replaced by `change(program)`."""
    programs = {id(program): program for batch in plan.batches for program in batch.programs.values()}
    changed = {key: change(program) for key, program in programs.items()}
    batches = [replace(b, programs={name: changed[id(p)] for name, p in b.programs.items()}) for b in plan.batches]
    return replace(plan, batches=tuple(batches))
