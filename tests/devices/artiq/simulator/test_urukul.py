"""Words are written out by hand here, from the chips' data sheets and from what ARTIQ was seen to send."""

from fractions import Fraction

import numpy as np
import pytest

from qhil.artefacts.trace import MARK, PROGRAMMING
from qhil.devices.artiq.simulator.prior import PriorState
from tests.devices.artiq.simulator.crates import device_db, play

FTW_100_MHZ = 0x1999999A


def turns_apart(first, second):
    return abs((float(first) - float(second) + 0.5) % 1 - 0.5)


def turns(ftw, duration_ns):
    return Fraction(ftw * duration_ns, 2**32) % 1


def test_an_ad9910_update_is_the_events_that_artiq_submits():
    assert play(f"delay_mu(5)\nself.new_ch1.set_mu({FTW_100_MHZ}, 0x4000, 0x2000)", "new_ch1").raw.tolist() == [
        [0, 30, 1, 0x05000708],
        [8, 30, 0, 0x15000000],
        [160, 30, 1, 0x05001F08],
        [168, 30, 0, 0x20004000],
        [704, 30, 1, 0x05001F0A],
        [712, 30, 0, FTW_100_MHZ],
        [1248, 31, 0, 1],
        [1256, 31, 0, 0],
    ]


@pytest.mark.parametrize(
    ("call", "events", "duration_ns"),
    [
        ("new_ch0.set_mu(1, phase_mode=PHASE_MODE_TRACKING)", 16, 2664),
        ("wide_ch0.set_mu(int64(1))", 8, 1386),
        ("old_ch0.set_att_mu(200)", 2, 1600),
        ("old_ch0.cfg_sw(True)", 2, 416),
        ("new_ch0.cfg_sw(True)", 4, 896),
    ],
)
def test_calls_take_the_timeline_that_they_take_in_artiq(call, events, duration_ns):
    played = play(f"self.{call}\nself.ttl0.on()", "ttl0")
    assert (len(played.raw) - 1, played.levels("ttl0")) == (events, [(duration_ns, 1)])


@pytest.mark.parametrize("dds", ["new_ch0", "old_ch3"])
@pytest.mark.parametrize(
    ("words", "frequency_hz", "phase", "amplitude"),
    [(f"{FTW_100_MHZ}, 0x4000, 0x2000", 100e6, 0.25, 0.5), ("-0x66666666, -0x2000, 0x3FFF", 600e6, 0.875, 1)],
)
def test_words_are_decoded_to_a_tone(dds, words, frequency_hz, phase, amplitude):
    played = play(f"self.{dds}.sw.on()\nself.{dds}.set_mu({words}, PHASE_MODE_ABSOLUTE)", dds)
    tone = played.rows(dds)[-1]
    assert tone["time_ns"] == 1952
    assert tone["frequency_hz"] == pytest.approx(frequency_hz, abs=0.12)
    assert tone["phase_turns"] == phase
    assert tone["level"] == pytest.approx(amplitude, abs=0.51 / 16383)


def test_the_frequency_follows_the_chips_clock():
    devices = device_db()
    devices["new"]["arguments"] |= {"refclk": 100e6, "clk_div": 2}
    devices["new_ch0"]["arguments"]["pll_n"] = 16
    played = play("self.new_ch0.set_mu(1 << 29)\nself.new_ch0.sw.on()", "new_ch0", devices=devices)
    assert played.rows("new_ch0")["frequency_hz"] == pytest.approx([100e6], abs=1e-6)


def retuned(mode, reference=-1, wait_ns=100_008):
    """The phase as the switch opens, 1003 ns after a second update; and when that update and that opening are."""
    played = play(
        f"""
        start = now_mu()
        self.new_ch0.set_mu(123456789, phase_mode=PHASE_MODE_ABSOLUTE)
        at_mu(start + int64({wait_ns}))
        self.new_ch0.set_mu(987654321, 0x1000, phase_mode={mode}, ref_time_mu={reference})
        delay_mu(1003)
        self.new_ch0.sw.on()
        """,
        "new_ch0",
        duration_ns=wait_ns,
    )
    (row,) = played.rows("new_ch0")
    return row["phase_turns"], int(played.raw[played.raw[:, 1] == 31][2, 0]), int(row["time_ns"])


@pytest.mark.parametrize("wait_ns", [100_008, 3600 * 10**9])
def test_continuous_mode_keeps_the_phase_gathered(wait_ns):
    phase, updated, opened = retuned("PHASE_MODE_CONTINUOUS", wait_ns=wait_ns)
    expected = turns(123456789, updated - 1952) + turns(987654321, opened - updated) + Fraction(1, 16)
    assert turns_apart(phase, expected) < 1e-9


def test_absolute_mode_starts_the_phase_at_the_update():
    phase, updated, opened = retuned("PHASE_MODE_ABSOLUTE")
    assert turns_apart(phase, turns(987654321, opened - updated) + Fraction(1, 16)) < 1e-9


@pytest.mark.parametrize("wait_ns", [100_008, 777_776, 5 * 10**9])
def test_tracking_mode_counts_from_the_reference_whenever_it_is_called(wait_ns):
    """But for the 1248 ns between the driver's look at the cursor and the update."""
    phase, _, opened = retuned("PHASE_MODE_TRACKING", "start", wait_ns)
    assert turns_apart(phase, turns(987654321, opened - 1248) + Fraction(1, 16)) <= 2**-16


def test_the_phase_mode_can_be_set_once():
    assert len(play("self.new_ch0.set_phase_mode(PHASE_MODE_ABSOLUTE)\nself.new_ch0.set_mu(1)").raw) == 16


def test_an_update_latches_what_any_chip_of_the_card_has_pending():
    body = "self.new_ch1.sw.on()\nself.new_ch1.write64(21, 0x3FFF0000, 1 << 30)\nself.new_ch0.set_mu(5)"
    rows = play(body, "new_ch0", "new_ch1").rows("new_ch1")
    assert list(zip(rows["time_ns"], rows["frequency_hz"], strict=True)) == [(0, 0), (2496, 250e6)]


def test_programming_is_marked_for_the_pulse_sheet():
    marks = play("self.new_ch0.set_mu(1)", "new_ch0").rows("new_ch0", MARK)
    assert set(marks["tag"]) == {PROGRAMMING}
    assert list(marks["time_ns"] + marks["level"].real) == [160, 704, 1248]


def test_an_ad9912_has_48_bits_of_frequency_and_no_amplitude():
    played = play("self.wide_ch2.sw.on()\nself.wide_ch2.set_mu(0x1999_9999_999A, 0x1000)", "wide_ch2")
    assert list(played.raw[[2, 4, 6], 3]) == [0x61AD0000, 0x10001999, 0x9999999A]
    tone = played.rows("wide_ch2")[-1]
    assert (tone["time_ns"], tone["level"], tone["phase_turns"]) == (1376, 1, 0.25)
    assert tone["frequency_hz"] == pytest.approx(100e6, abs=2e-6)


@pytest.mark.parametrize(("card", "write_ns"), [("bare8", 416), ("bare9", 896), ("old", 416), ("new", 896)])
def test_a_switch_through_the_cpld_moves_as_the_write_ends(card, write_ns):
    body = f"self.{card}_ch2.cfg_sw(True)\ndelay_mu(800)\nself.{card}.cfg_switches(0)"
    assert play(body, f"{card}_ch2").levels(f"{card}_ch2") == [(write_ns, 1), (2 * write_ns + 800, 0)]


def test_the_cpld_holds_a_switch_on_against_its_ttl():
    played = play("self.old_ch0.sw.pulse_mu(80)", "old_ch0", prior=PriorState(on={"old_ch0"}))
    assert played.rows("old_ch0")["level"].tolist() == [1]


@pytest.mark.parametrize("card", ["bare8", "bare9"])
def test_a_switch_write_turns_a_neighbour_off_unless_its_bit_is_kept(card):
    prior, write = PriorState(on={f"{card}_ch1"}), f"self.{card}_ch0.cfg_sw(True)"
    assert [level for _, level in play(write, f"{card}_ch0", prior=prior).levels(f"{card}_ch1")] == [1, 0]
    read = f"self.{card}.cfg_reg |= 2\nself.report([self.{card}.sta_read() & 15])\nself.core.break_realtime()\n"
    played = play(read + write, f"{card}_ch0", prior=prior, words=1)
    assert (played.words, played.rows(f"{card}_ch1")["level"].tolist()) == ([2], [1])


def test_setting_an_attenuator_overwrites_the_others_unless_they_are_read_back():
    prior, write = PriorState(attenuation_db={"old_ch0": 10}), "self.old_ch3.set_att_mu(255 - 44)"
    assert list(play(write, "old_ch3", prior=prior).rows("old_ch0")["attenuation_db"]) == [255 / 8]
    played = play("self.old.get_att_mu()\n" + write, "old_ch3", prior=prior)
    assert len(played.rows("old_ch0")) == 0
    assert list(played.rows("old_ch3")["attenuation_db"]) == [5.5]


def test_revision_9_ignores_an_attenuator_that_is_not_enabled():
    write = "self.new_ch0.set_att_mu(255 - 40)\nself.new_ch0.sw.on()"
    assert np.isnan(play(write, "new_ch0").rows("new_ch0")["attenuation_db"][-1])
    assert play("self.new.cfg_att_en(0, True)\n" + write, "new_ch0").rows("new_ch0")["attenuation_db"][-1] == 5


def test_with_no_update_ttl_the_cpld_updates_only_a_masked_chip():
    body = "self.bare9_ch0.cfg_sw(True)\nself.bare9_ch0.set_mu(1 << 30)"
    assert play(body, "bare9_ch0").rows("bare9_ch0")["frequency_hz"][-1] == 0
    masked = play("self.bare9_ch0.cfg_mask_nu(True)\n" + body, "bare9_ch0")
    assert masked.rows("bare9_ch0")["frequency_hz"][-1] == 250e6


@pytest.mark.parametrize("card", ["new", "old", "bare8", "wide"])
def test_initialisation_passes_its_readbacks_and_leaves_a_working_chip(card):
    word = "int64(1) << 46" if card == "wide" else "1 << 30"
    body = f"self.{card}.init()\nself.{card}_ch0.init()\nself.{card}_ch0.set_mu({word})\nself.{card}_ch0.cfg_sw(True)"
    tone = play(body, f"{card}_ch0").rows(f"{card}_ch0")[-1]
    assert (tone["frequency_hz"], tone["level"]) == (250e6, 1)
    assert tone["time_ns"] // 10**6 == (2 if card == "wide" else 57)


def test_the_status_can_be_read_without_a_write_while_the_chip_select_is_held():
    body = """
        self.bare8.bus.set_config_mu(8 | SPI_INPUT, 24, 16, 1)
        self.bare8.bus.write(0)
        status = self.bare8.bus.read()
        self.report([status])
        self.core.break_realtime()
        self.bare8.cfg_switches(status & 15)
    """
    played = play(body, "bare8_ch0", prior=PriorState(on={"bare8_ch2"}), words=1)
    assert (played.words, played.rows("bare8_ch2")["level"].tolist()) == ([0x080F04], [1])
