"""The compiled loops between the sequencers and the front panel.

A sequencer's rows say what it generates. A route carries them to one source of the trace: one port, as heard from one
sequencer. On the way lie the LO, the attenuator, the RF switch and the filters' delay.
"""

import math
from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, MARK, OPEN, OUTPUT, Events
from qhil.devices.qblox.simulator.cores.state import MARKERS_TAG, Record, Records, record_of
from qhil.support.jit import jit, jit_inner

REPEAT_TAG = -2
"""At a `MARK` row with this tag, a sequencer in continuous mode begins its waveforms again."""
MOST_ROWS = 20
"""One row of a sequencer gives at most this many at the front panel."""

_FULL_SCALE = 1.0001
_STEADY_NS = 2000
"""Steady tones are searched this long for an overflow, in which those half a megahertz apart meet in phase."""

Floats = NDArray[np.float64]
Numbers = NDArray[np.int64]


class Part(IntEnum):
    """A route carries this much of a sequencer's I + iQ. On an input, a path is all that it may fill."""

    NOTHING = 0
    WHOLE = auto()
    CONJUGATE = auto()
    PATH_I = auto()
    PATH_Q = auto()
    """Path Q comes out as a real signal that the NCO does not touch."""


ROUTE = record_of(
    # `shift_hz` is how far the LO is from the one that its source names. An input's `delay_ns` is its time of flight.
    "sequencer part switch_mask delay_ns shift_hz sounding last_ns",
    ("gain", "f8"),
    ("turns", "f8"),
    ("attenuation_db", "f8"),
)
GENERATOR = record_of(
    # A sequencer's routes are the output routes from `first_output`, and then its input routes from `first_input`.
    "module first_output first_input end marker override modulates real_mode dacs_i dacs_q compensated_ns windows "
    # In continuous mode a path repeats a waveform, or holds a level if that waveform is flat.
    "continuous loop_i loop_q loop_ns loop_start_ns out_of_range",
    ("flat", "c16"),
    ("peak_i", "f8"),
    ("peak_q", "f8"),
)
LINE = record_of("source bit inverted delay_ns level last_ns")
MODULE = record_of(
    # Until `checked_ns` no DAC has overflowed. Only those in the mask `suspects` can have since.
    "first_sequencer end_sequencer first_line end_line markers suspects checked_ns overflow_dac"
)


@jit
def to_ports(
    rows: Events,
    until_ns: int,
    generators: Records,
    latest: Events,
    heard: Events,
    routes: Records,
    lines: Records,
    modules: Records,
    samples: Floats,
    starts: Numbers,
    peaks: Floats,
    out: Events,
) -> int:
    """Write the rows of the front panel, which the delays leave out of order, and return how many there are.

    `latest` keeps each sequencer's last `OUTPUT` row, and `heard` the same with continuous mode applied.
    """
    count = 0
    for index in range(len(rows)):
        row: Record = rows[index]
        if row.source < 0:
            out[count] = row
            count += 1
            continue
        generator: Record = generators[row.source]
        module: Record = modules[generator.module]
        if row.kind == OUTPUT or (row.kind == MARK and row.tag == REPEAT_TAG):
            _find_overflow(module, generators, heard, samples, starts, row.time_ns)
            if row.kind == OUTPUT:
                latest[row.source] = row
            heard[row.source] = latest[row.source]
            _repeat(heard[row.source], generator, row.time_ns)
            _find_suspects(module, generators, heard, starts, peaks, row.time_ns)
            for source in range(generator.first_output, generator.first_input):
                count = _play(out, count, source, routes[source], heard[row.source], module.markers, row.time_ns)
        elif row.kind == MARK and row.tag == MARKERS_TAG:
            generator.marker = int(row.level.real)
            count = _mark(out, count, module, generators, heard, routes, lines, row.time_ns)
        elif row.kind in (OPEN, CLOSE):
            generator.windows += row.kind == OPEN
            count = _listen(out, count, generator, routes, row, index)
    for index in range(len(modules)):
        _find_overflow(modules[index], generators, heard, samples, starts, until_ns)
    return count


@jit
def to_sequencers(
    rows: Events,
    heard: NDArray[np.complex128],
    routes: Records,
    generators: Records,
    readings: NDArray[np.complex128],
) -> None:
    """Add what each port's window has read to the reading of the sequencer's row that it came from."""
    for index in range(len(rows)):
        row: Record = rows[index]
        if row.kind != CLOSE:
            continue
        route: Record = routes[row.source]
        reading = route.gain * heard[index]
        if route.part == Part.PATH_I:
            reading = complex(reading.real, 0)
        elif route.part == Part.PATH_Q:
            reading = complex(0, reading.imag)
        readings[row.tag] += reading
        if abs(reading.real) > _FULL_SCALE or abs(reading.imag) > _FULL_SCALE:
            generators[route.sequencer]["out_of_range"] |= 1 if abs(reading.real) > _FULL_SCALE else 2


@jit_inner
def lo_turns(shift_hz: int, time_ns: int) -> float:
    """The product is exact, however long the session has been."""
    return (shift_hz % 10**9) * (time_ns % 10**9) % 10**9 / 1e9


@jit_inner
def _repeat(row: Record, generator: Record, time_ns: int) -> None:
    if not generator.continuous:
        return
    row.level += complex(row.gain_i * generator.flat.real, row.gain_q * generator.flat.imag)
    row.wave_i, row.wave_q = generator.loop_i, generator.loop_q
    row.wave_start_ns = time_ns - (time_ns - generator.loop_start_ns) % max(generator.loop_ns, 1)


@jit_inner
def _play(out: Events, count: int, source: int, route: Record, heard: Record, markers: int, time_ns: int) -> int:
    """A route that is silent, and stays so, writes no row."""
    if route.part == Part.NOTHING and not route.sounding:
        return count
    out[count] = heard
    row: Record = out[count]
    row.phase_turns += row.frequency_hz * (time_ns - row.time_ns) * 1e-9
    if route.part == Part.NOTHING or markers & route.switch_mask != route.switch_mask:
        row.level, row.wave_i, row.wave_q = 0, -1, -1
    elif route.part == Part.CONJUGATE:
        row.level, row.gain_q = row.level.conjugate(), -row.gain_q
        row.frequency_hz, row.phase_turns = -row.frequency_hz, -row.phase_turns
    elif route.part == Part.PATH_I:
        row.level, row.wave_q, row.gain_q = row.level.real, -1, 0
    elif route.part == Part.PATH_Q:
        row.level, row.wave_i, row.gain_i = row.level.imag, row.wave_q, row.gain_q
        row.wave_q, row.gain_q, row.frequency_hz, row.phase_turns = -1, 0, 0, 0
    was_sounding, route.sounding = route.sounding, row.level != 0 or row.wave_i >= 0 or row.wave_q >= 0
    if not was_sounding and not route.sounding:
        return count
    row.level, row.gain_i, row.gain_q = route.gain * row.level, route.gain * row.gain_i, route.gain * row.gain_q
    row.time_ns = route.last_ns = max(time_ns + route.delay_ns, route.last_ns)
    row.source, row.attenuation_db = source, route.attenuation_db
    row.wave_start_ns += route.delay_ns
    row.frequency_hz += route.shift_hz
    row.phase_turns = (row.phase_turns + route.turns + lo_turns(route.shift_hz, row.time_ns)) % 1
    return count + 1


@jit_inner
def _mark(
    out: Events,
    count: int,
    module: Record,
    generators: Records,
    heard: Events,
    routes: Records,
    lines: Records,
    time_ns: int,
) -> int:
    """A module's markers are the OR of its sequencers', each of which may be overridden."""
    markers = 0
    for number in range(module.first_sequencer, module.end_sequencer):
        each: Record = generators[number]
        markers |= each.marker if each.override < 0 else each.override
    changed, module.markers = markers ^ module.markers, markers
    for number in range(module.first_sequencer, module.end_sequencer):
        each = generators[number]
        for source in range(each.first_output, each.first_input):
            if changed & routes[source]["switch_mask"]:
                count = _play(out, count, source, routes[source], heard[number], markers, time_ns)
    for number in range(module.first_line, module.end_line):
        line: Record = lines[number]
        level = (markers >> line.bit & 1) ^ line.inverted
        if level != line.level:
            row: Record = out[count]
            row.time_ns = row.wave_start_ns = line.last_ns = max(time_ns + line.delay_ns, line.last_ns)
            row.source, row.kind, row.tag, row.level, line.level = line.source, OUTPUT, 0, level, level
            row.gain_i = row.gain_q = row.frequency_hz = row.phase_turns = 0.0
            row.wave_i, row.wave_q, row.attenuation_db = -1, -1, math.nan
            count += 1
    return count


@jit_inner
def _listen(out: Events, count: int, generator: Record, routes: Records, window: Record, index: int) -> int:
    for source in range(generator.first_input, generator.end):
        route: Record = routes[source]
        if window.kind == OPEN:  # A window closes where it was opened, whatever the host has connected since.
            route.sounding = route.part != Part.NOTHING
        if not route.sounding:
            continue
        out[count] = window
        row: Record = out[count]
        # The models leave out the turn that the flight gives the LO, wherever the LO is set.
        turns = lo_turns(route.shift_hz, row.time_ns - route.delay_ns) - route.turns
        row.phase_turns = (row.phase_turns - row.frequency_hz * generator.compensated_ns * 1e-9 + turns) % 1
        row.source, row.tag = source, index
        row.frequency_hz += route.shift_hz
        count += 1
    return count


@jit_inner
def _wave_end_ns(row: Record, wave: int, starts: Numbers) -> int:
    return int(row.wave_start_ns + starts[wave + 1] - starts[wave]) if wave >= 0 else 0


@jit_inner
def _find_suspects(
    module: Record, generators: Records, heard: Events, starts: Numbers, peaks: Floats, time_ns: int
) -> None:
    total, dacs = 0.0, 0
    for number in range(module.first_sequencer, module.end_sequencer):
        row: Record = heard[number]
        each: Record = generators[number]
        each.peak_i, each.peak_q = abs(row.level.real), abs(row.level.imag)
        if time_ns < _wave_end_ns(row, row.wave_i, starts):
            each.peak_i += abs(row.gain_i) * peaks[row.wave_i]
        if time_ns < _wave_end_ns(row, row.wave_q, starts):
            each.peak_q += abs(row.gain_q) * peaks[row.wave_q]
        if each.modulates and each.real_mode:
            each.peak_i = each.peak_i * math.sqrt(0.5) + each.peak_q
        elif each.modulates:
            each.peak_i = each.peak_q = math.sqrt((each.peak_i**2 + each.peak_q**2) / 2)
        total, dacs = total + max(each.peak_i, each.peak_q), dacs | each.dacs_i | each.dacs_q
    module.suspects = dac = 0
    while total > _FULL_SCALE and dacs >> dac:
        peak = 0.0
        for number in range(module.first_sequencer, module.end_sequencer):
            each = generators[number]
            peak += each.peak_i * (each.dacs_i >> dac & 1) + each.peak_q * (each.dacs_q >> dac & 1)
        module.suspects |= (peak > _FULL_SCALE) << dac
        dac += 1


@jit_inner
def _find_overflow(
    module: Record, generators: Records, heard: Events, samples: Floats, starts: Numbers, until_ns: int
) -> None:
    from_ns, module.checked_ns = module.checked_ns, until_ns
    if not module.suspects:
        return
    steady_ns = from_ns
    for number in range(module.first_sequencer, module.end_sequencer):
        row: Record = heard[number]
        steady_ns = max(steady_ns, _wave_end_ns(row, row.wave_i, starts), _wave_end_ns(row, row.wave_q, starts))
    dac = 0
    while module.suspects >> dac and module.overflow_dac < 0:
        for time_ns in range(from_ns, min(until_ns, steady_ns + _STEADY_NS) if module.suspects >> dac & 1 else 0):
            total = 0.0
            for number in range(module.first_sequencer, module.end_sequencer):
                total += _at_dac(generators[number], heard[number], dac, samples, starts, time_ns)
            if abs(total) > _FULL_SCALE:
                module.overflow_dac = dac
                return
        dac += 1


@jit_inner
def _at_dac(generator: Record, row: Record, dac: int, samples: Floats, starts: Numbers, time_ns: int) -> float:
    if not (generator.dacs_i | generator.dacs_q) >> dac & 1 or generator.peak_i + generator.peak_q == 0:
        return 0.0
    i, q, index = row.level.real, row.level.imag, time_ns - row.wave_start_ns
    if time_ns < _wave_end_ns(row, row.wave_i, starts):
        i += row.gain_i * samples[starts[row.wave_i] + index]
    if time_ns < _wave_end_ns(row, row.wave_q, starts):
        q += row.gain_q * samples[starts[row.wave_q] + index]
    if generator.modulates:
        angle = 2 * math.pi * (row.phase_turns + row.frequency_hz * (time_ns - row.time_ns) * 1e-9)
        cos, sin = math.cos(angle) * math.sqrt(0.5), math.sin(angle) * math.sqrt(0.5)
        i, q = (i * cos + q, 0.0) if generator.real_mode else (i * cos - q * sin, i * sin + q * cos)
    return float(i if generator.dacs_i >> dac & 1 else q)
