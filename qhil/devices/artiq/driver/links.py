"""The two ways to have ARTIQ run a kernel: as a child `artiq_run`, or submitted to an `artiq_master`."""

import collections
import contextlib
import json
import logging
import math
import queue
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from pathlib import Path
from typing import IO, Any, Protocol
from urllib.parse import urlsplit

from qhil.artefacts.artiq import KernelProgram
from qhil.devices.artiq.driver.commands import environment, find_command
from qhil.devices.artiq.driver.host import CLASS_NAME, PREFIX, hosted_source
from qhil.model.wiring import CoreDevice
from qhil.support.commands import OUT_OF_REACH
from qhil.support.errors import InputError, InstrumentError

Message = dict[str, Any]

MASTER_PORT = 3251
_MASTER_TIMEOUT_S = 30
_POLL_S = 0.01
_QUEUED_S = 5

log = logging.getLogger("qhil")


class EndedEarlyError(InstrumentError):
    """The experiment is over, and did not say why."""


class Submission(Protocol):
    """A submission is one experiment in ARTIQ."""

    may_queue: bool
    """It is true if the experiment may have to wait for others before it starts."""

    def send(self, command: int) -> None: ...

    def receive(self, timeout_s: float) -> Message | None:
        """Return the next message, if one comes in time. Raise `InstrumentError` once no more can come."""

    def close(self, grace_s: float) -> None:
        """Let the experiment end by itself for this long, and then kill it."""


class DirectSubmission:
    may_queue = False

    def __init__(self, core: CoreDevice, device_db: Path, program: KernelProgram, has_management: bool) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="qhil-")
        folder = Path(self._folder.name)
        (folder / "kernel.py").write_text(hosted_source(program, None, has_management), encoding="utf-8")
        if device_db.suffix.lower() == ".json":
            device_db = write_device_db(folder, _actual(program.device_db))
        command = [find_command(core, "artiq_run"), "--device-db", str(device_db.absolute())]
        command += ["--dataset-db", str(folder / "datasets.mdb"), "-c", CLASS_NAME, str(folder / "kernel.py")]
        try:
            self._process = subprocess.Popen(
                command,
                cwd=device_db.parent,
                env=environment(core),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                **OUT_OF_REACH,
            )
        except OSError as error:
            raise InstrumentError(f"cannot start {command[0]}: {error}", "Check the ARTIQ installation.") from None
        self._messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._log: collections.deque[str] = collections.deque(maxlen=12)
        threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True).start()

    def _read(self, output: IO[bytes]) -> None:
        with output:
            for raw in output:
                line = raw.decode(errors="replace").rstrip()
                try:
                    self._messages.put(json.loads(line.removeprefix(PREFIX) if line.startswith(PREFIX) else ""))
                except ValueError:
                    self._log.extend([line] if line else [])
        self._messages.put(None)

    def send(self, command: int) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):  # `receive` says why it has gone.
            self._process.stdin.write(b"%d\n" % command)
            self._process.stdin.flush()

    def receive(self, timeout_s: float) -> Message | None:
        try:
            message = self._messages.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if message is None:
            said = "".join(f"\n    {line}" for line in self._log)
            raise EndedEarlyError(f"artiq_run ended early, with status {self._stop(1)}{said}")
        return message

    def _stop(self, grace_s: float) -> int:
        try:
            return self._process.wait(grace_s)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()

    def close(self, grace_s: float) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._stop(grace_s)
        self._folder.cleanup()


def _actual(device_db: Any) -> dict[str, Any]:
    """Undo `acts_as`."""
    return {
        name: entry | {"class": entry["actual_class"]} if isinstance(entry, dict) and "actual_class" in entry else entry
        for name, entry in device_db.items()
    }


def write_device_db(folder: Path, devices: dict[str, Any]) -> Path:
    path = folder / "device_db.py"
    path.write_text(f"import json\n\ndevice_db = json.loads({json.dumps(devices)!r})\n", encoding="utf-8")
    return path


def master_address(core: CoreDevice) -> tuple[str, int]:
    text = core.master or ""
    try:
        parts = urlsplit(f"//[{text}]" if text.count(":") > 1 and "[" not in text else f"//{text}")
        if parts.hostname and not parts.path:
            return parts.hostname, parts.port or MASTER_PORT
    except ValueError:
        pass
    raise InputError(f"'{text}' is not a master's address", "Write `host` or `host:port`.", core.location)


class _NotThereError(Exception):
    """The master has no such dataset or run."""


class MasterTarget:
    """This calls one of a master's objects. Its RPCs are lines of PYON, and all said here is JSON in both versions."""

    def __init__(self, address: tuple[str, int], name: str) -> None:
        self._where = f"the ARTIQ master at {address[0]}, port {address[1]}"
        try:
            with socket.create_connection(address, _MASTER_TIMEOUT_S) as connection:
                self._stream = connection.makefile("rwb")
        except OSError as error:
            remedy = "Start it, or correct `master` in the bench."
            raise InstrumentError(f"cannot reach {self._where}: {error}", remedy) from None
        self._exchange(f"{name} pyon_v2" if "pyon_v2" in self._greet() else name)

    def _greet(self) -> list[str]:
        """Return the features that the master offers."""
        try:
            return list(json.loads(self._exchange("ARTIQ pc_rpc")).get("features", []))
        except (InstrumentError, ValueError, AttributeError):
            self.close()
            cause = f"{self._where} does not answer in plain text: it asks for SSL, or this is not its control port"
            remedy = "qhil cannot speak SSL. Start the master without `--ssl`, or correct `master` in the bench."
            raise InstrumentError(cause, remedy) from None

    def _exchange(self, line: str) -> bytes:
        try:
            self._stream.write(line.encode() + b"\n")
            self._stream.flush()
            if reply := self._stream.readline():
                return reply
            raise ConnectionError("it closed the connection")
        except OSError as error:
            raise InstrumentError(f"lost {self._where}: {error}", "Look at the master's log.") from None

    def call(self, method: str, *arguments: Any) -> Any:
        line = self._exchange(json.dumps({"action": "call", "name": method, "args": arguments, "kwargs": {}}))
        try:
            reply = json.loads(line)
        except ValueError:
            raise InstrumentError(f"{self._where} answered `{method}` with {line[:80]!r}") from None
        if reply["status"] == "ok":
            return reply["ret"]
        if reply["exception"]["class"] == "KeyError":
            raise _NotThereError
        raise InstrumentError(f"{self._where} refused `{method}`: {reply['exception']['message']}")

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.close()


class MasterSubmission:
    """This submits the source itself and talks through datasets, so the master may be on another machine.

    A thread does the talking, as an interrupt in the middle of a call would leave its reply for the next.
    """

    may_queue = True

    def __init__(self, address: tuple[str, int], program: KernelProgram, has_management: bool) -> None:
        self._key = f"qhil.{uuid.uuid4().hex[:12]}"
        source = hosted_source(program, self._key, has_management)
        experiment = {"log_level": logging.WARNING, "content": source, "class_name": CLASS_NAME, "arguments": {}}
        with contextlib.ExitStack() as targets:
            self._schedule = targets.enter_context(contextlib.closing(MasterTarget(address, "schedule")))
            self._datasets = targets.enter_context(contextlib.closing(MasterTarget(address, "dataset_db")))
            self._rid = self._schedule.call("submit", "main", experiment, 0, None, False)
            self._targets = targets.pop_all()
        self._commands: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._messages: queue.SimpleQueue[Message | InstrumentError] = queue.SimpleQueue()
        self._sent = self._received = 0
        self._say_queued_at, self._delete_at = time.monotonic() + _QUEUED_S, math.inf
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def send(self, command: int) -> None:
        self._commands.put(command)

    def receive(self, timeout_s: float) -> Message | None:
        if not self._received and time.monotonic() > self._say_queued_at:
            self._say_queued_at = math.inf
            log.info("waiting for the ARTIQ master to start run %d", self._rid)
        try:
            message = self._messages.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if isinstance(message, InstrumentError):
            raise message
        return message

    def close(self, grace_s: float) -> None:
        self._delete_at = time.monotonic() + grace_s
        self._thread.join()

    def _relay(self) -> None:
        cause = f"run {self._rid} has left the master's schedule"
        end: InstrumentError = EndedEarlyError(cause, "Look at the master's log.")
        try:
            with contextlib.suppress(_NotThereError):
                while time.monotonic() < self._delete_at:
                    self._take_messages()
                    self._schedule.call("check_pause", self._rid)  # This fails once the run has left.
                    self._pass_command()
                self._schedule.call("delete", self._rid)
            self._take_messages()
            with contextlib.suppress(_NotThereError):
                self._datasets.call("delete", f"{self._key}.command")
        except InstrumentError as error:
            end = error
        finally:
            self._targets.close()
            self._messages.put(end)

    def _pass_command(self) -> None:
        with contextlib.suppress(queue.Empty):
            command = self._commands.get(timeout=_POLL_S)
            self._sent += 1
            self._datasets.call("set", f"{self._key}.command", [self._sent, command])

    def _take_messages(self) -> None:
        with contextlib.suppress(_NotThereError):
            while True:
                key = f"{self._key}.{self._received}"
                self._messages.put(json.loads(self._datasets.call("get", key)))
                self._received += 1
                self._datasets.call("delete", key)
