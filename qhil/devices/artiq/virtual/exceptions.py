"""Kernel exceptions: raising, catching, and what the host is told of one that nothing catches."""

import struct
from dataclasses import dataclass, field

from qhil.devices.artiq.virtual.frames import Unwinder, landing_pad
from qhil.devices.artiq.virtual.machine import Call, Machine
from qhil.devices.artiq.virtual.memory import EXCEPTIONS, IMAGE, KernelCrashError

_SHARED = "RTIOUnderflow RTIOOverflow RTIODestinationUnreachable DMAError I2CError CacheError SPIError"
_NAMES = {
    8: f"RuntimeError {_SHARED} ZeroDivisionError IndexError UnwrapNoneError SubkernelError",
    9: f"{_SHARED} SubkernelError AssertionError AttributeError IndexError IOError KeyError NotImplementedError"
    " OverflowError RuntimeError TimeoutError TypeError ValueError ZeroDivisionError LinAlgError UnwrapNoneError"
    " CXPError GrabberSerialError",
}
EXCEPTION_IDS = {version: {name: number for number, name in enumerate(_NAMES[version].split())} for version in _NAMES}
"""The keys are ARTIQ's major versions."""

# An exception has an id, a file, a line, a column, a function, a message and parameters.
# A text is a pointer and a length, or a key and `_HOST_TEXT`.
_RECORD = struct.Struct("<I II II II II 4x 3q")
_HOST_TEXT = 0xFFFF_FFFF
_MOST_IN_FLIGHT = 10
_MOST_MESSAGE_BYTES = 288


class FirmwareError(Exception):
    """The firmware raises this exception in the kernel."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class UncaughtError(Exception):
    """The kernel has ended with an exception."""


def _fitted(message: str) -> bytes:
    return message.replace("{", "{{").replace("}", "}}").encode()[:_MOST_MESSAGE_BYTES].decode(errors="ignore").encode()


@dataclass
class _InFlight:
    address: int
    backtrace: list[tuple[int, int]] = field(default_factory=list)

    @property
    def stack_pointer(self) -> int:
        return self.backtrace[-1][1] if self.backtrace else 0


class Exceptions:
    def __init__(self, machine: Machine, major_version: int) -> None:
        self._machine = machine
        self._memory = machine.memory
        self._unwinder = Unwinder(machine)
        self._ids = EXCEPTION_IDS[major_version]
        self._in_flight: list[_InFlight] = []

    def raise_from_kernel(self, address: int) -> None:
        if again := [exception for exception in self._in_flight if exception.address == address]:
            self._in_flight.remove(again[0])
            self._in_flight += again
        else:
            self._push(self._memory.read(address, _RECORD.size))
        self.resume()

    def raise_from_host(self, reply: bytes) -> None:
        name, message, *parameters, file, line, column, function = struct.unpack("<II3qIIII", reply)
        texts = (function, _HOST_TEXT, message, _HOST_TEXT)
        self._push(_RECORD.pack(name, file, _HOST_TEXT, line, column, *texts, *parameters))
        self.resume()

    def raise_from_firmware(self, error: FirmwareError) -> None:
        self._push_text(error.name, str(error))
        self.resume()

    def raise_by_number(self, number: int) -> None:
        """ARTIQ's tests use this to compare the firmware's numbers with the compiler's."""
        if not 0 <= number < len(self._ids):
            raise KernelCrashError(f"the firmware has no exception {number}")
        name = list(self._ids)[number]
        raise FirmwareError(name, name)

    def abort(self, message: str) -> None:
        """Make this the one exception that the host is told of, with no chance for the kernel to catch it."""
        self._in_flight.clear()
        exception = self._push_text("RuntimeError", message)
        stack = self._machine.cpu.stack_number
        try:
            exception.backtrace += [(f.return_address - IMAGE, f.registers[stack]) for f in self._unwinder.frames()]
        except KernelCrashError:
            exception.backtrace.clear()

    def _push_text(self, name: str, message: str) -> _InFlight:
        # ARTIQ formats the message, and the texts must outlive the frames that are about to be left.
        texts = [b"<virtual core device>", b"firmware", _fitted(message)]
        exception = self._push(bytes(_RECORD.size))
        address, pairs = exception.address + _RECORD.size, []
        for text in texts:
            self._memory.write(address, text)
            pairs += [address, len(text)]
            address += len(text)
        record = _RECORD.pack(self._ids[name], *pairs[:2], 0, 0xFFFF_FFFF, *pairs[2:], 0, 0, 0)
        self._memory.write(exception.address, record)
        return exception

    def _push(self, record: bytes) -> _InFlight:
        slots = {EXCEPTIONS + 384 * index for index in range(_MOST_IN_FLIGHT)}
        if not (free := slots - {exception.address for exception in self._in_flight}):
            raise KernelCrashError(f"more than {_MOST_IN_FLIGHT} exceptions are nested")
        self._in_flight.append(_InFlight(min(free)))
        self._memory.write(min(free), record)
        return self._in_flight[-1]

    def resume(self) -> None:
        """Go on at the next handler of the latest exception."""
        machine, exception = self._machine, self._latest()
        for frame in self._unwinder.frames():
            exception.backtrace.append((frame.return_address - IMAGE, frame.registers[machine.cpu.stack_number]))
            if pad := landing_pad(self._memory, frame, self._memory.word(exception.address)):
                for number, register in machine.cpu.by_dwarf_number.items():
                    machine.write(register, frame.registers[number])
                Call(machine).return_words(exception.address, exception.address)
                machine.pc = pad
                return
        raise UncaughtError

    def end_catch(self) -> None:
        """Forget the exception that was handled, and those that it interrupted deeper in the stack."""
        handled = self._latest()
        self._in_flight.pop()
        while self._in_flight and self._in_flight[-1].stack_pointer < handled.stack_pointer:
            self._in_flight.pop()

    def _latest(self) -> _InFlight:
        if not self._in_flight:
            raise KernelCrashError("the kernel handled an exception that was never raised")
        return self._in_flight[-1]

    def report(self) -> bytes:
        """Return the body of the reply that tells the host of every exception in flight, short of the error flags."""
        records, spans = [], []
        frames: list[bytes] = []
        for exception in self._in_flight:
            fields = _RECORD.unpack(self._memory.read(exception.address, _RECORD.size))
            file, function, message = (self._text(*fields[at : at + 2]) for at in (1, 5, 7))
            parameters, place = struct.pack("<3q", *fields[9:]), struct.pack("<II", *fields[3:5])
            records.append(struct.pack("<I", fields[0]) + message + parameters + file + place + function)
            spans.append(
                struct.pack("<3I", exception.stack_pointer, len(frames), len(frames) + len(exception.backtrace))
            )
            frames += [struct.pack("<II", *frame) for frame in exception.backtrace]
        return b"".join([struct.pack("<I", len(records)), *records, *spans, struct.pack("<I", len(frames)), *frames])

    def _text(self, pointer: int, length: int) -> bytes:
        if length == _HOST_TEXT:
            return struct.pack("<II", _HOST_TEXT, pointer)
        return struct.pack("<I", length) + self._memory.read(pointer, length)
