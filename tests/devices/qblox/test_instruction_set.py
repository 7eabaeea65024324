"""Our simulator against q1simulator, on random programs."""

import random

import numpy as np
import pytest

from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.trace import OUTPUT
from qhil.targets.qblox.q1_isa import FLAG_JUMPS, INSTRUCTIONS
from tests.devices.qblox.oracle import assert_same_samples, cluster, run_q1simulator, sequencer, simulate

IQ = {"connect_out0": "I", "connect_out1": "Q"}
EDGES = [0, 1, 2, 0x7FFF, 0x8000, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1]
SHIFTS = ("asl", "asr", "lsl", "lsr")


def word(rng):
    return rng.choice(EDGES) if rng.random() < 0.6 else rng.getrandbits(32)


def calculation(rng, mnemonic, form):
    """Loads R1 and R2, and then works on them, into R3 and R4."""
    left, right = word(rng), rng.randrange(32) if mnemonic in SHIFTS else word(rng)
    operands = []
    for position, operand in enumerate(form.operands):
        if operand.kind == "written":
            operands.append("R4" if "R3" in operands else "R3")
        elif operand.is_register:
            operands.append(f"R{position + 1}")
        else:
            operands.append(
                str(operand.low + ((left, right)[position] - operand.low) % (operand.high - operand.low + 1))
            )
    return [f"move {left},R1", f"move {right},R2", "nop", f"{mnemonic} {','.join(operands)}"]


def jumps(label, isa, rng, flags):
    """Each jump that is not taken sets a bit of its own in R10 to R25."""
    if isa == 2 and flags:
        tests = [f"{jump} " for jump in FLAG_JUMPS]
    else:
        tests = [f"jlt R1,{word(rng)},", f"jge R1,{word(rng)},"]
    lines = []
    for number, test in enumerate(tests):
        lines += [
            f"move 0,R{10 + number}",
            f"{test}@{label}_{number}",
            f"move 1,R{10 + number}",
            f"{label}_{number}: nop",
        ]
    return lines


@pytest.mark.parametrize(("isa", "seed"), [(1, 0), (2, 0), (2, 1), (2, 2), (2, 3)])
def test_every_form_of_arithmetic_and_every_jump_agrees_with_q1simulator(isa, seed):
    rng = random.Random(seed)
    arithmetic = [
        (mnemonic, form)
        for mnemonic, forms in INSTRUCTIONS[isa].items()
        for form in forms
        if mnemonic in ("cmp", "test") or any(operand.kind == "written" for operand in form.operands)
    ]
    lines = ["wait_sync 4"]
    for case, (mnemonic, form) in enumerate(arithmetic * (1 if isa == 2 else 8)):
        # q1simulator takes a left shift's zero flag from 64 bits, and `move` leaves the flags alone.
        lines += ["wait 2000", *calculation(rng, mnemonic, form), "nop"]
        lines += jumps(f"c{case}", isa, rng, flags=mnemonic not in ("asl", "lsl", "move"))
        for register in (3, 4, *range(10, 24)):  # R60 keeps a hash of every result.
            lines += ["asl R60,5,R61", f"xor R60,R{register},R60", "nop", "add R60,R61,R60", "nop"]
    lines += [
        "move 7,R5",
        "move @back,R6",
        "back: add R7,3,R7",
        "wait 100",
        "loop R5,R6" if isa == 1 else "loop R5,@back",
    ]
    program = cluster(sequencer("\n".join([*lines, "move 0,R6", "stop"])), isa=isa)
    (theirs,) = run_q1simulator(program)
    assert not theirs.flags
    assert simulate(program)[0].registers(0) == theirs.registers
    assert theirs.registers[60] != 0 and theirs.registers[7] == 21


def random_playback(rng, steps):
    def level(limit):
        return rng.randrange(-limit, limit)

    def duration():
        return rng.randrange(40, 90)

    choices = [
        lambda: f"set_awg_gain {level(16000)},{level(16000)}\nwait {duration()}",
        lambda: f"set_awg_offs {level(6000)},{level(6000)}\nupd_param {duration()}",
        lambda: f"set_awg_offs 0,0\nwait {duration()}",
        lambda: f"move {level(16000) % 2**32},R1\nnop\nset_awg_gain R1,R1\nupd_param {duration()}",
        lambda: f"set_freq {level(2 * 10**9)}",
        lambda: f"set_ph {rng.randrange(10**9)}",
        lambda: f"set_ph_delta {rng.randrange(10**9)}",
        lambda: f"set_ph_delta {rng.randrange(10**9)}\nupd_param {duration()}",
        lambda: "reset_ph",
        lambda: f"play {rng.randrange(3)},{rng.randrange(3)},{duration()}",
        lambda: f"move {rng.randrange(3)},R2\nnop\nplay R2,R2,{duration()}",
        lambda: f"move {duration()},R3\nnop\nwait R3",
    ]
    body = "\n".join(rng.choice(choices)() for _ in range(steps))
    start = "wait_sync 100\nreset_ph\nset_awg_gain 9000,9000\nupd_param 200\nmove 2,R0"
    return f"{start}\ntop:\n{body}\nwait 50\nloop R0,@top\nstop"


@pytest.mark.parametrize(("seed", "isa", "modulates"), [(0, 1, True), (1, 2, True), (2, 2, False), (3, 2, True)])
def test_random_playback_gives_the_samples_of_q1simulator(seed, isa, modulates):
    rng = random.Random(seed)
    waveforms = [[rng.uniform(-1, 1) for _ in range(length)] for length in (5, 60, 300)]
    sequencers = [
        sequencer(
            random_playback(rng, 150), index=index, waveforms=waveforms, mod_en_awg=modulates, nco_freq=1.25e7, **IQ
        )
        for index in range(2)
    ]
    simulator, _, runs = assert_same_samples(cluster(*sequencers, isa=isa))
    assert all(np.abs(run.samples).max() > 0.2 for run in runs)
    assert simulator.end_ns == 200 + 100 + max(len(run.samples) for run in runs)


@pytest.mark.parametrize(
    ("isa", "jump", "tightest_ns"), [(1, "loop R0,@top", 28), (2, "loop R0,@top", 36), (2, "sub R0,1,R0\njnz @top", 32)]
)
def test_the_queue_underflows_where_that_of_q1simulator_does(isa, jump, tightest_ns):
    def loop(wait_ns, turns):
        return cluster(
            sequencer(f"move {turns},R0\nwait_sync 4\nwait 60000\ntop: wait {wait_ns}\n{jump}\nstop"), isa=isa
        )

    def underflows(program):
        try:
            simulate(program)
        except ProgramFault as fault:
            return "UNDERFLOW" in fault.cause
        return False

    assert not underflows(loop(tightest_ns, 100_000))
    # The long wait buys no more than the queue's 32 places, so a loop that loses 1 ns a turn fails after about 900.
    last_safe = next(turns for turns in range(800, 1200) if underflows(loop(tightest_ns - 1, turns))) - 1
    assert not run_q1simulator(loop(tightest_ns - 1, last_safe))[0].flags
    assert run_q1simulator(loop(tightest_ns - 1, last_safe + 1))[0].flags == [
        "SEQUENCE_PROCESSOR_RT_EXEC_COMMAND_UNDERFLOW"
    ]


@pytest.mark.parametrize("operator", range(6))
def test_conditions_on_two_measurements_agree_with_q1simulator(operator):
    states = [[0, 1, 0, 1], [0, 0, 1, 1]]
    readouts = [
        sequencer(
            f"move 4,R0\nwait_sync 100\ntop: wait {100 + 400 * index}\n"
            f"acquire 0,0,{1900 - 400 * index}\nloop R0,@top\nstop",
            slot=8,
            index=index,
            acquisitions=[1],
            integration_length_acq=100,
            thresholded_acq_threshold=50.0,
            thresholded_acq_trigger_en=True,
            thresholded_acq_trigger_address=address,
        )
        for index, address in enumerate((1, 3))
    ]
    drive = sequencer(
        f"move 4,R0\nwait_sync 96\nset_latch_en 1,4\ntop: latch_rst 1200\nset_cond 1,5,{operator},100\n"
        "play 0,0,100\nset_cond 0,0,0,4\nwait 700\nloop R0,@top\nstop",
        waveforms=[[0.5] * 20],
        **IQ,
    )
    supplied = [iter(each) for each in states]
    readings = {(source, 0): [100 * state for state in each] for source, each in enumerate(states)}
    simulator, trace, runs = assert_same_samples(
        cluster(*readouts, drive), lambda close: next(supplied[close["source"]]), readings
    )
    played = (trace["time_ns"][trace["kind"] == OUTPUT] // 2000).tolist()
    assert played == [[1, 2, 3], [0], [3], [0, 1, 2], [1, 2], [0, 3]][operator]
    ours, theirs = (
        each["a0"]["acquisition"]["bins"] for each in (simulator.acquisitions()[8, 0], runs[0].acquisitions)
    )
    for key in ("threshold", "avg_cnt"):
        assert list(ours[key]) == list(theirs[key])
    assert list(ours["integration"]["path0"]) == list(theirs["integration"]["path0"]) == [50]
