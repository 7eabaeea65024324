"""A circuit's delay is exact, or refused with the least that fits. Gaps are read from the emitted programs' trace."""

import re

import pytest

from qhil.support.errors import InputError
from tests.compile.circuits.benches import ion_bench, share_light, transmon_bench
from tests.compile.circuits.oracle import gaps, pulses_played, scan_of_qasm

HEAD = 'include "stdgates.inc"; input duration t; input int n; qubit[2] q; bit[2] c;\n'
RAMSEY = "rx(pi/2) q[0]; delay[{}] q[0]; ry(pi/2) q[0]; c[0] = measure q[0];"
CPMG = "sx q[0]; for int i in [1:{}] {{ delay[{}] q[0]; y q[0]; delay[{}] q[0]; }} sx q[0];"
PLATFORMS = pytest.mark.parametrize(("make_bench", "line"), [(ion_bench, "ion0.blue"), (transmon_bench, "q0.drive")])


def played(folder, text, bench, more=""):
    """Transmons play long square pulses here, whose edges the trace shows, and nothing ahead of the circuit."""

    def plain(written):
        written["circuits"]["prepare"] = [{"wait": "1 us"}]
        written["circuits"]["cz"][0]["pulse"] = {"use": "cz.pulse", "duration": "2 us"}
        for number, qubit in enumerate(written["circuits"]["qubits"]):
            qubit.update(
                {key: {"use": f"q{number}.{key}", "shape": "square", "duration": "2 us"} for key in ("x90", "x180")}
            )

    path = bench(folder, change=plain) if bench is transmon_bench else bench(folder)
    found = pulses_played(scan_of_qasm(folder, HEAD + text, path, f"shots: 1\n{more}"))
    if bench is transmon_bench:  # The last few nanoseconds of each are a waveform, which has no closing edge.
        return {name: [(start, start + 2000) for start, _ in pulses] for name, pulses in found.items()}
    return found


def least_of(folder, text, bench, more=""):
    with pytest.raises(InputError, match=r"qasm:2: this delay is") as refusal:
        played(folder, text, bench, more)
    number, unit = re.search(r"The least that fits is ([\d.]+) (.s)", str(refusal.value)).groups()
    return round(float(number) * {"ns": 1, "us": 1e3, "ms": 1e6}[unit])


@PLATFORMS
def test_a_ramsey_delay_is_exact(tmp_path, make_bench, line):
    assert gaps(played(tmp_path, RAMSEY.format("2us"), make_bench)[line]) == [2000]


@PLATFORMS
def test_a_swept_delay_is_exact_at_each_point(tmp_path, make_bench, line):
    pulses = played(tmp_path, RAMSEY.format("t"), make_bench, "sweep: {t: {from: 2 us, to: 20 us, points: 4}}")[line]
    assert gaps(pulses)[::2] == [2000, 8000, 14000, 20000]


@PLATFORMS
def test_delays_add_up_across_barriers_and_gates_that_play_nothing(tmp_path, make_bench, line):
    text = "sx q[0]; barrier q; delay[1us] q[0]; id q[0]; delay[700ns] q; barrier q; y q[0];"
    assert gaps(played(tmp_path, text, make_bench)[line]) == [1700]


@PLATFORMS
def test_delays_in_a_loop_are_exact_however_many_turns_it_has(tmp_path, make_bench, line):
    pulses = played(tmp_path, CPMG.format("n", "60us", "60us"), make_bench, "sweep: {n: {values: [3, 0, 1]}}")[line]
    found = gaps(pulses)
    assert (found[:4], found[-2:]) == ([60_000, 120_000, 120_000, 60_000], [60_000, 60_000])


@PLATFORMS
@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (
            "sx q[0]; delay[70us] q[0]; for int i in [1:2] { y q[0]; delay[9us] q[0]; x q[0]; }"
            "delay[50us] q[0]; y q[0];",
            {0: 70_000, 1: 9000, 3: 9000, 4: 50_000},
        ),
        ("sx q[0]; for int i in [1:5] delay[20us] q[0]; y q[0];", {0: 100_000}),
        (
            "sx q[0]; if (n > 0) { delay[30us] q[0]; y q[0]; } delay[40us] q[0]; y q[0];",
            {0: 40_000, 2: 30_000, 3: 40_000},
        ),
        (
            "c[1] = measure q[0]; sx q[0]; delay[80us] q[0]; if (!c[1]) y q[0]; delay[50us] q[0]; sx q[0];",
            {0: 80_000, 1: 50_000},
        ),
    ],
)
def test_the_edges_of_loops_and_branches_add_nothing_to_a_delay(tmp_path, make_bench, line, text, wanted):
    more = "sweep: {n: {values: [0, 1]}}" if "n > 0" in text else ""
    text = text.replace("!c[1]", "c[1]") if make_bench is transmon_bench else text  # A reading of 0 is state 1 there.
    found = gaps(played(tmp_path, text, make_bench, more)[line])
    assert {place: found[place] for place in wanted} == wanted


def test_ions_that_share_a_bus_keep_their_delays_and_still_overlap(tmp_path):
    found = played(tmp_path, "sx q; delay[50us] q[0]; delay[50us] q[1]; y q;", ion_bench)
    assert gaps(found["ion0.blue"]) == gaps(found["ion1.blue"]) == [50_000]
    assert found["ion1.blue"][0][1] < found["ion0.blue"][1][0]


def test_other_ions_gates_go_between_only_where_they_fit(tmp_path):
    found = played(tmp_path, "sx q[0]; delay[30us] q[0]; y q[0];" + "sx q[1]; y q[1];" * 10, ion_bench)
    assert gaps(found["ion0.blue"]) == [30_000]


def test_a_delay_before_shared_light_is_exact(tmp_path):
    text = "x q[0]; delay[40us] q[0]; c[0] = measure q[0]; delay[1ms] q[0];"
    found = played(tmp_path, text, lambda folder: ion_bench(folder, change=share_light))
    assert found["ion0.detect"][0][0] - found["ion0.blue"][0][1] == 40_000


def test_another_qubit_may_lengthen_a_delay(tmp_path):
    found = played(tmp_path, "x q[0]; delay[20ns] q[0]; delay[2960ns] q[1]; cz q[0], q[1];", transmon_bench)
    assert found["q1.flux"][0][0] - found["q0.drive"][0][1] == 960


@pytest.mark.parametrize(
    ("make_bench", "text"),
    [
        (ion_bench, RAMSEY),
        (ion_bench, "sx q[0]; delay[{}] q[0]; sx q[0];"),
        (ion_bench, "for int i in [1:20] {{ rx(i * 1.0) q[0]; delay[{0}] q[0]; ry(0.1) q[0]; delay[{0}] q[0]; }}"),
        (ion_bench, "for int i in [1:3] {{ x q[0]; delay[{}] q[0]; }}"),
        (ion_bench, "c[0] = measure q[0]; delay[{}] q[0]; if (!c[0]) x q[0];"),
        (transmon_bench, "c[0] = measure q[0]; delay[{}] q[0]; if (c[0]) x q[0];"),
    ],
)
def test_a_short_delay_is_refused_and_its_least_fits(tmp_path, make_bench, text):
    least_ns = least_of(tmp_path, text.format("4ns"), make_bench)
    assert least_of(tmp_path, text.format(f"{least_ns // 2}ns"), make_bench) == least_ns
    assert played(tmp_path, text.format(f"{least_ns}ns"), make_bench)


def test_a_sweep_that_starts_too_short_is_refused_at_that_point(tmp_path):
    sweep = "sweep: {{t: {{from: {} ns, to: 9 us, points: 2}}}}"
    with pytest.raises(InputError, match=r"this delay is 0 ns at t = 0 ns, but(.|\n)*The least that fits is 1\.352 us"):
        played(tmp_path, RAMSEY.format("t"), ion_bench, sweep.format(0))
    assert least_of(tmp_path, RAMSEY.format("t"), ion_bench, sweep.format(1351)) == 1352
    assert gaps(played(tmp_path, RAMSEY.format("t"), ion_bench, sweep.format(1352))["ion0.blue"])[::2] == [1352, 9000]


def test_a_loop_that_would_lengthen_its_neighbours_delay_is_refused(tmp_path):
    text = "for int i in [1:2] {{ x q[0]; delay[90us] q[0]; }} {} for int i in [1:2] y q[0];"
    with pytest.raises(InputError, match=r"Put a delay of at least 15\.336 us between the two"):
        played(tmp_path, text.format(""), ion_bench)
    assert gaps(played(tmp_path, text.format("delay[15.336us] q[0];"), ion_bench)["ion0.blue"])[1] == 105_336


def test_shutters_and_latencies_leave_gates_and_delays_as_they_are(tmp_path):
    def slow(bench):
        bench["channels"]["cool"]["latency"] = {"open": "500 us", "close": "300 us"}
        for ion in (0, 1):
            bench["channels"][f"ion{ion}.detect"]["latency"] = {"open": "90 us", "close": "30 us"}
            bench["channels"][f"ion{ion}.pump"]["latency"] = {"open": "3 us", "close": "12 us"}

    text = (
        RAMSEY.format("2us") + "c[1] = measure q[0]; if (!c[1]) { reset q[0]; c = measure q; } reset q; c = measure q;"
    )
    assert gaps(played(tmp_path, text, lambda folder: ion_bench(folder, change=slow))["ion0.blue"]) == [2000]


def around_if(text, make_bench):
    """The measurement always reads the same in a trace, so `TAKEN` and `SKIPPED` are conditions with a known fate."""
    taken, skipped = ("c[1]", "!c[1]") if make_bench is transmon_bench else ("!c[1]", "c[1]")
    return f"c[1] = measure q[0]; sx q[0]; {text} sx q[0];".replace("TAKEN", taken).replace("SKIPPED", skipped)


@PLATFORMS
@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("if (TAKEN) { delay[80us] q[0]; y q[0]; delay[50us] q[0]; }", [80_000, 50_000]),
        ("if (SKIPPED) {} else { delay[80us] q[0]; y q[0]; delay[50us] q[0]; }", [80_000, 50_000]),
        ("if (TAKEN) { delay[80us] q[0]; y q[0]; delay[50us] q[0]; } barrier q;", [80_000, 50_000]),
    ],
)
def test_delays_at_the_edges_of_an_arm_are_exact(tmp_path, make_bench, line, text, wanted):
    assert gaps(played(tmp_path, around_if(text, make_bench), make_bench)[line]) == wanted


@PLATFORMS
def test_a_short_delay_in_an_arm_is_refused_and_its_least_is_exact(tmp_path, make_bench, line):
    text = around_if("if (TAKEN) { delay[D] q[0]; y q[0]; z q[0]; }", make_bench)
    least_ns = least_of(tmp_path, text.replace("D]", "1ns]"), make_bench)
    assert gaps(played(tmp_path, text.replace("D]", f"{least_ns}ns]"), make_bench)[line])[0] == least_ns


@PLATFORMS
def test_a_skipped_gate_leaves_its_own_time_and_no_more(tmp_path, make_bench, line):
    text = "delay[80us] q[0]; if ({}) y q[0]; delay[50us] q[0];"
    first, (start, end), last = played(tmp_path, around_if(text.format("TAKEN"), make_bench), make_bench)[line]
    assert gaps([first, (start, end), last]) == [80_000, 50_000]
    skipped = played(tmp_path, around_if(text.format("SKIPPED"), make_bench), make_bench)[line]
    assert gaps(skipped) == [130_000 + end - start]


def test_a_transmons_arms_of_one_length_keep_the_delays_around_them(tmp_path):
    for condition in ("TAKEN", "SKIPPED"):
        text = around_if(f"delay[8us] q[0]; if ({condition}) x q[0]; else y q[0]; delay[5us] q[0];", transmon_bench)
        assert gaps(played(tmp_path, text, transmon_bench)["q0.drive"]) == [8000, 5000]


@pytest.mark.parametrize(
    ("make_bench", "text"),
    [
        (ion_bench, "WAIT if (TAKEN) x q[0]; else y q[0];"),
        (ion_bench, "if (TAKEN) x q[0]; else y q[0]; WAIT"),
        (ion_bench, "x q[1]; barrier q; x q[0]; WAIT if (TAKEN) x q[0]; else y q[0];"),
        (ion_bench, "if (TAKEN) { for int i in [1:2] { WAIT x q[0]; } }"),
        (ion_bench, "if (TAKEN) { WAIT }"),
        (ion_bench, "WAIT if (TAKEN) { delay[60us] q[0]; x q[0]; }"),
        (transmon_bench, "if (TAKEN) { x q[0]; y q[0]; } else y q[0]; WAIT"),
        (transmon_bench, "if (TAKEN) { WAIT x q[0]; } else y q[0];"),
        (transmon_bench, "WAIT if (TAKEN) delay[5us] q[0];"),
        (transmon_bench, "if (TAKEN) { WAIT for int i in [1:2] x q[0]; }"),
        (transmon_bench, "if (TAKEN) z q[0]; WAIT"),
        (transmon_bench, "WAIT if (TAKEN) { for int i in [1:2] x q[0]; } else y q[0];"),
    ],
)
def test_a_delay_that_an_if_would_lengthen_is_refused_until_a_barrier_allows_it(tmp_path, make_bench, text):
    text, delay = around_if(text, make_bench), "delay[90us] q[0];"
    with pytest.raises(InputError, match=r"qasm:2: this delay would last longer(.|\n)*put a `barrier`"):
        played(tmp_path, text.replace("WAIT", delay), make_bench)
    for mended in (f"barrier q[0]; {delay}", f"{delay} barrier q[0];"):
        assert played(tmp_path, text.replace("WAIT", mended), make_bench)
