"""Ramps and indexed repeats on a crate. `checked` executes each kernel, and compares it with what was asked."""

import re
from itertools import pairwise

import numpy as np
import pytest

from qhil.checker.errors import MismatchError
from qhil.compile.artiq.printer import kernel
from tests.compile.artiq.crate import (
    Playback,
    changed,
    checked,
    compiled,
    count,
    devices,
    pulse,
    refused,
    source_of,
    steps,
    together,
    train,
    when,
)

UP, DOWN = "amplitude: {from: 0, to: 0.5}", "amplitude: {from: 0.5, to: 0}"
CHIRP = "frequency: {from: 80 MHz, to: 91.7123 MHz}"


def ramp(channel, duration, number, more=UP):
    return f"{{ramp: {{channel: {channel}, duration: {duration}, steps: {number}, {more}}}}}"


def indexed(times, *each, index="n"):
    return f"{{repeat: {{times: {times}, index: {index}, do: [{', '.join(each)}]}}}}"


def wait(time):
    return f"{{wait: {time}}}"


def sequence(*each):
    return f"{{sequence: [{', '.join(each)}]}}"


def table_entries(prepared):
    return next(usage.used for usage in prepared.plan.usage if usage.what.endswith("table entries"))


def code_lines(prepared):
    source = source_of(prepared)
    return len(source[source.index("class QhilKernel") :].splitlines())


def test_a_dac_goes_through_each_step_and_back_to_its_bias(tmp_path):
    experiment = steps(ramp("dac0", "50 us", 5), pulse("dac0", "10 us", "amplitude: 0.5"), shots=1)
    levels = Playback(compiled(tmp_path, experiment, dac0="offset: 0.25")).levels("dac0")
    assert levels[-5:] == [(10_000, 0.375), (20_000, 0.5), (30_000, 0.625), (40_000, 0.75), (60_000, 0.25)]


@pytest.mark.parametrize(
    ("curve", "wanted"),
    [
        ("linear", [0.8, 0.6125, 0.425, 0.2375, 0.05]),
        ("exponential", [0.8, 0.4, 0.2, 0.1, 0.05]),
        ("smooth", [0.8, 0.6828125, 0.425, 0.1671875, 0.05]),
    ],
)
def test_each_curve_has_its_values(tmp_path, curve, wanted):
    experiment = steps(ramp("d0", "50 us", 5, f"amplitude: {{from: 0.8, to: 0.05, curve: {curve}}}"), shots=1)
    times, levels = zip(*Playback(checked(tmp_path, experiment)).levels("d0"), strict=True)
    assert times == (0, 10_000, 20_000, 30_000, 40_000, 50_000)
    assert levels == pytest.approx([*wanted, 0], abs=0.5 / 16383)


@pytest.mark.parametrize("channel", ["d0", "[d0, d1]", "[wide0, wide1]"])
def test_the_phase_runs_on_through_every_joint(tmp_path, channel):
    before, after = pulse(channel, "8 us", "frequency: 70.1 MHz"), pulse(channel, "8 us", "frequency: 99.3 MHz")
    playback = Playback(checked(tmp_path, steps(before, ramp(channel, "80 us", 10, CHIRP), after, shots=1)))
    for name in re.findall(r"\w+", channel):
        rows = playback.rows(name)
        rows = rows[(rows["time_ns"] >= 0) & (rows["time_ns"] < 96_000)]
        assert rows["time_ns"].tolist() == list(range(0, 96_000, 8000))
        assert (rows["level"] == 1).all()
        for one, other in pairwise(rows):
            jump = other["phase_turns"] - one["phase_turns"] - one["frequency_hz"] * 8e-6
            assert abs((jump + 0.5) % 1 - 0.5) < 1e-9


def test_a_chips_own_delay_of_its_update_moves_no_step(tmp_path):
    device_db = devices(urukul0_ch0={"io_update_delay": 3}, urukul0_ch1={"io_update_delay": 2})
    playback = Playback(checked(tmp_path, steps(ramp("[d0, d1]", "80 us", 10, CHIRP), shots=1), device_db=device_db))
    assert {40_000, 48_000} <= set(playback.rows("d0")["time_ns"].tolist())


def test_a_fast_ramp_that_dma_cannot_play_is_refused_until_its_steps_are_longer(tmp_path):
    def experiment(duration):
        return steps(
            together(ramp("d0", duration, 500, CHIRP), sequence(wait("500 us"), "{sample: {channel: adc0, as: v}}"))
        )

    assert "more widely" in refused(tmp_path, experiment("1 ms")).remedy
    checked(tmp_path, experiment("10 ms"))


def test_a_pulse_after_a_gap_is_back_on_the_shots_clock(tmp_path):
    later = pulse("d0", "8 us", "frequency: 91.7123 MHz")
    playback = Playback(checked(tmp_path, steps(ramp("d0", "80 us", 10, CHIRP), wait("8 us"), later, shots=1)))
    row = next(row for row in playback.rows("d0") if row["time_ns"] == 88_000)
    assert abs((row["phase_turns"] - row["frequency_hz"] * 88e-6 + 0.5) % 1 - 0.5) < 2**-16


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("self.dds_0_tuned_lag + int64", "self.dds_0_lag + int64", "has phase"),
        ("offset, asf, PHASE_MODE_CONTINUOUS", "offset, asf, PHASE_MODE_ABSOLUTE", "amplitude|frequency|phase"),
        ("        if updates != 0:\n", "        self.dds_0_switch.off()\n        if updates != 0:\n", "amplitude 0 "),
        ("range(9)", "range(8)", "has frequency"),
    ],
)
def test_the_check_sees_a_broken_step(tmp_path, old, new, found):
    error = changed(checked(tmp_path, steps(ramp("d0", "200 us", 10, CHIRP), shots=1)), old, new)
    assert isinstance(error, MismatchError)
    assert re.search(found, error.cause)
    assert error.location.line == 2


def test_the_check_sees_a_jump_or_a_drop_into_the_pulse_that_follows(tmp_path):
    after = pulse("d0", "20 us", "frequency: 91.7123 MHz, amplitude: 0.5")
    prepared = checked(tmp_path, steps(ramp("d0", "200 us", 10, CHIRP), after, shots=1))
    (step,) = re.findall(r"self\.step_dds_0\(.*line 3", source_of(prepared))
    coherent = step.replace("step_", "retune_").replace(", 1)", ")")
    dropping = f"self.dds_0_switch.off(); {step}"
    for new, found in ((coherent, "200 us into shot 1, it has phase"), (dropping, "plays amplitude 0 ")):
        assert found in changed(prepared, step, new).cause


def test_the_check_sees_a_jump_on_a_chip_whose_phase_is_otherwise_free(tmp_path):
    prepared = checked(tmp_path, steps(ramp("wide0", "200 us", 10, CHIRP), shots=1))
    (step,) = re.findall(r"set_mu\(.*i0.*, 0\)", source_of(prepared))
    assert "has phase" in changed(prepared, step, step.replace(", 0)", ", 4)")).cause


@pytest.mark.parametrize(("curve", "entries"), [("linear", 0), ("exponential", 1)])
def test_ten_thousand_steps_take_no_more_code_than_ten(tmp_path, curve, entries):
    def prepared(number):
        beam = ramp("d1", f"{number * 40} us", number // 2, f"{CHIRP}, amplitude: {{from: 1, to: 0.1, curve: {curve}}}")
        return checked(tmp_path, steps(together(ramp("dac0", f"{number * 40} us", number), beam), shots=1))

    few, many = prepared(10), prepared(10_000)
    assert code_lines(many) <= code_lines(few)
    assert table_entries(many) <= entries * 5000


def test_ramps_too_fast_for_the_cpu_are_played_by_dma(tmp_path):
    ramps = ramp("[dac0, dac1]", "2 ms", 500), ramp("[d0, d1]", "2 ms", 500, CHIRP), ramp("d4", "2 ms", 1000)
    prepared = checked(tmp_path, steps(together(*ramps), count(), shots=2))
    assert "playback_handle" in source_of(prepared)
    assert table_entries(prepared) < 500
    assert "playback_handle" not in source_of(checked(tmp_path, steps(ramp("d0", "20 ms", 500, CHIRP))))


SWEPT = "sweep: {x: {from: -0.4, to: 0.5, points: 4}}"
TIMED = "sweep: {t: {from: 0 us, to: 600 us, points: 4}}"
GAP = wait("30 us")
PLAYABLE = {
    "through 0": (steps(ramp("d0", "200 us", 10, "amplitude: {from: -0.5, to: 0.4}")), 0),
    "from silence": (steps(ramp("d0", "200 us", 10, f"{UP}, {CHIRP}, phase: 30 deg")), 0),
    "swept end": (steps(ramp("d0", "400 us", 20, "amplitude: {from: 0.1, to: x}"), more=SWEPT), 100),
    "swept end, many steps": (steps(ramp("dac0", "4 ms", 400, "amplitude: {from: 0, to: x}"), more=SWEPT), 0),
    "swept length": (steps(together(ramp("dac0", "t", 10), ramp("d0", "t", 5, CHIRP)), more=TIMED), 0),
    "one swept length": (steps(together(ramp("dac0", "t", 10), ramp("d0", "400 us", 20, CHIRP)), more=TIMED), 9),
    "no common step": (steps(together(ramp("dac0", "5767 us", 73), ramp("d0", "5767 us", 79, CHIRP))), 3000),
    "a slow one beside": (steps(together(ramp("dac0", "20 ms", 1000), ramp("d0", "20 ms", 4, CHIRP))), 0),
    "steps amid": (steps(together(ramp("d0", "9 ms", 450), sequence(wait("3 ms"), pulse("d1", "1 ms"), count()))), 0),
    "a swept step amid": (steps(together(ramp("dac0", "1 ms", 200), sequence(wait("t"), count())), more=TIMED), 3000),
    "a train amid": (steps(together(ramp("dac0", "1 ms", 50), train("t0", 30, "3 us", "7 us"))), 3000),
    "a triangle": (steps(indexed(5, ramp("dac0", "90 us", 9), ramp("dac0", "90 us", 9, DOWN))), 500),
    "chirps that touch": (steps(f"{{repeat: {{times: 5, do: [{ramp('d0', '160 us', 8, CHIRP)}]}}}}"), 0),
    "fast in a slow loop": (steps(indexed(4, ramp("d0", "400 us", 200, CHIRP), wait("9 ms"))), 0),
    "in an arm": (steps(count(), GAP, when("c > 1", ramp("d0", "200 us", 10, CHIRP)), GAP, pulse("d0", "1 us")), 0),
    "through the CPLD": (steps(ramp("bare0", "200 us", 10, CHIRP)), 0),
    "idle between shots": (steps(ramp("d2", "200 us", 10, CHIRP), more="between_shots: idle"), 0),
    "even values": (
        steps(indexed(900, pulse("d0", "20 us + n * 8 ns", "phase: n * 7 deg, amplitude: 1 - n / 999"), GAP)),
        0,
    ),
    "even frequency": (steps(indexed(900, pulse("d0", "5 us", "frequency: 80 MHz + n * 1 kHz"), GAP)), 0),
    "uneven values": (steps(indexed(900, pulse("t0", "90 us / sqrt(n + 1)"), wait("5 us"))), 1801),
    "a first turn apart": (steps(indexed(900, pulse("t0", "n * 1 us"), pulse("t1", "5 us"), wait("n * 8 ns"))), 0),
    "with an axis": (steps(indexed(90, pulse("dac0", "5 us", "amplitude: x + n / 200"), GAP), more=SWEPT), 0),
    "times an axis": (steps(indexed(90, pulse("dac0", "5 us", "amplitude: x * n / 90"), GAP), more=SWEPT), 361),
    "nested": (steps(indexed(30, indexed(30, pulse("t0", "(1 + n + 2 * k) * 1 us"), GAP, index="k"))), 0),
    "as inner times": (steps(indexed(40, train("t0", "n", "1 us", "9 us"), GAP)), 0),
    "swept times": (
        steps(indexed("m", pulse("t0", "9 us / (m - n)"), GAP), more="sweep: {m: {values: [1, 9, 20]}}"),
        70,
    ),
    "a shift": (steps(indexed(50, "{shift_phase: {channel: d0, by: n * 1 deg}}", pulse("d0", "5 us"), GAP)), 0),
    "a ramp": (steps(indexed(9, ramp("dac0", "90 us + n * 9 us", 9, "amplitude: {from: 0, to: n / 9}"), GAP)), 99),
    "results": (steps(indexed(6, count(duration="(n + 1) * 20 us"), GAP, when("c > n", pulse("t0", "1 us")))), 0),
    "feedback": (steps(count(), GAP, indexed(9, when("c > n", pulse("t0", "(n + 1) * 1 us")), GAP)), 0),
    "a choice": (steps(indexed(8, f"{{choose: {{index: n % 2, cases: [[{pulse('t0', '1 us')}], [{GAP}]]}}}}")), 0),
    "an edge amid": (steps(together(indexed(900, pulse("t0", "1 us + n * 8 ns"), GAP), pulse("t1", "9 ms"))), 0),
    "too fast": (steps(indexed(2000, pulse("t0", "96 ns + n * 1 ns"), wait("200 ns"))), 0),
}


@pytest.mark.parametrize("name", PLAYABLE)
def test_it_is_played_exactly_with_no_more_table_than_it_needs(tmp_path, name):
    experiment, most_entries = PLAYABLE[name]
    assert table_entries(checked(tmp_path, experiment, d2="idle: enabled")) <= most_entries


@pytest.mark.parametrize("name", ["nested", "uneven values", "a ramp", "swept length", "feedback"])
def test_it_is_played_exactly_from_the_table_of_calls_too(tmp_path, monkeypatch, name):
    monkeypatch.setattr(kernel, "MOST_WRITTEN_OUT", 0)
    assert "row += 1" in source_of(checked(tmp_path, PLAYABLE[name][0]))


def test_each_turn_has_its_own_value(tmp_path):
    experiment = steps(indexed(6, pulse("t0", "(n + 1) * 1 us"), wait("10 us")), shots=1)
    edges = np.array([time for time, _ in Playback(compiled(tmp_path, experiment)).levels("t0")])
    assert np.diff(edges).tolist() == [1000, 10_000, 2000, 10_000, 3000, 10_000, 4000, 10_000, 5000, 10_000, 6000]


def test_the_check_sees_a_turn_with_the_wrong_value(tmp_path):
    prepared = checked(tmp_path, steps(indexed(6, pulse("t0", "(n + 1) * 1 us"), wait("10 us"))))
    assert isinstance(changed(prepared, "1000 * i0", "1000 * min(i0, 4)"), MismatchError)


@pytest.mark.parametrize(
    ("channel", "duration", "cause"),
    [("dac0", "10 us", "2336 ns|2332 ns"), ("d0", "10 us", "1264 ns or more"), ("d0", "25 us", "multiples of 8 ns")],
)
def test_steps_that_a_card_cannot_time_are_refused_with_a_duration_that_it_can(tmp_path, channel, duration, cause):
    error = refused(tmp_path, steps(ramp(channel, duration, 10)))
    assert re.search(cause, error.cause)
    checked(tmp_path, steps(ramp(channel, re.search(r"duration: (\d+ ns)", error.remedy)[1], 10)))


def test_a_dds_ramp_off_the_coarse_grid_is_refused_with_the_wait_that_it_needs(tmp_path):
    error = refused(tmp_path, steps(wait("3 ns"), ramp("d0", "200 us", 10)))
    assert error.remedy == "Add `wait: 5 ns` before this step."
    checked(tmp_path, steps(wait("3 ns"), wait("5 ns"), ramp("d0", "200 us", 10)))


@pytest.mark.parametrize(("one", "other"), [("dac0", "dac1"), ("d0", "d1")])
@pytest.mark.parametrize("numbers", [(125, 125), (40, 50)])
def test_ramps_that_crowd_one_card_are_refused_with_a_step_that_fits(tmp_path, one, other, numbers):
    duration = f"{125 * (2400 if one == 'dac0' else 1600)} ns"
    error = refused(tmp_path, steps(together(*map(ramp, (one, other), [duration] * 2, numbers))))
    step_ns = int(re.search(r"which is (\d+) ns or more", error.remedy)[1])
    checked(tmp_path, steps(together(ramp(one, f"{step_ns * 20} ns", 20), ramp(other, f"{step_ns * 20} ns", 10))))


def test_a_change_of_tone_after_a_ramp_on_only_one_path_needs_a_gap(tmp_path):
    branching = [count(), GAP, when("c > 1", ramp("d0", "200 us", 10, CHIRP))]
    error = refused(tmp_path, steps(*branching, pulse("d0", "1 us")))
    checked(tmp_path, steps(*branching, wait(re.search(r"wait: (\d+ ns)", error.remedy)[1]), pulse("d0", "1 us")))


@pytest.mark.parametrize(
    ("step", "settings", "cause"),
    [
        (ramp("t0", "1 ms", 10), {}, "cannot `ramp`"),
        (ramp("wide0", "1 ms", 10), {}, "no amplitude control"),
        (ramp("dac0", "1 ms", 10, CHIRP), {}, "has no carrier"),
        (ramp("d0", "1 ms", 10, "frequency: {from: 1 MHz, to: 600 MHz}"), {}, "cannot play 600 MHz"),
        (ramp("dac0", "1 ms", 10), {"dac0": "max_amplitude: 0.4"}, "max_amplitude"),
        (ramp("dac0", "1 ms", 10), {"dac0": "offset: 0.3, max_amplitude: 0.7"}, "add up to"),
        (indexed(9, pulse("dac0", "9 us", "amplitude: n / 10")), {"dac0": "max_amplitude: 0.75"}, "reaches 0.8"),
    ],
)
def test_what_an_output_cannot_play_is_refused(tmp_path, step, settings, cause):
    error = refused(tmp_path, steps(step), **settings)
    assert cause in error.cause
    assert error.location.line == 2
