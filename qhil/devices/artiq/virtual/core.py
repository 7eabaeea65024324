"""Answers ARTIQ's requests, and runs each kernel that it is sent against a simulated crate."""

import struct
from collections.abc import Callable

from qhil.devices.artiq.virtual.connection import Connection, DisconnectedError, Reply, Request
from qhil.devices.artiq.virtual.crate import LiveCrate
from qhil.devices.artiq.virtual.exceptions import EXCEPTION_IDS
from qhil.devices.artiq.virtual.image import Image, LoadError
from qhil.devices.artiq.virtual.kernel import POLL_S, Kernel, Pause, Retained, Steps
from qhil.devices.artiq.virtual.memory import KernelCrashError
from qhil.support.errors import InputError

BETWEEN_KERNELS_NS = 100_000_000
"""The wall clock runs on while the host compiles, and this is assumed to take so long."""


def require_known(major_version: int) -> None:
    if major_version not in EXCEPTION_IDS:
        known = " and ".join(map(str, EXCEPTION_IDS))
        cause = f"the virtual core device knows the firmware of ARTIQ {known}, not of ARTIQ {major_version}"
        raise InputError(cause, "Set `bin` in the bench to one of those. qhil writes kernels for no other.")


class VirtualCore:
    """It runs in its caller's thread, from one `Pause` to the next. A kernel's time is up after `limit_ns`."""

    def __init__(
        self,
        host: Connection,
        crate: LiveCrate,
        major_version: int,
        log: Callable[[str], None],
        limit_ns: int | None = None,
    ) -> None:
        self.crate = crate
        self.is_broken = False
        """An exception, such as an interrupt, has cut a step short, and there can be no other."""
        self._host, self._major_version, self._log = host, major_version, log
        self._limit_ns, self._retained = limit_ns, Retained()
        self._steps = self._serve()

    def step(self) -> Pause:
        self.is_broken = True
        pause = next(self._steps)
        self.is_broken, self.crate.is_idle = False, pause is Pause.WAITING
        return pause

    def _serve(self) -> Steps:
        while True:
            try:
                yield from self._serve_host()
            except DisconnectedError:
                self._host.hang_up()
                yield Pause.HUNG_UP

    def _serve_host(self) -> Steps:
        kernel = None
        while True:
            match self._host.request(POLL_S):
                case None:
                    yield Pause.WAITING
                case Request.SYSTEM_INFO:
                    self._host.reply(
                        Reply.SYSTEM_INFO, b"ARZQ"
                    )  # This is the one answer that claims no gateware version.
                case Request.LOAD:
                    kernel = self._load(self._host.read_blob())
                case Request.RUN if kernel is not None:
                    yield from self._run(kernel)
                    kernel = None
                case Request.RUN:
                    self._host.reply(Reply.START_FAILED)
                case Request.UPLOAD_SUBKERNEL:
                    self._host.read(5)
                    self._host.read_blob()
                    self._refuse("the virtual core device lacks subkernels")
                case _:
                    raise DisconnectedError

    def _load(self, blob: bytes) -> Kernel | None:
        try:
            kernel = Kernel(Image(blob), self._host, self.crate, self._retained, self._major_version, self._log)
        except (LoadError, KernelCrashError) as error:
            self._refuse(str(error))
            return None
        self._host.reply(Reply.LOADED)
        return kernel

    def _refuse(self, cause: str) -> None:
        self._host.reply(Reply.LOAD_FAILED, struct.pack("<I", len(cause.encode())) + cause.encode())

    def _run(self, kernel: Kernel) -> Steps:
        self.crate.spend(BETWEEN_KERNELS_NS)
        self.crate.allow(self._limit_ns)
        try:
            exception = yield from kernel.run()
        finally:
            self.crate.allow(None)
        while not self.crate.catch_up():
            yield Pause.TRACE
        flags = bytes([self.crate.take_flags()])
        self._host.reply(*((Reply.FINISHED, flags) if exception is None else (Reply.EXCEPTION, exception + flags)))
        yield Pause.ENDED
