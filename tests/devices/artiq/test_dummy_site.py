"""The driver and the virtual core device together, with a stand-in for ARTIQ between them."""

import contextlib
import subprocess
import sys
from dataclasses import replace

import pytest

from qhil.artefacts.artiq import KernelProgram, WordMap
from qhil.artefacts.plan import Batch, Timing
from qhil.artefacts.trace import CLOSE, OPEN
from qhil.devices.artiq.driver.core_device import ArtiqDriver
from qhil.devices.artiq.virtual import tether
from qhil.devices.artiq.virtual.site import VirtualSite
from qhil.devices.cosimulator import Cosimulator
from qhil.support.errors import InputError, InstrumentError
from tests.devices.artiq.programs import build, main, needs_linker
from tests.devices.artiq.test_driver import CORE, SOURCE, directly
from tests.support import Recorder

pytestmark = [directly, needs_linker]

DECLARATIONS = """
  @letters = private constant [2 x i8] c":i"
  @ask = private constant {ptr, i32} {ptr @letters, i32 2}
  declare void @rpc_send(i32, ptr, ptr)
  declare i32 @rpc_recv(ptr)
  declare i32 @rtio_input_data(i32)"""

# Turns `cool` on for good, and then for each batch counts for 1 us and reports the count plus the batch's index.
BODY = """
  %slot = alloca i32
  %start = call i64 @rtio_get_counter()
  %soon = add i64 %start, 125000
  call void @edge(i64 %soon, i32 4, i32 1)
  br label %ask
ask:
  call void @rpc_send(i32 2, ptr @ask, ptr null)
  call i32 @rpc_recv(ptr %slot)
  %index = load i32, ptr %slot
  %is_over = icmp slt i32 %index, 0
  br i1 %is_over, label %end, label %play
play:
  %clock = call i64 @rtio_get_counter()
  %open = add i64 %clock, 125000
  %close = add i64 %open, 1000
  call void @edge(i64 %open, i32 20, i32 9)
  call void @edge(i64 %close, i32 20, i32 4)
  %count = call i32 @rtio_input_data(i32 20)
  %sum = add i32 %count, %index
  %word = zext i32 %sum to i64
  call void @tell(i64 %word)
  br label %ask
end:"""


@pytest.fixture
def driver(lab):
    (lab.bin / "kernel.elf").write_bytes(build("rv32g", main(BODY, DECLARATIONS)))
    core = replace(CORE, bin=lab.bin)
    with contextlib.closing(ArtiqDriver(core, VirtualSite(core))) as driver:
        driver.connect()
        yield driver


def play(driver, device_db, index, listener):
    program = KernelProgram("kasli", SOURCE, device_db, {"ttl4": "cool", "pmt": "pmt"}, 1, (WordMap("counts", 0),))
    driver.upload(Batch(index, (), range(1), Timing(0, 0), 0, {"kasli": program}))
    driver.arm()
    lab = Cosimulator({"kasli": driver.simulator()})
    lab.run([listener])
    driver.start()
    driver.wait()
    return driver.fetch()["counts"].values.item(), lab.sources


def test_readings_go_into_the_kernel_and_come_back_through_artiq(driver, device_db):
    assert [play(driver, device_db, index, Recorder(100 * index))[0] for index in (1, 3)] == [101, 303]
    assert driver.unconfirmed() == {1, 3}
    driver.idle()
    assert driver.unconfirmed() == set()


def test_each_batch_begins_at_time_0_with_what_the_outputs_already_play(driver, device_db):
    for index in range(2):
        recorder = Recorder()
        _, sources = play(driver, device_db, index, recorder)
        cool, opened, closed = (row for part in recorder.parts for row in part)
        assert (sources[cool["source"]].channel, cool["time_ns"], cool["level"]) == ("cool", 0, 1)
        assert (opened["kind"], closed["kind"], closed["time_ns"] - opened["time_ns"]) == (OPEN, CLOSE, 1000)
        assert 0 < opened["time_ns"] < 10**7


def test_a_batch_that_a_device_model_cuts_short_does_not_hang_the_next(driver, device_db):
    class Failing:
        def respond(self, events, response):
            if CLOSE in events["kind"]:
                raise InputError("the model gives up")

    with pytest.raises(InputError):
        play(driver, device_db, 0, Failing())
    with pytest.raises(InstrumentError, match="no connection"):
        driver.idle()
    assert play(driver, device_db, 2, Recorder(5))[0] == 7


def test_a_private_master_ends_when_its_parent_is_killed(lab):
    master = [sys.executable, "-c", "import time; print('up', flush=True); time.sleep(3600)"]
    script = "import subprocess, sys; subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE).wait()"
    command = [sys.executable, "-c", script, sys.executable, "-I", tether.__file__, *master]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"up\n"
        parent.kill()
        assert parent.stdout.read() == b""  # which returns once no process holds the pipe
