"""The simulator's entry points into compiled code. The sequencer that is furthest behind always runs next."""

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, FOREVER, Events
from qhil.devices.qblox.simulator.cores.classical import (
    calculate,
    fail,
    latch,
    operand,
    repeats_itself,
    signed,
    takes_jump,
)
from qhil.devices.qblox.simulator.cores.network import catch_up, send
from qhil.devices.qblox.simulator.cores.realtime import enqueue, execute, stop
from qhil.devices.qblox.simulator.cores.signals import write_output
from qhil.devices.qblox.simulator.cores.state import LENGTH_BITS, OWED_WINDOWS, Fault, Op, Record, Records, Times
from qhil.support.jit import jit, jit_inline, jit_inner

TURN_ROWS = 128
"""A turn ends after about so many rows, which bounds how far a sequencer gets ahead of the horizon."""
TURN_INSTRUCTIONS = 16_384
CALL_INSTRUCTIONS = 4_000_000
"""Python, and so Ctrl-C, gets its chance this often."""
IDLE_TURNS = 1_000_000
"""Sequencers that only wait for each other's triggers pass time in turns. No window outlasts this many."""


@jit
def run(clusters: Records, sequencers: Records, code: Records, external: Times, events: Events) -> int:
    """Run until `events` is full, an input is needed, all have stopped or one has a fault. Return the rows written."""
    cluster: Record = clusters[0]
    cluster.rows = executed = idle_turns = 0
    while not cluster.fault and cluster.rows + 2 * TURN_ROWS < len(events) and executed < CALL_INSTRUCTIONS:
        earliest = _earliest(sequencers)
        if earliest < 0 or sequencers[earliest]["time_ns"] >= cluster.pause_ns:
            break
        sequencer: Record = sequencers[earliest]
        time_before_ns = sequencer.time_ns
        if not sequencer.executed and not sequencer.issued and sequencer.static_offset != 0:
            write_output(cluster, events, sequencer)
        last_row, first_word, pc, done = cluster.rows + TURN_ROWS, sequencer.code_start, sequencer.pc, 0
        while done < TURN_INSTRUCTIONS:
            word: Record = code[np.uint64(first_word + pc)]
            following = pc + 1 if sequencer.issued else _step_classical(cluster, events, sequencer, word, pc)
            if cluster.fault:
                break
            if word.op >= Op.STOP:
                if sequencer.issued and not execute(cluster, sequencers, external, events, sequencer, word):
                    break
                sequencer.issued = 0
            if following >= sequencer.code_words and not sequencer.stopped:
                fail(cluster, sequencer, Fault.NO_INSTRUCTION, following)
            sequencer.pc = pc = following
            done += 1
            if cluster.fault or sequencer.stopped or cluster.rows >= last_row or sequencer.time_ns >= cluster.pause_ns:
                break
        sequencer.executed += done
        executed += done
        idle_turns = 0 if done else idle_turns + 1
        if idle_turns and sequencer.time_ns == time_before_ns:
            break
        if idle_turns > IDLE_TURNS:
            fail(cluster, sequencer, Fault.NO_TRIGGER, 0)
    earliest = _earliest(sequencers)
    cluster.horizon_ns = FOREVER if earliest < 0 else sequencers[earliest]["time_ns"]
    return int(cluster.rows)


@jit_inner
def _earliest(sequencers: Records) -> int:
    earliest, earliest_ns = -1, FOREVER
    for index in range(len(sequencers)):
        sequencer: Record = sequencers[index]
        if not sequencer.stopped and sequencer.time_ns < earliest_ns:
            earliest, earliest_ns = index, sequencer.time_ns
    return earliest


@jit_inline
def _step_classical(cluster: Record, events: Events, sequencer: Record, word: Record, pc: int) -> int:
    """Execute an instruction on the classical core, and return the next address."""
    op = word.op
    if word.reads & sequencer.written:
        fail(cluster, sequencer, Fault.HAZARD, word.reads & sequencer.written)
    sequencer.written = 0
    sequencer.core_ns += word.core_ns
    if op >= Op.STOP:
        enqueue(cluster, sequencer)
        sequencer.issued = op != Op.STOP
        if op == Op.STOP:
            stop(cluster, events, sequencer, signed(operand(sequencer, word, 0), 32))
    elif op == Op.ILLEGAL:
        fail(cluster, sequencer, Fault.ILLEGAL, 0)
    elif op >= Op.SET_MRK:
        latch(cluster, sequencer, word)
    elif op >= Op.JMP:
        target = operand(sequencer, word, word.last)
        if takes_jump(sequencer, word):
            sequencer.core_ns += word.taken_ns - word.core_ns
            if target <= pc and repeats_itself(sequencer):
                fail(cluster, sequencer, Fault.ENDLESS, 0)
            return target
    elif op != Op.NOP:
        calculate(sequencer, word)
    return pc + 1


@jit
def take_readings(
    clusters: Records,
    sequencers: Records,
    external: Times,
    bins: Records,
    events: Events,
    readings: NDArray[np.complex128],
) -> None:
    """Add the reading of each `CLOSE` row to its bin, and send the triggers that they decide."""
    cluster: Record = clusters[0]
    for index in range(len(events)):
        row: Record = events[index]
        if row.kind != CLOSE:
            continue
        sequencer: Record = sequencers[row.source]
        target: Record = bins[row.tag >> LENGTH_BITS]
        length_ns = row.tag & ((1 << LENGTH_BITS) - 1)
        if not length_ns:
            target["count"] += round(readings[index].real)
            continue
        total = readings[index] * length_ns
        state = (total * sequencer.rotation).real >= sequencer.threshold
        target["sum"] += total
        target["ones"] += state
        target["count"] += 1
        if sequencer.sends_to:
            owed = sequencer.owed_first % OWED_WINDOWS
            sequencer.owed_first += 1
            if state != sequencer.send_inverted and not cluster.fault:
                catch_up(cluster, sequencers, external)
                send(cluster, sequencer, sequencer.owed_close_ns[owed], sequencer.owed_arrival_ns[owed])
                cluster.fault_ns = row.time_ns


@jit
def forget_external(clusters: Records, sequencers: Records, external: Times) -> int:
    """Count the external triggers that every sequencer is past, and move their cursors back by that many."""
    catch_up(clusters[0], sequencers, external)
    passed = len(external)
    for index in range(len(sequencers)):
        passed = min(passed, sequencers[index]["external_cursor"])
    for index in range(len(sequencers)):
        sequencers[index]["external_cursor"] -= passed
    return passed
