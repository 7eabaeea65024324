"""The helpers that run inside the emulator, against Python's arithmetic."""

import contextlib
import math
import random
import struct

import pytest

from qhil.devices.artiq.virtual import library
from tests.devices.artiq.programs import TARGETS, Host, build, delays_in_seconds, main, needs_linker

pytestmark = [needs_linker, pytest.mark.parametrize("target", TARGETS)]


def bits(value):
    return struct.unpack("<q", struct.pack("<d", value))[0]


def half_away(value):
    return math.copysign(int(abs(value)) + (abs(value) % 1 >= 0.5), value)


def test_rounding_and_conversion_are_exact_at_every_size(target):
    draw = random.Random(1)
    edges = [
        0.0,
        0.49999999999999994,
        0.5,
        1.5,
        2.5,
        2**30 - 0.5,
        2**31 - 0.5,
        2**32 - 0.5,
        2**32,
        2**52 - 0.5,
        2**63,
        1e300,
    ]
    values = [sign * float(x) for x in edges for sign in (1, -1)] + [draw.uniform(-1, 1) * 2**e for e in range(-3, 66)]
    body = f"""
      br label %loop
    loop:
      %i = phi i32 [0, %0], [%next, %loop]
      %place = getelementptr i64, ptr @values, i32 %i
      %x = load volatile double, ptr %place
      %n = load volatile i64, ptr %place
      %a = call double @round(double %x)
      %b = call double @floor(double %x)
      %c = sitofp i64 %n to double
      %d = fmul double %x, %c
      %whole = fptosi double %x to i64
      call void @tell(i64 %whole)
      %less = fcmp olt double %x, %a
      %flag = zext i1 %less to i64
      call void @tell(i64 %flag)
      {"".join(f"%{v}.bits = bitcast double %{v} to i64 call void @tell(i64 %{v}.bits) " for v in "abcd")}
      %next = add i32 %i, 1
      %more = icmp ult i32 %next, {len(values)}
      br i1 %more, label %loop, label %end
    end:"""
    table = ", ".join(f"i64 {bits(value)}" for value in values)
    before = f"@values = global [{len(values)} x i64] [{table}]\n"
    before += "declare double @round(double)\ndeclare double @floor(double)"
    with contextlib.closing(Host()) as host:
        host.run(build(target, main(body, before)))
    for index, x in enumerate(values):
        floats = (half_away(x), math.copysign(math.floor(x), x), float(bits(x)), x * float(bits(x)))
        wanted = [min(max(int(x), -(2**63)), 2**63 - 1), int(x < half_away(x)), *map(bits, floats)]
        assert host.told[6 * index : 6 * index + 6] == wanted, x


def test_delays_in_seconds_never_leave_the_emulator(target, monkeypatch):
    monkeypatch.setattr(library, "compute", lambda machine, name: pytest.fail(f"{name} left the emulator"))
    with contextlib.closing(Host()) as host:
        host.run(build(target, main("call void @train()", delays_in_seconds(4))))
        times = host.trace("pump")["time_ns"]
    assert (times - times[0]).tolist() == [0, 1000, 1999, 2999]
