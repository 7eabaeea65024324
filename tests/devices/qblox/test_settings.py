"""A bench's `settings`, what other tools leave in a Cluster, its system status, and the time of flight."""

import re
import subprocess
import sys

import numpy as np
import pytest

from qhil.devices.qblox.driver import found_settings
from qhil.devices.qblox.dummy import DummyCluster
from qhil.model.resolve.loading import load_bench
from qhil.results.store.reader import read_stored
from qhil.runners.rig import idle_bench
from qhil.support.errors import InputError, InstrumentError
from qhil.targets.qblox.hardware import MODULE_TYPES
from qhil.targets.qblox.settings import _vendors_cluster
from tests.devices.qblox.clusters import connected, play, report_after_start
from tests.support import EXPERIMENTS, checked, plan_of, run, write

MEASURE = "sequence: [measure: {channel: line, frequency: 7.1 GHz, duration: 1 us, amplitude: 0.5, as: m}]"


def bench(line="", cluster="", flight="148 ns", module="QRM-RF"):
    return f"""
        instruments:
          cluster: {{type: qblox, modules: {{2: QCM, 6: {module}}}, {cluster}}}
        channels:
          line: {{output: cluster.6.out0, input: cluster.6.in0, lo: 7 GHz, time_of_flight: {flight}, {line}}}
          flux: {{output: cluster.2.out0}}
        simulate:
          loop: {{model: cable, from: line, to: line, delay: {flight}}}
    """


def signal(result):
    return (result.dataset["m_i"] + 1j * result.dataset["m_q"]).values


@pytest.fixture
def left(monkeypatch):
    """What another tool left in the module of every dummy that is opened."""
    settings, open_dummy = {}, DummyCluster._open

    def open_used(self):
        instrument = open_dummy(self)
        for name, value in settings.items():
            module = instrument.module6
            (module if name in module.parameters else module.sequencer0).parameters[name].set(value)
        return instrument

    monkeypatch.setattr(DummyCluster, "_open", open_used)
    return settings


@pytest.mark.parametrize(
    ("module", "flight_ns", "line", "left_ns"),
    [
        ("QRM-RF", 148, "", 0),
        ("QRM-RF", 96, "", 0),
        ("QRM-RF", 300, "", 45),
        ("QRM-RF", 80, "", -16),
        ("QRM-RF", 20, "", 20),
        ("QRC", 376, "", 0),
        ("QRM-RF", 148, "settings: {nco_prop_delay_comp_en: false}", 148),
        ("QRM-RF", 148, "settings: {nco_prop_delay_comp: 12}", -10),
    ],
)
def test_the_phase_turns_by_the_flight_that_is_not_compensated(tmp_path, module, flight_ns, line, left_ns):
    experiment = f"sweep: {{f: {{from: 7.1 GHz, to: 7.107 GHz, points: 8}}}}\n{MEASURE.replace('7.1 GHz', 'f')}"
    wiring = bench(line, flight=f"{flight_ns} ns", module=module)
    expected = 0.5 * np.exp(-2j * np.pi * np.linspace(0.1, 0.107, 8) * left_ns)
    np.testing.assert_allclose(signal(run(tmp_path, experiment, wiring)), expected, atol=1e-4)
    notes = [note for note in checked(tmp_path, experiment, wiring).plan.notes if "time of flight" in note]
    assert [note.rpartition("once in ")[2] for note in notes] == ([f"{1000 / abs(left_ns):.3g} MHz"] if left_ns else [])


def test_a_resonator_is_turned_as_a_cable_is(tmp_path):
    def reading(line):
        qubit = "{model: transmon, readout: line, frequency: 5 GHz, rabi_rate: 1 MHz, resonator: RESONATOR}"
        wiring = re.sub("{model: cable.*", qubit, bench(line))
        return signal(run(tmp_path, MEASURE, wiring.replace("RESONATOR", "{frequency: 7.1 GHz, linewidth: 1 MHz}")))

    assert reading("") == pytest.approx(0.5, abs=1e-4)
    assert reading("settings: {nco_prop_delay_comp_en: false}") == pytest.approx(0.5 * np.exp(-29.6j * np.pi), abs=1e-4)


def test_given_settings_are_written_and_the_rest_are_left_and_recorded(tmp_path, left):
    left |= {"mixer_corr_phase_offset_degree": 3.0, "out0_offset_path0": 5.0, "in0_att": 20}
    line = "settings: {in0_att: 6, mixer_corr_gain_ratio: 1.25, out0_in0_lo_freq_cal_type_default: lo only}"
    prepared = checked(tmp_path, MEASURE, bench(line, "settings: {reference_source: internal}"))
    assert any("without `mixer_corr_gain_ratio`" in note for note in prepared.plan.notes)
    with connected(prepared.scan) as backend:
        before = backend.describe()
        data = play(backend, prepared.plan.batches[0], lambda close: 0.5)
        instrument = backend.controls.instrument
        assert (instrument.reference_source(), instrument.module6.in0_att()) == ("internal", 6)
        assert instrument.module6.sequencer0.mixer_corr_gain_ratio() == 1.25
        assert backend.describe() == before
    assert abs(data["m_i"].mean + 1j * data["m_q"].mean) == pytest.approx(0.5 * 10 ** (-6 / 20))
    assert float(before["settings.6.line.mixer_corr_phase_offset_degree"]) == pytest.approx(3)
    assert float(before["settings.6.out0_offset_path0"]) == pytest.approx(5)
    assert before["settings.6.in0_att"] == "6" and before["settings.6.out0_fir_config"] == "bypassed"
    assert before["settings.reference_source"] == "internal" and before["system status"].startswith("RESOLVED TEMP")


def test_a_stale_setting_stops_the_run_with_lines_that_work_when_pasted(tmp_path, left):
    left |= {
        "in0_att": 20,
        "out0_fir_config": "delay_comp",
        "in0_offset_path1": 0.01,
        "marker2_fir_config": "delay_comp",
    }
    with pytest.raises(InputError, match=r"bench\.yaml:4.*in0_att is 20") as raised:
        run(tmp_path, MEASURE, bench("settings: {mixer_corr_gain_ratio: 1.25}"), runner="dummy")
    reset, same = re.findall(r"settings: {.*}", raised.value.remedy)
    assert "marker2" not in str(raised.value) and "mixer_corr_gain_ratio: 1.25" in reset
    kept = "settings: {in0_att: keep, out0_fir_config: keep, in0_offset_path1: keep}"
    for line, amplitude, filtered in ((reset, 0.5, "bypassed"), (same, 0.05, "delay_comp"), (kept, 0.05, "delay_comp")):
        result = run(tmp_path, MEASURE, bench(line), runner="dummy")
        assert signal(result) == pytest.approx(amplitude, abs=1e-4)
        assert read_stored(result.path).provenance.details["cluster.settings.6.out0_fir_config"] == filtered


@pytest.mark.parametrize(
    ("line", "cluster", "words"),
    [
        ("in0_at: 6", "", "4.*have a setting `in0_at`.*in0_att"),
        ("in0_att: 7", "", "4.*`in0_att` cannot be 7.*Multiples of 2"),
        ("mixer_corr_gain_ratio: true", "", "4.*cannot be true"),
        ("nco_prop_delay_comp: 1.5", "", "4.*cannot be 1.5"),
        ("nco_prop_delay_comp_en: keep", "", "4.*takes a value"),
        ("out0_latency: 1", "", "4.*have a setting"),
        ("reference_source: internal", "", "4.*under the `settings` of 'cluster'"),
        ("out0_att: 10", "", "4.*qhil sets `out0_att` itself.*`attenuation`"),
        ("sync_en: keep", "", "4.*qhil sets `sync_en` itself"),
        ("marker0_inv_en: true", "", "4.*does not simulate `marker0_inv_en`.*inverted"),
        ("", "reference_source: outside", "2.*cannot be outside"),
        ("", "in0_att: 6", "2.*a Cluster has no setting"),
        ("", "ext_trigger_input_trigger_en: true", "2.*qhil sets"),
    ],
)
def test_a_setting_is_checked_against_the_vendors_driver(tmp_path, line, cluster, words):
    with pytest.raises(InputError, match=rf"(?s)bench\.yaml:{words}"):
        checked(tmp_path, MEASURE, bench(f"settings: {{{line}}}", f"settings: {{{cluster}}}"))


def test_a_bench_with_no_settings_is_simulated_without_the_vendors_package(tmp_path):
    script = "import sys, qhil; qhil.run(sys.argv[1]); sys.exit('qblox_instruments' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, EXPERIMENTS / "resonator.yaml"], cwd=tmp_path, check=True)


def test_the_system_status_is_read_before_and_after_each_batch(tmp_path, monkeypatch):
    from qblox_instruments import SystemStatus

    prepared = checked(tmp_path, MEASURE, bench())
    with connected(prepared.scan) as backend:
        instrument = backend.controls.instrument
        usual = instrument.get_system_status()
        for text, words in [
            ("ERROR;TEMPERATURE_OUT_OF_RANGE,", "ERROR, with TEMPERATURE_OUT_OF_RANGE"),
            ("CRIT_ERROR;", "CRIT_ERROR"),
            ("RESOLVED;PLL_UNLOCKED,", "with PLL_UNLOCKED"),
            ("OKAY;SLOT_6_DDC_ADC_OVERRANGE,", "with slot6:DDC_ADC_OVERRANGE"),
        ]:
            for answers in ([SystemStatus.from_string(text)], [usual, SystemStatus.from_string(text)]):
                monkeypatch.setattr(instrument, "get_system_status", iter(answers).__next__)
                with pytest.raises(InstrumentError, match=words) as raised:
                    play(backend, prepared.plan.batches[0])
                assert raised.value.exit_code == 3


def test_a_batch_that_is_stopped_unasked_is_taken_again(tmp_path, monkeypatch):
    start, stops = DummyCluster.start, ["OKAY;STOPPED;FORCED_STOP,;;;"]

    def start_and_stop(backend):
        with monkeypatch.context() as patch:
            if stops:
                report_after_start(patch, backend, 6, 0, stops.pop())
            start(backend)

    monkeypatch.setattr(DummyCluster, "start", start_and_stop)
    assert signal(run(tmp_path, MEASURE, bench(), runner="dummy")) == pytest.approx(0.5, abs=1e-4) and not stops


def test_a_qrcs_control_sequencers_are_given_no_setting_of_an_acquisition(tmp_path):
    prepared = checked(tmp_path, MEASURE, bench(module="QRC"))
    with connected(prepared.scan) as backend:
        for sequencer in backend.controls.modules[6].sequencers:
            sequencer.thresholded_acq_trigger_en(True)
        play(backend, prepared.plan.batches[0])
        sending = [each.thresholded_acq_trigger_en() for each in backend.controls.modules[6].sequencers]
    assert sending == [False] * 8 + [True] * 4


@pytest.mark.parametrize("kind", MODULE_TYPES.values(), ids=MODULE_TYPES)
def test_the_module_table_agrees_with_the_vendors_driver(kind):
    module = _vendors_cluster(kind.name).modules[0]
    sequencer = module.sequencers[0]

    def count(pattern, target=module):
        return sum(bool(re.fullmatch(pattern, name)) for name in target.parameters)

    assert (len(module.sequencers), count(r"out\d_latency")) == (kind.sequencers, kind.outputs)
    assert count(r"in\d_(gain|att)") == kind.inputs and (count("mod_en_awg", sequencer) == 0) == kind.always_modulates
    assert [name for name in module.parameters if name.endswith("_lo_freq")] == [f"{n}_freq" for n in kind.lo_names]
    assert all(name.startswith(f"out{number}_") for number, name in enumerate(kind.lo_names))
    assert count(r".*_lo_en") == len(kind.lo_names) * kind.lo_has_enable
    assert count(r"marker\d_fir_config") == len(kind.marker_bits) + len(kind.reserved_bits)
    assert len(kind.marker_bits) == (count(r"marker\d_inv_en") or 1) and set(kind.switch_bits) <= {*kind.reserved_bits}
    assert (
        not kind.inputs or f"default delay of {kind.delay_compensation_ns} ns" in sequencer.nco_prop_delay_comp.__doc__
    )
    if kind.full_scale_volts:
        assert module.out0_offset.vals.max_value == kind.full_scale_volts
    else:
        limits = module.parameters[f"{kind.lo_names[0]}_freq"].vals
        for hertz, step in ((kind.lo_range_hz.lowest, -1), (kind.lo_range_hz.highest, 1)):
            limits.validate(hertz)
            with pytest.raises(ValueError):
                limits.validate(hertz + step * kind.lo_range_hz.step)


@pytest.mark.parametrize(("module", "bit"), [("QCM", 0), ("QCM-RF", 3)])
def test_a_marker_that_was_left_inverted_is_not_called_idle(tmp_path, left, monkeypatch, module, bit):
    def idle(settings):
        instruments = f"instruments: {{cluster: {{type: qblox, modules: {{6: {module}}}}}}}"
        write(tmp_path, "", f"{instruments}\nchannels: {{shutter: {{output: cluster.6.marker{bit}, {settings}}}}}")
        idle_bench(load_bench(tmp_path / "bench.yaml").wiring, {"cluster": "dummy"})

    left[f"marker{bit}_fir_config"], read = "delay_comp", found_settings._read
    # The vendor's dummy forgets an inversion.
    monkeypatch.setattr(found_settings, "_read", lambda target, name: name == "marker0_inv_en" or read(target, name))
    with pytest.raises(InputError, match="marker0_inv_en is true") as raised:
        idle("")
    for line in re.findall(r"settings: {.*}", raised.value.remedy):
        idle(line)


@pytest.mark.parametrize(("module", "port", "bits"), [("QCM-RF", 0, 0b01), ("QCM-RF", 1, 0b10), ("QRM-RF", 0, 0b10)])
def test_an_rf_output_closes_the_switch_that_the_vendors_scheduler_does(tmp_path, module, port, bits):
    """The bits are the `default_markers` of qblox-scheduler 1.0.1, in `backends/qblox/instrument_compilers.py`."""
    wiring = f"""
        instruments: {{cluster: {{type: qblox, modules: {{6: {module}}}}}}}
        channels: {{drive: {{output: cluster.6.out{port}, lo: 5 GHz, frequency: 5.1 GHz}}}}
    """
    plan = plan_of(tmp_path, "sequence: [pulse: {channel: drive, duration: 1 us}]", wiring)
    (sequencer,) = plan.batches[0].programs["cluster"].sequencers
    assert (sequencer.settings["marker_ovr_en"], sequencer.settings["marker_ovr_value"]) == (True, bits)
