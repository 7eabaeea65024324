"""Adding rows to the trace."""

import numpy as np

from qhil.artefacts.trace import CLOSE, MARK, OPEN, OUTPUT, PROGRAMMING, SLACK, START, WAITING
from qhil.devices.artiq.simulator.state import MAX_SOURCES, QUEUE_SIZE, Record
from qhil.support.jit import jit_inner


@jit_inner
def add_output(crate: Record, time: int, source: int, level: float) -> Record:
    row = crate.trace[crate.rows]
    crate.rows += 1
    row.time_ns, row.source, row.kind, row.level = time, source, OUTPUT, level
    row.wave_i, row.wave_q, row.tag = -1, -1, 0
    row.frequency_hz, row.phase_turns, row.attenuation_db = 0.0, 0.0, np.nan
    return row


@jit_inner
def add_start(crate: Record, time: int) -> None:
    add_output(crate, time, -1, 0.0).kind = START


@jit_inner
def add_open(crate: Record, time: int, source: int) -> Record:
    row = add_output(crate, time, source, 0.0)
    row.kind = OPEN
    return row


@jit_inner
def add_close(crate: Record, time: int, source: int, opened: int) -> Record:
    """The tag brings the source and the window's length back with the reading."""
    row = add_output(crate, time, source, 0.0)
    row.kind, row.tag = CLOSE, (time - opened) * MAX_SOURCES + source
    crate.owed += 1
    return row


@jit_inner
def mark_programming(crate: Record, time: int, source: int, duration: int) -> None:
    if source >= 0:
        row = add_output(crate, time, source, float(duration))
        row.kind, row.tag = MARK, PROGRAMMING


@jit_inner
def mark_waiting(crate: Record) -> None:
    queued = crate.queue[(crate.tail - 1) % QUEUE_SIZE].time if crate.head < crate.tail else 0
    row = add_output(crate, max(crate.clock, crate.horizon, queued), -1, 0.0)
    row.kind, row.tag = MARK, WAITING


@jit_inner
def mark_slack(crate: Record, time: int, source: int, slack: int) -> None:
    row = add_output(crate, time, source, float(slack))
    row.kind, row.tag = MARK, SLACK
