"""The driver that `dummy` and `hardware` share, on the vendor's dummy Cluster."""

import dataclasses
import itertools
import types
from unittest.mock import Mock

import numpy as np
import pytest
from qblox_instruments import SequencerStatusFlags

from qhil.artefacts.qblox import BinMap
from qhil.devices.cosimulator import Cosimulator
from qhil.devices.physics.building import build_devices
from qhil.devices.qblox.driver import cluster as driver
from qhil.devices.qblox.driver.controls import Controls
from qhil.runners.preparing import load
from qhil.support.errors import InputError, InstrumentError
from tests.devices.qblox.clusters import (
    STOP,
    batch_of,
    connected,
    flip_and_measure,
    play,
    report_after_start,
    routed,
    stand_in_for_hardware,
    transport_of,
)
from tests.devices.qblox.oracle import cluster, sequencer
from tests.support import EXPERIMENTS, scan_of

TRANSMON = {2: "QCM", 4: "QCM-RF", 6: "QRM-RF"}
FLAGS = [flag.name for flag in SequencerStatusFlags]
ROUTINE = [name for name in FLAGS if name.startswith("ACQ_SCOPE") or name == "ACQ_BINNING_DONE"]


@pytest.fixture(scope="module")
def scan():
    return load(EXPERIMENTS / "rabi.yaml")


@pytest.fixture(scope="module")
def _shared(scan):
    with connected(scan) as backend:
        yield backend


@pytest.fixture
def dummy(_shared):
    """Building one takes a second, so tests share it. Ask for it before `monkeypatch`."""
    _shared.idle()
    return _shared


def measure_transmon(scan, backend, program):
    backend.upload(batch_of(program))
    backend.arm()
    cosimulator = Cosimulator({"cluster": backend.simulator()})
    cosimulator.run(
        build_devices(scan.simulated, scan.wiring, cosimulator.sources, cosimulator.waves, np.random.SeedSequence(1))
    )
    backend.start()
    backend.wait()
    return backend.fetch()


def shows_the_flip(data):
    return np.allclose(data["m"].mean, [0, 1], atol=0.06)


def counting(slot=6, index=0, bins=3):
    text = "wait_sync 4\n" + "".join(f"acquire 0,{each},2000\n" for each in (0, 2, 2)) + "stop"
    return sequencer(text, slot, index, acquisitions=[bins], bins=(BinMap("m", "a0", 1024),))


def test_the_dummy_returns_what_the_simulator_measured(scan, dummy):
    with connected(scan, "sim") as simulated:
        expected = measure_transmon(scan, simulated, flip_and_measure())
    data = measure_transmon(scan, dummy, flip_and_measure())
    assert shows_the_flip(data) and data.keys() == {"m", "m_i", "m_q"}
    for name, averages in expected.items():
        np.testing.assert_allclose(data[name].mean, averages.mean, atol=1e-7)
        assert data[name].count.tolist() == [200, 200]


@pytest.mark.parametrize(
    "forgotten",
    [
        *("out0_lo_freq", "out0_lo_en", "out0_in0_lo_freq", "out0_in0_lo_en", "nco_freq", "mod_en_awg", "demod_en_acq"),
        *("connect_out0", "connect_acq", "marker_ovr_en", "marker_ovr_value", "sync_en", "integration_length_acq"),
        *("thresholded_acq_threshold", "thresholded_acq_rotation", "nco_prop_delay_comp_en"),
        "nothing",
    ],
)
def test_a_driver_that_forgets_a_setting_gets_wrong_data(scan, dummy, monkeypatch, forgotten):
    earlier = {"out0_lo_freq": 4e9, "out0_lo_en": False, "out0_in0_lo_freq": 6e9, "out0_in0_lo_en": False}
    earlier |= {"connect_acq": "off", "integration_length_acq": 400}
    for slot in (4, 6):
        for target in (dummy.controls.modules[slot], dummy.controls.sequencer(slot, 0)):
            dummy.controls.write(target, {name: value for name, value in earlier.items() if name in target.parameters})
    write = Controls.write
    monkeypatch.setattr(
        Controls,
        "write",
        lambda self, to, settings: write(self, to, {k: v for k, v in settings.items() if k != forgotten}),
    )
    if forgotten == "sync_en":
        with pytest.raises(InstrumentError, match="needs sync_en"):
            measure_transmon(scan, dummy, flip_and_measure())
    else:
        assert shows_the_flip(measure_transmon(scan, dummy, flip_and_measure())) == (forgotten == "nothing")


@pytest.mark.parametrize(("section", "fault"), [("waveforms", "no waveform"), ("acquisitions", "no acquisition")])
def test_what_is_simulated_is_what_was_uploaded(dummy, monkeypatch, section, fault):
    load_sequence = Controls.load
    monkeypatch.setattr(
        Controls, "load", lambda self, slot, i, sequence: load_sequence(self, slot, i, {**sequence, section: {}})
    )
    with pytest.raises(InstrumentError, match=fault):
        play(dummy, batch_of(flip_and_measure(1)))


def test_rf_switches_are_closed_for_a_batch_and_open_after_it(dummy):
    def closed():
        units = {slot: dummy.controls.modules[slot].sequencers for slot in (4, 6)}
        return {slot: sum(s.marker_ovr_value() for s in each if s.marker_ovr_en()) for slot, each in units.items()}

    play(dummy, batch_of(flip_and_measure(1)))
    assert closed() == {4: 0b01, 6: 0b10}
    dummy.idle()
    assert closed() == {4: 0, 6: 0}


def test_an_lo_moves_by_one_hertz(dummy):
    for hertz in (5e9, 5e9 + 1):
        play(dummy, batch_of(cluster(sequencer(STOP, 4), module_settings={4: {"out0_lo_freq": hertz}})))
        assert dummy.controls.modules[4].out0_lo_freq() == hertz


def test_q11_stale_sync_flags_are_cleared(dummy):
    play(dummy, batch_of(cluster(*(sequencer(STOP, 4, index) for index in range(5)))))
    left_by_another = dummy.controls.sequencer(6, 3)
    left_by_another.sync_en(True)
    left_by_another.thresholded_acq_trigger_en(True)
    dummy.idle()
    play(dummy, batch_of(cluster(sequencer(STOP, 4))))
    assert [(slot, index) for slot, index, unit in dummy.controls.sequencers() if unit.sync_en()] == [(4, 0)]
    assert not left_by_another.thresholded_acq_trigger_en()


def test_q11_the_sequencer_that_blocks_is_named(dummy, monkeypatch):
    dummy.controls.sequencer(6, 3).sync_en(True)
    monkeypatch.setattr(Controls, "mute_on_network", lambda *place: None)
    with pytest.raises(InstrumentError, match=r"waits for ever for cluster\.6 sequencer 3"):
        play(dummy, batch_of(cluster(sequencer(STOP, 4))))


def test_q12_bins_of_earlier_runs_are_freed(dummy):
    dummy.controls.sequencer(6, 4).update_sequence(acquisitions={"theirs": {"num_bins": 9, "index": 0}})
    for index in (1, 2):
        play(dummy, batch_of(cluster(counting(index=index))))
        held = [list(unit.get_acquisitions()) for unit in dummy.controls.modules[6].sequencers]
        assert held == [["a0"] if each == index else [] for each in range(6)]


def test_equal_batches_share_an_upload_but_no_data(dummy, monkeypatch):
    batch = batch_of(cluster(counting()))
    play(dummy, batch, lambda close: 0.5)
    monkeypatch.setattr(Controls, "load", lambda *upload: pytest.fail("uploaded again"))
    data = play(dummy, batch, lambda close: 0.25)
    np.testing.assert_array_equal(data["m_i"].mean, [0.25, np.nan, 0.25])
    assert data["m_i"].count.tolist() == [1, 0, 2]
    monkeypatch.setattr(dummy.controls.sequencer(6, 0), "delete_acquisition_data", lambda all: None)
    with pytest.raises(InstrumentError, match="still holds data"):
        play(dummy, batch)


@pytest.fixture
def clock(monkeypatch):
    """The driver's time, in which each poll takes a minute."""
    clock = types.SimpleNamespace(now=0.0, on_poll=lambda: None)

    def sleep(seconds):
        clock.now += 60
        clock.on_poll()

    monkeypatch.setattr(driver, "time", types.SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    return clock


def test_q13_a_long_healthy_batch_does_not_time_out(dummy, monkeypatch, clock):
    batch = batch_of(cluster(sequencer(STOP, 4)), duration_ns=200 * 50 * 5000 * 200_000)
    dummy.upload(batch)
    report_after_start(monkeypatch, dummy, 4, 0, "OKAY;RUNNING;;;;")
    clock.on_poll = lambda: clock.now >= 10_000 and dummy.controls.sequencer(4, 0).stop_sequencer()
    play(dummy, batch)
    assert 10_000 <= clock.now < 10_100


def test_q13_a_hang_times_out_and_names_who_waits_for_whom(dummy, monkeypatch, clock):
    batch = batch_of(cluster(sequencer(STOP, 4, 0), sequencer(STOP, 4, 1)), duration_ns=100 * 10**9)
    dummy.upload(batch)
    report_after_start(monkeypatch, dummy, 4, 1, "OKAY;Q1_STOPPED;;;;")
    clock.on_poll = lambda: dummy.controls.sequencer(6, 5).sync_en(True)
    with pytest.raises(InstrumentError, match=r"^cluster\.4 sequencer 1 \(ch4_1\) did not stop within 230 s") as raised:
        play(dummy, batch)
    assert "also waits for cluster.6 sequencer 5" in raised.value.remedy and clock.now == 240


def test_every_error_flag_is_an_instrument_error_that_names_the_sequencer(dummy, monkeypatch):
    batch = batch_of(cluster(sequencer(STOP, 4, 0), sequencer(STOP, 4, 2)))
    dummy.upload(batch)
    for flag, place in itertools.product(sorted(set(FLAGS) - set(ROUTINE)), range(3)):
        lists = ";".join(f"{flag}," if each == place else "" for each in range(3))
        with monkeypatch.context() as patch, pytest.raises(InstrumentError) as raised:
            report_after_start(patch, dummy, 4, 2, f"OKAY;STOPPED;{lists};")
            play(dummy, batch)
        assert raised.value.cause.startswith(f"cluster.4 sequencer 2 (ch4_2) reports {flag} ")
        assert raised.value.exit_code == 3
    report_after_start(monkeypatch, dummy, 4, 2, f"OKAY;STOPPED;{','.join(ROUTINE)},;;;")
    assert play(dummy, batch) == {}


@pytest.mark.parametrize(
    ("status", "words"),
    [
        ("OKAY;STOPPED;7;;;;", "exit code 7"),
        ("ERROR;STOPPED;;;;broken", "an error: broken"),
        ("ERROR;RUNNING;;;CLOCK_INSTABILITY,;", "CLOCK_INSTABILITY"),
        ("ERROR;STOPPED;;;A_FLAG_OF_NEWER_FIRMWARE,;", "A_FLAG_OF_NEWER_FIRMWARE"),
    ],
)
def test_other_bad_statuses_fail_the_batch(dummy, monkeypatch, status, words):
    batch = batch_of(cluster(sequencer(STOP, 4)))
    dummy.upload(batch)
    report_after_start(monkeypatch, dummy, 4, 0, status)
    with pytest.raises(InstrumentError, match=rf"cluster\.4 sequencer 0 .*{words}"):
        play(dummy, batch)


def test_a_sequencer_that_does_not_arm_fails_the_batch(dummy, monkeypatch):
    dummy.upload(batch := batch_of(cluster(sequencer(STOP, 4))))
    monkeypatch.setitem(transport_of(dummy.controls.instrument, 4)._cmds, "SEQuencer#:ARM", lambda *command: None)
    with pytest.raises(InstrumentError, match=r"sequencer 0 \(ch4_0\) is STOPPED after it was armed"):
        play(dummy, batch)


def test_a_program_that_does_not_assemble_is_reported_without_its_waveforms(dummy, capsys):
    program = cluster(sequencer("wait_sync 4\nplya 0,0,4\nstop", 4, waveforms=[[0.123456] * 500]))
    with pytest.raises(InstrumentError, match=r"cluster\.4 sequencer 0 .* refuses its upload: .*assembly") as raised:
        dummy.upload(batch_of(program))
    assert "0.123456" not in str(raised.value) and not capsys.readouterr().out


def triggered(shots=3):
    text = f"wait_sync 4\nmove {shots},R0\ntop: wait_trigger 15,4\nwait 500\nloop R0,@top\nstop"
    settings = {"ext_trigger_input_trigger_en": True, "ext_trigger_input_trigger_address": 15}
    return batch_of(cluster(sequencer(text, 4), cluster_settings=settings, triggers=shots))


@pytest.mark.parametrize("name", ["sim", "dummy"])
def test_a_missed_or_extra_trigger_fails_the_batch(scan, dummy, name):
    with connected(scan, "sim") as simulated:
        backend, batch = {"sim": simulated, "dummy": dummy}[name], triggered()
        for arrivals_ns, fault in [
            ([1000, 3000], "a trigger that never comes"),
            ([1000, 2000, 3000, 5000], "counted 4 triggers, and this batch sends 3"),
            ([1000, 1300, 3000, 5000], "counted 4 triggers"),  # One that no sequencer was waiting for.
        ]:
            with pytest.raises(InstrumentError, match=fault):
                play(backend, batch, arrivals_ns=arrivals_ns)
            assert play(backend, batch, arrivals_ns=[1000, 3000, 5000]) == {}


def test_a_driver_that_forgets_the_trigger_input_gets_no_triggers(dummy, monkeypatch):
    play(dummy, triggered(), arrivals_ns=[1000, 3000, 5000])
    dummy.idle()
    write = Controls.write
    monkeypatch.setattr(
        Controls, "write", lambda self, to, settings: to is self.instrument or write(self, to, settings)
    )
    with pytest.raises(InstrumentError, match="never comes"):
        play(dummy, triggered(), arrivals_ns=[1000, 3000, 5000])


def test_hardware_compares_its_trigger_count_and_reads_each_modules_errors(scan, monkeypatch, clock):
    stand_in_for_hardware(monkeypatch, TRANSMON | {9: "QTM", 11: "QSM"})
    with connected(scan, "hardware") as backend:
        instrument, batch = backend.controls.instrument, triggered()
        assert backend.simulator() is None and backend.describe()["backend"] == "hardware"
        instrument.module9.sequencer7.sync_en(True)
        monkeypatch.setattr(instrument, "get_trigger_monitor_count", {15: 3}.get)
        assert play(backend, batch) == {} and not instrument.module9.sequencer7.sync_en()

        monkeypatch.setattr(instrument, "get_trigger_monitor_count", {15: 4}.get)
        with pytest.raises(InstrumentError, match="counted 4 triggers"):
            play(backend, batch)

        monkeypatch.setattr(instrument, "get_trigger_monitor_count", {15: 2}.get)
        report_after_start(monkeypatch, backend, 4, 0, "OKAY;RUNNING;;;;")
        with pytest.raises(InstrumentError, match="counted 2 triggers"):
            play(backend, batch)

        module = transport_of(instrument, 4)
        module._cmds["SEQuencer#:PROGram"] = lambda *command: module._system_error.append("-1,Assembly failed.")
        with pytest.raises(InstrumentError, match=r"cluster\.4 sequencer 0 .*Assembly failed"):
            backend.upload(triggered(4))


def test_hardware_goes_idle_over_a_new_connection_when_the_old_one_is_broken(scan, monkeypatch):
    opened = stand_in_for_hardware(monkeypatch, TRANSMON)
    with connected(scan, "hardware") as backend:
        backend.upload(batch_of(flip_and_measure(1)))
        transport_of(opened[0], 4)._is_closed = True
        backend.idle()
        assert len(opened) == 2 and "SEQuencer#:STOP" in transport_of(opened[1], 4)._cmd_hist

        transport_of(opened[1], 4)._is_closed = True
        monkeypatch.setattr("qblox_instruments.Cluster", Mock(side_effect=ConnectionRefusedError))
        opened[1].module6.sequencer0.connect_out0(True)
        with pytest.raises(InstrumentError, match="cluster may not be idle"):
            backend.idle()
        assert opened[1].module6.sequencer0.connect_out0() == "off"


@pytest.mark.parametrize(
    ("found", "bench", "words"),
    [
        ({4: "QCM"}, {"modules": {4: "QCM-RF"}}, "slot 4 of 'cluster' holds QCM, and the bench says QCM-RF"),
        ({}, {"modules": {4: "QCM-RF"}}, "slot 4 of 'cluster' holds nothing"),
        ({4: "QCM-RF"}, {"modules": {4: "QCM-RF"}, "isa": 1}, "runs ISA 2, and the bench says 1"),
        ({}, {"address": None}, "has no address"),
    ],
)
def test_hardware_is_checked_against_the_bench(tmp_path, monkeypatch, found, bench, words):
    scan = scan_of(tmp_path, "qhil: 1\nsequence: [pulse: q0.x90]")
    opened = stand_in_for_hardware(monkeypatch, found)
    backend = driver.ClusterDriver(scan, dataclasses.replace(scan.wiring.instruments["cluster"], **bench))
    with pytest.raises(InputError, match=words) as raised:
        backend.connect()
    assert raised.value.location.file.endswith("transmon.yaml") and raised.value.location.line
    assert not any(instrument.is_valid(instrument) for instrument in opened)


@pytest.mark.parametrize(
    ("module", "slot", "outputs", "inputs", "paths"),
    [("QRM", 8, "out0_1", "in0_1", (0, 1)), ("QRM-RF", 6, "out0", "in0", (0, 1)), ("QRC", 10, "out1", "in1", (2, 3))],
)
def test_shots_weights_and_traces_come_back_as_simulated(tmp_path, module, slot, outputs, inputs, paths):
    bench = f"""
        qhil: 1
        instruments: {{cluster: {{type: qblox, modules: {{{slot}: {module}}}}}}}
        channels: {{line: {{output: cluster.{slot}.{outputs}, input: cluster.{slot}.{inputs}}}}}
    """
    scan = scan_of(tmp_path, "qhil: 1\nsequence: [pulse: {channel: line, duration: 1 us}]", bench)
    ports = routed(module, f"{slot}.{outputs}", f"{slot}.{inputs}")
    weighed = sequencer(
        "wait_sync 4\nacquire_weighed 0,0,0,1,1000\nacquire_weighed 0,1,0,1,1000\nstop",
        slot,
        weights=[[0.5] * 8, [1.0] * 8],
        acquisitions=[2],
        bins=(BinMap("w", "a0", 8, per_shot=True, state=True),),
        **ports,
    )
    text = "wait_sync 4\nacquire 0,0,20000\nacquire 0,0,20000\nstop"
    bins = (BinMap("t", "a0", 16, trace=True),)
    traced = sequencer(text, slot, 1, acquisitions=[1], bins=bins, integration_length_acq=16, **ports)
    scope = {"scope_acq_sequencer_select": 1} | {f"scope_acq_avg_mode_en_path{path}": True for path in paths}
    batch = batch_of(cluster(weighed, traced, module_settings={slot: scope}))
    ramp = np.arange(16) * (0.02 - 0.01j)

    def late(close):
        return close["time_ns"] > 1000

    for name in ("sim", "dummy"):
        with connected(scan, name) as backend:
            data = play(
                backend, batch, lambda c: 0.25j + (0.5 if late(c) else -0.5), samples=lambda c: ramp * (1 + late(c))
            )
        assert [data[key].values.ravel().tolist() for key in ("w", "w_i", "w_q")] == [[0, 1], [-0.5, 0.5], [0.25, 0.25]]
        np.testing.assert_allclose(data["t_trace_i"].mean[0] + 1j * data["t_trace_q"].mean[0], 1.5 * ramp, atol=2**-11)
        assert (data["t_trace_i"].count == 2).all()
