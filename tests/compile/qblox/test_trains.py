"""A long run of gates is compiled as a table, and plays just what its steps would one by one."""

import random
from dataclasses import replace

import pytest

import qhil
from qhil.compile import stages
from qhil.compile.ir_text import mlir_text, new_context, parse_module, verify
from qhil.compile.opt import DIALECTS
from qhil.compile.planner import compile_scan
from qhil.compile.pulse import trains
from qhil.compile.qblox import code
from qhil.compile.qblox.encoding import Encoder
from qhil.compile.qblox.queue_budget import Underflow, check_queue
from qhil.runners import preparing
from qhil.support.errors import InputError, Location
from qhil.targets.qblox.hardware import MODULE_TYPES
from tests.compile.qblox.playing import bench, compare_with_q1simulator, pulses, sequencers, used
from tests.compile.qblox.random_experiments import random_scan
from tests.devices.qblox.oracle import vendor_accepts
from tests.support import BENCHES, checked, plan_of


def gate(amplitude=0.5, phase=0, duration=40, channel="d0", shape="gaussian"):
    keys = f"shape: {shape}, duration: {duration} ns, amplitude: {amplitude}, phase: {phase} deg"
    return f"pulse: {{channel: {channel}, {keys}}}"


def sequence(steps):
    """The first step is on line 2."""
    return "sequence:\n" + "".join(f"  - {step}\n" for step in steps)


def outcome(scan):
    """Each instruction with its line, but for `set_ph`, which a train spares where shifts add up to whole turns."""
    try:
        programs = [each for batch in compile_scan(scan).batches for each in batch.programs["cluster"].sequencers]
    except InputError as error:
        return str(error)
    lines = [(each, *line) for each in programs for line in enumerate(each.sequence["program"].splitlines(), 1)]
    played = [(text, each.origins.get(number)) for each, number, text in lines if not text.startswith("set_ph ")]
    return played, [each.sequence["waveforms"] for each in programs]


@pytest.mark.parametrize("seed", range(16))
def test_a_random_experiment_has_the_instructions_and_lines_that_it_has_written_out(tmp_path, monkeypatch, seed):
    scan = random_scan(tmp_path, seed, 1 + seed % 2, has_runs=True)
    monkeypatch.setattr(trains, "FEWEST_ROWS", 3)
    tabled = outcome(scan)
    monkeypatch.setattr(trains, "FEWEST_ROWS", 10**9)
    assert tabled == outcome(scan)


def test_gates_waits_and_shifts_pass_the_check_with_and_without_baking(check):
    kinds = [gate(), gate(0.25, 90), gate("a"), "wait: 7 ns", "wait: 300 us", "shift_phase: {channel: d0, by: 120 deg}"]
    steps = random.Random(0).choices(kinds, k=60)
    check("sweep: {a: {from: 0.1, to: 0.3, points: 3}}\n" + sequence(steps))
    check(sequence(step for step in steps if step != gate("a")))


def test_another_branch_plays_in_the_gaps_of_a_run(check_once):
    run = ", ".join([gate(shape="square"), "wait: 60 ns"] * 20)
    prepared = check_once(
        f"sequence: [parallel: [sequence: [{run}], sequence: [wait: 550 ns, {gate(shape='square')}]]]"
    )
    assert [start for start, _ in pulses(prepared, "d0")] == sorted([*range(0, 2000, 100), 550])


def test_each_play_keeps_its_line(tmp_path):
    steps = random.Random(1).choices([gate(), gate(0.25), gate(phase=90)], k=50)
    (program,) = sequencers(checked(tmp_path, sequence(steps), bench()), "d0")
    lines = enumerate(program.sequence["program"].splitlines(), 1)
    assert [program.origins[number].line for number, text in lines if text.startswith("play")] == [*range(2, 52)]


def test_the_queue_runs_dry_at_the_same_line_as_written_out():
    pieces = [[code.Instruction("set_ph", (phase,)), code.wait(4, None)] for phase in (0, 1)]
    order, lines = [0, 1] * 50, [Location("x", line) for line in range(100)]
    written = [replace(node, origin=line) for piece, line in zip(order, lines, strict=True) for node in pieces[piece]]
    (table,) = code.tabled(pieces, order, lines)
    for nodes in (written, [table]):
        with pytest.raises(Underflow) as underflow:
            check_queue(nodes, 100, 2)
        # Each wait takes the core 8 ns and lasts 4.
        assert (underflow.value.origin.line, underflow.value.missing_ns) == (24, 4)


def test_the_step_that_overflows_the_memory_is_named(tmp_path):
    """These gates are too long to be played in pairs."""
    with pytest.raises(InputError, match=r"yaml:163\d\d: one shot needs 17,0\d\d .* instructions"):
        plan_of(tmp_path, sequence(["pulse: q0.x90", "pulse: {use: q0.x90, duration: 9 us}"] * 8500))


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setitem(MODULE_TYPES, "QCM-RF", replace(MODULE_TYPES["QCM-RF"], instructions=300))


def cliffords(duration_ns):
    x90 = f"{{channel: d0, shape: drag, beta: 0.3, duration: {duration_ns} ns, amplitude: 0.25}}"
    steps = ["wait: 1 us", f"cliffords: {{x90: {x90}, length: 40, seed: seed}}"]
    return "shots: 2\nsweep: {seed: {from: 1, to: 4, step: 1}}\n" + sequence(steps)


def test_gates_that_overflow_the_memory_are_played_in_pairs(tmp_path, small_memory):
    prepared = checked(tmp_path, cliffords(20), bench())
    gates = sum(map(len, prepared.scan.steps[1].cases))
    assert prepared.plan.uploads == 1
    assert gates / 2 < used(prepared, "instructions") < 300 < gates


def test_gates_whose_pairs_would_not_fit_are_split_over_uploads(tmp_path, small_memory):
    prepared = checked(tmp_path, cliffords(400), bench())
    assert prepared.plan.uploads == 2
    assert used(prepared, "waveform samples") <= 8 * 400


def test_pairs_in_a_loop_keep_their_gaps_levels_and_swept_gains(tmp_path, small_memory):
    kinds = [gate(), gate(0.25, 90, 21), "wait: 7 ns", gate(duration=300, shape="square")]
    body = ", ".join([*random.Random(3).choices(kinds, [20, 20, 1, 1], k=150), gate("a")])
    text = f"sweep: {{a: {{from: 0.1, to: 0.3, points: 3}}}}\nsequence: [repeat: {{times: 5, do: [{body}]}}]"
    assert used(checked(tmp_path, text, bench()), "instructions") < 300


def test_a_run_is_not_written_out_past_what_could_fit(tmp_path):
    body = ", ".join(
        ["measure: {use: q0.measurement, as: m}", "wait: 1 us", "if: {condition: m, then: [pulse: q0.x90]}"]
    )
    with pytest.raises(InputError, match=r"one shot needs .* instructions"):
        plan_of(tmp_path, f"sequence: [repeat: {{times: 1000, do: [{body}{', pulse: q0.x90' * 500}]}}]")


def test_each_distinct_gate_is_encoded_once(monkeypatch):
    event, calls = Encoder._event, []
    monkeypatch.setattr(Encoder, "_event", lambda *given: calls.append(event(*given)))
    steps = random.Random(2).choices([{"pulse": "q0.x90"}, {"pulse": "q0.x180"}, {"wait": "10 ns"}], k=3000)
    compile_scan(preparing.load(qhil.Experiment(bench=BENCHES / "transmon.yaml", sequence=steps)))
    assert len(calls) < 40


def test_every_stage_parses_back(tmp_path):
    with stages.recording() as recorded:
        plan_of(tmp_path, sequence([gate(), "shift_phase: {channel: d0, by: 90 deg}"] * 20), bench())
    texts = [stage.text for pipeline in recorded.values() for each in pipeline.values() for stage in each]
    assert all("pulse.train" in text or "q1.x.table" in text for text in texts)
    for text in texts:
        verify(module := parse_module(new_context(DIALECTS), text, "in.mlir"))
        generic = parse_module(new_context(DIALECTS), mlir_text(module, generic=True), "in.mlir")
        assert mlir_text(generic.body.block.first_op) == text


@pytest.mark.slow
@pytest.mark.parametrize(("isa", "memory"), [(1, 16384), (2, 16384), (2, 1200)])
def test_the_vendor_assembles_clifford_sequences_and_q1simulator_plays_them_alike(tmp_path, monkeypatch, isa, memory):
    """In the small memory, the gates are played in pairs."""
    monkeypatch.setitem(MODULE_TYPES, "QCM-RF", replace(MODULE_TYPES["QCM-RF"], instructions=memory))
    x90 = "{channel: d0, shape: gaussian, duration: 20 ns, amplitude: 0.25}"
    steps = ["wait: 1 us", f"cliffords: {{x90: {x90}, length: 100, seed: seed}}"]
    prepared = checked(tmp_path, "shots: 2\nsweep: {seed: {from: 1, to: 8, step: 1}}\n" + sequence(steps), bench(isa))
    assert prepared.plan.uploads == 1
    program = prepared.plan.batches[0].programs["cluster"]
    assert all(vendor_accepts(each.sequence["program"]) for each in program.sequencers)
    compare_with_q1simulator(program, 0)


_WAIT = "q1.i.wait () <{imm = #q1.duration_imm<8>}> : () -> ()"
_PLAY = 'pulse.play(channel = "a", start = 0 ns, duration = 4 ns, amplitude = 1)'


def _table(order, entry):
    table = f"q1.x.table () <{{order = #q1.order<{order}>}}> ({{ {entry} }}) : () -> ()"
    return f'"q1_sequence.sequence"() ({{ {table} q1..stop () : () -> () }}) : () -> ()'


def _train(rows, entry):
    return f'pulse.train(channel = "a", start = 0 ns, duration = 4 ns, rows = [{rows}]) {{ {entry} }}'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (_table("0, 1", _WAIT), "its order must list"),
        (_table("0", "%r = q1.ir.move () <{imm = #q1.su32_imm<9>}> : () -> !q1.reg<R0>"), "with no register"),
        (_train("1 at 0 ns", _PLAY), "its rows must play each"),
        (_train("0 at 0.5 ns", _PLAY), "whole number of nanoseconds"),
        (_train("0 at 0 ns", _PLAY.replace('"a"', '"b"')), "of its channel"),
    ],
)
def test_a_bad_table_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        verify(parse_module(new_context(DIALECTS), text, "in.mlir"))
