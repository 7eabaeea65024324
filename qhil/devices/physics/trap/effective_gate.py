"""An MS gate between two ions whose motion is not modelled: two tones on each turn the pair at a given rate."""

import math
from collections.abc import Sequence

import numpy as np

from qhil.devices.physics.compiled.spans import Record, Records, carrier_turns, phasor, sinc
from qhil.devices.physics.compiled.state_vector import Amplitudes
from qhil.devices.physics.trap.keys import IonPair
from qhil.support.jit import jit_inner

_TURNS_PER_PIECE = 0.02
_MOST_PIECES = 64

_PAIR = np.dtype([("first", "i8"), ("second", "i8"), ("detuning", "f8"), ("rate", "f8")])


def pair_records(pairs: Sequence[IonPair]) -> Records:
    return np.array([(*pair.ions, pair.detuning * 1e-9, pair.rate * 1e-9) for pair in pairs], _PAIR)


@jit_inner
def count_tone(ion: Record, latest: Records, tap: int) -> None:
    """Of two tones, the higher is the ion's `blue`, and the lower its `red`."""
    if ion.tones == 0 or latest[tap].turns_per_ns > latest[ion.blue].turns_per_ns:
        ion.blue, ion.red = tap, ion.blue
    else:
        ion.red = tap
    ion.tones += 1


@jit_inner
def _force(chain: Record, pair: Record, ion: Record, latest: Records, time_ns: int) -> tuple[float, float, float]:
    """Return the strength of one ion's two tones, and then the spin's axis and the motion's phase in turns."""
    blue, red = latest[ion.blue], latest[ion.red]
    upper = carrier_turns(blue, time_ns) + math.atan2(blue.level.imag, blue.level.real) / (2 * math.pi)
    lower = carrier_turns(red, time_ns) + math.atan2(red.level.imag, red.level.real) / (2 * math.pi)
    mistuning = ((blue.turns_per_ns - red.turns_per_ns) / 2 - pair.detuning) / pair.rate
    strength = math.sqrt(abs(blue.level) * abs(red.level) / (1 + mistuning * mistuning))
    own_turns = chain.ms_frequency * (time_ns - chain.origin_ns) + ion.slip_turns
    return strength, (upper + lower) / 2 - own_turns, (upper - lower) / 2


@jit_inner
def entangle(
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
