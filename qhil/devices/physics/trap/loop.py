"""The compiled loop of a trap. It cuts each span into pieces in which the light is steady and no ion comes or goes."""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, Events
from qhil.devices.physics.compiled.random_numbers import uniform
from qhil.devices.physics.compiled.spans import (
    DONE,
    LONG_AGO_NS,
    QUEUE_FULL,
    SPAN,
    Record,
    Records,
    admit,
    any_playing,
    is_open,
    next_step,
    steady_until,
)
from qhil.devices.physics.compiled.windows import Kept, shine
from qhil.devices.physics.trap.drive import drive, slip_turns, sort_tones
from qhil.devices.physics.trap.effective_gate import entangle
from qhil.devices.physics.trap.light import disturb, disturbance, sort_light
from qhil.devices.physics.trap.motion import thermalise
from qhil.devices.physics.trap.records import COOL, FIRST_LOADING, State
from qhil.devices.physics.trap.spins import empty, measure, weigh
from qhil.support.jit import jit, jit_inner

_DISTURBANCE_PER_PIECE = 0.05
_MOST_PIECES = 2000
_FORGETTING = 50.0
"""After this many time constants, nothing is left of an earlier state."""


@jit_inner
def _next_change(state: State, latest: Records, now_ns: int, end_ns: int, clock: Record) -> tuple[int, int]:
    """Return when an ion is next lost, loaded or perhaps pumped by the detection light, and which if it is not lost."""
    trap, changed = state.traps[0], -1
    loading = trap.loading
    for beam in range(trap.loading_beams):
        loading *= any_playing(latest, FIRST_LOADING + beam, now_ns)
    for number in range(len(state.ions)):
        ion, fate = state.ions[number], state.fates[number]
        left_ns = fate.lost_ns - trap.start_ns - now_ns
        ion.present = left_ns > 0
        if ion.present:
            rate = ion.share * (trap.to_dark + trap.to_bright)
            if left_ns < end_ns - now_ns:
                end_ns, changed = now_ns + math.ceil(left_ns), -1
        else:
            fate.lost_ns = -math.inf
            rate = loading * min(1.0, ion.share + trap.share)
        if rate > 0:
            wait_ns = -math.log(uniform(clock)) / rate
            if wait_ns < end_ns - now_ns:
                end_ns, changed = now_ns + 1 + int(wait_ns), number
    return end_ns, changed


@jit_inner
def _change(state: State, number: int, now_ns: int, clock: Record) -> None:
    trap, fate = state.traps[0], state.fates[number]
    if state.ions[number].present:
        spin = measure(state, number, clock)
        rate = trap.to_dark if spin == trap.bright_state else trap.to_bright
        if uniform(clock) * (trap.to_dark + trap.to_bright) <= rate:
            weigh(state, number, spin, 1.0, 1.0, True)
        return
    fate.lost_ns = trap.start_ns + now_ns + trap.lifetime_ns * (1e-12 - math.log(uniform(fate)))
    empty(state, number, 1, math.inf, clock)
    for mode in range(len(state.modes)):
        thermalise(state, mode, _FORGETTING, _FORGETTING * state.modes[mode].nbar, clock)


@jit_inner
def _effective_gates(state: State, latest: Records, clock: Record) -> None:
    trap, ions = state.traps[0], state.ions
    for number in range(len(state.pairs)):
        pair = state.pairs[number]
        first, second = ions[pair.first], ions[pair.second]
        if first.tones == 2 and second.tones == 2 and first.present and second.present:
            first.slip_turns = second.slip_turns = slip_turns(trap, (clock.now_ns + clock.until_ns) // 2)
            entangle(state.amplitudes[0], trap, pair, ions, latest, clock)


@jit_inner
def _piece(state: State, latest: Records, waves: NDArray[np.float64], least_ns: int, clock: Record) -> None:
    """Go on from `now_ns`, to `until_ns` at the latest, and move that to where the piece has ended.

    Under a drive, a piece is short enough to be seldom disturbed. All its disturbance comes at one random instant.
    """
    now_ns = clock.now_ns
    for tap in range(len(latest)):
        clock.until_ns = steady_until(latest[tap], waves, now_ns, clock.until_ns)
    sort_light(state, latest, waves, now_ns)
    end_ns, changed = _next_change(state, latest, now_ns, clock.until_ns, clock)
    sort_tones(state, latest, now_ns)
    rate = 0.0
    for tap in range(len(latest)):
        if state.beams[tap].drives:
            rate = max(rate, disturbance(state, state.ions[state.beams[tap].ion]))
    if rate * (end_ns - now_ns) > _DISTURBANCE_PER_PIECE and least_ns < end_ns - now_ns:
        end_ns, changed = now_ns + max(least_ns, int(_DISTURBANCE_PER_PIECE / rate)), -1
    clock.until_ns = end_ns
    instant_ns = now_ns + int(uniform(clock) * (end_ns - now_ns)) if rate > 0 else end_ns
    drive(state, latest, waves, now_ns, instant_ns, clock)
    disturb(state, end_ns - now_ns, clock)
    drive(state, latest, waves, instant_ns, end_ns, clock)
    _effective_gates(state, latest, clock)
    if changed >= 0:
        _change(state, changed, end_ns, clock)


@jit_inner
def _span(state: State, latest: Records, clock: Record, kept: Kept, waves: NDArray[np.float64]) -> None:
    trap, end_ns = state.traps[0], clock.until_ns
    cooled = len(state.pairs) > 0 and any_playing(latest, COOL, clock.now_ns)
    if cooled and not trap.cooled:
        trap.origin_ns = clock.now_ns
    trap.cooled = cooled
    least_ns = 1 + (end_ns - clock.now_ns) // _MOST_PIECES
    while clock.now_ns < end_ns:
        _piece(state, latest, waves, least_ns, clock)
        for tap in range(len(latest)):
            if is_open(latest[tap]):
                shine(latest[tap], state.ions[state.beams[tap].ion].counts_per_ns, kept, clock)
        clock.now_ns, clock.until_ns = clock.until_ns, end_ns


@jit
def respond(
    events: Events,
    readings: NDArray[np.complex128],
    queue: Records,
    state: State,
    taps: Records,
    latest: Records,
    clocks: Records,
    kept: Kept,
    waves: NDArray[np.float64],
    starts: NDArray[np.int64],
) -> int:
    clock = clocks[0]
    if not admit(events, taps, queue, clock, starts):
        return QUEUE_FULL
    while True:
        step = next_step(queue, latest, clock)
        if step == DONE:
            return DONE
        if step == SPAN:
            if clock.now_ns != LONG_AGO_NS:
                _span(state, latest, clock, kept, waves)
        elif is_open(latest[step]):
            window = latest[step]
            readings[window.row] += window.total
            window.kind = CLOSE
            if window.kept:
                return step
