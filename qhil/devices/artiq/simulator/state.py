"""The whole state of a simulated crate as one record, so that jitted code passes a single pointer around.

A machine unit is one nanosecond throughout. Indexes that may be absent are -1.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import EVENT

Record = Any
"""One element of a structured array. Jitted code reads its fields as attributes."""
States = NDArray[np.void]
"""An array of one `CRATE`, which crosses into jitted code far faster than the record itself."""

LANE_DEPTH = 128
MAX_LANES = 256
"""Of all destinations together."""
MAX_CHANNELS = 1024
MAX_FIFOS = 128
MAX_CARDS = 32
"""Of each kind."""
MAX_SOURCES = 2048
MAX_FINDINGS = 64
QUEUE_SIZE = 2 * MAX_LANES * LANE_DEPTH
FIFO_RUNS = 2048
CHUNK_ROWS = 8192
SPARE_ROWS = 256
"""More than any one event, or a reset, adds to the trace."""

# What a jitted step returns.
DONE, PAUSED, RAISED = range(3)

# Kinds of RTIO channel.
OTHER, TTL, COUNTER, SPI = range(4)

# What a channel is wired to on a card.
NOTHING, RF_SWITCH, IO_UPDATE, LDAC, CLEAR, CONVERT, URUKUL_BUS, DAC_BUS, ADC_BUS, GAIN_BUS = range(10)

# States of a queued event. A transfer is queued again for the instant at which it ends.
LIVE, DROPPED, TRANSFER_END = range(3)

NO_CHIP, AD9910, AD9912 = range(3)

UNANSWERED = -1
"""The data of a counter's event until its reading is supplied."""


class Kind(IntEnum):
    """What went wrong. The first three are the bits of the flag byte that a core device sends at a kernel's end."""

    COLLISION = 1
    BUSY = 2
    SEQUENCE = 4
    UNDERFLOW = 8
    OVERFLOW = 9
    UNREACHABLE = 10
    HANG = 11
    FLUSHED = 12
    UNSUPPORTED = 13
    STALE = 14
    UNFINISHED = 15
    UNREAD = 16
    INSIDE_GATE = 17
    SATURATED = 18


def layout_of(integers: str, *others: tuple[Any, ...]) -> np.dtype[np.void]:
    """A record of the 64-bit integers named, and then the other fields."""
    return np.dtype([*((name, "i8") for name in integers.split()), *others], align=True)


QUEUED = layout_of("time slot address data line slack state")

FINDING = layout_of("kind figure", ("event", QUEUED))
"""`figure` is the kind's own: the other event's time, the end of a transfer, a number of words."""

LANE = layout_of("written last_cycle", ("times", "i8", (LANE_DEPTH,)))

DESTINATION = layout_of("first_lane lane last_cycle margin_cycles")
"""One with no margin has no channels, and cannot be reached."""

CHANNEL = layout_of(
    "number kind role card pin source fifo level driven shown gate_opened config busy_until open_select count_limit"
)

RUN = layout_of("time span count data")
"""`count` input events, spread evenly over `span` from `time`."""

FIFO = layout_of("depth head tail taken unread owed", ("runs", RUN, (FIFO_RUNS,)))
"""`taken` counts the events read from the first run, and `owed` the closed gates that have no reading yet."""

DDS = layout_of(
    "chip source named switch_ttl attenuator attenuator_known position instruction word written tuning_word tuned_at",
    ("clock_ghz", "f8"),
    ("accumulator_turns", "f8"),
    ("offset_turns", "f8"),
    ("amplitude", "f8"),
    ("shown_level", "f8"),
    ("buffered", "i8", (32,)),
    ("active", "i8", (32,)),
)

URUKUL = layout_of("revision config config_shift attenuator_shift update_ttl", ("dds", DDS, (4,)))

DAC_PINS = 32
ZOTINO = layout_of(
    "loading written control answer",
    *((name, "i8", (DAC_PINS,)) for name in ("sources", "buffered", "shown")),
)

ADC_PINS = 8
SAMPLER = layout_of("gains next_pin owed", ("sources", "i8", (ADC_PINS,)), ("codes", "i8", (ADC_PINS,)))

INPUT = layout_of("slot pin")
"""Where a source's readings go: a counting channel, or a Sampler's trigger and the pin."""

CRATE = layout_of(
    "cycle lane_count forgiving slack_marks input_cost"
    " clock earliest_clock forgiven horizon wanted line"
    " head tail next_play channel_count owed rows finding_count flags"
    " read_time read_data read_run held_slot held_until held_by_input held_at",
    ("tightest", QUEUED),
    ("exception", FINDING),
    ("findings", FINDING, (MAX_FINDINGS,)),
    ("destinations", DESTINATION, (256,)),
    ("channels", CHANNEL, (MAX_CHANNELS,)),
    ("inputs", INPUT, (MAX_SOURCES,)),
    ("urukuls", URUKUL, (MAX_CARDS,)),
    ("zotinos", ZOTINO, (MAX_CARDS,)),
    ("samplers", SAMPLER, (MAX_CARDS,)),
    ("lanes", LANE, (MAX_LANES,)),
    ("trace", EVENT, (CHUNK_ROWS + SPARE_ROWS,)),
    ("queue", QUEUED, (QUEUE_SIZE,)),
    ("fifos", FIFO, (MAX_FIFOS,)),
)
"""`clock` is the wall clock by the assumed CPU costs, and `earliest_clock` what it would be if the CPU cost nothing.

`wanted` is the time through which a paused call needs events to be played, or 0.
The `held_` fields say what last made the CPU wait: an input or a full lane, until when, and after how many events.
"""
