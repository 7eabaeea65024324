"""Runs a kernel's instructions against a crate, until it pauses, fails or ends."""

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import FOREVER
from qhil.devices.artiq.simulator import firmware
from qhil.devices.artiq.simulator.interpreter import code as op
from qhil.devices.artiq.simulator.interpreter.uses import Uses, note_uses
from qhil.devices.artiq.simulator.playback import play_common_cards
from qhil.devices.artiq.simulator.rows import add_start, mark_waiting
from qhil.devices.artiq.simulator.rtio import read_counter, wait_until
from qhil.devices.artiq.simulator.state import (
    CHUNK_ROWS,
    DONE,
    FIFO_RUNS,
    PAUSED,
    RAISED,
    UNANSWERED,
    Record,
    States,
    layout_of,
)
from qhil.support.jit import jit, jit_inline, jit_inner

Integers = NDArray[np.int64]

# The machine stops for these reasons, besides a pause or an RTIO exception.
HALTED, NOTED, FAILED, BAD_INDEX, BAD_OPERAND, NO_RECORDING, RECORDING_FULL = range(RAISED + 1, RAISED + 8)
SPINNING, OVERDUE = range(RAISED + 8, RAISED + 10)

LOG_ROWS = 4096
MAX_PROMISES = FIFO_RUNS // 2
SLOW_CALL_STEPS = 1000
"""A reset or a recording counts for this many, so that an endless loop of them is refused as soon as any other."""

MACHINE = layout_of(
    "position next_batch has_answer is_judged reported figure awaits_start silent_steps most_silent_steps deadline"
    " rpc_cost report_cost word_cost record_cost replay_cost"
    " recording recorded replayed logging logged promised first_promised last_promised",
    ("recordings", layout_of("exists first end duration"), (op.MAX_DMA_NAMES,)),
    ("promises", layout_of("address run"), (MAX_PROMISES,)),
    ("log", "i8", (LOG_ROWS, 3)),
)
"""`recording` is 1 more than the number of the name that is being recorded. The log holds raw events, on request.
A call of `next_batch()` pauses until the machine `has_answer`. Only a batch that `is_judged` gets a `START`.

A count that goes straight into a list is only promised until the kernel looks at it. So the devices are asked for many
readings at once, where asking in each shot would take most of the time.
"""

TAPE = layout_of("time target data line")


@jit_inline
def _calculate(operation: int, left: int, right: int, bits: int) -> int:
    """Sums and products are made unsigned, where overflow is defined."""
    if operation == op.MOVE:
        return left
    if operation == op.ADD:
        return int(np.int64(np.uint64(left) + np.uint64(right)))
    if operation == op.SUBTRACT:
        return int(np.int64(np.uint64(left) - np.uint64(right)))
    if operation == op.MULTIPLY:
        return int(np.int64(np.uint64(left) * np.uint64(right)))
    if operation == op.AND:
        return left & right
    if operation == op.OR:
        return left | right
    if operation == op.XOR:
        return left ^ right
    if operation == op.LESS:
        return int(left < right)
    if operation == op.AT_MOST:
        return int(left <= right)
    if operation == op.EQUAL:
        return int(left == right)
    if operation == op.UNEQUAL:
        return int(left != right)
    if operation == op.LEAST:
        return min(left, right)
    if operation == op.GREATEST:
        return max(left, right)
    if operation == op.SHIFT_LEFT:
        return left << right if right < bits else 0
    if operation == op.SHIFT_RIGHT:
        return left >> min(right, bits - 1)
    if operation == op.MODULO:
        return left % right
    # Unlike Python, ARTIQ rounds a quotient towards zero.
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


@jit_inner
def _output(crate: Record, machine: Record, time: int, target: int, data: int, cost: int) -> int:
    if machine.logged == LOG_ROWS:
        return PAUSED
    if time > machine.deadline:
        machine.figure = time
        return OVERDUE
    machine.silent_steps = 0
    status = firmware.output(crate, time, target, data, cost)
    if status == DONE and machine.logging:
        row = machine.log[machine.logged]
        row[0], row[1], row[2] = time, target, data & 0xFFFFFFFF
        machine.logged += 1
    return status


@jit_inner
def _erase(machine: Record, tape: States, number: int) -> None:
    erased = machine.recordings[number]
    end, length = erased.end, erased.end - erased.first
    for index in range(end, machine.recorded):
        tape[index - length] = tape[index]
    machine.recorded -= length
    for other in machine.recordings:
        if other.first >= end:
            other.first, other.end = other.first - length, other.end - length
    erased.exists = 0


@jit_inner
def _replay(crate: Record, machine: Record, tape: States, recording: Record, start: int) -> int:
    while recording.first + machine.replayed < recording.end:
        event = tape[recording.first + machine.replayed]
        if event.line > 0:
            crate.line = event.line
        status = _output(crate, machine, start + event.time, event.target, event.data, machine.replay_cost)
        if status != DONE:
            return status
        machine.replayed += 1
    machine.replayed = 0
    return DONE


@jit_inner
def _dma(crate: Record, machine: Record, tape: States, operation: int, number: int, cursor: int) -> int:
    recording = machine.recordings[machine.recording - 1 if operation == op.DMA_STOP else number]
    if operation == op.DMA_RECORD:
        machine.silent_steps += SLOW_CALL_STEPS
        _erase(machine, tape, number)
        recording.first, recording.end, machine.recording = machine.recorded, machine.recorded, number + 1
    elif operation == op.DMA_STOP:
        recording.exists, recording.end, recording.duration, machine.recording = 1, machine.recorded, cursor, 0
    elif not recording.exists:
        return NO_RECORDING
    elif operation == op.DMA_DURATION:
        machine.figure = recording.duration
    else:
        return _replay(crate, machine, tape, recording, cursor)
    return DONE


@jit_inner
def _call_firmware(crate: Record, machine: Record, operation: int, first: int, second: int, cursor: int) -> int:
    """The call's result is left in `figure`."""
    status = DONE
    if operation == op.READ_DATA or operation == op.READ_TIME:
        status = firmware.read(crate, first, FOREVER if operation == op.READ_DATA else second, False)
        machine.figure = crate.read_data << 32 >> 32 if operation == op.READ_DATA else crate.read_time
    elif operation == op.READ_COUNTER:
        machine.deadline += crate.forgiven  # The kernel will go on from a clock that is this late.
        machine.figure, crate.forgiven = read_counter(crate), 0
    elif operation == op.WAIT:
        wait_until(crate, first)
    elif operation == op.SPEND:
        crate.clock += first
    elif operation == op.RESET:
        machine.silent_steps += SLOW_CALL_STEPS
        status = firmware.reset(crate)
    elif crate.rows >= CHUNK_ROWS or (operation == op.NEXT_BATCH and not machine.has_answer):
        status = PAUSED
    elif operation == op.NEXT_BATCH:
        mark_waiting(crate)
        crate.clock += machine.rpc_cost
        machine.figure, machine.awaits_start = machine.next_batch, machine.is_judged
        if machine.next_batch >= 0:
            machine.has_answer = 0
        if machine.is_judged:
            machine.reported = 0
    elif machine.awaits_start:
        machine.awaits_start = 0
        add_start(crate, cursor)
    return status


@jit_inner
def _keep_promises(crate: Record, machine: Record, memory: Integers) -> bool:
    """Return False if a reading is still to come."""
    for index in range(machine.promised):
        promise = machine.promises[index]
        memory[promise.address] = crate.fifos[promise.run // FIFO_RUNS].runs[promise.run % FIFO_RUNS].data
        if memory[promise.address] == UNANSWERED:
            return False
    machine.promised = 0
    return True


@jit_inner
def _promise_count(crate: Record, machine: Record, channel: int, address: int) -> int:
    status = firmware.read(crate, channel, FOREVER, True)
    if status == DONE:
        if machine.promised == 0 or address < machine.first_promised:
            machine.first_promised = address
        if machine.promised == 0 or address > machine.last_promised:
            machine.last_promised = address
        promise = machine.promises[machine.promised]
        promise.address, promise.run = address, crate.read_run
        machine.promised += 1
    return status


@jit_inner
def _list_operation(crate: Record, machine: Record, memory: Integers, operation: int, a: int, b: int, c: int) -> int:
    items, index = memory[b] + 1, 0 if operation == op.FILL else memory[c]
    length = memory[items - 1]
    if operation != op.FILL and not -length <= index < length:
        machine.figure = index
        return BAD_INDEX
    address = items + index + length * (index < 0)
    touches_promise = operation == op.FILL or machine.first_promised <= address <= machine.last_promised
    must_keep = machine.promised == MAX_PROMISES if operation == op.STORE_COUNT else touches_promise
    if must_keep and machine.promised and not _keep_promises(crate, machine, memory):
        return PAUSED
    if operation == op.LOAD:
        memory[a] = memory[address]
    elif operation == op.STORE:
        memory[address] = memory[a]
    elif operation == op.FILL:
        machine.silent_steps += length // 16
        for offset in range(length):
            memory[items + offset] = memory[a]
    else:
        return _promise_count(crate, machine, memory[a], address)
    return DONE


@jit_inner
def _report(crate: Record, machine: Record, memory: Integers, items: int, words: Integers) -> int:
    if not _keep_promises(crate, machine, memory):
        return PAUSED
    length = memory[items]
    crate.clock += machine.report_cost + length * machine.word_cost
    for offset in range(min(length, len(words) - machine.reported)):
        words[machine.reported] = memory[items + 1 + offset]
        machine.reported += 1
    return DONE


@jit_inner
def _record(crate: Record, machine: Record, tape: States, time: int, target: int, data: int) -> int:
    if machine.recorded == len(tape):
        return RECORDING_FULL
    event = tape[machine.recorded]
    event.time, event.target, event.data, event.line = time, target, data, crate.line
    machine.recorded += 1
    crate.clock += machine.record_cost
    machine.deadline += machine.record_cost
    return DONE


@jit_inner
def _execute(
    crate: Record, machine: Record, program: Integers, memory: Integers, tape: States, words: Integers, uses: Uses
) -> int:
    position, status = machine.position, DONE
    while status == DONE:
        operation, a, b, c = program[position, 0], program[position, 1], program[position, 2], program[position, 3]
        following = position + 1
        if len(uses):
            note_uses(uses, memory, operation, a, b, c)
        if operation <= op.MODULO:
            bits = program[position, 4]
            if operation >= op.SHIFT_LEFT and (memory[c] == 0 if operation >= op.DIVIDE else memory[c] < 0):
                status = BAD_OPERAND
            else:
                memory[a] = _calculate(operation, memory[b], memory[c], bits) << 64 - bits >> 64 - bits
        elif operation <= op.JUMP_UNLESS:
            if operation == op.JUMP or (memory[b] != 0) == (operation == op.JUMP_IF):
                following = a
        elif operation == op.CALL:
            memory[b], following = following, a
        elif operation == op.RETURN:
            following = memory[b]
        elif operation == op.LENGTH:
            memory[a] = memory[memory[b]]
        elif operation <= op.STORE_COUNT:
            status = _list_operation(crate, machine, memory, operation, a, b, c)
        elif operation == op.STEP:
            crate.line = a if a > 0 or memory[b] <= 0 else memory[b]
            crate.clock += c
            machine.silent_steps += 1
            status = SPINNING if machine.silent_steps > machine.most_silent_steps else DONE
        elif operation == op.ENTER:
            memory[b] = crate.line
        elif operation >= op.FAIL:
            machine.figure, status = a, FAILED if operation == op.FAIL else HALTED
        elif operation == op.REPORT:
            status = _report(crate, machine, memory, memory[b], words)
        else:
            cursor = memory[op.CURSOR]
            if operation == op.OUTPUT and machine.recording:
                status = _record(crate, machine, tape, cursor, memory[b], memory[c])
            elif operation == op.OUTPUT:
                status = _output(crate, machine, cursor, memory[b], memory[c], memory[op.EVENT_COST])
            elif op.DMA_RECORD <= operation <= op.DMA_PLAY:
                status = _dma(crate, machine, tape, operation, 0 if operation == op.DMA_STOP else memory[b], cursor)
            else:
                status = _call_firmware(crate, machine, operation, memory[b], memory[c], cursor)
            memory[a] = machine.figure
            if status == DONE and crate.finding_count:
                status = NOTED
        if status == DONE:
            position = following
    machine.position = position
    return int(status)


@jit
def run(
    states: States, machines: States, program: Integers, memory: Integers, tape: States, words: Integers, uses: Uses
) -> int:
    """With no room in `uses`, none are noted. A crate with rare cards leaves it to the caller to play its events."""
    crate = states[0]
    while True:
        status = _execute(crate, machines[0], program, memory, tape, words, uses)
        if status != PAUSED or not crate.wanted or crate.has_rare_cards or not play_common_cards(states, crate.wanted):
            return NOTED if crate.finding_count and status == PAUSED else status
