"""A lab's device model, from outside the package, against the built-in ones and closed forms."""

import textwrap

import numpy as np
import pytest

from qhil import InputError
from qhil.artefacts.trace import CLOSE, OPEN, OPEN_RAW, Source
from qhil.devices.physics import signals
from tests.devices.physics.test_device_models import GAUSSIAN, play, pulse, row, window
from tests.devices.qblox.clusters import stand_in_for_hardware
from tests.support import KASLI, run, write

BENCH = f"""
instruments:
  kasli: {{type: artiq, device_db: {KASLI}}}
  cluster: {{type: qblox, modules: {{2: QCM, 6: QRM-RF}}, address: cluster.invalid}}
channels:
  line: {{output: cluster.6.out0, input: cluster.6.in0, lo: 7 GHz, time_of_flight: 148 ns, latency: 40 ns}}
  coil: {{output: cluster.2.out0, offset: 0.25}}
  beam: {{output: kasli.urukul0_ch0, frequency: 200 MHz, attenuation: 10 dB, latency: 100 ns}}
  pmt: {{input: kasli.pmt, max_rate: 1 MHz, latency: 20 ns}}
simulate:
  device: DEVICE
"""
OWN = "{model: 'lab:Model', line: line, coil: coil, beam: beam, counter: pmt}"
LINE, SECOND_TONE, BEAM, PMT = range(4)
SOURCES = [
    Source("line", "cluster.6.out0", "cluster.6.in0", lo_hz=7e9, reads="iq"),
    Source("line", "cluster.6.out0", lo_hz=7e9),
    Source("beam", "kasli.urukul0_ch0"),
    Source("pmt", input="kasli.pmt", reads="counts"),
]
MEASURE = "shots: 20\nsequence: [measure: {channel: line, frequency: 7.113 GHz, amplitude: 0.2, duration: 1 us, as: m}]"


def model(folder, methods, device=OWN):
    """Write the module and a bench that names it, and return the bench's path."""
    keys = "    line: OutputAndInput\n    coil: Output\n    beam: Output\n    counter: Input\n"
    head = f"import numpy as np\nfrom qhil.extend import *\nclass Model(DeviceModel):\n{keys}"
    (folder / "lab.py").write_text(head + textwrap.indent(textwrap.dedent(methods).strip(), "    "))
    (folder / "bench.yaml").write_text(BENCH.replace("DEVICE", device))
    return folder / "bench.yaml"


def windows_of(folder, rows):
    """Return the windows that a model is shown."""
    methods = "seen: list = []\ndef read_counts(self, window):\n    self.seen.append(window)\n    return 0"
    *_, (device,) = play(model(folder, methods), SOURCES, rows)
    return device.listener._readers["counts"].__self__.seen


@pytest.mark.parametrize("seed", range(3))
def test_a_mirror_in_numpy_reads_as_the_compiled_cable_does(tmp_path, seed):
    random, rows = np.random.default_rng(seed), []
    for start_ns in range(0, 20_000, 1000):
        for source in (LINE, SECOND_TONE):
            tone = {"frequency_hz": random.uniform(90e6, 110e6), "phase_turns": random.random()}
            shape = {"gain_i": random.random(), "gain_q": random.random(), "wave_i": 0, "wave_q": 1}
            shape |= {"level": random.choice([0, 0.1 + 0.2j]), "attenuation_db": random.choice([0, 6])}
            rows += pulse(start_ns + random.integers(60), random.integers(20, 300), source, **tone, **shape)
        weights = {"wave_i": random.choice([-1, 0]), "wave_q": random.choice([-1, 1]), "phase_turns": random.random()}
        rows += window(start_ns + 170, 200, LINE, random.choice([OPEN, OPEN_RAW]), frequency_hz=101e6, **weights)
    cable = "{model: cable, from: line, to: line, delay: 108 ns, gain: 0.5, phase: 90 deg}"
    wanted = play(model(tmp_path, "", cable), SOURCES, rows, shots=2)
    mirror = model(tmp_path, "def read_iq(self, window): return 0.5j * window.demodulated(self.line)")
    assert np.abs(wanted[0]).max() > 0.01
    for parts in (1, 57):
        readings, samples, _ = play(mirror, SOURCES, rows, shots=2, parts=parts)
        np.testing.assert_allclose(readings, wanted[0], atol=1e-9)
        np.testing.assert_allclose(samples, wanted[1], atol=1e-9)


def test_a_signal_is_what_reaches_the_device(tmp_path):
    tone = {"frequency_hz": 200e6, "attenuation_db": 30}
    rows = [
        row(0, BEAM, level=1, **tone),
        row(400, BEAM),
        row(1000, BEAM, level=0.5, phase_turns=0.25, **tone),
        row(1101, BEAM, level=0.5, phase_turns=0.45, **tone),
        row(1400, BEAM),
        *pulse(500, 40, LINE, gain_i=0.3, wave_i=0, frequency_hz=50e6),
        *window(1320, 1000, PMT),
        *window(3020, 10, PMT),
    ]
    first, second = windows_of(tmp_path, rows)
    assert (first.channel, first.start, first.end) == ("pmt", 1300e-9, 2300e-9)
    before, during = first.before("beam"), first.during("beam")
    spans = [(each.start, each.end, each.amplitude, each.frequency) for each in before.segments]
    np.testing.assert_allclose(spans, [(0, 500e-9, 0.1, 200e6), (1100e-9, 1300e-9, 0.05, 200e6)])
    assert (before.on_time, during.on_time, first.level("beam")) == (700e-9, 200e-9, 0)
    assert (during.area(200e6) * 1e9, during.energy * 1e9) == pytest.approx((0.05j * 200, 0.05**2 * 200))
    assert abs(during.area(205e6)) < 1e-20
    np.testing.assert_allclose(during.at([1300e-9, 1499e-9, 1500e-9], 200e6), [0.05j, 0.05j, 0], atol=1e-12)
    shaped = first.before("line")
    np.testing.assert_allclose(shaped.at(shaped.segments[0].times, 7.05e9), 0.3 * GAUSSIAN, atol=1e-9)
    assert (shaped.segments[0].start, shaped.area(7.05e9) * 1e9) == (540e-9, pytest.approx(0.3 * GAUSSIAN.sum()))
    assert (second.before("beam").start, second.before("beam").segments, second.during(None).on_time) == (
        2300e-9,
        (),
        0,
    )


def test_what_is_forgotten_is_never_taken_for_silence(tmp_path, monkeypatch):
    monkeypatch.setattr(signals, "MOST_REMEMBERED", 4)
    flashes = [each for start_ns in range(100, 1100, 100) for each in pulse(start_ns, 50, BEAM, level=1)]
    (seen,) = windows_of(tmp_path, flashes + window(2000, 10, PMT))
    assert seen.between("beam", 1e-6, 1.5e-6).on_time == 100e-9
    with pytest.raises(ValueError, match="remembers only the last 4 changes"):
        seen.before("beam")


def test_arrival_times_are_counted_from_the_windows_opening(tmp_path):
    bench = model(tmp_path, "def read_counts(self, window): return [window.start + 70e-9, window.start]")
    (count,), (arrivals,), _ = play(bench, SOURCES, window(10**9 + 1, 100, PMT))
    assert (count, list(arrivals)) == (2, [0, 70])


@pytest.mark.parametrize(
    ("method", "answer", "said"),
    [
        ("counts", "1 / 0", r"'lab:Model' failed at .*lab.py:8: ZeroDivisionError"),
        ("counts", "None", "'lab:Model' returns None from `read_counts`"),
        ("counts", "2.5", "the count 2.5"),
        ("counts", "-1", "the count -1"),
        ("counts", "[window.end + 1e-6]", "outside the window"),
        ("counts", "1j", "a complex number"),
        ("counts", "window.during('pmt')", "lab.py:8: ValueError: no key of type Output names 'pmt'"),
        ("counts", "window.between(self.beam, 0, 1)", "past the window's end"),
        ("counts", "window.during(self.beam).at(0)", "a time lies outside it"),
        ("iq", "np.nan", "'lab:Model' returns NaN"),
        ("iq", "np.ones(99)", "99 values for a window of 100 ns"),
        ("iq", "np.ones((2, 100))", r"shape \(2, 100\)"),
        ("iq", "'1'", "returns '1'"),
        ("level", "0", "no method `read_counts`, which the windows of 'pmt' need"),
    ],
)
def test_a_bad_answer_names_the_model(tmp_path, method, answer, said):
    bench = model(tmp_path, f"def read_{method}(self, window): return {answer}")
    with pytest.raises(InputError, match=f"bench.yaml:11:.*{said}"):
        play(bench, SOURCES, window(500, 100, LINE if method == "iq" else PMT))


@pytest.mark.parametrize(
    ("methods", "said"),
    [
        ("", "answers no input"),
        ("def __init__(self): pass", "has an `__init__`"),
        ("rho: np.ndarray = np.eye(2)", "a type that a bench cannot give: it has <class 'numpy.ndarray'>"),
        ("t1: 'Tim' = 0", "name 'Tim' is not defined"),
        ("random: Number = 0", "has a key 'random'"),
        ("def read_iq(self, window): pass\ndef check_keys(self): self.rat", "lab.py:9: AttributeError"),
    ],
)
def test_the_check_refuses_a_class_that_cannot_work(qhil, tmp_path, methods, said):
    refused = qhil("check", write(tmp_path, MEASURE, model(tmp_path, methods).read_text()))
    assert (refused.code, "'lab:Model'" in refused.err, said in refused.err) == (2, True, True), refused.err


def test_a_run_hears_the_bias_and_follows_the_seed_on_sim_and_dummy(tmp_path):
    answer = "def read_iq(self, window): return window.level(self.coil) + 0.01j * self.random.normal()"
    bench = model(tmp_path, answer).read_text()
    first, again, other = (
        run(tmp_path, MEASURE, bench, runner=runner, seed=seed).dataset
        for runner, seed in [("sim", 1), ("dummy", 1), ("sim", 2)]
    )
    assert float(first["m_i"]) == pytest.approx(0.25, abs=1e-4)
    assert float(again["m_q"]) == pytest.approx(float(first["m_q"]), abs=1e-6)
    assert float(other["m_q"]) != pytest.approx(float(first["m_q"]), abs=1e-5)


def test_an_adc_reads_a_level(tmp_path):
    bench = model(tmp_path, "def read_level(self, window): return window.level(self.beam) / 2")
    sources = [*SOURCES[:PMT], Source("pmt", input="kasli.pmt", reads="level")]
    rows = [*pulse(100, 1000, BEAM, level=-0.6), row(210, PMT, CLOSE), row(230, PMT, CLOSE)]
    np.testing.assert_allclose(play(bench, sources, rows)[0], [0, -0.3])


def test_only_a_simulation_imports_the_model(qhil, tmp_path):
    experiment = write(tmp_path, MEASURE, model(tmp_path, "def read_iq(self, window): return 0").read_text())
    assert qhil("run", experiment, "-o", "r.nc").code == 0
    (tmp_path / "lab.py").write_text("raise RuntimeError('imported')")
    assert "RuntimeError: imported" in qhil("check", experiment).err
    commands = [
        ("check", experiment, "--runner", "hardware"),
        ("idle", "bench.yaml", "--runner", "sim"),
        ("report", "r.nc"),
    ]
    assert [qhil(*command).code for command in commands] == [0, 0, 0]


def test_a_run_on_hardware_does_not_import_the_model(tmp_path, monkeypatch):
    stand_in_for_hardware(monkeypatch, {2: "QCM", 6: "QRM-RF"})
    bench = model(tmp_path, "raise RuntimeError('imported')").read_text()
    experiment = "shots: 1\nsequence: [pulse: {channel: coil, amplitude: 0.1, duration: 1 us}]"
    assert run(tmp_path, experiment, bench, runner="hardware").backends == {"cluster": "hardware"}
