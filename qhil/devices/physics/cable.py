"""An output looped back to an input: to a Qblox input, to a counter, or to an ADC."""

import cmath
import math

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, Events
from qhil.devices.physics.chance import complex_normal
from qhil.devices.physics.device import Device, Surroundings
from qhil.devices.physics.timeline import (
    DONE,
    QUEUE_FULL,
    SPAN,
    Record,
    Records,
    admit,
    any_playing,
    carrier_turns,
    envelope,
    is_open,
    is_playing,
    next_step,
    phasor,
)
from qhil.devices.physics.windows import Kept, arrive, demodulate, integrated
from qhil.model.simulated import Cable
from qhil.model.wiring import Cluster
from qhil.support.jit import jit, jit_inner

_SIGNAL = 1
_DEMODULATOR, _COUNTER, _ADC = range(3)

_CABLE = np.dtype([("ends_at", "i8"), ("gain", "c16"), ("noise", "f8"), ("high", "?")], align=True)


def build(model: Cable, around: Surroundings) -> Device | None:
    target = around.wiring.channels[model.target]
    if target.input is None:
        return None
    if isinstance(around.wiring.instruments[target.input.instrument], Cluster):
        ends_at, latency_ns = _DEMODULATOR, 0
    else:  # of ARTIQ's inputs, only an ADC's is one of a card's several
        ends_at, latency_ns = (_ADC if "." in target.input.name else _COUNTER), target.latency_ns
    if not (inputs := around.inputs(model.target, latency_ns)):
        return None
    frame_hz = inputs[0].lo_hz
    whole_way_ns = around.wiring.channels[model.source].latency_ns + model.delay_ns + latency_ns
    phaseless_ns = 0 if ends_at == _DEMODULATOR else whole_way_ns  # A Cluster must compensate the delay itself.
    taps = [
        *around.inputs(model.target, latency_ns, frame_hz),
        *around.outputs(model.source, _SIGNAL, frame_hz, model.delay_ns, phaseless_ns),
    ]
    state = np.zeros(1, _CABLE)
    state["ends_at"], state["noise"] = ends_at, model.noise
    state["gain"] = cmath.rect(model.gain, 2 * math.pi * model.phase_turns)
    return Device(_respond, state, taps, around, model.location, counts=ends_at == _COUNTER)


@jit_inner
def _carry(cable: Record, held: Records, clock: Record, waves: NDArray[np.float64], kept: Kept) -> None:
    high = cable.gain != 0 and any_playing(held, _SIGNAL, clock.now_ns)
    for tap in range(len(held)):
        if not is_open(held[tap]):
            continue
        if cable.ends_at == _COUNTER and high and not cable.high:
            arrive(held[tap], kept, clock.now_ns, True)
        if cable.ends_at == _DEMODULATOR:
            for other in range(len(held)):
                if is_playing(held[other], _SIGNAL, clock.now_ns):
                    demodulate(held[tap], held[other], cable.gain, waves, kept, clock)
    cable.high = high


@jit_inner
def _level(cable: Record, held: Records, clock: Record, waves: NDArray[np.float64]) -> float:
    level = 0j
    for tap in range(len(held)):
        if held[tap].role == _SIGNAL:
            level += envelope(held[tap], waves, clock.now_ns) * phasor(carrier_turns(held[tap], clock.now_ns))
    return float((cable.gain * level + cable.noise * complex_normal(clock)).real)


@jit
def _respond(
    events: Events,
    readings: NDArray[np.complex128],
    queue: Records,
    state: Records,
    taps: Records,
    held: Records,
    clocks: Records,
    kept: Kept,
    waves: NDArray[np.float64],
    starts: NDArray[np.int64],
) -> int:
    cable, clock = state[0], clocks[0]
    if not admit(events, taps, queue, clock, starts):
        return QUEUE_FULL
    while True:
        step = next_step(queue, held, clock)
        if step == DONE:
            break
        if step == SPAN:
            _carry(cable, held, clock, waves, kept)
            continue
        window = held[step]
        if cable.ends_at == _ADC:
            readings[window.row] += _level(cable, held, clock, waves)
        elif cable.ends_at == _DEMODULATOR:
            readings[window.row] += integrated(window, cable.noise, waves, kept, clock)
        elif is_open(window):
            readings[window.row] += window.total
        window.kind = CLOSE
        if window.kept:
            return step
    return DONE
