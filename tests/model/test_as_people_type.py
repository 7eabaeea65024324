"""Files as people really type and save them give what a clean one gives, or a message that names the cause."""

from fractions import Fraction

import pytest

from qhil import InputError
from qhil.runners.preparing import load
from tests.support import BENCHES, scan_of, write

PULSE = "{channel: q0.drive, frequency: 5.1 GHz, duration: 40 ns}"


def first_step(folder, step, head=""):
    return scan_of(folder, f"{head}\nsequence:\n  - {step}\n  - pulse: {PULSE}").steps[0]


def refusal(folder, text, **more):
    with pytest.raises(InputError) as caught:
        scan_of(folder, text, **more)
    assert caught.value.remedy
    return caught.value


@pytest.mark.parametrize(
    ("typed", "number"), [("1e-1", "0.1"), ("5e-6", "0.000005"), ("-.5", "-0.5"), ("+1.", "1"), ("\u22120.25", "-0.25")]
)
def test_numbers(tmp_path, typed, number):
    pulse = first_step(tmp_path, f"pulse: {{use: q0.x90, amplitude: {typed}}}")
    assert pulse.amplitude.constant == Fraction(number)


@pytest.mark.parametrize("typed", ["1e6", "1000000", "1_000_000", "1.0E+6", "'1000000'"])
def test_a_count_in_any_notation(tmp_path, typed):
    assert scan_of(tmp_path, f"shots: {typed}\nsequence: [pulse: q0.x90]").shots == 10**6


@pytest.mark.parametrize("name", ["on", "off", "no", "yes", "true", "729", "1e3", "0x1F", "größe"])
def test_words_that_yaml_reads_as_other_things_are_names(tmp_path, name):
    bench = f"instruments: {{c: {{type: qblox, modules: {{2: QCM}}}}}}\nchannels:\n  {name}: {{output: c.2.out0}}\n"
    assert list(scan_of(tmp_path, f"sequence: [pulse: {{channel: {name}, duration: 1 us}}]", bench).channels) == [name]


@pytest.mark.parametrize(
    ("typed", "nanoseconds"),
    [
        *((each, 5000) for each in ("5us", "5 us", "5 \u00b5s", "5 \u03bcs", "5\u00a0us", "5e-6 s", "0.005 ms")),
        ("0.03 us", 30),
        ("1.001 us", 1001),
        ("0", 0),
    ],
)
def test_times_are_exact(tmp_path, typed, nanoseconds):
    assert first_step(tmp_path, f"wait: {typed}").duration_ns.constant == nanoseconds


@pytest.mark.parametrize("typed", ["0.1 / ms", "0.1/ms", "100 / s", "1e-4 / \u00b5s", "0.1 / 1 ms", "0.1 ms / ms**2"])
def test_a_unit_after_a_slash_stands_for_one_of_it(tmp_path, typed):
    bench = (
        f"instruments: {{c: {{type: qblox, modules: {{2: QCM}}}}}}\nchannels:\n  z: {{output: c.2.out0, slew: {typed}}}"
    )
    assert scan_of(tmp_path, "sequence: [pulse: {channel: z, duration: 1 us}]", bench).channels["z"].slew_per_s == 100


def test_a_name_of_the_user_comes_before_a_unit(tmp_path):
    assert first_step(tmp_path, "wait: 8 us / ms", "params: {ms: 2}").duration_ns.constant == 4000


@pytest.mark.parametrize(("typed", "turns"), [("pi/2 rad", "1/4"), ("3 * pi / 4rad", "3/8"), ("360/8 deg", "1/8")])
def test_the_hint_for_a_unit_on_a_divisor_works(tmp_path, typed, turns):
    hint = refusal(tmp_path, f"sequence: [pulse: {{use: q0.x90, phase: {typed}}}]").remedy.split("`")[-2]
    assert first_step(tmp_path, f"pulse: {{use: q0.x90, phase: {hint}}}").phase_turns.constant == Fraction(turns)


def test_line_ends_a_byte_order_mark_anchors_and_merge_keys(tmp_path):
    clean = f"sequence:\n  - pulse: {PULSE}\n  - pulse: {PULSE.replace('40', '80')}\n  - pulse: {PULSE}"
    typed = f"---\nsequence:\n  - pulse: &p {PULSE}\n  - pulse: {{<<: *p, duration: 80 ns}}\n  - pulse: *p"
    expected = [(step.duration_ns, step.frequency_hz) for step in scan_of(tmp_path, clean).steps]
    path = write(tmp_path, typed)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"  \r\n"))
    assert [(step.duration_ns, step.frequency_hz) for step in load(path).steps] == expected


def test_an_anchor_may_have_a_dot_as_in_yaml_1_2(tmp_path):
    steps = scan_of(tmp_path, f"sequence:\n  - pulse: &q0.x {PULSE}\n  - pulse: *q0.x").steps
    assert [step.duration_ns.constant for step in steps] == [40, 40]


def test_a_repeated_key_names_both_lines(tmp_path):
    error = refusal(tmp_path, "shots: 1\nsequence: [pulse: q0.x90]\nshots: 2")
    assert (error.location.line, "already on line 1" in error.cause) == (3, True)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("  - wait: 100", ["the unit is missing", "ns, us, ms or s"]),
        ("  - pulse: {use: q0.x90, phase: 90}", ["the unit is missing", "deg, rad or turn"]),
        ("  - pulse: {use: q0.x90, frequency: 5 mhz}", ["'mhz' is not a unit", "Did you mean 'MHz'"]),
        ("  - wait: 5 GHz", ["is a frequency", "takes a time"]),
        ("  - wait: 1,5 us", ["a comma stands inside a number"]),
        ("  - wait: 0.5 ns", ["cannot be played exactly"]),
        ("  - wait: -1 us", ["cannot be negative"]),
        ("  - wait:5us", ["no space after its colon"]),
        ("  - wait:\u00a05 us", ["a no-break space"]),
        ("\u00a0\u00a0- wait: 5 us", ["a no-break space"]),
        ("```", ["Markdown fence"]),
        ("\t- wait: 5 us", ["a tab"]),
        ("  - wiat: 5 us", ["unknown key 'wiat'", "Did you mean 'wait'"]),
        ("  - pulse: {use: q0.x90, amplitdue: 1}", ["Did you mean 'amplitude'"]),
        ("  - pulse: {channel: q0.driev, duration: 1 us}", ["unknown channel", "Did you mean 'q0.drive'"]),
        ("  - pulse: q0.x91", ["no pulse 'q0.x91'", "Did you mean 'q0.x90'"]),
        ("  - pulse: {use: q0.x90, frequency: q0.frequncy}", ["unknown name", "Did you mean 'q0.frequency'"]),
        ("  - pulse: {use: q0.x90, amplitude: 1.01}", ["past full scale"]),
        ("  - wait: __import__('os').system('x')", ["cannot be read"]),
        ("  - wait: !!python/object/apply:os.system [x]", ["tag"]),
        ("  - {wait: 1 us, pulse: q0.x90}", ["this step has pulse and wait"]),
        ("  - wait:", ["this step is empty"]),
        ("params: {t: 1,5 us}", ["the comma in '1,5 us'"]),
        ("params: {t:5us}", ["no space after its colon"]),
        ("sweep: {n: {values: [1,000]}}", ["the comma in '1,000'"]),
        ("sweep: {n: {values: [10:50:5]}}", ["a range cannot be written with colons"]),
        ("sweep: {n: 10:50:5}", ["a range cannot be written with colons"]),
        ("sweep: {n: {from: 0, to: 1, step: 0.3}}", ["miss `to`"]),
        ("sweep: {n: {from: 0, to: 1, points: 3}}", ["nothing that is played follows the axis 'n'"]),
        ("params: {a: b, b: a}", ["defined by itself"]),
        ("qhil: 2", ["format version"]),
        ("qhil: 2\nlater_key: 1", ["format version 2", "Upgrade qhil"]),
        ("qhil: one", ["format version"]),
        ("  - pulse: {use: q0.x90, attenuation: 6 dB}", ["belongs to a channel", "channels: {NAME: {attenuation"]),
        ("expect: {p: {min: 1}}", ["unknown name 'p'"]),
    ],
)
def test_mistakes_give_the_line_the_cause_and_the_remedy(tmp_path, line, words):
    error = refusal(tmp_path, f"sequence:\n  - pulse: q0.x90\n{line}")
    assert (error.location.file, error.location.line) == (str(tmp_path / "experiment.yaml"), 3)
    assert [word for word in words if word not in str(error)] == []


def test_a_bench_that_names_an_axis_is_told_where_that_goes(tmp_path):
    bench = "instruments: {c: {type: qblox, modules: {2: QCM}}}\nchannels: {flux: {output: c.2.out0, offset: bias}}\n"
    error = refusal(tmp_path, "sweep: {bias: {values: [0, 0.1]}}\nsequence: [wait: 1 us]", bench=bench)
    assert (error.location.line, error.cause) == (2, "unknown name 'bias'")
    assert "`offset` under the experiment's `channels`" in error.remedy


def test_a_mistake_in_the_calibration_is_placed_there(tmp_path):
    bench = (BENCHES / "transmon.yaml").read_text().replace("transmon_calibration", "calibration")
    calibration = "q0:\n  x90:\n    channel: q0.drive\n    duration: 40\n"
    error = refusal(tmp_path, "sequence: [pulse: q0.x90]", bench=bench, calibration=calibration)
    assert str(error.location) == f"{tmp_path / 'calibration.yaml'}:4"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        ("shots: 1".encode("utf-16"), "not UTF-8"),
        (b"shots: 1\x00", "control character"),
        (b"- 1", "a list"),
    ],
)
def test_files_that_are_no_experiment(tmp_path, content, cause):
    (tmp_path / "e.yaml").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "e.yaml")


_LAUGHS = "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9 if n else 'x'}]\n" for n in range(12))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("# " + "x" * 5_000_000, id="file size"),
        pytest.param("params: " + "[" * 100_000, id="nesting"),
        pytest.param(_LAUGHS, id="aliases"),
        pytest.param("params: {a: " + "1 + " * 1000 + "1}", id="expression"),
        pytest.param("params: {a: 9 ** 9 ** 9 ** 9}", id="number"),
        pytest.param("sweep: {a: {from: 0, to: 1, points: 1e9}}", id="points"),
        pytest.param("shots: 1e6\nsweep: {a: {from: 0, to: 1, points: 1e6}}", id="points times shots"),
        pytest.param("sequence: [repeat: {times: 1e9, do: [pulse: q0.x90]}]", id="steps"),
        pytest.param("sequence: [wait: 1e9 s]", id="time"),
    ],
)
def test_input_past_a_limit_is_refused(tmp_path, text):
    assert "limit of" in refusal(tmp_path, text).cause
