"""Runs with made-up data, which need no compiler and no simulator."""

import numpy as np

from qhil.artefacts.artiq import KernelProgram
from qhil.artefacts.data import Averages, Shots
from qhil.artefacts.plan import Batch, Plan, Timing
from qhil.artefacts.trace import Played
from qhil.results.store.reader import Provenance
from qhil.results.writer import ResultWriter

GRID = """
    sweep:
      amp: {from: 0, to: 0.3, points: 4}
      phi: {from: 0 deg, to: 180 deg, points: 3}
    shots: 10
    keep: shots
    sequence:
      - pulse: {use: q0.x180, amplitude: amp, phase: phi}
      - measure: {use: q0.measurement, as: first}
      - repeat:
          times: 2
          do:
            - measure: {use: q0.measurement, as: again}
    derive:
      same: again == first
    expect:
      mean(first): {min: 0}
"""
PLAYED = {"played_amplitude": {"units": "1", "channel": "q0.drive", "field": "amplitude", "step": "e.yaml:7"}}
KERNEL = KernelProgram("kasli", "def run(self):\n    pass\n", {"core": {"type": "local"}}, {})


def plan_for(scan, batch_shots=None, boxes=None):
    batch_shots, batches = batch_shots or scan.shots, []
    for box in boxes or [scan.box]:
        for first in range(0, scan.shots, batch_shots):
            shots = range(first, min(first + batch_shots, scan.shots))
            batches.append(Batch(len(batches), box, shots, Timing(0, 0), 1000, {"kasli": KERNEL}))
    return Plan(tuple(batches))


def grid_plan(scan, batch_shots=4):
    """Blocks that are not unbroken runs of the file, and a last batch that is short."""
    return plan_for(scan, batch_shots, [(range(4), range(2)), (range(4), range(2, 3))])


def random_data(scan, batch, attempt=0):
    """The same for the same batch. Results that need not come shot by shot come averaged."""
    rng, data = np.random.default_rng([batch.index, attempt]), {}
    for name, spec in scan.results.items():
        shape = (len(batch.shots), batch.points, *spec.shape)
        values = rng.integers(0, 2, shape).astype(float) if spec.kind == "state" else rng.normal(5, 1, shape)
        averages = Averages(values.mean(axis=0), np.full(shape[1:], len(batch.shots)))
        data[name] = Shots(values) if name in scan.per_shot else averages
    return data


def played_in(batch):
    return {name: Played(np.arange(batch.points) / 8, attributes) for name, attributes in PLAYED.items()}


def create(path, scan, plan, backend="sim"):
    provenance = Provenance(7, backend, {"kasli": backend}, {"qhil": "0.1.0"}, {}, scan.request)
    return ResultWriter.create(path, scan, plan, provenance, played=PLAYED)


def complete(writer, scan, plan, data=random_data):
    for index in writer.pending:
        writer.add(plan.batches[index], data(scan, plan.batches[index]), played_in(plan.batches[index]))
    return writer.finish("complete")


def whole_run(path, scan, plan=None, data=random_data, backend="sim"):
    plan = plan or plan_for(scan)
    with create(path, scan, plan, backend) as writer:
        return complete(writer, scan, plan, data)


def run_giving(folder, scan, backend="sim", **given):
    """One batch in which these results have these values, as (shot, *axes, *own dims) or what broadcasts to it."""

    def data(scan, batch):
        made = {}
        for name, spec in scan.results.items():
            values = np.broadcast_to(np.asarray(given.get(name, 0), float), (scan.shots, *scan.shape, *spec.shape))
            made[name] = Shots(values.reshape(scan.shots, scan.points, *spec.shape))
        return made

    return whole_run(folder / f"{len(list(folder.glob('*.nc')))}.nc", scan, data=data, backend=backend)
