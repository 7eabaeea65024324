"""The comparison outside a channel's pulses: where it may rest, and how fast it may move there."""

import cmath
import math
from typing import Any

from qhil.checker.monitors import (
    AMPLITUDE,
    NOISE,
    NOT_STANDING,
    PLAYED_AMPLITUDE,
    SLEW,
    TURN,
    ComparisonState,
    has_frequency,
    record_finding,
    shaped_until,
    signal_at,
    signed_size,
)
from qhil.checker.rows import LEVEL, OUTSIDE, STANDING
from qhil.support.jit import jit_inner


@jit_inner
def rests_rightly(state: ComparisonState, channel: int, begin_ns: int, end_ns: int) -> bool:
    monitor, event, level = state.monitors[channel], state.played[channel], state.levels[channel]
    if end_ns <= monitor["unjudged_until_ns"]:
        monitor["rested_level"] = event["level"].real
        return True
    has_stood = monitor["stands_outside"] and math.isnan(monitor["found_level"])
    must_stand = level["kind"] == STANDING or (level["kind"] == OUTSIDE and has_stood)
    for time_ns in range(begin_ns, min(end_ns, max(begin_ns, shaped_until(state, event)) + 1)):
        played = signal_at(state, event, time_ns)
        is_steady = played == 0 or monitor["lo_hz"] + event["frequency_hz"] == 0
        played = played * cmath.exp(1j * TURN * event["phase_turns"]) if is_steady and played != 0 else played
        if must_stand:
            if not is_standing(state, channel, time_ns):
                return record_finding(
                    state, NOT_STANDING, channel, time_ns, monitor["standing_amplitude"], signed_size(played)
                )
        elif not (is_steady and _is_allowed(monitor, level, played)):
            is_as_found = event["level"] == monitor["found_level"]
            if level["kind"] != OUTSIDE or not (is_as_found or is_standing(state, channel, time_ns)):
                return record_finding(state, AMPLITUDE, channel, time_ns, level["offset"], signed_size(played))
        if monitor["slew_per_ns"] > 0 and is_steady and not _keeps_slew(state, channel, time_ns, played.real):
            return False
        if monitor["offset_record"] >= 0 and level["kind"] == LEVEL and level["offset"] == level["amplitude"]:
            state.measured[monitor["offset_record"], level["point"], PLAYED_AMPLITUDE] = played.real
    return True


@jit_inner
def take_step(monitor: Any, level: Any, played: float) -> None:
    """At a mark, say where a stepped output must be, and where it may go from there."""
    has_played = level["time_ns"] > -(1 << 59)
    monitor["standing_amplitude"] = level["offset"] if has_played else played
    monitor["lowest"] = monitor["highest"] = monitor["idle_level"] if has_played else played
    if math.isnan(monitor["lowest"]):
        monitor["lowest"], monitor["highest"] = -1.0, 1.0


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
    return monitor["slew_credit"] >= -NOISE or record_finding(state, SLEW, channel, time_ns, before, level)


@jit_inner
def _is_near(monitor: Any, played: complex, level: float) -> bool:
    return bool(abs(played - min(level, monitor["top"])) <= monitor["amplitude_step"] / 2 + NOISE)


@jit_inner
def is_standing(state: ComparisonState, channel: int, time_ns: int) -> bool:
    monitor = state.monitors[channel]
    return holds(state, channel, time_ns, monitor["standing_amplitude"])


@jit_inner
def holds(state: ComparisonState, channel: int, time_ns: int, amplitude: float) -> bool:
    """Return whether a channel plays its standing tone, at any phase, or else a level. A NaN `amplitude` is any."""
    monitor, event = state.monitors[channel], state.played[channel]
    played = signal_at(state, event, time_ns)
    if math.isnan(amplitude):
        return True
    if monitor["standing_frequency_hz"] != 0:
        played, amplitude = complex(abs(played)), abs(amplitude)
    if played == 0 or not _is_near(monitor, played, amplitude):
        return _is_near(monitor, played, amplitude)
    astray_db = abs(event["attenuation_db"] - monitor["standing_attenuation_db"])
    is_attenuated = (
        math.isnan(monitor["standing_attenuation_db"]) or astray_db <= monitor["attenuation_step_db"] / 2 + NOISE
    )
    return is_attenuated and has_frequency(monitor, event, monitor["standing_frequency_hz"])
