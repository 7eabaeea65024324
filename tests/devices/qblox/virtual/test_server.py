"""The server stays up, keeps its connections in order, and speaks to old drivers too."""

import contextlib
import os
import socket
import subprocess
from pathlib import Path

import pytest

from qhil.devices.qblox.virtual import server
from qhil.devices.qblox.virtual.wire import blocks, take_command
from qhil.support.errors import QhilError
from tests.devices.qblox.virtual.clients import BENCH, load, play
from tests.support import BENCHES


@contextlib.contextmanager
def raw(served, slot=None):
    port = server.CLUSTER_PORT if slot is None else server.FIRST_MODULE_PORT + slot
    with socket.create_connection((served.address, port), timeout=20) as connection, connection.makefile("rb") as lines:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield connection, lines


def ask(served, *commands):
    with raw(served) as (connection, lines):
        connection.sendall(b"\n".join(commands) + b"\n")
        return lines.readline().strip()


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (b"SLOT2:SEQuencer0:PROGram #9999999999" + b"x" * 500_000, b"the most is 11,000,000"),
        (b"SLOT2:SEQuencer0:PROGram #x4stop\n", b"does not begin with its length"),
        (b"SLOT2:SEQuencer0:PROGram #2-4stop\n", b"does not begin with its length"),
        (b"SLOT2:SEQuencer0:PROGram #12stop\n", b"longer than it says"),
        (b"SLOT2:SEQuencer0:PROGram #299stop\n", b"stalled"),
        (b"*ID", b"stalled"),
        (b'SYSTem:NAME "open\n', b"unclosed quotation mark"),
        (b"\xff" * 10_000, b"longer than 4,096 bytes"),
    ],
    ids=range(8),
)
def test_a_broken_stream_gets_an_error_and_others_are_served(served, cluster, monkeypatch, sent, words):
    monkeypatch.setattr(server, "STALL_S", 0.1)
    with raw(served) as (connection, lines):
        connection.sendall(sent)
        assert ask(served, b"*IDN?").startswith(b"Qblox")
        assert words in lines.readline() and lines.read() == b""
    assert [fault.kind for fault in served.take_faults()] == ["protocol"]
    assert play(load(cluster.module2.sequencer0, "stop")).status.name == "OKAY"


@pytest.mark.parametrize(
    "command",
    [
        b"SLOT2:SEQuencer0:CONFiguration " + blocks(b"{not json"),
        b"SLOT2:SEQuencer0:CONFiguration " + blocks(b"[" * 100_000),
        b"SLOT2:SEQuencer0:CONFiguration " + blocks(b'{"awg": [{"nco": {"freq_hz": NaN}}]}'),
        b"SLOT2:SEQuencer0:CONFiguration " + blocks(b'{"awg": 3}'),
        b"SLOT2:SEQuencer0:CONFiguration",
        b"SLOT2:SEQuencer0:PROGram " + blocks(b"\xff\x00;\n"),
        b"SLOT2:SEQuencer0:REGisterS " + blocks(b"[1]"),
        b'SLOT2:SEQuencer0:AWG:WLISt:WAVeform:DATA "w", ' + blocks(b"abc"),
        b'SLOT2:SEQuencer0:AWG:WLISt:WAVeform:NEW "w",-1,0',
        b'SLOT2:SEQuencer0:ACQ:ALISt:ACQuisition:NEW "m",1',
        b"SLOT2:AFE:OFFSet:DAC0 high",
        b"SLOT2:AFE:OFFSet:DAC0 nan",
        b"SLOT2:AFE:OFFSet:DAC0 9",
        b"SLOT2:AFE:ATT:OUT0 2",
        b"SLOT3:SEQuencer0:ARM",
        b"SLOT2:SEQuencer6:ARM",
        b"TNN:TRG:MON:COUNT:RST 16",
        b"\xc3\xa9",
    ],
    ids=range(18),
)
def test_a_malformed_command_goes_to_the_error_queue(served, command):
    assert ask(served, command, b"SYSTem:ERRor:COUNt?") == b"1"
    (fault,) = served.take_faults()
    assert fault.kind != "model" and fault.remedy
    assert ask(served, b"SYSTem:ERRor:COUNt?") == b"0"


def test_a_client_that_leaves_or_never_reads_holds_up_nobody(served, cluster):
    load(cluster.module8.sequencer0, "stop", bins=500_000)
    with raw(served, 2) as (connection, lines):
        connection.sendall(b"SEQuencer0:PROGram #3100st")
        connection.shutdown(socket.SHUT_WR)
        assert b"left in the middle of a command" in lines.readline()
    with raw(served, 8) as (connection, lines):
        connection.sendall(b"SEQuencer0:ACQ:ALISt?\n")
        assert lines.read(1) == b"#"
        assert play(load(cluster.module2.sequencer0, "stop")).status.name == "OKAY"
    assert [fault.kind for fault in served.take_faults()] == ["protocol"]


def test_a_start_does_not_overtake_what_was_sent_to_another_module(served):
    def configuration(syncs):
        return b"SEQuencer0:CONFiguration " + blocks(b'{"seq_proc": {"sync_en": %d}}' % syncs) + b"\n"

    upload = b"SEQuencer0:PROGram " + blocks(b"wait_sync 4\nstop") + b"\nSEQuencer0:ARM\n"
    with raw(served, 2) as (first, first_lines), raw(served, 8) as (second, second_lines):
        for connection, lines in ((first, first_lines), (second, second_lines)):
            connection.sendall(b"*OPC?\n")
            lines.readline()
        for _ in range(5):
            first.sendall(configuration(1) + upload)
            second.sendall((configuration(1) + configuration(0)) * 50 + configuration(1) + upload)
            first.sendall(b"SEQuencer0:START\nSEQuencer0:STATE?\n")
            assert first_lines.readline().startswith(b"OKAY;RUNNING")
            second.sendall(b"SEQuencer0:START\n" + b"SEQuencer0:STATE?\n" + configuration(0))
            assert second_lines.readline().startswith(b"OKAY;STOPPED")


def test_a_command_may_come_byte_by_byte():
    sent, received, found = b'\r\nslot2:SEQuencer:X "a,#b",3, ' + blocks(b'\n"#1') + b"\r\n*IDN?\r\n", bytearray(), []
    for byte in sent:
        received.append(byte)
        found += filter(None, [take_command(received)])
    assert [(each.slot, each.sequencer, each.header, each.arguments, each.block) for each in found] == [
        (2, -1, "X", ("a,#b", "3"), b'\n"#1'),
        (None, None, "*IDN?", (), None),
    ]


def test_several_run_side_by_side_and_only_on_loopback(served, qhil_cluster):
    other = qhil_cluster(BENCH, firmware="0.12")
    assert other.address != served.address and other.address.startswith("127.")
    assert b"swVersion=0.12.1" in ask(other, b"*IDN?") and b"swVersion=2.1.0" in ask(served, b"*IDN?")
    assert ask(other, b"SLOT2:SEQuencer0:STATE?") == b"OKAY;IDLE;;;;"
    assert ask(other, b"SLOT2:AFE:OFFSet:DAC0?") == b"0.25"  # It is the bench's bias.
    with pytest.raises(QhilError, match="cannot listen"):
        server.ClusterServer(other._server.cluster, other.address)
    with pytest.raises(QhilError, match="not an IPv4 loopback address"):
        server.ClusterServer(other._server.cluster, "not an address")


@pytest.mark.skipif("QHIL_OLD_QBLOX_PYTHON" not in os.environ, reason="needs a Python with qblox-instruments 0.17.1")
def test_the_old_driver_measures_a_qubit(qhil_cluster):
    served = qhil_cluster(BENCHES / "transmon.yaml", firmware="0.12")
    script = Path(__file__).with_name("plain_driver.py")
    subprocess.run([os.environ["QHIL_OLD_QBLOX_PYTHON"], script, served.address], check=True, timeout=120)
