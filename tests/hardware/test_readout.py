"""Commissioning: a QRM's output cabled to its input.

`docs/how-to/go-to-real-instruments.md` says how to cable and run these.
"""

import numpy as np
import pytest

AMPLITUDE = 0.2
LEAST_GAIN = 0.02


def measure(**fields):
    return {"measure": {"channel": "readout", "duration": "1 us", "amplitude": AMPLITUDE, "as": "m", **fields}}


def readings(loopback, *steps, **more):
    data = loopback.run(shots=100, sequence=[{"wait": "2 us"}, *steps], **more)
    return (data["m_i"] + 1j * data["m_q"]).values


@pytest.fixture
def gain(loopback):
    """The cable's, with its phase."""
    loopback.needs("readout")
    gain = complex(readings(loopback, measure())) / AMPLITUDE
    assert abs(gain) > LEAST_GAIN, f"the input sees only {abs(gain):.2g} of the output: check the cable"
    return gain


def test_time_of_flight(loopback, gain, record_testsuite_property):
    step = measure(duration="400 ns", shape="gaussian", trace=True)
    data = loopback.run(shots=200, sequence=[{"wait": "2 us"}, step])
    power = (data["m_trace_i"] ** 2 + data["m_trace_q"] ** 2).values
    peak = np.where(power > power.max() / 4, power, 0)
    late_ns = np.average(np.arange(len(peak)), weights=peak) - (len(peak) - 1) / 2
    found_ns = loopback.wiring.channels["readout"].time_of_flight_ns + late_ns
    record_testsuite_property("time_of_flight_ns", found_ns)
    assert abs(late_ns) <= 4, f"the pulse comes back after about {found_ns:.0f} ns: make that the `time_of_flight`"


def test_gain_is_linear_and_scaled_by_the_length(loopback, gain, record_testsuite_property):
    record_testsuite_property("gain", abs(gain))
    sweep = {"a": {"from": -0.3, "to": 0.3, "points": 7}}
    found = readings(loopback, measure(amplitude="a", duration="2 us"), sweep=sweep)
    assert found / gain == pytest.approx(np.linspace(-0.3, 0.3, 7), abs=0.01)


@pytest.mark.parametrize("rotation_deg", [45, 135, 225, 315])
def test_the_threshold_rotates_the_way_that_qhil_assumes(loopback, gain, rotation_deg):
    """The state is 1 where the real part of (I + iQ) exp(i rotation) reaches the threshold, here half its largest."""
    for sign in (1, -1):
        along_deg = rotation_deg - np.degrees(np.angle(gain))
        step = measure(amplitude="a", rotation=f"{along_deg} deg", threshold=sign * abs(gain) * AMPLITUDE / 2)
        sweep = {"a": {"values": [-AMPLITUDE, -AMPLITUDE / 2, AMPLITUDE / 2, AMPLITUDE]}}
        data = loopback.run(sweep=sweep, shots=50, keep="shots", sequence=[{"wait": "2 us"}, step])
        rotated = (data["m_i_shots"] + 1j * data["m_q_shots"]) * np.exp(1j * np.radians(along_deg))
        expected = rotated.real >= step["measure"]["threshold"]
        assert 0 < expected.mean() < 1
        assert (data["m_shots"] == expected).all(), "the instrument's states differ from those that its I and Q give"


def test_feedback_arrives_within_the_latency_that_qhil_assumes(loopback, gain):
    first = measure(amplitude="a", rotation=f"{-np.degrees(np.angle(gain))} deg", threshold=0)
    first["measure"]["as"] = "first"
    reply = {"if": {"condition": "first", "then": [measure()]}}
    sweep = {"a": {"values": [AMPLITUDE, -AMPLITUDE]}}
    found = readings(loopback, first, {"wait": "364 ns"}, reply, sweep=sweep)
    assert abs(found[0]) == pytest.approx(abs(gain) * AMPLITUDE, rel=0.05), "the arm was not played in time"
    assert np.isnan(found[1]), "the arm was played though its condition was false"


@pytest.mark.parametrize("until", ["m == 0", "m == 1", "m == 1 and n == 1"])
def test_a_repeat_ends_when_its_until_holds_and_no_sooner(loopback, gain, until):
    """The first two end on a trigger, sent either way up. The third forgets its states in each turn."""
    along = {"rotation": f"{-np.degrees(np.angle(gain))} deg", "threshold": 0, "amplitude": "a"}
    further = [measure(**along, duration="200 ns", **{"as": "n"})] if "n ==" in until else []
    loop = {"times": 5, "until": until, "as": "tries", "do": [measure(**along), *further, {"wait": "400 ns"}]}
    sweep = {"a": {"values": [AMPLITUDE, -AMPLITUDE]}}
    data = loopback.run(sweep=sweep, shots=20, sequence=[{"wait": "2 us"}, {"repeat": loop}])
    assert data["tries"].values.tolist() == ([5, 1] if until == "m == 0" else [1, 5])


def test_the_time_of_flight_is_compensated(loopback, gain):
    """With none, 150 ns would turn I and Q by a third of a turn over these 2 MHz."""
    centre_hz = float(loopback.wiring.channels["readout"].frequency_hz)
    sweep = {"f": {"values": [f"{centre_hz + step_hz} Hz" for step_hz in (0, 2e6)]}}
    first, second = readings(loopback, measure(frequency="f"), sweep=sweep)
    assert abs(np.angle(second / first)) < 0.2, "check the `time_of_flight`, which a QRM compensates from 96 to 255 ns"
