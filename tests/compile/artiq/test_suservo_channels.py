import pytest

from tests.compile.artiq.crate import Playback, changed, checked, count, pulse, refused, steps, together, train, when
from tests.compile.artiq.servo_crate import SERVO, crate, devices

RELEASES = pytest.mark.parametrize("release", [8, 9])
HALF = pulse("s0", "10 us", "amplitude: 0.5")
ATTENUATED = {f"s{i}": f"attenuation: {i + 3} dB" for i in range(4)}


@RELEASES
@pytest.mark.parametrize("instrument", ["", "initialise: true"])
def test_swept_tones_with_the_servo_off(tmp_path, release, instrument):
    sequence = pulse("s0", "1 us", "amplitude: a"), "{wait: 4 us}", pulse("s0", "2 us", "frequency: 80 MHz + a * 1 MHz")
    more = "sweep: {a: {from: 0, to: 1, points: 3}}"
    prepared = checked(
        tmp_path, steps(*sequence, pulse("s4", "8 ns"), shots=1, more=more), **crate(devices(release), instrument)
    )
    played = Playback(prepared)
    assert played.levels("s0")[:2] == [(5000, 1), (7000, 0)]
    assert played.at("s0", 5000)[1] == pytest.approx(80e6)


@RELEASES
def test_a_set_point_is_held_whatever_the_light_does(tmp_path, release):
    prepared = checked(tmp_path, steps(HALF, shots=1), **crate(devices(release), s0=SERVO[:-1] + ", gain: 10}"))
    assert Playback(prepared, astray=True).levels("s0")[-2:] == [(0, 0.5), (10_000, 0)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("set(1, 1)", "set_y_mu(0, 65536); self.servoed_0.set(1, 0)"),
        ("set_iir_mu(0, 3,", "set_iir_mu(0, 2,"),
        ("2048, -417, 402", "2048, 417, -402"),
        ("found & 0xff3f", "found"),
    ],
    ids=["an open loop", "another input", "the other sign", "another gain"],
)
def test_the_check_holds_the_kernel_to_its_loop(tmp_path, old, new):
    assert "amplitude" in changed(checked(tmp_path, steps(HALF), **crate(s0=SERVO)), old, new).cause


@pytest.mark.parametrize("servo", ["", SERVO + ", "])
@pytest.mark.parametrize("more", ["", "between_shots: idle"])
@pytest.mark.parametrize("amplitude", ["0.25", "a"])
def test_an_idle_beam_comes_back(tmp_path, servo, more, amplitude):
    more += "\nsweep: {a: {values: [0.125, 0.5]}}" * (amplitude == "a")
    settings = crate(s0=servo + "amplitude: 0.25, attenuation: 8 dB, idle: enabled")
    played = Playback(
        checked(tmp_path, steps(pulse("s0", "8 us", f"amplitude: {amplitude}"), "{wait: 8 us}", more=more), **settings)
    )
    assert played.at("s0", 10**12) == pytest.approx((0.25, 100e6, 8), rel=1e-4)


def test_feedback_trains_and_an_ordinary_urukul_beside_it(tmp_path):
    arms = when("c >= 1", HALF, pulse("s0", "1 us", "frequency: 90 MHz"))
    sequence = together(count(), pulse("d0", "1 us")), "{wait: 16 us}", arms, train("s1", 500, "200 ns", "200 ns")
    assert len(Playback(checked(tmp_path, steps(*sequence, shots=1), **crate())).levels("s1")) == 1000


def test_an_attenuator_that_can_be_read_is_put_back(tmp_path):
    more = "sweep: {a: {values: [2 dB, 9 dB]}}\nchannels: {s0: {attenuation: a}}"
    played = Playback(checked(tmp_path, steps(HALF, more=more), **crate()), astray=True)
    assert (played.at("s0", 0)[2], played.at("s0", 10**12)[2]) == (2, 27.375)


def test_attenuators_that_cannot_be_read_must_all_be_in_the_bench(tmp_path):
    error = refused(tmp_path, steps(HALF), **crate(devices(8), s0="attenuation: 3 dB"))
    assert "channel 1 of 'suservo0'" in error.cause
    assert Playback(checked(tmp_path, steps(HALF), **crate(devices(8), **ATTENUATED))).at("s0", 0)[2] == 3


def test_a_servo_that_is_not_running_stops_the_kernel(tmp_path):
    prepared = checked(tmp_path, steps(HALF), **crate())
    assert "not running" in changed(prepared, "get_status() & 1", "get_status() & 2").cause


@pytest.mark.parametrize(
    ("sequence", "settings", "words"),
    [
        ([pulse("s0", "1004 ns")], {}, "multiples of 8 ns"),
        ([pulse("s0", "1 us", "phase: 90 deg")], {}, "cannot set a phase"),
        ([pulse("s0", "1 us", "amplitude: -0.5")], {}, "negative amplitude"),
        ([pulse("s0", "1 us", "frequency: 600 MHz")], {}, "cannot play 600 MHz"),
        ([pulse("s0", "1 us", "shape: gaussian")], {}, "the shape `gaussian`"),
        ([HALF, "{wait: 2 us}", pulse("s0", "1 us")], {}, "old words"),
        (["{ramp: {channel: s0, duration: 80 us, steps: 4, amplitude: {from: 0, to: 1}}}"], {}, "cannot `ramp`"),
        ([pulse("s0", "1 us")], {"s0": SERVO}, "is a set point"),
        ([HALF, "{wait: 1 ms}", pulse("s0", "1 us", "amplitude: 0.1")], {"s0": SERVO}, "set point of another"),
        ([HALF], {"s0": SERVO + ", max_amplitude: 0.4"}, "`max_amplitude`"),
        ([HALF], {"s0": "servo: {adc: 8, ki: -3000 / s}"}, "`adc: 8`"),
        ([HALF], {"s0": "servo: {adc: 0, ki: 3000 / s}"}, "would not hold"),
        ([HALF], {"s0": "servo: {adc: 0, ki: -1 / s}"}, "rounds to 0"),
        ([HALF], {"s0": "servo: {adc: 0, ki: -3000 / s, kp: -40}"}, "more than its filter"),
        ([HALF], {"s0": "servo: "}, "servo"),
        ([HALF], {"d0": SERVO}, "no channel of a SUServo"),
        ([HALF, pulse("d0", "1 us")], {"instrument": "initialise: true"}, "whether a SUServo drives them"),
    ],
)
def test_refusals(tmp_path, sequence, settings, words):
    assert words in refused(tmp_path, steps(*sequence), **crate(**settings)).cause
