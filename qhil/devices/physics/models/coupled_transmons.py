"""Transmons with one state between them, each driven and read out as in `transmon`, and joined by flux pulses.

Flux lowers one qubit's frequency as its square, which brings the states 11 and 02 together. Whatever is left in 02
when the pulse ends is taken to be 01.
"""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, Events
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
    envelope,
    is_open,
    is_playing,
    next_step,
    phasor,
)
from qhil.devices.physics.compiled.state_vector import (
    Amplitudes,
    after,
    check_size,
    collapse,
    dephase,
    driven,
    ground_state,
    lose,
    rotate,
    rotation,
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
    Positive,
    WholeNumber,
)
from qhil.devices.physics.models.transmon import DRIVE, READOUT, Transmon, in_band
from qhil.model.resolve.qubit_pairs import check_qubit_pair

_FLUX = 3
_NOISE_STEP_NS = 200
"""A driven qubit relaxes at least this often."""

# Frequencies are in turns a nanosecond. `stay` and `leak` are what the flux pulse has made of the state 11 so far.
_COUPLING = np.dtype(
    [
        ("first", "i8"),
        ("second", "i8"),
        ("amplitude", "f8"),
        ("detuning", "f8"),
        ("rate", "f8"),
        ("stay", "c16"),
        ("leak", "c16"),
    ]
)

_State = tuple[Amplitudes, Records, Records, NDArray[np.int64]]
"""The state is the amplitudes, the qubits, the couplings, and the qubit or the coupling of each tap."""


class ChipQubit(Transmon):
    """A chip's qubit has a transmon's keys, and may repeat its `model`."""

    model: Literal["transmon"] = "transmon"


class FluxCoupling(Keys):
    qubits: tuple[WholeNumber, WholeNumber]
    """The second is the one that `flux` tunes."""
    flux: Output
    amplitude: Positive[Number]
    """The states 11 and 02 meet at this level."""
    detuning: NotNegative[Frequency]
    """The second qubit's frequency has fallen this far at that level."""
    rate: NotNegative[Frequency]
    """The state makes this many round trips from 11 to 02 in a second, at that level."""


class CoupledTransmons(DeviceModel):
    """Transmons share one state, and flux pulses entangle them."""

    qubits: tuple[ChipQubit, ...]
    couplings: tuple[FluxCoupling, ...] = ()

    def check_keys(self) -> None:
        check_size(self, "qubits", len(self.qubits))
        for coupling in self.couplings:
            check_qubit_pair("qubits", coupling.qubits, len(self.qubits), coupling.location)

    def connect(self, connections: Connections) -> CompiledListener | None:
        wired = [qubit.record_and_taps(connections) for qubit in self.qubits]
        groups: list[tuple[int, list[Tap]]] = [(number, taps) for number, (_, taps) in enumerate(wired)]
        groups += [(number, connections.outputs(each.flux, _FLUX)) for number, each in enumerate(self.couplings)]
        taps = [tap for _, own in groups for tap in own]
        if all(tap.role != INPUT for tap in taps):
            return None
        couplings = [(*c.qubits, c.amplitude, c.detuning * 1e-9, c.rate * 1e-9, 1, 0) for c in self.couplings]
        state = (
            ground_state(len(wired)),
            np.concatenate([record for record, _ in wired], dtype=wired[0][0].dtype),
            np.array(couplings, _COUPLING),
            np.array([number for number, own in groups for _ in own], np.int64),
        )
        return CompiledListener(_respond, state, taps, connections, self.location)


@jit_inner
def _tune(amplitudes: Amplitudes, coupling: Record, level: float, length_ns: int) -> None:
    depth = (level / coupling.amplitude) ** 2
    rotate(amplitudes, coupling.second, (phasor(coupling.detuning * depth * length_ns / 2), 0j))
    apart = coupling.detuning * (1 - depth) * length_ns
    swap = rotation(-2 * math.pi * coupling.rate * length_ns, 0.0, 2 * math.pi * apart)
    stay, leak = after(swap, (coupling.stay, coupling.leak))
    coupling.stay, coupling.leak = stay * phasor(apart / 2), leak * phasor(apart / 2)


@jit_inner
def _couple(state: _State, number: int, latest: Records, clock: Record, waves: NDArray[np.float64]) -> None:
    """The exchange with 02 is settled as the pulse ends, or as either qubit is driven or read."""
    amplitudes, qubits, couplings, owners = state
    coupling, now_ns = couplings[number], clock.now_ns
    pulsed = disturbed = shaped = False
    for tap in range(len(latest)):
        heard, owner = latest[tap], owners[tap]
        if heard.role == _FLUX and owner == number and is_playing(heard, heard.role, now_ns):
            pulsed, shaped = True, shaped or now_ns < heard.wave_end_ns
        elif heard.role in (DRIVE, READOUT) and owner in (coupling.first, coupling.second):
            disturbed |= is_playing(heard, heard.role, now_ns) and (
                heard.role == DRIVE or in_band(qubits[owner], heard)
            )
    if coupling.stay != 1 and (disturbed or not pulsed):
        lose(amplitudes, 1 << coupling.first | 1 << coupling.second, 1 << coupling.first, coupling.stay, clock)
        coupling.stay, coupling.leak = 1 + 0j, 0j
    if pulsed:
        stride_ns = 1 if shaped else clock.until_ns - now_ns
        for time_ns in range(now_ns, clock.until_ns, stride_ns):
            level = 0.0
            for tap in range(len(latest)):
                if latest[tap].role == _FLUX and owners[tap] == number:
                    level += envelope(latest[tap], waves, time_ns).real
            _tune(amplitudes, coupling, level, stride_ns)


@jit_inner
def _read_out(state: _State, tap: int, latest: Records, clock: Record, waves: NDArray[np.float64], kept: Kept) -> None:
    amplitudes, qubits, _, owners = state
    tone, number = latest[tap], owners[tap]
    qubit = qubits[number]
    fresh = qubit.probed_until_ns < clock.now_ns
    for other in range(len(latest)):
        window = latest[other]
        fresh |= (
            owners[other] == number and is_open(window) and window.time_ns == clock.now_ns and in_band(qubit, window)
        )
    if fresh:
        qubit.outcome, qubit.projected_ns = collapse(amplitudes, number, clock), clock.now_ns
    qubit.probed_until_ns = clock.until_ns
    gain = qubit.lo_turn / complex(1, 2 * (tone.turns_per_ns - qubit.outcome * qubit.shift) / qubit.linewidth)
    for other in range(len(latest)):
        if owners[other] == number and is_open(latest[other]):
            demodulate(latest[other], tone, gain, waves, kept, clock)


@jit_inner
def _evolve(state: _State, number: int, latest: Records, clock: Record, waves: NDArray[np.float64]) -> None:
    """Several tones on one qubit take turns, a nanosecond each."""
    amplitudes, qubits, _, owners = state
    qubit, tones = qubits[number], 0
    for tap in range(len(latest)):
        tones += (
            owners[tap] == number
            and latest[tap].role == DRIVE
            and is_playing(latest[tap], latest[tap].role, clock.now_ns)
        )
    stride_ns = clock.until_ns - clock.now_ns if tones == 0 else _NOISE_STEP_NS if tones == 1 else 1
    for start_ns in range(clock.now_ns, clock.until_ns, stride_ns):
        end_ns = min(start_ns + stride_ns, clock.until_ns)
        for tap in range(len(latest) if tones else 0):
            tone = latest[tap]
            if owners[tap] == number and tone.role == DRIVE and is_playing(tone, tone.role, clock.now_ns):
                rotate(amplitudes, number, driven(tone, waves, qubit.rabi_rad_per_ns, start_ns, end_ns, 0.0, 0.0))
        relaxing = qubit.relaxation_per_ns * (end_ns - start_ns)
        if relaxing > 0:
            lose(amplitudes, 1 << number, 1 << number, complex(math.exp(-relaxing / 2), 0), clock)
        dephase(amplitudes, number, qubit.decoherence_per_ns * (end_ns - start_ns) - relaxing / 2, clock)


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
    _, qubits, couplings, owners = state
    clock = clocks[0]
    if not admit(events, taps, queue, clock, starts):
        return QUEUE_FULL
    while True:
        step = next_step(queue, latest, clock)
        for number in range(len(qubits)):
            if clock.missed_ns < qubits[number].projected_ns:
                return ACAUSAL
        clock.missed_ns = -LONG_AGO_NS
        if step == DONE:
            return DONE
        if step == SPAN:
            for number in range(len(couplings)):
                _couple(state, number, latest, clock, waves)
            for tap in range(len(latest)):
                tone = latest[tap]
                if (
                    tone.role == READOUT
                    and is_playing(tone, tone.role, clock.now_ns)
                    and in_band(qubits[owners[tap]], tone)
                ):
                    _read_out(state, tap, latest, clock, waves, kept)
            for number in range(len(qubits)):
                _evolve(state, number, latest, clock, waves)
            continue
        window, qubit = latest[step], qubits[owners[step]]
        readings[window.row] += integrated(window, qubit.noise if in_band(qubit, window) else 0.0, waves, kept, clock)
        window.kind = CLOSE
        if window.kept:
            return step
