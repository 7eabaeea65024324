import numpy as np
import pytest

from tests.compile.artiq.crate import (
    Playback,
    changed,
    checked,
    count,
    pulse,
    refused,
    steps,
    together,
    train,
    when,
)
from tests.compile.artiq.servo_crate import crate, devices

SWEPT = "sweep: {x: {from: -1, to: 0.5, points: 4}}\nchannels: {f0: {offset: x}, f3: {offset: -x / 2}}"
GROUPED = devices(fastino0={"log2_width": 1})


def test_a_pulse_is_one_write_at_each_end(tmp_path):
    played = Playback(checked(tmp_path, steps(pulse("f3", "392 ns", "amplitude: 5 V"), shots=1), **crate()))
    assert played.levels("f3") == [(0, 0.5), (392, 0)]


def test_outputs_that_change_together_are_held_and_then_released(tmp_path):
    both = together(pulse("f0", "5 us", "amplitude: 0.25"), pulse("f3", "5 us", "amplitude: -1"))
    prepared = checked(tmp_path, steps(both, shots=1), **crate())
    played = Playback(prepared)
    assert (played.levels("f0"), played.levels("f3")) == ([(0, 0.25), (5000, 0)], [(0, -1), (5000, 0)])
    holds = played.raw[played.raw[:, 1] & 0xFF == 0x21][:, 2].tolist()
    assert holds == [0, 0x80000001, 0, 0x80000001, 0]
    assert "amplitude" in changed(prepared, ".update(", ".set_leds(").cause


def test_a_hold_that_a_fault_left_is_lifted(tmp_path):
    prepared = checked(tmp_path, steps(pulse("f0", "5 us", "amplitude: 0.25")), **crate())
    assert "amplitude" in changed(prepared, "set_hold(0)", "set_leds(0)").cause


def test_two_swept_offsets_of_one_card_change_in_one_frame(tmp_path):
    played = Playback(
        checked(
            tmp_path,
            steps(
                pulse("f0", "2 us", "amplitude: 0.25"),
                "{wait: 1 us}",
                pulse("f3", "1 us", "amplitude: 0"),
                shots=1,
                more=SWEPT,
            ),
            **crate(),
        )
    )
    (first_ns, first), (second_ns, second) = played.levels("f0")[0], played.levels("f3")[0]
    assert (first_ns, first, second) == (second_ns, -1, 0.5)


def test_changes_closer_than_a_frame_are_refused(tmp_path):
    error = refused(tmp_path, steps(pulse("f0", "300 ns", "amplitude: 0.1")), **crate())
    assert "92 ns longer" in error.remedy


@pytest.mark.parametrize(
    ("setting", "key"),
    [
        ("idle: keep", "`idle: keep`"),
        ("offset: 0.1, slew: 10 / ms", "`slew` must start from"),
        ("offset: 0.1, slew: 10 / ms, assume_idle: true, idle: disabled", "its idle level or from its `offset`"),
    ],
)
def test_what_starts_from_the_level_found_is_refused(tmp_path, setting, key):
    assert key in refused(tmp_path, steps(pulse("f0", "1 us", "amplitude: 0")), **crate(f0=setting)).cause


SLEWED = "offset: 0.3125, slew: 400 / s, assume_idle: true"


@pytest.mark.parametrize(("order", "top_of_first_batch"), [("", 0.5), (", order: sequential", 0.3125)])
@pytest.mark.parametrize("device_db", [None, GROUPED], ids=["single", "grouped"])
def test_a_slew_leaves_the_bias_and_returns_in_small_slow_steps(tmp_path, device_db, order, top_of_first_batch):
    swept = f"sweep: {{x: {{values: [0.25, 0.5]{order}}}}}\nchannels: {{f0: {{offset: x}}}}"
    text = steps(pulse("t0", "1 us"), shots=1, more=swept)
    prepared = checked(tmp_path, text, **crate(device_db, f0=SLEWED, f1="offset: 0.125"))
    played = Playback(prepared)
    assert [played.at("f0", at)[0] for at in played.waits_ns] == [0.3125] * 2
    times_ns, levels = np.array(played.levels("f0")).T
    assert (levels.min(), levels.max(), levels[-1]) == (0.25, top_of_first_batch, 0.3125)
    moves = np.abs(np.diff(levels))
    assert moves.max() <= 400 * 10e-6
    assert (moves <= 400 * 1e-9 * np.diff(times_ns)).all()
    assert "`slew`" in changed(prepared, ", 131, int64(", ", 400, int64(").cause


def test_a_slewed_bias_is_set_even_where_it_was_not_idle(tmp_path):
    prepared = checked(tmp_path, steps(pulse("t0", "1 us")), **crate(f0=SLEWED))
    assert Playback(prepared, levels={"fastino0.0": 0}).levels("fastino0.0")[-1][1] == 0.3125


def test_a_dac_that_can_be_read_is_not_assumed_to_be_idle(tmp_path):
    assert "`assume_idle`" in refused(tmp_path, steps(pulse("t0", "1 us")), dac0=SLEWED).cause


@pytest.mark.parametrize(
    "sequence",
    [
        [train("f0", 3000, "400 ns", "400 ns", "amplitude: 0.5")],
        [
            count(),
            "{wait: 9 us}",
            when("c >= 1", pulse("f0", "1 us", "amplitude: 0.5"), pulse("f1", "2 us", "amplitude: 1")),
        ],
        ["{ramp: {channel: f0, duration: 400 us, steps: 400, amplitude: {from: 0, to: 0.5}}}"],
        [
            together(
                *(
                    f"{{ramp: {{channel: f{i}, duration: 90 us, steps: 30, amplitude: {{from: 0, to: 0.{i + 1}}}}}}}"
                    for i in (0, 1)
                )
            )
        ],
    ],
    ids=["by DMA", "if", "ramp", "two ramps"],
)
def test_other_steps_pass_the_check(tmp_path, sequence):
    settings = crate(f0="offset: -0.25", f2="offset: 0.3, idle: disabled", instrument="initialise: true")
    assert Playback(checked(tmp_path, steps(*sequence), **settings)).levels("fastino0.2")[0][1] == pytest.approx(
        0.3, abs=2e-5
    )


def test_a_group_write_keeps_the_neighbours_that_the_bench_gives(tmp_path):
    settings = crate(GROUPED, f1="offset: 0.125", f30="output: kasli.fastino0.30, offset: -0.5")
    both = together(pulse("f0", "5 us", "amplitude: 0.25"), pulse("f3", "9 us", "amplitude: 0.25"))
    played = Playback(checked(tmp_path, steps(both, shots=2, more=SWEPT), **settings), astray=True)
    assert [level for _, level in played.levels("fastino0.1")][-1:] == [0.125]
    assert played.at("f0", 0)[0] == -0.75


def test_a_group_with_a_level_that_nobody_knows_is_refused(tmp_path):
    error = refused(tmp_path, steps(pulse("f0", "1 us", "amplitude: 0.1")), **crate(GROUPED))
    assert "kasli.fastino0.1" in error.cause
