"""The simulator's state, as numpy records that the compiled loops pass by reference."""

from enum import IntEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.targets.qblox import hardware, q1_isa

Record = Any
Records = NDArray[np.void]
Times = NDArray[np.int64]

WORD = 0xFFFF_FFFF
TURN = 4_000_000_000
"""A turn has this many units, so that one step of the frequency word, a quarter hertz, adds one each nanosecond."""
UNSET = -(2**62)
WEIGHT_INDICES = 64
OWED_WINDOWS = 256
RECENT_TRIGGERS = 64
LENGTH_BITS = 25
"""A `CLOSE` row's tag is its bin, shifted by this, and its window's length, which is 0 for `acquire_ttl`."""
MARKERS_TAG = -1
"""A `MARK` row with this tag has a sequencer's new marker bits as its level. It never leaves the simulator."""


class Op(IntEnum):
    """The loops tell the groups apart by range: arithmetic, jumps, latched settings, halts and real time."""

    NOP = auto()
    MOVE = auto()
    NOT = auto()
    ADD = auto()
    SUB = auto()
    CMP = auto()
    AND = auto()
    TEST = auto()
    OR = auto()
    XOR = auto()
    LSL = auto()
    LSR = auto()
    ASR = auto()
    MULU16 = auto()
    MULS16 = auto()
    MULU32L = auto()
    MULU32H = auto()
    MULU32 = auto()
    MULS32L = auto()
    MULS32H = auto()
    MULS32 = auto()
    JMP = auto()
    JZ = auto()
    JNZ = auto()
    JO = auto()
    JNO = auto()
    JS = auto()
    JNS = auto()
    JG = auto()
    JGE = auto()
    JL = auto()
    JLE = auto()
    JA = auto()
    JAE = auto()
    JB = auto()
    JBE = auto()
    JUMP_BELOW = auto()
    JUMP_NOT_BELOW = auto()
    LOOP = auto()
    SET_MRK = auto()
    SET_FREQ = auto()
    RESET_PH = auto()
    SET_PH = auto()
    SET_PH_DELTA = auto()
    SET_AWG_GAIN = auto()
    SET_AWG_OFFS = auto()
    SET_COND = auto()
    ILLEGAL = auto()
    STOP = auto()
    UPD_PARAM = auto()
    PLAY = auto()
    ACQUIRE = auto()
    ACQUIRE_WEIGHED = auto()
    ACQUIRE_TTL = auto()
    WAIT = auto()
    WAIT_SYNC = auto()
    WAIT_TRIGGER = auto()
    SET_LATCH_EN = auto()
    LATCH_RST = auto()


class Fault(IntEnum):
    """Any of these stops a simulation. `faults.py` puts each into words."""

    HAZARD = auto()
    UNDERFLOW = auto()
    ILLEGAL = auto()
    NO_INSTRUCTION = auto()
    ENDLESS = auto()
    EXIT_CODE = auto()
    DURATION = auto()
    FREQUENCY = auto()
    PHASE = auto()
    OPERATOR = auto()
    WAVEFORM = auto()
    WEIGHT = auto()
    ACQUISITION = auto()
    BIN = auto()
    BINNING_FIFO = auto()
    SYNC_DISABLED = auto()
    SYNC_BLOCKED = auto()
    NO_TRIGGER = auto()
    TRIGGER_CONFLICT = auto()
    CONDITION_RACE = auto()
    WAIT_RACE = auto()


def record_of(integers: str, *others: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype([*((name, "i8") for name in integers.split()), *others], align=True)


CODE = record_of(
    # `reads` has a bit for each register read, and `in_registers` one for each operand that is a register's number.
    "op core_ns taken_ns reads in_registers last line",
    ("operands", "i8", (5,)),
)

SEQUENCER = record_of(
    # These are fixed for the batch. `listens` has bit N-1 for each trigger address N that a condition may test.
    "source code_start code_words sync_en listens sends_to send_inverted integration_ns binning_ns open_kind "
    "audible switch_mask reports_markers modulates demodulates continuous "
    # These are the classical core's. `written` has a bit for each register that the last instruction wrote.
    "pc core_ns executed written zero negative carry overflow stopped jumps next_snapshot snapshot_pc snapshot_flags "
    # In the queue, `issued` is set while the real-time instruction at `pc` waits to finish, and `begun` once it began.
    "queued issued begun start_ns time_ns syncs "
    # The latched settings come before those in force.
    "next_marker next_gain_i next_gain_q next_offset_i next_offset_q next_frequency next_phase next_shift next_reset "
    "marker gain_i gain_q offset_i offset_q frequency phase_offset phase phase_ns "
    "wave_i wave_q wave_start_ns wave_end_ns sounding "
    # These describe the open window, and the windows whose readings will decide a trigger.
    "is_open open_ns close_ns open_bin binned_ns owed_first owed_end "
    # For conditions, the cursors say how many of the network's and the external triggers it has taken.
    "conditional mask operator else_ns counting network_cursor external_cursor "
    # It has taken `settled_cursor` triggers at the latest that they can arrive. The times say what else it may count.
    "settled_cursor counting_since_ns counted_until_ns waiting_since_ns "
    # This has a bit for each waived fault that it has run on past. `excused_at` has the first one's address and value.
    "excused",
    ("excused_at", "i8", (len(Fault) + 1, 2)),
    ("static_gain", "f8", (2,)),
    ("static_offset", "c16"),
    ("attenuation_db", "f8"),
    ("rotation", "c16"),
    ("threshold", "f8"),
    ("registers", "i8", (q1_isa.REGISTERS,)),
    ("snapshot", "i8", (q1_isa.REGISTERS,)),
    ("queue_ns", "i8", (q1_isa.QUEUE_DEPTH,)),
    ("owed_arrival_ns", "i8", (OWED_WINDOWS,)),
    ("owed_close_ns", "i8", (OWED_WINDOWS,)),
    ("counts", "i8", (16,)),
    # Whenever the states really arrive, the counts of the settled triggers lie between these.
    ("least_counts", "i8", (16,)),
    ("most_counts", "i8", (16,)),
    ("count_thresholds", "i8", (16,)),
    ("counts_inverted", "i8", (16,)),
    # Each index has its place in the trace's waves and its length, which is 0 where nothing was uploaded.
    ("waveforms", "i4", (hardware.WAVEFORMS, 2)),
    ("weights", "i4", (WEIGHT_INDICES, 2)),
    # Each index has the first of its bins and their number, which is -1 where nothing was uploaded.
    ("acquisitions", "i8", (hardware.ACQUISITIONS, 2)),
)

CLUSTER = record_of(
    # A host may act at `pause_ns`, so no sequencer runs on past it. `waived` has a bit for each fault that stops none.
    "pause_ns waived rows horizon_ns fault fault_source fault_pc fault_value fault_ns "
    "releases released_ns last_sync_arrival_ns external_address external_known_ns triggers_assumed triggers_sent",
    ("arrival_ns", "i8", (RECENT_TRIGGERS,)),
    ("window_close_ns", "i8", (RECENT_TRIGGERS,)),
    ("arrival_address", "i8", (RECENT_TRIGGERS,)),
    ("sent_to", "i8", (16,)),
)

BIN = np.dtype([("sum", "c16"), ("ones", "i8"), ("count", "i8")])
