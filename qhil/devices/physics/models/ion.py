"""A trapped ion: pumped to state 0 by one beam, driven by a tone, and seen by its fluorescence under another beam."""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, OPEN_RAW, Events
from qhil.devices.physics.compiled import bloch
from qhil.devices.physics.compiled.bloch import evolve, project
from qhil.devices.physics.compiled.listener import CompiledListener, Connections
from qhil.devices.physics.compiled.random_numbers import uniform
from qhil.devices.physics.compiled.spans import (
    DONE,
    QUEUE_FULL,
    SPAN,
    Record,
    Records,
    admit,
    any_playing,
    is_open,
    next_step,
)
from qhil.devices.physics.compiled.windows import Kept, arrive
from qhil.model.simulated import Ion
from qhil.support.jit import jit, jit_inner

_DRIVE, _RESET, _DETECT = 1, 2, 3

_ION = np.dtype([*bloch.QUBIT_FIELDS, ("bright_per_ns", "f8"), ("dark_per_ns", "f8")], align=True)


def build(model: Ion, connections: Connections) -> CompiledListener | None:
    counters = connections.inputs(model.counter, connections.wiring.channels[model.counter].latency_ns)
    if not counters:
        return None
    beams = [
        *connections.outputs(model.drive, _DRIVE, model.frequency_hz),
        *connections.outputs(model.reset, _RESET),
        *connections.outputs(model.detect, _DETECT),
    ]
    state = np.zeros(1, _ION)
    bloch.prepare(state, model.rabi_rate_hz)
    state["bright_per_ns"], state["dark_per_ns"] = model.bright_hz * 1e-9, model.dark_hz * 1e-9
    return CompiledListener(_respond, state, [*counters, *beams], connections, model.location, counts=True)


@jit_inner
def shine(window: Record, rate_per_ns: float, kept: Kept, clock: Record) -> None:
    """Add Poisson arrivals to an open counter over the current span."""
    if rate_per_ns <= 0:
        return
    elapsed_ns = -math.log(uniform(clock)) / rate_per_ns
    while elapsed_ns < clock.until_ns - clock.now_ns:
        arrive(window, kept, clock.now_ns + int(elapsed_ns), window.kind == OPEN_RAW)
        elapsed_ns -= math.log(uniform(clock)) / rate_per_ns


@jit
def _respond(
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
    ion, clock = state[0], clocks[0]
    if not admit(events, taps, queue, clock, starts):
        return QUEUE_FULL
    while True:  # numba cannot type an assignment in the condition
        step = next_step(queue, latest, clock)
        if step == DONE:
            break
        if step == SPAN:
            rate_per_ns = ion.dark_per_ns
            pumped = any_playing(latest, _RESET, clock.now_ns)
            if pumped:
                ion.x, ion.y, ion.z = 0.0, 0.0, 1.0
            if any_playing(latest, _DETECT, clock.now_ns):
                if project(ion, clock) == 0:
                    rate_per_ns = ion.bright_per_ns
            elif not pumped:
                evolve(ion, latest, _DRIVE, waves, clock.now_ns, clock.until_ns)
            for tap in range(len(latest)):
                if is_open(latest[tap]):
                    shine(latest[tap], rate_per_ns, kept, clock)
        elif is_open(latest[step]):
            window = latest[step]
            readings[window.row] += window.total
            window.kind = CLOSE
            if window.kept:
                return step
    return DONE
