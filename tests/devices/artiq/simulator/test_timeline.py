"""The cursor, the wall clock, and underflow."""

import numpy as np
import pytest

from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.trace import MARK, SLACK, START
from qhil.support.errors import InputError, Location
from tests.devices.artiq.simulator.crates import FREE, device_db, fault_of, kernel, line_of, play, play_source

MARGIN = 13 * 8
TRAIN = """
    for pulse in range({count}):
        self.ttl0.pulse_mu({half})
        delay_mu({half})
"""


def test_events_play_at_the_cursor_in_whatever_order_they_come():
    played = play(
        """
        start = now_mu()
        at_mu(start + 5003)
        self.ttl0.pulse_mu(101)
        delay_mu(-4000)
        self.ttl0.pulse_mu(8)
        at_mu(start + 6000)
        """,
        "ttl0",
    )
    assert played.levels("ttl0") == [(1104, 1), (1112, 0), (5003, 1), (5104, 0)]


def test_break_realtime_only_moves_the_cursor_forward():
    played = play(
        """
        delay_mu(1000000)
        self.core.break_realtime()
        self.ttl0.on()
        self.core.wait_until_mu(now_mu() + 8000)
        self.core.break_realtime()
        self.ttl0.off()
        """,
        "ttl0",
        cpu_costs_ns=FREE,
    )
    assert played.levels("ttl0") == [(1_000_000, 1), (1_008_000 + 125_000, 0)]


def test_a_batch_starts_at_its_own_first_break_realtime():
    played = play(
        """
        self.core.break_realtime()
        while self.next_batch() >= 0:
            self.core.break_realtime()
            delay_mu(800)
            self.ttl0.pulse_mu(80)
            self.core.break_realtime()
        self.core.break_realtime()
        """,
        "ttl0",
    )
    assert np.count_nonzero(played.trace["kind"] == START) == 1
    assert played.levels("ttl0") == [(800, 1), (880, 0)]


@pytest.mark.parametrize(("ttl", "cycles"), [("ttl0", 13), ("far0", 17)])
def test_an_event_must_lead_the_clock_by_the_margin_of_its_destination(ttl, cycles):
    body = f"at_mu(self.core.get_rtio_counter_mu() + {{}})\nself.{ttl}.on()"
    assert play(body.format(8 * cycles), ttl, cpu_costs_ns=FREE).slack_ns == 0
    assert "underflow" in fault_of(body.format(8 * cycles - 1), ttl, cpu_costs_ns=FREE).cause


@pytest.mark.parametrize(("target", "cost"), [("rv32g", 480), ("rv32ima", 480), ("cortexa9", 810)])
def test_slack_falls_by_the_cost_of_each_event_on_the_target(target, cost):
    played = play(TRAIN.format(count=50, half=80), "ttl0", devices=device_db(target), cpu_costs_ns={"statement": 0})
    assert played.slack_ns == 125_000 + 99 * 80 - 100 * cost - MARGIN


def test_a_rate_that_one_cpu_sustains_underflows_on_another():
    body = TRAIN.format(count=5000, half=640)
    assert len(play(body, "ttl0").rows("ttl0")) == 10_000
    assert "cpu_costs" in fault_of(body, "ttl0", devices=device_db("cortexa9")).remedy
    assert play(body, "ttl0", devices=device_db("cortexa9"), cpu_costs_ns={"event": 500}).slack_ns > 0


def test_a_dds_update_costs_far_more_cpu_than_timeline():
    played = play("self.new_ch0.set_mu(1)", "new_ch0", cpu_costs_ns={"statement": 0})
    assert played.slack_ns == 125_000 + 1256 - 11_000 - MARGIN


def test_an_underflow_names_the_event_and_the_step_and_its_remedy_cures_it():
    body = "delay_mu(-125000 + {})\nself.strobe()"
    methods = "@kernel\ndef strobe(self):\n    self.ttl3.on()"
    step = Location("scan.yaml", 12)
    origins = {line_of(kernel(body, methods=methods), "self.strobe()"): step}
    fault = fault_of(body.format(0), "ttl3", methods=methods, origins=origins, cpu_costs_ns={"statement": 0})
    assert "the rising edge on ttl3 ('my_ttl3') at 0 ns would be submitted 584 ns late (an estimate" in fault.cause
    assert (fault.location, fault.channel, fault.time_ns) == (step, "my_ttl3", 0)
    assert "at least 584 ns" in fault.remedy
    assert play(body.format(584), "ttl3", methods=methods, cpu_costs_ns={"statement": 0}).slack_ns == 0


def test_warn_forgives_an_estimated_underflow_and_reports_the_negative_slack():
    played = play(TRAIN.format(count=3000, half=80), "ttl0", underflow="warn")
    assert list(played.rows("ttl0")["time_ns"]) == list(range(0, 480_000, 80))
    assert played.slack_ns < -2_000_000


def test_warn_does_not_forgive_an_event_in_the_past():
    fault = fault_of("self.core.wait_until_mu(now_mu())\nself.ttl0.on()", "ttl0", underflow="warn")
    assert "no CPU would be in time" in fault.cause


def test_a_call_to_the_host_uses_up_the_slack():
    assert "underflow" in fault_of("self.next_batch()\nself.ttl0.on()", "ttl0").cause
    assert "underflow" in fault_of("self.report([0] * 1000)\nself.ttl0.on()", "ttl0").cause


def test_a_full_lane_holds_the_slack_to_its_depth():
    played = play(
        "delay_mu(1000000000)\n" + TRAIN.format(count=200, half=1000).replace("\n    ", "\n"), "ttl0", slack_marks=True
    )
    marks = played.rows("ttl0", MARK)
    slack = marks[marks["tag"] == SLACK]["level"].real
    assert min(slack[:129]) > 10**9
    assert 127_000 < min(slack[129:]) <= max(slack[129:]) < 129_000


def test_a_kernel_that_ends_before_its_last_event_is_refused():
    source = kernel("self.ttl0.pulse_mu(1000000000)").replace("self.core.wait_until_mu(now_mu())", "")
    with pytest.raises(ProgramFault, match=r"(?s)may end before the falling edge on ttl0.*wait_until_mu"):
        play_source(source, "ttl0")


def test_a_reset_that_would_drop_an_event_is_refused():
    assert "would drop the rising edge on ttl0" in fault_of("self.ttl0.on()\nself.core.reset()", "ttl0").cause
    waited = play("self.ttl0.on()\nself.core.wait_until_mu(now_mu())\nself.core.reset()", "ttl0")
    assert waited.levels("ttl0") == [(0, 1)]


@pytest.mark.parametrize(
    "body",
    [
        "pass",
        "self.core.reset()",
        "self.core.break_realtime()",
        "self.report([0] * 100000)",
        "self.ttl0.pulse_mu(1000000)\n    delay_mu(1000000)",
        "with self.core_dma.record('a'):\n        self.ttl0.on()\n    self.core_dma.get_handle('a')",
    ],
)
def test_an_endless_kernel_is_refused(body):
    assert "seems never to end" in fault_of(f"while True:\n    {body}", "ttl0").cause


def test_a_long_batch_is_not_taken_for_an_endless_one():
    played = play("self.ttl0.pulse_mu(int64(3600000000000))", "ttl0", duration_ns=3600 * 10**9)
    assert played.levels("ttl0")[-1] == (3600 * 10**9, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"devices": device_db("or1k")}, "'or1k' is not a CPU target"), ({"cpu_costs_ns": {"evnt": 1}}, "mean 'event'")],
)
def test_unknown_targets_and_costs_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        play("pass", **settings)


def test_a_cpu_that_is_forgiven_for_being_slow_does_not_make_a_kernel_endless():
    body = TRAIN.format(count=1000, half=800) + "    self.core.break_realtime()\n    self.ttl1.on()"
    played = play(body, "ttl0", "ttl1", underflow="warn", cpu_costs_ns={"event": 10**7})
    assert played.levels("ttl1")[0][0] > 2 * 10**10
