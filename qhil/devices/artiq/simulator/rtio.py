"""The way in for an output event: the wall clock, underflow, lanes, and collisions."""

from qhil.devices.artiq.simulator.state import (
    DONE,
    DROPPED,
    LANE_DEPTH,
    LIVE,
    MAX_CHANNELS,
    MAX_FINDINGS,
    QUEUE_SIZE,
    RAISED,
    TRANSFER_END,
    ErrorKind,
    Record,
)
from qhil.support.jit import jit_inner


@jit_inner
def wait_until(crate: Record, time: int) -> None:
    crate.clock = max(crate.clock, time)
    crate.earliest_clock = max(crate.earliest_clock, time)


@jit_inner
def read_counter(crate: Record) -> int:
    """The kernel may act on what it reads, so the estimate becomes a fact."""
    crate.earliest_clock = crate.clock
    return int(crate.clock - crate.clock % crate.cycle)


@jit_inner
def note(crate: Record, kind: ErrorKind, event: Record, figure: int) -> None:
    """Record an error that the core device goes on after."""
    if kind <= ErrorKind.SEQUENCE:
        crate.flags |= kind
    if crate.finding_count < MAX_FINDINGS:
        finding = crate.findings[crate.finding_count]
        finding.kind, finding.event, finding.figure = kind, event, figure
        crate.finding_count += 1


@jit_inner
def throw(crate: Record, kind: ErrorKind, event: Record, figure: int) -> int:
    """Record an error that stops the kernel."""
    finding = crate.exception
    finding.kind, finding.event, finding.figure = kind, event, figure
    return RAISED


@jit_inner
def find_slot(crate: Record, number: int) -> int:
    """A channel that no known device has still takes up lanes, so it gets a slot on first use."""
    for slot in range(crate.channel_count):
        if crate.channels[slot].number == number:
            return slot
    slot = min(crate.channel_count, MAX_CHANNELS - 1)
    channel = crate.channels[slot]
    channel.slot = slot
    channel.number, channel.source, channel.fifo, channel.gate_opened = number, -1, -1, -1
    crate.channel_count = slot + 1
    return int(slot)


@jit_inner
def draft(crate: Record, time: int, slot: int) -> Record:
    """Return the queue's next free row, which joins the queue only when `tail` moves past it."""
    event = crate.queue[crate.tail % QUEUE_SIZE]
    event.time, event.slot, event.line, event.state = time, slot, crate.line, LIVE
    event.address, event.data, event.slack, event.wide_count = 0, 0, 0, 0
    return event


@jit_inner
def hold_wide_word(crate: Record, word: int) -> None:
    crate.wide_words[crate.wide_tail % len(crate.wide_words)] = word & 0xFFFFFFFF
    crate.wide_tail += 1
    crate.wide_count += 1


@jit_inner
def wide_word(crate: Record, event: Record, index: int) -> int:
    """Return one of an event's words. Those that the kernel did not give are 0."""
    if index == 0:
        return int(event.data)
    return (
        int(crate.wide_words[(event.wide_at + index - 1) % len(crate.wide_words)]) if index <= event.wide_count else 0
    )


@jit_inner
def swap(crate: Record, position: int) -> None:
    """Exchange a queued event with the next one."""
    first, second = position % QUEUE_SIZE, (position + 1) % QUEUE_SIZE
    spare = (crate.tail + 1) % QUEUE_SIZE
    crate.queue[spare] = crate.queue[first]
    crate.queue[first] = crate.queue[second]
    crate.queue[second] = crate.queue[spare]


@jit_inner
def _enter_lane(crate: Record, destination: Record, event: Record) -> bool:
    """An event that is no later than the last one tries the next lane, and no other."""
    cycle = event.time // crate.cycle
    index = destination.lane if cycle > destination.last_cycle else (destination.lane + 1) % crate.lane_count
    lane = crate.lanes[destination.first_lane + index]
    if cycle <= lane.last_cycle:
        note(crate, ErrorKind.SEQUENCE, event, lane.last_cycle * crate.cycle)
        return False
    destination.lane, destination.last_cycle, lane.last_cycle = index, cycle, cycle
    # A lane holds one more event than its depth, in the register at its output. The CPU stalls while it is full.
    oldest = lane.times[lane.written % LANE_DEPTH]
    lane.times[lane.written % LANE_DEPTH] = event.time
    lane.written += 1
    if oldest > crate.clock:
        crate.held_slot, crate.held_until, crate.held_by_input, crate.held_at = event.slot, oldest, 0, crate.tail
    wait_until(crate, oldest)
    return True


@jit_inner
def _meet(crate: Record, event: Record, other: Record) -> None:
    """Two events of one channel in one coarse cycle collide, unless the later may replace its twin."""
    if other.slot != event.slot or other.state >= TRANSFER_END:
        return
    if not crate.channels[event.slot].replaces or other.time != event.time or other.address != event.address:
        note(crate, ErrorKind.COLLISION, event, other.time)
        event.state = DROPPED
    other.state = DROPPED


@jit_inner
def _enqueue(crate: Record, event: Record) -> None:
    """Sort the drafted event into the queue, after those of the same time."""
    time = event.time
    cycle_start = time - time % crate.cycle
    for position in range(crate.tail - 1, crate.head - 1, -1):
        other = crate.queue[position % QUEUE_SIZE]
        if other.time < cycle_start:
            break
        if other.time < cycle_start + crate.cycle:
            _meet(crate, event, other)
    position = crate.tail - 1
    while position >= crate.head and crate.queue[position % QUEUE_SIZE].time > time:
        swap(crate, position)
        position -= 1
    crate.tail += 1


@jit_inner
def submit(crate: Record, time: int, target: int, data: int) -> int:
    """Write one event at the present wall clock. Its slack is how much later that could have been."""
    event = draft(crate, time, find_slot(crate, (target >> 8) & 0xFFFFFF))
    event.address, event.data = target & 0xFF, data & 0xFFFFFFFF
    event.wide_at, event.wide_count, crate.wide_count = crate.wide_tail - crate.wide_count, crate.wide_count, 0
    destination = crate.destinations[(target >> 24) & 0xFF]
    if destination.margin_cycles == 0:
        return throw(crate, ErrorKind.UNREACHABLE, event, (target >> 24) & 0xFF)
    latest_cycle = time // crate.cycle - destination.margin_cycles - 1
    event.slack = (latest_cycle - crate.clock // crate.cycle) * crate.cycle
    if event.slack < crate.tightest.slack:
        crate.tightest = event
    certain = latest_cycle < crate.earliest_clock // crate.cycle
    if event.slack < 0 and (certain or not crate.forgiving):
        return throw(crate, ErrorKind.UNDERFLOW, event, int(certain))
    if time < crate.horizon:
        return throw(crate, ErrorKind.INSIDE_GATE, event, crate.horizon)
    crate.forgiven = max(0, -event.slack)
    if _enter_lane(crate, destination, event):
        _enqueue(crate, event)
    return DONE
