"""Runs a scan's kernel through the lab's ARTIQ, on its core device or on a virtual one.

One kernel plays batch after batch. ARTIQ says whether events were dropped only when a kernel ends, so a batch stays
unconfirmed until then, and a long run's kernel is ended and started again now and then. The outputs
stand meanwhile: only `idle` sends `END`.
"""

import contextlib
import logging
import math
import time
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from qhil.artefacts.artiq import END, PAUSE, KernelProgram
from qhil.artefacts.data import BatchData
from qhil.artefacts.faults import UnderflowError
from qhil.artefacts.plan import Batch
from qhil.devices.artiq.driver.commands import find_command
from qhil.devices.artiq.driver.host import GO, LEAVE
from qhil.devices.artiq.driver.links import (
    DirectSubmission,
    EndedEarlyError,
    MasterSubmission,
    MasterTarget,
    Message,
    Submission,
    master_address,
)
from qhil.devices.artiq.driver.releases import refused_dds, remedy_for_keys, require_clock, require_supported
from qhil.devices.artiq.words import decode_words
from qhil.devices.protocol import Simulator
from qhil.model.wiring import CoreDevice
from qhil.support.errors import InstrumentError
from qhil.targets.artiq.devices import dds_clock

log = logging.getLogger("qhil")

_LONGEST_MOMENT_S = 1
"""A site that takes longer to look for a message was busy itself, as a virtual one is while its model compiles."""


@dataclass(frozen=True)
class Timeouts:
    """All these times are in seconds."""

    compile_s: float = 600
    reply_s: float = 30
    """A reply may take this much more than twice the time that the kernel should need."""
    confirm_every_s: float = 60
    queue_for_idle_s: float = 120
    """Going idle, which cannot be interrupted, waits this long behind a master's other experiments."""


class Site(Protocol):
    """A site is where the kernel runs."""

    def connect(self) -> None: ...

    def launch(self, program: KernelProgram) -> Submission: ...

    def receive(self, link: Submission) -> Message | None:
        """Wait a moment for a message."""

    def simulator(self) -> Simulator | None: ...

    def close(self) -> None: ...


class LabSite:
    """This is the lab's core device. Only ARTIQ connects to it, as any connection ends the kernel that it runs."""

    def __init__(self, core: CoreDevice) -> None:
        self._core = core

    def connect(self) -> None:
        if self._core.master:
            MasterTarget(master_address(self._core), "schedule").close()
        else:
            find_command(self._core, "artiq_run")

    def launch(self, program: KernelProgram) -> Submission:
        if self._core.master:
            return MasterSubmission(master_address(self._core), program, has_management=True)
        return DirectSubmission(self._core, self._core.device_db, program, has_management=True)

    def receive(self, link: Submission) -> Message | None:
        return link.receive(0.1)

    def simulator(self) -> None:
        return None

    def close(self) -> None:
        pass


class _SilenceError(InstrumentError):
    pass


class _RefusedError(InstrumentError):
    """The kernel found a card that is not as it should be, before it left the idle state."""


class ArtiqDriver:
    def __init__(self, core: CoreDevice, site: Site, patience: Timeouts | None = None) -> None:
        self._core = core
        self._site = site
        self._patience = patience or Timeouts()
        self._link: Submission | None = None
        self._batch: Batch | None = None
        self._version = "unknown"
        self._revisions: dict[str, int] = {}
        """These are the revisions of the Urukuls' CPLDs, once a kernel has read them from the cards."""
        self._ready = False
        """The kernel is waiting for a command."""
        self._is_idle = True
        """No kernel has run since the outputs were last known to be idle."""
        self._findings: dict[str, str] = {}
        """These remarks about the core device go into the result."""
        self._playing = False
        self._words: list[int] = []
        self._found: dict[int, int] = {}
        """These are the settings that the run's first kernel read from the cards."""
        self._unconfirmed: set[int] = set()
        self._played_by_kernel: set[int] = set()
        self._confirm_at = math.inf

    def connect(self) -> None:
        self._site.connect()

    def upload(self, batch: Batch) -> None:
        if self._link is not None and batch.programs[self._core.name] != self._program:
            self._end_kernel(LEAVE)
        self._batch = batch
        if self._link is None:
            self._launch()
        self._await_ready()
        # A kernel that initialises cards would do so again, and so disturb them.
        if time.monotonic() >= self._confirm_at and not self._core.initialise:
            self._command(PAUSE)
            self._await_ready()

    def arm(self) -> None:
        self._words = []

    def simulator(self) -> Simulator | None:
        if (simulator := self._site.simulator()) is not None:
            self.start()
        return simulator

    def start(self) -> None:
        if self._ready:
            self._playing = True
            self._command(self._program.number_of(self._current))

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
        """Before the first batch there is no kernel yet: the one that `upload` starts begins by standing."""
        if self._link is None and self._batch is not None:
            self._launch()
        if self._link is not None:
            self._await_ready()

    def pause(self) -> None:
        """A kernel does not hold a master's pipeline for long with no word from the host, so there it is ended."""
        if self._link is not None and self._core.master:
            self._end_kernel(LEAVE)
        elif self._link is not None and self._played_by_kernel and not self._core.initialise:
            self._command(PAUSE)
            self._await_ready()

    def idle(self) -> None:
        """A batch under way is played out, as only a kernel that ends in good order confirms those before it."""
        try:
            if self._link is not None and not self._is_idle:
                self._end_kernel(END)
        finally:
            self._drop_link()
            if not self._is_idle:
                self._restore_idle()

    def close(self) -> None:
        try:
            self._drop_link()
        finally:
            self._site.close()

    def describe(self) -> Mapping[str, str]:
        cards = {f"{name}.proto_rev": str(revision) for name, revision in self._revisions.items()}
        through = "artiq_master" if self._core.master else "artiq_run"
        return {"artiq": self._version, "through": through, **cards, **self._findings}

    @property
    def _current(self) -> Batch:
        assert self._batch is not None
        return self._batch

    @property
    def _program(self) -> KernelProgram:
        program = self._current.programs[self._core.name]
        assert isinstance(program, KernelProgram)
        return program

    @property
    def _reply_s(self) -> float:
        return self._patience.reply_s + 2 * self._program.ramps_ns / 1e9

    def _restore_idle(self) -> None:
        try:
            self._launch(self._patience.queue_for_idle_s)
            self._end_kernel(END)
        except InstrumentError as error:
            cause = f"the outputs of {self._core.name} may not be idle, as no kernel could be run: {error.cause}"
            raise InstrumentError(cause, "Check them before you go on.") from None

    def _launch(self, queue_s: float = math.inf) -> None:
        """Only a kernel that has passed every check is told to go, and so can change an output."""
        try:
            self._start_experiment(queue_s)
            drivers = self._next(self._patience.compile_s)["drivers"]
            for name, clock_hz in drivers["clocks"].items():
                require_clock(self._core, name, dds_clock(self._program.device_db, name), clock_hz)
            if self._next(self._patience.compile_s)["compiled"]:
                self._note_idle_kernel()
        except BaseException:
            self._drop_link()
            raise
        was_idle = self._is_idle
        try:
            self._command(GO)
            self._await_ready()
        except _RefusedError:
            self._is_idle = was_idle
            raise
        self._revisions = drivers["urukuls"]  # The kernel gets ready only if the cards answer with the same.

    def _start_experiment(self, queue_s: float) -> None:
        self._link = self._site.launch(self._program)
        try:
            self._read_version(queue_s if self._link.may_queue else self._patience.compile_s)
        except EndedEarlyError as error:
            if "identifiers" in error.cause and (remedy := remedy_for_keys(self._program.device_db)):
                cause = "ARTIQ refuses the device database, as not every name in it is a Python identifier"
                raise InstrumentError(cause, f"{remedy} Then begin a new run.", self._core.location) from None
            # Another version may not even load the kernel's file, so it is asked with no kernel.
            self._link = self._site.launch(replace(self._program, source=""))
            with contextlib.suppress(EndedEarlyError, _SilenceError):
                self._read_version(self._patience.reply_s)
            raise error from None

    def _read_version(self, timeout_s: float) -> None:
        self._version = self._next(timeout_s)["started"]
        require_supported(self._core, self._version)

    def _note_idle_kernel(self) -> None:
        if "idle_kernel" not in self._findings:
            log.warning(
                "%s has an idle kernel, which starts when this run ends and may change the idle state and the biases",
                self._core.name,
            )
        self._findings["idle_kernel"] = "present"

    def _note_earlier_errors(self, flags: str | None) -> None:
        if flags:
            log.info("an earlier kernel on %s had %s, which this run's data does not depend on", self._core.name, flags)
            self._findings["earlier_errors"] = flags

    def _end_kernel(self, command: int) -> None:
        self._await_ready()
        self._command(command)
        self._await_end(command == END)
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

    def _await_ready(self) -> None:
        due_s = 2 * self._current.duration_ns / 1e9 if self._playing else 0
        while not self._ready:
            match self._next(due_s + self._reply_s):
                case {"words": words}:
                    self._words += words
                case {"found": [slot, word]}:
                    self._command(self._found.setdefault(slot, word))
                case {"earlier": flags}:
                    self._note_earlier_errors(flags)
                    self._is_idle = False
                    self._command(GO)
                case {"ready": _}:
                    self._ready, self._playing = True, False
                case {"ended": outcome}:
                    self._kernel_ended(outcome)
                    if not outcome["again"]:
                        self._drop_link()
                        raise InstrumentError(f"the kernel on {self._core.name} ended before the run did")

    def _await_end(self, goes_idle: bool) -> None:
        while "ended" not in (message := self._next(self._reply_s)):
            pass
        self._is_idle = goes_idle and not message["ended"]["error"]
        self._kernel_ended(message["ended"])

    def _kernel_ended(self, outcome: Mapping[str, Any]) -> None:
        flags, error, in_batch = outcome["flags"], outcome["error"], self._playing
        if not flags:
            self._unconfirmed -= self._played_by_kernel
        doubtful = len(self._played_by_kernel)
        self._forget_kernel()
        self._playing = False
        if (flags or error) and not outcome["again"]:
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
            is_refusal = error["type"] == "ValueError" and not outcome["again"]
            raise (_RefusedError if is_refusal else InstrumentError)(cause, "", next(iter(origins), None))

    def _next(self, timeout_s: float) -> Message:
        """Return the next message. Whatever keeps one from coming ends the link."""
        assert self._link is not None
        silent_s, asked_at = 0.0, time.monotonic()
        try:
            while (message := self._site.receive(self._link)) is None:
                silent_s += min(time.monotonic() - asked_at, _LONGEST_MOMENT_S)
                asked_at = time.monotonic()
                if silent_s > timeout_s:
                    cause = f"{self._core.name} hangs: ARTIQ has been silent for {timeout_s:.3g} s"
                    raise _SilenceError(cause, "Look at the core device's log, and at the network.")
            if "failed" in message:
                raise self._failure(message["failed"])
        except InstrumentError:
            self._drop_link()
            raise
        return message

    def _failure(self, error: Mapping[str, Any]) -> InstrumentError:
        name, kind, text = self._core.name, error["type"], error["text"].replace("\n", "\n    ")
        if dds := error["dds"]:
            return refused_dds(self._core, self._version, dds, dds_clock(self._program.device_db, dds), text)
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
