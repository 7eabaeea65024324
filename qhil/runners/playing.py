"""The steps of playing one batch, which a rig and a worker share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qhil.artefacts.data import BatchData
from qhil.artefacts.plan import Batch
from qhil.artefacts.trace import Listener
from qhil.devices.cosimulator import Cosimulator
from qhil.devices.physics.building import build_devices
from qhil.devices.physics.history import History
from qhil.devices.protocol import Backend, Simulator
from qhil.model.bench_state import Output
from qhil.model.scan import Scan
from qhil.model.simulated import SimulatedDevice

_JITTER_STREAM = 256
"""A device's name picks its stream of random numbers, and this lies beyond any byte of a name."""


@dataclass(frozen=True, eq=False)
class Conditions:
    """These, and what the devices have kept in their `History`, decide a simulated batch's data."""

    scan: Scan
    outputs: Sequence[Output]
    devices: Mapping[str, SimulatedDevice]
    batch: Batch
    seed: int
    elapsed_ns: int

    def are_same_as(self, other: Conditions) -> bool:
        """Both must come from one rig, whose devices differ only in the host channels that their keys follow."""
        return self.scan is other.scan and self.batch is other.batch and self._numbers == other._numbers

    @property
    def _numbers(self) -> object:
        return self.seed, self.elapsed_ns, [device.names.host_values for device in self.devices.values()]


def wire_up(
    simulators: Mapping[str, Simulator], conditions: Conditions, history: History
) -> tuple[Cosimulator, list[Listener]]:
    scan, seed, index = conditions.scan, conditions.seed, conditions.batch.index
    jitter = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index, _JITTER_STREAM)))
    cosimulator = Cosimulator(simulators, scan.links, jitter, conditions.outputs)
    stream = np.random.SeedSequence(seed, spawn_key=(index,))
    history.elapsed_ns = conditions.elapsed_ns
    devices = build_devices(conditions.devices, scan.wiring, cosimulator.sources, cosimulator.waves, stream, history)
    return cosimulator, devices


def simulators_behind(backends: Mapping[str, Backend]) -> dict[str, Simulator]:
    return {name: each for name, backend in backends.items() if (each := backend.simulator())}


def upload_and_arm(backends: Sequence[Backend], batch: Batch) -> None:
    for backend in backends:
        backend.upload(batch)
    for backend in backends:
        backend.arm()


def start_and_fetch(backends: Sequence[Backend]) -> BatchData:
    for backend in backends:
        backend.start()
    for backend in reversed(backends):
        backend.wait()
    # The last bit of a sum depends on the order of an array in memory, which the way back from a worker does not keep.
    return {
        name: type(data)(*map(np.ascontiguousarray, vars(data).values()))
        for backend in backends
        for name, data in backend.fetch().items()
    }
