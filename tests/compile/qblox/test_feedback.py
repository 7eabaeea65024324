"""Conditions on measured states. `check` has already forced both arms of each."""

import pytest

from qhil.support.errors import InputError
from tests.compile.qblox.playing import compare_with_q1simulator, pulses, samples, sequencers, windows
from tests.devices.qblox.oracle import assert_same_samples

A = "measure: {channel: r0, duration: 200 ns, threshold: 0, as: a}"
B = "measure: {channel: r1, duration: 200 ns, threshold: 0, as: b}"
X = "pulse: {channel: d0, duration: 40 ns, amplitude: 0.5}"
Y = "pulse: {channel: d0, duration: 20 ns, amplitude: -0.25}"
Z = "shift_phase: {channel: d0, by: 180 deg}"
ONE, ZERO = 1, -1


def shot(*steps, shots=1):
    return f"shots: {shots}\nsequence:\n" + "".join(f"  - {step}\n" for step in steps)


@pytest.mark.parametrize(("arms", "least_ns"), [(f"then: [{X}]", 364), (f"then: [{X}], else: [{Y}]", 372)])
def test_the_latency_is_checked_to_the_nanosecond(check, arms, least_ns):
    branch = f"if: {{condition: a == 1, {arms}}}"
    assert pulses(check(shot(A, f"wait: {least_ns} ns", branch)), "d0", ONE) == [(348 + least_ns, 40)]
    with pytest.raises(InputError, match=r"yaml:5.* 1 ns too early on 'd0'(.|\n)*Add a wait of 1 ns"):
        check(shot(A, f"wait: {least_ns - 1} ns", branch))


def test_both_arms_begin_together_and_what_follows_keeps_its_time(check):
    prepared = check(shot(A, "wait: 452 ns", f"if: {{condition: a == 1, then: [{X}], else: [{Y}]}}", "wait: 1 ns", X))
    assert pulses(prepared, "d0", ONE) == [(800, 40), (841, 40)]
    assert pulses(prepared, "d0", ZERO) == [(800, 20), (841, 40)]
    for state in (0, 1):
        compare_with_q1simulator(prepared.plan.batches[0].programs["cluster"], state)


@pytest.mark.parametrize("before", [X, "wait: 40 ns"], ids=["between touching pulses", "after a gap"])
def test_a_conditional_virtual_z_turns_the_pulses_after_it(check, before):
    prepared = check(
        shot(A, "wait: 412 ns", before, f"if: {{condition: a == 1, then: [{Z}]}}", Y, Y.replace("-", ""), shots=2)
    )
    assert samples(prepared, "d0", ONE)[[800, 820]] == pytest.approx([0.25, -0.25])
    assert samples(prepared, "d0", ZERO)[[800, 820]] == pytest.approx([-0.25, 0.25])
    for state in (0, 1):
        compare_with_q1simulator(prepared.plan.batches[0].programs["cluster"], state)


@pytest.mark.parametrize(
    ("condition", "on_ones", "on_zeros"),
    [("a == 1 and b == 1", 1, 0), ("a == 1 and b == 0", 0, 0), ("a == 0 or b == 0", 0, 1), ("a == 1 or b == 0", 1, 1)],
)
def test_conditions_on_two_qubits_play_a_flux_pulse_and_a_third_channel(check, condition, on_ones, on_zeros):
    flux = "pulse: {channel: flux, duration: 300 ns, amplitude: 0.3}"
    first = f"if: {{condition: b == 1, then: [{X}]}}"
    prepared = check(shot(A, B, "wait: 400 ns", first, f"if: {{condition: {condition}, then: [{flux}, {X}]}}"))
    assert [len(pulses(prepared, "flux", reading)) for reading in (ONE, ZERO)] == [on_ones, on_zeros]


def test_rounds_of_feedback_forget_the_state_of_the_round_before(check):
    branch = f"if: {{condition: a == 1, then: [{X}]}}"
    prepared = check(shot(f"repeat: {{times: 3, do: [{A}, wait: 400 ns, {branch}]}}", shots=4))
    assert pulses(prepared, "d0", ONE)[:3] == [(748 + 788 * turn, 40) for turn in range(3)]
    program = prepared.plan.batches[0].programs["cluster"]
    # The check forces one state for a whole shot, so here it changes from round to round.
    states = iter([1, -1, 1, -1, -1, 1] * 2)
    sums = {(1, 0): [200 * state for state in [1, -1, 1, -1, -1, 1] * 2]}
    _, trace, _ = assert_same_samples(program, lambda close: next(states), sums)
    starts = trace[(trace["source"] == 0) & (trace["wave_i"] >= 0)]["wave_start_ns"]
    assert [(start - starts[0]) // 788 for start in starts] == [0, 2, 5, 6, 8, 11]


def test_a_measurement_in_an_arm_is_made_only_when_the_arm_is_taken(check):
    prepared = check(shot(A, "wait: 400 ns", f"if: {{condition: a == 0, then: [{B}]}}", shots=2))
    assert (len(windows(prepared, "r1", ZERO)), windows(prepared, "r1", ONE)) == (2, [])


def test_a_sweep_goes_on_inside_an_arm(check):
    swept = "pulse: {channel: d0, duration: t, amplitude: 0.5}"
    experiment = shot(A, "wait: 400 ns", f"if: {{condition: a == 1, then: [{swept}, wait: 100 us, {Y}]}}")
    prepared = check("sweep:\n  t: {from: 30 ns, to: 90 ns, points: 3}\n" + experiment)
    assert [length for _, length in pulses(prepared, "d0", ONE)] == [30, 20, 60, 20, 90, 20]
    assert prepared.plan.axes["t"] == "a real-time loop on the Cluster"
    assert len(sequencers(prepared, "r0")) == 1


def test_states_that_would_collide_on_the_network_are_refused_with_the_gap(check_once):
    branch = f"if: {{condition: a == 1 and b == 1, then: [{X}]}}"
    with pytest.raises(InputError, match=r"one state in 252 ns\n  Add a wait of 152 ns"):
        check_once(shot(f"parallel: [{A}, sequence: [wait: 100 ns, {B}]]", "wait: 400 ns", branch))
    apart = check_once(shot(f"parallel: [{A}, sequence: [wait: 252 ns, {B}]]", "wait: 400 ns", branch, shots=9))
    assert len(pulses(apart, "d0", ONE)) == 9


def test_conditions_that_read_a_state_both_ways_up_are_refused(check_once):
    branches = [f"if: {{condition: a == 1 and b == {state}, then: [{X}]}}" for state in (0, 1)]
    with pytest.raises(InputError, match=r"yaml:7.*cannot test this combination of 'a', 'b'"):
        check_once(shot(A, B, "wait: 400 ns", *branches))


def test_two_qubits_are_reset_in_rounds(check):
    flips = [
        f"if: {{condition: {name} == 1, then: [{X.replace('d0', line)}]}}" for name, line in (("a", "d0"), ("b", "d1"))
    ]
    body = f"parallel: [{A}, sequence: [wait: 252 ns, {B}]], wait: 380 ns, parallel: [{', '.join(flips)}]"
    prepared = check(shot(f"repeat: {{times: 4, do: [{body}]}}", shots=2))
    assert [len(pulses(prepared, "d1", reading)) for reading in (ONE, ZERO)] == [8, 0]


def read_five(name, gap_ns=252):
    each = "sequence: [wait: {} ns, measure: {{channel: r{n}, duration: 200 ns, threshold: 0, as: {name}{n}}}]"
    return f"parallel: [{', '.join(each.format(gap_ns * n, n=n, name=name) for n in range(5))}]"


def flip_on(*states):
    return ", ".join(["wait: 400 ns", *(f"if: {{condition: {state} == 1, then: [{X}]}}" for state in states)])


def test_five_qubits_on_one_line_are_reset_and_measured_again(check):
    first, second = (f"sequence: [{flip_on(*(f'{name}{n}' for n in range(5)))}]" for name in "ab")
    prepared = check(shot(read_five("a"), first, read_five("b"), second, read_five("c")))
    assert [len(sequencers(prepared, f"r{n}")) for n in range(5)] == [1] * 5
    assert [sum(length for _, length in pulses(prepared, "d0", reading)) for reading in (ONE, ZERO)] == [400, 0]


def test_measurements_that_share_a_sequencer_all_go_on_the_network(check_once):
    flips = f"sequence: [{flip_on('a0', 'a1')}]"
    with pytest.raises(InputError, match=r"(?s)'b1' ends 0 ns from 'b0'.* too few sequencers.*Add a wait of 252 ns"):
        check_once(shot(read_five("a"), flips, read_five("b", gap_ns=0)))
    with pytest.raises(InputError, match="'b0' replaces the state 'a0' while an 'if' has yet to read it"):
        check_once(shot(read_five("a"), read_five("b"), flips))


def test_a_state_cannot_outlive_rounds_of_feedback_on_its_channel(check_once):
    rounds = f"repeat: {{times: 2, do: [{B}, wait: 400 ns, if: {{condition: b == 1, then: [{X}]}}]}}"
    with pytest.raises(InputError, match="'d0' has no free moment to forget the state 'b'"):
        check_once(shot(A, rounds, f"if: {{condition: a == 1, then: [{X}]}}"))


def test_an_arm_that_cannot_be_reached_plays_nothing(check_once):
    never = f"if: {{condition: a == 0, then: [if: {{condition: b == 1, then: [{X}]}}]}}"
    prepared = check_once(shot(A, B, "wait: 400 ns", f"if: {{condition: a == 1, then: [{never}, {Y}]}}"))
    assert pulses(prepared, "d0", ONE) == [(1136, 20)]


@pytest.mark.parametrize(("before", "least_ns"), [("wait: 40 ns", 368), (X, 372)])
def test_a_conditional_virtual_z_needs_a_little_more_latency(check_once, before, least_ns):
    def after(wait_ns):
        return shot(A, f"wait: {wait_ns - 40} ns", before, f"if: {{condition: a == 1, then: [{Z}]}}", Y)

    prepared = check_once(after(least_ns))
    turned, plain = (samples(prepared, "d0", reading)[348 + least_ns] for reading in (ONE, ZERO))
    assert turned / plain == pytest.approx(-1)
    with pytest.raises(InputError, match="1 ns too early"):
        check_once(after(least_ns - 1))
