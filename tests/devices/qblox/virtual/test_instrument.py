"""The virtual Cluster behaves as an instrument. Every test goes through the vendor's driver and loopback sockets."""

import numpy as np
import pytest
from pytest import approx

from qhil.devices.qblox.virtual import memories
from tests.devices.qblox.virtual.clients import (
    BENCH,
    PI,
    REST,
    bins_of,
    connected,
    drive,
    load,
    measure,
    names,
    play,
    readout,
    scope_of,
    signal_of,
    start,
)

RAMP = np.linspace(0, 0.5, 40)
GAIN = 32767 / 32768


def looped(shots, body):
    return f"wait_sync 4\nmove {shots},R0\nshot: {REST}{body}loop R0,@shot\nstop"


def flip_and_measure(cluster, flips, shots=50, qubit=0, **settings):
    driven = drive(cluster, qubit, looped(shots, (PI if flips else "wait 104\n") + "wait 2000\n"), sync_en=True)
    return driven, readout(cluster, qubit, looped(shots, "wait 104\n" + measure()), sync_en=True, **settings)


def test_a_rabi_scan_follows_the_qubit(cluster):
    scan = looped(200, "move 0,R1\nnop\npoint: {}{}add R1,1,R1\nnop\njlt R1,5,@point\n")
    pulse = "asl R1,12,R2\nnop\nset_awg_gain R2,R2\nplay 0,1,2200\n"
    driven = drive(cluster, 0, scan.format(REST, pulse), waveforms=[np.ones(200), np.zeros(200)], sync_en=True)
    reader = readout(cluster, 0, scan.format(REST, "wait 200\n" + measure("R1")), bins=5, sync_en=True)
    status = play(driven, reader)
    assert (status.status.name, status.state.name, status.err_flags) == ("OKAY", "STOPPED", [])
    assert "ACQ_BINNING_DONE" in names(status.info_flags)
    assert bins_of(reader)["threshold"] == approx([0, 0.5, 1, 0.5, 0], abs=0.12)
    assert list(bins_of(reader)["avg_cnt"]) == [200] * 5


def test_settings_and_memories_outlast_the_connection(served, cluster):
    load(cluster.module6.sequencer3, "stop", waveforms=[RAMP], weights=[RAMP[:8]], bins=3, nco_freq=12.25)
    cluster.module4.out1_att(12)
    with connected(served) as second:
        sequencer = second.module6.sequencer3
        assert (sequencer.nco_freq(), second.module4.out1_att()) == (12.25, 12)
        assert sequencer.get_waveforms()["w0"]["data"] == approx(RAMP)
        assert sequencer.get_weights()["w0"]["data"] == approx(RAMP[:8])
        assert np.isnan(signal_of(sequencer)).all() and list(bins_of(sequencer)["avg_cnt"]) == [0] * 3
        second.reset()
        assert (sequencer.nco_freq(), sequencer.get_waveforms(), second.module4.out1_att()) == (0, {}, 0)


def test_every_parameter_of_a_snapshot_can_be_read(cluster):
    modules = cluster.get_connected_modules().values()
    parts = [cluster, cluster.time, *modules, *(module.sequencer0 for module in modules)]
    read = [each for part in parts for each in part.parameters.values() if each.gettable and each.name != "sequence"]
    assert len([each.get() for each in read if not each.snapshot_exclude]) > 500


def test_an_entry_replaces_the_one_of_its_name(cluster):
    sequencer = load(cluster.module8.sequencer0, "stop", waveforms=[RAMP, RAMP], bins=3)
    sequencer.update_sequence(waveforms={"w0": {"data": [0.5], "index": 0}}, acquisitions={"m": {"num_bins": 2}})
    assert {name: len(each["data"]) for name, each in sequencer.get_waveforms().items()} == {"w0": 1, "w1": 40}
    assert len(signal_of(sequencer)) == 2


def test_registers_and_latched_settings_last_from_one_start_to_the_next(served, cluster):
    sequencer = load(cluster.module2.sequencer0, "add R1,5,R1\nset_awg_gain 16384,0\nupd_param 4\nstop", "out1")
    sequencer.set_registers({"R1": 100})
    play(sequencer), play(sequencer)
    assert sequencer.get_registers(["R1", "R2"]) == {"R1": 110, "R2": 0}
    play(load(sequencer, "play 0,0,40\nstop", waveforms=[RAMP]))
    assert [(each.duration_ns, each.amplitude) for each in served.trace.pulses("line")] == [(40, 0.25)]


def test_the_qubit_lasts_from_one_start_to_the_next(cluster):
    flip, reader, states = drive(cluster, 5, PI + "stop"), readout(cluster, 5, measure() + "stop"), []
    for flips in (False, True, False, True):
        if flips:
            play(flip)
        reader.delete_acquisition_data("m")
        play(reader)
        states.append(bins_of(reader)["threshold"][0])
    assert states == [0, 1, 1, 0]


def test_bins_add_up_until_they_are_deleted(cluster):
    reader = readout(cluster, 0, measure() + measure(2) + "stop", bins=3)
    play(reader), play(reader)
    assert list(bins_of(reader)["avg_cnt"]) == [2, 0, 2]
    assert signal_of(reader)[[0, 2]] == approx([100, 100], abs=12)
    reader.delete_acquisition_data("m")
    assert list(bins_of(reader)["avg_cnt"]) == [0, 0, 0]


@pytest.mark.parametrize(("rotation", "threshold", "state"), [(0, 9, 1), (0, 11, 0), (90, -21, 1), (90, -19, 0)])
def test_a_threshold_is_compared_with_the_turned_sum(cluster, rotation, threshold, state):
    cluster.module2.out0_offset(0.25), cluster.module2.out1_offset(0.5)
    settings = {"thresholded_acq_rotation": rotation, "thresholded_acq_threshold": threshold}
    reader = load(cluster.module8.sequencer0, "acquire 0,0,100\nstop", bins=1, integration_length_acq=100, **settings)
    play(reader)
    assert (signal_of(reader)[0], bins_of(reader)["threshold"][0]) == (approx(10 + 20j), state)


def test_weights_multiply_each_path(cluster):
    cluster.module2.out0_offset(0.25), cluster.module2.out1_offset(0.5)
    reader = load(cluster.module8.sequencer0, "acquire_weighed 0,0,0,1,4\nstop", weights=[RAMP, -np.ones(40)], bins=1)
    play(reader)
    assert signal_of(reader)[0] == approx(0.1 * RAMP.sum() - 8j)


def test_the_scope_records_the_raw_inputs_beyond_the_window(cluster):
    program = "wait_sync 4\nset_awg_gain {},0\nwait 5000\nplay 0,0,20000\n".format
    sender = load(cluster.module2.sequencer0, program(32767) + program(16384) + "stop", "out1", waveforms=[RAMP])
    reader = load(cluster.module8.sequencer2, "wait_sync 4\nacquire 0,0,25000\n" * 2 + "stop", bins=1, sync_en=True)
    sender.sync_en(True), cluster.module8.scope_acq_sequencer_select(2), cluster.module2.out0_offset(0.25)
    for averages, size in ((False, 0.5), (True, 0.75)):
        cluster.module8.scope_acq_avg_mode_en_path1(averages)
        flags = names(play(sender, reader).info_flags)
        assert "ACQ_SCOPE_DONE_PATH_1" in flags and ("ACQ_SCOPE_OVERWRITTEN_PATH_1" in flags) != averages
        scope = scope_of(reader)
        assert scope["path0"]["data"] == approx(np.full(16384, 0.1), abs=1e-3)
        assert scope["path1"]["data"] == approx(np.pad(size * RAMP, (5020, 16384 - 5060)), abs=1e-3)
        assert scope["path1"]["avg_cnt"] == 1 + averages


@pytest.mark.parametrize("lo_hz", [7.1e9, 7.0123e9])
def test_the_scope_is_not_demodulated_and_agrees_with_the_bins(cluster, lo_hz):
    cluster.module6.out0_in0_lo_freq(lo_hz)
    driven, reader = flip_and_measure(cluster, False, shots=20, nco_freq=6.85e9 - lo_hz)
    load(reader, looped(20, "reset_ph\nwait 104\n" + measure()), bins=1)
    cluster.module6.scope_acq_avg_mode_en_path0(True), cluster.module6.scope_acq_avg_mode_en_path1(True)
    play(driven, reader)
    scope = scope_of(reader)
    raw = scope["path0"]["data"] + 1j * scope["path1"]["data"]
    demodulated = raw * np.exp(-2j * np.pi * (6.85e9 - lo_hz) * 1e-9 * np.arange(len(raw)))
    assert abs(demodulated[:1000].sum()) == approx(abs(signal_of(reader)[0]), rel=0.05)
    assert signal_of(reader)[0] == approx(100, abs=8) and abs(demodulated[2000:].mean()) < 1e-3


def test_feedback_resets_a_qubit(cluster):
    half = PI.replace("16384", "8192")
    conditional = f"wait 2000\nset_cond 1,4,0,52\n{PI}set_cond 0,0,0,4\nwait 2000\n"
    driven = drive(cluster, 0, "set_latch_en 1,4\n" + looped(100, f"latch_rst 4\n{half}{conditional}"), sync_en=True)
    program = "wait 4\n" + looped(100, f"wait 108\n{measure(0)}wait 104\n{measure(1)}")
    reader = readout(cluster, 0, program, 2, sync_en=True, thresholded_acq_trigger_en=True)
    reader.thresholded_acq_trigger_address(3)
    play(driven, reader)
    before, after = bins_of(reader)["threshold"]
    assert before == approx(0.5, abs=0.2) and after < 0.12
    assert (cluster.trigger3_monitor_count(), cluster.trigger_monitor_latest()) == (round(100 * (before + after)), 3)
    cluster.reset_trigger_monitor_count(3)
    assert cluster.trigger3_monitor_count() == 0


def test_a_sequencer_waits_for_the_trigger_of_one_that_starts_later(served, cluster):
    waiting = load(cluster.module2.sequencer0, "wait_trigger 2,4\nplay 0,0,40\nstop", "out1", waveforms=[RAMP])
    start(waiting)
    assert waiting.get_sequencer_status().state.name == "RUNNING"
    settings = {"thresholded_acq_trigger_en": True, "thresholded_acq_trigger_address": 2}
    play(load(cluster.module8.sequencer0, "acquire 0,0,4\nstop", bins=1, integration_length_acq=100, **settings))
    assert waiting.get_sequencer_status().state.name == "STOPPED"
    (window,), (pulse,) = served.trace.windows("line_monitor"), served.trace.pulses("line")
    assert 336 <= pulse.start_ns - 4 - (window.start_ns + 100) <= 364


def test_external_triggers_reach_a_loop_that_serves_them(served, cluster):
    cluster.ext_trigger_input_trigger_address(7), cluster.ext_trigger_input_trigger_en(True)
    start(load(cluster.module2.sequencer0, "top: wait_trigger 7,4\nplay 0,0,40\njmp @top", "out1", waveforms=[RAMP]))
    served.trigger(3, period_ns=5000)
    cluster.stop_sequencer()
    assert list(np.diff([each.start_ns for each in served.trace.pulses("line")])) == [5000, 5000]
    assert cluster.trigger7_monitor_count() == 3


def test_five_qubits_are_read_on_one_line(cluster):
    flipped = [1, 0, 1, 1, 0]
    pairs = []
    for qubit, flips in enumerate(flipped):
        body = f"wait {4 + 200 * qubit}\n{PI if flips else 'wait 104'}\nwait {2892 - 200 * qubit}\n"
        pairs += [drive(cluster, qubit, looped(40, body), sync_en=True)]
        pairs += [readout(cluster, qubit, looped(40, "wait 1000\n" + measure()), sync_en=True)]
    play(*pairs)
    assert [bins_of(reader)["threshold"][0] for reader in pairs[1::2]] == approx(flipped, abs=0.15)


def test_one_module_may_be_started_before_the_next_is_armed(cluster):
    driven, reader = flip_and_measure(cluster, True)
    start(driven)
    assert driven.get_sequencer_status().state.name == "RUNNING"
    cluster.module6.arm_sequencer(), cluster.start_sequencer()
    assert reader.get_acquisition_status(timeout=1) and bins_of(reader)["threshold"][0] > 0.85


def test_a_flux_line_adds_pulses_to_the_modules_offset(served, cluster):
    cluster.module2.out0_offset(0.5)
    program = "wait_sync 4\nset_awg_offs 8192,-8192\nupd_param 100\nset_awg_offs 0,0\nupd_param 4\nstop"
    sender = load(cluster.module2.sequencer0, program, "out0", sync_en=True)
    windows = "wait_sync 24\nacquire 0,0,300\nacquire 0,1,4\nstop"
    reader = load(cluster.module8.sequencer0, windows, bins=2, sync_en=True, integration_length_acq=100)
    play(sender, reader)
    assert signal_of(reader) == approx([45, 20])
    begin = served.trace.syncs_ns[0]
    assert served.trace.samples("flux", begin + 3, begin + 5) == approx([0.2, 0.45])


@pytest.mark.parametrize("modulates", [False, True])
@pytest.mark.parametrize("paths", ["I Q I Q", "Q I Q I", "off Q I off", "I I Q Q"])
def test_one_sequencer_plays_on_several_outputs(served, cluster, paths, modulates):
    settings = {f"connect_out{number}": path for number, path in enumerate(paths.split())}
    program, waves = "wait_sync 4\nreset_ph\nplay 0,1,40\nstop", [RAMP, -RAMP[::-1]]
    sequencer = cluster.module2.sequencer0
    play(load(sequencer, program, waveforms=waves, sync_en=True, mod_en_awg=modulates, nco_freq=30e6, **settings))
    trace = served.trace
    tone = GAIN * (waves[0] + 1j * waves[1]) * np.exp(2j * np.pi * 0.03 * modulates * np.arange(40))
    flux, line, pair = (
        trace.samples(n, trace.syncs_ns[0] + 4, trace.syncs_ns[0] + 44) for n in ("flux", "line", "mixer")
    )
    for pin, path in zip((flux.real, line.real, pair.real, pair.imag), paths.split(), strict=True):
        assert pin == approx({"I": tone.real, "Q": tone.imag, "off": np.zeros(40)}[path], abs=1e-6)


def test_an_rf_sequencer_plays_on_both_outputs_through_each_lo(served, cluster):
    cluster.module4.out1_lo_freq(6e9)
    play(load(cluster.module4.sequencer0, f"set_mrk 3\n{PI.replace('16384', '9')}stop", mod_en_awg=True, nco_freq=3e8))
    assert [served.trace.pulses(f"cluster.4.out{n}")[0].frequency_hz for n in (0, 1)] == [5.3e9, 6.3e9]


def test_real_mode_modulates_one_path_and_adds_the_other(served, cluster):
    program = "wait_sync 4\nreset_ph\nset_awg_offs 0,8192\nplay 0,1,40\nstop"
    sequencer = load(cluster.module2.sequencer0, program, "out1", waveforms=[RAMP, RAMP[::-1]], sync_en=True)
    sequencer.mod_en_awg(True), sequencer.nco_freq(50e6), sequencer.real_mode_en(True)
    play(sequencer)
    begin = served.trace.syncs_ns[0] + 4
    wanted = GAIN * (RAMP * np.cos(2 * np.pi * 0.05 * np.arange(40)) + RAMP[::-1]) + 0.25
    assert served.trace.samples("line", begin, begin + 40).real == approx(wanted, abs=1e-6)


def test_markers_are_ored_overridden_and_inverted(served, cluster):
    def marks(first_ns):
        return f"wait_sync {first_ns}\nset_mrk 1\nupd_param 100\nset_mrk 0\nupd_param 4\nstop"

    first, second = (load(cluster.module2.sequencers[n], marks(4 + 60 * n), sync_en=True) for n in (0, 1))
    play(first, second)
    second.marker_ovr_en(True)
    play(first, second)
    cluster.module2.marker0_inv_en(True)
    assert [each.duration_ns for each in served.trace.pulses("gate")] == [160, 100, None]


def test_an_rf_switch_follows_any_sequencers_marker(served, cluster):
    tone = drive(cluster, 0, "set_awg_offs 9,0\nupd_param 4\nstop", marker_ovr_en=False)
    play(tone)
    assert not served.trace.pulses("q0.drive")
    play(load(cluster.module4.sequencer1, "set_mrk 1\nupd_param 80\nset_mrk 0\nupd_param 4\nstop"))
    assert [each.duration_ns for each in served.trace.pulses("q0.drive")] == [80]


def test_continuous_mode_repeats_a_waveform_until_it_is_turned_off(served, cluster):
    modes = {f"cont_mode_en_awg_path{path}": True for path in (0, 1)}
    sequencer = load(cluster.module2.sequencer0, "stop", "out0_1", waveforms=[RAMP, np.full(4, 0.25)], **modes)
    sequencer.cont_mode_waveform_idx_awg_path1(1), sequencer.gain_awg_path0(0.5)
    play(sequencer)
    reader = load(cluster.module8.sequencer0, "acquire 0,0,4\nstop", bins=1, integration_length_acq=40_000)
    play(reader)
    assert signal_of(reader)[0] == approx(GAIN * (1000 * 0.5 * RAMP.sum() + 10_000j), rel=1e-6)
    (
        sequencer.cont_mode_en_awg_path0(False),
        sequencer.cont_mode_en_awg_path1(False),
        reader.delete_acquisition_data("m"),
    )
    play(reader)
    assert signal_of(reader)[0] == 0


@pytest.mark.parametrize("counts", ["", "add R1,1,R1\n"])
def test_an_endless_loop_runs_beside_other_programs_until_it_is_stopped(served, cluster, counts):
    endless = load(cluster.module2.sequencer0, f"top: {counts}play 0,0,50000\njmp @top", "out0", waveforms=[RAMP])
    start(endless)
    reader = load(cluster.module8.sequencer0, "acquire 0,0,4\nstop", bins=1, integration_length_acq=100_000)
    for gain in (1, 0.5):
        endless.gain_awg_path0(gain), reader.delete_acquisition_data("m")
        assert play(reader).state.name == "STOPPED" and endless.get_sequencer_status().state.name == "RUNNING"
        assert signal_of(reader)[0] == approx(2 * gain * GAIN * RAMP.sum(), rel=1e-6)
    endless.stop_sequencer()
    status = endless.get_sequencer_status()
    assert (status.status.name, status.state.name, names(status.info_flags)) == ("OKAY", "STOPPED", ["FORCED_STOP"])
    reader.delete_acquisition_data("m"), play(reader)
    assert signal_of(reader)[0] == 0


def test_a_long_program_is_cut_short_by_a_stop_and_a_short_one_is_over_by_then(cluster):
    for turns, flags in ((100, []), (10**9, ["FORCED_STOP"])):
        start(sequencer := load(cluster.module2.sequencer0, f"move {turns},R0\ntop: wait 60000\nloop R0,@top\nstop"))
        sequencer.stop_sequencer()
        assert names(sequencer.get_sequencer_status().info_flags) == flags
    sequencer.arm_sequencer(), sequencer.stop_sequencer()
    assert names(sequencer.get_sequencer_status().info_flags) == ["DISARMED"]


def test_attenuators_gains_and_oscillators_act(cluster):
    reader, sizes = readout(cluster, 0, looped(20, measure()), sync_en=True), []
    for name, value in (("in0_att", 0), ("out0_att", 6), ("in0_att", 6), ("out0_in0_lo_en", False)):
        cluster.module6.parameters[name](value), reader.delete_acquisition_data("m")
        play(reader)
        sizes.append(abs(signal_of(reader)[0]))
    assert np.array(sizes) / sizes[0] == approx([1, 0.501, 0.251, 0], abs=0.02)
    cluster.module2.out0_offset(0.25), cluster.module8.in0_gain(6), reader.sync_en(False)
    play(baseband := load(cluster.module8.sequencer0, "acquire 0,0,4\nstop", bins=1, integration_length_acq=100))
    assert signal_of(baseband)[0] == approx(19.95, abs=0.01)


def test_the_filters_delay_an_output_and_a_marker_by_340_ns(served, cluster):
    for stage in ("exp0", "exp1", "exp2", "exp3", "fir"):
        for module, port in ((cluster.module6, "out0"), (cluster.module2, "marker0")):
            module.parameters[f"{port}_{stage}_config"]("delay_comp")
    assert cluster.module6.out0_latency() == approx(340e-9)
    late = "set_awg_offs 3277,0\nupd_param 488\nacquire 0,1,512\nset_awg_offs 0,0\nupd_param 2000\n"
    reader = readout(cluster, 0, looped(20, measure(0) + late), 2, sync_en=True)
    play(load(cluster.module2.sequencer0, "wait_sync 4\nset_mrk 1\nupd_param 4\nstop", sync_en=True), reader)
    trace, (early, on_time) = served.trace, np.abs(signal_of(reader))
    assert early / on_time == approx(0.66, abs=0.04)
    assert trace.pulses("q0.readout")[0].start_ns - trace.windows("q0.readout")[0].start_ns == 340 - 148
    assert trace.pulses("gate")[0].start_ns - trace.syncs_ns[0] == 344


def test_corrections_are_accepted_change_nothing_and_are_named(served, cluster):
    driven, reader = flip_and_measure(cluster, True, mixer_corr_gain_ratio=0.9)
    driven.mixer_corr_phase_offset_degree(-7), cluster.module4.out0_offset_path1(5.5), cluster.module4.out0_lo_cal()
    cluster.module2.out0_exp0_amplitude(0.2), cluster.module2.out0_exp0_config("enabled")
    play(load(cluster.module2.sequencer0, "play 0,0,40\nstop", "out0", waveforms=[RAMP]), driven, reader)
    assert bins_of(reader)["threshold"][0] > 0.85
    assert served.trace.pulses("flux")[0].amplitude == approx(0.5 * GAIN)
    (line,) = (each for each in served.summary if each.startswith("taken to cancel"))
    for name in ("sequencer 0 mixer_corr_gain_ratio", "phase_offset_degree", "out0_offset_path1", "out0_exp0", "CALIB"):
        assert name in line


def test_a_qrc_plays_and_reads(qhil_cluster, tmp_path):
    (tmp_path / "qrc.yaml").write_text(
        "qhil: 1\nname: qrc\ninstruments: {cluster: {type: qblox, modules: {3: QRC}}}\n"
        "channels: {loop: {output: cluster.3.out1, input: cluster.3.in1, lo: 4 GHz}}\n"
        "simulate: {cable: {model: cable, from: loop, to: loop}}\n"
    )
    with connected(qhil_cluster(tmp_path / "qrc.yaml")) as cluster:
        module = cluster.module3
        module.out1_in1_lo_freq(6e9), module.out1_att(6.0)
        assert (module.out1_in1_lo_freq(), module.out1_att(), module.in1_att()) == (6e9, 6, 0)
        settings = {"integration_length_acq": 100, "thresholded_acq_threshold": 20, "nco_freq": 10e6}
        reader = load(module.sequencer0, "set_awg_offs 16384,0\nacquire 0,0,100\nstop", "io1", bins=1, **settings)
        play(reader)
        assert (signal_of(reader)[0], bins_of(reader)["threshold"][0]) == (approx(25.06, abs=0.01), 1)
        scope = scope_of(reader)
        assert np.hypot(scope["path2"]["data"], scope["path3"]["data"]) == approx(np.full(16384, 0.2506), abs=1e-3)


def test_waveforms_stay_right_when_the_memory_for_them_is_used_again(cluster, monkeypatch):
    monkeypatch.setattr(memories, "_POOL_SAMPLES", 100)
    start(load(cluster.module2.sequencer1, "top: play 0,0,50000\njmp @top", "out1", waveforms=[-RAMP]))
    for size in (0.11, 0.22, 0.33):
        weights = [np.full(30, size)]
        cluster.module2.out0_offset(0.25)
        play(reader := load(cluster.module8.sequencer0, "acquire_weighed 0,0,0,0,4\nstop", weights=weights, bins=1))
        assert signal_of(reader)[0].real == approx(3 * size, abs=1e-5)
        play(load(reader, "acquire 0,0,4\nstop", bins=1, integration_length_acq=50_000))
        assert signal_of(reader)[0].imag == approx(-GAIN * RAMP.sum(), rel=1e-6)


def test_a_flux_bias_tunes_a_qubit_away_and_a_flux_pulse_brings_it_back(qhil_cluster, tmp_path):
    tunable = "    flux: {channel: flux, period: 1.6}\n    drive: q0.drive\n"
    (tmp_path / "tunable.yaml").write_text(BENCH.read_text().replace("    drive: q0.drive\n", tunable))
    with connected(qhil_cluster(tmp_path / "tunable.yaml")) as cluster:
        driven, reader = flip_and_measure(cluster, True)
        play(driven, reader)
        biased = bins_of(reader)["threshold"][0]
        pulse = looped(50, "set_awg_offs -3277,0\nupd_param 104\nset_awg_offs 0,0\nupd_param 2000\n")
        reader.delete_acquisition_data("m")
        play(load(cluster.module2.sequencer0, pulse, "out0", sync_en=True), driven, reader)
        assert biased < 0.1 and bins_of(reader)["threshold"][0] > 0.85
