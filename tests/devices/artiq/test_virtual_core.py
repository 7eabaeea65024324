import contextlib
import math
import socket
import struct

import numpy as np
import pytest

from qhil.devices.artiq.simulator.state import ErrorKind
from qhil.devices.artiq.virtual.connection import KERNEL_PORT, Connection
from qhil.devices.artiq.virtual.isolation import isolated
from qhil.support.errors import BenchBusyError, InputError
from tests.devices.artiq.programs import TARGETS, Host, build, main, needs_linker, pulse_train

every_target = pytest.mark.parametrize("target", TARGETS)
SECOND = 10**9


@pytest.fixture
def host():
    with contextlib.closing(Host(counts=17)) as host:
        yield host


@needs_linker
@every_target
def test_every_edge_of_a_train_longer_than_the_ring_is_played(host, target):
    assert host.run(build(target, main("call void @train()", pulse_train(40_000, 200_000)))) == 0
    edges = host.trace("pump")
    assert edges["time_ns"][-1] > 2**32
    assert np.array_equal(np.diff(edges["time_ns"]), np.full(39_999, 200_000))
    assert np.array_equal(edges["level"].real, (np.arange(40_000) + 1) % 2)


@needs_linker
@every_target
@pytest.mark.parametrize(("major_version", "number"), [(8, 1), (9, 0)])
def test_an_uncaught_underflow_has_its_versions_id_and_a_backtrace(target, major_version, number):
    with contextlib.closing(Host(major_version)) as host:
        found, message, depth = host.fail(build(target, main("call void @train()", pulse_train(100, 1000, 50))))
        assert (found, depth) == (number, 3)
        assert "underflow" in message and "ttl4" in message
        assert len(host.trace("pump")) == 50


def catching(number):
    body = """
      %kept = call i64 @rtio_get_counter()
      call void @tell(i64 %kept)
      invoke void @train() to label %end unwind label %handler
    handler:
      %caught = landingpad {ptr, ptr} catch ptr @wanted
      %done = load volatile i64, ptr @done
      call void @tell(i64 %done)
      call void @tell(i64 %kept)
      call void @__artiq_end_catch()
      br label %end
    end:"""
    before = f"@wanted = private constant i32 {number}\ndeclare void @__artiq_end_catch()"
    return main(body, before + pulse_train(30_000, 1000, 20_123))


@needs_linker
@every_target
def test_a_handler_sees_the_kernel_as_it_was_at_the_very_event_that_underflowed(host, target):
    assert host.run(build(target, catching(0))) == 0
    assert host.told == [host.told[0], 20_123, host.told[0]]
    assert len(host.trace("pump")) == 20_123


@needs_linker
@every_target
def test_a_handler_of_another_exception_is_passed_over(host, target):
    assert host.fail(build(target, catching(3)))[0] == 0


@needs_linker
@pytest.mark.parametrize(
    ("edges", "flag", "kind"),
    [
        ([(0, 4, 1), (3, 4, 0)], 1, ErrorKind.COLLISION),
        ([(0, channel, 1) for channel in range(4, 13)], 4, ErrorKind.SEQUENCE),
    ],
)
def test_dropped_events_are_flagged_once_at_the_kernels_end(host, edges, flag, kind):
    calls = (f"call void @edge(i64 {SECOND + time}, i32 {channel}, i32 {level})" for time, channel, level in edges)
    assert host.run(build("rv32g", main("\n".join(calls)))) == flag
    assert [finding.kind for finding in host.crate.findings()] == [kind]
    assert host.run(build("rv32g", main(""))) == 0


@needs_linker
@every_target
def test_a_counter_gives_what_is_wired_to_it(host, target):
    body = f"""
      call void @edge(i64 {SECOND}, i32 20, i32 9)
      call void @edge(i64 {SECOND + 1000}, i32 20, i32 4)
      %early = call i64 @rtio_input_timestamp(i64 {SECOND - 500}, i32 20)
      call void @tell(i64 %early)
      %count = call i32 @rtio_input_data(i32 20)
      %wide = zext i32 %count to i64
      call void @tell(i64 %wide)
      call i32 @rtio_input_data(i32 20)"""
    before = "declare i32 @rtio_input_data(i32)\ndeclare i64 @rtio_input_timestamp(i64, i32)"
    assert "wait for ever" in host.fail(build(target, main(body, before)))[1]
    assert host.told == [-1, 17]


@needs_linker
@every_target
def test_a_busy_wait_of_an_hour_ends_on_its_cycle(host, target):
    body = f"""
      br label %loop
    loop:
      %clock = call i64 @rtio_get_counter()
      %early = icmp slt i64 %clock, {3600 * SECOND + 3}
      br i1 %early, label %loop, label %end
    end:
      call void @tell(i64 %clock)"""
    host.run(build(target, main(body)))
    assert host.told == [3600 * SECOND + 8]


@needs_linker
@every_target
def test_a_recording_outlives_its_kernel_and_is_played_at_an_offset(host, target):
    before = """
      @name = private constant [1 x i8] c"a"
      declare void @dma_record_start(ptr, i32)
      declare void @dma_record_stop(i64, i1)
      declare void @dma_retrieve(ptr, ptr, i32)
      declare void @dma_playback(i64, i32, i1)"""
    record = """
      call void @dma_record_start(ptr @name, i32 1)
      call void @edge(i64 0, i32 4, i32 1)
      call void @edge(i64 70, i32 4, i32 0)
      call void @dma_record_stop(i64 99, i1 0)"""
    play = f"""
      %found = alloca {{i64, i32, i1}}
      call void @dma_retrieve(ptr %found, ptr @name, i32 1)
      %duration = load i64, ptr %found
      call void @tell(i64 %duration)
      %field = getelementptr i8, ptr %found, i32 8
      %handle = load i32, ptr %field
      call void @dma_playback(i64 {SECOND}, i32 %handle, i1 0)
      call void @dma_playback(i64 {2 * SECOND}, i32 %handle, i1 0)"""
    assert host.fail(build(target, main(play, before)))[:2] == (3, "there is no DMA sequence 'a'")
    host.run(build(target, main(record, before)))
    host.run(build(target, main(play, before)))
    assert host.told == [99]
    assert host.trace("pump")["time_ns"].tolist() == [SECOND, SECOND + 70, 2 * SECOND, 2 * SECOND + 70]


@needs_linker
@every_target
@pytest.mark.parametrize("poll_s", [0, 1])
def test_a_list_goes_from_the_host_into_the_kernel_and_back(host, target, poll_s, monkeypatch):
    # At 0 the device looks at its connection after every call, and so while the answer is half read.
    monkeypatch.setattr("qhil.devices.artiq.virtual.kernel.POLL_S", poll_s)
    before = """
      @letters = private constant [9 x i8] c":lt\\02bI:n_"
      @ask = private constant {ptr, i32} {ptr @letters, i32 6}
      @echo = private constant {ptr, i32} {ptr getelementptr (i8, ptr @letters, i32 1), i32 7}
      declare void @rpc_send(i32, ptr, ptr)
      declare i32 @rpc_recv(ptr)"""
    body = """
      %slot = alloca ptr
      %arguments = alloca ptr
      call void @rpc_send(i32 5, ptr @ask, ptr null)
      %size = call i32 @rpc_recv(ptr %slot)
      %room = alloca i8, i32 %size, align 8
      call i32 @rpc_recv(ptr %room)
      store ptr %slot, ptr %arguments
      call void @rpc_send(i32 6, ptr @echo, ptr %arguments)
      call i32 @rpc_recv(ptr %slot)"""
    host.start(build(target, main(body, before)))
    assert (host.reply(), host.unpack("<BIB"), host.text()) == (10, (0, 5, 0), "lt\x02bI")
    host.send(7, struct.pack("<I5sI?q?q", 5, b"lt\x02bI", 2, True, -5, False, 2**40))
    item = "<2s2scq"
    echoed = (
        b"l\2\0\0\0t" + struct.pack(item, b"t\2", b"b\1", b"I", -5) + struct.pack(item, b"t\2", b"b\0", b"I", 2**40)
    )
    assert (host.reply(), host.unpack("<BI"), host.read(len(echoed) + 1), host.text()) == (
        10,
        (0, 6),
        echoed + b"\0",
        "n",
    )
    host.send(7, b"\1\0\0\0n")
    assert host.reply() == 7


@needs_linker
@every_target
def test_the_compilers_helpers_compute_as_c_does(host, target):
    before = """
      @x = global double -2.5
      @n = global i64 -7000000000001
      declare double @round(double)
      declare double @atan2(double, double)
      declare double @log(double)"""
    body = """
      %x = load volatile double, ptr @x
      %n = load volatile i64, ptr @n
      %rounded = call double @round(double %x)
      %whole = fptosi double %rounded to i64
      %quotient = sdiv i64 %n, %whole
      %remainder = srem i64 %n, %whole
      %float = sitofp i64 %n to double
      %ratio = fdiv double %float, 1.0e12
      %angle = call double @atan2(double %x, double %ratio)
      %bits = bitcast double %angle to i64
      %undefined = call double @log(double %x)
      %is_nan = fcmp uno double %undefined, 0.0
      %flag = zext i1 %is_nan to i64
    """ + "".join(f"call void @tell(i64 %{name})\n" for name in ("whole", "quotient", "remainder", "bits", "flag"))
    host.run(build(target, main(body, before)))
    (bits,) = struct.unpack("<q", struct.pack("<d", math.atan2(-2.5, -7.000000000001)))
    assert host.told == [-3, 2333333333333, -2, bits, 1]


@needs_linker
@every_target
def test_the_kernels_log_is_formatted(host, target):
    before = '@format = private constant [20 x i8] c"%d %lld %g %.*s %%\\0A\\00"\ndeclare void @core_log(ptr, ...)'
    body = "call void (ptr, ...) @core_log(ptr @format, i32 -1, i64 5000000000, double 0.5, i32 2, ptr @format)"
    host.run(build(target, main(body, before)))
    assert host.log == ["-1 5000000000 0.5 %d %"]


@needs_linker
@pytest.mark.parametrize(("version", "number", "name"), [(8, 9, "IndexError"), (9, 23, "GrabberSerialError")])
def test_the_firmware_knows_each_exception_by_its_releases_number(version, number, name):
    kernel = main(f"call void @test_exception_id_sync(i32 {number})", "declare void @test_exception_id_sync(i32)")
    with contextlib.closing(Host(version)) as host:
        assert host.fail(build("rv32g", kernel))[:2] == (number, name)


@needs_linker
def test_what_it_lacks_is_refused_by_name(host):
    assert host.load(build("rv32g", main("call void @warp()", "declare void @warp()"))).endswith("lacks warp")
    bus = main("call void @spi_read(i32 0)", "declare void @spi_read(i32)")
    assert host.fail(build("rv32g", bus))[:2] == (15, "the virtual core device lacks spi_read")
    host.send(9, struct.pack("<IBI", 1, 1, 0))
    assert (host.reply(), host.text()) == (6, "the virtual core device lacks subkernels")


@needs_linker
@every_target
def test_a_crash_ends_the_kernel_and_not_the_device(host, target):
    assert "crashed" in host.fail(build(target, main("store volatile i32 1, ptr inttoptr (i32 16 to ptr)")))[1]
    assert host.run(build(target, main(""))) == 0


@needs_linker
def test_a_new_connection_ends_a_kernel_that_never_would(host):
    host.start(build("rv32g", main("call void @tell(i64 1)\nbr label %loop\nloop:\nbr label %loop\nend:")))
    host.read(25)
    with host.socket as first:
        host.connect()
        assert first.recv(1) == b""
    assert host.run(build("rv32g", main(""))) == 0


@needs_linker
def test_a_killed_kernel_leaves_its_errors_to_the_next_one_that_ends(host):
    collision = f"call void @edge(i64 {SECOND}, i32 4, i32 1)\ncall void @edge(i64 {SECOND + 3}, i32 4, i32 0)"
    host.start(
        build("rv32g", main(f"{collision}\ncall void @tell(i64 1)\nbr label %loop\nloop:\nbr label %loop\nend:"))
    )
    host.read(25)
    with host.socket:
        host.connect()
    reset = build("rv32g", main("call void @rtio_init()"))
    assert [host.run(reset), host.run(reset)] == [1, 0]


@pytest.mark.parametrize(("version", "cost_ns"), [(8, 4500), (9, 3000)])
def test_a_playback_costs_what_that_release_allows_itself(version, cost_ns):
    with contextlib.closing(Host(version)) as host:
        assert host.crate.costs.dma_playback == cost_ns


@needs_linker
def test_a_damaged_kernel_is_refused_and_the_device_goes_on(host):
    elf = build("rv32g", main(""))
    for blob in (b"", b"not a kernel", elf[:60], elf[: len(elf) // 2]):
        assert "the kernel" in host.load(blob)
    host.send(6)
    assert host.reply() == 8
    assert host.run(elf) == 0


@pytest.mark.parametrize("address", ["0.0.0.0", "", "localhost", "kasli.invalid", "::1"])
def test_it_listens_on_nothing_but_loopback(address, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_: pytest.fail("a socket was opened"))
    with pytest.raises(InputError, match="loopback"):
        Connection(address)


def test_devices_side_by_side_have_addresses_of_their_own():
    with contextlib.closing(Connection(None)) as first, contextlib.closing(Connection(None)) as second:
        assert first.address != second.address
        with pytest.raises(BenchBusyError, match=str(KERNEL_PORT)):
            Connection(first.address)


def test_the_copy_of_a_device_database_holds_no_other_address_and_no_controller():
    def local(module, driver, **arguments):
        return {"type": "local", "module": module, "class": driver, "arguments": arguments}

    kept = {"ttl": local("artiq.coredevice.ttl", "TTLOut", channel=1), "led": "ttl", "core": "kasli"}
    devices = kept | {
        "kasli": local("artiq.coredevice.core", "Core", host="a.invalid", ref_period=1e-9, analyzer_proxy="proxy"),
        "second": local("artiq.coredevice.core", "Core", host="b.invalid", ref_period=1e-9),
        "proxy": {"type": "controller", "host": "c.invalid", "port": 1, "command": "aqctl d.invalid"},
        "supply": local("lab.supplies", "Channel", address="f.invalid"),
        "scope": local("lab.scopes", "Scope", resource="TCPIP::e.invalid"),
        "dds": local("lab.dds", "AD9910", chip_select=4, sync_delay_seed="eeprom:64") | {"actual_class": "AD9910_alt"},
    }
    assert isolated(devices, "127.0.0.9") == kept | {
        "kasli": local("artiq.coredevice.core", "Core", host="127.0.0.9", ref_period=1e-9),
        **{name: {"type": "dummy"} for name in ("second", "proxy", "scope", "supply")},
        "dds": local("lab.dds", "AD9910_alt", chip_select=4),
    }
