"""The way out: queued events reach their channels in time order, and the cards behind them."""

from qhil.artefacts.trace import FOREVER
from qhil.devices.artiq.simulator.alarms import set_alarm
from qhil.devices.artiq.simulator.dispatch import awaits_readings, begin_transfer, drive, end_transfer, play, ring
from qhil.devices.artiq.simulator.inputs import push_word
from qhil.devices.artiq.simulator.rows import mark_slack
from qhil.devices.artiq.simulator.rtio import note, swap
from qhil.devices.artiq.simulator.spi import (
    SPI_CONFIG,
    SPI_END,
    SPI_INPUT,
    SPI_OFFLINE,
    chip_select,
    transfer_bits,
    transfer_ns,
)
from qhil.devices.artiq.simulator.state import (
    CHUNK_ROWS,
    DROPPED,
    LIVE,
    QUEUE_SIZE,
    SPI,
    TRANSFER_END,
    ErrorKind,
    Record,
    States,
)
from qhil.support.jit import jit, jit_inner

_LEVEL_ADDRESS = 0


@jit_inner
def _play_spi(crate: Record, channel: Record, event: Record, rare: int | None) -> None:
    start = event.time - event.time % crate.cycle
    if start < channel.busy_until:
        note(crate, ErrorKind.BUSY, event, channel.busy_until)
    elif event.address == SPI_CONFIG:
        channel.config = event.data
    else:
        channel.busy_until = start + transfer_ns(crate, channel)
        begin_transfer(crate, channel.wired_to, channel, event, rare)
        event.time, event.state = channel.busy_until, TRANSFER_END


@jit_inner
def _end_spi(crate: Record, channel: Record, event: Record, rare: int | None) -> None:
    channel.open_select = 0 if channel.config & SPI_END else chip_select(channel)
    is_online = not channel.config & SPI_OFFLINE
    answer = end_transfer(crate, channel.wired_to, channel, event, rare) if is_online else 0
    if channel.config & SPI_INPUT:
        if is_online and not channel.wired_to:
            note(crate, ErrorKind.UNSUPPORTED, event, -1)
        push_word(crate.fifos[channel.fifo], event.time, (event.data << transfer_bits(channel) | answer) & 0xFFFFFFFF)


@jit_inner
def _play_first(crate: Record, channel: Record, event: Record, rare: int | None) -> None:
    """Play the first event of the queue and remove it; or, if it starts a transfer, move it to the transfer's end."""
    if event.state == TRANSFER_END:
        _end_spi(crate, channel, event, rare)
    elif event.state == LIVE and channel.overridden and event.address < len(channel.held):
        channel.held[event.address] = event.data & 1
    elif event.state != DROPPED:
        if crate.slack_marks:
            mark_slack(crate, event.time, channel.source, event.slack)
        if channel.gateware == SPI:
            _play_spi(crate, channel, event, rare)
        else:
            if channel.wired_to and channel.wired_to != channel.gateware and event.address == _LEVEL_ADDRESS:
                drive(crate, channel.wired_to, channel, event, rare)
            play(crate, channel.gateware, channel, event, rare)
        if event.state == TRANSFER_END:
            end, position = event.time, crate.head
            while position + 1 < crate.tail and crate.queue[(position + 1) % QUEUE_SIZE].time < end:
                swap(crate, position)
                position += 1
            return
    crate.head += 1


@jit_inner
def _play_through(crate: Record, time: int, rare: int | None) -> bool:
    crate.wanted = 0
    end = time - time % crate.cycle + crate.cycle
    while True:
        event = crate.queue[crate.head % QUEUE_SIZE]
        time = min(event.time if crate.head < crate.tail else FOREVER, crate.next_alarm)
        if time >= end:
            break
        if crate.rows >= CHUNK_ROWS:
            crate.horizon = max(crate.horizon, time - time % crate.cycle)  # A card may date a row to its cycle.
            return False
        if time == crate.next_alarm:
            channel = crate.channels[crate.next_ringer]
            set_alarm(crate, channel.slot, FOREVER)
            ring(crate, channel.wired_to, channel, time, rare)
            continue
        channel = crate.channels[event.slot]
        if awaits_readings(crate, channel.wired_to, channel, event, rare):
            crate.horizon = max(crate.horizon, time)
            return False
        _play_first(crate, channel, event, rare)
    crate.horizon = max(crate.horizon, end)
    return bool(crate.rows < CHUNK_ROWS)


@jit
def play_common_cards(states: States, time: int) -> bool:
    return _play_through(states[0], time, None)


@jit
def _play_all_cards(states: States, time: int) -> bool:
    return _play_through(states[0], time, len(states))


def play_through(states: States, time: int) -> bool:
    """Play to the end of this time's coarse cycle. Return False if the trace is full or a card awaits readings."""
    return _play_all_cards(states, time) if states[0]["has_rare_cards"] else play_common_cards(states, time)
