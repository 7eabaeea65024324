"""A driven qubit, read out through a resonator that answers at once.

A readout tone projects the qubit as it begins, and again as each window opens under it. The resonator holds that
outcome while the qubit goes on relaxing.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, Events
from qhil.devices.physics.compiled import bloch
from qhil.devices.physics.compiled.bloch import evolve, project
from qhil.devices.physics.compiled.listener import CompiledListener, Connections, Tap
from qhil.devices.physics.compiled.spans import (
    ACAUSAL,
    DONE,
    INPUT,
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
from qhil.model.simulated import CoupledTransmons, SimulatedDevice, Transmon
from qhil.support.jit import jit, jit_inner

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


def build(model: Transmon, connections: Connections, everything: Iterable[SimulatedDevice]) -> CompiledListener | None:
    state, taps = wire(model, connections, everything)
    return (
        CompiledListener(_respond, state, taps, connections, model.location)
        if any(tap.role == INPUT for tap in taps)
        else None
    )


def wire(model: Transmon, connections: Connections, everything: Iterable[SimulatedDevice]) -> tuple[Records, list[Tap]]:
    """One qubit's record, and its taps."""
    state = np.zeros(1, _TRANSMON)
    bloch.prepare(state, model.rabi_rate_hz, model.t1_s, model.t2_s)
    state["projected_ns"] = state["probed_until_ns"] = LONG_AGO_NS
    drives = connections.outputs(model.drive, DRIVE, model.frequency_hz)
    if model.readout is None or (resonator := model.resonator) is None:
        return state, drives
    channels = connections.wiring.channels
    line = channels[model.readout]
    windows = connections.inputs(model.readout, line.time_of_flight_ns - line.latency_ns, resonator.frequency_hz)
    tones = connections.outputs(model.readout, READOUT, resonator.frequency_hz)
    # The flight turns a tone by its distance from the LO. The LO's own turn is the same for all, and is left out.
    state["lo_turn"] = np.exp(2j * np.pi * (windows[0].lo_hz if windows else 0) * line.time_of_flight_ns * 1e-9)
    # Resonators on one line share out the spectrum, so that a window gets one answer and one helping of noise.
    halfway = [
        (other.resonator.frequency_hz - resonator.frequency_hz) * 0.5e-9
        for device in everything
        for other in (device.qubits if isinstance(device, CoupledTransmons) else (device,))
        if isinstance(other, Transmon) and other.readout and other.resonator
        if channels[other.readout].input == line.input
    ]
    state["linewidth"], state["shift"] = resonator.linewidth_hz * 1e-9, resonator.shift_hz * 1e-9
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
