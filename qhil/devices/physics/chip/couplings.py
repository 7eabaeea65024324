"""Flux, and what it brings about between two qubits: the exchange of 11 with 02, and ZZ.

ZZ gives the energy `zz * n1 * n2`. With `m` for the level in which a qubit was last definite, `zz * m2` is part of the
first qubit's detuning and `zz * m1` of the second's. That is exact while either is definite. The rest,
`zz * (n1 - m1) * (n2 - m2)`, is owed by the coupling until a drive or an exchange depends on it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.devices.physics.chip.groups import catch_up, merge, mix_pair, populations
from qhil.devices.physics.chip.jumps import put_in_level, wake
from qhil.devices.physics.chip.records import DEFINITE
from qhil.devices.physics.compiled.random_numbers import uniform
from qhil.devices.physics.compiled.spans import (
    Record,
    Records,
    carrier_turns,
    envelope,
    is_playing,
    phasor,
    steady_until,
)
from qhil.support.jit import jit_inner

_ZZ_TURNS_PER_STEP = 0.02
"""A drive and the ZZ between two superpositions take turns, at least this often."""
_ZZ_TURNS_PER_GATE_STEP = 0.004
"""They do so this often under a waveform, which turns a qubit further, unless both were definite until now."""
_MOST_NEGLECTED = 0.01
"""Two groups stay apart until the amplitudes that ZZ would have entangled add up to this."""


@jit_inner
def repulsion(gap: float, rate: float) -> float:
    """Return how far the state 11 is pushed by 02, which lies `gap` above it."""
    return (gap - math.copysign(math.sqrt(gap * gap + rate * rate), gap)) / 2


@jit_inner
def _flux_shift(line: Record) -> float:
    if line.period == 0:
        return float(-line.curvature * line.level**2)
    sine = math.sin(math.pi * (line.level - line.sweet_spot) / line.period)
    return float(line.plasma * (math.sqrt(math.sqrt(1 - (1 - line.asymmetry**2) * sine * sine)) - 1))


@jit_inner
def tune(chip: Record, latest: Records, waves: NDArray[np.float64], now_ns: int, end_ns: int) -> int:
    """Set the frequencies that the flux lines give now, and return until when they hold."""
    has_changed = False
    for index in range(chip.line_count):
        line, level = chip.lines[index], 0.0
        for tap in range(line.taps.start, line.taps.stop):
            tone = latest[tap]
            if not is_playing(tone, tone.role, now_ns):
                continue
            sample = envelope(tone, waves, now_ns)
            if tone.turns_per_ns or tone.phase_turns:
                sample *= phasor(carrier_turns(tone, now_ns) + tone.turns_per_ns / 2)
            level += sample.real
            end_ns = now_ns + 1 if tone.turns_per_ns else steady_until(tone, waves, now_ns, end_ns)
        if level != line.level:
            line.level, has_changed = level, True
            line.shift = _flux_shift(line)
    if has_changed:
        for number in range(chip.qubit_count):
            chip.qubits[number].flux_shift = 0.0
        for index in range(chip.line_count):
            chip.qubits[chip.lines[index].qubit].flux_shift += chip.lines[index].shift
        for index in range(chip.coupling_count):
            each = chip.couplings[index]
            each.gap = each.parked_gap + chip.qubits[each.second].flux_shift - chip.qubits[each.first].flux_shift
            each.zz_far = each.zz_rest + repulsion(each.gap, each.rate)
    return end_ns


@jit_inner
def _is_near(chip: Record, coupling: Record) -> bool:
    is_driven = chip.qubits[coupling.first].tones + chip.qubits[coupling.second].tones > 0
    is_within = abs(coupling.gap) < (coupling.driven_reach if is_driven else coupling.reach)
    return bool(is_within and (coupling.line < 0 or chip.lines[coupling.line].level != 0))


@jit_inner
def _may_be(qubit: Record, level: int) -> bool:
    return bool(level < qubit.levels and (qubit.group != DEFINITE or qubit.level == level))


@jit_inner
def _is_filled(first: Record, second: Record) -> bool:
    return (_may_be(first, 1) and _may_be(second, 1)) or (_may_be(first, 0) and _may_be(second, 2))


@jit_inner
def _join(chip: Record, coupling: Record, now_ns: int, clock: Record) -> None:
    wake(chip, coupling.first, now_ns, clock)
    wake(chip, coupling.second, now_ns, clock)
    merge(chip, chip.qubits[coupling.first].group, chip.qubits[coupling.second].group)


@jit_inner
def settle_leak(chip: Record, coupling: Record, now_ns: int, clock: Record) -> None:
    """Without a state 2, what went to 02 becomes 01 as the exchange ends, or as either qubit is driven or read."""
    first, second = chip.qubits[coupling.first], chip.qubits[coupling.second]
    is_disturbed = first.tones + second.tones > 0 or first.resonator.is_probed or second.resonator.is_probed
    if _is_near(chip, coupling) and not is_disturbed:
        return
    _join(chip, coupling, now_ns, clock)
    zero, one, two = populations(chip, first)
    place, stay = first.stride + second.stride, coupling.stay
    exposed = mix_pair(chip, first, second, place, place, (1 + 0j, 0j, 0j, 0j)) / (zero + one + two)
    if uniform(clock) <= exposed * (1 - stay.real**2 - stay.imag**2):
        for step in range(3):
            put_in_level(chip, coupling.second if step == 1 else coupling.first, int(step < 2), now_ns, clock)
    else:
        mix_pair(chip, first, second, place, place, (stay, 0j, 0j, 0j))
    coupling.stay, coupling.leak = 1 + 0j, 0j


@jit_inner
def plan_couplings(chip: Record, now_ns: int, end_ns: int, clock: Record) -> int:
    """Add the neighbours to each detuning, find who exchanges, and return how far one step may go."""
    for index in range(chip.coupling_count):  # One exchange can fill the state 2 that another empties.
        coupling = chip.couplings[index]
        if _is_near(chip, coupling) and _is_filled(chip.qubits[coupling.first], chip.qubits[coupling.second]):
            _join(chip, coupling, now_ns, clock)
    for index in range(chip.coupling_count):
        coupling = chip.couplings[index]
        first, second, is_near = chip.qubits[coupling.first], chip.qubits[coupling.second], _is_near(chip, coupling)
        coupling.zz = coupling.zz_near if is_near else coupling.zz_far
        first.detuning += coupling.zz * second.level
        second.detuning += coupling.zz * first.level
        coupling.is_exchanging = is_near and _is_filled(first, second)
        if coupling.is_exchanging:
            _join(chip, coupling, now_ns, clock)
            first.exchanges, second.exchanges = first.exchanges + 1, second.exchanges + 1
            is_shared = first.tones + second.tones + first.exchanges + second.exchanges > 2
            if is_shared and (second.levels == 3 or first.tones + second.tones > 0):
                end_ns = now_ns + 1
        elif coupling.zz and first.tones + second.tones and first.group != DEFINITE and second.group != DEFINITE:
            is_gate = (first.has_waveform or second.has_waveform) and min(first.woken_ns, second.woken_ns) < now_ns
            turns = _ZZ_TURNS_PER_GATE_STEP if is_gate else _ZZ_TURNS_PER_STEP
            end_ns = min(end_ns, now_ns + 1 + int(min(turns / abs(coupling.zz), 1e9)))
    return end_ns


@jit_inner
def _mean_and_spread(chip: Record, qubit: Record) -> tuple[float, float]:
    zero, one, two = populations(chip, qubit)
    mean = (one + 2 * two) / (zero + one + two)
    return mean, math.sqrt(max((one + 4 * two) / (zero + one + two) - mean * mean, 0.0))


@jit_inner
def _pay_zz(chip: Record, coupling: Record) -> None:
    first, second, turns = chip.qubits[coupling.first], chip.qubits[coupling.second], coupling.turns
    coupling.turns = 0.0
    first.turns -= turns * second.level
    second.turns -= turns * first.level
    if first.group != second.group:
        first_mean, first_spread = _mean_and_spread(chip, first)
        second_mean, second_spread = _mean_and_spread(chip, second)
        coupling.neglected += 2 * math.pi * abs(turns) * first_spread * second_spread
        if coupling.neglected <= _MOST_NEGLECTED:
            first.turns += turns * second_mean
            second.turns += turns * first_mean
            return
        merge(chip, first.group, second.group)
    once = phasor(turns)
    for level in range(1, first.levels):
        factor = each = once if level == 1 else once * once
        for other in range(1, second.levels):
            place = level * first.stride + other * second.stride
            mix_pair(chip, first, second, place, place, (factor, 0j, 0j, 0j))
            factor *= each


@jit_inner
def gather_zz(chip: Record, coupling: Record, now_ns: int, length_ns: int) -> None:
    """Half of a step's ZZ comes before the drives and exchanges of that step, and half after them."""
    first, second = chip.qubits[coupling.first], chip.qubits[coupling.second]
    if first.group == DEFINITE or second.group == DEFINITE:
        return
    turns = coupling.zz * length_ns
    if first.tones + second.tones + first.exchanges + second.exchanges > 0:
        if not coupling.is_exchanging:  # An exchange takes its own ZZ in whole.
            turns /= 2
            if first.woken_ns != now_ns and second.woken_ns != now_ns:
                coupling.turns += turns
        if coupling.turns:
            _pay_zz(chip, coupling)
    coupling.turns += turns


@jit_inner
def exchange(chip: Record, coupling: Record, now_ns: int, length_ns: int) -> None:
    """Exchange 11 with 02 over a step. The phases that each would gather by itself are left to the qubits.

    The two states are those of the sweet spots, where each has a little of the other in it already.
    """
    first, second = chip.qubits[coupling.first], chip.qubits[coupling.second]
    own_zz = coupling.zz * (first.level - second.level + 1)
    gap = coupling.parked_gap + second.detuning - first.detuning - own_zz
    speed = math.sqrt(gap * gap + coupling.rate**2)
    swing, half = phasor(speed * length_ns / 2), phasor(gap * length_ns / 2)
    axis = complex(gap, coupling.rate) * coupling.parked_mixing.conjugate() * (swing.imag / speed)
    stay, cross = half * complex(swing.real, -axis.real), -1j * axis.imag
    if second.levels == 2:
        stayed, leaked = coupling.stay, coupling.leak
        coupling.stay = stay * stayed + half * cross * leaked
        coupling.leak = half * cross * stayed + half * half * stay.conjugate() * leaked
        return
    catch_up(chip, first)
    catch_up(chip, second)
    frames = half * phasor((coupling.parked_gap - second.anharmonicity) * now_ns)
    matrix = stay, cross * frames, cross * frames.conjugate(), stay.conjugate()
    mix_pair(chip, first, second, first.stride + second.stride, 2 * second.stride, matrix)
