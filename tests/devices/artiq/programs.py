"""Small kernels of our own, written in LLVM IR, and a host that speaks the kernel protocol to a virtual core device."""

import select
import shutil
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding as llvm

from qhil.artefacts.trace import CLOSE, EVENT, Response
from qhil.devices.artiq.virtual.connection import KERNEL_PORT, Connection
from qhil.devices.artiq.virtual.core import VirtualCore
from qhil.devices.artiq.virtual.crate import LiveCrate
from qhil.devices.artiq.virtual.kernel import Pause
from qhil.model.wiring import CoreDevice
from qhil.support.errors import Location
from qhil.targets.artiq.device_db import read_device_db

LINKER = shutil.which("ld.lld")
needs_linker = pytest.mark.skipif(LINKER is None, reason="ld.lld, which links the test's kernel, is not on the PATH")
DEVICE_DB = Path(__file__).parents[3] / "device_db" / "kasli.py"
TARGETS = {
    "rv32g": ("riscv32-unknown-linux", "+m,+a,+f,+d", "ilp32d"),
    "rv32ima": ("riscv32-unknown-linux", "+m,+a", ""),
    "cortexa9": ("armv7-unknown-linux-gnueabihf", "+neon,+vfp3", ""),
}

_PINNED_CURSOR = """
@now = external global [3 x i32]
define internal void @at_mu(i64 %t) {
  %shifted = lshr i64 %t, 32
  %high = trunc i64 %shifted to i32
  %low = trunc i64 %t to i32
  store volatile i32 %high, ptr @now
  store volatile i32 %low, ptr getelementptr (i8, ptr @now, i32 LOW)
  ret void
}
"""
_SHARED = """
declare void @rtio_init()
declare i64 @rtio_get_counter()
declare void @rtio_output(i32, i32)
declare void @rpc_send_async(i32, ptr, ptr)
declare i32 @__artiq_personality(...)
@int64_letters = private constant [3 x i8] c"I:n"
@int64_tag = private constant {ptr, i32} {ptr @int64_letters, i32 3}
define internal void @tell(i64 %value) {
  %slot = alloca i64
  %arguments = alloca ptr
  store i64 %value, ptr %slot
  store ptr %slot, ptr %arguments
  call void @rpc_send_async(i32 1, ptr @int64_tag, ptr %arguments)
  ret void
}
define internal void @edge(i64 %t, i32 %channel, i32 %data) uwtable {
  call void @at_mu(i64 %t)
  %target = shl i32 %channel, 8
  call void @rtio_output(i32 %target, i32 %data)
  ret void
}
"""


def build(target, text):
    """`text` may call `@tell(i64)`, which the host hears, and `@edge(time, channel, data)`."""
    cursor = _PINNED_CURSOR.replace("LOW", "8" if target == "rv32g" else "4")
    triple, features, abi = TARGETS[target]
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(
        features=features, reloc="pic", codemodel="default", abiname=abi
    )
    module = llvm.parse_assembly(("declare void @at_mu(i64)" if target == "cortexa9" else cursor) + _SHARED + text)
    module.triple = triple
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.o").write_bytes(machine.emit_object(module))
        command = [LINKER, "-shared", "--eh-frame-hdr", "--target2=rel", "kernel.o", "-o", "kernel.elf"]
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "kernel.elf").read_bytes()


def main(body, before=""):
    return f"{before}\ndefine void @__modinit__() uwtable personality ptr @__artiq_personality {{\n{body}\nret void\n}}"


def pulse_train(edges, spacing_ns, late_edge=-1):
    """`@train` toggles TTL 4 and counts in `@done`; one edge may be a second late."""
    return f"""
@done = global i64 0
define internal void @train() uwtable noinline {{
entry:
  call void @rtio_init()
  %clock = call i64 @rtio_get_counter()
  %start = add i64 %clock, 125000
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  store volatile i64 %i, ptr @done
  %offset = mul i64 %i, {spacing_ns}
  %is_late = icmp eq i64 %i, {late_edge}
  %shift = select i1 %is_late, i64 -1000000000, i64 %offset
  %t = add i64 %start, %shift
  %next = add i64 %i, 1
  %word = trunc i64 %next to i32
  %level = and i32 %word, 1
  call void @edge(i64 %t, i32 4, i32 %level)
  %more = icmp ult i64 %next, {edges}
  br i1 %more, label %loop, label %end
end:
  ret void
}}
"""


def delays_in_seconds(edges):
    """`@train` toggles TTL 4, with ARTIQ's arithmetic for `delay` and for `seconds_to_mu` in turn."""
    return f"""
@gap = global double 1.0e-6
@period = global double 1.0e-9
declare double @llvm.round.f64(double)
declare double @llvm.floor.f64(double)
define internal void @train() uwtable noinline {{
entry:
  call void @rtio_init()
  %clock = call i64 @rtio_get_counter()
  %start = add i64 %clock, 125000
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %rise = phi i64 [%start, %entry], [%end, %loop]
  %gap = load volatile double, ptr @gap
  %period = load volatile double, ptr @period
  %width = fdiv double %gap, %period
  %rounded = call double @llvm.round.f64(double %width)
  %width_mu = fptosi double %rounded to i64
  %fall = add i64 %rise, %width_mu
  %again = load volatile double, ptr @gap
  %rest = fdiv double %again, %period
  %floored = call double @llvm.floor.f64(double %rest)
  %rest_mu = fptosi double %floored to i64
  %end = add i64 %fall, %rest_mu
  call void @edge(i64 %rise, i32 4, i32 1)
  call void @edge(i64 %fall, i32 4, i32 0)
  %next = add i32 %i, 2
  %more = icmp ult i32 %next, {edges}
  br i1 %more, label %loop, label %done
done:
  ret void
}}
"""


class Host:
    """Both ends in one thread: reading runs the core device until it has answered. Every gate counts `counts`."""

    def __init__(self, major_version=9, counts=0, devices=None, unmodelled=()):
        self.connection = Connection(None)
        settings = CoreDevice("kasli", Location("bench"), DEVICE_DB, unmodelled=unmodelled)
        devices = read_device_db(DEVICE_DB) | (devices or {})
        self.crate = LiveCrate(settings, devices, {"ttl4": "pump", "pmt": "pmt"}, major_version)
        self.log, self.told, self.chunks, self.counts = [], [], [], counts
        self.core = VirtualCore(self.connection, self.crate, major_version, self.log.append)
        self.socket = None
        self.connect()

    def connect(self):
        self.socket = socket.create_connection((self.connection.address, KERNEL_PORT))
        self.socket.sendall(b"ARTIQ coredev\n")
        assert self.read(1) == b"e"

    def close(self):
        self.socket.close()
        self.connection.close()

    def take(self):
        events = self.crate.take()
        self.chunks.append(events)
        self.crate.supply(events, Response((events["kind"] == CLOSE) * complex(self.counts)))

    def trace(self, channel):
        while not self.crate.finish():
            self.take()
        self.take()
        events = np.concatenate(self.chunks, dtype=EVENT)
        return events[events["source"] == [source.channel for source in self.crate.sources].index(channel)]

    def read(self, size):
        data = b""
        while len(data) < size:
            if select.select([self.socket], [], [], 0)[0]:
                part = self.socket.recv(size - len(data))
                if not part:
                    raise ConnectionResetError
                data += part
            elif self.core.step() is Pause.TRACE:
                self.take()
        return data

    def unpack(self, layout):
        return struct.unpack(layout, self.read(struct.calcsize(layout)))

    def text(self):
        return self.read(*self.unpack("<I")).decode()

    def send(self, kind, body=b""):
        self.socket.sendall(b"ZZZZ" + bytes([kind]) + body)

    def reply(self):
        """The next reply's type, after any values that the kernel tells."""
        while (header := self.read(5)) == b"ZZZZ\x0a" and self.socket.recv(1, socket.MSG_PEEK) == b"\1":
            _, service, tag, value, end = self.unpack("<BIcq6s")
            assert (service, tag, end) == (1, b"I", b"\0\1\0\0\0n")
            self.told.append(value)
        assert header[:4] == b"ZZZZ"
        return header[4]

    def load(self, elf):
        self.send(5, struct.pack("<I", len(elf)) + elf)
        return None if self.reply() == 5 else self.text()

    def start(self, elf):
        assert self.load(elf) is None
        self.send(6)

    def run(self, elf):
        """The error flags of a kernel that ends well."""
        self.start(elf)
        kind = self.reply()
        assert kind == 7, self.exception()
        return self.read(1)[0]

    def fail(self, elf):
        self.start(elf)
        assert self.reply() == 9
        return self.exception()

    def exception(self):
        """The id, the message and the depth of the backtrace."""
        count, number = self.unpack("<II")
        assert count == 1
        message = self.text()
        self.read(24), self.text(), self.read(8), self.text(), self.read(12)
        (depth,) = self.unpack("<I")
        self.read(8 * depth + 1)
        return number, message, depth
