"""An output looped back to an input: to a Qblox input, to a counter, or to an ADC."""

import cmath
import math

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, Events
from qhil.devices.physics.compiled.listener import CompiledListener, Connections
from qhil.devices.physics.compiled.random_numbers import complex_normal
from qhil.devices.physics.compiled.spans import (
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
from qhil.devices.physics.compiled.windows import Kept, arrive, demodulate, integrated
from qhil.model.simulated import Cable
from qhil.model.wiring import Cluster
from qhil.support.jit import jit, jit_inner

_SIGNAL = 1
_DEMODULATOR, _COUNTER, _ADC = range(3)

_CABLE = np.dtype([("ends_at", "i8"), ("gain", "c16"), ("noise", "f8"), ("high", "?")], align=True)


def build(model: Cable, connections: Connections) -> CompiledListener | None:
    target = connections.wiring.channels[model.target]
    if target.input is None:
        return None
    if isinstance(connections.wiring.instruments[target.input.instrument], Cluster):
        ends_at, latency_ns = _DEMODULATOR, 0
    else:  # of ARTIQ's inputs, only an ADC's is one of a card's several
        ends_at, latency_ns = (_ADC if "." in target.input.name else _COUNTER), target.latency_ns
    if not (inputs := connections.inputs(model.target, latency_ns)):
        return None
    frame_hz = inputs[0].lo_hz
    whole_way_ns = connections.wiring.channels[model.source].latency_ns + model.delay_ns + latency_ns
    phaseless_ns = 0 if ends_at == _DEMODULATOR else whole_way_ns  # A Cluster must compensate the delay itself.
    taps = [
        *connections.inputs(model.target, latency_ns, frame_hz),
        *connections.outputs(model.source, _SIGNAL, frame_hz, model.delay_ns, phaseless_ns),
    ]
    state = np.zeros(1, _CABLE)
    state["ends_at"], state["noise"] = ends_at, model.noise
    state["gain"] = cmath.rect(model.gain, 2 * math.pi * model.phase_turns)
    return CompiledListener(_respond, state, taps, connections, model.location, counts=ends_at == _COUNTER)


@jit_inner
def _carry(cable: Record, latest: Records, clock: Record, waves: NDArray[np.float64], kept: Kept) -> None:
    high = cable.gain != 0 and any_playing(latest, _SIGNAL, clock.now_ns)
    for tap in range(len(latest)):
        if not is_open(latest[tap]):
            continue
        if cable.ends_at == _COUNTER and high and not cable.high:
            arrive(latest[tap], kept, clock.now_ns, True)
        if cable.ends_at == _DEMODULATOR:
            for other in range(len(latest)):
                if is_playing(latest[other], _SIGNAL, clock.now_ns):
                    demodulate(latest[tap], latest[other], cable.gain, waves, kept, clock)
    cable.high = high


@jit_inner
def _level(cable: Record, latest: Records, clock: Record, waves: NDArray[np.float64]) -> float:
    level = 0j
    for tap in range(len(latest)):
        if latest[tap].role == _SIGNAL:
            level += envelope(latest[tap], waves, clock.now_ns) * phasor(carrier_turns(latest[tap], clock.now_ns))
    return float((cable.gain * level + cable.noise * complex_normal(clock)).real)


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
    cable, clock = state[0], clocks[0]
    if not admit(events, taps, queue, clock, starts):
        return QUEUE_FULL
    while True:
        step = next_step(queue, latest, clock)
        if step == DONE:
            break
        if step == SPAN:
            _carry(cable, latest, clock, waves, kept)
            continue
        window = latest[step]
        if cable.ends_at == _ADC:
            readings[window.row] += _level(cable, latest, clock, waves)
        elif cable.ends_at == _DEMODULATOR:
            readings[window.row] += integrated(window, cable.noise, waves, kept, clock)
        elif is_open(window):
            readings[window.row] += window.total
        window.kind = CLOSE
        if window.kept:
            return step
    return DONE
