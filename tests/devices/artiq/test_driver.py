"""The driver and the code that it puts beside a kernel, on a stand-in for ARTIQ."""

import contextlib
import json
import signal
import socket
import ssl
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from qhil.artefacts.artiq import KernelProgram, WordMap, batch_key
from qhil.artefacts.faults import UnderflowError
from qhil.artefacts.plan import Batch, Timing
from qhil.devices.artiq.driver import core_device
from qhil.devices.artiq.driver.core_device import ArtiqDriver, LabSite, Timeouts
from qhil.devices.artiq.driver.links import master_address
from qhil.model.wiring import CoreDevice
from qhil.support.errors import InputError, InstrumentError, Location
from tests.devices.artiq.stand_in import VERSION
from tests.support import KASLI

SOURCE = """\
from artiq.experiment import *
class Scan(EnvExperiment):
    def build(self):
        self.pmt = self.get_device("pmt")
    @kernel
    def run(self):
        delay_mu(8)  # 100% µs
"""
STEP = Location("scan.yaml", 12)
CORE = CoreDevice("kasli", Location("bench.yaml", 3), KASLI)

directly = pytest.mark.parametrize("lab", ["artiq_run"], indirect=True)
through_master = pytest.mark.parametrize("lab", ["artiq_master"], indirect=True)


@pytest.fixture
def connect(lab, device_db):
    """Gives a connected driver, and a function that plays a batch on it and returns its counts."""
    program = KernelProgram("kasli", SOURCE, device_db, {}, 1, (WordMap("counts", 0),), {7: STEP})

    def connect(patience=None, **settings):
        core = replace(CORE, bin=lab.bin, master=lab.master, **settings)
        driver = drivers.enter_context(contextlib.closing(ArtiqDriver(core, LabSite(core), patience)))
        driver.connect()
        driver.idle()

        def play(index):
            driver.upload(Batch(index, (), range(3), Timing(0, 0), 0, {"kasli": program}))
            driver.arm()
            assert driver.simulator() is None
            driver.start()
            driver.wait()
            return driver.fetch()["counts"].values.ravel().tolist()

        return driver, play

    with contextlib.ExitStack() as drivers:
        yield connect


def test_one_kernel_streams_every_batch_and_its_end_confirms_them(lab, connect):
    driver, play = connect()
    assert [play(index) for index in (0, 4, 1)] == [[1] * 3, [5] * 3, [2] * 3]
    assert driver.unconfirmed() == {0, 1, 4}
    driver.idle()
    assert driver.unconfirmed() == set()
    assert lab.played == "stand 0 4 1 idle"
    assert driver.describe() == {"artiq": VERSION, "through": "artiq_master" if lab.master else "artiq_run"}


def test_a_long_run_confirms_as_it_goes_without_compiling_again(lab, connect):
    driver, play = connect(Timeouts(confirm_every_s=0))
    play(0)
    lab.will(["compile", "error"], [2, "collision(s)"])
    play(1)
    assert driver.unconfirmed() == {1}
    play(2)
    with pytest.raises(InstrumentError, match="collision"):
        play(3)
    driver.idle()
    assert driver.unconfirmed() == {2}
    assert lab.played == "stand 0 stand 1 stand 2 stand idle"


def test_a_pause_confirms_and_leaves_the_outputs_standing(lab, connect):
    driver, play = connect()
    play(0)
    driver.pause()
    assert (driver.unconfirmed(), driver._link is None) == (set(), bool(lab.master))
    assert play(1) == [2] * 3
    driver.pause()
    assert "idle" not in lab.played
    driver.idle()
    assert (driver.unconfirmed(), lab.played.replace("stand ", "")) == (set(), "0 1 idle")


@directly
def test_a_kernel_that_initialises_cards_is_not_restarted(lab, connect):
    _, play = connect(Timeouts(confirm_every_s=0), initialise=True)
    play(0), play(1)
    assert lab.played == "stand 0 1"


@pytest.mark.parametrize("flag", ["collision(s)", "busy error(s)", "sequence error(s)"])
def test_dropped_events_leave_all_the_kernels_batches_unconfirmed(lab, connect, flag):
    lab.will([0, flag])
    driver, play = connect()
    play(0), play(1)
    with pytest.raises(InstrumentError) as caught:
        driver.idle()
    assert flag in caught.value.cause and "2 batches" in caught.value.remedy
    assert driver.unconfirmed() == {0, 1}


@directly
def test_a_kernel_does_not_end_before_a_satellites_errors_are_known(lab, connect, device_db, monkeypatch):
    monkeypatch.setitem(device_db["ttl0_counter"]["arguments"], "channel", 1 << 16)
    lab.wire(device_db)
    lab.will([0, "on a satellite"])
    driver, play = connect()
    play(0)
    with pytest.raises(InstrumentError, match="collision"):
        driver.idle()


def test_after_an_interrupt_the_batch_is_played_out_and_those_before_it_are_confirmed(lab, connect, request):
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, before))
    lab.will([1, "interrupt"])
    driver, play = connect(Timeouts(reply_s=5))
    play(0)
    with pytest.raises(KeyboardInterrupt):
        play(1)
    driver.idle()
    assert (driver.unconfirmed(), lab.played) == (set(), "stand 0 1 idle")


def test_a_compile_error_is_a_fault_though_artiq_exits_with_0(lab, connect):
    lab.will(["compile", "error"])
    driver, play = connect()
    with pytest.raises(
        InstrumentError, match=r"cannot compile .*: kernel.py:3: error: cannot unify float with int32\n"
    ):
        play(0)
    driver.idle()
    assert lab.played == ""


@pytest.mark.parametrize(("name", "kind"), [("RTIOUnderflow", UnderflowError), ("RTIOOverflow", InstrumentError)])
def test_an_exception_names_its_step_and_spoils_only_its_batch(lab, connect, name, kind):
    lab.will([1, name])
    driver, play = connect()
    play(0)
    with pytest.raises(kind, match=f"{name}: at 1234 mu") as caught:
        play(1)
    assert (type(caught.value), caught.value.location) == (kind, STEP)
    driver.idle()
    assert (driver.unconfirmed(), lab.played) == (set(), "stand 0 1 stand idle")
    assert play(2) == [3] * 3


def test_an_underflow_after_dropped_events_is_not_retried(lab, connect):
    lab.will([0, "collision(s)"], [1, "RTIOUnderflow"])
    driver, play = connect()
    play(0)
    with pytest.raises(InstrumentError, match="collision") as caught:
        play(1)
    driver.idle()
    assert not isinstance(caught.value, UnderflowError)
    assert (driver.unconfirmed(), lab.played) == ({0}, "stand 0 1 stand idle")


def test_time_that_the_site_itself_takes_is_no_silence_of_artiqs(lab, connect, monkeypatch):
    def busy_at_first(site, link):
        if busy_s:
            return receive(site, link)
        busy_s.append(3600)
        return None

    busy_s, receive, monotonic = [], core_device.LabSite.receive, core_device.time.monotonic
    monkeypatch.setattr(core_device, "time", SimpleNamespace(monotonic=lambda: monotonic() + sum(busy_s)))
    monkeypatch.setattr(core_device.LabSite, "receive", busy_at_first)
    driver, play = connect()
    play(0)
    driver.idle()
    assert (busy_s, lab.played) == ([3600], "stand 0 idle")


@pytest.mark.parametrize(("fault", "cause"), [("lost", "no connection to kasli: Core device"), ("hang", "kasli hangs")])
def test_a_kernel_that_is_never_heard_to_end_confirms_nothing_and_another_restores_idle(lab, connect, fault, cause):
    lab.will([1, fault])
    driver, play = connect(Timeouts(reply_s=1.5))
    play(0)
    with pytest.raises(InstrumentError, match=cause):
        play(1)
    driver.idle()
    assert (driver.unconfirmed(), lab.played) == ({0}, "stand 0 1 stand idle")


@pytest.mark.parametrize("fault", ["RTIOUnderflow", "lost"])
def test_a_kernel_that_starts_after_a_fault_puts_back_what_the_run_first_found(lab, connect, fault):
    (lab.bin / "setting").write_text("7")
    lab.will([1, fault])
    driver, play = connect()
    play(0)
    (lab.bin / "setting").write_text("200")  # the batch's own, which a fault leaves on the card
    with pytest.raises(InstrumentError):
        play(1)
    driver.idle()
    assert lab.played == "stand at 7 0 1 stand at 7 idle"


@pytest.mark.parametrize("fault", ["RTIOUnderflow", "lost"])
def test_standing_after_a_fault_does_not_pass_through_idle(lab, connect, fault):
    lab.will([0, fault])
    driver, play = connect()
    with pytest.raises(InstrumentError):
        play(0)
    driver.stand()
    assert lab.played == "stand 0 stand"
    assert play(0) == [1] * 3
    driver.idle()
    assert lab.played == "stand 0 stand 0 idle"


@directly
def test_another_kernel_takes_over_outputs_that_stand(lab, connect, device_db):
    driver, play = connect()
    play(0)
    driver.upload(Batch(1, (), range(1), Timing(0, 0), 0, {"kasli": KernelProgram("kasli", SOURCE, device_db, {})}))
    assert (driver.unconfirmed(), lab.played) == (set(), "stand 0 stand")
    driver.idle()
    assert lab.played == "stand 0 stand idle"


@directly
def test_a_batch_is_asked_for_by_the_kernels_own_number(lab, connect, device_db):
    driver, _ = connect()
    program = KernelProgram("kasli", SOURCE, device_db, {}, batch_numbers={batch_key((), 1): 7})
    driver.upload(Batch(2, (), range(1), Timing(0, 0), 0, {"kasli": program}))
    driver.start()
    driver.wait()
    assert lab.played == "stand 7"


@directly
def test_a_kernel_whose_driver_is_gone_makes_the_outputs_idle(lab, connect):
    driver, play = connect()
    play(0)
    driver._link.close(grace_s=30)
    assert lab.played == "stand 0 idle"


@directly
@pytest.mark.parametrize("fault", ["RTIOUnderflow", "lost"])
def test_a_kernel_that_fails_on_its_way_to_idle_is_followed_by_another(lab, connect, fault):
    lab.will(["end", fault])
    driver, play = connect()
    play(0)
    with pytest.raises(InstrumentError):
        driver.idle()
    assert lab.played.endswith("stand idle")


@directly
@pytest.mark.parametrize(("when", "what", "cause"), [("connect", "x", "no connection"), ("start", "refused", "Value")])
def test_a_kernel_that_changed_nothing_is_followed_by_no_other(lab, connect, when, what, cause):
    lab.will([when, what])
    driver, play = connect()
    with pytest.raises(InstrumentError, match=cause):
        play(0)
    driver.idle()
    assert lab.played == ""


@directly
def test_a_slow_bias_is_no_hang(lab, connect, device_db):
    lab.will(["end", "slow"])
    driver, _ = connect(Timeouts(reply_s=1))
    program = KernelProgram("kasli", SOURCE, device_db, {}, ramps_ns=10**10)
    driver.upload(Batch(0, (), range(1), Timing(0, 0), 0, {"kasli": program}))
    driver.idle()
    assert lab.played == "stand idle"


def test_an_earlier_kernels_errors_are_recorded_and_not_blamed_on_ours(lab, connect):
    (lab.bin / "flags").write_text("busy error(s)")
    driver, play = connect()
    play(0)
    driver.idle()
    assert (driver.unconfirmed(), driver.describe()["earlier_errors"]) == (set(), "busy error(s)")


@directly
def test_an_idle_kernel_is_warned_of_and_recorded(lab, connect, caplog):
    (lab.bin / "idle_kernel").write_bytes(b"\x7fELF")
    driver, play = connect()
    play(0)
    assert driver.describe()["idle_kernel"] == "present"
    assert "kasli has an idle kernel" in caplog.text


@directly
def test_a_crash_of_artiq_run_is_reported_with_its_last_words(lab, connect):
    lab.will([0, "crash"])
    _, play = connect()
    with pytest.raises(InstrumentError, match=r"(?s)status 139.*Segmentation fault"):
        play(0)


@through_master
def test_when_idle_cannot_be_restored_it_is_said_every_time(lab, connect):
    lab.will([0, "crash"])
    driver, play = connect()
    with pytest.raises(InstrumentError, match="lost the ARTIQ master"):
        play(0)
    for _ in range(2):
        with pytest.raises(InstrumentError, match="may not be idle"):
            driver.idle()


@through_master
def test_a_master_is_left_with_none_of_our_datasets(lab, connect):
    driver, play = connect()
    play(0)
    driver.idle()
    assert json.loads((lab.bin / "datasets.json").read_text()) == []


@pytest.mark.parametrize("change", [{"arguments": {"channel": 21}}, {"class": "TTLInOut"}])
def test_an_artiq_that_is_wired_differently_plays_nothing(lab, connect, device_db, change):
    lab.wire(device_db | {"ttl0_counter": device_db["ttl0_counter"] | change})
    _, play = connect()
    with pytest.raises(InstrumentError, match=r"wired differently.*(21|TTLInOut).*'ttl0_counter'.*20.*EdgeCounter"):
        play(0)
    assert lab.played == ""


def test_a_master_that_is_not_there_is_a_fault():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(InstrumentError, match="cannot reach the ARTIQ master"):
            LabSite(replace(CORE, master=f"127.0.0.1:{unheard.getsockname()[1]}")).connect()


def test_a_master_that_asks_for_ssl_is_named_as_such():
    def serve(listener):
        with contextlib.suppress(OSError), listener.accept()[0] as client:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).wrap_socket(client, server_side=True)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        with pytest.raises(InstrumentError, match=r"(?s)asks for SSL.*without `--ssl`"):
            LabSite(replace(CORE, master=f"127.0.0.1:{listener.getsockname()[1]}")).connect()


def test_with_no_artiq_the_message_says_where_to_set_bin(tmp_path):
    with pytest.raises(InputError, match=r"(?s)bench.yaml:3.*`bin` on 'kasli'.*`sim` runner needs no ARTIQ"):
        LabSite(replace(CORE, bin=tmp_path)).connect()


@directly
def test_only_artiq_ever_connects_to_the_core_device(connect, monkeypatch):
    monkeypatch.setattr(socket, "socket", lambda *_, **__: pytest.fail("a socket was opened"))
    driver, play = connect()
    assert play(0) == [1] * 3
    driver.idle()


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("a.invalid", ("a.invalid", 3251)),
        ("a.invalid:7", ("a.invalid", 7)),
        ("::1", ("::1", 3251)),
        ("[::1]:7", ("::1", 7)),
    ],
)
def test_a_masters_address_is_read(text, address):
    assert master_address(replace(CORE, master=text)) == address


@pytest.mark.parametrize("text", ["a.invalid:port", "a.invalid:70000", ":7", "http://a.invalid"])
def test_a_bad_address_of_a_master_is_refused(text):
    with pytest.raises(InputError, match="host:port"):
        master_address(replace(CORE, master=text))
