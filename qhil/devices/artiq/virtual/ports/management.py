"""The core log, and the management port through which it is read."""

import struct
from collections.abc import Generator

from qhil.devices.artiq.simulator.faults import Finding
from qhil.devices.artiq.simulator.state import ErrorKind
from qhil.devices.artiq.virtual.crate import LiveCrate
from qhil.devices.artiq.virtual.ports.server import Client, Talk

MANAGEMENT_PORT = 1380
_GREETING = b"ARTIQ management\n"
_GET_LOG, _CLEAR_LOG, _PULL_LOG = 1, 2, 7
_SET_LOG_LEVELS = (3, 6)
_BLOBS_OF_REFUSED = {5: 0, 9: 1, 12: 1, 13: 2, 14: 1, 15: 0}
"""These requests reboot, flash, and use the configuration. Each comes with so many texts or files."""
_SUCCESS, _LOG, _ERROR = b"\1", b"\2", b"\6"
_LOG_CHARACTERS = 1 << 17
_LARGEST_BLOB = 1 << 26
_LOGGED = {ErrorKind.COLLISION: "collision", ErrorKind.BUSY: "busy error", ErrorKind.SEQUENCE: "sequence error"}


class CoreLog:
    """Its lines have the firmware's form, which `aqctl_corelog` parses."""

    def __init__(self, crate: LiveCrate, major_version: int) -> None:
        self._crate, self._major_version = crate, major_version
        self._text = ""

    def add(self, text: str, level: str = "INFO", origin: str = "kernel") -> None:
        for line in text.splitlines():
            self._text += f"[{self._crate.clock_ns / 1e9:13.6f}s] {level:>5}({origin}): {line}\n"
        self._text = self._text[-_LOG_CHARACTERS:]

    def add_finding(self, finding: Finding) -> None:
        if finding.kind in _LOGGED:
            channel = self._crate.channel_title(finding.channel)
            self.add(f"RTIO {_LOGGED[finding.kind]} involving channel {channel}", "ERROR", "runtime::rtio_mgt")

    def talk(self, client: Client) -> Talk:
        if (yield len(_GREETING)) != _GREETING:
            return
        is_for_satellite = self._major_version >= 9 and (yield 1) != b"\0"
        client.send(b"e")
        while True:
            (request,) = yield 1
            if is_for_satellite or request in _BLOBS_OF_REFUSED:
                yield from _skip_blobs(_BLOBS_OF_REFUSED.get(request, 0))
                self.add("the virtual core device serves only its own log, and has no flash", "WARN", "runtime::mgmt")
                client.send(_ERROR)
            elif request == _GET_LOG:
                self._send(client)
            elif request == _CLEAR_LOG:
                self._text = ""
                client.send(_SUCCESS)
            elif request == _PULL_LOG:
                client.on_poll = lambda: self._hand_over(client)
            elif request in _SET_LOG_LEVELS:
                yield 1
                client.send(_SUCCESS)
            else:
                return

    def _send(self, client: Client) -> None:
        client.send(_LOG + struct.pack("<I", len(self._text.encode())) + self._text.encode())

    def _hand_over(self, client: Client) -> None:
        if self._text:
            self._send(client)
            self._text = ""


def _skip_blobs(count: int) -> Generator[int, bytes, None]:
    for _ in range(count):
        yield min(int.from_bytes((yield 4), "little"), _LARGEST_BLOB)
