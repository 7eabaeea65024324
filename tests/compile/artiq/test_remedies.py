"""Doing just what a refusal says, once, gets the experiment accepted."""

import re

import pytest

from tests.compile.artiq.crate import checked, count, pulse, refused, steps, together, when

SAMPLE = "{sample: {channel: adc0, as: %s}}"
SETTINGS = {
    "t1": "latency: {open: 3 us, close: 1 us}",
    "t2": "latency: {open: 1 us, close: 3 us}",
    "t3": "idle: enabled",
    "t4": "latency: {open: 3 us, close: 1 us}, idle: enabled",
    "d1": "idle: enabled",
    "bare1": "idle: enabled",
    "dac2": "idle: enabled, amplitude: 0.25",
}


def level(duration, amplitude, channel="dac0"):
    return pulse(channel, duration, f"amplitude: {amplitude}")


def followed(sequence, error):
    place, sequence = error.location.line - 2, list(sequence)
    if found := re.match(r"Add `(wait: \d+ ns)`( at the end)?", error.remedy):
        sequence.insert(len(sequence) if found[2] else place, found[1])
    elif found := re.match(r"Make this pulse last (\d+ ns) longer", error.remedy):
        sequence[place] = sequence[place].replace("duration: ", f"duration: {found[1]} + ")
    else:
        least = re.fullmatch(r"Make it last at least (\d+ ns)\.", error.remedy)[1]
        sequence[place] = re.sub(r"duration: [^,]*", f"duration: {least}", sequence[place])
    return sequence


@pytest.mark.parametrize(
    "sequence",
    [
        [level("100 us", 0.4), level("2 us", 0.5), level("100 us", 0.6)],
        [level("1 us", 0.4), level("100 us", 0.5)],
        [level("1 us", 0.4)],
        [level("8 us", 0.4), "wait: 100 ns", level("8 us", 0.4)],
        [level("8 us", 0.4), "wait: 100 ns", level("8 us", 0.4, "dac1")],
        [
            together(level("8 us", 0.4), pulse("t0", "7 us")),
            "wait: 8 ns",
            level("8 us", 0.4, "dac1"),
            pulse("bare0", "8 us"),
        ],
        [count(duration="8 us"), "wait: 20 us", level("8 us", 0.4), when("c > 1", level("8 us", 0.5))],
        [pulse("t0", "3 ns")],
        [pulse("t0", "1 us"), "wait: 3 ns", pulse("t0", "1 us")],
        [pulse("d0", "1 us"), pulse("d0", "1 us", "phase: 1 deg")],
        [pulse("[d0, d2, d3]", "1 us"), pulse("[d0, d2, d3]", "1 us", "amplitude: 0.5")],
        [pulse("bare0", "8 us"), pulse("bare0", "8 us", "phase: 1 deg")],
        [pulse("wide0", "8 us"), pulse("wide0", "8 us", "frequency: 1 MHz")],
        [pulse("bare0", "400 ns")],
        [pulse("bare0", "8 us"), "wait: 80 ns", pulse("bare0", "8 us")],
        [count("a"), count("b")],
        [count("a", channel="edges"), "wait: 1 us", count("b", channel="edges")],
        [SAMPLE % "a", SAMPLE % "b"],
        [count(), when("c > 1", pulse("t0", "1 us"))],
        [count(), when("c > 1", level("8 us", 0.5))],
        [count(duration="8 us"), when("c > 1", pulse("bare0", "8 us"), pulse("bare0", "8 us", "amplitude: 0.5"))],
        [pulse("t1", "8 us"), "wait: 1 us", pulse("t1", "8 us")],
        [pulse("t2", "1 us")],
        [count(), "wait: 20 us", when("c > 1", pulse("t1", "8 us")), pulse("t1", "8 us")],
        [count(), "wait: 20 us", when("c > 1", pulse("t2", "8 us")), pulse("t2", "8 us")],
        [pulse("t3", "1 us"), "wait: 3 ns"],
        ["wait: 3 ns", pulse("t3", "1 us")],
        [pulse("t4", "8 us"), "wait: 1 us"],
        [pulse("bare1", "8 us"), "wait: 80 ns"],
        [level("8 us", 0.5, "dac2"), "wait: 1 us"],
        ["wait: 1 us", level("8 us", 0.5, "dac2")],
        ["wait: 8 us", level("1 us", 0.5, "dac2")],
        [pulse("d1", "8 us", "amplitude: 0.5"), count(), "wait: 5 us", when("c > 1", pulse("t0", "8 ns"))],
    ],
)
def test_a_remedy_works_at_once(tmp_path, sequence):
    error = refused(tmp_path, steps(*sequence, more="between_shots: idle"), **SETTINGS)
    mended = checked(tmp_path, steps(*followed(sequence, error), more="between_shots: idle"), **SETTINGS)
    assert mended.report.least_slack.slack_ns >= 0


def test_a_level_that_is_too_short_between_two_others_is_the_one_to_lengthen(tmp_path):
    error = refused(tmp_path, steps(level("100 us", 0.4), level("2 us", 0.5), level("100 us", 0.6)))
    assert (error.location.line, error.remedy) == (3, "Make this pulse last 332 ns longer.")
