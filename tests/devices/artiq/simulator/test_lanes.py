"""Lanes, sequence errors, collisions, replacement and busy buses."""

import pytest

from tests.devices.artiq.simulator.crates import SATELLITE, fault_of, play


def together(*ttls, call="on()"):
    return "".join(f"self.{ttl}.{call}\n" for ttl in ttls)


def ttls(count, name="ttl"):
    return [f"{name}{i}" for i in range(count)]


def in_shots(count, body):
    return f"for shot in range({count}):\n" + "".join(f"    {line}\n" for line in body.splitlines())


def test_as_many_events_as_lanes_fit_into_one_cycle():
    played = play(together(*ttls(8)), *ttls(8))
    assert [played.levels(ttl) for ttl in ttls(8)] == [[(0, 1)]] * 8


@pytest.mark.parametrize("late_ns", [0, 7])
def test_one_more_is_a_sequence_error_that_names_it(late_ns):
    fault = fault_of(together(*ttls(8)) + f"delay_mu({late_ns})\nself.ttl8.on()", *ttls(9))
    assert fault.cause.startswith("RTIO sequence error: the rising edge on ttl8 ('my_ttl8')")
    assert "At most 8 events" in fault.remedy


def test_the_next_cycle_or_more_lanes_make_room():
    assert play(together(*ttls(8)) + "delay_mu(8)\nself.ttl8.on()", *ttls(9)).levels("ttl8") == [(8, 1)]
    assert play(together(*ttls(16)), *ttls(16), lanes=16).levels("ttl15") == [(0, 1)]


def test_a_switch_write_takes_lanes_too():
    body = together(*ttls(8)) + "self.bare8_ch0.cfg_sw(True)"
    assert "the SPI configuration on bare8_spi" in fault_of(body, *ttls(8), "bare8_ch0").cause


def test_each_step_back_in_time_takes_a_lane():
    def backwards(count):
        return "".join(f"self.{ttl}.on()\ndelay_mu(-80)\n" for ttl in ttls(count)) + "delay_mu(1000)"

    assert play(backwards(8), *ttls(8)).levels("ttl7") == [(-560, 1)]
    assert "sequence error: the rising edge on ttl8" in fault_of(backwards(9), *ttls(9)).cause


def test_only_the_next_lane_is_tried():
    """Lane 0 holds a late event, so the wrap to it fails though lanes 1 to 7 would do."""
    body = "delay_mu(8000)\nself.ttl9.on()\ndelay_mu(-8000)\n" + together(*ttls(7)) + "delay_mu(80)\n"
    assert "on ttl1 " in fault_of(body + together("ttl0", "ttl1", call="off()"), *ttls(10)).cause


def test_lanes_remember_earlier_shots():
    """Each shot leaves a far event in one more lane, until the lanes come round to the first."""
    shot = "start = now_mu()\ndelay_mu(1000000)\nself.ttl0.on()\nat_mu(start)\nself.ttl1.pulse_mu(800)\ndelay_mu(9000)"
    assert len(play(in_shots(7, shot) + "delay_mu(1000000)", "ttl0", "ttl1").rows("ttl1")) == 14
    assert "sequence error" in fault_of(in_shots(8, shot), "ttl0", "ttl1").cause


def test_a_detection_block_in_time_order_runs_for_many_shots():
    beams = ttls(5)
    shot = together(*beams) + "self.counter.gate_rising_mu(800000)\n" + together(*beams, call="off()")
    played = play(in_shots(1000, shot + "self.counter.fetch_count()\ndelay_mu(20000)"), *beams, "counter")
    assert played.levels("ttl4")[-1] == (999 * 820_000 + 800_000, 0)


def test_a_long_branch_fills_its_lane_and_makes_its_parallel_branch_late():
    def branches(count):
        train = [in_shots(count, f"self.{ttl}.pulse_mu(5000)\ndelay_mu(5000)") for ttl in ttls(2)]
        return f"delay_mu(100000000)\nstart = now_mu()\n{train[0]}at_mu(start)\n{train[1]}"

    played = play(branches(63), *ttls(2))
    assert played.levels("ttl0") == played.levels("ttl1")
    fault = fault_of(branches(200), *ttls(2))
    assert "underflow: the rising edge on ttl1" in fault.cause
    assert "more slack does not help" in fault.remedy


def test_each_destination_has_its_own_lanes():
    near, far = ttls(8), ttls(9, "far")
    played = play(together(*near, *far[:8]), *near, *far)
    assert played.levels("far7") == [(0, 1)]
    assert played.raw[-1, 1] == SATELLITE + 7
    assert "sequence error: the rising edge on far8" in fault_of(together(*far), *far).cause


def test_two_edges_in_one_cycle_collide():
    fault = fault_of("self.ttl0.pulse_mu(3)", "ttl0")
    assert fault.cause.startswith("RTIO collision: the falling edge on ttl0")
    assert "at least 8 ns" in fault.remedy


def test_edges_either_side_of_a_cycle_boundary_do_not():
    assert play("delay_mu(7)\nself.ttl0.pulse_mu(1)", "ttl0").levels("ttl0") == [(7, 1), (8, 0)]


def test_a_later_write_at_the_same_time_replaces_the_earlier():
    assert play("self.ttl0.pulse_mu(80)\nself.ttl0.pulse_mu(80)", "ttl0").levels("ttl0") == [(0, 1), (160, 0)]
    assert play("self.ttl0.pulse_mu(0)", "ttl0").levels("ttl0") == []


def test_a_replaced_write_still_takes_its_lane():
    assert "sequence error" in fault_of(together(*["ttl0"] * 9), "ttl0").cause


@pytest.mark.parametrize(
    "body",
    [
        "self.pmt.output()\nself.pmt.on()",
        "self.counter.gate_rising_mu(80)\nself.counter.gate_rising_mu(80)",
        "self.spi.set_config_mu(2, 8, 2, 1)\ndelay_mu(-8)\nself.spi.set_config_mu(2, 8, 2, 1)",
        "self.ttl0.on()\ndelay_mu(3)\nself.ttl0.off()\nself.ttl0.off()",
    ],
)
def test_nothing_else_is_replaced(body):
    assert "RTIO collision" in fault_of(body).cause


def test_a_word_sent_during_a_transfer_is_a_busy_error():
    body = "self.spi.set_config_mu(2, 24, 4, 1)\nself.spi.write(1)\ndelay_mu({})\nself.spi.write(0xBEEF)"
    assert list(play(body.format(0)).raw[:, 0]) == [0, 8, 8 + (25 * 4 + 1) * 8]
    fault = fault_of(body.format(-16))
    assert fault.cause.startswith("RTIO busy error: the SPI word 0x0000beef on spi")
    assert fault.remedy == "Start it 16 ns later."


def test_two_channels_of_an_urukul_cannot_be_written_at_once_but_two_cards_can():
    body = "start = now_mu()\nself.new_ch0.set_mu(1)\nat_mu(start + 24)\nself.{}.set_mu(1)"
    assert "busy error" in fault_of(body.format("new_ch1"), "new_ch0", "new_ch1").cause
    assert len(play(body.format("old_ch1"), "new_ch0", "old_ch1").raw) == 16
