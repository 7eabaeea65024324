"""Input FIFOs, and the gates that fill them.

A FIFO here keeps every event with its time of arrival, even those that are still to come or would not fit. It has
overflowed if, when the CPU reads it, more than its depth have arrived.
"""

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.gates import BOTH, FALLING, RISING, ROSE
from qhil.artefacts.trace import FOREVER
from qhil.devices.artiq.simulator.rows import add_close, add_open
from qhil.devices.artiq.simulator.rtio import draft, note
from qhil.devices.artiq.simulator.state import COUNTS, FIFO_RUNS, UNANSWERED, ErrorKind, Record
from qhil.support.jit import jit_inner

TIMESTAMP_LATENCY_NS = 88
"""A TTL stamps an edge this much later than the output event that would have made it, or the gate that just sees it."""
PULSE_NS = 10
"""A pulse from a device model, such as a photon's, is taken to be this long."""

# The `level` of a `CLOSE` row has the gate's edges in its two low bits, and these say what becomes of the reading.
REPORTS, CLEARS, SAMPLES, PROBES, KNOWN_LOW, KNOWN_HIGH = 4, 8, 16, 32, 64, 128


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
def answer_oldest(fifo: Record, data: int) -> None:
    """Give its data to the first event that is still `UNANSWERED`, if there is one."""
    for position in range(fifo.head, fifo.tail):
        if fifo.runs[position % FIFO_RUNS].data == UNANSWERED:
            fifo.runs[position % FIFO_RUNS].data = data
            return


@jit_inner
def _push_spread(fifo: Record, start: int, end: int, count: int, level: int) -> None:
    if count > 0:
        run = push_word(fifo, start, level)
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
def open_gate(crate: Record, channel: Record, time: int, edges: int) -> None:
    channel.gate_opened, channel.edges = time, edges
    add_open(crate, time, channel.source).level = edges


@jit_inner
def _ask(crate: Record, channel: Record, opened: int, time: int, purpose: int) -> None:
    """Ask the device models for a reading. They come back in this order, which keeps the FIFO's events in theirs."""
    add_close(crate, time, channel.source, opened).level = purpose | channel.clears_next * CLEARS
    channel.clears_next = 0
    if channel.gate != COUNTS or purpose & REPORTS:
        crate.fifos[channel.fifo].owed += 1
    if purpose & REPORTS:
        push_word(crate.fifos[channel.fifo], time, UNANSWERED)


@jit_inner
def close_gate(crate: Record, channel: Record, time: int, reports: bool) -> None:
    """End the window, if one is open. A counter that `reports` gives its total even if none is."""
    if channel.gate_opened >= 0:
        _ask(crate, channel, channel.gate_opened, time, channel.edges | reports * REPORTS)
    elif reports:
        _ask(crate, channel, time, time, REPORTS)
    channel.gate_opened = -1


@jit_inner
def take_level(crate: Record, channel: Record, time: int, purpose: int) -> None:
    """Read the level of a TTL, whose gate is closed. A pin that drives its line reads what it drives."""
    known = (KNOWN_HIGH if channel.level else KNOWN_LOW) if channel.driven else 0
    _ask(crate, channel, time, time, purpose | known)


@jit_inner
def _add_up(crate: Record, channel: Record, closed: int, purpose: int, count: int) -> None:
    channel.total = count + (0 if purpose & CLEARS else channel.total)
    if purpose & REPORTS:
        fifo = crate.fifos[channel.fifo]
        fifo.owed -= 1
        fifo.runs[(fifo.tail - 1 - fifo.owed) % FIFO_RUNS].data = min(channel.total, channel.count_limit)
        if channel.total >= channel.count_limit:
            note(crate, ErrorKind.SATURATED, draft(crate, closed, channel.slot), channel.total)


@jit_inner
def _add_edges(fifo: Record, opened: int, closed: int, edges: int, count: int, offsets: NDArray[np.complex128]) -> None:
    """Arrivals without an offset from the gate's opening are spread over the rest of it."""
    time = opened
    for offset in offsets:
        for edge in (RISING, FALLING):
            is_pulse = offset.imag == 0
            if edges & edge and (is_pulse or (offset.imag == ROSE) == (edge == RISING)):
                if fifo.tail - fifo.head >= FIFO_RUNS - 1:
                    break
                time = max(time, min(opened + int(offset.real) + PULSE_NS * (is_pulse and edge == FALLING), closed))
                push_word(fifo, time, int(edge == RISING))
                count -= 1
    _push_spread(fifo, time, closed, count, edges & RISING)


@jit_inner
def fill(crate: Record, slot: int, row: Record, opened: int, reading: complex, offsets: NDArray[np.complex128]) -> None:
    """Take the reading that belongs to a `CLOSE` row."""
    channel, purpose = crate.channels[slot], int(row.level.real)
    fifo, edges = crate.fifos[channel.fifo], purpose & BOTH
    count = max(0, round(reading.real)) * ((edges & RISING) + (edges >> 1)) + max(0, round(reading.imag))
    if channel.gate == COUNTS:
        _add_up(crate, channel, row.time_ns, purpose, count if edges else 0)
        return
    fifo.owed -= 1
    is_high = purpose & KNOWN_HIGH != 0 or (reading.real >= 0.5 and not purpose & KNOWN_LOW)
    if purpose & SAMPLES:
        push_word(fifo, row.time_ns, int(is_high))
    elif purpose & PROBES:
        channel.probed = int(is_high)
    else:
        _add_edges(fifo, opened, row.time_ns, edges, count, offsets)
