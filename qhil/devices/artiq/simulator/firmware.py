"""The RTIO calls that a kernel makes. One that pauses has had no effect yet, and is made again.

A call that needs events to be played pauses too, and leaves that to its caller. So only the caller decides
which cards' models are compiled.
"""

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, FOREVER, Events
from qhil.devices.artiq.simulator.alarms import set_alarm
from qhil.devices.artiq.simulator.dispatch import reset as reset_card
from qhil.devices.artiq.simulator.dispatch import take_reading
from qhil.devices.artiq.simulator.inputs import TIMESTAMP_LATENCY_NS, arrival, close_gate, empty, fill, open_gate, pop
from qhil.devices.artiq.simulator.rtio import draft, find_slot, hold_wide_word, note, submit, throw, wait_until
from qhil.devices.artiq.simulator.state import (
    CHUNK_ROWS,
    COUNTS,
    DONE,
    DROPPED,
    EDGES,
    FIFO_RUNS,
    FRAMES,
    LIVE,
    MAX_SOURCES,
    PAUSED,
    QUEUE_SIZE,
    UNANSWERED,
    WIDE_WORD,
    ErrorKind,
    Record,
    States,
)
from qhil.support.jit import jit, jit_inner

PLAY_EVERY = 1024
STALE_TIME = 0
"""The input events that an earlier kernel left are taken to have arrived then."""


@jit_inner
def _settled(crate: Record) -> int:
    """Return the time before which no event can be accepted any more."""
    return int(crate.earliest_clock if crate.forgiving else crate.clock)


@jit_inner
def _has_played(crate: Record, time: int) -> bool:
    """Say whether all is played to the end of this time's coarse cycle, with room in the trace for more."""
    end = time - time % crate.cycle + crate.cycle
    if crate.next_alarm < end or (crate.head < crate.tail and crate.queue[crate.head % QUEUE_SIZE].time < end):
        crate.wanted = time
        return False
    crate.horizon = max(crate.horizon, end)
    return bool(crate.rows < CHUNK_ROWS)


@jit_inner
def output(crate: Record, time: int, target: int, data: int, cost: int) -> int:
    if crate.tail >= crate.next_play:
        if not _has_played(crate, _settled(crate)):
            return PAUSED
        crate.next_play = crate.tail + PLAY_EVERY
    crate.clock += cost
    if target == WIDE_WORD:
        hold_wide_word(crate, data)
        return DONE
    return submit(crate, time, target, data)


@jit_inner
def _gate_end(crate: Record, slot: int) -> int:
    address = crate.channels[slot].gate_address
    for position in range(crate.head, crate.tail):
        event = crate.queue[position % QUEUE_SIZE]
        if event.slot == slot and event.state == LIVE and event.address == address and not event.data & 3:
            return int(event.time)
    return FOREVER


@jit_inner
def _awaits_edges(crate: Record, channel: Record) -> bool:
    """A counter's gate gives one event whatever it sees, but a TTL's events are unknown until it has a reading."""
    return bool(channel.gate != COUNTS and crate.fifos[channel.fifo].owed)


@jit_inner
def _learn_arrivals(crate: Record, slot: int, deadline: int) -> bool:
    """Play as far as the read depends on. A gate's arrivals are known only once it has closed and been answered."""
    channel = crate.channels[slot]
    fifo = crate.fifos[channel.fifo]
    known_until = _settled(crate)
    if not _has_played(crate, known_until):
        return False
    if fifo.unread == 0:
        known_until = max(known_until, deadline)
    while fifo.unread == 0 and not _awaits_edges(crate, channel) and crate.head < crate.tail:
        time = crate.queue[crate.head % QUEUE_SIZE].time
        if time > known_until:
            break
        if not _has_played(crate, time):
            return False
    # A camera gives a frame to whoever waits for one. A read that may time out gets at most one for each output event.
    if (
        channel.gate == FRAMES
        and channel.level
        and not fifo.unread
        and (deadline == FOREVER or channel.config != crate.head)
    ):
        channel.config = crate.head
        set_alarm(crate, slot, crate.horizon)
        return _has_played(crate, crate.horizon)
    if fifo.owed == 0 and channel.gate == EDGES and 0 <= channel.gate_opened < known_until:
        end = _gate_end(crate, slot)
        if min(end, known_until) == FOREVER:
            return True
        if end == FOREVER and fifo.unread == 0:
            # The kernel may act on an edge as soon as it has read it, so the devices are asked a slice at a time.
            # `Crate.foresee` leaves in `busy_until` when the next edge comes, where that is known.
            known_until = min(known_until, max(crate.horizon + crate.input_cost, channel.busy_until))
        if not _has_played(crate, known_until if end == FOREVER else end):
            return False
        if end == FOREVER:  # Nothing closes the gate, so hand over what there is of it.
            close_gate(crate, channel, crate.horizon, False)
            open_gate(crate, channel, crate.horizon, channel.edges)
            crate.horizon += 1
    return not _awaits_edges(crate, channel)


@jit_inner
def read(crate: Record, number: int, deadline: int, patient: bool) -> int:
    """Wait for an input event, and leave it in `read_time` and `read_data`. The time is -1 if the deadline passes.

    A `patient` caller accepts a count that is still `UNANSWERED`, and looks it up later under `read_run`.
    """
    slot = find_slot(crate, number)
    if crate.channels[slot].fifo < 0:
        return throw(crate, ErrorKind.UNSUPPORTED, draft(crate, crate.clock, slot), -1)
    latency = TIMESTAMP_LATENCY_NS if crate.channels[slot].gate == EDGES else 0
    last_seen = deadline if deadline == FOREVER else deadline - latency
    if not _learn_arrivals(crate, slot, last_seen):
        return PAUSED
    fifo = crate.fifos[crate.channels[slot].fifo]
    if fifo.unread and fifo.runs[fifo.head % FIFO_RUNS].data == UNANSWERED and not patient:
        return PAUSED
    crate.read_run = crate.channels[slot].fifo * FIFO_RUNS + fifo.head % FIFO_RUNS
    first, lost = arrival(fifo, 0), arrival(fifo, fifo.depth)
    if first == STALE_TIME and lost != STALE_TIME:
        note(crate, ErrorKind.STALE, draft(crate, crate.clock, slot), fifo.unread)
    if lost <= crate.clock - crate.forgiven:
        unread = fifo.unread
        empty(fifo)
        return throw(crate, ErrorKind.OVERFLOW, draft(crate, lost, slot), unread)
    answered = min(first, max(last_seen, _settled(crate)))
    if answered == FOREVER:
        return throw(crate, ErrorKind.HANG, draft(crate, crate.clock, slot), deadline)
    crate.read_time, crate.read_data = -1, 0
    if answered == first:
        crate.read_time, crate.read_data = first + latency, pop(fifo)
    else:
        answered = deadline
    if answered > crate.clock:
        crate.held_slot, crate.held_until, crate.held_by_input, crate.held_at = slot, answered, 1, crate.tail
    wait_until(crate, answered)
    crate.clock += crate.input_cost
    return DONE


@jit_inner
def reset(crate: Record) -> int:
    """Drop the events that have not fired, close the gates, and empty the lanes and the input FIFOs."""
    wait_until(crate, crate.clock)
    if not _has_played(crate, crate.clock):
        return PAUSED
    for position in range(crate.head, crate.tail):
        event = crate.queue[position % QUEUE_SIZE]
        if event.state == LIVE:
            note(crate, ErrorKind.FLUSHED, event, crate.clock)
            event.state = DROPPED
    if not _end_transfers(crate):
        return PAUSED
    owed = crate.owed
    for slot in range(crate.channel_count):
        close_gate(crate, crate.channels[slot], crate.horizon, False)
        reset_card(crate, crate.channels[slot])
        crate.channels[slot].clears_next = crate.channels[slot].gate == COUNTS
    crate.horizon += crate.owed > owed
    if crate.owed:
        return PAUSED
    for slot in range(crate.channel_count):
        if crate.channels[slot].fifo >= 0:
            empty(crate.fifos[crate.channels[slot].fifo])
    for destination in crate.destinations:
        destination.lane, destination.last_cycle = 0, 0
    for lane in crate.lanes:
        lane.last_cycle = 0
        for index in range(len(lane.times)):
            lane.times[index] = 0
    return DONE


@jit_inner
def finish(crate: Record) -> int:
    """Let every queued event fire, and wait for the readings of all gates."""
    if crate.head < crate.tail:
        crate.wanted = crate.queue[(crate.tail - 1) % QUEUE_SIZE].time
        return PAUSED
    if crate.next_alarm < crate.clock:
        crate.wanted = crate.clock
        return PAUSED
    wait_until(crate, crate.horizon)
    return PAUSED if crate.owed else DONE


@jit_inner
def _end_transfers(crate: Record) -> bool:
    while crate.head < crate.tail:
        event = crate.queue[crate.head % QUEUE_SIZE]
        if event.state == DROPPED:
            crate.head += 1
        elif not _has_played(crate, event.time):
            return False
    return True


@jit
def supply(
    states: States,
    events: Events,
    readings: NDArray[np.complex128],
    offsets: NDArray[np.complex128],
    starts: NDArray[np.int64],
) -> None:
    """Row `k` has the arrivals `offsets[starts[k] : starts[k + 1]]`, unless `starts` is empty."""
    crate = states[0]
    for index in range(len(events)):
        row = events[index]
        if row.kind != CLOSE:
            continue
        crate.owed -= 1
        wired, reading = crate.inputs[row.tag % MAX_SOURCES], readings[index]
        channel = crate.channels[wired.slot]
        if wired.pin >= 0:
            take_reading(crate, channel, wired.pin, reading.real)
        else:
            first, last = (starts[index], starts[index + 1]) if len(starts) else (0, 0)
            opened = row.time_ns - row.tag // MAX_SOURCES
            fill(crate, wired.slot, row, opened, reading, offsets[first:last])
