"""Faults that labs have met with other Qblox tools. Q11 to Q13 are the driver's, and are tested with it."""

import numpy as np
import pytest

import qhil
from examples.randomised_benchmarking import BENCH, benchmarking, random_sequence
from qhil.compile.planner import compile_scan
from qhil.runners import preparing
from qhil.support.errors import InputError
from tests.compile.qblox.playing import bench, instructions, played, pulses, samples, sequencers, used, windows
from tests.devices.qblox.oracle import vendor_accepts
from tests.support import plan_of, run

STEP = 2**-15


def test_q1_a_sweep_past_the_nco_names_its_first_point_unless_the_lo_is_stepped(check):
    sweep = """
        sweep:
          f: {from: 6 GHz, to: 7.2 GHz, points: 13}
        sequence:
          - pulse: {channel: d0, duration: 100 ns, frequency: f}
        """
    with pytest.raises(InputError, match=r"yaml:4.* 600 MHz from its LO of 6.5 GHz at f = 7.1 GHz"):
        check(sweep)
    stepped = check(sweep + "channels: {d0: {lo: f - 100 MHz}}")
    found = [each["played_d0_frequency"].values[0] for each in stepped.report.played.values()]
    assert found == pytest.approx(np.linspace(6e9, 7.2e9, 13), abs=0.1)
    assert stepped.plan.axes["f"] == "stepped by the host: the LO of 'd0' is a static setting"


def test_q2_a_phase_sweep_has_no_register_hazard(check):
    prepared = check("""
        sweep:
          p: {from: 0 deg, to: 360 deg, points: 21}
        sequence:
          - pulse: {channel: d0, duration: 20 ns, amplitude: 0.5, phase: p}
          - wait: 180 ns
        """)
    assert prepared.plan.axes["p"].startswith("a real-time loop")
    firsts = samples(prepared, "d0")[[start for start, _ in pulses(prepared, "d0")]]
    np.testing.assert_allclose(firsts, 0.5 * np.exp(2j * np.pi * np.linspace(0, 1, 21)), atol=1e-8)


@pytest.mark.parametrize(("degrees", "phasor"), [(-90, -1j), (360, 1), (450, 1j)])
def test_q3_a_virtual_z_wraps_into_one_turn(check, degrees, phasor):
    prepared = check(f"""
        sequence:
          - shift_phase: {{channel: d0, by: {degrees} deg}}
          - pulse: {{channel: d0, duration: 20 ns, amplitude: 0.5}}
        """)
    assert samples(prepared, "d0")[0] == pytest.approx(0.5 * phasor)


@pytest.mark.parametrize("first", [0.2, -0.2])
def test_q4_an_offset_sweeps_through_zero_beside_a_negative_one(check, first):
    prepared = check(f"""
        sweep:
          v: {{from: {first}, to: {-first}, points: 41}}
        channels: {{flux: {{offset: v}}, bias: {{offset: -0.1}}}}
        sequence:
          - wait: 1 us
        """)
    np.testing.assert_allclose(samples(prepared, "flux")[500::1000], np.linspace(first, -first, 41), atol=STEP / 2)
    np.testing.assert_allclose(samples(prepared, "bias"), -0.1, atol=STEP / 2)
    assert vendor_accepts(sequencers(prepared, "flux")[0].sequence["program"])


def test_q5_long_waits_are_split_exactly_also_when_swept_from_zero(check):
    prepared = check("""
        sweep:
          tau: {from: 0 ns, to: 200 us, points: 6}
        sequence:
          - wait: 200 us
          - pulse: {channel: d0, duration: 20 ns}
          - wait: tau
          - pulse: {channel: d1, duration: 20 ns}
        """)
    gaps = [
        second + 13 - first - 20
        for (first, _), (second, _) in zip(*(pulses(prepared, c) for c in ("d0", "d1")), strict=True)
    ]
    assert pulses(prepared, "d0")[0] == (200_000, 20)
    assert gaps == list(range(0, 200_001, 40_000))


def test_q6_two_long_waits_have_labels_of_their_own(check):
    prepared = check("""
        sequence:
          - wait: 1 ms
          - pulse: {channel: d0, duration: 20 ns}
          - wait: 1 ms
          - pulse: {channel: d0, duration: 20 ns}
        """)
    assert pulses(prepared, "d0") == [(1_000_000, 20), (2_000_020, 20)]
    assert vendor_accepts(sequencers(prepared, "d0")[0].sequence["program"])


@pytest.mark.parametrize("axis", ["{from: 100 ns, to: 1900 ns, step: 200 ns}", "{values: [1900 ns, 100 ns, 9 us]}"])
def test_q7_square_lengths_take_next_to_no_waveform_memory(check, axis):
    prepared = check(f"""
        sweep:
          t: {axis}
        sequence:
          - pulse: {{channel: d0, duration: t, amplitude: 0.5}}
          - wait: 100 ns
        """)
    asked = [round(prepared.scan.axes[0].values.at([i]) * 10**9) for i in range(prepared.scan.points)]
    assert [length for _, length in pulses(prepared, "d0")] == asked
    assert used(prepared, "waveform samples") == 16


def test_q7_shaped_lengths_are_counted_over_the_whole_sweep(check_once):
    prepared = check_once("""
        sweep:
          t: {from: 100 ns, to: 3900 ns, step: 200 ns}
        sequence:
          - pulse: {channel: d0, duration: t, shape: gaussian}
        """)
    assert len(prepared.plan.batches) > 2
    assert 8192 < used(prepared, "waveform samples") <= 16384


def test_q8_benchmarking_is_split_on_the_exact_count():
    cases = [random_sequence(1024, seed) for seed in range(20)]
    experiment = qhil.Experiment(
        bench=str(BENCH),
        sweep={"seed": {"from": 0, "to": 19, "step": 1}},
        sequence=[{"choose": {"index": "seed", "cases": cases}}],
    )
    prepared = preparing.prepare(preparing.load(experiment))
    words = [len(instructions(prepared, "q0.drive", batch.index)) for batch in prepared.plan.batches]
    assert len(words) == 2
    assert max(words) == used(prepared, "instructions") <= 16384
    assert sum(words) <= 1.02 * sum(map(len, cases))


def test_q9_benchmarking_assembles_and_a_shot_too_long_points_to_its_line(tmp_path):
    with pytest.raises(InputError) as refusal:
        plan_of(
            tmp_path,
            """
            sequence:
              - repeat:
                  times: 5000
                  do:
                    - measure: {channel: r0, duration: 400 ns, threshold: 0, as: m}
                    - wait: 400 ns
                    - if: {condition: m == 1, then: [pulse: {channel: d0, duration: 20 ns}]}
            """,
            bench(),
        )
    assert refusal.value.location.line == 7
    assert "cluster.4 sequencer 0 instructions; there is room for 16,384" in refusal.value.cause
    (batch,) = compile_scan(preparing.load(benchmarking(doublings=7, seeds=1))).batches
    assert all(vendor_accepts(each.sequence["program"]) for each in batch.programs["cluster"].sequencers)


def test_q10_bins_are_budgeted_for_the_module(tmp_path):
    measures = ", ".join(f"measure: {{channel: r{n}, duration: 1 us, as: m{n}}}" for n in range(5))
    plan = plan_of(
        tmp_path,
        f"""
        sweep:
          a: {{from: 0, to: 1, points: 10}}
        shots: 131000
        keep: shots
        sequence:
          - pulse: {{channel: d0, duration: 20 ns, amplitude: a}}
          - parallel: [{measures}]
        """,
        bench(),
    )
    bins = [
        sum(
            entry["num_bins"]
            for s in batch.programs["cluster"].sequencers
            for entry in s.sequence["acquisitions"].values()
        )
        for batch in plan.batches
    ]
    # Three would fit, but four are equal, and share an upload.
    assert (len(bins), plan.uploads, sum(bins)) == (4, 1, 5 * 10 * 131_000)
    assert max(bins) <= 3_000_000


def test_q14_a_flux_sweep_with_no_pulses_is_played_and_an_unused_axis_refused(check):
    sweep = """
        sweep:
          v: {from: -0.45, to: 0.45, points: 19}
        sequence:
          - measure: {channel: r0, duration: 1 us, as: m}
        """
    prepared = check(sweep + "channels: {flux: {offset: v}}")
    np.testing.assert_allclose(
        samples(prepared, "flux")[windows(prepared, "r0")], np.linspace(-0.45, 0.45, 19), atol=STEP / 2
    )
    with pytest.raises(InputError, match="'v'"):
        check(sweep)


def test_q15_a_length_rabi_has_the_shape_of_its_axes(tmp_path):
    result = run(
        tmp_path,
        """
        sweep:
          t: {from: 10 ns, to: 198 ns, step: 4 ns}
        shots: 1024
        keep: shots
        sequence:
          - wait: 200 us
          - pulse: {channel: q0.drive, frequency: q0.frequency, amplitude: 0.1, duration: t}
          - measure: {use: q0.measurement, as: p1}
        """,
    )
    assert result.dataset["p1_shots"].shape == (48, 1024)
    expected = np.sin(np.pi * 8e6 * result.dataset["t"].values) ** 2
    np.testing.assert_allclose(result.dataset["p1"], expected, atol=0.08)


def test_q16_the_first_and_last_turns_of_each_loop_are_right(check):
    prepared = check("""
        sweep:
          a: {from: 0.1, to: 0.3, points: 3}
          f: {from: 6.6 GHz, to: 6.4 GHz, points: 3}
        shots: 2
        sequence:
          - pulse: {channel: d0, duration: 20 ns, amplitude: a, frequency: f}
          - wait: 200 ns
        """)
    output, starts = samples(prepared, "d0"), np.array([start for start, _ in pulses(prepared, "d0")])
    np.testing.assert_allclose(output[starts], np.tile(np.repeat([0.1, 0.2, 0.3], 3), 2), atol=STEP / 2)
    np.testing.assert_allclose(np.angle(output[starts + 1]) / (2 * np.pi), [0.1, 0, -0.1] * 6, atol=1e-9)
    assert played(prepared, "played_d0_frequency").tolist() == [6.6e9, 6.5e9, 6.4e9] * 3


def test_q17_drive_and_readout_stay_aligned_through_nested_loops(check):
    prepared = check("""
        sweep:
          a: {from: 0.1, to: 1, points: 10}
          t: {from: 20 ns, to: 47 ns, points: 10}
        shots: 2
        sequence:
          - pulse: {channel: d0, duration: t, amplitude: a}
          - measure: {channel: r0, duration: 2 us, as: m}
        """)
    ends = [start + length for start, length in pulses(prepared, "d0")]
    assert len(ends) == 200
    assert [start for start, _ in pulses(prepared, "r0")] == ends
    assert windows(prepared, "r0") == [end + 148 for end in ends]
