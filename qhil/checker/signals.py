"""The comparison's inner loop: what each channel plays against what was asked of it, nanosecond by nanosecond.

Only the signal counts, not how a program cuts it up, so merged pulses, folded waits and phases baked into waveforms
all pass. Where both sides are flat, one comparison covers the whole stretch.
"""

import cmath
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, MARK, OPEN, OPEN_RAW, OUTPUT, WAITING, Events
from qhil.checker.monitors import (
    AMPLITUDE,
    ATTENUATION,
    FREQUENCY,
    NO_WINDOW,
    NOISE,
    NOT_STANDING,
    PHASE,
    PLAYED_AMPLITUDE,
    PLAYED_ATTENUATION,
    PLAYED_FREQUENCY,
    PLAYED_PHASE,
    STRAY,
    STRAY_WINDOW,
    TURN,
    UNTOUCHED,
    WEIGHTS,
    WINDOW_END,
    ComparisonState,
    as_index,
    has_frequency,
    record_finding,
    shaped_until,
    signal_at,
    signed_size,
    wave_sample,
    wave_span,
)
from qhil.checker.rests import is_standing, rests_rightly, take_step
from qhil.checker.rows import FLAT, JOINED, PULSE, UNKNOWN, WINDOW, AskedRows
from qhil.support.jit import jit, jit_inline, jit_inner

_NONE, _DUE, _OPENED, _ALONGSIDE = range(4)
_TIE_STEPS = 1e-5
"""Half a step of frequency rounds up, even where a float holds it as a little less."""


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


@jit_inline
def _take_asked(state: ComparisonState, row: Any) -> bool:
    channel, time_ns = as_index(row["channel"]), row["time_ns"]
    if row["kind"] == WINDOW:
        if not window_is_done(state, channel):
            return False
        state.windows[channel], state.monitors[channel]["window_state"] = row, _DUE
        return True
    if not catch_up(state, channel, time_ns):
        return False
    if row["kind"] == PULSE:
        state.pulses[channel] = row
        if row["joint"] != JOINED:
            state.monitors[channel]["carried_turns"], state.monitors[channel]["carried_hz"] = 0.0, math.nan
    else:
        state.levels[channel] = row
    return True


@jit_inner
def window_is_done(state: ComparisonState, channel: int) -> bool:
    window, stage = state.windows[channel], state.monitors[channel]["window_state"]
    if stage == _DUE:
        return record_finding(state, NO_WINDOW, channel, window["time_ns"], 0.0, 0.0)
    return stage == _NONE or record_finding(
        state, WINDOW_END, channel, window["end_ns"], float(window["end_ns"]), math.inf
    )


@jit_inline
def _take_played(
    state: ComparisonState, event: Any, readings: NDArray[np.complex128], closed: NDArray[np.int64], row: int
) -> bool:
    kind, time_ns = event["kind"], event["time_ns"]
    if kind == OUTPUT:
        channel = state.output_of[event["source"]]
        if channel == UNTOUCHED and not _is_unchanged(event, state.found[event["source"]]):
            return record_finding(state, STRAY, -1, time_ns, float(event["source"]), 0.0)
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
            return record_finding(state, STRAY, -1, time_ns, float(event["source"]), 1.0)
        monitor, window = state.monitors[channel], state.windows[channel]
        if kind != CLOSE:
            return _opens_rightly(state, channel, event)
        if monitor["window_state"] == _ALONGSIDE:
            monitor["window_state"] = _NONE
            return True
        if monitor["window_state"] != _OPENED or window["end_ns"] != time_ns:
            return record_finding(state, WINDOW_END, channel, time_ns, float(window["end_ns"]), float(time_ns))
        monitor["window_state"], readings[row] = _NONE, window["reading"]
        closed[row, 0], closed[row, 1] = window["step"], time_ns - window["time_ns"]
    return True


@jit_inner
def _is_unchanged(event: Any, found: Any) -> bool:
    if event["wave_i"] >= 0 or event["wave_q"] >= 0 or abs(event["level"] - found["level"]) > NOISE:
        return False
    is_retuned = abs(event["frequency_hz"] - found["frequency_hz"]) > 1e-6
    return bool(found["level"] == 0 or not (is_retuned or abs(event["attenuation_db"] - found["attenuation_db"]) > 0))


@jit_inner
def _all_stand(state: ComparisonState, time_ns: int) -> bool:
    for channel in range(len(state.monitors)):
        monitor = state.monitors[channel]
        if monitor["stands_at_marks"]:
            if not catch_up(state, as_index(channel), time_ns):
                return False
            if monitor["is_stepped"]:
                take_step(monitor, state.levels[channel], state.played[channel]["level"].real)
            if not is_standing(state, as_index(channel), time_ns):
                played = signed_size(signal_at(state, state.played[channel], time_ns))
                return record_finding(state, NOT_STANDING, channel, time_ns, monitor["standing_amplitude"], played)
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
        return record_finding(state, STRAY_WINDOW, channel, time_ns, 0.0, 0.0)
    if window["time_ns"] != time_ns:
        return record_finding(state, NO_WINDOW, channel, window["time_ns"], 0.0, 0.0)
    monitor["window_state"] = _OPENED
    if not math.isnan(window["frequency_hz"]):
        if not has_frequency(monitor, event, window["frequency_hz"]):
            return record_finding(
                state, FREQUENCY, channel, time_ns, window["frequency_hz"], monitor["lo_hz"] + event["frequency_hz"]
            )
        error = _phase_error(event, window)
        if abs(error) > _phase_tolerance(monitor, event, window) + 1e-6:
            return record_finding(state, PHASE, channel, time_ns, window["phase_turns"], window["phase_turns"] + error)
    weighted = window["envelope"] != FLAT or event["wave_i"] >= 0 or event["wave_q"] >= 0
    for tick in range(window["end_ns"] - time_ns if weighted else 0):
        both = 1 + 1j if window["envelope"] == FLAT else state.samples[window["first_sample"] + tick]
        for wave, wanted in ((event["wave_i"], both.real), (event["wave_q"], both.imag)):
            weight = wave_sample(state, as_index(wave), tick) if wave >= 0 else 1.0
            if abs(weight - wanted) > monitor["amplitude_step"] / 2 + NOISE:
                return record_finding(state, WEIGHTS, channel, time_ns + tick, wanted, weight)
    return True


@jit_inner
def _phase_error(event: Any, asked: Any) -> float:
    gathered = event["frequency_hz"] * (event["time_ns"] - asked["origin_ns"]) / 1e9
    return float((event["phase_turns"] - gathered % 1 - asked["phase_turns"] + 0.5) % 1 - 0.5)


@jit_inner
def _phase_error_in_run(monitor: Any, event: Any, pulse: Any, is_silent: bool) -> float:
    """Return the error from a phase that runs on, unbroken, through each change of frequency at a joint.

    The phase gathers at the frequency that is really played. A trace does not give that of a silent pulse.
    """
    frequency_hz, step_hz = event["frequency_hz"], monitor["frequency_step_hz"]
    if is_silent and step_hz > 0:
        frequency_hz = np.floor((pulse["frequency_hz"] - monitor["lo_hz"]) / step_hz + 0.5 + _TIE_STEPS) * step_hz
    error, before_hz = _phase_error(event, pulse), monitor["carried_hz"]
    if pulse["joint"] == JOINED and not math.isnan(before_hz):
        gathered = (before_hz - frequency_hz) * (pulse["time_ns"] - pulse["origin_ns"]) / 1e9
        monitor["carried_turns"] = (monitor["carried_turns"] + gathered % 1) % 1
    elif monitor["phase_step_turns"] == 0:  # Its phase is free, but for the joints.
        monitor["carried_turns"] = error
    monitor["carried_hz"] = frequency_hz
    return float(error - monitor["carried_turns"])


@jit_inner
def _phase_tolerance(monitor: Any, event: Any, asked: Any) -> float:
    gathered = abs(event["frequency_hz"] * (event["time_ns"] - asked["origin_ns"])) / 1e9
    return float(asked["phase_terms"] * monitor["phase_step_turns"] / 2 + 1e-15 * gathered + NOISE)


@jit_inner
def catch_up(state: ComparisonState, channel: int, time_ns: int) -> bool:
    """Compare a channel up to this time. Neither side has changed since it was last compared."""
    monitor = state.monitors[channel]
    begin_ns, monitor["compared_ns"] = monitor["compared_ns"], max(time_ns, monitor["compared_ns"])
    pulse_end_ns = max(begin_ns, min(state.pulses[channel]["end_ns"], time_ns))
    if begin_ns < pulse_end_ns and not _plays_pulse(state, channel, begin_ns, pulse_end_ns):
        return False
    return pulse_end_ns >= time_ns or rests_rightly(state, channel, pulse_end_ns, time_ns)


@jit_inline
def _plays_pulse(state: ComparisonState, channel: int, begin_ns: int, end_ns: int) -> bool:
    monitor, event, pulse = state.monitors[channel], state.played[channel], state.pulses[channel]
    if pulse["envelope"] == UNKNOWN:
        return True
    amplitude, offset, step = pulse["amplitude"], state.levels[channel]["offset"], monitor["amplitude_step"]
    is_tone = not math.isnan(pulse["frequency_hz"])
    is_off = event["level"] == 0 and shaped_until(state, event) <= begin_ns
    error = _phase_error_in_run(monitor, event, pulse, is_off) if is_tone else 0.0
    turn = cmath.exp(1j * TURN * (error if is_tone else event["phase_turns"]))
    clipped = max(0.0, abs(amplitude) - monitor["top"], abs(amplitude + offset) - monitor["top"])
    tolerance = max(step / 2, clipped) + (step / 2 if offset else 0.0) + NOISE
    swing = TURN * _phase_tolerance(monitor, event, pulse)
    shaped_until_ns = end_ns if pulse["envelope"] != FLAT else min(end_ns, shaped_until(state, event))
    overlap, weight, is_silent = 0j, 0.0, True
    # This loop runs for every nanosecond of every shaped pulse, so the rows are read before it.
    is_flat, shift = pulse["envelope"] == FLAT, pulse["first_sample"] - pulse["time_ns"]
    samples, waves, level, gain_i, gain_q = state.samples, state.waves, event["level"], event["gain_i"], event["gain_q"]
    shift_i, end_i_ns = wave_span(state, event, as_index(event["wave_i"]))
    shift_q, end_q_ns = wave_span(state, event, as_index(event["wave_q"]))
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
            if not has_frequency(monitor, event, frequency_hz):
                played_hz = monitor["lo_hz"] + event["frequency_hz"]
                return record_finding(state, FREQUENCY, channel, time_ns, frequency_hz, played_hz)
        miss = played - wanted
        if miss.real**2 + miss.imag**2 > most_squared:
            if abs(abs(played) - abs(wanted)) > tolerance or not is_tone:
                return record_finding(state, AMPLITUDE, channel, time_ns, signed_size(wanted), signed_size(played))
            if abs(miss) > tolerance + swing * abs(wanted):
                astray = cmath.phase(played * wanted.conjugate()) / TURN
                return record_finding(
                    state, PHASE, channel, time_ns, pulse["phase_turns"], pulse["phase_turns"] + astray
                )
        if is_recorded:
            overlap += (played - offset) * envelope.conjugate()
            weight += envelope.real**2 + envelope.imag**2
    attenuation_db = pulse["attenuation_db"]
    is_attenuated = abs(event["attenuation_db"] - attenuation_db) <= monitor["attenuation_step_db"] / 2 + NOISE
    if not (is_silent or is_attenuated or math.isnan(attenuation_db)):
        return record_finding(state, ATTENUATION, channel, begin_ns, attenuation_db, event["attenuation_db"])
    # A pulse that is played in parts is measured on the strongest, where rounding counts for least.
    power = 1.0 if is_flat else weight / (end_ns - begin_ns)
    if begin_ns == pulse["time_ns"]:
        monitor["recorded_power"] = 0.0
    if weight > 0 and power >= monitor["recorded_power"]:
        monitor["recorded_power"] = power
        _record(state.measured[state.record_of[pulse["step"]], pulse["point"]], monitor, event, pulse, overlap / weight)
    return True


@jit_inner
def _record(measured: NDArray[np.float64], monitor: Any, event: Any, pulse: Any, gain: complex) -> None:
    sign = math.copysign(1.0, pulse["amplitude"])
    measured[PLAYED_AMPLITUDE] = sign * abs(gain)
    if gain != 0:
        measured[PLAYED_FREQUENCY] = monitor["lo_hz"] + event["frequency_hz"]
        measured[PLAYED_PHASE] = (pulse["phase_turns"] % 1 + cmath.phase(sign * gain) / TURN) * TURN
        measured[PLAYED_ATTENUATION] = event["attenuation_db"]
