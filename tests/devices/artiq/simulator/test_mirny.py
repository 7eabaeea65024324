import pytest

from tests.devices.artiq.simulator.crates import fault_of, play


def tuned(whole, fraction=0, halvings=1, power=3, flags=1 << 21):
    """With the card's 100 MHz, and a counter of 2, the phase detector runs at 50 MHz."""
    words = [
        0x15000846 | halvings << 21 | power << 4,
        0x30000004 | 2 << 15,
        0x12,
        fraction << 4 | 1,
        flags | whole << 4,
    ]
    return (
        "".join(f"self.pll.write({word})\n" for word in words) + "self.core.wait_until_mu(now_mu())\ndelay_mu(100000)\n"
    )


LOCKED = "self.report([self.pll.read_muxout()])\nself.core.break_realtime()\n"


def test_a_synthesiser_is_mute_until_it_locks():
    body = "self.mirny.init()\nself.pll.sw.on()\n" + tuned(80, 1 << 22) + LOCKED + "delay_mu(3000000)\n" + LOCKED
    played = play(body, "pll", words=2)
    (row,) = played.rows("pll")
    assert played.words == [0, 1]
    assert (row["level"], row["frequency_hz"]) == (1, 50e6 * 80.25 / 2)
    calibrated_ns = played.raw[played.raw[:, 3] == 1 << 21 | 80 << 4][0, 0] + 1064
    assert row["time_ns"] == calibrated_ns + 3_000_000


def test_power_attenuation_and_the_doubled_output():
    body = (
        tuned(100, power=1) + "delay_mu(3000000)\nself.pll.set_att_mu(207)\nself.pll.sw.on()\nself.doubler.set_mu(0x42)"
    )
    played = play(body, "pll", "doubler")
    plain, doubled = played.rows("pll")[-1], played.rows("doubler")[-1]
    assert (plain["level"], plain["frequency_hz"], plain["attenuation_db"]) == (pytest.approx(10**-0.3), 2.5e9, 6)
    assert (doubled["level"], doubled["frequency_hz"], doubled["attenuation_db"]) == (1, 10e9, 8)


@pytest.mark.parametrize(
    "body",
    [tuned(60), tuned(140), tuned(100, flags=0), tuned(70, flags=3 << 20), tuned(100) + "self.mirny.write_reg(1, 0)\n"],
    ids=["below the VCO", "above it", "not calibrated", "too low for the prescaler", "another reference"],
)
def test_a_synthesiser_that_cannot_lock_plays_nothing(body):
    played = play(f"self.pll.sw.on()\n{body}delay_mu(4000000)\n{LOCKED}", "pll", words=1)
    assert (played.words, played.levels("pll")) == ([0], [])


def test_a_write_to_an_almazny_that_is_not_there_is_named():
    assert "mirny_spi" in fault_of("self.mirny.write_ext(12, 8, 0x40, 32)").cause
