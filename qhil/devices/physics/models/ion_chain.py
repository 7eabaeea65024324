"""A chain of ions with their own beams: one tone turns an ion, and two tones on each of a pair make an MS gate.

The motion is not modelled. The spins' phases count from when the cooling light comes on, as the tones' phases count
from when the shot begins.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, Events
from qhil.devices.physics.compiled.deferred_jit import jit_inner
from qhil.devices.physics.compiled.listener import CompiledListener
from qhil.devices.physics.compiled.spans import (
    DONE,
    QUEUE_FULL,
    SPAN,
    Record,
    Records,
    admit,
    carrier_turns,
    is_open,
    is_playing,
    next_step,
    phasor,
    sinc,
)
from qhil.devices.physics.compiled.state_vector import (
    Amplitudes,
    check_size,
    collapse,
    dephase,
    driven,
    ground_state,
    lose,
    rotate,
)
from qhil.devices.physics.compiled.windows import Kept, shine
from qhil.devices.physics.connections import INPUT, Connections
from qhil.devices.physics.device_model import DeviceModel
from qhil.devices.physics.keys import (
    Frequency,
    Input,
    Keys,
    NotNegative,
    Output,
    Outputs,
    Positive,
    Time,
    WholeNumber,
)
from qhil.model.resolve.qubit_pairs import check_qubit_pair

_COOL, _RESET, _DETECT, _TONE = 1, 2, 3, 4

_TURNS_PER_PIECE = 0.02
_MOST_PIECES = 64

# Frequencies are in turns a nanosecond.
_CHAIN = np.dtype(
    [(name, "f8") for name in ("ms_frequency", "bright", "dark", "dephasing")] + [("origin_ns", "i8"), ("cooled", "i8")]
)
_ION = np.dtype(
    [("frequency", "f8"), ("rabi_rad_per_ns", "f8"), ("counts_per_ns", "f8")]
    + [(name, "i8") for name in ("tones", "blue", "red", "pumped", "lit")]
)
_PAIR = np.dtype([("first", "i8"), ("second", "i8"), ("detuning", "f8"), ("rate", "f8")])

_State = tuple[Amplitudes, Records, Records, Records, NDArray[np.int64]]
"""The state is the amplitudes, the chain, its ions and pairs, and the ion of each tap."""


class ChainedIon(Keys):
    tones: Outputs
    reset: Output
    detect: Output
    counter: Input
    frequency: NotNegative[Frequency]
    rabi_rate: NotNegative[Frequency]


class IonPair(Keys):
    ions: tuple[WholeNumber, WholeNumber]
    detuning: NotNegative[Frequency]
    """Each tone lies this far from the chain's `ms_frequency`."""
    rate: Positive[Frequency]
    """The MS angle makes this many turns in a second."""


class IonChain(DeviceModel):
    """An ion of a chain is bright in state 1."""

    cool: Output
    """The spins' phases count from the instant at which this comes on."""
    ions: tuple[ChainedIon, ...]
    ms_frequency: NotNegative[Frequency] = 0.0
    pairs: tuple[IonPair, ...] = ()
    bright: NotNegative[Frequency]
    dark: NotNegative[Frequency] = 0.0
    t2: Positive[Time] | None = None

    def check_keys(self) -> None:
        check_size(self, "ions", len(self.ions))
        for pair in self.pairs:
            check_qubit_pair("ions", pair.ions, len(self.ions), pair.location)

    def connect(self, connections: Connections) -> CompiledListener | None:
        taps = connections.outputs(self.cool, _COOL)
        owners = [0] * len(taps)
        for number, ion in enumerate(self.ions):
            own = connections.inputs(ion.counter)
            own += [*connections.outputs(ion.reset, _RESET), *connections.outputs(ion.detect, _DETECT)]
            own += [tap for tone in ion.tones for tap in connections.outputs(tone, _TONE)]
            taps, owners = taps + own, owners + [number] * len(own)
        if all(tap.role != INPUT for tap in taps):
            return None
        chain = np.zeros(1, _CHAIN)
        chain["ms_frequency"], chain["dephasing"] = self.ms_frequency * 1e-9, 1e-9 / (self.t2 or math.inf)
        chain["bright"], chain["dark"] = self.bright * 1e-9, self.dark * 1e-9
        ions = np.zeros(len(self.ions), _ION)
        ions["frequency"] = [ion.frequency * 1e-9 for ion in self.ions]
        ions["rabi_rad_per_ns"] = [ion.rabi_rate * 2e-9 * math.pi for ion in self.ions]
        pairs = np.array([(*pair.ions, pair.detuning * 1e-9, pair.rate * 1e-9) for pair in self.pairs], _PAIR)
        state = ground_state(len(ions)), chain, ions, pairs, np.array(owners, np.int64)
        return CompiledListener(_respond, state, taps, connections, self.location, counts=True)


@jit_inner
def _sort_light(chain: Record, ions: Records, owners: NDArray[np.int64], latest: Records, now_ns: int) -> None:
    for number in range(len(ions)):
        ions[number].tones = ions[number].pumped = ions[number].lit = 0
    cooled = 0
    for tap in range(len(latest)):
        beam, ion = latest[tap], ions[owners[tap]]
        if beam.role < _COOL or not is_playing(beam, beam.role, now_ns):
            continue
        cooled |= beam.role == _COOL
        ion.pumped |= beam.role == _RESET
        ion.lit |= beam.role == _DETECT
        if beam.role == _TONE:
            if ion.tones == 0 or beam.turns_per_ns > latest[ion.blue].turns_per_ns:
                ion.blue, ion.red = tap, ion.blue
            else:
                ion.red = tap
            ion.tones += 1
    if cooled and not chain.cooled:
        chain.origin_ns = now_ns
    chain.cooled = cooled


@jit_inner
def _force(chain: Record, pair: Record, ion: Record, latest: Records, time_ns: int) -> tuple[float, float, float]:
    """Return the strength of one ion's two tones, and then the spin's axis and the motion's phase in turns."""
    blue, red = latest[ion.blue], latest[ion.red]
    upper = carrier_turns(blue, time_ns) + math.atan2(blue.level.imag, blue.level.real) / (2 * math.pi)
    lower = carrier_turns(red, time_ns) + math.atan2(red.level.imag, red.level.real) / (2 * math.pi)
    mistuning = ((blue.turns_per_ns - red.turns_per_ns) / 2 - pair.detuning) / pair.rate
    strength = math.sqrt(abs(blue.level) * abs(red.level) / (1 + mistuning * mistuning))
    return strength, (upper + lower) / 2 - chain.ms_frequency * (time_ns - chain.origin_ns), (upper - lower) / 2


@jit_inner
def _entangle(
    amplitudes: Amplitudes, chain: Record, pair: Record, ions: Records, latest: Records, clock: Record
) -> None:
    """The span is cut into pieces, during each of which the axes of tones that are off centre move little."""
    first, second, length_ns = ions[pair.first], ions[pair.second], clock.until_ns - clock.now_ns
    drift = 0.0
    for ion in (first, second):
        centre = (latest[ion.blue].turns_per_ns + latest[ion.red].turns_per_ns) / 2
        drift = max(drift, abs(centre - chain.ms_frequency) * length_ns)
    pieces = min(_MOST_PIECES, 1 + int(drift / _TURNS_PER_PIECE))
    first_bit, second_bit = 1 << pair.first, 1 << pair.second
    for piece in range(pieces):
        time_ns = clock.now_ns + (2 * piece + 1) * length_ns // (2 * pieces)
        one, other = _force(chain, pair, first, latest, time_ns), _force(chain, pair, second, latest, time_ns)
        turns = pair.rate * length_ns / pieces * one[0] * other[0] * phasor(one[2] - other[2]).real
        turn = phasor(turns * sinc(2 * drift / pieces) / 2)
        raising = phasor(one[1] + other[1]), phasor(one[1] - other[1])
        for index in range(len(amplitudes)):
            if not index & first_bit:
                partner, factor = index ^ first_bit ^ second_bit, raising[1] if index & second_bit else raising[0]
                low, high = amplitudes[index], amplitudes[partner]
                amplitudes[index] = turn.real * low - 1j * turn.imag * factor.conjugate() * high
                amplitudes[partner] = turn.real * high - 1j * turn.imag * factor * low


@jit_inner
def _span(state: _State, latest: Records, clock: Record, kept: Kept, waves: NDArray[np.float64]) -> None:
    amplitudes, chains, ions, pairs, owners = state
    chain, start_ns, end_ns = chains[0], clock.now_ns, clock.until_ns
    _sort_light(chain, ions, owners, latest, start_ns)
    for number in range(len(ions)):
        ion = ions[number]
        ion.counts_per_ns = chain.dark
        if ion.pumped:
            lose(amplitudes, 1 << number, 1 << number, 0j, clock)
        elif ion.lit:
            if collapse(amplitudes, number, clock):
                ion.counts_per_ns = chain.bright
        elif ion.tones == 1:
            frame_turns = ion.frequency * (start_ns - chain.origin_ns)
            turn = driven(latest[ion.blue], waves, ion.rabi_rad_per_ns, start_ns, end_ns, frame_turns, ion.frequency)
            rotate(amplitudes, number, turn)
        dephase(amplitudes, number, chain.dephasing * (end_ns - start_ns), clock)
    for number in range(len(pairs)):
        if ions[pairs[number].first].tones == 2 and ions[pairs[number].second].tones == 2:
            _entangle(amplitudes, chain, pairs[number], ions, latest, clock)
    for tap in range(len(latest)):
        if is_open(latest[tap]):
            shine(latest[tap], ions[owners[tap]].counts_per_ns, kept, clock)


def _respond(
    events: Events,
    readings: NDArray[np.complex128],
    queue: Records,
    state: _State,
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
            _span(state, latest, clock, kept, waves)
        elif is_open(latest[step]):
            window = latest[step]
            readings[window.row] += window.total
            window.kind = CLOSE
            if window.kept:
                return step
