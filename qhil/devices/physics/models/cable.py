"""An output looped back to an input: to a demodulator, to a counter, or to an ADC."""

import cmath
import math

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from qhil.artefacts.gates import FALLING, FELL, RISING, ROSE
from qhil.artefacts.trace import CLOSE, Events
from qhil.devices.physics.compiled.listener import CompiledListener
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
from qhil.devices.physics.connections import Connections
from qhil.devices.physics.device_model import DeviceModel
from qhil.devices.physics.keys import (
    Angle,
    Input,
    Nanoseconds,
    NotNegative,
    Number,
    Output,
)
from qhil.model.wiring import Port
from qhil.support.jit import jit, jit_inner
from qhil.targets.outputs import target_of

_SIGNAL = 1
_DEMODULATOR, _COUNTER, _ADC = range(3)
_ENDS: dict[str | None, int] = {"iq": _DEMODULATOR, "counts": _COUNTER, "level": _ADC}

_CABLE = np.dtype([("ends_at", "i8"), ("gain", "c16"), ("noise", "f8"), ("high", "?"), ("is_clock", "?")], align=True)


class Cable(DeviceModel):
    """The signal arrives `delay` later, times `gain`, turned by `phase`."""

    from_: Output = Field(alias="from")
    to: Input
    delay: Nanoseconds = 0
    gain: Number = 1.0
    phase: Angle = 0.0
    noise: NotNegative[Number] = 0.0

    def connect(self, connections: Connections) -> CompiledListener | None:
        if not (inputs := connections.inputs(self.to)):
            return None
        channels, frame_hz = connections.wiring.channels, inputs[0].lo_hz
        ends_at = _ENDS[connections.sources[inputs[0].source].reads]
        latency_ns = phaseless_ns = 0  # A demodulator must compensate the delay itself.
        is_clock = any(connections.sources[tap.source].is_clock for tap in connections.outputs(self.from_, _SIGNAL))
        if ends_at != _DEMODULATOR:
            latency_ns = channels[self.to].latency_ns
            phaseless_ns = 0 if is_clock else channels[self.from_].latency_ns + self.delay + latency_ns
        taps = [
            *connections.inputs(self.to, latency_ns, frame_hz),
            *connections.outputs(self.from_, _SIGNAL, frame_hz, self.delay, phaseless_ns),
        ]
        gain = self.gain
        if ends_at == _ADC:  # A cable carries volts, and the two ends' full scales may differ.
            volts = [
                _full_scale_volts(connections, port) for port in (channels[self.from_].output, channels[self.to].input)
            ]
            gain *= volts[0] / volts[1] if volts[0] and volts[1] else 1
        state = np.zeros(1, _CABLE)
        state["ends_at"], state["noise"], state["gain"] = ends_at, self.noise, cmath.rect(gain, self.phase)
        state["is_clock"] = is_clock
        return CompiledListener(_respond, state, taps, connections, self.location, counts=ends_at == _COUNTER)


def _full_scale_volts(connections: Connections, port: Port | None) -> float | None:
    assert port is not None
    instrument = connections.wiring.instruments[port.instrument]
    known = target_of(instrument).full_scale(instrument, port.name)
    return known[0] if known else None


@jit_inner
def _count_edge(window: Record, kept: Kept, time_ns: int, rises: bool) -> None:
    """A gate that sees rising edges alone takes each as a pulse. Any other is told which edge this is."""
    edges, listed = int(window.level.real), window.kept
    if not edges & FALLING:
        if rises:
            arrive(window, kept, time_ns, True)
    elif edges & RISING or not rises:
        arrive(window, kept, time_ns, True)
        window.total += 1j - 1
        if window.kept > listed:
            kept[window.tap, listed] += 1j * (ROSE if rises else FELL)


@jit_inner
def _half_periods(tone: Record, time_ns: int) -> int:
    """Count a clock's half periods. It is high in the even ones."""
    return math.floor(2 * carrier_turns(tone, time_ns))


@jit_inner
def _carry_clock(cable: Record, tone: Record, latest: Records, clock: Record, kept: Kept) -> None:
    first, last = _half_periods(tone, clock.now_ns), _half_periods(tone, clock.until_ns - 1)
    for tap in range(len(latest)):
        if not is_open(latest[tap]):
            continue
        if cable.high != (first % 2 == 0):
            _count_edge(latest[tap], kept, clock.now_ns, not cable.high)
        for half in range(first + 1, last + 1):
            time_ns = tone.time_ns + math.ceil((half / 2 - tone.phase_turns) / tone.turns_per_ns)
            _count_edge(latest[tap], kept, min(max(time_ns, clock.now_ns), clock.until_ns - 1), half % 2 == 0)
    cable.high = last % 2 == 0


@jit_inner
def _carry(cable: Record, latest: Records, clock: Record, waves: NDArray[np.float64], kept: Kept) -> None:
    high = cable.gain != 0 and any_playing(latest, _SIGNAL, clock.now_ns)
    if high and cable.is_clock and cable.ends_at == _COUNTER:
        _carry_clock(cable, latest[len(latest) - 1], latest, clock, kept)
        return
    for tap in range(len(latest)):
        if not is_open(latest[tap]):
            continue
        if cable.ends_at == _COUNTER and high != cable.high:
            _count_edge(latest[tap], kept, clock.now_ns, high)
        if cable.ends_at == _DEMODULATOR:
            for other in range(len(latest)):
                if is_playing(latest[other], _SIGNAL, clock.now_ns):
                    demodulate(latest[tap], latest[other], cable.gain, waves, kept, clock)
    cable.high = high


@jit_inner
def _level(cable: Record, latest: Records, clock: Record, waves: NDArray[np.float64]) -> float:
    level = 0j
    for tap in range(len(latest)):
        if latest[tap].role == _SIGNAL and cable.is_clock:
            level += latest[tap].level * (_half_periods(latest[tap], clock.now_ns) % 2 == 0)
        elif latest[tap].role == _SIGNAL:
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
        else:
            readings[window.row] += cable.high
        window.kind = CLOSE
        if window.kept:
            return step
    return DONE
