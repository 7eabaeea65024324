"""A trapped ion: pumped to state 0 by one beam, driven by a tone, and seen by its fluorescence under another beam.

The loop here is that of a plain ion, and `trap/` has the one with motion, light and loss.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, Events
from qhil.devices.physics.compiled import bloch
from qhil.devices.physics.compiled.bloch import evolve, project
from qhil.devices.physics.compiled.listener import CompiledListener
from qhil.devices.physics.compiled.spans import (
    DONE,
    QUEUE_FULL,
    SPAN,
    Records,
    admit,
    any_playing,
    is_open,
    next_step,
)
from qhil.devices.physics.compiled.windows import Kept, shine
from qhil.devices.physics.connections import Connections
from qhil.devices.physics.keys import Frequency, Input, NotNegative, Output, Outputs
from qhil.devices.physics.trap.assembly import WiredIon, connect_trap
from qhil.devices.physics.trap.keys import TrapKeys
from qhil.support.jit import jit

_DRIVE, _RESET, _DETECT = 1, 2, 3

_ION = np.dtype([*bloch.QUBIT_FIELDS, ("bright_per_ns", "f8"), ("dark_per_ns", "f8")], align=True)


class Ion(TrapKeys):
    """An ion is bright in state 0."""

    drive: Outputs | None = None
    reset: Output | None = None
    detect: Output
    cool: Output | None = None
    """This cools the modes in either state, where `detect` cools them only while the ion is bright."""
    counter: Input
    frequency: NotNegative[Frequency]
    rabi_rate: NotNegative[Frequency]

    def check_keys(self) -> None:
        self.check_modes(1)

    def connect(self, connections: Connections) -> CompiledListener | None:
        if self.cool or not self.is_plain:
            wired = WiredIon(self.drive or (), self.reset, self.detect, self.counter, self.frequency, self.rabi_rate)
            return connect_trap(self, [wired], connections, cool=self.cool, bright_state=0)
        if not (counters := connections.inputs(self.counter)):
            return None
        beams = [
            *(tap for drive in self.drive or () for tap in connections.outputs(drive, _DRIVE, self.frequency)),
            *connections.outputs(self.reset, _RESET),
            *connections.outputs(self.detect, _DETECT),
        ]
        state = np.zeros(1, _ION)
        bloch.prepare(state, self.rabi_rate, t2_s=self.t2 or math.inf)
        state["bright_per_ns"], state["dark_per_ns"] = self.bright * 1e-9, self.dark * 1e-9
        return CompiledListener(_respond, state, [*counters, *beams], connections, self.location, counts=True)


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
    while True:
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
