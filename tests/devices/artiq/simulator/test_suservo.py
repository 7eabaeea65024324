import pytest

from tests.devices.artiq.simulator.crates import fault_of, play

BOTH = pytest.mark.parametrize("servo", ["servo", "servo8"])
FTW = 0x1999999A
AFTER = "self.core.break_realtime()\n"
INTEGRATOR = "2048, -500, 400"


def on(servo, body, *ports, **settings):
    text = body.replace("CH.", f"self.{servo}_ch5.").replace("SERVO.", f"self.{servo}.")
    return play(text, f"{servo}_ch5", *ports, **settings)


def loop(weights, offset=-0x10000, gain=0):
    """It reports the ADC, the filter's output and the flags of the loops that clip."""
    setting = f"SERVO.set_pgia_mu(3, {gain})\nCH.set_y_mu(2, 0)\nCH.set_iir_mu(2, 3, {weights})\n"
    setting += f"CH.set_dds_mu(2, {FTW}, {offset})\nCH.set(1, 1, profile=2)\ndelay_mu(9000)\n"
    reads = "SERVO.get_adc_mu(3)", "CH.get_y_mu(2)", "SERVO.get_status() >> 8"
    return setting + "".join(f"self.report([{read}])\n{AFTER}" for read in reads)


@BOTH
def test_the_switch_acts_at_once_and_a_profile_one_to_two_cycles_later(servo):
    body = f"CH.set_dds_mu(0, {FTW}, 0)\nCH.set_y_mu(0, 0x1FFFF)\n"
    body += f"CH.set_dds_mu(7, {FTW // 2}, 0)\nCH.set_y_mu(7, 0x8000)\n"
    body += "delay_mu(4925)\nCH.set(1)\ndelay_mu(5000)\nCH.set(1, profile=7)\ndelay_mu(5000)\nCH.set(0, profile=7)"
    first, second, off = on(servo, body).rows(f"{servo}_ch5")
    assert (first["time_ns"], first["level"], first["frequency_hz"]) == (5000, 1, pytest.approx(100e6))
    assert 1168 < second["time_ns"] - 10_000 <= 2 * 1168
    assert (second["level"], second["frequency_hz"]) == (4096 / 16383, pytest.approx(50e6))
    assert (off["time_ns"], off["level"]) == (15_000, 0)


@BOTH
def test_init_stops_the_servo_and_no_profile_plays_until_it_is_enabled(servo):
    body = f"SERVO.init()\n{AFTER}self.report([SERVO.get_status()])\n{AFTER}CH.set_y_mu(0, 0x8000)\nCH.set(1)\n"
    played = on(
        servo, body + "delay_mu(50000)\nSERVO.set_config(1)\nself.report([SERVO.get_status()])\ndelay_mu(9000)", words=2
    )
    assert played.words == [2, 1]
    assert played.levels(f"{servo}_ch5")[-1] == (played.raw[-2, 0] + 2 * 1168, 4096 / 16383)


@BOTH
def test_a_loop_holds_its_input_at_the_set_point(servo):
    played = on(servo, loop(INTEGRATOR), words=3)
    assert played.words == [0x8000, 0x10000, 0]
    assert played.levels(f"{servo}_ch5")[-1][1] == 0.5


@pytest.mark.parametrize(
    ("settings", "state", "clips"),
    [
        ((INTEGRATOR, -0x10000, 1), 0.05, False),
        (("0, -4096, 0",), 0.25, False),  # y = -(y - 0.5)
        (("2048, 500, -400",), 0, True),
        ((INTEGRATOR, 0x1000), 0, True),
        ((INTEGRATOR, -0x20000), 1, True),
    ],
    ids=["amplified", "proportional", "wrong sign", "below darkness", "past the ADC"],
)
def test_the_steady_state_of_other_loops(settings, state, clips):
    _, output, flags = on("servo", loop(*settings), words=3).words
    assert (output / 2**17, flags) == (pytest.approx(state, abs=2e-5), clips << 5)


def test_a_loop_holds_its_output_while_its_switch_is_off():
    body = loop(INTEGRATOR) + "CH.set(0, 1, profile=2)\nCH.set_dds_offset_mu(2, -0x4000)\ndelay_mu(9000)\n"
    played = on("servo", f"{body}self.report([SERVO.get_adc_mu(3)])\n{AFTER}self.report([CH.get_y_mu(2)])", words=5)
    assert played.words[3:] == [0, 0x10000]


@BOTH
def test_an_input_that_the_bench_names_reads_its_device_model_and_stands_once_stopped(servo):
    read = f"self.report([SERVO.get_adc_mu(6)])\n{AFTER}"
    readings = iter([-0.25, 0.5, 0.75])

    def reading(events):
        return next(readings) if (events["kind"] == 0).any() else 0

    played = on(servo, f"{read}SERVO.set_config(0)\n{read}{read}", f"{servo}.6", words=3, reading=reading)
    assert played.words == [-0x4000, 0x8000, 0x8000]


def test_a_loop_around_a_device_model_is_refused_by_name():
    body = loop(INTEGRATOR).replace("CH.", "self.servo_ch5.").replace("SERVO.", "self.servo.")
    assert "on servo_ch5" in fault_of(body, "servo.3", words=3).cause


def test_a_tracked_phase_counts_from_the_reference_time():
    body = f"SERVO.set_config(0)\ndelay_mu(4992)\nCH.set_dds_mu(0, {1 << 26}, 0)\nCH.set_y_mu(0, 8000)\n"
    body += "SERVO.write(0x1000 + 5 * 64, 16)\nCH.set(1, 0, 1)\nSERVO.set_config(1)\ndelay_mu(9000)"
    played = on("servo", body)
    row = played.rows("servo_ch5")[-1]
    assert row["phase_turns"] == pytest.approx((row["time_ns"] - played.raw[-1, 0] - 16) / 64 % 1)
