"""The compiled loop of a chip. It cuts each span of the trace into steps, in which no qubit jumps or is retuned."""

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, FOREVER, Events
from qhil.devices.physics.chip.couplings import exchange, gather_zz, plan_couplings, settle_leak, tune
from qhil.devices.physics.chip.drive import drive
from qhil.devices.physics.chip.jumps import maybe_jump, redraw_drift, start_in_equilibrium, wake
from qhil.devices.physics.chip.readout import answer, find_probed, noise_of, probe
from qhil.devices.physics.chip.records import DEFINITE
from qhil.devices.physics.compiled.spans import (
    ACAUSAL,
    DONE,
    LONG_AGO_NS,
    QUEUE_FULL,
    SPAN,
    Record,
    Records,
    admit,
    is_playing,
    next_step,
)
from qhil.devices.physics.compiled.windows import Kept, integrated
from qhil.support.jit import jit, jit_inner

_JUMP_GRID_NS = 8
"""Under a waveform, a jump moves to the middle of a stretch of this length, so that the pulses' parts are cached."""


@jit_inner
def _begin_step(chip: Record, latest: Records, waves: NDArray[np.float64], now_ns: int, clock: Record) -> int:
    """Do all that happens at an instant, and return the end of the step that follows it."""
    has_waveform = False
    for number in range(chip.qubit_count):
        qubit = chip.qubits[number]
        if qubit.jump_ns <= now_ns:
            maybe_jump(chip, number, now_ns, clock)
        if qubit.redraw_ns <= now_ns:
            redraw_drift(qubit, now_ns, clock)
        qubit.tones = qubit.exchanges = 0
        for tap in range(qubit.drives.start, qubit.drives.stop):
            if is_playing(latest[tap], latest[tap].role, now_ns):
                qubit.tones, qubit.tone = qubit.tones + 1, tap
        qubit.has_waveform = qubit.tones > 0 and now_ns < latest[qubit.tone].wave_end_ns
        has_waveform |= qubit.has_waveform
    end_ns = tune(chip, latest, waves, now_ns, clock.until_ns)
    find_probed(chip, latest, now_ns)
    for index in range(chip.coupling_count):
        if chip.couplings[index].stay != 1:
            settle_leak(chip, chip.couplings[index], now_ns, clock)
    for number in range(chip.qubit_count):
        qubit = chip.qubits[number]
        if qubit.resonator.is_probed:
            probe(chip, number, latest, now_ns, clock)
        if qubit.tones:
            wake(chip, number, now_ns, clock)
        qubit.detuning = qubit.flux_shift + qubit.drift
    end_ns = plan_couplings(chip, now_ns, end_ns, clock)
    for number in range(chip.qubit_count):
        qubit = chip.qubits[number]
        if has_waveform and qubit.jump_ns < end_ns:
            qubit.jump_ns = now_ns + (qubit.jump_ns - now_ns - 1) // _JUMP_GRID_NS * _JUMP_GRID_NS + _JUMP_GRID_NS // 2
        end_ns = min(end_ns, qubit.jump_ns)
        if qubit.group != DEFINITE:  # The drift of a definite qubit can wait, as its redrawing has no memory.
            end_ns = min(end_ns, qubit.redraw_ns)
    return end_ns


@jit_inner
def _take_step(chip: Record, latest: Records, waves: NDArray[np.float64], kept: Kept, now_ns: int, end_ns: int) -> None:
    length_ns = end_ns - now_ns
    for index in range(chip.feedline_count):
        answer(chip, index, latest, waves, kept, now_ns, end_ns)
    for index in range(chip.coupling_count):
        gather_zz(chip, chip.couplings[index], now_ns, length_ns)
    for index in range(chip.coupling_count):
        # Exchanges that share a qubit take a nanosecond each, and their order's error cancels if it alternates.
        coupling = chip.couplings[chip.coupling_count - 1 - index if now_ns & 1 else index]
        if coupling.is_exchanging:
            exchange(chip, coupling, now_ns, length_ns)
    for number in range(chip.qubit_count):
        qubit = chip.qubits[number]
        if qubit.tones:
            drive(chip, number, latest, waves, now_ns, end_ns)
        elif qubit.group != DEFINITE:
            qubit.turns += qubit.detuning * length_ns
            qubit.idle_ns += length_ns


@jit
def respond(
    events: Events,
    readings: NDArray[np.complex128],
    queue: Records,
    state: Records,
    taps: Records,
    latest: Records,
    clocks: Records,
    kept: Kept,
    waves: NDArray[np.float64],
    starts: NDArray[np.int64],
) -> int:
    chip, clock = state[0], clocks[0]
    if not admit(events, taps, queue, clock, starts):
        return QUEUE_FULL
    chip.part += 1
    while True:
        step = next_step(queue, latest, clock)
        if clock.missed_ns < chip.projected_ns:
            return ACAUSAL
        clock.missed_ns = FOREVER
        if step == DONE:
            return DONE
        if step != SPAN:
            window = latest[step]
            readings[window.row] += integrated(window, noise_of(chip, window), waves, kept, clock)
            window.kind = CLOSE
            if window.kept:
                return step
        elif clock.now_ns == LONG_AGO_NS:
            for number in range(chip.qubit_count):
                start_in_equilibrium(chip, number, clock.until_ns, clock)
        else:
            now_ns = clock.now_ns
            while now_ns < clock.until_ns:
                end_ns = _begin_step(chip, latest, waves, now_ns, clock)
                _take_step(chip, latest, waves, kept, now_ns, end_ns)
                now_ns = end_ns
