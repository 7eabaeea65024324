"""The `dummy` backend's end of the driver: the lab's ARTIQ, pointed at a virtual core device in this process."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qhil.artefacts.artiq import KernelProgram
from qhil.artefacts.data import BatchData
from qhil.artefacts.faults import Slack
from qhil.artefacts.trace import EVENT, FOREVER, OUTPUT, Events, Foreteller, Response, Source, Waves
from qhil.devices.artiq.driver.commands import environment, find_command, major_version
from qhil.devices.artiq.driver.links import DirectSubmission, MasterSubmission, Message, Submission, write_device_db
from qhil.devices.artiq.driver.releases import remedy_for_keys
from qhil.devices.artiq.simulator.state import ErrorKind
from qhil.devices.artiq.virtual.connection import Connection
from qhil.devices.artiq.virtual.core import VirtualCore, require_known
from qhil.devices.artiq.virtual.crate import LiveCrate
from qhil.devices.artiq.virtual.isolation import isolated
from qhil.devices.artiq.virtual.kernel import Pause
from qhil.devices.protocol import Simulator
from qhil.model.bench_state import Output
from qhil.model.wiring import CoreDevice
from qhil.support.commands import OUT_OF_REACH
from qhil.support.errors import InstrumentError

_TETHER = Path(__file__).with_name("tether.py")
_MASTER_START_S = 120
_SILENCE_S = 60
_CHUNKS_KEPT = 256


class LastPlayed:
    """This remembers what each source last played."""

    def __init__(self) -> None:
        self._chunks = [np.zeros(0, EVENT)]

    def add(self, events: Events) -> None:
        self._chunks.append(events)
        if len(self._chunks) > _CHUNKS_KEPT:
            self._chunks = [self._latest()]

    def _latest(self) -> Events:
        events = np.concatenate(self._chunks, dtype=EVENT)
        newest_first = events[events["kind"] == OUTPUT][::-1]
        latest: Events = newest_first[np.unique(newest_first["source"], return_index=True)[1]]
        return latest

    def restated_at(self, time_ns: int) -> Events:
        rows = self._latest()
        rows["phase_turns"] = (rows["phase_turns"] + rows["frequency_hz"] * (time_ns - rows["time_ns"]) * 1e-9) % 1
        rows["time_ns"] = time_ns
        return rows


class BatchOnCore:
    """This simulates one batch, from the answer to one `next_batch()` to the next, on a clock that starts at 0."""

    waves = Waves()

    def __init__(self, core: VirtualCore, outputs: LastPlayed) -> None:
        self._core, self._crate, self._outputs = core, core.crate, outputs
        self._origin_ns = core.crate.horizon_ns
        self._opening: Events | None = outputs.restated_at(self._origin_ns)
        self._kernel_done = self._finished = False

    @property
    def sources(self) -> Sequence[Source]:
        return self._crate.sources

    @property
    def horizon_ns(self) -> int:
        return FOREVER if self._finished else self._crate.horizon_ns - self._origin_ns

    @property
    def least_slack(self) -> Slack | None:
        return None

    def advance(self) -> Events:
        if self._opening is not None:
            events, self._opening = self._opening, None
        else:
            self._kernel_done = self._kernel_done or self._run_kernel()
            self._finished = self._kernel_done and self._crate.finish()
            events = self._crate.take()
            self._outputs.add(events.copy())
        events["time_ns"] -= self._origin_ns
        return events

    def _run_kernel(self) -> bool:
        """Say whether the batch is over. The driver hears from ARTIQ how it went."""
        deadline = time.monotonic() + _SILENCE_S
        while (pause := self._core.step()) in (Pause.BUSY, Pause.WAITING):
            if pause is Pause.WAITING and time.monotonic() > deadline:
                raise InstrumentError(f"ARTIQ has not answered the virtual core device for {_SILENCE_S} s")
        if pause is not Pause.TRACE:
            for finding in self._crate.findings():
                if finding.kind is ErrorKind.UNSUPPORTED:
                    raise finding.fault
        return pause is not Pause.TRACE

    def supply(self, events: Events, response: Response) -> None:
        events = events.copy()
        events["time_ns"] += self._origin_ns
        self._crate.supply(events, response)

    def foresee(self, edges: Foreteller) -> None:
        self._crate.foresee(edges, self._origin_ns)

    def trigger(self, arrivals_ns: Sequence[int], known_until_ns: int) -> None:
        pass

    def data(self) -> BatchData:
        """There is none, as the results go through ARTIQ, and the driver fetches them."""
        return {}


class VirtualSite:
    """A bench that names a master gets a private one. The lab's own would use the lab's core device."""

    def __init__(self, core: CoreDevice, bench_outputs: Sequence[Output] = ()) -> None:
        self._settings, self._bench_outputs = core, bench_outputs
        self._resources = contextlib.ExitStack()
        self._core: VirtualCore | None = None
        self._master: tuple[str, int] | None = None
        self._outputs = LastPlayed()
        self._batch: BatchOnCore | None = None

    def connect(self) -> None:
        self._major_version = major_version(self._settings)
        require_known(self._major_version)
        self._host = self._resources.enter_context(contextlib.closing(Connection(None)))
        self._folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="qhil-")))

    def launch(self, program: KernelProgram) -> Submission:
        devices = isolated(program.device_db, self._host.address)
        if self._core is None:
            self._program = program
            self._switch_on()
            self._device_db = write_device_db(self._folder, devices)
            if self._settings.master:
                self._master = self._start_master()
        program = replace(program, device_db=devices)
        if self._master is not None:
            return MasterSubmission(self._master, program, has_management=False)
        return DirectSubmission(self._settings, self._device_db, program, has_management=False)

    def _switch_on(self) -> None:
        crate = LiveCrate(
            self._settings, self._program.device_db, self._program.ports, self._major_version, self._bench_outputs
        )
        self._host.hang_up()
        self._core = VirtualCore(self._host, crate, self._major_version, log=lambda text: None)
        self._outputs, self._batch = LastPlayed(), None

    def _start_master(self) -> tuple[str, int]:
        with socket.create_server((self._host.address, 0)) as probe:
            address: tuple[str, int] = probe.getsockname()
        (self._folder / "repository").mkdir()
        command = [find_command(self._settings, "artiq_master"), "--no-localhost-bind", "--bind", address[0]]
        command += [f"--port-control={address[1]}", "--port-notify=0", "--port-logging=0", "--port-broadcast=0"]
        log = self._folder / "master.log"
        with log.open("wb") as output:
            master = subprocess.Popen(
                [sys.executable, "-I", "-S", str(_TETHER), *command],
                cwd=self._folder,
                env=environment(self._settings),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                **OUT_OF_REACH,
            )
        self._resources.enter_context(master)  # This closes its input and waits.
        deadline = time.monotonic() + _MASTER_START_S
        while master.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(address):
                return address
            time.sleep(0.05)
        cause = f"artiq_master did not start: {log.read_text(errors='replace')[-800:]}"
        raise InstrumentError(cause, remedy_for_keys(self._program.device_db) if "identifiers" in cause else "")

    def receive(self, link: Submission) -> Message | None:
        """Outside a batch, nothing is wired to the inputs."""
        assert self._core is not None
        if self._core.is_broken or (self._batch is not None and self._batch.horizon_ns != FOREVER):
            self._switch_on()  # An exception left it in the middle of something.
        if (message := link.receive(0)) is None and self._core.step() is Pause.TRACE:
            self._discard_trace(self._core)
        return message

    def _discard_trace(self, core: VirtualCore) -> None:
        events = core.crate.take()
        self._outputs.add(events)
        core.crate.supply(events, Response(np.zeros(len(events), np.complex128)))

    def simulator(self) -> Simulator:
        assert self._core is not None
        while not self._core.crate.finish():
            self._discard_trace(self._core)
        self._discard_trace(self._core)
        self._batch = BatchOnCore(self._core, self._outputs)
        return self._batch

    def close(self) -> None:
        self._resources.close()
