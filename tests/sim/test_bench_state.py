"""A bench has a state: its biases and idle outputs are applied, heard by the devices, shown, and held by the check."""

import json
import re

import pytest

from qhil import InputError
from qhil.checker.errors import MismatchError
from qhil.runners import preparing, rig
from qhil.runners.checking import check_plan
from tests.sim import stand_ins
from tests.support import BENCHES, KASLI, checked, run, scan_of, write

CRATE = f"""
    instruments:
      kasli: {{type: artiq, device_db: {KASLI.with_name("kasli_analog.py")}}}
      cluster: {{type: qblox, modules: {{2: QCM, 4: QCM-RF}}}}
    channels:
      cool: {{output: kasli.urukul0_ch0, frequency: 200 MHz, attenuation: 12 dB, idle: enabled}}
      probe: {{output: kasli.urukul0_ch2, frequency: 220.003 MHz, attenuation: 6 dB}}
      pump: {{output: kasli.ttl4}}
      pmt: {{input: kasli.pmt, max_rate: 200 kHz}}
      endcap: {{output: kasli.zotino0.0, offset: 0.3}}
      coil: {{output: kasli.zotino0.1, offset: -0.2, idle: disabled}}
      flux: {{output: cluster.2.out0, offset: 0.1}}
      gate: {{output: cluster.2.out1}}
      twpa: {{output: cluster.4.out0, lo: 5 GHz, frequency: 5.1 GHz, amplitude: 0.5, idle: enabled}}
    simulate:
      ion: {{model: ion, drive: probe, reset: pump, detect: cool, counter: pmt, frequency: 220.003 MHz,
            rabi_rate: 125 kHz, bright: 100 kHz, dark: 1 kHz}}
"""
DETECT = "parallel: [pulse: {channel: cool, duration: 300 us}, count: {channel: pmt, duration: 300 us, as: counts}]"
FLIP = f"shots: 100\nsequence: [pulse: {{channel: probe, duration: 4 us}}, {DETECT}]\nderive: {{dark: counts < 7}}"
PUMPED = FLIP.replace(f"{DETECT}", f"pulse: {{channel: pump, duration: 20 us}}, {DETECT}")
SWEPT = f"""
    sweep: {{v: {{from: 0.28, to: 0.32, points: 5}}}}
    shots: 3
    channels: {{endcap: {{offset: v}}}}
    sequence: [{DETECT}]
"""
ON_CLUSTER = "shots: 3\nsequence: [pulse: {channel: gate, duration: 1 us, amplitude: 0.2}]"


def chip(flux, more=""):
    text = (BENCHES / "two_transmons.yaml").read_text().replace("calibration: ", f"calibration: {BENCHES}/")
    text = re.sub(r"q1\.flux: \{output.*", f"q1.flux: {{output: {flux}, offset: 0.02}}", text)
    return text.replace("instruments:\n", f"instruments:\n{more}")


@pytest.mark.parametrize(
    "bench", [chip("cluster.2.out0"), chip("dc.2.out0", "  dc: {type: qblox, modules: {2: QCM}}\n")]
)
def test_a_bias_tunes_the_qubit_though_the_experiment_does_not_name_it(tmp_path, bench):
    experiment = """
        sweep: {t: {from: 0 ns, to: 1000 ns, step: 20 ns}}
        shots: 100
        sequence:
          - wait: 600 us
          - pulse: q1.x90
          - wait: t
          - pulse: {use: q1.x90, phase: 10 MHz * t * 360 deg}
          - measure: {use: q1.measurement, as: p1}
        fit: {fringe: {model: cosine, x: t, y: p1}}
    """
    assert run(tmp_path, experiment, bench).fits["fringe"]["frequency"].value == pytest.approx(13.9e6, abs=0.1e6)


@pytest.mark.parametrize(
    ("pump", "dark"), [("", 0.5), ("idle: enabled", 0), ("inverted: true", 0.5), ("inverted: true, idle: enabled", 0)]
)
def test_a_beam_that_is_left_on_keeps_the_ion_pumped(tmp_path, pump, dark):
    result = run(tmp_path, FLIP, CRATE.replace("kasli.ttl4", f"kasli.ttl4, {pump}"))
    assert result.dataset.dark.item() == pytest.approx(dark, abs=0.02)


@pytest.mark.parametrize("pump", ["inverted: true", "latency: {open: 2 ms, close: 1990 us}"])
def test_a_device_sees_an_inverted_line_or_a_shutter_as_the_experiment_means_it(tmp_path, pump):
    assert run(tmp_path, PUMPED, CRATE.replace("kasli.ttl4", f"kasli.ttl4, {pump}")).dataset.dark.item() == 0


def test_the_sheet_shows_what_is_held(qhil, tmp_path):
    path = write(tmp_path, FLIP, CRATE.replace("kasli.ttl4", "kasli.ttl4, idle: enabled"))
    held = {each.pop("channel"): each for each in json.loads(qhil("show", path, "--json").out)["held"]}
    assert held == {
        "pump": {"amplitude": None, "frequency_hz": None},
        "endcap": {"amplitude": 9830 / 32768, "frequency_hz": None},
        "coil": {"amplitude": -6554 / 32768, "frequency_hz": None},
        "flux": {"amplitude": 0.1, "frequency_hz": None},
        "twpa": {"amplitude": 0.5, "frequency_hz": 5.1e9},
    }
    assert re.search(r"endcap +held +0\.3\n", qhil("show", path).out)
    assert qhil("show", path, "-o", "sheet.svg").code == 0


def test_an_instrument_that_is_not_used_is_not_contacted_and_its_biases_are_unverified(tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr(rig, "open_backend", stand_ins.posing(lambda *step: steps.append(step)))
    result = run(tmp_path, ON_CLUSTER, CRATE)
    assert {name for name, _ in steps} == {"cluster"}
    assert any("'kasli'" in note and "unverified: endcap = 0.3, coil = -0.2" in note for note in result.notes)


def test_qhil_idle_sets_every_instrument_and_plays_nothing(qhil, tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr(rig, "open_backend", stand_ins.posing(lambda *step: steps.append(step)))
    write(tmp_path, FLIP, CRATE)
    finished = qhil("idle", "bench.yaml")
    assert finished.code == 0
    assert steps == [(name, step) for name in ("kasli", "cluster") for step in ("connect", "upload", "idle", "close")]
    states = {line.split()[0]: line.split(maxsplit=2)[2] for line in finished.out.splitlines()[:-1]}
    assert states == dict.fromkeys(("probe", "pump", "coil", "gate"), "off") | {
        "cool": "1 at 200 MHz",
        "endcap": "0.3",
        "flux": "0.1",
        "twpa": "0.5 at 5.1 GHz",
    }
    assert "simulated" in finished.out.splitlines()[-1]


def test_qhil_idle_goes_on_to_the_other_instruments_after_a_fault(qhil, tmp_path, monkeypatch):
    steps = []

    def note(name, step):
        steps.append((name, step))
        if (name, step) == ("kasli", "connect"):
            raise rig.InstrumentError("no answer")

    monkeypatch.setattr(rig, "open_backend", stand_ins.posing(note))
    write(tmp_path, FLIP, CRATE)
    assert (qhil("idle", "bench.yaml").code, ("cluster", "idle") in steps) == (3, True)


IDLING = "between_shots: idle\nperiod: 1 ms\n"
SLEWED = CRATE.replace("offset: 0.3", "offset: 0.3, slew: 0.1 / ms").replace("offset: 0.1", "offset: 0.1, slew: 1 / ms")
SWEPT_FLUX = f"sweep: {{v: {{values: [0.2, 0.4]}}}}\nchannels: {{flux: {{offset: v}}}}\n{ON_CLUSTER}"
ON_TWPA = "shots: 3\nsequence: [pulse: {channel: twpa, duration: 1 us}]"


@pytest.mark.parametrize(
    ("experiment", "bench", "old", "new"),
    [
        pytest.param(FLIP, CRATE, ", offset: 0.3", "", id="an unnamed bias is lost"),
        pytest.param(FLIP, CRATE, "offset: 0.3", "offset: 0.3001", id="an unnamed bias is wrong"),
        pytest.param(FLIP, CRATE, "offset: 0.3", "offset: 0.3, idle: disabled", id="a bias ends at 0"),
        pytest.param(FLIP, CRATE, "-0.2, idle: disabled", "-0.2", id="a coil is left on"),
        pytest.param(SWEPT, CRATE, ", offset: 0.3", "", id="a swept bias rests at 0"),
        pytest.param(SWEPT, SLEWED, "0.1 / ms", "0.12 / ms", id="a bias moves too fast"),
        pytest.param(FLIP, CRATE, "12 dB, idle: enabled", "12 dB", id="the cooling light is left off"),
        pytest.param(FLIP, CRATE, "6 dB", "6 dB, idle: enabled", id="the probe is left on"),
        pytest.param(PUMPED, CRATE, "kasli.ttl4", "kasli.ttl4, inverted: true", id="a line is inverted"),
        pytest.param(PUMPED, CRATE, "ttl4", "ttl4, latency: {open: 1 us, close: 0 us}", id="a shutter opens early"),
        pytest.param(IDLING + FLIP, CRATE, "between_shots: idle\n", "", id="dark between shots"),
        pytest.param(FLIP, CRATE.replace(", offset: 0.3", ""), "zotino0.0", "zotino0.0, offset: 0.3", id="stray bias"),
        pytest.param(ON_CLUSTER, CRATE, ", offset: 0.1", "", id="a Cluster's bias is lost"),
        pytest.param(ON_CLUSTER, CRATE, "offset: 0.1", "offset: 0.8", id="a Cluster's bias is wrong"),
        pytest.param(ON_CLUSTER, CRATE, "offset: 0.1", "offset: 0.1, idle: disabled", id="a Cluster's bias ends"),
        pytest.param(SWEPT_FLUX, SLEWED, "slew: 1 / ms", "slew: 1.2 / ms", id="a Cluster's bias moves too fast"),
        pytest.param(ON_TWPA, CRATE, "0.5, idle: enabled", "0.5", id="a Cluster's tone is left off"),
        pytest.param(IDLING + ON_TWPA, CRATE, "between_shots: idle\n", "", id="a Cluster is silent between shots"),
    ],
)
def test_programs_that_were_compiled_for_another_state_are_refused(tmp_path, experiment, bench, old, new):
    scan = checked(tmp_path, experiment, bench).scan
    assert old in experiment + bench
    plan = preparing.plan_for(scan_of(tmp_path, experiment.replace(old, new), bench.replace(old, new)))
    with pytest.raises(MismatchError):
        check_plan(scan, plan)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("offset: 0.3", "offset: 0.3, slew: 0.1", "is not a rate"),
        ("offset: 0.3", "offset: 0.3, slew: 0 / ms", "is not a rate"),
        ("offset: 0.3", "offset: 0.3, inverted: true", "no TTL or marker"),
        ("6 dB", "6 dB, latency: {open: 1 us, close: 2 us}", "no TTL or marker"),
        ("kasli.ttl4", "kasli.ttl4, latency: {open: 1 us}", "'close' is missing"),
        ("kasli.ttl4", "kasli.ttl4, slew: 1 / ms", "no DC offset"),
        ("kasli.zotino0.0", "kasli.zotino7.0", "zotino7"),
        ("coil: {output: kasli.zotino0.1, offset: -0.2", "again: {output: kasli.ttl4, inverted: true", "differ in"),
    ],
)
def test_a_state_that_an_output_cannot_have_is_refused_at_its_line(tmp_path, old, new, words):
    with pytest.raises(InputError, match=words) as caught:
        checked(tmp_path, FLIP, CRATE.replace(old, new))
    assert new in (tmp_path / "bench.yaml").read_text().splitlines()[caught.value.location.line - 1]
