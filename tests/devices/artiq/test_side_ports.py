"""The management, analyzer and moninj ports, spoken to as ARTIQ's clients do."""

import contextlib
import re
import select
import socket
import struct
from functools import partial

import pytest

from qhil.devices.artiq.virtual.ports.analyzer import ANALYZER_PORT, send_dump
from qhil.devices.artiq.virtual.ports.management import MANAGEMENT_PORT, CoreLog
from qhil.devices.artiq.virtual.ports.moninj import MONINJ_PORT, MonInj
from qhil.devices.artiq.virtual.ports.server import Ports
from tests.devices.artiq.programs import Host, build, main, needs_linker, pulse_train

pytestmark = needs_linker
SECOND = 10**9


class Lab(Host):
    def __init__(self, version=9):
        super().__init__(version, counts=1)
        self.core_log, self.clients = CoreLog(self.crate, version), []
        services = {
            MANAGEMENT_PORT: self.core_log.talk,
            ANALYZER_PORT: partial(send_dump, self.crate),
            MONINJ_PORT: MonInj(self.crate).talk,
        }
        self.ports = Ports(self.connection.address, services)

    def client(self, port, greeting=b""):
        self.clients.append(socket.create_connection((self.connection.address, port)))
        self.clients[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.clients[-1].sendall(greeting)
        return self.clients[-1]

    def hear(self, client, size):
        """It returns less if the port hangs up."""
        data = b""
        while len(data) < size:
            self.crate.is_idle = True
            self.ports.serve()
            self.take()
            if select.select([client], [], [], 0.001)[0]:
                if not (part := client.recv(size - len(data))):
                    break
                data += part
        return data

    def hear_log(self, client):
        kind, size = struct.unpack("<BI", self.hear(client, 5))
        assert kind == 2
        return self.hear(client, size).decode()

    def dump(self):
        data = self.hear(self.client(ANALYZER_PORT), 1 << 20)
        order, sent, total, _, log_channel, _ = struct.unpack_from("<cIQbbb", data)
        assert (order, sent) == (b"e", len(data) - 16)
        return list(struct.iter_unpack(">QIQQI", data[16:])), total // 32, log_channel

    def close(self):
        for each in (*self.clients, self.ports):
            each.close()
        super().close()


@pytest.fixture
def lab():
    with contextlib.closing(Lab()) as lab:
        yield lab


def edge(time, channel, data):
    return f"call void @edge(i64 {time}, i32 {channel}, i32 {data})\n"


@pytest.mark.parametrize(("version", "destination"), [(8, b""), (9, b"\0")])
def test_the_log_has_the_firmwares_lines_and_can_be_cleared_and_followed(version, destination):
    with contextlib.closing(Lab(version)) as lab:
        lab.run(build("rv32g", main(edge(SECOND, 4, 1) + edge(SECOND + 3, 4, 0))))
        lab.core_log.add_finding(*lab.crate.findings())
        client = lab.client(MANAGEMENT_PORT, b"ARTIQ management\n" + destination + b"\1")
        assert lab.hear(client, 1) == b"e"
        line = r"\[ +0\.100\d+s\] ERROR\(runtime::rtio_mgt\): RTIO collision involving channel 0x0004:ttl4\n"
        assert re.fullmatch(line, lab.hear_log(client))
        client.sendall(b"\2\1\7")
        assert (lab.hear(client, 1), lab.hear_log(client)) == (b"\1", "")
        lab.core_log.add("hello")
        assert lab.hear_log(client).endswith(" INFO(kernel): hello\n")


def test_the_configuration_is_refused_and_nonsense_is_hung_up_on(lab):
    client = lab.client(MANAGEMENT_PORT, b"ARTIQ management\n\0\x0d\1\0\0\0k\0\0\0\0\1")
    assert lab.hear(client, 2) == b"e\6" and "has no flash" in lab.hear_log(client)
    assert lab.hear(lab.client(MONINJ_PORT, b"GET / HTTP/1.1\r\n"), 1) == b""


def test_a_port_that_another_program_has_is_left_to_it(lab):
    with contextlib.closing(Ports(lab.connection.address, {MONINJ_PORT: None})) as second:
        second.serve()
        assert second.taken == [MONINJ_PORT]


def test_the_analyzer_has_outputs_inputs_and_the_log_and_starts_again(lab):
    before = (
        '@text = constant [6 x i8] c"ab\\1E%d\\00"\ndeclare void @rtio_log(ptr, ...)\ndeclare i32 @rtio_input_data(i32)'
    )
    body = edge(SECOND, 20, 9) + edge(SECOND + 800, 20, 4) + "call i32 @rtio_input_data(i32 20)\n"
    lab.run(build("rv32g", main(body + "call void (ptr, ...) @rtio_log(ptr @text, i32 32)", before)))
    messages, _, log_channel = lab.dump()
    assert [(data, time - SECOND, kind) for data, _, _, time, kind in messages[:-1]] == [
        (9, 0, 20 << 2),
        (4, 800, 20 << 2),
        (1, 800, 20 << 2 | 1),
        (int.from_bytes(b"ab\x1e3"), 800, log_channel << 2),
        (ord("2"), 800, log_channel << 2),
    ]
    assert messages[1][2] - messages[0][2] == 480 and lab.crate.channel(log_channel) is None
    assert [message[-1] for message in lab.dump()[0]] == [3]


def test_the_analyzer_keeps_the_last_messages_and_an_underflow(lab):
    message = lab.fail(build("rv32g", main("call void @train()", pulse_train(30_000, 1000, 20_000))))[1]
    assert re.match(r"RTIO underflow at channel 0x0004:ttl4, -\d+ mu, slack -\d+ mu: the rising edge", message)
    messages, total, _ = lab.dump()
    assert (len(messages), total, messages[-2][1], messages[-2][-1]) == (16_384, 20_002, 0b010100, 4 << 2 | 2)


def test_an_override_holds_a_ttl_against_the_kernel_until_it_is_lifted(lab):
    client = lab.client(MONINJ_PORT, b"ARTIQ moninj\n" + struct.pack("<BBIB", 0, 1, 4, 0))

    def level():
        return struct.unpack("<BIBQ", lab.hear(client, 14))[3]

    assert level() == 0
    client.sendall(struct.pack("<BIBB", 1, 4, 0, 1) + struct.pack("<BIB", 2, 4, 0))
    assert lab.hear(client, 7) == struct.pack("<BIBB", 1, 4, 0, 1)
    lab.run(build("rv32g", main(edge(SECOND, 4, 1))))
    assert len(lab.trace("pump")) == 0
    client.sendall(struct.pack("<BIBB", 1, 4, 0, 0))
    assert level() == 1
    client.sendall(struct.pack("<BIBBBIBB", 1, 4, 1, 0, 1, 4, 0, 1))
    assert (level(), lab.trace("pump")["level"].real.tolist()) == (0, [1, 0])


def test_a_monitor_sees_what_the_device_models_put_on_an_input_and_a_dds_word(lab):
    client = lab.client(MONINJ_PORT, b"ARTIQ moninj\n" + struct.pack("<BBIB", 0, 1, 1, 0))
    assert lab.hear(client, 14) == struct.pack("<BIBQ", 0, 1, 0, 1)
    card = lab.crate.states[0]["urukul"][0]
    card["dds"][2]["tuning_word"], bus = 1234, lab.crate.states[0]["channels"][card["bus"]]["number"]
    client.sendall(struct.pack("<BBIB", 0, 1, bus, 2))
    assert lab.hear(client, 14) == struct.pack("<BIBQ", 0, bus, 2, 1234)
