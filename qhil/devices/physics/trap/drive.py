"""Tones that turn the ions, on the carrier or on a sideband, in the frames of the ions' and the modes' frequencies.

Each tone drives the line that is nearest to it, with the exact coupling for each number of quanta. A tone on a sideband
also sees the carrier. That is taken exactly, by turning the spin into the states that the carrier dresses for as long
as the tone is steady, which gives the light shift and the excitation off resonance. Rotations have the sense
of `bloch`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.devices.physics.compiled.spans import Record, Records, carrier_turns, envelope, is_playing, phasor
from qhil.devices.physics.compiled.state_vector import Turn, rotation
from qhil.devices.physics.trap.motion import Amplitudes, activate, row_of, trim
from qhil.devices.physics.trap.records import MOST_ORDER, MOST_QUANTA, TONE, TOO_WIDE, TWO_MODES, State
from qhil.support.jit import jit_inner

_TURNS_PER_STEP = 0.015


@jit_inner
def _nearest_line(state: State, ion: int, detuning: float) -> tuple[int, int]:
    """Return the line's mode, and its order."""
    least, line = abs(detuning), (0, 0)
    for mode in range(len(state.modes)):
        if state.lamb_dicke[ion, mode] != 0:
            frequency = state.modes[mode].frequency
            order = int(max(-MOST_ORDER, min(MOST_ORDER, np.rint(detuning / frequency))))
            if abs(detuning - order * frequency) < least:
                least, line = abs(detuning - order * frequency), (mode, order)
    return line


@jit_inner
def sort_tones(state: State, latest: Records, now_ns: int) -> None:
    """Note which tones drive, on which lines. Light that acts at once leaves a tone nothing to do."""
    trap = state.traps[0]
    for number in range(len(state.ions)):
        state.ions[number].mode = -1
    for tap in range(len(latest)):
        beam = state.beams[tap]
        ion = state.ions[beam.ion]
        is_held = ion.pumping + ion.scattering + trap.scattering == math.inf
        is_paired = len(state.pairs) > 0 and ion.tones > 1
        beam.drives = is_playing(latest[tap], TONE, now_ns) and ion.present != 0 and not is_held and not is_paired
        if beam.drives:
            detuning = latest[tap].turns_per_ns - ion.frequency - trap.drift * (trap.start_ns + now_ns)
            mode, beam.order = _nearest_line(state, beam.ion, detuning)
            if beam.order:
                if ion.mode >= 0 and ion.mode != mode:
                    trap.unmodelled = TWO_MODES
                ion.mode = mode
    for number in range(len(state.ions)):
        if state.ions[number].mode < 0:
            state.ions[number].mode = trap.active


@jit_inner
def slip_turns(trap: Record, time_ns: int) -> float:
    """Return the phase that the drift has added to the spins since the batch began."""
    return float(trap.drift * (trap.start_ns + time_ns / 2) * time_ns)


@jit_inner
def _coupling(state: State, ion: int, order: int, lower: int) -> float:
    return float(state.couplings[ion, state.traps[0].active, abs(order), min(lower, MOST_QUANTA)])


@jit_inner
def _light_shift(state: State, beam: Record, quanta: int, spin: int) -> float:
    """Return twice what the other lines push this level by, away from the tone, in radians a nanosecond."""
    if beam.order == 0:
        return 0.0
    detuning, power = 2 * math.pi * beam.detuning, beam.drive.real**2 + beam.drive.imag**2
    square = power * _coupling(state, beam.ion, 0, quanta) ** 2
    shift = math.copysign(math.sqrt(detuning * detuning + square), detuning) - detuning
    if abs(beam.order) > 1:  # Only so weak a line feels the push of the first sidebands.
        for order in (-1, 1):
            lower = min(quanta, quanta - order if spin else quanta + order)
            if lower >= 0:
                beat = beam.detuning - order * state.modes[state.traps[0].active].frequency
                shift += power * _coupling(state, beam.ion, order, lower) ** 2 / (4 * math.pi * beat)
    return float(shift)


@jit_inner
def _mix(amplitudes: Amplitudes, ion: int, rows: tuple[int, int], turn: Turn, common: complex) -> None:
    """Turn between state 0 in the first of the rows and state 1 in the second."""
    bit = 1 << ion
    for spins in range(amplitudes.shape[1]):
        if not spins & bit:
            zero, one = common * amplitudes[rows[0], spins], common * amplitudes[rows[1], spins | bit]
            amplitudes[rows[0], spins] = turn[0] * zero - turn[1].conjugate() * one
            amplitudes[rows[1], spins | bit] = turn[1] * zero + turn[0].conjugate() * one


@jit_inner
def _dress(state: State, beam: Record, elapsed_ns: float, sense: float) -> None:
    """A sense of 1 takes the spin into the dressed states, and -1 back."""
    amplitudes, trap = state.amplitudes, state.traps[0]
    axis = 1j * sense * beam.drive / abs(beam.drive) * phasor(beam.phase_turns + beam.detuning * elapsed_ns)
    for quanta in range(trap.low, trap.high + 1):
        tilt = math.atan(abs(beam.drive) * _coupling(state, beam.ion, 0, quanta) / (2 * math.pi * beam.detuning))
        row = row_of(amplitudes, trap, quanta)
        _mix(amplitudes, beam.ion, (row, row), rotation(tilt * axis.real, tilt * axis.imag, 0.0), 1 + 0j)


@jit_inner
def _step(state: State, beam: Record, mode_turns: float, elapsed_ns: float, length_ns: float) -> None:
    """Solve one tone exactly, as a rotation within each pair of states that its line joins."""
    amplitudes, trap, order = state.amplitudes, state.traps[0], beam.order
    if trap.high - trap.low + 2 * abs(order) >= len(amplitudes):
        trap.unmodelled = TOO_WIDE
        return
    beat = beam.detuning - order * state.modes[trap.active].frequency
    ahead = beam.phase_turns - order * mode_turns + abs(order) / 4 + beat * elapsed_ns
    drive, lag = beam.drive * phasor(ahead) * length_ns, phasor(-beat * length_ns / 2)
    first, last = trap.low - max(order, 0), trap.high - min(order, 0)
    for before in range(first, last + 1):
        after = before + order
        shifts = _light_shift(state, beam, max(before, 0), 0), _light_shift(state, beam, max(after, 0), 1)
        coupled = drive * _coupling(state, beam.ion, order, min(before, after)) if min(before, after) >= 0 else 0j
        turn = rotation(coupled.real, coupled.imag, -(2 * math.pi * beat + (shifts[0] + shifts[1]) / 2) * length_ns)
        common = phasor((shifts[0] - shifts[1]) * length_ns / (8 * math.pi))
        rows = row_of(amplitudes, trap, before), row_of(amplitudes, trap, after)
        _mix(amplitudes, beam.ion, rows, (turn[0] * lag, turn[1] * lag.conjugate()), common)
    trap.low, trap.high = max(0, trap.low - abs(order)), trap.high + abs(order)
    trim(amplitudes, trap)


@jit_inner
def _is_turning(state: State, tap: int, mode: int) -> bool:
    beam = state.beams[tap]
    return bool(beam.drives and state.ions[beam.ion].mode == mode and beam.drive != 0)


@jit_inner
def _steps(state: State, length_ns: int) -> int:
    """Tones that share an ion or the mode take turns, in steps that are short beside their beats and their strength."""
    trap, tones, is_shared, fastest = state.traps[0], 0, False, 0.0
    for tap in range(len(state.beams)):
        if _is_turning(state, tap, trap.active):
            beam, tones = state.beams[tap], tones + 1
            is_shared |= beam.order != 0 or state.ions[beam.ion].tones > 1
            strength = abs(beam.drive * _coupling(state, beam.ion, beam.order, trap.high + 2)) / (2 * math.pi)
            fastest = max(fastest, abs(beam.detuning - beam.order * state.modes[trap.active].frequency) + strength)
    return 2 + 2 * int(fastest * length_ns / _TURNS_PER_STEP / 2) if tones > 1 and is_shared else 1


@jit_inner
def _drive_active_mode(state: State, start_ns: int, length_ns: int) -> None:
    trap, taps = state.traps[0], len(state.beams)
    mode_turns = (state.modes[trap.active].frequency * start_ns) % 1.0
    for tap in range(taps):
        if _is_turning(state, tap, trap.active):
            beam = state.beams[tap]
            for other in range(len(state.modes)):
                if other != trap.active:
                    beam.drive *= state.couplings[beam.ion, other, 0, state.modes[other].quanta]
            if beam.order and beam.drive != 0:
                _dress(state, beam, 0.0, 1.0)
    steps = _steps(state, length_ns)
    for step in range(steps):
        for place in range(taps):
            tap = taps - 1 - place if step & 1 else place
            if _is_turning(state, tap, trap.active):
                _step(state, state.beams[tap], mode_turns, step * length_ns / steps, length_ns / steps)
    for tap in range(taps - 1, -1, -1):
        if _is_turning(state, tap, trap.active) and state.beams[tap].order:
            _dress(state, state.beams[tap], float(length_ns), -1.0)


@jit_inner
def drive(state: State, latest: Records, waves: NDArray[np.float64], start_ns: int, end_ns: int, clock: Record) -> None:
    """Take the ions through a time in which every tone is steady. Ions on different modes go one after the other."""
    trap, driven_modes = state.traps[0], 0
    if end_ns == start_ns:
        return
    for tap in range(len(latest)):
        tone, beam = latest[tap], state.beams[tap]
        if beam.drives:
            ion = state.ions[beam.ion]
            beam.drive = envelope(tone, waves, start_ns) * ion.rabi_rad_per_ns
            beam.detuning = tone.turns_per_ns - ion.frequency - trap.drift * (trap.start_ns + (start_ns + end_ns) / 2)
            own_turns = ion.frequency * (start_ns - trap.origin_ns) + slip_turns(trap, start_ns)
            beam.phase_turns = (carrier_turns(tone, start_ns) - own_turns) % 1.0
            driven_modes |= 1 << ion.mode
    first = trap.active
    for count in range(len(state.modes)):
        mode = (first + count) % len(state.modes)
        if driven_modes >> mode & 1:
            activate(state, mode, clock)
            _drive_active_mode(state, start_ns, end_ns - start_ns)
