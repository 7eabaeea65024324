"""The trigger network: when triggers arrive, how long that is known for, and the conditions that count them.

A state may arrive from `TRIGGER_TRAVEL_NS` to `FEEDBACK_LATENCY_NS` after its window's end. Programs go by one time in
that span. Each sequencer also keeps the least and the most that it could have counted, which show a race.
"""

from qhil.artefacts.trace import FOREVER
from qhil.devices.qblox.simulator.cores.classical import fail
from qhil.devices.qblox.simulator.cores.state import OWED_WINDOWS, RECENT_TRIGGERS, Fault, Record, Records, Times
from qhil.support.jit import jit_inner
from qhil.targets.qblox.hardware import FEEDBACK_LATENCY_NS, TRIGGER_GRID_NS, TRIGGER_SPACING_NS, TRIGGER_TRAVEL_NS

LEAST_LATENCY_NS = FEEDBACK_LATENCY_NS - TRIGGER_GRID_NS
"""A trigger that need not wait for the grid arrives this long after its window's end."""


@jit_inner
def arrival_of(cluster: Record, close_ns: int) -> int:
    ready_ns = close_ns + LEAST_LATENCY_NS - TRIGGER_TRAVEL_NS
    return int(ready_ns + (cluster.released_ns - ready_ns) % TRIGGER_GRID_NS + TRIGGER_TRAVEL_NS)


@jit_inner
def known_until(cluster: Record, sequencers: Records, addresses: int) -> int:
    """Every trigger that may arrive on these addresses (bit N-1 for N) before the returned time is known."""
    until: int = cluster.pause_ns
    if addresses << 1 >> cluster.external_address & 1:
        until = min(until, cluster.external_known_ns)
    for index in range(len(sequencers)):
        sender: Record = sequencers[index]
        if addresses << 1 >> sender.sends_to & 1:
            if sender.owed_first < sender.owed_end:
                until = min(until, sender.owed_close_ns[sender.owed_first % OWED_WINDOWS] + TRIGGER_TRAVEL_NS)
            elif not sender.stopped:
                until = min(until, sender.time_ns + TRIGGER_TRAVEL_NS)
    return until


@jit_inner
def count_triggers(cluster: Record, external: Times, sequencer: Record, until_ns: int) -> None:
    """Take the triggers that have arrived by this time."""
    while sequencer.network_cursor < cluster.triggers_sent:
        place = sequencer.network_cursor % RECENT_TRIGGERS
        if cluster.arrival_ns[place] > until_ns:
            break
        sequencer.counts[cluster.arrival_address[place]] += sequencer.counting
        sequencer.network_cursor += 1
    while sequencer.external_cursor < len(external) and external[sequencer.external_cursor] <= until_ns:
        sequencer.counts[cluster.external_address] += sequencer.counting
        sequencer.least_counts[cluster.external_address] += sequencer.counting
        sequencer.most_counts[cluster.external_address] += sequencer.counting
        sequencer.external_cursor += 1
    settle_triggers(cluster, sequencer, until_ns)


@jit_inner
def settle_triggers(cluster: Record, sequencer: Record, until_ns: int) -> None:
    """Take the states that are sure to have arrived by this time."""
    while sequencer.settled_cursor < cluster.triggers_sent:
        place = sequencer.settled_cursor % RECENT_TRIGGERS
        close_ns, address = cluster.window_close_ns[place], cluster.arrival_address[place]
        if close_ns + FEEDBACK_LATENCY_NS > until_ns:
            break
        if sequencer.counting and sequencer.counting_since_ns <= close_ns + TRIGGER_TRAVEL_NS:
            sequencer.least_counts[address] += 1
        sequencer.most_counts[address] += _may_count(sequencer, close_ns)
        sequencer.settled_cursor += 1


@jit_inner
def _may_count(sequencer: Record, close_ns: int) -> bool:
    return bool(sequencer.counting or sequencer.counted_until_ns > close_ns + TRIGGER_TRAVEL_NS)


@jit_inner
def set_counting(sequencer: Record, counting: int) -> None:
    if counting and not sequencer.counting:
        sequencer.counting_since_ns = sequencer.time_ns
    if sequencer.counting and not counting:
        sequencer.counted_until_ns = sequencer.time_ns
    sequencer.counting = counting


@jit_inner
def reset_counts(sequencer: Record) -> None:
    sequencer.counting_since_ns, sequencer.counted_until_ns = sequencer.time_ns, 0
    for address in range(16):
        sequencer.counts[address] = 0
        sequencer.least_counts[address] = 0
        sequencer.most_counts[address] = 0


@jit_inner
def states_under_way(cluster: Record, sequencer: Record, address: int, time_ns: int, if_counted: bool) -> int:
    """Count the states on an address that may or may not have arrived at this time."""
    count = 0
    for sent in range(sequencer.settled_cursor, cluster.triggers_sent):
        close_ns = cluster.window_close_ns[sent % RECENT_TRIGGERS]
        is_unsure = close_ns + TRIGGER_TRAVEL_NS < time_ns and time_ns < close_ns + FEEDBACK_LATENCY_NS
        if is_unsure and cluster.arrival_address[sent % RECENT_TRIGGERS] == address:
            count += not if_counted or _may_count(sequencer, close_ns)
    return count


@jit_inner
def catch_up(cluster: Record, sequencers: Records, external: Times) -> None:
    """Let every sequencer take the triggers of its past, so that they can be forgotten."""
    for index in range(len(sequencers)):
        sequencer: Record = sequencers[index]
        count_triggers(cluster, external, sequencer, FOREVER if sequencer.stopped else sequencer.time_ns - 1)


@jit_inner
def send(cluster: Record, sender: Record, close_ns: int, arrival_ns: int) -> None:
    if cluster.triggers_sent:
        gap_ns = arrival_ns - cluster.arrival_ns[(cluster.triggers_sent - 1) % RECENT_TRIGGERS]
        if gap_ns < TRIGGER_SPACING_NS:
            fail(cluster, sender, Fault.TRIGGER_CONFLICT, gap_ns)
    place = cluster.triggers_sent % RECENT_TRIGGERS
    cluster.arrival_ns[place], cluster.arrival_address[place] = arrival_ns, sender.sends_to
    cluster.window_close_ns[place] = close_ns
    cluster.triggers_sent += 1
    cluster.sent_to[sender.sends_to] += 1


@jit_inner
def next_arrival(cluster: Record, external: Times, sequencer: Record, address: int) -> int:
    """Find the first known trigger on an address that has not passed the sequencer by."""
    count_triggers(cluster, external, sequencer, sequencer.time_ns - 1)
    first = FOREVER
    if address and address == cluster.external_address and sequencer.external_cursor < len(external):
        first = external[sequencer.external_cursor]
    for sent in range(sequencer.network_cursor, cluster.triggers_sent):
        if cluster.arrival_address[sent % RECENT_TRIGGERS] == address:
            first = min(first, cluster.arrival_ns[sent % RECENT_TRIGGERS])
    return first


@jit_inner
def condition_holds(sequencer: Record) -> bool:
    """Operators 0 to 5 are OR, NOR, AND, NAND, XOR and XNOR."""
    tested = met = 0
    for address in range(1, 16):
        if sequencer.mask >> (address - 1) & 1:
            tested += 1
            reached = sequencer.counts[address] >= sequencer.count_thresholds[address]
            met += reached != sequencer.counts_inverted[address]
    if sequencer.operator < 2:
        holds = met > 0
    elif sequencer.operator < 4:
        holds = met == tested
    else:
        holds = met % 2 == 1
    return holds != bool(sequencer.operator % 2)


@jit_inner
def racing_address(cluster: Record, sequencer: Record) -> int:
    """Return an address on which the time of a state's arrival decides the condition, or else 0."""
    racing = met = unmet = 0
    for address in range(1, 16):
        if sequencer.mask >> (address - 1) & 1:
            threshold, inverted = sequencer.count_thresholds[address], sequencer.counts_inverted[address]
            most = sequencer.most_counts[address] + states_under_way(
                cluster, sequencer, address, sequencer.time_ns, True
            )
            reached = sequencer.least_counts[address] >= threshold
            if not reached and most >= threshold:
                racing = address
            elif reached != inverted:
                met += 1
            else:
                unmet += 1
    if (sequencer.operator < 2 and met) or (sequencer.operator // 2 == 1 and unmet):
        return 0
    return racing
