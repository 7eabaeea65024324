"""Each refusal's remedy works when it is followed.

`<this|that>` in a case stands for what is written before and after. `FIGURE` is the time that the remedy names.
"""

import re

import pytest

from qhil.support.errors import InputError
from tests.compile.qblox.test_bench_state import bench
from tests.support import checked

DRIVE = "d: {output: cluster.4.out0, lo: 5 GHz, frequency: 5.1 GHz, amplitude: 0.1}"
READ = "output: cluster.6.out0, input: cluster.6.in0, lo: 7 GHz, amplitude: 0.1, time_of_flight: 148 ns"
LINES = [DRIVE, f"r: {{{READ}, frequency: 7.1 GHz}}", f"s: {{{READ}, frequency: 7.2 GHz}}"]
X = "pulse: {channel: d, duration: 40 ns}"
WAIT = "<|wait: FIGURE, >"
GATE, SHUTTER = (
    "g: {output: cluster.2.marker0}",
    "g: {output: cluster.2.marker0, latency: {open: %d ns, close: %d ns}%s}",
)
UNEVEN = "sweep: {t: {values: [300 ns, 0 ns, 120 ns, 2 ns]}}\n"


def measure(channel, name, keys=""):
    return f"measure: {{channel: {channel}, duration: 1 us, threshold: 0, as: {name}, {keys}}}"


def when(condition, then=X, otherwise=""):
    return f"if: {{condition: {condition}, then: [{then}], else: [{otherwise}]}}"


def pulse(channel, duration="100 ns", keys=""):
    return f"pulse: {{channel: {channel}, duration: {duration}, {keys}}}"


A, B = measure("r", "a"), measure("s", "b")
TRACE = measure("s", "b", "trace: true")
CASES = [
    ("the state 'a' arrives", f"{UNEVEN}sequence: [{A}, wait: t, {WAIT}{when('a == 1')}]", LINES),
    ("the state 'a' arrives", f"sequence: [{A}, {WAIT}{when('a == 1', X, pulse('d', '20 ns'))}]", LINES),
    (
        "one state in 252 ns",
        f"sweep: {{t: {{values: [200 ns, 0 ns, 120 ns]}}}}\n"
        f"sequence: [parallel: [{A}, sequence: [wait: t, {WAIT}{B}]], "
        f"wait: 1 us, {when('a == 1 and b == 1')}]",
        LINES,
    ),
    ("holds a frequency", f"sequence: [{pulse('d', '1 ns')}, {WAIT}{pulse('d', keys='frequency: 5.2 GHz')}]", LINES),
    (
        "also in different arms",
        f"sequence: [{A}, wait: 1 us, {pulse('d', '2 ns')}, {WAIT}{when('a == 1')}]",
        LINES,
    ),
    ("from its LO", f"channels: {{d: {{lo: <5|6> GHz}}}}\nsequence: [{pulse('d', keys='frequency: 6.1 GHz')}]", LINES),
    ("has no 'lo'", f"sequence: [{X}]", [DRIVE.replace("lo: 5 GHz,", "<|lo: 5 GHz,>")]),
    ("share an LO", f"channels: {{r: {{lo: 7.1 GHz}}<|, s: {{lo: 7.1 GHz}}>}}\nsequence: [{A}, {B}]", LINES),
    ("multiple of 4 ns", "sequence: [measure: {channel: r, duration: <1001|1000> ns, as: a}]", LINES),
    ("one scope", f"sequence: [{measure('r', 'a', 'trace: true')}, {measure('s', 'b', '<trace: true|>')}]", LINES),
    (
        "an earlier trace",
        f"sequence: [{A}, wait: 1 us, <{when('a == 1', TRACE)}|{TRACE}>]",
        LINES,
    ),
    ("have an attenuator", f"sequence: [{pulse('f')}]", ["f: {output: cluster.2.out0<, attenuation: 6 dB|>}"]),
    (
        "would change the idle tone",
        f"channels: {{d: {{lo: 5.2 GHz}}}}\nsequence: [{X}]",
        [DRIVE, "p: {output: cluster.4.out0, lo: 5 GHz, frequency: 5.1 GHz, amplitude: 0.1, idle: <enabled|disabled>}"],
    ),
    (
        "from its bias",
        "channels: {f: {offset: -0.6}}\nsequence: [wait: 1 us]",
        ["f: {output: cluster.2.out0, offset: <0.6|0.3>}"],
    ),
    (
        "from its bias",
        f"channels: {{f: {{offset: 0}}}}\nsequence: [{pulse('f', keys='amplitude: <-0.6|-0.4>')}]",
        ["f: {output: cluster.2.out0, offset: 0.6}"],
    ),
    (
        "both move the level",
        "channels: {f: {offset: <0.1|0.3>}, h: {<offset: 0.2|>}}\nsequence: [wait: 1 us]",
        ["f: {output: cluster.2.out0, slew: 1 / ms}", "h: {output: cluster.2.out0}"],
    ),
    (
        "period",
        "sweep: {v: {values: [0, 0.1]}}\nchannels: {f: {offset: v}}\nperiod: <2 us|FIGURE>\nsequence: [wait: 1 us]",
        ["f: {output: cluster.2.out0, slew: 1 / ms}"],
    ),
    ("off for only", f"{UNEVEN}sequence: [{pulse('g')}, wait: t, {WAIT}{pulse('g')}]", [GATE]),
    ("longer to open", f"sequence: [{pulse('g')}, wait: 20 ns, {WAIT}{pulse('g')}]", [SHUTTER % (50, 0, "")]),
    ("longer to close", f"sequence: [{pulse('g', '<20 ns|FIGURE>')}]", [SHUTTER % (0, 50, "")]),
    (
        "longer to open",
        f"sequence: [repeat: {{times: 20, do: [{WAIT}{pulse('g')}, wait: 20 ns]}}]",
        [SHUTTER % (50, 0, "")],
    ),
    (
        "ends too soon",
        f"between_shots: idle\nsequence: [{pulse('g')}, wait: 20 ns<|, wait: FIGURE>]",
        [SHUTTER % (50, 0, ", idle: enabled")],
    ),
    (
        "ends too soon",
        f"between_shots: idle\nsequence: [{pulse('d', '1 ns')}<|, wait: FIGURE>]",
        [DRIVE.replace("}", ", idle: enabled}")],
    ),
    (
        "this experiment's attenuation",
        f"<between_shots: idle\n|>channels: {{d: {{attenuation: 10 dB}}}}\nsequence: [{X}]",
        [DRIVE.replace("}", ", idle: enabled}")],
    ),
    ("only on or off", f"sequence: [{pulse('g', keys='<amplitude: 0.5|>')}]", [GATE]),
    ("one marker", f"sequence: [{pulse('g')}, {pulse('<h|g>')}]", [GATE, "h: {output: cluster.2.marker0}"]),
    (
        "Use one 'if' for each state",
        f"sequence: [{A}, {B}, {measure('r', 'c')}, wait: 1 us, "
        f"<{when('a == 1 and (b == 1 or c == 1)')}|{when('a == 1')}, {when('b == 1')}, {when('c == 1')}>]",
        LINES,
    ),
]


@pytest.mark.parametrize(("words", "experiment", "channels"), CASES, ids=[case[0] for case in CASES])
def test_a_remedy_works_when_it_is_followed(tmp_path, words, experiment, channels):
    def files(side, figure=""):
        texts = (re.sub(r"<([^|]*)\|([^>]*)>", side, text) for text in (experiment, bench(*channels)))
        return [text.replace("FIGURE", figure) for text in texts]

    with pytest.raises(InputError, match=re.escape(words)) as refusal:
        checked(tmp_path, *files(r"\1"))
    figure = re.search(r"[\d.]+ [num]s", refusal.value.remedy)
    assert checked(tmp_path, *files(r"\2", figure[0] if figure else "")).plan.batches
