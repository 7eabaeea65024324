"""What the comparison knows of each channel, and how its loops read the signal that a channel plays."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import Events
from qhil.checker.rows import AskedRows
from qhil.support.jit import jit_inline, jit_inner

# A finding is one of these.
AGREES, AMPLITUDE, FREQUENCY, PHASE, ATTENUATION, STRAY, NO_WINDOW, STRAY_WINDOW, WINDOW_END, WEIGHTS = range(10)
SLEW, NOT_STANDING = range(10, 12)

# `ComparisonState.output_of` has these for a source that plays no channel.
IGNORED, UNTOUCHED = -1, -2

# The last index of `ComparisonState.measured` is one of these.
PLAYED_AMPLITUDE, PLAYED_FREQUENCY, PLAYED_PHASE, PLAYED_ATTENUATION = range(4)

FINDING = np.dtype([("what", "i8"), ("channel", "i8"), ("time_ns", "i8"), ("asked", "f8"), ("played", "f8")])
# A monitor holds what the comparison knows of one channel: its resolution, its resting state, and how far it has come.
MONITOR = np.dtype(
    [
        ("lo_hz", "f8"),
        ("amplitude_step", "f8"),
        ("top", "f8"),
        ("frequency_step_hz", "f8"),
        ("phase_step_turns", "f8"),
        ("attenuation_step_db", "f8"),
        ("standing_amplitude", "f8"),  # NaN where the channel keeps whatever it had
        ("standing_frequency_hz", "f8"),
        ("standing_attenuation_db", "f8"),  # NaN where the program does not set it
        ("lowest", "f8"),  # a DC level may lie from here to `highest` outside the shots; NaN for a TTL or a DDS
        ("highest", "f8"),
        ("found_level", "f8"),  # NaN once the program has had to leave it
        ("stands_at_marks", "?"),
        ("is_stepped", "?"),  # it stands where it was found until its batch, and at that batch's offset afterwards
        ("idle_level", "f8"),
        ("unjudged_until_ns", "i8"),  # the end of earlier batches, of which a trace has only the last row
        ("stands_outside", "?"),  # from the first mark on, whenever no shot plays
        ("slew_per_ns", "f8"),  # 0 for no bound
        ("slew_depth", "f8"),  # the largest step
        ("slew_credit", "f8"),  # how far the level may move now
        ("rested_level", "f8"),
        ("rested_ns", "i8"),
        ("carried_turns", "f8"),  # how far the changes of frequency in a run of joined pulses have moved its phase
        ("carried_hz", "f8"),  # the run's latest frequency; NaN as it begins
        ("converter", "i8"),  # shared by channels whose inputs one ADC converts together; else -1
        ("offset_record", "i8"),
        ("recorded_power", "f8"),  # of the envelope, where this pulse's played values were taken
        ("compared_ns", "i8"),
        ("window_state", "i8"),
    ]
)

NOISE = 1e-9
TURN = 2 * math.pi
as_index: Any = np.int64
"""With one width for every index, each function is compiled once."""


class ComparisonState(NamedTuple):
    """Each array but the last few has one row for each channel."""

    monitors: NDArray[np.void]
    played: Events
    pulses: AskedRows
    levels: AskedRows
    windows: AskedRows
    finding: NDArray[np.void]
    output_of: NDArray[np.int64]
    """This has each source's channel, or `IGNORED`, or `UNTOUCHED`."""
    found: Events
    """This is what each source played as the simulation began."""
    input_of: NDArray[np.int64]
    record_of: NDArray[np.int64]
    """This has each step's place in `measured`, or -1."""
    measured: NDArray[np.float64]
    waves: NDArray[np.float64]
    wave_starts: NDArray[np.int64]
    samples: NDArray[np.complex128]


@jit_inner
def record_finding(state: ComparisonState, what: int, channel: int, time_ns: int, asked: float, played: float) -> bool:
    finding = state.finding[0]
    finding["what"], finding["channel"], finding["time_ns"] = what, channel, time_ns
    finding["asked"], finding["played"] = asked, played
    return False


@jit_inner
def has_frequency(monitor: Any, event: Any, frequency_hz: float) -> bool:
    error_hz = monitor["lo_hz"] + event["frequency_hz"] - frequency_hz
    return bool(abs(error_hz) <= monitor["frequency_step_hz"] / 2 + 1e-15 * abs(frequency_hz))


@jit_inline
def wave_sample(state: ComparisonState, wave: int, tick: int) -> float:
    if wave < 0 or state.wave_starts[wave] + tick >= state.wave_starts[wave + 1]:
        return 0.0
    return float(state.waves[state.wave_starts[wave] + tick])


@jit_inline
def wave_span(state: ComparisonState, event: Any, wave: int) -> tuple[int, int]:
    """Return what to add to a time to find its sample in `state.waves`, and the time at which the waveform ends."""
    if wave < 0:
        return 0, -(1 << 62)
    shift = state.wave_starts[wave] - event["wave_start_ns"]
    return int(shift), int(state.wave_starts[wave + 1] - shift)


@jit_inline
def shaped_until(state: ComparisonState, event: Any) -> int:
    _, end_i_ns = wave_span(state, event, as_index(event["wave_i"]))
    _, end_q_ns = wave_span(state, event, as_index(event["wave_q"]))
    return max(end_i_ns, end_q_ns)


@jit_inline
def signal_at(state: ComparisonState, event: Any, time_ns: int) -> complex:
    tick = time_ns - event["wave_start_ns"]
    i, q = wave_sample(state, as_index(event["wave_i"]), tick), wave_sample(state, as_index(event["wave_q"]), tick)
    return complex(event["level"] + complex(event["gain_i"] * i, event["gain_q"] * q))


@jit_inner
def signed_size(signal: complex) -> float:
    return math.copysign(abs(signal), signal.real)
