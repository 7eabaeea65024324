import numpy as np
import pytest

from tests.devices.artiq.simulator.crates import fault_of, play


def test_a_fastino_shows_a_write_at_once():
    played = play("self.fast.init()\nself.fast.set_dac_mu(31, 0xC000)", "fast.31")
    assert played.raw[-1].tolist() == [7 * 392, 85, 31, 0xC000]
    assert played.levels("fast.31") == [(7 * 392, 0.5)]


def test_held_outputs_wait_for_their_update_unless_they_are_continuous():
    body = """
        self.fast.set_hold(7)
        delay_mu(400)
        self.fast.set_continuous(4)
        for pin in range(3):
            delay_mu(400)
            self.fast.set_dac_mu(pin, 0x4000)
        delay_mu(400)
        self.fast.update(1)
    """
    played = play(body, "fast.0", "fast.1", "fast.2")
    assert [played.levels(f"fast.{pin}") for pin in range(3)] == [[(2000, -0.5)], [], [(400, 0), (1600, -0.5)]]


def test_a_group_write_sets_its_whole_group_and_a_short_one_clears_the_rest():
    body = "self.grouped.set_group_mu(4, [0x4000A000, 0x60009000])\n"
    body += "delay_mu(400)\nself.grouped.set_group_mu(4, [0x4000A000])"
    played = play(body, *(f"grouped.{pin}" for pin in range(3, 9)))
    assert [played.levels(f"grouped.{pin}") for pin in range(3, 9)] == [
        [],
        [(0, 0.25)],
        [(0, -0.5)],
        [(0, 0.125), (400, -1)],
        [(0, -0.25), (400, -1)],
        [],
    ]


def test_clearing_a_fastino_lasts_and_powering_it_down_does_not():
    steps = ["set_dac_mu(0, 0xC000)", "set_cfg(afe_power_down=1)", "set_cfg()", "set_cfg(dac_clr=1)", "set_cfg()"]
    played = play("\n".join(f"self.fast.{step}\ndelay_mu(400)" for step in steps), "fast.0")
    assert played.levels("fast.0") == [(0, 0.5), (400, 0), (800, 0.5), (1200, 0)]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("self.fast.write(0x26, 9)\ndelay_mu(400)\nself.fast.write(0x27, 1)", "change of interpolators on fast"),
        ("self.grouped.set_dac_mu(1, 0)", "write to DAC 1 on grouped"),
    ],
)
def test_what_a_fastino_does_not_model_is_named(body, named):
    assert named in fault_of(body).cause


def test_a_clock_starts_on_the_coarse_grid_and_stops():
    rows = play("delay_mu(13)\nself.clock.set_mu(1 << 21)\ndelay_mu(1000)\nself.clock.stop()", "clock").rows("clock")
    assert rows["time_ns"].tolist() == [8, 1008]
    assert (rows["level"].tolist(), rows["frequency_hz"][0]) == ([1, 0], 125e6 / 8)


def test_a_reset_of_the_core_stops_a_clock():
    played = play("self.clock.set_mu(1000)\nself.core.wait_until_mu(now_mu() + 5000)\nself.core.reset()", "clock")
    (_, started), (stopped_ns, stopped) = played.levels("clock")
    assert (started, stopped) == (1, 0)
    assert np.isclose(stopped_ns, 5000, atol=200)
