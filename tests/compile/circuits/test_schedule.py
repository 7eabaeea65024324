"""When a circuit's pulses play, read from the trace of the emitted programs."""

import json
import sys
from random import Random

import pytest

from qhil.model import steps
from qhil.runners import preparing
from qhil.support.errors import InputError
from qhil.targets.artiq import rules
from qhil.targets.artiq.cards.urukul import AD9910_SET_MU, DDS_SETTLE_MU
from qhil.targets.artiq.costs import CpuCosts
from qhil.targets.artiq.gaps import retune_gap_ns
from tests.compile.circuits.benches import crate, ion_bench, share_light, transmon_bench
from tests.compile.circuits.oracle import gaps, pulses_played, run_qasm, scan_of_qasm

HEAD = 'include "stdgates.inc"; qubit[4] q; bit[4] c;\n'


def tones(folder, text, bench=None):
    """The start and the end of each pulse, by DDS channel, of a program that has passed the check."""
    return pulses_played(scan_of_qasm(folder, HEAD + text, bench or ion_bench(folder)))


def test_with_a_fast_cpu_a_retune_waits_only_for_the_bus(tmp_path):
    def fast(bench):
        bench["instruments"]["kasli"]["cpu_costs"] = {"dds_set": "100 ns", "event": "10 ns", "statement": "1 ns"}

    played = tones(tmp_path, "rx(1) q[0]; ry(1) q[0]; rx(1) q[0]; rx(1) q[0];", ion_bench(tmp_path, change=fast))
    assert gaps(played["ion0.blue"]) == [AD9910_SET_MU + DDS_SETTLE_MU] * 2 + [rules.COARSE_MU]


def test_a_long_run_of_retunes_goes_at_the_pace_of_the_cpu(tmp_path):
    pulses = tones(tmp_path, "rx(1) q[0]; ry(1) q[0];" * 20)["ion0.blue"]
    length_ns = pulses[-1][1] - pulses[-1][0]
    assert set(gaps(pulses[10:])) == {retune_gap_ns(CpuCosts(), 1, pulse_ns=length_ns)}


def test_ions_do_not_wait_for_each_other_but_at_a_barrier(tmp_path):
    slow = "rx(3) q[0]; delay[300us] q[0]; rx(3) q[0];"
    free, barred = (tones(tmp_path, slow + between + "x q[3];") for between in ("", "barrier;"))
    assert gaps(free["ion0.blue"]) == [300_000]
    assert free["ion3.blue"][0][1] < free["ion0.blue"][1][0]
    assert barred["ion3.blue"][0][0] >= barred["ion0.blue"][1][1]


def test_the_four_tones_of_an_ms_gate_play_together_across_cards(tmp_path):
    played = tones(tmp_path, "rxx(-pi / 2) q[2], q[1];")
    ((start, end),) = {pulse for ion in (1, 2) for tone in ("blue", "red") for pulse in played[f"ion{ion}.{tone}"]}
    assert end - start == 18_391


def test_angles_take_the_shortest_pulse_that_can_be_switched(tmp_path):
    pulses = tones(tmp_path, "rx(-pi / 2) q[0]; ry(2 * pi) q[0]; ry(7 * pi / 2) q[0]; rx(0.001) q[0];")["ion0.blue"]
    assert [end - start for start, end in pulses] == [4149, 4149, 16_601]


def test_the_bench_picks_each_tones_channel(tmp_path):
    def rewire(bench):
        bench["circuits"]["qubits"][0]["tones"].reverse()

    assert {"ion0.red", "ion0.blue"} & tones(tmp_path, "x q[0];", ion_bench(tmp_path, change=rewire)).keys() == {
        "ion0.red"
    }


def test_counting_on_plain_inputs_with_latencies(tmp_path):
    def rewire(bench):
        for number, channel in enumerate(bench["channels"].values()):
            channel["latency"] = f"{number * 37} ns"
            if "input" in channel:
                channel |= {"input": channel["input"].removesuffix("_counter"), "max_rate": "200 kHz"}

    text = HEAD + "h q[0]; cx q[0], q[1]; c[0] = measure q[0]; if (c[0]) x q[0:1]; else z q[2]; c = measure q;"
    assert run_qasm(tmp_path, text, ion_bench(tmp_path, change=rewire), "shots: 20").counts == {"0000": 20}


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("raman_reference", "844.4718 THz", "qasm:2: the tone for ion 0 would be 617"),
        ("qubits", [], "`qubits` lists 0 ions"),
        ("gate_toml", "device_db.json", "device_db.json:1: this is not valid TOML"),
    ],
)
def test_bad_benches(tmp_path, key, value, message):
    bench = ion_bench(tmp_path, change=lambda bench: bench["circuits"].update({key: value}))
    with pytest.raises(InputError, match=message):
        scan_of_qasm(tmp_path, HEAD + "x q[0];", bench)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("measurement_duration", "measurment_duration"), "mean 'measurement_duration'"),
        (lambda text: text + "measurement_duration = 1e-3", "stands inside a table"),
    ],
)
def test_a_key_of_the_gate_file_is_not_lost(tmp_path, change, message):
    bench, gates = ion_bench(tmp_path, 2), tmp_path / "gate.toml"
    gates.write_text(change(gates.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        scan_of_qasm(tmp_path, HEAD + "x q[0];", bench)


def test_an_ion_has_two_tones(tmp_path):
    bench = ion_bench(tmp_path, change=lambda bench: bench["circuits"]["qubits"][0]["tones"].pop())
    with pytest.raises(InputError, match=r"yaml:\d+: 'tones' has too few entries: 1"):
        scan_of_qasm(tmp_path, HEAD + "x q[0];", bench)


def test_a_counter_cannot_be_shared(tmp_path):
    bench = ion_bench(tmp_path, change=lambda bench: bench["circuits"]["qubits"][1].update(counter="ion0.pmt"))
    with pytest.raises(InputError, match=r"ions 0 and 1 share the channel 'ion0\.pmt'"):
        scan_of_qasm(tmp_path, HEAD + "x q[0];", bench)


def test_shared_beams_reset_first_and_detect_last(tmp_path):
    # Light during the delay would project ion 1 between its two quarter turns.
    text = "x q[0]; reset q[1:3]; c[0] = measure q[0]; sx q[1]; delay[1ms] q[1]; sx q[1]; c[1:2] = measure q[1:2];"
    result = run_qasm(tmp_path, HEAD + text, ion_bench(tmp_path, change=share_light), "shots: 20")
    assert result.counts == {"0011": 20}


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("c[0] = measure q[0];\nx q[0];", "measurement"),
        ("c[0] = measure q[0];\nif (c[0]) x q[1];", "measurement"),
        ("c[0] = measure q[0];\nc[1] = measure q[0];", "measurement"),
        ("x q[0]; reset q[0];", "reset"),
        ("for int i in [0:3] { reset q[0]; x q[0]; }", "reset"),
    ],
)
def test_shared_beams_are_refused_in_the_middle(tmp_path, text, what):
    with pytest.raises(InputError, match=f"qasm:2: this {what} is in the middle of the circuit"):
        scan_of_qasm(tmp_path, HEAD + text, ion_bench(tmp_path, change=share_light))


def test_a_stored_run_reads_no_device_database(tmp_path):
    result = run_qasm(tmp_path, HEAD + "c[0] = measure q[0];", ion_bench(tmp_path), "shots: 1")
    before = preparing.load(tmp_path / "experiment.yaml")
    for path in set(tmp_path.iterdir()) - {result.path}:
        path.unlink()
    assert preparing.load_stored(result.path)[0].steps == before.steps


def test_swept_delays_on_two_transmons_run_side_by_side(tmp_path):
    text = 'include "stdgates.inc"; input duration t; x $0; x $1; delay[t] $0; delay[t] $1; measure $0; measure $1;'
    scan = scan_of_qasm(tmp_path, text, "two_transmons", "sweep: {t: {from: 0 us, to: 50 us, points: 11}}")
    lanes = [lane for lane in scan.steps[-1].branches if isinstance(lane[-1], steps.Measure)]
    assert [lane[0].duration_ns for lane in lanes] == [scan.axes[0].values * 10**9 + 40] * 2


def test_z_rotations_play_nothing_on_transmons(tmp_path):
    scan = scan_of_qasm(tmp_path, 'include "stdgates.inc"; sx $0; s $0; rz(pi / 4) $0; sx $0; z $0;', "two_transmons")
    pulses = [step for step in steps.walk(scan.steps) if isinstance(step, steps.Pulse)]
    assert [pulse.phase_turns.constant for pulse in pulses] == [0, 5 / 8]


@pytest.mark.parametrize("platform", ["ions", "transmons"])
def test_the_work_of_compiling_is_linear_in_gates(tmp_path, platform):
    bench = ion_bench(tmp_path) if platform == "ions" else "two_transmons"

    def calls(gates):
        random, count = Random(0), [0]
        lines = ("rx({}) q[0];", "ry({}) q[1];", "rxx({}) q[0], q[1];")
        text = HEAD + "\n".join(random.choice(lines).format(random.random()) for _ in range(gates))
        sys.setprofile(lambda frame, event, argument: count.append(count.pop() + 1))
        try:
            scan_of_qasm(tmp_path, text, bench)
        finally:
            sys.setprofile(None)
        return count[0]

    calls(1)
    few, more, most = map(calls, (125, 200, 500))  # Ion circuits of up to 100 gates have no tables.
    assert (most - more) / 300 < 1.1 * (more - few) / 75


@pytest.mark.parametrize(
    "feedback",
    [
        "if (c == 1) ry(-0.7) $0; if (c == 2) { x $1; } if (c == 3) { x $0; x $1; } if (c == 1) ry(pi + 0.7) $0;",
        "if (c == 1) { h $0; s $0; s $0; h $0; } else if (c == 2) x $1; else if (c == 3) { cx $0, $1; x $0; }",
        "if (c[0]) { x $0; if (c[1]) x $1; } else if (c[1]) { for int i in [1:2] sx $1; }",
    ],
)
def test_conditions_that_no_sequencer_can_test_as_written(tmp_path, feedback):
    measure = "c[0] = measure $0; c[1] = measure $1;"
    text = f'include "stdgates.inc"; bit[2] c; h $0; h $1; {measure} {feedback} {measure}'
    assert run_qasm(tmp_path, text, transmon_bench(tmp_path), "shots: 40").counts == {"00": 40}


def test_conditions_that_a_sequencer_can_test_play_no_more_gates(tmp_path):
    text = 'include "stdgates.inc"; qubit[2] q; bit[2] c; c = measure q; if (c == 1) x q[0]; if (c == 2) x q[0];'
    scan = scan_of_qasm(tmp_path, text + "if (c == 3) x q[1];", "two_transmons")
    played = [step.channel for step in steps.walk(scan.steps) if isinstance(step, steps.Pulse)]
    assert (played.count("q0.drive"), played.count("q1.drive")) == (2, 1)


def test_a_dds_with_a_slow_clock_gets_longer_to_settle(tmp_path):
    bench, devices = ion_bench(tmp_path), crate(4)
    devices["urukul0_ch0"]["arguments"]["pll_n"] = 16
    (tmp_path / "device_db.json").write_text(json.dumps(devices), encoding="utf-8")
    assert run_qasm(tmp_path, HEAD + "h q[0]; z q[0]; h q[0]; c = measure q;", bench, "shots: 5").counts == {"0001": 5}


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("for int i in [1:10] { x q[0]; c[0] = measure q[0]; if (c[0]) { x q; } } x q[0];", "01"),
        ("h q; reset q; " * 5 + "x q[1];", "10"),
        ("x q[1]; for int i in [1:30] { h q[0]; reset q[0]; }", "10"),
        ("x q; for int i in [1:0] reset q[0];", "11"),
    ],
)
def test_more_feedback_than_a_module_has_sequencers(tmp_path, text, outcome):
    text = f'include "stdgates.inc"; qubit[2] q; bit[2] c; {text} c = measure q;'
    assert run_qasm(tmp_path, text, transmon_bench(tmp_path), "shots: 10").counts == {outcome: 10}


def test_a_swept_loop_cannot_reset_a_transmon(tmp_path):
    text = 'include "stdgates.inc"; input int n;\nfor int i in [1:n] { h $0; reset $0; }'
    with pytest.raises(InputError, match="qasm:2: a `reset` on transmons measures"):
        scan_of_qasm(tmp_path, text, "two_transmons", "sweep: {n: {values: [1, 2]}}")


@pytest.mark.parametrize(
    ("copied", "message"),
    [
        ({"x90": {"use": "q1.x90", "channel": "q0.drive"}, "x180": None}, "share the drive channel 'q0.drive'"),
        ({"measure": "q0.measurement"}, "are measured on 'q0.readout' at one frequency"),
    ],
)
def test_two_transmons_cannot_be_one(tmp_path, copied, message):
    bench = transmon_bench(tmp_path, change=lambda bench: bench["circuits"]["qubits"][1].update(copied))
    with pytest.raises(InputError, match=f"qubits 0 and 1 {message}"):
        scan_of_qasm(tmp_path, HEAD + "x q[0];", bench)


def test_an_inner_if_is_not_tuned_for_before_the_outer_one_is_decided(tmp_path):
    text = "x q[1]; c[0] = measure q[0]; c[2] = measure q[2]; if (c[0]) x q[1]; else if (!c[2]) y q[1]; c = measure q;"
    assert run_qasm(tmp_path, HEAD + text, ion_bench(tmp_path), "shots: 5").counts == {"0000": 5}


@pytest.mark.parametrize("rz", [["0 deg", "37.3 deg"], ["11.9 deg", "37.3 deg"]])
def test_a_gate_is_one_instruction_whatever_the_virtual_z_of_a_cz(tmp_path, rz):
    random = Random(0)
    gates = [*(f"{name} q[{qubit}];" for name in ("x", "y", "sx") for qubit in (0, 1)), "cz q[0], q[1];"]
    bench = transmon_bench(tmp_path, noise=True, change=lambda bench: bench["circuits"]["cz"][0].update(rz=rz))
    scan = scan_of_qasm(tmp_path, HEAD + "".join(random.choices(gates, k=3000)), bench)
    used = [each.used for each in preparing.prepare(scan).plan.usage if each.what.endswith("instructions")]
    assert 2000 < sum(used) <= 1.02 * 3000
