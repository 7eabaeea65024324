"""The core device's kernel port, which is only ever opened on a loopback address."""

import select
import socket
from enum import IntEnum

from qhil.support.loopback import on_loopback

KERNEL_PORT = 1381
"""ARTIQ has no setting for it, so virtual core devices that run side by side each need an address."""

_GREETING = b"ARTIQ coredev\n"
_SYNC = b"ZZZZ"
_PATIENCE_S = 60


class Request(IntEnum):
    SYSTEM_INFO = 3
    LOAD = 5
    RUN = 6
    RPC_REPLY = 7
    RPC_EXCEPTION = 8
    UPLOAD_SUBKERNEL = 9


class Reply(IntEnum):
    SYSTEM_INFO = 2
    LOADED = 5
    LOAD_FAILED = 6
    FINISHED = 7
    START_FAILED = 8
    EXCEPTION = 9
    RPC = 10


class DisconnectedError(Exception):
    """The host has gone, has broken the protocol, or has been displaced by another."""


class Connection:
    """It serves one host at a time. As on the real device, a new one displaces the last."""

    def __init__(self, address: str | None) -> None:
        self._listener = on_loopback(
            lambda each: socket.create_server((each, KERNEL_PORT)), address, f"port {KERNEL_PORT}"
        )
        self.address: str = self._listener.getsockname()[0]
        self._host: socket.socket | None = None

    def request(self, timeout_s: float) -> int | None:
        """Return the type of the next request, if one comes in time."""
        ready = select.select([self._listener, *([self._host] if self._host else [])], [], [], timeout_s)[0]
        if self._host in ready:
            header = self.read(len(_SYNC) + 1)
            if not header.startswith(_SYNC):
                raise DisconnectedError
            return header[-1]
        if ready and self._host:
            raise DisconnectedError
        if ready:
            self._accept()
        return None

    def require_present(self) -> None:
        """Raise if the host has gone or is being displaced. Whatever it has sent stays unread."""
        assert self._host is not None
        ready = select.select([self._listener, self._host], [], [], 0)[0]
        try:
            if self._listener in ready or (ready and not self._host.recv(1, socket.MSG_PEEK)):
                raise DisconnectedError
        except OSError:
            raise DisconnectedError from None

    def _accept(self) -> None:
        self._host = self._listener.accept()[0]
        self._host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._host.settimeout(_PATIENCE_S)
        if self.read(len(_GREETING)) != _GREETING:
            raise DisconnectedError
        self._write(b"e")  # The device is little-endian.

    def read(self, size: int) -> bytes:
        assert self._host is not None
        data = bytearray()
        try:
            while len(data) < size and (part := self._host.recv(min(size - len(data), 1 << 20))):
                data += part
        except OSError:
            raise DisconnectedError from None
        if len(data) < size:
            raise DisconnectedError
        return bytes(data)

    def read_blob(self) -> bytes:
        return self.read(int.from_bytes(self.read(4), "little"))

    def reply(self, kind: Reply, body: bytes = b"") -> None:
        self._write(_SYNC + bytes([kind]) + body)

    def _write(self, data: bytes) -> None:
        assert self._host is not None
        try:
            self._host.sendall(data)
        except OSError:
            raise DisconnectedError from None

    def hang_up(self) -> None:
        if self._host is not None:
            self._host.close()
            self._host = None

    def close(self) -> None:
        self.hang_up()
        self._listener.close()
