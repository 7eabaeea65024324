"""Input FIFOs, and the gates that fill them.

A FIFO here keeps every event with its time of arrival, even those that are still to come or would not fit. It has
overflowed if, when the CPU reads it, more than its depth have arrived.
"""

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import FOREVER
from qhil.devices.artiq.simulator.rows import add_close, add_open
from qhil.devices.artiq.simulator.rtio import draft, note
from qhil.devices.artiq.simulator.state import COUNTS, FIFO_RUNS, UNANSWERED, ErrorKind, Record
from qhil.support.jit import jit_inner


@jit_inner
def push_word(fifo: Record, time: int, data: int) -> Record:
    """With no room left the FIFO has long overflowed, so the last run is as good a place as any."""
    if fifo.tail - fifo.head < FIFO_RUNS:
        fifo.tail += 1
    else:
        fifo.unread -= fifo.runs[(fifo.tail - 1) % FIFO_RUNS].count
    run = fifo.runs[(fifo.tail - 1) % FIFO_RUNS]
    run.time, run.span, run.count, run.data = time, 0, 1, data
    fifo.unread += 1
    return run


@jit_inner
def _push_spread(fifo: Record, start: int, end: int, count: int) -> None:
    if count > 0:
        run = push_word(fifo, start, 0)
        run.span, run.count = end - start, count
        fifo.unread += count - 1


@jit_inner
def arrival(fifo: Record, rank: int) -> int:
    """Return when the unread event with `rank` others before it arrives."""
    if rank >= fifo.unread:
        return FOREVER
    rank += fifo.taken
    position = fifo.head
    while rank >= fifo.runs[position % FIFO_RUNS].count:
        rank -= fifo.runs[position % FIFO_RUNS].count
        position += 1
    run = fifo.runs[position % FIFO_RUNS]
    return int(run.time + int((rank + 0.5) * run.span / run.count))


@jit_inner
def pop(fifo: Record) -> int:
    run = fifo.runs[fifo.head % FIFO_RUNS]
    fifo.unread -= 1
    fifo.taken += 1
    if fifo.taken == run.count:
        fifo.head, fifo.taken = fifo.head + 1, 0
    return int(run.data)


@jit_inner
def empty(fifo: Record) -> None:
    fifo.head, fifo.taken, fifo.unread = fifo.tail, 0, 0


@jit_inner
def open_gate(crate: Record, channel: Record, time: int) -> None:
    if channel.gate_opened < 0:
        channel.gate_opened = time
        add_open(crate, time, channel.source)


@jit_inner
def close_gate(crate: Record, channel: Record, time: int) -> None:
    if channel.gate_opened >= 0:
        add_close(crate, time, channel.source, channel.gate_opened)
        channel.gate_opened = -1
        crate.fifos[channel.fifo].owed += 1
        if channel.gate == COUNTS:
            push_word(crate.fifos[channel.fifo], time, UNANSWERED)


@jit_inner
def fill(crate: Record, slot: int, opened: int, closed: int, count: int, offsets: NDArray[np.float64]) -> None:
    """Take a gate's reading. Arrivals without an offset from its opening are spread over the rest of it."""
    channel = crate.channels[slot]
    fifo = crate.fifos[channel.fifo]
    fifo.owed -= 1
    if channel.gate == COUNTS:
        fifo.runs[(fifo.tail - 1 - fifo.owed) % FIFO_RUNS].data = min(count, channel.count_limit)
        if count >= channel.count_limit:
            note(crate, ErrorKind.SATURATED, draft(crate, closed, slot), count)
        return
    listed = max(0, min(len(offsets), FIFO_RUNS - 1 - (fifo.tail - fifo.head)))
    time = opened
    for index in range(listed):
        time = min(opened + int(offsets[index]), closed)
        push_word(fifo, time, 0)
    _push_spread(fifo, time, closed, max(count, len(offsets)) - listed)
