"""One loaded kernel on an emulated CPU, which runs from one call into the firmware to the next."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import unicorn
from numpy.typing import NDArray

from qhil.devices.artiq.virtual import memory as layout
from qhil.devices.artiq.virtual.arithmetic import arithmetic_routines
from qhil.devices.artiq.virtual.cpus import CPUS
from qhil.devices.artiq.virtual.image import Image, LoadError
from qhil.devices.artiq.virtual.memory import KernelCrashError, Memory

OUTPUT = np.dtype([("time_mu", "<i8"), ("target", "<i4"), ("data", "<i4")])
Outputs = NDArray[np.void]

FINISHED = "return from the kernel"
SLICE_INSTRUCTIONS = 5_000_000
_WORD = 0xFFFF_FFFF


def signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1) & (1 << bits) - 1) - (1 << bits - 1)


def _map_page(emulator: Any, address: int, access: int, entry: Any, data_start: int) -> bool:
    """A store to a page that may hold code is several times slower, and by default every page may."""
    is_code = address < layout.CURSOR or layout.IMAGE <= address < data_start
    entry.paddr = address
    entry.perms = unicorn.UC_PROT_ALL if is_code else unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
    return True


@dataclass(frozen=True)
class Checkpoint:
    context: Any
    pc: int
    memory: tuple[tuple[int, bytes], ...]


class Machine:
    def __init__(self, image: Image, provides: Callable[[str], bool]) -> None:
        self.image = image
        self.cpu = CPUS[image.target]
        self.memory = Memory()
        self.slices = 0
        """It counts the times that the kernel has run a whole slice of instructions with no call."""
        self._stack_register = self.cpu.by_dwarf_number[self.cpu.stack_number]
        self._link_register = self.cpu.by_dwarf_number[self.cpu.link_number]
        self._calls = [FINISHED, *(name for name in image.imports if name != "now")]
        if missing := [name for name in self._calls[1:] if name not in self.cpu.routines and not provides(name)]:
            raise LoadError(f"the virtual core device lacks {', '.join(missing)}")
        addresses = self._write_stubs() | {"now": layout.CURSOR}
        image.load(self.memory, addresses.__getitem__)
        self._heap = image.end
        self._emulator = self._start_emulator()
        self.write(self._stack_register, layout.STACK_TOP)
        self.write(self._link_register, addresses[FINISHED])
        self.pc = image.exports["__modinit__"]
        self.clear_outputs()

    def _write_stubs(self) -> dict[str, int]:
        addresses, address = {}, layout.STUBS + 16
        routines = {**arithmetic_routines(self.image.target), **self.cpu.routines}
        for number, name in enumerate(self._calls):
            routine = routines.get(name, [])
            words = routine + self.cpu.trap(address + 4 * len(routine), number)
            self.memory.write(address, struct.pack(f"<{len(words)}I", *words))
            addresses[name] = address
            address += 4 * len(words)
        return addresses

    def _start_emulator(self) -> Any:
        emulator: Any = unicorn.Uc(*self.cpu.architecture)  # type: ignore[attr-defined, no-untyped-call]
        if self.cpu.model is not None:
            emulator.ctl_set_cpu_model(self.cpu.model)
        data = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
        for start, end, access in (
            (layout.STUBS, layout.CURSOR, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC),
            (layout.CURSOR, layout.IMAGE, data),
            (layout.IMAGE, layout.HEAP_END, unicorn.UC_PROT_ALL),
            (layout.STACK_BOTTOM, layout.STACK_TOP, data),
        ):
            emulator.mem_map_ptr(start, end - start, access, self.memory.host_pointer(start))
        emulator.ctl_set_tlb_mode(unicorn.UC_TLB_VIRTUAL)
        emulator.hook_add(unicorn.UC_HOOK_TLB_FILL, _map_page, self.image.data_start)
        for register, value in self.cpu.enable_fpu:
            emulator.reg_write(register, value)
        return emulator

    def run(self) -> str | None:
        """Run to the next call and name it, or return None if it is time to look up. The next run returns from it."""
        try:
            self._emulator.emu_start(self.pc, layout.STUBS, count=SLICE_INSTRUCTIONS)
        except unicorn.UcError as error:  # type: ignore[attr-defined]
            where = self.read(self.cpu.pc) - layout.IMAGE
            cause = "its stack overflowed" if self.stack_pointer < layout.STACK_BOTTOM else error
            raise KernelCrashError(f"the kernel crashed near +{where:#x}: {cause}") from None
        self.pc = self.read(self.cpu.pc)
        if self.pc != layout.STUBS:
            self.slices += 1
            return None
        self.pc = self.read(self._link_register)
        return self._calls[self.read(self.cpu.call_number)]

    def read(self, register: int) -> int:
        value: int = self._emulator.reg_read(register)
        return value

    def write(self, register: int, value: int) -> None:
        self._emulator.reg_write(register, value)

    @property
    def stack_pointer(self) -> int:
        return self.read(self._stack_register)

    def preserved_registers(self) -> dict[int, int]:
        """The keys are DWARF numbers."""
        return {number: self.read(register) for number, register in self.cpu.by_dwarf_number.items()}

    @property
    def cursor_mu(self) -> int:
        high, low = self.memory.word(layout.CURSOR), self.memory.word(layout.CURSOR + self.cpu.cursor_low)
        return signed(high << 32 | low, 64)

    @cursor_mu.setter
    def cursor_mu(self, value: int) -> None:
        self.memory.set_word(layout.CURSOR, value >> 32)
        self.memory.set_word(layout.CURSOR + self.cpu.cursor_low, value)

    def outputs(self) -> Outputs:
        """Return what `rtio_output` has been given since `clear_outputs`."""
        return np.frombuffer(self.memory.read(layout.RING, self.memory.word(layout.RING_NEXT) - layout.RING), OUTPUT)

    def clear_outputs(self, stop_after: int = layout.RING_EVENTS) -> None:
        self.memory.write(layout.RING_NEXT, struct.pack("<II", layout.RING, layout.RING + stop_after * OUTPUT.itemsize))

    def allocate(self, data: bytes) -> int:
        """Keep these bytes in the kernel's memory until it ends."""
        address = self._heap + -self._heap % 8
        if address + len(data) > layout.HEAP_END:
            raise KernelCrashError("the core device is out of memory")
        self.memory.write(address, data)
        self._heap = address + len(data)
        return address

    def writable_memory(self) -> tuple[tuple[int, bytes], ...]:
        spans = (
            (layout.CURSOR, layout.RING_NEXT),
            (self.image.data_start, self._heap),
            (self.stack_pointer, layout.STACK_TOP),
        )
        return tuple((start, self.memory.read(start, end - start)) for start, end in spans)

    def save(self) -> Checkpoint:
        return Checkpoint(self._emulator.context_save(), self.pc, self.writable_memory())

    def restore(self, checkpoint: Checkpoint) -> None:
        self._emulator.context_restore(checkpoint.context)
        self.pc = checkpoint.pc
        for address, data in checkpoint.memory:
            self.memory.write(address, data)


class Call:
    """This reads a call's arguments in order, and sets its result.

    Variadic calls and ARM's run-time helpers pass their floats as integers, whatever the target.
    """

    def __init__(self, machine: Machine, soft_float: bool = False, variadic: bool = False) -> None:
        self._machine = machine
        self._floats = () if soft_float or variadic else machine.cpu.float_arguments
        self._aligns_pairs = variadic or machine.cpu.aligns_pairs
        self._words_read = self._floats_read = 0

    def pointer(self) -> int:
        machine, index = self._machine, self._words_read
        self._words_read += 1
        spilled = index - len(machine.cpu.arguments)
        if spilled >= 0:
            return machine.memory.word(machine.stack_pointer + 4 * spilled)
        return machine.read(machine.cpu.arguments[index]) & _WORD

    def int32(self) -> int:
        return signed(self.pointer(), 32)

    def uint64(self) -> int:
        self._words_read += self._aligns_pairs and self._words_read % 2
        return self.pointer() | self.pointer() << 32

    def int64(self) -> int:
        return signed(self.uint64(), 64)

    def float64(self) -> float:
        if self._floats:
            bits = self._machine.read(self._floats[self._floats_read])
            self._floats_read += 1
        else:
            bits = self.uint64()
        value: float = struct.unpack("<d", bits.to_bytes(8, "little"))[0]
        return value

    def return_words(self, *words: int) -> None:
        for register, word in zip(self._machine.cpu.arguments, words, strict=False):
            self._machine.write(register, word & _WORD)

    def return_int64(self, value: int) -> None:
        self.return_words(value, value >> 32)

    def return_float64(self, value: float) -> None:
        bits = int.from_bytes(struct.pack("<d", value), "little")
        if self._floats:
            self._machine.write(self._floats[0], bits)
        else:
            self.return_int64(bits)
