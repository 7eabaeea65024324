"""The AD9910's RAM, ramp generator, keying and profiles. Expected values are from its data sheet and ARTIQ's tests."""

from fractions import Fraction

import numpy as np
import pytest

from tests.devices.artiq.simulator.crates import fault_of, play

UPDATE = "self.new.io_update.pulse_mu(8)"
HZ = 1e9 / 2**32
FULL = 0x3FFF


def dds(*calls):
    return "\n".join(call if call.startswith(("self", "delay", "at_mu")) else f"self.new_ch0.{call}" for call in calls)


def loaded(words, profile=0, start=10, **settings):
    """The words are given in the order in which they play, and so are sent backwards."""
    more = "".join(f", {key}={value}" for key, value in ({"step": 25} | settings).items())
    return dds(
        f"set_profile_ram({start}, {start + len(words) - 1}, profile={profile}{more})",
        f"self.new.set_profile(0, {profile})",
        f"write_ram({words[::-1]})",
    )


def heard(setup, *then, field="frequency_hz", unit=HZ):
    """Times count from the update that follows the set-up, when the switch closes too."""
    body = "\n".join([setup, dds("delay_mu(100000)", "sw.on()", UPDATE, "delay_mu(-8)", *then, "sw.off()")])
    played = play(body, "new_ch0")
    start, end = played.raw[played.raw[:, 1] == 32, 0][[0, -1]]
    changes = {int(row["time_ns"] - start): round(row[field].real / unit) for row in played.rows("new_ch0")}
    return [(time, value) for time, value in changes.items() if 0 <= time < end - start]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"mode": 0}, [1]),
        ({"mode": 1}, [1, 2, 3]),
        ({"mode": 1, "nodwell_high": 1}, [1, 2, 3, 1]),
        ({"mode": 3}, [1, 2, 3, 2, 1, 2, 3]),
        ({"mode": 4}, [1, 2, 3, 1, 2, 3, 1]),
    ],
)
def test_each_mode_of_the_ram_plays_its_words_a_step_apart(settings, words):
    setup = dds(loaded([1, 2, 3], **settings), "set_cfr1(ram_enable=1)", "write32(1, 0)")
    assert heard(setup, "delay_mu(650)") == [(100 * index, word) for index, word in enumerate(words)]


def test_the_lowest_profile_pin_steers_a_bidirectional_playback():
    setup = dds(loaded([1, 2, 3], mode=2), "set_cfr1(ram_enable=1)", "write32(1, 0)")
    turns = ("self.new.set_profile(0, 1)", "delay_mu(1000)", "self.new.set_profile(0, 0)", "delay_mu(1000)")
    assert heard(setup, *turns) == [(0, 1), (996, 2), (1096, 3), (2892, 2), (2992, 1)]


@pytest.mark.parametrize(("chain", "words"), [(1, [1, 2, 7, 8]), (8, [1, 2, 7, 8, 1, 2])])
def test_the_chip_plays_profiles_in_turn(chain, words):
    control = f"set_cfr1(ram_enable=1, internal_profile={chain})"
    setup = dds(loaded([1, 2]), loaded([7, 8], profile=1, start=500, step=50), control, "write32(1, 0)")
    assert heard(setup, "delay_mu(750)") == list(zip([0, 100, 200, 400, 600, 700], words, strict=False))


def test_polar_words_set_amplitude_and_phase_on_the_carrier_of_the_ftw_register():
    words = [0x4000 << 16 | 100 << 2, 0x2000 << 16 | 200 << 2]
    setup = dds(loaded(words), "set_ftw(1 << 30)", "set_cfr1(ram_enable=1, ram_destination=3, phase_autoclear=1)")
    assert heard(setup, "delay_mu(500)", field="level", unit=1 / FULL) == [(0, 100), (100, 200)]
    assert heard(setup, "delay_mu(500)", field="phase_turns", unit=2**-16) == [(0, 0x4000), (100, 0x2000)]
    assert heard(setup, "delay_mu(500)") == [(0, 1 << 30), (100, 1 << 30)]


def test_an_update_for_another_chip_of_the_card_restarts_the_playback():
    setup = dds(loaded([1 << 18, 2 << 18]), "set_cfr1(ram_enable=1, ram_destination=2)")
    levels = heard(setup, "self.new_ch1.set_mu(5)", "delay_mu(500)", field="level", unit=1 / FULL)
    assert levels == [(0, 1), (100, 2), (1248, 1), (1348, 2)]


def test_a_frequency_playback_takes_its_amplitude_from_the_steps_high_bits():
    setup = dds(loaded([1, 2], step=0x2500), "set_cfr1(ram_enable=1)")
    assert heard(setup, "delay_mu(500)", field="level", unit=1 / FULL) == [(0, 0x25)]


def test_the_phase_is_exact_after_an_hour_of_playback_behind_an_open_switch():
    words, hour = [123456789, 987654321, 55555], 3600 * 10**9
    setup = dds(loaded(words, mode=4), "write32(1, 0)", "set_cfr1(ram_enable=1, phase_autoclear=1)")
    body = dds(setup, UPDATE, f"delay_mu({hour + 150 - 8})", "sw.pulse_mu(16)")
    row = play(body, "new_ch0", duration_ns=hour).rows("new_ch0")[-2]
    turns = Fraction(sum(words) * (hour // 3) + 100 * words[0] + 50 * words[1], 2**32) % 1
    assert (row["frequency_hz"], row["phase_turns"]) == (words[1] * HZ, pytest.approx(float(turns), abs=1e-9))


def test_a_playback_longer_than_a_part_of_the_trace_loses_no_step():
    setup = dds(loaded([1, 2, 3], mode=4, step=1), "set_cfr1(ram_enable=1)", "write32(1, 0)")
    assert heard(setup, "delay_mu(80000)") == [(4 * index, index % 3 + 1) for index in range(20_000)]


def test_the_first_word_that_is_sent_lands_at_the_profiles_last_address():
    words = "self.report([self.new_ch0.read32(0x16)])"
    body = dds(loaded([1, 2, 3]), "set_profile_ram(11, 11, profile=1)", "self.new.set_profile(0, 1)", words)
    assert play(body.replace("10, 12", "11, 13"), words=1).words == [1]


def ramp(flags=0, up=10, down=20):
    return dds(
        "write64(11, 130, 100)",
        f"write64(12, {down}, {up})",
        "write32(13, 50 << 16 | 25)",
        f"write32(1, 1 << 19 | {flags})",
    )


def test_a_ramp_follows_its_pins_between_its_limits():
    pins = ("self.new.cfg_drctl(0, True)", "delay_mu(1000)", "self.new.cfg_drctl(0, False)", "delay_mu(1000)")
    assert heard(ramp(), *pins) == [(0, 100), (996, 110), (1096, 120), (1196, 130), (2992, 110), (3192, 100)]


def test_a_ramp_stands_still_while_it_is_held():
    pins = (
        "self.new.cfg_drctl(0, True)",
        "self.new.cfg_drhold(0, True)",
        "delay_mu(5000)",
        "self.new.cfg_drhold(0, False)",
    )
    changes = heard(ramp(up=3), *pins, "delay_mu(1000)")
    assert changes[-3:] == [(1696, 124), (7788, 127), (7888, 130)]


def test_a_ramp_with_no_dwell_snaps_back_or_goes_to_and_fro():
    once = heard(ramp(1 << 18), "self.new.cfg_drctl(0, True)", "delay_mu(1000)")
    assert once == [(0, 100), (996, 110), (1096, 120), (1196, 100)]
    endless = heard(ramp(3 << 17), "delay_mu(850)")
    assert endless == [(0, 100), (100, 110), (200, 120), (300, 130), (500, 110), (700, 100), (800, 110)]


@pytest.mark.parametrize(("start", "stop", "steps"), [(0, 2, 1023), (2, 4, 1024), (3, 4, 1024), (2, 3, 1023)])
def test_a_ramp_counts_the_edges_of_sync_clk_as_artiqs_calibration_expects(start, stop, steps):
    setup = (
        "set_cfr1(drg_load_lrr=1, drg_autoclear=1)",
        "write32(1, 0x1090000)",
        "write64(11, -1, 0)",
        "write32(13, 1 << 16)",
    )
    begin = ("write64(12, -1, 0)", f"at_mu(1000000 + {start})", UPDATE, "set_cfr1()", "write64(12, 0, 0)")
    end = (f"at_mu(1004096 + {stop})", UPDATE, "self.report([self.new_ch0.read32(7)])")
    assert play(dds(*setup, *begin, *end), words=1).words == [steps]


def test_keying_overrides_the_amplitude_at_once_or_in_steps():
    pins = ("self.new.cfg_osk(0, True)", "delay_mu(1000)", "self.new.cfg_osk(0, False)", "delay_mu(1000)")
    levels = {"field": "level", "unit": 1 / FULL}
    by_hand = dds("set_asf(12)", "set_cfr1(osk_enable=1, manual_osk_external=1)")
    assert [each for each in heard(by_hand, *pins, **levels) if each[0]] == [(896, 12), (2792, 0)]
    in_steps = dds("write32(9, 25 << 16 | 12 << 2 | 3)", "set_cfr1(osk_enable=1, select_auto_osk=1)")
    assert [each for each in heard(in_steps, *pins, **levels) if each[0]] == [
        (996, 8),
        (1096, 12),
        (2892, 4),
        (2992, 0),
    ]


def test_the_profile_pins_choose_a_tone_and_apply_what_was_written():
    then = ("write64(14 + 2, 0x3FFF << 16, 22)", "self.new.set_profile(0, 2)", "delay_mu(100)")
    assert np.array(heard(dds("set_mu(77)"), *then))[:, 1].tolist() == [77, 22]


def test_a_chip_that_is_powered_down_is_silent():
    assert heard(dds("set_mu(77)", "set_cfr1(power_down=15)"), "delay_mu(99)", field="level", unit=1) == [(0, 0)]


@pytest.mark.parametrize(
    "calls",
    [
        [loaded([1, 2]), "set_cfr1(ram_enable=1)", UPDATE, "write_ram([3, 4])"],
        [loaded([1, 2], step=0), "set_cfr1(ram_enable=1)", UPDATE],
        [loaded([1], mode=0, zero_crossing=1), "set_cfr1(ram_enable=1)", UPDATE],
        [ramp(), "write64(11, 1, 2)", UPDATE],
        ["write32(1, 1 << 4)", UPDATE],
    ],
)
def test_what_the_data_sheet_leaves_open_is_refused(calls):
    assert "does not model" in fault_of(dds(*calls), "new_ch0").cause
