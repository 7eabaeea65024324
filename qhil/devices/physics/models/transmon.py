"""A driven qubit, read out through a resonator.

Two levels behind a plain resonator follow the Bloch equations here, which is quickest. A readout tone projects the
qubit as it begins, and again as each window opens under it, and the resonator holds that outcome while the qubit goes
on relaxing. Any other transmon is a chip of one.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, Events
from qhil.devices.physics.chip.assembly import band, connect_chip, round_trip_ns
from qhil.devices.physics.chip.keys import TransmonKeys
from qhil.devices.physics.chip.records import DRIVE, READOUT
from qhil.devices.physics.compiled import bloch
from qhil.devices.physics.compiled.bloch import evolve, project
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
from qhil.devices.physics.compiled.windows import Kept, demodulate, in_band, integrated
from qhil.devices.physics.connections import Connections
from qhil.devices.physics.device_model import DeviceModel
from qhil.support.jit import jit, jit_inner

# Frequencies are in turns a nanosecond, from the resonator's.
_TRANSMON = np.dtype(
    [
        *bloch.QUBIT_FIELDS,
        ("linewidth", "f8"),
        ("shift", "f8"),
        ("band_low", "f8"),
        ("band_high", "f8"),
        ("background", "c16"),
        ("weight", "c16"),
        ("noise", "f8"),
        ("lo_turn", "c16"),
        ("outcome", "i8"),
        ("projected_ns", "i8"),
        ("probed_until_ns", "i8"),
    ],
    align=True,
)


class Transmon(TransmonKeys, DeviceModel):
    """A transmon is two levels or three, with a resonator to read them."""

    def connect(self, connections: Connections) -> CompiledListener | None:
        if self.readout is None or (resonator := self.resonator) is None:
            return None
        is_plain = not (resonator.ring_up or resonator.sees_decay or resonator.punch_out)
        if not is_plain or self.anharmonicity or self.flux or self.frequency_noise:
            return connect_chip([self], [], connections, self.location)
        delay_ns, latency_ns = round_trip_ns(self, connections), connections.wiring.channels[self.readout].latency_ns
        if not (windows := connections.inputs(self.readout, delay_ns - latency_ns, resonator.frequency)):
            return None
        state = np.zeros(1, _TRANSMON)
        bloch.prepare(state, self.rabi_rate, self.t1 or math.inf, self.t2 or math.inf, self.thermal_population)
        state["projected_ns"] = state["probed_until_ns"] = LONG_AGO_NS
        # The flight turns a tone by its distance from the LO. The LO's own turn is the same for all, and is left out.
        state["lo_turn"] = np.exp(2j * np.pi * windows[0].lo_hz * delay_ns * 1e-9)
        state["linewidth"], state["shift"] = resonator.linewidth * 1e-9, resonator.shift * 1e-9
        state["band_low"], state["band_high"] = band(self, connections, resonator.frequency)
        state["background"], state["weight"], state["noise"] = resonator.background, resonator.weight, resonator.noise
        drives = connections.outputs(self.drive, DRIVE, self.frequency)
        tones = connections.outputs(self.readout, READOUT, resonator.frequency)
        return CompiledListener(_respond, state, [*windows, *drives, *tones], connections, self.location)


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
    gain = qubit.lo_turn * (qubit.background + complex(1, -detuning) * (qubit.weight / (1 + detuning * detuning)))
    for tap in range(len(latest)):
        if is_open(latest[tap]):
            demodulate(latest[tap], tone, gain, waves, kept, clock)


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
