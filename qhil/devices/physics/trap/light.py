"""The cooling, detection and pumping light: how strongly it acts, and what it and the noise do in a stretch of time."""

import math

import numpy as np
from numpy.typing import NDArray

from qhil.devices.physics.compiled.random_numbers import uniform
from qhil.devices.physics.compiled.spans import Record, Records, any_playing, envelope, is_playing
from qhil.devices.physics.trap.effective_gate import count_tone
from qhil.devices.physics.trap.motion import thermalise
from qhil.devices.physics.trap.records import COOL, DETECT, REPUMP, RESET, TONE, State
from qhil.devices.physics.trap.spins import dephase, empty, measure, population
from qhil.support.jit import jit_inner


@jit_inner
def _add_light(light: Record, trap: Record, power: float, frequency: float) -> None:
    if trap.saturation == 0:
        light.share, light.scattering, light.friction, light.diffusion = 1.0, math.inf, 1.0, 1.0
        return
    saturation, nominal = trap.saturation * power, trap.saturation
    detuning = (frequency - trap.line) / trap.half_width if trap.line else 0.0
    excitation = saturation / (1 + saturation + detuning * detuning)
    light.share += excitation * (1 + nominal) / nominal
    light.scattering += 2 * math.pi * trap.half_width * excitation
    detuning = detuning if trap.line else -1.0
    narrowing = (2 + nominal) / (1 + saturation + detuning * detuning)
    light.friction -= detuning * power * narrowing * narrowing
    light.diffusion += power * narrowing


@jit_inner
def _pumping(trap: Record, power: float, frequency: float) -> float:
    detuning = (frequency - trap.pump_line) / trap.pump_half_width if trap.pump_line else 0.0
    return float(trap.pumping * power / (1 + detuning * detuning))


@jit_inner
def sort_light(state: State, latest: Records, waves: NDArray[np.float64], now_ns: int) -> None:
    """Note what each ion sees from now on."""
    trap, ions = state.traps[0], state.ions
    trap.share = trap.scattering = trap.friction = trap.diffusion = 0.0
    for number in range(len(ions)):
        ion = ions[number]
        ion.share = ion.scattering = ion.friction = ion.diffusion = ion.pumping = 0.0
        ion.tones = 0
    is_repumped = not trap.needs_repump or any_playing(latest, REPUMP, now_ns)
    for tap in range(len(latest)):
        beam, ion = latest[tap], ions[state.beams[tap].ion]
        if beam.role < COOL or not is_playing(beam, beam.role, now_ns):
            continue
        amplitude = envelope(beam, waves, now_ns)
        power = amplitude.real**2 + amplitude.imag**2
        if beam.role == TONE:
            count_tone(ion, latest, tap)
        elif beam.role == RESET and power > 0:
            ion.pumping += _pumping(trap, power, beam.turns_per_ns)
        elif beam.role == DETECT and is_repumped:
            _add_light(ion, trap, power, beam.turns_per_ns)
        elif beam.role == COOL and is_repumped:
            _add_light(trap, trap, power, beam.turns_per_ns)


@jit_inner
def disturbance(state: State, ion: Record) -> float:
    """Return the rate at which light and noise interrupt a drive on this ion."""
    trap = state.traps[0]
    heating = state.modes[ion.mode].heating
    quanta = trap.high if ion.mode == trap.active else state.modes[ion.mode].quanta
    return float(ion.pumping + ion.scattering + trap.scattering + trap.dephasing + heating * (2 * quanta + 1))


@jit_inner
def _pump(state: State, number: int, length_ns: int, clock: Record) -> None:
    """An ion that is pumped takes the recoil of one photon."""
    emptied = int(uniform(clock) > state.traps[0].pump_error)
    if empty(state, number, emptied, state.ions[number].pumping * length_ns, clock):
        for mode in range(len(state.modes)):
            thermalise(state, mode, 0.0, state.lamb_dicke[number, mode] ** 2, clock)


@jit_inner
def disturb(state: State, length_ns: int, clock: Record) -> None:
    """Apply all but the drive for this long, and note each ion's rate of counts."""
    trap, ions = state.traps[0], state.ions
    friction = diffusion = 0.0
    for number in range(len(ions)):
        ion = ions[number]
        ion.counts_per_ns = trap.dark
        if not ion.present:
            continue
        if ion.pumping > 0:
            _pump(state, number, length_ns, clock)
        # Scattering by one state takes the coherence at half its rate, as measurements at that half would.
        scattered = (ion.scattering + trap.scattering) * length_ns
        if scattered > 0 and uniform(clock) <= -math.expm1(-scattered / 2):
            measure(state, number, clock)
        dephase(state, number, trap.dephasing * length_ns, clock)
        bright = population(state, number, trap.bright_state) if ion.share > 0 else 0.0
        ion.counts_per_ns += (trap.bright - trap.dark) * ion.share * bright
        friction += (trap.friction + ion.friction * bright) / len(ions)
        diffusion += (trap.diffusion + ion.diffusion * bright) / len(ions)
    for number in range(len(state.modes)):
        mode = state.modes[number]
        excitation = mode.heating + mode.damping * mode.nbar * diffusion
        thermalise(state, number, mode.damping * friction * length_ns, excitation * length_ns, clock)
