"""From a trap's keys to the listener of one batch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qhil.artefacts.trace import Events, Response
from qhil.devices.physics.compiled.listener import CompiledListener
from qhil.devices.physics.compiled.spans import Records
from qhil.devices.physics.connections import INPUT, Connections, Tap
from qhil.devices.physics.trap import loop, records
from qhil.devices.physics.trap.effective_gate import pair_records
from qhil.devices.physics.trap.keys import IonPair, TrapKeys
from qhil.devices.physics.trap.motion import couplings_of
from qhil.devices.physics.trap.records import MOST_LEVELS, MOST_QUANTA, State
from qhil.support.errors import InputError, Location

_UNMODELLED = {
    records.TOO_WIDE: (
        f"the tones spread a mode over more than {MOST_LEVELS} numbers of quanta at once, which is not modelled",
        "Cool the mode first, or make the tones weaker, shorter or further from their sidebands.",
    ),
    records.TWO_MODES: (
        "one ion is driven on the sidebands of two modes at once, which is not modelled",
        "Play these tones one after the other.",
    ),
}


class WiredIon(NamedTuple):
    tones: Sequence[str]
    reset: str | None
    detect: str
    counter: str
    frequency: float
    rabi_rate: float


class TrapListener(CompiledListener):
    def __init__(self, state: State, taps: Sequence[Tap], connections: Connections, location: Location) -> None:
        super().__init__(loop.respond, state, taps, connections, location, counts=True)
        self.state = state

    def respond(self, events: Events, response: Response) -> None:
        super().respond(events, response)
        if unmodelled := int(self.state.traps["unmodelled"][0]):
            raise InputError(*_UNMODELLED[unmodelled], self._location)


def taps_of(cool: str | None, ions: Sequence[WiredIon], connections: Connections) -> tuple[list[Tap], list[int]]:
    """Return the taps, and the ion of each."""
    taps = connections.outputs(cool, records.COOL)
    owners = [0] * len(taps)
    for number, ion in enumerate(ions):
        own = connections.inputs(ion.counter)
        own += [*connections.outputs(ion.reset, records.RESET), *connections.outputs(ion.detect, records.DETECT)]
        own += [tap for tone in ion.tones for tap in connections.outputs(tone, records.TONE)]
        taps, owners = taps + own, owners + [number] * len(own)
    return taps, owners


def connect_trap(
    keys: TrapKeys,
    ions: Sequence[WiredIon],
    connections: Connections,
    *,
    cool: str | None,
    bright_state: int,
    pairs: Sequence[IonPair] = (),
    ms_frequency: float = 0.0,
) -> TrapListener | None:
    taps, owners = taps_of(cool, ions, connections)
    taps += connections.outputs(keys.fluorescence.repump if keys.fluorescence else None, records.REPUMP)
    for number, beam in enumerate(keys.loading.beams if keys.loading else ()):
        taps += connections.outputs(beam, records.FIRST_LOADING + number)
    # A batch that counts nothing may still load an ion for the next.
    if not any(tap.role == INPUT or tap.role >= records.FIRST_LOADING for tap in taps):
        return None
    random = np.random.default_rng(connections.seed)
    trap, modes = _trap(keys), _modes(keys, random)
    trap["start_ns"], trap["bright_state"] = connections.start_ns, bright_state
    trap["ms_frequency"] = ms_frequency * 1e-9
    trap["low"] = trap["high"] = trap["base"] = modes["quanta"][0]
    amplitudes = np.zeros((MOST_LEVELS if keys.modes else 1, 2 ** len(ions)), np.complex128)
    amplitudes[0, 0] = 1
    own = np.zeros(len(ions), records.ION)
    own["frequency"] = [ion.frequency * 1e-9 for ion in ions]
    own["rabi_rad_per_ns"] = [ion.rabi_rate * 2e-9 * math.pi for ion in ions]
    beams = np.zeros(len(taps), records.BEAM)
    beams["ion"][: len(owners)] = owners
    lamb_dicke = np.zeros((len(ions), len(modes)))
    for number, mode in enumerate(keys.modes):
        lamb_dicke[:, number] = mode.lamb_dicke
    couplings = np.array([[couplings_of(each) for each in row] for row in lamb_dicke.tolist()])
    fates = connections.kept.setdefault("fates", _fates(keys, len(ions), connections.start_ns, random))
    state = State(amplitudes, trap, own, modes, beams, pair_records(pairs), fates, lamb_dicke, couplings)
    return TrapListener(state, taps, connections, keys.location)


def _trap(keys: TrapKeys) -> Records:
    trap = np.zeros(1, records.TRAP)
    trap["bright"], trap["dark"] = keys.bright * 1e-9, keys.dark * 1e-9
    trap["dephasing"], trap["drift"] = 1e-9 / (keys.t2 or math.inf), keys.drift * 1e-18
    trap["lifetime_ns"], trap["pumping"] = 1e9 * (keys.lifetime or math.inf), math.inf
    if line := keys.fluorescence:
        trap["line"], trap["half_width"] = (line.frequency or 0) * 1e-9, line.linewidth * 0.5e-9
        trap["saturation"], trap["needs_repump"] = line.saturation, line.repump is not None
        trap["to_dark"], trap["to_bright"] = line.to_dark * 1e-9, line.to_bright * 1e-9
    if pump := keys.pumping:
        trap["pump_line"], trap["pump_half_width"] = (pump.frequency or 0) * 1e-9, pump.linewidth * 0.5e-9
        trap["pumping"], trap["pump_error"] = 1e-9 / pump.time, pump.error
    if keys.loading:
        trap["loading"], trap["loading_beams"] = keys.loading.rate * 1e-9, len(keys.loading.beams)
    return trap


def _modes(keys: TrapKeys, random: np.random.Generator) -> Records:
    """Ions without modes get one to which nothing couples."""
    modes = np.zeros(max(1, len(keys.modes)), records.MODE)
    for number, mode in enumerate(keys.modes):
        quanta = min(random.geometric(1 / (1 + mode.nbar)) - 1, MOST_QUANTA)
        modes[number] = mode.frequency * 1e-9, mode.nbar, 1e-9 / mode.cooling_time, mode.heating * 1e-9, quanta
    return modes


def _fates(keys: TrapKeys, ions: int, start_ns: int, random: np.random.Generator) -> Records:
    fates = np.zeros(ions, records.FATE)
    stays_ns = random.exponential(1e9 * keys.lifetime, ions) if keys.lifetime else math.inf
    fates["lost_ns"] = start_ns + stays_ns if keys.loaded else -math.inf
    fates["random"] = random.integers(2**64, size=ions, dtype=np.uint64)
    return fates
