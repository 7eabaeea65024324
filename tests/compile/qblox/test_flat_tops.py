"""A flat top is a level between two waveforms, with no seam, and its length costs no memory anywhere."""

import numpy as np
import pytest

from qhil.runners.sheets import sheet_of
from qhil.support.errors import InputError
from tests.compile.qblox import playing
from tests.compile.qblox.playing import compare_with_q1simulator, instructions, pulses, samples, used
from tests.support import scan_of

TOP = "shape: flat_top, rise: 20 ns, amplitude: 0.5"
EDGE = 0.25 * (1 - np.cos(np.pi * (np.arange(20) + 0.5) / 20))


def test_it_has_no_seam_at_any_length(check):
    lengths = [40, 41, 43, 44, 45, 100, 552, 553, 900]
    steps = ", ".join(f"pulse: {{channel: flux, duration: {length} ns, {TOP}}}, wait: 300 ns" for length in lengths)
    prepared = check(f"sequence: [{steps}]")
    wanted = np.concatenate([np.r_[EDGE, np.full(length - 40, 0.5), EDGE[::-1], np.zeros(300)] for length in lengths])
    assert samples(prepared, "flux")[: len(wanted)] == pytest.approx(wanted, abs=2**-15)
    compare_with_q1simulator(prepared.plan.batches[0].programs["cluster"], 0)


def test_seconds_of_it_take_only_the_edges_and_a_swept_length_stays_a_loop(check_once):
    def swept(points):
        sweep = f"sweep: {{t: {{from: 1 us, step: 1 ms, to: {points - 1} ms + 1 us}}}}"
        return check_once(f"{sweep}\nsequence: [pulse: {{channel: d0, duration: t, {TOP}}}]")

    few, many = swept(10), swept(100)
    assert used(few, "waveform samples") == used(many, "waveform samples") <= 2 * 20 * 2
    assert len(instructions(few, "d0")) == len(instructions(many, "d0"))


def test_the_sheet_shows_one_pulse_with_its_edges_in_their_places(check_once):
    prepared = check_once(f"sequence: [wait: 100 ns, pulse: {{channel: d0, duration: 2 s, phase: 90 deg, {TOP}}}]")
    (pulse,) = sheet_of(prepared.scan, prepared.plan).pulses
    assert (pulse.shape, pulse.start_ns, pulse.duration_ns) == ("flat_top", 100, 2 * 10**9)
    assert (pulse.amplitude, pulse.phase_turns) == pytest.approx((0.5, 0.25), abs=2**-15)
    assert pulse.envelope[-20:] == pytest.approx(EDGE[::-1], abs=2**-15)
    assert (pulse.times_ns[0], pulse.times_ns[-20]) == (100, pulse.end_ns - 20)


@pytest.mark.parametrize(
    ("keys", "cause", "repaired"),
    [
        ("duration: 39 ns, rise: 20 ns", "shorter than its two edges", "duration: 40 ns, rise: 20 ns"),
        ("duration: 1 us", "rise", "duration: 1 us, rise: 0"),
        ("duration: 1 us, rise: 8 ns, lifted: true", "cannot be `lifted`", "duration: 1 us, rise: 8 ns, lifted: false"),
        ("duration: 1 us, rise: 8 ns, sigma: 0", "`sigma` is too short", "duration: 1 us, rise: 8 ns, sigma: 250 ps"),
        ("duration: 1 s, rise: 100 ms", "waveform samples", "duration: 1 s, rise: 8 us"),
    ],
)
def test_what_does_not_fit_is_refused_and_the_remedy_works(check_once, keys, cause, repaired):
    experiment = "sequence: [pulse: {{channel: flux, shape: flat_top, amplitude: 0.5, {}}}]"
    with pytest.raises(InputError, match=cause):
        check_once(experiment.format(keys))
    assert check_once(experiment.format(repaired)).report


def test_a_sweep_of_its_length_may_begin_at_nothing(check_once):
    sweep = "sweep: {t: {from: 0 ns, to: 120 ns, step: 40 ns}}"
    prepared = check_once(f"{sweep}\nsequence: [pulse: {{channel: flux, duration: t, {TOP}}}, wait: 1 us]")
    assert [length for _, length in pulses(prepared, "flux")] == [40, 80, 120]


def test_an_entrys_keys_of_a_shape_can_be_named_changed_and_dropped(tmp_path):
    bench = f"{playing.bench()}calibration: calibration.yaml"
    entry = "x: {channel: flux, duration: 40 ns, shape: gaussian, sigma: 5 ns, lifted: true}"
    steps = [
        "x",
        "{use: x, lifted: false}",
        "{use: x, shape: flat_top, rise: 2 * x.sigma}",
        "{use: x, shape: cosine, sigma: null, lifted: null}",
    ]
    scan = scan_of(tmp_path, f"sequence: [{', '.join(f'pulse: {each}' for each in steps)}]", bench, entry)
    keys = [[name for name, _ in step.envelope.parameters] for step in scan.steps]
    assert keys == [["sigma", "lifted"], ["sigma"], ["rise", "sigma", "lifted"], []]
