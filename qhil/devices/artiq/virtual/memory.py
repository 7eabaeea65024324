"""The kernel CPU's address space."""

import ctypes
import mmap
import struct

STUBS = 0x4000_0000
"""A kernel's imports are bound to the code here."""
CURSOR = STUBS + 0x1_0000
"""The timeline cursor's high word is here. Its low word is 4 or 8 bytes on, by target."""
RING_NEXT = CURSOR + 16
RING_LIMIT = CURSOR + 20
EXCEPTIONS = CURSOR + 0x100
RING = CURSOR + 0x1000
"""The output events that the host has yet to look at are here."""
RING_EVENTS = 16_384
IMAGE = STUBS + 0x10_0000
HEAP_END = STUBS + 0x600_0000
"""The image is followed by what the firmware allocates. Nothing is mapped from here to the stack."""
STACK_BOTTOM = STUBS + 0x800_0000
STACK_TOP = STUBS + 0x1000_0000


class KernelCrashError(Exception):
    """The kernel did something that the core device cannot go on from, or that the virtual one lacks."""


class Memory:
    """The emulator and the host share this little-endian memory."""

    def __init__(self) -> None:
        self._bytes = mmap.mmap(-1, STACK_TOP - STUBS)
        self._host_base = ctypes.addressof(ctypes.c_char.from_buffer(self._bytes))

    def host_pointer(self, address: int) -> int:
        return self._host_base + address - STUBS

    def read(self, address: int, size: int) -> bytes:
        return self._bytes[self._span(address, size)]

    def write(self, address: int, data: bytes) -> None:
        self._bytes[self._span(address, len(data))] = data

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 4), "little")

    def set_word(self, address: int, value: int) -> None:
        self.write(address, (value & 0xFFFF_FFFF).to_bytes(4, "little"))

    def slice_at(self, address: int) -> bytes:
        """Return the bytes of the (pointer, length) pair at this address."""
        return self.read(*self.unpack("<II", address))

    def c_string(self, address: int) -> bytes:
        start = self._span(address, 1).start
        return self._bytes[start : self._bytes.find(b"\0", start)]

    def _span(self, address: int, size: int) -> slice:
        if size == 0:
            return slice(0, 0)
        if address < STUBS or address + size > STACK_TOP:
            raise KernelCrashError(f"the kernel named {size} bytes at {address:#x}, which is outside its memory")
        return slice(address - STUBS, address - STUBS + size)
