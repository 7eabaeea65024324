"""Sweeps, repeats and modules. `check` has already compared every sample with the request."""

import random

import numpy as np
import pytest

import qhil
from examples.randomised_benchmarking import BENCH, benchmarking, error_per_clifford
from qhil.runners import preparing
from qhil.support.errors import InputError
from tests.compile.qblox.playing import bench, instructions, played, pulses, samples, sequencers, used, windows
from tests.support import EXPERIMENTS, plan_of


def test_five_nested_sweeps_are_loops_whose_size_does_not_grow(check, tmp_path):
    def experiment(points):
        return f"""
        sweep:
          a: {{from: 0.9, to: -0.7, points: {points}}}
          f: {{from: 6.6 GHz, to: 6.4000001 GHz, points: {points}}}
          p: {{from: 100 deg, to: -700 deg, points: {points}}}
          t: {{from: 30 ns, to: {29 + points} ns, step: 1 ns}}
          tau: {{from: {400 * (points - 1)} us, to: 0 ns, step: -400 us}}
        sequence:
          - pulse: {{channel: d0, duration: t, amplitude: a, frequency: f, phase: p}}
          - wait: tau
          - pulse: {{channel: d0, duration: 40 ns, shape: drag, beta: 0.2, frequency: f}}
        period: {400 * points} us
        """

    prepared = check(experiment(4))
    assert set(prepared.plan.axes.values()) == {"a real-time loop on the Cluster"}
    assert used(prepared, "instructions") < 130
    larger = plan_of(tmp_path, experiment(7), bench())
    assert max(usage.used for usage in larger.usage if "instructions" in usage.what) < 130


def test_a_long_axis_between_the_steps_of_a_word_does_not_drift(check):
    prepared = check("""
        sweep:
          a: {from: -1, to: 1, points: 9973}
        sequence:
          - pulse: {channel: d0, duration: 8 ns, amplitude: a}
        """)
    words = np.floor(np.linspace(-1, 1, 9973) * 32768 + 0.5).clip(max=32767)
    np.testing.assert_allclose(played(prepared, "played_d0_amplitude") * 32768, words, atol=1e-6)
    assert used(prepared, "instructions") < 50


def test_lengths_and_gaps_from_zero_are_exact_to_the_nanosecond(check):
    prepared = check("""
        sweep:
          t: {from: 0 ns, to: 25 ns, step: 1 ns}
          gap: {from: 9 ns, to: 0 ns, step: -1 ns}
        period: 600 ns
        sequence:
          - pulse: {channel: flux, duration: t, amplitude: 0.25}
          - wait: gap
          - pulse: {channel: flux, duration: 100 ns, amplitude: -0.5}
        """)
    shots = [
        [0.25] * t + [0] * gap + [-0.5] * 100 + [0] * (500 - t - gap) for t in range(26) for gap in range(9, -1, -1)
    ]
    np.testing.assert_allclose(samples(prepared, "flux"), np.ravel(shots), atol=2**-16)


def test_each_kind_of_module_plays_and_measures_at_once(check):
    prepared = check("""
        sweep:
          a: {from: 0.1, to: 0.3, points: 3}
        shots: 2
        keep: shots
        sequence:
          - wait: 20 ns
          - pulse: {channel: [d0, d1, iq, qrc.drive], duration: 40 ns, shape: drag, beta: 2, amplitude: a}
          - parallel:
              - pulse: {channel: flux, duration: 300 ns, amplitude: -a}
              - measure: {channel: base, duration: 400 ns, threshold: 0.01, as: b}
              - measure: {channel: qrc.read, duration: 400 ns, amplitude: a, as: c}
              - measure: {channel: r0, duration: 1 us, as: m0}
              - measure: {channel: r1, duration: 1 us, as: m1}
          - measure: {channel: r0, duration: 8 ns, weights: [0, 0.5, 1, 1, 1, -1, 0.5, 0], as: weighed}
        """)
    assert [windows(prepared, name)[0] for name in ("base", "qrc.read", "r0", "r1")] == [60, 260, 208, 208]
    assert pulses(prepared, "d1")[0] == (7, 40)
    assert len(sequencers(prepared, "r0")) == 2
    assert prepared.plan.batches[0].programs["cluster"].module_settings[10]["out4_att"] == 3.5


@pytest.mark.parametrize(
    ("axis", "settings", "fields", "why"),
    [
        (
            "{from: 0 dB, to: 4 dB, points: 3}",
            "attenuation: x",
            "duration: 1 us",
            "the attenuation of 'r0' is a static",
        ),
        ("{from: 1 us, to: 2 us, points: 3}", "", "duration: x", "the length of 'm' is a static"),
        ("{from: 0, to: 0.1, points: 3}", "", "duration: 1 us, threshold: x", "the threshold of 'm' is a static"),
        ("{from: 0, to: 0.1, points: 3}", "", "duration: 1 us, amplitude: x, trace: true", "the scope holds one trace"),
    ],
)
def test_the_host_steps_static_settings_and_says_why(check_once, axis, settings, fields, why):
    prepared = check_once(f"""
        sweep:
          x: {axis}
        channels: {{r0: {{{settings}}}}}
        sequence:
          - measure: {{channel: r0, {fields}, as: m}}
        """)
    assert prepared.plan.axes["x"].startswith(f"stepped by the host: {why}")
    assert [batch.box for batch in prepared.plan.batches] == [(range(i, i + 1),) for i in range(3)]


def test_the_host_steps_only_where_a_static_setting_changes(check_once):
    prepared = check_once("""
        sweep:
          a: {values: [0.1, 0.2]}
          f: {from: 6 GHz, to: 7.49 GHz, step: 10 MHz}
        channels: {r0: {lo: floor(f / 500 MHz) * 500 MHz + 250 MHz}}
        sequence:
          - measure: {channel: r0, duration: 1 us, amplitude: a, frequency: f, as: m}
        """)
    assert [
        (batch.box, batch.programs["cluster"].module_settings[6]["out0_in0_lo_freq"]) for batch in prepared.plan.batches
    ] == [((range(2), range(50 * n, 50 * n + 50)), 6.25e9 + n * 0.5e9) for n in range(3)]
    assert prepared.plan.axes["f"].endswith("between its 3 steps, a real-time loop on the Cluster")


def test_a_channel_keeps_its_sequencer_and_so_its_mixer_corrections(check_once):
    prepared = check_once("""
        sequence:
          - pulse: {channel: d1, duration: 20 ns}
          - measure: {channel: r3, duration: 1 us, as: long}
          - measure: {channel: r3, duration: 500 ns, as: short}
          - measure: {channel: r0, duration: 1 us, as: other}
        """)
    places = [(each.slot, each.index, each.channel) for each in prepared.plan.batches[0].programs["cluster"].sequencers]
    assert places == [(4, 1, "d1"), (6, 0, "r0"), (6, 1, "r3"), (6, 3, "r3")]


def test_channels_on_a_port_share_its_lo_and_its_attenuator(tmp_path):
    def settings(other, channels="{}", also=""):
        wiring = bench() + f"  other: {{output: cluster.4.out0, lo: 6.5 GHz, frequency: 6.7 GHz, {other}}}"
        experiment = f"channels: {channels}\nsequence: [pulse: {{channel: [d0{also}], duration: 20 ns}}]"
        return plan_of(tmp_path, experiment, wiring).batches[0].programs["cluster"].module_settings[4]

    assert settings("attenuation: 20 dB")["out0_att"] == 20
    assert settings("attenuation: 20 dB", "{d0: {attenuation: 30 dB}}")["out0_att"] == 30
    with pytest.raises(InputError, match=r"'d0' and 'other' share an LO .* at 6.4 GHz and 6.5 GHz"):
        settings("idle: disabled", "{d0: {lo: 6.4 GHz}}", also=", other")
    for changed in ("lo: 6.4 GHz", "attenuation: 30 dB"):
        with pytest.raises(InputError, match="of 'd0' would change the idle tone of 'other'"):
            settings("idle: enabled", f"{{d0: {{{changed}}}}}")


def test_a_virtual_z_that_is_swept_in_a_swept_repeat_fits_the_registers(check):
    prepared = check("""
        sweep:
          p: {from: -180 deg, to: 180 deg, points: 5}
          n: {from: 1, to: 20, step: 1}
        sequence:
          - repeat: {times: n, do: [pulse: {channel: d0, duration: 20 ns}, shift_phase: {channel: d0, by: p}]}
          - wait: 5 us
        """)
    assert prepared.plan.axes["p"].startswith("a real-time loop")


def test_an_uneven_axis_too_long_for_the_memory_is_split(check_once):
    prepared = check_once("""
        sweep:
          tau: {from: 300 us, to: 400 us, points: 2000, scale: log}
        sequence:
          - wait: tau
          - measure: {channel: r0, duration: 1 us, as: m}
        """)
    assert len(prepared.plan.batches) > 1
    assert [index for batch in prepared.plan.batches for index in batch.box[0]] == list(range(2000))
    assert "not a straight line" in prepared.plan.axes["tau"]


def test_a_train_of_4_ns_pulses_is_a_loop_that_never_underflows(check):
    prepared = check("""
        sweep:
          a: {from: 0.1, to: 0.3, points: 3}
        sequence:
          - repeat: {times: 5000, do: [pulse: {channel: d0, duration: 4 ns, shape: gaussian, amplitude: a}, wait: 1 ns]}
        """)
    assert pulses(prepared, "d0")[:5000] == [(5 * turn, 4) for turn in range(5000)]
    assert used(prepared, "instructions") < 500


def test_a_swept_number_of_turns_keeps_its_phase_shifts_and_frequencies(check):
    prepared = check("""
        sweep:
          n: {from: 0, to: 40, step: 1}
        sequence:
          - repeat:
              times: n
              do:
                - pulse: {channel: d0, duration: 200 ns, frequency: 6.6123456 GHz}
                - shift_phase: {channel: d0, by: 17 deg}
                - pulse: {channel: d0, duration: 200 ns, frequency: 6.41 GHz}
                - wait: 10 ns
        """)
    assert len(pulses(prepared, "d0")) == sum(range(41))
    assert used(prepared, "instructions") < 200


def test_windows_in_repeats_reach_their_own_bins_as_fast_as_the_module_bins_them(check):
    prepared = check("""
        sweep:
          a: {values: [0.1, 0.3, 0.2]}
        shots: 30
        keep: shots
        sequence:
          - repeat:
              times: 2
              do: [repeat: {times: 4, do: [measure: {channel: base, duration: 100 ns, amplitude: a, as: m}]}]
        """)
    opens = windows(prepared, "base")
    assert np.diff(opens[:8]).tolist() == [100] * 7
    assert opens[8] == 8 * 300


def test_short_shots_get_the_set_up_time_that_their_loops_need_and_a_period_must_allow_it(check):
    experiment = """
        sweep:
          p: {from: 0 deg, to: 1000 deg, points: 70}
        shots: 50
        sequence:
          - pulse: {channel: d0, duration: 8 ns, phase: p}
        """
    setup_ns = check(experiment).plan.batches[0].timing.setup_ns
    assert 50 < setup_ns < 300
    with pytest.raises(InputError, match="a period of 40 ns is too short") as refusal:
        check(experiment + "period: 40 ns")
    period = refusal.value.remedy.removeprefix("Make it ").removesuffix(" or more.")
    starts = [start for start, _ in pulses(check(f"{experiment}period: {period}"), "d0")]
    assert set(np.diff(starts)) == {int(period.split()[0])}


def test_pulses_too_dense_for_the_classical_core_are_refused(check):
    with pytest.raises(InputError, match="come faster than its sequencer can prepare them") as refusal:
        check("""
            sequence:
              - repeat:
                  times: 100
                  do:
                    - pulse: {channel: d0, duration: 4 ns, frequency: 6.61 GHz}
                    - pulse: {channel: d0, duration: 4 ns, frequency: 6.52 GHz}
            """)
    assert refusal.value.location.line in (5, 6)


def test_more_swept_values_than_registers_are_written_out(check):
    steps = "".join(f"  - pulse: {{channel: d0, duration: 60 ns, amplitude: a / {n}}}\n" for n in range(1, 71))
    prepared = check(f"sweep:\n  a: {{from: 0.1, to: 0.9, points: 3}}\nsequence:\n{steps}")
    assert "too many values follow it for the registers" in prepared.plan.axes["a"]


def test_a_shape_too_long_for_the_memory_is_refused_with_the_figures(check_once):
    with pytest.raises(InputError, match=r"yaml:2.* 20,000 cluster.4 sequencer 0 waveform samples; .* 16,384"):
        check_once("sequence:\n  - pulse: {channel: d0, duration: 20 us, shape: gaussian}")


def _gates(count, angles):
    chance, sequence = random.Random(0), []
    for _ in range(count):
        sequence.append({"shift_phase": {"channel": "q0.drive", "by": f"{chance.choice(angles)} deg"}})
        sequence.append({"pulse": chance.choice(["q0.x90", "q0.x180"])})
    return preparing.prepare(preparing.load(qhil.Experiment(bench=str(BENCH), sequence=sequence)))


def test_a_gate_with_a_virtual_z_costs_at_most_1_1_instructions():
    assert 1000 < len(instructions(_gates(1000, range(0, 360, 45)), "q0.drive")) <= 1100


def test_gates_with_too_many_phases_for_the_waveform_memory_use_the_nco():
    prepared = _gates(1000, [n / 7 for n in range(1, 2000)])
    assert used(prepared, "waveform samples") == 6 * 40 + 4
    assert len(instructions(prepared, "q0.drive")) < 2050


def test_gates_with_too_many_amplitudes_for_the_waveform_memory_use_the_gain():
    sequence = [{"pulse": {"use": "q0.x90", "amplitude": n / 1000}} for n in range(1, 900)]
    prepared = preparing.prepare(preparing.load(qhil.Experiment(bench=str(BENCH), sequence=sequence)))
    assert used(prepared, "waveform samples") == 44


def test_a_triggered_cluster_waits_once_for_each_shot():
    (batch,) = preparing.prepare(preparing.load(EXPERIMENTS / "mixed_rabi.yaml", overrides={"shots": 2})).plan.batches
    assert batch.programs["cluster"].triggers == 2 * 51


def test_randomised_benchmarking_finds_the_error_that_decoherence_causes(tmp_path):
    result = qhil.run(benchmarking(doublings=9, seeds=3, shots=100), output=tmp_path / "rb.nc")
    error, stderr = error_per_clifford(result)
    # For 44 pulses of 40 ns in the 24 Cliffords, with T1 of 40 us and T2 of 20 us.
    expected = 44 / 24 * 40e-9 * (1 / 40e-6 + 2 / 20e-6) / 6
    assert stderr < expected / 2
    assert error == pytest.approx(expected, abs=3 * stderr)
