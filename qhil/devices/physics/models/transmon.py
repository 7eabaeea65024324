"""A driven qubit, read out through a resonator that answers at once.

A readout tone projects the qubit as it begins, and again as each window opens under it. The resonator holds that
outcome while the qubit goes on relaxing.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, Events
from qhil.devices.physics.compiled import bloch
from qhil.devices.physics.compiled.bloch import evolve, project
from qhil.devices.physics.compiled.deferred_jit import jit_inner
from qhil.devices.physics.compiled.listener import CompiledListener
from qhil.devices.physics.compiled.spans import (
    ACAUSAL,
    DONE,
    LONG_AGO_NS,
    QUEUE_FULL,
    SPAN,
    Record,
    Records,
    admit,
    is_open,
    is_playing,
    next_step,
)
from qhil.devices.physics.compiled.windows import Kept, demodulate, integrated
from qhil.devices.physics.connections import INPUT, Connections, Tap
from qhil.devices.physics.device_model import DeviceModel
from qhil.devices.physics.keys import (
    Frequency,
    Keys,
    NotNegative,
    Number,
    Output,
    OutputAndInput,
    Positive,
    Time,
)

DRIVE, READOUT = 1, 2

# Frequencies are in turns a nanosecond, from the resonator's.
_TRANSMON = np.dtype(
    [
        *bloch.QUBIT_FIELDS,
        ("linewidth", "f8"),
        ("shift", "f8"),
        ("band_low", "f8"),
        ("band_high", "f8"),
        ("noise", "f8"),
        ("lo_turn", "c16"),
        ("outcome", "i8"),
        ("projected_ns", "i8"),
        ("probed_until_ns", "i8"),
    ],
    align=True,
)


class Resonator(Keys):
    frequency: NotNegative[Frequency]
    linewidth: Positive[Frequency]
    shift: Frequency = 0.0
    """The resonator moves this far when the qubit is in state 1."""
    noise: NotNegative[Number] = 0.0


class Transmon(DeviceModel):
    """A transmon is two levels, with a resonator to read them."""

    drive: Output | None = None
    readout: OutputAndInput | None = None
    frequency: NotNegative[Frequency]
    rabi_rate: NotNegative[Frequency]
    t1: Positive[Time] | None = None
    t2: Positive[Time] | None = None
    resonator: Resonator | None = None

    def check_keys(self) -> None:
        if self.t1 and self.t2 and self.t2 > 2 * self.t1:
            self.refuse("t2", "`t2` cannot be more than twice `t1`", "Lower `t2`, or raise `t1`.")
        if (self.readout is None) != (self.resonator is None):
            given = "readout" if self.resonator is None else "resonator"
            self.refuse(given, "`readout` and `resonator` go together", "Give both, or neither.")

    def connect(self, connections: Connections) -> CompiledListener | None:
        state, taps = self.record_and_taps(connections)
        if all(tap.role != INPUT for tap in taps):
            return None
        return CompiledListener(_respond, state, taps, connections, self.location)

    def record_and_taps(self, connections: Connections) -> tuple[Records, list[Tap]]:
        state = np.zeros(1, _TRANSMON)
        bloch.prepare(state, self.rabi_rate, self.t1 or math.inf, self.t2 or math.inf)
        state["projected_ns"] = state["probed_until_ns"] = LONG_AGO_NS
        drives = connections.outputs(self.drive, DRIVE, self.frequency)
        if self.readout is None or (resonator := self.resonator) is None:
            return state, drives
        channels = connections.wiring.channels
        readout = channels[self.readout]
        windows = connections.inputs(self.readout, readout.time_of_flight_ns - readout.latency_ns, resonator.frequency)
        tones = connections.outputs(self.readout, READOUT, resonator.frequency)
        # The flight turns a tone by its distance from the LO. The LO's own turn is the same for all, and is left out.
        lo_hz = windows[0].lo_hz if windows else 0
        state["lo_turn"] = np.exp(2j * np.pi * lo_hz * readout.time_of_flight_ns * 1e-9)
        # Resonators on one line share out the spectrum, so that a window gets one answer and one helping of noise.
        halfway = [
            (other.resonator.frequency - resonator.frequency) * 0.5e-9
            for other in connections.bench_keys
            if isinstance(other, Transmon) and other.readout and other.resonator
            if channels[other.readout].input == readout.input
        ]
        state["linewidth"], state["shift"] = resonator.linewidth * 1e-9, resonator.shift * 1e-9
        state["band_low"] = max((edge for edge in halfway if edge < 0), default=-math.inf)
        state["band_high"] = min((edge for edge in halfway if edge > 0), default=math.inf)
        state["noise"] = resonator.noise
        return state, [*windows, *drives, *tones]


@jit_inner
def in_band(qubit: Record, heard: Record) -> bool:
    return bool(qubit.band_low <= heard.turns_per_ns < qubit.band_high)


@jit_inner
def _read_out(
    qubit: Record, tone: Record, latest: Records, clock: Record, waves: NDArray[np.float64], kept: Kept
) -> None:
    fresh = qubit.probed_until_ns < clock.now_ns
    for tap in range(len(latest)):
        fresh |= is_open(latest[tap]) and latest[tap].time_ns == clock.now_ns and in_band(qubit, latest[tap])
    if fresh:
        qubit.outcome, qubit.projected_ns = project(qubit, clock), clock.now_ns
    qubit.probed_until_ns = clock.until_ns
    detuning = 2 * (tone.turns_per_ns - qubit.outcome * qubit.shift) / qubit.linewidth
    gain = qubit.lo_turn * complex(1, -detuning) * (1 / (1 + detuning * detuning))
    for tap in range(len(latest)):
        if is_open(latest[tap]):
            demodulate(latest[tap], tone, gain, waves, kept, clock)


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
    qubit, clock = state[0], clocks[0]
    if not admit(events, taps, queue, clock, starts):
        return QUEUE_FULL
    while True:
        step = next_step(queue, latest, clock)
        if step == DONE:
            break
        if clock.missed_ns < qubit.projected_ns:
            return ACAUSAL
        clock.missed_ns = -LONG_AGO_NS
        if step == SPAN:
            for tap in range(len(latest)):
                if is_playing(latest[tap], READOUT, clock.now_ns) and in_band(qubit, latest[tap]):
                    _read_out(qubit, latest[tap], latest, clock, waves, kept)
            evolve(qubit, latest, DRIVE, waves, clock.now_ns, clock.until_ns)
            continue
        window = latest[step]
        readings[window.row] += integrated(window, qubit.noise if in_band(qubit, window) else 0.0, waves, kept, clock)
        window.kind = CLOSE
        if window.kept:
            return step
    return ACAUSAL if clock.missed_ns < qubit.projected_ns else DONE
