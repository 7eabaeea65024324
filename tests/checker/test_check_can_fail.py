"""The comparison of played with asked stops a run whose emitted programs have been corrupted, and names the step."""

import copy
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from qhil.artefacts.qblox import ClusterProgram
from qhil.checker.errors import MismatchError
from qhil.compile import planner
from qhil.devices.qblox.simulator.scope import Oscilloscope
from qhil.runners import preparing, rig
from qhil.runners.checking import check_plan
from qhil.support.errors import InputError
from tests.compile.artiq import crate
from tests.support import EXPERIMENTS, checked, scan_of, with_programs


def substituted(text, pattern, change):
    """The first match's group, changed."""
    match = re.search(pattern, text)
    return text[: match.start(1)] + str(change(match[1])) + text[match.end(1) :]


def corrupt(channel, pattern, change):
    """`channel` picks a sequencer; None, the kernel."""

    def corrupted(program):
        if not isinstance(program, ClusterProgram):
            return program if channel else replace(program, source=substituted(program.source, pattern, change))
        return on_sequencer(channel, lambda s: with_text(s, substituted(s.sequence["program"], pattern, change)))(
            program
        )

    return corrupted


def with_text(sequencer, text):
    return replace(sequencer, sequence={**sequencer.sequence, "program": text})


def on_sequencer(channel, change):
    def corrupted(program):
        return replace(program, sequencers=tuple(change(s) if s.channel == channel else s for s in program.sequencers))

    return corrupted


def setting(channel, name, value):
    return on_sequencer(channel, lambda s: replace(s, settings={**s.settings, name: value}))


def with_equal_weights(sequencer):
    weights = {
        name: entry | {"data": [1] * len(entry["data"])} for name, entry in sequencer.sequence["weights"].items()
    }
    return replace(sequencer, sequence={**sequencer.sequence, "weights": weights})


def plus(amount):
    return lambda number: int(number) + amount


def refusal(name, change):
    scan = preparing.load(EXPERIMENTS / f"{name}.yaml", overrides={"shots": 4})
    with pytest.raises(MismatchError) as caught:
        check_plan(scan, with_programs(preparing.plan_for(scan), change))
    return caught.value


@pytest.mark.parametrize(
    ("name", "change", "step", "words"),
    [
        pytest.param("rabi", corrupt("q0.drive", r"\nwait (\d+)", plus(1)), "pulse:", "amplitude", id="wait 1 ns long"),
        pytest.param(
            "rabi", corrupt("q0.readout", r"\nwait (\d+)", plus(-1)), "measure:", "amplitude", id="wait short"
        ),
        pytest.param("t1", corrupt("q0.drive", r"set_awg_gain (\d+)", plus(2)), "q0.x180", "amplitude", id="gain"),
        pytest.param(
            "t1", corrupt("q0.drive", r"set_freq (\d+)", plus(1)), "q0.x180", "frequency", id="frequency word"
        ),
        pytest.param("rabi", corrupt("q0.readout", r"acquire 0, (R\d+)", lambda _: 0), "measure:", "astray", id="bin"),
        pytest.param("ramsey", corrupt("q0.drive", r"add R\d+, (5000\d+)", plus(9999)), "q0.x90", "phase", id="phase"),
        pytest.param(
            "rabi", setting("q0.readout", "thresholded_acq_threshold", -52.1), "measure:", "astray", id="threshold"
        ),
        pytest.param(
            "rabi", setting("q0.readout", "thresholded_acq_rotation", 179.0), "measure:", "astray", id="rotation"
        ),
        pytest.param("rabi", setting("q0.readout", "integration_length_acq", 996), "measure:", "early", id="window"),
        pytest.param(
            "active_reset", corrupt("q0.drive", r"set_cond 1, 1, (\d)", plus(1)), "q0.x", "amplitude", id="arm"
        ),
        pytest.param("ion_scan", corrupt(None, r"at_mu\(start \+ (2070000)", plus(1)), "probe", "amplitude", id="edge"),
        pytest.param("ion_scan", corrupt(None, r"dds_0\((858993459)", plus(1)), "cool", "frequency", id="tuning word"),
        pytest.param("ion_scan", corrupt(None, r", (1311),", plus(1)), "probe", "amplitude", id="amplitude word"),
        pytest.param("ion_scan", corrupt(None, r"set_att_mu\((207)", plus(1)), "probe", "attenuation", id="attenuator"),
        pytest.param("ion_scan", corrupt(None, r"words\[(word)\] =", lambda _: 0), "count:", "astray", id="kernel bin"),
        pytest.param(
            "mixed_rabi", corrupt("microwave", r"set_freq (\d+)", plus(1)), "microwave", "frequency", id="mixed"
        ),
    ],
)
def test_a_corrupted_program_is_refused(name, change, step, words):
    error = refusal(name, change)
    assert words in error.cause
    assert step in Path(error.location.file).read_text().splitlines()[error.location.line - 1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        pytest.param(corrupt("q0.drive", r"set_awg_offs ([1-9]\d+)", plus(2)), "amplitude", id="level of a top"),
        pytest.param(corrupt("q0.drive", r"upd_param (49\d\d)", plus(1)), "amplitude", id="late falling edge"),
        pytest.param(corrupt("q0.readout", r"upd_param (248)", plus(1)), "window", id="delay"),
        pytest.param(on_sequencer("q0.readout", with_equal_weights), "weight", id="weights of Q"),
    ],
)
def test_a_corrupted_flat_top_or_window_is_refused(tmp_path, change, words):
    experiment = """
        sequence:
          - pulse: {use: q0.x180, shape: flat_top, rise: 20 ns, duration: 5 us}
          - measure:
              {use: q0.measurement, as: m, window: {delay: 100 ns, duration: 4 ns},
               weights: [1, 1, 1, 1], weights_q: [1, 1, 1, 0.5]}
    """
    prepared = checked(tmp_path, experiment)
    with pytest.raises(MismatchError) as caught:
        check_plan(prepared.scan, with_programs(prepared.plan, change))
    assert words in caught.value.cause


def test_a_wrong_lo_or_route_is_refused():
    def wrong_lo(program):
        return replace(
            program, module_settings={**program.module_settings, 4: {"out0_lo_freq": 5.1e9, "out0_lo_en": True}}
        )

    assert "the LO of 'q0.drive'" in refusal("rabi", wrong_lo).cause
    assert "'q0.drive'" in refusal("rabi", setting("q0.drive", "connect_out0", "off")).cause


def test_a_state_that_is_left_over_from_the_turn_before_is_refused(tmp_path):
    scan = scan_of(
        tmp_path,
        """
        shots: 4
        sequence:
          - repeat:
              times: 2
              do:
                - measure: {use: q0.measurement, as: m}
                - wait: 1 us
                - if: {condition: m, then: [pulse: q0.x180]}
                - wait: 1 us
        """,
    )
    plan = preparing.plan_for(scan)
    check_plan(scan, plan)
    forgetful = corrupt("q0.drive", r"(?s)set_cond 0.*?(latch_rst)", lambda _: "wait")
    with pytest.raises(MismatchError, match="where 0 was asked for"):
        check_plan(scan, with_programs(plan, forgetful))


@pytest.mark.parametrize("tick", [0, 63, 64, 3999, 7999])
def test_one_sample_of_a_long_drag_pulse_that_is_two_steps_off_is_refused(tmp_path, tick):
    scan = scan_of(
        tmp_path, "sequence: [pulse: {use: q0.x180, shape: drag, beta: 0.7, duration: 8 us, amplitude: 0.9}]"
    )
    plan = preparing.plan_for(scan)
    check_plan(scan, plan)

    def dented(sequencer):
        sequence = copy.deepcopy(sequencer.sequence)
        next(iter(sequence["waveforms"].values()))["data"][tick] -= 2 / 32768
        return replace(sequencer, sequence=sequence)

    with pytest.raises(MismatchError):
        check_plan(scan, with_programs(plan, on_sequencer("q0.drive", dented)))


@pytest.mark.parametrize("name", ["rabi", "mixed_rabi"])
def test_a_wrong_count_of_triggers_is_refused(name):
    def miscounted(program):
        return replace(program, triggers=program.triggers + 1) if isinstance(program, ClusterProgram) else program

    assert "triggers at 'cluster'" in refusal(name, miscounted).cause


def test_a_shot_too_few_is_refused():
    assert "shot 4" in refusal("rabi", corrupt("q0.drive", r"move (4),", plus(-1))).cause


@pytest.mark.parametrize("runner", ["sim", "dummy", "hardware"])
def test_a_mismatch_stops_the_run_before_any_backend_is_opened(qhil, monkeypatch, tmp_path, runner):
    plan_for, change = preparing.plan_for, corrupt("q0.drive", r"\nwait (\d+)", plus(1))
    monkeypatch.setattr(preparing, "plan_for", lambda *given: with_programs(plan_for(*given), change))
    monkeypatch.setattr(rig.Rig, "held", lambda *given: pytest.fail("the bench was approached"))
    finished = qhil("run", EXPERIMENTS / "rabi.yaml", "--runner", runner)
    assert (finished.code, list(tmp_path.iterdir())) == (2, [])
    assert "rabi.yaml:8: the compiled program is wrong" in finished.err


@pytest.fixture
def eight_batches(tmp_path, monkeypatch):
    """Four at each of two points."""
    monkeypatch.setattr(planner, "BATCH_NS", 15 * 10**7)
    experiment = """
        sweep: {t: {values: [1 us, 2 us]}}
        shots: 4
        sequence:
          - pulse: {channel: probe, duration: t, frequency: 220 MHz, amplitude: 0.1}
          - count: {channel: pmt, duration: 20 us, as: n}
          - wait: 100 ms
    """
    prepared = checked(tmp_path, experiment, "ion")
    assert [batch.programs["kasli"].number_of(batch) for batch in prepared.plan.batches] == [0] * 4 + [1] * 4
    return prepared


def check_with(prepared, *changes):
    def corrupted(kernel):
        source = kernel.source
        for old, new in changes:
            assert old in source
            source = source.replace(old, new, 1)
        return replace(kernel, source=source)

    check_plan(prepared.scan, with_programs(prepared.plan, corrupted))


def in_build(*statements):
    return "self.batch = -1", "\n        ".join(["self.batch = -1", *statements])


def before_the_report(*statements):
    return "self.report(words)", "\n        ".join([*statements, "self.report(words)"])


LOOP = "        while batch >= 0:\n"
ONE_BATCH = "        if batch >= 0:\n            self.play_batch(batch)\n            batch = self.next_batch()\n"
SPOIL = "    words[0] = 0"


def test_wrong_data_in_one_kind_of_batch_is_refused(eight_batches):
    with pytest.raises(MismatchError, match="astray"):
        check_with(eight_batches, before_the_report("if batch == 1:", SPOIL))


def test_a_kernel_that_stops_after_its_first_batch_is_refused(eight_batches):
    with pytest.raises(InputError, match="reported 0 words for batch 1"):
        check_with(eight_batches, (LOOP, "        if batch >= 0:\n"))


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param(
            [in_build("self.done = 0"), before_the_report("self.done += 1", "if self.done == 5:", SPOIL)],
            id="an attribute",
        ),
        pytest.param(
            [in_build("self.done = [0, 0]"), before_the_report("self.done[1] += 1", "if self.done[1] == 5:", SPOIL)],
            id="a list",
        ),
        pytest.param(
            [
                in_build("self.a = 0", "self.b = 0", "self.c = 0"),
                before_the_report("if self.c:", SPOIL, "self.c = self.b", "self.b = self.a", "self.a = 1"),
            ],
            id="flags that are handed on",
        ),
        pytest.param(
            [(LOOP, "        for turn in range(5):\n            if batch < 0:\n                break\n")], id="a loop"
        ),
        pytest.param([(LOOP, ONE_BATCH * 4 + "        if batch >= 0:\n")], id="written out"),
    ],
)
def test_a_kernel_that_counts_its_batches_is_refused(eight_batches, changes):
    with pytest.raises(MismatchError, match="later in the run"):
        check_with(eight_batches, *changes)


def test_a_kernel_may_remember_its_last_batch_and_is_checked_after_it(eight_batches):
    def remembering(spoiled):
        return in_build("self.last = -1"), before_the_report(f"if self.last == {spoiled}:", SPOIL, "self.last = batch")

    check_with(eight_batches, *remembering(2))
    with pytest.raises(MismatchError, match="astray"):
        check_with(eight_batches, *remembering(1))


def test_a_time_that_is_cut_to_32_bits_is_refused(eight_batches):
    with pytest.raises(InputError):
        check_with(eight_batches, ("start = now_mu() & -8", "start = int64(int32(now_mu())) & -8"))


def test_a_kernel_that_attenuates_other_channels_as_it_starts_is_refused(eight_batches):
    with pytest.raises(MismatchError, match="urukul0"):
        check_with(eight_batches, (".io_rst()", ".io_rst()\n        self.urukul_0.set_all_att_mu(0)"))


def test_a_kernel_that_opens_the_switches_of_other_channels_as_it_starts_is_refused(tmp_path):
    prepared = crate.checked(tmp_path, crate.steps(crate.pulse("bare0", "8 us")))
    with pytest.raises(MismatchError, match="urukul3_ch1"):
        check_with(prepared, (".cfg_switches(status & 0b1110)", ".cfg_switches(0)"))


def traced(folder, module="QRM-RF", ports="0", more=""):
    bench = f"""
        instruments: {{c: {{type: qblox, modules: {{6: {module}}}}}}}
        channels: {{line: {{output: c.6.out{ports}, input: c.6.in{ports}, lo: 7 GHz, time_of_flight: 148 ns}}}}
    """
    measure = "{channel: line, frequency: 7.0531 GHz, duration: 100 ns, amplitude: 0.1, as: m, trace: true}"
    return checked(folder, f"shots: 3\nsequence: [measure: {measure}]\n{more}", bench)


@pytest.mark.parametrize(("module", "ports"), [("QRM-RF", "0"), ("QRM", "0_1"), ("QRM", "1"), ("QRC", "1")])
@pytest.mark.parametrize("more", ["", "keep: shots"])
def test_a_scope_that_keeps_only_its_last_trace_is_refused(tmp_path, module, ports, more):
    def forgetful(program):
        settings = {name: False if "avg_mode" in name else each for name, each in program.module_settings[6].items()}
        return replace(program, module_settings={6: settings})

    prepared = traced(tmp_path, module, ports, more)
    with pytest.raises(MismatchError, match="'m_trace_i' goes astray"):
        check_plan(prepared.scan, with_programs(prepared.plan, forgetful))


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda i, q: (np.roll(i, 1), np.roll(q, 1)), id="shifted"),
        pytest.param(lambda i, q: (i[99::-1], q[99::-1]), id="reversed"),
        pytest.param(lambda i, q: (1.05 * i, 1.05 * q), id="scaled"),
        pytest.param(lambda i, q: (q, i), id="swapped"),
        pytest.param(lambda i, q: (i, -q), id="mirrored"),
    ],
)
def test_a_trace_with_wrong_values_is_refused(tmp_path, monkeypatch, change):
    def misread(scope, read=Oscilloscope.read):
        i, q = (paths := read(scope)).values()
        i["data"], q["data"] = change(i["data"], q["data"])
        return paths

    monkeypatch.setattr(Oscilloscope, "read", misread)
    with pytest.raises(MismatchError, match=r"'m_trace_[iq]' goes astray"):
        traced(tmp_path)


def test_a_kernel_that_opens_an_idle_shutter_for_a_moment_as_it_starts_is_refused(tmp_path):
    prepared = crate.checked(tmp_path, crate.steps(crate.pulse("shutter", "8 us")))
    with pytest.raises(MismatchError, match="shutter"):
        check_with(prepared, (".off()\n        delay_mu(2000)", ".on()\n        delay_mu(2000)"))


@pytest.mark.parametrize("keys", ["", "inverted: true", "idle: enabled", "inverted: true, idle: enabled"])
def test_a_kernel_that_leaves_a_two_way_pin_an_input_is_refused(tmp_path, keys):
    late = crate.steps(crate.train("t0", 9000, "8 us", "8 us"), crate.pulse("shutter", "8 us"), shots=1)
    with pytest.raises(MismatchError, match="shutter"):
        check_with(crate.checked(tmp_path, late, shutter=keys), (".output()", ".channel"))
