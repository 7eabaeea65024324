"""Walks the kernel's stack by its unwind tables: DWARF on RISC-V, and the EHABI's own on ARM."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from elftools.dwarf.callframe import FDE, RegisterRule

from qhil.devices.artiq.virtual.cpus import ARM_FIRST_DOUBLE
from qhil.devices.artiq.virtual.machine import Machine, signed
from qhil.devices.artiq.virtual.memory import IMAGE, KernelCrashError, Memory

Registers = dict[int, int]
_OMITTED = 0xFF
_ARM_SP, _ARM_LR, _ARM_PC = 13, 14, 15
_ARM_CANNOT_UNWIND = 1


@dataclass(frozen=True)
class Frame:
    """A frame is a function in the middle of a call."""

    return_address: int
    registers: Registers
    function: int
    handler_table: int | None


class Unwinder:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._memory = machine.memory

    def frames(self) -> Iterator[Frame]:
        """Give the frames from the function that called the firmware, outwards."""
        cpu = self._machine.cpu
        registers = self._machine.preserved_registers()
        step = self._step_arm if self._machine.image.target == "cortexa9" else self._step_dwarf
        while IMAGE <= (address := registers[cpu.link_number]) < self._machine.image.end:
            if (found := step(address - 1, registers)) is None:
                return
            function, table, callers = found
            yield Frame(address, registers, function, table)
            if callers[cpu.stack_number] <= registers[cpu.stack_number]:
                return
            registers = callers

    @cached_property
    def _descriptions(self) -> list[Any]:
        elf = self._machine.image.elf
        if elf.get_section_by_name(".eh_frame") is None:
            return []
        entries = elf.get_dwarf_info(relocate_dwarf_sections=False).EH_CFI_entries()
        return [entry for entry in entries if isinstance(entry, FDE)]

    def _step_dwarf(self, address: int, registers: Registers) -> tuple[int, int | None, Registers] | None:
        offset = address - IMAGE
        for entry in self._descriptions:
            if 0 <= offset - entry["initial_location"] < entry["address_range"]:
                break
        else:
            return None
        row = [row for row in entry.get_decoded().table if row["pc"] <= offset][-1]
        frame = registers[row["cfa"].reg] + row["cfa"].offset
        callers = registers | {self._machine.cpu.stack_number: frame}
        for number in registers:
            if (rule := row.get(number)) is not None and rule.type == RegisterRule.OFFSET:
                (callers[number],) = self._memory.unpack("<Q" if number >= 32 else "<I", frame + rule.arg)
        table = IMAGE + entry.lsda_pointer if entry.lsda_pointer else None
        return IMAGE + entry["initial_location"], table, callers

    @cached_property
    def _arm_index(self) -> list[tuple[int, int]]:
        """Return each function's address, and that of the word that says how to leave it."""
        section = self._machine.image.elf.get_section_by_name(".ARM.exidx")
        start, size = (IMAGE + section["sh_addr"], section["sh_size"]) if section else (0, 0)
        return [(self._relative31(entry), entry + 4) for entry in range(start, start + size, 8)]

    def _relative31(self, address: int) -> int:
        return address + signed(self._memory.word(address), 31)

    def _step_arm(self, address: int, registers: Registers) -> tuple[int, int | None, Registers] | None:
        position = bisect.bisect(self._arm_index, address, key=lambda entry: entry[0]) - 1
        if position < 0:
            return None
        function, at = self._arm_index[position]
        if self._memory.word(at) == _ARM_CANNOT_UNWIND:
            return None
        if not self._memory.word(at) >> 31:
            at = self._relative31(at)
        has_personality = not self._memory.word(at) >> 31
        at += 4 * has_personality
        first = self._memory.read(at, 4)[::-1]
        if has_personality:
            more, code = first[0], first[1:]
        else:
            more, code = (first[1], first[2:]) if first[0] & 0xF else (0, first[1:])
        code += b"".join(self._memory.read(at + 4 * word, 4)[::-1] for word in range(1, more + 1))
        return function, at + 4 * (more + 1) if has_personality else None, self._leave_arm(iter(code), registers)

    def _leave_arm(self, code: Iterator[int], registers: Registers) -> Registers:
        callers = dict(registers)

        def pop(numbers: list[int]) -> None:
            for number in numbers:
                double = number >= ARM_FIRST_DOUBLE
                (value,) = self._memory.unpack("<Q" if double else "<I", callers[_ARM_SP])
                callers[_ARM_SP] += 8 if double else 4
                callers[_ARM_LR if number == _ARM_PC else number] = value

        for byte in code:
            if byte < 0x80:
                callers[_ARM_SP] += (4 * (byte & 0x3F) + 4) * (-1 if byte & 0x40 else 1)
            elif byte < 0x90:
                mask = (byte & 0xF) << 8 | next(code)
                pop([4 + bit for bit in range(12) if mask >> bit & 1])
            elif byte < 0xA0:
                callers[_ARM_SP] = callers[byte & 0xF]
            elif byte < 0xB0:
                pop([*range(4, 5 + (byte & 7)), *([_ARM_LR] if byte & 8 else [])])
            elif byte == 0xB0:
                break
            elif byte == 0xB1:
                callers[_ARM_SP] += 4 * next(code).bit_count()
            elif byte == 0xB2:
                callers[_ARM_SP] += 0x204 + 4 * _leb128(code)[0]
            elif byte == 0xC9:
                first, more = divmod(next(code), 16)
                pop([ARM_FIRST_DOUBLE + first + index for index in range(more + 1)])
            elif byte & 0xF8 == 0xD0:
                pop([ARM_FIRST_DOUBLE + 8 + index for index in range((byte & 7) + 1)])
            else:
                raise KernelCrashError(f"the virtual core device lacks ARM's unwind instruction {byte:#x}")
        return callers


def _leb128(data: Iterator[int]) -> tuple[int, int]:
    """Read an unsigned value, and say how many bits it was written in."""
    value = bits = 0
    for byte in data:
        value |= (byte & 0x7F) << bits
        bits += 7
        if byte < 0x80:
            break
    return value, bits


class _Reader:
    def __init__(self, memory: Memory, address: int) -> None:
        self._memory = memory
        self.address = address

    def __iter__(self) -> "_Reader":
        return self

    def __next__(self) -> int:
        self.address += 1
        return self._memory.read(self.address - 1, 1)[0]

    def offset(self, encoding: int) -> int:
        if encoding == 1:
            return _leb128(self)[0]
        self.address += 4
        return self._memory.word(self.address - 4)


def landing_pad(memory: Memory, frame: Frame, exception_id: int) -> int | None:
    """Return where the frame goes on if it has an `except` or a `finally` for this exception."""
    if frame.handler_table is None:
        return None
    reader = _Reader(memory, frame.handler_table + 1)
    type_encoding = next(reader)
    types_end = 0 if type_encoding == _OMITTED else _leb128(reader)[0] + reader.address
    encoding = next(reader)
    actions = _leb128(reader)[0] + reader.address
    while reader.address < actions:
        start, length, pad = (reader.offset(encoding) for _ in range(3))
        action = _leb128(reader)[0]
        if 0 <= frame.return_address - 1 - frame.function - start < length:
            handled = pad and (
                not action or _handles(memory, actions + action - 1, types_end, type_encoding, exception_id)
            )
            return frame.function + pad if handled else None
    return None


def _handles(memory: Memory, action: int, types_end: int, type_encoding: int, exception_id: int) -> bool:
    reader = _Reader(memory, action)
    while True:
        entry = types_end - 4 * signed(*_leb128(reader))
        if entry == types_end or not memory.word(entry):
            return True  # This is a `finally`, or a bare `except`.
        clause = entry + signed(memory.word(entry), 32)  # It is relative on ARM too, though its table says otherwise.
        if memory.word(memory.word(clause) if type_encoding & 0x80 else clause) == exception_id:
            return True
        origin = reader.address
        if not (step := signed(*_leb128(reader))):
            return False
        reader.address = origin + step
