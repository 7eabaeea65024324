"""A wrong program, or anything that is not modelled, is shown to the client and recorded for the job."""

import numpy as np
import pytest

from qhil.devices.qblox.virtual import execution, scope
from tests.devices.qblox.virtual.clients import bins_of, connected, load, names, play, start
from tests.support import BENCHES

HAZARD = "move 1,R0\nadd R0,1,R0\nstop"
LONG_WAIT = "move 70016,R6\nnop\nwait_sync 4\nwait R6\nset_mrk 1\nupd_param 4\nstop"


@pytest.mark.parametrize(
    ("program", "kind", "line", "flag"),
    [
        (HAZARD, "hazard", 2, "Q1_ILLEGAL"),
        (LONG_WAIT, "duration", 4, "Q1_ILLEGAL"),
        ("wait 4", "illegal", 1, "Q1_ILLEGAL"),
        ("move 99,R0\ntop: wait 4\nloop R0,@top\nstop", "underflow", 2, "UNDERFLOW"),
        ("upd_param 4\ntop: jmp @top", "underflow", 2, "UNDERFLOW"),
        ("play 0,7,4\nstop", "index", 1, "AWG_WAVE_PLAYBACK_INDEX_INVALID_PATH_1"),
        ("acquire 0,1,4\nstop", "index", 1, "ACQ_BIN_INDEX_INVALID"),
        ("acquire 0,0,40\n" * 20 + "stop", "binning", 10, "ACQ_BINNING_FIFO_ERROR"),
        ("set_freq 2100000000\nupd_param 4\nstop", "range", 1, "Q1_ILLEGAL"),
        ("acquire_ttl 0,0,1,4\nstop", "unmodelled", 1, "Q1_ILLEGAL"),
        ("set_awg_offs 20000,0\nplay 0,0,4\nstop", "overflow", None, "OUTPUT_OVERFLOW"),
    ],
)
def test_a_wrong_program_is_flagged_and_recorded(served, cluster, program, kind, line, flag):
    status = play(load(cluster.module8.sequencer1, program, waveforms=[[0.5] * 4], bins=1, sync_en=True))
    (fault,) = served.take_faults()
    assert (fault.kind, fault.slot, fault.sequencer, fault.line) == (kind, 8, 1, line) and fault.remedy
    assert (status.status.name, status.state.name) == ("ERROR", "STOPPED") and flag in status.err_flags[0].name
    assert status.log.startswith("slot_8,_sequencer_1")
    assert play(load(cluster.module8.sequencer1, "set_awg_offs 0,0\nupd_param 4\nstop")).status.name == "OKAY"


@pytest.mark.parametrize(("level", "overflows"), [(9000, False), (9500, True)])
def test_multiplexed_tones_overflow_where_they_meet(served, cluster, level, overflows):
    program = f"wait_sync 4\nreset_ph\nset_awg_offs {level},0\nupd_param 1000\nset_awg_offs 0,0\nupd_param 4\nstop"
    tones = cluster.module8.sequencers[:5]
    play(*(load(each, program, sync_en=True, mod_en_awg=True, nco_freq=n * 20e6) for n, each in enumerate(tones)))
    assert [fault.kind for fault in served.take_faults()] == ["overflow"] * 5 * overflows


def test_an_input_beyond_full_scale_is_flagged(served, cluster):
    cluster.module2.out1_offset(1), cluster.module8.in1_gain(12)
    status = play(load(cluster.module8.sequencer0, "acquire 0,0,4\nstop", bins=1))
    assert names(status.err_flags) == ["ACQ_INTEGRATOR_OUT_OF_RANGE_PATH_1"] and served.take_faults()


def test_an_exit_code_is_reported(served, cluster):
    status = play(load(cluster.module2.sequencer0, "wait 4\nstop -3"))
    assert (status.status.name, status.exit_code, served.take_faults()[0].kind) == ("OKAY", -3, "exit_code")


def test_a_program_that_does_not_assemble_never_lets_the_old_one_play(served, cluster):
    sequencer = load(cluster.module2.sequencer0, "set_mrk 1\nupd_param 4\nstop")
    status = play(load(sequencer, "nop\nwiat 4\nstop"))
    assert status.status.name == "ERROR" and not served.trace.pulses("gate")
    assert not cluster.module2.get_assembler_status() and "Did you mean 'wait'" in cluster.module2.get_assembler_log()
    (fault,) = served.take_faults()
    assert str(fault).startswith("slot 2, sequencer 0, Q1ASM line 2 `wiat 4`: unknown instruction 'wiat' [assembly]")


@pytest.mark.parametrize(
    ("act", "kind", "words"),
    [
        (lambda c: c.module2.sequencer0.upsample_rate_awg_path1(2), "unmodelled", "`upsample_rate_awg_path1`"),
        (lambda c: c.module6.sequencer0.thresholded_acq_marker_en(True), "unmodelled", "`thresholded_acq_marker_en`"),
        (lambda c: c.module2.out1_net_zero_pulse_en(True), "unmodelled", "`out1_net_zero_pulse_en`"),
        (lambda c: c.module4._set_lo_pwr_0(3), "unmodelled", "`STATus:QUEStionable:POWer:LO0`"),
        (lambda c: c._set_sequencer_config(2, 0, {"awg": [{"chirp": 1}]}), "unmodelled", "`awg.chirp`"),
        (lambda c: c._set_sequencer_config(2, 0, {"awg": [{"gain_path": [9, 0]}]}), "command", "gain_path` cannot"),
        (lambda c: c._set_sequencer_channel_map(8, 0, [[5], []]), "command", "channel map"),
        (lambda c: load(c.module2.sequencer0, "fb_com_data 1,1,4\nstop"), "unmodelled", "a LINQ instruction"),
        (lambda c: load(c.module2.sequencer0, "acquire 0,0,4\nstop"), "assembly", "cannot acquire"),
        (lambda c: load(c.module2.sequencer0, "stop", waveforms=[[0, 1.5]]), "memory", "sample 1 of the waveform"),
        (lambda c: load(c.module2.sequencer0, "stop", waveforms=[np.zeros(20_000)]), "memory", "room for 16,384"),
        (lambda c: load(c.module8.sequencer0, "stop", bins=3_000_001), "memory", "room for 3,000,000"),
        (lambda c: c.module2.sequencer0.arm_sequencer(), "command", "armed with no program"),
        (lambda c: load(c.module2.sequencer0, "stop").start_sequencer(), "command", "started while IDLE"),
        (lambda c: c.module8.sequencer0.set_registers({"R64": 1}), "command", "no register 'R64'"),
    ],
)
def test_nothing_is_dropped_silently(served, cluster, act, kind, words):
    act(cluster)
    fault = served.take_faults()[0]
    assert fault.kind == kind and words in fault.cause
    with pytest.raises(RuntimeError, match=kind):
        cluster.check_error_queue()
        cluster._run_in_loop(cluster._scpi.check_slot_error_queue_async(fault.slot))


def test_an_unknown_query_raises_by_name_and_the_next_is_answered(served, cluster):
    with pytest.raises(RuntimeError, match="does not model the command `STATus:QUEStionable:POWer:LO0"):
        cluster.module4._get_lo_pwr_0()
    assert served.take_faults() and cluster.reference_source() == "internal"


@pytest.mark.parametrize("client", ["reads", "stops", "polls"])
def test_a_simulation_that_falls_behind_never_passes_for_finished(served, cluster, monkeypatch, client):
    monkeypatch.setattr(execution, "_LONGEST_S", -1)
    program = "move 100,R0\nshot: acquire 0,0,2000\nloop R0,@shot\nstop"
    start(sequencer := load(cluster.module8.sequencer0, program, bins=1))
    if client == "polls":
        sequencer.get_sequencer_status(timeout=1)
    if client == "stops":
        sequencer.stop_sequencer()
    is_whole, faults = bins_of(sequencer)["avg_cnt"][0] == 100, served.take_faults()
    assert is_whole == (client == "polls")
    assert ["before its simulation has come" in fault.cause for fault in faults] == [True] * (not is_whole)
    sequencer.get_sequencer_status(timeout=1)


def test_asking_what_the_instrument_is_fails_nothing(cluster):
    assert (cluster.get_hardware_revisions(), cluster.get_ip_config()) == ({}, "dhcp") and cluster.get_system_version()
    assert cluster.get_questionable_condition() == cluster.get_operation_condition() == 0


def test_a_scope_that_triggers_on_a_level_is_refused(served, cluster):
    cluster.module8.scope_acq_trigger_mode_path0("level")
    play(reader := load(cluster.module8.sequencer0, "acquire 0,0,4\nstop", bins=1))
    reader.store_scope_acquisition("m")
    assert "scope_acq_trigger_mode_path0" in served.take_faults()[0].cause


@pytest.mark.parametrize(("wait", "words"), [("wait_sync 4", "slot 6 sequencer 2"), ("wait_trigger 1,4", "trigger")])
@pytest.mark.parametrize("client", ["polls", "stops"])
def test_a_wait_for_ever_is_explained(served, cluster, monkeypatch, wait, words, client):
    monkeypatch.setattr(execution, "PATIENCE_S", 0.01)
    cluster.module6.sequencer2.sync_en(True)
    start(sequencer := load(cluster.module2.sequencer0, f"{wait}\nstop", sync_en=True))
    if client == "stops":
        sequencer.stop_sequencer()
    assert sequencer.get_sequencer_status(timeout=1).state.name == "STOPPED"
    (fault,) = served.take_faults()
    assert words in fault.cause and fault.line == 1


def test_clearing_a_stale_sync_lets_the_others_go_on_together(served, cluster):
    cluster.module6.sequencer2.sync_en(True)
    program = "wait_sync 4\nplay 0,0,4\nstop"
    both = [load(cluster.module2.sequencers[n], program, f"out{n}", waveforms=[[0.5]], sync_en=True) for n in (0, 1)]
    start(*both)
    assert both[1].get_sequencer_status().state.name == "RUNNING"
    cluster.module6.sequencer2.sync_en(False)
    assert both[1].get_sequencer_status(timeout=1).state.name == "STOPPED"
    assert served.trace.pulses("flux")[0].start_ns == served.trace.pulses("line")[0].start_ns


def test_those_that_wait_for_a_failed_sequencer_are_not_blamed(served, cluster):
    broken = load(cluster.module2.sequencer0, HAZARD, sync_en=True)
    assert play(broken, load(cluster.module2.sequencer1, "wait_sync 4\nstop", sync_en=True)).status.name == "ERROR"
    assert [fault.kind for fault in served.take_faults()] == ["hazard"]


def test_an_allowed_fault_plays_as_a_cluster_would(qhil_cluster):
    served = qhil_cluster(BENCHES / "transmon.yaml", allow=["duration", "hazard", "unmodelled"])
    with connected(served, debug=1) as cluster:
        cluster.module2.sequencer0.upsample_rate_awg_path0(1)
        assert play(load(cluster.module2.sequencer0, LONG_WAIT, sync_en=True)).status.name == "OKAY"
        reader = load(cluster.module6.sequencer0, HAZARD.replace("stop", "acquire 0,0,4\nstop"), bins=1)
        assert play(reader).status.name == "OKAY" and bins_of(reader)["avg_cnt"][0] == 1
        play(load(reader, "illegal"))
    assert served.trace.pulses("cluster.2.marker0")[0].start_ns - served.trace.syncs_ns[0] == 4 + 70016 - 65536
    assert served.summary[-1] == "faults allowed: unmodelled (1), duration (1), hazard (1)"
    assert [fault.kind for fault in served.take_faults()] == ["illegal"]


@pytest.mark.parametrize("limit", ["MOST_ROWS", "MOST_SAMPLES"])
def test_the_scope_of_too_long_a_run_is_refused(served, cluster, monkeypatch, limit):
    monkeypatch.setattr(scope, limit, 3)
    play(reader := load(cluster.module8.sequencer0, "acquire 0,0,2000\nacquire 0,0,4\nstop", bins=1))
    reader.store_scope_acquisition("m")
    assert "fewer shots" in served.take_faults()[0].remedy and bins_of(reader)["avg_cnt"][0] == 2
