"""A chain of ions with their own beams: one tone turns an ion, and two tones on each of a pair make an MS gate.

The loop here is that of a plain chain, and `trap/` has the one with motion, light and loss. The spins' phases count
from when the cooling light comes on, as the tones' phases count from when the shot begins.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, Events
from qhil.devices.physics.compiled.listener import CompiledListener
from qhil.devices.physics.compiled.spans import (
    DONE,
    QUEUE_FULL,
    SPAN,
    Record,
    Records,
    admit,
    is_open,
    is_playing,
    next_step,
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
from qhil.devices.physics.keys import Frequency, NotNegative, Output
from qhil.devices.physics.trap.assembly import WiredIon, connect_trap, taps_of
from qhil.devices.physics.trap.effective_gate import count_tone, entangle, pair_records
from qhil.devices.physics.trap.keys import ChainedIon, IonPair, TrapKeys
from qhil.devices.physics.trap.records import COOL, DETECT, RESET, TONE
from qhil.model.resolve.qubit_pairs import check_qubit_pair
from qhil.support.jit import jit, jit_inner

# Frequencies are in turns a nanosecond.
_CHAIN = np.dtype(
    [(name, "f8") for name in ("ms_frequency", "bright", "dark", "dephasing")] + [("origin_ns", "i8"), ("cooled", "i8")]
)
_ION = np.dtype(
    [("frequency", "f8"), ("rabi_rad_per_ns", "f8"), ("counts_per_ns", "f8"), ("slip_turns", "f8")]
    + [(name, "i8") for name in ("tones", "blue", "red", "pumped", "lit")]
)

_State = tuple[Amplitudes, Records, Records, Records, NDArray[np.int64]]
"""The state is the amplitudes, the chain, its ions and pairs, and the ion of each tap."""


class IonChain(TrapKeys):
    """An ion of a chain is bright in state 1."""

    cool: Output
    """The spins' phases count from the instant at which this comes on."""
    ions: tuple[ChainedIon, ...]
    ms_frequency: NotNegative[Frequency] = 0.0
    pairs: tuple[IonPair, ...] = ()

    def check_keys(self) -> None:
        check_size(self, "ions", len(self.ions))
        self.check_modes(len(self.ions))
        if self.modes and self.pairs:
            remedy = "Leave `pairs` out. With `modes`, tones beside a mode's two sidebands make the gate."
            self.refuse("pairs", "`pairs` stands in for the motion, and this chain has `modes`", remedy)
        for pair in self.pairs:
            check_qubit_pair("ions", pair.ions, len(self.ions), pair.location)

    def connect(self, connections: Connections) -> CompiledListener | None:
        wired = [WiredIon(i.tones, i.reset, i.detect, i.counter, i.frequency, i.rabi_rate) for i in self.ions]
        if not self.is_plain:
            return connect_trap(
                self,
                wired,
                connections,
                cool=self.cool,
                bright_state=1,
                pairs=self.pairs,
                ms_frequency=self.ms_frequency,
            )
        taps, owners = taps_of(self.cool, wired, connections)
        if all(tap.role != INPUT for tap in taps):
            return None
        chain = np.zeros(1, _CHAIN)
        chain["ms_frequency"], chain["dephasing"] = self.ms_frequency * 1e-9, 1e-9 / (self.t2 or math.inf)
        chain["bright"], chain["dark"] = self.bright * 1e-9, self.dark * 1e-9
        ions = np.zeros(len(self.ions), _ION)
        ions["frequency"] = [ion.frequency * 1e-9 for ion in self.ions]
        ions["rabi_rad_per_ns"] = [ion.rabi_rate * 2e-9 * math.pi for ion in self.ions]
        state = ground_state(len(ions)), chain, ions, pair_records(self.pairs), np.array(owners, np.int64)
        return CompiledListener(_respond, state, taps, connections, self.location, counts=True)


@jit_inner
def _sort_light(chain: Record, ions: Records, owners: NDArray[np.int64], latest: Records, now_ns: int) -> None:
    for number in range(len(ions)):
        ions[number].tones = ions[number].pumped = ions[number].lit = 0
    cooled = 0
    for tap in range(len(latest)):
        beam, ion = latest[tap], ions[owners[tap]]
        if beam.role < COOL or not is_playing(beam, beam.role, now_ns):
            continue
        cooled |= beam.role == COOL
        ion.pumped |= beam.role == RESET
        ion.lit |= beam.role == DETECT
        if beam.role == TONE:
            count_tone(ion, latest, tap)
    if cooled and not chain.cooled:
        chain.origin_ns = now_ns
    chain.cooled = cooled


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
            entangle(amplitudes, chain, pairs[number], ions, latest, clock)
    for tap in range(len(latest)):
        if is_open(latest[tap]):
            shine(latest[tap], ions[owners[tap]].counts_per_ns, kept, clock)


@jit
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
