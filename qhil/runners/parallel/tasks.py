"""One batch as a task that needs none of the run's files: how it is packed, and how a worker simulates it.

Only text and bytes travel, so every executor carries them alike, and a worker compares versions before it unpacks.
"""

from __future__ import annotations

import pickle
import secrets
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

from qhil.artefacts.data import BatchData
from qhil.artefacts.plan import Batch
from qhil.artefacts.trace import Listener
from qhil.devices.physics.history import History
from qhil.devices.protocol import Backend
from qhil.devices.vendors import vendor_of
from qhil.model.scan import Scan
from qhil.model.simulated import SimulatedDevice
from qhil.runners.playing import Conditions, simulators_behind, start_and_fetch, upload_and_arm, wire_up
from qhil.support.carried_plugins import CarriedPlugin
from qhil.support.errors import InputError, InstrumentError, QhilError
from qhil.support.plugins import Plugin, PluginError
from qhil.support.source_hashes import hash_of

_PARTS_KEPT = 16

_setting_up = threading.Lock()
"""Threads share the unpacked parts. Reading a device's keys, and importing its model, are not safe side by side."""


@dataclass(frozen=True)
class Outcome:
    data: BatchData
    kept: str
    """This is the snapshot of the devices' `History` after the batch."""


@dataclass(frozen=True)
class _Task:
    """What many batches share is pickled once, and a worker keeps it unpacked with what it has made of it."""

    bench: bytes
    devices: bytes
    programs: Mapping[str, bytes]
    batch: Batch
    seed: int
    elapsed_ns: int
    kept: str
    token: str
    """Dask takes equal tasks for one, so that to cancel one run's would cancel another's."""


@cache
def software() -> str:
    """Name what must be the same in every worker. Many commits of qhil have one version, so its source counts too."""
    files = (path for path in Path(__file__).parents[2].rglob("*") if path.suffix in (".py", ".kernel", ".ll"))
    sources = sorted(hash_of(path.read_bytes()) for path in files)
    qhil, numpy, llvmlite = map(metadata.version, ("qhil", "numpy", "llvmlite"))
    return f"qhil {qhil} (source {hash_of(''.join(sources).encode())[:8]}), numpy {numpy} and llvmlite {llvmlite}"


class Packer:
    def __init__(self) -> None:
        self._parts: dict[int, tuple[object, bytes]] = {}
        """Each part is held beside its pickle, so that no other object can take its identity."""
        self._carried = cache(CarriedPlugin.of)

    def pack(self, conditions: Conditions, kept: str) -> bytes:
        scan, batch = conditions.scan, conditions.batch
        task = _Task(
            self._pickled(scan, lambda: (_only_bench(scan), conditions.outputs)),
            self._pickled(conditions.devices, lambda: self._with_plugins(conditions.devices)),
            {name: self._pickled(program) for name, program in batch.programs.items()},
            replace(batch, programs={}),
            conditions.seed,
            conditions.elapsed_ns,
            kept,
            secrets.token_hex(8),
        )
        return pickle.dumps(task)

    def _pickled(self, part: object, portable: Callable[[], object] | None = None) -> bytes:
        entry = self._parts.pop(id(part), None) or (part, pickle.dumps(portable() if portable else part))
        self._parts[id(part)] = entry
        if len(self._parts) > _PARTS_KEPT:
            del self._parts[next(iter(self._parts))]
        return entry[1]

    def _with_plugins(self, devices: Mapping[str, SimulatedDevice]) -> object:
        carried = {name: self._carried(each.plugin) for name, each in devices.items() if each.plugin}
        return {name: replace(each, plugin=None) for name, each in devices.items()}, carried


def _only_bench(scan: Scan) -> Scan:
    return Scan(scan.location, scan.wiring, scan.channels, (), 1, (), {})


def simulated_backends(scan: Scan) -> dict[str, Backend]:
    return {each.name: vendor_of(each).open_backend(scan, each, "sim") for each in scan.instruments}


def play(backends: Mapping[str, Backend], conditions: Conditions, history: History, *more: Listener) -> BatchData:
    with _setting_up:
        upload_and_arm(list(backends.values()), conditions.batch)
        cosimulator, devices = wire_up(simulators_behind(backends), conditions, history)
    cosimulator.run([*devices, *more])
    data = start_and_fetch(list(backends.values()))
    for backend in backends.values():
        backend.close()
    return data


def simulate(wanted_software: str, packed: bytes) -> bytes:
    """A worker runs this. It answers with the pickle of an `Outcome`, or of a `QhilError` for the run to raise."""
    if software() != wanted_software:
        cause = f"a worker has {software()}, but this run has {wanted_software}"
        return pickle.dumps(InputError(cause, "Install the same on every worker, and start the workers again."))
    task: _Task = pickle.loads(packed)
    history = History().restore(task.kept)
    try:
        with _setting_up:
            programs = {name: _unpickled(program) for name, program in task.programs.items()}
            batch, (scan, outputs) = replace(task.batch, programs=programs), _unpickled(task.bench)
            conditions = Conditions(scan, outputs, _devices(task.devices), batch, task.seed, task.elapsed_ns)
            backends = _backends(task.bench, threading.get_ident())
        data = play(backends, conditions, history)
        return pickle.dumps(Outcome(data, history.snapshot()))
    except QhilError as error:  # A subclass may hold what cannot be pickled.
        kind = next(kind for kind in (PluginError, InputError, InstrumentError) if isinstance(error, kind))
        return pickle.dumps(kind(error.cause, error.remedy, error.location))


@lru_cache(_PARTS_KEPT)
def _unpickled(part: bytes) -> Any:
    return pickle.loads(part)


@lru_cache(_PARTS_KEPT)
def _backends(bench: bytes, thread: int) -> dict[str, Backend]:
    """They take a twentieth of a batch's time to open, and hold the batch that one thread is simulating."""
    return simulated_backends(_unpickled(bench)[0])


@lru_cache(1)
def _devices(part: bytes) -> dict[str, SimulatedDevice]:
    devices, carried = pickle.loads(part)
    plugins: dict[str, Plugin] = {name: each.arrived() for name, each in carried.items()}
    return {name: replace(each, plugin=plugins.get(name)) for name, each in devices.items()}
