"""The trace on a device's own clock.

A tap joins one source to one role of a device, through a delay. `admit` queues the rows of tapped sources in the order
in which they reach the device, and `next_step` walks that queue as spans in which nothing changes. A span ends only
where a row or a waveform does, so the arithmetic is the same however the trace is cut into parts.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, OPEN, OPEN_RAW, OUTPUT, Events
from qhil.devices.physics.connections import INPUT
from qhil.support.jit import jit_inner

Records = NDArray[np.void]
Record = Any

LONG_AGO_NS = -(2**60)

TAP = np.dtype(
    [
        ("source", "i8"),
        ("role", "i8"),
        ("delay_ns", "i8"),  # from the connector to the device; negative where the device acts first
        ("phaseless_ns", "i8"),  # a delay that moves the envelope and leaves the carrier
        ("lo_hz", "f8"),  # less the frequency of the device's frame
        ("attenuation_db", "f8"),  # the bench's
        ("timed", "?"),  # its windows want each arrival's time
    ],
    align=True,
)

HEARD = np.dtype(
    [
        ("time_ns", "i8"),
        ("tap", "i8"),
        ("role", "i8"),
        ("kind", "i8"),
        ("row", "i8"),  # its index in its part of the trace
        ("level", "c16"),
        ("gain_i", "f8"),
        ("gain_q", "f8"),
        ("first_i", "i8"),  # the waveforms' places among all samples
        ("first_q", "i8"),
        ("length_i", "i8"),  # -1 for none
        ("length_q", "i8"),
        ("wave_start_ns", "i8"),
        ("wave_end_ns", "i8"),
        ("turns_per_ns", "f8"),  # the carrier or the demodulator, in the device's frame
        ("phase_turns", "f8"),
        ("total", "c16"),  # what a window has gathered
        ("kept", "i8"),  # how many samples or arrival times it has kept
    ],
    align=True,
)

CLOCK = np.dtype(
    [
        ("now_ns", "i8"),
        ("until_ns", "i8"),  # the end of the current span
        ("missed_ns", "i8"),  # the time of the first row that came after the device had passed it
        ("least_delay_ns", "i8"),
        ("taps_per_row", "i8"),  # the most taps that one row can reach
        ("cursor", "i8"),  # rows before it are done
        ("released", "i8"),  # rows before it can be overtaken no more
        ("queued", "i8"),
        ("random", "u8"),
    ],
    align=True,
)

# `next_step` and a model's loop return one of these, or else the tap of a window that has closed.
DONE = -1
SPAN = -2
QUEUE_FULL = -3
ACAUSAL = -4


@jit_inner
def _hear(heard: Record, event: Record, tap: Record, starts: NDArray[np.int64]) -> None:
    scale = 1.0
    if event.attenuation_db != tap.attenuation_db and not math.isnan(event.attenuation_db):
        scale = 10.0 ** ((tap.attenuation_db - event.attenuation_db) / 20)
    heard.time_ns = event.time_ns + tap.delay_ns
    heard.role, heard.kind = tap.role, OPEN_RAW if tap.timed and event.kind == OPEN else event.kind
    heard.level, heard.gain_i, heard.gain_q = scale * event.level, scale * event.gain_i, scale * event.gain_q
    heard.first_i = heard.first_q = 0
    heard.length_i = heard.length_q = -1
    if event.wave_i >= 0:
        heard.first_i = starts[event.wave_i]
        heard.length_i = starts[event.wave_i + 1] - heard.first_i
    if event.wave_q >= 0:
        heard.first_q = starts[event.wave_q]
        heard.length_q = starts[event.wave_q + 1] - heard.first_q
    heard.wave_start_ns = event.wave_start_ns + tap.delay_ns if event.kind == OUTPUT else heard.time_ns
    length = max(heard.length_i if heard.gain_i else 0, heard.length_q if heard.gain_q else 0)
    heard.wave_end_ns = heard.wave_start_ns + length if length > 0 and event.kind == OUTPUT else LONG_AGO_NS
    heard.turns_per_ns = (event.frequency_hz + tap.lo_hz) * 1e-9
    turns = event.phase_turns + heard.turns_per_ns * tap.phaseless_ns + tap.lo_hz * event.time_ns * 1e-9
    heard.phase_turns = turns - np.floor(turns)
    heard.total, heard.kept = 0j, 0


@jit_inner
def admit(events: Events, taps: Records, queue: Records, clock: Record, starts: NDArray[np.int64]) -> bool:
    """Queue a part of the trace. Return False, with nothing taken, if the queue may be too short for it."""
    if len(events) == 0:
        return True
    queued, released = clock.queued - clock.cursor, clock.released - clock.cursor
    if queued + clock.taps_per_row * len(events) > len(queue):
        return False
    for place in range(queued):
        queue[place] = queue[clock.cursor + place]
    for row in range(len(events)):
        event = events[row]
        is_window = event.kind == CLOSE or event.kind == OPEN or event.kind == OPEN_RAW
        for index in range(len(taps)):
            tap = taps[index]
            if tap.source != event.source or not (is_window if tap.role == INPUT else event.kind == OUTPUT):
                continue
            place = queued
            while place > released and queue[place - 1].time_ns > event.time_ns + tap.delay_ns:
                queue[place] = queue[place - 1]
                place -= 1
            _hear(queue[place], event, tap, starts)
            queue[place].tap, queue[place].row = index, row
            queued += 1
            if event.kind == CLOSE:
                released = place + 1  # its reading is owed in this call
        while released < queued and queue[released].time_ns <= event.time_ns + clock.least_delay_ns:
            released += 1
    clock.cursor, clock.released, clock.queued = 0, released, queued
    return True


@jit_inner
def next_step(queue: Records, latest: Records, clock: Record) -> int:
    """Move on to the next `SPAN`, from `now_ns` to `until_ns`, or to the closing of a window, whose tap is returned.

    `latest` has each tap's last row. A window that closes keeps what it gathered, and gets the `CLOSE` row's index.
    """
    now = clock.now_ns = clock.until_ns
    while clock.cursor < clock.released:
        heard = queue[clock.cursor]
        if heard.time_ns > now:
            until = heard.time_ns
            for tap in range(len(latest)):
                if now < latest[tap].wave_end_ns < until:
                    until = latest[tap].wave_end_ns
            clock.until_ns = until
            return SPAN
        clock.cursor += 1
        if heard.time_ns < now:
            clock.missed_ns = min(clock.missed_ns, heard.time_ns)
        if heard.kind == CLOSE:
            latest[heard.tap].row = heard.row
            return int(heard.tap)
        latest[heard.tap] = heard
    return DONE


@jit_inner
def is_open(window: Record) -> bool:
    return bool(window.kind == OPEN or window.kind == OPEN_RAW)


@jit_inner
def is_playing(tone: Record, role: int, now_ns: int) -> bool:
    return bool(tone.role == role and (tone.level != 0 or now_ns < tone.wave_end_ns))


@jit_inner
def any_playing(latest: Records, role: int, now_ns: int) -> bool:
    playing = False
    for tap in range(len(latest)):
        playing |= is_playing(latest[tap], role, now_ns)
    return playing


@jit_inner
def envelope(tone: Record, waves: NDArray[np.float64], time_ns: int) -> complex:
    index = time_ns - tone.wave_start_ns
    real = tone.gain_i * waves[tone.first_i + index] if 0 <= index < tone.length_i else 0.0
    imaginary = tone.gain_q * waves[tone.first_q + index] if 0 <= index < tone.length_q else 0.0
    return complex(tone.level.real + real, tone.level.imag + imaginary)


@jit_inner
def steady_until(tone: Record, waves: NDArray[np.float64], start_ns: int, end_ns: int) -> int:
    """Return when a tone's envelope first differs from what it is at `start_ns`, or else `end_ns`, within one span."""
    if start_ns < tone.wave_end_ns:
        first = envelope(tone, waves, start_ns)
        for time_ns in range(start_ns + 1, end_ns):
            if envelope(tone, waves, time_ns) != first:
                return time_ns
    return end_ns


@jit_inner
def carrier_turns(heard: Record, time_ns: int) -> float:
    return float(heard.phase_turns + heard.turns_per_ns * (time_ns - heard.time_ns))


@jit_inner
def phasor(turns: float) -> complex:
    angle = 2 * math.pi * (turns - np.rint(turns))
    return complex(math.cos(angle), math.sin(angle))


@jit_inner
def sinc(turns: float) -> float:
    """Return what is left of a phasor that is averaged while it makes this many turns."""
    return 1.0 if abs(turns) < 1e-9 else math.sin(math.pi * turns) / (math.pi * turns)
