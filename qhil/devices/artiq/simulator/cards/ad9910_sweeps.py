"""What an AD9910 changes by itself: it plays its RAM, runs its ramp generator, and ramps its amplitude when keyed.

Each of the three is a sweep. Time is in ticks of the chip's SYNC_CLK, which is a quarter of its clock.
"""

from qhil.devices.artiq.simulator.state import Record, layout_of
from qhil.support.jit import jit_inner

SWEEP = layout_of("mode value direction segment next_tick")
"""`value` is an address, a 32-bit word or an amplitude code. A sweep that stands still has a `next_tick` of 0."""

PLAYBACK, RAMP, KEYING = range(3)
RAM_WORDS = 1024

CFR1, CFR2, AUX_DAC, FTW, POW, ASF, RAMP_LIMITS, RAMP_STEPS, RAMP_RATES, PROFILE0, RAM = (
    0,
    1,
    3,
    7,
    8,
    9,
    11,
    12,
    13,
    14,
    22,
)
CFR1_RAM, CFR1_KEYING, CFR1_AUTO_KEYING = 1 << 31, 1 << 9, 1 << 8
CFR1_RELOAD_RAMP_TIMER, CFR1_AUTOCLEAR_RAMP, CFR1_CLEAR_RAMP = 1 << 15, 1 << 14, 1 << 12
CFR2_RAMP, CFR2_NO_DWELL_HIGH, CFR2_NO_DWELL_LOW = 1 << 19, 1 << 18, 1 << 17
CFR2_NO_DWELL = CFR2_NO_DWELL_HIGH | CFR2_NO_DWELL_LOW
PROFILE_NO_DWELL, PROFILE_ZERO_CROSSING = 1 << 5, 1 << 3

# These are the bits of a chip's `pins`.
OSK, DRCTL, DRHOLD = 1, 2, 4

# The modes of playback from 1 to 4 have the numbers that a profile gives them. The other sweeps are `OFF` or `ON`.
OFF, RAMP_UP, BIDIRECTIONAL, TO_AND_FRO, RECIRCULATE, DIRECT, CHAINED, ON = range(8)
MOVED, LAPPED, STOPPED = range(3)
_FIRST_ENDLESS_CHAIN, _INVALID_CHAIN = 8, 15
_WORD = 0xFFFFFFFF


@jit_inner
def first_address(profile: int) -> int:
    return (profile >> 14) & 0x3FF


@jit_inner
def last_address(profile: int) -> int:
    return (profile >> 30) & 0x3FF


@jit_inner
def _chain(dds: Record) -> int:
    """Return the setting of the internal profile control, which plays several profiles in turn."""
    return int((dds.active[CFR1] >> 17) & 15)


@jit_inner
def _interval(dds: Record, which: int) -> int:
    sweep = dds.sweeps[which]
    if which == PLAYBACK:
        return int((dds.active[PROFILE0 + sweep.segment] >> 40) & 0xFFFF)
    if which == RAMP:
        return int((dds.active[RAMP_RATES] >> (0 if sweep.direction > 0 else 16)) & 0xFFFF)
    return int((dds.active[ASF] >> 16) & 0xFFFF)


@jit_inner
def _run_from(dds: Record, which: int, tick: int) -> None:
    dds.sweeps[which].next_tick = tick + max(_interval(dds, which), 1)


@jit_inner
def _restart_playback(dds: Record, tick: int, by_pins: bool) -> None:
    sweep = dds.sweeps[PLAYBACK]
    sweep.next_tick = 0
    if not dds.active[CFR1] & CFR1_RAM:
        sweep.mode = OFF
        return
    if not (by_pins and sweep.mode == BIDIRECTIONAL):  # In that mode the lowest profile pin only steers.
        mode = dds.active[PROFILE0 + dds.profile] & 7
        sweep.mode = CHAINED if _chain(dds) else mode if RAMP_UP <= mode <= RECIRCULATE else DIRECT
        sweep.segment = 0 if sweep.mode == CHAINED or sweep.mode == BIDIRECTIONAL else dds.profile
        sweep.value = first_address(dds.active[PROFILE0 + sweep.segment])
    sweep.direction = -1 if sweep.mode == BIDIRECTIONAL and not dds.profile & 1 else 1
    if sweep.mode != DIRECT:
        _run_from(dds, PLAYBACK, tick)


@jit_inner
def _step_playback(dds: Record) -> int:
    sweep = dds.sweeps[PLAYBACK]
    profile = dds.active[PROFILE0 + sweep.segment]
    first, last = first_address(profile), last_address(profile)
    if sweep.mode == TO_AND_FRO and first < last:
        sweep.direction = 1 if sweep.value <= first else -1 if sweep.value >= last else sweep.direction
    if first <= sweep.value + sweep.direction <= last:
        sweep.value += sweep.direction
        return LAPPED if sweep.mode == TO_AND_FRO and sweep.value == first else MOVED
    if sweep.mode == RECIRCULATE:
        sweep.value = first
        return LAPPED
    if sweep.mode == CHAINED:
        is_endless = _chain(dds) >= _FIRST_ENDLESS_CHAIN
        is_last = sweep.segment >= _chain(dds) - is_endless * (_FIRST_ENDLESS_CHAIN - 1)
        if is_endless or not is_last:
            sweep.segment = 0 if is_last else sweep.segment + 1
            sweep.value = first_address(dds.active[PROFILE0 + sweep.segment])
            return LAPPED if is_last else MOVED
    if sweep.mode == RAMP_UP and profile & PROFILE_NO_DWELL:
        sweep.value = first
    return STOPPED


@jit_inner
def ramp_limits(dds: Record) -> tuple[int, int]:
    return int(dds.active[RAMP_LIMITS] & _WORD), int((dds.active[RAMP_LIMITS] >> 32) & _WORD)


@jit_inner
def _ramp_step(dds: Record) -> int:
    """The accumulator wraps, so a negative decrement climbs. That is how a card with no DRCTL pin ramps upwards."""
    direction = dds.sweeps[RAMP].direction
    if direction >= 0:
        return int(direction * (dds.active[RAMP_STEPS] & _WORD))
    return int(-(dds.active[RAMP_STEPS] >> 32))


@jit_inner
def _resume_ramp(dds: Record, tick: int) -> None:
    sweep = dds.sweeps[RAMP]
    if dds.pins & DRHOLD or dds.active[CFR1] & CFR1_CLEAR_RAMP or _ramp_step(dds) == 0:
        sweep.next_tick = 0
    elif sweep.next_tick == 0:
        _run_from(dds, RAMP, tick)


@jit_inner
def _update_ramp(dds: Record, tick: int) -> None:
    sweep, no_dwell = dds.sweeps[RAMP], dds.active[CFR2] & CFR2_NO_DWELL
    if not dds.active[CFR2] & CFR2_RAMP:
        sweep.mode, sweep.next_tick = OFF, 0
        return
    lower, upper = ramp_limits(dds)
    if sweep.mode == OFF or dds.active[CFR1] & (CFR1_AUTOCLEAR_RAMP | CFR1_CLEAR_RAMP):
        sweep.mode, sweep.value, sweep.direction, sweep.next_tick = ON, lower, 0, 0
    if dds.active[CFR1] & CFR1_RELOAD_RAMP_TIMER:
        sweep.next_tick = 0
    sweep.value = max(lower, min(sweep.value, upper))
    if not no_dwell:
        sweep.direction = 1 if dds.pins & DRCTL else -1
    elif no_dwell == CFR2_NO_DWELL and sweep.direction == 0:
        sweep.direction = 1
    _resume_ramp(dds, tick + (dds.active[CFR1] & CFR1_AUTOCLEAR_RAMP != 0))  # Clearing takes a tick.


@jit_inner
def _step_ramp(dds: Record) -> int:
    sweep, no_dwell = dds.sweeps[RAMP], dds.active[CFR2] & CFR2_NO_DWELL
    lower, upper = ramp_limits(dds)
    step = _ramp_step(dds)
    sweep.value = max(lower, min(sweep.value + step, upper))
    if step == 0:
        return STOPPED
    if sweep.value != (upper if step > 0 else lower):
        return MOVED
    if no_dwell == CFR2_NO_DWELL:
        sweep.direction = -sweep.direction
        return LAPPED if sweep.direction > 0 else MOVED
    if no_dwell == (CFR2_NO_DWELL_HIGH if sweep.direction > 0 else CFR2_NO_DWELL_LOW):
        sweep.value, sweep.direction = lower if sweep.direction > 0 else upper, 0
    return STOPPED


@jit_inner
def keyed_amplitude(dds: Record) -> int:
    return int((dds.active[ASF] >> 2) & 0x3FFF)


@jit_inner
def _update_keying(dds: Record, tick: int) -> None:
    sweep = dds.sweeps[KEYING]
    if not (dds.active[CFR1] & CFR1_KEYING and dds.active[CFR1] & CFR1_AUTO_KEYING):
        sweep.mode, sweep.value, sweep.next_tick = OFF, 0, 0
        return
    sweep.mode, sweep.value = ON, min(sweep.value, keyed_amplitude(dds))
    if sweep.next_tick == 0 and sweep.value != keyed_amplitude(dds) * (dds.pins & OSK):
        _run_from(dds, KEYING, tick)


@jit_inner
def _step_keying(dds: Record) -> int:
    sweep, step = dds.sweeps[KEYING], 1 << (dds.active[ASF] & 3)
    sweep.value = max(0, min(sweep.value + (step if dds.pins & OSK else -step), keyed_amplitude(dds)))
    return STOPPED if sweep.value == keyed_amplitude(dds) * (dds.pins & OSK) else MOVED


@jit_inner
def update_sweeps(dds: Record, tick: int, by_pins: bool) -> None:
    """Act on the registers that IO_UPDATE, or a change of the profile pins, has just made active."""
    _restart_playback(dds, tick, by_pins)
    _update_ramp(dds, tick)
    _update_keying(dds, tick)


@jit_inner
def steer_sweeps(dds: Record, tick: int, pins: int) -> None:
    changed, dds.pins = dds.pins ^ pins, pins
    ramp, no_dwell = dds.sweeps[RAMP], dds.active[CFR2] & CFR2_NO_DWELL
    if ramp.mode == ON:
        is_heeded = not no_dwell or no_dwell & (CFR2_NO_DWELL_HIGH if pins & DRCTL else CFR2_NO_DWELL_LOW) != 0
        if changed & DRCTL and is_heeded:
            ramp.direction, ramp.next_tick = 1 if pins & DRCTL else -1, 0
        if changed & (DRCTL | DRHOLD):
            _resume_ramp(dds, tick)
    if changed & OSK:
        dds.sweeps[KEYING].next_tick = 0
        _update_keying(dds, tick)


@jit_inner
def step_sweep(dds: Record, which: int) -> bool:
    """Take the step that is due, and say whether it begins a lap of a sweep that goes round for ever."""
    sweep = dds.sweeps[which]
    outcome = _step_playback(dds) if which == PLAYBACK else _step_ramp(dds) if which == RAMP else _step_keying(dds)
    if outcome == STOPPED:
        sweep.next_tick = 0
    else:
        _run_from(dds, which, sweep.next_tick)
    return outcome == LAPPED


@jit_inner
def are_sweeps_defined(dds: Record) -> bool:
    """The data sheet gives no meaning to a step of no length or to limits in the wrong order."""
    for which in range(len(dds.sweeps)):
        if dds.sweeps[which].next_tick and _interval(dds, which) == 0:
            return False
    lower, upper = ramp_limits(dds)
    if dds.sweeps[RAMP].mode == ON and lower > upper:
        return False
    playback = dds.sweeps[PLAYBACK]
    profile = dds.active[PROFILE0 + playback.segment]
    if playback.mode == DIRECT:
        return not profile & PROFILE_ZERO_CROSSING
    return bool(
        playback.mode == OFF or (first_address(profile) <= last_address(profile) and _chain(dds) != _INVALID_CHAIN)
    )
