"""Moves an RPC's arguments from the kernel's memory to the wire, and its result back.

A tag spells a type: `n` none, `b` bool, `i` and `I` integers, `f` float, `s` `B` `A` text and bytes, `O` a host object;
`l` list, `r` range and `k` keyword of the next type; `a` array and `t` tuple, each with a count first.
"""

import math
import struct
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import lru_cache

from qhil.devices.artiq.virtual.memory import KernelCrashError, Memory

_SCALAR_SIZES = {"n": 0, "b": 1, "i": 4, "I": 8, "f": 8}
_PACKED = "biIf"
_TEXTS = "sBA"

Receiving = Generator[int, int, None]
"""It yields each size that the kernel must allocate, and is sent the address."""


def _align(address: int, alignment: int) -> int:
    return address + -address % alignment


@dataclass(frozen=True)
class Type:
    letter: str
    parts: tuple["Type", ...] = ()
    dimensions: int = 0

    @property
    def alignment(self) -> int:
        if self.letter in "tr":
            return max((part.alignment for part in self.parts), default=1)
        return max(_SCALAR_SIZES.get(self.letter, 4), 1)

    @property
    def size(self) -> int:
        if self.letter in "tr":
            return _align(max((at + part.size for at, part in self.fields(0)), default=0), self.alignment)
        if self.letter in _TEXTS:
            return 8
        return _SCALAR_SIZES.get(self.letter, 4 + 4 * self.dimensions)

    def fields(self, address: int) -> Iterator[tuple[int, "Type"]]:
        for part in self.parts:
            address = _align(address, part.alignment)
            yield address, part
            address += part.size


def _parse(letter: str, rest: Iterator[int]) -> Type:
    def following() -> Type:
        return _parse(chr(next(rest, 0)), rest)

    match letter:
        case "t":
            return Type(letter, tuple(following() for _ in range(next(rest, 0))))
        case "a":
            dimensions = next(rest, 0)
            return Type(letter, (following(),), dimensions)
        case "l" | "k" | "r":
            return Type(letter, (following(),) * (3 if letter == "r" else 1))
    if letter not in _SCALAR_SIZES and letter not in _TEXTS + "O":
        raise KernelCrashError(f"the virtual core device lacks RPC values of type {letter!r}")
    return Type(letter)


@lru_cache(maxsize=256)
def _signature(tag: bytes) -> tuple[tuple[Type, ...], bytes]:
    rest, arguments = iter(tag), []
    while (letter := chr(next(rest, 0))) != ":":
        arguments.append(_parse(letter, rest))
    return tuple(arguments), bytes(rest)


def _counted(data: bytes) -> bytes:
    return struct.pack("<I", len(data)) + data


def request(memory: Memory, service: int, tag: bytes, addresses: Callable[[int], int]) -> bytes:
    """Return the body of an RPC request, after the byte that says whether it is asynchronous."""
    arguments, result = _signature(tag)
    values = (_send(memory, kind, addresses(index)) for index, kind in enumerate(arguments))
    return b"".join([struct.pack("<I", service), *values, b"\0", _counted(result)])


def _send(memory: Memory, kind: Type, address: int) -> bytes:
    match kind.letter:
        case "s" | "B" | "A":
            body = _counted(memory.slice_at(address))
        case "O":
            body = memory.read(memory.word(address), 4)
        case "t" | "r":
            count = bytes([len(kind.parts)]) if kind.letter == "t" else b""
            body = count + b"".join(_send(memory, part, at) for at, part in kind.fields(address))
        case "k":
            body = _counted(memory.slice_at(address)) + _send(memory, kind.parts[0], address + 8)
        case "l":
            start, length = memory.unpack("<II", memory.word(address))
            body = struct.pack("<I", length) + _send_elements(memory, kind.parts[0], start, length)
        case "a":
            start, *shape = memory.unpack(f"<{1 + kind.dimensions}I", address)
            body = struct.pack(f"<B{kind.dimensions}I", kind.dimensions, *shape)
            body += _send_elements(memory, kind.parts[0], start, math.prod(shape))
        case "b":
            body = bytes([memory.read(address, 1)[0] & 1])
        case _:
            body = memory.read(address, kind.size)
    return kind.letter.encode() + body


def _send_elements(memory: Memory, kind: Type, start: int, length: int) -> bytes:
    if kind.letter in _PACKED:
        return kind.letter.encode() + memory.read(start, length * kind.size)
    return kind.letter.encode() + b"".join(_send(memory, kind, start + index * kind.size) for index in range(length))


def receive(memory: Memory, read: Callable[[int], bytes], address: int) -> Receiving:
    """Take the body of an RPC reply into the slot at this address."""
    tag = iter(read(int.from_bytes(read(4), "little")))
    yield from _receive(memory, read, _parse(chr(next(tag, 0)), tag), address)


def _receive(memory: Memory, read: Callable[[int], bytes], kind: Type, address: int) -> Receiving:
    match kind.letter:
        case "s" | "B" | "A":
            length = int.from_bytes(read(4), "little")
            start = yield max(length, 1)
            memory.write(address, struct.pack("<II", start, length))
            memory.write(start, read(length))
        case "t" | "r":
            for at, part in kind.fields(address):
                yield from _receive(memory, read, part, at)
        case "l":
            length = int.from_bytes(read(4), "little")
            header = yield 8 + length * kind.parts[0].size
            memory.set_word(address, header)
            memory.write(header, struct.pack("<II", header + 8, length))
            yield from _receive_elements(memory, read, kind.parts[0], header + 8, length)
        case "a":
            shape = struct.unpack(f"<{kind.dimensions}I", read(4 * kind.dimensions))
            start = yield max(math.prod(shape) * kind.parts[0].size, 1)
            memory.write(address, struct.pack(f"<{1 + kind.dimensions}I", start, *shape))
            yield from _receive_elements(memory, read, kind.parts[0], start, math.prod(shape))
        case _:
            memory.write(address, read(kind.size))


def _receive_elements(memory: Memory, read: Callable[[int], bytes], kind: Type, start: int, length: int) -> Receiving:
    if kind.letter in _PACKED:
        memory.write(start, read(length * kind.size))
        return
    for index in range(length):
        yield from _receive(memory, read, kind, start + index * kind.size)


def attribute_requests(memory: Memory, type_table: int) -> Iterator[bytes]:
    """Return the requests that copy each attribute that a kernel may have changed back to its host object."""

    def entries(table: int) -> Iterator[int]:
        while entry := memory.word(table):
            yield entry
            table += 4

    for description in entries(type_table):
        attributes, objects = memory.unpack("<II", description)
        for index, instance in enumerate(entries(objects)):
            for attribute in entries(attributes):
                if tag := memory.slice_at(attribute + 4):
                    addresses = (objects + 4 * index, attribute + 12, instance + memory.word(attribute))
                    yield request(memory, 0, tag, addresses.__getitem__)
