"""An empty value never replaces a value, and never stands for full scale or for no limit."""

import json
from fractions import Fraction

import pytest

from qhil import Bench, Experiment, InputError
from qhil.model.resolve.loading import reload_scan
from qhil.runners.preparing import load
from tests.support import scan_of

BENCH = """
calibration: calibration.yaml
instruments: {c: {type: qblox, modules: {2: QCM, 4: QCM-RF, 6: QRM-RF}}}
channels:
  drive: {output: c.4.out0, lo: 5 GHz, attenuation: 20 dB}
  weak: {output: c.4.out1, lo: 5 GHz, frequency: 5.1 GHz, amplitude: 0.1}
  readout: {output: c.6.out0, input: c.6.in0, lo: 7 GHz}
  flux:
    output: c.2.out0
    offset: 0.1
"""
CALIBRATION = """
x: {channel: drive, duration: 40 ns, amplitude: 0.26, frequency: 5.1 GHz, shape: drag, beta: 0.3, phase: 90 deg}
y: {use: x}
blank:
  use: y
  amplitude:
plain: {use: x, shape: gaussian, beta: null}
listed: {channel: flux, duration: 4 ns, amplitude: 0.2, samples: [0, 1, 1, 0]}
m: {channel: readout, duration: 1 us, amplitude: 0.1, frequency: 7.1 GHz, rotation: 10 deg, threshold: 0.1}
unmeasured:
"""


def first_step(folder, step):
    return scan_of(folder, f"sequence:\n  - {step}", BENCH, CALIBRATION).steps[0]


@pytest.mark.parametrize("empty", ["null", "~"])
@pytest.mark.parametrize(
    ("step", "key", "meaning"),
    [
        *(("pulse: {use: x", key, "replace that of 'x'") for key in ("amplitude", "frequency", "phase", "shape")),
        ("pulse: {use: y", "amplitude", "replace that of 'x'"),
        ("pulse: {use: x", "beta", "replace that of 'x'"),
        ("pulse: {use: listed", "samples", "replace that of 'listed'"),
        ("measure: {use: m, as: a", "threshold", "replace that of 'm'"),
        ("measure: {use: m, as: a", "rotation", "replace that of 'm'"),
        ("pulse: {channel: flux, duration: 1 us", "amplitude", "play full scale"),
        ("pulse: {channel: weak, duration: 1 us", "amplitude", "the channel 'weak'"),
        ("pulse: {channel: [flux, weak], duration: 1 us, amplitude: 0.1", "frequency", "the channel 'weak'"),
    ],
)
def test_an_empty_field_of_a_pulse_is_refused(tmp_path, step, key, meaning, empty):
    with pytest.raises(InputError, match=f"experiment.yaml:2: `{key}` has no value, which would .*{meaning}"):
        first_step(tmp_path, f"{step}, {key}: {empty}}}")


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("pulse: blank", "calibration.yaml:5: `amplitude` has no value"),
        ("pulse: {use: x, amplitude: unmeasured}", "calibration.yaml:9: 'unmeasured' has no value"),
    ],
)
def test_an_empty_value_in_the_calibration_is_placed_there(tmp_path, step, message):
    with pytest.raises(InputError, match=message):
        first_step(tmp_path, step)


@pytest.mark.parametrize(
    "pulse", ["plain", "{use: x, shape: gaussian, beta: null}", "{use: blank, amplitude: 0.26, shape: square, beta: ~}"]
)
def test_null_drops_a_field_that_the_new_shape_lacks(tmp_path, pulse):
    played = first_step(tmp_path, f"pulse: {pulse}")
    assert (played.envelope.parameters, played.amplitude.constant) == ((), Fraction("0.26"))


def built(pulse, **channel):
    flux = {"output": "c.2.out0", **channel}
    bench = Bench(instruments={"c": {"type": "qblox", "modules": {2: "QCM"}}}, channels={"flux": flux})
    return Experiment(sequence=[{"pulse": {"channel": "flux", "duration": "1 us", **pulse}}], period=None), bench


def test_none_is_refused_as_an_amplitude_and_is_absent_elsewhere():
    with pytest.raises(InputError, match=r"test_empty_values.py:\d+: `amplitude` has no value"):
        load(*built({"amplitude": None}))
    absent = dict.fromkeys(("use", "frequency", "phase", "shape", "beta", "samples"))
    (pulse,) = load(*built({"amplitude": 0.5, **absent}, input=None, lo=None, latency=None)).steps
    assert (pulse.amplitude.constant, pulse.frequency_hz, pulse.envelope.kind) == (0.5, None, "square")


@pytest.mark.parametrize("key", ["amplitude", "max_amplitude", "offset", "attenuation", "slew", "max_rate"])
def test_an_empty_level_or_limit_of_a_bench_is_refused(tmp_path, key):
    with pytest.raises(InputError, match=f"bench.yaml:9: `{key}` has no value"):
        scan_of(tmp_path, "sequence: [pulse: x]", BENCH.replace("offset: 0.1", f"{key}:"), CALIBRATION)
    with pytest.raises(InputError, match=f"`{key}` has no value"):
        load(*built({"amplitude": 0.5}, **{key: None}))


@pytest.mark.parametrize(("channel", "key"), [("drive", "attenuation"), ("drive", "lo"), ("flux", "offset")])
def test_an_empty_setting_does_not_replace_that_of_the_bench(tmp_path, channel, key):
    with pytest.raises(InputError, match=f"experiment.yaml:4: `{key}` has no value, which would replace the bench's"):
        scan_of(tmp_path, f"sequence: [pulse: x]\nchannels:\n  {channel}:\n    {key}:", BENCH, CALIBRATION)
    scan = scan_of(tmp_path, "sequence: [pulse: x]\nchannels: {drive: {offset: null}}", BENCH, CALIBRATION)
    assert scan.channels["drive"].offset is None


def test_stored_inputs_keep_the_meaning_that_they_were_played_with():
    scan = load(*built({"amplitude": 0.5}, max_amplitude=0.5))
    inputs = {name: text.replace('"0.5"', "null") for name, text in scan.inputs.items()}
    assert json.loads(inputs["<experiment>"])["sequence"][0]["pulse"]["amplitude"] is None
    stored = reload_scan(scan.request, inputs)
    assert (stored.steps[0].amplitude.constant, stored.channels["flux"].max_amplitude) == (1, None)
