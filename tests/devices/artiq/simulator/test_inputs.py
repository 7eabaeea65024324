"""Gates, FIFOs and feedback."""

import numpy as np
import pytest

from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.trace import CLOSE, OPEN
from qhil.devices.artiq.simulator.prior import PriorState
from tests.devices.artiq.simulator.crates import device_db, fault_of, kernel, play, play_source


def by_length(events):
    """A reading for each window that tells them apart: its closing time in units of 100 us."""
    return (events["time_ns"] - 125_000) // 100_000


def test_a_gate_is_a_window_and_its_count_comes_back():
    body = "delay_mu(16)\nself.counter.gate_rising_mu(803)\nself.report([self.counter.fetch_count()])"
    played = play(body, "counter", reading=41, words=1)
    assert [played.rows("counter", kind)["time_ns"][0] for kind in (OPEN, CLOSE)] == [16, 819]
    assert list(played.raw[:, 3]) == [9, 4]
    assert played.words == [41]


@pytest.mark.parametrize(
    "store", ["words[i] = self.counter.fetch_count()", "words[i] = self.counter.fetch_count() + 0"]
)
def test_thousands_of_counts_each_reach_their_own_place(store):
    played = play(
        f"""
        words = [0] * 5000
        for i in range(4999, -1, -1):
            delay_mu(40000)
            self.counter.gate_rising_mu(60000)
            {store}
        self.report(words)
        """,
        "counter",
        reading=by_length,
        words=5000,
    )
    assert played.words == list(range(5000, 0, -1))


def test_a_stored_count_is_there_whenever_the_kernel_looks_and_stays_overwritten():
    played = play(
        """
        words = [0] * 5
        alias = words
        for i in range(4):
            delay_mu(40000)
            self.counter.gate_rising_mu(60000)
            words[i] = self.counter.fetch_count()
            if i == 0:
                words[4] = 10 * alias[0]
            if i == 1:
                alias[-4] = 77
        words[3] += 100
        for turn in range(2):
            fresh = [9] * 1
            if turn == 0:
                delay_mu(40000)
                self.counter.gate_rising_mu(60000)
                fresh[0] = self.counter.fetch_count()
        self.report(words)
        self.report(fresh)
        """,
        "counter",
        reading=by_length,
        words=6,
    )
    assert played.words == [1, 77, 3, 104, 10, 9]


def test_a_counter_queues_64_counts():
    body = """
        words = [0] * {count}
        for i in range({count}):
            delay_mu(40000)
            self.counter.gate_rising_mu(60000)
        self.core.wait_until_mu(now_mu())
        for i in range({count}):
            words[i] = self.counter.fetch_count()
        self.report(words)
    """
    assert play(body.format(count=64), "counter", reading=by_length, words=64).words == list(range(1, 65))
    fault = fault_of(body.format(count=65), "counter")
    assert "input overflow: the event arriving on counter ('my_counter') at 6625" in fault.cause
    assert "sooner" in fault.remedy


def test_a_count_too_large_for_the_counter_is_refused():
    devices = device_db()
    devices["counter"]["arguments"]["gateware_width"] = 8
    body = "self.counter.gate_rising_mu(800)\nself.report([self.counter.fetch_count()])"
    assert play(body, "counter", reading=126, words=1, devices=devices).words == [126]
    assert "127 edges" in fault_of(body, "counter", reading=127, devices=devices).cause


@pytest.mark.parametrize("edges", [0, 1, 64, 500])
def test_a_ttl_counts_while_its_gate_is_open(edges):
    body = "self.report([self.pmt.count(self.pmt.gate_rising_mu(1000000))])"
    assert play(body, "pmt", reading=edges, words=1).words == [edges]


def test_a_ttl_overflows_when_edges_come_faster_than_they_are_read():
    fault = fault_of("self.pmt.count(self.pmt.gate_rising_mu(100000))", "pmt", reading=500)
    assert "input overflow" in fault.cause
    assert "EdgeCounter" in fault.remedy


def test_a_ttl_that_is_read_late_holds_64_edges():
    body = "end = self.pmt.gate_rising_mu(1000000)\nself.core.wait_until_mu(end)\nself.report([self.pmt.count(end)])"
    assert play(body, "pmt", reading=64, words=1).words == [64]
    assert "FIFO holds 64 and 65" in fault_of(body, "pmt", reading=65).cause


def test_two_gates_of_a_ttl_that_are_read_in_turn_keep_their_counts():
    body = """
        words = [0] * 3
        for i in range(3):
            delay_mu(40000)
            words[i] = self.pmt.count(self.pmt.gate_rising_mu(60000))
        self.report(words)
    """
    assert play(body, "pmt", reading=by_length, words=3).words == [1, 2, 3]


def test_timestamps_are_the_arrivals_and_then_minus_one():
    body = """
        start = now_mu()
        end = self.pmt.gate_rising_mu(10000)
        first = self.pmt.timestamp_mu(end)
        second = self.pmt.timestamp_mu(end)
        self.report([int32(first - start), int32(second - start), int32(self.pmt.timestamp_mu(end))])
    """
    assert play(body, "pmt", reading=2, arrivals=[7001, 123], words=3).words == [123 + 88, 7001 + 88, -1]


FEEDBACK = """
    self.counter.gate_rising_mu(10000)
    if self.counter.fetch_count() > 3:
        delay_mu({gap})
        self.ttl0.pulse_mu(1000)
"""


@pytest.mark.parametrize(("count", "levels"), [(3, []), (4, [(15_000, 1), (16_000, 0)])])
def test_a_count_decides_a_branch(count, levels):
    assert play(FEEDBACK.format(gap=5000), "counter", "ttl0", reading=count).levels("ttl0") == levels


def test_an_event_straight_after_a_read_is_told_the_gap_that_it_needs():
    fault = fault_of(FEEDBACK.format(gap=0), "counter", "ttl0", reading=9)
    assert "underflow: the rising edge on ttl0" in fault.cause
    assert "Reading counter ('my_counter')" in fault.remedy
    assert "feedback gap of at least 1.664 us" in fault.remedy
    assert play(FEEDBACK.format(gap=1664), "counter", "ttl0", reading=9).slack_ns == 0


def test_an_event_inside_a_gate_that_has_been_read_is_refused():
    body = "end = self.pmt.gate_rising_mu(100000)\nat_mu(self.pmt.timestamp_mu(end) + 5000)\nself.ttl0.on()"
    assert "after its gate has closed" in fault_of(body, "pmt", "ttl0", reading=1, arrivals=[10]).remedy


def test_a_read_with_no_gate_would_hang():
    assert "for ever" in fault_of("self.counter.fetch_count()", "counter").cause


def test_counts_left_unread_are_refused():
    assert "leaves 1 input events of counter" in fault_of("self.counter.gate_rising_mu(80)", "counter").cause


@pytest.mark.parametrize("left", [3, 512])
def test_stale_edges_are_emptied_by_a_reset_and_reported_without_one(left):
    source = kernel("self.report([self.pmt.count(self.pmt.gate_rising_mu(10000))])")
    settings = {"reading": 5, "words": 1, "prior": PriorState(unread={"pmt": left})}
    assert play_source(source, "pmt", **settings).words == [5]
    with pytest.raises(ProgramFault, match=f"{left} stale events"):
        play_source(source.replace("core.reset", "core.break_realtime"), "pmt", **settings)


def test_an_spi_bus_holds_four_words():
    body = """
        self.adc.bus_adc.set_config_mu(SPI_END | SPI_INPUT, 8, 2, 1)
        for i in range({count}):
            self.adc.bus_adc.write(0)
        self.core.wait_until_mu(now_mu())
        for i in range({count}):
            self.adc.bus_adc.read()
    """
    assert np.all(play(body.format(count=4)).raw[:, 1] == 82)
    assert "FIFO holds 4" in fault_of(body.format(count=5)).cause


def test_a_bus_with_no_known_card_gives_no_made_up_answer():
    body = """
        self.spi.set_config_mu(SPI_END | SPI_INPUT, 8, 2, 1)
        self.spi.write(0)
        self.spi.read()
    """
    assert "reads spi, which is no input that the simulator knows" in fault_of(body).cause
