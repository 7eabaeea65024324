"""Fits of the simulated devices' own data, for each of two targets, from the file's schema to the calibration."""

import json
import shutil

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from tests.support import KASLI, ROOT, write

TRANSMONS = """
instruments: {c: {type: qblox, modules: {4: QCM-RF, 6: QRM-RF}}}
calibration: calibration.yaml
channels:
  q0.drive: {output: c.4.out0, lo: 5 GHz}
  q1.drive: {output: c.4.out1, lo: 5 GHz}
  q0.readout: {output: c.6.out0, input: c.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}
  q1.readout: {output: c.6.out0, input: c.6.in0, lo: 7.1 GHz, time_of_flight: 148 ns}
simulate:
  chip:
    model: coupled_transmons
    qubits:
      - {drive: q0.drive, readout: q0.readout, frequency: 5.1 GHz, rabi_rate: 25 MHz, t1: 200 us,
         resonator: {frequency: 7.2005 GHz, linewidth: 2 MHz, shift: -3 MHz, noise: 0.01, shape: dip, contrast: 0.8}}
      - {drive: q1.drive, readout: q1.readout, frequency: 5.2 GHz, rabi_rate: 25 MHz, t1: 200 us,
         resonator: {frequency: 7.299 GHz, linewidth: 3 MHz, shift: -3 MHz, noise: 0.01, shape: dip, contrast: 0.8}}
    couplings: [{qubits: [0, 1], zz: 300 kHz}]
"""
QUBITS = """
q0: {frequency: 5.1 GHz, resonator: 7.2 GHz, found: 0 Hz}
q1: {frequency: 5.2 GHz, resonator: 7.3 GHz, found: 0 Hz}
"""
X90 = "pulse: {channel: q.drive, frequency: q.frequency + 1 MHz, amplitude: 0.5, duration: 20 ns}"
MEASURE = "measure: {channel: q.readout, frequency: q.resonator + %s, amplitude: 0.1, duration: 1 us, as: m}"


@pytest.fixture
def calibrated(qhil, tmp_path):
    def calibrated(experiment, bench, calibration=None):
        schema = json.loads(qhil("schema", "experiment").out)
        Draft202012Validator(schema).validate(YAML(typ="safe").load(experiment))
        ran = qhil("run", write(tmp_path, experiment, bench, calibration), "-o", tmp_path / "r.nc")
        assert ran.code == 0, ran.out + ran.err
        assert qhil("calibrate", tmp_path / "r.nc", "--allow-simulated").code == 0
        return YAML(typ="safe").load(tmp_path / "calibration.yaml")

    return calibrated


def hertz(text):
    number, unit = text.split()
    return float(number) * {"Hz": 1, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9}[unit]


def test_resonators_on_one_line(calibrated):
    experiment = f"""
for_each: {{q: [q0, q1]}}
sweep: {{df: {{from: -8 MHz, to: 8 MHz, points: 33}}}}
shots: 200
sequence: [wait: 2 us, {MEASURE % "df"}]
fit: {{dip: {{model: resonator, x: df, y: m_i, y2: m_q}}}}
calibrate: {{q.resonator: q.resonator + dip.center, q.found: dip.width}}
"""
    found = calibrated(experiment, TRANSMONS, QUBITS)
    values = [hertz(found[q][name]) for name in ("resonator", "found") for q in ("q0", "q1")]
    assert values == pytest.approx([7.2005e9, 7.299e9, 2e6, 3e6], abs=6e4)


def test_neighbours_in_superpositions_show_their_zz_as_two_tones(calibrated):
    experiment = f"""
for_each: {{q: [q0, q1]}}
sweep: {{tau: {{from: 0 us, to: 6 us, points: 41}}}}
shots: 100
sequence: [wait: 2 ms, {X90}, wait: tau, {X90}, {MEASURE % "0 Hz"}]
fit: {{beat: {{model: two_tone, x: tau, y: m_i}}}}
calibrate: {{q.found: beat.splitting}}
"""
    found = calibrated(experiment, TRANSMONS, QUBITS)
    assert [hertz(found[q]["found"]) for q in ("q0", "q1")] == pytest.approx([3e5, 3e5], abs=1.5e4)


def test_a_warm_ions_flops_and_counts(calibrated, tmp_path):
    shutil.copy(ROOT / "configs" / "trap" / "calibration.yaml", tmp_path)
    bench = (ROOT / "configs" / "trap" / "bench.yaml").read_text().replace("../../device_db/kasli.py", str(KASLI))
    bench = bench.replace("nbar: 9", "nbar: 0.8").replace("nbar: 4", "nbar: 0").replace("t2: 10 ms", "t2: 300 us")
    probes = "".join(
        f"""
  - call: {{block: prepare, with: {{one: ion}}}}
  - call: {{block: drive, with: {{one: ion, detuning: 83 kHz {sign} 1.459 MHz, length: t}}}}
  - call: {{block: detect, with: {{one: ion, result: {name}_counts}}}}"""
        for name, sign in (("red", "-"), ("blue", "+"))
    )
    experiment = f"""
include: [{ROOT}/qhil/routines/ion/_ion_blocks.yaml]
for_each: {{ion: [ion0]}}
sweep: {{t: {{from: 0 us, to: 300 us, points: 31}}}}
shots: 450
keep: shots
sequence: {probes}
derive: {{red: red_counts < 10, blue: blue_counts < 10}}
fit:
  flop: {{model: thermal_sideband, x: t, y: blue, fixed: {{lamb_dicke: 0.093}}}}
  ratio: {{model: sideband_ratio, x: t, y: red, y2: blue}}
  counts: {{model: poisson_mixture, x: t, y: blue_counts}}
expect: {{flop.decay: {{near: 600 us, within: 250 us}}, counts.dark: {{near: 0.9, within: 0.1}}}}
calibrate: {{ion.mode.nbar: ratio.nbar, ion.mode.doppler_nbar: flop.nbar, ion.threshold: counts.threshold}}
"""
    found = calibrated(experiment, bench)["ion0"]
    assert [found["mode"]["nbar"], found["mode"]["doppler_nbar"]] == pytest.approx([0.82, 0.82], abs=0.15)
    assert found["threshold"] == 8
