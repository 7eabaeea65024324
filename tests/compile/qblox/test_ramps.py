"""Ramps and indexed repeats on a Cluster. `checked` executes each program, and compares it with what was asked."""

import re
from dataclasses import replace

import numpy as np
import pytest

from qhil.checker.errors import MismatchError
from qhil.runners.checking import check_plan
from qhil.support.errors import InputError
from tests import support
from tests.compile.artiq.crate import pulse, steps, together, train, when
from tests.compile.artiq.test_ramps import DOWN, UP, indexed, ramp, sequence, wait
from tests.compile.qblox.playing import bench, compare_with_q1simulator, instructions, pulses, samples, used
from tests.devices.qblox.oracle import vendor_accepts

CHIRP = "frequency: {from: 6.6 GHz, to: 6.6317 GHz}"
MEASURE = "{measure: {channel: r0, duration: 200 ns, threshold: 0, as: m, phase: PHASE}}"
READ = f"{MEASURE.replace('PHASE', '0')}, {wait('500 ns')}"
SWEPT = "sweep: {x: {from: -0.4, to: 0.5, points: 4}}"
TIMED = "sweep: {t: {from: 0 us, to: 900 us, points: 31}}"
GAP = wait("400 ns")


def checked(folder, experiment, isa=2):
    return support.checked(folder, experiment, bench(isa))


def refused(folder, experiment):
    with pytest.raises(InputError) as caught:
        checked(folder, experiment)
    assert not isinstance(caught.value, MismatchError), caught.value
    return caught.value


@pytest.mark.parametrize("step_ns", [1, 20, 400])
def test_each_step_holds_its_level(tmp_path, step_ns):
    experiment = steps(ramp("flux", f"{9 * step_ns} ns", 9), pulse("flux", "30 ns", "amplitude: 0.5"), shots=1)
    wanted = [*np.repeat(np.arange(9) / 16, step_ns), *[0.5] * 30]
    assert samples(checked(tmp_path, experiment), "flux")[: len(wanted)].real == pytest.approx(wanted, abs=2**-15)


def test_the_carrier_turns_by_no_more_than_its_frequency_at_any_joint(tmp_path):
    before, after = pulse("d0", "100 ns", "frequency: 6.59 GHz"), pulse("d0", "100 ns", "frequency: 6.64 GHz")
    signal = samples(checked(tmp_path, steps(before, ramp("d0", "3330 ns", 10, CHIRP), after, shots=1)), "d0")[:3530]
    turns = np.angle(signal[1:] / signal[:-1]) / (2 * np.pi)
    wanted = [*[0.09] * 100, *np.repeat(np.linspace(0.1, 0.1317, 10), 333), *[0.14] * 99]
    assert turns == pytest.approx(wanted, abs=1e-6)
    assert abs(signal) == pytest.approx(1, abs=1e-4)


def test_ten_thousand_steps_take_no_more_instructions_than_ten(tmp_path):
    def sizes(number):
        ramps = ramp("flux", f"{number * 300} ns", number), ramp("d0", f"{number * 300} ns", number, f"{UP}, {CHIRP}")
        prepared = checked(tmp_path, steps(together(*ramps)))
        return [len(instructions(prepared, channel)) for channel in ("flux", "d0")]

    assert all(many <= few < 60 for many, few in zip(sizes(10_000), sizes(10), strict=True))


def _mutated(prepared, channel, old, new):
    def change(program):
        def edited(each):
            assert each.channel != channel or re.search(old, each.sequence["program"])
            text = re.sub(old, new, each.sequence["program"]) if each.channel == channel else each.sequence["program"]
            return replace(each, sequence={**each.sequence, "program": text})

        return replace(program, sequencers=tuple(map(edited, program.sequencers)))

    with pytest.raises(MismatchError) as caught:
        check_plan(prepared.scan, support.with_programs(prepared.plan, change))
    return caught.value


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        (r"(set_freq +R\d+)", r"reset_ph\n\1", "666 ns into shot 1, it has phase|333 ns into shot 1, it has phase"),
        (r"(set_freq +560000000)", r"reset_ph\n\1", "3.33 us into shot 1, it has phase"),
        (
            r"(set_freq +R\d+[^u]*)upd_param +333",
            r"\1upd_param 329\nset_awg_offs 0,0\nupd_param 4\nset_awg_offs 32767,0",
            "662 ns into shot 1, it plays amplitude 0 ",
        ),
    ],
)
def test_the_check_sees_a_jump_of_phase_or_a_drop(tmp_path, old, new, found):
    experiment = steps(ramp("d0", "3330 ns", 10, CHIRP), pulse("d0", "100 ns", "frequency: 6.64 GHz"), shots=1)
    assert re.search(found, _mutated(checked(tmp_path, experiment), "d0", old, new).cause)


@pytest.mark.parametrize(
    "step",
    [ramp("d0", "23 us", 23), indexed(23, pulse("d0", "20 ns", "amplitude: 1 - n / 30"), GAP)],
    ids=["ramp", "index"],
)
def test_the_check_sees_a_loop_that_drops_a_turn(tmp_path, step):
    prepared = checked(tmp_path, steps(step, shots=1))
    _mutated(prepared, "d0", r"(move +)(2[123]),", lambda found: f"{found[1]}{int(found[2]) - 1},")


PLAYABLE = {
    "full scale": (steps(ramp("flux", "300 us", 1000, "amplitude: {from: -1, to: 1}")), 40),
    "from silence": (steps(ramp("d0", "4 us", 10, f"{UP}, {CHIRP}, phase: 30 deg"), GAP, pulse("d0", "20 ns")), 70),
    "curved": (steps(ramp("d1", "4 us", 100, "amplitude: {from: 0.8, to: 0.1, curve: exponential}")), 230),
    "curved and slight": (steps(ramp("flux", "1 ms", 20_000, "amplitude: {from: 0, to: 0.01, curve: smooth}")), 700),
    "sampled": (steps(ramp("d0", "10 us", 10_000)), 20),
    "fast chirp": (steps(ramp("d0", "800 ns", 100, CHIRP)), 230),
    "swept end": (steps(ramp("flux", "40 us", 100, "amplitude: {from: 0.1, to: x}"), more=SWEPT), 130),
    "swept offset": (steps(ramp("flux", "40 us", 100), more=f"{SWEPT}\nchannels: {{flux: {{offset: x}}}}"), 90),
    "swept length": (steps(ramp("d0", "t", 100, CHIRP), GAP, pulse("d0", "20 ns"), more=TIMED), 90),
    "a triangle": (steps(indexed(900, ramp("d0", "4 us", 10), ramp("d0", "4 us", 10, DOWN))), 130),
    "chirps that touch": (steps(f"{{repeat: {{times: 5, do: [{ramp('d0', '4 us', 10, CHIRP)}]}}}}"), 140),
    "chirps apart": (steps(f"{{repeat: {{times: 900, do: [{ramp('d0', '4 us', 10, CHIRP)}, {GAP}]}}}}"), 90),
    "in an arm": (steps(sequence(READ, when("m", ramp("d0", "1 us", 10, CHIRP))), GAP, pulse("d0", "20 ns")), 70),
    "in both arms": (steps(sequence(READ, when("m", ramp("d0", "1 us", 10), ramp("d0", "1 us", 5, DOWN)))), 170),
    "before a measurement": (
        steps(ramp("r0", "4 us", 10, "frequency: {from: 7.1 GHz, to: 7.05 GHz}"), sequence(READ)),
        60,
    ),
    "even values": (steps(indexed(900, pulse("d0", "20 ns", "phase: n * 7 deg, amplitude: 1 - n / 999"), GAP)), 60),
    "even times": (steps(indexed(900, wait("n * 3 ns"), pulse("d0", "(n + 1) * 10 ns"), GAP)), 110),
    "even frequency": (steps(indexed(900, pulse("d0", "41 ns", "frequency: 6.6 GHz + n * 123457 Hz"), GAP)), 60),
    "even frequency, swept": (
        steps(indexed(90, pulse("d0", "99 ns", "frequency: 6.6 GHz + x * 1 MHz - n * 1 MHz"), GAP), more=SWEPT),
        90,
    ),
    "even frequency, measured": (
        steps(indexed(90, MEASURE.replace("PHASE", "0, frequency: 7 GHz + n * 1 MHz"), GAP)),
        70,
    ),
    "uneven values": (steps(indexed(50, pulse("flux", "9 us / sqrt(n + 1)", "amplitude: 0.1"), GAP)), 230),
    "a shape": (steps(indexed(6, pulse("d0", "20 ns + n * 4 ns", "shape: drag, beta: n / 9, amplitude: 0.5"))), 30),
    "with an axis": (steps(indexed(90, pulse("d0", "20 ns", "amplitude: x + n / 200"), GAP), more=SWEPT), 70),
    "times an axis": (steps(indexed(90, pulse("d0", "20 ns", "amplitude: x * n / 90"), GAP), more=SWEPT), 110),
    "nested": (steps(indexed(30, indexed(30, pulse("d0", "(99 + n + 2 * k) * 1 ns"), GAP, index="k"))), 130),
    "as inner times": (steps(indexed(400, train("d0", "n", "20 ns", "80 ns"), pulse("d0", "40 ns"), GAP)), 90),
    "swept times": (steps(indexed("m", pulse("d0", "90 ns / (m - n)"), GAP), more="sweep: {m: {values: [1, 9]}}"), 50),
    "a shift": (steps(indexed(20, "{shift_phase: {channel: d0, by: n * 1 deg}}", pulse("d0", "20 ns"), GAP)), 60),
    "a ramp": (steps(indexed(9, ramp("flux", "4 us + n * 10 ns", 10, "amplitude: {from: n / 20, to: 0.5}"), GAP)), 260),
    "results": (
        steps(indexed(90, pulse("d0", "20 ns", "amplitude: n / 90"), MEASURE.replace("PHASE", "n * 3 deg"))),
        50,
    ),
    "feedback": (steps(indexed(4, READ, when("m", pulse("d0", "(n + 1) * 20 ns")), GAP)), 70),
    "too fast": (steps(indexed(50, pulse("flux", "8 ns", "amplitude: n / 50"))), 120),
}


@pytest.mark.parametrize("name", PLAYABLE)
def test_it_is_played_exactly_with_no_more_instructions_than_it_needs(tmp_path, name):
    experiment, most = PLAYABLE[name]
    assert used(checked(tmp_path, experiment, isa=1 + len(name) % 2), "instructions") <= most


@pytest.mark.parametrize("isa", [1, 2])
def test_qbloxs_assembler_takes_them_and_q1simulator_plays_the_same(tmp_path, isa):
    loop = indexed(8, pulse("d1", "100 ns + n * 10 ns", "amplitude: 0.1 * n, phase: n * 50 deg"), GAP)
    comb = indexed(8, pulse("iq", "40 ns", "frequency: 4.1 GHz + n * 1234567 Hz"), GAP)
    ramps = ramp("flux", "4 us", 10, DOWN), ramp("d0", "3330 ns", 10, f"{UP}, {CHIRP}"), loop, comb
    (program,) = checked(tmp_path, steps(together(*ramps), pulse("d0", "20 ns")), isa).plan.batches[0].programs.values()
    assert all(vendor_accepts(each.sequence["program"]) for each in program.sequencers)
    compare_with_q1simulator(program, 0)


def test_each_turn_has_its_own_value(tmp_path):
    prepared = checked(tmp_path, steps(indexed(6, pulse("flux", "(n + 1) * 100 ns"), GAP), shots=1))
    assert pulses(prepared, "flux") == [(0, 100), (500, 200), (1100, 300), (1800, 400), (2600, 500), (3500, 600)]


def test_steps_too_short_are_refused_with_a_duration_that_fits(tmp_path):
    error = refused(tmp_path, steps(ramp("d0", "200 ns", 100, f"{UP}, {CHIRP}")))
    checked(tmp_path, steps(ramp("d0", re.search(r"duration: (\d+ ns)", error.remedy)[1], 100, f"{UP}, {CHIRP}")))


def test_a_curve_of_too_many_steps_is_refused_with_a_number_that_fits(tmp_path):
    curve = "amplitude: {from: -1, to: 1, curve: smooth}"
    error = refused(tmp_path, steps(ramp("flux", "10 ms", 10_000, curve)))
    checked(tmp_path, steps(ramp("flux", "10 ms", re.search(r"steps: (\d+)", error.remedy)[1], curve), shots=1))


def test_a_phase_that_would_run_on_only_from_one_arm_needs_a_gap(tmp_path):
    branching = sequence(READ, when("m", ramp("d0", "1 us", 10, CHIRP)))
    assert refused(tmp_path, steps(branching, pulse("d0", "20 ns"))).remedy == "Add a wait of 4 ns before it."
    checked(tmp_path, steps(branching, wait("4 ns"), pulse("d0", "20 ns")))


def test_a_chirp_in_one_arm_needs_the_channel_to_itself(tmp_path):
    error = refused(
        tmp_path,
        steps(
            sequence(
                READ, when("m", ramp("r1", "1 us", 10, "frequency: {from: 7 GHz, to: 7.1 GHz}"), pulse("r1", "1 us"))
            )
        ),
    )
    assert "second channel" in error.remedy


def test_ramps_that_share_a_port_are_held_to_its_limit_step_by_step(tmp_path):
    rising, falling = "amplitude: {from: 0, to: 0.9}", "amplitude: {from: 0.9, to: 0}"
    checked(tmp_path, steps(together(ramp("r0", "4 us", 10, rising), ramp("r1", "4 us", 10, falling))))
    error = refused(tmp_path, steps(together(ramp("r0", "4 us", 10, rising), pulse("r1", "3 us", "amplitude: 0.45"))))
    assert "2.4 us into the shot" in error.cause
