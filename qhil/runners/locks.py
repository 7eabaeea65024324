"""One run at a time on a real instrument, for every user of this computer and whichever bench file names it.

The operating system drops a dead process's lock. Beside each lock lies a note of who holds it and which ports they use.
A run removes its note once it has left those ports idle, so a note under a free lock means that their state is unknown.
"""

from __future__ import annotations

import getpass
import json
import logging
import os
import socket
from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import datetime
from urllib.parse import quote

from filelock import FileLock, Timeout

from qhil.model.hosts import HostInstrument
from qhil.model.wiring import Instrument
from qhil.support.errors import BenchBusyError, InputError
from qhil.support.writing import lock_folder, make_lock_folder
from qhil.targets.outputs import target_of

log = logging.getLogger("qhil")


@dataclass(frozen=True)
class Holder:
    user: str
    process: int
    since: str
    experiment: str
    ports: list[str]

    def __str__(self) -> str:
        return f"{self.user} (process {self.process}, {self.experiment}, started {self.since})"


def address_of(instrument: Instrument) -> str:
    """The address tells this instrument from others. A host's name and its number give the same one."""
    if not (host := target_of(instrument).address_of(instrument)):
        remedy = "Give a Cluster its `address`, and a core device its `host` in the device database."
        raise InputError(f"'{instrument.name}' has no address", remedy, instrument.location)
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError):
        return str(host).lower()  # Behind a master, or on IPv6, the name is all that this computer knows.


class InstrumentLock:
    def __init__(self, instrument: Instrument | HostInstrument, address: str) -> None:
        self.instrument = instrument
        self.address = address
        self.abandoned_by: Holder | None = None
        """This run last held the lock, and did not leave its ports idle."""
        self._note = lock_folder() / f"{quote(self.address, safe='')}.json"
        self._lock = FileLock(self._note.with_suffix(".lock"), mode=0o666)

    def acquire(self, experiment: str, ports: Collection[str], wait: bool) -> None:
        try:
            self._acquire(wait)
            self.abandoned_by = self._holder()
            ports = {*ports, *(self.abandoned_by.ports if self.abandoned_by else ())}
            since = datetime.now().astimezone().isoformat(" ", "seconds")
            self._write(Holder(getpass.getuser(), os.getpid(), since, experiment, sorted(ports)))
        except BaseException as error:
            self._lock.release()
            if not isinstance(error, OSError):
                raise
            remedy = "Make it writable by everyone who uses the bench, or set QHIL_LOCK_DIR for all of them."
            raise InputError(f"the lock folder {lock_folder()} cannot be used: {error.strerror}", remedy) from None

    def release(self, is_idle: bool) -> None:
        if is_idle:
            self._note.unlink(missing_ok=True)
        self._lock.release()

    def _acquire(self, wait: bool) -> None:
        make_lock_folder()
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            cause = f"'{self.instrument.name}' ({self.address}) is held by {self._holder() or 'another run'}"
            if not wait:
                raise BenchBusyError(cause, "Try later, or give --wait.", self.instrument.location) from None
            log.warning("%s; waiting", cause)
            self._lock.acquire(poll_interval=0.2)

    def _holder(self) -> Holder | None:
        try:
            return Holder(**json.loads(self._note.read_text(encoding="utf-8")))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            remedy = f"Check the outputs of '{self.instrument.name}' by hand, and then delete that file."
            raise InputError(f"{self._note}, the note of an earlier run, is damaged", remedy) from None

    def _write(self, holder: Holder) -> None:
        draft = self._note.with_suffix(f".{os.getpid()}.draft")
        with draft.open("w", encoding="utf-8") as file:
            json.dump(asdict(holder), file)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(0o666)
        draft.replace(self._note)
