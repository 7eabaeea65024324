"""The `pulse` dialect's text is exact, parses back to equal IR, and says what is wrong with bad text."""

import random
from fractions import Fraction

import pytest

from qhil.compile.ir_text import mlir_text, new_context, parse_module, verify
from qhil.compile.opt import DIALECTS
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import AxesAttr, OriginAttr, SweepAxis, ValueAttr, Window, WindowAttr
from qhil.compile.pulse.builder import build_shot
from qhil.model.quantities.values import Value
from qhil.runners import preparing
from qhil.support.errors import InputError, Location
from tests.compile.artiq import crate
from tests.compile.artiq.random_experiments import SETTINGS, Experiment
from tests.compile.qblox.random_experiments import random_scan
from tests.support import EXPERIMENTS, scan_of


def parsed(text):
    module = parse_module(new_context(DIALECTS), text, "in.mlir")
    verify(module)
    return module.body.block.detach_op(module.body.block.first_op)


def assert_parses_back(shot):
    for generic in (False, True):
        again = parsed(text := mlir_text(shot, generic))
        assert [(op.name, op.properties) for op in again.walk()] == [(op.name, op.properties) for op in shot.walk()]
        assert again.is_structurally_equivalent(shot)
        assert generic or "#pulse" not in text


def assert_blocks_parse_back(scan, seed):
    chance = random.Random(seed)
    starts = [chance.randrange(len(part)) for part in scan.box]
    block = tuple(
        range(start, chance.randint(start + 1, len(part))) for start, part in zip(starts, scan.box, strict=True)
    )
    for box in {scan.box, block}:
        assert_parses_back(build_shot(scan, box))


@pytest.mark.parametrize("seed", range(20))
def test_a_random_cluster_experiment_parses_back(tmp_path, seed):
    assert_blocks_parse_back(random_scan(tmp_path, seed, 2), seed)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_crate_experiment_parses_back(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(preparing, "prepare", lambda scan, *_: scan)
    assert_blocks_parse_back(crate.checked(tmp_path, Experiment(seed).text(), **SETTINGS), seed)


@pytest.mark.parametrize("name", ["teleport", "ms_parity"])
def test_an_example_parses_back(name):
    assert_blocks_parse_back(preparing.load(EXPERIMENTS / f"{name}.yaml"), 0)


def test_values_are_exact_and_have_units(tmp_path):
    experiment = """
        sweep:
          a: {from: 0, to: 0.1, points: 4}
          t: {values: [20 ns, 1 us, 40 ns]}
        sequence:
          - pulse: {channel: q0.drive, duration: t, amplitude: 0.5 - a, frequency: 5.120000000001 GHz, phase: 1.5 rad}
          - shift_phase: {channel: q0.drive, by: 0.25 turn}
          - pulse: {channel: q0.drive, frequency: 5 GHz, amplitude: 1, shape: samples, samples: [0.00001, -1]}
          - measure: {use: q0.measurement, as: m, trace: true}
        """
    scan = scan_of(tmp_path, experiment)
    text = mlir_text(shot := build_shot(scan, scan.box))
    assert "axes = [a: 4 points, t: 3 points]" in text
    assert "duration = table(t)[20 ns, 1 us, 40 ns], amplitude = 0.5 - 1/30 * index(a)" in text
    assert "frequency = 5.120000000001 GHz, phase = 1.5 rad" in text
    assert "by = 90 deg" in text
    assert "envelope = samples[0.00001, -1]" in text
    assert 'window = "m"(trace = true)' in text
    assert_parses_back(shot)


@pytest.mark.parametrize("name", ["Δφ", 'é") } // \\', "two\nlines", "index", "007", "#x", "", "\udce9\u2028"])
def test_a_users_name_stays_text(name):
    shot = parsed('pulse.shot(duration = 0 ns) { pulse.sample(channel = "c", start = 0 ns, window = "w") }')
    (sample,) = pulse.timed_ops(shot.body)
    shot.axes = AxesAttr((SweepAxis(name, 3),))
    sample.channel, sample.window = type(sample.channel)(name), WindowAttr(Window(name))
    sample.origin, sample.start = OriginAttr(Location(name, 3)), ValueAttr(Value.index(0, (3,)))
    text = mlir_text(shot)
    assert len(text.splitlines()) == 3
    assert parsed(text).is_structurally_equivalent(shot)
    assert text.count("Δφ") == (5 if name == "Δφ" else 0)


def play(properties):
    return f"""pulse.shot(axes = [x: 2 points, y: 3 points], duration = 1 us) {{
      pulse.play(channel = "c", start = 0 ns, amplitude = 1, {properties})
    }}"""


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("duration = 0.04 us + 1 us * index(y) - 10 ns", "duration = 30 ns + 1 us * index(y)"),
        ("duration = table(y)[1 ns, 3 ns, 5 ns]", "duration = 1 ns + 2 ns * index(y)"),
        ("duration = table(x, y)[[1 ns, 2 ns, 4 ns], [0 s, 0 s, 1 s]]", "[[1 ns, 2 ns, 4 ns], [0 ns, 0 ns, 1 s]]"),
        ("duration = 2 ns, envelope = samples[(0.5, -0.25), 1]", "samples[(0.5, -0.25), 1]"),
        ('duration = 2 ns, envelope = "absent.lab:f"(width = 1.0e-9)', '"absent.lab:f"(width = 0.000000001)'),
        ("duration = 2 ns, envelope = drag(beta = -1/3 * index(x))", "drag(beta = -1/3 * index(x))"),
    ],
)
def test_text_by_hand_is_printed_in_one_form(written, printed):
    shot = parsed(play(written))
    assert printed in mlir_text(shot)
    assert_parses_back(shot)


def test_a_decimal_is_not_rounded_to_a_float():
    (op,) = pulse.timed_ops(parsed(play("duration = 1 ns, frequency = 0.1234567890123456789012345 Hz")).body)
    assert op.frequency.data.constant == Fraction("0.1234567890123456789012345")


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("duration = 40", "expected a time"),
        ("duration = 40 MHz", "expected a time"),
        ("duration = 1/0 ns", "divides by 0"),
        ("duration = 1.0e999999999 ns", "expected a number"),
        ("duration = 1 ns * index(z)", "there is no axis 'z'"),
        ("duration = table(y)[1 ns, 2 ns]", "has 2 entries, and its axis has 3 points"),
        ("duration = table(y, x)[1 ns]", "in the order of the sweep"),
        ("duration = 1 ns, duration = 2 ns", "'duration' is given twice"),
        ("duraton = 1 ns", "Did you mean 'duration'?"),
        ("phase = 0 deg", "duration"),
        ("duration = 1 ns, envelope = gausian", "Did you mean 'gaussian'?"),
        ("duration = 1 ns, envelope = drag", "needs 'beta'"),
        ("duration = 1 ns, envelope = samples[1.0e999]", "too large"),
        ('duration = #pulse.value<"[1]">', "not the JSON of a #pulse.value"),
    ],
)
def test_bad_text_gets_its_line_and_cause(written, cause):
    with pytest.raises(InputError) as caught:
        parsed(play(written))
    assert cause in caught.value.cause
    assert caught.value.location.line == 2
