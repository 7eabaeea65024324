import json
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qhil
from qhil.model.quantities.values import Value, larger, round_half_up
from qhil.model.resolve.loading import reload_scan
from qhil.runners.preparing import load
from tests.support import BENCHES, EXPERIMENTS, checked, scan_of

SHAPE = (3, 4)
POINTS = list(product(*map(range, SHAPE)))
numbers = st.fractions(-5, 5, max_denominator=6)


@st.composite
def values(draw):
    """A value, and its number at each point worked out directly."""
    constant, slopes, axis = draw(numbers), draw(st.tuples(numbers, numbers)), draw(st.integers(0, 1))
    listed = draw(st.just([0] * SHAPE[axis]) | st.lists(numbers, min_size=SHAPE[axis], max_size=SHAPE[axis]))
    value = Value.index(0, SHAPE) * slopes[0] + Value.index(1, SHAPE) * slopes[1] + Value.listed(listed, axis, SHAPE)
    return value + constant, [constant + slopes[0] * p[0] + slopes[1] * p[1] + listed[p[axis]] for p in POINTS]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(values(), values())
def test_arithmetic_on_values_is_exact_at_every_point(first, second):
    (a, plain_a), (b, plain_b) = first, second
    pairs = list(zip(plain_a, plain_b, strict=True))
    for value, plain in (
        (a + b, [x + y for x, y in pairs]),
        (a * b, [x * y for x, y in pairs]),
        (larger(a, b), [max(pair) for pair in pairs]),
        (a.rounded(), [round_half_up(x) for x in plain_a]),
    ):
        assert [value.at(point) for point in POINTS] == plain
        assert (value.minimum, value.maximum, value.mean) == (min(plain), max(plain), Fraction(sum(plain), len(plain)))
        assert value.within((range(1, 3), range(2, 4))).at((1, 0)) == plain[POINTS.index((2, 2))]
    assert a + b - b == a


@pytest.mark.parametrize(
    ("axis", "nanoseconds"),
    [
        ("{from: 0 ns, to: 10 ns, points: 4}", [0, 3, 7, 10]),
        ("{from: 30 ns, to: 0, step: 10 ns}", [30, 20, 10, 0]),
        ("{from: 30 ns, to: 0, step: -10 ns}", [30, 20, 10, 0]),
        ("{from: 10 ns, to: 10 us, points: 4, scale: log}", [10, 100, 1000, 10000]),
        ("{values: [1 us, 4 ns, 4 ns]}", [1000, 4, 4]),
        ("{from: 8 ns, to: 8 ns, points: 1}", [8]),
    ],
)
def test_axes(tmp_path, axis, nanoseconds):
    scan = scan_of(tmp_path, f"sweep: {{t: {axis}}}\nsequence: [wait: t, pulse: q0.x90]")
    assert [scan.steps[0].duration_ns.at([index]) for index in range(scan.points)] == nanoseconds


def test_an_even_sweep_needs_no_table_at_any_size(tmp_path):
    text = "sweep: {a: {from: -1, to: 1, points: 9000001}}\nsequence: [pulse: {use: q0.x90, amplitude: a / 2}]"
    amplitude = scan_of(tmp_path, text).steps[0].amplitude
    assert (amplitude.table, amplitude.at([4_500_000]), amplitude.at([9_000_000])) == (None, 0, Fraction(1, 2))


def test_max_amplitude_holds_at_every_point_and_counts_the_offset(tmp_path):
    text = """
        sweep: {a: {values: [0.1, 0.31, 0.2]}}
        channels: {q0.flux: {offset: 0.1}}
        sequence: [pulse: {channel: q0.flux, duration: 1 us, amplitude: a}]
    """
    with pytest.raises(qhil.InputError, match=r"yaml:3: .* 0\.41 at a = 0\.31, past the `max_amplitude` of 0\.4"):
        checked(tmp_path, text)


def test_overrides_replace_params_and_shots():
    scan = load(EXPERIMENTS / "ramsey.yaml", overrides={"detuning": "500 kHz", "shots": 7})
    assert (scan.shots, scan.steps[3].by_turns.at([10])) == (7, 1)
    with pytest.raises(qhil.InputError, match="Did you mean 'detuning'"):
        load(EXPERIMENTS / "ramsey.yaml", overrides={"detunning": "1 Hz"})


def test_an_experiment_built_in_python_loads_again_from_what_is_stored():
    experiment = qhil.Experiment(
        bench=BENCHES / "transmon.yaml",
        sweep={"a": {"values": np.array([0.1, 0.25])}},
        shots=10,
        sequence=[{"pulse": {"use": "q0.x90", "amplitude": "a"}}, {"measure": {"use": "q0.measurement", "as": "m"}}],
    )
    scan = load(experiment)
    again = reload_scan(scan.request, scan.inputs)
    assert (again.shots, again.steps[0].amplitude, list(again.results)) == (
        10,
        scan.axes[0].values,
        ["m", "m_i", "m_q"],
    )


def test_a_mistake_in_python_names_the_calling_line():
    with pytest.raises(qhil.InputError, match="unknown key 'shot'") as caught:
        qhil.Experiment(shot=1)
    assert caught.value.location.file == __file__


def test_equal_pulses_from_python_give_the_result_of_a_file(tmp_path):
    swept, fixed = ({"pulse": {"use": "q0.x90", "amplitude": level}} for level in ("a", 0.05))
    twice = {"repeat": {"times": 2, "do": [swept]}}
    keys = {
        "bench": str(BENCHES / "transmon.yaml"),
        "sweep": {"a": {"from": 0, "to": 0.1, "points": 5}},
        "shots": 50,
        "sequence": [
            {"wait": "200 us"},
            swept,
            swept,
            fixed,
            twice,
            fixed,
            swept,
            {"measure": {"use": "q0.measurement", "as": "m"}},
        ],
    }
    (tmp_path / "file.yaml").write_text(json.dumps(keys, indent=1))
    built = qhil.run(qhil.Experiment(**keys), output=tmp_path / "built.nc").dataset
    assert built.equals(qhil.run(tmp_path / "file.yaml", output=tmp_path / "file.nc").dataset)
    assert np.ptp(built["m"].values) > 0.5


def test_true_is_no_amplitude_even_after_a_pulse_of_1():
    with pytest.raises(qhil.InputError, match="amplitude"):
        qhil.Experiment(sequence=[{"pulse": {"amplitude": 1}}, {"pulse": {"amplitude": True}}])
