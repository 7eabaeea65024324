from qhil.artefacts.trace import CLOSE, OPEN
from tests.devices.artiq.simulator.crates import fault_of, play

READ = "self.camera.input_mu(frame)\nself.report(frame)\n"


def frames(body, words):
    """Each named region counts 10 more than the number of its source."""
    ports = "camera.0", "camera.2"
    return play(f"frame = [0] * 3\n{body}", *ports, words=words, reading=lambda events: 10 + events["source"])


def test_a_gate_that_closes_gives_one_frame_of_its_regions():
    body = "self.camera.setup_roi(2, 1, 2, 3, 4)\nself.camera.gate_roi(7)\ndelay_mu(9000)\nself.camera.gate_roi(0)\n"
    played = frames(body + READ, 3)
    assert played.raw[:4, 1:].tolist() == [[88, 8, 1], [88, 9, 2], [88, 10, 3], [88, 11, 4]]
    assert played.words == [10, 0, 11]
    assert [played.rows("camera.2", kind)["time_ns"].tolist() for kind in (OPEN, CLOSE)] == [[32], [9032]]


def test_an_open_gate_gives_a_frame_for_each_read_and_none_as_it_closes():
    shot = "self.core.break_realtime()\nself.ttl0.pulse_mu(1000)\n" + READ
    body = f"self.camera.gate_roi(7)\n{shot * 2}self.core.break_realtime()\nself.camera.gate_roi(0)\n"
    again = "delay_mu(8)\nself.camera.gate_roi(7)\n" + READ + "self.core.break_realtime()\nself.camera.gate_roi(0)"
    assert frames(body + again, 9).words == [10, 0, 11] * 3


def test_a_read_with_no_gate_hangs():
    assert "wait for ever to read camera" in fault_of("self.camera.input_mu([0] * 2)").cause


def test_reading_fewer_regions_than_are_gated_falls_out_of_step():
    body = "self.camera.gate_roi(3)\nself.camera.input_mu([0] * 1)\nself.camera.input_mu([0] * 1)"
    assert "OutOfSyncException" in fault_of(body).cause
