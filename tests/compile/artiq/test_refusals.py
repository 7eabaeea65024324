"""What does not fit a crate is refused at its line, with the cause and the remedy."""

import re
from functools import reduce

import pytest

from tests.compile.artiq import crate
from tests.compile.artiq.crate import count, pulse, refused, steps, together, when

BRIGHT = "input: kasli.ttl0, max_rate: 5 MHz"
SAMPLE = "{sample: {channel: adc0, as: %s}}"


@pytest.mark.parametrize(
    ("sequence", "cause", "remedy"),
    [
        ([pulse("wide0", "8 us", "shape: gaussian")], "cannot play the shape", "square"),
        ([pulse("d0", "1 us", "frequency: 500 MHz")], "cannot play 500 MHz", "half its clock"),
        ([pulse("t0", "1 us", "amplitude: 0.5")], "either on or off", "Remove `amplitude`"),
        ([pulse("t0", "1 us", "frequency: 1 MHz")], "no carrier", "use a DDS"),
        ([pulse("wide0", "8 us", "amplitude: 0.5")], "no amplitude control", "attenuation"),
        ([pulse("wide0", "8 us", "phase: 90 deg")], "cannot set a phase", "AD9910"),
        ([pulse("wide0", "8 us"), "shift_phase: {channel: wide0, by: 1 rad}"], "cannot shift a phase", "AD9910"),
        (["wait: 3 ns", pulse("bare0", "8 us")], "3 ns after one", "multiples of 8 ns"),
        ([pulse("bare0", "400 ns")], "switch write of 'bare0' would be dropped", "last 496 ns longer"),
        ([pulse("dac0", "1 us")], "DAC write of 'dac0' would be dropped", "longer"),
        ([pulse("d0", "1 us"), pulse("d0", "1 us", "phase: 1 deg")], "old words", "`wait: 1352 ns`"),
        ([count("a"), count("b")], "collision", "`wait: 8 ns`"),
        ([count(more="timestamps: 2")], "gives no `timestamps`", "TTLInOut"),
        ([count(channel="adc0")], "cannot `count`", "`sample`"),
        (["sample: {channel: pmt, as: s}"], "cannot `sample`", "`count`"),
        ([SAMPLE % "a", SAMPLE % "b"], "conversion of 'adc0' would be dropped", "wait"),
        ([count(), "wait: 9 us", SAMPLE % "a", when("c > 1", SAMPLE % "b")], "conversion of 'adc0'", "wait"),
        ([count("a", channel="edges"), "wait: 1 us", count("b", channel="edges")], "underflow", "line 2"),
        ([count(channel="bright", duration="1 ms")], "input overflow", "EdgeCounter"),
    ],
)
def test_the_last_step_is_refused(tmp_path, sequence, cause, remedy):
    error = refused(tmp_path, steps(*sequence), bright=BRIGHT)
    assert (error.location.file, error.location.line) == (str(tmp_path / "experiment.yaml"), len(sequence) + 1)
    assert cause in error.cause
    assert remedy in error.remedy


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("output: kasli.ttl19, attenuation: 3 dB", "has no attenuator"),
        ("output: kasli.ttl19, offset: -0.1", "has no DC offset"),
        ("output: kasli.ttl4", "whose hardware 't0' uses too"),
        ("output: kasli.ttl0_counter", "has no output"),
        ("output: kasli.ttl91", "no device 'ttl91'"),
        ("output: kasli.spi_urukul0", "is a SPIMaster"),
        ("output: kasli.zotino0.32", "channels are 0 to 31"),
        ("output: kasli.ttl19, idle: keep", "read back"),
        ("output: kasli.zotino0.9, idle: enabled", "has no level for"),
        ("output: kasli.urukul3_ch3, frequency: 1 MHz, attenuation: 32 dB", "cannot attenuate by 32 dB"),
    ],
)
def test_a_channel_is_refused_at_its_line_of_the_bench(tmp_path, settings, cause):
    error = refused(tmp_path, steps(pulse("t0", "8 us"), pulse("odd", "8 us")), odd=settings)
    assert (tmp_path / "bench.yaml").read_text().splitlines()[error.location.line - 1].startswith("  odd:")
    assert cause in error.cause


def test_a_refusal_names_the_point(tmp_path):
    text = steps(together(pulse("t0", "t")), more="sweep: {t: {from: 0 ns, to: 40 ns, step: 4 ns}}")
    assert "4 ns apart at t = 4 ns" in refused(tmp_path, text).cause


def test_urukuls_of_two_revisions_are_refused(tmp_path):
    devices = crate.devices(urukul1_cpld={"proto_rev": 8})
    assert "proto_rev" in refused(tmp_path, steps(pulse("[d0, d4]", "1 us")), device_db=devices).cause


IN_EEPROM = {"sync_delay_seed": "eeprom_urukul0:64", "io_update_delay": "eeprom_urukul0:64"}


def test_ad9910s_with_sync_settings_of_two_kinds_are_refused(tmp_path):
    devices = crate.devices(urukul0_ch0=IN_EEPROM)
    assert "EEPROM" in refused(tmp_path, steps(pulse("[d0, d4]", "1 us")), device_db=devices).cause
    prepared = crate.checked(tmp_path, steps(pulse("[d0, wide0]", "8 us")), device_db=devices)
    assert crate.source_of(prepared).count(".sync_data.init()") == 1


def test_urukuls_with_and_without_sync_are_not_initialised_together(tmp_path):
    devices, text = crate.devices(urukul0_cpld={"sync_device": "ttl19"}), steps(pulse("[d0, d4]", "1 us"))
    assert "sync_device" in refused(tmp_path, text, device_db=devices, instrument="initialise: true").cause
    assert crate.Playback(crate.checked(tmp_path, text, device_db=devices)).levels("d4")[0] == (0, 1)


def test_a_zotino_whose_zero_is_not_mid_range_is_refused(tmp_path):
    devices = crate.devices(zotino0={"offset_dacs": 0})
    assert "offset_dacs" in refused(tmp_path, steps(pulse("dac0", "8 us")), device_db=devices).cause


def test_too_many_ifs_at_once_or_inside_each_other(tmp_path):
    ifs = [when("c > 1", pulse(f"t{i}", "1 us")) for i in range(9)]
    assert "ifs overlap" in refused(tmp_path, steps(count(), "wait: 50 us", together(*ifs))).cause
    nested = reduce(lambda inner, _: when("c > 1", inner), range(13), pulse("t0", "1 us"))
    assert "nested 12 deep" in refused(tmp_path, steps(count(), "wait: 50 us", nested)).cause


def test_an_rtio_error_in_a_table_of_calls_names_its_step(tmp_path):
    sequence = [pulse("t0", "2 us"), "wait: 2 us"] * 100 + [pulse(crate.ttls(9), "1 us")]
    error = refused(tmp_path, steps(*sequence, shots=1))
    assert "sequence error" in error.cause
    assert error.location.line == 202


def test_an_rtio_error_is_timed_from_the_beginning_of_its_shot(tmp_path):
    crowd = together(pulse(crate.ttls(9), "t"))
    text = steps("wait: 12.48 us", crowd, "wait: 1 ms", more="sweep: {t: {values: [0 us, 0 us, 1 us]}}")
    cause = refused(tmp_path, text).cause
    assert "at 12.48 us into the shot would be dropped" in cause
    assert cause.endswith("holds an event at 12.48 us into the shot (first at t = 1 us)")


def test_an_input_overflow_is_timed_from_the_beginning_of_its_shot(tmp_path):
    error = refused(tmp_path, steps("wait: 5 us", count(channel="bright", duration="1 ms")), bright=BRIGHT)
    inside_us = float(re.search(r"at ([0-9.]+) us into the shot would be lost", error.cause)[1])
    assert 5 < inside_us < 1005
