"""Runs a scan's kernel through the lab's ARTIQ, on its core device or on a virtual one.

One kernel plays batch after batch. ARTIQ says whether events were dropped only when a kernel ends, so a batch stays
unconfirmed until then, and a long run's kernel is ended and started again now and then.
"""

import math
import time
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from qhil.artefacts.artiq import KernelProgram
from qhil.artefacts.data import BatchData
from qhil.artefacts.faults import UnderflowError
from qhil.artefacts.plan import Batch
from qhil.devices.artiq.driver_commands import find_command
from qhil.devices.artiq.driver_host import END, RESTART
from qhil.devices.artiq.driver_links import Link, MasterLink, MasterTarget, Message, ProcessLink, master_address
from qhil.devices.artiq.words import decode_words
from qhil.devices.protocol import Simulator
from qhil.model.diagnostics import InstrumentError
from qhil.model.wiring import CoreDevice


@dataclass(frozen=True)
class Patience:
    """All in seconds."""

    compile_s: float = 600
    reply_s: float = 30
    """Beyond twice the time that the kernel should need."""
    confirm_every_s: float = 60
    queue_for_idle_s: float = 120
    """Behind a master's other experiments, on the way out, which cannot be interrupted."""


class Site(Protocol):
    """Where the kernel runs."""

    def connect(self) -> None: ...

    def launch(self, program: KernelProgram) -> Link: ...

    def receive(self, link: Link) -> Message | None:
        """Wait a moment for a message."""

    def simulator(self) -> Simulator | None: ...

    def close(self) -> None: ...


class LabSite:
    """The lab's core device. Only ARTIQ connects to it: any connection ends the kernel that it is running."""

    def __init__(self, core: CoreDevice) -> None:
        self._core = core

    def connect(self) -> None:
        if self._core.master:
            MasterTarget(master_address(self._core), "schedule").close()
        else:
            find_command(self._core, "artiq_run")

    def launch(self, program: KernelProgram) -> Link:
        if self._core.master:
            return MasterLink(master_address(self._core), program)
        return ProcessLink(self._core, self._core.device_db, program)

    def receive(self, link: Link) -> Message | None:
        return link.receive(0.1)

    def simulator(self) -> None:
        return None

    def close(self) -> None:
        pass


class ArtiqDriver:
    def __init__(self, core: CoreDevice, site: Site, patience: Patience | None = None) -> None:
        self._core = core
        self._site = site
        self._patience = patience or Patience()
        self._link: Link | None = None
        self._batch: Batch | None = None
        self._version = "unknown"
        self._expected_revisions: dict[str, int] = {}
        self._revisions: dict[str, int] = {}
        """Of the Urukuls' CPLDs, once a kernel has read them from the cards."""
        self._ready = False
        """The kernel is waiting for a command."""
        self._at_rest = True
        """No batch has begun since the outputs were last known to be idle."""
        self._playing = False
        self._words: list[int] = []
        self._found: dict[int, int] = {}
        """The settings that the run's first kernel read from the cards."""
        self._unconfirmed: set[int] = set()
        self._played_by_kernel: set[int] = set()
        self._confirm_at = math.inf

    def connect(self) -> None:
        self._site.connect()

    def upload(self, batch: Batch) -> None:
        if self._link is not None and batch.programs[self._core.name] != self._program:
            self._end_kernel()
        self._batch = batch
        if self._link is None:
            self._launch()
        self._await_ready()
        # A kernel that initialises cards would do so again, and so disturb them.
        if time.monotonic() >= self._confirm_at and not self._core.initialise:
            self._command(RESTART)
            self._await_end()
            self._await_ready()

    def arm(self) -> None:
        self._words = []

    def simulator(self) -> Simulator | None:
        if (simulator := self._site.simulator()) is not None:
            self.start()
        return simulator

    def start(self) -> None:
        if self._ready:
            self._at_rest, self._playing = False, True
            self._command(self._current.index)

    def wait(self) -> None:
        self._await_ready()

    def fetch(self) -> BatchData:
        batch = self._current
        data = decode_words(self._program, batch, np.array(self._words, np.int64))
        self._unconfirmed.add(batch.index)
        self._played_by_kernel.add(batch.index)
        self._confirm_at = min(self._confirm_at, time.monotonic() + self._patience.confirm_every_s)
        return data

    def unconfirmed(self) -> Set[int]:
        return frozenset(self._unconfirmed)

    def stand(self) -> None:
        self.idle()

    def idle(self) -> None:
        """A batch under way is played out, as only a kernel that ends in good order confirms those before it."""
        try:
            if self._link is not None and (self._ready or not self._at_rest or self._played_by_kernel):
                self._end_kernel()
        finally:
            self._drop_link()
            if not self._at_rest:
                self._restore_idle()

    def close(self) -> None:
        try:
            self._drop_link()
        finally:
            self._site.close()

    def describe(self) -> Mapping[str, str]:
        cards = {f"{name}.proto_rev": str(revision) for name, revision in self._revisions.items()}
        return {"artiq": self._version, "through": "artiq_master" if self._core.master else "artiq_run", **cards}

    @property
    def _current(self) -> Batch:
        assert self._batch is not None
        return self._batch

    @property
    def _program(self) -> KernelProgram:
        program = self._current.programs[self._core.name]
        assert isinstance(program, KernelProgram)
        return program

    def _restore_idle(self) -> None:
        try:
            self._launch(self._patience.queue_for_idle_s)
            self._end_kernel()
        except InstrumentError as error:
            cause = f"the outputs of {self._core.name} may not be idle, as no kernel could be run: {error.cause}"
            raise InstrumentError(cause, "Check them before you go on.") from None

    def _launch(self, queue_s: float = math.inf) -> None:
        self._link = self._site.launch(self._program)
        self._version = self._next(queue_s if self._link.may_queue else self._patience.compile_s)["started"]
        self._await_ready(self._patience.compile_s)

    def _end_kernel(self) -> None:
        self._await_ready()
        self._command(END)
        self._await_end()
        self._drop_link(self._patience.reply_s)

    def _drop_link(self, grace_s: float = 0) -> None:
        link, self._link = self._link, None
        self._ready = self._playing = False
        self._forget_kernel()
        if link is not None:
            link.close(grace_s)

    def _forget_kernel(self) -> None:
        self._played_by_kernel = set()
        self._confirm_at = math.inf

    def _command(self, command: int) -> None:
        assert self._link is not None
        self._ready = False
        self._link.send(command)

    def _await_ready(self, timeout_s: float | None = None) -> None:
        due_s = 2 * self._current.duration_ns / 1e9 if self._playing else 0
        while not self._ready:
            match self._next(timeout_s or due_s + self._patience.reply_s):
                case {"words": words}:
                    self._words += words
                case {"found": [slot, word]}:
                    self._command(self._found.setdefault(slot, word))
                case {"urukuls": revisions}:
                    self._expected_revisions = revisions
                case {"ready": _}:
                    self._revisions = self._expected_revisions
                    self._ready, self._at_rest, self._playing = True, True, False
                case {"ended": outcome}:
                    self._kernel_ended(outcome)
                    self._drop_link()
                    raise InstrumentError(f"the kernel on {self._core.name} ended before the run did")

    def _await_end(self) -> None:
        while "ended" not in (message := self._next(self._patience.reply_s)):
            pass
        self._kernel_ended(message["ended"])

    def _kernel_ended(self, outcome: Mapping[str, Any]) -> None:
        flags, error, in_batch = outcome["flags"], outcome["error"], self._playing
        if not flags:
            self._unconfirmed -= self._played_by_kernel
        doubtful = len(self._played_by_kernel)
        self._forget_kernel()
        self._playing = False
        if (flags or error) and not (error and in_batch):  # only then has the host started the kernel again
            self._drop_link(1)
        if flags:
            cause = f"{self._core.name} dropped events: ARTIQ reports {flags}"
            remedy = f"Its log has the channels. `qhil resume` takes again the {doubtful} batches of that kernel."
            raise InstrumentError(cause, remedy)
        if error:
            origins = [self._program.origins[line] for line in error["lines"] if line in self._program.origins]
            cause = f"the kernel on {self._core.name} raised {error['type']}: {error['text']}"
            if error["type"] == "RTIOUnderflow" and in_batch:
                remedy = "Leave more time before this step, or give the bench the `cpu_costs` of this core device."
                raise UnderflowError(cause, remedy, next(iter(origins), None))
            raise InstrumentError(cause, "", next(iter(origins), None))

    def _next(self, timeout_s: float) -> Message:
        """The next message. Whatever keeps one from coming ends the link."""
        assert self._link is not None
        deadline = time.monotonic() + timeout_s
        try:
            while (message := self._site.receive(self._link)) is None:
                if time.monotonic() > deadline:
                    cause = f"{self._core.name} hangs: ARTIQ has been silent for {timeout_s:.3g} s"
                    raise InstrumentError(cause, "Look at the core device's log, and at the network.")
            if "failed" in message:
                raise self._failure(message["failed"])
        except InstrumentError:
            self._drop_link()
            raise
        return message

    def _failure(self, error: Mapping[str, Any]) -> InstrumentError:
        name, kind, text = self._core.name, error["type"], error["text"].replace("\n", "\n    ")
        if kind == "CompileError":
            remedy = "Check that the device database names the cards that the crate has, with ARTIQ 8 or 9."
            return InstrumentError(f"ARTIQ cannot compile the kernel for {name}: {text}", remedy)
        if kind == "LookupError":
            remedy = "Give the bench the master's device database, or run `artiq_client scan-devices`."
            if not self._core.master:
                remedy = "Restore the device database that this run began with, or begin a new run."
            return InstrumentError(f"{name} is wired differently: {text}", remedy, self._core.location)
        if kind.startswith(("Connection", "BrokenPipe", "Timeout", "OSError", "gaierror")):
            remedy = "Check the network, and that nothing else connects to it: a new connection ends the kernel."
            return InstrumentError(f"ARTIQ has no connection to {name}: {text}", remedy)
        return InstrumentError(f"ARTIQ failed to run the kernel on {name}: {kind}: {text}")
