"""The comparison's inner loop: what each channel plays against what was asked of it, nanosecond by nanosecond.

Only the signal counts, not how a program cuts it up, so merged pulses, folded waits and phases baked into waveforms
all pass. Where both sides are flat, one comparison covers the whole stretch.
"""

import cmath
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, MARK, OPEN, OPEN_RAW, OUTPUT, WAITING, Events
from qhil.checker.rows import FLAT, LEVEL, OUTSIDE, PULSE, STANDING, UNKNOWN, WINDOW, AskedRows
from qhil.support.jit import jit, jit_inline, jit_inner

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
        ("converter", "i8"),  # shared by channels whose inputs one ADC converts together; else -1
        ("offset_record", "i8"),
        ("compared_ns", "i8"),
        ("window_state", "i8"),
    ]
)

_NOISE = 1e-9
_NONE, _DUE, _OPENED, _ALONGSIDE = range(4)
_TURN = 2 * math.pi
_index: Any = np.int64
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


@jit
def compare(
    state: ComparisonState,
    events: Events,
    readings: NDArray[np.complex128],
    closed: NDArray[np.int64],
    asked: AskedRows,
    until_ns: int,
) -> tuple[int, int]:
    """Go through the events, and the asked rows up to the last of them or to `until_ns`.

    Give each closing window its reading, and put its step and length in `closed`. Return the number of asked rows used,
    and of events; it stops early with `state.finding` set.
    """
    used = 0
    for row in range(len(events) + 1):
        # A window closes before the next one on its channel falls due.
        due_ns = events[row]["time_ns"] + (events[row]["kind"] != CLOSE) if row < len(events) else until_ns
        while used < len(asked) and asked[used]["time_ns"] < due_ns:
            if not _take_asked(state, asked[used]):
                return used, row
            used += 1
        if row < len(events) and not _take_played(state, events[row], readings, closed, row):
            return used, row
    return used, len(events)


@jit_inner
def _found(state: ComparisonState, what: int, channel: int, time_ns: int, asked: float, played: float) -> bool:
    finding = state.finding[0]
    finding["what"], finding["channel"], finding["time_ns"] = what, channel, time_ns
    finding["asked"], finding["played"] = asked, played
    return False


@jit_inline
def _take_asked(state: ComparisonState, row: Any) -> bool:
    channel, time_ns = _index(row["channel"]), row["time_ns"]
    if row["kind"] == WINDOW:
        if not window_is_done(state, channel):
            return False
        state.windows[channel], state.monitors[channel]["window_state"] = row, _DUE
        return True
    if not catch_up(state, channel, time_ns):
        return False
    if row["kind"] == PULSE:
        state.pulses[channel] = row
    else:
        state.levels[channel] = row
    return True


@jit_inner
def window_is_done(state: ComparisonState, channel: int) -> bool:
    window, stage = state.windows[channel], state.monitors[channel]["window_state"]
    if stage == _DUE:
        return _found(state, NO_WINDOW, channel, window["time_ns"], 0.0, 0.0)
    return stage == _NONE or _found(state, WINDOW_END, channel, window["end_ns"], float(window["end_ns"]), math.inf)


@jit_inline
def _take_played(
    state: ComparisonState, event: Any, readings: NDArray[np.complex128], closed: NDArray[np.int64], row: int
) -> bool:
    kind, time_ns = event["kind"], event["time_ns"]
    if kind == OUTPUT:
        channel = state.output_of[event["source"]]
        if channel == UNTOUCHED and not _is_unchanged(event, state.found[event["source"]]):
            return _found(state, STRAY, -1, time_ns, float(event["source"]), 0.0)
        if channel >= 0:
            if not catch_up(state, channel, time_ns):
                return False
            state.played[channel] = event
            if (
                math.isnan(state.monitors[channel]["lowest"])
                and event["level"] != state.monitors[channel]["found_level"]
            ):
                state.monitors[channel]["found_level"] = math.nan
    elif kind == MARK and event["tag"] == WAITING:
        return _all_stand(state, time_ns)
    elif kind in (OPEN, OPEN_RAW, CLOSE):
        channel = state.input_of[event["source"]]
        if channel < 0:
            return _found(state, STRAY, -1, time_ns, float(event["source"]), 1.0)
        monitor, window = state.monitors[channel], state.windows[channel]
        if kind != CLOSE:
            return _opens_rightly(state, channel, event)
        if monitor["window_state"] == _ALONGSIDE:
            monitor["window_state"] = _NONE
            return True
        if monitor["window_state"] != _OPENED or window["end_ns"] != time_ns:
            return _found(state, WINDOW_END, channel, time_ns, float(window["end_ns"]), float(time_ns))
        monitor["window_state"], readings[row] = _NONE, window["reading"]
        closed[row, 0], closed[row, 1] = window["step"], time_ns - window["time_ns"]
    return True


@jit_inner
def _take_step(monitor: Any, level: Any, played: float) -> None:
    """At a mark, say where a stepped output must be, and where it may go from there."""
    has_played = level["time_ns"] > -(1 << 59)
    monitor["standing_amplitude"] = level["offset"] if has_played else played
    monitor["lowest"] = monitor["highest"] = monitor["idle_level"] if has_played else played
    if math.isnan(monitor["lowest"]):
        monitor["lowest"], monitor["highest"] = -1.0, 1.0


@jit_inner
def _is_unchanged(event: Any, found: Any) -> bool:
    if event["wave_i"] >= 0 or event["wave_q"] >= 0 or abs(event["level"] - found["level"]) > _NOISE:
        return False
    is_retuned = abs(event["frequency_hz"] - found["frequency_hz"]) > 1e-6
    return bool(found["level"] == 0 or not (is_retuned or abs(event["attenuation_db"] - found["attenuation_db"]) > 0))


@jit_inner
def _all_stand(state: ComparisonState, time_ns: int) -> bool:
    for channel in range(len(state.monitors)):
        monitor = state.monitors[channel]
        if monitor["stands_at_marks"]:
            if not catch_up(state, _index(channel), time_ns):
                return False
            if monitor["is_stepped"]:
                _take_step(monitor, state.levels[channel], state.played[channel]["level"].real)
            if not _stands(state, _index(channel), time_ns):
                played = _size(_signal(state, state.played[channel], time_ns))
                return _found(state, NOT_STANDING, channel, time_ns, monitor["standing_amplitude"], played)
            monitor["found_level"] = math.nan
    return True


@jit_inner
def _opens_rightly(state: ComparisonState, channel: int, event: Any) -> bool:
    monitor, window, time_ns = state.monitors[channel], state.windows[channel], event["time_ns"]
    for other in range(len(state.monitors) if monitor["converter"] >= 0 and monitor["window_state"] == _NONE else 0):
        is_sampled = state.windows[other]["time_ns"] == time_ns and state.windows[other]["step"] >= 0
        if other != channel and state.monitors[other]["converter"] == monitor["converter"] and is_sampled:
            monitor["window_state"] = _ALONGSIDE
            return True
    if monitor["window_state"] != _DUE:
        return _found(state, STRAY_WINDOW, channel, time_ns, 0.0, 0.0)
    if window["time_ns"] != time_ns:
        return _found(state, NO_WINDOW, channel, window["time_ns"], 0.0, 0.0)
    monitor["window_state"] = _OPENED
    if not math.isnan(window["frequency_hz"]):
        if not _has_frequency(monitor, event, window["frequency_hz"]):
            return _found(
                state, FREQUENCY, channel, time_ns, window["frequency_hz"], monitor["lo_hz"] + event["frequency_hz"]
            )
        error = _phase_error(event, window)
        if abs(error) > _phase_tolerance(monitor, event, window) + 1e-6:
            return _found(state, PHASE, channel, time_ns, window["phase_turns"], window["phase_turns"] + error)
    weighted = window["envelope"] != FLAT or event["wave_i"] >= 0 or event["wave_q"] >= 0
    for tick in range(window["end_ns"] - time_ns if weighted else 0):
        wanted = 1.0 if window["envelope"] == FLAT else state.samples[window["first_sample"] + tick].real
        for wave in (event["wave_i"], event["wave_q"]):
            weight = _sample(state, _index(wave), tick) if wave >= 0 else 1.0
            if abs(weight - wanted) > monitor["amplitude_step"] / 2 + _NOISE:
                return _found(state, WEIGHTS, channel, time_ns + tick, wanted, weight)
    return True


@jit_inner
def _has_frequency(monitor: Any, event: Any, frequency_hz: float) -> bool:
    error_hz = monitor["lo_hz"] + event["frequency_hz"] - frequency_hz
    return bool(abs(error_hz) <= monitor["frequency_step_hz"] / 2 + 1e-15 * abs(frequency_hz))


@jit_inner
def _phase_error(event: Any, asked: Any) -> float:
    gathered = event["frequency_hz"] * (event["time_ns"] - asked["origin_ns"]) / 1e9
    return float((event["phase_turns"] - gathered % 1 - asked["phase_turns"] + 0.5) % 1 - 0.5)


@jit_inner
def _phase_tolerance(monitor: Any, event: Any, asked: Any) -> float:
    gathered = abs(event["frequency_hz"] * (event["time_ns"] - asked["origin_ns"])) / 1e9
    return float(asked["phase_terms"] * monitor["phase_step_turns"] / 2 + 1e-15 * gathered + _NOISE)


@jit_inline
def _sample(state: ComparisonState, wave: int, tick: int) -> float:
    if wave < 0 or state.wave_starts[wave] + tick >= state.wave_starts[wave + 1]:
        return 0.0
    return float(state.waves[state.wave_starts[wave] + tick])


@jit_inline
def _wave_span(state: ComparisonState, event: Any, wave: int) -> tuple[int, int]:
    """Return what to add to a time to find its sample in `state.waves`, and the time at which the waveform ends."""
    if wave < 0:
        return 0, -(1 << 62)
    shift = state.wave_starts[wave] - event["wave_start_ns"]
    return int(shift), int(state.wave_starts[wave + 1] - shift)


@jit_inline
def _shaped_until(state: ComparisonState, event: Any) -> int:
    _, end_i_ns = _wave_span(state, event, _index(event["wave_i"]))
    _, end_q_ns = _wave_span(state, event, _index(event["wave_q"]))
    return max(end_i_ns, end_q_ns)


@jit_inline
def _signal(state: ComparisonState, event: Any, time_ns: int) -> complex:
    tick = time_ns - event["wave_start_ns"]
    i, q = _sample(state, _index(event["wave_i"]), tick), _sample(state, _index(event["wave_q"]), tick)
    return complex(event["level"] + complex(event["gain_i"] * i, event["gain_q"] * q))


@jit_inner
def catch_up(state: ComparisonState, channel: int, time_ns: int) -> bool:
    """Compare a channel up to this time. Neither side has changed since it was last compared."""
    monitor = state.monitors[channel]
    begin_ns, monitor["compared_ns"] = monitor["compared_ns"], max(time_ns, monitor["compared_ns"])
    pulse_end_ns = max(begin_ns, min(state.pulses[channel]["end_ns"], time_ns))
    if begin_ns < pulse_end_ns and not _plays_pulse(state, channel, begin_ns, pulse_end_ns):
        return False
    return pulse_end_ns >= time_ns or _rests(state, channel, pulse_end_ns, time_ns)


@jit_inline
def _plays_pulse(state: ComparisonState, channel: int, begin_ns: int, end_ns: int) -> bool:
    monitor, event, pulse = state.monitors[channel], state.played[channel], state.pulses[channel]
    if pulse["envelope"] == UNKNOWN:
        return True
    amplitude, offset, step = pulse["amplitude"], state.levels[channel]["offset"], monitor["amplitude_step"]
    is_tone = not math.isnan(pulse["frequency_hz"])
    error = _phase_error(event, pulse) if is_tone and monitor["phase_step_turns"] > 0 else 0.0
    turn = cmath.exp(1j * _TURN * (error if is_tone else event["phase_turns"]))
    clipped = max(0.0, abs(amplitude) - monitor["top"], abs(amplitude + offset) - monitor["top"])
    tolerance = max(step / 2, clipped) + (step / 2 if offset else 0.0) + _NOISE
    swing = _TURN * _phase_tolerance(monitor, event, pulse)
    shaped_until_ns = end_ns if pulse["envelope"] != FLAT else min(end_ns, _shaped_until(state, event))
    overlap, weight, is_silent = 0j, 0.0, True
    # This loop runs for every nanosecond of every shaped pulse, so the rows are read before it.
    is_flat, shift = pulse["envelope"] == FLAT, pulse["first_sample"] - pulse["time_ns"]
    samples, waves, level, gain_i, gain_q = state.samples, state.waves, event["level"], event["gain_i"], event["gain_q"]
    shift_i, end_i_ns = _wave_span(state, event, _index(event["wave_i"]))
    shift_q, end_q_ns = _wave_span(state, event, _index(event["wave_q"]))
    is_recorded, most_squared = state.record_of[pulse["step"]] >= 0, tolerance**2
    for time_ns in range(begin_ns, min(end_ns, max(begin_ns, shaped_until_ns) + 1)):
        # Unsigned indices spare the test for a negative one.
        envelope = 1 + 0j if is_flat else samples[np.uint64(shift + time_ns)]
        i = gain_i * waves[np.uint64(shift_i + time_ns)] if time_ns < end_i_ns else 0.0
        q = gain_q * waves[np.uint64(shift_q + time_ns)] if time_ns < end_q_ns else 0.0
        wanted = complex(amplitude * envelope.real + offset, amplitude * envelope.imag)
        played = (level + complex(i, q)) * turn
        if is_silent and played != 0:
            is_silent, frequency_hz = False, pulse["frequency_hz"] if is_tone else 0.0
            if not _has_frequency(monitor, event, frequency_hz):
                played_hz = monitor["lo_hz"] + event["frequency_hz"]
                return _found(state, FREQUENCY, channel, time_ns, frequency_hz, played_hz)
        miss = played - wanted
        if miss.real**2 + miss.imag**2 > most_squared:
            if abs(abs(played) - abs(wanted)) > tolerance or not is_tone:
                return _found(state, AMPLITUDE, channel, time_ns, _size(wanted), _size(played))
            if abs(miss) > tolerance + swing * abs(wanted):
                astray = cmath.phase(played * wanted.conjugate()) / _TURN
                return _found(state, PHASE, channel, time_ns, pulse["phase_turns"], pulse["phase_turns"] + astray)
        if is_recorded:
            overlap += (played - offset) * envelope.conjugate()
            weight += envelope.real**2 + envelope.imag**2
    attenuation_db = pulse["attenuation_db"]
    is_attenuated = abs(event["attenuation_db"] - attenuation_db) <= monitor["attenuation_step_db"] / 2 + _NOISE
    if not (is_silent or is_attenuated or math.isnan(attenuation_db)):
        return _found(state, ATTENUATION, channel, begin_ns, attenuation_db, event["attenuation_db"])
    if weight > 0:
        _record(state.measured[state.record_of[pulse["step"]], pulse["point"]], monitor, event, pulse, overlap / weight)
    return True


@jit_inner
def _size(signal: complex) -> float:
    return math.copysign(abs(signal), signal.real)


@jit_inner
def _record(measured: NDArray[np.float64], monitor: Any, event: Any, pulse: Any, gain: complex) -> None:
    sign = math.copysign(1.0, pulse["amplitude"])
    measured[PLAYED_AMPLITUDE] = sign * abs(gain)
    if gain != 0:
        measured[PLAYED_FREQUENCY] = monitor["lo_hz"] + event["frequency_hz"]
        measured[PLAYED_PHASE] = (pulse["phase_turns"] % 1 + cmath.phase(sign * gain) / _TURN) * _TURN
        measured[PLAYED_ATTENUATION] = event["attenuation_db"]


@jit_inner
def _rests(state: ComparisonState, channel: int, begin_ns: int, end_ns: int) -> bool:
    monitor, event, level = state.monitors[channel], state.played[channel], state.levels[channel]
    if end_ns <= monitor["unjudged_until_ns"]:
        monitor["rested_level"] = event["level"].real
        return True
    has_stood = monitor["stands_outside"] and math.isnan(monitor["found_level"])
    must_stand = level["kind"] == STANDING or (level["kind"] == OUTSIDE and has_stood)
    for time_ns in range(begin_ns, min(end_ns, max(begin_ns, _shaped_until(state, event)) + 1)):
        played = _signal(state, event, time_ns)
        is_steady = played == 0 or monitor["lo_hz"] + event["frequency_hz"] == 0
        played = played * cmath.exp(1j * _TURN * event["phase_turns"]) if is_steady and played != 0 else played
        if must_stand:
            if not _stands(state, channel, time_ns):
                return _found(state, NOT_STANDING, channel, time_ns, monitor["standing_amplitude"], _size(played))
        elif not (is_steady and _is_allowed(monitor, level, played)):
            is_as_found = event["level"] == monitor["found_level"]
            if level["kind"] != OUTSIDE or not (is_as_found or _stands(state, channel, time_ns)):
                return _found(state, AMPLITUDE, channel, time_ns, level["offset"], _size(played))
        if monitor["slew_per_ns"] > 0 and is_steady and not _keeps_slew(state, channel, time_ns, played.real):
            return False
        if monitor["offset_record"] >= 0 and level["kind"] == LEVEL and level["offset"] == level["amplitude"]:
            state.measured[monitor["offset_record"], level["point"], PLAYED_AMPLITUDE] = played.real
    return True


@jit_inner
def _is_allowed(monitor: Any, level: Any, played: complex) -> bool:
    """Return whether a steady level is one that the channel may rest at, or pass on its way."""
    if _is_near(monitor, played, level["offset"]) or _is_near(monitor, played, level["amplitude"]):
        return True
    lowest, highest = min(level["offset"], level["amplitude"]), max(level["offset"], level["amplitude"])
    if level["kind"] == OUTSIDE and not math.isnan(monitor["lowest"]):
        lowest, highest = min(lowest, monitor["lowest"]), max(highest, monitor["highest"])
        if not math.isnan(monitor["found_level"]):
            lowest, highest = min(lowest, monitor["found_level"]), max(highest, monitor["found_level"])
    elif monitor["slew_per_ns"] == 0:
        return level["kind"] == OUTSIDE and played == 0
    return _is_near(monitor, played, min(max(played.real, lowest), highest))


@jit_inner
def _keeps_slew(state: ComparisonState, channel: int, time_ns: int, level: float) -> bool:
    monitor = state.monitors[channel]
    credit = min(
        monitor["slew_depth"], monitor["slew_credit"] + monitor["slew_per_ns"] * (time_ns - monitor["rested_ns"])
    )
    before = monitor["rested_level"]
    monitor["slew_credit"], monitor["rested_level"], monitor["rested_ns"] = credit - abs(level - before), level, time_ns
    return monitor["slew_credit"] >= -_NOISE or _found(state, SLEW, channel, time_ns, before, level)


@jit_inner
def _is_near(monitor: Any, played: complex, level: float) -> bool:
    return bool(abs(played - min(level, monitor["top"])) <= monitor["amplitude_step"] / 2 + _NOISE)


@jit_inner
def _stands(state: ComparisonState, channel: int, time_ns: int) -> bool:
    monitor = state.monitors[channel]
    return holds(state, channel, time_ns, monitor["standing_amplitude"])


@jit_inner
def holds(state: ComparisonState, channel: int, time_ns: int, amplitude: float) -> bool:
    """Return whether a channel plays its standing tone, at any phase, or else a level. A NaN `amplitude` is any."""
    monitor, event = state.monitors[channel], state.played[channel]
    played = _signal(state, event, time_ns)
    if math.isnan(amplitude):
        return True
    if monitor["standing_frequency_hz"] != 0:
        played, amplitude = complex(abs(played)), abs(amplitude)
    if played == 0 or not _is_near(monitor, played, amplitude):
        return _is_near(monitor, played, amplitude)
    astray_db = abs(event["attenuation_db"] - monitor["standing_attenuation_db"])
    is_attenuated = (
        math.isnan(monitor["standing_attenuation_db"]) or astray_db <= monitor["attenuation_step_db"] / 2 + _NOISE
    )
    return is_attenuated and _has_frequency(monitor, event, monitor["standing_frequency_hz"])
