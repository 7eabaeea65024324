"""What the RTIO analyzer has recorded since it was last read."""

import struct
from collections import deque

import numpy as np
from numpy.typing import NDArray

from qhil.devices.artiq.simulator.state import WIDE_WORD

MOST_MESSAGES = 16_384
UNDERFLOW, OVERFLOW = 0b010100, 0b100001
_OUTPUT, _INPUT, _EXCEPTION, _STOPPED = range(4)
_MESSAGE = np.dtype(
    [("data", ">u8"), ("address", ">u4"), ("clock", ">i8"), ("time", ">i8"), ("channel_and_kind", ">u4")]
)


class Capture:
    """It keeps rows of timestamp, target, data and wall clock, and makes messages of them only when it is read."""

    def __init__(self, log_channel: int) -> None:
        self._log_channel = log_channel
        self._parts: deque[tuple[int, NDArray[np.int64] | list[tuple[int, int, int, int]]]] = deque()
        self._kept = self._total = 0

    def add_outputs(self, rows: NDArray[np.int64]) -> None:
        self._add(_OUTPUT, rows)

    def add_input(self, channel: int, time_ns: int, data: int, clock_ns: int) -> None:
        self._add(_INPUT, [(time_ns, channel << 8, data, clock_ns)])

    def add_exception(self, channel: int, code: int, clock_ns: int) -> None:
        self._add(_EXCEPTION, [(0, channel << 8 | code, 0, clock_ns)])

    def add_log(self, text: bytes, time_ns: int, clock_ns: int) -> None:
        words = (int.from_bytes(text[start : start + 4], "big") for start in range(0, len(text), 4))
        self._add(_OUTPUT, [(time_ns, self._log_channel << 8, word, clock_ns) for word in words])

    def _add(self, kind: int, rows: NDArray[np.int64] | list[tuple[int, int, int, int]]) -> None:
        if len(rows):
            self._parts.append((kind, rows))
            self._kept, self._total = self._kept + len(rows), self._total + len(rows)
            while self._kept - len(self._parts[0][1]) >= MOST_MESSAGES:
                self._kept -= len(self._parts.popleft()[1])

    def dump(self, clock_ns: int) -> bytes:
        """Return all that the analyzer's port sends, and begin again."""
        self._add(_STOPPED, [(0, 0, 0, clock_ns)])
        rows = np.concatenate([np.column_stack([rows, np.full(len(rows), kind)]) for kind, rows in self._parts])
        time, target, data, clock, kind = rows[rows[:, 1] != WIDE_WORD][-MOST_MESSAGES:].T
        messages = np.zeros(len(time), _MESSAGE)
        messages["data"], messages["address"], messages["clock"] = data & 0xFFFF_FFFF, target & 0xFF, clock
        messages["time"], messages["channel_and_kind"] = time, (target >> 8 & 0xFF_FFFF) << 2 | kind
        total = self._total if self._total > MOST_MESSAGES else len(messages)
        self._parts.clear()
        self._kept = self._total = 0
        header = struct.pack("<IQBBB", messages.nbytes, total * _MESSAGE.itemsize, 0, self._log_channel & 0xFF, 0)
        return b"e" + header + messages.tobytes()
