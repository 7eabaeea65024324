"""The firmware as a running kernel sees it."""

import re
import struct
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import FOREVER
from qhil.devices.artiq.simulator.state import MOST_WIDE_WORDS, WIDE_WORD, ErrorKind
from qhil.devices.artiq.virtual import capture, library, rpc
from qhil.devices.artiq.virtual.connection import Connection, DisconnectedError, Reply, Request
from qhil.devices.artiq.virtual.crate import LiveCrate
from qhil.devices.artiq.virtual.exceptions import Exceptions, FirmwareError, UncaughtError
from qhil.devices.artiq.virtual.image import Image
from qhil.devices.artiq.virtual.machine import FINISHED, SLICE_INSTRUCTIONS, Call, Machine
from qhil.devices.artiq.virtual.memory import KernelCrashError
from qhil.devices.artiq.virtual.stepping import READ_COUNTER, end_of_busy_wait, replay, run_to_call

POLL_S = 0.02
_COUNTER_NS = 80
"""Reading the RTIO counter is assumed to take this long. ARTIQ's tests put it between 50 ns and 1 us."""
_INSTRUCTION_NS = 8


class Pause(Enum):
    TRACE = auto()
    """The crate's trace must be taken, and its readings supplied."""
    BUSY = auto()
    WAITING = auto()
    """The core device is waiting for the host."""
    ASKED = auto()
    """The kernel has made a synchronous RPC."""
    ENDED = auto()
    HUNG_UP = auto()


Steps = Generator[Pause, None, None]
Rows = NDArray[np.int64]
"""A row has a timestamp, a target, data and CPU time, as `Crate.submit` takes them."""

_RAISED = {
    ErrorKind.UNDERFLOW: "RTIOUnderflow",
    ErrorKind.OVERFLOW: "RTIOOverflow",
    ErrorKind.UNREACHABLE: "RTIODestinationUnreachable",
}
# Drivers link to these whether or not they are used, so they are refused only when called.
_REFUSED_WHEN_CALLED = re.compile(r"(spi|subkernel|cxp|grabber|__aeabi_unwind)_\w+|__\w+_personality")
_PRINTF_FIELD = re.compile(r"%(\.\*s|lld|[dgps%])")


@dataclass
class Retained:
    """This is what outlives a kernel."""

    cursor_mu: int = 0
    cache: dict[bytes, bytes] = field(default_factory=dict)
    dma_names: dict[bytes, tuple[int, int]] = field(default_factory=dict)
    """It has each recording's handle and duration."""
    dma_rows: dict[int, Rows] = field(default_factory=dict)


class Kernel:
    def __init__(
        self,
        image: Image,
        host: Connection,
        crate: LiveCrate,
        retained: Retained,
        major_version: int,
        log: Callable[[str], None],
    ) -> None:
        self._host, self._crate, self._retained, self._log = host, crate, retained, log
        self._handlers = self._firmware_calls()
        self._machine = Machine(image, self._provides)
        self._memory = self._machine.memory
        self._exceptions = Exceptions(self._machine, major_version)
        self._texts_by_pointer = major_version == 8 and image.target != "cortexa9"
        self._receiving: rpc.Receiving | None = None
        self._recording: tuple[bytes, list[Rows]] | None = None
        self._borrowed: dict[bytes, int] = {}
        self._polled_at: int | None = None

    def _firmware_calls(self) -> dict[str, Callable[[Call], Steps | None]]:
        return {
            "rtio_output": lambda call: None,
            "rtio_output_wide": self._output_wide,
            "rtio_init": self._reset,
            READ_COUNTER: self._read_counter,
            "rtio_get_destination_status": lambda call: call.return_words(self._crate.reaches(call.int32())),
            "rtio_input_timestamp": self._input_timestamp,
            "rtio_input_data": self._input_data,
            "rtio_input_timestamped_data": self._input_timestamped_data,
            "rpc_send": self._rpc_send,
            "rpc_send_async": self._rpc_send_async,
            "rpc_recv": self._rpc_receive,
            "dma_record_start": self._dma_record_start,
            "dma_record_stop": self._dma_record_stop,
            "dma_erase": lambda call: self._dma_erase(self._text(call)),
            "dma_retrieve": self._dma_retrieve,
            "dma_playback": self._dma_playback,
            "cache_get": self._cache_get,
            "cache_put": self._cache_put,
            "core_log": lambda call: self._log(self._printed().strip("\n")),
            "rtio_log": self._rtio_log,
            "test_exception_id_sync": lambda call: self._exceptions.raise_by_number(call.int32()),
            **self._crate.i2c.firmware_calls(),
            "__artiq_raise": lambda call: self._exceptions.raise_from_kernel(call.pointer()),
            "__artiq_resume": lambda call: self._exceptions.resume(),
            "_Unwind_Resume": lambda call: self._exceptions.resume(),
            "__artiq_end_catch": lambda call: self._exceptions.end_catch(),
        }

    def _provides(self, name: str) -> bool:
        return name in self._handlers or name in library.NAMES or bool(_REFUSED_WHEN_CALLED.fullmatch(name))

    def run(self) -> Generator[Pause, None, bytes | None]:
        """Return the report of the exception that ended the kernel, if one did."""
        self._machine.cursor_mu = self._retained.cursor_mu
        try:
            yield from self._run()
            self._write_back()
            return None
        except UncaughtError:
            return self._exceptions.report()
        except KernelCrashError as error:
            self._exceptions.abort(str(error))
            return self._exceptions.report()
        finally:
            self._retained.cursor_mu = self._machine.cursor_mu
            self._retained.cache |= {key: self._list_at(header) for key, header in self._borrowed.items()}

    def _run(self) -> Steps:
        look_up_at = time.monotonic() + POLL_S
        while True:
            try:
                name = yield from self._advance()
                if name == FINISHED:
                    return
                if name is not None:
                    if name not in self._handlers:
                        raise KernelCrashError(f"the virtual core device lacks {name}")
                    yield from self._handlers[name](Call(self._machine)) or ()
            except FirmwareError as error:
                self._exceptions.raise_from_firmware(error)
            if time.monotonic() > look_up_at or self._crate.is_time_up:
                self._host.require_present()
                yield Pause.BUSY
                look_up_at = time.monotonic() + POLL_S

    def _advance(self) -> Generator[Pause, None, str | None]:
        """Run to the next call, and deal with the outputs on the way."""
        machine = self._machine
        checkpoint, slices = machine.save(), machine.slices
        name = run_to_call(machine)
        outputs = machine.outputs()
        if machine.slices > slices and not len(outputs):  # A kernel that only computes must come to its end too.
            self._crate.use_up(SLICE_INSTRUCTIONS * _INSTRUCTION_NS)
        if len(outputs) or name != READ_COUNTER:
            self._polled_at = None
        if len(outputs) == 0:
            return name
        machine.clear_outputs()
        rows = np.empty((len(outputs), 4), np.int64)
        rows[:, 0], rows[:, 1], rows[:, 2] = outputs["time_mu"], outputs["target"], outputs["data"]
        rows[:, 3] = self._crate.costs.event
        if (taken := (yield from self._output(rows))) < len(rows):
            replay(machine, checkpoint, taken + 1)
            raise self._rtio_error()
        return name

    def _output(self, rows: Rows) -> Generator[Pause, None, int]:
        if self._recording is None:
            return (yield from self._submit(rows))
        self._recording[1].append(rows)
        self._crate.spend(int((rows[:, 1] != WIDE_WORD).sum()) * self._crate.costs.dma_record)
        return len(rows)

    def _output_wide(self, call: Call) -> Steps:
        target, (first, *further) = call.int32(), np.frombuffer(self._list_at(call.pointer()) or bytes(4), "<i4")
        if len(further) >= MOST_WIDE_WORDS:
            raise KernelCrashError(f"an RTIO event holds {MOST_WIDE_WORDS} words, and this has {len(further) + 1}")
        time_mu, costs = self._machine.cursor_mu, self._crate.costs
        rows = [
            *((time_mu, WIDE_WORD, word, costs.statement) for word in further),
            (time_mu, target, first, costs.event),
        ]
        if (yield from self._output(np.array(rows, np.int64))) < len(rows):
            raise self._rtio_error()

    def _submit(self, rows: Rows) -> Generator[Pause, None, int]:
        taken = self._crate.submit(rows)
        while taken < len(rows) and self._crate.exception is None:
            yield Pause.TRACE
            taken += self._crate.submit(rows[taken:])
        return taken

    def _rtio_error(self) -> Exception:
        finding = self._crate.exception
        assert finding is not None
        crate, cause = self._crate, finding.fault.cause
        if finding.kind is ErrorKind.UNDERFLOW:  # Programs read the firmware's own words, so those come first.
            crate.capture.add_exception(finding.channel, capture.UNDERFLOW, crate.clock_ns)
            when = f"{finding.time_ns} mu, slack {finding.time_ns - crate.clock_ns} mu"
            cause = (
                f"RTIO underflow at channel {crate.channel_title(finding.channel)}, {when}:{cause.partition(':')[2]}"
            )
        elif finding.kind is ErrorKind.OVERFLOW:
            crate.capture.add_exception(finding.channel, capture.OVERFLOW, crate.clock_ns)
        return FirmwareError(_RAISED[finding.kind], cause) if finding.kind in _RAISED else KernelCrashError(cause)

    def _reset(self, call: Call) -> Steps:
        while not self._crate.reset():
            yield Pause.TRACE

    def _read_counter(self, call: Call) -> None:
        crate = self._crate
        crate.spend(_COUNTER_NS)
        if self._polled_at == self._machine.pc:
            if (end_mu := end_of_busy_wait(self._machine, crate.counter())) is None:
                raise KernelCrashError("the kernel waits for a time that will never come")
            crate.wait_until(end_mu)
            while crate.counter() < end_mu:  # It counts coarse cycles.
                crate.spend(1)
        self._polled_at = self._machine.pc
        call.return_int64(crate.counter())

    def _input(self, deadline_mu: int, channel: int) -> Generator[Pause, None, tuple[int, int]]:
        while (event := self._crate.read(channel, FOREVER if deadline_mu < 0 else deadline_mu)) is None:
            if self._crate.exception is not None:
                raise self._rtio_error()
            yield Pause.TRACE
        return event

    def _input_timestamp(self, call: Call) -> Steps:
        call.return_int64((yield from self._input(call.int64(), call.int32()))[0])

    def _input_data(self, call: Call) -> Steps:
        call.return_words((yield from self._input(FOREVER, call.int32()))[1])

    def _input_timestamped_data(self, call: Call) -> Steps:
        result = call.pointer()
        time_mu, data = yield from self._input(call.int64(), call.int32())
        self._memory.write(result, struct.pack("<qI", time_mu, data & 0xFFFF_FFFF))

    def _request(self, call: Call) -> bytes:
        service, tag, arguments = call.pointer(), self._memory.slice_at(call.pointer()), call.pointer()
        return rpc.request(self._memory, service, tag, lambda index: self._memory.word(arguments + 4 * index))

    def _rpc_send(self, call: Call) -> Steps:
        self._host.reply(Reply.RPC, b"\0" + self._request(call))
        yield Pause.ASKED

    def _rpc_send_async(self, call: Call) -> None:
        body = self._request(call)
        self._host.reply(Reply.RPC, b"\1" + body)
        self._crate.spend(self._crate.costs.async_rpc + self._crate.costs.async_rpc_word * (len(body) // 4))

    def _rpc_receive(self, call: Call) -> Steps:
        """The kernel calls this with the result's slot, and again with each allocation that it is asked for."""
        address = call.pointer()
        try:
            if self._receiving is not None:
                call.return_words(self._receiving.send(address))
                return
            while (request := self._host.request(POLL_S)) is None:
                yield Pause.WAITING
            self._crate.spend(self._crate.costs.rpc)
            if request == Request.RPC_EXCEPTION:
                self._exceptions.raise_from_host(self._host.read(48))
            elif request == Request.RPC_REPLY:
                self._receiving = rpc.receive(self._memory, self._host.read, address)
                call.return_words(next(self._receiving))
            else:
                raise DisconnectedError
        except StopIteration:
            self._receiving = None
            call.return_words(0)

    def _write_back(self) -> None:
        if table := self._machine.image.exports.get("typeinfo"):
            for body in rpc.attribute_requests(self._memory, table):
                self._host.reply(Reply.RPC, b"\1" + body)

    def _text(self, call: Call) -> bytes:
        if self._texts_by_pointer:
            return self._memory.slice_at(call.pointer())
        return self._memory.read(call.pointer(), call.pointer())

    def _dma_record_start(self, call: Call) -> None:
        if self._recording is not None:
            raise FirmwareError("DMAError", "a DMA sequence is being recorded already")
        self._recording = self._text(call), [np.zeros((0, 4), np.int64)]

    def _dma_record_stop(self, call: Call) -> None:
        if self._recording is None:
            raise FirmwareError("DMAError", "no DMA sequence is being recorded")
        (name, parts), self._recording = self._recording, None
        handle = max(self._retained.dma_rows, default=0) + 64
        self._dma_erase(name)
        self._retained.dma_names[name] = handle, call.int64()
        rows = self._retained.dma_rows[handle] = np.concatenate(parts)
        rows[:, 3] = self._crate.costs.dma_event * (rows[:, 1] != WIDE_WORD)

    def _dma_erase(self, name: bytes) -> None:
        if name in self._retained.dma_names:
            del self._retained.dma_rows[self._retained.dma_names.pop(name)[0]]

    def _dma_retrieve(self, call: Call) -> None:
        result, name = call.pointer(), self._text(call)
        if name not in self._retained.dma_names:
            raise FirmwareError("DMAError", f"there is no DMA sequence '{name.decode(errors='replace')}'")
        handle, duration_mu = self._retained.dma_names[name]
        self._memory.write(result, struct.pack("<qI?", duration_mu, handle, False))

    def _dma_playback(self, call: Call) -> Steps:
        offset_mu, handle = call.int64(), call.pointer()
        if handle not in self._retained.dma_rows:
            raise KernelCrashError("the kernel played a DMA sequence that has been erased")
        rows = self._retained.dma_rows[handle] + np.array([offset_mu, 0, 0, 0])
        self._crate.spend(self._crate.costs.dma_playback)
        if (yield from self._submit(rows)) < len(rows):
            raise self._rtio_error()

    def _list_at(self, header: int) -> bytes:
        start, length = self._memory.unpack("<II", header)
        return self._memory.read(start, 4 * length)

    def _cache_get(self, call: Call) -> None:
        key = self._text(call)
        if (header := self._borrowed.get(key)) is None:
            words = self._retained.cache.get(key, b"")
            header = self._machine.allocate(struct.pack("<II", self._machine.allocate(words), len(words) // 4))
            if key in self._retained.cache:
                self._borrowed[key] = header
        call.return_words(header)

    def _cache_put(self, call: Call) -> None:
        key = self._text(call)
        if key in self._borrowed:
            raise FirmwareError("CacheError", "this kernel has taken that row of the cache, and may still use it")
        self._retained.cache[key] = self._list_at(call.pointer())

    def _rtio_log(self, call: Call) -> None:
        text = self._printed()
        self._crate.capture.add_log(text.encode(), self._machine.cursor_mu, self._crate.clock_ns)
        self._log(text.strip("\n\x1d\x1e"))

    def _printed(self) -> str:
        call = Call(self._machine, variadic=True)

        def field_text(found: re.Match[str]) -> str:
            match found[1]:
                case ".*s":
                    length = call.pointer()
                    return self._memory.read(call.pointer(), length).decode(errors="replace")
                case "s":
                    return self._memory.c_string(call.pointer()).decode(errors="replace")
                case "g":
                    return f"{call.float64():g}"
                case "%":
                    return "%"
            return str(call.int64() if found[1] == "lld" else call.int32())

        return _PRINTF_FIELD.sub(field_text, self._memory.c_string(call.pointer()).decode(errors="replace"))
