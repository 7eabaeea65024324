from itertools import pairwise

import pytest

from tests.compile.artiq.crate import Playback, changed, checked, count, pulse, refused, steps, together, train, when
from tests.compile.artiq.servo_crate import crate, devices

MIRNY_BUS = 40 << 8


def registers(played):
    """The words that the synthesisers were sent, in order."""
    words = played.raw[played.raw[:, 1] == MIRNY_BUS][:, 2].tolist()
    return [word for before, word in pairwise(words) if before == 4 << 25]


@pytest.mark.parametrize(
    ("card", "channel"),
    [
        ({}, {}),
        ({"refclk": 125e6, "clk_sel": "SMA"}, {}),
        ({"refclk": 10e6}, {"ref_doubler": True}),
        ({"refclk": 400e6}, {"ref_divider": True}),
    ],
)
def test_every_frequency_of_a_mirny_is_exact(tmp_path, card, channel):
    more = "sweep: {f: {values: [53.125 MHz, 1700000001 Hz, 3.4 GHz, 6000000007 Hz, 6.8 GHz]}}"
    settings = crate(devices(mirny0_cpld=card, mirny0_ch0=channel))
    rows = Playback(checked(tmp_path, steps(pulse("m0", "1 us", "frequency: f"), shots=1, more=more), **settings)).rows(
        "m0"
    )
    wanted = [53.125e6, 1700000001, 3.4e9, 6000000007, 6.8e9]
    assert rows["frequency_hz"][rows["level"] == 1] == pytest.approx(wanted, abs=1e-5, rel=0)


def test_the_check_notices_a_pulse_before_the_lock(tmp_path):
    sequence = pulse("m0", "1 us"), "{wait: 4.4 ms}", pulse("m0", "1 us", "frequency: 2 GHz")
    prepared = checked(tmp_path, steps(*sequence), **crate())
    assert "amplitude 0" in changed(prepared, "delay_mu(200000)", "delay_mu(1300000)").cause


@pytest.mark.parametrize("more", ["", "between_shots: idle"])
@pytest.mark.parametrize("instrument", ["", "initialise: true"])
def test_an_idle_mirny_beside_a_pulsed_one(tmp_path, more, instrument):
    settings = crate(None, instrument, m0="attenuation: 6 dB, idle: enabled", m1="attenuation: 1 dB")
    more += "\nsweep: {a: {values: [2 dB, 9 dB]}}\nchannels: {m1: {attenuation: a}}"
    played = Playback(checked(tmp_path, steps(pulse("m0", "1 us"), pulse("m1", "1 us"), more=more), **settings))
    assert (played.at("m0", 10**12), played.at("m1", 1000)) == ((1, 1.07e9, 6), (1, 2.07e9, 2))


def test_a_mirny_on_another_reference_stops_the_kernel(tmp_path):
    prepared = checked(tmp_path, steps(pulse("m0", "1 us")), **crate())
    assert "not ready" in changed(prepared, "else 0x30", "else 0x20").cause


def test_a_clock_runs_on_through_touching_pulses_and_changes_at_once(tmp_path):
    sequence = pulse("clk", "1 us"), pulse("clk", "1 us"), pulse("clk", "1 us", "frequency: f")
    rows = Playback(
        checked(tmp_path, steps(*sequence, shots=1, more="sweep: {f: {values: [2 MHz, 62.5 MHz]}}"), **crate())
    ).rows("clk")
    assert rows["time_ns"][:3].tolist() == [0, 2000, 3000]
    assert rows["frequency_hz"][:5] == pytest.approx([1e6, 2e6, 0, 1e6, 62.5e6], abs=3.8)


@pytest.mark.parametrize("more", ["", "between_shots: idle"])
@pytest.mark.parametrize("step", [pulse("clk", "1 us", "frequency: 3 MHz"), pulse("clk", "1 us"), pulse("t0", "1 us")])
def test_an_idle_clock_is_started_again_by_every_run(tmp_path, more, step):
    played = Playback(checked(tmp_path, steps(step, more=more), **crate(clk="idle: enabled")))
    assert played.at("clock0", 10**12)[:2] == pytest.approx((1, 1e6), abs=3.8)


def test_a_clock_in_trains_and_arms(tmp_path):
    sequence = (
        train("clk", 900, "80 ns", "80 ns"),
        count(),
        "{wait: 8 us}",
        when("c >= 1", together(pulse("clk", "1 us"), pulse("m0", "1 us"))),
    )
    assert len(Playback(checked(tmp_path, steps(*sequence, shots=1), **crate()), reading=1).levels("clk")) == 1802


@pytest.mark.parametrize(
    ("sequence", "more", "settings", "words"),
    [
        ([pulse("m0", "1 us", "frequency: 50 MHz")], "", {}, "cannot play 50 MHz"),
        ([pulse("m0", "1 us", "frequency: 7 GHz")], "", {}, "cannot play 7 GHz"),
        ([pulse("m0", "1 us", "amplitude: 0.5")], "", {}, "no amplitude control"),
        ([pulse("m0", "1 us"), "{wait: 1 ms}", pulse("m0", "1 us", "frequency: 2 GHz")], "", {}, "old words"),
        ([pulse("m0", "1 us")], "channels: {m0: {attenuation: 3 dB}}", {}, "cannot read back"),
        ([pulse("m0", "1 us", "frequency: 2 GHz")], "between_shots: idle", {"m0": "idle: enabled"}, "too slow"),
        ([pulse("twice", "1 us")], "", {"twice": "output: kasli.mirny0_almazny0"}, "AlmaznyChannel"),
        ([pulse("clk", "1 us", "frequency: 63 MHz")], "", {}, "cannot play 63 MHz"),
        ([pulse("clk", "1 us", "frequency: 1 Hz")], "", {}, "cannot play 1 Hz"),
        ([pulse("clk", "1 us", "amplitude: 0.5")], "", {}, "either on or off"),
        ([pulse("clk", "1 us", "phase: 90 deg")], "", {}, "cannot set a phase"),
        (["{wait: 3 ns}", pulse("clk", "1 us")], "", {}, "multiples of 8 ns"),
        ([pulse("clk", "1 us")], "", {"clk": "attenuation: 3 dB"}, "no attenuator"),
    ],
)
def test_refusals(tmp_path, sequence, more, settings, words):
    assert words in refused(tmp_path, steps(*sequence, more=more), **crate(**settings)).cause
