"""Resonators on their feedlines, and what the windows on those lines gather.

Each tone is answered by the resonator nearest to it, and every window on the line hears every answer. While tones are
flat, the line carries a sum of exponentials, which a plain window integrates in closed form.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import OPEN_RAW
from qhil.devices.physics.chip.jumps import project
from qhil.devices.physics.chip.records import SIGNAL_NS
from qhil.devices.physics.compiled.spans import (
    Record,
    Records,
    carrier_turns,
    envelope,
    is_open,
    is_playing,
    phasor,
    steady_until,
)
from qhil.devices.physics.compiled.windows import Kept, in_band, weighted
from qhil.devices.physics.connections import MOST_KEPT
from qhil.support.jit import jit_inner

_EMPTY_AFTER = 25.0
"""A field that has rung down for this many of its lifetimes is gone."""


@jit_inner
def _answers(resonator: Record, tone: Record, now_ns: int) -> bool:
    return in_band(resonator, tone) and is_playing(tone, tone.role, now_ns)


@jit_inner
def find_probed(chip: Record, latest: Records, now_ns: int) -> None:
    for number in range(chip.qubit_count):
        resonator = chip.qubits[number].resonator
        resonator.was_probed, resonator.is_probed = resonator.is_probed, False
    for index in range(chip.feedline_count):
        tones = chip.feedlines[index].tones
        for tap in range(tones.start, tones.stop):
            if is_playing(latest[tap], latest[tap].role, now_ns):
                for number in range(chip.qubit_count):
                    resonator = chip.qubits[number].resonator
                    resonator.is_probed |= resonator.feedline == index and in_band(resonator, latest[tap])


@jit_inner
def probe(chip: Record, number: int, latest: Records, now_ns: int, clock: Record) -> None:
    """A tone projects its qubit as it begins, and again as each window opens under it."""
    qubit = chip.qubits[number]
    resonator = qubit.resonator
    windows, is_fresh = chip.feedlines[resonator.feedline].windows, not resonator.was_probed
    for tap in range(windows.start, windows.stop):
        is_fresh |= latest[tap].time_ns == now_ns and is_open(latest[tap]) and in_band(resonator, latest[tap])
    if is_fresh:
        project(chip, number, now_ns, clock)
        chip.projected_ns = now_ns
    if is_fresh or resonator.sees_decay:
        resonator.level = qubit.level


@jit_inner
def _free_field(resonator: Record, length_ns: float) -> complex:
    """Return what so much time makes of a field of 1."""
    lifetimes = math.pi * resonator.linewidth * length_ns
    return phasor(resonator.frequency * length_ns) * math.exp(-lifetimes) if lifetimes < _EMPTY_AFTER else 0j


@jit_inner
def _prepare(qubit: Record, amplitude: float, start_ns: int, end_ns: int) -> None:
    """Bring a resonator's field up to a step's start, and set its frequency under tones of this amplitude."""
    resonator = qubit.resonator
    if resonator.field != 0 and resonator.field_ns < start_ns:
        resonator.field *= _free_field(resonator, float(start_ns - resonator.field_ns))
    resonator.field_ns = end_ns
    nearness = 1 / (1 - qubit.flux_shift / resonator.above_qubit)
    pull = (resonator.lamb_shift + resonator.level * resonator.shift * nearness) * nearness
    resonator.frequency = resonator.bare + pull / (1 + (amplitude / resonator.punch_out) ** 4)


@jit_inner
def _lorentzian(resonator: Record, tone: Record) -> complex:
    detuning = 2 * (tone.turns_per_ns - resonator.frequency) / resonator.linewidth
    height = 1 / (1 + detuning * detuning)
    return complex(height, -detuning * height)


@jit_inner
def _add_terms(
    chip: Record, resonator: Record, latest: Records, waves: NDArray[np.float64], start_ns: int, end_ns: int
) -> None:
    """Add a resonator's answer to the chip's terms."""
    tones, transient, steady = chip.feedlines[resonator.feedline].tones, resonator.field, 0j
    for tap in range(tones.start, tones.stop):
        tone = latest[tap]
        if _answers(resonator, tone, start_ns):
            level, response = envelope(tone, waves, start_ns), _lorentzian(resonator, tone)
            first, last = level * phasor(carrier_turns(tone, start_ns)), level * phasor(carrier_turns(tone, end_ns))
            transient, steady = transient - response * first, steady + response * last
            gain, term = resonator.background + resonator.weight * response, chip.terms[chip.term_count]
            term.first, term.last, term.turns_per_ns, term.decay_per_ns = (
                gain * first,
                gain * last,
                tone.turns_per_ns,
                0,
            )
            chip.term_count += 1
    if not resonator.rings:
        return
    left, term = transient * _free_field(resonator, float(end_ns - start_ns)), chip.terms[chip.term_count]
    term.first, term.last = resonator.weight * transient, resonator.weight * left
    term.turns_per_ns, term.decay_per_ns = resonator.frequency, math.pi * resonator.linewidth
    resonator.field = steady + left
    chip.term_count += 1


@jit_inner
def _integrate_terms(chip: Record, window: Record, start_ns: int, end_ns: int) -> None:
    opening, closing = phasor(-carrier_turns(window, start_ns)), phasor(-carrier_turns(window, end_ns))
    length_ns, total = end_ns - start_ns, 0j
    for index in range(chip.term_count):
        term = chip.terms[index]
        first, last = term.first * opening, term.last * closing
        beat = 2 * math.pi * (term.turns_per_ns - window.turns_per_ns)
        square = beat * beat + term.decay_per_ns**2
        if square * length_ns * length_ns < 1e-7:
            total += (first + last) * (length_ns / 2)
        else:
            scale = -1 / square
            total += (last - first) * complex(term.decay_per_ns * scale, beat * scale)
    window.total += total


@jit_inner
def _add_samples(
    chip: Record, resonator: Record, latest: Records, waves: NDArray[np.float64], start_ns: int, end_ns: int
) -> None:
    """Add a resonator's answer, at the middle of each nanosecond, to the chip's signal."""
    tones, signal = chip.feedlines[resonator.feedline].tones, chip.signal
    half_decay = _free_field(resonator, 0.5) if resonator.rings else 0j
    field, resonator.field = resonator.field, 0j
    for tap in range(tones.start, tones.stop):
        tone = latest[tap]
        if not _answers(resonator, tone, start_ns):
            continue
        response, half_turn = _lorentzian(resonator, tone), phasor(tone.turns_per_ns / 2)
        gain, turn = (resonator.background + resonator.weight * response) * half_turn, half_turn * half_turn
        carrier = phasor(carrier_turns(tone, start_ns))
        for index in range(end_ns - start_ns):
            sample = envelope(tone, waves, start_ns + index) * carrier
            signal[index] += gain * sample
            if resonator.rings:
                transient = (field - response * sample) * half_decay
                signal[index] += resonator.weight * transient
                field = response * sample * turn + transient * half_decay
            carrier *= turn
        resonator.field, field = resonator.field + field, 0j  # The field is linear in the tones.
    for index in range(end_ns - start_ns if field != 0 else 0):
        signal[index] += resonator.weight * field * half_decay
        field *= half_decay * half_decay
    resonator.field += field


@jit_inner
def _integrate_samples(
    chip: Record, window: Record, waves: NDArray[np.float64], kept: Kept, start_ns: int, end_ns: int
) -> None:
    carrier, turn = phasor(-carrier_turns(window, start_ns) - window.turns_per_ns / 2), phasor(-window.turns_per_ns)
    total = 0j
    for time_ns in range(start_ns, end_ns):
        index, sample = time_ns - window.time_ns, chip.signal[time_ns - start_ns] * carrier
        total += weighted(window, waves, index, sample)
        if window.kind == OPEN_RAW and index < MOST_KEPT:
            kept[window.tap, index] += sample
        carrier *= turn
    window.total += total


@jit_inner
def _amplitude(
    chip: Record, resonator: Record, latest: Records, waves: NDArray[np.float64], start_ns: int, end_ns: int
) -> float:
    """Add up the largest amplitude of each tone that a resonator answers."""
    tones, total = chip.feedlines[resonator.feedline].tones, 0.0
    for tap in range(tones.start, tones.stop):
        if _answers(resonator, latest[tap], start_ns):
            power = 0.0
            for time_ns in range(start_ns, end_ns):
                sample = envelope(latest[tap], waves, time_ns)
                power = max(power, sample.real**2 + sample.imag**2)
            total += math.sqrt(power)
    return total


@jit_inner
def answer(
    chip: Record, index: int, latest: Records, waves: NDArray[np.float64], kept: Kept, start_ns: int, end_ns: int
) -> None:
    """Take one feedline through a step."""
    windows, tones = chip.feedlines[index].windows, chip.feedlines[index].tones
    is_heard = is_played = is_sampled = is_shaped = False
    for tap in range(windows.start, windows.stop):
        window = latest[tap]
        if is_open(window):
            is_heard = True
            is_sampled |= window.kind == OPEN_RAW or window.length_i >= 0 or window.length_q >= 0
    for tap in range(tones.start, tones.stop):
        if is_playing(latest[tap], latest[tap].role, start_ns):
            is_played = True
            is_shaped |= steady_until(latest[tap], waves, start_ns, end_ns) < end_ns
    is_sampled |= is_shaped
    while start_ns < end_ns and (is_heard or is_played):
        until_ns, chip.term_count = min(end_ns, start_ns + SIGNAL_NS) if is_sampled else end_ns, 0
        for sample in range(until_ns - start_ns if is_sampled else 0):
            chip.signal[sample] = 0j
        for number in range(chip.qubit_count):
            resonator = chip.qubits[number].resonator
            if resonator.feedline != index or not (resonator.is_probed or resonator.field != 0):
                continue
            amplitude = 0.0
            if resonator.punch_out < math.inf:
                amplitude = _amplitude(
                    chip, resonator, latest, waves, start_ns, until_ns if is_shaped else start_ns + 1
                )
            _prepare(chip.qubits[number], amplitude, start_ns, until_ns)
            if is_sampled:
                _add_samples(chip, resonator, latest, waves, start_ns, until_ns)
            else:
                _add_terms(chip, resonator, latest, waves, start_ns, until_ns)
        for tap in range(windows.start, windows.stop):
            if is_open(latest[tap]) and is_sampled:
                _integrate_samples(chip, latest[tap], waves, kept, start_ns, until_ns)
            elif is_open(latest[tap]):
                _integrate_terms(chip, latest[tap], start_ns, until_ns)
        start_ns = until_ns


@jit_inner
def noise_of(chip: Record, window: Record) -> float:
    """A window gets the noise of the resonator that is nearest to it, if that is on this chip."""
    for number in range(chip.qubit_count):
        resonator = chip.qubits[number].resonator
        if resonator.feedline >= 0 and in_band(resonator, window):
            windows = chip.feedlines[resonator.feedline].windows
            if windows.start <= window.tap < windows.stop:
                return float(resonator.noise)
    return 0.0
