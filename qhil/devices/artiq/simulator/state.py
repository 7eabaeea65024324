"""The whole state of a simulated crate as one record, so that jitted code passes a single pointer around.

A machine unit is one nanosecond throughout. Indexes that may be absent are -1.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import EVENT

Record = Any
"""It is one element of a structured array. Jitted code reads its fields as attributes."""
States = NDArray[np.void]
"""It is an array of one crate, which crosses into jitted code far faster than the record itself."""

LANE_DEPTH = 128
MAX_LANES = 256
"""All destinations together may have this many."""
MAX_CHANNELS = 1024
MAX_FIFOS = 128
MAX_CARDS = 32
"""A crate may have this many of each kind."""
MAX_SOURCES = 2048
MAX_FINDINGS = 64
QUEUE_SIZE = 2 * MAX_LANES * LANE_DEPTH
FIFO_RUNS = 2048
MOST_WIDE_WORDS = 16
WIDE_WORD = -1
"""A write to this target holds a further word of the next event, which is then a wide one."""
CHUNK_ROWS = 8192
SPARE_ROWS = 256
"""This is more than any one event, or a reset, adds to the trace."""

# A jitted step returns one of these.
DONE, PAUSED, RAISED = range(3)

SPI = -1
"""This is the `gateware` of an SPI bus. That of any other known channel is the number of a card, from 1."""

# An input's gate gives an event for each edge, or one event with their count, or a camera's frames.
NO_GATE, EDGES, COUNTS, FRAMES = range(4)

# These are the states of a queued event. A transfer is queued again for the instant at which it ends.
# A forced event comes from a monitor, and not from the kernel.
LIVE, DROPPED, TRANSFER_END, FORCED = range(4)

UNANSWERED = -1
"""A counter's event has this data until its reading is supplied."""


class ErrorKind(IntEnum):
    """The first three are the bits of the flag byte that a core device sends at a kernel's end."""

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
    UNMODELLED = 19


def layout_of(integers: str, *others: tuple[Any, ...]) -> np.dtype[np.void]:
    """Return a record of the 64-bit integers named, and then the other fields."""
    return np.dtype([*((name, "i8") for name in integers.split()), *others], align=True)


QUEUED = layout_of("time slot address data line slack state wide_at wide_count")

FINDING = layout_of("kind figure", ("event", QUEUED))
"""`figure` is the kind's own: the other event's time, the end of a transfer, a number of words."""

LANE = layout_of("written last_cycle", ("times", "i8", (LANE_DEPTH,)))

DESTINATION = layout_of("first_lane lane last_cycle margin_cycles")
"""One with no margin has no channels, and cannot be reached."""

CHANNEL = layout_of(
    "slot number gateware replaces wired_to card role pin source fifo level driven shown"
    " gate gate_address gate_opened count_limit config busy_until open_select"
    " edges total clears_next overridden probed",
    ("held", "i8", (2,)),
)
"""The card `gateware` plays an RTIO channel's events. If it `replaces`, an event overwrites one at the same instant.

A channel may be `wired_to` a kind of card, as row `card` of that kind's table. It then has a `role` and a `pin`.
A gate of `EDGES` closes on an event at `gate_address` whose two low bits are clear. An open gate sees `edges`.
A gate of `FRAMES` is open while it has a `level`, and its card's alarm ends a frame.
A counter has counted `total`, which its next window zeroes if `clears_next`.
While a monitor has a TTL `overridden`, the kernel's level and direction are only `held`.
"""

RUN = layout_of("time span count data")
"""A run is `count` input events, spread evenly over `span` from `time`."""

FIFO = layout_of("depth head tail taken unread owed", ("runs", RUN, (FIFO_RUNS,)))
"""`taken` counts the events read from the first run, and `owed` the closed gates that have no reading yet."""

ALARM = layout_of("slot time")

INPUT = layout_of("slot pin")
"""A source's readings go to a counting channel, where `pin` is -1, or else to the card that the channel triggers."""


def crate_layout(cards: Mapping[str, np.dtype[np.void]]) -> np.dtype[np.void]:
    """Return the record of a whole crate, with a table for the state of each kind of card.

    `clock` is the wall clock by the assumed CPU costs, and `earliest_clock` what it would be if the CPU cost nothing.

    Nothing more is submitted once `clock` has reached `stop_at`.

    `wanted` is the time through which a paused call needs events to be played, or 0.
    The `held_` fields say what last made the CPU wait: an input or a full lane, until when, and after how many events.
    """
    return layout_of(
        "cycle lane_count forgiving slack_marks input_cost"
        " clock earliest_clock forgiven horizon wanted line"
        " head tail next_play channel_count owed rows finding_count flags"
        " read_time read_data read_run held_slot held_until held_by_input held_at"
        " has_rare_cards stop_at alarm_count next_alarm next_ringer wide_tail wide_count",
        ("tightest", QUEUED),
        ("exception", FINDING),
        ("findings", FINDING, (MAX_FINDINGS,)),
        ("destinations", DESTINATION, (256,)),
        ("channels", CHANNEL, (MAX_CHANNELS,)),
        ("alarms", ALARM, (MAX_CHANNELS,)),
        ("inputs", INPUT, (MAX_SOURCES,)),
        *((name, record, (MAX_CARDS,)) for name, record in cards.items()),
        ("lanes", LANE, (MAX_LANES,)),
        ("trace", EVENT, (CHUNK_ROWS + SPARE_ROWS,)),
        ("queue", QUEUED, (QUEUE_SIZE,)),
        ("wide_words", "u4", (QUEUE_SIZE * MOST_WIDE_WORDS,)),
        ("fifos", FIFO, (MAX_FIFOS,)),
    )
