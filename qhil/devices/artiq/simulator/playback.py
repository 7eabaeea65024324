"""The way out: queued events reach their channels in time order, and the cards behind them."""

from qhil.devices.artiq.simulator.cards.converters import (
    begin_dac_transfer,
    convert,
    drive_ldac,
    end_dac_transfer,
    shift_out_codes,
)
from qhil.devices.artiq.simulator.cards.urukul import begin_transfer, drive_switch, drive_update, end_transfer
from qhil.devices.artiq.simulator.inputs import close_gate, open_gate, push_word
from qhil.devices.artiq.simulator.rows import add_output, mark_slack
from qhil.devices.artiq.simulator.rtio import note, swap
from qhil.devices.artiq.simulator.state import (
    ADC_BUS,
    CHUNK_ROWS,
    CONVERT,
    COUNTER,
    DAC_BUS,
    GAIN_BUS,
    IO_UPDATE,
    LDAC,
    LIVE,
    NOTHING,
    QUEUE_SIZE,
    RF_SWITCH,
    SPI,
    TRANSFER_END,
    TTL,
    URUKUL_BUS,
    Kind,
    Record,
    States,
)
from qhil.support.jit import jit, jit_inner

TTL_LEVEL, TTL_DIRECTION, TTL_SENSITIVITY = range(3)
COUNT_EDGES, COUNT_REPORT, COUNT_CLEAR = 3, 4, 8
SPI_DATA, SPI_CONFIG = range(2)
SPI_OFFLINE, SPI_END, SPI_INPUT = 1, 2, 4


@jit_inner
def _drive_card(crate: Record, channel: Record, event: Record) -> None:
    if channel.role == RF_SWITCH:
        drive_switch(crate, crate.urukuls[channel.card], channel.pin, event)
    elif channel.role == IO_UPDATE:
        drive_update(crate, crate.urukuls[channel.card], event)
    elif channel.role == LDAC:
        drive_ldac(crate, crate.zotinos[channel.card], event)
    elif channel.role == CONVERT and event.data & 1 > channel.level:
        convert(crate, crate.samplers[channel.card], event.time)


@jit_inner
def _play_ttl(crate: Record, channel: Record, event: Record) -> None:
    if event.address == TTL_LEVEL:
        _drive_card(crate, channel, event)
        channel.level = event.data & 1
    elif event.address == TTL_DIRECTION:
        channel.driven = event.data & 1
    elif event.address != TTL_SENSITIVITY or channel.fifo < 0:
        note(crate, Kind.UNSUPPORTED, event, event.data)
    elif event.data & 3:
        open_gate(crate, channel, event.time)
    else:
        close_gate(crate, channel, event.time)
    if event.address <= TTL_DIRECTION and channel.source >= 0 and channel.level & channel.driven != channel.shown:
        channel.shown = channel.level & channel.driven
        add_output(crate, event.time, channel.source, float(channel.shown))


@jit_inner
def _play_counter(crate: Record, channel: Record, event: Record) -> None:
    """A gate starts from zero and ends with a report; the two may be one event. Running totals are not modelled."""
    counting = channel.gate_opened >= 0
    reports, starts = event.data & COUNT_REPORT != 0, event.data & COUNT_EDGES != 0
    if reports != counting or (starts and not event.data & COUNT_CLEAR):
        note(crate, Kind.UNSUPPORTED, event, event.data)
    close_gate(crate, channel, event.time)
    if starts:
        open_gate(crate, channel, event.time)


@jit_inner
def _transfer_bits(channel: Record) -> int:
    return int(((channel.config >> 8) & 0x1F) + 1)


@jit_inner
def _play_spi(crate: Record, channel: Record, event: Record) -> None:
    start = event.time - event.time % crate.cycle
    if start < channel.busy_until:
        note(crate, Kind.BUSY, event, channel.busy_until)
    elif event.address == SPI_CONFIG:
        channel.config = event.data
    else:
        divider, select = ((channel.config >> 16) & 0xFF) + 2, channel.config >> 24
        duration = ((_transfer_bits(channel) + 1) * divider + 1) * crate.cycle
        channel.busy_until = start + duration
        if channel.role == URUKUL_BUS:
            first = channel.open_select != select
            begin_transfer(crate, crate.urukuls[channel.card], select, event.time, duration, first)
        elif channel.role == DAC_BUS:
            begin_dac_transfer(crate, crate.zotinos[channel.card], select, event, duration)
        event.time, event.state = channel.busy_until, TRANSFER_END


@jit_inner
def _end_spi(crate: Record, channel: Record, event: Record) -> None:
    bits, select, last = _transfer_bits(channel), channel.config >> 24, channel.config & SPI_END != 0
    channel.open_select = 0 if last else select
    role, answer = -1 if channel.config & SPI_OFFLINE else channel.role, 0
    if role == URUKUL_BUS:
        answer = end_transfer(crate, crate.urukuls[channel.card], select, event, bits, last)
    elif role == DAC_BUS:
        answer = end_dac_transfer(crate, crate.zotinos[channel.card], select, event)
    elif role == ADC_BUS:
        answer = shift_out_codes(crate.samplers[channel.card], bits)
    elif role == GAIN_BUS:
        sampler = crate.samplers[channel.card]
        answer, sampler.gains = sampler.gains, event.data >> 16
    elif role == NOTHING and channel.config & SPI_INPUT:
        note(crate, Kind.UNSUPPORTED, event, -1)
    if channel.config & SPI_INPUT:
        push_word(crate.fifos[channel.fifo], event.time, (event.data << bits | answer) & 0xFFFFFFFF)


@jit_inner
def _play_first(crate: Record, channel: Record, event: Record) -> None:
    """Play the first event of the queue and remove it; or, if it starts a transfer, move it to the transfer's end."""
    if event.state == TRANSFER_END:
        _end_spi(crate, channel, event)
    elif event.state == LIVE:
        if crate.slack_marks:
            mark_slack(crate, event.time, channel.source, event.slack)
        if channel.kind == TTL:
            _play_ttl(crate, channel, event)
        elif channel.kind == COUNTER:
            _play_counter(crate, channel, event)
        elif channel.kind == SPI:
            _play_spi(crate, channel, event)
        if event.state == TRANSFER_END:
            end, position = event.time, crate.head
            while position + 1 < crate.tail and crate.queue[(position + 1) % QUEUE_SIZE].time < end:
                swap(crate, position)
                position += 1
            return
    crate.head += 1


@jit
def play_through(states: States, time: int) -> bool:
    """Play to the end of this time's coarse cycle. False if the trace is full, or an ADC lacks its readings."""
    crate = states[0]
    crate.wanted = 0
    end = time - time % crate.cycle + crate.cycle
    while crate.head < crate.tail and crate.queue[crate.head % QUEUE_SIZE].time < end:
        event = crate.queue[crate.head % QUEUE_SIZE]
        channel = crate.channels[event.slot]
        needs_levels = channel.role == ADC_BUS and event.state == TRANSFER_END
        if crate.rows >= CHUNK_ROWS or (needs_levels and crate.samplers[channel.card].owed):
            crate.horizon = max(crate.horizon, event.time)
            return False
        _play_first(crate, channel, event)
    crate.horizon = max(crate.horizon, end)
    return bool(crate.rows < CHUNK_ROWS)
