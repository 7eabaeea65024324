"""Commands and replies as bytes: lines of SCPI, and the blocks of IEEE 488.2 that carry everything larger."""

import json
import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from qhil.devices.qblox.virtual.faults import Kind, RefusalError

MOST_LINE_BYTES = 4096
MOST_BLOCK_BYTES = 11_000_000
"""This is a little over the longest program that the driver sends."""
LINE_END = b"\r\n"

_TEXT = re.compile(rb'(?:[^\n"#]|"[^"\n]*")*+')
_ARGUMENT = re.compile(r'"([^"]*)"|([^,\s]+)')
_USE_THE_DRIVER = "Talk to the Cluster through qblox-instruments."


@dataclass(frozen=True)
class Command:
    """A `slot` or a `sequencer` is None where the command names none, and -1 where it means them all."""

    written: str
    slot: int | None
    sequencer: int | None
    header: str
    """This is what follows those two, in capitals and with any question mark."""
    arguments: tuple[str, ...]
    block: bytes | None

    @property
    def is_query(self) -> bool:
        return self.header.endswith("?")

    def text(self, place: int) -> str:
        if place >= len(self.arguments):
            raise self._malformed(f"needs {place + 1} arguments")
        return self.arguments[place]

    def number(self, place: int) -> float:
        try:
            if math.isfinite(value := float(self.text(place))):
                return value
        except ValueError:
            pass
        raise self._malformed(f"needs a number, not '{self.text(place)[:40]}'")

    def whole(self, place: int) -> int:
        if not (value := self.number(place)).is_integer():
            raise self._malformed(f"needs a whole number, not {value}")
        return int(value)

    def data(self) -> bytes:
        if self.block is None:
            raise self._malformed("needs a block of data")
        return self.block

    def document(self) -> Any:
        try:
            return json.loads(self.data())
        except (ValueError, RecursionError):
            raise self._malformed("needs JSON") from None

    def _malformed(self, cause: str) -> RefusalError:
        return RefusalError(Kind.PROTOCOL, f"`{self.written}` {cause}", _USE_THE_DRIVER)


def take_command(received: bytearray) -> Command | None:
    """Remove the first command, if all of it has come. Raise `RefusalError` if the stream cannot be followed."""
    while received and received[0] in LINE_END:
        del received[0]
    text = _TEXT.match(received, 0, MOST_LINE_BYTES)
    assert text is not None
    end, line, block = text.end(), bytes(received[: text.end()]), None
    del text  # A match keeps the buffer from being resized.
    if received[end : end + 1] == b"#":
        if (found := _block_at(received, end + 1)) is None:
            return None
        block, end = found
    elif received[end : end + 1] != b"\n":
        if b"\n" in received[end:MOST_LINE_BYTES]:
            raise _lost("a command has an unclosed quotation mark")
        if len(received) >= MOST_LINE_BYTES:
            raise _lost(f"a command is longer than {MOST_LINE_BYTES:,} bytes")
        return None
    del received[: end + 1]
    written, _, arguments = line.decode("ascii", "backslashreplace").strip().partition(" ")
    values = tuple(quoted or bare for quoted, bare in _ARGUMENT.findall(arguments))
    return Command(written[:80], *_split(written), values, block)


def _block_at(received: bytearray, start: int) -> tuple[bytes, int] | None:
    """Return a block's bytes, and the place of the line end after it."""
    if not (digits := received[start : start + 1]):
        return None
    first = start + 1 + (int(digits) if digits.isdigit() else 0)
    length = received[start + 1 : first]
    if first == start + 1 or (length and not length.isdigit()):
        raise _lost("a block does not begin with its length")
    if len(received) < first:
        return None
    if int(length) > MOST_BLOCK_BYTES:
        raise _lost(f"a block has {int(length):,} bytes, and the most is {MOST_BLOCK_BYTES:,}")
    end = first + int(length)
    if len(received) <= end:
        return None
    if received[end] not in LINE_END:
        raise _lost("a block is longer than it says")
    return bytes(received[first:end]), end


def _lost(cause: str) -> RefusalError:
    return RefusalError(Kind.PROTOCOL, f"{cause}, so its connection is closed", _USE_THE_DRIVER)


@lru_cache(maxsize=4096)
def _split(written: str) -> tuple[int | None, int | None, str]:
    match = re.fullmatch(r":?(?:SLOT(\d{0,3}):)?(?:SEQUENCER(\d{0,3}):)?(.*)", written.upper(), re.DOTALL)
    assert match is not None
    slot, sequencer = (None if number is None else int(number or -1) for number in match.groups()[:2])
    return slot, sequencer, match[3]


def blocks(*parts: bytes) -> bytes:
    """Blocks follow one another with nothing between them."""
    return b"".join(piece for part in parts for piece in (b"#%d%d" % (len(str(len(part))), len(part)), part))


def json_block(document: object) -> bytes:
    return blocks(json.dumps(document).encode())
