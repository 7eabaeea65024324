"""What the simulator does that random programs do not reach. q1simulator is asked wherever it can say."""

from dataclasses import replace

import numpy as np
import pytest

from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.qblox import BinMap
from qhil.artefacts.trace import CLOSE, FOREVER, MARK, OPEN, OUTPUT, START
from qhil.devices.qblox.simulator.cluster import ClusterSimulator
from qhil.runners.checking import check_plan
from qhil.support.errors import InputError, InstrumentError, Location
from qhil.targets.qblox.hardware import FEEDBACK_LATENCY_NS
from tests.devices.qblox.clusters import STOP, routed
from tests.devices.qblox.oracle import assert_same_samples, cluster, drive, render, run_q1simulator, sequencer, simulate
from tests.support import checked, with_programs

IQ = {"connect_out0": "I", "connect_out1": "Q"}
RELEASE_NS = 200
"""When a `wait_sync` at the start of every program ends."""


def times(trace, kind, source=0):
    return (trace["time_ns"][(trace["kind"] == kind) & (trace["source"] == source)] - RELEASE_NS).tolist()


def bins_of(simulator, slot=8, index=0, name="a0"):
    return simulator.acquisitions()[slot, index][name]["acquisition"]["bins"]


def sender(text, index=0, address=1, **settings):
    trigger = {"thresholded_acq_trigger_en": True, "thresholded_acq_trigger_address": address}
    return sequencer(text, 8, index, acquisitions=[1], integration_length_acq=100, **trigger, **settings)


def test_latched_settings_wait_for_an_update_and_the_last_write_wins():
    text = "wait_sync 100\nset_awg_offs 100,0\nwait 100\nset_awg_offs 8192,0\nupd_param 100\n"
    text += "set_awg_offs 0,0\nwait 50\nstop"
    _, trace, _ = assert_same_samples(cluster(sequencer(text, **IQ)))
    assert times(trace, OUTPUT) == [200] and trace["level"][-1] == 0.25


def test_a_waveform_outlasts_its_instruction_until_another_replaces_it():
    text = "wait_sync 100\nplay 0,0,4\nwait 46\nset_awg_gain 16384,0\nupd_param 20\nplay 1,1,100\nstop"
    simulator, trace, _ = assert_same_samples(cluster(sequencer(text, waveforms=[[0.5] * 200, [-0.5] * 10], **IQ)))
    played = render(trace, simulator.waves, 0, RELEASE_NS + 100, RELEASE_NS + 270).real
    np.testing.assert_allclose(played, [0.5] * 50 + [0.25] * 20 + [-0.25] * 10 + [0] * 90, atol=1e-4)


def test_the_nco_keeps_its_phase_exactly_for_seconds():
    text = "wait_sync 4\nset_freq 1999999999\nreset_ph\nupd_param 7\nmove 100000,R0\ntop: wait 65535\nloop R0,@top\n"
    _, trace = simulate(cluster(sequencer(text + "set_awg_offs 9,0\nupd_param 4\nstop", mod_en_awg=True, **IQ)))
    assert trace["phase_turns"][-1] == 1_999_999_999 * (7 + 65535 * 100_000) % (4 * 10**9) / (4 * 10**9)


def test_static_gain_multiplies_and_static_offset_adds():
    text = "wait_sync 4\nset_awg_gain 16384,16384\nset_awg_offs 4096,0\nplay 0,0,8\nstop"
    settings = {"gain_awg_path0": 0.5, "offset_awg_path1": -0.25}
    simulator, trace = simulate(cluster(sequencer(text, waveforms=[[1.0] * 4], **settings, **IQ)))
    played = render(trace, simulator.waves, 0, RELEASE_NS + 3, RELEASE_NS + 9)
    assert played.tolist() == [-0.25j] + [0.375 + 0.25j] * 4 + [0.125 - 0.25j]


@pytest.mark.parametrize(("marker", "levels"), [(1, [0.25]), (2, [0]), (0, [0])])
def test_an_rf_output_needs_its_own_switch(marker, levels):
    text = f"wait_sync 4\nset_mrk {marker}\nset_awg_offs 8192,0\nupd_param 8\nstop"
    lo = {4: {"out0_lo_freq": 5e9, "out0_lo_en": True}}
    _, trace = simulate(cluster(sequencer(text, 4, connect_out0="IQ"), module_settings=lo))
    assert trace["level"][trace["kind"] == OUTPUT].tolist() == levels


def test_wait_sync_holds_everyone_until_the_last_arrives():
    pulse = "wait_sync 100\nset_awg_offs 8192,0\nupd_param 20\nset_awg_offs 0,0\nupd_param 20\nstop"
    early, late = (sequencer(f"wait_sync 4\nwait {ns}\n{pulse}", index=i, **IQ) for i, ns in enumerate((100, 3000)))
    _, trace = simulate(cluster(early, late))
    assert times(trace, OUTPUT, 0) == times(trace, OUTPUT, 1) == [3304, 3324]
    assert times(trace, START, -1) == [0, 3204]


def test_a_sequencer_that_skips_a_sync_is_named():
    with pytest.raises(ProgramFault, match=r"sequencer 0 .* waits for ever for cluster\.2 sequencer 1"):
        simulate(cluster(sequencer(f"wait_sync 4\n{STOP}"), sequencer(STOP, index=1)))


@pytest.mark.parametrize(
    ("text", "flag", "words"),
    [
        ("move 8,R1\nwait R1", "UNKNOWN", "hazard"),
        ("illegal", "SEQUENCE_PROCESSOR_Q1_ILLEGAL_INSTRUCTION", ""),
        ("play 0,1,4", "AWG_WAVE_PLAYBACK_INDEX_INVALID", ""),
        ("acquire 1,0,4", "ACQ_INDEX_INVALID", ""),
        ("acquire 0,1,4", "ACQ_BIN_INDEX_INVALID", ""),
        ("acquire_weighed 0,0,0,1,4", "ACQ_WEIGHT_PLAYBACK_INDEX_INVALID", ""),
        ("move 99,R0\ntop: acquire 0,0,100\nloop R0,@top", "ACQ_BINNING_FIFO_ERROR", ""),
    ],
)
def test_faults_are_those_that_q1simulator_flags(text, flag, words):
    step = Location("experiment.yaml", 7)
    upload = {"waveforms": [[0.5]], "weights": [[0.5]], "acquisitions": [1], "origins": {2: step, 3: step}}
    program = cluster(sequencer(f"wait_sync 400\n{text}\nwait 100\nstop", 8, integration_length_acq=100, **upload))
    with pytest.raises(ProgramFault, match=rf"cluster\.8 sequencer 0 .* Q1ASM line [23] .*{words or flag}") as raised:
        simulate(program)
    assert raised.value.location == step and raised.value.channel == "ch8_0"
    assert run_q1simulator(program)[0].flags[0].startswith(flag)


def test_an_exit_code_is_a_fault():
    simulate(cluster(sequencer("stop 0")))
    with pytest.raises(ProgramFault, match="exit code -3"):
        simulate(cluster(sequencer("move -3,R0\nnop\nstop R0")))


@pytest.mark.parametrize(("acquiring", "interval_ns"), [(2, 300), (3, 600), (5, 900)])
def test_a_module_bins_more_slowly_with_more_sequencers(acquiring, interval_ns):
    def program(ns):
        text = f"wait_sync 4\nmove 9000,R0\nwait 100\ntop: acquire 0,0,{ns}\nloop R0,@top\nstop"
        return cluster(*(sequencer(text, 8, i, acquisitions=[1], integration_length_acq=8) for i in range(acquiring)))

    assert bins_of(simulate(program(interval_ns))[0])["avg_cnt"].tolist() == [9000]
    with pytest.raises(ProgramFault, match="FIFO"):
        simulate(program(interval_ns - 1))


@pytest.mark.parametrize("rotation", [0, 30, 135, 270])
def test_bins_average_and_threshold_as_q1simulator_does(rotation):
    random = np.random.default_rng(rotation)
    readings = random.normal(size=12) + 1j * random.normal(size=12)
    text = "wait_sync 100\nmove 4,R0\nmove 2,R1\ntop: acquire 0,0,500\n"
    text += "acquire 0,R1,500\n" * 2 + "loop R0,@top\nstop"
    settings = {"integration_length_acq": 40, "thresholded_acq_rotation": rotation, "thresholded_acq_threshold": 8.0}
    program, supplied = cluster(sequencer(text, 8, acquisitions=[3], **settings)), iter(readings)
    ours = bins_of(simulate(program, lambda close: next(supplied))[0])
    theirs = run_q1simulator(program, {(0, 0): 40 * readings})[0].acquisitions["a0"]["acquisition"]["bins"]
    assert ours["avg_cnt"].tolist() == list(theirs["avg_cnt"]) == [4, 0, 8]
    for path in ("path0", "path1"):
        np.testing.assert_allclose(ours["integration"][path], theirs["integration"][path])
    np.testing.assert_allclose(ours["threshold"], theirs["threshold"])
    assert ours["threshold"][0] == np.mean((readings[::3] * np.exp(1j * np.radians(rotation))).real >= 0.2)


def test_windows_last_their_length_their_weights_or_until_the_next():
    text = "wait_sync 100\nacquire 0,0,4\nwait 996\nacquire_weighed 0,1,0,1,1000\nacquire 0,2,120\nacquire 0,3,4\nstop"
    upload = {"weights": [[1.0] * 12, [0.5] * 40], "acquisitions": [4], "integration_length_acq": 400}
    simulator, trace = simulate(cluster(sequencer(text, 8, **upload)), lambda close: 1)
    assert (times(trace, OPEN), times(trace, CLOSE)) == ([100, 1100, 2100, 2220], [500, 1140, 2220, 2620])
    assert bins_of(simulator)["integration"]["path0"].tolist() == [400, 40, 120, 400]
    weighted = trace[trace["kind"] == OPEN][1]
    assert np.diff(simulator.waves.starts)[[weighted["wave_i"], weighted["wave_q"]]].tolist() == [12, 40]


def test_acquire_ttl_counts_edges_between_its_two_instructions():
    text = "wait_sync 100\nacquire_ttl 0,1,1,5000\nacquire_ttl 0,1,0,100\nstop"
    simulator, trace = simulate(cluster(sequencer(text, 8, acquisitions=[2])), lambda close: 17)
    assert (times(trace, OPEN), times(trace, CLOSE)) == ([100], [5100])
    assert bins_of(simulator)["avg_cnt"].tolist() == [0, 17]


def test_the_scope_keeps_the_last_window_unless_it_averages_and_is_not_demodulated():
    text = "wait_sync 4\nreset_ph\nacquire 0,0,20000\nreset_ph\nacquire 0,0,20000\nstop"
    settings = {"integration_length_acq": 8, "demod_en_acq": True, "nco_freq": 250e6, **routed("QRM", "8.in0_1")}
    line = sequencer(text, 8, acquisitions=[1], bins=(BinMap("t", "a0", 8, trace=True),), **settings)
    for averages, level in ((False, 0.3), (True, 0.2)):
        scope = {"scope_acq_sequencer_select": 0} | {f"scope_acq_avg_mode_en_path{n}": averages for n in (0, 1)}
        levels = iter((0.1, 0.3))
        program = cluster(line, module_settings={8: scope})
        data = simulate(program, samples=lambda close, levels=levels: np.full(8, next(levels), complex))[0].data()
        np.testing.assert_allclose(data["t_trace_i"].mean[0], level * np.array([1, 0, -1, 0] * 2), atol=1e-9)
    with pytest.raises(InstrumentError, match="the scope recorded no trace"):
        simulate(cluster(line))[0].data()


def conditional(wait_ns, **settings):
    text = f"wait_sync 4\nset_latch_en 1,{wait_ns}\nset_cond 1,1,0,40\nplay 0,0,20\nset_cond 0,0,0,4\nplay 0,0,20\nstop"
    return sequencer(text, waveforms=[[0.5] * 4], **settings, **IQ)


def test_a_condition_is_sure_before_and_after_the_span_in_which_a_state_arrives():
    for phase_ns in range(28):
        readout = sender(f"wait_sync 4\nwait {100 + phase_ns}\nacquire 0,0,100\nstop")
        for latency_ns, pulses in ((FEEDBACK_LATENCY_NS, 2), (212, 1)):
            _, trace = simulate(cluster(conditional(200 + phase_ns + latency_ns), readout), lambda close: 1)
            assert len(times(trace, OUTPUT)) == pulses


def after_a_state(steps, **settings):
    """Each step begins at its time from the end of a window that reads 1 on address 1. Count the pulses."""
    text, starts = "wait_sync 4\nset_latch_en 1,", [4, *(1000 + time_ns for time_ns in steps), 3000]
    for step, duration_ns in zip(["", *steps.values()], np.diff(starts), strict=True):
        text += f"{step}{duration_ns}\n"
    receiver = sequencer(text + "stop", waveforms=[[0.5] * 4], **settings, **IQ)
    _, trace = simulate(cluster(receiver, sender("wait_sync 900\nacquire 0,0,100\nstop")), lambda close: 1)
    return len(times(trace, OUTPUT))


PLAY_IF, RESET, OFF, ON = "set_cond 1,1,0,4\nplay 0,0,", "latch_rst ", "set_latch_en 0,", "set_latch_en 1,"


@pytest.mark.parametrize(
    "steps",
    [
        {213: PLAY_IF},
        {363: PLAY_IF},
        {213: RESET, 900: PLAY_IF},
        {363: RESET, 900: PLAY_IF},
        {0: OFF, 300: ON, 900: PLAY_IF},
        {300: OFF, 900: PLAY_IF},
        {300: "set_cond 1,3,4,4\nplay 0,0,"},
        {300: "set_cond 1,1,0,4\nwait "},
        {213: "wait_trigger 1,"},
        {363: "wait_trigger 1,"},
    ],
)
def test_a_program_that_depends_on_when_a_state_arrives_is_a_fault(steps):
    with pytest.raises(ProgramFault, match=r"(?s)trigger address 1 .* 212 to 364 ns"):
        after_a_state(steps)


@pytest.mark.parametrize(
    ("steps", "settings", "pulses"),
    [
        ({212: RESET, 900: PLAY_IF}, {}, 1),
        ({364: RESET, 900: PLAY_IF}, {}, 0),
        ({300: RESET, 400: RESET, 900: PLAY_IF}, {}, 0),
        ({300: ON, 900: PLAY_IF}, {}, 1),
        ({0: OFF, 300: RESET, 900: PLAY_IF}, {}, 0),
        ({300: PLAY_IF}, {"trigger1_count_threshold": 2}, 0),
        ({300: "set_cond 1,2,1,4\nplay 0,0,"}, {}, 1),
        ({300: "set_cond 1,3,2,4\nplay 0,0,"}, {}, 0),
        ({300: "set_cond 1,3,0,4\nplay 0,0,"}, {"trigger2_threshold_invert": True}, 1),
        ({300: "set_cond 1,1,0,100\nwait ", 400: PLAY_IF}, {}, 1),
        ({212: "wait_trigger 1,", 216: PLAY_IF}, {}, 1),
    ],
)
def test_a_program_that_plays_the_same_whenever_a_state_arrives_passes(steps, settings, pulses):
    assert after_a_state(steps, **settings) == pulses


@pytest.mark.parametrize(
    ("at_sender", "at_receiver", "starts"),
    [
        ({}, {}, [3004, 3024]),
        ({}, {"trigger1_count_threshold": 2}, [3004, 3024]),
        ({}, {"trigger1_count_threshold": 3}, [3044]),
        ({}, {"trigger1_count_threshold": 3, "trigger1_threshold_invert": True}, [3004, 3024]),
        ({"thresholded_acq_trigger_invert": True}, {}, [3044]),
        ({"address": 2}, {}, [3044]),
    ],
)
def test_counters_thresholds_and_the_else_time(at_sender, at_receiver, starts):
    readout = sender("wait_sync 4\nwait 100\nacquire 0,0,1000\nacquire 0,0,1000\nstop", **at_sender)
    program = cluster(conditional(3000, **at_receiver), readout)
    _, trace, _ = assert_same_samples(program, lambda close: 1, {(1, 0): [100, 100]})
    assert times(trace, OUTPUT) == starts


def test_feedback_keeps_up_over_thousands_of_shots():
    loop = "wait_sync 4\nmove 3000,R0\nset_latch_en 1,100\ntop: {}\nloop R0,@top\nstop".format
    receiver = loop("latch_rst 600\nset_cond 1,1,0,20\nplay 0,0,20\nset_cond 0,0,0,4\nwait 380")
    states = np.random.default_rng(0).integers(2, size=3000)
    supplied = iter(states - 0.5)
    program = cluster(sequencer(receiver, waveforms=[[1.0]], **IQ), sender(loop("acquire 0,0,1000")))
    _, trace = simulate(program, lambda close: next(supplied))
    assert times(trace, OUTPUT) == (704 + 1000 * np.flatnonzero(states)).tolist()


def test_two_triggers_too_close_together_conflict():
    def program(gap_ns):
        return cluster(*(sender(f"wait_sync {100 + i * gap_ns}\nacquire 0,0,100\nstop", i, i + 1) for i in range(2)))

    simulate(program(252), lambda close: 1)
    with pytest.raises(ProgramFault, match=r"sequencer 1 .*TRIGGER_NETWORK_CONFLICT"):
        simulate(program(224), lambda close: 1)


def test_wait_trigger_takes_the_next_trigger_on_its_address():
    waiting = sequencer("wait_sync 4\nwait 500\nwait_trigger 1,50\nplay 0,0,4\nstop", waveforms=[[1.0]], **IQ)
    readout = sender("wait_sync 28\nacquire 0,0,1400\nacquire 0,0,100\nstop")
    _, trace = simulate(cluster(waiting, readout), lambda close: 1)
    (arrival_ns,) = times(trace, MARK)
    assert FEEDBACK_LATENCY_NS - 28 <= arrival_ns - 1528 < FEEDBACK_LATENCY_NS
    assert times(trace, OUTPUT) == [arrival_ns + 50]
    with pytest.raises(ProgramFault, match="never comes"):
        simulate(cluster(waiting, readout), lambda close: -1)


def test_the_simulator_pauses_until_external_triggers_are_known():
    text = "wait_sync 4\nwait_trigger 15,4\nplay 0,0,4\nstop"
    settings = {"ext_trigger_input_trigger_en": True, "ext_trigger_input_trigger_address": 15}
    simulator = ClusterSimulator(cluster(sequencer(text, waveforms=[[1.0]], **IQ), cluster_settings=settings))
    simulator.trigger([], 9000)
    assert OUTPUT not in simulator.advance()["kind"] and simulator.horizon_ns == 9000
    simulator.trigger([9000], FOREVER)
    assert times(drive(simulator), OUTPUT) == [9004 - RELEASE_NS]
    with pytest.raises(ProgramFault, match="100 ns apart"):
        simulator.trigger([9100], FOREVER)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (sequencer(STOP, nco_freq=500_000_001), "the NCO reaches"),
        (sequencer(STOP, 8, integration_length_acq=1001), "multiples of 4"),
        (sequencer(STOP, cont_mode_en_awg_path0=True), "does not simulate 'cont_mode_en_awg_path0'"),
        (sequencer(STOP, index=6), "has 6 sequencers"),
        (sequencer(STOP, 10, 8, connect_out0="IQ"), "cannot be routed to 10.out0"),
        (sequencer("acquire 0,0,4\nstop", 10, 8), "cannot acquire"),
        (sequencer(STOP, connect_out0="I", connect_out2="I"), "one output or one I/Q pair"),
    ],
)
def test_settings_that_cannot_be_played_are_refused(line, words):
    with pytest.raises(ProgramFault, match=words):
        ClusterSimulator(cluster(line))


def test_the_sequencers_of_a_module_share_its_bins():
    with pytest.raises(ProgramFault, match=r"sequencer 1 .* its module needs 3,000,002 bins"):
        ClusterSimulator(cluster(*(sequencer(STOP, 8, index, acquisitions=[1_500_001]) for index in range(2))))


def test_a_marker_of_another_sequencer_closes_an_rf_switch():
    ports = {"connect_out0": "IQ", "mod_en_awg": True, "nco_freq": 50e6}
    tone = sequencer(
        "wait_sync 4\nset_awg_offs 16384,0\nupd_param 400\nset_awg_offs 0,0\nupd_param 4\nstop", 4, **ports
    )
    gate = sequencer("wait_sync 104\nset_mrk 5\nupd_param 33\nset_mrk 0\nupd_param 4\nstop", 4, 1)
    tuned = {4: {"out0_lo_freq": 5e9, "out0_lo_en": True}}
    simulator, trace = simulate(cluster(tone, gate, module_settings=tuned))
    marker = [source.output for source in simulator.sources].index("cluster.4.marker2")
    time_ns = np.arange(700)
    is_closed = (time_ns >= 304) & (time_ns < 337)
    np.testing.assert_array_equal(render(trace, simulator.waves, marker, 0, 700), is_closed)
    expected = 0.5 * np.exp(2j * np.pi * 0.05 * time_ns) * is_closed
    np.testing.assert_allclose(render(trace, simulator.waves, 0, 0, 700), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("nop", "without a real-time instruction"),
        ("wait 1000", "still running after"),
        ("upd_param 1000", "still running after"),
    ],
)
def test_a_silent_endless_loop_ends_the_check(tmp_path, body, said):
    def endless(program):
        (only,) = program.sequencers
        head, _, tail = only.sequence["program"].rpartition("stop")
        text = f"{head}move 0,R60\nnop\nendless: {body}\nloop R60,@endless\nstop{tail}"
        return replace(program, sequencers=(replace(only, sequence={**only.sequence, "program": text}),))

    prepared = checked(tmp_path, "shots: 2\nsequence: [pulse: {use: q0.x180}]")
    with pytest.raises(InputError, match=f"`loop R60,@endless`: this loop .*{said}"):
        check_plan(prepared.scan, with_programs(prepared.plan, endless))
