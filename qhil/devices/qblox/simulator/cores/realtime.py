"""The real-time core, and the queue that feeds it."""

from qhil.artefacts.trace import FOREVER, MARK, START, TRIGGER, Events
from qhil.devices.qblox.simulator.cores.classical import fail, operand
from qhil.devices.qblox.simulator.cores.network import (
    condition_holds,
    count_triggers,
    known_until,
    next_arrival,
    racing_address,
    reset_counts,
    set_counting,
    settle_triggers,
    states_under_way,
)
from qhil.devices.qblox.simulator.cores.signals import (
    acquire,
    add_row,
    close_window,
    drop_nco_updates,
    start_waves,
    update_output,
)
from qhil.devices.qblox.simulator.cores.state import OWED_WINDOWS, Fault, Op, Record, Records, Times
from qhil.support.jit import jit_inline, jit_inner
from qhil.targets.qblox.hardware import TRIGGER_GRID_NS
from qhil.targets.qblox.q1_isa import MAX_DURATION_NS, MIN_DURATION_NS, QUEUE_DEPTH

SYNC_NS = 200
"""The release comes this long after the last sequencer's arrival at `wait_sync`, as in q1simulator."""


@jit_inline
def enqueue(cluster: Record, sequencer: Record) -> None:
    """The classical core hands over an instruction that is due at `time_ns`, and stalls while the queue is full."""
    if not sequencer.queued:
        sequencer.core_ns = min(sequencer.core_ns, sequencer.start_ns)  # Real time waits for its first instruction.
    if sequencer.core_ns > sequencer.time_ns:
        fail(cluster, sequencer, Fault.UNDERFLOW, sequencer.core_ns - sequencer.time_ns)
    place = sequencer.queued % QUEUE_DEPTH
    if sequencer.queued >= QUEUE_DEPTH:
        sequencer.core_ns = max(sequencer.core_ns, sequencer.queue_ns[place])
    sequencer.queue_ns[place] = sequencer.time_ns
    sequencer.queued += 1


@jit_inline
def _pass_until(cluster: Record, events: Events, sequencer: Record, time_ns: int) -> None:
    if sequencer.is_open and sequencer.close_ns <= time_ns:
        close_window(cluster, events, sequencer, sequencer.close_ns)
    sequencer.time_ns = max(sequencer.time_ns, time_ns)


@jit_inline
def _last_for(cluster: Record, events: Events, sequencer: Record, duration_ns: int) -> None:
    if not MIN_DURATION_NS <= duration_ns <= MAX_DURATION_NS:
        fail(cluster, sequencer, Fault.DURATION, duration_ns)
        duration_ns = max(duration_ns & MAX_DURATION_NS, MIN_DURATION_NS)  # A Cluster takes the lower 16 bits.
    _pass_until(cluster, events, sequencer, sequencer.time_ns + duration_ns)


@jit_inline
def execute(
    cluster: Record, sequencers: Records, external: Times, events: Events, sequencer: Record, word: Record
) -> bool:
    """Tell whether the instruction finished. If not, it is tried again once the others or the inputs catch up."""
    op = word.op
    if sequencer.owed_end - sequencer.owed_first > OWED_WINDOWS - 3:
        return False
    conditional = sequencer.conditional and op != Op.WAIT_SYNC and not sequencer.begun
    if conditional or op >= Op.SET_LATCH_EN:
        if known_until(cluster, sequencers, sequencer.listens) <= sequencer.time_ns:
            return False
        count_triggers(cluster, external, sequencer, sequencer.time_ns)
    # A wait that lasts as long either way does not depend on its condition.
    if conditional and (op != Op.WAIT or operand(sequencer, word, word.last) != sequencer.else_ns):
        racing = racing_address(cluster, sequencer)
        if racing:
            fail(cluster, sequencer, Fault.CONDITION_RACE, racing)
    if conditional and not condition_holds(sequencer):
        if op <= Op.ACQUIRE_TTL:
            drop_nco_updates(sequencer)
        _last_for(cluster, events, sequencer, sequencer.else_ns)
        return True
    if op <= Op.ACQUIRE_TTL:
        if op == Op.PLAY:
            start_waves(cluster, sequencer, word)
        if op >= Op.ACQUIRE and sequencer.is_open:  # An acquisition cuts short a window that is still open.
            close_window(cluster, events, sequencer, sequencer.time_ns)
        update_output(cluster, events, sequencer, op == Op.PLAY)
        if op >= Op.ACQUIRE:
            acquire(cluster, events, sequencer, word)
    elif op == Op.WAIT_SYNC:
        if not _wait_sync(cluster, sequencers, events, sequencer):
            return False
    elif op == Op.WAIT_TRIGGER:
        if not _wait_trigger(cluster, sequencers, external, events, sequencer, operand(sequencer, word, 0) & 15):
            return False
    elif op == Op.SET_LATCH_EN:
        set_counting(sequencer, operand(sequencer, word, 0) & 1)
    elif op == Op.LATCH_RST:
        reset_counts(sequencer)
    sequencer.begun = 0
    _last_for(cluster, events, sequencer, operand(sequencer, word, word.last))
    return True


@jit_inner
def _wait_sync(cluster: Record, sequencers: Records, events: Events, sequencer: Record) -> bool:
    if not sequencer.sync_en:
        fail(cluster, sequencer, Fault.SYNC_DISABLED, 0)
    if not sequencer.begun:
        sequencer.begun = 1
        sequencer.syncs += 1
        cluster.last_sync_arrival_ns = max(cluster.last_sync_arrival_ns, sequencer.time_ns)
    if cluster.releases < sequencer.syncs:
        latest_ns = -1
        for index in range(len(sequencers)):
            other: Record = sequencers[index]
            if other.sync_en and other.syncs < sequencer.syncs:
                latest_ns = max(latest_ns, other.time_ns)
                if other.stopped and cluster.pause_ns != FOREVER:  # The host may yet start it.
                    latest_ns = max(latest_ns, cluster.pause_ns)
                elif other.stopped:
                    fail(cluster, sequencer, Fault.SYNC_BLOCKED, index)
        if latest_ns >= 0:
            _pass_until(cluster, events, sequencer, latest_ns + SYNC_NS)
            return False
        cluster.releases += 1
        cluster.released_ns = cluster.last_sync_arrival_ns + SYNC_NS
        add_row(cluster, events, -1, START, cluster.released_ns)
    _pass_until(cluster, events, sequencer, cluster.released_ns)
    return True


@jit_inner
def _wait_trigger(
    cluster: Record, sequencers: Records, external: Times, events: Events, sequencer: Record, address: int
) -> bool:
    if cluster.triggers_assumed:
        return True
    if not sequencer.begun:
        sequencer.begun, sequencer.waiting_since_ns = 1, sequencer.time_ns
    if states_under_way(cluster, sequencer, address, sequencer.waiting_since_ns, False):
        fail(cluster, sequencer, Fault.WAIT_RACE, address)
    arrival_ns = next_arrival(cluster, external, sequencer, address)
    known_ns = known_until(cluster, sequencers, 1 << address >> 1)
    if min(arrival_ns, known_ns) == FOREVER:
        fail(cluster, sequencer, Fault.NO_TRIGGER, address)
        return False
    _pass_until(cluster, events, sequencer, min(arrival_ns, known_ns))
    if arrival_ns == FOREVER or arrival_ns > max(known_ns, sequencer.time_ns):
        return False
    settle_triggers(cluster, sequencer, arrival_ns + TRIGGER_GRID_NS)  # What ended the wait is no longer under way.
    add_row(cluster, events, sequencer.source, MARK, arrival_ns).tag = TRIGGER
    return True


@jit_inner
def stop(cluster: Record, events: Events, sequencer: Record, exit_code: int) -> None:
    if exit_code:
        fail(cluster, sequencer, Fault.EXIT_CODE, exit_code)
    if sequencer.is_open:
        close_window(
            cluster, events, sequencer, sequencer.time_ns if sequencer.close_ns == FOREVER else sequencer.close_ns
        )
    sequencer.stopped = 1
